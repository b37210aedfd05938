//! Ready: the only way that a plan, or a change to one, comes to bind anybody.

use std::collections::BTreeMap;

use vigil_prompts::{self as prompts, News};
use vigil_protocol::{
    AgentName, GoalId,
    api::Problem,
    plan::{self, Marker, Plan},
    status::Adder,
    text,
};

use super::{
    Answer, Approval, Effect, Step,
    state::{Agreed, Baseline, Effort, Goal, Life, MailKind, NightStage, Phase},
};

/// How alike two titles must be for one to count as a rewording of the other.
const REWORDED: f64 = 0.5;

impl Step<'_> {
    pub(super) fn approve(&mut self, approval: Approval, nonce: Option<String>) -> Answer {
        let Approval { path, text, plan, settings, workspace, include_changes, solo, bound: standing } =
            approval;
        if let Some(nonce) = nonce {
            self.use_menu(&nonce)?;
        }
        self.close_menu();
        if solo || self.state.is_solo() {
            self.state.config.clone().under(&settings).settings().allow_solo()?;
        }
        if solo && self.state.agreed.is_some() && !self.state.is_solo() {
            return Err(Problem::refused("the night has begun with workers")
                .next("approve without --solo, then run `vigil solo`"));
        }
        let Some(night) = self
            .state
            .night
            .as_mut()
            .filter(|night| night.path == path && night.stage != NightStage::Starting)
        else {
            return Err(Problem::refused("the plan has moved on since you saw it").next("see `vigil status`"));
        };
        let (number, first) = (night.number, night.started.is_none());
        night.review_asked = false;
        night.stage = if first { NightStage::Starting } else { NightStage::Supervising };
        if first {
            (night.workspace, night.solo) = (workspace, solo);
        }
        let requirements = text::hash(plan.requirements());
        let (context, before) = (plan.context.clone(), self.state.agreed.take());
        let new_context = before.as_ref().is_some_and(|before| before.context != context);
        let listed = before
            .as_ref()
            .and_then(|before| Plan::parse(&before.text).ok())
            .map(|plan| plan.goals)
            .unwrap_or_default();
        let bound = before.map(|before| before.bound).unwrap_or_default();
        self.state.agreed = Some(Agreed {
            text,
            title: plan.title.clone(),
            context,
            latitude: plan.latitude,
            requirements,
            settings,
            bound,
        });
        let by_schedule = standing.is_some();
        match standing {
            Some(bound) => self.bind(bound),
            None => self.apply_settings(true),
        }
        // A finished night may be past its budget, and then no worker may hear of the change.
        self.watch_budget();
        self.adopt_goals(&plan, &listed, new_context);
        self.start_supervisor();

        if first {
            let who = if by_schedule { "your schedule says" } else { "you said" };
            self.log("approved", None, format!("{who} Ready to {}", text::count(plan.goals.len(), "goal")));
            self.emit(Effect::Begin { night: number, site: self.state.site(), include_changes });
            return Ok("Approved.".into());
        }
        self.log("approved", None, "you approved a change to the plan");
        self.state.held_news.push(News::ChangeApproved);
        Ok("The change is approved.".into())
    }

    pub(super) fn begun(&mut self, number: u32, base: Result<Option<String>, String>) {
        let Some(night) = self
            .state
            .night
            .as_mut()
            .filter(|night| night.number == number && night.stage == NightStage::Starting)
        else {
            return;
        };
        match base {
            Ok(base) => {
                night.tip.clone_from(&base);
                (night.stage, night.base, night.started) = (NightStage::Supervising, base, Some(self.now));
                let place = night
                    .workspace
                    .branch()
                    .map(|branch| format!("; results go to {branch}"))
                    .unwrap_or_default();
                self.log("started", None, format!("the night has started{place}"));
                self.notice(format!(
                    "The night has started{place}. You can leave; `vigil report` tells you how it went."
                ));
                self.state.held_news.push(News::Approved);
                if self.state.is_solo() {
                    self.tell(AgentName::Supervisor, MailKind::Quiet, prompts::solo_begins());
                }
            }
            Err(cause) => {
                night.stage = NightStage::Planning { failed_start: Some(cause.clone()) };
                if let Some(id) = night.schedule {
                    self.note_run(id, "did not start");
                    self.notify(&format!("the scheduled plan did not start: {cause}"));
                }
                (self.state.agreed, self.state.goals) = (None, Vec::new());
                self.state.budget = Default::default();
                self.apply_settings(false);
                self.log("start_failed", None, format!("the night did not start: {cause}"));
                self.tell(AgentName::Supervisor, MailKind::Wake, prompts::start_failed(&cause));
            }
        }
    }

    /// Makes the goals those of `plan`. Each keeps its id and, unless its terms changed, its progress.
    fn adopt_goals(&mut self, plan: &Plan, listed: &[plan::Goal], new_context: bool) {
        let ids = identify(&self.state.goals, &plan.goals);
        for (written, &id) in plan.goals.iter().zip(&ids) {
            if self.state.goal(id).is_none() {
                self.state.goals.push(Goal::new(id, written));
            }
            let goal = self.goal(id);
            // A goal with no checkbox cannot show that it was cancelled, so leaving it there does not undo that.
            let unmarked = written.marker.is_none()
                && listed.iter().any(|old| old.title == goal.title && old.marker.is_none());
            let changed = goal.title != written.title
                || goal.terms != written.terms
                || goal.phase == Phase::Cancelled && !unmarked;
            if changed && goal.is_settled()
                || !goal.terms.commands().eq(written.terms.commands())
                || goal.terms.verify != written.terms.verify
                || goal.terms.results != written.terms.results
            {
                goal.baseline = Baseline::Due;
            }
            (goal.title, goal.terms, goal.body) =
                (written.title.clone(), written.terms.clone(), written.body.clone());
            goal.after = written.after.iter().map(|&index| ids[index]).collect();
            if written.marker == Some(Marker::Cancelled) {
                self.cancel(id);
            } else if changed {
                self.reopen(id);
            } else if let Some(worker) = goal.worker.filter(|_| new_context && !goal.is_settled()) {
                let goal = goal.clone();
                self.tell(
                    worker,
                    MailKind::Quiet,
                    prompts::goal_changed().then(self.state.assignment(&goal)),
                );
            }
        }
        let dropped = self.state.goals.iter().map(|goal| goal.id).filter(|id| !ids.contains(id));
        dropped.collect::<Vec<_>>().into_iter().for_each(|id| self.cancel(id));
        self.state.goals.sort_by_key(|goal| ids.iter().position(|id| *id == goal.id).unwrap_or(usize::MAX));
    }

    /// What was proven against a goal's old terms proves nothing about its new ones.
    fn reopen(&mut self, id: GoalId) {
        self.log("reopened", Some(id), format!("{id} has new terms"));
        self.abandon_sign_off(id);
        self.withdraw_where(|asked| asked.question.goal == Some(id));
        let goal = self.goal(id);
        (goal.effort, goal.note) = (Effort::default(), None);
        goal.unmet.retain(|item| item.cleared.is_some() || item.by.is_none());
        match goal.worker.filter(|_| !goal.is_settled()) {
            Some(worker) => {
                goal.phase = Phase::Working;
                let goal = goal.clone();
                self.tell(worker, MailKind::Wake, prompts::goal_changed().then(self.state.assignment(&goal)));
            }
            None => {
                goal.phase = Phase::Open;
                self.release_worker(id);
            }
        }
    }

    pub(super) fn cancel(&mut self, id: GoalId) {
        if self.goal(id).is_settled() {
            return;
        }
        self.log("cancelled", Some(id), format!("{id} is cancelled"));
        self.abandon_sign_off(id);
        self.goal(id).phase = Phase::Cancelled;
        self.withdraw_where(|asked| asked.question.goal == Some(id));
        self.release_worker(id);
    }

    /// Stops a goal's worker for good. Its files stay.
    pub(super) fn release_worker(&mut self, id: GoalId) {
        if let Some(worker) = self.goal(id).worker.take() {
            let unread: Vec<String> =
                self.agent(worker).unread_wakes().filter_map(|sent| sent.words.clone()).collect();
            unread.iter().for_each(|words| self.direct(id, words));
            self.end(worker, Life::Stopped);
        }
    }
}

