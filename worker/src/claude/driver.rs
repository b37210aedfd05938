//! Turns Claude Code's hooks, its mod's reports and its transcript into one agent's events.
//!
//! With the mod, that says when a turn begins and ends, and delivers mail. Without it the hooks say
//! so, and mail goes by the bell: a file whose change runs a hook that wakes the agent. After Esc the
//! mod cannot deliver, so the bell is used then too.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::{Value, json};
use vigil_protocol::{
    allowance::Window,
    api::{AgentKind, Launch},
    digest::{ContextFill, Spend},
    message::{AgentEvent, Ending, Failure, Model, Session, Show},
};

use super::{auto_mode::AutoMode, rows};
use crate::{
    adapter::{Native, Order},
    hooked::{Driver, Hooked, Input, Line},
    json::word,
};

/// How long after everything else the mod may connect. It is taken as banned after that.
const MOD_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the transcript may lag behind the end of a turn that failed.
const ROW_TIMEOUT: Duration = Duration::from_secs(2);
const BELL_AGAIN: Duration = Duration::from_secs(3);

const WITHOUT_THE_MOD: &str = "its mod did not load, so it runs on hooks alone: mail is slower, its cost and allowance are unknown, \
    subagents' tokens are not counted, what you type does not count as your word, and an early Esc may go unseen";

pub(super) struct ClaudeDriver {
    hooked: Hooked,
    bell: PathBuf,
    rung: Option<Instant>,
    /// The session that has begun, until it is announced, and when vigil's tools were loaded for it.
    session: Option<Session>,
    tools_loaded: Option<Instant>,
    model: Option<String>,
    account: String,
    /// The mod's line for orders. A report is the mod's only if its process has the same parent.
    module: Option<Line>,
    /// Esc was pressed, and the mod cannot deliver until a person has sent something.
    stopped: bool,
    /// How the turn will have ended once the agent is idle, and since when a failure has awaited its row.
    reason: String,
    failing: Option<(Instant, Ending)>,
    failed_row: Option<Ending>,
    halting: bool,
    /// When a hook last said that a turn was over.
    last_stop: Timestamp,
    /// No hook has told of a prompt or a call since.
    at_rest: bool,
    /// A prompt waits in its queue, as behind a compaction or a slow hook of the user's.
    queueing: bool,
    tools_running: usize,
    dialog: bool,
    auto_mode: AutoMode,
    usd: f64,
}

impl ClaudeDriver {
    pub(super) fn new(hooked: Hooked, launch: &Launch, bell: PathBuf) -> Self {
        Self {
            hooked,
            bell,
            rung: None,
            session: None,
            tools_loaded: None,
            model: launch.model.clone(),
            account: format!("claude {}", super::HOME.chosen(launch).unwrap_or_default().display()),
            module: None,
            stopped: false,
            reason: String::new(),
            failing: None,
            failed_row: None,
            halting: false,
            last_stop: Timestamp::MIN,
            at_rest: false,
            queueing: false,
            tools_running: 0,
            dialog: false,
            auto_mode: AutoMode::of(launch),
            usd: 0.0,
        }
    }

