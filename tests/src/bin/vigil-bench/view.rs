//! The worker view of a 100 MB transcript.

use std::{fs::File, io::Write};

use serde_json::json;
use vigil_protocol::process;
use vigil_tests::{Stage, usage::Usage};

use crate::{command_millis, millis, row, start_idle_night};

pub(crate) fn run() {
    let mut stage = Stage::in_git();
    stage.use_stand_ins();
    start_idle_night(&stage, 1);
    let file = stage.agent_is("w1", "idle").session.expect("a transcript");
    stage.vigil(&["pause"]).ok();

    let call = json!([{ "type": "text", "text": "I will run the tests again." }, { "type": "toolCall", "id": "1", "name": "bash", "arguments": { "command": "pytest -x" } }]);
    let output =
        json!([{ "type": "text", "text": "tests/test_export.py::test_rows PASSED [ 41%]\n".repeat(40) }]);
    let rows = [
        json!({ "role": "assistant", "content": call, "usage": { "totalTokens": 1000 } }),
        json!({ "role": "toolResult", "toolCallId": "1", "content": output }),
    ];
    let pair = rows
        .map(|message| {
            format!(
                "{}\n",
                json!({ "type": "message", "timestamp": "2026-01-01T00:00:00Z", "message": message })
            )
        })
        .concat();
    let pairs = 100_000_000 / pair.len() + 1;
    let mut transcript = File::options().append(true).open(file).expect("the transcript");
    transcript
        .write_all(pair.repeat(pairs).as_bytes())
        .and_then(|()| transcript.sync_all())
        .expect("room for it");

    let first = millis(|| {
        stage.vigil(&["resume"]).ok();
        stage.until("the first read", |status| status.spend.requests >= pairs as u64);
    });
    let agent = stage.agent_is("w1", "idle").pid.expect("a pid");
    let peak = Usage::of(process::lineage(agent).next().expect("the agent").parent).peak_mb;
    let (bytes, took) = (stage.vigil(&["view"]).ok().trim_end().len(), command_millis(&stage, &["view"]));
    row(
        "`vigil view` of an agent with a 100 MB transcript",
        format!("{bytes} bytes, {took:.1} ms"),
        "at most 4 KB; under 20 ms",
        bytes <= 4096 && took < 20.0,
    );
    row(
        "Starting that agent, and reading its transcript once",
        format!("{first:.0} ms, {peak:.1} MB"),
        "under 1 s; under 30 MB",
        first < 1000.0 && peak < 30.0,
    );
}
