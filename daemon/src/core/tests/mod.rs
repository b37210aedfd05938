//! The core's edge cases, as stories. [`Night`] stands in for the shell, the hosts and the clock.

mod approval;
mod budget;
mod checkins;
mod jobs;
mod outages;
mod parallel;
mod proof;
mod review;
mod stalls;
mod wakes;
mod wheel;

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use serde_json::{Value, json};
use vigil_protocol::{
    AgentName, GoalId, MessageId, QuestionId,
    digest::Spend,
    message::{AgentEvent, Ending, Mail, Model, Session, Show, Stage, ToDaemon, ToHost},
    process::ProcessId,
    proof::Run,
    status::{GoalStatus, Status},
};

use super::{
    state::{Before, Checked, Commits, Pane, Places, Workspace},
    *,
};
use crate::{
    config::{Layer, Length},
    shell::plan_file::Loaded,
};

const BOSS: AgentName = AgentName::Supervisor;
const W1: AgentName = AgentName::Worker(1);
const W2: AgentName = AgentName::Worker(2);

const NOTIFY: &str = "[notify]\ncommand = ['tell-me']\n";
const PLAN_PATH: &str = "/project/plans/plan.md";
const PLAN: &str = "\
# Night
1. [ ] goal: Parse dates
   - discriminator: leap years work
   - verify: `make dates`
2. [ ] goal: Write the manual
";

struct Night {
    state: State,
    clock: Clock,
    /// Effects that have not finished. Only checks wait for the story, unless `slow` is set.
    pending: VecDeque<Effect>,
    slow: bool,
    /// What each baseline says of `verify`.
    passed_before: Option<bool>,
    mail: BTreeMap<AgentName, Vec<(MessageId, Mail)>>,
    replies: Vec<Result<String, String>>,
    shown: Vec<Show>,
    log: Vec<Note>,
    /// Every effect so far.
    effects: Vec<Effect>,
    seq: u64,
}

impl Night {
    fn planning(plan: &str) -> Self {
        let mut night = Self {
            state: State::default(),
            clock: Clock { now: "2026-01-01T22:00:00Z".parse().unwrap(), zone: TimeZone::UTC },
            pending: VecDeque::new(),
            slow: false,
            passed_before: Some(false),
            mail: BTreeMap::new(),
            replies: Vec::new(),
            shown: Vec::new(),
            log: Vec::new(),
            effects: Vec::new(),
            seq: 0,
        };
        night.restart_daemon();
        night.configure(NOTIFY);
        night.user(Act::Up { plan: PLAN_PATH.into() }).unwrap();
        night.save(plan);
        night
    }

    /// Approved, with the supervisor in the turn that tells it so.
    fn approved(plan: &str) -> Self {
        let mut night = Self::planning(plan);
        night.approve(plan, None).unwrap();
        night.turn(BOSS);
        night
    }

    /// Approved, with w1 in its first turn on g1 and the supervisor at rest.
    fn working() -> Self {
        Self::working_on(PLAN)
    }

    fn working_on(plan: &str) -> Self {
        let mut night = Self::approved(plan);
        night.open("g1").unwrap();
        night.rest(BOSS);
        night.turn(W1);
        night
    }

    /// With g1's claim passed, and the supervisor in the turn that tells it so.
    fn passed() -> Self {
        let mut night = Self::working();
        night.report(W1, "done").unwrap();
        night.rest(W1);
        night.checks_pass();
        night.turn(BOSS);
        night
    }

    fn restart_daemon(&mut self) {
        self.state = serde_json::from_value(json!(self.state)).unwrap();
        let places = Places {
            project: "/project".into(),
            plans: "/project/plans".into(),
            worktrees: "/work".into(),
            reviews: "/reviews".into(),
            jobs: "/jobs".into(),
        };
        self.step(Event::Started(places));
    }

    fn step(&mut self, event: Event) -> Option<Answer> {
        let outcome = step(&mut self.state, &self.clock, event);
        self.log.extend(outcome.log);
        self.effects.extend(outcome.effects.clone());
        self.pending.extend(outcome.effects);
        let is_quick = |slow: bool, effect: &Effect| match effect {
            Effect::Post { .. } => true,
            Effect::Check(_) | Effect::LastLook { .. } | Effect::Offer { .. } => false,
            _ => !slow,
        };
        while let Some(index) = self.pending.iter().position(|effect| is_quick(self.slow, effect)) {
            let effect = self.pending.remove(index).unwrap();
            self.perform(effect);
        }
        outcome.answer
    }

