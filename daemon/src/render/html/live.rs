//! The web page's content. `page.js` turns each `data-post` into a call of the API.

use maud::{Markup, html};
use serde_json::json;
use vigil_protocol::{
    AgentName,
    board::Board,
    status::{
        AgentState, AgentStatus, Budget, GoalReport, GoalState, LogEntry, Mode, Question, Report, Status,
    },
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
        @if !status.goals.is_empty() || !board.draft.is_empty() {
            section #goals {
                h2 { @if status.goals.is_empty() { "Draft goals" } @else { "Goals" } }
                .card.list {
                    @for title in &board.draft { p .row { span .pill { "draft" } span .what { (words(title)) } } }
                    @for status in crate::render::in_order(&status.goals) {
                        @let report = report_of(status.id);
                        details .goal id=(status.id) data-src={ "/page/goal?id=" (status.id) } data-version=(version(report, &board.status)) {
                            (goal::summary(renderer, status, report))
                            .body data-lazy {}
                        }
                    }
                }
            }
        }
        (pulls(status))
        (running(renderer, board))
        (agents(board))
        @if let Some(report) = report { (timeline(renderer, report)) }
        @if status.agents.iter().any(|agent| agent.name == AgentName::Supervisor) { (talk(renderer, messages)) }
    }
}

/// It changes with all that an open goal shows, but for the time that is passing.
fn version(goal: Option<&GoalReport>, status: &Status) -> String {
    let still =
        goal.map(|goal| GoalReport { seconds: Default::default(), ..goal.clone() }).map(|mut goal| {
            let waits_on = goal.status.waiting.take().map(|waiting| waiting.what);
            (goal, waits_on)
        });
    format!("{:.8}", text::hash(json!([still, status.pulls]).to_string()))
}

fn header(renderer: &Renderer, board: &Board, report: Option<&Report>) -> Markup {
    let status = &board.status;
    let title =
        status.plan.as_ref().and_then(|plan| plan.title.as_deref()).unwrap_or(
            if status.goals.is_empty() && board.draft.is_empty() { "No plan yet" } else { "Plan" },
        );
    let checkin = status.checkins.first().filter(|_| matches!(status.mode, Mode::Supervising | Mode::Solo));
    html! {
        header #top
            data-night=[report.map(|report| report.started)]
            data-warning=[board.stopped.then_some("vigil is stopped, and this page ends with it. “vigil up” starts both again.")]
            data-title={ @if !status.questions.is_empty() { "(" (status.questions.len()) ") " } (words(title)) } {
            p .brand { "vigil" span { (board.project.file_name().unwrap_or_default().display()) } @if board.stopped { span .pill.paused { "stopped" } } @else { span class={ "pill " (status.mode) } { (status.mode) } } }
            h1 { (words(title)) }
            @if let Some(report) = report {
                (progress(status.goals.iter()))
                p .lead { (renderer.standing(report)) }
                @for line in [outline::trust(report), outline::result(report)].into_iter().flatten() { p { (with_code(&line)) } }
                @if let Some(summary) = &report.summary { blockquote #summary { cite { "the supervisor says" } (words(summary)) } }
            } @else if board.draft.is_empty() {
                p { "Run " code { "vigil" } " in the project, and tell the supervisor what you want. Its draft appears here." }
            }
            @if let Some(report) = report {
                #facts {
                    p { small { "Spent" } (status.spend) }
                    (budget(renderer, &status.budget))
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
                    (actions(status, report))
                }
            }
        }
    }
}

fn budget(renderer: &Renderer, limits: &Budget) -> Markup {
    html! {
        details #budget {
            summary { p { small { "Budget" } (renderer.budget(limits)) } }
            form data-post="/v1/budget" {
                @for (name, label, example) in [("usd", "Dollars", "20"), ("tokens", "Tokens", "5M"), ("quota", "Quota, %", "80"), ("until", "Until", "07:00")] {
                    label { small { (label) } input name=(name) placeholder={ (example) ", or none" } size="10"; }
                }
                button { "Set" }
            }
        }
    }
}

fn actions(status: &Status, report: &Report) -> Markup {
    let is_there = |goal: &&GoalReport| goal.status.state == GoalState::Done && goal.parent != goal.commit;
    let has_result = report.goals.iter().filter(is_there).any(|goal| !goal.landed);
    html! {
        .actions #acts {
            @if status.mode == Mode::Solo { button #supervise data-post="/v1/resume" { "End solo mode" } }
            @match status.mode {
                Mode::Paused => button #pause .primary data-post="/v1/resume" { "Resume" },
                Mode::Supervising | Mode::Solo => button #pause data-post="/v1/pause" { "Pause" },
                _ => {},
            }
            @if has_result && status.pulls.is_empty() {
                button #publish data-post="/v1/publish" data-confirm="Push the done goals, and open a pull request?" { "Publish" }
            }
            @if has_result && !report.in_place {
                button #land .primary[status.mode == Mode::Finished] data-post="/v1/land" data-confirm="Put every done goal on the branch that you are on?" { "Land" }
            }
        }
    }
}

fn pulls(status: &Status) -> Markup {
    html! {
        @if !status.pulls.is_empty() {
            section #pulls {
                h2 { "Pull requests" }
                .card.list {
                    @for pull in &status.pulls {
                        p .row {
                            span .what {
                                @for goal in &pull.goals { b { (goal) } " " }
                                a href=[pull.url.starts_with("http").then_some(&pull.url)] { (words(&pull.url)) }
                                small { (crate::render::pull::standing(pull)) }
                            }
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
                @let (hint, verb) = if question.permission { ("Or say why not", "Deny, and say why") } else { ("Answer in your own words", "Answer") };
                textarea name="text" rows="1" placeholder=(hint) aria-label=(hint) required {}
                button .primary[!question.permission] { (verb) }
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
            h2 { "What has happened, newest first" }
            .card {
                form data-post="/v1/send" data-body=(json!({ "to": AgentName::Supervisor })) {
                    textarea name="text" rows="1" placeholder="Tell the supervisor" aria-label="Your message" required {}
                    button { "Send" }
                }
                dl .feed tabindex="0" { @for entry in messages.iter().rev() { dt { (renderer.time(entry.at)) @if let Some(goal) = entry.goal { " " b { (goal) } } } dd { (words(&text::head(&entry.text, 1500))) } } }
            }
        }
    }
}
