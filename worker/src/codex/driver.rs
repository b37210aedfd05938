//! Turns what a Codex app-server says of one thread into an agent's events.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::mpsc::Sender,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::{Value, json};
use vigil_protocol::{
    api::{AgentKind, Launch},
    digest::ContextFill,
    message::{AgentEvent, Ending, Failure, Model, Session},
    text,
};

use super::{
    meter::{self, Meter},
    rows,
    server::Server,
};
use crate::{
    adapter::{Native, Order},
    hooked::{Driver, Hooked, Input},
    json::{text_of, word},
};

/// How long to wait after a turn was refused, as it is during a compaction.
const REFUSED: Duration = Duration::from_secs(1);
/// The least time between signs of life, since a reply streams word by word.
const SIGN_OF_LIFE: Duration = Duration::from_secs(1);
/// The id that vigil's own prompts carry. A person's have another, or none.
const OWN_PROMPT: &str = "vigil";

/// What a request that is under way is for.
enum Asked {
    Open {
        resuming: bool,
    },
    /// A new thread has no file, and so cannot be resumed, until it has a name.
    Name(Value),
    Turn,
    /// It is refused if the turn has just ended.
    Interrupt,
    Halt,
    /// Any reply will do.
    RollCall,
    /// The steps of a renewal. The thread stays the one that the TUI shows, so its history is copied before it is cut.
    Copy,
    FirstTurn,
    Revert,
}

pub(super) struct CodexDriver {
    hooked: Hooked,
    server: Server,
    asked: BTreeMap<u64, Asked>,
    /// Gets the first thread's id, for the TUI to attach to.
    opened: Option<Sender<Result<String, String>>>,
    /// What each of its sessions has in common.
    template: Session,
    has_key: bool,
    cwd: PathBuf,
    thread: String,
    model: String,
    turn: String,
    refused: Option<Instant>,
    last_sign: Instant,
    meter: Meter,
    halting: bool,
    dialog: bool,
}

impl CodexDriver {
    pub(super) fn new(
        mut hooked: Hooked,
        server: Server,
        launch: &Launch,
        has_key: bool,
        trusted: bool,
        opened: Sender<Result<String, String>>,
    ) -> Self {
        let home = super::HOME.chosen(launch).unwrap_or_default();
        hooked.sandboxed = true;
        let mut driver = Self {
            hooked,
            server,
            asked: BTreeMap::new(),
            opened: Some(opened),
            template: Session {
                trusted,
                account: Some(format!("codex {}", home.display())),
                ..Session::of(AgentKind::Codex)
            },
            has_key,
            cwd: launch.cwd.clone(),
            thread: String::new(),
            model: String::new(),
            turn: String::new(),
            refused: None,
            last_sign: Instant::now(),
            meter: Meter::default(),
            halting: false,
            dialog: false,
        };
        match launch.session.as_deref().and_then(rows::thread_of) {
            Some(thread) => {
                // A thread would go on with the sandbox and the model that it had.
                let sandbox = if launch.read_only { "read-only" } else { "workspace-write" };
                let params = json!({ "threadId": thread, "excludeTurns": true, "cwd": launch.cwd, "model": launch.model, "sandbox": sandbox });
                driver.ask("thread/resume", params, Asked::Open { resuming: true });
            }
            None => driver.start_thread(),
        }
        driver
    }

    fn start_thread(&mut self) {
        self.ask("thread/start", json!({ "cwd": self.cwd }), Asked::Open { resuming: false });
    }

    fn ask(&mut self, method: &str, params: Value, asked: Asked) {
        self.asked.insert(self.server.ask(method, params), asked);
    }

