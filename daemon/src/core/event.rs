//! What goes into a step. The shell reports facts, and no event holds a verdict.

use vigil_protocol::{
    ScheduleId,
    api::{EditCheckin, Offer, Prefer, Ruling, Said, SendBack, Typed},
    forge::{Checks, Comment, Feedback, Issue, PullState},
    message::ToDaemon,
    news::CheckRun,
    plan::Plan,
    process::ProcessId,
    proof::{Change, Exhibit, Tried, Withheld},
};

use super::{
    Places,
    agent::Pane,
    night::{BudgetEdit, PlanFile, Repeat, Workspace},
    prelude::*,
    pull::{Opening, Target},
    result::{Built, Request},
};
use crate::config::{Bound, Layer};

#[derive(Debug, Clone)]
pub(crate) enum Event {
    /// The daemon started, perhaps as another build of vigil than the last one was.
    Started { places: Places, new_build: bool },
    /// A deadline may have passed.
    Tick,
    /// The machine was suspended for this long, or its clock was set.
    ClockJumped(SignedDuration),
    /// Something was seen of a job that runs.
    Job { id: JobId, news: JobNews },
    /// The config files were read.
    ConfigRead(Result<Layer, String>),
    /// The plan file was read.
    PlanRead { path: PathBuf, file: PlanFile },
    /// The user did something. The step's answer goes back to them.
    User(Act),
    /// A host reports on its agent.
    Agent(ToDaemon),
    /// Several that ask for nothing. They settle once, since settling costs as much as the night is large.
    Routine(Vec<ToDaemon>),
    /// A file in the daemon's mailbox was not a message.
    BadMail(String),
    /// A host is no longer running, and did not say why.
    HostGone { agent: AgentName, run: RunId },
    /// The worktree that it runs in has been removed.
    FolderGone { agent: AgentName, run: RunId },
    /// A job was started, or could not be.
    JobStarted { id: JobId, started: Result<JobStart, String> },
    /// The user should know this of the machine, and the night goes on.
    Warning(LogKind, String),
    /// The same of how the night began, which its report keeps. With `drops_setup`, the `setup` that vigil found does not work.
    Caveat { words: String, drops_setup: bool },
    /// The user ran vigil in this folder of the project.
    StartedIn(String),
    /// What the `check` tool ran.
    Tried { call: CallId, tried: Result<Vec<Tried>, String> },
    /// This fact is in the project's notes, or could not be put there.
    Remembered { call: CallId, fact: Result<String, String> },
    /// A message is on the user's ntfy topic.
    Posted(user::Post),
    /// A notice did not go out.
    NotifierFailed(String),
    /// The last lines in an agent's pane.
    Saw { agent: AgentName, screen: String },
    /// An agent's files, as a takeover begins.
    Snapshotted { agent: AgentName, tree: String },
    /// What Ready would approve.
    Offered { call: Option<CallId>, solo: bool, offer: Result<ShownOffer, String> },
    /// `setup` works, and the result starts at this commit.
    Begun { night: u32, base: Result<Option<String>, String> },
    /// An agent's folder is ready.
    Prepared { agent: AgentName, run: RunId, result: Result<Prepared, String> },
    /// Its pane was opened.
    Launched { agent: AgentName, run: RunId, pane: Opened },
    /// An error says why no commit could be made of the claim.
    Checked { goal: GoalId, claim: u32, facts: Result<Box<CheckFacts>, Setback> },
    /// A benchmark was run, on one commit or on two.
    Measured { goal: GoalId, number: u32, runs: Result<Readings, String> },
    /// A measured goal's folder is back at the best so far.
    Restored { goal: GoalId, number: u32, outcome: Result<(), String> },
    /// What a cancelled goal has left in the user's folder.
    Left { goal: GoalId, files: Vec<String> },
    /// What each goal's commands did before its work.
    Baselined { number: u32, found: Vec<(GoalId, Before)> },
    /// A sign-off's evidence was read.
    Cited { goal: GoalId, claim: u32, outcome: Cited },
    /// A stack was built and checked.
    Built { number: u32, facts: Result<BuildFacts, String> },
    /// The result branch was moved, or could not be.
    Moved { number: u32, outcome: Moved },
    /// The remote's branches were fetched.
    Fetched { number: u32, found: Result<Fetched, String> },
    /// A pull request was opened or updated.
    Pushed { number: u32, outcome: Result<PushOutcome, String> },
    /// How each pull request stands, by its id.
    Followed { number: u32, found: Result<Vec<(u32, Seen)>, String> },
    /// This pull request, which had been closed, is open again.
    Reopened { pull: u32 },
    /// A scheduled plan's file was written.
    Repeated { id: ScheduleId, approval: Result<Box<Approval>, String> },
}

