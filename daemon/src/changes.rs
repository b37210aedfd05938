//! Which two commits a goal's change lies between. `vigil diff` and the page both ask here.

use vigil_protocol::{AgentName, GoalId, api::Problem};

use crate::{
    core::{State, attempt::Attempt, goal::Goal},
    git::{Git, Stacker},
};

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Range {
    pub from: String,
    pub to: String,
}

/// With no goal, it is the whole result's. One that is not done has its work so far, or `None` if it has none.
pub(crate) fn range(state: &State, git: &Git, goal: Option<GoalId>) -> Result<Option<Range>, Problem> {
    state.started_night().ok_or_else(|| state.not_started("there is no change"))?;
    let (stack, between) =
        (&state.result, |from: &str, to: &str| Ok(Some(Range { from: from.into(), to: to.into() })));
    let Some(((base, tip), branch)) =
        stack.base.as_ref().zip(stack.tip.as_ref()).zip(state.workspace().branch())
    else {
        return Err(Problem::refused("the project is not in git, so vigil has no diff")
            .next("`vigil report --full` lists the files"));
    };
    let Some(id) = goal else { return between(base, tip) };
    let goal = state.goal(id).ok_or_else(|| {
        Problem::bad_input(format!("the plan has no {id}")).next("`vigil status` lists the goals")
    })?;
    let (folder, earlier) = (state.folder(id), stack.latest(id));
    if let Some(layer) =
        earlier.filter(|_| goal.is_done() || !goal.is_attempted() && !goal.has_unproven_work())
    {
        return between(&layer.parent, &layer.commit);
    }
    if let Some(commits) = goal.checked().and_then(|checked| checked.commits.as_ref()) {
        return between(&commits.since, &commits.merged);
    }
    let work = || {
        if !state.workspace().is_worktree() {
            return Ok(Range { from: tip.clone(), to: git.working_tree_on(tip)? });
        }
        let (footing, own) = (stack.footing(goal).unwrap_or_default(), git.at(&folder));
        let from = Stacker::new(git, branch, tempfile::tempdir()?.path().join("merge")).base_of(
            id,
            &footing,
            &own.run(&["rev-parse", "HEAD"])?,
        )?;
        anyhow::Ok(Range { to: own.working_tree_on(&from)?, from })
    };
    let has_work = goal.is_begun()
        && if state.workspace().is_worktree() { folder.join(".git").exists() } else { !goal.is_settled() };
    has_work.then(work).transpose().map_err(Problem::could_not_tell)
}

/// One worker's attempt at a goal that rivals tried.
pub(crate) fn of_rival(
    state: &State,
    git: &Git,
    id: GoalId,
    worker: AgentName,
) -> Result<Option<Range>, Problem> {
    let is_its_own = |goal: &&Goal| goal.attempt().is_some_and(|attempt| attempt.by == Some(worker));
    if let Some(goal) = state.family(id).iter().find(is_its_own) {
        return range(state, git, Some(goal.id));
    }
    let proof = state.outdone(id, worker)?.attempts.last().and_then(Attempt::proof);
    Ok(proof
        .and_then(|(_, checked)| checked.commits.clone())
        .map(|commits| Range { from: commits.since, to: commits.merged }))
}
