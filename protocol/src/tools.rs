//! The arguments of vigil's tools, which are the same on every agent.
//!
//! What a model reads about them is in `vigil-prompts`.

use serde::{Deserialize, Serialize};

use crate::{
    AgentName, CheckinId, GoalId, JobId, QuestionId, proof::Outcome, rules::Permission, status::words,
};

/// A call to one of vigil's tools.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "tool", content = "arguments", rename_all = "snake_case")]
pub enum ToolCall {
    RequestPlanReview {},
    OpenWorker(Briefing),
    StopWorker { worker: AgentName },
    WorkerView { worker: Option<AgentName>, detail: Option<bool> },
    Send { to: AgentName, text: String },
    EndRounds { goal: GoalId },
    RequestChanges { goal: GoalId, unmet: Vec<String> },
    CompleteGoal(Completion),
    AskUser { question: String, goal: Option<GoalId>, options: Option<Vec<String>> },
    Checkin { action: CheckinAction, id: Option<CheckinId>, every: Option<String>, once: Option<bool> },
    Job(JobCall),
    Check { goal: Option<GoalId> },
    AddGoal(NewGoal),
    UserAnswered { question: QuestionId, quote: String },
    Permit { request: QuestionId, decision: Permission, reason: Option<String> },
    Remember { text: String },
    FinishPlan { summary: String },
    Report { kind: ReportKind, summary: String, message: Option<String> },
    Verdict { accept: bool, reasons: Vec<String>, caveats: Option<Vec<String>>, best: Option<String> },
}

impl ToolCall {
    pub fn parse(tool: &ToolSpec, arguments: serde_json::Value) -> serde_json::Result<Self> {
        let arguments = crate::arguments::tidy(arguments, &tool.parameters);
        serde_json::from_value(serde_json::json!({ "tool": tool.name, "arguments": arguments }))
    }

    /// A field that must say something, and does not.
    pub fn empty_field(&self) -> Option<&'static str> {
        let fields = match self {
            Self::OpenWorker(briefing) => vec![("task", briefing.task.clone())],
            Self::Send { text, .. } | Self::Remember { text } => vec![("text", text.clone())],
            Self::RequestChanges { unmet, .. } => vec![("unmet", unmet.concat())],
            Self::CompleteGoal(Completion { observation, evidence, cleared, .. }) => {
                let source = evidence.first().map(|first| first.path.clone()).unwrap_or_default();
                let hows = cleared.iter().flatten().map(|cleared| ("how", cleared.how.clone()));
                [("observation", observation.clone()), ("evidence", source)].into_iter().chain(hows).collect()
            }
            Self::AskUser { question, .. } => vec![("question", question.clone())],
            Self::AddGoal(goal) => vec![
                ("title", goal.title.clone()),
                ("subtle_failure", goal.subtle_failure.clone()),
                ("discriminator", goal.discriminator.clone()),
            ],
            Self::UserAnswered { quote, .. } => vec![("quote", quote.clone())],
            Self::FinishPlan { summary } | Self::Report { summary, .. } => vec![("summary", summary.clone())],
            Self::Verdict { reasons, .. } => vec![("reasons", reasons.concat())],
            _ => Vec::new(),
        };
        fields.into_iter().find(|(_, value)| value.trim().is_empty()).map(|(field, _)| field)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Briefing {
    pub goal: GoalId,
    pub task: String,
    pub model: Option<String>,
    pub agent: Option<crate::api::AgentKind>,
    /// One whose goal is settled, to carry on with its context kept.
    pub worker: Option<AgentName>,
    /// The goal keeps its worker, and a fresh one tries it apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rival: Option<bool>,
}

/// A goal to add to a plan that is running.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NewGoal {
    pub title: String,
    pub subtle_failure: String,
    pub discriminator: String,
    pub verify: Option<String>,
    pub results: Option<String>,
    pub protect: Option<Vec<String>>,
    pub after: Option<Vec<GoalId>>,
}

/// A sign-off, as the supervisor gives it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    pub goal: GoalId,
    pub observation: String,
    pub evidence: Vec<Evidence>,
    pub outcome: Option<Outcome>,
    pub cleared: Option<Vec<Cleared>>,
    pub caveats: Option<Vec<String>>,
}

/// An `unmet` item that no longer holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cleared {
    pub item: usize,
    pub how: String,
}

/// A source that a sign-off rests on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// A file, `git:COMMIT:PATH`, `job:ID` or `transcript:WORKER`.
    pub path: String,
    pub quote: Option<String>,
}

words!(ReportKind {
    Progress = "progress",
    Question = "question",
    Blocked = "blocked",
    Done = "done",
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckinAction {
    List,
    Set,
    Add,
    Pause,
    Resume,
    Remove,
    /// Fire it at once. This is for the user: the supervisor is awake when it calls.
    Now,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobCall {
    pub action: JobAction,
    pub command: Option<String>,
    pub pid: Option<u32>,
    /// The file that a followed process writes its output to.
    pub log: Option<String>,
    pub id: Option<JobId>,
    pub timeout: Option<String>,
    pub engine: Option<String>,
    /// The engine's own options for resources.
    pub options: Option<Vec<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobAction {
    Run,
    Follow,
    Status,
    Cancel,
}

/// A tool as an agent declares it to its model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: serde_json::Value,
}
