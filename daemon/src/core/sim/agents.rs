//! Stands in for the hosts and their agents. Like a model, an agent knows only what it has read.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use serde_json::{Value, json};
use vigil_protocol::{
    AgentName, GoalId, MessageId, RunId,
    digest::Spend,
    message::{AgentEvent, Ending, Failure, Mail, Model, Session, Stage, ToDaemon, ToHost, Waste},
};

use super::{HOUR, Happening, World};
use crate::core::Event;

#[derive(Default)]
pub(super) struct SimAgent {
    /// The run that is alive, if one is.
    pub run: Option<RunId>,
    /// The last run that was started. A pane is given each run once.
    started: Option<RunId>,
    seq: u64,
    doing: Doing,
    /// Its maildir.
    pub queued: BTreeMap<MessageId, Mail>,
    delivered: BTreeSet<MessageId>,
    session: u32,
    spend: Spend,
    /// What it has read since its model last answered.
    news: String,
    unanswered: Vec<MessageId>,
    /// The mail that it has ever read, in order.
    pub read: Vec<MessageId>,
}

#[derive(Default, Debug, Clone, Copy, PartialEq, Eq)]
enum Doing {
    #[default]
    Starting,
    Idle,
    Thinking,
    /// It waits for the reply to its message `seq`.
    Calling(u64),
    /// It is in a call that shows life this many more times.
    Streaming(u32),
    Hanging,
}

/// What a model decides to do.
enum Move {
    Call(&'static str, Value),
    /// Work that takes another request.
    Work,
    Rest,
    Hang,
    LongCall,
    Loop,
    Dialog,
}

impl World {
    fn sim(&mut self, name: AgentName) -> &mut SimAgent {
        self.agents.entry(name).or_default()
    }

    pub(super) fn spawn(&mut self, name: AgentName, run: RunId) {
        let fresh = self.state.agents.get(&name).is_none_or(|agent| agent.session.is_none());
        let hangs = self.chance(self.faults.failing_effects / 2);
        let sim = self.sim(name);
        if sim.started.replace(run) == Some(run) {
            return;
        }
        assert_eq!(sim.run, None, "{name} was started while its last run was alive");
        (sim.run, sim.seq, sim.doing) = (Some(run), 0, Doing::Starting);
        if fresh {
            (sim.session, sim.spend) = (sim.session + 1, Spend::default());
            sim.news.clear();
        }
        if !hangs {
            self.schedule(1..=5, Happening::AgentActs(name, run));
        }
    }

    pub(super) fn kill(&mut self, name: AgentName, reported: bool) {
        if reported {
            self.tell(name, AgentEvent::Exited { clean: false, cause: "was killed".into() });
        }
        self.sim(name).run = None;
    }

    fn tell(&mut self, name: AgentName, event: AgentEvent) -> u64 {
        // A receipt is repeated by its host until it is filed, and a call is answered or given up on.
        let lost = !matches!(event, AgentEvent::Receipt { .. } | AgentEvent::Called { .. })
            && self.chance(self.faults.lost_events);
        let sim = self.sim(name);
        sim.seq += 1;
        let seq = sim.seq;
        if let Some(run) = sim.run.filter(|_| !lost) {
            self.shell.inbox.push_back(ToDaemon { agent: name, run, seq, event });
        }
        seq
    }

    pub(super) fn deliver(&mut self, to: AgentName, id: MessageId, body: ToHost) -> Option<Event> {
        let sim = self.sim(to);
        if sim.queued.contains_key(&id) || sim.delivered.contains(&id) {
            return None;
        }
        match body {
            ToHost::Show(_) => {}
            ToHost::Reply { run, seq, text, .. }
                if sim.run == Some(run) && sim.doing == Doing::Calling(seq) =>
            {
                sim.delivered.insert(id);
                sim.news.push_str(&text);
                sim.doing = Doing::Thinking;
                self.schedule(1..=20, Happening::AgentActs(to, run));
            }
            ToHost::Reply { text, .. } => {
                drop(sim.queued.insert(id, Mail { from: String::new(), text, wake: false }))
            }
            ToHost::Mail(mail) => {
                sim.queued.insert(id, mail);
                self.wake_if_called(to);
            }
        }
        None
    }

    fn wake_if_called(&mut self, name: AgentName) {
        let sim = self.sim(name);
        if let Some(run) =
            sim.run.filter(|_| sim.doing == Doing::Idle && sim.queued.values().any(|mail| mail.wake))
        {
            sim.doing = Doing::Thinking;
            self.tell(name, AgentEvent::TurnStarted);
            self.schedule(1..=20, Happening::AgentActs(name, run));
        }
    }

    pub(super) fn agent_acts(&mut self, name: AgentName, run: RunId) {
        let sim = self.sim(name);
        match sim.doing {
            _ if sim.run != Some(run) => {}
            Doing::Starting => {
                sim.doing = Doing::Idle;
                let model = Some(Model { name: "model".into(), has_key: true });
                let session = Session {
                    id: sim.session.to_string(),
                    file: "".into(),
                    model,
                    trusted: true,
                    tools: Vec::new(),
                    spend: sim.spend,
                };
                self.tell(name, AgentEvent::Connected(session));
                self.wake_if_called(name);
            }
            Doing::Thinking => self.request(name, run),
            Doing::Streaming(left) => {
                sim.doing = left.checked_sub(1).map_or(Doing::Thinking, Doing::Streaming);
                let spend = sim.spend;
                self.tell(name, AgentEvent::Pulse { spend });
                self.schedule(600..=900, Happening::AgentActs(name, run));
            }
            Doing::Idle | Doing::Calling(_) | Doing::Hanging => {}
        }
    }

