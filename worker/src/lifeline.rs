//! A host outlives the daemon, and starts it again.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use vigil_protocol::{
    api::Env,
    client,
    places::StateDir,
    process::{Exits, ProcessId},
    serving,
};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub(crate) struct Lifeline {
    state: StateDir,
    /// Taken at the start: after an upgrade, the system no longer knows this program by its path.
    vigil: PathBuf,
    last_start: Option<Instant>,
    pause: Duration,
    daemon: Option<ProcessId>,
    exits: Exits,
    /// The daemons that this host started, which are its children and not the agent's.
    pub started: Vec<u32>,
}

impl Lifeline {
    pub(crate) fn new(state: StateDir, vigil: PathBuf, ring: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            daemon: None,
            exits: Exits::new(ring),
            state,
            vigil,
            last_start: None,
            pause: FIRST_PAUSE,
            started: Vec::new(),
        }
    }

    pub(crate) fn is_served(&self) -> bool {
        self.daemon.is_some()
    }

    /// Starts the daemon if it has died and the user did not stop it.
    pub(crate) fn tend(&mut self, env: &Env) {
        let since_start = self.last_start.map_or(Duration::MAX, |at| at.elapsed());
        self.daemon = self.daemon.take().or_else(|| serving::writer(&self.state.daemon_heartbeat()));
        if !self.exits.ended(self.daemon.iter()).is_empty() {
            self.daemon = None;
        }
        if self.is_served() {
            if since_start > self.pause * 10 {
                self.pause = FIRST_PAUSE;
            }
            return;
        }
        if since_start < self.pause
            || self.state.down_flag().exists()
            || !matches!(self.state.try_lock(), Ok(Some(_)))
        {
            return;
        }
        self.last_start = Some(Instant::now());
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        self.started.extend(client::spawn_daemon(&self.vigil, &self.state, env).map(|daemon| daemon.id()));
    }
}
