//! A measured goal's rounds as a chart: a mark for each, and a line for the best so far.

use maud::{Markup, html};
use vigil_protocol::{
    measure::{RoundVerdict, figure},
    status::GoalStatus,
};

use super::words;
use crate::render::rounds::extent;

const LEFT: f64 = 64.0;
const RIGHT: f64 = 628.0;
const TOP: f64 = 28.0;
const BOTTOM: f64 = 160.0;

pub(super) fn chart(goal: &GoalStatus) -> Markup {
    let Some((aim, (least, most))) = goal.aim.as_ref().zip(extent(goal)).filter(|_| !goal.rounds.is_empty())
    else {
        return html! {};
    };
    let x = |n: u32| format!("{:.1}", LEFT + (RIGHT - LEFT) * f64::from(n) / goal.rounds.len() as f64);
    let y = |value: f64| {
        format!(
            "{:.1}",
            BOTTOM - (BOTTOM - TOP) * if most > least { (value - least) / (most - least) } else { 0.5 }
        )
    };
    let kept = goal.rounds.iter().filter(|round| round.verdict == RoundVerdict::Kept);
    let steps: String =
        kept.filter_map(|round| Some(format!("H{}V{}", x(round.n), y(round.value?)))).collect();
    html! {
        svg .rounds viewBox="0 0 640 204" role="img" aria-label={ (words(&aim.metric)) " in each round" } {
            text x=(LEFT) y="12" { (words(&aim.metric)) ", where " (aim.better) " is better" }
            @for value in [least, most] {
                path .grid d={ "M" (LEFT) " " (y(value)) "H" (RIGHT) } {}
                text x=(LEFT - 10.0) y=(y(value)) dy="4" text-anchor="end" { (figure(value)) }
            }
            @if let Some(start) = aim.start { path .best d={ "M" (LEFT) " " (y(start)) (steps) "H" (RIGHT) } {} }
            @for round in &goal.rounds {
                g class=(round.verdict) {
                    title { "Round " (round.n) " is " (words(&round.to_string())) ": " (words(&round.idea)) }
                    @if let Some(value) = round.value { circle cx=(x(round.n)) cy=(y(value)) r="4" {} }
                    @else { text x=(x(round.n)) y=(BOTTOM + 20.0) text-anchor="middle" { "×" } }
                }
            }
            text x=(LEFT) y="198" { "start" }
            text x="346" y="198" text-anchor="middle" { tspan .kept { "● kept" } " \u{2003}○ dropped \u{2003}" tspan .invalid { "× invalid" } }
            text x=(RIGHT) y="198" text-anchor="end" { "round " (goal.rounds.len()) }
        }
    }
}
