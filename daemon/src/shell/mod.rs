//! The daemon around the core: it feeds the core events, and carries out its effects.

mod api;
pub(crate) mod board;
pub(crate) mod command;
pub(crate) mod confine;
mod enclosures;
mod engines;
mod environment;
mod forge;
pub(crate) mod frozen;
pub(crate) mod gate;
mod goals_menu;
mod guard;
mod handlers;
mod housekeeping;
mod http;
pub(crate) mod jobs;
mod landing;
pub(crate) mod lanes;
pub(crate) mod launch;
pub(crate) mod machine;
mod masking;
pub(crate) mod notify;
pub(crate) mod panes;
mod perform;
pub(crate) mod plan_file;
mod programs;
pub(crate) mod proof;
pub(crate) mod ready;
mod review;
mod runtime;
pub(crate) mod sandbox;
mod schedules;
pub(crate) mod shield;
mod shims;
pub(crate) mod snapshot;
mod strict;
pub(crate) mod view;
mod watched;
mod web;
mod writers;

use std::{
    fs,
    os::unix::{fs::DirBuilderExt, net::UnixListener},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use parking_lot::RwLock;
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use vigil_protocol::{
    api::{Env, Problem, current_env},
    client::Client,
    places::StateDir,
    secrets::Secrets,
};

use self::runtime::{Input, Runtime};
use crate::{
    core::{Act, Answer, Event, State},
    git::Git,
    project::{self, Project},
    store::Store,
};

const TEMPORARY: [&str; 4] = ["TMPDIR", "TMP", "TEMP", "TEMPDIR"];

/// What a command calls its act, so that it can send it again. The page gives none.
type ActId = Option<String>;

/// What the loop, the effects and the API share.
pub(crate) struct Daemon {
    project: Project,
    /// Taken at the start: after an upgrade, the system no longer knows this program by its path.
    vigil: PathBuf,
    /// The environment of the shell that last ran `vigil`.
    env: RwLock<Env>,
    /// The state after the last committed step. Only the loop replaces it.
    state: RwLock<Arc<State>>,
    inputs: mpsc::Sender<Input>,
    polls: engines::Polls,
    /// Counts each step, and each start or end of a check's command.
    changed: tokio::sync::watch::Sender<u64>,
    running: board::Running,
    web: web::Web,
    shield_works: OnceLock<bool>,
    warm: proof::Warm,
    /// Shared by the commands of checks, and held alone by a run of a benchmark.
    quiet: RwLock<()>,
    /// Held by the command that waits for a build of the result.
    requests: parking_lot::Mutex<()>,
}

impl Daemon {
    /// What agents, checks and jobs get: all but what is vigil's alone.
    fn env(&self) -> Env {
        self.state().settings().withhold(self.users_env())
    }

    /// The shell's environment, over that of `env_file`.
    fn users_env(&self) -> Env {
        let mut env = self.project.read_env_file(self.state().settings()).unwrap_or_default();
        env.extend(self.env.read().clone());
        env.retain(|name, value| !TEMPORARY.contains(&&**name) || Path::new(value).is_dir());
        env
    }

    /// A shell such as nix-shell removes its own temporary folder when it ends, and the agents that run still use that.
    fn mend_temporary_folder(&self) {
        let env = self.env.read();
        for dir in TEMPORARY.iter().filter_map(|name| env.get(*name)).filter(|dir| dir.starts_with('/')) {
            let _ = fs::DirBuilder::new().mode(0o700).create(dir);
        }
    }

    fn home(&self) -> PathBuf {
        self.env.read().get("HOME").map_or("/".into(), PathBuf::from)
    }

    fn secrets(&self) -> Secrets {
        Secrets::of(&self.project.root, &self.users_env())
    }

    fn state(&self) -> Arc<State> {
        Arc::clone(&self.state.read())
    }

    fn note_change(&self) {
        self.changed.send_modify(|count| *count += 1);
    }

    /// Has the loop look at the world.
    fn bell(&self) -> impl Fn() + Clone + Send + Sync + use<> {
        let inputs = self.inputs.clone();
        move || drop(inputs.send(Input::Ring))
    }

    fn git(&self) -> Git {
        self.project.git(self.state().settings(), self.env())
    }

    /// Puts an event through the core, and returns once the step is committed.
    fn submit(&self, event: Event) -> Answer {
        let (reply, answer) = mpsc::channel();
        let _ = self.inputs.send(Input::Event(event, reply));
        answer
            .recv()
            .unwrap_or_else(|_| Err(Problem::could_not_tell("the daemon is stopping").next("run `vigil up`")))
    }

    fn act(&self, act: Act) -> Answer {
        self.submit(Event::User(act))
    }

    fn act_once(&self, id: ActId, act: Act) -> Answer {
        self.act(match id {
            Some(id) => Act::Once { id, act: Box::new(act) },
            None => act,
        })
    }
}

/// Runs the daemon until it is told to stop. If one is running already, it returns at once.
pub(crate) fn serve(state: StateDir) -> anyhow::Result<()> {
    // Leave the session of whoever started it, so that their terminal can close.
    let _ = nix::unistd::setsid();
    // A write past a file size limit should fail like one to a full disk, and not end the daemon.
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
    let project = Project::of_state(state)?;
    anyhow::ensure!(!project::is_abandoned(&project.state), "the database was moved aside");
    anyhow::ensure!(
        project.is_in_place(),
        "{} has moved; run `vigil up` where it is now",
        project.root.display()
    );
    project.state.create()?;
    end_on_panic();
    let Some(_lock) = lock(&project.state)? else { return Ok(()) };
    start_log(&project.state)?;
    let scratch = project.state.path().join("tmp");
    fs::create_dir_all(&scratch)?;
    let _ = tempfile::env::override_temp_dir(&scratch);

    let store = Store::open(&project.state)?;
    let (inputs, receiver) = mpsc::channel();
    let daemon = Arc::new(Daemon {
        vigil: std::env::current_exe()?,
        env: RwLock::new(current_env()),
        state: RwLock::new(Arc::new(store.load()?)),
        inputs,
        polls: Default::default(),
        changed: Default::default(),
        running: Default::default(),
        web: Default::default(),
        shield_works: OnceLock::new(),
        warm: Default::default(),
        quiet: Default::default(),
        requests: Default::default(),
        project,
    });
    let state = &daemon.project.state;
    daemon.follow_move();
    let runtime = Runtime::start(Arc::clone(&daemon), store, !is_this_build(state))?;
    fs::write(state.path().join(BUILD), build_stamp())?;

    let socket = state.socket();
    let _ = fs::remove_file(&socket);
    let listener =
        UnixListener::bind(&socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let server = thread::spawn({
        let daemon = Arc::clone(&daemon);
        move || api::serve(listener, daemon, stopped)
    });
    tracing::info!(version = env!("CARGO_PKG_VERSION"), project = %daemon.project.root.display(), "started");

    runtime.run(receiver);
    let was_cut_off = fs::remove_file(&socket).is_err();
    command::end_all(state);
    // A cleaner of /tmp takes the hosts' sockets too, so none of them may be left to start a daemon.
    if was_cut_off && daemon.project.is_in_place() && !daemon.state().is_down() {
        vigil_protocol::client::spawn_daemon(&daemon.vigil, state, &daemon.env.read())?;
    }
    let _ = stop.send(());
    tracing::info!("stopped");
    server.join().unwrap_or(Ok(()))
}

/// A thread that panicked would hold its lane for ever. A new daemon runs its effect again.
fn end_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        tracing::error!("{panic}");
        report(panic);
        std::process::exit(101);
    }));
}

