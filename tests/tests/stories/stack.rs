//! The result is one commit for each done goal, through reopenings, cancellations and whatever is done to its branch.

use serde_json::json;
use vigil_protocol::status::GoalState;
use vigil_tests::{Say, Stage, Turn};

use crate::cast::*;

const GREET: (&str, &str, &str) = ("Greet", "echo hello > greeting", "grep hello greeting");
const PART: (&str, &str, &str) = ("Part", "touch parting", "test -e parting");

/// Each commit that `branch` has beyond the first, oldest first, with the files that it changes.
fn commits(stage: &Stage, branch: &str) -> String {
    let log = stage.sh(&format!("git log --reverse --min-parents=1 --format=%s: --name-only {branch}"));
    log.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Lets all but this worker be diligent, runs a command, and returns the worker's first request.
fn brings(stage: &Stage, worker: &'static str, command: &[&str]) -> (String, Turn) {
    stage.model.script(move |turn| diligent(turn).filter(|_| turn.agent != worker));
    (stage.vigil(command).ok(), stage.turn(worker))
}

#[test]
fn a_reopened_goal_is_amended_on_the_later_goals_and_lands_as_one_commit_in_its_workers_words() {
    let mut stage = Stage::in_git();
    stage.stand_in_for("supervisor w[12]");
    stage.night(&plan(&[GREET, PART], ""), &[]);
    stage.agent_is("w2", "idle");
    assert_has(stage.vigil(&["clean"]).ok(), "Removed 2 worktrees");

    let (_, turn) = brings(&stage, "w3", &["reopen", "g1", "Be warmer."]);
    turn.hears("This goal was done before")
        .reply(Say::bash("ls; echo hello, friend > greeting; git commit -qam wip"));
    assert_has(stage.vigil(&["report"]).ok(), "1 of 2 goals done");
    let done = json!({ "kind": "done", "summary": "It is warmer.", "message": "feat: greet warmly\n\nFriends like it." });
    stage.turn("w3").hears("greeting\nparting").call("report", done);
    stage.finish();

    assert_has(stage.vigil(&["land"]).ok(), "Landed 2 commits on main");
    assert_eq!(commits(&stage, "main"), "feat: greet warmly: greeting Part: parting");
    let body = "Friends like it.\n\nAssisted-by: pi:scripted/cheap";
    assert_eq!(stage.sh("cat greeting; git log -1 --format=%b HEAD~"), format!("hello, friend\n{body}"));
    let report: serde_json::Value = serde_json::from_str(&stage.vigil(&["report", "--json"]).ok()).unwrap();
    let attempts =
        json!([{ "worker": "w1", "ending": "superseded" }, { "worker": "w3", "ending": "merged" }]);
    assert_eq!(report["goals"][0]["attempts"], attempts);
}

#[test]
fn a_cancelled_goal_leaves_the_result_and_one_that_needed_it_goes_back_to_a_worker() {
    let mut stage = Stage::in_git();
    stage.stand_in_for("supervisor w[1-3]");
    let echo = ("Echo", "ln -s greeting echo", "grep hello echo");
    stage.night(&plan(&[GREET, PART, echo], "[worker]\nassisted_by = false"), &[]);

    let (said, turn) = brings(&stage, "w4", &["cancel", "g1"]);
    assert_has(
        said,
        "Its change is out of the result. g3 does not hold on the result, and goes back to a worker.",
    );
    assert_has(
        stage.vigil(&["land"]).ok(),
        "g1 is cancelled, and is left out.\ng3 is open again, so it is left out.",
    );
    assert_eq!(commits(&stage, "main"), "Part: parting");
    turn.reply(Say::bash("test ! -e greeting && rm echo && echo hello > echo && echo the work is done"));
    stage.finish();

    stage.vigil(&["land"]).ok();
    assert_eq!(commits(&stage, "main"), "Part: parting Echo: echo");
    assert_eq!(stage.sh("cat echo; git log --format=%b"), "hello");
}

#[test]
fn a_goal_that_a_later_one_broke_is_not_landed_while_another_is_at_work() {
    for (work, lands) in [("touch parting", true), ("touch parting; rm greeting", false)] {
        let mut stage = Stage::in_git();
        stage.stand_in_for("supervisor w[12]");
        stage.adopt(&plan(&[GREET, ("Part", work, PART.2), ("Wait", "true", "false")], ""));
        let _held = brings(&stage, "w3", &["ready", "--yes"]);
        let landing = stage.vigil(&["land"]);
        assert_eq!((landing.code == 0, stage.status().goals[0].state == GoalState::Done), (lands, lands));
        assert_eq!(commits(&stage, "main"), if lands { "Greet: greeting Part: parting" } else { "" });
    }
}

#[test]
fn the_result_outlives_its_branch_and_lands_without_the_commits_that_it_began_on() {
    let mut stage = Stage::in_git();
    stage.stand_in_for("supervisor w1");
    stage.sh("git switch -qc experiment; touch unfinished; git add .; git commit -qm Try");
    stage.adopt(&plan(&[GREET, PART], ""));
    let (_, turn) = brings(&stage, "w2", &["ready", "--yes"]);
    stage.sh("git branch -f vigil/night main");
    turn.reply(Say::bash("touch parting && echo the work is done"));
    stage.finish();
    assert_eq!(commits(&stage, "vigil/night"), "Try: unfinished Greet: greeting Part: parting");

    stage.sh("git branch -qD vigil/night; git switch -qc topic main");
    assert_has(stage.vigil(&["land"]).ok(), "Landed 2 commits on topic");
    assert_eq!(commits(&stage, "topic"), "Greet: greeting Part: parting");
    assert_has(stage.vigil(&["report"]).ok(), "is landed");
    stage.sh("git switch -q main; git branch -qD topic");
    assert!(!stage.vigil(&["report"]).ok().contains("is landed"));
}

#[test]
fn in_place_a_cancellation_names_what_is_left_and_no_broken_goal_is_called_proven() {
    let stage = Stage::for_workers();
    stage.adopt(&plan(&[GREET, PART], "[worker]\nworkspace = 'in-place'"));
    brings(&stage, "w2", &["ready", "--yes"]).1.reply(Say::bash("touch parting; rm greeting"));
    let _held = stage.turn("w2");
    let (_, turn) = brings(&stage, "w3", &["cancel", "g2"]);
    stage.until_logged("g2 has left changes in your folder: greeting, parting");
    stage.vigil(&["land"]).fails(1, "no goal is done");
    turn.reply(Say::bash("echo hello > greeting && echo the work is done"));
    stage.finish();
    assert_has(stage.vigil(&["land"]).ok(), "g2 is cancelled, and has left changes there");
}

#[test]
fn goals_that_each_add_tests_can_be_cancelled_and_landed_apart() {
    let mut stage = Stage::new("project");
    stage.use_stand_ins();
    stage.write("old.test.js", "require('node:test')('old', () => {})\n");
    stage.init_git();
    let goal = |name| {
        format!(
            "- [ ] goal: Add {name}\n  - do: `sed s/old/{name}/ old.test.js > {name}.test.js`\n  - verify: `test -e {name}.test.js`\n  - keep: `node --test`\n"
        )
    };
    stage.night(&["a", "b", "c"].map(goal).concat(), &[]);
    stage.vigil(&["cancel", "g1"]).ok();
    stage.finish();
    assert_eq!(Vec::from_iter(stage.status().goals.iter().map(|goal| goal.attempts.len())), [1, 1, 1]);
    stage.vigil(&["land", "g3"]).ok();
    assert_eq!(stage.sh("echo *.test.js"), "c.test.js old.test.js");
}
