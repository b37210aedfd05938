//! The agent as a process: it owns the terminal, is never left stopped, and leaves nothing behind.

use std::{collections::BTreeSet, io, os::unix::process::CommandExt, process::Command};

use nix::{
    sys::{
        signal::{SigSet, SigmaskHow, Signal, killpg},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, getpgrp, tcsetpgrp},
};
use vigil_protocol::{
    places::StateDir,
    process::{self, MARKER, Process, ProcessId},
};

pub(crate) struct AgentProcess {
    pid: Pid,
    marker: String,
    /// Where orphans do not come to the host, the process groups that the agent has been seen to start.
    groups: Option<BTreeSet<u32>>,
}

/// How an agent ended.
pub(crate) struct Exit {
    pub clean: bool,
    pub cause: String,
}

impl AgentProcess {
    /// Starts the agent in a foreground process group of its own, so that Ctrl-C and Ctrl-Z reach
    /// it and not the host.
    pub(crate) fn spawn(mut command: Command, marker: String) -> io::Result<Self> {
        let groups = (!process::adopt_orphans()).then(BTreeSet::new);
        let child = command.env(MARKER, &marker).process_group(0).spawn()?;
        let pid = Pid::from_raw(child.id().cast_signed());
        give_terminal_to(pid);
        Ok(Self { pid, marker, groups })
    }

    pub(crate) fn id(&self) -> Option<ProcessId> {
        ProcessId::of(self.pid.as_raw().cast_unsigned())
    }

    /// Reaps every child that has ended, and says if the agent was one.
    pub(crate) fn reap(&self) -> Option<Exit> {
        let mut exit = None;
        loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED)) {
                Ok(WaitStatus::StillAlive) | Err(_) => return exit,
                Ok(status) if status.pid() != Some(self.pid) => {}
                Ok(WaitStatus::Exited(_, code)) => {
                    exit = Some(Exit { clean: code == 0, cause: format!("exited with status {code}") });
                }
                Ok(WaitStatus::Signaled(_, signal, _)) => {
                    exit = Some(Exit { clean: false, cause: format!("was killed by {signal}") });
                }
                // There is no shell in this pane to type `fg` into.
                Ok(_) => drop(killpg(self.pid, Signal::SIGCONT)),
            }
        }
    }

    /// The processor time of whatever the agent is running. A change is a sign of life.
    pub(crate) fn children_cpu(&self) -> u64 {
        let children = process::select(|found| self.is_ours(found), |_| false).into_iter();
        children.filter(|child| child.id.pid.cast_signed() != self.pid.as_raw()).map(|child| child.cpu).sum()
    }

    fn is_ours(&self, found: &Process) -> bool {
        found.group.cast_signed() == self.pid.as_raw()
            || self.groups.as_ref().is_some_and(|groups| groups.contains(&found.group))
            || found.carries(&self.marker)
    }

    /// On macOS, nothing else would tie a system program to the agent once its parent has ended.
    pub(crate) fn remember_children(&mut self) {
        if self.groups.is_some() {
            self.groups = Some(
                process::select(|found| self.is_ours(found), |_| false)
                    .iter()
                    .map(|found| found.group)
                    .collect(),
            );
        }
    }

    /// Ends the agent and all that came from it. `daemons` are the host's other children.
    pub(crate) fn end(&self, state: &StateDir, daemons: &[u32]) {
        let ours = |process: &Process| process.parent == std::process::id() || self.is_ours(process);
        // A daemon's own orphans come to this host too, and carry markers of their own.
        let another = |marker: String| marker != self.marker && marker.starts_with(&state.marker(""));
        let is_of_a_job = state.is_of_a_job();
        let spared = |process: &Process| {
            daemons.contains(&process.id.pid) || process.marker().is_some_and(another) || is_of_a_job(process)
        };
        process::end(|| process::select(ours, spared));
        give_terminal_to(getpgrp());
    }
}

fn give_terminal_to(group: Pid) {
    // A background process that does this is stopped by SIGTTOU, unless it blocks the signal.
    let Ok(mask) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK) else { return };
    // It fails only when the terminal has gone, and then nobody needs it.
    let _ = tcsetpgrp(io::stdin(), group);
    let _ = mask.thread_set_mask();
}
