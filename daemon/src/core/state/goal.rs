//! A goal, and how far its proof has come.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vigil_prompts::Trouble;
use vigil_protocol::{AgentName, GoalId, QuestionId, plan::Terms, status::WaitOn, tools::Evidence};

use super::CallId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Goal {
    pub id: GoalId,
    pub title: String,
    pub terms: Terms,
    pub body: String,
    pub after: Vec<GoalId>,
    pub phase: Phase,
    pub hold: Option<Hold>,
    pub worker: Option<AgentName>,
    /// The supervisor's briefing.
    pub task: String,
    pub effort: Effort,
    /// Why each earlier claim was sent back.
    pub sent_back: Vec<String>,
    /// What it waits on, and since when.
    pub waiting_since: Option<(WaitOn, Timestamp)>,
    /// The seconds that it has spent on each earlier wait.
    pub waited: BTreeMap<WaitOn, i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "phase", rename_all = "snake_case")]
pub(crate) enum Phase {
    /// It needs a worker.
    Open,
    Working,
    /// Its worker needs the supervisor.
    Stuck {
        trouble: Trouble,
    },
    Checking {
        claim: Claim,
        since: Timestamp,
    },
    Passed {
        claim: Claim,
        checked: Checked,
    },
    /// The evidence is being read, and the result branch moved.
    Signing {
        claim: Claim,
        checked: Checked,
        call: Option<CallId>,
        since: Timestamp,
    },
    Done {
        claim: Claim,
        checked: Checked,
    },
    Cancelled,
}

/// Why a goal stands still, whatever its phase.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "hold", rename_all = "snake_case")]
pub(crate) enum Hold {
    Parked {
        question: QuestionId,
    },
    /// It is no longer parked, and another goal has its slot.
    Queued,
}

/// What has been tried on a goal since the user last had a say. These bound every loop.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Effort {
    /// How far up the ladder its present stall is.
    pub rung: usize,
    /// Claims and missed deadlines.
    pub tries: u32,
    /// The times that the supervisor had to step in.
    pub rounds: u32,
    /// Claims that failed since the supervisor last did.
    pub failed_claims: u32,
    pub job_waits: u32,
}

/// A worker's word that its goal is met.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// Tells a late result from the one that is awaited.
    pub number: u32,
    pub summary: String,
    /// Whether the supervisor has been sent its review. A sign-off is of what was shown.
    pub shown: bool,
    pub sign_off: Option<SignOff>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SignOff {
    pub observation: String,
    pub evidence: Vec<Evidence>,
}

/// A claim on which every agreed command passed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checked {
    pub passed: Vec<String>,
    /// `None` outside git.
    pub commits: Option<Commits>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Commits {
    /// The worker's files, as they were when the check ended.
    pub claimed: String,
    /// Where the result branch stood.
    pub onto: String,
    /// The two together, on which the checks ran.
    pub merged: String,
    /// Where the diff starts: the last commit that was signed off.
    pub since: String,
    pub diffstat: String,
    /// The files that it deletes, or cuts much from.
    pub removals: Vec<String>,
}

impl Goal {
    pub(crate) fn is_settled(&self) -> bool {
        matches!(self.phase, Phase::Done { .. } | Phase::Cancelled)
    }

    pub(crate) fn holds_slot(&self) -> bool {
        self.hold.is_none() && self.phase != Phase::Open && !self.is_settled()
    }
}
