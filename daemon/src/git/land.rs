//! The last step of `vigil land`: moving the user's branch to what was built for it, or saying exactly why not.

use std::{collections::BTreeSet, path::Path};

use vigil_protocol::{api::Problem, text};

use super::Git;

fn refuse<T>(cause: String, next: &str) -> anyhow::Result<T> {
    Err(Problem::refused(format!("{cause}. Nothing was changed")).next(next).into())
}

impl Git {
    /// The branch that the user is on, and its commit.
    pub(crate) fn landing_place(&self) -> anyhow::Result<(String, String)> {
        let Ok(target) = self.run(&["symbolic-ref", "--short", "HEAD"]) else {
            return refuse("you are on no branch".into(), "switch to the branch that should get the result");
        };
        if ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"].iter().any(|name| self.commit(name).is_some()) {
            return refuse("git is in the middle of a merge".into(), "finish or abort that first");
        }
        Ok((target, self.run(&["rev-parse", "HEAD"])?))
    }

    /// Whether a branch of the user's, here or on a remote, holds this commit.
    pub(crate) fn is_landed(&self, commit: &str) -> bool {
        let holders = self.run(&[
            "for-each-ref",
            "--contains",
            commit,
            "--format=%(refname)",
            "refs/heads",
            "refs/remotes",
        ]);
        holders
            .unwrap_or_default()
            .lines()
            .any(|name| !name.contains("/vigil/") && !name.contains("/vigil-work/"))
    }

    /// Moves the user's branch from `place` to `result`, which was built on it for a night that began at `base`.
    pub(crate) fn land(&self, place: &(String, String), base: &str, result: &str) -> anyhow::Result<String> {
        if self.landing_place()? != *place {
            return refuse("your branch has moved while the checks ran".into(), "land again");
        }
        let included =
            if self.contains(result, base) { self.still_included(base, &place.1)? } else { Vec::new() };
        let adopts = !included.is_empty();
        let head = if adopts { base } else { &place.1 };

        let incoming = self.differing(head, result)?;
        let in_the_way = self.untracked_in_the_way(head, &incoming)?;
        if !in_the_way.is_empty() {
            let cause = format!("landing would overwrite what git does not track: {}", list(&in_the_way));
            return refuse(cause, "move that aside, and land again");
        }
        let mut dirty = self.changes()?;
        dirty.retain(|path| incoming.contains(path) && !included.contains(path));
        if !dirty.is_empty() {
            let cause =
                format!("you have uncommitted changes in files that the night changed too: {}", list(&dirty));
            return refuse(cause, "commit them, and land again");
        }

        if adopts {
            self.run(&["reset", "--quiet", "--soft", base])?;
            self.run(
                &["reset", "--quiet", base, "--"]
                    .into_iter()
                    .chain(included.iter().map(String::as_str))
                    .collect::<Vec<_>>(),
            )?;
        }
        self.run(&[
            "merge",
            "--quiet",
            "--ff-only",
            "--no-overwrite-ignore",
            "--no-autostash",
            "--no-verify-signatures",
            result,
        ])?;
        let adopted =
            if adopts { " The changes that you included at Ready are now a commit too." } else { "" };
        let unsigned = if self.signs_commits() { " Its commits are not signed." } else { "" };
        let commits = self.run(&["rev-list", "--count", &format!("{head}..{result}")])?.parse()?;
        let (commits, files) = (text::count(commits, "commit"), text::count(incoming.len(), "file"));
        Ok(format!("Landed {commits} on {}: {files} changed.{adopted}{unsigned}", place.0))
    }

    /// The uncommitted changes that the night began from, if all are still exactly as they were.
    fn still_included(&self, base: &str, head: &str) -> anyhow::Result<Vec<String>> {
        if self.commit(&format!("{base}^")).as_deref() != Some(head) {
            return Ok(Vec::new());
        }
        let (included, edited) = (self.differing(head, base)?, self.differing(base, &self.working_tree()?)?);
        // A file that is staged and then changed again has a version that only the index holds.
        let (staged, unstaged) = (
            self.paths(&["diff", "--cached", "--name-only", "-z"])?,
            self.paths(&["diff", "--name-only", "-z"])?,
        );
        let is_intact =
            |path: &String| !(edited.contains(path) || staged.contains(path) && unstaged.contains(path));
        Ok(if included.iter().all(is_intact) { included } else { Vec::new() })
    }

    /// git overwrites ignored files without a word, so this looks for itself.
    fn untracked_in_the_way(&self, head: &str, incoming: &[String]) -> anyhow::Result<Vec<String>> {
        let tracked: BTreeSet<String> =
            self.paths(&["ls-tree", "-r", "--name-only", "-z", head])?.into_iter().collect();
        let mut found = BTreeSet::new();
        for path in incoming.iter().filter(|path| !tracked.contains(*path)) {
            for part in Path::new(path).ancestors().filter_map(Path::to_str).filter(|part| !part.is_empty()) {
                let Ok(meta) = self.dir.join(part).symlink_metadata() else { continue };
                let blocks = match (meta.is_dir(), part == path) {
                    (true, true) => !self.paths(&["ls-files", "-z", "--others", "--", part])?.is_empty(),
                    (true, false) => false,
                    (false, _) => !tracked.contains(part),
                };
                found.extend(blocks.then(|| part.to_owned()));
            }
        }
        Ok(found.into_iter().collect())
    }
}

fn list(paths: &[String]) -> String {
    text::list(paths, 400)
}
