//! Reading the loose JSON that agents write, in which any field may be missing.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use serde_json::Value;

/// The rows of a file of JSON lines, as far as it can be read.
pub(crate) fn rows(file: &Path) -> impl Iterator<Item = Value> {
    let lines =
        File::open(file).into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    lines.filter_map(|line| serde_json::from_str(&line).ok())
}

/// What a call is about: its command, its path or its query.
pub(crate) fn subject(arguments: &Value) -> &str {
    let telling =
        ["command", "file_path", "path", "pattern", "query", "url", "task", "summary", "description"]
            .map(|key| &arguments[key]);
    let any = arguments.as_object().into_iter().flat_map(|arguments| arguments.values());
    telling.into_iter().chain(any).find_map(Value::as_str).unwrap_or_default()
}

/// Content is a string, or a list of blocks of which some are text.
pub(crate) fn text_of(content: &Value) -> String {
    let blocks = content
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|block| block["text"].as_str().or(block.as_str()));
    content.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}

pub(crate) fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
