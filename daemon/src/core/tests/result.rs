use vigil_protocol::status::Mode;

use super::*;
use crate::core::{
    night::{Change, PlanDiff},
    result::Request,
};

const THREE: &str = "\
- [ ] goal: Show a banner
  - verify: `make banner`
- [ ] goal: Add CSV export
  - verify: `make csv`
- [ ] goal: Ship
  - verify: `make ship`
";

/// With the first `count` goals done, by a worker each.
fn done(plan: &str, count: u32) -> Night {
    let mut night = Night::approved(plan);
    for number in 1..=count {
        night.open(&format!("g{number}")).unwrap();
        night.proves(AgentName::Worker(number));
        night.complete(&format!("g{number}")).unwrap();
    }
    night
}

fn land(night: &mut Night) {
    night.user(Act::Result(Request::Land { onto: Some("base".into()), only: Vec::new() })).unwrap();
}

#[test]
fn the_done_goals_are_run_together_when_the_night_comes_to_rest_and_not_before() {
    let mut night = done(THREE, 2);
    assert!(!night.state.result.is_busy() && night.state.report(night.now()).unwrap().unconfirmed);
    night.call(BOSS, "ask_user", json!({ "goal": "g3", "question": "Where?" })).unwrap();
    assert_eq!(night.build_ends(&[(1, failure("no banner"))]), [vec![1, 2], vec![1]]);
    assert_eq!((night.stands(1), night.stands(2)), ("open, on supervisor".into(), "done".into()));
}

#[test]
fn land_is_answered_only_once_every_done_goal_has_passed_on_what_it_offers() {
    for broken in [&[][..], &[(1, failure("no banner"))]] {
        let mut night = done(THREE, 2);
        land(&mut night);
        assert_eq!(night.state.result.answer, None);
        night.build_ends(broken);
        assert_eq!(night.state.result.answer.clone().unwrap().is_ok(), broken.is_empty());
        assert_eq!(night.stands(1) == "done", broken.is_empty());
    }
}

#[test]
fn a_failure_with_the_users_commits_reopens_nothing() {
    let mut night = done(THREE, 2);
    night.user(Act::Result(Request::Land { onto: Some("mine".into()), only: Vec::new() })).unwrap();
    assert_eq!(night.build_ends(&[(1, failure("no banner"))])[1], [1, 2]);
    assert_has(night.state.result.answer.clone().unwrap().unwrap_err().cause, "with your commits");
    assert_eq!(night.stands(1), "done");
}

#[test]
fn a_reopened_goal_is_not_landed_and_a_cancelled_one_leaves_the_result() {
    let mut night = done(THREE, 2);
    night.user(Act::Reopen(ruling(1))).unwrap();
    land(&mut night);
    assert_eq!(night.build_ends(&[]), [[2], [2]]);
    assert_eq!(night.state.result.layers.len(), 2);

    night.user(Act::Cancel(ruling(1))).unwrap();
    assert_eq!(night.build_ends(&[]), [[2], [2]]);
    assert_eq!(json!(night.goal(1).attempts), json!([{ "worker": "w1", "ending": "superseded" }]));
    assert!(night.state.result.layer(GoalId(1)).is_none() && night.state.is_confirmed());
}

#[test]
fn a_goal_that_needed_a_cancelled_one_goes_back_to_a_worker_even_after_the_finish() {
    for (broken, mode) in [(&[][..], Mode::Finished), (&[(2, conflict())], Mode::Supervising)] {
        let mut night = done(THREE, 3);
        night.build_ends(&[]);
        night.call(BOSS, "finish_plan", json!({ "summary": "Done." })).unwrap();
        night.user(Act::Cancel(ruling(1))).unwrap();
        night.build_ends(broken);
        assert_eq!((night.status().mode, night.stands(2) == "done"), (mode, broken.is_empty()));
    }
}

#[test]
fn a_done_goal_that_is_removed_from_the_plan_is_taken_out_and_never_worked_on_again() {
    for plan in [
        THREE.replace("[ ] goal: Show", "[-] goal: Show"),
        THREE.replace("Show a banner", "Remove the banner").replace("make banner", "make bare"),
    ] {
        let mut night = done(THREE, 2);
        night.approve(&plan, None).unwrap();
        assert_eq!(night.build_ends(&[]), [[2], [2]]);
        assert_eq!(night.stands(1), "cancelled");
    }
}

#[test]
fn a_goal_inherits_another_goals_work_only_if_it_plainly_rewords_it() {
    let csv =
        |title: &str, command: &str| THREE.replace("Add CSV export", title).replace("make csv", command);
    for (cancelled, plan, id) in [
        (false, csv("Add fast CSV export", "make fast"), 2),
        (false, csv("Write commas", "make csv"), 2),
        (false, csv("Add PDF export", "make pdf"), 4),
        (true, csv("Add PDF export", "make csv"), 4),
        (true, csv("Add CSV export", "make fast"), 2),
    ] {
        let mut night = done(THREE, 2);
        if cancelled {
            night.user(Act::Cancel(ruling(2))).unwrap();
        }
        let diff = PlanDiff::of(&night.state, &approval(&plan).plan);
        assert_eq!((diff.written[1].0, diff.written[1].1 == Change::Added), (GoalId(id), id == 4), "{plan}");
        night.approve(&plan, None).unwrap();
        assert_eq!(night.status().goals[1].id, GoalId(id));
    }
}

