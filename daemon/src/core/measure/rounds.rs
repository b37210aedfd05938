//! One round, from a worker's claim to its next idea, and what ends the rounds.

use vigil_protocol::{
    measure::{MOST_ROUNDS, Measure, Round, RoundVerdict},
    news::CheckRun,
    plan::Terms,
};

use super::{
    BUDGET_SHARE, Candidate, Search, Trial, Work, broken_guard, median_of,
    rule::{Next, Sides},
    take_task,
};
use crate::core::prelude::*;

/// After this many rounds in a row that keep nothing, the supervisor takes a look.
const PLATEAU: u32 = 8;
/// Where `until` sets no limit, this many plateaus in a row end the rounds.
const MOST_PLATEAUS: u32 = 3;
/// A worker with more tokens of history than these goes on from the ledger alone.
const MOST_HISTORY: u64 = 24_000;
const IDEA_BYTES: usize = 300;

impl Search {
    pub(super) fn best_commit(&self) -> Option<&String> {
        self.best.as_ref().map(|best| &best.commit).or(self.footing.as_ref().map(|footing| &footing.tip))
    }

    fn kept(&self) -> impl DoubleEndedIterator<Item = &Round> {
        self.rounds.iter().filter(|round| round.verdict == RoundVerdict::Kept)
    }

    fn why_end(&self, measure: &Measure) -> Option<String> {
        let start = self.calibration.as_ref().and_then(|known| known.start);
        let (until, best) = (&measure.until, self.kept().next_back().and_then(|round| round.value).or(start));
        let most = until.rounds.unwrap_or(MOST_ROUNDS) as usize;
        let has_no_limit = until.rounds.is_none() && until.time.is_none();
        match until.target.as_ref().filter(|target| best.is_some_and(|best| target.holds(best))) {
            Some(target) => Some(format!("it has reached {target}")),
            None if self.rounds.len() >= most => {
                Some(format!("it has had its {}", text::count(most, "round")))
            }
            None => (has_no_limit && self.plateaus >= MOST_PLATEAUS)
                .then(|| format!("its last {} rounds kept nothing", PLATEAU * MOST_PLATEAUS)),
        }
    }
}

impl State {
    /// A `verify` need only pass at the end. The hidden checks run apart, on a candidate that has `won`.
    pub(super) fn round_check(&self, goal: &Goal, number: u32, won: Option<&Candidate>) -> Option<Check> {
        let (mut check, terms) = (self.check_of(goal, number)?, goal.terms.clone());
        let results =
            if won.is_none() && terms.verify.is_empty() { terms.results.clone() } else { Vec::new() };
        check.terms = match won {
            None => Terms { verify: Vec::new(), hidden: Vec::new(), results, ..terms },
            Some(_) => {
                Terms { verify: Vec::new(), keep: Vec::new(), project_keep: Vec::new(), results, ..terms }
            }
        };
        check.commit = won.map(|candidate| candidate.claimed.clone());
        check.message = Some(text::line(&goal.claim()?.summary, IDEA_BYTES));
        (check.best, check.done) = (goal.search.best_commit().cloned(), Vec::new());
        Some(check)
    }
}

/// Takes up a claim as a round, or ends the rounds if it is time to.
pub(super) fn go_on(step: &mut Step, id: GoalId) {
    let Some(goal) = step.state.goal(id) else { return };
    let ending = match &goal.terms.measure {
        _ if goal.is_accepted() => Some("you accepted it".into()),
        _ if step.is_past(goal.rounds_deadline()) => Some("its time is up".into()),
        _ if !goal.search.rounds.is_empty() && night::budget_share(step) >= BUDGET_SHARE => {
            Some("the budget is nearly used".into())
        }
        measure => measure.as_ref().and_then(|measure| goal.search.why_end(measure)),
    };
    let can_begin = goal.is_attempted() && !goal.awaits_baseline() && goal.search.calibration.is_some();
    let (footing, now) = (step.state.result.footing(goal).filter(|_| goal.is_attempted()), step.now);
    let (is_in_hand, worker) = (step.state.in_hand(goal).is_some(), goal.worker());
    let has_folder = goal.attempt().is_some_and(|attempt| attempt.is_prepared);

    let search = step.goal(id).search_mut();
    if let Some(footing) = footing.filter(|_| search.footing.is_none()) {
        if let Some(calibration) =
            search.calibration.as_mut().filter(|calibration| calibration.commit != footing.tip)
        {
            calibration.noise.forget_bar();
            calibration.start = None;
        }
        search.footing = Some(footing);
    }
    search.began = search.began.or(can_begin.then_some(now));
    if let Some(ending) = ending.filter(|_| search.ending.is_none()) {
        end(step, id, ending);
    }

    let goal = step.goal(id);
    let work = match goal.stage() {
        _ if goal.search.task.is_some() => return,
        Some(Stage::Claimed) if can_begin && !goal.is_accepted() && goal.search.ending.is_none() => {
            if goal.search.best.as_ref().is_some_and(|best| best.is_stale) {
                Work::Restacking
            } else {
                Work::Checking
            }
        }
        // The supervisor in solo mode is not cut off. Its next claim ends the rounds.
        Some(Stage::Working | Stage::Stuck(Trouble::Plateau { .. }))
            if worker.is_none() || !has_folder || is_in_hand || goal.hold.is_some() =>
        {
            return;
        }
        Some(Stage::Claimed | Stage::Working | Stage::Stuck(Trouble::Plateau { .. }))
            if goal.search.ending.is_some() =>
        {
            Work::Restoring { failure: None, is_after_a_round: false }
        }
        _ => return,
    };
    let is_at_work = goal.is(Stage::Working);
    goal.current().measure();
    goal.search_mut().then(work);
    agent::rest_all(step, |name, agent| is_at_work && Some(name) == worker && agent.is_launched());
}

