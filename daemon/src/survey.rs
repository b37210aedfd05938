//! What a project's own files say of how it is set up and tested.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    rc::Rc,
};

use serde_json::Value;
use vigil_protocol::api::Env;

use crate::git::Git;

/// Each lock file with its command, and the program that runs a script of `package.json`. The first that is there wins.
const NODE: [(&str, &str, &str); 6] = [
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile", "pnpm"),
    ("yarn.lock", "yarn install --frozen-lockfile", "yarn"),
    ("bun.lock", "bun install --frozen-lockfile", "bun run"),
    ("bun.lockb", "bun install --frozen-lockfile", "bun run"),
    ("package-lock.json", "npm ci", "npm"),
    ("npm-shrinkwrap.json", "npm ci", "npm"),
];
const PYTHON: [(&str, &str); 4] = [
    ("uv.lock", "uv sync --locked"),
    ("poetry.lock", "poetry install"),
    ("pdm.lock", "pdm sync"),
    ("Pipfile.lock", "pipenv sync --dev"),
];
const REQUIREMENTS: [&str; 6] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
    "requirements/tests.txt",
];
/// The other files that say what an install installs.
const MANIFESTS: [&str; 13] = [
    "package.json",
    "pnpm-workspace.yaml",
    ".npmrc",
    ".yarnrc.yml",
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    "Pipfile",
    "Gemfile",
    "Gemfile.lock",
    "Cargo.lock",
    "go.mod",
    "go.sum",
];
/// The commands that only install what the manifests name.
const INSTALLS: &str = r"^(cd \S+|(npm|pnpm|yarn|bun) (ci|install|i)( --\S+)*|yarn|uv (sync|venv)( --\S+)*|poetry install( --\S+)*|pdm sync|pipenv sync --dev|bundle install|cargo fetch( --\S+)*|go mod download|\S*python3? -m venv \S+|(\S*python3? -m pip|uv pip|\S*pip3?) install( -q| -[re] \S+)+)$";

/// Whether a program writes this file, and nobody reads it line by line.
pub(crate) fn is_lock_file(path: &str) -> bool {
    let is_listed = NODE.iter().any(|(lock, ..)| Path::new(path).ends_with(lock));
    is_listed || [".lock", "go.sum", ".min.js"].iter().any(|end| path.ends_with(end))
}

/// One folder of a commit.
#[derive(Clone)]
pub(crate) struct Survey<'a> {
    git: &'a Git,
    env: &'a Env,
    commit: &'a str,
    files: Rc<BTreeSet<PathBuf>>,
    dir: PathBuf,
}

impl<'a> Survey<'a> {
    /// Its top. Where there is no such commit, it finds nothing.
    pub(crate) fn of(git: &'a Git, env: &'a Env, commit: &'a str) -> Self {
        let files = Rc::new(git.entries(commit).unwrap_or_default().into_keys().map(PathBuf::from).collect());
        Self { git, env, commit, files, dir: PathBuf::new() }
    }

    fn has(&self, name: &str) -> bool {
        let path = self.dir.join(name);
        self.files.range(path.clone()..).next().is_some_and(|file| file.starts_with(path))
    }

    fn manifest(&self, name: &str) -> Option<Value> {
        let path = self.has(name).then(|| self.dir.join(name))?;
        let bytes = self.git.blobs(1 << 20).ok()?.read(self.commit, path.to_str()?)?;
        let text = vigil_protocol::text::decode(&bytes).ok()?;
        serde_json::from_str(&text).ok().or_else(|| toml::from_str(&text).ok())
    }

    fn node(&self) -> Option<String> {
        let needs_any = |package: Value| {
            ["dependencies", "devDependencies", "workspaces"].iter().any(|key| package.get(key).is_some())
        };
        match NODE.iter().find(|(lock, ..)| self.has(lock)) {
            Some(("yarn.lock", ..)) if self.has(".yarnrc.yml") => Some("yarn install --immutable".into()),
            Some((_, command, _)) => Some((*command).into()),
            None if self.has("pnpm-workspace.yaml") => Some("pnpm install --no-lockfile".into()),
            None => self
                .manifest("package.json")
                .is_some_and(needs_any)
                .then(|| "npm install --no-package-lock".into()),
        }
    }

