//! The result branch, the goals' worktrees, and claims as commits.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::Context;
use vigil_protocol::files;

use super::Git;

/// The message of a base that holds the user's uncommitted changes.
pub(crate) const SNAPSHOT: &str = "Keep the changes that were uncommitted at Ready";

/// A clean, detached checkout that is removed when it is dropped.
pub(crate) struct Checkout {
    repo: Git,
    pub dir: PathBuf,
}

impl Drop for Checkout {
    fn drop(&mut self) {
        self.repo.remove_worktree(&self.dir);
    }
}

impl Git {
    pub(crate) fn checkout(&self, dir: &Path, commit: &str) -> anyhow::Result<Checkout> {
        self.add_checkout(dir, commit).map(|()| Checkout { repo: self.clone(), dir: dir.into() })
    }

    /// A clean, detached checkout that stays until it is removed.
    pub(crate) fn add_checkout(&self, dir: &Path, commit: &str) -> anyhow::Result<()> {
        self.add_afresh(dir, &["--detach", commit])
    }

    /// Whatever an earlier try left in `dir` is replaced.
    fn add_afresh(&self, dir: &Path, what: &[&str]) -> anyhow::Result<()> {
        // Where the user has only a part of the files, a worktree still gets all.
        let add = ["-c", "core.sparseCheckout=false", "worktree", "add", "--quiet", &dir.to_string_lossy()];
        let add = || self.run(&[&add, what].concat());
        add().or_else(|_| {
            self.remove_worktree(dir);
            add()
        })?;
        self.copy_submodules(dir)
    }

    /// Puts the checkout in `dir` at `commit`. The files that git does not track stay.
    pub(crate) fn move_checkout(&self, dir: &Path, commit: &str) -> anyhow::Result<()> {
        self.at(dir).run(&["checkout", "--quiet", "--force", "--detach", commit])?;
        self.copy_submodules(dir)
    }

    /// Makes a worktree in `dir` on `branch`, which is cut from the commit `from` if it is new.
    pub(crate) fn add_worktree(&self, dir: &Path, branch: &str, from: &str) -> anyhow::Result<()> {
        if self.tip(branch).is_err() {
            self.create_branch(branch, from)?;
        }
        self.add_afresh(dir, &[branch])
    }

    /// Ties a worktree to its repository again, after the repository was moved.
    ///
    /// `git worktree repair` rewrites every worktree on record. In a copy of a repository, those are the original's.
    pub(crate) fn repair_worktree(&self, dir: &Path) -> anyhow::Result<()> {
        let records =
            self.dir.join(self.run(&["rev-parse", "--git-common-dir"])?).canonicalize()?.join("worktrees");
        let (link, pointer) = (dir.canonicalize()?.join(".git"), |file: &Path| {
            let text = fs::read_to_string(file).ok()?;
            Some(file.with_file_name(text.trim_start_matches("gitdir: ").trim_end_matches('\n')))
        });
        let real_pointer = |file: &Path| pointer(file)?.canonicalize().ok();
        let owner = |record: &Path| pointer(&record.join("gitdir"))?.parent()?.canonicalize().ok();
        let is_its = |record: &PathBuf| owner(record).as_deref() == link.parent();
        if real_pointer(&link).is_some_and(|record| record.starts_with(&records) && is_its(&record)) {
            return Ok(());
        }
        // A relative path is broken in both directions, and only the record's name is left to go by.
        let namesake = || {
            Some(records.join(pointer(&link)?.file_name()?))
                .filter(|record| record.exists() && owner(record).is_none())
        };
        let mut all = fs::read_dir(&records).into_iter().flatten().flatten().map(|entry| entry.path());
        let record = all.find(is_its).or_else(namesake);
        let record =
            record.with_context(|| format!("{} is no longer a worktree of the repository", dir.display()))?;
        fs::write(record.join("gitdir"), format!("{}\n", link.display()))?;
        Ok(fs::write(&link, format!("gitdir: {}\n", record.display()))?)
    }

    /// Neither step follows a link, and either may find nothing to do.
    pub(crate) fn remove_worktree(&self, dir: &Path) {
        let _ = files::remove_all(dir);
        let _ = self.run(&["worktree", "remove", "--force", "--force", &dir.to_string_lossy()]);
    }

    pub(crate) fn create_branch(&self, branch: &str, commit: &str) -> anyhow::Result<()> {
        self.run(&["branch", "--no-track", branch, commit]).map(drop)
    }

    /// Shares these ignored paths of this checkout with the worktree in `dir`.
    pub(crate) fn link(&self, dir: &Path, links: &[String]) -> anyhow::Result<()> {
        for link in links {
            self.exclude(link)?;
            let place = dir.join(link);
            if place.symlink_metadata().is_err() {
                fs::create_dir_all(place.parent().unwrap_or(dir))?;
                symlink(self.dir.join(link), &place).with_context(|| format!("cannot link {link}"))?;
            }
        }
        Ok(())
    }

