//! The baseline: what a goal's commands do before its work.
//!
//! They run once at Ready, and again for an attempt that starts from other files. Its worker waits for that.

use crate::core::prelude::*;

/// All the commands together get this many times the limit of one.
pub(crate) const BASELINE_ROUNDS: u32 = 5;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Baseline {
    /// It is taken once the result stands still.
    #[default]
    Due,
    /// The number tells a late result from the one that is awaited.
    Running { number: u32, since: Timestamp },
    /// It has run, or vigil has found that it cannot.
    Known(Before),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Before {
    /// The commit that they ran on, where there is git.
    pub commit: Option<String>,
    /// Whether all of `verify` passed. `None` means that vigil could not tell.
    pub passed: Option<bool>,
    /// What the user should hear of.
    pub surprises: Vec<String>,
    /// The failures that are to be expected, for the user to tell an honest one from a typo.
    pub failures: Vec<String>,
    /// Each `keep` that failed and named no test. The core words these as surprises or as failures.
    #[serde(skip)]
    pub failing_keeps: Vec<String>,
    /// The list of the tests that ran, if any are known.
    pub tests: Option<PathBuf>,
    /// The tests of a `keep` that failed.
    #[serde(default)]
    pub red: Vec<String>,
    /// The commands that passed, and passed again when the code was ruined.
    #[serde(default)]
    pub blind: Vec<String>,
}

impl Before {
    /// A `keep` may guard what an earlier goal makes, so its failure is no surprise until that goal is done.
    fn word_failing_keeps(&mut self, blocker: Option<GoalId>) {
        for command in take(&mut self.failing_keeps) {
            let command = text::line(&command, 200);
            match blocker {
                Some(earlier) => {
                    self.failures.push(format!("`{command}` fails for now, before {earlier} is done"))
                }
                None => self.surprises.push(format!("`{command}` is a `keep`, and fails already")),
            }
        }
    }
}

impl Baseline {
    pub(crate) fn known(&self) -> Option<&Before> {
        if let Self::Known(before) = self { Some(before) } else { None }
    }

    pub(in crate::core) fn rewind(&mut self, rewind: clock::Rewind) {
        if let Self::Running { since, .. } = self {
            rewind(since);
        }
    }
}

impl State {
    /// Whether a goal that nobody has begun still waits for its first run. No worker starts meanwhile.
    pub(crate) fn is_taking_baseline(&self) -> bool {
        self.goals
            .iter()
            .any(|goal| goal.is_open() && (goal.first_run.known().is_none() || goal.search.is_calibrating()))
    }

    pub(in crate::core) fn baseline_deadline(&self) -> Option<Timestamp> {
        let since = |goal: &Goal| {
            if let Baseline::Running { since, .. } = *goal.baseline() { Some(since) } else { None }
        };
        let commands = self.settings().limits.baseline.0 * (BASELINE_ROUNDS + 1).cast_signed();
        Some(self.commands_deadline(self.goals.iter().filter_map(since).min()?, 0) + commands)
    }

    /// What is known of a baseline that is due, where running the commands would add nothing or is not possible.
    fn baseline_without_a_run(&self, goal: &Goal) -> Option<Before> {
        let (unknown, last) = (Some(Before::default()), goal.last_baseline());
        // Nobody waits for a resource or pays an engine for this. A reviewer judges such a goal instead.
        let is_dear = goal.terms.engine.is_some() || self.holder(goal).is_some();
        if is_dear || goal.terms.commands().next().is_none() {
            return unknown;
        }
        let in_worktrees = self.workspace().is_worktree();
        match (goal.attempt(), last) {
            (Some(_), Some(last)) if last.passed.is_none() || goal.is_accepted() => Some(last.clone()),
            _ if in_worktrees => last.filter(|last| last.commit == self.result.tip).cloned(),
            (None, _) => unknown.filter(|_| self.goals.iter().any(Goal::is_begun)),
            // The folder holds work that is under way, or that this goal's last worker left.
            (Some(attempt), _) if attempt.is_prepared || self.shares_folder() || goal.has_unproven_work() => {
                last.cloned().or(unknown)
            }
            _ => last.filter(|_| self.goals.iter().flat_map(|goal| &goal.attempts).count() == 1).cloned(),
        }
    }
}

pub(crate) fn take_baselines(step: &mut Step) {
    if !step.state.is_supervising() {
        return;
    }
    let (number, commit) = (step.state.counters.task + 1, step.state.result.tip.clone());
    let (late, may_start) = (step.is_past(step.state.baseline_deadline()), !step.state.result.is_building());
    let (mut checks, mut first) = (Vec::new(), Vec::new());
    for index in 0..step.state.goals.len() {
        let goal = &step.state.goals[index];
        let baseline = match goal.baseline() {
            Baseline::Running { .. } if late => Baseline::Known(Before::default()),
            Baseline::Due if may_start && !goal.is_settled() => {
                let known = step.state.baseline_without_a_run(goal).map(Baseline::Known);
                checks.extend(known.is_none().then(|| (goal.id, goal.terms.clone())));
                first.extend(goal.last_baseline().is_none().then_some(goal.id));
                known.unwrap_or(Baseline::Running { number, since: step.now })
            }
            _ => continue,
        };
        match step.state.goals[index].attempt_mut() {
            Some(attempt) => attempt.start_from(commit.clone(), baseline),
            None => *step.state.goals[index].baseline_mut() = baseline,
        }
    }
    if !checks.is_empty() {
        let (number, limit) = (next(&mut step.state.counters.task), step.state.settings().limits.baseline);
        step.emit(Effect::Baseline { number, commit, checks, first, limit, site: step.state.site() });
    }
}

pub(crate) fn baselined(step: &mut Step, number: u32, found: Vec<(GoalId, Before)>) {
    let is_awaited = |goal: &Goal| matches!(goal.baseline(), Baseline::Running { number: awaited, .. } if *awaited == number);
    let mut surprises = Vec::new();
    for (id, mut before) in found {
        if let Some(goal) = step.state.goal(id).filter(|goal| is_awaited(goal)) {
            before.word_failing_keeps(step.state.blocker(goal).map(|earlier| earlier.id));
            let news = before.surprises.iter().filter(|_| goal.is_open());
            surprises.extend(news.map(|what| format!("{id}: {what}")));
            *step.goal(id).baseline_mut() = Baseline::Known(before);
        }
    }
    if !surprises.is_empty() {
        user::alert(step, LogKind::Baseline, None, format!("Before any work:\n{}", surprises.join("\n")));
        step.state.supervisor.tell_after_baseline(News::Baseline { surprises });
    }
}
