//! OpenAI's chat completions, for Pi. Scripts name tools as Pi does.

use serde_json::{Value, json};

use super::{Api, Request, Say, items, text_of};

pub(super) const API: Api = Api { read, write };

fn read(request: &Value) -> Request {
    let message = |message: &Value| (message["role"] != "assistant").then(|| text_of(message));
    Request {
        system: text_of(&request["messages"][0]),
        messages: items(&request["messages"])
            .filter(|message| message["role"] != "system" && message["role"] != "developer")
            .map(message)
            .collect(),
        tools: items(&request["tools"]).map(|tool| text_of(&tool["function"]["name"])).collect(),
    }
}

fn write(say: &Say, number: u64) -> Vec<Value> {
    let chunk = |delta: Value| json!({ "choices": [{ "index": 0, "delta": delta }] });
    let words = |field: &str, text: &str| {
        text.split_inclusive(' ').map(|word| chunk(json!({ field: word }))).collect::<Vec<_>>()
    };
    let mut chunks = [words("reasoning_content", &say.thinking), words("content", &say.text)].concat();
    for (index, (name, arguments)) in say.calls.iter().enumerate() {
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        let call = json!({ "index": index, "id": format!("call{number}x{index}"), "type": "function", "function": function });
        chunks.push(chunk(json!({ "tool_calls": [call] })));
    }
    let (finish, (input, output)) = (if say.calls.is_empty() { "stop" } else { "tool_calls" }, say.usage());
    let usage =
        json!({ "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output });
    chunks.extend([
        json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": finish }], "usage": usage }),
        "[DONE]".into(),
    ]);
    chunks
}
