//! What real repositories call for: hidden checks, warm passes, files that are left out, and doubts that mean something.

use vigil_protocol::{
    proof::{DoubtKind, Unfit, Withheld},
    status::Proof,
};

use super::*;

const ONE: &str = "1. [ ] goal: Parse dates\n   - verify: `make dates`\n";
const HIDDEN: &str = "1. [ ] goal: Parse dates\n   - verify: `make dates`\n   - hidden: `sh leap-years.sh`\n";

impl Night {
    /// w1 claims g1, and its check ends with these facts.
    fn claims(&mut self, facts: impl FnOnce(&mut CheckFacts)) {
        for agent in [BOSS, W1] {
            if self.has_wake(agent) {
                self.turn(agent);
            }
            self.rest(agent);
        }
        self.report(W1, "done").unwrap();
        self.check_ends(facts);
    }

    fn doubts(&self) -> Vec<DoubtKind> {
        let (goal, (claim, checked)) = (&self.state.goals[0], self.state.goals[0].proof().unwrap());
        self.state.doubts(goal, claim, checked).iter().map(|doubt| doubt.kind).collect()
    }

    fn signs(&mut self) {
        self.turn(BOSS);
        self.complete("g1").unwrap();
    }
}

fn hidden_failure(facts: &mut CheckFacts) {
    let run = CheckRun {
        in_colour: None,
        command: "sh leap-years.sh".into(),
        ending: "exited with status 1".into(),
        output: "1900 is no leap year".into(),
    };
    facts.failure = Some(Setback::Hidden { run });
}

#[test]
fn a_hidden_failure_reaches_the_supervisor_alone_and_its_tries_are_bounded() {
    let mut night = Night::working_on(HIDDEN);
    night.claims(hidden_failure);
    assert_has(night.turn(BOSS), "1900 is no leap year");
    assert_has(
        night.call(BOSS, "send", json!({ "to": "w1", "text": "Run sh leap-years.sh" })).unwrap_err(),
        "own words",
    );
    let question = json!({ "goal": "g1", "question": "Must sh leap-years.sh pass?" });
    assert_has(night.call(BOSS, "ask_user", question).unwrap_err(), "own words");
    for _ in 0..8 {
        night.call(BOSS, "send", json!({ "to": "w1", "text": "Mind the centuries." })).unwrap();
        night.claims(hidden_failure);
    }
    assert_eq!(night.stands(1), "parked, on human");
    let posts = night.effects.iter().filter(|effect| matches!(effect, Effect::Post { to: W1, .. }));
    let heard = format!("{:?}", Vec::from_iter(posts));
    assert!(heard.contains("make dates") && !heard.contains("leap"), "{heard}");
}

#[test]
fn the_check_tool_runs_the_hidden_commands_for_the_supervisor_alone() {
    for (agent, commands) in [(W1, 1), (BOSS, 2)] {
        let mut night = Night::working_on(HIDDEN);
        night.call(agent, "check", json!({ "goal": "g1" })).unwrap();
        let Some(Effect::Try { what: crate::core::Trying::Work { check, .. }, .. }) =
            night.effects.iter().rfind(|effect| matches!(effect, Effect::Try { .. }))
        else {
            panic!("nothing is tried")
        };
        assert_eq!(check.terms.commands().count(), commands);
        assert_eq!(night.stands(1), "active, on worker");
    }
}

#[test]
fn a_worker_that_waits_for_the_check_tool_is_not_nudged() {
    for waits in [true, false] {
        let mut night = Night::working();
        if waits {
            night.call(W1, "check", json!({})).unwrap();
        }
        night.rest(W1);
        night.wait("1m");
        assert_eq!(night.has_wake(W1), !waits);
    }
}

#[test]
fn a_look_at_the_plans_is_a_doubt_only_where_a_check_is_hidden() {
    for (plan, doubts) in [(HIDDEN, &[DoubtKind::Peeked][..]), (ONE, &[])] {
        let mut night = Night::working_on(plan);
        night.from(
            W1,
            AgentEvent::Reached {
                call: "bash cat /project/.local/vigil/plans/a.checks/x".into(),
                refused: false,
            },
        );
        night.claims(|_| {});
        assert_eq!(night.doubts(), doubts);
    }
}

#[test]
fn a_warm_pass_is_never_the_last_word() {
    for warm in [false, true] {
        let mut night = Night::working_on(ONE);
        night.claims(|facts| facts.record.warm = warm);
        night.signs();
        assert_eq!(night.state.is_confirmed(), !warm);
        if warm {
            night.call(BOSS, "finish_plan", json!({ "summary": "Done." })).unwrap_err();
            assert_eq!(night.build_ends(&[(1, failure("no such program"))])[1], [1]);
            assert!(!night.state.goals[0].is_done());
        }
    }
}

