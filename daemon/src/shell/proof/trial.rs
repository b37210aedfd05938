//! One run of a goal's commands, which passed, failed, or could not tell.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;
use vigil_protocol::{
    news::CheckRun,
    plan::Terms,
    proof::{Kept, Results, Run},
    text,
};

use super::{
    evidence::EvidenceStore,
    executor::Executor,
    folders::CheckFolder,
    records::Record,
    results::{Expected, Tests},
};
use crate::shell::command::{Ending, Ran};

/// A trial that took less than this is worth running again.
const QUICK: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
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
        Self::Failed(CheckRun { command, ending, output: text::head(&tests.failed.join("\n"), 4000).into() })
    }
}

/// What is being tried, and on what.
pub(super) struct Subject<'a> {
    /// As in `the baseline of g1`.
    pub name: String,
    pub terms: &'a Terms,
    pub commit: Option<&'a str>,
    pub evidence: &'a EvidenceStore,
}

pub(super) struct Trial {
    pub verdict: Verdict,
    pub runs: Vec<Run>,
    pub results: Vec<Results>,
    pub tests: Tests,
    /// The command that failed the first time, if this is a second trial and it passed.
    pub flaky: Option<String>,
    pub took: Duration,
}

impl Subject<'_> {
    /// Whether running it again costs little time, and no engine's money.
    pub(super) fn is_cheap(&self, trial: &Trial) -> bool {
        trial.took < QUICK && self.terms.engine.is_none()
    }

    /// Runs the commands until one does not pass. If that was quick, it runs them once more, on a new folder.
    pub(super) fn try_twice(
        &self,
        runner: &Executor<'_>,
        folder: impl Fn() -> anyhow::Result<CheckFolder>,
    ) -> anyhow::Result<Trial> {
        let once = || self.try_on(runner, folder()?);
        let first = once()?;
        let Verdict::Failed(CheckRun { command, .. }) = &first.verdict else { return Ok(first) };
        Ok(match self.is_cheap(&first).then(once) {
            Some(Ok(second)) if second.verdict == Verdict::Passed => {
                Trial { flaky: Some(command.clone()), ..second }
            }
            _ => first,
        })
    }

    /// Runs the commands until one does not pass, with no results file there to be merely touched.
    pub(super) fn try_on(&self, runner: &Executor<'_>, folder: CheckFolder) -> anyhow::Result<Trial> {
        let folder = folder.without_reports(&self.terms.results)?;
        self.try_in(&folder, |command| runner.run_for(self.terms, command, &folder.dir), Ran::passed)
    }

    /// Runs the commands for as long as `go_on` says, reads their results files, and keeps all of it.
    pub(super) fn try_in(
        &self,
        folder: &CheckFolder,
        mut run: impl FnMut(&str) -> Ran,
        go_on: impl Fn(&Ran) -> bool,
    ) -> anyhow::Result<Trial> {
        let mut trial = Trial {
            verdict: Verdict::Passed,
            runs: Vec::new(),
            results: Vec::new(),
            tests: Tests::default(),
            flaky: None,
            took: Duration::ZERO,
        };
        let start = Instant::now();
        let expected: Vec<Expected> = self
            .terms
            .results
            .iter()
            .map(|name| Ok(Expected::new(&folder.dir, name)?.written_already(folder.resumed)))
            .collect::<anyhow::Result<_>>()?;
        let mut recorded = Vec::new();
        for command in self.terms.commands() {
            let ran = run(command);
            trial.runs.push(Run {
                command: command.clone(),
                commit: self.commit.map(String::from),
                exit_code: ran.ending.code(),
                output: self.evidence.keep("output.log", ran.output.as_bytes())?,
            });
            // A results file says more of an early end than the record can.
            if !ran.passed() {
                trial.judge(Verdict::of(&ran));
            }
            recorded.push(ran.clone());
            if !go_on(&ran) {
                break;
            }
        }
        trial.took = start.elapsed();
        for file in expected {
            match file.read() {
                Ok((bytes, tests)) => {
                    let command = self.terms.commands().cloned().collect::<Vec<_>>().join("; ");
                    trial.judge(Verdict::by(&tests, command, &file.name));
                    let name = if bytes.starts_with(b"{") { "tests.json" } else { &file.name };
                    let copy = self.evidence.keep(name, &bytes)?;
                    trial.add(file.name, false, copy, tests);
                }
                Err(error) => trial.judge(Verdict::CouldNotTell(format!("{error:#}"))),
            }
        }
        for ran in recorded {
            trial.judge(Verdict::of(&ran));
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
