//! Pull requests, and what comes back to a goal from those who read its change.

use serde::{Deserialize, Serialize};

use crate::{GoalId, status::words};

words!(#[derive(Default)] PullState {
    #[default]
    Open = "open",
    Merged = "merged",
    Closed = "closed",
});

words!(
    /// What the forge's own checks say of a pull request's latest commit.
    #[derive(Default)] Checks {
        #[default]
        None = "none",
        Pending = "pending",
        Passing = "passing",
        Failing = "failing",
    }
);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PullStatus {
    pub goals: Vec<GoalId>,
    pub url: String,
    pub state: PullState,
    pub checks: Checks,
    /// Whether vigil still watches it, and pushes to it.
    pub followed: bool,
}

/// Words about a change, and the line that they are about, if any.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    pub path: Option<String>,
    pub line: Option<u32>,
    /// That line as it read then.
    pub code: Option<String>,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "from", rename_all = "snake_case")]
pub enum Feedback {
    User(Comment),
    /// Somebody with write access on the forge.
    Maintainer {
        name: String,
        comment: Comment,
    },
    Ci {
        check: String,
        log: String,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: String,
}
