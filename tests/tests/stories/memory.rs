//! What outlasts the supervisor's history, and a night.

use std::fs;

use serde_json::json;
use vigil_protocol::status::GoalState;
use vigil_tests::{Say, Stage};

use crate::cast::*;

pub(crate) fn the_users_words_and_questions_outlast_the_supervisors_history(agent: &str) {
    let mut stage = Stage::in_git();
    stage.cast_as([agent, "pi", "pi"]);
    stage.stand_in_for("w*");
    let goals =
        [("One", "touch 1", "test -f 1"), ("Two", "touch 2", "test -f 2"), ("Three", "touch 3", "test -f 3")];
    stage.adopt(&plan(&goals, "[limits]\ntakeover = '1s'"));
    stage
        .begin_talk(SUPERVISOR, "Never touch the lock file")
        .reply(Say::text("The first words of the night."));
    stage.screen_shows(SUPERVISOR, "The first words of the night.");
    stage.type_in(SUPERVISOR, "Use the");

    // Each briefing leaves it a long history.
    stage.model.script(|turn| {
        match turn.news.contains("The user said Ready") {
            true => diligent(turn)
                .map(|say| say.and("ask_user", json!({ "goal": "g3", "question": "Which licence?" }))),
            false => diligent(turn),
        }
        .map(|say| if turn.news.contains("waits for your sign-off") { say } else { say.costing(30_000) })
    });
    stage.vigil(&["ready", "--yes"]).ok();
    stage.until("two goals", |status| status.goals[1].state == GoalState::Done);
    stage.vigil(&["wait", "--timeout", "90s"]).fails(3, "Which licence?");
    stage.agent_is(SUPERVISOR, "idle");
    stage.model.script(|_| None);

    stage.screen_shows(SUPERVISOR, "Use the");
    stage.enter(SUPERVISOR, " MIT one");
    let turn = stage.turn(SUPERVISOR).hears("Use the MIT one");
    assert!(!turn.input.contains("The first words of the night."), "{}", turn.history);
    assert_eq!(turn.history.matches("Never touch the lock file").count(), 1, "{}", turn.history);
    assert_has(&turn.history, "q1: Which licence?");
    turn.call("user_answered", json!({ "question": "q1", "quote": "MIT" }));
    stage.until_logged("you answered q1: Use the MIT one");
    stage.finish();

    let log = stage.vigil(&["log"]).ok();
    let (_, old) = log.split_once("its talk so far is in ").unwrap();
    assert_has(fs::read_to_string(old.lines().next().unwrap()).unwrap(), "The first words of the night.");
}

#[test]
fn the_second_night_starts_from_the_firsts_notes_settings_and_leftovers_and_none_of_its_talk() {
    let stage = Stage::in_git();
    stage.model.script(|turn| match turn.news.contains("call `finish_plan`") {
        true => diligent(turn).map(|say| say.and("remember", json!({ "text": "The tests need TZ=UTC." }))),
        false => diligent(turn),
    });
    stage.write_home("night.md", &greeting("[budget]\ntokens = 765_432"));
    stage.sh("vigil run ~/night.md --yes --timeout 90s");
    stage.agent_is(SUPERVISOR, "idle");
    assert_has(stage.sh("vigil report"), "The tests need TZ=UTC.");
    assert_has(stage.sh("vigil report g1"), "spent ");
    assert_has(stage.sh("vigil notes"), ", the supervisor, during \"Night\")");
    stage.sh("EDITOR='echo - Keep to tabs. >>' vigil notes edit; echo '- Run grep -c hello greeting' >> .local/vigil/notes.md");

    stage.model.script(|_| None);
    stage.vigil(&["new", "Say goodbye too"]).ok();
    let turn = stage
        .turn(SUPERVISOR)
        .hears("TZ=UTC")
        .hears("tokens = 765_432")
        .hears("not on the user's branch: Greet");
    assert!(!turn.input.contains("waits for your sign-off"), "{}", turn.history);
    let plan = greeting("").replace("  - do:", "  - hidden: `grep -c hello greeting`\n  - do:");
    turn.call("write", json!({ "path": stage.status().plan.unwrap().path, "content": plan }));
    stage.turn(SUPERVISOR).rest();

    stage.model.script(|turn| diligent(turn).filter(|_| turn.agent == SUPERVISOR));
    assert_has(stage.vigil(&["ready", "--yes"]).ok(), "changes them\n  - The tests need TZ=UTC.\n");
    let turn = stage.turn("w2").hears("> - Keep to tabs.").hears("grants no permission");
    assert!(!turn.input.contains("grep -c hello"), "{}", turn.history);
}
