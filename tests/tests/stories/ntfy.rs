//! Answering from a notice, on a real ntfy.

use serde_json::json;
use vigil_protocol::status::Mode;
use vigil_tests::{Ntfy, Say, Stage};

use crate::cast::*;

const REPLIES: &str = "[notify]\nwebhook = '$NTFY_URL'\nreplies = true\n";

#[test]
fn a_phone_answers_once_across_restarts_and_pauses_and_no_worker_knows_the_topic() {
    let mut stage = Stage::in_git();
    let phone = Ntfy::start(&mut stage, false);
    stage.configure(REPLIES);
    let mut questions = vec![
        json!({ "goal": "g1", "question": "To whom?" }),
        json!({ "goal": "g1", "question": "Which greeting?", "options": ["hello", "hi", "hey", "howdy"] }),
    ];
    stage.model.script(move |turn| {
        match turn.news.contains("g1 can start").then(|| questions.pop()).flatten() {
            Some(question) => Some(Say::call("ask_user", question)),
            None => diligent(turn).filter(|_| turn.agent == SUPERVISOR),
        }
    });
    stage.adopt(&greeting(""));
    assert_has(stage.vigil(&["ready", "--yes"]).ok(), "Whoever knows your ntfy topic");

    let notice = phone.shows("4. howdy");
    assert_eq!(notice["actions"].as_array().unwrap().len(), 3);
    let howdy = phone.shows("(more options)")["actions"][0].clone();
    phone.press(&howdy);
    phone.shows("q1 is answered with \"howdy\"");
    phone.shows("To whom?");
    phone.press(&howdy);
    phone.shows("q1 is no longer open");

    // What is typed while no daemon runs is read by the next, and nothing earlier is read again.
    stage.vigil(&["down"]).ok();
    phone.type_in("To the whole world");
    stage.vigil(&["up"]).ok();
    phone.shows("q2 is answered with \"To the whole world\"");
    let turn = stage.turn("w1").hears("howdy").hears("To the whole world");
    let turn = stage.covertly(turn, "env; vigil config");
    assert!(turn.news.contains("HOME=") && !turn.news.contains(&phone.address), "{}", turn.news);
    drop(turn);

    phone.type_in("Pause");
    stage.until("the pause", |status| status.mode == Mode::Paused);
    phone.type_in("status");
    phone.shows("paused, with 0 of 1 done");
    let confirmations =
        phone.messages().into_iter().filter(|message| message.to_string().contains("is answered with"));
    assert_eq!(confirmations.count(), 2);
    stage.model.script(diligent);
    stage.vigil(&["resume"]).ok();
    stage.finish();
    phone.shows("the plan is finished, with 1 of 1 goal done");
}

#[test]
fn the_doctor_tries_the_round_trip_behind_a_login() {
    let mut stage = Stage::in_git();
    stage.model.script(|_| Some(Say::text("ok")));
    let phone = Ntfy::start(&mut stage, true);
    stage.configure(REPLIES);
    assert_has(stage.vigil(&["doctor"]).out, "answered 403");
    stage.configure(&format!("{REPLIES}token = '$NTFY_TOKEN'\n"));
    assert_has(stage.vigil(&["doctor"]).ok(), "a button has no login");
    phone.let_anyone_write(&stage);
    assert_has(stage.vigil(&["doctor"]).ok(), "a test reply went to the topic, and came back");
}
