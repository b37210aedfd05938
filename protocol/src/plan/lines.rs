//! What each line of a plan is, before any meaning is given to it.

use std::{ops::Range, sync::LazyLock};

use regex_lite::Captures;
use regex_lite::Regex;

use super::Remark;

macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex_lite::Regex> =
            std::sync::LazyLock::new(|| regex_lite::Regex::new($pattern).expect("a valid pattern"));
        &*REGEX
    }};
}
pub(super) use regex;

/// Indent, heading marks, a bullet and a checkbox, each optional.
static LEAD: LazyLock<Regex> = LazyLock::new(|| {
    let space = "[ \t\u{a0}\u{3000}]";
    let pattern = format!(
        r"^{space}*(?:(?<hashes>#{{1,6}})(?:{space}+|$))?(?:(?<bullet>[-*+•–—]|\d+[.)])(?<gap>{space}*))?(?<checkbox>\[{space}*(?<mark>[^\]\s]?)\x{{fe0f}}?{space}*\])?"
    );
    Regex::new(&pattern).expect("a valid pattern")
});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Blank,
    Heading(usize),
    /// It starts with a bullet, a number or a checkbox.
    Item,
    Text,
    /// It opens or closes a code block.
    Fence,
    Code,
    Comment,
}

#[derive(Debug)]
pub(super) struct Line<'a> {
    pub number: usize,
    pub kind: Kind,
    pub indent: usize,
    /// What is in its checkbox, if it has one.
    pub mark: Option<&'a str>,
    /// What follows the heading marks, the bullet and the checkbox.
    pub content: &'a str,
    pub raw: &'a str,
}

impl Line<'_> {
    pub(super) fn is_prose(&self) -> bool {
        matches!(self.kind, Kind::Heading(_) | Kind::Item | Kind::Text)
    }

    /// Whether this is a heading that reads just `name`.
    pub(super) fn is_heading(&self, name: &str) -> bool {
        let bare = self.content.trim_matches(|c: char| !c.is_alphanumeric());
        matches!(self.kind, Kind::Heading(_)) && bare.eq_ignore_ascii_case(name)
    }
}

/// The lines of `text`, each with its ending, whichever system wrote it.
pub(super) fn split(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = match text.find(['\r', '\n']) {
            Some(at) if text[at..].starts_with("\r\n") => at + 2,
            Some(at) => at + 1,
            None => text.len(),
        };
        let (line, rest) = text.split_at(end);
        text = rest;
        (!line.is_empty()).then_some(line)
    })
}

/// Where a line's checkbox is.
pub(super) fn checkbox(raw: &str) -> Option<Range<usize>> {
    checkbox_in(&LEAD.captures(raw)?, raw)
}

fn checkbox_in(lead: &Captures<'_>, raw: &str) -> Option<Range<usize>> {
    let found = lead.name("checkbox")?;
    let is_link = raw[found.end()..].starts_with('(');
    (!is_link).then(|| found.range())
}

/// The line with an empty checkbox in place of its own.
pub(super) fn unticked(raw: &str) -> String {
    checkbox(raw).map_or(raw.into(), |at| format!("{}[ ]{}", &raw[..at.start], &raw[at.end..]))
}

/// Classifies the lines, and finds a code block or comment that never ends.
pub(super) fn classify(text: &str) -> (Vec<Line<'_>>, Option<Remark>) {
    let mut lines = Vec::new();
    let mut fence: Option<(usize, &str)> = None;
    let mut comment: Option<usize> = None;
    for (index, raw) in split(text).enumerate() {
        let mut line = read(index + 1, raw.trim_end());
        let trimmed = line.raw.trim_start();
        if let Some((_, opener)) = fence {
            let closes = trimmed.starts_with(opener) && trimmed.trim_matches(['`', '~']).is_empty();
            line.kind = if closes { Kind::Fence } else { Kind::Code };
            fence = fence.filter(|_| !closes);
        } else if comment.is_some() || trimmed.starts_with("<!--") {
            line.kind = Kind::Comment;
            comment = comment.or(Some(line.number)).filter(|_| !trimmed.contains("-->"));
        } else if ["```", "~~~"].iter().any(|marks| raw.contains(marks))
            && let Some(opener) = regex!(r"(?:^|:\s*)(`{3,}|~{3,})[^`~]*$").captures(line.content)
        {
            fence = opener.get(1).map(|marks| (line.number, marks.as_str()));
            // In `- verify: ```sh`, the item itself opens the block.
            if line.kind == Kind::Text && line.content.starts_with(['`', '~']) {
                line.kind = Kind::Fence;
            }
        }
        lines.push(line);
    }
    let unclosed = fence
        .map(|(at, opener)| Remark::new(at, format!("this code block never ends; close it with {opener}")))
        .or(comment.map(|at| Remark::new(at, "this comment never ends; close it with -->")));
    (lines, unclosed)
}

fn read(number: usize, raw: &str) -> Line<'_> {
    let width = |c: char| if c == '\t' { 4 } else { 1 };
    let indent = raw.chars().take_while(|c| c.is_whitespace()).map(width).sum();
    let mut line = Line { number, kind: Kind::Text, indent, mark: None, content: raw.trim(), raw };
    let Some(lead) = LEAD.captures(raw) else { return line };

    let mut start = None;
    if let Some(hashes) = lead.name("hashes") {
        (line.kind, start) = (Kind::Heading(hashes.len()), Some(hashes.end()));
    }
    // Without a gap, `**bold**` and `3.5 s` are not bullets.
    if let Some(gap) = lead.name("gap").filter(|gap| !gap.is_empty()) {
        start = Some(gap.end());
    }
    if let Some(at) = checkbox_in(&lead, raw) {
        (line.mark, start) = (lead.name("mark").map(|mark| mark.as_str()), Some(at.end));
    }
    match start {
        Some(start) => {
            line.content = raw[start..].trim();
            if line.kind == Kind::Text {
                line.kind = Kind::Item;
            }
        }
        None if line.content.is_empty() => line.kind = Kind::Blank,
        None => {}
    }
    line
}
