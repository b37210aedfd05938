//! From done goals to a pull request: fetch, build and check, and push.

use vigil_protocol::{
    forge::{Checks, PullState},
    status::GoalReport,
};

use super::{Pull, Pushed, Target, Version, Work, ask, begin};
use crate::core::{
    prelude::*,
    result::{Built, Request},
};

/// An error is tried again after each of these, before the user is asked.
const PAUSES: [SignedDuration; 3] =
    [SignedDuration::from_secs(30), SignedDuration::from_mins(2), SignedDuration::from_mins(10)];

impl State {
    /// The done goals that change something, in the order of the result.
    fn publishable(&self) -> Vec<GoalId> {
        let changing = self.result.layers.iter().filter(|layer| layer.commit != layer.parent);
        changing.map(|layer| layer.goal).filter(|id| self.goal(*id).is_some_and(Goal::is_done)).collect()
    }

    /// Whether the forge has merged the goal as it now is.
    pub(in crate::core) fn is_merged(&self, id: GoalId) -> bool {
        let merged =
            self.pulls.all.iter().filter(|pull| pull.state == PullState::Merged && pull.goals.contains(&id));
        let mut claims =
            merged.filter_map(|pull| pull.pushed.as_ref()).flat_map(|pushed| &pushed.version.claims);
        claims.any(|(goal, claim)| {
            *goal == id && self.result.layer(id).is_some_and(|layer| layer.claim == *claim)
        })
    }
}

pub(crate) fn aim(step: &mut Step, target: Option<Target>) {
    let pulls = &mut step.state.pulls;
    if pulls.all.iter().all(|pull| pull.opened.is_none()) && pulls.task.is_none() {
        pulls.target = target;
    }
}

/// `vigil publish`. With no goal named, it is every one that is done.
pub(crate) fn publish(step: &mut Step, named: &[GoalId], each: bool, target: Target) -> Answer {
    let state = &*step.state;
    state.started_night().ok_or_else(|| state.not_started("there is nothing to publish"))?;
    state.require_done(named, "publish")?;
    let mut goals = state.publishable();
    goals.retain(|id| (named.is_empty() || named.contains(id)) && !state.is_merged(*id));
    if goals.is_empty() {
        let which = if named.is_empty() { "no done goal" } else { "no goal that you named" };
        return refuse(format!("{which} has a change that the forge has not merged"), "see `vigil report`");
    }
    for goal in goals.iter().filter_map(|id| state.goal(*id)) {
        let id = goal.id;
        if let Some(other) = state.pulls.holding(id).filter(|other| other.each != each) {
            let how = if other.each { "with" } else { "without" };
            return refuse(
                format!("{id} is in {} already", other.name()),
                format!("publish {how} --each, or close that one first"),
            );
        }
        let is_missing = |earlier: &&GoalId| {
            let is_there = goals.contains(earlier)
                || state.pulls.holding(**earlier).is_some()
                || state.is_merged(**earlier);
            each && !is_there
                && state.result.layer(**earlier).is_some_and(|layer| layer.commit != layer.parent)
        };
        if let Some(earlier) = goal.after.iter().find(is_missing) {
            return refuse(
                format!("{id} comes after {earlier}, which is not published"),
                format!("run `vigil publish --each {earlier} {id}`"),
            );
        }
    }
    aim(step, Some(target));
    step.state.pulls.all.iter_mut().filter(|pull| !pull.followed).for_each(|pull| pull.problem = None);
    for id in include(step, &goals, each) {
        user::withdraw(step, |asked| asked.why == Why::Pull(id));
        let (now, pull) = (step.now, step.state.pulls.get_mut(id));
        pull.renew(now);
        let is_behind = !step.state.is_current(step.state.pulls.get(id));
        step.state.pulls.get_mut(id).awaited = is_behind;
    }
    step.state.pulls.next_look = Some(step.now);
    Ok(String::new())
}

