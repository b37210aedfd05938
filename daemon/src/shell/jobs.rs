//! Jobs. Each has a runner or an engine, so it needs neither its agent nor the daemon.
//!
//! A runner's folder holds `process.json`, written once it runs, `output.log`, and `exit.json`.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    ops::ControlFlow,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use vigil_protocol::{
    JobId,
    api::current_env,
    files,
    places::StateDir,
    process::{self, MARKER, ProcessId},
    sandbox::Sandbox,
    secrets::Secrets,
};

use super::{
    Daemon, command,
    engines::{Standing, Submission, Ticket},
    job_log,
};
use crate::{
    core::{Event, JobKind, JobNews, JobStart, State},
    git::never_prompt,
};

const TAIL_BYTES: u64 = 3000;
const START_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct Task {
    project: PathBuf,
    command: String,
    folder: PathBuf,
    sandbox: Option<Sandbox>,
}

#[derive(Serialize, Deserialize)]
struct Exit {
    code: Option<i32>,
    ending: String,
}

/// `vigil job-runner`: runs a job's command once, and records how it ended.
pub(crate) fn run(state: &StateDir, id: JobId) -> anyhow::Result<()> {
    let _ = nix::unistd::setsid();
    let dir = state.job_dir(id);
    // A daemon that crashed while starting this job starts a second runner. Only one gets the file.
    if File::create_new(dir.join("output.log")).is_err() {
        return Ok(());
    }
    files::write_json(&state.job_process(id), &ProcessId::current()?)?;

    let Task { project, command, folder, sandbox } = files::read_json(&dir.join("job.json"))?;
    let mut env = current_env();
    never_prompt(&mut env);
    let ((output, writer), log, secrets) = (io::pipe()?, dir.join("output.log"), Secrets::of(&project, &env));
    let (copied, all_copied) = mpsc::channel();
    thread::spawn(move || {
        job_log::copy(output, &log, &secrets, job_log::MOST_BYTES);
        copied.send(())
    });
    let status = command::shell(&command, &folder, &env, sandbox.as_ref())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .status();
    let exit = match status {
        Ok(status) => Exit { code: status.code(), ending: command::Ending::from(status).to_string() },
        Err(error) => Exit { code: None, ending: format!("could not start: {error}") },
    };
    // `train &` returns at once, and the job is the training.
    while !process::family(&state.marker(id)).is_empty() {
        thread::sleep(Duration::from_secs(1));
    }
    // A process that shed both its marker and its parent can hold the pipe open for ever.
    let _ = all_copied.recv_timeout(Duration::from_secs(2));
    Ok(files::commit(&dir, &dir.join("exit.json"), &serde_json::to_vec(&exit)?)?)
}

impl Daemon {
    /// Starts or adopts a job, unless that was done before.
    pub(super) fn start_job(&self, id: JobId, kind: &JobKind) -> anyhow::Result<JobStart> {
        let state = &self.project.state;
        let (dir, record) = (state.job_dir(id), state.job_process(id));
        fs::create_dir_all(&dir)?;
        let (command, folder, engine, site) = match kind {
            JobKind::Follow { pid } => {
                let found =
                    process::lineage(*pid).next().with_context(|| format!("no process has the pid {pid}"))?;
                let is_vigils = |agent: &crate::core::state::Agent| {
                    [&agent.process, &agent.host].contains(&&Some(found.id.clone()))
                };
                if self.state().agents.values().any(is_vigils)
                    || process::lineage(std::process::id()).any(|above| above.id == found.id)
                {
                    bail!("{pid} is an agent, or vigil itself; give the pid of the command");
                }
                files::write_json(&record, &found.id)?;
                return Ok(JobStart {
                    command: found.command(),
                    process: Some(found.id),
                    ..JobStart::default()
                });
            }
            JobKind::Run { command, folder, engine, sandbox } => (command.clone(), folder, engine, sandbox),
        };
        let sandbox = site.as_ref().map(|site| self.sandbox(site, folder)).transpose()?.flatten();
        let code = self.record_code(id, folder);
        if let Some(place) = engine {
            let job = Submission {
                place,
                key: &id.to_string(),
                dir: &dir,
                folder,
                script: &command,
                sandbox: sandbox.as_ref(),
            };
            return Ok(JobStart { ticket: Some(self.submit_job(&job)?.id), process: None, command, code });
        }
        if !record.exists() {
            files::write_json(
                &dir.join("job.json"),
                &Task {
                    project: self.project.root.clone(),
                    command: command.clone(),
                    folder: folder.clone(),
                    sandbox,
                },
            )?;
            let mut runner = Command::new(&self.vigil);
            runner
                .arg("job-runner")
                .arg(state.path())
                .arg(id.to_string())
                .env_clear()
                .envs(self.env())
                .env(MARKER, state.marker(id));
            let mut runner =
                runner.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
            thread::spawn(move || runner.wait());
        }
        let start = Instant::now();
        while !record.exists() && start.elapsed() < START_PATIENCE {
            thread::sleep(Duration::from_millis(10));
        }
        let process = files::read_json(&record).context("the job's runner did not start")?;
        Ok(JobStart { process: Some(process), ticket: None, command, code })
    }

