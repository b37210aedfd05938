//! One run of a goal's commands, which passed, failed, or could not tell.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::json;
use vigil_protocol::{
    news::{CheckRun, Setback},
    plan::Terms,
    proof::{Kept, Results, Run},
    text,
};

use super::{
    check_folder::CheckFolder,
    evidence::EvidenceStore,
    records::Record,
    results::{Expected, Tests},
};
use crate::shell::command::{Ending, Ran};

/// A trial that took less than this is worth running again.
const QUICK: Duration = Duration::from_secs(60);

#[derive(Debug, Default, PartialEq)]
pub(super) enum Verdict {
    #[default]
    Passed,
    Failed(CheckRun),
    CouldNotTell(String),
}

impl Verdict {
    pub(super) fn of(ran: &Ran) -> Self {
        match ran.ending {
            Ending::Exited(0) => {
                ran.records.iter().find_map(|record| Self::against(ran, record)).unwrap_or(Self::Passed)
            }
            // The shell's words for a program that cannot be run, and one that is not there.
            Ending::Exited(126 | 127) | Ending::Unfinished(_) => Self::CouldNotTell(ran.to_string()),
            Ending::Exited(_) => Self::Failed(ran.summary()),
        }
    }

    /// Why a command that exited with 0 is no pass, by one runner's record.
    fn against(ran: &Ran, record: &Record) -> Option<Self> {
        let Record { runner, ended, tests } = record;
        if !ended {
            let ending = format!("exited with status 0, but {runner} began and never reported its end");
            return Some(Self::Failed(CheckRun { ending, ..ran.summary() }));
        }
        let is_unexpected = !ran.handles_failure && !tests.failed.is_empty();
        is_unexpected.then(|| Self::by(tests, ran.command.clone(), &format!("the record of {runner}")))
    }

    /// What the tests in `source` say of a command that exited with 0.
    fn by(tests: &Tests, command: String, source: &str) -> Self {
        if tests.failed.is_empty() {
            return Self::Passed;
        }
        let ending = format!(
            "exited with status 0, but {source} lists {}",
            text::count(tests.failed.len(), "failed test")
        );
        Self::Failed(CheckRun {
            command,
            ending,
            output: text::head(&tests.failed.join("\n"), 4000).into(),
            in_colour: None,
        })
    }
}

/// What is being tried, and on what.
#[derive(Clone)]
pub(super) struct Subject<'a> {
    /// As in `the baseline of g1`.
    pub name: String,
    pub terms: &'a Terms,
    /// The tests of a `keep` that may go on failing.
    pub red: &'a [String],
    pub commit: Option<&'a str>,
    pub evidence: &'a EvidenceStore,
}

#[derive(Default)]
pub(super) struct Trial {
    pub verdict: Verdict,
    pub runs: Vec<Run>,
    pub results: Vec<Results>,
    pub tests: Tests,
    /// The command that failed the first time, if this is a second trial and it passed.
    pub flaky: Option<String>,
    pub took: Duration,
    /// Those of the red tests that it met. They are not in `tests`.
    pub still_failing: Vec<String>,
    /// The commands that stopped at one of those, and may hide a new failure.
    pub cut_short: Vec<String>,
    /// Each command that did not pass.
    pub failures: Vec<CheckRun>,
}

