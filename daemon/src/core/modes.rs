//! Pausing a night, and solo mode, in which the supervisor does the work itself.

use jiff::SignedDuration;
use vigil_prompts as prompts;
use vigil_protocol::{AgentName, Role, api::Problem, message::ToHost, text};

use super::{
    Answer, Step,
    state::{Goal, Hold, Job, Life, MailKind, NightStage, Phase, Seat, State},
};

const SUPERVISOR: AgentName = AgentName::Supervisor;
/// How long the supervisor has to end its turn, before its process is ended.
const HALT: SignedDuration = SignedDuration::from_secs(10);

impl State {
    pub(crate) fn is_paused(&self) -> bool {
        self.night.as_ref().is_some_and(|night| night.paused)
    }

    pub(crate) fn is_solo(&self) -> bool {
        self.started_night().is_some_and(|night| night.solo)
    }

    /// The goal that the supervisor has been started on.
    pub(crate) fn solo_goal(&self) -> Option<&Goal> {
        let Seat::Solo(goal) = self.supervisor()?.seat else { return None };
        self.goal(goal?).filter(|goal| self.is_solo() && !goal.is_settled() && goal.phase != Phase::Open)
    }

    fn require_running(&self, act: &str) -> Result<(), Problem> {
        let not_running = || {
            Problem::refused(format!("no plan is running, so there is nothing to {act}"))
                .next("see `vigil status`")
        };
        self.is_supervising().then_some(()).ok_or_else(not_running)
    }

    pub(crate) fn may_go_solo(&self) -> Result<(), Problem> {
        self.require_running("work on")
            .map_err(|problem| problem.next("`vigil ready --solo` starts a night in solo mode"))?;
        if self.is_solo() {
            return Err(Problem::refused("the night is in solo mode already").next("`vigil resume` goes on"));
        }
        self.settings.allow_solo()?;
        let held = self.agents.iter().find(|(_, agent)| agent.wheel.is_some());
        held.map_or(Ok(()), |(name, _)| {
            Err(Problem::refused(format!("{name} is taken over, so vigil will not stop it"))
                .next(format!("run `vigil handback {name}` first")))
        })
    }

    fn running_jobs(&self) -> String {
        let line = |job: &Job| format!("\n  {} `{}`", job.status.id, text::line(&job.status.command, 80));
        let jobs: String = self.jobs.iter().filter(|job| job.is_live()).map(line).collect();
        if jobs.is_empty() {
            jobs
        } else {
            format!("\nThese jobs go on running; `vigil job cancel` ends one:{jobs}")
        }
    }
}

