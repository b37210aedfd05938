use vigil_protocol::message::Failure;

use super::*;

fn fail(night: &mut Night, agent: AgentName, failure: Failure) {
    night.from(
        agent,
        AgentEvent::TurnEnded { ending: Ending::Failed { error: "429: slow down".into(), failure } },
    );
}

fn limit(night: &Night, hours: i64) -> Failure {
    Failure::Limit { resets: Some(night.now() + SignedDuration::from_hours(hours)) }
}

#[test]
fn a_limit_shows_its_reason_uses_no_tries_and_resumes_once_after_its_reset() {
    let mut night = Night::working();
    let failure = limit(&night, 5);
    fail(&mut night, W1, failure);
    let waiting = night.goal(1).waiting.unwrap();
    assert_eq!(
        (waiting.on.to_string(), waiting.until),
        ("limit".into(), "2026-01-02T03:00:01Z".parse().ok())
    );
    assert_has(waiting.what, "429: slow down");
    assert_eq!(night.status().agents[1].state.to_string(), "limited");

    night.call(BOSS, "send", json!({ "to": "w1", "text": "Hurry." })).unwrap();
    night.wait("5h");
    assert!(!night.has_wake(W1) && !night.has_wake(BOSS));
    night.wait("1m");
    assert_eq!(night.mail[&W1].iter().filter(|(_, mail)| mail.wake).count(), 1);
    assert_has(night.turn(W1), "Hurry.");
    assert_eq!((night.state.goals[0].effort.tries, night.launches(W1)), (0, 1));
}

#[test]
fn a_limited_supervisor_gets_what_was_due_once_it_can_read_it() {
    let mut night = Night::passed();
    let failure = limit(&night, 1);
    fail(&mut night, BOSS, failure);
    assert_eq!(night.stands(1), "claimed, on limit");
    night.wait("61m");
    assert_has(night.turn(BOSS), "g1 waits for your sign-off");
    assert_eq!(night.logged("nudge"), 0);
}

#[test]
fn the_user_is_asked_if_they_turned_resuming_off_or_the_reset_is_days_away() {
    for (config, hours, asked) in [("", 5, false), ("[limits]\nresume = false", 5, true), ("", 72, true)] {
        let mut night = Night::working();
        night.configure(config);
        let failure = limit(&night, hours);
        fail(&mut night, W1, failure);
        assert_eq!(
            night.status().questions.iter().any(|question| question.text.contains("resets at")),
            asked
        );
    }
}

#[test]
fn a_fallback_is_tried_once_and_never_over_a_model_that_the_user_chose() {
    for (user_chose, model) in [(false, "scripted/fallback"), (true, "scripted/chosen")] {
        let mut night = Night::working();
        night.configure("[worker]\nfallback_model = 'scripted/fallback'");
        if user_chose {
            night.from(
                W1,
                AgentEvent::ModelChanged {
                    model: Model { name: "scripted/chosen".into(), has_key: true, unpriced: false },
                },
            );
        }
        fail(&mut night, W1, Failure::Limit { resets: None });
        assert_eq!(
            (night.state.agents[&W1].model.chosen.as_deref(), night.has_wake(W1)),
            (Some(model), !user_chose)
        );
        fail(&mut night, W1, Failure::Limit { resets: None });
        assert_eq!(night.stands(1), "active, on limit");
    }
}

#[test]
fn a_model_that_always_fails_gets_a_bounded_number_of_requests() {
    for failure in [
        Failure::Other,
        Failure::Limit { resets: None },
        Failure::Limit { resets: Some(Timestamp::UNIX_EPOCH) },
    ] {
        let mut night = Night::working();
        let (start, mut requests) = (night.now(), 1);
        fail(&mut night, W1, failure);
        while night.status().questions.is_empty() {
            night.wait("10s");
            if night.has_wake(BOSS) {
                night.turn(BOSS);
                night.call(BOSS, "send", json!({ "to": "w1", "text": "Try again." })).unwrap();
                night.rest(BOSS);
            }
            if night.has_wake(W1) {
                for (id, _) in night.mail.remove(&W1).unwrap() {
                    night.from(W1, AgentEvent::Receipt { id, stage: Stage::InContext });
                }
                night.from(W1, AgentEvent::TurnStarted);
                fail(&mut night, W1, failure);
                requests += 1;
            }
        }
        assert_eq!((requests, night.now().duration_since(start).as_hours()), (18, 6));
    }
}

