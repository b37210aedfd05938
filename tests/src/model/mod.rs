//! The scripted model: a server whose every reply is written by a test. It speaks the API of each agent.

mod chat;
mod messages;
mod responses;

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
    http::{HeaderMap, HeaderName, StatusCode},
    response::{Html, IntoResponse, Response, Sse, sse::Event},
    routing::{get, post},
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
    failure: Option<(u16, Value)>,
    headers: Vec<(&'static str, String)>,
    prompt_tokens: Option<u64>,
    /// A gateway has dropped the safety check of Claude Code's auto mode.
    unchecked: bool,
    /// It goes to Pi, whose tools have the same names on every API.
    for_pi: bool,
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
        let headers = retry_after.map(|seconds| ("retry-after", seconds.to_string())).into_iter().collect();
        Self { failure: Some((status, body)), headers, ..Self::default() }
    }

    /// A subscription's limit, as each provider gives it. It resets at this second of Unix time.
    pub fn usage_limit(resets: i64) -> Self {
        let body = json!({ "error": { "type": "usage_limit_reached", "message": "The usage limit has been reached", "resets_at": resets } });
        let headers = [
            ("anthropic-ratelimit-unified-status", "rejected".into()),
            ("anthropic-ratelimit-unified-representative-claim", "five_hour".into()),
            ("anthropic-ratelimit-unified-reset", resets.to_string()),
            ("x-codex-primary-used-percent", "100".into()),
            ("x-codex-primary-window-minutes", "300".into()),
            ("x-codex-primary-reset-at", resets.to_string()),
        ];
        Self { failure: Some((429, body)), headers: headers.into(), ..Self::default() }
    }

    /// Says that the subscription's five hours and its week are this many percent used, until this second of Unix time.
    #[must_use]
    pub fn using(mut self, short: u8, week: u8, resets: i64) -> Self {
        let share = |percent| (f64::from(percent) / 100.0).to_string();
        self.headers.extend([
            ("anthropic-ratelimit-unified-status", "allowed".into()),
            ("anthropic-ratelimit-unified-5h-utilization", share(short)),
            ("anthropic-ratelimit-unified-5h-reset", resets.to_string()),
            ("anthropic-ratelimit-unified-7d-utilization", share(week)),
            ("anthropic-ratelimit-unified-7d-reset", (resets + 86_400).to_string()),
            ("x-codex-primary-used-percent", short.to_string()),
            ("x-codex-primary-window-minutes", "300".into()),
            ("x-codex-primary-reset-at", resets.to_string()),
            ("x-codex-secondary-used-percent", week.to_string()),
            ("x-codex-secondary-window-minutes", "10080".into()),
            ("x-codex-secondary-reset-at", (resets + 86_400).to_string()),
        ]);
        self
    }

    #[must_use]
    pub fn unchecked(self) -> Self {
        Self { unchecked: true, ..self }
    }

    #[must_use]
    pub fn and(mut self, tool: &str, arguments: Value) -> Self {
        self.calls.push((tool.into(), arguments));
        self
    }

    /// The tokens that its request and it have taken.
    fn usage(&self) -> (u64, u64) {
        (self.prompt_tokens.unwrap_or(1000), 50)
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
    /// The key or the token that it came with.
    pub key: String,
    /// Every message since the model last spoke.
    pub news: String,
    /// Every message that is not the model's own or the system prompt.
    pub history: String,
    /// The whole request, as JSON.
    pub input: String,
    reply: oneshot::Sender<Say>,
}

