//! Runs one of the user's commands: marked, with a time limit and bounded output, leaving nothing.

use std::{
    cell::Cell,
    collections::VecDeque,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use vigil_protocol::{
    api::Env,
    files,
    places::StateDir,
    process::{self, MARKER, Process, ProcessId},
    sandbox::{self, Sandbox},
    text,
};

use super::proof::Record;
use vigil_protocol::news::CheckRun;

use crate::{config::Length, git::never_prompt};

/// How much of the end of the output is kept.
pub(super) const KEPT_BYTES: usize = 256 * 1024;
/// How much of that a model is shown.
const SHOWN_BYTES: usize = 4000;

const TASK: &str = "task-";
const RUNNING: &str = "running";

#[derive(Clone)]
pub(super) struct Ran {
    pub command: String,
    pub ending: Ending,
    pub output: String,
    /// The same as it was printed, if it had escapes.
    pub in_colour: Option<String>,
    /// What the test runners in it noted.
    pub records: Vec<Record>,
    /// Whether it has an `||`, an `if` or a `!`, and so may expect a test to fail.
    pub handles_failure: bool,
    pub took: Duration,
    /// A process that it started was still there when it ended.
    pub left_running: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Ending {
    Exited(i32),
    /// There is no exit code, and so no verdict.
    Unfinished(String),
}

impl Ending {
    pub(super) fn code(&self) -> Option<i32> {
        if let Self::Exited(code) = *self { Some(code) } else { None }
    }
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Unfinished(format!("was ended by {status}")), Self::Exited)
    }
}

impl std::fmt::Display for Ending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with status {code}"),
            Self::Unfinished(how) => f.write_str(how),
        }
    }
}

impl Ran {
    pub(super) fn new(command: &str, ending: Ending, output: String) -> Self {
        Self {
            command: command.into(),
            ending,
            output,
            in_colour: None,
            records: Vec::new(),
            handles_failure: false,
            took: Duration::ZERO,
            left_running: false,
        }
    }

    pub(super) fn passed(&self) -> bool {
        matches!(self.ending, Ending::Exited(0))
    }

    pub(super) fn summary(&self) -> CheckRun {
        let output = text::tail(&self.output, SHOWN_BYTES).into();
        let in_colour = self.in_colour.as_ref().map(|output| text::tail(output, 2 * SHOWN_BYTES).into());
        CheckRun { command: self.command.clone(), ending: self.ending.to_string(), output, in_colour }
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let CheckRun { command, ending, output, .. } = self.summary();
        write!(f, "{}", format!("`{command}` {ending}\n{output}").trim_end())
    }
}

/// Where and how commands run.
pub(super) struct Runner {
    pub env: Env,
    pub marker: String,
    /// Names the command's shell while it runs, whose marker macOS does not show.
    record: PathBuf,
    pub limit: Cell<Length>,
    /// The end of what the present command has printed.
    kept: Arc<Mutex<VecDeque<u8>>>,
}

impl Runner {
    /// For a task that cannot have been tried before.
    pub(super) fn first(state: &StateDir, task: &str, mut env: Env, limit: Length) -> Self {
        let (marker, record) =
            (state.marker(format!("{TASK}{task}")), state.path().join(RUNNING).join(text::hash(task)));
        never_prompt(&mut env);
        Self { env, marker, record, limit: Cell::new(limit), kept: Arc::default() }
    }

    /// Ends what an earlier try at the same task left running, as after a crash.
    pub(super) fn new(state: &StateDir, task: &str, env: Env, limit: Length) -> Self {
        let runner = Self::first(state, task, env, limit);
        let shell = files::read_json::<ProcessId>(&runner.record).ok();
        let is_left = |found: &Process| Some(&found.id) == shell.as_ref() || found.carries(&runner.marker);
        process::end(|| process::select(is_left, |_| false));
        runner
    }

    /// Reads the end of what is being printed, from another thread.
    pub(super) fn listener(&self) -> impl Fn() -> String + Send + use<> {
        let kept = Arc::clone(&self.kept);
        move || {
            let kept = kept.lock();
            plain(&kept.range(kept.len().saturating_sub(SHOWN_BYTES)..).copied().collect::<Vec<_>>())
        }
    }

    /// It is ended within a second, once it is no longer `wanted`.
    pub(super) fn run(&self, label: &str, program: Command, wanted: &dyn Fn() -> bool) -> Ran {
        self.run_while(label, program, None, wanted)
    }

    /// With `out`, only standard error is kept as the output.
    pub(super) fn run_into(&self, label: &str, program: Command, out: Option<File>) -> Ran {
        self.run_while(label, program, out, &|| true)
    }

    fn run_while(&self, label: &str, program: Command, out: Option<File>, wanted: &dyn Fn() -> bool) -> Ran {
        let ended = self.spawn_and_wait(program, out, wanted);
        let left_running = matches!(ended, Ok((_, true)));
        let ending = match ended {
            Ok((Some(status), _)) => status.into(),
            Ok((None, _)) => Ending::Unfinished(format!("did not finish in {}", self.limit.get())),
            Err(error) => Ending::Unfinished(format!("could not start: {error}")),
        };
        let mut kept = std::mem::take(&mut *self.kept.lock());
        let printed = kept.make_contiguous();
        let in_colour = printed.contains(&0x1b).then(|| String::from_utf8_lossy(printed).into());
        Ran { in_colour, left_running, ..Ran::new(label, ending, plain(printed)) }
    }

