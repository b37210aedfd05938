//! Starting an agent, ending it, and bringing it back.

use crate::core::{Places, prelude::*};

/// After this many deaths in a row, an agent is not started again until the user has a say.
pub(super) const MOST_DEATHS: u32 = 4;

pub(crate) fn daemon_started(step: &mut Step, places: &Places, new_build: bool) {
    for agent in step.state.agents.values_mut() {
        if agent.cwd == step.state.places.project {
            agent.cwd.clone_from(&places.project);
        }
        if new_build {
            agent.process.outdate();
        }
    }
}

/// It is started once it is wanted.
pub(crate) fn add(step: &mut Step, name: AgentName, goal: Option<GoalId>, cwd: PathBuf) {
    step.state.agents.entry(name).or_insert(Agent { goal, cwd, ..Agent::default() });
}

/// Starts the supervisor at the user's wish, however often it has failed.
pub(crate) fn start_supervisor(step: &mut Step) {
    add(step, Supervisor, None, step.state.places.project.clone());
    if !step.agent(Supervisor).is_up() {
        step.agent(Supervisor).process.forgive();
        user::withdraw(step, |asked| asked.why == Why::Supervisor);
        launch(step, Supervisor);
    }
}

/// Starts a new run of an agent, which resumes its saved session if it has one.
pub(crate) fn launch(step: &mut Step, name: AgentName) {
    let (run, now) = (RunId(next(&mut step.state.counters.run)), step.now);
    let agent = step.agent(name);
    let (had_run, interrupted) = (agent.process.run != RunId(0), agent.process.prepare(run, now));
    agent.mail.retain(|sent| sent.is_unread());
    agent.model.hit_limit = false;
    let (goal, folder, has_wake) = (agent.at_goal(), agent.cwd.clone(), agent.has_wake());
    if name == Supervisor {
        supervisor::restarted(step, interrupted || has_wake && had_run);
    } else if had_run
        && !agent.activity.reassigned
        && (interrupted || !has_wake || agent.model.session.is_some())
    {
        agent::brief(step, name, step.state.agents[&name].model.session.is_none());
        // A wake that is queued may be taken in by the run that is ending, so this does not rely on one.
        agent::tell(step, name, step.state.mail_kind_for(name), prompts::restarted());
    }

    step.agent(name).activity.prepared_for =
        goal.and_then(|id| step.state.goal(id)).map_or(0, |goal| goal.attempts.len());
    let state = &*step.state;
    let preparation = match (name.role(), goal.and_then(|id| state.goal(id))) {
        (Role::Reviewer, goal) => goal.and_then(|goal| {
            // One who compares rivals reads the code that they all start from.
            let attempt::Commits { since, merged, .. } = goal.checked()?.commits.clone()?;
            let commit = if state.has_rivals(goal.id) { since } else { merged };
            Some(Effect::CheckOut { agent: name, run, goal: goal.id, folder, commit })
        }),
        (_, goal) => goal.map(|goal| {
            let catch_up = goal.is_attempted() && goal.attempt().is_some_and(|attempt| !attempt.is_prepared);
            let (footing, site) = (state.result.footing(goal), state.site());
            Effect::Prepare { agent: name, run, goal: goal.id, folder, footing, catch_up, site }
        }),
    };
    match preparation {
        Some(effect) => step.emit(effect),
        None => open_pane(step, name),
    }
}

fn open_pane(step: &mut Step, name: AgentName) {
    let (now, process) = (step.now, &mut step.agent(name).process);
    process.start(now);
    let run = process.run;
    step.emit(Effect::Launch { agent: name, run });
}

pub(crate) fn prepared(step: &mut Step, name: AgentName, run: RunId, result: Result<Prepared, String>) {
    let is_awaited = |agent: &&Agent| agent.process.run == run && agent.process.life == Life::Preparing;
    let Some(goal) = step.state.agents.get(&name).filter(is_awaited).map(Agent::at_goal) else { return };
    let Prepared { base, conflict, failed_setup, rebuilt } = match result {
        Ok(prepared) => prepared,
        Err(cause) => return died(step, name, format!("could not get its folder: {cause}")),
    };
    let is_as_asked = |goal: &&Goal| goal.attempts.len() == step.state.agents[&name].activity.prepared_for;
    if let Some(id) = step.state.work_of(name).filter(is_as_asked).map(|goal| goal.id) {
        step.goal(id).prepared(base);
    }
    if let Some(Setback::Conflict { files, with }) = conflict {
        agent::tell(step, name, Quiet, prompts::behind(&with, &files));
    }
    if rebuilt {
        let words = format!(
            "{name}'s folder had vanished. It is made again from its branch, without any work that was not committed"
        );
        step.log(LogKind::Setup, goal, words);
        agent::tell(step, name, Quiet, prompts::folder_rebuilt());
    }
    if let Some(run) = failed_setup {
        log!(step, Setup, goal, "`{}` {} in {name}'s worktree", run.command, run.ending);
        agent::tell(step, name, Quiet, prompts::setup_failed(&run.command, &run.ending, &run.output));
    }
    if step.state.is_down() { rest(step, name) } else { open_pane(step, name) }
}

