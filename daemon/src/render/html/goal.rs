//! One goal: its line in the list, and all that it takes to review it.

use maud::{Markup, html};
use serde_json::json;
use vigil_protocol::status::{GoalReport, GoalState, GoalStatus, Proof, Report};

use super::{
    diff::{self, Source},
    exhibits, table, with_code, words,
};
use crate::{
    changes::Range,
    render::{Renderer, rounds, rows},
};

pub(super) fn summary(renderer: &Renderer, status: &GoalStatus, report: Option<&GoalReport>) -> Markup {
    let is_overruled = report.is_some_and(|goal| goal.overruled.is_some());
    html! {
        summary {
            span class={ "pill " (status.state) } { (status.state) }
            span .what {
                b { (status.id) } " " (words(&status.title))
                small {
                    @if let Some(waiting) = renderer.waiting(status, false) { (with_code(&waiting)) }
                    @for proof in &status.proof { span .tag.weak[*proof == Proof::SelfVerified] { (proof) } }
                    @if is_overruled { span .tag.dead { "its check fails" } }
                    @else if !status.proof.is_empty() && !status.proof.contains(&Proof::Checked) { span .tag.weak { "no check" } }
                    @if let Some(goal) = report.filter(|_| status.waiting.is_none()) {
                        @if rows::is_in_doubt(goal) { span .tag.weak { "check in doubt" } }
                        @else if rows::weighty_doubts(goal).next().is_some() || !goal.caveats.is_empty() { span .tag.weak { "has caveats" } }
                        @if let Some((_, how)) = rows::ending(goal).split_once(", ") { span .tag.weak { (how) } }
                        @if goal.landed { span .tag { "landed" } }
                        (rows::diff_size(goal).unwrap_or_default())
                    }
                }
                @for line in rounds::lines(status) { small { (line) } }
            }
        }
    }
}

/// `range` is its change. On the live page the user can act on it.
pub(crate) fn goal_details(
    renderer: &Renderer,
    report: &Report,
    goal: &GoalReport,
    source: &Source<'_>,
    range: Option<&Range>,
    is_live: bool,
) -> Markup {
    let (id, is_done) = (goal.status.id, goal.status.state == GoalState::Done);
    let (mut brief, mut all) = (renderer.brief_rows(report, goal, usize::MAX), renderer.goal_rows(goal));
    // These are shown in full below, or in the summary above.
    brief.retain(|row| !["now", "changed", "rounds"].contains(&&*row.label));
    all.retain(|row| {
        !["evidence", "it printed", "now", "proof", "changed", "rounds", "gain", "rivals"]
            .contains(&&*row.label)
    });
    let failure =
        goal.failure_in_colour.as_ref().or(goal.failure.as_ref()).filter(|output| !output.trim().is_empty());
    let failure = html! { @if let Some(output) = failure { h3 { "Its last failing check printed" } (exhibits::output(output)) } };
    let is_failing = !is_done || goal.overruled.is_some();
    html! {
        (table(&brief))
        (super::rounds::chart(&goal.status))
        @if is_failing { (failure) }
        details .more id={ (id) "-proof" } {
            summary { "Its proof, its checks' output, and how it went" }
            (table(&all))
            @for exhibit in &goal.evidence { h3 { "Evidence: " code { (words(&exhibit.path)) } } (exhibits::evidence(exhibit)) }
            @for run in goal.passed.iter().filter(|run| run.output.bytes > 0) {
                h3 { "Output of " code { (words(&run.command)) } }
                @if let Some(file) = run.in_colour.as_ref().or(run.output.file.as_ref()) { (exhibits::kept_output(file)) }
            }
            @if !is_failing { (failure) }
        }
        div id={ (id) "-files" } {
            @if let Some(range) = range {
                @if !is_done { p .quiet { "This is its work so far, which is not in what you land." } }
                (diff::files(source, id, range, 0, is_live).unwrap_or_else(|error| html! { p .quiet { "Its change cannot be shown: " (words(&format!("{error:#}"))) } }))
            } @else if let Some(file) = &goal.diff {
                p .quiet { "Its diff is in " (file.display()) }
            } @else if let Some(files) = &goal.diffstat { pre { (words(files)) } }
        }
        @if is_live { (actions(report, goal)) }
    }
}

fn actions(report: &Report, goal: &GoalReport) -> Markup {
    let (id, state, body) = (goal.status.id, goal.status.state, json!({ "goal": goal.status.id }));
    let can_land = state == GoalState::Done && !report.in_place && !goal.landed && goal.parent != goal.commit;
    html! {
        .verdict id={ (id) "-verdict" } {
            @if state == GoalState::Cancelled {
                .actions { button data-post="/v1/goal/reopen" data-body=(body) { "Reopen" } }
            } @else {
                ul .comments data-own {}
                form data-post="/v1/goal/send-back" data-body=(body) data-comments {
                    textarea name="text" rows="1" placeholder="What should change? Press a line's number to comment there." aria-label="What should change" {}
                    button { "Send back" }
                }
                .actions {
                    @if can_land {
                        button .primary data-post="/v1/land" data-body=(json!({ "goals": [id] })) data-confirm={ "Put " (id) " on the branch that you are on?" } { "Land " (id) }
                    }
                    @for worker in rows::outdone(goal).filter(|_| state == GoalState::Done) {
                        button data-post="/v1/goal/prefer" data-body=(json!({ "goal": id, "worker": worker })) data-confirm={ "Take " (worker) "'s attempt in place of this one?" } { "Prefer " (worker) }
                    }
                    @if state != GoalState::Done {
                        button data-post="/v1/goal/accept" data-body=(body) data-confirm={ "Call " (id) " done as it stands, whatever its checks say?" } { "Accept" }
                    }
                    button data-post="/v1/goal/cancel" data-body=(body) data-confirm={ "Cancel " (id) "? Its files are kept." } { "Cancel goal" }
                }
            }
        }
    }
}