fn end(step: &mut Step, id: GoalId, why: String) {
    log!(step, Round, id, "{id}'s rounds end, since {why}");
    step.goal(id).search_mut().ending = Some(why);
}

/// Ends the rounds of every rival for a goal, and says whether any were still going.
pub(crate) fn end_all_rounds(step: &mut Step, id: GoalId) -> bool {
    let going = step
        .state
        .goals_where(|goal| goal.id.planned() == id && goal.is_searching() && goal.search.ending.is_none());
    going.iter().for_each(|rival| end(step, *rival, "you ended them".into()));
    !going.is_empty()
}

pub(crate) fn end_rounds(step: &mut Step, id: GoalId) -> Replied {
    if !step.state.unfinished_goal(id)?.is_searching() {
        return Err(Refusal::NoRounds(id));
    }
    if step.goal(id).search.ending.is_none() {
        end(step, id, "the supervisor saw no more to gain".into());
    }
    step.goal(id).attempt_mut().into_iter().for_each(Attempt::unstick);
    Ok(supervisor::with_next(step, prompts::rounds_ending(id)))
}

/// A claim of which no commit could be made is no round, and goes back like any other.
pub(crate) fn checked(step: &mut Step, id: GoalId, number: u32, facts: Result<Box<CheckFacts>, Setback>) {
    let Some((task, measure)) = take_task(step, id, number) else { return };
    let (facts, goal) = match facts {
        Ok(facts) => (*facts, step.goal(id)),
        Err(setback) => return attempt::failed(step, id, setback),
    };
    let (commits, only_seeds, is_empty) = (
        facts.record.commits.clone().unwrap_or_default(),
        facts.only_seeds,
        facts.record.diffstat.is_empty(),
    );
    let setback = match attempt::judge(facts, &goal.terms.protect, &[], false).err() {
        Some(setback @ Setback::NoVerdict { .. }) => return attempt::failed(step, id, setback),
        setback => setback,
    };
    let trial = match task.work {
        Work::Confirming(trial) if setback.is_none() => {
            return conclude(step, id, &measure, *trial, Ok(true));
        }
        Work::Confirming(trial) => *trial,
        Work::Restacking => {
            let (search, holds) = (goal.search_mut(), setback.is_none());
            let restacked = |best| Candidate { commit: commits.merged, is_stale: false, ..best };
            search.best = search.best.take().filter(|_| holds).map(restacked);
            return search.then(Work::Checking);
        }
        _ => {
            let message = goal.claim().and_then(|claim| claim.message.clone());
            let candidate = Candidate {
                claimed: commits.claimed,
                commit: commits.merged,
                change: commits.change,
                message,
                is_stale: false,
            };
            Trial {
                candidate,
                contest: Default::default(),
                sides: Sides::Both,
                readings: Vec::new(),
                runs: 0,
            }
        }
    };
    let fault = match (setback, goal.search.tried.get(&trial.candidate.change)) {
        (Some(Setback::Failed { run, .. }), _) => failed(run),
        (Some(Setback::Hidden { .. }), _) => ("a hidden check fails".into(), None),
        (Some(setback), _) => (setback.to_string(), None),
        // To measure one change again and again would be to wait for luck.
        (None, Some(round)) => (format!("it is the same code as round {round}"), None),
        _ if is_empty && goal.search.best.is_none() => ("it changes nothing".into(), None),
        _ if only_seeds => ("it changes only a random seed".into(), None),
        _ => return advance(step, id, &measure, trial),
    };
    conclude(step, id, &measure, trial, Err(fault));
}

/// Why a round is invalid, with the run that shows it.
type Fault = (String, Option<CheckRun>);

fn failed(run: CheckRun) -> Fault {
    (format!("`{}` {}", text::line(&run.command, 60), text::line(&run.ending, 200)), Some(run))
}

