//! What has changed where git does not look: outside a repository, in links, and in ignored files.
//!
//! A census is taken before the first worker starts, and again as each goal is done. So what a goal
//! that was cancelled left behind counts against the next one.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, Path, PathBuf},
};

use vigil_protocol::{GoalId, files, text};
use walkdir::{DirEntry, WalkDir};

use super::protect::{Protected, fixed_start};
use crate::{
    core::state::Workspace,
    git::{Change, ChangeKind},
    shell::Daemon,
};

/// How many files are looked at.
pub(super) const MOST_FILES: usize = 20_000;
/// A larger file is known by its size and its time, and is not read.
const LARGEST_READ: u64 = 4 << 20;
const FILLED_BY_TOOLS: [&str; 10] =
    [".git", ".local", ".venv", "venv", ".tox", ".nox", ".pi", "node_modules", "__pycache__", "target"];

/// A hash of each file. `None` if there are too many.
type Census = Option<BTreeMap<String, String>>;

impl Daemon {
    /// Takes each census that is missing. With `again`, it also replaces those that no unfinished work depends on.
    pub(super) fn take_census(&self, again: bool) -> anyhow::Result<()> {
        let state = self.state();
        let in_use = |pattern: &str| {
            state.goals.iter().any(|goal| {
                goal.hold.is_some() && goal.begun && goal.terms.protect.iter().any(|own| own == pattern)
            })
        };
        let patterns =
            state.goals.iter().flat_map(|goal| &goal.terms.protect).map(|pattern| Some(pattern.as_str()));
        for scope in patterns.chain((*state.workspace() == Workspace::Plain).then_some(None)) {
            let file = self.census_file(scope);
            if !file.exists() || again && !scope.is_some_and(in_use) {
                fs::create_dir_all(file.parent().unwrap_or(&file))?;
                files::write_json(&file, &self.count(scope)?)?;
            }
        }
        Ok(())
    }

    /// How the files that a `protect` pattern covers, or else all of them, differ from their census.
    /// `None` if there are too many to tell.
    pub(super) fn changes_since_census(&self, scope: Option<&str>) -> anyhow::Result<Option<Vec<Change>>> {
        self.take_census(false)?;
        self.changes_since(&self.census_file(scope), scope)
    }

    /// Outside git, this stands for the commit of a claim that has passed.
    pub(super) fn take_census_of_claim(&self, goal: GoalId) -> anyhow::Result<()> {
        Ok(files::write_json(&self.claim_census_file(goal), &self.count(None)?)?)
    }

    /// With too many files to tell, the claim has a doubt that says so.
    pub(super) fn changed_since_claim(&self, goal: GoalId) -> anyhow::Result<Vec<String>> {
        let file = self.claim_census_file(goal);
        if !file.exists() {
            return Ok(vec!["any file".into()]);
        }
        Ok(self.changes_since(&file, None)?.into_iter().flatten().map(|change| change.path).collect())
    }

    fn claim_census_file(&self, goal: GoalId) -> PathBuf {
        self.census_file(None).with_extension(format!("{goal}.json"))
    }

    fn changes_since(&self, census: &Path, scope: Option<&str>) -> anyhow::Result<Option<Vec<Change>>> {
        let Some((before, now)) = files::read_json::<Census>(census)?.zip(self.count(scope)?) else {
            return Ok(None);
        };
        let change = |path: &String| {
            let kind = match (before.get(path), now.get(path)) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Removed,
                (before, now) if before == now => return None,
                _ => ChangeKind::Changed,
            };
            Some(Change { path: path.clone(), kind })
        };
        Ok(Some(
            before
                .keys()
                .chain(now.keys().filter(|path| !before.contains_key(*path)))
                .filter_map(change)
                .collect(),
        ))
    }

    fn count(&self, scope: Option<&str>) -> anyhow::Result<Census> {
        let (state, root) = (self.state(), &self.project.root);
        let start: PathBuf = fixed_start(scope.unwrap_or_default())
            .components()
            .filter(|part| matches!(part, Component::Normal(_)))
            .collect();
        // Of the user's own folder, a worktree has only the links.
        let links = state.settings.worker.links().into_iter().map(PathBuf::from);
        let narrower = |link: PathBuf| {
            if start.starts_with(&link) {
                Some(start.clone())
            } else {
                link.starts_with(&start).then_some(link)
            }
        };
        let starts = if state.workspace().is_worktree() {
            links.filter_map(narrower).collect()
        } else {
            vec![start.clone()]
        };
        let mut paths: Vec<PathBuf> = starts.iter().flat_map(|start| paths_under(root, start)).collect();
        if paths.len() >= MOST_FILES {
            return Ok(None);
        }
        if let Some(pattern) = scope {
            let protected = Protected::new(&[pattern.into()])?;
            paths.retain(|path| protected.covers(&path.to_string_lossy()));
        }
        let hash = |path: PathBuf| {
            let file = root.join(&path);
            let read = |meta: fs::Metadata| match meta.is_file() && meta.len() <= LARGEST_READ {
                true => fs::read(&file).map(text::hash),
                false => Ok(format!("{} {:?}", meta.len(), meta.modified())),
            };
            // A file that cannot be read is there all the same.
            (
                path.display().to_string(),
                file.metadata().and_then(read).unwrap_or_else(|error| error.to_string()),
            )
        };
        Ok(Some(paths.into_iter().map(hash).collect()))
    }

    fn census_file(&self, scope: Option<&str>) -> PathBuf {
        let name = format!(
            "census/{}-{:.12}.json",
            self.state().counters.night,
            scope.map_or("all".into(), text::hash)
        );
        self.project.state.path().join(name)
    }
}

/// The files at or under `start`, as paths from `root`, leaving out the folders that tools fill.
pub(crate) fn files_under(root: &Path, start: &Path) -> Vec<String> {
    paths_under(root, start).iter().map(|path| path.display().to_string()).collect()
}

/// The same exactly, for opening the files. A name need not be text.
pub(crate) fn paths_under(root: &Path, start: &Path) -> Vec<PathBuf> {
    let is_a_tools = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let by_name = FILLED_BY_TOOLS.contains(&&*name) || name.starts_with('.') && name.ends_with("cache");
        by_name && entry.depth() > 0 && entry.file_type().is_dir()
    };
    // `start` itself may be a link to a folder, which is followed.
    let is_file = |entry: &DirEntry| {
        if entry.depth() == 0 { entry.path().is_file() } else { !entry.file_type().is_dir() }
    };
    let entries =
        WalkDir::new(root.join(start)).into_iter().filter_entry(|entry| !is_a_tools(entry)).flatten();
    let from_root = |entry: DirEntry| Some(entry.path().strip_prefix(root).ok()?.into());
    entries.filter(is_file).filter_map(from_root).take(MOST_FILES).collect()
}
