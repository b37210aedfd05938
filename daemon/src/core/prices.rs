//! A budget in dollars cannot count a model that has no price. Such a model spends nothing until the user has a say.

use vigil_protocol::{AgentName, api::Problem};

use super::{
    Step,
    state::{Agent, Life, State, Why},
};

/// The limit in tokens that is offered goes by this price, which is dearer than most.
const DOLLARS_PER_MILLION: f64 = 10.0;

const GO_ON: &str = "Go on, with a limit of";
const GO_BACK: &str = "Go back to the model in the config";

impl State {
    /// Whether only dollars bound what the night spends.
    pub(super) fn needs_prices(&self) -> bool {
        self.is_supervising() && self.budget.usd.is_some() && self.budget.tokens.is_none()
    }

    /// As many tokens as have been used, and as the dollars that are left would buy.
    fn offered_tokens(&self) -> u64 {
        let (spend, usd) = (self.spend(), self.budget.usd.unwrap_or_default());
        spend.tokens + ((usd - spend.usd) / DOLLARS_PER_MILLION * 1e6).max(1000.0) as u64
    }
}

impl Agent {
    fn is_unpriced(&self) -> bool {
        self.session.as_ref().and_then(|session| session.model.as_ref()).is_some_and(|model| model.unpriced)
    }
}

impl Step<'_> {
    pub(super) fn watch_prices(&mut self) {
        let state = &*self.state;
        let is_wanted = |agent: &Agent| agent.life != Life::Stopped && !state.is_retired(agent);
        let unpriced =
            self.names_where(|agent| state.needs_prices() && agent.is_unpriced() && is_wanted(agent));
        let Some(name) = unpriced.first() else { return self.withdraw(|why| why == Why::Unpriced) };
        let agent = &state.agents[name];
        let words = format!(
            "{name} is on {}, which has no known price, so the budget in dollars cannot count it. All work is held. \
             Answer with a number, or set a limit with `vigil budget --tokens`.",
            agent.model_name().unwrap_or("a model")
        );
        let was_chosen = agent.model.is_some() || agent.kind.is_some();
        let options = [format!("{GO_ON} {} tokens", state.offered_tokens())]
            .into_iter()
            .chain(was_chosen.then(|| GO_BACK.into()));
        if !state.is_asked(Why::Unpriced) {
            self.ask(None, Why::Unpriced, words, options.collect());
        }
        // An idle one's host holds its mail.
        for name in unpriced {
            if self.agent(name).life == Life::Working && self.agent(name).wheel.is_none() {
                self.end(name, Life::Resting);
            }
        }
    }

    pub(super) fn price_answered(&mut self, option: Option<&String>) -> Result<(), Problem> {
        match option.map(|option| option.strip_prefix(GO_ON)) {
            Some(Some(limit)) => {
                self.state.budget.tokens = limit.split_whitespace().find_map(|word| word.parse().ok())
            }
            Some(None) => {
                self.names_where(Agent::is_unpriced).into_iter().for_each(|name| self.go_back(name))
            }
            None => {
                return Err(Problem::bad_input(
                    "only one of its options or a new limit settles this question",
                )
                .next("answer with a number, or run `vigil budget --tokens 5000000`"));
            }
        }
        Ok(())
    }

    fn go_back(&mut self, name: AgentName) {
        if let Some(night) =
            self.state.night.as_mut().filter(|night| night.worker_model == self.state.agents[&name].model)
        {
            night.worker_model = None;
        }
        let agent = self.agent(name);
        // As the person's own choice, it is not left for the fallback again.
        (agent.model, agent.kind, agent.other_model, agent.person_chose_model) = (None, None, None, true);
        agent.session.iter_mut().for_each(|session| session.model = None);
        if agent.life.is_launched() && agent.wheel.is_none() {
            self.end(name, Life::Resting);
        }
    }
}
