//! Builds a stack, and runs the done goals' commands again on it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use regex_lite::Regex;
use vigil_protocol::{
    news::{CheckRun, Setback},
    text,
};

use super::{
    check_folder::Heat,
    evidence::EvidenceStore,
    results::Tests,
    trial::{Subject, Trial, Verdict},
};
use crate::{
    core::{Build, BuildFacts, Recheck},
    shell::Daemon,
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
        let is_taken =
            |goal| build.only.is_empty() || facts.built.layers.iter().any(|layer| layer.goal == goal);
        let tree = |commit: &Option<String>| self.git().tree_of(commit.as_ref()?).ok();
        let (known, built) =
            (build.checks.iter().find_map(|check| tree(&check.passed_on)), tree(&facts.built.tip));
        let is_due = |check: &&Recheck| {
            is_taken(check.goal) && !is_left_out(check.goal) && (check.passed_on.is_none() || known != built)
        };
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
        let (mut folder, mut ran) = (self.check_folder(&runner, commit, Heat::Cold)?, BTreeMap::new());
        for check @ Recheck { goal, terms, red, .. } in checks {
            let subject =
                Subject { name: format!("the last look at {goal}"), terms, red, commit, evidence: &evidence };
            let mut trial = subject.try_sharing(&mut folder, &mut ran)?;
            // A goal is not reopened for a flake.
            if let (Verdict::Failed(CheckRun { command, .. }), None) = (&trial.verdict, &terms.engine) {
                let command = command.clone();
                trial = subject.try_on(&mut folder)?;
                facts.flaky.extend((trial.verdict == Verdict::Passed).then_some(command));
            }
            let verdict = match trial.verdict {
                Verdict::Passed => {
                    lost_tests(&trial, check, &self.scratch(""))?.map_or(Verdict::Passed, Verdict::Failed)
                }
                Verdict::CouldNotTell(cause) => {
                    // A program of the project's own that is not there came from a stale build, or another goal removed it.
                    let is_its_own =
                        |run: &CheckRun| run.ending.ends_with(" 127") && run.output.contains("No such file");
                    Verdict::Failed(trial.failures.into_iter().find(is_its_own).context(cause)?)
                }
                failed => failed,
            };
            facts.broken.extend(subject.setback(verdict, None).map(|setback| (*goal, setback)));
        }
        if !facts.broken.is_empty() {
            self.cool();
        }
        Ok(())
    }
}

/// Later work may rename and add tests. It may not leave fewer passing, or skip one that proved the goal.
fn lost_tests(
    now: &Trial,
    Recheck { terms, results, lacks_company, first_tests, .. }: &Recheck,
    scratch: &Path,
) -> anyhow::Result<Option<CheckRun>> {
    // A test's name can hold the path of the check's folder.
    let folder = Regex::new(&format!(
        "{}/[^/]+/",
        regex_lite::escape(scratch.with_file_name("").to_string_lossy().trim_end_matches('/'))
    ))?;
    let read = |file: &PathBuf| {
        Tests::of_copy(folder.replace_all(&String::from_utf8_lossy(&fs::read(file)?), "").as_bytes(), scratch)
    };
    let mut before = Tests::default();
    for file in results.iter().filter_map(|results| results.copy.file.as_ref()) {
        before.extend(read(file)?);
    }
    if *lacks_company {
        let first =
            BTreeSet::from_iter(first_tests.as_ref().map(read).transpose()?.unwrap_or_default().passed);
        let is_there = BTreeSet::from_iter(now.tests.passed.iter().chain(&now.tests.skipped));
        before.passed.retain(|name| first.contains(name) || is_there.contains(name));
    }
    let skipped = |name: &String| now.tests.skipped.contains(name) && !before.skipped.contains(name);
    let lost = now.tests.passed.len() < before.passed.len() || before.passed.iter().any(skipped);
    Ok(lost.then(|| CheckRun {
        // The names may be those of hidden tests.
        command: terms
            .hidden
            .first()
            .cloned()
            .unwrap_or_else(|| terms.commands().cloned().collect::<Vec<_>>().join("; ")),
        ending: "no longer runs every test that proved the goal".into(),
        output: text::head(&before.missing_from(&now.tests).join("\n"), 4000).into(),
        in_colour: None,
    }))
}
