//! The gain that is reported: fresh runs of the result with the goal's whole change, and without it.

use vigil_protocol::{
    measure::Measure,
    proof::{Doubt, DoubtKind},
};

use super::{Proven, Work, broken_guard};
use crate::core::{attempt::Commits, prelude::*};

/// A number that changes by this factor is more often a trick than a discovery.
const HUGE: f64 = 5.0;

/// For a claim that has just passed. Says whether it has to be measured before anybody judges it.
pub(crate) fn measure_gain(step: &mut Step, id: GoalId) -> bool {
    let goal = step.goal(id);
    let changes =
        goal.checked().filter(|checked| goal.terms.measure.is_some() && !checked.diffstat.is_empty());
    let commits = changes.and_then(|checked| checked.commits.clone());
    goal.search_mut()
        .proven
        .take_if(|proven| commits.as_ref().is_none_or(|commits| commits.change != proven.change));
    let Some(commits) = commits.filter(|_| goal.search.proven.is_none()) else { return false };
    goal.current().measure();
    goal.search_mut().then(Work::Reporting { commits, pairs: Vec::new() });
    true
}

pub(super) fn ran(
    step: &mut Step,
    id: GoalId,
    measure: &Measure,
    commits: Commits,
    pairs: Vec<(Reading, Reading)>,
) {
    let search = step.goal(id).search_mut();
    let noise = search.calibration.as_ref().map(|calibration| calibration.noise.clone()).unwrap_or_default();
    let value = |run: &Reading| run.numbers[&measure.metric];
    let Some(gain) =
        noise.gain(measure, &Vec::from_iter(pairs.iter().map(|(old, new)| (value(old), value(new)))))
    else {
        return search.then(Work::Reporting { commits, pairs });
    };
    let (old, new): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    if let Some(run) = broken_guard(measure, &new) {
        return failed(step, id, Setback::Failed { run, with: None });
    }
    let leaves_work = |runs: &[Reading]| runs.iter().any(|run| run.left_running);
    let (least, most) = (gain.from.min(gain.to), gain.from.max(gain.to));
    let doubts = [
        (gain.low <= 0.0, "the fresh runs do not show a gain"),
        (gain.low > 0.0 && least >= 0.0 && most >= HUGE * least, "it is five times better or more"),
        (leaves_work(&new) && !leaves_work(&old), "work is still running when the benchmark ends"),
    ];
    let doubts = doubts
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, what)| Doubt::new(DoubtKind::Measurement, what));
    log!(step, Round, id, "in {id}, {gain}");
    step.goal(id).search_mut().proven =
        Some(Proven { change: commits.change, gain, doubts: doubts.collect() });
    attempt::measured(step, id);
}

/// What the user has accepted is recorded all the same, with no gain.
pub(super) fn failed(step: &mut Step, id: GoalId, setback: Setback) {
    if step.goal(id).is_accepted() {
        log!(step, Round, id, "{id} is recorded with no gain, since {setback}");
        attempt::measured(step, id);
    } else {
        attempt::failed(step, id, setback);
    }
}
