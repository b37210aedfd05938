//! What Claude Code and Codex have in common: hooks, MCP, and receipts that are read from a transcript.
//!
//! Each has a driver on a thread of its own, which owns a [`Hooked`] and adds what only that agent has.

mod letters;
mod mcp;
mod relay;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use vigil_protocol::{
    allowance::Window,
    message::{AgentEvent, Ending},
    tools::ToolSpec,
};

pub(crate) use self::{
    letters::{Letters, Row},
    relay::{Line, listen},
};
pub use self::{mcp::serve_mcp, relay::relay};
use crate::{
    adapter::{Native, Order, UseKind, Using},
    json::subject,
    transcript::Tail,
};

/// How often a driver reads the transcript while it expects something of it, and otherwise.
const BUSY_TICK: Duration = Duration::from_millis(100);
const IDLE_TICK: Duration = Duration::from_secs(30);
/// How long rows may still come after the last thing that the agent did.
const LAG: Duration = Duration::from_secs(3);
/// A hook waits this many seconds at most, which is longer than any request for permission.
pub(crate) const HOOK_SECONDS: u32 = 86_400;
const OWN_TOOLS: &str = "mcp__vigil__";

pub(crate) enum Input {
    Order(Order),
    /// From a hook, the MCP server or a mod.
    Request(Value, Line),
    /// Whoever was at the other end of this line no longer waits.
    HungUp(u64),
    /// From a server that the driver is a client of. `None` when that has gone.
    Frame(Option<Value>),
}

pub(crate) trait Driver {
    fn hooked(&mut self) -> &mut Hooked;
    fn hear(&mut self, input: Input);
    /// Reads the transcript, and delivers what can be delivered. Says whether it expects something soon.
    fn settle(&mut self) -> bool;

