//! Building a stack, and what follows from the done goals' checks on it.

use super::{Built, Layer, Request, Work, begin, go_on};
use crate::core::prelude::*;

pub(crate) fn start(step: &mut Step, request: Option<Request>) -> Result<(), Problem> {
    let (state, stack) = (&*step.state, &step.state.result);
    let (onto, only, is_landing) = match request.clone() {
        Some(Request::Land { onto, only }) => (onto, only, true),
        Some(Request::Publish { onto, only }) => (Some(onto), only, true),
        Some(Request::Sync(onto)) => (Some(onto), Vec::new(), false),
        _ => (None, Vec::new(), false),
    };
    let (public, mut site) = (matches!(request, Some(Request::Publish { .. })), state.site());
    if let Some(branch) = site.workspace.branch().filter(|_| public) {
        site.is_setup_found |= site.setup.is_none() && !site.workspace.is_worktree();
        site.workspace = night::Workspace::Worktree { branch: branch.into() };
    }
    let (done, in_worktrees) = (state.goals_where(Goal::is_done), site.workspace.is_worktree());
    // Outside worktrees the checks run in the folder, so it must stand still.
    let can_check = in_worktrees || state.is_at_rest();
    if is_landing && !can_check {
        let cause = "work is still going on in your folder, so vigil cannot check it as it stands";
        return refuse(cause, "wait for it with `vigil wait`");
    }
    let is_kept = |layer: &&Layer| {
        if is_landing && in_worktrees { done.contains(&layer.goal) } else { state.is_wanted(layer) }
    };
    let versions = |layer: &Layer| {
        stack.history.iter().filter(|old| old.goal == layer.goal && onto.is_some()).cloned().collect()
    };
    let layers: Vec<_> =
        stack.layers.iter().filter(is_kept).map(|layer| (layer.clone(), versions(layer))).collect();
    let is_same =
        only.is_empty() && layers.len() == stack.layers.len() && (onto.is_none() || onto == stack.base);

    let is_taken =
        |id| layers.iter().any(|(layer, _)| layer.goal == id) && (only.is_empty() || only.contains(&id));

    let mut checks = Vec::new();
    for goal in state.checked_goals().filter(|_| can_check) {
        let passed_on = stack
            .tip
            .clone()
            .filter(|_| state.workspace().is_worktree() && stack.confirmed.contains(&goal.id));
        if let Some((resource, _)) = state.holder(goal).filter(|_| !is_same || passed_on.is_none()) {
            return refuse(
                format!("{}'s check needs {resource}, which is in use", goal.id),
                "try again once that is free",
            );
        }
        let results = goal.checked().map(|checked| checked.results.clone()).unwrap_or_default();
        let claim = stack.layer(goal.id).map(|layer| layer.claim);
        let is_its_own = |layer: &Layer| layer.goal == goal.id && Some(layer.claim) == claim;
        let lacks_company =
            stack.history.iter().take_while(|layer| !is_its_own(layer)).any(|layer| !is_taken(layer.goal));
        let first_tests = goal.first_baseline().and_then(|before| before.tests.clone());
        checks.push(Recheck { results, lacks_company, first_tests, passed_on, ..goal.recheck() });
    }
    let (base, checked) = (stack.base.clone(), checks.iter().map(|check| check.goal).collect());
    let number = begin(step, Work::Building { request, done: done.clone(), checked });
    step.emit(Effect::Build(Box::new(Build {
        number,
        base,
        onto,
        layers,
        only,
        public,
        done,
        checks,
        site,
    })));
    Ok(())
}

pub(crate) fn built(step: &mut Step, number: u32, facts: Result<BuildFacts, String>) {
    let Some(Work::Building { request, done, checked }) = step.state.result.end(number) else { return };
    let is_public = matches!(request, Some(Request::Publish { .. }));
    match facts {
        // The user has changed the goals meanwhile, or no longer waits, so this is not what they want.
        _ if done != step.state.goals_where(Goal::is_done)
            || !is_public && request.is_some() && request != step.state.result.request => {}
        Ok(BuildFacts { built, broken, .. }) if is_public => {
            step.state.result.copy(&built, Vec::new());
            pull::built(step, Ok((built, broken.into_iter().next())));
        }
        Err(cause) if is_public => pull::built(step, Err(format!("the checks gave no verdict: {cause}"))),
        Ok(facts) => judge(step, request, facts, checked),
        Err(cause) => failed(step, request, format!("the checks gave no verdict: {cause}")),
    }
    go_on(step);
}

