//! A measured goal's search: the noise of its benchmark, its rounds, the best so far, and the gain that is reported.
//!
//! It promises that only vigil's own runs decide a round, and that the reported gain comes from runs which decided
//! nothing. While the search lasts, each claim is a round. After it, the best is claimed like any other work.
//!
//! A search does one thing at a time. An event only says what that is next, and [`tend`] starts it.

mod calibration;
mod gain;
mod rounds;
mod rule;

use vigil_protocol::{
    measure::{Aim, Gain, Measure, Round},
    news::CheckRun,
    proof::Doubt,
};

use self::rule::{Contest, Sides};
pub(super) use self::{gain::measure_gain, rounds::*};
use super::prelude::*;

/// The rounds end once this much of a budget is used, which leaves room to sign off the best.
const BUDGET_SHARE: f64 = 0.9;
/// How often code that has run before may fail, before somebody has to look at it.
const RETRIES: u32 = 2;

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Search {
    calibration: Option<calibration::Calibration>,
    /// The result as it stood when the rounds began. They all stand on it, so no other goal's work moves their numbers.
    footing: Option<Footing>,
    began: Option<Timestamp>,
    pub rounds: Vec<Round>,
    /// The round in which each change was measured.
    tried: BTreeMap<String, u32>,
    best: Option<Candidate>,
    /// The rounds since the last keep or plateau, and the plateaus since the last keep.
    dry: u32,
    plateaus: u32,
    /// Why there will be no further round.
    ending: Option<String>,
    /// Its folder is back at the best, and that has been claimed.
    is_over: bool,
    task: Option<Task>,
    pub proven: Option<Proven>,
}

/// A round's change, which has passed its checks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Candidate {
    /// The worker's own commit, and the one that is measured.
    claimed: String,
    commit: String,
    change: String,
    /// For the goal's commit.
    message: Option<String>,
    /// It stands on another footing than the rounds now do.
    #[serde(default)]
    is_stale: bool,
}

/// The gain of one version of the goal's change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Proven {
    change: String,
    pub gain: Gain,
    pub doubts: Vec<Doubt>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Task {
    work: Work,
    /// The number of its effect and when that began, once it has.
    running: Option<(u32, Timestamp)>,
    failures: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Work {
    Calibrating {
        commit: String,
        runs: Vec<Reading>,
    },
    /// The best so far is put on the new footing.
    Restacking,
    /// The goal's `keep` runs on a claim.
    Checking,
    Contesting(Box<Trial>),
    /// Its `hidden` checks run on a candidate that has won.
    Confirming(Box<Trial>),
    /// The last round's commit is kept, and the folder is put back at the best.
    Restoring {
        failure: Option<CheckRun>,
        is_after_a_round: bool,
    },
    /// The whole change is measured against the result without it.
    Reporting {
        commits: attempt::Commits,
        pairs: Vec<(Reading, Reading)>,
    },
}

/// A candidate that is being measured.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Trial {
    candidate: Candidate,
    contest: Contest,
    sides: Sides,
    /// The candidate's own runs, and how many both sides have had.
    readings: Vec<Reading>,
    runs: usize,
}

impl Search {
    pub(super) fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn awaits(&self, number: u32) -> bool {
        self.running().is_some_and(|(awaited, _)| awaited == number)
    }

    fn running(&self) -> Option<(u32, Timestamp)> {
        self.task.as_ref()?.running
    }

    pub(super) fn is_running(&self) -> bool {
        self.running().is_some()
    }

    pub(super) fn is_calibrating(&self) -> bool {
        matches!(self.task, Some(Task { work: Work::Calibrating { .. }, .. }))
    }

    pub(super) fn footing(&self) -> Option<&Footing> {
        self.footing.as_ref().filter(|_| !self.is_over)
    }

    pub(crate) fn outlook(&self) -> Option<&str> {
        Some(&self.calibration.as_ref()?.outlook)
    }

    /// What it is doing, as in `waits on ...`.
    pub(super) fn activity(&self) -> String {
        match self.task.as_ref().map(|task| &task.work) {
            Some(Work::Reporting { pairs, .. }) => {
                format!("fresh runs of its benchmark, now in pair {}", pairs.len() + 1)
            }
            Some(Work::Contesting(trial)) => {
                format!("its benchmark, now in run {} of round {}", trial.runs + 1, self.rounds.len() + 1)
            }
            _ => "its checks".into(),
        }
    }

    fn then(&mut self, work: Work) {
        self.task = Some(Task { work, running: None, failures: 0 });
    }

    /// A rival needs no first runs of its own.
    pub(super) fn for_rival(&self) -> Self {
        let mut calibration = self.calibration.clone();
        calibration.iter_mut().for_each(|calibration| calibration.noise.forget_bar());
        Self { calibration, ..Self::default() }
    }

