//! Every way in which a goal comes, changes, is done, is open again or goes, and the bounds on trying it.

use vigil_protocol::{
    forge::Feedback,
    plan::{self, Plan, Terms},
};

use super::Cancelled;
use crate::core::{
    night::{Change, PlanDiff},
    prelude::*,
};

/// The most claims and missed deadlines that a goal gets before the user has a say.
const MOST_TRIES: u32 = 40;
/// The most times that the supervisor steps in on a goal before the user has a say.
const MOST_ROUNDS: u32 = 8;

/// Makes the goals those of `plan`, exactly as `diff` says.
pub(crate) fn adopt(step: &mut Step, plan: &Plan, diff: &PlanDiff) {
    for (written, &(id, ref change)) in plan.goals.iter().zip(&diff.written) {
        let after: Vec<GoalId> = written.after.iter().map(|&index| diff.written[index].0).collect();
        if step.state.goal(id).is_none() {
            step.state.goals.push(Goal::new(id, written, Vec::new(), Adder::User));
        }
        let is_revised = matches!(change, Change::Revised { .. });
        // Rivals in a search have kept rounds to lose, so they go on under the new terms.
        if is_revised && (written.terms.measure.is_none() || written.terms.rivals.is_none()) {
            super::dismiss_rivals(step, id);
        }
        for rival in step.state.live_rivals(id).into_iter().filter(|_| is_revised) {
            step.goal(rival).rewrite(written, after.clone());
            revise(step, rival);
        }
        let goal = step.goal(id);
        goal.rewrite(written, after);
        match change {
            Change::Cancelled => cancel(step, id, None),
            Change::Revised { .. } | Change::Restored => revise(step, id),
            Change::Same if diff.new_context => {
                let at_work = step.state.goals_where(|goal| goal.id.planned() == id && goal.is_attempted());
                at_work.into_iter().for_each(|id| reassign(step, id, Quiet));
            }
            Change::Same | Change::Added => {}
        }
    }
    if diff.new_context {
        step.state.goals.iter_mut().for_each(Goal::drop_briefing);
    }
    diff.removed.iter().for_each(|id| cancel(step, *id, None));
    let place = |goal: &Goal| diff.written.iter().position(|(id, _)| *id == goal.id.planned());
    step.state.goals.sort_by_key(|goal| place(goal).unwrap_or(usize::MAX));
}

impl Goal {
    /// Takes the plan's words, and forgets what was learned of any command that they change.
    fn rewrite(&mut self, written: &plan::Goal, after: Vec<GoalId>) {
        let (old, new) = (&self.terms, &written.terms);
        if old != new {
            let of = |terms: &Terms| {
                let measure = terms.measure.clone()?;
                Some((measure.command, measure.metric, terms.dir.clone(), terms.checks.clone()))
            };
            self.search.revise(of(old) == of(new));
        }
        if old.commands().ne(new.commands())
            || (&old.verify, &old.results, &old.dir, &old.checks)
                != (&new.verify, &new.results, &new.dir, &new.checks)
        {
            self.first_run = Baseline::Due;
            self.attempts.iter_mut().for_each(|attempt| *attempt.baseline_mut() = Baseline::Due);
        }
        (self.title, self.terms, self.body, self.after) =
            (written.title.clone(), new.clone(), written.body.clone(), after);
    }
}

/// What was proven against a goal's old terms proves nothing about its new ones.
fn revise(step: &mut Step, id: GoalId) {
    log!(step, Reopened, id, "{id} has new terms");
    attempt::abandon_sign_off(step, id);
    user::withdraw(step, |asked| asked.goal == Some(id));
    let goal = step.goal(id);
    goal.renew();
    goal.drop_briefing();
    goal.unmet.retain(|item| item.cleared.is_some() || item.by.is_none());
    if goal.is_attempted() && goal.worker().is_some() {
        goal.current().work_again();
        reassign(step, id, Wake);
    } else {
        reopen(step, id);
    }
}

fn reassign(step: &mut Step, id: GoalId, kind: MailKind) {
    if let Some(worker) = step.goal(id).worker() {
        agent::tell(step, worker, kind, prompts::goal_changed().then(step.state.assignment(id)));
    }
}

/// A worker that is taken over keeps the goal, since the person at its pane is in its folder.
pub(super) fn reopen(step: &mut Step, id: GoalId) {
    let taken_over = step.goal(id).worker().filter(|worker| step.state.agents[worker].is_taken_over());
    if taken_over.is_some() {
        step.goal(id).current().release_worker();
    }
    end_attempt(step, id);
    night::go_on(step);
    let goal = step.goal(id);
    goal.cancelled = None;
    if taken_over.is_some() {
        goal.begin_attempt(taken_over, String::new());
        goal.queue(true);
        reassign(step, id, Wake);
    }
}

/// A done goal does not hold on the result.
pub(crate) fn broke(step: &mut Step, id: GoalId, setback: Setback) {
    let reason = match &setback {
        Setback::Conflict { files, .. } => {
            format!("it needed a change that was taken out, in {}", text::list(files, 400))
        }
        _ => format!("other work broke it: {setback}"),
    };
    log!(step, Reopened, id, "{id} is open again, because {reason}");
    step.goal(id).set_back(reason.clone(), &setback);
    step.state.supervisor.tell(News::Broken { goal: id, setback });
    reopen(step, id);
    count_round(step, id, &format!("that {reason}"));
}

