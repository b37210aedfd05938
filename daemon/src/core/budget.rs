//! Budgets in dollars, tokens and time, over every agent together. Only the user can raise one.

use jiff::{SignedDuration, Timestamp};
use vigil_prompts::News;
use vigil_protocol::{api::Problem, digest::Spend, status::Budget, text};

use super::{
    Answer, Effect, Step,
    state::{Life, State, Why},
};
use crate::config;

/// The share of a limit at which the supervisor is warned.
const LOW: f64 = 0.8;
/// The least time that extending a budget gives.
const LEAST_EXTENSION: SignedDuration = SignedDuration::from_hours(1);

pub(super) const EXTEND: &str = "Allow half as much again";

/// New limits. The outer `None` leaves one as it is, and the inner one removes it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BudgetEdit {
    pub usd: Option<Option<config::Dollars>>,
    pub tokens: Option<Option<std::num::NonZeroU64>>,
    pub until: Option<Option<config::TimeOfDay>>,
}

impl State {
    pub(super) fn spend(&self) -> Spend {
        self.agents.values().map(|agent| agent.spend).sum()
    }

    /// The next time at which the clock alone uses up enough of the budget to matter.
    pub(super) fn budget_deadline(&self) -> Option<Timestamp> {
        let (started, until) = (self.night.as_ref()?.started?, self.budget.until?);
        let warning = started + until.duration_since(started).mul_f64(LOW);
        (self.is_supervising() && !self.is_asked(Why::Budget)).then_some(if self.budget_warned {
            until
        } else {
            warning
        })
    }
}