impl Step<'_> {
    /// Workers and reviewers are ended, with all that they run. The supervisor's chat stays open.
    pub(super) fn pause(&mut self) -> Answer {
        self.state.require_running("pause")?;
        if !self.state.is_paused() {
            self.log("mode", None, "you paused the night");
        }
        self.state.night.iter_mut().for_each(|night| night.paused = true);
        for name in self.names() {
            let life = self.agent(name).life.clone();
            if name != SUPERVISOR && life.is_launched() {
                self.end(name, Life::Resting);
            }
        }
        self.update_controls();
        let deadline = self.now + HALT;
        if let Some(supervisor) = self
            .state
            .agents
            .get_mut(&SUPERVISOR)
            .filter(|agent| matches!(agent.life, Life::Idle | Life::Working))
        {
            (supervisor.halt_by, supervisor.cut_short) =
                (Some(deadline), supervisor.cut_short || supervisor.life == Life::Working);
            let run = supervisor.run;
            self.post(SUPERVISOR, ToHost::Interrupt { run, forget: false }, Vec::new());
        }
        Ok(format!(
            "The night is paused, and the agents have stopped. `vigil resume` goes on.{}",
            self.state.running_jobs()
        ))
    }

    pub(super) fn resume(&mut self) -> Answer {
        self.state.require_running("resume")?;
        let (paused, solo) = (self.state.is_paused(), self.state.is_solo());
        match (paused, solo) {
            (true, _) => self.state.night.iter_mut().for_each(|night| night.paused = false),
            (false, true) => self.change_hands(false),
            (false, false) if self.state.down => {}
            (false, false) => {
                return Err(Problem::refused("the night is neither paused nor in solo mode")
                    .next("see `vigil status`"));
            }
        }
        self.wake_up();
        // Nothing automatic restarts an agent that is taken over, and the pause has ended it.
        self.names_where(|agent| agent.wheel.is_some() && agent.life == Life::Resting)
            .into_iter()
            .for_each(|name| self.launch(name));
        let words = if paused && solo {
            "The night goes on, in solo mode. Another `vigil resume` returns to supervising."
        } else {
            "The night goes on, with workers."
        };
        self.log(
            "mode",
            None,
            if paused && solo { "you resumed solo mode" } else { "you resumed supervising" },
        );
        Ok(words.into())
    }

    /// The shell has paused the night, and seen that no other writer is left.
    pub(super) fn go_solo(&mut self) -> Answer {
        self.state.may_go_solo()?;
        if !self.state.is_paused() {
            return Err(Problem::refused("the night was resumed meanwhile").next("run `vigil solo` again"));
        }
        self.state.night.iter_mut().for_each(|night| night.paused = false);
        self.change_hands(true);
        self.wake_up();
        self.log("mode", None, "you chose solo mode, and every other writer has stopped");
        Ok(format!(
            "Solo mode: the workers have stopped, and the supervisor carries on from their work. `vigil resume` returns to supervising.{}",
            self.state.running_jobs()
        ))
    }

    /// Takes every goal from whoever was working on it.
    fn change_hands(&mut self, solo: bool) {
        self.state.night.iter_mut().for_each(|night| night.solo = solo);
        for id in self.state.goals.iter().map(|goal| goal.id).collect::<Vec<_>>() {
            self.release_worker(id);
            let goal = self.goal(id);
            if matches!(goal.phase, Phase::Working | Phase::Stuck { .. }) {
                goal.phase = Phase::Open;
                goal.hold.take_if(|hold| *hold == Hold::Queued);
            }
        }
        // A supervisor that is still writing would meet the next worker in the same folder.
        if !solo && self.state.supervisor().is_some_and(|agent| agent.life == Life::Working) {
            self.end(SUPERVISOR, Life::Resting);
        }
        self.state.supervisor_rung = 0;
        self.tell(
            SUPERVISOR,
            MailKind::Quiet,
            if solo { prompts::solo_begins() } else { prompts::solo_ends() },
        );
    }

    pub(super) fn take_solo_goal(&mut self) {
        let state = &*self.state;
        let is_free = state.is_solo() && state.is_supervising() && !state.is_taking_baseline();
        if let Some(id) = state
            .startable()
            .first()
            .filter(|_| is_free && state.supervisor_question().is_none())
            .map(|goal| goal.id)
        {
            self.log("briefed", Some(id), format!("the supervisor takes {id} itself"));
            let goal = self.goal(id);
            (goal.phase, goal.begun) = (Phase::Working, true);
            if let Some(goal) = self.state.solo_goal().filter(|goal| goal.id == id) {
                self.tell(SUPERVISOR, MailKind::Quiet, self.state.assignment(goal));
            }
        }
    }

    /// Resumes the supervisor's session where, and as what, it is needed. That waits for the end of its turn.
    pub(super) fn seat_supervisor(&mut self) {
        let Some(supervisor) = self.state.supervisor() else { return };
        if supervisor.halt_by.is_some_and(|at| at <= self.now) {
            self.end(SUPERVISOR, Life::Resting);
        }
        let (state, supervisor) = (&*self.state, &self.state.agents[&SUPERVISOR]);
        let working_on = state.slot_holders().find(|goal| goal.phase == Phase::Working).map(|goal| goal.id);
        let wanted = match (state.stage(), supervisor.seat) {
            _ if !state.is_solo() => Seat::Supervising,

            (Some(NightStage::Finished { .. }), _) => Seat::Supervising,
            (_, Seat::Solo(goal)) => Seat::Solo(working_on.or(goal)),
            (_, seat) if state.is_taking_baseline() && working_on.is_none() => seat,
            (_, Seat::Supervising) => Seat::Solo(working_on),
        };
        if wanted == supervisor.seat || supervisor.life == Life::Working {
            return;
        }
        let folder = if let Seat::Solo(Some(goal)) = wanted {
            state.folder(goal)
        } else {
            state.places.project.clone()
        };
        let was_up = supervisor.life.is_launched();
        if was_up {
            self.end(SUPERVISOR, Life::Resting);
        }
        let supervisor = self.agent(SUPERVISOR);
        (supervisor.seat, supervisor.cwd) = (wanted, folder);
        if was_up {
            self.launch(SUPERVISOR);
        }
    }

    /// The role that this agent's tool calls are judged by.
    pub(super) fn acting_role(&self, name: AgentName, tool: &str) -> Role {
        if name == SUPERVISOR && tool == "report" && self.state.is_solo() {
            Role::Worker
        } else {
            name.role()
        }
    }
}
