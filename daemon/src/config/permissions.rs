//! The `[permissions]` table.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use vigil_protocol::rules::{Permission, Rule, Rules};

use super::Length;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Permissions {
    allow: Vec<Rule>,
    ask: Vec<Rule>,
    deny: Vec<Rule>,
    default: Option<Permission>,
    pub decider: Decider,
    /// How long a call waits for an answer before its request is queued.
    pub wait: Length,
}

/// Who is asked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Decider {
    #[default]
    User,
    Supervisor,
}

impl Default for Permissions {
    fn default() -> Self {
        let Rules { allow, ask, deny, default } = Rules::default();
        Self {
            allow,
            ask,
            deny,
            default,
            decider: Decider::User,
            wait: Length(SignedDuration::from_mins(10)),
        }
    }
}

impl Permissions {
    pub(crate) fn rules(&self) -> Rules {
        let Self { allow, ask, deny, default, .. } = self.clone();
        Rules { allow, ask, deny, default }
    }

    pub(super) fn is_within(&self, other: &Self) -> bool {
        self.rules().is_within(&other.rules())
            && (self.decider == Decider::User || self.decider == other.decider)
    }

    /// A label and a value for each rule. Empty if there are none.
    pub(crate) fn rows(&self) -> Vec<(&'static str, String)> {
        let lists = [("allowed", &self.allow), ("asked for", &self.ask), ("denied", &self.deny)];
        let rules = lists
            .into_iter()
            .flat_map(|(label, rules)| rules.iter().map(move |rule| (label, rule.to_string())));
        let decider = (self.decider == Decider::Supervisor)
            .then(|| ("asked of", "the supervisor, in your place".into()));
        rules
            .chain(self.default.map(|default| ("any other call", default.to_string())))
            .chain(decider)
            .collect()
    }
}
