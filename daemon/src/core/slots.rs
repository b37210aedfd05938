//! Which goals run at once: slots, the resources that goals name in `uses`, and the merge queue.

use jiff::{SignedDuration, Timestamp};
use vigil_prompts::{self as prompts, News};
use vigil_protocol::{AgentName, GoalId, JobId, text};

use super::{
    Effect, Step,
    state::{Agent, Baseline, Goal, Hold, Job, Life, Phase, State, Why, Workspace},
};

/// A check that takes longer than this gives up its slot, and its place in the merge queue.
const SLOW: SignedDuration = SignedDuration::from_mins(1);
/// How long a worker with nothing to do is left running.
const SPARE: SignedDuration = SignedDuration::from_mins(10);

pub(super) const CANCEL_IT: &str = "Cancel the job";
const WAIT_FOR_IT: &str = "Wait for it";

/// What has a resource that a goal needs.
#[derive(Clone, Copy)]
pub(super) enum Holder<'a> {
    Goal(&'a Goal),
    /// Its goal is parked, queued or settled.
    Job(&'a Job),
    Baseline,
    Sync,
}

impl Goal {
    /// A resource that both goals name.
    pub(super) fn shared_with(&self, other: &Self) -> Option<&str> {
        let theirs = |name: &&String| other.terms.uses.iter().any(|theirs| theirs.eq_ignore_ascii_case(name));
        self.terms.uses.iter().find(theirs).filter(|_| self.id != other.id).map(String::as_str)
    }

    pub(super) fn holds_resources(&self) -> bool {
        self.is_under_way() && !self.is_accepted() || matches!(self.phase, Phase::Checking { .. })
    }

    fn is_being_merged(&self) -> bool {
        !self.aside
            && matches!(&self.phase, Phase::Checking { claim, .. } | Phase::Signing { claim, .. } if claim.is_vouched_for())
    }
}

impl State {
    pub(crate) fn slots(&self) -> usize {
        if self.is_solo() { 1 } else { self.settings.worker.slots() }
    }

    pub(super) fn slot_holders(&self) -> impl Iterator<Item = &Goal> {
        self.goals.iter().filter(|goal| goal.holds_slot())
    }

    /// A goal that holds a slot, if none is free.
    pub(super) fn crowding(&self) -> Option<&Goal> {
        self.slot_holders().nth(self.slots() - 1)?;
        self.slot_holders().min_by_key(|goal| goal.is_accepted())
    }

    /// An unfinished goal that `goal` comes after.
    pub(super) fn blocker(&self, goal: &Goal) -> Option<&Goal> {
        goal.after.iter().filter_map(|id| self.goal(*id)).find(|earlier| !earlier.is_settled())
    }

    /// A resource of this goal's that is taken, and what has it.
    pub(super) fn holder<'a>(&'a self, goal: &'a Goal) -> Option<(&'a str, Holder<'a>)> {
        goal.terms.uses.first()?;
        let of = |other: &'a Goal| {
            let holder = match other.baseline {
                _ if other.holds_resources() => Holder::Goal(other),
                Baseline::Running { .. } if !other.is_settled() => Holder::Baseline,
                _ if self.sync.is_some() && other.is_done() => Holder::Sync,
                _ => Holder::Job(
                    self.jobs.iter().find(|job| job.is_live() && job.status.goal == Some(other.id))?,
                ),
            };
            Some((goal.shared_with(other)?, holder))
        };
        self.goals.iter().filter_map(of).min_by_key(|(_, holder)| !matches!(holder, Holder::Goal(_)))
    }

    /// The goals that can all start now. Those that were begun come first.
    pub(super) fn startable(&self) -> Vec<&Goal> {
        let free = self.slots().saturating_sub(self.slot_holders().count());
        let open = |begun| {
            self.goals
                .iter()
                .filter(move |goal| goal.begun == begun && goal.phase == Phase::Open && goal.hold.is_none())
        };
        let mut chosen: Vec<&Goal> = Vec::new();
        for goal in open(true).chain(open(false)) {
            if chosen.len() == free {
                break;
            }
            let is_free =
                self.holder(goal).is_none() && chosen.iter().all(|other| goal.shared_with(other).is_none());
            chosen.extend((is_free && self.blocker(goal).is_none()).then_some(goal));
        }
        chosen
    }

    /// The goal that is being merged before this signed one. Checking both would waste one of the checks.
    pub(super) fn merging_ahead(&self, goal: &Goal) -> Option<&Goal> {
        goal.claim()
            .filter(|claim| claim.is_vouched_for() && self.workspace().is_worktree() && !self.is_solo())?;
        self.goals.iter().find(|other| other.is_being_merged())
    }

    /// When this goal's check will count as slow. Outside worktrees, another goal would change its files.
    pub(super) fn slow_deadline(&self, goal: &Goal) -> Option<Timestamp> {
        let Phase::Checking { since, .. } = goal.phase else { return None };
        (!goal.aside && self.workspace().is_worktree() && !self.is_solo()).then(|| since + SLOW)
    }

    /// When a worker with nothing to do is closed. Its pane stays readable, and its session can be resumed.
    pub(super) fn spare_deadline(&self, name: AgentName) -> Option<Timestamp> {
        let agent = &self.agents[&name];
        let is_spare = name != AgentName::Supervisor && agent.life == Life::Idle && agent.is_left_alone();
        let since = agent.unwanted_since.filter(|_| is_spare)?.max(agent.since);
        Some(agent.last_human.map_or(since, |at| at.max(since)) + SPARE)
    }

    /// Each job that alone keeps a goal waiting, or with `None` the last look.
    pub(super) fn jobs_in_the_way(&self) -> Vec<(Option<GoalId>, &str, &Job)> {
        if !self.is_supervising() || !self.jobs.iter().any(Job::is_live) {
            return Vec::new();
        }
        let looking = self.goals.iter().all(Goal::is_settled) && !self.is_confirmed();
        let wants = |goal: &&Goal| match (&goal.phase, &goal.hold) {
            (_, Some(Hold::Parked { .. })) => false,
            (Phase::Open, _) => self.blocker(goal).is_none(),
            (Phase::Done { .. }, _) => looking,
            (phase, hold) => matches!(phase, Phase::Claimed { .. }) || hold.is_some(),
        };
        let held = |goal| match self.holder(goal)? {
            (resource, Holder::Job(job)) => Some(((!looking).then_some(goal.id), resource, job)),
            _ => None,
        };
        let asked = |(goal, _, job): &(Option<GoalId>, _, &Job)| {
            goal.is_none() && self.is_asked(Why::Held(job.status.id))
        };
        self.goals.iter().filter(wants).filter_map(held).filter(|held| !asked(held)).collect()
    }
}

