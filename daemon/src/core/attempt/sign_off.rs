//! From a claim that passed to a done goal: the evidence, whoever else must agree, and its turn on the result.

use vigil_protocol::{proof::Outcome, tools::Completion};

use super::{claim::SignOff, review::ask_verdict};
use crate::{config::When, core::prelude::*};

/// The most sources in one sign-off.
const MOST_EVIDENCE: usize = 20;

impl State {
    pub(in crate::core) fn claimed_files(&self, goal: &Goal) -> ClaimedFiles {
        ClaimedFiles {
            goal: goal.id,
            folder: self.folder(goal.id),
            commits: goal.checked().and_then(|checked| checked.commits.clone()),
            results: self.goals.iter().flat_map(|goal| goal.terms.results.clone()).collect(),
            shared: self.shares_folder(),
        }
    }
}

pub(crate) fn sign_off(step: &mut Step, call: CallId, completion: Completion) -> Result<(), Refusal> {
    let Completion { goal: id, observation, evidence, outcome, cleared, caveats } = completion;
    let goal = step.state.unfinished_goal(id)?;
    if let Some(worker) = step.state.in_hand(goal) {
        return Err(Refusal::TakenOver(worker));
    }
    let (claim, checked) = match goal.stage().zip(goal.proof()) {
        _ if step.state.has_rivals(id) => return Err(Refusal::NotChecked(id)),
        Some((Stage::Passed, proof)) => proof,
        Some((Stage::Reviewing { .. }, _)) => return Err(Refusal::InReview(id)),
        _ => return Err(Refusal::NotChecked(id)),
    };
    if !claim.shown {
        return Err(Refusal::NotSeen(supervisor::set_out(step, Duty::Review(id))));
    }
    let cleared = cleared.unwrap_or_default();
    let is_its_own = |item: usize| {
        let unmet = item.checked_sub(1).and_then(|index| goal.unmet.get(index));
        unmet.is_some_and(|unmet| unmet.by == Some(Supervisor) && unmet.cleared.is_none())
    };
    if let Some(wrong) = cleared.iter().find(|cleared| !is_its_own(cleared.item)) {
        return Err(Refusal::NoSuchItem(wrong.item));
    }
    if evidence.len() > MOST_EVIDENCE {
        return Err(Refusal::BadArguments(format!("give at most {MOST_EVIDENCE} sources as `evidence`")));
    }
    if outcome == Some(Outcome::NoChange) && !checked.diffstat.is_empty() {
        return Err(Refusal::FilesChanged(id));
    }
    let (files, site, now) = (step.state.claimed_files(goal), step.state.site(), step.now);
    step.emit(Effect::Cite { claim: claim.number, evidence, files, site });
    let caveats = goal::bounded(&caveats.unwrap_or_default());
    step.goal(id).current().cite(
        SignOff { observation, evidence: Vec::new(), outcome, cleared, caveats },
        call,
        now,
    );
    Ok(())
}

pub(crate) fn cited(step: &mut Step, id: GoalId, number: u32, outcome: Cited) {
    let goal = step.state.goal(id).filter(|goal| goal.claim().is_some_and(|claim| claim.number == number));
    let Some(Stage::Citing { draft, call, .. }) = goal.and_then(Goal::stage).cloned() else { return };
    let refusal = match outcome {
        Cited::Kept(evidence) => {
            let solo = step.state.is_solo();
            step.goal(id).current().sign(SignOff { evidence, ..draft }, solo);
            return proceed(step, id, Some(call));
        }
        Cited::Changed { files } => return agent_hears(step, Some(call), |step| void(step, id, files)),
        Cited::BadEvidence { cause } => Refusal::BadEvidence(cause),
        Cited::CouldNotTell { cause } => Refusal::CannotCompare(cause),
    };
    step.goal(id).current().hold();
    supervisor::mark_told(step, &[Duty::Review(id)]);
    agent::reply(step, call, Err(refusal));
}

/// Does something, and answers a `complete_goal` that waits with what came of it.
fn agent_hears(step: &mut Step, call: Option<CallId>, act: impl FnOnce(&mut Step) -> Replied<Prompt>) {
    let reply = act(step);
    if let Some(call) = call {
        let reply = reply.map(|reply| supervisor::with_next(step, reply));
        agent::reply(step, call, reply);
    }
}

