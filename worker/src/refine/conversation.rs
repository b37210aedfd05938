//! Grounding from the chat: what was visible in it, and what its tools printed.

use std::{cmp::Reverse, collections::BTreeSet};

use vigil_protocol::text;

use super::{Context, Source, tokens};

/// The tokens of conversation, and as many for a draft that refers back.
const ROOM: usize = 1000;
const WIDE_ROOM: usize = 2500;
const TURN_TOKENS: usize = 500;
/// Tool output is offered from this many of the latest entries, this many at most, of this many tokens each.
const TOOL_ENTRIES: usize = 64;
const TOOL_OFFERS: usize = 8;
const TOOL_TOKENS: usize = 240;

const BACK_REFERENCES: [&str; 14] = [
    "it", "that", "this", "those", "these", "them", "same", "again", "above", "earlier", "previous", "last",
    "before", "instead",
];
/// A call that names one of these is never offered.
const CREDENTIALS: [&str; 16] = [
    ".env",
    "credential",
    "secret",
    "password",
    "token",
    "auth.json",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".ssh",
    "id_rsa",
    ".pem",
    ".key",
    ".kube",
    ".aws",
];

/// One visible entry of a conversation, since its last compaction.
#[derive(Debug, Clone)]
pub struct Entry {
    /// It stays the same as the conversation grows.
    pub(crate) id: String,
    pub(crate) said: Said,
    pub(crate) text: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Said {
    Person,
    Agent,
    /// From vigil, or by way of it.
    Mail,
    Summary,
    /// With the call that printed it.
    Tool(String),
}

pub(super) fn turns(entries: &[Entry], draft: &str, context: Context) -> Vec<Source> {
    let topic: BTreeSet<String> = words(draft).filter(|word| word.chars().count() > 3).collect();
    let refers_back = words(draft).any(|word| BACK_REFERENCES.contains(&&*word));
    let mut room = match context {
        Context::None => return Vec::new(),
        Context::Auto if !refers_back => ROOM,
        Context::Auto | Context::Recent => WIDE_ROOM,
    };
    let turns =
        entries.iter().filter(|entry| !matches!(entry.said, Said::Tool(_)) && !entry.text.trim().is_empty());
    let rank = |(age, entry): (usize, &Entry)| {
        let shared = words(&entry.text).filter(|word| topic.contains(word)).collect::<BTreeSet<_>>().len();
        let weight = if context == Context::Recent {
            1
        } else {
            shared + if refers_back && age < 4 { 100 } else { 0 }
        };
        let who = match entry.said {
            Said::Person => "the user",
            Said::Summary => "a summary",
            Said::Mail => "a message through vigil",
            _ => "the agent",
        };
        let source = Source::new(
            &*entry.id,
            format!("{who}: {}", text::line(&entry.text, 50)),
            &folded(&entry.text),
            TURN_TOKENS,
        );
        (weight > 0).then(|| ((entry.said != Said::Person, Reverse(weight), age), source))
    };
    let mut ranked: Vec<_> = turns.rev().enumerate().filter_map(rank).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.retain(|(_, source)| {
        room.checked_sub(tokens(&source.text) + 10).inspect(|left| room = *left).is_some()
    });
    ranked.sort_by_key(|((.., age), _)| Reverse(*age));
    ranked.into_iter().map(|(_, source)| source).collect()
}

pub(super) fn tool_outputs(entries: &[Entry]) -> Vec<Source> {
    let offer = |entry: &Entry| {
        let Said::Tool(call) = &entry.said else { return None };
        let dumps_the_environment = words(call).any(|word| word == "env" || word == "printenv");
        let is_safe =
            !dumps_the_environment && !CREDENTIALS.iter().any(|name| call.to_lowercase().contains(name));
        let source = Source::new(&*entry.id, format!("output of {call}"), &folded(&entry.text), TOOL_TOKENS);
        (is_safe && !source.text.is_empty()).then_some(Source {
            ticked: false,
            is_tool_output: true,
            ..source
        })
    };
    let mut offers: Vec<Source> =
        entries.iter().rev().take(TOOL_ENTRIES).filter_map(offer).take(TOOL_OFFERS).collect();
    offers.reverse();
    offers
}

/// Sources shrink by whole lines, and a chat has paragraphs on one. This makes a line of each long one's sentences.
fn folded(text: &str) -> String {
    let fold = |line: &str| if line.len() > 400 { line.replace(". ", ".\n") } else { line.into() };
    text.lines().map(fold).collect::<Vec<_>>().join("\n")
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}
