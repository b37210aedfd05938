//! `land`, `sync` and `clean`, as the API serves them.

use std::{fs, path::Path, time::Duration};

use vigil_protocol::{
    GoalId,
    api::{Cleaned, Land, Problem, ProblemKind, Ruling},
    text,
};

use super::{ActId, Daemon};
use crate::{
    core::{
        Act, Answer, State,
        goal::{Cancelled, Goal},
        night::Workspace,
        result::{Built, Request},
    },
    git::Lander,
    landing::{self, Landed, Offer},
    patterns::Patterns,
    wait,
};

const BRIEFLY: Duration = Duration::from_secs(10);

impl Daemon {
    /// For the page. The core only builds and checks, so nothing lands once the user no longer waits.
    pub(super) fn land(&self, id: ActId, Land { goals, dry_run, no_verify }: Land) -> Answer {
        let (_turn, env) = (landing::take_turn(&self.project.state)?, self.env());
        let (offer, lander) = (
            self.offer(&goals)?,
            Lander { env: &env, is_present: false, edits: false, skips_hooks: no_verify },
        );
        let is_real = !dry_run && offer.place.is_some();
        let Landed { text, layers } =
            offer.take(&self.git(), &self.project.state, is_real.then_some(&lander))?;
        if is_real { self.act_once(id, Act::Landed { text, layers }) } else { Ok(text) }
    }

    /// Puts these goals, or all that are done, on the user's commit, and checks exactly that.
    pub(super) fn offer(&self, only: &[GoalId]) -> Result<Offer, Problem> {
        let state = self.state();
        let night = state.started_night().ok_or_else(|| state.not_started("there is nothing to land"))?;
        state.require_done(only, "land")?;
        if state.done_goals().next().is_none() {
            let cause =
                format!("no goal is done, so there is nothing to land. {}", self.left_out(&state).join(" "));
            return Err(Problem::refused(cause.trim_end_matches(['.', ' '])).next("see `vigil report`"));
        }
        let (Workspace::Worktree { .. }, Some(base)) = (&night.workspace, state.result.base.clone()) else {
            if !only.is_empty() {
                return Err(Problem::refused(
                    "the work was done in your folder, so every goal is there already",
                )
                .next("run `vigil land` with no goal to check it"));
            }
            self.await_result(Request::Land { onto: None, only: Vec::new() })?;
            let record = night
                .workspace
                .branch()
                .map(|branch| format!(" {branch} holds each goal as it was checked."));
            let first = format!(
                "The work is in your folder already, and each done goal's checks pass there.{}",
                record.unwrap_or_default()
            );
            let (notes, (base, tip, layers)) =
                ([vec![first], self.left_out(&self.state())].concat(), Default::default());
            return Ok(Offer { place: None, base, tip, layers, notes });
        };
        let place = self.git().landing_place().map_err(landing::explain)?;
        let build =
            |only: Vec<GoalId>| self.await_result(Request::Land { onto: Some(place.head.clone()), only });
        let Built { layers, tip, .. } =
            build(only.into()).map_err(|problem| name_missing(&state, only, problem, build))?;
        let rest = state
            .done_goals()
            .filter(|goal| layers.iter().all(|layer| layer.goal != goal.id) && !only.is_empty());
        let rest = Vec::from_iter(rest.map(|goal| goal.id.to_string()));
        let rest =
            (!rest.is_empty()).then(|| format!("You can land the rest later: {}.", text::list(&rest, 200)));
        let notes = rest.into_iter().chain(self.left_out(&self.state())).collect();
        Ok(Offer { place: Some(place), base, tip: tip.unwrap_or_default(), layers, notes })
    }

