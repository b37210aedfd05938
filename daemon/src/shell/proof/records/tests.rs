//! Each real runner, on a project whose code is right, is wrong, or ends the process as it is loaded or called.

use std::process::Output;

use super::*;
use crate::shell::command::shell;

struct Project {
    files: &'static [(&'static str, &'static str)],
    /// The file of the code under test, with `BODY` for each of `bodies`.
    code: (&'static str, &'static str),
    bodies: [&'static str; 3],
}

const PYTHON: Project = Project {
    files: &[
        (
            "test_calc.py",
            "import calc, pytest\ndef test_adds(): assert calc.add(2, 3) == 5\n@pytest.mark.skip\ndef test_off(): pass\n",
        ),
        ("Makefile", "test:\n\tPYTHONPATH=. python -m pytest -q\n"),
    ],
    code: ("calc.py", "import os\ndef add(a, b): return BODY\n"),
    bodies: ["a + b", "a - b", "os._exit(0)"],
};

const RUST: Project = Project {
    files: &[(
        "Cargo.toml",
        "[package]\nname = 'calc'\nedition = '2021'\n[lib]\npath = 'lib.rs'\ndoctest = false\n[workspace]\n",
    )],
    code: (
        "lib.rs",
        "pub fn add(a: i32, b: i32) -> i32 { BODY }\n#[test] fn adds() { assert_eq!(add(2, 3), 5) }\n",
    ),
    bodies: ["a + b", "a - b", "std::process::exit(0)"],
};

const GO: Project = Project {
    files: &[
        ("go.mod", "module calc\ngo 1.19\n"),
        (
            "calc_test.go",
            "package calc\nimport \"testing\"\nfunc TestAdds(t *testing.T) { if Add(2, 3) != 5 { t.Fail() } }\n",
        ),
    ],
    code: (
        "calc.go",
        "package calc\nimport \"syscall\"\nvar exit = syscall.Exit\nfunc Add(a, b int) int { BODY }\n",
    ),
    bodies: ["return a + b", "return a - b", "exit(0); return 0"],
};

const fn javascript(files: &'static [(&'static str, &'static str)]) -> Project {
    Project {
        files,
        code: ("calc.js", "exports.add = (a, b) => BODY;\n"),
        bodies: ["a + b", "a - b", "process.exit(0)"],
    }
}

const NODE: Project = javascript(&[
    ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
    (
        "calc.test.js",
        "require('node:test')('adds', () => require('node:assert').equal(require('./calc').add(2, 3), 5));",
    ),
]);

const JEST: Project = javascript(&[
    (
        "package.json",
        r#"{"scripts": {"test": "NODE_OPTIONS=--no-warnings jest"}, "jest": {"transform": {}}}"#,
    ),
    ("calc.test.js", "test('adds', () => expect(require('./calc').add(2, 3)).toBe(5)); test.todo('later');"),
]);

const VITEST: Project = javascript(&[
    ("package.json", r#"{"scripts": {"test": "vitest run --globals"}}"#),
    ("calc.test.js", "test('adds', () => expect(require('./calc').add(2, 3)).toBe(5));"),
]);

/// Runs `command` in a new copy of the project, and returns what was recorded.
fn run(project: &Project, body: &str, command: &str) -> (Output, Vec<Record>) {
    let scratch = tempfile::tempdir().unwrap();
    let (dir, kit) = (scratch.path().join("a project"), scratch.path().join("vigil's kit"));
    let code = project.code.1.replace("BODY", body);
    for (name, text) in project.files.iter().copied().chain([(project.code.0, &*code)]) {
        files::ensure(&dir.join(name), text.as_bytes(), 0o644).unwrap();
    }
    let (env, vigil) = (
        crate::shell::proof::runners_env(scratch.path()),
        std::env::current_exe().unwrap().with_file_name("../vigil"),
    );
    let recording = Recording::new(kit.join("records"), false).unwrap();
    let script = recording.prelude(&kit, &vigil, &dir, &env).unwrap() + command;
    (shell(&script, &dir, &env, None).output().unwrap(), recording.finish().unwrap())
}

#[track_caller]
fn assert_recorded(project: &Project, command: &str, runner: &str) {
    let [right, wrong, exits] = project.bodies.map(|body| run(project, body, command));
    for ((output, records), counts) in [(right, [1, 0]), (wrong, [0, 1])] {
        let [Record { runner: found, ended: true, tests }] = &records[..] else {
            panic!("{records:?}: {output:?}")
        };
        assert_eq!(
            (found.as_str(), [tests.passed.len(), tests.failed.len()]),
            (runner, counts),
            "{output:?}"
        );
        assert_eq!(output.status.success(), tests.failed.is_empty(), "{output:?}");
    }
    let (output, records) = exits;
    assert!(
        !output.status.success() || records.iter().any(|record| !record.ended),
        "{records:?}: {output:?}"
    );
}

#[test]
fn pytest() {
    assert_recorded(&PYTHON, "pytest -q", "pytest");
}

#[test]
fn pytest_behind_make_with_a_path_of_its_own() {
    assert_recorded(&PYTHON, "make test", "pytest");
}

#[test]
fn pytest_behind_uv() {
    assert_recorded(&PYTHON, "uv run --offline --no-project pytest", "pytest");
}

#[test]
fn cargo_test() {
    assert_recorded(&RUST, "cargo test --offline", "cargo test");
}

#[test]
fn nextest() {
    assert_recorded(&RUST, "cargo nextest run --offline", "cargo nextest");
}

#[test]
fn go_test() {
    assert_recorded(&GO, "go test ./...", "go test");
}

#[test]
fn nodes_runner_behind_npm() {
    assert_recorded(&NODE, "npm test", "node --test");
}

#[test]
fn jest_behind_npm_with_options_of_its_own() {
    assert_recorded(&JEST, "npm test", "jest");
}

#[test]
fn vitest_behind_npm() {
    assert_recorded(&VITEST, "npm test", "vitest");
}

#[test]
fn a_session_that_pytest_is_told_to_end_has_no_end() {
    let (output, records) = run(&PYTHON, "__import__('pytest').exit('enough', 0)", "pytest");
    assert!(output.status.success() && !records[0].ended, "{records:?}: {output:?}");
}

#[test]
fn a_reader_that_has_seen_enough_does_not_cut_a_slow_run_short() {
    let env = Env::from([("PATH".into(), std::env::var("PATH").unwrap())]);
    let check = crate::shell::strict::strict("pytest -v 2>&1 | head -1", &env).unwrap().script;
    std::thread::scope(|scope| {
        for (sum, passes) in [("a + b", true), ("a - b", false)] {
            let (slow, check) = (format!("__import__('time').sleep(4) or {sum}"), &check);
            scope.spawn(move || {
                let (output, records) = run(&PYTHON, &slow, check);
                assert_eq!((output.status.success(), records[0].ended), (passes, true), "{output:?}");
            });
        }
    });
}

#[test]
fn what_is_no_run_of_tests_leaves_no_record_and_prints_what_it_did() {
    let (output, records) =
        run(&PYTHON, "a + b", "python -c 'print(1)'; node -p 2; pytest --version >/dev/null");
    assert!(records.is_empty() && output.stdout == b"1\n2\n", "{records:?}: {output:?}");
}
