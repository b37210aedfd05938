//! From a worker's claim to a done goal: the daemon's check, then the supervisor's sign-off.

use vigil_prompts::{self as prompts, Prompt, Refusal, Trouble};
use vigil_protocol::GoalId;

use super::{
    Check, CheckOutcome, CheckRun, Effect, SignOutcome, Step,
    state::{CallId, Checked, Claim, Duty, Goal, LastLook, MailKind, Phase, SignOff, Why},
};

/// After this many failed claims in a row, the supervisor takes a look.
const FAILURES_PER_ROUND: u32 = 3;

impl Step<'_> {
    pub(super) fn claim(&mut self, goal: GoalId, summary: String) -> Result<Prompt, Refusal> {
        // A late report still counts.
        self.withdraw_where(|asked| asked.why == Why::Stall && asked.question.goal == Some(goal));
        if !self.count_try(goal) {
            return Err(Refusal::GoalIs(goal, self.goal(goal).state()));
        }
        self.abandon_sign_off(goal);
        self.start_check(goal, Claim { number: 0, summary, shown: false, sign_off: None }, None);
        Ok(prompts::claim_noted())
    }

    fn start_check(&mut self, id: GoalId, mut claim: Claim, commit: Option<String>) {
        self.state.counters.claim += 1;
        claim.number = self.state.counters.claim;
        let (folder, site, since) = (self.state.folder(id), self.site(), self.now);
        let tip = self.state.night.as_ref().and_then(|night| night.tip.clone());
        let goal = self.goal(id);
        let check = Check {
            goal: id,
            claim: claim.number,
            title: goal.title.clone(),
            folder,
            commit,
            tip,
            terms: goal.terms.clone(),
            site,
        };
        goal.phase = Phase::Checking { claim, since };
        self.emit(Effect::Check(check));
    }

    pub(super) fn checked(&mut self, goal: GoalId, number: u32, outcome: CheckOutcome) {
        // A late result for an older claim proves nothing about this one.
        let claim = match self.state.goal(goal).map(|goal| &goal.phase) {
            Some(Phase::Checking { claim, .. }) if claim.number == number => claim.clone(),
            _ => return,
        };
        match outcome {
            CheckOutcome::Passed(checked) => {
                let how =
                    if checked.passed.is_empty() { "has no command to run" } else { "passed its checks" };
                self.log("check", Some(goal), format!("{goal} {how}"));
                self.state.told.retain(|duty| *duty != Duty::Review(goal));
                // A supervisor that ignored something else gets the chance to act on this.
                if self.state.is_asked(Why::Supervisor)
                    && self.state.supervisor().is_some_and(|agent| agent.life.is_up())
                {
                    self.withdraw(|why| why == Why::Supervisor);
                    self.state.supervisor_rung = 0;
                }
                self.goal(goal).phase = Phase::Passed { claim, checked };
            }
            CheckOutcome::Failed(CheckRun { command, ending, output }) => {
                let text = prompts::check_failed(
                    goal,
                    &command,
                    &ending,
                    &output,
                    self.state.workspace().is_worktree(),
                );
                self.failed(goal, format!("`{command}` {ending}"), text);
            }
            CheckOutcome::Conflict { files } => {
                let text =
                    prompts::conflict(goal, self.state.workspace().branch().unwrap_or_default(), &files);
                self.failed(goal, format!("it conflicts with newer work in {}", files.join(", ")), text);
            }
            CheckOutcome::Protected { files, from } => {
                self.failed(
                    goal,
                    format!("it changes what is protected: {}", files.join(", ")),
                    prompts::protected(goal, &files, &from),
                );
            }
            CheckOutcome::Nested { folders } => {
                self.failed(
                    goal,
                    format!("it holds a repository of its own in {}", folders.join(", ")),
                    prompts::nested(goal, &folders),
                );
            }
            CheckOutcome::CouldNotTell { cause } if self.goal(goal).worker.is_none() => {
                self.log("check", Some(goal), format!("{goal}'s checks gave no verdict: {cause}"));
                self.goal(goal).phase = Phase::Open;
            }
            CheckOutcome::CouldNotTell { cause } => self.escalate(goal, Trouble::CouldNotCheck { cause }),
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

    fn send_back(&mut self, id: GoalId, reason: String, from: &str, kind: MailKind, text: Prompt) {
        self.log("sent_back", Some(id), format!("{id} is sent back: {reason}"));
        let goal = self.goal(id);
        goal.sent_back.push(reason);
        goal.phase = if goal.worker.is_some() { Phase::Working } else { Phase::Open };
        if let Some(worker) = goal.worker {
            self.mail(worker, from, kind, text, Vec::new());
        }
    }

    pub(super) fn request_changes(&mut self, goal: GoalId, unmet: &[String]) -> Result<Prompt, Refusal> {
        self.passed(goal)?;
        let reason = format!("the supervisor found it unmet: {}", unmet.join("; "));
        self.count_round(goal, &reason);
        self.send_back(
            goal,
            reason,
            "the supervisor",
            MailKind::Wake,
            prompts::changes_requested(goal, unmet),
        );
        Ok(self.with_next(prompts::sent_back(goal)))
    }

    pub(super) fn sign_off(&mut self, call: CallId, goal: GoalId, sign_off: SignOff) -> Result<(), Refusal> {
        let (mut claim, checked) = self.passed(goal)?;
        if !claim.shown {
            self.mark_told(&[Duty::Review(goal)]);
            return Err(Refusal::NotSeen(prompts::next(&self.state.due(&[Duty::Review(goal)]))));
        }
        claim.sign_off = Some(sign_off);
        self.record(goal, claim, checked, Some(call));
        Ok(())
    }

    fn passed(&self, id: GoalId) -> Result<(Claim, Checked), Refusal> {
        match &self.unfinished_goal(id)?.phase {
            Phase::Passed { claim, checked } => Ok((claim.clone(), checked.clone())),
            _ => Err(Refusal::NotChecked(id)),
        }
    }

    /// Finishes the sign-offs that had to wait for a second check or for the user.
    pub(super) fn record_sign_offs(&mut self) {
        for index in 0..self.state.goals.len() {
            let goal = &self.state.goals[index];
            if let (Phase::Passed { claim: claim @ Claim { sign_off: Some(_), .. }, checked }, None) =
                (&goal.phase, &goal.hold)
            {
                self.record(goal.id, claim.clone(), checked.clone(), None);
            }
        }
    }

    fn record(&mut self, goal: GoalId, claim: Claim, checked: Checked, call: Option<CallId>) {
        // Evidence is read once, when the supervisor gives it.
        let evidence =
            call.and(claim.sign_off.as_ref()).map(|sign_off| sign_off.evidence.clone()).unwrap_or_default();
        let advance = self.state.workspace().branch().map(String::from).zip(checked.commits.clone());
        self.emit(Effect::SignOff {
            goal,
            claim: claim.number,
            folder: self.state.folder(goal),
            evidence,
            advance,
        });
        self.goal(goal).phase = Phase::Signing { claim, checked, call, since: self.now };
    }

    /// Answers a `complete_goal` whose claim has been overtaken.
    pub(super) fn abandon_sign_off(&mut self, goal: GoalId) {
        if let Phase::Signing { call: Some(call), .. } = self.goal(goal).phase {
            self.reply(call, Err(Refusal::NotChecked(goal)));
        }
    }

    pub(super) fn signed_off(&mut self, goal: GoalId, number: u32, outcome: SignOutcome) {
        let (mut claim, checked, call) = match self.state.goal(goal).map(|goal| &goal.phase) {
            Some(Phase::Signing { claim, checked, call, .. }) if claim.number == number => {
                (claim.clone(), checked.clone(), *call)
            }
            _ => return,
        };
        let reply = match outcome {
            SignOutcome::Recorded => {
                let observation = claim.sign_off.as_ref().map_or("", |sign_off| &sign_off.observation);
                self.log("done", Some(goal), format!("{goal} is done. The supervisor saw: {observation}"));
                let tip = checked.commits.as_ref().map(|commits| commits.merged.clone());
                self.goal(goal).phase = Phase::Done { claim, checked };
                self.withdraw_where(|asked| asked.question.goal == Some(goal));
                self.state.night.iter_mut().for_each(|night| {
                    (night.landed, night.tip, night.latest_done) = (false, tip.clone(), Some(goal))
                });
                self.state.supervisor_rung = 0;
                self.state.last_look = LastLook::Due;
                let looking = self.state.goals.iter().all(Goal::is_settled) && !self.state.is_confirmed();
                Ok(prompts::signed_off(goal, looking))
            }
            SignOutcome::BadEvidence { cause } => {
                claim.sign_off = None;
                self.goal(goal).phase = Phase::Passed { claim, checked };
                self.mark_told(&[Duty::Review(goal)]);
                Err(Refusal::BadEvidence(cause))
            }
            SignOutcome::Changed { files } => {
                self.log(
                    "check",
                    Some(goal),
                    format!("{} changed after the check, so {goal} is checked again", files.join(", ")),
                );
                self.count_try(goal);
                self.start_check(goal, Claim { shown: false, sign_off: None, ..claim }, None);
                Err(Refusal::ChangedSince(goal, files))
            }
            SignOutcome::Moved => {
                self.log(
                    "check",
                    Some(goal),
                    format!("the result branch has moved, so {goal} is checked again"),
                );
                self.count_try(goal);
                self.start_check(goal, claim, checked.commits.map(|commits| commits.claimed));
                Ok(prompts::rechecking(goal))
            }
            SignOutcome::Blocked { cause } => {
                self.goal(goal).phase = Phase::Passed { claim, checked };
                let words = format!(
                    "{goal} is proven, but the result branch cannot move: {cause}. Answer once that is mended."
                );
                let question = self.ask(Some(goal), Why::Decision, words, vec!["Try again".into()]);
                Ok(prompts::asked(question, Some(goal)))
            }
        };
        if let Some(call) = call {
            let reply = reply.map(|reply| self.with_next(reply).into());
            self.reply(call, reply);
        }
    }
}
