//! Everything that goes to a pane: mail for the model, tool replies, controls, and things to show.

use vigil_protocol::{
    MessageId,
    message::{Controls, Mail, Show, Stage as Delivery},
    rules::Permission,
};

use crate::core::prelude::*;

/// A tool call that awaits its reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CallId {
    pub agent: AgentName,
    pub run: RunId,
    pub seq: u64,
}

/// A message on its way to a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sent {
    id: MessageId,
    pub(super) kind: MailKind,
    stage: Delivery,
    pub(super) at: Timestamp,
    /// The user has been told that it is not getting through.
    pub late: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MailKind {
    /// It starts a turn.
    Wake,
    /// It starts a turn, whatever the agent's goal waits on.
    FromUser,
    /// It rides on the next turn.
    Quiet,
    /// It is quiet, and tells the agent where things stand.
    Briefing,
    /// It is a briefing that takes the place of the agent's history.
    Renewal,
}

/// A tool's result or a message, with what is read from the world to go after it.
pub(crate) struct Reply {
    pub text: Prompt,
    pub enclosures: Vec<Enclosure>,
    /// The call has left the agent nothing to do.
    pub ends_turn: bool,
}

impl Reply {
    pub(crate) fn new(text: Prompt, enclosures: impl IntoIterator<Item = Enclosure>) -> Self {
        Self { text, enclosures: Vec::from_iter(enclosures), ends_turn: false }
    }
}

impl From<Prompt> for Reply {
    fn from(text: Prompt) -> Self {
        Self::new(text, None)
    }
}

impl Sent {
    pub(crate) fn is_unread(&self) -> bool {
        self.stage == Delivery::Queued
    }
}

impl Agent {
    /// The mail that should start a turn, and has not reached the model.
    pub(in crate::core) fn unread_wakes(&self) -> impl Iterator<Item = &Sent> {
        self.mail.iter().filter(|sent| sent.is_unread() && matches!(sent.kind, Wake | FromUser))
    }

    pub(super) fn last_wake(&self) -> Option<Timestamp> {
        self.mail.iter().filter(|sent| matches!(sent.kind, Wake | FromUser)).map(|sent| sent.at).max()
    }

    pub(in crate::core) fn has_wake(&self) -> bool {
        self.unread_wakes().next().is_some()
    }

    /// How many of the user's messages it has yet to answer.
    pub(in crate::core) fn open_words(&self) -> usize {
        self.mail.iter().filter(|sent| sent.kind == FromUser).count()
    }

    pub(in crate::core) fn owes_a_reply(&self) -> bool {
        self.person.awaits_reply || self.open_words() > 0
    }

    pub(in crate::core) fn awaits_renewal(&self) -> bool {
        self.mail.iter().any(|sent| sent.kind == Renewal && sent.is_unread())
    }

    pub(super) fn has_mail_from_user(&self) -> bool {
        self.unread_wakes().any(|sent| sent.kind == FromUser)
    }
}

impl State {
    /// News wakes a worker or a reviewer only if it is its turn to act.
    pub(in crate::core) fn mail_kind_for(&self, name: AgentName) -> MailKind {
        if self.task_of(name).is_some() { Wake } else { Quiet }
    }

    /// What this agent's host goes by. Those that only judge are never kept waiting, so only `deny` binds them.
    pub(crate) fn controls(&self, name: AgentName) -> Controls {
        let (permissions, agent) = (&self.settings().permissions, &self.agents[&name]);
        let mut rules = permissions.rules();
        if name.role() != Role::Worker && agent.mode.goal().is_none() {
            rules.ask.clear();
            rules.default.take_if(|default| *default != Permission::Allow);
        }
        Controls {
            held: agent.is_taken_over() || self.is_paused(),
            priced_only: self.needs_prices(),
            attended: agent.is_taken_over()
                || name == Supervisor && (!self.is_supervising() || self.is_paused()),
            rules,
            permission_wait: permissions.wait.0,
            plan: self.night.as_ref().map(|night| night.path.clone()),
        }
    }
}

