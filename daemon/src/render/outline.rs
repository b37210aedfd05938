//! What a report says, and in which order, whatever its format.

use std::{collections::BTreeMap, path::Path};

use jiff::SignedDuration;
use vigil_protocol::{
    proof::{Kept, Outcome},
    status::{
        Adder, AgentStatus, AttemptEnding, Doing, GoalReport, GoalState, LogEntry, Proof, Report, WaitOn,
    },
    text,
};

use super::Renderer;

/// The most lines of the log in one section. `vigil log` has the rest.
const MOST_EVENTS: usize = 12;

pub(super) struct Outline {
    pub title: String,
    /// What was achieved, how far to trust it, and where it is.
    pub headline: Vec<String>,
    /// What follows the goals.
    pub sections: Vec<(&'static str, Vec<Row>)>,
}

pub(super) struct Row {
    pub label: String,
    pub text: String,
    /// The agent whose words these are. All else is what vigil recorded.
    pub by: Option<String>,
}

fn fact(label: impl ToString, text: impl ToString) -> Row {
    Row { label: label.to_string(), text: text.to_string(), by: None }
}

fn said(label: &str, by: impl ToString, text: impl ToString) -> Row {
    Row { by: Some(by.to_string()), ..fact(label, text) }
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
    pub(super) fn outline(&self, report: &Report) -> Outline {
        let title = text::line(report.plan.title.as_deref().unwrap_or("Plan"), 80);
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
        let mut sections = vec![
            (
                "Still running; `vigil job cancel` ends one",
                report.jobs.iter().map(|job| fact("", self.job(job))).collect(),
            ),
            ("How the night began", report.caveats.iter().map(|words| fact("", words)).collect()),
            (
                "In the supervisor's words",
                report.summary.iter().map(|summary| said("", "", summary)).collect(),
            ),
            (
                "Your own files, as they were at Ready",
                report.snapshot.iter().flat_map(|folder| snapshot(folder)).collect(),
            ),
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
        format!("{done} of {} done. {end}", text::count(all, "goal"))
    }

    pub(super) fn goal_rows(&self, goal: &GoalReport) -> Vec<Row> {
        let (status, mut rows) = (&goal.status, Vec::new());
        let is_done = status.state == GoalState::Done;
        let proof: Vec<String> = status.proof.iter().map(Proof::to_string).collect();
        rows.extend(is_done.then(|| fact("proof", proof.join(", "))));
        rows.extend(self.waiting(status, false).map(|waiting| fact("now", waiting)));
        rows.extend(
            (goal.added_by == Adder::Supervisor)
                .then(|| fact("added by", "the supervisor, within its latitude")),
        );
        rows.extend(goal.overruled.iter().map(|reason| fact("overruled", reason)));
        let has_no_command = is_done && goal.passed.is_empty() && goal.overruled.is_none();
        rows.extend(has_no_command.then(|| fact("not checked", "it has no command to run")));
        for run in &goal.passed {
            let on = run.commit.as_ref().map(|commit| format!(" on {commit:.8}")).unwrap_or_default();
            let how = if run.exit_code == Some(0) { "it passed" } else { "nothing new failed" };
            let label = if is_done && !status.proof.contains(&Proof::Checked) { "ran" } else { "checked" };
            rows.push(fact(label, format!("vigil ran `{}`{on}, and {how}", run.command)));
        }
        rows.extend(goal.results.iter().map(|results| fact("tests", results)));
        let is_bare = !goal.passed.is_empty() && goal.results.is_empty();
        rows.extend(is_bare.then(|| {
            fact("tests", "only the exit status is known, since vigil saw no test runner that it knows")
        }));
        let old = (!goal.still_failing.is_empty()).then(|| text::list(&goal.still_failing, 400));
        rows.extend(old.map(|tests| fact("still fails", format!("as before the work: {tests}"))));
        rows.extend(goal.baseline.iter().map(|surprise| fact("at first", surprise)));
        rows.extend(goal.observation.iter().map(|seen| said("signed", "the supervisor says", seen)));
        for exhibit in &goal.evidence {
            let quote = exhibit
                .quote
                .as_ref()
                .map(|quote| format!(": \"{}\"", text::line(quote, 120)))
                .unwrap_or_default();
            rows.push(fact(
                "evidence",
                format!("{}{quote}\n{}", text::line(&exhibit.path, 200), kept(&exhibit.copy)),
            ));
        }
        let is_settled = goal.review.is_some() || status.proof.contains(&Proof::Accepted);
        rows.extend(
            goal.doubts.iter().map(|doubt| fact(if is_settled { "doubt" } else { "unreviewed" }, doubt)),
        );
        rows.extend(goal.review.iter().map(|review| {
            said("reviewed", format!("{} accepts, and says", review.reviewer), review.reasons.join("\n"))
        }));
        rows.extend(
            goal.note.iter().map(|note| {
                fact(if is_done { "accepted" } else { "cancelled" }, format!("you said: {note}"))
            }),
        );
        rows.extend(diff_size(goal).map(|size| fact("changed", size)));
        rows.extend(goal.lingers.then(|| {
            fact(
                "left out",
                "the result branch still has its earlier commit, which `vigil land` does not take",
            )
        }));
        let was_merged =
            status.attempts.iter().any(|attempt| attempt.ending == Some(AttemptEnding::Superseded));
        let is_out =
            status.state == GoalState::Cancelled && was_merged && !goal.lingers && goal.left.is_empty();
        rows.extend(is_out.then(|| fact("taken out", "it was done before, and is no longer in the result")));
        rows.extend(
            (!goal.left.is_empty())
                .then(|| fact("left behind", format!("in your folder: {}", text::list(&goal.left, 400)))),
        );
        rows.extend(goal.removals.iter().map(|file| fact("removed", file)));
        rows.extend(goal.withheld.iter().map(|left| fact("withheld", left)));
        rows.extend(goal.outside.iter().map(|call| fact("outside", call)));
        rows.extend(goal.directions.iter().map(|words| fact("you said", text::line(words, 300))));
        rows.extend(goal.sent_back.iter().map(|reason| fact("sent back", text::line(reason, 300))));
        let failure = goal.failure.as_deref().map(str::trim).filter(|output| !is_done && !output.is_empty());
        rows.extend(failure.map(|output| fact("it printed", text::tail(output, 400))));
        for item in &goal.unmet {
            let label = if item.cleared.is_some() { "cleared" } else { "still unmet" };
            let words = [Some(&item.text), item.cleared.as_ref()]
                .into_iter()
                .flatten()
                .map(|words| text::line(words, 300));
            let by = item.by.map(|agent| format!("{agent} found"));
            rows.push(Row { by, ..fact(label, words.collect::<Vec<_>>().join("\n")) });
        }
        rows
    }
}

/// The heading of the questions. Those of an earlier plan can no longer be answered.
pub(super) fn owed(report: &Report) -> &'static str {
    if report.replaced { "Left unanswered" } else { "Needs you" }
}

/// As in `done, with a negative result`.
pub(super) fn ending(goal: &GoalReport) -> String {
    let how = match goal.outcome {
        Some(Outcome::Negative) => ", with a negative result",
        Some(Outcome::NoChange) => ", with no change needed",
        _ => "",
    };
    format!("{}{how}", goal.status.state)
}

pub(super) fn diff_size(goal: &GoalReport) -> Option<&str> {
    goal.diffstat.as_ref().map(|stat| stat.lines().last().unwrap_or("nothing").trim())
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
    let is_changed = |goal: &GoalReport| goal.doubts.iter().any(|doubt| doubt.kind.is_disputed());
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
        ids(&|goal| !is_checked(goal)).map(|ids| format!("On judgment alone: {ids}.")),
        ids(&is_changed).map(|ids| format!("With a changed or doubted check: {ids}.")),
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
        (Some(branch), false) => {
            format!("The result is on the branch {branch}. `vigil land` puts it on yours.")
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
        _ => "other goals",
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
    report.agents.iter().map(row).chain([fact("in all", format!("{all}{share}"))]).collect()
}

fn kept(copy: &Kept) -> String {
    match &copy.file {
        Some(file) => format!("kept as {}", file.display()),
        None => format!("too large to keep; its SHA-256 is {}", copy.sha256),
    }
}
