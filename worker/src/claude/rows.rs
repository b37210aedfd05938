//! The rows of a Claude Code transcript.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;
use vigil_protocol::{
    digest::{Call, Digest, Speaker, Spend},
    message::{Ending, Failure},
    text,
};

use crate::{
    hooked::Row,
    json::{subject, text_of, word},
    refine::{Entry, Said},
    transcript::Fold,
};

/// Rows that hold nothing for a digest, besides those whose type starts with `api-request`.
const BOOKKEEPING: [&str; 16] = [
    "atis-latch",
    "attachment",
    "system",
    "summary",
    "last-prompt",
    "mode",
    "permission-mode",
    "ai-title",
    "custom-title",
    "tools-used",
    "call-started",
    "queue-operation",
    "cost-state",
    "file-history-snapshot",
    "file-history-delta",
    "progress",
];

/// The errors after which only a new session can go on.
const DEAD_ENDS: [&str; 3] = ["prompt_too_long", "autocompact_thrashing", "tool_history_mismatch"];

pub(super) fn fold(row: &Value, digest: &mut Digest) {
    let (at, message) = (time(row), &row["message"]);
    match word(&row["type"]) {
        "assistant" if row["isApiErrorMessage"] == true => {
            digest.model_failed(at, &text_of(&message["content"]))
        }
        "assistant" => {
            // Each block of a reply has a row, and each repeats the reply's usage.
            if digest.last_reply.replace(word(&message["id"]).into()).as_deref() != Some(word(&message["id"]))
            {
                let tokens = tokens(&message["usage"]);
                let cached_tokens = message["usage"]["cache_read_input_tokens"].as_u64().unwrap_or(0);
                digest.spend += Spend {
                    requests: u64::from(tokens > 0),
                    tokens,
                    cached_tokens,
                    usd: 0.0,
                    unpriced_tokens: tokens,
                };
            }
            digest.said(
                at,
                Speaker::Agent,
                &text_of(&message["content"]),
                blocks(row, "tool_use").map(call).collect(),
            );
        }
        "user" => {
            for result in blocks(row, "tool_result") {
                let call = digest.returned(
                    at,
                    word(&result["tool_use_id"]),
                    result["is_error"] == true,
                    &text_of(&result["content"]),
                );
                call.filter(|call| matches!(call.tool.as_str(), "Write" | "Edit"))
                    .into_iter()
                    .for_each(|call| digest.wrote(call.subject));
            }
            // A call that goes on in the background returns at once, and a notification says when it has ended.
            let text = text_of(&message["content"]);
            let ended = |call: &Call| row["origin"]["kind"] == "task-notification" && text.contains(&call.id);
            digest.background.retain(|call| !ended(call));
            let is_background = row["toolUseResult"]["backgroundTaskId"].is_string()
                || row["toolUseResult"]["isAsync"] == true;
            blocks(row, "tool_result")
                .filter(|_| is_background)
                .for_each(|result| digest.went_to_background(word(&result["tool_use_id"])));
            if row["origin"].is_object() {
                digest.said(
                    at,
                    if row["origin"]["kind"] == "human" { Speaker::Person } else { Speaker::Mail },
                    &text,
                    Vec::new(),
                );
            }
        }
        "system" if row["subtype"] == "compact_boundary" => digest.compactions += 1,
        kind if BOOKKEEPING.contains(&kind) || kind.starts_with("api-request") => {}
        _ => digest.skipped_rows += 1,
    }
}

pub(super) fn tokens(usage: &Value) -> u64 {
    ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]
        .iter()
        .filter_map(|kind| usage[kind].as_u64())
        .fold(0, u64::saturating_add)
}

fn time(row: &Value) -> Option<Timestamp> {
    row["timestamp"].as_str()?.parse().ok()
}

fn blocks<'a>(row: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    row["message"]["content"].as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
}

fn call(block: &Value) -> Call {
    let tool = word(&block["name"]).trim_start_matches("mcp__vigil__");
    Call {
        id: word(&block["id"]).into(),
        tool: tool.into(),
        subject: subject(&block["input"]).into(),
        subagent: matches!(tool, "Agent" | "Task"),
        result: None,
    }
}

/// An `enqueue` row proves nothing, since Esc empties the queue.
pub(super) fn for_mail(row: &Value) -> Row {
    let attachment = &row["attachment"];
    match (word(&row["type"]), word(&attachment["type"])) {
        ("user", _) => Row::Heard(text_of(&row["message"]["content"])),
        ("attachment", "queued_command") => Row::Heard(text_of(&attachment["prompt"])),
        ("attachment", "hook_additional_context") => Row::Heard(text_of(&attachment["content"])),
        ("assistant", _) if row["isApiErrorMessage"] != true && tokens(&row["message"]["usage"]) > 0 => {
            Row::Answer
        }
        _ => Row::Other,
    }
}

/// For a row about the queue of prompts, whether it puts one in. The others take one out.
pub(super) fn enqueues(row: &Value) -> Option<bool> {
    (row["type"] == "queue-operation").then(|| row["operation"] == "enqueue")
}

