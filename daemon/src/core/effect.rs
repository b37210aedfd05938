//! What comes out of a step. An effect leaves the shell no choices, and is safe to repeat.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use vigil_protocol::{
    AgentName, GoalId, JobId, MessageId, QuestionId, RunId, ScheduleId,
    message::ToHost,
    plan::{Marker, Terms},
    process::ProcessId,
    proof::Results,
    tools::Evidence,
};

use super::state::{CallId, Commits, Workspace};
use crate::config::{Length, Placement};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "effect", rename_all = "snake_case")]
pub(crate) enum Effect {
    /// Queue a message, with these enclosures after its text.
    Post {
        to: AgentName,
        id: MessageId,
        body: ToHost,
        enclosures: Vec<Enclosure>,
    },
    /// Take back mail that has not been read.
    Recall {
        agent: AgentName,
        unread: Vec<MessageId>,
    },
    /// Work out what Ready would approve, for a menu.
    Offer {
        call: Option<CallId>,
        solo: bool,
    },
    /// Try `setup`, and make the result branch.
    Begin {
        night: u32,
        site: Site,
        include_changes: bool,
    },
    /// Make a goal's worktree, and note how the user's own folder stands.
    Prepare {
        agent: AgentName,
        run: RunId,
        goal: GoalId,
        folder: PathBuf,
        site: Site,
    },
    /// In place, note how the folder stands as it passes to this goal.
    BeginTurn {
        goal: GoalId,
    },
    /// Make a clean checkout for a reviewer to read.
    CheckOut {
        agent: AgentName,
        run: RunId,
        goal: GoalId,
        folder: PathBuf,
        commit: String,
    },
    /// Remove it.
    Discard {
        goal: GoalId,
        folder: PathBuf,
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
    /// Record an agent's files as they stand, to compare with later.
    Snapshot {
        agent: AgentName,
        folder: PathBuf,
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
    /// Tell the user, by their command and their webhook.
    Notify {
        number: u32,
        text: String,
        question: Option<QuestionId>,
    },
    /// Run these goals' commands on the files that the night began with, each for `limit` at most.
    Baseline {
        number: u32,
        commit: Option<String>,
        checks: Vec<(GoalId, Terms)>,
        limit: Length,
        site: Site,
    },
    Check(Box<Check>),
    /// Run these goals' commands on the final result, which is `commit` where there is git.
    LastLook {
        number: u32,
        commit: Option<String>,
        checks: Vec<Recheck>,
        site: Site,
    },
    /// Merge the user's `commit` with the result branch, which should be at `tip`, and run these checks on that.
    TrySync {
        number: u32,
        branch: String,
        tip: String,
        commit: String,
        checks: Vec<Recheck>,
        site: Site,
    },
    /// Move the result branch to that merge.
    Sync {
        number: u32,
        branch: String,
        from: String,
        to: String,
    },
    /// Write a scheduled plan's file, and find a branch for it.
    Repeat {
        id: ScheduleId,
        name: String,
        text: String,
    },
    /// Find each quote in its source and keep a copy, if the files are still those that were checked.
    Cite {
        goal: GoalId,
        claim: u32,
        folder: PathBuf,
        evidence: Vec<Evidence>,
        commits: Option<Commits>,
    },
    /// Move the result branch to the checked commit, unless the files in `folder` have changed since.
    Advance {
        goal: GoalId,
        claim: u32,
        folder: Option<PathBuf>,
        advance: Option<(String, Commits)>,
    },
    /// Write these goals' markers in the plan file.
    Mark {
        path: PathBuf,
        markers: Vec<(String, Marker)>,
    },
    /// Cancel a goal in the plan file, or undo that.
    Strike {
        path: PathBuf,
        title: String,
        marker: Marker,
    },
    /// Add a goal to the plan file.
    Append {
        path: PathBuf,
        lines: String,
    },
    /// Add an entry under the plan's Log heading.
    Note {
        path: PathBuf,
        entry: String,
    },
    /// Bound what earlier plans have left on disk.
    Tidy,
}

/// Text that is read from the world as a message is posted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Enclosure {
    View(AgentName),
    DetailedView(AgentName),
    Diff(PathBuf),
    /// How the files in `folder` differ from `tree`.
    Changes {
        folder: PathBuf,
        tree: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum JobKind {
    /// `sandbox` is the site of a worker that is in one.
    Run {
        command: String,
        folder: PathBuf,
        engine: Option<Placement>,
        sandbox: Option<Site>,
    },
    Follow {
        pid: u32,
    },
}

/// Where a night's commands run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Site {
    pub workspace: Workspace,
    pub setup: Option<String>,
    pub links: Vec<String>,
    /// For each command.
    pub limit: Length,
    pub sandbox: bool,
}

/// A done goal whose commands are run again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recheck {
    pub goal: GoalId,
    pub terms: Terms,
    /// The results that proved it.
    pub results: Vec<Results>,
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
    /// Whether other workers write in `folder` too.
    pub shared: bool,
    pub terms: Terms,
    /// The commands and the protected paths of the goals that are done.
    pub earlier: Terms,
    /// The list of the tests that ran at the baseline.
    pub tests_before: Option<PathBuf>,
    /// The user has accepted the work, so it is recorded whatever its checks say.
    pub accepted: bool,
    pub site: Site,
}

/// Effects in one lane run one at a time, in order. Lanes run side by side.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Mail(AgentName),
    Panes,
    Plan,
    Night,
    /// Every move of the result branch.
    Branch,
    Goal(GoalId),
    Job(JobId),
    /// Each notice has its own, so that one which hangs holds up no other.
    Notice(u32),
}

impl Effect {
    pub(crate) fn lane(&self) -> Lane {
        match self {
            Self::Post { to: agent, .. } | Self::Recall { agent, .. } => Lane::Mail(*agent),
            // Work is saved after the agent that writes it has ended.
            Self::Launch { .. } | Self::End { .. } | Self::Look { .. } | Self::Save { .. } => Lane::Panes,
            Self::StartJob { id, .. } | Self::CancelJob { id } => Lane::Job(*id),
            Self::Notify { number, .. } => Lane::Notice(*number),
            Self::Offer { .. }
            | Self::Mark { .. }
            | Self::Strike { .. }
            | Self::Append { .. }
            | Self::Snapshot { .. }
            | Self::Note { .. }
            | Self::Repeat { .. }
            | Self::Tidy => Lane::Plan,
            Self::Begin { .. } | Self::Baseline { .. } | Self::LastLook { .. } | Self::TrySync { .. } => {
                Lane::Night
            }
            Self::Advance { .. } | Self::Sync { .. } => Lane::Branch,
            Self::Prepare { goal, .. }
            | Self::BeginTurn { goal }
            | Self::CheckOut { goal, .. }
            | Self::Discard { goal, .. }
            | Self::Cite { goal, .. } => Lane::Goal(*goal),
            Self::Check(check) => Lane::Goal(check.goal),
        }
    }
}
