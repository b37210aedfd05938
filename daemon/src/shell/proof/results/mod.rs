//! A goal's results files, in JUnit XML or TAP.
//!
//! An exit status of 0 is also what `--collect-only` and an early `exit(0)` give. A results file
//! counts only if this run wrote it, and it holds executed tests and no failure.

mod expected;
mod junit;
#[cfg(test)]
mod real;
mod tap;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::{Deserialize, Serialize};

pub(super) use self::expected::Expected;

/// Between a test's class and its name.
const SEPARATOR: &str = " › ";

/// The names of the tests in one or more results files. A name can occur more than once.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tests {
    pub passed: Vec<String>,
    pub failed: Vec<String>,
    pub skipped: Vec<String>,
    /// Those that failed, and were tried again.
    pub flaky: Vec<String>,
    /// Those of `failed` that stand for a suite, or for a file which could not be loaded, and are no tests.
    pub unloadable: Vec<String>,
    /// What held other tests. One that fails before it reaches them looks like a test itself.
    #[serde(skip)]
    parents: BTreeSet<String>,
    /// Some of these were skipped, and their report does not say which.
    unsure: BTreeSet<String>,
    /// The Go packages that passed without naming their tests.
    pub packages: BTreeSet<String>,
    /// A runner may stop at its first failure, so a test that its record does not name may be there all the same.
    pub partial: bool,
}

impl Tests {
    pub(super) fn extend(&mut self, more: Self) {
        self.passed.extend(more.passed);
        self.failed.extend(more.failed);
        self.skipped.extend(more.skipped);
        self.unloadable.extend(more.unloadable);
        self.parents.extend(more.parents);
        self.flaky.extend(more.flaky);
        self.unsure.extend(more.unsure);
        self.packages.extend(more.packages);
    }

    pub(super) fn ran(&self) -> usize {
        self.passed.len() + self.failed.len()
    }

    /// Node's runner reports a file that fails to load as a test with the file's name.
    pub(super) fn without_files(mut self, dir: &Path) -> Self {
        let is_file = |name: &&String| dir.join(without_class(name)).is_file();
        self.unloadable.extend(self.failed.iter().filter(is_file).cloned().collect::<Vec<_>>());
        self
    }

    pub(super) fn parse(bytes: &[u8], dir: &Path) -> anyhow::Result<Self> {
        // A name must be the same in every checkout.
        let text = encoding_rs::UTF_8.decode(bytes).0.replace(&format!("{}/", dir.display()), "");
        if text.trim_start().starts_with('<') { junit::read(text.trim_start()) } else { tap::read(&text) }
    }

    /// The same for a copy that vigil kept, which may be its own list.
    pub(super) fn of_copy(bytes: &[u8], dir: &Path) -> anyhow::Result<Self> {
        if bytes.starts_with(b"{") { Ok(serde_json::from_slice(bytes)?) } else { Self::parse(bytes, dir) }
    }

    /// The tests that ran here and not in `now`, and any other that has come to be skipped, in words.
    pub(super) fn missing_from(&self, now: &Self) -> Vec<String> {
        let mut left: BTreeMap<&str, usize> = BTreeMap::new();
        now.passed.iter().for_each(|name| *left.entry(name).or_default() += 1);
        let is_gone = |name: &&String| {
            left.get_mut(name.as_str()).filter(|count| **count > 0).map(|count| *count -= 1).is_none()
        };
        let unloadable: BTreeSet<&String> = self.unloadable.iter().collect();
        let is_known = |name: &&String| {
            let package = name.split(SEPARATOR).next().unwrap_or_default();
            !self.unsure.contains(*name) && !now.unsure.contains(*name) && !now.packages.contains(package)
        };
        let is_test =
            |name: &&String| !unloadable.contains(name) && !now.parents.contains(without_class(name));
        let ran = self.passed.iter().chain(self.failed.iter().filter(is_test));
        // Node's runner also names the file when it ends before its first test.
        let hollow = now.passed.iter().filter(|name| unloadable.contains(name) && is_for_node(name));
        let (skipped, was_skipped): (BTreeSet<&String>, BTreeSet<&String>) =
            (now.skipped.iter().collect(), self.skipped.iter().collect());
        let had_run: BTreeSet<&String> = ran.clone().collect();
        let is_news = |name: &&String| {
            !self.partial || had_run.contains(name) || unloadable.iter().any(|file| name.starts_with(*file))
        };
        let gone = ran
            .filter(is_known)
            .filter(is_gone)
            .filter(|name| !skipped.contains(name) || was_skipped.contains(name))
            .map(|name| format!("{name} (missing)"));
        gone.chain(
            skipped
                .difference(&was_skipped)
                .copied()
                .filter(is_known)
                .filter(is_news)
                .map(|name| format!("{name} (skipped)")),
        )
        .chain(hollow.map(|name| format!("{name} (it loads now, and reports no test)")))
        .collect()
    }
}

fn without_class(name: &str) -> &str {
    name.rsplit(SEPARATOR).next().unwrap_or(name)
}

fn is_for_node(file: &str) -> bool {
    file.rsplit_once('.').is_some_and(|(_, kind)| ["js", "mjs", "cjs", "ts", "mts", "cts"].contains(&kind))
}
