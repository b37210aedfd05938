//! Calls that the rules put to somebody. Only a person's or the supervisor's word grants one.

use jiff::{SignedDuration, Timestamp};
use vigil_prompts::{self as prompts, News, Prompt, Refusal};
use vigil_protocol::{
    AgentName, QuestionId, Role,
    message::{Controls, ToHost},
    rules::{Permission, Rules},
    text,
};

use super::{
    Step,
    state::{CallId, Grant, Hold, Life, MailKind, Phase, Request, Seat, State, Why},
    words,
};
use crate::config::Decider;

const DENY: &str = "Deny";
const ONCE: &str = "Allow once";
const ALWAYS: &str = "Allow this exact call for the night";
/// How long after its time is up a host may take to say so.
const SLACK: SignedDuration = SignedDuration::from_secs(30);
/// The most requests that one goal can have open.
const MOST_OPEN: usize = 5;

impl State {
    /// What this agent's host goes by. Those that only judge are never kept waiting, so only `deny` binds them.
    pub(crate) fn controls(&self, name: AgentName) -> Controls {
        let (rules, agent) = (self.settings.permissions.rules(), &self.agents[&name]);
        let works = name.role() == Role::Worker || matches!(agent.seat, Seat::Solo(Some(_)));
        Controls {
            held: agent.wheel.is_some() || self.is_paused(),
            priced_only: self.needs_prices(),
            attended: agent.wheel.is_some()
                || name == AgentName::Supervisor && (!self.is_supervising() || self.is_paused()),
            rules: if works {
                rules
            } else {
                Rules {
                    ask: Vec::new(),
                    default: rules.default.filter(|default| *default == Permission::Allow),
                    ..rules
                }
            },
            patience: self.settings.permissions.wait.0,
            plan: self.night.as_ref().map(|night| night.path.clone()),
        }
    }

    /// The request that this agent's call is waiting on.
    pub(super) fn awaited_request(&self, name: AgentName) -> Option<&Request> {
        self.requests.iter().find(|request| request.agent == name && request.waiting.is_some())
    }

    pub(super) fn request_deadline(&self, request: &Request) -> Option<Timestamp> {
        Some(request.waiting?.1.max(self.awake_since) + self.settings.permissions.wait.0 + SLACK)
    }
}

