//! Job engines: Slurm, pueue, and any that the user gives commands for. vigil schedules nothing itself.
//!
//! A submission has a folder. It holds `job.sh`, the `receipt` that the engine printed, `output.log`,
//! and what the script leaves: `changed` as it starts, and `exit` as it ends.

mod custom;
mod polls;
mod pueue;
mod slurm;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File},
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use vigil_protocol::{api::Env, files, process::MARKER, sandbox::Sandbox, text};

pub(super) use self::polls::Polls;
use super::{
    Daemon,
    command::{self, Ending, Runner},
    shims::quoted,
};
use crate::config::{Length, Placement};
use crate::wait;

/// For any one of an engine's own commands.
const TIMEOUT: Duration = Duration::from_secs(120);
const CANCEL_TRIES: u32 = 4;

/// One submission.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Ticket {
    pub engine: String,
    /// vigil's name for it, which the engine is given. pueue gives its own ids out again.
    pub name: String,
    /// The engine's id for it.
    pub id: String,
    pub dir: PathBuf,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Standing {
    Queued,
    Running,
    Ended(Ending),
    CouldNotTell(String),
}

pub(super) struct Submission<'a> {
    pub place: &'a Placement,
    /// Unique within the project.
    pub key: &'a str,
    pub dir: &'a Path,
    pub folder: &'a Path,
    pub script: &'a str,
    pub sandbox: Option<&'a Sandbox>,
}

/// What an engine's command for submitting is made from.
struct Order<'a> {
    ticket: &'a Ticket,
    options: &'a [String],
    folder: &'a Path,
    /// The job alone, as a line for a shell.
    command: &'a str,
}

trait Engine {
    /// A command that prints the new job's id last.
    fn submit(&self, order: &Order<'_>) -> anyhow::Result<Command>;

    /// The engine's id and word for each of these jobs that it knows, by name. It asks once for all.
    fn look(&self, tickets: &[Ticket]) -> anyhow::Result<BTreeMap<String, (String, Standing)>>;

    fn cancel(&self, ticket: &Ticket) -> anyhow::Result<()>;
}

/// Runs an engine's own programs.
struct Console<'a> {
    daemon: &'a Daemon,
    env: Env,
}

impl Console<'_> {
    fn command(&self, program: &str) -> anyhow::Result<Command> {
        let found = which::which_in(program, self.env.get("PATH"), "/").ok();
        let mut command = Command::new(found.with_context(|| format!("`{program}` is not on the PATH"))?);
        command.current_dir(&self.daemon.project.root).env_clear().envs(&self.env).env("NO_COLOR", "1");
        Ok(command)
    }

    /// What it prints, if it succeeds in time.
    fn ask(&self, label: &str, command: Command) -> anyhow::Result<String> {
        let (limit, out) = (Length(SignedDuration::try_from(TIMEOUT)?), tempfile::NamedTempFile::new()?);
        let task = format!("engine-{}", uuid::Uuid::new_v4());
        let ran = Runner::first(&self.daemon.project.state, &task, Env::new(), limit).run_into(
            label,
            command,
            Some(out.reopen()?),
        );
        ensure!(ran.passed(), "`{label}` {}: {}", ran.ending, text::line(&ran.output, 300));
        Ok(String::from_utf8_lossy(&fs::read(out.path())?).into())
    }

    fn run(&self, program: &str, args: &[&str]) -> anyhow::Result<String> {
        let mut command = self.command(program)?;
        command.args(args);
        self.ask(program, command)
    }
}

impl Ticket {
    pub(super) fn read(dir: &Path) -> io::Result<Self> {
        files::read_json(&dir.join("ticket.json"))
    }

    pub(super) fn log(&self) -> PathBuf {
        self.dir.join("output.log")
    }

    fn script(&self) -> PathBuf {
        self.dir.join("job.sh")
    }

    /// The files that had changed when it started.
    pub(super) fn changed(&self) -> Vec<String> {
        fs::read_to_string(self.dir.join("changed"))
            .unwrap_or_default()
            .lines()
            .take(20)
            .map(String::from)
            .collect()
    }

    /// How its script says that it ended. This outlasts the engine's memory of it.
    fn exit(&self) -> Option<Ending> {
        fs::read_to_string(self.dir.join("exit")).ok()?.trim().parse().ok().map(Ending::Exited)
    }
}

impl Daemon {
    fn engine(&self, name: &str) -> anyhow::Result<Box<dyn Engine + '_>> {
        let mut env = self.env();
        // These would filter what Slurm lists and cancels, or make one job many.
        let unwanted = ["SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "SBATCH_ARRAY_INX"];
        env.retain(|name, _| !unwanted.iter().any(|start| name.starts_with(start)));
        let console = Console { daemon: self, env };
        Ok(match (self.state().settings().engines.get(name).filter(|engine| engine.submit.is_some()), name) {
            (Some(commands), _) => Box::new(custom::Custom { console, commands: commands.clone() }),
            (None, "slurm") => Box::new(slurm::Slurm(console)),
            (None, "pueue") => Box::new(pueue::Pueue(console)),
            _ => bail!("the config no longer has [engines.{name}]"),
        })
    }

