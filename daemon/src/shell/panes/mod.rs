//! The panes that agents run in: tmux's, or Herdr's. A pane's record says whose it is.

mod herdr;
pub(super) mod sidebar;
mod tmux;

use std::process::Command;

use vigil_protocol::{
    AgentName, RunId,
    api::{Env, Problem},
};

use self::{herdr::Herdr, tmux::Tmux};
use crate::{
    config::{Backend, Panes},
    core::agent::Pane,
    project::Project,
};

/// How many of a screen's last lines are worth showing.
const LAST_LINES: usize = 12;

pub(super) struct Opening<'a> {
    pub env: &'a Env,
    pub settings: &'a Panes,
    /// The supervisor's pane, which the others join.
    pub beside: Option<&'a Pane>,
    /// The pane that this agent had last.
    pub before: Option<&'a Pane>,
    pub project: &'a Project,
    pub agent: AgentName,
    pub run: RunId,
    pub argv: &'a [String],
}

/// How a person gets to a pane.
pub(crate) enum Way {
    /// By this command, at their terminal.
    Run(Command),
    /// It has the focus now.
    Focused,
    /// The command runs inside tmux, and no terminal is attached to that.
    Unwatched,
}

/// Herdr, if the settings or the shell call for it. tmux inside Herdr is what the person is looking at.
fn wanted_herdr(settings: &Panes, env: &Env) -> Option<Herdr> {
    let is_inside =
        env.contains_key("HERDR_ENV") && !env.contains_key("TMUX") && settings.tmux_socket.is_none();
    (settings.backend == Backend::Herdr || settings.backend == Backend::Auto && is_inside)
        .then(|| Herdr::of(env))
}

/// Herdr's name and version if panes would open there, and `None` if in tmux.
pub(crate) fn require(settings: &Panes, env: &Env) -> Result<Option<String>, Problem> {
    match wanted_herdr(settings, env).map(|herdr| herdr.version()) {
        Some(Ok(version)) => Ok(Some(version)),
        Some(Err(error)) if settings.backend == Backend::Herdr => {
            Err(Problem::bad_input(error).next("start `herdr`, or set `backend = \"tmux\"` under [panes]"))
        }
        _ => Tmux::require(env).map(|()| None),
    }
}

/// Runs `argv` in a pane of the agent's own. Returns the process's pid.
pub(super) fn open(opening: &Opening<'_>) -> anyhow::Result<(Pane, u32)> {
    let was_there = opening.beside.is_some_and(|pane| pane.terminal.is_some());
    // A night outlasts a Herdr that was closed, unless the user insists on it.
    let herdr = wanted_herdr(opening.settings, opening.env)
        .filter(|herdr| herdr.is_up(was_there) || opening.settings.backend == Backend::Herdr);
    herdr.map_or_else(|| Tmux::open(opening), |herdr| herdr.open(opening))
}

pub(crate) fn way_to(project: &Project, agent: AgentName, pane: &Pane, env: &Env) -> Option<Way> {
    match Herdr::holding(pane) {
        Some(herdr) => herdr.focus(pane, &tag(project, agent)).map(|()| Way::Focused),
        None => Tmux::attach(project, agent, pane, env),
    }
}

/// Opens the board by the supervisor's pane, unless it is there. `size` is that of the person's terminal.
pub(crate) fn open_board(
    project: &Project,
    beside: &Pane,
    env: &Env,
    argv: &[String],
    size: (u16, u16),
) -> anyhow::Result<()> {
    match Herdr::holding(beside) {
        Some(herdr) => herdr.open_board(beside, &tag(project, AgentName::Supervisor), argv),
        None => Tmux::open_board(project, beside, env, argv, size),
    }
}

/// The last lines on an agent's screen, for a person who asks why it did not start.
pub(crate) fn last_words(project: &Project, agent: AgentName, pane: &Pane, env: &Env) -> Option<String> {
    let screen = match Herdr::holding(pane) {
        Some(herdr) => herdr.read(pane, &tag(project, agent))?,
        None => Tmux::read(project, agent, pane, env)?,
    };
    let lines: Vec<&str> = screen
        .lines()
        .map(str::trim)
        .filter(|line| line.contains(char::is_alphanumeric) && !line.starts_with("Pane is dead"))
        .collect();
    Some(lines[lines.len().saturating_sub(LAST_LINES)..].join("\n"))
}

/// Closes the panes of this project's agents that are not wanted, on the server that holds `beside`.
pub(crate) fn close(project: &Project, beside: &Pane, env: &Env, is_wanted: impl Fn(AgentName) -> bool) {
    let ours = project.state.marker("");
    let is_spare = |tag: &str| {
        tag.strip_prefix(&ours).and_then(|name| name.parse().ok()).is_some_and(|name| !is_wanted(name))
    };
    match Herdr::holding(beside) {
        Some(herdr) => herdr.close(is_spare),
        None => Tmux::close(beside, env, is_spare),
    }
}

/// Pane ids start again when a server does, so only a tag says whose a pane is.
fn tag(project: &Project, agent: AgentName) -> String {
    project.state.marker(agent)
}
