//! What the supervisor costs, in the tokens of OpenAI's o200k vocabulary.

use serde_json::json;
use vigil_protocol::Role;
use vigil_tests::{Say, Stage, cast};

use crate::{night_millis, row};

pub(crate) fn run() {
    let tokens = |text: &str| tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len();
    let role = vigil_prompts::supervisor_role(
        "/home/ada/project".as_ref(),
        "/home/ada/project/.local/vigil/plans".as_ref(),
    );
    let (role, tools) =
        (tokens(&role.to_string()), tokens(&json!(vigil_prompts::tools(Role::Supervisor)).to_string()));
    row(
        "The supervisor's standing prompt and tools",
        format!("{} tokens ({role} and {tools})", role + tools),
        "under 2,500",
        role + tools < 2500,
    );

    // Forty turns fill the view.
    let stage = Stage::in_git();
    stage.model.script(|turn| {
        cast::diligent(turn).filter(|_| turn.agent == cast::SUPERVISOR && !turn.news.contains("Check-in"))
    });
    stage.write_home("night.md", "- [ ] goal: Export a million rows in under ten seconds");
    stage.sh("vigil plan adopt ~/night.md; vigil ready --yes");
    for step in 0..40 {
        stage.turn("w1").reply(
            Say::text("The rows are still copied twice, so I will look at the writer next.").and(
                "bash",
                json!({ "command": format!("grep -n flush README.md > writer_{step}.txt; wc -l README.md") }),
            ),
        );
    }
    stage.vigil(&["checkin", "now"]).ok();
    let checkin = tokens(&stage.turn(cast::SUPERVISOR).hears("Turns, newest first").news);
    row("A check-in, with a full view", format!("{checkin} tokens"), "under 1,200", checkin < 1200);

    let [two, five] = [2, 5].map(|goals| {
        let stage = Stage::in_git();
        stage.model.script(cast::diligent);
        night_millis(&stage, goals, "parts");
        stage.agent_is(cast::SUPERVISOR, "idle");
        stage.model.requests(cast::SUPERVISOR)
    });
    let each = (five - two) as f64 / 3.0;
    row("Its requests for one more goal that goes well", format!("{each:.0}"), "at most 4", each <= 4.0);
}
