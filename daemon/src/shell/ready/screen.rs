//! The Ready screen: all that the user is about to approve, as plain text.

use std::{fmt, path::Path};

use similar::{ChangeTag, TextDiff};
use vigil_protocol::{GoalId, Role, plan::Plan};

use crate::{
    config::{Bound, Publish, Settings, When},
    core::{
        State,
        night::{Agreed, Change, PlanDiff, Workspace},
        pull::Target,
        user::{Checkin, Schedule},
    },
    render::GUTTER,
    shell::frozen::CheckFiles,
};

/// How much of each check file is shown.
const FILE_LINES: usize = 40;

pub(super) struct Screen<'a> {
    pub path: &'a Path,
    pub plan: &'a Plan,
    /// What Ready will do to each goal of `state`.
    pub diff: &'a PlanDiff,
    pub state: &'a State,
    /// How this differs from the plan that is already approved, if one is.
    pub changes: Option<&'a str>,
    pub workspace: &'a Workspace,
    pub settings: &'a Settings,
    /// The default check-in, unless these settings will replace its cadence.
    pub checkin: Option<&'a Checkin>,
    pub notes: &'a [String],
    pub found_setup: Option<&'a str>,
    pub checks: &'a CheckFiles,
    pub target: Option<&'a Target>,
    pub estimate: Option<String>,
    /// What has been added to the project's notes since the last Ready.
    pub new_notes: Vec<&'a String>,
}

