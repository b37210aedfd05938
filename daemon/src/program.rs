//! Running another program in an environment that is not this process's own.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Command, Output, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use vigil_protocol::api::Env;

/// It is named by its full path. With a bare name and another `PATH`, std would `fork`, which is slower than `posix_spawn`.
pub(crate) fn program(name: &str, env: &Env) -> Command {
    let mut command =
        Command::new(which::which_in(name, env.get("PATH"), "/").unwrap_or_else(|_| name.into()));
    command.arg0(name).env_clear().envs(env);
    command
}

/// `None` if it has not ended in time. It is then sent SIGTERM with all its children, on which git removes its locks.
pub(crate) fn output_within(command: &mut Command, limit: Duration) -> io::Result<Option<Output>> {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn()?;
    let (group, (ended, end)) = (Pid::from_raw(child.id().cast_signed()), mpsc::channel());
    thread::spawn(move || ended.send(child.wait_with_output()));
    let output = end.recv_timeout(limit).ok();
    if output.is_none() {
        let _ = killpg(group, Signal::SIGTERM);
    }
    output.transpose()
}
