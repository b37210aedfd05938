//! The supervisor's tools for workers: briefing, steering, viewing and stopping them.

use vigil_protocol::tools::Briefing;

use crate::core::{agent::Reply, prelude::*};

impl State {
    /// Whether a worker could begin this open goal now.
    fn has_its_turn(&self, goal: &Goal) -> bool {
        let is_free =
            self.blocker(goal).is_none() && self.crowding().is_none() && self.holder(goal).is_none();
        is_free && !self.is_taking_baseline()
    }

    /// The settled goal of a worker that can carry on with another. `None` if the worker is gone.
    fn last_goal_of(&self, name: AgentName) -> Result<Option<GoalId>, Refusal> {
        match self.free_worker(name) {
            Ok(goal) if goal.is_settled() => Ok(Some(goal.id)),
            Ok(goal) => Err(Refusal::StillBusy(name, goal.id)),
            Err(Refusal::WorkerStopped(_)) => Ok(None),
            Err(refusal) => Err(refusal),
        }
    }

    /// The goal of a worker that the supervisor may end.
    fn free_worker(&self, name: AgentName) -> Result<&Goal, Refusal> {
        let goal = self.live_worker(name)?;
        if self.takeover(name).is_some() { Err(Refusal::TakenOver(name)) } else { Ok(goal) }
    }

    pub(crate) fn worker_view(
        &self,
        worker: Option<AgentName>,
        detail: Option<bool>,
    ) -> Result<Reply, Refusal> {
        let name = worker.or_else(|| self.current_worker()).ok_or(Refusal::NoWorkers)?;
        self.agents.get(&name).ok_or(Refusal::NoSuchWorker(name))?;
        let view = if detail == Some(true) { Enclosure::DetailedView(name) } else { Enclosure::View(name) };
        Ok(Reply::new(Prompt::default(), [view]))
    }
}

/// A goal whose turn has not come keeps its briefing until it has.
pub(crate) fn open_worker(step: &mut Step, briefing: Briefing) -> Replied {
    let (id, state) = (briefing.goal, &*step.state);
    let goal = state.unfinished_goal(id)?;
    match goal.worker() {
        _ if state.is_solo() => return Err(Refusal::Solo),
        Some(worker) => return Err(Refusal::HasWorker(id, worker)),
        None if !goal.is_open() => return Err(Refusal::GoalIs(id, goal.state())),
        None => {}
    }
    if briefing.worker.is_some() && (briefing.model.is_some() || briefing.agent.is_some()) {
        let why = "a worker that carries on keeps its `model` and its `agent`";
        return Err(Refusal::BadArguments(why.into()));
    }
    let (reply, is_new) = if state.has_its_turn(goal) {
        briefing.worker.map(|name| state.last_goal_of(name)).transpose()?;
        (prompts::worker_opened(start(step, briefing), id), true)
    } else {
        (prompts::briefed_ahead(&state.goal_status(goal)), step.goal(id).brief_ahead(briefing))
    };
    // This may end its turn, so the goals that it has not come to yet get a wake of their own.
    step.state.supervisor.told.retain(|duty| !is_new || !matches!(duty, Duty::Brief(other) if *other != id));
    Ok(super::wake::after_briefing(step, reply))
}

pub(crate) fn start_briefed(step: &mut Step) {
    let state = &*step.state;
    let has_any = state.goals.iter().any(|goal| goal.briefing.is_some());
    if has_any && state.require_supervising().is_ok() && !state.is_solo() && !state.is_taking_baseline() {
        // What the user has just said to the supervisor may bear on the goal, so that is briefed again.
        let is_in_doubt = state.supervisor().is_some_and(Agent::owes_a_reply);
        for briefing in Vec::from_iter(state.startable().iter().filter_map(|goal| goal.briefing.clone())) {
            match is_in_doubt && !briefing.goal.is_rival() {
                true => step.goal(briefing.goal).drop_briefing(),
                false => _ = start(step, briefing),
            }
        }
    }
}

/// The worker starts once its attempt has a baseline. It is a new one unless the one that was asked for is free.
fn start(step: &mut Step, briefing: Briefing) -> AgentName {
    let Briefing { goal: id, task, model, agent: kind, worker, .. } = goal::field_rivals(step, briefing);
    let veteran = worker.and_then(|name| Some((name, step.state.last_goal_of(name).ok()??)));
    let name = match veteran {
        Some((name, earlier)) => {
            step.goal(earlier).current().release_worker();
            name
        }
        None => AgentName::Worker(next(&mut step.state.counters.worker)),
    };
    let role = if id.is_rival() { format!(", as a rival at {}", id.planned()) } else { String::new() };
    log!(step, Briefed, id, "{name} takes {id}{role}. The supervisor's briefing: {task}");
    step.goal(id).begin_attempt(Some(name), task);
    if veteran.is_some() {
        agent::reassign(step, name, id);
    } else {
        let chosen = step.state.night.as_ref().and_then(|night| night.worker_model.clone());
        let usual = step.state.settings().casting(Role::Worker).kind;
        let kind = kind.filter(|kind| chosen.is_none() && usual != Some(*kind));
        let model = chosen.or(model.filter(|model| !model.trim().is_empty()));
        agent::add(step, name, Some(id), step.state.folder(id));
        step.agent(name).cast(kind, model);
        agent::mail(
            step,
            name,
            "the supervisor",
            Wake,
            Reply::new(step.state.assignment(id), [Enclosure::Notes]),
        );
    }
    name
}

pub(crate) fn stop_worker(step: &mut Step, name: AgentName) -> Replied {
    let id = step.state.free_worker(name)?.id;
    log!(step, Agent, id, "the supervisor stopped {name}");
    if goal::take_away(step, id) {
        goal::count_round(step, id, &format!("that it stopped {name}"));
    }
    Ok(supervisor::with_next(step, prompts::worker_stopped(name)))
}

pub(crate) fn send(step: &mut Step, to: AgentName, words: &str) -> Replied {
    let (id, now) = (step.state.unfinished_goal(step.state.live_worker(to)?.id)?.id, step.now);
    log!(step, Message, id, "the supervisor to {to}: {words}");
    if let Some(Stage::Stuck(_)) = step.goal(id).stage() {
        step.goal(id).current().unstick();
        step.agent(to).stir(now);
    }
    agent::mail(step, to, "the supervisor", Wake, prompts::from_supervisor(words));
    let sent = if step.agent(to).is_taken_over() { prompts::sent_and_held(to) } else { prompts::sent(to) };
    Ok(supervisor::with_next_or_rest(step, sent))
}