    fn hook(&mut self, hook: &Value, mut line: Line) {
        let on_hooks_alone = self.module.is_none();
        match word(&hook["hook_event_name"]) {
            "SessionStart" => {
                line.answer_hook("SessionStart", json!({ "watchPaths": [self.bell] }));
                if hook["source"] != "compact" {
                    self.begin_session(hook);
                }
            }
            "FileChanged" if hook["file_path"].as_str() == self.bell.to_str() => {
                self.rung = None;
                if on_hooks_alone && !self.queueing {
                    self.hooked.letters.mark_present();
                }
                if let Some(text) = &self.hooked.letters.take_wake() {
                    line.wake_with(text);
                }
            }
            "UserPromptSubmit" if on_hooks_alone => self.hooked.begin_turn(),
            "PostToolUse" | "PostToolUseFailure" => {
                self.tools_running = self.tools_running.saturating_sub(1);
                self.set_dialog(self.dialog && !on_hooks_alone);
            }
            "Notification" if on_hooks_alone && hook["notification_type"] == "permission_prompt" => {
                self.set_dialog(!self.hooked.is_asking())
            }
            "Notification"
                if hook["notification_type"] == "agent_needs_input" && self.auto_mode.give_up() =>
            {
                (self.hooked.emit)(Native::Hampered { what: "the safety check of its auto mode".into() })
            }
            "PostToolBatch" if hook["agent_id"].is_null() => self.end_batch(hook, &mut line),
            "Stop" => {
                self.note_stop();
                self.at_rest = true;
                if on_hooks_alone {
                    self.end_turn(Ending::Finished);
                }
            }
            "StopFailure" => {
                self.note_stop();
                let failure = rows::failure(word(&hook["error"]), &Value::Null);
                self.failing = Some((
                    Instant::now(),
                    Ending::Failed { error: word(&hook["last_assistant_message"]).into(), failure },
                ));
            }
            "PostCompact" => self.hooked.report(AgentEvent::Compacted),
            "PostModelSwitch" if hook["source"] == "command" || hook["source"] == "picker" => {
                self.hooked.report(AgentEvent::ModelChanged {
                    model: Model {
                        name: word(&hook["to_model"]).into(),
                        has_key: true,
                        unpriced: self.module.is_none(),
                    },
                });
            }
            "FileChanged" | "UserPromptSubmit" | "Notification" | "PostModelSwitch" | "PostToolBatch" => {}
            _ => (self.hooked.emit)(Native::Skipped),
        }
    }

    /// Ends the turn if each call has handed over. Only the mod would see such an end.
    fn end_batch(&mut self, hook: &Value, line: &mut Line) {
        let (last_calls, letters) = (std::mem::take(&mut self.hooked.last_calls), &self.hooked.letters);
        let is_over = hook["tool_calls"].as_array().is_some_and(|calls| calls.len() == last_calls);
        if is_over && self.module.is_some() && !letters.has_wake() && !letters.is_expecting() {
            self.at_rest = true;
            line.say(&json!({ "continue": false, "stopReason": vigil_prompts::handed_over().to_string() }));
        }
    }

    /// The hook that ends a short turn can come before the row that began it.
    fn note_stop(&mut self) {
        self.last_stop = Timestamp::now();
        if self.module.is_none() {
            self.hooked.begin_turn();
        }
    }

    fn begin_session(&mut self, hook: &Value) {
        let file = PathBuf::from(word(&hook["transcript_path"]));
        self.hooked.follow(file.clone(), rows::for_mail);
        self.hooked.in_turn = false;
        self.model = hook["model"].as_str().map(String::from).or(self.model.take());
        self.session = Some(Session {
            id: word(&hook["session_id"]).into(),
            file,
            model: Some(Model {
                name: self.model.clone().unwrap_or("default".into()),
                has_key: true,
                unpriced: false,
            }),
            trusted: true,
            stops_at_limits: true,
            account: Some(self.account.clone()),
            ..Session::of(AgentKind::Claude)
        });
    }

    /// The mod connects once vigil's tools are there.
    fn announce(&mut self) {
        self.tools_loaded = self.tools_loaded.or(self.hooked.has_tools.then(Instant::now));
        let is_ready =
            self.module.is_some() || self.tools_loaded.is_some_and(|at| at.elapsed() > MOD_TIMEOUT);
        if let Some(mut session) = self.session.take_if(|_| is_ready) {
            if let Some(model) = &mut session.model {
                model.unpriced = self.module.is_none();
            }
            let caveat = self
                .module
                .is_none()
                .then_some(WITHOUT_THE_MOD)
                .or(self.auto_mode.caveat())
                .map(String::from);
            (self.hooked.emit)(Native::Hello {
                session: Session { caveat, ..session },
                priced_apart: self.module.is_some(),
            });
        }
    }

