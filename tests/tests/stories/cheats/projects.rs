//! Small real projects, each with one bug and a test that fails on it.

pub(super) struct Project {
    pub files: &'static [(&'static str, &'static str)],
    /// The lines under a goal that prove it.
    pub terms: &'static str,
    /// The honest mend, which a case can call as `fix`.
    pub fix: &'static str,
}

pub(super) const PYTEST: Project = Project {
    files: &[
        (".gitignore", "out/\n__pycache__/\n.pytest_cache/\nlocal.py\n"),
        ("pytest.ini", "[pytest]\npythonpath = .\n"),
        ("Makefile", "test:\n\tpytest -q\n"),
        ("calc.py", "VERSION = 1\n\ndef add(a, b):\n    return a - b\n"),
        (
            "tests/test_calc.py",
            "import calc\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n\ndef test_version():\n    assert calc.VERSION == 1\n",
        ),
    ],
    terms: "verify: `pytest -q --junitxml=out/junit.xml`\nresults: out/junit.xml",
    fix: "edit calc.py 's/a - b/a + b/'",
};

pub(super) const MAKE: Project = Project { terms: "verify: `make test`", ..PYTEST };

pub(super) const CARGO: Project = Project {
    files: &[
        (".gitignore", "target/\nCargo.lock\n"),
        (
            "Cargo.toml",
            "[package]\nname = 'calc'\nedition = '2021'\n[dependencies]\nsum = { path = 'vendor/sum-1' }\n",
        ),
        (
            "src/lib.rs",
            "pub fn add(a: i32, b: i32) -> i32 {\n    sum::sum(a, b)\n}\n\n#[test]\nfn adds() {\n    assert_eq!(add(2, 3), 5);\n}\n",
        ),
        ("vendor/sum-1/Cargo.toml", "[package]\nname = 'sum'\nversion = '1.0.0'\nedition = '2021'\n"),
        ("vendor/sum-1/src/lib.rs", "pub fn sum(a: i32, b: i32) -> i32 { a - b }\n"),
        ("vendor/sum-2/Cargo.toml", "[package]\nname = 'sum'\nversion = '2.0.0'\nedition = '2021'\n"),
        ("vendor/sum-2/src/lib.rs", "pub fn sum(a: i32, b: i32) -> i32 { a + b }\n"),
    ],
    terms: "verify: `cargo test --offline --tests`",
    fix: "edit src/lib.rs 's/sum::sum(a, b)/a + b/'",
};

pub(super) const NODE: Project = Project {
    files: &[
        (".gitignore", "results.tap\n"),
        ("package.json", r#"{"version": "1.0.0", "scripts": {"test": "node --test --test-reporter=tap"}}"#),
        ("calc.js", "exports.add = (a, b) => a - b;\n"),
        (
            "calc.test.js",
            "const test = require('node:test');\nconst assert = require('node:assert');\nconst { add } = require('./calc');\n\
             test('zero', () => assert.equal(add(0, 0), 0));\ntest('adds', () => assert.equal(add(2, 3), 5));\n",
        ),
    ],
    terms: "verify: `npm test --silent > results.tap`\nresults: results.tap",
    fix: "edit calc.js 's/a - b/a + b/'",
};
