//! An agent's life: starting, dying and being brought back.

use std::path::PathBuf;

use vigil_prompts::{self as prompts, News};
use vigil_protocol::{
    AgentName, GoalId, Role, RunId, digest::Spend, message::Stage, process::ProcessId, status::Doing,
};

use super::{
    CheckRun, Effect, Step,
    state::{Agent, Goal, Job, Life, MailKind, Pane, Phase, Places, Why},
};

/// After this many deaths in a row, an agent is not started again until the user has a say.
pub(super) const MOST_DEATHS: u32 = 4;

/// How many of an agent's runs can still be heard. One that is being ended may get a last call in.
const RUNS_HEARD: usize = 8;

impl Step<'_> {
    pub(super) fn started(&mut self, places: Places) {
        for agent in self.state.agents.values_mut().filter(|agent| agent.cwd == self.state.places.project) {
            agent.cwd.clone_from(&places.project);
        }
        if let Some(night) = &mut self.state.night {
            night.path = places.plans.join(night.path.file_name().unwrap_or_default());
        }
        self.state.places = places;
        if self.state.is_supervising() && !self.state.down {
            self.log("resumed", None, "the daemon had ended, and has taken the night up again");
        }
        self.wake_up();
        self.apply_settings(false);
    }

    pub(super) fn up(&mut self, plan: PathBuf) -> String {
        if self.state.night.is_none() {
            self.open_night(plan);
        }
        // This shell may have the key that the last one lacked.
        if self.state.supervisor().is_some_and(|agent| agent.life == Life::Idle && agent.lacks_key()) {
            self.end(AgentName::Supervisor, Life::Resting);
        }
        self.withdraw(|why| why == Why::Login);
        self.retry_logins();
        self.start_supervisor();
        "vigil is up.".into()
    }

    /// Starts the supervisor at the user's wish, however often it has failed.
    pub(super) fn start_supervisor(&mut self) {
        match self.state.supervisor() {
            Some(agent) if agent.life.is_up() => return,
            Some(_) => self.agent(AgentName::Supervisor).deaths = 0,
            None => self.add_agent(AgentName::Supervisor, None, self.state.places.project.clone(), None),
        }
        self.withdraw(|why| why == Why::Supervisor);
        self.launch(AgentName::Supervisor);
    }

    pub(super) fn down(&mut self, keep_agents: bool) -> String {
        self.state.down = true;
        self.log("down", None, "you stopped vigil");
        if keep_agents {
            return "The daemon is stopped, and the agents are still running. `vigil up` resumes.".into();
        }
        self.names_where(|agent| agent.life.is_up())
            .into_iter()
            .for_each(|name| self.end(name, Life::Resting));
        let jobs = if self.state.jobs.iter().any(Job::is_live) {
            " Jobs go on running; see `vigil job list`."
        } else {
            ""
        };
        let repeats = if self.state.repeats.is_empty() { "" } else { " No scheduled plan runs until then." };
        let on_an_engine =
            |goal: &&Goal| matches!(goal.phase, Phase::Checking { .. }) && goal.terms.engine.is_some();
        let checks: String = self
            .state
            .goals
            .iter()
            .filter(on_an_engine)
            .map(|goal| format!(" {}'s check goes on running on its engine.", goal.id))
            .collect();
        format!("vigil is stopped, and all work is kept. `vigil up` resumes.{repeats}{jobs}{checks}")
    }

    pub(super) fn add_agent(
        &mut self,
        name: AgentName,
        goal: Option<GoalId>,
        cwd: PathBuf,
        model: Option<String>,
    ) {
        let agent = Agent {
            goal,
            cwd,
            model,
            kind: None,
            person_chose_model: false,
            other_model: None,
            run: RunId(0),
            heard: Default::default(),
            life: Life::Resting,
            since: self.now,
            launched: self.now,
            last_sign: self.now,
            last_request: (self.now, 0),
            unwanted_since: None,
            last_human: None,
            wheel: None,
            last_typed: None,
            halt_by: None,
            cut_short: false,
            reassigned: false,
            controls: Default::default(),
            seat: Default::default(),
            dialog: None,
            pane: None,
            host: None,
            process: None,
            session: None,
            spend: Spend::default(),
            mail: Vec::new(),
            deaths: 0,
            last_report: None,
            last_error: None,
            failures: 0,
            outage: None,
            login_failed: false,
            muted: false,
            interrupted: false,
            screen: None,
            banner: Default::default(),
            doing: (Doing::Off, None),
            turns: 0,
        };
        self.state.agents.insert(name, agent);
    }

    /// Starts a new run of an agent, which resumes its saved session if it has one.
    pub(super) fn launch(&mut self, name: AgentName) {
        self.state.counters.run += 1;
        let (run, now) = (RunId(self.state.counters.run), self.now);
        let agent = self.agent(name);
        let had_run = agent.run != RunId(0);
        (agent.run, agent.launched) = (run, now);
        agent.heard.insert(run, 0);
        if agent.heard.len() > RUNS_HEARD {
            agent.heard.pop_first();
        }
        agent.mail.retain(|sent| sent.stage == Stage::Queued);
        let (goal, folder, has_wake) = (agent.goal, agent.cwd.clone(), agent.unread_wakes().count() > 0);
        let interrupted = std::mem::take(&mut agent.interrupted);

        if name == AgentName::Supervisor {
            self.brief(name);
            self.state.told.clear();
            if (interrupted || has_wake && had_run) && self.state.is_supervising() {
                self.add_news(News::Restarted);
            }
        } else if had_run
            && !self.agent(name).reassigned
            && (interrupted || !has_wake || self.agent(name).session.is_some())
        {
            self.brief(name);
            let working = self.state.task_of(name).is_some();
            // A wake that is queued may be taken in by the run that is ending, so this does not rely on one.
            let kind = if working { MailKind::Wake } else { MailKind::Quiet };
            self.tell(name, kind, prompts::restarted());
        }

        let reviewed = self.state.goal_of(name).and_then(|goal| goal.checked()?.commits.clone());
        let preparation = match (name.role(), goal.or(self.agent(name).seat.goal()), reviewed) {
            (Role::Worker | Role::Supervisor, Some(goal), _) => {
                Effect::Prepare { agent: name, run, goal, folder, site: self.state.site() }
            }
            (Role::Reviewer, Some(goal), Some(commits)) => {
                Effect::CheckOut { agent: name, run, goal, folder, commit: commits.merged }
            }
            _ => return self.open_pane(name),
        };
        self.set_life(name, Life::Preparing);
        self.emit(preparation);
    }

    fn open_pane(&mut self, name: AgentName) {
        self.set_life(name, Life::Starting);
        let agent = self.agent(name);
        agent.host = None;
        let run = agent.run;
        self.emit(Effect::Launch { agent: name, run });
    }

    pub(super) fn prepared(&mut self, name: AgentName, run: RunId, result: Result<Option<CheckRun>, String>) {
        if !self
            .state
            .agents
            .get(&name)
            .is_some_and(|agent| agent.run == run && agent.life == Life::Preparing)
        {
            return;
        }
        match result {
            Err(cause) => self.died(name, format!("could not get its folder: {cause}")),
            Ok(_) if self.state.down => self.set_life(name, Life::Resting),
            Ok(failed_setup) => {
                if let Some(CheckRun { command, ending, output }) = failed_setup {
                    let goal = self.agent(name).goal;
                    self.log("setup", goal, format!("`{command}` {ending} in {name}'s worktree"));
                    self.tell(name, MailKind::Quiet, prompts::setup_failed(&command, &ending, &output));
                }
                self.open_pane(name);
            }
        }
    }

    pub(super) fn launched(&mut self, name: AgentName, run: RunId, pane: Result<(Pane, ProcessId), String>) {
        if !self.is_running(name, run) {
            // It was stopped while its pane was opening.
            if let Ok((_, host)) = pane {
                self.emit(Effect::End { agent: name, run, host: Some(host) });
            }
            return;
        }
        match pane {
            Ok((pane, host)) => {
                let agent = self.agent(name);
                (agent.pane, agent.host) = (Some(pane), Some(host));
                if std::mem::take(&mut agent.reassigned)
                    && let Some(goal) = self.state.work_of(name)
                {
                    self.tell(name, MailKind::Wake, prompts::next_goal().then(self.state.assignment(goal)));
                }
            }
            Err(cause) => self.died(name, format!("could not get a pane: {cause}")),
        }
    }

    pub(super) fn host_gone(&mut self, name: AgentName, run: RunId) {
        if self.is_running(name, run) {
            self.died(name, "lost its host".into());
        }
    }

    fn is_running(&self, name: AgentName, run: RunId) -> bool {
        self.state.agents.get(&name).is_some_and(|agent| agent.run == run && agent.life.is_up())
    }

    pub(super) fn died(&mut self, name: AgentName, cause: String) {
        let agent = self.agent(name);
        agent.deaths += 1;
        // An agent that loses its terminal may end its turn as if Esc was pressed.
        if agent.wheel.take_if(|wheel| !wheel.explicit && wheel.said.is_empty()).is_some() {
            agent.last_human = None;
        }
        let goal = agent.goal;
        self.log("died", goal, format!("{name} {cause}"));
        if self.agent(name).life == Life::Starting {
            self.emit(Effect::Look { agent: name });
        }
        // The run may have taken in a message of the user's, and then that starts no turn in the next.
        let agent = &self.state.agents[&name];
        let is_asked = agent.mail.iter().any(|sent| sent.kind == MailKind::FromUser);
        if is_asked && matches!(agent.life, Life::Idle | Life::Working) && !self.state.is_muted(name) {
            self.tell(name, MailKind::FromUser, prompts::unanswered());
        }
        self.end(name, Life::Dead { cause });
    }

    /// Ends an agent's run and sweeps up after it, even if it seems to be gone already.
    pub(super) fn end(&mut self, name: AgentName, life: Life) {
        let agent = self.agent(name);
        agent.interrupted |= agent.life == Life::Working;
        self.set_life(name, life);
        self.dialog_closed(name);
        let agent = self.agent(name);
        (agent.process, agent.halt_by) = (None, None);
        agent.wheel.take_if(|_| agent.life == Life::Stopped);
        let (run, host) = (agent.run, agent.host.take());
        self.emit(Effect::End { agent: name, run, host });
        if name == AgentName::Supervisor {
            self.close_menu();
        } else if name.role() == Role::Reviewer && self.agent(name).life == Life::Stopped {
            self.clear_away(name);
        }
    }

    pub(super) fn set_life(&mut self, name: AgentName, life: Life) {
        let now = self.now;
        let agent = self.agent(name);
        if agent.life != life {
            (agent.life, agent.since, agent.last_sign, agent.last_request) = (life, now, now, (now, 0));
        }
    }

    /// Brings back each agent that is down and has something to do, or gives up on it.
    pub(super) fn revive_agents(&mut self) {
        for name in self.names_where(|agent| !self.state.is_retired(agent)) {
            if self.state.revival(name).is_none_or(|at| at > self.now) {
                continue;
            }
            match &self.state.agents[&name] {
                Agent { life: Life::Dead { cause }, deaths: MOST_DEATHS.., .. } => {
                    let problem =
                        format!("{name} has died {MOST_DEATHS} times in a row. The last time, it {cause}.");
                    self.give_up(name, Why::Decision, &problem);
                }
                _ => self.launch(name),
            }
        }
    }
}
