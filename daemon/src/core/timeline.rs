//! What each agent is doing, noted whenever that changes. The timeline and the report's hours are made from it.

use vigil_protocol::{
    AgentName,
    status::{Doing, WaitOn},
};

use super::{
    Shift, Step,
    state::{Agent, Life, State},
    waiting::Waits,
};

impl State {
    fn doing(&self, name: AgentName, agent: &Agent, waits: &Waits<'_>) -> (Doing, Option<WaitOn>) {
        let waiting = |on| (Doing::Waiting, Some(on));
        match (&agent.life, self.goal_of(name).and_then(|goal| waits.on(goal))) {
            _ if !self.is_supervising() || self.down => (Doing::Off, None),
            (Life::Stopped, _) => (Doing::Off, None),
            _ if agent.wheel.is_some() || agent.dialog.is_some() || self.awaited_request(name).is_some() => {
                waiting(WaitOn::Human)
            }
            (Life::Working | Life::Starting | Life::Preparing, _) => (Doing::Working, None),
            _ if agent.outage.is_some() => (Doing::Limited, None),
            (_, Some(WaitOn::Worker)) => (Doing::Idle, None),
            (_, Some(on)) => waiting(on),
            _ if name != AgentName::Supervisor => (Doing::Off, None),
            _ if self.supervisor_question().is_some() => waiting(WaitOn::Human),
            _ if self.awaited_job(name).is_some() => waiting(WaitOn::Job),
            _ => (Doing::Idle, None),
        }
    }
}

impl Step<'_> {
    pub(super) fn note_shifts(&mut self) {
        let (state, waits) = (&*self.state, self.state.waits());
        let shift = |(name, agent): (&AgentName, &Agent)| {
            let (doing, on) = state.doing(*name, agent, &waits);
            ((doing, on) != agent.doing).then_some(Shift { agent: *name, doing, on })
        };
        self.out.shifts = state.agents.iter().filter_map(shift).collect();
        for Shift { agent, doing, on } in self.out.shifts.clone() {
            self.agent(agent).doing = (doing, on);
        }
    }
}