impl Goal {
    pub(super) fn new(id: GoalId, written: &plan::Goal) -> Self {
        Self {
            id,
            title: written.title.clone(),
            terms: written.terms.clone(),
            body: written.body.clone(),
            after: Vec::new(),
            added_by: Adder::User,
            begun: false,
            on_branch: false,
            baseline: Baseline::Due,
            phase: Phase::Open,
            hold: None,
            aside: false,
            worker: None,
            task: String::new(),
            effort: Effort::default(),
            sent_back: Vec::new(),
            failure: None,
            unmet: Vec::new(),
            reaches: Vec::new(),
            directions: Vec::new(),
            note: None,
            waiting_since: None,
            waited: BTreeMap::new(),
        }
    }
}

/// The id of each written goal: that of the known goal with its title, else its terms, else a
/// title much like it, else a new one.
pub(crate) fn identify(known: &[Goal], written: &[plan::Goal]) -> Vec<GoalId> {
    type Likeness = fn(&Goal, &plan::Goal) -> f64;
    let passes: [Likeness; 3] = [
        |old, new| f64::from(old.title.to_lowercase() == new.title.to_lowercase()),
        |old, new| f64::from(old.terms == new.terms && new.terms != plan::Terms::default()),
        |old, new| strsim::sorensen_dice(&old.title.to_lowercase(), &new.title.to_lowercase()),
    ];
    let mut ids: Vec<Option<GoalId>> = vec![None; written.len()];
    for likeness in passes {
        for (index, new) in written.iter().enumerate() {
            if ids[index].is_some() {
                continue;
            }
            let free = known.iter().filter(|old| !ids.contains(&Some(old.id)));
            let best = free.map(|old| (likeness(old, new), old.id)).max_by(|a, b| a.0.total_cmp(&b.0));
            ids[index] = best.filter(|(score, _)| *score >= REWORDED).map(|(_, id)| id);
        }
    }
    let mut last = known.iter().map(|goal| goal.id.0).max().unwrap_or(0);
    let mut fresh = || {
        last += 1;
        GoalId(last)
    };
    ids.into_iter().map(|id| id.unwrap_or_else(&mut fresh)).collect()
}
