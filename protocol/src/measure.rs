//! Goals with a number: what the plan says of one, and what its rounds have found.

use std::{fmt, str::FromStr};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::{status::words, text};

/// No goal gets more rounds than these.
pub const MOST_ROUNDS: u32 = 500;

/// A goal's `measure`, with the fields that go with it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Measure {
    pub command: String,
    pub metric: String,
    pub better: Better,
    pub guards: Vec<Bound>,
    pub until: Until,
    pub min_gain: Option<MinGain>,
    /// One run decides each round.
    pub is_fast: bool,
    /// The benchmark's own files that a worker may change all the same.
    pub may_edit: Vec<String>,
}

words!(#[derive(Default)] Better {
    #[default]
    Lower = "lower",
    Higher = "higher",
});

impl Better {
    /// By how much `new` is better than `old`.
    pub fn gain(self, old: f64, new: f64) -> f64 {
        if self == Self::Lower { old - new } else { new - old }
    }
}

/// As in `rss_mb <= 200`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    pub metric: String,
    pub relation: Relation,
    pub limit: f64,
}

words!(Relation {
    AtMost = "<=",
    AtLeast = ">=",
    Below = "<",
    Above = ">",
});

impl Bound {
    pub fn holds(&self, value: f64) -> bool {
        match self.relation {
            Relation::AtMost => value <= self.limit,
            Relation::AtLeast => value >= self.limit,
            Relation::Below => value < self.limit,
            Relation::Above => value > self.limit,
        }
    }
}

impl FromStr for Bound {
    type Err = ();

    fn from_str(words: &str) -> Result<Self, ()> {
        let words = words.replace('`', "").replace('≤', "<=").replace('≥', ">=");
        let split = |relation: Relation| {
            let (metric, limit) = words.split_once(&relation.to_string())?;
            let limit = limit.trim().replace('_', "").parse().ok().filter(|limit: &f64| limit.is_finite())?;
            Some(Self { metric: metric.trim().into(), relation, limit })
        };
        let found = [Relation::AtMost, Relation::AtLeast, Relation::Below, Relation::Above]
            .into_iter()
            .find_map(split);
        found.filter(|bound| !bound.metric.is_empty()).ok_or(())
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.metric, self.relation, self.limit)
    }
}

/// The rounds end at the first of these.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Until {
    pub rounds: Option<u32>,
    pub time: Option<SignedDuration>,
    pub target: Option<Bound>,
}

impl fmt::Display for Until {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounds = self.rounds.map(|rounds| text::count(rounds as usize, "round"));
        let ends = [rounds, self.time.map(text::span), self.target.as_ref().map(Bound::to_string)];
        match Vec::from_iter(ends.into_iter().flatten()).join(", or ") {
            ends if ends.is_empty() => f.write_str("the ideas stop gaining"),
            ends => f.write_str(&ends),
        }
    }
}

/// A smaller gain is not worth keeping.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MinGain {
    Amount(f64),
    Percent(f64),
}

impl MinGain {
    pub fn on(self, best: f64) -> f64 {
        match self {
            Self::Amount(amount) => amount,
            Self::Percent(percent) => best.abs() * percent / 100.0,
        }
    }
}

impl Measure {
    /// The numbers that each run must give.
    pub fn metrics(&self) -> impl Iterator<Item = &String> {
        [&self.metric].into_iter().chain(self.guards.iter().map(|guard| &guard.metric))
    }

    /// All but its command, as labels and values for a person.
    pub fn rows(&self) -> Vec<(&'static str, String)> {
        let least = |least| match least {
            MinGain::Amount(amount) => amount.to_string(),
            MinGain::Percent(percent) => format!("{percent}%"),
        };
        let fast = "fast: one run decides a round, so some changes that do nothing are kept";
        let mut rows = vec![("wanted", format!("a {} {}", self.better, self.metric))];
        rows.extend(self.guards.iter().map(|guard| ("guard", guard.to_string())));
        rows.push(("until", self.until.to_string()));
        rows.extend(self.min_gain.map(|gain| ("min gain", least(gain))));
        rows.extend(self.is_fast.then(|| ("rule", fast.into())));
        rows.extend(self.may_edit.iter().map(|path| ("may edit", path.clone())));
        rows
    }
}

/// One idea, and what came of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub n: u32,
    /// The code that was tried.
    pub commit: String,
    /// In the worker's words.
    pub idea: String,
    pub verdict: RoundVerdict,
    /// The median of its runs. It took part in the decision, so it is no figure to publish.
    pub value: Option<f64>,
    /// How often the benchmark ran for it.
    pub runs: usize,
    /// What made it invalid.
    pub why: Option<String>,
}

words!(RoundVerdict {
    Kept = "kept",
    Dropped = "dropped",
    Invalid = "invalid",
});

/// As in `kept at 80.2`.
impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.why, self.value) {
            (Some(why), _) => write!(f, "{}, since {why}", self.verdict),
            (_, Some(value)) => write!(f, "{} at {}", self.verdict, figure(value)),
            _ => write!(f, "{}", self.verdict),
        }
    }
}

/// What a measured goal is after, and how far its search has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Aim {
    pub metric: String,
    pub better: Better,
    /// Its value before any work.
    pub start: Option<f64>,
    /// What the noise allows, in words.
    pub outlook: Option<String>,
    /// Why the rounds have ended.
    pub ended: Option<String>,
}

/// The goal's whole change, measured in runs that took no part in any decision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Gain {
    pub metric: String,
    pub from: f64,
    pub to: f64,
    /// These bound the gain at 95%. A gain is positive whichever way is better.
    pub low: f64,
    pub high: f64,
    pub pairs: usize,
}

impl Gain {
    pub fn mean(&self) -> f64 {
        f64::midpoint(self.low, self.high)
    }
}

impl fmt::Display for Gain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to, gain, low, high] = [self.from, self.to, self.mean(), self.low, self.high].map(figure);
        write!(
            f,
            "{} went from {from} to {to}, a gain of {gain}{}",
            self.metric,
            share(self.mean(), self.from)
        )?;
        match self.low == self.high {
            true => write!(f, ", the same in each of {} fresh pairs of runs", self.pairs),
            false => {
                write!(f, "; its 95% interval is {low} to {high}, from {} fresh pairs of runs", self.pairs)
            }
        }
    }
}

/// A number with four significant digits, or with all those before its point.
pub fn figure(number: f64) -> String {
    let decimals = (3.0 - number.abs().log10().floor()).clamp(0.0, 12.0) as usize;
    let text = format!("{number:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').into() }
}

/// As in ` (12.5%)`, or nothing if there is no whole to take a share of.
pub fn share(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!(" ({:.1}%)", 100.0 * part / whole) } else { String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_keeps_four_digits_at_any_size() {
        let figures = [0.0, 100.0, 80.2345, -0.001_234_56, 1_234_567.8].map(figure);
        assert_eq!(figures, ["0", "100", "80.23", "-0.001235", "1234568"]);
    }
}
