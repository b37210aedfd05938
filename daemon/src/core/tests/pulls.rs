//! Publishing, and following a pull request to green.

use vigil_protocol::forge::{Checks, Comment, Feedback, PullState};

use super::*;
use crate::core::{Author, Fetched, Push, PushOutcome, Remark, Seen, Watch, pull::Opening, result::Request};

const ONE_GOAL: &str = "# Night\n1. [ ] goal: Parse dates\n   - verify: `make dates`\n";

impl Night {
    fn finished(plan: &str) -> Self {
        let mut night = Self::working_on(plan);
        night.proves(W1);
        night.complete("g1").unwrap();
        night.rest(W1);
        night.call(BOSS, "finish_plan", json!({ "summary": "Done." })).unwrap();
        night.rest(BOSS);
        night
    }

    fn published() -> (Self, Push) {
        let mut night = Self::finished(ONE_GOAL);
        night.user(Act::Publish { goals: Vec::new(), each: false, target: target() }).unwrap();
        let push = night.pushes(None);
        (night, push)
    }

    fn fetches(&mut self, found: Option<&str>) {
        self.fetches_rewritten(found, false);
    }

    fn fetches_rewritten(&mut self, found: Option<&str>, is_rewritten: bool) {
        let Effect::Fetch { number, branch, .. } = self.take(|effect| matches!(effect, Effect::Fetch { .. }))
        else {
            unreachable!()
        };
        let branches = found.map(|commit| (branch, commit.into())).into_iter().collect();
        self.step(Event::Fetched {
            number,
            found: Ok(Fetched { target: target(), base: "upstream".into(), branches, is_rewritten }),
        });
    }

    /// The remote has its branch at `found`, and all goes well.
    fn pushes(&mut self, found: Option<&str>) -> Push {
        self.fetches(found);
        self.build_ends(&[]);
        let Effect::Push { number, push } = self.take(|effect| matches!(effect, Effect::Push { .. })) else {
            unreachable!()
        };
        self.step(Event::Pushed {
            number,
            outcome: Ok(PushOutcome::Open(Opening { number: 1, url: "url".into() })),
        });
        *push
    }

    /// Waits for its next look at the forge.
    fn looks(&mut self) -> (u32, Vec<Watch>) {
        let is_a_look = |effect: &Effect| matches!(effect, Effect::Follow { .. });
        while !self.pending.iter().any(is_a_look) {
            self.wait("30s");
        }
        let Effect::Follow { number, pulls, .. } = self.take(is_a_look) else { unreachable!() };
        (number, pulls)
    }

    fn sees(&mut self, head: &str, checks: Checks, remarks: &[(&str, Author)]) {
        let (number, pulls) = self.looks();
        let remark = |&(text, author): &(&str, Author)| Remark {
            id: text.into(),
            name: "ada".into(),
            author,
            comment: Comment { text: text.into(), ..Comment::default() },
        };
        let failures = Vec::from_iter(
            (checks == Checks::Failing).then(|| Feedback::Ci { check: "ci".into(), log: "the log".into() }),
        );
        let seen = Seen {
            head: head.into(),
            checks,
            failures,
            remarks: remarks.iter().map(remark).collect(),
            ..Seen::default()
        };
        self.step(Event::Followed { number, found: Ok(vec![(pulls[0].pull, seen)]) });
    }

    /// A new worker has g1 done again. Returns what it was told.
    fn mends(&mut self) -> String {
        self.turn(BOSS);
        self.open("g1").unwrap();
        let worker = AgentName::Worker(self.state.counters.worker);
        let told = self.turn(worker);
        self.proves(worker);
        self.complete("g1").unwrap();
        self.rest(worker);
        self.call(BOSS, "finish_plan", json!({ "summary": "Done." })).unwrap();
        self.rest(BOSS);
        told
    }

    fn has_touched_the_forge(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Fetch { .. }))
    }
}

#[test]
fn a_night_publishes_by_itself_only_if_ready_approved_that() {
    let setting = "[forge]\npublish = 'plan'";
    assert!(
        Night::finished(&format!("{ONE_GOAL}## Settings\n```toml\n{setting}\n```\n")).has_touched_the_forge()
    );
    let mut night = Night::finished(ONE_GOAL);
    night.configure(setting);
    assert!(!night.has_touched_the_forge() && night.state.has_proposal());
}

#[test]
fn a_goal_that_fails_on_the_forges_base_is_not_pushed_and_stays_done() {
    let mut night = Night::finished(ONE_GOAL);
    night.user(Act::Publish { goals: Vec::new(), each: false, target: target() }).unwrap();
    night.fetches(None);
    night.build_ends(&[(1, failure("2 tests failed"))]);
    assert!(
        !night.effects.iter().any(|effect| matches!(effect, Effect::Push { .. }))
            && !night.state.is_publishing()
    );
    assert_has(night.state.unpublished().next().unwrap().1, "2 tests failed");
    assert_eq!(night.stands(1), "done");
}

