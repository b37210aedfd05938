//! The database. A step's new state, its log lines and its effects go in as one transaction.

use std::path::{Path, PathBuf};

use anyhow::bail;
use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, params};
use serde::Deserialize;
use serde_json::{Map, Value};
use vigil_protocol::{
    places::StateDir,
    status::{Doing, LogEntry, Span},
};

use crate::core::{Effect, Outcome, Shift, State};

const VERSION: i32 = 1;

const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE state (key TEXT PRIMARY KEY, json TEXT NOT NULL) STRICT;
    CREATE TABLE effects (id INTEGER PRIMARY KEY AUTOINCREMENT, json TEXT NOT NULL) STRICT;
    CREATE TABLE log (
        seq INTEGER PRIMARY KEY, night INTEGER NOT NULL, at TEXT NOT NULL,
        kind TEXT NOT NULL, goal TEXT, text TEXT NOT NULL,
        yours INTEGER NOT NULL
    ) STRICT;
    CREATE INDEX log_by_kind ON log (night, kind);
    CREATE TABLE shifts (night INTEGER NOT NULL, at TEXT NOT NULL, json TEXT NOT NULL) STRICT;
    CREATE INDEX shifts_by_night ON shifts (night);
    PRAGMA user_version = 1;
    COMMIT;
";

/// An effect that is committed and has not finished.
#[derive(Debug, Clone)]
pub(crate) struct Pending {
    pub id: i64,
    pub effect: Effect,
}

pub(crate) struct Store {
    db: Connection,
    path: PathBuf,
    /// The state's rows as they are on disk, so that a step writes only those that it changed.
    saved: Map<String, Value>,
}

impl Store {
    /// Opens the database for the daemon, and creates it if there is none.
    pub(crate) fn open(state: &StateDir) -> anyhow::Result<Self> {
        let path = database(state);
        let open = || {
            let db = Connection::open(&path)?;
            let fresh = version(&db)? == 0;
            db.pragma_update(None, "journal_mode", "WAL")?;
            db.pragma_update(None, "synchronous", "FULL")?;
            if fresh {
                db.execute_batch(SCHEMA)?;
            }
            let verdict: String = db.pragma_query_value(None, "quick_check", |row| row.get(0))?;
            anyhow::ensure!(verdict == "ok", "{verdict}");
            Ok(db)
        };
        let db = open().map_err(|error| unreadable(&path, error))?;
        Ok(Self { db, path, saved: Map::new() })
    }

    /// Opens the database to look at it, whether or not a daemon runs. `None` if there is none.
    pub(crate) fn peek(state: &StateDir) -> anyhow::Result<Option<Self>> {
        let path = database(state);
        if !path.exists() {
            return Ok(None);
        }
        let open = || {
            let db = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            db.pragma_update(None, "query_only", true)?;
            Ok((version(&db)? > 0).then_some(db))
        };
        let db = open().map_err(|error| unreadable(&path, error))?;
        Ok(db.map(|db| Self { db, path, saved: Map::new() }))
    }