impl Subject<'_> {
    /// Runs the commands until one does not pass. If that took little time and no engine's money, it runs them once more.
    pub(super) fn try_twice(&self, folder: &mut CheckFolder<'_>) -> anyhow::Result<Trial> {
        let first = self.try_on(folder)?;
        let Verdict::Failed(CheckRun { command, .. }) = &first.verdict else { return Ok(first) };
        Ok(match (first.took < QUICK && self.terms.engine.is_none()).then(|| self.try_on(folder)) {
            Some(Ok(second)) if second.verdict == Verdict::Passed => {
                Trial { flaky: Some(command.clone()), ..second }
            }
            _ => first,
        })
    }

    /// Runs the commands until one does not pass.
    pub(super) fn try_on(&self, folder: &mut CheckFolder<'_>) -> anyhow::Result<Trial> {
        self.try_in(folder, |folder, command| folder.run(self.terms, command), false)
    }

    /// The same, where a command that is `known` from another goal does not run again, unless it has results to write.
    pub(super) fn try_sharing(
        &self,
        folder: &mut CheckFolder<'_>,
        known: &mut BTreeMap<String, Ran>,
    ) -> anyhow::Result<Trial> {
        let run = |folder: &mut CheckFolder<'_>, command: &str| {
            let ran = known.get(&key(self.terms, command)).filter(|_| self.terms.results.is_empty()).cloned();
            let ran = ran.map_or_else(|| folder.run(self.terms, command), Ok)?;
            known.insert(key(self.terms, command), ran.clone());
            Ok(ran)
        };
        self.try_in(folder, run, false)
    }

    /// What is wrong with a claim of which this is the verdict.
    pub(super) fn setback(&self, verdict: Verdict, with: Option<String>) -> Option<Setback> {
        match verdict {
            Verdict::Passed => None,
            Verdict::Failed(run) if self.terms.hidden.contains(&run.command) => Some(Setback::Hidden { run }),
            Verdict::Failed(run) => Some(Setback::Failed { run, with }),
            Verdict::CouldNotTell(cause) => Some(Setback::NoVerdict { cause }),
        }
    }

    /// If a `keep` failed in the red tests alone, has it pass, and returns those tests.
    fn excuse(&self, ran: &mut Ran, expected: &[Expected]) -> Vec<String> {
        let failed = failed_tests(ran, expected);
        if !self.terms.is_keep(&ran.command)
            || failed.is_empty()
            || !failed.iter().all(|test| self.red.contains(test))
        {
            return Vec::new();
        }
        ran.ending = Ending::Exited(0);
        ran.records.iter_mut().for_each(|record| record.tests.failed.clear());
        failed
    }

    /// Runs the commands, `all` or until one does not pass, reads their results files, and keeps all of it.
    pub(super) fn try_in(
        &self,
        folder: &mut CheckFolder<'_>,
        mut run: impl FnMut(&mut CheckFolder<'_>, &str) -> anyhow::Result<Ran>,
        all: bool,
    ) -> anyhow::Result<Trial> {
        let (mut trial, start, mut recorded) = (Trial::default(), Instant::now(), Vec::new());
        folder.begin(self.terms)?;
        let expect = |name: &String| Ok(Expected::new(&folder.dir, name)?.written_already(folder.resumed));
        let expected: Vec<Expected> = self.terms.results.iter().map(expect).collect::<anyhow::Result<_>>()?;
        let mut run_each = |trial: &mut Trial, commands: Vec<&String>| {
            for command in commands {
                if !all && trial.verdict != Verdict::Passed {
                    break;
                }
                let mut ran = run(folder, command)?;
                trial.runs.push(Run {
                    command: command.clone(),
                    commit: self.commit.map(String::from),
                    exit_code: ran.ending.code(),
                    output: self.evidence.keep("output.log", ran.output.as_bytes())?,
                    in_colour: ran
                        .in_colour
                        .as_ref()
                        .map(|output| self.evidence.keep("output.ansi", output.as_bytes()))
                        .transpose()?
                        .and_then(|kept| kept.file),
                });
                let excused = self.excuse(&mut ran, &expected);
                trial
                    .cut_short
                    .extend((!excused.is_empty() && stops_early(&ran)).then(|| ran.command.clone()));
                trial.still_failing.extend(excused);
                // A results file says more of an early end than the record can.
                if !ran.passed() {
                    trial.judge(Verdict::of(&ran));
                }
                recorded.push(ran);
            }
            anyhow::Ok(())
        };
        run_each(&mut trial, self.terms.open_commands().collect())?;
        // The results are read first, since a worker is told what is in them.
        expected.iter().try_for_each(|file| self.read_results(file, &mut trial))?;
        run_each(&mut trial, self.terms.hidden.iter().collect())?;
        trial.took = start.elapsed();
        for ran in recorded {
            let verdict = Verdict::of(&ran);
            trial.failures.extend(match &verdict {
                Verdict::Passed => None,
                Verdict::Failed(run) => Some(CheckRun { command: ran.command.clone(), ..run.clone() }),
                Verdict::CouldNotTell(_) => Some(ran.summary()),
            });
            trial.judge(verdict);
            for Record { runner, tests, .. } in ran.records {
                if tests.ran() + tests.skipped.len() > 0 {
                    trial.add(
                        runner,
                        true,
                        self.evidence.keep("tests.json", &serde_json::to_vec(&tests)?)?,
                        tests,
                    );
                }
            }
        }
        let outcome = match trial.verdict {
            Verdict::Passed => "passed",
            Verdict::Failed(_) => "failed",
            Verdict::CouldNotTell(_) => "could not tell",
        };
        self.evidence.record(&json!({ "at": Timestamp::now(), "of": self.name, "outcome": outcome, "runs": trial.runs, "results": trial.results }))?;
        Ok(trial)
    }

    fn read_results(&self, file: &Expected, trial: &mut Trial) -> anyhow::Result<()> {
        let (bytes, mut tests) = match file.read() {
            Ok(read) => read,
            Err(error) => {
                trial.judge(Verdict::CouldNotTell(format!("{error:#}")));
                return Ok(());
            }
        };
        // A runner's record and a results file name one test in two ways.
        tests.failed.retain(|test| trial.still_failing.is_empty() || !self.red.contains(test));
        let command = self.terms.open_commands().cloned().collect::<Vec<_>>().join("; ");
        trial.judge(Verdict::by(&tests, command, &file.name));
        let name = if bytes.starts_with(b"{") { "tests.json" } else { &file.name };
        trial.add(file.name.clone(), false, self.evidence.keep(name, &bytes)?, tests);
        Ok(())
    }
}

