//! Finding a report: of this plan, or of an earlier one.

use jiff::Timestamp;
use vigil_protocol::{
    api::Problem,
    places::StateDir,
    status::{GoalReport, Report},
};

use crate::{core::State, git::Git, shell::snapshot, store::Store};

/// The report of plan `number`, or by default of the latest that was approved.
pub(crate) fn report(dir: &StateDir, state: &State, number: Option<u32>) -> Result<Report, Problem> {
    let current =
        state.report(Timestamp::now()).filter(|report| number.is_none_or(|number| number == report.number));
    let found = read(dir, |store| match current {
        Some(report) => store.complete(report).map(Some),
        None => store.earlier_report(number),
    });
    let with_snapshot = |report: Report| Report {
        snapshot: snapshot::worth_naming(dir, report.number, &state.places.project),
        ..ask_git(report, &state.places.project)
    };
    found?.map(with_snapshot).ok_or_else(|| match number {
        Some(number) => Problem::bad_input(format!("there is no report of a plan {number}"))
            .next("see `vigil report --list`"),
        None => state.not_started("there is no report"),
    })
}

/// Every report, oldest first.
pub(crate) fn reports(dir: &StateDir, state: &State) -> Result<Vec<Report>, Problem> {
    read(dir, |store| {
        let mut all = store.earlier_reports()?;
        let current = state
            .report(Timestamp::now())
            .filter(|report| all.iter().all(|earlier| earlier.number != report.number));
        all.extend(current.map(|report| store.complete(report)).transpose()?);
        Ok(all.into_iter().map(|report| ask_git(report, &state.places.project)).collect())
    })
}

/// The reports of the plans before this one, oldest first, as they were stored.
pub(crate) fn earlier(dir: &StateDir) -> Result<Vec<Report>, Problem> {
    read(dir, Store::earlier_reports)
}

/// Branches move without vigil, so only git can say where the result is now.
fn ask_git(mut report: Report, project: &std::path::Path) -> Report {
    let Some((tip, branch)) = report.tip.clone().zip(report.plan.branch.clone()) else {
        report.goals.iter_mut().for_each(|goal| goal.landed = report.landed && goal.commit.is_some());
        return report;
    };
    let git = Git::new(project, &vigil_protocol::api::current_env());
    // A later goal may have amended a commit since it was checked.
    let changes =
        |goal: &GoalReport| goal.commit.is_some() && goal.parent.is_some() && goal.parent != goal.commit;
    let changing = report.goals.iter().filter(|goal| changes(goal));
    let stats = git.diffstats(changing.filter_map(|goal| goal.commit.as_ref())).unwrap_or_default();
    for goal in report.goals.iter_mut().filter(|goal| changes(goal)) {
        goal.diffstat =
            goal.commit.as_ref().and_then(|commit| stats.get(commit)).cloned().or(goal.diffstat.take());
    }
    if report.in_place {
        return report;
    }
    let own = report.goals.iter().flat_map(|goal| goal.commit.iter().chain(&goal.copies));
    let landed = git.landed_among(report.copies.iter().chain([&tip]).chain(own)).unwrap_or_default();
    let is_whole = report.copies.iter().chain([&tip]).any(|commit| landed.contains(commit));
    for goal in report.goals.iter_mut().filter(|goal| changes(goal)) {
        goal.landed =
            is_whole || goal.commit.iter().chain(&goal.copies).any(|commit| landed.contains(commit));
    }
    let mut changing = report.goals.iter().filter(|goal| changes(goal)).peekable();
    report.landed = is_whole || changing.peek().is_some() && changing.all(|goal| goal.landed);
    report.branch_is_off = git.tip(&branch).ok() != Some(tip);
    report
}

fn read<T: Default>(dir: &StateDir, from: impl FnOnce(&Store) -> anyhow::Result<T>) -> Result<T, Problem> {
    let found = Store::peek(dir).and_then(|store| store.as_ref().map(from).transpose());
    found.map(Option::unwrap_or_default).map_err(Problem::could_not_tell)
}