pub(crate) fn launched(step: &mut Step, name: AgentName, run: RunId, pane: Opened) {
    match (pane, is_running(step.state, name, run)) {
        (Ok((pane, host)), true) => {
            let agent = step.agent(name);
            agent.process.got_pane(pane, host);
            if take(&mut agent.activity.reassigned)
                && let Some(goal) = step.state.work_of(name)
            {
                let text = prompts::next_goal().then(step.state.assignment(goal.id));
                agent::tell(step, name, Wake, agent::Reply::new(text, [Enclosure::Notes]));
            }
        }
        (Err(cause), true) => died(step, name, format!("could not get a pane: {cause}")),
        // It was stopped while its pane was opening.
        (Ok((_, host)), false) => step.emit(Effect::End { agent: name, run, host: Some(host) }),
        (Err(_), false) => {}
    }
}

/// The next run gets a new folder.
pub(crate) fn folder_gone(step: &mut Step, name: AgentName, run: RunId) {
    if is_running(step.state, name, run) {
        died(step, name, "lost its folder".into());
    }
}

pub(crate) fn host_gone(step: &mut Step, name: AgentName, run: RunId) {
    if is_running(step.state, name, run) {
        died(step, name, "lost the vigil process in its pane".into());
    }
}

fn is_running(state: &State, name: AgentName, run: RunId) -> bool {
    state.agents.get(&name).is_some_and(|agent| agent.process.run == run && agent.is_up())
}

pub(super) fn died(step: &mut Step, name: AgentName, cause: String) {
    step.agent(name).person.forget_stray_key();
    let agent = &step.state.agents[&name];
    let (goal, life) = (agent.goal, agent.process.life.clone());
    // The run may have taken in a message of the user's, and then that starts no turn in the next.
    let is_asked = agent.open_words() > 0 && !step.state.is_muted(name);
    log!(step, Died, goal, "{name} {cause}");
    match life {
        Life::Starting => step.emit(Effect::Look { agent: name }),
        Life::Idle | Life::Working if is_asked => agent::tell(step, name, FromUser, prompts::unanswered()),
        _ => {}
    }
    end(step, name, Life::Dead { cause });
}

/// Ends an agent's run. It is resumed when it is wanted.
pub(crate) fn rest(step: &mut Step, name: AgentName) {
    end(step, name, Life::Resting);
}

pub(crate) fn rest_all(step: &mut Step, pick: impl Fn(AgentName, &Agent) -> bool) {
    step.state.agents_where(pick).into_iter().for_each(|name| rest(step, name));
}

/// Ends it for good. A reviewer's checkout goes with it.
pub(crate) fn stop(step: &mut Step, name: AgentName) {
    let agent = &step.state.agents[&name];
    if agent.has_mail_from_user() && !agent.is_stopped() {
        let words = format!("{name} was stopped before it had read your message");
        user::alert(step, LogKind::Undelivered, agent.goal, words);
    }
    end(step, name, Life::Stopped);
    let agent = step.agent(name);
    agent.person.takeover = None;
    let (goal, folder) = (agent.goal.filter(|_| name.role() == Role::Reviewer), agent.cwd.clone());
    if let Some(goal) = goal.filter(|_| folder != step.state.places.project) {
        step.emit(Effect::Discard { goal, folder });
    }
}

/// Sweeps up after the run too, even if it seems to be gone already.
fn end(step: &mut Step, name: AgentName, life: Life) {
    let (now, process) = (step.now, &mut step.agent(name).process);
    let (run, host) = (process.run, process.end(life, now));
    agent::dialog_closed(step, name);
    step.emit(Effect::End { agent: name, run, host });
    if name == Supervisor {
        night::close_menu(step);
    }
}

/// Brings back each agent that is down and has something to do, or gives up on it.
pub(crate) fn revive(step: &mut Step) {
    let state = &*step.state;
    let is_between_turns =
        |agent: &Agent| agent.is_idle() && !agent.is_taken_over() && agent.activity.dialog.is_none();
    for name in state.agents_where(|_, agent| agent.process.outdated && is_between_turns(agent)) {
        log!(step, Agent, step.state.agents[&name].goal, "{name} is restarted, since vigil was upgraded");
        rest(step, name);
        if name == Supervisor {
            launch(step, name);
        }
    }
    agent::rest_all(step, |_, agent| agent.is_idle() && !agent.is_taken_over() && agent.is_behind_a_menu());
    for name in step.state.agents_where(|_, agent| !step.state.is_retired(agent)) {
        let process = &step.state.agents[&name].process;
        match &process.life {
            _ if !step.is_past(step.state.revival(name)) => {}
            Life::Dead { cause } if process.deaths >= MOST_DEATHS => {
                let problem =
                    format!("{name} has died {MOST_DEATHS} times in a row. The last time, it {cause}.");
                super::ladder::give_up(step, name, Why::Decision, &problem);
            }
            _ => launch(step, name),
        }
    }
}
