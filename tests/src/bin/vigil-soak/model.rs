//! The model of the soak.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use fastrand::Rng;
use serde_json::json;
use vigil_tests::{Say, Turn, cast};

const AGENTS: [&str; 3] = ["pi", "claude", "codex"];

/// What the model has seen and done.
#[derive(Default)]
pub(crate) struct Record {
    /// For each message, the most times that it has stood in one request.
    pub heard: BTreeMap<usize, usize>,
    pub limits: u32,
    /// How often the supervisor's history has become less than half as long.
    pub renewals: u32,
    history: usize,
}

/// Agents that pick their work up again wherever it was cut off, on a model that fails one request in forty
/// and meets a subscription's limit at one in 160.
pub(crate) fn model(mut rng: Rng, record: Arc<Mutex<Record>>) -> impl FnMut(&Turn) -> Option<Say> {
    move |turn| {
        if turn.agent == "aside" {
            return None;
        }
        let mut record = record.lock().expect("a lock");
        if turn.agent == cast::SUPERVISOR {
            let before = std::mem::replace(&mut record.history, turn.history.len());
            record.renewals += u32::from(turn.history.len() < before / 2);
        }
        for number in turn
            .history
            .split("From the user:\n> ping-")
            .skip(1)
            .filter_map(|rest| rest.split('.').next()?.parse().ok())
        {
            let times = record.heard.entry(number).or_default();
            *times = turn.history.matches(&format!("From the user:\n> ping-{number}.")).count().max(*times);
        }
        let (news, word_before) = (&turn.news, |words| {
            turn.news.split_once(words).and_then(|(before, _)| before.split_whitespace().last())
        });
        let work = turn
            .history
            .rsplit_once("- do: `")
            .and_then(|(_, rest)| rest.split('`').next())
            .map(|work| format!("{work} && echo the work is done"));
        let say = match (rng.u8(..80), work) {
            (0, _) => Say::error(500, "server_error", "It broke.", None),
            (1, _) => Say::error(429, "rate_limit_error", "Slow down.", Some(3)),
            (2, _) if rng.bool() => {
                record.limits += 1;
                Say::usage_limit(jiff::Timestamp::now().as_second() + 5)
            }
            _ if turn.agent == cast::SUPERVISOR => {
                match (word_before(", on g"), word_before(" can start:")) {
                    (Some(worker), _) => Say::call("send", json!({ "to": worker, "text": "Try again." })),
                    (_, Some(goal)) => Say::call(
                        "open_worker",
                        json!({ "goal": goal, "task": "Do it.", "agent": rng.choice(AGENTS) }),
                    ),
                    _ => cast::diligent(turn)?,
                }
            }
            _ if turn.agent.starts_with('r') && news.contains("[vigil] Compare") => {
                Say::call("verdict", json!({ "accept": true, "best": "A", "reasons": ["It is the first."] }))
            }
            (_, Some(work)) if turn.agent.starts_with('w') => match news {
                _ if news.contains("\nthe work is done") || news.starts_with("the work is done") => {
                    Say::report("done", "I did it.")
                }
                _ if !news.contains("[vigil]")
                    || news.matches("[vigil]").count() == news.matches("> ping-").count() =>
                {
                    Say::text("I will wait.")
                }
                _ if rng.bool() => Say::call(
                    "job",
                    json!({ "action": "run", "command": format!("echo {} >> ~/jobs-run; {work}", rng.u64(..)) }),
                ),
                _ => Say::bash(&work),
            },
            _ => cast::diligent(turn)?,
        };
        Some(say.costing(1000 + turn.history.len() as u64 / 4))
    }
}
