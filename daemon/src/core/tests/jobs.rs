use vigil_protocol::JobId;

use super::*;

const J1: JobId = JobId(1);

fn run(timeout: &str) -> Value {
    json!({ "action": "run", "command": "make model", "timeout": timeout })
}

fn waiting(timeout: &str) -> Night {
    let mut night = Night::working();
    assert_has(night.call(W1, "job", run(timeout)).unwrap(), "j1 is running");
    night.rest(W1);
    night
}

fn prints_for(night: &mut Night, hours: u32) {
    for _ in 0..hours * 12 {
        night.wait("5m");
        night.step(Event::Job { id: J1, news: JobNews::Output { tail: "epoch 3".into() } });
    }
}

fn ends(night: &mut Night) {
    let news = JobNews::Ended {
        exit_code: Some(3),
        ending: "exited with status 3".into(),
        tail: "out of memory".into(),
    };
    night.step(Event::Job { id: J1, news });
}

#[test]
fn eight_hours_on_a_healthy_job_make_no_model_request_and_its_end_makes_one() {
    let mut night = waiting("12h");
    prints_for(&mut night, 8);
    assert!(night.mail.is_empty());
    assert_eq!((night.stands(1), night.logged("checkin")), ("active, on job".into(), 8));

    ends(&mut night);
    ends(&mut night);
    assert_eq!(night.mail[&W1].len(), 1);
    let wake = night.turn(W1);
    assert!(wake.contains("exited with status 3") && wake.contains("out of memory") && !night.has_wake(BOSS));
}

#[test]
fn a_job_is_refused_before_ready_and_runs_after_it() {
    let mut night = Night::planning(PLAN);
    assert_has(night.call(BOSS, "job", run("1h")).unwrap_err(), "has not said Ready");
    night.approve(PLAN, None).unwrap();
    night.call(BOSS, "job", run("1h")).unwrap();
}

#[test]
fn a_log_that_stalls_wakes_the_owner_once_and_the_wait_goes_on() {
    let mut night = waiting("12h");
    prints_for(&mut night, 1);
    night.wait("19m");
    assert!(!night.has_wake(W1));
    night.wait("1m");
    assert_has(night.turn(W1), "has written nothing for 20m");
    night.rest(W1);
    night.wait("5h");
    assert_eq!((night.has_wake(W1), night.stands(1)), (false, "active, on job".into()));
}

#[test]
fn a_job_past_its_timeout_runs_on_and_is_no_reason_to_wait_unless_it_is_followed_again() {
    for (followed, stands) in [(true, "active, on job"), (false, "active, on worker")] {
        let mut night = waiting("1h");
        prints_for(&mut night, 1);
        assert_has(night.turn(W1), "past its timeout");
        if followed {
            night.call(W1, "job", json!({ "action": "follow", "id": "j1", "timeout": "1h" })).unwrap();
        }
        night.rest(W1);
        assert_eq!(night.stands(1), stands);
        assert!(!night.effects.contains(&Effect::CancelJob { id: J1 }));
    }
}

#[test]
fn a_worker_that_died_in_its_sleep_is_resumed_only_when_its_job_ends() {
    let mut night = waiting("12h");
    night.step(Event::HostGone { agent: W1, run: night.state.agents[&W1].process.run });
    prints_for(&mut night, 2);
    assert_eq!(night.launches(W1), 1);
    ends(&mut night);
    assert_has(night.turn(W1), "out of memory");
}

#[test]
fn a_replacement_worker_inherits_the_goals_job_and_another_goals_worker_cannot_touch_it() {
    let cancel = || json!({ "action": "cancel", "id": "j1" });
    for (goal, inherits) in [("g1", true), ("g2", false)] {
        let mut night = waiting("12h");
        night.call(BOSS, "stop_worker", json!({ "worker": "w1" })).unwrap();
        night.open(goal).unwrap();
        assert_eq!(night.call(W2, "job", cancel()).is_ok(), inherits);
    }
}

#[test]
fn the_owner_hears_when_the_user_cancels_its_job() {
    let mut night = waiting("12h");
    night.user(Act::CancelJob(J1)).unwrap();
    assert_has(night.turn(W1), "was cancelled by the user");
    assert!(night.user(Act::CancelJob(J1)).is_err());
}

#[test]
fn a_supervisor_may_wait_on_a_job_of_its_own_before_it_signs() {
    let mut night = Night::passed();
    night.call(BOSS, "job", run("12h")).unwrap();
    night.rest(BOSS);
    prints_for(&mut night, 2);
    assert_eq!((night.has_wake(BOSS), night.stands(1)), (false, "claimed, on job".into()));
    ends(&mut night);
    assert_has(night.turn(BOSS), "out of memory");
}

#[test]
fn polling_by_way_of_short_jobs_ends_on_a_question() {
    let mut night = Night::working();
    assert_eq!((0..150).filter(|_| night.call(W1, "job", run("1m")).is_ok()).count(), 100);
    assert_eq!((night.stands(1), night.status().questions.len()), ("parked, on human".into(), 1));
}

#[test]
fn a_queue_is_no_stall_and_an_engine_that_does_not_answer_is_no_ending() {
    let mut night = Night::working();
    night.call(W1, "job", json!({ "action": "run", "command": "make model", "engine": "slurm" })).unwrap();
    night.rest(W1);
    night.wait("3h");
    assert_eq!((night.has_wake(W1), night.stands(1)), (false, "active, on job".into()));

    night.step(Event::Job { id: J1, news: JobNews::CouldNotTell { cause: "it is down".into() } });
    night.wait("20m");
    assert_has(night.turn(W1), "do not submit it again");
    assert!(night.status().jobs[0].is_live());
}

#[test]
fn a_job_that_could_not_be_cancelled_is_live_again_and_the_user_is_told() {
    let mut night = waiting("12h");
    night.user(Act::CancelJob(J1)).unwrap();
    night.step(Event::Job { id: J1, news: JobNews::NotCancelled { cause: "it is down".into() } });
    assert!(night.status().jobs[0].is_live() && night.notices()[0].contains("may still run"));
}
