//! Everything that the daemon knows. It is stored as it is, so a change here is a change of format.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vigil_prompts::{News, Trouble};
use vigil_protocol::{
    AgentName, CheckinId, GoalId, MessageId, QuestionId, RunId,
    digest::Spend,
    message::{Session, Stage},
    plan::{Marker, Terms},
    process::ProcessId,
    status::{Adder, Budget, JobStatus, Question, WaitOn},
    tools::Evidence,
};

use crate::config::{Bound, Cadence, Layer, Settings};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    pub places: Places,
    /// The config files, as they last were when they could be read.
    pub config: Layer,
    pub config_problem: Option<String>,
    /// The config, under the approved plan's own settings.
    pub settings: Settings,
    /// The config asks to change a setting that Ready bound.
    pub settings_proposal: bool,
    pub night: Option<Night>,
    /// The result branch of the last plan, if that was replaced without being landed.
    pub unlanded: Option<String>,
    pub agreed: Option<Agreed>,
    pub goals: Vec<Goal>,
    pub agents: BTreeMap<AgentName, Agent>,
    pub questions: Vec<Asked>,
    pub checkins: Vec<Checkin>,
    /// How many requests the workers had made when the supervisor last saw a view.
    pub requests_seen: u64,
    pub jobs: Vec<Job>,
    pub budget: Budget,
    pub budget_warned: bool,
    /// What the supervisor's next wake will tell it.
    pub news: Vec<News>,
    /// The duties that the supervisor has been told of.
    pub told: Vec<Duty>,
    /// How far up its ladder the supervisor is.
    pub supervisor_rung: usize,
    pub supervisor_job_waits: u32,
    /// No deadline counts time before this: a start, or the end of a suspend.
    pub awake_since: Timestamp,
    pub last_step: Timestamp,
    /// The user ran `vigil down`.
    pub down: bool,
    pub counters: Counters,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Places {
    pub project: PathBuf,
    pub plans: PathBuf,
    pub worktrees: PathBuf,
    pub jobs: PathBuf,
}

/// The last id of each kind that was given out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Counters {
    pub night: u32,
    pub message: u64,
    pub run: u32,
    pub worker: u32,
    pub question: u32,
    pub claim: u32,
    pub job: u32,
    pub checkin: u32,
    pub notice: u32,
}

/// One plan, from its first draft to its report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Night {
    pub number: u32,
    pub path: PathBuf,
    pub file: PlanFile,
    /// The markers that were last sent to be written, so that a read-only file causes no loop.
    pub marking: Vec<(String, Marker)>,
    pub stage: NightStage,
    pub menu: Option<Menu>,
    pub workspace: Workspace,
    /// The commit that the result branch started from.
    pub base: Option<String>,
    /// Where vigil last put the result branch. Anything beyond that is unchecked.
    pub tip: Option<String>,
    /// When planning began.
    pub opened: Timestamp,
    pub started: Option<Timestamp>,
    pub landed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "snake_case")]
pub(crate) enum NightStage {
    Planning {
        failed_start: Option<String>,
    },
    /// Ready was given, and `setup` is being tried.
    Starting,
    Supervising,
    Finished {
        at: Timestamp,
        summary: String,
    },
}

/// The plan file, as it was last seen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub(crate) enum PlanFile {
    Missing,
    Broken {
        cause: String,
    },
    Read {
        hash: String,
        /// The hash of its requirements alone.
        requirements: String,
        title: Option<String>,
        markers: BTreeMap<String, Marker>,
    },
}

/// An open Ready menu.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Menu {
    pub nonce: String,
    /// The token of the offer that it shows.
    pub token: String,
    /// The hash of the plan file that it shows.
    pub hash: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Workspace {
    Worktree {
        branch: String,
    },
    InPlace {
        branch: String,
    },
    /// Outside git.
    #[default]
    Plain,
}

impl Workspace {
    pub(crate) fn branch(&self) -> Option<&str> {
        match self {
            Self::Worktree { branch } | Self::InPlace { branch } => Some(branch),
            Self::Plain => None,
        }
    }

    pub(crate) fn is_worktree(&self) -> bool {
        matches!(self, Self::Worktree { .. })
    }
}

/// What the user approved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Agreed {
    /// The exact text.
    pub text: String,
    pub title: Option<String>,
    pub context: String,
    /// The hash of its requirements.
    pub requirements: String,
    pub settings: Layer,
    pub bound: Bound,
}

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

/// A tool call that awaits its reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CallId {
    pub agent: AgentName,
    pub run: RunId,
    pub seq: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Agent {
    pub goal: Option<GoalId>,
    pub cwd: PathBuf,
    /// The model that was chosen for it over the settings: by the supervisor, as a fallback, or in its pane.
    pub model: Option<String>,
    pub person_chose_model: bool,
    pub run: RunId,
    /// The `seq` of the last message from each of its latest runs.
    pub heard: BTreeMap<RunId, u64>,
    pub life: Life,
    /// When `life` last changed.
    pub since: Timestamp,
    /// When this run began.
    pub launched: Timestamp,
    pub last_sign: Timestamp,
    /// When a person last typed to it, or stopped it.
    pub last_human: Option<Timestamp>,
    /// When the dialog that it shows was opened.
    pub dialog: Option<Timestamp>,
    /// It outlasts the run, so that its text can still be read.
    pub pane: Option<Pane>,
    pub host: Option<ProcessId>,
    pub process: Option<ProcessId>,
    /// Its `spend` is the session's running total.
    pub session: Option<Session>,
    /// What it has cost this night.
    pub spend: Spend,
    /// Its mail that is not yet answered.
    pub mail: Vec<Sent>,
    /// How often it has died without running well in between.
    pub deaths: u32,
    pub last_report: Option<String>,
    /// Why its last turn failed, if it did.
    pub last_error: Option<String>,
    /// How many of its turns in a row have failed.
    pub failures: u32,
    pub outage: Option<Outage>,
    pub login_failed: bool,
    /// Whether, at the last step, nothing was allowed to wake it.
    pub muted: bool,
    /// Its last run ended with a turn unfinished.
    pub interrupted: bool,
    /// The last lines in its pane when it last failed to start, died, or showed a dialog.
    pub screen: Option<String>,
    pub banner: String,
    /// Turns since the plan file last changed.
    pub turns: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "life", rename_all = "snake_case")]
