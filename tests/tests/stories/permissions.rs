use std::{
    io::{Read, Write},
    net::TcpListener,
};

use serde_json::json;
use vigil_protocol::status::GoalState;
use vigil_tests::{Say, Stage, Turn, wait_for};

use crate::cast::*;

fn guarded(more: &str) -> (Stage, Turn) {
    let stage = Stage::in_git();
    let goals = [
        ("Greet", "echo hello > greeting", "grep -x hello greeting"),
        ("Part", "echo bye > parting", "test -f parting"),
    ];
    let turn = stage.start(&plan(
        &goals,
        &format!("[permissions]\nask = ['bash(touch *)']\ndeny = ['rm', 'edit(*.lock)']\n{more}"),
    ));
    stage.agent_is(SUPERVISOR, "idle");
    (stage, turn)
}

fn has(stage: &Stage, file: &str) -> bool {
    stage.status().agents[1].cwd.join(file).exists()
}

fn heartbeat(stage: &Stage) -> std::path::PathBuf {
    stage.status().state_dir.join("intercom/serving/daemon.json")
}

#[test]
fn the_rules_hold_for_the_shell_for_edits_and_for_jobs() {
    let (stage, mut turn) = guarded("");
    for call in [
        Say::bash("ls && rm README.md"),
        Say::call("job", json!({ "action": "run", "command": "rm README.md" })),
        Say::call("write", json!({ "path": "deps.lock", "content": "" })),
    ] {
        turn.reply(call);
        turn = stage.turn("w1").hears("Denied by the user's permission rules");
    }
    turn.reply(Say::bash("echo rm").and("write", json!({ "path": "deps.txt", "content": "" })));
    stage.turn("w1").reply(Say::bash("touch wish"));
    stage.agent_is("w1", "blocked");
    stage.vigil(&["answer", "q1", "Use the editor"]).ok();
    stage.turn("w1").hears("is denied by the user").hears("Use the editor").rest();
    assert_eq!(
        ["README.md", "deps.txt", "deps.lock", "wish"].map(|file| has(&stage, file)),
        [true, true, false, false]
    );
}

#[test]
fn the_heartbeat_goes_on_while_a_person_deliberates_and_a_second_request_is_not_abandoned() {
    let (stage, turn) = guarded("");
    turn.reply(Say::bash("touch first").and("bash", json!({ "command": "touch second" })));
    stage.until("the question", |status| !status.questions.is_empty());
    stage.say(SUPERVISOR, "/goals answer q1");
    stage.screen_shows(SUPERVISOR, "In my own words");
    // Two beats are far longer than a request outlasts a daemon that is gone.
    for _ in 0..2 {
        let last_beat = || heartbeat(&stage).metadata().unwrap().modified().unwrap();
        let beat = last_beat();
        wait_for("a beat", || (last_beat() != beat).then_some(()));
    }
    assert!(!has(&stage, "first"));
    stage.press(SUPERVISOR, &["Down", "Enter"]);
    stage.screen_shows(SUPERVISOR, "Question q2");
    stage.say(SUPERVISOR, "q2: yes");
    stage.turn("w1").rest();
    assert!(has(&stage, "first") && has(&stage, "second"));
}

#[test]
fn with_nobody_serving_a_request_is_refused_with_that_reason() {
    for record in ["dead", "absent"] {
        let (stage, turn) = guarded("");
        stage.vigil(&["down", "--keep-agents"]).ok();
        if record == "absent" {
            std::fs::remove_file(heartbeat(&stage)).unwrap();
        }
        turn.reply(Say::bash("touch wish"));
        let turn = stage.turn("w1").hears("nobody is serving").hears(&format!("daemon is {record}"));
        assert!(!has(&stage, "wish") && heartbeat(&stage).parent().unwrap().is_dir());

        stage.vigil(&["up"]).ok();
        turn.reply(Say::bash("touch wish"));
        let id = stage
            .until("the question", |status| status.questions.iter().any(|question| question.id.0 == 2))
            .questions[0]
            .id;
        stage.vigil(&["answer", &id.to_string(), "yes"]).ok();
        stage.turn("w1").rest();
        assert!(has(&stage, "wish"));
    }
}

#[test]
fn a_request_that_nobody_answers_is_queued_and_stops_no_other_goal() {
    let (stage, turn) = guarded("wait = '1s'");
    turn.reply(Say::bash("touch wish"));
    stage.turn("w1").hears("The request is queued").rest();
    stage.model.script(|turn| diligent(turn).filter(|_| turn.agent != "w1"));
    let status = stage.until("g2", |status| status.goals[1].state == GoalState::Done);
    assert_eq!((status.goals[0].state, has(&stage, "wish")), (GoalState::Parked, false));

    stage.vigil(&["answer", "q1", "2"]).ok();
    stage.told("w1", "You now have permission").reply(Say::bash("touch wish"));
    stage.turn("w1").reply(Say::bash("touch wish"));
    stage.turn("w1").hears("The request is queued").rest();
    assert!(has(&stage, "wish"));
}

#[test]
fn the_supervisor_decides_only_where_the_user_delegated() {
    for decider in ["supervisor", "user"] {
        let (stage, turn) = guarded(&format!("decider = '{decider}'"));
        stage.model.script(|_| None);
        turn.reply(Say::bash("touch wish"));
        stage.agent_is("w1", "blocked");
        if decider == "user" {
            stage.vigil(&["send", SUPERVISOR, "Look around."]).ok();
        }
        stage.turn(SUPERVISOR).call("permit", json!({ "request": "q1", "decision": "allow" }));
        match decider {
            "user" => stage.turn(SUPERVISOR).hears("not yours to settle").rest(),
            _ => stage.turn("w1").rest(),
        }
        assert_eq!(
            (has(&stage, "wish"), stage.status().questions.is_empty()),
            (decider == "supervisor", decider == "supervisor")
        );
    }
}

#[test]
fn a_notice_reaches_the_webhook_after_a_failure_and_without_its_secrets() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let mut stage = Stage::for_workers();
    stage.env.insert("PHONE".into(), format!("http://{}/topic", listener.local_addr().unwrap()));
    stage.env.insert("DEPLOY_TOKEN".into(), "open-sesame".into());
    stage.write(".env", "DB_PASSWORD=hunter22\n");
    stage.configure("[notify]\nwebhook = '$PHONE'\n");
    stage
        .start(&greeting("[permissions]\nask = ['deploy']"))
        .reply(Say::bash("deploy open-sesame hunter22 now"));

    for status in ["503 Busy", "200 OK"] {
        let (mut stream, mut request) = (wait_for("a notice", || listener.accept().ok()).0, Vec::new());
        stream.set_nonblocking(false).unwrap();
        while !request.ends_with(b" now") {
            let mut byte = [0];
            stream.read_exact(&mut byte).unwrap();
            request.extend(byte);
        }
        write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
        assert_has(
            String::from_utf8(request).unwrap(),
            "vigil in project: question q1 on g1 (Greet): May w1 do this? bash deploy *** *** now",
        );
    }
}
