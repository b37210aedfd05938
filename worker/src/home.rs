//! An agent's own folder of settings, and what a sandbox shows of it.

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

use vigil_protocol::{
    api::Launch,
    sandbox::{self, Mount, Sandbox},
};

use crate::login::Login;

const SETTINGS_FILES: [&str; 8] = ["js", "json", "jsonc", "md", "py", "sh", "toml", "ts"];

const SETTINGS_FOLDERS: [&str; 16] = [
    "agents",
    "bin",
    "commands",
    "extensions",
    "git",
    "hooks",
    "local",
    "node_modules",
    "npm",
    "output-styles",
    "packages",
    "plugins",
    "prompts",
    "rules",
    "skills",
    "themes",
];

/// Where one kind of agent keeps its settings.
pub(crate) struct Home {
    pub variable: &'static str,
    /// Under the user's home folder.
    pub default: &'static str,
}

pub(crate) fn of_user(launch: &Launch) -> &Path {
    Path::new(launch.env.get("HOME").map_or("/", String::as_str))
}

impl Home {
    /// The folder that the launch names in place of the default.
    pub(crate) fn chosen(&self, launch: &Launch) -> Option<PathBuf> {
        launch.profile.clone().or(launch.env.get(self.variable).map(PathBuf::from))
    }

    pub(crate) fn dir(&self, launch: &Launch) -> PathBuf {
        self.chosen(launch).unwrap_or_else(|| of_user(launch).join(self.default))
    }

    /// Shows the folder in a sandbox: a copy of the `login`, these folders writable, the settings read-only, and caches and locks not at all.
    pub(crate) fn mount_own_files(
        &self,
        sandbox: &mut Sandbox,
        launch: &Launch,
        sockets: &Path,
        login: &str,
        folders: &[&str],
    ) -> io::Result<Login> {
        let dir = self.dir(launch);
        folders.iter().try_for_each(|folder| std::fs::create_dir_all(dir.join(folder)))?;
        let private = sockets.with_file_name("home");
        std::fs::create_dir(&private)?;
        sandbox.shadow(&dir, private.clone(), |path| {
            let is_among = |names: &[&str], part: Option<&std::ffi::OsStr>| {
                part.is_some_and(|part| names.iter().any(|name| part == *name))
            };
            let is_setting =
                is_among(&SETTINGS_FOLDERS, path.file_name()) || is_among(&SETTINGS_FILES, path.extension());
            is_among(folders, path.file_name())
                .then_some(Mount::Write)
                .or((is_setting && !path.ends_with(login)).then_some(Mount::Read))
        });
        Login::new(&dir.join(login), private.join(login))
    }

    pub(crate) fn command(&self, program: &Path, launch: &Launch) -> Command {
        let mut command = sandbox::command(launch.sandbox.as_ref(), program);
        command.current_dir(&launch.cwd).env_clear().envs(&launch.env);
        command.envs(launch.profile.iter().map(|profile| (self.variable, profile)));
        command
    }
}

/// The folder under which agents keep the user's answers about a project in git: its repository's main checkout.
pub(crate) fn main_checkout(project: &Path) -> Option<PathBuf> {
    let link = project.join(".git");
    let shared = || {
        let own = project.join(std::fs::read_to_string(&link).ok()?.trim().strip_prefix("gitdir: ")?);
        let common =
            own.join(std::fs::read_to_string(own.join("commondir")).ok()?.trim()).canonicalize().ok()?;
        Some(if common.ends_with(".git") { common.parent()?.into() } else { common })
    };
    link.exists().then(|| shared().unwrap_or(project.into()))
}
