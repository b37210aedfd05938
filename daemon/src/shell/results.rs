//! A goal's results files, in JUnit XML or TAP.
//!
//! An exit status of 0 is also what `--collect-only` and an early `exit(0)` give. A results file
//! counts only if this run wrote it, and it holds executed tests and no failure.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use vigil_protocol::text;

const MOST_BYTES: u64 = 64 * 1024 * 1024;

/// A results file, as it was before the commands ran.
pub(super) struct Expected {
    name: String,
    path: PathBuf,
    before: Option<[i64; 3]>,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct Tally {
    passed: usize,
    failed: Vec<String>,
}

impl Expected {
    pub(super) fn new(dir: &Path, name: &str) -> Self {
        let path = dir.join(name);
        Self { name: name.into(), before: stamp(&path), path }
    }

    /// The tests that the file says failed. An error means that it gives no verdict.
    pub(super) fn failures(&self) -> anyhow::Result<Vec<String>> {
        let read = || {
            let now = stamp(&self.path).context("the checks did not write it")?;
            ensure!(Some(now) != self.before, "it was there before, and the checks did not write it again");
            ensure!(fs::metadata(&self.path)?.len() <= MOST_BYTES, "it is over 64 MB");
            let Tally { passed, failed } = tally(&text::decode(&fs::read(&self.path)?)?)?;
            ensure!(passed + failed.len() > 0, "it holds no test that ran");
            Ok(failed)
        };
        read().with_context(|| format!("the results file {}", self.name))
    }
}

fn stamp(path: &Path) -> Option<[i64; 3]> {
    let meta = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some([meta.ino().cast_signed(), meta.mtime(), meta.mtime_nsec()])
}

fn tally(text: &str) -> anyhow::Result<Tally> {
    if text.trim_start().starts_with('<') { junit(text.trim_start()) } else { tap(text) }
}

/// Counts the cases themselves. The totals on a suite are only what its writer says.
fn junit(xml: &str) -> anyhow::Result<Tally> {
    let document = roxmltree::Document::parse(xml).context("it is not whole XML")?;
    let mut tally = Tally::default();
    for node in document.descendants() {
        let has = |tags: &[&str]| node.children().any(|child| tags.contains(&child.tag_name().name()));
        match node.tag_name().name() {
            // Node's runner puts a failure beside the `skipped` of a test that is marked to do.
            "testcase" if has(&["skipped"]) || node.attribute("status") == Some("notrun") => {}
            "testcase" | "testsuite" if has(&["failure", "error"]) => {
                tally.failed.push(node.attribute("name").unwrap_or("(no name)").into())
            }
            "testcase" => tally.passed += 1,
            _ => {}
        }
    }
    Ok(tally)
}

fn tap(text: &str) -> anyhow::Result<Tally> {
    let (mut tally, mut planned, mut points) = (Tally::default(), None, 0);
    // Indented lines are subtests and diagnostics. Each subtest's outcome is on a line of its own.
    for line in text.lines().map(str::trim_end) {
        let point =
            |word: &str| line.strip_prefix(word).filter(|rest| rest.is_empty() || rest.starts_with(' '));
        let directive =
            line.rsplit_once(" # ").map(|(_, directive)| directive.to_lowercase()).unwrap_or_default();
        let left_out = directive.starts_with("skip") || directive.starts_with("todo");
        points += usize::from(point("ok").or(point("not ok")).is_some());
        match (point("ok"), point("not ok"), line.strip_prefix("1..")) {
            (_, _, Some(count)) => {
                planned = count.split_whitespace().next().and_then(|count| count.parse::<usize>().ok())
            }
            _ if line.starts_with("Bail out!") => bail!("the tests bailed out"),
            _ if left_out => {}
            (Some(_), ..) => tally.passed += 1,
            (_, Some(name), _) => tally.failed.push(name.trim().into()),
            _ => {}
        }
    }
    let planned = planned.context("it is neither JUnit XML nor TAP with a plan line")?;
    ensure!(planned == points, "it plans {} and holds {points}", text::count(planned, "test"));
    Ok(tally)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict on a file that the checks wrote as `text`.
    fn verdict(text: &str) -> Result<Vec<String>, String> {
        let dir = tempfile::tempdir().unwrap();
        let expected = Expected::new(dir.path(), "out");
        fs::write(dir.path().join("out"), text).unwrap();
        expected.failures().map_err(|error| format!("{error:#}"))
    }

    fn suite(cases: &str) -> String {
        format!(
            "<?xml version=\"1.0\"?>\n<testsuites><testsuite tests=\"9\" failures=\"0\">{cases}</testsuite></testsuites>"
        )
    }

    #[test]
    fn junit_needs_a_case_that_ran_and_none_that_failed() {
        let skipped = "<testcase name='b'><skipped/></testcase>";
        assert_eq!(verdict(&suite(&format!("<testcase name='a'/>{skipped}"))), Ok(Vec::new()));
        for outcome in ["failure", "error"] {
            assert_eq!(
                verdict(&suite(&format!("<testcase name='a'><{outcome}/></testcase>"))),
                Ok(vec!["a".into()])
            );
        }
        for cases in ["", skipped] {
            assert!(verdict(&suite(cases)).unwrap_err().ends_with("no test that ran"));
        }
        assert!(verdict("<testsuite><testcase name='a'/>").unwrap_err().contains("not whole XML"));
    }

    #[test]
    fn tap_needs_all_that_it_planned() {
        assert_eq!(
            verdict("TAP version 13\r\n1..3\r\nok 1 - a\r\nok 2 # SKIP\r\nnot ok 3 # TODO\r\n"),
            Ok(Vec::new())
        );
        assert_eq!(verdict("ok 1 - a\n    not ok 1 - inner\nnot ok 2 - b\n1..2"), Ok(vec!["2 - b".into()]));
        for (text, why) in [
            ("1..2\nok 1 - a", "plans 2 tests and holds 1"),
            ("1..1\nok 1 # skip", "no test that ran"),
            ("1..1\nok 1\nBail out! no database", "bailed out"),
            ("ok, all fine", "neither JUnit XML nor TAP"),
        ] {
            assert!(verdict(text).unwrap_err().contains(why), "{text}");
        }
    }

    #[test]
    fn a_file_counts_only_if_this_run_wrote_it() {
        let dir = tempfile::tempdir().unwrap();
        let (path, passing) = (dir.path().join("out"), "1..1\nok 1");
        assert!(Expected::new(dir.path(), "out").failures().is_err());

        fs::write(&path, passing).unwrap();
        fs::File::options().write(true).open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        let expected = Expected::new(dir.path(), "out");
        assert!(format!("{:#}", expected.failures().unwrap_err()).contains("it was there before"));
        fs::write(&path, passing).unwrap();
        assert_eq!(expected.failures().unwrap(), [""; 0]);
    }
}
