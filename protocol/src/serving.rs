//! Heartbeats: whether anybody is reading a mailbox. The file names its writer, and its time is the last beat.

use std::fs::File;
use std::{fmt, io, path::Path};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{files, process::ProcessId};

const REFRESH: SignedDuration = SignedDuration::from_secs(10);
const STALE: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    v: u32,
    process: ProcessId,
}

/// What a heartbeat file says about its writer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Serving {
    /// There is no readable record.
    Absent,
    /// The writer has ended.
    Dead,
    /// The writer exists, but has stopped refreshing.
    Stale,
    Alive,
}

impl Serving {
    pub fn read(path: &Path, now: Timestamp) -> Self {
        match files::read_json::<Record>(path) {
            Err(_) => Self::Absent,
            Ok(record) if !record.process.is_alive() => Self::Dead,
            Ok(_) if last_beat(path).is_none_or(|at| now.duration_since(at) > STALE) => Self::Stale,
            Ok(_) => Self::Alive,
        }
    }
}

fn last_beat(path: &Path) -> Option<Timestamp> {
    path.metadata().and_then(|meta| meta.modified()).ok()?.try_into().ok()
}

/// The process that writes this heartbeat, if it is running.
pub fn writer(path: &Path) -> Option<ProcessId> {
    files::read_json::<Record>(path).ok().map(|record| record.process).filter(ProcessId::is_alive)
}

impl fmt::Display for Serving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Absent => "absent",
            Self::Dead => "dead",
            Self::Stale => "stale",
            Self::Alive => "alive",
        })
    }
}

/// The writing side. Call [`Heartbeat::beat`] from the loop that reads the mailbox, so that a
/// wedged loop goes stale.
#[derive(Debug, Default)]
pub struct Heartbeat {
    last: Option<Timestamp>,
    /// Whether the file has come to name this process.
    signed: bool,
}

impl Heartbeat {
    /// Refreshes the record if that is due.
    pub fn beat(&mut self, path: &Path, now: Timestamp) -> io::Result<()> {
        if self.last.is_some_and(|last| now.duration_since(last).abs() < REFRESH) {
            return Ok(());
        }
        self.last = Some(now);
        if !self.signed || !path.exists() {
            files::write_json(path, &Record { v: 1, process: ProcessId::current()? })?;
            self.signed = true;
        }
        File::open(path)?.set_modified(now.try_into().map_err(io::Error::other)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heartbeat_reads_as_absent_alive_stale_or_dead() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("daemon.json");
        let start = Timestamp::UNIX_EPOCH;
        assert_eq!(Serving::read(&path, start), Serving::Absent);

        Heartbeat::default().beat(&path, start).unwrap();
        assert_eq!(Serving::read(&path, start + STALE), Serving::Alive);
        assert_eq!(Serving::read(&path, start + STALE + REFRESH), Serving::Stale);

        let mut reused_pid = ProcessId::current().unwrap();
        reused_pid.started.push('1');
        files::write_json(&path, &Record { v: 1, process: reused_pid }).unwrap();
        assert_eq!(Serving::read(&path, start), Serving::Dead);
    }
}
