//! What halts a night, and solo mode, in which the supervisor does the work itself.

use crate::core::prelude::*;

/// Why an agent may not go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Halt {
    Paused,
    Question(QuestionId),
}

impl State {
    /// What nobody can go on without.
    pub(in crate::core) fn halt(&self) -> Option<Halt> {
        let halts = |why| matches!(why, Why::Budget | Why::Unpriced);
        self.is_paused().then_some(Halt::Paused).or_else(|| self.halted_by(halts))
    }

    /// What this agent cannot go on without.
    pub(in crate::core) fn halt_of(&self, name: AgentName) -> Option<Halt> {
        let is_its_own = |why| name == Supervisor && matches!(why, Why::Supervisor | Why::Dialog(Supervisor));
        self.halt().or_else(|| self.login_question(name)).or_else(|| self.halted_by(is_its_own))
    }

    pub(in crate::core) fn halted_by(&self, halts: impl Fn(Why) -> bool) -> Option<Halt> {
        self.user.questions.iter().find(|asked| halts(asked.why)).map(|asked| Halt::Question(asked.id))
    }

    pub(in crate::core) fn require_supervising(&self) -> Result<(), Refusal> {
        match (self.stage(), self.halt()) {
            (Some(NightStage::Supervising), None) => Ok(()),
            (Some(NightStage::Supervising), Some(Halt::Question(question))) => Err(Refusal::Halted(question)),
            (Some(NightStage::Supervising), Some(Halt::Paused)) => Err(Refusal::Paused),
            (Some(NightStage::Finished { .. }), _) => Err(Refusal::Finished),
            _ => Err(Refusal::NotApproved),
        }
    }

    /// The goal that the supervisor has been started on.
    pub(crate) fn solo_goal(&self) -> Option<&Goal> {
        self.goal(self.supervisor()?.mode.goal()?).filter(|goal| self.is_solo() && goal.is_attempted())
    }

    fn require_running(&self, act: &str) -> Result<(), Problem> {
        let cause = || Problem::refused(format!("no plan is running, so there is nothing to {act}"));
        if self.is_supervising() { Ok(()) } else { Err(cause().next("see `vigil status`")) }
    }

    pub(crate) fn may_go_solo(&self) -> Result<(), Problem> {
        self.require_running("work on")
            .map_err(|problem| problem.next("`vigil ready --solo` starts a night in solo mode"))?;
        if self.is_solo() {
            let next = if self.is_paused() { "`vigil resume` goes on" } else { "see `vigil status`" };
            return refuse("the night is in solo mode already", next);
        }
        self.settings().allow_solo()?;
        self.agents_where(|_, agent| agent.is_taken_over()).first().map_or(Ok(()), |name| {
            let cause = format!("{name} is taken over, so vigil will not stop it");
            refuse(cause, format!("run `vigil handback {name}` first"))
        })
    }
}

fn running_jobs(state: &State) -> String {
    let line = |job: &Job| format!("\n  {} `{}`", job.status.id, text::line(&job.status.command, 80));
    let jobs: String = state.jobs.iter().filter(|job| job.is_live()).map(line).collect();
    let head = if jobs.is_empty() { "" } else { "\nThese jobs go on running; `vigil job cancel` ends one:" };
    format!("{head}{jobs}")
}

/// Workers and reviewers are ended, with all that they run. The supervisor's chat stays open.
pub(crate) fn pause(step: &mut Step) -> Answer {
    step.state.require_running("pause")?;
    if !step.state.is_paused() {
        log!(step, Mode, None, "you paused the night");
    }
    set_mode(step, true, step.state.is_solo());
    agent::rest_all(step, |name, agent| name != Supervisor && agent.is_launched());
    agent::halt_supervisor(step);
    let jobs = running_jobs(step.state);
    Ok(format!("The night is paused, and the agents have stopped. `vigil resume` goes on.{jobs}"))
}

pub(crate) fn resume(step: &mut Step) -> Answer {
    step.state.require_running("resume")?;
    let (paused, solo) = (step.state.is_paused(), step.state.is_solo());
    if !paused && !solo && !step.state.is_down() {
        return refuse("the night is neither paused nor in solo mode", "see `vigil status`");
    }
    set_mode(step, false, paused && solo);
    // Nothing automatic restarts an agent that is taken over, and the pause has ended it.
    for name in
        step.state.agents_where(|_, agent| agent.is_taken_over() && agent.process.life == Life::Resting)
    {
        agent::launch(step, name);
    }
    if paused && solo {
        log!(step, Mode, None, "you resumed solo mode");
        return Ok("The night goes on, in solo mode. Another `vigil resume` returns to supervising.".into());
    }
    log!(step, Mode, None, "you resumed supervising");
    Ok("The night goes on, with workers.".into())
}

/// The shell has paused the night, and seen that no other writer is left.
pub(crate) fn go_solo(step: &mut Step) -> Answer {
    step.state.may_go_solo()?;
    if !step.state.is_paused() {
        return refuse("the night was resumed meanwhile", "run `vigil solo` again");
    }
    set_mode(step, false, true);
    log!(step, Mode, None, "you chose solo mode, and every other writer has stopped");
    Ok(format!(
        "Solo mode: the workers have stopped, and the supervisor carries on from their work. `vigil resume` returns to supervising.{}",
        running_jobs(step.state)
    ))
}

/// A change to or from solo mode takes every goal from whoever was working on it.
fn set_mode(step: &mut Step, paused: bool, solo: bool) {
    let was_solo = step.state.is_solo();
    if let Some(night) = &mut step.state.night {
        night.progress.set_mode(paused, solo);
    }
    if !paused {
        clock::wake_up(step);
    }
    if solo != was_solo {
        step.state.goals_where(|_| true).into_iter().for_each(|id| _ = goal::take_away(step, id));
        // A supervisor that is still writing would meet the next worker in the same folder.
        agent::rest_all(step, |name, agent| name == Supervisor && !solo && agent.is_working());
        *step.state.supervisor.rung() = 0;
        let words = if solo { prompts::solo_begins() } else { prompts::solo_ends() };
        agent::tell(step, Supervisor, Quiet, words);
    }
}

pub(crate) fn take_solo_goal(step: &mut Step) {
    let state = &*step.state;
    if state.is_solo()
        && state.is_supervising()
        && !state.is_taking_baseline()
        && state.halt_of(Supervisor).is_none()
        && let Some(id) = state.startable().first().map(|goal| goal.id)
    {
        log!(step, Briefed, id, "the supervisor takes {id} itself");
        step.goal(id).begin_attempt(Some(Supervisor), String::new());
    }
}
