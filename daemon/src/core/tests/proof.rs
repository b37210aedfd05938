use vigil_protocol::status::{Mode, Proof};

use super::*;

fn citing_ends(night: &mut Night, outcome: Cited) {
    let Effect::Cite { files, claim, .. } = night.take(|effect| matches!(effect, Effect::Cite { .. })) else {
        unreachable!()
    };
    night.slow = false;
    night.step(Event::Cited { goal: files.goal, claim, outcome });
}

#[test]
fn a_false_claim_goes_back_to_its_worker_even_across_a_restart() {
    let mut night = Night::working();
    night.report(W1, "done").unwrap();
    night.rest(W1);
    night.restart_daemon();
    night.checks_fail();

    assert_has(night.turn(W1), "2 tests failed");
    assert!(!night.has_wake(BOSS));
    assert_eq!(night.stands(1), "active, on worker");
}

#[test]
fn sign_off_needs_a_claim_that_passed() {
    let mut night = Night::working();
    assert_has(night.complete("g1").unwrap_err(), "no claim that passed");
    night.report(W1, "done").unwrap();
    assert!(night.complete("g1").is_err());
    night.checks_pass();
    assert_eq!(night.stands(1), "claimed, on supervisor");

    night.complete("g1").unwrap();
    assert_eq!(night.goal(1).proof, [Proof::Checked, Proof::Signed]);
}

#[test]
fn a_goal_with_no_command_is_never_called_checked() {
    let mut night = Night::approved(PLAN);
    night.open("g2").unwrap();
    night.proves(W1);
    night.completes_unchecked("g2");
    assert_eq!(night.goal(2).proof, [Proof::Signed, Proof::Reviewed]);
}

#[test]
fn a_check_with_no_verdict_is_neither_a_pass_nor_the_workers_failure() {
    let mut night = Night::working();
    night.report(W1, "done").unwrap();
    night.check_meets(Setback::NoVerdict { cause: "did not finish in 30m".into() });
    assert!(!night.has_wake(W1));
    assert_has(night.turn(BOSS), "did not finish in 30m");
    assert!(night.complete("g1").is_err());
}

#[test]
fn a_pass_of_an_older_claim_proves_nothing_about_a_newer_one() {
    let mut night = Night::working();
    night.report(W1, "done").unwrap();
    night.report(W1, "done").unwrap();
    night.checks_pass();
    assert_eq!(night.stands(1), "claimed, on check");
    night.checks_pass();
    assert_eq!(night.stands(1), "claimed, on supervisor");
}

#[test]
fn each_role_has_only_its_own_tools() {
    let mut night = Night::passed();
    let sign_off = json!({ "goal": "g1", "observation": "Seen.", "evidence": [{ "path": "a" }] });
    assert_has(night.call(W1, "complete_goal", sign_off.clone()).unwrap_err(), "another role");
    assert_has(night.report(BOSS, "done").unwrap_err(), "another role");
    assert_has(night.call(BOSS, "approve", json!({})).unwrap_err(), "no such tool");
    assert_has(
        night.call(BOSS, "send", json!({ "to": "g1" })).unwrap_err(),
        r#"`send` with {"text":"...","to":"w1"}"#,
    );
    night.call(BOSS, "complete_goal", sign_off).unwrap();
}

#[test]
fn sign_off_needs_evidence_that_can_be_read() {
    let mut night = Night::passed();
    let none = json!({ "goal": "g1", "observation": "Seen.", "evidence": [] });
    assert_has(night.call(BOSS, "complete_goal", none).unwrap_err(), "`evidence` is empty");

    night.slow = true;
    night.complete("g1").unwrap();
    citing_ends(&mut night, Cited::BadEvidence { cause: "there is no file a".into() });
    assert_has(night.replies.pop().unwrap().unwrap_err(), "there is no file a");
    assert_eq!(night.stands(1), "claimed, on supervisor");
}

#[test]
fn files_that_cannot_be_compared_are_not_taken_for_unchanged() {
    let mut night = Night::passed();
    night.slow = true;
    night.complete("g1").unwrap();
    citing_ends(&mut night, Cited::CouldNotTell { cause: "index.lock exists".into() });
    assert_has(night.replies.pop().unwrap().unwrap_err(), "index.lock exists");
    assert_eq!(night.stands(1), "claimed, on supervisor");
}

#[test]
fn a_moved_result_means_a_new_check_and_no_second_sign_off() {
    let mut night = Night::passed();
    night.syncs();
    night.complete("g1").unwrap();
    assert!(
        matches!(&night.pending[0], Effect::Check(check) if check.commit.as_deref() == Some("claimed-0"))
    );
    night.checks_pass();
    assert_eq!(night.stands(1), "done");
}

#[test]
fn a_checked_out_result_branch_becomes_a_question() {
    let mut night = Night::passed();
    night.slow = true;
    night.complete("g1").unwrap();
    night.move_ends(Moved::Blocked { cause: "it is checked out".into() });
    assert_eq!(night.stands(1), "parked, on human");
    night.answer(1, "I have switched").unwrap();
    assert_eq!(night.stands(1), "done");
}

#[test]
fn requested_changes_reach_the_worker_and_void_the_pass() {
    let mut night = Night::passed();
    night.call(BOSS, "request_changes", json!({ "goal": "g1", "unmet": ["1900 is no leap year"] })).unwrap();
    assert_has(night.turn(W1), "1900 is no leap year");
    assert!(night.complete("g1").is_err());
}