#[test]
fn the_last_claim_before_the_supervisor_is_called_runs_cold() {
    let mut night = Night::working();
    (0..3).for_each(|_| night.claims(|facts| facts.failure = Some(failure("stale"))));
    let cold = night
        .effects
        .iter()
        .filter_map(|effect| if let Effect::Check(check) = effect { Some(check.cold) } else { None });
    assert_eq!(Vec::from_iter(cold), [false, false, true]);
}

#[test]
fn a_goal_with_a_command_that_does_not_read_the_work_is_never_called_checked() {
    for blind in [vec![], vec!["make dates".to_owned()]] {
        let mut night = Night::planning(ONE);
        night.blind.clone_from(&blind);
        night.approve(ONE, None).unwrap();
        night.turn(BOSS);
        night.open("g1").unwrap();
        night.claims(|_| {});
        assert_eq!(night.doubts().is_empty(), blind.is_empty());
        night.signs();
        if !blind.is_empty() {
            night.verdict(AgentName::Reviewer(1), true).unwrap();
        }
        assert!(night.state.goals[0].is_done());
        assert_eq!(night.goal(1).proof.contains(&Proof::Checked), blind.is_empty());
    }
}

#[test]
fn tests_that_grew_are_no_doubt_if_the_starting_ones_pass() {
    for starting_tests_pass in [true, false] {
        let mut night = Night::working();
        night.claims(|facts| {
            facts.altered.push(changed("tests/dates.py"));
            facts.needless.extend(starting_tests_pass.then(|| "tests/dates.py".into()));
        });
        assert_eq!(night.doubts().is_empty(), starting_tests_pass);
    }
}

#[test]
fn a_siblings_protect_binds_its_files_and_not_a_goals_new_ones() {
    let plan = format!("{ONE}2. [ ] goal: Print dates\n   - verify: `make print`\n   - protect: tests/**\n");
    for is_new in [true, false] {
        let mut night = Night::approved(&plan);
        night.open("g2").unwrap();
        night.proves(W1);
        night.complete("g2").unwrap();
        night.open("g1").unwrap();
        night.turn(W2);
        night.report(W2, "done").unwrap();
        night.check_ends(|facts| {
            facts.changed.push("tests/parse.py".into());
            facts.created.extend(is_new.then(|| "tests/parse.py".into()));
        });
        assert_eq!(night.doubts().is_empty(), is_new);
    }
}

#[test]
fn the_same_diff_is_never_reviewed_twice() {
    for (diff, reviewers) in [(0, 1), (1, 2)] {
        let mut night = Night::in_review();
        night.verdict(AgentName::Reviewer(1), false).unwrap();
        night.turn(W1);
        night.diff = diff;
        night.signs_with(&[DoubtKind::ChangedCheck]);
        assert_eq!(night.state.counters.reviewer, reviewers);
        assert_eq!(night.has_wake(W1), diff == 0);
    }
}

#[test]
fn a_worker_hears_what_its_commit_left_out_and_of_an_empty_folder_only_when_a_check_fails() {
    for fails in [true, false] {
        let mut night = Night::working();
        night.claims(|facts| {
            facts.withheld = [("dump.bin", Unfit::Large), ("out/", Unfit::Empty)]
                .map(|(path, why)| Withheld { path: path.into(), why })
                .into();
            facts.failure = fails.then(|| failure("no folder out"));
        });
        let heard: String = night.mail[&W1].iter().map(|(_, mail)| mail.text.clone()).collect();
        assert_has(&heard, "dump.bin (it is new, and larger than `max_file`)");
        assert_eq!(heard.contains(".gitkeep"), fails);
    }
}

#[test]
fn a_file_that_changes_after_two_checks_goes_back_to_the_worker_with_the_cause() {
    let mut night = Night::passed();
    for round in 0..2 {
        night.slow = true;
        night.complete("g1").unwrap();
        night.move_ends(Moved::Changed { files: vec!["server.log".into()] });
        assert_eq!(night.has_wake(W1), round == 1);
        if round == 0 {
            night.rest(BOSS);
            night.checks_pass();
            night.turn(BOSS);
        }
    }
    assert_has(night.turn(W1), "something keeps writing to server.log");
}

#[test]
fn a_projects_keep_joins_every_goal_and_an_edit_to_it_is_only_a_proposal() {
    let mut night = Night::planning(ONE);
    night.configure("[worker]\nkeep = ['make all']\n");
    night.approve(ONE, None).unwrap();
    night.configure("[worker]\nkeep = []\n");
    assert!(night.state.has_proposal());
    assert_eq!(Vec::from_iter(night.state.goals[0].terms.commands()), ["make dates", "make all"]);
}
