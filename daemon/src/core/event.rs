//! What goes into a step.

use std::path::PathBuf;

use jiff::SignedDuration;
use vigil_protocol::{
    AgentName, GoalId, JobId, QuestionId, RunId, ScheduleId,
    api::{EditCheckin, Offer, Ruling, Typed},
    message::{AgentEvent, Ending, ToDaemon},
    plan::Plan,
    process::ProcessId,
    proof::Exhibit,
};

use super::{
    BudgetEdit,
    state::{Before, CallId, Checked, Pane, Places, PlanFile, Repeat, Workspace},
};
use crate::config::{Bound, Layer};

#[derive(Debug, Clone)]
pub(crate) enum Event {
    /// The daemon started.
    Started(Places),
    /// A deadline may have passed.
    Tick,
    /// The machine was suspended for this long, or its clock was set.
    ClockJumped(SignedDuration),
    Job {
        id: JobId,
        news: JobNews,
    },
    ConfigRead(Result<Layer, String>),
    PlanRead {
        path: PathBuf,
        file: PlanFile,
    },
    /// The user did something. The step's answer goes back to them.
    User(Act),
    Agent(ToDaemon),
    /// Several that are [routine](Event::is_routine). They settle once, since settling costs as much as the night is large.
    Routine(Vec<ToDaemon>),
    /// A file in the daemon's mailbox was not a message.
    BadMail(String),
    /// A host is no longer running, and did not say why.
    HostGone {
        agent: AgentName,
        run: RunId,
    },

    // The results of effects.
    JobStarted {
        id: JobId,
        started: Result<JobStart, String>,
    },
    NotifierFailed(String),
    Saw {
        agent: AgentName,
        screen: String,
    },
    Snapshotted {
        agent: AgentName,
        tree: String,
    },
    Offered {
        call: Option<CallId>,
        solo: bool,
        offer: Result<ShownOffer, String>,
    },
    Begun {
        night: u32,
        base: Result<Option<String>, String>,
    },
    Prepared {
        agent: AgentName,
        run: RunId,
        result: Result<Option<CheckRun>, String>,
    },
    Launched {
        agent: AgentName,
        run: RunId,
        pane: Result<(Pane, ProcessId), String>,
    },
    Checked {
        goal: GoalId,
        claim: u32,
        outcome: CheckOutcome,
    },
    Looked {
        number: u32,
        outcome: LookOutcome,
    },
    Baselined {
        number: u32,
        found: Vec<(GoalId, Before)>,
    },
    Cited {
        goal: GoalId,
        claim: u32,
        outcome: Cited,
    },
    /// With where the result branch stood, and the merge that passed.
    SyncTried {
        number: u32,
        merged: Result<(String, String), String>,
    },
    Synced {
        number: u32,
        to: String,
        outcome: Advanced,
    },
    Repeated {
        id: ScheduleId,
        approval: Result<Box<Approval>, String>,
    },
    Advanced {
        goal: GoalId,
        claim: u32,
        outcome: Advanced,
    },
}

impl Event {
    /// Whether it is part of every turn, and asks for nothing.
    pub(crate) fn is_routine(message: &ToDaemon) -> bool {
        use AgentEvent::{Pulse, Receipt, TurnEnded, TurnStarted};
        matches!(
            message.event,
            Receipt { .. } | Pulse { .. } | TurnStarted | TurnEnded { ending: Ending::Finished }
        )
    }
}

