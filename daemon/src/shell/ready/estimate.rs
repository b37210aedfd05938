//! What a night is likely to take, going by the project's earlier ones.

use jiff::SignedDuration;
use vigil_protocol::{
    plan::{Goal, Marker, Plan},
    status::{GoalReport, GoalState, Report, WaitOn},
    text,
};

/// It takes this many nights to say anything, and only the latest count.
const FEWEST: usize = 3;
const MOST: usize = 10;

/// What one night took for each goal that got done.
struct Rate {
    seconds: f64,
    tokens: f64,
    usd: Option<f64>,
}

fn rate(report: &Report) -> Option<Rate> {
    let done = Vec::from_iter(report.goals.iter().filter(|goal| goal.status.state == GoalState::Done));
    let at_work = |goal: &&GoalReport| {
        let waits = goal.seconds.iter().filter(|(on, _)| !matches!(on, WaitOn::Human | WaitOn::Goal));
        waits.map(|(_, seconds)| seconds).sum::<i64>()
    };
    let tries = |goal: &&GoalReport| {
        goal.status.rounds.len().max(1) * if goal.choice.is_some() { goal.status.attempts.len() } else { 1 }
    };
    let (goals, spend) = (done.iter().map(tries).sum::<usize>() as f64, report.spend);
    (!done.is_empty()).then(|| Rate {
        seconds: done.iter().map(at_work).sum::<i64>() as f64 / goals,
        tokens: spend.tokens as f64 / goals,
        usd: (spend.unpriced_tokens == 0).then_some(spend.usd / goals),
    })
}

/// The most goals that must be done one after another.
fn longest_chain(plan: &Plan) -> usize {
    let mut left = Vec::from_iter(0..plan.goals.len());
    let mut length = 0;
    while !left.is_empty() && length < plan.goals.len() {
        let waits = |index: &usize| plan.goals[*index].after.iter().any(|earlier| left.contains(earlier));
        (left, length) = (left.iter().copied().filter(waits).collect(), length + 1);
    }
    length
}

/// From the cheapest of those nights to the dearest, for a plan with this many workers at once.
pub(super) fn estimate(earlier: &[Report], plan: &Plan, slots: usize) -> Option<String> {
    // A round or a rival costs about as much as a goal, and nothing is known of rounds without a limit.
    let tries = |goal: &Goal| {
        let rounds = goal.terms.measure.as_ref().map_or(Some(1), |measure| measure.until.rounds)?;
        Some(rounds as usize * goal.terms.rivals.as_ref().map_or(1, |rivals| rivals.count))
    };
    let goals: usize = plan
        .goals
        .iter()
        .filter(|goal| goal.marker != Some(Marker::Cancelled))
        .map(tries)
        .sum::<Option<_>>()?;
    let rates = Vec::from_iter(earlier.iter().rev().filter_map(rate).take(MOST));
    let range = |of: &dyn Fn(&Rate) -> Option<f64>, times: usize, words: &dyn Fn(f64) -> String| {
        let mut values = rates.iter().map(of).collect::<Option<Vec<f64>>>()?;
        values.sort_by(f64::total_cmp);
        let mut ends = Vec::from([values.first()?, values.last()?].map(|value| words(value * times as f64)));
        ends.dedup();
        Some(ends.join(" to "))
    };
    let span = |seconds: f64| text::span(SignedDuration::from_secs(seconds as i64));
    let time =
        range(&|rate| Some(rate.seconds), goals.div_ceil(slots).max(longest_chain(plan).min(goals)), &span)?;
    let cost = range(&|rate| rate.usd, goals, &|usd| format!("${usd:.2}")).or_else(|| {
        Some(
            range(&|rate| Some(rate.tokens), goals, &|tokens| format!("{:.0}k", tokens / 1000.0))?
                + " tokens",
        )
    })?;
    let nights = rates.len();
    (nights >= FEWEST)
        .then(|| format!("{time}, and {cost}\n(if its goals are like those of the last {nights} nights)"))
}

#[cfg(test)]
mod tests {
    use vigil_protocol::digest::Spend;

    use super::*;

    fn night(minutes: i64, usd: f64) -> Report {
        let mut goal = GoalReport::default();
        goal.status.state = GoalState::Done;
        goal.seconds = [(WaitOn::Worker, minutes * 60), (WaitOn::Human, 30_000)].into();
        let spend =
            Spend { tokens: 100_000, usd, unpriced_tokens: u64::from(usd == 0.0), ..Spend::default() };
        Report { goals: vec![goal.clone(), goal], spend, ..Report::default() }
    }

    #[test]
    fn it_takes_three_nights_and_leaves_out_waits_on_the_user_and_unknown_prices() {
        let goals = "- [ ] goal: A\n- [ ] goal: B\n  - after: 1\n- [ ] goal: C\n- [ ] goal: D\n";
        let plan = Plan::parse(goals).unwrap();
        let first_line =
            |nights: &[Report], slots| Some(estimate(nights, &plan, slots)?.lines().next()?.to_owned());
        let mut nights = vec![night(5, 1.0), night(10, 3.0), Report::default()];
        assert_eq!(first_line(&nights, 1), None);
        nights.push(night(7, 2.0));
        assert_eq!(first_line(&nights, 1).unwrap(), "20m to 40m, and $2.00 to $6.00");
        nights.push(night(7, 0.0));
        assert_eq!(first_line(&nights, 4).unwrap(), "10m to 20m, and 200k tokens");
    }
}
