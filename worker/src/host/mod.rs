//! `vigil host`: runs one agent in a pane, and stands between it and the intercom.

mod passes;
mod verdicts;

use std::collections::BTreeSet;
use std::{
    fmt::Display,
    fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::{Duration, Instant},
};

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};
use vigil_protocol::{
    AgentName, RunId,
    allowance::Window,
    api::{self, Env, Hello, Launch, MenuChoice},
    client::Client,
    digest::Spend,
    files,
    message::{AgentEvent, Model, Stage, Waste},
    places::StateDir,
    secrets::Secrets,
    serving::Heartbeat,
    text,
};

use self::passes::Passes;
use crate::{
    adapter::{Adapter, Native, Order, Start},
    agent_process::{AgentProcess, Exit},
    fence::Bounds,
    lifeline::Lifeline,
    login::Login,
    person::Person,
    postman::Postman,
    refine::{self, Candidate, Ground},
    transcript::Transcript,
    waste::Watcher,
};

/// How often the host looks around while something is under way, and while nothing is.
const TICK: Duration = Duration::from_secs(1);
const IDLE_TICK: Duration = Duration::from_secs(10);
/// The least time between signs of life that carry no news.
const PULSE: Duration = Duration::from_secs(10);
/// How long a new host waits for a daemon that died just after opening its pane.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(30);

/// These describe the pane. The shell that ran `vigil` had its own, for another terminal.
const PANE_VARIABLES: [&str; 12] = [
    "TERM",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "TMUX",
    "TMUX_PANE",
    "COLUMNS",
    "LINES",
    "HERDR_ENV",
    "HERDR_SOCKET_PATH",
    "HERDR_PANE_ID",
    "HERDR_TAB_ID",
    "HERDR_WORKSPACE_ID",
];

enum Input {
    Native(Native),
    Order(Order),
    Signal(i32),
    /// There may be mail, or the daemon has ended.
    Ring,
}

/// Runs `agent` until it ends or the host is told to stop, then reports how it ended.
pub fn run(state: StateDir, agent: AgentName, run: RunId) -> anyhow::Result<()> {
    let mut postman = Postman::new(&state, agent, run)?;
    let exit = serve(&state, agent, run, &mut postman)
        .unwrap_or_else(|error| Exit { clean: false, cause: format!("could not start: {error:#}") });
    let _ = fs::remove_dir_all(state.run_sockets(run));
    // The pane may be gone, and the report matters more.
    let _ = writeln!(io::stdout(), "\r\n[vigil] {agent} {}.\r", text::inert(&exit.cause));
    postman.tell(AgentEvent::Exited { clean: exit.clean, cause: exit.cause });
    Ok(())
}

