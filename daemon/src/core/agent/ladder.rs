//! What happens when an agent misses a deadline. Every rung is bounded, and the last is one question.

use vigil_protocol::message::Waste;

use super::{deadlines::Lapse, life::died};
use crate::core::prelude::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Rung {
    Nudge,
    Supervisor,
    Restart,
    Ask,
}

const WORKER: [Rung; 5] = [Rung::Nudge, Rung::Nudge, Rung::Supervisor, Rung::Restart, Rung::Ask];
const REVIEWER: [Rung; 4] = [Rung::Nudge, Rung::Restart, Rung::Nudge, Rung::Ask];
const SUPERVISOR: [Rung; 4] = [Rung::Nudge, Rung::Nudge, Rung::Restart, Rung::Ask];

/// The next rung that can help. An agent that is silent in a turn would not read a nudge.
fn climb(ladder: &[Rung], position: &mut usize, lapse: Lapse) -> Rung {
    let useful = |(_, rung): &(usize, &Rung)| **rung != Rung::Nudge || lapse == Lapse::Idle;
    let Some((index, rung)) = ladder.iter().enumerate().skip(*position).find(useful) else {
        return Rung::Ask;
    };
    *position = index + 1;
    *rung
}

/// Acts on one missed deadline, and says whether there was one.
pub(crate) fn climb_ladders(step: &mut Step) -> bool {
    let missed =
        |name: &AgentName| Some((*name, step.state.deadline(*name).filter(|(at, _)| *at <= step.now)?.1));
    let Some((name, lapse)) = step.state.agents.keys().find_map(missed) else { return false };
    let goal = step.agent(name).goal;
    match lapse {
        Lapse::NoStart => died(step, name, "did not finish starting".into()),
        Lapse::Deaf => died(step, name, "did not read its messages".into()),
        Lapse::Unwanted => {
            log!(step, Agent, goal, "{name} kept working with nothing to do, and was stopped");
            agent::rest(step, name);
        }
        Lapse::LongCall => {
            let (now, (since, looks)) = (step.now, &mut step.agent(name).activity.last_request);
            *looks += 1;
            let length = now.duration_since(*since);
            log!(step, LongCall, goal, "{name} has been in one call for {}", text::span(length));
            step.state.supervisor.check_in(None);
            step.state.supervisor.tell(News::LongCall { worker: name, length });
        }
        Lapse::Dialog => {
            let problem = format!("{name} shows a dialog that only you can answer: `vigil attach {name}`.");
            give_up(step, name, Why::Dialog(name), &problem);
        }
        Lapse::Idle | Lapse::Silent => match (name.role(), goal) {
            (Role::Reviewer, Some(goal)) => reviewer_stalled(step, name, goal, lapse),
            (_, Some(goal)) => worker_stalled(step, name, goal, lapse),
            (_, None) => supervisor_stalled(step, lapse),
        },
    }
    true
}

fn worker_stalled(step: &mut Step, name: AgentName, id: GoalId, lapse: Lapse) {
    if !goal::count_try(step, id) {
        return;
    }
    match climb(&WORKER, step.goal(id).rung(), lapse) {
        Rung::Nudge => {
            log!(step, Nudge, id, "{name} stopped with {id} open, and was nudged");
            agent::tell(step, name, Wake, prompts::nudge(id));
        }
        Rung::Supervisor if lapse == Lapse::Idle => attempt::escalate(step, id, Trouble::Idle),
        Rung::Supervisor => attempt::escalate(step, id, Trouble::Silent),
        Rung::Restart => restart(step, name),
        Rung::Ask => {
            let problem =
                format!("{name} has stalled, and neither the supervisor nor a restart got it going.");
            give_up(step, name, Why::Stall, &problem);
        }
    }
}

/// Silence accepts nothing.
fn reviewer_stalled(step: &mut Step, name: AgentName, id: GoalId, lapse: Lapse) {
    match climb(&REVIEWER, step.goal(id).rung(), lapse) {
        Rung::Nudge => {
            log!(step, Nudge, id, "{name} stopped with no verdict, and was nudged");
            agent::tell(step, name, Wake, prompts::verdict_due(id));
        }
        Rung::Restart => {
            log!(step, Restart, id, "{name} gave no verdict, and is replaced");
            step.goal(id).current().await_review(None);
        }
        Rung::Supervisor | Rung::Ask if step.state.has_rivals(id) => {
            goal::choose_plainly(step, id, "two reviewers gave no verdict, and it leaves the fewest doubts");
        }
        Rung::Supervisor | Rung::Ask => {
            let problem = format!(
                "{id} is signed, but two reviewers gave no verdict. You can judge it yourself, with `vigil accept {id}`."
            );
            give_up(step, name, Why::Decision, &problem);
        }
    }
}

