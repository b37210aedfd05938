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
            night.from(W1, AgentEvent::Pulse { spend: night.state.agents[&W1].model.spend });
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
    night.proves(W2);
    night.completes_unchecked("g2");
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
        night.step(Event::HostGone { agent: W1, run: night.state.agents[&W1].process.run });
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
    night.user(Act::Landed { text: String::new(), layers: night.state.result.layers.clone() }).unwrap();
    assert_eq!(night.launches(BOSS), 1);

    night.user(Act::Up { plan: PLAN_PATH.into() }).unwrap();
    assert_has(night.turn(BOSS), "g1 waits for your sign-off");
    assert_eq!(night.status().agents[1].state.to_string(), "stopped");
    assert_eq!(night.logged("nudge"), 0);
}

#[test]
fn a_supervisor_that_was_long_idle_is_not_late_for_what_has_just_come_up() {
    let mut night = Night::working();
    for round in 0..6 {
        night.wait("3m");
        night.save(&format!("{PLAN}{}", "More context.\n".repeat(round % 2 + 1)));
        night.approve(&format!("{PLAN}{}", "More context.\n".repeat(round % 2 + 1)), None).unwrap();
        night.turn(BOSS);
        night.rest(BOSS);
    }
    night.wait("1m");
    night.proves(W1);
    assert_eq!((night.logged("nudge"), night.logged("restart"), night.logged("question")), (0, 0, 0));
}

#[test]
fn a_worker_that_gets_somewhere_each_turn_is_only_nudged() {
    for (progress, escalations) in [(true, 0), (false, 1)] {
        let mut night = Night::working();
        for _ in 0..3 {
            if progress {
                night.from(W1, AgentEvent::Progress);
            }
            night.rest(W1);
            night.wait("2m");
            if night.has_wake(W1) {
                night.turn(W1);
            }
        }
        assert_eq!(night.logged("escalated"), escalations);
    }
}

#[test]
fn a_late_claim_withdraws_the_question_about_the_stall() {
    let mut night = Night::working();
    night.rest(W1);
    while night.status().questions.is_empty() {
        laze(&mut night, &[W1], 1);
        if night.has_wake(BOSS) && night.status().questions.is_empty() {
            night.turn(BOSS);
            night.call(BOSS, "send", json!({ "to": "w1", "text": "Go on." })).unwrap();
            night.rest(BOSS);
        }
    }
    night.report(W1, "done").unwrap();
    assert_eq!((night.stands(1), night.status().questions.len()), ("claimed, on check".into(), 0));
}

#[test]
fn waste_goes_to_the_supervisor() {
    let mut night = Night::working();
    night.from(
        W1,
        AgentEvent::Wasting { waste: vigil_protocol::message::Waste::IdleEdits { file: "app.py".into() } },
    );
    assert_has(night.turn(BOSS), "edits to `app.py` that change no byte");
}

#[test]
fn a_worker_or_a_supervisor_that_only_spends_comes_to_one_question() {
    let spends = |night: &mut Night, agent| {
        if night.has_wake(agent) {
            night.turn(agent);
        }
        night.from(
            agent,
            AgentEvent::Wasting { waste: vigil_protocol::message::Waste::NoProgress { requests: 50 } },
        );
    };
    let mut night = Night::approved(PLAN);
    night.open("g1").unwrap();
    night.rest(BOSS);
    while night.status().questions.is_empty() {
        spends(&mut night, W1);
        assert!(!night.state.agents[&W1].is_up() && night.launches(W1) <= 9);
        if night.status().questions.is_empty() {
            assert_has(night.turn(BOSS), "50 requests that got nowhere");
            night.call(BOSS, "send", json!({ "to": "w1", "text": "Go on." })).unwrap();
            night.rest(BOSS);
        }
    }

    let mut night = Night::approved(PLAN);
    for questions in [0, 1] {
        spends(&mut night, BOSS);
        assert_eq!(night.status().questions.len(), questions);
    }
    night.wait("8h");
    assert_eq!(night.launches(BOSS), 2);
}

