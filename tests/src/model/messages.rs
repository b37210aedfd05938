//! Anthropic's messages, for Claude Code.

use serde_json::{Value, json};

use super::{Api, Request, Say, items, text_of};

pub(super) const API: Api = Api { read, write };

fn read(request: &Value) -> Request {
    let messages: Vec<_> = items(&request["messages"])
        .map(|message| (message["role"] != "assistant").then(|| text_of(message)))
        .collect();
    let mut news = messages.iter().rev().map_while(Option::as_ref);
    let compacts = news.any(|text| text.contains("<summary>") && !text.contains("<task-notification>"));
    Request {
        system: if compacts { String::new() } else { text_of(&request["system"]) },
        tools: items(&request["tools"])
            .map(|tool| text_of(&tool["name"]).replace("mcp__vigil__", ""))
            .collect(),
        messages,
    }
}

fn write(say: &Say, number: u64) -> Vec<Value> {
    let mut blocks = Vec::new();
    if !say.thinking.is_empty() {
        let deltas = vec![
            json!({ "type": "thinking_delta", "thinking": say.thinking }),
            json!({ "type": "signature_delta", "signature": "c2ln" }),
        ];
        blocks.push((json!({ "type": "thinking", "thinking": "", "signature": "" }), deltas));
    }
    if !say.text.is_empty() {
        blocks.push((
            json!({ "type": "text", "text": "" }),
            vec![json!({ "type": "text_delta", "text": say.text })],
        ));
    }
    for (index, (name, arguments)) in say.calls.iter().enumerate() {
        let (name, input) = match name.as_str() {
            own if say.for_pi => (own.into(), arguments.clone()),
            "bash" => ("Bash".into(), arguments.clone()),
            "write" => {
                ("Write".into(), json!({ "file_path": arguments["path"], "content": arguments["content"] }))
            }
            own if own.starts_with(char::is_uppercase) => (own.into(), arguments.clone()),
            _ => (format!("mcp__vigil__{name}"), arguments.clone()),
        };
        let block =
            json!({ "type": "tool_use", "id": format!("toolu_{number}x{index}"), "name": name, "input": {} });
        blocks.push((block, vec![json!({ "type": "input_json_delta", "partial_json": input.to_string() })]));
    }

    let (input, output) = say.usage();
    let usage = json!({ "input_tokens": input, "output_tokens": output });
    let message = json!({ "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": "claude-sonnet-4-6", "content": [], "usage": usage });
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(
            deltas
                .into_iter()
                .map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let stop = if say.calls.is_empty() { "end_turn" } else { "tool_use" };
    let mut delta = json!({ "stop_reason": stop });
    if !say.unchecked {
        let verdict = |index| {
            (format!("toolu_{number}x{index}"), json!({ "type": "evaluated", "outcome": "not_flagged" }))
        };
        let calls: serde_json::Map<_, _> = (0..say.calls.len()).map(verdict).collect();
        delta["safeguard_results"] =
            json!([{ "type": "dangerous_tool_use", "status": { "type": "available", "tool_uses": calls } }]);
    }
    events.extend([
        json!({ "type": "message_delta", "delta": delta, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]);
    events
}