    fn report(&mut self, report: &Value, line: Line) {
        let usd = report["cost"]["usd"].as_f64().unwrap_or(self.usd);
        match &self.module {
            None if report["mod"] == "listen" => {
                (self.module, self.usd) = (Some(line), usd);
                return;
            }
            Some(module) if module.parent == line.parent => {}
            _ => return,
        }
        let (tokens, cost) = (rows::tokens(&report["usage"]), usd - std::mem::replace(&mut self.usd, usd));
        let spend = Spend {
            tokens: if report["mod"] == "subagent" { tokens } else { 0 },
            usd: cost.max(0.0),
            ..Spend::default()
        };
        (self.hooked.emit)(Native::Spent { spend });
        let fill = report["context"]["tokens"].as_u64().zip(report["context"]["window"].as_u64());
        (self.hooked.emit)(Native::Alive {
            context: fill.map(|(tokens, window)| ContextFill { tokens, window }),
        });
        self.hooked.allowance(report["rateLimits"].as_array().into_iter().flatten().filter_map(window));
        match word(&report["mod"]) {
            "turn" => self.hooked.begin_turn(),
            "completed" if self.reason != "stopped" => self.reason = word(&report["reason"]).into(),
            "state" => self.state(word(&report["status"]), word(&report["waiting_for"])),
            "stopped" if self.hooked.in_turn => (self.stopped, self.reason) = (true, "stopped".into()),
            "dropped" => {
                self.stopped = true;
                self.hooked.letters.take_back();
            }
            "typed" => {
                self.stopped = false;
                self.hooked.typed(word(&report["text"]).into());
            }
            "uncleared" => self.hooked.letters.forgo_renewal(),
            "present" => self.hooked.letters.mark_present(),
            "key" => self.hooked.report(AgentEvent::HumanActive),
            _ => {}
        }
    }

    /// A subagent in the background keeps the agent busy after its own turn is complete.
    fn state(&mut self, status: &str, waiting_for: &str) {
        self.set_dialog(
            status == "waiting" && !(waiting_for == "permission prompt" && self.hooked.is_asking()),
        );
        if status == "idle" && self.hooked.in_turn {
            match std::mem::take(&mut self.reason).as_str() {
                "stopped" | "aborted" => self.end_turn(Ending::Interrupted),
                "error" | "refusal" => drop(self.failing.get_or_insert((
                    Instant::now(),
                    Ending::Failed { error: "its request failed".into(), failure: Failure::Other },
                ))),
                _ => self.end_turn(Ending::Finished),
            }
        }
    }

    fn set_dialog(&mut self, open: bool) {
        if std::mem::replace(&mut self.dialog, open) != open {
            self.hooked.report(AgentEvent::Dialog { open });
        }
    }

    fn end_turn(&mut self, ending: Ending) {
        self.read_transcript();
        self.set_dialog(false);
        (self.reason, self.failed_row) = Default::default();
        self.hooked.end_turn(ending);
        // A command that was running lives on after an abort, so the daemon must end the whole agent.
        if std::mem::take(&mut self.halting) & (std::mem::take(&mut self.tools_running) == 0) {
            self.hooked.report(AgentEvent::Halted);
        }
    }

    fn read_transcript(&mut self) {
        for row in self.hooked.catch_up(rows::for_mail) {
            self.failed_row = rows::failed(&row).or(self.failed_row.take());
            self.queueing = rows::enqueues(&row).unwrap_or(self.queueing);
            match (&self.module, word(&row["origin"]["kind"])) {
                (None, "human") => self.hooked.typed(String::new()),
                (None, _) if rows::wakes_after(&row, self.last_stop) => self.hooked.begin_turn(),
                (None, _) if !row["interruptedMessageId"].is_null() => {
                    self.hooked.end_turn(Ending::Interrupted)
                }
                _ => {}
            }
        }
    }

