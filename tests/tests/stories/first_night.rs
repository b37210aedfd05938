use serde_json::{Value, json};
use vigil_protocol::status::Mode;
use vigil_tests::{Say, Stage};

use crate::cast::*;

const PLAN: &str = "\
# Greeting
## User voice
- > \"Say hello, in lower case\"
## Goals
1. [ ] goal: The greeting file says hello
   - subtle failure mode: it has a capital
   - discriminator: an exact match
   - verify: `echo hello | diff - greeting`
## Log
";

#[test]
fn from_talk_to_report() {
    let stage = Stage::in_git();
    let open = || json!({ "goal": "g1", "task": "The file is ./greeting." });

    // Talk, and a draft.
    stage.vigil(&["up"]).ok();
    stage.type_in(SUPERVISOR, "Say hello, in lower case");
    stage.press(SUPERVISOR, &["Enter"]);
    let path = stage.status().plan.unwrap().path;
    let turn = stage.turn(SUPERVISOR).hears("Say hello, in lower case").hears(path.to_str().unwrap());
    assert_eq!(turn.model, "strong");
    turn.reply(Say::call("write", json!({ "path": path, "content": PLAN })).thinking("One file will do."));
    stage.screen_shows(SUPERVISOR, "One file will do.");
    stage.until("the draft", |status| status.plan.as_ref().unwrap().title.is_some());

    // Early work is refused, by whichever tool.
    stage.turn(SUPERVISOR).call("open_worker", open());
    stage
        .turn(SUPERVISOR)
        .hears("has not said Ready")
        .call("write", json!({ "path": "greeting", "content": "hello" }));
    stage.turn(SUPERVISOR).hears("edits only plans").reply(Say::bash("touch scribble"));
    assert!(!stage.vigil(&["log"]).ok().contains("Ready menu"));

    // Ready, from Pi's own menu.
    stage.turn(SUPERVISOR).call("request_plan_review", json!({}));
    let screen = stage.screen_shows(SUPERVISOR, "Ready: approve this plan");
    assert_has(&screen, "verify           │ echo hello | diff - greeting");
    assert_has(&screen, "by the supervisor's shell: scribble");
    stage.press(SUPERVISOR, &["Down", "Enter"]);
    stage.turn(SUPERVISOR).hears("The user said Ready").call("open_worker", open());
    stage.screen_shows(SUPERVISOR, "w1 is starting on g1");
    stage.screen_shows(SUPERVISOR, "next check-in");

    // A false claim goes back to the worker, and costs the supervisor nothing.
    let supervisor_requests = stage.model.requests(SUPERVISOR);
    let turn =
        stage.turn("w1").hears("an exact match").hears("The file is ./greeting.").hears("in lower case");
    assert_eq!(turn.model, "cheap");
    turn.call("write", json!({ "path": "greeting", "content": "Hello\n" }));
    stage.turn("w1").reply(Say::report("done", "It says hello."));
    let correction = stage.told("w1", "g1 is not done").hears("> Hello");
    assert_eq!(stage.model.requests(SUPERVISOR), supervisor_requests);

    // A check-in carries the worker view, and steering needs no form.
    stage.vigil(&["checkin", "set", "1s"]).ok();
    let checkin =
        stage.turn(SUPERVISOR).hears("Check-in.").hears("## w1: working").hears("Files changed: greeting");
    assert_has(stage.vigil(&["checkin", "set", "2h"]).ok(), "every 2h");
    checkin.call("send", json!({ "to": "w1", "text": "Mind the capital." }));
    stage.agent_is(SUPERVISOR, "idle");
    stage.screen_shows(SUPERVISOR, "Turns, newest first");

    // The correction, and a sign-off whose first evidence is invented.
    correction.reply(Say::bash("echo hello > greeting"));
    stage.told("w1", "Mind the capital.").reply(Say::report("done", "It is lower case now."));
    let sign_off = |quote| json!({ "goal": "g1", "observation": "No capital.", "evidence": [{ "path": "greeting", "quote": quote }] });
    stage
        .told(SUPERVISOR, "waits for your sign-off")
        .hears("+hello")
        .hears("printed nothing")
        .call("complete_goal", sign_off("howdy"));
    stage.turn(SUPERVISOR).hears("does not contain the quote").call("complete_goal", sign_off("hello"));
    stage
        .turn(SUPERVISOR)
        .hears("g1 is done")
        .hears("The user is on `main`")
        .call("finish_plan", json!({ "summary": "It greets." }));

    // The morning.
    stage.vigil(&["wait"]).ok();
    let report = stage.vigil(&["report", "--full"]).ok();
    for words in [
        "1 of 1 goal done",
        "vigil ran `echo hello | diff - greeting`",
        "sent back",
        "It greets.",
        "vigil land",
    ] {
        assert_has(&report, words);
    }
    let status: Value = serde_json::from_str(&stage.vigil(&["status", "--json"]).ok()).unwrap();
    assert_eq!((&status["mode"], &status["plan"]["branch"]), (&json!("finished"), &json!("vigil/greeting")));
    assert_eq!(
        status["goals"],
        json!([{ "id": "g1", "title": "The greeting file says hello", "state": "done", "proof": ["checked", "signed"], "waiting": null, "aim": null, "rounds": [], "gain": null, "attempts": [{ "worker": "w1", "ending": "merged" }] }])
    );
    assert_eq!(stage.read(&path), PLAN.replace("[ ]", "[✓]"));
    assert_eq!(stage.sh("git status --short"), "?? scribble");
    stage.agent_is("w1", "idle");

    stage.vigil(&["land"]).ok();
    assert_eq!(stage.read("greeting"), "hello\n");
}

