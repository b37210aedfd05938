//! Budgets in dollars, tokens, time and a share of each subscription, over every agent together. Only the user can raise one.

use vigil_protocol::{digest::Spend, status::Budget};

use crate::{config, core::prelude::*};

/// The share of a limit at which the supervisor is warned.
const LOW: f64 = 0.8;
/// The least time that extending a budget gives.
const LEAST_EXTENSION: SignedDuration = SignedDuration::from_hours(1);

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Allowance {
    pub limits: Budget,
    warned: bool,
}

/// New limits. The outer `None` leaves one as it is, and the inner one removes it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BudgetEdit {
    pub usd: Option<Option<config::Dollars>>,
    pub tokens: Option<Option<std::num::NonZeroU64>>,
    pub quota: Option<Option<config::Percent>>,
    pub until: Option<Option<config::TimeOfDay>>,
}

impl State {
    pub(in crate::core) fn spend(&self) -> Spend {
        self.agents.values().map(|agent| agent.model.spend).sum()
    }

    /// The next time at which the clock alone uses up enough of the budget to matter.
    pub(in crate::core) fn budget_deadline(&self) -> Option<Timestamp> {
        let (started, until) = (self.started()?, self.budget.limits.until?);
        let at =
            if self.budget.warned { until } else { started + until.duration_since(started).mul_f64(LOW) };
        (self.is_supervising() && !self.is_asked(Why::Budget)).then_some(at)
    }
}

/// The limit that is nearest to being reached: its share that is used, and that in words.
fn fullest(step: &Step) -> Option<(f64, String)> {
    let (Budget { usd, tokens, quota, until }, spend, started) =
        (step.state.budget.limits, step.state.spend(), step.state.started()?);
    let time = |until: Timestamp| {
        let (used, all) = (step.now.duration_since(started), until.duration_since(started));
        let share = if step.now >= until { 1.0 } else { used.div_duration_f64(all) };
        (share, format!("{} of the time until {}", text::span(used), step.local_time(until)))
    };
    let shares = [
        usd.map(|usd| (spend.usd / usd, format!("${:.2} of ${usd:.2}", spend.usd))),
        tokens.map(|tokens| {
            (spend.tokens as f64 / tokens as f64, format!("{} of {tokens} tokens", spend.tokens))
        }),
        quota.and_then(|quota| {
            // A reset does not answer for the user.
            let (account, window) =
                step.state.fullest_window(step.state.asked_at(Why::Budget).unwrap_or(step.now))?;
            let resets = step.local_time(window.resets);
            (window.used >= f64::from(quota)).then(|| {
                (1.0, format!("{account} is at {window}, until {resets}, and your `quota` is {quota}%"))
            })
        }),
        until.map(time),
    ];
    shares.into_iter().flatten().max_by(|a, b| a.0.total_cmp(&b.0))
}

pub(crate) fn budget_share(step: &Step) -> f64 {
    fullest(step).map_or(0.0, |(share, _)| share)
}

pub(crate) fn watch_budget(step: &mut Step) {
    let (share, used) = fullest(step).filter(|_| step.state.is_supervising()).unwrap_or_default();
    // Sums of prices are not exact.
    let reached = |mark: f64| share >= mark - 1e-9;
    if !reached(1.0) {
        user::withdraw(step, |asked| asked.why == Why::Budget);
    } else if !step.state.is_asked(Why::Budget) {
        stop_work(step, &used);
    }
    if !std::mem::replace(&mut step.state.budget.warned, reached(LOW)) && reached(LOW) && !reached(1.0) {
        log!(step, Budget, None, "the budget is nearly used: {used}");
        step.state.supervisor.tell(News::BudgetLow { used });
    }
}

fn stop_work(step: &mut Step, used: &str) {
    agent::rest_all(step, |_, agent| agent.is_launched() && !agent.is_taken_over());
    if let Some(tip) = step.state.result.tip.clone().filter(|_| step.state.workspace().is_worktree()) {
        let is_free =
            |goal: &Goal| goal.is_begun() && !goal.is_settled() && step.state.in_hand(goal).is_none();
        for goal in step.state.goals_where(is_free) {
            let (folder, site) = (step.state.folder(goal), step.state.site());
            step.emit(Effect::Save { goal, folder, tip: tip.clone(), site });
        }
    }
    step.state.supervisor.retract(|news| matches!(news, News::BudgetLow { .. }));
    let share = if step.state.budget.limits.quota.is_some() {
        " (a quota then rises by half of what is left)"
    } else {
        ""
    };
    let jobs = if step.state.jobs.iter().any(Job::is_live) { " Jobs go on running." } else { "" };
    let words = format!(
        "The budget is used up: {used}. The agents are stopped, and their work is kept.{jobs} To go on, \
         allow half as much again{share}, or set a new limit with `vigil budget`."
    );
    user::ask(step, None, Why::Budget, words, vec![Choice::Extend]);
}

