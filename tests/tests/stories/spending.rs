//! Spending that a budget in dollars cannot count, or that gets nowhere.

use serde_json::json;
use vigil_tests::{Say, Stage};

use crate::cast::*;

#[test]
fn ready_refuses_dollars_that_it_cannot_count() {
    let mut stage = Stage::in_git();
    stage.cast_as(["pi"; 3]);
    for (settings, refusal) in [
        (
            "[worker]\nmodel = 'scripted/unpriced'\n[budget]\nusd = 1",
            Some("worker's model, scripted/unpriced on pi"),
        ),
        (
            "[reviewer]\nagent = 'codex'\nmodel = 'gpt-6.2-sol'\n[budget]\nusd = 1",
            Some("write a limit in tokens"),
        ),
        ("[worker]\nmodel = 'scripted/unpriced'\n[budget]\nusd = 1\ntokens = 900_000", None),
    ] {
        stage.adopt(&greeting(settings));
        let ready = stage.vigil(&["ready", "--yes"]);
        match refusal {
            Some(words) => ready.fails(2, words),
            None => drop(ready.ok()),
        }
    }
    stage.finish();
}

#[test]
fn a_fallback_with_no_price_spends_nothing_until_the_user_says_so() {
    let stage = Stage::in_git();
    let turn = stage.start(&greeting("[worker]\nfallback_model = 'scripted/unpriced'\n[budget]\nusd = 5"));
    turn.reply(Say::error(429, "insufficient_quota", "No quota", None));
    stage.vigil(&["wait"]).fails(3, "w1 is on scripted/unpriced, which has no known price");
    stage.agent_is("w1", "idle");
    assert_eq!(stage.model.requests("w1"), 1);

    stage.vigil(&["answer", "q1", "1"]).ok();
    let turn = stage.turn("w1");
    assert!(turn.model == "unpriced" && stage.status().budget.tokens.is_some());
    turn.reply(Say::bash("echo hello > greeting && echo the work is done"));
    stage.finish();
}

pub(crate) fn calls_that_the_agent_itself_refuses_are_bounded(agent: &str) {
    let mut stage = Stage::in_git();
    stage.cast_as(["pi", agent, "pi"]);
    let invalid = || Say::call("bash", json!({ "command": { "not": "text" } }));
    let turn = stage.start(&greeting(""));
    stage.model.script(move |turn| (turn.agent == "w1").then(invalid));
    turn.reply(invalid());
    let help = stage.told(SUPERVISOR, "requests that got nowhere");
    stage.until("its end", |status| status.agents[1].pid.is_none());
    assert!((50..200).contains(&stage.model.requests("w1")), "{}", stage.model.requests("w1"));

    stage.model.script(|turn| match turn.news.contains("Give it text.") && turn.agent == "w1" {
        true => Some(
            Say::call("write", json!({ "path": "greeting", "content": "hello\n" }))
                .and("report", json!({ "kind": "done", "summary": "Greeted." })),
        ),
        false => diligent(turn),
    });
    help.call("send", json!({ "to": "w1", "text": "Give it text." }));
    stage.vigil(&["wait", "--timeout", "90s"]).ok();
}