/// What `[forge] publish` asks for: once no goal can go on, those that were never published.
pub(super) fn publish_as_approved(step: &mut Step, each: bool) {
    let state = &*step.state;
    if state.is_at_rest() && state.is_confirmed() && !state.result.is_busy() {
        let mut goals = state.publishable();
        goals.retain(|id| state.pulls.all.iter().all(|pull| !pull.goals.contains(id)));
        include(step, &goals, each);
    }
}

/// Gives each goal a pull request that is followed, and returns their ids.
fn include(step: &mut Step, goals: &[GoalId], each: bool) -> Vec<u32> {
    let mut ids = Vec::new();
    for &goal in goals {
        let is_its = |pull: &&Pull| {
            pull.state == PullState::Open && pull.each == each && (!each || pull.goals == [goal])
        };
        let id = step.state.pulls.all.iter().find(is_its).map(|pull| pull.id).unwrap_or_else(|| {
            let (id, branch) =
                (next(&mut step.state.counters.task), step.state.workspace().branch().unwrap_or_default());
            let branch = if each { format!("{branch}-{goal}") } else { branch.into() };
            step.state.pulls.all.push(Pull { id, each, branch, ..Pull::default() });
            id
        });
        let pull = step.state.pulls.get_mut(id);
        // One that came to nothing is begun again with only what is asked for now.
        if !std::mem::replace(&mut pull.followed, true) && pull.opened.is_none() {
            pull.goals.clear();
        }
        pull.goals.extend((!pull.goals.contains(&goal)).then_some(goal));
        ids.push(id);
    }
    ids
}

/// Starts the next fetch, or the build that follows one.
pub(super) fn go_on(step: &mut Step) {
    let state = &*step.state;
    match state.pulls.task.clone().map(|task| task.work) {
        None => {
            let Some(pull) = state.behind().find(|pull| pull.retry.is_none()) else { return };
            let (id, branch, target) = (pull.id, pull.branch.clone(), state.pulls.target.clone());
            if state.needs(pull).is_empty() {
                return give_up(
                    step,
                    id,
                    "has only cancelled goals, so vigil leaves it; close it on the forge if it is open",
                );
            }
            let pushed = pull.pushed.as_ref().map(|pushed| pushed.commit.clone());
            let number = begin(step, Work::Fetching { pull: id });
            step.emit(Effect::Fetch { number, target, branch, pushed });
        }
        Some(Work::Building { pull, version, .. })
            if state.version(state.pulls.get(pull)).as_ref() != Some(&version) =>
        {
            if !state.result.is_busy() {
                step.state.pulls.task = None;
                go_on(step);
            }
        }
        Some(Work::Building { pull, onto, version, .. }) => {
            // Outside worktrees, any work on the folder calls a build off.
            let is_still = state.workspace().is_worktree() || !state.goals.iter().any(Goal::is_worked_on);
            let only = version.claims.iter().map(|(goal, _)| *goal).collect();
            if is_still
                && !state.result.is_busy()
                && let Err(problem) = result::start_build(step, Some(Request::Publish { onto, only }))
            {
                step.state.pulls.task = None;
                failed(step, pull, problem.cause, true);
            }
        }
        Some(_) => {}
    }
}

