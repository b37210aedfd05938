//! A person steps in, by keys as they would.

use std::process::Stdio;

use serde_json::json;
use vigil_protocol::status::{GoalState, Mode, WaitOn};
use vigil_tests::{Say, Stage, wait_for};

use crate::cast::*;

fn two_goals(settings: &str) -> String {
    plan(
        &[
            ("Greet", "echo hello > greeting", "grep -x hello greeting"),
            ("Part", "echo bye > parting", "test -f parting"),
        ],
        settings,
    )
}

#[test]
fn during_a_takeover_nothing_automatic_arrives_and_afterwards_held_mail_arrives_once() {
    let stage = Stage::in_git();
    stage.configure(NOTIFY);
    let first = stage.start(&greeting("[limits]\ntakeover = '1s'"));
    stage.agent_is(SUPERVISOR, "idle");
    assert_has(stage.vigil(&["takeover", "w1"]).ok(), "w1 is yours");
    stage.screen_shows("w1", "its messages are held");
    stage.configure(&format!("{NOTIFY}[limits]\nidle = '1s'\n"));
    stage.model.script(|_| None);
    stage.vigil(&["send", SUPERVISOR, "Steer it."]).ok();
    stage.turn(SUPERVISOR).call("send", json!({ "to": "w1", "text": "Mind the newline." }));
    stage.turn(SUPERVISOR).hears("when they hand it back").call("stop_worker", json!({ "worker": "w1" }));
    stage.turn(SUPERVISOR).hears("the user has taken w1 over").rest();
    first.rest();

    stage.say("w1", "Add a signature too");
    let turn = stage.turn("w1").hears("Add a signature too");
    assert!(!turn.history.contains("Mind the newline."));
    turn.reply(Say::bash("echo me > signature"));
    stage.turn("w1").rest();
    // The reminder comes long after a nudge, or the end of a soft takeover, would have.
    wait_for("the reminder", || {
        stage.notices().iter().any(|notice| notice.contains("you still have w1")).then_some(())
    });
    assert_eq!((stage.model.requests("w1"), stage.agent_is("w1", "human").goal.is_some()), (3, true));
    stage.vigil(&["wait"]).fails(3, "vigil handback w1");

    stage.configure(NOTIFY);
    stage.say("w1", "/goals resume");
    stage.turn("w1").hears("Mind the newline.").reply(Say::bash("echo hello > greeting"));
    let last = stage.turn("w1");
    assert_eq!(last.history.matches("Mind the newline.").count(), 1);
    assert_has(stage.screen_shows("w1", "Mind the newline."), "message from the supervisor");
    last.reply(Say::report("done", "It greets."));
    let review = stage.turn(SUPERVISOR).hears("signature (new)").hears("waits for your sign-off");
    assert_eq!(review.news.matches("> Add a signature too").count(), 1);
    let sign_off = diligent(&review).unwrap();
    review.reply(sign_off);
    stage.finish();
    assert_has(stage.vigil(&["report", "--full"]).ok(), "you said    Add a signature too");
}

#[test]
fn a_stray_escape_costs_only_the_quiet_time() {
    let stage = Stage::in_git();
    let _hanging = stage.start(&greeting("[limits]\ntakeover = '3s'"));
    stage.agent_is(SUPERVISOR, "idle");
    let requests = stage.model.requests(SUPERVISOR);
    stage.press("w1", &["Escape"]);
    stage.until_logged("somebody is at w1's pane");
    let turn = stage.turn("w1").hears("Carry on with it");
    assert_has(stage.vigil(&["log"]).ok(), "w1 is handed back");
    assert_eq!(stage.model.requests(SUPERVISOR), requests);
    turn.reply(Say::bash("echo hello > greeting; echo the work is done"));
    stage.finish();
}