impl fmt::Display for Screen<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n{}", self.plan.title.as_deref().unwrap_or("Plan"), self.path.display())?;
        self.other_sections(f)?;
        writeln!(f, "\nGoals")?;
        let started_in = self.state.night.as_ref().and_then(|night| night.started_in.as_ref());
        let at_the_top = started_in.is_some() || self.plan.goals.iter().any(|goal| goal.terms.dir.is_some());
        for (goal, (id, change)) in self.plan.goals.iter().zip(&self.diff.written) {
            let is_cancelled = *change == Change::Cancelled;
            writeln!(f, "  {id:<4}{}{}", if is_cancelled { "(cancelled) " } else { "" }, goal.title)?;
            if let Some(effect) = self.effect(*id, change, &goal.title) {
                row(f, 6, "on Ready", &effect)?;
            }
            if is_cancelled {
                continue;
            }
            let (terms, after) = (
                &goal.terms,
                goal.after.iter().map(|&index| self.diff.written[index].0.to_string()).collect(),
            );
            for (label, values) in [
                ("subtle failure", &terms.failure_modes),
                ("discriminator", &terms.discriminators),
                (
                    "runs in",
                    &Vec::from_iter(
                        terms.dir.clone().or(at_the_top.then(|| "the top of the project".into())),
                    ),
                ),
                ("verify", &terms.verify),
                ("measured by", &Vec::from_iter(terms.benchmark().cloned())),
                ("hidden check", &terms.hidden),
                ("keep", &terms.keep),
                ("frozen file", &terms.outside.keys().cloned().collect()),
                ("results in", &terms.results),
                ("not run (prose)", &terms.prose_checks),
                ("protected", &terms.protect),
                ("uses", &terms.uses),
                ("checked on", &Vec::from_iter(terms.engine.clone())),
                ("after", &after),
            ] {
                let is_code = ["verify", "measured by", "hidden check", "keep"].contains(&label);
                values.iter().try_for_each(|value| {
                    row(f, 6, label, &if is_code { as_code(value) } else { value.clone() })
                })?;
            }
            for (label, value) in terms.measure.iter().flat_map(|measure| measure.rows()) {
                row(f, 6, label, &value)?;
            }
            if let Some(rivals) = &terms.rivals {
                row(
                    f,
                    6,
                    "attempts",
                    &format!(
                        "{rivals}: these rivals try it separately, each at full cost, and the best is taken"
                    ),
                )?;
            }
            row(f, 6, "notes", &prose(&goal.notes))?;
        }

        for goal in self.diff.removed.iter().filter_map(|id| self.state.goal(*id)) {
            writeln!(f, "  {:<4}(removed) {}", goal.id, goal.title)?;
            row(
                f,
                6,
                "on Ready",
                &self.effect(goal.id, &Change::Cancelled, &goal.title).unwrap_or_default(),
            )?;
        }

        self.check_files(f)?;
        writeln!(f, "\nSettings")?;
        let worker = &self.settings.worker;
        let work = match self.workspace {
            Workspace::Worktree { branch } => format!(
                "in worktrees, onto the branch {branch}\nyour checkout is untouched until `vigil land`"
            ),
            Workspace::InPlace { branch } => format!(
                "in place: workers change your files directly\neach proven goal is also kept on the branch {branch}"
            ),
            Workspace::Plain => {
                "outside git: workers change your files directly\nthere is no branch; vigil keeps a copy of them as they are now".into()
            }
        };
        row(f, 2, "work", &work)?;
        if worker.slots() > 1 {
            row(f, 2, "workers", &format!("up to {} at once", worker.slots()))?;
        }
        if worker.sandbox {
            let more: String = worker.writable.iter().map(|path| format!(", {path}")).collect();
            row(
                f,
                2,
                "sandbox",
                &format!("workers, their jobs and checks write only to their folder, its links{more}"),
            )?;
        }
        for (name, engine) in &self.settings.engines {
            let commands =
                [&engine.submit, &engine.status, &engine.cancel, &engine.logs].into_iter().flatten();
            let lines: Vec<String> = [format!("{name} {}", engine.options.join(" "))]
                .into_iter()
                .chain(commands.cloned())
                .collect();
            row(f, 2, "job engine", &lines.join("\n"))?;
        }
        for (label, agent) in
            [("worker agent", worker.agent), ("reviewer agent", self.settings.reviewer.agent)]
        {
            if let Some(agent) = agent {
                row(f, 2, label, &agent.to_string())?;
            }
        }
        row(f, 2, "worker model", worker.model.as_deref().unwrap_or("the agent's default"))?;
        if !worker.args.is_empty() {
            row(f, 2, "worker args", &worker.args.join(" "))?;
        }
        worker.keep.iter().try_for_each(|command| row(f, 2, "keep, all goals", &as_code(command)))?;
        if !worker.commit.is_empty() {
            row(f, 2, "always committed", &worker.commit.join(", "))?;
        }
        if let Some(setup) = &worker.setup(self.found_setup.map(String::from)) {
            let when = if worker.setup.is_none() {
                "found from your project's files; tried now, then run in each worktree and check"
            } else if self.workspace.is_worktree() {
                "tried now, then run in each worktree and check"
            } else {
                "run once, now, in your folder"
            };
            row(
                f,
                2,
                "setup",
                &if self.changes.is_some() {
                    as_code(setup)
                } else {
                    format!("{}\n({when})", as_code(setup))
                },
            )?;
        }
        if self.workspace.is_worktree() && !worker.link.is_empty() {
            row(
                f,
                2,
                "links",
                &format!(
                    "{}\n(shared and writable: workers can change the real files)",
                    worker.links().join(", ")
                ),
            )?;
        }
        let checkin = match self.checkin {
            Some(Checkin { paused: true, .. }) => "paused".into(),
            Some(Checkin { schedule: Schedule::Repeat(cadence), .. }) => cadence.describe(),
            _ => self.settings.checkin.every.describe(),
        };
        let reviewer = self.settings.casting(Role::Reviewer).model.unwrap_or("the agent's default model");
        let review = match self.settings.reviewer.when {
            When::Needed => format!("for a claim with a doubt, on {reviewer}"),
            When::Always => format!("for every goal, on {reviewer}"),
            When::Never => "none; a changed check waits for you".into(),
        };
        row(f, 2, "reviewer", &review)?;
        if !self.settings.reviewer.args.is_empty() {
            row(f, 2, "reviewer args", &self.settings.reviewer.args.join(" "))?;
        }
        self.settings.permissions.rows().iter().try_for_each(|(label, rule)| row(f, 2, label, rule))?;
        if self.plan.latitude > 0 {
            let goals = vigil_protocol::text::count(self.plan.latitude, "follow-up goal");
            row(
                f,
                2,
                "latitude",
                &format!("the supervisor may add {goals} by itself, and vigil will run their checks"),
            )?;
        }
        if let Some(Target { server, upstream, origin, base, .. }) = self.target {
            let what = if self.settings.forge.publish == Publish::Each {
                "a pull request for each goal"
            } else {
                "one pull request"
            };
            let from = if origin == upstream { String::new() } else { format!(", from {}", origin.path) };
            let mends =
                "vigil pushes to it again after a failing check or a maintainer's comment, and never merges";
            row(f, 2, "publish", &format!("{what}, to {base} of {server}/{}{from}\n{mends}", upstream.path))?;
        }
        row(f, 2, "check-in", &checkin)?;
        row(f, 2, "budget", &self.settings.budget.to_string())?;
        self.estimate.iter().try_for_each(|estimate| row(f, 2, "estimate", estimate))?;
        row(f, 2, "check limit", &self.settings.limits.check.to_string())?;

        if !self.new_notes.is_empty() {
            writeln!(f, "\nNew notes, in the supervisor's words; `vigil notes edit` changes them")?;
        }
        self.new_notes.iter().try_for_each(|note| writeln!(f, "  - {note}"))?;
        if let Some(changes) = self.changes {
            write!(f, "\nChanged since you approved\n{changes}")?;
        }
        if !self.notes.is_empty() {
            writeln!(f, "\nBefore you go")?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "  - {note}"))
    }
}

