//! Starting an agent's host in a pane, telling it what to run, and ending it.

use std::{path::Path, time::Duration};

use anyhow::Context;
use nix::sys::signal::Signal;
use vigil_prompts as prompts;
use vigil_protocol::{
    AgentName, Role, RunId,
    api::{Env, Fence, Hello, Launch, Problem},
    files,
    message::Controls,
    process::{self, ProcessId},
    sandbox::Mount,
};

use super::{
    Daemon,
    confine::Confinement,
    frozen,
    panes::{self, Opening},
};
use crate::wait;
use crate::{
    config::{self, Settings},
    core::{
        Answer, Event, Places,
        agent::{Agent, Pane, SupervisorMode},
    },
    project::Project,
};

/// How long a host has to end its own agent, which takes two grace periods at worst.
const HOST_GRACE: Duration = Duration::from_secs(8);
const LOOKS: usize = 20;
const BETWEEN_LOOKS: Duration = Duration::from_millis(400);

/// How the settings say to start an agent in `role`, with no part in a night yet.
pub(crate) fn bare_launch(project: &Project, settings: &Settings, role: Role, env: Env) -> Launch {
    let casting = settings.casting(role);
    Launch {
        kind: casting.kind.unwrap_or_else(|| vigil_worker::first_installed(&env)),
        program: None,
        project: project.root.clone(),
        state: project.state.path().into(),
        cwd: project.root.clone(),
        env,
        for_daemon: Env::new(),
        model: casting.model.map(String::from),
        args: casting.args.to_vec(),
        profile: casting.profile.map(|profile| config::resolve(profile, &project.root)),
        session: None,
        trusted: Some(false),
        role_prompt: String::new(),
        tools: Vec::new(),
        read_only: role == Role::Reviewer,
        fence: Fence::default(),
        sandbox: None,
        gate: None,
        yields: role != Role::Supervisor,
        controls: Controls { rules: settings.permissions.rules(), ..Controls::default() },
        refine_key: settings.refine.shortcut.to_lowercase().replace([' ', '-'], "+"),
    }
}

impl Daemon {
    /// Takes the caller's environment, and refuses at once if no supervisor could start in it.
    pub(super) fn preflight(&self, env: Option<Env>) -> Result<(), Problem> {
        let config = self.project.read_config()?;
        let settings = config.settings();
        self.project.read_env_file(&settings)?;
        let env = env.unwrap_or_else(|| self.env.read().clone());
        panes::require(&settings.panes, &env)?;
        vigil_worker::find_agent(
            bare_launch(&self.project, &settings, Role::Supervisor, env.clone()).kind,
            &env,
        )?;
        self.project.create_plans().map_err(Problem::could_not_tell)?;
        *self.env.write() = env;
        self.submit(Event::ConfigRead(Ok(config))).map(drop)
    }

    /// Has planning know of the folder that the caller is in, unless that is the top.
    pub(super) fn note_folder(&self, answer: Answer) -> Answer {
        let here = self.env.read().get("PWD").map(|dir| files::real(dir.as_ref()));
        let dir = here.as_ref().and_then(|here| here.strip_prefix(&self.project.root).ok()?.to_str());
        if let Some(dir) = dir.filter(|dir| answer.is_ok() && !dir.is_empty() && !dir.starts_with(".local")) {
            self.submit(Event::StartedIn(dir.into()))?;
        }
        answer
    }

    pub(super) fn open_pane(&self, agent: AgentName, run: RunId) -> anyhow::Result<(Pane, ProcessId)> {
        let (state, dir) = (self.state(), &self.project.state);
        let host = [
            &*self.vigil.to_string_lossy(),
            "host",
            &dir.path().to_string_lossy(),
            &agent.to_string(),
            &run.to_string(),
        ]
        .map(String::from);
        let (pane, pid) = panes::open(&Opening {
            env: &self.env(),
            settings: &state.settings().panes,
            before: state.agents.get(&agent).and_then(|agent| agent.process.pane.as_ref()),
            beside: state.supervisor().and_then(|supervisor| supervisor.process.pane.as_ref()),
            project: &self.project,
            agent,
            run,
            argv: &host,
        })?;
        Ok((pane, ProcessId::of(pid).context("its host ended at once")?))
    }

