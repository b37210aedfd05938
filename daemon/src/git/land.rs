//! The last step of `vigil land`: moving the user's branch to what was built for it, or saying exactly why not.
//!
//! A landing happens whole or not at all. Its files and its branch move in one process that outlives vigil. If that
//! process fails, the files are put back, and if it is killed, the next landing takes up the files that it had written.

use std::{collections::BTreeSet, path::Path};

use serde::{Deserialize, Serialize};
use vigil_protocol::{api::Problem, text};

use super::Git;

/// Its arguments are the files' commit, the new one, the branch and that branch's commit.
const MOVE: &str = r#"alias.vigil-land=!move() {
    trap '' HUP INT PIPE
    git read-tree -m -u "$1" "$2" || exit
    git update-ref -m 'vigil land' "$3" "$2" "$4" || { git read-tree -m -u "$2" "$1"; exit 1; }
}; move"#;

/// The branch that the user is on, and its commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub branch: String,
    pub head: String,
}

/// How the user's files get from where they are to a result.
pub(crate) struct Way {
    /// The commit that they match, which is the night's base if that holds their uncommitted changes.
    from: String,
    /// Those changes, and the files that are already as the result has them.
    included: Vec<String>,
    present: Vec<String>,
    incoming: Vec<String>,
}

impl Way {
    pub(crate) fn commits_included_changes(&self) -> bool {
        !self.included.is_empty()
    }
}

pub(super) fn refuse<T>(cause: impl std::fmt::Display, next: impl Into<String>) -> anyhow::Result<T> {
    Err(Problem::refused(format!("{cause}. Nothing was changed")).next(next).into())
}

