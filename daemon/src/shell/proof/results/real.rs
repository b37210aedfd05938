//! The readers, on what real runners write.

use vigil_protocol::files;

use super::*;
use crate::shell::{command::shell, proof::runners_env};

/// go-junit-report 2 and Surefire 2.22 wrote these, for small projects. What they say of the machine is cut.
const REPORTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/reports");

/// Runs `command` beside these files, and reads what `results` names.
fn read(sources: &[(&str, &str)], command: &str, results: &str) -> Tests {
    let dir = tempfile::tempdir().unwrap();
    sources
        .iter()
        .for_each(|(name, text)| files::ensure(&dir.path().join(name), text.as_bytes(), 0o644).unwrap());
    let expected = Expected::new(dir.path(), results).unwrap();
    let output = shell(command, dir.path(), &runners_env(dir.path()), None).output().unwrap();
    expected.read().unwrap_or_else(|error| panic!("{error:#}: {output:?}")).1
}

#[test]
fn a_test_that_pytest_ran_again_is_one_test_and_flaky() {
    let run = |passes_at: u8| {
        let test =
            format!("tries = []\ndef test_a():\n    tries.append(1)\n    assert len(tries) == {passes_at}\n");
        read(&[("test_a.py", &test)], "pytest --reruns 2 --junitxml=out.xml", "out.xml")
    };
    let [at_once, at_last, never] = [1, 3, 9].map(run);
    assert_eq!([&at_once, &at_last].map(|tests| (tests.passed.len(), tests.flaky.len())), [(1, 0), (1, 1)]);
    assert_eq!((never.passed.len(), never.failed.len()), (0, 1));
    assert_eq!(never.missing_from(&at_once), [""; 0]);
}

#[test]
fn a_jest_test_that_is_to_do_has_not_run() {
    let run = |second: &str| {
        let test = format!("test('a', () => new Promise((go) => setTimeout(go, 5))); {second}");
        let files = [("package.json", r#"{"jest": {"transform": {}}}"#), ("a.test.js", &test)];
        read(&files, "jest --reporters=\"$NODE_PATH/jest-junit\"", "junit.xml")
    };
    let [written, to_do] =
        ["test('b', () => new Promise((go) => setTimeout(go, 5)))", "test.todo('b')"].map(run);
    assert_eq!([&written, &to_do].map(|tests| tests.passed.len()), [2, 1]);
    assert_eq!(written.missing_from(&to_do).len(), 1);
}

#[test]
fn a_subtest_may_fail_under_a_parent_that_is_to_do() {
    let run = |todo: bool| {
        let test = format!(
            "const test = require('node:test'); test('fine', () => {{}});
             test('parent', {{ todo: {todo} }}, (t) => t.test('inner', () => {{ throw new Error(); }}));"
        );
        read(&[("a.test.js", &test)], "node --test --test-reporter=tap > out.tap", "out.tap").failed
    };
    assert_eq!([true, false].map(run), [vec![], vec!["inner", "parent"]]);
}

#[test]
fn a_go_package_that_did_not_build_is_no_test_to_miss() {
    let [broken, mended] = ["broken", "mended"]
        .map(|name| read(&[], &format!("cp '{REPORTS}/go-{name}.xml' out.xml"), "out.xml"));
    assert_eq!(
        (&broken.failed, &mended.passed),
        (&vec!["calc › [build failed]".into()], &vec!["calc › TestAdds".into()])
    );
    assert_eq!(broken.missing_from(&mended), [""; 0]);
    assert_eq!(mended.missing_from(&broken).len(), 1);
}

#[test]
fn mavens_reports_are_read_by_glob_or_folder_and_show_a_flaky_test() {
    for results in
        ["app/target/surefire-reports/*.xml", "app/target/surefire-reports", "**/surefire-reports/TEST-*.xml"]
    {
        let stale = [(
            "app/target/surefire-reports/TEST-Old.xml",
            "<testsuite><testcase name='old'><error/></testcase></testsuite>",
        )];
        let tests = read(&stale, &format!("cp -R '{REPORTS}/surefire-reports' app/target"), results);
        assert_eq!(
            (tests.passed.len(), tests.failed.len(), tests.flaky),
            (2, 0, vec!["ClockTest › ticks".into()]),
            "{results}"
        );
    }
}
