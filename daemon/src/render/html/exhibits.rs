//! What vigil has kept of a goal's proof: its checks' output, and the evidence of its sign-off.

use std::{fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{Markup, PreEscaped, html};
use vigil_protocol::{proof::Exhibit, text};

use super::words;

/// The most of one text, and the largest image, that a page holds.
const TEXT_BYTES: usize = 256 << 10;
pub(super) const IMAGE_BYTES: usize = 4 << 20;
/// How many lines are shown on each side of a quote.
const AROUND: usize = 6;

/// It starts scrolled to its end. Of its escapes, only the colours do anything.
pub(super) fn output(printed: &str) -> Markup {
    let printed = printed.split('\x1b').map(text::inert).collect::<Vec<_>>().join("\x1b");
    let coloured = ansi_to_html::convert(printed.trim_end()).ok();
    html! { .output { pre { @if let Some(markup) = coloured { (PreEscaped(markup.replace('\x1b', "␛"))) } @else { (words(&printed)) } } } }
}

pub(super) fn kept_output(file: &Path) -> Markup {
    fs::read(file).map_or_else(|_| gone(file), |bytes| output(&String::from_utf8_lossy(&bytes)))
}

fn gone(file: &Path) -> Markup {
    html! { p .quiet { "The copy is gone: " (file.display()) } }
}

pub(super) fn kind_of_image(file: &Path) -> Option<&str> {
    match file.extension()?.to_str()? {
        kind @ ("png" | "gif" | "webp" | "jpeg") => Some(kind),
        "jpg" => Some("jpeg"),
        "svg" => Some("svg+xml"),
        _ => None,
    }
}

/// An SVG is shown as an image too, where its scripts do not run.
pub(super) fn image(kind: &str, bytes: &[u8]) -> Markup {
    html! { img alt="The file, as an image" src={ "data:image/" (kind) ";base64," (BASE64_STANDARD.encode(bytes)) }; }
}

pub(super) fn evidence(Exhibit { quote, copy, .. }: &Exhibit) -> Markup {
    let Some(file) = &copy.file else {
        return html! { p .quiet { "It is too large to keep. Its SHA-256 is " (copy.sha256) } };
    };
    let Ok(bytes) = fs::read(file) else { return gone(file) };

    let whole = html! { p .quiet { "All of it is in " (file.display()) } };
    match kind_of_image(file) {
        Some(kind) if bytes.len() <= IMAGE_BYTES => image(kind, &bytes),
        None if !bytes.contains(&0) => {
            let source = String::from_utf8_lossy(&bytes);
            html! {
                @if let Some(quote) = quote { (in_its_place(&source, quote)) }
                details .more {
                    summary { "Show " @if source.len() > TEXT_BYTES { "its end" } @else { "all of it" } }
                    (output(&text::tail(&source, TEXT_BYTES)))
                    @if source.len() > TEXT_BYTES { (whole) }
                }
            }
        }
        _ => whole,
    }
}

/// A quote is matched whatever its spaces and line breaks.
fn in_its_place(source: &str, quote: &str) -> Markup {
    let pattern = Vec::from_iter(quote.split_whitespace().map(regex_lite::escape)).join(r"\s+");
    let Some(found) = regex_lite::Regex::new(&pattern).ok().and_then(|pattern| pattern.find(source)) else {
        return html! { p { "vigil found this in it: " mark { (words(quote)) } } };
    };
    let (before, after) = (&source[..found.start()], &source[found.end()..]);
    let start = before.rmatch_indices('\n').nth(AROUND).map_or(0, |(at, _)| at + 1);
    let end = after.match_indices('\n').nth(AROUND).map_or(after.len(), |(at, _)| at);
    html! {
        p .quiet { "vigil found the quote at line " (before.matches('\n').count() + 1) "." }
        pre { (words(&text::tail(&before[start..], 2000))) mark { (words(found.as_str())) } (words(&text::head(&after[..end], 2000))) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_keeps_its_colours_and_nothing_else_that_is_not_text() {
        let shown = output("\x1b[31mFAILED\x1b[0m <b>\x1b]0;title\x07").into_string();
        assert!(
            shown.contains("--red") && shown.contains(">FAILED</span>") && shown.contains("&lt;b&gt;"),
            "{shown}"
        );
        assert!(!shown.contains(['\x1b', '\x07']), "{shown}");
    }

    #[test]
    fn a_quote_is_marked_among_its_neighbours() {
        let source: String = (1..=40).map(|n| format!("line {n} ok\n")).collect();
        let shown = in_its_place(&source, "20  ok line 21").into_string();
        assert!(
            shown.contains("at line 20.") && shown.contains("line <mark>20 ok\nline 21</mark> ok"),
            "{shown}"
        );
        assert!(shown.contains("line 14 ok") && !shown.contains("line 13 ok"), "{shown}");
    }
}
