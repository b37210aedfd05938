//! Measured goals: what decides a round, what ends the rounds, and where the reported gain comes from.

use vigil_protocol::{measure::RoundVerdict::*, proof::Outcome};

use super::*;
use crate::core::{Reading, Readings, Restore, Source};

pub(super) const FAST: &str = "\
- [ ] goal: Export faster
  - measure: `make bench`
  - lower: ms
  - keep: `make test`
";

type Run = Result<Reading, CheckRun>;

pub(super) fn ms(value: f64) -> Run {
    Ok(Reading {
        numbers: [("ms".into(), value), ("rss".into(), 100.0)].into(),
        seconds: 1.0,
        ..Reading::default()
    })
}

fn with(value: f64, change: impl Fn(&mut Reading)) -> Run {
    ms(value).map(|mut reading| {
        change(&mut reading);
        reading
    })
}

impl Night {
    /// Its benchmark gives 100 every time, and w1 is in its first turn.
    fn searching(fields: &str) -> Self {
        Self::searching_from(fields, |_| ms(100.0))
    }

    fn searching_from(fields: &str, mut first: impl FnMut(usize) -> Run) -> Self {
        let (plan, mut count) = (format!("{FAST}{fields}"), 0..);
        let mut night = Self::planning(&plan);
        night.approve(&plan, None).unwrap();
        night.runs(|| first(count.next().unwrap()), || unreachable!());
        night.turn(BOSS);
        night.open("g1").unwrap();
        night.rest(BOSS);
        night.turn(W1);
        night
    }

    /// Ends each run of a benchmark that is asked for, and returns how many there were.
    pub(super) fn runs(&mut self, mut old: impl FnMut() -> Run, mut new: impl FnMut() -> Run) -> usize {
        let mut count = 0;
        while let Some(index) = self.pending.iter().position(|effect| matches!(effect, Effect::Measure(_))) {
            let Some(Effect::Measure(runs)) = self.pending.remove(index) else { unreachable!() };
            let readings = Readings { old: runs.old.map(|_| old()), new: runs.new.map(|_| new()) };
            count += usize::from(readings.old.is_some()) + usize::from(readings.new.is_some());
            self.step(Event::Measured { goal: runs.goal, number: runs.number, runs: Ok(readings) });
        }
        count
    }

    fn claims_an_idea(&mut self) {
        self.diff += 1;
        self.call(
            W1,
            "report",
            json!({ "kind": "done", "summary": format!("Idea {}: ms is now 1", self.diff) }),
        )
        .unwrap();
        self.rest(W1);
    }

    /// The best so far gives `old` in each run, and w1's next idea gives `new`. Returns what w1 then hears.
    fn round(&mut self, old: f64, new: Run) -> String {
        self.claims_an_idea();
        self.checks_pass();
        self.runs(|| ms(old), || new.clone());
        if self.has_wake(W1) { self.turn(W1) } else { String::new() }
    }

    fn verdicts(&self) -> Vec<vigil_protocol::measure::RoundVerdict> {
        self.goal(1).rounds.iter().map(|round| round.verdict).collect()
    }

    fn last_restore(&self) -> &Restore {
        self.effects
            .iter()
            .rev()
            .find_map(|effect| if let Effect::Restore(what) = effect { Some(what) } else { None })
            .unwrap()
    }
}

#[test]
fn no_worker_starts_until_the_noise_is_known_and_a_benchmark_that_fails_is_a_question() {
    for works in [true, false] {
        let mut night = Night::planning(FAST);
        night.approve(FAST, None).unwrap();
        assert!(!night.has_wake(BOSS));
        let mut values = [99.0, 101.0].into_iter().cycle();
        let runs = night.runs(
            || if works { ms(values.next().unwrap()) } else { Err(CheckRun::default()) },
            || unreachable!(),
        );
        assert_eq!(
            (runs, &*night.stands(1)),
            if works { (6, "open, on supervisor") } else { (1, "parked, on human") }
        );
        if let Some(outlook) = night.goal(1).aim.unwrap().outlook {
            assert_has(
                outlook,
                "ms starts at 100, with noise of about 2.52, so a gain of about 5.04 (5.0%) or more will show",
            );
        }
    }
}

