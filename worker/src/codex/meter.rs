//! What the app-server says of the account's limits and of subagents' tokens. Both come repeated, and in part.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;
use vigil_protocol::{allowance::Window, digest::Spend};

use crate::json::word;

/// A window that is less full than this is not the one that was hit.
const NEARLY_FULL: f64 = 90.0;

#[derive(Default)]
pub(super) struct Meter {
    /// Each window that is nearly full: how full in percent, and when it resets.
    full: BTreeMap<String, (u64, Timestamp)>,
    /// Each subagent's running total.
    totals: BTreeMap<String, Value>,
}

impl Meter {
    pub(super) fn limits_changed(&mut self, limits: &Value) {
        for name in ["primary", "secondary"] {
            let (key, window) = (format!("{} {name}", word(&limits["limitId"])), &limits[name]);
            let Some(used) = window["usedPercent"].as_f64() else { continue };
            match window["resetsAt"].as_i64().and_then(|at| Timestamp::from_second(at).ok()) {
                Some(at) if used >= NEARLY_FULL => self.full.insert(key, (used as u64, at)),
                _ => self.full.remove(&key),
            };
        }
    }

    /// When the fullest window resets.
    pub(super) fn resets(&self, now: Timestamp) -> Option<Timestamp> {
        self.full.values().copied().filter(|(_, at)| *at > now).max().map(|(_, at)| at)
    }

    /// What a subagent's latest reply cost, unless that was told before.
    pub(super) fn subagent_spent(&mut self, thread: &str, usage: &Value) -> Option<Spend> {
        let (total, tokens) = (&usage["total"]["totalTokens"], usage["last"]["totalTokens"].as_u64()?);
        let is_new = self.totals.insert(thread.into(), total.clone()).as_ref() != Some(total);
        let cached_tokens = usage["last"]["cachedInputTokens"].as_u64().unwrap_or(0);
        is_new.then_some(Spend { requests: 1, tokens, cached_tokens, usd: 0.0, unpriced_tokens: tokens })
    }
}

/// Those of the whole account. Some models have further limits of their own.
pub(super) fn windows(limits: &Value) -> impl Iterator<Item = Window> {
    let window = |name| {
        let window = &limits[name];
        Some(Window {
            minutes: window["windowDurationMins"].as_u64()?.try_into().ok()?,
            used: window["usedPercent"].as_f64()?,
            resets: Timestamp::from_second(window["resetsAt"].as_i64()?).ok()?,
        })
    };
    ["primary", "secondary"]
        .into_iter()
        .filter(|_| matches!(word(&limits["limitId"]), "" | "codex"))
        .filter_map(window)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reset_is_that_of_a_full_window_and_outlasts_an_update_that_leaves_it_out() {
        for (used, resets) in [(100, Timestamp::from_second(500).ok()), (40, None)] {
            let mut meter = Meter::default();
            meter.limits_changed(&json!({ "primary": { "usedPercent": used, "resetsAt": 500 } }));
            meter.limits_changed(
                &json!({ "primary": null, "secondary": { "usedPercent": 60, "resetsAt": 900 } }),
            );
            assert_eq!(meter.resets(Timestamp::UNIX_EPOCH), resets);
        }
    }

    #[test]
    fn of_two_full_windows_the_fuller_counts() {
        for (weekly, resets) in [(91, 500), (100, 900)] {
            let (mut meter, window) =
                (Meter::default(), |used, at| json!({ "usedPercent": used, "resetsAt": at }));
            meter.limits_changed(&json!({ "primary": window(95, 500), "secondary": window(weekly, 900) }));
            assert_eq!(meter.resets(Timestamp::UNIX_EPOCH), Timestamp::from_second(resets).ok());
        }
    }

    #[test]
    fn a_repeated_count_of_tokens_is_booked_once() {
        let mut meter = Meter::default();
        let mut tell = |thread, total: u64| {
            let usage = json!({ "total": { "totalTokens": total }, "last": { "totalTokens": 50 } });
            meter.subagent_spent(thread, &usage).map(|spend| spend.tokens)
        };
        assert_eq!(
            [tell("a", 50), tell("a", 50), tell("b", 50), tell("a", 100)],
            [Some(50), None, Some(50), Some(50)]
        );
    }
}
