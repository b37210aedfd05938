//! git, called as a program. Nothing here can prompt, and only `land` touches the user's checkout.

mod diff;
mod extras;
mod land;
mod lending;
mod merge;
mod stack;
mod workspace;
mod worth;

#[cfg(test)]
mod tests;

use crate::program::program;
use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use anyhow::{Context, bail};
use vigil_protocol::api::Env;

pub(crate) use self::{
    extras::never_prompt,
    stack::Stacker,
    workspace::{Checkout, SNAPSHOT},
};

const WORK_BRANCHES: &str = "refs/heads/vigil-work";

/// git, in one folder.
#[derive(Debug, Clone)]
pub(crate) struct Git {
    dir: PathBuf,
    env: Env,
}

impl Git {
    pub(crate) fn new(dir: &Path, env: &Env) -> Self {
        let mut env = env.clone();
        // A shell inside a git hook has these, and they would point every call at the wrong place.
        env.retain(|name, _| !matches!(name.as_str(), "GIT_DIR" | "GIT_WORK_TREE" | "GIT_INDEX_FILE"));
        let quiet = [("LC_ALL", "C"), ("GIT_OPTIONAL_LOCKS", "0"), ("GIT_LITERAL_PATHSPECS", "1")];
        env.extend(quiet.map(|(name, value)| (name.into(), value.into())));
        never_prompt(&mut env);
        Self { dir: dir.into(), env }
    }

    pub(crate) fn at(&self, dir: &Path) -> Self {
        Self { dir: dir.into(), env: self.env.clone() }
    }

    fn with(&self, name: &str, value: &str) -> Self {
        let mut git = self.clone();
        git.env.insert(name.into(), value.into());
        git
    }

