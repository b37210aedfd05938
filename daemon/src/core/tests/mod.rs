//! The core's edge cases, as stories. [`Night`] stands in for the shell, the hosts and the clock.

mod answers;
mod approval;
mod budget;
mod checkins;
mod jobs;
mod measured;
mod memory;
mod outages;
mod parallel;
mod proof;
mod pulls;
mod real_work;
mod replies;
mod result;
mod review;
mod rivals;
mod stalls;
mod stepping_in;
mod wakes;

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use serde_json::{Value, json};
use vigil_protocol::{
    AgentName, GoalId, MessageId, QuestionId, ScheduleId,
    api::{Ruling, Said},
    digest::Spend,
    message::{AgentEvent, Ending, Mail, Model, Session, Show, Stage, ToDaemon, ToHost},
    news::{CheckRun, Setback},
    process::ProcessId,
    proof::Run,
    status::{GoalStatus, Status},
};

use super::{
    Act, Answer, Approval, BuildFacts, CheckFacts, Cited, Clock, Effect, Enclosure, Event, JobNews, JobStart,
    Moved, Note, Places, ShownOffer, State,
    agent::Pane,
    attempt::{Before, Checked, Commits},
    night::{BudgetEdit, Repeat, Workspace},
    result::{Built, Layer as Commit},
    step,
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
    surprises: Vec<String>,
    /// Whether each `keep` fails at a baseline.
    keeps_fail: bool,
    blind: Vec<String>,
    mail: BTreeMap<AgentName, Vec<(MessageId, Mail)>>,
    replies: Vec<Result<String, String>>,
    shown: Vec<Show>,
    log: Vec<Note>,
    /// Every effect so far.
    effects: Vec<Effect>,
    seq: u64,
    /// Tells one diff of a goal from another.
    diff: u32,
}

