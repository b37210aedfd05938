//! What each agent owes, and by when. All of it is derived, so none of it can go stale.

use jiff::{SignedDuration, Timestamp};
use vigil_protocol::{AgentName, QuestionId, Role};

use super::state::Agent;
use super::{
    agents::MOST_DEATHS,
    state::{Duty, Goal, Life, MailKind, Phase, Seat, State, Why},
};

/// How long an agent has for its handshake, and an idle one to take in its mail.
const START: SignedDuration = SignedDuration::from_secs(90);
/// How long a dialog may stand before the user is asked to answer it.
const DIALOG: SignedDuration = SignedDuration::from_mins(2);
/// How long mail may wait for an agent that is not busy before the user is told.
const UNDELIVERED: SignedDuration = SignedDuration::from_mins(5);
/// How long a worker has to reach a safe point, once its goal is parked or done.
const WIND_DOWN: SignedDuration = SignedDuration::from_mins(2);
/// What git may take, on top of the commands that have a limit of their own.
const GIT: SignedDuration = SignedDuration::from_mins(10);
pub(super) const GIT_IS_LATE: &str = "vigil's own git commands did not finish";

/// The ways in which an agent can miss a deadline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lapse {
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

/// Why an agent may not go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Halt {
    Paused,
    Question(QuestionId),
}

impl State {
    /// What the supervisor has to do now, with trouble first.
    pub(super) fn duties(&self) -> Vec<Duty> {
        if !self.is_supervising() || self.supervisor_question().is_some() {
            return Vec::new();
        }
        let duty = |goal: &Goal| match &goal.phase {
            _ if self.in_hand(goal).is_some() => None,
            Phase::Stuck { .. } => Some(Duty::Help(goal.id)),
            Phase::Working if self.is_solo() => Some(Duty::Work(goal.id)),
            Phase::Passed { claim, .. } if !claim.is_vouched_for() => Some(Duty::Review(goal.id)),
            _ => None,
        };
        let mut duties: Vec<Duty> =
            self.goals.iter().filter(|goal| goal.hold.is_none()).filter_map(duty).collect();
        if !self.is_taking_baseline() && !self.is_solo() {
            duties.extend(self.startable().iter().map(|goal| Duty::Brief(goal.id)));
        }
        duties.extend(
            self.requests.iter().filter(|request| request.delegated).map(|request| Duty::Permit(request.id)),
        );
        duties.extend(self.undrafted_wish().map(|_| Duty::Draft));
        if self.is_confirmed() && self.sync.is_none() && self.questions.is_empty() && self.wishes.is_empty() {
            duties.push(Duty::Finish);
        }
        duties.sort_by_key(|duty| match duty {
            Duty::Permit(_) | Duty::Help(_) => 0,
            Duty::Review(_) => 1,
            _ => 2,
        });
        duties
    }

    /// What the supervisor cannot go on without.
    pub(super) fn supervisor_question(&self) -> Option<Halt> {
        let holds = |why| matches!(why, Why::Supervisor | Why::Dialog(AgentName::Supervisor));
        self.halt().or_else(|| {
            self.questions
                .iter()
                .find(|asked| holds(asked.why))
                .map(|asked| Halt::Question(asked.question.id))
        })
    }

    /// What nobody can go on without.
    pub(super) fn halt(&self) -> Option<Halt> {
        let question =
            self.questions.iter().find(|asked| matches!(asked.why, Why::Login | Why::Budget | Why::Unpriced));
        self.is_paused().then_some(Halt::Paused).or(question.map(|asked| Halt::Question(asked.question.id)))
    }

    /// Whether nothing but the user may start a turn of this agent's.
    pub(super) fn is_muted(&self, name: AgentName) -> bool {
        let held = match name {
            AgentName::Supervisor => self.supervisor_question().is_some(),
            _ => {
                self.halt().is_some()
                    || self
                        .goal_of(name)
                        .is_some_and(|goal| goal.hold.is_some() || goal.aside && goal.worker == Some(name))
            }
        };
        held || self.agents.get(&name).is_some_and(|agent| agent.outage.is_some() || agent.wheel.is_some())
    }

