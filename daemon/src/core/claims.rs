//! A claim of "done", and the daemon's own check of it.

use vigil_prompts::{self as prompts, News, Prompt, Refusal, Trouble};
use vigil_protocol::{GoalId, plan::Terms};

use super::{
    Check, CheckOutcome, CheckRun, Effect, Step,
    state::{Baseline, Claim, Duty, Hold, LastLook, MailKind, Phase, State, Why},
};

/// After this many failed claims in a row, the supervisor takes a look.
const FAILURES_PER_ROUND: u32 = 3;

impl State {
    /// Whether the check, the last look or the sync with this number still matters.
    pub(crate) fn awaits(&self, number: u32) -> bool {
        self.goals
            .iter()
            .any(|goal| matches!(&goal.phase, Phase::Checking { claim, .. } if claim.number == number))
            || matches!(self.last_look, LastLook::Running { number: awaited, .. } if awaited == number)
            || self.sync.as_ref().is_some_and(|sync| sync.number == number)
    }

    fn terms_of_done_goals(&self) -> Terms {
        let done = || self.done_goals().map(|goal| &goal.terms);
        Terms {
            verify: done().flat_map(Terms::commands).cloned().collect(),
            protect: done().flat_map(|terms| terms.protect.clone()).collect(),
            ..Terms::default()
        }
    }
}

