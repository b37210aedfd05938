//! What becomes of a job that runs: its news, its deadlines, and the resources that it keeps from others.

use vigil_protocol::{news::JobEvent, status::JobStatus};

use super::DEFAULT_TIMEOUT;
use crate::core::{night::Holder, prelude::*};

impl State {
    /// Each job that alone keeps a goal waiting, or with `None` a build of the result.
    pub(in crate::core) fn jobs_in_the_way(&self) -> Vec<(Option<GoalId>, &str, &Job)> {
        if !self.is_supervising() || !self.jobs.iter().any(Job::is_live) {
            return Vec::new();
        }
        let building = self.wants_build() && !self.result.is_busy();
        let wants = |goal: &&Goal| match goal.stage() {
            _ if goal.is_parked() || self.rival_ahead(goal).is_some() => false,
            None => goal.is_open() && self.blocker(goal).is_none(),
            Some(Stage::Merged) => building,
            Some(stage) => matches!(stage, Stage::Claimed | Stage::Measuring) || goal.hold.is_some(),
        };
        let held = |goal: &'_ Goal| match self.holder(self.goal(goal.id)?)? {
            (_, Holder::Job(job)) if goal.is_done() && self.is_asked(Why::Held(job.status.id)) => None,
            (resource, Holder::Job(job)) => Some(((!goal.is_done()).then_some(goal.id), resource, job)),
            _ => None,
        };
        self.goals.iter().filter(wants).filter_map(held).collect()
    }
}

pub(crate) fn news(step: &mut Step, id: JobId, news: JobNews) {
    let is_it =
        |job: &Job| job.status.id == id && (job.is_live() || matches!(news, JobNews::NotCancelled { .. }));
    let Some(index) = step.state.jobs.iter().position(is_it) else { return };
    let job = &mut step.state.jobs[index];
    let goal = job.status.goal;
    match news {
        JobNews::Queued | JobNews::Running => job.seen(news == JobNews::Running, step.now),
        JobNews::Output { tail } => (job.tail, job.last_output) = (tail, step.now),
        JobNews::CouldNotTell { cause } => {
            if job.status.unknown.replace(cause.clone()).is_none() {
                job.last_output = step.now;
                log!(step, Job, goal, "vigil cannot tell how {id} stands: {cause}");
            }
        }
        JobNews::Drifted { .. } if !job.status.changed.is_empty() => {}
        JobNews::Drifted { files } => {
            let words =
                format!("{id} began with other code than it was submitted with: {}", text::list(&files, 300));
            job.status.changed = files;
            user::alert(step, LogKind::Drift, goal, words);
        }
        // It may still cost money, so it is watched again.
        JobNews::NotCancelled { cause } => {
            job.overdue();
            let words = format!("{id} could not be cancelled, and may still run: {cause}");
            user::alert(step, LogKind::Uncancelled, goal, words);
        }
        JobNews::Ended { exit_code, ending, tail } => {
            job.tail = tail;
            job.end(ending.clone(), exit_code);
            log!(step, Job, goal, "{id} {ending}");
            wake_owner(step, index, JobEvent::Ended);
        }
    }
}

pub(crate) fn watch(step: &mut Step) {
    for index in 0..step.state.jobs.len() {
        let (state, JobStatus { id, goal, deadline, .. }) = (&*step.state, &step.state.jobs[index].status);
        let wanted = state.is_supervising()
            && goal.is_none_or(|id| state.goal(id).is_some_and(|goal| !goal.is_settled()));
        let (id, goal, is_overdue, is_due) =
            (*id, *goal, *deadline <= step.now, step.is_past(state.job_deadline(&state.jobs[index])));
        let job = &mut step.state.jobs[index];
        job.watched &= wanted;
        if !is_due || !wanted {
            continue;
        }
        let quiet = step.now.duration_since(job.last_output);
        let (event, what) = if is_overdue {
            job.overdue();
            (JobEvent::Overdue, "is past its timeout".into())
        } else {
            job.stall_told = true;
            let what =
                if job.status.unknown.is_some() { "has been out of sight" } else { "has written nothing" };
            (JobEvent::Quiet(quiet), format!("{what} for {}", text::span(quiet)))
        };
        log!(step, Job, goal, "{id} {what}");
        wake_owner(step, index, event);
    }
}

/// A goal's job belongs to whichever worker has the goal now.
pub(super) fn wake_owner(step: &mut Step, index: usize, event: JobEvent) {
    let job = &step.state.jobs[index];
    let owner = job.status.goal.map_or(Some(Supervisor), |id| step.state.goal(id)?.worker());
    if let Some(owner) = owner.filter(|_| job.watched) {
        let news = News::Job { job: Box::new(job.status.clone()), event, tail: job.tail.clone() };
        agent::pass_on(step, owner, "vigil", step.state.mail_kind_for(owner), news);
    }
}

/// A job that has outlived its goal's turn may be a server, or a training run. Only somebody else can say.
pub(crate) fn watch_holders(step: &mut Step) {
    let live = Vec::from_iter(step.state.jobs.iter().filter(|job| job.is_live()).map(|job| job.status.id));
    user::withdraw(step, |asked| matches!(asked.why, Why::Held(id) if !live.contains(&id)));
    let due = |state: &State, now| {
        let mut all = state.jobs_in_the_way().into_iter();
        let (goal, resource, job) = all.find(|(.., job)| !job.in_the_way || job.status.deadline <= now)?;
        Some((goal, resource.to_owned(), Box::new(job.status.clone())))
    };
    while let Some((goal, resource, job)) = due(step.state, step.now) {
        step.state.jobs.iter_mut().for_each(|known| known.in_the_way |= known.status.id == job.id);
        if job.deadline > step.now {
            step.state.supervisor.tell(News::JobInTheWay { job, resource });
            continue;
        }
        let who = goal.map_or("The last run of the checks".into(), |goal| goal.to_string());
        let holder = format!("the job {}, `{}`,", job.id, text::line(&job.command, 80));
        let words = format!(
            "{who} needs {resource}, and {holder} still has it after its timeout. What should happen?"
        );
        user::ask(step, goal, Why::Held(job.id), words, vec![Choice::Wait, Choice::CancelJob]);
    }
}

pub(crate) fn keep_waiting(step: &mut Step, id: JobId) -> String {
    let deadline = step.now + DEFAULT_TIMEOUT;
    if let Some(index) = step.state.live_job(id) {
        step.state.jobs[index].status.deadline = deadline;
    }
    user::withdraw(step, |asked| asked.why == Why::Held(id));
    format!("vigil waits for {id} until {}. `vigil job cancel {id}` ends it.", step.local_time(deadline))
}
