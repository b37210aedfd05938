use super::*;

#[test]
fn a_repeated_message_from_a_host_acts_once() {
    let mut night = Night::working();
    night.report(W1, "done").unwrap();
    night.restart_daemon();
    night.seq -= 1;
    night.report(W1, "done").unwrap();
    assert_eq!(night.logged("claim"), 1);

    night.report(W1, "done").unwrap();
    assert_eq!(night.logged("claim"), 2);
}

#[test]
fn fifty_progress_reports_wake_nobody_and_one_question_does() {
    let mut night = Night::working();
    (0..50).for_each(|_| drop(night.report(W1, "progress")));
    assert!(!night.has_wake(BOSS));
    night.report(W1, "question").unwrap();
    assert_has(night.turn(BOSS), "w1, on g1, asks:\n> So it is.");
}

#[test]
fn what_happens_while_the_supervisor_is_busy_comes_as_one_wake() {
    let mut night = Night::working();
    night.checkin(json!({ "action": "set", "every": "1m" })).unwrap();
    night.from(BOSS, AgentEvent::TurnStarted);
    for _ in 0..3 {
        night.request(W1);
        night.wait("1m");
    }
    night.report(W1, "done").unwrap();
    night.checks_pass();
    assert!(!night.has_wake(BOSS));

    night.rest(BOSS);
    assert_eq!(night.mail[&BOSS].len(), 1);
    assert!(
        night
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::Post { to: BOSS, enclosures, .. } if matches!(enclosures[..], [Enclosure::Proof { .. }, Enclosure::View(W1)])))
    );
    let wake = night.turn(BOSS);
    assert_eq!((wake.matches("Check-in.").count(), wake.matches("waits for your sign-off").count()), (1, 1));
}

#[test]
fn the_next_goal_rides_on_the_sign_off_and_costs_no_wake() {
    let mut night = Night::passed();
    assert_has(night.complete("g1").unwrap(), "g2 can start");
    night.rest(BOSS);
    assert!(!night.has_wake(BOSS));
}

#[test]
fn the_check_in_is_hourly_and_calls_a_model_only_if_there_is_something_new() {
    let mut night = Night::working();
    assert!(night.shown.contains(&Show::Banner {
        goals: vec!["g1  active    Parse dates".into(), "g2  open      Write the manual".into()],
        text: "vigil supervisor · 0 of 2 done · next check-in 23:00".into()
    }));
    night.configure("[limits]\nsilence = '1h'");
    let alive_for_an_hour = |night: &mut Night| {
        for _ in 0..6 {
            let spend = night.state.agents[&W1].model.spend;
            night.from(W1, AgentEvent::Pulse { spend });
            night.wait("10m");
        }
    };
    alive_for_an_hour(&mut night);
    assert_has(night.turn(BOSS), "Check-in.");
    night.rest(BOSS);

    alive_for_an_hour(&mut night);
    assert!(!night.has_wake(BOSS));
    assert!(
        night
            .shown
            .contains(&Show::Notice { text: "Check-in at 00:00: nothing new to judge.".into(), from: None })
    );
}

#[test]
fn an_agent_that_lost_its_context_is_told_where_things_stand_without_a_turn() {
    let forgettings: [fn(&mut Night, AgentName); 2] = [
        |night, agent| night.from(agent, AgentEvent::Compacted),
        |night, agent| night.connect(agent, "a new session"),
    ];
    for forget in forgettings {
        let mut night = Night::working();
        night.call(BOSS, "ask_user", json!({ "question": "Which licence?", "goal": "g2" })).unwrap();
        forget(&mut night, BOSS);
        forget(&mut night, W1);

        assert!(!night.has_wake(BOSS) && !night.has_wake(W1));
        for words in ["You are the supervisor", "g1 Parse dates (active", "w1 on g1", "q1: Which licence?"] {
            assert_has(&night.mail[&BOSS][0].1.text, words);
        }
        assert_has(&night.mail[&W1][0].1.text, "Your goal is g1: Parse dates");
    }
}

#[test]
fn upkeep_rides_on_the_eighth_turn_and_starts_none() {
    let mut night = Night::planning(PLAN);
    night.mail.clear();
    (0..7).for_each(|_| night.rest(BOSS));
    assert!(night.mail.is_empty());
    night.rest(BOSS);
    assert_has(&night.mail[&BOSS][0].1.text, "up to date");
    assert!(!night.has_wake(BOSS));
}

#[test]
fn spend_is_counted_once_across_a_resume() {
    let mut night = Night::working();
    night.request(W1);
    let mut session = night.state.agents[&W1].model.session.clone().unwrap();
    session.spend.tokens += 500;
    night.from(W1, AgentEvent::Connected(session.clone()));
    night.from(W1, AgentEvent::Connected(session));
    assert_eq!((night.status().agents[1].spend.tokens, night.status().spend.tokens), (2500, 3500));
}

#[test]
fn a_worker_reads_all_of_the_plans_own_words_and_none_of_its_settings() {
    let decisions = "Dates are local. ".repeat(1000);
    let plan = format!(
        "# Night\n## Settings page\n{decisions}\nIt has two tabs.\n## Goals\n{PLAN}## Settings\n```toml\n[worker]\nmax = 1\n```\n"
    );
    let mut night = Night::approved(&plan);
    night.open("g1").unwrap();
    let briefing = night.turn(W1);
    assert!(briefing.contains("It has two tabs.") && !briefing.contains("max = 1"), "{briefing}");
}
