use vigil_protocol::{api::Typed, status::Proof};

use super::*;

impl Night {
    pub(super) fn types(&mut self, agent: AgentName, text: &str) {
        self.seq += 1;
        self.user(Act::Typed(Typed {
            agent,
            run: self.state.agents[&agent].process.run,
            number: self.seq,
            text: text.into(),
        }))
        .unwrap();
    }

    /// The worker asks for permission. Returns the number of its request.
    fn asks(&mut self, call: &str) -> u64 {
        self.from(W1, AgentEvent::Asks { outward: false, call: call.into(), key: call.into() });
        self.seq
    }

    /// Whether the request was allowed, if it has been answered.
    fn allowed(&self, request: u64) -> Option<bool> {
        self.effects.iter().find_map(|effect| match effect {
            Effect::Post { body: ToHost::Permit { seq, refusal, .. }, .. } if *seq == request => {
                Some(refusal.is_none())
            }
            _ => None,
        })
    }

    fn adds(&mut self, title: &str, verify: &str) -> Result<String, String> {
        self.call(
            BOSS,
            "add_goal",
            json!({ "title": title, "subtle_failure": "a", "discriminator": "b", "verify": verify }),
        )
    }
}

#[test]
fn a_soft_takeover_ends_by_itself_and_an_explicit_one_is_only_reminded_of() {
    for explicit in [false, true] {
        let mut night = Night::working();
        night.from(W1, AgentEvent::TurnEnded { ending: Ending::Interrupted });
        if explicit {
            night.user(Act::TakeOver(W1)).unwrap();
        }
        night.wait("4m");
        night.from(W1, AgentEvent::HumanActive);
        night.wait("4m");
        assert_eq!((night.stands(1), night.has_wake(W1)), ("active, on human".into(), false));
        night.wait("1m");
        assert_eq!(night.has_wake(W1), !explicit);
        if explicit {
            night.from(W1, AgentEvent::Exited { clean: true, cause: "quit".into() });
            night.wait("9h");
            assert_eq!((night.notices().len(), night.launches(W1), night.has_wake(BOSS)), (1, 1, false));
        }
    }
}

#[test]
fn what_a_person_typed_counts_once_and_reaches_whoever_judges() {
    let mut night = Night::working();
    let typed = Typed {
        agent: W1,
        run: night.state.agents[&W1].process.run,
        number: 1,
        text: "Skip the year 0".into(),
    };
    for _ in 0..2 {
        night.user(Act::Typed(typed.clone())).unwrap();
    }
    night.user(Act::HandBack(W1)).unwrap();
    assert!(!night.has_wake(BOSS));
    night.report(W1, "done").unwrap();
    night.checks_pass();
    let wake = night.turn(BOSS);
    assert_has(&wake, "counts as theirs:\n> Skip the year 0");
    assert_eq!((wake.matches("Skip the year 0").count(), wake.matches("handed it back").count()), (1, 1));
}

#[test]
fn a_long_instruction_and_the_first_of_many_reach_whoever_judges_whole() {
    let mut night = Night::working();
    night.types(W1, &format!("{}and skip the year 0", "Mind the leap years, ".repeat(500)));
    (0..60).for_each(|_| night.types(W1, "Go on"));
    night.user(Act::HandBack(W1)).unwrap();
    night.report(W1, "done").unwrap();
    night.checks_pass();
    assert_has(night.turn(BOSS), "and skip the year 0");
}

#[test]
fn talking_to_the_supervisor_never_silences_its_wakes() {
    let mut night = Night::working();
    night.from(BOSS, AgentEvent::HumanSpoke);
    night.types(BOSS, "How is it going?");
    night.report(W1, "blocked").unwrap();
    assert_has(night.turn(BOSS), "is blocked");
}

#[test]
fn words_from_before_a_question_do_not_answer_it_and_no_model_grants_permission() {
    let mut night = Night::working();
    night.types(BOSS, "yes");
    night.call(BOSS, "ask_user", json!({ "question": "May I?" })).unwrap();
    night.asks("bash deploy");
    let record = |night: &mut Night, question| {
        night.call(BOSS, "user_answered", json!({ "question": question, "quote": "yes" }))
    };
    assert_has(record(&mut night, "q1").unwrap_err(), "has not typed");
    night.types(BOSS, "yes");
    assert_has(record(&mut night, "q2").unwrap_err(), "must name it");
    record(&mut night, "q1").unwrap();
}

