//! What each goal waits on, and until when. All of it is derived, so none of it can go stale.

use jiff::{SignedDuration, Timestamp};
use vigil_protocol::{
    AgentName, QuestionId,
    status::{WaitOn, Waiting},
};

use super::{
    Step,
    agents::MOST_DEATHS,
    state::{Agent, Duty, Goal, Hold, Life, MailKind, Phase, State, Why},
};

/// How long an agent has for its handshake, and an idle one to take in its mail.
const START: SignedDuration = SignedDuration::from_secs(90);
/// How long a dialog may stand before the user is asked to answer it.
const DIALOG: SignedDuration = SignedDuration::from_mins(2);
/// How long an agent is left alone after a person typed to it or stopped it.
const PERSON: SignedDuration = SignedDuration::from_mins(5);
/// What git may take, on top of the commands that have a limit of their own.
const GIT: SignedDuration = SignedDuration::from_mins(10);

/// The ways in which an agent can miss a deadline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lapse {
    NoStart,
    Dialog,
    /// It is idle, and its mail has not reached it.
    Deaf,
    Idle,
    Silent,
}

impl State {
    /// What the supervisor has to do now.
    pub(super) fn duties(&self) -> Vec<Duty> {
        if !self.is_supervising() || self.supervisor_question().is_some() {
            return Vec::new();
        }
        let duty = |goal: &Goal| match &goal.phase {
            Phase::Stuck { .. } => Some(Duty::Help(goal.id)),
            Phase::Passed { claim, .. } if claim.sign_off.is_none() => Some(Duty::Review(goal.id)),
            _ => None,
        };
        let mut duties: Vec<Duty> =
            self.goals.iter().filter(|goal| goal.hold.is_none()).filter_map(duty).collect();
        if self.slot_holder().is_none() {
            duties.extend(self.next_to_start().map(|goal| Duty::Brief(goal.id)));
        }
        if self.goals.iter().all(Goal::is_settled) && self.questions.is_empty() {
            duties.push(Duty::Finish);
        }
        duties
    }

    pub(super) fn slot_holder(&self) -> Option<&Goal> {
        self.goals.iter().find(|goal| goal.holds_slot())
    }

    fn next_to_start(&self) -> Option<&Goal> {
        self.goals
            .iter()
            .find(|goal| goal.phase == Phase::Open && goal.hold.is_none() && self.blocker(goal).is_none())
    }

    /// An unfinished goal that `goal` comes after.
    pub(super) fn blocker(&self, goal: &Goal) -> Option<&Goal> {
        goal.after.iter().filter_map(|id| self.goal(*id)).find(|earlier| !earlier.is_settled())
    }

    /// The question that the supervisor cannot go on without.
    pub(super) fn supervisor_question(&self) -> Option<QuestionId> {
        let holds = |why| matches!(why, Why::Supervisor | Why::Dialog(AgentName::Supervisor));
        self.questions.iter().find(|asked| holds(asked.why)).map(|asked| asked.question.id)
    }

    /// Whether the night is waiting for this agent to act.
    fn owes(&self, name: AgentName) -> bool {
        let has_mail = || self.agents[&name].unread_wakes().next().is_some();
        if name == AgentName::Supervisor {
            let listening = self.is_supervising() && self.supervisor_question().is_none();
            return listening && (!self.news.is_empty() || has_mail() || !self.duties().is_empty());
        }
        self.goal_of(name).is_some_and(|goal| goal.phase == Phase::Working && goal.hold.is_none())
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
        (called || self.owes(name)).then_some(at)
    }

    /// When a running agent that owes something will have lapsed, and how.
    pub(super) fn deadline(&self, name: AgentName) -> Option<(Timestamp, Lapse)> {
        let (agent, limits) = (&self.agents[&name], &self.settings.limits);
        let after = |since: Timestamp, limit: SignedDuration| since.max(self.awake_since) + limit;
        let deadline = match (&agent.life, agent.dialog) {
            (Life::Dead { .. } | Life::Resting | Life::Stopped, _) => return None,
            _ if !self.owes(name) => return None,
            (_, Some(since)) => (after(since, DIALOG), Lapse::Dialog),
            (Life::Preparing, _) => (after(agent.since, limits.check.0 + GIT), Lapse::NoStart),
            (Life::Starting, _) => (after(agent.since, START), Lapse::NoStart),
            (Life::Working, _) if name == AgentName::Supervisor => {
                // Its duties are minutes of work. A turn that outlasts this is going in circles.
                let turn = after(agent.since, limits.silence.0 * 3);
                (after(agent.last_sign, limits.silence.0).min(turn), Lapse::Silent)
            }
            (Life::Working, _) => (after(agent.last_sign, limits.silence.0), Lapse::Silent),
            (Life::Idle, _) => match agent.unread_wakes().next() {
                // An idle agent may be compacting, which shows no sign until it is over.
                Some(sent) => (after(sent.at.max(agent.since), START * 4), Lapse::Deaf),
                None => (after(agent.since, limits.idle.0 * (1 << self.rung(name).min(4))), Lapse::Idle),
            },
        };
        Some((agent.last_human.map_or(deadline.0, |at| deadline.0.max(at + PERSON)), deadline.1))
    }