/// What only the user may do.
#[derive(Debug, Clone)]
pub(crate) enum Act {
    /// Start or resume the agents. `plan` is an unused path, in case there is no plan yet.
    Up {
        plan: PathBuf,
    },
    Down {
        keep_agents: bool,
    },
    New {
        plan: PathBuf,
        idea: Option<String>,
    },
    Clear,
    /// `nonce` names the menu that it was chosen in, if it was.
    Approve {
        approval: Box<Approval>,
        nonce: Option<String>,
    },
    Decline {
        nonce: String,
    },
    Send {
        to: AgentName,
        text: String,
    },
    Answer {
        id: QuestionId,
        text: String,
    },
    Checkin(EditCheckin),
    SetBudget(BudgetEdit),
    OpenMenu {
        solo: bool,
    },
    TakeOver(AgentName),
    HandBack(AgentName),
    Typed(Typed),
    Pause,
    Resume,
    /// The night is paused, and no other writer is left.
    Solo,
    Add(String),
    WorkerModel(String),
    Accept(Ruling),
    Reopen(Ruling),
    Cancel(Ruling),
    CancelJob(JobId),
    Landed {
        tip: String,
        text: String,
    },
    /// Bring this commit of the user's into the result branch.
    Sync {
        commit: String,
    },
    /// Close the finished workers, before their folders are cleaned away.
    ClearDesks,
    Schedule(Box<Repeat>),
    Unschedule(ScheduleId),
}

/// A plan, exactly as the user saw it at Ready.
#[derive(Debug, Clone)]
pub(crate) struct Approval {
    pub path: PathBuf,
    pub text: String,
    pub plan: Plan,
    pub settings: Layer,
    pub workspace: Workspace,
    pub include_changes: bool,
    pub solo: bool,
    /// For a standing approval, the settings as they were when it was given.
    pub bound: Option<Bound>,
}

#[derive(Debug, Clone)]
pub(crate) struct ShownOffer {
    pub offer: Offer,
    /// The plan file that it was made from.
    pub path: PathBuf,
    pub file: PlanFile,
    pub nonce: String,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct JobStart {
    pub command: String,
    /// `None` on an engine, which gives it an id of its own.
    pub process: Option<ProcessId>,
    pub ticket: Option<String>,
    /// A commit of its folder's files.
    pub code: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum JobNews {
    Queued,
    Running,
    /// Its engine gave no answer about it, which is no ending.
    CouldNotTell {
        cause: String,
    },
    NotCancelled {
        cause: String,
    },
    /// These files changed between its submission and its start.
    Drifted {
        files: Vec<String>,
    },
    Output {
        tail: String,
    },
    Ended {
        exit_code: Option<i32>,
        ending: String,
        tail: String,
    },
}

/// A command that did not pass.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct CheckRun {
    pub command: String,
    /// As in `exited with status 1`.
    pub ending: String,
    /// The end of what it printed.
    pub output: String,
}

/// Only commands that ran to an exit code give a verdict. No error becomes one.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum CheckOutcome {
    Passed(Box<Checked>),
    Failed(CheckRun),
    Conflict {
        files: Vec<String>,
    },
    /// These protected files differ from how they are in the commit `from`, or outside git from how they were.
    Protected {
        files: Vec<String>,
        from: Option<String>,
    },
    /// These folders are repositories of their own, so their files would not be in the result.
    Nested {
        folders: Vec<String>,
    },
    /// These submodules hold changes, which would not be in the result either.
    InSubmodules {
        folders: Vec<String>,
    },
    CouldNotTell {
        cause: String,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Cited {
    Kept(Vec<Exhibit>),
    BadEvidence {
        cause: String,
    },
    /// These files are no longer as they were checked.
    Changed {
        files: Vec<String>,
    },
    CouldNotTell {
        cause: String,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Advanced {
    /// The result branch, if there is one, is at the checked commit.
    Recorded,
    /// These files are no longer as they were checked.
    Changed { files: Vec<String> },
    /// The result branch is no longer where it was during the check.
    Moved,
    /// The branch cannot be moved until the user does something.
    Blocked { cause: String },
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum LookOutcome {
    /// With the commands that failed at first.
    Passed {
        flaky: Vec<String>,
    },
    /// The first goal whose check fails.
    Broken {
        goal: GoalId,
        run: CheckRun,
    },
    CouldNotTell {
        cause: String,
    },
}