/// Whether the bell or a background task began a turn with this row, later than `since`.
pub(super) fn wakes_after(row: &Value, since: Timestamp) -> bool {
    row["origin"]["kind"] == "task-notification" && time(row).is_some_and(|at| at > since)
}

pub(super) fn failed(row: &Value) -> Option<Ending> {
    let error = text::line(&text_of(&row["message"]["content"]), 600);
    (row["isApiErrorMessage"] == true)
        .then(|| Ending::Failed { error, failure: failure(word(&row["error"]), row) })
}

pub(super) fn failure(error: &str, row: &Value) -> Failure {
    match error {
        "billing_error" | "model_not_found" => Failure::Hopeless,
        _ if row["apiErrorStatus"] == 402 || row["apiErrorStatus"] == 404 => Failure::Hopeless,
        "rate_limit" => Failure::Limit {
            resets: row["quotaLimits"]["resetsAt"].as_i64().and_then(|at| Timestamp::from_second(at).ok()),
        },
        "authentication_failed"
        | "oauth_org_not_allowed"
        | "account_on_hold"
        | "verification_required"
        | "cloud_credential_error" => Failure::Login,
        _ if DEAD_ENDS.contains(&word(&row["apiError"])) || row["apiErrorStatus"] == 413 => Failure::Context,
        _ => Failure::Other,
    }
}

pub(super) fn output(row: &Value) -> Option<String> {
    blocks(row, "tool_result")
        .map(|result| text_of(&result["content"]))
        .reduce(|all, more| format!("{all}\n{more}"))
}

pub(super) fn conversation(rows: &[Value]) -> Vec<Entry> {
    let calls: BTreeMap<&str, &Value> = rows
        .iter()
        .flat_map(|row| blocks(row, "tool_use"))
        .map(|block| (word(&block["id"]), block))
        .collect();
    let entry = |row: &Value| {
        let (result, text) = (blocks(row, "tool_result").next(), text_of(&row["message"]["content"]));
        let (said, text) = match (word(&row["type"]), result) {
            (_, Some(result)) => {
                let call = call(calls.get(word(&result["tool_use_id"]))?);
                (Said::Tool(format!("{} {}", call.tool, call.subject)), output(row)?)
            }
            ("user", _) if row["isCompactSummary"] == true => (Said::Summary, text),
            ("user", _) if row["origin"]["kind"] == "human" => (Said::Person, text),
            ("assistant", _) => (Said::Agent, text),
            _ => return None,
        };
        Some(Entry { id: word(&row["uuid"]).chars().take(8).collect(), said, text })
    };
    rows[rows.iter().rposition(|row| row["subtype"] == "compact_boundary").unwrap_or(0)..]
        .iter()
        .filter_map(entry)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcript::sample;

    #[test]
    fn a_row_that_is_read_after_its_turn_has_ended_begins_no_other() {
        let wakes = |timestamp| {
            let row =
                serde_json::json!({ "origin": { "kind": "task-notification" }, "timestamp": timestamp });
            wakes_after(&row, "2026-01-01T03:00:01Z".parse().unwrap())
        };
        assert_eq!(["2026-01-01T03:00:00.950Z", "2026-01-01T03:00:01.050Z"].map(wakes), [false, true]);
    }

    #[test]
    fn a_reply_of_several_rows_counts_once() {
        let reply = |id: &str, block: Value| {
            let usage =
                serde_json::json!({ "input_tokens": 40, "cache_read_input_tokens": 50, "output_tokens": 10 });
            serde_json::json!({ "type": "assistant", "message": { "id": id, "content": [block], "usage": usage } })
        };
        let rows = [
            reply("m1", serde_json::json!({ "type": "text", "text": "I look." })),
            reply(
                "m1",
                serde_json::json!({ "type": "tool_use", "id": "t1", "name": "Bash", "input": { "command": "ls" } }),
            ),
            serde_json::json!({ "type": "system", "subtype": "compact_boundary" }),
            serde_json::json!({ "type": "last-prompt" }),
            reply("m2", serde_json::json!({ "type": "text", "text": "Done." })),
        ];
        let mut digest = Digest::default();
        rows.iter().for_each(|row| fold(row, &mut digest));
        assert_eq!(
            (digest.spend.requests, digest.spend.tokens, digest.compactions, digest.skipped_rows),
            (2, 200, 1, 0)
        );
    }

    #[test]
    fn a_real_transcript_counts_each_reply_once_and_has_no_unknown_row() {
        let Some(rows) = sample("claude-code/transcript.jsonl") else { return };
        let mut digest = Digest::default();
        rows.iter().for_each(|row| fold(row, &mut digest));
        let replies: std::collections::BTreeSet<&str> = rows
            .iter()
            .filter(|row| matches!(for_mail(row), Row::Answer))
            .map(|row| word(&row["message"]["id"]))
            .collect();
        assert_eq!(
            (digest.spend.requests, digest.spend.tokens),
            (replies.len() as u64, replies.len() as u64 * 462)
        );
        assert_eq!((digest.compactions, digest.skipped_rows, digest.background.len()), (1, 0, 0));
        fold(&serde_json::json!({ "type": "novelty" }), &mut digest);
        assert_eq!(digest.skipped_rows, 1);
    }
}
