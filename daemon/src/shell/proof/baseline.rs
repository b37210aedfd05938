//! Runs each goal's commands briefly on the files that its work starts from.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use vigil_protocol::{GoalId, plan::Terms, text};

use super::{
    check_folder::{CheckFolder, Heat},
    evidence::EvidenceStore,
    trial::{Subject, Verdict, failed_tests, key},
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
        first: &[GoalId],
        limit: Length,
        site: &Site,
    ) -> Vec<(GoalId, Before)> {
        let take = || {
            let (runner, evidence) = (self.executor("baseline", site), EvidenceStore::open(self)?);
            let mut folder = self.check_folder(&runner, commit, Heat::Warm)?;
            let mut brief = Brief {
                limit: limit.0.min(site.limit.0).unsigned_abs(),
                start: Instant::now(),
                ran: BTreeMap::new(),
            };
            runner.hurry(Length(limit.0.min(site.limit.0)));
            let mut found = Vec::new();
            for (goal, terms) in checks {
                let subject = Subject {
                    name: format!("the baseline of {goal}"),
                    terms,
                    red: &[],
                    commit,
                    evidence: &evidence,
                };
                found.push((*goal, brief.before(&subject, &mut folder)?));
            }
            if let Some(commit) = commit.filter(|_| site.workspace.is_worktree()) {
                let new = checks.iter().filter(|(goal, _)| first.contains(goal));
                let commands =
                    new.flat_map(|(_, terms)| terms.commands().map(move |command| (terms, command)));
                let ran = commands.map(|(terms, command)| (terms, &brief.ran[&key(terms, command)]));
                let blind = self.blind(commit, &mut folder, ran.collect())?;
                for ((_, before), (_, terms)) in found.iter_mut().zip(checks) {
                    before.blind = terms
                        .commands()
                        .filter(|command| blind.contains(&key(terms, command)))
                        .cloned()
                        .collect();
                    before.surprises.extend(before.blind.iter().map(|command| {
                        format!("`{}` also passes when the code is ruined, so it does not read the work; it may use an installed copy", text::line(command, 200))
                    }));
                }
            }
            anyhow::Ok(found)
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

struct Brief {
    limit: Duration,
    start: Instant,
    /// Goals often share a command, and it needs to run only once.
    ran: BTreeMap<String, Ran>,
}

impl Brief {
    fn run(&mut self, folder: &mut CheckFolder<'_>, terms: &Terms, command: &str) -> anyhow::Result<Ran> {
        let ran = match self.ran.get(&key(terms, command)).filter(|_| terms.results.is_empty()) {
            Some(ran) => ran.clone(),
            None if self.start.elapsed() < self.limit * BASELINE_ROUNDS => folder.run(terms, command)?,
            None => {
                Ran::new(command, Ending::Unfinished("was not tried, for lack of time".into()), String::new())
            }
        };
        self.ran.insert(key(terms, command), ran.clone());
        Ok(ran)
    }

    fn before(&mut self, subject: &Subject<'_>, folder: &mut CheckFolder<'_>) -> anyhow::Result<Before> {
        let terms = subject.terms;
        let trial = subject.try_in(folder, |folder, command| self.run(folder, terms, command), true)?;
        let ran = |command: &String| &self.ran[&key(terms, command)];
        let verify: Vec<&Ran> = terms.proving().map(ran).collect();
        let is_red = |ran: &Ran| {
            let is_told = !failed_tests(ran, &[]).is_empty()
                || !terms.results.is_empty() && !trial.tests.passed.is_empty();
            terms.is_keep(&ran.command) && matches!(ran.ending, Ending::Exited(1..126)) && is_told
        };
        let mut red =
            if terms.commands().map(ran).any(is_red) { trial.tests.failed.clone() } else { Vec::new() };
        red.retain(|test| {
            verify.iter().flat_map(|ran| &ran.records).all(|record| !record.tests.failed.contains(test))
        });
        red.sort();
        red.dedup();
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
            let (ran, is_keep) = (ran(command), terms.is_keep(command));
            let what = match (Verdict::of(ran), &ran.ending) {
                // In a measured goal it guards the answers, so it is meant to pass from the start.
                (Verdict::Passed, _) if terms.measure.is_some() && terms.hidden.contains(command) => {
                    return None;
                }
                (Verdict::Passed, _) if !is_keep && results_pass => {
                    "already passes, so it cannot prove the goal alone".into()
                }
                (Verdict::Passed, _)
                    if !is_keep && files < terms.results.len() && verify.iter().all(|ran| ran.passed()) =>
                {
                    format!("exits with 0, and leaves no tests in {}", terms.results.join(", "))
                }
                (Verdict::Failed(_), _) if is_red(ran) && red.is_empty() => return None,
                (Verdict::Failed(_), _) if is_red(ran) => {
                    format!(
                        "fails already, so only a new failure counts. These fail: {}",
                        text::list(&red, 200)
                    )
                }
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
        let fails = |ran: &Ran| matches!(Verdict::of(ran), Verdict::Failed(_)) && !is_red(ran);
        let keeps = terms.commands().filter(|command| terms.is_keep(command));
        let failing_keeps = keeps.filter(|command| fails(ran(command))).cloned().collect();
        let mut tests = trial.tests.clone().without_files(&folder.dir);
        tests.partial = files == 0;
        let tests = (!terms.results.is_empty() || tests.ran() > 0)
            .then(|| subject.evidence.keep("tests.json", &serde_json::to_vec(&tests)?));
        Ok(Before {
            commit: subject.commit.map(String::from),
            passed,
            surprises,
            failures,
            failing_keeps,
            red,
            blind: Vec::new(),
            tests: tests.transpose()?.and_then(|kept| kept.file),
        })
    }
}

/// The last line of the command's own, since vigil's follow it.
fn last_words(ran: &Ran) -> String {
    ran.output
        .lines()
        .rfind(|line| !line.trim().is_empty() && !line.starts_with("[vigil] "))
        .map(|line| format!(": {}", text::line(line, 200)))
        .unwrap_or_default()
}
