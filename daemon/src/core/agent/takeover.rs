//! A person at an agent's pane: takeovers, and the words that they type.

use vigil_protocol::api::Typed;

use crate::core::prelude::*;

/// An explicit takeover gets its one reminder after this many times the quiet that ends a soft one.
const REMINDER: i32 = 6;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Person {
    pub takeover: Option<Takeover>,
    /// When they last typed to it, or stopped it.
    pub last_seen: Option<Timestamp>,
    /// When they last pressed a key there, as far as its agent tells, or sent it words from elsewhere.
    #[serde(default)]
    pub(super) last_key: Option<Timestamp>,
    /// They have said something in this turn.
    #[serde(default)]
    pub(super) awaits_reply: bool,
    /// The run and the number of the last words that they typed.
    last_typed: Option<(RunId, u64)>,
}

/// While it lasts, nothing automatic happens to the agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Takeover {
    /// It was asked for, and lasts until it is handed back. Otherwise it ends once the pane is quiet.
    pub explicit: bool,
    since: Timestamp,
    last_key: Timestamp,
    reminded: bool,
    /// The person has sent the agent words, and not only pressed a key.
    has_spoken: bool,
    /// The agent's files as they stood when it began.
    tree: Option<String>,
}

impl Person {
    pub(super) fn pressed_key(&mut self, now: Timestamp) {
        self.last_key = Some(now);
        if let Some(takeover) = &mut self.takeover {
            takeover.last_key = now;
        }
    }

    /// An agent that loses its terminal may end its turn as if Esc was pressed.
    pub(super) fn forget_stray_key(&mut self) {
        if self.takeover.take_if(|takeover| !takeover.explicit && !takeover.has_spoken).is_some() {
            self.last_seen = None;
        }
    }

    pub(super) fn times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        let takeover =
            self.takeover.iter_mut().flat_map(|takeover| [&mut takeover.since, &mut takeover.last_key]);
        takeover.chain(&mut self.last_seen).chain(&mut self.last_key)
    }
}

impl State {
    pub(in crate::core) fn takeover(&self, name: AgentName) -> Option<&Takeover> {
        self.agents.get(&name)?.person.takeover.as_ref()
    }

    /// Whether a person has lately typed or spoken to it.
    pub(in crate::core) fn is_in_talk(&self, name: AgentName, now: Timestamp) -> bool {
        let agent = &self.agents[&name];
        let last = agent.person.last_seen.max(agent.person.last_key);
        agent.open_words() > 0 || last.is_some_and(|last| now < last + self.settings().limits.takeover.0)
    }

    /// The worker whose pane a person is at. They may change more, so its claim waits for them.
    pub(in crate::core) fn in_hand(&self, goal: &Goal) -> Option<AgentName> {
        goal.worker().filter(|worker| self.takeover(*worker).is_some() && !goal.is_accepted())
    }

    /// When a soft takeover ends, or an explicit one gets its reminder.
    pub(in crate::core) fn takeover_deadline(&self, name: AgentName) -> Option<Timestamp> {
        let takeover = self.takeover(name).filter(|takeover| !(takeover.explicit && takeover.reminded))?;
        let times = if takeover.explicit { REMINDER } else { 1 };
        Some(takeover.last_key + self.settings().limits.takeover.0 * times)
    }
}

/// A person pressed Esc, or sent a prompt.
pub(super) fn person_stepped_in(step: &mut Step, name: AgentName) {
    let (now, agent) = (step.now, step.agent(name));
    agent.person.last_seen = Some(now);
    if name != Supervisor && !agent.is_stopped() {
        take_over(step, name, false);
    }
}

fn take_over(step: &mut Step, name: AgentName, explicit: bool) {
    let (now, agent) = (step.now, step.agent(name));
    let (goal, folder, is_new) = (agent.goal, agent.cwd.clone(), !agent.is_taken_over());
    let takeover = agent.person.takeover.get_or_insert(Takeover { since: now, ..Takeover::default() });
    (takeover.explicit, takeover.last_key) = (takeover.explicit || explicit, now);
    if is_new {
        let in_git = step.state.workspace().branch().is_some();
        step.out.effects.extend(in_git.then_some(Effect::Snapshot { agent: name, folder }));
        match explicit {
            true => log!(step, Takeover, goal, "you took {name} over"),
            false => log!(step, Takeover, goal, "somebody is at {name}'s pane, so it is left alone"),
        }
    }
}