/// What only the user may do. `route.rs` names the function that says what each one means.
#[derive(Debug, Clone)]
pub(crate) enum Act {
    Once { id: String, act: Box<Act> },
    Up { plan: PathBuf },
    Down { keep_agents: bool },
    New { plan: PathBuf, idea: Option<String>, issue: Option<Issue> },
    Clear,
    Approve { approval: Box<Approval>, nonce: Option<String> },
    Decline { nonce: String },
    Send { to: AgentName, text: String },
    Answer { id: QuestionId, said: Said },
    Checkin(EditCheckin),
    SetBudget(BudgetEdit),
    OpenMenu { solo: bool },
    TakeOver(AgentName),
    HandBack(AgentName),
    Typed(Typed),
    Pause,
    Resume,
    Solo,
    Add(String),
    WorkerModel(String),
    Accept(Ruling),
    Reopen(Ruling),
    Cancel(Ruling),
    SendBack(SendBack),
    Prefer(Prefer),
    CancelJob(JobId),
    Result(Request),
    Landed { text: String, layers: Vec<result::Layer> },
    Publish { goals: Vec<GoalId>, each: bool, target: Target },
    CloseFinishedWorkers,
    Schedule(Box<Repeat>),
    Unschedule(ScheduleId),
}

impl Act {
    /// After `vigil down`, only these start the night again.
    pub(super) fn needs_agents(&self) -> bool {
        use Act::{
            Add, Answer, Approve, New, Prefer, Publish, Resume, Schedule, Send, SendBack, Solo, TakeOver, Up,
        };
        matches!(
            self,
            Up { .. }
                | New { .. }
                | Approve { .. }
                | Send { .. }
                | Answer { .. }
                | Publish { .. }
                | SendBack(_)
                | Prefer(_)
                | Resume
                | Solo
                | Add(_)
                | TakeOver(_)
                | Schedule(_)
        )
    }
}

/// A pane with a host in it, or why there is none.
pub(crate) type Opened = Result<(Pane, ProcessId), String>;

/// A plan, exactly as the user saw it at Ready.
#[derive(Debug, Clone)]
pub(crate) struct Approval {
    pub path: PathBuf,
    pub text: String,
    pub plan: Plan,
    pub settings: Layer,
    pub workspace: Workspace,
    /// What the project's lock files call for.
    pub found_setup: Option<String>,
    /// Where the night publishes, if it does.
    pub target: Option<Target>,
    pub include_changes: bool,
    pub solo: bool,
    /// For a standing approval, the settings as they were when it was given.
    pub bound: Option<Bound>,
}

