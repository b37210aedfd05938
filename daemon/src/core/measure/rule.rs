//! Whether a candidate beats the best so far, and by how much the last beats the first. It is arithmetic on runs alone.
//!
//! `docs/measured-goals.md` gives the rules in words, and how often each errs.

use std::collections::VecDeque;

use vigil_protocol::measure::{Gain, Measure};

use crate::core::prelude::*;

/// A benchmark is slow if its quickest first run takes longer than this.
const SLOW_SECONDS: f64 = 20.0;
/// How many of the latest gaps give the noise.
const GAPS: usize = 60;

/// What has been learned of a benchmark.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Noise {
    /// Between successive runs of one commit.
    gaps: VecDeque<f64>,
    /// No two runs of one commit have differed.
    is_exact: bool,
    is_slow: bool,
    /// The last three runs of the best so far, and how many candidates have been dropped on their word alone.
    bar: Vec<f64>,
    screened_out: u32,
}

/// The runs that one candidate has had, and those that the best so far has had beside it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Contest {
    pub old: Vec<f64>,
    pub new: Vec<f64>,
    /// It is fixed before the first pair, or the bet would not be fair.
    sigma: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Next {
    Run(Sides),
    Keep,
    Drop,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Sides {
    Old,
    New,
    Both,
}

impl Noise {
    /// From the first runs, each a value and its seconds. `None` while more are needed.
    pub(super) fn of(runs: &[(f64, f64)]) -> Option<Self> {
        let is_slow = runs.iter().all(|(_, seconds)| *seconds > SLOW_SECONDS);
        let mut noise = Self { is_slow, is_exact: true, ..Self::default() };
        let mut values = Vec::new();
        runs.iter().for_each(|(value, _)| noise.add(&mut values, *value));
        noise.raise_bar(&values);
        (runs.len() >= if is_slow { 4 } else { 6 }).then_some(noise)
    }

    fn add(&mut self, runs: &mut Vec<f64>, value: f64) {
        if let Some(last) = runs.last() {
            self.is_exact &= value == *last;
            self.gaps.push_back((value - last).abs());
            self.gaps.drain(..self.gaps.len().saturating_sub(GAPS));
        }
        runs.push(value);
    }

    fn raise_bar(&mut self, runs: &[f64]) {
        self.bar.extend(runs);
        self.bar.drain(..self.bar.len().saturating_sub(3));
    }

    /// The best so far is another commit than the one that was run.
    pub(super) fn forget_bar(&mut self) {
        self.bar.clear();
    }

    /// One run's noise. The largest fifth of the gaps is left out, so that a spike does not widen it.
    pub(super) fn sigma(&self) -> f64 {
        let mut gaps = Vec::from(self.gaps.clone());
        gaps.sort_by(f64::total_cmp);
        gaps.truncate(gaps.len() - gaps.len() / 5);
        (1.26 * mean(&gaps)).max(f64::MIN_POSITIVE)
    }

    /// The least gain that is nearly always found, unless any is, and the runs that a round usually takes.
    pub(super) fn reach(&self, measure: &Measure) -> (Option<f64>, u32) {
        let (sigmas, runs) = match (measure.is_fast, self.is_slow) {
            _ if self.is_exact => return (None, 2),
            (true, _) => (3.0, 2),
            (_, true) => (5.0, 3),
            _ => (2.0, 21),
        };
        (Some(sigmas * self.sigma()), runs)
    }

    /// The gain of `new` over `old`, once they have had enough pairs.
    pub(super) fn gain(&self, measure: &Measure, pairs: &[(f64, f64)]) -> Option<Gain> {
        // The second of each is Student's t at 95%.
        let (enough, t) = match self.is_slow {
            _ if self.is_exact && pairs.iter().all(|pair| *pair == pairs[0]) => (2, 0.0),
            true => (4, 3.182),
            false => (20, 2.093),
        };
        let (old, new): (Vec<f64>, Vec<f64>) = pairs.iter().copied().unzip();
        let wins = Vec::from_iter(pairs.iter().map(|(old, new)| measure.better.gain(*old, *new)));
        let (gain, count) = (mean(&wins), pairs.len() as f64);
        let half =
            t * (wins.iter().map(|win| (win - gain).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt();
        let (metric, from, to) = (measure.metric.clone(), mean(&old), mean(&new));
        (pairs.len() >= enough).then_some(Gain {
            metric,
            from,
            to,
            low: gain - half,
            high: gain + half,
            pairs: pairs.len(),
        })
    }
}

impl Contest {
    pub(super) fn record(&mut self, noise: &mut Noise, old: Option<f64>, new: Option<f64>) {
        match (old, new) {
            // It comes long after the last, so the two make no gap.
            (Some(old), None) if self.new.is_empty() => {
                noise.raise_bar(&[old]);
                noise.screened_out = 0;
            }
            _ => {
                old.into_iter().for_each(|value| noise.add(&mut self.old, value));
                new.into_iter().for_each(|value| noise.add(&mut self.new, value));
            }
        }
        // The benchmark has turned out to be noisy, so the candidate starts again under a rule for that.
        if !noise.is_exact && self.old.is_empty() && self.new.len() > 1 {
            self.new.clear();
        }
    }

    /// Call this once at the start, and once after each record.
    pub(super) fn next(&mut self, noise: &mut Noise, measure: &Measure) -> Next {
        let gain = |old: f64, new: f64| {
            measure.better.gain(old, new) - measure.min_gain.map_or(0.0, |least| least.on(old))
        };
        let wins = Vec::from_iter(self.old.iter().zip(&self.new).map(|(old, new)| gain(*old, *new)));
        let is_careful = !noise.is_exact && !measure.is_fast;
        let next = match self.new.first() {
            _ if is_careful && !noise.is_slow => bet(&wins, *self.sigma.get_or_insert(noise.sigma())),
            None if noise.bar.is_empty() || !noise.is_exact && noise.screened_out >= 3 => {
                Next::Run(Sides::Old)
            }
            None => Next::Run(Sides::New),
            Some(_) if !wins.is_empty() => score(&wins, noise.sigma()),
            Some(new) => match gain(median(&noise.bar), *new) {
                gain if gain <= 0.0 || !noise.is_exact && gain < 0.75 * noise.sigma() => Next::Drop,
                _ if is_careful => Next::Run(Sides::Old),
                _ if noise.is_exact && self.new.len() == 1 => Next::Run(Sides::New),
                _ => Next::Keep,
            },
        };
        if !matches!(next, Next::Run(_)) {
            noise.screened_out = if wins.is_empty() { noise.screened_out + 1 } else { 0 };
            noise.raise_bar(&self.old);
        }
        next
    }

    /// The candidate is the best from now on. A single run may be a lucky one, and that never becomes the bar.
    pub(super) fn take_over(&self, noise: &mut Noise) {
        noise.forget_bar();
        noise.raise_bar(if self.new.len() > 1 { &self.new } else { &[] });
        noise.screened_out = 0;
    }
}

/// The rule for a quick benchmark. The order within each pair is random, so for a change that does nothing the bet is
/// fair under any noise or drift, and the stake reaches 200 with a chance of at most 1 in 200 (Ville's inequality).
fn bet(wins: &[f64], sigma: f64) -> Next {
    match wins.iter().map(|win| 1.0 + (0.4 * win / sigma).clamp(-0.8, 0.8)).product::<f64>() {
        200.0.. => Next::Keep,
        stake if stake <= 0.2 && wins.len() >= 4 || wins.len() >= 40 => Next::Drop,
        _ => Next::Run(Sides::Both),
    }
}

/// The rule for a slow one, once a candidate's first run has shown promise.
fn score(wins: &[f64], sigma: f64) -> Next {
    match wins.iter().map(|win| (win / sigma).clamp(-4.0, 4.0) - 1.0).sum::<f64>() {
        4.0.. => Next::Keep,
        score if score <= -1.0 || wins.len() >= 6 => Next::Drop,
        _ => Next::Run(Sides::Both),
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Of at least one value.
pub(super) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}
