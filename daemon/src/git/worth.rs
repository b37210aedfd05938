//! Whether a worktree holds anything that exists nowhere else.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use vigil_protocol::text;

use super::{Git, is_cache};
use crate::patterns::Patterns;

impl Git {
    /// The submodules that hold changes or commits which exist nowhere else. A commit of this worktree would lack those.
    pub(crate) fn changed_submodules(&self) -> anyhow::Result<Vec<String>> {
        let mut changed = Vec::new();
        for git in self.checked_out_submodules() {
            let own_commits = git.run(&[
                "rev-list",
                "--max-count=1",
                "HEAD",
                "--not",
                "--remotes",
                "--tags",
                "--glob=refs/vigil",
            ])?;
            if !own_commits.is_empty() || !git.changes()?.is_empty() {
                changed.push(git.dir.strip_prefix(&self.dir)?.display().to_string());
            }
        }
        Ok(changed)
    }

    /// What removing this worktree would lose. Links, caches, `results`, and ignored files that are no newer than `set_up`, are no loss.
    pub(crate) fn would_lose(
        &self,
        set_up: SystemTime,
        results: &Patterns,
    ) -> anyhow::Result<Option<String>> {
        let list = |what: &str, paths: &[String]| Some(format!("it has {what}: {}", text::list(paths, 200)));
        if self.run(&["for-each-ref", "--count=1", "--contains", "HEAD", "refs/heads"])?.is_empty() {
            return Ok(Some("it has commits that no branch holds".into()));
        }
        for git in self.checked_out_submodules().iter().chain([self]) {
            let is_spare = |path: &Path| is_cached(&git.dir, path) || results.covers(&path.to_string_lossy());
            let mut changes = git.changes()?;
            let untracked = git.paths(&["ls-files", "-z", "--others", "--exclude-standard"])?;
            let untracked = std::collections::BTreeSet::from_iter(untracked);
            changes.retain(|path| !untracked.contains(path) || !is_spare(path.as_ref()));
            if !changes.is_empty() {
                return Ok(list("uncommitted changes", &changes));
            }
            if git.dir != self.dir
                && !git
                    .run(&[
                        "rev-list",
                        "--max-count=1",
                        "HEAD",
                        "--branches",
                        "--not",
                        "--remotes",
                        "--tags",
                        "--glob=refs/vigil",
                    ])?
                    .is_empty()
            {
                return Ok(Some(format!("its submodule {} has commits of its own", git.dir.display())));
            }
            let files = git.files(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard"])?;
            let is_a_loss = |path: &&PathBuf| is_newer(&git.dir.join(path), set_up) && !is_spare(path);
            let ignored: Vec<String> =
                files.iter().filter(is_a_loss).map(|path| path.display().to_string()).collect();
            if !ignored.is_empty() {
                return Ok(list("ignored files", &ignored));
            }
        }
        Ok(None)
    }
}

/// By the time of its last change, which a program that unpacks or copies a file cannot set back.
/// A file that cannot be looked at may well be new.
fn is_newer(path: &Path, than: SystemTime) -> bool {
    let changed = |meta: std::fs::Metadata| {
        let at = jiff::Timestamp::new(meta.ctime(), meta.ctime_nsec().try_into().unwrap_or(0));
        // git lists a repository inside an ignored folder as that folder.
        meta.is_dir()
            || !meta.is_symlink()
                && at.ok().zip(jiff::Timestamp::try_from(than).ok()).is_none_or(|(at, than)| at > than)
    };
    path.symlink_metadata().map_or(true, changed)
}

fn is_cached(root: &Path, path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1).filter(|dir| dir.file_name().is_some());
    folders.any(|dir| is_cache(&root.join(dir)))
}
