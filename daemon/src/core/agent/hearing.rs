//! What a host reports of its agent.

use vigil_protocol::{
    digest::Spend,
    message::{AgentEvent, Ending, Session, ToDaemon},
};

use super::{accounts, ladder, life::died, mail::receipt, outages, takeover::person_stepped_in};
use crate::core::{prelude::*, route};

/// Turns without a change to the plan file before the supervisor is reminded of it.
const UPKEEP_TURNS: u32 = 8;

pub(crate) fn heard(step: &mut Step, ToDaemon { agent: name, run, seq, event }: ToDaemon) {
    let Some(agent) = step.state.agents.get_mut(&name) else { return };
    let (now, call) = (step.now, CallId { agent: name, run, seq });
    // A receipt is true whichever run it came from, and however often.
    if let AgentEvent::Receipt { id, stage } = &event {
        return receipt(step, name, id, *stage);
    }
    let is_current = agent.process.run == run;
    if !agent.process.hear(run, seq) || !is_current && !matches!(event, AgentEvent::Called { .. }) {
        return;
    }
    if is_current {
        agent.stir(now);
    }
    match event {
        AgentEvent::Pulse { spend } => pulse(step, name, spend),
        AgentEvent::Called { tool, arguments } => route::call(step, call, &tool, &arguments),
        _ if !agent.is_up() => {}
        AgentEvent::Spawned { process } => agent.process.spawned(process),
        AgentEvent::Connected(session) => connected(step, name, session),
        AgentEvent::ModelChanged { model } => {
            (agent.model.chosen, agent.model.by_person, agent.model.outage) =
                (Some(model.name.clone()), true, None);
            if let Some(session) = &mut agent.model.session {
                session.model = Some(model);
            }
        }
        AgentEvent::Allowance { windows } => accounts::heard_of(step, name, windows),
        AgentEvent::Progress => ladder::progressed(step, name),
        AgentEvent::Wasting { waste } => ladder::wasting(step, name, waste),
        AgentEvent::Reached { call, refused } => reached(step, name, &call, refused),
        AgentEvent::TurnStarted if agent.is_working() => {}
        AgentEvent::TurnStarted => {
            agent.process.begin_turn(now);
            (agent.activity.last_request, agent.model.hit_limit) = ((now, 0), false);
        }
        AgentEvent::TurnEnded { ending } => turn_ended(step, name, ending),
        AgentEvent::Dialog { open: true } => {
            agent.activity.dialog.get_or_insert(now);
            step.emit(Effect::LookAtDialog { agent: name });
        }
        AgentEvent::Dialog { open: false } => dialog_closed(step, name),
        AgentEvent::HumanSpoke => {
            agent.person.awaits_reply = true;
            person_stepped_in(step, name);
        }
        AgentEvent::HumanActive => agent.person.pressed_key(now),
        AgentEvent::Halted => agent.process.halt_by(None),
        AgentEvent::Asks { call: what, key, outward } => user::asks(step, call, what, key, outward),
        AgentEvent::GaveUp { seq, queued } => step.state.user.gave_up(CallId { seq, ..call }, queued),
        AgentEvent::Compacted => agent::brief(step, name, true),
        AgentEvent::BadMail { cause } => step.log(LogKind::BadMail, None, cause),
        AgentEvent::Exited { clean: true, .. } if name == Supervisor && !step.state.is_supervising() => {
            log!(step, Agent, None, "the supervisor was closed");
            agent::rest(step, name);
        }
        AgentEvent::Exited { cause, .. } => died(step, name, cause),
        AgentEvent::Receipt { .. } => {}
    }
}

