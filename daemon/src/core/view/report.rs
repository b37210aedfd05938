//! The report, as far as the state knows it. The store adds what only the log has, and git what has landed.

use vigil_protocol::{
    proof::{DoubtKind, Outcome},
    status::{GoalReport, GoalStatus, Mode, Report},
};

use crate::core::prelude::*;

impl State {
    /// `None` until a night has started.
    pub(crate) fn report(&self, now: Timestamp) -> Option<Report> {
        let (night, stack) = (self.night.as_ref()?, &self.result);
        let (finished, summary) = match self.stage() {
            Some(NightStage::Finished { at, summary }) => (Some(*at), Some(summary.clone())),
            _ => (None, None),
        };
        let goals = self.planned().zip(self.goal_statuses());
        Some(Report {
            v: 1,
            number: night.number,
            as_of: now,
            mode: self.mode(),
            plan: self.plan_status(night),
            in_place: !night.workspace.is_worktree(),
            caveats: night.caveats.clone(),
            landed: stack.landed,
            base: stack.base.clone(),
            tip: stack.tip.clone(),
            copies: stack.copies.clone(),
            confirmed: stack.tip.clone().filter(|_| self.is_confirmed()),
            unconfirmed: !self.is_confirmed(),
            started: self.started()?,
            finished,
            summary,
            questions: self.open_questions(),
            goals: goals.map(|(goal, status)| self.goal_report(goal, status, now)).collect(),
            pulls: self.pulls.statuses(),
            notes: self.memory.notes.clone(),
            jobs: self.job_statuses(Job::is_live),
            agents: self.agent_statuses(),
            spend: self.spend(),
            accounts: self.accounts(),
            ..Report::default()
        })
    }

    /// Nothing of an earlier plan waits or runs.
    pub(in crate::core) fn replaced_report(&self, now: Timestamp) -> Option<Report> {
        let mut report = self.report(now)?;
        report.goals.iter_mut().for_each(|goal| goal.status.waiting = None);
        report.pulls.iter_mut().for_each(|pull| pull.followed = false);
        let mode = if report.finished.is_some() { Mode::Finished } else { Mode::Idle };
        Some(Report { replaced: true, mode, jobs: Vec::new(), ..report })
    }

    pub(in crate::core) fn goal_report(&self, goal: &Goal, status: GoalStatus, now: Timestamp) -> GoalReport {
        let (claim, checked) =
            goal.proof().map(|(claim, checked)| (claim.clone(), checked.clone())).unwrap_or_default();
        let (record, cancelled) = (goal.record.clone(), goal.cancelled.clone().unwrap_or_default());
        let mut seconds = record.waited;
        if let Some((on, since)) = record.waiting_since {
            *seconds.entry(on).or_default() += now.duration_since(since).as_secs().max(0);
        }
        let found_nothing = goal.terms.measure.is_some() && checked.diffstat.is_empty();
        let outcome =
            goal.is_done().then(|| if found_nothing { Outcome::Negative } else { outcome(&claim, &checked) });
        let caveats = claim.caveats();
        let failed_before = goal.first_baseline().is_some_and(|before| before.passed == Some(false))
            && claim.doubts.iter().all(|doubt| doubt.kind != DoubtKind::PassedBefore);
        let (observation, evidence) =
            claim.sign_off.map(|sign_off| (sign_off.observation, sign_off.evidence)).unzip();
        let layer = self.result.layer(goal.id).filter(|layer| goal.is_done() || layer.commit != layer.parent);
        let own = layer.filter(|_| goal.is_done());
        let is_a_copy = |old: &&result::Layer| {
            own.is_some_and(|own| (old.goal, old.claim) == (own.goal, own.claim) && old.commit != own.commit)
        };
        GoalReport {
            status,
            outcome,
            added_by: goal.added_by,
            directions: goal.directions.to_vec(),
            baseline: goal.surprises().into(),
            verify: Some(goal.terms.proving().cloned().collect()),
            failed_before,
            passed: checked.passed,
            results: checked.results,
            still_failing: checked.still_failing,
            withheld: checked.withheld,
            overruled: checked.overruled,
            commit: own.map(|layer| layer.commit.clone()),
            parent: own.map(|layer| layer.parent.clone()),
            copies: self.result.history.iter().filter(is_a_copy).map(|old| old.commit.clone()).collect(),
            landed: false,
            lingers: layer.is_some() && !goal.is_done(),
            left: cancelled.left,
            diffstat: goal.checked().map(|_| checked.diffstat),
            diff: checked.diff,
            failure: record.failure,
            failure_in_colour: record.failure_in_colour,
            caveats,
            choice: goal.choice.clone(),
            observation,
            evidence: evidence.unwrap_or_default(),
            doubts: claim.doubts,
            review: claim.review,
            note: claim.accepted.and_then(|accepted| accepted.note).or(cancelled.note),
            unmet: goal.unmet.clone(),
            removals: checked.removals,
            outside: goal.outside(),
            sent_back: record.sent_back,
            spend: self.family(goal.id).iter().map(|goal| goal.record.spend).sum(),
            seconds,
        }
    }
}

impl Goal {
    /// What happened outside its workspace.
    pub(in crate::core) fn outside(&self) -> Vec<String> {
        let strays =
            self.checked().map(|checked| checked.strays.join(", ")).filter(|files| !files.is_empty());
        let strays = strays.map(|files| {
            format!("while it was worked on, somebody changed these in the project's own checkout: {files}")
        });
        self.record.reaches.iter().cloned().chain(strays).collect()
    }
}

fn outcome(claim: &Claim, checked: &Checked) -> Outcome {
    let said = claim.accepted.as_ref().and_then(|accepted| accepted.outcome);
    let said = said.or(claim.sign_off.as_ref().and_then(|sign_off| sign_off.outcome));
    let was_met =
        checked.diffstat.is_empty() && claim.doubts.iter().any(|doubt| doubt.kind == DoubtKind::PassedBefore);
    let unsaid = if was_met { Outcome::NoChange } else { Outcome::Met };
    said.filter(|said| *said != Outcome::NoChange || checked.diffstat.is_empty()).unwrap_or(unsaid)
}
