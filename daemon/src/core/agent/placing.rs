//! Where agents are needed: a worker's next goal, the supervisor's folder in solo mode, and workers to spare.

use crate::core::prelude::*;

/// How long a worker with nothing to do is left running.
const SPARE: SignedDuration = SignedDuration::from_mins(10);
/// How long the supervisor has to end its turn at a pause, before its process is ended.
const HALT: SignedDuration = SignedDuration::from_secs(10);

/// A worker carries no more tokens than these into its next goal.
const MOST_HISTORY: u64 = 48_000;

/// What the supervisor was started as. Others have only one role.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SupervisorMode {
    #[default]
    Supervising,
    /// With full tools, in this goal's folder.
    Solo(Option<GoalId>),
}

impl SupervisorMode {
    pub(crate) fn goal(self) -> Option<GoalId> {
        if let Self::Solo(goal) = self { goal } else { None }
    }
}

impl Agent {
    /// The goal in whose folder it runs.
    pub(crate) fn at_goal(&self) -> Option<GoalId> {
        self.goal.or(self.mode.goal())
    }

    /// Its attempt now counts under another goal, and its folder does too.
    pub(in crate::core) fn move_to(&mut self, goal: impl Fn(GoalId) -> GoalId) {
        self.goal = self.goal.map(goal);
    }

    /// Whether no person has anything pending with it.
    fn is_left_alone(&self) -> bool {
        !self.is_taken_over() && self.activity.dialog.is_none() && !self.has_mail_from_user()
    }

    /// When a worker with nothing to do is closed. Its pane stays readable, and its session can be resumed.
    pub(super) fn spare_deadline(&self) -> Option<Timestamp> {
        let is_spare = self.goal.is_some() && self.is_idle() && self.is_left_alone();
        let since = self.activity.unwanted_since.filter(|_| is_spare)?;
        Some(since.max(self.process.since).max(self.person.last_seen.unwrap_or(since)) + SPARE)
    }
}

/// Has a worker whose goal is settled resume its session in another goal's folder.
pub(crate) fn reassign(step: &mut Step, name: AgentName, goal: GoalId) {
    agent::rest(step, name);
    agent::recall(step, name, |kind| kind != FromUser);
    let (folder, agent) = (step.state.folder(goal), step.agent(name));
    (agent.goal, agent.cwd, agent.activity.last_report, agent.activity.reassigned) =
        (Some(goal), folder, None, true);
    agent.process.forgive();
    agent.model.session.take_if(|_| agent.model.history.tokens() > MOST_HISTORY);
}

/// Resumes the supervisor's session where, and as what, it is needed. That waits for the end of its turn.
pub(crate) fn place_supervisor(step: &mut Step) {
    let now = step.now;
    agent::rest_all(step, |_, agent| agent.process.halt_by.is_some_and(|at| at <= now));
    let (state, Some(supervisor)) = (&*step.state, step.state.supervisor()) else { return };
    let work = state.slot_holders().find(|goal| goal.is(Stage::Working) && !goal.awaits_baseline());
    let (work, is_prepared) =
        (work.map(|goal| goal.id), work.and_then(Goal::attempt).is_none_or(|attempt| attempt.is_prepared));
    let wanted = match supervisor.mode {
        _ if !state.is_solo() || !state.is_supervising() => SupervisorMode::Supervising,
        SupervisorMode::Solo(goal) => SupervisorMode::Solo(work.or(goal)),
        mode if work.is_none() && state.goals.iter().any(Goal::awaits_baseline) => mode,
        SupervisorMode::Supervising => SupervisorMode::Solo(work),
    };
    let needs_folder = state.is_solo() && supervisor.is_idle() && !is_prepared;
    if wanted == supervisor.mode && !needs_folder || supervisor.is_working() {
        return;
    }
    let folder = wanted.goal().map_or(state.places.project.clone(), |goal| state.folder(goal));
    let supervisor = step.agent(Supervisor);
    (supervisor.mode, supervisor.cwd) = (wanted, folder);
    if supervisor.is_launched() {
        agent::rest(step, Supervisor);
        agent::launch(step, Supervisor);
    }
}

/// Has the supervisor end its turn, for a pause.
pub(crate) fn halt_supervisor(step: &mut Step) {
    agent::update_controls(step);
    let supervisor = step.state.agents.get_mut(&Supervisor);
    if let Some(supervisor) = supervisor.filter(|agent| agent.is_idle() || agent.is_working()) {
        supervisor.activity.cut_short |= supervisor.is_working();
        supervisor.process.halt_by(Some(step.now + HALT));
        agent::interrupt(step, Supervisor, false);
    }
}

/// A turn that is under way would spend more requests on a plan that is gone.
pub(crate) fn cut_off_supervisor(step: &mut Step) {
    if step.state.supervisor().is_some() {
        agent::recall(step, Supervisor, |_| true);
        agent::interrupt(step, Supervisor, true);
    }
}

/// Closes the workers that have nothing to do, which also ends any server that they left running.
pub(crate) fn close_spare(step: &mut Step) {
    let (state, mut finished) = (&*step.state, Vec::new());
    let mut closing = state.agents_where(|_, agent| step.is_past(agent.spare_deadline()));
    for (&name, agent) in &state.agents {
        let is_spare = agent.is_launched()
            && agent.is_left_alone()
            && agent.activity.unwanted_since > agent.person.last_seen;
        let Some(goal) = state.work_of(name).filter(|_| is_spare && name != Supervisor) else { continue };
        let is_contested =
            !goal.terms.uses.is_empty() && state.goals.iter().any(|other| goal.shared_with(other).is_some());
        if is_contested && (goal.hold.is_some() || goal.is_settled()) {
            closing.push(name);
        } else if goal.is_settled() && agent.is_idle() {
            finished.push((agent.activity.unwanted_since, name));
        }
    }
    finished.sort();
    closing.extend(finished.iter().rev().skip(state.slots()).map(|(_, name)| *name));
    close(step, closing);
}

/// Closes the finished workers that nobody is using, so that their folders can go.
pub(crate) fn close_finished(step: &mut Step) -> String {
    let state = &*step.state;
    let is_finished = |name, agent: &Agent| {
        agent.is_idle() && !agent.is_taken_over() && state.goal_of(name).is_some_and(Goal::is_settled)
    };
    close(step, state.agents_where(is_finished));
    String::new()
}

fn close(step: &mut Step, names: Vec<AgentName>) {
    for name in names {
        if step.agent(name).is_launched() {
            let goal = step.agent(name).goal;
            log!(step, Agent, goal, "{name} has nothing to do, and is closed; its pane stays readable");
            agent::rest(step, name);
        }
    }
}