impl Step<'_> {
    pub(super) fn claim(&mut self, id: GoalId, summary: String) -> Result<Prompt, Refusal> {
        // The user is judging one claim, and another must not take its place.
        let judged = self
            .state
            .questions
            .iter()
            .any(|asked| asked.why == Why::Verdict && asked.question.goal == Some(id));
        // A late report still counts.
        self.withdraw_where(|asked| asked.why == Why::Stall && asked.question.goal == Some(id));
        if judged || !self.count_try(id) {
            return Err(Refusal::GoalIs(id, self.goal(id).state()));
        }
        self.abandon_sign_off(id);
        self.goal(id).phase = Phase::Claimed {
            claim: Claim { summary, solo: self.state.is_solo(), ..Claim::default() },
            commit: None,
        };
        Ok(prompts::claim_noted())
    }

    /// Checks each claim that waits. A result can only be judged against its goal's baseline.
    pub(super) fn start_checks(&mut self) {
        for index in 0..self.state.goals.len() {
            let goal = &self.state.goals[index];
            let (Phase::Claimed { claim, commit }, Baseline::Known(before)) = (&goal.phase, &goal.baseline)
            else {
                continue;
            };
            if self.state.in_hand(goal).is_some()
                || self.state.holder(goal).is_some()
                || self.state.merging_ahead(goal).is_some()
            {
                continue;
            }
            self.state.counters.claim += 1;
            let claim = Claim { number: self.state.counters.claim, ..claim.clone() };
            self.out.effects.push(Effect::Check(Box::new(Check {
                goal: goal.id,
                claim: claim.number,
                title: goal.title.clone(),
                folder: self.state.folder(goal.id),
                commit: commit.clone(),
                shared: !self.state.workspace().is_worktree() && self.state.slots() > 1,
                terms: goal.terms.clone(),
                earlier: self.state.terms_of_done_goals(),
                tests_before: before.tests.clone(),
                accepted: claim.accepted.is_some(),
                site: self.state.site(),
            })));
            self.state.goals[index].phase = Phase::Checking { claim, since: self.now };
        }
    }

    pub(super) fn checked(&mut self, goal: GoalId, number: u32, outcome: CheckOutcome) {
        // A late result for an older claim proves nothing about this one.
        let claim = match self.state.goal(goal).map(|goal| &goal.phase) {
            Some(Phase::Checking { claim, .. }) if claim.number == number => claim.clone(),
            _ => return,
        };
        let branch = self.state.workspace().branch().unwrap_or_default().to_owned();
        if let CheckOutcome::Failed(run) = &outcome {
            self.goal(goal).failure = Some(run.output.clone());
        }
        let (reason, text) = match outcome {
            CheckOutcome::Passed(checked) => {
                let claim = self.keep_sign_off(goal, claim, &checked);
                let how = match &checked.overruled {
                    Some(reason) => format!("is recorded on your word, though {reason}"),
                    None if checked.passed.is_empty() => "has no command to run".into(),
                    None => "passed its checks".into(),
                };
                self.log("check", Some(goal), format!("{goal} {how}"));
                self.state.told.retain(|duty| *duty != Duty::Review(goal));
                // A supervisor that ignored something else gets the chance to act on this.
                if self.state.is_asked(Why::Supervisor)
                    && self.state.supervisor().is_some_and(|agent| agent.life.is_up())
                {
                    self.withdraw(|why| why == Why::Supervisor);
                    self.state.supervisor_rung = 0;
                }
                self.goal(goal).phase = Phase::Passed { claim, checked: *checked };
                return;
            }
            CheckOutcome::CouldNotTell { cause } if claim.accepted.is_some() => {
                return self.cannot_accept(goal, &cause);
            }
            CheckOutcome::CouldNotTell { cause } if self.state.is_solo() => {
                (format!("its checks gave no verdict: {cause}"), prompts::solo_trouble(goal, &cause))
            }
            CheckOutcome::CouldNotTell { cause } if self.goal(goal).worker.is_none() => {
                self.log("check", Some(goal), format!("{goal}'s checks gave no verdict: {cause}"));
                self.goal(goal).phase = Phase::Open;
                return;
            }
            CheckOutcome::CouldNotTell { cause } => {
                return self.escalate(goal, Trouble::CouldNotCheck { cause });
            }
            CheckOutcome::Failed(CheckRun { command, ending, output }) => (
                format!("`{command}` {ending}"),
                prompts::check_failed(
                    goal,
                    &command,
                    &ending,
                    &output,
                    self.state.workspace().is_worktree().then_some(&branch),
                ),
            ),
            CheckOutcome::Conflict { files } => (
                format!("it conflicts with newer work in {}", files.join(", ")),
                prompts::conflict(goal, &branch, &files),
            ),
            CheckOutcome::Protected { files, from } => (
                format!("it changes what is protected: {}", files.join(", ")),
                prompts::protected(goal, &files, from.as_deref()),
            ),
            CheckOutcome::Nested { folders } => (
                format!("it holds a repository of its own in {}", folders.join(", ")),
                prompts::nested(goal, &folders),
            ),
            CheckOutcome::InSubmodules { folders } => (
                format!("it changes files inside the submodule {}", folders.join(", ")),
                prompts::in_submodules(goal, &folders),
            ),
        };
        if claim.accepted.is_some() {
            self.cannot_accept(goal, &reason)
        } else {
            self.failed(goal, reason, text)
        }
    }

    fn failed(&mut self, id: GoalId, reason: String, text: Prompt) {
        let goal = self.goal(id);
        goal.effort.failed_claims += 1;
        let claims = goal.effort.failed_claims;
        if claims < FAILURES_PER_ROUND || goal.worker.is_none() {
            return self.send_back(id, reason, "vigil", MailKind::Wake, text);
        }
        self.send_back(id, reason, "vigil", MailKind::Quiet, text);
        self.escalate(id, Trouble::KeepsFailing { claims });
    }

    pub(super) fn send_back(&mut self, id: GoalId, reason: String, from: &str, kind: MailKind, text: Prompt) {
        self.log("sent_back", Some(id), format!("{id} is sent back: {reason}"));
        let solo = self.state.is_solo();
        if solo {
            self.add_news(News::Told { text: text.clone() });
        }
        let goal = self.goal(id);
        goal.sent_back.push(reason);
        goal.phase = if goal.worker.is_some() || solo { Phase::Working } else { Phase::Open };
        goal.hold.take_if(|hold| goal.phase == Phase::Open && *hold == Hold::Queued);
        if let Some(worker) = goal.worker {
            self.mail(worker, from, kind, text, Vec::new());
        }
    }
}
