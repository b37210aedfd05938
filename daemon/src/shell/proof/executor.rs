//! Where a task's commands run: here or on a job engine, and in the sandbox if there is one.

use std::{
    fs,
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::Instant,
};

use vigil_protocol::{plan::Terms, sandbox::Sandbox, text};

use crate::{
    config::Placement,
    core::Site,
    shell::{
        Daemon,
        command::{self, Ending, Ran, Runner},
        engines::{Standing, Submission},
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
        let run = || {
            anyhow::ensure!(self.is_wanted(), "nothing waits for it");
            let sandbox = self.daemon.sandbox(self.site, dir)?;
            match self
                .daemon
                .state()
                .settings
                .place_check(terms.engine.as_deref())
                .map_err(anyhow::Error::msg)?
            {
                Some(place) => self.submit(&place, terms, command, dir, sandbox.as_ref()),
                None => {
                    Ok(self.daemon.showing(&self.task, command, Box::new(self.runner.listener()), || {
                        self.runner.run(command, dir, sandbox.as_ref(), &|| self.is_wanted())
                    }))
                }
            }
        };
        let unstarted = |error| Ending::Unfinished(format!("could not start: {error:#}"));
        let ran = run().unwrap_or_else(|error| Ran {
            command: command.into(),
            ending: unstarted(error),
            output: String::new(),
        });
        Ran { output: self.daemon.secrets().mask(&ran.output).into(), ..ran }
    }

    fn submit(
        &self,
        place: &Placement,
        terms: &Terms,
        command: &str,
        folder: &Path,
        sandbox: Option<&Sandbox>,
    ) -> anyhow::Result<Ran> {
        // Two goals of a last look can have the same command, with other options or results.
        let hash = format!("{:.8}", text::hash(serde_json::to_vec(&(command, terms))?));
        let (key, dir, script) = (
            format!("{}-{hash}", self.key),
            self.jobs().join(hash),
            command::strict(command, &self.runner.env),
        );
        fs::create_dir_all(&dir)?;
        let ticket = self.daemon.submit_job(&Submission {
            place,
            key: &key,
            dir: &dir,
            folder,
            script: &script,
            sandbox,
        })?;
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
        Ok(Ran {
            command: command.into(),
            ending,
            output: command::tail(&ticket.log(), command::KEPT_BYTES as u64),
        })
    }
}