    fn rung(&self, name: AgentName) -> usize {
        self.goal_of(name).map_or(self.supervisor_rung, |goal| goal.effort.rung)
    }

    /// When the daemon's own work on a goal will have taken too long.
    pub(super) fn check_deadline(&self, goal: &Goal) -> Option<Timestamp> {
        let commands = i32::try_from(goal.terms.commands().count() + 1).unwrap_or(1);
        match goal.phase {
            Phase::Checking { since, .. } => {
                Some(since.max(self.awake_since) + self.settings.limits.check.0 * commands + GIT)
            }
            Phase::Signing { since, .. } => Some(since.max(self.awake_since) + GIT),
            _ => None,
        }
    }

    /// The next time at which a step is needed even if nothing happens.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        let agents = self.agents.keys().filter_map(|name| self.agent_until(*name));
        let checks = self.goals.iter().filter_map(|goal| self.check_deadline(goal));
        let checkins = self.checkins.iter().filter_map(|checkin| checkin.next);
        agents.chain(checks).chain(checkins).min().filter(|_| !self.down)
    }

    fn agent_until(&self, name: AgentName) -> Option<Timestamp> {
        self.agents.get(&name)?;
        self.deadline(name).map(|(at, _)| at).or_else(|| self.revival(name))
    }

    /// What `goal` waits on, with the goal that it waits behind if that is what it does.
    fn wait_on<'a>(&'a self, goal: &Goal) -> Option<(WaitOn, Option<&'a Goal>)> {
        let behind = |other: Option<&'a Goal>| {
            other.filter(|other| other.id != goal.id).map(|other| (WaitOn::Goal, Some(other)))
        };
        let supervisor =
            (if self.supervisor_question().is_some() { WaitOn::Human } else { WaitOn::Supervisor }, None);
        Some(match (&goal.hold, &goal.phase) {
            (_, Phase::Done { .. } | Phase::Cancelled) => return None,
            (Some(Hold::Parked { .. }), _) => (WaitOn::Human, None),
            (_, Phase::Checking { .. } | Phase::Signing { .. }) => (WaitOn::Check, None),
            (Some(Hold::Queued), _) => behind(self.slot_holder()).unwrap_or(supervisor),
            (_, Phase::Open) => {
                let ahead =
                    self.blocker(goal).or_else(|| self.slot_holder()).or_else(|| self.next_to_start());
                behind(ahead).unwrap_or(supervisor)
            }
            (_, Phase::Working) => (WaitOn::Worker, None),
            (_, Phase::Stuck { .. } | Phase::Passed { .. }) => supervisor,
        })
    }

    pub(super) fn waiting(&self, goal: &Goal) -> Option<Waiting> {
        let (on, behind) = self.wait_on(goal)?;
        let (until, what) = match (on, behind, goal.worker) {
            (_, Some(other), _) => {
                let why =
                    if goal.after.contains(&other.id) { "which comes first" } else { "for a free slot" };
                (self.waiting(other).and_then(|waiting| waiting.until), format!("{}, {why}", other.id))
            }
            (WaitOn::Human, ..) => {
                let question = match goal.hold {
                    Some(Hold::Parked { question }) => Some(question),
                    _ => self.supervisor_question(),
                };
                (None, question.map_or("the user".into(), |id| format!("an answer to {id}")))
            }
            (WaitOn::Check, ..) => (self.check_deadline(goal), "its checks".into()),
            (WaitOn::Worker, _, Some(worker)) => {
                (self.agent_until(worker), worker_activity(worker, &self.agents[&worker]))
            }
            _ => {
                let act = match goal.phase {
                    Phase::Passed { .. } => "sign-off",
                    Phase::Stuck { .. } => "help",
                    _ => "briefing",
                };
                (self.agent_until(AgentName::Supervisor), format!("the supervisor's {act}"))
            }
        };
        Some(Waiting { on, until, what })
    }
}

fn worker_activity(name: AgentName, agent: &Agent) -> String {
    let activity = match agent.life {
        _ if agent.dialog.is_some() => "which shows a dialog",
        Life::Preparing => "whose worktree is being set up",
        Life::Starting => "which is starting",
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
        for index in 0..self.state.goals.len() {
            let on = self.state.wait_on(&self.state.goals[index]).map(|(on, _)| on).filter(|_| counting);
            let goal = &mut self.state.goals[index];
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
