use vigil_tests::{Say, Stage, wait_for};

use crate::cast::*;

fn work() -> Say {
    Say::bash("echo hello > greeting; echo the work is done")
}

#[test]
fn a_rate_limit_is_waited_out_and_resumed_once() {
    let stage = Stage::for_workers();
    stage.start(&greeting("")).reply(Say::error(429, "rate_limit_error", "Slow down", Some(2)));
    let resumed = stage.turn("w1").hears("Carry on");
    assert_eq!(resumed.history.matches("Your goal is g1").count(), 1);
    resumed.reply(Say::error(429, "rate_limit_error", "Out of quota", Some(3600)));

    stage.agent_is("w1", "limited");
    assert_has(
        stage.vigil(&["status"]).ok(),
        "w1's model, which has hit a limit: 429: Out of quota; if nothing happens, vigil steps in at",
    );
    assert_eq!(stage.model.requests("w1"), 2);
}

#[test]
fn a_limit_moves_a_worker_to_its_fallback_with_its_session() {
    let stage = Stage::for_workers();
    stage
        .start(&greeting("[worker]\nfallback_model = 'scripted/unpriced'"))
        .reply(Say::bash("echo an earlier step"));
    stage.turn("w1").reply(Say::error(429, "insufficient_quota", "No quota", None));
    let turn = stage.turn("w1");
    assert!(turn.model == "unpriced" && turn.history.contains("an earlier step"), "{turn:?}");
    turn.reply(work());
    stage.finish();
    assert_has(stage.vigil(&["report"]).ok(), "plus an unknown cost");
}

#[test]
fn a_model_that_the_user_switched_to_stays_through_a_restart() {
    let stage = Stage::in_git();
    stage.start(&greeting("")).rest();
    let pid = stage.agent_is("w1", "idle").pid.unwrap();
    stage.press("w1", &["C-p"]);
    let chosen = wait_for("the switch", || {
        stage.status().agents.pop()?.model.filter(|model| model != "scripted/cheap")
    });
    stage.kill(pid);
    assert_eq!(format!("scripted/{}", stage.turn("w1").model), chosen);
}

#[test]
fn a_key_that_stays_refused_holds_the_night_and_tells_the_user_once() {
    let stage = Stage::for_workers();
    stage.configure(NOTIFY);
    let refusal = || Say::error(401, "authentication_error", "Key expired", None);
    stage.start(&greeting("")).reply(refusal());
    (0..2).for_each(|_| stage.turn("w1").reply(refusal()));
    stage.vigil(&["wait"]).fails(3, "refused its key: 401: Key expired");
    assert_eq!(stage.model.requests("w1"), 3);

    stage.vigil(&["up"]).ok();
    stage.turn("w1").reply(work());
    stage.finish();
    let notices = wait_for("both notices", || Some(stage.notices()).filter(|notices| notices.len() == 2));
    assert!(notices[0].contains("question q1") && notices[1].contains("the plan is finished"), "{notices:?}");
}

#[test]
fn a_context_that_cannot_be_compacted_gets_a_fresh_session_with_a_hand_over() {
    let stage = Stage::in_git();
    stage.start(&greeting("")).reply(Say::bash("echo a half-done step > notes"));
    let too_long = || {
        Say::error(
            400,
            "context_length_exceeded",
            "Your input exceeds the context window of this model",
            None,
        )
    };
    stage.model.script(move |turn| match turn.agent.as_str() {
        SUPERVISOR => diligent(turn),
        _ => (!turn.news.contains("this is a fresh one")).then(too_long),
    });
    let fresh = stage
        .turn("w1")
        .hears("Your goal is g1")
        .hears("echo a half-done step")
        .hears("Files changed: notes");
    assert_eq!(fresh.history, fresh.news);
    stage.model.script(diligent);
    fresh.reply(work());
    stage.finish();
}

#[test]
fn at_its_budget_the_night_saves_its_work_and_stops_until_the_user_raises_it() {
    let stage = Stage::in_git();
    stage.configure(NOTIFY);
    stage.start(&greeting("[budget]\ntokens = 50_000")).reply(Say::bash("echo hello > greeting"));
    stage.turn("w1").reply(Say::bash("sleep 606").costing(60_000));
    stage.vigil(&["wait"]).fails(3, "The budget is used up");
    wait_for("the saved work", || {
        (stage.run("git", &["show", "vigil-work/night/g1:greeting"]).out == "hello\n").then_some(())
    });
    assert!(stage.status().agents.iter().all(|agent| agent.pid.is_none()) && stage.running("sleep 606") == 0);

    for amount in ["lots", "2B"] {
        stage.vigil(&["budget", "--tokens", amount]).fails(2, "--tokens");
    }
    assert_has(stage.vigil(&["budget", "--tokens", "200k", "--usd", "$5"]).ok(), "$5.00, 200000 tokens");
    stage.turn("w1").hears("restarted").reply(work());
    stage.finish();
    assert_eq!(stage.notices().iter().filter(|notice| notice.contains("budget")).count(), 1);
}
