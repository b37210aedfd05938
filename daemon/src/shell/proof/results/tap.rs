//! TAP, the Test Anything Protocol.

use anyhow::{Context, ensure};
use vigil_protocol::text;

use super::Tests;

pub(super) fn read(text: &str) -> anyhow::Result<Tests> {
    let (mut tests, mut planned, mut points, mut in_yaml) = (Tests::default(), None, 0, false);
    for raw in text.lines().map(str::trim_end) {
        // An indented line is a subtest's, or is in a block of diagnostics.
        let (line, nested) = (raw.trim_start(), raw.starts_with(' '));
        in_yaml = nested && (line == "---" || in_yaml && line != "...");
        let point =
            |word: &str| line.strip_prefix(word).filter(|rest| rest.is_empty() || rest.starts_with(' '));
        let Some(rest) = point("ok").or(point("not ok")).filter(|_| !in_yaml) else {
            ensure!(!raw.starts_with("Bail out!"), "the tests bailed out");
            planned = raw
                .strip_prefix("1..")
                .and_then(|count| count.split_whitespace().next()?.parse::<usize>().ok())
                .or(planned);
            continue;
        };
        points += usize::from(!nested);
        let (label, directive) = rest.rsplit_once(" # ").unwrap_or((rest, ""));
        let name = label
            .trim()
            .trim_start_matches(|c: char| c.is_ascii_digit())
            .trim_start()
            .trim_start_matches("- ");
        let list = match directive.get(..4).map(str::to_lowercase).as_deref() {
            Some("skip" | "todo") => &mut tests.skipped,
            _ if line.starts_with("ok") => &mut tests.passed,
            _ => &mut tests.failed,
        };
        list.push(if name.is_empty() { "(no name)" } else { name }.into());
    }
    let planned = planned.context("it is neither JUnit XML nor TAP with a plan line")?;
    ensure!(planned == points, "it plans {} and holds {points}", text::count(planned, "test"));
    Ok(tests)
}
