//! A change as a person reads it: its files, and each one's lines. No setting of the user's alters these.

use std::collections::BTreeMap;

use serde::Serialize;
use vigil_protocol::proof::ChangeKind;

use super::Git;

const COMPARE: [&str; 4] = ["diff-tree", "-r", "--find-renames", "--ignore-submodules=none"];

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct FileChange {
    pub path: String,
    /// Its name before, if it was renamed.
    pub from: Option<String>,
    pub kind: ChangeKind,
    /// Its mode before and after, if that has changed.
    pub modes: Option<(String, String)>,
    /// Both are `None` for a file that git takes for binary.
    pub added: Option<usize>,
    pub removed: Option<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Line {
    /// A hunk begins, within this function.
    Hunk(String),
    /// Its number before, its number after, or both.
    Code {
        old: Option<usize>,
        new: Option<usize>,
        text: String,
    },
    NoNewline,
}

impl Git {
    pub(crate) fn files_between(&self, from: &str, to: &str) -> anyhow::Result<Vec<FileChange>> {
        let listed = self.run(&[&COMPARE[..], &["-z", "--raw", "--numstat", from, to]].concat())?;
        let (mut fields, mut files) = (listed.split('\0').peekable(), Vec::new());
        while let Some(about) = fields.next_if(|field| field.starts_with(':')) {
            let [old, new, _, _, status] = Vec::from_iter(about[1..].split(' '))[..] else { break };
            let mut name = || fields.next().unwrap_or_default().to_owned();
            let (from, path) = (status.starts_with('R').then(&mut name), name());
            let kind = match status {
                "A" => ChangeKind::Added,
                "D" => ChangeKind::Removed,
                _ => ChangeKind::Changed,
            };
            let modes = (kind == ChangeKind::Changed && old != new).then(|| (old.into(), new.into()));
            files.push(FileChange { path, from, kind, modes, added: None, removed: None });
        }
        for file in &mut files {
            let mut counts = fields.next().unwrap_or_default().split('\t').map(|count| count.parse().ok());
            (file.added, file.removed) = (counts.next().flatten(), counts.next().flatten());
            if file.from.is_some() {
                fields.nth(1);
            }
        }
        Ok(files)
    }

    /// As `git diff` prints it, and `git apply` takes it.
    pub(crate) fn patch(&self, from: &str, to: &str) -> anyhow::Result<Vec<u8>> {
        self.bytes(&[&COMPARE[..], &["--patch", from, to]].concat())
    }

    /// `None` if the file is not text. One that the project only marks as binary, as many do a lock file, is shown.
    pub(crate) fn lines_between(
        &self,
        from: &str,
        to: &str,
        file: &FileChange,
        whole: bool,
    ) -> anyhow::Result<Option<Vec<Line>>> {
        let context = if whole { "--unified=1000000" } else { "--unified=3" };
        let paths = Vec::from_iter(file.from.as_deref().into_iter().chain([&*file.path]));
        let patch =
            self.run(&[&COMPARE[..], &["--patch", "--text", context, from, to, "--"], &paths].concat())?;
        Ok((!patch.contains('\0')).then(|| read(&patch)))
    }

    /// What each of these commits changes, in the form of [`Git::diffstat`].
    pub(crate) fn diffstats<'a>(
        &self,
        commits: impl IntoIterator<Item = &'a String>,
    ) -> anyhow::Result<BTreeMap<String, String>> {
        let commits: String = commits.into_iter().map(|commit| format!("{commit}\n")).collect();
        let stat = ["--stdin", "--stat=90", "--stat-count=20", "--compact-summary"];
        let printed =
            String::from_utf8_lossy(&self.fed(&[&COMPARE[..], &stat].concat(), commits.as_bytes())?)
                .into_owned();
        let lines = Vec::from_iter(printed.lines());
        Ok(lines
            .chunk_by(|_, next| next.starts_with(' '))
            .map(|lines| (lines[0].into(), lines[1..].join("\n")))
            .collect())
    }
}

/// A line of a hunk is told by its first character alone, so no content can pass for a header.
fn read(patch: &str) -> Vec<Line> {
    let (mut lines, mut next) = (Vec::new(), None);
    for line in patch.split('\n') {
        match (line.split_at_checked(1).unwrap_or((" ", "")), &mut next) {
            (("@", header), _) => {
                let (ranges, function) =
                    header.trim_start_matches("@ ").split_once(" @@").unwrap_or_default();
                let mut starts =
                    ranges.split(' ').map(|range| range.get(1..)?.split(',').next()?.parse::<usize>().ok());
                next = starts.next().flatten().zip(starts.next().flatten());
                lines.push(Line::Hunk(function.trim().into()));
            }
            (("d", _), _) => next = None,
            (("\\", _), Some(_)) => lines.push(Line::NoNewline),
            ((sign, text), Some((old, new))) => {
                let take = |number: &mut usize, is_there: bool| {
                    is_there.then(|| std::mem::replace(number, *number + 1))
                };
                lines.push(Line::Code {
                    old: take(old, sign != "+"),
                    new: take(new, sign != "-"),
                    text: text.into(),
                });
            }
            (_, None) => {}
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_looks_like_a_header_is_a_line() {
        let lines = read(
            "diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -7,2 +7,2 @@ fn f\n--- a comment\n+++ b/y\n @@ -1 +1 @@",
        );
        let code = |old, new, text: &str| Line::Code { old, new, text: text.into() };
        let wanted = [
            code(Some(7), None, "-- a comment"),
            code(None, Some(7), "++ b/y"),
            code(Some(8), Some(8), "@@ -1 +1 @@"),
        ];
        assert_eq!((&lines[0], &lines[1..]), (&Line::Hunk("fn f".into()), &wanted[..]));
    }

    #[test]
    fn no_text_gives_more_lines_than_it_has() {
        for patch in crate::fuzz::texts("@@ -1,2 +3 @@\n|@@ |-|+|\\|diff| @@|1|,| ") {
            assert!(read(&patch).len() <= patch.split('\n').count(), "{patch:?}");
        }
    }
}
