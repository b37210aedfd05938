//! What the bridge sends. Most of it is already in the host's vocabulary; the rest is put into it here.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::{SignedDuration, Timestamp, fmt::rfc2822};
use serde::Deserialize;
use serde_json::Value;
use vigil_protocol::{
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
    #[serde(untagged)]
    Native(Native),
}

/// A turn's last request, which Pi has given up retrying.
#[derive(Deserialize)]
struct Failed {
    error: String,
    /// Pi's own finding that the context is too large.
    overflow: bool,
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
        FromBridge::Failed(failed) => {
            let error = text::line(&rows::readable(&failed.error), 600);
            Native::Event {
                event: AgentEvent::TurnEnded { ending: Ending::Failed { error, failure: failed.kind(now) } },
            }
        }
    })
}

impl Failed {
    fn kind(&self, now: Timestamp) -> Failure {
        match self.status.or(self.frame["status_code"].as_u64()).or(self.frame["status"].as_u64()) {
            Some(402 | 429) => Failure::Limit { resets: self.resets(now) },
            Some(401 | 403) => Failure::Login,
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
        let body =
            self.error.find('{').and_then(|start| serde_json::from_str::<Value>(&self.error[start..]).ok());
        let resets_at = body
            .iter()
            .chain([&self.frame])
            .find_map(|body| body["resets_at"].as_i64().or(body["error"]["resets_at"].as_i64()));
        retry_after.or_else(|| Timestamp::from_second(resets_at?).ok())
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
