//! Stands in for the user: in the evening, now and then at night, and in the morning.

use fastrand::Rng;
use serde_json::json;
use vigil_protocol::{
    AgentName, GoalId, ScheduleId,
    api::{Prefer, Ruling, Said},
    status::Mode,
};

use super::{Faults, World};
use crate::{
    config::Bound,
    core::{
        Act, Answer, Approval, Event,
        attempt::Stage,
        night::{BudgetEdit, Repeat},
        result::Request,
        user::{Choice, Why},
    },
    shell::plan_file::Loaded,
};

pub(super) const PLAN: &str = "plan.md";

pub(super) fn plan(rng: &mut Rng, in_worktrees: bool) -> String {
    let mut plan = format!("latitude: {}\n", rng.u8(..3));
    for number in 1..=rng.u32(1..=6) {
        plan.push_str(&format!(
            "- [ ] goal: {}\n  - verify: `make {}`\n",
            ["", "Parse", "Document", "Add CSV export", "Ship", "Tune", "Announce"][number as usize],
            if rng.u8(..8) == 0 { 1 } else { number }
        ));
        if rng.u8(..3) == 0 {
            plan.push_str(&format!("  - uses: {}\n", rng.choice(["gpu", "port", "gpu, port"]).unwrap()));
        }
        if in_worktrees && rng.u8(..12) == 0 {
            plan.push_str("  - measure: `make bench`\n  - lower: ms\n  - until: 3 rounds, 1h\n");
        }
        if in_worktrees && rng.u8(..10) == 0 {
            plan.push_str(&format!("  - attempts: {}\n", rng.u8(2..=3)));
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

impl World {
    pub(super) fn approval(&self, plan: &str) -> Approval {
        load(plan).approval(PLAN.into(), self.workspace.clone(), None)
    }

    pub(super) fn evening(&mut self) {
        self.start_daemon();
        let fallback = self.rng.bool().then_some("other");
        let quota = (!self.ledger.calm && self.rng.bool()).then_some(80);
        let tokens = (!self.ledger.calm && self.rng.u8(..4) == 0).then(|| self.rng.u32(5000..60_000));
        let until = (!self.ledger.calm && self.rng.u8(..6) == 0).then_some("03:00");
        let config = json!({
            "notify": { "command": ["tell"] },
            "worker": { "fallback_model": fallback, "max": self.rng.u8(1..=if self.workspace.is_worktree() { 4 } else { 2 }) },
            "permissions": { "decider": if self.rng.bool() { "user" } else { "supervisor" } },
        "budget": { "tokens": tokens, "quota": quota, "until": until },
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
        let approval = Approval {
            solo: self.state.agreed.is_none() && self.rng.u8(..5) == 0,
            ..self.approval(&self.plan)
        };
        self.act(Act::Approve { approval: Box::new(approval), nonce: None });
    }

    pub(super) fn act(&mut self, act: Act) {
        let _ = self.ask(act);
    }

    fn ask(&mut self, act: Act) -> Answer {
        self.start_daemon();
        self.ledger.user_is_acting = true;
        let answer = self.step(Event::User(act)).unwrap();
        self.ledger.user_is_acting = false;
        answer
    }

    /// Adds, removes, rewords or cancels a goal, or changes its terms, and says Ready.
    fn edit_plan(&mut self) {
        let edits = [
            ("`make 1", "`make 1 more"),
            ("[ ] goal: Document", "[-] goal: Document"),
            ("[-] goal: Document", "[ ] goal: Document"),
            ("`\n", "`\n  - uses: gpu\n"),
            ("goal: Parse\n", "goal: Parse well\n"),
            ("until: 3", "until: 5"),
            ("goal: Add CSV export\n  - verify: `make", "goal: Add PDF export\n  - verify: `make pdf"),
        ];
        let (from, to) = self.rng.choice(edits).unwrap();
        let edited = match self.rng.u8(..4) {
            0 => self.plan.rsplit_once("- [").map_or("", |(rest, _)| rest).to_owned(),
            1 => {
                format!("{}- [ ] goal: {:x}\n  - verify: `make {}`\n", self.plan, self.rng.u32(..), self.time)
            }
            _ => self.plan.replace(from, to),
        };
        if Loaded::parse(edited.as_bytes()).is_ok_and(|loaded| !loaded.plan.goals.is_empty()) {
            self.plan = edited;
            self.approve();
        }
    }

    /// Words that no other message has, to be looked for in what later agents read.
    fn words_for(&mut self, goal: Option<GoalId>, act: impl FnOnce(String) -> Act) {
        let words = format!("Mind the {}.", self.rng.u32(..));
        let act = act(words.clone());
        let hearer = if let Act::Send { to, .. } = act {
            Some(to)
        } else {
            goal.and_then(|id| self.state.goal(id)?.worker())
        };
        if let (Ok(_), Some(goal)) = (self.ask(act), goal) {
            self.ledger.words.insert(goal, (words, hearer));
        }
    }

    pub(super) fn user_meddles(&mut self) {
        self.start_daemon();
        let ruling = Ruling {
            goal: GoalId(self.rng.u32(1..=4)),
            note: self.rng.bool().then(|| "So I say.".into()),
            outcome: None,
        };
        let agent = self.rng.choice(self.state.agents.keys().copied()).unwrap();
        let is_a_cheat =
            |id: &GoalId| self.files.folders.get(&self.seat(*id)).is_some_and(|work| work.tampered);
        let cheat = self.state.done_goals().map(|goal| goal.id).find(is_a_cheat);
        let outdone = self.state.goals.iter().find_map(|goal| {
            let worker = goal.attempts.last().filter(|attempt| attempt.stage == Stage::Outdone)?.by?;
            Some(Prefer { goal: goal.id.planned(), worker })
        });
        match self.rng.u8(..32) {
            28..=31 if outdone.is_some() => self.act(Act::Prefer(outdone.unwrap())),
            24..=31 if cheat.is_some() => self.act(Act::Reopen(Ruling { goal: cheat.unwrap(), ..ruling })),
            0 => self.act(Act::Down { keep_agents: self.rng.clone().bool() }),
            1 => self.act(Act::Up { plan: PLAN.into() }),
            2 => self.words_for(
                self.state.agents[&agent].goal.filter(|id| self.state.family(*id).len() == 1),
                |text| Act::Send { to: agent, text },
            ),
            3 | 22 | 23 if self.state.started().is_some() => self.edit_plan(),
            24..=26 if self.state.started().is_some() => {
                let onto = self.workspace.is_worktree().then(|| self.files.users_head.clone());
                let some = self
                    .state
                    .done_goals()
                    .map(|goal| goal.id)
                    .filter(|_| onto.is_some() && self.rng.u8(..4) == 0)
                    .collect();
                self.act(Act::Result(Request::Land { onto, only: some }));
                self.publish_now_and_then();
            }
            27 => {
                (self.files.branch, self.ledger.branch_was_moved) =
                    (self.rng.bool().then(|| "elsewhere".into()), true)
            }
            28 if self.rng.u8(..3) == 0 => {
                self.plan = plan(&mut self.rng, self.workspace.is_worktree());
                [Act::Clear, Act::New { plan: PLAN.into(), idea: None, issue: None }]
                    .into_iter()
                    .for_each(|act| self.act(act));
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
            17 | 18 if self.state.started().is_some() && self.workspace.is_worktree() => {
                self.files.users_head = self.files.commit(self.files.commits[&self.files.users_head].clone());
                self.act(Act::Result(Request::Sync(self.files.users_head.clone())));
            }
            19 => self.act(Act::CloseFinishedWorkers),
            21 => self.act(Act::CancelJob(vigil_protocol::JobId(self.state.counters.job))),
            20 => {
                let (id, text, bound, cadence) = (
                    ScheduleId(0),
                    self.plan.clone(),
                    Bound::of(self.state.settings()),
                    "20m".parse().unwrap(),
                );
                self.act(Act::Schedule(Box::new(Repeat {
                    id,
                    checks: None,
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
        self.state
            .schedules
            .repeats
            .clone()
            .into_iter()
            .for_each(|repeat| self.act(Act::Unschedule(repeat.id)));
    }

    pub(super) fn morning(&mut self) {
        if self.mode() != Mode::Finished || self.state.is_down() || !self.state.user.questions.is_empty() {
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
            self.act(Act::SetBudget(BudgetEdit {
                usd: Some(None),
                tokens: Some(None),
                quota: Some(None),
                until: Some(None),
            }));
            self.answer_all();
        }
    }

    fn answer_all(&mut self) {
        for asked in self.state.user.questions.clone() {
            let (id, typed) = (asked.id, |words: &str| Said::Text(words.into()));
            let said = match asked.why {
                Why::Dialog(name) => {
                    self.close_dialog(name);
                    continue;
                }
                Why::Permission | Why::Addition if self.rng.bool() => {
                    self.ledger.yeses += 1;
                    typed("yes")
                }
                Why::Held(_) => typed("2"),
                Why::Decision | Why::Stall if self.rng.bool() && self.state.question(id).is_some() => {
                    self.words_for(asked.goal, |words| Act::Answer { id, said: Said::Text(words) });
                    continue;
                }
                Why::Verdict if self.rng.bool() => {
                    assert!(
                        self.ask(Act::Answer { id, said: typed("ok") }).is_err(),
                        "`ok` was taken for a verdict"
                    );
                    self.ledger.accepted.extend(asked.goal);
                    Said::Choice(Choice::Accept.to_string())
                }
                _ if asked.choices.contains(&Choice::Other("2".into())) => {
                    assert!(
                        self.ask(Act::Answer { id, said: typed("2") }).is_err(),
                        "an answer with two readings was taken"
                    );
                    self.ledger.count("two_ways");
                    typed("option 1")
                }
                _ => typed("1"),
            };
            self.act(Act::Answer { id, said });
        }
    }
}
