//! What the bridge sends. Most of it is already in the host's vocabulary; the rest is put into it here.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::{SignedDuration, Timestamp, fmt::rfc2822};
use serde::Deserialize;
use serde_json::Value;
use vigil_protocol::{
    allowance::Window,
    message::{AgentEvent, Ending, Failure},
    text,
};

use super::rows;
use crate::{
    adapter::{Native, UseKind, Using},
    json::subject,
};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum FromBridge {
    Using {
        call: String,
        tool: String,
        input: Value,
        /// The file that it edits, if it does.
        file: Option<PathBuf>,
    },
    Failed(Failed),
    /// Those of a response from the provider.
    Headers {
        headers: BTreeMap<String, String>,
    },
    #[serde(untagged)]
    Native(Native),
}

/// A turn's last request, which Pi has given up retrying.
#[derive(Deserialize)]
struct Failed {
    error: String,
    /// Pi's own finding that the context is too large.
    overflow: bool,
    #[serde(default)]
    logged_out: bool,
    status: Option<u64>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// The error, if it came inside a stream.
    #[serde(default)]
    frame: Value,
}

pub(super) fn native(line: &str, now: Timestamp) -> Option<Native> {
    Some(match serde_json::from_str(line).ok()? {
        FromBridge::Native(native) => native,
        FromBridge::Using { call, tool, input, file } => {
            let kind = file.map_or(
                if tool == "bash" || tool == "job" && input["command"].is_string() {
                    UseKind::Shell
                } else {
                    UseKind::Other
                },
                |file| UseKind::Edit(vec![file]),
            );
            let (exactly, subject) = (format!("{tool} {input}"), subject(&input).into());
            Native::Using { call, using: Using { exactly, tool, subject, kind }, unguarded: false }
        }
        FromBridge::Headers { headers } => Native::Allowance { windows: windows(&headers) },
        FromBridge::Failed(failed) => {
            let error = text::line(&rows::readable(&failed.error), 600);
            Native::Event {
                event: AgentEvent::TurnEnded { ending: Ending::Failed { error, failure: failed.kind(now) } },
            }
        }
    })
}

/// What Anthropic's and OpenAI's subscriptions say of their allowance.
fn windows(headers: &BTreeMap<String, String>) -> Vec<Window> {
    let number =
        |name: String| headers.get(&name)?.trim().parse::<f64>().ok().filter(|number| number.is_finite());
    let time = |name| Timestamp::from_second(number(name)? as i64).ok();
    let anthropic = [("5h", Window::FIVE_HOURS), ("7d", Window::WEEK)].map(|(name, minutes)| {
        let field = |field| format!("anthropic-ratelimit-unified-{name}-{field}");
        Some(Window {
            minutes,
            used: (number(field("utilization"))? * 1000.0).round() / 10.0,
            resets: time(field("reset"))?,
        })
    });
    let openai = ["primary", "secondary"].map(|name| {
        let field = |field| format!("x-codex-{name}-{field}");
        Some(Window {
            minutes: number(field("window-minutes"))? as u32,
            used: number(field("used-percent"))?,
            resets: time(field("reset-at"))?,
        })
    });
    let windows: Vec<_> = anthropic.into_iter().flatten().collect();
    if windows.is_empty() { openai.into_iter().flatten().collect() } else { windows }
}

impl Failed {
    fn kind(&self, now: Timestamp) -> Failure {
        match self.status.or(self.frame["status_code"].as_u64()).or(self.frame["status"].as_u64()) {
            Some(402 | 404) => Failure::Hopeless,
            _ if self.field("code") == "insufficient_quota" => Failure::Hopeless,
            Some(429) => Failure::Limit { resets: self.resets(now) },
            Some(401 | 403) => Failure::Login,
            _ if self.logged_out => Failure::Login,
            _ if self.overflow => Failure::Context,
            _ => Failure::Other,
        }
    }

    fn resets(&self, now: Timestamp) -> Option<Timestamp> {
        let after = |seconds: f64| now.checked_add(SignedDuration::try_from_secs_f64(seconds).ok()?).ok();
        let retry_after = self.headers.get("retry-after").and_then(|value| match value.trim().parse() {
            Ok(seconds) => after(seconds),
            Err(_) => rfc2822::DateTimeParser::new().parse_timestamp(value).ok(),
        });
        retry_after.or_else(|| Timestamp::from_second(self.field("resets_at").as_i64()?).ok())
    }

    /// A typed field of the provider's error.
    fn field(&self, name: &str) -> Value {
        let body =
            self.error.find('{').and_then(|start| serde_json::from_str::<Value>(&self.error[start..]).ok());
        let mut fields =
            body.iter().chain([&self.frame]).flat_map(|body| [&body[name], &body["error"][name]]);
        fields.find(|field| !field.is_null()).cloned().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn failure(mut fields: Value) -> Failure {
        let defaults =
            json!({ "type": "failed", "error": "usage limit, try again; bad key", "overflow": false });
        for (name, value) in defaults.as_object().unwrap() {
            fields.as_object_mut().unwrap().entry(name).or_insert(value.clone());
        }
        match native(&fields.to_string(), "2026-01-01T22:00:00Z".parse().unwrap()) {
            Some(Native::Event {
                event: AgentEvent::TurnEnded { ending: Ending::Failed { failure, .. } },
            }) => failure,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_failure_is_told_by_its_status_and_never_by_its_words() {
        assert_eq!(failure(json!({ "status": 429 })), Failure::Limit { resets: None });
        assert_eq!(failure(json!({ "status": 404 })), Failure::Hopeless);
        assert_eq!(
            failure(json!({ "status": 429, "error": r#"429: {"code": "insufficient_quota"}"# })),
            Failure::Hopeless
        );
        assert_eq!(failure(json!({ "status": 401 })), Failure::Login);
        assert_eq!(failure(json!({ "status": 400, "overflow": true })), Failure::Context);
        assert_eq!(failure(json!({ "status": 500 })), Failure::Other);
        assert_eq!(failure(json!({})), Failure::Other);
    }

    #[test]
    fn a_reset_is_the_same_instant_however_it_is_given() {
        let at_eleven = Failure::Limit { resets: "2026-01-01T23:00:00Z".parse().ok() };
        for retry_after in ["3600", "Thu, 01 Jan 2026 23:00:00 GMT", "Fri, 02 Jan 2026 08:00:00 +0900"] {
            assert_eq!(
                failure(json!({ "status": 429, "headers": { "retry-after": retry_after } })),
                at_eleven
            );
        }
        assert_eq!(
            failure(json!({ "status": 429, "error": r#"429: {"resets_at": 1767308400}"# })),
            at_eleven
        );
        let frame = json!({ "type": "error", "status_code": 429, "error": { "resets_at": 1767308400 } });
        assert_eq!(failure(json!({ "frame": frame })), at_eleven);
        assert_eq!(
            failure(json!({ "status": 429, "headers": { "retry-after": "1e99" } })),
            Failure::Limit { resets: None }
        );
    }
}
