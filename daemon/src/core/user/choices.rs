//! What a question offers, and which of that an answer means. This is the only place that reads an answer's words.

use std::fmt;

use vigil_protocol::api::Said;

use super::Asked;
use crate::core::prelude::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Choice {
    TryAgain,
    GoOn,
    Mend,
    SendBack,
    Accept,
    Deny,
    AllowOnce,
    AllowAlways,
    LeaveOut,
    Add,
    Wait,
    CancelJob,
    Extend,
    LimitTokens(u64),
    GoBack,
    LeaveToMe,
    /// One of the supervisor's own.
    Other(String),
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TryAgain => "Try again",
            Self::GoOn => "Go on",
            Self::Mend => "Have a worker mend that",
            Self::SendBack => "Send it back",
            Self::Accept => "Accept it",
            Self::Deny => "Deny",
            Self::AllowOnce => "Allow once",
            Self::AllowAlways => "Allow this exact call for the night",
            Self::LeaveOut => "Leave it out",
            Self::Add => "Add it",
            Self::Wait => "Wait for it",
            Self::CancelJob => "Cancel the job",
            Self::Extend => "Allow half as much again",
            Self::LimitTokens(tokens) => return write!(f, "Go on, with a limit of {tokens} tokens"),
            Self::GoBack => "Go back to the model in the config",
            Self::LeaveToMe => "Leave it to me",
            Self::Other(words) => words,
        })
    }
}

const YES: [&str; 4] = ["y", "yes", "ok", "okay"];
const NO: [&str; 3] = ["n", "no", "reject"];
/// The other words that say yes, those that do so only by themselves, and those that add nothing to one.
const ASSENT: [&str; 10] =
    ["accept", "yep", "yeah", "yup", "sure", "fine", "allow", "allowed", "approve", "approved"];
const URGING: [&str; 5] = ["proceed", "go", "sounds", "lgtm", "add"];
const FILLERS: [&str; 13] =
    ["ahead", "on", "for", "it", "do", "please", "thanks", "thank", "you", "good", "that's", "that", "once"];

fn words_of(plain: &str) -> impl Iterator<Item = &str> {
    plain.split(|c: char| !c.is_alphanumeric() && c != '\'').filter(|word| !word.is_empty())
}

fn assents(word: &str) -> bool {
    YES.contains(&word) || ASSENT.contains(&word) || URGING.contains(&word)
}

/// As in `yes, go ahead`, with no condition and no question.
fn is_a_plain_yes(plain: &str) -> bool {
    let adds_nothing = words_of(plain).all(|word| assents(word) || FILLERS.contains(&word));
    adds_nothing && !plain.contains('?') && (words_of(plain).any(assents) || plain.ends_with("do it"))
}

impl Choice {
    fn is_named_by(&self, plain: &str) -> bool {
        let short = match self {
            Self::Accept => plain == "accept",
            Self::AllowOnce | Self::Add => is_a_plain_yes(plain),
            Self::Deny | Self::LeaveOut | Self::SendBack => NO.contains(&plain),
            _ => false,
        };
        short || plainly(&self.to_string()) == plain
    }
}

fn plainly(words: &str) -> String {
    words.trim().trim_end_matches(['.', '!']).to_lowercase()
}

impl Asked {
    /// The choice that an answer makes. `None` means that it is the user's own words, which grant nothing.
    pub(super) fn read(&self, said: &Said) -> Result<Option<&Choice>, Problem> {
        let (id, choices) = (self.id, &self.choices);
        let no_such = |option: &str| {
            let next = match choices.len() {
                0 => "answer in words".into(),
                count => format!("pick from 1 to {count}, or answer in words"),
            };
            Problem::bad_input(format!("{id} has no option {option}")).next(next)
        };
        let plain = match said {
            Said::Choice(label) => {
                let chosen = choices.iter().find(|choice| choice.to_string() == *label);
                return chosen.map(Some).ok_or_else(|| no_such(label));
            }
            Said::Text(words) => plainly(words),
        };
        let at = |number: &str| choices.get(number.parse::<usize>().ok()?.checked_sub(1)?);
        if let Some(number) = plain.strip_prefix("option ").filter(|rest| rest.parse::<usize>().is_ok()) {
            return at(number).map(Some).ok_or_else(|| no_such(number));
        }
        let named = choices.iter().position(|choice| choice.is_named_by(&plain));
        let counts =
            choices.iter().any(|choice| choice.to_string().starts_with(|c: char| c.is_ascii_digit()));
        let two_ways =
            |readings: &str| Problem::bad_input(format!("`{plain}` can be read two ways: {readings}"));
        match (at(&plain), named.map(|index| &choices[index])) {
            (Some(numbered), other) if counts && Some(numbered) != other => {
                let own = named.map(|index| format!("`option {}`", index + 1));
                let own = own.unwrap_or(format!("words such as `use {plain}`"));
                Err(two_ways(&format!("as the value {plain}, or as option {plain}, which is \"{numbered}\""))
                    .next(format!(
                        "answer with {own} for the first, or with `option {plain}` for the second"
                    )))
            }
            (Some(choice), _) | (_, Some(choice)) => Ok(Some(choice)),
            _ if choices.contains(&Choice::Accept) && is_a_plain_yes(&plain) => {
                Err(two_ways("as agreeing that it falls short, or as accepting it")
                    .next("answer `send it back` or `accept`"))
            }
            _ if self.why == Why::Permission
                && YES.iter().chain(&ASSENT).any(|yes| words_of(&plain).next() == Some(yes)) =>
            {
                Err(two_ways("as allowing this very call, or as denying it with a reason")
                    .next("answer `allow once`, or begin your words with `no`"))
            }
            _ if choices.len() > 1 && !counts && plain.parse::<u8>().is_ok_and(|number| number < 10) => {
                Err(no_such(&plain))
            }
            _ => Ok(None),
        }
    }
}
