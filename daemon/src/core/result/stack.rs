//! The stack, and every way in which it changes.

use std::collections::BTreeSet;

use super::Request;
use crate::core::{attempt::Commits, prelude::*};

/// The base, then one commit for each goal. Outside git it has no commits, and only knows which checks have passed.
#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stack {
    pub base: Option<String>,
    /// From the bottom. A reopened goal's stays until its next one replaces it, and is offered to nobody.
    pub layers: Vec<Layer>,
    pub tip: Option<String>,
    /// The goals whose checks have passed on the result as it stands.
    pub confirmed: BTreeSet<GoalId>,
    /// Every layer that was ever built, oldest first. The user's branch may hold any of them.
    pub history: Vec<Layer>,
    /// The commits with which all of the present layers were landed.
    pub copies: Vec<String>,
    /// Whether those were landed, when vigil last knew.
    pub landed: bool,
    /// Its layers must be built again, whatever the goals are.
    pub stale: bool,
    pub task: Option<Task>,
    /// What the user waits for, and what came of the last such request.
    pub request: Option<Request>,
    pub answer: Option<Answer>,
    /// What has passed its checks for the last `land`.
    #[serde(default)]
    pub offer: Built,
}

/// A goal's whole change, as one commit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layer {
    /// `g0` stands for the commits that were synced in a night of format 1.
    pub goal: GoalId,
    /// The claim that proved it.
    pub claim: u32,
    pub parent: String,
    /// The same as `parent` if it changes nothing.
    pub commit: String,
    pub message: String,
    /// The base holds this change already, so it is no commit of the stack's own.
    pub absorbed: bool,
}

/// A stack that is not the result yet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Built {
    pub base: Option<String>,
    pub layers: Vec<Layer>,
    pub tip: Option<String>,
}

/// The one thing that is being done to the result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Task {
    pub number: u32,
    pub since: Timestamp,
    pub work: Work,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    /// The branch is moving to a proven claim.
    Adding { goal: GoalId, claim: u32, commits: Option<Commits> },
    /// A stack is being built for the user's request, or else for vigil, and the goals in `checked` are run on it.
    Building { request: Option<Request>, done: Vec<GoalId>, checked: Vec<GoalId> },
    /// The branch is moving to that stack.
    Replacing { request: Option<Request>, built: Built, passed: Vec<GoalId> },
}

impl Stack {
    pub(in crate::core) fn on(base: Option<String>) -> Self {
        Self { tip: base.clone(), base, ..Self::default() }
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.task.is_some()
    }

    pub(crate) fn is_building(&self) -> bool {
        self.task.as_ref().is_some_and(|task| !matches!(task.work, Work::Adding { .. }))
    }

    pub(in crate::core) fn awaits(&self, number: u32) -> bool {
        self.task.as_ref().is_some_and(|task| task.number == number)
    }

    pub(crate) fn layer(&self, goal: GoalId) -> Option<&Layer> {
        self.layers.iter().find(|layer| layer.goal == goal)
    }

    /// The goal's change from when it was last done, whether or not the result still holds that.
    pub(crate) fn latest(&self, goal: GoalId) -> Option<&Layer> {
        self.layer(goal).or_else(|| self.history.iter().rfind(|layer| layer.goal == goal))
    }

    pub(crate) fn footing(&self, goal: &Goal) -> Option<Footing> {
        if let Some(footing) = goal.search.footing() {
            return Some(Footing { base: goal.folder_base.clone(), ..footing.clone() });
        }
        let earlier = self.latest(goal.id.planned()).filter(|_| !goal.starts_over).cloned();
        let index = self.layers.iter().position(|layer| Some(layer) == earlier.as_ref());
        let above = index.map(|index| self.layers[index + 1..].to_vec());
        Some(Footing { tip: self.tip.clone()?, base: goal.folder_base.clone(), earlier, above })
    }

    pub(super) fn begin(&mut self, task: Task) {
        self.task = Some(task);
    }

    /// Ends the task with this number, if that is the one under way.
    pub(super) fn end(&mut self, number: u32) -> Option<Work> {
        self.task.take_if(|task| task.number == number).map(|task| task.work)
    }

    /// Only this goal's checks have run on the new top. What passed on the old one counts if no file differs.
    pub(super) fn add(&mut self, goal: GoalId, commits: Option<Commits>) {
        let Some(Commits { layers, merged, .. }) = commits else { return self.confirmed = [goal].into() };
        self.remember(&layers);
        self.layers.retain(|old| layers.iter().all(|new| new.goal != old.goal));
        self.layers.extend(layers);
        if self.tip.replace(merged.clone()) != Some(merged) {
            (self.confirmed, self.copies, self.landed) = Default::default();
        }
        self.confirmed.insert(goal);
    }

    pub(super) fn replace(&mut self, built: Built, passed: Vec<GoalId>) {
        self.remember(&built.layers);
        if self.tip != built.tip {
            (self.copies, self.landed) = Default::default();
        }
        (self.base, self.layers, self.tip, self.stale) = (built.base, built.layers, built.tip, false);
        self.confirmed = passed.into_iter().collect();
    }

    /// `built` is for the user's branch, or for a pull request.
    pub(super) fn copy(&mut self, built: &Built, passed: Vec<GoalId>) {
        self.remember(&built.layers);
        if self.tip == built.tip {
            self.confirmed.extend(passed);
        }
    }

    fn remember(&mut self, layers: &[Layer]) {
        for layer in layers {
            self.history.extend((!self.history.contains(layer)).then(|| layer.clone()));
        }
    }

    /// Has this goal's checks run again at the next build, as after a pass in a warm folder.
    pub(super) fn doubt(&mut self, goal: GoalId) {
        self.confirmed.remove(&goal);
    }

    /// Outside worktrees, any work changes the result.
    pub(super) fn unconfirm(&mut self) {
        self.confirmed.clear();
        self.task.take_if(|task| matches!(&task.work, Work::Building { checked, .. } if !checked.is_empty()));
        if let Some(Task { work: Work::Replacing { passed, .. }, .. }) = &mut self.task {
            passed.clear();
        }
    }

    pub(super) fn ask(&mut self, request: Request) {
        (self.request, self.answer) = (Some(request), None);
    }

    pub(super) fn answer(&mut self, answer: Answer) {
        (self.request, self.answer) = (None, Some(answer));
    }

    pub(super) fn offer(&mut self, built: Built) {
        self.offer = built;
        self.answer(Ok(String::new()));
    }

    /// Records a landing. Hooks and signing can make these layers other commits than those that were offered.
    pub(super) fn land(&mut self, layers: &[Layer], is_whole: bool) {
        self.remember(layers);
        let top = layers.iter().rfind(|layer| !layer.absorbed).map(|layer| layer.commit.clone());
        self.copies
            .extend(top.or(self.offer.tip.clone()).filter(|top| is_whole && !self.copies.contains(top)));
        self.landed |= is_whole;
    }

    pub(in crate::core) fn rewind(&mut self, rewind: clock::Rewind) {
        if let Some(task) = &mut self.task {
            rewind(&mut task.since);
        }
    }
}
