use serde_json::json;
use vigil_protocol::status::{JobState, WaitOn};
use vigil_tests::{Say, Stage, wait_for};

use crate::cast::*;

const TRAIN: &str =
    "until [ -e ~/go ]; do echo epoch; sleep 0.2; done; echo hello > greeting; echo trained; exit 3";

fn asleep_on_a_job(stage: &Stage) {
    stage.until("the wait", |status| {
        status.goals[0].waiting.as_ref().is_some_and(|waiting| waiting.on == WaitOn::Job)
    });
    stage.agent_is(SUPERVISOR, "idle");
}

#[test]
fn a_healthy_job_costs_no_request_and_outlives_its_agent_and_the_daemon() {
    let stage = Stage::in_git();
    stage.start(&greeting("")).call("job", json!({ "action": "run", "command": TRAIN }));
    stage.turn("w1").hears("j1 is running").rest();
    asleep_on_a_job(&stage);
    let requests = || stage.model.requests(SUPERVISOR) + stage.model.requests("w1");
    let before = requests();

    // Five check-ins and five idle limits go by.
    stage.configure("[checkin]\nevery = '1s'\n[limits]\nidle = '1s'");
    wait_for("five check-ins", || {
        (stage.vigil(&["log"]).ok().matches("no model was called").count() >= 5).then_some(())
    });
    stage.screen_shows(SUPERVISOR, "nothing new to judge");
    stage.configure("");
    stage.until("the hourly check-in", |status| status.checkins[0].every == "1h");
    stage.kill(stage.agent_is("w1", "idle").pid.unwrap());
    stage.agent_is("w1", "dead");
    assert_has(stage.vigil(&["down"]).ok(), "Jobs go on running");
    assert_has(stage.vigil(&["job", "list"]).ok(), "running for");
    assert_eq!(requests(), before);

    stage.write_home("go", "");
    wait_for("its last line", || stage.vigil(&["job", "logs", "j1"]).ok().contains("trained").then_some(()));
    stage.vigil(&["up"]).ok();
    let woken = stage.told("w1", "exited with status 3").hears("trained");
    assert_eq!((woken.history.matches("The job j1").count(), stage.status().jobs[0].exit_code), (1, Some(3)));
    woken.reply(Say::report("done", "It is trained."));
    stage.finish();
}

#[test]
fn a_background_process_is_no_reason_to_wait_until_it_is_followed() {
    let stage = Stage::for_workers();
    stage.start(&greeting("")).reply(Say::bash("sleep 604 > out.log 2>&1 & echo pid=$!"));
    let turn = stage.turn("w1");
    let pid: u32 = turn.news.trim().trim_start_matches("pid=").parse().unwrap();
    turn.rest();
    stage.agent_is("w1", "idle");
    assert_has(stage.vigil(&["view"]).ok(), &format!("Child processes: {pid} `sleep 604`"));

    stage.configure("[limits]\nidle = '1s'");
    let own = stage.agent_is("w1", "working").pid;
    stage.turn("w1").hears("g1 is still open").call("job", json!({ "action": "follow", "pid": own }));
    stage
        .turn("w1")
        .hears("is an agent")
        .call("job", json!({ "action": "follow", "pid": pid, "log": "out.log" }));
    stage.turn("w1").hears("j2 is running").rest();
    asleep_on_a_job(&stage);

    stage.kill(own.unwrap());
    stage.agent_is("w1", "dead");
    assert_eq!(stage.running("sleep 604"), 1);
    stage.kill(pid);
    stage.told("w1", "has ended, with an unknown exit status").rest();
}

#[test]
fn a_job_that_goes_quiet_or_over_its_time_wakes_its_owner_and_the_user_can_cancel_it() {
    let stage = Stage::for_workers();
    let command = "vigil budget --usd 99; (trap '' TERM; exec sleep 605) &";
    stage.start(&greeting("")).call("job", json!({ "action": "run", "command": command, "timeout": "1s" }));
    stage
        .told("w1", "past its timeout")
        .call("job", json!({ "action": "follow", "id": "j1", "timeout": "1h" }));
    stage.turn("w1").hears("j1 is running").rest();
    asleep_on_a_job(&stage);
    wait_for("its first output", || {
        stage.vigil(&["job", "logs", "j1"]).ok().contains("only the user can do this").then_some(())
    });

    stage.configure("[limits]\nsilence = '3s'");
    let woken = stage.turn("w1").hears("has written nothing for");
    stage.configure("");
    woken.rest();
    stage.vigil(&["job", "cancel", "j1"]).ok();
    stage.told("w1", "was cancelled by the user").rest();
    wait_for("its end", || (stage.running("sleep 605") == 0).then_some(()));
    assert_eq!(stage.status().jobs[0].state, JobState::Cancelled);
    stage.vigil(&["job", "cancel", "j1"]).fails(2, "not a running job");
}
