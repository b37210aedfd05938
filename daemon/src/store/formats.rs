//! What each release stored still opens whole. A folder in `tests/formats` is never edited.

use std::{collections::BTreeSet, fs};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use vigil_protocol::{
    files,
    intercom::Mailbox,
    message::{ToDaemon, ToHost},
    status::Report,
};

use super::*;
use crate::{config::Layer, shell::plan_file::Loaded};

const FORMATS: [u8; 2] = [1, 2];

fn sample(format: u8, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/formats/{format}/{name}"))
}

fn samples(format: u8, name: &str) -> Vec<Value> {
    files::read_json(&sample(format, name)).unwrap()
}

/// Later versions may add fields, and may drop none.
#[track_caller]
fn assert_whole(read: &Value, stored: &Value) {
    match (read, stored) {
        (_, Value::Object(fields)) => {
            fields.iter().for_each(|(name, field)| assert_whole(&read[name], field))
        }
        (Value::Array(read), Value::Array(stored)) if read.len() == stored.len() => {
            read.iter().zip(stored).for_each(|(read, stored)| assert_whole(read, stored))
        }
        _ => assert_eq!(read, stored),
    }
}

/// A state folder with the database of this format in it.
fn database_of(format: u8) -> (tempfile::TempDir, StateDir, Connection) {
    let scratch = tempfile::tempdir().unwrap();
    let dir = StateDir::new(scratch.path().into());
    let db = Connection::open(database(&dir)).unwrap();
    db.execute_batch(&fs::read_to_string(sample(format, "vigil.sql")).unwrap()).unwrap();
    (scratch, dir, db)
}

/// Its reports, the rows of its state, its effects and its log.
fn contents(db: &Connection) -> [Value; 4] {
    [
        "SELECT json_group_array(json(json)) FROM reports",
        "SELECT json_group_object(key, json(json)) FROM state",
        "SELECT json_group_array(json(json)) FROM effects",
        "SELECT json_group_array(json_object('seq', seq, 'at', at, 'goal', goal, 'text', text)) FROM log",
    ]
    .map(|sql| serde_json::from_str(&db.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap()).unwrap())
}

fn rows_of(mut state: State) -> Value {
    let rows = rows::differing(&State::default(), &mut state).unwrap();
    rows.into_iter()
        .map(|(key, json)| (key, serde_json::from_str::<Value>(&json.unwrap()).unwrap()))
        .collect()
}

/// Every text and number in it, wherever that stands.
fn leaves(value: &Value) -> BTreeSet<String> {
    match value {
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::String(text) => [text.clone()].into(),
        Value::Number(number) => [number.to_string()].into(),
        Value::Null | Value::Bool(_) => BTreeSet::new(),
    }
}

#[test]
fn a_database_of_format_1_is_migrated_whole_and_a_copy_is_kept() {
    let (scratch, dir, db) = database_of(1);
    let before @ [reports, rows, _, log] = &contents(&db);
    let peeked = Store::peek(&dir).unwrap().unwrap().load().unwrap();
    assert_eq!(&contents(&db), before);

    let store = Store::open(&dir).unwrap();
    let state = store.load().unwrap();
    assert_eq!(state, peeked);
    let states =
        Vec::from_iter(state.goals.iter().map(|goal| format!("{} {}", goal.state(), goal.attempts.len())));
    assert_eq!(states, ["done 1", "parked 1", "claimed 1", "open 0", "cancelled 1"]);
    // Only some names of stages have gone.
    let lost = &leaves(rows) - &leaves(&rows_of(state));
    assert_eq!(Vec::from_iter(lost), ["cancelled", "checking", "done", "known", "open", "parked", "stuck"]);
    assert_whole(&json!(store.log(0, 0).unwrap()), log);
    assert_whole(&json!(store.earlier_reports().unwrap()), reports);
    let earlier = crate::render::Renderer::here()
        .report(&store.earlier_reports().unwrap()[0], crate::render::Detail::Short);
    assert!(earlier.contains("checked, signed, reviewed; `") && !earlier.contains("no command"), "{earlier}");
    assert!(!store.timeline(2, Timestamp::MAX).unwrap().is_empty());
    assert_eq!(&contents(&Connection::open(scratch.path().join("vigil.format-1.db")).unwrap()), before);
}