#[test]
fn the_demo_proves_its_goals_and_leaves_the_checkout_untouched() {
    let stage = Stage::new("demo");
    let printed = stage.run(env!("CARGO_BIN_EXE_vigil-demo"), &["."]).ok();
    for words in
        ["The model is scripted", "3 of 3 goals done", "of 2 rounds kept", "sent back   `sh tests/case.sh`"]
    {
        assert_has(&printed, words);
    }
    assert_eq!(stage.sh("git status --short; git log --format=%s"), "Start");
    // On a machine that is too busy, no gain shows, and then the third goal changes nothing.
    let commits = if printed.contains("a gain of") { "3" } else { "2" };
    assert_eq!(stage.sh("git log --format=%s main..vigil/better-word-counts | uniq | wc -l").trim(), commits);
    stage.sh("git switch -q --detach vigil/better-word-counts && for test in tests/*; do sh $test; done");
}

#[test]
fn a_second_plan_follows_the_first() {
    let mut stage = Stage::in_git();
    stage.stand_in_for("w*");
    stage.night(&greeting(""), &[]);
    assert_has(stage.vigil(&["new", "Now", "say", "goodbye"]).ok(), "result stays on vigil/night");
    assert_eq!(stage.status().mode, Mode::Planning);

    assert_has(
        stage.night(&plan(&[("Part", "echo bye > parting", "test -f parting")], ""), &[]),
        "vigil/night-2",
    );
    assert_eq!(stage.sh("git show vigil/night:greeting vigil/night-2:parting"), "hello\nbye");
}

#[test]
fn ready_shows_why_a_check_fails_in_the_commands_own_words() {
    let stage = Stage::for_workers();
    stage.adopt(&plan(&[("Greet", "true", "cat greeting | grep hello")], ""));
    assert_has(stage.vigil(&["ready", "--yes"]).ok(), "fails for now: cat: greeting: No such file");
}

#[test]
fn the_view_shows_a_running_command_and_detail_tells_the_ids_apart() {
    let stage = Stage::in_git();
    stage.start(&greeting("")).reply(Say::bash("echo draft > notes; cat missing"));
    stage.turn("w1").reply(Say::bash("sleep 600"));
    let view = vigil_tests::wait_for("the child", || {
        Some(stage.vigil(&["view"]).ok()).filter(|view| view.contains("Child processes"))
    });
    for words in [
        "`sleep 600`: no result yet",
        "Files changed: notes",
        "Latest error",
        "missing",
        "context ",
        "spent ",
    ] {
        assert_has(&view, words);
    }
    assert!(view.len() <= 4096 && !view.contains("{\""), "{view}");

    let (worker, detail) = (stage.agent_is("w1", "working"), stage.vigil(&["view", "w1", "--detail"]).ok());
    assert_has(&detail, &format!("Process: {}", worker.pid.unwrap()));
    assert_has(&detail, &format!("Pane: {}", worker.pane.unwrap()));
    assert_has(&detail, "heartbeat alive");
    assert_has(&detail, worker.session.unwrap().to_str().unwrap());
}
