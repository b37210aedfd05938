//! A measured goal's rounds, as a line of text with a small plot.

use vigil_protocol::{
    measure::{RoundVerdict, figure},
    status::GoalStatus,
    text,
};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// How many of the latest values are plotted.
const WIDTH: usize = 32;

/// The least and the greatest of a goal's values, if it has any.
pub(super) fn extent(goal: &GoalStatus) -> Option<(f64, f64)> {
    let values = goal.rounds.iter().filter_map(|round| round.value).chain(goal.aim.as_ref()?.start);
    values.map(|value| (value, value)).reduce(|(least, most), (value, _)| (least.min(value), most.max(value)))
}

/// As in `█▇×▃▃ 2 of 4 rounds kept; ms from 100 to about 80`. The first bar is the start, and `×` is an invalid round.
pub(crate) fn plot(goal: &GoalStatus) -> Option<String> {
    let (aim, (least, most)) = (goal.aim.as_ref()?, extent(goal).unwrap_or_default());
    goal.rounds.first()?;
    let bar = |value: f64| BARS[(7.0 * (value - least) / (most - least)).round() as usize];
    // A round that was measured by an earlier benchmark has lost its value.
    let shown =
        goal.rounds.iter().filter(|round| round.value.is_some() || round.verdict == RoundVerdict::Invalid);
    let values = Vec::from_iter(aim.start.map(Some).into_iter().chain(shown.map(|round| round.value)));
    let bars: String =
        values[values.len().saturating_sub(WIDTH)..].iter().map(|value| value.map_or('×', bar)).collect();
    let kept = Vec::from_iter(goal.rounds.iter().filter(|round| round.verdict == RoundVerdict::Kept));
    let so_far = aim.start.zip(kept.last().and_then(|round| round.value)).filter(|_| goal.gain.is_none());
    let so_far = so_far
        .map(|(start, best)| format!("; {} from {} to about {}", aim.metric, figure(start), figure(best)));
    Some(format!(
        "{bars} {} of {} kept{}",
        kept.len(),
        text::count(goal.rounds.len(), "round"),
        so_far.unwrap_or_default()
    ))
}

/// What the status and the board say of a measured goal, besides what it waits on.
pub(crate) fn lines(goal: &GoalStatus) -> Vec<String> {
    let outlook = goal.aim.as_ref().and_then(|aim| aim.outlook.clone()).filter(|_| goal.rounds.is_empty());
    let lines = [outlook, plot(goal), goal.gain.as_ref().map(ToString::to_string)];
    lines.into_iter().flatten().map(|line| text::inert(&line)).collect()
}
