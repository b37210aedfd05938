//! The state as the public sees it.

use std::path::Path;

use vigil_protocol::{
    AgentName, Role,
    api::Problem,
    status::{
        AgentState, AgentStatus, DaemonStatus, GoalState, GoalStatus, Mode, PlanStatus, Proof, Question,
        Status, Waiting,
    },
};

use super::state::{Agent, Checked, Claim, Goal, Hold, Life, Night, NightStage, Phase, PlanFile, State};

impl State {
    pub(crate) fn status(&self, daemon: Option<DaemonStatus>, state_dir: &Path) -> Status {
        Status {
            v: 1,
            mode: self.mode(),
            daemon,
            state_dir: state_dir.into(),
            plan: self.night.as_ref().map(|night| self.plan_status(night)),
            goals: self.goal_statuses(),
            agents: self.agent_statuses(),
            questions: self.open_questions(),
            checkins: self.checkin_statuses(),
            jobs: self.job_statuses(|_| true),
            schedules: self.schedule_statuses(),
            spend: self.spend(),
            budget: self.budget,
            problems: self.problems(),
        }
    }

    pub(crate) fn not_started(&self, so: &str) -> Problem {
        let earlier = self
            .unlanded
            .as_ref()
            .map(|branch| format!("the last plan's result is still there for `git merge {branch}`"));
        Problem::refused(format!("no plan is approved, so {so}"))
            .next(earlier.unwrap_or("see `vigil status`".into()))
    }

    pub(crate) fn mode(&self) -> Mode {
        match self.stage() {
            None => Mode::Idle,
            Some(NightStage::Planning { .. } | NightStage::Starting) => Mode::Planning,
            Some(NightStage::Supervising) if self.is_paused() => Mode::Paused,
            Some(NightStage::Supervising) if self.is_solo() => Mode::Solo,
            Some(NightStage::Supervising) => Mode::Supervising,
            Some(NightStage::Finished { .. }) => Mode::Finished,
        }
    }

    /// How many goals are done, of how many that are not cancelled.
    pub(super) fn progress(&self) -> (usize, usize) {
        let count = |state| self.goals.iter().filter(|goal| goal.state() == state).count();
        (count(GoalState::Done), self.goals.len() - count(GoalState::Cancelled))
    }

    /// The worker that is at work, or else the latest.
    pub(crate) fn current_worker(&self) -> Option<AgentName> {
        let latest = self.agents.keys().copied().rfind(|name| name.role() == Role::Worker);
        self.slot_holders().find_map(|goal| goal.worker).or(latest)
    }

    pub(super) fn open_questions(&self) -> Vec<Question> {
        self.questions.iter().map(|asked| asked.question.clone()).collect()
    }

    pub(super) fn plan_status(&self, night: &Night) -> PlanStatus {
        let title = match (&self.agreed, &night.file) {
            (Some(agreed), _) => agreed.title.clone(),
            (None, PlanFile::Read { title, .. }) => title.clone(),
            (None, _) => None,
        };
        PlanStatus {
            path: night.path.clone(),
            title,
            approved: self.agreed.is_some(),
            starting: night.stage == NightStage::Starting,
            proposal: self.has_proposal(),
            branch: night.started.and(night.workspace.branch()).map(String::from),
        }
    }

    pub(crate) fn goal_status(&self, goal: &Goal) -> GoalStatus {
        goal.status(self.waits().of(goal))
    }

    pub(super) fn goal_statuses(&self) -> Vec<GoalStatus> {
        let waits = self.waits();
        self.goals.iter().map(|goal| goal.status(waits.of(goal))).collect()
    }

    pub(super) fn agent_statuses(&self) -> Vec<AgentStatus> {
        let status = |(name, agent): (&AgentName, &Agent)| {
            let status = agent.status(*name);
            let waits = self.awaited_request(*name).is_some() && agent.wheel.is_none();
            AgentStatus { state: if waits { AgentState::Blocked } else { status.state }, ..status }
        };
        self.agents.iter().map(status).collect()
    }

