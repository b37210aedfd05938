//! Processes, as Linux shows them in `/proc`.

use std::{
    fs, io,
    os::unix::net::UnixStream,
    path::Path,
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use nix::sys::{prctl, socket};
use procfs::{
    FromRead,
    process::{FDInfo, FDPermissions, FDTarget, Stat, StatFlags},
};
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{Pid, PidfdFlags, pidfd_open},
};

use super::{Process, ProcessId};

static BOOT: LazyLock<String> =
    LazyLock::new(|| procfs::sys::kernel::random::boot_id().unwrap_or_default().trim().into());

pub(super) fn all() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| inspect(entry.file_name().to_str()?.parse().ok()?)).collect()
}

pub(super) fn inspect(pid: u32) -> Option<Process> {
    let stat = stat(pid).filter(|stat| !matches!(stat.state, 'Z' | 'X'))?;
    Some(Process {
        id: ProcessId { pid, started: stat.starttime.to_string(), boot: BOOT.clone() },
        parent: stat.ppid.cast_unsigned(),
        group: stat.pgrp.cast_unsigned(),
        cpu: stat.utime + stat.stime,
    })
}

fn stat(pid: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

pub(super) fn command(pid: u32) -> String {
    words(pid, "cmdline").join(" ").trim().into()
}

pub(super) fn variable(pid: u32, name: &str) -> Option<String> {
    let value = |pair: &String| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into());
    words(pid, "environ").iter().find_map(value)
}

/// Both files read as empty during an `exec`, and a process that was missed then would outlive its command.
fn words(pid: u32, file: &str) -> Vec<String> {
    let should_have_some = |stat: Stat| {
        let has_none =
            StatFlags::from_bits_retain(stat.flags).intersects(StatFlags::PF_EXITING | StatFlags::PF_KTHREAD);
        !has_none && (stat.env_end == Some(0) || stat.env_start != stat.env_end)
    };
    let (read, start) = (|| fs::read(format!("/proc/{pid}/{file}")), Instant::now());
    let mut bytes = read();
    while bytes.as_ref().is_ok_and(Vec::is_empty)
        && stat(pid).is_some_and(should_have_some)
        && start.elapsed() < Duration::from_millis(500)
    {
        thread::sleep(Duration::from_millis(1));
        bytes = read();
    }
    String::from_utf8_lossy(&bytes.unwrap_or_default()).split('\0').map(String::from).collect()
}

fn open_files(pid: u32) -> impl Iterator<Item = FDInfo> {
    procfs::process::Process::new(pid.cast_signed())
        .and_then(|process| process.fd())
        .into_iter()
        .flatten()
        .flatten()
}

pub(super) fn writes_in(pid: u32, dir: &Path) -> bool {
    let is_under =
        |file: &FDInfo, dir: &Path| matches!(&file.target, FDTarget::Path(path) if path.starts_with(dir));
    let files: Vec<_> = open_files(pid).collect();
    let is_on_a_terminal = files.iter().any(|file| file.fd == 0 && is_under(file, "/dev/pts".as_ref()));
    files.iter().any(|file| file.mode().contains(FDPermissions::WRITE) && is_under(file, dir))
        || !is_on_a_terminal
            && fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd.starts_with(dir))
}

pub(super) fn callers(from: u16, to: u16, mut among: Vec<Process>) -> io::Result<Vec<Process>> {
    // A program may reach an IPv4 port through a socket of either kind, and a system may lack the second.
    let table = [procfs::net::tcp().map_err(io::Error::other)?, procfs::net::tcp6().unwrap_or_default()];
    let sockets = table
        .iter()
        .flatten()
        .filter(|row| (row.local_address.port(), row.remote_address.port()) == (from, to));
    let inodes: Vec<u64> = sockets.map(|row| row.inode).filter(|inode| *inode != 0).collect();
    if inodes.is_empty() {
        return Err(io::Error::other("the caller has hung up"));
    }
    let is_one = |file: FDInfo| matches!(file.target, FDTarget::Socket(inode) if inodes.contains(&inode));
    among.retain(|process| open_files(process.id.pid).any(is_one));
    Ok(among)
}

pub(super) fn await_exit(process: &ProcessId) {
    // Opened before the look, so that it cannot be of a later process with the same pid.
    let handle =
        Pid::from_raw(process.pid.cast_signed()).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
    while process.is_alive() {
        if handle.as_ref().is_none_or(|handle| poll(&mut [PollFd::new(handle, PollFlags::IN)], None).is_err())
        {
            thread::sleep(Duration::from_secs(1));
        }
    }
}

/// Makes orphaned descendants children of this process, and says whether the system can.
pub fn adopt_orphans() -> bool {
    prctl::set_child_subreaper(true).is_ok()
}

/// The process at the other end of `stream`.
pub fn peer_pid(stream: &UnixStream) -> Option<u32> {
    socket::getsockopt(stream, socket::sockopt::PeerCredentials).ok()?.pid().try_into().ok()
}
