//! Carries out one effect. An error here means "try again", and is only for a disk that is failing.

use std::fs;

use jiff::Timestamp;
use vigil_protocol::{
    AgentName, MessageId, files,
    message::{Mail, ToHost},
};

use super::{Daemon, machine, plan_file, view};
use crate::core::{Effect, Event, LookOutcome, ShownOffer};

pub(super) fn perform(daemon: &Daemon, effect: &Effect) -> anyhow::Result<Option<Event>> {
    let explain = |error: anyhow::Error| format!("{error:#}");
    let result = match *effect {
        Effect::Post { to, ref id, ref body, ref views, detail } => {
            return post(daemon, to, id, body.clone(), views, detail).map(|()| None);
        }
        Effect::Offer { call } => {
            let offer = daemon.review().map(|review| ShownOffer {
                path: review.approval.path,
                offer: review.offer,
                file: review.file,
                nonce: uuid::Uuid::new_v4().to_string(),
            });
            Event::Offered { call, offer: offer.map_err(|problem| problem.to_string()) }
        }
        Effect::Begin { night, ref site, include_changes } => {
            Event::Begun { night, base: daemon.begin(site, include_changes).map_err(explain) }
        }
        Effect::Prepare { agent, run, goal, ref folder, ref site } => {
            Event::Prepared { agent, run, result: daemon.prepare(goal, folder, site).map_err(explain) }
        }
        Effect::Launch { agent, run } => {
            Event::Launched { agent, run, pane: daemon.open_pane(agent, run).map_err(explain) }
        }
        Effect::Check(ref check) => {
            Event::Checked { goal: check.goal, claim: check.claim, outcome: daemon.check(check) }
        }
        Effect::SignOff { goal, claim, ref folder, ref evidence, ref advance } => {
            Event::SignedOff { goal, claim, outcome: daemon.sign_off(folder, evidence, advance.as_ref()) }
        }
        Effect::LastLook { number, ref commit, ref checks, ref site } => {
            let unknown = |error| LookOutcome::CouldNotTell { cause: explain(error) };
            Event::Looked {
                number,
                outcome: daemon.last_look(number, commit.as_deref(), checks, site).unwrap_or_else(unknown),
            }
        }
        Effect::StartJob { id, ref kind } => {
            Event::JobStarted { id, started: daemon.start_job(id, kind).map_err(explain) }
        }
        Effect::Look { agent } => {
            return Ok(daemon.last_words(agent).map(|screen| Event::Saw { agent, screen }));
        }
        Effect::CancelJob { id } => {
            daemon.cancel_job(id);
            return Ok(None);
        }
        Effect::Save { goal, ref folder, ref site } => {
            return Ok(as_a_courtesy(daemon.save(goal, folder, site)));
        }
        Effect::Notify { number, ref command, ref text } => {
            let sent = machine::notify(
                &daemon.project.state,
                &format!("notice{number}"),
                daemon.env(),
                command,
                text,
            );
            return Ok(sent.err().map(Event::NotifierFailed));
        }
        Effect::End { run, ref host, .. } => {
            daemon.end_run(run, host.as_ref());
            return Ok(None);
        }
        Effect::Mark { ref path, ref markers } => return Ok(as_a_courtesy(plan_file::mark(path, markers))),
        Effect::Note { ref path, ref entry } => return Ok(as_a_courtesy(plan_file::note(path, entry))),
        Effect::Archive { night, ref report } => {
            let reports = daemon.project.state.path().join("reports");
            fs::create_dir_all(&reports)?;
            files::write_json(&reports.join(format!("{night}.json")), report)?;
            return Ok(None);
        }
    };
    Ok(Some(result))
}

/// The database and the worktrees are the truth, so failing to copy from them holds nothing up.
fn as_a_courtesy(written: anyhow::Result<()>) -> Option<Event> {
    if let Err(error) = written {
        tracing::warn!("{error:#}");
    }
    None
}

fn post(
    daemon: &Daemon,
    to: AgentName,
    id: &MessageId,
    mut body: ToHost,
    views: &[AgentName],
    detail: bool,
) -> anyhow::Result<()> {
    if let ToHost::Mail(Mail { text, .. }) | ToHost::Reply { text, .. } = &mut body {
        let (state, env, now) = (daemon.state(), daemon.env(), Timestamp::now());
        let views = views
            .iter()
            .filter_map(|name| view::render(&daemon.project, &env, &state, *name, detail, now).ok());
        let parts: Vec<String> =
            std::iter::once(text.clone()).chain(views.map(|view| view.to_string())).collect();
        *text = parts.join("\n\n").trim_start().into();
    }
    Ok(daemon.project.state.mailbox(to)?.post(id, &body)?)
}
