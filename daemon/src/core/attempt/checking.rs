//! A worker's report, the daemon's own check of a claim, and what follows a failure.

use vigil_protocol::{
    proof::{Unfit, Withheld},
    tools::ReportKind::{self, Blocked, Question},
};

use super::judge::judge;
use crate::core::prelude::*;

/// After this many failed claims in a row, the supervisor takes a look.
const FAILURES_PER_ROUND: u32 = 3;
/// The most of one report that is kept and passed on.
const REPORT_BYTES: usize = 6000;

impl State {
    /// When the daemon's own work on a goal will have taken too long.
    pub(in crate::core) fn check_deadline(&self, goal: &Goal) -> Option<Timestamp> {
        match *goal.stage()? {
            Stage::Checking { since } => Some(self.commands_deadline(since, goal.terms.commands().count())),
            Stage::Citing { since, .. } => Some(self.after(since, clock::GIT)),
            _ => None,
        }
    }

    /// A claim can only be judged against its baseline, and on a result that stands still.
    fn check_for(&self, goal: &Goal, number: u32) -> Option<Check> {
        let is_due = goal.is(Stage::Claimed)
            && !goal.is_searching()
            && !self.result.is_busy()
            && !self.holds_old_change(goal);
        let must_wait = || {
            self.in_hand(goal).is_some() || self.holder(goal).is_some() || self.merging_ahead(goal).is_some()
        };
        if is_due && !must_wait() { self.check_of(goal, number) } else { None }
    }

    pub(in crate::core) fn check_of(&self, goal: &Goal, number: u32) -> Option<Check> {
        let attempt = goal.attempt()?;
        let (claim, before) = (attempt.claim()?, attempt.baseline.known()?);
        let maker = attempt.by.filter(|_| self.settings().worker.assisted_by != Some(false));
        let credit = maker.and_then(|name| self.agents.get(&name)?.credit());

        let earlier = goal.earlier_proofs().last().map(|(_, checked)| checked.changes.clone());
        Some(Check {
            goal: goal.id,
            claim: number,
            title: goal.title.clone(),
            message: claim.message.clone(),
            trailer: credit.map(|credit| format!("Assisted-by: {credit}")),
            folder: self.folder(goal.id),
            commit: claim.commit.clone(),
            footing: self.result.footing(goal),
            earlier_changes: earlier.unwrap_or_default(),
            unfinished: self.unfinished_beside(goal.id),
            terms: goal.terms.clone(),
            red: goal.red(),
            done: self.done_goals().map(Goal::recheck).collect(),
            // The last try before the supervisor is called must not fail by what an earlier check left.
            cold: goal.effort.failed_claims + 1 >= FAILURES_PER_ROUND,
            best: None,
            tests_before: before.tests.clone(),
            site: self.site(),
        })
    }
}

pub(crate) fn report(
    step: &mut Step,
    name: AgentName,
    kind: ReportKind,
    summary: &str,
    message: Option<String>,
) -> Replied {
    let solo = step.state.solo_goal().filter(|goal| goal.hold.is_none());
    let goal = match name {
        Supervisor if matches!(kind, Question | Blocked) => return Err(Refusal::Solo),
        Supervisor => solo.ok_or(Refusal::NothingToReport)?,
        worker => step.state.live_worker(worker)?,
    };
    if goal.is_settled() {
        return Err(Refusal::GoalIs(goal.id, goal.state()));
    }
    if goal.is(Stage::Measuring) && kind != ReportKind::Progress {
        return Err(Refusal::BeingMeasured);
    }
    let (id, summary) = (goal.id, text::head(summary, REPORT_BYTES).into_owned());
    step.agent(name).reported(summary.clone());
    if name != Supervisor {
        user::relay(step, name, &format!("{kind}: {summary}"));
    }
    let trouble = match kind {
        ReportKind::Progress => {
            log!(step, Progress, id, "{name}: {summary}");
            return Ok(prompts::progress_noted().into());
        }
        ReportKind::Done => {
            log!(step, Claim, id, "{name} claims {id}: {summary}");
            let message = message.map(|message| text::head(message.trim(), REPORT_BYTES).into_owned());
            let (message, solo) = (message.filter(|message| !message.is_empty()), step.state.is_solo());
            claim(step, id, Claim { summary, message, solo, ..Claim::default() })?;
            let noted = if step.state.takeover(name).is_some() {
                prompts::claim_held()
            } else {
                prompts::claim_noted()
            };
            return Ok(agent::hand_over(step.state, name, noted));
        }
        Question => Trouble::Question { text: summary },
        _ => Trouble::Blocked { text: summary },
    };
    step.state.unfinished_goal(id)?;
    escalate(step, id, trouble);
    Ok(agent::hand_over(step.state, name, prompts::passed_to_supervisor()))
}

fn claim(step: &mut Step, id: GoalId, claim: Claim) -> Replied<()> {
    // The user is judging one claim, and another must not take its place.
    let judged =
        step.state.user.questions.iter().any(|asked| asked.why == Why::Verdict && asked.goal == Some(id));
    // A late report still counts.
    user::withdraw(step, |asked| asked.why == Why::Stall && asked.goal == Some(id));
    if judged || !goal::count_try(step, id) {
        return Err(Refusal::GoalIs(id, step.goal(id).state()));
    }
    attempt::abandon_sign_off(step, id);
    step.goal(id).current().make_claim(claim);
    Ok(())
}

pub(crate) fn start_checks(step: &mut Step) {
    for index in 0..step.state.goals.len() {
        if let Some(check) = step.state.check_for(&step.state.goals[index], step.state.counters.task + 1) {
            step.state.goals[index].current().start_check(next(&mut step.state.counters.task), step.now);
            step.emit(Effect::Check(Box::new(check)));
        }
    }
}

