//! What each goal waits on, and until when.

use jiff::Timestamp;
use vigil_protocol::{
    AgentName, Role,
    status::{WaitOn, Waiting},
    text,
};

use super::{
    Step,
    deadlines::Halt,
    slots::Holder,
    state::{Agent, Goal, Hold, Job, Life, Outage, Phase, State},
};

/// What holds for every goal's wait, worked out once.
pub(super) struct Waits<'a> {
    state: &'a State,
    crowding: Option<&'a Goal>,
    startable: Vec<&'a Goal>,
    baseline: bool,
}

impl State {
    pub(super) fn waits(&self) -> Waits<'_> {
        Waits {
            state: self,
            crowding: self.crowding(),
            startable: self.startable(),
            baseline: self.is_taking_baseline(),
        }
    }
}

impl<'a> Waits<'a> {
    fn wait(&self, goal: &'a Goal) -> Option<Wait<'a>> {
        let state = self.state;
        let resource = || state.holder(goal).map(|(name, holder)| Wait::Resource(name, holder));
        let supervisor = || self.wait_for(AgentName::Supervisor);
        Some(match (&goal.hold, &goal.phase, goal.worker) {
            (_, Phase::Done { .. } | Phase::Cancelled, _) => return None,
            (Some(Hold::Parked { question }), ..) => Wait::Human(Halt::Question(*question)),
            (_, Phase::Checking { .. } | Phase::Citing { .. } | Phase::Signing { .. }, _) => Wait::Check,
            (_, Phase::Claimed { .. } | Phase::Passed { .. } | Phase::Stuck { .. }, Some(name))
                if state.in_hand(goal).is_some() =>
            {
                self.wait_for(name)
            }
            (_, Phase::Claimed { .. }, _) => {
                let own = if self.baseline { Wait::Baseline } else { Wait::Check };
                resource().or(state.merging_ahead(goal).map(Wait::Merge)).unwrap_or(own)
            }
            (_, Phase::Open, _) if self.baseline && self.crowding.is_none() => Wait::Baseline,
            (Some(Hold::Queued), ..) => {
                resource().or(self.crowding.map(Wait::Slot)).unwrap_or_else(supervisor)
            }
            (_, Phase::Open, _) if self.startable.iter().any(|next| next.id == goal.id) => supervisor(),
            (_, Phase::Open, _) => {
                let ahead = self.crowding.or(self.startable.first().copied()).map(Wait::Slot);
                state.blocker(goal).map(Wait::Earlier).or_else(resource).or(ahead).unwrap_or_else(supervisor)
            }
            (_, Phase::Working, Some(name)) => self.wait_for(name),
            (_, Phase::Reviewing { reviewer, .. }, _) => {
                self.wait_for(reviewer.unwrap_or(AgentName::Supervisor))
            }
            _ => supervisor(),
        })
    }

    /// A goal that waits for an agent waits for whatever that agent does.
    fn wait_for(&self, name: AgentName) -> Wait<'a> {
        let state = self.state;
        let question = if name == AgentName::Supervisor { state.supervisor_question() } else { state.halt() };
        let outage = state.agents.get(&name).and_then(|agent| agent.outage.as_ref());
        match (question, outage, state.awaited_job(name)) {
            (Some(question), ..) => Wait::Human(question),
            _ if state.wheel(name).is_some() => Wait::Wheel(name),
            (_, None, _) if state.awaited_request(name).is_some_and(|request| !request.delegated) => {
                Wait::Permission(name)
            }
            (_, Some(outage), _) => Wait::Limit(name, outage),
            (.., Some(job)) if !state.owes(name) => Wait::Job(job),
            _ => Wait::Agent(name),
        }
    }

    /// When vigil acts if nothing has happened. A goal behind another has that one's deadline.
    pub(super) fn until(&self, goal: &'a Goal) -> Option<Timestamp> {
        let state = self.state;
        match self.wait(goal)? {
            Wait::Slot(first) if self.crowding.is_some() => {
                self.until(first).or_else(|| state.slot_holders().find_map(|other| self.until(other)))
            }
            Wait::Earlier(other)
            | Wait::Slot(other)
            | Wait::Merge(other)
            | Wait::Resource(_, Holder::Goal(other)) => self.until(other),
            Wait::Resource(_, Holder::Job(job)) => Some(job.status.deadline),
            Wait::Resource(_, Holder::Sync) => state.sync_deadline(),
            Wait::Baseline | Wait::Resource(_, Holder::Baseline) => state.baseline_deadline(),
            Wait::Human(_) => None,
            Wait::Wheel(name) => {
                state.wheel_deadline(name).filter(|_| state.wheel(name).is_some_and(|wheel| !wheel.explicit))
            }
            Wait::Permission(name) => state.request_deadline(state.awaited_request(name)?),
            Wait::Check => state.check_deadline(goal),
            Wait::Job(job) => state.job_deadline(job),
            Wait::Limit(_, outage) => Some(outage.until),
            Wait::Agent(name) => state.agent_until(name),
        }
    }

