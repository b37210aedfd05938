//! The status and the log as text for a terminal. What needs the user comes first.

mod banner;
pub(crate) mod html;
mod markdown;
mod outline;
mod pull;
mod report;
pub(crate) mod rounds;
mod rows;

use jiff::{Timestamp, tz::TimeZone};
use vigil_protocol::{
    AgentName,
    allowance::{Account, Window},
    board::{Board, Glance},
    status::{
        AgentState, AgentStatus, Budget, CheckinStatus, GoalState, GoalStatus, JobStatus, LogEntry, Mode,
        Question, ScheduleStatus, Status, WaitOn,
    },
    text,
};

pub(crate) use self::{
    banner::banner,
    outline::Detail,
    pull::{pull_line, pull_request},
};
use crate::config;

/// On the Ready screen, the rest of a line after this is code, which no surface wraps at its words.
pub(crate) const GUTTER: &str = "│ ";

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
        head.extend(status.accounts.iter().map(|account| format!("  account {}", self.account(account))));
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
                "An edit to the plan or the config waits as a proposal. See `vigil plan diff`, and approve with `vigil ready`."
                    .into(),
            );
        }
        if !plan.approved {
            yours.push(match plan.title {
 Some(_) => "Nothing starts until you say Ready: `vigil ready`, or /ready in Pi.".into(),
 None => "Run `vigil`, and tell the supervisor what you want. Then approve its plan with `vigil ready`.".into(),
});
        }
        let goal = |goal: &GoalStatus| {
            let notes = self.waiting(goal, status.daemon.is_some()).into_iter().chain(rounds::lines(goal));
            let notes: String = notes.map(|note| format!("\n{:16}{note}", "")).collect();
            format!("{:<4}{:<10}{}{notes}", goal.id, goal.state, text::line(&goal.title, 100))
        };
        let checkins =
            status.checkins.iter().filter(|_| matches!(status.mode, Mode::Supervising | Mode::Solo));
        blocks([
            head.join("\n"),
            section("Needs you", yours),
            section("Goals", status.goals.iter().map(goal)),
            section("Pull requests", status.pulls.iter().map(pull_line)),
            section("Agents", status.agents.iter().map(agent)),
            section("Jobs", status.jobs.iter().filter(|job| job.is_live()).map(|job| self.job(job))),
            schedules,
            section("Check-ins", checkins.map(|checkin| self.checkin(checkin))),
        ])
    }

    pub(crate) fn waiting(&self, goal: &GoalStatus, with_deadline: bool) -> Option<String> {
        let waiting = goal.waiting.as_ref()?;
        let until = waiting
            .until
            // That of a check allows for every command and retry, so it says nothing of when the check will end.
            .filter(|_| with_deadline && !matches!(waiting.on, WaitOn::Goal | WaitOn::Check))
            .map(|at| format!("; if nothing happens, vigil steps in at {}", self.time(at)));
        Some(format!("waits on {}{}", waiting.what, until.unwrap_or_default()))
    }

    pub(crate) fn checkin(&self, checkin: &CheckinStatus) -> String {
        self::checkin(checkin, |at| self.time(at))
    }

    pub(crate) fn budget(&self, budget: &Budget) -> String {
        self::budget(budget, |at| self.time(at))
    }

    /// As in `claude: 42% of its 5 hours, until 03:00; 7% of its week, until 09:00 on 4 Jan`.
    pub(crate) fn account(&self, Account { name, windows }: &Account) -> String {
        let window = |window: &Window| match window.resets > self.now {
            true => format!("{window}, until {}", self.time(window.resets)),
            false => format!("{window}, before its reset at {}", self.time(window.resets)),
        };
        format!("{}: {}", text::line(name, 80), Vec::from_iter(windows.iter().map(window)).join("; "))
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
            .then(|| format!("changed before it began: {}", text::list(&job.changed, 200)));
        let notes: String = unknown.chain(changed).map(|note| format!("\n      {note}")).collect();
        format!(
            "{:<4}`{}`, of {}{on}: {}{notes}",
            job.id,
            text::line(&job.command, 70),
            job.owner,
            job.ending.clone().unwrap_or_else(running)
        )
    }

    /// Each check and job that is running, with the last line that it has printed.
    pub(crate) fn running(&self, board: &Board) -> Vec<(String, String)> {
        let checks = board.checks.iter().map(|check| {
            let length = text::span(self.now.duration_since(check.since));
            (
                format!("{}'s check, {length}: `{}`", check.of, text::line(&check.command, 200)),
                check.line.clone(),
            )
        });
        let jobs = board.status.jobs.iter().filter(|job| job.is_live()).map(|job| {
            let on = job.engine.as_ref().map(|engine| format!(" on {engine}")).unwrap_or_default();
            let what = format!(
                "{} {}{on}, {}: `{}`",
                job.id,
                job.state,
                text::span(self.now.duration_since(job.started)),
                text::line(&job.command, 200)
            );
            let unknown = job.unknown.as_ref().map(|cause| format!("could not tell: {cause}"));
            (what, unknown.or(board.jobs.get(&job.id).cloned()).unwrap_or_default())
        });
        checks.chain(jobs).collect()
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
    pub(crate) fn time(&self, at: Timestamp) -> String {
        let [at, now] = [at, self.now].map(|time| time.to_zoned_datetime(self.zone.clone()));
        at.strftime(if at.date() == now.date() { "%H:%M" } else { "%H:%M on %-d %b" }).to_string()
    }
}

pub(crate) fn ready_line(board: &Board) -> &'static str {
    match &board.status.plan {
        Some(plan) if plan.approved => {
            "An edit to the plan or the config is a proposal, which waits for your Ready."
        }
        _ if board.review_asked => "The supervisor asks for your Ready.",
        _ => "Nothing starts until you say Ready.",
    }
}