#[test]
fn waiting_on_the_forge_wakes_nobody_and_ends_in_a_question() {
    let (mut night, push) = Night::published();
    while night.status().questions.is_empty() {
        assert!(night.state.is_moving());
        night.sees(&push.commit, Checks::Pending, &[]);
    }
    assert_has(&night.status().questions[0].text, "no verdict after 3h");
    assert!(!night.has_wake(BOSS) && !night.state.is_moving());
}

#[test]
fn checks_get_a_few_polls_to_begin_and_later_ones_still_count() {
    for (looks, is_awaited) in [(1, true), (5, false)] {
        let (mut night, push) = Night::published();
        (0..looks).for_each(|_| night.sees(&push.commit, Checks::None, &[]));
        assert_eq!(night.state.is_moving(), is_awaited);
        night.sees(&push.commit, Checks::Failing, &[]);
        assert_has(night.mends(), "the log");
    }
}

#[test]
fn only_a_writers_comment_reaches_a_worker_and_only_once() {
    for (author, is_heard) in [(Author::Writer, true), (Author::Stranger, false), (Author::Bot, false)] {
        let (mut night, push) = Night::published();
        night.sees(&push.commit, Checks::Passing, &[("Rename it.", author)]);
        assert_eq!(night.has_wake(BOSS), is_heard);
        if is_heard {
            assert_has(night.mends(), "The maintainer `ada` comments:\n> Rename it.");
            let push = night.pushes(Some(&push.commit));
            night.sees(&push.commit, Checks::Passing, &[("Rename it.", author)]);
        }
        assert_eq!(night.stands(1), "done");
    }
}

#[test]
fn checks_that_stay_red_go_to_a_worker_three_times_and_an_old_commits_never() {
    let (mut night, mut push) = Night::published();
    for _ in 0..3 {
        night.sees(&push.commit, Checks::Failing, &[]);
        assert_has(night.mends(), "the log");
        let old = push.commit;
        push = night.pushes(Some(&old));
        night.sees(&old, Checks::Failing, &[]);
        assert_eq!(night.stands(1), "done");
    }
    night.sees(&push.commit, Checks::Failing, &[]);
    assert_eq!((night.stands(1), night.status().questions.len()), ("done".into(), 1));
    night.answer(1, "1").unwrap();
    night.sees(&push.commit, Checks::Failing, &[]);
    assert_has(night.stands(1), "open");
}

#[test]
fn a_round_waits_for_a_budget_that_is_used_up() {
    let (mut night, push) = Night::published();
    night
        .user(Act::SetBudget(BudgetEdit {
            tokens: Some(Some(1.try_into().unwrap())),
            ..BudgetEdit::default()
        }))
        .unwrap();
    night.sees(&push.commit, Checks::Failing, &[]);
    assert_eq!(night.stands(1), "open, on human");
}

#[test]
fn a_push_replaces_vigils_own_commit_and_goes_on_top_of_anybody_elses() {
    for is_theirs in [false, true] {
        let (mut night, push) = Night::published();
        night.sees(&push.commit, Checks::Failing, &[]);
        night.mends();
        let found = if is_theirs { "theirs" } else { &push.commit };
        assert_eq!(night.pushes(Some(found)).found.as_deref(), Some(found));
        let onto = night
            .effects
            .iter()
            .rev()
            .find_map(|effect| if let Effect::Build(build) = effect { build.onto.clone() } else { None });
        assert_eq!(onto.unwrap(), if is_theirs { "theirs" } else { "upstream" });
    }
}

#[test]
fn a_branch_of_the_same_name_that_is_there_already_is_left_alone() {
    let mut night = Night::finished(ONE_GOAL);
    night.user(Act::Publish { goals: Vec::new(), each: false, target: target() }).unwrap();
    let push = night.pushes(Some("theirs"));
    assert_eq!((&*push.branch, push.found), ("vigil/night-2", None));
}

#[test]
fn one_that_is_merged_is_followed_no_further() {
    let (mut night, _) = Night::published();
    night.wait("30s");
    let Effect::Follow { number, pulls, .. } = night.take(|effect| matches!(effect, Effect::Follow { .. }))
    else {
        unreachable!()
    };
    night.step(Event::Followed {
        number,
        found: Ok(vec![(pulls[0].pull, Seen { state: PullState::Merged, ..Seen::default() })]),
    });
    night.wait("1h");
    assert_eq!(night.state.next_deadline(), None);
    assert!(!night.pending.iter().any(|effect| matches!(effect, Effect::Follow { .. })));
    assert_has(
        night.user(Act::Publish { goals: Vec::new(), each: false, target: target() }).unwrap_err().cause,
        "has not merged",
    );
}

