//! Reading what happened: the log, and what each agent was doing.

use jiff::Timestamp;
use rusqlite::params;
use vigil_protocol::status::{Doing, LogEntry, LogKind, Span};

use super::Store;

impl Store {
    /// The log lines after `seq`, of night number `night` and any since.
    pub(crate) fn log(&self, night: u32, seq: i64) -> anyhow::Result<Vec<LogEntry>> {
        self.entries("WHERE seq > ? AND +night >= ? ORDER BY seq", params![seq, night])
    }

    /// The last `most` lines of these kinds in one night, oldest first.
    pub(crate) fn log_of(&self, night: u32, kinds: &[LogKind], most: u32) -> anyhow::Result<Vec<LogEntry>> {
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
                kind: serde_json::from_value(row.get::<_, String>(2)?.into())?,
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
            if let Some(before) = latest.insert(agent, spans.len()) {
                spans[before].to = from;
            }
            spans.push(Span { agent, doing, on, from, to: end });
        }
        spans.retain(|span| span.doing != Doing::Off && span.to > span.from);
        Ok(spans)
    }
}
