//! The test runners' own records, which a check needs no `results` field for.
//!
//! An exit status of 0 is also what an early `exit(0)` gives. So each runner that vigil knows is made to note, in a
//! file of JSON lines, that it began, how each test went, and that it came to its end. Only the environment is
//! changed for that, so it works behind `make`, `npm test` and `uv run`, and the command does what it did.

mod binary;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use vigil_protocol::{api::Env, files};

pub(crate) use self::binary::record;
use super::{evidence::MOST_BYTES, results::Tests};
use crate::shell::shims::{self, quoted};

/// The variable that names the folder for one command's records.
const FOLDER: &str = "VIGIL_RECORDS";

const RECORDERS: [(&str, &str); 4] = [
    ("recorder.cjs", include_str!("recorder.cjs")),
    ("vigil_recorder.py", include_str!("vigil_recorder.py")),
    // pytest loads it as an installed plugin. One that it is told to load fails the run wherever it is not found.
    ("vigil_recorder-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: vigil-recorder\nVersion: 1\n"),
    ("vigil_recorder-1.dist-info/entry_points.txt", "[pytest11]\nvigil_recorder = vigil_recorder\n"),
];

/// This runs again before each of [`RESTORED_FOR`], since a Makefile or a package script may set these anew.
const RESTORE: &str = r#"case :${PYTHONPATH-}: in *:"$VIGIL_RECORDERS":*) ;; *) export PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$VIGIL_RECORDERS" ;; esac
case ${NODE_OPTIONS-} in *"$VIGIL_RECORDERS"*) ;; *) export NODE_OPTIONS="--require \"$VIGIL_RECORDERS/recorder.cjs\" ${NODE_OPTIONS-}" ;; esac"#;
const RESTORED_FOR: [&str; 6] = ["pytest", "python", "python3", "uv", "poetry", "node"];

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Line {
    Begin { runner: String },
    Test { test: String, outcome: Outcome },
    End { end: bool },
}

impl Line {
    const END: Self = Self::End { end: true };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Passed,
    Failed,
    Skipped,
    /// It failed, and is tried again.
    Rerun,
    /// A file that could not be loaded.
    Unloadable,
    /// All of a package's tests passed, and none was named.
    Package,
}

/// All that one runner noted during one command.
#[derive(Debug, Clone, Default)]
pub(crate) struct Record {
    pub runner: String,
    pub tests: Tests,
    /// Whether each of its processes that began came to its end.
    pub ended: bool,
}

/// The records of one command.
pub(super) struct Recording(PathBuf);

impl Recording {
    /// Unless it is `resumed`, whatever an earlier command left in `folder` is thrown away.
    pub(super) fn new(folder: PathBuf, resumed: bool) -> io::Result<Self> {
        if folder.exists() && !resumed {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder).map(|()| Self(folder))
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0
    }

    /// The lines of a shell script after which runners are recorded. On an engine's node that lacks vigil or its
    /// folders, they do nothing. `kit` is a folder for the recorders, and `dir` is where the script runs.
    pub(super) fn prelude(&self, kit: &Path, vigil: &Path, dir: &Path, env: &Env) -> anyhow::Result<String> {
        for (name, text) in RECORDERS {
            files::ensure(&kit.join(name), text.as_bytes(), 0o644)?;
        }
        let bin = kit.join("bin");
        let restore = format!("if [ -n \"${{{FOLDER}-}}\" ]; then\n{RESTORE}\nfi");
        shims::install(&bin, env, RESTORED_FOR.map(|name| (name, restore.clone())))?;
        let wrapper = format!("#!/bin/sh\nexec {} record -- \"$@\"\n", quoted(vigil)?);
        files::ensure(&bin.join("vigil-record"), wrapper.as_bytes(), 0o755)?;

        // Neither cargo nor go takes a path with a space in it.
        let wrapper =
            bin.join("vigil-record").to_str().filter(|path| !path.contains([' ', '\t'])).map(String::from);
        let wrapper = quoted(wrapper.as_deref().unwrap_or("vigil-record"))?;
        let [folder, kit, bin, vigil] = [&self.0, kit, &bin, vigil].map(quoted);
        let (folder, kit, bin, vigil) = (folder?, kit?, bin?, vigil?);
        let cargo =
            cargo_variables(dir, env).map(|name| format!("export {name}={wrapper}\n")).collect::<String>();
        // The variable hides what `go env -w` has set.
        let go = format!(
            "if command -v go >/dev/null; then GOFLAGS=${{GOFLAGS:-$(cd / && go env GOFLAGS)}}\n\
             case $GOFLAGS in *-exec*) ;; *) export GOFLAGS=\"$GOFLAGS -exec=\"{wrapper} ;; esac; fi"
        );
        Ok(format!(
            "if [ -w {folder} ] && [ -x {vigil} ]; then\n\
             export {FOLDER}={folder} VIGIL_RECORDERS={kit} PATH={bin}:\"$PATH\"\n{RESTORE}\n{cargo}{go}\nfi\n"
        ))
    }