    fn python(&self) -> Option<String> {
        let is_installed = |command: &str| {
            command
                .split(' ')
                .next()
                .is_some_and(|program| which::which_in(program, self.env.get("PATH"), "/").is_ok())
        };
        if let Some((_, command)) =
            PYTHON.iter().find(|(lock, command)| self.has(lock) && is_installed(command))
        {
            return Some((*command).into());
        }
        let project = self.manifest("pyproject.toml").unwrap_or_default();
        let extras = &project["project"]["optional-dependencies"];
        let extra = ["test", "tests", "testing", "dev"].into_iter().find(|name| extras.get(name).is_some());
        let is_a_package = self.has("setup.py") || project.get("build-system").is_some();
        let own = is_a_package.then(|| extra.map_or(" -e .".into(), |extra| format!(" -e '.[{extra}]'")));
        let what: String = REQUIREMENTS
            .iter()
            .filter(|file| self.has(file))
            .map(|file| format!(" -r {file}"))
            .chain(own)
            .collect();
        let pip = if is_installed("uv") { "uv pip" } else { "python3 -m pip" };
        (!what.is_empty()).then(|| format!("{pip} install{what}"))
    }

    /// The commands that run its tests.
    pub(crate) fn keep(&self) -> Vec<String> {
        let script = self
            .manifest("package.json")
            .and_then(|package| Some(package["scripts"]["test"].as_str()?.to_owned()));
        let runner = NODE.iter().find(|(lock, ..)| self.has(lock)).map_or("npm", |(.., runner)| runner);
        let is_python =
            ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"].iter().any(|name| self.has(name));
        let has_tests = ["tests", "test", "pytest.ini", "conftest.py"].iter().any(|name| self.has(name));
        let found = [
            script.filter(|script| !script.contains("no test specified")).map(|_| format!("{runner} test")),
            (is_python && has_tests).then(|| "python3 -m pytest".into()),
            self.has("Cargo.toml").then(|| "cargo test --workspace --no-fail-fast".into()),
            self.has("go.mod").then(|| "go test ./...".into()),
        ];
        found.into_iter().flatten().collect()
    }

    /// The `setup` for this folder, and for each of these within it that is a project of its own.
    pub(crate) fn setup<'d>(&self, dirs: impl IntoIterator<Item = &'d str>) -> Option<String> {
        let places = dirs.into_iter().chain([""]).flat_map(|dir| Path::new(dir).ancestors());
        let (mut commands, mut is_covered) = (Vec::new(), [false; 3]);
        for place in BTreeSet::from_iter(places) {
            let here = Self { dir: place.into(), ..self.clone() };
            let has_a_lock =
                NODE.iter().any(|(lock, ..)| here.has(lock)) || PYTHON.iter().any(|(lock, _)| here.has(lock));
            let found =
                [here.node(), here.python(), here.has("Gemfile.lock").then(|| "bundle install".into())];
            // A package with no lock file of its own belongs to the workspace at the top.
            for (command, is_covered) in found.into_iter().zip(&mut is_covered) {
                let Some(command) = command.filter(|_| has_a_lock || !*is_covered) else { continue };
                *is_covered |= place.as_os_str().is_empty();
                commands.push(match place.to_str().filter(|place| !place.is_empty()) {
                    Some(place) => format!("(cd {} && {command})", shlex::try_quote(place).ok()?),
                    None => command,
                });
            }
        }
        (!commands.is_empty()).then(|| commands.join(" && "))
    }
}

/// Whether a change to this file can change what an install does.
pub(crate) fn is_manifest(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let locks = NODE.iter().map(|(lock, ..)| lock).chain(PYTHON.iter().map(|(lock, _)| lock));
    MANIFESTS.iter().chain(locks).any(|known| *known == name)
        || path.contains("requirements")
        || [".patch", ".gemspec"].iter().any(|end| name.ends_with(end))
}