pub(crate) fn fetched(step: &mut Step, number: u32, found: Result<Fetched, String>) {
    let Some(Work::Fetching { pull: id }) = step.state.pulls.end(number) else { return };
    let Fetched { target, base, branches, is_rewritten } = match found {
        Ok(found) => found,
        Err(cause) => return failed(step, id, cause, true),
    };
    let (version, pulls) = (step.state.version(step.state.pulls.get(id)), &mut step.state.pulls);
    let Some(version) = version else { return };
    pulls.target = Some(target);
    let is_taken = |name: &String| {
        branches.contains_key(name)
            || pulls.all.iter().any(|other| other.id != id && other.branch == *name && !other.ours.is_empty())
    };
    let first = pulls.get(id).branch.clone();
    let free =
        [first.clone()].into_iter().chain((2..).map(|n| format!("{first}-{n}"))).find(|name| !is_taken(name));
    let pull = pulls.get_mut(id);
    if pull.ours.is_empty() {
        pull.branch = free.unwrap_or(first);
    }
    let found = branches.get(&pull.branch).cloned();
    let theirs = found.clone().filter(|commit| !pull.is_as_left(commit));
    pull.shared |= theirs.is_some();
    if is_rewritten && theirs.is_some() && std::mem::replace(&mut pull.rewritten, theirs.clone()) != theirs {
        let cause = "somebody has rewritten its branch. If you try again, vigil keeps their commits, and puts back on top any goal that they took out";
        return failed(step, id, cause.into(), false);
    }
    let onto = found.clone().filter(|_| pull.shared).or(version.parent.clone()).unwrap_or(base);
    begin(step, Work::Building { pull: id, onto, found, version });
}

/// `facts` has the first goal that does not hold on what was built.
pub(crate) fn built(step: &mut Step, facts: Result<(Built, Option<(GoalId, Setback)>), String>) {
    let task = step.state.pulls.task.take_if(|task| matches!(task.work, Work::Building { .. }));
    let Some(Work::Building { pull: id, onto, found, version }) = task.map(|task| task.work) else { return };
    let (state, pull) = (&*step.state, step.state.pulls.get(id));
    let Some(target) = state
        .pulls
        .target
        .clone()
        .filter(|_| pull.followed && state.version(pull).as_ref() == Some(&version))
    else {
        return;
    };
    let commit = match facts {
        Ok((built, None)) => built.tip.unwrap_or_default(),
        Ok((_, Some((goal, setback)))) => {
            let problem = format!(
                "on {}/{}, {}\nIt may need another goal, or commits that you have not pushed. If the branch has moved on, run `git pull`, `vigil reopen {goal}` and `vigil sync`",
                target.upstream.remote,
                target.base,
                state.fault(goal, &setback)
            );
            return failed(step, id, problem, false);
        }
        Err(cause) => return failed(step, id, cause, true),
    };
    let is_cancelled =
        |(goal, _): &&(GoalId, u32)| state.goal(*goal).is_none_or(|goal| goal.cancelled.is_some());
    if let Some((goal, _)) = pull
        .pushed
        .iter()
        .flat_map(|pushed| &pushed.version.claims)
        .find(is_cancelled)
        .filter(|_| pull.shared)
    {
        let problem = format!(
            "{goal} is cancelled, and taking it out would overwrite somebody else's push. Revert it there yourself"
        );
        return failed(step, id, problem, false);
    }
    if commit == onto && pull.opened.is_none() {
        return give_up(step, id, &format!("would be empty, since {} has that change already", target.base));
    }
    let push = state.push(pull, target, commit.clone(), found, step.now);
    step.state.pulls.get_mut(id).ours.push(commit.clone());
    let number = begin(step, Work::Pushing { pull: id, commit, version });
    step.emit(Effect::Push { number, push: Box::new(push) });
}

impl State {
    fn push(
        &self,
        pull: &Pull,
        target: Target,
        commit: String,
        found: Option<String>,
        now: Timestamp,
    ) -> Push {
        let (parent, needs) = (self.parent(pull), self.needs(pull));
        let own =
            needs.iter().filter(|goal| self.pulls.holding(goal.id).is_none_or(|holder| holder.id == pull.id));
        let goals = Vec::from_iter(own.map(|goal| self.publicly(goal, now)));
        let message =
            |goal: &GoalReport| self.result.layer(goal.status.id).map_or("", |layer| &layer.message);
        let goals = Vec::from_iter(goals.iter().map(|goal| (goal, message(goal))));

        let issue = self.night.as_ref().and_then(|night| night.issue);
        let is_whole =
            self.goals.iter().all(|goal| goal.cancelled.is_some() || pull.goals.contains(&goal.id));
        let plan = self.agreed().and_then(|agreed| agreed.title.as_deref()).filter(|_| is_whole);
        let on = parent.and_then(|parent| parent.opened.as_ref()).map(|opened| &*opened.url);
        // A branch in a fork cannot be the base of a pull request.
        let base = parent
            .filter(|_| target.origin == target.upstream)
            .map_or(&target.base, |parent| &parent.branch)
            .clone();
        Push {
            text: crate::render::pull_request(plan, &goals, on, issue.map(|number| (number, is_whole))),
            number: pull.opened.as_ref().map(|opened| opened.number),
            branch: pull.branch.clone(),
            target,
            base,
            commit,
            found,
        }
    }

