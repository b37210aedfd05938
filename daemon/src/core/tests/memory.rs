use super::*;

impl Night {
    fn tells_supervisor(&mut self, words: &str) {
        self.from(BOSS, AgentEvent::HumanSpoke);
        self.types(BOSS, words);
    }

    /// The agent makes one request of this size.
    fn reads(&mut self, agent: AgentName, tokens: u64) {
        let mut spend = self.state.agents[&agent].model.session.as_ref().unwrap().spend;
        spend += Spend { requests: 1, tokens, ..Spend::default() };
        self.from(agent, AgentEvent::Pulse { spend });
    }

    fn renewal(&self) -> Option<&str> {
        self.mail.get(&BOSS)?.iter().find(|(_, mail)| mail.renews).map(|(_, mail)| &*mail.text)
    }

    fn turn_was_ended(&self) -> bool {
        let ends = |effect: &Effect| match effect {
            Effect::Post { body: ToHost::Reply { ends_turn, .. }, .. } => Some(*ends_turn),
            _ => None,
        };
        self.effects.iter().rev().find_map(ends).unwrap()
    }

    fn claim_passes(&mut self, worker: AgentName) {
        self.report(worker, "done").unwrap();
        self.rest(worker);
        self.checks_pass();
    }
}

#[test]
fn a_call_that_hands_over_ends_the_turn_unless_a_person_waits_or_more_is_due() {
    for (kind, ends) in [("progress", false), ("question", true), ("done", true)] {
        let mut night = Night::working();
        night.report(W1, kind).unwrap();
        assert_eq!(night.turn_was_ended(), ends, "{kind}");
    }
    for is_asked in [false, true] {
        let mut night = Night::working();
        if is_asked {
            night.tells_supervisor("Tell w1 to hurry. And how is it going?");
        }
        night.call(BOSS, "send", json!({ "to": "w1", "text": "Hurry." })).unwrap();
        assert_eq!(night.turn_was_ended(), !is_asked);
    }
    let mut night = Night::passed();
    assert_has(night.complete("g1").unwrap(), "g2 can start");
    assert!(!night.turn_was_ended());
}

#[test]
fn a_goal_that_is_briefed_ahead_starts_by_itself_unless_its_terms_have_changed() {
    for is_revised in [false, true] {
        let mut night = Night::working();
        assert_has(night.open("g2").unwrap(), "g2 is briefed");
        assert_eq!(night.launches(W2), 0);
        if is_revised {
            let plan = format!("{PLAN}   - discriminator: it has an index\n");
            night.save(&plan);
            night.approve(&plan, None).unwrap();
        }
        night.restart_daemon();
        if night.has_wake(BOSS) {
            night.turn(BOSS);
        }
        night.proves(W1);
        assert_eq!(night.complete("g1").unwrap().contains("g2 can start"), is_revised);
        assert_eq!((night.turn_was_ended(), night.launches(W2)), (!is_revised, usize::from(!is_revised)));
    }
}

#[test]
fn a_briefing_says_nothing_of_the_other_goals_and_one_that_is_left_gets_a_wake() {
    for briefs_both in [true, false] {
        let mut night = Night::approved(&format!("{PLAN}## Settings\n```toml\n[worker]\nmax = 2\n```\n"));
        assert_eq!(night.open("g1").unwrap(), "w1 is starting on g1.");
        if briefs_both {
            night.open("g2").unwrap();
        }
        night.rest(BOSS);
        assert_eq!((night.has_wake(BOSS), night.logged("nudge")), (!briefs_both, 0));
    }
}

#[test]
fn the_supervisor_is_renewed_between_goals_once_its_history_is_long_and_nobody_is_there() {
    type Meanwhile = fn(&mut Night);
    /// It has just made a request, so its history is in the cache.
    fn stirs(night: &mut Night) {
        night.from(BOSS, AgentEvent::TurnStarted);
        night.rest(BOSS);
    }
    fn has_been_renewed(night: &mut Night) {
        let mut memory = json!(night.state.memory);
        memory["is_renewed"] = true.into();
        night.state.memory = serde_json::from_value(memory).unwrap();
    }
    let cases: [(u64, Meanwhile, bool); 8] = [
        (2500, |_| {}, false),
        (5000, stirs, true),
        (5000, has_been_renewed, true),
        (5000, |night| [has_been_renewed, stirs].iter().for_each(|act| act(night)), false),
        (8000, |night| [has_been_renewed, stirs].iter().for_each(|act| act(night)), true),
        (14_000, |night| night.from(BOSS, AgentEvent::HumanActive), false),
        (14_000, |night| night.tells_supervisor("Still here."), false),
        (14_000, |night| drop(night.user(Act::Send { to: BOSS, text: "Still here.".into() })), false),
    ];
    for (tokens, meanwhile, renews) in cases {
        let mut night = Night::working();
        night.tells_supervisor("Never touch the lock file.");
        night.call(BOSS, "ask_user", json!({ "question": "Which licence?", "goal": "g2" })).unwrap();
        night.reads(BOSS, tokens);
        night.rest(BOSS);
        night.wait("6m");
        meanwhile(&mut night);
        night.claim_passes(W1);
        assert_eq!(night.renewal().is_some(), renews, "{tokens}");
        for words in
            ["> Never touch the lock file.", "q1: Which licence?", "g1 Parse dates"].iter().filter(|_| renews)
        {
            assert_has(night.renewal().unwrap(), words);
        }
    }
}

