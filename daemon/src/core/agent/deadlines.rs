//! What each agent owes, and by when. All of it is derived, so none of it can go stale.

use super::{SupervisorMode, life::MOST_DEATHS};
use crate::core::prelude::*;

/// How long an agent has for its handshake, and an idle one to take in its mail.
const START: SignedDuration = SignedDuration::from_secs(90);
/// How long a dialog may stand before the user is asked to answer it.
const DIALOG: SignedDuration = SignedDuration::from_mins(2);
/// How long mail may wait for an agent that is not busy before the user is told.
const UNDELIVERED: SignedDuration = SignedDuration::from_mins(5);
/// How long a worker has to reach a safe point, once its goal is parked or done.
const WIND_DOWN: SignedDuration = SignedDuration::from_mins(2);

/// The ways in which an agent can miss a deadline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::core) enum Lapse {
    NoStart,
    Dialog,
    /// It is idle, and its mail has not reached it.
    Deaf,
    Idle,
    Silent,
    /// One call has run for long. It shows life, so it is no stall, and is only looked at.
    LongCall,
    /// It is still in a turn, with nothing to do.
    Unwanted,
}

impl State {
    /// Whether nothing but the user may start a turn of this agent's.
    pub(in crate::core) fn is_muted(&self, name: AgentName) -> bool {
        let stands_still = |goal: &Goal| goal.hold.is_some() || goal.aside && goal.worker() == Some(name);
        let held = self.halt_of(name).is_some() || self.goal_of(name).is_some_and(stands_still);
        held || self.takeover(name).is_some() || self.outage(name).is_some()
    }

    /// Whether its run is over, its goal is settled, and nobody has called it back. A long night has many such.
    pub(in crate::core) fn is_retired(&self, agent: &Agent) -> bool {
        let is_left_alone =
            agent.process.life == Life::Resting && !agent.is_taken_over() && !agent.has_wake();
        is_left_alone && agent.goal.and_then(|id| self.goal(id)).is_some_and(Goal::is_settled)
    }

    /// Whether the night is waiting for this agent to act.
    pub(in crate::core) fn owes(&self, name: AgentName) -> bool {
        if !self.is_supervising() || self.is_muted(name) {
            return false;
        }
        let agent = &self.agents[&name];
        let has_news = agent.has_wake() || agent.process.interrupted || agent.activity.reassigned;
        let on_a_job =
            (agent.is_idle() || !agent.is_launched()) && !has_news && self.awaited_job(name).is_some();
        match name {
            Supervisor => agent.has_wake() || self.has_work_for_supervisor(on_a_job),
            _ => {
                !on_a_job
                    && self.task_of(name).is_some_and(|goal| agent.is_launched() || !goal.awaits_baseline())
            }
        }
    }

    /// When mail for an agent that is not busy will have waited too long.
    pub(super) fn mail_deadline(&self, name: AgentName) -> Option<Timestamp> {
        let agent = &self.agents[&name];
        let able = || {
            matches!(agent.process.life, Life::Starting | Life::Idle | Life::Dead { .. })
                && !self.is_muted(name)
        };
        let oldest = agent.unread_wakes().next().filter(|sent| !sent.late && able())?;
        let free_since = if agent.is_idle() { agent.process.since } else { agent.process.launched };
        Some(self.after(oldest.at.max(free_since), UNDELIVERED))
    }

    /// When an agent that is down will be started again, if it is wanted.
    pub(super) fn revival(&self, name: AgentName) -> Option<Timestamp> {
        let (agent, since) = (&self.agents[&name], self.agents[&name].process.since);
        let at = match (&agent.process.life, agent.process.deaths) {
            (Life::Resting, _) | (Life::Dead { .. }, 0 | 1 | MOST_DEATHS..) => since,
            (Life::Dead { .. }, deaths) => since + SignedDuration::from_secs(5_i64.pow(deaths - 1)),
            _ => return None,
        };
        let called = agent.process.deaths < MOST_DEATHS && agent.has_mail_from_user();
        let affordable = name == Supervisor || !self.is_asked(Why::Budget);
        let is_held = self.is_paused()
            || agent.is_taken_over()
            || self.goal_of(name).is_some_and(Goal::awaits_baseline);
        (called && affordable && !is_held || self.owes(name)).then_some(at)
    }

