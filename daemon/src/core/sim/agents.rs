//! Stands in for the hosts and their agents. Like a model, an agent knows only what it has read.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use vigil_protocol::{
    AgentName, MessageId, RunId,
    allowance::Window,
    digest::Spend,
    message::{AgentEvent, Ending, Failure, Mail, Model, Session, Stage, ToDaemon, ToHost, Waste},
};

use super::{HOUR, Happening, World, moves::Move};
use crate::core::Event;

#[derive(Default)]
pub(super) struct SimAgent {
    /// The run that is alive, if one is.
    pub run: Option<RunId>,
    /// The last run that was started. A pane is given each run once.
    started: Option<RunId>,
    seq: u64,
    doing: Doing,
    /// Whether its host keeps mail from it.
    held: bool,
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
    /// The same, for permission.
    Asking(u64),
    /// It is in a call that shows life this many more times.
    Streaming(u32),
    Hanging,
}

impl World {
    fn sim(&mut self, name: AgentName) -> &mut SimAgent {
        self.agents.entry(name).or_default()
    }

    pub(super) fn spawn(&mut self, name: AgentName, run: RunId) {
        let fresh = self.state.agents.get(&name).is_none_or(|agent| agent.model.session.is_none());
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

    pub(super) fn tell(&mut self, name: AgentName, event: AgentEvent) -> u64 {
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
            ToHost::Controls(controls) => {
                sim.held = controls.held;
                self.wake_if_called(to);
            }
            ToHost::Interrupt { run, .. } if sim.run == Some(run) && sim.doing != Doing::Starting => {
                if sim.doing != Doing::Idle {
                    self.end_turn(to, Ending::Interrupted);
                }
                self.tell(to, AgentEvent::Halted);
            }
            ToHost::Permit { run, seq, .. } if sim.run == Some(run) && sim.doing == Doing::Asking(seq) => {
                sim.doing = Doing::Thinking;
                self.schedule(1..=20, Happening::AgentActs(to, run));
            }
            ToHost::Interrupt { .. } | ToHost::Permit { .. } => {}
            ToHost::Reply { run, seq, text, ends_turn, .. }
                if sim.run == Some(run) && sim.doing == Doing::Calling(seq) =>
            {
                sim.delivered.insert(id);
                sim.news.push_str(&text);
                sim.doing = Doing::Thinking;
                // Not every agent can end a turn without its model.
                match ends_turn && run.0.is_multiple_of(2) {
                    true => self.end_turn(to, Ending::Finished),
                    false => self.schedule(1..=20, Happening::AgentActs(to, run)),
                }
            }
            ToHost::Reply { text, .. } => drop(sim.queued.insert(id, Mail { text, ..Mail::default() })),
            ToHost::Mail(mail) => {
                sim.queued.insert(id, mail);
                self.wake_if_called(to);
            }
        }
        None
    }

    fn wake_if_called(&mut self, name: AgentName) {
        let sim = self.sim(name);
        if let Some(run) = sim
            .run
            .filter(|_| sim.doing == Doing::Idle && !sim.held && sim.queued.values().any(|mail| mail.wake))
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
                let model = Some(Model { name: "model".into(), has_key: true, unpriced: false });
                let session = Session {
                    id: sim.session.to_string(),
                    file: "".into(),
                    model,
                    trusted: true,
                    spend: sim.spend,
                    menus: true,
                    account: sim.session.is_multiple_of(2).then(|| "shared".into()),
                    ..Session::of(vigil_protocol::api::AgentKind::Pi)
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
            Doing::Asking(seq) => {
                sim.doing = Doing::Thinking;
                self.tell(name, AgentEvent::GaveUp { seq, queued: true });
                self.request(name, run);
            }
            Doing::Idle | Doing::Calling(_) | Doing::Hanging => {}
        }
    }

    /// One request to the model, with all the mail that has come.
    fn request(&mut self, name: AgentName, run: RunId) {
        let sim = self.sim(name);
        for (id, mail) in if sim.held { BTreeMap::new() } else { std::mem::take(&mut sim.queued) } {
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
                Failure::Hopeless,
                Failure::Context,
            ];
            let failure = self.rng.choice(failures).unwrap();
            return self.end_turn(name, Ending::Failed { error: "it failed".into(), failure });
        }

        if self.chance(self.faults.failing_models) {
            let minutes = self.rng.choice([Window::FIVE_HOURS, Window::FIVE_HOURS, Window::WEEK]).unwrap();
            let resets = self.now() + SignedDuration::from_secs(self.rng.i64(-60..=5 * HOUR));
            let windows = vec![Window { minutes, used: self.rng.u8(50..=100).into(), resets }];
            self.tell(name, AgentEvent::Allowance { windows });
        }

        // A request that is this much larger than the first calls for a renewal.
        let is_large = !self.ledger.calm && self.sim(name).spend.requests % 16 == 6;
        let sim = self.sim(name);
        let cost = Spend { requests: 1, tokens: if is_large { 14_000 } else { 1000 }, ..Spend::default() };
        sim.spend += cost;
        let (spend, news) = (sim.spend, std::mem::take(&mut sim.news));
        for id in std::mem::take(&mut sim.unanswered) {
            self.tell(name, AgentEvent::Receipt { id, stage: Stage::Answered });
        }
        self.ledger.spend += cost;
        self.tell(name, AgentEvent::Pulse { spend });

        let choice = match name {
            AgentName::Supervisor => self.supervisor_moves(&news),
            AgentName::Worker(_) => self.worker_moves(name, &news),
            AgentName::Reviewer(_) => self.reviewer_moves(name, &news),
        };
        match choice {
            Move::Call(tool, arguments) => {
                self.ledger.yeses += u32::from(tool == "permit");
                if matches!(name, AgentName::Reviewer(_)) && arguments["accept"] == true {
                    self.ledger.acceptors.insert(name);
                }
                let seq = self.tell(name, AgentEvent::Called { tool: tool.into(), arguments });
                self.sim(name).doing = Doing::Calling(seq);
                self.ledger.calls += 1;
            }
            Move::Ask(call) => {
                let seq =
                    self.tell(name, AgentEvent::Asks { outward: false, call: call.into(), key: call.into() });
                self.sim(name).doing = Doing::Asking(seq);
                self.schedule(600..=600, Happening::AgentActs(name, run));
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
            Move::Loop if self.rng.bool() => {
                self.tell(name, AgentEvent::Wasting { waste: Waste::NoProgress { requests: 50 } });
                self.schedule(1..=60, Happening::AgentActs(name, run));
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

    /// A person presses Esc in the pane.
    pub(super) fn escape(&mut self, name: AgentName) {
        if self.sim(name).run.is_some() && !matches!(self.sim(name).doing, Doing::Idle | Doing::Starting) {
            self.end_turn(name, Ending::Interrupted);
        }
    }

    /// The user answers a dialog, and the agent goes on.
    pub(super) fn close_dialog(&mut self, name: AgentName) {
        self.tell(name, AgentEvent::Dialog { open: false });
        if self.sim(name).doing == Doing::Hanging {
            self.end_turn(name, Ending::Finished);
        }
    }
}
