//! The state as the public sees it.

use vigil_protocol::status::*;

use crate::core::{
    night::{PlanFile, Repeat},
    prelude::*,
    user::{Asked, Checkin, Schedule},
};

impl State {
    pub(crate) fn status(&self, daemon: Option<DaemonStatus>, state_dir: &std::path::Path) -> Status {
        let schedule = |Repeat { id, name, cadence, next, last, .. }: &Repeat| {
            let (cron, next) = (cadence.to_string(), next.filter(|_| !self.is_down()));
            ScheduleStatus { id: *id, name: name.clone(), cron, next, last: last.clone() }
        };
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
            schedules: self.schedules.repeats.iter().map(schedule).collect(),
            spend: self.spend(),
            budget: self.budget.limits,
            accounts: self.accounts(),
            pulls: self.pulls.statuses(),
            problems: self.problems(),
        }
    }

    pub(crate) fn not_started(&self, so: &str) -> Problem {
        let way = |branch| format!("the last plan's result is still there for `git merge {branch}`");
        Problem::refused(format!("no plan is approved, so {so}"))
            .next(self.unlanded.as_ref().map_or("see `vigil status`".into(), way))
    }

    pub(crate) fn mode(&self) -> Mode {
        match self.stage() {
            None => Mode::Idle,
            Some(NightStage::Planning | NightStage::Starting) => Mode::Planning,
            Some(NightStage::Supervising) if self.is_paused() => Mode::Paused,
            Some(NightStage::Supervising) if self.is_solo() => Mode::Solo,
            Some(NightStage::Supervising) => Mode::Supervising,
            Some(NightStage::Finished { .. }) => Mode::Finished,
        }
    }

    /// How many goals are done, of how many that are not cancelled.
    pub(crate) fn progress(&self) -> (usize, usize) {
        (self.done_goals().count(), self.planned().filter(|goal| goal.cancelled.is_none()).count())
    }

    /// The worker that is at work, or else the latest.
    pub(crate) fn current_worker(&self) -> Option<AgentName> {
        let latest = self.agents.keys().copied().rfind(|name| name.role() == Role::Worker);
        self.slot_holders().find_map(Goal::worker).or(latest)
    }

    pub(crate) fn workers_at_work(&self) -> impl Iterator<Item = (AgentName, GoalId)> {
        self.slot_holders().filter_map(|goal| Some((goal.worker()?, goal.id.planned())))
    }

    pub(crate) fn latest_worker_of(&self, id: GoalId) -> Result<AgentName, Problem> {
        let goal = self.goal(id).ok_or_else(|| Problem::bad_input(format!("the plan has no {id}")));
        let worker = goal.and_then(|goal| {
            let latest = goal.attempts.iter().rev().find_map(|attempt| attempt.by);
            latest.ok_or_else(|| Problem::refused(format!("no worker has begun {id}")))
        });
        worker.map_err(|problem| problem.next("`vigil status` lists the goals and the agents"))
    }

    /// How many requests the workers have made. While it stands still, there is nothing new to judge.
    pub(in crate::core) fn worker_requests(&self) -> u64 {
        let workers = self.agents.iter().filter(|(name, _)| name.role() == Role::Worker);
        workers.map(|(_, worker)| worker.model.spend.requests).sum()
    }

    pub(crate) fn open_questions(&self) -> Vec<Question> {
        self.user.questions.iter().map(Asked::question).collect()
    }

    pub(super) fn plan_status(&self, night: &Night) -> PlanStatus {
        let draft = if let PlanFile::Read { title, .. } = &night.file { title } else { &None };
        PlanStatus {
            path: night.path.clone(),
            title: self.agreed().map_or(draft, |agreed| &agreed.title).clone(),
            approved: self.agreed.is_some(),
            starting: night.progress.stage == NightStage::Starting,
            proposal: self.has_proposal(),
            branch: self.started().and(night.workspace.branch()).map(String::from),
        }
    }

    pub(crate) fn goal_status(&self, goal: &Goal) -> GoalStatus {
        self.with_rivals(goal.status(self.waits().of(goal)))
    }

    fn with_rivals(&self, mut status: GoalStatus) -> GoalStatus {
        let attempts = self.family(status.id).iter().flat_map(|goal| &goal.attempts);
        status.attempts = attempts.map(Attempt::status).collect();
        if self.family(status.id).len() > 1 {
            status.attempts.sort_by_key(|attempt| attempt.worker);
        }
        status
    }

    pub(in crate::core) fn goal_statuses(&self) -> Vec<GoalStatus> {
        let waits = self.waits();
        self.planned().map(|goal| self.with_rivals(goal.status(waits.of(goal)))).collect()
    }

    pub(in crate::core) fn agent_statuses(&self) -> Vec<AgentStatus> {
        self.agents.keys().map(|name| self.agent_status(*name)).collect()
    }

    /// Whether a dialog or a call of this agent's waits for somebody's word.
    pub(super) fn is_blocked(&self, name: AgentName) -> bool {
        self.agents[&name].activity.dialog.is_some() || self.awaited_request(name).is_some()
    }

    pub(crate) fn agent_status(&self, name: AgentName) -> AgentStatus {
        let agent = &self.agents[&name];
        let state = match agent.process.life {
            Life::Idle | Life::Working if agent.is_taken_over() => AgentState::Human,
            Life::Idle | Life::Resting
                if agent.model.outage.is_some() && !self.is_retired(agent) && !self.is_down() =>
            {
                AgentState::Limited
            }
            _ if self.is_blocked(name) => AgentState::Blocked,
            Life::Preparing | Life::Starting => AgentState::Starting,
            Life::Resting if self.task_of(name).is_some_and(Goal::awaits_baseline) => AgentState::Starting,
            Life::Idle => AgentState::Idle,
            Life::Working => AgentState::Working,
            Life::Dead { .. } => AgentState::Dead,
            Life::Resting | Life::Stopped => AgentState::Stopped,
        };
        let dialog = agent.activity.dialog.and(agent.shown.screen.clone());
        AgentStatus {
            name,
            role: name.role(),
            goal: agent.at_goal().map(GoalId::planned),
            state,
            pid: agent.process.id.as_ref().map(|process| process.pid),
            pane: agent.process.pane.as_ref().map(|pane| pane.id.clone()),
            cwd: agent.cwd.clone(),
            session: agent.model.session.as_ref().map(|session| session.file.clone()),
            model: agent.model_name().map(String::from),
            spend: agent.model.spend,
            asking: dialog.or(self.awaited_request(name).map(|request| request.call.clone())),
        }
    }

    pub(crate) fn checkin_statuses(&self) -> Vec<CheckinStatus> {
        let status = |&Checkin { id, ref schedule, ref prompt, added_by, paused, next }: &Checkin| {
            let (every, next) = match schedule {
                Schedule::Repeat(cadence) => (cadence.to_string(), next),
                Schedule::Once(at) => ("once".into(), next.or(Some(*at))),
            };
            CheckinStatus { id, every, next, paused, prompt: prompt.clone(), added_by }
        };
        self.user.checkins.iter().map(status).collect()
    }

    fn problems(&self) -> Vec<String> {
        let mut problems = Vec::from_iter(self.config.problem.clone());
        if let Some(night) = &self.night {
            let (path, rules) =
                (night.path.display(), self.agreed().map_or("", |_| ". The approved copy still rules"));
            match &night.file {
                PlanFile::Broken { cause } => problems.push(format!("{path}: {cause}{rules}")),
                PlanFile::Missing if self.agreed.is_some() => {
                    problems.push(format!("{path} is missing or empty{rules}"))
                }
                _ => {}
            }
            let failure = night.progress.failed_start.iter();
            problems.extend(failure.map(|cause| format!("the night did not start: {cause}")));
        }
        // Once a goal has been reopened, what its checks did before any work is old news.
        for goal in
            self.planned().filter(|goal| !goal.is_settled() && !goal.attempts.iter().any(Attempt::is_over))
        {
            problems
                .extend(goal.surprises().iter().map(|odd| format!("{}, before any work: {odd}", goal.id)));
        }
        for (name, agent) in &self.agents {
            let attach = format!("`vigil attach {name}`");
            if !agent.is_stopped() && agent.unread_wakes().any(|sent| sent.late) {
                problems.push(format!("a message has not reached {name}, and stays queued; see {attach}"));
            }
            match &agent.process.life {
                Life::Dead { cause } if self.goal_of(*name).is_none_or(|goal| !goal.is_settled() && goal.claim().is_none()) => {
                    problems.push(format!("{name} {cause}; {attach} shows its last words"));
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
    pub(in crate::core) fn status(&self, waiting: Option<Waiting>) -> GoalStatus {
        let proof = self.proof().filter(|_| self.is_done()).into_iter().flat_map(|(claim, checked)| {
            let signed =
                if claim.solo && claim.review.is_none() { Proof::SelfVerified } else { Proof::Signed };
            let checked = ((!checked.passed.is_empty() || self.search.proven.is_some())
                && self.blind().is_empty())
            .then_some(Proof::Checked);
            let reviewed = claim.review.as_ref().and(Some(Proof::Reviewed));
            let accepted = claim.accepted.as_ref().and(Some(Proof::Accepted));
            [checked, claim.sign_off.as_ref().and(Some(signed)), reviewed, accepted]
        });
        GoalStatus {
            id: self.id,
            title: self.title.clone(),
            state: self.state(),
            proof: proof.flatten().collect(),
            waiting,
            attempts: self.attempts.iter().map(Attempt::status).collect(),
            aim: self.aim(),
            rounds: self.search.rounds.clone(),
            gain: self
                .search
                .proven
                .as_ref()
                .filter(|_| self.proof().is_some())
                .map(|proven| proven.gain.clone()),
        }
    }
}

impl Attempt {
    fn status(&self) -> AttemptStatus {
        AttemptStatus { worker: self.by, ending: self.ending() }
    }
}