    /// Whether its run is over, its goal is settled, and nobody has called it back. A long night has many such.
    pub(super) fn is_retired(&self, agent: &Agent) -> bool {
        let is_left_alone = agent.wheel.is_none() && agent.unread_wakes().next().is_none();
        agent.life == Life::Resting
            && is_left_alone
            && agent.goal.and_then(|id| self.goal(id)).is_some_and(Goal::is_settled)
    }

    /// Whether the night is waiting for this agent to act.
    pub(super) fn owes(&self, name: AgentName) -> bool {
        let (agent, is_supervisor) = (&self.agents[&name], name == AgentName::Supervisor);
        if !self.is_supervising() || self.is_muted(name) {
            return false;
        }
        let has_mail = agent.unread_wakes().next().is_some();
        let asleep = !has_mail
            && matches!(agent.life, Life::Idle | Life::Dead { .. } | Life::Resting)
            && !agent.interrupted;
        let on_a_job = asleep && self.awaited_job(name).is_some();
        if is_supervisor {
            let due = |duty: &Duty| !on_a_job || !self.told.contains(duty);
            return has_mail || !self.news.is_empty() || self.duties().iter().any(due);
        }
        !on_a_job && self.task_of(name).is_some()
    }

    /// When mail for an agent that is not busy will have waited too long.
    pub(super) fn mail_deadline(&self, name: AgentName) -> Option<Timestamp> {
        let agent = &self.agents[&name];
        let able =
            matches!(agent.life, Life::Starting | Life::Idle | Life::Dead { .. }) && !self.is_muted(name);
        let oldest = agent.unread_wakes().next().filter(|sent| able && !sent.late)?;
        let free_since = if agent.life == Life::Idle { agent.since } else { agent.launched };
        Some(oldest.at.max(free_since).max(self.awake_since) + UNDELIVERED)
    }

    /// When an agent that is down will be started again, if it is wanted.
    pub(super) fn revival(&self, name: AgentName) -> Option<Timestamp> {
        let agent = &self.agents[&name];
        let at = match (&agent.life, agent.deaths) {
            (Life::Resting, _) | (Life::Dead { .. }, 0 | 1 | MOST_DEATHS..) => agent.since,
            (Life::Dead { .. }, deaths) => agent.since + SignedDuration::from_secs(5_i64.pow(deaths - 1)),
            _ => return None,
        };
        let called =
            agent.deaths < MOST_DEATHS && agent.unread_wakes().any(|sent| sent.kind == MailKind::FromUser);
        let affordable = name == AgentName::Supervisor || !self.is_asked(Why::Budget);
        let is_held = self.is_paused() || agent.wheel.is_some();
        (called && affordable && !is_held || self.owes(name)).then_some(at)
    }

    /// When a running agent that owes something will have lapsed, and how.
    pub(super) fn deadline(&self, name: AgentName) -> Option<(Timestamp, Lapse)> {
        let (agent, limits) = (&self.agents[&name], &self.settings.limits);
        let after = |since: Timestamp, limit: SignedDuration| since.max(self.awake_since) + limit;
        let deadline = match (&agent.life, agent.dialog) {
            (Life::Dead { .. } | Life::Resting | Life::Stopped, _) => return None,
            _ if agent.wheel.is_some() => return None,
            (Life::Working, None)
                if name != AgentName::Supervisor && agent.unwanted_since > agent.last_human =>
            {
                (after(agent.unwanted_since?.max(agent.since), WIND_DOWN), Lapse::Unwanted)
            }
            _ if !self.owes(name) => return None,
            (_, Some(since)) => (after(since, DIALOG), Lapse::Dialog),
            (Life::Preparing, _) => (after(agent.since, limits.check.0 + GIT), Lapse::NoStart),
            (Life::Starting, _) => (after(agent.since, START), Lapse::NoStart),
            (Life::Working, _) if self.awaited_request(name).is_some() => (
                self.awaited_request(name).and_then(|request| self.request_deadline(request))?
                    + limits.silence.0,
                Lapse::Silent,
            ),
            (Life::Working, _) if agent.seat != Seat::Supervising && agent.unwanted_since.is_none() => {
                (after(agent.last_sign, limits.silence.0), Lapse::Silent)
            }
            (Life::Working, _) if name.role() != Role::Worker => {
                // Its duties are minutes of work. A turn that outlasts this is going in circles.
                let turn = after(
                    agent.unwanted_since.map_or(agent.since, |since| since.max(agent.since)),
                    limits.silence.0 * 3,
                );
                (after(agent.last_sign, limits.silence.0).min(turn), Lapse::Silent)
            }
            (Life::Working, _) => {
                let (silent, (asked, looks)) = (after(agent.last_sign, limits.silence.0), agent.last_request);
                let long = after(asked, limits.silence.0 * (3 << looks.min(10)));
                if long < silent && looks <= 10 { (long, Lapse::LongCall) } else { (silent, Lapse::Silent) }
            }
            (Life::Idle, _) => match agent.unread_wakes().next() {
                // An idle agent may be compacting, which shows no sign until it is over.
                Some(sent) => (after(sent.at.max(agent.since), START * 4), Lapse::Deaf),
                None => {
                    let gathering = self.gathering.filter(|_| name == AgentName::Supervisor);
                    let since = gathering.map_or(agent.since, |gathering| gathering.until);
                    (after(since, limits.idle.0 * (1 << self.rung(name).min(4))), Lapse::Idle)
                }
            },
        };
        Some((agent.last_human.map_or(deadline.0, |at| deadline.0.max(at + limits.takeover.0)), deadline.1))
    }

