//! The commands and their help.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Parser, Subcommand};
use serde::de::DeserializeOwned;
use vigil_prompts::Strength;
use vigil_protocol::{AgentName, CheckinId, GoalId, JobId, QuestionId, RunId, ScheduleId, proof::Outcome};
use vigil_worker::refine::Context;

use crate::config::Length;

/// Agree goals with a coding agent, say Ready, and go to bed.
///
/// With no command, vigil starts what is needed and shows the supervisor beside the board.
#[derive(Parser)]
#[command(name = "vigil", version, max_term_width = 100)]
#[command(
    after_help = "Exit codes: 0 success, 1 refused, 2 bad usage or input, 3 waiting on you, 4 could not tell."
)]
pub(super) struct Args {
    /// Run as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true, default_value = ".", hide_default_value = true)]
    pub dir: PathBuf,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Start or resume the daemon and the supervisor, without attaching
    Up,
    /// Stop the daemon and the agents. All work is kept
    Down {
        /// Leave the agents running
        #[arg(long)]
        keep_agents: bool,
    },
    /// Try everything that a night needs, with one real request to each model
    Doctor {
        /// Run one tiny goal from Ready to report with your own agents, and leave nothing behind
        #[arg(long)]
        rehearse: bool,
    },
    /// Have systemd or launchd resume a night after a reboot
    #[command(subcommand)]
    Service(ServiceCommand),
    /// Start a new plan with the supervisor
    New {
        /// What you want, in your own words
        idea: Vec<String>,
        /// Start from this issue on the project's forge
        #[arg(long, value_name = "N", value_parser = issue)]
        issue: Option<u64>,
    },
    /// Show, edit, compare, check or adopt a plan
    #[command(subcommand)]
    Plan(PlanCommand),
    /// See what the plan would do, and approve it
    Ready(Consent),
    /// Have the supervisor draft one more goal, and approve it alone
    Add {
        /// What you want, or - to read it from standard input
        #[arg(required = true)]
        text: Vec<String>,
        /// Approve the draft without being asked
        #[arg(short, long)]
        yes: bool,
    },
    /// Drop the plan and stop its workers. All work is kept
    Clear,
    /// Adopt a plan file, approve it, wait for the end, and print the report
    Run {
        file: PathBuf,
        #[command(flatten)]
        consent: Consent,
        /// Stop waiting after this long, such as 8h. The night goes on
        #[arg(long, value_name = "D")]
        timeout: Option<Length>,
    },
    /// Wait until the plan is finished, or only you can move it on
    Wait {
        /// Stop waiting after this long, such as 8h. The night goes on
        #[arg(long, value_name = "D")]
        timeout: Option<Length>,
    },
    /// Show the goals, what each waits on, the agents and the questions
    Status {
        /// List every project on this machine, with those that need you first
        #[arg(long)]
        all: bool,
    },
    /// Show the board: questions, goals, agents and checks, live, with keys to act
    Watch {
        #[arg(long, hide = true)]
        state: Option<PathBuf>,
    },
    /// Serve the night as a web page on this machine, and print its address
    Web {
        /// The default is the last one, or any that is free
        #[arg(long)]
        port: Option<u16>,
        /// Turn the page off, and void its token
        #[arg(long, conflicts_with = "port")]
        stop: bool,
    },
    /// Show what a worker is doing, as the supervisor sees it
    View {
        /// Such as w1, or a goal such as g1. The default is the first that is at work
        #[arg(value_parser = viewed)]
        worker: Option<Viewed>,
        /// Show more turns, and the worker's ids
        #[arg(long)]
        detail: bool,
    },
    /// Show what has happened under this plan
    Log {
        /// Keep printing as more happens
        #[arg(short, long)]
        follow: bool,
    },
    /// Show what needs you, what is proven and how, and what it cost
    Report {
        /// Such as g1, for all about that goal
        goal: Option<GoalId>,
        /// Show all about every goal, and how the night went
        #[arg(long)]
        full: bool,
        #[arg(long, value_enum, default_value = "text")]
        format: Format,
        /// An earlier plan's number, from --list
        #[arg(long, value_name = "N")]
        plan: Option<u32>,
        /// List the plans that have a report
        #[arg(long, conflicts_with_all = ["plan", "format", "goal", "full"])]
        list: bool,
    },
    /// Write the project's config, with the setup and the tests that vigil finds
    Init,
    /// Show what earlier nights learned about the project
    Notes {
        #[command(subcommand)]
        command: Option<NotesCommand>,
    },
    /// Show the settings in force
    Config,
    /// Send an agent a message
    Send {
        /// supervisor, w1, w2, ...
        agent: AgentName,
        /// The message, or - to read it from standard input
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Go to an agent's pane
    Attach {
        #[arg(default_value = "supervisor")]
        agent: AgentName,
    },
    /// Answer a question, so that its goal goes on
    Answer {
        /// Such as q1
        id: QuestionId,
        /// Your words, or an option's number
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Print a clearer version of a draft. It is sent nowhere
    Refine(Refine),
    /// Stop every agent, and return once they have stopped. Jobs go on
    Pause,
    /// Go on after a pause, or return from solo mode to supervising
    Resume,
    /// Go to a worker's pane, and silence everything automatic for it
    Takeover { worker: AgentName },
    /// Give a worker back. Its held messages arrive, and what you typed goes to its sign-off
    Handback { worker: AgentName },
    /// Stop the workers, and have the supervisor carry on their work itself
    Solo,
    /// See or change when the supervisor looks at the work
    #[command(subcommand)]
    Checkin(CheckinCommand),
    /// See the budget, or change it for this night. `none` removes a limit
    Budget {
        /// In dollars, over all agents
        #[arg(long)]
        usd: Option<String>,
        /// In tokens, over all agents
        #[arg(long)]
        tokens: Option<String>,
        /// In percent of each subscription's allowance
        #[arg(long, value_name = "PERCENT")]
        quota: Option<String>,
        /// A time of day, such as 07:00
        #[arg(long, value_name = "TIME")]
        until: Option<String>,
    },
    /// See or cancel the agents' long commands
    #[command(subcommand)]
    Job(JobCommand),
    /// Call a goal done on your own word, with its work as it stands
    Accept {
        #[command(flatten)]
        ruling: Ruling,
        /// What kind of ending it is: met, negative or no-change
        #[arg(long = "as", value_name = "OUTCOME", value_parser = word::<Outcome>)]
        outcome: Option<Outcome>,
    },
    /// Have a done or cancelled goal worked on again
    Reopen(Ruling),
    /// Give up a goal, and take it out of the result if it is done. Its files are kept
    Cancel(Ruling),
    /// Take another rival's attempt at a goal, in place of the one that was chosen
    Prefer {
        /// Such as g1
        goal: GoalId,
        /// Such as w2
        worker: AgentName,
    },
    /// Show the whole result's change, or one goal's
    Diff {
        /// Such as g1. One that is not done shows its work so far
        goal: Option<GoalId>,
        /// Show this worker's attempt at it, which was set aside for a rival's
        #[arg(long, value_name = "WORKER", requires = "goal")]
        of: Option<AgentName>,
        /// List the files, with counts
        #[arg(long)]
        stat: bool,
    },
    /// Put the done goals on the branch that you are on, one commit each, if their checks pass there
    Land(Land),
    /// Open or update a pull request, and follow its checks and reviews
    Publish {
        /// Such as g1 g3. The default is every goal that is done
        goals: Vec<GoalId>,
        /// One for each goal, stacked where one comes after another
        #[arg(long)]
        each: bool,
    },
    /// Bring your new commits into the night, if every done goal's checks pass with them
    Sync,
    /// Remove the goals' worktrees in which nothing would be lost, and say what was kept
    Clean,
    /// Run a plan again and again, on a standing approval
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, for `man -l -`
    Man,
    #[command(hide = true)]
    Daemon { state: PathBuf },
    #[command(hide = true)]
    JobRunner { state: PathBuf, id: JobId },
    #[command(hide = true)]
    Host { state: PathBuf, agent: AgentName, run: RunId },
    #[command(hide = true)]
    Relay { socket: PathBuf },
    #[command(hide = true)]
    Mcp { socket: PathBuf },
    #[command(hide = true)]
    Record { words: Vec<OsString> },
    #[command(hide = true)]
    Shield {
        #[arg(allow_hyphen_values = true)]
        words: Vec<OsString>,
    },
    #[command(hide = true)]
    Gate { words: Vec<String> },
}

#[derive(clap::Args)]
pub(super) struct Ruling {
    /// Such as g1
    pub goal: GoalId,
    /// Why, for the agents and the report
    pub note: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct Land {
    /// Such as g1 g3. The default is every goal that is done
    pub goals: Vec<GoalId>,
    /// Run the checks and say what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Edit each commit's message
    #[arg(short, long, conflicts_with = "dry_run")]
    pub edit: bool,
    /// Skip your git hooks
    #[arg(long)]
    pub no_verify: bool,
}

fn issue(word: &str) -> Result<u64, &'static str> {
    word.trim_start_matches('#').parse().or(Err("give the issue's number, such as 42"))
}

/// One of the words that `T` is stored as.
fn word<T: DeserializeOwned>(word: &str) -> serde_json::Result<T> {
    serde_json::from_value(word.to_lowercase().replace('-', "_").into())
}

#[derive(clap::Args)]
pub(super) struct Refine {
    /// The draft. The default is to read it from standard input
    pub draft: Vec<String>,
    /// light, standard or strong
    #[arg(long, value_parser = word::<Strength>)]
    pub strength: Option<Strength>,
    /// How much of the supervisor's chat the model sees: auto, recent or none
    #[arg(long, value_parser = word::<Context>)]
    pub context: Option<Context>,
    /// The default is the supervisor's
    #[arg(long)]
    pub model: Option<String>,
    /// Keep --strength, --context and --model for later drafts, in the panes too
    #[arg(long)]
    pub save: bool,
    /// Print the background that the model would get, and call no model
    #[arg(long)]
    pub sources: bool,
    /// Use a source that is off, such as a tool's output
    #[arg(long, value_name = "ID")]
    pub with: Vec<String>,
    /// Leave a source out
    #[arg(long, value_name = "ID")]
    pub without: Vec<String>,
    /// Mark what changed
    #[arg(long)]
    pub diff: bool,
}

#[derive(clap::Args)]
pub(super) struct Consent {
    /// Approve without being asked
    #[arg(short, long)]
    pub yes: bool,
    /// Start the night from your uncommitted changes
    #[arg(long)]
    pub include_changes: bool,
    /// Run the night with no workers: the supervisor does the work
    #[arg(long)]
    pub solo: bool,
}

#[derive(Subcommand)]
pub(super) enum NotesCommand {
    /// Open the notes in your editor
    Edit,
}

#[derive(Subcommand)]
pub(super) enum PlanCommand {
    /// Print the plan file
    Show {
        /// Print the copy that you approved
        #[arg(long)]
        approved: bool,
    },
    /// Open the plan file in your editor
    Edit,
    /// Show how the file's requirements differ from the approved copy's
    Diff,
    /// Show how vigil reads a plan file, without using it
    Check { file: PathBuf },
    /// Copy a plan file into the project, and make it the plan
    Adopt {
        /// The default is the newest plan that pi-goals wrote in .pi/plan
        file: Option<PathBuf>,
    },
}

#[derive(Subcommand)]
pub(super) enum CheckinCommand {
    /// Show the check-ins
    List,
    /// Set a cadence, as in `set 20m` for the default check-in, or `set c2 20m`
    Set {
        /// An interval such as 20m, or a quoted cron line in local time
        #[arg(required = true)]
        every: Vec<String>,
    },
    /// Add a check-in of your own, which the supervisor cannot change
    Add {
        /// An interval, a quoted cron line, or a time of day such as 03:00, which fires once
        #[arg(required = true)]
        when: Vec<String>,
        /// Fire only the first time
        #[arg(long)]
        once: bool,
        /// What the supervisor should look at. With this, it is woken even if nothing is new
        #[arg(long, value_name = "TEXT")]
        prompt: Option<String>,
    },
    /// Stop a check-in until it is resumed. The default is c1
    Pause { id: Option<CheckinId> },
    /// Resume a check-in. The default is c1
    Resume { id: Option<CheckinId> },
    /// Remove a check-in
    Remove { id: CheckinId },
    /// Have the supervisor look now
    Now { id: Option<CheckinId> },
}

#[derive(Subcommand)]
pub(super) enum JobCommand {
    /// Show the jobs
    List,
    /// Print a job's output
    Logs { id: JobId },
    /// End a job, and tell its owner
    Cancel { id: JobId },
}

#[derive(Subcommand)]
pub(super) enum ServiceCommand {
    /// Install a systemd user timer or a launchd agent for this project
    Install,
    /// Remove it
    Uninstall,
    /// What the timer runs: resume the night, if it is under way and still wanted
    Resume,
}

#[derive(Subcommand)]
pub(super) enum ScheduleCommand {
    /// Approve this file, as it is now, for every run
    Add {
        file: PathBuf,
        /// A quoted cron line in local time, such as "0 2 * * *"
        #[arg(required = true)]
        cron: Vec<String>,
    },
    /// Show the schedules
    List,
    /// Remove a schedule
    Remove { id: ScheduleId },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    #[value(alias = "markdown")]
    Md,
    /// One file, with the diffs, output and images in it
    Html,
    Json,
}

/// Whom `vigil view` shows.
#[derive(Debug, Clone, Copy)]
pub(super) enum Viewed {
    Agent(AgentName),
    WorkerOf(GoalId),
}

fn viewed(word: &str) -> Result<Viewed, &'static str> {
    let found = word.parse().map(Viewed::Agent).or_else(|_| word.parse().map(Viewed::WorkerOf));
    found.or(Err("give an agent such as w1 or supervisor, or a goal such as g1"))
}
