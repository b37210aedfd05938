use vigil_protocol::allowance::Window;

use super::*;

/// With w1 at work, and 2,000 tokens and 20 cents spent between it and the supervisor.
fn budgeted(budget: &str) -> Night {
    Night::working_on(&format!("{PLAN}## Settings\n```\n[budget]\n{budget}\n```\n"))
}

fn spend(night: &mut Night, requests: usize) {
    (0..requests).for_each(|_| night.request(W1));
}

fn is_stopped(night: &Night) -> bool {
    night.status().agents.iter().all(|agent| agent.state.to_string() == "stopped")
}

#[test]
fn the_supervisor_is_warned_once_at_80_percent_and_all_work_stops_at_the_limit() {
    for budget in ["usd = 2", "tokens = 20_000"] {
        let mut night = budgeted(budget);
        spend(&mut night, 13);
        assert!(!night.has_wake(BOSS));
        spend(&mut night, 1);
        assert_has(night.turn(BOSS), "The budget is nearly used");
        night.rest(BOSS);

        spend(&mut night, 2);
        assert!(!is_stopped(&night) && !night.has_wake(BOSS));
        spend(&mut night, 1);
        night.wait("8h");
        assert!(is_stopped(&night));
        assert!(night.effects.iter().any(|effect| matches!(effect, Effect::Save { goal: GoalId(1), .. })));
        assert_eq!(
            (night.stands(1), night.notices().len(), night.launches(W1)),
            ("active, on human".into(), 1, 1)
        );
    }
}

#[test]
fn a_time_budget_ends_at_the_next_such_time_of_day() {
    let mut night = budgeted("until = '07:00'");
    night.call(W1, "job", json!({ "action": "follow", "pid": 7 })).unwrap();
    night.rest(W1);
    night.wait("7h11m");
    assert!(!night.has_wake(BOSS));
    night.wait("1m");
    assert_has(night.turn(BOSS), "of the time until 07:00");
    night.rest(BOSS);
    night.wait("1h47m");
    assert!(!is_stopped(&night));
    night.wait("1m");
    assert!(is_stopped(&night));
}

#[test]
fn only_a_higher_limit_resumes_the_night() {
    let raises: [fn(&mut Night) -> Answer; 2] = [
        |night| night.answer(1, "1"),
        |night| {
            night.user(Act::SetBudget(BudgetEdit { usd: Some("5".parse().ok()), ..BudgetEdit::default() }))
        },
    ];
    for raise in raises {
        let mut night = budgeted("usd = 1");
        spend(&mut night, 8);
        assert_has(night.answer(1, "yes, go on").unwrap_err().to_string(), "`vigil budget`");
        night.user(Act::Up { plan: PLAN_PATH.into() }).unwrap();
        night.user(Act::Send { to: W1, text: "Go on.".into() }).unwrap();
        assert_has(
            night.call(BOSS, "send", json!({ "to": "w1", "text": "Go on." })).unwrap_err(),
            "waits on the user's answer",
        );
        assert_eq!(night.launches(W1), 1);

        raise(&mut night).unwrap();
        assert_eq!((night.launches(W1), night.status().questions.len()), (2, 0));
    }
}

#[test]
fn a_config_edit_can_tighten_the_budget_and_can_only_propose_to_loosen_it() {
    let mut night = Night::working();
    let mut edit = |toml: &str| {
        night.configure(toml);
        (night.status().budget.usd, night.status().plan.unwrap().proposal)
    };
    assert_eq!(edit("[budget]\nusd = 10"), (Some(10.0), false));
    assert_eq!(edit("[budget]\nusd = 5"), (Some(5.0), false));
    assert_eq!(edit("[budget]\nusd = 50"), (Some(5.0), true));
    assert_eq!(edit(""), (Some(5.0), true));
    night.approve(PLAN, None).unwrap();
    assert_eq!(night.status().budget.usd, None);
}

fn switch(night: &mut Night, unpriced: bool) {
    night.from(
        W1,
        AgentEvent::ModelChanged { model: Model { name: "local/llama".into(), has_key: true, unpriced } },
    );
}

#[test]
fn a_model_with_no_price_is_asked_about_only_where_dollars_are_the_only_limit() {
    for (budget, unpriced, asked) in [
        ("usd = 2", true, true),
        ("usd = 2", false, false),
        ("usd = 2\ntokens = 900000", true, false),
        ("", true, false),
    ] {
        let mut night = budgeted(budget);
        assert_eq!(night.state.controls(W1).priced_only, budget == "usd = 2");
        switch(&mut night, unpriced);
        assert_eq!(
            (night.status().questions.len(), night.state.agents[&W1].is_up()),
            (usize::from(asked), !asked),
            "{budget}"
        );
    }
}

