//! The `check` tool, and what keeps a hidden check from a worker.

use vigil_protocol::{plan::Terms, proof::Tried, tools::ToolCall};

use crate::core::{Trying, prelude::*};

/// A shorter command may stand in honest words by chance.
const TELLING: usize = 12;

impl State {
    pub(crate) fn has_hidden_checks(&self) -> bool {
        self.goals.iter().any(|goal| !goal.terms.hidden.is_empty())
    }

    /// Refuses words for a worker that repeat a hidden command.
    pub(in crate::core) fn keep_hidden(&self, call: &ToolCall) -> Result<(), Refusal> {
        let words = match call {
            ToolCall::OpenWorker(briefing) => briefing.task.clone(),
            ToolCall::Send { text, .. } | ToolCall::Remember { text } => text.clone(),
            ToolCall::RequestChanges { unmet, .. } if !self.is_solo() => unmet.join("\n"),
            // The goal's worker is given the question with its answer.
            ToolCall::AskUser { question, goal: Some(_), options } => {
                options.iter().flatten().fold(question.clone(), |all, option| all + "\n" + option)
            }
            ToolCall::Permit { reason: Some(reason), .. } => reason.clone(),
            _ => return Ok(()),
        };
        if self.tells_of_hidden(&words) { Err(Refusal::Hidden) } else { Ok(()) }
    }

    pub(crate) fn tells_of_hidden(&self, words: &str) -> bool {
        let mut hidden = self.goals.iter().flat_map(|goal| &goal.terms.hidden);
        hidden.any(|command| command.len() >= TELLING && words.contains(command))
    }

    /// Whether a call outside a worker's folder names a place that tells of the hidden checks.
    pub(in crate::core) fn is_a_peek(&self, call: &str) -> bool {
        let places = ["vigil/plans", ".checks", "/frozen", "/evidence", "/supervisor", "vigil.db"];
        self.has_hidden_checks() && places.iter().any(|place| call.contains(place))
    }
}

pub(crate) fn try_out(step: &mut Step, call: CallId, id: Option<GoalId>) -> Result<(), Refusal> {
    let state = &*step.state;
    let goal = match (call.agent, id) {
        (Supervisor, _) if !state.is_supervising() || state.has_proposal() => None,
        (Supervisor, Some(id)) => Some(state.goal(id).ok_or(Refusal::NoSuchGoal(id))?),
        (Supervisor, None) => Some(state.solo_goal().ok_or(Refusal::Empty("goal"))?),
        (worker, _) => Some(state.live_worker(worker)?),
    };
    if let Some((resource, _)) = goal.and_then(|goal| state.holder(goal)) {
        return Err(Refusal::CannotTry(format!("{resource} is in use")));
    }
    let what = goal.map_or(Trying::Plan(id), |goal| {
        let hidden = if call.agent == Supervisor { goal.terms.hidden.clone() } else { Vec::new() };
        let check = Box::new(Recheck { terms: Terms { hidden, ..goal.terms.clone() }, ..goal.recheck() });
        Trying::Work {
            check,
            folder: state.folder(goal.id),
            footing: state.result.footing(goal).map(Box::new),
            site: state.site(),
        }
    });
    let commands = goal.map_or(1, |goal| goal.terms.all_commands().count());
    let until = state.commands_deadline(step.now, commands);
    step.agent(call.agent).await_try(until);
    step.emit(Effect::Try { call, what });
    Ok(())
}

pub(crate) fn tried(step: &mut Step, call: CallId, tried: Result<Vec<Tried>, String>) {
    // Its plan may have been dropped meanwhile.
    if let Some(agent) = step.state.agents.get_mut(&call.agent) {
        agent.await_try(step.now);
    }
    agent::reply(step, call, tried.map(|tried| prompts::tried(&tried).into()).map_err(Refusal::CannotTry));
}
