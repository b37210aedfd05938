//! What `vigil status --json` and `vigil report --json` print.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    AgentName, CheckinId, GoalId, JobId, QuestionId, Role, ScheduleId,
    allowance::Account,
    digest::Spend,
    forge::PullStatus,
    measure::{Aim, Gain, Round},
    proof::{Caveat, Doubt, Exhibit, Outcome, Results, Review, Run, Unmet},
};

/// Declares an enum whose variants are printed and stored as the given words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
                pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)* })
            }
        }
    };
}

pub(crate) use words;

words!(#[derive(Default)] Mode {
    #[default]
    Idle = "idle",
    Planning = "planning",
    Supervising = "supervising",
    /// The supervisor does the work itself.
    Solo = "solo",
    Paused = "paused",
    Finished = "finished",
});

words!(#[derive(Default)] GoalState {
    #[default]
    Open = "open",
    Active = "active",
    Claimed = "claimed",
    Parked = "parked",
    Done = "done",
    Cancelled = "cancelled",
});

words!(Proof {
    /// The daemon ran the agreed commands on the result, and they passed.
    Checked = "checked",
    /// The supervisor signed off, with evidence.
    Signed = "signed",
    /// The agent that did the work signed it off, and no reviewer has accepted it.
    SelfVerified = "self-verified",
    /// A fresh reviewer accepted the diff, and each doubt about it.
    Reviewed = "reviewed",
    /// The user accepted it.
    Accepted = "accepted",
});

words!(AgentState {
    Starting = "starting",
    Working = "working",
    Idle = "idle",
    /// It waits for a person at a dialog, or for permission.
    Blocked = "blocked",
    /// It waits for its model: for a limit to reset, or to try again after a failure.
    Limited = "limited",
    /// A person has taken it over.
    Human = "human",
    Dead = "dead",
    Stopped = "stopped",
});

words!(
    /// What an unfinished goal waits on.
    WaitOn {
        Worker = "worker",
        Job = "job",
        Check = "check",
        Reviewer = "reviewer",
        Supervisor = "supervisor",
        /// A model that is limited, or failing.
        Limit = "limit",
        /// An earlier goal, or a free slot.
        Goal = "goal",
        Human = "human",
    }
);

