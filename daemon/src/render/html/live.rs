//! The web page's content. `page.js` turns each `data-post` into a call of the API.

use maud::{Markup, html};
use serde_json::json;
use vigil_protocol::{
    AgentName,
    board::Board,
    status::{AgentState, AgentStatus, Budget, LogEntry, Mode, Question, Report},
    text,
};

use super::{asked, goal, progress, timeline::timeline, with_code, words};
use crate::render::{Renderer, outline};

pub(crate) fn live(
    renderer: &Renderer,
    board: &Board,
    report: Option<&Report>,
    messages: &[LogEntry],
) -> Markup {
    let status = &board.status;
    let report_of = |id| report?.goals.iter().find(|goal| goal.status.id == id);
    html! {
        (header(renderer, board, report))
        (needs_you(renderer, board))
        #columns {
            #left {
                @if !status.goals.is_empty() || !board.draft.is_empty() {
                    section #goals {
                        h2 { @if status.goals.is_empty() { "Draft goals" } @else { "Goals" } }
                        .card.list {
                            @for title in &board.draft { p .row { span .pill { "draft" } span .what { (words(title)) } } }
                            @for status in crate::render::in_order(&status.goals) {
                                @let report = report_of(status.id);
                                @let version = text::hash(json!(report.map(|goal| (goal.status.state, &goal.sent_back, &goal.diff, &goal.evidence, &goal.review))).to_string());
                                details id=(status.id) data-version=(version[..8]) { (goal::summary(renderer, status, report)) .body data-lazy {} }
                            }
                        }
                    }
                }
            }
            #right { (running(renderer, board)) (agents(board)) }
        }
        @if let Some(report) = report { (timeline(renderer, report)) }
        @if status.agents.iter().any(|agent| agent.name == AgentName::Supervisor) { (talk(renderer, messages)) }
    }
}

fn header(renderer: &Renderer, board: &Board, report: Option<&Report>) -> Markup {
    let status = &board.status;
    let title =
        status.plan.as_ref().and_then(|plan| plan.title.as_deref()).unwrap_or(
            if status.goals.is_empty() && board.draft.is_empty() { "No plan yet" } else { "Plan" },
        );
    let checkin = status.checkins.first().filter(|_| matches!(status.mode, Mode::Supervising | Mode::Solo));
    html! {
        header #top data-title={ @if !status.questions.is_empty() { "(" (status.questions.len()) ") " } (words(title)) } {
            p .brand { "vigil" span { (board.project.file_name().unwrap_or_default().display()) } span class={ "pill " (status.mode) } { (status.mode) } }
            h1 { (words(title)) }
            @if let Some(report) = report {
                (progress(status.goals.iter()))
                p .lead { (renderer.standing(report)) }
                @for line in [outline::trust(report), outline::result(report)].into_iter().flatten() { p { (with_code(&line)) } }
            } @else if board.draft.is_empty() {
                p { "Run " code { "vigil" } " in the project, and tell the supervisor what you want. Its draft appears here." }
            }
            @if let Some(report) = report {
                #facts {
                    p { small { "Spent" } (status.spend) }
                    @if status.budget != Budget::default() { p { small { "Budget" } (renderer.budget(&status.budget)) } }
                    @for account in &status.accounts { p { small { "Account" } (renderer.account(account)) } }
                    @if let Some(checkin) = checkin {
                        form #cadence data-post="/v1/checkin" data-body=(json!({ "action": "set" })) {
                            label {
                                small { "Next check-in " (checkin.next.map_or("is paused".into(), |at| renderer.time(at))) ", every" }
                                input name="every" placeholder=(checkin.every) size="6" required;
                            }
                            button { "Set" }
                        }
                    }
                    .actions {
                        @match status.mode {
                            Mode::Paused => button .primary data-post="/v1/resume" { "Resume" },
                            Mode::Supervising | Mode::Solo => button data-post="/v1/pause" { "Pause" },
                            _ if !report.landed && !report.in_place => button data-post="/v1/land" data-confirm="Merge the result into the branch that you are on?" { "Land" },
                            _ => {},
                        }
                    }
                }
            }
        }
    }
}

fn needs_you(renderer: &Renderer, board: &Board) -> Markup {
    let status = &board.status;
    html! {
        @if board.can_approve() || !status.questions.is_empty() || !status.problems.is_empty() {
            section #yours .yours {
                h2 { "Needs you" }
                @for asked in &status.questions { (question(renderer, asked)) }
                @if board.can_approve() {
                    article #ready .card { p .question { (crate::render::ready_line(board)) } button .primary data-ready { "Read it, and say Ready" } }
                }
                @for problem in &status.problems { article .card { p { (with_code(problem)) } } }
            }
        }
    }
}

fn question(renderer: &Renderer, question: &Question) -> Markup {
    html! {
        article .card id=(question.id) {
            (asked(renderer, question))
            .options {
                @for option in &question.options {
                    button data-post="/v1/answer" data-body=(json!({ "id": question.id, "choice": option })) { (words(option)) }
                }
            }
            form data-post="/v1/answer" data-body=(json!({ "id": question.id })) {
                textarea name="text" rows="1" placeholder="Answer in your own words" aria-label="Your answer" required {}
                button .primary { "Answer" }
            }
        }
    }
}

fn running(renderer: &Renderer, board: &Board) -> Markup {
    let rows = renderer.running(board);
    html! {
        @if !rows.is_empty() {
            section #running {
                h2 { "Running" }
                .card.list {
                    @for (what, line) in &rows { p .row { span .what { (with_code(what)) small { samp { (words(line)) } } } } }
                }
            }
        }
    }
}

fn agents(board: &Board) -> Markup {
    let (shown, closed) = crate::render::present(&board.status);
    let agent = |agent: &AgentStatus| {
        let (glance, body) = (board.agents.get(&agent.name), json!({ "agent": agent.name }));
        html! {
            .row.agent id=(agent.name) {
                span class={ "pill " (agent.state) } { (agent.state) }
                span .what {
                    b { (agent.name) } @if let Some(goal) = agent.goal { " on " (goal) }
                    small { samp { (words(glance.map_or("", |glance| &glance.action))) } }
                    small { (crate::render::usage(agent, glance)) }
                    @for line in crate::render::asking(agent) { small { samp { (line) } } }
                }
                .actions {
                    button data-view=(agent.name) { "View" }
                    @if agent.state == AgentState::Human {
                        button .primary data-post="/v1/handback" data-body=(body) { "Hand back" }
                    } @else if agent.name != AgentName::Supervisor {
                        button data-post="/v1/takeover" data-body=(body) { "Take over" }
                    }
                }
            }
        }
    };
    html! {
        @if !shown.is_empty() {
            section #agents {
                h2 { "Agents" }
                .card.list {
                    @for shown in shown { (agent(shown)) }
                    @if !closed.is_empty() {
                        details { summary .quiet { (closed.len()) " more, closed" } @for closed in closed { (agent(closed)) } }
                    }
                }
            }
        }
    }
}

fn talk(renderer: &Renderer, messages: &[LogEntry]) -> Markup {
    html! {
        section #messages {
            h2 { "Messages, newest first" }
            .card {
                form data-post="/v1/send" data-body=(json!({ "to": AgentName::Supervisor })) {
                    textarea name="text" rows="1" placeholder="Tell the supervisor" aria-label="Your message" required {}
                    button { "Send" }
                }
                dl .feed { @for entry in messages.iter().rev() { dt { (renderer.time(entry.at)) } dd { (words(&text::head(&entry.text, 1500))) } } }
            }
        }
    }
}
