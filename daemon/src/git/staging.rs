//! Turning a folder's files into a tree or a commit, with only the work in it.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use vigil_protocol::proof::{Unfit, Withheld};

use super::{Git, WORK_BRANCHES};

/// In a submodule, the commit that it was at when its worktree was last committed.
const SEEN: &str = "refs/seen-by-vigil";

/// A folder's new files.
#[derive(Default)]
struct Sifted {
    fit: Vec<PathBuf>,
    unfit: Vec<PathBuf>,
    withheld: BTreeSet<Withheld>,
}

impl Git {
    /// A worker may have switched to a branch of the user's, which vigil must not commit on.
    fn leave_any_other_branch(&self) -> anyhow::Result<()> {
        let branch = self.run(&["rev-parse", "--symbolic-full-name", "HEAD"])?;
        if !Path::new(&branch).starts_with(WORK_BRANCHES) {
            self.run(&["update-ref", "--no-deref", "HEAD", &self.run(&["rev-parse", "HEAD"])?])?;
        }
        Ok(())
    }

    /// Commits all that is in this worktree, and never a link.
    ///
    /// Merging a committed link would replace the user's real folder and delete its files. If the
    /// worker committed one, its commits are folded into a single one that lacks it.
    pub(crate) fn commit_all(&self, message: &str, onto: &str, links: &[String]) -> anyhow::Result<String> {
        let with_links = |args: &[&str]| {
            let args: Vec<&str> =
                args.iter().copied().chain(["--"]).chain(links.iter().map(String::as_str)).collect();
            if links.is_empty() { Ok(String::new()) } else { self.run(&args) }
        };
        self.leave_any_other_branch()?;
        self.unhide_files()?;
        let moved = self.stage(onto)?;
        if !with_links(&["log", "--full-history", "--format=%H", &format!("{onto}..HEAD")])?.is_empty() {
            self.run(&["reset", "--soft", &self.run(&["merge-base", onto, "HEAD"])?])?;
        }
        with_links(&["rm", "-r", "--quiet", "--force", "--cached", "--ignore-unmatch"])?;
        if !self.succeeds(&["diff", "--cached", "--quiet"]) || self.commit("MERGE_HEAD").is_some() {
            self.author().run(&["commit", "--quiet", "--cleanup=whitespace", "-m", message])?;
        }
        moved.iter().try_for_each(|module| module.run(&["update-ref", SEEN, "HEAD"]).map(drop))?;
        self.run(&["rev-parse", "HEAD"])
    }

    /// `git update-index` can mark a file so that git no longer sees its changes.
    fn unhide_files(&self) -> anyhow::Result<()> {
        let marked = self.paths(&["ls-files", "-z", "-v"])?;
        let marked =
            marked.iter().filter(|entry| !entry.starts_with(['H', 'M'])).filter_map(|entry| entry.get(2..));
        let present = Vec::from_iter(marked.map(PathBuf::from).filter(|path| self.dir.join(path).exists()));
        ["--no-assume-unchanged", "--no-skip-worktree"]
            .iter()
            .try_for_each(|how| self.update_index(&[how], present.clone()))
    }

    /// The files as they stand, as a commit on `parent`. HEAD and the index stay as they are.
    pub(crate) fn snapshot(&self, parent: &str, message: &str) -> anyhow::Result<String> {
        self.commit_tree(&self.working_tree()?, parent, message)
    }

    /// `tree`, with these paths as they are in the commit `from`.
    pub(crate) fn tree_without(&self, tree: &str, paths: &[String], from: &str) -> anyhow::Result<String> {
        let scratch = tempfile::tempdir()?;
        let git = self.with("GIT_INDEX_FILE", &scratch.path().join("index").to_string_lossy());
        git.run(&["read-tree", tree])?;
        git.reset_paths(paths, from)?;
        git.run(&["write-tree"])
    }

    pub(crate) fn commit_tree(&self, tree: &str, parent: &str, message: &str) -> anyhow::Result<String> {
        if tree == self.tree_of(parent)? {
            return Ok(parent.into());
        }
        self.author().run(&["commit-tree", tree, "-p", parent, "-m", message])
    }

    /// The files as they stand, as a tree.
    pub(crate) fn working_tree(&self) -> anyhow::Result<String> {
        self.working_tree_on("HEAD")
    }

