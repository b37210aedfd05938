//! One more goal that the user asks for in the night. The supervisor drafts it, and only their yes adds it.

use super::Inbox;
use crate::core::prelude::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wish {
    pub words: String,
    /// The question that shows the supervisor's draft, and the draft's lines.
    pub draft: Option<(QuestionId, String)>,
}

impl Inbox {
    pub(in crate::core) fn undrafted_wish(&self) -> Option<&Wish> {
        self.wishes.iter().find(|wish| wish.draft.is_none())
    }
}

pub(crate) fn wish(step: &mut Step, words: &str) -> Answer {
    user::check_text(words)?;
    if step.state.started_night().is_none() {
        return refuse("no plan is running", "tell the supervisor, who adds it to the draft");
    }
    night::go_on(step);
    step.state.memory.hear(words);
    log!(step, Wish, None, "you asked for one more goal: {words}");
    step.state.user.wishes.push(Wish { words: words.into(), draft: None });
    let when = if step.state.halt().is_some() { " once the night goes on" } else { "" };
    Ok(format!("The supervisor drafts it{when}. It comes to you as a question, and no worker is disturbed."))
}

pub(crate) fn offer_draft(step: &mut Step, lines: String) -> QuestionId {
    let draft = lines.trim_start_matches("[ ] ");
    let words = format!(
        "Add this goal? vigil will run its `verify`. An answer in words has it drafted again.\n{draft}"
    );
    let question = user::ask(step, None, Why::Addition, words, vec![Choice::LeaveOut, Choice::Add]);
    if let Some(wish) = step.state.user.wishes.iter_mut().find(|wish| wish.draft.is_none()) {
        wish.draft = Some((question, lines));
    }
    step.state.supervisor.forget(Duty::Draft);
    question
}

pub(super) fn answered(step: &mut Step, id: QuestionId, choice: Option<&Choice>, answer: String) -> String {
    let is_it = |wish: &mut Wish| wish.draft.as_ref().is_some_and(|(asked, _)| *asked == id);
    let wish = step.state.user.wishes.extract_if(.., is_it).next();
    let Some(Wish { words, draft: Some((_, lines)) }) = wish else { return String::new() };
    match choice {
        Some(Choice::Add) => goal::join(step, &lines, Adder::User).map_or_else(
            |cause| format!("It could not be added: {cause}"),
            |id| format!("{id} is added to the plan."),
        ),
        Some(_) => "The goal is left out.".into(),
        None => {
            step.state.memory.hear_answer(&format!("Add this goal? {lines}"), &answer);
            step.state.user.wishes.push(Wish { words: format!("{words}\n{answer}"), draft: None });
            step.state.supervisor.tell(News::Answer { question: format!("Add this goal?\n{lines}"), answer });
            "The supervisor drafts it again.".into()
        }
    }
}
