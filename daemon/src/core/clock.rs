//! Whether vigil is up, and when it must next look. Time that nobody was there for counts against nobody.

use super::{Places, prelude::*};

/// What git may take, on top of the commands that have a limit of their own.
pub(super) const GIT: SignedDuration = SignedDuration::from_mins(10);
pub(super) const GIT_IS_LATE: &str = "vigil's own git commands did not finish";

/// The time, as the shell read it.
#[derive(Debug, Clone)]
pub(crate) struct Clock {
    pub now: Timestamp,
    pub zone: jiff::tz::TimeZone,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Uptime {
    /// No deadline counts time before this: a start, or the end of a suspend.
    awake_since: Timestamp,
    last_step: Timestamp,
    /// The user ran `vigil down`.
    down: bool,
}

impl State {
    pub(crate) fn is_down(&self) -> bool {
        self.uptime.down
    }

    /// When `limit` has passed since `since`, in time that vigil was awake for.
    pub(super) fn after(&self, since: Timestamp, limit: SignedDuration) -> Timestamp {
        since.max(self.uptime.awake_since) + limit
    }

    /// When `setup` and this many commands, begun at `since`, will have taken too long.
    pub(super) fn commands_deadline(&self, since: Timestamp, commands: usize) -> Timestamp {
        // A trial may be followed by a second, and by one with the starting tests.
        let runs = i32::try_from(3 * (commands + 1)).unwrap_or(1);
        self.after(since, self.settings().limits.check.0 * runs + GIT)
    }

    /// The next time at which a step is needed even if nothing happens.
    pub(crate) fn next_deadline(&self) -> Option<Timestamp> {
        let agents = self.agents.keys().flat_map(|name| self.agent_deadlines(*name));
        let all = agents
            .chain(self.goals.iter().flat_map(|goal| {
                [
                    self.check_deadline(goal),
                    self.slow_deadline(goal),
                    self.measuring_deadline(goal),
                    goal.rounds_deadline().filter(|_| self.is_supervising()),
                ]
            }))
            .chain(self.jobs.iter().map(|job| self.job_deadline(job)))
            .chain(self.jobs_in_the_way().into_iter().map(|(.., job)| Some(job.status.deadline)))
            .chain(self.user.checkins.iter().map(|checkin| checkin.next))
            .chain(self.user.requests.iter().map(|request| self.request_deadline(request)))
            .chain(self.schedules.repeats.iter().map(|repeat| repeat.next))
            .chain([self.supervisor.held_until(), self.budget_deadline()])
            .chain([self.result_deadline(), self.baseline_deadline(), self.forge_deadline()]);
        all.flatten().min().filter(|_| !self.is_down())
    }

    /// Whether the check or the build with this number still matters.
    pub(crate) fn awaits(&self, number: u32) -> bool {
        let is_measured = self.goals.iter().any(|goal| goal.search.awaits(number));
        is_measured
            || self.result.awaits(number)
            || self.attempts().any(|attempt| attempt.is_checking(number))
    }
}

pub(super) fn started(step: &mut Step, places: Places, new_build: bool) {
    agent::daemon_started(step, &places, new_build);
    if step.state.is_supervising() && !step.state.is_down() {
        log!(step, Resumed, None, "the daemon had ended, and has taken the night up again");
    }
    step.state.places = places;
    wake_up(step);
    night::daemon_started(step);
}

pub(super) fn down(step: &mut Step, keep_agents: bool) -> String {
    step.state.uptime.down = true;
    log!(step, Down, None, "you stopped vigil");
    result::give_up_request(step);
    if keep_agents {
        return "The daemon is stopped, and the agents are still running. `vigil up` resumes.".into();
    }
    agent::rest_all(step, |_, agent| agent.is_up());
    let (state, mut words) =
        (&*step.state, "vigil is stopped, and all work is kept. `vigil up` resumes.".to_owned());
    words.extend((!state.schedules.repeats.is_empty()).then_some(" No scheduled plan runs until then."));
    words.extend(state.jobs.iter().any(Job::is_live).then_some(" Jobs go on running; see `vigil job list`."));
    let on_engines = state.goals.iter().filter(|goal| goal.is_checking() && goal.terms.engine.is_some());
    words.extend(on_engines.map(|goal| format!(" {}'s check goes on running on its engine.", goal.id)));
    words
}

/// Undoes `vigil down`.
pub(super) fn resume(step: &mut Step) {
    if take(&mut step.state.uptime.down) {
        step.state.schedules.skip_missed();
        wake_up(step);
    }
}

/// The machine was suspended, or its clock was set.
pub(super) fn jumped(step: &mut Step, by: SignedDuration) {
    let what =
        if by.is_negative() { "the clock went back" } else { "the machine slept, or its clock jumped, for" };
    log!(step, Gap, None, "{what} {}", text::span(by.abs()));
    wake_up(step);
}

/// Restarts every deadline from now, and brings times that now lie ahead back to now.
pub(super) fn wake_up(step: &mut Step) {
    let (State { uptime, supervisor, agents, goals, jobs, result, pulls, user, .. }, now) =
        (&mut *step.state, step.now);
    uptime.awake_since = now;
    supervisor.stop_holding();
    if now < uptime.last_step {
        let mut rewind = |time: &mut Timestamp| *time = now.min(*time);
        agents.values_mut().for_each(|agent| agent.rewind(&mut rewind));
        goals.iter_mut().for_each(|goal| goal.rewind(&mut rewind));
        jobs.iter_mut().for_each(|job| job.rewind(&mut rewind));
        result.rewind(&mut rewind);
        pulls.rewind(&mut rewind);
        user.rewind(&mut rewind);
    }
}

/// What a room hands each of its past times to, when the clock has gone back.
pub(super) type Rewind<'a> = &'a mut dyn FnMut(&mut Timestamp);

pub(super) fn end_step(step: &mut Step) {
    step.state.uptime.last_step = step.now;
}
