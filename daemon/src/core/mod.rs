//! The pure core: `step(state, now, event) -> effects`, with no clock, I/O or randomness inside.
//!
//! The state is divided into rooms, one folder each. Anybody may read a room's fields, and only the room can
//! write them: `#[readonly::make]` has the compiler see to that. A step first routes its event to a room. Then it
//! settles, which looks at the state alone and does whatever that calls for. So nothing depends on an event arriving,
//! and recovery after a crash is the everyday path.

pub(crate) mod agent;
pub(crate) mod attempt;
mod clock;
mod effect;
mod event;
pub(crate) mod goal;
pub(crate) mod job;
pub(crate) mod measure;
pub(crate) mod night;
mod prelude;
pub(crate) mod pull;
pub(crate) mod result;
mod route;
mod settle;
mod supervisor;
pub(crate) mod user;
mod view;

#[cfg(test)]
mod sim;
#[cfg(test)]
mod tests;

use vigil_protocol::status::{Doing, Report};

use self::prelude::*;
pub(crate) use self::{clock::Clock, effect::*, event::*};

/// Everything that the daemon knows. It is stored as it is, so a change to any room's fields is a change of format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    pub places: Places,
    pub config: night::Config,
    pub night: Option<Night>,
    pub agreed: Option<night::Agreed>,
    /// The result branch of the last plan, if that was replaced without being landed.
    pub unlanded: Option<String>,
    pub budget: night::Allowance,
    pub schedules: night::Schedules,
    pub goals: Vec<Goal>,
    pub result: result::Stack,
    pub pulls: pull::Pulls,
    pub agents: BTreeMap<AgentName, Agent>,
    pub accounts: agent::Accounts,
    pub jobs: Vec<Job>,
    pub supervisor: supervisor::Agenda,
    pub memory: supervisor::Memory,
    pub user: user::Inbox,
    pub uptime: clock::Uptime,
    pub counters: Counters,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Places {
    pub project: PathBuf,
    pub plans: PathBuf,
    pub worktrees: PathBuf,
    pub reviews: PathBuf,
    pub jobs: PathBuf,
}

/// The last id of each kind that was given out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Counters {
    pub night: u32,
    pub message: u64,
    pub run: u32,
    pub worker: u32,
    pub reviewer: u32,
    pub question: u32,
    /// For each effect whose result is awaited, to tell that from a late one. Pull requests take their ids from it too.
    pub task: u32,
    pub job: u32,
    pub checkin: u32,
    pub notice: u32,
    pub schedule: u32,
}

fn next(counter: &mut u32) -> u32 {
    *counter += 1;
    *counter
}

/// What the user is told about their act.
pub(crate) type Answer = Result<String, Problem>;

fn refuse<T>(cause: impl ToString, next: impl Into<String>) -> Result<T, Problem> {
    Err(Problem::refused(cause.to_string()).next(next))
}

/// What an agent is told about its call.
type Replied<T = agent::Reply> = Result<T, Refusal>;

#[derive(Debug, Default)]
pub(crate) struct Outcome {
    pub effects: Vec<Effect>,
    pub log: Vec<Note>,
    pub shifts: Vec<Shift>,
    /// The report of a plan that was dropped, or replaced by another.
    pub replaced: Option<Box<Report>>,
    /// Present exactly when the event was the user's act.
    pub answer: Option<Answer>,
}

/// A line for the night's log.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Note {
    pub kind: LogKind,
    pub goal: Option<GoalId>,
    pub text: String,
    /// It is of the user's own act.
    pub yours: bool,
}

/// An agent has begun to do something else.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Shift {
    pub agent: AgentName,
    pub doing: Doing,
    pub on: Option<WaitOn>,
}

#[must_use]
pub(crate) fn step(state: &mut State, clock: &Clock, event: Event) -> Outcome {
    let step = &mut Step { state, now: clock.now, zone: &clock.zone, out: Outcome::default() };
    route::event(step, event);
    for note in &mut step.out.log {
        note.yours = step.out.answer.is_some();
    }
    settle::settle(step);
    take(&mut step.out)
}

/// One step in progress: what the rooms work on, and where they put what comes of it.
pub(crate) struct Step<'a> {
    state: &'a mut State,
    now: Timestamp,
    zone: &'a jiff::tz::TimeZone,
    out: Outcome,
}

/// Adds a line to the night's log, as in `log!(step, Done, id, "{id} is done")`.
macro_rules! log {
    ($step:ident, $kind:ident, $goal:expr, $($words:tt)+) => { $step.log(LogKind::$kind, $goal, format!($($words)+)) };
}
use log;

impl Step<'_> {
    fn emit(&mut self, effect: Effect) {
        self.out.effects.push(effect);
    }

    fn log(&mut self, kind: LogKind, goal: impl Into<Option<GoalId>>, text: impl Into<String>) {
        self.out.log.push(Note {
            kind,
            goal: goal.into().map(GoalId::planned),
            text: text.into(),
            yours: false,
        });
    }

    /// Ids from outside are looked up with [`State::goal`] before they get this far.
    fn goal(&mut self, id: GoalId) -> &mut Goal {
        let index = self.state.index_of(id).expect("a goal of this night");
        &mut self.state.goals[index]
    }

    /// Names from outside are looked up in [`State::agents`] before they get this far.
    fn agent(&mut self, name: AgentName) -> &mut Agent {
        self.state.agents.get_mut(&name).expect("an agent of this night")
    }

    fn is_past(&self, deadline: Option<Timestamp>) -> bool {
        deadline.is_some_and(|at| at <= self.now)
    }

    /// A time of day, with its date if it is half a day away or more.
    fn local_time(&self, at: Timestamp) -> String {
        let near = at.duration_since(self.now).as_hours().abs() < 12;
        let format = if near { "%H:%M" } else { "%H:%M on %-d %b" };
        at.to_zoned_datetime(self.zone.clone()).strftime(format).to_string()
    }
}