    fn answered(&mut self, asked: Asked, frame: &Value) {
        let thread = &frame["result"]["thread"];
        match (asked, frame["error"]["message"].as_str()) {
            (Asked::Open { resuming: true }, None) => self.follow(thread),
            (Asked::Open { resuming: false }, None) => self.name(thread),
            (Asked::Name(thread), None) if self.opened.is_some() => self.follow(&thread),
            // This subscribes to a thread that a person opened.
            (Asked::Name(thread), None) => self.ask(
                "thread/resume",
                json!({ "threadId": thread["id"], "excludeTurns": true }),
                Asked::Open { resuming: true },
            ),
            (Asked::Open { .. } | Asked::Name(_), Some(error)) => {
                drop(self.opened.take().map(|opened| opened.send(Err(error.into()))))
            }
            (Asked::Turn, Some(_)) => {
                self.refused = Some(Instant::now());
                self.hooked.letters.take_back();
            }
            (Asked::Halt, None) => self.hooked.report(AgentEvent::Halted),
            (Asked::Copy, None) => {
                self.server.ask("thread/unsubscribe", json!({ "threadId": thread["id"] }));
                let params = json!({ "threadId": self.thread, "sortDirection": "asc", "limit": 1 });
                self.ask("thread/turns/list", params, Asked::FirstTurn);
            }
            (Asked::FirstTurn, None) if !self.hooked.in_turn => {
                let params =
                    json!({ "threadId": self.thread, "beforeTurnId": frame["result"]["data"][0]["id"] });
                self.ask("thread/revert", params, Asked::Revert);
            }
            (Asked::Revert, None) => self.follow(thread),
            (Asked::Copy | Asked::FirstTurn | Asked::Revert, _) => self.hooked.letters.forgo_renewal(),
            (Asked::RollCall, _) => self.hooked.letters.mark_present(),
            (Asked::Turn | Asked::Interrupt | Asked::Halt, _) => {}
        }
    }

    fn name(&mut self, thread: &Value) {
        self.ask(
            "thread/name/set",
            json!({ "threadId": thread["id"], "name": "vigil" }),
            Asked::Name(thread.clone()),
        );
    }

    fn follow(&mut self, thread: &Value) {
        let file = PathBuf::from(word(&thread["path"]));
        (self.thread, self.model) = (word(&thread["id"]).into(), word(&thread["model"]).into());
        self.hooked.follow(file.clone(), rows::for_mail);
        self.hooked.in_turn = false;
        let model = Some(Model { name: self.model.clone(), has_key: self.has_key, unpriced: true });
        (self.hooked.emit)(Native::Hello {
            session: Session { id: self.thread.clone(), file, model, ..self.template.clone() },
            priced_apart: false,
        });
        if let Some(opened) = self.opened.take() {
            let _ = opened.send(Ok(self.thread.clone()));
        }
    }

    fn notified(&mut self, method: &str, params: &Value) {
        let (is_ours, item, usage) =
            (params["threadId"] == self.thread, &params["item"], &params["tokenUsage"]);
        match method {
            "thread/started"
                if self.opened.is_none()
                    && rows::is_a_chat(&params["thread"])
                    && params["thread"]["id"] != self.thread
                    && !self
                        .asked
                        .values()
                        .any(|asked| matches!(asked, Asked::Copy | Asked::FirstTurn | Asked::Revert)) =>
            {
                self.name(&params["thread"])
            }
            "account/rateLimits/updated" => {
                self.meter.limits_changed(&params["rateLimits"]);
                self.hooked.allowance(meter::windows(&params["rateLimits"]));
            }
            // A subagent has a thread and a transcript of its own.
            "thread/tokenUsage/updated" if !is_ours => {
                let spend = self.meter.subagent_spent(word(&params["threadId"]), usage);
                if let Some(spend) = spend {
                    (self.hooked.emit)(Native::Spent { spend });
                }
            }
            _ if !is_ours => {}
            "thread/tokenUsage/updated" => {
                let fill = usage["last"]["totalTokens"].as_u64().zip(usage["modelContextWindow"].as_u64());
                (self.hooked.emit)(Native::Alive {
                    context: fill.map(|(tokens, window)| ContextFill { tokens, window }),
                });
            }
            "turn/started" => {
                self.turn = word(&params["turn"]["id"]).into();
                self.hooked.begin_turn();
            }
            "turn/completed" => self.turn_ended(&params["turn"]),
            "item/started" if item["type"] == "userMessage" && item["clientId"] != OWN_PROMPT => {
                self.hooked.typed(text_of(&item["content"]))
            }
            "item/completed" if item["type"] == "contextCompaction" => {
                self.hooked.report(AgentEvent::Compacted)
            }
            "thread/status/changed" => {
                let open = params["status"]["activeFlags"].as_array().is_some_and(|flags| !flags.is_empty());
                if std::mem::replace(&mut self.dialog, open) != open {
                    self.hooked.report(AgentEvent::Dialog { open });
                }
            }
            "thread/settings/updated" if params["threadSettings"]["model"] != self.model => {
                self.model = word(&params["threadSettings"]["model"]).into();
                self.hooked.report(AgentEvent::ModelChanged {
                    model: Model { name: self.model.clone(), has_key: true, unpriced: true },
                });
            }
            _ if method.starts_with("item/") && self.last_sign.elapsed() > SIGN_OF_LIFE => {
                self.last_sign = Instant::now();
                (self.hooked.emit)(Native::Alive { context: None })
            }
            _ => {}
        }
    }

