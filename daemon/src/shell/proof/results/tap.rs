//! TAP, the Test Anything Protocol.

use anyhow::{bail, ensure};
use vigil_protocol::text;

use super::Tests;

/// An `ok` or `not ok` line.
struct Point<'a> {
    name: &'a str,
    indent: usize,
    ok: bool,
    skipped: bool,
    /// It says that it is one, even if it is empty.
    is_suite: bool,
    holds_tests: bool,
    opens_braces: bool,
}

pub(super) fn read(text: &str) -> anyhow::Result<Tests> {
    let (mut points, mut planned, mut in_yaml) = (Vec::<Point<'_>>::new(), None, false);
    // Subtests come before their parent, or else after it, in braces.
    let (mut last_indent, mut braced) = (0, Vec::new());
    for raw in text.lines().map(str::trim_end).filter(|raw| !raw.is_empty()) {
        // An indented line is a subtest's, or is in a block of diagnostics.
        let line = raw.trim_start();
        let indent = raw.len() - line.len();
        in_yaml = indent > 0 && (line == "---" || in_yaml && line != "...");
        if in_yaml {
            if let Some(last) = points.last_mut() {
                last.is_suite |= line == "type: 'suite'";
            }
        } else if let Some(point) = Point::read(line, indent) {
            braced.extend(point.opens_braces.then_some(points.len()));
            points.push(Point { holds_tests: last_indent > indent, ..point });
            last_indent = indent;
        } else if let Some(parent) = braced.pop_if(|at| line == "}" && points[*at].indent == indent) {
            points[parent].holds_tests = true;
            last_indent = indent;
        } else {
            ensure!(!raw.starts_with("Bail out!"), "the tests bailed out");
            planned = raw
                .strip_prefix("1..")
                .and_then(|count| count.split_whitespace().next()?.parse().ok())
                .or(planned);
        }
    }
    match (planned, points.iter().filter(|point| point.indent == 0).count()) {
        (None, _) if points.is_empty() => bail!("it is neither JUnit XML nor TAP"),
        (None, _) => bail!("it has no plan line such as `1..3`, so the run may have been cut short"),
        (Some(planned), held) => {
            ensure!(planned == held, "it plans {} and holds {held}", text::count(planned, "test"))
        }
    }
    // A subtest of one that is to do may fail, and not every writer marks it so.
    for parent in 0..points.len() {
        let Point { indent, skipped: true, .. } = points[parent] else { continue };
        let (before, after) = points.split_at_mut(parent);
        let is_inside = |point: &&mut Point<'_>| point.indent > indent;
        let inside: Vec<_> = match after[0].opens_braces {
            true => after[1..].iter_mut().take_while(is_inside).collect(),
            false => before.iter_mut().rev().take_while(is_inside).collect(),
        };
        inside.into_iter().for_each(|point| point.skipped = true);
    }
    let mut tests = Tests::default();
    points.iter().for_each(|point| point.count_in(&mut tests));
    Ok(tests)
}

impl<'a> Point<'a> {
    fn read(line: &'a str, indent: usize) -> Option<Self> {
        let after =
            |word: &str| line.strip_prefix(word).filter(|rest| rest.is_empty() || rest.starts_with(' '));
        let rest = after("ok").or(after("not ok"))?;
        let is_directive = |at: &usize| {
            let word = rest[at + 2..].trim_start().get(..4).unwrap_or_default();
            ["skip", "todo"].iter().any(|directive| word.eq_ignore_ascii_case(directive))
        };
        let directive = rest.match_indices(" #").map(|(at, _)| at).find(is_directive);
        let label = rest[..directive.or(rest.rfind(" # ")).unwrap_or(rest.len())].trim();
        let name =
            label.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start().trim_start_matches("- ");
        let name = if name.is_empty() { "(no name)" } else { name };
        let (ok, skipped) = (line.starts_with("ok"), directive.is_some());
        Some(Self {
            name,
            indent,
            ok,
            skipped,
            is_suite: false,
            holds_tests: false,
            opens_braces: line.ends_with(" {"),
        })
    }

    fn count_in(&self, tests: &mut Tests) {
        if self.skipped {
            tests.skipped.push(self.name.into());
        } else if !self.ok {
            tests.failed.push(self.name.into());
            tests.unloadable.extend((self.is_suite || self.holds_tests).then(|| self.name.into()));
        } else if self.holds_tests {
            tests.parents.insert(self.name.into());
        } else if !self.is_suite {
            tests.passed.push(self.name.into());
        }
    }
}
