//! The simulator: the real core, through whole nights, in a world that misbehaves on a seed.
//!
//! The promises are checked after every step. Once the faults stop, every goal must end done or on
//! one question, and once the user has answered, done. `scripts/simulate` runs it at length.

mod agents;
mod benchmark;
mod files;
mod forge;
mod moves;
mod promises;
mod result_promises;
mod shell;
mod user;

use std::{
    collections::BTreeMap,
    panic::{self, AssertUnwindSafe},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use vigil_protocol::{AgentName, JobId, RunId, status::Mode};

use self::{agents::SimAgent, benchmark::Benchmark, files::Files, promises::Ledger, shell::Shell};
use super::{Clock, Event, State, night::Workspace};

/// Everything that can be scheduled in the world.
#[derive(Debug, Clone, Copy)]
enum Happening {
    /// An effect acts on the world, in the life of the daemon that started it.
    Perform {
        effect: u64,
        daemon: u32,
    },
    /// Its result is committed. A crash between the two repeats the effect.
    Finish {
        effect: u64,
        daemon: u32,
    },
    DaemonStarts,
    AgentActs(AgentName, RunId),
    JobEnds(JobId),
    JobPrints(JobId),
    Fault,
    UserActs,
}

/// What is wrong with a night. Each is a chance in 1,000, and applies until the faults stop.
#[derive(Debug, Clone, Copy, Default)]
struct Faults {
    /// Between any two things that happen.
    crashes: u32,
    lost_events: u32,
    repeated_events: u32,
    failing_effects: u32,
    failing_models: u32,
    bad_workers: u32,
    bad_supervisor: u32,
    bad_reviewers: u32,
    /// Killed agents, reboots and clock jumps, and a user who changes things.
    upheavals: bool,
}

impl Faults {
    fn pick(rng: &mut Rng) -> Self {
        let mut sometimes = |most: u32| if rng.bool() { rng.u32(1..=most) } else { 0 };
        Self {
            crashes: sometimes(60),
            lost_events: sometimes(100),
            repeated_events: sometimes(200),
            failing_effects: sometimes(300),
            failing_models: sometimes(300),
            bad_workers: sometimes(1100),
            bad_supervisor: sometimes(700),
            bad_reviewers: sometimes(1100),
            upheavals: rng.bool(),
        }
    }
}

struct World {
    rng: Rng,
    /// True time, in seconds. The daemon's clock is `skew` off it.
    time: i64,
    skew: i64,
    agenda: BTreeMap<(i64, u64), Happening>,
    scheduled: u64,
    faults: Faults,
    state: State,
    shell: Shell,
    agents: BTreeMap<AgentName, SimAgent>,
    files: Files,
    benchmark: Benchmark,
    workspace: Workspace,
    plan: String,
    ledger: Ledger,
    /// Whether to print every step.
    verbose: bool,
}

const HOUR: i64 = 3600;
/// More than any night that has no loop in it needs.
const MOST_STEPS: u64 = 60_000;

impl World {
    fn new(seed: u64, verbose: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            plan: user::plan(&mut rng, seed % 6 > 1),
            benchmark: Benchmark::pick(&mut rng),
            files: Files::with_moot(
                (1..=4).filter(|_| rng.u8(..6) == 0).map(|number| format!("make {number}")),
            ),
            workspace: match seed % 6 {
                0 => Workspace::InPlace { branch: "vigil/night".into() },
                1 => Workspace::Plain,
                _ => Workspace::Worktree { branch: "vigil/night".into() },
            },
            rng,
            time: 0,
            skew: 0,
            agenda: BTreeMap::new(),
            scheduled: 0,
            faults: Faults::default(),
            state: State::default(),
            shell: Shell::default(),
            agents: BTreeMap::new(),

            ledger: Ledger::default(),
            verbose,
        }
    }

    fn night(&mut self) {
        // One night in five is calm, and in one in five the agents never get better.
        let kind = self.rng.u8(..5);
        let (calm, hopeless) = (kind == 0, kind == 1);
        self.ledger.calm = calm;
        self.evening();
        if !calm {
            self.faults = Faults::pick(&mut self.rng);
            self.schedule(0..=600, Happening::Fault);
            self.schedule(0..=HOUR, Happening::UserActs);
        }
        let faults_stop = self.time + self.rng.i64(60..=6 * HOUR);
        self.run(Some(faults_stop));
        self.withdraw_schedules();

        let Faults { bad_workers, bad_supervisor, bad_reviewers, failing_models, .. } =
            std::mem::take(&mut self.faults);
        if hopeless {
            self.faults =
                Faults { bad_workers, bad_supervisor, bad_reviewers, failing_models, ..Faults::default() };
        }
        self.run(None);
        self.check_rest();
        assert!(!calm || self.mode() == Mode::Finished, "well-behaved agents did not finish");

        self.faults = Faults::default();
        for _ in 0..12 {
            self.morning();
            self.run(None);
            self.check_rest();
        }
        self.check_end();
    }

    /// Lets things happen until `end`, or until nothing more will.
    fn run(&mut self, end: Option<i64>) {
        loop {
            self.daemon_looks();
            let due = self.state.next_deadline().filter(|_| self.shell.is_up);
            let due =
                due.map(|at| self.time + at.duration_since(self.now()).as_secs_f64().ceil().max(0.0) as i64);
            let next = self.agenda.first_key_value().map(|((at, _), _)| *at);
            // Check-ins come round for ever, also while everything waits on the user.
            let at_rest = next.is_none() && !self.state.is_moving();
            let Some(at) =
                due.into_iter().chain(next).min().filter(|at| !at_rest && end.is_none_or(|end| *at <= end))
            else {
                return;
            };
            self.time = at;
            match self.agenda.first_entry().filter(|entry| entry.key().0 == at) {
                Some(entry) => {
                    let happening = entry.remove();
                    self.happen(happening);
                }
                None => drop(self.step(Event::Tick)),
            }
            if self.chance(self.faults.crashes) {
                self.crash_daemon();
            }
        }
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Perform { effect, daemon } if daemon == self.shell.life => self.perform(effect),
            Happening::Finish { effect, daemon } if daemon == self.shell.life => self.finish(effect),
            Happening::Perform { .. } | Happening::Finish { .. } => {}
            Happening::DaemonStarts => self.start_daemon(),
            Happening::AgentActs(name, run) => self.agent_acts(name, run),
            Happening::JobEnds(id) => self.job_ends(id),
            Happening::JobPrints(id) => self.job_prints(id),
            Happening::Fault if self.faults.upheavals => {
                self.upheaval();
                self.schedule(10..=HOUR / 2, Happening::Fault);
            }
            Happening::UserActs if self.faults.upheavals => {
                self.user_meddles();
                self.schedule(10..=HOUR, Happening::UserActs);
            }
            Happening::Fault | Happening::UserActs => {}
        }
    }

    fn upheaval(&mut self) {
        let names: Vec<AgentName> = self.agents.keys().copied().collect();
        match self.rng.u8(..6) {
            0 => {
                names.into_iter().for_each(|name| self.kill(name, false));
                self.shell.jobs.values_mut().for_each(|job| job.running = false);
                self.crash_daemon();
            }
            1 | 2 => {
                let by = if self.rng.u8(..4) == 0 {
                    -self.rng.i64(60..=2 * HOUR)
                } else {
                    self.rng.i64(60..=9 * HOUR)
                };
                self.skew += by;
                if self.shell.is_up {
                    self.step(Event::ClockJumped(SignedDuration::from_secs(by)));
                }
            }
            _ => {
                let (victim, reported) = (self.rng.choice(names), self.rng.bool());
                victim.into_iter().for_each(|name| self.kill(name, reported));
            }
        }
    }

    /// Every event goes through here, and every promise is checked after it.
    fn step(&mut self, event: Event) -> Option<super::Answer> {
        if self.verbose {
            eprintln!("{:>7}s {:.200}", self.time, format!("{event:?}"));
        }
        let clock = Clock { now: self.now(), zone: TimeZone::UTC };
        let outcome = super::step(&mut self.state, &clock, event);
        if self.verbose {
            outcome.log.iter().for_each(|note| eprintln!("{:9}  {}", "", note.text));
        }
        self.check_step(&outcome);
        // Copying the state costs more than a step, so only some are settled twice.
        if self.scheduled.is_multiple_of(16) {
            let mut again = self.state.clone();
            let more = super::step(&mut again, &clock, Event::Tick);
            assert!(more.effects.is_empty() && more.log.is_empty(), "a second settle did more: {more:?}");
            assert_eq!(again, self.state, "a second settle changed the state");
        }
        self.commit(outcome.effects);
        outcome.answer
    }

    fn now(&self) -> Timestamp {
        const TEN_AT_NIGHT: i64 = 1_767_304_800;
        Timestamp::from_second(TEN_AT_NIGHT + self.time + self.skew).unwrap()
    }

    fn mode(&self) -> Mode {
        self.state.status(None, "".as_ref()).mode
    }

    fn schedule(&mut self, seconds: std::ops::RangeInclusive<i64>, happening: Happening) {
        self.scheduled += 1;
        self.agenda.insert((self.time + self.rng.i64(seconds), self.scheduled), happening);
    }

    fn chance(&mut self, in_a_thousand: u32) -> bool {
        in_a_thousand > 0 && self.rng.u32(..1000) < in_a_thousand
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[test]
fn simulated_nights_keep_every_promise() {
    if let Some(seed) = setting("VIGIL_SEED") {
        return World::new(seed, true).night();
    }
    let nights = setting("VIGIL_NIGHTS").unwrap_or(300);
    let (next, broken, seen) =
        (AtomicU64::new(0), Mutex::new(Vec::new()), Mutex::new(BTreeMap::<String, u64>::new()));
    let work = || {
        for seed in
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < nights)
        {
            let mut world = World::new(seed, false);
            if panic::catch_unwind(AssertUnwindSafe(|| world.night())).is_err() {
                let mut broken = broken.lock().unwrap();
                broken.push(seed);
                eprintln!("That was the seed {seed}.");
                next.fetch_add(if broken.len() >= 10 { nights } else { 0 }, Ordering::Relaxed);
            }
            let mut seen = seen.lock().unwrap();
            world.ledger.seen.into_iter().for_each(|(kind, count)| *seen.entry(kind).or_default() += count);
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| drop(scope.spawn(work)))
    });

    let (broken, seen) = (broken.into_inner().unwrap(), seen.into_inner().unwrap());
    assert!(
        broken.is_empty(),
        "the seeds {broken:?} broke a promise; replay one with `scripts/simulate --seed {}`",
        broken[0]
    );
    println!("{nights} nights broke no promise. In them: {seen:?}");
    // A guard that never fired has not been tested.
    for kind in [
        "crash",
        "nudge",
        "escalated",
        "restart",
        "question",
        "sent_back",
        "limit",
        "fallback",
        "job",
        "budget",
        "gap",
        "checkin",
        "last_look",
        "long_call",
        "baseline",
        "verdict",
        "ruling",
        "outside",
        "takeover",
        "reminder",
        "mode",
        "added",
        "permission",
        "sync",
        "skipped",
        "repeat",
        "remerge",
        "parallel",
        "contested",
        "aside",
        "offered",
        "taken_out",
        "broken",
        "two_ways",
        "replaced",
        "round",
        "rivals",
    ] {
        assert!(nights < 300 || seen.contains_key(kind), "no night had a {kind}");
    }
}

#[test]
fn a_seed_replays_its_night_exactly() {
    let [first, second] = [(); 2].map(|()| {
        let mut world = World::new(11, false);
        world.night();
        (world.state, world.ledger.seen)
    });
    assert_eq!(first, second);
}
