//! The promises, as assertions. They are judged by what the world saw, not by what the core says.

use std::collections::{BTreeMap, BTreeSet};

use vigil_protocol::{
    AgentName, GoalId, MessageId, RunId,
    digest::Spend,
    message::ToHost,
    status::{Adder, GoalState, LogKind, Mode, WaitOn},
};

use super::{MOST_STEPS, World, files::Work};
use crate::core::{
    Effect, Outcome,
    agent::Life,
    attempt::Stage,
    goal::{Goal, Hold},
    user::{Asked, Why},
};

/// What the world remembers, to hold the core to.
#[derive(Default)]
pub(super) struct Ledger {
    /// Nothing goes wrong in this night, and everybody behaves.
    pub calm: bool,
    pub approved: bool,
    pub user_is_acting: bool,
    pub spend: Spend,
    pub calls: usize,
    /// How often the user or the supervisor has said yes to a request, and how often a call was let through.
    pub yeses: u32,
    permits: u32,
    /// The agents that a person had, after the last step.
    taken_over: BTreeSet<AgentName>,
    /// The reviewers that said yes, and the goals that the user accepted.
    pub acceptors: BTreeSet<AgentName>,
    pub accepted: BTreeSet<GoalId>,
    posted: BTreeSet<MessageId>,
    replied: BTreeSet<(RunId, u64)>,
    pub unheard: BTreeSet<(RunId, u64)>,
    pub done: BTreeSet<GoalId>,
    notices: u64,
    /// The night that the fields about goals are of.
    pub night: u32,
    /// The diff that each goal's last sign-off was of, and its work when it was last done.
    pub signed: BTreeMap<GoalId, Option<String>>,
    pub merged: BTreeMap<GoalId, Option<Work>>,
    /// The title that each goal had when it was cancelled.
    pub cancelled: BTreeMap<GoalId, String>,
    /// What the user last said about each goal, and the agent that they said it to.
    pub words: BTreeMap<GoalId, (String, Option<AgentName>)>,
    /// Each attempt whose folder was brought up to the result, by its goal and its number.
    pub caught_up: BTreeSet<(GoalId, usize)>,
    /// The user has moved the result branch since the plan was finished.
    pub branch_was_moved: bool,
    /// The request that was open after the last step.
    pub request: Option<crate::core::result::Request>,
    /// How often each kind of thing happened.
    pub seen: BTreeMap<String, u64>,
}

impl Ledger {
    pub(super) fn count(&mut self, kind: impl ToString) {
        *self.seen.entry(kind.to_string()).or_default() += 1;
    }

    fn times(&self, kind: &str) -> u64 {
        self.seen.get(kind).copied().unwrap_or(0)
    }
}

impl World {
    pub(super) fn check_step(&mut self, outcome: &Outcome) {
        self.ledger.count("step");
        assert!(self.ledger.times("step") < MOST_STEPS, "the night is going in circles");
        // A claim can cross the end of the time for rounds, through nobody's fault.
        let notes =
            outcome.log.iter().filter(|note| !note.text.contains("Refused: vigil is still measuring"));
        notes.for_each(|note| self.ledger.count(note.kind));
        if outcome.log.iter().any(|note| note.text.starts_with("your schedule says")) {
            self.ledger.count("repeat");
        }
        self.check_result(outcome);
        for effect in &outcome.effects {
            self.nothing_starts_without_ready(effect);
            self.waiting_is_free(effect);
            self.nothing_is_repeated(effect);
            self.a_takeover_is_respected(effect, outcome);
        }
        self.ledger.taken_over = self
            .state
            .agents
            .iter()
            .filter(|(_, agent)| agent.is_taken_over())
            .map(|(name, _)| *name)
            .collect();
        let own_goals = self.state.goals.iter().filter(|goal| goal.added_by == Adder::Supervisor).count();
        assert!(
            own_goals <= self.state.agreed.as_ref().map_or(0, |agreed| agreed.latitude),
            "the supervisor went beyond its latitude"
        );
        self.no_silent_stall();
        self.goals_take_turns(outcome);

        let notable =
            ["question", "finished", "undelivered", "baseline", "reminder", "skipped", "uncancelled"]
                .map(|kind| self.ledger.times(kind))
                .iter()
                .sum::<u64>();
        assert_eq!(
            self.ledger.notices, notable,
            "the user is notified once of each question, finish and stuck message"
        );
    }

    fn nothing_starts_without_ready(&self, effect: &Effect) {
        let is_work = match effect {
            Effect::Launch { agent, .. } => *agent != AgentName::Supervisor,
            _ => matches!(
                effect,
                Effect::Begin { .. }
                    | Effect::Baseline { .. }
                    | Effect::Prepare { .. }
                    | Effect::Check(_)
                    | Effect::Measure(_)
                    | Effect::StartJob { .. }
            ),
        };
        assert!(self.ledger.approved || !is_work, "before Ready: {effect:?}");
        if let Effect::Check(check) = effect {
            assert!(
                check.terms.commands().all(|command| command.starts_with("make")),
                "a check that nobody approved"
            );
        }
    }