impl Turn {
    /// Asserts that this request brings `words`.
    #[track_caller]
    #[must_use]
    pub fn hears(self, words: &str) -> Self {
        assert!(!words.is_empty(), "every request brings no words");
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

/// How one API's requests are read, and its replies written.
#[derive(Clone, Copy)]
struct Api {
    read: fn(&Value) -> Request,
    /// The events of a reply, whose ids start with this number.
    write: fn(&Say, u64) -> Vec<Value>,
}

struct Request {
    /// Empty for a request that the agent makes for itself, such as for a summary.
    system: String,
    /// `None` stands for each thing that the model said.
    messages: Vec<Option<String>>,
    tools: Vec<String>,
}

type Script = Box<dyn FnMut(&Turn) -> Option<Say> + Send>;

#[derive(Default)]
struct Desk {
    script: Option<Script>,
    waiting: VecDeque<Turn>,
    requests: BTreeMap<String, usize>,
    pace: Duration,
    replies: u64,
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
            .route(
                "/v1/chat/completions",
                post(|model, headers, request| complete(model, chat::API, headers, request)),
            )
            .route(
                "/v1/messages",
                post(|model, headers, request| complete(model, messages::API, headers, request)),
            )
            .route(
                "/v1/responses",
                post(|model, headers, request| complete(model, responses::API, headers, request)),
            )
            .route(
                "/oauth/token",
                post(async || {
                    (StatusCode::UNAUTHORIZED, Json(json!({ "error": { "code": "refresh_token_expired" } })))
                }),
            )
            .route("/api/codex/accounts/check", get(codex_account))
            .route("/elsewhere", get(async || Html("Another site")))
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

    /// The agent's oldest request that waits.
    pub fn take(&self, agent: &str) -> Option<Turn> {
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

    fn receive(
        &self,
        model: &str,
        key: &str,
        input: String,
        Request { system, messages, tools }: Request,
    ) -> oneshot::Receiver<Say> {
        let (reply, said) = oneshot::channel();
        let heard =
            |messages: &[Option<String>]| messages.iter().flatten().cloned().collect::<Vec<_>>().join("\n\n");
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
        let last_said = messages.iter().rposition(Option::is_none).unwrap_or(0);
        let turn = Turn {
            agent: agent.into(),
            model: model.into(),
            key: key.into(),
            news: heard(&messages[last_said..]),
            history: heard(&messages),
            input,
            system,
            tools,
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

/// All the text in a string, a block or a list of either.
fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        block => ["text", "content", "output"]
            .iter()
            .find_map(|key| block.get(key))
            .map(text_of)
            .unwrap_or_default(),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Codex asks where a subscription's requests go before it makes any.
async fn codex_account(headers: HeaderMap) -> Response {
    if headers.get("authorization").is_some_and(|key| key.as_bytes().ends_with(b"expired")) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let account = json!({ "id": "1", "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT" });
    Json(json!({ "accounts": [account] })).into_response()
}

async fn complete(
    State(model): State<Model>,
    api: Api,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let key = ["authorization", "x-api-key"].iter().find_map(|name| headers.get(*name)?.to_str().ok());
    let key = key.unwrap_or_default().trim_start_matches("Bearer ");
    let Ok(say) =
        model.receive(&text_of(&request["model"]), key, request.to_string(), (api.read)(&request)).await
    else {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    };
    let say = Say { for_pi: items(&request["tools"]).any(|tool| tool["name"] == "bash"), ..say };
    let header = |(name, value): &(&'static str, String)| {
        (HeaderName::from_static(name), value.parse().expect("a header"))
    };
    let headers: HeaderMap = say.headers.iter().map(header).collect();
    if let Some((status, body)) = say.failure {
        return (StatusCode::from_u16(status).unwrap_or_default(), headers, Json(body)).into_response();
    }
    let mut desk = model.desk();
    desk.replies += 1;
    let (pace, written, (sender, events)) =
        (desk.pace, (api.write)(&say, desk.replies), mpsc::unbounded_channel());
    thread::spawn(move || {
        for data in written {
            let event = data["type"].as_str().map_or(Event::default(), |name| Event::default().event(name));
            let _ = sender
                .send(Ok::<_, Infallible>(event.data(data.as_str().map_or(data.to_string(), String::from))));
            thread::sleep(pace);
        }
    });
    (headers, Sse::new(UnboundedReceiverStream::new(events))).into_response()
}