const BUILD: &str = "daemon.build";

/// Tells one build of this program from another.
fn build_stamp() -> String {
    let meta = std::env::current_exe().and_then(fs::metadata);
    meta.and_then(|meta| Ok(format!("{} {} {:?}", env!("CARGO_PKG_VERSION"), meta.len(), meta.modified()?)))
        .unwrap_or_default()
}

/// Whether the daemon that last started was this very build.
pub(crate) fn is_this_build(state: &StateDir) -> bool {
    fs::read_to_string(state.path().join(BUILD)).is_ok_and(|stamp| stamp == build_stamp())
}

/// A host that looks at the lock holds it for an instant, and a daemon that is stopping for
/// longer. Only a daemon that answers is a reason to give way.
fn lock(state: &StateDir) -> anyhow::Result<Option<fs::File>> {
    let (client, start) = (Client::new(state), Instant::now());
    loop {
        match state.try_lock()? {
            Some(lock) => return Ok(Some(lock)),
            None if client.is_up() => return Ok(None),
            None if start.elapsed() > Duration::from_secs(20) => {
                anyhow::bail!("another daemon holds the lock, and does not answer")
            }
            None => thread::sleep(Duration::from_millis(20)),
        }
    }
}

fn start_log(state: &StateDir) -> anyhow::Result<()> {
    let dir = state.path().join("logs");
    fs::create_dir_all(&dir)?;
    let daily = RollingFileAppender::builder().rotation(Rotation::DAILY).max_log_files(7);
    let log = daily.filename_prefix("daemon").filename_suffix("log").build(dir)?;
    // Reporting a failed write on a full disk would fail too, and panic.
    tracing_subscriber::fmt()
        .log_internal_errors(false)
        .with_writer(log)
        .with_ansi(false)
        .with_target(false)
        .init();
    Ok(())
}
