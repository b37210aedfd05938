//! The scripted model: an OpenAI-style server whose every reply is written by a test.

use std::{
    collections::{BTreeMap, VecDeque},
    convert::Infallible,
    net::TcpListener,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    response::{IntoResponse, Response, Sse, sse::Event},
    routing::post,
};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;

/// One reply of the model's.
#[derive(Debug, Clone, Default)]
pub struct Say {
    thinking: String,
    text: String,
    calls: Vec<(String, Value)>,
    failure: Option<(u16, Value, Option<u64>)>,
    prompt_tokens: Option<u64>,
}

impl Say {
    pub fn text(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::default().and(tool, arguments)
    }

    pub fn bash(command: &str) -> Self {
        Self::call("bash", json!({ "command": command }))
    }

    pub fn report(kind: &str, summary: &str) -> Self {
        Self::call("report", json!({ "kind": kind, "summary": summary }))
    }

    /// An HTTP error, with a `Retry-After` header if `retry_after` is given.
    pub fn error(status: u16, kind: &str, message: &str, retry_after: Option<u64>) -> Self {
        let body = json!({ "error": { "type": kind, "code": kind, "message": message } });
        Self { failure: Some((status, body, retry_after)), ..Self::default() }
    }

    #[must_use]
    pub fn and(mut self, tool: &str, arguments: Value) -> Self {
        self.calls.push((tool.into(), arguments));
        self
    }

    #[must_use]
    pub fn thinking(mut self, thinking: &str) -> Self {
        self.thinking = thinking.into();
        self
    }

    /// Claims that the request was this large, which can force a compaction.
    #[must_use]
    pub fn costing(mut self, prompt_tokens: u64) -> Self {
        self.prompt_tokens = Some(prompt_tokens);
        self
    }
}

/// A request that waits for its reply.
#[derive(Debug)]
pub struct Turn {
    /// `supervisor`, `w1`, ...
    pub agent: String,
    pub model: String,
    pub system: String,
    /// The names of the tools that it is offered.
    pub tools: Vec<String>,
    /// Every message since the model last spoke.
    pub news: String,
    /// Every message that is not the model's own or the system prompt.
    pub history: String,
    reply: oneshot::Sender<Say>,
}

impl Turn {
    /// Asserts that this request brings `words`.
    #[track_caller]
    #[must_use]
    pub fn hears(self, words: &str) -> Self {
        assert!(
            self.news.contains(words),
            "{} should have heard {words:?}, and heard:\n{}",
            self.agent,
            self.news
        );
        self
    }

    pub fn reply(self, say: Say) {
        // The agent may have been killed meanwhile, which some stories do on purpose.
        let _ = self.reply.send(say);
    }

    pub fn call(self, tool: &str, arguments: Value) {
        self.reply(Say::call(tool, arguments));
    }

    /// Ends the agent's turn.
    pub fn rest(self) {
        self.reply(Say::text("I will wait."));
    }
}

type Script = Box<dyn FnMut(&Turn) -> Option<Say> + Send>;

#[derive(Default)]
struct Desk {
    script: Option<Script>,
    waiting: VecDeque<Turn>,
    requests: BTreeMap<String, usize>,
    pace: Duration,
    calls: u64,
}

/// The server. It stops when the process does.
#[derive(Clone)]
pub struct Model {
    pub url: String,
    desk: Arc<Mutex<Desk>>,
}