    pub(crate) fn load(&mut self) -> anyhow::Result<State> {
        let mut load = || {
            let mut query = self.db.prepare("SELECT key, json FROM state")?;
            for row in query.query_map([], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))? {
                let (key, json) = row?;
                self.saved.insert(key, serde_json::from_str(&json)?);
            }
            Ok(State::deserialize(&self.saved)?)
        };
        load().map_err(|error| unreadable(&self.path, error))
    }

    pub(crate) fn pending(&self) -> anyhow::Result<Vec<Pending>> {
        let mut query = self.db.prepare("SELECT id, json FROM effects ORDER BY id")?;
        let rows = query.query_map([], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))?;
        let pending = rows.map(|row| {
            row.map_err(Into::into)
                .and_then(|(id, json)| Ok(Pending { id, effect: serde_json::from_str(&json)? }))
        });
        pending.collect::<anyhow::Result<_>>().map_err(|error| unreadable(&self.path, error))
    }

    /// Commits a step, and with it the end of the effect whose result caused it.
    pub(crate) fn commit(
        &mut self,
        state: &State,
        now: Timestamp,
        outcome: &Outcome,
        finished: Option<i64>,
    ) -> anyhow::Result<Vec<Pending>> {
        let Value::Object(rows) = serde_json::to_value(state)? else { bail!("the state is not a map") };
        let mut write = || -> anyhow::Result<_> {
            let tx = self.db.transaction()?;
            for (key, value) in rows.iter().filter(|(key, value)| self.saved.get(*key) != Some(value)) {
                tx.execute("REPLACE INTO state VALUES (?, ?)", params![key, value.to_string()])?;
            }
            for note in &outcome.log {
                let goal = note.goal.map(String::from);
                let row =
                    params![state.counters.night, now.to_string(), note.kind, goal, note.text, note.yours];
                tx.execute(
                    "INSERT INTO log (night, at, kind, goal, text, yours) VALUES (?, ?, ?, ?, ?, ?)",
                    row,
                )?;
            }
            for Shift { agent, doing, on } in &outcome.shifts {
                let row = params![
                    state.counters.night,
                    now.to_string(),
                    serde_json::to_string(&(agent, doing, on))?
                ];
                tx.execute("INSERT INTO shifts VALUES (?, ?, ?)", row)?;
            }
            if let Some(id) = finished {
                tx.execute("DELETE FROM effects WHERE id = ?", [id])?;
            }
            let mut pending = Vec::new();
            for effect in &outcome.effects {
                tx.execute("INSERT INTO effects (json) VALUES (?)", [serde_json::to_string(effect)?])?;
                pending.push(Pending { id: tx.last_insert_rowid(), effect: effect.clone() });
            }
            tx.commit()?;
            Ok(pending)
        };
        let pending =
            write().map_err(|error| anyhow::anyhow!("cannot write to {}: {error}", self.path.display()))?;
        self.saved = rows;
        Ok(pending)
    }

    /// The log lines after `seq`, of night number `night` and any since.
    pub(crate) fn log(&self, night: u32, seq: i64) -> anyhow::Result<Vec<LogEntry>> {
        self.entries("WHERE seq > ? AND +night >= ? ORDER BY seq", params![seq, night])
    }

    /// The last `most` lines of these kinds in one night, oldest first.
    pub(crate) fn log_of(&self, night: u32, kinds: &[&str], most: u32) -> anyhow::Result<Vec<LogEntry>> {
        let picked = "WHERE night = ? AND kind IN (SELECT value FROM json_each(?)) ORDER BY seq DESC LIMIT ?";
        Ok(self
            .entries(picked, params![night, serde_json::to_string(kinds)?, most])?
            .into_iter()
            .rev()
            .collect())
    }

    fn entries(&self, picked: &str, values: &[&dyn rusqlite::ToSql]) -> anyhow::Result<Vec<LogEntry>> {
        let mut query =
            self.db.prepare_cached(&format!("SELECT seq, at, kind, goal, text, yours FROM log {picked}"))?;
        let entries = query.query_and_then(values, |row| {
            let goal = row.get::<_, Option<String>>(3)?.map(|goal| goal.parse()).transpose()?;
            Ok(LogEntry {
                seq: row.get(0)?,
                at: row.get::<_, String>(1)?.parse()?,
                kind: row.get(2)?,
                goal,
                text: row.get(4)?,
                yours: row.get(5)?,
            })
        });
        entries?.collect()
    }

    /// What each agent did in one night, up to `end`.
    pub(crate) fn timeline(&self, night: u32, end: Timestamp) -> anyhow::Result<Vec<Span>> {
        let mut query =
            self.db.prepare_cached("SELECT at, json FROM shifts WHERE night = ? ORDER BY rowid")?;
        let (mut spans, mut latest) = (Vec::<Span>::new(), std::collections::BTreeMap::new());
        for row in query.query_map([night], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?)))? {
            let (at, json) = row?;
            let (from, (agent, doing, on)) = (at.parse()?, serde_json::from_str(&json)?);
            latest.insert(agent, spans.len()).into_iter().for_each(|before| spans[before].to = from);
            spans.push(Span { agent, doing, on, from, to: end });
        }
        spans.retain(|span| span.doing != Doing::Off && span.to > span.from);
        Ok(spans)
    }
}

pub(crate) fn database(state: &StateDir) -> PathBuf {
    state.path().join("vigil.db")
}

#[derive(Debug, thiserror::Error)]
#[error("it has format {0}, from a newer vigil; upgrade this one")]
struct Newer(i32);

fn version(db: &Connection) -> anyhow::Result<i32> {
    let version = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > VERSION { Err(Newer(version).into()) } else { Ok(version) }
}

fn unreadable(path: &Path, error: anyhow::Error) -> anyhow::Error {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    let damaged = match error.downcast_ref::<rusqlite::Error>() {
        Some(error) => matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase)),
        None => !error.is::<Newer>(),
    };
    let advice = if damaged {
        ". vigil has left it as it is. Your branches, worktrees and plans do not depend on it: move it aside to start afresh"
    } else {
        ""
    };
    anyhow::anyhow!("cannot read {}: {error}{advice}", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Note;

    fn state_dir() -> (tempfile::TempDir, StateDir) {
        let dir = tempfile::tempdir().unwrap();
        let state = StateDir::new(dir.path().into());
        (dir, state)
    }

    #[test]
    fn a_step_survives_a_restart_and_its_effect_does_until_it_has_finished() {
        let (_dir, dir) = state_dir();
        let state = State { down: true, ..State::default() };
        let note = Note { kind: "plan", goal: None, text: "hello".into(), yours: false };
        let outcome = Outcome {
            effects: vec![Effect::Offer { call: None, solo: false }],
            log: vec![note],
            ..Outcome::default()
        };
        Store::open(&dir).unwrap().commit(&state, Timestamp::UNIX_EPOCH, &outcome, None).unwrap();

        let mut store = Store::open(&dir).unwrap();
        assert_eq!(store.load().unwrap(), state);
        assert_eq!(store.log(0, 0).unwrap()[0].text, "hello");
        let pending = store.pending().unwrap();
        assert_eq!(pending[0].effect, outcome.effects[0]);

        store.commit(&state, Timestamp::UNIX_EPOCH, &Outcome::default(), Some(pending[0].id)).unwrap();
        assert!(Store::open(&dir).unwrap().pending().unwrap().is_empty());
    }

    #[test]
    fn a_database_from_a_newer_vigil_is_refused() {
        let (_dir, dir) = state_dir();
        Store::open(&dir).unwrap().db.pragma_update(None, "user_version", VERSION + 1).unwrap();
        assert!(
            Store::open(&dir).err().unwrap().to_string().ends_with("from a newer vigil; upgrade this one")
        );
    }

    #[test]
    fn a_damaged_database_is_named_and_left_alone() {
        let (_dir, dir) = state_dir();
        let junk = "not a database ".repeat(100);
        std::fs::write(database(&dir), &junk).unwrap();
        assert!(Store::open(&dir).err().unwrap().to_string().contains("move it aside"));
        assert_eq!(std::fs::read_to_string(database(&dir)).unwrap(), junk);
    }
}