    fn rung(&self, name: AgentName) -> usize {
        self.goal_of(name).map_or(self.supervisor_rung, |goal| goal.effort.rung)
    }

    /// When the daemon's own work on a goal will have taken too long.
    pub(super) fn check_deadline(&self, goal: &Goal) -> Option<Timestamp> {
        match goal.phase {
            Phase::Checking { since, .. } => {
                Some(self.commands_deadline(since, goal.terms.commands().count()))
            }
            Phase::Citing { since, .. } | Phase::Signing { since, .. } => {
                Some(since.max(self.awake_since) + GIT)
            }
            _ => None,
        }
    }

    /// When `setup` and this many commands, begun at `since`, will have taken too long.
    pub(super) fn commands_deadline(&self, since: Timestamp, commands: usize) -> Timestamp {
        // A quick trial may be followed by others, which are as quick.
        let runs = i32::try_from(2 * (commands + 1)).unwrap_or(1);
        since.max(self.awake_since) + self.settings.limits.check.0 * runs + GIT
    }

    /// The next time at which a step is needed even if nothing happens.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        let agents = self.agents.iter().filter(|(_, agent)| !self.is_retired(agent)).flat_map(|(name, _)| {
            [
                self.agent_until(*name),
                self.mail_deadline(*name),
                self.wheel_deadline(*name),
                self.spare_deadline(*name),
                self.agents[name].halt_by,
            ]
        });
        let outages = self.agents.values().map(|agent| agent.outage.as_ref().map(|outage| outage.until));
        let checks = self.goals.iter().flat_map(|goal| [self.check_deadline(goal), self.slow_deadline(goal)]);
        let jobs = self.jobs.iter().map(|job| self.job_deadline(job));
        let checkins = self.checkins.iter().map(|checkin| checkin.next);
        let all = agents
            .chain(outages)
            .chain(checks)
            .chain(jobs)
            .chain(checkins)
            .chain(self.requests.iter().map(|request| self.request_deadline(request)))
            .chain(self.jobs_in_the_way().into_iter().map(|(.., job)| Some(job.status.deadline)))
            .chain(self.repeats.iter().map(|repeat| repeat.next))
            .chain([
                self.gathering.map(|gathering| gathering.until),
                self.sync_deadline(),
                self.budget_deadline(),
                self.look_deadline(),
                self.baseline_deadline(),
            ]);
        all.flatten().min().filter(|_| !self.down)
    }

    /// Whether the night is getting on without the user.
    pub(crate) fn is_moving(&self) -> bool {
        let waits = self.waits();
        let moving = |goal| waits.until(goal).is_some();
        let supervisor_has_work = !self.duties().is_empty()
            || self.look_deadline().is_some()
            || self.sync.is_some()
            || !self.jobs_in_the_way().is_empty();
        self.is_supervising() && !self.down && (supervisor_has_work || self.goals.iter().any(moving))
    }

    pub(super) fn agent_until(&self, name: AgentName) -> Option<Timestamp> {
        self.agents.get(&name)?;
        self.deadline(name).map(|(at, _)| at).or_else(|| self.revival(name))
    }
}
