//! The status, the report and the log as text for a terminal. What needs the user comes first.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use vigil_protocol::{
    status::{
        AgentStatus, Budget, CheckinStatus, GoalReport, GoalState, GoalStatus, JobState, JobStatus, LogEntry,
        Mode, Proof, Question, Report, Status, WaitOn,
    },
    text,
};

use crate::core;

pub(super) struct Renderer {
    pub now: Timestamp,
    pub zone: TimeZone,
}

impl Renderer {
    pub(super) fn here() -> Self {
        Self { now: Timestamp::now(), zone: TimeZone::system() }
    }

    pub(super) fn status(&self, status: &Status) -> String {
        let Some(plan) = &status.plan else {
            return blocks([
                section("Problems", status.problems.clone()),
                "No plan. Start one with `vigil`.".into(),
            ]);
        };
        let mode = if plan.starting { "starting".into() } else { status.mode.to_string() };
        let mut head = vec![format!("{}: {mode}", text::line(plan.title.as_deref().unwrap_or("Plan"), 80))];
        head.push(format!("  plan    {}", plan.path.display()));
        head.extend(plan.branch.as_ref().map(|branch| format!("  branch  {branch}")));
        head.push(format!("  spent   {}", status.spend));
        head.extend(
            (status.budget != Budget::default())
                .then(|| format!("  budget  {}", self.budget(&status.budget))),
        );
        if status.daemon.is_none() && status.mode != Mode::Finished {
            head.push("  The daemon is down, so this is how it was left. `vigil up` resumes.".into());
        }

        let mut yours: Vec<String> = status
            .questions
            .iter()
            .map(question)
            .chain(status.problems.iter().map(|problem| indented(problem, 2)))
            .collect();
        if plan.proposal {
            yours.push(
                "The plan or the config asks for a change. See `vigil plan diff`, and approve with `vigil ready`."
                    .into(),
            );
        }
        if !plan.approved {
            yours.push(
                "Nothing starts until you say Ready: `vigil ready`, or /ready in the supervisor's pane."
                    .into(),
            );
        }
        let goal = |goal: &GoalStatus| {
            let waiting = self
                .waiting(goal, status.daemon.is_some())
                .map(|waiting| format!("\n{:16}{waiting}", ""))
                .unwrap_or_default();
            format!("{:<4}{:<10}{}{waiting}", goal.id, goal.state, text::line(&goal.title, 100))
        };
        let checkins = status.checkins.iter().filter(|_| status.mode == Mode::Supervising);
        blocks([
            head.join("\n"),
            section("Needs you", yours),
            section("Goals", status.goals.iter().map(goal)),
            section("Agents", status.agents.iter().map(agent)),
            section(
                "Jobs",
                status
                    .jobs
                    .iter()
                    .filter(|job| matches!(job.state, JobState::Running | JobState::Overdue))
                    .map(|job| self.job(job)),
            ),
            section("Check-ins", checkins.map(|checkin| self.checkin(checkin))),
        ])
    }

    pub(super) fn report(&self, report: &Report) -> String {
        let count = |state| report.goals.iter().filter(|goal| goal.status.state == state).count();
        let (done, all) = (count(GoalState::Done), report.goals.len() - count(GoalState::Cancelled));
        let length = text::span(report.finished.unwrap_or(self.now).duration_since(report.started));
        let standing = match report.finished {
            Some(at) => format!("Finished at {}, after {length}.", self.time(at)),
            None => format!("Not finished; it began {length} ago."),
        };
        let title = text::line(report.plan.title.as_deref().unwrap_or("Plan"), 80);
        let result = match (&report.plan.branch, report.in_place) {
            _ if done == 0 => String::new(),
            (Some(_), _)
                if report.goals.iter().all(|goal| goal.diffstat.as_ref().is_none_or(String::is_empty)) =>
            {
                "No file was changed.".into()
            }
            (Some(branch), false) if report.landed => format!("The result, {branch}, is landed."),
            (Some(branch), false) => {
                format!("The result is on the branch {branch}. `vigil land` merges it into yours.")
            }
            (Some(branch), true) => {
                format!("The result is in your folder, and each goal is also kept on {branch}.")
            }
            (None, _) => "The result is in your folder.".into(),
        };

        let mut waits: BTreeMap<WaitOn, i64> = BTreeMap::new();
        report
            .goals
            .iter()
            .flat_map(|goal| &goal.seconds)
            .for_each(|(on, seconds)| *waits.entry(*on).or_default() += seconds);
        waits.remove(&WaitOn::Goal);
        let wait = |(on, seconds): (WaitOn, i64)| {
            let what = match on {
                WaitOn::Worker => "workers".into(),
                WaitOn::Check => "checks".into(),
                WaitOn::Job => "jobs".into(),
                WaitOn::Limit => "models".into(),
                WaitOn::Human => "you".into(),
                other => other.to_string(),
            };
            format!("{what:<12}{}", text::span(SignedDuration::from_secs(seconds)))
        };
        let spend = |agent: &AgentStatus| {
            format!("{:<12}{} ({})", agent.name, agent.spend, agent.model.as_deref().unwrap_or("no model"))
        };
        blocks([
            format!("{title}\n{done} of {} done. {standing}", text::count(all, "goal")),
            section("Needs you", report.questions.iter().map(question)),
            report.goals.iter().map(|goal| self.goal_report(goal)).collect::<Vec<_>>().join("\n\n"),
            section(
                "Still running; `vigil job cancel` ends one",
                report.jobs.iter().map(|job| self.job(job)),
            ),
            section("In the supervisor's words", report.summary.iter().map(|summary| indented(summary, 2))),
            section("Time that goals waited on", waits.into_iter().map(wait)),
            section(
                "Spend",
                report.agents.iter().map(spend).chain([format!("{:<12}{}", "in all", report.spend)]),
            ),
            result,
        ])
    }

