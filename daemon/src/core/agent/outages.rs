//! When a model fails. None of this is the agent's fault, so none of it climbs the ladder.

use vigil_protocol::message::Failure;

use super::{Outage, Reply, SupervisorMode, ladder::give_up, life::died};
use crate::core::prelude::*;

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
/// A gateway may refuse a good key or a good model for a moment, so it is tried again after each of these before the user is asked.
const SECOND_TRIES: [SignedDuration; 2] = [SignedDuration::from_secs(2), SignedDuration::from_secs(20)];

impl State {
    /// Its fallback, or the model that it left for that, and when that one can be used. A person's choice has none.
    fn other_model(&self, name: AgentName, now: Timestamp) -> Option<(Option<String>, Timestamp)> {
        let (model, fallback) = (&self.agents[&name].model, self.settings().casting(name.role()).fallback);
        let fallback =
            fallback.filter(|fallback| model.kind.is_none() && model.chosen.as_deref() != Some(fallback));
        model
            .other
            .clone()
            .or(fallback.map(|fallback| (Some(fallback.into()), now)))
            .filter(|_| !model.by_person)
    }

    /// The question about a refused key that holds this agent, if that key is its own too.
    pub(in crate::core) fn login_question(&self, name: AgentName) -> Option<night::Halt> {
        let (question, agent) = (self.halted_by(|why| why == Why::Login)?, self.agents.get(&name)?);
        let is_its = |other: &Agent| other.model.login_failed && other.account() == agent.account();
        self.agents.values().any(is_its).then_some(question)
    }
}

pub(super) fn model_failed(step: &mut Step, name: AgentName, error: String, failure: Failure) {
    let agent = step.agent(name);
    agent.model.last_error = Some(error.clone());
    let (goal, failures, is_taken_over) =
        (agent.goal, next(&mut agent.model.failures), agent.is_taken_over());
    log!(step, ModelError, goal, "{name}'s model failed: {error}");
    let is_refused = matches!(failure, Failure::Login | Failure::Hopeless);
    let model = &mut step.agent(name).model;
    let refusals = if is_refused && failures > 1 { model.refusals } else { 0 };
    model.refusals = refusals + usize::from(is_refused);
    model.hit_limit = matches!(failure, Failure::Limit { .. });
    let second_try = SECOND_TRIES.get(refusals).map(|pause| step.now + *pause);
    // Before Ready and after the end, a person is reading the pane.
    let is_needed = name == Supervisor || step.state.goal_of(name).is_some_and(|goal| !goal.is_settled());
    let too_often = format!("{name}'s model has failed {failures} times in a row.");
    match failure {
        _ if !step.state.is_supervising() || !is_needed || is_taken_over => {}
        Failure::Login => login_failed(step, name, &error, second_try),
        Failure::Hopeless => hopeless(step, name, &error, second_try),
        Failure::Context => start_afresh(step, name),
        _ if failures >= MOST_FAILURES => give_up(step, name, Why::Decision, &too_often),
        Failure::Limit { resets } => limited(step, name, error, resets.filter(|at| *at > step.now)),
        Failure::Other => {
            wait_for_model(
                step,
                name,
                Outage::new(step.now + pause(failures), format!("is failing: {error}")),
            );
            let goal = step.state.goal_of(name).filter(|goal| goal.is(Stage::Working));
            if let Some(goal) = goal.filter(|_| failures == TELL_SUPERVISOR) {
                attempt::escalate(step, goal.id, Trouble::ModelFails { error });
            }
        }
    }
}

fn limited(step: &mut Step, name: AgentName, error: String, resets: Option<Timestamp>) {
    let (now, Agent { model, .. }) = (step.now, &step.state.agents[&name]);
    // A provider that says "now" every time must not be asked every second.
    let least =
        if resets.is_some() && model.failures <= 2 { SignedDuration::ZERO } else { pause(model.failures) };
    let mut until = resets.map_or(now, |at| at + SignedDuration::from_secs(1)).max(now + least);

    let other = step.state.other_model(name, now);
    let free_again = if resets.is_some() { until } else { now + LONGEST_PAUSE };
    if let Some((other, free)) = other.filter(|(_, free)| now.max(*free) + SHORT_LIMIT < free_again) {
        switch(step, name, "has hit a limit", other, free_again);
        until = free;
    }
    if until <= now {
        return;
    }
    if !step.state.settings().limits.resume || until.duration_since(now) > LONGEST_LIMIT {
        let resets =
            resets.map(|_| format!(", which resets at {}", step.local_time(until))).unwrap_or_default();
        return give_up(step, name, Why::Decision, &format!("{name} has hit a limit{resets}."));
    }
    // Whoever shares the account would only spend a request to learn the same.
    let ours = step.state.agents[&name].account().filter(|_| resets.is_some());
    let shares_it =
        |other, agent: &Agent| other == name || agent.is_up() && ours.is_some() && agent.account() == ours;
    for other in step.state.agents_where(shares_it) {
        wait_for_model(step, other, Outage::new(until, format!("has hit a limit: {error}")));
    }
}

