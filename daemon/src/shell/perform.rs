//! Carries out one effect. An error here means "try again", and is only for a disk that is failing.

use vigil_protocol::{
    AgentName, MessageId,
    message::{Mail, ToHost},
};

use super::{Daemon, enclosures, notify, plan_file};
use crate::core::{Effect, Enclosure, Event, JobNews, Moved, ShownOffer};

pub(super) fn perform(daemon: &Daemon, effect: &Effect) -> anyhow::Result<Option<Event>> {
    let explain = |error: anyhow::Error| format!("{error:#}");
    let masked = |error| notify::mask(&daemon.secrets(), &explain(error));
    let result = match *effect {
        Effect::Post { to, ref id, ref body, ref enclosures } => {
            return post(daemon, to, id, body.clone(), enclosures).map(|()| None);
        }
        Effect::Recall { agent, ref unread } => {
            let mailbox = daemon.project.state.mailbox(agent)?;
            return Ok(unread.iter().try_for_each(|id| mailbox.discard(id)).map(|()| None)?);
        }
        Effect::Snapshot { agent, ref folder } => {
            return Ok(daemon
                .git()
                .at(folder)
                .working_tree()
                .ok()
                .map(|tree| Event::Snapshotted { agent, tree }));
        }
        Effect::Offer { call, solo } => {
            let offer = daemon.review().map(|review| ShownOffer {
                path: review.approval.path,
                offer: review.offer,
                file: review.file,
                nonce: uuid::Uuid::new_v4().to_string(),
            });
            Event::Offered { call, solo, offer: offer.map_err(|problem| problem.to_string()) }
        }
        Effect::Begin { ref site, include_changes } => {
            Event::Begun { night: site.night, base: daemon.begin(site, include_changes).map_err(explain) }
        }
        Effect::Prepare { agent, run, goal, ref folder, ref footing, catch_up, ref site } => {
            let result = daemon.prepare(goal, folder, footing.as_ref(), catch_up, site);
            Event::Prepared { agent, run, result: result.map_err(explain) }
        }
        Effect::Launch { agent, run } => {
            Event::Launched { agent, run, pane: daemon.open_pane(agent, run).map_err(explain) }
        }
        Effect::Check(ref check) => {
            Event::Checked { goal: check.goal, claim: check.claim, facts: daemon.check(check) }
        }
        Effect::Measure(ref runs) => Event::Measured {
            goal: runs.goal,
            number: runs.number,
            runs: daemon.measure(runs).map_err(explain),
        },
        Effect::Restore(ref what) => Event::Restored {
            goal: what.goal,
            number: what.number,
            outcome: daemon.restore(what).map_err(explain),
        },
        Effect::CheckOut { agent, run, ref folder, ref commit, .. } => Event::Prepared {
            agent,
            run,
            result: daemon.git().add_checkout(folder, commit).map(|()| Default::default()).map_err(explain),
        },
        Effect::Discard { ref folder, .. } => {
            daemon.git().remove_worktree(folder);
            return Ok(None);
        }
        Effect::Baseline { number, ref commit, ref checks, ref first, limit, ref site } => {
            Event::Baselined { number, found: daemon.baseline(commit.as_deref(), checks, first, limit, site) }
        }
        Effect::Try { call, ref what } => {
            Event::Tried { call, tried: daemon.try_out(call.agent, what).map_err(explain) }
        }
        Effect::Cite { claim, ref evidence, ref files, ref site } => {
            Event::Cited { goal: files.goal, claim, outcome: daemon.cite(files, evidence, site) }
        }
        Effect::Move { number, ref from, ref to, ref files, adds, ref site } => {
            let moved = daemon.move_result(from.as_deref().zip(to.as_deref()), files.as_deref(), adds, site);
            Event::Moved {
                number,
                outcome: moved.unwrap_or_else(|error| Moved::Blocked { cause: explain(error) }),
            }
        }
        Effect::Build(ref build) => {
            Event::Built { number: build.number, facts: daemon.build(build).map_err(explain) }
        }
        Effect::Fetch { number, ref target, ref branch, ref pushed } => Event::Fetched {
            number,
            found: daemon.fetch(target.as_ref(), branch, pushed.as_deref()).map_err(masked),
        },
        Effect::Push { number, ref push } => {
            Event::Pushed { number, outcome: daemon.push(push).map_err(masked) }
        }
        Effect::Follow { number, ref target, ref pulls } => {
            Event::Followed { number, found: daemon.follow(target, pulls).map_err(masked) }
        }
        Effect::ListLeft { goal, ref site } => {
            let unknown = |error| vec![format!("vigil cannot tell which ({error:#})")];
            Event::Left { goal, files: daemon.left_by(goal, site).unwrap_or_else(unknown) }
        }
        Effect::StartJob { id, ref kind } => {
            Event::JobStarted { id, started: daemon.start_job(id, kind).map_err(explain) }
        }
        Effect::Look { agent } => {
            return Ok(daemon.last_words(agent).map(|screen| Event::Saw { agent, screen }));
        }
        Effect::LookAtDialog { agent } => {
            return Ok(daemon.dialog_words(agent).map(|screen| Event::Saw { agent, screen }));
        }
        Effect::CancelJob { id } => {
            let failed = |error| Event::Job { id, news: JobNews::NotCancelled { cause: explain(error) } };
            return Ok(daemon.cancel_job(id).err().map(failed));
        }
        Effect::Repeat { id, ref name, ref text, ref checks } => Event::Repeated {
            id,
            approval: daemon
                .repeat(name, text, checks.as_deref())
                .map(Box::new)
                .map_err(|problem| problem.to_string()),
        },
        Effect::Save { goal, ref folder, ref tip, ref site } => {
            return Ok(as_a_courtesy(daemon.save(goal, folder, tip, site)));
        }
        Effect::Notify { number, ref text, question, ref form } => {
            let link = question.and_then(|id| daemon.link_to(id));
            let sent = daemon
                .notify(&format!("notice{number}"), notify::Notice { words: text, link, form: form.clone() });
            return Ok(sent.err().map(Event::NotifierFailed));
        }
        Effect::End { run, ref host, .. } => {
            daemon.end_run(run, host.as_ref());
            return Ok(None);
        }
        Effect::Mark { ref path, ref markers } => return Ok(as_a_courtesy(plan_file::mark(path, markers))),
        Effect::Strike { ref path, ref title, marker } => {
            return Ok(as_a_courtesy(plan_file::strike(path, title, marker)));
        }
        Effect::Append { ref path, ref lines } => return Ok(as_a_courtesy(plan_file::append(path, lines))),
        Effect::Note { ref path, ref entry } => {
            return Ok(as_a_courtesy(plan_file::note(path, &daemon.secrets().mask(entry))));
        }
        Effect::Remember { call, ref fact, ref line } => {
            let [fact, line] = [fact, line].map(|words| daemon.secrets().mask(words).into_owned());
            let added = daemon
                .project
                .create_plans()
                .map_err(Into::into)
                .and_then(|()| crate::notes::add(&daemon.project.notes(), &fact, &line));
            Event::Remembered { call, fact: added.map(|()| fact).map_err(explain) }
        }
        Effect::BeginTurn { goal, ref site } => return Ok(as_a_courtesy(daemon.begin_turn(goal, site))),
        Effect::Cool => {
            daemon.cool();
            return Ok(None);
        }
        Effect::Tidy => {
            daemon.tidy();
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
    enclosures: &[Enclosure],
) -> anyhow::Result<()> {
    if let ToHost::Mail(Mail { text, .. }) | ToHost::Reply { text, .. } = &mut body {
        let enclosed = enclosures
            .iter()
            .filter_map(|enclosure| enclosures::read(daemon, enclosure))
            .map(|prompt| prompt.to_string());
        let parts: Vec<String> = std::iter::once(text.clone()).chain(enclosed).collect();
        *text = parts.join("\n\n").trim_start().into();
    }
    Ok(daemon.project.state.mailbox(to)?.post(id, &body)?)
}