    /// One request to the model, with all the mail that has come.
    fn request(&mut self, name: AgentName, run: RunId) {
        for (id, mail) in std::mem::take(&mut self.sim(name).queued) {
            let sim = self.sim(name);
            sim.news.extend([&mail.text, "\n"]);
            sim.delivered.insert(id.clone());
            sim.read.push(id.clone());
            sim.unanswered.push(id.clone());
            self.tell(name, AgentEvent::Receipt { id, stage: Stage::InContext });
        }
        self.ledger.count("request");
        if self.chance(self.faults.failing_models) {
            let resets = Some(self.now() + SignedDuration::from_secs(self.rng.i64(-60..=14 * HOUR)));
            let failures = [
                Failure::Limit { resets },
                Failure::Limit { resets: None },
                Failure::Other,
                Failure::Other,
                Failure::Login,
                Failure::Context,
            ];
            let failure = self.rng.choice(failures).unwrap();
            return self.end_turn(name, Ending::Failed { error: "it failed".into(), failure });
        }

        let sim = self.sim(name);
        let cost = Spend { requests: 1, tokens: 1000, usd: 0.0, unpriced_tokens: 0 };
        sim.spend += cost;
        let (spend, news) = (sim.spend, std::mem::take(&mut sim.news));
        for id in std::mem::take(&mut sim.unanswered) {
            self.tell(name, AgentEvent::Receipt { id, stage: Stage::Answered });
        }
        self.ledger.spend += cost;
        self.tell(name, AgentEvent::Pulse { spend });

        match if name == AgentName::Supervisor {
            self.supervisor_moves(&news)
        } else {
            self.worker_moves(name, &news)
        } {
            Move::Call(tool, arguments) => {
                let seq = self.tell(name, AgentEvent::Called { tool: tool.into(), arguments });
                self.sim(name).doing = Doing::Calling(seq);
                self.ledger.calls += 1;
            }
            Move::Work => {
                self.sim(name).news.push_str("worked");
                self.schedule(1..=600, Happening::AgentActs(name, run));
            }
            Move::Rest => self.end_turn(name, Ending::Finished),
            Move::Hang => self.sim(name).doing = Doing::Hanging,
            Move::LongCall => {
                self.sim(name).doing = Doing::Streaming(self.rng.u32(..12));
                self.schedule(1..=60, Happening::AgentActs(name, run));
            }
            Move::Dialog => {
                self.tell(name, AgentEvent::Dialog { open: true });
                self.sim(name).doing = Doing::Hanging;
            }
            Move::Loop => {
                self.tell(name, AgentEvent::Wasting { waste: Waste::Loop { call: "ls".into() } });
                self.end_turn(name, Ending::Finished);
            }
        }
    }

    fn end_turn(&mut self, name: AgentName, ending: Ending) {
        self.sim(name).doing = Doing::Idle;
        self.tell(name, AgentEvent::TurnEnded { ending });
        self.wake_if_called(name);
    }

    /// The user answers a dialog, and the agent goes on.
    pub(super) fn close_dialog(&mut self, name: AgentName) {
        self.tell(name, AgentEvent::Dialog { open: false });
        if self.sim(name).doing == Doing::Hanging {
            self.end_turn(name, Ending::Finished);
        }
    }

    fn worker_moves(&mut self, name: AgentName, news: &str) -> Move {
        let report = |kind: &str| Move::Call("report", json!({ "kind": kind, "summary": "So it is." }));
        let job = |timeout: &str| {
            Move::Call("job", json!({ "action": "run", "command": "make", "timeout": timeout }))
        };
        if self.chance(self.faults.bad_workers) {
            return match self.rng.u8(..20) {
                0..4 => report("done"),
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
            self.met.extend(self.state.agents.get(&name).and_then(|agent| agent.goal));
            return report("done");
        }
        Move::Rest
    }

    fn supervisor_moves(&mut self, news: &str) -> Move {
        let open = |goal: &str| Move::Call("open_worker", json!({ "goal": goal, "task": "Do it." }));
        let complete = |goal: &str| {
            Move::Call(
                "complete_goal",
                json!({ "goal": goal, "observation": "Seen.", "evidence": [{ "path": "a" }] }),
            )
        };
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
                    json!({ "goal": self.rng.bool().then_some(goal), "question": "Well?" }),
                ),
                8 => send(&worker),
                9 => Move::Call("job", json!({ "action": "run", "command": "make" })),
                10 => Move::Call("checkin", json!({ "action": "set", "every": "10m" })),
                11 => Move::Call("request_plan_review", json!({})),
                12 => Move::Hang,
                _ => Move::Rest,
            };
        }
        let word_before =
            |words: &str| news.rsplit_once(words).and_then(|(before, _)| before.split_whitespace().last());
        let needs_help = news
            .rsplit_once("Look into the cause")
            .and_then(|(before, _)| before.rsplit_once(", on g")?.0.split_whitespace().last());
        let finishes = news.contains("Every goal is settled").then(finish);
        let acts = word_before(" waits for your sign-off")
            .map(complete)
            .or(needs_help.map(send))
            .or(word_before(" can start:").map(open));
        acts.or(finishes).unwrap_or(Move::Rest)
    }
}
