//! Plans that repeat. Each is a standing approval of exact bytes, under the settings that Ready binds.

use vigil_protocol::ScheduleId;

use super::{PlanFile, planning};
use crate::{
    config::{Bound, Cadence},
    core::prelude::*,
};

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Schedules {
    pub repeats: Vec<Repeat>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Repeat {
    pub id: ScheduleId,
    /// With the date, this names each run's plan file and branch.
    pub name: String,
    pub text: String,
    /// The hash of its frozen check files.
    pub checks: Option<String>,
    pub bound: Bound,
    pub cadence: Cadence,
    pub next: Option<Timestamp>,
    /// What came of the last time that it was due.
    pub last: Option<String>,
}

impl Schedules {
    /// A run that the user kept from happening is not made up.
    pub(in crate::core) fn skip_missed(&mut self) {
        self.repeats.iter_mut().for_each(|repeat| repeat.next = None);
    }
}

/// Why a scheduled run may not replace the present plan.
fn obstacle(state: &State) -> Option<&'static str> {
    let night = state.night.as_ref()?;
    let is_drafting = night.file != PlanFile::Missing || state.supervisor().is_some_and(Agent::is_working);
    let (is_users, is_in_hand) = (night.schedule.is_none(), state.agents.values().any(Agent::is_taken_over));
    match night.progress.stage {
        NightStage::Starting | NightStage::Supervising => Some("another plan is running"),
        NightStage::Planning if is_users && is_drafting => Some("another plan is being drafted"),
        _ if is_in_hand => Some("you have taken over a worker of the last plan"),
        _ if state.result.is_busy() => Some("the last plan's result is being checked"),
        _ => None,
    }
}

pub(crate) fn add_schedule(step: &mut Step, mut repeat: Repeat) -> Answer {
    let twin = |known: &&Repeat| known.text == repeat.text && known.cadence == repeat.cadence;
    if let Some(Repeat { id, .. }) = step.state.schedules.repeats.iter().find(twin) {
        return refuse(
            format!("{id} is that very schedule"),
            format!("to approve it under new settings, first run `vigil schedule remove {id}`"),
        );
    }
    let id = ScheduleId(next(&mut step.state.counters.schedule));
    (repeat.id, repeat.next) = (id, repeat.cadence.next(step.now, step.zone));
    let first = repeat.next.map(|at| step.local_time(at)).unwrap_or_default();
    log!(step, Schedule, None, "you scheduled {} as {id}, {}", repeat.name, repeat.cadence.describe());
    step.state.schedules.repeats.push(repeat);
    Ok(format!(
        "{id} first runs at {first}, with nobody asked. Later edits to the file change nothing.\n\
         Unless you have set `setup`, each run installs what the project's lock files call for at that time.\n\
         It needs the daemon: `vigil service install` brings that back after a reboot."
    ))
}

pub(crate) fn remove_schedule(step: &mut Step, id: ScheduleId) -> Answer {
    if step.state.schedules.repeats.extract_if(.., |repeat| repeat.id == id).count() == 0 {
        return Err(
            Problem::bad_input(format!("there is no schedule {id}")).next("see `vigil schedule list`")
        );
    }
    log!(step, Schedule, None, "you removed {id}");
    Ok(format!("{id} is removed. A run that has begun goes on."))
}

/// Counting from now makes each fire once, however many times were slept through.
pub(crate) fn fire_schedules(step: &mut Step) {
    for index in 0..step.state.schedules.repeats.len() {
        let repeat = &mut step.state.schedules.repeats[index];
        let due = repeat.next.take_if(|at| *at <= step.now).is_some();
        repeat.next = repeat.next.or_else(|| repeat.cadence.next(step.now, step.zone));
        if due {
            let date = step.now.to_zoned_datetime(step.zone.clone()).date();
            let (id, name, text) = (repeat.id, format!("{}-{date}", repeat.name), repeat.text.clone());
            let checks = repeat.checks.clone();
            match obstacle(step.state) {
                Some(cause) => skip(step, id, cause),
                None => step.emit(Effect::Repeat { id, name, text, checks }),
            }
        }
    }
}

pub(crate) fn repeated(step: &mut Step, id: ScheduleId, approval: Result<Box<Approval>, String>) {
    let Some(repeat) = step.state.schedules.repeats.iter().find(|repeat| repeat.id == id) else { return };
    let approval = match (approval, obstacle(step.state)) {
        _ if step.state.is_down() => return skip(step, id, "vigil was stopped"),
        (_, Some(cause)) => return skip(step, id, cause),
        (Err(cause), _) => return skip(step, id, &cause),
        (Ok(approval), None) => Approval { bound: Some(repeat.bound.clone()), ..*approval },
    };
    let was_following = step.state.pulls.statuses().iter().any(|pull| pull.followed);
    let unlanded = planning::close(step);
    if was_following {
        user::notify(step, None, &format!("{id} has begun a new plan. {}", unlanded.trim_end()));
    }
    if !unlanded.is_empty() {
        step.log(LogKind::Schedule, None, unlanded.trim_end());
        user::notice(step, unlanded);
    }
    planning::open(step, approval.path.clone()).schedule = Some(id);
    match night::approve(step, approval, None) {
        Ok(_) => note_run(step, id, "started"),
        Err(problem) => skip(step, id, &problem.cause),
    }
}

fn skip(step: &mut Step, id: ScheduleId, cause: &str) {
    let words = format!("the scheduled plan {id} was skipped, because {cause}");
    user::alert(step, LogKind::Skipped, None, words);
    note_run(step, id, &format!("skipped, because {cause}"));
}

pub(super) fn note_run(step: &mut Step, id: ScheduleId, how: &str) {
    let at = step.now.to_zoned_datetime(step.zone.clone()).strftime("%-d %b %H:%M");
    if let Some(repeat) = step.state.schedules.repeats.iter_mut().find(|repeat| repeat.id == id) {
        repeat.last = Some(format!("{at}: {how}"));
    }
}