impl Model {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        listener.set_nonblocking(true).expect("a socket");
        let model = Self {
            url: format!("http://{}/v1", listener.local_addr().expect("an address")),
            desk: Arc::default(),
        };
        let routes = Router::new()
            .route("/v1/chat/completions", post(complete))
            .layer(DefaultBodyLimit::disable())
            .with_state(model.clone());
        let serve = async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
        thread::spawn(|| tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve));
        model
    }

    /// Lets `script` answer requests. Those that it passes over wait for [`crate::Stage::turn`].
    pub fn script(&self, mut script: impl FnMut(&Turn) -> Option<Say> + Send + 'static) {
        let mut desk = self.desk();
        for turn in std::mem::take(&mut desk.waiting) {
            match script(&turn) {
                Some(say) => turn.reply(say),
                None => desk.waiting.push_back(turn),
            }
        }
        desk.script = Some(Box::new(script));
    }

    /// Streams replies a word at a time, for a person to read.
    pub fn pace(&self, per_word: Duration) {
        self.desk().pace = per_word;
    }

    /// How many requests `agent` has made.
    pub fn requests(&self, agent: &str) -> usize {
        self.desk().requests.get(agent).copied().unwrap_or(0)
    }

    pub(crate) fn take(&self, agent: &str) -> Option<Turn> {
        let mut desk = self.desk();
        desk.waiting.retain(|turn| !turn.reply.is_closed());
        let index = desk.waiting.iter().position(|turn| turn.agent == agent)?;
        desk.waiting.remove(index)
    }

    pub(crate) fn unanswered(&self) -> Vec<String> {
        self.desk().waiting.iter().map(|turn| format!("{} waits with: {}", turn.agent, turn.news)).collect()
    }

    fn desk(&self) -> MutexGuard<'_, Desk> {
        self.desk.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn receive(&self, request: &Value) -> oneshot::Receiver<Say> {
        let (reply, said) = oneshot::channel();
        let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
        let heard = |messages: &[Value]| {
            let theirs =
                messages.iter().filter(|message| matches!(message["role"].as_str(), Some("user" | "tool")));
            theirs.map(text_of).collect::<Vec<_>>().join("\n\n")
        };
        let system = messages.first().map(text_of).unwrap_or_default();
        let agent = match ["worker", "reviewer"]
            .iter()
            .find_map(|role| system.split_once(&format!("You are vigil's {role} ")))
        {
            Some((_, rest)) => rest.split_whitespace().next().unwrap_or_default(),
            None if system.contains("You are vigil's supervisor") => "supervisor",
            None if system.contains("You refine a draft") => "refiner",
            // A summary for a compaction, or a probe.
            None => "aside",
        };
        let last_said = messages.iter().rposition(|message| message["role"] == "assistant").unwrap_or(0);
        let model = request["model"].as_str().unwrap_or_default().into();
        let tools = request["tools"].as_array().into_iter().flatten();
        let turn = Turn {
            agent: agent.into(),
            model,
            news: heard(&messages[last_said..]),
            history: heard(messages),
            system,
            tools: tools.filter_map(|tool| tool["function"]["name"].as_str()).map(String::from).collect(),
            reply,
        };

        let mut desk = self.desk();
        *desk.requests.entry(turn.agent.clone()).or_default() += 1;
        match desk.script.as_mut().and_then(|script| script(&turn)) {
            Some(say) => turn.reply(say),
            None if turn.agent == "aside" => turn.reply(Say::text("A short summary.")),
            None => desk.waiting.push_back(turn),
        }
        said
    }
}

fn text_of(message: &Value) -> String {
    let blocks =
        message["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    message["content"].as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}

async fn complete(State(model): State<Model>, Json(request): Json<Value>) -> Response {
    let Ok(say) = model.receive(&request).await else {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    };
    if let Some((status, body, retry_after)) = say.failure {
        let header = retry_after.map(|seconds| [("retry-after", seconds.to_string())]);
        return (StatusCode::from_u16(status).unwrap_or_default(), header, Json(body)).into_response();
    }

    let chunk = |delta: Value| json!({ "choices": [{ "index": 0, "delta": delta }] });
    let words = |field: &str, text: &str| {
        text.split_inclusive(' ').map(|word| chunk(json!({ field: word }))).collect::<Vec<_>>()
    };
    let mut chunks = [words("reasoning_content", &say.thinking), words("content", &say.text)].concat();
    let mut desk = model.desk();
    for (index, (name, arguments)) in say.calls.iter().enumerate() {
        desk.calls += 1;
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        let call = json!({ "index": index, "id": format!("call{}", desk.calls), "type": "function", "function": function });
        chunks.push(chunk(json!({ "tool_calls": [call] })));
    }
    let (finish, tokens) =
        (if say.calls.is_empty() { "stop" } else { "tool_calls" }, say.prompt_tokens.unwrap_or(1000));
    chunks.push(json!({
        "choices": [{ "index": 0, "delta": {}, "finish_reason": finish }],
        "usage": { "prompt_tokens": tokens, "completion_tokens": 50, "total_tokens": tokens + 50 },
    }));

    let (pace, (sender, events)) = (desk.pace, mpsc::unbounded_channel());
    thread::spawn(move || {
        for data in chunks.iter().map(Value::to_string).chain(["[DONE]".into()]) {
            let _ = sender.send(Ok::<_, Infallible>(Event::default().data(data)));
            thread::sleep(pace);
        }
    });
    Sse::new(UnboundedReceiverStream::new(events)).into_response()
}
