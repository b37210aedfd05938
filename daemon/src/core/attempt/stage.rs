//! An attempt's stages, and every way from one to another. `docs/architecture.md` has the diagram.

use vigil_protocol::{proof::Review, status::AttemptEnding};

use super::{Acceptance, claim::SignOff};
use crate::core::prelude::*;

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    /// Who made it. `None` is the user, who accepted a goal that nobody was working on.
    pub by: Option<AgentName>,
    /// The same worker, until it is released.
    pub worker: Option<AgentName>,
    /// The supervisor's briefing.
    pub task: String,
    /// Where the result stood when it began. Its baseline is of that commit.
    pub start: Option<String>,
    pub baseline: Baseline,
    /// Whether its folder has been brought up to the result.
    pub is_prepared: bool,
    pub stage: Stage,
    claim: Claim,
    checked: Checked,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// Its worker has the goal.
    #[default]
    Working,
    /// Its worker needs the supervisor.
    Stuck(Trouble),
    /// Its check is about to start.
    Claimed,
    /// vigil runs the goal's commands.
    Checking { since: Timestamp },
    /// Its goal is a measured one, and that room has the claim.
    Measuring,
    /// It waits for a sign-off, or with one for whoever else must agree.
    Passed,
    /// The evidence of a sign-off is being read.
    Citing { draft: SignOff, call: CallId, since: Timestamp },
    /// It is signed, and a reviewer judges its doubts.
    Reviewing { reviewer: Option<AgentName> },
    /// It is proven, and waits to be put on the result.
    Merging { call: Option<CallId> },
    /// It is in the result, and its goal is done.
    Merged,
    /// It was merged, and its goal has since been reopened or cancelled.
    Superseded,
    /// It passed, and a rival was taken.
    Outdone,
    /// It ended before it reached the result.
    Abandoned,
}

impl Attempt {
    pub(in crate::core) fn new(by: Option<AgentName>, task: String) -> Self {
        Self { by, worker: by.filter(|by| *by != Supervisor), task, ..Self::default() }
    }

