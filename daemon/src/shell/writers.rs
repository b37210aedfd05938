//! `pause` and `solo`, which answer only once the process table agrees with them.

use std::{path::PathBuf, time::Duration};

use vigil_protocol::{
    AgentName,
    api::Problem,
    process::{self, Process},
    text,
};

use super::{ActId, Daemon};
use crate::core::{Act, Answer, State};
use crate::wait;

/// Ending one agent takes a quarter of this at worst.
const TIMEOUT: Duration = Duration::from_secs(60);

impl Daemon {
    pub(super) fn pause(&self) -> Answer {
        let (before, paused) = (self.state(), self.act(Act::Pause)?);
        let mut survivor = None;
        wait::until(TIMEOUT, || {
            let state = self.state();
            let halting = state.supervisor().is_some_and(|agent| agent.process.halt_by.is_some());
            survivor = self.survivor(&before, &state).or(halting.then(|| "the supervisor's turn".into()));
            survivor.is_none()
        });
        survivor.map_or(Ok(paused), |survivor| {
            Err(Problem::refused(format!("the night is paused, but {survivor} has not stopped"))
                .next("end it yourself"))
        })
    }

    /// A process of a run that has been told to end.
    fn survivor(&self, before: &State, now: &State) -> Option<String> {
        let is_of_a_job = self.project.state.is_of_a_job();
        let is_over = |name: &AgentName| {
            now.agents
                .get(name)
                .is_none_or(|agent| !agent.is_up() || agent.process.run != before.agents[name].process.run)
        };
        before.agents.iter().filter(|(name, _)| is_over(name)).find_map(|(name, agent)| {
            let (known, marker) =
                ([&agent.process.host, &agent.process.id], self.project.state.marker(agent.process.run));
            let is_its = |found: &Process| known.contains(&&Some(found.id.clone())) || found.carries(&marker);
            // A daemon that this host started is its child, and what that runs is not the agent's.
            let found = process::select(is_its, &is_of_a_job).into_iter().next()?;
            Some(format!("{name}'s {}", describe(&found)))
        })
    }

    pub(super) fn solo(&self, id: ActId) -> Answer {
        let state = self.state();
        state.may_go_solo()?;
        self.require_no_stranger(&state)?;
        let solo = self
            .pause()
            .and_then(|_| self.require_no_stranger(&state))
            .and_then(|()| self.act_once(id, Act::Solo));
        if solo.is_err() && !state.is_paused() && self.state().is_paused() {
            self.act(Act::Resume)?;
        }
        solo
    }

    /// vigil ends only what it started. Any other writer in a goal's worktree is named, for the user to end.
    fn require_no_stranger(&self, state: &State) -> Result<(), Problem> {
        let open = state.goals.iter().filter(|goal| !goal.is_settled() && state.workspace().is_worktree());
        let folders: Vec<(_, PathBuf)> =
            open.filter_map(|goal| Some((goal.id, state.folder(goal.id).canonicalize().ok()?))).collect();
        let (is_vigils, is_of_a_job) = (self.is_ours(), self.project.state.is_of_a_job());
        let is_ours = |found: Process| found.id.pid == std::process::id() || is_vigils(&found);
        for (goal, folder) in folders {
            let writers = process::select(|found| found.writes_in(&folder), &is_of_a_job);
            if let Some(writer) = writers.iter().find(|found| !process::lineage(found.id.pid).any(is_ours)) {
                let cause = format!(
                    "the {} may still write in {goal}'s folder, and it is not vigil's to stop",
                    describe(writer)
                );
                return Err(Problem::refused(cause)
                    .next(format!("end it, as with `kill {}`, and run `vigil solo` again", writer.id.pid)));
            }
        }
        Ok(())
    }
}

fn describe(process: &Process) -> String {
    format!("process {} (`{}`)", process.id.pid, text::line(&process.command(), 80))
}