fn judge(step: &mut Step, request: Option<Request>, facts: BuildFacts, mut passed: Vec<GoalId>) {
    let BuildFacts { built, mut broken, flaky } = facts;
    broken.retain(|(id, _)| step.state.goal(*id).is_some_and(Goal::is_done));
    passed.retain(|id| broken.iter().all(|(broken, _)| broken != id));
    let is_foreign = matches!(request, Some(Request::Sync(_) | Request::Land { onto: Some(_), .. }));
    let refusal = broken.first().map(|(id, setback)| (*id, setback.clone()));
    // A goal goes back to a worker only for a fault of the result, and not for one of the user's commits.
    let is_the_result = !is_foreign || built.tip == step.state.result.tip;
    for (id, setback) in broken.into_iter().filter(|_| is_the_result) {
        goal::broke(step, id, setback);
    }
    if refusal.is_none() && !passed.is_empty() && !is_foreign {
        let flaky: String =
            flaky.iter().map(|command| format!("; `{command}` is flaky, and needed a second run")).collect();
        log!(step, LastLook, None, "every done goal's checks pass on the result{flaky}");
    }
    let repeats_a_merge =
        built.layers.iter().any(|layer| !layer.absorbed && step.state.is_merged(layer.goal));
    match (&request, refusal) {
        (Some(asked @ (Request::Sync(_) | Request::Land { .. })), Some((id, setback))) => {
            let problem = step.state.refusal(asked, id, &setback);
            end_request(step, asked, Err(problem));
        }
        // A copy of it would make the user's branch part from the forge's.
        (Some(asked @ Request::Land { onto: Some(_), only }), None) if only.is_empty() && repeats_a_merge => {
            let problem = Problem::refused("the forge has merged a goal that your branch does not have yet")
                .next("run `git pull` first, or name each goal that you want to land");
            end_request(step, asked, Err(problem));
        }
        (Some(Request::Land { onto: Some(_), .. }), None) => {
            passed.retain(|id| built.layers.iter().any(|layer| layer.goal == *id));
            step.state.result.copy(&built, passed);
            step.state.result.offer(built);
        }
        _ => {
            let (from, to, site) = (step.state.result.tip.clone(), built.tip.clone(), step.state.site());
            let number = begin(step, Work::Replacing { request, built, passed });
            step.emit(Effect::Move { number, from, to, files: None, adds: false, site });
        }
    }
}

pub(super) fn replaced(step: &mut Step, request: Option<Request>, built: Built, passed: Vec<GoalId>) {
    let gone = step.state.result.layers.iter().map(|layer| layer.goal);
    for id in Vec::from_iter(gone.filter(|id| built.layers.iter().all(|layer| layer.goal != *id))) {
        log!(step, Cancelled, id, "{id}'s change is out of the result");
    }
    step.state.result.replace(built, passed);
    let branch = step.state.workspace().branch().unwrap_or_default().to_owned();
    let words = match &request {
        None => return,
        Some(Request::Sync(_)) => {
            agent::tell(step, Supervisor, Quiet, prompts::synced(&branch));
            format!("Your commits are on {branch}, and each done goal's checks pass with them.")
        }
        Some(_) => String::new(),
    };
    if let Some(request) = request.filter(|request| Some(request) == step.state.result.request.as_ref()) {
        end_request(step, &request, Ok(words));
    }
}

/// An error never becomes a verdict. Whoever asked hears of it, and otherwise the user is asked.
pub(super) fn failed(step: &mut Step, request: Option<Request>, cause: String) {
    if let Some(request) = request.filter(|request| Some(request) == step.state.result.request.as_ref()) {
        let problem = Problem::could_not_tell(format!("nothing was changed, because {cause}"));
        end_request(step, &request, Err(problem));
    } else if !step.state.is_asked(Why::Result) {
        let words = format!("The result is not confirmed, because {cause}");
        user::ask(step, None, Why::Result, words, vec![Choice::TryAgain]);
    }
}

fn end_request(step: &mut Step, request: &Request, answer: Answer) {
    if let Request::Sync(_) = request {
        step.log(LogKind::Sync, None, answer.clone().unwrap_or_else(|problem| problem.cause));
    }
    step.state.result.answer(answer);
}

impl State {
    /// How `id` fails on a stack that is not the result.
    pub(in crate::core) fn fault(&self, id: GoalId, setback: &Setback) -> String {
        let branch = self.workspace().branch().unwrap_or_default();
        match setback {
            Setback::Conflict { files, .. } => {
                format!("{id}'s change on {branch} conflicts in {}", text::list(files, 400))
            }
            Setback::Hidden { run } => format!("for {id}, {setback}:\n{}", run.output.trim_end()),
            Setback::Failed { run, .. } if run.output.trim().is_empty() => format!("{id}'s check {setback}"),
            Setback::Failed { run, .. } => format!("{id}'s check {setback}:\n{}", run.output.trim_end()),
            _ => format!("{id} does not hold: {setback}"),
        }
    }

    /// Why `id` keeps a `sync` or a `land` from going ahead.
    fn refusal(&self, request: &Request, id: GoalId, setback: &Setback) -> Problem {
        let what = self.fault(id, setback);
        let is_open = |goal: &Goal| !goal.is_settled();
        let reopened = self.goals.iter().find(|goal| is_open(goal) && self.result.layer(goal.id).is_some());
        let because = |cause: &str| Problem::refused(format!("{cause} {what}"));
        match (request, reopened) {
            (Request::Sync(_), _) => because("your commits were not synced: with them,")
                .next(format!("mend that, or run `vigil reopen {id}` and sync again")),
            _ if self.goal(id).is_some_and(is_open) => {
                because("nothing was landed:").next(format!("{id} is open again, so land once it is done"))
            }
            (_, Some(other)) => because("nothing was landed: without the goals that are open again,")
                .next(format!("land once {} is done", other.id)),
            _ => because("nothing was landed: with your commits,")
                .next(format!("mend that, or have a worker do so: `vigil reopen {id}`, then `vigil sync`. If you no longer want it, `vigil cancel {id}`")),
        }
    }
}
