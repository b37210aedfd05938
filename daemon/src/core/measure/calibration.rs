//! The first runs of a benchmark, before any work: how noisy it is, and what that allows.

use vigil_protocol::measure::{MOST_ROUNDS, Measure, figure, share};

use super::{Work, broken_guard, median_of, rule::Noise};
use crate::core::{Source, prelude::*};

/// For the outlook: what a worker takes for one idea, and how long a night is where nothing says.
const IDEA: SignedDuration = SignedDuration::from_mins(2);
const NIGHT: SignedDuration = SignedDuration::from_hours(8);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Calibration {
    pub commit: String,
    pub noise: Noise,
    /// The number where the rounds start.
    pub start: Option<f64>,
    /// It prints several values under one name, so the last one counts.
    pub repeats: bool,
    /// How it gives its numbers. One that comes another way is from the code under test.
    #[serde(default)]
    pub sources: Vec<Source>,
    /// The paths that it made anew in each run.
    #[serde(default)]
    pub scratch: Vec<PathBuf>,
    pub outlook: String,
}

/// An earlier goal may write the benchmark, so a goal that comes after one waits for it.
pub(super) fn begin(step: &mut Step, id: GoalId) {
    let state = &*step.state;
    let is_due = |goal: &&Goal| {
        let is_free = goal.hold.is_none()
            && state.holder(goal).is_none()
            && (goal.is_attempted() || state.blocker(goal).is_none());
        goal.search.calibration.is_none()
            && goal.search.task.is_none()
            && is_free
            && !goal.awaits_baseline()
            && !goal.is_accepted()
    };
    if let Some(commit) = state.goal(id).filter(is_due).and(state.result.tip.clone()) {
        step.goal(id).search_mut().then(Work::Calibrating { commit, runs: Vec::new() });
    }
}

pub(super) fn ran(step: &mut Step, id: GoalId, measure: &Measure, commit: String, runs: Vec<Reading>) {
    let values = Vec::from_iter(runs.iter().map(|run| (run.numbers[&measure.metric], run.seconds)));
    let Some(mut noise) = Noise::of(&values) else {
        return step.goal(id).search_mut().then(Work::Calibrating { commit, runs });
    };
    // These runs were of the result, which lacks what an earlier benchmark had kept.
    if step.goal(id).search.best.is_some() {
        noise.forget_bar();
    }
    let (start, outlook) = (Some(median_of(&runs, &measure.metric)), outlook(step, measure, &noise, &runs));
    log!(step, Round, id, "{id}: {outlook}");
    user::notice(step, format!("{id}: {outlook}"));
    let repeats = runs.iter().any(|run| run.repeats);
    let (sources, mut scratch) = (runs[0].sources.clone(), runs[0].made.clone());
    scratch.retain(|path| runs.iter().all(|run| run.made.contains(path)));
    step.goal(id).search_mut().calibration =
        Some(Calibration { commit, noise, start, repeats, sources, scratch, outlook });
}

pub(super) fn failed(step: &mut Step, id: GoalId, cause: &str) {
    let words = format!(
        "{id}'s benchmark gives no number: {cause}\nMend it, commit, run `vigil sync`, and then try again. Or change the plan and run `vigil ready`."
    );
    user::ask(step, Some(id), Why::Decision, words, vec![Choice::TryAgain]);
}

fn outlook(step: &Step, measure: &Measure, noise: &Noise, runs: &[Reading]) -> String {
    let (metric, start, (reach, runs_a_round)) =
        (&measure.metric, median_of(runs, &measure.metric), noise.reach(measure));
    let shows = reach.map_or("and the same in every run, so any gain shows".into(), |reach| {
        format!(
            "with noise of about {}, so a gain of about {}{} or more will show",
            figure(noise.sigma()),
            figure(reach),
            share(reach, start)
        )
    });
    let run = runs.iter().map(|run| run.seconds).fold(f64::MAX, f64::min);
    let runs_take = SignedDuration::from_secs_f64((run * f64::from(runs_a_round)).ceil());
    let left =
        step.state.budget.limits.until.map(|until| until.duration_since(step.now).max(SignedDuration::ZERO));
    let time = left.into_iter().chain(measure.until.time).min().unwrap_or(NIGHT);
    let fit = time.div_duration_f64(runs_take + IDEA) as u32;
    let rounds = match measure.until.rounds.unwrap_or(MOST_ROUNDS) {
        most if most <= fit => format!(
            "{} will take about {}",
            text::count(most as usize, "round"),
            text::span((runs_take + IDEA) * most.cast_signed())
        ),
        _ => format!("about {} fit in {}", text::count(fit as usize, "round"), text::span(time)),
    };
    let guard = broken_guard(measure, runs)
        .map(|run| format!(" It already {}, so a change must mend that to be kept.", run.ending));
    format!(
        "{metric} starts at {}, {shows}. Measuring a round takes about {}. With {} for each idea, {rounds}.{}",
        figure(start),
        text::span(runs_take),
        text::span(IDEA),
        guard.unwrap_or_default()
    )
}
