//! A host's end of the intercom: events go out, and mail and tool replies come in.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io,
    path::PathBuf,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use vigil_protocol::{
    AgentName, MessageId, RunId,
    intercom::{Envelope, Mailbox},
    message::{AgentEvent, Controls, Mail, Show, Stage, ToDaemon, ToHost},
    places::StateDir,
    serving::Serving,
    text,
};

use crate::{
    adapter::{Order, Using},
    permissions::{Lapsed, PermissionRequests},
};

/// How long a tool call waits before the model is told that its result will come as mail.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Postman {
    agent: AgentName,
    run: RunId,
    pub inbox: Mailbox<ToHost>,
    daemon: Mailbox<ToDaemon>,
    seq: u64,
    /// Events that could not be written yet, as on a full disk.
    unsent: VecDeque<ToDaemon>,
    /// Mail that the agent has been handed since its last handshake.
    handed: BTreeSet<MessageId>,
    /// The agent's own id for each call that it waits on, by the `seq` of the call's message.
    calls: BTreeMap<u64, (String, Instant)>,
    /// Calls whose result the model was promised as a message.
    promised: BTreeSet<u64>,
    requests: PermissionRequests,
    daemon_heartbeat: PathBuf,
    pub controls: Controls,
    /// Whether the agent's model has no price.
    pub unpriced: bool,
}

impl Postman {
    pub(crate) fn new(state: &StateDir, agent: AgentName, run: RunId) -> io::Result<Self> {
        Ok(Self {
            agent,
            run,
            inbox: state.mailbox(agent)?,
            daemon: state.daemon_mailbox()?,
            seq: 0,
            unsent: VecDeque::new(),
            handed: BTreeSet::new(),
            calls: BTreeMap::new(),
            promised: BTreeSet::new(),
            requests: PermissionRequests::default(),
            daemon_heartbeat: state.daemon_heartbeat(),
            controls: Controls::default(),
            unpriced: false,
        })
    }

    pub(crate) fn tell(&mut self, event: AgentEvent) {
        self.seq += 1;
        self.unsent.push_back(ToDaemon { agent: self.agent, run: self.run, seq: self.seq, event });
        self.flush();
    }

    fn flush(&mut self) {
        while let Some(message) = self.unsent.front() {
            if self.daemon.post(&MessageId::from_host(self.run, message.seq), message).is_err() {
                return;
            }
            // Only now is mail filed as delivered, so a crash repeats a receipt and never loses one.
            if let AgentEvent::Receipt { id, stage: Stage::InContext } = &message.event {
                let _ = self.inbox.keep(id);
            }
            self.unsent.pop_front();
        }
    }

    pub(crate) fn call(&mut self, call: String, tool: String, arguments: serde_json::Value) {
        self.tell(AgentEvent::Called { tool, arguments });
        self.calls.insert(self.seq, (call, Instant::now()));
    }

    /// Asks for permission. The call gets its verdict from [`Postman::collect`].
    pub(crate) fn ask_permission(&mut self, call: String, using: &Using, outward: bool) {
        if self.requests.seq_of(&call).is_none() {
            self.tell(AgentEvent::Asks { call: using.in_full(), key: text::hash(&using.exactly), outward });
            self.requests.add(self.seq, call, Timestamp::now());
        }
    }

    pub(crate) fn is_held(&self) -> bool {
        self.controls.held || self.controls.priced_only && self.unpriced
    }

    pub(crate) fn is_petitioning(&self) -> bool {
        !self.requests.is_empty()
    }

