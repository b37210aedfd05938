//! A person at an agent's pane: takeovers, and the words that they type.

use jiff::Timestamp;
use vigil_prompts::{self as prompts, News};
use vigil_protocol::{
    AgentName, GoalId,
    api::{Problem, Typed},
    text,
};

use super::{
    Answer, Effect, Enclosure, Step,
    state::{Goal, Life, State, Wheel},
};

/// An explicit takeover gets its one reminder after this many times the quiet that ends a soft one.
const REMINDER: i32 = 6;
/// How many of a person's latest messages are kept, and how much of each.
const KEPT_MESSAGES: usize = 20;
pub(super) const KEPT_BYTES: usize = 4000;

impl State {
    pub(super) fn wheel(&self, name: AgentName) -> Option<&Wheel> {
        self.agents.get(&name)?.wheel.as_ref()
    }

    /// The worker whose pane a person is at. They may change more, so its claim waits for them.
    pub(super) fn in_hand(&self, goal: &Goal) -> Option<AgentName> {
        goal.worker.filter(|worker| self.wheel(*worker).is_some() && !goal.is_accepted())
    }

    /// When a soft takeover ends, or an explicit one gets its reminder.
    pub(super) fn wheel_deadline(&self, name: AgentName) -> Option<Timestamp> {
        let wheel = self.wheel(name).filter(|wheel| !(wheel.explicit && wheel.reminded))?;
        Some(wheel.last_key + self.settings.limits.takeover.0 * if wheel.explicit { REMINDER } else { 1 })
    }
}