fn void(step: &mut Step, id: GoalId, files: Vec<String>) -> Replied<Prompt> {
    let list = text::list(&files, 400);
    if step.goal(id).changes_again(&files) && step.goal(id).worker().is_some() {
        attempt::send_back(step, id, Setback::Changing { files: files.clone() }, "vigil", Wake);
        goal::count_round(step, id, &format!("that {list} keeps changing"));
        return Ok(prompts::keeps_changing(id, &files));
    }
    log!(step, Check, id, "{list} changed after the check, so {id} is checked again");
    step.goal(id).current().void();
    goal::count_round(step, id, &format!("that {list} changed after the check"));
    Err(Refusal::ChangedSince(id, files))
}

/// Takes up the sign-offs that had to wait for a second check, a reviewer or the user.
pub(crate) fn resume_sign_offs(step: &mut Step) {
    let state = &*step.state;
    let is_free = |goal: &Goal| goal.hold.is_none() && state.in_hand(goal).is_none();
    for id in state.goals_where(|goal| goal.is(Stage::Passed) && goal.is_vouched_for() && is_free(goal)) {
        proceed(step, id, None);
    }
}

/// Sends a signed claim to whoever must still agree to it, or else to the result.
fn proceed(step: &mut Step, id: GoalId, call: Option<CallId>) {
    let Some(goal) = step.state.goal(id) else { return };
    let Some((claim, checked)) = goal.proof() else { return };
    let (doubts, when) = (step.state.doubts(goal, claim, checked), step.state.settings().reviewer.when);
    let (is_building, attempt) = (step.state.result.is_building(), step.goal(id).current());
    attempt.doubt(doubts.clone());
    let is_agreed = attempt.claim().is_some_and(|claim| claim.accepted.is_some() || claim.review.is_some());
    let reply = match when {
        When::Always | When::Needed if !is_agreed && (when == When::Always || !doubts.is_empty()) => {
            attempt.await_review(None);
            *step.goal(id).rung() = 0;
            prompts::in_review(id)
        }
        When::Never if !is_agreed && doubts.iter().any(|doubt| doubt.kind.is_disputed()) => {
            let doubts = text::line(&Vec::from_iter(doubts.iter().map(ToString::to_string)).join("; "), 800);
            let problem = format!("{id} is signed, but reviews are off, and {doubts}.");
            prompts::asked(ask_verdict(step, id, &problem), Some(id))
        }
        // A build can take longer than a tool call may wait.
        _ if is_building => {
            attempt.await_merge(None);
            prompts::queued_for_result(id)
        }
        _ => {
            attempt.await_merge(call);
            return result::merge_next(step);
        }
    };
    agent_hears(step, call, |_| Ok(reply));
}

fn waiting_call(goal: &Goal) -> Option<CallId> {
    match *goal.stage()? {
        Stage::Citing { call, .. } => Some(call),
        Stage::Merging { call } => call,
        _ => None,
    }
}

/// Answers a `complete_goal` whose claim is about to be overtaken.
pub(crate) fn abandon_sign_off(step: &mut Step, id: GoalId) {
    if let Some(call) = waiting_call(step.goal(id)) {
        step.goal(id).current().hold();
        agent::reply(step, call, Err(Refusal::NotChecked(id)));
    }
}

/// The result is no longer the one that this goal's proven claim was checked on.
pub(crate) fn check_again(step: &mut Step, id: GoalId) {
    log!(step, Check, id, "the result has moved, so {id} is checked again");
    let (call, shared) = (waiting_call(step.goal(id)), step.state.shares_folder());
    step.goal(id).current().check_again(shared);
    agent_hears(step, call, |_| Ok(prompts::rechecking(id)));
}

/// The result has taken the claim with this number, or could not.
pub(crate) fn merge_ended(step: &mut Step, id: GoalId, number: u32, outcome: Moved) {
    let goal = step.goal(id);
    let Some(claim) = goal.claim().filter(|claim| claim.number == number).cloned() else { return };
    let Some(&Stage::Merging { call }) = goal.stage() else { return };
    agent_hears(step, call, |step| match outcome {
        Moved::Done | Moved::From { .. } => {
            step.goal(id).current().merge();
            goal::done(step, id, &claim);
            let looking = step.state.goals.iter().all(Goal::is_settled) && !step.state.is_confirmed();
            Ok(prompts::signed_off(id, looking))
        }
        Moved::Changed { files } => void(step, id, files),
        Moved::Blocked { cause } => {
            step.goal(id).current().hold();
            let words = format!(
                "{id} is proven, but the result branch cannot move: {cause}. Answer once that is mended."
            );
            let question = user::ask(step, Some(id), Why::Decision, words, vec![Choice::TryAgain]);
            Ok(prompts::asked(question, Some(id)))
        }
    });
}
