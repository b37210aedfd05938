//! Which goals run at once: slots, the resources that goals name in `uses`, and the order of second checks.

use crate::core::prelude::*;

/// A check that takes longer than this gives up its slot, and its place in the queue for the result.
const SLOW: SignedDuration = SignedDuration::from_mins(1);

/// What has a resource that a goal needs.
#[derive(Clone, Copy)]
pub(in crate::core) enum Holder<'a> {
    Goal(&'a Goal),
    /// Its goal is parked, queued or settled.
    Job(&'a Job),
    Baseline,
    Build,
}

impl Goal {
    /// A resource that both goals name.
    pub(in crate::core) fn shared_with(&self, other: &Self) -> Option<&str> {
        let theirs = |name: &&String| other.terms.uses.iter().any(|theirs| theirs.eq_ignore_ascii_case(name));
        self.terms.uses.iter().find(theirs).filter(|_| self.id != other.id).map(String::as_str)
    }

    fn holds_resources(&self) -> bool {
        // The build that takes out its old change may need them first.
        let awaits_a_build = self.starts_over && self.is(Stage::Claimed);
        let is_measured = self.search.is_running() || self.search.is_calibrating();
        self.is_under_way() && !self.is_accepted() && !awaits_a_build || self.is_checking() || is_measured
    }
}

impl State {
    pub(crate) fn slots(&self) -> usize {
        if self.is_solo() { 1 } else { self.settings().worker.slots() }
    }

    pub(in crate::core) fn slot_holders(&self) -> impl Iterator<Item = &Goal> {
        self.goals.iter().filter(|goal| goal.holds_slot())
    }

    /// A goal that holds a slot, if none is free.
    pub(in crate::core) fn crowding(&self) -> Option<&Goal> {
        self.slot_holders().nth(self.slots() - 1)?;
        self.slot_holders().min_by_key(|goal| goal.is_accepted())
    }

    /// An unfinished goal that `goal` comes after.
    pub(in crate::core) fn blocker(&self, goal: &Goal) -> Option<&Goal> {
        goal.after.iter().filter_map(|id| self.goal(*id)).find(|earlier| !earlier.is_settled())
    }

    /// A resource of this goal's that is taken, and what has it.
    pub(in crate::core) fn holder<'a>(&'a self, goal: &'a Goal) -> Option<(&'a str, Holder<'a>)> {
        goal.terms.uses.first()?;
        let of = |other: &'a Goal| {
            let holder = match other.baseline() {
                _ if other.holds_resources() => Holder::Goal(other),
                Baseline::Running { .. } if !other.is_settled() => Holder::Baseline,
                _ if self.result.is_building() && other.is_done() => Holder::Build,
                _ => Holder::Job(
                    self.jobs.iter().find(|job| job.is_live() && job.status.goal == Some(other.id))?,
                ),
            };
            Some((goal.shared_with(other)?, holder))
        };
        self.goals.iter().filter_map(of).min_by_key(|(_, holder)| !matches!(holder, Holder::Goal(_)))
    }

    /// The goals that can all start now. Those that were begun come first.
    pub(in crate::core) fn startable(&self) -> Vec<&Goal> {
        let free = self.slots().saturating_sub(self.slot_holders().count());
        let open = |begun| {
            self.goals
                .iter()
                .filter(move |goal| goal.is_open() && goal.hold.is_none() && goal.is_begun() == begun)
        };
        let mut chosen: Vec<&Goal> = Vec::new();
        for goal in open(true).chain(open(false)) {
            if chosen.len() == free {
                break;
            }
            let is_free = self.holder(goal).is_none()
                && self.rival_ahead(goal).is_none()
                && chosen.iter().all(|other| goal.shared_with(other).is_none());
            chosen.extend((is_free && self.blocker(goal).is_none()).then_some(goal));
        }
        chosen
    }

    /// The goal that goes on the result before this signed one. Checking both would waste one of the checks.
    pub(in crate::core) fn merging_ahead(&self, goal: &Goal) -> Option<&Goal> {
        let queues = goal.is_vouched_for() && self.workspace().is_worktree() && !self.is_solo();
        self.goals
            .iter()
            .find(|other| queues && !other.aside && other.is_checking() && other.is_vouched_for())
    }

    /// When this goal's check will count as slow. Outside worktrees, another goal would change its files.
    pub(in crate::core) fn slow_deadline(&self, goal: &Goal) -> Option<Timestamp> {
        let Stage::Checking { since } = *goal.stage()? else { return None };
        (!goal.aside && self.workspace().is_worktree() && !self.is_solo()).then(|| since + SLOW)
    }
}

/// Takes slots from the goals that should not have one, and gives them to those that wait.
pub(crate) fn share_slots(step: &mut Step) {
    let mut solo = step.state.solo_goal().filter(|goal| goal.is_worked_on()).map(|goal| goal.id);
    for index in 0..step.state.goals.len() {
        let (state, goal) = (&*step.state, &step.state.goals[index]);
        let slow = step.is_past(state.slow_deadline(goal));
        let is_back = goal.aside && (goal.claim().is_none() || goal.is_done());
        // A change to the plan can give two running goals the same resource.
        let outranks =
            |other: &Goal| other.is_under_way() && !other.is_accepted() && goal.shared_with(other).is_some();
        let outranked = goal.holds_resources()
            && !goal.terms.uses.is_empty()
            && state.goals[..index].iter().any(outranks);
        // Claims that workers left behind can fail together, and there is one supervisor.
        let second =
            state.is_solo() && goal.is_worked_on() && !goal.aside && *solo.get_or_insert(goal.id) != goal.id;
        let goal = &mut step.state.goals[index];
        goal.stand_aside(slow || goal.aside && !is_back);
        goal.queue(goal.hold.is_some() || is_back || second || outranked && !goal.is_accepted());
    }
    // A goal that was under way goes ahead of any that has not begun.
    for index in 0..step.state.goals.len() {
        let (state, goal) = (&*step.state, &step.state.goals[index]);
        if goal.hold == Some(Hold::Queued)
            && (goal.aside || state.crowding().is_none())
            && state.holder(goal).is_none()
        {
            step.state.goals[index].queue(false);
        }
    }
}

/// Outside worktrees, each goal's changes are told from another's by when they were made.
pub(crate) fn pass_the_folder(step: &mut Step) {
    let takes_turns = !step.state.workspace().is_worktree() && step.state.slots() == 1;
    let at_work =
        step.state.goals.iter().find(|goal| takes_turns && goal.is_worked_on() && !goal.awaits_baseline());
    if let Some((goal, night)) = at_work.map(|goal| goal.id).zip(step.state.night.as_mut())
        && night.in_folder.replace(goal) != Some(goal)
    {
        step.emit(Effect::BeginTurn { goal, site: step.state.site() });
    }
}
