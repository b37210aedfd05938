//! The one loop that owns the state: look at the world, step for all that is new, commit once, start the effects.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use vigil_protocol::{
    api::Problem, files, intercom::Mailbox, message::ToDaemon, process::Exits, secrets::Secrets,
    serving::Heartbeat, status::LogKind, text,
};

use super::{
    Daemon,
    jobs::JobWatch,
    lanes::{Finished, Lane, Lanes},
    machine::{self, Awake},
    masking::masked,
    notify, plan_file,
    watched::Watched,
};
use crate::{
    core::{self, Act, Answer, Clock, Event, State},
    store::{Changes, Store},
};

/// How often the loop looks around when nothing rings. A process that ends rings, and so does a file that changes.
const TICK: Duration = Duration::from_secs(5);
/// How long the loop waits before it tries again to write.
const RETRY: Duration = Duration::from_secs(1);
/// The most mail in one commit, so that a flood of it keeps the user waiting no longer than that takes.
const MOST_MAIL: usize = 500;

/// A gap this long between two looks means that the machine slept, or that its clock was set.
const JUMP: SignedDuration = SignedDuration::from_secs(30);
/// How long a daemon that was started for one command, on a night that is down, waits for another.
const LINGER: Duration = Duration::from_secs(20);

pub(super) enum Input {
    Event(Event, mpsc::Sender<Answer>),
    Finished(Finished),
    /// Something on disk, or in the process table, may have changed.
    Ring,
}

pub(super) struct Runtime {
    daemon: Arc<Daemon>,
    store: Store,
    mailbox: Mailbox<ToDaemon>,
    lanes: Lanes,
    /// Results that are not committed yet. They stay here while the disk is full.
    finished: Vec<Finished>,
    config: Watched,
    plan: Watched,
    heartbeat: Heartbeat,
    jobs: JobWatch,
    exits: Exits,
    awake: Awake,
    sidebar: mpsc::SyncSender<()>,
    topic: mpsc::SyncSender<()>,
    last_look: Timestamp,
    /// If the night is down by then, the daemon ends.
    linger_until: Instant,
    /// Whether the last look failed. The user is told when that begins.
    failing: bool,
}

/// Steps on a copy of the state, which becomes the state only once it is on disk.
struct Batch<'a> {
    daemon: &'a Daemon,
    before: Arc<State>,
    stepped: Option<(State, Secrets, TimeZone)>,
    changes: Changes,
}

impl Batch<'_> {
    fn state(&self) -> &State {
        self.stepped.as_ref().map_or(&self.before, |(state, ..)| state)
    }

    fn step(&mut self, event: Event) -> Answer {
        let (state, secrets, zone) = self
            .stepped
            .get_or_insert_with(|| (State::clone(&self.before), self.daemon.secrets(), TimeZone::system()));
        let clock = Clock { now: Timestamp::now(), zone: zone.clone() };
        let mut outcome = core::step(state, &clock, masked(event, secrets));
        outcome.log.iter_mut().for_each(|note| note.text = secrets.mask(&note.text).into());
        outcome.replaced = outcome.replaced.and_then(|report| {
            secrets.scrub(report).inspect_err(|problem| tracing::error!("{problem}")).ok()
        });
        let answer = outcome.answer.take();
        self.changes.steps.push((state.counters.night, clock.now, outcome));
        answer.unwrap_or_else(|| Ok(String::new()))
    }
}

impl Runtime {
    /// Takes up where the last daemon left off, unfinished effects included.
    pub(super) fn start(daemon: Arc<Daemon>, store: Store, new_build: bool) -> anyhow::Result<Self> {
        let mut runtime = Self {
            mailbox: daemon.project.state.daemon_mailbox()?,
            lanes: Lanes::default(),
            finished: Vec::new(),
            config: Watched::default(),
            plan: Watched::default(),
            heartbeat: Heartbeat::default(),
            jobs: JobWatch::default(),
            exits: Exits::new(daemon.bell()),
            awake: Awake::default(),
            sidebar: super::panes::sidebar::follow(Arc::clone(&daemon)),
            topic: notify::topic::follow(Arc::clone(&daemon)),
            last_look: Timestamp::now(),
            linger_until: Instant::now() + LINGER,
            failing: false,
            store,
            daemon,
        };
        runtime.lanes.queue(runtime.store.pending()?);
        let project = runtime.daemon.project.clone();
        runtime.heartbeat.beat(&project.state.daemon_heartbeat(), Timestamp::now())?;
        runtime.look(vec![
            Event::Started { places: project.places(), new_build },
            Event::ConfigRead(project.read_config().map_err(|problem| problem.cause)),
        ])?;
        Ok(runtime)
    }

