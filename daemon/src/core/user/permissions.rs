//! Calls that the rules put to somebody. Only a person's or the supervisor's word grants one.

use vigil_protocol::rules::Permission;

use super::{Asked, Inbox, questions::put};
use crate::{config::Decider, core::prelude::*};

/// How long after its time is up a host may take to say so.
const SLACK: SignedDuration = SignedDuration::from_secs(30);
/// The most requests that one goal can have open.
const MOST_OPEN: usize = 5;
/// Nobody can be asked to allow what they are not shown in full.
const LONGEST_CALL: usize = 32 << 10;

/// A call that waits for permission. It shares its id with the question that it is, or may become.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub id: QuestionId,
    pub agent: AgentName,
    goal: GoalId,
    pub call: String,
    key: String,
    /// The call and when it asked. `None` once it was told that the request is queued.
    pub(super) waiting: Option<(CallId, Timestamp)>,
    /// It is the supervisor's to decide.
    pub delegated: bool,
}

/// Permission for one exact call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grant {
    key: String,
    /// The goal that may make it once. `None` is any, for the rest of the night.
    once_for: Option<GoalId>,
}

impl State {
    /// The request that this agent's call is waiting on.
    pub(in crate::core) fn awaited_request(&self, name: AgentName) -> Option<&Request> {
        self.user.requests.iter().find(|request| request.agent == name && request.waiting.is_some())
    }

    pub(in crate::core) fn request_deadline(&self, request: &Request) -> Option<Timestamp> {
        Some(self.after(request.waiting?.1, self.settings().permissions.wait.0 + SLACK))
    }
}

impl Inbox {
    /// The call no longer waits. Its request stays only if the agent was told that it is `queued`.
    pub(in crate::core) fn gave_up(&mut self, call: CallId, queued: bool) {
        self.requests.retain_mut(|request| {
            request.waiting.take_if(|(waiting, _)| *waiting == call).is_none() || queued
        });
    }
}

pub(crate) fn asks(step: &mut Step, id: CallId, call: String, key: String, outward: bool) {
    let (name, agent, inbox) = (id.agent, &step.state.agents[&id.agent], &mut step.state.user);
    let Some(goal) = agent.at_goal() else {
        return agent::permit(step, id, Some(prompts::nobody_to_permit()));
    };
    if call.len() > LONGEST_CALL {
        return agent::permit(step, id, Some(prompts::too_long_to_permit()));
    }
    let is_it = |grant: &Grant| grant.key == key && grant.once_for.is_none_or(|only| only == goal);
    if let Some(index) = inbox.grants.iter().position(is_it) {
        if inbox.grants[index].once_for.is_some() {
            inbox.grants.remove(index);
        }
        return agent::permit(step, id, None);
    }
    let open = || inbox.requests.iter().filter(|request| request.goal == goal);
    let refusal = open().any(|request| request.key == key).then(prompts::permission_queued);
    if let Some(refusal) = refusal.or_else(|| (open().count() >= MOST_OPEN).then(prompts::too_many_requests))
    {
        return agent::permit(step, id, Some(refusal));
    }
    let delegated =
        step.state.settings().permissions.decider == Decider::Supervisor && name != Supervisor && !outward;
    let (waiting, id) = (Some((id, step.now)), QuestionId(next(&mut step.state.counters.question)));
    log!(step, Permission, goal, "{name} asks for permission, as {id}: {call}");
    step.state.user.requests.push(Request { id, agent: name, goal, call, key, waiting, delegated });
}

/// A call that still waits as its goal is done would only hold the night up.
pub(crate) fn refuse_requests(step: &mut Step, goal: GoalId) {
    let open = step.state.user.requests.extract_if(.., |request| request.goal == goal);
    for (call, _) in Vec::from_iter(open.filter_map(|request| request.waiting)) {
        agent::permit(step, call, Some(prompts::no_longer_needed()));
    }
}