/// Whether `setup` builds nothing of the project's own, so that only its manifests bear on it. `read` gives one of `paths`.
pub(crate) fn only_installs<'a>(
    setup: &str,
    mut paths: impl Iterator<Item = &'a String>,
    read: impl Fn(&str) -> Option<Vec<u8>>,
) -> bool {
    let plain = regex_lite::Regex::new(INSTALLS).expect("a valid pattern");
    let builds = |path: &String| {
        let mentions = |words: &[&str]| {
            read(path)
                .is_none_or(|bytes| words.iter().any(|word| String::from_utf8_lossy(&bytes).contains(word)))
        };
        match path.rsplit('/').next() {
            Some("package.json") => {
                mentions(&["\"prepare\"", "\"preinstall\"", "\"install\"", "\"postinstall\""])
            }
            Some("pyproject.toml") => mentions(&[
                "maturin",
                "meson",
                "scikit-build",
                "Cython",
                "cython",
                "ext-modules",
                "build.hooks",
            ]),
            Some("setup.py") => mentions(&["ext_modules", "cmdclass", "rust_extensions"]),
            _ => false,
        }
    };
    setup.split("&&").all(|part| plain.is_match(part.trim().trim_matches(['(', ')'])))
        && !setup.contains("--no-editable")
        && !paths.any(builds)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn survey<T>(files: &[(&str, &str)], ask: impl Fn(&Survey<'_>) -> T) -> T {
        let (dir, env) = (tempfile::tempdir().unwrap(), Env::from([("PATH".into(), "/usr/bin:/bin".into())]));
        for (name, text) in files {
            vigil_protocol::files::ensure(&dir.path().join(name), text.as_bytes(), 0o644).unwrap();
        }
        let git = Git::new(dir.path(), &Env::from([("PATH".into(), std::env::var("PATH").unwrap())]));
        [&["init"][..], &["add", "."]].iter().for_each(|args| drop(git.run(args).unwrap()));
        ask(&Survey::of(&git, &env, &git.run(&["write-tree"]).unwrap()))
    }

    #[test]
    fn the_setup_goes_by_the_tracked_lock_files_of_the_top_and_of_each_goals_folder() {
        let needy = r#"{"dependencies": {}}"#;
        for (files, setup) in [
            (&[("Cargo.lock", "")][..], None),
            (&[("package.json", "{}")], None),
            (&[("package.json", needy)], Some("npm install --no-package-lock")),
            (&[("package-lock.json", ""), ("web/package.json", needy)], Some("npm ci")),
            (&[("package-lock.json", ""), (".gitignore", "package-lock.json")], None),
            (
                &[("package-lock.json", ""), ("web/yarn.lock", "")],
                Some("npm ci && (cd web && yarn install --frozen-lockfile)"),
            ),
            (&[("yarn.lock", ""), (".yarnrc.yml", "")], Some("yarn install --immutable")),
            (&[("pyproject.toml", "[tool.ruff]")], None),
            (
                &[
                    ("pyproject.toml", "[build-system]\n[project.optional-dependencies]\ntest = []"),
                    ("requirements.txt", ""),
                ],
                Some("python3 -m pip install -r requirements.txt -e '.[test]'"),
            ),
        ] {
            assert_eq!(survey(files, |survey| survey.setup(["web"])).as_deref(), setup, "{files:?}");
            assert!(setup.is_none_or(|setup| only_installs(setup, [].iter(), |_| None)));
        }
    }

    #[test]
    fn a_setup_that_builds_the_project_is_more_than_an_install() {
        let paths = ["package.json".to_owned()];
        let is_plain = |setup, package: &str| only_installs(setup, paths.iter(), |_| Some(package.into()));
        assert!(is_plain("npm ci", "{}"));
        assert!(!is_plain("npm ci", r#"{"scripts": {"prepare": "tsc"}}"#));
        assert!(!is_plain("npm ci && npm run build", "{}"));
        assert!(is_plain("pip install -e .", "{}") && !is_plain("pip install .", "{}"));
    }
}