    /// The same, where a file is new if the commit `onto` lacks it.
    pub(crate) fn working_tree_on(&self, onto: &str) -> anyhow::Result<String> {
        self.list_files_in(&tempfile::tempdir()?.path().join("index"), onto)
    }

    /// The same, by way of a new index at `copy`.
    pub(crate) fn list_files_in(&self, copy: &Path, onto: &str) -> anyhow::Result<String> {
        let real = self.dir.join(self.run(&["rev-parse", "--git-path", "index"])?);
        if real.exists() {
            fs::copy(&real, copy)?;
            // git trusts an entry only if the index is newer than its file, and a copy is always newer.
            File::options().write(true).open(copy)?.set_modified(real.metadata()?.modified()?)?;
        }
        let git = self.with("GIT_INDEX_FILE", &copy.to_string_lossy());
        git.stage(onto)?;
        git.run(&["write-tree"])
    }

    /// Whether this is one of vigil's worktrees, on a disk that keeps a file's mode.
    pub(super) fn keeps_modes(&self) -> bool {
        let is_plain = |meta: fs::Metadata| meta.is_file() && meta.permissions().mode() & 0o111 == 0;
        self.sieve.project.as_ref().is_some_and(|project| !self.dir.starts_with(project))
            && self.dir.join(".git").metadata().is_ok_and(is_plain)
    }