    /// What the user might expect to get and does not, or has and might not expect.
    fn left_out(&self, state: &State) -> Vec<String> {
        let (git, stack) = (self.git(), &state.result);
        let about = |goal: &Goal| {
            let (id, is_theirs) = (goal.id, self.is_on_users_branch(state, goal.id));
            let was_done = state.workspace().is_worktree()
                && stack.history.iter().any(|old| old.goal == id && old.commit != old.parent);
            Some(match &goal.cancelled {
                Some(_) if is_theirs => {
                    format!("{id} is cancelled, but your branch has it from before. Revert it there.")
                }
                Some(_) if was_done => format!("{id} is cancelled, and is left out."),
                Some(Cancelled { left, .. }) if !left.is_empty() => {
                    format!("{id} is cancelled, and has left changes there: {}.", text::list(left, 400))
                }
                None if is_theirs => format!("{id} is open again, and your branch has its earlier change."),
                None if was_done => format!("{id} is open again, so it is left out."),
                _ => return None,
            })
        };
        let strays = state.workspace().branch().zip(stack.tip.as_ref()).and_then(|(branch, tip)| {
            let is_beyond = !git.contains(tip, &git.tip(branch).ok()?);
            is_beyond.then(|| {
                format!("{branch} has other commits too. vigil did not check those, so it left them out.")
            })
        });
        state.planned().filter(|goal| !goal.is_done()).filter_map(about).chain(strays).collect()
    }

    fn is_on_users_branch(&self, state: &State, goal: GoalId) -> bool {
        let stacker =
            self.stacker(&state.site(), format!("held-{goal}")).filter(|_| state.workspace().is_worktree());
        let versions = state.result.history.iter().filter(|old| old.goal == goal);
        // Where git cannot tell, the user had better look.
        stacker.is_some_and(|stacker| !matches!(stacker.held("HEAD", versions), Ok(None)))
    }

    pub(super) fn sync(&self, id: ActId) -> Answer {
        let (state, git) = (self.state(), self.git());
        let night = state.started_night().ok_or_else(|| state.not_started("there is nothing to sync"))?;
        let (Workspace::Worktree { branch }, Some(tip)) = (&night.workspace, &state.result.tip) else {
            return Ok("The work is done in your folder, so it has your commits already.".into());
        };
        let commit =
            git.commit("HEAD").ok_or_else(|| Problem::refused("you are on a branch with no commit"))?;
        if !git.contains(tip, &commit) {
            return self.act_once(id, Act::Result(Request::Sync(commit)));
        }
        if git.tip(branch).ok().as_ref() != Some(tip) {
            self.await_result(Request::Rebuild)?;
        }
        Ok(format!("{branch} has all of your commits. Changes that are not committed are never synced."))
    }

    /// Waits a little for the goal's change to leave the result, to say which goals needed it.
    pub(super) fn cancel(&self, act: ActId, ruling: Ruling) -> Answer {
        let (before, id) = (self.state(), ruling.goal);
        let mut text = self.act_once(act, Act::Cancel(ruling))?;
        if before.result.layer(id).is_some() {
            let asked = self.act(Act::Result(Request::Rebuild));
            wait::until(BRIEFLY, || self.state().result.request.is_none());
            text += &match asked.and_then(|_| self.state().result.answer.clone().transpose()) {
                Ok(_) if !before.workspace().is_worktree() => String::new(),
                Ok(_) if self.is_on_users_branch(&before, id) => {
                    " It was landed, so revert it on your branch.".into()
                }
                Ok(Some(_)) => " Its change is out of the result.".into(),
                Ok(None) => {
                    " Its change leaves the result once the other goals' checks have run without it.".into()
                }
                Err(problem) => {
                    format!(" `vigil land` leaves it out, but the branch still has it: {problem}.")
                }
            };
        }
        let now = self.state();
        let reopened =
            before.done_goals().filter(|goal| now.goal(goal.id).is_some_and(|goal| !goal.is_settled()));
        text.extend(
            reopened
                .map(|goal| format!(" {} does not hold on the result, and goes back to a worker.", goal.id)),
        );
        Ok(text)
    }

