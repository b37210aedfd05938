//! Rivals: who gets a turn, who chooses, and what becomes of the others.

use vigil_protocol::api::Prefer;

use super::{measured::ms, *};

const W3: AgentName = AgentName::Worker(3);
const R1: AgentName = AgentName::Reviewer(1);

fn plan(attempts: &str, max: u32) -> String {
    format!(
        "- [ ] goal: Parse dates\n  - verify: `make dates`\n  - attempts: {attempts}\n## Settings\n```toml\n[worker]\nmax = {max}\n```\n"
    )
}

impl Night {
    fn passes(&mut self, worker: AgentName, diff: u32) {
        self.report(worker, "done").unwrap();
        self.rest(worker);
        self.diff = diff;
        self.checks_pass();
    }

    /// Two have passed, of which w2's diff is A, and r1 is in the turn that has it compare them.
    fn comparing() -> (Self, String) {
        let mut night = Self::working_on(&plan("2", 2));
        night.passes(W1, 2);
        night.passes(W2, 1);
        let request = night.turn(R1);
        (night, request)
    }

    fn endings(&self) -> Vec<String> {
        let ending = |ending: Option<_>| {
            ending.map_or("under way".into(), |ending: vigil_protocol::status::AttemptEnding| {
                ending.to_string()
            })
        };
        self.goal(1)
            .attempts
            .iter()
            .map(|attempt| format!("{} {}", attempt.worker.unwrap(), ending(attempt.ending)))
            .collect()
    }

    fn signs_g1(&mut self) {
        self.turn(BOSS);
        self.complete("g1").unwrap();
        self.rest(BOSS);
    }
}

#[test]
fn rivals_share_the_slots_and_run_on_what_the_plan_names() {
    for (max, at_once) in [(1, 1), (3, 3)] {
        let mut night = Night::working_on(&plan("3 (claude, codex:small-1)", max));
        assert_eq!((night.goal(1).attempts.len(), night.status().goals.len()), (at_once, 1));
        night.passes(W1, 1);
        let cast = &night.state.agents[&W2].model;
        assert_eq!(
            (cast.kind.unwrap().to_string(), cast.chosen.as_deref()),
            ("codex".into(), Some("small-1"))
        );
        assert_ne!(night.state.agents[&W1].cwd, night.state.agents[&W2].cwd);
        assert_eq!(night.stands(1), "claimed, on worker");
        assert!(!night.has_wake(BOSS) && night.complete("g1").is_err());
    }
}

#[test]
fn the_user_is_told_if_a_rival_loses_before_it_has_read_their_message() {
    for is_read in [false, true] {
        let (mut night, _) = Night::comparing();
        night.user(Act::Send { to: W1, text: "Use tabs.".into() }).unwrap();
        if is_read {
            night.turn(W1);
        }
        night
            .call(R1, "verdict", json!({ "accept": true, "reasons": ["It is simpler."], "best": "A" }))
            .unwrap();
        let is_told =
            night.log.iter().any(|note| note.text == "w1 was stopped before it had read your message");
        assert_eq!(is_told, !is_read);
    }
}

#[test]
fn a_reviewer_chooses_without_knowing_whose_each_is_and_the_user_can_prefer_another() {
    let (mut night, request) = Night::comparing();
    assert!(["w1", "w2", "g1b", "So it is"].iter().all(|word| !request.contains(word)), "{request}");
    let verdict = |best| json!({ "accept": true, "reasons": ["It is simpler."], "best": best });
    assert_has(night.call(R1, "verdict", verdict("C")).unwrap_err(), "one of A, B");
    let folder = night.state.agents[&W2].cwd.clone();
    night.call(R1, "verdict", verdict("a")).unwrap();
    night.restart_daemon();
    assert_eq!((night.state.folder(GoalId(1)), night.state.goals[0].worker()), (folder, Some(W2)));
    night.checks_pass();
    night.signs_g1();
    assert_eq!(night.endings(), ["w1 outdone", "w2 merged"]);

    let prefer = |worker| Act::Prefer(Prefer { goal: GoalId(1), worker });
    assert_has(night.user(prefer(W2)).unwrap_err().to_string(), "use w1");
    night.user(prefer(W1)).unwrap();
    assert_eq!(night.build_ends(&[])[0], [0; 0]);
    let Effect::Check(check) = night.pending.back().unwrap() else { panic!("no check") };
    assert_eq!(
        (check.commit.as_deref(), &check.footing.as_ref().unwrap().earlier),
        (Some("claimed-2"), &None)
    );
    night.checks_pass();
    night.signs_g1();
    assert_eq!(night.endings(), ["w1 merged", "w2 outdone"]);
}

#[test]
fn if_the_reviewer_accepts_none_one_goes_back_to_its_worker() {
    let (mut night, _) = Night::comparing();
    night.call(R1, "verdict", json!({ "accept": false, "reasons": ["Both skip leap years."] })).unwrap();
    assert_eq!(night.stands(1), "active, on worker");
    assert_has(night.turn(W2), "Both skip leap years");
}

