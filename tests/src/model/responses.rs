//! OpenAI's responses, for Codex, whose current models call every tool from a script.

use serde_json::{Value, json};

use super::{Api, Request, Say, items, text_of};

pub(super) const API: Api = Api { read, write };

fn read(request: &Value) -> Request {
    let is_heard =
        |item: &Value| item["role"] == "user" || item["role"] == "developer" || item.get("output").is_some();
    let (mut system, mut messages) = (String::new(), Vec::new());
    for item in items(&request["input"]).filter(|item| item["type"] != "additional_tools") {
        match text_of(item) {
            text if item["role"] == "developer" && !text.contains("[vigil")
                || text.contains("You are vigil's") =>
            {
                system += &text
            }
            text => messages.push(is_heard(item).then_some(text)),
        }
    }
    let compacts = messages
        .last()
        .and_then(Option::as_ref)
        .is_some_and(|text| text.contains("CONTEXT CHECKPOINT COMPACTION"));
    if compacts || request["text"]["format"].is_object() {
        system.clear();
    }
    let declared = request.to_string();
    let name = |rest: &str| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().map(String::from);
    Request { system, messages, tools: declared.split("mcp__vigil__").skip(1).filter_map(name).collect() }
}

fn write(say: &Say, number: u64) -> Vec<Value> {
    let mut output = Vec::new();
    if !say.thinking.is_empty() {
        output.push(json!({ "type": "reasoning", "id": format!("rs_{number}"), "summary": [{ "type": "summary_text", "text": say.thinking }] }));
    }
    if !say.text.is_empty() {
        output.push(json!({ "type": "message", "id": format!("msg_{number}"), "role": "assistant", "content": [{ "type": "output_text", "text": say.text }] }));
    }
    for (index, (name, arguments)) in say.calls.iter().enumerate() {
        let script = match name.as_str() {
            "bash" => {
                let mut call = json!({ "cmd": arguments["command"], "yield_time_ms": 30_000 });
                if arguments["escalate"] == true {
                    (call["sandbox_permissions"], call["justification"]) =
                        ("require_escalated".into(), "It is needed.".into());
                }
                format!("text((await tools.exec_command({call})).output)")
            }
            "write" => {
                let lines: String =
                    text_of(&arguments["content"]).lines().map(|line| format!("+{line}\n")).collect();
                let patch = format!(
                    "*** Begin Patch\n*** Add File: {}\n{lines}*** End Patch",
                    text_of(&arguments["path"])
                );
                format!("text(await tools.apply_patch({}))", json!(patch))
            }
            _ => format!(
                "for (const block of (await tools.mcp__vigil__{name}({arguments})).content) text(block.text)"
            ),
        };
        let input = format!("// @exec: {{\"yield_time_ms\": 90000}}\n{script}");
        output.push(json!({ "type": "custom_tool_call", "call_id": format!("call{number}x{index}"), "name": "exec", "input": input }));
    }
    let ((input, tokens), id) = (say.usage(), format!("resp_{number}"));
    let usage = json!({ "input_tokens": input, "output_tokens": tokens, "total_tokens": input + tokens });
    let done = output.into_iter().map(|item| json!({ "type": "response.output_item.done", "item": item }));
    let (created, completed) = (
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }),
    );
    [created].into_iter().chain(done).chain([completed]).collect()
}
