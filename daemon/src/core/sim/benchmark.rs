//! Stands in for a noisy benchmark, and holds the core's keeps and gains against the truth.
//!
//! Values are in σ, the scale of one run's ordinary noise. The core is never told that.

use std::{collections::BTreeMap, f64::consts::TAU, thread};

use fastrand::Rng;
use vigil_protocol::{measure::RoundVerdict, status::Mode};

use super::{World, files::Work, setting};
use crate::core::{Reading, Readings, Runs, night::Workspace};

const START: f64 = 1000.0;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Noise {
    #[default]
    None,
    Gaussian,
    /// Student's t, with 3 degrees of freedom.
    Heavy,
    /// 3σ each way, over four hours.
    Drifting,
}

#[derive(Default)]
pub(super) struct Benchmark {
    pub noise: Noise,
    pub seconds: i64,
    phase: f64,
    /// What each of the next ideas truly gains, from the last.
    ideas: Vec<f64>,
    /// What each version of some work truly gains on the start.
    gains: BTreeMap<u32, f64>,
    runs: usize,
}

impl Benchmark {
    pub(super) fn pick(rng: &mut Rng) -> Self {
        let noise = rng.choice([Noise::None, Noise::None, Noise::Gaussian]).unwrap();
        let ideas = (0..50).map(|_| rng.choice([-5.0, 0.0, 10.0]).unwrap()).collect();
        Self { noise, seconds: if noise == Noise::None { 5 } else { 300 }, ideas, ..Self::default() }
    }

    /// The work `version` is the next idea, on top of `before`.
    pub(super) fn try_idea(&mut self, before: Option<&Work>, version: u32) {
        let gain = self.gain_of(before) + self.ideas.pop().unwrap_or_default();
        self.gains.insert(version, gain);
    }

    fn gain_of(&self, work: Option<&Work>) -> f64 {
        work.and_then(|work| self.gains.get(&work.version)).copied().unwrap_or_default()
    }
}

fn gauss(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}

impl World {
    fn truth(&self, commit: &str) -> f64 {
        START
            - self.files.commits[commit].values().map(|work| self.benchmark.gain_of(Some(work))).sum::<f64>()
    }

    pub(super) fn measure(&mut self, runs: &Runs) -> Readings {
        let first = i64::from(self.rng.bool());
        let [old, new] = [(&runs.old, first), (&runs.new, 1 - first)].map(|(commit, place)| {
            let (truth, Benchmark { noise, seconds, phase, .. }, rng) =
                (self.truth(commit.as_ref()?), &self.benchmark, &mut self.rng);
            let error = match noise {
                Noise::None => 0.0,
                Noise::Gaussian => gauss(rng),
                Noise::Heavy => gauss(rng) / ((0..3).map(|_| gauss(rng).powi(2)).sum::<f64>() / 3.0).sqrt(),
                Noise::Drifting => {
                    gauss(rng) + 3.0 * (phase + TAU * (self.time + place * seconds) as f64 / 14_400.0).sin()
                }
            };
            let reading = Reading {
                numbers: [("ms".into(), truth + error)].into(),
                seconds: *seconds as f64,
                ..Reading::default()
            };
            self.benchmark.runs += 1;
            Some(if self.chance(self.faults.failing_effects / 4) {
                Err(Default::default())
            } else {
                Ok(reading)
            })
        });
        Readings { old, new }
    }
}

/// What came of some nights of 100 ideas each.
#[derive(Default)]
struct Tally {
    /// For each true gain, how many such ideas were tried and how many were kept.
    ideas: BTreeMap<i32, (u32, u32)>,
    runs: usize,
    /// Each night's reported gain less the true one, and whether its interval held the truth.
    errors: Vec<(f64, bool)>,
}

