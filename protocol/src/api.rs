//! Requests and replies on the daemon's socket. The routes are listed in `docs/api.md`.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    AgentName, CheckinId, GoalId, JobId, QuestionId, RunId, ScheduleId,
    forge::Comment,
    message::Controls,
    outward::Gate,
    proof::Outcome,
    sandbox::Sandbox,
    tools::{CheckinAction, ToolSpec},
};

/// A shell's environment. It travels only over the socket, and is never stored.
pub type Env = BTreeMap<String, String>;

/// This process's environment, without the variables that are not text.
pub fn current_env() -> Env {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    std::env::vars_os().filter_map(text).collect()
}

/// Why a command did not do what was asked, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub struct Problem {
    pub kind: ProblemKind,
    pub cause: String,
    pub next: Option<String>,
}

/// The kinds of problem, each with its exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProblemKind {
    Refused = 1,
    BadInput = 2,
    WaitingOnUser = 3,
    CouldNotTell = 4,
}

impl Problem {
    pub fn new(kind: ProblemKind, cause: impl fmt::Display) -> Self {
        Self { kind, cause: format!("{cause:#}"), next: None }
    }

    pub fn refused(cause: impl fmt::Display) -> Self {
        Self::new(ProblemKind::Refused, cause)
    }

    pub fn bad_input(cause: impl fmt::Display) -> Self {
        Self::new(ProblemKind::BadInput, cause)
    }

    pub fn could_not_tell(cause: impl fmt::Display) -> Self {
        Self::new(ProblemKind::CouldNotTell, cause)
    }

    #[must_use]
    pub fn next(mut self, step: impl Into<String>) -> Self {
        self.next = Some(step.into());
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.next.iter().try_for_each(|next| write!(f, "; {next}"))
    }
}