    pub(super) fn of(&self, goal: &'a Goal) -> Option<Waiting> {
        let (state, wait) = (self.state, self.wait(goal)?);
        let what = match wait {
            Wait::Earlier(other) => format!("{}, which comes first", other.id),
            Wait::Slot(_) if state.slots() > 1 => "a free slot".into(),
            Wait::Slot(other) => format!("{}, for a free slot", other.id),
            Wait::Merge(other) => format!("{}, which is merged first", other.id),
            Wait::Resource(name, holder) => {
                let holder = match holder {
                    Holder::Goal(other) => other.id.to_string(),
                    Holder::Job(job) => format!("the job {}", job.status.id),
                    Holder::Baseline | Holder::Sync => "a check".into(),
                };
                format!("{}, which {holder} has", text::line(name, 60))
            }
            Wait::Human(Halt::Question(question)) => format!("an answer to {question}"),
            Wait::Human(Halt::Paused) => "`vigil resume`".into(),
            Wait::Wheel(name) if state.wheel(name)?.explicit => format!("`vigil handback {name}`"),
            Wait::Wheel(name) => format!("whoever is at {name}'s pane"),
            Wait::Permission(name) => format!("your permission, as {}", state.awaited_request(name)?.id),
            Wait::Check => "its checks".into(),
            Wait::Baseline => "a first run of the checks, before any work".into(),
            Wait::Job(job) => format!("the job {}, `{}`", job.status.id, text::line(&job.status.command, 60)),
            Wait::Limit(name, outage) => format!("{name}'s model, which {}", text::line(&outage.reason, 160)),
            Wait::Agent(AgentName::Supervisor) => {
                let act = match goal.phase {
                    Phase::Passed { .. } => "sign-off",
                    Phase::Stuck { .. } => "help",
                    Phase::Working => "own work",
                    _ => "briefing",
                };
                format!("the supervisor's {act}")
            }
            Wait::Agent(name) => worker_activity(name, &state.agents[&name]),
        };
        Some(Waiting { on: wait.on(), until: self.until(goal), what })
    }

    pub(super) fn on(&self, goal: &'a Goal) -> Option<WaitOn> {
        self.wait(goal).map(Wait::on)
    }
}

#[derive(Clone, Copy)]
enum Wait<'a> {
    Agent(AgentName),
    Job(&'a Job),
    Limit(AgentName, &'a Outage),
    Check,
    Baseline,
    Earlier(&'a Goal),
    Slot(&'a Goal),
    Merge(&'a Goal),
    Resource(&'a str, Holder<'a>),
    Human(Halt),
    Wheel(AgentName),
    Permission(AgentName),
}

impl Wait<'_> {
    fn on(self) -> WaitOn {
        match self {
            Self::Agent(AgentName::Supervisor) => WaitOn::Supervisor,
            Self::Agent(AgentName::Reviewer(_)) => WaitOn::Reviewer,
            Self::Agent(_) => WaitOn::Worker,
            Self::Job(_) | Self::Resource(_, Holder::Job(_)) => WaitOn::Job,
            Self::Limit(..) => WaitOn::Limit,
            Self::Check | Self::Baseline => WaitOn::Check,
            Self::Earlier(_) | Self::Slot(_) | Self::Merge(_) | Self::Resource(..) => WaitOn::Goal,
            Self::Human(_) | Self::Wheel(_) | Self::Permission(_) => WaitOn::Human,
        }
    }
}

fn worker_activity(name: AgentName, agent: &Agent) -> String {
    let activity = match agent.life {
        _ if agent.dialog.is_some() => "which shows a dialog",
        Life::Preparing => "whose folder is being set up",
        Life::Starting => "which is starting",
        Life::Working if name.role() == Role::Reviewer => "which is reviewing",
        Life::Working => "which is working",
        Life::Idle => "whose turn has ended",
        Life::Dead { .. } | Life::Resting | Life::Stopped => "which will be restarted",
    };
    format!("{name}, {activity}")
}

impl Step<'_> {
    /// Keeps each goal's account of where its time went.
    pub(super) fn count_waits(&mut self) {
        let counting = self.state.is_supervising() && !self.state.down;
        let waits = self.state.waits();
        let all: Vec<_> = self.state.goals.iter().map(|goal| waits.on(goal).filter(|_| counting)).collect();
        for (goal, on) in self.state.goals.iter_mut().zip(all) {
            if goal.waiting_since.map(|(on, _)| on) == on {
                continue;
            }
            if let Some((before, since)) =
                std::mem::replace(&mut goal.waiting_since, on.map(|on| (on, self.now)))
            {
                *goal.waited.entry(before).or_default() += self.now.duration_since(since).as_secs().max(0);
            }
        }
    }
}
