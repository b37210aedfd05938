//! Keeps Herdr's sidebar and its notices in step with the night. None of it is needed, so none of it is retried.

use std::{
    collections::BTreeMap,
    sync::{Arc, mpsc},
    thread,
};

use serde_json::json;
use vigil_protocol::{AgentName, status::AgentState, text};

use super::{herdr::Herdr, tag};
use crate::{
    core::{State, agent::Pane, night::NightStage},
    shell::Daemon,
};

/// Returns a bell to ring after each step.
pub(in crate::shell) fn follow(daemon: Arc<Daemon>) -> mpsc::SyncSender<()> {
    let (bell, rung) = mpsc::sync_channel(1);
    let (mut shown, mut before) = (BTreeMap::new(), daemon.state());
    thread::spawn(move || {
        for () in rung {
            let state = daemon.state();
            for (name, agent) in &state.agents {
                let Some((pane, herdr)) =
                    agent.process.pane.as_ref().and_then(|pane| Some((pane, Herdr::holding(pane)?)))
                else {
                    continue;
                };
                let now: (Pane, &str) = (pane.clone(), light(&state, *name));
                if shown.insert(*name, now.clone()).as_ref() != Some(&now) {
                    let report =
                        json!({ "source": "custom:vigil", "agent": format!("vigil {name}"), "state": now.1 });
                    herdr.on(pane, &tag(&daemon.project, *name), "pane.report_agent", report);
                }
            }
            announce(&before, &state);
            before = state;
        }
    });
    bell
}

fn light(state: &State, name: AgentName) -> &'static str {
    let agent = &state.agents[&name];
    let is_asked =
        state.user.questions.iter().any(|asked| name == AgentName::Supervisor || asked.goal == agent.goal);
    match state.agent_status(name).state {
        AgentState::Dead | AgentState::Stopped => "unknown",
        _ if is_asked => "blocked",
        AgentState::Blocked => "blocked",
        AgentState::Starting | AgentState::Working => "working",
        _ => "idle",
    }
}

fn announce(before: &State, state: &State) {
    let Some(herdr) =
        state.supervisor().and_then(|supervisor| Herdr::holding(supervisor.process.pane.as_ref()?))
    else {
        return;
    };
    let show = |title: String, body: &str, sound| {
        let _ = herdr.call(
            "notification.show",
            json!({ "title": title, "body": text::line(body, 200), "sound": sound }),
        );
    };
    for asked in
        state.user.questions.iter().filter(|asked| before.user.questions.iter().all(|old| old.id != asked.id))
    {
        show(format!("vigil: question {}", asked.id), &asked.text, "request");
    }
    let is_finished = |state: &State| matches!(state.stage(), Some(NightStage::Finished { .. }));
    if is_finished(state) && !is_finished(before) {
        show("vigil: the plan is finished".into(), "See `vigil report`.", "done");
    }
}
