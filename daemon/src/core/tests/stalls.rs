use super::*;

/// Ends every turn that anything starts, at once and without acting, for `minutes`.
fn laze(night: &mut Night, agents: &[AgentName], minutes: u32) -> usize {
    let mut turns = 0;
    for _ in 0..minutes * 6 {
        for &agent in agents.iter().filter(|agent| night.has_wake(**agent)).collect::<Vec<_>>() {
            night.turn(agent);
            night.rest(agent);
            turns += 1;
        }
        night.wait("10s");
    }
    turns
}

#[test]
fn an_ended_turn_is_not_completion() {
    let mut night = Night::working();
    night.rest(W1);
    night.wait("29s");
    assert!(!night.has_wake(W1));
    night.wait("1s");
    assert_has(night.turn(W1), "g1 is still open");
}

#[test]
fn a_stall_climbs_to_the_supervisor_then_a_restart_then_one_question() {
    let mut night = Night::working();
    night.rest(W1);
    while !night.has_wake(BOSS) {
        laze(&mut night, &[W1], 1);
    }
    assert_has(night.turn(BOSS), "keeps ending its turn");
    night.call(BOSS, "send", json!({ "to": "w1", "text": "Try the parser." })).unwrap();
    night.rest(BOSS);

    laze(&mut night, &[W1], 13);
    assert_eq!((night.logged("nudge"), night.logged("restart")), (2, 1));
    assert_eq!(night.stands(1), "parked, on human");
    assert_has(night.turn(BOSS), "g2 can start");
}

#[test]
fn two_agents_that_wait_for_each_other_end_on_one_question_in_a_few_turns() {
    let mut night = Night::working();
    night.rest(W1);
    let turns = laze(&mut night, &[BOSS, W1], 7 * 60);
    assert_eq!((turns, night.status().questions.len()), (6, 1));
    assert_eq!(night.stands(1), "active, on human");

    night.answer(1, "Try again").unwrap();
    assert_has(night.turn(BOSS), "w1, on g1");
}

#[test]
fn a_long_call_is_a_stall_only_without_signs_of_life() {
    for signs in [true, false] {
        let mut night = Night::working();
        night.wait("15m");
        if signs {
            night.from(W1, AgentEvent::Pulse { spend: night.state.agents[&W1].spend });
        }
        night.wait("15m");
        assert_eq!(night.logged("escalated") == 0, signs);
    }
}

#[test]
fn a_parked_goal_frees_its_slot_costs_nothing_and_resumes_on_the_answer() {
    let mut night = Night::working();
    night.report(W1, "blocked").unwrap();
    night.rest(W1);
    night.turn(BOSS);
    let ask = json!({ "goal": "g1", "question": "Which calendar?", "options": ["Gregorian", "Julian"] });
    assert_has(night.call(BOSS, "ask_user", ask).unwrap(), "g2 can start");
    assert!(night.call(BOSS, "send", json!({ "to": "w1", "text": "Well?" })).is_err());
    night.open("g2").unwrap();

    assert_has(night.answer(1, "2").unwrap(), "as soon as g2 frees its slot");
    assert!(night.answer(1, "again").is_err());
    assert!(!night.has_wake(W1));
    night.report(W2, "done").unwrap();
    night.checks_pass();
    night.complete("g2").unwrap();
    assert_has(night.turn(W1), "They answered:\n> Julian");
}

#[test]
fn a_worker_that_only_ever_lies_is_stopped_by_a_count() {
    let mut night = Night::working();
    while night.status().questions.is_empty() {
        night.report(W1, "done").unwrap();
        night.checks_fail();
        let _ = night.call(BOSS, "send", json!({ "to": "w1", "text": "Again." }));
    }
    assert_eq!(night.logged("claim"), 27);
    assert_has(&night.status().questions[0].text, "stepped in 8 times");
}

#[test]
fn a_dead_worker_is_resumed_and_one_that_keeps_dying_becomes_a_question() {
    let mut night = Night::working();
    let die = |night: &mut Night| {
        night.step(Event::HostGone { agent: W1, run: night.state.agents[&W1].run });
        night.wait("29s");
    };
    die(&mut night);
    assert_has(night.turn(W1), "Your process was restarted");
    die(&mut night);
    die(&mut night);
    assert_eq!(night.stands(1), "active, on worker");
    die(&mut night);
    assert_has(&night.status().questions[0].text, "died 4 times");
}

#[test]
fn a_dialog_becomes_a_question_that_closing_it_withdraws() {
    let mut night = Night::working();
    night.from(W1, AgentEvent::Dialog { open: true });
    night.wait("2m");
    assert_has(&night.status().questions[0].text, "vigil attach w1");
    night.from(W1, AgentEvent::Dialog { open: false });
    assert_eq!((night.status().questions.len(), night.stands(1)), (0, "active, on worker".into()));
}

#[test]
fn down_stops_everything_and_up_brings_back_only_what_is_needed() {
    let mut night = Night::passed();
    night.user(Act::Down { keep_agents: false }).unwrap();
    night.wait("8h");
    assert!(night.status().agents.iter().all(|agent| agent.state.to_string() == "stopped"));

    night.restart_daemon();
    assert_has(night.turn(BOSS), "g1 waits for your sign-off");
    assert_eq!(night.status().agents[1].state.to_string(), "stopped");
    assert_eq!(night.logged("nudge"), 0);
}
