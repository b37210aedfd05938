//! Starting, stopping, and going to a pane.

use std::{
    io::{self, IsTerminal},
    os::unix::process::CommandExt,
    thread,
    time::{Duration, Instant},
};

use vigil_protocol::{
    AgentName,
    api::{self, Done, Problem, ProblemKind, current_env},
};

use super::{
    Outcome,
    session::{POLL, Session},
};
use crate::wait;
use crate::{
    core::agent::Life,
    shell::panes::{self, Way},
};

const TIMEOUT: Duration = Duration::from_secs(90);

impl Session {
    /// After an upgrade, the new build takes the night over. Each agent is restarted between its turns.
    fn start(&mut self) -> Outcome {
        if self.client().is_up()
            && self.project.is_in_place()
            && !crate::shell::is_this_build(&self.project.state)
        {
            self.stop(true)?;
        }
        self.post::<Done>("/v1/up", &api::Up { env: self.env() }).map(drop)
    }

    pub(super) fn up(&mut self) -> Outcome {
        self.start()?;
        self.await_supervisor()?;
        self.tell(&Done { text: "vigil is up. `vigil attach` shows the supervisor.".into() });
        Ok(())
    }

    pub(super) fn show_supervisor(&mut self) -> Outcome {
        if !at_a_terminal() {
            return self.up();
        }
        self.start()?;
        self.meet_supervisor()
    }

    pub(super) fn new_plan(&mut self, idea: &[String], issue: Option<u64>) -> Outcome {
        let idea = (!idea.is_empty()).then(|| super::words(idea)).transpose()?;
        let done = self.post("/v1/plan/new", &api::NewPlan { idea, issue, env: self.env() })?;
        self.tell(&done);
        if at_a_terminal() && !self.json { self.meet_supervisor() } else { self.await_supervisor() }
    }

    /// A dialog or a missing key is put right in the pane, so neither keeps the user out of it.
    fn meet_supervisor(&self) -> Outcome {
        match self.await_supervisor() {
            Err(problem) if !self.state()?.supervisor().is_some_and(|agent| agent.is_up()) => Err(problem),
            _ => {
                if let Err(error) = self.open_board() {
                    self.remark(format!("The board did not open, and `vigil watch` shows it: {error:#}"));
                }
                self.attach(AgentName::Supervisor)
            }
        }
    }

    fn open_board(&self) -> anyhow::Result<()> {
        let Some(pane) = self.state()?.supervisor().and_then(|supervisor| supervisor.process.pane.clone())
        else {
            return Ok(());
        };
        let argv = [
            &std::env::current_exe()?.to_string_lossy(),
            "watch",
            "--state",
            &self.project.state.path().to_string_lossy(),
        ]
        .map(String::from);
        panes::open_board(&self.project, &pane, &current_env(), &argv, ratatui::crossterm::terminal::size()?)
    }

    pub(super) fn web(&mut self, port: Option<u16>) -> Outcome {
        let address: api::WebAddress = self.post("/v1/web/start", &api::StartWeb { port })?;
        if self.json {
            super::print_json(&address);
            return Ok(());
        }
        let (url, port) = (address.url, address.port);
        let elsewhere = address
            .remote
            .unwrap_or(format!("ssh -L {port}:127.0.0.1:{port} to this machine, then the same address"));
        let stopped = if self.state()?.is_down() {
            "\nvigil is stopped, so the page goes away soon. `vigil up` brings both back."
        } else {
            ""
        };
        super::say(format!(
            "{url}\n\nFrom elsewhere: {elsewhere}\nWhoever has the token can act as you. `vigil web --stop` voids it.{stopped}"
        ));
        Ok(())
    }

    /// Waits for the supervisor's handshake, and says why if there is none.
    pub(super) fn await_supervisor(&self) -> Outcome {
        let (name, start, _spinner) =
            (AgentName::Supervisor, Instant::now(), super::progress::spinner("Starting the supervisor"));
        loop {
            let state = self.state()?;
            let agent = state.find_agent(name)?;
            let screen = || {
                let words = agent
                    .process
                    .pane
                    .as_ref()
                    .and_then(|pane| panes::last_words(&self.project, name, pane, &current_env()));
                words.map(|words| format!(". Its pane shows:\n{words}")).unwrap_or_default()
            };
            match &agent.process.life {
                Life::Dead { cause } => {
                    let problem = Problem::bad_input(format!("the supervisor {cause}{}", screen()));
                    return Err(
                        problem.next("mend that, or [supervisor] in the config, and run `vigil` again")
                    );
                }
                _ if agent.process.pane.is_none() || agent.process.host.is_none() => {}
                Life::Starting if agent.activity.dialog.is_some() => {
                    let problem = Problem::new(ProblemKind::WaitingOnUser, "the supervisor shows a dialog");
                    return Err(problem.next("answer it with `vigil attach`"));
                }
                Life::Idle | Life::Working if agent.lacks_key() => {
                    let problem = Problem::bad_input("the supervisor has no key for a model");
                    return Err(problem.next(
                        "run `vigil` and type /login, or export your provider's key and run `vigil up`",
                    ));
                }
                Life::Idle | Life::Working => return Ok(()),
                _ => {}
            }
            if start.elapsed() > TIMEOUT {
                return Err(Problem::could_not_tell(format!("the supervisor has not started{}", screen()))
                    .next("see `vigil attach`"));
            }
            thread::sleep(POLL);
        }
    }

    pub(super) fn attach(&self, name: AgentName) -> Outcome {
        let (state, env) = (self.state()?, current_env());
        let pane = state.find_agent(name)?.process.pane.as_ref();
        let mut command = match pane.and_then(|pane| panes::way_to(&self.project, name, pane, &env)) {
            Some(Way::Run(command)) => command,
            Some(Way::Focused) => {
                self.tell(&Done { text: format!("{name}'s pane has the focus in Herdr.") });
                return Ok(());
            }
            Some(Way::Unwatched) => {
                let cause = format!(
                    "{name} is running, but no terminal is attached to this tmux, so there is nowhere to show it"
                );
                return Err(Problem::refused(cause).next("run `vigil attach` in a terminal"));
            }
            None => {
                return Err(Problem::refused(format!("{name} has no pane now")).next(format!(
                    "`vigil view {name}` shows what it did; if vigil is stopped, `vigil up` resumes"
                )));
            }
        };
        if !at_a_terminal() {
            return Err(Problem::bad_input("attaching needs a terminal")
                .next(format!("`vigil view {name}` works without one")));
        }
        Err(Problem::could_not_tell(format!("cannot run tmux: {}", command.exec())))
    }

    pub(super) fn down(&mut self, keep_agents: bool) -> Outcome {
        let state = self.state()?;
        let agents_up = state.agents.values().any(|agent| agent.is_up());
        let at_rest = if state.is_down() {
            keep_agents || !agents_up
        } else {
            !agents_up && state.may_replace_plan().is_ok() && state.schedules.repeats.is_empty()
        };
        let done = if at_rest && !self.client().is_up() {
            Done { text: "vigil is not running.".into() }
        } else {
            self.stop(keep_agents)?
        };
        self.tell(&done);
        Ok(())
    }

    pub(super) fn stop(&mut self, keep_agents: bool) -> Result<Done, Problem> {
        self.connect()?;
        let stopping = self.daemon();
        let done = self.post("/v1/down", &api::Down { keep_agents })?;
        if !wait::until(TIMEOUT, || stopping.is_none() || self.daemon() != stopping) {
            return Err(Problem::could_not_tell("the daemon is still stopping").next("see `vigil status`"));
        }
        Ok(done)
    }
}

pub(super) fn at_a_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}