#[test]
fn a_failed_login_holds_restarts_keeps_goals_open_and_tells_the_user_once() {
    let mut night = Night::working();
    (0..3).for_each(|_| fail(&mut night, W1, Failure::Login));
    fail(&mut night, BOSS, Failure::Login);
    night.step(Event::HostGone { agent: W1, run: night.state.agents[&W1].process.run });
    night.wait("8h");
    assert_eq!((night.launches(W1), night.launches(BOSS), night.notices().len()), (1, 1, 1));
    assert_eq!((night.stands(1), night.has_wake(BOSS)), ("active, on human".into(), false));

    night.user(Act::Up { plan: PLAN_PATH.into() }).unwrap();
    assert_eq!((night.launches(W1), night.launches(BOSS), night.status().questions.len()), (2, 2, 0));
    night.turn(W1);
}

#[test]
fn the_third_start_goes_without_the_saved_session_and_a_new_one_hears_the_users_words_again() {
    for (session, has_forgotten) in [("w1", false), ("another", true)] {
        let mut night = Night::working();
        night.user(Act::Send { to: W1, text: "Remember the milk.".into() }).unwrap();
        night.turn(W1);
        night.rest(W1);
        night.slow = true;
        let tries = [(); 3].map(|()| {
            night.from(W1, AgentEvent::Exited { clean: false, cause: "failed".into() });
            night.wait("25s");
            let prepare = night.take(|effect| matches!(effect, Effect::Prepare { .. }));
            night.perform(prepare);
            night.state.agents[&W1].process.may_resume()
        });
        assert_eq!(tries, [true, true, false]);
        night.connect(W1, session);
        assert_eq!(night.turn(W1).matches("Remember the milk.").count(), usize::from(has_forgotten));
        assert!(night.state.agents[&W1].process.may_resume());
    }
}

#[test]
fn a_context_that_cannot_be_compacted_gets_a_fresh_session_with_a_hand_over() {
    let mut night = Night::working();
    night.slow = true;
    fail(&mut night, W1, Failure::Context);
    assert_eq!(night.state.agents[&W1].model.session, None);
    assert!(
        night
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::Post { to: W1, enclosures, .. } if *enclosures == [Enclosure::View(W1)]))
    );

    night.slow = false;
    night.step(Event::Tick);
    let mail = night.turn(W1);
    assert!(mail.contains("this is a fresh one") && mail.contains("Your goal is g1"), "{mail}");
}

#[test]
fn a_short_limit_is_waited_out_and_of_two_limited_models_the_sooner_is_taken() {
    let mut night = Night::working();
    night.configure("[worker]\nfallback_model = 'scripted/fallback'");
    let mut limited_for = |minutes| {
        let resets = Some(night.now() + SignedDuration::from_mins(minutes));
        fail(&mut night, W1, Failure::Limit { resets });
        let outcome = (night.state.agents[&W1].model.chosen.is_some(), night.stands(1));
        night.wait("3m");
        outcome
    };
    assert_eq!(limited_for(2), (false, "active, on limit".into()));
    assert_eq!(limited_for(60), (true, "active, on worker".into()));
    assert_eq!(limited_for(55 * 60), (false, "active, on limit".into()));
    assert_eq!(night.goal(1).waiting.unwrap().until, "2026-01-01T23:03:01Z".parse().ok());
}

#[test]
fn one_good_request_between_failures_does_not_reset_the_back_off_and_progress_does() {
    for (progress, pause) in [(false, 120), (true, 30)] {
        let mut night = Night::working();
        for _ in 0..2 {
            fail(&mut night, W1, Failure::Other);
            night.wait("1m");
            night.turn(W1);
        }
        if progress {
            night.from(W1, AgentEvent::Progress);
        }
        fail(&mut night, W1, Failure::Other);
        assert_eq!(
            night.goal(1).waiting.unwrap().until,
            Some(night.now() + SignedDuration::from_secs(pause))
        );
    }
}