impl Step<'_> {
    pub(super) fn update_controls(&mut self) {
        for name in self.names_where(|agent| agent.life.is_launched()) {
            let controls = self.state.controls(name);
            if self.agent(name).controls != controls {
                self.agent(name).controls.clone_from(&controls);
                self.post(name, ToHost::Controls(controls), Vec::new());
            }
        }
    }

    pub(super) fn asks(&mut self, id: CallId, call: String, key: String, outward: bool) {
        let name = id.agent;
        let goal = if name == AgentName::Supervisor {
            self.state.agents[&name].seat.goal()
        } else {
            self.agent(name).goal
        };
        let Some(goal) = goal else { return self.permit(id, Some(prompts::nobody_to_permit())) };
        let granted = |grant: &Grant| grant.key == key && grant.once_for.is_none_or(|only| only == goal);
        if let Some(index) = self.state.grants.iter().position(granted) {
            if self.state.grants[index].once_for.is_some() {
                self.state.grants.remove(index);
            }
            return self.permit(id, None);
        }
        let open = || self.state.requests.iter().filter(|request| request.goal == goal);
        if open().any(|request| request.key == key) {
            return self.permit(id, Some(prompts::permission_queued()));
        }
        if open().count() >= MOST_OPEN {
            return self.permit(id, Some(prompts::too_many_requests()));
        }
        self.state.counters.question += 1;
        let delegated = self.state.settings.permissions.decider == Decider::Supervisor
            && name != AgentName::Supervisor
            && !outward;
        let request = Request {
            id: QuestionId(self.state.counters.question),
            agent: name,
            goal,
            call,
            key,
            waiting: Some((id, self.now)),
            delegated,
        };
        self.log(
            "permission",
            Some(goal),
            format!("{name} asks for permission, as {}: {}", request.id, request.call),
        );
        self.state.requests.push(request);
    }

    fn permit(&mut self, call: CallId, refusal: Option<Prompt>) {
        self.post(
            call.agent,
            ToHost::Permit { run: call.run, seq: call.seq, refusal: refusal.map(|text| text.to_string()) },
            Vec::new(),
        );
    }

    pub(super) fn gave_up(&mut self, call: CallId, queued: bool) {
        let Some(request) = self
            .state
            .requests
            .iter_mut()
            .find(|request| request.waiting.is_some_and(|(waiting, _)| waiting == call))
        else {
            return;
        };
        request.waiting = None;
        if !queued {
            let id = request.id;
            self.state.requests.retain(|request| request.id != id);
        }
    }

    /// Keeps requests and questions in step, and parks a goal that has nothing else to do.
    pub(super) fn tend_requests(&mut self) {
        let state = &*self.state;
        let is_wanted = |request: &&Request| {
            let agent = state.agents.get(&request.agent).filter(|agent| agent.life != Life::Stopped);
            let is_its_goal = request.agent != AgentName::Supervisor || state.is_solo();
            is_its_goal
                && agent.is_some()
                && (request.waiting.is_some()
                    || state.goal(request.goal).is_some_and(|goal| !goal.is_settled()))
        };
        let tended = |request: &Request| {
            let agent = &state.agents[&request.agent];
            let is_waiting = |(call, _): &(CallId, _)| {
                call.run == agent.run
                    && agent.life.is_up()
                    && state.request_deadline(request) > Some(self.now)
            };
            let waiting = request.waiting.filter(is_waiting);
            let can_decide = state.is_supervising() && !state.is_muted(AgentName::Supervisor);
            Request {
                waiting,
                delegated: request.delegated && waiting.is_some() && can_decide,
                ..request.clone()
            }
        };
        let requests: Vec<Request> = state.requests.iter().filter(is_wanted).map(tended).collect();
        self.withdraw_where(|asked| {
            asked.why == Why::Permission && requests.iter().all(|request| request.id != asked.question.id)
        });
        for request in requests.iter().filter(|request| !request.delegated) {
            if self.state.questions.iter().all(|asked| asked.question.id != request.id) {
                let words = format!("May {} do this?\n{}", request.agent, request.call);
                self.put_question(
                    request.id,
                    Some(request.goal),
                    Why::Permission,
                    words,
                    [DENY, ONCE, ALWAYS].map(String::from).into(),
                );
            }
            let agent = &self.state.agents[&request.agent];
            let at_rest = agent.life == Life::Idle
                && agent.wheel.is_none()
                && agent.unread_wakes().count() == 0
                && self.state.awaited_job(request.agent).is_none();
            let goal = self.goal(request.goal);
            if at_rest && goal.hold.is_none() && goal.phase == Phase::Working {
                goal.hold = Some(Hold::Parked { question: request.id });
            }
        }
        self.state.requests = requests;
    }

    pub(super) fn permission_answered(&mut self, id: QuestionId, answer: &str) -> String {
        let Some(request) = self.state.requests.extract_if(.., |request| request.id == id).next() else {
            return String::new();
        };
        if answer == ALWAYS {
            self.state.grants.push(Grant { key: request.key.clone(), once_for: None });
        }
        let allowed = answer == ALWAYS || words::is_yes(answer);
        self.decide(&request, "the user", allowed, (!words::is_no(answer)).then_some(answer));
        if allowed {
            format!("{} may go ahead.", request.agent)
        } else {
            format!("It is denied, and {} is told.", request.agent)
        }
    }

    pub(super) fn supervisor_permits(
        &mut self,
        id: QuestionId,
        decision: Permission,
        reason: Option<&str>,
    ) -> Result<Prompt, Refusal> {
        let index = self
            .state
            .requests
            .iter()
            .position(|request| request.id == id && request.delegated)
            .ok_or(Refusal::NoSuchQuestion(id))?;
        if decision == Permission::Ask {
            self.state.requests[index].delegated = false;
        } else {
            let request = self.state.requests.remove(index);
            self.decide(&request, "the supervisor", decision == Permission::Allow, reason);
        }
        Ok(self.with_next_or_rest(prompts::permit_noted()))
    }

    fn decide(&mut self, request: &Request, by: &str, allowed: bool, reason: Option<&str>) {
        let Request { agent, goal, call, .. } = request;
        self.log(
            "permission",
            Some(*goal),
            format!("{by} {} {agent}: {}", if allowed { "allowed" } else { "denied" }, text::head(call, 600)),
        );
        let refusal = (!allowed).then(|| prompts::denied(by, call, reason));
        if let Some((waiting, _)) = request.waiting {
            self.agent(*agent).last_sign = self.now;
            return self.permit(waiting, refusal);
        }
        self.state.grants.extend(allowed.then(|| Grant { key: request.key.clone(), once_for: Some(*goal) }));
        let text = refusal.unwrap_or_else(|| prompts::granted(call));
        match *agent {
            AgentName::Supervisor => self.add_news(News::Told { text }),
            worker => self.tell(
                worker,
                if self.state.task_of(worker).is_some() { MailKind::Wake } else { MailKind::Quiet },
                text,
            ),
        }
    }
}
