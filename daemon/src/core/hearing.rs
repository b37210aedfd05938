//! What a host reports of its agent.

use jiff::SignedDuration;
use vigil_prompts as prompts;
use vigil_protocol::{
    AgentName,
    digest::Spend,
    message::{AgentEvent, Ending, Session, ToDaemon},
};

use super::{
    Step,
    state::{CallId, Life, MailKind, Why},
};

/// An agent that finishes a turn this long after it was last revived has run well.
const RAN_WELL: SignedDuration = SignedDuration::from_mins(30);

/// Turns without a change to the plan file before the supervisor is reminded of it.
const UPKEEP_TURNS: u32 = 8;

/// How many of a goal's latest calls outside its workspace are shown at sign-off. The log has them all.
const REACHES: usize = 20;

impl Step<'_> {
    pub(super) fn heard(&mut self, ToDaemon { agent: name, run, seq, event }: ToDaemon) {
        let Some(agent) = self.state.agents.get_mut(&name) else { return };
        // A receipt is true whichever run it came from, and however often.
        if let AgentEvent::Receipt { id, stage } = &event {
            return self.receipt(name, id, *stage);
        }
        let Some(heard) = agent.heard.get_mut(&run).filter(|heard| **heard < seq) else { return };
        *heard = seq;
        if agent.run == run {
            agent.last_sign = self.now;
        } else if !matches!(event, AgentEvent::Called { .. }) {
            return;
        }
        let now = self.now;
        match event {
            AgentEvent::Pulse { spend } => self.pulse(name, spend),
            AgentEvent::Called { tool, arguments } => {
                self.called(CallId { agent: name, run, seq }, &tool, &arguments)
            }
            _ if !agent.life.is_up() => {}
            AgentEvent::Spawned { process } => agent.process = Some(process),
            AgentEvent::Connected(session) => self.connected(name, session),
            AgentEvent::ModelChanged { model } => {
                (agent.model, agent.person_chose_model, agent.outage) =
                    (Some(model.name.clone()), true, None);
                agent.session.iter_mut().for_each(|session| session.model = Some(model.clone()));
            }
            AgentEvent::Progress => self.progressed(name),
            AgentEvent::Wasting { waste } => self.wasting(name, waste),
            AgentEvent::Reached { call, refused } => self.reached(name, &call, refused),
            AgentEvent::TurnStarted => self.set_life(name, Life::Working),
            AgentEvent::TurnEnded { ending } => self.turn_ended(name, ending),
            AgentEvent::Dialog { open: true } => agent.dialog = agent.dialog.or(Some(now)),
            AgentEvent::Dialog { open: false } => self.dialog_closed(name),
            AgentEvent::HumanSpoke => self.person_stepped_in(name),
            AgentEvent::HumanActive => agent.wheel.iter_mut().for_each(|wheel| wheel.last_key = now),
            AgentEvent::Halted => agent.halt_by = None,
            AgentEvent::Asks { call, key, outward } => {
                self.asks(CallId { agent: name, run, seq }, call, key, outward)
            }
            AgentEvent::GaveUp { seq, queued } => self.gave_up(CallId { agent: name, run, seq }, queued),
            AgentEvent::Compacted => self.brief(name),
            AgentEvent::BadMail { cause } => self.log("bad_mail", None, cause),
            AgentEvent::Exited { clean: true, .. }
                if name == AgentName::Supervisor && !self.state.is_supervising() =>
            {
                self.log("agent", None, "the supervisor was closed");
                self.end(name, Life::Resting);
            }
            AgentEvent::Exited { cause, .. } => self.died(name, cause),
            AgentEvent::Receipt { .. } => {}
        }
    }

    fn connected(&mut self, name: AgentName, mut session: Session) {
        let agent = self.agent(name);
        let (first, goal) = (agent.life == Life::Starting, agent.goal);
        let same = agent.session.take().filter(|old| old.id == session.id);
        let (total, switched) = (session.spend, !first && same.is_none());
        // Whatever a resumed session spent just before it died has not been counted yet.
        session.spend = same.map_or(total, |old| old.spend);
        let model = session.model.as_ref().map_or("no model".into(), |model| model.name.clone());
        let caveat = session.caveat.as_ref().map(|caveat| format!("; {caveat}")).unwrap_or_default();
        agent.session = Some(session);
        agent.banner = Default::default();
        agent.screen = None;
        self.pulse(name, total);
        self.set_life(name, Life::Idle);
        self.dialog_closed(name);
        if name == AgentName::Supervisor {
            self.close_menu();
        }
        if first {
            self.log("agent", goal, format!("{name} started, on {model}{caveat}"));
        }
        if switched {
            self.brief(name);
        }
    }

    fn pulse(&mut self, name: AgentName, total: Spend) {
        let now = self.now;
        let agent = self.agent(name);
        let is_live = agent.life == Life::Working;
        if let Some(session) = &mut agent.session {
            if total.requests > session.spend.requests {
                agent.last_request = (now, 0);
            }
            let more = total.since(session.spend);
            // An agent may know no price for a model that it was thought to.
            session
                .model
                .iter_mut()
                .for_each(|model| model.unpriced |= more.unpriced_tokens > 0 && more.usd == 0.0 && is_live);
            agent.spend += more;
            session.spend = total;
        }
        self.no_longer_silent(name);
    }

    fn turn_ended(&mut self, name: AgentName, ending: Ending) {
        self.set_life(name, Life::Idle);
        self.no_longer_silent(name);
        let now = self.now;
        let agent = self.agent(name);
        agent.turns += 1;
        let upkeep = name == AgentName::Supervisor && agent.turns.is_multiple_of(UPKEEP_TURNS);
        match ending {
            Ending::Finished => {
                if now.duration_since(agent.launched) > RAN_WELL {
                    agent.deaths = 0;
                }
                agent.failures = 0;
                self.model_answered(name);
                if name == AgentName::Supervisor {
                    self.leave_workers_be();
                }
            }
            Ending::Interrupted if agent.cut_short => {}
            Ending::Interrupted => self.person_stepped_in(name),
            Ending::Failed { error, failure } => self.model_failed(name, error, failure),
        }
        if let Some(night) = self.state.night.as_ref().filter(|_| upkeep) {
            self.tell(name, MailKind::Quiet, prompts::upkeep(&night.path));
        }
    }

    fn reached(&mut self, name: AgentName, call: &str, refused: bool) {
        let Some(id) = self.state.work_of(name).map(|goal| goal.id) else {
            return;
        };
        let words = format!("{name} {} `{call}`", if refused { "was refused" } else { "ran" });
        let reaches = &mut self.goal(id).reaches;
        if !reaches.contains(&words) {
            reaches.push(words.clone());
            reaches.drain(..reaches.len().saturating_sub(REACHES));
            self.log("outside", Some(id), format!("outside its workspace, {words}"));
        }
    }

    pub(super) fn saw(&mut self, name: AgentName, screen: String) {
        if let Some(agent) = self.state.agents.get_mut(&name) {
            agent.screen = Some(screen.clone());
            let goal = agent.goal;
            self.log("screen", goal, format!("{name}'s pane shows:\n{screen}"));
        }
    }

    pub(super) fn dialog_closed(&mut self, name: AgentName) {
        if self.agent(name).dialog.take().is_some() {
            self.agent(name).since = self.now;
            self.withdraw(|why| why == Why::Dialog(name));
        }
    }
}
