//! The plan format, from the outside.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use proptest::{prelude::*, test_runner::RngSeed};
use vigil_protocol::plan::{self, Marker, Plan};

const PLAN: &str = "\
# Faster export
## User voice
- > \"keep the CSV columns as they are\"
## Goals
1. [ ] goal: Export 1M rows in under 10 s
   - subtle failure mode: fast because rows are dropped
   - discriminator: the row count and checksum match
   - verify: `pytest tests/export`
   - results: out/junit.xml
   - keep: `pytest tests/import`
   - protect: tests/export/**, tests/{a,b}.csv
   - uses: port3000
   - tasks:
     1. [ ] stream the rows
2. [ ] goal: Document the new flag
   - after: 1
## Log
";

fn parse(text: &str) -> Plan {
    Plan::parse(text).unwrap()
}

fn error(text: &str) -> String {
    Plan::parse(text).unwrap_err().to_string()
}

fn titles(text: &str) -> Vec<String> {
    parse(text).goals.into_iter().map(|goal| goal.title).collect()
}

fn warned_lines(text: &str) -> Vec<usize> {
    parse(text).warnings.iter().map(|warning| warning.line).collect()
}

#[test]
fn every_field_is_read() {
    let plan = parse(PLAN);
    assert_eq!(plan.title.as_deref(), Some("Faster export"));
    assert_eq!(plan.warnings, []);
    insta::assert_snapshot!(plan.requirements(), @r#"
    # Faster export
    ## User voice
    - > "keep the CSV columns as they are"
    goal: Export 1M rows in under 10 s
      subtle failure mode: fast because rows are dropped
      discriminator: the row count and checksum match
      verify: pytest tests/export
      keep: pytest tests/import
      results: out/junit.xml
      protect: tests/export/**
      protect: tests/{a,b}.csv
      uses: port3000
    goal: Document the new flag
      after: Export 1M rows in under 10 s
    "#);
}

#[test]
fn a_plan_means_the_same_however_it_was_saved() {
    let clean = parse(PLAN).requirements();
    for saved in [
        PLAN.replace('\n', "\r\n"),
        PLAN.replace('\n', "\r"),
        PLAN.replace('\n', "  \n\n"),
        PLAN.replace("   ", "\t"),
        PLAN.replace("   ", "  "),
        PLAN.replace("   -", "-"),
        PLAN.replace(' ', "\u{a0}").replace("pytest\u{a0}", "pytest "),
        PLAN.replace("verify:", "**Verify:**").replace("goal:", "**Goal**:"),
        format!("\u{feff}{PLAN}"),
    ] {
        let text = plan::decode(saved.as_bytes()).unwrap();
        assert_eq!(parse(&text).requirements(), clean, "{saved}");
    }
}

#[test]
fn goals_are_read_as_people_write_them() {
    for line in [
        "- [ ] goal: Ship it",
        "* [] Goal : Ship it",
        "1) [X] GOAL 1: Ship it",
        "-[ ] goal A: Ship it",
        "[ ] goal: Ship it",
        "- goal: Ship it",
        "- [ ] **goal: Ship it**",
        "### Goal 2: Ship it",
        "- [ ] goal: Ship\n  it",
        "## Goals\n- [ ] Ship it\n  - [ ] a task",
        "## Goals\n### Phase 2\n- [ ] Ship it\n## Notes\n- [ ] a chore",
    ] {
        assert_eq!(titles(line), ["Ship it"], "{line}");
    }
}

#[test]
fn what_looks_like_a_goal_is_never_dropped_silently() {
    for (rest, line) in [
        ("Goal: in a paragraph", 2),
        ("- [ ] goal - with a dash", 2),
        ("- [wip] goal: with a long marker", 2),
        ("> - [ ] goal: quoted", 2),
        ("```\n- [ ] goal: in code\n```", 3),
        ("<!--\n- [ ] goal: commented out\n-->", 3),
        ("## Log\n- [ ] goal: too late", 3),
        ("## Goals\n- a bare bullet", 3),
    ] {
        let text = format!("- [ ] goal: One\n{rest}");
        assert_eq!(titles(&text), ["One"], "{rest}");
        assert_eq!(warned_lines(&text), [line], "{rest}");
    }
}

#[test]
fn a_check_is_a_command_only_as_one_code_span_or_a_block() {
    let verify =
        |value: &str| parse(&format!("- [ ] goal: One\n  - verify:{value}")).goals[0].terms.verify.clone();
    assert_eq!(verify(" `make  test`."), ["make  test"]);
    assert_eq!(verify(" ``echo `date` ``"), ["echo `date`"]);
    assert_eq!(verify("\n    - `a`\n    - `b`"), ["a", "b"]);
    assert_eq!(verify("\n    ```sh\n    cd x\n    # then\n    make\n    ```"), ["cd x\n# then\nmake"]);
    assert_eq!(verify(" ```sh\n    make\n    ```"), ["make"]);
    for prose in [" run `make test`", " `a` and `b`", " make test", " `a`\n    then look"] {
        assert_eq!(verify(prose), [""; 0], "{prose}");
    }
}

#[test]
fn a_check_that_will_not_run_is_named() {
    for (rest, line) in [
        ("  - verify: make test", 2),
        ("  - verfiy: `make test`", 2),
        ("  - [ ] verify: `make test`", 2),
        ("  - verify (fast): `make test`", 2),
        ("  - tasks:\n    - verify: `make test`", 3),
        ("## Notes\n- verify: `make test`", 3),
    ] {
        assert_eq!(warned_lines(&format!("- [ ] goal: One\n{rest}")), [line], "{rest}");
    }
}

#[test]
fn errors_name_the_line_and_the_fix() {
    let errors = [
        "just prose",
        "# Plan\n- [ ] a bare checkbox",
        "- [?] goal: One",
        "- [ ] goal:",
        "- [ ] goal: One\n- [ ] goal: one",
        "- [ ] goal: One\n  - after: 3",
        "- [ ] goal: One\n  - after: 2\n- [ ] goal: Two\n  - after: 1",
        "- [ ] goal: One\n```\n- [ ] goal: Two",
    ];
    insta::assert_snapshot!(errors.map(error).join("\n"), @r"
    the plan has no goals; write each as `1. [ ] goal: what must be true`
    line 2: this is not read as a goal; if it is one, write it as `- [ ] goal: what must be true`
    line 1: [?] is not a goal's marker; use [ ], [/], [x], [✓] or [-]
    line 1: this goal has no title; say what must be true
    line 2: this goal has the title of the one on line 1; reword one
    line 2: `after` names `3`; give a goal's number, from 1 to 1
    line 1: this goal can never start, because `after` runs in a circle; remove one link
    line 2: this code block never ends; close it with ```
    ");
}

#[test]
fn the_limits_are_500_goals_and_2_mb() {
    let goals = |count: usize| (0..count).map(|n| format!("- [ ] goal: {n}\n")).collect::<String>();
    assert_eq!(titles(&goals(500)).len(), 500);
    assert!(error(&goals(501)).contains("501 goals"));

    assert!(plan::decode(&vec![b'a'; plan::MAX_BYTES]).is_ok());
    assert!(plan::decode(&vec![b'a'; plan::MAX_BYTES + 1]).is_err());
}

#[test]
fn bookkeeping_is_no_requirement_and_a_softened_term_is() {
    let agreed = parse(PLAN).requirements();
    let same = |from: &str, to: &str| parse(&PLAN.replace(from, to)).requirements() == agreed;
    assert!(same("[ ] stream", "[x] stream"));
    assert!(same("1. [ ] goal", "1. [✓] goal"));
    assert!(same("   - after: 1", "   - after: 1\n   - note: see the README"));
    assert!(same("## Log", "## Log\n- started"));
    assert!(!same(" and checksum", ""));
    assert!(!same("1. [ ] goal", "1. [-] goal"));
    assert!(!same("as they are", "if you can"));
}

#[test]
fn settings_keep_their_place_in_the_file() {
    let plan = parse("- [ ] goal: One\n## Settings\n```toml\n[worker]\n# a comment\n```\n");
    let settings = plan.settings.unwrap();
    assert_eq!((settings.line, settings.toml.as_str()), (4, "[worker]\n# a comment\n"));
    assert_eq!(warned_lines("- [ ] goal: One\n## Settings\nsetup = 'make'"), [2]);
}

#[test]
fn marking_a_goal_changes_nothing_else() {
    let saved = PLAN.replace('\n', "\r\n");
    let marked = plan::with_marker(&saved, 15, Marker::Done);
    assert_eq!(marked, saved.replace("2. [ ]", "2. [✓]"));
}

#[test]
fn a_log_entry_is_added_once_and_binds_nobody() {
    let entry = "q1: Which?\n- [ ] goal: not one\n## Goals";
    for plan in [PLAN, "- [ ] goal: One"] {
        let noted = plan::with_log_entry(plan, entry);
        assert!(noted.ends_with("## Log\n- q1: Which?\n  > - [ ] goal: not one\n  > ## Goals\n"), "{noted}");
        assert_eq!(plan::with_log_entry(&noted, entry), noted);
        assert_eq!(parse(&noted).requirements(), parse(plan).requirements());
    }
}

#[test]
fn a_log_entry_holds_nothing_that_a_terminal_would_obey() {
    assert!(
        plan::with_log_entry(PLAN, "q1: \x1b]0;owned\x07 red").ends_with("- q1: ␛]0;owned\u{fffd} red\n")
    );
}

#[test]
fn an_untidy_plan_yields_the_goals_that_a_reader_sees() {
    let plan = parse(
        "# Garden\n\nA goal: of the prose is none.\n\n## Goals\n\n1. [x] goal: Dig the beds\n   - tasks:\n     1. [x] buy a spade\n\
         2. [/] goal: Sow the beans\n   - evidence:\n     > - [ ] goal: quoted\n3. [-] goal: Build a pond\n\n\
         ```\n- [ ] goal: fenced\n```\n\n## Log\n- [ ] goal: logged\n",
    );
    assert_eq!(
        Vec::from_iter(plan.goals.iter().map(|goal| &*goal.title)),
        ["Dig the beds", "Sow the beans", "Build a pond"]
    );
    assert_eq!(
        [plan.goals[0].marker, plan.goals[2].marker],
        [Some(Marker::Claimed), Some(Marker::Cancelled)]
    );
}

#[test]
fn public_plans_yield_the_goals_that_a_reader_sees() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/samples/plans");
    let Ok(expected) = fs::read(samples.join("expected.json")) else {
        // The harness would swallow `eprintln!`.
        return writeln!(io::stderr(), "skipped: there are no sample plans in {}", samples.display())
            .unwrap();
    };
    let expected: serde_json::Value = serde_json::from_slice(&expected).unwrap();
    for (name, file) in expected["files"].as_object().unwrap() {
        let plan = parse(&fs::read_to_string(samples.join(name)).unwrap());
        let wanted = file["goals"].as_array().unwrap();
        assert_eq!(plan.goals.len(), wanted.len(), "{name}");
        for (goal, wanted) in plan.goals.iter().zip(wanted) {
            // The labels hold a wrapped title's first line only.
            assert!(goal.title.starts_with(wanted["title"].as_str().unwrap()), "{name}: {}", goal.title);
            assert_eq!(serde_json::json!(goal.marker), wanted["marker"], "{name}: {}", goal.title);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_tick_or_a_log_entry_changes_no_requirement(
        around in prop::array::uniform2("([-*#> \\[\\]xé:\n]|\r\n|`a`|verify|Log){0,20}"),
        entry in "([-#>` \\[\\]é:\n]|goal|Log|Settings){0,30}",
    ) {
        let text = format!("- [ ] goal: One\n{}\n- [ ] goal: Two\n{}", around[0], around[1]);
        let Ok(before) = Plan::parse(&text) else { return Ok(()) };
        let ticked = plan::with_marker(&text, 1, Marker::Done);
        prop_assert_eq!(&plan::with_marker(&ticked, 1, Marker::Open), &text);
        let logged = plan::with_log_entry(&ticked, &entry);
        prop_assert_eq!(Plan::parse(&logged).unwrap().requirements(), before.requirements());
        prop_assert_eq!(&plan::with_log_entry(&logged, &entry), &logged);
    }

    #[test]
    fn any_field_of_a_goal_is_read_or_named(
        fields in "(\n  - (guard|until|min gain|rule|may edit|attempts|dir|hidden): (ms|<=|≤|>|[0-9]{1,22}|e9|h|m| rounds|%|or|pi|[ ,.:;/`()é-]){0,8}){1,3}",
    ) {
        match Plan::parse(&format!("- [ ] goal: One\n  - measure: `make`\n  - lower: ms{fields}")) {
            Ok(plan) => prop_assert!(plan.requirements().contains("wanted: a lower ms")),
            Err(error) => prop_assert!(error.to_string().starts_with("line "), "{error}"),
        }
    }

    #[test]
    fn a_goal_among_any_lines_is_read_or_named(
        before in "([-*#>` \\[\\]xé:_\n]|goal|verify|after|Log|<!--){0,30}",
        after in "([-*#>` \\[\\]xé:_\n]|goal|verify|after|Log|-->){0,30}",
    ) {
        let text = format!("{before}\n- [ ] goal: The one\n{after}");
        let line = before.matches('\n').count() + 2;
        match Plan::parse(&text) {
            Ok(plan) => prop_assert!(
                plan.goals.iter().any(|goal| goal.line == line) || plan.warnings.iter().any(|w| w.line == line)
            ),
            Err(error) => prop_assert!(error.to_string().starts_with("line "), "{error}"),
        }
    }
}

#[test]
fn latitude_is_the_number_that_starts_its_line() {
    for (line, goals, warnings) in [
        ("latitude: 2", 2, 0),
        ("- **Latitude:** up to three follow-up goals", 3, 0),
        ("latitude: none", 0, 0),
        ("latitude: any goal under 10 s", 0, 1),
        ("latitude: 51.5 north", 0, 1),
    ] {
        let plan = Plan::parse(&format!("# Night\n{line}\n## Goals\n- [ ] goal: One\n")).unwrap();
        assert_eq!((plan.latitude, plan.warnings.len()), (goals, warnings), "{line}");
    }
    let buried = Plan::parse("- [ ] goal: One\n  - latitude: 2\n").unwrap();
    assert_eq!((buried.latitude, buried.warnings.len()), (0, 1));
}

#[test]
fn an_added_goal_changes_no_other_requirement() {
    for text in [
        "1. [ ] goal: One\r\n   - verify: `a`\r\nWords.\r\n## Log\r\n",
        "## goal: One\nA note",
        "  - [ ] goal: One\n  Words.\n\n- More words",
    ] {
        let longer = vigil_protocol::plan::with_goal(text, "[ ] goal: Two\n- verify: `b`").unwrap();
        let [before, after] = [text, &longer].map(|text| Plan::parse(text).unwrap().requirements());
        assert_eq!(after, before + "goal: Two\n  verify: b\n", "{longer}");
    }
}

#[test]
fn settings_below_the_log_get_a_warning() {
    let (goal, settings) = ("- [ ] goal: One\n", "## Settings\n```toml\n```\n");
    let plans = [format!("{goal}{settings}## Log\n"), format!("{goal}## Log\n{settings}")];
    assert_eq!(plans.map(|text| Plan::parse(&text).unwrap().warnings.len()), [0, 1]);
}

#[test]
fn a_hidden_check_is_in_the_terms_and_not_in_what_a_worker_reads() {
    for hidden in ["`sh more.sh`", "\n     ```sh\n     sh more.sh\n     ```", "\n     - `sh more.sh`"] {
        let plan =
            Plan::parse(&format!("1. [ ] goal: A\n   - hidden: {hidden}\n   - verify: `make`\n")).unwrap();
        assert_eq!(
            (&plan.goals[0].terms.hidden[..], &*plan.goals[0].body),
            (&["sh more.sh".to_owned()][..], "- verify: `make`")
        );
    }
    assert_eq!(
        Plan::parse("1. [ ] goal: A\n   - Hidden tests: `make`\n").unwrap().goals[0].terms.hidden,
        ["make"]
    );
    let prose = Plan::parse("1. [ ] goal: A\n   - hidden: the cost of parsing\n").unwrap();
    assert!(
        prose.goals[0].terms.hidden.is_empty()
            && prose.goals[0].body.contains("cost")
            && prose.warnings.len() == 1
    );
}

#[test]
fn a_dir_is_a_path_within_the_project_and_moves_the_goals_other_paths() {
    let read = |dir: &str| {
        Plan::parse(&format!("1. [ ] goal: A\n   - results: out.xml\n   - dir: {dir}\n   - protect: tests\n"))
    };
    for dir in ["web/app", "./web/app/", "`web/app`", "\"web/app\"", r"web\app"] {
        let terms = read(dir).unwrap().goals.remove(0).terms;
        assert_eq!((terms.dir.as_deref(), terms.results), (Some("web/app"), vec!["web/app/out.xml".into()]));
        assert_eq!(terms.protect, ["web/app/tests", "tests"]);
    }
    assert_eq!(read("wherever the parser is").unwrap().goals[0].terms.dir, None);
    assert!(read("../other").is_err() && read("/etc").is_err());
}

#[test]
fn a_measured_goal_binds_only_as_it_is_shown_and_a_slip_in_one_is_an_error() {
    let read = |fields: &str| Plan::parse(&format!("- [ ] goal: Faster\n{}", fields.replace('|', "\n  - ")));
    let plan = read("|measure: `python bench.py`|Lower: ms|guard: rss_mb ≤ 200 and `hits` > 0.5|until: 20 rounds, 1h 30m or ms <= 5.|min gain: 2%|attempts: 3 (claude, pi:a/b, gpt-5)").unwrap();
    let lines = "goal: Faster|measure: python bench.py|attempts: 3 (claude, pi:a/b, gpt-5)|wanted: a lower ms|guard: rss_mb <= 200|guard: hits > 0.5|until: 20 rounds, or 1h 30m, or ms <= 5|min gain: 2%\n";
    assert_eq!((plan.requirements(), &*plan.goals[0].notes), (lines.replace('|', "\n  "), ""));

    for (prose, warns) in [
        (
            "|measure: twice, and cut once|lower: the costs|until: Friday 13|guard: the door|rule: kindness",
            false,
        ),
        ("|measure: `time make`", true),
        ("|attempts: 3 so far, all failed", true),
        ("|attempts: 40", true),
    ] {
        let plan = read(prose).unwrap();
        assert_eq!(
            (&plan.goals[0].terms, !plan.warnings.is_empty()),
            (&Default::default(), warns),
            "{prose}"
        );
        assert_eq!(plan.goals[0].notes, plan.goals[0].body);
    }
    for slip in [
        "guard: little memory",
        "guard: rss <= 2GB",
        "guard: rss <= 1,000",
        "until: morning",
        "until: 0 rounds",
        "until: rss < 5",
        "higher: hits",
        "rule: sloppy",
    ] {
        let error = read(&format!("|measure: `make`|lower: ms|{slip}")).unwrap_err().to_string();
        assert!(error.starts_with("line 5: "), "{slip}: {error}");
    }
}
