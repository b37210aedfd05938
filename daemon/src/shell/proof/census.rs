//! What a goal changed in a folder that has no git to say so.

use std::{collections::BTreeMap, fs, path::Path};

use serde::{Deserialize, Serialize};
use vigil_protocol::{files, text};

use crate::git::{Change, ChangeKind};

/// How many files are looked at.
pub(super) const MOST_FILES: usize = 20_000;
/// A larger file is known by its size and its time, and is not read.
const LARGEST_READ: u64 = 4 << 20;

/// A hash of each file. `None` if there are too many.
#[derive(Serialize, Deserialize)]
pub(super) struct Census(Option<BTreeMap<String, String>>);

impl Census {
    fn take(root: &Path) -> Self {
        let hash = |path: &String| {
            let (file, meta) = (root.join(path), root.join(path).metadata().ok()?);
            let bytes = (meta.is_file() && meta.len() <= LARGEST_READ).then(|| fs::read(file).ok()).flatten();
            Some((
                path.clone(),
                bytes.map_or_else(|| format!("{} {:?}", meta.len(), meta.modified()), text::hash),
            ))
        };
        let paths = files_under(root);
        Self((paths.len() < MOST_FILES).then(|| paths.iter().filter_map(hash).collect()))
    }

    /// Records how `root` stands, unless `file` holds that already.
    pub(super) fn keep_first(root: &Path, file: &Path) -> anyhow::Result<()> {
        if !file.exists() {
            fs::create_dir_all(file.parent().unwrap_or(root))?;
            files::write_json(file, &Self::take(root))?;
        }
        Ok(())
    }

    /// How `root` differs from the record in `file`. `None` if it has too many files to tell.
    pub(super) fn changes(root: &Path, file: &Path) -> anyhow::Result<Option<Vec<Change>>> {
        Self::keep_first(root, file)?;
        let (Self(Some(before)), Self(Some(now))) = (files::read_json(file)?, Self::take(root)) else {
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
}

/// The files under `root`, leaving out hidden folders and those that tools fill.
pub(crate) fn files_under(root: &Path) -> Vec<String> {
    let (mut files, mut dirs) = (Vec::new(), vec![root.to_owned()]);
    while let Some(dir) = dirs.pop().filter(|_| files.len() < MOST_FILES) {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files.extend(entry.path().strip_prefix(root).map(|path| path.display().to_string()));
            } else if !name.starts_with('.')
                && !["node_modules", "__pycache__", "target", "venv"].contains(&&*name)
            {
                dirs.push(entry.path());
            }
        }
    }
    files
}
