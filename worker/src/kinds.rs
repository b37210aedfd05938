//! The kinds of agent, and which adapter and which program each has.

use std::path::PathBuf;

use vigil_protocol::api::{AgentKind, Env, Problem};

use crate::{
    adapter::{Adapter, Product},
    claude, codex, pi,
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

/// The agent for a role that names none. With none installed, it is the one that `scripts/run` gets.
pub fn first_installed(env: &Env) -> AgentKind {
    [AgentKind::Pi, AgentKind::Claude, AgentKind::Codex]
        .into_iter()
        .find(|kind| find_agent(*kind, env).is_ok())
        .unwrap_or(AgentKind::Pi)
}
