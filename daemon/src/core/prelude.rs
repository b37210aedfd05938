//! The names that every room uses.

pub(super) use std::{collections::BTreeMap, mem::take, path::PathBuf};

pub(super) use jiff::{SignedDuration, Timestamp};
pub(super) use serde::{Deserialize, Serialize};
pub(super) use vigil_prompts::{self as prompts, Prompt, Refusal};
pub(super) use vigil_protocol::{
    AgentName::{self, Supervisor},
    GoalId, JobId, QuestionId, Role, RunId,
    api::Problem,
    message::ToHost,
    news::{News, Setback, Trouble},
    status::{Adder, LogKind, WaitOn},
    text,
};

pub(super) use super::{
    Answer, Replied, State, Step,
    agent::{
        self, Agent, CallId, Life,
        MailKind::{self, Briefing, FromUser, Quiet, Renewal, Wake},
    },
    attempt::{self, Attempt, Baseline, Before, Checked, Claim, Stage},
    clock,
    effect::*,
    event::*,
    goal::{self, Goal, Hold},
    job::{self, Job},
    log, measure, next,
    night::{self, Night, NightStage},
    pull, refuse, result,
    supervisor::{self, Duty},
    user::{self, Choice, Why},
};
