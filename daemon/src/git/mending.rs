//! The states in which a worktree can be found, and which no commit should be made of.

use std::{cell::LazyCell, fs, path::PathBuf};

use vigil_protocol::{news::Setback, process, proof::ChangeKind};

use super::Git;

/// What git keeps while it is in the middle of something. A merge whose conflicts are resolved is there to be committed.
const OPERATIONS: [(&str, &str); 5] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase or `git am`"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisection"),
];
/// A larger file is not searched.
const MOST_BYTES: u64 = 16 << 20;

impl Git {
    pub(super) fn own_paths<const N: usize>(&self, names: [&str; N]) -> anyhow::Result<Vec<PathBuf>> {
        let args = Vec::from_iter(
            ["rev-parse"].into_iter().chain(names.into_iter().flat_map(|name| ["--git-path", name])),
        );
        Ok(self.run(&args)?.lines().map(|path| self.dir.join(path)).collect())
    }

    /// Removes the locks that a killed git has left on this worktree and its branch.
    pub(crate) fn clear_stale_locks(&self) -> anyhow::Result<()> {
        let branch = self.run(&["rev-parse", "--symbolic-full-name", "HEAD"])? + ".lock";
        let branch = if branch.starts_with(super::WORK_BRANCHES) { &branch } else { "HEAD.lock" };
        let mut locks = self.own_paths(["index.lock", "HEAD.lock", branch])?;
        locks.retain(|lock| lock.exists());
        let is_at_work = |found: &process::Process| {
            let program = found.command().split(' ').next().map(PathBuf::from);
            program.is_some_and(|program| program.ends_with("git")) && found.writes_in(&self.dir)
        };
        let holds_one = |found: &process::Process| locks.iter().any(|lock| found.writes_in(lock));
        if !locks.is_empty()
            && process::select(|found| is_at_work(found) || holds_one(found), |_| false).is_empty()
        {
            locks.dedup();
            locks.iter().try_for_each(fs::remove_file)?;
        }
        Ok(())
    }

    /// Why this worktree cannot be committed as it stands, if git is in the middle of something.
    pub(crate) fn unfinished_business(&self) -> anyhow::Result<Option<Setback>> {
        let marks = self.own_paths(OPERATIONS.map(|(mark, _)| mark))?;
        let operation =
            marks.iter().zip(OPERATIONS).find(|(mark, _)| mark.exists()).map(|(_, (_, name))| name.into());
        // A text file whose markers are gone is resolved, added or not. Any other conflict leaves no such sign.
        let is_resolved = |path: &String| {
            let has_both =
                [2, 3].iter().all(|side| self.succeeds(&["cat-file", "-e", &format!(":{side}:{path}")]));
            has_both
                && fs::read(self.dir.join(path))
                    .is_ok_and(|bytes| !bytes.contains(&0) && conflicts(&bytes) == 0)
        };
        let files = Vec::from_iter(self.unmerged()?.into_iter().filter(|path| !is_resolved(path)));
        Ok((operation.is_some() || !files.is_empty()).then_some(Setback::Untidy { operation, files }))
    }

    /// Why the change between two trees must not be in the result: it adds a secret, or a conflict's markers.
    pub(crate) fn flaw(&self, from: &str, to: &str) -> anyhow::Result<Option<Setback>> {
        let (blobs, mut secret, mut marked) = (self.blobs(MOST_BYTES)?, Vec::new(), Vec::new());
        let changes = self.changes_between(from, to)?;
        let removed = changes.iter().filter(|change| change.kind == ChangeKind::Removed);
        let removed = LazyCell::new(|| {
            Vec::from_iter(removed.filter_map(|change| blobs.read(from, &change.path)).flatten())
        });
        for path in
            self.sieve.unless_allowed(changes.iter().map(|change| PathBuf::from(&change.path)).collect())?
        {
            let path = path.to_string_lossy();
            let [before, after] = [from, to].map(|tree| blobs.read(tree, &path).unwrap_or_default());
            // What a removed file held has only moved.
            let adds_a_secret = self.sieve.adds_a_secret(&before, &after)
                && self.sieve.adds_a_secret(&[&before, &removed[..]].concat(), &after);
            let adds_a_conflict = conflicts(&after) > conflicts(&before)
                && conflicts(&after) > conflicts(&before) + conflicts(&removed);
            secret.extend(adds_a_secret.then(|| path.to_string()));
            marked.extend(adds_a_conflict.then(|| path.to_string()));
        }
        let untidy = (!marked.is_empty()).then_some(Setback::Untidy { operation: None, files: marked });
        Ok((!secret.is_empty()).then_some(Setback::Secret { files: secret }).or(untidy))
    }
}

fn conflicts(text: &[u8]) -> usize {
    let count = |mark: &[u8]| text.split(|byte| *byte == b'\n').filter(|line| line.starts_with(mark)).count();
    count(b"<<<<<<< ").min(count(b">>>>>>> "))
}