impl Git {
    pub(crate) fn landing_place(&self) -> anyhow::Result<Place> {
        let name = self.run(&["symbolic-ref", "HEAD"]).unwrap_or_default();
        let Some(branch) = name.strip_prefix("refs/heads/") else {
            return refuse("you are on no branch", "switch to the branch that should get the result");
        };
        if ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"].iter().any(|name| self.commit(name).is_some()) {
            return refuse("git is in the middle of a merge", "finish or abort that first");
        }
        Ok(Place { branch: branch.into(), head: self.run(&["rev-parse", "HEAD"])? })
    }

    /// Those of these commits that a branch of the user's holds, here or on a remote.
    pub(crate) fn landed_among<'a>(
        &self,
        commits: impl IntoIterator<Item = &'a String>,
    ) -> anyhow::Result<BTreeSet<String>> {
        let list = |args: &[&str], input: &[u8]| {
            self.fed(&[&["rev-list", "--ignore-missing", "--stdin"], args].concat(), input)
        };
        let known = list(
            &["--no-walk"],
            commits.into_iter().map(|commit| format!("{commit}\n")).collect::<String>().as_bytes(),
        )?;
        let theirs = [
            "--not",
            "--exclude=vigil/*",
            "--exclude=vigil-work/*",
            "--branches",
            "--exclude=*/vigil/*",
            "--exclude=*/vigil-work/*",
            "--remotes",
        ];
        let (others, known) = (String::from_utf8(list(&theirs, &known)?)?, String::from_utf8(known)?);
        let others = BTreeSet::from_iter(others.lines());
        Ok(known.lines().filter(|commit| !others.contains(commit)).map(String::from).collect())
    }

    /// Refuses if `result`, which was built on `place` for a night that began at `base`, would cost the user anything.
    pub(crate) fn way_to(&self, place: &Place, base: &str, result: &str) -> anyhow::Result<Way> {
        if self.landing_place()? != *place {
            return refuse("your branch has moved meanwhile", "land again");
        }
        let files = std::cell::LazyCell::new(|| self.working_tree().map_err(|error| format!("{error:#}")));
        let differs_from = |commit: &str| {
            let files = files.as_ref().map_err(|cause| anyhow::anyhow!("{cause}"))?;
            anyhow::Ok(BTreeSet::from_iter(self.differing(commit, files)?))
        };
        // A file that is staged and then changed again has a version that only the index holds.
        let staged =
            BTreeSet::from_iter(self.paths(&["diff", "--cached", "--name-only", "-z", "--no-renames"])?);
        let mut twice = BTreeSet::from_iter(self.paths(&["diff", "--name-only", "-z", "--no-renames"])?);
        twice.retain(|path| staged.contains(path));

        let has_snapshot =
            self.commit(&format!("{base}^")).as_ref() == Some(&place.head) && self.contains(result, base);
        let mut included = if has_snapshot { self.differing(&place.head, base)? } else { Vec::new() };
        if !included.is_empty() {
            let (edited, unlike) = (differs_from(base)?, differs_from(result)?);
            if included
                .iter()
                .any(|path| edited.contains(path) && unlike.contains(path) || twice.contains(path))
            {
                included.clear();
            }
        }
        let from = if included.is_empty() { &place.head } else { base };
        let incoming = self.differing(from, result)?;

        let changed = BTreeSet::from_iter(self.changes()?);
        let mut present = Vec::from_iter(
            incoming.iter().filter(|path| changed.contains(*path) && !twice.contains(*path)).cloned(),
        );
        if !present.is_empty() {
            let unlike = differs_from(result)?;
            present.retain(|path| !unlike.contains(path));
        }
        let excused = BTreeSet::from_iter(&present);
        let due = Vec::from_iter(incoming.iter().filter(|path| !excused.contains(path)).cloned());
        let in_the_way = self.untracked_in_the_way(from, &due)?;
        if !in_the_way.is_empty() {
            let cause = format!("landing would overwrite what git does not track: {}", list(&in_the_way));
            return refuse(cause, "move that aside, and land again");
        }
        let own = BTreeSet::from_iter(&included);
        let dirty =
            Vec::from_iter(due.into_iter().filter(|path| changed.contains(path) && !own.contains(path)));
        if !dirty.is_empty() {
            let cause =
                format!("you have uncommitted changes in files that the night changed too: {}", list(&dirty));
            return refuse(cause, "commit them, and land again");
        }
        Ok(Way { from: from.into(), included, present, incoming })
    }

    /// Moves the user's branch and files to `result`.
    pub(crate) fn land(&self, place: &Place, way: &Way, result: &str) -> anyhow::Result<()> {
        let branch = format!("refs/heads/{}", place.branch);
        let [index, lock] = <[_; 2]>::try_from(self.own_paths(["index", "index.lock"])?).unwrap_or_default();
        if lock.exists() {
            return refuse(
                format!("git has locked {}", lock.display()),
                "wait for the other git, or remove that file if none is running",
            );
        }
        let (before, written) = (std::fs::read(&index)?, index.metadata()?.modified()?);
        let attempt = || {
            self.reset_paths(&way.included, &way.from)?;
            self.reset_paths(&way.present, result)?;
            // It fails on any file that has changes, which is no harm.
            self.output(&["update-index", "-q", "--refresh"])?;
            self.run(&["-c", MOVE, "vigil-land", &way.from, result, &branch, &place.head])
        };
        let failure = attempt().err();
        if self.tip(&place.branch)? == result {
            let _ = self.run(&["update-ref", "ORIG_HEAD", &place.head]);
            return Ok(());
        }
        self.put_back(way, result)?;
        if !lock.exists() && self.tip(&place.branch)? == place.head {
            vigil_protocol::files::replace(&index, &before)?;
            std::fs::File::open(&index)?.set_modified(written)?;
        }
        refuse(
            failure.map_or("git did not move your branch".into(), |error| format!("{error:#}")),
            "mend that, and land again",
        )
    }

    /// Takes out the files of `result` that a failed landing has written or removed.
    fn put_back(&self, way: &Way, result: &str) -> anyhow::Result<()> {
        let scratch = tempfile::tempdir()?;
        let index = scratch.path().join("index");
        let (now, present) = (self.list_files_in(&index, result)?, BTreeSet::from_iter(&way.present));
        let changes = self.changes_between(result, &now)?;
        // git removes a file before it writes the new one.
        let theirs =
            changes.iter().filter(|change| change.kind != vigil_protocol::proof::ChangeKind::Removed);
        let theirs = BTreeSet::from_iter(theirs.map(|change| &change.path));
        let written = way.incoming.iter().filter(|path| !present.contains(path) && !theirs.contains(path));
        let before = self.tree_without(&now, &Vec::from_iter(written.cloned()), &way.from)?;
        self.with("GIT_INDEX_FILE", &index.to_string_lossy())
            .run(&["read-tree", "-m", "-u", &now, &before])
            .map(drop)
    }

    /// git overwrites ignored files without a word, so this looks for itself.
    fn untracked_in_the_way(&self, head: &str, incoming: &[String]) -> anyhow::Result<Vec<String>> {
        let tracked = self.entries(head)?;
        let mut found = BTreeSet::new();
        for path in incoming.iter().filter(|path| !tracked.contains_key(*path)) {
            for part in Path::new(path).ancestors().filter_map(Path::to_str).filter(|part| !part.is_empty()) {
                let Ok(meta) = self.dir.join(part).symlink_metadata() else { continue };
                let blocks = match (meta.is_dir(), part == path) {
                    (true, true) => !self.paths(&["ls-files", "-z", "--others", "--", part])?.is_empty(),
                    (true, false) => false,
                    (false, _) => !tracked.contains_key(part),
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
