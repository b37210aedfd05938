//! Which model an agent is on, what that has cost, and how it has been failing.

use vigil_protocol::{
    api::AgentKind,
    digest::Spend,
    message::{Model, Session},
};

use crate::core::prelude::*;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ModelUse {
    /// The agent that the supervisor chose for it over the settings.
    pub kind: Option<AgentKind>,
    /// The model that was chosen for it over the settings: by the supervisor, as a fallback, or in its pane.
    pub chosen: Option<String>,
    pub(super) by_person: bool,
    /// Of its first model and its fallback, the one that it left, and when that one's limit resets.
    pub(super) other: Option<(Option<String>, Timestamp)>,
    /// Its `spend` is the session's running total.
    pub session: Option<Session>,
    /// What it has cost this night.
    pub spend: Spend,
    /// Why its last turn failed, if it did, and how many in a row have.
    pub(super) last_error: Option<String>,
    pub(super) failures: u32,
    pub outage: Option<Outage>,
    pub(super) login_failed: bool,
    /// How many of its last failures in a row were a refused key or model.
    #[serde(default)]
    pub(super) refusals: usize,
    /// Its last turn in this run ended at a limit.
    #[serde(default)]
    pub(super) hit_limit: bool,
    #[serde(default)]
    pub history: History,
}

/// The tokens of its first request since it last began afresh, and of its latest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct History {
    first: Option<u64>,
    latest: u64,
}

impl History {
    /// What each request carries that a fresh start would not.
    pub(crate) fn tokens(self) -> u64 {
        self.latest.saturating_sub(self.first.unwrap_or_default())
    }
}

/// A wait for a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outage {
    pub until: Timestamp,
    /// As in `has hit a limit: 429 slow down`.
    pub reason: String,
    /// The user's `quota` is the cause, so a higher one ends it.
    #[serde(default)]
    pub by_quota: bool,
}

impl Outage {
    pub(super) fn new(until: Timestamp, reason: String) -> Self {
        Self { until, reason, by_quota: false }
    }
}

impl Agent {
    fn in_use(&self) -> Option<&Model> {
        self.model.session.as_ref()?.model.as_ref()
    }

    /// The model that it says it is using.
    pub(crate) fn model_name(&self) -> Option<&str> {
        Some(&self.in_use()?.name)
    }

    /// Whose login and allowance it uses. Where the agent does not say, that goes by its model's provider.
    pub(super) fn account(&self) -> Option<&str> {
        self.model
            .session
            .as_ref()?
            .account
            .as_deref()
            .map(str::trim_end)
            .or(self.model_name()?.split('/').next())
    }

    /// Whether it has mail that only a restart will let through.
    pub(super) fn is_behind_a_menu(&self) -> bool {
        self.model.hit_limit
            && self.has_wake()
            && self.model.session.as_ref().is_some_and(|session| session.stops_at_limits)
    }

    /// How a commit names it.
    pub(in crate::core) fn credit(&self) -> Option<String> {
        let kind = self.model.session.as_ref()?.kind;
        Some(self.model_name().map_or(kind.to_string(), |model| format!("{kind}:{}", text::line(model, 100))))
    }

    pub(crate) fn lacks_key(&self) -> bool {
        self.model.session.is_some() && self.in_use().is_none_or(|model| !model.has_key)
    }

    pub(in crate::core) fn is_unpriced(&self) -> bool {
        self.in_use().is_some_and(|model| model.unpriced)
    }

    pub(crate) fn has_menus(&self) -> bool {
        self.model.session.as_ref().is_none_or(|session| session.menus)
    }

    /// `None` leaves either to the settings.
    pub(in crate::core) fn cast(&mut self, kind: Option<AgentKind>, model: Option<String>) {
        (self.model.kind, self.model.chosen, self.model.other, self.model.by_person) =
            (kind, model, None, false);
    }

    /// The supervisor outlasts a night, and so does a person's choice of its model.
    pub(in crate::core) fn forget_night(&mut self) {
        (self.model.spend, self.model.outage, self.model.other) = Default::default();
        self.model.chosen.take_if(|_| !self.model.by_person);
    }

    /// Takes its session's new total, and returns what that adds.
    pub(super) fn count_spend(&mut self, total: Spend, now: Timestamp) -> Spend {
        let is_live = self.is_working();
        let Some(session) = &mut self.model.session else { return Spend::default() };
        if total.requests > session.spend.requests {
            self.activity.last_request = (now, 0);
        }
        let more = total.since(std::mem::replace(&mut session.spend, total));
        // An agent may know no price for a model that it was thought to.
        if let Some(model) = &mut session.model {
            model.unpriced |= more.unpriced_tokens > 0 && more.usd == 0.0 && is_live;
        }
        if let Some(latest) = more.tokens.checked_div(more.requests) {
            self.model.history = History { first: self.model.history.first.or(Some(latest)), latest };
        }
        self.model.spend += more;
        more
    }
}

/// Puts an agent back on the settings' model. That counts as a person's choice, so it never moves to the fallback.
pub(crate) fn return_to_settings(step: &mut Step, name: AgentName) {
    let agent = step.agent(name);
    agent.cast(None, None);
    agent.model.by_person = true;
    if let Some(session) = &mut agent.model.session {
        session.model = None;
    }
    if agent.is_launched() && !agent.is_taken_over() {
        agent::rest(step, name);
    }
}
