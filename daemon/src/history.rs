//! Reports, of this plan and of earlier ones, with the facts that only the log has.

use std::{collections::BTreeSet, fs, path::PathBuf};

use jiff::Timestamp;
use vigil_protocol::{
    api::Problem,
    files,
    places::StateDir,
    status::{LogEntry, Report},
};

use crate::{
    core::{Effect, State},
    store::{Pending, Store},
};

/// The kinds of log line in which vigil got something going again.
const RECOVERIES: [&str; 7] = ["died", "resumed", "nudge", "restart", "fallback", "limit", "gap"];
/// Those in which a person stepped in.
const INTERVENTIONS: [&str; 11] = [
    "answer", "approved", "budget", "checkin", "landed", "message", "mode", "ruling", "takeover", "wish",
    "down",
];

/// The report of plan `number`, or by default of the latest that was approved.
pub(crate) fn report(dir: &StateDir, state: &State, number: Option<u32>) -> Result<Report, Problem> {
    let is_it = |report: &Report| number.is_none_or(|number| number == report.number);
    let current = state.report(Timestamp::now()).filter(is_it);
    match current.or_else(|| unfiled(dir).into_iter().rfind(is_it)) {
        Some(report) => complete(dir, report).map_err(Problem::could_not_tell),
        None => match number.or(archived(dir).pop_last()) {
            Some(number) => files::read_json(&file(dir, number)).map_err(|_| {
                Problem::bad_input(format!("there is no report of a plan {number}"))
                    .next("see `vigil report --list`")
            }),
            None => Err(state.not_started("there is no report")),
        },
    }
}

/// Every report, oldest first.
pub(crate) fn reports(dir: &StateDir, state: &State) -> Result<Vec<Report>, Problem> {
    let current = state.night.as_ref().filter(|night| night.started.is_some()).map(|night| night.number);
    archived(dir).into_iter().chain(current).map(|number| report(dir, state, Some(number))).collect()
}

pub(crate) fn archive(dir: &StateDir, report: Report) -> anyhow::Result<()> {
    fs::create_dir_all(dir.path().join("reports"))?;
    Ok(files::write_json(&file(dir, report.number), &complete(dir, Report { replaced: true, ..report })?)?)
}

fn complete(dir: &StateDir, mut report: Report) -> anyhow::Result<Report> {
    let Some(store) = Store::peek(dir)? else { return Ok(report) };
    let of = |kinds: &[&str]| store.log_of(report.number, kinds, u32::MAX);
    let is_a_persons =
        |entry: &LogEntry| (entry.yours || entry.kind == "takeover") && entry.at > report.started;
    report.recoveries = of(&RECOVERIES)?;
    report.interventions = of(&INTERVENTIONS)?.into_iter().filter(is_a_persons).collect();
    report.timeline = store.timeline(report.number, report.finished.unwrap_or(report.as_of))?;
    Ok(report)
}

/// Those of plans that have just been replaced, which are not in a file yet.
fn unfiled(dir: &StateDir) -> Vec<Report> {
    let pending = Store::peek(dir).ok().flatten().and_then(|store| store.pending().ok()).unwrap_or_default();
    let report = |pending: Pending| match pending.effect {
        Effect::Archive { report } => Some(Report { replaced: true, ..*report }),
        _ => None,
    };
    pending.into_iter().filter_map(report).collect()
}

fn archived(dir: &StateDir) -> BTreeSet<u32> {
    let unfiled = unfiled(dir).into_iter().map(|report| report.number);
    let files = fs::read_dir(dir.path().join("reports")).into_iter().flatten().flatten();
    unfiled.chain(files.filter_map(|file| file.path().file_stem()?.to_str()?.parse().ok())).collect()
}

fn file(dir: &StateDir, number: u32) -> PathBuf {
    dir.path().join(format!("reports/{number}.json"))
}
