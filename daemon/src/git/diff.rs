//! What differs between two commits, and what one holds.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    process::{Child, ChildStdin, ChildStdout, Stdio},
};

use anyhow::{Context, ensure};
use sha2::{Digest, Sha256};
use vigil_protocol::{
    proof::{Change, ChangeKind},
    text,
};

use super::{FileChange, Git};

/// From how many removed lines a change to a file is pointed out at sign-off.
const LARGE_REMOVAL: usize = 30;

/// The most of one file's diff that is kept, so that no file can crowd out another.
const FILE_BYTES: usize = 256 << 10;

/// Reads any number of files from commits, through one git.
pub(crate) struct Blobs {
    git: Child,
    pipes: RefCell<(ChildStdin, BufReader<ChildStdout>)>,
    most: u64,
}

impl Blobs {
    /// `None` if the commit has no such file, or it is too large.
    pub(crate) fn read(&self, commit: &str, path: &str) -> Option<Vec<u8>> {
        let ((asks, answers), mut header) = (&mut *self.pipes.borrow_mut(), String::new());
        writeln!(asks, "{commit}:{}", Some(path).filter(|path| !path.contains('\n'))?).ok()?;
        answers.read_line(&mut header).ok()?;
        let (kind, size) = header.trim_end().rsplit_once(' ')?;
        let (size, mut bytes) = (size.parse::<u64>().ok()?, Vec::new());
        if size > self.most || !kind.ends_with(" blob") {
            return io::copy(&mut answers.take(size + 1), &mut io::sink()).ok().and(None);
        }
        answers.take(size + 1).read_to_end(&mut bytes).ok()?;
        bytes.pop().map(|_| bytes)
    }
}

impl Drop for Blobs {
    fn drop(&mut self) {
        let _ = self.git.kill().and_then(|()| self.git.wait());
    }
}