impl Step<'_> {
    /// A person pressed Esc, or sent a prompt.
    pub(super) fn person_stepped_in(&mut self, name: AgentName) {
        let now = self.now;
        let agent = self.agent(name);
        agent.last_human = Some(now);
        match &mut agent.wheel {
            Some(wheel) => wheel.last_key = now,
            None if name == AgentName::Supervisor || agent.life == Life::Stopped => {}
            None => self.take_wheel(name, false),
        }
    }

    fn take_wheel(&mut self, name: AgentName, explicit: bool) {
        let (now, in_git) = (self.now, self.state.workspace().branch().is_some());
        let agent = self.agent(name);
        agent.wheel = Some(Wheel {
            explicit,
            since: now,
            last_key: now,
            reminded: false,
            said: Vec::new(),
            tree: None,
        });
        let (goal, folder) = (agent.goal, agent.cwd.clone());
        self.out.effects.extend(in_git.then_some(Effect::Snapshot { agent: name, folder }));
        self.log(
            "takeover",
            goal,
            if explicit {
                format!("you took {name} over")
            } else {
                format!("somebody is at {name}'s pane, so it is left alone")
            },
        );
    }

    pub(super) fn user_takes_over(&mut self, name: AgentName) -> Answer {
        let agent = self.state.find_agent(name)?;
        if name == AgentName::Supervisor {
            return Err(Problem::bad_input("the supervisor cannot be taken over")
                .next("talk to it with `vigil attach`, or work with it after `vigil solo`"));
        }
        if agent.life == Life::Stopped {
            return Err(Problem::refused(format!("{name} was stopped for good"))
                .next(format!("its files are in {}", agent.cwd.display())));
        }
        let (now, is_down) = (self.now, matches!(agent.life, Life::Dead { .. } | Life::Resting));
        match &mut self.agent(name).wheel {
            Some(wheel) => (wheel.explicit, wheel.last_key) = (true, now),
            None => self.take_wheel(name, true),
        }
        if is_down {
            self.agent(name).deaths = 0;
            self.launch(name);
        }
        let done = self.state.goal_of(name).filter(|goal| goal.is_settled()).map(|goal| goal.id);
        let late = done.map(|id| {
            format!(" {id} is finished, so what you change there counts only after `vigil reopen {id}`.")
        });
        Ok(format!(
            "{name} is yours. Nothing automatic reaches it until `vigil handback {name}`.{}",
            late.unwrap_or_default()
        ))
    }

    pub(super) fn user_hands_back(&mut self, name: AgentName) -> Answer {
        if self.state.find_agent(name)?.wheel.is_none() {
            return Err(Problem::refused(format!("{name} is not taken over")).next("see `vigil status`"));
        }
        self.hand_back(name);
        Ok(format!("{name} is handed back."))
    }

    fn hand_back(&mut self, name: AgentName) {
        let agent = self.agent(name);
        let Some(wheel) = agent.wheel.take() else { return };
        (agent.last_human, agent.unwanted_since) = (None, None);
        let (goal, folder) = (agent.goal, agent.cwd.clone());
        self.log("handback", goal, format!("{name} is handed back"));
        // A stray key is not worth a request.
        if !wheel.explicit && wheel.said.is_empty() {
            return;
        }
        goal.into_iter().for_each(|goal| self.goal(goal).effort.rung = 0);
        self.add_news(News::Told {
            text: prompts::handed_back(name, self.now.duration_since(wheel.since), &wheel.said),
        });
        self.state
            .enclosures
            .push(wheel.tree.map_or(Enclosure::View(name), |tree| Enclosure::Changes { folder, tree }));
    }

    pub(super) fn tend_wheels(&mut self) {
        for name in self.names_where(|agent| agent.wheel.is_some()) {
            if self.state.wheel_deadline(name).is_none_or(|at| at > self.now) {
                continue;
            }
            let agent = self.agent(name);
            let Some(wheel) = agent.wheel.as_mut().filter(|wheel| wheel.explicit) else {
                self.hand_back(name);
                continue;
            };
            wheel.reminded = true;
            let (goal, words) = (
                agent.goal,
                format!("you still have {name}, and its goal waits for `vigil handback {name}`"),
            );
            self.log("reminder", goal, words.clone());
            self.notify(&words);
        }
    }

    /// Words from a person's own keys, by way of that pane's host.
    pub(super) fn person_typed(&mut self, Typed { agent: name, run, number, text: words }: Typed) -> Answer {
        self.state.find_agent(name)?;
        if self.agent(name).last_typed >= Some((run, number)) || words.trim().is_empty() {
            return Ok(String::new());
        }
        self.agent(name).last_typed = Some((run, number));
        self.person_stepped_in(name);
        if name == AgentName::Supervisor {
            self.typed_to_supervisor(&words);
            if let Some(goal) = self.state.solo_goal().map(|goal| goal.id) {
                self.direct(goal, &words);
            }
            return Ok(String::new());
        }
        let (goal, words) = (self.agent(name).goal, text::head(&words, KEPT_BYTES).into_owned());
        self.log("message", goal, format!("you, in {name}'s pane: {words}"));
        self.agent(name).wheel.iter_mut().for_each(|wheel| keep(&mut wheel.said, words.clone()));
        goal.into_iter().for_each(|goal| self.direct(goal, &words));
        Ok(String::new())
    }

    /// Keeps the user's words for whoever works on the goal later, or judges it.
    pub(super) fn direct(&mut self, goal: GoalId, words: &str) {
        keep(&mut self.goal(goal).directions, text::head(words, KEPT_BYTES).into());
    }

    /// `q1: yes` answers by itself. Other words are kept, for the supervisor to name as an answer.
    fn typed_to_supervisor(&mut self, words: &str) {
        let named = words.trim().split_once(':').filter(|(id, _)| id.starts_with(['q', 'Q']));
        if let Some((id, answer)) = named.and_then(|(id, answer)| Some((id.parse().ok()?, answer.trim()))) {
            let reply = self.answer(id, answer);
            return self.notice(reply.map_or_else(
                |problem| format!("Not answered: {problem}"),
                |done| format!("{id} is answered. {done}"),
            ));
        }
        for asked in &mut self.state.questions {
            keep(&mut asked.typed_since, text::head(words, KEPT_BYTES).into());
        }
    }
}

fn keep(messages: &mut Vec<String>, words: String) {
    messages.push(words);
    messages.drain(..messages.len().saturating_sub(KEPT_MESSAGES));
}
