//! `vigil land`: merges the result branch into the user's, or says exactly why not.

use std::{collections::BTreeSet, path::Path};

use vigil_protocol::{api::Problem, text};

use super::{Git, Merge};

impl Git {
    /// `branch` began at `base`, and vigil last put it at `tip`. `scratch` is a path at which to
    /// try the merge.
    pub(crate) fn land(
        &self,
        branch: &str,
        base: &str,
        tip: &str,
        scratch: &Path,
    ) -> Result<String, Problem> {
        self.try_land(branch, base, tip, scratch)
            .map_err(|error| error.downcast().unwrap_or_else(Problem::could_not_tell))
    }

    fn try_land(&self, branch: &str, base: &str, tip: &str, scratch: &Path) -> anyhow::Result<String> {
        let refuse = |cause: String, next: &str| {
            Err(Problem::refused(format!("{cause}. Nothing was changed")).next(next).into())
        };
        let Ok(target) = self.run(&["symbolic-ref", "--short", "HEAD"]) else {
            return refuse("you are on no branch".into(), "switch to the branch that should get the result");
        };
        let (tip, mut head) = (tip.to_owned(), self.run(&["rev-parse", "HEAD"])?);
        let strays = self
            .run(&["rev-list", "--count", &format!("{tip}..{}", self.tip(branch)?)])?
            .parse()
            .unwrap_or(0);
        let left_out = format!(
            " {branch} also holds {} that vigil did not check, and left out.",
            text::count(strays, "commit")
        );
        let left_out = if strays > 0 { &left_out } else { "" };
        if tip == base {
            return refuse(
                format!("no finished goal has changed a file, so there is nothing to land.{left_out}")
                    .trim_end_matches('.')
                    .into(),
                "see `vigil report`",
            );
        }
        if self.contains(&head, &tip) {
            return Ok(format!("{target} already has everything that was proven.{left_out}"));
        }
        if ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"].iter().any(|name| self.commit(name).is_some()) {
            return refuse("git is in the middle of a merge".into(), "finish or abort that first");
        }

        let included = self.still_included(base, &head)?;
        let adopts = !included.is_empty();
        if adopts {
            head = base.into();
        }
        let (result, how) = if self.contains(&tip, &head) {
            (tip, "by fast-forward")
        } else {
            match self.checkout(scratch, &head)?.merge(&tip, &format!("Merge branch '{branch}'"))? {
                Merge::Clean(commit) => (commit, "with a merge commit"),
                Merge::Conflict(files) => {
                    let next = format!("run `git merge {branch}` and settle the conflicts");
                    return refuse(format!("{branch} conflicts with {target} in {}", list(&files)), &next);
                }
            }
        };

        let incoming = self.differing(&head, &result)?;
        let in_the_way = self.untracked_in_the_way(&head, &incoming)?;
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
            &result,
        ])?;
        let adopted =
            if adopts { " The changes that you included at Ready are now a commit too." } else { "" };
        let unsigned = if self.signs_commits() { " Its commits are not signed." } else { "" };
        Ok(format!(
            "Landed {branch} on {target} {how}: {} changed.{adopted}{unsigned}{left_out}",
            text::count(incoming.len(), "file")
        ))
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
