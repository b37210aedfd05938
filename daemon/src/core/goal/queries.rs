//! Where a goal stands, and which goal is whose. All of it is derived from the attempts.

use vigil_protocol::{proof::Doubt, status::GoalState};

use crate::core::prelude::*;

impl Goal {
    /// The attempt that is under way, or merged.
    pub(crate) fn attempt(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| !attempt.is_over())
    }

    pub(crate) fn stage(&self) -> Option<&Stage> {
        self.attempt().map(|attempt| &attempt.stage)
    }

    pub(crate) fn is(&self, stage: Stage) -> bool {
        self.stage() == Some(&stage)
    }

    pub(crate) fn state(&self) -> GoalState {
        match self.stage() {
            _ if self.cancelled.is_some() => GoalState::Cancelled,
            Some(Stage::Merged) => GoalState::Done,
            _ if self.is_parked() => GoalState::Parked,
            None => GoalState::Open,
            Some(Stage::Working | Stage::Stuck(_)) => GoalState::Active,
            Some(_) if self.is_searching() => GoalState::Active,
            Some(_) => GoalState::Claimed,
        }
    }

    /// Whether it needs a worker.
    pub(crate) fn is_open(&self) -> bool {
        self.cancelled.is_none() && self.attempt().is_none()
    }

    pub(crate) fn is_done(&self) -> bool {
        self.is(Stage::Merged)
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.cancelled.is_some() || self.is_done()
    }

    /// Whether it has an attempt that is still to end.
    pub(crate) fn is_attempted(&self) -> bool {
        self.attempt().is_some() && !self.is_done()
    }

    /// Whether any agent has worked on it.
    pub(crate) fn is_begun(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.by.is_some())
    }

    pub(crate) fn is_parked(&self) -> bool {
        matches!(self.hold, Some(Hold::Parked(_)))
    }

    pub(crate) fn is_checking(&self) -> bool {
        matches!(self.stage(), Some(Stage::Checking { .. }))
    }

    /// Whether somebody should be changing its files now.
    pub(crate) fn is_worked_on(&self) -> bool {
        self.is(Stage::Working) && self.hold.is_none()
    }

    pub(crate) fn is_under_way(&self) -> bool {
        self.hold.is_none() && self.is_attempted()
    }

    pub(crate) fn holds_slot(&self) -> bool {
        self.is_under_way() && !self.aside
    }

    /// The user's acceptance does not wait for a free slot, though no other goal starts until it is recorded.
    pub(crate) fn is_accepted(&self) -> bool {
        self.claim().is_some_and(|claim| claim.accepted.is_some())
    }

    pub(crate) fn is_vouched_for(&self) -> bool {
        self.claim().is_some_and(Claim::is_vouched_for)
    }

    pub(crate) fn worker(&self) -> Option<AgentName> {
        self.attempt()?.worker
    }

    pub(crate) fn reviewer(&self) -> Option<AgentName> {
        if let Stage::Reviewing { reviewer } = *self.stage()? { reviewer } else { None }
    }

    pub(crate) fn claim(&self) -> Option<&Claim> {
        self.attempt()?.claim()
    }

    pub(crate) fn proof(&self) -> Option<(&Claim, &Checked)> {
        self.attempt()?.proof()
    }

    pub(crate) fn checked(&self) -> Option<&Checked> {
        Some(self.proof()?.1)
    }

    /// The proofs of the times that it was done before.
    pub(in crate::core) fn earlier_proofs(&self) -> impl Iterator<Item = (&Claim, &Checked)> {
        self.attempts.iter().filter(|attempt| attempt.is_over()).filter_map(Attempt::proof)
    }

    /// What was doubted about its change then. Its next claim holds that change too.
    pub(in crate::core) fn earlier_doubts(&self) -> impl Iterator<Item = &Doubt> {
        self.earlier_proofs().flat_map(|(_, checked)| &checked.doubts)
    }

    /// Whether the attempt before this one was abandoned.
    pub(crate) fn has_unproven_work(&self) -> bool {
        let last = self.attempts.iter().rfind(|attempt| attempt.is_over());
        last.is_some_and(|last| last.stage == Stage::Abandoned)
    }

    /// Its attempt's, or the first run while it has none.
    pub(crate) fn baseline(&self) -> &Baseline {
        self.attempt().map_or(&self.first_run, |attempt| &attempt.baseline)
    }

    pub(in crate::core) fn awaits_baseline(&self) -> bool {
        !self.is_settled() && self.baseline().known().is_none()
    }

    /// The latest that is known of its present commands.
    pub(in crate::core) fn last_baseline(&self) -> Option<&Before> {
        self.attempts.iter().rev().find_map(|attempt| attempt.baseline.known()).or(self.first_run.known())
    }

    /// The earliest that is known of its present commands.
    pub(in crate::core) fn first_baseline(&self) -> Option<&Before> {
        self.first_run.known().or_else(|| self.attempts.iter().find_map(|attempt| attempt.baseline.known()))
    }

    /// A test that fails only since some goal's work is a new failure, so no later baseline excuses one.
    pub(in crate::core) fn red(&self) -> Vec<String> {
        self.first_baseline().map(|before| before.red.clone()).unwrap_or_default()
    }

    /// Its commands that were shown not to read the folder under test.
    pub(in crate::core) fn blind(&self) -> &[String] {
        self.first_baseline().map_or(&[], |before| &before.blind)
    }

    pub(in crate::core) fn recheck(&self) -> Recheck {
        Recheck { goal: self.id, terms: self.terms.clone(), red: self.red(), ..Recheck::default() }
    }

    pub(crate) fn surprises(&self) -> &[String] {
        self.first_run.known().map_or(&[], |before| &before.surprises)
    }
}