    fn turn_ended(&mut self, turn: &Value) {
        self.hooked.catch_up(rows::for_mail);
        self.hooked.end_turn(match word(&turn["status"]) {
            "interrupted" => Ending::Interrupted,
            "failed" => Ending::Failed {
                error: text::line(word(&turn["error"]["message"]), 600),
                failure: failure(&turn["error"]["codexErrorInfo"], self.meter.resets(Timestamp::now())),
            },
            _ => Ending::Finished,
        });
        if std::mem::take(&mut self.halting) {
            self.halt();
        }
    }

    /// A command outlives its turn, so those are ended too.
    fn halt(&mut self) {
        self.halting = self.hooked.in_turn;
        if self.halting {
            self.ask(
                "turn/interrupt",
                json!({ "threadId": self.thread, "turnId": self.turn }),
                Asked::Interrupt,
            );
        } else {
            self.ask("thread/backgroundTerminals/clean", json!({ "threadId": self.thread }), Asked::Halt);
        }
    }
}

fn failure(info: &Value, resets: Option<Timestamp>) -> Failure {
    let status = info.as_object().and_then(|kinds| kinds.values().next()?["httpStatusCode"].as_u64());
    match (word(info), status) {
        // A subscription's limit comes with its reset. Without one, it is an account with no credit.
        ("usageLimitExceeded", _) if resets.is_none() => Failure::Hopeless,
        ("usageLimitExceeded", _) => Failure::Limit { resets },
        (_, Some(402 | 404)) => Failure::Hopeless,
        (_, Some(429)) | ("rateLimitExceeded", _) => Failure::Limit { resets: None },
        (kind, _) if kind.ends_with("SpendLimitExceeded") => Failure::Hopeless,
        (_, Some(401 | 403)) | ("unauthorized", _) => Failure::Login,
        ("contextWindowExceeded", _) => Failure::Context,
        _ => Failure::Other,
    }
}

impl Driver for CodexDriver {
    fn hooked(&mut self) -> &mut Hooked {
        &mut self.hooked
    }

    fn hear(&mut self, input: Input) {
        match input {
            Input::Order(order) => {
                if let Some(Order::Interrupt { forget }) = self.hooked.obey(order) {
                    if forget {
                        self.hooked.letters.forget();
                    }
                    self.halt();
                }
            }
            Input::Request(request, line) => drop(self.hooked.serve(request, line)),
            Input::HungUp(number) => self.hooked.hung_up(number),
            Input::Frame(None) => (self.hooked.emit)(Native::Lost { what: "its app-server".into() }),
            // A request from the server is a dialog, which is the TUI's to show.
            Input::Frame(Some(frame)) => match (frame["method"].as_str(), frame["id"].as_u64()) {
                (Some(method), _) => self.notified(method, &frame["params"]),
                (None, Some(id)) => {
                    if let Some(asked) = self.asked.remove(&id) {
                        self.answered(asked, &frame);
                    }
                }
                (None, None) => (self.hooked.emit)(Native::Skipped),
            },
        }
    }

    fn settle(&mut self) -> bool {
        self.hooked.catch_up(rows::for_mail);
        if !self.hooked.in_turn && self.hooked.letters.take_renewal() {
            self.ask("thread/fork", json!({ "threadId": self.thread, "excludeTurns": true }), Asked::Copy);
        }
        self.refused.take_if(|at| at.elapsed() > REFUSED);
        if let Some(text) = self.refused.is_none().then(|| self.hooked.letters.take_wake()).flatten() {
            let params = json!({ "threadId": self.thread, "clientUserMessageId": OWN_PROMPT, "input": [{ "type": "text", "text": text }] });
            self.ask("turn/start", params, Asked::Turn);
        }
        if self.hooked.letters.take_roll_call() {
            self.ask("thread/loaded/list", json!({}), Asked::RollCall);
        }
        self.refused.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_goes_by_its_type_and_its_status() {
        let (at, status) = (
            Some(Timestamp::UNIX_EPOCH),
            |code: u16| json!({ "httpConnectionFailed": { "httpStatusCode": code } }),
        );
        for (info, expected) in [
            (json!("usageLimitExceeded"), Failure::Limit { resets: at }),
            (status(429), Failure::Limit { resets: None }),
            (status(401), Failure::Login),
            (status(404), Failure::Hopeless),
            (status(500), Failure::Other),
            (json!("contextWindowExceeded"), Failure::Context),
        ] {
            assert_eq!(failure(&info, at), expected, "{info}");
        }
    }
}