    fn problems(&self) -> Vec<String> {
        let mut problems = Vec::from_iter(self.config_problem.clone());
        if let Some(night) = &self.night {
            let path = night.path.display();
            let rules = if self.agreed.is_some() { ". The approved copy still rules" } else { "" };
            match &night.file {
                PlanFile::Broken { cause } => problems.push(format!("{path}: {cause}{rules}")),
                PlanFile::Missing if self.agreed.is_some() => {
                    problems.push(format!("{path} is missing or empty{rules}"))
                }
                _ => {}
            }
            if let NightStage::Planning { failed_start: Some(cause) } = &night.stage {
                problems.push(format!("the night did not start: {cause}"));
            }
        }
        for goal in self.goals.iter().filter(|goal| !goal.is_settled()) {
            problems.extend(
                goal.surprises().iter().map(|surprise| format!("{}, before any work: {surprise}", goal.id)),
            );
        }

        for (name, agent) in &self.agents {
            if agent.life != Life::Stopped && agent.unread_wakes().any(|sent| sent.late) {
                problems.push(format!(
                    "a message has not reached {name}, and stays queued; see `vigil attach {name}`"
                ));
            }
            match &agent.life {
                Life::Dead { cause } if self.goal_of(*name).is_none_or(|goal| !goal.is_settled()) => {
                    problems.push(format!("{name} {cause}; `vigil attach {name}` shows its last words"));
                }
                Life::Idle if agent.lacks_key() => problems.push(format!(
                    "{name} has no key for its model; type /login in its pane, or export the key and run `vigil up`"
                )),
                _ => {}
            }
        }
        problems
    }
}

impl Goal {
    pub(super) fn status(&self, waiting: Option<Waiting>) -> GoalStatus {
        let proof = self.done().into_iter().flat_map(|(claim, checked)| {
            [
                (Proof::Checked, !checked.passed.is_empty()),
                (
                    if claim.solo && claim.review.is_none() { Proof::SelfVerified } else { Proof::Signed },
                    claim.sign_off.is_some(),
                ),
                (Proof::Reviewed, claim.review.is_some()),
                (Proof::Accepted, claim.accepted.is_some()),
            ]
        });
        let proof = proof.filter(|(_, has)| *has).map(|(kind, _)| kind).collect();
        GoalStatus { id: self.id, title: self.title.clone(), state: self.state(), proof, waiting }
    }

    pub(super) fn done(&self) -> Option<(&Claim, &Checked)> {
        if let Phase::Done { claim, checked } = &self.phase { Some((claim, checked)) } else { None }
    }

    pub(crate) fn state(&self) -> GoalState {
        match (&self.phase, &self.hold) {
            (Phase::Done { .. }, _) => GoalState::Done,
            (Phase::Cancelled, _) => GoalState::Cancelled,
            (_, Some(Hold::Parked { .. })) => GoalState::Parked,
            (Phase::Open, _) => GoalState::Open,
            (Phase::Working | Phase::Stuck { .. }, _) => GoalState::Active,
            _ => GoalState::Claimed,
        }
    }
}

impl Agent {
    pub(crate) fn status(&self, name: AgentName) -> AgentStatus {
        let state = match self.life {
            Life::Idle | Life::Working if self.wheel.is_some() => AgentState::Human,
            _ if self.dialog.is_some() => AgentState::Blocked,
            Life::Preparing | Life::Starting => AgentState::Starting,
            Life::Idle if self.outage.is_some() => AgentState::Limited,
            Life::Idle => AgentState::Idle,
            Life::Working => AgentState::Working,
            Life::Dead { .. } => AgentState::Dead,
            Life::Resting | Life::Stopped => AgentState::Stopped,
        };
        AgentStatus {
            name,
            role: name.role(),
            goal: self.goal.or(self.seat.goal()),
            state,
            pid: self.process.as_ref().map(|process| process.pid),
            pane: self.pane.as_ref().map(|pane| pane.id.clone()),
            cwd: self.cwd.clone(),
            session: self.session.as_ref().map(|session| session.file.clone()),
            model: self.model_name().map(String::from),
            spend: self.spend,
        }
    }

    /// The model that it says it is using.
    pub(crate) fn model_name(&self) -> Option<&str> {
        Some(&self.session.as_ref()?.model.as_ref()?.name)
    }

    pub(crate) fn lacks_key(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.model.as_ref().is_none_or(|model| !model.has_key))
    }
}
