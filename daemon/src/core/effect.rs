//! What comes out of a step. An effect leaves the shell no choices, and is safe to repeat.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use vigil_protocol::{
    AgentName, GoalId, JobId, MessageId, RunId,
    message::ToHost,
    plan::{Marker, Terms},
    process::ProcessId,
    status::Report,
    tools::Evidence,
};

use super::state::{CallId, Commits, Workspace};
use crate::config::Length;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "effect", rename_all = "snake_case")]
pub(crate) enum Effect {
    /// Queue a message, with these workers' views after its text.
    Post {
        to: AgentName,
        id: MessageId,
        body: ToHost,
        views: Vec<AgentName>,
        detail: bool,
    },
    /// Work out what Ready would approve, for a menu.
    Offer {
        call: Option<CallId>,
    },
    /// Try `setup`, and make the result branch.
    Begin {
        night: u32,
        site: Site,
        include_changes: bool,
    },
    /// Make a goal's worktree.
    Prepare {
        agent: AgentName,
        run: RunId,
        goal: GoalId,
        folder: PathBuf,
        site: Site,
    },
    Launch {
        agent: AgentName,
        run: RunId,
    },
    /// End a run, and whatever it started.
    End {
        agent: AgentName,
        run: RunId,
        host: Option<ProcessId>,
    },
    /// Read the last lines in an agent's pane, to show the user. No state comes from them.
    Look {
        agent: AgentName,
    },
    /// Commit whatever is in a goal's worktree.
    Save {
        goal: GoalId,
        folder: PathBuf,
        site: Site,
    },
    StartJob {
        id: JobId,
        kind: JobKind,
    },
    CancelJob {
        id: JobId,
    },
    /// Run the user's notify command.
    Notify {
        number: u32,
        command: Vec<String>,
        text: String,
    },
    Check(Check),
    /// Run these goals' commands on the final result, which is `commit` where there is git.
    LastLook {
        number: u32,
        commit: Option<String>,
        checks: Vec<(GoalId, Terms)>,
        site: Site,
    },
    /// Read the evidence, then move the result branch to the checked commit.
    SignOff {
        goal: GoalId,
        claim: u32,
        folder: PathBuf,
        evidence: Vec<Evidence>,
        advance: Option<(String, Commits)>,
    },
    /// Write these goals' markers in the plan file.
    Mark {
        path: PathBuf,
        markers: Vec<(String, Marker)>,
    },
    /// Add an entry under the plan's Log heading.
    Note {
        path: PathBuf,
        entry: String,
    },
    /// Keep the report of a night that is being replaced.
    Archive {
        night: u32,
        report: Box<Report>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum JobKind {
    Run { command: String, folder: PathBuf },
    Follow { pid: u32 },
}

/// Where a night's commands run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Site {
    pub workspace: Workspace,
    pub setup: Option<String>,
    pub links: Vec<String>,
    /// For each command.
    pub limit: Length,
}

/// Record a claim, and run its goal's commands on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Check {
    pub goal: GoalId,
    pub claim: u32,
    pub title: String,
    pub folder: PathBuf,
    /// The commit to check, where the claim is already recorded.
    pub commit: Option<String>,
    /// Where vigil last put the result branch.
    pub tip: Option<String>,
    pub terms: Terms,
    pub site: Site,
}

/// Effects in one lane run one at a time, in order. Lanes run side by side.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Mail,
    Panes,
    Plan,
    Night,
    Goal(GoalId),
    Job(JobId),
    /// Each notice has its own, so that one which hangs holds up no other.
    Notice(u32),
}

impl Effect {
    pub(crate) fn lane(&self) -> Lane {
        match self {
            Self::Post { .. } => Lane::Mail,
            // Work is saved after the agent that writes it has ended.
            Self::Launch { .. } | Self::End { .. } | Self::Look { .. } | Self::Save { .. } => Lane::Panes,
            Self::StartJob { id, .. } | Self::CancelJob { id } => Lane::Job(*id),
            Self::Notify { number, .. } => Lane::Notice(*number),
            Self::Offer { .. } | Self::Mark { .. } | Self::Note { .. } | Self::Archive { .. } => Lane::Plan,
            Self::Begin { .. } | Self::LastLook { .. } => Lane::Night,
            Self::Prepare { goal, .. } | Self::SignOff { goal, .. } | Self::Check(Check { goal, .. }) => {
                Lane::Goal(*goal)
            }
        }
    }
}