    fn goal_report(&self, goal: &GoalReport) -> String {
        let GoalStatus { id, title, state, proof, .. } = &goal.status;
        let mut lines = vec![format!("{id:<4}{state}: {}", text::line(title, 300))];
        let mut row =
            |label: &str, value: &str| lines.push(format!("    {label:<12}{}", indented(value, 16)));
        if *state == GoalState::Done && !proof.contains(&Proof::Checked) {
            row("not checked", "it has no command, so it rests on the sign-off alone");
        }
        let on = goal.commit.as_ref().map(|commit| format!(" on {commit:.8}")).unwrap_or_default();
        goal.passed
            .iter()
            .for_each(|command| row("checked", &format!("vigil ran `{command}`{on}, and it passed")));
        goal.observation.iter().for_each(|seen| row("signed", &format!("the supervisor says: {seen}")));
        for evidence in &goal.evidence {
            let quote = evidence.quote.as_ref().map(|quote| format!(": \"{}\"", text::line(quote, 120)));
            row("evidence", &format!("{}{}", evidence.path, quote.unwrap_or_default()));
        }
        goal.diffstat.iter().for_each(|stat| row("changed", stat.lines().last().unwrap_or("nothing").trim()));
        goal.sent_back.iter().for_each(|reason| row("sent back", &text::line(reason, 300)));
        self.waiting(&goal.status, false).iter().for_each(|waiting| row("now", waiting));
        lines.join("\n")
    }

    fn waiting(&self, goal: &GoalStatus, with_deadline: bool) -> Option<String> {
        let waiting = goal.waiting.as_ref()?;
        let until = waiting
            .until
            .filter(|_| with_deadline && waiting.on != WaitOn::Goal)
            .map(|at| format!("; vigil steps in at {}", self.time(at)));
        Some(format!("waits on {}{}", waiting.what, until.unwrap_or_default()))
    }

    pub(super) fn checkin(&self, checkin: &CheckinStatus) -> String {
        core::describe_checkin(checkin, |at| self.time(at))
    }

    pub(super) fn budget(&self, budget: &Budget) -> String {
        core::describe_budget(budget, |at| self.time(at))
    }

    pub(super) fn job(&self, job: &JobStatus) -> String {
        let running = || format!("{} for {}", job.state, text::span(self.now.duration_since(job.started)));
        format!(
            "{:<4}`{}`, of {}: {}",
            job.id,
            text::line(&job.command, 70),
            job.owner,
            job.ending.clone().unwrap_or_else(running)
        )
    }

    pub(super) fn log_line(&self, entry: &LogEntry, most: usize) -> String {
        let text = if most == usize::MAX { indented(&entry.text, 10) } else { text::line(&entry.text, most) };
        format!("{}  {text}", entry.at.to_zoned_datetime(self.zone.clone()).strftime("%H:%M:%S"))
    }

    /// A time of day, with its date unless that is today.
    fn time(&self, at: Timestamp) -> String {
        let [at, now] = [at, self.now].map(|time| time.to_zoned_datetime(self.zone.clone()));
        at.strftime(if at.date() == now.date() { "%H:%M" } else { "%H:%M on %-d %b" }).to_string()
    }
}

fn question(question: &Question) -> String {
    let goal = question.goal.map(|goal| format!("on {goal}: ")).unwrap_or_default();
    let options: String = (1..)
        .zip(&question.options)
        .map(|(n, option)| format!("\n      {n}. {}", text::line(option, 200)))
        .collect();
    format!(
        "{:<4}{goal}{}{options}\n      vigil answer {} TEXT",
        question.id,
        indented(&question.text, 6),
        question.id
    )
}

fn agent(agent: &AgentStatus) -> String {
    let goal = agent.goal.map(|goal| goal.to_string()).unwrap_or_default();
    let model = text::line(agent.model.as_deref().unwrap_or_default(), 60);
    format!("{:<12}{:<10}{goal:<5}{model}", agent.name, agent.state).trim_end().into()
}

/// Indents every line but the first, so that none of them can pass for one of vigil's own.
fn indented(words: &str, columns: usize) -> String {
    text::inert(words).trim_end().replace('\n', &format!("\n{:columns$}", ""))
}

fn section(heading: &str, rows: impl IntoIterator<Item = String>) -> String {
    let rows: String = rows.into_iter().map(|row| format!("\n  {row}")).collect();
    if rows.is_empty() { rows } else { format!("{heading}{rows}") }
}

fn blocks<const N: usize>(blocks: [String; N]) -> String {
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n\n")
}
