//! When a model fails. None of this is the agent's fault, so none of it climbs the ladder.

use jiff::{SignedDuration, Timestamp};
use vigil_prompts::{self as prompts, News, Trouble};
use vigil_protocol::{AgentName, message::Failure};

use super::{
    Enclosure, Step,
    state::{Agent, Goal, Life, MailKind, Outage, Phase, Seat, Why},
};

/// After this many failed turns in a row, the user is asked. The pauses add up to about six hours.
const MOST_FAILURES: u32 = 18;
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(30);
/// At this many, a worker's supervisor is told, since another model might work.
const TELL_SUPERVISOR: u32 = 4;
/// A limit that lasts no longer than this is not worth a change of model.
const SHORT_LIMIT: SignedDuration = SignedDuration::from_mins(5);
/// A limit that lasts longer than this is not waited out unasked.
const LONGEST_LIMIT: SignedDuration = SignedDuration::from_hours(12);

impl Step<'_> {
    pub(super) fn model_failed(&mut self, name: AgentName, error: String, failure: Failure) {
        let agent = self.agent(name);
        agent.last_error = Some(error.clone());
        agent.failures += 1;
        let (goal, failures) = (agent.goal, agent.failures);
        self.log("model_error", goal, format!("{name}'s model failed: {error}"));
        // Before Ready and after the end, a person is reading the pane.
        let is_needed =
            name == AgentName::Supervisor || self.state.goal_of(name).is_some_and(|goal| !goal.is_settled());
        if !self.state.is_supervising() || !is_needed || self.state.wheel(name).is_some() {
            return;
        }
        match failure {
            Failure::Login => self.login_failed(name, &error),
            Failure::Context => self.start_afresh(name),
            _ if failures >= MOST_FAILURES => self.give_up(
                name,
                Why::Decision,
                &format!("{name}'s model has failed {failures} times in a row."),
            ),
            Failure::Limit { resets } => self.limited(name, error, resets),
            Failure::Other => {
                self.wait_for_model(name, self.now + pause(failures), format!("is failing: {error}"));
                let working = self
                    .state
                    .goal_of(name)
                    .filter(|goal| goal.phase == Phase::Working && failures == TELL_SUPERVISOR);
                if let Some(goal) = working {
                    self.escalate(goal.id, Trouble::ModelFails { error });
                }
            }
        }
    }

    fn limited(&mut self, name: AgentName, error: String, resets: Option<Timestamp>) {
        // A provider that says "now" every time must not be asked every second.
        let (failures, resets) = (self.agent(name).failures, resets.filter(|at| *at > self.now));
        let least = if resets.is_some() && failures <= 2 { SignedDuration::ZERO } else { pause(failures) };
        let mut until = resets.map_or(self.now, |at| at + SignedDuration::from_secs(1)).max(self.now + least);

        let agent = &self.state.agents[&name];
        let fallback = self
            .state
            .settings
            .casting(name.role())
            .fallback
            .filter(|model| agent.kind.is_none() && agent.model.as_deref() != Some(model));
        let other = agent.other_model.clone().or(fallback.map(|model| (Some(model.into()), self.now)));
        let free_again = if resets.is_some() { until } else { self.now + LONGEST_PAUSE };
        let is_sooner = |(_, free): &(_, Timestamp)| (*free).max(self.now) + SHORT_LIMIT < free_again;
        if let Some((model, free)) = other.filter(|_| !agent.person_chose_model).filter(is_sooner) {
            let words = format!(
                "{name} has hit a limit, and moves to {}",
                model.as_deref().unwrap_or("its first model")
            );
            self.log("fallback", agent.goal, words);
            let agent = self.agent(name);
            agent.other_model = Some((std::mem::replace(&mut agent.model, model), free_again));
            agent.interrupted = true;
            self.end(name, Life::Resting);
            until = free;
        }
        if until <= self.now {
            return;
        }
        if self.state.settings.limits.resume && until.duration_since(self.now) <= LONGEST_LIMIT {
            // Whoever shares the account would only spend a request to learn the same.
            let account = |agent: &Agent| {
                agent.session.as_ref()?.account.clone().filter(|_| resets.is_some() && agent.life.is_up())
            };
            let ours = account(&self.state.agents[&name]);
            let sharing = self
                .state
                .agents
                .iter()
                .filter(|(other, agent)| **other == name || ours.is_some() && account(agent) == ours);
            for other in sharing.map(|(other, _)| *other).collect::<Vec<_>>() {
                self.wait_for_model(other, until, format!("has hit a limit: {error}"));
            }
            return;
        }
        let resets =
            resets.map(|_| format!(", which resets at {}", self.local_time(until))).unwrap_or_default();
        self.give_up(name, Why::Decision, &format!("{name} has hit a limit{resets}."));
    }

    fn wait_for_model(&mut self, name: AgentName, until: Timestamp, reason: String) {
        let goal = self.agent(name).goal;
        self.log("limit", goal, format!("{name} waits until {} for its model", self.local_time(until)));
        self.agent(name).outage = Some(Outage { until, reason });
    }

    /// A login is shared, so another worker or a restart would only fail the same way.
    fn login_failed(&mut self, name: AgentName, error: &str) {
        self.agent(name).login_failed = true;
        if !self.state.is_asked(Why::Login) {
            let words = format!(
                "{name}'s model refused its key: {error}. All work is held. Type /login in its pane and answer \
                 this, or export a new key and run `vigil up`."
            );
            self.ask(None, Why::Login, words, vec!["Try again".into()]);
        }
    }

    /// Restarts the agents whose key was refused, so that they get the environment as it is now.
    pub(super) fn retry_logins(&mut self) {
        for name in self.names() {
            if std::mem::take(&mut self.agent(name).login_failed)
                && self.agent(name).life.is_up()
                && self.agent(name).wheel.is_none()
            {
                self.end(name, Life::Resting);
            }
        }
    }

    /// The agent's model has answered. Its failures still count until a turn gets somewhere.
    pub(super) fn model_answered(&mut self, name: AgentName) {
        let agent = self.agent(name);
        (agent.last_error, agent.outage) = (None, None);
        agent
            .session
            .iter_mut()
            .flat_map(|session| &mut session.model)
            .for_each(|model| model.has_key = true);
        if std::mem::take(&mut agent.login_failed) {
            self.withdraw(|why| why == Why::Login);
        }
    }

    fn start_afresh(&mut self, name: AgentName) {
        self.died(name, "outgrew its model's context".into());
        let agent = self.agent(name);
        agent.interrupted = true;
        agent.session = None;
        self.mail(name, "vigil", MailKind::Quiet, prompts::hand_over(), vec![Enclosure::View(name)]);
    }

    /// Starts one turn for each agent that was kept from its work and no longer is.
    pub(super) fn resume_agents(&mut self) {
        for name in self.names() {
            let now = self.now;
            self.agent(name).outage.take_if(|outage| outage.until <= now);
            let muted = self.state.is_muted(name);
            let at_a_stop =
                |goal: &Goal| goal.hold.is_some() || goal.is_settled() || self.state.halt().is_some();
            let at_work = |goal: &Goal| goal.phase == Phase::Working && goal.hold.is_none();
            let unwanted = match self.state.agents[&name].seat {
                Seat::Solo(_) => !self.state.solo_goal().is_some_and(at_work),
                Seat::Supervising => self.state.goal_of(name).is_some_and(at_a_stop),
            };
            let agent = self.agent(name);
            agent.unwanted_since = agent.unwanted_since.or(Some(now)).filter(|_| unwanted);
            if !std::mem::replace(&mut agent.muted, muted) || muted {
                continue;
            }
            (agent.last_sign, agent.since) = (now, if agent.life == Life::Idle { now } else { agent.since });
            let (failed, has_wake) = (agent.last_error.is_some(), agent.unread_wakes().count() > 0);
            if name == AgentName::Supervisor {
                self.state.told.clear();
                if std::mem::take(&mut self.agent(name).cut_short) || failed {
                    self.add_news(News::Resumed);
                }
            } else if let Some(goal) = self.state.task_of(name).filter(|_| !has_wake) {
                self.tell(name, MailKind::Wake, prompts::carry_on(goal.id));
            }
        }
    }
}

fn pause(failures: u32) -> SignedDuration {
    (FIRST_PAUSE * (1 << failures.saturating_sub(1).min(10))).min(LONGEST_PAUSE)
}