pub(crate) fn limit_tokens(step: &mut Step, tokens: u64) {
    step.state.budget.limits.tokens = Some(tokens);
}

/// Raises each limit that is used up to half as much again as has been used, and a quota by half of what is left.
pub(crate) fn extend_budget(step: &mut Step) {
    let (spend, now) = (step.state.spend(), step.now);
    let extension = (now.duration_since(step.state.started().unwrap_or(now)) / 2).max(LEAST_EXTENSION);
    let used = step.state.fullest_window(now).map_or(0.0, |(_, window)| window.used);
    let Budget { usd, tokens, quota, until } = &mut step.state.budget.limits;
    if quota.is_some_and(|quota| f64::from(quota) <= used) {
        *quota = (used < 100.0).then_some(f64::midpoint(used, 100.0).ceil() as u8);
    }
    *usd = usd.map(|usd| if usd <= spend.usd + 1e-6 { spend.usd * 1.5 } else { usd });
    *tokens =
        tokens.map(|most| if most <= spend.tokens { spend.tokens + spend.tokens.div_ceil(2) } else { most });
    *until = until.map(|until| if until <= now { now + extension } else { until });
    log!(step, Budget, None, "you raised the budget to {}", in_words(step));
}

pub(crate) fn set_budget(step: &mut Step, BudgetEdit { usd, tokens, quota, until }: BudgetEdit) -> Answer {
    if step.state.agreed.is_none() {
        return refuse(
            "no plan is approved",
            "before Ready, set [budget] in the plan's settings or the config",
        );
    }
    let given = config::Budget {
        usd: usd.flatten(),
        tokens: tokens.flatten(),
        quota: quota.flatten(),
        until: until.flatten(),
    };
    let (new, limits) = (given.counted_from(step.now, step.zone), &mut step.state.budget.limits);
    limits.usd = usd.map_or(limits.usd, |_| new.usd);
    limits.tokens = tokens.map_or(limits.tokens, |_| new.tokens);
    limits.quota = quota.map_or(limits.quota, |_| new.quota);
    limits.until = until.map_or(limits.until, |_| new.until);
    let words = in_words(step);
    log!(step, Budget, None, "you set the budget to {words}");
    night::watch_prices(step);
    watch_budget(step);
    let held = fullest(step).filter(|_| step.state.is_asked(Why::Budget));
    let held = held.map(|(_, used)| format!(" The night is still held: {used}.")).unwrap_or_default();
    Ok(format!("The budget is now {words}. Spent so far: {}.{held}", step.state.spend()))
}

/// Takes each limit in which `wanted` differs from what was agreed: all of them if the user approved, and otherwise
/// only those that are tighter.
pub(super) fn adopt_budget(step: &mut Step, wanted: config::Budget, approved: bool) {
    fn adopt<S: PartialEq, L: PartialOrd>(
        (agreed, limit): (&mut S, &mut Option<L>),
        new: (S, Option<L>),
        approved: bool,
    ) {
        let tighter = new.1.is_some() && (limit.is_none() || new.1 <= *limit);
        if *agreed != new.0 && (approved || tighter) {
            (*agreed, *limit) = new;
        }
    }
    let (new, limits) = (wanted.counted_from(step.now, step.zone), &mut step.state.budget.limits);
    let Some(agreed) = step.state.agreed.as_mut().map(|agreed| &mut agreed.bound.budget) else { return };
    adopt((&mut agreed.usd, &mut limits.usd), (wanted.usd, new.usd), approved);
    adopt((&mut agreed.tokens, &mut limits.tokens), (wanted.tokens, new.tokens), approved);
    adopt((&mut agreed.quota, &mut limits.quota), (wanted.quota, new.quota), approved);
    adopt((&mut agreed.until, &mut limits.until), (wanted.until, new.until), approved);
}

fn in_words(step: &Step) -> String {
    crate::render::budget(&step.state.budget.limits, |at| step.local_time(at))
}
