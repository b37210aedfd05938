//! `vigil mcp`: vigil's tools for an agent that speaks MCP. The host has the list, and answers each call.

use std::{
    io::{self, BufRead, Write},
    path::Path,
    thread,
};

use serde_json::{Value, json};

use super::relay;

/// The revisions that open with `initialize`, newest last. A client that tries a later one falls back to these.
const REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
const NO_SUCH_METHOD: i32 = -32601;
const INTERNAL_ERROR: i32 = -32603;

pub fn serve_mcp(socket: &Path) -> io::Result<()> {
    // The host sees this close when the server ends. If there is no host, each call says so.
    let _lifeline = relay::open(socket, &json!({ "mcp": "lifeline" }));
    for line in io::stdin().lock().lines() {
        let (message, socket) =
            (serde_json::from_str::<Value>(&line?).unwrap_or_default(), socket.to_owned());
        // A notification gets no reply.
        if message["id"].is_null() || message["method"].is_null() {
            continue;
        }
        thread::spawn(move || {
            let mut reply = json!({ "jsonrpc": "2.0", "id": message["id"] });
            match answer(&socket, &message["method"], &message["params"]) {
                Ok(result) => reply["result"] = result,
                Err((code, message)) => reply["error"] = json!({ "code": code, "message": message }),
            }
            writeln!(io::stdout().lock(), "{reply}")
        });
    }
    Ok(())
}

fn answer(socket: &Path, method: &Value, params: &Value) -> Result<Value, (i32, String)> {
    let request = match method.as_str().unwrap_or_default() {
        "initialize" => {
            let revision = REVISIONS
                .into_iter()
                .find(|revision| params["protocolVersion"] == *revision)
                .or(REVISIONS.last().copied());
            let server = json!({ "name": "vigil", "version": env!("CARGO_PKG_VERSION") });
            return Ok(
                json!({ "protocolVersion": revision, "capabilities": { "tools": {} }, "serverInfo": server }),
            );
        }
        "ping" => return Ok(json!({})),
        "tools/list" => json!({ "mcp": "list" }),
        "tools/call" => {
            json!({ "mcp": "call", "name": params["name"], "arguments": params.get("arguments").unwrap_or(&json!({})) })
        }
        other => return Err((NO_SUCH_METHOD, format!("there is no method {other}"))),
    };
    let mut result = Value::Null;
    let keep = |reply| {
        result = reply;
        Ok(())
    };
    relay::exchange(socket, &request, keep)
        .map_err(|error| (INTERNAL_ERROR, vigil_prompts::host_unreachable(&error.to_string()).to_string()))?;
    Ok(result)
}