/// Mail from vigil itself.
pub(crate) fn tell(step: &mut Step, to: AgentName, kind: MailKind, words: impl Into<Reply>) {
    mail(step, to, "vigil", kind, words);
}

/// The supervisor gets news with its next wake.
pub(crate) fn pass_on(step: &mut Step, to: AgentName, from: &str, kind: MailKind, news: News) {
    match to {
        Supervisor => step.state.supervisor.tell(news),
        _ => mail(step, to, from, kind, prompts::news(&news)),
    }
}

pub(crate) fn mail(step: &mut Step, to: AgentName, from: &str, kind: MailKind, words: impl Into<Reply>) {
    let Reply { text, enclosures, .. } = words.into();
    if step.state.agents.get(&to).is_none_or(Agent::is_stopped) {
        return;
    }
    // Standing still costs nothing: the agent reads this when it can go on.
    let kind = if step.state.is_muted(to) && kind == Wake { Quiet } else { kind };
    let (wake, renews) = (matches!(kind, Wake | FromUser), kind == Renewal);
    let mail = Mail { from: from.into(), text: text.to_string(), wake, renews };
    let (id, at) = (post(step, to, ToHost::Mail(mail), enclosures), step.now);
    step.agent(to).mail.push(Sent { id, kind, stage: Delivery::Queued, at, late: false });
}

/// Tells an agent where things stand, on its next turn.
pub(crate) fn brief(step: &mut Step, name: AgentName, has_forgotten: bool) {
    let waiting =
        step.agent(name).mail.iter().any(|sent| matches!(sent.kind, Briefing | Renewal) && sent.is_unread());
    // In solo mode, one that waits may be about another goal.
    let is_due = !waiting || step.state.is_solo();
    if let Some(briefing) = step.state.briefing(name, has_forgotten).filter(|_| is_due) {
        tell(step, name, Briefing, briefing);
    }
}

/// Has an agent go on from vigil's own records, without its history.
pub(crate) fn renew(step: &mut Step, name: AgentName) {
    if let Some(briefing) = step.state.briefing(name, true) {
        step.agent(name).model.history = Default::default();
        tell(step, name, Renewal, briefing);
    }
}

/// The result of a call that passes the work to somebody else. It ends the turn, unless a person waits for a reply.
pub(crate) fn hand_over(state: &State, name: AgentName, text: Prompt) -> Reply {
    let ends_turn = state.agents.get(&name).is_some_and(|agent| !agent.person.awaits_reply);
    Reply { ends_turn, ..text.into() }
}

pub(crate) fn reply(step: &mut Step, call: CallId, result: Result<Reply, Refusal>) {
    let refused = result.is_err();
    let Reply { text, enclosures, ends_turn } =
        result.unwrap_or_else(|refusal| prompts::refusal(&refusal).into());
    let text = text.to_string();
    if refused {
        log!(step, Refused, None, "{}: {text}", call.agent);
    }
    post(
        step,
        call.agent,
        ToHost::Reply { run: call.run, seq: call.seq, text, refused, ends_turn },
        enclosures,
    );
}

/// Lets a call that waits for permission go ahead, or refuses it.
pub(crate) fn permit(step: &mut Step, CallId { agent, run, seq }: CallId, refusal: Option<Prompt>) {
    post(step, agent, ToHost::Permit { run, seq, refusal: refusal.map(|text| text.to_string()) }, Vec::new());
}

pub(crate) fn show(step: &mut Step, to: AgentName, show: Show) {
    if step.state.agents.get(&to).is_some_and(Agent::is_up) {
        post(step, to, ToHost::Show(show), Vec::new());
    }
}

pub(super) fn interrupt(step: &mut Step, name: AgentName, forget: bool) {
    if step.agent(name).is_up() {
        post(step, name, ToHost::Interrupt { run: step.state.agents[&name].process.run, forget }, Vec::new());
    }
}

