//! Where a task's commands run: here or on a job engine, and in the sandbox if there is one.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::Instant,
};

use vigil_protocol::{files, plan::Terms, sandbox::Mount, text};

use super::{benchmark::caches, records::Recording};
use crate::{
    core::Site,
    git::Git,
    shell::{
        Daemon,
        command::{self, Ending, Ran, Runner},
        confine::Confinement,
        engines::{Standing, Submission},
        frozen,
        shims::quoted,
        strict::{Strict, strict},
    },
    survey::Survey,
};

pub(super) struct Executor<'a> {
    pub daemon: &'a Daemon,
    pub site: &'a Site,
    pub runner: Runner,
    /// Names this task on these files, so that a new daemon finds the jobs that were submitted for it.
    key: String,
    pub task: String,
    /// Nobody has approved the commands, so none of them opens the gate.
    pub is_a_try: bool,
    /// Such jobs exist, so their folder and their results must be left as they are.
    pub resumed: bool,
    /// The claim or the look that it is for.
    number: Option<u32>,
    /// For a benchmark: its `VIGIL_SEED`, and since when what is cached on disk is kept from it.
    pub seed: usize,
    pub forgets: Option<caches::Stale>,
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
            is_a_try: false,
            resumed: false,
            number: None,
            seed: 0,
            forgets: None,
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

    /// Where the user has named none, each commit gets what its own files call for, since a goal may add a first dependency.
    pub(super) fn setup_of(&self, git: &Git, commit: &str) -> Option<String> {
        if !self.site.is_setup_found {
            return self.site.setup.clone();
        }
        let state = self.daemon.state();
        Survey::of(git, &self.runner.env, commit)
            .setup(state.goals.iter().filter_map(|goal| goal.terms.dir.as_deref()))
    }

    /// Makes the links in `dir` and its environment, and runs `setup` there. Returns the run if it failed.
    pub(super) fn set_up(&self, dir: &Path) -> anyhow::Result<Option<Ran>> {
        self.daemon.git().link(dir, &self.site.links)?;
        self.daemon.env_in(dir)?;
        let limit = self.runner.limit.replace(self.site.limit);
        let ran = self
            .setup_of(&self.daemon.git().at(dir), "HEAD")
            .map(|setup| self.run_for(&Terms::default(), &setup, dir));
        self.hurry(limit);
        Ok(ran.filter(|ran| !ran.passed()))
    }

    /// Gives each command from now on only this long.
    pub(super) fn hurry(&self, limit: crate::config::Length) {
        self.runner.limit.set(limit);
    }

    /// Runs one of a goal's commands.
    pub(super) fn run_for(&self, terms: &Terms, command: &str, dir: &Path) -> Ran {
        let unstarted = |error| Ending::Unfinished(format!("could not start: {error:#}"));
        // A benchmark runs alone, and any number of other commands side by side.
        let (quiet, is_measured) =
            (&self.daemon.quiet, terms.benchmark().is_some_and(|benchmark| benchmark == command));
        let _turn = (is_measured.then(|| quiet.write()), (!is_measured).then(|| quiet.read()));
        let ran = self.try_run(terms, command, dir, is_measured);
        let ran = ran.unwrap_or_else(|error| Ran::new(command, unstarted(error), String::new()));
        let output: String = self.daemon.secrets().mask(&ran.output).into();
        // A change of colour within a secret would hide it from the mask.
        Ran { in_colour: ran.in_colour.filter(|_| output == ran.output), output, ..ran }
    }

    fn try_run(&self, terms: &Terms, command: &str, dir: &Path, is_measured: bool) -> anyhow::Result<Ran> {
        anyhow::ensure!(self.is_wanted(), "nothing waits for it");
        let (daemon, is_hidden) = (self.daemon, terms.hidden.iter().any(|hidden| hidden == command));
        let place =
            daemon.state().settings().place_check(terms.engine.as_deref()).map_err(anyhow::Error::msg)?;
        // Two goals of a last look can have the same command, with other options or results.
        let hash = format!("{:.8}", text::hash(serde_json::to_vec(&(command, terms))?));
        let (kit, job) = (daemon.project.state.path().join("recorders"), self.jobs().join(&hash));
        let records =
            if place.is_some() { job.join("records") } else { kit.join("records").join(&self.task) };
        let recording = Recording::new(records.clone(), place.is_some())?;
        let scratch = Scratch::new(place.as_ref().map(|_| job.join("tmp")), &self.runner.env)?;
        let checks = terms.checks.as_ref().map(|checks| daemon.lend_checks(checks, is_hidden)).transpose()?;
        let mut env = daemon.env_in(dir)?;
        env.insert("TMPDIR".into(), scratch.0.display().to_string());
        env.extend(checks.iter().map(|checks| (frozen::VARIABLE.into(), checks.display().to_string())));
        env.extend(daemon.state().has_hidden_checks().then(|| (frozen::BLIND.into(), "1".into())));
        let exports = if place.is_some() { daemon.env_prelude(&env)? } else { String::new() };
        crate::git::never_prompt(&mut env);
        let Strict { script, handles_failure } = strict(command, &env)?;
        let Confinement { mut sandbox, gate } =
            daemon.confine(self.site, dir, records.with_extension("gate"))?;
        // A recorder would slow what is timed.
        let purpose = match is_measured {
            true => format!("export VIGIL_SEED={}; ", self.seed),
            false => recording.prelude(&kit, &daemon.vigil, dir, &self.runner.env)?,
        };
        let script = exports
            + &go_to(dir, terms.dir_of(command))?
            + &daemon.gate_prelude(&gate, if self.is_a_try { "" } else { command }, dir)?
            + &purpose
            + &script;
        if let Some(sandbox) = &mut sandbox {
            if !is_hidden {
                daemon.hide_checks(sandbox)?;
            }
            sandbox.mount(Mount::Read, checks.iter().chain([&kit]));
            sandbox.mount(Mount::Write, [recording.folder(), &scratch.0]);
            if let Some(stale) =
                self.forgets.as_ref().filter(|_| is_measured && sandbox.is_shield() && place.is_none())
            {
                caches::cover(sandbox, stale, &self.runner.env, &scratch.0)?;
            }
        }
        let start = Instant::now();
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
                    .run(command, command::shell(&script, dir, &env, sandbox.as_ref()), &|| self.is_wanted())
            }),
        };
        Ok(Ran { records: recording.finish()?, handles_failure, took: start.elapsed(), ..ran })
    }

    fn submit(&self, command: &str, job: &Submission<'_>) -> anyhow::Result<Ran> {
        let (place, ticket) = (job.place, self.daemon.submit_job(job)?);
        let (start, limit) = (Instant::now(), self.runner.limit.get());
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

/// The lines of shell that go to a goal's `dir`, where `setup` may have made an environment too.
fn go_to(folder: &Path, dir: &str) -> anyhow::Result<String> {
    let venv = folder.join(dir).join(".venv");
    Ok(match (dir, venv.exists()) {
        ("", _) => String::new(),
        (_, false) => format!("cd {} || exit 1; ", quoted(folder.join(dir))?),
        (_, true) => format!(
            "cd {}; export VIRTUAL_ENV={1} PATH={1}/bin:\"$PATH\"; ",
            quoted(folder.join(dir))?,
            quoted(venv)?
        ),
    })
}

/// One command's temporary folder.
struct Scratch(PathBuf);

impl Scratch {
    /// An engine's machine may not share the usual `place`. That one is short, as the path of a socket must be.
    fn new(place: Option<PathBuf>, env: &vigil_protocol::api::Env) -> std::io::Result<Self> {
        let usual = || {
            tempfile::tempdir_in(env.get("TMPDIR").map_or("/tmp", String::as_str))
                .map(tempfile::TempDir::keep)
        };
        place.map_or_else(usual, |place| std::fs::create_dir_all(&place).map(|()| place)).map(Self)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = files::remove_all(&self.0);
    }
}
