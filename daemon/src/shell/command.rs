//! Runs one of the user's commands: marked, with a time limit and bounded output, leaving nothing.

use std::{
    collections::VecDeque,
    io::{self, Read},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread,
    time::Duration,
};

use vigil_protocol::{
    api::Env,
    places::StateDir,
    process::{self, MARKER},
    text,
};

use crate::{config::Length, core::CheckRun};

/// How much of the end of the output is kept.
const KEPT_BYTES: usize = 256 * 1024;
/// How much of that a model is shown.
const SHOWN_BYTES: usize = 4000;

const TASK: &str = "task-";

pub(super) struct Ran {
    pub command: String,
    pub ending: Ending,
    pub output: String,
}

#[derive(Debug)]
pub(super) enum Ending {
    Exited(i32),
    /// There is no exit code, and so no verdict.
    Unfinished(String),
}

impl Ran {
    pub(super) fn passed(&self) -> bool {
        matches!(self.ending, Ending::Exited(0))
    }

    pub(super) fn summary(&self) -> CheckRun {
        let ending = match &self.ending {
            Ending::Exited(code) => format!("exited with status {code}"),
            Ending::Unfinished(how) => how.clone(),
        };
        CheckRun {
            command: self.command.clone(),
            ending,
            output: text::tail(&self.output, SHOWN_BYTES).into(),
        }
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let CheckRun { command, ending, output } = self.summary();
        write!(f, "{}", format!("`{command}` {ending}\n{output}").trim_end())
    }
}

/// Where and how commands run.
pub(super) struct Runner {
    pub env: Env,
    pub marker: String,
    pub limit: Length,
}

impl Runner {
    /// Ends what an earlier try at the same task left running, as after a crash.
    pub(super) fn new(state: &StateDir, task: &str, env: Env, limit: Length) -> Self {
        let marker = state.marker(format!("{TASK}{task}"));
        process::end(|| process::family(&marker));
        Self { env, marker, limit }
    }

    pub(super) fn run(&self, command: &str, dir: &Path) -> Ran {
        let kept = Arc::new(Mutex::new(VecDeque::new()));
        let ending = match self.spawn_and_wait(command, dir, Arc::clone(&kept)) {
            Ok(Some(status)) => status
                .code()
                .map_or_else(|| Ending::Unfinished(format!("was ended by {status}")), Ending::Exited),
            Ok(None) => Ending::Unfinished(format!("did not finish in {}", self.limit)),
            Err(error) => Ending::Unfinished(format!("could not start: {error}")),
        };
        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
        let output = strip_ansi_escapes::strip_str(
            String::from_utf8_lossy(kept.make_contiguous()).replace('\t', "    "),
        );
        Ran { command: command.into(), ending, output }
    }

    fn spawn_and_wait(
        &self,
        command: &str,
        dir: &Path,
        kept: Arc<Mutex<VecDeque<u8>>>,
    ) -> io::Result<Option<ExitStatus>> {
        let (mut reader, writer) = io::pipe()?;
        let shell = which::which_in("bash", self.env.get("PATH"), dir).unwrap_or_else(|_| "/bin/sh".into());
        let mut child = Command::new(shell)
            // In a block of several lines, any line that fails fails the block.
            .args([if command.contains('\n') { "-ec" } else { "-c" }, command])
            .current_dir(dir)
            .env_clear()
            .envs(&self.env)
            .env("PWD", dir)
            .env(MARKER, &self.marker)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0)
            .spawn()?;
        let shell = process::ProcessId::of(child.id());

        let (drained, all_read) = mpsc::channel::<()>();
        thread::spawn(move || {
            let mut chunk = [0; 8192];
            while let Ok(count @ 1..) = reader.read(&mut chunk) {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend(&chunk[..count]);
                let excess = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..excess);
            }
            drop(drained);
        });
        let (exited, exit) = mpsc::channel();
        thread::spawn(move || exited.send(child.wait()));

        let status = exit.recv_timeout(self.limit.0.unsigned_abs()).ok().transpose();
        let ours = |found: &process::Process| {
            Some(&found.id) == shell.as_ref() || found.marker().as_ref() == Some(&self.marker)
        };
        process::end(|| process::select(ours, |_| false));
        // A process that shed both its marker and its parent can hold the pipe open for ever.
        let _ = all_read.recv_timeout(Duration::from_secs(2));
        status
    }
}

/// Ends every command that this project's daemon is running.
pub(super) fn end_all(state: &StateDir) {
    let prefix = state.marker(TASK);
    process::end(|| {
        process::select(|found| found.marker().is_some_and(|marker| marker.starts_with(&prefix)), |_| false)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(command: &str, limit: &str) -> Ran {
        let dir = tempfile::tempdir().unwrap();
        let env = Env::from([("PATH".into(), std::env::var("PATH").unwrap())]);
        Runner::new(&StateDir::new(dir.path().into()), "test", env, limit.parse().unwrap())
            .run(command, dir.path())
    }

    #[test]
    fn only_an_exit_code_is_a_verdict() {
        assert!(run("true", "1m").passed());
        assert!(matches!(run("exit 3", "1m").ending, Ending::Exited(3)));
        assert!(matches!(run("kill -9 $$", "1m").ending, Ending::Unfinished(_)));
        assert_eq!(run("sleep 600", "1s").summary().ending, "did not finish in 1s");
    }

    #[test]
    fn any_line_of_a_block_can_fail_it() {
        assert!(run("true\ntrue", "1m").passed());
        assert!(!run("false\ntrue", "1m").passed());
    }

    #[test]
    fn output_is_bounded_and_plain_and_keeps_its_end() {
        let ran = run(r"yes | head -c 3000000; printf '\033[31mthe end\033[0m' >&2", "1m");
        assert!(ran.output.len() <= KEPT_BYTES && ran.output.ends_with("y\nthe end"));
    }

    #[test]
    fn nothing_outlives_the_command() {
        let ran = run("sleep 600 & echo $!", "1m");
        assert_eq!(process::ProcessId::of(ran.output.trim().parse().unwrap()), None);
    }
}
