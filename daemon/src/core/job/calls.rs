//! Starting, following and cancelling a job.

use vigil_protocol::{
    news::JobEvent,
    status::JobStatus,
    tools::{JobAction, JobCall},
};

use super::{DEFAULT_TIMEOUT, watching::wake_owner};
use crate::{config::Length, core::prelude::*};

/// The most waits on jobs that a goal, or the supervisor, gets before the user has a say.
const MOST_WAITS: u32 = 100;
/// How many jobs that have ended are remembered.
const REMEMBERED: usize = 50;

/// `None` means that the reply follows when the job has started.
pub(crate) fn tool(step: &mut Step, call: CallId, asked: JobCall) -> Result<Option<Prompt>, Refusal> {
    let (JobCall { action, command, pid, log, id, timeout, engine, options }, state) = (asked, &*step.state);
    let goal = if call.agent == Supervisor { None } else { Some(state.live_worker(call.agent)?.id) };
    let timeout = timeout.map(|text| text.parse::<Length>()).transpose().map_err(Refusal::BadArguments)?;
    let deadline = step.now + timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0);
    let (folder, sandbox) = (
        state.agents[&call.agent].cwd.clone(),
        goal.map(|_| Box::new(state.site())).filter(|site| site.sandbox),
    );
    let own = |id| {
        let index = state.live_job(id).ok_or(Refusal::NoSuchJob(id))?;
        if goal.is_none() || state.jobs[index].status.goal == goal {
            Ok(index)
        } else {
            Err(Refusal::NotYourJob(id))
        }
    };
    let (command, kind) = match (action, id) {
        (JobAction::Status, _) => {
            let pick =
                |job: &Job| id.map_or(goal.is_none() || job.status.goal == goal, |id| job.status.id == id);
            let tail = id.and_then(|_| state.jobs.iter().find(|job| pick(job))).map(|job| job.tail.as_str());
            return Ok(Some(prompts::jobs(&state.job_statuses(pick), tail)));
        }
        (JobAction::Cancel, _) => {
            let index = own(id.ok_or(Refusal::Empty("id"))?)?;
            cancel(step, index, &call.agent.to_string(), step.state.jobs[index].status.goal != goal);
            return Ok(Some(prompts::jobs(&[step.state.jobs[index].status.clone()], None)));
        }
        (JobAction::Follow, Some(id)) => {
            let index = own(id)?;
            count_wait(step, goal)?;
            let job = &mut step.state.jobs[index];
            job.watched = true;
            job.await_until(deadline);
            return Ok(Some(prompts::job_watched(&job.status)));
        }
        (JobAction::Follow, None) if sandbox.is_some() => return Err(Refusal::NoPidsInSandbox),
        (JobAction::Follow, None) => {
            pid.map(|pid| (format!("pid {pid}"), JobKind::Follow { pid })).ok_or(Refusal::Empty("pid"))?
        }
        (JobAction::Run, _) => {
            let command =
                command.filter(|command| !command.trim().is_empty()).ok_or(Refusal::Empty("command"))?;
            let engine = state.settings().place_job(engine, options.unwrap_or_default());
            let engine = engine.map_err(Refusal::JobFailed)?;
            (command.clone(), JobKind::Run { command, folder: folder.clone(), engine, sandbox })
        }
    };
    count_wait(step, goal)?;

    let (id, now) = (JobId(next(&mut step.state.counters.job)), step.now);
    let (log, engine) = match &kind {
        JobKind::Run { engine, .. } => {
            (Some(step.state.places.jobs.join(format!("{id}/output.log"))), engine.clone())
        }
        JobKind::Follow { .. } => (log.map(|log| folder.join(log)), None),
    };
    let (begun, engine) = (engine.is_none(), engine.map(|place| place.engine));
    let status =
        JobStatus { id, owner: call.agent, goal, command, started: now, log, engine, ..JobStatus::default() };
    let mut job =
        Job { status, folder, call: Some(call), watched: true, begun, last_output: now, ..Job::default() };
    job.await_until(deadline);
    let jobs = &mut step.state.jobs;
    jobs.push(job);
    if let Some(oldest) = jobs.iter().position(|job| !job.is_live()).filter(|_| jobs.len() > REMEMBERED) {
        jobs.remove(oldest);
    }
    step.emit(Effect::StartJob { id, kind });
    Ok(None)
}

/// Refuses a wait that may not start, and bounds an agent that polls by way of short jobs.
fn count_wait(step: &mut Step, goal: Option<GoalId>) -> Result<(), Refusal> {
    step.state.require_supervising()?;
    let (waits, who, why) = match goal {
        Some(id) => match step.state.holder(step.state.unfinished_goal(id)?) {
            Some((resource, _)) => return Err(Refusal::InUse(id, resource.into())),
            None => (step.goal(id).count_job_wait(), id.to_string(), Why::Decision),
        },
        None => (step.state.supervisor.count_job_wait(), "The supervisor".into(), Why::Supervisor),
    };
    if waits <= MOST_WAITS {
        return Ok(());
    }
    let words = format!("{who} has waited on {MOST_WAITS} jobs. Should it go on?");
    Err(Refusal::AlreadyAsked(user::ask(step, goal, why, words, vec![Choice::GoOn])))
}

pub(crate) fn started(step: &mut Step, id: JobId, started: Result<JobStart, String>) {
    let Some(job) = step.state.jobs.iter_mut().find(|job| job.status.id == id) else { return };
    let (call, status) = (job.call.take(), &mut job.status);
    let reply = match started {
        Ok(JobStart { command, process, ticket, code }) => {
            let (goal, words) = (status.goal, format!("{} waits on {id}: {command}", status.owner));
            (status.pid, status.command) = (process.as_ref().map(|process| process.pid), command);
            (job.process, status.ticket, status.code) = (process, ticket, code);
            let reply = prompts::job_watched(status);
            step.log(LogKind::Job, goal, words);
            Ok(reply.into())
        }
        Err(cause) => {
            job.end("could not start".into(), None);
            Err(Refusal::JobFailed(cause))
        }
    };
    if let Some(call) = call {
        agent::reply(step, call, reply);
    }
}

pub(crate) fn user_cancels(step: &mut Step, id: JobId) -> Answer {
    let unknown = || Problem::bad_input(format!("{id} is not a running job")).next("see `vigil job list`");
    cancel(step, step.state.live_job(id).ok_or_else(unknown)?, "the user", true);
    Ok(format!("{id} is cancelled."))
}

fn cancel(step: &mut Step, index: usize, who: &str, tell_owner: bool) {
    step.state.jobs[index].cancel(who);
    let JobStatus { id, goal, .. } = step.state.jobs[index].status;
    log!(step, Job, goal, "{id} was cancelled by {who}");
    step.emit(Effect::CancelJob { id });
    if tell_owner {
        wake_owner(step, index, JobEvent::Ended);
    }
}
