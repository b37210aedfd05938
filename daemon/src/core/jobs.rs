//! Jobs: long commands that vigil watches, so that no model has to.

use jiff::{SignedDuration, Timestamp};
use vigil_prompts::{self as prompts, News, Prompt, Refusal};
use vigil_protocol::{
    AgentName, GoalId, JobId,
    api::Problem,
    status::{JobState, JobStatus},
    text,
    tools::{JobAction, JobCall},
};

use super::{
    Answer, Effect, JobKind, JobNews, JobStart, Step,
    state::{CallId, Goal, Job, MailKind, Phase, State, Why},
};
use crate::config::Length;

pub(super) const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_hours(12);
/// The most waits on jobs that a goal, or the supervisor, gets before the user has a say.
const MOST_WAITS: u32 = 100;
/// How many jobs that have ended are remembered.
const REMEMBERED: usize = 50;

impl Job {
    pub(crate) fn is_live(&self) -> bool {
        self.status.is_live()
    }

    fn awaited_state(&self) -> JobState {
        if self.begun { JobState::Running } else { JobState::Queued }
    }

    fn is_awaited(&self) -> bool {
        matches!(self.status.state, JobState::Queued | JobState::Running) && self.watched
    }
}

impl State {
    /// A running job that is reason enough for this agent to be idle.
    pub(super) fn awaited_job(&self, name: AgentName) -> Option<&Job> {
        let goal = self.goal_of(name).filter(|goal| goal.worker == Some(name)).map(|goal| goal.id);
        let theirs =
            |job: &&Job| job.status.goal == goal && (goal.is_some() || name == AgentName::Supervisor);
        self.jobs
            .iter()
            .filter(|job| job.is_awaited())
            .filter(theirs)
            .min_by_key(|job| self.job_deadline(job))
    }

    pub(super) fn job_deadline(&self, job: &Job) -> Option<Timestamp> {
        // A job in a queue has nothing to say yet.
        let should_speak = job.status.state == JobState::Running || job.status.unknown.is_some();
        let stall = job.status.log.as_ref().filter(|_| should_speak && !job.stall_told);
        let stall = stall.map(|_| job.last_output.max(self.awake_since) + self.settings.limits.silence.0);
        job.is_awaited().then(|| stall.map_or(job.status.deadline, |at| at.min(job.status.deadline)))
    }

    pub(crate) fn job_statuses(&self, pick: impl Fn(&Job) -> bool) -> Vec<JobStatus> {
        self.jobs.iter().filter(|job| pick(job)).map(|job| job.status.clone()).collect()
    }
}

