use std::fs;

use super::*;

/// The verdict on a file that the checks wrote as `text`.
fn verdict(text: &str) -> Result<Vec<String>, String> {
    let dir = tempfile::tempdir().unwrap();
    let expected = Expected::new(dir.path(), "out").unwrap();
    fs::write(dir.path().join("out"), text).unwrap();
    expected.read().map(|(_, tests)| tests.failed).map_err(|error| format!("{error:#}"))
}

fn suite(cases: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?>\n<testsuites><testsuite tests=\"9\" failures=\"0\">{cases}</testsuite></testsuites>"
    )
}

#[test]
fn what_only_looks_like_a_test_that_ran_is_none() {
    let suite_of = |inner: &str| format!("{inner}ok 1 - all\n  ---\n  type: 'suite'\n  ...\n1..1\n");
    for (ran, did_not) in [
        (suite_of("    ok 1 - a\n    1..1\n"), suite_of("    ok 1 - a # SKIP\n    1..1\n")),
        ("    ok 1 - a\nok 1 - all\n1..1".into(), "    ok 1 - a #skip\nok 1 - all\n1..1".into()),
        ("ok 1 - all\n1..1".into(), suite_of("")),
        ("1..1\nok 1 - a # see # 12".into(), "1..1\nok 1 - a # SKIP see # 12".into()),
        (suite("<testcase status='run'/>"), suite("<testcase status='disabled'/>")),
    ] {
        assert_eq!(verdict(&ran), Ok(Vec::new()), "{ran}");
        assert!(verdict(&did_not).unwrap_err().ends_with("no test that ran"), "{did_not}");
    }
}

#[test]
fn an_error_counts_wherever_it_stands_and_a_stray_byte_does_not() {
    for cases in ["<testcase name='a'><skipped/><error/></testcase>", "<error/><testcase/>"] {
        assert_eq!(verdict(&format!("<testsuites name='a'>{cases}</testsuites>")), Ok(vec!["a".into()]));
    }
    assert_eq!(Tests::parse(b"1..1\n# caf\xe9\nok 1 - a", "/none".as_ref()).unwrap().passed, ["a"]);
    assert!(verdict("ok 1 - a").unwrap_err().contains("cut short"));
}

#[test]
fn junit_needs_a_case_that_ran_and_none_that_failed() {
    let skipped = "<testcase name='b'><skipped/></testcase>";
    assert_eq!(verdict(&suite(&format!("<testcase name='a'/>{skipped}"))), Ok(Vec::new()));
    for outcome in ["failure", "error"] {
        assert_eq!(
            verdict(&suite(&format!("<testcase name='a'><{outcome}/></testcase>"))),
            Ok(vec!["a".into()])
        );
    }
    for cases in ["", skipped] {
        assert!(verdict(&suite(cases)).unwrap_err().ends_with("no test that ran"));
    }
    assert!(verdict("<testsuite><testcase name='a'/>").unwrap_err().contains("not whole XML"));
}

#[test]
fn tap_needs_all_that_it_planned() {
    assert_eq!(
        verdict("TAP version 13\r\n1..3\r\nok 1 - a\r\nok 2 # SKIP\r\nnot ok 3 # TODO\r\n"),
        Ok(Vec::new())
    );
    assert_eq!(
        verdict("ok 1 - a\n    not ok 1 - inner\nnot ok 2 - b\n1..2"),
        Ok(vec!["inner".into(), "b".into()])
    );
    for (text, why) in [
        ("1..2\nok 1 - a", "plans 2 tests and holds 1"),
        ("1..1\nok 1 # skip", "no test that ran"),
        ("1..1\nok 1\nBail out! no database", "bailed out"),
        ("ok, all fine", "neither JUnit XML nor TAP"),
    ] {
        assert!(verdict(text).unwrap_err().contains(why), "{text}");
    }
}

#[test]
fn a_test_that_ran_before_is_missed_however_many_were_added() {
    let before = tap::read(
        "1..4\nok 1 - same\nok 2 - same\nnot ok 3 - hard\n  ---\n  ok said the log\n  ...\nok 4 - off # SKIP",
    )
    .unwrap();
    let missing = |now| before.missing_from(&tap::read(now).unwrap());
    assert_eq!(missing("1..4\nok 1 - new\nok 2 - hard\nok 3 - same\nok 4 - same"), [""; 0]);
    assert_eq!(
        missing("1..3\nok 1 - new\nok 2 - hard # SKIP\nok 3 - same"),
        ["same (missing)", "hard (skipped)"]
    );
}

