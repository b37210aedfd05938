//! Which checkout a command is about, and where its files and its state are.
//!
//! A checkout holds only an id, inside `.git` where `git clean` does not reach. The state lives
//! under that id, so it also survives a move.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::Context;
use etcetera::{BaseStrategy, base_strategy::Xdg};
use vigil_protocol::{
    api::{Env, Problem, current_env},
    files,
    places::StateDir,
    text,
};

use crate::{
    config::{self, Layer, Settings},
    core::Places,
    git::Git,
};

const LOCAL: &str = ".local/vigil";
const USUAL_ID: &str = ".git/vigil-id";

#[derive(Debug, Clone)]
pub(crate) struct Project {
    pub root: PathBuf,
    pub state: StateDir,
}

impl Project {
    /// git in the user's checkout, which records only what these settings allow.
    pub(crate) fn git(
        &self,
        settings: &crate::config::Settings,
        env: vigil_protocol::api::Env,
    ) -> crate::git::Git {
        let (root, worker) = (&self.root, &settings.worker);
        crate::git::Git::new(root, &env).sifting(crate::git::Sieve::new(
            root,
            worker.max_file.0.as_u64(),
            &worker.commit,
            env,
        ))
    }

    /// The project that `dir` is in. Nothing is created until [`Project::create`].
    pub(crate) fn find(dir: &Path) -> Result<Self, Problem> {
        let dir = dir.canonicalize().ok().filter(|dir| dir.is_dir());
        let dir = dir.ok_or_else(|| {
            Problem::bad_input("the project folder does not exist").next("check the path after -C")
        })?;
        if dir.to_str().is_none() {
            return Err(Problem::bad_input(format!("the path {} is not UTF-8", dir.display()))
                .next("rename the folder"));
        }
        let states = states()?;
        // A worker's worktree belongs to the project that it was made for.
        if let Some(id) = states
            .canonicalize()
            .ok()
            .and_then(|states| Some(dir.strip_prefix(states).ok()?.iter().next()?.to_owned()))
        {
            return Self::of_state(StateDir::new(states.join(id))).map_err(Problem::bad_input);
        }

        let root = root_of(&dir)?;
        let known = read_id(&root)
            .map(|id| StateDir::new(states.join(id)))
            .filter(|state| !is_anothers(state, &root) && !is_abandoned(state));
        let state = known.unwrap_or_else(|| {
            let name = text::slug(&root.file_name().unwrap_or_default().to_string_lossy());
            let id = format!("{name}-{:.8}", uuid::Uuid::new_v4().simple().to_string());
            StateDir::new(states.join(id.trim_start_matches('-')))
        });
        Ok(Self { root, state })
    }

    /// Every project of this user's that is still where it was last used.
    pub(crate) fn all() -> Result<Vec<Self>, Problem> {
        let dirs = fs::read_dir(states()?).into_iter().flatten().flatten();
        let projects = dirs.filter_map(|dir| Self::of_state(StateDir::new(dir.path())).ok());
        Ok(projects.filter(|project| read_id(&project.root).as_deref() == Some(project.state.id())).collect())
    }

    pub(crate) fn of_state(state: StateDir) -> anyhow::Result<Self> {
        let root = recorded_root(&state)
            .with_context(|| format!("{} is no project's state", state.path().display()))?;
        Ok(Self { root, state })
    }

    /// Makes the project's folders, and ties the checkout to its state. It is safe to repeat.
    pub(crate) fn create(&mut self) -> anyhow::Result<()> {
        let local = self.root.join(LOCAL);
        let context = |dir: &Path| format!("cannot write to {}", dir.display());
        self.create_plans().with_context(|| context(&local))?;

        // Two first starts must agree on one id.
        let lock = fs::File::open(&local)?;
        lock.lock()?;
        let id_file = id_file(&self.root)?;
        if !self.state.path().exists() {
            *self = Self::find(&self.root)?;
        }
        self.create_state()?;
        files::replace(&id_file, self.state.id().as_bytes()).with_context(|| context(&id_file))
    }

    /// Makes the state's folder and ties it to the checkout, which does not come to name it by this.
    pub(crate) fn create_state(&self) -> anyhow::Result<()> {
        let context = format!("cannot write to {}", self.state.path().display());
        self.create_plans().and_then(|()| self.state.create()).context(context.clone())?;
        let recorded =
            files::replace(&self.state.path().join("root"), self.root.as_os_str().as_encoded_bytes());
        recorded.map_err(|error| anyhow::anyhow!("{context}: {}", error.kind()))
    }

    /// What [`Project::create_plans`] would make, the deepest first.
    pub(crate) fn missing_for_plans(&self) -> Vec<PathBuf> {
        let local = self.root.join(LOCAL);
        let all =
            [self.plans(), local.join(".gitignore")].into_iter().chain(local.ancestors().map(PathBuf::from));
        all.filter(|path| !path.exists()).collect()
    }

    /// Makes the folder for plans, which `git clean` may have removed since.
    pub(crate) fn create_plans(&self) -> io::Result<()> {
        fs::create_dir_all(self.plans())?;
        let ignore = self.root.join(LOCAL).join(".gitignore");
        if ignore.exists() { Ok(()) } else { fs::write(ignore, "*\n") }
    }

    /// Whether the checkout and its state are both still where they were found.
    pub(crate) fn is_in_place(&self) -> bool {
        self.root.exists() && recorded_root(&self.state).is_ok_and(|root| root == self.root)
    }

