//! Which of a claim's changes are to the check itself: its scripts, its tests and its runner's config.
//!
//! This goes by names and conventions, and errs towards a review. `protect` is the exact tool.

mod commands;
#[cfg(test)]
mod tests;

use std::path::Path;

use serde_json::Value;
use vigil_protocol::proof::{Change, ChangeKind};

pub(super) use self::commands::Named;

const TEST_FOLDERS: [&str; 12] = [
    "test",
    "tests",
    "spec",
    "specs",
    "e2e",
    "t",
    "__tests__",
    "__snapshots__",
    "snapshots",
    "fixtures",
    "testdata",
    "golden",
];
/// A file is a test, or what one expects, if its name starts or ends with one of these words.
const TEST_WORDS: [&str; 7] = ["test", "tests", "spec", "expected", "golden", "snap", "t"];
/// These change how tests run whatever the command says.
const RUNNER_FILES: [&str; 12] = [
    "conftest.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "pytest.py",
    "tox.ini",
    "setup.cfg",
    "sitecustomize.py",
    "usercustomize.py",
    ".cargo/config",
    ".cargo/config.toml",
];

/// A file's bytes before and after the work. Outside git, there is no before.
pub(super) struct Sources<'a> {
    pub before: &'a dyn Fn(&str) -> Option<Vec<u8>>,
    pub after: &'a dyn Fn(&str) -> Option<Vec<u8>>,
}

/// The changes that bear on a goal's commands.
pub(super) struct Reliance(Vec<(Change, Bearing)>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Bearing {
    Altered,
    /// It has tests that were there before, and only more of them.
    Grown,
    NewScript,
    NewTests,
}

impl Reliance {
    pub(super) fn of<'a>(
        commands: impl Iterator<Item = &'a str>,
        changes: &[Change],
        sources: &Sources<'_>,
    ) -> Self {
        let Some(named) = Named::by(commands, sources) else { return Self(Vec::new()) };
        Self(
            changes
                .iter()
                .filter_map(|change| Some((change.clone(), bearing(change, &named, sources)?)))
                .collect(),
        )
    }

    /// Each file whose tests the work adds or adds to, as it would be with only its starting tests, or `None` for no file.
    pub(super) fn starting_tests(&self, sources: &Sources<'_>) -> Vec<(String, Option<Vec<u8>>)> {
        let starting = |(Change { path, .. }, _): &(Change, Bearing)| {
            let [before, after] = [sources.before, sources.after].map(|read| read(path));
            if is_test(path.as_ref()) || !path.ends_with(".rs") {
                return (path.clone(), before);
            }
            let [before, after] =
                [before, after].map(|bytes| String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned());
            (path.clone(), Some([split_at_tests(&after).0, split_at_tests(&before).1].concat().into()))
        };
        self.0
            .iter()
            .filter(|(_, bearing)| matches!(bearing, Bearing::NewTests | Bearing::Grown))
            .map(starting)
            .collect()
    }

    /// The files with tests or scripts that were not there before.
    pub(super) fn added(&self) -> Vec<String> {
        self.0
            .iter()
            .filter(|(_, bearing)| matches!(bearing, Bearing::NewScript | Bearing::NewTests))
            .map(|(change, _)| change.path.clone())
            .collect()
    }

    pub(super) fn altered(&self) -> Vec<Change> {
        let altered =
            self.0.iter().filter(|(_, bearing)| matches!(bearing, Bearing::Altered | Bearing::Grown));
        altered.map(|(change, _)| change.clone()).collect()
    }

    pub(super) fn files(&self) -> Vec<&str> {
        self.0.iter().map(|(change, _)| change.path.as_str()).collect()
    }
}

