//! Check-ins: the supervisor's regular look at the work.

use jiff::{SignedDuration, Timestamp};
use vigil_prompts::News;
use vigil_protocol::{
    CheckinId, Role,
    api::EditCheckin,
    status::{Adder, CheckinStatus, WaitOn},
    tools::CheckinAction,
};

use super::{
    Step,
    state::{Checkin, Schedule, State},
};
use crate::config::{Cadence, Length, TimeOfDay};

const DEFAULT: CheckinId = CheckinId(1);
/// The most that the supervisor may add, and how often they may fire. More would be polling.
const SUPERVISOR_MOST: usize = 5;
const SUPERVISOR_SHORTEST: SignedDuration = SignedDuration::from_mins(1);

impl Step<'_> {
    /// Changes the check-ins, and lists them as they now are.
    pub(super) fn edit_checkin(&mut self, edit: EditCheckin, who: Adder) -> Result<Vec<String>, String> {
        let EditCheckin { action, id, every, once, prompt } = edit;
        let schedule = every.map(|every| self.schedule(&every, once, who)).transpose()?;
        let needed = || "say when, as in 20m, 03:00 or a cron line".to_owned();
        let (id, verb) = match action {
            CheckinAction::List => return Ok(self.checkin_lines()),
            CheckinAction::Add => (self.add_checkin(schedule.ok_or_else(needed)?, prompt, who)?, "added"),
            _ => {
                let id = id.unwrap_or(DEFAULT);
                let index = self.state.checkins.iter().position(|checkin| checkin.id == id);
                let index = index.ok_or_else(|| format!("there is no check-in {id}"))?;
                let running = self.state.is_supervising() && !self.state.is_paused();
                let checkin = &mut self.state.checkins[index];
                let is_theirs = who == Adder::User || checkin.added_by == Adder::Supervisor;
                let verb = match action {
                    _ if who != Adder::User && checkin.added_by == Adder::User => {
                        return Err(format!("{id} is the user's own"));
                    }
                    CheckinAction::Set if id == DEFAULT && matches!(schedule, Some(Schedule::Once(_))) => {
                        return Err(format!("{id} repeats; add another check-in for a single time"));
                    }
                    CheckinAction::Set => {
                        (checkin.schedule, checkin.next) = (schedule.ok_or_else(needed)?, None);
                        "set"
                    }
                    _ if !is_theirs => return Err(format!("you can only `set` the cadence of {id}")),
                    CheckinAction::Remove if id == DEFAULT => {
                        return Err(format!("{id} is built in; pause it instead"));
                    }
                    CheckinAction::Remove => {
                        self.state.checkins.remove(index);
                        "removed"
                    }
                    CheckinAction::Now if who != Adder::User || !running => {
                        return Err("a check-in can be fired only by the user, while a plan runs".into());
                    }
                    CheckinAction::Now => {
                        self.check_in(self.state.checkins[index].prompt.clone());
                        "fired"
                    }
                    _ => {
                        checkin.paused = action == CheckinAction::Pause;
                        if checkin.paused { "paused" } else { "resumed" }
                    }
                };
                (id, verb)
            }
        };
        self.log(
            "checkin",
            None,
            format!("{} {verb} the check-in {id}", if who == Adder::User { "you" } else { "the supervisor" }),
        );
        self.fire_checkins();
        Ok(self.checkin_lines())
    }

    fn schedule(&self, text: &str, once: bool, who: Adder) -> Result<Schedule, String> {
        if let Some(at) = text.parse::<TimeOfDay>().ok().and_then(|time| time.next(self.now, self.zone)) {
            return Ok(Schedule::Once(at));
        }
        let cadence: Cadence =
            text.parse().map_err(|error| format!("{error}; a time of day, like 03:00, fires once"))?;
        let first = cadence.next(self.now, self.zone).ok_or("that time never comes")?;
        let gap = cadence.next(first, self.zone).map(|second| second.duration_since(first));
        if who == Adder::Supervisor && gap.is_some_and(|gap| gap < SUPERVISOR_SHORTEST) {
            return Err(format!("the shortest interval is {}", Length(SUPERVISOR_SHORTEST)));
        }
        Ok(if once { Schedule::Once(first) } else { Schedule::Repeat(cadence) })
    }

    fn add_checkin(
        &mut self,
        schedule: Schedule,
        prompt: Option<String>,
        added_by: Adder,
    ) -> Result<CheckinId, String> {
        let theirs =
            self.state.checkins.iter().filter(|checkin| checkin.added_by == Adder::Supervisor).count();
        if added_by == Adder::Supervisor && theirs >= SUPERVISOR_MOST {
            return Err(format!("you have added {SUPERVISOR_MOST} already; remove one"));
        }
        self.state.counters.checkin += 1;
        let (id, prompt) =
            (CheckinId(self.state.counters.checkin), prompt.filter(|prompt| !prompt.trim().is_empty()));
        self.state.checkins.push(Checkin { id, schedule, prompt, added_by, paused: false, next: None });
        Ok(id)
    }

    /// Gives the default check-in the cadence that the settings now ask for.
    pub(super) fn reset_checkin(&mut self, cadence: Cadence) {
        match self.state.checkins.first_mut() {
            Some(default) => (default.schedule, default.next) = (Schedule::Repeat(cadence), None),
            None => drop(self.add_checkin(Schedule::Repeat(cadence), None, Adder::Vigil)),
        }
    }

    fn checkin_lines(&self) -> Vec<String> {
        self.state
            .checkin_statuses()
            .iter()
            .map(|checkin| describe(checkin, |at| self.local_time(at)))
            .collect()
    }

    pub(super) fn fire_checkins(&mut self) {
        let (running, now) = (self.state.is_supervising() && self.state.halt().is_none(), self.now);
        let mut due = Vec::new();
        self.state.checkins.retain_mut(|checkin| {
            checkin.next = checkin.next.filter(|_| running && !checkin.paused);
            let fires = checkin.next.take_if(|at| *at <= now).is_some();
            due.extend(fires.then(|| checkin.prompt.clone()));
            if checkin.next.is_none() && running && !checkin.paused {
                checkin.next = match &checkin.schedule {
                    Schedule::Once(_) if fires => return false,
                    Schedule::Once(at) => Some((*at).max(now + SignedDuration::from_secs(1))),
                    // Counting from now makes it fire once, however many times were slept through.
                    Schedule::Repeat(cadence) => cadence.next(now, self.zone),
                };
            }
            true
        });
        if due.is_empty() {
            return;
        }
        let waits = self.state.waits();
        let at_work = self.state.slot_holders().any(|goal| waits.on(goal) == Some(WaitOn::Worker));
        if due.iter().any(Option::is_some)
            || (at_work && self.state.worker_requests() != self.state.requests_seen)
        {
            self.log("checkin", None, "check-in: the supervisor looks at the work");
            due.into_iter().for_each(|prompt| self.check_in(prompt));
        } else {
            self.log("checkin", None, "check-in: nothing new, so no model was called");
            self.notice(format!("Check-in at {}: nothing new to judge.", self.local_time(now)));
        }
    }

    /// At most one check-in is pending. Another joins it.
    pub(super) fn check_in(&mut self, prompt: Option<String>) {
        let pending = self.state.news.extract_if(.., |news| matches!(news, News::CheckIn { .. })).next();
        let mut prompts = if let Some(News::CheckIn { prompts }) = pending { prompts } else { Vec::new() };
        prompts.extend(prompt.filter(|prompt| !prompts.contains(prompt)));
        self.add_news(News::CheckIn { prompts });
    }
}