    /// Gives the worktree in `dir` a copy of these ignored files of this checkout, where it ignores them too.
    pub(crate) fn copy_ignored(&self, dir: &Path, paths: &[PathBuf]) -> anyhow::Result<()> {
        let missing = Vec::from_iter(paths.iter().filter(|path| dir.join(path).symlink_metadata().is_err()));
        for path in &missing {
            fs::create_dir_all(dir.join(path).parent().unwrap_or(dir))?;
            fs::copy(self.dir.join(path), dir.join(path))?;
        }
        let seen = self.at(dir).files(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        Ok(missing
            .iter()
            .filter(|path| seen.contains(path))
            .try_for_each(|path| fs::remove_file(dir.join(path)))?)
    }

    /// Has the links in `dir` follow this checkout, which was in `old`.
    pub(crate) fn relink(&self, dir: &Path, links: &[String], old: &Path) -> anyhow::Result<()> {
        let is_stale = |link: &&String| dir.join(link).read_link().is_ok_and(|to| to == old.join(link));
        links.iter().filter(is_stale).try_for_each(|link| fs::remove_file(dir.join(link)))?;
        self.link(dir, links)
    }

    /// `data/` in `.gitignore` matches a folder and not a link to one, so the link needs a rule
    /// of its own. The path is ignored in the user's checkout already, so nothing changes there.
    fn exclude(&self, link: &str) -> anyhow::Result<()> {
        let file = self.dir.join(self.run(&["rev-parse", "--git-path", "info/exclude"])?);
        let escape = |c: char| if "\\*?[ ".contains(c) { format!("\\{c}") } else { c.into() };
        let rule = format!("/{}", link.chars().map(escape).collect::<String>());
        if !fs::read_to_string(&file).unwrap_or_default().lines().any(|line| line == rule) {
            fs::create_dir_all(file.parent().unwrap_or(&self.dir))?;
            let mut file = File::options().create(true).append(true).open(file)?;
            write!(file, "\n# vigil links this path into its worktrees\n{rule}\n")?;
        }
        Ok(())
    }

    /// The untracked folders, and the new entries, that are repositories and not submodules.
    ///
    /// git would record each as a bare pointer, and none of its files would be in the result.
    pub(crate) fn nested_repositories(&self, onto: &str) -> anyhow::Result<Vec<String>> {
        let mut untracked = self.paths(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let is_cached = |path: &String| {
            Path::new(path)
                .ancestors()
                .any(|up| up.file_name().is_some() && super::is_cache(&self.dir.join(up)))
        };
        untracked.retain(|path| path.ends_with('/') && !is_cached(path));
        let added = self.paths(&["diff", "--cached", "--name-only", "-z", "--diff-filter=A", onto])?;
        let modules = self.submodules();
        let is_stray = |path: &String| {
            self.dir.join(path).join(".git").exists()
                && !self.dir.join(path).is_symlink()
                && modules.iter().all(|(_, module)| module != path)
        };
        let strays: Vec<String> = added.into_iter().filter(is_stray).collect();
        // Otherwise the pointer would stay, even once the worker has removed the folder's `.git`.
        strays
            .iter()
            .try_for_each(|path| self.run(&["rm", "--quiet", "--force", "--cached", "--", path]).map(drop))?;
        Ok([untracked, strays].concat())
    }

    /// Merges `commit` into this worktree. Returns the files that conflict, and then leaves it as it was.
    pub(crate) fn merge(&self, commit: &str) -> anyhow::Result<Vec<String>> {
        let merge = [
            "merge",
            "--ff",
            "--no-edit",
            "--no-verify-signatures",
            "--no-overwrite-ignore",
            "-m",
            "Catch up with the result",
            commit,
        ];
        let Err(error) = self.author().run(&merge) else { return Ok(Vec::new()) };
        let files = self.unmerged()?;
        if files.is_empty() { Err(error) } else { self.run(&["merge", "--abort"]).map(|_| files) }
    }

    pub(super) fn unmerged(&self) -> anyhow::Result<Vec<String>> {
        let stages = self.paths(&["ls-files", "-z", "--unmerged"])?;
        let mut paths =
            Vec::from_iter(stages.iter().filter_map(|stage| Some(stage.split_once('\t')?.1.to_owned())));
        paths.dedup();
        Ok(paths)
    }

    /// Gives these paths in the index the contents that they have in the commit `from`.
    pub(super) fn reset_paths(&self, paths: &[String], from: &str) -> anyhow::Result<()> {
        if !paths.is_empty() {
            let reset = ["reset", "--quiet", from, "--pathspec-file-nul", "--pathspec-from-file=-"];
            self.fed(&reset, paths.join("\0").as_bytes())?;
        }
        Ok(())
    }

    /// Keeps a commit that no branch holds from being collected.
    pub(crate) fn pin(&self, name: &str, commit: &str) -> anyhow::Result<()> {
        self.run(&["update-ref", &format!("refs/vigil/{name}"), commit]).map(drop)
    }

    pub(crate) fn tree_of(&self, commit: &str) -> anyhow::Result<String> {
        self.run(&["rev-parse", &format!("{commit}^{{tree}}")])
    }
}
