//! One command's hold on a project: its database to read, and its daemon to call.

use std::{
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use serde::{Serialize, de::DeserializeOwned};
use vigil_protocol::{
    api::{Acting, Done, Problem, current_env},
    client::{self, Client},
    process::MARKER,
    secrets::Secrets,
    serving,
    status::{DaemonStatus, Status},
};

use super::{Outcome, print_json, say};
use crate::wait;
use crate::{core::State, project::Project, store::Store};

/// How often a command that waits reads the database.
pub(super) const POLL: Duration = Duration::from_millis(100);
const START_TIMEOUT: Duration = Duration::from_secs(30);
const TRIES: u32 = 3;
/// How long after it has hung up a daemon may still be there.
const DYING: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Session {
    pub project: Project,
    pub json: bool,
    pub secrets: Secrets,
    /// Its state is a scratch one, which the checkout must not come to name.
    pub is_rehearsal: bool,
    /// The folder that the command is about, which `-C` may have named.
    pub here: Option<std::path::PathBuf>,
}

impl Session {
    pub(super) fn open(dir: &Path, json: bool) -> Result<Self, Problem> {
        let project = Project::find(dir)?;
        let is_its_worker =
            || std::env::var(MARKER).is_ok_and(|marker| marker.starts_with(&project.state.marker("")));
        if std::env::var_os(crate::shell::frozen::BLIND).is_some() && is_its_worker() {
            return Err(Problem::refused(
                "this plan has hidden checks, so its workers see nothing of the night",
            )
            .next("use the `report` tool"));
        }
        let here = dir.canonicalize().ok();
        Ok(Self { here, ..Self::of(project, json) })
    }

    pub(super) fn of(project: Project, json: bool) -> Self {
        Self {
            secrets: Secrets::of(&project.root, &current_env()),
            project,
            json,
            is_rehearsal: false,
            here: None,
        }
    }

    /// The environment that the night is to have.
    pub(super) fn env(&self) -> Option<vigil_protocol::api::Env> {
        let here = self.here.as_ref().map(|here| ("PWD".into(), here.display().to_string()));
        Some(current_env().into_iter().chain(here).collect())
    }

    pub(super) fn client(&self) -> Client {
        Client::new(&self.project.state)
    }

    pub(super) fn store(&self) -> Result<Option<Store>, Problem> {
        Store::peek(&self.project.state).map_err(Problem::could_not_tell)
    }

    pub(super) fn state(&self) -> Result<State, Problem> {
        self.store()?.map_or(Ok(State::default()), |store| store.load().map_err(Problem::could_not_tell))
    }

    pub(super) fn daemon(&self) -> Option<DaemonStatus> {
        serving::writer(&self.project.state.daemon_heartbeat()).map(|daemon| DaemonStatus { pid: daemon.pid })
    }

    pub(super) fn status(&self) -> Result<Status, Problem> {
        let (state, daemon) = (self.state()?, self.daemon());
        let mut status = state.status(daemon, self.project.state.path());
        // With no daemon, nobody has recorded who died with it.
        for agent in status.agents.iter_mut().filter(|_| status.daemon.is_none()) {
            if state.agents[&agent.name].process.host.as_ref().is_some_and(|host| !host.is_alive()) {
                (agent.state, agent.pid) = (vigil_protocol::status::AgentState::Stopped, None);
            }
        }
        self.secrets.scrub(status)
    }

    /// Makes sure that a daemon is serving this checkout.
    pub(super) fn connect(&mut self) -> Result<Client, Problem> {
        if std::env::var_os(MARKER).is_none() {
            super::upgrade::end_older_daemon(&self.project.state);
        }
        if self.client().is_up() && self.project.is_in_place() {
            return Ok(self.client());
        }
        if std::env::var_os(MARKER).is_some() {
            return Err(Problem::refused(
                "only the user can start vigil, and this command was run by an agent or a check",
            ));
        }
        self.project.read_config()?;
        let moved = self.client().is_up();
        if !self.is_rehearsal {
            self.project.create().map_err(Problem::could_not_tell)?;
        }
        let (client, state, start) = (self.client(), &self.project.state, Instant::now());
        // A daemon whose checkout has moved stops by itself.
        wait::until(START_TIMEOUT / 3, || !moved || !client.is_up());
        let failed = |cause: &dyn std::fmt::Display| {
            Problem::could_not_tell(format!("the daemon did not start: {cause}"))
        };
        let spawned =
            std::env::current_exe().and_then(|vigil| client::spawn_daemon(&vigil, state, &current_env()));
        let mut daemon = spawned.map_err(|error| failed(&error))?;
        while !client.is_up() {
            if daemon.try_wait().is_ok_and(|exit| exit.is_some_and(|exit| !exit.success())) {
                let said = fs::read_to_string(client::daemon_stderr(state)).unwrap_or_default();
                let said = said.trim().trim_start_matches("vigil: ");
                return Err(failed(&if said.is_empty() {
                    "it could not even write why; is the disk full?"
                } else {
                    said
                }));
            }
            if start.elapsed() > START_TIMEOUT {
                return Err(failed(&"it did not answer in time")
                    .next(format!("see {}", state.path().join("logs").display())));
            }
            thread::sleep(POLL / 10);
        }
        Ok(client)
    }

    pub(super) fn post<T: DeserializeOwned>(
        &mut self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T, Problem> {
        super::progress::during("One moment", || self.insist(route, body, |client| client))
    }

    /// If the daemon dies under an act, another is started and asked again. The act's id makes it happen once.
    pub(super) fn insist<T: DeserializeOwned>(
        &mut self,
        route: &str,
        body: &impl Serialize,
        adjust: fn(Client) -> Client,
    ) -> Result<T, Problem> {
        let (act, mut tries) = (Acting { act_id: Some(uuid::Uuid::new_v4().to_string()), body }, 1..TRIES);
        loop {
            let (client, daemon) = (adjust(self.connect()?), self.daemon());
            match client.try_post(route, &act) {
                Err(_) if tries.next().is_some() && wait::until(DYING, || self.daemon() != daemon) => {}
                answer => return answer?,
            }
        }
    }

    /// Does one of the user's acts in a project that exists, and prints the answer.
    pub(super) fn act(&mut self, route: &str, body: &impl Serialize) -> Outcome {
        self.require_used()?;
        let done = self.post(route, body)?;
        self.tell(&done);
        Ok(())
    }

    pub(super) fn require_used(&self) -> Outcome {
        if self.project.state.path().exists() {
            return Ok(());
        }
        let cause = format!("no night has been started in {}", self.project.root.display());
        Err(Problem::refused(cause).next("run `vigil` there, or name the project with -C DIR"))
    }

    pub(super) fn tell(&self, done: &Done) {
        if self.json { print_json(done) } else { say(&done.text) }
    }

    /// Says something that only a person needs.
    pub(super) fn remark(&self, text: impl AsRef<str>) {
        if !self.json {
            say(text);
        }
    }
}
