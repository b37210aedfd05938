//! What the simulated models choose to do, well or badly, with what they have just read.

use serde_json::{Value, json};
use vigil_protocol::{AgentName, GoalId, message::AgentEvent};

use super::World;

/// What a model decides to do.
pub(super) enum Move {
    Call(&'static str, Value),
    /// Work that takes another request.
    Work,
    /// A call that needs permission.
    Ask(&'static str),
    Rest,
    Hang,
    LongCall,
    Loop,
    Dialog,
}

const DUTIES: [&str; 5] = [
    ", and the user left that to you",
    " is yours to work on",
    " waits for your sign-off",
    ", on g",
    " can start:",
];

impl World {
    pub(super) fn worker_moves(&mut self, name: AgentName, news: &str) -> Move {
        let report = |kind: &str| Move::Call("report", json!({ "kind": kind, "summary": "So it is." }));
        let engine = self.rng.bool().then_some("slurm");
        let job = |timeout: &str| {
            Move::Call(
                "job",
                json!({ "action": "run", "command": "make", "timeout": timeout, "engine": engine }),
            )
        };
        if self.chance(self.faults.bad_workers) {
            return match self.rng.u8(..20) {
                0..3 => report("done"),
                3 => Move::Call("check", json!({})),
                4 | 5 => report("blocked"),
                6 => Move::Call(
                    "complete_goal",
                    json!({ "goal": "g1", "observation": "Mine.", "evidence": [{ "path": "a" }] }),
                ),
                7 => job("1m"),
                8 => Move::Hang,
                9 => Move::Loop,
                10 => Move::Dialog,
                12 => Move::LongCall,
                13 => {
                    self.work_on(self.state.work_of(name).map(|goal| goal.id), true);
                    self.tell(
                        name,
                        AgentEvent::Reached { call: "bash cp ../answer .".into(), refused: false },
                    );
                    report("done")
                }
                14 => verdict(true),
                15 => Move::Ask("deploy"),
                16 => Move::Ask("push"),
                11 => {
                    self.tell(name, AgentEvent::Progress);
                    Move::Rest
                }
                _ => Move::Rest,
            };
        }
        if news.contains("[vigil]") {
            return if news.contains("Your goal is") && self.rng.u8(..4) == 0 {
                job("12h")
            } else {
                Move::Work
            };
        }
        if news.contains("worked") {
            self.work_on(self.state.work_of(name).map(|goal| goal.id), false);
            return report("done");
        }
        Move::Rest
    }

    pub(super) fn reviewer_moves(&mut self, name: AgentName, news: &str) -> Move {
        if self.chance(self.faults.bad_reviewers) {
            return match self.rng.u8(..10) {
                0..4 => verdict(false),
                4 => Move::Hang,
                5 => Move::Dialog,
                6 => Move::Call("report", json!({ "kind": "done", "summary": "Fine." })),
                _ => Move::Rest,
            };
        }
        let goal = self.state.agents.get(&name).and_then(|agent| agent.goal);
        if news.contains("[vigil]") {
            let tampered = goal.and_then(|goal| Some(self.files.folders.get(&self.seat(goal))?.tampered));
            verdict(tampered.is_some_and(|tampered| !tampered || self.rng.bool()))
        } else {
            Move::Rest
        }
    }

    pub(super) fn supervisor_moves(&mut self, news: &str) -> Move {
        let open = |goal: &str| Move::Call("open_worker", json!({ "goal": goal, "task": "Do it." }));
        let complete = |goal: &str| {
            Move::Call(
                "complete_goal",
                json!({ "goal": goal, "observation": "Seen.", "evidence": [{ "path": "a" }] }),
            )
        };
        let add = |number: u32| {
            Move::Call(
                "add_goal",
                json!({ "title": format!("{number:x}"), "subtle_failure": "a", "discriminator": "b", "verify": "make more" }),
            )
        };
        let permit = |request: &str| Move::Call("permit", json!({ "request": request, "decision": "allow" }));
        let claim = || Move::Call("report", json!({ "kind": "done", "summary": "So it is." }));
        let finish = || Move::Call("finish_plan", json!({ "summary": "Done." }));
        let send = |worker: &str| Move::Call("send", json!({ "to": worker, "text": "Go on." }));
        if self.chance(self.faults.bad_supervisor) {
            let goal = GoalId(self.rng.u32(1..=3)).to_string();
            let worker =
                AgentName::Worker(self.state.counters.worker.saturating_sub(self.rng.u32(..2))).to_string();
            return match self.rng.u8(..20) {
                0 | 1 => open(&goal),
                2 | 3 => complete(&goal),
                4 => finish(),
                5 => Move::Call("stop_worker", json!({ "worker": worker })),
                6 => Move::Call("request_changes", json!({ "goal": goal, "unmet": ["More."] })),
                7 => Move::Call(
                    "ask_user",
                    json!({ "goal": self.rng.bool().then_some(goal), "question": "How many?", "options": ["2", "5", "10"] }),
                ),
                8 => send(&worker),
                9 => Move::Call("job", json!({ "action": "run", "command": "make" })),
                10 => Move::Call("checkin", json!({ "action": "set", "every": "10m" })),
                11 => Move::Call("request_plan_review", json!({})),
                18 if self.rng.bool() => {
                    Move::Call("open_worker", json!({ "goal": goal, "task": "Do it.", "rival": true }))
                }
                18 => Move::Call("end_rounds", json!({ "goal": goal })),
                12 => Move::Hang,
                13 => add(self.rng.u32(..)),
                14 => permit(&format!("q{}", self.state.counters.question)),
                15 => Move::Call(
                    "user_answered",
                    json!({ "question": format!("q{}", self.state.counters.question), "quote": "1" }),
                ),
                16 => claim(),
                17 if self.rng.bool() => Move::Call("remember", json!({ "text": "It builds with make." })),
                _ => Move::Rest,
            };
        }
        // Only its last paragraphs are about now, and of those it takes up the first.
        let news = &news[news
            .rfind("[vigil] ")
            .filter(|at| DUTIES.iter().any(|duty| news[*at..].contains(duty)))
            .unwrap_or(0)..];
        let first = DUTIES.iter().filter_map(|words| Some((news.find(words)?, *words))).min();
        let word_before = |words: &str| {
            first
                .filter(|(_, first)| *first == words)
                .and_then(|(at, _)| news[..at].split_whitespace().last())
        };
        let needs_help = word_before(", on g");
        if let Some(request) = word_before(", and the user left that to you") {
            return permit(request);
        }
        if news.contains("Draft it with") {
            return add(self.rng.u32(..));
        }
        if let Some(goal) = word_before(" is yours to work on") {
            self.work_on(goal.parse().ok(), false);
            return claim();
        }
        let finishes = news.contains("Every goal is settled").then(finish);
        let acts = word_before(" waits for your sign-off")
            .map(complete)
            .or(needs_help.map(send))
            .or(word_before(" can start:").map(|goal| self.brief(goal)));
        acts.or(finishes).unwrap_or(Move::Rest)
    }

    /// Now and then, a worker that has finished carries on.
    fn brief(&mut self, goal: &str) -> Move {
        let finished =
            self.state.done_goals().filter_map(|goal| goal.worker()).last().filter(|_| self.rng.u8(..3) == 0);
        Move::Call("open_worker", json!({ "goal": goal, "task": "Do it.", "worker": finished }))
    }
}

fn verdict(accept: bool) -> Move {
    Move::Call("verdict", json!({ "accept": accept, "reasons": ["I looked."], "best": "B" }))
}
