//! The rows of a Pi session file.

use std::collections::BTreeMap;

use serde_json::Value;
use vigil_protocol::digest::{Call, Digest, Speaker, Spend};

use crate::{
    json::{subject, text_of, word},
    refine::{Entry, Said},
    transcript::Fold,
};

pub(super) fn fold(row: &Value, digest: &mut Digest) {
    let at = row["timestamp"].as_str().and_then(|text| text.parse().ok());
    let message = &row["message"];
    match (word(&row["type"]), word(&message["role"])) {
        ("message", "user") => digest.said(at, Speaker::Person, &text_of(&message["content"]), Vec::new()),
        ("message", "assistant") => {
            digest.spend += spend(&message["usage"]);
            if message["stopReason"] == "error" {
                digest.model_failed(at, &readable(word(&message["errorMessage"])));
            }
            let blocks = message["content"].as_array().into_iter().flatten();
            let calls = blocks.filter(|block| block["type"] == "toolCall").map(call).collect();
            digest.said(at, Speaker::Agent, &text_of(&message["content"]), calls);
        }
        ("message", "toolResult") => {
            // A tool may have called a model itself, as a subagent does.
            digest.spend += spend(&message["usage"]);
            let output = text_of(&message["content"]);
            let call = digest.returned(at, word(&message["toolCallId"]), message["isError"] == true, &output);
            if let Some(call) = call.filter(|call| matches!(call.tool.as_str(), "write" | "edit")) {
                digest.wrote(call.subject);
            }
        }
        ("custom_message", _) => digest.said(at, Speaker::Mail, &text_of(&row["content"]), Vec::new()),
        ("compaction", _) => {
            digest.compactions += 1;
            digest.spend += spend(&row["usage"]);
        }
        ("usage" | "branch_summary", _) => digest.spend += spend(&row["usage"]),
        ("message", "system" | "bashExecution")
        | ("session" | "session_info" | "model_change" | "thinking_level_change", _)
        | ("context_edit" | "custom" | "label", _) => {}
        _ => digest.skipped_rows += 1,
    }
}

pub(super) fn output(row: &Value) -> Option<String> {
    (row["message"]["role"] == "toolResult").then(|| text_of(&row["message"]["content"]))
}

/// What is visible in these rows and still in the model's context. Thinking is not.
pub(super) fn conversation(rows: &[Value]) -> Vec<Entry> {
    let compaction = rows.iter().rfind(|row| row["type"] == "compaction");
    let first = compaction
        .and_then(|last| rows.iter().position(|row| row["id"] == last["firstKeptEntryId"] || row == last));
    let blocks = rows.iter().filter_map(|row| row["message"]["content"].as_array()).flatten();
    let calls: BTreeMap<&str, &Value> =
        blocks.filter(|block| block["type"] == "toolCall").map(|block| (word(&block["id"]), block)).collect();
    let entry = |row: &Value| {
        let message = &row["message"];
        let (said, content) = match (word(&row["type"]), word(&message["role"])) {
            ("message", "user") => (Said::Person, &message["content"]),
            ("message", "assistant") => (Said::Agent, &message["content"]),
            ("message", "toolResult") => {
                let call = call(calls.get(word(&message["toolCallId"]))?);
                (Said::Tool(format!("{} {}", call.tool, call.subject)), &message["content"])
            }
            ("custom_message", _) if row["display"] == true => (Said::Mail, &row["content"]),
            ("compaction" | "branch_summary", _) => (Said::Summary, &row["summary"]),
            _ => return None,
        };
        Some(Entry { id: word(&row["id"]).into(), said, text: text_of(content) })
    };
    let kept = rows[first.unwrap_or(0)..].iter().filter(|row| row["type"] != "compaction");
    compaction.into_iter().chain(kept).filter_map(entry).collect()
}

fn call(block: &Value) -> Call {
    let tool = word(&block["name"]);
    Call {
        id: word(&block["id"]).into(),
        tool: tool.into(),
        subject: subject(&block["arguments"]).into(),
        // Pi has no subagents of its own. These are the names that its extensions give theirs.
        subagent: matches!(tool.to_lowercase().as_str(), "subagent" | "agent" | "task"),
        result: None,
    }
}