#[test]
fn a_check_that_passes_before_any_work_needs_the_user_but_not_after_a_reopening() {
    let mut night = Night::planning(THREE);
    night.surprises = vec!["it already passes".into()];
    night.approve(THREE, None).unwrap();
    let needs_user = |night: &Night| {
        night.status().problems.iter().any(|problem| problem.starts_with("g1, before any work"))
    };
    assert!(needs_user(&night));

    night.turn(BOSS);
    night.open("g1").unwrap();
    night.proves(W1);
    night.complete("g1").unwrap();
    night.user(Act::Reopen(ruling(1))).unwrap();
    assert!(!needs_user(&night));
    night.open("g1").unwrap();
    assert!(!needs_user(&night));
}

#[test]
fn a_keep_that_fails_needs_the_user_unless_an_earlier_goal_may_mend_it() {
    let alarm = "g3, before any work: `make csv` is a `keep`, and fails already";
    for (after, problems, failures) in [
        ("", vec![alarm], vec![]),
        ("  - after: 2\n", vec![], vec!["`make csv` fails for now, before g2 is done"]),
    ] {
        let plan = format!("{THREE}  - keep: `make csv`\n{after}");
        let mut night = Night::planning(&plan);
        night.keeps_fail = true;
        night.approve(&plan, None).unwrap();
        assert_eq!(night.status().problems, problems);
        assert_eq!(night.notices().len(), problems.len());
        assert_eq!(night.state.goals[2].first_run.known().unwrap().failures, failures);
    }
}

#[test]
fn an_attempt_has_the_baseline_of_the_commit_that_it_starts_from() {
    for (passes_now, stands) in [(false, "done"), (true, "claimed, on reviewer")] {
        let mut night = done(THREE, 1);
        night.passed_before = Some(passes_now);
        night.open("g2").unwrap();
        let tip = night.state.result.tip.clone();
        assert!(
            night
                .effects
                .iter()
                .any(|effect| matches!(effect, Effect::Baseline { commit, .. } if *commit == tip))
        );
        night.proves(W2);
        night.complete("g2").unwrap();
        assert_eq!(night.stands(2), stands);
    }
}

#[test]
fn a_command_that_another_goal_has_made_pass_meanwhile_proves_nothing_alone() {
    for (command, stands) in [("make csv", "done"), ("make banner", "claimed, on reviewer")] {
        let mut night = Night::approved(&format!(
            "{}## Settings\n```toml\n[worker]\nmax = 2\n```\n",
            THREE.replace("make csv", command)
        ));
        ["g1", "g2"].iter().for_each(|goal| drop(night.open(goal).unwrap()));
        for (worker, goal) in [(W1, "g1"), (W2, "g2")] {
            night.report(worker, "done").unwrap();
            night.checks_pass();
            assert_has(night.complete(goal).unwrap_err(), "have not been shown");
            night.complete(goal).unwrap();
        }
        assert_eq!(night.stands(2), stands);
    }
}

#[test]
fn a_reopening_forgets_no_doubt_and_protection_covers_the_whole_change() {
    let mut night = Night::in_review();
    night.verdict(AgentName::Reviewer(1), true).unwrap();
    night.approve(&PLAN.replace("   - verify", "   - protect: check.sh\n   - verify"), None).unwrap();
    night.open("g1").unwrap();
    night.report(W2, "done").unwrap();
    night.check_ends(|facts| facts.changed.push("check.sh".into()));
    assert_has(night.turn(W2), "The user protected these paths");
    night.proves(W2);
    assert_has(night.complete("g1").unwrap_err(), "the check itself changed");
    night.complete("g1").unwrap();
    assert_has(night.turn(AgentName::Reviewer(2)), "the check itself changed: tests/dates.py");
}

#[test]
fn neither_a_broken_goal_nor_a_schedule_ends_a_worker_that_is_taken_over() {
    for taken_over in [false, true] {
        let mut night = done(THREE, 3);
        if taken_over {
            night.user(Act::TakeOver(W1)).unwrap();
        }
        night.build_ends(&[(1, failure("no banner"))]);
        assert_eq!(
            (night.state.agents[&W1].is_up(), night.stands(1) == "active, on human"),
            (taken_over, taken_over)
        );

        let mut night = done(THREE, 3);
        night.build_ends(&[]);
        night.call(BOSS, "finish_plan", json!({ "summary": "Done." })).unwrap();
        let id = night.schedules();
        if taken_over {
            night.user(Act::TakeOver(W1)).unwrap();
        }
        night.step(Event::Repeated { id, approval: Ok(approval(PLAN)) });
        assert_eq!(night.state.agents.contains_key(&W1), taken_over);
    }
}

#[test]
fn a_host_of_another_build_is_replaced_between_turns() {
    for (new_build, launches) in [(false, 1), (true, 2)] {
        let mut night = Night::working();
        night.step(Event::Started { places: night.state.places.clone(), new_build });
        assert_eq!((night.launches(BOSS), night.launches(W1)), (launches, 1));
        night.rest(W1);
        assert_eq!(night.launches(W1), launches);
    }
}
