//! Builds a stack, and runs the done goals' commands again on it.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::bail;
use vigil_protocol::{
    news::{CheckRun, Setback},
    proof::Results,
    text,
};

use super::{
    evidence::EvidenceStore,
    results::Tests,
    trial::{Subject, Trial, Verdict},
};
use crate::{
    core::{Build, BuildFacts, Recheck},
    shell::{Daemon, command::Ran},
};

impl Daemon {
    pub(crate) fn build(&self, build: &Build) -> anyhow::Result<BuildFacts> {
        let mut facts = BuildFacts::default();
        if let Some((stacker, base)) = self.stacker(&build.site, "build").zip(build.base.as_deref()) {
            let (built, conflicts) = stacker.build(build, base)?;
            let conflict = |(goal, files)| (goal, Setback::Conflict { files, with: String::new() });
            (facts.built, facts.broken) = (built, conflicts.into_iter().map(conflict).collect());
        }
        let is_left_out = |goal| facts.broken.iter().any(|(broken, _)| *broken == goal);
        let tree = |commit: &Option<String>| self.git().tree_of(commit.as_ref()?).ok();
        let (known, built) =
            (build.checks.iter().find_map(|check| tree(&check.passed_on)), tree(&facts.built.tip));
        let is_due =
            |check: &&Recheck| !is_left_out(check.goal) && (check.passed_on.is_none() || known != built);
        let due: Vec<&Recheck> = build.checks.iter().filter(is_due).collect();
        let has_ended = build.onto.is_some() && build.done.iter().any(|goal| is_left_out(*goal));
        if !has_ended && !due.is_empty() {
            self.run_again(build, &due, &mut facts)?;
        }
        Ok(facts)
    }

    fn run_again(
        &self,
        Build { number, site, .. }: &Build,
        checks: &[&Recheck],
        facts: &mut BuildFacts,
    ) -> anyhow::Result<()> {
        let commit = facts.built.tip.as_deref();
        let (runner, evidence) =
            (self.executor("last-look", site).on(*number, commit)?, EvidenceStore::open(self)?);
        let (mut shared, mut ran) = (self.check_folder("last", &runner, site, commit)?, BTreeMap::new());
        for Recheck { goal, terms, results: earlier, .. } in checks {
            let subject =
                Subject { name: format!("the last look at {goal}"), terms, commit, evidence: &evidence };
            shared = shared.without_reports(&terms.results)?;
            // A command that several goals share runs once, unless it has a results file to write again.
            let run = |command: &str| {
                let key =
                    (command.to_owned(), terms.engine.clone(), (!terms.results.is_empty()).then_some(*goal));
                ran.entry(key).or_insert_with(|| runner.run_for(terms, command, &shared.dir)).clone()
            };
            let mut trial = subject.try_in(&shared, run, Ran::passed)?;
            // A goal is reopened only for a failure that is not the doing of another goal's commands.
            if let (Verdict::Failed(CheckRun { command, .. }), None) = (&trial.verdict, &terms.engine) {
                let command = command.clone();
                trial = subject.try_on(&runner, self.check_folder("last-alone", &runner, site, commit)?)?;
                facts.flaky.extend((trial.verdict == Verdict::Passed).then_some(command));
            }
            let failed = match trial.verdict {
                Verdict::Passed => lost_tests(&trial, earlier, &self.scratch(&goal.to_string()))?,
                Verdict::Failed(run) => Some(run),
                Verdict::CouldNotTell(cause) => bail!(cause),
            };
            facts.broken.extend(failed.map(|run| (*goal, Setback::Failed { run, with: None })));
        }
        Ok(())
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
