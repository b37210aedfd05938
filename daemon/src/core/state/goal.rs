//! A goal, and how far its proof has come.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vigil_prompts::Trouble;
use vigil_protocol::{
    AgentName, GoalId, QuestionId,
    plan::Terms,
    proof::Unmet,
    status::{Adder, WaitOn},
};

use super::{Baseline, CallId, Checked, Claim, SignOff};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Goal {
    pub id: GoalId,
    pub title: String,
    pub terms: Terms,
    pub body: String,
    pub after: Vec<GoalId>,
    pub added_by: Adder,
    /// Whether anybody has worked on it.
    pub begun: bool,
    /// Whether the result holds work on it, from now or from an earlier time that it was done.
    pub on_branch: bool,
    pub baseline: Baseline,
    pub phase: Phase,
    pub hold: Option<Hold>,
    /// It gave up its slot during a slow check, and needs none until it is sent back.
    pub aside: bool,
    pub worker: Option<AgentName>,
    /// The supervisor's briefing.
    pub task: String,
    pub effort: Effort,
    /// Why each earlier claim was sent back.
    pub sent_back: Vec<String>,
    /// The end of what its last failing check printed.
    pub failure: Option<String>,
    /// What reviews have found wanting, open or cleared.
    pub unmet: Vec<Unmet>,
    /// Its workers' calls that reached outside their workspace.
    pub reaches: Vec<String>,
    /// What the user typed to its workers.
    pub directions: Vec<String>,
    /// Why the user cancelled it.
    pub note: Option<String>,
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
    /// Its check is about to start. `commit` holds the claim, if that is recorded already.
    Claimed {
        claim: Claim,
        commit: Option<String>,
    },
    Checking {
        claim: Claim,
        since: Timestamp,
    },
    Passed {
        claim: Claim,
        checked: Checked,
    },
    /// The evidence of a sign-off is being read.
    Citing {
        claim: Claim,
        checked: Checked,
        draft: SignOff,
        call: CallId,
        since: Timestamp,
    },
    Reviewing {
        claim: Claim,
        checked: Checked,
        reviewer: Option<AgentName>,
    },
    /// The result branch is being moved.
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
    /// It could go on, and another goal has its slot or its resource.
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
    /// Reviewers that rejected it.
    pub rejections: u32,
}

impl Goal {
    pub(crate) fn is_settled(&self) -> bool {
        matches!(self.phase, Phase::Done { .. } | Phase::Cancelled)
    }

    pub(crate) fn reviewer(&self) -> Option<AgentName> {
        if let Phase::Reviewing { reviewer, .. } = self.phase { reviewer } else { None }
    }

    /// The agent that has to act on it now, other than the supervisor.
    pub(crate) fn actor(&self) -> Option<AgentName> {
        self.worker.filter(|_| self.phase == Phase::Working).or(self.reviewer())
    }

    pub(crate) fn claim(&self) -> Option<&Claim> {
        match &self.phase {
            Phase::Claimed { claim, .. }
            | Phase::Checking { claim, .. }
            | Phase::Passed { claim, .. }
            | Phase::Citing { claim, .. }
            | Phase::Reviewing { claim, .. }
            | Phase::Signing { claim, .. }
            | Phase::Done { claim, .. } => Some(claim),
            Phase::Open | Phase::Working | Phase::Stuck { .. } | Phase::Cancelled => None,
        }
    }

    pub(crate) fn checked(&self) -> Option<&Checked> {
        match &self.phase {
            Phase::Passed { checked, .. }
            | Phase::Citing { checked, .. }
            | Phase::Reviewing { checked, .. }
            | Phase::Signing { checked, .. }
            | Phase::Done { checked, .. } => Some(checked),
            _ => None,
        }
    }

    /// The user's acceptance does not wait for a free slot, though no other goal starts until it is recorded.
    pub(crate) fn is_accepted(&self) -> bool {
        self.claim().is_some_and(|claim| claim.accepted.is_some())
    }

    pub(crate) fn holds_slot(&self) -> bool {
        self.is_under_way() && !self.aside
    }

    pub(crate) fn is_under_way(&self) -> bool {
        self.hold.is_none() && self.phase != Phase::Open && !self.is_settled()
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done { .. })
    }
}