#[test]
fn a_paused_night_costs_nothing_and_goes_on_where_it_was() {
    let mut night = Night::working();
    night.user(Act::Pause).unwrap();
    night.from(BOSS, AgentEvent::Halted);
    night.restart_daemon();
    night.user(Act::Send { to: W1, text: "Later.".into() }).unwrap();
    assert_has(night.open("g2").unwrap_err(), "paused");
    assert_eq!((night.state.next_deadline(), night.launches(W1)), (None, 1));
    night.user(Act::Resume).unwrap();
    assert_has(night.turn(W1), "Later.");
}

#[test]
fn a_supervisor_that_does_not_halt_is_ended() {
    for halts in [true, false] {
        let mut night = Night::passed();
        night.user(Act::Pause).unwrap();
        if halts {
            night.from(BOSS, AgentEvent::Halted);
        }
        night.wait("10s");
        assert_eq!(night.state.agents[&BOSS].is_up(), halts);
    }
}

#[test]
fn solo_needs_every_worker_handed_back_and_parks_one_stalled_goal_alone() {
    let mut night = Night::working();
    night.user(Act::TakeOver(W1)).unwrap();
    night.user(Act::Pause).unwrap();
    assert_has(night.user(Act::Solo).unwrap_err().cause, "w1 is taken over");
    night.user(Act::HandBack(W1)).unwrap();
    night.user(Act::Solo).unwrap();
    assert_eq!(night.state.agents[&BOSS].cwd, night.state.agents[&W1].cwd);
    assert_has(night.open("g2").unwrap_err(), "no workers");
    while night.stands(1) != "parked, on human" {
        if night.has_wake(BOSS) {
            night.turn(BOSS);
            night.rest(BOSS);
        }
        night.wait("30s");
    }
    assert_has(night.turn(BOSS), "g2 is yours");
}

#[test]
fn work_that_was_claimed_in_solo_mode_stays_self_verified_after_it() {
    let mut night = Night::working();
    [Act::Pause, Act::Solo].into_iter().for_each(|act| drop(night.user(act).unwrap()));
    night.turn(BOSS);
    night.report(BOSS, "done").unwrap();
    night.rest(BOSS);
    night.user(Act::Resume).unwrap();
    assert_has(night.report(BOSS, "done").unwrap_err(), "another role");
    night.checks_pass();
    night.turn(BOSS);
    night.complete("g1").unwrap();
    assert_eq!(night.goal(1).proof, [Proof::Checked, Proof::SelfVerified]);
}

#[test]
fn latitude_is_counted_and_bound_by_the_users_rules() {
    let plan = "latitude: 1\n- [ ] goal: One\n  - protect: gold\n## Settings\n```toml\n[permissions]\nask = ['curl']\n```\n";
    let mut night = Night::working_on(plan);
    assert_has(night.adds("Two", "make && curl x").unwrap_err(), "do not allow that");
    assert_has(night.adds("one", "make").unwrap_err(), "has the title of");
    assert_has(night.adds("Two", "make\n- [ ] goal: Three").unwrap_err(), "cannot be added");
    night.adds("Two", "make").unwrap();
    assert_eq!(night.state.goals[1].terms.protect, ["gold"]);
    assert_has(night.adds("Three", "make").unwrap_err(), "no latitude");
}

#[test]
fn a_draft_is_added_only_by_a_yes() {
    for (answer, goals, redrafts) in [("Yes.", 3, false), ("1", 2, false), ("yes, but test it", 2, true)] {
        let mut night = Night::working();
        night.user(Act::Add("Be faster".into())).unwrap();
        night.turn(BOSS);
        night.adds("Fast", "make bench").unwrap();
        night.rest(BOSS);
        night.answer(1, answer).unwrap();
        assert_eq!(
            (night.state.goals.len(), night.has_wake(BOSS), night.has_wake(W1)),
            (goals, redrafts, false)
        );
    }
}

#[test]
fn a_call_that_still_waits_as_its_goal_is_done_is_refused_and_asks_nothing() {
    let mut night = Night::working();
    night.proves(W1);
    let request = night.asks("bash deploy");
    assert_eq!((night.allowed(request), night.status().questions.len()), (None, 1));
    night.complete("g1").unwrap();
    assert_eq!((night.allowed(request), night.status().questions.len()), (Some(false), 0));
}

#[test]
fn time_grants_nothing_and_a_grant_is_for_one_exact_call() {
    for (answer, again) in [("2", None), ("3", Some(true))] {
        let mut night = Night::working();
        let first = night.asks("bash deploy");
        night.wait("10m");
        night.from(W1, AgentEvent::GaveUp { seq: first, queued: true });
        night.answer(1, answer).unwrap();
        let asked = ["bash deploy --force", "bash deploy", "bash deploy"].map(|call| night.asks(call));
        assert_eq!(
            (night.allowed(first), asked.map(|request| night.allowed(request))),
            (None, [None, Some(true), again])
        );
    }
}