    fn run(&mut self, inputs: &Receiver<Input>) {
        let mut heard = Instant::now();
        loop {
            let expecting = self.settle()
                || self.hooked().in_turn
                || self.hooked().letters.is_expecting()
                || heard.elapsed() < LAG;
            match inputs.recv_timeout(if expecting { BUSY_TICK } else { IDLE_TICK }) {
                Ok(input) => {
                    heard = Instant::now();
                    self.hear(input);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}

/// Who waits for the host's word on a call.
enum Waiter {
    Mcp,
    BeforeTool,
    Permission,
}

/// How one agent names its tools.
pub(crate) enum Tool {
    Shell,
    Edit(Vec<PathBuf>),
    /// It puts this question to a person.
    Question(String),
    Other,
}

/// What the drivers of Claude Code and Codex have in common.
pub(crate) struct Hooked {
    pub emit: Box<dyn Fn(Native) + Send>,
    pub letters: Letters,
    pub in_turn: bool,
    /// Whether the agent has asked for vigil's tools.
    pub has_tools: bool,
    /// Whether a command or an edit that the agent asks about is one that would leave its sandbox.
    pub sandboxed: bool,
    /// How many calls of this batch have left the agent nothing to do.
    pub last_calls: usize,
    tools: Vec<ToolSpec>,
    classify: fn(&str, &Value) -> Tool,
    /// Whether a person's Esc or prompt holds the mail at once.
    yields: bool,
    tail: Tail,
    waiting: BTreeMap<String, (Waiter, Line)>,
    /// One from each `vigil mcp` that the agent runs.
    lifelines: Vec<Line>,
}

impl Hooked {
    pub(crate) fn new(
        launch: &vigil_protocol::api::Launch,
        classify: fn(&str, &Value) -> Tool,
        emit: Box<dyn Fn(Native) + Send>,
    ) -> Self {
        let (tools, yields) = (launch.tools.clone(), launch.yields);
        Self {
            emit,
            letters: Letters::default(),
            in_turn: false,
            has_tools: false,
            sandboxed: false,
            last_calls: 0,
            tools,
            classify,
            yields,
            tail: Tail::default(),
            waiting: BTreeMap::new(),
            lifelines: Vec::new(),
        }
    }

    pub(crate) fn report(&self, event: AgentEvent) {
        (self.emit)(Native::Event { event });
    }

    /// Starts on a session, and learns which mail that holds already.
    pub(crate) fn follow(&mut self, transcript: PathBuf, read: impl Fn(&Value) -> Row) {
        self.tail = Tail::new(transcript);
        self.letters.start_over();
        self.tail.read(|row| {
            if let Some(row) = row {
                self.letters.saw(read(&row));
            }
        });
    }

    /// Gives a receipt for each letter that has come into the transcript, and returns the new rows.
    pub(crate) fn catch_up(&mut self, read: impl Fn(&Value) -> Row) -> Vec<Value> {
        let mut rows = Vec::new();
        self.tail.read(|row| rows.extend(row));
        for receipt in rows.iter().flat_map(|row| self.letters.saw(read(row))).collect::<Vec<_>>() {
            self.report(receipt);
        }
        if !rows.is_empty() {
            (self.emit)(Native::Alive { context: None });
        }
        self.letters.take_back_lost(self.in_turn, Instant::now());
        rows
    }

    pub(crate) fn allowance(&self, windows: impl IntoIterator<Item = Window>) {
        (self.emit)(Native::Allowance { windows: windows.into_iter().collect() });
    }

    pub(crate) fn begin_turn(&mut self) {
        if !std::mem::replace(&mut self.in_turn, true) {
            self.report(AgentEvent::TurnStarted);
        }
    }

    pub(crate) fn end_turn(&mut self, ending: Ending) {
        self.letters.holding |= self.yields && ending == Ending::Interrupted;
        (self.in_turn, self.last_calls) = (false, 0);
        self.report(AgentEvent::TurnEnded { ending });
        // Without its server the agent could never report, and only a restart is sure to bring that back.
        if self.has_tools && self.lifelines.is_empty() {
            (self.emit)(Native::Lost { what: "vigil's tools".into() });
        }
    }

    pub(crate) fn typed(&mut self, text: String) {
        self.letters.holding |= self.yields;
        self.letters.forgo_renewal();
        (self.emit)(Native::Typed { text });
    }

    pub(crate) fn is_asking(&self) -> bool {
        self.waiting.values().any(|(waiter, _)| matches!(waiter, Waiter::Permission))
    }

    /// Carries out an order, or gives back one that only the driver can.
    pub(crate) fn obey(&mut self, order: Order) -> Option<Order> {
        let (call, refusal, text) = match order {
            Order::Deliver { id, mail } => {
                if let Some(receipt) = self.letters.accept(id, mail) {
                    self.report(receipt);
                }
                return None;
            }
            Order::Hold { on } => {
                self.letters.holding = on;
                return None;
            }
            Order::Reply { ref call, refused, ref text, ends_turn } if self.waiting.contains_key(call) => {
                self.last_calls += usize::from(ends_turn);
                (call.clone(), refused, Some(text.clone()))
            }
            Order::Verdict { ref call, ref refusal, stop } if self.waiting.contains_key(call) => {
                self.last_calls += usize::from(stop);
                (call.clone(), refusal.is_some(), refusal.clone())
            }
            Order::Abstain { ref call } if self.waiting.contains_key(call) => {
                return self.waiting.remove(call).and(None);
            }
            other => return Some(other),
        };
        let (waiter, mut line) = self.waiting.remove(&call)?;
        match (waiter, text) {
            (Waiter::Mcp, text) => {
                line.say(&json!({ "content": [{ "type": "text", "text": text }], "isError": refusal }))
            }
            // Saying nothing leaves the call to the user's own rules.
            (Waiter::BeforeTool, None) => {}
            (Waiter::BeforeTool, Some(text)) => line.refuse(&text),
            (Waiter::Permission, None) => {
                line.answer_hook("PermissionRequest", json!({ "decision": { "behavior": "allow" } }))
            }
            (Waiter::Permission, Some(text)) => line.answer_hook(
                "PermissionRequest",
                json!({ "decision": { "behavior": "deny", "message": text } }),
            ),
        }
        None
    }

    /// Serves a request, or gives back one that only the driver can.
    pub(crate) fn serve(&mut self, request: Value, mut line: Line) -> Option<(Value, Line)> {
        let word = |key: &str| request[key].as_str().unwrap_or_default();
        let (event, is_main) = (word("hook_event_name"), request["agent_id"].is_null());
        let call = request["tool_use_id"]
            .as_str()
            .filter(|_| event != "PermissionRequest")
            .map_or(line.number.to_string(), String::from);
        let (waiter, native) = match (word("mcp"), event) {
            ("lifeline", _) => {
                self.lifelines.push(line);
                return None;
            }
            ("list", _) => {
                self.has_tools = true;
                let tool = |tool: &ToolSpec| json!({ "name": tool.name, "description": tool.description, "inputSchema": tool.parameters });
                line.say(&json!({ "tools": self.tools.iter().map(tool).collect::<Vec<_>>() }));
                return None;
            }
            ("call", _) => (
                Waiter::Mcp,
                Native::Call {
                    call: call.clone(),
                    tool: word("name").into(),
                    arguments: request["arguments"].clone(),
                },
            ),
            (_, "PreToolUse")
                if !is_main
                    && word("tool_name").strip_prefix(OWN_TOOLS).is_some_and(|tool| tool != "job") =>
            {
                line.refuse(&vigil_prompts::not_for_subagents().to_string());
                return None;
            }
            (_, "PreToolUse") => (Waiter::BeforeTool, self.using(&call, &request, false)),
            (_, "PermissionRequest") => (Waiter::Permission, self.using(&call, &request, true)),
            (_, "PostToolUse" | "PostToolUseFailure" | "UserPromptSubmit") => {
                if event != "UserPromptSubmit" {
                    (self.emit)(Native::Used { call, failed: event != "PostToolUse" });
                }
                // Quiet mail rides on a request that is about to be made anyway.
                if let Some(text) = is_main.then(|| self.letters.take_riders()).flatten() {
                    line.answer_hook(event, json!({ "additionalContext": text }));
                }
                return Some((request, line));
            }
            _ => return Some((request, line)),
        };
        self.waiting.insert(call, (waiter, line));
        (self.emit)(native);
        None
    }

    /// With `wanted`, the agent's own rules do not let the call through unless somebody allows it.
    fn using(&self, call: &str, request: &Value, wanted: bool) -> Native {
        let (name, input) = (request["tool_name"].as_str().unwrap_or_default(), &request["tool_input"]);
        let tool = name.strip_prefix(OWN_TOOLS).unwrap_or(name);
        // A job runs outside the agent's sandbox and shell rules.
        let is_job = name.starts_with(OWN_TOOLS) && input["command"].is_string();
        let cwd = PathBuf::from(request["cwd"].as_str().unwrap_or_default());
        let (kind, subject) = match (self.classify)(name, input) {
            Tool::Question(_) if wanted => return Native::Question { call: call.into(), text: None },
            Tool::Question(text) => return Native::Question { call: call.into(), text: Some(text) },
            Tool::Edit(files) => {
                let names: Vec<String> = files.iter().map(|file| file.display().to_string()).collect();
                let full = |file: &PathBuf| if file.starts_with("~") { file.clone() } else { cwd.join(file) };
                (UseKind::Edit(files.iter().map(full).collect()), names.join(", "))
            }
            Tool::Other if !is_job => (UseKind::Other, subject(input).into()),
            Tool::Shell | Tool::Other => (UseKind::Shell, subject(input).into()),
        };
        // A model words its `description` anew each time, and the call is the same.
        let exactly =
            if kind == UseKind::Shell { format!("{tool} {subject}") } else { format!("{tool} {input}") };
        let using = Using { exactly, tool: tool.into(), subject, kind };
        if wanted {
            Native::Wants {
                call: call.into(),
                escapes: self.sandboxed && using.kind != UseKind::Other,
                using,
            }
        } else {
            Native::Using { call: call.into(), using, unguarded: is_job }
        }
    }

    pub(crate) fn hung_up(&mut self, number: u64) {
        self.lifelines.retain(|line| line.number != number);
        for (call, _) in self.waiting.extract_if(.., |_, (_, line)| line.number == number) {
            (self.emit)(Native::Abandoned { call });
        }
    }
}

/// The questions of a tool that asks a person, each with its options.
pub(crate) fn questions(input: &Value) -> String {
    let question = |question: &Value| {
        let options = question["options"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|option| option["label"].as_str().or(option.as_str()));
        let words = question["question"].as_str().or(question["title"].as_str()).unwrap_or_default();
        std::iter::once(words).chain(options).collect::<Vec<_>>().join("\n- ")
    };
    input["questions"].as_array().into_iter().flatten().map(question).collect::<Vec<_>>().join("\n")
}