    pub(crate) fn plans(&self) -> PathBuf {
        self.root.join(LOCAL).join("plans")
    }

    pub(crate) fn notes(&self) -> PathBuf {
        self.root.join(LOCAL).join("notes.md")
    }

    pub(crate) fn places(&self) -> Places {
        let [worktrees, reviews, jobs] =
            ["worktrees", "reviews", "jobs"].map(|name| self.state.path().join(name));
        Places { project: self.root.clone(), plans: self.plans(), worktrees, reviews, jobs }
    }

    /// The config files, lowest first.
    pub(crate) fn config_files(&self) -> Vec<PathBuf> {
        let user = config_home().map(|dir| dir.join("vigil/config.toml"));
        user.into_iter().chain([self.root.join(LOCAL).join("config.toml")]).collect()
    }

    pub(crate) fn read_config(&self) -> Result<Layer, Problem> {
        self.config_files()
            .iter()
            .try_fold(Layer::default(), |lower, file| Ok(lower.under(&Layer::read(file)?)))
    }

    /// The config files, under a plan's own settings.
    pub(crate) fn settings_under(&self, plan: &Layer) -> Result<Settings, Problem> {
        Ok(self.read_config()?.under(plan).settings())
    }

    /// The variables in `env_file`. No error quotes the file, because its lines are secrets.
    pub(crate) fn read_env_file(&self, settings: &Settings) -> Result<Env, Problem> {
        let Some(path) = settings.env_file.as_ref().map(|path| config::resolve(path, &self.root)) else {
            return Ok(Env::new());
        };
        let bad = |cause: &dyn std::fmt::Display| {
            Problem::bad_input(format!("the env_file {}: {cause}", path.display()))
        };
        let text =
            text::decode(&fs::read(&path).map_err(|error| bad(&error))?).map_err(|error| bad(&error))?;
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let unreadable = |error| {
            let start = if let dotenvy::Error::LineParse(start, _) = error { start } else { String::new() };
            let line = text.find(start.trim_end()).map_or(0, |at| text[..at].matches('\n').count()) + 1;
            bad(&format!("line {line} is not NAME=value")).next("put a value that has spaces in quotes")
        };
        dotenvy::from_read_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(unreadable)
    }

    /// A path in the plans folder that holds nothing.
    pub(crate) fn unused_plan_path(&self, stem: &str) -> PathBuf {
        let path =
            |n: u32| self.plans().join(if n == 1 { format!("{stem}.md") } else { format!("{stem}-{n}.md") });
        (1..)
            .map(path)
            .find(|path| !path.exists() && !path.with_extension("checks").exists())
            .unwrap_or_default()
    }
}

pub(crate) fn config_home() -> Result<PathBuf, Problem> {
    Ok(base_dirs()?.config_dir())
}

fn states() -> Result<PathBuf, Problem> {
    Ok(base_dirs()?.state_dir().unwrap_or_default().join("vigil"))
}

fn base_dirs() -> Result<Xdg, Problem> {
    Xdg::new()
        .map_err(|_| Problem::bad_input("there is no home folder to keep vigil's state in").next("set HOME"))
}

fn root_of(dir: &Path) -> Result<PathBuf, Problem> {
    // Asking git would take most of the time of `vigil status`.
    if let Some(top) =
        dir.ancestors().find(|up| up.join(".git").exists()).filter(|top| top.join(USUAL_ID).exists())
    {
        return Ok(top.into());
    }
    if let Some(top) = Git::new(dir, &current_env()).top().map_err(Problem::bad_input)? {
        return Ok(top);
    }
    let home = etcetera::home_dir().ok();
    let marked =
        dir.ancestors().find(|up| Some(*up) != home.as_deref() && up.join(LOCAL).join("id").exists());
    Ok(marked.unwrap_or(dir).into())
}

fn id_file(root: &Path) -> anyhow::Result<PathBuf> {
    if root.join(USUAL_ID).exists() {
        return Ok(root.join(USUAL_ID));
    }
    let git = Git::new(root, &current_env());
    Ok(match git.top()? {
        Some(_) => Path::new(&git.run(&["rev-parse", "--absolute-git-dir"])?).join("vigil-id"),
        None => root.join(LOCAL).join("id"),
    })
}

/// A folder that became a repository still has its id where it was first put.
fn read_id(root: &Path) -> Option<String> {
    let read = |file: PathBuf| fs::read_to_string(file).ok().map(|id| id.trim().to_owned());
    let id = id_file(root).ok().and_then(read).or_else(|| read(root.join(LOCAL).join("id")))?;
    (!id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')).then_some(id)
}

fn recorded_root(state: &StateDir) -> io::Result<PathBuf> {
    fs::read_to_string(state.path().join("root")).map(PathBuf::from)
}

/// Whether `root` is a copy of a checkout that still uses this state, and not that checkout moved.
fn is_anothers(state: &StateDir, root: &Path) -> bool {
    recorded_root(state)
        .is_ok_and(|recorded| recorded != root && read_id(&recorded).as_deref() == Some(state.id()))
}

/// Whether agents have used this state, and its database is gone. A new database would count its
/// messages, jobs and worktrees from 1 again, so the project gets a new folder and this one is kept.
pub(crate) fn is_abandoned(state: &StateDir) -> bool {
    state.path().join("agents").exists() && !crate::store::database(state).exists()
}
