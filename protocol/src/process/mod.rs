//! Which process is which, whose it is, and how to end it.

mod exits;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod platform;

use std::{
    collections::BTreeSet,
    io, thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde::{Deserialize, Serialize};

pub use exits::Exits;
pub use platform::{adopt_orphans, peer_pid};

/// The variable that marks every agent, job, check and set-up that vigil starts.
pub const MARKER: &str = "VIGIL_RUN";

/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);

/// A process, told apart from any later one that gets its pid.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: u32,
    /// Its start time, in the system's own unit.
    pub started: String,
    pub boot: String,
}

impl ProcessId {
    pub fn of(pid: u32) -> Option<Self> {
        platform::inspect(pid).map(|process| process.id)
    }

    pub fn current() -> io::Result<Self> {
        Self::of(std::process::id()).ok_or_else(|| io::Error::other("cannot read the process table"))
    }

    pub fn is_alive(&self) -> bool {
        Self::of(self.pid).as_ref() == Some(self)
    }

    /// Sends `signal`, unless the pid has since gone to another process.
    pub fn signal(&self, signal: Signal) {
        if self.is_alive() {
            // It may end between the look and the signal, which is as good.
            let _ = kill(Pid::from_raw(self.pid.cast_signed()), signal);
        }
    }
}

/// A live process.
#[derive(Debug, Clone)]
pub struct Process {
    pub id: ProcessId,
    pub parent: u32,
    /// An orphan keeps its process group.
    pub group: u32,
    /// The processor time that it has used, in the system's own unit.
    pub cpu: u64,
}

impl Process {
    pub fn carries(&self, marker: &str) -> bool {
        self.marker().as_deref() == Some(marker)
    }

    pub fn command(&self) -> String {
        platform::command(self.id.pid)
    }

    /// The value of [`MARKER`] that it was started with. macOS does not show that of its own programs.
    pub fn marker(&self) -> Option<String> {
        self.variable(MARKER)
    }

    /// Whether it has a file under `dir` open for writing, or runs there with no person at it.
    pub fn writes_in(&self, dir: &std::path::Path) -> bool {
        platform::writes_in(self.id.pid, dir)
    }

    /// A variable of the environment that it was started with.
    pub fn variable(&self, name: &str) -> Option<String> {
        platform::variable(self.id.pid, name)
    }
}

/// The process `pid`, then its parent, and so on.
pub fn lineage(pid: u32) -> impl Iterator<Item = Process> {
    std::iter::successors(platform::inspect(pid), |process| platform::inspect(process.parent))
}

/// Every process that carries `marker`, or descends from one that does, oldest pid first.
pub fn family(marker: &str) -> Vec<Process> {
    select(|process| process.carries(marker), |_| false)
}

/// Every process that `founds` picks, with its descendants and the orphans in their process groups. Descent stops where `spare` says.
pub fn select(founds: impl Fn(&Process) -> bool, spare: impl Fn(&Process) -> bool) -> Vec<Process> {
    let mut all = platform::all();
    all.retain(|process| process.id.pid != std::process::id() && !spare(process));
    let mut chosen: BTreeSet<u32> = all.iter().filter(|p| founds(p)).map(|p| p.id.pid).collect();
    while let Some(child) = all
        .iter()
        .find(|p| (chosen.contains(&p.parent) || chosen.contains(&p.group)) && !chosen.contains(&p.id.pid))
    {
        chosen.insert(child.id.pid);
    }
    all.retain(|process| chosen.contains(&process.id.pid));
    all.sort_by_key(|process| process.id.pid);
    all
}

/// Those `among` these that hold the TCP connection from the port `from` to the port `to`, on this machine.
pub fn callers(from: u16, to: u16, among: Vec<Process>) -> io::Result<Vec<Process>> {
    platform::callers(from, to, among)
}

/// Ends whatever `find` finds: SIGTERM, a grace period, then SIGKILL.
///
/// It keeps looking, because a dying process can start another, and keeps hold of each find,
/// because an orphan no longer descends from anything.
pub fn end(find: impl Fn() -> Vec<Process>) {
    let start = Instant::now();
    let mut doomed: Vec<ProcessId> = Vec::new();
    loop {
        for Process { id, .. } in find() {
            if !doomed.contains(&id) {
                id.signal(Signal::SIGTERM);
                id.signal(Signal::SIGCONT);
                doomed.push(id);
            }
        }
        doomed.retain(ProcessId::is_alive);
        let waited = start.elapsed();
        if waited > GRACE {
            doomed.iter().for_each(|id| id.signal(Signal::SIGKILL));
        }
        // What outlasts SIGKILL is stuck in the kernel, and waiting will not help.
        if doomed.is_empty() || waited > 2 * GRACE {
            return;
        }
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(50)));
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        process::{Child, Command, Stdio},
    };

    use super::*;

    /// A marked shell, and the pid of a child of it that has shed the marker.
    fn marked(marker: &str) -> (Child, ProcessId) {
        let mut shell = Command::new("sh")
            .args(["-c", "env -u VIGIL_RUN sh -c 'echo $$; exec sleep 600' & wait"])
            .env(MARKER, marker)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut pid = String::new();
        BufReader::new(shell.stdout.take().unwrap()).read_line(&mut pid).unwrap();
        (shell, ProcessId::of(pid.trim().parse().unwrap()).unwrap())
    }

    #[test]
    fn ending_a_family_takes_its_descendants_and_nobody_else() {
        let [ours, theirs] = ["ours", "theirs"].map(|name| format!("{name}-{}", std::process::id()));
        let (mut our_shell, our_child) = marked(&ours);
        let (mut their_shell, their_child) = marked(&theirs);

        end(|| family(&ours));
        assert!(!our_child.is_alive());
        assert!(their_child.is_alive());

        end(|| family(&theirs));
        assert!(!our_shell.wait().unwrap().success());
        assert!(!their_shell.wait().unwrap().success());
    }
}