    /// When a running agent that owes something will have lapsed, and how.
    pub(in crate::core) fn deadline(&self, name: AgentName) -> Option<(Timestamp, Lapse)> {
        let (agent, limits) = (&self.agents[&name], &self.settings().limits);
        let (Agent { activity, person, .. }, since, silence) = (agent, agent.process.since, limits.silence.0);
        let silent = self.after(activity.last_sign.max(since), silence);
        let works_solo = agent.mode != SupervisorMode::Supervising && activity.unwanted_since.is_none();
        let circling = self.after(since.max(activity.unwanted_since.unwrap_or(since)), silence * 3);
        let (at, lapse) = match (&agent.process.life, activity.dialog, self.awaited_request(name)) {
            _ if !agent.is_launched() || agent.is_taken_over() => return None,
            (Life::Working, None, _) if name != Supervisor && activity.unwanted_since > person.last_seen => {
                (self.after(activity.unwanted_since?.max(since), WIND_DOWN), Lapse::Unwanted)
            }
            _ if !self.owes(name) => return None,
            (_, Some(opened), _) => (self.after(opened, DIALOG), Lapse::Dialog),
            (Life::Preparing, ..) => (self.after(since, limits.check.0 + clock::GIT), Lapse::NoStart),
            (Life::Starting, ..) => (self.after(since, START), Lapse::NoStart),
            (Life::Working, _, Some(request)) => (self.request_deadline(request)? + silence, Lapse::Silent),
            (Life::Working, ..) if works_solo => (silent, Lapse::Silent),
            // Its duties are minutes of work. A turn that outlasts this is going in circles.
            (Life::Working, ..) if name.role() != Role::Worker => (silent.min(circling), Lapse::Silent),
            (Life::Working, ..) => {
                let (asked, looks) = activity.last_request;
                let long = self.after(asked, silence * (3 << looks.min(10)));
                if long < silent && looks <= 10 { (long, Lapse::LongCall) } else { (silent, Lapse::Silent) }
            }
            _ => match agent.unread_wakes().next() {
                // An idle agent may be compacting, which shows no sign until it is over.
                Some(sent) => (self.after(sent.at.max(since), START * 4), Lapse::Deaf),
                None => {
                    let since = self.supervisor.held_until().filter(|_| name == Supervisor).unwrap_or(since);
                    // An agent may say that it has a wake before it says that its turn has begun.
                    let since = agent.last_wake().map_or(since, |woken| woken.max(since));
                    let rung = self.goal_of(name).map_or(self.supervisor.rung, |goal| goal.effort.rung);
                    (self.after(since, limits.idle.0 * (1 << rung.min(4))), Lapse::Idle)
                }
            },
        };
        let tried = activity.trying.filter(|_| lapse == Lapse::Idle);
        let at = tried.map_or(at, |until| at.max(until + limits.idle.0));
        Some((person.last_seen.map_or(at, |seen| at.max(seen + limits.takeover.0)), lapse))
    }

    /// When vigil acts on an agent that is awaited, if nothing has happened.
    pub(in crate::core) fn agent_until(&self, name: AgentName) -> Option<Timestamp> {
        self.agents.get(&name)?;
        self.deadline(name).map(|(at, _)| at).or_else(|| self.revival(name))
    }

    pub(in crate::core) fn agent_deadlines(
        &self,
        name: AgentName,
    ) -> impl Iterator<Item = Option<Timestamp>> {
        let agent = &self.agents[&name];
        let own = || [self.agent_until(name), self.mail_deadline(name), self.takeover_deadline(name)];
        let fixed =
            [self.outage(name).map(|outage| outage.until), agent.process.halt_by, agent.spare_deadline()];
        (!self.is_retired(agent)).then(own).into_iter().flatten().chain(fixed)
    }

    pub(in crate::core) fn outage(&self, name: AgentName) -> Option<&super::Outage> {
        self.agents.get(&name)?.model.outage.as_ref()
    }
}

impl Agent {
    pub(in crate::core) fn await_try(&mut self, until: Timestamp) {
        self.activity.trying = Some(until);
    }
}
