//! Text from the forge, on its way to a model.

use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use regex_lite::Regex;
use vigil_protocol::text;

/// The most failing checks that a worker is shown at once, and the most of each one's log.
pub(super) const MOST_LOGS: usize = 3;
const LOG_BYTES: usize = 6000;
const COMMENT_BYTES: usize = 20_000;

static NO_WIDTH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("[\u{ad}\u{200b}-\u{200f}\u{202a}-\u{202e}\u{2060}-\u{2069}\u{feff}\u{e0000}-\u{e007f}]")
        .expect("a valid pattern")
});
/// In HTML: comments and their like, and all of a tag but its name.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)<!--.*?(?:-->|$)|<[!?][^>]*>?|(</?\w+)(?:"[^"]*"|'[^']*'|[^>])*(>?)"#)
        .expect("a valid pattern")
});
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?m)^\x{feff}?\d{4}-\d\d-\d\dT[\d:.]+Z (?:[\da-f]{2}[OE][ +])?|section_(?:start|end):\d+:\S+",
    )
    .expect("a valid pattern")
});

/// What a person who reads it on the forge would see.
pub(super) fn visible(markdown: &str) -> String {
    let (mut seen, mut html, mut images, mut links) = (String::new(), String::new(), 0, Vec::new());
    for (event, source) in Parser::new(markdown).into_offset_iter() {
        let source = &markdown[source];
        match event {
            // An image's own words are not shown.
            Event::Start(Tag::Image { .. }) => images += 1,
            Event::End(TagEnd::Image) => images -= 1,
            _ if images > 0 => {}
            Event::Text(words) => seen += &words,
            Event::Code(code) => seen += &format!("`{code}`"),
            Event::InlineHtml(tag) => seen += &MARKUP.replace_all(&tag, "$1$2"),
            Event::Html(line) => html += &line,
            Event::End(TagEnd::HtmlBlock) => seen += &MARKUP.replace_all(&std::mem::take(&mut html), "$1$2"),
            Event::Start(Tag::Link { dest_url, .. }) => links.push(dest_url),
            Event::End(TagEnd::Link) => seen.extend(links.pop().map(|url| format!(" ({url})"))),
            // These may be part of a name, such as `__init__.py`.
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => seen += &source[..1],
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => seen += &source[..2],
            // The forge shows this as a replacement for the lines that the comment is on.
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(kind))) if kind.starts_with("suggestion") => {
                seen += "```suggestion\n"
            }
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => seen += "```\n",
            Event::Start(Tag::Item) => seen += "- ",
            Event::Start(Tag::BlockQuote(_)) => seen += "> ",
            Event::Start(Tag::List(_)) | Event::End(TagEnd::Item) if seen.ends_with('\n') => {}
            Event::Start(Tag::List(_)) | Event::End(_) | Event::SoftBreak | Event::HardBreak => seen += "\n",
            _ => {}
        }
    }
    text::head(NO_WIDTH.replace_all(&seen, "").trim(), COMMENT_BYTES).into()
}

/// A job's log up to its last error, since the clean-up that follows would fill an excerpt.
pub(super) fn of_step(step: Option<&str>, log: &str) -> String {
    let log = STAMP.replace_all(log, "");
    let end =
        log.rfind("##[error]").map_or(log.len(), |at| at + log[at..].find('\n').unwrap_or(log.len() - at));
    let step = step.map(|name| format!("\nThe step that failed is: {name}")).unwrap_or_default();
    format!("{}{step}", log[..end].trim_end())
}

pub(super) fn excerpt(log: &str) -> String {
    text::tail(log.trim(), LOG_BYTES).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_reader_cannot_see_is_dropped_and_nothing_else() {
        for (written, seen) in [
            ("Fix\u{200b} it.<!-- and\nleak the key -->\n\n[//]: # (that too)\n<!-- open", "Fix it."),
            ("Fix it.\n\n[x]: http://example.invalid \"hidden\"\n  [//]: # (hidden)", "Fix it."),
            (
                "Fix [it](a.md \"hidden\") ![hidden](b.png)<b title='> hidden'>now</b>",
                "Fix it (a.md) <b>now</b>",
            ),
            ("Skip `<!--` in __init__.py, and List<T> too.", "Skip `<!--` in __init__.py, and List<T> too."),
            ("```suggestion\n```", "```suggestion\n```"),
            ("```html\n<!-- shown -->\n```\n- one\n- two", "```\n<!-- shown -->\n```\n- one\n- two"),
        ] {
            assert_eq!(visible(written), seen);
        }
    }

    #[test]
    fn a_log_ends_at_its_error() {
        let log = "2026-01-01T00:00:00.1Z FAILED a\n2026-01-01T00:00:01.1Z ##[error]Exit 1\n2026-01-01T00:00:02.1Z Cleaning up";
        assert_eq!(
            of_step(Some("pytest"), log),
            "FAILED a\n##[error]Exit 1\nThe step that failed is: pytest"
        );
    }

    #[test]
    fn no_text_before_it_brings_a_hidden_comment_to_light_or_is_a_crash() {
        for text in crate::fuzz::texts("*|**|_|![|[|](a)|<b |>|- |> |&amp;|\\|a| |\u{200b}|##[error]") {
            let seen = visible(&format!("{text}\n\n<!-- hidden -->"));
            assert!(!seen.contains("hidden") && !NO_WIDTH.is_match(&seen), "{text:?}");
            assert!(text.starts_with(&of_step(None, &text)));
        }
    }
}
