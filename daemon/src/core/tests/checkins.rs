use super::*;

/// With w1 asleep on a job, so that only check-ins can wake anybody.
fn quiet() -> Night {
    let mut night = Night::working();
    night.call(W1, "job", json!({ "action": "follow", "pid": 7, "timeout": "3d" })).unwrap();
    night.rest(W1);
    night
}

#[test]
fn a_check_in_with_the_users_prompt_always_wakes_and_a_new_cadence_keeps_the_prompt() {
    let mut night = quiet();
    night.checkin(json!({ "action": "add", "every": "3h", "prompt": "Is the loss falling?" })).unwrap();
    night.checkin(json!({ "action": "set", "id": "c2", "every": "2h" })).unwrap();
    night.wait("119m");
    assert!(!night.has_wake(BOSS));
    night.wait("1m");
    assert_has(night.turn(BOSS), "> Is the loss falling?");
}

#[test]
fn the_supervisor_edits_the_default_and_its_own_and_never_the_users() {
    let mut night = quiet();
    night.checkin(json!({ "action": "add", "every": "3h" })).unwrap();
    night
        .call(BOSS, "checkin", json!({ "action": "add", "every": "3h", "prompt": "Say all is well." }))
        .unwrap();
    assert_eq!(night.status().checkins[2].prompt, None);
    for action in ["set", "pause", "resume", "remove"] {
        let mut edit =
            |id| night.call(BOSS, "checkin", json!({ "action": action, "id": id, "every": "20m" })).is_ok();
        assert_eq!([edit("c1"), edit("c2"), edit("c3")], [action == "set", false, true], "{action}");
    }
    assert!(night.call(BOSS, "checkin", json!({ "action": "set", "every": "59s" })).is_err());
    assert_eq!(
        night.status().checkins.iter().map(|checkin| &checkin.every).collect::<Vec<_>>(),
        ["20m", "3h"]
    );
}

#[test]
fn a_paused_check_in_survives_a_restart_and_stays_silent_until_it_is_resumed() {
    let mut night = quiet();
    night.checkin(json!({ "action": "add", "every": "0 * * * *", "prompt": "Look." })).unwrap();
    night.checkin(json!({ "action": "pause", "id": "c2" })).unwrap();
    night.restart_daemon();
    night.wait("5h");
    assert!(!night.has_wake(BOSS) && night.status().checkins[1].paused);

    night.checkin(json!({ "action": "resume", "id": "c2" })).unwrap();
    night.wait("1h");
    assert_has(night.turn(BOSS), "> Look.");
}

#[test]
fn a_single_check_in_fires_once_and_is_gone() {
    for edit in [json!({ "every": "03:00" }), json!({ "every": "5h", "once": true })] {
        let mut night = quiet();
        night.checkin(json!({ "action": "add", "every": edit["every"], "once": edit["once"] == true, "prompt": "Look." })).unwrap();
        night.wait("4h59m");
        assert!(!night.has_wake(BOSS));
        night.wait("1m");
        night.turn(BOSS);
        assert_eq!(night.status().checkins.len(), 1);
    }
}

#[test]
fn after_a_suspend_each_fires_once_and_they_come_as_one() {
    let mut night = quiet();
    night.checkin(json!({ "action": "add", "every": "10m", "prompt": "First." })).unwrap();
    night.checkin(json!({ "action": "add", "every": "*/15 * * * *", "prompt": "Second." })).unwrap();
    night.clock.now += SignedDuration::from_hours(7);
    night.step(Event::ClockJumped(SignedDuration::from_hours(7)));

    let wake = night.turn(BOSS);
    assert_eq!(["Check-in.", "First.", "Second."].map(|words| wake.matches(words).count()), [1, 1, 1]);
    night.rest(BOSS);
    night.wait("9m");
    assert!(!night.has_wake(BOSS));
    night.wait("1m");
    assert_has(night.turn(BOSS), "First.");
}

#[test]
fn check_in_now_wakes_the_supervisor_whether_or_not_anything_is_new() {
    let mut night = quiet();
    night.checkin(json!({ "action": "now" })).unwrap();
    assert_has(night.turn(BOSS), "Check-in.");
    assert!(Night::planning(PLAN).checkin(json!({ "action": "now" })).is_err());
}

#[test]
fn a_cadence_that_was_set_by_hand_ends_with_its_plan() {
    let mut night = Night::working();
    assert_has(
        night.checkin(json!({ "action": "set", "every": "5m" })).unwrap(),
        "holds for the present plan",
    );
    assert_has(night.checkin(json!({ "action": "now" })).unwrap(), "looks at the work now");
    assert_eq!(night.status().checkins[0].every, "5m");
    night.user(Act::Clear).unwrap();
    assert_eq!(night.status().checkins[0].every, "1h");
}
