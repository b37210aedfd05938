//! Asking engines how their jobs stand: at most once in `limits.poll` for each, and for all its jobs at once.

use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{Standing, Ticket};
use crate::shell::Daemon;

/// Each engine has its own lock, so one that hangs holds up no other.
#[derive(Default)]
pub(in crate::shell) struct Polls(Mutex<BTreeMap<String, Arc<Mutex<Batch>>>>);

#[derive(Default)]
struct Batch {
    tickets: BTreeSet<Ticket>,
    asked: Option<Instant>,
    answers: BTreeMap<Ticket, Standing>,
}

impl Daemon {
    /// Hands `each` the job's latest standing about once a second, until it breaks. That costs the engine nothing.
    pub(in crate::shell) fn follow_ticket<T>(
        &self,
        ticket: &Ticket,
        mut each: impl FnMut(Option<Standing>) -> ControlFlow<T>,
    ) -> T {
        let batch = Arc::clone(self.polls.0.lock().entry(ticket.engine.clone()).or_default());
        batch.lock().tickets.insert(ticket.clone());
        loop {
            let pace = self.state().settings().limits.poll.0.unsigned_abs();
            thread::sleep((pace / 4).min(Duration::from_secs(1)));
            let mut batch = batch.lock();
            if batch.asked.is_none_or(|at| at.elapsed() >= pace) {
                batch.answers = self.poll(&ticket.engine, &Vec::from_iter(batch.tickets.iter().cloned()));
                batch.asked = Some(Instant::now());
            }
            if let ControlFlow::Break(result) = each(batch.answers.get(ticket).cloned()) {
                batch.tickets.remove(ticket);
                return result;
            }
        }
    }

    fn poll(&self, engine: &str, tickets: &[Ticket]) -> BTreeMap<Ticket, Standing> {
        let found = self.engine(engine).and_then(|engine| engine.look(tickets));
        let standing = |ticket: &Ticket| {
            let unknown = |cause| ticket.exit().map_or(Standing::CouldNotTell(cause), Standing::Ended);
            match found.as_ref().map(|found| found.get(&ticket.name)) {
                Ok(Some((_, standing))) => standing.clone(),
                Ok(None) => unknown(format!("{engine} does not know the job {}", ticket.id)),
                // The engine may have queued it again, and then the exit file is of its first try.
                Err(error) => Standing::CouldNotTell(format!("{error:#}")),
            }
        };
        tickets.iter().map(|ticket| (ticket.clone(), standing(ticket))).collect()
    }
}