#[derive(Debug, Clone)]
pub(crate) struct ShownOffer {
    pub offer: Offer,
    /// The plan file that it was made from.
    pub path: PathBuf,
    pub file: PlanFile,
    pub nonce: String,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct JobStart {
    pub command: String,
    /// `None` on an engine, which gives it an id of its own.
    pub process: Option<ProcessId>,
    pub ticket: Option<String>,
    /// A commit of its folder's files.
    pub code: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum JobNews {
    /// It waits in its engine's queue.
    Queued,
    /// Its engine has begun it.
    Running,
    /// Its engine gave no answer about it, which is no ending.
    CouldNotTell { cause: String },
    /// It was to be cancelled, and may still run.
    NotCancelled { cause: String },
    /// These files changed between its submission and its start.
    Drifted { files: Vec<String> },
    /// It has written more.
    Output { tail: String },
    /// `ending` is for people, as in `exited with status 1`.
    Ended { exit_code: Option<i32>, ending: String, tail: String },
}

/// An agent's folder is ready.
#[derive(Debug, Clone, Default)]
pub(crate) struct Prepared {
    /// The commit that it was brought up to, if it was.
    pub base: Option<String>,
    /// Why it could not be.
    pub conflict: Option<Setback>,
    pub failed_setup: Option<CheckRun>,
    /// It had vanished, and was made again from its branch.
    pub rebuilt: bool,
}

/// What a claim changes, counting the goal's earlier change, and what its commands did.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct CheckFacts {
    /// What is kept of it. Its doubts are still to be found.
    pub record: Checked,
    /// The first command that did not pass, or gave no verdict.
    pub failure: Option<Setback>,
    /// With the protected files that git does not see.
    pub changed: Vec<String>,
    /// There were more files than vigil can watch where git does not look.
    pub unwatched: bool,
    /// In place, the files of unfinished goals that the commands ran beside.
    pub leftovers: Vec<String>,
    /// The changes to files that its commands rely on, or those of the done goals.
    pub altered: Vec<Change>,
    /// The files outside the work that they name, and that are no longer as they were at Ready.
    pub altered_outside: Vec<String>,
    /// The tests and scripts that it adds.
    pub added: Vec<String>,
    /// The test files that it adds or changes, where the commands also pass with the starting ones in their place.
    pub needless: Vec<String>,
    /// The files that were not there before.
    pub created: Vec<String>,
    /// All that its commit leaves out of its folder.
    pub withheld: Vec<Withheld>,
    pub flaky: Vec<String>,
    pub failed_tests: Vec<String>,
    pub missing_tests: Vec<String>,
    /// For a measured goal: the files of its benchmark that it changes, and its new lines that meddle with a clock.
    pub benchmark: Vec<String>,
    pub clock_patches: Vec<String>,
    /// All that differs from the best so far is the value of a random seed.
    pub only_seeds: bool,
}

/// Each run that was asked for, or how it failed.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Readings {
    pub old: Option<Result<Reading, CheckRun>>,
    pub new: Option<Result<Reading, CheckRun>>,
}

/// One run of a benchmark.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reading {
    /// The goal's number and those of its guards. Each is there, and is finite.
    pub numbers: BTreeMap<String, f64>,
    /// It gave several values for one of them, of which this is the last.
    pub repeats: bool,
    pub seconds: f64,
    /// A process that it started was still there when it ended.
    pub left_running: bool,
    /// How each of the numbers was given.
    #[serde(default)]
    pub sources: Vec<Source>,
    /// For a first run, what was made meanwhile in the places where programs keep caches.
    #[serde(default)]
    pub made: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    /// A line such as `METRIC ms=5`.
    Metric,
    /// A line such as `ms: 5`, or a JSON report.
    Named,
    /// A last line that is only a number.
    Bare,
}

/// What came of putting goals' changes on a commit, and of running their commands there.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct BuildFacts {
    pub built: Built,
    /// The goals whose change conflicts and was left out, and those with a command that failed.
    pub broken: Vec<(GoalId, Setback)>,
    /// The commands that passed only at their second run.
    pub flaky: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Cited {
    /// Each quote was found, and its source is copied.
    Kept(Vec<Exhibit>),
    /// A source or a quote is not there.
    BadEvidence { cause: String },
    /// These files are no longer as they were checked.
    Changed { files: Vec<String> },
    /// The files could not be compared.
    CouldNotTell { cause: String },
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Moved {
    /// The result branch, if there is one, is at the checked commit.
    Done,
    /// The same, and somebody else had put it at this commit, which is kept.
    From { commit: String },
    /// These files are no longer as they were checked.
    Changed { files: Vec<String> },
    /// The branch cannot be moved until the user does something.
    Blocked { cause: String },
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Fetched {
    pub target: Target,
    /// The top of its base branch.
    pub base: String,
    /// The commit of each branch on the remote that is named like vigil's.
    pub branches: BTreeMap<String, String>,
    /// The pull request's own branch is there, and no longer holds the commit that was last pushed to it.
    pub is_rewritten: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum PushOutcome {
    Open(Opening),
    /// It was merged or closed meanwhile, so nothing was pushed.
    Ended(PullState),
}

/// A pull request as the forge has it.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Seen {
    pub state: PullState,
    pub head: String,
    /// Of that commit.
    pub checks: Checks,
    pub failures: Vec<Feedback>,
    pub remarks: Vec<Remark>,
    /// The files that each of its goals changes.
    pub files: BTreeMap<GoalId, Vec<String>>,
    /// Why none of this is known, if that is so.
    pub unreadable: Option<String>,
}

/// A comment or a review on the forge.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Remark {
    pub id: String,
    pub name: String,
    pub author: Author,
    pub comment: Comment,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Author {
    Writer,
    Stranger,
    Bot,
}