    /// The goal has new terms, so its rounds go on. Numbers of another benchmark say nothing of this one.
    pub(super) fn revise(&mut self, is_the_same_benchmark: bool) {
        (self.ending, self.is_over, self.began, self.task, self.proven) = Default::default();
        (self.dry, self.plateaus, self.tried) = Default::default();
        if !is_the_same_benchmark {
            // The new benchmark may need files that the old footing lacks.
            (self.calibration, self.footing) = (None, None);
            self.best.iter_mut().for_each(|best| best.is_stale = true);
            self.rounds.iter_mut().for_each(|round| round.value = None);
        }
    }

    /// The result holds the best, so any later round starts from there.
    pub(super) fn merged(&mut self) {
        (self.best, self.footing) = (None, None);
    }

    pub(super) fn rewind(&mut self, rewind: clock::Rewind) {
        let running = self.task.iter_mut().flat_map(|task| &mut task.running).map(|(_, since)| since);
        running.chain(&mut self.began).for_each(rewind);
    }
}

impl Goal {
    /// Whether its next claim is a round.
    pub(super) fn is_searching(&self) -> bool {
        self.terms.measure.is_some() && !self.search.is_over && !self.is_settled()
    }

    pub(super) fn aim(&self) -> Option<Aim> {
        let (Measure { metric, better, .. }, search) = (self.terms.measure.as_ref()?, &self.search);
        Some(Aim {
            metric: metric.clone(),
            better: *better,
            start: search.calibration.as_ref().and_then(|calibration| calibration.start),
            outlook: search.outlook().map(String::from),
            ended: search.ending.clone(),
        })
    }

    /// When its `until` ends the rounds.
    pub(super) fn rounds_deadline(&self) -> Option<Timestamp> {
        let is_open = self.is_searching() && self.search.ending.is_none();
        Some(self.search.began.filter(|_| is_open)? + self.terms.measure.as_ref()?.until.time?)
    }
}

impl State {
    /// Each run may first wait for a check, since the two never overlap.
    pub(super) fn measuring_deadline(&self, goal: &Goal) -> Option<Timestamp> {
        Some(self.commands_deadline(goal.search.running()?.1, goal.terms.commands().count() + 2))
    }

    fn effect_for(&self, goal: &Goal, number: u32) -> Option<Effect> {
        let (search, site) = (&goal.search, self.site());
        // The two runs of a pair get one seed, and no other pair gets it.
        let runs = |old: Option<&String>, new: Option<&String>, series: usize, pair: usize| {
            let (old, new, terms, seed) =
                (old.cloned(), new.cloned(), goal.terms.clone(), series * 100 + pair);
            Some(Effect::Measure(Box::new(Runs {
                goal: goal.id,
                number,
                old,
                new,
                seed,
                since: search.began.filter(|_| search.calibration.is_some()),
                spared: search.calibration.iter().flat_map(|known| known.scratch.clone()).collect(),
                terms,
                site: site.clone(),
            })))
        };
        let work = &search.task.as_ref().filter(|task| task.running.is_none())?.work;
        let must_wait = goal.hold.is_some() || self.in_hand(goal).is_some() || self.holder(goal).is_some();
        match work {
            Work::Calibrating { commit, runs: taken } => runs(Some(commit), None, 0, taken.len()),
            _ if must_wait => None,
            Work::Checking => Some(Effect::Check(Box::new(self.round_check(goal, number, None)?))),
            Work::Restacking => {
                Some(Effect::Check(Box::new(self.round_check(goal, number, search.best.as_ref())?)))
            }
            Work::Confirming(trial) => {
                Some(Effect::Check(Box::new(self.round_check(goal, number, Some(&trial.candidate))?)))
            }
            Work::Contesting(trial) => {
                let (Trial { candidate, contest, sides, .. }, best) = (&**trial, search.best_commit());
                let pair = if *sides == Sides::Old { contest.old.len() } else { contest.new.len() };
                let (old, new) = (
                    best.filter(|_| *sides != Sides::New),
                    Some(&candidate.commit).filter(|_| *sides != Sides::Old),
                );
                runs(old, new, search.rounds.len() + 1, pair)
            }
            Work::Reporting { commits, pairs } => {
                runs(Some(&commits.since), Some(&commits.merged), 1000, pairs.len())
            }
            Work::Restoring { is_after_a_round, .. } => {
                let round = search
                    .rounds
                    .last()
                    .filter(|_| *is_after_a_round)
                    .map(|round| (round.n, round.commit.clone()));
                let to = search.best.as_ref().map(|best| best.claimed.clone()).or(goal.folder_base.clone());
                let (folder, tip) = (self.folder(goal.id), self.result.footing(goal)?.tip);
                Some(Effect::Restore(Box::new(Restore {
                    goal: goal.id,
                    number,
                    round,
                    folder,
                    to,
                    tip,
                    site,
                })))
            }
        }
    }
}