#[test]
fn a_worker_that_never_starts_is_reported_with_its_screen_and_keeps_its_task() {
    let mut night = Night::approved(PLAN);
    night.slow = true;
    night.open("g1").unwrap();
    night.rest(BOSS);
    while night.status().questions.is_empty() {
        match night.pending.pop_front() {
            Some(Effect::Look { agent }) => {
                drop(night.step(Event::Saw { agent, screen: "Trust this folder?".into() }))
            }
            Some(prepare @ Effect::Prepare { .. }) => night.perform(prepare),
            Some(_) => {}
            None => night.wait("10s"),
        }
    }
    assert_has(&night.status().questions[0].text, "Trust this folder?");

    night.slow = false;
    night.pending.clear();
    night.answer(1, "I have trusted it").unwrap();
    assert_eq!(night.turn(W1).matches("Your goal is g1").count(), 1);
}

#[test]
fn mail_that_does_not_get_through_stays_queued_shows_and_is_notified_once() {
    for delivered in [true, false] {
        let mut night = Night::planning(PLAN);
        night.user(Act::Send { to: BOSS, text: "Hello?".into() }).unwrap();
        if delivered {
            night.turn(BOSS);
        }
        night.wait("8h");
        let expected = usize::from(!delivered);
        assert_eq!(
            (night.notices().len(), night.status().problems.len(), night.has_wake(BOSS)),
            (expected, expected, !delivered)
        );
    }
}

#[test]
fn a_suspend_is_recorded_and_makes_nobody_late() {
    for (by, said) in
        [(SignedDuration::from_hours(7), "slept"), (SignedDuration::from_hours(-7), "went back")]
    {
        let mut night = Night::working();
        night.clock.now += by;
        night.step(Event::ClockJumped(by));
        assert!(
            night
                .log
                .iter()
                .any(|note| note.kind == vigil_protocol::status::LogKind::Gap && note.text.contains(said))
        );
        assert_eq!(night.goal(1).waiting.unwrap().until, Some(night.now() + SignedDuration::from_mins(20)));
        assert_eq!(night.logged("escalated"), 0);
    }
}

#[test]
fn a_worker_whose_goal_is_done_is_not_resumed() {
    for (done, launches) in [(false, 2), (true, 1)] {
        let mut night = Night::passed();
        let changes = json!({ "goal": "g1", "unmet": ["More."] });
        if done { night.complete("g1") } else { night.call(BOSS, "request_changes", changes) }.unwrap();
        night.step(Event::HostGone { agent: W1, run: night.state.agents[&W1].process.run });
        assert_eq!(night.launches(W1), launches);
    }
}

#[test]
fn a_worker_that_dies_before_it_answers_the_user_is_resumed_to_do_so() {
    for (stage, is_resumed) in [(Stage::InContext, true), (Stage::Answered, false)] {
        let mut night = Night::passed();
        night.complete("g1").unwrap();
        night.user(Act::Send { to: W1, text: "Why tabs?".into() }).unwrap();
        for (id, _) in night.mail.remove(&W1).unwrap() {
            night.from(W1, AgentEvent::Receipt { id, stage });
        }
        night.step(Event::HostGone { agent: W1, run: night.state.agents[&W1].process.run });
        assert_eq!((night.launches(W1) == 2, night.has_wake(W1)), (is_resumed, is_resumed));
    }
}

#[test]
fn a_claim_from_a_run_that_was_just_replaced_still_counts() {
    let mut night = Night::working();
    let run = night.state.agents[&W1].process.run;
    night.step(Event::HostGone { agent: W1, run });
    let event = AgentEvent::Called {
        tool: "report".into(),
        arguments: json!({ "kind": "done", "summary": "So it is." }),
    };
    night.step(Event::Agent(ToDaemon { agent: W1, run, seq: 1000, event }));
    assert_eq!(night.stands(1), "claimed, on check");
}

#[test]
fn a_call_that_shows_life_and_never_ends_is_looked_at_ever_less_often_and_never_killed() {
    let mut night = Night::working();
    night.checkin(json!({ "action": "pause" })).unwrap();
    let mut looks = Vec::new();
    for minute in (10..=8 * 60).step_by(10) {
        night.from(W1, AgentEvent::Pulse { spend: night.state.agents[&W1].model.spend });
        night.wait("10m");
        if night.has_wake(BOSS) {
            assert_has(night.turn(BOSS), "in one tool call");
            night.rest(BOSS);
            looks.push(minute / 60);
        }
    }
    assert_eq!((looks, night.launches(W1), night.logged("question")), (vec![1, 2, 4, 8], 1, 0));
}

