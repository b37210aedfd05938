//! Runs each goal's commands briefly on the files that its work starts from.

use std::{cell::RefCell, collections::BTreeMap, time::Instant};

use vigil_protocol::{GoalId, plan::Terms, text};

use super::{
    evidence::EvidenceStore,
    executor::Executor,
    folders::CheckFolder,
    trial::{Subject, Verdict},
};
use crate::{
    config::Length,
    core::{
        Site,
        attempt::{BASELINE_ROUNDS, Before},
    },
    shell::{
        Daemon,
        command::{Ending, Ran},
    },
};

impl Daemon {
    pub(crate) fn baseline(
        &self,
        commit: Option<&str>,
        checks: &[(GoalId, Terms)],
        limit: Length,
        site: &Site,
    ) -> Vec<(GoalId, Before)> {
        let take = || {
            let mut runner = self.executor("baseline", site);
            let (folder, evidence) =
                (self.check_folder("baseline", &runner, site, commit)?, EvidenceStore::open(self)?);
            runner.runner.limit = Length(limit.0.min(site.limit.0));
            let brief =
                Brief { executor: runner, folder: &folder, start: Instant::now(), ran: RefCell::default() };
            let before = |(goal, terms): &(GoalId, Terms)| {
                Ok((
                    *goal,
                    brief.before(&Subject {
                        name: format!("the baseline of {goal}"),
                        terms,
                        commit,
                        evidence: &evidence,
                    })?,
                ))
            };
            checks.iter().map(before).collect::<anyhow::Result<_>>()
        };
        take().unwrap_or_else(|error| {
            let surprises =
                vec![format!("its checks could not be tried: {}", text::line(&format!("{error:#}"), 300))];
            checks
                .iter()
                .map(|(goal, _)| (*goal, Before { surprises: surprises.clone(), ..Before::default() }))
                .collect()
        })
    }
}

struct Brief<'a> {
    executor: Executor<'a>,
    folder: &'a CheckFolder,
    start: Instant,
    /// Goals often share a command, and it needs to run only once.
    ran: RefCell<BTreeMap<String, Ran>>,
}

impl Brief<'_> {
    fn run(&self, command: &str, afresh: bool) -> Ran {
        let known = self.ran.borrow().get(command).filter(|_| !afresh).cloned();
        let ran = known.unwrap_or_else(|| {
            if self.start.elapsed() < self.executor.runner.limit.0.unsigned_abs() * BASELINE_ROUNDS {
                return self.executor.run(command, &self.folder.dir);
            }
            Ran::new(command, Ending::Unfinished("was not tried, for lack of time".into()), String::new())
        });
        self.ran.borrow_mut().insert(command.into(), ran.clone());
        ran
    }

    fn before(&self, subject: &Subject<'_>) -> anyhow::Result<Before> {
        let terms = subject.terms;
        let trial =
            subject.try_in(self.folder, |command| self.run(command, !terms.results.is_empty()), |_| true)?;
        let ran = self.ran.borrow();
        let verify: Vec<&Ran> = terms.verify.iter().map(|command| &ran[command]).collect();
        // A `keep` that fails says nothing of `verify`. Results that fail, or are not there, do.
        let files = trial.results.iter().filter(|results| !results.from_runner).count();
        let results_pass = files == terms.results.len() && (files == 0 || trial.tests.failed.is_empty());
        let passed = match verify.iter().all(|ran| Verdict::of(ran) == Verdict::Passed) {
            true => Some(results_pass),
            false => verify
                .iter()
                .any(|ran| matches!(ran.ending, Ending::Exited(_)) && Verdict::of(ran) != Verdict::Passed)
                .then_some(false),
        };
        let surprise = |command: &String| {
            let (ran, is_keep) = (&ran[command], !terms.verify.contains(command));
            let what = match (Verdict::of(ran), &ran.ending) {
                (Verdict::Passed, _) if !is_keep && results_pass => {
                    "already passes, so it cannot prove the goal alone".into()
                }
                (Verdict::Passed, _)
                    if !is_keep && files < terms.results.len() && verify.iter().all(|ran| ran.passed()) =>
                {
                    format!("exits with 0, and leaves no tests in {}", terms.results.join(", "))
                }
                (Verdict::Failed(_), _) if is_keep => "is a `keep`, and fails already".into(),
                (Verdict::CouldNotTell(_), Ending::Exited(_)) => {
                    format!("cannot start{}", last_words(ran))
                }
                (Verdict::CouldNotTell(_), ending) if passed.is_none() && !is_keep => {
                    format!("{ending}, so a reviewer judges the goal too")
                }
                _ => return None,
            };
            Some(format!("`{}` {what}", text::line(command, 200)))
        };
        let failed = verify.iter().filter(|ran| matches!(Verdict::of(ran), Verdict::Failed(_)));
        let failures = failed
            .map(|ran| format!("`{}` fails for now{}", text::line(&ran.command, 200), last_words(ran)))
            .collect();
        let surprises = terms.commands().filter_map(surprise).collect();
        let mut tests = trial.tests.without_files(&self.folder.dir);
        tests.partial = files == 0;
        let tests = (!terms.results.is_empty() || tests.ran() > 0)
            .then(|| subject.evidence.keep("tests.json", &serde_json::to_vec(&tests)?));
        Ok(Before {
            commit: subject.commit.map(String::from),
            passed,
            surprises,
            failures,
            tests: tests.transpose()?.and_then(|kept| kept.file),
        })
    }
}

fn last_words(ran: &Ran) -> String {
    ran.output
        .lines()
        .rfind(|line| !line.trim().is_empty())
        .map(|line| format!(": {}", text::line(line, 200)))
        .unwrap_or_default()
}
