use serde_json::json;
use vigil_tests::{Say, Stage, wait_for};

use crate::cast::*;

#[test]
fn with_one_goal_parked_the_next_finishes_and_the_answer_resumes_the_first() {
    let stage = Stage::in_git();
    // A notifier that hangs holds nothing up.
    stage.configure(&NOTIFY.replace("~/notices", "~/notices; sleep 600"));
    let goals = [("Greet", "true", "grep -x hola greeting"), ("Part", "touch parting", "test -f parting")];
    let first = stage.start(&plan(&goals, ""));
    stage.model.script(|turn| match turn.agent.as_str() {
        SUPERVISOR if turn.news.contains("is blocked") => Some(Say::call(
            "ask_user",
            json!({ "goal": "g1", "question": "Which language?", "options": ["English"] }),
        )),
        "w1" => None,
        _ => diligent(turn),
    });
    first.reply(Say::report("blocked", "I do not know the language."));

    stage.vigil(&["wait"]).fails(3, "q1: Which language?");
    let states: Vec<String> = stage.status().goals.iter().map(|goal| goal.state.to_string()).collect();
    assert_eq!((states, stage.model.requests("w1")), (vec!["parked".into(), "done".into()], 1));
    assert_eq!(stage.notices(), ["vigil in project: question q1 on g1 (Greet): Which language?"]);
    assert_has(stage.vigil(&["report"]).ok(), "vigil answer q1 TEXT");

    let words = "Spanish: say `hola`, not \"$HELLO\"";
    stage.vigil(&["answer", "q1", words]).ok();
    stage.turn("w1").hears(words).reply(Say::bash("echo hola > greeting; echo the work is done"));
    stage.finish();
    let status = stage.status();
    assert_has(
        stage.read(&status.plan.as_ref().unwrap().path),
        &format!("- q1: Which language?\n  > {words}\n"),
    );
    assert!(!status.plan.unwrap().proposal);
    assert_eq!(stage.sh("git show vigil/night:greeting vigil/night:parting"), "hola");
}

fn loops(agent: &str) {
    let mut stage = Stage::in_git();
    stage.cast_as(["pi", agent, "pi"]);
    let first = stage.start(&greeting("[permissions]\ndefault = 'allow'"));
    stage.agent_is(SUPERVISOR, "idle");
    let again = || Say::bash("echo ran >> ~/runs");
    stage.model.script(move |turn| (turn.agent == "w1").then(again));
    first.reply(again());

    let _ = stage
        .turn(SUPERVISOR)
        .hears("echo ran >> ~/runs` after that was blocked")
        .hears("3 repeated calls blocked");
    stage.agent_is("w1", "idle");
    assert_eq!((stage.sh("grep -c ran ~/runs"), stage.model.requests("w1")), ("5".into(), 8));
}

#[test]
fn a_loop_is_blocked_and_then_brought_to_the_supervisor() {
    loops("pi");
}

#[test]
fn a_loop_ends_claude_codes_turn_too() {
    loops("claude");
}

#[test]
fn edits_that_change_nothing_are_brought_to_the_supervisor() {
    let stage = Stage::in_git();
    let mut turn = stage.start(&greeting(""));
    stage.agent_is(SUPERVISOR, "idle");
    stage.model.script(|_| None);
    for _ in 0..4 {
        turn.call("write", json!({ "path": "README.md", "content": "# A project\n" }));
        turn = stage.turn("w1").hears("Successfully wrote");
    }
    let _ = stage.turn(SUPERVISOR).hears("edits to `README.md` that change no byte");
}

#[test]
fn a_quiet_command_that_computes_is_alive_and_one_that_sleeps_is_not() {
    for (command, alive) in [("while :; do :; done", true), ("sleep 600", false)] {
        let stage = Stage::for_workers();
        stage.start(&greeting("")).reply(Say::bash(&format!("nice sh -c '{command}'")));
        wait_for("the command", || stage.vigil(&["view"]).ok().contains("Child processes").then_some(()));
        let deadline = || stage.status().goals[0].waiting.clone().unwrap().until;
        if alive {
            // The first move may come from the call itself.
            for _ in 0..2 {
                let before = deadline();
                wait_for("a sign of life", || (deadline() > before).then_some(()));
            }
        } else {
            stage.configure("[limits]\nsilence = '12s'");
            stage.until_logged("a worker that shows no sign of life");
        }
    }
}

#[test]
fn a_role_with_its_own_profile_loads_none_of_the_users_extensions() {
    let stage = Stage::in_git();
    let extension = "export default (pi) => pi.registerTool({ name: 'mine', label: 'mine', description: 'Mine', parameters: { type: 'object' }, execute: async () => ({ content: [] }) });";
    stage.write_home(".pi/agent/extensions/mine.js", extension);
    stage.sh("mkdir ~/lean && cp ~/.pi/agent/*.json ~/lean/");
    let _busy = stage.start(&greeting("[worker]\nprofile = '~/lean'"));
    let tools = |agent: &str| {
        stage
            .vigil(&["view", agent, "--detail"])
            .ok()
            .lines()
            .find(|line| line.contains("Tools loaded"))
            .unwrap()
            .to_owned()
    };
    assert!(
        tools(SUPERVISOR).contains("mine") && tools("w1").contains("report") && !tools("w1").contains("mine")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn the_machine_is_kept_awake_only_while_goals_are_open() {
    let mut stage = Stage::for_workers();
    stage.provide("systemd-inhibit", "echo \"$1\" > ~/awake; cat; rm ~/awake");
    stage.configure("[power]\nkeep_awake = true");
    let is_awake = || stage.home.join("awake").exists();
    stage.vigil(&["up"]).ok();
    assert!(!is_awake());

    let worker = stage.start(&greeting(""));
    wait_for("the lock", || is_awake().then_some(()));
    worker.reply(Say::bash("echo hello > greeting; echo the work is done"));
    stage.finish();
    wait_for("the lock's end", || (!is_awake()).then_some(()));
}

#[test]
fn the_users_check_in_carries_their_words() {
    let stage = Stage::in_git();
    let _busy = stage.start(&greeting(""));
    stage.agent_is(SUPERVISOR, "idle");
    stage.model.script(|_| None);
    stage.vigil(&["checkin", "add", "0 3 * * *", "--prompt", "Is it polite?"]).ok();
    stage.vigil(&["checkin", "set", "c2", "2h"]).ok();
    assert_has(
        stage.vigil(&["checkin", "pause", "c2"]).ok(),
        "c2  every 2h, paused, added by the user: Is it polite?",
    );
    stage.vigil(&["checkin", "remove", "c1"]).fails(2, "pause it instead");

    stage.vigil(&["checkin", "now", "c2"]).ok();
    stage
        .turn(SUPERVISOR)
        .hears("> Is it polite?")
        .call("checkin", json!({ "action": "remove", "id": "c2" }));
    stage.turn(SUPERVISOR).hears("c2 is the user's own").rest();
}
