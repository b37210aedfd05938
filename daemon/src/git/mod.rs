//! git, called as a program. Nothing here can prompt, and only `land` touches the user's checkout.

mod diff;
mod extras;
mod land;
mod lending;
mod mending;
mod merge;
mod patch;
mod recommit;
mod remote;
mod sieve;
mod stack;
mod staging;
mod workspace;
mod worth;

#[cfg(test)]
mod tests;

use crate::program::{output_within, program};
use std::{
    ffi::OsStr,
    io::{Seek, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, bail};
use vigil_protocol::api::Env;

pub(crate) use self::{
    extras::never_prompt,
    land::Place,
    patch::{FileChange, Line},
    recommit::Lander,
    sieve::{Sieve, is_cache},
    stack::Stacker,
    workspace::{Checkout, SNAPSHOT},
};

const WORK_BRANCHES: &str = "refs/heads/vigil-work";

/// These say where a repository is. A shell inside a git hook has them, and they would point every call at the wrong place.
pub(crate) const PLACES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];
/// A filter, or the server of a partial clone, may never answer. This ends before the core gives up on the call.
const LIMIT: Duration = Duration::from_secs(8 * 60);
/// The commands that run no hook.
const HOOKLESS: [&str; 18] = [
    "diff-tree",
    "check-attr",
    "check-ignore",
    "interpret-trailers",
    "rev-parse",
    "rev-list",
    "diff",
    "status",
    "log",
    "config",
    "var",
    "ls-files",
    "ls-tree",
    "cat-file",
    "for-each-ref",
    "merge-base",
    "commit-tree",
    "hash-object",
];

/// git, in one folder.
#[derive(Debug, Clone)]
pub(crate) struct Git {
    dir: PathBuf,
    env: Env,
    sieve: Arc<Sieve>,
    limit: Duration,
    /// Whether git knows who the user is. Its clones ask once between them.
    has_identity: Arc<OnceLock<bool>>,
    /// The settings that turn off the hooks which the config names in this folder.
    named_hooks: Arc<OnceLock<Vec<String>>>,
}

impl Git {
    pub(crate) fn new(dir: &Path, env: &Env) -> Self {
        let mut env = env.clone();
        env.retain(|name, _| !PLACES.contains(&name.as_str()));
        let quiet = [
            ("LC_ALL", "C"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ];
        env.extend(quiet.map(|(name, value)| (name.into(), value.into())));
        never_prompt(&mut env);
        Self {
            dir: dir.into(),
            env,
            sieve: Arc::default(),
            limit: LIMIT,
            has_identity: Arc::default(),
            named_hooks: Arc::default(),
        }
    }

    /// This git, which records only what passes `sieve`.
    pub(crate) fn sifting(self, sieve: Sieve) -> Self {
        Self { sieve: Arc::new(sieve), ..self }
    }

    pub(crate) fn at(&self, dir: &Path) -> Self {
        Self { dir: dir.into(), named_hooks: Arc::default(), ..self.clone() }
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
        self.fed(args, &[])
    }

    /// The same, with this as its input.
    fn fed(&self, args: &[&str], input: &[u8]) -> anyhow::Result<Vec<u8>> {
        let output = self.output_for(args, input)?;
        if !output.status.success() {
            let said = if output.stderr.is_empty() { &output.stdout } else { &output.stderr };
            bail!("`git {}` failed: {}", verb(args).1, String::from_utf8_lossy(said).trim());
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
        let untracked = self.files(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        Ok([[changed, untracked].concat(), self.ignored()?])
    }

    /// The ignored files and folders.
    pub(crate) fn ignored(&self) -> anyhow::Result<Vec<PathBuf>> {
        self.files(&["ls-files", "-z", "--others", "--exclude-standard", "--ignored", "--directory"])
    }

    fn succeeds(&self, args: &[&str]) -> bool {
        self.output(args).is_ok_and(|output| output.status.success())
    }

    fn output(&self, args: &[&str]) -> anyhow::Result<Output> {
        self.output_for(args, &[])
    }

    fn output_for(&self, args: &[&str], input: &[u8]) -> anyhow::Result<Output> {
        let mut command = self.command(args);
        if !input.is_empty() {
            let mut file = tempfile::tempfile()?;
            file.write_all(input).and_then(|()| file.rewind())?;
            command.stdin(file);
        }
        self.wait_for(command, verb(args).1)
    }

    fn wait_for(&self, mut command: Command, verb: &str) -> anyhow::Result<Output> {
        let output = output_within(&mut command, self.limit).context("cannot run git; install it")?;
        output.with_context(|| {
            format!("`git {verb}` did not end, so it was stopped; a hook, a filter or a server may hang")
        })
    }

    /// From git 2.54 the config can name hooks, and those run wherever `core.hooksPath` leads.
    fn without_named_hooks(&self) -> Vec<String> {
        let keys = self.paths(&["config", "--null", "--name-only", "--get-regexp", r"^hook\..+\.event$"]);
        let off = |key: &String| Some(format!("{}.enabled=false", key.strip_suffix(".event")?));
        keys.unwrap_or_default().iter().filter_map(off).collect()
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
            "core.ignoreStat=false",
            "diff.relative=false",
            "submodule.recurse=false",
            "log.showSignature=false",
        ];
        let (at, verb) = verb(args);
        let hooks = if HOOKLESS.contains(&verb) || args.starts_with(&["worktree", "list"]) {
            &[][..]
        } else {
            self.named_hooks.get_or_init(|| self.without_named_hooks())
        };
        // A worktree is on vigil's own disk, which may keep modes where the user's does not.
        let modes = self.keeps_modes().then_some("core.fileMode=true");
        let settings = settings.into_iter().chain(hooks.iter().map(String::as_str)).chain(modes);
        let unattended = settings.flat_map(|setting| ["-c", setting]);
        // Nothing but this overrides an `ignore` in .gitmodules.
        let (start, rest) = args.split_at(args.len().min(at + 1));
        let seeing = matches!(verb, "diff" | "status").then_some("--ignore-submodules=none");
        let mut command = program("git", &self.env);
        command.arg("-C").arg(&self.dir).args(unattended).args(start).args(seeing).args(rest);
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
        let knows = |role| self.succeeds(&["var", role]);
        *self.has_identity.get_or_init(|| knows("GIT_AUTHOR_IDENT") && knows("GIT_COMMITTER_IDENT"))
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

/// The place and the name of the command, after any settings.
fn verb<'a>(args: &[&'a str]) -> (usize, &'a str) {
    args.iter().copied().enumerate().find(|(_, arg)| *arg != "-c" && !arg.contains('=')).unwrap_or_default()
}