    /// Keeps the folder's files as a commit, and their list for the job's script to compare with. `None` outside git.
    fn record_code(&self, id: JobId, folder: &Path) -> Option<String> {
        let (git, dir) = (self.git().at(folder), self.project.state.job_dir(id));
        if let Ok(commit) = fs::read_to_string(dir.join("code")) {
            return Some(commit);
        }
        let head = git.commit("HEAD")?;
        let commit = git
            .commit_tree(
                &git.list_files_in(&dir.join("index")).ok()?,
                &head,
                &format!("Record the files of {id}"),
            )
            .ok()?;
        git.pin(&format!("jobs/{id}"), &commit).ok()?;
        files::replace(&dir.join("code"), commit.as_bytes()).ok().map(|()| commit)
    }

    /// Tells the core of each change in a job on an engine, for as long as the job is live.
    fn report_on(&self, id: JobId) {
        let tell = |news| drop(self.submit(Event::Job { id, news }));
        let ticket = match Ticket::read(&self.project.state.job_dir(id)) {
            Ok(ticket) => ticket,
            Err(error) => {
                return tell(JobNews::CouldNotTell { cause: format!("its record cannot be read: {error}") });
            }
        };
        self.follow_ticket(&ticket, |standing| {
            let state = self.state();
            let Some(job) = state.jobs.iter().find(|job| job.status.id == id && job.is_live()) else {
                return ControlFlow::Break(());
            };
            let (files, is_sure) = (ticket.changed(), job.status.unknown.is_none());
            if !files.is_empty() && job.status.changed.is_empty() {
                tell(JobNews::Drifted { files });
            }
            match standing {
                Some(Standing::Queued) if job.begun || !is_sure => tell(JobNews::Queued),
                Some(Standing::Running) if !job.begun || !is_sure => tell(JobNews::Running),
                Some(Standing::CouldNotTell(cause)) if is_sure => tell(JobNews::CouldNotTell { cause }),
                Some(Standing::Ended(ending)) => {
                    let exit_code =
                        if let command::Ending::Exited(code) = ending { Some(code) } else { None };
                    tell(JobNews::Ended {
                        exit_code,
                        ending: ending.to_string(),
                        tail: command::tail(&ticket.log(), TAIL_BYTES),
                    });
                }
                _ => {}
            }
            ControlFlow::Continue(())
        });
    }

    /// Ends a job's processes. One that was only followed, and is not an agent's, is left running.
    pub(super) fn cancel_job(&self, id: JobId) -> anyhow::Result<()> {
        let state = &self.project.state;
        if let Ok(ticket) = Ticket::read(&state.job_dir(id)) {
            return self.cancel_ticket(&ticket);
        }
        let root = files::read_json::<ProcessId>(&state.job_process(id)).ok();
        let ours = |found: &process::Process| match found.marker() {
            Some(marker) => {
                marker == state.marker(id)
                    || Some(&found.id) == root.as_ref() && marker.starts_with(&state.marker(""))
            }
            None => false,
        };
        process::end(|| process::select(ours, |_| false));
        Ok(())
    }
}

/// Compares the jobs in the state with their processes and their logs.
#[derive(Default)]
pub(super) struct JobWatch {
    /// The length of each log when it was last reported, and when that was.
    reported: BTreeMap<JobId, (u64, Instant)>,
    /// The thread that follows each job on an engine.
    followers: BTreeMap<JobId, thread::JoinHandle<()>>,
}

impl JobWatch {
    /// Often enough that a log which is growing is never taken for stalled. `None` if there is none to watch.
    pub(super) fn pace(state: &State) -> Option<Duration> {
        state
            .jobs
            .iter()
            .any(|job| job.is_live())
            .then(|| (state.settings.limits.silence.0.unsigned_abs() / 10).min(Duration::from_secs(5)))
    }

    pub(super) fn news(&mut self, daemon: &Arc<Daemon>, state: &State) -> Vec<Event> {
        let dir = &daemon.project.state;
        self.followers.retain(|_, follower| !follower.is_finished());
        let Some(pace) = Self::pace(state) else { return Vec::new() };
        let mut events = Vec::new();
        for job in state.jobs.iter().filter(|job| job.is_live()) {
            let (id, log) = (job.status.id, job.status.log.as_deref());
            let tail = || log.map(|log| command::tail(log, TAIL_BYTES)).unwrap_or_default();
            if job.status.ticket.is_some() {
                let daemon = Arc::clone(daemon);
                self.followers.entry(id).or_insert_with(|| thread::spawn(move || daemon.report_on(id)));
            }
            if job.process.as_ref().is_some_and(|process| !process.is_alive()) {
                // If the runner was killed, its command may still be there.
                process::end(|| process::family(&dir.marker(id)));
                let unknown =
                    |_| Exit { code: None, ending: "has ended, with an unknown exit status".into() };
                let Exit { code, ending } =
                    files::read_json(&dir.job_dir(id).join("exit.json")).unwrap_or_else(unknown);
                events
                    .push(Event::Job { id, news: JobNews::Ended { exit_code: code, ending, tail: tail() } });
                self.reported.remove(&id);
                continue;
            }
            let length = log.and_then(|log| log.metadata().ok()).map_or(0, |meta| meta.len());
            if self
                .reported
                .get(&id)
                .map_or(length > 0, |(before, at)| *before != length && at.elapsed() >= pace)
            {
                self.reported.insert(id, (length, Instant::now()));
                events.push(Event::Job { id, news: JobNews::Output { tail: tail() } });
            }
        }
        events
    }
}
