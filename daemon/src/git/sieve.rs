//! What no commit of vigil's takes in: secrets, large files, dependency folders and caches.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use regex_lite::Regex;
use vigil_protocol::{
    api::Env,
    proof::{Unfit, Withheld},
    secrets::{Secrets, is_env_file},
};

use crate::patterns::Patterns;

const CACHES: [&str; 18] = [
    "node_modules",
    "__pycache__",
    ".venv",
    ".tox",
    ".nox",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".ipynb_checkpoints",
    ".gradle",
    ".next",
    ".turbo",
    ".parcel-cache",
    ".pnpm-store",
    ".nyc_output",
    ".direnv",
    ".terraform",
];
/// A folder with one of these says that it is a cache, or an environment.
const TAGS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const CACHED_FILES: [&str; 6] =
    [".pyc", ".tsbuildinfo", ".eslintcache", ".coverage", ".DS_Store", "nohup.out"];

/// A private key, and the tokens of GitHub, GitLab, Anthropic, OpenAI, Stripe, Slack, PyPI, Hugging Face and npm, whoever's they are.
const KEYS: &str = r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]{0,200}?[A-Za-z0-9+/]{40}|\b(?:gh[pousr]_|github_pat_|sk-ant-|sk-proj-|sk_live_|xox[bp]-|pypi-AgE)[\w-]{24,}|\bglpat-[\w-]{20,}|\b(?:hf|npm)_[A-Za-z0-9]{34,}";
const KEY_STARTS: [&str; 16] = [
    "PRIVATE KEY",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "sk-ant-",
    "sk-proj-",
    "sk_live_",
    "xoxb-",
    "xoxp-",
    "pypi-AgE",
    "glpat-",
    "hf_",
    "npm_",
];

/// The default lets all through.
#[derive(Debug, Default)]
pub(crate) struct Sieve {
    /// The user's checkout. `None` is no sieve.
    pub(super) project: Option<PathBuf>,
    pub(super) max_file: u64,
    /// The patterns of the paths that the user wants all the same.
    allowed: Vec<String>,
    env: Env,
    secrets: OnceLock<Secrets>,
}

impl Sieve {
    pub(crate) fn new(project: &Path, max_file: u64, allowed: &[String], env: Env) -> Self {
        Self {
            project: Some(project.into()),
            max_file,
            allowed: allowed.into(),
            env,
            secrets: OnceLock::new(),
        }
    }

    /// Takes the paths out of `paths` that the user has allowed.
    pub(super) fn unless_allowed(&self, mut paths: Vec<PathBuf>) -> anyhow::Result<Vec<PathBuf>> {
        let allowed = Patterns::new(&self.allowed)?;
        paths.retain(|path| self.project.is_some() && !allowed.covers(&path.to_string_lossy()));
        Ok(paths)
    }

    /// Why this new file of `dir` stays out, if it does. A folder that git `tracks` is the project's, whatever its name.
    pub(super) fn judge(&self, dir: &Path, path: &Path, tracks: impl Fn(&Path) -> bool) -> Option<Withheld> {
        let name = path.file_name()?.to_string_lossy();
        let withheld = |why| Some(Withheld { path: path.display().to_string(), why });
        let folders = Vec::from_iter(path.ancestors().filter(|folder| folder.file_name().is_some()));
        let is_a_folder = |folder: &Path| folder != path || dir.join(folder).is_dir();
        if let Some(cache) = folders
            .into_iter()
            .rfind(|folder| is_a_folder(folder) && is_cache(&dir.join(folder)) && !tracks(folder))
        {
            return Some(Withheld { path: format!("{}/", cache.display()), why: Unfit::Cache });
        }
        let meta = dir.join(path).symlink_metadata().ok().filter(fs::Metadata::is_file)?;

        if CACHED_FILES.iter().any(|end| name.ends_with(end)) {
            withheld(Unfit::Cache)
        } else if meta.len() > self.max_file {
            withheld(Unfit::Large)
        } else if is_env_file(&name) || self.adds_a_secret(&[], &fs::read(dir.join(path)).ok()?) {
            withheld(Unfit::Secret)
        } else {
            None
        }
    }

    pub(super) fn adds_a_secret(&self, before: &[u8], after: &[u8]) -> bool {
        static PATTERN: OnceLock<Regex> = OnceLock::new();
        let Some(project) = &self.project else { return false };
        let secrets = self.secrets.get_or_init(|| Secrets::of(project, &self.env));
        let [old, new] = [before, after].map(String::from_utf8_lossy);
        let keys = PATTERN.get_or_init(|| Regex::new(KEYS).expect("a valid pattern"));
        // The pattern is slow on a large file, and few files come near it.
        let may_hold_one = KEY_STARTS.iter().any(|start| new.contains(start));
        !secrets.within(after).is_subset(&secrets.within(before))
            || may_hold_one && keys.find_iter(&new).any(|key| !old.contains(key.as_str()))
    }
}

/// Whether a folder holds only what a build, an install or a test run can make again.
pub(crate) fn is_cache(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    CACHES.contains(&&*name)
        || name.ends_with(".egg-info")
        || TAGS.iter().any(|tag| folder.join(tag).exists())
}
