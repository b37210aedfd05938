//! Check-ins: the supervisor's regular look at the work.

use vigil_protocol::{CheckinId, api::EditCheckin, tools::CheckinAction};

use crate::{
    config::{Cadence, Length, TimeOfDay},
    core::prelude::*,
};

const DEFAULT: CheckinId = CheckinId(1);
/// The most that the supervisor may add, and how often they may fire. More would be polling.
const SUPERVISOR_MOST: usize = 5;
const SUPERVISOR_SHORTEST: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkin {
    pub id: CheckinId,
    pub schedule: Schedule,
    /// The user's words. No change of schedule touches them.
    pub prompt: Option<String>,
    pub added_by: Adder,
    pub paused: bool,
    pub next: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Schedule {
    Repeat(Cadence),
    Once(Timestamp),
}

/// Changes the check-ins, and lists them as they now are.
pub(crate) fn edit_checkin(step: &mut Step, edit: EditCheckin, who: Adder) -> Result<Vec<String>, String> {
    let EditCheckin { action, id, every, once, prompt } = edit;
    let schedule = every.map(|every| read_schedule(step, &every, once, who)).transpose()?;
    let schedule = schedule.ok_or_else(|| "say when, as in 20m, 03:00 or a cron line".to_owned());
    // The default check-in repeats, so a time of day for it is one more.
    let is_once = who == Adder::User
        && id.is_none()
        && action == CheckinAction::Set
        && matches!(schedule, Ok(Schedule::Once(_)));
    let id = id.unwrap_or(DEFAULT);
    let done = match if is_once { CheckinAction::Add } else { action } {
        CheckinAction::List => None,
        CheckinAction::Add => Some((add(step, schedule?, prompt, who)?, "added")),
        _ => Some((id, change(step, id, action, schedule, who)?)),
    };
    let said = match done {
        Some((_, "fired")) => Some("The supervisor looks at the work now.".into()),
        Some((DEFAULT, "set")) if who == Adder::User => Some(
            "This holds for the present plan. To keep it, set `every` under [checkin] in the config.".into(),
        ),
        _ => None,
    };
    if let Some((id, verb)) = done {
        let who = if who == Adder::User { "you" } else { "the supervisor" };
        log!(step, Checkin, None, "{who} {verb} the check-in {id}");
        fire_checkins(step);
    }
    let line = |checkin| crate::render::checkin(checkin, |at| step.local_time(at));
    Ok(step.state.checkin_statuses().iter().map(line).chain(said).collect())
}

fn change(
    step: &mut Step,
    id: CheckinId,
    action: CheckinAction,
    schedule: Result<Schedule, String>,
    who: Adder,
) -> Result<&'static str, String> {
    let (running, checkins) =
        (step.state.is_supervising() && !step.state.is_paused(), &mut step.state.user.checkins);
    let checkin = checkins.iter_mut().find(|checkin| checkin.id == id);
    let checkin = checkin.ok_or_else(|| format!("there is no check-in {id}"))?;
    match action {
        _ if who != Adder::User && checkin.added_by == Adder::User => Err(format!("{id} is the user's own")),
        CheckinAction::Set if id == DEFAULT && matches!(schedule, Ok(Schedule::Once(_))) => {
            Err(format!("{id} repeats; add another check-in for a single time"))
        }
        CheckinAction::Set => {
            (checkin.schedule, checkin.next) = (schedule?, None);
            Ok("set")
        }
        _ if who != Adder::User && checkin.added_by != who => {
            Err(format!("you can only `set` the cadence of {id}"))
        }
        CheckinAction::Remove if id == DEFAULT => Err(format!("{id} is built in; pause it instead")),
        CheckinAction::Remove => {
            checkins.retain(|checkin| checkin.id != id);
            Ok("removed")
        }
        CheckinAction::Now if who != Adder::User || !running => {
            Err("a check-in can be fired only by the user, while a plan runs".into())
        }
        CheckinAction::Now => {
            step.state.supervisor.check_in(checkin.prompt.clone());
            Ok("fired")
        }
        _ => {
            checkin.paused = action == CheckinAction::Pause;
            Ok(if checkin.paused { "paused" } else { "resumed" })
        }
    }
}