#[test]
fn checks_go_first_so_the_only_one_that_passes_needs_no_comparison() {
    let mut night = Night::working_on(&plan("3", 3));
    night.report(W1, "done").unwrap();
    night.check_meets(Setback::Hidden { run: CheckRun::default() });
    night.wait("10s");
    assert_has(night.turn(BOSS), "Rivals try this goal too");
    night.call(BOSS, "stop_worker", json!({ "worker": "w2" })).unwrap();
    night.passes(W3, 1);
    night.checks_pass();
    night.rest(BOSS);
    night.signs_g1();
    assert_eq!(night.endings(), ["w1 abandoned", "w2 abandoned", "w3 merged"]);
    assert_eq!(night.state.counters.reviewer, 0);
}

#[test]
fn a_fresh_rival_takes_a_stuck_goals_slot_and_the_stuck_worker_counts_again_if_it_drops_out() {
    for passes in [true, false] {
        let mut night = Night::working();
        night.report(W1, "blocked").unwrap();
        night.rest(W1);
        night.turn(BOSS);
        night
            .call(BOSS, "open_worker", json!({ "goal": "g1", "task": "Try a table.", "rival": true }))
            .unwrap();
        assert_has(night.turn(W2), "Try a table.");
        if passes {
            night.passes(W2, 1);
            assert_eq!(night.endings(), ["w1 abandoned", "w2 under way"]);
        } else {
            night.call(BOSS, "stop_worker", json!({ "worker": "w2" })).unwrap();
            assert_eq!(night.goal(1).waiting.unwrap().what, "the supervisor's help");
        }
    }
}

#[test]
fn a_rival_that_keeps_dying_drops_out_and_only_the_last_is_a_question() {
    let mut night = Night::working_on(&plan("2", 2));
    for (worker, questions) in [(W2, 0), (W1, 1)] {
        for _ in 0..4 {
            night.from(worker, AgentEvent::Exited { clean: false, cause: "was killed".into() });
            night.wait("26s");
        }
        assert_eq!(night.status().questions.len(), questions);
    }
}

#[test]
fn cancelling_a_goal_stops_its_rivals_and_a_rival_is_no_goal_to_rule_on() {
    let mut night = Night::working_on(&plan("2", 2));
    assert!(night.user(Act::Cancel(Ruling { goal: GoalId(1).rival(1), ..ruling(1) })).is_err());
    night.user(Act::Cancel(ruling(1))).unwrap();
    assert!([W1, W2].iter().all(|worker| night.state.agents[worker].is_stopped()));
}

#[test]
fn in_a_measured_goal_the_number_decides() {
    for (values, endings) in
        [([50.0, 60.0], ["w1 under way", "w2 outdone"]), ([60.0, 50.0], ["w1 outdone", "w2 under way"])]
    {
        let plan = format!("{}  - until: 1 round\n  - attempts: 2\n", measured::FAST);
        let mut night = Night::planning(&plan);
        night.approve(&plan, None).unwrap();
        night.runs(|| ms(100.0), || unreachable!());
        night.open("g1").unwrap();
        for (worker, value) in [W1, W2].into_iter().zip(values) {
            night.passes(worker, value as u32);
            night.runs(|| ms(100.0), || ms(value));
            night.checks_pass();
            night.runs(|| ms(100.0), || ms(value));
        }
        assert_eq!((night.endings(), night.state.counters.reviewer), (endings.map(String::from).into(), 0));
    }
}

#[test]
fn ending_a_search_early_still_takes_the_better_rival() {
    let plan = format!(
        "{}  - until: 5 rounds\n  - attempts: 2\n## Settings\n```toml\n[worker]\nmax = 2\n```\n",
        measured::FAST
    );
    for accepts in [true, false] {
        let mut night = Night::planning(&plan);
        night.approve(&plan, None).unwrap();
        night.runs(|| ms(100.0), || unreachable!());
        night.open("g1").unwrap();
        for (worker, value) in [(W1, 60.0), (W2, 50.0)] {
            night.passes(worker, value as u32);
            night.runs(|| ms(100.0), || ms(value));
        }
        if accepts {
            night.user(Act::Accept(ruling(1))).unwrap();
        } else {
            let shorter = plan.replace("5 rounds", "1 round");
            night.save(&shorter);
            night.approve(&shorter, None).unwrap();
        }
        for value in [60.0, 50.0] {
            night.checks_pass();
            night.runs(|| ms(100.0), || ms(value));
        }
        assert_eq!(night.endings(), ["w1 outdone", "w2 under way"]);
    }
}

#[test]
fn each_rival_hears_of_a_new_decision_in_the_plan() {
    let (mut night, revised) =
        (Night::working_on(&plan("2", 2)), format!("Use ISO weeks.\n{}", plan("2", 2)));
    night.save(&revised);
    night.approve(&revised, None).unwrap();
    for worker in [W1, W2] {
        let posts =
            night.effects.iter().filter(|effect| matches!(effect, Effect::Post { to, .. } if *to == worker));
        assert_has(format!("{:?}", Vec::from_iter(posts)), "Use ISO weeks.");
    }
}
