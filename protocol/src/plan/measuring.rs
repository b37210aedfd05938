//! Reads the fields of a measured goal, and `attempts`.

use jiff::SignedDuration;

use super::{Cast, Remark, Rivals, lines::regex};
use crate::measure::{Better, Bound, MOST_ROUNDS, Measure, MinGain, Relation, Until};

/// The most workers that try one goal.
pub const MOST_ATTEMPTS: usize = 5;

/// A line that binds only in a goal which has both a `measure` and a number to improve.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Command,
    Metric(Better),
    Guard,
    Until,
    MinGain,
    Rule,
    MayEdit,
}

impl Part {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "measure" => Self::Command,
            "lower" => Self::Metric(Better::Lower),
            "higher" => Self::Metric(Better::Higher),
            "guard" | "guards" => Self::Guard,
            "until" => Self::Until,
            "min gain" | "minimum gain" => Self::MinGain,
            "rule" => Self::Rule,
            "may edit" => Self::MayEdit,
            _ => return None,
        })
    }
}

/// Each part comes with its line and its value. `None` leaves them all as notes.
pub(super) fn measure(
    parts: &[(usize, Part, String)],
    warnings: &mut Vec<Remark>,
) -> Result<Option<Measure>, Remark> {
    let first = |pick: fn(Part) -> bool| parts.iter().find(|(_, part, _)| pick(*part));
    match (first(|part| part == Part::Command), first(|part| matches!(part, Part::Metric(_)))) {
        (Some(_), Some(_)) => {}
        (None, None) => return Ok(None),
        (Some((line, ..)), None) | (None, Some((line, ..))) => {
            let text = "this is read as a note; a measured goal needs `measure:` with one command in backticks, and `lower:` or `higher:` with the number's name";
            warnings.push(Remark::new(*line, text));
            return Ok(None);
        }
    }
    let mut measure = Measure::default();
    for (line, part, value) in parts {
        measure.take(*part, value).map_err(|text| Remark::new(*line, text))?;
    }
    let (metric, sign) = (&measure.metric, if measure.better == Better::Lower { "<=" } else { ">=" });
    let is_beside_the_point = |target: &Bound| {
        target.metric != *metric
            || matches!(target.relation, Relation::AtMost | Relation::Below)
                != (measure.better == Better::Lower)
    };
    match first(|part| part == Part::Until)
        .filter(|_| measure.until.target.as_ref().is_some_and(is_beside_the_point))
    {
        Some((line, ..)) => Err(Remark::new(
            *line,
            format!("the target in `until` must be about {metric}, as in `{metric} {sign} 5`"),
        )),
        None => Ok(Some(measure)),
    }
}

impl Measure {
    fn take(&mut self, part: Part, value: &str) -> Result<(), String> {
        let words = value.trim_end_matches('.');
        match part {
            Part::Command if self.command.is_empty() => self.command = value.into(),
            Part::Metric(better) if self.metric.is_empty() => {
                (self.better, self.metric) = (better, words.trim_matches('`').into())
            }
            Part::Command | Part::Metric(_) => {
                return Err("a goal has one `measure` and one number to improve; bound any other number with `guard:`".into());
            }
            Part::Guard => {
                let guards = entries(words).map(str::parse).collect::<Result<Vec<Bound>, ()>>();
                self.guards.extend(
                    guards.or(Err(
                        "write a guard as a number's name and a limit, as in `guard: rss_mb <= 200`",
                    ))?,
                );
            }
            Part::Until if words.contains(" and ") => {
                return Err(
                    "the rounds end at the first end that comes, so join them with `or`, or with commas"
                        .into(),
                );
            }
            Part::Until => entries(words).try_for_each(|end| self.until.take(end))?,
            Part::MinGain => {
                let (number, percent) =
                    words.strip_suffix('%').map_or((words, false), |number| (number, true));
                let least =
                    number.trim().parse().ok().filter(|least: &f64| least.is_finite() && *least >= 0.0);
                let least = least.ok_or("write it as `min gain: 2%`, or as an amount such as 0.5")?;
                self.min_gain = Some(if percent { MinGain::Percent(least) } else { MinGain::Amount(least) });
            }
            Part::Rule => match &*words.trim_matches('`').to_lowercase() {
                "fast" => self.is_fast = true,
                "careful" => self.is_fast = false,
                _ => return Err("`rule` is `careful`, which is the default, or `fast`".into()),
            },
            Part::MayEdit => self.may_edit.extend(entries(words).map(|path| path.trim_matches('`').into())),
        }
        Ok(())
    }
}

impl Until {
    fn take(&mut self, end: &str) -> Result<(), String> {
        let lower = end.trim_matches('`').to_lowercase();
        let rounds =
            lower.trim_end_matches('s').strip_suffix("round").and_then(|count| count.trim().parse().ok());
        match (rounds, lower.parse::<SignedDuration>(), end.parse()) {
            (Some(rounds @ 1..=MOST_ROUNDS), ..) => self.rounds = Some(rounds),
            (Some(_), ..) => return Err(format!("a goal can have from 1 to {MOST_ROUNDS} rounds")),
            (_, Ok(time), _) if time.is_positive() && time.as_hours() < 10_000 => self.time = Some(time),
            (.., Ok(target)) => self.target = Some(target),
            _ => {
                return Err(format!(
                    "`{end}` is no end that vigil knows; write ends as in `until: 20 rounds, 3h, ms <= 5`"
                ));
            }
        }
        Ok(())
    }
}

/// A comma within a number, as in 1,000, leaves an entry that cannot be read, and so an error.
fn entries(list: &str) -> impl Iterator<Item = &str> {
    regex!(r"[,;]\s*(?:or|and)\s|[,;]|\s(?:or|and)\s")
        .split(list)
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
}

/// As in `3`, or `3 (claude, codex:gpt-5-mini)`.
pub(super) fn rivals(value: &str) -> Option<Rivals> {
    let found = regex!(r"^(\d+)(?:\s*[(:,]\s*(.*?)\)?)?\.?$").captures(value)?;
    let cast = |entry: &str| {
        let (agent, model) =
            entry.split_once(':').map_or((entry, None), |(agent, model)| (agent, Some(model.trim())));
        let is_a_model = !entry.contains(' ') && entry.contains(|c: char| c == '/' || c.is_ascii_digit());
        match serde_json::from_value(agent.to_lowercase().into()) {
            Ok(agent) => Some(Cast { agent, model: model.map(String::from) }),
            Err(_) => is_a_model.then(|| Cast { agent: None, model: Some(entry.into()) }),
        }
    };
    let named = found.get(2).map_or("", |casts| casts.as_str()).replace('`', "");
    let (count, casts) = (found[1].parse().ok()?, entries(&named).map(cast).collect::<Option<Vec<_>>>()?);
    ((1..=MOST_ATTEMPTS).contains(&count) && casts.len() <= count).then_some(Rivals { count, casts })
}
