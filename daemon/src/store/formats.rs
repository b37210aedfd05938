//! What each release stored still opens whole. A folder in `tests/formats` is never edited.

use std::{collections::BTreeMap, fs};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use vigil_protocol::{
    files,
    intercom::Mailbox,
    message::{ToDaemon, ToHost},
};

use super::*;
use crate::{config::Layer, shell::plan_file::Loaded};

fn format_1(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1").join(name)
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

#[test]
fn the_database() {
    let dir = tempfile::tempdir().unwrap();
    let dir = StateDir::new(dir.path().into());
    let db = Connection::open(database(&dir)).unwrap();
    db.execute_batch(&fs::read_to_string(format_1("vigil.sql")).unwrap()).unwrap();
    let select =
        |sql| serde_json::from_str(&db.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap()).unwrap();
    let [reports, rows, effects, log]: [Value; 4] = [
        "SELECT json_group_array(json(json)) FROM reports",
        "SELECT json_group_object(key, json(json)) FROM state",
        "SELECT json_group_array(json(json)) FROM effects",
        "SELECT json_group_array(json_object('seq', seq, 'at', at, 'goal', goal, 'text', text)) FROM log",
    ]
    .map(select);

    let store = Store::open(&dir).unwrap();
    let read = rows::differing(&State::default(), &mut store.load().unwrap()).unwrap();
    let read = read.into_iter().map(|(key, json)| (key, serde_json::from_str(&json.unwrap()).unwrap()));
    assert_whole(&json!(BTreeMap::<String, Value>::from_iter(read)), &rows);
    assert_whole(
        &json!(Vec::from_iter(store.pending().unwrap().into_iter().map(|pending| pending.effect))),
        &effects,
    );
    assert_whole(&json!(store.log(0, 0).unwrap()), &log);
    assert_whole(&json!(store.earlier_reports().unwrap()), &reports);
    assert!(!store.timeline(2, Timestamp::MAX).unwrap().is_empty());
}

#[test]
fn the_mail() {
    fn check<B: Serialize + DeserializeOwned>(name: &str) {
        let dir = tempfile::tempdir().unwrap();
        let mailbox = Mailbox::<B>::open(dir.path().into()).unwrap();
        let stored: Vec<Value> = files::read_json(&format_1(name)).unwrap();
        for message in &stored {
            files::write_json(
                &dir.path().join(format!("new/{}.json", message["id"].as_str().unwrap())),
                message,
            )
            .unwrap();
        }
        assert_whole(&json!(Vec::from_iter(mailbox.queued().unwrap().map(Result::unwrap))), &json!(stored));
    }
    check::<ToDaemon>("mail-to-daemon.json");
    check::<ToHost>("mail-to-hosts.json");
}

#[test]
fn the_effects_that_a_database_may_hold() {
    let file = format_1("effects.json");
    assert_whole(&json!(files::read_json::<Vec<Effect>>(&file).unwrap()), &files::read_json(&file).unwrap());
}

#[test]
fn the_config() {
    let file = format_1("config.toml");
    let stored = toml::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    assert_whole(&json!(Layer::read(&file).unwrap().settings()), &stored);
}

#[test]
fn the_plan() {
    let plan = Loaded::read(&format_1("plan.md")).unwrap().plan;
    assert_eq!(plan.requirements(), fs::read_to_string(format_1("requirements.txt")).unwrap());
    assert!(plan.warnings.is_empty());
}