/// A done goal's pull request has failing checks, or comments.
pub(crate) fn came_back(step: &mut Step, id: GoalId, feedback: Vec<Feedback>) {
    let about = |item: &Feedback| match item {
        Feedback::Ci { check, .. } => format!("the forge's check {check} failed"),
        Feedback::Maintainer { name, comment } => format!("{name} commented: {}", comment.text),
        Feedback::User(comment) => format!("you commented: {}", comment.text),
    };
    let reason = text::line(&Vec::from_iter(feedback.iter().map(about)).join("; "), 600);
    log!(step, Reopened, id, "{id} is open again, because {reason}");
    let goal = step.goal(id);
    goal.record.sent_back.push(reason);
    goal.feedback.clone_from(&feedback);
    step.state.supervisor.tell(News::CameBack { goal: id, feedback });
    reopen(step, id);
}

/// Its change leaves the result at the next build.
pub(super) fn cancel(step: &mut Step, id: GoalId, note: Option<String>) {
    if step.goal(id).cancelled.is_some() {
        return;
    }
    log!(step, Cancelled, id, "{id} is cancelled");
    end_attempt(step, id);
    // Any later goal's briefing may count on this one.
    step.state.goals.iter_mut().for_each(Goal::drop_briefing);
    step.goal(id).cancelled = Some(Cancelled { note, left: Vec::new() });
    user::withdraw(step, |asked| asked.goal == Some(id));
    if step.goal(id).is_begun() && !step.state.workspace().is_worktree() {
        step.emit(Effect::ListLeft { goal: id, site: step.state.site() });
    }
}

pub(crate) fn left(step: &mut Step, id: GoalId, files: Vec<String>) {
    let goal = step.state.goals.iter_mut().find(|goal| goal.id == id);
    if let Some(cancelled) = goal.and_then(|goal| goal.cancelled.as_mut()).filter(|_| !files.is_empty()) {
        let words = format!("{id} has left changes in your folder: {}", text::list(&files, 400));
        cancelled.left = files;
        step.log(LogKind::Cancelled, id, words);
    }
}

pub(crate) fn done(step: &mut Step, id: GoalId, claim: &Claim) {
    let how = match (&claim.accepted, &claim.sign_off) {
        (None, Some(sign_off)) => format!("The supervisor saw: {}", sign_off.observation),
        _ => "You accepted it.".into(),
    };
    log!(step, Done, id, "{id} is done. {how}");
    for (number, item) in (1..).zip(&mut step.goal(id).unmet).filter(|(_, item)| item.cleared.is_none()) {
        item.cleared = claim.clears(number);
    }
    let goal = step.goal(id);
    (goal.feedback, goal.starts_over) = Default::default();
    goal.search.merged();
    user::refuse_requests(step, id);
    user::withdraw(step, |asked| asked.goal == Some(id));
    *step.state.supervisor.rung() = 0;
}

/// Ends the goal's attempt, if it has one, and stops its worker for good. Its files stay.
pub(crate) fn end_attempt(step: &mut Step, id: GoalId) {
    attempt::abandon_sign_off(step, id);
    release_worker(step, id);
    let goal = step.goal(id);
    if let Some(attempt) = goal.attempt_mut() {
        attempt.end();
    }
    goal.aside = false;
    goal.queue(false);
}

/// A claim goes on without its worker.
pub(crate) fn release_worker(step: &mut Step, id: GoalId) {
    if let Some(worker) = step.goal(id).attempt_mut().and_then(Attempt::release_worker) {
        agent::stop(step, worker);
    }
}

/// Takes a goal from whoever works on it. Says whether that ended its attempt.
pub(crate) fn take_away(step: &mut Step, id: GoalId) -> bool {
    let is_unclaimed = step.goal(id).is_attempted() && step.goal(id).claim().is_none();
    let end = if is_unclaimed { end_attempt } else { release_worker };
    end(step, id);
    is_unclaimed
}

/// Counts one more claim or stall, and says whether the goal may go on.
pub(crate) fn count_try(step: &mut Step, id: GoalId) -> bool {
    let within = next(&mut step.goal(id).effort.tries) <= MOST_TRIES;
    if !within {
        exhausted(step, id, format!("{id} is still not done after {MOST_TRIES} claims and stalls."));
    }
    within
}

/// Counts one more time that the supervisor has to step in.
pub(crate) fn count_round(step: &mut Step, id: GoalId, latest: &str) {
    let effort = &mut step.goal(id).effort;
    effort.failed_claims = 0;
    if next(&mut effort.rounds) > MOST_ROUNDS {
        let latest = text::line(latest, 400);
        let problem =
            format!("The supervisor has stepped in {MOST_ROUNDS} times on {id}. The latest is {latest}.");
        exhausted(step, id, problem);
    }
}

fn exhausted(step: &mut Step, id: GoalId, problem: String) {
    let words = format!("{problem} How should it go on?");
    user::ask(step, Some(id), Why::Decision, words, vec![Choice::TryAgain]);
}
