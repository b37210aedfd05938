//! What is selected or being typed on the board, and what each key does.

use ratatui::crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers};
use serde_json::{Value, json};
use tui_input::{Input, InputRequest, backend::crossterm::EventHandler};
use vigil_protocol::{
    AgentName, GoalId, QuestionId,
    api::{Offer, Problem},
    board::Board,
    status::{AgentState, Mode},
    text,
};

use crate::render;

const HELP: &str = "\
↑ ↓    choose a question, a goal or an agent
Enter  answer it, or view it
r      read the plan, and say Ready
a      answer a question
v      view an agent, or a goal's proof
o      open an agent's pane
t      take a worker over
h      hand it back
p      pause, or resume
c      set the check-in cadence
q      close the board; the night goes on";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Item {
    Question(QuestionId),
    Goal(GoalId),
    Agent(AgentName),
}

/// What has the keys, over the board.
pub(super) enum Layer {
    /// With an `offer`, it is the Ready screen.
    Page { title: String, text: String, offer: Option<Offer>, scroll: usize },
    /// What is typed becomes the `field` of `body`.
    Prompt { label: String, input: Input, route: &'static str, body: Value, field: &'static str },
}

#[derive(Debug, PartialEq)]
pub(super) enum Wish {
    Post(&'static str, Value),
    Ready,
    View(AgentName),
    Proof(GoalId),
    Attach(AgentName),
    Quit,
}

pub(super) struct Screen {
    pub board: Board,
    chosen: Option<Item>,
    pub layer: Option<Layer>,
    /// What the last act came to.
    pub message: String,
    /// The words of a prompt that are on their way, to be given back if they are refused.
    sent: Option<Layer>,
}

impl Screen {
    pub(super) fn new(board: Board) -> Self {
        Self { board, chosen: None, layer: None, message: String::new(), sent: None }
    }

    fn items(&self) -> Vec<Item> {
        let status = &self.board.status;
        let questions = status.questions.iter().map(|question| Item::Question(question.id));
        let goals = render::in_order(&status.goals).into_iter().map(|goal| Item::Goal(goal.id));
        questions
            .chain(goals)
            .chain(render::present(status).0.iter().map(|agent| Item::Agent(agent.name)))
            .collect()
    }

    /// It follows the thing, and not its place, so a push never puts another under a key that is being pressed.
    pub(super) fn selected(&self) -> Option<Item> {
        let items = self.items();
        self.chosen.or(items.first().copied()).filter(|item| items.contains(item))
    }

    /// The selected agent, or the one on the selected goal.
    fn agent(&self) -> Option<AgentName> {
        let status = &self.board.status;
        let goal = match self.selected()? {
            Item::Agent(name) => return Some(name),
            Item::Goal(id) => Some(id),
            Item::Question(id) => status.questions.iter().find(|question| question.id == id)?.goal,
        };
        let theirs = status.agents.iter().filter(|agent| agent.goal == goal);
        theirs.max_by_key(|agent| agent.state != AgentState::Stopped).map(|agent| agent.name)
    }

    pub(super) fn hear(&mut self, reply: Result<(String, Option<Layer>), Problem>) {
        let sent = self.sent.take();
        let (message, layer) = reply.unwrap_or_else(|problem| (format!("Not done: {problem}"), sent));
        (self.message, self.layer) = (message, self.layer.take().or(layer));
    }

    pub(super) fn press(&mut self, event: &Event) -> Option<Wish> {
        if let (Event::Paste(words), Some(Layer::Prompt { input, .. })) = (event, &mut self.layer) {
            for c in text::line(words, usize::MAX).chars() {
                input.handle(InputRequest::InsertChar(c));
            }
        }
        let key = event.as_key_event().filter(|key| key.kind != KeyEventKind::Release)?;
        self.message.clear();
        let is_interrupt = key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL;
        let is_typed = matches!(self.layer, Some(Layer::Prompt { .. }));
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) && !is_interrupt && !is_typed {
            return None;
        }
        let wish = match self.layer.take() {
            None if is_interrupt => Some(Wish::Quit),
            None => self.command(key.code),
            Some(_) if is_interrupt || key.code == KeyCode::Esc => None,
            Some(layer) => self.press_in(layer, event, key.code),
        };
        if matches!(wish, Some(Wish::Post(..) | Wish::Ready)) {
            self.message = "One moment…".into();
        }
        wish
    }