/// Takes back mail of these kinds that has not been read.
pub(super) fn recall(step: &mut Step, name: AgentName, pick: impl Fn(MailKind) -> bool) {
    let unread = step.agent(name).mail.extract_if(.., |sent| sent.is_unread() && pick(sent.kind));
    let unread = unread.map(|sent| sent.id).collect();
    step.emit(Effect::Recall { agent: name, unread });
}

pub(crate) fn update_controls(step: &mut Step) {
    for name in step.state.agents_where(|_, agent| agent.is_launched()) {
        let controls = step.state.controls(name);
        if step.agent(name).shown.controls != controls {
            step.agent(name).shown.controls.clone_from(&controls);
            post(step, name, ToHost::Controls(controls), Vec::new());
        }
    }
}

pub(crate) fn update_banners(step: &mut Step) {
    for name in step.state.agents_where(|_, agent| agent.is_idle() || agent.is_working()) {
        let banner = crate::render::banner(step.state, name, |at| step.local_time(at));
        if std::mem::replace(&mut step.agent(name).shown.banner, banner.clone()) != banner {
            show(step, name, Show::Banner { text: banner.0, goals: banner.1 });
        }
    }
}

fn post(step: &mut Step, to: AgentName, body: ToHost, enclosures: Vec<Enclosure>) -> MessageId {
    step.state.counters.message += 1;
    let id = MessageId::from_daemon(step.state.counters.message);
    step.emit(Effect::Post { to, id: id.clone(), body, enclosures });
    id
}

/// Tells the user, once, of mail that does not get through. It stays queued.
pub(crate) fn watch_mail(step: &mut Step) {
    for name in step.state.agents_where(|name, _| step.is_past(step.state.mail_deadline(name))) {
        step.agent(name).mail.iter_mut().for_each(|sent| sent.late |= sent.is_unread());
        let words = format!("a message has not reached {name}, and stays queued");
        user::notify(step, None, &words);
        step.log(LogKind::Undelivered, None, words);
    }
}

pub(super) fn receipt(step: &mut Step, name: AgentName, id: &MessageId, stage: Delivery) {
    let mail = &mut step.agent(name).mail;
    let Some(sent) = mail.iter_mut().find(|sent| sent.id == *id && sent.stage < stage) else { return };
    let was_unread = std::mem::replace(&mut sent.stage, stage) == Delivery::Queued;
    let from_user = sent.kind == FromUser;
    mail.retain(|sent| sent.stage != Delivery::Answered);
    if stage == Delivery::Answered {
        super::outages::model_answered(step, name);
    }
    if from_user {
        step.agent(name).person.awaits_reply |= was_unread;
        let verb = if stage == Delivery::Answered { "answered" } else { "has" };
        log!(step, Receipt, None, "{name} {verb} your message");
    }
}

pub(crate) fn user_sends(step: &mut Step, to: AgentName, words: &str) -> Answer {
    user::check_text(words)?;
    let (agent, now) = (step.state.find_agent(to)?, step.now);
    let when = match agent.process.life {
        Life::Stopped => {
            return refuse(
                format!("{to} was stopped, so the message was not sent"),
                "send it to the supervisor",
            );
        }
        _ if to != Supervisor && step.state.is_asked(Why::Budget) => {
            " It reads it once the budget is raised."
        }
        _ if agent.is_taken_over() => " You have taken it over, so it reads this once you hand it back.",
        _ if step.state.is_paused() => " It reads it once you resume the night.",
        Life::Idle => "",
        Life::Working => " It is busy, and reads it at its next step.",
        _ => " It is not running, and reads it once it has started.",
    };
    log!(step, Message, agent.goal, "you to {to}: {words}");
    super::takeover::direct(step, to, words);
    let agent = step.agent(to);
    agent.process.forgive();
    agent.person.last_seen = agent.activity.unwanted_since.and(Some(now)).or(agent.person.last_seen);
    if to == Supervisor {
        agent.person.last_key = Some(now);
    }
    mail(step, to, "you", FromUser, prompts::from_user(words));
    Ok(format!("Queued for {to}.{when}"))
}
