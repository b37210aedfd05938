//! What comes out of a step. An effect carries all its inputs, so it does the same when it is repeated.

use vigil_protocol::{
    MessageId, ScheduleId,
    plan::{Frozen, Marker, Terms},
    process::ProcessId,
    proof::{Change, Results},
    tools::Evidence,
};

use super::{attempt::Commits, night::Workspace, prelude::*, pull::Target, result::Layer};
use crate::config::{Length, Placement};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "effect", rename_all = "snake_case")]
pub(crate) enum Effect {
    /// Queue a message, with these enclosures after its text.
    Post { to: AgentName, id: MessageId, body: ToHost, enclosures: Vec<Enclosure> },
    /// Take back mail that has not been read.
    Recall { agent: AgentName, unread: Vec<MessageId> },
    /// Work out what Ready would approve, for a menu.
    Offer { call: Option<CallId>, solo: bool },
    /// Try `setup`, and make the result branch.
    Begin { site: Site, include_changes: bool },
    /// Make a goal's worktree, and note how the user's own folder stands. With `catch_up`, bring it up to the result.
    Prepare {
        agent: AgentName,
        run: RunId,
        goal: GoalId,
        folder: PathBuf,
        footing: Option<Footing>,
        catch_up: bool,
        site: Site,
    },
    /// Outside worktrees, note how the folder stands as it passes to this goal.
    BeginTurn { goal: GoalId, site: Site },
    /// List the files that this goal has changed there.
    ListLeft { goal: GoalId, site: Site },
    /// Make a clean checkout for a reviewer to read.
    CheckOut { agent: AgentName, run: RunId, goal: GoalId, folder: PathBuf, commit: String },
    /// Remove it.
    Discard { goal: GoalId, folder: PathBuf },
    /// Start a run of an agent in its pane.
    Launch { agent: AgentName, run: RunId },
    /// End a run, and whatever it started.
    End { agent: AgentName, run: RunId, host: Option<ProcessId> },
    /// Read the last lines in an agent's pane, to show the user. No state comes from them.
    Look { agent: AgentName },
    /// The same once its dialog is drawn, if that is still open.
    LookAtDialog { agent: AgentName },
    /// Record an agent's files as they stand, to compare with later.
    Snapshot { agent: AgentName, folder: PathBuf },
    /// Commit whatever is in a goal's worktree.
    Save { goal: GoalId, folder: PathBuf, tip: String, site: Site },
    /// Start a job, or begin to follow one.
    StartJob { id: JobId, kind: JobKind },
    /// End it, on its engine if it has one.
    CancelJob { id: JobId },
    /// Tell the user, by their command and their webhook.
    Notify { number: u32, text: String, question: Option<QuestionId>, form: Option<user::Form> },
    /// Run these goals' commands on `commit`, or outside worktrees on the folder, each for `limit` at most.
    Baseline {
        number: u32,
        commit: Option<String>,
        checks: Vec<(GoalId, Terms)>,
        /// The goals for which this is the first run. Their commands are also tried on ruined code.
        #[serde(default)]
        first: Vec<GoalId>,
        limit: Length,
        site: Site,
    },
    /// Run commands for the `check` tool, which proves nothing.
    Try { call: CallId, what: Trying },
    /// Record a claim, and run its commands.
    Check(Box<Check>),
    /// Run a goal's benchmark.
    Measure(Box<Runs>),
    /// End a round of a measured goal.
    Restore(Box<Restore>),
    /// Make a stack, and run the done goals' commands on it.
    Build(Box<Build>),
    /// Fetch the branch that pull requests go to, and this one if the remote has it. With no `target`, find that first.
    Fetch {
        number: u32,
        target: Option<Target>,
        branch: String,
        #[serde(default)]
        pushed: Option<String>,
    },
    /// Push a checked commit, and open its pull request or bring that up to date.
    Push { number: u32, push: Box<Push> },
    /// See how these pull requests stand.
    Follow { number: u32, target: Target, pulls: Vec<Watch> },
    /// Write a scheduled plan's file, and find a branch for it.
    Repeat { id: ScheduleId, name: String, text: String, checks: Option<String> },
    /// Find each quote in its source and keep a copy, if the files are still those that were checked.
    Cite { claim: u32, evidence: Vec<Evidence>, files: ClaimedFiles, site: Site },
    /// Put the result branch at `to`, unless the claim's files have changed. vigil last put it at `from`.
    /// With `adds`, a goal is done by it, so the next one's changes count from here.
    Move {
        number: u32,
        from: Option<String>,
        to: Option<String>,
        files: Option<Box<ClaimedFiles>>,
        adds: bool,
        site: Site,
    },
    /// Write these goals' markers in the plan file.
    Mark { path: PathBuf, markers: Vec<(String, Marker)> },
    /// Cancel a goal in the plan file, or undo that.
    Strike { path: PathBuf, title: String, marker: Marker },
    /// Add a goal to the plan file.
    Append { path: PathBuf, lines: String },
    /// Add an entry under the plan's Log heading.
    Note { path: PathBuf, entry: String },
    /// Add a line to the project's notes, unless they have this fact already.
    Remember { call: CallId, fact: String, line: String },
    /// Remove the warm folders of the checks.
    Cool,
    /// Bound what earlier plans have left on disk.
    Tidy,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Trying {
    /// The plan file's commands as they stand, on the user's last commit: one goal's, or all.
    Plan(Option<GoalId>),
    /// An approved goal's commands, on what is in its folder.
    Work { check: Box<Recheck>, folder: PathBuf, footing: Option<Box<Footing>>, site: Site },
}

/// Text that is read from the world as a message is posted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Enclosure {
    /// What an agent has been doing, in a few lines.
    View(AgentName),
    /// The same at length.
    DetailedView(AgentName),
    /// Where the plan's open check files are.
    Checks(Frozen),
    /// The diff in this file.
    Diff(PathBuf),
    /// The same of one of several rivals, under its label.
    Entry { label: String, diff: PathBuf },
    /// The start of a claim's diff, and the end of what each of its commands printed.
    Proof { goal: GoalId, diff: Option<PathBuf>, outputs: Vec<(String, PathBuf)> },
    /// How the user's checkout has moved on from this commit.
    Checkout { base: String },
    /// The project's notes.
    Notes,
    /// The settings of the last plan, and what it left undone.
    LastNight,
    /// How the files in `folder` differ from `tree`.
    Changes { folder: PathBuf, tree: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum JobKind {
    /// `sandbox` is the site of a worker that is in one.
    Run { command: String, folder: PathBuf, engine: Option<Placement>, sandbox: Option<Box<Site>> },
    /// A process that an agent started by itself.
    Follow { pid: u32 },
}

/// Where a night's commands run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Site {
    pub night: u32,
    pub workspace: Workspace,
    pub setup: Option<String>,
    /// vigil finds the `setup` by itself, and the night can begin without it.
    #[serde(default)]
    pub is_setup_found: bool,
    pub links: Vec<String>,
    /// For each command.
    pub limit: Length,
    pub sandbox: bool,
    /// Every goal's `protect`, each with whether unfinished work depends on how its files were last listed.
    pub protect: Vec<(String, bool)>,
}

/// The result as a goal's work stands on it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Footing {
    pub tip: String,
    /// The commit that the goal's folder was last brought up to. All that differs from it is the goal's own work.
    pub base: Option<String>,
    /// The goal's change from when it was last done.
    pub earlier: Option<Layer>,
    /// If the result still holds that, the layers above it.
    pub above: Option<Vec<Layer>>,
}