    /// Whether there is something that only time will move on.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.calls.is_empty() || !self.unsent.is_empty()
    }

    fn lapsed_petitions(&mut self) -> Vec<Order> {
        let now = Timestamp::now();
        let daemon =
            if self.is_petitioning() { Serving::read(&self.daemon_heartbeat, now) } else { Serving::Alive };
        let lapsed = self.requests.lapse(daemon, self.controls.permission_wait, now);
        let refuse = |(seq, call, why)| {
            self.tell(AgentEvent::GaveUp { seq, queued: why == Lapsed::Queued });
            let refusal = match why {
                Lapsed::Queued => vigil_prompts::permission_queued(),
                Lapsed::Unserved(heartbeat) => vigil_prompts::nobody_serving(&heartbeat.to_string()),
            };
            Order::Verdict { call, refusal: Some(refusal.to_string()), stop: false }
        };
        lapsed.into_iter().map(refuse).collect()
    }

    pub(crate) fn abandon(&mut self, call: &str) {
        if let Some(seq) = self.requests.seq_of(call) {
            self.requests.settle(seq);
            self.tell(AgentEvent::GaveUp { seq, queued: false });
        }
        self.calls.retain(|_, (waiting, _)| waiting != call);
    }

    /// Forgets what the agent was handed, because a new handshake means that it has forgotten too.
    pub(crate) fn reconnected(&mut self) {
        self.handed.clear();
    }

    /// What there is for the agent now.
    pub(crate) fn collect(&mut self) -> Vec<Order> {
        self.flush();
        let mut orders = Vec::new();
        for found in self.inbox.queued().map(Vec::from_iter).unwrap_or_default() {
            match found {
                Ok(envelope) => orders.extend(self.open(envelope)),
                Err(malformed) => {
                    self.tell(AgentEvent::BadMail { cause: malformed.to_string() });
                    orders
                        .push(Order::Show { show: Show::Notice { text: malformed.to_string(), from: None } });
                }
            }
        }
        for (seq, (call, _)) in self.calls.extract_if(.., |_, (_, since)| since.elapsed() > CALL_TIMEOUT) {
            self.promised.insert(seq);
            orders.push(Order::Reply {
                call,
                text: vigil_prompts::call_queued().to_string(),
                refused: false,
                ends_turn: false,
            });
        }
        orders.extend(self.lapsed_petitions());
        // A hold stops the mail that came before it too.
        orders.sort_by_key(|order| !matches!(order, Order::Hold { .. }));
        orders
    }

    fn open(&mut self, Envelope { id, body, .. }: Envelope<ToHost>) -> Option<Order> {
        let mail = match body {
            ToHost::Mail(mail) => mail,
            ToHost::Show(show) => return self.inbox.discard(&id).ok().map(|()| Order::Show { show }),
            ToHost::Interrupt { run, forget } => {
                return self
                    .inbox
                    .discard(&id)
                    .ok()
                    .filter(|()| run == self.run)
                    .map(|()| Order::Interrupt { forget });
            }
            ToHost::Controls(controls) => {
                let was = self.is_held();
                self.controls = controls;
                let on = self.is_held();
                return self.inbox.discard(&id).ok().filter(|()| on != was).map(|()| Order::Hold { on });
            }
            ToHost::Permit { run, seq, refusal } => {
                let call = (run == self.run).then(|| self.requests.settle(seq)).flatten();
                return self.inbox.keep(&id).ok().and(call).map(|call| Order::Verdict {
                    call,
                    refusal,
                    stop: false,
                });
            }
            ToHost::Reply { run, seq, text, refused, ends_turn } => {
                if let Some((call, _)) = (run == self.run).then(|| self.calls.remove(&seq)).flatten() {
                    let _ = self.inbox.keep(&id);
                    return Some(Order::Reply { call, text, refused, ends_turn });
                }
                let wake = run == self.run && self.promised.contains(&seq);
                Mail {
                    from: "vigil".into(),
                    text: vigil_prompts::late_reply(&text).to_string(),
                    wake,
                    renews: false,
                }
            }
        };
        self.handed.insert(id.clone()).then_some(Order::Deliver { id, mail })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn postman() -> (tempfile::TempDir, Postman) {
        let dir = tempfile::tempdir().unwrap();
        let postman =
            Postman::new(&StateDir::new(dir.path().into()), AgentName::Worker(1), RunId(1)).unwrap();
        (dir, postman)
    }

    #[test]
    fn mail_is_handed_over_again_after_a_handshake_until_it_is_in_context() {
        let (_dir, mut postman) = postman();
        let id = MessageId::from_daemon(1);
        let mail = Mail { from: "vigil".into(), text: "hello".into(), wake: true, renews: false };
        postman.inbox.post(&id, &ToHost::Mail(mail)).unwrap();
        assert_eq!(postman.collect().len(), 1);
        assert_eq!(postman.collect().len(), 0);

        postman.reconnected();
        assert_eq!(postman.collect().len(), 1);

        postman.tell(AgentEvent::Receipt { id, stage: Stage::InContext });
        postman.reconnected();
        assert_eq!(postman.collect().len(), 0);
    }

    #[test]
    fn a_reply_that_nobody_waits_for_comes_as_mail() {
        for abandoned in [false, true] {
            let (_dir, mut postman) = postman();
            postman.call("c1".into(), "report".into(), serde_json::json!({}));
            if abandoned {
                postman.abandon("c1");
            }
            let reply = ToHost::Reply {
                run: RunId(1),
                seq: 1,
                text: "Noted.".into(),
                refused: false,
                ends_turn: false,
            };
            postman.inbox.post(&MessageId::from_daemon(1), &reply).unwrap();
            match postman.collect().as_slice() {
                [Order::Reply { call, .. }] => assert!(!abandoned && call == "c1"),
                [Order::Deliver { mail, .. }] => assert!(abandoned && mail.text.ends_with("Noted.")),
                other => panic!("{other:?}"),
            }
        }
    }
}