impl Step<'_> {
    /// The limit that is nearest to being reached: its share that is used, and that in words.
    fn fullest(&self) -> Option<(f64, String)> {
        let (Budget { usd, tokens, until }, spend) = (self.state.budget, self.state.spend());
        let started = self.state.night.as_ref()?.started?;
        let time = |until: Timestamp| {
            let (used, all) = (self.now.duration_since(started), until.duration_since(started));
            let share = if self.now >= until { 1.0 } else { used.div_duration_f64(all) };
            (share, format!("{} of the time until {}", text::span(used), self.local_time(until)))
        };
        let shares = [
            usd.map(|usd| (spend.usd / usd, format!("${:.2} of ${usd:.2}", spend.usd))),
            tokens.map(|tokens| {
                (spend.tokens as f64 / tokens as f64, format!("{} of {tokens} tokens", spend.tokens))
            }),
            until.map(time),
        ];
        shares.into_iter().flatten().max_by(|a, b| a.0.total_cmp(&b.0))
    }

    pub(super) fn watch_budget(&mut self) {
        let (share, used) = self.fullest().filter(|_| self.state.is_supervising()).unwrap_or_default();
        // Sums of prices are not exact.
        let reached = |mark: f64| share >= mark - 1e-9;
        if !reached(1.0) {
            self.withdraw(|why| why == Why::Budget);
        } else if !self.state.is_asked(Why::Budget) {
            self.stop_work(&used);
        }
        if !std::mem::replace(&mut self.state.budget_warned, reached(LOW)) && reached(LOW) && !reached(1.0) {
            self.log("budget", None, format!("the budget is nearly used: {used}"));
            self.add_news(News::BudgetLow { used });
        }
    }

    fn stop_work(&mut self, used: &str) {
        for name in self.names_where(|agent| agent.life.is_launched() && agent.wheel.is_none()) {
            self.end(name, Life::Resting);
        }
        let begun = self.state.goals.iter().filter(|goal| {
            goal.begun
                && !goal.is_settled()
                && goal.worker.is_none_or(|worker| self.state.wheel(worker).is_none())
        });
        for goal in
            begun.map(|goal| goal.id).filter(|_| self.state.workspace().is_worktree()).collect::<Vec<_>>()
        {
            self.emit(Effect::Save { goal, folder: self.state.folder(goal), site: self.state.site() });
        }
        self.state.news.retain(|news| !matches!(news, News::BudgetLow { .. }));
        let jobs = if self.state.jobs.iter().any(|job| job.is_live()) { " Jobs go on running." } else { "" };
        let words = format!(
            "The budget is used up: {used}. The agents are stopped, and their work is kept.{jobs} To go on, \
             answer 1, or set a new limit with `vigil budget`."
        );
        self.ask(None, Why::Budget, words, vec![EXTEND.into()]);
    }

    /// Raises each limit that is used up to half as much again as has been used.
    pub(super) fn extend_budget(&mut self) {
        let (spend, now) = (self.state.spend(), self.now);
        let elapsed = self
            .state
            .night
            .as_ref()
            .and_then(|night| night.started)
            .map(|started| now.duration_since(started));
        let Budget { usd, tokens, until } = &mut self.state.budget;
        usd.iter_mut().filter(|usd| **usd <= spend.usd + 1e-6).for_each(|usd| *usd = spend.usd * 1.5);
        tokens
            .iter_mut()
            .filter(|tokens| **tokens <= spend.tokens)
            .for_each(|tokens| *tokens = spend.tokens + spend.tokens.div_ceil(2));
        let extension = (elapsed.unwrap_or_default() / 2).max(LEAST_EXTENSION);
        until.iter_mut().filter(|until| **until <= now).for_each(|until| *until = now + extension);
        self.log("budget", None, format!("you raised the budget to {}", self.budget_in_words()));
    }

    pub(super) fn set_budget(&mut self, edit: BudgetEdit) -> Answer {
        if self.state.agreed.is_none() {
            return Err(Problem::refused("no plan is approved")
                .next("before Ready, set [budget] in the plan's settings or the config"));
        }
        let given = config::Budget {
            usd: edit.usd.flatten(),
            tokens: edit.tokens.flatten(),
            until: edit.until.flatten(),
        };
        let (new, budget) = (given.counted_from(self.now, self.zone), &mut self.state.budget);
        budget.usd = edit.usd.map_or(budget.usd, |_| new.usd);
        budget.tokens = edit.tokens.map_or(budget.tokens, |_| new.tokens);
        budget.until = edit.until.map_or(budget.until, |_| new.until);
        let words = self.budget_in_words();
        self.log("budget", None, format!("you set the budget to {words}"));
        self.watch_prices();
        self.watch_budget();
        let spend = self.state.spend();
        let held = self
            .fullest()
            .filter(|_| self.state.is_asked(Why::Budget))
            .map(|(_, used)| format!(" The night is still held, at {used}."));

        Ok(format!("The budget is now {words}. Spent so far: {spend}.{}", held.unwrap_or_default()))
    }

    /// Takes each limit in which `wanted` differs from what was agreed: all of them if the user
    /// approved, and otherwise only those that are tighter.
    pub(super) fn adopt_budget(&mut self, wanted: config::Budget, approved: bool) {
        fn adopt<S: PartialEq + Copy, L: PartialOrd>(
            agreed: &mut S,
            wanted: S,
            limit: &mut Option<L>,
            new: Option<L>,
            approved: bool,
        ) {
            let tighter = new.is_some() && (limit.is_none() || new <= *limit);
            if *agreed != wanted && (approved || tighter) {
                (*agreed, *limit) = (wanted, new);
            }
        }
        let (new, budget) = (wanted.counted_from(self.now, self.zone), &mut self.state.budget);
        let Some(agreed) = self.state.agreed.as_mut().map(|agreed| &mut agreed.bound.budget) else { return };
        adopt(&mut agreed.usd, wanted.usd, &mut budget.usd, new.usd, approved);
        adopt(&mut agreed.tokens, wanted.tokens, &mut budget.tokens, new.tokens, approved);
        adopt(&mut agreed.until, wanted.until, &mut budget.until, new.until, approved);
    }

    fn budget_in_words(&self) -> String {
        describe(&self.state.budget, |at| self.local_time(at))
    }
}

pub(crate) fn describe(budget: &Budget, time: impl Fn(Timestamp) -> String) -> String {
    config::limits_in_words(budget.usd, budget.tokens, budget.until.map(time)).unwrap_or("unlimited".into())
}
