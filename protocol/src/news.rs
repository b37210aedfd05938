//! What has happened that an agent should hear of. The daemon stores these facts, and the prompts crate words them.
//!
//! Their `Display` is for the user's log.

use std::fmt;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::{
    AgentName, GoalId,
    measure::Round,
    message::Waste,
    proof::Unmet,
    status::{Adder, JobStatus},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "news", rename_all = "snake_case")]
pub enum News {
    Approved,
    ChangeApproved,
    /// A done goal is open again for this.
    CameBack {
        goal: GoalId,
        feedback: Vec<crate::forge::Feedback>,
    },
    Proposal,
    /// What the checks did before any work that nobody expected.
    Baseline {
        surprises: Vec<String>,
    },
    /// One or more check-ins came due, with whatever the user wrote for them.
    CheckIn {
        prompts: Vec<String>,
    },
    /// `used` is in words, such as `$16.20 of $20.00`.
    BudgetLow {
        used: String,
    },
    /// Its model was out of reach, or the night was halted, and that is over.
    Resumed,
    Answer {
        question: String,
        answer: String,
    },
    Restarted,
    /// Its turn ended with something still due.
    Overdue,
    SentBack {
        goal: GoalId,
        setback: Setback,
    },
    /// A round has ended, and another is wanted. `failure` is the run that made it invalid.
    Round {
        goal: GoalId,
        round: Round,
        failure: Option<CheckRun>,
    },
    /// A done goal does not hold on the result.
    Broken {
        goal: GoalId,
        setback: Setback,
    },
    HandedBack {
        worker: AgentName,
        length: SignedDuration,
    },
    LongCall {
        worker: AgentName,
        length: SignedDuration,
    },
    Job {
        job: Box<JobStatus>,
        event: JobEvent,
        tail: String,
    },
    JobInTheWay {
        job: Box<JobStatus>,
        resource: String,
    },
    Granted {
        call: String,
    },
    Denied {
        call: String,
        by: Adder,
        reason: Option<String>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobEvent {
    Ended,
    Overdue,
    Quiet(SignedDuration),
}

/// A command that did not pass.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckRun {
    pub command: String,
    /// As in `exited with status 1`.
    pub ending: String,
    pub output: String,
    /// The same with its colours, if it had any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_colour: Option<String>,
}

/// Why a claim is not done. `with` is what its worker can merge to get the newer work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "setback", rename_all = "snake_case")]
pub enum Setback {
    Failed {
        run: CheckRun,
        with: Option<String>,
    },
    /// A `hidden` command failed. Only the supervisor and the user may see the run.
    Hidden {
        run: CheckRun,
    },
    /// git is in the middle of this, such as a rebase, or these files hold a conflict.
    Untidy {
        operation: Option<String>,
        files: Vec<String>,
    },
    /// A secret has been written into these files of the project.
    Secret {
        files: Vec<String>,
    },
    /// These files changed after the check, and again after the next.
    Changing {
        files: Vec<String>,
    },
    /// Its worktree is gone.
    Vanished,
    Conflict {
        files: Vec<String>,
        with: String,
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
    /// Only commands that ran to an exit code give a verdict. No error becomes one.
    NoVerdict {
        cause: String,
    },
    Unmet {
        reason: String,
        items: Vec<Unmet>,
    },
}

impl fmt::Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed { run, .. } => write!(f, "`{}` {}", run.command, run.ending),
            Self::Hidden { run } => write!(f, "a hidden check {}", run.ending),
            Self::Untidy { operation: Some(name), .. } => write!(f, "git is in the middle of a {name}"),
            Self::Untidy { files, .. } => write!(f, "a conflict is not resolved in {}", files.join(", ")),
            Self::Secret { files } => write!(f, "it writes a secret into {}", files.join(", ")),
            Self::Changing { files } => write!(f, "something keeps writing to {}", files.join(", ")),
            Self::Vanished => f.write_str("its folder has vanished"),
            Self::Conflict { files, .. } => write!(f, "it conflicts with newer work in {}", files.join(", ")),
            Self::Protected { files, .. } => write!(f, "it changes what is protected: {}", files.join(", ")),
            Self::Nested { folders } => {
                write!(f, "it holds a repository of its own in {}", folders.join(", "))
            }
            Self::InSubmodules { folders } => {
                write!(f, "it changes files inside the submodule {}", folders.join(", "))
            }
            Self::NoVerdict { cause } => write!(f, "its checks gave no verdict: {cause}"),
            Self::Unmet { reason, .. } => f.write_str(reason),
        }
    }
}

/// Why a worker cannot go on by itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "trouble", rename_all = "snake_case")]
pub enum Trouble {
    Question {
        text: String,
    },
    Blocked {
        text: String,
    },
    /// Its turns end with the goal open, and nudges have not helped.
    Idle,
    /// It is in a turn, with no sign of life.
    Silent,
    KeepsFailing {
        claims: u32,
    },
    Wasting {
        waste: Waste,
    },
    ModelFails {
        error: String,
    },
    HiddenFails {
        run: CheckRun,
    },
    /// This many rounds in a row have kept nothing.
    Plateau {
        rounds: u32,
    },
    /// The checks gave no verdict.
    CouldNotCheck {
        cause: String,
    },
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Question { text } => write!(f, "a question: {text}"),
            Self::Blocked { text } => write!(f, "a blocker: {text}"),
            Self::Idle => f.write_str("a worker that keeps stopping"),
            Self::Silent => f.write_str("a worker that shows no sign of life"),
            Self::KeepsFailing { claims } => write!(f, "{claims} failed claims in a row"),
            Self::Wasting { waste: Waste::Loop { call } } => write!(f, "a loop: {call}"),
            Self::Wasting { waste: Waste::IdleEdits { file } } => {
                write!(f, "edits to {file} that change nothing")
            }
            Self::Wasting { waste: Waste::NoProgress { requests } } => {
                write!(f, "{requests} requests that got nowhere")
            }
            Self::ModelFails { error } => write!(f, "a model that keeps failing: {error}"),
            Self::Plateau { rounds } => write!(f, "{rounds} rounds in a row that kept nothing"),
            Self::HiddenFails { .. } => f.write_str("a hidden check that fails"),
            Self::CouldNotCheck { cause } => write!(f, "checks that gave no verdict: {cause}"),
        }
    }
}