#[test]
fn solo_is_refused_while_a_writer_survives_and_granted_once_it_is_gone() {
    let stage = Stage::in_git();
    stage.start(&greeting("")).call("job", json!({ "action": "run", "command": "sleep 601" }));
    stage.turn("w1").reply(Say::bash("echo hel > greeting; trap '' TERM; sleep 602"));
    let worker = stage.agent_is("w1", "working");
    wait_for("its command", || (stage.running("sleep 602") == 1).then_some(()));
    let mut stranger =
        stage.command("sleep", &["603"]).current_dir(&worker.cwd).stdin(Stdio::null()).spawn().unwrap();

    stage
        .vigil(&["solo"])
        .fails(1, &format!("process {} (`sleep 603`) may still write in g1's folder", stranger.id()));
    assert_eq!((stage.status().mode, stage.running("sleep 602")), (Mode::Supervising, 1));
    stranger.kill().and_then(|()| stranger.wait()).unwrap();
    stage.model.script(|_| None);
    assert_has(stage.vigil(&["solo"]).ok(), "j1 `sleep 601`");
    assert_eq!(
        (stage.status().mode, stage.running("sleep 602"), stage.running("sleep 601")),
        (Mode::Solo, 0, 1)
    );

    let turn = stage.told(SUPERVISOR, "g1 is yours to work on");
    assert!(
        turn.history.contains("The user said Ready")
            && turn.history.contains("The user chose solo mode")
            && turn.tools.contains(&"report".into())
            && !turn.tools.contains(&"open_worker".into())
    );
    turn.call("edit", json!({ "path": "greeting", "edits": [{ "oldText": "hel", "newText": "hello" }] }));
    stage.turn(SUPERVISOR).rest();
    stage.say(SUPERVISOR, "/goals resume");
    stage.told(SUPERVISOR, "g1 can start").call("open_worker", json!({ "goal": "g1", "task": "Finish it." }));
    stage.turn("w2").reply(Say::report("done", "The supervisor had finished it."));
    stage.finish();
    assert_eq!(stage.sh("git show vigil/night:greeting; git status --short"), "hello");
}

#[test]
fn a_solo_night_finishes_across_a_daemon_crash() {
    let stage = Stage::in_git();
    stage.adopt(&two_goals("").replace("  - verify: `test -f parting`\n", ""));
    stage.vigil(&["ready", "--yes", "--solo"]).ok();
    let turn = stage.told(SUPERVISOR, "g1 is yours to work on");
    stage.kill(stage.status().daemon.unwrap().pid);
    turn.reply(Say::report("done", "Not yet, in truth."));
    stage.told(SUPERVISOR, "g1 is not done").reply(Say::bash("echo hello > greeting; echo the work is done"));
    assert_eq!(stage.status().mode, Mode::Solo);
    stage.finish();

    let status = stage.status();
    assert_eq!(
        json!(status.goals.iter().map(|goal| &goal.proof).collect::<Vec<_>>()),
        json!([["checked", "self-verified"], ["signed", "reviewed"]])
    );
    assert_eq!(
        status.agents.iter().map(|agent| agent.name.to_string()).collect::<Vec<_>>(),
        [SUPERVISOR, "r1"]
    );
    assert_eq!(
        stage.sh("git show vigil/night:greeting vigil/night:parting; git status --short"),
        "hello\nbye"
    );
}