impl Tally {
    fn of(noise: Noise, seconds: i64, gains: &[i32], nights: u64) -> Self {
        let mut tally = Self::default();
        for seed in 0..nights {
            let mut world = World::new(seed * 1000 + seconds.cast_unsigned() + noise as u64, false);
            let mut ideas = gains.to_vec();
            world.rng.shuffle(&mut ideas);
            let (phase, left) =
                (TAU * world.rng.f64(), ideas.iter().rev().map(|gain| f64::from(*gain)).collect());
            world.benchmark = Benchmark { noise, seconds, phase, ideas: left, ..Benchmark::default() };
            world.plan =
                "- [ ] goal: Faster\n  - measure: `make bench`\n  - lower: ms\n  - until: 100 rounds\n"
                    .into();
            (world.workspace, world.ledger.calm) =
                (Workspace::Worktree { branch: "vigil/night".into() }, true);
            world.evening();
            world.run(None);
            assert_eq!(world.mode(), Mode::Finished);

            let search = &world.state.goals[0].search;
            assert_eq!(search.rounds.len(), ideas.len());
            for (round, gain) in search.rounds.iter().zip(ideas) {
                let (tried, kept) = tally.ideas.entry(gain).or_default();
                (*tried, *kept) = (*tried + 1, *kept + u32::from(round.verdict == RoundVerdict::Kept));
            }
            let truth = START - world.truth(world.state.result.tip.as_ref().unwrap());
            let gain = search.proven.as_ref().map(|proven| &proven.gain);
            tally
                .errors
                .extend(gain.map(|gain| (gain.mean() - truth, (gain.low..=gain.high).contains(&truth))));
            tally.runs += world.benchmark.runs;
        }
        tally
    }

    fn percent_kept(&self, gain: i32) -> f64 {
        let (tried, kept) = self.ideas[&gain];
        100.0 * f64::from(kept) / f64::from(tried)
    }
}

/// A few nights show that the rules are at work. `scripts/simulate --measured` runs enough to hold them to their targets.
#[test]
fn measured_nights_keep_real_gains_and_report_them_truly() {
    let (nights, is_thorough) = setting("VIGIL_MEASURED_NIGHTS").map_or((1, false), |nights| (nights, true));
    let mixed = [&[0; 60][..], &[-1, -2, -3, -5].repeat(7), &[1, 2, 3, 5].repeat(3)].concat();
    // A quick night takes longer to simulate, and its figures vary less.
    let cell =
        |noise, (name, seconds, nights, most_false, size, least_found): (&str, i64, u64, f64, i32, f64)| {
            let (idle, mixed) = (
                Tally::of(noise, seconds, &[0; 100], nights.min(800) / 4),
                Tally::of(noise, seconds, &mixed, nights),
            );
            let (false_keeps, found) =
                (if is_thorough { &idle } else { &mixed }.percent_kept(0), mixed.percent_kept(size));
            let count = mixed.errors.len() as f64;
            let bias = mixed.errors.iter().map(|(error, _)| error).sum::<f64>() / count;
            let covered = 100.0 * mixed.errors.iter().filter(|(_, holds)| *holds).count() as f64 / count;
            let each = [1, 2, 3, 5].map(|gain| format!("{:.0}", mixed.percent_kept(gain))).join(" / ");
            let runs = mixed.runs as f64 / nights as f64 / 100.0;
            println!(
                "| {name} | {noise:?} | {false_keeps:.2} | {each} | {runs:.1} | {bias:+.2} | {covered:.0}% |"
            );
            match is_thorough {
                true => false_keeps < most_false && found >= least_found && bias.abs() < 0.1,
                false => {
                    false_keeps < 4.0
                        && mixed.percent_kept(5) > 60.0
                        && mixed.percent_kept(-5) == 0.0
                        && bias.abs() < 4.0
                }
            }
        };
    println!(
        "| Benchmark | Noise | False keeps | % found of 1σ / 2σ / 3σ / 5σ | Runs a round | Bias in σ | Interval holds |"
    );
    let holds = thread::scope(|scope| {
        let rules = [("quick", 5, nights.div_ceil(8), 0.5, 2, 95.0), ("slow", 300, nights, 1.0, 5, 90.0)];
        let noises = if is_thorough {
            &[Noise::Gaussian, Noise::Heavy, Noise::Drifting][..]
        } else {
            &[Noise::Drifting]
        };
        let cells = Vec::from_iter(
            noises.iter().flat_map(|noise| rules.map(|rule| scope.spawn(move || cell(*noise, rule)))),
        );
        Vec::from_iter(cells.into_iter().map(|cell| cell.join().unwrap()))
    });
    assert!(holds.iter().all(|holds| *holds), "{holds:?}");
}