/// The only way out of `Checking`. Facts about an older claim change nothing.
pub(crate) fn checked(step: &mut Step, id: GoalId, number: u32, facts: Result<Box<CheckFacts>, Setback>) {
    if step.state.goal(id).is_some_and(|goal| goal.search.awaits(number)) {
        return measure::checked(step, id, number, facts);
    }
    let is_awaited = |goal: &&Goal| goal.attempt().is_some_and(|attempt| attempt.is_checking(number));
    let Some(goal) = step.state.goal(id).filter(is_awaited) else { return };
    let accepted = goal.is_accepted();
    let protected = Vec::from_iter(step.state.done_goals().flat_map(|goal| goal.terms.protect.clone()));
    let withheld = facts.as_ref().map(|facts| facts.withheld.clone()).unwrap_or_default();
    let verdict = facts.and_then(|facts| judge(*facts, &goal.terms.protect, &protected, accepted));
    tell_withheld(step, id, withheld, matches!(verdict, Err(Setback::Failed { .. })));
    match verdict {
        Ok(checked) => {
            let how = match &checked.overruled {
                Some(reason) => format!("is recorded on your word, though {reason}"),
                None if checked.passed.is_empty() => "has no command to run".into(),
                None => "passed its checks".into(),
            };
            if step.goal(id).current().pass(checked) {
                log!(step, Check, id, "newer work changes {id}'s diff, so it needs a new sign-off");
            }
            log!(step, Check, id, "{id} {how}");
            if !measure::measure_gain(step, id) {
                supervisor::has_new_claim(step, id);
            }
        }
        Err(setback) => failed(step, id, setback),
    }
}

/// A claim that passed has had its gain measured too.
pub(crate) fn measured(step: &mut Step, id: GoalId) {
    step.goal(id).current().hold();
    supervisor::has_new_claim(step, id);
}

pub(crate) fn failed(step: &mut Step, id: GoalId, setback: Setback) {
    let (accepted, has_worker) = (step.goal(id).is_accepted(), step.goal(id).worker().is_some());
    match setback {
        setback if accepted => {
            goal::end_attempt(step, id);
            let words = format!(
                "You accepted {id}, but its work cannot be recorded: {setback}. How should it go on?"
            );
            user::ask(step, Some(id), Why::Decision, words, vec![Choice::Mend]);
        }
        Setback::Hidden { run } if has_worker => {
            let setback = Setback::Hidden { run: run.clone() };
            step.goal(id).set_back(setback.to_string(), &setback);
            escalate(step, id, Trouble::HiddenFails { run })
        }
        Setback::NoVerdict { cause } if has_worker => escalate(step, id, Trouble::CouldNotCheck { cause }),
        setback => {
            let claims = step.goal(id).count_failed_claim();
            let needs_help = has_worker && claims >= FAILURES_PER_ROUND;
            send_back(step, id, setback, "vigil", if needs_help { Quiet } else { Wake });
            if needs_help {
                escalate(step, id, Trouble::KeepsFailing { claims });
            }
        }
    }
}

/// An empty folder is worth a word only where it may be why a command `failed`.
fn tell_withheld(step: &mut Step, id: GoalId, mut withheld: Vec<Withheld>, failed: bool) {
    withheld.retain(|left| failed || left.why != Unfit::Empty);
    if !withheld.is_empty() {
        let list = text::list(&Vec::from_iter(withheld.iter().map(Withheld::to_string)), 600);
        log!(step, Check, id, "withheld from {id}'s commit: {list}");
        if let Some(maker) = step.state.maker(id) {
            agent::tell(step, maker, Quiet, prompts::withheld(&withheld));
        }
    }
}

/// Drops a claim, and tells whoever made it why. With nobody to tell, the attempt is over.
pub(crate) fn send_back(step: &mut Step, id: GoalId, setback: Setback, from: &str, kind: MailKind) {
    log!(step, SentBack, id, "{id} is sent back: {setback}");
    step.goal(id).set_back(setback.to_string(), &setback);
    let Some(maker) = step.state.maker(id) else {
        return goal::end_attempt(step, id);
    };
    step.goal(id).current().work_again();
    if step.goal(id).terms.measure.is_some() && !step.goal(id).is_searching() {
        agent::tell(step, maker, Quiet, prompts::rounds_over(id));
    }
    agent::pass_on(step, maker, from, kind, News::SentBack { goal: id, setback });
}

/// Hands a worker's trouble to the supervisor.
pub(crate) fn escalate(step: &mut Step, id: GoalId, trouble: Trouble) {
    let what = trouble.to_string();
    log!(step, Escalated, id, "{id} goes to the supervisor with {what}");
    attempt::abandon_sign_off(step, id);
    step.goal(id).current().get_stuck(trouble);
    step.state.supervisor.forget(Duty::Help(id));
    goal::count_round(step, id, &what);
}

/// Gives up on one piece of the daemon's own work that is late, and says whether there was one.
pub(crate) fn watch_deadlines(step: &mut Step) -> bool {
    let late = step.state.goals.iter().find(|goal| step.is_past(step.state.check_deadline(goal)));
    let Some((goal, claim)) = late.and_then(|goal| Some((goal, goal.claim()?.number))) else { return false };
    let (id, cause) = (goal.id, clock::GIT_IS_LATE.to_owned());
    match goal.is_checking() {
        true => checked(step, id, claim, Err(Setback::NoVerdict { cause })),
        false => attempt::cited(step, id, claim, Cited::CouldNotTell { cause }),
    }
    true
}
