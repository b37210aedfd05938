//! What Ready does to each goal. The screen shows this diff and the core applies it, so they cannot disagree.

use vigil_protocol::plan::{self, Marker, Plan, Terms};

use crate::core::prelude::*;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct PlanDiff {
    /// For each goal of the new plan, in its order.
    pub written: Vec<(GoalId, Change)>,
    /// The goals that it leaves out, which cancels them.
    pub removed: Vec<GoalId>,
    /// Whether the text outside the goals differs.
    pub new_context: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) enum Change {
    Added,
    Same,
    /// Its title or its terms differ, so it must be proven again.
    Revised {
        old_title: String,
    },
    Cancelled,
    /// It was cancelled, and is wanted again.
    Restored,
}

impl PlanDiff {
    pub(crate) fn of(state: &State, plan: &Plan) -> Self {
        let (ids, listed) = (
            identify(&Vec::from_iter(state.planned()), &plan.goals),
            state.agreed().map(night::Agreed::goals),
        );
        // A goal with no checkbox cannot show that it was cancelled, so leaving it there does not undo that.
        let had_no_box =
            |goal: &Goal| listed.iter().flatten().any(|old| old.title == goal.title && old.marker.is_none());
        let change = |(new, id): (&plan::Goal, &GoalId)| match state.goal(*id) {
            _ if new.marker == Some(Marker::Cancelled) => Change::Cancelled,
            None => Change::Added,
            Some(old) => match (old.cancelled.is_some(), old.title == new.title && old.terms == new.terms) {
                (true, true) if new.marker.is_none() && had_no_box(old) => Change::Cancelled,
                (true, _) => Change::Restored,
                (false, true) => Change::Same,
                (false, false) => Change::Revised { old_title: old.title.clone() },
            },
        };
        Self {
            written: ids.iter().copied().zip(plan.goals.iter().zip(&ids).map(change)).collect(),
            removed: state.goals_where(|goal| {
                goal.cancelled.is_none() && !ids.contains(&goal.id) && !goal.id.is_rival()
            }),
            new_context: state.agreed().is_some_and(|agreed| agreed.context != plan.context),
        }
    }
}

/// The id of each written goal: that of the known goal with its title, else of one that it rewords, else a new one.
///
/// A goal that is taken for another inherits its files. So a cancelled goal goes by its title alone, and one that
/// has been worked on needs more than a likeness.
fn identify(known: &[&Goal], written: &[plan::Goal]) -> Vec<GoalId> {
    let by_title =
        |old: &Goal, new: &plan::Goal| f64::from(old.title.to_lowercase() == new.title.to_lowercase());
    let by_terms = |old: &Goal, new: &plan::Goal| {
        let is_its_own = || known.iter().all(|other| other.id == old.id || other.terms != old.terms);
        let is_same = old.terms == new.terms && new.terms != Terms::default();
        f64::from(old.cancelled.is_none() && is_same && is_its_own())
    };
    let by_likeness = |old: &Goal, new: &plan::Goal| {
        let (before, after) = (old.title.to_lowercase(), new.title.to_lowercase());
        let within = |all: &str, some: &str| {
            some.split_whitespace().all(|word| all.split_whitespace().any(|own| own == word))
        };
        let is_near =
            within(&before, &after) || within(&after, &before) || strsim::osa_distance(&before, &after) <= 2;
        let likeness = strsim::sorensen_dice(&before, &after);
        if old.cancelled.is_none() && (is_near || !old.is_begun()) { likeness } else { 0.0 }
    };
    let mut ids: Vec<Option<GoalId>> = vec![None; written.len()];
    for likeness in [&by_title as &dyn Fn(&Goal, &plan::Goal) -> f64, &by_terms, &by_likeness] {
        for (index, new) in written.iter().enumerate() {
            let free = known.iter().filter(|old| ids[index].is_none() && !ids.contains(&Some(old.id)));
            let best = free.map(|old| (likeness(old, new), old.id)).max_by(|a, b| a.0.total_cmp(&b.0));
            ids[index] = ids[index].or(best.filter(|(score, _)| *score >= 0.5).map(|(_, id)| id));
        }
    }
    let mut last = known.iter().map(|goal| goal.id.0).max().unwrap_or(0);
    ids.into_iter().map(|id| id.unwrap_or_else(|| GoalId(next(&mut last)))).collect()
}
