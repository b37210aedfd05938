//! `vigil watch`: the board. The daemon pushes to it, and its keys call the same API as the commands.

mod draw;
mod screen;

#[cfg(test)]
mod tests;

use std::{
    sync::mpsc::{self, Sender},
    thread,
    time::Duration,
};

use ratatui::{
    DefaultTerminal,
    crossterm::{
        event::{self, DisableBracketedPaste, EnableBracketedPaste},
        execute,
    },
};
use serde_json::Value;
use vigil_protocol::{
    AgentName,
    api::{Done, Offer, Problem, current_env},
    board::Board,
};

use self::screen::{Layer, Screen, Wish};
use super::{Outcome, print_json, session::Session, start::at_a_terminal};
use crate::{
    render::Renderer,
    shell::{
        board::gather,
        panes::{self, Way},
    },
};

/// How often a board whose daemon is down looks for another.
const RECONNECT: Duration = Duration::from_secs(1);
/// How often lengths of time are drawn again. Nothing is asked for that.
const REDRAW: Duration = Duration::from_secs(5);

enum Input {
    Board(Box<Board>),
    Terminal(std::io::Result<event::Event>),
    /// What an act came to: a line, or something to read.
    Reply(Result<(String, Option<Layer>), Problem>),
}

impl Session {
    pub(super) fn watch(&self) -> Outcome {
        if self.json {
            self.follow_board(|board| {
                print_json(&board);
                true
            });
        }
        if !at_a_terminal() {
            return Err(Problem::bad_input("the board needs a terminal")
                .next("use `vigil status`, or `vigil watch --json`"));
        }
        let mut screen = Screen::new(self.stored_board()?);
        let ((sender, inputs), (handled, was_handled)) = (mpsc::channel(), mpsc::channel());
        let (session, boards, keys) = (self.clone(), sender.clone(), sender.clone());
        thread::spawn(move || {
            session.follow_board(|board| boards.send(Input::Board(Box::new(board))).is_ok())
        });
        let mut terminal = open_terminal()?;
        // It waits after each key, which may hand the terminal to tmux.
        thread::spawn(move || {
            while keys.send(Input::Terminal(event::read())).is_ok() && was_handled.recv().is_ok() {}
        });

        while terminal.draw(|frame| draw::draw(frame, &mut screen, &Renderer::here())).is_ok() {
            match inputs.recv_timeout(REDRAW) {
                Ok(Input::Board(board)) => screen.board = *board,
                Ok(Input::Reply(reply)) => screen.hear(reply),
                Ok(Input::Terminal(Err(_))) => break,
                Ok(Input::Terminal(Ok(event))) => {
                    match screen.press(&event) {
                        Some(Wish::Quit) => break,
                        Some(Wish::Attach(agent)) => {
                            screen.hear(self.visit(agent, &mut terminal).map(|text| (text, None)))
                        }
                        Some(wish) => self.grant(wish, sender.clone()),
                        None => {}
                    }
                    let _ = handled.send(());
                }
                Err(_) => {}
            }
        }
        close_terminal();
        Ok(())
    }

    fn stored_board(&self) -> Result<Board, Problem> {
        self.secrets.scrub(gather(&self.project, &self.state()?, self.status()?))
    }

    /// While there is no daemon, it shows the night as that was left. It starts none.
    fn follow_board(&self, mut each: impl FnMut(Board) -> bool) {
        let (mut session, mut last) = (self.clone(), None);
        loop {
            let _ = session.client().follow("/v1/watch", &mut each);
            // A project gets its state folder only when vigil first starts in it.
            if !session.project.state.path().exists() {
                session = Self::open(&self.project.root, self.json).unwrap_or(session);
            }
            let stored = session.stored_board().ok().filter(|board| board.status.daemon.is_none());
            if stored != last && !stored.clone().is_none_or(&mut each) {
                return;
            }
            last = stored;
            thread::sleep(RECONNECT);
            last.take_if(|_| session.client().is_up());
        }
    }

    /// Acts on another thread, since pausing or Ready can take seconds.
    fn grant(&self, wish: Wish, replies: Sender<Input>) {
        let (root, json) = (self.project.root.clone(), self.json);
        let known = self.project.state.path().exists().then(|| self.clone());
        thread::spawn(move || {
            let reply = known
                .map_or_else(|| Self::open(&root, json), Ok)
                .and_then(|mut session| session.carry_out(wish));
            drop(replies.send(Input::Reply(reply)));
        });
    }

    fn carry_out(&mut self, wish: Wish) -> Result<(String, Option<Layer>), Problem> {
        self.require_used()?;
        let read = |title: String, text: String, offer| {
            Ok((String::new(), Some(Layer::Page { title, text, offer, scroll: 0 })))
        };
        match wish {
            Wish::Post(route, body) => {
                self.connect()?.post(route, &body as &Value).map(|done: Done| (done.text, None))
            }
            Wish::Ready => {
                let offer: Offer = self.connect()?.get("/v1/ready")?;
                read("Ready?".into(), offer.text.clone(), Some(offer))
            }
            Wish::View(agent) => read(agent.to_string(), self.view_of(&self.state()?, agent, false)?, None),
            Wish::Proof(id) => {
                let report = self
                    .secrets
                    .scrub(crate::history::report(&self.project.state, &self.state()?, None).ok())?;
                let goal = report.iter().flat_map(|report| &report.goals).find(|goal| goal.status.id == id);
                read(
                    id.to_string(),
                    goal.map(|goal| Renderer::here().goal_report(goal)).unwrap_or_default(),
                    None,
                )
            }
            Wish::Quit | Wish::Attach(_) => Ok(Default::default()),
        }
    }

    fn visit(&self, agent: AgentName, terminal: &mut DefaultTerminal) -> Result<String, Problem> {
        let state = self.state()?;
        let way = state
            .find_agent(agent)?
            .process
            .pane
            .as_ref()
            .and_then(|pane| panes::way_to(&self.project, agent, pane, &current_env()));
        if let Way::Run(mut command) =
            way.ok_or_else(|| Problem::refused(format!("{agent} has no pane now")))?
        {
            close_terminal();
            let status = command.status();
            *terminal = open_terminal()?;
            status.map_err(Problem::could_not_tell)?;
        }
        Ok(String::new())
    }
}

fn open_terminal() -> Result<DefaultTerminal, Problem> {
    // A pasted line break must not send half an answer, nor pasted letters act as keys.
    let _ = execute!(std::io::stdout(), EnableBracketedPaste);
    ratatui::try_init().map_err(Problem::could_not_tell)
}

fn close_terminal() {
    let _ = execute!(std::io::stdout(), DisableBracketedPaste);
    let _ = ratatui::try_restore();
}
