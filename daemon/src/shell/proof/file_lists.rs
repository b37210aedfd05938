//! What has changed where git does not look: outside a repository, in links, and in ignored files.
//!
//! The files are listed before the first worker starts, and again as each goal is done. So what a goal
//! that was cancelled left behind counts against the next one.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, Path, PathBuf},
};

use vigil_protocol::{
    files,
    proof::{Change, ChangeKind},
    text,
};
use walkdir::{DirEntry, WalkDir};

use crate::{
    core::{Site, night::Workspace},
    patterns::{Patterns, fixed_start},
    shell::Daemon,
};

/// How many files are looked at.
const MOST_FILES: usize = 20_000;
/// A larger file is known by its size and its time, and is not read.
const LARGEST_READ: u64 = 4 << 20;
const FILLED_BY_TOOLS: [&str; 10] =
    [".git", ".local", ".venv", "venv", ".tox", ".nox", ".pi", "node_modules", "__pycache__", "target"];

/// A hash of each file. `None` if there are too many.
type FileList = Option<BTreeMap<String, String>>;

impl Daemon {
    /// Makes each list that is missing. With `again`, it also replaces those that no unfinished work depends on.
    pub(super) fn list_files(&self, site: &Site, again: bool) -> anyhow::Result<()> {
        let in_use = |pattern: &str| site.protect.iter().any(|(other, in_use)| other == pattern && *in_use);
        let patterns = site.protect.iter().map(|(pattern, _)| Some(pattern.as_str()));
        for scope in patterns.chain((site.workspace == Workspace::Plain).then_some(None)) {
            let file = self.list_file(site, scope);
            if !file.exists() || again && !scope.is_some_and(in_use) {
                self.write_list(&file, site, scope)?;
            }
        }
        Ok(())
    }

    /// How the files that a `protect` pattern covers, or else all of them, differ from their list.
    /// `None` if there are too many to tell.
    pub(super) fn changes_since_listed(
        &self,
        site: &Site,
        scope: Option<&str>,
    ) -> anyhow::Result<Option<Vec<Change>>> {
        self.list_files(site, false)?;
        self.changes_since(&self.list_file(site, scope), site, scope)
    }

    /// Outside git, a list of all the files stands for a commit. `name` says of what, such as a goal's claim.
    pub(super) fn list_as(&self, site: &Site, name: &str) -> anyhow::Result<()> {
        self.write_list(&self.list_file(site, None).with_extension(format!("{name}.json")), site, None)
    }

    /// With too many files to tell, a claim has a doubt that says so.
    pub(super) fn changed_since_list(&self, site: &Site, name: &str) -> anyhow::Result<Vec<String>> {
        let file = self.list_file(site, None).with_extension(format!("{name}.json"));
        if !file.exists() {
            return Ok(vec!["any file".into()]);
        }
        Ok(self.changes_since(&file, site, None)?.into_iter().flatten().map(|change| change.path).collect())
    }

    fn write_list(&self, file: &Path, site: &Site, scope: Option<&str>) -> anyhow::Result<()> {
        fs::create_dir_all(file.parent().unwrap_or(file))?;
        Ok(files::write_json(file, &self.hash_files(site, scope)?)?)
    }

    fn changes_since(
        &self,
        list: &Path,
        site: &Site,
        scope: Option<&str>,
    ) -> anyhow::Result<Option<Vec<Change>>> {
        let Some((before, now)) = files::read_json::<FileList>(list)?.zip(self.hash_files(site, scope)?)
        else {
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

    fn hash_files(&self, site: &Site, scope: Option<&str>) -> anyhow::Result<FileList> {
        let root = &self.project.root;
        let start: PathBuf = fixed_start(scope.unwrap_or_default())
            .components()
            .filter(|part| matches!(part, Component::Normal(_)))
            .collect();
        // Of the user's own folder, a worktree has only the links.
        let links = site.links.iter().map(PathBuf::from);
        let narrower = |link: PathBuf| {
            if start.starts_with(&link) {
                Some(start.clone())
            } else {
                link.starts_with(&start).then_some(link)
            }
        };
        let starts = if site.workspace.is_worktree() {
            links.filter_map(narrower).collect()
        } else {
            vec![start.clone()]
        };
        let mut paths: Vec<PathBuf> = starts.iter().flat_map(|start| paths_under(root, start)).collect();
        if paths.len() >= MOST_FILES {
            return Ok(None);
        }
        if let Some(pattern) = scope {
            let protected = Patterns::new(&[pattern.into()])?;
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

    fn list_file(&self, site: &Site, scope: Option<&str>) -> PathBuf {
        let name = format!("census/{}-{:.12}.json", site.night, scope.map_or("all".into(), text::hash));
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