    /// One for each runner that began.
    pub(super) fn finish(self) -> anyhow::Result<Vec<Record>> {
        let mut files = fs::read_dir(&self.0)?
            .map(|entry| entry.and_then(|entry| Ok((entry.metadata()?.modified()?, entry.path()))))
            .collect::<io::Result<Vec<_>>>()?;
        files.sort();
        let (mut records, mut bytes) = (BTreeMap::<String, Record>::new(), 0);
        for (_, file) in files {
            bytes += file.metadata()?.len();
            ensure!(bytes <= MOST_BYTES, "the runners' records are over 64 MB");
            let lines = parse(&fs::read_to_string(file)?)?;
            let Some(Line::Begin { runner }) = lines.first() else { continue };
            let fresh = || Record { runner: runner.clone(), tests: Tests::default(), ended: true };
            let record = records.entry(runner.clone()).or_insert_with(fresh);
            record.ended &= lines.iter().any(|line| matches!(line, Line::End { .. }));
            record.add(lines);
        }
        Ok(records.into_values().collect())
    }
}

/// The variables that set cargo's runner for this machine. A project that has a runner of its own keeps it.
fn cargo_variables(dir: &Path, env: &Env) -> impl Iterator<Item = String> {
    let home = env
        .get("CARGO_HOME")
        .map(PathBuf::from)
        .or(env.get("HOME").map(|home| Path::new(home).join(".cargo")));
    let folders = dir.ancestors().map(|dir| dir.join(".cargo")).chain(home);
    let mut configs = folders.flat_map(|dir| [dir.join("config.toml"), dir.join("config")]);
    let has_its_own = env.keys().any(|name| name.starts_with("CARGO_TARGET_") && name.ends_with("_RUNNER"))
        || configs.any(|file| fs::read_to_string(file).is_ok_and(|config| config.contains("runner")));
    let systems =
        ["UNKNOWN_LINUX_GNU", "UNKNOWN_LINUX_MUSL", "APPLE_DARWIN"].into_iter().filter(move |_| !has_its_own);
    systems.map(|system| format!("CARGO_TARGET_{}_{system}_RUNNER", std::env::consts::ARCH.to_uppercase()))
}

fn parse(text: &str) -> anyhow::Result<Vec<Line>> {
    text.lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()
        .context("a runner's record cannot be read")
}

impl Record {
    /// Adds one process's tests. One that failed in an earlier process, and passes now, is flaky.
    fn add(&mut self, lines: Vec<Line>) {
        let tests = &mut self.tests;
        let mut earlier = tests.failed.len();
        for line in lines {
            let Line::Test { test, outcome } = line else { continue };
            match outcome {
                Outcome::Package => {
                    tests.passed.push(format!("{test} › its tests"));
                    tests.packages.insert(test);
                }
                Outcome::Passed => {
                    if let Some(index) = tests.failed[..earlier].iter().position(|failed| *failed == test) {
                        tests.flaky.push(tests.failed.remove(index));
                        earlier -= 1;
                    }

                    tests.passed.push(test);
                }
                Outcome::Failed => tests.failed.push(test),
                Outcome::Skipped => tests.skipped.push(test),
                Outcome::Rerun => tests.flaky.push(test),
                Outcome::Unloadable => {
                    tests.unloadable.push(test.clone());
                    tests.failed.push(test);
                }
            }
        }
    }
}