#[test]
fn pause_returns_once_everybody_has_stopped_and_clear_calls_no_model() {
    let stage = Stage::in_git();
    stage.start(&greeting("")).reply(Say::bash("echo kept > notes; trap '' TERM; sleep 604"));
    let folder = stage.agent_is("w1", "working").cwd;
    stage.agent_is(SUPERVISOR, "idle");
    stage.model.script(|_| None);
    stage.vigil(&["checkin", "now"]).ok();
    stage.turn(SUPERVISOR).reply(Say::bash("sleep 605"));
    wait_for("both commands", || {
        (stage.running("sleep 604") + stage.running("sleep 605") == 2).then_some(())
    });

    stage.vigil(&["pause"]).ok();
    assert_eq!(stage.running("sleep 604") + stage.running("sleep 605"), 0);
    let status = stage.status();
    assert_eq!(
        (status.mode, status.checkins[0].next, status.goals[0].waiting.as_ref().unwrap().on),
        (Mode::Paused, None, WaitOn::Human)
    );
    stage.vigil(&["wait"]).fails(3, "the night is paused");

    stage.say(SUPERVISOR, "/goals");
    stage.screen_shows(SUPERVISOR, "vigil: paused");
    stage.press(SUPERVISOR, &["Down", "Enter"]);
    let _busy = (stage.turn("w1").hears("restarted"), stage.turn(SUPERVISOR).hears("can go on now"));
    let requests = stage.model.requests("w1") + stage.model.requests(SUPERVISOR);
    stage.vigil(&["send", SUPERVISOR, "This is never read."]).ok();
    stage.vigil(&["clear"]).ok();
    stage.agent_is(SUPERVISOR, "idle");
    stage.say(SUPERVISOR, "Hello");
    assert!(!stage.turn(SUPERVISOR).hears("The user dropped the plan").history.contains("never read"));
    assert_eq!(
        (stage.model.requests("w1") + stage.model.requests(SUPERVISOR), stage.read(folder.join("notes"))),
        (requests + 1, "kept\n".into())
    );
}

#[test]
fn only_what_a_person_typed_answers_a_question() {
    let stage = Stage::in_git();
    stage.adopt(&two_goals(""));
    stage.vigil(&["ready", "--yes"]).ok();
    let ask = |goal| json!({ "goal": goal, "question": "Which licence?" });
    let answered = || json!({ "question": "q1", "quote": "MIT" });
    stage.turn(SUPERVISOR).reply(Say::call("ask_user", ask("g1")).and("ask_user", ask("g2")));
    stage.turn(SUPERVISOR).reply(Say::text("q1: MIT").and("user_answered", answered()));
    stage.turn(SUPERVISOR).hears("has not typed those words").rest();
    stage.screen_shows(SUPERVISOR, "g1  parked    Greet");

    stage.say(SUPERVISOR, "Not MIT, use Apache");
    stage.turn(SUPERVISOR).call("user_answered", answered());
    stage.turn(SUPERVISOR).hears("q1 is answered").rest();
    stage.until_logged("you answered q1: Not MIT, use Apache");
    stage.say(SUPERVISOR, "q2: the same");
    stage.until_logged("you answered q2: the same");
}

fn parting() -> serde_json::Value {
    json!({ "title": "Part", "subtle_failure": "it is empty", "discriminator": "it says bye", "verify": "grep -x bye parting", "after": ["g1"] })
}

fn finish_with_parting(stage: &Stage) {
    stage.model.script(|turn| match turn.agent == "w2" && turn.news.contains("Your goal is g2") {
        true => Some(Say::bash("echo bye > parting; echo the work is done")),
        false => diligent(turn),
    });
    stage.vigil(&["wait", "--timeout", "90s"]).ok();
    assert_eq!(stage.sh("git show vigil/night:parting"), "bye");
}

