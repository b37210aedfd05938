//! The baseline: what each goal's commands did before any work.
//!
//! No worker starts while one is being taken. In place it would change the files under the
//! commands.

use jiff::Timestamp;
use vigil_prompts::{self as prompts, News};
use vigil_protocol::GoalId;

use super::{
    Effect, Step,
    state::{Baseline, Before, Goal, State},
};

/// All the commands together get this many times the limit of one.
pub(crate) const BASELINE_ROUNDS: u32 = 5;

impl State {
    pub(crate) fn is_taking_baseline(&self) -> bool {
        self.goals.iter().any(|goal| !goal.is_settled() && !matches!(goal.baseline, Baseline::Known(_)))
    }

    pub(super) fn baseline_deadline(&self) -> Option<Timestamp> {
        let since = |goal: &Goal| {
            if let Baseline::Running { since, .. } = goal.baseline { Some(since) } else { None }
        };
        let commands = self.settings.limits.baseline.0 * (BASELINE_ROUNDS + 1).cast_signed();
        Some(self.commands_deadline(self.goals.iter().filter_map(since).min()?, 0) + commands)
    }
}

impl Goal {
    pub(crate) fn surprises(&self) -> &[String] {
        if let Baseline::Known(before) = &self.baseline { &before.surprises } else { &[] }
    }
}

impl Step<'_> {
    pub(super) fn take_baseline(&mut self) {
        if !self.state.is_supervising() {
            return;
        }
        let late = self.state.baseline_deadline().is_some_and(|at| at <= self.now);
        // Without worktrees, the files that the night began with are gone once a worker has had them.
        let begun = self.state.goals.iter().any(|goal| goal.begun);
        let gone = begun && !self.state.workspace().is_worktree();
        let (number, mut checks) = (self.state.counters.claim + 1, Vec::new());
        // Nobody waits for a resource or pays an engine for this. A reviewer judges such a goal instead.
        let costly = |goal: &&Goal| {
            goal.baseline == Baseline::Due
                && (goal.terms.engine.is_some() || self.state.holder(goal).is_some())
        };
        let costly: Vec<GoalId> = self.state.goals.iter().filter(costly).map(|goal| goal.id).collect();
        for goal in &mut self.state.goals {
            goal.baseline = match goal.baseline {
                Baseline::Running { .. } if late => Baseline::Known(Before::default()),
                Baseline::Due if goal.is_settled() => continue,
                Baseline::Due
                    if gone || costly.contains(&goal.id) || goal.terms.commands().next().is_none() =>
                {
                    Baseline::Known(Before::default())
                }
                Baseline::Due => {
                    checks.push((goal.id, goal.terms.clone()));
                    Baseline::Running { number, since: self.now }
                }
                _ => continue,
            };
        }
        if !checks.is_empty() {
            self.state.counters.claim = number;
            let (commit, limit) = (
                self.state.night.as_ref().and_then(|night| night.tip.clone()),
                self.state.settings.limits.baseline,
            );
            self.emit(Effect::Baseline { number, commit, checks, limit, site: self.state.site() });
        }
        if !self.state.is_taking_baseline() {
            std::mem::take(&mut self.state.held_news).into_iter().for_each(|news| self.add_news(news));
        }
    }

    pub(super) fn baselined(&mut self, number: u32, found: Vec<(GoalId, Before)>) {
        let mut surprises = Vec::new();
        for (id, before) in found {
            if matches!(self.state.goal(id), Some(Goal { baseline: Baseline::Running { number: awaited, .. }, .. }) if *awaited == number)
            {
                surprises.extend(before.surprises.iter().map(|surprise| format!("{id}: {surprise}")));
                self.goal(id).baseline = Baseline::Known(before);
            }
        }
        if !surprises.is_empty() {
            let words = format!("Before any work:\n{}", surprises.join("\n"));
            self.alert("baseline", None, words);
            self.state.held_news.push(News::Told { text: prompts::baseline(&surprises) });
        }
    }
}