    pub(super) fn run(mut self, inputs: mpsc::Receiver<Input>) {
        let (project, bell) = (&self.daemon.project, self.daemon.bell());
        let folders: Vec<PathBuf> = project
            .config_files()
            .iter()
            .filter_map(|file| Some(file.parent()?.into()))
            .chain([project.plans()])
            .collect();
        let _watches = [self.mailbox.watch(bell.clone()), files::watch(&folders, bell)];
        // Mail may have come since the first look, with nobody watching.
        let _ = self.daemon.inputs.send(Input::Ring);
        while self.should_run() {
            self.lanes.start(&self.daemon);
            let (first, mut events, mut askers) =
                (inputs.recv_timeout(self.longest_sleep()).ok(), Vec::new(), Vec::new());
            for input in first.into_iter().chain(inputs.try_iter().take(100_000)) {
                match input {
                    Input::Event(event, asker) => {
                        let stops = matches!(event, Event::User(Act::Down { .. }));
                        self.linger_until = Instant::now() + if stops { Duration::ZERO } else { LINGER };
                        events.push(event);
                        askers.push(asker);
                    }
                    Input::Finished(finished) => self.finished.push(finished),
                    Input::Ring => {}
                }
            }
            // What failed because the checkout has moved is no result. The next daemon runs it again.
            if !self.daemon.project.is_in_place() {
                return;
            }
            match self.look(events) {
                Ok(answers) => {
                    askers.iter().zip(answers).for_each(|(asker, answer)| drop(asker.send(answer)));
                    // A step that saves nothing succeeds on a full disk too, as while a worker is in a long turn.
                    let full = machine::full_disk(self.daemon.project.state.path());
                    match full.filter(|_| self.daemon.state().is_moving()) {
                        Some(words) => self.tell_of_disk(&words),
                        None => self.failing = false,
                    }
                }
                Err(error) => {
                    let unsaved = Problem::could_not_tell(&error)
                        .next("nothing was changed; free some disk space, and try again");
                    askers.iter().for_each(|asker| drop(asker.send(Err(unsaved.clone()))));
                    self.tell_of_disk(&format!(
                        "{error:#}. The night stands still until there is disk space"
                    ));
                    // Nothing can be saved, so nothing is done. Events wait where they are until it can.
                    thread::sleep(RETRY);
                    let _ = self.daemon.inputs.send(Input::Ring);
                }
            }
            let state = self.daemon.state();
            if let Some(words) =
                self.awake.set(state.settings().power.keep_awake && state.is_moving(), || self.daemon.env())
            {
                let _ = self
                    .daemon
                    .inputs
                    .send(Input::Event(Event::Warning(LogKind::Power, words), mpsc::channel().0));
            }
        }
    }

    /// Notifies the user once, without the database.
    fn tell_of_disk(&mut self, words: &str) {
        if !std::mem::replace(&mut self.failing, true) {
            tracing::error!("{words}");
            let daemon = Arc::clone(&self.daemon);
            let text = crate::render::notice(&daemon.project.root, words);
            thread::spawn(move || {
                daemon.notify("disk", notify::Notice { words: &text, ..Default::default() })
            });
        }
    }

    fn should_run(&self) -> bool {
        // Without its socket nobody can reach this daemon, so it makes way for one that they can.
        let reachable = self.daemon.project.state.socket().exists() && self.daemon.project.is_in_place();
        let closing = |lane: Lane| matches!(lane, Lane::Panes | Lane::Mail(_) | Lane::Plan);
        reachable
            && (!self.daemon.state().is_down()
                || self.daemon.state().result.request.is_some()
                || Instant::now() < self.linger_until
                || self.lanes.in_use().any(closing))
    }