fn connected(step: &mut Step, name: AgentName, mut session: Session) {
    let (now, agent) = (step.now, step.agent(name));
    let (first, goal) = (agent.process.life == Life::Starting, agent.goal);
    let had_session = agent.model.session.is_some();
    let same = agent.model.session.take().filter(|old| old.id == session.id);
    let (total, is_new) = (session.spend, same.is_none());
    if is_new {
        agent.model.history = Default::default();
    }
    // Whatever a resumed session spent just before it died has not been counted yet.
    session.spend = same.map_or(total, |old| old.spend);
    let model = session.model.as_ref().map_or("no model".into(), |model| model.name.clone());
    let caveat = session.caveat.as_ref().map(|caveat| format!("; {caveat}")).unwrap_or_default();
    (agent.model.session, agent.shown.banner, agent.shown.screen) = (Some(session), Default::default(), None);
    pulse(step, name, total);
    step.agent(name).process.idle(now);
    dialog_closed(step, name);
    if name == Supervisor {
        night::close_menu(step);
    }
    if first {
        log!(step, Agent, goal, "{name} started, on {model}{caveat}");
    }
    if is_new && !first {
        agent::brief(step, name, true);
    } else if is_new
        && had_session
        && let Some(briefing) = step.state.briefing(name, true)
    {
        // The briefing that waits for it was written for an agent that remembers.
        log!(step, Agent, goal, "{name} has a new session, and is briefed afresh");
        agent::tell(step, name, Briefing, briefing);
    }
}

fn pulse(step: &mut Step, name: AgentName, total: Spend) {
    let now = step.now;
    let more = step.agent(name).count_spend(total, now);
    if let Some(id) = step.state.charged_for(name).filter(|_| more != Spend::default()) {
        step.goal(id).spent(more);
    }
    ladder::no_longer_silent(step, name);
}

fn turn_ended(step: &mut Step, name: AgentName, ending: Ending) {
    ladder::no_longer_silent(step, name);
    let (now, agent) = (step.now, step.agent(name));
    agent.process.idle(now);
    agent.person.awaits_reply = false;
    let upkeep = next(&mut agent.activity.turns).is_multiple_of(UPKEEP_TURNS) && name == Supervisor;
    match ending {
        Ending::Finished => {
            agent.process.finished_turn(now);
            agent.model.failures = 0;
            outages::model_answered(step, name);
            if name == Supervisor {
                ladder::leave_workers_be(step);
            }
        }
        Ending::Interrupted if agent.activity.cut_short => {}
        Ending::Interrupted => person_stepped_in(step, name),
        Ending::Failed { error, failure } => outages::model_failed(step, name, error, failure),
    }
    if let Some(night) = step.state.night.as_ref().filter(|_| upkeep) {
        agent::tell(step, name, Quiet, prompts::upkeep(&night.path));
    }
}

fn reached(step: &mut Step, name: AgentName, call: &str, refused: bool) {
    let words = format!("{name} {} `{call}`", if refused { "was refused" } else { "ran" });
    if let Some(id) = step.state.work_of(name).map(|goal| goal.id)
        && step.goal(id).reached(&words)
    {
        log!(step, Outside, id, "outside its workspace, {words}");
        if name != Supervisor && step.state.is_a_peek(call) {
            step.goal(id).peeked(&words);
        }
    }
}

pub(crate) fn saw(step: &mut Step, name: AgentName, screen: String) {
    // A dialog may have closed meanwhile.
    let is_stuck =
        |agent: &&mut Agent| agent.activity.dialog.is_some() || !agent.is_idle() && !agent.is_working();
    if let Some(agent) = step.state.agents.get_mut(&name).filter(is_stuck) {
        let (goal, words) = (agent.goal, format!("{name}'s pane shows:\n{screen}"));
        agent.shown.screen = Some(screen);
        step.log(LogKind::Screen, goal, words);
    }
}

pub(crate) fn dialog_closed(step: &mut Step, name: AgentName) {
    let (now, agent) = (step.now, step.agent(name));
    if agent.activity.dialog.take().is_some() {
        agent.process.count_from(now);
        agent.shown.screen = None;
        user::withdraw(step, |asked| asked.why == Why::Dialog(name));
    }
}