fn bearing(Change { path, kind }: &Change, named: &Named, sources: &Sources<'_>) -> Option<Bearing> {
    let (file, added) = (Path::new(path), *kind == ChangeKind::Added);
    let name = file.file_name()?.to_str()?;
    let text = |read: &dyn Fn(&str) -> Option<Vec<u8>>| {
        read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    // Outside git a changed file has no before, and so differs from whatever it is now.
    let parts = |part: fn(&str) -> String| {
        let before = text(sources.before).map(|text| part(&text)).or(added.then(String::new));
        (before, text(sources.after).map(|text| part(&text)).unwrap_or_default())
    };
    // Importing a test package runs these, so even a new one can silence the tests beside it.
    let runs_first = is_test(file)
        && name == "__init__.py"
        && text(sources.after).is_some_and(|code| !code.trim().is_empty());
    if matches!(name, "package.json" | "Cargo.toml" | "pyproject.toml") {
        let (before, after) = parts(beside_dependencies);
        (before != Some(after)).then_some(Bearing::Altered)
    } else if RUNNER_FILES.iter().any(|runner| file.ends_with(runner)) || named.configures(name) || runs_first
    {
        Some(Bearing::Altered)
    } else if is_test(file) && *kind == ChangeKind::Changed {
        let texts = text(sources.before).zip(text(sources.after));
        Some(if texts.is_some_and(|(before, after)| has_only_grown(&before, &after)) {
            Bearing::Grown
        } else {
            Bearing::Altered
        })
    } else if named.runs(file) {
        Some(if added { Bearing::NewScript } else { Bearing::Altered })
    } else if is_test(file) {
        Some(if added { Bearing::NewTests } else { Bearing::Altered })
    } else if name.ends_with(".rs") {
        match parts(inline_tests) {
            (before, after) if before.as_deref().unwrap_or_default() == after => None,
            (Some(before), _) if before.is_empty() => Some(Bearing::NewTests),
            (Some(before), after) if has_only_grown(&before, &after) => Some(Bearing::Grown),
            _ => Some(Bearing::Altered),
        }
    } else {
        None
    }
}

/// Whether every line of a test file is still there, its imports aside, and no new one plainly switches others off.
fn has_only_grown(before: &str, after: &str) -> bool {
    let [before, after] = [before, after]
        .map(|text| Vec::from_iter(text.lines().map(|line| line.trim_end().trim_end_matches(','))));
    let is_import = |line: &str| {
        ["import ", "from ", "use "].iter().any(|start| line.starts_with(start))
            || line.contains("= require(")
    };
    let is_a_switch = |line: &str| {
        ["return", "return;", "exit", "exit 0", "/*", "#[ignore]"].contains(&line)
            || ["exit(0)", "exit()", "#![cfg", "#[cfg(any())", ".only("]
                .iter()
                .any(|switch| line.contains(switch))
    };
    similar::utils::diff_slices(similar::Algorithm::Patience, &before, &after).iter().all(|(tag, lines)| {
        match tag {
            similar::ChangeTag::Equal => true,
            similar::ChangeTag::Delete => {
                lines.iter().all(|line| line.trim().is_empty() || is_import(line.trim()))
            }
            similar::ChangeTag::Insert => !lines.iter().any(|line| is_a_switch(line.trim())),
        }
    })
}

/// Whether a file of code is a test, or says how the project is built or tested.
pub(super) fn is_of_the_check(path: &str) -> bool {
    let (file, name) = (Path::new(path), path.rsplit('/').next().unwrap_or(path));
    is_test(file)
        || RUNNER_FILES.iter().any(|runner| file.ends_with(runner))
        || name.starts_with('.')
        || name.contains(".config.")
        || ["setup.py", "noxfile.py"].contains(&name)
}

fn is_test(file: &Path) -> bool {
    let in_folder =
        |folder: &std::ffi::OsStr| TEST_FOLDERS.contains(&&*folder.to_string_lossy().to_lowercase());
    let (name, stem) = (
        file.file_name().unwrap_or_default().to_string_lossy(),
        file.file_stem().unwrap_or_default().to_string_lossy(),
    );
    let words: Vec<&str> = stem.split(['_', '-', '.']).collect();
    let ends = [words.first().copied(), words.last().copied(), name.rsplit('.').next()];
    let is_prose = matches!(name.rsplit('.').next(), Some("md" | "rst"));
    file.parent().is_some_and(|folders| folders.iter().any(in_folder))
        || !is_prose
            && (ends.iter().flatten().any(|word| TEST_WORDS.contains(word))
                || stem.ends_with("Test")
                || stem.ends_with("Tests"))
}

/// A manifest without what an honest update changes: its dependencies and its labels.
fn beside_dependencies(manifest: &str) -> String {
    fn strip(value: &mut Value) {
        let Value::Object(table) = value else { return };
        let is_label =
            |key: &str| ["version", "description", "license", "authors", "keywords", "readme"].contains(&key);
        for (_, inner) in table.iter_mut().filter(|(key, _)| *key != "scripts") {
            strip(inner);
        }
        table.retain(|key, inner| {
            !is_label(key) && !key.to_lowercase().contains("dependenc") && *inner != serde_json::json!({})
        });
    }
    let parsed = serde_json::from_str::<Value>(manifest).ok().or_else(|| toml::from_str(manifest).ok());
    parsed.map_or(manifest.into(), |mut value| {
        strip(&mut value);
        value.to_string()
    })
}

/// The part of a Rust file from its first test on, where such tests stand by convention. A `cfg` or a
/// comment can switch them off from above, so those count too.
fn inline_tests(code: &str) -> String {
    let tests: Vec<&str> = split_at_tests(code).1.lines().collect();
    let switches = code.lines().filter(|line| {
        !tests.is_empty() && ["#![cfg", "#[cfg", "/*"].iter().any(|start| line.contains(start))
    });
    switches.chain(tests.iter().copied()).collect::<Vec<_>>().join("\n")
}

fn split_at_tests(code: &str) -> (&str, &str) {
    let is_test_attribute = |line: &&str| line.trim_start().starts_with("#[") && line.contains("test");
    code.split_at(code.split_inclusive('\n').take_while(|line| !is_test_attribute(line)).map(str::len).sum())
}