    /// The core gives each build a deadline, so this ends.
    fn await_result(&self, request: Request) -> Result<Built, Problem> {
        let _one_at_a_time = self.requests.lock();
        self.act(Act::Result(request))?;
        wait::until(Duration::MAX, || self.state().result.request.is_none());
        let stack = &self.state().result;
        stack
            .answer
            .clone()
            .ok_or_else(|| Problem::refused("the plan was dropped meanwhile"))?
            .map(|_| stack.offer.clone())
    }

    /// Removes each goal's worktree, of this plan or an earlier one, if nothing in it would be lost.
    pub(super) fn clean(&self) -> Result<Vec<Cleaned>, Problem> {
        self.act(Act::CloseFinishedWorkers)?;
        self.close_dead_panes();
        let entries = fs::read_dir(self.project.places().worktrees).into_iter().flatten().flatten();
        let mut folders: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
        folders.sort();
        let clean = |folder: std::path::PathBuf| {
            let kept = in_use(&self.state(), &folder).or_else(|| self.remove_if_safe(&folder));
            Cleaned { folder, kept }
        };
        self.cool();
        Ok(folders.into_iter().map(clean).collect())
    }

    /// Returns why the worktree was kept, if it was.
    fn remove_if_safe(&self, folder: &Path) -> Option<String> {
        // This is written once `setup` has run, and what that made can be made again.
        let used = folder.with_extension("used");
        let set_up = used.metadata().and_then(|meta| meta.modified()).unwrap_or(std::time::UNIX_EPOCH);
        let results = Vec::from_iter(self.state().goals.iter().flat_map(|goal| goal.terms.results.clone()));
        let loss = self.git().repair_worktree(folder);
        let loss = loss.and_then(|()| self.git().at(folder).would_lose(set_up, &Patterns::new(&results)?));
        let kept = loss.unwrap_or_else(|error| Some(format!("git cannot tell what is in it: {error:#}")));
        if kept.is_none() {
            self.remove_folder(folder);
            let _ = fs::remove_file(used);
        }
        kept.or_else(|| folder.exists().then(|| "it could not be removed".into()))
    }
}

/// If the goals in `only` hold with the others, this finds by halving one that they cannot do without.
fn name_missing(
    state: &State,
    only: &[GoalId],
    problem: Problem,
    build: impl Fn(Vec<GoalId>) -> Result<Built, Problem>,
) -> Problem {
    let done = state
        .result
        .layers
        .iter()
        .map(|layer| layer.goal)
        .filter(|id| state.goal(*id).is_some_and(Goal::is_done));
    let others = Vec::from_iter(done.filter(|id| !only.contains(id)));
    if only.is_empty() || problem.kind != ProblemKind::Refused {
        return problem;
    }
    let counts = Vec::from_iter(1..=others.len());
    let place = counts.partition_point(|count| build([only, &others[..*count]].concat()).is_err());
    let Some(&missing) = others.get(place) else { return problem };
    // The missing goal may need an earlier one in its turn.
    let fewest = [only, &[missing]].concat();
    let mut enough =
        if place == 0 || build(fewest.clone()).is_ok() { fewest } else { [only, &others[..=place]].concat() };
    enough.sort();
    let [names, enough] =
        [only, &enough].map(|ids| Vec::from_iter(ids.iter().map(GoalId::to_string)).join(" "));
    let fault = problem.cause.split_once(", ").map_or(&*problem.cause, |(_, fault)| fault);
    Problem::refused(format!("nothing was landed: {names} cannot do without {missing}. Alone, {fault}"))
        .next(format!("run `vigil land {enough}`"))
}

fn in_use(state: &State, folder: &Path) -> Option<String> {
    let goal = state.goals.iter().find(|goal| !goal.is_settled() && state.folder(goal.id) == folder);
    let agent = state.agents.iter().find(|(_, agent)| agent.cwd == folder && agent.is_launched());
    let job = state.jobs.iter().find(|job| job.is_live() && job.folder == folder);
    goal.map(|goal| format!("{} is not finished", goal.id))
        .or(agent.map(|(name, _)| format!("{name} is at work in it")))
        .or(job.map(|job| format!("the job {} runs in it", job.status.id)))
}
