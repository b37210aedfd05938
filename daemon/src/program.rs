//! Running another program in an environment that is not this process's own.

use std::{os::unix::process::CommandExt, process::Command};

use vigil_protocol::api::Env;

/// It is named by its full path. With a bare name and another `PATH`, std would `fork`, which is slower than `posix_spawn`.
pub(crate) fn program(name: &str, env: &Env) -> Command {
    let mut command =
        Command::new(which::which_in(name, env.get("PATH"), "/").unwrap_or_else(|_| name.into()));
    command.arg0(name).env_clear().envs(env);
    command
}