/// Whether a failed test kept later ones from running, as the runners say it, or a later part of the command.
fn stops_early(ran: &Ran) -> bool {
    let says = |words: &[&str]| words.iter().any(|words| ran.output.contains(words));
    let is_told_to = ran
        .command
        .split_whitespace()
        .any(|word| ["--bail", "-failfast"].iter().any(|flag| word.starts_with(flag)));
    let last = ran
        .command
        .trim()
        .rsplit(['&', ';', '\n'])
        .find(|part| part.contains(char::is_alphabetic))
        .unwrap_or_default();
    says(&["stopping after", "not run due to"])
        || is_told_to
        || says(&["to rerun pass"]) && !says(&["target failed", "targets failed"])
        || last != ran.command.trim() && !last.contains("test")
}

/// The tests by which a command failed, where its runners ran to their end and other tests passed.
pub(super) fn failed_tests(ran: &Ran, expected: &[Expected]) -> Vec<String> {
    let mut tests = Tests::default();
    if matches!(ran.ending, Ending::Exited(1..126)) && ran.records.iter().all(|record| record.ended) {
        ran.records.iter().for_each(|record| tests.extend(record.tests.clone()));
        let files = expected.iter().filter(|_| ran.records.is_empty()).filter_map(|file| file.read().ok());
        files.for_each(|(_, more)| tests.extend(more));
    }
    if tests.passed.is_empty() { Vec::new() } else { tests.failed }
}

impl Trial {
    fn add(&mut self, path: String, from_runner: bool, copy: Kept, tests: Tests) {
        self.results.push(Results {
            path,
            from_runner,
            passed: tests.passed.len(),
            skipped: tests.skipped.len(),
            copy,
        });
        self.tests.extend(tests);
    }

    /// The first thing that did not pass decides.
    fn judge(&mut self, verdict: Verdict) {
        if self.verdict == Verdict::Passed {
            self.verdict = verdict;
        }
    }
}

/// What is the same for two goals if this command does the same for both.
pub(super) fn key(terms: &Terms, command: &str) -> String {
    json!([
        command,
        terms.dir_of(command),
        terms.engine,
        terms.checks,
        terms.hidden.iter().any(|hidden| hidden == command)
    ])
    .to_string()
}
