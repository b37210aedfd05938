//! The kinds of agent, and which adapter and which program each has.

use std::{
    io,
    path::{Path, PathBuf},
};

use vigil_protocol::{
    api::{AgentKind, Env, Launch, Problem},
    files,
    sandbox::Mount,
};

use crate::{
    adapter::{Adapter, Product},
    claude, codex,
    login::Login,
    pi,
};

pub(crate) fn for_kind(kind: AgentKind) -> Box<dyn Adapter> {
    match kind {
        AgentKind::Pi => Box::new(pi::Pi::default()),
        AgentKind::Claude => Box::new(claude::Claude::default()),
        AgentKind::Codex => Box::new(codex::Codex::default()),
    }
}

/// The program for this kind of agent, on the `PATH` of `env`.
pub fn find_agent(kind: AgentKind, env: &Env) -> Result<PathBuf, Problem> {
    which::which_in(kind.to_string(), env.get("PATH"), "/").map_err(|_| {
        let Product { name, install, .. } = for_kind(kind).product();
        Problem::bad_input(format!("{name} is not installed: `{kind}` is not on your PATH"))
            .next(format!("{install}, or set another `agent` in the config"))
    })
}

pub(crate) fn program(launch: &Launch) -> Result<PathBuf, Problem> {
    launch.program.clone().map_or_else(|| find_agent(launch.kind, &launch.env), Ok)
}

/// Adds what the agent needs to a sandbox that hides things: its own files, and its program wherever a link leads.
pub(crate) fn equip(launch: &mut Launch, dir: &Path, sockets: &Path) -> io::Result<Option<Login>> {
    let Some(mut sandbox) = launch.sandbox.take_if(|sandbox| !sandbox.is_shield()) else { return Ok(None) };
    let real = files::real(&program(launch).map_err(io::Error::other)?);
    let packages = real.ancestors().filter(|up| up.ends_with("node_modules")).last();
    sandbox.mount(Mount::Read, [packages.unwrap_or(&real), dir, sockets]);
    let login = for_kind(launch.kind).mount_own_files(&mut sandbox, launch, dir, sockets)?;
    launch.sandbox = Some(sandbox);
    Ok(Some(login))
}

/// The agent for a role that names none. With none installed, it is Pi.
pub fn first_installed(env: &Env) -> AgentKind {
    [AgentKind::Pi, AgentKind::Claude, AgentKind::Codex]
        .into_iter()
        .find(|kind| find_agent(*kind, env).is_ok())
        .unwrap_or(AgentKind::Pi)
}