#[test]
fn goals_run_one_at_a_time_with_one_owner_and_in_their_order() {
    let mut night = Night::approved(&format!("{PLAN}   - after: 1\n3. [ ] goal: Tidy up\n"));
    assert_has(night.open("g2").unwrap(), "waits on g1, which comes first");
    assert_has(night.open("g9").unwrap_err(), "no g9");
    night.open("g1").unwrap();
    assert_has(night.open("g1").unwrap_err(), "w1 already has g1");
    assert_has(night.open("g3").unwrap(), "waits on g1, for a free slot");
    assert_eq!(night.goal(2).waiting.unwrap().until, night.goal(1).waiting.unwrap().until);

    night.call(BOSS, "stop_worker", json!({ "worker": "w1" })).unwrap();
    assert_has(night.report(W1, "done").unwrap_err(), "w1 is stopped");
    assert_has(night.open("g1").unwrap(), "w2 is starting");
}

#[test]
fn a_plan_finishes_only_when_every_goal_is_done() {
    let mut night = Night::passed();
    let finish = |night: &mut Night| night.call(BOSS, "finish_plan", json!({ "summary": "All there." }));
    night.complete("g1").unwrap();
    assert_has(finish(&mut night).unwrap_err(), "not done: g2");

    night.open("g2").unwrap();
    night.proves(W2);
    night.completes_unchecked("g2");
    assert_has(finish(&mut night).unwrap_err(), "on the final result");
    night.rest(BOSS);
    assert_eq!(night.build_ends(&[]), [vec![1, 2], vec![1]]);
    assert_has(night.turn(BOSS), "call `finish_plan`");
    finish(&mut night).unwrap();
    assert_eq!(night.status().mode, Mode::Finished);
    night.wait("10m");
    assert_eq!(night.state.next_deadline(), None);
}

#[test]
fn text_of_256_kb_is_sent_and_one_byte_more_is_refused() {
    let mut night = Night::working();
    let send = |bytes| Act::Send { to: W1, text: "a".repeat(bytes) };
    assert!(night.user(send(256 * 1024)).is_ok());
    assert_has(night.user(send(256 * 1024 + 1)).unwrap_err().cause, "over 256 KB");

    assert!(night.call(BOSS, "send", json!({ "to": "w1", "text": "a".repeat(255 * 1024) })).is_ok());
    assert_has(
        night.call(BOSS, "send", json!({ "to": "w1", "text": "a".repeat(257 * 1024) })).unwrap_err(),
        "over 256 KB",
    );
}

#[test]
fn the_report_says_where_the_hours_went() {
    let mut night = Night::working();
    night.wait("10m");
    night.report(W1, "done").unwrap();
    night.wait("2m");
    let seconds = &night.state.report(night.now()).unwrap().goals[0].seconds;
    assert_eq!(json!(seconds), json!({ "supervisor": 0, "worker": 600, "check": 120 }));
}

#[test]
fn a_sign_off_is_of_the_claim_that_the_supervisor_was_shown() {
    let mut night = Night::passed();
    night.report(W1, "done").unwrap();
    night.checks_pass();
    assert_has(night.complete("g1").unwrap_err(), "g1 waits for your sign-off");
    night.complete("g1").unwrap();
}

#[test]
fn files_that_changed_after_the_check_are_checked_and_shown_again() {
    let mut night = Night::passed();
    night.slow = true;
    night.complete("g1").unwrap();
    citing_ends(&mut night, Cited::Changed { files: vec!["header.txt".into()] });
    assert_has(night.replies.pop().unwrap().unwrap_err(), "header.txt");
    night.checks_pass();
    assert_eq!(night.stands(1), "claimed, on supervisor");
}

#[test]
fn the_user_is_notified_once_for_each_question_and_for_the_finish() {
    let mut night = Night::working_on("- [ ] goal: One");
    night.call(BOSS, "ask_user", json!({ "goal": "g1", "question": "Which?" })).unwrap();
    night.wait("3h");
    night.answer(1, "This one").unwrap();
    night.turn(BOSS);
    night.proves(W1);
    night.completes_unchecked("g1");
    night.call(BOSS, "finish_plan", json!({ "summary": "Done." })).unwrap();
    night.restart_daemon();
    assert_eq!(
        night.notices(),
        [
            "vigil in project: question q1 on g1 (One): Which?",
            "vigil in project: the plan is finished, with 1 of 1 goal done"
        ]
    );
}

fn both_signed() -> Night {
    let mut night = Night::passed();
    night.complete("g1").unwrap();
    night.open("g2").unwrap();
    night.proves(W2);
    night.completes_unchecked("g2");
    night.rest(BOSS);
    night
}

#[test]
fn a_goal_that_a_later_one_broke_is_open_again() {
    let mut night = both_signed();
    night.build_ends(&[(1, failure("no parser"))]);
    let wake = night.turn(BOSS);
    assert!(wake.contains("no parser") && wake.contains("g1 can start"), "{wake}");
    assert_eq!((night.stands(1), night.stands(2)), ("open, on supervisor".into(), "done".into()));
}

#[test]
fn a_last_look_with_no_verdict_finishes_nothing_and_asks() {
    let mut night = both_signed();
    let Effect::Build(build) = night.take(|effect| matches!(effect, Effect::Build(_))) else {
        unreachable!()
    };
    night.step(Event::Built { number: build.number, facts: Err("did not finish in 30m".into()) });
    assert!(night.call(BOSS, "finish_plan", json!({ "summary": "Fine." })).is_err());
    night.answer(1, "Try again").unwrap();
    night.build_ends(&[]);
    night.call(BOSS, "finish_plan", json!({ "summary": "Fine." })).unwrap();
}

#[test]
fn a_supervisor_whose_night_waits_on_the_user_can_still_sign_what_it_was_shown() {
    let mut night = Night::passed();
    night.from(BOSS, AgentEvent::Dialog { open: true });
    night.wait("2m");
    night.complete("g1").unwrap();
}
