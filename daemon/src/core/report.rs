//! The report, as far as the state knows it. The store adds what only the log has.

use jiff::Timestamp;
use vigil_protocol::status::Mode;
use vigil_protocol::{
    proof::{DoubtKind, Outcome},
    status::{GoalReport, GoalStatus, Report},
};

use super::state::{Checked, Claim, Goal, Job, NightStage, State};

impl State {
    /// `None` until a night has started.
    pub(crate) fn report(&self, now: Timestamp) -> Option<Report> {
        let night = self.night.as_ref()?;
        let finish = match &night.stage {
            NightStage::Finished { at, summary } => Some((*at, summary.clone())),
            _ => None,
        };
        Some(Report {
            v: 1,
            number: night.number,
            as_of: now,
            recoveries: Vec::new(),
            interventions: Vec::new(),
            timeline: Vec::new(),
            mode: self.mode(),
            plan: self.plan_status(night),
            in_place: !night.workspace.is_worktree(),
            snapshot: None,
            landed: night.landed,
            replaced: false,
            started: night.started?,
            finished: finish.as_ref().map(|(at, _)| *at),
            summary: finish.map(|(_, summary)| summary),
            questions: self.open_questions(),
            confirmed: night.tip.clone().filter(|_| self.is_confirmed()),
            goals: self
                .goals
                .iter()
                .zip(self.goal_statuses())
                .map(|(goal, status)| goal.report(status, now))
                .collect(),
            jobs: self.job_statuses(Job::is_live),
            agents: self.agent_statuses(),
            spend: self.spend(),
        })
    }
}

impl Goal {
    fn report(&self, status: GoalStatus, now: Timestamp) -> GoalReport {
        let (claim, checked) = self
            .claim()
            .zip(self.checked())
            .map(|(claim, checked)| (claim.clone(), checked.clone()))
            .unwrap_or_default();
        let mut seconds = self.waited.clone();
        if let Some((on, since)) = self.waiting_since {
            *seconds.entry(on).or_default() += now.duration_since(since).as_secs().max(0);
        }
        let (observation, evidence) =
            claim.sign_off.map(|sign_off| (sign_off.observation, sign_off.evidence)).unzip();
        GoalReport {
            status,
            outcome: self.done().map(|(claim, checked)| outcome(claim, checked)),
            added_by: self.added_by,
            directions: self.directions.clone(),
            baseline: self.surprises().into(),
            passed: checked.passed,
            results: checked.results,
            overruled: checked.overruled,
            commit: checked.commits.map(|commits| commits.merged).filter(|_| self.is_done()),
            diffstat: self.checked().map(|_| checked.diffstat),
            diff: checked.diff,
            failure: self.failure.clone(),
            observation,
            evidence: evidence.unwrap_or_default(),
            doubts: claim.doubts,
            review: claim.review,
            note: claim.accepted.and_then(|accepted| accepted.note).or(self.note.clone()),
            unmet: self.unmet.clone(),
            removals: checked.removals,
            outside: self.outside(),
            sent_back: self.sent_back.clone(),
            seconds,
        }
    }

    /// What happened outside its workspace.
    pub(super) fn outside(&self) -> Vec<String> {
        let strays = self.checked().map(|checked| &checked.strays).filter(|strays| !strays.is_empty());
        let strays = strays.map(|files| {
            format!(
                "while it was worked on, somebody changed these in the project's own checkout: {}",
                files.join(", ")
            )
        });
        self.reaches.iter().cloned().chain(strays).collect()
    }
}

/// Nothing of an earlier plan waits or runs.
pub(super) fn of_replaced(mut report: Report) -> Report {
    report.goals.iter_mut().for_each(|goal| goal.status.waiting = None);
    let mode = if report.finished.is_some() { Mode::Finished } else { Mode::Idle };
    Report { replaced: true, mode, jobs: Vec::new(), ..report }
}

fn outcome(claim: &Claim, checked: &Checked) -> Outcome {
    let said = claim
        .accepted
        .as_ref()
        .and_then(|accepted| accepted.outcome)
        .or(claim.sign_off.as_ref().and_then(|sign_off| sign_off.outcome));
    let was_met =
        checked.diffstat.is_empty() && claim.doubts.iter().any(|doubt| doubt.kind == DoubtKind::PassedBefore);
    said.filter(|said| *said != Outcome::NoChange || checked.diffstat.is_empty()).unwrap_or(if was_met {
        Outcome::NoChange
    } else {
        Outcome::Met
    })
}
