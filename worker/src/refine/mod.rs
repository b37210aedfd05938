//! Refining a draft: which sources ground it, and within what budget. Nothing here calls a model.

mod conversation;
#[cfg(test)]
mod tests;
mod workspace;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};
use vigil_prompts::{self as prompts, CUT, Strength};
use vigil_protocol::{api::Problem, files, text};

pub use self::conversation::Entry;
pub(crate) use self::conversation::Said;

/// A token is taken as this many bytes, which errs towards a smaller request.
const TOKEN: usize = 3;
/// The most tokens of grounding, however large the model's window.
const GROUNDING: usize = 6000;
/// Of tool output, at most this many sources, and this many tokens, are used.
const TOOL_OUTPUTS: usize = 3;
const TOOL_TOKENS: usize = 512;
/// For a model whose window is not known.
const SMALL_WINDOW: usize = 32_000;

/// All that is ever stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub strength: Strength,
    pub context: Context,
    /// `None` is the chat's own.
    pub model: Option<String>,
}

/// Which of the conversation grounds a draft.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Context {
    /// What shares words with the draft, and more of the latest if the draft refers back.
    #[default]
    Auto,
    Recent,
    None,
}

impl Settings {
    pub fn read(file: &Path) -> Self {
        files::read_json(file).unwrap_or_default()
    }
}

/// What the person has chosen for one draft.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Wish {
    pub draft: String,
    pub settings: Settings,
    /// The sources that they ticked or unticked, by id.
    pub ticks: BTreeMap<String, bool>,
    /// The last candidate, and what they said of it.
    pub retry: Option<(String, String)>,
    /// The model's window, in tokens.
    pub window: Option<usize>,
}

/// Where grounding can come from.
pub struct Ground {
    pub root: PathBuf,
    pub trusted: bool,
    pub plan: Option<PathBuf>,
    pub conversation: Vec<Entry>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Source {
    pub id: String,
    pub label: String,
    /// If it is `used`, this is exactly what is sent.
    pub text: String,
    pub ticked: bool,
    /// Whether it is ticked, and there is room for it.
    pub used: bool,
    #[serde(skip)]
    is_tool_output: bool,
}

impl Source {
    fn new(id: impl Into<String>, label: impl Into<String>, text: &str, tokens: usize) -> Self {
        let text = fit(text::inert(text).trim(), tokens);
        Self {
            id: id.into(),
            label: text::line(&label.into(), 80),
            text,
            ticked: true,
            used: false,
            is_tool_output: false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Request {
    pub system: String,
    pub prompt: String,
    pub max_tokens: usize,
    pub sources: Vec<Source>,
}

pub fn prepare(wish: &Wish, ground: &Ground) -> Result<Request, Problem> {
    if wish.draft.trim().is_empty() {
        return Err(Problem::bad_input("the draft is empty").next("write it first"));
    }
    let retry = wish.retry.as_ref().map(|(candidate, feedback)| (candidate.as_str(), feedback.as_str()));
    let system = prompts::refiner_role(wish.settings.strength).to_string();
    // The draft and the reply come first, and are never cut.
    let max_tokens = 2 * tokens(&wish.draft) + 2000;
    let reserved =
        tokens(&system) + tokens(&prompts::refine(&wish.draft, &[], retry).to_string()) + max_tokens;
    let too_long = || Problem::bad_input("the draft is too long for this model").next("refine it in parts");
    let mut room =
        wish.window.unwrap_or(SMALL_WINDOW).checked_sub(reserved).ok_or_else(too_long)?.min(GROUNDING);

    let mut sources = workspace::sources(ground);
    sources.extend(conversation::turns(&ground.conversation, &wish.draft, wish.settings.context));
    sources.extend(conversation::tool_outputs(&ground.conversation));
    sources.retain(|source| !source.text.is_empty());
    sources
        .iter_mut()
        .for_each(|source| source.ticked = wish.ticks.get(&source.id).copied().unwrap_or(source.ticked));

    // What the person ticked gets room first, then the conversation, then the workspace.
    let mut order: Vec<&mut Source> = sources.iter_mut().rev().filter(|source| source.ticked).collect();
    order.sort_by_key(|source| !source.is_tool_output);
    let mut tool_room = TOOL_TOKENS;
    for (index, source) in order.into_iter().enumerate() {
        let frame = tokens(&source.label) + 10;
        let most = match source.is_tool_output {
            true if index >= TOOL_OUTPUTS => 0,
            true => room.saturating_sub(frame).min(tool_room),
            false => room.saturating_sub(frame),
        };
        let text = fit(&source.text, most);
        if !text.is_empty() {
            room -= tokens(&text) + frame;
            tool_room -= if source.is_tool_output { tokens(&text) } else { 0 };
            (source.text, source.used) = (text, true);
        }
    }
    let used: Vec<(&str, &str)> =
        sources.iter().filter(|source| source.used).map(|source| (&*source.label, &*source.text)).collect();
    Ok(Request {
        system,
        prompt: prompts::refine(&wish.draft, &used, retry).to_string(),
        max_tokens,
        sources,
    })
}

fn tokens(text: &str) -> usize {
    text.len().div_ceil(TOKEN)
}

/// The whole lines of `text` that fit, with a mark if any were left out. Empty if none do.
fn fit(text: &str, most: usize) -> String {
    if tokens(text) <= most {
        return text.into();
    }
    let room = text.floor_char_boundary((most * TOKEN).saturating_sub(CUT.len() + 1));
    text[..room]
        .rsplit_once('\n')
        .map(|(lines, _)| format!("{}\n{CUT}", lines.trim_end_matches(CUT).trim_end()))
        .unwrap_or_default()
}

/// A model's reply, as a draft.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Candidate {
    pub text: String,
    pub unchanged: bool,
    /// Both texts in one, as runs that are kept (` `), removed (`-`) or added (`+`).
    pub diff: Vec<(char, String)>,
}

impl Candidate {
    pub fn new(draft: &str, reply: &str) -> Result<Self, Problem> {
        let reply = text::inert(reply);
        // The draft was shown in a fence, and a model may give it back in one.
        let unfenced = reply
            .trim()
            .split_once('\n')
            .filter(|(first, _)| first.starts_with("```") && !draft.trim_start().starts_with("```"));
        let unfenced =
            unfenced.and_then(|(first, rest)| rest.strip_suffix(first.trim_end_matches(|c| c != '`')));
        let reply = unfenced.unwrap_or(&reply).trim();
        if reply.is_empty() {
            return Err(Problem::could_not_tell("the model's reply is empty"));
        }
        let unchanged = reply == text::inert(draft).trim();
        let (text, mut diff) = (if unchanged { draft } else { reply }, Vec::<(char, String)>::new());
        for change in TextDiff::from_words(draft, text).iter_all_changes() {
            let sign = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            match diff.last_mut() {
                Some((last, run)) if *last == sign => run.push_str(change.value()),
                _ => diff.push((sign, change.value().into())),
            }
        }
        Ok(Self { text: text.into(), unchanged, diff })
    }
}