/// A claim's folder, and how to tell whether that is still as it was checked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClaimedFiles {
    pub goal: GoalId,
    pub folder: PathBuf,
    pub commits: Option<Commits>,
    /// Whoever tries a check for themselves rewrites these.
    pub results: Vec<String>,
    /// Whether other workers write there too.
    pub shared: bool,
}

/// Make a stack of these layers, and run these checks on it. Outside worktrees they run in the folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Build {
    pub number: u32,
    pub base: Option<String>,
    /// A commit of the user's to build on in its place. A done goal that conflicts with that ends the build.
    pub onto: Option<String>,
    /// Each with the earlier versions of it, which `onto` may hold.
    pub layers: Vec<(Layer, Vec<Layer>)>,
    /// If any are named, the other goals are left out, and not checked, unless `onto` holds them.
    #[serde(default)]
    pub only: Vec<GoalId>,
    /// It is to be published, so the uncommitted changes that the night began from stay out.
    #[serde(default)]
    pub public: bool,
    pub done: Vec<GoalId>,
    pub checks: Vec<Recheck>,
    pub site: Site,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Push {
    pub target: Target,
    pub branch: String,
    pub commit: String,
    /// Where the branch stood on the remote. If it has moved since, nothing is pushed.
    pub found: Option<String>,
    /// The pull request's own, once it is known, and the branch that it is to be merged into.
    pub number: Option<u64>,
    pub base: String,
    pub text: PullText,
}

