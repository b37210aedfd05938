//! The web page and the report as HTML. The templates escape every value, so words stay words.

mod diff;
mod exhibits;
mod goal;
mod live;
mod rounds;
mod syntax;
mod timeline;

use base64::{Engine, prelude::BASE64_STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};
use vigil_protocol::{
    status::{GoalReport, GoalState, GoalStatus, Question, Report},
    text,
};

pub(crate) use self::{
    diff::{Part, Source, files, lines},
    goal::goal_details,
    live::live,
};
use super::{
    Detail, Renderer,
    outline::{Outline, owed},
    rows::Row,
};
use crate::changes::Range;

const STYLE: &str = concat!(include_str!("style.css"), include_str!("review.css"));
const SCRIPT: &str = include_str!("page.js");
const ICON: &str = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'><path fill='%23e0a030' d='M7 1a7 7 0 1 0 8 8A6 6 0 0 1 7 1'/></svg>";

/// No script runs but vigil's own, and nothing is loaded from anywhere.
pub(crate) fn policy() -> String {
    let script = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; form-action 'none'; base-uri 'none'"
    )
}

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(policy());
                title { (title) }
                link rel="icon" href=(ICON);
                style { (PreEscaped(STYLE)) }
            }
            body { (body) }
        }
    }
}

/// The page before it has heard anything.
pub(crate) fn shell() -> Markup {
    let body = html! {
        p #link role="alert" hidden {}
        style #target {}
        aside #kept { p #answered .card hidden {} }
        main #night {}
        dialog #sheet {
            h2 {}
            #words tabindex="0" {}
            ul #notes {}
            footer {
                label #include hidden { input type="checkbox"; " Start from my uncommitted changes" }
                button #close autofocus { "Close" }
                button #approve .primary hidden { "Ready: approve this plan" }
            }
        }
        p #toast role="status" hidden {}
        script { (PreEscaped(SCRIPT)) }
    };
    document("vigil", body)
}

/// One file that needs nothing else.
pub(crate) fn report(renderer: &Renderer, report: &Report, detail: Detail, source: &Source<'_>) -> Markup {
    let range =
        |goal: &GoalReport| goal.parent.clone().zip(goal.commit.clone()).map(|(from, to)| Range { from, to });
    // A page has room for everything.
    let detail = if detail == Detail::Short { Detail::Full } else { detail };
    let Outline { title, headline, sections } = renderer.outline(report, detail);
    let body = html! {
        main {
            header {
                p .brand { "vigil" span { "report of plan " (report.number) ", as of " (report.as_of.to_zoned_datetime(renderer.zone.clone()).strftime("%-d %b %Y, %H:%M")) } }
                h1 { (title) }
                (progress(report.goals.iter().map(|goal| &goal.status)))
                @for (index, line) in headline.iter().enumerate() { p .lead[index == 0] { (with_code(line)) } }
            }
            @if !report.questions.is_empty() {
                section .yours {
                    h2 { (owed(report)) }
                    @for question in &report.questions {
                        article .card {
                            (asked(renderer, question))
                            ol { @for option in &question.options { li { (words(option)) } } }
                            @if !report.replaced { p .quiet { "Answer with " code { "vigil answer " (question.id) " TEXT" } } }
                        }
                    }
                }
            }
            section {
                h2 { "Goals" }
                .card.list {
                    @for goal in &report.goals {
                        details .goal { (goal::summary(renderer, &goal.status, Some(goal))) .body { (goal_details(renderer, report, goal, source, range(goal).as_ref(), false)) } }
                    }
                }
            }
            (timeline::timeline(renderer, report))
            .tiles { @for (heading, rows) in &sections { section { h2 { (with_code(heading)) } .card { (table(rows)) } } } }
        }
    };
    document(&format!("{title}: vigil's report"), body)
}

fn progress<'a>(goals: impl Iterator<Item = &'a GoalStatus>) -> Markup {
    let goals = goals.filter(|goal| goal.state != GoalState::Cancelled);
    html! { .progress aria-hidden="true" { @for goal in goals { i class=(goal.state) title={ (goal.id) ": " (goal.state) } {} } } }
}

fn asked(renderer: &Renderer, question: &Question) -> Markup {
    html! {
        p .quiet { b { (question.id) } @if let Some(goal) = question.goal { " on " (goal) } ", asked at " (renderer.time(question.asked)) }
        p .question { (words(&question.text)) }
    }
}

fn table(rows: &[Row]) -> Markup {
    html! {
        dl {
            @for Row { label, text, by } in rows {
                @if !label.is_empty() { dt { (label) } }
                dd .wide[label.is_empty()] {
                    @if let Some(by) = by { blockquote { @if !by.is_empty() { cite { (by) } } (words(text)) } } @else { (with_code(text)) }
                }
            }
        }
    }
}

/// Somebody's words, with nothing left in them that reorders what is read.
fn words(words: &str) -> String {
    text::inert(words)
}

fn with_code(line: &str) -> Markup {
    html! { @for (is_code, part) in super::code_spans(&words(line)) { @if is_code { code { (part) } } @else { (part) } } }
}