    /// Also says whether it left a process behind.
    fn spawn_and_wait(
        &self,
        mut program: Command,
        out: Option<File>,
        wanted: &dyn Fn() -> bool,
    ) -> io::Result<(Option<ExitStatus>, bool)> {
        let (mut reader, writer) = io::pipe()?;
        let out = out.map_or(Stdio::from(writer.try_clone()?), Stdio::from);
        program.env(MARKER, &self.marker).stdin(Stdio::null()).stdout(out).stderr(writer);
        let mut child = program.process_group(0).spawn()?;
        // It holds the pipe's writing end.
        drop(program);
        let group = child.id();
        // Without the record, there is still the marker.
        let _ = files::ensure(&self.record, &serde_json::to_vec(&ProcessId::of(group))?, 0o600);

        let (kept, (drained, all_read)) = (Arc::clone(&self.kept), mpsc::channel::<()>());
        thread::spawn(move || {
            let mut chunk = [0; 8192];
            while let Ok(count @ 1..) = reader.read(&mut chunk) {
                let mut kept = kept.lock();
                kept.extend(&chunk[..count]);
                let excess = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..excess);
            }
            drop(drained);
        });
        let (exited, exit) = mpsc::channel();
        thread::spawn(move || exited.send(child.wait()));

        let start = Instant::now();
        let status = loop {
            match exit.recv_timeout(Duration::from_secs(1)) {
                Err(_) if start.elapsed() < self.limit.get().0.unsigned_abs() && wanted() => {}
                status => break status.ok().transpose(),
            }
        };
        let ours = |found: &Process| found.group == group || found.carries(&self.marker);
        let left_running = !process::select(ours, |_| false).is_empty();
        if left_running {
            process::end(|| process::select(ours, |_| false));
        }
        let _ = std::fs::remove_file(&self.record);
        // A process that shed both its marker and its parent can hold the pipe open for ever.
        let _ = all_read.recv_timeout(Duration::from_secs(2));
        Ok((status?, left_running))
    }
}

/// A command for bash, or for sh where there is none.
pub(super) fn shell(script: &str, dir: &Path, env: &Env, sandbox: Option<&Sandbox>) -> Command {
    let program = which::which_in("bash", env.get("PATH"), dir).unwrap_or_else(|_| "/bin/sh".into());
    let mut shell = sandbox::command(sandbox, &program);
    shell.args(["-c", script]).current_dir(dir).env_clear().envs(env).env("PWD", dir).stdin(Stdio::null());
    shell
}

/// A program's output, without its colours and cursor moves.
pub(crate) fn plain(output: &[u8]) -> String {
    let text =
        String::from_utf8_lossy(output).replace('\t', "    ").replace("\r\n", "\n").replace('\r', "\n");
    strip_ansi_escapes::strip_str(text)
}

/// The last bytes of a log, as plain text.
pub(crate) fn tail(log: &Path, most: u64) -> String {
    let read = |mut file: File| {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
        file.take(most).read_to_end(&mut bytes).map(|_| bytes)
    };
    // Opening a pipe could block.
    let bytes = log.is_file().then(|| File::open(log).and_then(read).ok()).flatten();
    plain(&bytes.unwrap_or_default())
}

/// Ends every command that this project's daemon is running.
pub(super) fn end_all(state: &StateDir) {
    let (prefix, records) = (state.marker(TASK), std::fs::read_dir(state.path().join(RUNNING)));
    let shells: Vec<ProcessId> = records
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|record| files::read_json(&record.path()).ok())
        .collect();
    let ours = |found: &Process| {
        shells.contains(&found.id) || found.marker().is_some_and(|marker| marker.starts_with(&prefix))
    };
    process::end(|| process::select(ours, |_| false));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(command: &str, limit: &str) -> Ran {
        let dir = tempfile::tempdir().unwrap();
        let env = Env::from([("PATH".into(), std::env::var("PATH").unwrap())]);
        let program = shell(command, dir.path(), &env, None);
        Runner::new(&StateDir::new(dir.path().into()), "test", env, limit.parse().unwrap()).run(
            command,
            program,
            &|| true,
        )
    }

    #[test]
    fn only_an_exit_code_is_a_verdict() {
        assert!(run("true", "1m").passed());
        assert!(matches!(run("exit 3", "1m").ending, Ending::Exited(3)));
        assert!(matches!(run("kill -9 $$", "1m").ending, Ending::Unfinished(_)));
        assert_eq!(run("sleep 600", "1s").summary().ending, "did not finish in 1s");
    }

    #[test]
    fn output_is_bounded_and_plain_and_keeps_its_end() {
        let ran = run(r"yes | head -c 3000000; printf '\033[31mthe end\033[0m' >&2", "1m");
        assert!(ran.output.len() <= KEPT_BYTES && ran.output.ends_with("y\nthe end"));
    }

    #[test]
    fn nothing_outlives_the_command() {
        // The second has no marker to read, like a system program on macOS.
        for command in [
            "sleep 600 & echo $!",
            "env -i sleep 600 & echo $!; until [ -z \"$(cat /proc/$!/environ)\" ]; do :; done 2>&-",
        ] {
            assert_eq!(ProcessId::of(run(command, "1m").output.trim().parse().unwrap()), None);
        }
    }
}