    fn a_takeover_is_respected(&mut self, effect: &Effect, outcome: &Outcome) {
        let is_held = |name| self.ledger.taken_over.contains(name) && self.state.takeover(*name).is_some();
        match effect {
            Effect::Post { body: ToHost::Permit { refusal: None, .. }, .. } => {
                self.ledger.permits += 1;
                assert!(self.ledger.permits <= self.ledger.yeses, "a call went ahead that nobody allowed");
            }
            Effect::Launch { agent: AgentName::Worker(_), .. } if self.state.is_solo() => {
                panic!("a worker was started in solo mode")
            }
            _ if self.ledger.user_is_acting => {}
            Effect::End { agent, host: Some(_), .. } if self.ledger.taken_over.contains(agent) => {
                let is_over = |kind| matches!(kind, LogKind::Died | LogKind::Handback);
                assert!(
                    outcome.log.iter().any(|note| is_over(note.kind)) || outcome.effects.len() == 1,
                    "{agent} was ended during a takeover"
                );
            }
            Effect::Prepare { agent, .. } | Effect::CheckOut { agent, .. } => {
                assert!(!is_held(agent), "{agent} was restarted during a takeover");
                assert!(
                    !self.state.is_paused() || *agent == AgentName::Supervisor,
                    "{agent} was started during a pause"
                );
            }
            Effect::Post { to, body: ToHost::Mail(mail), .. } if mail.wake => {
                assert!(!is_held(to) && !self.state.is_paused(), "{to} was woken while the user had it");
            }
            _ => {}
        }
    }

    fn waiting_is_free(&self, effect: &Effect) {
        let Effect::Post { to, body: ToHost::Mail(mail), .. } = effect else { return };
        if !mail.wake || mail.from == "you" {
            return;
        }
        let limited =
            self.state.agents[to].model.outage.as_ref().is_some_and(|outage| outage.until > self.now());
        assert!(!limited, "{to} was woken before its limit had reset");
        let spent = self.state.budget.limits.tokens.is_some_and(|limit| self.state.spend().tokens >= limit);
        assert!(
            !spent || !self.state.is_supervising() || self.state.is_down(),
            "{to} was woken with the budget used up"
        );
        let on_a_job = |goal: &Goal| self.state.waits().on(goal) == Some(WaitOn::Job);
        let idle_look = mail.text.contains("Check-in.") && self.state.slot_holders().all(on_a_job);
        assert!(!(self.ledger.calm && idle_look), "a check-in woke the supervisor to look at a healthy job");
    }

    fn nothing_is_repeated(&mut self, effect: &Effect) {
        match effect {
            Effect::Post { id, body, .. } => {
                assert!(self.ledger.posted.insert(id.clone()), "the id {id} was used twice");
                if let ToHost::Reply { run, seq, .. } = body {
                    assert!(self.ledger.replied.insert((*run, *seq)), "a tool call was acted on twice");
                }
            }
            // A pull request that the night opens or gives up on by itself is news too.
            Effect::Notify { text, question: None, .. } if text.contains("the pull request for") => {}
            Effect::Notify { .. } => self.ledger.notices += 1,
            _ => {}
        }
    }

    fn no_silent_stall(&self) {
        let state = &self.state;
        if !state.is_supervising() || state.is_down() {
            return;
        }
        let next = state.next_deadline();
        assert!(next.is_none_or(|at| at > self.now()), "a deadline has passed, and nothing came of it");
        let waits = state.waits();
        for goal in state.goals.iter().filter(|goal| !goal.is_settled()) {
            let waiting = waits.of(goal).expect("an unfinished goal waits on something");
            match waiting.until {
                Some(until) => assert!(
                    next.is_some_and(|next| next <= until),
                    "nothing will look at {}'s deadline",
                    goal.id
                ),
                None => {
                    let on_the_user =
                        matches!(waiting.on, WaitOn::Human | WaitOn::Goal) && self.waits_on_the_user();
                    assert!(on_the_user, "{} waits on {}, with no deadline", goal.id, waiting.what);
                }
            }
            let parks =
                |asked: &&Asked| asked.why != Why::Permission || goal.hold == Some(Hold::Parked(asked.id));
            let questions =
                state.user.questions.iter().filter(|asked| asked.goal == Some(goal.id)).filter(parks).count();
            if let Some(worker) = goal.worker().filter(|_| questions > 0).filter(|name| {
                state.agents[name].person.last_seen.is_none() && state.takeover(*name).is_none()
            }) {
                let agent = &state.agents[&worker];
                let runs_free = agent.process.life == Life::Working
                    && agent.activity.dialog.is_none()
                    && state.deadline(worker).is_none();
                assert!(!runs_free, "{worker} may work on for ever, though its goal is parked");
            }
            assert_eq!(
                questions,
                usize::from(goal.state() == GoalState::Parked),
                "a parked goal has one question"
            );
        }
    }

