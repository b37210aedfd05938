//! Everything that goes to a pane: mail for the model, tool replies, and things to show.

use vigil_prompts::{self as prompts, Prompt, Refusal};
use vigil_protocol::GoalId;
use vigil_protocol::{
    AgentName, MessageId, QuestionId,
    api::Problem,
    intercom::MAX_TEXT,
    message::{Mail, Show, Stage, ToHost},
    text,
};

use super::{
    Answer, Effect, Enclosure, Step,
    state::{CallId, Life, MailKind, Sent, State, Why},
    takeover::KEPT_BYTES,
};

/// A tool's result.
pub(super) struct Reply {
    pub text: Option<Prompt>,
    pub enclosures: Vec<Enclosure>,
}

impl From<Prompt> for Reply {
    fn from(text: Prompt) -> Self {
        Self { text: Some(text), enclosures: Vec::new() }
    }
}

impl Step<'_> {
    /// Mail from vigil itself.
    pub(super) fn tell(&mut self, to: AgentName, kind: MailKind, text: Prompt) {
        self.mail(to, "vigil", kind, text, Vec::new());
    }

    pub(super) fn mail(
        &mut self,
        to: AgentName,
        from: &str,
        kind: MailKind,
        text: Prompt,
        enclosures: Vec<Enclosure>,
    ) {
        if self.state.agents.get(&to).is_none_or(|agent| agent.life == Life::Stopped) {
            return;
        }
        // Standing still costs nothing: the agent reads this when it can go on.
        let kind = if self.state.is_muted(to) && kind == MailKind::Wake { MailKind::Quiet } else { kind };
        let mail = Mail { from: from.into(), text: text.to_string(), wake: kind.wakes() };
        let (id, at) = (self.post(to, ToHost::Mail(mail), enclosures), self.now);
        self.agent(to).mail.push(Sent { id, kind, stage: Stage::Queued, at, late: false, words: None });
    }

    pub(super) fn reply(&mut self, call: CallId, result: Result<Reply, Refusal>) {
        let refused = result.is_err();
        let Reply { text, enclosures } = result.unwrap_or_else(|refusal| prompts::refusal(&refusal).into());
        let text = text.map(|text| text.to_string()).unwrap_or_default();
        if refused {
            self.log("refused", None, format!("{}: {text}", call.agent));
        }
        self.post(call.agent, ToHost::Reply { run: call.run, seq: call.seq, text, refused }, enclosures);
    }

    pub(super) fn show(&mut self, to: AgentName, show: Show) {
        if self.state.agents.get(&to).is_some_and(|agent| agent.life.is_up()) {
            self.post(to, ToHost::Show(show), Vec::new());
        }
    }

    /// Tells the person at the supervisor's pane, and not the model.
    pub(super) fn notice(&mut self, text: impl Into<String>) {
        self.show(AgentName::Supervisor, Show::Notice { text: text::inert(&text.into()), from: None });
    }

    /// Shows the person at the supervisor's pane what a worker or a reviewer said.
    pub(super) fn relay(&mut self, from: AgentName, words: &str) {
        self.show(AgentName::Supervisor, Show::Notice { text: text::inert(words), from: Some(from) });
    }

    /// Tells the user in every way that there is: in the log, in the supervisor's pane and by their notifier.
    pub(super) fn alert(&mut self, kind: &'static str, goal: Option<GoalId>, words: String) {
        self.log(kind, goal, words.clone());
        self.notify(&words);
        self.notice(words);
    }

    /// Tells the user wherever they are, if they have said how.
    pub(super) fn notify(&mut self, words: &str) {
        self.notify_of(None, words);
    }

    pub(super) fn notify_of(&mut self, question: Option<QuestionId>, words: &str) {
        if self.state.settings.notify.is_set() {
            self.state.counters.notice += 1;
            let text = notice_text(&self.state.places.project, words);
            self.emit(Effect::Notify { number: self.state.counters.notice, text, question });
        }
    }

    /// Tells the user, once, of mail that does not get through. It stays queued.
    pub(super) fn watch_mail(&mut self) {
        for name in self.names_where(|agent| !agent.mail.is_empty()) {
            if self.state.mail_deadline(name).is_some_and(|at| at <= self.now) {
                self.agent(name)
                    .mail
                    .iter_mut()
                    .filter(|sent| sent.stage == Stage::Queued)
                    .for_each(|sent| sent.late = true);
                let words = format!("a message has not reached {name}, and stays queued");
                self.log("undelivered", None, words.clone());
                self.notify(&words);
            }
        }
    }

    pub(super) fn post(&mut self, to: AgentName, body: ToHost, enclosures: Vec<Enclosure>) -> MessageId {
        self.state.counters.message += 1;
        let id = MessageId::from_daemon(self.state.counters.message);
        self.emit(Effect::Post { to, id: id.clone(), body, enclosures });
        id
    }

    pub(super) fn receipt(&mut self, name: AgentName, id: &MessageId, stage: Stage) {
        let mail = &mut self.agent(name).mail;
        let Some(sent) = mail.iter_mut().find(|sent| sent.id == *id && sent.stage < stage) else { return };
        sent.stage = stage;
        let from_user = sent.kind == MailKind::FromUser;
        mail.retain(|sent| sent.stage != Stage::Answered);
        if stage == Stage::Answered {
            self.model_answered(name);
        }
        if from_user {
            let verb = if stage == Stage::Answered { "answered" } else { "has" };
            self.log("receipt", None, format!("{name} {verb} your message"));
        }
    }

    pub(super) fn user_sends(&mut self, to: AgentName, words: &str) -> Answer {
        check_text(words)?;
        let agent = self.state.find_agent(to)?;
        let when = match agent.life {
            Life::Stopped => {
                return Err(Problem::refused(format!("{to} was stopped, so the message was not sent"))
                    .next("send it to the supervisor"));
            }
            _ if agent.wheel.is_some() => " You have taken it over, so it reads this once you hand it back.",
            _ if self.state.is_paused() => " It reads it once you resume the night.",
            Life::Idle => "",
            Life::Working => " It is busy, and reads it at its next step.",
            _ => " It is not running, and reads it once it has started.",
        };
        self.log("message", agent.goal, format!("you to {to}: {words}"));
        let now = self.now;
        let agent = self.agent(to);
        agent.deaths = 0;
        agent.last_human = agent.unwanted_since.map_or(agent.last_human, |_| Some(now));
        let when = if to != AgentName::Supervisor && self.state.is_asked(Why::Budget) {
            " It reads it once the budget is raised."
        } else {
            when
        };
        self.mail(to, "you", MailKind::FromUser, prompts::from_user(words), Vec::new());
        self.agent(to)
            .mail
            .last_mut()
            .into_iter()
            .for_each(|sent| sent.words = Some(text::head(words, KEPT_BYTES).into()));
        Ok(format!("Queued for {to}.{when}"))
    }
}

impl State {
    pub(crate) fn find_agent(&self, name: AgentName) -> Result<&super::state::Agent, Problem> {
        self.agents.get(&name).ok_or_else(|| {
            let names: Vec<String> = self.agents.keys().map(AgentName::to_string).collect();
            let next = if names.is_empty() {
                "start with `vigil`".into()
            } else {
                format!("use {}", names.join(", "))
            };
            Problem::bad_input(format!("there is no {name}")).next(next)
        })
    }
}

/// It starts with a word of vigil's, so that no notifier can take it for a flag.
pub(crate) fn notice_text(project: &std::path::Path, words: &str) -> String {
    format!("vigil in {}: {words}", project.file_name().unwrap_or_default().to_string_lossy())
}

/// Refuses words from the user that are empty or too long to send.
pub(super) fn check_text(words: &str) -> Result<(), Problem> {
    if words.trim().is_empty() {
        return Err(Problem::bad_input("the text is empty"));
    }
    check_size(words.len())
}

pub(crate) fn check_size(bytes: usize) -> Result<(), Problem> {
    if bytes > MAX_TEXT {
        return Err(Problem::bad_input("the text is over 256 KB").next("put it in a file, and send the path"));
    }
    Ok(())
}
