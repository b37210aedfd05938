//! What a person who steps in leaves in the state, and what waits for their word.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vigil_protocol::{AgentName, GoalId, QuestionId};

use super::CallId;

/// A takeover. While it lasts, nothing automatic happens to the agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wheel {
    /// It was asked for, and lasts until it is handed back. Otherwise it ends once the pane is quiet.
    pub explicit: bool,
    pub since: Timestamp,
    pub last_key: Timestamp,
    pub reminded: bool,
    pub said: Vec<String>,
    /// The agent's files as they stood when it began.
    pub tree: Option<String>,
}

/// A call that waits for permission. It shares its id with the question that it is, or may become.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub id: QuestionId,
    pub agent: AgentName,
    pub goal: GoalId,
    pub call: String,
    pub key: String,
    /// The call and when it asked. `None` once it was told that the request is queued.
    pub waiting: Option<(CallId, Timestamp)>,
    /// It is the supervisor's to decide.
    pub delegated: bool,
}

/// Permission for one exact call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub key: String,
    /// The goal that may make it once. `None` is any, for the rest of the night.
    pub once_for: Option<GoalId>,
}

/// One more goal that the user has asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wish {
    pub words: String,
    /// The question that shows the supervisor's draft, and the draft's lines.
    pub draft: Option<(QuestionId, String)>,
}