    fn perform(&mut self, effect: Effect) {
        let result = match effect {
            Effect::Post { to, id, body: ToHost::Mail(mail), .. } => {
                return self.mail.entry(to).or_default().push((id, mail));
            }
            Effect::Post { body: ToHost::Reply { text, refused, .. }, .. } => {
                return self.replies.push(if refused { Err(text) } else { Ok(text) });
            }
            Effect::Post { body: ToHost::Show(show), .. } => return self.shown.push(show),
            Effect::Begin { night, .. } => Event::Begun { night, base: Ok(Some("base".into())) },
            Effect::Prepare { agent, run, .. } | Effect::CheckOut { agent, run, .. } => {
                Event::Prepared { agent, run, result: Ok(None) }
            }
            Effect::Baseline { number, checks, .. } => {
                let before = Before { passed: self.passed_before, ..Before::default() };
                Event::Baselined {
                    number,
                    found: checks.iter().map(|(goal, _)| (*goal, before.clone())).collect(),
                }
            }
            Effect::Cite { goal, claim, .. } => {
                Event::Cited { goal, claim, outcome: Cited::Kept(Vec::new()) }
            }
            Effect::Advance { goal, claim, .. } => {
                Event::Advanced { goal, claim, outcome: Advanced::Recorded }
            }
            Effect::StartJob { id, .. } => {
                let process = ProcessId { pid: 1000, started: String::new(), boot: String::new() };
                Event::JobStarted {
                    id,
                    started: Ok(JobStart {
                        process: Some(process),
                        command: "make model".into(),
                        ..JobStart::default()
                    }),
                }
            }
            Effect::Launch { agent, run } => {
                let host = ProcessId { pid: run.0, started: String::new(), boot: String::new() };
                self.step(Event::Launched {
                    agent,
                    run,
                    pane: Ok((Pane { id: "%1".into(), server: "/tmux".into(), terminal: None }, host)),
                });
                return self.connect(agent, &agent.to_string());
            }
            _ => return,
        };
        self.step(result);
    }

    fn connect(&mut self, agent: AgentName, session: &str) {
        let model = Some(Model { name: "scripted/model".into(), has_key: true, unpriced: false });
        let session = Session {
            id: session.into(),
            file: "/session".into(),
            model,
            trusted: true,
            menus: true,
            ..Session::of(vigil_protocol::api::AgentKind::Pi)
        };
        self.from(agent, AgentEvent::Connected(session));
    }

    fn from(&mut self, agent: AgentName, event: AgentEvent) {
        self.seq += 1;
        self.step(Event::Agent(ToDaemon { agent, run: self.state.agents[&agent].run, seq: self.seq, event }));
    }

    fn user(&mut self, act: Act) -> Answer {
        self.step(Event::User(act)).unwrap()
    }

    fn answer(&mut self, question: u32, text: &str) -> Answer {
        self.user(Act::Answer { id: QuestionId(question), text: text.into() })
    }

    fn save(&mut self, plan: &str) {
        self.step(Event::PlanRead {
            path: PLAN_PATH.into(),
            file: Loaded::parse(plan.as_bytes()).unwrap().summary(),
        });
    }

    fn approve(&mut self, plan: &str, nonce: Option<&str>) -> Answer {
        self.user(Act::Approve { approval: approval(plan), nonce: nonce.map(String::from) })
    }

