//! The result: a stack with one commit for each done goal, which checks have passed on it, and its queue.
//!
//! It is derived from the goals. A cancellation, a `sync` and a `land` each build a new stack, check it, and only
//! then move a branch. So nothing is offered to the user on a tree that has not passed every done goal's checks.

mod building;
mod stack;

pub(super) use self::building::{built, start as start_build};
pub(crate) use self::stack::{Built, Layer, Stack};
use self::stack::{Task, Work};
use super::prelude::*;

/// What the user can ask of the result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// Bring it, and its branch, in line with the goals.
    Rebuild,
    /// Put it on this commit of theirs.
    Sync(String),
    /// Put the done goals, or `only` those, on this commit of theirs, and leave the result as it is. With no commit, check the folder.
    Land { onto: Option<String>, only: Vec<GoalId> },
    /// The same for a pull request. Only that room asks for it, and gets the answer.
    Publish { onto: String, only: Vec<GoalId> },
}

impl State {
    /// Whether the stack holds anything that it should not.
    pub(crate) fn is_result_stale(&self) -> bool {
        self.result.stale || self.result.layers.iter().any(|layer| !self.is_wanted(layer))
    }

    fn is_wanted(&self, layer: &Layer) -> bool {
        self.goal(layer.goal).is_none_or(|goal| goal.cancelled.is_none() && !goal.starts_over)
    }

    /// Whether the result has still to lose a change that this goal's attempt takes the place of.
    pub(super) fn holds_old_change(&self, goal: &Goal) -> bool {
        goal.starts_over && self.result.layer(goal.id).is_some()
    }

    /// The done goals that commands proved.
    fn checked_goals(&self) -> impl Iterator<Item = &Goal> {
        self.done_goals().filter(|goal| goal.checked().is_some_and(|checked| !checked.passed.is_empty()))
    }

    /// Whether every done goal is known to hold on the result as it stands.
    pub(crate) fn is_confirmed(&self) -> bool {
        !self.is_result_stale() && self.checked_goals().all(|goal| self.result.confirmed.contains(&goal.id))
    }

    pub(super) fn is_complete(&self) -> bool {
        let is_still = !self.result.is_busy() && self.result.request.is_none();
        is_still && self.goals.iter().all(Goal::is_settled) && self.is_confirmed()
    }

    /// Whether no goal can go on without the user.
    pub(super) fn is_at_rest(&self) -> bool {
        self.goals.iter().all(|goal| goal.is_parked() || !goal.is_attempted()) && self.startable().is_empty()
    }

    /// Whether vigil itself wants a build. So that cost stays linear, a goal that goes on top does not call for one.
    pub(super) fn wants_build(&self) -> bool {
        let is_due = self.is_result_stale() || !self.is_confirmed() && self.is_at_rest();
        is_due && self.started_night().is_some() && !self.is_asked(Why::Result)
    }

    pub(super) fn result_deadline(&self) -> Option<Timestamp> {
        let Task { since, work, .. } = self.result.task.as_ref()?;
        let Work::Building { checked, .. } = work else { return Some(self.after(*since, clock::GIT)) };
        let goals = checked.iter().filter_map(|id| self.goal(*id));
        Some(self.commands_deadline(*since, goals.flat_map(|goal| goal.terms.commands()).count()))
    }
}

pub(super) fn tend(step: &mut Step) {
    if !step.state.workspace().is_worktree() && step.state.goals.iter().any(Goal::is_worked_on) {
        step.state.result.unconfirm();
    }
    let is_late = step.is_past(step.state.result_deadline());
    if let Some(task) = step.state.result.task.as_ref().filter(|_| is_late) {
        let (number, cause) = (task.number, clock::GIT_IS_LATE.to_owned());
        match task.work {
            Work::Building { .. } => built(step, number, Err(cause)),
            _ => moved(step, number, Moved::Blocked { cause }),
        }
    }
    if step.state.is_confirmed() {
        user::withdraw(step, |asked| asked.why == Why::Result);
    }
    go_on(step);
    if !step.state.result.is_busy() && step.state.wants_build() {
        // A check that waits for a resource is tried again when that is free.
        let _ = building::start(step, None);
    }
}

