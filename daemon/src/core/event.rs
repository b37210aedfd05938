//! What goes into a step.

use std::path::PathBuf;

use vigil_protocol::{
    AgentName, GoalId, QuestionId, RunId, api::Offer, message::ToDaemon, plan::Plan, process::ProcessId,
};

use super::state::{CallId, Checked, Pane, Places, PlanFile, Workspace};
use crate::config::{Cadence, Layer};

#[derive(Debug, Clone)]
pub(crate) enum Event {
    /// The daemon started.
    Started(Places),
    /// A deadline may have passed.
    Tick,
    ConfigRead(Result<Layer, String>),
    PlanRead {
        path: PathBuf,
        file: PlanFile,
    },
    /// The user did something. The step's answer goes back to them.
    User(Act),
    Agent(ToDaemon),
    /// A file in the daemon's mailbox was not a message.
    BadMail(String),
    /// A host is no longer running, and did not say why.
    HostGone {
        agent: AgentName,
        run: RunId,
    },

    // The results of effects.
    Offered {
        call: Option<CallId>,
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
    SignedOff {
        goal: GoalId,
        claim: u32,
        outcome: SignOutcome,
    },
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
    SetCheckin(Cadence),
    Landed {
        text: String,
    },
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
}

#[derive(Debug, Clone)]
pub(crate) struct ShownOffer {
    pub offer: Offer,
    /// The plan file that it was made from.
    pub path: PathBuf,
    pub file: PlanFile,
    pub nonce: String,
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
    Passed(Checked),
    Failed(CheckRun),
    Conflict { files: Vec<String> },
    CouldNotTell { cause: String },
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum SignOutcome {
    /// The result branch, if there is one, is at the checked commit.
    Recorded,
    BadEvidence {
        cause: String,
    },
    /// The result branch is no longer where it was during the check.
    Moved,
    /// The branch cannot be moved until the user does something.
    Blocked {
        cause: String,
    },
}