#[test]
fn a_branch_that_somebody_has_rewritten_is_not_pushed_to_unasked() {
    for is_rewound in [false, true] {
        let (mut night, first) = Night::published();
        night.sees(&first.commit, Checks::Failing, &[]);
        night.mends();
        let second = night.pushes(Some(&first.commit));
        night.sees(&second.commit, Checks::Failing, &[]);
        night.mends();
        night.fetches_rewritten(Some(if is_rewound { &first.commit } else { &second.commit }), is_rewound);
        assert_eq!(night.status().questions.len(), usize::from(is_rewound));
        if is_rewound {
            night.answer(1, "1").unwrap();
            night.fetches_rewritten(Some(&first.commit), true);
            let Effect::Build(build) = night.take(|effect| matches!(effect, Effect::Build(_))) else {
                unreachable!()
            };
            assert_eq!(build.onto, Some(first.commit));
        }
    }
}

impl Night {
    /// The forge says this of the first pull request, and of any other that it is green.
    fn sees_first(&mut self, first: Seen) {
        let (number, pulls) = self.looks();
        let all =
            [first].into_iter().chain(std::iter::repeat(Seen { checks: Checks::Passing, ..Seen::default() }));
        self.step(Event::Followed {
            number,
            found: Ok(pulls.iter().map(|watch| watch.pull).zip(all).collect()),
        });
    }

    fn stacked() -> Self {
        let mut night = Self::working_on(&format!(
            "{ONE_GOAL}2. [ ] goal: Print dates\n   - verify: `make print`\n   - after: 1\n"
        ));
        night.proves(W1);
        night.complete("g1").unwrap();
        night.open("g2").unwrap();
        night.proves(W2);
        night.complete("g2").unwrap();
        night.build_ends(&[]);
        night.user(Act::Publish { goals: Vec::new(), each: true, target: target() }).unwrap();
        (0..2).for_each(|_| drop(night.pushes(None)));
        night
    }
}

#[test]
fn a_hidden_check_is_said_to_pass_and_is_not_named() {
    for (field, what) in [("hidden", "A check that is not shown here"), ("verify", "`make dates`")] {
        let mut night = Night::finished(&ONE_GOAL.replace("verify", field));
        night.user(Act::Publish { goals: Vec::new(), each: false, target: target() }).unwrap();
        let proof = night.pushes(None).text.proof;
        assert_has(&proof, &format!("- {what} "));
        assert_eq!(proof.contains("make dates"), field == "verify");
    }
}

#[test]
fn a_goal_that_the_forge_has_merged_lands_here_too_only_if_it_is_named() {
    for (state, only, lands) in [
        (PullState::Open, vec![], true),
        (PullState::Merged, vec![], false),
        (PullState::Merged, vec![GoalId(1)], true),
    ] {
        let (mut night, _) = Night::published();
        night.sees_first(Seen { state, ..Seen::default() });
        night.user(Act::Result(Request::Land { onto: Some("mine".into()), only })).unwrap();
        night.build_ends(&[]);
        let refusal = night.state.result.answer.clone().unwrap().err();
        assert_eq!(refusal.is_some_and(|problem| problem.to_string().contains("git pull")), !lands);
    }
}

#[test]
fn a_scheduled_run_says_which_pull_request_it_stops_following() {
    for (state, is_told) in [(PullState::Open, true), (PullState::Merged, false)] {
        let (mut night, _) = Night::published();
        night.sees_first(Seen { state, ..Seen::default() });
        let id = night.schedules();
        night.step(Event::Repeated { id, approval: Ok(approval(PLAN)) });
        assert!(night.state.is_supervising());
        assert_eq!(night.notices().iter().any(|notice| notice.contains("no longer follows url")), is_told);
    }
}

#[test]
fn a_parent_that_is_closed_unmerged_enters_its_child_only_on_the_users_word() {
    for state in [PullState::Merged, PullState::Closed] {
        let mut night = Night::stacked();
        night.sees_first(Seen { state, ..Seen::default() });
        if state == PullState::Closed {
            assert!(night.pending.is_empty());
            assert_has(&night.status().questions[0].text, "which was closed");
            night.answer(1, "1").unwrap();
        }
        assert_eq!(night.pushes(None).text.proof.contains("make dates"), state == PullState::Closed);
    }
}

#[test]
fn one_that_cannot_be_read_ends_in_a_question_and_the_others_are_still_followed() {
    let mut night = Night::stacked();
    while night.status().questions.is_empty() {
        night.sees_first(Seen { unreadable: Some("404".into()), ..Seen::default() });
    }
    assert_eq!((night.status().questions.len(), night.status().pulls[1].checks), (1, Checks::Passing));
}

#[test]
fn one_that_was_closed_and_reopened_is_not_doubled() {
    for is_reopened in [false, true] {
        let (mut night, _) = Night::published();
        night.sees_first(Seen { state: PullState::Closed, ..Seen::default() });
        if is_reopened {
            night.step(Event::Reopened { pull: night.state.pulls.all[0].id });
        }
        night.user(Act::Publish { goals: Vec::new(), each: false, target: target() }).unwrap();
        assert_eq!(night.state.pulls.all.len(), if is_reopened { 1 } else { 2 });
    }
}
