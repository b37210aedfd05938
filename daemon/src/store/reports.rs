//! Reports. That of an earlier plan is stored whole, since the log that it draws on is cut as it grows.

use vigil_protocol::status::{LogEntry, LogKind, Report};

use super::Store;

/// The kinds of log line in which vigil got something going again.
const RECOVERIES: [LogKind; 7] = [
    LogKind::Died,
    LogKind::Resumed,
    LogKind::Nudge,
    LogKind::Restart,
    LogKind::Fallback,
    LogKind::Limit,
    LogKind::Gap,
];

/// Those in which a person stepped in.
const INTERVENTIONS: [LogKind; 11] = [
    LogKind::Answer,
    LogKind::Approved,
    LogKind::Budget,
    LogKind::Checkin,
    LogKind::Landed,
    LogKind::Message,
    LogKind::Mode,
    LogKind::Ruling,
    LogKind::Takeover,
    LogKind::Wish,
    LogKind::Down,
];

impl Store {
    /// Adds the facts that only the log has.
    pub(crate) fn complete(&self, mut report: Report) -> anyhow::Result<Report> {
        let of = |kinds: &[LogKind]| self.log_of(report.number, kinds, u32::MAX);
        let stepped_in = |entry: &LogEntry| {
            let is_tidying_up =
                entry.kind == LogKind::Down && report.finished.is_some_and(|end| entry.at > end);
            (entry.yours || entry.kind == LogKind::Takeover) && entry.at > report.started && !is_tidying_up
        };
        report.interventions = of(&INTERVENTIONS)?.into_iter().filter(stepped_in).collect();
        report.recoveries = of(&RECOVERIES)?;
        report.timeline = self.timeline(report.number, report.finished.unwrap_or(report.as_of))?;
        Ok(report)
    }

    /// The report of the earlier plan `number`, or by default of the latest.
    pub(crate) fn earlier_report(&self, number: Option<u32>) -> anyhow::Result<Option<Report>> {
        Ok(self.stored("WHERE night = coalesce(?, (SELECT max(night) FROM reports))", [number])?.pop())
    }

    /// Oldest first.
    pub(crate) fn earlier_reports(&self) -> anyhow::Result<Vec<Report>> {
        self.stored("ORDER BY night", [])
    }

    fn stored(&self, picked: &str, values: impl rusqlite::Params) -> anyhow::Result<Vec<Report>> {
        let mut query = self.db.prepare(&format!("SELECT json FROM reports {picked}"))?;
        query.query_and_then(values, |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))?.collect()
    }
}
