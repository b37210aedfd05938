//! The subscriptions that agents share, and the wait at the user's share of a short window.

use vigil_protocol::allowance::{Account, Window};

use super::Outage;
use crate::core::prelude::*;

/// What each account's provider last said. It outlasts a night, as the account does.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Accounts(BTreeMap<String, Vec<Window>>);

impl State {
    /// Those that this night's agents use.
    pub(crate) fn accounts(&self) -> Vec<Account> {
        let account = |(name, windows): (&String, &Vec<Window>)| Account {
            name: name.clone(),
            windows: windows.clone(),
        };
        self.accounts.0.iter().filter(|(name, _)| self.uses(name)).map(account).collect()
    }

    fn uses(&self, account: &str) -> bool {
        self.agents.values().any(|agent| agent.account() == Some(account))
    }

    fn is_waited_out(&self, window: &Window) -> bool {
        window.is_short() && self.settings().limits.resume
    }

    /// Of the windows that the user is asked about, the fullest that was not reset by this time.
    pub(in crate::core) fn fullest_window(&self, at: Timestamp) -> Option<(&str, &Window)> {
        let all = self
            .accounts
            .0
            .iter()
            .flat_map(|(name, windows)| windows.iter().map(move |window| (&**name, window)));
        all.filter(|(name, window)| window.resets > at && !self.is_waited_out(window) && self.uses(name))
            .max_by(|a, b| a.1.used.total_cmp(&b.1.used))
    }

    /// The wait that the quota puts on this agent.
    fn quota_wait(&self, agent: &Agent, now: Timestamp) -> Option<Outage> {
        let quota = self
            .budget
            .limits
            .quota
            .filter(|_| self.is_supervising() && !self.is_retired(agent) && !agent.is_stopped())?;
        let is_spent = |window: &&Window| {
            self.is_waited_out(window) && window.resets > now && window.used >= f64::from(quota)
        };
        let window = self.accounts.0.get(agent.account()?)?.iter().rfind(is_spent)?;
        let reason = format!("is at {window}, with a `quota` of {quota}%");
        Some(Outage { until: window.resets, reason, by_quota: true })
    }
}

pub(super) fn heard_of(step: &mut Step, name: AgentName, news: Vec<Window>) {
    let Some(account) = step.agent(name).account().map(String::from) else { return };
    let windows = step.state.accounts.0.entry(account).or_default();
    windows.retain(|old| news.iter().all(|new| new.minutes != old.minutes));
    windows.extend(news);
    windows.sort_by_key(|window| window.minutes);
}

/// Stops the agents whose account has reached the quota, until its reset. Whoever a person is talking to may answer.
pub(crate) fn watch_quota(step: &mut Step) {
    let now = step.now;
    for name in step.state.agents_where(|_, _| true) {
        let Some(wait) = step.state.quota_wait(&step.state.agents[&name], now) else {
            step.agent(name).model.outage.take_if(|outage| outage.by_quota);
            continue;
        };
        let (agent, quiet) = (&step.state.agents[&name], step.state.settings().limits.takeover.0);
        let is_talking =
            agent.person.last_seen.is_some_and(|seen| now < seen + quiet) || agent.open_words() > 0;
        if agent.is_working() && !agent.is_taken_over() && !is_talking {
            step.agent(name).process.leave_unfinished();
            agent::rest(step, name);
        }
        if step.state.outage(name).is_none_or(|outage| outage.until < wait.until) {
            super::outages::wait_for_model(step, name, wait);
        }
    }
}