impl State {
    pub(crate) fn goal(&self, id: GoalId) -> Option<&Goal> {
        self.goals.get(self.index_of(id)?)
    }

    pub(in crate::core) fn index_of(&self, id: GoalId) -> Option<usize> {
        // Goals are in the order of their ids, unless the plan was rearranged.
        let is_there = |index: &usize| self.goals.get(*index).is_some_and(|goal| goal.id == id);
        (id.0 as usize).checked_sub(1).filter(is_there).or_else(|| (0..self.goals.len()).find(is_there))
    }

    pub(in crate::core) fn goals_where(&self, pick: impl Fn(&Goal) -> bool) -> Vec<GoalId> {
        self.goals.iter().filter(|goal| pick(goal)).map(|goal| goal.id).collect()
    }

    /// Outside worktrees, the other goals whose unproven work may be in the folder.
    pub(in crate::core) fn unfinished_beside(&self, id: GoalId) -> Vec<GoalId> {
        let is_there = |other: &Goal| other.id != id && other.is_begun() && !other.is_done();
        self.goals_where(|other| is_there(other) && !self.workspace().is_worktree())
    }

    pub(crate) fn done_goals(&self) -> impl Iterator<Item = &Goal> {
        self.goals.iter().filter(|goal| goal.is_done())
    }

    pub(in crate::core) fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.goals.iter().filter_map(Goal::attempt)
    }

    /// The goal that this worker or reviewer is responsible for now.
    pub(crate) fn goal_of(&self, name: AgentName) -> Option<&Goal> {
        let goal = self.goal(self.agents.get(&name)?.goal?)?;
        [goal.worker(), goal.reviewer()].contains(&Some(name)).then_some(goal)
    }

    /// The goal that this worker, or the supervisor in solo mode, does the work of.
    pub(crate) fn work_of(&self, name: AgentName) -> Option<&Goal> {
        match name.role() {
            Role::Supervisor => self.solo_goal(),
            role => self.goal_of(name).filter(|_| role == Role::Worker),
        }
    }

    /// A worker's or a reviewer's goal, if it is this agent's turn to act on it.
    pub(crate) fn task_of(&self, name: AgentName) -> Option<&Goal> {
        self.goal_of(name).filter(|goal| name.role() == Role::Reviewer || goal.is(Stage::Working))
    }

    /// The goal that this agent's requests count toward. The supervisor's go to the one that it was woken for.
    pub(in crate::core) fn charged_for(&self, name: AgentName) -> Option<GoalId> {
        let told = || self.supervisor.told.iter().find_map(|duty| duty.goal());
        self.agents[&name].at_goal().or_else(told).filter(|id| self.goal(*id).is_some())
    }

    /// Whoever does this goal's work: its worker, or the supervisor in solo mode.
    pub(in crate::core) fn maker(&self, id: GoalId) -> Option<AgentName> {
        self.goal(id)?.worker().or(self.is_solo().then_some(Supervisor))
    }

    /// The goal of the plan that the user has named.
    pub(super) fn named_goal(&self, id: GoalId) -> Result<&Goal, Problem> {
        let unknown =
            || Problem::bad_input(format!("the plan has no {id}")).next("`vigil status` lists the goals");
        self.goal(id).filter(|_| !id.is_rival()).ok_or_else(unknown)
    }

    /// Refuses the user's `act` on these goals unless each is done.
    pub(crate) fn require_done(&self, goals: &[GoalId], act: &str) -> Result<(), Problem> {
        for id in goals {
            let goal = self.named_goal(*id)?;
            if !goal.is_done() {
                return refuse(
                    format!("{id} is {}, and vigil can {act} only what is done", goal.state()),
                    "see `vigil report`",
                );
            }
        }
        Ok(())
    }

    /// A goal that the supervisor may act on.
    pub(in crate::core) fn unfinished_goal(&self, id: GoalId) -> Result<&Goal, Refusal> {
        self.require_supervising()?;
        match self.goal(id).ok_or(Refusal::NoSuchGoal(id))? {
            goal if goal.is_settled() || goal.is_parked() => Err(Refusal::GoalIs(id, goal.state())),
            goal if goal.is_accepted() => Err(Refusal::Accepted(id)),
            goal => Ok(goal),
        }
    }

    pub(in crate::core) fn live_worker(&self, name: AgentName) -> Result<&Goal, Refusal> {
        if self.agents.get(&name).is_some_and(Agent::is_stopped) {
            return Err(Refusal::WorkerStopped(name));
        }
        self.work_of(name).filter(|_| name != Supervisor).ok_or(Refusal::NoSuchWorker(name))
    }
}