/// The last two are Markdown, for the project's template.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PullText {
    pub title: String,
    pub summary: String,
    pub proof: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Watch {
    pub pull: u32,
    pub number: u64,
    /// The comments that need not be reported.
    pub heard: std::collections::BTreeSet<String>,
    pub wants_logs: bool,
    pub layers: Vec<Layer>,
}

/// One run of a benchmark on each of these commits, in random order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Runs {
    pub goal: GoalId,
    pub number: u32,
    pub old: Option<String>,
    pub new: Option<String>,
    pub seed: usize,
    /// When the rounds began. What has been cached since is kept from the runs.
    pub since: Option<Timestamp>,
    /// The benchmark makes these anew in each run, so they are no cache.
    #[serde(default)]
    pub spared: Vec<PathBuf>,
    pub terms: Terms,
    pub site: Site,
}

/// Keep a round's commit under its number, and put a folder at the commit `to`. What was there is kept too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Restore {
    pub goal: GoalId,
    pub number: u32,
    pub round: Option<(u32, String)>,
    pub folder: PathBuf,
    pub to: Option<String>,
    pub tip: String,
    pub site: Site,
}

/// A done goal whose commands are run again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recheck {
    pub goal: GoalId,
    pub terms: Terms,
    /// The tests of its `keep` that failed before any work.
    #[serde(default)]
    pub red: Vec<String>,
    /// The results that proved it.
    pub results: Vec<Results>,
    /// It was proven beside a goal that is not in this stack, so those results may hold tests that are rightly gone.
    #[serde(default)]
    pub lacks_company: bool,
    /// The list of the tests that ran before any work.
    #[serde(default)]
    pub first_tests: Option<PathBuf>,
    /// A commit on which they have passed, and need not run.
    pub passed_on: Option<String>,
}

/// Record a claim, and run its goal's commands on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Check {
    pub goal: GoalId,
    pub claim: u32,
    pub title: String,
    /// The worker's message for the goal's commit, and a last line for that.
    pub message: Option<String>,
    pub trailer: Option<String>,
    pub folder: PathBuf,
    /// The commit to check, where the claim is already recorded.
    pub commit: Option<String>,
    /// `None` outside git, where `earlier_changes` has the goal's change from when it was last done.
    pub footing: Option<Footing>,
    pub earlier_changes: Vec<Change>,
    /// Outside worktrees, the other goals that are not done. What they changed is no part of this one.
    pub unfinished: Vec<GoalId>,
    pub terms: Terms,
    /// The tests of its `keep` that failed before any work.
    #[serde(default)]
    pub red: Vec<String>,
    /// The goals that are done.
    #[serde(default)]
    pub done: Vec<Recheck>,
    /// Whether to run in a new folder, with nothing that an earlier check built.
    #[serde(default)]
    pub cold: bool,
    /// In a round, the commit of the best so far.
    #[serde(default)]
    pub best: Option<String>,
    /// The list of the tests that ran at the baseline.
    pub tests_before: Option<PathBuf>,
    pub site: Site,
}
