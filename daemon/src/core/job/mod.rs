//! Jobs: long commands that vigil watches, so that no model has to.
//!
//! It owns each job's state, and promises that its owner is woken once when it ends, stalls or runs out of time.

mod calls;
mod watching;

use vigil_protocol::{
    process::ProcessId,
    status::{JobState, JobStatus},
};

pub(super) use self::{
    calls::{started, tool, user_cancels},
    watching::{keep_waiting, news, watch, watch_holders},
};
use super::prelude::*;

const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_hours(12);

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub status: JobStatus,
    pub folder: PathBuf,
    pub process: Option<ProcessId>,
    /// The call that started it, until that is answered.
    call: Option<CallId>,
    /// Whether anybody still wants to hear of it.
    watched: bool,
    /// Whether it is past its engine's queue.
    pub begun: bool,
    last_output: Timestamp,
    stall_told: bool,
    /// The supervisor has been told that it holds what another goal needs.
    in_the_way: bool,
    pub tail: String,
}

/// Every change of a job's state. `docs/architecture.md` has the diagram.
impl Job {
    fn await_until(&mut self, deadline: Timestamp) {
        let state = if self.begun { JobState::Running } else { JobState::Queued };
        (self.status.state, self.status.deadline) = (state, deadline);
    }

    fn seen(&mut self, begun: bool, now: Timestamp) {
        (self.begun, self.last_output, self.status.unknown) = (begun, now, None);
        if self.status.state != JobState::Overdue {
            self.await_until(self.status.deadline);
        }
    }

    /// It is past its deadline, or could not be cancelled.
    fn overdue(&mut self) {
        (self.status.state, self.status.ending) = (JobState::Overdue, None);
    }

    fn end(&mut self, ending: String, exit_code: Option<i32>) {
        let status = &mut self.status;
        (status.state, status.ending, status.exit_code, status.unknown) =
            (JobState::Ended, Some(ending), exit_code, None);
    }

    fn cancel(&mut self, who: &str) {
        (self.status.state, self.status.ending) =
            (JobState::Cancelled, Some(format!("was cancelled by {who}")));
    }
}

impl Job {
    pub(crate) fn is_live(&self) -> bool {
        self.status.is_live()
    }

    fn is_awaited(&self) -> bool {
        matches!(self.status.state, JobState::Queued | JobState::Running) && self.watched
    }

    pub(super) fn move_to(&mut self, goal: impl Fn(GoalId) -> GoalId) {
        self.status.goal = self.status.goal.map(goal);
    }

    /// It goes on running, for nobody.
    pub(super) fn forget_night(&mut self) {
        (self.watched, self.status.goal) = (false, None);
    }

    pub(super) fn rewind(&mut self, rewind: clock::Rewind) {
        rewind(&mut self.last_output);
    }
}

impl State {
    fn live_job(&self, id: JobId) -> Option<usize> {
        self.jobs.iter().position(|job| job.status.id == id && job.is_live())
    }

    /// A running job that is reason enough for this agent to be idle.
    pub(super) fn awaited_job(&self, name: AgentName) -> Option<&Job> {
        let goal = if name == Supervisor { None } else { Some(self.work_of(name)?.id) };
        let awaited = self.jobs.iter().filter(|job| job.is_awaited() && job.status.goal == goal);
        awaited.min_by_key(|job| self.job_deadline(job))
    }

    pub(super) fn job_deadline(&self, job: &Job) -> Option<Timestamp> {
        // A job in a queue has nothing to say yet.
        let should_speak = job.status.state == JobState::Running || job.status.unknown.is_some();
        let stall = job.status.log.as_ref().filter(|_| should_speak && !job.stall_told);
        let stall = stall.map(|_| self.after(job.last_output, self.settings().limits.silence.0));
        job.is_awaited().then(|| stall.map_or(job.status.deadline, |at| at.min(job.status.deadline)))
    }

    pub(crate) fn job_statuses(&self, pick: impl Fn(&Job) -> bool) -> Vec<JobStatus> {
        self.jobs.iter().filter(|job| pick(job)).map(|job| job.status.clone()).collect()
    }
}
