//! What outlasts the supervisor's history: the user's own words, and notes for later nights.
//!
//! It promises that the history is dropped only while these records hold all that the user has said.

use crate::core::prelude::*;

/// Above this many tokens, carrying a history through the next few requests costs more than reading the records anew,
/// even while the provider has it cached.
const MOST_HISTORY: u64 = 6000;
/// The lower limit for a history that still holds the planning, or that the provider no longer has cached.
const MOST_STALE_HISTORY: u64 = 2000;
/// How long a provider keeps a history cached after a request.
const CACHE: SignedDuration = SignedDuration::from_mins(5);
/// The most bytes of the user's words that a briefing can carry.
const MOST_SAID: usize = 64 << 10;
const LONGEST_NOTE: usize = 400;

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    /// What the user has told the supervisor, oldest first. An answer comes with its question.
    pub said: Vec<(Option<String>, String)>,
    /// Whether that is all of it, and whether anything since the plan was finished is missing.
    is_whole: bool,
    lacks_latest: bool,
    /// How much of it came before the plan was finished. The rest may be about the next one.
    said_by_the_end: usize,
    /// Its history is of a plan that is gone.
    is_outdated: bool,
    /// It no longer remembers planning this night.
    pub is_renewed: bool,
    /// The notes that this night has added, and those that no Ready has shown.
    pub notes: Vec<String>,
    pub unseen_notes: Vec<String>,
}

impl Memory {
    pub(in crate::core) fn hear(&mut self, words: &str) {
        self.keep(None, words);
    }

    pub(in crate::core) fn hear_answer(&mut self, question: &str, words: &str) {
        self.keep(Some(text::line(question, 400)), words);
    }

    fn keep(&mut self, question: Option<String>, words: &str) {
        let kept: usize = self.said.iter().map(|(_, words)| words.len()).sum();
        match kept + words.len() <= MOST_SAID {
            true => self.said.push((question, words.into())),
            false => (self.is_whole, self.lacks_latest) = (false, true),
        }
    }

    pub(in crate::core) fn plan_finished(&mut self) {
        (self.said_by_the_end, self.lacks_latest) = (self.said.len(), false);
    }

    pub(in crate::core) fn forget_night(&mut self, was_finished: bool) {
        let said = if was_finished { self.said.split_off(self.said_by_the_end) } else { Vec::new() };
        let (is_whole, unseen_notes) = (!(was_finished && self.lacks_latest), take(&mut self.unseen_notes));
        *self = Self { said, is_whole, is_outdated: is_whole, unseen_notes, ..Self::default() };
    }

    pub(in crate::core) fn show_notes(&mut self) {
        self.unseen_notes.clear();
    }
}

pub(crate) fn plan_opened(step: &mut Step) {
    let has_history = step.state.supervisor().is_some_and(|agent| agent.model.session.is_some());
    let is_outdated = take(&mut step.state.memory.is_outdated);
    step.state.memory.is_whole |= !has_history;
    // The new plan may come of a talk that is still going on.
    if is_outdated
        && has_history
        && (step.state.memory.said.is_empty() || !step.state.is_in_talk(Supervisor, step.now))
    {
        renew(step);
    }
}

/// For a moment between goals. Says whether its history was worth dropping.
pub(super) fn renew_if_due(step: &mut Step) -> bool {
    let supervisor = &step.state.agents[&Supervisor];
    let is_cold = supervisor.is_idle() && step.now >= supervisor.process.since + CACHE;
    let most = if is_cold || !step.state.memory.is_renewed { MOST_STALE_HISTORY } else { MOST_HISTORY };
    let is_long = supervisor.model.history.tokens() > most;
    let is_due = is_long && step.state.memory.is_whole && !step.state.is_in_talk(Supervisor, step.now);
    if is_due {
        step.state.memory.is_renewed = true;
        renew(step);
    }
    is_due
}

fn renew(step: &mut Step) {
    let session = step.agent(Supervisor).model.session.as_ref();
    let file = session.map(|session| session.file.clone()).unwrap_or_default();
    log!(
        step,
        Agent,
        None,
        "the supervisor goes on from vigil's records; its talk so far is in {}",
        file.display()
    );
    agent::renew(step, Supervisor);
}

pub(crate) fn remember(step: &mut Step, call: CallId, fact: &str) -> Replied<()> {
    if fact.len() > LONGEST_NOTE {
        return Err(Refusal::BadArguments(format!("a note is one fact, in at most {LONGEST_NOTE} bytes")));
    }
    let (fact, date) = (text::line(fact, LONGEST_NOTE), step.now.to_zoned_datetime(step.zone.clone()).date());
    let title = step.state.agreed().and_then(|agreed| agreed.title.as_deref());
    let when = title.map_or("while planning".into(), |title| format!("during \"{}\"", text::line(title, 60)));
    step.emit(Effect::Remember { call, line: format!("- {fact} ({date}, the supervisor, {when})"), fact });
    Ok(())
}

pub(crate) fn remembered(step: &mut Step, call: CallId, fact: Result<String, String>) {
    let Memory { notes, unseen_notes, .. } = &mut step.state.memory;
    if let Some(fact) = fact.as_ref().ok().filter(|fact| !notes.contains(fact)) {
        notes.push(fact.clone());
        unseen_notes.push(fact.clone());
    }
    agent::reply(step, call, fact.map(|_| prompts::remembered().into()).map_err(Refusal::CannotRemember));
}