#[test]
fn a_model_that_turns_out_to_have_no_price_is_stopped_at_its_first_request() {
    for (usd, unpriced_tokens, questions) in [(0.1, 0, 0), (0.0, 2000, 1)] {
        let mut night = budgeted("usd = 2");
        night.from(
            W1,
            AgentEvent::Pulse {
                spend: Spend { requests: 2, tokens: 2000, cached_tokens: 0, usd, unpriced_tokens },
            },
        );
        assert_eq!(night.status().questions.len(), questions);
    }
}

#[test]
fn it_goes_on_under_a_limit_in_tokens_or_back_to_its_first_model() {
    for (answer, is_limited, model) in [("1", true, Some("local/llama")), ("2", false, None)] {
        let mut night = budgeted("usd = 2");
        switch(&mut night, true);
        assert_has(night.answer(1, "sure").unwrap_err().to_string(), "--tokens");
        night.wait("8h");
        assert_eq!(night.launches(W1), 1);
        night.answer(1, answer).unwrap();
        let status = night.status();
        assert_eq!(
            (status.questions.len(), status.budget.tokens.is_some(), night.launches(W1)),
            (0, is_limited, 2)
        );
        assert_eq!(night.state.agents[&W1].model.chosen.as_deref(), model);
    }
}

/// w1's provider says that this much of a window is used, until 01:00.
fn uses(night: &mut Night, minutes: u32, used: u8) {
    let window = Window { minutes, used: used.into(), resets: "2026-01-02T01:00:00Z".parse().unwrap() };
    night.from(W1, AgentEvent::Allowance { windows: vec![window] });
}

#[test]
fn at_the_quota_of_a_short_window_the_account_waits_for_the_reset_and_goes_on_once() {
    let mut night = budgeted("quota = 80");
    uses(&mut night, Window::FIVE_HOURS, 79);
    assert_eq!(night.stands(1), "active, on worker");
    uses(&mut night, Window::FIVE_HOURS, 80);
    night.wait("2h59m");
    assert_eq!((night.stands(1), night.launches(W1)), ("active, on limit".into(), 1));
    assert!(!night.has_wake(BOSS) && !night.has_wake(W1) && night.notices().is_empty());
    night.wait("1m");
    assert_eq!(night.launches(W1), 2);
    assert_has(night.turn(W1), "restarted");
    assert_eq!(night.stands(1), "active, on worker");
}

#[test]
fn a_higher_quota_ends_the_wait_and_a_message_of_the_users_is_answered_in_it() {
    let mut night = budgeted("quota = 80");
    uses(&mut night, Window::FIVE_HOURS, 85);
    night.user(Act::Send { to: BOSS, text: "How far are we?".into() }).unwrap();
    night.from(BOSS, AgentEvent::TurnStarted);
    assert!(night.state.agents[&BOSS].is_working());
    for (quota, launches) in [("85", 1), ("86%", 2)] {
        night
            .user(Act::SetBudget(BudgetEdit { quota: Some(quota.parse().ok()), ..BudgetEdit::default() }))
            .unwrap();
        assert_eq!(night.launches(W1), launches);
    }
}

#[test]
fn the_quota_of_the_week_asks_and_no_reset_answers_for_the_user() {
    for (more, minutes, wait, then) in [
        ("", Window::WEEK, "1h", Some(90)),
        ("", Window::WEEK, "9h", Some(80)),
        ("[limits]\nresume = false", Window::FIVE_HOURS, "9h", Some(80)),
    ] {
        let mut night = budgeted(&format!("quota = 80\n{more}"));
        uses(&mut night, minutes, 80);
        night.wait(wait);
        assert!(
            is_stopped(&night) && night.effects.iter().any(|effect| matches!(effect, Effect::Save { .. }))
        );
        assert_has(night.notices()[0], "scripted is at 80% of its");
        night.answer(1, "1").unwrap();
        assert_eq!((night.launches(W1), night.state.budget.limits.quota), (2, then));
    }
}

#[test]
fn with_no_quota_an_account_is_only_shown() {
    let mut night = budgeted("usd = 20");
    uses(&mut night, Window::WEEK, 99);
    uses(&mut night, Window::FIVE_HOURS, 98);
    let shown = Vec::from_iter(night.status().accounts[0].windows.iter().map(ToString::to_string));
    assert_eq!(shown, ["98% of its 5 hours", "99% of its week"]);
    assert_eq!(night.stands(1), "active, on worker");
}