    /// Sorts the files that the commit `onto` lacks, whether or not they are committed here.
    fn sift(&self, onto: &str) -> anyhow::Result<Sifted> {
        let added = ["diff", "--cached", "--name-only", "-z", "--no-renames", "--diff-filter=A", onto, "--"];
        let untracked = self.files(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let (mut sifted, known) = (Sifted::default(), RefCell::new(BTreeMap::new()));
        let tracks = |folder: &Path| {
            let ask = || self.succeeds(&["cat-file", "-e", &format!("{onto}:{}", folder.display())]);
            *known.borrow_mut().entry(folder.to_owned()).or_insert_with(ask)
        };
        let gone = OnceCell::new();
        for path in self.sieve.unless_allowed([self.files(&added)?, untracked.clone()].concat())? {
            let Some(withheld) = self.sieve.judge(&self.dir, &path, tracks) else { continue };
            let is_a_pointer = || {
                self.run(&["check-attr", "filter", "--", &path.to_string_lossy()])
                    .is_ok_and(|said| said.ends_with(": lfs"))
            };
            let gone = gone.get_or_init(|| {
                self.files(&["diff", "--name-only", "-z", "--no-renames", "--diff-filter=D", onto, "--"])
                    .unwrap_or_default()
            });
            if !(withheld.why == Unfit::Large && is_a_pointer()
                || gone.iter().any(|old| self.has_moved(onto, old, &path, &withheld)))
            {
                sifted.withheld.insert(withheld);
                sifted.unfit.push(path);
            }
        }
        let unfit = BTreeSet::from_iter(&sifted.unfit);
        sifted.fit = untracked.into_iter().filter(|path| !unfit.contains(path)).collect();
        Ok(sifted)
    }

    /// Whether the file at `path` is the project's own `old` one. To commit only its removal would lose it.
    fn has_moved(&self, onto: &str, old: &Path, path: &Path, withheld: &Withheld) -> bool {
        let object = format!("{onto}:{}", old.display());
        let is_as_large = || {
            self.run(&["cat-file", "-s", &object])
                .is_ok_and(|size| size.parse().is_ok_and(|size: u64| size > self.sieve.max_file))
        };
        let is_the_same = || {
            self.run(&["rev-parse", &object]).ok()
                == self.run(&["hash-object", "--", &path.to_string_lossy()]).ok()
        };
        match withheld.why {
            Unfit::Cache => Path::new(&withheld.path)
                .parent()
                .and_then(|above| path.strip_prefix(above).ok())
                .is_some_and(|within| old.ends_with(within)),
            Unfit::Large => is_as_large() && (old.extension() == path.extension() || is_the_same()),
            _ => old.file_name() == path.file_name() || is_the_same(),
        }
    }

    /// What a commit of this folder would leave out, ignored files aside.
    pub(crate) fn withheld(&self, onto: &str) -> anyhow::Result<Vec<Withheld>> {
        let folders = self.files(&["ls-files", "-z", "--others", "--exclude-standard", "--directory"])?;
        let is_empty = |folder: &&PathBuf| {
            let mut entries =
                walkdir::WalkDir::new(self.dir.join(folder)).follow_root_links(false).into_iter().flatten();
            entries.all(|entry| entry.file_type().is_dir())
        };
        let empty = |folder: &PathBuf| Withheld { path: folder.display().to_string(), why: Unfit::Empty };
        let mut all = Vec::from_iter(
            self.sift(onto)?.withheld.into_iter().chain(folders.iter().filter(is_empty).map(empty)),
        );
        // Where there are too many to name, a secret matters most.
        all.sort_by_key(|withheld| withheld.why);
        all.truncate(20);
        Ok(all)
    }

    /// Has the index hold the folder's work. Returns the submodules that are no longer where they were.
    fn stage(&self, onto: &str) -> anyhow::Result<Vec<Self>> {
        let (Sifted { fit, unfit, .. }, pointers) = (self.sift(onto)?, self.submodule_entries(onto));
        self.run(&["add", "--update"])?;
        // A repository within this one is listed with a slash, and is none of its files.
        let fit = fit.into_iter().filter(|path| !path.as_os_str().as_bytes().ends_with(b"/"));
        self.update_index(&["--add", "--remove"], fit)?;
        self.update_index(&["--force-remove"], unfit)?;
        for (path, commit, _) in &pointers {
            self.run(&["update-index", "--cacheinfo", "160000", commit, path])?;
        }
        Ok(pointers
            .iter()
            .filter(|(.., moved)| *moved)
            .map(|(path, ..)| self.at(&self.dir.join(path)))
            .collect())
    }

    fn update_index(&self, how: &[&str], paths: impl IntoIterator<Item = PathBuf>) -> anyhow::Result<()> {
        let list: Vec<u8> =
            paths.into_iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        if !list.is_empty() {
            self.fed(&[&["update-index", "-z"], how, &["--stdin"]].concat(), &list)?;
        }
        Ok(())
    }

    /// Each submodule's path, the commit to record for it, and whether somebody has moved it there.
    ///
    /// A merge changes the entry and leaves the submodule where it was, so `git add` would undo the merge.
    fn submodule_entries(&self, onto: &str) -> Vec<(String, String, bool)> {
        let entry = |(_, path): (String, String)| {
            let module =
                Some(self.at(&self.dir.join(&path))).filter(|module| module.dir.join(".git").exists())?;
            let (head, staged) =
                (module.commit("HEAD")?, self.run(&["rev-parse", &format!(":0:{path}")]).ok()?);
            let merged = || {
                let base = self.run(&["merge-base", onto, "HEAD"]).ok()?;
                self.run(&["rev-parse", &format!("{base}:{path}")]).ok()
            };
            Some(match (module.commit(SEEN), module.commit("refs/vigil/given")) {
                (Some(seen), _) if seen == head => (path, staged, false),
                (None, Some(given)) if given == head => {
                    let commit = (staged == head).then(merged).flatten().unwrap_or(staged);
                    (path, commit, false)
                }
                _ => (path, head, true),
            })
        };
        self.submodules().into_iter().filter_map(entry).collect()
    }

    /// `commit` with these files replaced, or with `None` removed, as a new commit on it.
    pub(crate) fn edited<'a>(
        &self,
        commit: &str,
        edits: impl IntoIterator<Item = (&'a str, Option<&'a [u8]>)>,
    ) -> anyhow::Result<String> {
        let (scratch, entries) = (tempfile::tempdir()?, self.entries(commit)?);
        let git = self.with("GIT_INDEX_FILE", &scratch.path().join("index").to_string_lossy());
        let (mut blobs, mut lines) = (BTreeMap::new(), String::new());
        for (path, bytes) in edits {
            let Some((mode, old)) = entries.get(path) else { continue };
            let Some(bytes) = bytes else {
                lines += &format!("0 {old}\t{path}\0");
                continue;
            };
            if !blobs.contains_key(bytes) {
                let blob = git.fed(&["hash-object", "-w", "--no-filters", "--stdin"], bytes)?;
                blobs.insert(bytes, String::from_utf8(blob)?.trim().to_owned());
            }
            lines += &format!("{mode} {}\t{path}\0", blobs[bytes]);
        }
        git.run(&["read-tree", commit])?;
        git.fed(&["update-index", "-z", "--index-info"], lines.as_bytes())?;
        self.commit_tree(&git.run(&["write-tree"])?, commit, "An experiment")
    }
}