    fn configure(&mut self, toml: &str) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, toml).unwrap();
        self.step(Event::ConfigRead(Ok(Layer::read(file.path()).unwrap())));
    }

    /// The user's edit of a check-in, in the shape of the API's JSON.
    fn checkin(&mut self, edit: Value) -> Answer {
        self.user(Act::Checkin(serde_json::from_value(edit).unwrap()))
    }

    fn notices(&self) -> Vec<&str> {
        self.effects
            .iter()
            .filter_map(
                |effect| if let Effect::Notify { text, .. } = effect { Some(text.as_str()) } else { None },
            )
            .collect()
    }

    fn launches(&self, name: AgentName) -> usize {
        self.effects
            .iter()
            .filter(|effect| matches!(effect, Effect::Launch { agent, .. } if *agent == name))
            .count()
    }

    /// The worker's claim passes, and the supervisor is in the turn that tells it so.
    fn proves(&mut self, worker: AgentName) {
        self.rest(BOSS);
        for agent in [BOSS, worker] {
            if self.has_wake(agent) {
                self.turn(agent);
                self.rest(agent);
            }
        }
        self.report(worker, "done").unwrap();
        self.checks_pass();
        self.turn(BOSS);
    }

    /// The supervisor signs a goal that has no command, and its reviewer accepts.
    fn completes_unchecked(&mut self, goal: &str) {
        self.complete(goal).unwrap();
        let reviewer = AgentName::Reviewer(self.state.counters.reviewer);
        self.call(reviewer, "verdict", json!({ "accept": true, "reasons": ["It is there."] })).unwrap();
    }

    fn has_wake(&self, agent: AgentName) -> bool {
        self.mail.get(&agent).is_some_and(|mail| mail.iter().any(|(_, mail)| mail.wake))
    }

    /// The agent takes in its mail, which must be enough to wake it, and makes one request.
    #[track_caller]
    fn turn(&mut self, agent: AgentName) -> String {
        assert!(self.has_wake(agent), "nothing wakes {agent}: {:#?}", self.log);
        self.from(agent, AgentEvent::TurnStarted);
        let mail = self.mail.remove(&agent).unwrap();
        for (id, _) in &mail {
            self.from(agent, AgentEvent::Receipt { id: id.clone(), stage: Stage::Answered });
        }
        self.request(agent);
        mail.into_iter().map(|(_, mail)| mail.text).collect::<Vec<_>>().join("\n\n")
    }

    /// The agent makes one request, for 1,000 tokens and 10 cents.
    fn request(&mut self, agent: AgentName) {
        let mut spend = self.state.agents[&agent].session.as_ref().unwrap().spend;
        spend += Spend { requests: 1, tokens: 1000, usd: 0.1, unpriced_tokens: 0 };
        self.from(agent, AgentEvent::Pulse { spend });
    }

    fn rest(&mut self, agent: AgentName) {
        self.from(agent, AgentEvent::TurnEnded { ending: Ending::Finished });
    }

    fn call(&mut self, agent: AgentName, tool: &str, arguments: Value) -> Result<String, String> {
        self.replies.clear();
        self.from(agent, AgentEvent::Called { tool: tool.into(), arguments });
        self.replies.pop().unwrap_or_else(|| Ok("(no reply yet)".into()))
    }

    fn open(&mut self, goal: &str) -> Result<String, String> {
        self.call(BOSS, "open_worker", json!({ "goal": goal, "task": "Start in src/." }))
    }

    fn report(&mut self, worker: AgentName, kind: &str) -> Result<String, String> {
        self.call(worker, "report", json!({ "kind": kind, "summary": "So it is." }))
    }

    fn complete(&mut self, goal: &str) -> Result<String, String> {
        self.call(
            BOSS,
            "complete_goal",
            json!({ "goal": goal, "observation": "Seen.", "evidence": [{ "path": "a" }] }),
        )
    }

    fn take(&mut self, pick: impl Fn(&Effect) -> bool) -> Effect {
        self.pending.remove(self.pending.iter().position(pick).expect("such an effect")).unwrap()
    }

    /// Ends the oldest check that is running.
    fn check_ends(&mut self, outcome: impl FnOnce(Checked) -> CheckOutcome) {
        let Effect::Check(check) = self.take(|effect| matches!(effect, Effect::Check(_))) else {
            unreachable!()
        };
        let Check { goal, claim, terms, .. } = *check;
        let checked = Checked {
            passed: terms
                .commands()
                .map(|command| Run { command: command.clone(), ..Run::default() })
                .collect(),
            commits: Some(Commits {
                claimed: "claimed".into(),
                onto: "base".into(),
                merged: "merged".into(),
                since: "base".into(),
                ..Commits::default()
            }),
            diffstat: "1 file".into(),
            ..Checked::default()
        };
        self.step(Event::Checked { goal, claim, outcome: outcome(checked) });
    }

    fn checks_pass(&mut self) {
        self.check_ends(|checked| CheckOutcome::Passed(Box::new(checked)));
    }

    /// In a `slow` night, the evidence is read, and the move of the result branch ends like this.
    fn advance_ends(&mut self, outcome: Advanced) {
        if self.pending.iter().any(|effect| matches!(effect, Effect::Cite { .. })) {
            let cite = self.take(|effect| matches!(effect, Effect::Cite { .. }));
            self.perform(cite);
        }
        let Effect::Advance { goal, claim, .. } =
            self.take(|effect| matches!(effect, Effect::Advance { .. }))
        else {
            unreachable!()
        };
        self.slow = false;
        self.step(Event::Advanced { goal, claim, outcome });
    }

    fn checks_fail(&mut self) {
        let run = CheckRun {
            command: "make dates".into(),
            ending: "exited with status 1".into(),
            output: "2 tests failed".into(),
        };
        self.check_ends(|_| CheckOutcome::Failed(run));
    }

    /// Lets time pass, with a step at each deadline on the way.
    fn wait(&mut self, length: &str) {
        let end = self.clock.now + length.parse::<Length>().unwrap().0;
        while let Some(at) = self.state.next_deadline().filter(|at| *at <= end) {
            self.clock.now = at.max(self.clock.now + SignedDuration::from_millis(1));
            self.step(Event::Tick);
        }
        self.clock.now = end;
    }

    fn status(&self) -> Status {
        self.state.status(None, "/state".as_ref())
    }

    fn goal(&self, number: u32) -> GoalStatus {
        self.state.goal_status(self.state.goal(GoalId(number)).unwrap())
    }

    /// As in `active, on worker`.
    fn stands(&self, number: u32) -> String {
        let goal = self.goal(number);
        format!(
            "{}{}",
            goal.state,
            goal.waiting.map(|waiting| format!(", on {}", waiting.on)).unwrap_or_default()
        )
    }

    fn logged(&self, kind: &str) -> usize {
        self.log.iter().filter(|note| note.kind == kind).count()
    }

    fn now(&self) -> Timestamp {
        self.clock.now
    }
}

#[track_caller]
fn assert_has(text: impl AsRef<str>, words: &str) {
    assert!(!words.is_empty() && text.as_ref().contains(words), "{words:?} is not in:\n{}", text.as_ref());
}

fn approval(plan: &str) -> Box<Approval> {
    let workspace = Workspace::Worktree { branch: "vigil/night".into() };
    Box::new(Loaded::parse(plan.as_bytes()).unwrap().approval(PLAN_PATH.into(), workspace))
}