words!(#[derive(Default)] JobState {
    #[default]
    /// Its engine has not started it yet.
    Queued = "queued",
    Running = "running",
    /// It is still running after its deadline, and nothing waits on it.
    Overdue = "overdue",
    Ended = "ended",
    Cancelled = "cancelled",
});

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub v: u32,
    pub mode: Mode,
    /// `None` while the daemon is down.
    pub daemon: Option<DaemonStatus>,
    pub state_dir: PathBuf,
    pub plan: Option<PlanStatus>,
    pub goals: Vec<GoalStatus>,
    pub agents: Vec<AgentStatus>,
    pub questions: Vec<Question>,
    pub checkins: Vec<CheckinStatus>,
    pub jobs: Vec<JobStatus>,
    pub schedules: Vec<ScheduleStatus>,
    pub spend: Spend,
    pub budget: Budget,
    /// The subscriptions that the agents use.
    #[serde(default)]
    pub accounts: Vec<Account>,
    #[serde(default)]
    pub pulls: Vec<PullStatus>,
    /// What the user should put right, such as a broken config file.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DaemonStatus {
    pub pid: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanStatus {
    pub path: PathBuf,
    pub title: Option<String>,
    pub approved: bool,
    /// Ready was given, and `setup` is being tried.
    pub starting: bool,
    /// The file's requirements differ from the approved copy's.
    pub proposal: bool,
    pub branch: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GoalStatus {
    pub id: GoalId,
    pub title: String,
    pub state: GoalState,
    pub proof: Vec<Proof>,
    pub waiting: Option<Waiting>,
    /// Oldest first.
    #[serde(default)]
    pub attempts: Vec<AttemptStatus>,
    /// These three are for a measured goal. It has a gain once its best change has been measured afresh.
    #[serde(default)]
    pub aim: Option<Aim>,
    #[serde(default)]
    pub rounds: Vec<Round>,
    #[serde(default)]
    pub gain: Option<Gain>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AttemptStatus {
    /// `None` if the user accepted a goal that nobody was working on.
    pub worker: Option<AgentName>,
    /// `None` while it is under way.
    pub ending: Option<AttemptEnding>,
}

words!(AttemptEnding {
    Merged = "merged",
    /// It was merged, and its goal was then reopened or cancelled.
    Superseded = "superseded",
    Abandoned = "abandoned",
/// It passed its checks, and a rival was taken.
Outdone = "outdone",
});

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub on: WaitOn,
    /// When vigil acts if nothing has happened. Only a wait on the user has none.
    pub until: Option<Timestamp>,
    /// The same in words, such as `the supervisor's sign-off`.
    pub what: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AgentStatus {
    pub name: AgentName,
    pub role: Role,
    pub goal: Option<GoalId>,
    pub state: AgentState,
    /// The agent's own, not its host's.
    pub pid: Option<u32>,
    pub pane: Option<String>,
    pub cwd: PathBuf,
    pub session: Option<PathBuf>,
    pub model: Option<String>,
    pub spend: Spend,
    /// While it is blocked: the call that waits for permission, or the last lines of its dialog.
    #[serde(default)]
    pub asking: Option<String>,
}

/// Something that only the user can decide.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: QuestionId,
    pub goal: Option<GoalId>,
    pub text: String,
    pub options: Vec<String>,
    pub asked: Timestamp,
    /// It asks for permission, so an answer in words denies the call.
    #[serde(default)]
    pub permission: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CheckinStatus {
    pub id: CheckinId,
    /// Its interval or cron line, or `once`.
    pub every: String,
    pub next: Option<Timestamp>,
    pub paused: bool,
    /// The user's own words for the supervisor.
    pub prompt: Option<String>,
    pub added_by: Adder,
}

words!(#[derive(Default)] Adder {
    #[default]
    Vigil = "vigil",
    User = "user",
    Supervisor = "supervisor",
});

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct JobStatus {
    pub id: JobId,
    pub owner: AgentName,
    pub goal: Option<GoalId>,
    pub command: String,
    pub state: JobState,
    pub pid: Option<u32>,
    pub started: Timestamp,
    pub deadline: Timestamp,
    /// How it ended, in words.
    pub ending: Option<String>,
    /// Known only for a command that vigil started, and that was not killed.
    pub exit_code: Option<i32>,
    pub log: Option<PathBuf>,
    /// `None` for a process on this machine.
    pub engine: Option<String>,
    /// The engine's own id for it.
    pub ticket: Option<String>,
    /// A commit that holds its folder's files as they were when it was submitted.
    pub code: Option<String>,
    /// Those of them that had changed by the time it began.
    pub changed: Vec<String>,
    /// Why vigil cannot tell how it stands now. `state` is then as it was last seen.
    pub unknown: Option<String>,
}

impl JobStatus {
    pub fn is_live(&self) -> bool {
        matches!(self.state, JobState::Queued | JobState::Running | JobState::Overdue)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScheduleStatus {
    pub id: ScheduleId,
    pub name: String,
    pub cron: String,
    /// `None` while vigil is stopped.
    pub next: Option<Timestamp>,
    /// What came of the last time that it was due.
    pub last: Option<String>,
}

/// The limits in force, over every agent together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub usd: Option<f64>,
    pub tokens: Option<u64>,
    /// In percent of each subscription's allowance.
    pub quota: Option<u8>,
    pub until: Option<Timestamp>,
}

words!(
    /// What a line of the log is about. The words are stable, for programs.
    LogKind {
        Added = "added",
        Agent = "agent",
        Answer = "answer",
        Approved = "approved",
        BadMail = "bad_mail",
        Baseline = "baseline",
        Briefed = "briefed",
        Budget = "budget",
        Cancelled = "cancelled",
        Check = "check",
        Checkin = "checkin",
        Claim = "claim",
        Config = "config",
        Died = "died",
        Done = "done",
        Down = "down",
        Drift = "drift",
        Escalated = "escalated",
        Fallback = "fallback",
        Finished = "finished",
        Gap = "gap",
        Handback = "handback",
        Job = "job",
        Landed = "landed",
        LastLook = "last_look",
        Limit = "limit",
        LongCall = "long_call",
        Menu = "menu",
        Message = "message",
        Mode = "mode",
        ModelError = "model_error",
        Notifier = "notifier",
        Power = "power",
        Nudge = "nudge",
        Outside = "outside",
        Permission = "permission",
        Plan = "plan",
        Progress = "progress",
        Proposal = "proposal",
        Pull = "pull",
        Question = "question",
        Receipt = "receipt",
        Refused = "refused",
        Reminder = "reminder",
        Reopened = "reopened",
        Restart = "restart",
        Resumed = "resumed",
        Review = "review",
        Rivals = "rivals",
Round = "round",
Ruling = "ruling",
        Schedule = "schedule",
        Screen = "screen",
        SentBack = "sent_back",
        Setup = "setup",
        Skipped = "skipped",
        StartFailed = "start_failed",
        Started = "started",
        Sync = "sync",
        Takeover = "takeover",
        Uncancelled = "uncancelled",
        Undelivered = "undelivered",
        Verdict = "verdict",
        Wish = "wish",
        Withdrawn = "withdrawn",
    }
);

/// One line of `vigil log`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LogEntry {
    pub seq: i64,
    pub at: Timestamp,
    pub kind: LogKind,
    pub goal: Option<GoalId>,
    pub text: String,
    /// It came of something that the user did.
    pub yours: bool,
}

words!(Doing {
    Working = "working",
    Waiting = "waiting",
    /// Its model is limited, or failing.
    Limited = "limited",
    Idle = "idle",
    /// It has no part in the night now.
    Off = "off",
});

/// A stretch of one agent's night.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub agent: AgentName,
    pub doing: Doing,
    pub on: Option<WaitOn>,
    pub from: Timestamp,
    pub to: Timestamp,
}

