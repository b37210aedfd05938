//! Stands in for the daemon's shell: its effects, its mailbox, git and the jobs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use vigil_protocol::{
    GoalId, JobId,
    api::Offer,
    message::ToDaemon,
    plan::Terms,
    process::ProcessId,
    proof::{Doubt, DoubtKind, Run},
};

use super::{HOUR, Happening, World, user};
use crate::core::{
    Advanced, Check, CheckOutcome, CheckRun, Cited, Effect, Event, JobNews, JobStart, Lane, LookOutcome,
    Recheck, ShownOffer,
    state::{Before, Checked, Commits, Pane, Places},
};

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
    /// The result branch, oldest commit first.
    pub branch: Vec<String>,
    /// Each commit that a check passed on, with the goal that it was for.
    pub passed: BTreeMap<String, GoalId>,
    /// Those on which a check passed that could not have failed.
    pub doubtful: BTreeSet<String>,
    /// The merges of the user's commits on which the done goals' checks passed, and the work that the user accepted.
    pub vouched: BTreeSet<String>,
    /// The diff that each goal's last sign-off was of.
    pub signed: BTreeMap<GoalId, String>,
    pub checkouts: BTreeSet<std::path::PathBuf>,
    pub jobs: BTreeMap<JobId, SimJob>,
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

fn failed_run() -> CheckRun {
    CheckRun { command: "make".into(), ending: "exited with status 1".into(), output: String::new() }
}