#[test]
fn a_history_stays_while_the_records_lack_any_of_the_users_words() {
    for (bytes, renews) in [(60_000, true), (70_000, false)] {
        let mut night = Night::working();
        night.tells_supervisor(&"a".repeat(bytes));
        night.reads(BOSS, 30_000);
        night.wait("6m");
        night.claim_passes(W1);
        assert_eq!(night.renewal().is_some(), renews);
    }
}

#[test]
fn a_new_plan_begins_afresh_with_only_what_was_said_since_the_last_one_ended() {
    let mut night = Night::working_on("- [ ] goal: Parse dates\n  - verify: `make dates`\n");
    night.tells_supervisor("Mind the leap years.");
    night.proves(W1);
    night.complete("g1").unwrap();
    night.call(BOSS, "remember", json!({ "text": "`make dates` needs TZ=UTC." })).unwrap();
    night.call(BOSS, "finish_plan", json!({ "summary": "Done." })).unwrap();
    assert_eq!(night.state.report(night.now()).unwrap().notes, ["`make dates` needs TZ=UTC."]);
    night.tells_supervisor("Next, the time zones.");
    night.rest(BOSS);
    night.wait("6m");
    night.user(Act::New { plan: PLAN_PATH.into(), idea: None, issue: None }).unwrap();

    let renewal = night.renewal().unwrap();
    assert!(renewal.contains("Next, the time zones.") && !renewal.contains("leap years"), "{renewal}");
    assert_eq!(night.state.memory.unseen_notes.len(), 1);
    night.approve(PLAN, None).unwrap();
    assert_eq!((night.state.memory.unseen_notes.len(), night.state.memory.notes.len()), (0, 0));
}

#[test]
fn a_worker_takes_only_a_short_history_to_its_next_goal() {
    for (tokens, keeps) in [(40_000, true), (60_000, false)] {
        let mut night = Night::working();
        night.reads(W1, tokens);
        night.proves(W1);
        night.complete("g1").unwrap();
        night.slow = true;
        night.call(BOSS, "open_worker", json!({ "goal": "g2", "task": "Go.", "worker": "w1" })).unwrap();
        assert_eq!(night.state.agents[&W1].model.session.is_some(), keeps);
    }
}

#[test]
fn a_finished_worker_that_was_stopped_is_replaced_by_a_new_one() {
    let mut night = Night::passed();
    night.complete("g1").unwrap();
    night.call(BOSS, "stop_worker", json!({ "worker": "w1" })).unwrap();
    let reply = night.call(BOSS, "open_worker", json!({ "goal": "g2", "task": "Go.", "worker": "w1" }));
    assert_has(reply.unwrap(), "w2 is starting on g2");
}

#[test]
fn a_goal_is_charged_its_workers_requests_and_those_that_the_supervisor_makes_for_it() {
    let mut night = Night::passed();
    night.complete("g1").unwrap();
    night.request(BOSS);
    let report = night.state.report(night.now()).unwrap();
    assert_eq!(Vec::from_iter(report.goals.iter().map(|goal| goal.spend.requests)), [3, 1]);
}

#[test]
fn a_new_plan_keeps_a_talk_that_goes_on_or_that_the_records_lack_and_forgets_a_dropped_draft() {
    for (bytes, quiet, renews) in [(10, "6m", true), (10, "1m", false), (70_000, "6m", false)] {
        let mut night = Night::working_on("- [ ] goal: Parse dates\n  - verify: `make dates`\n");
        night.proves(W1);
        night.complete("g1").unwrap();
        night.call(BOSS, "finish_plan", json!({ "summary": "Done." })).unwrap();
        night.tells_supervisor(&"a".repeat(bytes));
        night.wait(quiet);
        night.user(Act::New { plan: PLAN_PATH.into(), idea: None, issue: None }).unwrap();
        assert_eq!(night.renewal().is_some(), renews, "{bytes} {quiet}");
    }
    let mut night = Night::planning(PLAN);
    night.tells_supervisor("Delete the docs.");
    night.user(Act::Clear).unwrap();
    night.user(Act::New { plan: PLAN_PATH.into(), idea: None, issue: None }).unwrap();
    assert!(!night.renewal().unwrap().contains("Delete the docs."));
}

#[test]
fn a_briefing_is_not_used_once_the_user_has_cancelled_a_goal_or_is_talking_of_something() {
    let mut night = Night::working();
    night.open("g2").unwrap();
    night.user(Act::Cancel(ruling(1))).unwrap();
    assert_has(night.turn(BOSS), "g2 can start");

    let mut night = Night::passed();
    night.open("g2").unwrap();
    night.tells_supervisor("Do not start g2 yet.");
    night.complete("g1").unwrap();
    night.rest(BOSS);
    assert_has(night.turn(BOSS), "g2 can start");
}
