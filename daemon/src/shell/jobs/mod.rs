//! Jobs. Each has a runner or an engine, so it needs neither its agent nor the daemon.

mod log;
mod runner;
mod watch;

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, bail};
use vigil_protocol::{
    JobId, files,
    process::{self, MARKER, ProcessId},
};

use self::runner::Task;
pub(crate) use self::runner::run;
pub(super) use self::watch::JobWatch;
use super::{
    Daemon,
    confine::Confinement,
    engines::{Submission, Ticket},
};
use crate::core::{JobKind, JobStart, Site};
use crate::wait;

const START_TIMEOUT: Duration = Duration::from_secs(30);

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
                let is_vigils = |agent: &crate::core::agent::Agent| {
                    [&agent.process.id, &agent.process.host].contains(&&Some(found.id.clone()))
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
        // The supervisor's jobs are outside the sandbox, as it is.
        let site = site.as_deref().cloned().unwrap_or_else(|| Site { sandbox: false, ..self.state().site() });
        let is_for_a_goal = *folder != self.project.root
            || self.state().jobs.iter().any(|job| job.status.id == id && job.status.goal.is_some());
        let env = self.env_for_work(folder, is_for_a_goal)?;
        let Confinement { mut sandbox, gate } = self.confine(&site, folder, dir.join("gate"))?;
        if is_for_a_goal && let Some(sandbox) = &mut sandbox {
            self.hide_checks(sandbox)?;
        }
        let script = self.env_prelude(&env)? + &self.gate_prelude(&gate, &command, folder)? + &command;
        let code = self.record_code(id, folder);
        if let Some(place) = engine {
            let job = Submission {
                place,
                key: &id.to_string(),
                dir: &dir,
                folder,
                script: &script,
                sandbox: sandbox.as_ref(),
            };
            return Ok(JobStart { ticket: Some(self.submit_job(&job)?.id), process: None, command, code });
        }
        if !record.exists() {
            files::write_json(
                &dir.join("job.json"),
                &Task {
                    project: self.project.root.clone(),
                    command: script,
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
        wait::until(START_TIMEOUT, || record.exists());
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
                &git.list_files_in(&dir.join("index"), "HEAD").ok()?,
                &head,
                &format!("Record the files of {id}"),
            )
            .ok()?;
        let state = self.state();
        let plan = state.workspace().branch().and_then(|branch| branch.strip_prefix("vigil/"));
        git.pin(&plan.map_or(format!("jobs/{id}"), |plan| format!("{plan}/jobs/{id}")), &commit).ok()?;
        files::replace(&dir.join("code"), commit.as_bytes()).ok().map(|()| commit)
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
