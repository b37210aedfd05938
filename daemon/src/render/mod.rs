//! The status and the log as text for a terminal. What needs the user comes first.

mod report;

use jiff::{Timestamp, tz::TimeZone};
use vigil_protocol::{
    status::{
        AgentStatus, Budget, CheckinStatus, GoalStatus, JobStatus, LogEntry, Mode, Question, ScheduleStatus,
        Status, WaitOn,
    },
    text,
};

use crate::core;

pub(crate) struct Renderer {
    pub now: Timestamp,
    pub zone: TimeZone,
}

impl Renderer {
    pub(crate) fn here() -> Self {
        Self { now: Timestamp::now(), zone: TimeZone::system() }
    }

    pub(crate) fn status(&self, status: &Status) -> String {
        let schedules = section("Schedules", status.schedules.iter().map(|schedule| self.schedule(schedule)));
        let Some(plan) = &status.plan else {
            return blocks([
                section("Problems", status.problems.clone()),
                "No plan. Start one with `vigil`.".into(),
                schedules,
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
            yours.push("Nothing starts until you say Ready: `vigil ready`, or /ready in Pi.".into());
        }
        let goal = |goal: &GoalStatus| {
            let waiting = self
                .waiting(goal, status.daemon.is_some())
                .map(|waiting| format!("\n{:16}{waiting}", ""))
                .unwrap_or_default();
            format!("{:<4}{:<10}{}{waiting}", goal.id, goal.state, text::line(&goal.title, 100))
        };
        let checkins =
            status.checkins.iter().filter(|_| matches!(status.mode, Mode::Supervising | Mode::Solo));
        blocks([
            head.join("\n"),
            section("Needs you", yours),
            section("Goals", status.goals.iter().map(goal)),
            section("Agents", status.agents.iter().map(agent)),
            section("Jobs", status.jobs.iter().filter(|job| job.is_live()).map(|job| self.job(job))),
            schedules,
            section("Check-ins", checkins.map(|checkin| self.checkin(checkin))),
        ])
    }

    fn waiting(&self, goal: &GoalStatus, with_deadline: bool) -> Option<String> {
        let waiting = goal.waiting.as_ref()?;
        let until = waiting
            .until
            .filter(|_| with_deadline && waiting.on != WaitOn::Goal)
            .map(|at| format!("; vigil steps in at {}", self.time(at)));
        Some(format!("waits on {}{}", waiting.what, until.unwrap_or_default()))
    }

    pub(crate) fn checkin(&self, checkin: &CheckinStatus) -> String {
        core::describe_checkin(checkin, |at| self.time(at))
    }

    pub(crate) fn budget(&self, budget: &Budget) -> String {
        core::describe_budget(budget, |at| self.time(at))
    }

    pub(crate) fn job(&self, job: &JobStatus) -> String {
        let running = || format!("{} for {}", job.state, text::span(self.now.duration_since(job.started)));
        let on = job
            .engine
            .as_ref()
            .zip(job.ticket.as_ref())
            .map(|(engine, id)| format!(", as {engine} job {id}"))
            .unwrap_or_default();
        let unknown = job.unknown.iter().map(|cause| format!("could not tell: {}", text::line(cause, 200)));
        let changed = (!job.changed.is_empty())
            .then(|| format!("changed before it began: {}", text::line(&job.changed.join(", "), 200)));
        let notes: String = unknown.chain(changed).map(|note| format!("\n      {note}")).collect();
        format!(
            "{:<4}`{}`, of {}{on}: {}{notes}",
            job.id,
            text::line(&job.command, 70),
            job.owner,
            job.ending.clone().unwrap_or_else(running)
        )
    }

    pub(crate) fn schedule(&self, schedule: &ScheduleStatus) -> String {
        let next = schedule
            .next
            .map_or("not while vigil is stopped".into(), |at| format!("next at {}", self.time(at)));
        let last = schedule
            .last
            .as_ref()
            .map(|last| format!("\n      {}", text::line(last, 200)))
            .unwrap_or_default();
        format!("{:<4}{}, `{}`, {next}{last}", schedule.id, schedule.name, schedule.cron)
    }

    pub(crate) fn log_line(&self, entry: &LogEntry, most: usize) -> String {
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
