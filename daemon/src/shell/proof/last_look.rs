//! Runs the done goals' commands again: on the final result, or on its merge with the user's new commits.

use std::{fs, path::Path};

use anyhow::{bail, ensure};
use vigil_protocol::{proof::Results, text};

use super::{
    evidence::Locker,
    results::Tests,
    trial::{Subject, Trial, Verdict},
};
use crate::{
    core::{CheckRun, LookOutcome, Recheck, Site},
    git::Merge,
    shell::{Daemon, command::Ran},
};

impl Daemon {
    pub(crate) fn last_look(
        &self,
        number: u32,
        commit: Option<&str>,
        checks: &[Recheck],
        site: &Site,
    ) -> anyhow::Result<LookOutcome> {
        let (runner, locker) = (self.executor("last-look", site).on(number, commit)?, Locker::open(self)?);
        let (mut shared, mut flaky) = (self.bench("last", &runner, site, commit)?, Vec::new());
        for Recheck { goal, terms, results: earlier } in checks {
            let subject =
                Subject { name: format!("the last look at {goal}"), terms, commit, locker: &locker };
            shared = shared.without_reports(&terms.results)?;
            let mut trial = subject.try_in(
                &shared,
                |command| runner.run_for(terms, command, &shared.dir),
                Ran::passed,
            )?;
            // A goal is reopened only for a failure that is not the doing of another goal's commands.
            if let (Verdict::Failed(CheckRun { command, .. }), None) = (&trial.verdict, &terms.engine) {
                flaky.push(command.clone());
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

    /// Returns where the result branch stands, and its merge with the user's commit, if every done goal holds on that.
    pub(crate) fn try_sync(
        &self,
        number: u32,
        [branch, tip, commit]: [&String; 3],
        checks: &[Recheck],
        site: &Site,
    ) -> anyhow::Result<(String, String)> {
        let git = self.git();
        ensure!(
            self.last_proven(&git.tip(branch)?) == git.tip(branch)?,
            "{branch} has commits that vigil did not check"
        );
        let merged = match git
            .checkout(&self.scratch("sync"), tip)?
            .merge(commit, "Merge the user's new commits")?
        {
            Merge::Clean(merged) => merged,
            Merge::Conflict(files) => bail!(
                "they conflict with {branch} in {}; run `git merge {branch}`, settle that, and sync again",
                text::list(&files, 400)
            ),
        };
        git.pin(&format!("{}/sync", branch.trim_start_matches("vigil/")), &merged)?;
        match self.last_look(number, Some(&merged), checks, site)? {
            LookOutcome::Passed { .. } => Ok((tip.clone(), merged)),
            LookOutcome::Broken { goal, run } => bail!(
                "with them, {goal}'s check `{}` {}; mend that, or run `vigil reopen {goal}` and sync again\n{}",
                run.command,
                run.ending,
                run.output
            ),
            LookOutcome::CouldNotTell { cause } => bail!(cause),
        }
    }
}

/// Later work may rename and add tests. It may not leave fewer passing, or skip one that proved the goal.
fn lost_tests(now: &Trial, earlier: &[Results], dir: &Path) -> anyhow::Result<Option<CheckRun>> {
    let mut before = Tests::default();
    for file in earlier.iter().filter_map(|results| results.copy.file.as_ref()) {
        before.extend(Tests::of_copy(&fs::read(file)?, dir)?);
    }
    let skipped = |name: &String| now.tests.skipped.contains(name) && !before.skipped.contains(name);
    let lost = now.tests.passed.len() < before.passed.len() || before.passed.iter().any(skipped);
    Ok(lost.then(|| CheckRun {
        command: now.runs.iter().map(|run| run.command.as_str()).collect::<Vec<_>>().join("; "),
        ending: "no longer runs every test that proved the goal".into(),
        output: text::head(&before.missing_from(&now.tests).join("\n"), 4000).into(),
    }))
}
