//! The layout of one project's state folder, which the daemon and the hosts share.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use crate::{
    AgentName, JobId, RunId, files,
    intercom::Mailbox,
    message::{ToDaemon, ToHost},
    process::{self, Process, ProcessId},
    text,
};

const JOB_PROCESS: &str = "process.json";

/// What vigil owns for one checkout.
#[derive(Debug, Clone)]
pub struct StateDir(PathBuf);

impl StateDir {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The project's id: the folder's own name.
    pub fn id(&self) -> &str {
        self.0.file_name().and_then(|name| name.to_str()).unwrap_or("vigil")
    }

    /// Creates the folder and its socket folder, for this user alone.
    pub fn create(&self) -> io::Result<()> {
        let mut private = DirBuilder::new();
        private.recursive(true).mode(0o700);
        private.create(self.0.join("intercom/serving"))?;

        sockets().map(drop)
    }

    /// The daemon's API.
    pub fn socket(&self) -> PathBuf {
        self.socket_named("daemon")
    }

    /// The folder in which the host of `run` listens for its bridge. A sandbox shows its agent no other.
    pub fn run_sockets(&self, run: RunId) -> PathBuf {
        self.socket_named(&run.to_string()).with_extension("")
    }

    fn socket_named(&self, name: &str) -> PathBuf {
        let key = text::hash(self.0.as_os_str().as_encoded_bytes());
        socket_folder().join(format!("{}-{name}.sock", &key[..16]))
    }

    /// Takes the daemon's lock, which lasts until the file is dropped. `None` if it is held.
    pub fn try_lock(&self) -> io::Result<Option<File>> {
        let file = File::options().create(true).append(true).open(self.0.join("daemon.lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }

    /// Exists from `vigil down` to the next start. While it does, hosts leave the daemon stopped.
    pub fn down_flag(&self) -> PathBuf {
        self.0.join("down")
    }

    pub fn daemon_mailbox(&self) -> io::Result<Mailbox<ToDaemon>> {
        Mailbox::open(self.0.join("intercom/daemon"))
    }

    pub fn mailbox(&self, agent: AgentName) -> io::Result<Mailbox<ToHost>> {
        Mailbox::open(self.mailbox_dir(agent))
    }

    pub fn mailbox_dir(&self, agent: AgentName) -> PathBuf {
        self.0.join(format!("intercom/{agent}"))
    }

    pub fn daemon_heartbeat(&self) -> PathBuf {
        self.0.join("intercom/serving/daemon.json")
    }

    pub fn heartbeat(&self, agent: AgentName) -> PathBuf {
        self.0.join(format!("intercom/serving/{agent}.json"))
    }

    /// An agent's own files: its digest, role prompt, bridge and saved sessions.
    pub fn agent_dir(&self, agent: AgentName) -> PathBuf {
        self.0.join(format!("agents/{agent}"))
    }

    pub fn digest(&self, agent: AgentName) -> PathBuf {
        self.agent_dir(agent).join("digest.json")
    }

    /// How drafts were last refined. It holds settings, and no text.
    pub fn refine_settings(&self) -> PathBuf {
        self.0.join("refine.json")
    }

    pub fn job_dir(&self, job: JobId) -> PathBuf {
        self.0.join(format!("jobs/{job}"))
    }

    /// The process that is a job: its runner, or the one that it follows.
    pub fn job_process(&self, job: JobId) -> PathBuf {
        self.job_dir(job).join(JOB_PROCESS)
    }

    /// Tells whether a process belongs to a job. Those outlive the agent whose marker they may carry.
    pub fn is_of_a_job(&self) -> impl Fn(&Process) -> bool + use<> {
        let dirs = fs::read_dir(self.0.join("jobs")).into_iter().flatten().flatten();
        let jobs = dirs.filter_map(|dir| files::read_json::<ProcessId>(&dir.path().join(JOB_PROCESS)).ok());
        let jobs: Vec<ProcessId> = jobs.filter(ProcessId::is_alive).collect();
        move |found| !jobs.is_empty() && process::lineage(found.id.pid).any(|above| jobs.contains(&above.id))
    }

    /// The value of [`crate::process::MARKER`] for one thing that this project runs.
    pub fn marker(&self, what: impl std::fmt::Display) -> String {
        format!("{}/{what}", self.id())
    }
}

/// A socket's path holds about 100 bytes, and must be the same from every shell, so neither the
/// state folder nor a variable can name it.
fn socket_folder() -> PathBuf {
    format!("/tmp/vigil-{}", nix::unistd::geteuid()).into()
}

/// The folder for sockets, which is made if need be.
pub fn sockets() -> io::Result<PathBuf> {
    let sockets = socket_folder();
    DirBuilder::new().recursive(true).mode(0o700).create(&sockets)?;
    let meta = fs::symlink_metadata(&sockets)?;
    if !meta.is_dir() || meta.uid() != nix::unistd::geteuid().as_raw() || meta.mode() & 0o077 != 0 {
        let cause = format!("{} is not a private folder of yours; remove it", sockets.display());
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
    }
    Ok(sockets)
}
