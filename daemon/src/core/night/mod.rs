//! One plan from its first draft to its report: its stage and mode, what was approved, the budget, and the slots.
//!
//! It promises that nothing starts without the user's Ready, and that nobody else changes what was agreed.

mod budget;
mod diff;
mod modes;
mod planning;
mod prices;
mod ready;
mod schedules;
mod settings;
mod slots;
mod stage;

use vigil_protocol::{
    ScheduleId,
    plan::{self, Marker, Plan},
};

pub(super) use self::{budget::*, modes::*, planning::*, prices::*, ready::*, schedules::*};
pub(crate) use self::{
    budget::{Allowance, BudgetEdit},
    diff::*,
    ready::MENU_OPTIONS,
    schedules::{Repeat, Schedules},
    settings::Config,
    stage::*,
};
pub(super) use self::{settings::config_read, slots::*};
use super::prelude::*;
use crate::config::{Bound, Layer};

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Night {
    pub number: u32,
    pub path: PathBuf,
    pub file: PlanFile,
    /// The markers that were last sent to be written, so that a read-only file causes no loop.
    marking: Vec<(String, Marker)>,
    pub progress: Progress,
    /// The schedule that began it.
    schedule: Option<ScheduleId>,
    /// The model that the user chose for this night's workers, over the settings.
    pub worker_model: Option<String>,
    pub menu: Option<Menu>,
    /// The supervisor has asked for Ready, and the plan has not changed since.
    pub review_asked: bool,
    pub workspace: Workspace,
    /// Outside worktrees, the goal that had the folder last.
    in_folder: Option<GoalId>,
    /// The folder of the project in which the user started it, unless that is the top.
    pub started_in: Option<String>,
    /// What the project's lock files called for at Ready. It is empty if that did not work.
    pub found_setup: Option<String>,
    #[serde(default)]
    pub caveats: Vec<String>,
    /// The issue on the forge that it began from.
    #[serde(default)]
    pub issue: Option<u64>,
    /// When planning began.
    pub opened: Timestamp,
}

/// The plan file, as it was last seen.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub(crate) enum PlanFile {
    #[default]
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
    nonce: String,
    /// The token of the offer that it shows.
    pub token: String,
    /// Whether its Ready starts the night in solo mode.
    pub solo: bool,
    /// The hash of the plan file that it shows.
    hash: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Workspace {
    /// Each goal has a folder of its own.
    Worktree { branch: String },
    /// The work is done in the user's checkout, and the branch is a record of it.
    InPlace { branch: String },
    /// Outside git.
    #[default]
    Plain,
}

impl Workspace {
    pub(crate) fn branch(&self) -> Option<&str> {
        if let Self::Worktree { branch } | Self::InPlace { branch } = self { Some(branch) } else { None }
    }

    pub(crate) fn is_worktree(&self) -> bool {
        matches!(self, Self::Worktree { .. })
    }
}

/// What the user approved.
#[readonly::make]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Agreed {
    /// The exact text.
    pub text: String,
    pub title: Option<String>,
    pub context: String,
    pub latitude: usize,
    /// The hash of its requirements.
    requirements: String,
    pub settings: Layer,
    pub bound: Bound,
}

impl Agreed {
    pub(super) fn goals(&self) -> Vec<plan::Goal> {
        Plan::parse(&self.text).map(|plan| plan.goals).unwrap_or_default()
    }

    fn rewrite(&mut self, text: String) {
        self.requirements =
            text::hash(Plan::parse(&text).map(|plan| plan.requirements()).unwrap_or_default());
        self.text = text;
    }
}

impl State {
    pub(crate) fn agreed(&self) -> Option<&Agreed> {
        self.agreed.as_ref()
    }

    pub(crate) fn workspace(&self) -> &Workspace {
        self.night.as_ref().map_or(&Workspace::Plain, |night| &night.workspace)
    }

    /// Whether several workers write in the user's folder at once, so that no change there is known to be one goal's.
    pub(super) fn shares_folder(&self) -> bool {
        !self.workspace().is_worktree() && self.slots() > 1
    }

    /// The folder in which `goal` is worked on.
    pub(crate) fn folder(&self, goal: GoalId) -> PathBuf {
        let seat = self.goal(goal).map_or(goal, Goal::seat);
        let own = self.places.worktrees.join(format!("{}-{seat}", self.counters.night));
        if self.workspace().is_worktree() { own } else { self.places.project.clone() }
    }

    /// Whether the plan file or the config asks for something other than what was approved.
    pub(crate) fn has_proposal(&self) -> bool {
        self.config.proposal || self.plan_differs()
    }

    fn plan_differs(&self) -> bool {
        let both = self.night.as_ref().map(|night| &night.file).zip(self.agreed());
        matches!(both, Some((PlanFile::Read { requirements, .. }, agreed)) if *requirements != agreed.requirements)
    }
}
