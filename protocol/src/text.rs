//! Text from people and agents: decoding it, bounding it and showing it safely.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// Bytes that are neither UTF-8 nor UTF-16 with a byte-order mark.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: this is not UTF-8 text; save the file as UTF-8")]
pub struct NotText {
    pub line: usize,
}

/// Decodes a file that a person saved.
pub fn decode(bytes: &[u8]) -> Result<String, NotText> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    match text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(NotText { line: text[..at].matches('\n').count() + 1 }),
        None => Ok(text.into_owned()),
    }
}

/// The SHA-256 of `bytes`, in hex.
pub fn hash(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

const ELLIPSIS: &str = "…";

/// The start of `text`, in at most `max` bytes.
pub fn head(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max {
        return text.into();
    }
    let end = text.floor_char_boundary(max.saturating_sub(ELLIPSIS.len()));
    format!("{}{ELLIPSIS}", &text[..end]).into()
}

/// The end of `text`, in at most `max` bytes.
pub fn tail(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max {
        return text.into();
    }
    let start = text.ceil_char_boundary(text.len() - max.saturating_sub(ELLIPSIS.len()));
    format!("{ELLIPSIS}{}", &text[start..]).into()
}

/// `text` on one line of at most `max` bytes, safe to print.
pub fn line(text: &str, max: usize) -> String {
    let words = inert(text).split_whitespace().collect::<Vec<_>>().join(" ");
    head(&words, max).into_owned()
}

/// `a, b, c`, on one line of at most `max` bytes.
pub fn list(items: &[String], max: usize) -> String {
    line(&items.join(", "), max)
}

/// `text` with nothing left in it that a terminal would obey or that reorders what is read.
pub fn inert(text: &str) -> String {
    let visible = |c: char| match c {
        '\n' | '\t' => c,
        '\r' => '\n',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        '\x1b' => '␛',
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.replace("\r\n", "\n").chars().map(visible).collect()
}

/// A short name for files and branches: `Faster export!` becomes `faster-export`.
pub fn slug(text: &str) -> String {
    let lower = text.to_lowercase();
    let mut slug = String::new();
    for word in lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        if !slug.is_empty() {
            if slug.len() + word.len() >= 32 {
                break;
            }
            slug.push('-');
        }
        slug.push_str(&word[..word.len().min(32)]);
    }
    slug
}

/// `1 goal`, `2 goals`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// A length of time, roughly: `45s`, `12m`, `3h 5m`.
pub fn span(duration: jiff::SignedDuration) -> String {
    let seconds = duration.as_secs().max(0);
    match (seconds / 3600, seconds / 60 % 60) {
        (0, 0) => format!("{seconds}s"),
        (0, minutes) => format!("{minutes}m"),
        (hours, 0) => format!("{hours}h"),
        (hours, minutes) => format!("{hours}h {minutes}m"),
    }
}

/// The end of what a program printed, on one line.
pub fn last_words(printed: &[u8]) -> String {
    line(&tail(&String::from_utf8_lossy(printed), 400), 400)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marked_encodings_are_read_and_others_name_their_line() {
        assert_eq!(decode(b"\xef\xbb\xbfa").unwrap(), "a");
        assert_eq!(decode(b"\xff\xfea\0").unwrap(), "a");
        assert_eq!(decode(b"ok\ncaf\xe9").unwrap_err().line, 2);
    }

    #[test]
    fn cuts_stay_within_their_bound_and_on_characters() {
        assert_eq!(head("ééééé", 8), "éé…");
        assert_eq!(tail("ééééé", 8), "…éé");
        assert_eq!(head("short", 8), "short");
    }

    #[test]
    fn escape_sequences_become_visible() {
        assert_eq!(inert("a\x1b[2Jb\r\n\x07"), "a␛[2Jb\n\u{fffd}");
    }

    #[test]
    fn slugs_are_short_and_safe_in_a_branch_name() {
        assert_eq!(slug("Faster export: CSV #2!"), "faster-export-csv-2");
        assert!(slug(&"word ".repeat(50)).len() <= 32);
    }
}
