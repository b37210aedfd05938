//! An agent, its process and its mail.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vigil_protocol::{
    AgentName, GoalId, MessageId, RunId,
    api::AgentKind,
    digest::Spend,
    message::{Controls, Session, Stage},
    process::ProcessId,
    status::{Doing, WaitOn},
};

use super::Wheel;

/// A tool call that awaits its reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CallId {
    pub agent: AgentName,
    pub run: RunId,
    pub seq: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Agent {
    pub goal: Option<GoalId>,
    pub cwd: PathBuf,
    pub seat: Seat,
    /// The agent that the supervisor chose for it over the settings.
    pub kind: Option<AgentKind>,
    /// The model that was chosen for it over the settings: by the supervisor, as a fallback, or in its pane.
    pub model: Option<String>,
    pub person_chose_model: bool,
    /// Of its first model and its fallback, the one that it left, and when that one's limit resets.
    pub other_model: Option<(Option<String>, Timestamp)>,
    pub run: RunId,
    /// The `seq` of the last message from each of its latest runs.
    pub heard: BTreeMap<RunId, u64>,
    pub life: Life,
    /// When `life` last changed.
    pub since: Timestamp,
    /// When this run began.
    pub launched: Timestamp,
    pub last_sign: Timestamp,
    /// When it last began a turn or made a request, and how often the supervisor has been sent to look since.
    pub last_request: (Timestamp, u32),
    /// Since when there has been no goal for it to work on.
    pub unwanted_since: Option<Timestamp>,
    /// When a person last typed to it, or stopped it.
    pub last_human: Option<Timestamp>,
    pub wheel: Option<Wheel>,
    /// The run and the number of the last words that were typed to it.
    pub last_typed: Option<(RunId, u64)>,
    /// It was told to end its turn, and its process is ended if it has not by then.
    pub halt_by: Option<Timestamp>,
    /// A pause ended its last turn.
    pub cut_short: bool,
    /// It has a new goal, and is told once its next run has a pane. The run that is ending could take that in.
    pub reassigned: bool,
    /// What its host was last told to go by.
    pub controls: Controls,
    /// When the dialog that it shows was opened.
    pub dialog: Option<Timestamp>,
    /// It outlasts the run, so that its text can still be read.
    pub pane: Option<Pane>,
    pub host: Option<ProcessId>,
    pub process: Option<ProcessId>,
    /// Its `spend` is the session's running total.
    pub session: Option<Session>,
    /// What it has cost this night.
    pub spend: Spend,
    /// Its mail that is not yet answered.
    pub mail: Vec<Sent>,
    /// How often it has died without running well in between.
    pub deaths: u32,
    pub last_report: Option<String>,
    /// Why its last turn failed, if it did.
    pub last_error: Option<String>,
    /// How many of its turns in a row have failed.
    pub failures: u32,
    pub outage: Option<Outage>,
    pub login_failed: bool,
    /// Whether, at the last step, nothing was allowed to wake it.
    pub muted: bool,
    /// Its last run ended with a turn unfinished.
    pub interrupted: bool,
    /// The last lines in its pane when it last failed to start, died, or showed a dialog.
    pub screen: Option<String>,
    /// What the timeline last noted.
    pub doing: (Doing, Option<WaitOn>),
    pub banner: (String, Vec<String>),
    /// Turns since the plan file last changed.
    pub turns: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "life", rename_all = "snake_case")]
pub(crate) enum Life {
    /// Its worktree is being made.
    Preparing,
    Starting,
    Idle,
    Working,
    /// It is restarted when it is wanted.
    Dead {
        cause: String,
    },
    /// It was ended on purpose, and is resumed when it is wanted.
    Resting,
    /// It was ended for good.
    Stopped,
}

/// What the supervisor was started as. Others have only one role.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Seat {
    #[default]
    Supervising,
    /// With full tools, in this goal's folder.
    Solo(Option<GoalId>),
}

impl Seat {
    pub(crate) fn goal(self) -> Option<GoalId> {
        if let Self::Solo(goal) = self { goal } else { None }
    }
}

impl Life {
    /// Whether a host is, or should be, running it.
    pub(crate) fn is_up(&self) -> bool {
        matches!(self, Self::Starting | Self::Idle | Self::Working)
    }

    /// Whether it is up, or will be once its folder is ready.
    pub(crate) fn is_launched(&self) -> bool {
        self.is_up() || *self == Self::Preparing
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pane {
    pub id: String,
    /// The pane server's socket.
    pub server: PathBuf,
    /// For a server whose pane ids change, the id that does not.
    pub terminal: Option<String>,
}

/// A wait for a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outage {
    pub until: Timestamp,
    /// As in `has hit a limit: 429 slow down`.
    pub reason: String,
}

/// A message on its way to a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sent {
    pub id: MessageId,
    pub kind: MailKind,
    pub stage: Stage,
    pub at: Timestamp,
    /// The user has been told that it is not getting through.
    pub late: bool,
    /// What the user said in it, which outlives an agent that never reads it.
    pub words: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MailKind {
    /// It starts a turn.
    Wake,
    /// It starts a turn, whatever the agent's goal waits on.
    FromUser,
    /// It rides on the next turn.
    Quiet,
    /// It is quiet, and tells the agent where things stand.
    Briefing,
}

impl MailKind {
    pub(crate) fn wakes(self) -> bool {
        matches!(self, Self::Wake | Self::FromUser)
    }
}

impl Agent {
    pub(crate) fn has_menus(&self) -> bool {
        self.session.as_ref().is_none_or(|session| session.menus)
    }

    /// The mail that should start a turn, and has not reached the model.
    pub(crate) fn unread_wakes(&self) -> impl Iterator<Item = &Sent> {
        self.mail.iter().filter(|sent| sent.stage == Stage::Queued && sent.kind.wakes())
    }
}
