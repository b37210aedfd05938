use vigil_protocol::{api::Offer, plan::Marker, status::Mode};

use super::*;
use crate::core::night::PlanFile;

fn open_menu(night: &mut Night) {
    night.call(BOSS, "request_plan_review", json!({})).unwrap();
    let Effect::Offer { call, solo } = night.take(|effect| matches!(effect, Effect::Offer { .. })) else {
        unreachable!()
    };
    let offer = Offer {
        token: "token".into(),
        text: "The plan".into(),
        notes: Vec::new(),
        can_include_changes: false,
    };
    let file = Loaded::parse(PLAN.as_bytes()).unwrap().summary();
    night.step(Event::Offered {
        solo,
        call,
        offer: Ok(ShownOffer { offer, path: PLAN_PATH.into(), file, nonce: "nonce".into() }),
    });
}

fn has_menu(night: &Night) -> bool {
    night.shown.iter().any(|show| matches!(show, Show::Menu { .. }))
}

#[test]
fn work_is_refused_before_ready_and_starts_after_it() {
    let mut night = Night::planning(PLAN);
    open_menu(&mut night);
    assert_has(night.open("g1").unwrap_err(), "has not said Ready");
    assert_eq!(night.status().mode, Mode::Planning);

    night.approve(PLAN, Some("nonce")).unwrap();
    assert_has(night.open("g1").unwrap(), "w1 is starting");
}

#[test]
fn saving_a_draft_opens_no_menu_and_asking_for_review_does() {
    let mut night = Night::planning(PLAN);
    night.wait("8h");
    assert!(!has_menu(&night) && !night.has_wake(BOSS));
    open_menu(&mut night);
    assert!(has_menu(&night));
}

#[test]
fn a_menu_approves_once_and_only_what_it_showed() {
    for (saved, nonce, approves) in [
        (PLAN.to_owned(), "nonce", true),
        (format!("{PLAN}\n"), "nonce", false),
        (PLAN.to_owned(), "guess", false),
    ] {
        let mut night = Night::planning(PLAN);
        open_menu(&mut night);
        night.save(&saved);
        assert_eq!(night.approve(PLAN, Some(nonce)).is_ok(), approves);
        assert_eq!(night.status().plan.unwrap().approved, approves);
        assert!(night.approve(PLAN, Some(nonce)).is_err());
    }
}

#[test]
fn a_failed_setup_returns_to_planning_and_tells_the_supervisor() {
    let mut night = Night::planning(PLAN);
    night.slow = true;
    night.approve(PLAN, None).unwrap();
    assert!(night.open("g1").is_err());
    night.step(Event::Begun { night: 1, base: Err("npm: not found".into()) });

    assert!(!night.status().plan.unwrap().approved);
    assert_has(night.turn(BOSS), "npm: not found");
}

#[test]
fn an_edit_after_ready_is_a_proposal_and_workers_get_the_approved_copy() {
    let mut night = Night::approved(PLAN);
    night.save(&format!("{PLAN}   - a new note\n"));
    assert!(!night.status().plan.unwrap().proposal);

    night.save(&PLAN.replace("make dates", "true"));
    assert!(night.status().plan.unwrap().proposal);
    night.open("g1").unwrap();
    assert_has(night.turn(W1), "make dates");
    night.report(W1, "done").unwrap();
    night.check_ends(|facts| assert_eq!(facts.record.passed[0].command, "make dates"));
}

#[test]
fn a_forged_tick_proves_nothing_and_is_set_back() {
    let mut night = Night::approved(PLAN);
    night.save(&PLAN.replace("1. [ ]", "1. [✓]"));
    assert_eq!(night.stands(1), "open, on supervisor");
    let set_back =
        Effect::Mark { path: PLAN_PATH.into(), markers: vec![("Parse dates".into(), Marker::Open)] };
    assert_eq!(night.effects.last(), Some(&set_back));
}

#[test]
fn a_missing_plan_file_loses_no_goal() {
    let mut night = Night::working();
    night.step(Event::PlanRead { path: PLAN_PATH.into(), file: PlanFile::Missing });
    assert_eq!(night.stands(1), "active, on worker");
    assert_has(&night.status().problems[0], "The approved copy still rules");
}

#[test]
fn ids_survive_reordering_and_rewording() {
    let mut night = Night::approved(PLAN);
    let changed = "- [ ] goal: Ship it\n- [ ] goal: Write a short manual\n- [ ] goal: Read any date\n  - discriminator: leap years work\n  - verify: `make dates`";
    night.approve(changed, None).unwrap();
    let ids: Vec<String> = night.status().goals.iter().map(|goal| goal.id.to_string()).collect();
    assert_eq!(ids, ["g3", "g2", "g1"]);
}

#[test]
fn approving_a_change_reopens_only_the_goal_whose_terms_changed() {
    for (from, to, g1) in
        [("manual", "manual, briefly", "done"), ("make dates", "make all-dates", "open, on supervisor")]
    {
        let mut night = Night::passed();
        night.complete("g1").unwrap();
        night.approve(&PLAN.replace(from, to), None).unwrap();
        assert_eq!(night.stands(1), g1);
    }
}

#[test]
fn a_goal_is_cancelled_by_the_users_approval_and_not_by_the_edit() {
    let mut night = Night::working();
    let cancelled = PLAN.replace("1. [ ]", "1. [-]");
    night.save(&cancelled);
    assert_eq!(night.stands(1), "active, on worker");

    night.approve(&cancelled, None).unwrap();
    assert_eq!((night.stands(1), night.stands(2)), ("cancelled".into(), "open, on supervisor".into()));
    assert_eq!(night.status().agents[1].state.to_string(), "stopped");
}

#[test]
fn a_running_plan_is_replaced_only_after_it_is_cleared() {
    let mut night = Night::working();
    let new = || Act::New { plan: "/project/plans/next.md".into(), idea: Some("More".into()), issue: None };
    assert_has(night.user(new()).unwrap_err().to_string(), "still running");

    night.user(Act::Clear).unwrap();
    assert!(!night.has_wake(BOSS));
    night.user(new()).unwrap();
    assert_has(night.turn(BOSS), "> More");
    assert!(night.effects.contains(&Effect::Tidy));
}

#[test]
fn an_approved_change_to_the_users_words_reaches_the_worker() {
    let mut night = Night::working_on(&format!("Use tabs.\n{PLAN}"));
    night.approve(&format!("Use spaces.\n{PLAN}"), None).unwrap();
    assert_has(&night.mail[&W1][0].1.text, "> Use spaces.");
}

#[test]
fn a_config_edit_cannot_change_what_runs_until_it_is_approved() {
    let mut night = Night::working();
    night.configure("[worker]\nmodel = 'other'");
    assert!(!night.status().plan.unwrap().proposal);
    night.configure("[worker]\nmodel = 'other'\nsetup = 'touch expected'");
    assert!(night.status().plan.unwrap().proposal);
    assert_eq!(
        (night.state.settings().worker.model.as_deref(), night.state.settings().worker.setup.as_deref()),
        (Some("other"), None)
    );

    night.approve(PLAN, None).unwrap();
    assert_eq!(night.state.settings().worker.setup.as_deref(), Some("touch expected"));
    assert!(!night.status().plan.unwrap().proposal);
}
