//! The user's own word on a goal: `accept`, `reopen`, `cancel`, and comments on its change.

use vigil_protocol::{
    api::{Ruling, SendBack},
    forge::Feedback,
    plan::Marker,
};

use super::lifecycle::{cancel, release_worker, reopen};
use crate::core::{attempt::Acceptance, prelude::*};

fn ruled_goal<'a>(state: &'a State, Ruling { goal, note, .. }: &Ruling) -> Result<&'a Goal, Problem> {
    note.as_deref().map(user::check_text).transpose()?;
    state.started_night().ok_or_else(|| state.not_started(&format!("there is no {goal}")))?;
    state.named_goal(*goal)
}

pub(crate) fn user_accepts(step: &mut Step, ruling: Ruling) -> Answer {
    let (goal, id) = (ruled_goal(step.state, &ruling)?, ruling.goal);
    let acceptance = Acceptance { note: ruling.note.clone(), outcome: ruling.outcome };
    if goal.cancelled.is_some() {
        return refuse(format!("{id} is cancelled"), format!("`vigil reopen {id}` brings it back"));
    }
    if goal.is_done() {
        step.goal(id).current().accept(acceptance);
        log!(step, Ruling, id, "you accepted {id}");
        return Ok(format!("{id} was done already, and is now marked as accepted by you."));
    }
    if step.state.is_down() {
        return refuse("vigil is stopped, so it cannot record the work", "run `vigil up` first");
    }
    let mut others = step.state.slot_holders().map(|other| other.id).filter(|other| *other != id);
    if let Some(other) = others.next().filter(|_| !step.state.workspace().is_worktree()) {
        let cause = format!("{id} shares its folder with the unfinished work on {other}");
        return refuse(cause, format!("accept it once {other} is done or cancelled"));
    }
    drop(others);
    if step.state.has_rivals(id) {
        if measure::end_all_rounds(step, id) {
            return Ok(format!(
                "The rounds of {id}'s rivals end now. The best of them is then taken, and checked as usual."
            ));
        }
        goal::choose_plainly(step, id, "it was the best that had passed when you accepted the goal");
    }
    attempt::abandon_sign_off(step, id);
    user::withdraw(step, |asked| asked.goal == Some(id));
    release_worker(step, id);
    let goal = step.goal(id);
    if goal.is_open() {
        goal.begin_attempt(None, String::new());
    }
    goal.current().accept(acceptance);
    (goal.hold, goal.aside, goal.effort) = Default::default();
    ruled(step, &ruling, "accepted");
    Ok(format!("{id} is accepted. vigil records its work as it stands."))
}

pub(crate) fn user_reopens(step: &mut Step, ruling: Ruling) -> Answer {
    let (goal, id) = (ruled_goal(step.state, &ruling)?, ruling.goal);
    if !goal.is_settled() {
        return refuse(
            format!("{id} is {}, so there is nothing to reopen", goal.state()),
            "steer it with `vigil send supervisor TEXT`",
        );
    }
    if goal.cancelled.is_some() && !night::strike(step, id, Marker::Open) {
        return refuse(
            format!("{id} is no longer in the plan"),
            "write it there again with `vigil plan edit`, and approve with `vigil ready`",
        );
    }
    step.goal(id).renew();
    step.goal(id).note_unmet(None, ruling.note.as_slice());
    reopen(step, id);
    log!(step, Reopened, id, "{id} is open again");
    ruled(step, &ruling, "reopened");
    let waits = if step.state.is_down() { " Work on it starts with `vigil up`." } else { "" };
    Ok(format!("{id} is open again, and its worker starts from what was done for it.{waits}"))
}

/// The comments stay whole with the goal, and one open item stands for them until a review has seen them met.
pub(crate) fn user_sends_back(step: &mut Step, SendBack { goal: id, comments }: SendBack) -> Answer {
    let texts = Vec::from_iter(comments.iter().map(|comment| &*comment.text)).join("\n");
    user::check_text(&texts)?;
    let note =
        format!("{} on its change: {}", text::count(comments.len(), "comment"), text::line(&texts, 300));
    let ruling = Ruling { goal: id, note: Some(note.clone()), outcome: None };
    let goal = ruled_goal(step.state, &ruling)?;
    let (is_settled, is_listed) = (goal.is_settled(), goal.cancelled.is_none());
    if !is_listed {
        return refuse(format!("{id} is cancelled"), format!("`vigil reopen {id}` brings it back"));
    }
    let feedback = Vec::from_iter(comments.into_iter().map(Feedback::User));
    step.goal(id).feedback.extend(feedback.clone());
    if is_settled {
        return user_reopens(step, ruling);
    }
    user::withdraw(step, |asked| {
        asked.goal == Some(id) && matches!(asked.why, Why::Decision | Why::Verdict | Why::Stall)
    });
    attempt::abandon_sign_off(step, id);
    step.goal(id).renew();
    step.goal(id).note_unmet(None, &[note]);
    if let Some(maker) = step.state.maker(id) {
        agent::mail(step, maker, "you", step.state.mail_kind_for(maker), prompts::came_back(id, &feedback));
    }
    if step.goal(id).claim().is_some() {
        attempt::return_unmet(step, id, "you commented on its change".into(), "you");
    } else if step.goal(id).is_attempted() {
        step.goal(id).current().unstick();
    }
    ruled(step, &ruling, "sent back");
    Ok(format!("{id} goes on with your comments."))
}

pub(crate) fn user_cancels(step: &mut Step, ruling: Ruling) -> Answer {
    let (goal, id) = (ruled_goal(step.state, &ruling)?, ruling.goal);
    if goal.cancelled.is_some() {
        return refuse(format!("{id} is cancelled already"), "see `vigil report`");
    }
    cancel(step, id, ruling.note.clone());
    night::strike(step, id, Marker::Cancelled);
    ruled(step, &ruling, "cancelled");
    let later = step.state.goals_where(|goal| goal.after.contains(&id) && !goal.is_settled());
    let later: String =
        later.iter().map(|later| format!(" {later} came after it, and now goes on without it.")).collect();
    Ok(format!("{id} is cancelled. Its files are kept, and `vigil reopen {id}` brings it back.{later}"))
}

fn ruled(step: &mut Step, Ruling { goal, note, .. }: &Ruling, act: &str) {
    let why = note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    log!(step, Ruling, *goal, "you {act} {goal}{why}");
    user::withdraw(step, |asked| asked.why == Why::Supervisor);
    *step.state.supervisor.rung() = 0;
    agent::tell(step, Supervisor, Quiet, prompts::ruled(*goal, act, note.as_deref()));
}
