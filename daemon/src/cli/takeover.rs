//! The commands with which the user steps in: `takeover` and `add`.

use std::{
    thread,
    time::{Duration, Instant},
};

use vigil_protocol::{
    AgentName,
    api::{self, Done, Problem, ProblemKind},
};

use super::{
    Outcome,
    plan::confirm,
    session::{POLL, Session},
    start::at_a_terminal,
};
use crate::core::{agent::Life, user::Choice};
use crate::wait;

const PANE_TIMEOUT: Duration = Duration::from_secs(90);
const DRAFT_TIMEOUT: Duration = Duration::from_secs(600);

impl Session {
    pub(super) fn take_over(&mut self, agent: AgentName) -> Outcome {
        self.act("/v1/takeover", &api::Takeover { agent })?;
        if !at_a_terminal() || self.json {
            return Ok(());
        }
        let has_no_pane = |agent: &crate::core::agent::Agent| {
            matches!(agent.process.life, Life::Preparing | Life::Starting) && agent.process.host.is_none()
        };
        wait::until(PANE_TIMEOUT, || {
            !self.state().is_ok_and(|state| state.agents.get(&agent).is_some_and(has_no_pane))
        });
        self.attach(agent)
    }

    /// Waits for the supervisor's draft, shows it, and approves that goal alone.
    pub(super) fn add(&mut self, text: String, yes: bool) -> Outcome {
        self.require_used()?;
        let (asked_before, start) = (self.state()?.counters.question, Instant::now());
        let done: Done = self.post("/v1/goal/add", &api::AddGoal { text: text.clone() })?;
        self.remark(&done.text);
        let question = loop {
            let state = self.state()?;
            let mut wishes = state.user.wishes.iter().filter(|wish| {
                wish.words == text && wish.draft.as_ref().is_none_or(|(id, _)| id.0 > asked_before)
            });
            let Some(wish) = wishes.next() else {
                return Err(Problem::refused("the goal was added or left out meanwhile, from another place")
                    .next("see `vigil status`"));
            };
            let draft = state
                .user
                .questions
                .iter()
                .find(|asked| wish.draft.as_ref().is_some_and(|(id, _)| *id == asked.id));
            if let Some(asked) = draft {
                break asked.question();
            }
            if !state.is_moving() || start.elapsed() > DRAFT_TIMEOUT {
                return Err(Problem::new(
                    ProblemKind::WaitingOnUser,
                    "the supervisor has not drafted the goal yet; the draft will come as a question",
                )
                .next("see `vigil status`"));
            }
            self.connect().map(|_| thread::sleep(POLL))?;
        };
        self.remark(format!("\n{}\n", question.text.split_once('\n').unwrap_or_default().1));
        if !yes && (self.json || !at_a_terminal()) {
            if self.json {
                super::print_json(&question);
            }
            return Err(Problem::new(ProblemKind::WaitingOnUser, "nothing is added yet")
                .next(format!("vigil answer {} yes", question.id)));
        }
        let approved = yes || confirm("Add this goal?");
        self.act(
            "/v1/answer",
            &api::Answer {
                id: question.id,
                said: api::Said::Choice(if approved { Choice::Add } else { Choice::LeaveOut }.to_string()),
            },
        )?;
        approved.then_some(()).ok_or_else(|| Problem::refused("nothing was added"))
    }
}