/// The reply to an act, in words for the user.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Done {
    pub text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Up {
    /// Replaces the environment that agents get, if it is given.
    pub env: Option<Env>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Down {
    #[serde(default)]
    pub keep_agents: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewPlan {
    pub idea: Option<String>,
    /// The number of an issue on the forge to start from.
    pub issue: Option<u64>,
    pub env: Option<Env>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AdoptPlan {
    pub file: PathBuf,
    pub env: Option<Env>,
}

/// What Ready would approve.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// Names the exact plan bytes and settings that `text` describes.
    pub token: String,
    pub text: String,
    /// What the user should know before they go. `text` ends with these.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Whether there are uncommitted changes that the night could start from.
    pub can_include_changes: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Approve {
    pub token: String,
    #[serde(default)]
    pub include_changes: bool,
    #[serde(default)]
    pub solo: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Takeover {
    pub agent: AgentName,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AddGoal {
    pub text: String,
}

/// What a person typed in an agent's pane, from that agent's host.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Typed {
    pub agent: AgentName,
    /// With `run`, this tells a repeat from the same words typed twice.
    pub number: u64,
    pub run: RunId,
    pub text: String,
}

/// A person's `/goals` in an agent's pane, from that agent's host.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PaneCommand {
    pub agent: AgentName,
    /// All that followed `/goals`.
    pub line: String,
}

/// What the pane does next. Whatever the person chooses or writes there is another [`PaneCommand`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "show", rename_all = "snake_case")]
pub enum PaneReply {
    Text {
        text: String,
    },
    /// Each choice is a label, and the line that it stands for.
    Menu {
        title: String,
        choices: Vec<(String, String)>,
    },
    /// The next line is `line`, then what was written.
    Editor {
        title: String,
        text: String,
        line: String,
    },
}

/// A person's choice in an agent's native menu, from that agent's host.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MenuChoice {
    pub nonce: String,
    /// `None` if the menu was dismissed.
    pub option: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Send {
    pub to: AgentName,
    pub text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Answer {
    pub id: QuestionId,
    #[serde(flatten)]
    pub said: Said,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    /// What a person typed.
    Text(String),
    /// One of the question's options, exactly. A button sends this.
    Choice(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct EditCheckin {
    pub action: CheckinAction,
    /// The default is the one that vigil made.
    pub id: Option<CheckinId>,
    pub every: Option<String>,
    #[serde(default)]
    pub once: bool,
    pub prompt: Option<String>,
}

/// New limits, each as the config would have it, or `none`. One that is left out stays as it is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SetBudget {
    pub usd: Option<String>,
    pub tokens: Option<String>,
    pub quota: Option<String>,
    pub until: Option<String>,
}

/// The body of one of the user's acts.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Acting<B> {
    /// An act that comes again with the same one is answered as before, and is not done twice.
    pub act_id: Option<String>,
    #[serde(flatten)]
    pub body: B,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CancelJob {
    pub id: JobId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AddSchedule {
    pub file: PathBuf,
    pub cron: String,
    pub env: Option<Env>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RemoveSchedule {
    pub id: ScheduleId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StartWeb {
    /// The default is the config's, or the last one, or any that is free.
    pub port: Option<u16>,
}

/// Each address holds the token.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WebAddress {
    pub url: String,
    pub port: u16,
    /// By the config's `web.url`.
    pub remote: Option<String>,
}

/// What `clean` did with one worktree.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cleaned {
    pub folder: PathBuf,
    /// Why it was kept. `None` if it was removed.
    pub kept: Option<String>,
}

/// The user's word on a goal: to accept, reopen or cancel it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ruling {
    pub goal: GoalId,
    /// Why, in their own words.
    pub note: Option<String>,
    /// For `accept`: what kind of ending it is.
    pub outcome: Option<Outcome>,
}

/// The user's comments on a goal's change, with which it goes back to a worker.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SendBack {
    pub goal: GoalId,
    pub comments: Vec<Comment>,
}

/// With no goal named, it is of every one that is done. So is [`Publish`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Land {
    pub goals: Vec<GoalId>,
    pub dry_run: bool,
    /// Skips the user's git hooks.
    pub no_verify: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Publish {
    pub goals: Vec<GoalId>,
    pub each: bool,
    /// The forge's token is taken from this, and nothing else is.
    pub env: Option<Env>,
}

/// A host's request for its [`Launch`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hello {
    pub agent: AgentName,
    pub run: RunId,
}

/// The user takes this worker's attempt at a goal in place of the one that was chosen.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prefer {
    pub goal: GoalId,
    pub worker: AgentName,
}

/// The kinds of agent that vigil can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentKind {
    Pi,
    Claude,
    Codex,
}

/// As the config names it, which is also the name of its program.
impl fmt::Display for AgentKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Everything that a host needs to start its agent.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub kind: AgentKind,
    /// The program to run, in place of the one that the `PATH` has now.
    pub program: Option<PathBuf>,
    pub project: PathBuf,
    /// Where vigil keeps the diffs, logs and worktrees that it has agents read.
    pub state: PathBuf,
    pub cwd: PathBuf,
    pub env: Env,
    /// The user's own, for a daemon that the host starts. The agent's leads into its folder, and behind its gate.
    pub for_daemon: Env,
    pub model: Option<String>,
    pub args: Vec<String>,
    /// A folder of agent config to use in place of the user's own.
    pub profile: Option<PathBuf>,
    /// The saved session to resume.
    pub session: Option<PathBuf>,
    /// Whether to load the project's own agent config. `None` leaves the agent to ask.
    pub trusted: Option<bool>,
    pub role_prompt: String,
    pub tools: Vec<ToolSpec>,
    /// Whether it gets only tools that read, and none of the folder's instructions for agents.
    pub read_only: bool,
    pub fence: Fence,
    /// The host adds what its kind of agent needs.
    pub sandbox: Option<Sandbox>,
    pub gate: Option<Gate>,
    /// Whether a person's Esc or prompt takes it over, so that its mail is held at once.
    pub yields: bool,
    pub controls: Controls,
    /// The key that refines a draft.
    pub refine_key: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Fence {
    /// Where the agent's edit tools may write.
    pub writable: Vec<PathBuf>,
    /// A call that names a place under these, and outside `writable`, is reported.
    pub watched: Vec<PathBuf>,
    /// What the model is told when it writes elsewhere.
    pub refusal: String,
    /// The user's own folder.
    pub checkout: PathBuf,
    /// The files in it that hold the user's uncommitted work.
    pub uncommitted: Vec<PathBuf>,
    /// Whether the system itself keeps the agent from the user's branches, stash and config.
    pub shielded: bool,
}