impl Agent {
    fn is_left_alone(&self) -> bool {
        self.wheel.is_none() && self.dialog.is_none() && self.unread_wakes().all(|sent| sent.words.is_none())
    }
}

impl Step<'_> {
    /// Takes slots from the goals that should not have one, and gives them to those that wait.
    pub(super) fn share_slots(&mut self) {
        let solo = self.state.solo_goal().filter(|goal| goal.holds_slot() && goal.phase == Phase::Working);
        let mut solo = solo.map(|goal| goal.id);
        for index in 0..self.state.goals.len() {
            let goal = &self.state.goals[index];
            let slow = self.state.slow_deadline(goal).is_some_and(|at| at <= self.now);
            // A change to the plan can give two running goals the same resource.
            let outranked = goal.holds_resources()
                && !goal.terms.uses.is_empty()
                && self.state.goals[..index].iter().any(|other| {
                    other.is_under_way() && !other.is_accepted() && goal.shared_with(other).is_some()
                });
            // Claims that workers left behind can fail together, and there is one supervisor.
            let second = self.state.is_solo()
                && goal.holds_slot()
                && goal.phase == Phase::Working
                && *solo.get_or_insert(goal.id) != goal.id;
            let goal = &mut self.state.goals[index];
            let is_back = goal.aside && goal.claim().is_none_or(|_| goal.is_settled());
            goal.aside = slow || goal.aside && !is_back;
            if is_back || second || outranked && !goal.is_accepted() {
                goal.hold.get_or_insert(Hold::Queued);
            }
            goal.hold.take_if(|hold| {
                *hold == Hold::Queued
                    && matches!(goal.phase, Phase::Open | Phase::Done { .. } | Phase::Cancelled)
            });
        }
        // A goal that was under way goes ahead of any that has not begun.
        for index in 0..self.state.goals.len() {
            let goal = &self.state.goals[index];
            if goal.hold == Some(Hold::Queued)
                && (goal.aside || self.state.crowding().is_none())
                && self.state.holder(goal).is_none()
            {
                self.state.goals[index].hold = None;
            }
        }
    }

    /// In place, each goal's changes are told from another's by when they were made.
    pub(super) fn pass_the_folder(&mut self) {
        let state = &mut *self.state;
        if !matches!(state.workspace(), Workspace::InPlace { .. }) || state.slots() > 1 {
            return;
        }
        let at_work = state.goals.iter().find(|goal| goal.holds_slot() && goal.phase == Phase::Working);
        if let Some((goal, night)) = at_work.map(|goal| goal.id).zip(state.night.as_mut())
            && night.in_folder.replace(goal) != Some(goal)
        {
            self.emit(Effect::BeginTurn { goal });
        }
    }

    /// Closes the workers that have nothing to do, which also ends any server that they left running.
    pub(super) fn close_spare_workers(&mut self) {
        let state = &*self.state;
        let is_spare = |(name, agent): &(&AgentName, &Agent)| {
            **name != AgentName::Supervisor
                && agent.life.is_launched()
                && agent.is_left_alone()
                && agent.unwanted_since > agent.last_human
        };
        let (mut finished, mut closing) = (Vec::new(), Vec::new());
        for (name, agent) in state.agents.iter().filter(is_spare) {
            let Some(goal) = state.work_of(*name) else { continue };
            let is_contested = (goal.hold.is_some() || goal.is_settled())
                && !goal.terms.uses.is_empty()
                && state.goals.iter().any(|other| goal.shared_with(other).is_some());
            if is_contested {
                closing.push(*name);
            } else if goal.is_settled() && agent.life == Life::Idle {
                finished.push((agent.unwanted_since, *name));
            }
        }
        finished.sort();
        closing.extend(finished.iter().rev().skip(state.slots()).map(|(_, name)| *name));
        closing.extend(
            state.agents.keys().filter(|name| state.spare_deadline(**name).is_some_and(|at| at <= self.now)),
        );
        closing.into_iter().for_each(|name| self.close_worker(name));
    }

    pub(super) fn close_worker(&mut self, name: AgentName) {
        let agent = self.agent(name);
        if agent.life != Life::Resting {
            let goal = agent.goal;
            self.log(
                "agent",
                goal,
                format!("{name} has nothing to do, and is closed; its pane stays readable"),
            );
            self.end(name, Life::Resting);
        }
    }

    /// A job that has outlived its goal's turn may be a server, or a training run. Only somebody else can say.
    pub(super) fn watch_holders(&mut self) {
        let is_live = |id| self.state.jobs.iter().any(|job| job.status.id == id && job.is_live());
        let ended =
            self.state.questions.iter().filter(|asked| matches!(asked.why, Why::Held(id) if !is_live(id)));
        let ended: Vec<Why> = ended.map(|asked| asked.why).collect();
        self.withdraw(|why| ended.contains(&why));

        let due = |state: &State, now| {
            let (goal, resource, job) = state
                .jobs_in_the_way()
                .into_iter()
                .find(|(.., job)| !job.in_the_way || job.status.deadline <= now)?;
            Some((goal, resource.to_owned(), job.status.clone()))
        };
        while let Some((goal, resource, job)) = due(self.state, self.now) {
            self.state.jobs.iter_mut().for_each(|known| known.in_the_way |= known.status.id == job.id);
            if job.deadline > self.now {
                self.add_news(News::Told { text: prompts::job_in_the_way(&job, &resource) });
                continue;
            }
            let who = goal.map_or("The last run of the checks".into(), |goal| goal.to_string());
            let words = format!(
                "{who} needs {resource}, and the job {}, `{}`, still has it after its timeout. What should happen?",
                job.id,
                text::line(&job.command, 80)
            );
            self.ask(goal, Why::Held(job.id), words, vec![WAIT_FOR_IT.into(), CANCEL_IT.into()]);
        }
    }

    pub(super) fn holder_answered(&mut self, id: JobId, answer: &str) -> super::Answer {
        if answer.trim().eq_ignore_ascii_case(CANCEL_IT) {
            return self.user_cancels_job(id);
        }
        let deadline = self.now + super::jobs::DEFAULT_TIMEOUT;
        self.state
            .jobs
            .iter_mut()
            .filter(|job| job.status.id == id)
            .for_each(|job| job.status.deadline = deadline);
        self.withdraw(|why| why == Why::Held(id));
        Ok(format!(
            "vigil waits for {id} until {}. `vigil job cancel {id}` ends it.",
            self.local_time(deadline)
        ))
    }
}
