//! What each goal waits on, and until when.

use vigil_protocol::status::Waiting;

use crate::core::{
    agent::Outage,
    night::{Halt, Holder},
    prelude::*,
};

/// What holds for every goal's wait, worked out once.
pub(in crate::core) struct Waits<'a> {
    state: &'a State,
    crowding: Option<&'a Goal>,
    startable: Vec<&'a Goal>,
    baseline: bool,
}

#[derive(Clone, Copy)]
enum Wait<'a> {
    Agent(AgentName),
    Job(&'a Job),
    Limit(AgentName, &'a Outage),
    Check,
    Measuring,
    Rival(&'a Goal),
    Baseline,
    Result,
    Earlier(&'a Goal),
    Slot(&'a Goal),
    Merge(&'a Goal),
    Resource(&'a str, Holder<'a>),
    Human(Halt),
    Takeover(AgentName),
    Permission(AgentName),
}

impl State {
    pub(in crate::core) fn waits(&self) -> Waits<'_> {
        let (crowding, startable) = (self.crowding(), self.startable());
        Waits { state: self, crowding, startable, baseline: self.is_taking_baseline() }
    }

    /// Whether the night is getting on without the user.
    pub(crate) fn is_moving(&self) -> bool {
        let waits = self.waits();
        let has_work = !self.duties().is_empty() || !self.jobs_in_the_way().is_empty();
        let goes_on =
            self.is_supervising() && (has_work || self.goals.iter().any(|goal| waits.until(goal).is_some()));
        !self.is_down() && (goes_on || self.result.is_busy() || self.awaits_forge())
    }
}

impl<'a> Waits<'a> {
    fn wait(&self, goal: &'a Goal) -> Option<Wait<'a>> {
        let state = self.state;
        let rival = state.rival_ahead(goal);
        let resource = || state.holder(goal).map(|(name, holder)| Wait::Resource(name, holder));
        let (supervisor, slot) = (|| self.wait_for(Supervisor), self.crowding.map(Wait::Slot));
        Some(match (goal.hold, goal.stage(), state.in_hand(goal)) {
            _ if goal.is_settled() => return None,
            (Some(Hold::Parked(question)), ..) => Wait::Human(Halt::Question(question)),
            (_, Some(Stage::Checking { .. } | Stage::Citing { .. }), _) => Wait::Check,
            _ if goal.search.is_running() => Wait::Measuring,
            _ if rival.is_some() => Wait::Rival(rival?),
            (_, Some(Stage::Merging { .. }), _) => Wait::Result,
            (_, Some(Stage::Claimed | Stage::Measuring | Stage::Passed | Stage::Stuck(_)), Some(name)) => {
                self.wait_for(name)
            }
            (_, Some(_), _) if goal.awaits_baseline() => Wait::Baseline,
            (_, Some(Stage::Claimed), _) if state.holds_old_change(goal) => {
                let busy = state
                    .done_goals()
                    .find_map(|done| state.holder(done))
                    .map(|(name, holder)| Wait::Resource(name, holder));
                let is_asked_about =
                    |job| matches!(busy, Some(Wait::Resource(_, Holder::Job(held))) if held.status.id == job);
                state
                    .halted_by(|why| {
                        why == Why::Result || matches!(why, Why::Held(job) if is_asked_about(job))
                    })
                    .map(Wait::Human)
                    .or(busy.filter(|_| !state.result.is_busy()))
                    .unwrap_or(Wait::Result)
            }
            (hold, Some(Stage::Claimed | Stage::Measuring), _)
                if hold.is_none() || goal.is(Stage::Claimed) && !goal.is_searching() =>
            {
                resource().or(state.merging_ahead(goal).map(Wait::Merge)).unwrap_or(Wait::Result)
            }
            (_, None, _) if self.baseline && self.crowding.is_none() => Wait::Baseline,
            (Some(Hold::Queued), ..) => resource().or(slot).unwrap_or_else(supervisor),
            (_, None, _) if self.startable.iter().any(|next| next.id == goal.id) => supervisor(),
            (_, None, _) => {
                let ahead = self.crowding.or(self.startable.first().copied()).map(Wait::Slot);
                state.blocker(goal).map(Wait::Earlier).or_else(resource).or(ahead).unwrap_or_else(supervisor)
            }
            (_, Some(Stage::Working), _) => self.wait_for(goal.worker().unwrap_or(Supervisor)),
            _ => self.wait_for(goal.reviewer().unwrap_or(Supervisor)),
        })
    }

    /// A goal that waits for an agent waits for whatever that agent does.
    fn wait_for(&self, name: AgentName) -> Wait<'a> {
        let state = self.state;

        match (state.halt_of(name), state.outage(name), state.awaited_job(name)) {
            (Some(halt), ..) => Wait::Human(halt),
            _ if state.takeover(name).is_some() => Wait::Takeover(name),
            (_, Some(outage), _) => Wait::Limit(name, outage),
            _ if state.awaited_request(name).is_some_and(|ask| !ask.delegated) => Wait::Permission(name),
            (.., Some(job)) if !state.owes(name) => Wait::Job(job),
            _ => Wait::Agent(name),
        }
    }

    /// When vigil acts if nothing has happened. A goal behind another has that one's deadline.
    fn until(&self, goal: &'a Goal) -> Option<Timestamp> {
        self.until_within(goal, self.state.goals.len())
    }

    /// A chain of more than `links` goals would be a circle, which the simulator looks for.
    fn until_within(&self, goal: &'a Goal, links: usize) -> Option<Timestamp> {
        let (state, until) = (self.state, |other| self.until_within(other, links.checked_sub(1)?));
        match self.wait(goal)? {
            Wait::Slot(first) if self.crowding.is_some() => {
                until(first).or_else(|| state.slot_holders().find_map(until))
            }
            Wait::Earlier(other)
            | Wait::Rival(other)
            | Wait::Slot(other)
            | Wait::Merge(other)
            | Wait::Resource(_, Holder::Goal(other)) => until(other),
            Wait::Resource(_, Holder::Job(job)) => Some(job.status.deadline),
            Wait::Result | Wait::Resource(_, Holder::Build) => state.result_deadline(),
            Wait::Baseline | Wait::Resource(_, Holder::Baseline) => {
                let first_runs = state.goals.iter().find_map(|goal| state.measuring_deadline(goal));
                state.baseline_deadline().or(state.result_deadline()).or(first_runs)
            }
            Wait::Human(_) => None,
            Wait::Takeover(name) => {
                state.takeover(name).filter(|takeover| !takeover.explicit).and(state.takeover_deadline(name))
            }
            Wait::Permission(name) => state.request_deadline(state.awaited_request(name)?),
            Wait::Check => state.check_deadline(goal),
            Wait::Measuring => state.measuring_deadline(goal),
            Wait::Job(job) => state.job_deadline(job),
            Wait::Limit(_, outage) => Some(outage.until),
            Wait::Agent(name) => state.agent_until(name),
        }
    }

    pub(in crate::core) fn of(&self, goal: &'a Goal) -> Option<Waiting> {
        let state = self.state;
        let held = |name, by: String| format!("{}, which {by} has", text::line(name, 60));
        let what = match self.wait(goal)? {
            Wait::Earlier(other) => format!("{}, which comes first", other.id),
            Wait::Slot(_) if state.slots() > 1 => "a free slot".into(),
            Wait::Slot(other) if self.crowding.is_none() => format!("{}, which starts first", other.id),
            Wait::Slot(other) => format!("{}, for a free slot", other.id),
            Wait::Merge(other) => format!("{}, which goes into the result first", other.id),
            Wait::Resource(name, Holder::Goal(other)) => held(name, other.id.to_string()),
            Wait::Resource(name, Holder::Job(job)) => held(name, format!("the job {}", job.status.id)),
            Wait::Resource(name, _) => held(name, "a check".into()),
            Wait::Human(Halt::Question(question)) => format!("an answer to {question}"),
            Wait::Human(Halt::Paused) => "`vigil resume`".into(),
            Wait::Takeover(name) if state.takeover(name)?.explicit => format!("`vigil handback {name}`"),
            Wait::Takeover(name) => format!("whoever is at {name}'s pane"),
            Wait::Permission(name) => format!("your permission, as {}", state.awaited_request(name)?.id),
            Wait::Result if state.result.is_building() => "the done goals' checks on the result".into(),
            Wait::Check => {
                format!("its checks, each of which is stopped after {}", state.settings().limits.check)
            }
            Wait::Result => "its checks".into(),
            Wait::Measuring if goal.search.is_calibrating() => "the first runs of its benchmark".into(),
            Wait::Measuring => goal.search.activity(),
            Wait::Rival(other) if other.reviewer().is_some() => "a reviewer, who compares its rivals".into(),
            Wait::Rival(other) => format!("a rival, which waits on {}", self.of(other)?.what),
            Wait::Baseline => "the baseline, a run of the checks before any work".into(),
            Wait::Job(job) => format!("the job {}, `{}`", job.status.id, text::line(&job.status.command, 60)),
            Wait::Limit(name, outage) => format!("{name}'s model, which {}", text::line(&outage.reason, 160)),
            Wait::Agent(Supervisor) => match goal.stage() {
                Some(Stage::Passed) => "the supervisor's sign-off".into(),
                Some(Stage::Stuck(_)) => "the supervisor's help".into(),
                Some(Stage::Working) => "the supervisor's own work".into(),
                _ => "the supervisor's briefing".into(),
            },
            Wait::Agent(name) => format!("{name}, {}", activity(name, &state.agents[&name])),
        };
        Some(Waiting { on: self.on(goal)?, until: self.until(goal), what })
    }

    pub(in crate::core) fn on(&self, goal: &'a Goal) -> Option<WaitOn> {
        Some(match self.wait(goal)? {
            Wait::Agent(Supervisor) => WaitOn::Supervisor,
            Wait::Agent(AgentName::Reviewer(_)) => WaitOn::Reviewer,
            Wait::Agent(_) => WaitOn::Worker,
            Wait::Job(_) | Wait::Resource(_, Holder::Job(_)) => WaitOn::Job,
            Wait::Limit(..) => WaitOn::Limit,
            Wait::Check | Wait::Measuring | Wait::Baseline | Wait::Result => WaitOn::Check,
            Wait::Rival(other) => self.on(other)?,
            Wait::Earlier(_) | Wait::Slot(_) | Wait::Merge(_) | Wait::Resource(..) => WaitOn::Goal,
            Wait::Human(_) | Wait::Takeover(_) | Wait::Permission(_) => WaitOn::Human,
        })
    }
}

fn activity(name: AgentName, agent: &Agent) -> &'static str {
    match agent.process.life {
        _ if agent.activity.dialog.is_some() => "which shows a dialog",
        Life::Preparing => "whose folder is being set up",
        Life::Starting => "which is starting",
        Life::Working if name.role() == Role::Reviewer => "which is reviewing",
        Life::Working => "which is working",
        Life::Idle => "whose turn has ended",
        Life::Dead { .. } | Life::Resting | Life::Stopped => "which will be restarted",
    }
}