/// The morning report. Everything in it is a recorded fact, but for the fields named as a model's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub v: u32,
    /// Counts the project's plans.
    pub number: u32,
    /// When the report was made.
    pub as_of: Timestamp,
    pub mode: Mode,
    pub plan: PlanStatus,
    /// Whether the work was done in the user's own folder.
    pub in_place: bool,
    /// A copy of the user's uncommitted files as they were at Ready, if workers could reach them or one has changed.
    #[serde(default)]
    pub snapshot: Option<PathBuf>,
    /// What the user should know of how the night began.
    #[serde(default)]
    pub caveats: Vec<String>,
    /// Whether a branch of the user's holds the result, as git says now.
    pub landed: bool,
    /// Where the result starts.
    #[serde(default)]
    pub base: Option<String>,
    /// The top of the result, and the commits that `land` built from it for the user's branch.
    #[serde(default)]
    pub tip: Option<String>,
    #[serde(default)]
    pub copies: Vec<String>,
    /// Somebody has moved or deleted the result branch.
    #[serde(default)]
    pub branch_is_off: bool,
    /// The done goals' checks have not all passed on the result as it stands.
    #[serde(default)]
    pub unconfirmed: bool,
    /// Another plan has taken its place.
    pub replaced: bool,
    /// The top of the result, if every done goal is known to hold on it.
    pub confirmed: Option<String>,
    pub started: Timestamp,
    pub finished: Option<Timestamp>,
    /// The supervisor's words.
    pub summary: Option<String>,
    pub questions: Vec<Question>,
    pub goals: Vec<GoalReport>,
    #[serde(default)]
    pub pulls: Vec<PullStatus>,
    /// The notes that it added for later nights, in the supervisor's words.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The jobs that are still running.
    pub jobs: Vec<JobStatus>,
    pub agents: Vec<AgentStatus>,
    pub spend: Spend,
    #[serde(default)]
    pub accounts: Vec<Account>,
    /// The log's lines in which vigil got something going again, and those in which a person stepped in.
    pub recoveries: Vec<LogEntry>,
    pub interventions: Vec<LogEntry>,
    pub timeline: Vec<Span>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct GoalReport {
    #[serde(flatten)]
    pub status: GoalStatus,
    /// Whether the user wanted it, or the supervisor added it within its latitude.
    pub added_by: Adder,
    /// What the user said about it: to its workers, and in answer to its questions.
    pub directions: Vec<String>,
    /// `None` until it is done.
    pub outcome: Option<Outcome>,
    /// What its checks did before any work, where that was a surprise.
    pub baseline: Vec<String>,
    /// The commands that prove it, and whether vigil saw them fail before the work. A report of format 1 does not say.
    #[serde(default)]
    pub verify: Option<Vec<String>>,
    #[serde(default)]
    pub failed_before: bool,
    /// The commands that the daemon ran and saw pass.
    pub passed: Vec<Run>,
    pub results: Vec<Results>,
    /// The tests of a `keep` that failed before the work, and still do.
    #[serde(default)]
    pub still_failing: Vec<String>,
    /// What is in its folder, and was kept out of its commit.
    #[serde(default)]
    pub withheld: Vec<crate::proof::Withheld>,
    /// Why its checks did not pass, if the user accepted it all the same.
    pub overruled: Option<String>,
    /// The commit that holds it.
    pub commit: Option<String>,
    /// The commit below that one. It is the same if the goal changes nothing.
    #[serde(default)]
    pub parent: Option<String>,
    /// The other commits that were made of it, as for a landing.
    #[serde(default)]
    pub copies: Vec<String>,
    /// Whether a branch of the user's holds one of those commits, as git says now.
    #[serde(default)]
    pub landed: bool,
    /// It is not done, and the result branch still has its earlier commit. `land` leaves that out.
    #[serde(default)]
    pub lingers: bool,
    /// Outside worktrees, the files that it left in the folder when it was cancelled.
    #[serde(default)]
    pub left: Vec<String>,
    pub diffstat: Option<String>,
    /// The file that holds its diff.
    pub diff: Option<PathBuf>,
    /// How it was chosen among its rivals.
    #[serde(default)]
    pub choice: Option<String>,
    /// The supervisor's words.
    pub observation: Option<String>,
    pub evidence: Vec<Exhibit>,
    /// What those who judged it say that the user should know.
    #[serde(default)]
    pub caveats: Vec<Caveat>,
    /// Why checks and a sign-off were not enough. A `review` accepts each of them.
    pub doubts: Vec<Doubt>,
    pub review: Option<Review>,
    /// The user's words, as they accepted or cancelled it.
    pub note: Option<String>,
    pub unmet: Vec<Unmet>,
    /// The files that it deletes, or cuts much from.
    pub removals: Vec<String>,
    /// What happened outside its workspace.
    pub outside: Vec<String>,
    /// Why each earlier claim was sent back.
    pub sent_back: Vec<String>,
    /// The end of what its last failing check printed.
    pub failure: Option<String>,
    /// The same with its colours, if it had any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure_in_colour: Option<String>,
    /// What its workers and reviewers spent, and the supervisor on judging it.
    #[serde(default)]
    pub spend: Spend,
    /// How long the goal waited on each thing, in seconds.
    pub seconds: std::collections::BTreeMap<WaitOn, i64>,
}
