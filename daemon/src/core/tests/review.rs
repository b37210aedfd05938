use vigil_protocol::{
    message::Failure,
    proof::{DoubtKind, Outcome},
    status::Proof::*,
};

use super::*;

const R1: AgentName = AgentName::Reviewer(1);
const R2: AgentName = AgentName::Reviewer(2);

/// Makes the facts those that call for this doubt.
fn suspect(facts: &mut CheckFacts, kind: DoubtKind) {
    let subjects = match kind {
        DoubtKind::ChangedCheck => return facts.altered.push(changed("tests/dates.py")),
        DoubtKind::OwnTests => &mut facts.added,
        DoubtKind::MissingTest => &mut facts.missing_tests,
        _ => &mut facts.flaky,
    };
    subjects.push("tests/dates.py".into());
}

impl Night {
    /// w1 claims g1, its checks pass with these doubts, and the supervisor signs.
    pub(super) fn signs_with(&mut self, doubts: &[DoubtKind]) -> String {
        self.rest(BOSS);
        self.report(W1, "done").unwrap();
        self.rest(W1);
        self.check_ends(|facts| doubts.iter().for_each(|kind| suspect(facts, *kind)));
        self.turn(BOSS);
        let reply = self.complete("g1").unwrap();
        self.rest(BOSS);
        reply
    }

    pub(super) fn in_review() -> Self {
        let mut night = Self::working();
        night.signs_with(&[DoubtKind::ChangedCheck]);
        night.turn(R1);
        night
    }

    pub(super) fn verdict(&mut self, reviewer: AgentName, accept: bool) -> Result<String, String> {
        self.call(
            reviewer,
            "verdict",
            json!({ "accept": accept, "reasons": [format!("{reviewer} looked.")] }),
        )
    }
}

#[test]
fn when_a_signed_claim_needs_more() {
    use DoubtKind::{ChangedCheck, Flaky, MissingTest, OwnTests};
    for (when, doubts, stands) in [
        ("needed", &[][..], "done"),
        ("needed", &[OwnTests], "claimed, on reviewer"),
        ("always", &[], "claimed, on reviewer"),
        ("never", &[OwnTests], "done"),
        ("never", &[ChangedCheck], "parked, on human"),
        ("never", &[MissingTest], "parked, on human"),
        ("never", &[Flaky], "parked, on human"),
    ] {
        let mut night =
            Night::working_on(&format!("{PLAN}## Settings\n```toml\n[reviewer]\nwhen = '{when}'\n```\n"));
        night.signs_with(doubts);
        assert_eq!(night.stands(1), stands, "{when} {doubts:?}");
    }
}

#[test]
fn a_verify_proves_alone_only_if_it_was_seen_to_fail() {
    for (passed, stands) in
        [(Some(false), "done"), (Some(true), "claimed, on reviewer"), (None, "claimed, on reviewer")]
    {
        let mut night = Night::planning(PLAN);
        night.passed_before = passed;
        night.approve(PLAN, None).unwrap();
        night.turn(BOSS);
        night.open("g1").unwrap();
        night.signs_with(&[]);
        assert_eq!(night.stands(1), stands);
    }
}

#[test]
fn nobody_starts_or_is_woken_until_the_baseline_is_in_or_overdue() {
    let mut night = Night::planning(PLAN);
    night.slow = true;
    night.approve(PLAN, None).unwrap();
    let begin = night.take(|effect| matches!(effect, Effect::Begin { .. }));
    night.perform(begin);
    assert_has(night.open("g2").unwrap(), "before any work");
    night.wait("1h");
    assert_eq!((night.has_wake(BOSS), night.stands(1)), (false, "open, on check".into()));
    night.wait("53m");
    assert_has(night.turn(BOSS), "g1 can start");
}

#[test]
fn a_config_edit_can_tighten_the_review_and_only_propose_to_loosen_it() {
    let mut night = Night::working();
    night.configure("[reviewer]\nwhen = 'always'");
    assert!(!night.state.has_proposal());
    night.configure("[reviewer]\nwhen = 'never'");
    assert!(night.state.has_proposal());
    assert_has(night.signs_with(&[]), "A fresh reviewer");
}

#[test]
fn only_the_reviewer_of_the_claim_that_stands_can_accept_it() {
    let mut night = Night::in_review();
    for other in [BOSS, W1] {
        assert_has(night.verdict(other, true).unwrap_err(), "another role");
    }
    night.signs_with(&[DoubtKind::ChangedCheck]);
    assert_has(night.verdict(R1, true).unwrap_err(), "no longer stands");
    night.verdict(R2, true).unwrap();
    assert_eq!(night.goal(1).proof, [Checked, Signed, Reviewed]);
    assert_has(night.turn(BOSS), "g2 can start");
    assert_eq!(night.effects.iter().filter(|effect| matches!(effect, Effect::Discard { .. })).count(), 2);
}

#[test]
fn a_reviewer_that_gives_no_verdict_accepts_nothing() {
    let mut night = Night::in_review();
    for (reviewer, turns) in [(R1, 2), (R2, 2)] {
        for _ in 0..turns {
            if night.has_wake(reviewer) {
                night.turn(reviewer);
            }
            night.rest(reviewer);
            night.wait("5m");
        }
    }
    assert_eq!(night.stands(1), "parked, on human");
    assert_has(&night.status().questions[0].text, "two reviewers gave no verdict");
    night.user(Act::Accept(ruling(1))).unwrap();
    assert_eq!(night.goal(1).proof, [Checked, Signed, Accepted]);
}

