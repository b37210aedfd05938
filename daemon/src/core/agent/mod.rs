//! An agent: its process, its model, its mail, the person at its pane, and the ladder that it climbs when it stalls.
//!
//! It promises that no agent stalls in silence, that none is woken for nothing, and that only the user ends one
//! that is taken over. `process.rs` has every transition of its life.

mod accounts;
mod deadlines;
mod hearing;
mod ladder;
mod life;
mod mail;
mod model;
mod outages;
mod placing;
mod process;
mod takeover;

use vigil_protocol::{message::Controls, status::Doing};

pub(super) use self::{
    accounts::*, hearing::*, ladder::climb_ladders, life::*, model::*, outages::*, takeover::*,
};
pub(crate) use self::{mail::*, placing::*, process::*};
use super::prelude::*;

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Agent {
    pub goal: Option<GoalId>,
    pub cwd: PathBuf,
    pub mode: SupervisorMode,
    pub process: process::Process,
    pub model: model::ModelUse,
    /// Its mail that is not yet answered.
    pub mail: Vec<mail::Sent>,
    pub person: takeover::Person,
    pub activity: Activity,
    pub shown: Shown,
}

/// What it has been doing, as far as its deadlines go.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Activity {
    last_sign: Timestamp,
    /// When it last began a turn or made a request, and how often the supervisor has been sent to look since.
    last_request: (Timestamp, u32),
    /// Since when there has been no goal for it to work on.
    unwanted_since: Option<Timestamp>,
    /// When the dialog that it shows was opened.
    pub dialog: Option<Timestamp>,
    /// Whether, at the last step, nothing was allowed to wake it.
    muted: bool,
    /// A pause ended its last turn.
    cut_short: bool,
    /// It has a new goal, and is told once its next run has a pane. The run that is ending could take that in.
    reassigned: bool,
    /// How many attempts its goal had when its folder was last asked for. A reopening may come meanwhile.
    #[serde(default)]
    prepared_for: usize,
    /// Until when it may wait for the `check` tool.
    trying: Option<Timestamp>,
    /// Turns since the plan file last changed.
    turns: u32,
    pub last_report: Option<String>,
}

/// What its host, its pane and the timeline were last given, and what its pane last showed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shown {
    controls: Controls,
    banner: (String, Vec<String>),
    doing: Option<(Doing, Option<WaitOn>)>,
    /// Its last lines when it failed to start, died, or showed a dialog.
    pub screen: Option<String>,
}

impl Agent {
    pub(crate) fn is_idle(&self) -> bool {
        self.process.life == Life::Idle
    }

    pub(crate) fn is_working(&self) -> bool {
        self.process.life == Life::Working
    }

    /// Whether a host is, or should be, running it.
    pub(crate) fn is_up(&self) -> bool {
        matches!(self.process.life, Life::Starting | Life::Idle | Life::Working)
    }

    /// Whether it is up, or will be once its folder is ready.
    pub(crate) fn is_launched(&self) -> bool {
        self.is_up() || self.process.life == Life::Preparing
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.process.life == Life::Stopped
    }

    pub(crate) fn is_taken_over(&self) -> bool {
        self.person.takeover.is_some()
    }

    pub(super) fn reported(&mut self, summary: String) {
        self.activity.last_report = Some(summary);
    }

    /// Something has happened for it, so its silence counts from now.
    pub(super) fn stir(&mut self, now: Timestamp) {
        self.activity.last_sign = now;
    }

    pub(super) fn saw_plan_change(&mut self) {
        self.activity.turns = 0;
    }

    /// The user has had a say, so it is started and its model is tried however often they have failed.
    pub(super) fn forgive(&mut self) {
        self.process.forgive();
        self.model.failures = 0;
    }

    /// Says whether it differs from what was last shown.
    pub(super) fn show_doing(&mut self, doing: (Doing, Option<WaitOn>)) -> bool {
        self.shown.doing.replace(doing).unwrap_or((Doing::Off, None)) != doing
    }

    pub(super) fn rewind(&mut self, rewind: clock::Rewind) {
        let Activity { last_sign, last_request, unwanted_since, dialog, .. } = &mut self.activity;
        let sent = self.mail.iter_mut().map(|sent| &mut sent.at);
        let times =
            [last_sign, &mut last_request.0].into_iter().chain(unwanted_since).chain(dialog).chain(sent);
        times.chain(self.person.times()).chain(self.process.times()).for_each(rewind);
    }
}

impl State {
    pub(crate) fn supervisor(&self) -> Option<&Agent> {
        self.agents.get(&Supervisor)
    }

    pub(super) fn agents_where(&self, pick: impl Fn(AgentName, &Agent) -> bool) -> Vec<AgentName> {
        self.agents.iter().filter(|(name, agent)| pick(**name, agent)).map(|(name, _)| *name).collect()
    }

    pub(crate) fn find_agent(&self, name: AgentName) -> Result<&Agent, Problem> {
        self.agents.get(&name).ok_or_else(|| {
            let names = Vec::from_iter(self.agents.keys().map(AgentName::to_string)).join(", ");
            let next = if names.is_empty() { "start with `vigil`".into() } else { format!("use {names}") };
            Problem::bad_input(format!("there is no {name}")).next(next)
        })
    }
}