impl Screen<'_> {
    /// Agents are briefed from all that is above the log, so the user approves that too.
    fn other_sections(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut kept, mut is_wanted, mut is_fenced) = (Vec::new(), true, false);
        for line in self.plan.context.lines() {
            let heading =
                line.strip_prefix('#').filter(|_| !is_fenced).map(|rest| rest.trim_matches(['#', ' ']));
            is_fenced ^= is_a_fence(line);
            is_wanted = heading.map_or(is_wanted, |heading| !heading.eq_ignore_ascii_case("settings"));
            let is_shown_elsewhere = heading.is_some_and(|heading| {
                heading.eq_ignore_ascii_case("goals") || Some(heading) == self.plan.title.as_deref()
            });
            // The settings are shown as they take effect, and any words beside them as they are.
            let is_a_setting = !is_wanted && (is_fenced || is_a_fence(line) || heading.is_some());
            kept.extend((!is_a_setting && !is_shown_elsewhere).then_some(line));
        }
        let words = prose(&kept.join("\n"));
        if !words.is_empty() {
            writeln!(f, "\nWhat every agent is told")?;
        }
        words.lines().try_for_each(|line| writeln!(f, "{}", format!("  {line}").trim_end()))
    }

    fn check_files(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let in_use = || self.plan.goals.iter().filter_map(|goal| goal.terms.checks.as_ref());
        for (number, (name, bytes)) in self.checks.iter().enumerate().filter(|_| in_use().next().is_some()) {
            if number == 0 {
                writeln!(
                    f,
                    "\nCheck files, frozen at Ready\n{}",
                    self.path.with_extension("checks").display()
                )?;
            }
            let is_open = in_use().any(|checks| checks.open.contains(name));
            writeln!(f, "  {name}{}", if is_open { "" } else { " (hidden from workers)" })?;
            let lines = Vec::from_iter(str::from_utf8(bytes).unwrap_or("(not text)").lines());
            lines
                .iter()
                .take(FILE_LINES)
                .try_for_each(|line| writeln!(f, "    {GUTTER}{}", vigil_protocol::text::head(line, 200)))?;
            if lines.len() > FILE_LINES {
                writeln!(
                    f,
                    "    and {}",
                    vigil_protocol::text::count(lines.len() - FILE_LINES, "more line")
                )?;
            }
        }
        Ok(())
    }

    /// What a change to the plan does to a goal that vigil knows, in words.
    fn effect(&self, id: GoalId, change: &Change, title: &str) -> Option<String> {
        let goal = self.state.goal(id)?;
        let was_done = self.state.result.layer(id).is_some() || goal.is_done();
        Some(match change {
            Change::Cancelled if goal.cancelled.is_some() => return None,
            Change::Cancelled if goal.is_begun() && !self.workspace.is_worktree() => {
                "it is cancelled, and its changes stay in your folder".into()
            }
            Change::Cancelled if was_done => {
                "it is cancelled, and its change is taken out of the result".into()
            }
            Change::Cancelled => "it is cancelled".into(),
            Change::Restored => "it is open again, with whatever was done for it".into(),
            Change::Revised { old_title } => {
                let reworded = if old_title == title {
                    String::new()
                } else {
                    format!("this rewords \"{old_title}\"\n")
                };
                reworded
                    + if goal.is_begun() {
                        "it keeps its work, and must be proven under these terms"
                    } else {
                        "it has these new terms"
                    }
            }
            Change::Added | Change::Same => return None,
        })
    }
}

fn is_a_fence(line: &str) -> bool {
    ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence))
}

fn as_code(text: &str) -> String {
    Vec::from_iter(text.lines().map(|line| format!("{GUTTER}{line}"))).join("\n")
}

/// Markdown as it is written, with its fenced lines marked as code.
fn prose(markdown: &str) -> String {
    let mut is_fenced = false;
    let line = |line: &str| {
        is_fenced ^= is_a_fence(line);
        (!is_a_fence(line))
            .then(|| if is_fenced { format!("{GUTTER}{line}") } else { line.trim_end().into() })
    };
    let mut lines = Vec::from_iter(markdown.lines().filter_map(line));
    lines.dedup_by(|line, before| line.is_empty() && before.is_empty());
    lines.join("\n").trim_matches('\n').into()
}

fn row(f: &mut fmt::Formatter<'_>, indent: usize, label: &str, value: &str) -> fmt::Result {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    value.lines().zip(labels).try_for_each(|(line, label)| writeln!(f, "{:indent$}{label:<17}{line}", ""))
}

/// How the requirements and the bound settings differ from those approved. Empty if they do not.
pub(crate) fn proposal_diff(agreed: &Agreed, plan: &Plan, settings: &Settings) -> String {
    let before = Plan::parse(&agreed.text).map(|approved| approved.requirements()).unwrap_or_default()
        + &agreed.bound.lines();
    let after = plan.requirements() + &Bound::of(settings).lines();
    let diff = TextDiff::from_lines(&before, &after);
    let line = |change: similar::Change<&str>| {
        let sign = match change.tag() {
            ChangeTag::Delete => '-',
            ChangeTag::Insert => '+',
            ChangeTag::Equal => ' ',
        };
        format!("{sign} {}", change.value())
    };
    diff.grouped_ops(3).iter().flatten().flat_map(|op| diff.iter_changes(op)).map(line).collect()
}