impl World {
    pub(super) fn start_daemon(&mut self) {
        if !std::mem::replace(&mut self.shell.is_up, true) {
            // Whatever the format loses, the night loses here.
            self.state = serde_json::from_str(&serde_json::to_string(&self.state).unwrap()).unwrap();
            self.step(Event::Started(Places { reviews: "reviews".into(), ..Places::default() }));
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
                self.shell.inbox.iter().take_while(|message| Event::is_routine(message)).cloned(),
            );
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
        let hosted = self.state.agents.iter().filter(|(_, agent)| agent.host.is_some());
        let gone =
            hosted.filter(|(name, agent)| self.agents.get(name).is_none_or(|sim| sim.run != Some(agent.run)));
        let mut events: Vec<Event> =
            gone.map(|(name, agent)| Event::HostGone { agent: *name, run: agent.run }).collect();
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
            Effect::Check(_) | Effect::Baseline { .. } | Effect::Prepare { .. } | Effect::Begin { .. } => 120,
            Effect::Post { .. } => 0,
            _ => 2,
        };
        for (effect, longest) in startable.map(|(id, effect)| (*id, longest(effect))).collect::<Vec<_>>() {
            self.schedule(0..=longest, Happening::Perform { effect, daemon: self.shell.life });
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
                let offer = Offer { token: "token".into(), text: String::new(), can_include_changes: false };
                let file = user::load(&self.plan).summary();
                Event::Offered {
                    call,
                    solo,
                    offer: Ok(ShownOffer { offer, path: user::PLAN.into(), file, nonce: "nonce".into() }),
                }
            }
            Effect::Begin { night, .. } => {
                self.shell.branch = vec!["base".into()];
                Event::Begun { night, base: Ok(Some("base".into())) }
            }
            Effect::Prepare { agent, run, .. } => {
                Event::Prepared { agent, run, result: if fails { Err(failure()) } else { Ok(None) } }
            }
            Effect::CheckOut { agent, run, folder, .. } => {
                self.shell.checkouts.insert(folder);
                Event::Prepared { agent, run, result: if fails { Err(failure()) } else { Ok(None) } }
            }
            Effect::Discard { folder, .. } => {
                self.shell.checkouts.remove(&folder);
                return None;
            }
            Effect::Baseline { number, checks, .. } => {
                let before = |(goal, _): &(GoalId, Terms)| {
                    let passed = (!fails).then(|| self.moot.contains(goal));
                    (
                        *goal,
                        Before {
                            passed,
                            surprises: (passed != Some(false)).then(failure).into_iter().collect(),
                            ..Before::default()
                        },
                    )
                };
                Event::Baselined { number, found: checks.iter().map(before).collect() }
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
                let Check { goal, claim, .. } = *check;
                let outcome = match self.rng.u8(..4) {
                    0 => CheckOutcome::Conflict { files: Vec::new() },
                    1 => CheckOutcome::Protected { files: Vec::new(), from: None },
                    _ => CheckOutcome::CouldNotTell { cause: failure() },
                };
                Event::Checked { goal, claim, outcome }
            }
            Effect::LastLook { number, checks, .. } => {
                Event::Looked { number, outcome: self.last_look(&checks, fails) }
            }
            Effect::Check(check) => {
                Event::Checked { goal: check.goal, claim: check.claim, outcome: self.run_check(*check) }
            }
            Effect::Cite { goal, claim, commits, .. } => {
                self.shell.signed.insert(goal, commits.unwrap().change);
                let outcome = match self.rng.u8(..3) {
                    _ if !fails => Cited::Kept(Vec::new()),
                    0 => Cited::BadEvidence { cause: failure() },
                    1 => Cited::Changed { files: Vec::new() },
                    _ => Cited::CouldNotTell { cause: failure() },
                };
                Event::Cited { goal, claim, outcome }
            }
            Effect::Advance { goal, claim, advance, folder } => Event::Advanced {
                goal,
                claim,
                outcome: self.advance(advance.unwrap().1, fails, folder.is_some()),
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
                approval: if fails { Err(failure()) } else { Ok(Box::new(user::approval(&text))) },
            },
            Effect::TrySync { number, tip, commit, checks, .. } => {
                let passed = matches!(self.last_look(&checks, fails), LookOutcome::Passed { .. });
                let merged = format!("{commit}-after-{tip}");
                self.shell.vouched.extend(passed.then(|| merged.clone()));
                Event::SyncTried { number, merged: passed.then_some((tip, merged)).ok_or_else(failure) }
            }
            Effect::Sync { number, from, to, .. } => {
                let outcome = self.advance(
                    Commits { onto: from, merged: to.clone(), ..Commits::default() },
                    fails,
                    false,
                );
                Event::Synced { number, to, outcome }
            }
            Effect::CancelJob { id } => {
                self.shell.jobs.entry(id).and_modify(|job| job.running = false);
                return None;
            }
            Effect::Look { agent } => Event::Saw { agent, screen: "a screen".into() },
            Effect::Mark { .. }
            | Effect::Strike { .. }
            | Effect::Note { .. }
            | Effect::BeginTurn { .. }
            | Effect::Tidy
            | Effect::Save { .. }
            | Effect::Notify { .. } => return None,
        })
    }

    fn run_check(&mut self, Check { goal, claim, terms, accepted, commit, .. }: Check) -> CheckOutcome {
        // Work that passed alone can fail beside other work, or be changed by merging with it.
        if commit.is_some() {
            self.ledger.count("remerge");
            if self.chance(self.faults.bad_workers / 4) {
                self.met.remove(&goal);
            }
        }
        let change =
            commit.filter(|_| !self.chance(self.faults.failing_effects)).unwrap_or(format!("change-{claim}"));
        let tampered = self.tampered.contains(&goal);
        let passes = self.passes(goal);
        if !passes && !accepted {
            return CheckOutcome::Failed(failed_run());
        }
        let onto = self.shell.branch.last().unwrap().clone();
        let merged = format!("{goal}-{claim}-after-{}", self.shell.branch.len());
        self.shell.passed.extend(passes.then(|| (merged.clone(), goal)));
        self.shell.vouched.extend(accepted.then(|| merged.clone()));
        if tampered || self.moot.contains(&goal) {
            self.shell.doubtful.insert(merged.clone());
        }
        let run = |command: &String| passes.then(|| Run { command: command.clone(), ..Run::default() });
        CheckOutcome::Passed(Box::new(Checked {
            passed: terms.commands().filter_map(run).collect(),
            overruled: (!passes).then(|| "it failed".into()),
            commits: Some(Commits {
                claimed: change.clone(),
                since: onto.clone(),
                onto,
                merged,
                change,
                shared: false,
            }),
            doubts: tampered.then(|| Doubt::new(DoubtKind::ChangedCheck, "Makefile")).into_iter().collect(),
            ..Checked::default()
        }))
    }

    pub(super) fn passes(&self, goal: GoalId) -> bool {
        [&self.met, &self.moot, &self.tampered].iter().any(|goals| goals.contains(&goal))
    }

    fn last_look(&mut self, checks: &[Recheck], fails: bool) -> LookOutcome {
        match checks.iter().find(|check| !self.passes(check.goal)) {
            _ if fails => LookOutcome::CouldNotTell { cause: "it broke".into() },
            Some(Recheck { goal, .. }) => LookOutcome::Broken { goal: *goal, run: failed_run() },
            None => LookOutcome::Passed { flaky: Vec::new() },
        }
    }

    fn advance(&mut self, Commits { onto, merged, .. }: Commits, fails: bool, compares: bool) -> Advanced {
        match self.shell.branch.last().unwrap() {
            tip if *tip == merged => Advanced::Recorded,
            tip if *tip != onto => Advanced::Moved,
            _ if fails && self.rng.bool() => Advanced::Blocked { cause: "it is checked out".into() },
            _ if fails && compares => Advanced::Changed { files: Vec::new() },
            _ => {
                // Careless work breaks a goal that was done before it.
                let earlier = self
                    .rng
                    .choice(&self.shell.branch)
                    .and_then(|commit| self.shell.passed.get(commit))
                    .copied();
                if let Some(goal) = earlier.filter(|goal| Some(goal) != self.shell.passed.get(&merged))
                    && !merged.starts_with("mine")
                    && self.chance(self.faults.bad_workers)
                {
                    self.met.remove(&goal);
                }
                self.shell.branch.push(merged);
                Advanced::Recorded
            }
        }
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
