use vigil_protocol::api::Typed;

use super::*;

fn asked(options: &[&str]) -> Night {
    let mut night = Night::working();
    night
        .call(BOSS, "ask_user", json!({ "goal": "g1", "question": "How many retries?", "options": options }))
        .unwrap();
    night.rest(BOSS);
    night
}

#[test]
fn an_answer_that_can_be_read_two_ways_is_refused_with_both_readings() {
    let mut night = asked(&["2", "5", "10"]);
    assert_eq!(
        night.answer(1, "2").unwrap_err().to_string(),
        "`2` can be read two ways: as the value 2, or as option 2, which is \"5\"; \
         answer with `option 1` for the first, or with `option 2` for the second"
    );
    assert_has(night.answer(1, "3").unwrap_err().to_string(), "`use 3`");
    assert_eq!(night.stands(1), "parked, on human");
}

#[test]
fn an_answer_with_one_reading_is_sent_as_that() {
    let text = |words: &str| Said::Text(words.into());
    for (options, said, sent) in [
        (&["2", "5", "10"][..], Said::Choice("2".into()), "2"),
        (&["2", "5", "10"], text("option 2"), "5"),
        (&["2", "5", "10"], text("5"), "5"),
        (&["2", "5", "10"], text("7"), "7"),
        (&["1", "2"], text("2"), "2"),
        (&["Few", "Many"], text("2"), "Many"),
        (&[], text("2"), "2"),
    ] {
        let mut night = asked(options);
        night.user(Act::Answer { id: QuestionId(1), said }).unwrap();
        assert_has(night.turn(BOSS), &format!("They answered:\n> {sent}\n"));
    }
}

#[test]
fn ok_does_not_accept_what_three_reviewers_rejected() {
    let mut night = Night::in_review();
    for round in 1..=3 {
        night.verdict(AgentName::Reviewer(round), false).unwrap();
        if round < 3 {
            night.diff += 1;
            night.signs_with(&[]);
        }
    }
    for words in ["ok", "allow", "yes, go ahead"] {
        assert_has(night.answer(1, words).unwrap_err().cause, "two ways");
    }
    night.answer(1, "Accept.").unwrap();
    assert_eq!(night.stands(1), "done");
}

#[test]
fn the_users_words_reach_the_next_worker_and_the_reviewer() {
    let mut night = asked(&[]);
    night.answer(1, "Four at most").unwrap();
    night.user(Act::Send { to: W1, text: "Use tabs.".into() }).unwrap();
    night.turn(W1);
    let run = night.state.agents[&W1].process.run;
    night.user(Act::Typed(Typed { agent: W1, run, number: 1, text: "Keep the flag.".into() })).unwrap();
    night.user(Act::HandBack(W1)).unwrap();
    night.call(BOSS, "stop_worker", json!({ "worker": "w1" })).unwrap();
    night.open("g1").unwrap();
    let briefing = night.turn(W2);
    night.report(W2, "done").unwrap();
    night.check_ends(|facts| facts.altered.push(changed("Makefile")));
    assert_has(night.complete("g1").unwrap_err(), "have not been shown");
    night.complete("g1").unwrap();
    for text in [briefing, night.turn(AgentName::Reviewer(1))] {
        ["How many retries?", "Four at most", "Use tabs.", "Keep the flag."]
            .iter()
            .for_each(|words| assert_has(&text, words));
    }
}
