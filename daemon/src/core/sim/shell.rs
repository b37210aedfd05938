//! Stands in for the daemon's shell: its effects, its mailbox, git and the jobs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use vigil_protocol::{
    JobId,
    api::Offer,
    message::{AgentEvent, ToDaemon},
    news::Setback,
    process::ProcessId,
};

use super::{HOUR, Happening, World, user};
use crate::core::{Cited, Effect, Event, JobNews, JobStart, Places, Prepared, ShownOffer, agent::Pane};
use crate::shell::lanes::Lane;

#[derive(Default)]
pub(super) struct Shell {
    pub is_up: bool,
    /// Counts the daemons, so that a dead one's effects come to nothing.
    pub life: u32,
    /// These survive a crash, as they do on disk.
    pub pending: BTreeMap<u64, Effect>,
    pub inbox: VecDeque<ToDaemon>,
    /// These do not.
    busy: BTreeSet<Lane>,
    results: BTreeMap<u64, Option<Event>>,
    effects: u64,
    pub checkouts: BTreeSet<std::path::PathBuf>,
    pub jobs: BTreeMap<JobId, SimJob>,
    pub forge: super::forge::Forge,
}

pub(super) struct SimJob {
    pub running: bool,
    printed: bool,
    /// What its engine will say next.
    news: Option<JobNews>,
}

pub(super) fn process(number: u32) -> ProcessId {
    ProcessId { pid: number, started: String::new(), boot: String::new() }
}

impl World {
    pub(super) fn start_daemon(&mut self) {
        if !std::mem::replace(&mut self.shell.is_up, true) {
            // Whatever the format loses, the night loses here.
            self.state = serde_json::from_str(&serde_json::to_string(&self.state).unwrap()).unwrap();
            let (places, new_build) = (
                Places { reviews: "reviews".into(), ..Places::default() },
                self.faults.upheavals && self.rng.u8(..8) == 0,
            );
            self.step(Event::Started { places, new_build });
        }
    }

    pub(super) fn crash_daemon(&mut self) {
        if std::mem::take(&mut self.shell.is_up) {
            self.ledger.count("crash");
            self.shell.life += 1;
            (self.shell.busy, self.shell.results) = Default::default();
            let longest = if self.rng.u8(..10) == 0 { 2 * HOUR } else { 5 };
            self.schedule(1..=longest, Happening::DaemonStarts);
        }
    }

