//! What differs between two commits, and what one holds.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::Stdio,
};

use anyhow::{Context, ensure};
use sha2::{Digest, Sha256};
use vigil_protocol::{
    proof::{Change, ChangeKind},
    text,
};

use super::Git;

/// From how many removed lines a change to a file is pointed out at sign-off.
const LARGE_REMOVAL: u32 = 30;

impl Git {
    /// The paths that differ between two commits or trees.
    pub(crate) fn differing(&self, from: &str, to: &str) -> anyhow::Result<Vec<String>> {
        self.paths(&["diff", "--name-only", "-z", "--no-renames", from, to])
    }

    /// The files that a diff deletes, or shortens by much.
    pub(crate) fn removals(&self, from: &str, to: &str) -> anyhow::Result<Vec<String>> {
        let deleted =
            self.paths(&["diff", "--name-only", "-z", "--find-renames", "--diff-filter=D", from, to])?;
        let cut = |entry: &String| {
            let [added, removed, path] = entry.splitn(3, '\t').collect::<Vec<_>>()[..] else { return None };
            let (added, removed) = (added.parse::<u32>().ok()?, removed.parse::<u32>().ok()?);
            (removed >= LARGE_REMOVAL).then(|| format!("{path}: {removed} lines removed, {added} added"))
        };
        let changed =
            self.paths(&["diff", "--numstat", "-z", "--no-renames", "--diff-filter=M", from, to])?;
        Ok(deleted
            .iter()
            .map(|path| format!("{path}: deleted"))
            .chain(changed.iter().filter_map(cut))
            .take(20)
            .collect())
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

    /// The first `most` bytes of the patch, with the files in `first` ahead of the others.
    pub(crate) fn diff(&self, from: &str, to: &str, first: &[&str], most: u64) -> anyhow::Result<Vec<u8>> {
        let mut order = tempfile::NamedTempFile::new()?;
        order.write_all(first.join("\n").as_bytes())?;
        let order = format!("-O{}", order.path().display());
        let mut git = self.command(&[
            "diff",
            "--no-color",
            "--no-ext-diff",
            "--no-textconv",
            "--find-renames",
            &order,
            from,
            to,
        ]);
        let mut git = git.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut patch = Vec::new();
        git.stdout.take().context("git has no output")?.take(most).read_to_end(&mut patch)?;
        ensure!(git.wait()?.success() || patch.len() as u64 == most, "`git diff` failed");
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
        let log = [
            "log",
            "-z",
            "--first-parent",
            "--no-merges",
            "--no-show-signature",
            "--max-count=20",
            "--format=%B",
        ];
        let messages = self.paths(&[&log[..], &[&format!("{from}..{to}")]].concat())?;
        Ok(messages.iter().map(|message| message.trim().into()).collect())
    }

    pub(crate) fn with_trailer(&self, message: &str, trailer: Option<&str>) -> anyhow::Result<String> {
        let message = text::inert(message);
        let Some(trailer) = trailer else { return Ok(message) };
        let mut file = tempfile::NamedTempFile::new()?;
        writeln!(file, "{message}")?;
        let file = file.path().to_string_lossy();
        self.run(&[
            "interpret-trailers",
            "--no-divider",
            "--if-exists=addIfDifferent",
            "--trailer",
            trailer,
            &file,
        ])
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
