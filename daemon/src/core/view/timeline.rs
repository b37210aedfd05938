//! Where the time goes: what each goal waits on and what each agent does, noted whenever that changes.

use vigil_protocol::status::Doing;

use super::waiting::Waits;
use crate::core::{Shift, prelude::*};

fn doing(state: &State, name: AgentName, agent: &Agent, waits: &Waits<'_>) -> (Doing, Option<WaitOn>) {
    let waiting = |on| (Doing::Waiting, Some(on));
    match state.goal_of(name).and_then(|goal| waits.on(goal)) {
        _ if !state.is_supervising() || state.is_down() || agent.is_stopped() => (Doing::Off, None),
        _ if agent.is_taken_over() => waiting(WaitOn::Human),
        _ if state.is_blocked(name) && agent.model.outage.is_none() => waiting(WaitOn::Human),
        _ if agent.is_launched() && !agent.is_idle() => (Doing::Working, None),
        _ if agent.model.outage.is_some() => (Doing::Limited, None),
        Some(WaitOn::Worker) => (Doing::Idle, None),
        Some(on) => waiting(on),
        None if name != Supervisor => (Doing::Off, None),
        None if state.halt_of(Supervisor).is_some() => waiting(WaitOn::Human),
        None if state.awaited_job(name).is_some() => waiting(WaitOn::Job),
        None => (Doing::Idle, None),
    }
}

pub(crate) fn count_time(step: &mut Step) {
    let (state, waits) = (&*step.state, step.state.waits());
    let counting = state.is_supervising() && !state.is_down();
    let goals = Vec::from_iter(state.goals.iter().map(|goal| waits.on(goal).filter(|_| counting)));
    let agents = Vec::from_iter(state.agents.iter().map(|(name, agent)| doing(state, *name, agent, &waits)));
    step.state.goals.iter_mut().zip(goals).for_each(|(goal, on)| goal.wait_on(on, step.now));
    for ((&name, agent), (doing, on)) in step.state.agents.iter_mut().zip(agents) {
        step.out.shifts.extend(agent.show_doing((doing, on)).then_some(Shift { agent: name, doing, on }));
    }
}