#[test]
fn a_worker_that_works_on_while_its_goal_is_parked_is_stopped_unless_a_person_asked() {
    for (person, state) in [(false, "stopped"), (true, "working")] {
        let mut night = Night::working();
        night.call(BOSS, "ask_user", json!({ "goal": "g1", "question": "Well?" })).unwrap();
        night.wait("1m");
        if person {
            night.user(Act::Send { to: W1, text: "Try one more thing.".into() }).unwrap();
        }
        night.request(W1);
        night.wait("1m");
        assert_eq!(night.status().agents[1].state.to_string(), state);
    }
}

#[test]
fn a_supervisor_may_leave_a_working_worker_be_and_may_not_ignore_its_question() {
    let waste = vigil_protocol::message::Waste::IdleEdits { file: "app.py".into() };
    let question = AgentEvent::Called {
        tool: "report".into(),
        arguments: json!({ "kind": "question", "summary": "Which?" }),
    };
    for (event, nudges) in [(AgentEvent::Wasting { waste }, 0), (question, 1)] {
        let mut night = Night::working();
        night.from(W1, event);
        night.turn(BOSS);
        night.rest(BOSS);
        night.wait("1m");
        assert_eq!(night.logged("nudge"), nudges);
    }
}

#[test]
fn a_pass_gives_a_supervisor_that_was_given_up_on_another_chance() {
    let mut night = Night::working();
    night.report(W1, "question").unwrap();
    night.rest(W1);
    laze(&mut night, &[BOSS], 20);
    assert_eq!(night.stands(1), "active, on human");
    night.report(W1, "done").unwrap();
    night.checks_pass();
    assert_has(night.turn(BOSS), "waits for your sign-off");
}

#[test]
fn a_number_that_is_no_option_answers_nothing() {
    let mut night = Night::working();
    night
        .call(BOSS, "ask_user", json!({ "goal": "g1", "question": "Which?", "options": ["This", "That"] }))
        .unwrap();
    assert_has(night.answer(1, "3").unwrap_err().cause, "no option 3");
    night.answer(1, "2").unwrap();
}

#[test]
fn the_notice_of_a_dialog_has_its_words_and_a_look_that_comes_too_late_is_dropped() {
    for closed in [false, true] {
        let mut night = Night::working();
        night.from(W1, AgentEvent::Dialog { open: true });
        night.from(W1, AgentEvent::Dialog { open: !closed });
        night.step(Event::Saw { agent: W1, screen: "Trust this server?".into() });
        assert_eq!(night.state.agent_status(W1).asking.is_some(), !closed);
        night.wait("2m");
        let says_why =
            |notice: &&str| notice.contains("`vigil attach w1`") && notice.contains("Trust this server?");
        assert_eq!(night.notices().iter().any(says_why), !closed);
    }
}

#[test]
fn a_supervisor_whose_evidence_is_always_refused_still_climbs_its_ladder() {
    let mut night = Night::passed();
    for _ in 0..4 {
        night.slow = true;
        night.complete("g1").unwrap();
        let Effect::Cite { claim, .. } = night.take(|effect| matches!(effect, Effect::Cite { .. })) else {
            unreachable!()
        };
        night.slow = false;
        night.step(Event::Cited {
            goal: GoalId(1),
            claim,
            outcome: Cited::BadEvidence { cause: "no file".into() },
        });
        night.rest(BOSS);
        while !night.has_wake(BOSS) && night.status().questions.is_empty() {
            night.wait("10s");
        }
        if night.status().questions.is_empty() {
            night.turn(BOSS);
        }
    }
    assert_has(&night.status().questions[0].text, "does not act on what is due");
}

#[test]
fn a_wake_that_is_taken_in_just_before_its_turn_begins_draws_no_nudge() {
    let mut night = Night::working();
    night.rest(BOSS);
    night.wait("5m");
    night.report(W1, "question").unwrap();
    let (id, _) = night.mail[&BOSS].last().unwrap().clone();
    night.from(BOSS, AgentEvent::Receipt { id, stage: Stage::InContext });
    assert_eq!(night.logged("nudge"), 0);
    night.wait("1m");
    assert_eq!(night.logged("nudge"), 1);
}