impl Night {
    fn planning(plan: &str) -> Self {
        let mut night = Self {
            state: State::default(),
            clock: Clock { now: "2026-01-01T22:00:00Z".parse().unwrap(), zone: TimeZone::UTC },
            pending: VecDeque::new(),
            slow: false,
            passed_before: Some(false),
            surprises: Vec::new(),
            keeps_fail: false,
            mail: BTreeMap::new(),
            replies: Vec::new(),
            shown: Vec::new(),
            log: Vec::new(),
            effects: Vec::new(),
            seq: 0,
            diff: 0,
            blind: Vec::new(),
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
        self.step(Event::Started { places, new_build: false });
    }

    fn step(&mut self, event: Event) -> Option<Answer> {
        let outcome = step(&mut self.state, &self.clock, event);
        self.log.extend(outcome.log);
        self.effects.extend(outcome.effects.clone());
        self.pending.extend(outcome.effects);
        let is_quick = |slow: bool, effect: &Effect| match effect {
            Effect::Post { .. } => true,
            Effect::Check(_) | Effect::Measure(_) | Effect::Build(_) | Effect::Offer { .. } => false,
            Effect::Fetch { .. } | Effect::Push { .. } | Effect::Follow { .. } => false,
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
            Effect::Begin { site, .. } => Event::Begun { night: site.night, base: Ok(Some("base".into())) },
            Effect::Prepare { agent, run, .. } | Effect::CheckOut { agent, run, .. } => {
                Event::Prepared { agent, run, result: Ok(Default::default()) }
            }
            Effect::Baseline { number, commit, checks, .. } => {
                let before = |terms: &vigil_protocol::plan::Terms| Before {
                    commit: commit.clone(),
                    failing_keeps: if self.keeps_fail { terms.keep.clone() } else { Vec::new() },
                    passed: self.passed_before,
                    surprises: self.surprises.clone(),
                    blind: self.blind.clone(),
                    ..Before::default()
                };
                Event::Baselined {
                    number,
                    found: checks.iter().map(|(goal, terms)| (*goal, before(terms))).collect(),
                }
            }
            Effect::Cite { claim, files, .. } => {
                Event::Cited { goal: files.goal, claim, outcome: Cited::Kept(Vec::new()) }
            }
            Effect::Move { number, .. } => Event::Moved { number, outcome: Moved::Done },
            Effect::Restore(what) => {
                Event::Restored { goal: what.goal, number: what.number, outcome: Ok(()) }
            }
            Effect::Remember { call, fact, .. } => Event::Remembered { call, fact: Ok(fact) },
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
        self.step(Event::Agent(ToDaemon {
            agent,
            run: self.state.agents[&agent].process.run,
            seq: self.seq,
            event,
        }));
    }

    fn user(&mut self, act: Act) -> Answer {
        self.step(Event::User(act)).unwrap()
    }

    fn answer(&mut self, question: u32, text: &str) -> Answer {
        self.user(Act::Answer { id: QuestionId(question), said: Said::Text(text.into()) })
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

    /// The user has `PLAN` run at two every night.
    fn schedules(&mut self) -> ScheduleId {
        let repeat = Repeat {
            id: ScheduleId(0),
            name: "deps".into(),
            text: PLAN.into(),
            checks: None,
            bound: Default::default(),
            cadence: "0 2 * * *".parse().unwrap(),
            next: None,
            last: None,
        };
        self.user(Act::Schedule(Box::new(repeat))).unwrap();
        ScheduleId(self.state.counters.schedule)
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
        let mut spend = self.state.agents[&agent].model.session.as_ref().unwrap().spend;
        spend += Spend { requests: 1, tokens: 1000, usd: 0.1, ..Spend::default() };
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
    fn check_ends(&mut self, ending: impl FnOnce(&mut CheckFacts)) {
        let Effect::Check(check) = self.take(|effect| matches!(effect, Effect::Check(_))) else {
            unreachable!()
        };
        let (goal, claim, onto, merged) =
            (check.goal, check.claim, check.footing.unwrap().tip, format!("claim-{}", check.claim));
        let layer = Commit {
            goal,
            claim,
            parent: onto.clone(),
            commit: merged.clone(),
            message: String::new(),
            absorbed: false,
        };
        let commits = Commits {
            claimed: format!("claimed-{}", self.diff),
            since: onto.clone(),
            onto,
            merged,
            layers: vec![layer],
            change: format!("change-{}", self.diff),
        };
        let passed = check
            .terms
            .commands()
            .map(|command| Run { command: command.clone(), ..Run::default() })
            .collect();
        let record =
            Checked { passed, commits: Some(commits), diffstat: "1 file".into(), ..Checked::default() };
        let mut facts = CheckFacts { record, ..CheckFacts::default() };
        ending(&mut facts);
        self.step(Event::Checked { goal, claim, facts: Ok(Box::new(facts)) });
    }

    fn checks_pass(&mut self) {
        self.check_ends(|_| {});
    }

    fn check_meets(&mut self, setback: Setback) {
        self.check_ends(|facts| facts.failure = Some(setback));
    }

    fn checks_fail(&mut self) {
        self.check_meets(failure("2 tests failed"));
    }

    /// In a `slow` night, the evidence is read, and the move of the result branch ends like this.
    fn move_ends(&mut self, outcome: Moved) {
        if self.pending.iter().any(|effect| matches!(effect, Effect::Cite { .. })) {
            let cite = self.take(|effect| matches!(effect, Effect::Cite { .. }));
            self.perform(cite);
        }
        let Effect::Move { number, .. } = self.take(|effect| matches!(effect, Effect::Move { .. })) else {
            unreachable!()
        };
        self.slow = false;
        self.step(Event::Moved { number, outcome });
    }

    /// Ends the build that is running, with these goals broken. Returns the goals that it stacked, and those that it ran.
    fn build_ends(&mut self, broken: &[(u32, Setback)]) -> [Vec<u32>; 2] {
        let Effect::Build(build) = self.take(|effect| matches!(effect, Effect::Build(_))) else {
            unreachable!()
        };
        let mut layers: Vec<Commit> = build.layers.into_iter().map(|(layer, _)| layer).collect();
        layers.retain(|layer| build.only.is_empty() || build.only.contains(&layer.goal));
        let is_same = layers == self.state.result.layers
            && build.onto.as_ref().is_none_or(|onto| Some(onto) == build.base.as_ref());
        let tip =
            if is_same { self.state.result.tip.clone() } else { Some(format!("build-{}", build.number)) };
        let ran =
            build.checks.iter().filter(|check| check.passed_on != tip).map(|check| check.goal.0).collect();
        let (stacked, broken) = (
            layers.iter().map(|layer| layer.goal.0).collect(),
            broken.iter().map(|(goal, why)| (GoalId(*goal), why.clone())),
        );
        let facts = BuildFacts {
            built: Built { base: build.onto.or(build.base), layers, tip },
            broken: broken.collect(),
            flaky: Vec::new(),
        };
        self.step(Event::Built { number: build.number, facts: Ok(facts) });
        [stacked, ran]
    }

    /// The user's commits come in, so that the result is no longer what any claim was checked on.
    fn syncs(&mut self) {
        self.user(Act::Result(super::result::Request::Sync("mine".into()))).unwrap();
        self.build_ends(&[]);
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
        self.log.iter().filter(|note| note.kind.to_string() == kind).count()
    }

    fn now(&self) -> Timestamp {
        self.clock.now
    }
}

#[track_caller]
fn assert_has(text: impl AsRef<str>, words: &str) {
    assert!(!words.is_empty() && text.as_ref().contains(words), "{words:?} is not in:\n{}", text.as_ref());
}

fn failure(output: &str) -> Setback {
    let run = CheckRun {
        command: "make dates".into(),
        ending: "exited with status 1".into(),
        output: output.into(),
        in_colour: None,
    };
    Setback::Failed { run, with: None }
}

fn changed(path: &str) -> vigil_protocol::proof::Change {
    vigil_protocol::proof::Change { path: path.into(), kind: vigil_protocol::proof::ChangeKind::Changed }
}

fn conflict() -> Setback {
    Setback::Conflict { files: vec!["dates.py".into()], with: "vigil/night".into() }
}

pub(super) fn target() -> super::pull::Target {
    let repository = super::pull::Repository { remote: "origin".into(), path: "ada/app".into() };
    let (kind, server) = (crate::config::ForgeKind::Gitea, "https://forge.invalid".into());
    super::pull::Target {
        kind,
        server,
        upstream: repository.clone(),
        origin: repository,
        base: "main".into(),
    }
}

fn ruling(goal: u32) -> Ruling {
    Ruling { goal: GoalId(goal), note: None, outcome: None }
}

fn approval(plan: &str) -> Box<Approval> {
    let workspace = Workspace::Worktree { branch: "vigil/night".into() };
    Box::new(Loaded::parse(plan.as_bytes()).unwrap().approval(PLAN_PATH.into(), workspace, None))
}