impl Git {
    pub(crate) fn blobs(&self, most: u64) -> anyhow::Result<Blobs> {
        let mut git =
            self.command(&["cat-file", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (asks, answers) = git.stdin.take().zip(git.stdout.take()).context("git has no pipes")?;
        Ok(Blobs { git, pipes: RefCell::new((asks, BufReader::new(answers))), most })
    }

    /// The mode and the object of each file in a commit.
    pub(crate) fn entries(&self, commit: &str) -> anyhow::Result<BTreeMap<String, (String, String)>> {
        let entry = |line: &String| {
            let (about, path) = line.split_once('\t')?;
            Some((path.into(), (about.split(' ').next()?.into(), about.rsplit(' ').next()?.into())))
        };
        Ok(self.paths(&["ls-tree", "-r", "-z", commit])?.iter().filter_map(entry).collect())
    }

    /// The paths that differ between two commits or trees.
    pub(crate) fn differing(&self, from: &str, to: &str) -> anyhow::Result<Vec<String>> {
        if from == to {
            Ok(Vec::new())
        } else {
            self.paths(&["diff", "--name-only", "-z", "--no-renames", from, to])
        }
    }

    /// The files that a diff deletes, or shortens by much.
    pub(crate) fn removals(&self, from: &str, to: &str) -> anyhow::Result<Vec<String>> {
        let files = self.files_between(from, to)?;
        let removal = |file: &FileChange| match (file.kind, file.added.zip(file.removed)) {
            (ChangeKind::Removed, _) => Some(format!("{}: deleted", file.path)),
            (_, Some((added, removed))) if removed >= LARGE_REMOVAL && removed > added => {
                Some(format!("{}: {removed} lines removed, {added} added", file.path))
            }
            _ => None,
        };
        let mut removals = Vec::from_iter(files.iter().filter_map(removal));
        removals.sort_by_key(|removal| !removal.ends_with("deleted"));
        removals.truncate(20);
        Ok(removals)
    }

    pub(crate) fn diffstat(&self, from: &str, to: &str) -> anyhow::Result<String> {
        self.run(&["diff", "--no-color", "--stat=90", "--stat-count=20", "--compact-summary", from, to])
    }

    /// A rename is a removal and an addition.
    pub(crate) fn changes_between(&self, from: &str, to: &str) -> anyhow::Result<Vec<Change>> {
        let fields = self.paths(&["diff", "--name-status", "-z", "--no-renames", from, to])?;
        let change = |[status, path]: &[String; 2]| {
            let kind = match status.as_str() {
                "A" => ChangeKind::Added,
                "D" => ChangeKind::Removed,
                _ => ChangeKind::Changed,
            };
            Change { path: path.clone(), kind }
        };
        Ok(fields.as_chunks().0.iter().map(change).collect())
    }

    /// The patch, with the files in `first` ahead of the others, and those from the shortest diff to the longest.
    /// It names every file. Where one's diff is long, or all come to more than `most` bytes, it says what is cut.
    pub(crate) fn diff(&self, from: &str, to: &str, first: &[&str], most: usize) -> anyhow::Result<Vec<u8>> {
        let args =
            ["diff", "--no-color", "--no-ext-diff", "--no-textconv", "--find-renames", "--submodule=short"];
        let args = [&args[..], &["--src-prefix=a/", "--dst-prefix=b/", from, to]].concat();
        let mut git = self.command(&args).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        // Each file's start, and how long its whole diff is.
        let mut files: Vec<(Vec<u8>, usize)> = Vec::new();
        for line in BufReader::new(git.stdout.take().context("git has no output")?).split(b'\n') {
            let line = [&line?[..], b"\n"].concat();
            files.extend(line.starts_with(b"diff --git ").then(Default::default));
            let Some((start, length)) = files.last_mut() else { continue };
            *length += line.len();
            start.extend(line.iter().filter(|_| *length <= FILE_BYTES));
        }
        ensure!(git.wait()?.success(), "`git diff` failed");
        let header =
            |diff: &[u8]| diff.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default().to_vec();
        let is_first = |diff: &[u8]| {
            let header = String::from_utf8_lossy(&header(diff)).into_owned();
            header.trim_end().rsplit_once(" b/").is_some_and(|(_, path)| first.contains(&path))
        };
        files.sort_by_cached_key(|(start, length)| (!is_first(start), *length));
        let mut patch = Vec::new();
        for (start, length) in files {
            let kept = if patch.len() + start.len() > most { header(&start) } else { start };
            let cut = (kept.len() < length)
                .then(|| format!("[vigil cut {} bytes of this file's diff]\n", length - kept.len()));
            patch.extend(kept.into_iter().chain(cut.into_iter().flat_map(String::into_bytes)));
        }
        Ok(patch)
    }

    /// A hash of what a diff adds and removes, wherever in its files that is.
    pub(crate) fn change_id(&self, from: &str, to: &str) -> anyhow::Result<String> {
        let patch = [
            "diff",
            "--no-color",
            "--no-ext-diff",
            "--no-textconv",
            "--no-renames",
            "--binary",
            "--unified=0",
            "--submodule=short",
            from,
            to,
        ];
        // `git patch-id` would ignore white space, which can change what a program does.
        let mut git = self.command(&patch).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut hash = Sha256::new();
        for line in BufReader::new(git.stdout.take().context("git has no output")?).split(b'\n') {
            let line = line?;
            if !line.starts_with(b"@@ ") && !line.starts_with(b"index ") {
                hash.update([&line[..], b"\n"].concat());
            }
        }
        ensure!(git.wait()?.success(), "`git diff` failed");
        Ok(text::hex(&hash.finalize()))
    }

    /// The messages of the commits that were made on this line since `from`, newest first.
    pub(crate) fn messages(&self, from: &str, to: &str) -> anyhow::Result<Vec<String>> {
        let log = ["log", "-z", "--first-parent", "--no-merges", "--max-count=20", "--format=%B"];
        let messages = self.paths(&[&log[..], &[&format!("{from}..{to}")]].concat())?;
        Ok(messages.iter().map(|message| message.trim().into()).collect())
    }

    pub(crate) fn with_trailer(&self, message: &str, trailer: Option<&str>) -> anyhow::Result<String> {
        let message = text::inert(message);
        let Some(trailer) = trailer else { return Ok(message) };
        let add = ["interpret-trailers", "--no-divider", "--if-exists=addIfDifferent", "--trailer", trailer];
        Ok(String::from_utf8(self.fed(&add, format!("{message}\n").as_bytes())?)?
            .trim_end_matches('\n')
            .into())
    }

    /// The file that `COMMIT:PATH` names, unless it is larger than `most`.
    pub(crate) fn blob(&self, object: &str, most: u64) -> anyhow::Result<Vec<u8>> {
        let ask = |what| self.run(&["cat-file", what, "--end-of-options", object]);
        ensure!(
            ask("-t").is_ok_and(|kind| kind == "blob"),
            "git has no file {object}; write it as git:COMMIT:PATH"
        );
        ensure!(ask("-s")?.parse::<u64>()? <= most, "{object} is over {} MB", most >> 20);
        let output = self.output(&["cat-file", "blob", "--end-of-options", object])?;
        ensure!(output.status.success(), "git cannot read {object}");
        Ok(output.stdout)
    }
}
