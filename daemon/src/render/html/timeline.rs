//! The night as one bar for each agent.

use jiff::Timestamp;
use maud::{Markup, html};
use vigil_protocol::{
    status::{Doing, GoalReport, Report, Span, WaitOn},
    text,
};

use crate::render::{Renderer, outline::waited_on};

/// A bar is drawn in this many steps, so its size does not grow with the night.
const STEPS: f64 = 1000.0;

pub(super) fn timeline(renderer: &Renderer, report: &Report) -> Markup {
    let Some(last) = report.timeline.iter().map(|span| span.to).max() else { return html! {} };
    let end = last.max(report.finished.unwrap_or(report.as_of));
    let length = end.duration_since(report.started);
    let step = |at: Timestamp| {
        (at.duration_since(report.started).div_duration_f64(length).clamp(0.0, 1.0) * STEPS).round()
    };
    let bar = |span: &Span| {
        let (from, to, what) = (step(span.from), step(span.to), span.on.map(waited_on));
        let class = if span.on == Some(WaitOn::Human) { "you".into() } else { span.doing.to_string() };
        let on = what.map(|what| format!(" on {what}")).unwrap_or_default();
        let title = format!(
            "{}{on} for {}, from {}",
            span.doing,
            text::span(span.to.duration_since(span.from)),
            renderer.time(span.from)
        );
        let style = format!("left:{}%;width:{}%", from * 100.0 / STEPS, (to - from) * 100.0 / STEPS);
        html! { @if to > from { i class=(class) style=(style) title=(title) { @if let Some(what) = what { span { (what) } } } } }
    };
    let clock = |share: f64| {
        let at = (report.started + length.mul_f64(share)).to_zoned_datetime(renderer.zone.clone());
        at.strftime(if length.as_mins() < 5 { "%H:%M:%S" } else { "%H:%M" }).to_string()
    };
    html! {
        section #timeline {
            h2 { "Timeline" }
            .card {
                .lanes {
                    @for agent in report.agents.iter().filter(|agent| report.timeline.iter().any(|span| span.agent == agent.name)) {
                        @let is_its = |goal: &&GoalReport| agent.goal == Some(goal.status.id) || goal.status.attempts.iter().any(|attempt| attempt.worker == Some(agent.name));
                        @let goals = Vec::from_iter(report.goals.iter().filter(is_its).map(|goal| goal.status.id.to_string()));
                        span { b { (agent.name) } " " (text::list(&goals, 24)) }
                        .lane { @for span in report.timeline.iter().filter(|span| span.agent == agent.name) { (bar(span)) } }
                    }
                }
                p .axis { @for share in [0.0, 0.5] { span { (clock(share)) } } span { @if report.finished.is_none() && !report.replaced { "now, " } (clock(1.0)) } }
                p .legend {
                    @for doing in [Doing::Working, Doing::Waiting, Doing::Limited, Doing::Idle] { span { i class=(doing) {} (doing) } }
                    span { i .you {} "waiting on you" }
                }
            }
        }
    }
}