/// Starts what somebody is waiting for. This needs no agent, so it goes on after `vigil down`.
fn go_on(step: &mut Step) {
    merge_next(step);
    if let Some(request) = step.state.result.request.clone().filter(|_| !step.state.result.is_busy())
        && let Err(problem) = building::start(step, Some(request))
    {
        step.state.result.answer(Err(problem));
    }
}

/// Puts the next proven claim on top, or has it checked again if the top is not the one that it passed on.
pub(super) fn merge_next(step: &mut Step) {
    let is_proven = |goal: &&Goal| matches!(goal.stage(), Some(Stage::Merging { .. }));
    while let Some(goal) = step.state.goals.iter().find(is_proven).filter(|_| !step.state.result.is_busy()) {
        let (id, files, from) = (goal.id, step.state.claimed_files(goal), step.state.result.tip.clone());
        let (claim, commits) = (goal.claim().map_or(0, |claim| claim.number), files.commits.clone());
        if commits.as_ref().map(|commits| &commits.onto) != from.as_ref() {
            attempt::check_again(step, id);
            continue;
        }
        // The user can accept a goal that never had a folder.
        let files = Some(Box::new(files)).filter(|files| goal.is_begun() && !files.shared);
        let to = commits.as_ref().map(|commits| commits.merged.clone());
        let number = begin(step, Work::Adding { goal: id, claim, commits });
        step.emit(Effect::Move { number, from, to, files, adds: true, site: step.state.site() });
    }
}

fn begin(step: &mut Step, work: Work) -> u32 {
    let number = next(&mut step.state.counters.task);
    step.state.result.begin(Task { number, since: step.now, work });
    number
}

pub(super) fn moved(step: &mut Step, number: u32, outcome: Moved) {
    if let Moved::From { commit } = &outcome {
        let words = format!(
            "somebody had moved the result branch to {commit:.12}; that is kept, and the branch is the result again"
        );
        step.log(LogKind::Sync, None, words);
    }
    let is_done = matches!(outcome, Moved::Done | Moved::From { .. });
    match step.state.result.end(number) {
        Some(Work::Adding { goal, claim, commits }) => {
            // The branch has moved, whatever has become of the goal meanwhile.
            if is_done {
                if let Some(commits) = commits.as_ref().filter(|_| step.state.workspace().is_worktree()) {
                    step.goal(goal).folder_is_at(commits.claimed.clone());
                }
                step.state.result.add(goal, commits);
                if step.goal(goal).checked().is_none_or(|checked| checked.warm) {
                    step.state.result.doubt(goal);
                }
                if step.state.shares_folder() || !step.state.unfinished_beside(goal).is_empty() {
                    step.state.result.unconfirm();
                }
            }
            attempt::merge_ended(step, goal, claim, outcome);
        }
        Some(Work::Replacing { request, built, passed }) => match outcome {
            Moved::Blocked { cause } => {
                building::failed(step, request, format!("the result branch cannot move: {cause}"))
            }
            _ => building::replaced(step, request, built, passed),
        },
        _ => return,
    }
    go_on(step);
}

/// The answer comes in [`Stack::answer`], once a build has run.
pub(super) fn request(step: &mut Step, request: Request) -> Answer {
    if step.state.result.request.as_ref().is_some_and(|open| *open != Request::Rebuild) {
        return refuse("the result is being checked for another command", "try again once that has ended");
    }
    step.state.result.ask(request);
    go_on(step);
    step.state.result.answer.clone().transpose()?;
    Ok("Building the result, and running the done goals' checks on it…".into())
}

pub(super) fn give_up_request(step: &mut Step) {
    if step.state.result.request.is_some() {
        let problem = Problem::could_not_tell("vigil was stopped first").next("run the command again");
        step.state.result.answer(Err(problem));
    }
}

/// The shell has put what [`Request::Land`] built on the user's branch.
pub(super) fn landed(step: &mut Step, text: String, layers: &[Layer]) -> String {
    let is_whole = step.state.done_goals().all(|goal| layers.iter().any(|layer| layer.goal == goal.id));
    step.state.result.land(layers, is_whole);
    step.log(LogKind::Landed, None, text.clone());
    text
}

/// Puts the branch back at the result, in case somebody has moved it. Nothing waits for that.
pub(super) fn restore_branch(step: &mut Step) {
    let (tip, site) = (step.state.result.tip.clone(), step.state.site());
    step.emit(Effect::Move { number: 0, from: tip.clone(), to: tip, files: None, adds: false, site });
}