#[test]
fn a_model_that_answers_has_a_key_whatever_the_handshake_said() {
    let mut night = Night::planning(PLAN);
    night.from(
        BOSS,
        AgentEvent::ModelChanged {
            model: Model { name: "scripted/model".into(), has_key: false, unpriced: false },
        },
    );
    assert_has(&night.status().problems[0], "/login");
    night.rest(BOSS);
    assert!(night.status().problems.is_empty());
}

#[test]
fn agents_wait_out_a_limit_together_only_if_they_share_an_account() {
    for (account, state) in [("one", "limited"), ("another", "idle")] {
        let mut night = Night::working();
        for (name, account) in [(W1, "one"), (BOSS, account)] {
            let session = Session {
                account: Some(account.into()),
                ..night.state.agents[&name].model.session.clone().unwrap()
            };
            night.from(name, AgentEvent::Connected(session));
        }
        let failure = Failure::Limit { resets: Some(night.now() + SignedDuration::from_hours(1)) };
        night.from(W1, AgentEvent::TurnEnded { ending: Ending::Failed { error: "429".into(), failure } });
        assert_eq!(night.status().agents[0].state.to_string(), state);
    }
}

fn reconnect(night: &mut Night, name: AgentName, edit: impl FnOnce(&mut Session)) {
    let mut session = night.state.agents[&name].model.session.clone().unwrap();
    edit(&mut session);
    night.from(name, AgentEvent::Connected(session));
}

#[test]
fn a_key_that_is_refused_once_asks_nothing_and_one_that_stays_so_holds_only_its_own_account() {
    for (account, is_woken) in [("one", false), ("another", true)] {
        let mut night = Night::working();
        reconnect(&mut night, W1, |session| session.account = Some("one".into()));
        reconnect(&mut night, BOSS, |session| session.account = Some(account.into()));
        for _ in 0..2 {
            fail(&mut night, W1, Failure::Login);
            night.wait("30s");
            assert!(night.status().questions.is_empty());
            night.turn(W1);
        }
        fail(&mut night, W1, Failure::Login);
        night.user(Act::Add("More.".into())).unwrap();
        assert_eq!((night.stands(1), night.has_wake(BOSS)), ("active, on human".into(), is_woken));
    }
}

#[test]
fn a_failure_that_will_never_pass_goes_to_the_fallback_at_once_or_else_to_the_user() {
    let mut night = Night::working();
    night.configure("[worker]\nfallback_model = 'scripted/fallback'");
    fail(&mut night, W1, Failure::Hopeless);
    assert_eq!((night.launches(W1), night.status().questions.len()), (2, 0));
    for _ in 0..2 {
        assert_ne!(night.stands(1), "parked, on human");
        night.wait("21s");
        fail(&mut night, W1, Failure::Hopeless);
    }
    assert_eq!((night.launches(W1), night.stands(1)), (2, "parked, on human".into()));
}

#[test]
fn a_passing_refusal_asks_nothing_whatever_failed_before_it() {
    for refusal in [Failure::Login, Failure::Hopeless] {
        let mut night = Night::working();
        for failure in [Failure::Other, Failure::Other, refusal] {
            night.wait("2m");
            fail(&mut night, W1, failure);
        }
        assert_eq!(night.status().questions, []);
    }
}

#[test]
fn an_agent_that_a_limit_leaves_behind_a_menu_is_restarted_only_when_it_may_go_on() {
    for (has_menu, config, launches) in [(true, "", 2), (false, "", 1), (true, "[limits]\nresume = false", 1)]
    {
        let mut night = Night::working();
        night.configure(config);
        reconnect(&mut night, W1, |session| session.stops_at_limits = has_menu);
        let failure = limit(&night, 1);
        fail(&mut night, W1, failure);
        night.from(W1, AgentEvent::Dialog { open: has_menu });
        night.wait("59m");
        assert_eq!(night.launches(W1), 1);
        night.wait("2m");
        assert_eq!((night.launches(W1), night.has_wake(W1)), (launches, config.is_empty()));
    }
}