    /// Capped, because this sleep does not count the time that the machine is suspended.
    fn longest_sleep(&self) -> Duration {
        let state = self.daemon.state();
        let deadline = state
            .next_deadline()
            .map(|at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
        let waits = [
            state.night.as_ref().and(self.plan.settling()),
            self.config.settling(),
            JobWatch::pace(&state),
            deadline,
        ];
        waits.into_iter().flatten().fold(TICK, Duration::min)
    }

    /// Steps for each way in which the world differs from the state, and for these events, whose answers it returns.
    fn look(&mut self, events: Vec<Event>) -> anyhow::Result<Vec<Answer>> {
        let (daemon, now) = (Arc::clone(&self.daemon), Timestamp::now());
        if let Err(error) = self.heartbeat.beat(&daemon.project.state.daemon_heartbeat(), now) {
            tracing::warn!("cannot write the heartbeat: {error}");
        }
        daemon.mend_temporary_folder();
        let mut batch =
            Batch { daemon: &daemon, before: daemon.state(), stepped: None, changes: Changes::default() };
        // This comes before any other step, in which every deadline would seem to have been missed.
        let gap = now.duration_since(self.last_look);
        let jump = (gap.abs() > JUMP).then_some(Event::ClockJumped(gap));
        let results = self.finished.iter().filter_map(|finished| finished.result.clone());
        jump.into_iter().chain(results).for_each(|event| drop(batch.step(event)));
        batch.changes.finished = self.finished.iter().map(|finished| finished.id).collect();
        let answers = events.into_iter().map(|event| batch.step(event)).collect();

        // Hosts are looked at before their mail is read, so that a host's last words come first.
        let state = batch.state();
        let hosts = state.agents.values().filter_map(|agent| agent.process.host.as_ref());
        let ended = self.exits.ended(
            hosts.chain(state.jobs.iter().filter(|job| job.is_live()).filter_map(|job| job.process.as_ref())),
        );
        let gone = state
            .agents
            .iter()
            .filter(|(_, agent)| agent.process.host.as_ref().is_some_and(|host| ended.contains(host)));
        let mut gone: Vec<Event> =
            gone.map(|(name, agent)| Event::HostGone { agent: *name, run: agent.process.run }).collect();
        let homeless =
            state.agents.iter().filter(|(_, agent)| agent.is_up() && super::proof::has_vanished(&agent.cwd));
        gone.extend(homeless.map(|(name, agent)| Event::FolderGone { agent: *name, run: agent.process.run }));
        let (mut read, mut mail) = (Vec::new(), Vec::new());
        for found in self.mailbox.queued()?.take(MOST_MAIL) {
            read.extend(found.as_ref().ok().map(|envelope| envelope.id.clone()));
            match (found.map(|envelope| envelope.body), mail.last_mut()) {
                (Ok(message), Some(Event::Routine(run))) if message.event.is_routine() => run.push(message),
                (Ok(message), _) if message.event.is_routine() => mail.push(Event::Routine(vec![message])),
                (Ok(message), _) => mail.push(Event::Agent(message)),
                (Err(malformed), _) => mail.push(Event::BadMail(malformed.to_string())),
            }
        }
        if read.len() == MOST_MAIL {
            gone.clear();
            let _ = daemon.inputs.send(Input::Ring);
        }
        mail.into_iter()
            .chain(gone)
            .chain(self.jobs.news(&daemon, &batch.before))
            .for_each(|event| drop(batch.step(event)));

        let config = self.config.changed(&daemon.project.config_files());
        if config {
            drop(
                batch.step(Event::ConfigRead(daemon.project.read_config().map_err(|problem| problem.cause))),
            );
        }
        let plan = batch
            .state()
            .night
            .as_ref()
            .filter(|night| self.plan.changed_in(night.number, &night.path))
            .map(|night| night.path.clone());
        if let Some(path) = plan.clone() {
            drop(batch.step(Event::PlanRead { file: plan_file::look(&path), path }));
        }
        if batch.state().next_deadline().is_some_and(|at| at <= Timestamp::now()) {
            drop(batch.step(Event::Tick));
        }

        self.commit(batch)?;
        self.last_look = now;
        self.finished.drain(..).for_each(|finished| self.lanes.release(finished));
        [(config, &mut self.config), (plan.is_some(), &mut self.plan)]
            .into_iter()
            .filter(|(read, _)| *read)
            .for_each(|(_, file)| file.seen());
        // One that stays is read again, and its `seq` says that it has been heard.
        read.iter().for_each(|id| drop(self.mailbox.discard(id)));
        Ok(answers)
    }

    fn commit(&mut self, Batch { before, stepped, changes, .. }: Batch<'_>) -> anyhow::Result<()> {
        let mut state = stepped.map(|(state, ..)| state);
        if state.is_some() || !changes.finished.is_empty() {
            self.lanes.queue(self.store.commit(&before, state.as_mut(), &changes)?);
        }
        let Some(state) = state else { return Ok(()) };
        for note in changes.steps.iter().flat_map(|(.., outcome)| &outcome.log) {
            tracing::info!(kind = %note.kind, "{}", text::line(&text::head(&note.text, 600), 300));
        }
        let flag = self.daemon.project.state.down_flag();
        // Without the flag a host starts a daemon, which finds the night down and ends again.
        let _ = if state.is_down() { fs::write(flag, "") } else { fs::remove_file(flag) };
        let is_in_herdr = state
            .agents
            .values()
            .any(|agent| agent.process.pane.as_ref().is_some_and(|pane| pane.terminal.is_some()));
        let takes_replies = state.settings().notify.replies;
        *self.daemon.state.write() = Arc::new(state);
        if takes_replies {
            let _ = self.topic.try_send(());
        }
        if is_in_herdr {
            let _ = self.sidebar.try_send(());
        }
        self.daemon.note_change();
        Ok(())
    }
}