#[test]
fn a_file_that_could_not_be_loaded_is_not_a_test_to_miss() {
    let before =
        junit::read(&suite("<testcase name='tests.test_a'><error message='collection failure'/></testcase>"))
            .unwrap();
    assert_eq!(before.missing_from(&tap::read("1..1\nok 1 - hard").unwrap()), [""; 0]);
    assert_eq!(before.missing_from(&tap::read("1..1\nok 1 - hard # SKIP").unwrap()), ["hard (skipped)"]);
}

#[test]
fn a_test_that_now_gets_as_far_as_its_subtests_is_not_missed() {
    let before = tap::read("1..1\nnot ok 1 - parses").unwrap();
    let tap = |name| tap::read(&format!("    ok 1 - inner\nok 1 - {name}\n1..1")).unwrap();
    let junit = |name| {
        junit::read(&format!("<testsuite name='{name}'><testcase name='inner'/></testsuite>")).unwrap()
    };
    for now in [tap, junit] {
        assert_eq!(before.missing_from(&now("parses")), [""; 0]);
        assert_eq!(before.missing_from(&now("other")), ["parses (missing)"]);
    }
}

#[test]
fn a_file_that_comes_to_load_must_report_a_test() {
    let dir = tempfile::tempdir().unwrap();
    let missing = |file: &str, now: &str| {
        fs::write(dir.path().join(file), "").unwrap();
        let before = tap::read(&format!("1..1\nnot ok 1 - {file}")).unwrap().without_files(dir.path());
        before.missing_from(&tap::read(&format!("1..1\nok 1 - {now}")).unwrap())
    };
    assert_eq!(missing("a.test.js", "adds"), [""; 0]);
    assert_eq!(missing("a.test.js", "a.test.js"), ["a.test.js (it loads now, and reports no test)"]);
    assert_eq!(missing("a.sh", "a.sh"), [""; 0]);
}

#[test]
fn buffered_subtests_belong_to_the_line_before_them() {
    let tests = tap::read("ok 1 - all {\n    ok 1 - a\n    1..1\n}\nok 2 - plain {\n1..2").unwrap();
    assert_eq!(tests.passed, ["a", "plain {"]);
}

#[test]
fn a_file_counts_only_if_this_run_wrote_it() {
    let dir = tempfile::tempdir().unwrap();
    let (path, passing) = (dir.path().join("out"), "1..1\nok 1");
    assert!(Expected::new(dir.path(), "out").unwrap().read().is_err());

    fs::write(&path, passing).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let expected = Expected::new(dir.path(), "out").unwrap();
    assert!(format!("{:#}", expected.read().unwrap_err()).contains("it was there before"));
    fs::write(&path, passing).unwrap();
    assert_eq!(expected.read().unwrap().1.passed.len(), 1);
}

#[test]
fn no_text_around_a_failing_test_makes_it_pass() {
    let xml = r#"<testsuite tests="1">|</testsuite>|<testcase name="a" time="0"/>|<testcase name="a">|</testcase>|<skipped/>|<error/>|&|<|""#;
    let junit = crate::fuzz::texts(xml)
        .map(|text| suite(&format!(r#"{text}<testcase name="red"><error/></testcase>"#)));
    let tap = crate::fuzz::texts("ok 1|not ok|1..2|  | # skip| {|}|---|...| - a")
        .map(|text| format!("{text}\nnot ok 9 - red"));
    let read = Vec::from_iter(
        junit
            .chain(tap)
            .filter_map(|text| Some((Tests::parse(text.as_bytes(), "/none".as_ref()).ok()?, text))),
    );
    assert!(read.len() > 100);
    for (tests, text) in read {
        assert!(tests.failed.contains(&"red".into()), "{text:?}");
    }
}

#[test]
fn a_blank_line_does_not_end_a_tests_diagnostics() {
    let tap = "not ok 1 - a\n  ---\n  error: |\n\n    ok is not true\n  ...\nok 2 - b\n1..2\n";
    assert_eq!(Tests::parse(tap.as_bytes(), "/none".as_ref()).unwrap().passed, ["b"]);
}
