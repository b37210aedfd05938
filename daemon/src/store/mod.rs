//! The database. A step's new state, its log lines, its report and its effects go in as one transaction.

#[cfg(test)]
mod formats;
mod log;
mod migration;
mod reports;
mod rows;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, params};

use vigil_protocol::{places::StateDir, text};

use crate::core::{Effect, Outcome, Shift, State};

const VERSION: i32 = 2;

/// The log and the timeline each keep this many of their latest rows, and a line of the log this many bytes.
const MOST_ROWS: i64 = 200_000;
const LINE_BYTES: usize = 8000;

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
    CREATE TABLE reports (night INTEGER PRIMARY KEY, json TEXT NOT NULL) STRICT;
    PRAGMA user_version = 2;
    COMMIT;
";

/// An effect that is committed and has not finished.
#[derive(Debug, Clone)]
pub(crate) struct Pending {
    pub id: i64,
    pub effect: Effect,
}

/// What goes into one transaction, beside the state.
#[derive(Default)]
pub(crate) struct Changes {
    /// Each with its night's number, and its time.
    pub steps: Vec<(u32, Timestamp, Outcome)>,
    /// The effects whose results were among them, or that have none.
    pub finished: Vec<i64>,
}

pub(crate) struct Store {
    db: Connection,
    path: PathBuf,
}

impl Store {
    /// Opens the database for the daemon, and creates it if there is none.
    pub(crate) fn open(state: &StateDir) -> anyhow::Result<Self> {
        let path = database(state);
        let open = || {
            let db = Connection::open(&path)?;
            let found = version(&db)?;
            db.pragma_update(None, "journal_mode", "WAL")?;
            db.pragma_update(None, "synchronous", "FULL")?;
            if found == 0 {
                db.execute_batch(SCHEMA)?;
            }
            let verdict: String = db.pragma_query_value(None, "quick_check", |row| row.get(0))?;
            anyhow::ensure!(verdict == "ok", "{verdict}");
            if found == 1 {
                migrate(&db, &path)?;
            }
            Ok(db)
        };
        let db = open().map_err(|error| unreadable(&path, error))?;
        Ok(Self { db, path })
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
        Ok(db.map(|db| Self { db, path }))
    }

    /// Whether an earlier release wrote it, and no daemon of this one has opened it yet.
    pub(crate) fn is_outdated(&self) -> bool {
        version(&self.db).is_ok_and(|found| found < VERSION)
    }

