//! The state as the public sees it: the status and the report.

use std::path::Path;

use jiff::Timestamp;
use vigil_protocol::{
    AgentName,
    api::Problem,
    status::{
        AgentState, AgentStatus, DaemonStatus, GoalReport, GoalState, GoalStatus, Mode, PlanStatus, Proof,
        Question, Report, Status,
    },
};

use super::state::{Agent, Goal, Hold, Job, Life, Night, NightStage, Phase, PlanFile, State};

impl State {
    pub(crate) fn status(&self, daemon: Option<DaemonStatus>, state_dir: &Path) -> Status {
        Status {
            v: 1,
            mode: self.mode(),
            daemon,
            state_dir: state_dir.into(),
            plan: self.night.as_ref().map(|night| self.plan_status(night)),
            goals: self.goals.iter().map(|goal| self.goal_status(goal)).collect(),
            agents: self.agent_statuses(),
            questions: self.open_questions(),
            checkins: self.checkin_statuses(),
            jobs: self.job_statuses(|_| true),
            spend: self.spend(),
            budget: self.budget,
            problems: self.problems(),
        }
    }

    /// `None` until a night has started.
    pub(crate) fn report(&self, now: Timestamp) -> Option<Report> {
        let night = self.night.as_ref()?;
        let finish = match &night.stage {
            NightStage::Finished { at, summary } => Some((*at, summary.clone())),
            _ => None,
        };
        Some(Report {
            v: 1,
            mode: self.mode(),
            plan: self.plan_status(night),
            in_place: !night.workspace.is_worktree(),
            landed: night.landed,
            started: night.started?,
            finished: finish.as_ref().map(|(at, _)| *at),
            summary: finish.map(|(_, summary)| summary),
            questions: self.open_questions(),
            goals: self.goals.iter().map(|goal| self.goal_report(goal, now)).collect(),
            jobs: self.job_statuses(Job::is_live),
            agents: self.agent_statuses(),
            spend: self.spend(),
        })
    }

    pub(crate) fn require_report(&self, now: Timestamp) -> Result<Report, Problem> {
        self.report(now).ok_or_else(|| self.not_started("there is no report"))
    }

    pub(crate) fn not_started(&self, so: &str) -> Problem {
        let earlier = self
            .unlanded
            .as_ref()
            .map(|branch| format!("the last plan's result is still there for `git merge {branch}`"));
        Problem::refused(format!("no plan is approved, so {so}"))
            .next(earlier.unwrap_or("see `vigil status`".into()))
    }

    fn mode(&self) -> Mode {
        match self.stage() {
            None => Mode::Idle,
            Some(NightStage::Planning { .. } | NightStage::Starting) => Mode::Planning,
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
        let latest = self.agents.keys().copied().rfind(|name| *name != AgentName::Supervisor);
        self.slot_holder().and_then(|goal| goal.worker).or(latest)
    }

    pub(super) fn open_questions(&self) -> Vec<Question> {
        self.questions.iter().map(|asked| asked.question.clone()).collect()
    }

    fn plan_status(&self, night: &Night) -> PlanStatus {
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
        let proof = match &goal.phase {
            Phase::Done { checked, .. } if checked.passed.is_empty() => vec![Proof::Signed],
            Phase::Done { .. } => vec![Proof::Checked, Proof::Signed],
            _ => Vec::new(),
        };
        GoalStatus {
            id: goal.id,
            title: goal.title.clone(),
            state: goal.state(),
            proof,
            waiting: self.waiting(goal),
        }
    }

    fn goal_report(&self, goal: &Goal, now: Timestamp) -> GoalReport {
        let (sign_off, checked) = match &goal.phase {
            Phase::Done { claim, checked } => (claim.sign_off.as_ref(), Some(checked)),
            _ => (None, None),
        };
        let commits = checked.and_then(|checked| checked.commits.as_ref());
        let mut seconds = goal.waited.clone();
        if let Some((on, since)) = goal.waiting_since {
            *seconds.entry(on).or_default() += now.duration_since(since).as_secs().max(0);
        }
        GoalReport {
            status: self.goal_status(goal),
            passed: checked.map(|checked| checked.passed.clone()).unwrap_or_default(),
            commit: commits.map(|commits| commits.merged.clone()),
            diffstat: commits.map(|commits| commits.diffstat.clone()),
            observation: sign_off.map(|sign_off| sign_off.observation.clone()),
            evidence: sign_off.map(|sign_off| sign_off.evidence.clone()).unwrap_or_default(),
            sent_back: goal.sent_back.clone(),
            seconds,
        }
    }

    pub(super) fn agent_statuses(&self) -> Vec<AgentStatus> {
        self.agents.iter().map(|(name, agent)| agent.status(*name)).collect()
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
        if self.budget_is_blind() {
            problems.push(
                "a model has no known price, so the dollar budget does not count it; set `tokens` too".into(),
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
    pub(crate) fn state(&self) -> GoalState {
        match (&self.phase, &self.hold) {
            (Phase::Done { .. }, _) => GoalState::Done,
            (Phase::Cancelled, _) => GoalState::Cancelled,
            (_, Some(Hold::Parked { .. })) => GoalState::Parked,
            (Phase::Open, _) => GoalState::Open,
            (Phase::Working | Phase::Stuck { .. }, _) => GoalState::Active,
            (Phase::Checking { .. } | Phase::Passed { .. } | Phase::Signing { .. }, _) => GoalState::Claimed,
        }
    }
}

impl Agent {
    pub(crate) fn status(&self, name: AgentName) -> AgentStatus {
        let state = match self.life {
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
            goal: self.goal,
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