fn supervisor_stalled(step: &mut Step, lapse: Lapse) {
    // In solo mode it is one goal that stalls, and the others can go on without it.
    let solo = step.state.solo_goal().filter(|goal| goal.is_worked_on()).map(|goal| goal.id);
    if solo.is_some_and(|id| !goal::count_try(step, id)) {
        return;
    }
    match climb(&SUPERVISOR, step.state.supervisor.rung(), lapse) {
        Rung::Nudge => {
            log!(step, Nudge, None, "the supervisor stopped with work due, and was nudged");
            step.state.supervisor.tell(News::Overdue);
        }
        Rung::Restart => restart(step, Supervisor),
        Rung::Supervisor | Rung::Ask => {
            agent::rest_all(step, |name, _| name == Supervisor && lapse == Lapse::Silent);
            let Some(id) = solo else {
                let problem = "The supervisor does not act on what is due, even after a restart.";
                return give_up(step, Supervisor, Why::Supervisor, problem);
            };
            *step.state.supervisor.rung() = 0;
            let words =
                format!("The supervisor has stalled on {id}, even after a restart. How should it go on?");
            user::ask(step, solo, Why::Stall, words, vec![Choice::TryAgain]);
        }
    }
}

fn restart(step: &mut Step, name: AgentName) {
    log!(step, Restart, step.state.agents[&name].goal, "{name} has stalled, and is restarted");
    agent::rest(step, name);
}

/// The last rung: puts one question to the user, and asks nothing more of this agent.
pub(super) fn give_up(step: &mut Step, name: AgentName, why: Why, problem: &str) {
    if step.state.work_of(name).map(|goal| goal.id).is_some_and(|id| goal::drop_out(step, id, problem)) {
        return;
    }
    let (Agent { model, shown, .. }, goal) =
        (&step.state.agents[&name], step.state.goal_of(name).map(|goal| goal.id));
    let error = model.last_error.as_ref().map(|error| text::line(error, 300));
    let error = error.map(|error| format!(" Its model's last error: {error}."));
    let screen = shown.screen.as_ref().map(|screen| format!("\nIts pane showed:\n{screen}"));
    let words =
        format!("{problem}{} How should it go on?{}", error.unwrap_or_default(), screen.unwrap_or_default());
    let why = if goal.is_none() && why == Why::Decision { Why::Supervisor } else { why };
    user::ask(step, goal, why, words, vec![Choice::TryAgain]);
}

/// A worker that stops often and gets somewhere each time needs only nudges.
pub(super) fn progressed(step: &mut Step, name: AgentName) {
    step.agent(name).model.failures = 0;
    let Some(id) = step.state.work_of(name).map(|goal| goal.id) else { return };
    if name == Supervisor {
        *step.state.supervisor.rung() = 0;
    }
    *step.goal(id).rung() = 0;
    if let Some(attempt) = step.goal(id).attempt_mut().filter(|attempt| attempt.could_recover_alone()) {
        attempt.unstick();
    }
}

/// The supervisor has looked, and sent nothing. For a worker that is at work, that is an answer.
pub(super) fn leave_workers_be(step: &mut Step) {
    let State { goals, agents, supervisor, .. } = &mut *step.state;
    for goal in goals.iter_mut().filter(|goal| supervisor.told.contains(&Duty::Help(goal.id))) {
        if let Some(attempt) = goal.attempt_mut().filter(|attempt| attempt.could_recover_alone())
            && let Some(worker) = attempt.worker.and_then(|name| agents.get_mut(&name))
            && worker.is_working()
        {
            attempt.unstick();
            worker.stir(step.now);
        }
    }
}

/// A silent worker that shows life again needs nobody's help.
pub(super) fn no_longer_silent(step: &mut Step, name: AgentName) {
    if let Some(goal) = step.state.goal_of(name).filter(|goal| goal.is(Stage::Stuck(Trouble::Silent))) {
        step.goal(goal.id).current().unstick();
    }
}

/// An agent whose requests get nowhere is stopped. A worker's goal goes to the supervisor, for that or for a loop.
/// Any other agent that looped is left to its ladder.
pub(super) fn wasting(step: &mut Step, name: AgentName, waste: Waste) {
    let (goal, is_attended) = (step.agent(name).goal, step.state.controls(name).attended);
    if let Waste::NoProgress { requests } = waste {
        log!(step, Restart, goal, "{name} made {requests} requests that got nowhere, and is stopped");
        match (name.role(), goal.filter(|_| step.state.owes(name))) {
            _ if is_attended => return agent::interrupt(step, name, false),
            (Role::Reviewer, Some(goal)) => reviewer_stalled(step, name, goal, Lapse::Silent),
            (Role::Supervisor, _) => supervisor_stalled(step, Lapse::Silent),
            _ => {}
        }
        agent::rest_all(step, |other, agent| other == name && agent.is_up());
    }
    if let Some(goal) = step.state.goal_of(name).filter(|goal| goal.is(Stage::Working) && !is_attended) {
        attempt::escalate(step, goal.id, Trouble::Wasting { waste });
    }
}
