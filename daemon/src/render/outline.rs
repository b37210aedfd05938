//! What a report says, and in which order, whatever its format.

use std::{collections::BTreeMap, path::Path};

use jiff::SignedDuration;
use vigil_protocol::{
    Role,
    digest::Spend,
    forge::PullState,
    proof::Outcome,
    status::{AgentStatus, Doing, GoalReport, GoalState, LogEntry, Proof, Report, WaitOn},
    text,
};

use super::{
    Renderer,
    rows::{Row, fact, is_in_doubt, said},
};

/// The most lines of the log in one section. `vigil log` has the rest.
const MOST_EVENTS: usize = 12;

/// How much a report says.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Short,
    Full,
    /// All about this goal, and nothing else.
    Goal(vigil_protocol::GoalId),
}

pub(super) struct Outline {
    pub title: String,
    /// What was achieved, how far to trust it, and where it is.
    pub headline: Vec<String>,
    /// What follows the goals.
    pub sections: Vec<(&'static str, Vec<Row>)>,
}

fn snapshot(folder: &Path) -> [Row; 2] {
    let files = folder.join("files").display().to_string();
    let files = shlex::try_quote(&files).unwrap_or_default();
    [
        fact("", "Some may have changed since, so here is a copy of those that no commit held."),
        fact(
            "",
            format!(
                "To bring a file back, run `cp -a {files}/FILE FILE` in the project. For all of them, FILE is a dot."
            ),
        ),
    ]
}

impl Renderer {
    pub(super) fn outline(&self, report: &Report, detail: Detail) -> Outline {
        let title = text::line(report.plan.title.as_deref().unwrap_or("Plan"), 80);
        if let Detail::Goal(_) = detail {
            return Outline { title, headline: Vec::new(), sections: Vec::new() };
        }
        let headline =
            [Some(self.standing(report)), trust(report), result(report)].into_iter().flatten().collect();
        let events = |entries: &[LogEntry]| {
            let row = |entry: &LogEntry| fact(self.time(entry.at), text::line(&entry.text, 200));
            let more = entries.len().checked_sub(MOST_EVENTS).filter(|more| *more > 0);
            entries
                .iter()
                .take(MOST_EVENTS)
                .map(row)
                .chain(more.map(|more| fact("", format!("and {more} more"))))
                .collect()
        };
        let caveat = |words: &String| match detail {
            Detail::Short => fact("", words.lines().next().unwrap_or_default().trim_end_matches(':')),
            _ => fact("", words),
        };
        let mut sections = vec![
            (
                "Still running; `vigil job cancel` ends one",
                report.jobs.iter().map(|job| fact("", self.job(job))).collect(),
            ),
            ("How the night began", report.caveats.iter().map(caveat).collect()),
            (
                "In the supervisor's words",
                report.summary.iter().map(|summary| said("", "", summary)).collect(),
            ),
            (
                "New notes for later nights; `vigil notes edit` changes them",
                report.notes.iter().map(|note| said("", "the supervisor says", note)).collect(),
            ),
            (
                "Your own files, as they were at Ready",
                report.snapshot.iter().flat_map(|folder| snapshot(folder)).collect(),
            ),
        ];
        let the_way = vec![
            ("Recoveries", events(&report.recoveries)),
            ("Where you stepped in", events(&report.interventions)),
            ("Time that goals waited on", waits(report)),
            ("Hours", report.agents.iter().filter_map(|agent| hours(report, agent)).collect::<Vec<_>>()),
            ("Spend", spend(report)),
            (
                "Subscriptions",
                report.accounts.iter().map(|account| fact("", self.account(account))).collect(),
            ),
        ];
        sections.extend(the_way.into_iter().filter(|_| detail == Detail::Full));
        sections.retain(|(_, rows)| !rows.is_empty());
        Outline { title, headline, sections }
    }