    pub(crate) fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Superseded | Stage::Outdone | Stage::Abandoned)
    }

    pub(crate) fn ending(&self) -> Option<AttemptEnding> {
        match self.stage {
            Stage::Merged => Some(AttemptEnding::Merged),
            Stage::Superseded => Some(AttemptEnding::Superseded),
            Stage::Outdone => Some(AttemptEnding::Outdone),
            Stage::Abandoned => Some(AttemptEnding::Abandoned),
            _ => None,
        }
    }

    pub(crate) fn claim(&self) -> Option<&Claim> {
        Some(&self.claim)
            .filter(|_| !matches!(self.stage, Stage::Working | Stage::Stuck(_) | Stage::Abandoned))
    }

    /// Its claim, once that has passed.
    pub(crate) fn proof(&self) -> Option<(&Claim, &Checked)> {
        let has_passed = !matches!(self.stage, Stage::Claimed | Stage::Checking { .. } | Stage::Measuring);
        self.claim().filter(|_| has_passed).map(|claim| (claim, &self.checked))
    }

    pub(super) fn proved_its_check(&self) -> bool {
        let had_failed = self.baseline.known().is_some_and(|before| before.passed == Some(false));
        self.stage == Stage::Superseded
            && had_failed
            && self.claim.accepted.is_none()
            && self.claim.doubts.is_empty()
    }

    pub(crate) fn is_checking(&self, number: u32) -> bool {
        matches!(self.stage, Stage::Checking { .. }) && self.claim.number == number
    }

    /// Whether it is stuck on something that vigil saw, and not on something that its worker asked.
    pub(in crate::core) fn could_recover_alone(&self) -> bool {
        use Trouble::{Idle, ModelFails, Silent, Wasting};
        matches!(self.stage, Stage::Stuck(Idle | Silent | Wasting { .. } | ModelFails { .. }))
    }

    pub(super) fn start_from(&mut self, start: Option<String>, baseline: Baseline) {
        (self.start, self.baseline) = (start, baseline);
    }

    pub(in crate::core) fn baseline_mut(&mut self) -> &mut Baseline {
        &mut self.baseline
    }

    pub(in crate::core) fn prepared(&mut self) {
        self.is_prepared = true;
    }

    pub(in crate::core) fn release_worker(&mut self) -> Option<AgentName> {
        self.worker.take()
    }

    /// Drops any claim. Its worker has the goal again.
    pub(in crate::core) fn work_again(&mut self) {
        (self.stage, self.claim, self.checked) = Default::default();
    }

    pub(super) fn get_stuck(&mut self, trouble: Trouble) {
        self.work_again();
        self.stage = Stage::Stuck(trouble);
    }

    pub(in crate::core) fn unstick(&mut self) {
        if let Stage::Stuck(_) = self.stage {
            self.stage = Stage::Working;
        }
    }

    pub(super) fn make_claim(&mut self, claim: Claim) {
        (self.stage, self.claim, self.checked) = (Stage::Claimed, claim, Checked::default());
    }

    /// The user's word counts for a claim that has passed. Otherwise the work is checked as it stands.
    pub(in crate::core) fn accept(&mut self, acceptance: Acceptance) {
        match self.stage {
            Stage::Merged | Stage::Merging { .. } => {}
            _ if self.proof().is_some() => self.stage = Stage::Passed,
            _ => self.make_claim(Claim::default()),
        }
        self.claim.accepted = Some(acceptance);
    }

    pub(super) fn start_check(&mut self, number: u32, now: Timestamp) {
        (self.stage, self.claim.number) = (Stage::Checking { since: now }, number);
    }

    /// A sign-off outlasts a second check only if the goal's own diff is unchanged. Says whether one was voided.
    pub(super) fn pass(&mut self, checked: Checked) -> bool {
        let change = checked.commits.as_ref().map(|commits| &commits.change);
        let is_void = self.claim.accepted.is_none()
            && self.claim.signed_change.as_ref().zip(change).is_some_and(|(then, now)| then != now);
        if is_void {
            self.claim = self.claim.unsigned();
        }
        (self.stage, self.checked) = (Stage::Passed, checked);
        is_void
    }

    pub(in crate::core) fn show_to_supervisor(&mut self) {
        self.claim.shown |= self.stage == Stage::Passed;
    }

    pub(super) fn cite(&mut self, draft: SignOff, call: CallId, now: Timestamp) {
        self.stage = Stage::Citing { draft, call, since: now };
    }

    pub(super) fn sign(&mut self, sign_off: SignOff, solo: bool) {
        (self.stage, self.claim.sign_off, self.claim.solo) =
            (Stage::Passed, Some(sign_off), self.claim.solo || solo);
    }

    /// A review stands only if it saw each of these.
    pub(super) fn doubt(&mut self, doubts: Vec<vigil_protocol::proof::Doubt>) {
        self.claim.review.take_if(|_| doubts.iter().any(|doubt| !self.claim.doubts.contains(doubt)));
        self.claim.doubts = doubts;
    }

    pub(in crate::core) fn await_review(&mut self, reviewer: Option<AgentName>) {
        self.stage = Stage::Reviewing { reviewer };
    }

    pub(super) fn reviewed(&mut self, review: Review) {
        (self.stage, self.claim.review) = (Stage::Passed, Some(review));
    }

    /// The next step of a claim that passed was not taken.
    pub(in crate::core) fn hold(&mut self) {
        self.stage = Stage::Passed;
    }

    pub(super) fn await_merge(&mut self, call: Option<CallId>) {
        self.stage = Stage::Merging { call };
    }

    /// The result has moved, so the same commit is checked on it. In a `shared` folder no diff is known to be its own.
    pub(in crate::core) fn check_again(&mut self, shared: bool) {
        let commits = self.checked.commits.take();
        let (commit, change) = commits.map(|commits| (commits.claimed, commits.change)).unzip();
        self.make_claim(Claim { commit, signed_change: change.filter(|_| !shared), ..self.claim.clone() });
    }

    /// Its files have changed. A sign-off and a review are of one diff, so neither outlives that.
    pub(super) fn void(&mut self) {
        self.make_claim(Claim { accepted: self.claim.accepted.clone(), ..self.claim.unsigned() });
    }

    pub(in crate::core) fn measure(&mut self) {
        self.stage = Stage::Measuring;
    }

    /// Its rounds are over, and vigil claims the best of them. The user's acceptance stands.
    pub(in crate::core) fn claim_again(&mut self, summary: String, message: String) {
        let Claim { solo, accepted, .. } = take(&mut self.claim);
        self.make_claim(Claim { summary, message: Some(message), solo, accepted, ..Claim::default() });
    }

    pub(in crate::core) fn be_outdone(&mut self) {
        match self.proof() {
            Some(_) => self.stage = Stage::Outdone,
            None => self.end(),
        }
    }

    /// It was outdone, and the user prefers it. The commit that passed is checked on the result as that stands.
    pub(in crate::core) fn take_up_again(&mut self) {
        let commit = self.checked.commits.take().map(|commits| commits.claimed);
        self.make_claim(Claim { commit, ..self.claim.unsigned() });
    }

    pub(super) fn merge(&mut self) {
        self.stage = Stage::Merged;
    }

    pub(in crate::core) fn end(&mut self) {
        match self.stage {
            Stage::Merged | Stage::Superseded => self.stage = Stage::Superseded,
            _ => (self.stage, (self.claim, self.checked)) = (Stage::Abandoned, Default::default()),
        }
    }

    pub(in crate::core) fn rewind(&mut self, rewind: clock::Rewind) {
        if let Stage::Checking { since } | Stage::Citing { since, .. } = &mut self.stage {
            rewind(since);
        }
        self.baseline.rewind(rewind);
    }
}
