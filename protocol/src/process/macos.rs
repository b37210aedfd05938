//! Processes, as macOS shows them.

use std::{io, os::unix::net::UnixStream, path::Path, process::Command, thread, time::Duration};

use nix::{sys::socket, unistd};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind::Always};

use super::{Process, ProcessId};

fn table(which: ProcessesToUpdate<'_>, what: ProcessRefreshKind) -> System {
    let mut system = System::new();
    system.refresh_processes_specifics(which, true, what);
    system
}

fn read<T>(
    pid: u32,
    what: ProcessRefreshKind,
    pick: impl FnOnce(&sysinfo::Process) -> Option<T>,
) -> Option<T> {
    let pid = Pid::from_u32(pid);
    pick(table(ProcessesToUpdate::Some(&[pid]), what).process(pid)?)
}

fn live(found: &sysinfo::Process) -> Option<Process> {
    let pid = found.pid().as_u32();
    (pid != 0 && found.status() != ProcessStatus::Zombie).then_some(Process {
        // The start time is a date, so it tells boots apart by itself.
        id: ProcessId { pid, started: found.start_time().to_string(), boot: String::new() },
        parent: found.parent().map_or(0, Pid::as_u32),
        group: unistd::getpgid(Some(unistd::Pid::from_raw(pid.cast_signed()))).ok()?.as_raw().cast_unsigned(),
        cpu: found.accumulated_cpu_time(),
    })
}

pub(super) fn all() -> Vec<Process> {
    table(ProcessesToUpdate::All, ProcessRefreshKind::nothing().with_cpu())
        .processes()
        .values()
        .filter_map(live)
        .collect()
}

pub(super) fn inspect(pid: u32) -> Option<Process> {
    read(pid, ProcessRefreshKind::nothing().with_cpu(), live)
}

pub(super) fn command(pid: u32) -> String {
    let words = |found: &sysinfo::Process| Some(found.cmd().join(" ".as_ref()).to_string_lossy().into());
    read(pid, ProcessRefreshKind::nothing().with_cmd(Always), words).unwrap_or_default()
}

pub(super) fn variable(pid: u32, name: &str) -> Option<String> {
    read(pid, ProcessRefreshKind::nothing().with_environ(Always), |found| {
        found
            .environ()
            .iter()
            .find_map(|pair| Some(pair.to_str()?.strip_prefix(name)?.strip_prefix('=')?.into()))
    })
}

/// Open files are not known here.
pub(super) fn writes_in(_: u32, _: &Path) -> bool {
    false
}

pub(super) fn callers(from: u16, _: u16, mut among: Vec<Process>) -> io::Result<Vec<Process>> {
    let pids = Command::new("/usr/sbin/lsof").args(["-t", &format!("-iTCP:{from}")]).output()?.stdout;
    among.retain(|process| {
        String::from_utf8_lossy(&pids).lines().any(|pid| pid == process.id.pid.to_string())
    });
    Ok(among)
}

pub(super) fn await_exit(process: &ProcessId) {
    while process.is_alive() {
        thread::sleep(Duration::from_secs(1));
    }
}

/// Makes orphaned descendants children of this process, and says whether the system can.
pub fn adopt_orphans() -> bool {
    false
}

/// The process at the other end of `stream`.
pub fn peer_pid(stream: &UnixStream) -> Option<u32> {
    socket::getsockopt(stream, socket::sockopt::LocalPeerPid).ok()?.try_into().ok()
}