    /// What git prints, without the last newline.
    pub(crate) fn run(&self, args: &[&str]) -> anyhow::Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args)?).trim_end_matches('\n').into())
    }

    fn bytes(&self, args: &[&str]) -> anyhow::Result<Vec<u8>> {
        let output = self.output(args)?;
        if !output.status.success() {
            let said = if output.stderr.is_empty() { &output.stdout } else { &output.stderr };
            let verb = args.iter().find(|arg| **arg != "-c" && !arg.contains('=')).unwrap_or(&"");
            bail!("`git {verb}` failed: {}", String::from_utf8_lossy(said).trim());
        }
        Ok(output.stdout)
    }

    /// The paths that git prints when it is given `-z`.
    fn paths(&self, args: &[&str]) -> anyhow::Result<Vec<String>> {
        Ok(self.run(args)?.split('\0').filter(|path| !path.is_empty()).map(String::from).collect())
    }

    /// The same exactly, for opening the files. A name need not be text.
    fn files(&self, args: &[&str]) -> anyhow::Result<Vec<PathBuf>> {
        let bytes = self.bytes(args)?;
        Ok(bytes
            .split(|byte| *byte == 0)
            .filter(|path| !path.is_empty())
            .map(|path| OsStr::from_bytes(path).into())
            .collect())
    }

    /// The files that exist and hold what no commit does, and apart from them the ignored files and folders.
    pub(crate) fn uncommitted_files(&self) -> anyhow::Result<[Vec<PathBuf>; 2]> {
        let changed = self.files(&["diff", "--name-only", "-z", "--diff-filter=d", "HEAD", "--"])?;
        let others = ["ls-files", "-z", "--others", "--exclude-standard"];
        Ok([
            [changed, self.files(&others)?].concat(),
            self.files(&[&others[..], &["--ignored", "--directory"]].concat())?,
        ])
    }

    fn succeeds(&self, args: &[&str]) -> bool {
        self.output(args).is_ok_and(|output| output.status.success())
    }

    fn output(&self, args: &[&str]) -> anyhow::Result<Output> {
        self.command(args).output().context("cannot run git; install it")
    }

    fn command(&self, args: &[&str]) -> Command {
        // A hook can wait for a person, and a monitor is a program that the folder's own config names.
        // Packing refs would take a work branch from under a shielded worker.
        let settings = [
            "core.hooksPath=/dev/null",
            "core.fsmonitor=false",
            "core.quotePath=false",
            "gc.auto=0",
            "maintenance.auto=false",
        ];
        let unattended = settings.into_iter().flat_map(|setting| ["-c", setting]);
        let mut command = program("git", &self.env);
        command.arg("-C").arg(&self.dir).args(unattended).args(args);
        command.stdin(Stdio::null());
        command
    }

    /// The top of the working tree that this folder is in, if it is in one.
    pub(crate) fn top(&self) -> anyhow::Result<Option<PathBuf>> {
        if !self.dir.ancestors().any(|dir| dir.join(".git").exists()) {
            return Ok(None);
        }
        // A `.git` that is no repository does not make one.
        let may_be_one = |dir: &Path| {
            let output =
                self.output(&["rev-parse", "--resolve-git-dir", &dir.join(".git").to_string_lossy()]);
            !output.is_ok_and(|output| !output.status.success())
        };
        match self.run(&["rev-parse", "--show-toplevel"]) {
            Err(_) if !self.dir.ancestors().any(may_be_one) => Ok(None),
            top => Ok(Some(top?.into())),
        }
    }

    /// The commit that `name` stands for, if there is one.
    pub(crate) fn commit(&self, name: &str) -> Option<String> {
        self.run(&["rev-parse", "--quiet", "--verify", &format!("{name}^{{commit}}")]).ok()
    }

    pub(crate) fn tip(&self, branch: &str) -> anyhow::Result<String> {
        self.commit(&format!("refs/heads/{branch}"))
            .with_context(|| format!("the branch {branch} no longer exists"))
    }

    pub(crate) fn contains(&self, commit: &str, ancestor: &str) -> bool {
        self.succeeds(&["merge-base", "--is-ancestor", ancestor, commit])
    }

    pub(crate) fn has_identity(&self) -> bool {
        self.succeeds(&["var", "GIT_AUTHOR_IDENT"]) && self.succeeds(&["var", "GIT_COMMITTER_IDENT"])
    }

    /// This git, able to commit: as the user, or as vigil if git does not know who that is.
    fn author(&self) -> Self {
        if self.has_identity() {
            return self.clone();
        }
        let as_vigil = |git: Self, role| {
            git.with(&format!("GIT_{role}_NAME"), "vigil")
                .with(&format!("GIT_{role}_EMAIL"), "vigil@localhost")
        };
        ["AUTHOR", "COMMITTER"].into_iter().fold(self.clone(), as_vigil)
    }

    /// The paths with uncommitted changes, untracked files included.
    pub(crate) fn changes(&self) -> anyhow::Result<Vec<String>> {
        let entries =
            self.paths(&["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"])?;
        Ok(entries.iter().filter_map(|entry| entry.get(3..)).map(String::from).collect())
    }

    pub(crate) fn is_ignored(&self, path: &str) -> bool {
        self.with("GIT_LITERAL_PATHSPECS", "0").succeeds(&["check-ignore", "--quiet", "--", path])
    }

    /// Whether git tracks `path`, or anything under it.
    pub(crate) fn tracks(&self, path: &str) -> bool {
        self.succeeds(&["ls-files", "--error-unmatch", "--", path])
    }

    /// The files that differ from the result branch, and the commits that it lacks, newest first.
    pub(crate) fn work_beyond(&self, branch: &str) -> anyhow::Result<(Vec<String>, Vec<String>)> {
        let tip = self.tip(branch)?;
        let mut files = self.paths(&["diff", "--name-only", "-z", &format!("{tip}...HEAD")])?;
        files.extend(self.changes()?);
        files.sort();
        files.dedup();
        let commits = self.run(&["log", "--max-count=50", "--format=%h %s", &format!("{tip}..HEAD")])?;
        Ok((files, commits.lines().map(String::from).collect()))
    }
}