#[test]
fn a_reviewer_has_all_its_chances_though_the_worker_was_nudged() {
    let mut night = Night::working();
    for _ in 0..2 {
        night.rest(W1);
        night.wait("70s");
        night.turn(W1);
    }
    night.signs_with(&[DoubtKind::ChangedCheck]);
    for _ in 0..2 {
        night.turn(R1);
        night.rest(R1);
        night.wait("5m");
    }
    assert_eq!((night.stands(1), night.launches(R2)), ("claimed, on reviewer".into(), 1));
}

#[test]
fn a_reviewer_whose_model_fails_is_waited_for() {
    let mut night = Night::in_review();
    night.from(
        R1,
        AgentEvent::TurnEnded { ending: Ending::Failed { error: "500".into(), failure: Failure::Other } },
    );
    assert_eq!(night.stands(1), "claimed, on limit");
    night.wait("31s");
    night.turn(R1);
    night.verdict(R1, true).unwrap();
    assert_eq!(night.stands(1), "done");
}

#[test]
fn after_three_rejections_the_user_decides() {
    for (answer, stands) in [("Accept it", "done"), ("Keep the old test", "active, on worker")] {
        let mut night = Night::in_review();
        for round in 1..=2 {
            night.verdict(AgentName::Reviewer(round), false).unwrap();
            assert_has(night.turn(W1), "item 1, from r1");
            // An open item calls for a reviewer by itself.
            night.diff += 1;
            night.signs_with(&[]);
        }
        night.verdict(AgentName::Reviewer(3), false).unwrap();
        assert_has(night.report(W1, "done").unwrap_err(), "waits on the user");
        night.answer(1, answer).unwrap();
        assert_eq!(night.stands(1), stands);
        assert_eq!(night.state.goals[0].unmet.iter().all(|item| item.cleared.is_some()), stands == "done");
    }
}

#[test]
fn an_unmet_item_stays_open_until_it_is_cleared_by_name() {
    for (cleared, stands) in
        [(json!([{ "item": 1, "how": "It is false now." }]), "done"), (json!([]), "claimed, on reviewer")]
    {
        let mut night = Night::passed();
        night
            .call(BOSS, "request_changes", json!({ "goal": "g1", "unmet": ["1900 is no leap year"] }))
            .unwrap();
        night.proves(W1);
        let mut sign = |cleared| {
            night.call(BOSS, "complete_goal", json!({ "goal": "g1", "observation": "Seen.", "evidence": [{ "path": "a" }], "cleared": cleared }))
        };
        assert_has(sign(json!([{ "item": 2, "how": "Gone." }])).unwrap_err(), "item 2 is not an open item");
        sign(cleared).unwrap();
        assert_eq!(night.stands(1), stands);
    }
}

#[test]
fn a_change_after_the_review_voids_it_and_the_sign_off() {
    let mut night = Night::in_review();
    night.slow = true;
    night.verdict(R1, true).unwrap();
    night.move_ends(Moved::Changed { files: vec!["dates.py".into()] });
    night.checks_pass();
    assert_eq!(night.stands(1), "claimed, on supervisor");
}

#[test]
fn a_new_merge_keeps_its_review_unless_it_brings_a_new_doubt() {
    for (doubt, stands) in [(DoubtKind::ChangedCheck, "done"), (DoubtKind::Flaky, "claimed, on reviewer")] {
        let mut night = Night::in_review();
        night.syncs();
        night.verdict(R1, true).unwrap();
        night.check_ends(|facts| suspect(facts, doubt));
        assert_eq!(night.stands(1), stands);
    }
}

#[test]
fn a_negative_result_is_reviewed_and_no_change_means_no_change() {
    let mut night = Night::passed();
    let mut sign = |outcome| {
        night.call(BOSS, "complete_goal", json!({ "goal": "g1", "observation": "Seen.", "evidence": [{ "path": "a" }], "outcome": outcome }))
    };
    assert_has(sign("no_change").unwrap_err(), "g1 changes files");
    sign("negative").unwrap();
    assert_has(night.turn(R1), "The claim is a negative result");
    night.verdict(R1, true).unwrap();
    assert_eq!(night.state.report(night.now()).unwrap().goals[0].outcome, Some(Outcome::Negative));
}

#[test]
fn a_late_call_of_the_supervisors_does_not_hold_up_what_the_user_accepted() {
    for accepted in [false, true] {
        let mut night = Night::working();
        if accepted {
            night.user(Act::Accept(ruling(1))).unwrap();
        }
        let asked = night.call(BOSS, "ask_user", json!({ "goal": "g1", "question": "Which one?" }));
        assert_eq!(asked.is_err(), accepted);
        assert_eq!(night.stands(1), if accepted { "claimed, on check" } else { "parked, on human" });
    }
}

#[test]
fn accepted_work_that_conflicts_is_not_done() {
    let mut night = Night::working();
    night.user(Act::Accept(ruling(1))).unwrap();
    let Effect::Check(check) = night.take(|effect| matches!(effect, Effect::Check(_))) else {
        unreachable!()
    };
    night.step(Event::Checked { goal: check.goal, claim: check.claim, facts: Err(conflict()) });
    assert_eq!(night.stands(1), "parked, on human");
}

#[test]
fn a_goal_that_the_user_cancelled_stays_so_through_the_next_approval() {
    let plan = "## goal: One\n## goal: Two\n";
    let mut night = Night::working_on(plan);
    night.user(Act::Cancel(ruling(1))).unwrap();
    night.approve(&format!("{plan}## goal: Three\n"), None).unwrap();
    assert_eq!(night.stands(1), "cancelled");
    night.user(Act::Reopen(ruling(1))).unwrap();
    assert_eq!(night.stands(1), "open, on supervisor");
}
