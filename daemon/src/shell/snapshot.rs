//! A copy of what the user could not get back, in case an agent reaches it.
//!
//! The supervisor is outside the shield, so even a night that has one keeps the uncommitted files.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::Context;
use vigil_protocol::{files, places::StateDir};

use super::{Daemon, proof::paths_under};
use crate::core::night::Workspace;

/// The smallest uncommitted files are copied until they come to this, and so are those that git ignores.
const MOST_BYTES: u64 = 200 << 20;
const UNCOMMITTED: &str = "uncommitted.json";
/// This file is there if workers could reach the user's folder.
const EXPOSED: &str = "exposed";

/// It holds `files`, and in git `refs.txt`.
fn folder(state: &StateDir, night: u32) -> PathBuf {
    state.path().join(format!("snapshots/{night}"))
}

/// A night's snapshot, if the user may have a use for it.
pub(crate) fn worth_naming(state: &StateDir, night: u32, project: &Path) -> Option<PathBuf> {
    let (place, stat) = (folder(state, night), |file: PathBuf| file.symlink_metadata().ok());
    let copies = place.join("files");
    let has_changed = |path: &PathBuf| match (stat(project.join(path)), stat(copies.join(path))) {
        (Some(now), Some(copy)) => now.len() != copy.len() || now.modified().ok() > copy.modified().ok(),
        _ => true,
    };
    let is_wanted = place.join(EXPOSED).exists() || paths_under(&copies, "".as_ref()).iter().any(has_changed);
    (is_wanted && copies.exists()).then_some(place)
}

impl Daemon {
    /// Takes this night's, unless there is one.
    pub(super) fn take_snapshot(&self) -> anyhow::Result<()> {
        let (state, root, git) = (self.state(), &self.project.root, self.git());
        let place = folder(&self.project.state, state.counters.night);
        if place.exists() {
            return Ok(());
        }
        let all = place.parent().unwrap_or(&place);
        let new = fs::create_dir_all(all).and_then(|()| tempfile::tempdir_in(all))?;
        let [uncommitted, mut others] = if *state.workspace() == Workspace::Plain {
            [Vec::new(), vec![PathBuf::new()]]
        } else {
            let refs = [git.run(&["for-each-ref"])?, git.run(&["stash", "list", "--format=%H %gd %gs"])?];
            fs::write(new.path().join("refs.txt"), refs.join("\n") + "\n")?;
            git.uncommitted_files()?
        };
        if self.is_shielded() {
            others.clear();
        } else {
            fs::write(new.path().join(EXPOSED), "")?;
        }
        for path in [&uncommitted, &others].into_iter().flat_map(|starts| smallest_under(root, starts)) {
            copy(&root.join(&path), &new.path().join("files").join(&path))
                .with_context(|| format!("cannot keep a copy of {}", path.display()))?;
        }
        files::write_json(
            &new.path().join(UNCOMMITTED),
            &Vec::from_iter(uncommitted.iter().map(|path| path.to_string_lossy())),
        )?;
        Ok(fs::rename(&new, &place).or_else(|error| if place.exists() { Ok(()) } else { Err(error) })?)
    }

    /// The files that hold the user's uncommitted work. In place, those that did at Ready.
    pub(super) fn users_work(&self) -> anyhow::Result<Vec<PathBuf>> {
        let (state, git) = (self.state(), self.git());
        let list = folder(&self.project.state, state.counters.night).join(UNCOMMITTED);
        let paths: Vec<String> = match list.exists() && !state.workspace().is_worktree() {
            true => files::read_json(&list)?,
            false if git.top()?.is_some() => git.changes()?,
            false => Vec::new(),
        };
        Ok(paths.iter().map(|path| self.project.root.join(path)).collect())
    }
}

fn smallest_under(root: &Path, starts: &[PathBuf]) -> impl Iterator<Item = PathBuf> + use<> {
    let sized = |path: PathBuf| Some((root.join(&path).symlink_metadata().ok()?.len(), path));
    let files: BTreeSet<_> =
        starts.iter().flat_map(|start| paths_under(root, start)).filter_map(sized).collect();
    files.into_iter().scan(0, |total, (bytes, path)| {
        *total += bytes;
        (*total <= MOST_BYTES).then_some(path)
    })
}

/// A socket or a pipe holds nothing, and a file that the user cannot read is not theirs.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    let copied = match from.read_link() {
        Ok(target) => symlink(target, to),
        Err(_) if from.is_file() => fs::copy(from, to).map(drop),
        Err(_) => Ok(()),
    };
    copied.or_else(|error| if error.kind() == io::ErrorKind::PermissionDenied { Ok(()) } else { Err(error) })
}