    pub(crate) fn load(&self) -> anyhow::Result<State> {
        let load = || {
            // A daemon may migrate it between two reads.
            let _one_view = self.db.unchecked_transaction()?;
            if self.is_outdated() {
                return Ok(migration::read(&self.db)?.0);
            }
            let mut query = self.db.prepare("SELECT key, json FROM state")?;
            rows::assemble(
                query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?,
            )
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

    /// `before` is the state that is on disk. Returns the effects that are now pending.
    pub(crate) fn commit(
        &mut self,
        before: &State,
        state: Option<&mut State>,
        changes: &Changes,
    ) -> anyhow::Result<Vec<Pending>> {
        let rows = state.map(|state| rows::differing(before, state)).transpose()?.unwrap_or_default();
        let write = || -> anyhow::Result<_> {
            let (tx, mut pending) = (self.db.unchecked_transaction()?, Vec::new());
            let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| tx.prepare_cached(sql)?.execute(values);
            for (key, json) in &rows {
                match json {
                    Some(json) => run("REPLACE INTO state VALUES (?, ?)", params![key, json])?,
                    None => run("DELETE FROM state WHERE key = ?", params![key])?,
                };
            }
            for id in &changes.finished {
                run("DELETE FROM effects WHERE id = ?", params![id])?;
            }
            for (night, at, outcome) in &changes.steps {
                for note in &outcome.log {
                    let text = text::head(&note.text, LINE_BYTES).into_owned();
                    let row = params![
                        night,
                        at.to_string(),
                        note.kind.to_string(),
                        note.goal.map(String::from),
                        text,
                        note.yours
                    ];
                    run(
                        "INSERT INTO log (night, at, kind, goal, text, yours) VALUES (?, ?, ?, ?, ?, ?)",
                        row,
                    )?;
                    run("DELETE FROM log WHERE seq = ?", params![tx.last_insert_rowid() - MOST_ROWS])?;
                }
                for Shift { agent, doing, on } in &outcome.shifts {
                    run(
                        "INSERT INTO shifts VALUES (?, ?, ?)",
                        params![night, at.to_string(), serde_json::to_string(&(agent, doing, on))?],
                    )?;
                    run("DELETE FROM shifts WHERE rowid = ?", params![tx.last_insert_rowid() - MOST_ROWS])?;
                }
                if let Some(report) = outcome.replaced.clone() {
                    let report = self.complete(*report)?;
                    run(
                        "INSERT INTO reports VALUES (?, ?)",
                        params![report.number, serde_json::to_string(&report)?],
                    )?;
                }
                for effect in &outcome.effects {
                    run("INSERT INTO effects (json) VALUES (?)", params![serde_json::to_string(effect)?])?;
                    pending.push(Pending { id: tx.last_insert_rowid(), effect: effect.clone() });
                }
            }
            tx.commit()?;
            Ok(pending)
        };
        write().map_err(|error| anyhow::anyhow!("cannot write to {}: {error}", self.path.display()))
    }
}

/// Keeps a copy, then rewrites the state and the effects in one transaction. A kill leaves one format or the other.
fn migrate(db: &Connection, path: &Path) -> anyhow::Result<()> {
    let (copy, partial) = (path.with_extension("format-1.db"), path.with_extension("format-1.partial"));
    // SQLite copies only to a file that is missing or empty.
    std::fs::write(&partial, "")?;
    db.execute("VACUUM INTO ?", [partial.to_string_lossy()])?;
    std::fs::File::open(&partial)?.sync_all()?;
    std::fs::rename(partial, copy)?;

    let tx = db.unchecked_transaction()?;
    let (mut state, effects) = migration::read(&tx)?;
    tx.execute_batch("DELETE FROM state; DELETE FROM effects; PRAGMA user_version = 2")?;
    for (key, json) in rows::differing(&State::default(), &mut state)? {
        tx.execute("INSERT INTO state VALUES (?, ?)", params![key, json])?;
    }
    for effect in effects {
        tx.execute("INSERT INTO effects (json) VALUES (?)", [serde_json::to_string(&effect)?])?;
    }
    Ok(tx.commit()?)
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
    use vigil_protocol::status::LogKind;

    fn state_dir() -> (tempfile::TempDir, StateDir) {
        let dir = tempfile::tempdir().unwrap();
        let state = StateDir::new(dir.path().into());
        (dir, state)
    }

    #[test]
    fn a_step_survives_a_restart_and_its_effect_does_until_it_has_finished() {
        let (_dir, dir) = state_dir();
        let mut state = State { unlanded: Some("vigil/night".into()), ..State::default() };
        let note = Note { kind: LogKind::Plan, goal: None, text: "hello".into(), yours: false };
        let outcome = Outcome {
            effects: vec![Effect::Offer { call: None, solo: false }],
            log: vec![note],
            ..Outcome::default()
        };
        let changes = Changes { steps: vec![(0, Timestamp::UNIX_EPOCH, outcome)], finished: Vec::new() };
        Store::open(&dir).unwrap().commit(&State::default(), Some(&mut state), &changes).unwrap();

        let mut store = Store::open(&dir).unwrap();
        assert_eq!(store.load().unwrap(), state);
        assert_eq!(store.log(0, 0).unwrap()[0].text, "hello");
        let pending = store.pending().unwrap();
        assert_eq!(pending[0].effect, changes.steps[0].2.effects[0]);

        store.commit(&state, None, &Changes { finished: vec![pending[0].id], ..Changes::default() }).unwrap();
        assert!(Store::open(&dir).unwrap().pending().unwrap().is_empty());
    }

    #[test]
    fn the_log_keeps_its_latest_lines_and_the_start_of_each() {
        let (_dir, dir) = state_dir();
        let note = |text: String| Note { kind: LogKind::Plan, goal: None, text, yours: false };
        let log = (0..MOST_ROWS).map(|_| note(String::new())).chain([note("long ".repeat(50_000))]).collect();
        let changes = Changes {
            steps: vec![(0, Timestamp::UNIX_EPOCH, Outcome { log, ..Outcome::default() })],
            finished: Vec::new(),
        };
        let mut store = Store::open(&dir).unwrap();
        store.commit(&State::default(), None, &changes).unwrap();
        assert_eq!(store.db.query_row("SELECT min(seq) FROM log", [], |row| row.get(0)), Ok(2));
        assert_eq!(store.log(0, MOST_ROWS).unwrap()[0].text.len(), LINE_BYTES);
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