impl Step<'_> {
    /// `None` means that the reply follows when the job has started.
    pub(super) fn job_tool(&mut self, call: CallId, job: JobCall) -> Result<Option<Prompt>, Refusal> {
        let JobCall { action, command, pid, log, id, timeout, engine, options } = job;
        let goal =
            if call.agent == AgentName::Supervisor { None } else { Some(self.live_worker(call.agent)?.id) };
        let timeout =
            timeout.map(|text| text.parse::<Length>()).transpose().map_err(Refusal::BadArguments)?;
        let deadline = self.now + timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0);
        let folder = self.agent(call.agent).cwd.clone();
        let sandbox = goal.map(|_| self.state.site()).filter(|site| site.sandbox);
        let (command, kind) = match (action, id) {
            (JobAction::Status, _) => {
                let pick = |job: &Job| {
                    id.map_or(goal.is_none() || job.status.goal == goal, |id| job.status.id == id)
                };
                let tail = id
                    .and_then(|_| self.state.jobs.iter().find(|job| pick(job)))
                    .map(|job| job.tail.as_str());
                return Ok(Some(prompts::jobs(&self.state.job_statuses(pick), tail)));
            }
            (JobAction::Cancel, _) => {
                let index = self.own_job(goal, id.ok_or(Refusal::Empty("id"))?)?;
                self.cancel_job(index, &call.agent.to_string(), self.state.jobs[index].status.goal != goal);
                return Ok(Some(prompts::jobs(&[self.state.jobs[index].status.clone()], None)));
            }
            (JobAction::Follow, Some(id)) => {
                let index = self.own_job(goal, id)?;
                self.count_wait(goal)?;
                let job = &mut self.state.jobs[index];
                (job.status.state, job.status.deadline, job.watched) = (job.awaited_state(), deadline, true);
                return Ok(Some(prompts::job_watched(&job.status)));
            }
            (JobAction::Follow, None) if sandbox.is_some() => return Err(Refusal::NoPidsInSandbox),
            (JobAction::Follow, None) => {
                let pid = pid.ok_or(Refusal::Empty("pid"))?;
                (format!("pid {pid}"), JobKind::Follow { pid })
            }
            (JobAction::Run, _) => {
                let command =
                    command.filter(|command| !command.trim().is_empty()).ok_or(Refusal::Empty("command"))?;
                let engine = self
                    .state
                    .settings
                    .place_job(engine, options.unwrap_or_default())
                    .map_err(Refusal::JobFailed)?;
                (command.clone(), JobKind::Run { command, folder: folder.clone(), engine, sandbox })
            }
        };
        self.count_wait(goal)?;

        self.state.counters.job += 1;
        let id = JobId(self.state.counters.job);
        let log = match kind {
            JobKind::Run { .. } => Some(self.state.places.jobs.join(format!("{id}/output.log"))),
            JobKind::Follow { .. } => log.map(|log| folder.join(log)),
        };
        let engine = if let JobKind::Run { engine: Some(place), .. } = &kind {
            Some(place.engine.clone())
        } else {
            None
        };
        let (owner, begun, started) = (call.agent, engine.is_none(), self.now);
        let state = if begun { JobState::Running } else { JobState::Queued };
        let status = JobStatus {
            id,
            owner,
            goal,
            command,
            state,
            pid: None,
            started,
            deadline,
            ending: None,
            exit_code: None,
            log,
            engine,
            ticket: None,
            code: None,
            changed: Vec::new(),
            unknown: None,
        };
        let job = Job {
            status,
            folder,
            process: None,
            call: Some(call),
            watched: true,
            last_output: started,
            stall_told: false,
            in_the_way: false,
            begun,
            tail: String::new(),
        };
        self.state.jobs.push(job);
        if let Some(oldest) = self
            .state
            .jobs
            .iter()
            .position(|job| !job.is_live())
            .filter(|_| self.state.jobs.len() > REMEMBERED)
        {
            self.state.jobs.remove(oldest);
        }
        self.emit(Effect::StartJob { id, kind });
        Ok(None)
    }

    /// Refuses a wait that may not start, and bounds an agent that polls by way of short jobs.
    fn count_wait(&mut self, goal: Option<GoalId>) -> Result<(), Refusal> {
        self.supervising()?;
        if let Some(goal) = goal.map(|goal| self.unfinished_goal(goal)).transpose()?
            && let Some((resource, _)) = self.state.holder(goal)
        {
            return Err(Refusal::InUse(goal.id, resource.into()));
        }
        let waits = match goal {
            Some(goal) => &mut self.goal(goal).effort.job_waits,
            None => &mut self.state.supervisor_job_waits,
        };
        *waits += 1;
        if *waits <= MOST_WAITS {
            return Ok(());
        }
        let (who, why) =
            goal.map_or(("The supervisor".into(), Why::Supervisor), |goal| (goal.to_string(), Why::Decision));
        let question = self.ask(
            goal,
            why,
            format!("{who} has waited on {MOST_WAITS} jobs. Should it go on?"),
            vec!["Go on".into()],
        );
        Err(Refusal::AlreadyAsked(question))
    }

    fn own_job(&self, goal: Option<GoalId>, id: JobId) -> Result<usize, Refusal> {
        let index = self.live_job(id).ok_or(Refusal::NoSuchJob(id))?;
        if goal.is_none() || self.state.jobs[index].status.goal == goal {
            Ok(index)
        } else {
            Err(Refusal::NotYourJob(id))
        }
    }

    fn live_job(&self, id: JobId) -> Option<usize> {
        self.state.jobs.iter().position(|job| job.status.id == id && job.is_live())
    }

    pub(super) fn job_started(&mut self, id: JobId, started: Result<JobStart, String>) {
        let Some(job) = self.state.jobs.iter_mut().find(|job| job.status.id == id) else { return };
        let (call, goal) = (job.call.take(), job.status.goal);
        let reply = match started {
            Ok(JobStart { command, process, ticket, code }) => {
                (job.status.pid, job.status.command) = (process.as_ref().map(|process| process.pid), command);
                (job.process, job.status.ticket, job.status.code) = (process, ticket, code);
                let (reply, note) = (
                    prompts::job_watched(&job.status),
                    format!("{} waits on {id}: {}", job.status.owner, job.status.command),
                );
                self.log("job", goal, note);
                Ok(reply.into())
            }
            Err(cause) => {
                (job.status.state, job.status.ending) = (JobState::Ended, Some("could not start".into()));
                Err(Refusal::JobFailed(cause))
            }
        };
        if let Some(call) = call {
            self.reply(call, reply);
        }
    }

    pub(super) fn job_news(&mut self, id: JobId, news: JobNews) {
        if let JobNews::NotCancelled { cause } = news {
            return self.not_cancelled(id, &cause);
        }
        let Some(index) = self.live_job(id) else { return };
        let job = &mut self.state.jobs[index];
        match news {
            JobNews::Queued | JobNews::Running => {
                (job.begun, job.last_output, job.status.unknown) = (news == JobNews::Running, self.now, None);
                if job.status.state != JobState::Overdue {
                    job.status.state = job.awaited_state();
                }
            }
            JobNews::CouldNotTell { cause } => {
                if job.status.unknown.replace(cause.clone()).is_none() {
                    job.last_output = self.now;
                    let goal = job.status.goal;
                    self.log("job", goal, format!("vigil cannot tell how {id} stands: {cause}"));
                }
            }
            JobNews::Drifted { files } if job.status.changed.is_empty() => {
                let words = format!(
                    "{id} began with other code than it was submitted with: {}",
                    text::list(&files, 300)
                );
                job.status.changed = files;
                let goal = job.status.goal;
                self.alert("drift", goal, words);
            }
            JobNews::Drifted { .. } | JobNews::NotCancelled { .. } => {}
            JobNews::Output { tail } => (job.tail, job.last_output) = (tail, self.now),
            JobNews::Ended { exit_code, ending, tail } => {
                (job.status.state, job.status.exit_code, job.tail) = (JobState::Ended, exit_code, tail);
                (job.status.ending, job.status.unknown) = (Some(ending.clone()), None);
                let text = prompts::job_ended(&job.status, &job.tail);
                self.tell_owner(index, &ending, text);
            }
        }
    }

    /// It may still cost money, so it is watched again and the user is told.
    fn not_cancelled(&mut self, id: JobId, cause: &str) {
        let Some(job) = self.state.jobs.iter_mut().find(|job| job.status.id == id) else { return };
        (job.status.state, job.status.ending) = (JobState::Overdue, None);
        let (goal, words) =
            (job.status.goal, format!("{id} could not be cancelled, and may still run: {cause}"));
        self.alert("uncancelled", goal, words);
    }

    pub(super) fn watch_jobs(&mut self) {
        for index in 0..self.state.jobs.len() {
            let job = &self.state.jobs[index];
            let wanted = self.state.is_supervising()
                && job
                    .status
                    .goal
                    .is_none_or(|id| self.state.goal(id).is_some_and(|goal| !goal.is_settled()));
            let due = self.state.job_deadline(job).is_some_and(|at| at <= self.now);
            let job = &mut self.state.jobs[index];
            job.watched &= wanted;
            if !due || !wanted {
                continue;
            }
            if job.status.deadline <= self.now {
                job.status.state = JobState::Overdue;
                let text = prompts::job_overdue(&job.status, &job.tail);
                self.tell_owner(index, "is past its timeout", text);
            } else {
                job.stall_told = true;
                let quiet = self.now.duration_since(job.last_output);
                let text = prompts::job_stalled(&job.status, quiet, &job.tail);
                let what = if job.status.unknown.is_some() {
                    "has been out of sight"
                } else {
                    "has written nothing"
                };
                self.tell_owner(index, &format!("{what} for {}", text::span(quiet)), text);
            }
        }
    }

    pub(super) fn user_cancels_job(&mut self, id: JobId) -> Answer {
        let index = self.live_job(id).ok_or_else(|| {
            Problem::bad_input(format!("{id} is not a running job")).next("see `vigil job list`")
        })?;
        self.cancel_job(index, "the user", true);
        Ok(format!("{id} is cancelled."))
    }

    fn cancel_job(&mut self, index: usize, who: &str, tell_owner: bool) {
        let status = &mut self.state.jobs[index].status;
        (status.state, status.ending) = (JobState::Cancelled, Some(format!("was cancelled by {who}")));
        let (id, goal) = (status.id, status.goal);
        self.log("job", goal, format!("{id} was cancelled by {who}"));
        self.emit(Effect::CancelJob { id });
        if tell_owner {
            let job = &self.state.jobs[index];
            self.wake_owner(index, prompts::job_ended(&job.status, &job.tail));
        }
    }

    fn tell_owner(&mut self, index: usize, what: &str, text: Prompt) {
        let JobStatus { id, goal, .. } = self.state.jobs[index].status;
        self.log("job", goal, format!("{id} {what}"));
        self.wake_owner(index, text);
    }

    /// A goal's job belongs to whichever worker has the goal now.
    fn wake_owner(&mut self, index: usize, text: Prompt) {
        let job = &self.state.jobs[index];
        match job.status.goal.map(|id| self.state.goal(id)) {
            _ if !job.watched => {}
            None => self.add_news(News::Told { text }),
            Some(Some(Goal { worker: Some(worker), phase, .. })) => {
                self.tell(
                    *worker,
                    if *phase == Phase::Working { MailKind::Wake } else { MailKind::Quiet },
                    text,
                );
            }
            Some(_) => {}
        }
    }
}