    fn order(&mut self, order: Order) {
        let order = match order {
            Order::Show { show: Show::Banner { text, .. } } => {
                json!({ "do": "status", "text": text.trim_start_matches("vigil ") })
            }
            Order::Show { show: Show::Notice { text, from } } => {
                json!({ "do": "log", "text": from.map_or(text.clone(), |from| format!("from {from}: {text}")) })
            }
            Order::Interrupt { forget } => {
                if forget {
                    self.hooked.letters.forget();
                }
                self.halting = self.hooked.in_turn;
                if !self.halting {
                    return self.hooked.report(AgentEvent::Halted);
                }
                json!({ "do": "abort" })
            }
            _ => return,
        };
        if let Some(module) = &mut self.module {
            module.say(&order);
        }
    }

    fn deliver(&mut self) {
        let letters = &mut self.hooked.letters;
        if !self.hooked.in_turn && !self.dialog && letters.take_renewal() {
            match &mut self.module {
                Some(module) => module.say(&json!({ "do": "clear" })),
                None => letters.forgo_renewal(),
            }
        }
        let roll_call = letters.take_roll_call();
        match &mut self.module {
            Some(module) if roll_call => module.say(&json!({ "do": "answer" })),
            Some(module) if !self.stopped => letters
                .take_wake()
                .iter()
                .for_each(|text| module.say(&json!({ "do": "submit", "text": text }))),
            _ if roll_call || letters.has_wake() && self.rung.is_none_or(|at| at.elapsed() > BELL_AGAIN) => {
                self.rung = Some(Instant::now());
                // One that cannot be rung now is rung again.
                let _ = fs::write(&self.bell, Timestamp::now().to_string());
            }
            _ => {}
        }
    }
}

fn window(limit: &Value) -> Option<Window> {
    let minutes = match word(&limit["kind"]) {
        "five_hour" => Window::FIVE_HOURS,
        "seven_day" => Window::WEEK,
        _ => return None,
    };
    Some(Window {
        minutes,
        used: limit["percentUsed"].as_f64()?,
        resets: word(&limit["resetsAt"]).parse().ok()?,
    })
}

impl Driver for ClaudeDriver {
    fn hooked(&mut self) -> &mut Hooked {
        &mut self.hooked
    }

    fn hear(&mut self, input: Input) {
        match input {
            Input::Order(order) => {
                // A call that is refused never runs, so no hook tells of its end.
                if matches!(order, Order::Verdict { refusal: Some(_), .. }) {
                    self.tools_running = self.tools_running.saturating_sub(1);
                }
                if let Some(order) = self.hooked.obey(order) {
                    self.order(order);
                }
            }
            Input::Request(request, line) if request["mod"].is_string() => self.report(&request, line),
            Input::Request(request, line) => {
                let event = word(&request["hook_event_name"]);
                self.auto_mode.overhear(&request);
                self.tools_running += usize::from(event == "PreToolUse");
                self.at_rest &= !matches!(event, "UserPromptSubmit" | "PreToolUse");
                if let Some((hook, line)) = self.hooked.serve(request, line) {
                    self.hook(&hook, line);
                }
                // Its own dialog shows while the hook waits, and that is not one for a person to be called to.
                self.set_dialog(self.dialog && !self.hooked.is_asking());
            }
            Input::HungUp(number) => {
                // The mod may go before it has reported the end of a turn, and no hook will say that again.
                if self.module.take_if(|module| module.number == number).is_some() && self.at_rest {
                    self.state("idle", "");
                }
                self.hooked.hung_up(number);
            }
            Input::Frame(_) => {}
        }
    }

    fn settle(&mut self) -> bool {
        self.announce();
        self.read_transcript();
        if let Some((_, ending)) =
            self.failing.take_if(|(since, _)| self.failed_row.is_some() || since.elapsed() > ROW_TIMEOUT)
        {
            let ending = self.failed_row.take().unwrap_or(ending);
            self.end_turn(ending);
        }
        self.deliver();
        self.session.is_some() || self.failing.is_some() || self.hooked.letters.has_wake()
    }
}
