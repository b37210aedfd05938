//! Shows by experiment that a command reads the folder under test: with the code there ruined, it must stop passing.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use vigil_protocol::{plain, plan::Terms};

use super::{
    check_folder::{CheckFolder, SetupFailed},
    reliance,
    trial::{failed_tests, key},
};
use crate::{
    shell::{Daemon, command::Ran},
    survey,
};

/// Each by its [`key`].
type Runs<'a> = BTreeMap<String, (&'a Terms, &'a Ran)>;

/// No language takes this for a program.
const RUIN: &[u8] = b"<?php )( vigil ruined this file to see whether a check reads it '\"\n";
pub(super) const CODE: [&str; 30] = [
    "py", "pyx", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "rs", "go", "c", "h", "cc", "cpp",
    "hpp", "java", "kt", "scala", "rb", "php", "pl", "pm", "cs", "swift", "lua", "jl", "R", "ex",
];
/// These look at files and run none, so ruined code need not trouble them.
const ONLY_LOOK: [&str; 22] = [
    "test", "[", "[[", "true", ":", "echo", "exit", "cd", "ls", "cat", "grep", "cmp", "diff", "git", "wc",
    "head", "tail", "find", "sleep", "touch", "mkdir", "cp",
];
/// A script that a command names by one of these words is the check, and not what it checks.
const CHECKERS: [&str; 7] = ["check", "verify", "lint", "smoke", "bench", "run", "ci"];

impl Daemon {
    /// The [`key`] of each of these commands that passed on `commit`, and does as well when its code is ruined.
    pub(super) fn blind(
        &self,
        commit: &str,
        folder: &mut CheckFolder<'_>,
        ran: Vec<(&Terms, &Ran)>,
    ) -> anyhow::Result<BTreeSet<String>> {
        let (git, home, gate) = (self.git(), self.home(), self.gate(self.gates().join("probe"))?);
        let is_worth_it = |(_, ran): &(&Terms, &Ran)| {
            let runs_code = plain::runs(&ran.command, &folder.dir, &home)
                .iter()
                .any(|run| !ONLY_LOOK.contains(&&*run.program));
            let publishes = || !gate.foresee(&ran.command, &folder.dir, &self.project.root, &home).is_empty();
            (ran.passed() || !failed_tests(ran, &[]).is_empty()) && runs_code && !publishes()
        };
        let ran: BTreeMap<_, _> = ran
            .into_iter()
            .filter(is_worth_it)
            .map(|(terms, ran)| (key(terms, &ran.command), (terms, ran)))
            .collect();
        let is_a_checker = |path: &str| {
            let name = path.rsplit('/').next().unwrap_or(path);
            CHECKERS.iter().any(|word| name.contains(word))
                && ran.values().any(|(_, ran)| ran.command.contains(name))
        };
        let files = git.entries(commit)?;
        let is_code = |path: &&String| {
            Path::new(path).extension().is_some_and(|kind| CODE.iter().any(|code| kind == *code))
        };
        let is_plain = |path: &&String| files[*path].0.starts_with("100");
        let is_spared = |path: &&String| {
            reliance::is_of_the_check(path)
                || is_a_checker(path)
                || survey::is_manifest(path)
                || path.to_lowercase().ends_with("makefile")
        };
        let (code, rest): (Vec<&String>, Vec<&String>) =
            files.keys().filter(is_plain).filter(|path| !is_spared(path)).partition(is_code);
        let mut blind =
            if code.is_empty() { BTreeMap::new() } else { self.unmoved(folder, commit, &code, ran)? };
        // A command that runs no tests may be about the docs, the data, or a language that is not listed.
        let unsure = blind.extract_if(.., |_, (_, ran)| ran.records.is_empty()).collect();
        blind.extend(self.unmoved(folder, commit, &[code, rest].concat(), unsure)?);
        Ok(blind.into_keys().collect())
    }

    /// Those of these runs that go the same way when these files are ruined.
    fn unmoved<'a>(
        &self,
        folder: &mut CheckFolder<'_>,
        commit: &str,
        files: &[&String],
        runs: Runs<'a>,
    ) -> anyhow::Result<Runs<'a>> {
        if runs.is_empty() {
            return Ok(runs);
        }
        match folder.put_at(&self.git().edited(commit, files.iter().map(|path| (path.as_str(), Some(RUIN))))?)
        {
            // What `setup` builds comes from this folder.
            Err(error) if error.is::<SetupFailed>() => return Ok(Runs::new()),
            put => put?,
        };
        let passed = |ran: &Ran| ran.records.iter().map(|record| record.tests.passed.len()).sum::<usize>();
        let mut unmoved = Runs::new();
        for (key, (terms, before)) in runs {
            let now = folder.run(terms, &before.command)?;
            unmoved.extend(
                (now.ending == before.ending && passed(&now) == passed(before))
                    .then_some((key, (terms, before))),
            );
        }
        Ok(unmoved)
    }
}