    /// Submits a job, or finds the one that an earlier daemon submitted. It never submits twice.
    pub(super) fn submit_job(&self, job: &Submission<'_>) -> anyhow::Result<Ticket> {
        if let Ok(ticket) = Ticket::read(job.dir) {
            return Ok(ticket);
        }
        let (engine, receipt, errors) =
            (self.engine(&job.place.engine)?, job.dir.join("receipt"), job.dir.join("errors"));
        let name = format!("vigil-{}-{}", self.project.state.id(), job.key);
        let mut ticket =
            Ticket { engine: job.place.engine.clone(), name, id: String::new(), dir: job.dir.into() };
        let mut submitter = None;
        if !receipt.exists() {
            fs::create_dir_all(job.dir)?;
            let line = shell_line(job)?;
            fs::write(ticket.script(), script(job, &line)?)?;
            File::create(ticket.log())?;
            let mut command = engine.submit(&Order {
                ticket: &ticket,
                options: &job.place.options,
                folder: job.folder,
                command: &line,
            })?;
            // The receipt is on disk before the engine hears of the job, and is locked while the command runs.
            files::commit(job.dir, &receipt, b"")?;
            let out = File::options().append(true).open(&receipt)?;
            out.lock()?;
            command.env(MARKER, self.project.state.marker(job.key)).process_group(0);
            submitter =
                Some(command.stdin(Stdio::null()).stdout(out).stderr(File::create(&errors)?).spawn()?);
        }

        let is_unlocked = || File::open(&receipt).is_ok_and(|file| file.try_lock().is_ok());
        let ended = || match &mut submitter {
            Some(child) => child.try_wait().map(|status| status.map(|status| !status.success())).transpose(),
            None => is_unlocked().then_some(Ok(false)),
        };
        let failed = wait::until_found(TIMEOUT, ended).unwrap_or(Ok(false))?;
        let printed = fs::read_to_string(&receipt)?;
        // A command can fail, or be cut short, after the engine has taken the job.
        let by_name = || Some(engine.look(std::slice::from_ref(&ticket)).ok()?.remove(&ticket.name)?.0);
        let id = printed.split_whitespace().last().filter(|_| !failed).map(String::from).or_else(by_name);
        let said = text::line(&command::plain(&fs::read(errors).unwrap_or_default()), 400);
        ticket.id = id.with_context(|| match failed {
            true => format!("{} did not take the job: {said}", ticket.engine),
            false => format!("{} gave no id for the job {}, and vigil does not submit it again; look whether it runs. {said}", ticket.engine, ticket.name),
        })?;
        files::commit(job.dir, &job.dir.join("ticket.json"), &serde_json::to_vec(&ticket)?)?;
        Ok(ticket)
    }

    pub(super) fn cancel_ticket(&self, ticket: &Ticket) -> anyhow::Result<()> {
        let cancel = || self.engine(&ticket.engine)?.cancel(ticket);
        for _ in 1..CANCEL_TRIES {
            if cancel().is_ok() {
                return Ok(());
            }
            thread::sleep(self.state().settings().limits.poll.0.unsigned_abs());
        }
        cancel()
    }
}

fn shell_line(job: &Submission<'_>) -> anyhow::Result<String> {
    let line = |words: Vec<OsString>| {
        anyhow::Ok(words.iter().map(quoted).collect::<anyhow::Result<Vec<_>>>()?.join(" "))
    };
    let (view, command) = (
        line(job.sandbox.map(Sandbox::words).unwrap_or_default())?,
        ["bash", "-c", job.script].map(Into::into),
    );
    if job.sandbox.is_some_and(Sandbox::is_shield) {
        // Another machine may lack vigil, or forbid namespaces.
        let choice = format!("if {view} true 2>/dev/null; then exec {view} \"$@\"; else exec \"$@\"; fi");
        return line(["sh", "-c", &choice, "sh"].map(Into::into).into_iter().chain(command).collect());
    }
    Ok(format!("{view} {}", line(command.into())?).trim_start().into())
}

/// `index` lists the files as they were submitted, where there is git.
fn script(job: &Submission<'_>, line: &str) -> anyhow::Result<String> {
    let (dir, folder) = (quoted(job.dir)?, quoted(job.folder)?);
    Ok(format!(
        "#!/bin/sh
dir={dir}
exec >>\"$dir/output.log\" 2>&1
cd {folder} || exit 126
[ -f \"$dir/index\" ] && GIT_INDEX_FILE=\"$dir/index\" git -c core.fsmonitor=false diff --name-only >\"$dir/changed\" 2>/dev/null
{line}
status=$?
echo $status >\"$dir/exit\"
exit $status
"
    ))
}