pub(super) fn ran(
    step: &mut Step,
    id: GoalId,
    measure: &Measure,
    mut trial: Trial,
    old: Option<Reading>,
    new: Option<Result<Reading, CheckRun>>,
) {
    trial.runs += usize::from(old.is_some()) + usize::from(new.is_some());
    let new = match new.transpose() {
        Ok(new) => new,
        Err(run) => return conclude(step, id, measure, trial, Err(failed(run))),
    };
    let [old, value] = [&old, &new].map(|run| run.as_ref().map(|run| run.numbers[&measure.metric]));
    if let Some(calibration) = &mut step.goal(id).search_mut().calibration {
        calibration.start = calibration.start.or(old);
        trial.contest.record(&mut calibration.noise, old, value);
    }
    trial.readings.extend(new);
    advance(step, id, measure, trial);
}

fn advance(step: &mut Step, id: GoalId, measure: &Measure, mut trial: Trial) {
    let (has_hidden, search) = (!step.goal(id).terms.hidden.is_empty(), step.goal(id).search_mut());
    let Some(calibration) = &mut search.calibration else { return };
    let verdict = match trial.contest.next(&mut calibration.noise, measure) {
        Next::Run(sides) => return search.then(Work::Contesting(Box::new(Trial { sides, ..trial }))),
        Next::Drop => Ok(false),
        Next::Keep => match broken_guard(measure, &trial.readings) {
            Some(run) => Err(failed(run)),
            None if has_hidden => return search.then(Work::Confirming(Box::new(trial))),
            None => Ok(true),
        },
    };
    conclude(step, id, measure, trial, verdict);
}

/// `verdict` is whether the candidate is kept, or why it is invalid.
fn conclude(step: &mut Step, id: GoalId, measure: &Measure, trial: Trial, verdict: Result<bool, Fault>) {
    let Trial { candidate, contest, readings, runs, .. } = trial;
    let goal = step.goal(id);
    let idea = goal.claim().map(|claim| text::line(&claim.summary, IDEA_BYTES)).unwrap_or_default();
    let (verdict, why, failure) = match verdict {
        Ok(true) => (RoundVerdict::Kept, None, None),
        Ok(false) => (RoundVerdict::Dropped, None, None),
        Err((why, failure)) => (RoundVerdict::Invalid, Some(why), failure),
    };
    let (n, value) =
        (goal.search.rounds.len() as u32 + 1, why.is_none().then(|| median_of(&readings, &measure.metric)));
    let round = Round { n, commit: candidate.commit.clone(), idea, verdict, value, runs, why };
    // The rounds have bounds of their own.
    goal.renew();
    let search = goal.search_mut();
    search.tried.extend(value.map(|_| (candidate.change.clone(), n)));
    search.dry += 1;
    if verdict == RoundVerdict::Kept {
        search.calibration.iter_mut().for_each(|calibration| contest.take_over(&mut calibration.noise));
        (search.best, search.dry, search.plateaus) = (Some(candidate), 0, 0);
    }
    search.plateaus += u32::from(search.dry == PLATEAU);
    search.rounds.push(round.clone());
    search.then(Work::Restoring { failure, is_after_a_round: true });
    log!(step, Round, id, "{id}'s round {n} is {round}: {}", round.idea);
}

pub(crate) fn restored(step: &mut Step, id: GoalId, number: u32, outcome: Result<(), String>) {
    let Some((super::Task { work: Work::Restoring { failure, .. }, .. }, _)) = take_task(step, id, number)
    else {
        return;
    };
    let (maker, goal) = (step.state.maker(id), step.goal(id));
    let (worker, round) = (goal.worker(), goal.search.rounds.last().cloned());
    let (Some(maker), Some(round), None, Ok(())) = (maker, round, &goal.search.ending, &outcome) else {
        return match outcome {
            Err(cause) => attempt::failed(step, id, Setback::NoVerdict { cause }),
            Ok(()) if goal.search.ending.is_some() => claim_the_best(step, id),
            Ok(()) => goal::end_attempt(step, id),
        };
    };
    goal.current().work_again();
    let is_a_plateau = goal.search.dry >= PLATEAU;
    goal.search_mut().dry %= PLATEAU;
    let is_long = |name: &AgentName| {
        let agent = &step.state.agents[name];
        agent.model.history.tokens() > MOST_HISTORY
            && agent.is_idle()
            && !step.state.is_in_talk(*name, step.now)
    };
    if let Some(worker) = worker.filter(is_long) {
        agent::renew(step, worker);
    }
    let needs_help = is_a_plateau && worker.is_some();
    agent::pass_on(
        step,
        maker,
        "vigil",
        if needs_help { Quiet } else { Wake },
        News::Round { goal: id, round, failure },
    );
    if needs_help {
        attempt::escalate(step, id, Trouble::Plateau { rounds: PLATEAU });
    }
}

fn claim_the_best(step: &mut Step, id: GoalId) {
    let goal = step.goal(id);
    let kept: String = goal.search.kept().map(|round| format!("\n- {}", round.idea)).collect();
    let message = goal.search.best.as_ref().and_then(|best| best.message.clone());
    let message = message
        .unwrap_or_else(|| text::head(&format!("{}\n{kept}", text::line(&goal.title, 200)), 6000).into());
    goal.search_mut().is_over = true;
    goal.current().claim_again(kept.trim_start().into(), message);
}