/// Keeps requests and questions in step, and parks a goal that has nothing else to do.
pub(crate) fn tend_requests(step: &mut Step) {
    let (mut requests, state) = (take(&mut step.state.user.requests), &*step.state);
    requests.retain_mut(|request| {
        let is_its_goal = request.agent != Supervisor || state.is_solo();
        let Some(agent) = state.agents.get(&request.agent).filter(|agent| is_its_goal && !agent.is_stopped())
        else {
            return false;
        };
        let is_late = step.is_past(state.request_deadline(request));
        request.waiting.take_if(|(call, _)| call.run != agent.process.run || !agent.is_up() || is_late);
        request.delegated &=
            request.waiting.is_some() && state.is_supervising() && !state.is_muted(Supervisor);
        request.waiting.is_some() || state.goal(request.goal).is_some_and(|goal| !goal.is_settled())
    });
    user::withdraw(step, |asked| {
        asked.why == Why::Permission && requests.iter().all(|request| request.id != asked.id)
    });
    for &Request { id, agent: name, goal, ref call, .. } in
        requests.iter().filter(|request| !request.delegated)
    {
        if step.state.question(id).is_none() {
            let choices = vec![Choice::Deny, Choice::AllowOnce, Choice::AllowAlways];
            let text = format!("May {name} do this?\n{call}");
            put(
                step,
                Asked { id, goal: Some(goal), why: Why::Permission, text, choices, ..Asked::default() },
            );
        }
        let agent = &step.state.agents[&name];
        let at_rest = agent.is_idle()
            && !agent.is_taken_over()
            && !agent.has_wake()
            && step.state.awaited_job(name).is_none();
        if at_rest && step.goal(goal).is_worked_on() {
            step.goal(goal).park(id);
            log!(step, Permission, goal, "{goal} has nothing else to do, and waits on {id}");
        }
    }
    step.state.user.requests = requests;
}

pub(super) fn answered(step: &mut Step, id: QuestionId, choice: Option<&Choice>, words: String) -> String {
    let Some(request) = step.state.user.requests.extract_if(.., |request| request.id == id).next() else {
        return String::new();
    };
    let (name, allowed) = (request.agent, matches!(choice, Some(Choice::AllowOnce | Choice::AllowAlways)));
    let key = request.key.clone();
    match choice {
        Some(Choice::AllowAlways) => step.state.user.grants.push(Grant { key, once_for: None }),
        None => step
            .goal(request.goal)
            .direct(&format!("In denying `{}`: {words}", text::line(&request.call, 400))),
        Some(_) => {}
    }
    decide(step, request, Adder::User, allowed, choice.is_none().then_some(words));
    if allowed { format!("{name} may go ahead.") } else { format!("It is denied, and {name} is told.") }
}

pub(crate) fn permit(
    step: &mut Step,
    id: QuestionId,
    decision: Permission,
    reason: Option<String>,
) -> Replied {
    let requests = &mut step.state.user.requests;
    let index = requests.iter().position(|request| request.id == id && request.delegated);
    let index = index.ok_or(Refusal::NoSuchQuestion(id))?;
    requests[index].delegated = false;
    if decision != Permission::Ask {
        let request = requests.remove(index);
        decide(step, request, Adder::Supervisor, decision == Permission::Allow, reason);
    }
    Ok(supervisor::with_next_or_rest(step, prompts::permit_noted()))
}

fn decide(step: &mut Step, request: Request, by: Adder, allowed: bool, reason: Option<String>) {
    let (Request { agent: name, goal, call, key, waiting, .. }, now) = (request, step.now);
    let verb = if allowed { "allowed" } else { "denied" };
    let who = if by == Adder::User { "you".into() } else { format!("the {by}") };
    log!(step, Permission, goal, "{who} {verb} {name}: {}", text::head(&call, 600));
    let news = if allowed { News::Granted { call } } else { News::Denied { call, by, reason } };
    if let Some((waiting, _)) = waiting {
        step.agent(name).stir(now);
        return agent::permit(step, waiting, (!allowed).then(|| prompts::news(&news)));
    }
    step.state.user.grants.extend(allowed.then_some(Grant { key, once_for: Some(goal) }));
    agent::pass_on(step, name, "vigil", step.state.mail_kind_for(name), news);
}
