//! What the supervisor costs, in the tokens of OpenAI's o200k vocabulary.

use std::sync::{Arc, Mutex};

use serde_json::json;
use vigil_protocol::Role;
use vigil_tests::{Say, Stage, Turn, cast};

use crate::{night_millis, row};

const WISH: &str = "Never touch the lock file";

fn tokens(text: &str) -> usize {
    tiktoken_rs::o200k_base_singleton().encode_ordinary(text).len()
}

/// One request of the supervisor's.
struct Request {
    tokens: usize,
    has_the_wish: bool,
}

/// A supervisor that reads 4 KB before each sign-off.
fn reading(turn: &Turn) -> Option<Say> {
    let read = turn.news.rsplit_once("\nread for ").and_then(|(_, rest)| rest.split_whitespace().next());
    match (turn.news.split_once(" waits for your sign-off"), read) {
        (Some((before, _)), _) => {
            Some(Say::bash(&format!("cat reading && echo read for {}", before.split_whitespace().last()?)))
        }
        (_, Some(goal)) => {
            let evidence = json!([{ "path": "reading" }]);
            Some(Say::call(
                "complete_goal",
                json!({ "goal": goal, "observation": "I looked.", "evidence": evidence }),
            ))
        }
        _ => cast::diligent(turn),
    }
}

/// All that such a supervisor asks of its model, from a wish that the user types to the end of this many goals.
fn night(agent: &str, goals: usize) -> Vec<Request> {
    let (mut stage, requests) = (Stage::in_git(), Arc::new(Mutex::new(Vec::new())));
    stage.cast_as([agent, "pi", "pi"]);
    stage.stand_in_for("w*");
    stage.write(
        "reading",
        &format!("{:.4095}\n", "for row in rows: writer.write(format_row(row))\n".repeat(90)),
    );
    stage.sh("git add reading; git commit -qm More");
    stage.configure("[limits]\ntakeover = '1s'");
    stage.vigil(&["up"]).ok();
    let first = stage.begin_talk(cast::SUPERVISOR, WISH);
    let size = tokens(&first.input) as u64;
    first.reply(Say::text("I will not.").costing(size));
    let kept = Arc::clone(&requests);
    stage.model.script(move |turn| {
        let request = Request { tokens: tokens(&turn.input), has_the_wish: turn.history.contains(WISH) };
        let say = reading(turn).filter(|_| turn.agent == cast::SUPERVISOR)?.costing(request.tokens as u64);
        kept.lock().ok()?.push(request);
        Some(say)
    });

    night_millis(&stage, goals, "parts");
    stage.agent_is(cast::SUPERVISOR, "idle");
    std::mem::take(&mut requests.lock().expect("the requests"))
}

pub(crate) fn run() {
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

    let [five, fifty] = [5, 50].map(|goals| night("pi", goals));
    let each = (fifty.len() - five.len()) as f64 / 45.0 - 1.0;
    row(
        "Its requests on Pi for a goal that goes well, besides its reading",
        format!("{each:.1}"),
        "at most 2",
        each <= 2.0,
    );
    let [few, many] = [&five, &fifty].map(|night| night.iter().map(|request| request.tokens).sum::<usize>());
    let times = many as f64 / few as f64;
    row(
        "Its whole input for 5 goals, then for 50",
        format!("{}k, then {}k tokens: {times:.1} times", few / 1000, many / 1000),
        "at most 15 times",
        times <= 15.0,
    );

    for (agent, night) in [("Pi", fifty), ("Claude Code", night("claude", 30)), ("Codex", night("codex", 30))]
    {
        let renewals = night.windows(2).filter(|pair| pair[1].tokens + 5000 < pair[0].tokens).count();
        let holding = night.iter().filter(|request| request.has_the_wish).count();
        row(
            &format!("A wish that was typed to {agent} before the first goal"),
            format!("in {holding} of {} requests, across {renewals} renewals", night.len()),
            "in all",
            holding == night.len() && renewals > 0,
        );
    }
}
