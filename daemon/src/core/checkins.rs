//! Check-ins: the supervisor's regular look at the work.

use vigil_prompts::News;
use vigil_protocol::{AgentName, CheckinId, status::CheckinStatus};

use super::{
    Step,
    state::{Checkin, State},
};
use crate::config::Cadence;

const DEFAULT: CheckinId = CheckinId(1);

impl Step<'_> {
    pub(super) fn set_checkin(&mut self, cadence: Cadence, who: &str) -> String {
        self.log("checkin", None, format!("{who} set the check-in to {}", cadence.describe()));
        self.reset_checkin(cadence);
        self.fire_checkins();
        self.checkin_lines().join("\n")
    }

    pub(super) fn reset_checkin(&mut self, cadence: Cadence) {
        match self.state.checkins.iter_mut().find(|checkin| checkin.id == DEFAULT) {
            Some(checkin) => (checkin.cadence, checkin.next) = (cadence, None),
            None => self.state.checkins.push(Checkin { id: DEFAULT, cadence, next: None, seen: 0 }),
        }
    }

    pub(super) fn checkin_lines(&self) -> Vec<String> {
        let line = |checkin: &Checkin| {
            let next =
                checkin.next.map_or("from Ready on".into(), |at| format!("next at {}", self.local_time(at)));
            format!("{} {}, {next}", checkin.id, checkin.cadence.describe())
        };
        self.state.checkins.iter().map(line).collect()
    }

    pub(super) fn fire_checkins(&mut self) {
        let workers = self.state.agents.iter().filter(|(name, _)| **name != AgentName::Supervisor);
        let requests = workers.map(|(_, worker)| worker.spend.requests).sum();
        let supervising = self.state.is_supervising();
        for index in 0..self.state.checkins.len() {
            let checkin = &mut self.state.checkins[index];
            if !supervising {
                checkin.next = None;
                continue;
            }
            let due = match checkin.next {
                Some(at) if at > self.now => continue,
                next => next.is_some(),
            };
            // Counting from now makes it fire once, however many times were slept through.
            checkin.next = checkin.cadence.next(self.now, self.zone);
            if !due {
                continue;
            }
            if std::mem::replace(&mut checkin.seen, requests) != requests
                && self.state.slot_holder().is_some()
            {
                self.log("checkin", None, "check-in: the supervisor looks at the work");
                self.add_news(News::CheckIn);
            } else {
                self.log("checkin", None, "check-in: nothing new, so no model was called");
                self.notice(format!("Check-in at {}: nothing new to judge.", self.local_time(self.now)));
            }
        }
    }
}

impl State {
    pub(super) fn checkin_statuses(&self) -> Vec<CheckinStatus> {
        let status = |checkin: &Checkin| CheckinStatus {
            id: checkin.id,
            every: checkin.cadence.to_string(),
            next: checkin.next,
        };
        self.checkins.iter().map(status).collect()
    }
}