fn read_schedule(step: &Step, text: &str, once: bool, who: Adder) -> Result<Schedule, String> {
    if let Some(at) = text.parse::<TimeOfDay>().ok().and_then(|time| time.next(step.now, step.zone)) {
        return Ok(Schedule::Once(at));
    }
    let cadence: Cadence =
        text.parse().map_err(|error| format!("{error}; a time of day, like 03:00, fires once"))?;
    let first = cadence.next(step.now, step.zone).ok_or("that time never comes")?;
    let gap = cadence.next(first, step.zone).map(|second| second.duration_since(first));
    if who == Adder::Supervisor && gap.is_some_and(|gap| gap < SUPERVISOR_SHORTEST) {
        return Err(format!("the shortest interval is {}", Length(SUPERVISOR_SHORTEST)));
    }
    Ok(if once { Schedule::Once(first) } else { Schedule::Repeat(cadence) })
}

fn add(step: &mut Step, schedule: Schedule, prompt: Option<String>, who: Adder) -> Result<CheckinId, String> {
    let checkins = &mut step.state.user.checkins;
    let theirs = checkins.iter().filter(|checkin| checkin.added_by == who).count();
    if who == Adder::Supervisor && theirs >= SUPERVISOR_MOST {
        return Err(format!("you have added {SUPERVISOR_MOST} already; remove one"));
    }
    let id = CheckinId(next(&mut step.state.counters.checkin));
    let prompt = prompt.filter(|prompt| !prompt.trim().is_empty());
    checkins.push(Checkin { id, schedule, prompt, added_by: who, paused: false, next: None });
    Ok(id)
}

/// Gives the default check-in the cadence that the settings now ask for.
pub(crate) fn reset_checkin(step: &mut Step) {
    let schedule = Schedule::Repeat(step.state.settings().checkin.every.clone());
    match step.state.user.checkins.first_mut() {
        Some(default) => (default.schedule, default.next, default.paused) = (schedule, None, false),
        None => drop(add(step, schedule, None, Adder::Vigil)),
    }
}

pub(crate) fn fire_checkins(step: &mut Step) {
    let (running, now, mut due) =
        (step.state.is_supervising() && step.state.halt().is_none(), step.now, Vec::new());
    step.state.user.checkins.retain_mut(|checkin| {
        checkin.next = checkin.next.filter(|_| running && !checkin.paused);
        let fires = checkin.next.take_if(|at| *at <= now).is_some();
        due.extend(fires.then(|| checkin.prompt.clone()));
        if checkin.next.is_none() && running && !checkin.paused {
            checkin.next = match &checkin.schedule {
                Schedule::Once(_) if fires => return false,
                Schedule::Once(at) => Some((*at).max(now + SignedDuration::from_secs(1))),
                // Counting from now makes it fire once, however many times were slept through.
                Schedule::Repeat(cadence) => cadence.next(now, step.zone),
            };
        }
        true
    });
    if due.is_empty() {
        return;
    }
    let (state, waits) = (&*step.state, step.state.waits());
    let at_work = state.slot_holders().any(|goal| waits.on(goal) == Some(WaitOn::Worker));
    if due.iter().any(Option::is_some) || at_work && state.worker_requests() != state.supervisor.requests_seen
    {
        log!(step, Checkin, None, "check-in: the supervisor looks at the work");
        due.into_iter().for_each(|prompt| step.state.supervisor.check_in(prompt));
    } else {
        log!(step, Checkin, None, "check-in: nothing new, so no model was called");
        user::notice(step, format!("Check-in at {}: nothing new to judge.", step.local_time(now)));
    }
}
