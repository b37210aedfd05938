//! The supervisor's tools for workers: briefing, steering, viewing and stopping them.

use vigil_protocol::tools::Briefing;

use crate::core::{agent::Reply, prelude::*};

impl State {
    fn may_start(&self, id: GoalId) -> Result<(), Refusal> {
        let goal = self.unfinished_goal(id)?;
        let obstacles = [
            self.is_solo().then_some(Refusal::Solo),
            goal.worker().map(|worker| Refusal::HasWorker(id, worker)),
            (!goal.is_open()).then(|| Refusal::GoalIs(id, goal.state())),
            self.blocker(goal).map(|earlier| Refusal::ComesAfter(id, earlier.id)),
            self.crowding().map(|_| Refusal::NoFreeSlot(self.slots())),
            self.holder(goal).map(|(resource, _)| Refusal::InUse(id, resource.into())),
            self.is_taking_baseline().then_some(Refusal::Baseline),
        ];
        obstacles.into_iter().flatten().next().map_or(Ok(()), Err)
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
        Ok(Reply { text: Prompt::default(), enclosures: vec![view] })
    }
}

/// The worker starts once its attempt has a baseline.
pub(crate) fn open_worker(step: &mut Step, briefing: Briefing) -> Replied {
    let Briefing { goal: id, task, model, agent: kind, worker: veteran } = briefing;
    step.state.may_start(id)?;
    let name = match veteran {
        Some(_) if model.is_some() || kind.is_some() => {
            let why = "a worker that carries on keeps its `model` and its `agent`";
            return Err(Refusal::BadArguments(why.into()));
        }
        Some(name) => {
            let earlier = step.state.free_worker(name)?;
            let earlier =
                earlier.is_settled().then_some(earlier.id).ok_or(Refusal::StillBusy(name, earlier.id))?;
            step.goal(earlier).current().release_worker();
            name
        }
        None => AgentName::Worker(next(&mut step.state.counters.worker)),
    };
    log!(step, Briefed, id, "{name} takes {id}. The supervisor's briefing: {task}");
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
        agent::mail(step, name, "the supervisor", Wake, step.state.assignment(id));
    }
    Ok(supervisor::with_next_or_rest(step, prompts::worker_opened(name, id)))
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