/// The agents that have a part in the night now, and the rest.
pub(crate) fn present(status: &Status) -> (Vec<&AgentStatus>, Vec<&AgentStatus>) {
    let mut agents: Vec<_> = status.agents.iter().collect();
    agents.sort_by_key(|agent| (agent.name != AgentName::Supervisor, agent.state == AgentState::Idle));
    agents
        .into_iter()
        .partition(|agent| agent.state != AgentState::Stopped || agent.name == AgentName::Supervisor)
}

/// How many goals are done, of how many that are not cancelled.
pub(crate) fn progress<'a>(goals: impl IntoIterator<Item = &'a GoalStatus>) -> (usize, usize) {
    let counted = goals.into_iter().filter(|goal| goal.state != GoalState::Cancelled);
    counted.fold((0, 0), |(done, all), goal| (done + usize::from(goal.state == GoalState::Done), all + 1))
}

/// Those that are under way come first, and settled ones last.
fn rank(state: GoalState) -> usize {
    let order = [GoalState::Parked, GoalState::Active, GoalState::Claimed, GoalState::Open, GoalState::Done];
    order.iter().position(|listed| *listed == state).unwrap_or(order.len())
}

pub(crate) fn in_order(goals: &[GoalStatus]) -> Vec<&GoalStatus> {
    let mut goals: Vec<_> = goals.iter().collect();
    goals.sort_by_key(|goal| rank(goal.state));
    goals
}

pub(crate) fn usage(agent: &AgentStatus, glance: Option<&Glance>) -> String {
    let context = glance
        .and_then(|glance| glance.context)
        .map(|percent| format!("context {percent}%, "))
        .unwrap_or_default();
    if agent.spend.tokens == 0 { "nothing spent yet".into() } else { format!("{context}{}", agent.spend) }
}

/// One project of `vigil status --all`. There is no status if its database cannot be read.
pub(crate) fn project_lines(root: &std::path::Path, status: Option<&Status>, needs: Option<&str>) -> String {
    let summary = status.and_then(|status| {
        let (done, all) = progress(&status.goals);
        let done = (all > 0).then(|| format!(", {done} of {all} done"));
        let title = text::line(status.plan.as_ref()?.title.as_deref().unwrap_or("Plan"), 60);
        Some(format!("{title}: {}{}", status.mode, done.unwrap_or_default()))
    });
    let needs = needs.map(|needs| format!("needs you: {}", text::line(needs, 200)));
    section(
        &text::line(&root.to_string_lossy(), 300),
        [summary.unwrap_or("no plan".into())].into_iter().chain(needs),
    )
}

/// Splits one of vigil's own lines at its backticks, and says of each part whether it is code.
fn code_spans(line: &str) -> impl Iterator<Item = (bool, &str)> {
    let parts: Vec<&str> = line.split('`').collect();
    let is_paired =
        parts.len() % 2 == 1 && parts[1..parts.len().max(2) - 1].iter().all(|part| !part.is_empty());
    (if is_paired { parts } else { vec![line] })
        .into_iter()
        .enumerate()
        .map(|(index, part)| (index % 2 == 1, part))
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
    let row = format!("{:<12}{:<10}{goal:<5}{model}", agent.name, agent.state);
    indented(&[row.trim_end().into()].into_iter().chain(asking(agent)).collect::<Vec<_>>().join("\n"), 6)
}

/// What a blocked agent asks, and how to get there.
pub(crate) fn asking(agent: &AgentStatus) -> Vec<String> {
    let Some(words) = &agent.asking else { return Vec::new() };
    let lines = words.lines().take(12).map(|line| format!("> {}", text::line(line, 200)));
    [format!("It asks this, and `vigil attach {}` goes there:", agent.name)]
        .into_iter()
        .chain(lines)
        .collect()
}

/// Indents every line but the first, so that none of them can pass for one of vigil's own.
fn indented(words: &str, columns: usize) -> String {
    text::inert(words).trim_end().replace('\n', &format!("\n{:columns$}", ""))
}

fn section(heading: &str, rows: impl IntoIterator<Item = String>) -> String {
    let rows: String = rows.into_iter().map(|row| format!("\n  {row}")).collect();
    if rows.is_empty() { rows } else { format!("{heading}{rows}") }
}

fn blocks(blocks: impl IntoIterator<Item = String>) -> String {
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n\n")
}

pub(crate) fn budget(budget: &Budget, time: impl Fn(Timestamp) -> String) -> String {
    config::limits_in_words(budget.usd, budget.tokens, budget.quota, budget.until.map(time))
        .unwrap_or("unlimited".into())
}

pub(crate) fn checkin(checkin: &CheckinStatus, time: impl Fn(Timestamp) -> String) -> String {
    let every =
        checkin.every.parse::<config::Cadence>().map_or(checkin.every.clone(), |cadence| cadence.describe());
    let next = match checkin.next {
        _ if checkin.paused => "paused".into(),
        Some(at) => format!("next at {}", time(at)),
        None => "while a plan runs".into(),
    };
    let whose = match checkin.added_by {
        vigil_protocol::status::Adder::Vigil => String::new(),
        adder => format!(", added by the {adder}"),
    };
    let prompt = checkin.prompt.as_ref().map(|prompt| format!(": {}", text::line(prompt, 200)));
    format!("{:<4}{every}, {next}{whose}{}", checkin.id, prompt.unwrap_or_default())
}

/// How each notice starts, so that no notifier can take it for a flag, and vigil cannot take it for a reply.
pub(crate) const NOTICE: &str = "vigil in ";

pub(crate) fn notice(project: &std::path::Path, words: &str) -> String {
    format!("{NOTICE}{}: {words}", project.file_name().unwrap_or_default().to_string_lossy())
}
