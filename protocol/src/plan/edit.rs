//! Small changes to a plan's text, each of which leaves every other byte as it was.

use super::{Marker, Plan, PlanError, lines};
use crate::tools::NewGoal;

/// `text` with `entry` as the first item under its Log heading, which is added if there is none.
pub fn with_log_entry(text: &str, entry: &str) -> String {
    let (newline, entry) = (newline(text), crate::text::inert(entry));
    let item = format!("- {}{newline}", entry.lines().collect::<Vec<_>>().join(&format!("{newline}  > ")));
    if text.contains(&item) {
        return text.into();
    }
    let heading = lines::classify(text).0.iter().position(|line| line.is_heading("log"));
    let above: String = lines::split(text).take(heading.map_or(usize::MAX, |index| index + 1)).collect();
    let gap = if above.ends_with(['\n', '\r']) { "" } else { newline };
    let heading = if heading.is_none() { format!("## Log{newline}") } else { String::new() };
    format!("{above}{gap}{heading}{item}{}", &text[above.len()..])
}

/// `text` with `marker` on the goal at `line`, and every other byte as it was.
pub fn with_marker(text: &str, line: usize, marker: Marker) -> String {
    let mark = |(index, raw): (usize, &str)| match (index + 1 == line).then(|| lines::checkbox(raw)).flatten()
    {
        Some(at) => format!("{}{marker}{}", &raw[..at.start], &raw[at.end..]),
        None => raw.to_owned(),
    };
    lines::split(text).enumerate().map(mark).collect()
}

/// `text` with `goal`, the lines from [`goal_lines`], after its last goal.
pub fn with_goal(text: &str, goal: &str) -> Result<String, PlanError> {
    let plan = Plan::parse(text)?;
    let last = plan.goals.last().ok_or(PlanError::NoGoals)?;
    let opening = lines::split(text).nth(last.line - 1).unwrap_or_default();
    let (indent, newline) = (&opening[..opening.len() - opening.trim_start().len()], newline(text));
    let numbered = opening.trim_start().starts_with(|c: char| c.is_ascii_digit());
    let bullet = if numbered { format!("{}. ", plan.goals.len() + 1) } else { "- ".into() };
    let leads = std::iter::once(bullet.clone()).chain(std::iter::repeat(" ".repeat(bullet.len())));
    let goal: String =
        leads.zip(goal.lines()).map(|(lead, line)| format!("{indent}{lead}{line}{newline}")).collect();
    let above: String = lines::split(text).take(last.end).collect();
    let gap = if above.ends_with(['\n', '\r']) { "" } else { newline };
    let text = format!("{above}{gap}{goal}{}", &text[above.len()..]);
    Plan::parse(&text).map(|_| text)
}

/// A goal as a plan has it, without its bullet. `after` are positions in the plan, from 1.
pub fn goal_lines(goal: &NewGoal, after: &[usize], note: &str) -> String {
    let line = |words: &str| crate::text::line(words, 2000).replace("```", "'''").replace("~~~", "---");
    let code = |command: &String| {
        if command.contains('`') { format!("`` {command} ``") } else { format!("`{command}`") }
    };
    let joined = |items: Vec<String>| (!items.is_empty()).then(|| line(&items.join(", ")));
    let fields = [
        ("subtle failure mode", Some(line(&goal.subtle_failure))),
        ("discriminator", Some(line(&goal.discriminator))),
        ("verify", goal.verify.as_ref().map(code)),
        ("results", goal.results.as_deref().map(line)),
        ("protect", joined(goal.protect.clone().unwrap_or_default())),
        ("after", joined(after.iter().map(usize::to_string).collect())),
        ("origin", Some(line(note))),
    ];
    let fields = fields.into_iter().filter_map(|(name, value)| Some(format!("\n- {name}: {}", value?)));
    format!("[ ] goal: {}{}", line(&goal.title), fields.collect::<String>())
}

fn newline(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}