#[test]
fn a_goal_added_mid_run_is_approved_alone_and_finishes() {
    let stage = Stage::in_git();
    let working = stage.start(&greeting(""));
    let path = stage.status().plan.unwrap().path;
    wait_for("the marker", || stage.read(&path).contains("[/]").then_some(()));
    stage.write(&path, &stage.read(&path).replace("grep -x hello", "true"));
    stage.until("a proposal", |status| status.plan.as_ref().unwrap().proposal);
    stage.model.script(|turn| match turn.news.contains("> Say goodbye too") {
        true => Some(Say::call("add_goal", parting())),
        false => diligent(turn).filter(|_| turn.agent == SUPERVISOR),
    });

    let asked = stage.vigil(&["add", "Say", "goodbye", "too"]);
    assert_has(&asked.out, "verify: `grep -x bye parting`");
    asked.fails(3, "vigil answer q1 yes");
    assert_eq!(stage.status().goals.len(), 1);
    assert_has(stage.vigil(&["answer", "q1", "yes"]).ok(), "g2 is added");
    wait_for("the file", || stage.read(&path).contains("goal: Part").then_some(()));
    let approved = stage.vigil(&["plan", "show", "--approved"]).ok();
    assert!(
        approved.contains("grep -x hello")
            && approved.contains("goal: Part")
            && stage.status().plan.unwrap().proposal
    );

    working.reply(Say::bash("echo hello > greeting; echo the work is done"));
    let next = stage.turn("w1");
    assert_eq!(next.news.trim(), "the work is done");
    next.reply(Say::report("done", "It greets."));
    finish_with_parting(&stage);
}

#[test]
fn the_supervisors_own_goal_needs_latitude() {
    for latitude in ["latitude: one follow-up\n", ""] {
        let mut stage = Stage::in_git();
        stage.stand_in_for("w1");
        stage.adopt(&greeting("").replace("# Night\n", &format!("# Night\n{latitude}")));
        assert_eq!(
            stage.vigil(&["ready", "--yes"]).ok().contains("may add 1 follow-up goal"),
            !latitude.is_empty()
        );
        stage.turn(SUPERVISOR).call("add_goal", parting());
        if latitude.is_empty() {
            stage.turn(SUPERVISOR).hears("no latitude").rest();
            assert_eq!(stage.status().goals.len(), 1);
            continue;
        }
        stage.turn(SUPERVISOR).hears("g2 is added as your own").rest();
        finish_with_parting(&stage);
        assert_has(stage.vigil(&["report"]).ok(), "added by    the supervisor");
        assert!(!stage.status().plan.unwrap().proposal);
    }
}

#[test]
fn a_pi_goals_plan_is_attached_and_edited_from_the_pane() {
    let stage = Stage::in_git();
    let old = "## Goals\n1. [/] goal: Greet\n  - subtle failure mode: a capital\n  - tasks:\n    1. [ ] find the file\n- preferred worker model: scripted/cheap\n## Log\n";
    stage.write(".pi/plan/3fa9c1-v1.md", old);
    stage.vigil(&["up"]).ok();
    stage.say(SUPERVISOR, "/goals begin");
    stage.screen_shows(SUPERVISOR, "`begin` is not a verb here");
    stage.say(SUPERVISOR, "/goals attach");
    assert_has(stage.screen_shows(SUPERVISOR, "Ready: approve"), "find the file");
    stage.press(SUPERVISOR, &["Enter"]);
    stage.until_logged("you closed the Ready menu");
    stage.screen_shows(SUPERVISOR, "draft  Greet");

    stage.say(SUPERVISOR, "/goals edit");
    stage.screen_shows(SUPERVISOR, "## Log");
    stage.say(SUPERVISOR, "- a note");
    stage.screen_shows(SUPERVISOR, "The plan is saved");
    assert_eq!(
        (stage.read(stage.status().plan.unwrap().path), stage.read(".pi/plan/3fa9c1-v1.md")),
        (format!("{old}- a note\n"), old.into())
    );
    assert_eq!(stage.model.requests(SUPERVISOR), 0);

    stage.say(SUPERVISOR, "/goals model scripted/unpriced");
    stage.screen_shows(SUPERVISOR, "next workers use");
    stage.model.script(|turn| diligent(turn).filter(|_| turn.agent == SUPERVISOR));
    stage.vigil(&["ready", "--yes"]).ok();
    let turn = stage.turn("w1");
    assert_eq!((turn.model.as_str(), stage.status().goals[0].state), ("unpriced", GoalState::Active));
    turn.reply(Say::report("progress", "Halfway there."));
    assert_has(stage.screen_shows(SUPERVISOR, "progress: Halfway there."), "message from w1");
}