pub(crate) fn snapshotted(step: &mut Step, name: AgentName, tree: String) {
    if let Some(Some(takeover)) = step.state.agents.get_mut(&name).map(|agent| &mut agent.person.takeover) {
        takeover.tree = Some(tree);
    }
}

pub(crate) fn user_takes_over(step: &mut Step, name: AgentName) -> Answer {
    let agent = step.state.find_agent(name)?;
    if name == Supervisor {
        return Err(Problem::bad_input("the supervisor cannot be taken over")
            .next("talk to it with `vigil attach`, or work with it after `vigil solo`"));
    }
    if agent.is_stopped() {
        let next = format!("its files are in {}", agent.cwd.display());
        return refuse(format!("{name} was stopped for good"), next);
    }
    take_over(step, name, true);
    if !step.agent(name).is_launched() {
        step.agent(name).process.forgive();
        agent::launch(step, name);
    }
    let done = step.state.goal_of(name).filter(|goal| goal.is_settled()).map(|goal| goal.id);
    let late = done.map(|id| {
        format!(" {id} is finished, so what you change there counts only after `vigil reopen {id}`.")
    });
    let late = late.unwrap_or_default();
    Ok(format!("{name} is yours. Nothing automatic reaches it until `vigil handback {name}`.{late}"))
}

pub(crate) fn user_hands_back(step: &mut Step, name: AgentName) -> Answer {
    if !step.state.find_agent(name)?.is_taken_over() {
        return refuse(format!("{name} is not taken over"), "see `vigil status`");
    }
    hand_back(step, name);
    Ok(format!("{name} is handed back."))
}

fn hand_back(step: &mut Step, name: AgentName) {
    let agent = step.agent(name);
    let Some(Takeover { explicit, since, has_spoken, tree, .. }) = agent.person.takeover.take() else {
        return;
    };
    (agent.person.last_seen, agent.activity.unwanted_since) = (None, None);
    let (goal, folder) = (agent.goal, agent.cwd.clone());
    log!(step, Handback, goal, "{name} is handed back");
    // A stray key is not worth a request.
    if let Some(goal) = goal.filter(|_| explicit || has_spoken) {
        *step.goal(goal).rung() = 0;
        // What they typed comes with the goal's sign-off, so there is nothing to judge yet.
        let news = News::HandedBack { worker: name, length: step.now.duration_since(since) };
        let changes = tree.map(|tree| Enclosure::Changes { folder, tree });
        agent::tell(step, Supervisor, Quiet, agent::Reply::new(prompts::news(&news), changes));
    }
}

pub(crate) fn watch_takeovers(step: &mut Step) {
    for name in step.state.agents_where(|name, _| step.is_past(step.state.takeover_deadline(name))) {
        let Some(takeover @ Takeover { explicit: true, .. }) = &mut step.agent(name).person.takeover else {
            hand_back(step, name);
            continue;
        };
        takeover.reminded = true;
        let words = format!("you still have {name}, and its goal waits for `vigil handback {name}`");
        user::notify(step, None, &words);
        step.log(LogKind::Reminder, step.state.agents[&name].goal, words);
    }
}

/// Words from a person's own keys, by way of that pane's host.
pub(crate) fn person_typed(step: &mut Step, typed: Typed) -> Answer {
    let Typed { agent: name, run, number, text: words } = typed;
    if step.state.find_agent(name)?.person.last_typed < Some((run, number)) && !words.trim().is_empty() {
        step.agent(name).person.last_typed = Some((run, number));
        person_stepped_in(step, name);
        direct(step, name, &words);
        match &mut step.agent(name).person.takeover {
            Some(takeover) => takeover.has_spoken = true,
            None if name == Supervisor => user::typed_to_supervisor(step, &words),
            None => {}
        }
        if let Some(goal) = step.agent(name).goal {
            log!(step, Message, goal, "you, in {name}'s pane: {words}");
        }
    }
    Ok(String::new())
}

/// Keeps what the user told an agent for whoever works on its goal later, or judges it.
pub(super) fn direct(step: &mut Step, name: AgentName, words: &str) {
    if name == Supervisor {
        step.state.memory.hear(words);
    }
    if let Some(goal) = step.agent(name).goal.or(step.state.work_of(name).map(|goal| goal.id)) {
        step.goal(goal).direct(words);
    }
}
