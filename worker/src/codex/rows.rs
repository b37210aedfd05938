//! The rows of a Codex rollout.

use std::path::Path;

use serde_json::Value;
use vigil_protocol::digest::{Call, Digest, Speaker, Spend};

use crate::{
    hooked::Row,
    json::{subject, text_of, word},
    refine::{Entry, Said},
    transcript::Fold,
};

pub(super) fn fold(row: &Value, digest: &mut Digest) {
    let (at, payload) = (row["timestamp"].as_str().and_then(|text| text.parse().ok()), &row["payload"]);
    let item = &payload["item"];
    match (word(&row["type"]), word(&payload["type"])) {
        // This comes once for each reply. `token_count` repeats its totals.
        ("token_usage_record", _) => {
            let tokens = payload["usage"]["total_tokens"].as_u64().unwrap_or(0);
            let cached_tokens = payload["usage"]["cached_input_tokens"].as_u64().unwrap_or(0);
            digest.spend += Spend { requests: 1, tokens, cached_tokens, usd: 0.0, unpriced_tokens: tokens };
        }
        ("event_msg", "item_completed") => match (speaker(item), call(item)) {
            (Some(speaker), _) => digest.said(at, speaker, &text_of(&item["content"]), Vec::new()),
            (_, Some(call)) => {
                let (id, failed) = (
                    call.id.clone(),
                    item["status"] == "failed" || item["exit_code"].as_i64().is_some_and(|code| code != 0),
                );
                digest.said(at, Speaker::Agent, "", vec![call]);
                let succeeded = digest.returned(at, &id, failed, &output(row).unwrap_or_default());
                succeeded
                    .and(item["changes"].as_object())
                    .into_iter()
                    .flatten()
                    .for_each(|(file, _)| digest.wrote(file.clone()));
            }
            _ => {}
        },
        ("event_msg", "task_complete") if payload["error"].is_object() => {
            digest.model_failed(at, word(&payload["error"]["message"]))
        }
        ("compacted", _) => digest.compactions += 1,
        ("event_msg" | "response_item" | "session_meta" | "turn_context" | "world_state", _) => {}
        _ => digest.skipped_rows += 1,
    }
}

fn speaker(item: &Value) -> Option<Speaker> {
    match word(&item["type"]) {
        "UserMessage" if text_of(&item["content"]).starts_with(vigil_prompts::STAMP) => Some(Speaker::Mail),
        "UserMessage" => Some(Speaker::Person),
        "AgentMessage" => Some(Speaker::Agent),
        _ => None,
    }
}

fn call(item: &Value) -> Option<Call> {
    let (tool, subject) = match word(&item["type"]) {
        "CommandExecution" => ("shell", word(item["command"].as_array()?.last()?).into()),
        "McpToolCall" => (word(&item["tool"]), subject(&item["arguments"]).into()),
        "FileChange" => ("edit", item["changes"].as_object()?.keys().cloned().collect::<Vec<_>>().join(", ")),
        "CollabAgentToolCall" | "SubAgentActivity" => {
            ("subagent", item["prompt"].as_str().unwrap_or(word(&item["agent_path"])).into())
        }
        _ => return None,
    };
    Some(Call {
        id: word(&item["id"]).into(),
        tool: tool.into(),
        subject,
        subagent: tool == "subagent",
        result: None,
    })
}

pub(super) fn output(row: &Value) -> Option<String> {
    let item = &row["payload"]["item"];
    item["aggregated_output"]
        .as_str()
        .map(String::from)
        .or_else(|| item["result"].get("content").map(text_of))
}

pub(super) fn for_mail(row: &Value) -> Row {
    let payload = &row["payload"];
    match (word(&row["type"]), word(&payload["role"])) {
        ("response_item", "user" | "developer") => Row::Heard(text_of(&payload["content"])),
        ("token_usage_record", _) => Row::Answer,
        _ => Row::Other,
    }
}

pub(super) fn conversation(rows: &[Value]) -> Vec<Entry> {
    let entry = |row: &Value| {
        let item = &row["payload"]["item"];
        let (said, text) = match (speaker(item), call(item)) {
            _ if row["type"] == "compacted" => (Said::Summary, word(&row["payload"]["message"]).into()),
            (Some(Speaker::Person), _) => (Said::Person, text_of(&item["content"])),
            (Some(Speaker::Mail), _) => (Said::Mail, text_of(&item["content"])),
            (Some(_), _) => (Said::Agent, text_of(&item["content"])),
            (_, call) => {
                (Said::Tool(call.map(|call| format!("{} {}", call.tool, call.subject))?), output(row)?)
            }
        };
        Some(Entry { id: format!("e{}", row["ordinal"]), said, text })
    };
    rows[rows.iter().rposition(|row| row["type"] == "compacted").unwrap_or(0)..]
        .iter()
        .filter_map(entry)
        .collect()
}

/// The id of the thread that a rollout is of.
pub(super) fn thread_of(rollout: &Path) -> Option<String> {
    crate::json::rows(rollout).next()?["payload"]["id"].as_str().map(String::from)
}

/// Whether a new thread is a person's, and not a subagent's or one that only makes a title.
pub(super) fn is_a_chat(thread: &Value) -> bool {
    thread["source"].is_string() && thread["ephemeral"] != true && thread["parentThreadId"].is_null()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::transcript::sample;

    #[test]
    fn a_reply_counts_once_though_its_totals_are_repeated() {
        let event = |payload: Value| json!({ "type": "event_msg", "payload": payload });
        let command =
            json!({ "type": "CommandExecution", "id": "c1", "command": ["sh", "-c", "ls"], "exit_code": 0 });
        let rows = [
            json!({ "type": "session_meta" }),
            json!({ "type": "token_usage_record", "payload": { "usage": { "total_tokens": 70 } } }),
            event(json!({ "type": "token_count", "info": { "total_token_usage": { "total_tokens": 70 } } })),
            event(json!({ "type": "item_completed", "item": command })),
            json!({ "type": "compacted" }),
            event(json!({ "type": "task_complete", "error": { "message": "It broke." } })),
        ];
        let mut digest = Digest::default();
        rows.iter().for_each(|row| fold(row, &mut digest));
        assert_eq!(
            (digest.spend.requests, digest.spend.tokens, digest.compactions, digest.skipped_rows),
            (1, 70, 1, 0)
        );
        assert_eq!(
            (&*digest.turns[0].calls[0].subject, &*digest.latest_error.clone().unwrap().text),
            ("ls", "It broke.")
        );
    }

    #[test]
    fn a_real_rollout_counts_each_reply_once_and_has_no_unknown_row() {
        let Some(rows) = sample("codex/rollout.jsonl") else { return };
        let mut digest = Digest::default();
        rows.iter().for_each(|row| fold(row, &mut digest));
        let last = rows.iter().rfind(|row| row["type"] == "token_usage_record").unwrap();
        assert_eq!(digest.spend.tokens, last["payload"]["thread_token_usage"]["total_tokens"]);
        assert_eq!((digest.compactions, digest.skipped_rows), (1, 0));
        assert_eq!(digest.turns.iter().flat_map(|turn| &turn.calls).next().unwrap().subject, "cat a");
        assert!(digest.latest_error.unwrap().text.contains("usage limit"));
    }
}
