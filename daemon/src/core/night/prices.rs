//! A budget in dollars cannot count a model that has no price. Such a model spends nothing until the user has a say.

use crate::core::prelude::*;

/// The limit in tokens that is offered goes by this price, which is dearer than most.
const DOLLARS_PER_MILLION: f64 = 10.0;

impl State {
    /// Whether only dollars bound what the night spends.
    pub(in crate::core) fn needs_prices(&self) -> bool {
        self.is_supervising() && self.budget.limits.usd.is_some() && self.budget.limits.tokens.is_none()
    }
}

pub(crate) fn watch_prices(step: &mut Step) {
    let state = &*step.state;
    let is_wanted = |agent: &Agent| state.needs_prices() && !agent.is_stopped() && !state.is_retired(agent);
    let unpriced = state.agents_where(|_, agent| agent.is_unpriced() && is_wanted(agent));
    let Some(name) = unpriced.first() else {
        return user::withdraw(step, |asked| asked.why == Why::Unpriced);
    };
    if !state.is_asked(Why::Unpriced) {
        let (agent, spend) = (&state.agents[name], state.spend());
        let words = format!(
            "{name} is on {}, which has no known price, so the budget in dollars cannot count it. All work is held. \
             Pick an option, or set a limit, as in `vigil budget --tokens 5000000`.",
            agent.model_name().unwrap_or("a model")
        );
        let left = state.budget.limits.usd.unwrap_or_default() - spend.usd;
        let mut choices =
            vec![Choice::LimitTokens(spend.tokens + (left / DOLLARS_PER_MILLION * 1e6).max(1000.0) as u64)];
        choices
            .extend((agent.model.chosen.is_some() || agent.model.kind.is_some()).then_some(Choice::GoBack));
        user::ask(step, None, Why::Unpriced, words, choices);
    }
    // An idle one's host holds its mail.
    agent::rest_all(step, |name, agent| {
        unpriced.contains(&name) && agent.is_working() && !agent.is_taken_over()
    });
}

pub(crate) fn go_back_to_priced(step: &mut Step) {
    for name in step.state.agents_where(|_, agent| agent.is_unpriced()) {
        if let Some(night) = &mut step.state.night {
            night.worker_model.take_if(|model| step.state.agents[&name].model.chosen.as_ref() == Some(model));
        }
        agent::return_to_settings(step, name);
    }
}
