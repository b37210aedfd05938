//! Every call that differs between systems. Linux reads `/proc`; the others ask `ps`.

pub use system::{adopt_orphans, peer_pid};
pub(super) use system::{all, await_exit, callers, command, inspect, variable, writes_in};

#[cfg(target_os = "linux")]
mod system {
    use std::{
        fs, io,
        os::unix::net::UnixStream,
        path::{Path, PathBuf},
        sync::LazyLock,
        thread,
        time::{Duration, Instant},
    };

    use nix::sys::{prctl, socket};
    use rustix::{
        event::{PollFd, PollFlags, poll},
        process::{Pid, PidfdFlags, pidfd_open},
    };

    use crate::process::{Process, ProcessId};

    static BOOT: LazyLock<String> = LazyLock::new(|| {
        fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
    });

    pub(crate) fn all() -> Vec<Process> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| inspect(entry.file_name().to_str()?.parse().ok()?)).collect()
    }

    pub(crate) fn inspect(pid: u32) -> Option<Process> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The second field is the name, which may hold spaces and brackets.
        let after_name: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| after_name.get(number - 3).copied();
        if matches!(field(3)?, "Z" | "X") {
            return None;
        }
        Some(Process {
            id: ProcessId { pid, started: field(22)?.into(), boot: BOOT.clone() },
            parent: field(4)?.parse().ok()?,
            cpu: field(14)?.parse::<u64>().ok()? + field(15)?.parse::<u64>().ok()?,
        })
    }

    pub(crate) fn command(pid: u32) -> String {
        words(pid, "cmdline").join(" ").trim().into()
    }

    pub(crate) fn variable(pid: u32, name: &str) -> Option<String> {
        let value = |pair: &String| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into());
        words(pid, "environ").iter().find_map(value)
    }

    pub(crate) fn writes_in(pid: u32, dir: &Path) -> bool {
        let is_inside = |link: &Path| fs::read_link(link).is_ok_and(|target| target.starts_with(dir));
        let links = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        // The link to an open file has the owner's write bit if the file is open for writing.
        let mut written =
            links.filter(|link| link.metadata().is_ok_and(|meta| !meta.permissions().readonly()));
        let is_on_a_terminal =
            fs::read_link(format!("/proc/{pid}/fd/0")).is_ok_and(|input| input.starts_with("/dev/pts"));
        written.any(|link| is_inside(&link.path()))
            || !is_on_a_terminal && is_inside(format!("/proc/{pid}/cwd").as_ref())
    }

    pub(crate) fn callers(from: u16, to: u16, among: Vec<Process>) -> io::Result<Vec<Process>> {
        // A program may reach an IPv4 port through a socket of either kind, and a system may lack the second.
        let table =
            fs::read_to_string("/proc/net/tcp")? + &fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
        let [from, to] = [from, to].map(|port| format!(":{port:04X}"));
        let socket = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, local, remote, _, _, _, _, _, _, inode, ..]
                if local.ends_with(&from) && remote.ends_with(&to) && inode != "0" =>
            {
                Some(PathBuf::from(format!("socket:[{inode}]")))
            }
            _ => None,
        };
        let sockets: Vec<PathBuf> = table.lines().filter_map(socket).collect();
        if sockets.is_empty() {
            return Err(io::Error::other("the caller has hung up"));
        }
        let holds_one = |process: &Process| {
            let mut links =
                fs::read_dir(format!("/proc/{}/fd", process.id.pid)).into_iter().flatten().flatten();
            links.any(|link| link.path().read_link().is_ok_and(|target| sockets.contains(&target)))
        };
        Ok(among.into_iter().filter(holds_one).collect())
    }

    pub(crate) fn await_exit(process: &ProcessId) {
        // Opened before the look, so that it cannot be of a later process with the same pid.
        let handle = Pid::from_raw(process.pid.cast_signed())
            .and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        while process.is_alive() {
            if handle
                .as_ref()
                .is_none_or(|handle| poll(&mut [PollFd::new(handle, PollFlags::IN)], None).is_err())
            {
                thread::sleep(Duration::from_secs(1));
            }
        }
    }

    /// Whether a process should have an environment to read, now or once it has finished starting another program.
    fn has_words(pid: u32) -> bool {
        const EXITING_OR_KERNEL: u64 = 0x20_0004;
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        let field =
            |number: usize| stat.rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.parse::<u64>().ok();
        field(9).is_some_and(|flags| flags & EXITING_OR_KERNEL == 0)
            && (field(51) == Some(0) || field(50) != field(51))
    }

    fn words(pid: u32, file: &str) -> Vec<String> {
        let (read, start) = (|| fs::read(format!("/proc/{pid}/{file}")), Instant::now());
        let mut bytes = read();
        // Both files read as empty during an `exec`, and a process that was missed then would outlive its command.
        while bytes.as_ref().is_ok_and(Vec::is_empty)
            && has_words(pid)
            && start.elapsed() < Duration::from_millis(500)
        {
            thread::sleep(Duration::from_millis(1));
            bytes = read();
        }
        let bytes = bytes.unwrap_or_default();
        String::from_utf8_lossy(&bytes).split('\0').map(String::from).collect()
    }

    /// Makes orphaned descendants children of this process, where the system can.
    pub fn adopt_orphans() {
        let _ = prctl::set_child_subreaper(true);
    }

    /// The process at the other end of `stream`.
    pub fn peer_pid(stream: &UnixStream) -> Option<u32> {
        let peer = socket::getsockopt(stream, socket::sockopt::PeerCredentials).ok()?;
        peer.pid().try_into().ok()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::{os::unix::net::UnixStream, process::Command};

    use nix::sys::socket;

    use crate::process::{Process, ProcessId};

    const COLUMNS: &str = "pid=,ppid=,stat=,time=,lstart=";

    pub(crate) fn all() -> Vec<Process> {
        ps(&["-ax", "-o", COLUMNS]).lines().filter_map(row).collect()
    }

    pub(crate) fn inspect(pid: u32) -> Option<Process> {
        row(&ps(&["-p", &pid.to_string(), "-o", COLUMNS]))
    }

    pub(crate) fn command(pid: u32) -> String {
        ps(&["-ww", "-p", &pid.to_string(), "-o", "command="]).trim().into()
    }

    pub(crate) fn variable(pid: u32, name: &str) -> Option<String> {
        let line = ps(&["-wwE", "-p", &pid.to_string(), "-o", "command="]);
        line.split_whitespace().find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
    }

    pub(crate) fn await_exit(process: &ProcessId) {
        while process.is_alive() {
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
    }

    pub(crate) fn callers(from: u16, _: u16, mut among: Vec<Process>) -> std::io::Result<Vec<Process>> {
        let pids = Command::new("lsof").args(["-t", &format!("-iTCP:{from}")]).output()?.stdout;
        among.retain(|process| {
            String::from_utf8_lossy(&pids).lines().any(|pid| pid == process.id.pid.to_string())
        });
        Ok(among)
    }

    /// `ps` cannot tell.
    pub(crate) fn writes_in(_: u32, _: &std::path::Path) -> bool {
        false
    }

    fn row(line: &str) -> Option<Process> {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let [pid, parent, state, time, started @ ..] = fields.as_slice() else { return None };
        if state.starts_with('Z') {
            return None;
        }
        Some(Process {
            // The start time is a date, so it tells boots apart by itself.
            id: ProcessId { pid: pid.parse().ok()?, started: started.join(" "), boot: String::new() },
            parent: parent.parse().ok()?,
            cpu: time.replace([':', '.'], "").parse().ok()?,
        })
    }

    fn ps(args: &[&str]) -> String {
        let output = Command::new("ps").args(args).env("LC_ALL", "C").env("TZ", "UTC").output();
        output.map(|output| String::from_utf8_lossy(&output.stdout).into()).unwrap_or_default()
    }

    /// Makes orphaned descendants children of this process, where the system can.
    pub fn adopt_orphans() {}

    /// The process at the other end of `stream`.
    pub fn peer_pid(stream: &UnixStream) -> Option<u32> {
        socket::getsockopt(stream, socket::sockopt::LocalPeerPid).ok()?.try_into().ok()
    }
}