impl State {
    /// How many requests the workers have made. While it stands still, there is nothing new to judge.
    pub(super) fn worker_requests(&self) -> u64 {
        let workers = self.agents.iter().filter(|(name, _)| name.role() == Role::Worker);
        workers.map(|(_, worker)| worker.spend.requests).sum()
    }

    pub(crate) fn checkin_statuses(&self) -> Vec<CheckinStatus> {
        let status = |checkin: &Checkin| {
            let (every, next) = match &checkin.schedule {
                Schedule::Repeat(cadence) => (cadence.to_string(), checkin.next),
                Schedule::Once(at) => ("once".into(), checkin.next.or(Some(*at))),
            };
            CheckinStatus {
                id: checkin.id,
                every,
                next,
                paused: checkin.paused,
                prompt: checkin.prompt.clone(),
                added_by: checkin.added_by,
            }
        };
        self.checkins.iter().map(status).collect()
    }
}

pub(crate) fn describe(checkin: &CheckinStatus, time: impl Fn(Timestamp) -> String) -> String {
    let every = checkin.every.parse::<Cadence>().map_or(checkin.every.clone(), |cadence| cadence.describe());
    let next = match checkin.next {
        _ if checkin.paused => "paused".into(),
        Some(at) => format!("next at {}", time(at)),
        None => "while a plan runs".into(),
    };
    let whose = if checkin.added_by == Adder::Vigil {
        String::new()
    } else {
        format!(", added by the {}", checkin.added_by)
    };
    let prompt =
        checkin.prompt.as_ref().map(|prompt| format!(": {}", vigil_protocol::text::line(prompt, 200)));
    format!("{:<4}{every}, {next}{whose}{}", checkin.id, prompt.unwrap_or_default())
}