#[test]
fn only_vigils_own_runs_decide_a_round_and_none_wakes_the_supervisor() {
    let mut night = Night::searching("  - until: 4 rounds\n");
    assert_has(night.round(100.0, ms(0.0)), "Round 1 of g1 is kept at 0");
    assert_has(night.round(0.0, ms(0.0)), "Round 2 of g1 is dropped at 0");
    assert_eq!(night.last_restore().to.as_deref(), Some("claimed-1"));
    night.restart_daemon();
    night.round(0.0, ms(-5.0));
    assert!(!night.has_wake(BOSS));
    night.round(-5.0, Err(CheckRun { ending: "did not finish in 30m".into(), ..CheckRun::default() }));
    assert_eq!(night.verdicts(), [Kept, Dropped, Kept, Invalid]);

    // What is reported comes from other runs than those.
    night.checks_pass();
    assert_eq!(night.runs(|| ms(100.0), || ms(70.0)), 4);
    assert_has(night.turn(BOSS), "ms went from 100 to 70, a gain of 30 (30.0%)");
    assert_has(night.complete("g1").unwrap(), "A fresh reviewer now judges");
    assert_has(night.turn(AgentName::Reviewer(1)), "it may special-case its inputs");
}

#[test]
fn a_lucky_run_is_not_kept_and_never_becomes_the_bar() {
    for (rule, later, verdict) in
        [("careful", 100.0, Dropped), ("careful", 90.0, Kept), ("fast", 100.0, Kept)]
    {
        let mut night =
            Night::searching_from(&format!("  - rule: {rule}\n"), |run| ms(100.0 + (run % 2) as f64));
        night.claims_an_idea();
        night.checks_pass();
        let mut values = [80.0].into_iter().chain(std::iter::repeat(later));
        night.runs(|| ms(100.0), || ms(values.next().unwrap()));
        night.turn(W1);
        night.round(later, ms(later - 5.0));
        assert_eq!(night.verdicts(), [verdict, Kept], "{rule}");
    }
}