    /// A goal's report, with each hidden command left blank, and without any words that might quote one.
    fn publicly(&self, goal: &Goal, now: Timestamp) -> GoalReport {
        let mut report = self.goal_report(goal, self.goal_status(goal), now);
        let commands =
            report.passed.iter_mut().map(|run| &mut run.command).chain(report.verify.iter_mut().flatten());
        commands.filter(|command| goal.terms.hidden.contains(command)).for_each(String::clear);
        if !goal.terms.hidden.is_empty() {
            (report.observation, report.caveats) = Default::default();
            let details =
                report.doubts.iter_mut().map(|doubt| &mut doubt.subject).chain(&mut report.overruled);
            details.for_each(|words| *words = "details withheld".into());
        }
        report
    }
}

pub(crate) fn pushed(step: &mut Step, number: u32, outcome: Result<PushOutcome, String>) {
    let Some(Work::Pushing { pull: id, commit, version }) = step.state.pulls.end(number) else { return };
    match outcome {
        Ok(PushOutcome::Open(opened)) => record(step, id, opened, commit, version),
        Ok(PushOutcome::Ended(state)) => super::following::ended(step, id, state),
        Err(cause) => failed(step, id, cause, true),
    }
}

fn record(step: &mut Step, id: u32, opened: super::Opening, commit: String, version: Version) {
    let (now, poll, pull) = (step.now, step.state.settings().limits.poll.0, step.state.pulls.get_mut(id));
    let words =
        format!("{} is at {commit:.8}, on which its goals' own checks pass: {}", pull.name(), opened.url);
    let is_news = pull.opened.replace(opened).is_none() && !pull.awaited;
    pull.pushed = Some(Pushed { commit, version, at: now, is_judged: false });
    (pull.checks, pull.awaited, pull.failures, pull.problem) = (Checks::Pending, false, 0, None);
    step.state.pulls.next_look = Some(now + poll);
    if is_news { user::alert(step, LogKind::Pull, None, words) } else { step.log(LogKind::Pull, None, words) }
}

/// Whoever waits hears of it. Otherwise it is tried again, if it `may_pass`, and then the user is asked.
fn failed(step: &mut Step, id: u32, cause: String, may_pass: bool) {
    let (now, pull) = (step.now, step.state.pulls.get_mut(id));
    let pause = PAUSES.get(pull.failures as usize).filter(|_| may_pass);
    let (words, awaited) = (format!("{} was not pushed: {cause}", pull.name()), take(&mut pull.awaited));
    (pull.problem, pull.failures) = (Some(words.clone()), pull.failures + 1);
    match pause {
        _ if awaited && pull.opened.is_none() => pull.followed = false,
        Some(pause) => pull.retry = Some(now + *pause),
        None => ask(step, id, &format!("nothing was pushed, because {cause}")),
    }
    step.log(LogKind::Pull, None, words);
}

fn give_up(step: &mut Step, id: u32, why: &str) {
    let pull = step.state.pulls.get_mut(id);
    let words = format!("{} {why}", pull.name());
    (pull.followed, pull.awaited, pull.problem) = (false, false, Some(words.clone()));
    user::alert(step, LogKind::Pull, None, words);
}