    fn goals_take_turns(&mut self, outcome: &Outcome) {
        let state = &self.state;
        let at_work = state.goals.iter().filter(|goal| {
            goal.hold.is_none() && matches!(goal.stage(), Some(Stage::Working | Stage::Stuck(_)))
        });
        let at_work: Vec<_> = at_work.collect();
        assert!(
            at_work.len() <= state.slots() || state.is_down(),
            "more goals are worked on than there are slots"
        );
        let owners: Vec<_> = state.goals.iter().filter_map(Goal::worker).collect();
        assert_eq!(owners.len(), owners.iter().collect::<BTreeSet<_>>().len(), "a worker has two goals");

        let starting = outcome.effects.iter().filter_map(|effect| match effect {
            Effect::Check(check) => state.goal(check.goal),
            Effect::Measure(runs) => state.goal(runs.goal),
            Effect::StartJob { id, .. } => {
                state.goal(state.jobs.iter().find(|job| job.status.id == *id)?.status.goal?)
            }
            _ => None,
        });
        let briefed = outcome.log.iter().filter(|note| note.kind == LogKind::Briefed).filter_map(|note| {
            state.goal(note.text.split(" takes ").nth(1)?.split([' ', ',', '.']).next()?.parse().ok()?)
        });
        for goal in starting.chain(briefed) {
            for other in state.goals.iter().filter(|other| goal.shared_with(other).is_some()) {
                let has_job = state.jobs.iter().any(|job| job.is_live() && job.status.goal == Some(other.id));
                let is_checked = other.is_checking() || other.search.is_running();
                let is_worked_on = at_work.iter().any(|goal| goal.id == other.id);
                assert!(
                    !(has_job || is_checked || is_worked_on),
                    "{} and {} hold one resource",
                    goal.id,
                    other.id
                );
            }
        }
        let seen = [
            ("parallel", at_work.len() > 1),
            ("aside", state.goals.iter().any(|goal| goal.aside)),
            ("contested", state.goals.iter().any(|goal| !goal.is_settled() && state.holder(goal).is_some())),
        ];
        seen.into_iter().filter(|(_, now)| *now).for_each(|(kind, _)| self.ledger.count(kind));
    }

    fn waits_on_the_user(&self) -> bool {
        !self.state.user.questions.is_empty()
            || self.state.is_paused()
            || self
                .state
                .agents
                .values()
                .any(|agent| agent.person.takeover.as_ref().is_some_and(|takeover| takeover.explicit))
    }

    /// Nothing more will happen without the user.
    pub(super) fn check_rest(&self) {
        let on_the_user = self.state.is_down() || self.waits_on_the_user();
        assert!(self.mode() == Mode::Finished || on_the_user, "the night stands still, and asks nothing");
        assert!(self.shell.pending.is_empty() && self.shell.inbox.is_empty());
        let Ledger { replied, unheard, calls, .. } = &self.ledger;
        assert_eq!(replied.union(unheard).count(), *calls, "a tool call got no reply");
        self.at_rest_the_result_is_whole();
    }

    pub(super) fn check_end(&self) {
        assert_eq!(self.mode(), Mode::Finished, "every question was answered, and the night did not finish");
        assert!(self.state.goals.iter().all(|goal| goal.is_settled()));
        let is_in_hand = self.state.agents.values().any(|agent| agent.is_taken_over());
        assert!(self.shell.checkouts.is_empty() || is_in_hand, "a reviewer's checkout was left behind");
        for (name, sim) in &self.agents {
            assert_eq!(
                sim.read.len(),
                sim.read.iter().collect::<BTreeSet<_>>().len(),
                "{name} read a message twice"
            );
            let life = self.state.agents.get(name).map_or(&Life::Stopped, |agent| &agent.process.life);
            assert!(
                sim.run.is_none() || matches!(life, Life::Starting | Life::Idle | Life::Working),
                "{name} is {life:?}, and its process still runs"
            );
            assert!(*life != Life::Stopped || self.state.goal_of(*name).is_none());
        }
        assert!(self.state.spend().tokens <= self.ledger.spend.tokens, "spend was counted twice");
        if self.ledger.calm {
            assert_eq!(self.state.spend(), self.ledger.spend);
            let meddling =
                ["nudge", "escalated", "restart", "question", "refused"].map(|kind| self.ledger.times(kind));
            assert_eq!(meddling, [0; 5], "well-behaved agents were interfered with");
        }
    }
}
