//! What a person does in the pane. These are the user's acts, so they go by the socket and never as files.

use std::{collections::VecDeque, thread, time::Duration};

use vigil_protocol::{
    AgentName, RunId,
    api::{Done, MenuChoice, PaneCommand, PaneReply, ProblemKind, Typed},
    client::Client,
    intercom::MAX_TEXT,
    message::Show,
    places::StateDir,
    text,
};

use crate::adapter::Order;

/// The host's loop waits for words to arrive, so that they are there before any call that they prompt.
const WORDS_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Person {
    client: Client,
    agent: AgentName,
    run: RunId,
    typed: u64,
    /// Words that no daemon has taken yet.
    unsent: VecDeque<Typed>,
}

impl Person {
    pub(crate) fn new(state: &StateDir, agent: AgentName, run: RunId) -> Self {
        Self { client: Client::new(state), agent, run, typed: 0, unsent: VecDeque::new() }
    }

    pub(crate) fn typed(&mut self, words: &str) {
        self.typed += 1;
        let text = text::head(words, MAX_TEXT).into();
        self.unsent.push_back(Typed { agent: self.agent, run: self.run, number: self.typed, text });
    }

    pub(crate) fn is_waiting(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub(crate) fn flush(&mut self) {
        while let Some(typed) = self.unsent.front() {
            let sent = self.client.clone().within(WORDS_TIMEOUT).post::<Done>("/v1/host/typed", typed);
            if sent.is_err_and(|problem| problem.kind == ProblemKind::CouldNotTell) {
                return;
            }
            self.unsent.pop_front();
        }
    }

    pub(crate) fn chose(&self, choice: MenuChoice, then: impl FnOnce(Order) + Send + 'static) {
        let client = self.client.clone();
        thread::spawn(move || {
            if let Err(problem) = client.post::<Done>("/v1/host/choice", &choice) {
                then(Order::Show {
                    show: Show::Notice { text: format!("Not approved: {problem}"), from: None },
                });
            }
        });
    }

    pub(crate) fn commanded(&self, call: String, line: String, then: impl FnOnce(Order) + Send + 'static) {
        let (client, command) = (self.client.clone(), PaneCommand { agent: self.agent, line });
        thread::spawn(move || {
            let reply = client.post("/v1/host/command", &command);
            let reply =
                reply.unwrap_or_else(|problem| PaneReply::Text { text: format!("Not done: {problem}") });
            then(Order::Answer { call, body: serde_json::json!(reply) });
        });
    }
}