/// Ends each task that nothing waits for any more, which frees its goal's resources.
pub(super) fn drop_unwanted(step: &mut Step) {
    for id in step.state.goals_where(|goal| goal.terms.measure.is_some()) {
        let goal = step.goal(id);
        let is_wanted = if goal.search.is_calibrating() {
            !goal.is_settled() && !goal.is_accepted()
        } else {
            goal.is(Stage::Measuring)
        };
        goal.search_mut().task.take_if(|_| !is_wanted);
    }
}

pub(super) fn tend(step: &mut Step) {
    drop_unwanted(step);
    for id in step.state.goals_where(|goal| goal.terms.measure.is_some()) {
        if let Some(goal) =
            step.state.goal(id).filter(|goal| step.is_past(step.state.measuring_deadline(goal)))
        {
            let number = goal.search.running().map_or(0, |(number, _)| number);
            measured(step, id, number, Err(clock::GIT_IS_LATE.into()));
        }
        if step.state.is_supervising() && step.goal(id).is_searching() {
            calibration::begin(step, id);
            rounds::go_on(step, id);
        }
        let number = step.state.counters.task + 1;
        if let Some(effect) = step.state.goal(id).and_then(|goal| step.state.effect_for(goal, number)) {
            let running = Some((next(&mut step.state.counters.task), step.now));
            step.goal(id).search_mut().task.iter_mut().for_each(|task| task.running = running);
            step.emit(effect);
        }
    }
}

/// Ends the task that has this number, if a search still waits for it.
fn take_task(step: &mut Step, id: GoalId, number: u32) -> Option<(Task, Measure)> {
    let measure = step.state.goal(id).filter(|goal| goal.search.awaits(number))?.terms.measure.clone()?;
    Some((step.goal(id).search_mut().task.take()?, measure))
}

/// An error never becomes a verdict, and nor does a failure of the code that a candidate is held against.
pub(super) fn measured(step: &mut Step, id: GoalId, number: u32, runs: Result<Readings, String>) {
    let Some((task, measure)) = take_task(step, id, number) else { return };
    let runs = runs.and_then(|Readings { old, new }| {
        let failed = |run: CheckRun| {
            format!(
                "before the work, `{}` {}\n{}",
                text::line(&run.command, 200),
                run.ending,
                text::tail(run.output.trim_end(), 600)
            )
        };
        Ok((old.transpose().map_err(failed)?, new))
    });
    let (old, new) = match runs {
        Ok(runs) => runs,
        Err(_) if task.failures < RETRIES && !matches!(task.work, Work::Calibrating { .. }) => {
            return step.goal(id).search_mut().task =
                Some(Task { running: None, failures: task.failures + 1, ..task });
        }
        Err(cause) => {
            return match task.work {
                Work::Calibrating { .. } => calibration::failed(step, id, cause.trim_end()),
                Work::Reporting { .. } => gain::failed(step, id, Setback::NoVerdict { cause }),
                _ => attempt::failed(step, id, Setback::NoVerdict { cause }),
            };
        }
    };
    // A number that comes twice may be the code's own, unless the benchmark has always printed running values.
    let known = step.goal(id).search.calibration.as_ref();
    let new = new.map(|run| match run? {
        Reading { repeats: true, .. } if !known.is_some_and(|known| known.repeats) => {
            Err(failure(&measure, "gave different values under one name".into()))
        }
        Reading { sources, .. } if known.is_some_and(|known| known.sources != sources) => {
            Err(failure(&measure, "gave its number in another form than before the work".into()))
        }
        reading => Ok(reading),
    });
    match task.work {
        Work::Calibrating { commit, runs } => {
            calibration::ran(step, id, &measure, commit, Vec::from_iter(runs.into_iter().chain(old)))
        }
        Work::Contesting(trial) => rounds::ran(step, id, &measure, *trial, old, new),
        Work::Reporting { commits, mut pairs } => match new.transpose() {
            Ok(new) => {
                pairs.extend(old.zip(new));
                gain::ran(step, id, &measure, commits, pairs);
            }
            Err(run) => gain::failed(step, id, Setback::Failed { run, with: None }),
        },
        Work::Restacking | Work::Checking | Work::Confirming(_) | Work::Restoring { .. } => {}
    }
}

fn failure(measure: &Measure, ending: String) -> CheckRun {
    CheckRun { command: measure.command.clone(), ending, ..CheckRun::default() }
}

fn median_of<'a>(readings: impl IntoIterator<Item = &'a Reading>, metric: &str) -> f64 {
    rule::median(&Vec::from_iter(readings.into_iter().map(|reading| reading.numbers[metric])))
}

/// The first guard that these runs break, going by their median.
fn broken_guard(measure: &Measure, readings: &[Reading]) -> Option<CheckRun> {
    let mut values = measure.guards.iter().map(|guard| (guard, median_of(readings, &guard.metric)));
    let (guard, value) = values.find(|(guard, value)| !guard.holds(*value))?;
    Some(failure(
        measure,
        format!(
            "gave {} = {}, against the guard {guard}",
            guard.metric,
            vigil_protocol::measure::figure(value)
        ),
    ))
}