    pub(super) fn standing(&self, report: &Report) -> String {
        let (done, all) = super::progress(report.goals.iter().map(|goal| &goal.status));
        let length = text::span(report.finished.unwrap_or(report.as_of).duration_since(report.started));
        let end = match report.finished {
            Some(at) => format!("Finished at {}, after {length}.", self.time(at)),
            None if report.replaced => format!("Dropped at {}, after {length}.", self.time(report.as_of)),
            None => format!("Not finished, after {length}."),
        };
        let cancelled = Some(report.goals.len() - all)
            .filter(|count| *count > 0)
            .map(|count| format!(", and {count} cancelled"));
        format!(
            "{done} of {} done{}. {end}",
            text::count(report.goals.len(), "goal"),
            cancelled.unwrap_or_default()
        )
    }
}

/// The heading of the questions. Those of an earlier plan can no longer be answered.
pub(super) fn owed(report: &Report) -> &'static str {
    if report.replaced { "Left unanswered" } else { "Needs you" }
}

pub(super) fn trust(report: &Report) -> Option<String> {
    let done: Vec<&GoalReport> =
        report.goals.iter().filter(|goal| goal.status.state == GoalState::Done).collect();
    let ids = |pick: &dyn Fn(&GoalReport) -> bool| {
        let ids: Vec<String> =
            done.iter().filter(|goal| pick(goal)).map(|goal| goal.status.id.to_string()).collect();
        (!ids.is_empty()).then(|| text::list(&ids, 80))
    };
    let is_checked = |goal: &GoalReport| goal.status.proof.contains(&Proof::Checked);

    let checked = done.iter().filter(|goal| is_checked(goal)).count();
    let together = match &report.confirmed {
        _ if report.unconfirmed => {
            Some(", each when it was done. They have not been run together yet".into())
        }
        Some(_) if report.in_place => Some(", and they passed together in your folder".into()),
        _ if report.goals.iter().any(|goal| goal.lingers) => {
            Some(", and runs them again when you land".into())
        }
        commit => commit.as_ref().map(|commit| format!(", and they pass on the final commit, {commit:.8}")),
    };
    let parts = [
        (checked > 0).then(|| {
            format!(
                "vigil ran the checks of {}{}.",
                text::count(checked, "goal"),
                together.unwrap_or_default()
            )
        }),
        ids(&|goal| goal.overruled.is_some()).map(|ids| format!("Accepted with a failing check: {ids}.")),
        ids(&|goal| !is_checked(goal) && goal.overruled.is_none())
            .map(|ids| format!("On judgment alone: {ids}.")),
        ids(&is_in_doubt).map(|ids| format!("With a changed or doubted check: {ids}.")),
        ids(&|goal| goal.outcome == Some(Outcome::Negative))
            .map(|ids| format!("With a negative result: {ids}.")),
    ];
    (!done.is_empty()).then(|| parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

pub(super) fn result(report: &Report) -> Option<String> {
    let mut done = report.goals.iter().filter(|goal| goal.status.state == GoalState::Done).peekable();
    done.peek()?;
    Some(match (&report.plan.branch, report.in_place) {
        (Some(_), _) if done.all(|goal| goal.diffstat.as_ref().is_none_or(String::is_empty)) => {
            "No file was changed.".into()
        }
        (Some(branch), false) if report.landed => format!("The result, {branch}, is landed."),
        (Some(branch), false) if report.branch_is_off => {
            let (tip, way) = (
                report.tip.as_deref().unwrap_or_default(),
                if report.replaced {
                    ""
                } else {
                    " `vigil land` does not need it, and `vigil sync` puts it back."
                },
            );
            format!(
                "The result is the commit {tip:.12}. Somebody has moved or deleted its branch, {branch}.{way}"
            )
        }
        (Some(branch), false) if report.replaced && report.unconfirmed => {
            format!("The result is on the branch {branch}.")
        }
        (Some(branch), false) if report.replaced => {
            format!("The result is on the branch {branch}, for `git merge {branch}`.")
        }
        (Some(branch), false) if !report.pulls.is_empty() => {
            let is_published = |goal: &GoalReport| {
                report
                    .pulls
                    .iter()
                    .any(|pull| pull.state != PullState::Closed && pull.goals.contains(&goal.status.id))
            };
            let left = report.goals.iter().filter(|goal| {
                goal.status.state == GoalState::Done
                    && goal.commit != goal.parent
                    && !goal.landed
                    && !is_published(goal)
            });
            match Vec::from_iter(left.map(|goal| goal.status.id.to_string())).join(" ") {
                left if left.is_empty() => {
                    format!("The result is on the branch {branch}, and its pull requests are below.")
                }
                left => format!(
                    "The result is on the branch {branch}. Part of it is neither landed nor in a pull request: run `vigil publish {left}` or `vigil land {left}`."
                ),
            }
        }
        (Some(branch), false) => {
            format!(
                "The result is on the branch {branch}. `vigil diff` shows it, `vigil land` puts it on yours, and `vigil publish` opens a pull request."
            )
        }
        (Some(branch), true) => {
            format!("The result is in your folder, and each goal is also kept on {branch}.")
        }
        (None, _) => "The result is in your folder.".into(),
    })
}

pub(super) fn waited_on(on: WaitOn) -> &'static str {
    match on {
        WaitOn::Worker => "workers",
        WaitOn::Reviewer => "reviewers",
        WaitOn::Check => "checks",
        WaitOn::Job => "jobs",
        WaitOn::Limit => "models",
        WaitOn::Human => "you",
        WaitOn::Supervisor => "supervisor",
        WaitOn::Goal => "other goals",
    }
}

fn waits(report: &Report) -> Vec<Row> {
    let mut waits: BTreeMap<WaitOn, i64> = BTreeMap::new();
    report
        .goals
        .iter()
        .flat_map(|goal| &goal.seconds)
        .for_each(|(on, seconds)| *waits.entry(*on).or_default() += seconds);
    waits.retain(|on, seconds| *on != WaitOn::Goal && *seconds > 0);
    waits
        .into_iter()
        .map(|(on, seconds)| fact(waited_on(on), text::span(SignedDuration::from_secs(seconds))))
        .collect()
}

fn hours(report: &Report, agent: &AgentStatus) -> Option<Row> {
    let total = |(doing, word): (Doing, &str)| {
        let spans = report.timeline.iter().filter(|span| span.agent == agent.name && span.doing == doing);
        let total = spans.map(|span| span.to.duration_since(span.from)).reduce(|a, b| a + b)?;
        (total.as_secs() > 0).then(|| format!("{word} {}", text::span(total)))
    };
    let kinds = [
        (Doing::Working, "worked"),
        (Doing::Waiting, "waited"),
        (Doing::Limited, "was limited"),
        (Doing::Idle, "was idle"),
    ];
    let totals: Vec<String> = kinds.into_iter().filter_map(total).collect();
    (!totals.is_empty()).then(|| fact(agent.name, totals.join(", ")))
}

fn spend(report: &Report) -> Vec<Row> {
    let row = |agent: &AgentStatus| {
        fact(agent.name, format!("{} ({})", agent.spend, agent.model.as_deref().unwrap_or("no model")))
    };
    let (all, own) =
        (report.spend, report.agents.first().map(|supervisor| supervisor.spend).unwrap_or_default());
    let share = match all {
        _ if all.tokens == 0 => String::new(),
        _ if all.unpriced_tokens == 0 && all.usd > 0.0 => {
            format!("; the supervisor's share is {:.0}% of the cost", 100.0 * own.usd / all.usd)
        }
        _ => format!("; the supervisor's share is {}% of the tokens", 100 * own.tokens / all.tokens),
    };
    let role = |(role, label): (Role, &str)| {
        let spends =
            Vec::from_iter(report.agents.iter().filter(|agent| agent.role == role).map(|agent| agent.spend));
        (spends.len() > 1).then(|| fact(label, spends.into_iter().sum::<Spend>()))
    };
    let roles = [(Role::Worker, "workers"), (Role::Reviewer, "reviewers")].into_iter().filter_map(role);
    let rest = all.since(report.goals.iter().map(|goal| goal.spend).sum());
    let rest = (0 < rest.tokens && rest.tokens < all.tokens)
        .then(|| fact("on no goal", format!("{rest}, for planning, talk and the summary")));
    report
        .agents
        .iter()
        .map(row)
        .chain(roles)
        .chain(rest)
        .chain([fact("in all", format!("{all}{share}"))])
        .collect()
}
