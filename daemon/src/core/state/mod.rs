//! Everything that the daemon knows. It is stored as it is, so a change here is a change of format.

mod agent;
mod claim;
mod goal;
mod night;
mod wheel;

use std::{collections::BTreeMap, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vigil_prompts::News;
use vigil_protocol::{
    AgentName, CheckinId, GoalId, JobId, QuestionId,
    process::ProcessId,
    status::{Adder, Budget, JobStatus, Question},
};

use super::Enclosure;
use crate::config::{Cadence, Layer, Settings};

pub(crate) use self::{
    agent::{Agent, CallId, Life, MailKind, Outage, Pane, Seat, Sent},
    claim::{Acceptance, Baseline, Before, Checked, Claim, Commits, SignOff},
    goal::{Effort, Goal, Hold, Phase},
    night::{Agreed, LastLook, Menu, Night, NightStage, PlanFile, Repeat, Sync, Workspace},
    wheel::{Grant, Request, Wheel, Wish},
};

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
    pub last_look: LastLook,
    pub sync: Option<Sync>,
    /// How the last one ended, in words.
    pub synced: Option<Result<String, String>>,
    pub repeats: Vec<Repeat>,
    pub agents: BTreeMap<AgentName, Agent>,
    pub questions: Vec<Asked>,
    pub requests: Vec<Request>,
    pub grants: Vec<Grant>,
    pub wishes: Vec<Wish>,
    pub checkins: Vec<Checkin>,
    /// How many requests the workers had made when the supervisor last saw a view.
    pub requests_seen: u64,
    pub jobs: Vec<Job>,
    pub budget: Budget,
    pub budget_warned: bool,
    /// What the supervisor's next wake will tell it.
    pub news: Vec<News>,
    /// What goes with that wake.
    pub enclosures: Vec<Enclosure>,
    /// What it will be told once the baseline is in, when it can act on it.
    pub held_news: Vec<News>,
    /// Its wake is held for a moment, because more reports are likely.
    pub gathering: Option<Gathering>,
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
    pub reviews: PathBuf,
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
    pub reviewer: u32,
    pub question: u32,
    pub claim: u32,
    pub job: u32,
    pub checkin: u32,
    pub notice: u32,
    pub schedule: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub status: JobStatus,
    pub folder: PathBuf,
    pub process: Option<ProcessId>,
    /// The call that started it, until that is answered.
    pub call: Option<CallId>,
    /// Whether anybody still wants to hear of it.
    pub watched: bool,
    /// Whether it is past its engine's queue.
    pub begun: bool,
    pub last_output: Timestamp,
    pub stall_told: bool,
    /// The supervisor has been told that it holds what another goal needs.
    pub in_the_way: bool,
    pub tail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gathering {
    pub began: Timestamp,
    pub until: Timestamp,
    pub reports: usize,
}

/// Something that only the supervisor can move on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Duty {
    Brief(GoalId),
    Review(GoalId),
    Help(GoalId),
    /// In solo mode.
    Work(GoalId),
    Permit(QuestionId),
    /// A goal that the user wished for.
    Draft,
    Finish,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Asked {
    pub question: Question,
    pub why: Why,
    /// What a person has typed to the supervisor since it was asked.
    pub typed_since: Vec<String>,
}

/// What a question came from, which decides what it holds up and what can withdraw it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Why {
    /// Only an answer settles it.
    Decision,
    /// The user judges a claim that passed. It stays as it is until they have.
    Verdict,
    /// A call needs permission. Its goal is parked only once it has nothing else to do.
    Permission,
    /// The user approves one more goal.
    Addition,
    /// A worker stalled. A late claim settles it too.
    Stall,
    /// An agent shows a dialog. Closing that settles it too.
    Dialog(AgentName),
    /// The supervisor cannot go on, and nothing is asked of it meanwhile.
    Supervisor,
    /// A job has a resource that is needed. Its end settles it too.
    Held(JobId),
    /// A key was refused. This halts the night.
    Login,
    /// The budget is used up. This halts the night.
    Budget,
    /// A model has no price for the budget to count. This halts the night.
    Unpriced,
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
        self.goals.get(self.index_of(id)?)
    }

    pub(super) fn index_of(&self, id: GoalId) -> Option<usize> {
        // Goals are in the order of their ids, unless the plan was rearranged.
        let usual = (id.0 as usize)
            .checked_sub(1)
            .filter(|index| self.goals.get(*index).is_some_and(|goal| goal.id == id));
        usual.or_else(|| self.goals.iter().position(|goal| goal.id == id))
    }

    /// The goal that this worker or reviewer is responsible for now.
    pub(crate) fn goal_of(&self, name: AgentName) -> Option<&Goal> {
        self.goal(self.agents.get(&name)?.goal?)
            .filter(|goal| goal.worker == Some(name) || goal.reviewer() == Some(name))
    }

    /// The goal that this worker, or the supervisor in solo mode, does the work of.
    pub(crate) fn work_of(&self, name: AgentName) -> Option<&Goal> {
        if name == AgentName::Supervisor {
            self.solo_goal()
        } else {
            self.goal_of(name).filter(|goal| goal.worker == Some(name))
        }
    }

    /// A worker's or a reviewer's goal, if it is this agent's turn to act on it.
    pub(crate) fn task_of(&self, name: AgentName) -> Option<&Goal> {
        self.goal_of(name).filter(|goal| goal.actor() == Some(name))
    }

    pub(crate) fn supervisor(&self) -> Option<&Agent> {
        self.agents.get(&AgentName::Supervisor)
    }

    /// The night, once work on it has begun.
    pub(crate) fn started_night(&self) -> Option<&Night> {
        self.night.as_ref().filter(|night| night.started.is_some())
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
