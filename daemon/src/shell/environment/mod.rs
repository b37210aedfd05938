//! The environment of work in a folder of vigil's. Nothing in it leads back to the user's checkout, or installs into theirs.

mod python;

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex_lite::{Captures, Regex};
use vigil_protocol::{api::Env, files};

use super::{Daemon, shims::quoted};
use crate::git;

/// These have a build or an install go to one place for every checkout, or have a shell load the user's folder.
const SHARED: [&str; 8] = [
    "CARGO_TARGET_DIR",
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_BUILD_BUILD_DIR",
    "UV_PROJECT_ENVIRONMENT",
    "VIRTUAL_ENV",
    "POETRY_ACTIVE",
    "PIPENV_ACTIVE",
    "OLDPWD",
];
/// The agents' logins and the machine's trust are no part of the project, wherever they are kept.
const KEPT: [&str; 7] = [
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "PI_CODING_AGENT_DIR",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HOME",
    "RUSTUP_HOME",
];
/// Where each tool installs a program for all projects, within a folder's own prefix.
const INSTALLS: [(&str, &str); 7] = [
    ("NPM_CONFIG_PREFIX", ""),
    ("CARGO_INSTALL_ROOT", ""),
    ("GOBIN", "bin"),
    ("UV_TOOL_DIR", "uv"),
    ("UV_TOOL_BIN_DIR", "bin"),
    ("PIPX_HOME", "pipx"),
    ("PIPX_BIN_DIR", "bin"),
];

impl Daemon {
    /// Where what is installed for `folder` goes.
    pub(super) fn own_folder(&self, folder: &Path) -> PathBuf {
        self.project.state.path().join("installs").join(folder.file_name().unwrap_or_default())
    }

    /// The environment for work in `folder`. In the user's own, it is theirs.
    pub(super) fn env_in(&self, folder: &Path) -> anyhow::Result<Env> {
        let (users, root, own) = (self.env(), &self.project.root, self.own_folder(folder));
        if folder == root {
            return Ok(users);
        }
        fs::create_dir_all(own.join("lib"))?;
        let moves = Moves::new(root, folder, &self.home())?;
        let mut env = detached(&users, &moves, &own);
        let mut path = Vec::from_iter(std::env::split_paths(env.get("PATH").map_or("", String::as_str)));
        path.insert(0, own.join("bin"));
        if let Some(layer) = python::layer(&users, &moves, &own.join("python"))? {
            let (made, theirs) = (folder.join(".venv"), python::active(&users).map(|venv| venv.join("bin")));
            path.retain(|dir| Some(dir) != theirs.as_ref());
            path.splice(..0, [made.join("bin"), layer.join("bin")]);
            let venv = if made.join("pyvenv.cfg").exists() { made } else { layer };
            env.insert("VIRTUAL_ENV".into(), venv.display().to_string());
        }
        env.insert("PATH".into(), std::env::join_paths(path)?.to_string_lossy().into());
        Ok(env)
    }

    /// The user's Python environments, which work only reads.
    pub(super) fn users_environments(&self) -> Vec<PathBuf> {
        let env = self.env();
        python::active(&env).into_iter().chain(env.get("CONDA_PREFIX").map(PathBuf::from)).collect()
    }