#[test]
fn a_migration_that_stops_at_any_write_leaves_format_1_and_succeeds_the_next_time() {
    let (_scratch, dir, db) = database_of(1);
    let (before, expected) = (contents(&db), migration::read(&db).unwrap().0);
    db.execute_batch("CREATE TABLE writes (count); INSERT INTO writes VALUES (0)").unwrap();
    for (table, act) in
        [("state", "INSERT"), ("state", "DELETE"), ("effects", "INSERT"), ("effects", "DELETE")]
    {
        db.execute_batch(&format!(
            "CREATE TRIGGER stop_{table}_{act} AFTER {act} ON {table} BEGIN
                UPDATE writes SET count = count - 1;
                SELECT RAISE(FAIL, 'stopped') FROM writes WHERE count < 0;
            END"
        ))
        .unwrap();
    }
    let opened = (0..).find_map(|writes| {
        assert_eq!((version(&db).unwrap(), &contents(&db)), (1, &before));
        db.execute("UPDATE writes SET count = ?", [writes]).unwrap();
        Store::open(&dir).ok().zip(Some(writes))
    });
    let (store, writes) = opened.unwrap();
    assert!(writes > 10);
    assert_eq!(store.load().unwrap(), expected);
}

#[test]
fn a_database_of_format_2() {
    let (_scratch, dir, db) = database_of(2);
    let ([reports, rows, effects, log], store) = (contents(&db), Store::open(&dir).unwrap());
    assert_whole(&rows_of(store.load().unwrap()), &rows);
    assert_whole(&store.pending().unwrap().iter().map(|pending| json!(pending.effect)).collect(), &effects);
    assert_whole(&json!(store.log(0, 0).unwrap()), &log);
    assert_whole(&json!(store.earlier_reports().unwrap()), &reports);
}

/// One database holds few of the stages that a goal or an agent can be in. These rows, from simulated nights, hold the rest.
#[test]
fn the_rows_effects_and_reports_that_a_database_of_format_2_may_hold() {
    for stored in samples(2, "rows.json") {
        let rows = stored.as_object().unwrap().iter().map(|(key, row)| (key.clone(), row.to_string()));
        assert_whole(&rows_of(rows::assemble(rows.collect()).unwrap()), &stored);
    }
    for stored in samples(2, "effects.json") {
        assert_whole(&json!(Effect::deserialize(&stored).unwrap()), &stored);
    }
    for stored in samples(2, "reports.json") {
        assert_whole(&json!(Report::deserialize(&stored).unwrap()), &stored);
    }
}

#[test]
fn the_mail() {
    fn check<B: Serialize + DeserializeOwned>(stored: Vec<Value>) {
        let dir = tempfile::tempdir().unwrap();
        let mailbox = Mailbox::<B>::open(dir.path().into()).unwrap();

        for message in &stored {
            files::write_json(
                &dir.path().join(format!("new/{}.json", message["id"].as_str().unwrap())),
                message,
            )
            .unwrap();
        }
        assert_whole(&json!(Vec::from_iter(mailbox.queued().unwrap().map(Result::unwrap))), &json!(stored));
    }
    for format in FORMATS {
        check::<ToDaemon>(samples(format, "mail-to-daemon.json"));
        check::<ToHost>(samples(format, "mail-to-hosts.json"));
    }
}

#[test]
fn the_effects_that_a_database_of_format_1_may_hold() {
    let rest = json!({ "counters": { "night": 1 }, "night": { "tip": "ad6494c" } });
    let stored = samples(1, "effects.json");
    let kept = Vec::from_iter(stored.iter().filter_map(|old| Some((old, migration::effect(old, &rest)?))));
    assert!(kept.len() > stored.len() / 2);
    for (old, new) in kept {
        let read = json!(serde_json::from_value::<Effect>(new).unwrap());
        assert!(leaves(old).is_subset(&leaves(&read)), "{old}");
    }
}

#[test]
fn the_config() {
    for file in FORMATS.map(|format| sample(format, "config.toml")) {
        let stored = toml::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
        assert_whole(&json!(Layer::read(&file).unwrap().settings()), &stored);
    }
}

#[test]
fn the_plan() {
    for format in FORMATS {
        let plan = Loaded::read(&sample(format, "plan.md")).unwrap().plan;
        assert_eq!(plan.requirements(), fs::read_to_string(sample(format, "requirements.txt")).unwrap());
        assert!(plan.warnings.is_empty());
    }
}
