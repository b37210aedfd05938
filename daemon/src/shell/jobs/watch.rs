//! Telling the core what becomes of each job: its output, its place in a queue, and its end.

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use vigil_protocol::{JobId, files, process};

use crate::core::{Event, JobNews, State};
use crate::shell::{
    Daemon, command,
    engines::{Standing, Ticket},
};

use super::runner::Exit;

const TAIL_BYTES: u64 = 3000;

/// Compares the jobs in the state with their processes and their logs.
#[derive(Default)]
pub(in crate::shell) struct JobWatch {
    /// The length of each log when it was last reported, and when that was.
    reported: BTreeMap<JobId, (u64, Instant)>,
    /// The thread that follows each job on an engine.
    followers: BTreeMap<JobId, thread::JoinHandle<()>>,
}

impl JobWatch {
    /// Often enough that a log which is growing is never taken for stalled. `None` if there is none to watch.
    pub(in crate::shell) fn pace(state: &State) -> Option<Duration> {
        state
            .jobs
            .iter()
            .any(|job| job.is_live())
            .then(|| (state.settings().limits.silence.0.unsigned_abs() / 10).min(Duration::from_secs(5)))
    }

    pub(in crate::shell) fn news(&mut self, daemon: &Arc<Daemon>, state: &State) -> Vec<Event> {
        let dir = &daemon.project.state;
        self.followers.retain(|_, follower| !follower.is_finished());
        let Some(pace) = Self::pace(state) else { return Vec::new() };
        let mut events = Vec::new();
        for job in state.jobs.iter().filter(|job| job.is_live()) {
            let (id, log) = (job.status.id, job.status.log.as_deref());
            let tail = || log.map(|log| command::tail(log, TAIL_BYTES)).unwrap_or_default();
            if job.status.ticket.is_some() {
                let daemon = Arc::clone(daemon);
                self.followers.entry(id).or_insert_with(|| thread::spawn(move || daemon.report_on(id)));
            }
            if job.process.as_ref().is_some_and(|process| !process.is_alive()) {
                // If the runner was killed, its command may still be there.
                process::end(|| process::family(&dir.marker(id)));
                let unknown =
                    |_| Exit { code: None, ending: "has ended, with an unknown exit status".into() };
                let Exit { code, ending } =
                    files::read_json(&dir.job_dir(id).join("exit.json")).unwrap_or_else(unknown);
                events
                    .push(Event::Job { id, news: JobNews::Ended { exit_code: code, ending, tail: tail() } });
                self.reported.remove(&id);
                continue;
            }
            let length = log.and_then(|log| log.metadata().ok()).map_or(0, |meta| meta.len());
            if self
                .reported
                .get(&id)
                .map_or(length > 0, |(before, at)| *before != length && at.elapsed() >= pace)
            {
                self.reported.insert(id, (length, Instant::now()));
                events.push(Event::Job { id, news: JobNews::Output { tail: tail() } });
            }
        }
        events
    }
}

impl Daemon {
    /// Tells the core of each change in a job on an engine, for as long as the job is live.
    fn report_on(&self, id: JobId) {
        let tell = |news| drop(self.submit(Event::Job { id, news }));
        let ticket = match Ticket::read(&self.project.state.job_dir(id)) {
            Ok(ticket) => ticket,
            Err(error) => {
                return tell(JobNews::CouldNotTell { cause: format!("its record cannot be read: {error}") });
            }
        };
        self.follow_ticket(&ticket, |standing| {
            let state = self.state();
            let Some(job) = state.jobs.iter().find(|job| job.status.id == id && job.is_live()) else {
                return ControlFlow::Break(());
            };
            let (files, is_sure) = (ticket.changed(), job.status.unknown.is_none());
            if !files.is_empty() && job.status.changed.is_empty() {
                tell(JobNews::Drifted { files });
            }
            match standing {
                Some(Standing::Queued) if job.begun || !is_sure => tell(JobNews::Queued),
                Some(Standing::Running) if !job.begun || !is_sure => tell(JobNews::Running),
                Some(Standing::CouldNotTell(cause)) if is_sure => tell(JobNews::CouldNotTell { cause }),
                Some(Standing::Ended(ending)) => {
                    let exit_code = ending.code();
                    tell(JobNews::Ended {
                        exit_code,
                        ending: ending.to_string(),
                        tail: command::tail(&ticket.log(), TAIL_BYTES),
                    });
                }
                _ => {}
            }
            ControlFlow::Continue(())
        });
    }
}
