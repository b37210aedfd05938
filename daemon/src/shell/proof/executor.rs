//! Where a task's commands run: here or on a job engine, and in the sandbox if there is one.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::Instant,
};

use vigil_protocol::{plan::Terms, sandbox::Mount, text};

use super::records::Recording;
use crate::{
    core::Site,
    shell::{
        Daemon,
        command::{self, Ending, Ran, Runner},
        confine::Confinement,
        engines::{Standing, Submission},
        strict::{Strict, strict},
    },
};

pub(super) struct Executor<'a> {
    daemon: &'a Daemon,
    site: &'a Site,
    pub runner: Runner,
    /// Names this task on these files, so that a new daemon finds the jobs that were submitted for it.
    key: String,
    task: String,
    /// Such jobs exist, so their folder and their results must be left as they are.
    pub resumed: bool,
    /// The claim or the look that it is for.
    number: Option<u32>,
}

impl Daemon {
    pub(super) fn executor<'a>(&'a self, task: &str, site: &'a Site) -> Executor<'a> {
        let runner = Runner::new(&self.project.state, task, self.env(), site.limit);
        Executor {
            daemon: self,
            site,
            runner,
            key: task.into(),
            task: task.into(),
            resumed: false,
            number: None,
        }
    }
}

impl Executor<'_> {
    /// `number` is the claim's or the look's, and `commit` is what it is of.
    pub(super) fn on(mut self, number: u32, commit: Option<&str>) -> anyhow::Result<Self> {
        // A merge that is made again is another commit with the same files. In place, the job itself changes them.
        let tree = commit
            .filter(|_| self.site.workspace.is_worktree())
            .map(|commit| self.daemon.git().tree_of(commit));
        self.key = format!("{}-{number}-{:.8}", self.key, tree.transpose()?.unwrap_or_default());
        (self.resumed, self.number) = (self.jobs().exists(), Some(number));
        Ok(self)
    }

    /// A check whose goal was cancelled or changed would only hold its resources, and cost money.
    fn is_wanted(&self) -> bool {
        self.number.is_none_or(|number| self.daemon.state().awaits(number))
    }

    fn jobs(&self) -> PathBuf {
        self.daemon.project.state.path().join("checks/jobs").join(&self.key)
    }

    pub(super) fn run(&self, command: &str, dir: &Path) -> Ran {
        self.run_for(&Terms::default(), command, dir)
    }

    /// Runs one of a goal's commands.
    pub(super) fn run_for(&self, terms: &Terms, command: &str, dir: &Path) -> Ran {
        let unstarted = |error| Ending::Unfinished(format!("could not start: {error:#}"));
        let ran = self.try_run(terms, command, dir);
        let ran = ran.unwrap_or_else(|error| Ran::new(command, unstarted(error), String::new()));
        Ran { output: self.daemon.secrets().mask(&ran.output).into(), ..ran }
    }

    fn try_run(&self, terms: &Terms, command: &str, dir: &Path) -> anyhow::Result<Ran> {
        anyhow::ensure!(self.is_wanted(), "nothing waits for it");
        let (daemon, env) = (self.daemon, &self.runner.env);
        let place =
            daemon.state().settings().place_check(terms.engine.as_deref()).map_err(anyhow::Error::msg)?;
        // Two goals of a last look can have the same command, with other options or results.
        let hash = format!("{:.8}", text::hash(serde_json::to_vec(&(command, terms))?));
        let (kit, job) = (daemon.project.state.path().join("recorders"), self.jobs().join(&hash));
        let records =
            if place.is_some() { job.join("records") } else { kit.join("records").join(&self.task) };
        let recording = Recording::new(records.clone(), place.is_some())?;
        let Strict { script, handles_failure } = strict(command, env)?;
        let Confinement { mut sandbox, gate } =
            daemon.confine(self.site, dir, records.with_extension("gate"))?;
        let script = daemon.gate_prelude(&gate, command, dir)?
            + &recording.prelude(&kit, &daemon.vigil, dir, env)?
            + &script;
        if let Some(sandbox) = &mut sandbox {
            sandbox.mount(Mount::Read, [&kit]);
            sandbox.mount(Mount::Write, [recording.folder()]);
        }
        let ran = match &place {
            Some(place) => {
                let (key, sandbox) = (&format!("{}-{hash}", self.key), sandbox.as_ref());
                self.submit(
                    command,
                    &Submission { place, key, dir: &job, folder: dir, script: &script, sandbox },
                )?
            }
            None => daemon.showing(&self.task, command, Box::new(self.runner.listener()), || {
                self.runner
                    .run(command, command::shell(&script, dir, env, sandbox.as_ref()), &|| self.is_wanted())
            }),
        };
        Ok(Ran { records: recording.finish()?, handles_failure, ..ran })
    }

    fn submit(&self, command: &str, job: &Submission<'_>) -> anyhow::Result<Ran> {
        let (place, ticket) = (job.place, self.daemon.submit_job(job)?);
        let (start, limit) = (Instant::now(), self.runner.limit);
        let (log, label) = (ticket.log(), format!("{command} ({} job {})", place.engine, ticket.id));
        let follow = || {
            self.daemon.follow_ticket(&ticket, |standing| match standing {
                Some(Standing::Ended(ending)) => ControlFlow::Break(Ok(ending)),
                _ if start.elapsed() < limit.0.unsigned_abs() && self.is_wanted() => {
                    ControlFlow::Continue(())
                }
                Some(Standing::CouldNotTell(cause)) => ControlFlow::Break(Err(format!(": {cause}"))),
                _ => ControlFlow::Break(Err(String::new())),
            })
        };
        let ending = self
            .daemon
            .showing(&self.task, &label, Box::new(move || command::tail(&log, 1000)), follow)
            .unwrap_or_else(|cause| {
                let fate = if self.daemon.cancel_ticket(&ticket).is_ok() {
                    "was cancelled"
                } else {
                    "may still run"
                };
                Ending::Unfinished(format!(
                    "did not finish in {limit}, and {} job {} {fate}{cause}",
                    place.engine, ticket.id
                ))
            });
        Ok(Ran::new(command, ending, command::tail(&ticket.log(), command::KEPT_BYTES as u64)))
    }
}
