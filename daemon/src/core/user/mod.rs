//! What waits for the user, and what they are told: questions, permissions, wishes, check-ins and notices.
//!
//! It promises that a goal waits on one question at most, that a choice is a value, and that an answer which can be
//! read two ways is refused.

mod checkins;
mod choices;
mod permissions;
mod questions;
mod replies;
mod wishes;
mod words;

use vigil_protocol::{intercom::MAX_TEXT, message::Show};

pub(crate) use self::{checkins::*, choices::Choice, questions::*, replies::*, words::Words};
pub(super) use self::{permissions::*, wishes::*};
use super::prelude::*;

/// How many of the latest acts are known again when they come twice.
const KEPT_ACTS: usize = 50;

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inbox {
    pub questions: Vec<Asked>,
    pub requests: Vec<permissions::Request>,
    grants: Vec<permissions::Grant>,
    pub wishes: Vec<wishes::Wish>,
    pub checkins: Vec<Checkin>,
    /// The latest acts that came with an id, and what each was answered.
    #[serde(default)]
    done: Vec<(String, String)>,
    #[serde(default)]
    pub reading: TopicRead,
}

impl Inbox {
    pub(crate) fn answer_to(&self, act: &str) -> Option<String> {
        self.done.iter().find(|(id, _)| id == act).map(|(_, answer)| answer.clone())
    }

    pub(super) fn forget_night(&mut self) {
        self.checkins.retain(|checkin| checkin.added_by != Adder::Supervisor);
        *self =
            Self { checkins: take(&mut self.checkins), reading: take(&mut self.reading), ..Self::default() };
    }

    pub(super) fn rewind(&mut self, rewind: clock::Rewind) {
        let waiting = self.requests.iter_mut().flat_map(|request| &mut request.waiting);
        waiting.for_each(|(_, since)| rewind(since));
        self.checkins.iter_mut().for_each(|checkin| checkin.next = None);
    }
}

/// Does an act unless it was done before. One that was refused has changed nothing, and is judged anew.
pub(super) fn once(step: &mut Step, id: String, act: impl FnOnce(&mut Step) -> Answer) -> Answer {
    if let Some(answer) = step.state.user.answer_to(&id) {
        return Ok(answer);
    }
    let answer = act(step)?;
    let done = &mut step.state.user.done;
    done.push((id, answer.clone()));
    done.drain(..done.len().saturating_sub(KEPT_ACTS));
    Ok(answer)
}

/// Tells the person at the supervisor's pane, and not the model.
pub(super) fn notice(step: &mut Step, words: impl AsRef<str>) {
    agent::show(step, Supervisor, Show::Notice { text: text::inert(words.as_ref()), from: None });
}

/// Shows that person what a worker or a reviewer said.
pub(super) fn relay(step: &mut Step, from: AgentName, words: &str) {
    agent::show(step, Supervisor, Show::Notice { text: text::inert(words), from: Some(from) });
}

/// Tells the user wherever they are, if they have said how.
pub(super) fn notify(step: &mut Step, asked: Option<&Asked>, words: &str) {
    if step.state.settings().notify.is_set() {
        let (number, text) =
            (next(&mut step.state.counters.notice), crate::render::notice(&step.state.places.project, words));
        let (question, form) = (asked.map(|asked| asked.id), asked.and_then(|asked| step.state.form(asked)));
        step.emit(Effect::Notify { number, text, question, form });
    }
}

/// Tells them in every way that there is.
pub(super) fn alert(step: &mut Step, kind: LogKind, goal: Option<GoalId>, words: String) {
    notify(step, None, &words);
    notice(step, &words);
    step.log(kind, goal, words);
}

/// Refuses words from the user that are empty or too long to send.
pub(super) fn check_text(words: &str) -> Result<(), Problem> {
    let is_empty = words.trim().is_empty();
    if is_empty { Err(Problem::bad_input("the text is empty")) } else { check_size(words.len()) }
}

pub(crate) fn check_size(bytes: usize) -> Result<(), Problem> {
    let too_long =
        || Problem::bad_input("the text is over 256 KB").next("put it in a file, and send the path");
    if bytes > MAX_TEXT { Err(too_long()) } else { Ok(()) }
}