    /// The lines of shell that turn the user's environment into `env`, for a command that an engine starts.
    pub(super) fn env_prelude(&self, env: &Env) -> anyhow::Result<String> {
        let (users, is_a_name) =
            (self.env(), |name: &&String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
        let gone = users
            .keys()
            .filter(is_a_name)
            .filter(|name| !env.contains_key(*name))
            .map(|name| Ok(format!("unset {name}; ")));
        let changed = env.keys().filter(is_a_name).filter(|name| users.get(*name) != env.get(*name));
        gone.chain(changed.map(|name| Ok(format!("export {name}={}; ", quoted(&env[name])?)))).collect()
    }
}

fn detached(users: &Env, moves: &Moves, own: &Path) -> Env {
    let is_shared = |name: &str| {
        SHARED.contains(&name)
            || git::PLACES.contains(&name)
            || name.starts_with("DIRENV_")
            || name == "npm_config_prefix"
    };
    let moved = |(name, value): (&String, &String)| {
        (name.clone(), if KEPT.contains(&&**name) { value.clone() } else { moves.list(value) })
    };
    let mut env: Env = users.iter().filter(|(name, _)| !is_shared(name)).map(moved).collect();
    env.extend(INSTALLS.map(|(name, place)| (name.into(), own.join(place).display().to_string())));
    // With hard links, an edit to an installed package would reach uv's cache, and so every later environment.
    let settings = [
        ("UV_LINK_MODE", "copy"),
        ("PIP_REQUIRE_VIRTUALENV", "true"),
        ("POETRY_VIRTUALENVS_IN_PROJECT", "true"),
    ];
    env.extend(settings.map(|(name, value)| (name.into(), value.into())));
    env.insert("PWD".into(), moves.to.display().to_string());
    env
}

/// Turns a path in the user's checkout into the same place in another folder.
struct Moves {
    from: PathBuf,
    to: PathBuf,
    /// `None` where the checkout is the home folder, in which most paths are not the project's.
    pattern: Option<Regex>,
}

impl Moves {
    fn new(from: &Path, to: &Path, home: &Path) -> anyhow::Result<Self> {
        let path = regex_lite::escape(&from.to_string_lossy());
        let pattern = Regex::new(&format!(r#"(?m)(^|[^\w.-]|(?:^|\s)-[A-Za-z]){path}($|[/:;,"'\s])"#))?;
        Ok(Self {
            from: from.into(),
            to: to.into(),
            pattern: Some(pattern).filter(|_| !home.starts_with(from)),
        })
    }

    fn text(&self, text: &str) -> String {
        let moved = |found: &Captures<'_>| format!("{}{}{}", &found[1], self.to.display(), &found[2]);
        self.pattern.as_ref().map_or(text.into(), |pattern| pattern.replace_all(text, moved).into())
    }

    /// The same for a list such as `PATH`, whose entries may reach the checkout through a link.
    fn list(&self, value: &str) -> String {
        let entry = |entry: &str| {
            let real =
                (entry.starts_with('/') && self.pattern.is_some()).then(|| files::real(entry.as_ref()));
            let real =
                real.filter(|real| real.starts_with(&self.from) && !Path::new(entry).starts_with(&self.from));
            self.text(&real.map_or(entry.into(), |real| real.display().to_string()))
        };
        Vec::from_iter(value.split(':').map(entry)).join(":")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_into_the_checkout_leads_to_the_folder_and_a_namesake_is_left_alone() {
        let moves = Moves::new("/code/app".as_ref(), "/work/g1".as_ref(), "/home/ada".as_ref()).unwrap();
        for (name, value, becomes) in [
            ("PATH", "/code/app/node_modules/.bin:/usr/bin", Some("/work/g1/node_modules/.bin:/usr/bin")),
            ("PYTHONPATH", "/code/app:/code/app/src", Some("/work/g1:/work/g1/src")),
            ("CFLAGS", "-O2 -I/code/app/include", Some("-O2 -I/work/g1/include")),
            ("NODE_OPTIONS", "--require=/code/app/hook.js", Some("--require=/work/g1/hook.js")),
            ("DATABASE_URL", "sqlite:////code/app/db", Some("sqlite:////work/g1/db")),
            ("DATA", "/code/app2/x:/old/code/app/x", Some("/code/app2/x:/old/code/app/x")),
            ("CODEX_HOME", "/code/app/.codex", Some("/code/app/.codex")),
            ("CARGO_TARGET_DIR", "/shared", None),
            ("GIT_DIR", "/code/app/.git", None),
            ("DIRENV_DIFF", "x", None),
        ] {
            let env = detached(&[(name.into(), value.into())].into(), &moves, "/own".as_ref());
            assert_eq!(env.get(name).map(String::as_str), becomes);
        }
    }
}