fn serve(state: &StateDir, agent: AgentName, run: RunId, postman: &mut Postman) -> anyhow::Result<Exit> {
    let (sender, inputs) = mpsc::channel();
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGTERM])?;
    let forward = sender.clone();
    thread::spawn(move || signals.forever().try_for_each(|signal| forward.send(Input::Signal(signal)).ok()));
    let bell = sender.clone();
    let ring = move || drop(bell.send(Input::Ring));
    let _watch = postman.inbox.watch(ring.clone());

    let vigil = std::env::current_exe()?;
    let mut lifeline = Lifeline::new(state.clone(), vigil.clone(), ring);
    let mut launch = fetch_launch(state, &Hello { agent, run }, &mut lifeline)?;
    let mut adapter = crate::kinds::for_kind(launch.kind);
    let dir = state.agent_dir(agent);
    fs::create_dir_all(&dir)?;
    let sockets = state.run_sockets(run).join("io");
    let _ = fs::remove_dir_all(state.run_sockets(run));
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&sockets)?;
    let login = crate::kinds::equip(&mut launch, &dir, &sockets)?;
    let natives = sender.clone();
    let command = adapter.start(Start {
        launch: &Launch { env: pane_env(&launch), ..launch.clone() },
        headless: false,
        vigil: &vigil,
        marker: &state.marker(run),
        program: &crate::kinds::program(&launch)?,
        dir: &dir,
        socket: sockets.join("host"),
        on_native: Box::new(move |native| drop(natives.send(Input::Native(native)))),
    })?;
    let process = AgentProcess::spawn(command, state.marker(run))
        .with_context(|| format!("cannot run the agent in {}", launch.cwd.display()))?;
    if let Some(process) = process.id() {
        postman.tell(AgentEvent::Spawned { process });
    }

    postman.controls = launch.controls;
    let mut host = Host {
        person: Person::new(state, agent, run),
        own_tools: launch.tools.into_iter().map(|tool| tool.name).collect(),
        cwd: launch.cwd.clone(),
        project: launch.project,
        state,
        agent,
        postman,
        adapter,
        process,
        lifeline,
        bounds: Bounds::new(
            launch.fence,
            &launch.cwd,
            launch.env.get("HOME").map_or("/", String::as_str).as_ref(),
        ),
        env: launch.env,
        for_daemon: launch.for_daemon,
        sender,
        transcript: Transcript::default(),
        waste: Watcher::default(),
        petitioned: BTreeSet::new(),
        passes: Passes::new(launch.gate),
        socket: sockets.join("host"),
        login,
        allowance: Vec::new(),
        connected: false,
        in_turn: false,
        last_pulse: (Instant::now(), Spend::default()),
        last_cpu: (Instant::now(), 0),
    };
    let exit = host.run(&inputs);
    host.process.end(state, &host.lifeline.started);
    host.follow_transcript();
    host.sync_login();
    Ok(exit)
}

fn fetch_launch(state: &StateDir, hello: &Hello, lifeline: &mut Lifeline) -> anyhow::Result<Launch> {
    let (client, start) = (Client::new(state), Instant::now());
    loop {
        match client.post("/v1/host/launch", hello) {
            Err(_) if !client.is_up() && start.elapsed() < DAEMON_TIMEOUT => {}
            reply => return Ok(reply?),
        }
        lifeline.tend(&api::current_env());
        thread::sleep(TICK / 10);
    }
}

fn pane_env(launch: &Launch) -> Env {
    let of_the_pane = |name: &String| PANE_VARIABLES.contains(&name.as_str());
    let mut env: Env = launch.env.clone().into_iter().filter(|(name, _)| !of_the_pane(name)).collect();
    env.extend(api::current_env().into_iter().filter(|(name, _)| of_the_pane(name)));
    env.insert("PWD".into(), launch.cwd.display().to_string());
    env
}

struct Host<'a> {
    state: &'a StateDir,
    agent: AgentName,
    postman: &'a mut Postman,
    adapter: Box<dyn Adapter>,
    process: AgentProcess,
    lifeline: Lifeline,
    env: Env,
    for_daemon: Env,
    sender: Sender<Input>,
    transcript: Transcript,
    waste: Watcher,
    person: Person,
    /// vigil's own tools, which need no permission unless they run a command.
    own_tools: Vec<String>,
    cwd: PathBuf,
    project: PathBuf,
    bounds: Bounds,
    /// The calls of this turn that vigil's own rules put to somebody.
    petitioned: BTreeSet<String>,
    passes: Passes,
    socket: PathBuf,
    login: Option<Login>,
    /// As the daemon was last told.
    allowance: Vec<Window>,
    connected: bool,
    in_turn: bool,
    last_pulse: (Instant, Spend),
    last_cpu: (Instant, u64),
}