    pub(super) fn launch(&self, hello: &Hello) -> Result<Launch, Problem> {
        let (state, role) = (self.state(), hello.agent.role());
        let agent =
            state.agents.get(&hello.agent).filter(|agent| agent.process.run == hello.run && agent.is_up());
        let agent = agent.ok_or_else(|| Problem::refused("this run is no longer wanted"))?;
        let (mut bare, root) =
            (bare_launch(&self.project, state.settings(), role, self.env()), &self.project.root);
        // A role's model, arguments and profile are for the agent that the settings name.
        if let Some(kind) = agent.model.kind.filter(|kind| *kind != bare.kind) {
            vigil_worker::check_version(kind, &bare.env)?;
            bare = Launch { kind, model: None, args: Vec::new(), profile: None, ..bare };
        }
        let explain = |error: anyhow::Error| Problem::could_not_tell(format!("{error:#}"));
        // The agent itself may be installed in the user's checkout.
        let program = self
            .held_program(bare.kind)
            .map_or_else(|| vigil_worker::find_agent(bare.kind, &bare.env), Ok)?;
        if role != Role::Reviewer {
            bare.env = self.env_for_work(&agent.cwd, role == Role::Worker).map_err(explain)?;
        }
        let Confinement { sandbox, gate } = self.confine_agent(hello.agent, agent).map_err(explain)?;
        self.put_behind(&gate, &mut bare.env);
        let uncommitted = self.users_work().map_err(Problem::could_not_tell)?;
        if role == Role::Worker || agent.mode != SupervisorMode::Supervising {
            crate::git::never_prompt(&mut bare.env);
        }
        let stranger = agent.model.session.as_ref().is_some_and(|session| session.kind != bare.kind);
        // A worktree is the project at another path, and nobody is there to be asked again.
        // The answer that one agent got is none to another.
        let trusted = state
            .supervisor()
            .and_then(|supervisor| supervisor.model.session.as_ref())
            .map(|session| session.trusted && session.kind == bare.kind);
        let fence = |writable, watched, refusal: prompts::Prompt| Fence {
            writable,
            watched,
            refusal: refusal.to_string(),
            checkout: root.clone(),
            uncommitted: uncommitted.clone(),
            shielded: sandbox.is_some(),
        };
        let (plans, is_solo) = (self.project.plans(), agent.mode != SupervisorMode::Supervising);
        let workspace = || {
            let links = state.settings().worker.links().into_iter().map(|link| root.join(link));
            let Places { worktrees, reviews, .. } = self.project.places();
            let own =
                ["checks", "frozen", "evidence", "vigil.db", "agents/supervisor", "intercom/supervisor"];
            let own = own.map(|name| self.project.state.path().join(name));
            let watched = [root.clone(), worktrees, reviews].into_iter().chain(own).collect();
            let writable = links.chain([agent.cwd.clone()]).chain(is_solo.then(|| plans.clone())).collect();
            fence(writable, watched, prompts::outside_the_workspace(&agent.cwd))
        };
        let only_plans = || fence(vec![plans.clone()], Vec::new(), prompts::outside_the_plans(&plans));
        let (role_prompt, trusted, fence) = match role {
            Role::Supervisor if is_solo => {
                let fence = if agent.mode.goal().is_some() { workspace() } else { only_plans() };
                (prompts::supervisor_role(root, &plans).then(prompts::solo_role()), trusted, fence)
            }
            Role::Supervisor => (
                prompts::supervisor_role(root, &plans),
                trusted.filter(|_| state.is_supervising()),
                only_plans(),
            ),
            // The folder's agent config is part of what it judges.
            Role::Reviewer => (
                prompts::reviewer_role(hello.agent),
                Some(false),
                fence(Vec::new(), Vec::new(), prompts::read_only()),
            ),
            _ => (prompts::worker_role(hello.agent), trusted, workspace()),
        };
        Ok(Launch {
            for_daemon: self.env.read().clone(),
            program: Some(program),
            cwd: agent.cwd.clone(),
            model: agent.model.chosen.clone().filter(|_| !stranger).or(bare.model.clone()),
            session: agent
                .model
                .session
                .as_ref()
                .filter(|_| !stranger && agent.process.may_resume())
                .map(|session| session.file.clone()),
            trusted,
            role_prompt: role_prompt.to_string(),
            tools: if is_solo { prompts::solo_tools() } else { prompts::tools(role) },
            controls: state.controls(hello.agent),
            fence,
            sandbox,
            gate: Some(gate),
            ..bare
        })
    }