    pub(super) fn commit(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            self.shell.effects += 1;
            self.shell.pending.insert(self.shell.effects, effect);
        }
    }

    /// What the runtime's loop does: reads the mail, looks at hosts and jobs, and starts effects.
    pub(super) fn daemon_looks(&mut self) {
        while self.shell.is_up
            && let Some(message) = self.shell.inbox.front().cloned()
        {
            let routine = Vec::from_iter(
                self.shell.inbox.iter().take_while(|message| message.event.is_routine()).cloned(),
            );
            // A worker of a plan that was replaced has been ended, and waits for nothing.
            if matches!(message.event, AgentEvent::Called { .. })
                && !self.state.agents.contains_key(&message.agent)
            {
                self.ledger.unheard.insert((message.run, message.seq));
            }
            let read = routine.len().max(1);
            self.step(if routine.is_empty() { Event::Agent(message) } else { Event::Routine(routine) });
            // It is removed only after its step is committed, so a crash here repeats it.
            if self.chance(self.faults.crashes) {
                self.crash_daemon();
            } else if !self.chance(self.faults.repeated_events) {
                self.shell.inbox.drain(..read);
            }
        }
        if !self.shell.is_up {
            return;
        }
        let hosted = self.state.agents.iter().filter(|(_, agent)| agent.process.host.is_some());
        let gone = hosted.filter(|(name, agent)| {
            self.agents.get(name).is_none_or(|sim| sim.run != Some(agent.process.run))
        });
        let mut events: Vec<Event> =
            gone.map(|(name, agent)| Event::HostGone { agent: *name, run: agent.process.run }).collect();
        for id in self
            .state
            .jobs
            .iter()
            .filter(|job| job.is_live() && job.process.is_some())
            .map(|job| job.status.id)
        {
            let (job, tail) = (self.shell.jobs.get_mut(&id).unwrap(), String::new());
            if !job.running {
                events.push(Event::Job {
                    id,
                    news: JobNews::Ended { exit_code: Some(0), ending: "exited with status 0".into(), tail },
                });
            } else if let Some(news) = job.news.take() {
                events.push(Event::Job { id, news });
            } else if std::mem::take(&mut job.printed) {
                events.push(Event::Job { id, news: JobNews::Output { tail } });
            }
        }
        events.into_iter().for_each(|event| drop(self.step(event)));

        let startable = self.shell.pending.iter().filter(|(_, effect)| self.shell.busy.insert(effect.lane()));
        let longest = |effect: &Effect| match effect {
            Effect::Check(_)
            | Effect::Build(_)
            | Effect::Baseline { .. }
            | Effect::Prepare { .. }
            | Effect::Begin { .. } => 120,
            Effect::Post { .. } => 0,
            _ => 2,
        };
        let takes = |effect: &Effect| match effect {
            Effect::Measure(runs) => {
                let least =
                    self.benchmark.seconds * (i64::from(runs.old.is_some()) + i64::from(runs.new.is_some()));
                least..=least + 2
            }
            _ => 0..=longest(effect),
        };
        for (effect, takes) in startable.map(|(id, effect)| (*id, takes(effect))).collect::<Vec<_>>() {
            self.schedule(takes, Happening::Perform { effect, daemon: self.shell.life });
        }
    }

    pub(super) fn perform(&mut self, id: u64) {
        let result = self.result_of(self.shell.pending[&id].clone());
        self.shell.results.insert(id, result);
        self.schedule(0..=0, Happening::Finish { effect: id, daemon: self.shell.life });
    }

    pub(super) fn finish(&mut self, id: u64) {
        let effect = self.shell.pending.remove(&id).unwrap();
        self.shell.busy.remove(&effect.lane());
        if let Some(event) = self.shell.results.remove(&id).unwrap() {
            self.step(event);
        }
    }

    fn result_of(&mut self, effect: Effect) -> Option<Event> {
        let fails = self.chance(self.faults.failing_effects);
        let failure = || "it broke".to_owned();
        Some(match effect {
            Effect::Post { to, id, body, .. } => return self.deliver(to, id, body),
            Effect::Recall { agent, unread } => {
                self.agents.entry(agent).or_default().queued.retain(|id, _| !unread.contains(id));
                return None;
            }
            Effect::Snapshot { agent, .. } => Event::Snapshotted { agent, tree: "tree".into() },
            Effect::Append { lines, .. } => {
                self.plan = vigil_protocol::plan::with_goal(&self.plan, &lines).unwrap_or(self.plan.clone());
                return None;
            }
            Effect::Offer { call, solo } => {
                let offer = Offer {
                    token: "token".into(),
                    text: String::new(),
                    notes: Vec::new(),
                    can_include_changes: false,
                };
                let file = user::load(&self.plan).summary();
                Event::Offered {
                    call,
                    solo,
                    offer: Ok(ShownOffer { offer, path: user::PLAN.into(), file, nonce: "nonce".into() }),
                }
            }
            Effect::Remember { call, fact, .. } => {
                Event::Remembered { call, fact: if fails { Err(failure()) } else { Ok(fact) } }
            }
            Effect::Try { call, .. } => {
                Event::Tried { call, tried: if fails { Err(failure()) } else { Ok(Vec::new()) } }
            }
            Effect::Begin { site, .. } => {
                let base = self.files.begin();
                Event::Begun { night: site.night, base: Ok(site.workspace.branch().and(Some(base))) }
            }
            Effect::Prepare { agent, run, .. } | Effect::CheckOut { agent, run, .. } if fails => {
                Event::Prepared { agent, run, result: Err(failure()) }
            }
            Effect::Prepare { agent, run, footing, catch_up, .. } => {
                let base = footing.filter(|_| catch_up).map(|footing| footing.tip);
                Event::Prepared { agent, run, result: Ok(Prepared { base, ..Prepared::default() }) }
            }
            Effect::CheckOut { agent, run, folder, .. } => {
                self.shell.checkouts.insert(folder);
                Event::Prepared { agent, run, result: Ok(Prepared::default()) }
            }
            Effect::Discard { folder, .. } => {
                self.shell.checkouts.remove(&folder);
                return None;
            }
            Effect::Baseline { number, commit, checks, .. } => {
                let found =
                    checks.iter().map(|(goal, terms)| (*goal, self.baseline(commit.as_ref(), terms, fails)));
                Event::Baselined { number, found: found.collect() }
            }
            Effect::Launch { agent, run } if fails => Event::Launched { agent, run, pane: Err(failure()) },
            Effect::Launch { agent, run } => {
                self.spawn(agent, run);
                Event::Launched {
                    agent,
                    run,
                    pane: Ok((Pane { id: "%1".into(), server: "".into(), terminal: None }, process(run.0))),
                }
            }
            Effect::End { agent, run, .. } => {
                if self.agents.get(&agent).is_some_and(|sim| sim.run == Some(run)) {
                    self.kill(agent, true);
                }
                return None;
            }
            Effect::Check(check) if fails => {
                let setback = match self.rng.bool() {
                    true => Setback::Conflict { files: Vec::new(), with: String::new() },
                    false => Setback::NoVerdict { cause: failure() },
                };
                Event::Checked { goal: check.goal, claim: check.claim, facts: Err(setback) }
            }
            Effect::Check(check) => Event::Checked {
                goal: check.goal,
                claim: check.claim,
                facts: Ok(Box::new(self.check(*check))),
            },
            Effect::Measure(runs) => Event::Measured {
                goal: runs.goal,
                number: runs.number,
                runs: if fails { Err(failure()) } else { Ok(self.measure(&runs)) },
            },
            Effect::Restore(what) => Event::Restored {
                goal: what.goal,
                number: what.number,
                outcome: (!fails).then(|| self.restore(*what)).ok_or_else(failure),
            },
            Effect::Build(build) if fails => Event::Built { number: build.number, facts: Err(failure()) },
            Effect::Build(build) => Event::Built { number: build.number, facts: Ok(self.build(*build)) },
            Effect::Fetch { number, .. } => {
                Event::Fetched { number, found: if fails { Err(failure()) } else { Ok(self.fetch()) } }
            }
            Effect::Push { number, push } => Event::Pushed { number, outcome: self.push(*push, fails) },
            Effect::Follow { number, pulls, .. } => Event::Followed {
                number,
                found: if fails { Err(failure()) } else { Ok(self.follow(&pulls)) },
            },
            Effect::ListLeft { goal, .. } => Event::Left { goal, files: vec!["a".into()] },
            Effect::Cite { claim, files, .. } => {
                let goal = files.goal;
                self.ledger.signed.insert(goal, files.commits.map(|commits| commits.change));
                let outcome = match self.rng.u8(..3) {
                    _ if !fails => Cited::Kept(Vec::new()),
                    0 => Cited::BadEvidence { cause: failure() },
                    1 => Cited::Changed { files: Vec::new() },
                    _ => Cited::CouldNotTell { cause: failure() },
                };
                Event::Cited { goal, claim, outcome }
            }
            Effect::Move { number, from, to, files, .. } => Event::Moved {
                number,
                outcome: self.move_branch(from, to, files.is_some(), fails && number > 0),
            },
            Effect::StartJob { id, .. } if fails && !self.shell.jobs.contains_key(&id) => {
                Event::JobStarted { id, started: Err(failure()) }
            }
            Effect::StartJob { id, .. } => {
                if !self.shell.jobs.contains_key(&id) {
                    self.start_job(id);
                }
                Event::JobStarted {
                    id,
                    started: Ok(JobStart { process: Some(process(id.0)), ..JobStart::default() }),
                }
            }
            Effect::CancelJob { id } if fails && self.shell.jobs.contains_key(&id) => {
                Event::Job { id, news: JobNews::NotCancelled { cause: failure() } }
            }
            Effect::Repeat { id, text, .. } => Event::Repeated {
                id,
                approval: if fails { Err(failure()) } else { Ok(Box::new(self.approval(&text))) },
            },
            Effect::CancelJob { id } => {
                self.shell.jobs.entry(id).and_modify(|job| job.running = false);
                return None;
            }
            Effect::Look { agent } | Effect::LookAtDialog { agent } => {
                Event::Saw { agent, screen: "a screen".into() }
            }
            Effect::Mark { .. }
            | Effect::Strike { .. }
            | Effect::Note { .. }
            | Effect::BeginTurn { .. }
            | Effect::Cool
            | Effect::Tidy
            | Effect::Save { .. }
            | Effect::Notify { .. } => return None,
        })
    }

    fn start_job(&mut self, id: JobId) {
        self.shell.jobs.insert(id, SimJob { running: true, printed: false, news: None });
        let longest = if self.rng.u8(..8) == 0 { 8 * HOUR } else { HOUR / 2 };
        self.schedule(1..=longest, Happening::JobEnds(id));
        if !self.chance(self.faults.failing_effects) {
            self.job_prints(id);
        }
    }

    pub(super) fn job_prints(&mut self, id: JobId) {
        let is_on_an_engine =
            self.state.jobs.iter().any(|job| job.status.id == id && job.status.engine.is_some());
        let news = if self.chance(self.faults.failing_effects) {
            JobNews::CouldNotTell { cause: "it is down".into() }
        } else {
            JobNews::Running
        };
        let job = self.shell.jobs.get_mut(&id).unwrap();
        (job.printed, job.news) = (true, is_on_an_engine.then_some(news));
        if job.running {
            self.schedule(600..=1000, Happening::JobPrints(id));
        }
    }

    pub(super) fn job_ends(&mut self, id: JobId) {
        self.shell.jobs.get_mut(&id).unwrap().running = false;
    }
}
