//! The stated limits, with every process of vigil's under a cap on memory and on processor time.

use serde_json::json;
use vigil_protocol::status::Report;
use vigil_tests::{Say, Stage, wait_for};

use crate::cast::*;

/// 128 MB of data, and a minute. What `vigil up` starts inherits them.
const CAPS: &str = "ulimit -S -d 131072; ulimit -t 60";
/// More than any process may hold.
const FLOOD: &str = "yes $(printf %0999d 0) | head -c 200000000";

/// The agent alone is let off the cap on memory.
fn up_under_caps(stage: &mut Stage) {
    let pi = stage.sh("command -v pi");
    stage.provide("pi", &format!("ulimit -S -d unlimited; exec '{pi}' \"$@\""));
    stage.run("bash", &["-c", &format!("{CAPS}; vigil up")]).ok();
}

#[test]
fn input_at_its_limit_is_read_and_more_is_refused() {
    let stage = Stage::in_git();
    let capped = |script: &str| stage.run("bash", &["-c", &format!("{CAPS}; {script}")]);
    let goals = |count: usize| (0..count).map(|n| format!("- [ ] goal: Part {n}\n")).collect::<String>();
    let padded = |bytes: usize| (goals(1) + &"- note\n".repeat(bytes))[..bytes].to_owned();
    for (most, more, words) in
        [(goals(500), goals(501), "500"), (padded(2 << 20), padded((2 << 20) + 1), "2 MB")]
    {
        stage.write("plan.md", &most);
        capped("vigil plan check plan.md").ok();
        stage.write("plan.md", &more);
        capped("vigil plan check plan.md").fails(2, words);
    }
    capped("yes | vigil plan check /dev/stdin").fails(2, "2 MB");
    capped("yes | vigil send supervisor -").fails(2, "256 KB");
}

#[test]
fn floods_from_a_job_a_check_and_evidence_are_kept_within_their_limits() {
    let mut stage = Stage::in_git();
    up_under_caps(&mut stage);

    let job =
        json!({ "action": "run", "command": format!("{FLOOD}; echo; echo the last line; touch greeting") });
    let worker = stage.start(&plan(&[("Flood", "true", &format!("test -e greeting && {FLOOD}"))], ""));
    stage.model.script(|_| None);
    worker.call("job", job);
    let woken = stage.told("w1", "exited with status 0").hears("the last line");
    assert!(woken.news.len() < 16 << 10);
    woken.reply(Say::report("done", &"word ".repeat(40_000)));

    stage.sh("truncate -s 200M big.bin; yes | head -c 200000 > long.txt");
    let cite = |names: &[&str]| {
        let evidence = Vec::from_iter(names.iter().map(|name| json!({ "path": stage.project.join(name) })));
        json!({ "goal": "g1", "observation": "I looked.", "evidence": evidence })
    };
    let asked = stage.told(SUPERVISOR, "waits for your sign-off");
    for (flags, most) in [("", 4 << 10), ("--detail", 16 << 10)] {
        assert!(stage.sh(&format!("{CAPS}; vigil view {flags}")).len() <= most);
    }
    asked.call("complete_goal", cite(&["README.md"; 21]));
    stage.turn(SUPERVISOR).hears("20").call("complete_goal", cite(&["big.bin", "long.txt"]));
    stage.finish();

    let report: Report = serde_json::from_str(&stage.vigil(&["report", "--json"]).ok()).unwrap();
    let (goal, size) = (&report.goals[0], |path: &std::path::Path| path.metadata().unwrap().len());
    assert_eq!(
        Vec::from_iter(goal.evidence.iter().map(|exhibit| exhibit.copy.file.is_some())),
        [false, true]
    );
    assert!(size(goal.passed[0].output.file.as_ref().unwrap()) <= 257 << 10);
    let log = stage.status().state_dir.join("jobs/j1/output.log");
    assert!(size(&log) + size(&log.with_extension("old.log")) < 129 << 20);
    assert!(stage.sh(&format!("{CAPS}; vigil report --format html")).len() < 600 << 10);
    assert!(!stage.vigil(&["log"]).ok().contains("died"));
}

#[test]
fn a_notice_a_drafts_grounding_and_an_image_are_kept_within_their_limits() {
    let mut stage = Stage::in_git();
    stage.configure(NOTIFY);
    up_under_caps(&mut stage);
    let capped = |script: &str| stage.sh(&format!("{CAPS}; {script}"));

    stage.start(&greeting("")).reply(Say::bash("echo hello > greeting && echo the work is done"));
    stage.model.script(|turn| diligent(turn).filter(|_| turn.agent != SUPERVISOR));
    stage.sh("truncate -s 4194304 most.png; truncate -s 4194305 more.png");
    let evidence = ["most.png", "more.png"].map(|name| json!({ "path": stage.project.join(name) }));
    let signed = json!({ "goal": "g1", "observation": "I looked.", "evidence": evidence });
    stage.told(SUPERVISOR, "waits for your sign-off").call("complete_goal", signed);
    stage.told(SUPERVISOR, "finish_plan").call("ask_user", json!({ "question": "Why? ".repeat(50_000) }));
    assert_eq!(capped("vigil report --format html").matches("data:image/png").count(), 1);
    assert!((590..=600).contains(&wait_for("the notice", || stage.notices().pop()).len()));

    stage.sh(&format!("{FLOOD} > README.md; ln README.md AGENTS.md"));
    let sources = capped("vigil refine --sources 'Do that again'");
    assert!(sources.contains("[x] AGENTS.md") && sources.len() < 6000 * 3, "{sources}");
    stage.vigil(&["clear"]).ok();
    let report = capped("vigil report --full");
    assert!(report.contains("Left unanswered") && report.contains("Dropped at"), "{report}");
}

#[test]
fn a_results_file_is_read_however_it_is_nested_or_is_refused() {
    for (depth, words) in [(20, "waits for your sign-off"), (2_000_000, "nested too deeply")] {
        let mut stage = Stage::in_git();
        up_under_caps(&mut stage);
        stage.write_home("out.xml", &format!("{}<testcase/>{}", "<a>".repeat(depth), "</a>".repeat(depth)));
        let plan =
            "- [ ] goal: Greet\n  - verify: `test -e greeting && cp ~/out.xml .`\n  - results: out.xml\n";
        let worker = stage.start(plan);
        stage.model.script(|turn| diligent(turn).filter(|_| turn.agent != SUPERVISOR));
        worker.reply(Say::bash("touch greeting && echo the work is done"));
        stage.told(SUPERVISOR, words).rest();
    }
}