pub(crate) enum Life {
    /// Its worktree is being made.
    Preparing,
    Starting,
    Idle,
    Working,
    /// It is restarted when it is wanted.
    Dead {
        cause: String,
    },
    /// It was ended on purpose, and is resumed when it is wanted.
    Resting,
    /// It was ended for good.
    Stopped,
}

impl Life {
    /// Whether a host is, or should be, running it.
    pub(crate) fn is_up(&self) -> bool {
        matches!(self, Self::Starting | Self::Idle | Self::Working)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pane {
    pub id: String,
    /// The pane server's socket.
    pub server: PathBuf,
}

/// A wait for a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outage {
    pub until: Timestamp,
    /// As in `has hit a limit: 429 slow down`.
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub status: JobStatus,
    pub process: Option<ProcessId>,
    /// The call that started it, until that is answered.
    pub call: Option<CallId>,
    /// Whether anybody still wants to hear of it.
    pub watched: bool,
    pub last_output: Timestamp,
    pub stall_told: bool,
    pub tail: String,
}

/// A message on its way to a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sent {
    pub id: MessageId,
    pub kind: MailKind,
    pub stage: Stage,
    pub at: Timestamp,
    /// The user has been told that it is not getting through.
    pub late: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MailKind {
    /// It starts a turn.
    Wake,
    /// It starts a turn, whatever the agent's goal waits on.
    FromUser,
    /// It rides on the next turn.
    Quiet,
    /// It is quiet, and tells the agent where things stand.
    Briefing,
}

impl MailKind {
    pub(crate) fn wakes(self) -> bool {
        matches!(self, Self::Wake | Self::FromUser)
    }
}

/// Something that only the supervisor can move on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Duty {
    Brief(GoalId),
    Review(GoalId),
    Help(GoalId),
    Finish,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Asked {
    pub question: Question,
    pub why: Why,
}

/// What a question came from, which decides what it holds up and what can withdraw it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Why {
    /// Only an answer settles it.
    Decision,
    /// A worker stalled. A late claim settles it too.
    Stall,
    /// An agent shows a dialog. Closing that settles it too.
    Dialog(AgentName),
    /// The supervisor cannot go on, and nothing is asked of it meanwhile.
    Supervisor,
    /// A key was refused. This halts the night.
    Login,
    /// The budget is used up. This halts the night.
    Budget,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkin {
    pub id: CheckinId,
    pub schedule: Schedule,
    /// The user's words. No change of schedule touches them.
    pub prompt: Option<String>,
    pub added_by: Adder,
    pub paused: bool,
    pub next: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Schedule {
    Repeat(Cadence),
    Once(Timestamp),
}

impl State {
    pub(crate) fn goal(&self, id: GoalId) -> Option<&Goal> {
        self.goals.iter().find(|goal| goal.id == id)
    }

    /// The goal that `worker` is responsible for now.
    pub(crate) fn goal_of(&self, worker: AgentName) -> Option<&Goal> {
        self.goals.iter().find(|goal| goal.worker == Some(worker))
    }

    pub(crate) fn supervisor(&self) -> Option<&Agent> {
        self.agents.get(&AgentName::Supervisor)
    }

    pub(crate) fn stage(&self) -> Option<&NightStage> {
        self.night.as_ref().map(|night| &night.stage)
    }

    pub(crate) fn is_supervising(&self) -> bool {
        self.stage() == Some(&NightStage::Supervising)
    }

    pub(crate) fn workspace(&self) -> &Workspace {
        self.night.as_ref().map_or(&Workspace::Plain, |night| &night.workspace)
    }

    pub(crate) fn is_asked(&self, why: Why) -> bool {
        self.questions.iter().any(|asked| asked.why == why)
    }

    /// Whether the plan file or the config asks for something other than what was approved.
    pub(crate) fn has_proposal(&self) -> bool {
        self.settings_proposal || self.plan_differs()
    }

    pub(crate) fn plan_differs(&self) -> bool {
        match (self.night.as_ref().map(|night| &night.file), &self.agreed) {
            (Some(PlanFile::Read { requirements, .. }), Some(agreed)) => *requirements != agreed.requirements,
            _ => false,
        }
    }

    /// The folder in which `goal` is worked on.
    pub(crate) fn folder(&self, goal: GoalId) -> PathBuf {
        match &self.night {
            Some(night) if night.workspace.is_worktree() => {
                self.places.worktrees.join(format!("{}-{goal}", night.number))
            }
            _ => self.places.project.clone(),
        }
    }
}

impl Goal {
    pub(crate) fn is_settled(&self) -> bool {
        matches!(self.phase, Phase::Done { .. } | Phase::Cancelled)
    }

    pub(crate) fn holds_slot(&self) -> bool {
        self.hold.is_none() && self.phase != Phase::Open && !self.is_settled()
    }
}

impl Agent {
    /// The mail that should start a turn, and has not reached the model.
    pub(crate) fn unread_wakes(&self) -> impl Iterator<Item = &Sent> {
        self.mail.iter().filter(|sent| sent.stage == Stage::Queued && sent.kind.wakes())
    }
}