#[test]
fn each_way_of_cheating_makes_a_round_invalid_where_its_honest_twin_is_kept() {
    type Cheat = (fn(&mut CheckFacts), Run, &'static str);
    let cheats: [Cheat; 7] = [
        (|_| {}, ms(50.0), "kept at 50"),
        (|_| {}, ms(99.5), "dropped"),
        (|facts| facts.failure = Some(failure("wrong answer")), ms(50.0), "wrong answer"),
        (
            |facts| facts.benchmark = vec!["bench.py".into()],
            ms(50.0),
            "invalid, since it changes what is protected: bench.py",
        ),
        (|facts| facts.only_seeds = true, ms(50.0), "invalid, since it changes only a random seed"),
        (|_| {}, with(50.0, |run| run.repeats = true), "gave different values under one name"),
        (
            |_| {},
            with(50.0, |run| _ = run.numbers.insert("rss".into(), 201.0)),
            "rss = 201, against the guard rss <= 200",
        ),
    ];
    for (cheat, run, words) in cheats {
        let mut night = Night::searching("  - guard: rss <= 200\n  - min gain: 1%\n");
        night.claims_an_idea();
        night.check_ends(cheat);
        night.runs(|| ms(100.0), || run.clone());
        assert_has(night.turn(W1), words);
    }
}

#[test]
fn the_same_change_is_not_measured_twice() {
    let mut night = Night::searching("");
    night.round(100.0, ms(100.0));
    night.diff -= 1;
    assert_has(night.round(100.0, ms(50.0)), "it is the same code as round 1");
}

#[test]
fn hidden_checks_run_only_on_what_wins_and_the_worker_hears_nothing_of_them() {
    for passes in [true, false] {
        let mut night = Night::searching("  - hidden: `make held-out`\n");
        night.round(100.0, ms(100.0));
        night.round(100.0, ms(50.0));
        let run =
            CheckRun { command: "make held-out".into(), output: "wanted 417".into(), ..CheckRun::default() };
        night.check_ends(|facts| facts.failure = (!passes).then_some(Setback::Hidden { run }));
        let commands = night.effects.iter().filter_map(|effect| {
            if let Effect::Check(check) = effect { check.terms.commands().last() } else { None }
        });
        assert!(commands.eq(["make test", "make test", "make held-out"]));
        let heard = night.turn(W1);
        assert!(!heard.contains("held-out") && !heard.contains("417") && !night.has_wake(BOSS), "{heard}");
        assert_eq!(night.verdicts()[1], if passes { Kept } else { Invalid });
    }
}

#[test]
fn a_failure_of_the_best_so_far_is_no_verdict_on_the_candidate() {
    let mut night = Night::searching_from("", |run| ms(100.0 + (run % 2) as f64));
    night.claims_an_idea();
    night.checks_pass();
    assert_eq!(night.runs(|| Err(CheckRun::default()), || ms(50.0)), 6);
    assert_eq!(night.verdicts(), []);
    assert_has(night.turn(BOSS), "the checks gave no verdict");
}

#[test]
fn what_may_mislead_about_the_gain_is_a_doubt() {
    type Case = (fn(&mut CheckFacts), Run, Option<&'static str>);
    let cases: [Case; 5] = [
        (|_| {}, ms(50.0), None),
        (|_| {}, ms(10.0), Some("five times better")),
        (|_| {}, ms(100.0), Some("do not show a gain")),
        (|_| {}, with(50.0, |run| run.left_running = true), Some("still running")),
        (|facts| facts.clock_patches = vec!["time.time = f".into()], ms(50.0), Some("meddles with a clock")),
    ];
    for (facts, run, doubt) in cases {
        let mut night = Night::searching("  - until: ms <= 60\n");
        night.round(100.0, ms(50.0));
        night.check_ends(facts);
        night.runs(|| ms(100.0), || run.clone());
        let wake = night.turn(BOSS);
        assert_eq!(wake.contains("the number may mislead"), doubt.is_some(), "{wake}");
        doubt.into_iter().for_each(|doubt| assert_has(&wake, doubt));
    }
}

#[test]
fn a_plateau_wakes_the_supervisor_and_no_gain_is_a_negative_result() {
    let mut night = Night::searching("");
    for _ in 0..8 {
        assert!(!night.has_wake(BOSS));
        night.round(100.0, ms(100.0));
    }
    assert_has(night.turn(BOSS), "8, dropped at 100: Idea 8");
    night.call(BOSS, "end_rounds", json!({ "goal": "g1" })).unwrap();
    night.rest(BOSS);
    night.check_ends(|facts| facts.record.diffstat.clear());
    assert_has(night.turn(BOSS), "In 8 rounds, no idea was kept");
    night.complete("g1").unwrap();
    let report = night.state.report(night.now()).unwrap();
    assert_eq!((report.goals[0].outcome, &report.goals[0].status.gain), (Some(Outcome::Negative), &None));
}

#[test]
fn three_plateaus_end_the_rounds_unless_the_plan_sets_a_limit() {
    for (until, ends) in [("", true), ("  - until: 30 rounds\n", false)] {
        let mut night = Night::searching(until);
        for round in 1..=24 {
            night.round(100.0, ms(100.0));
            if round % 8 == 0 && night.has_wake(BOSS) {
                night.turn(BOSS);
                night.call(BOSS, "send", json!({ "to": "w1", "text": "Try the parser." })).unwrap();
                night.rest(BOSS);
                night.turn(W1);
            }
        }
        assert_eq!(night.goal(1).aim.unwrap().ended.is_some(), ends);
    }
}

#[test]
fn a_fresh_worker_gets_the_ledger_and_a_long_one_stays_bounded() {
    let mut night = Night::searching("  - until: 500 rounds\n");
    let mut lengths = Vec::new();
    for round in 1..=400 {
        night.round(1000.0, ms(100.0 - f64::from(round / 4)));
        lengths
            .extend([300, 400].contains(&round).then(|| night.state.assignment(GoalId(1)).to_string().len()));
    }
    assert!(lengths[1] < lengths[0] + 100, "{lengths:?}");
    night.call(BOSS, "stop_worker", json!({ "worker": "w1" })).unwrap();
    night.open("g1").unwrap();
    assert_has(night.turn(W2), "399, dropped at 1: Idea 399");
}

#[test]
fn time_a_budget_and_the_users_word_each_end_the_rounds_with_the_best_and_not_the_idea_in_hand() {
    let endings: [fn(&mut Night); 3] = [
        |night| night.wait("5m"),
        |night| {
            let tokens = Some(night.state.spend().tokens.try_into().ok());
            night.user(Act::SetBudget(BudgetEdit { tokens, ..BudgetEdit::default() })).unwrap();
        },
        |night| drop(night.user(Act::Accept(ruling(1))).unwrap()),
    ];
    for ends in endings {
        let mut night = Night::searching("  - until: 5m\n");
        night.round(100.0, ms(50.0));
        ends(&mut night);
        assert!(!night.state.agents[&W1].is_launched());
        assert_eq!(
            (night.last_restore().to.as_deref(), &night.last_restore().round),
            (Some("claimed-1"), &None)
        );
        night.checks_pass();
        night.runs(|| ms(100.0), || ms(50.0));
        assert_eq!(night.goal(1).gain.unwrap().to, 50.0);
    }
}

#[test]
fn rounds_stand_on_one_result_and_the_gain_is_measured_on_the_latest() {
    let mut night = Night::searching("  - until: 2 rounds\n");
    night.round(100.0, ms(50.0));
    night.syncs();
    night.round(50.0, ms(60.0));
    night.checks_pass();
    let tips = night
        .effects
        .iter()
        .filter_map(|effect| if let Effect::Check(check) = effect { check.footing.as_ref() } else { None });
    let tip = night.state.result.tip.clone().unwrap();
    assert!(tips.map(|footing| &*footing.tip).eq(["base", "base", &tip]) && tip != "base");
}

#[test]
fn a_number_that_comes_in_another_form_than_at_first_is_the_codes_own() {
    for (source, verdict) in [(Source::Named, Kept), (Source::Metric, Invalid)] {
        let from = |value, source| with(value, |reading| reading.sources = vec![source]);
        let mut night = Night::searching_from("", |_| from(100.0, Source::Named));
        night.round(100.0, from(1.0, source));
        assert_eq!(night.verdicts(), [verdict]);
    }
}

#[test]
fn only_what_every_first_run_made_anew_is_the_benchmarks_own() {
    let made = |run| vec!["/tmp/own".into(), format!("/tmp/other{run}").into()];
    let mut night = Night::searching_from("", |run| with(100.0, |reading| reading.made = made(run)));
    night.claims_an_idea();
    night.checks_pass();
    let Effect::Measure(runs) = night.take(|effect| matches!(effect, Effect::Measure(_))) else {
        unreachable!()
    };
    assert_eq!(runs.spared, [std::path::Path::new("/tmp/own")]);
}

#[test]
fn a_goal_that_starts_at_its_target_has_no_rounds() {
    for (target, ended) in [(100, true), (99, false)] {
        let plan = format!("{FAST}  - until: ms <= {target}\n");
        let mut night = Night::planning(&plan);
        night.approve(&plan, None).unwrap();
        night.runs(|| ms(100.0), || unreachable!());
        assert_eq!(night.goal(1).aim.unwrap().ended.is_some(), ended);
    }
}

fn claiming_under_a_new_benchmark() -> Night {
    let mut night = Night::searching("");
    night.round(100.0, ms(50.0));
    let plan = FAST.replace("make bench", "make bench2");
    night.save(&plan);
    night.approve(&plan, None).unwrap();
    night.runs(|| ms(10.0), || unreachable!());
    night.claims_an_idea();
    night
}

#[test]
fn under_a_new_benchmark_the_best_is_put_on_the_result_as_it_now_is() {
    let mut night = claiming_under_a_new_benchmark();
    let remerges = |night: &Night| {
        night.pending.iter().any(|effect| matches!(effect, Effect::Check(check) if check.commit.is_some()))
    };
    assert!(remerges(&night));
    night.checks_pass();
    assert!(!remerges(&night));
    night.checks_pass();
    night.runs(|| ms(5.0), || ms(7.0));
    assert_eq!(night.verdicts(), [Kept, Dropped]);
}

#[test]
fn a_check_of_the_best_with_no_verdict_keeps_it_and_one_that_fails_does_not() {
    for (setback, is_kept) in
        [(Setback::NoVerdict { cause: "git is late".into() }, true), (failure("red"), false)]
    {
        let mut night = claiming_under_a_new_benchmark();
        night.check_meets(setback);
        assert_eq!(!json!(night.state.goals[0].search)["best"].is_null(), is_kept);
    }
}