    fn press_in(&mut self, mut layer: Layer, event: &Event, key: KeyCode) -> Option<Wish> {
        match (&mut layer, key) {
            (Layer::Prompt { input, route, body, field, .. }, KeyCode::Enter) => {
                body[*field] = input.value().into();
                let wish = Wish::Post(route, body.clone());
                self.sent = Some(layer);
                return Some(wish);
            }
            (Layer::Prompt { input, .. }, _) => drop(input.handle_event(event)),
            (Layer::Page { offer: Some(offer), .. }, KeyCode::Char(key @ ('y' | 'u')))
                if key == 'y' || offer.can_include_changes =>
            {
                return Some(Wish::Post(
                    "/v1/ready",
                    json!({ "token": offer.token, "include_changes": key == 'u' }),
                ));
            }
            (Layer::Page { .. }, KeyCode::Char('q' | 'n')) => return None,
            (Layer::Page { scroll, .. }, key) => *scroll = scroll.saturating_add_signed(distance(key)),
        }
        self.layer = Some(layer);
        None
    }

    fn command(&mut self, key: KeyCode) -> Option<Wish> {
        let (status, selected, agent) = (&self.board.status, self.selected(), self.agent());
        let prompt = |label, route, body, field| {
            Some(Layer::Prompt { label, input: Input::default(), route, body, field })
        };
        match (key, selected) {
            (KeyCode::Char('q'), _) => return Some(Wish::Quit),
            (KeyCode::Char('r'), _) => return Some(Wish::Ready),
            (KeyCode::Char('p'), _) => {
                return Some(Wish::Post(
                    if status.mode == Mode::Paused { "/v1/resume" } else { "/v1/pause" },
                    json!({}),
                ));
            }
            (KeyCode::Char('?'), _) => {
                self.layer =
                    Some(Layer::Page { title: "Keys".into(), text: HELP.into(), offer: None, scroll: 0 })
            }
            (KeyCode::Char('c'), _) => {
                self.layer = prompt(
                    "Check in every (20m, or a cron line)".into(),
                    "/v1/checkin",
                    json!({ "action": "set" }),
                    "every",
                )
            }
            (KeyCode::Char('a'), _) | (KeyCode::Enter, Some(Item::Question(_))) => {
                let is_meant = |question: &&vigil_protocol::status::Question| {
                    [Some(Item::Question(question.id)), question.goal.map(Item::Goal)].contains(&selected)
                };
                match status
                    .questions
                    .iter()
                    .find(is_meant)
                    .or(status.questions.first().filter(|_| status.questions.len() == 1))
                {
                    Some(question) => {
                        self.chosen = Some(Item::Question(question.id));
                        let label = format!(
                            "Answer {}{}",
                            question.id,
                            if question.options.is_empty() { "" } else { ", with a number or in words" }
                        );
                        self.layer = prompt(label, "/v1/answer", json!({ "id": question.id }), "text");
                    }
                    None if status.questions.is_empty() => self.message = "No question is open.".into(),
                    None => self.message = "Choose a question first.".into(),
                }
            }
            (KeyCode::Char('v') | KeyCode::Enter, Some(Item::Goal(id))) => return Some(Wish::Proof(id)),
            (KeyCode::Char('v' | 'o' | 't' | 'h') | KeyCode::Enter, _) if agent.is_none() => {
                self.message = "Choose an agent, or a goal that has one.".into()
            }
            (KeyCode::Char('v') | KeyCode::Enter, _) => return agent.map(Wish::View),
            (KeyCode::Char('o'), _) => return agent.map(Wish::Attach),
            (KeyCode::Char('t'), _) => return Some(Wish::Post("/v1/takeover", json!({ "agent": agent }))),
            (KeyCode::Char('h'), _) => return Some(Wish::Post("/v1/handback", json!({ "agent": agent }))),
            (key, _) if distance(key) != 0 => {
                let items = self.items();
                let at = items.iter().position(|item| Some(*item) == selected);
                let to = at.map_or(distance(key).max(1).unsigned_abs() - 1, |at| {
                    at.saturating_add_signed(distance(key))
                });
                self.chosen = items.get(to).or(items.last()).copied();
            }
            _ => {}
        }
        None
    }
}

fn distance(key: KeyCode) -> isize {
    match key {
        KeyCode::Down | KeyCode::Char('j') | KeyCode::Tab => 1,
        KeyCode::Up | KeyCode::Char('k') | KeyCode::BackTab => -1,
        KeyCode::PageDown | KeyCode::Char(' ') => 10,
        KeyCode::PageUp => -10,
        KeyCode::End => isize::MAX,
        KeyCode::Home => isize::MIN,
        _ => 0,
    }
}
