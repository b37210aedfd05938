//! Runs the done goals' commands on the final result.

use std::{fs, path::Path};

use anyhow::bail;
use vigil_protocol::{GoalId, plan::Terms, proof::Results, text};

use super::{
    evidence::Locker,
    results::Tests,
    trial::{Subject, Trial, Verdict},
};
use crate::{
    core::{CheckRun, LookOutcome, Site},
    shell::{Daemon, command::Ran},
};

impl Daemon {
    pub(crate) fn last_look(
        &self,
        commit: Option<&str>,
        checks: &[(GoalId, Terms, Vec<Results>)],
        site: &Site,
    ) -> anyhow::Result<LookOutcome> {
        let (runner, locker) = (self.runner("last-look", site), Locker::open(&self.project.state)?);
        let (mut shared, mut flaky) = (self.bench("last", &runner, site, commit)?, Vec::new());
        for (goal, terms, earlier) in checks {
            let subject =
                Subject { name: format!("the last look at {goal}"), terms, commit, locker: &locker };
            shared = shared.without(&terms.results);
            let mut trial =
                subject.try_in(&shared.dir, |command| runner.run(command, &shared.dir), Ran::passed)?;
            // A goal is reopened only for a failure that is not the doing of another goal's commands.
            if let Verdict::Failed(CheckRun { command, .. }) = trial.verdict {
                flaky.push(command);
                trial = subject.try_on(&runner, self.bench("last-alone", &runner, site, commit)?)?;
            }
            let broken = match trial.verdict {
                Verdict::Passed => lost_tests(&trial, earlier, &self.scratch(&goal.to_string()))?,
                Verdict::Failed(run) => Some(run),
                Verdict::CouldNotTell(cause) => bail!(cause),
            };
            if let Some(run) = broken {
                return Ok(LookOutcome::Broken { goal: *goal, run });
            }
        }
        Ok(LookOutcome::Passed { flaky })
    }
}

/// Later work may rename and add tests. It may not leave fewer passing, or skip one that proved the goal.
fn lost_tests(now: &Trial, earlier: &[Results], dir: &Path) -> anyhow::Result<Option<CheckRun>> {
    let mut before = Tests::default();
    for file in earlier.iter().filter_map(|results| results.copy.file.as_ref()) {
        before.extend(Tests::parse(&fs::read(file)?, dir)?);
    }
    let skipped = |name: &String| now.tests.skipped.contains(name) && !before.skipped.contains(name);
    let lost = now.tests.passed.len() < before.passed.len() || before.passed.iter().any(skipped);
    Ok(lost.then(|| CheckRun {
        command: now.runs.iter().map(|run| run.command.as_str()).collect::<Vec<_>>().join("; "),
        ending: "no longer runs every test that proved the goal".into(),
        output: text::head(&before.missing_from(&now.tests).join("\n"), 4000).into(),
    }))
}
