//! Stands in for the user: in the evening, now and then at night, and in the morning.

use fastrand::Rng;
use serde_json::json;
use vigil_protocol::{AgentName, GoalId, ScheduleId, api::Ruling, status::Mode};

use super::{Faults, World};
use crate::{
    config::Bound,
    core::{
        Act, Approval, BudgetEdit, Event,
        state::{Repeat, Why, Workspace},
    },
    shell::plan_file::Loaded,
};

pub(super) const PLAN: &str = "plan.md";

pub(super) fn plan(rng: &mut Rng) -> String {
    let mut plan = format!("latitude: {}\n", rng.u8(..3));
    for number in 1..=rng.u32(1..=6) {
        plan.push_str(&format!(
            "- [ ] goal: {}\n  - verify: `make {number}`\n",
            ["", "Parse", "Document", "Benchmark", "Ship", "Tune", "Announce"][number as usize]
        ));
        if rng.u8(..3) == 0 {
            plan.push_str(&format!("  - uses: {}\n", rng.choice(["gpu", "port", "gpu, port"]).unwrap()));
        }
        if number > 1 && rng.u8(..3) == 0 {
            plan.push_str(&format!("  - after: {}\n", rng.u32(1..number)));
        }
    }
    plan
}

pub(super) fn load(plan: &str) -> Loaded {
    Loaded::parse(plan.as_bytes()).unwrap()
}

pub(super) fn approval(plan: &str) -> Approval {
    load(plan).approval(PLAN.into(), Workspace::Worktree { branch: "vigil/night".into() })
}

impl World {
    pub(super) fn evening(&mut self) {
        self.start_daemon();
        let fallback = self.rng.bool().then_some("other");
        let tokens = (!self.ledger.calm && self.rng.u8(..4) == 0).then(|| self.rng.u32(5000..60_000));
        let until = (!self.ledger.calm && self.rng.u8(..6) == 0).then_some("03:00");
        let config = json!({
            "notify": { "command": ["tell"] },
            "worker": { "fallback_model": fallback, "max": self.rng.u8(1..=4) },
            "permissions": { "decider": if self.rng.bool() { "user" } else { "supervisor" } },
        "budget": { "tokens": tokens, "until": until },
            "limits": { "resume": self.rng.u8(..8) > 0 },
        });
        self.step(Event::ConfigRead(Ok(serde_json::from_value(config).unwrap())));
        self.act(Act::Up { plan: PLAN.into() });

        // An eager supervisor tries everything before Ready.
        self.faults.bad_supervisor = if self.ledger.calm { 0 } else { 600 };
        self.act(Act::Send { to: AgentName::Supervisor, text: "Let us plan.".into() });
        self.run(Some(120));
        self.faults = Faults::default();
        self.ledger.approved = true;
        self.approve();
    }

    fn approve(&mut self) {
        self.step(Event::PlanRead { path: PLAN.into(), file: load(&self.plan).summary() });
        let approval =
            Approval { solo: self.state.agreed.is_none() && self.rng.u8(..5) == 0, ..approval(&self.plan) };
        self.act(Act::Approve { approval: Box::new(approval), nonce: None });
    }

    fn act(&mut self, act: Act) {
        self.start_daemon();
        self.ledger.user_is_acting = true;
        self.step(Event::User(act));
        self.ledger.user_is_acting = false;
    }

    pub(super) fn user_meddles(&mut self) {
        self.start_daemon();
        let ruling = Ruling {
            goal: GoalId(self.rng.u32(1..=4)),
            note: self.rng.bool().then(|| "So I say.".into()),
            outcome: None,
        };
        let agent = self.rng.choice(self.state.agents.keys().copied()).unwrap();
        match self.rng.u8(..24) {
            0 => self.act(Act::Down { keep_agents: self.rng.clone().bool() }),
            1 => self.act(Act::Up { plan: PLAN.into() }),
            2 => self.act(Act::Send { to: agent, text: "Hello.".into() }),
            3 if self.state.is_supervising() => {
                let edits = [
                    ("`make 1", "`make 1 more"),
                    ("[ ] goal: Document", "[-] goal: Document"),
                    ("`\n", "`\n  - uses: gpu\n"),
                ];
                let (from, to) = self.rng.choice(edits).unwrap();
                self.plan = self.plan.replace(from, to);
                self.approve();
            }
            4 => self.act(Act::Checkin(
                serde_json::from_value(
                    json!({ "action": "add", "every": "2h", "once": true, "prompt": "Look." }),
                )
                .unwrap(),
            )),
            5 => {
                let softened = load(&self.plan.replace("`make", "`true").replace("[ ]", "[✓]"));
                self.step(Event::PlanRead { path: PLAN.into(), file: softened.summary() });
            }
            6 => {
                self.ledger.accepted.insert(ruling.goal);
                self.act(Act::Accept(ruling));
            }
            7 => self.act(Act::Reopen(ruling)),
            8 => self.act(Act::Cancel(ruling)),
            9 => self.act(Act::TakeOver(agent)),
            10 => self.act(Act::HandBack(agent)),
            11 => self.escape(agent),
            12 => self.act(Act::Pause),
            13 | 14 => self.act(Act::Resume),
            15 => [Act::Pause, Act::Solo].into_iter().for_each(|act| self.act(act)),
            16 => self.act(Act::Add("More.".into())),
            17 | 18 => self.act(Act::Sync { commit: format!("mine-{}", self.time) }),
            19 => self.act(Act::ClearDesks),
            21 => self.act(Act::CancelJob(vigil_protocol::JobId(self.state.counters.job))),
            20 => {
                let (id, text, bound, cadence) = (
                    ScheduleId(0),
                    self.plan.clone(),
                    Bound::of(&self.state.settings),
                    "2h".parse().unwrap(),
                );
                self.act(Act::Schedule(Box::new(Repeat {
                    id,
                    name: "again".into(),
                    text,
                    bound,
                    cadence,
                    next: None,
                    last: None,
                })));
            }
            _ => self.answer_all(),
        }
    }

    pub(super) fn withdraw_schedules(&mut self) {
        self.state.repeats.clone().into_iter().for_each(|repeat| self.act(Act::Unschedule(repeat.id)));
    }

    pub(super) fn morning(&mut self) {
        if self.mode() != Mode::Finished {
            self.act(Act::Up { plan: PLAN.into() });
            if self.state.is_paused() {
                self.act(Act::Resume);
            }
            self.state
                .agents
                .keys()
                .copied()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|agent| self.act(Act::HandBack(agent)));
            self.act(Act::SetBudget(BudgetEdit { usd: Some(None), tokens: Some(None), until: Some(None) }));
            self.answer_all();
        }
    }

    fn answer_all(&mut self) {
        for asked in self.state.questions.clone() {
            if let Why::Dialog(name) = asked.why {
                self.close_dialog(name);
            } else if matches!(asked.why, Why::Permission | Why::Addition) && self.rng.bool() {
                self.ledger.yeses += 1;
                self.act(Act::Answer { id: asked.question.id, text: "yes".into() });
            } else if matches!(asked.why, Why::Held(_)) {
                self.act(Act::Answer { id: asked.question.id, text: "2".into() });
            } else if asked.why == Why::Verdict && self.rng.bool() {
                self.ledger.accepted.extend(asked.question.goal);
                self.act(Act::Answer { id: asked.question.id, text: "2".into() });
            } else {
                self.act(Act::Answer { id: asked.question.id, text: "1".into() });
            }
        }
    }
}