#[test]
fn a_request_that_the_supervisor_leaves_goes_to_the_user() {
    let mut night = Night::working_on(&format!(
        "{PLAN}## Settings\n```toml\n[permissions]\ndecider = 'supervisor'\n```\n"
    ));
    let request = night.asks("bash deploy");
    assert_has(night.turn(BOSS), "bash deploy");
    assert_eq!(night.notices().len(), 0);
    night.from(W1, AgentEvent::GaveUp { seq: request, queued: true });
    assert_has(night.notices()[0], "May w1 do this?");
}

#[test]
fn a_config_edit_can_add_a_denial_and_only_propose_to_lift_one() {
    let mut night = Night::working();
    night.configure("[permissions]\ndeny = ['rm']");
    assert_eq!((night.state.has_proposal(), night.state.controls(W1).rules.deny.len()), (false, 1));
    night.configure("");
    assert_eq!((night.state.has_proposal(), night.state.controls(W1).rules.deny.len()), (true, 1));
}

#[test]
fn a_claim_waits_for_the_person_at_its_pane() {
    let mut night = Night::working();
    night.user(Act::TakeOver(W1)).unwrap();
    night.report(W1, "done").unwrap();
    assert!(!night.effects.iter().any(|effect| matches!(effect, Effect::Check(_))));
    night.user(Act::HandBack(W1)).unwrap();
    night.checks_pass();
    night.user(Act::TakeOver(W1)).unwrap();
    assert_has(night.complete("g1").unwrap_err(), "has taken w1 over");
}

#[test]
fn a_pause_keeps_a_takeover_and_solo_keeps_the_users_words() {
    let mut night = Night::working();
    night.user(Act::TakeOver(W1)).unwrap();
    night.user(Act::Send { to: W1, text: "Unread.".into() }).unwrap();
    for act in [Act::Pause, Act::Resume, Act::Pause] {
        night.user(act).unwrap();
    }
    assert_eq!(night.launches(W1), 2);
    night.from(BOSS, AgentEvent::Halted);
    night.user(Act::HandBack(W1)).unwrap();
    night.user(Act::Solo).unwrap();
    night.types(BOSS, "Use tabs.");
    assert_eq!(*night.state.goals[0].directions, ["Unread.", "Use tabs."]);
}

#[test]
fn a_goal_that_the_user_asked_for_cannot_run_what_they_denied() {
    let mut night = Night::working();
    night.configure("[permissions]\ndeny = ['git push']\nask = ['make']");
    night.user(Act::Add("Publish it".into())).unwrap();
    assert_has(night.adds("Publish", "git push").unwrap_err(), "do not allow");
    night.adds("Publish", "make").unwrap();
}

#[test]
fn a_death_ends_a_soft_takeover_only_if_nothing_was_typed() {
    for (typed, launches) in [(false, 2), (true, 1)] {
        let mut night = Night::working();
        night.from(W1, AgentEvent::TurnEnded { ending: Ending::Interrupted });
        night.types(W1, if typed { "Wait." } else { "" });
        night.from(W1, AgentEvent::Exited { clean: true, cause: "quit".into() });
        assert_eq!(night.launches(W1), launches);
    }
}

#[test]
fn only_the_user_can_allow_an_outward_call() {
    for (outward, questions) in [(false, 0), (true, 1)] {
        let mut night = Night::working_on(&format!(
            "{PLAN}## Settings\n```toml\n[permissions]\ndecider = 'supervisor'\n```\n"
        ));
        night.from(W1, AgentEvent::Asks { call: "git push".into(), key: "push".into(), outward });
        let request = night.seq;
        assert_eq!(night.status().questions.len(), questions);
        let permitted = night.call(BOSS, "permit", json!({ "request": "q1", "decision": "allow" }));
        assert_eq!((permitted.is_ok(), night.allowed(request)), (!outward, (!outward).then_some(true)));
    }
}

#[test]
fn a_goal_that_is_reopened_while_its_folder_is_made_still_gets_the_later_work() {
    let mut night = Night::passed();
    night.complete("g1").unwrap();
    night.wait("20m");
    night.slow = true;
    night.user(Act::TakeOver(W1)).unwrap();
    night.user(Act::Reopen(ruling(1))).unwrap();
    let prepare = night.take(|effect| matches!(effect, Effect::Prepare { agent: W1, catch_up: false, .. }));
    night.perform(prepare);
    assert!(!night.state.goal(GoalId(1)).unwrap().attempt().unwrap().is_prepared);
}
