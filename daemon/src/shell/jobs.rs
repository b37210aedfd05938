//! Jobs as processes. Each has a runner of its own, so it needs neither its agent nor the daemon.
//!
//! A job's folder holds `process.json`, written once it runs, `output.log`, and `exit.json`.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::Path,
    process::{Command, Stdio},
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
};

use super::{Daemon, command};
use crate::core::{Event, JobKind, JobNews, State};

const TAIL_BYTES: u64 = 3000;
const START_PATIENCE: Duration = Duration::from_secs(30);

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
    let Ok(log) = File::create_new(dir.join("output.log")) else { return Ok(()) };
    files::write_json(&state.job_process(id), &ProcessId::current()?)?;

    let JobKind::Run { command, folder } = files::read_json(&dir.join("job.json"))? else {
        bail!("{id} has no command")
    };
    let status =
        command::shell(&command, &folder, &current_env()).stdout(log.try_clone()?).stderr(log).status();
    let exit = match status {
        Ok(status) => Exit { code: status.code(), ending: command::Ending::from(status).to_string() },
        Err(error) => Exit { code: None, ending: format!("could not start: {error}") },
    };
    // `train &` returns at once, and the job is the training.
    while !process::family(&state.marker(id)).is_empty() {
        thread::sleep(Duration::from_secs(1));
    }
    Ok(files::commit(&dir, &dir.join("exit.json"), &serde_json::to_vec(&exit)?)?)
}

impl Daemon {
    /// Starts or adopts a job, unless that was done before. Returns its process and its command.
    pub(super) fn start_job(&self, id: JobId, kind: &JobKind) -> anyhow::Result<(ProcessId, String)> {
        let state = &self.project.state;
        let (dir, record) = (state.job_dir(id), state.job_process(id));
        fs::create_dir_all(&dir)?;
        let command = match kind {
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
                return Ok((found.id.clone(), found.command()));
            }
            JobKind::Run { command, .. } => command.clone(),
        };
        if !record.exists() {
            files::write_json(&dir.join("job.json"), kind)?;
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
        Ok((files::read_json(&record).context("the job's runner did not start")?, command))
    }

    /// Ends a job's processes. One that was only followed, and is not an agent's, is left running.
    pub(super) fn cancel_job(&self, id: JobId) {
        let state = &self.project.state;
        let root = files::read_json::<ProcessId>(&state.job_process(id)).ok();
        let ours = |found: &process::Process| match found.marker() {
            Some(marker) => {
                marker == state.marker(id)
                    || Some(&found.id) == root.as_ref() && marker.starts_with(&state.marker(""))
            }
            None => false,
        };
        process::end(|| process::select(ours, |_| false));
    }
}

/// Compares the jobs in the state with their processes and their logs.
#[derive(Default)]
pub(super) struct JobWatch {
    /// The length of each log when it was last reported, and when that was.
    reported: BTreeMap<JobId, (u64, Instant)>,
}

impl JobWatch {
    pub(super) fn news(&mut self, dir: &StateDir, state: &State) -> Vec<Event> {
        // Often enough that a log which is growing is never taken for stalled.
        let pace = (state.settings.limits.silence.0.unsigned_abs() / 10).min(Duration::from_secs(10));
        let mut events = Vec::new();
        for job in state.jobs.iter().filter(|job| job.is_live()) {
            let (id, Some(process)) = (job.status.id, &job.process) else { continue };
            let log = job.status.log.as_deref();
            let tail = || log.map(tail).unwrap_or_default();
            if !process.is_alive() {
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

fn tail(log: &Path) -> String {
    let read = |mut file: File| {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        file.take(TAIL_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    // Opening a pipe could block.
    let bytes = log.is_file().then(|| File::open(log).and_then(read).ok()).flatten();
    command::plain(&bytes.unwrap_or_default())
}
