//! What the board and the web page show, beside the status: the things that change by the second.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{AgentName, JobId, status::Status};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Board {
    pub project: PathBuf,
    pub status: Status,
    /// The user has run `vigil down`.
    #[serde(default)]
    pub stopped: bool,
    /// The whole result is on the user's branch.
    #[serde(default)]
    pub landed: bool,
    /// The titles of the first goals of a plan that is not approved yet.
    pub draft: Vec<String>,
    /// The supervisor has called `request_plan_review` for the plan as it stands.
    pub review_asked: bool,
    pub agents: BTreeMap<AgentName, Glance>,
    pub checks: Vec<RunningCheck>,
    /// The last line that each live job has printed.
    pub jobs: BTreeMap<JobId, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Glance {
    /// Its latest tool call, or else its latest words.
    pub action: String,
    /// How full its context is, in percent.
    pub context: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunningCheck {
    /// A goal's id, or a word such as `baseline`.
    pub of: String,
    pub command: String,
    pub since: Timestamp,
    /// The last line that it has printed.
    pub line: String,
}

impl Board {
    /// Whether there is something for Ready to approve.
    pub fn can_approve(&self) -> bool {
        self.status
            .plan
            .as_ref()
            .is_some_and(|plan| plan.proposal || !plan.approved && !self.draft.is_empty())
    }
}
