//! The one loop that owns the state: look at the world, step, commit, start the effects.

use std::{
    collections::{BTreeSet, VecDeque},
    fs,
    sync::{Arc, PoisonError, mpsc},
    thread,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use vigil_protocol::{
    api::Problem,
    files,
    intercom::Mailbox,
    message::{AgentEvent, ToDaemon},
    secrets::Secrets,
    serving::Heartbeat,
};

use super::{Daemon, jobs::JobWatch, machine::Awake, notify, perform, plan_file, watched::Watched};
use crate::{
    core::{self, Act, Answer, Clock, Event, JobNews, Lane, Outcome, State},
    store::{Pending, Store},
};

/// How often the loop looks around when nothing rings.
const TICK: Duration = Duration::from_secs(1);
/// How long an effect that could not write its file waits before it tries again.
const RETRY: Duration = Duration::from_secs(3);

/// A gap this long between two looks means that the machine slept, or that its clock was set.
const JUMP: SignedDuration = SignedDuration::from_secs(30);
/// How long a daemon that was started for one command, on a night that is down, waits for another.
const LINGER: Duration = Duration::from_secs(20);

pub(super) enum Input {
    Event(Event, mpsc::Sender<Answer>),
    Finished(Finished),
    /// Something on disk may have changed.
    Ring,
}

pub(super) struct Finished {
    id: i64,
    lane: Lane,
    result: Option<Event>,
}

pub(super) struct Runtime {
    daemon: Arc<Daemon>,
    store: Store,
    mailbox: Mailbox<ToDaemon>,
    waiting: VecDeque<Pending>,
    busy: BTreeSet<Lane>,
    /// Results that are not committed yet. They stay here while the disk is full.
    finished: VecDeque<Finished>,
    config: Watched,
    plan: Watched,
    heartbeat: Heartbeat,
    jobs: JobWatch,
    awake: Awake,
    sidebar: std::sync::mpsc::SyncSender<()>,
    last_look: Timestamp,
    /// If the night is down by then, the daemon ends.
    linger_until: Instant,
    /// Whether the last look failed. The user is told when that begins.
    failing: bool,
}

impl Runtime {
    /// Takes up where the last daemon left off, unfinished effects included.
    pub(super) fn start(daemon: Arc<Daemon>, store: Store) -> anyhow::Result<Self> {
        let mut runtime = Self {
            mailbox: daemon.project.state.daemon_mailbox()?,
            waiting: store.pending()?.into(),
            busy: BTreeSet::new(),
            finished: VecDeque::new(),
            config: Watched::default(),
            plan: Watched::default(),
            heartbeat: Heartbeat::default(),
            jobs: JobWatch::default(),
            awake: Awake::default(),
            sidebar: super::panes::sidebar::follow(Arc::clone(&daemon)),
            last_look: Timestamp::now(),
            linger_until: Instant::now() + LINGER,
            failing: false,
            store,
            daemon,
        };
        let project = runtime.daemon.project.clone();
        runtime.heartbeat.beat(&project.state.daemon_heartbeat(), Timestamp::now())?;
        runtime.step(Event::Started(project.places()), None)?;
        runtime.step(Event::ConfigRead(project.read_config().map_err(|problem| problem.cause)), None)?;
        runtime.look()?;
        Ok(runtime)
    }

    pub(super) fn run(mut self, inputs: mpsc::Receiver<Input>) {
        let ring = || {
            let inputs = self.daemon.inputs.clone();
            move || drop(inputs.send(Input::Ring))
        };
        let _watches = [self.mailbox.watch(ring()), files::watch(&self.daemon.project.plans(), ring())];
        while self.should_run() {
            self.start_effects();
            let first = inputs.recv_timeout(self.patience()).ok();
            for input in first.into_iter().chain(inputs.try_iter().take(100)) {
                match input {
                    Input::Event(event, reply) => drop(reply.send(self.answer(event))),
                    Input::Finished(finished) => self.finished.push_back(finished),
                    Input::Ring => {}
                }
            }
            match self.look() {
                Ok(()) => self.failing = false,
                Err(error) => self.stand_still(&error),
            }
            let state = self.daemon.state();
            self.awake.set(state.settings.power.keep_awake && state.is_moving(), || self.daemon.env());
        }
    }

    /// Nothing can be saved, so nothing is done. Events wait where they are until it can.
    fn stand_still(&mut self, error: &anyhow::Error) {
        if !std::mem::replace(&mut self.failing, true) {
            tracing::error!("{error:#}");
            let daemon = Arc::clone(&self.daemon);
            let text = core::notice_text(
                &daemon.project.root,
                &format!("{error:#}. The night stands still until there is disk space"),
            );
            thread::spawn(move || {
                notify::send(
                    &daemon.project,
                    "disk",
                    &daemon.env(),
                    &daemon.state().settings.notify,
                    &text,
                    None,
                    notify::TRIES,
                )
            });
        }
        thread::sleep(TICK);
    }

    fn should_run(&self) -> bool {
        // Without its socket nobody can reach this daemon, so it makes way for one that they can.
        let reachable = self.daemon.project.state.socket().exists() && self.daemon.project.is_in_place();
        let closing = |lane: Lane| matches!(lane, Lane::Panes | Lane::Mail | Lane::Plan);
        let mut lanes =
            self.busy.iter().copied().chain(self.waiting.iter().map(|pending| pending.effect.lane()));
        reachable && (!self.daemon.state().down || Instant::now() < self.linger_until || lanes.any(closing))
    }

    /// Capped, because this sleep does not count the time that the machine is suspended.
    fn patience(&self) -> Duration {
        let plan = self.daemon.state().night.as_ref().and(self.plan.settling());
        let settling = plan.into_iter().chain(self.config.settling());
        let deadline = self.daemon.state().next_deadline().map(|at| at.duration_since(Timestamp::now()));
        settling.chain(deadline.map(|wait| wait.try_into().unwrap_or_default())).fold(TICK, Duration::min)
    }

    fn answer(&mut self, event: Event) -> Answer {
        let stops = matches!(event, Event::User(Act::Down { .. }));
        self.linger_until = Instant::now() + if stops { Duration::ZERO } else { LINGER };
        let outcome = self.notice_jump().and_then(|()| self.step(event, None));
        let unsaved = |error| {
            Problem::could_not_tell(error).next("nothing was changed; free some disk space, and try again")
        };
        outcome.map_err(unsaved)?.answer.unwrap_or_else(|| Ok(String::new()))
    }

    /// Compares the state with the world, and steps for every difference.
    fn look(&mut self) -> anyhow::Result<()> {
        let daemon = Arc::clone(&self.daemon);
        if let Err(error) = self.heartbeat.beat(&daemon.project.state.daemon_heartbeat(), Timestamp::now()) {
            tracing::warn!("cannot write the heartbeat: {error}");
        }
        self.notice_jump()?;
        while let Some(Finished { id, lane, result }) = self.finished.front() {
            let lane = *lane;
            self.step(result.clone().unwrap_or(Event::Tick), Some(*id))?;
            self.finished.pop_front();
            self.busy.remove(&lane);
        }

        // Hosts are looked at before their mail is read, so that a host's last words come first.
        let state = daemon.state();
        let gone =
            state.agents.iter().filter(|(_, agent)| agent.host.as_ref().is_some_and(|host| !host.is_alive()));
        let gone: Vec<Event> =
            gone.map(|(name, agent)| Event::HostGone { agent: *name, run: agent.run }).collect();
        for found in self.mailbox.queued()? {
            match found {
                Ok(envelope) => {
                    self.step(Event::Agent(envelope.body), None)?;
                    self.mailbox.discard(&envelope.id)?;
                }
                Err(malformed) => drop(self.step(Event::BadMail(malformed.to_string()), None)?),
            }
        }
        for event in gone.into_iter().chain(self.jobs.news(&daemon, &state)) {
            self.step(event, None)?;
        }

        if self.config.changed(&daemon.project.config_files()) {
            self.step(
                Event::ConfigRead(daemon.project.read_config().map_err(|problem| problem.cause)),
                None,
            )?;
            self.config.seen();
        }
        if let Some(night) = &daemon.state().night
            && self.plan.changed_in(night.number, &night.path)
        {
            self.step(
                Event::PlanRead { path: night.path.clone(), file: plan_file::look(&night.path) },
                None,
            )?;
            self.plan.seen();
        }
        if daemon.state().next_deadline().is_some_and(|at| at <= Timestamp::now()) {
            self.step(Event::Tick, None)?;
        }
        Ok(())
    }

    /// This comes before any other step, in which every deadline would seem to have been missed.
    fn notice_jump(&mut self) -> anyhow::Result<()> {
        let now = Timestamp::now();
        let gap = now.duration_since(self.last_look);
        if gap.abs() > JUMP {
            self.step(Event::ClockJumped(gap), None)?;
        }
        self.last_look = now;
        Ok(())
    }

    /// Steps a copy of the state, which becomes the state only once it is on disk.
    fn step(&mut self, event: Event, finished: Option<i64>) -> anyhow::Result<Outcome> {
        let clock = Clock { now: Timestamp::now(), zone: TimeZone::system() };
        let mut state = State::clone(&self.daemon.state());
        let secrets = self.daemon.secrets();
        let mut outcome = core::step(&mut state, &clock, masked(event, &secrets));
        outcome.log.iter_mut().for_each(|note| note.text = secrets.mask(&note.text).into());
        self.waiting.extend(self.store.commit(&state, clock.now, &outcome, finished)?);
        for note in &outcome.log {
            tracing::info!(kind = note.kind, "{}", vigil_protocol::text::line(&note.text, 300));
        }
        let flag = self.daemon.project.state.down_flag();
        // Without the flag a host starts a daemon, which finds the night down and ends again.
        let _ = if state.down { fs::write(flag, "") } else { fs::remove_file(flag) };
        *self.daemon.state.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(state);
        let _ = self.sidebar.try_send(());
        self.daemon.changed.send_replace(());
        Ok(outcome)
    }

    fn start_effects(&mut self) {
        for pending in std::mem::take(&mut self.waiting) {
            let lane = pending.effect.lane();
            if !self.busy.insert(lane) {
                self.waiting.push_back(pending);
                continue;
            }
            let daemon = Arc::clone(&self.daemon);
            thread::spawn(move || {
                let result = loop {
                    match perform::perform(&daemon, &pending.effect) {
                        Ok(result) => break result,
                        Err(error) => {
                            tracing::error!(?lane, "an effect failed, and will be tried again: {error:#}")
                        }
                    }
                    thread::sleep(RETRY);
                };
                let _ = daemon.inputs.send(Input::Finished(Finished { id: pending.id, lane, result }));
            });
        }
    }
}

/// Takes secrets out of what agents and jobs say, before any of it is stored. A job's command must run as it is.
fn masked(event: Event, secrets: &Secrets) -> Event {
    match event {
        Event::Agent(message) if !matches!(&message.event, AgentEvent::Called { tool, .. } if tool == "job") => {
            Event::Agent(secrets.scrub(message))
        }
        Event::Saw { agent, screen } => Event::Saw { agent, screen: secrets.scrub(screen) },
        Event::Job { id, mut news } => {
            if let JobNews::Output { tail } | JobNews::Ended { tail, .. } = &mut news {
                *tail = secrets.mask(tail).into();
            }
            Event::Job { id, news }
        }
        Event::JobStarted { id, mut started } => {
            started.iter_mut().for_each(|start| start.command = secrets.mask(&start.command).into());
            Event::JobStarted { id, started }
        }
        other => other,
    }
}
