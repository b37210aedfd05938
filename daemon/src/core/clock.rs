//! Time that nobody was there for counts against nobody.

use jiff::SignedDuration;
use vigil_protocol::text;

use super::{
    Step,
    state::{Baseline, LastLook, Phase},
};

impl Step<'_> {
    /// The machine was suspended, or its clock was set.
    pub(super) fn clock_jumped(&mut self, by: SignedDuration) {
        let what = if by.is_negative() {
            "the clock went back"
        } else {
            "the machine slept, or its clock jumped, for"
        };
        self.log("gap", None, format!("{what} {}", text::span(by.abs())));
        self.wake_up();
    }

    /// Restarts every deadline from now, and brings times that now lie ahead back to now.
    pub(super) fn wake_up(&mut self) {
        let (state, now) = (&mut *self.state, self.now);
        let went_back = now < state.last_step;
        (state.awake_since, state.gathering) = (now, None);
        if !went_back {
            return;
        }
        let mut times = Vec::new();
        for agent in state.agents.values_mut() {
            times.extend([
                &mut agent.since,
                &mut agent.launched,
                &mut agent.last_sign,
                &mut agent.last_request.0,
            ]);
            times.extend(
                agent.last_human.iter_mut().chain(&mut agent.dialog).chain(&mut agent.unwanted_since),
            );
            times.extend(
                agent
                    .halt_by
                    .iter_mut()
                    .chain(agent.wheel.iter_mut().flat_map(|wheel| [&mut wheel.since, &mut wheel.last_key])),
            );
            times.extend(agent.mail.iter_mut().map(|sent| &mut sent.at));
        }
        for goal in &mut state.goals {
            if let Phase::Checking { since, .. }
            | Phase::Citing { since, .. }
            | Phase::Signing { since, .. } = &mut goal.phase
            {
                times.push(since);
            }
            if let Baseline::Running { since, .. } = &mut goal.baseline {
                times.push(since);
            }
            times.extend(goal.waiting_since.iter_mut().map(|(_, since)| since));
        }
        if let LastLook::Running { since, .. } = &mut state.last_look {
            times.push(since);
        }
        times.extend(
            state.requests.iter_mut().filter_map(|request| request.waiting.as_mut()).map(|(_, since)| since),
        );
        times.extend(state.sync.iter_mut().map(|sync| &mut sync.since));
        times.extend(state.jobs.iter_mut().map(|job| &mut job.last_output));
        times.into_iter().for_each(|time| *time = now.min(*time));
        state.checkins.iter_mut().for_each(|checkin| checkin.next = None);
    }
}