fn hopeless(step: &mut Step, name: AgentName, error: &str, second_try: Option<Timestamp>) {
    match (step.state.other_model(name, step.now).filter(|(_, free)| *free <= step.now), second_try) {
        (Some((other, _)), _) => {
            switch(step, name, "cannot use its model", other, step.now + LONGEST_LIMIT * 2)
        }
        (None, Some(until)) => {
            wait_for_model(step, name, Outage::new(until, format!("cannot be used: {error}")))
        }
        (None, None) => {
            let problem =
                format!("{name} cannot use its model, which is unknown or retired, or has no credit.");
            give_up(step, name, Why::Decision, &problem);
        }
    }
}

/// Moves an agent to its `other` model. The one that it leaves is not tried before `free`.
fn switch(step: &mut Step, name: AgentName, why: &str, other: Option<String>, free: Timestamp) {
    let goal = step.agent(name).goal;
    log!(
        step,
        Fallback,
        goal,
        "{name} {why}, and moves to {}",
        other.as_deref().unwrap_or("its first model")
    );
    let agent = step.agent(name);
    agent.model.other = Some((std::mem::replace(&mut agent.model.chosen, other), free));
    agent.process.leave_unfinished();
    agent::rest(step, name);
}

pub(super) fn wait_for_model(step: &mut Step, name: AgentName, outage: Outage) {
    let which = if outage.by_quota { format!(", which {}", outage.reason) } else { String::new() };
    let words = format!("{name} waits until {} for its model{which}", step.local_time(outage.until));
    step.log(LogKind::Limit, step.state.agents[&name].goal, words);
    step.agent(name).model.outage = Some(outage);
}

fn pause(failures: u32) -> SignedDuration {
    (FIRST_PAUSE * (1 << failures.saturating_sub(1).min(10))).min(LONGEST_PAUSE)
}

/// A login is shared, so another worker or a restart would only fail the same way.
fn login_failed(step: &mut Step, name: AgentName, error: &str, second_try: Option<Timestamp>) {
    if let Some(until) = second_try.filter(|_| step.state.login_question(name).is_none()) {
        return wait_for_model(step, name, Outage::new(until, format!("refused its key: {error}")));
    }
    step.agent(name).model.login_failed = true;
    if !step.state.is_asked(Why::Login) {
        let words = format!(
            "{name}'s model refused its key: {}. The agents on that account are held. Type /login in its \
             pane and answer this, or export a new key and run `vigil up`.",
            text::line(error, 200)
        );
        user::ask(step, None, Why::Login, words, vec![Choice::TryAgain]);
    }
}

/// Restarts the agents whose key was refused, so that they get the environment as it is now.
pub(crate) fn retry_logins(step: &mut Step) {
    agent::rest_all(step, |_, agent| agent.model.login_failed && agent.is_up() && !agent.is_taken_over());
    step.state.agents.values_mut().for_each(|agent| agent.model.login_failed = false);
}

/// The agent's model has answered. Its failures still count until a turn gets somewhere.
pub(super) fn model_answered(step: &mut Step, name: AgentName) {
    let model = &mut step.agent(name).model;
    (model.last_error, model.outage) = (None, None);
    if let Some(in_use) = model.session.as_mut().and_then(|session| session.model.as_mut()) {
        in_use.has_key = true;
    }
    if take(&mut model.login_failed) {
        user::withdraw(step, |asked| asked.why == Why::Login);
    }
}

fn start_afresh(step: &mut Step, name: AgentName) {
    died(step, name, "outgrew its model's context".into());
    step.agent(name).process.leave_unfinished();
    step.agent(name).model.session = None;
    let hand_over = Reply::new(prompts::hand_over(), [Enclosure::View(name)]);
    agent::tell(step, name, Quiet, hand_over);
}

/// Starts one turn for each agent that was kept from its work and no longer is.
pub(crate) fn resume_work(step: &mut Step) {
    let now = step.now;
    for name in step.state.agents_where(|_, _| true) {
        step.agent(name).model.outage.take_if(|outage| outage.until <= now);
        let (state, muted) = (&*step.state, step.state.is_muted(name));
        let at_a_stop = |goal: &Goal| goal.hold.is_some() || goal.is_settled() || state.halt().is_some();
        let unwanted = match state.agents[&name].mode {
            SupervisorMode::Solo(_) => !state.solo_goal().is_some_and(Goal::is_worked_on),
            SupervisorMode::Supervising => state.goal_of(name).is_some_and(at_a_stop),
        };
        let agent = step.agent(name);
        agent.activity.unwanted_since = agent.activity.unwanted_since.or(Some(now)).filter(|_| unwanted);
        if !std::mem::replace(&mut agent.activity.muted, muted) || muted {
            continue;
        }
        agent.stir(now);
        if agent.is_idle() {
            agent.process.count_from(now);
        }
        if name == Supervisor {
            let was_cut_off = take(&mut agent.activity.cut_short) || agent.model.last_error.is_some();
            step.state.supervisor.start_over(was_cut_off.then_some(News::Resumed));
        } else if !agent.has_wake()
            && let Some(goal) = step.state.task_of(name)
        {
            agent::tell(step, name, Wake, prompts::carry_on(goal.id));
        }
    }
}