    /// What an agent in `folder` gets, and its jobs. One that `is_a_worker` is kept from the hidden checks.
    pub(super) fn env_for_work(&self, folder: &Path, is_a_worker: bool) -> anyhow::Result<Env> {
        let (state, mut env) = (self.state(), self.env_in(folder)?);
        let goals = state.goals.iter().filter(|goal| !goal.is_settled() && state.folder(goal.id) == folder);
        let mut checks = goals.filter_map(|goal| goal.terms.checks.clone());
        if let Some(checks) = checks.next().map(|first| {
            checks.fold(first, |mut all, more| {
                all.open.extend(more.open);
                all
            })
        }) {
            env.insert(frozen::VARIABLE.into(), self.lend_checks(&checks, false)?.display().to_string());
        }
        env.extend((is_a_worker && state.has_hidden_checks()).then(|| (frozen::BLIND.into(), "1".into())));
        Ok(env)
    }

    /// The supervisor plans in the user's checkout, so unless it does a goal's work it has only a gate.
    fn confine_agent(&self, name: AgentName, agent: &Agent) -> anyhow::Result<Confinement> {
        let gate_dir = self.project.state.agent_dir(name).join("gate");
        if name.role() != Role::Worker && agent.mode.goal().is_none() {
            return Ok(Confinement { sandbox: None, gate: self.gate(gate_dir)? });
        }
        let mut confinement = self.confine(&self.state().site(), &agent.cwd, gate_dir)?;
        if let Some(sandbox) = &mut confinement.sandbox {
            sandbox.mount(Mount::Write, agent.mode.goal().map(|_| self.project.plans()));
            if name.role() == Role::Worker {
                self.hide_checks(sandbox)?;
            }
        }
        Ok(confinement)
    }

    pub(super) fn last_words(&self, agent: AgentName) -> Option<String> {
        let (state, env) = (self.state(), self.env());
        panes::last_words(&self.project, agent, state.agents.get(&agent)?.process.pane.as_ref()?, &env)
            .filter(|screen| !screen.is_empty())
    }

    /// An agent may say that it shows a dialog before it has drawn that, so this waits for its screen to stand still.
    pub(super) fn dialog_words(&self, agent: AgentName) -> Option<String> {
        let mut screen = None;
        for _ in 0..LOOKS {
            std::thread::sleep(BETWEEN_LOOKS);
            self.state().agents.get(&agent)?.activity.dialog?;
            let before = std::mem::replace(&mut screen, self.last_words(agent));
            if before.is_some() && before == screen {
                break;
            }
        }
        screen
    }

    /// Closes the panes of the agents that have ended, and have no more part in the night.
    pub(super) fn close_dead_panes(&self) {
        let state = self.state();
        let is_wanted = |name| {
            state.agents.get(&name).is_some_and(|agent: &Agent| {
                let is_open = |goal| state.goal(goal).is_some_and(|goal| !goal.is_settled());
                agent.is_launched()
                    || !agent.is_stopped() && agent.goal.map_or(state.is_supervising(), is_open)
            })
        };
        let mut servers: Vec<&Pane> =
            state.agents.values().filter_map(|agent| agent.process.pane.as_ref()).collect();
        servers.dedup_by_key(|pane| &pane.server);
        servers.into_iter().for_each(|beside| panes::close(&self.project, beside, &self.env(), is_wanted));
    }

    /// Asks the host to end its agent, then sweeps up whatever carries the run's marker.
    pub(super) fn end_run(&self, run: RunId, host: Option<&ProcessId>) {
        if let Some(host) = host {
            host.signal(Signal::SIGTERM);
            host.signal(Signal::SIGCONT);
            wait::until(HOST_GRACE, || !host.is_alive());
            host.signal(Signal::SIGKILL);
        }
        let (marker, is_of_a_job) = (self.project.state.marker(run), self.project.state.is_of_a_job());
        process::end(|| process::select(|found| found.carries(&marker), &is_of_a_job));
        let _ = std::fs::remove_dir_all(self.project.state.run_sockets(run));
    }
}
