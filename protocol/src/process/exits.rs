//! Hearing that a process has ended, without looking for it again and again.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use super::{ProcessId, platform};

pub struct Exits {
    ring: Arc<dyn Fn() + Send + Sync>,
    watched: HashMap<ProcessId, Arc<AtomicBool>>,
}

impl Exits {
    /// `ring` is called when a process that was asked about ends.
    pub fn new(ring: impl Fn() + Send + Sync + 'static) -> Self {
        Self { ring: Arc::new(ring), watched: HashMap::new() }
    }

    /// Which of these have ended. Any that was asked about before, and is not now, is forgotten.
    pub fn ended<'a>(&mut self, processes: impl Iterator<Item = &'a ProcessId>) -> Vec<ProcessId> {
        let (mut known, mut ended) = (std::mem::take(&mut self.watched), Vec::new());
        for process in processes.collect::<HashSet<_>>() {
            let (process, over) =
                known.remove_entry(process).unwrap_or_else(|| (process.clone(), self.watch(process.clone())));
            ended.extend(over.load(Ordering::Acquire).then(|| process.clone()));
            self.watched.insert(process, over);
        }
        ended
    }

    fn watch(&self, process: ProcessId) -> Arc<AtomicBool> {
        let (over, ring) = (Arc::new(AtomicBool::new(!process.is_alive())), Arc::clone(&self.ring));
        let flag = Arc::clone(&over);
        thread::spawn(move || {
            platform::await_exit(&process);
            flag.store(true, Ordering::Release);
            ring();
        });
        over
    }
}