impl Host<'_> {
    fn run(&mut self, inputs: &Receiver<Input>) -> Exit {
        let mut heartbeat = Heartbeat::default();
        loop {
            // A heartbeat that cannot be written reads as stale, which is the report.
            let _ = heartbeat.beat(&self.state.heartbeat(self.agent), Timestamp::now());
            let is_busy = self.in_turn
                || self.postman.is_waiting()
                || self.person.is_waiting()
                || !self.lifeline.is_served();
            let timeout = if self.postman.is_petitioning() {
                TICK / 5
            } else if is_busy {
                TICK
            } else {
                IDLE_TICK
            };
            match inputs.recv_timeout(timeout) {
                Ok(Input::Native(Native::Lost { what })) => {
                    return Exit { clean: false, cause: format!("lost {what}") };
                }
                Ok(Input::Native(Native::Hampered { what })) if !self.postman.controls.attended => {
                    return Exit { clean: false, cause: format!("lost {what}") };
                }
                Ok(Input::Native(native)) => self.hear(native),
                Ok(Input::Order(order)) => self.adapter.order(order),
                Ok(Input::Signal(SIGCHLD)) => {
                    if let Some(exit) = self.process.reap() {
                        return exit;
                    }
                }
                Ok(Input::Signal(SIGHUP)) => return Exit { clean: false, cause: "lost its pane".into() },
                Ok(Input::Signal(_)) => return Exit { clean: true, cause: "was stopped".into() },
                Ok(Input::Ring) | Err(_) => {}
            }
            // No hook or tool can reach the host without it, and a cleaner of /tmp may take it.
            if !self.socket.exists() {
                return Exit { clean: false, cause: "lost its socket".into() };
            }
            self.sync_login();
            self.person.flush();
            if self.connected {
                self.postman.collect().into_iter().for_each(|order| self.order(order));
            }
            self.passes.write(&self.postman.controls.rules);
            if self.in_turn {
                // A call that the agent itself refuses reaches no hook, and its request is only in the transcript.
                self.follow_transcript();
            }
            self.watch_children();
            self.lifeline.tend(&self.for_daemon);
        }
    }

    fn sync_login(&mut self) {
        // What cannot be passed on now is at the next look.
        let _ = self.login.as_mut().map(Login::sync);
    }

    fn order(&mut self, order: Order) {
        self.passes.overhear(&order);
        self.passes.write(&self.postman.controls.rules);
        self.adapter.order(order);
    }

    fn note_model(&mut self, model: Option<&Model>) {
        self.postman.unpriced = model.is_some_and(|model| model.unpriced);
    }

    fn hear(&mut self, native: Native) {
        match native {
            Native::Hello { mut session, priced_apart } => {
                self.connected = true;
                self.postman.reconnected();
                self.note_model(session.model.as_ref());
                self.adapter.order(Order::Hold { on: self.postman.is_held() });
                self.transcript = Transcript::new(session.file.clone(), priced_apart);
                self.transcript.secrets = Secrets::of(&self.project, &self.env);
                self.transcript.catch_up(self.adapter.reader().fold);
                self.save_digest();
                session.spend = self.transcript.spend();
                self.last_pulse.1 = session.spend;
                self.waste.count_from(session.spend.requests);
                self.postman.tell(AgentEvent::Connected(session));
            }
            Native::Event { event } => {
                self.follow_transcript();
                match &event {
                    AgentEvent::ModelChanged { model } if self.postman.controls.priced_only => {
                        self.note_model(Some(model));
                        self.adapter.order(Order::Hold { on: self.postman.is_held() });
                    }
                    AgentEvent::ModelChanged { model } => self.note_model(Some(model)),
                    AgentEvent::TurnStarted => (self.in_turn, self.last_cpu.0) = (true, Instant::now()),
                    AgentEvent::TurnEnded { .. } => {
                        self.in_turn = false;
                        self.petitioned.clear();
                        self.passes.end(None);
                        if self.waste.take_progress() {
                            self.postman.tell(AgentEvent::Progress);
                        }
                    }
                    // With something new to go on, the same call may have a new answer.
                    AgentEvent::Receipt { stage: Stage::InContext, .. } => self.waste.forgive(),
                    _ => {}
                }
                self.postman.tell(event);
            }
            Native::Call { call, tool, arguments } => {
                self.follow_transcript();
                self.postman.call(call, tool, arguments);
            }
            Native::Using { call, using, unguarded } => self.judge(call, using, unguarded),
            Native::Wants { call, using, escapes } => self.permit(call, using, escapes),
            Native::Question { call, text } => self.forward(call, text),
            Native::Spent { spend } => {
                self.transcript.apart += spend;
                self.follow_transcript();
            }
            Native::Allowance { windows } if !windows.is_empty() && windows != self.allowance => {
                self.allowance.clone_from(&windows);
                self.postman.tell(AgentEvent::Allowance { windows });
            }
            Native::Allowance { .. } | Native::Hampered { .. } | Native::Lost { .. } => {}
            Native::Skipped => self.transcript.digest.skipped_rows += 1,
            Native::Used { call, failed } => {
                self.passes.end(Some(&call));
                if let Some(waste) = self.waste.used(&call, failed) {
                    self.report(waste);
                }
            }
            Native::Abandoned { call } => self.postman.abandon(&call),
            Native::Chose { nonce, option } => {
                self.person.chose(MenuChoice { nonce, option }, self.orderer())
            }
            Native::Typed { text } => {
                self.waste.forgive();
                self.postman.tell(AgentEvent::HumanSpoke);
                self.person.typed(&text);
            }
            Native::Command { call, line } => self.person.commanded(call, line, self.orderer()),
            Native::Refine { call, wish, rows, trusted } => {
                let (root, plan) = (self.cwd.clone(), self.postman.controls.plan.clone());
                let ground =
                    Ground { root, trusted, plan, conversation: (self.adapter.reader().conversation)(&rows) };
                self.answer(call, refine::prepare(&wish, &ground));
            }
            Native::Refined { call, draft, reply } => self.answer(call, Candidate::new(&draft, &reply)),
            Native::RefineSettings { call, save } => {
                let file = self.state.refine_settings();
                let saved = save.map_or(Ok(()), |settings| files::write_json(&file, &settings));
                self.answer(call, saved.map(|()| refine::Settings::read(&file)));
            }
            Native::Alive { context } => {
                self.transcript.digest.context = context.or(self.transcript.digest.context);
                self.follow_transcript();
                if self.last_pulse.0.elapsed() > PULSE {
                    self.pulse();
                }
            }
        }
    }

    fn report(&mut self, waste: Waste) {
        self.follow_transcript();
        self.save_digest();
        self.postman.tell(AgentEvent::Wasting { waste });
    }

    /// Lets another thread give the agent an order.
    fn orderer(&self) -> impl FnOnce(Order) + Send + use<> {
        let sender = self.sender.clone();
        move |order| drop(sender.send(Input::Order(order)))
    }

    fn answer(&mut self, call: String, answer: Result<impl Serialize, impl Display>) {
        let body =
            answer.map_or_else(|problem| json!({ "problem": problem.to_string() }), |body| json!(body));
        self.adapter.order(Order::Answer { call, body });
    }

    fn follow_transcript(&mut self) {
        if self.transcript.catch_up(self.adapter.reader().fold) {
            self.save_digest();
        }
        if self.transcript.spend() != self.last_pulse.1 {
            self.pulse();
            if let Some(waste) = self.waste.requested(self.last_pulse.1.requests) {
                self.report(waste);
            }
        }
    }

    fn save_digest(&mut self) {
        self.waste.write_into(&mut self.transcript.digest);
        // The next row saves it again.
        let _ = files::write_json(&self.state.digest(self.agent), &self.transcript.digest);
    }

    /// A quiet command that keeps computing is alive, however long it takes.
    fn watch_children(&mut self) {
        if self.in_turn {
            self.process.remember_children();
        }
        if !self.in_turn || self.last_pulse.0.elapsed() < PULSE || self.last_cpu.0.elapsed() < PULSE {
            return;
        }
        let cpu = self.process.children_cpu();
        if std::mem::replace(&mut self.last_cpu, (Instant::now(), cpu)).1 != cpu {
            self.pulse();
        }
    }

    fn pulse(&mut self) {
        let spend = self.transcript.spend();
        self.last_pulse = (Instant::now(), spend);
        self.postman.tell(AgentEvent::Pulse { spend });
    }
}