fn spend(usage: &Value) -> Spend {
    let tokens = usage["totalTokens"].as_u64().unwrap_or(0);
    let usd = usage["cost"]["total"].as_f64().unwrap_or(0.0);
    // Pi writes a cost of 0 for a model whose price it does not know.
    Spend {
        requests: usage.is_object().into(),
        tokens,
        cached_tokens: usage["cacheRead"].as_u64().unwrap_or(0),
        usd,
        unpriced_tokens: if usd > 0.0 { 0 } else { tokens },
    }
}

/// Pi words a provider's error as its status and its JSON body. This keeps the body's message.
pub(super) fn readable(error: &str) -> String {
    let (status, body) = error.split_at(error.find('{').unwrap_or(0));
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    let message = body["error"]["message"].as_str().or(body["message"].as_str());
    message.map_or(error.into(), |message| format!("{status}{message}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::transcript::sample;

    fn digest_of(rows: impl IntoIterator<Item = Value>) -> Digest {
        let mut digest = Digest::default();
        rows.into_iter().for_each(|row| fold(&row, &mut digest));
        digest
    }

    fn write_call(failed: bool) -> [Value; 2] {
        let call = json!({ "type": "toolCall", "id": "c1", "name": "write", "arguments": { "content": "x", "path": "a.txt" } });
        [
            json!({ "type": "message", "message": { "role": "assistant", "content": [call] } }),
            json!({ "type": "message", "message": { "role": "toolResult", "toolCallId": "c1", "isError": failed, "content": "full" } }),
        ]
    }

    #[test]
    fn what_a_tool_spends_on_a_model_is_counted() {
        let [call, mut result] = write_call(false);
        assert_eq!(digest_of([call.clone(), result.clone()]).spend, Spend::default());
        result["message"]["usage"] = json!({ "totalTokens": 700, "cost": { "total": 0.5 } });
        assert_eq!(
            digest_of([call, result]).spend,
            Spend { requests: 1, tokens: 700, usd: 0.5, ..Spend::default() }
        );
    }

    #[test]
    fn a_write_counts_as_a_file_and_a_failed_one_as_an_error() {
        let written = digest_of(write_call(false));
        assert_eq!((written.files, written.latest_error), (["a.txt".to_owned()].into(), None));

        let failed = digest_of(write_call(true));
        assert!(failed.files.is_empty());
        assert_eq!(failed.latest_error.unwrap().source, "write a.txt");
    }

    #[test]
    fn a_compaction_is_counted_and_paid_for_and_its_summary_is_not_kept() {
        let usage = json!({ "totalTokens": 50, "cost": { "total": 0 } });
        let digest = digest_of([
            json!({ "type": "compaction", "summary": "long", "usage": usage }),
            json!({ "type": "novel" }),
        ]);
        assert_eq!((digest.compactions, digest.spend.unpriced_tokens, digest.skipped_rows), (1, 50, 1));
        assert!(digest.turns.is_empty());
    }

    #[test]
    fn provider_errors_lose_their_json() {
        assert_eq!(readable(r#"429: {"message":"slow down","type":"rate_limit"}"#), "429: slow down");
        assert_eq!(readable("Connection error."), "Connection error.");
    }

    #[test]
    fn a_session_with_a_failed_request_is_understood() {
        let usage = json!({ "totalTokens": 90, "cost": { "total": 0.25 } });
        let digest = digest_of([
            json!({ "type": "session", "cwd": "/project" }),
            json!({ "type": "model_change", "modelId": "cheap" }),
            json!({ "type": "message", "message": { "role": "user", "content": "Greet." } }),
            json!({ "type": "message", "message": { "role": "assistant", "content": [{ "type": "text", "text": "Hello." }], "usage": usage } }),
            json!({ "type": "message", "message": { "role": "assistant", "content": [], "stopReason": "error", "errorMessage": r#"429: {"message":"slow down"}"# } }),
        ]);
        assert_eq!(
            (digest.skipped_rows, digest.spend.tokens, digest.turns[1].text.as_str()),
            (0, 90, "Hello.")
        );
        assert_eq!(digest.latest_error.unwrap().text, "429: slow down");
    }

    #[test]
    fn every_row_of_the_recorded_sessions_is_understood() {
        for rows in ["pi/retry-ratelimit-abort.jsonl", "pi/tools-injection-compaction.jsonl"]
            .into_iter()
            .filter_map(sample)
        {
            let digest = digest_of(rows);
            assert_eq!(digest.skipped_rows, 0);
            assert!(digest.total_turns > 0 && digest.spend.tokens > 0);
            assert!(digest.latest_error.is_none_or(|error| !error.text.contains('{')));
        }
    }
}
