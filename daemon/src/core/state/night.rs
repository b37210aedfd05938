//! One plan, and what was agreed about it.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vigil_protocol::{GoalId, ScheduleId, plan::Marker};

use crate::config::{Bound, Cadence, Layer};

/// One plan, from its first draft to its report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Night {
    pub number: u32,
    pub path: PathBuf,
    pub file: PlanFile,
    /// The markers that were last sent to be written, so that a read-only file causes no loop.
    pub marking: Vec<(String, Marker)>,
    pub stage: NightStage,
    pub paused: bool,
    pub solo: bool,
    /// The schedule that began it.
    pub schedule: Option<ScheduleId>,
    /// The model that the user chose for this night's workers, over the settings.
    pub worker_model: Option<String>,
    pub menu: Option<Menu>,
    /// The supervisor has asked for Ready, and the plan has not changed since.
    pub review_asked: bool,
    pub workspace: Workspace,
    /// The commit that the result branch started from.
    pub base: Option<String>,
    /// Where vigil last put the result branch. Anything beyond that is unchecked.
    pub tip: Option<String>,
    /// The goal that was done last, whose checks ran on the result as it stands.
    pub latest_done: Option<GoalId>,
    /// In place, the goal that had the folder last.
    #[serde(default)]
    pub in_folder: Option<GoalId>,
    /// When planning began.
    pub opened: Timestamp,
    pub started: Option<Timestamp>,
    pub landed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "snake_case")]
pub(crate) enum NightStage {
    Planning {
        failed_start: Option<String>,
    },
    /// Ready was given, and `setup` is being tried.
    Starting,
    Supervising,
    Finished {
        at: Timestamp,
        summary: String,
    },
}

/// Running every done goal's checks once more, on the final result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "look", rename_all = "snake_case")]
pub(crate) enum LastLook {
    #[default]
    Due,
    Running {
        number: u32,
        since: Timestamp,
    },
    Passed,
}

/// The plan file, as it was last seen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub(crate) enum PlanFile {
    Missing,
    Broken {
        cause: String,
    },
    Read {
        hash: String,
        /// The hash of its requirements alone.
        requirements: String,
        title: Option<String>,
        /// The first few goals' titles, in order.
        goals: Vec<String>,
        markers: BTreeMap<String, Marker>,
    },
}

/// An open Ready menu.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Menu {
    pub nonce: String,
    /// The token of the offer that it shows.
    pub token: String,
    /// Whether its Ready starts the night in solo mode.
    pub solo: bool,
    /// The hash of the plan file that it shows.
    pub hash: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Workspace {
    Worktree {
        branch: String,
    },
    InPlace {
        branch: String,
    },
    /// Outside git.
    #[default]
    Plain,
}

impl Workspace {
    pub(crate) fn branch(&self) -> Option<&str> {
        match self {
            Self::Worktree { branch } | Self::InPlace { branch } => Some(branch),
            Self::Plain => None,
        }
    }

    pub(crate) fn is_worktree(&self) -> bool {
        matches!(self, Self::Worktree { .. })
    }
}

/// What the user approved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Agreed {
    /// The exact text.
    pub text: String,
    pub title: Option<String>,
    pub context: String,
    pub latitude: usize,
    /// The hash of its requirements.
    pub requirements: String,
    pub settings: Layer,
    pub bound: Bound,
}

/// A `vigil sync` that is under way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sync {
    pub number: u32,
    /// The user's.
    pub commit: String,
    pub since: Timestamp,
    /// How often it has been merged with the result branch.
    pub merges: u32,
}

/// A plan that runs on a schedule.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Repeat {
    pub id: ScheduleId,
    /// With the date, this names each run's plan file and branch.
    pub name: String,
    pub text: String,
    pub bound: Bound,
    pub cadence: Cadence,
    pub next: Option<Timestamp>,
    /// What came of the last time that it was due.
    pub last: Option<String>,
}
