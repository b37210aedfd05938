//! The numbers in what a benchmark prints or writes, in the formats that people already have.

use std::{collections::BTreeMap, sync::LazyLock};

use regex_lite::Regex;
use serde_json::Value;

use crate::core::Source;

/// The name of a number that has none, as on a last line by itself. It stands for whichever the goal improves.
const BARE: &str = "";

/// Each name with how it was given, and its values in the order they came. `None` is a value that is no number.
#[derive(Debug, Default)]
pub(super) struct Numbers(BTreeMap<String, (Source, Vec<Option<f64>>)>);

#[derive(Debug, PartialEq)]
pub(super) struct Found {
    /// The last that was given.
    pub value: Option<f64>,
    /// It has had another value too.
    pub repeats: bool,
    pub source: Source,
}

impl Numbers {
    pub(super) fn printed(output: &str) -> Self {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:METRIC\s+(?<tagged>[\w.µ-]+)\s*=|(?<named>[\w.µ/-]+)\s*:)\s*(?<value>\S+)$")
                .expect("a valid pattern")
        });
        let (mut tagged, mut numbers) = (Self::default(), Self::default());
        for found in output.lines().filter_map(|line| LINE.captures(line.trim())) {
            match (found.name("tagged"), found["value"].parse().ok()) {
                (Some(name), value) => tagged.add(name.as_str(), value),
                (None, value) => numbers.add(&found["named"], value),
            }
        }
        let bare = |line: &str| line.trim().parse().ok();
        if output.trim_end().lines().next_back().and_then(bare).is_some() {
            output.lines().filter_map(bare).for_each(|value| numbers.add(BARE, Some(value)));
        }
        let object = output.rfind("\n{").map(|at| at + 1).or(output.starts_with('{').then_some(0));
        object.into_iter().for_each(|at| numbers.add_json(&output[at..]));
        // A line that says `METRIC` is meant for this, and any other may only be a log's.
        numbers.0.extend(tagged.0.into_iter().map(|(name, (_, values))| (name, (Source::Metric, values))));
        numbers
    }

    /// A plain object of numbers, or a report of hyperfine or of pytest-benchmark.
    pub(super) fn add_json(&mut self, json: &str) {
        let Some(Ok(Value::Object(object))) = serde_json::Deserializer::from_str(json).into_iter().next()
        else {
            return;
        };
        object.iter().for_each(|(name, value)| self.add(name, value.as_f64()));
        // hyperfine moved its median in version 2.
        for (list, names, medians) in [
            ("results", ["command", "name"], ["/median", "/summary/time_wall_clock/median"]),
            ("benchmarks", ["fullname", "name"], ["/stats/median"; 2]),
        ] {
            let benchmarks = object.get(list).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            for benchmark in benchmarks {
                let names = names.iter().filter_map(|key| benchmark[key].as_str());
                self.add_median(names, medians.iter().find_map(|at| benchmark.pointer(at)), benchmarks.len());
            }
        }
    }

    /// Each of criterion's benchmarks, by its id, with its `estimates.json`.
    pub(super) fn add_criterion(&mut self, benchmarks: &[(String, String)]) {
        for (id, json) in benchmarks {
            let estimates: Value = serde_json::from_str(json).unwrap_or_default();
            self.add_median(
                [id.as_str()].into_iter(),
                estimates.pointer("/median/point_estimate"),
                benchmarks.len(),
            );
        }
    }

    /// The only benchmark of a report is also called `median`.
    fn add_median<'a>(
        &mut self,
        names: impl Iterator<Item = &'a str>,
        median: Option<&Value>,
        benchmarks: usize,
    ) {
        names
            .chain((benchmarks == 1).then_some("median"))
            .for_each(|name| self.add(name, median.and_then(Value::as_f64)));
    }

    fn add(&mut self, name: &str, value: Option<f64>) {
        // Sums and squares of anything larger would overflow.
        let value = value.filter(|value| value.abs() < 1e100);
        let source = if name == BARE { Source::Bare } else { Source::Named };
        self.0.entry(name.into()).or_insert((source, Vec::new())).1.push(value);
    }

    pub(super) fn get(&self, name: &str, is_the_goals: bool) -> Option<Found> {
        let (source, values) = self.0.get(name).or_else(|| self.0.get(BARE).filter(|_| is_the_goals))?;
        let value = *values.last()?;
        Some(Found { value, repeats: values.iter().any(|other| *other != value), source: *source })
    }

    pub(super) fn names(&self) -> Vec<String> {
        let numeric =
            self.0.iter().filter(|(name, (_, values))| *name != BARE && values.iter().any(Option::is_some));
        numeric.map(|(name, _)| name.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(numbers: &Numbers, name: &str) -> Option<(f64, bool)> {
        numbers.get(name, true).and_then(|found| Some((found.value?, found.repeats)))
    }

    #[test]
    fn each_format_gives_its_number() {
        for (output, name, found) in [
            ("warming up\nMETRIC total_µs=1.5\ndone\n", "total_µs", Some((1.5, false))),
            (
                "---\nval_bpb:          0.997900\npeak_vram_mb:     45060.2\n",
                "val_bpb",
                Some((0.9979, false)),
            ),
            ("working\n-3e2\n\n", "anything", Some((-300.0, false))),
            ("log\n{\"score\": 0, \"tasks\": {\"a\": 1}}\n", "score", Some((0.0, false))),
            (
                "{\n  \"results\": [\n    {\"command\": \"./a b\", \"median\": 0.25}\n  ]\n}\nbye",
                "median",
                Some((0.25, false)),
            ),
            (
                r#"{"results": [{"command": "a", "median": 1}, {"command": "b", "median": 2}]}"#,
                "b",
                Some((2.0, false)),
            ),
            (
                r#"{"results": [{"command": "a", "median": 1}, {"command": "b", "median": 2}]}"#,
                "median",
                None,
            ),
            (
                r#"{"benchmarks": [{"name": "t", "fullname": "b.py::t", "stats": {"median": 4}}]}"#,
                "b.py::t",
                Some((4.0, false)),
            ),
            (
                r#"{"results": [{"command": "a", "name": "n", "summary": {"time_wall_clock": {"median": 3}}}]}"#,
                "n",
                Some((3.0, false)),
            ),
            ("METRIC ms=9\nMETRIC ms=1\n", "ms", Some((1.0, true))),
            ("ms: 3\nMETRIC ms=9\nMETRIC ms=9\n", "ms", Some((9.0, false))),
            ("METRIC ms=NaN\nMETRIC ms=-inf\n", "ms", None),
            ("loss: 9\nloss: 1\nloss: nan\n", "loss", None),
            ("ms: 1\nMETRIC ms=oops\n", "ms", None),
            ("9\n1\n", "ms", Some((1.0, true))),
            ("we hope for METRIC ms=1\n", "ms", None),
        ] {
            assert_eq!(number(&Numbers::printed(output), name), found, "{output}");
        }
        assert_eq!(Numbers::printed("7").get("rss_mb", false), None);
        let mut numbers = Numbers::default();
        numbers.add_criterion(&[("parse/long".into(), r#"{"median": {"point_estimate": 812.5}}"#.into())]);
        assert_eq!(["parse/long", "median"].map(|name| number(&numbers, name)), [Some((812.5, false)); 2]);
    }

    #[test]
    fn no_text_gives_a_number_that_cannot_be_reckoned_with() {
        let pieces = r#"METRIC ms=|ms: |1|-|.5|e308|inf|NaN| |{"ms":|{"results":[{"median":|}|]|}]}"#;
        let found = Vec::from_iter(
            crate::fuzz::texts(pieces).filter_map(|text| number(&Numbers::printed(&text), "ms")),
        );
        assert!(found.len() > 20 && found.iter().all(|(value, _)| value.powi(2).is_finite()), "{found:?}");
    }
}
