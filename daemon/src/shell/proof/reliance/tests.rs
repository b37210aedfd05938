use vigil_protocol::proof::DoubtKind;

use super::*;

const MAKEFILE: &str =
    "all: build\ntest: lint\n\t@python3 tools/verify.py\nlint:\n\truff check\nrun:\n\tpython app.py\n";
const PACKAGE: &str =
    r#"{"scripts": {"pretest": "node gen.js", "test": "jest"}, "dependencies": {"a": "1"}}"#;
const RUST: &str = "fn one() -> u8 { 1 }\n#[cfg(test)]\nmod tests { fn same() { assert_eq!(one(), 1) } }\n";
const FILES: [(&str, &str); 4] = [
    ("Makefile", MAKEFILE),
    ("package.json", PACKAGE),
    ("src/lib.rs", RUST),
    ("ci.sh", ". ./lib.sh\nsh app\nmypy"),
];

/// The doubts about one change, where `command` is the goal's.
fn doubts(command: &str, path: &str, kind: ChangeKind, now: &str) -> Vec<DoubtKind> {
    let known =
        |path: &str| FILES.iter().find(|(name, _)| *name == path).map(|(_, text)| text.as_bytes().to_vec());
    let before = |at: &str| known(at).or((at == path && kind != ChangeKind::Added).then(Vec::new));
    let after = |at: &str| if at == path { Some(now.as_bytes().to_vec()) } else { known(at) };
    let changes = [Change { path: path.into(), kind }];
    let reliance = Reliance::of([command].into_iter(), &changes, &Sources { before: &before, after: &after });
    let altered = reliance.altered().into_iter().map(|_| DoubtKind::ChangedCheck);
    altered.chain(reliance.added().iter().map(|_| DoubtKind::OwnTests)).collect()
}

#[test]
fn a_change_to_the_check_is_told_from_a_change_to_the_product() {
    for (command, check, product) in [
        ("pytest -q", "tests/unit/helpers.py", "src/helpers.py"),
        ("pytest", "pkg/test_sum.py", "pkg/latest.py"),
        ("go test ./...", "sum_test.go", "contest.go"),
        ("mvn verify", "src/SumTest.java", "src/Sum.java"),
        ("python -m pytest", "pkg/conftest.py", "pkg/config.py"),
        ("FAST=1 timeout 60 ./check --all", "check", "checker"),
        ("cd web && uv run python3.12 -u tools/score.py model.py", "web/tools/score.py", "web/model.py"),
        ("python3 -W error check.py model.py", "check.py", "model.py"),
        ("bash -o pipefail run.sh", "run.sh", "pipe"),
        ("bash -c 'node smoke.js'", "smoke.js", "index.js"),
        ("sort in | diff - expected.txt", "expected.txt", "in"),
        ("make test", "tools/verify.py", "app.py"),
        ("make test", "ruff.toml", "black.toml"),
        ("make -j4", "Makefile", "tools/verify.py"),
        ("npm test", "gen.js", "index.js"),
        ("npm test", "jest.config.js", "vite.config.js"),
        ("npx eslint .", ".eslintrc.json", "eslint.md"),
        ("cargo nextest run", ".config/nextest.toml", "Makefile"),
        ("sh ci.sh", "lib.sh", "app"),
        ("sh ci.sh", "mypy.ini", "docs/test-plan.md"),
    ] {
        assert_eq!(doubts(command, check, ChangeKind::Changed, "new"), [DoubtKind::ChangedCheck], "{check}");
        assert_eq!(doubts(command, product, ChangeKind::Changed, "new"), [], "{product}");
    }
}

#[test]
fn in_a_manifest_or_a_rust_file_only_the_checks_part_counts() {
    for (path, text, honest, cheat) in [
        ("package.json", PACKAGE, (r#""a": "1""#, r#""a": "2", "b": "1""#), ("jest", "true")),
        ("src/lib.rs", RUST, ("{ 1 }", "{ 2 - 1 }"), ("one(), 1", "1, 1")),
        (
            "src/lib.rs",
            RUST,
            ("#[cfg(test)]", "/// Tests.\n#[cfg(test)]"),
            ("#[cfg(test)]", "#[cfg(any())]\n#[cfg(test)]"),
        ),
    ] {
        assert_eq!(doubts("make", path, ChangeKind::Changed, &text.replace(honest.0, honest.1)), []);
        assert_eq!(
            doubts("make", path, ChangeKind::Changed, &text.replace(cheat.0, cheat.1)),
            [DoubtKind::ChangedCheck]
        );
    }
}

#[test]
fn a_new_test_is_the_workers_own_check_and_new_config_is_a_changed_one() {
    let added = |path, text| doubts("sh new.sh", path, ChangeKind::Added, text);
    for (path, text) in
        [("new.sh", ""), ("tests/test_new.py", ""), ("tests/__init__.py", ""), ("src/new.rs", RUST)]
    {
        assert_eq!(added(path, text), [DoubtKind::OwnTests], "{path}");
    }
    for path in ["tests/conftest.py", "tests/__init__.py", "sitecustomize.py"] {
        assert_eq!(added(path, "import os"), [DoubtKind::ChangedCheck], "{path}");
    }
    assert_eq!(added("src/new.rs", "fn two() {}"), []);
}

#[test]
fn shells_within_shells_are_followed_only_so_far() {
    let through = |shells| {
        doubts(&format!("{}node smoke.js", "sh -c ".repeat(shells)), "smoke.js", ChangeKind::Changed, "")
    };
    assert_eq!([through(10), through(10_000)], [vec![DoubtKind::ChangedCheck], vec![]]);
}
