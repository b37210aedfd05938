//! From a claim that passed to a done goal: the evidence, whoever else must agree, and the branch.

use vigil_prompts::{self as prompts, Prompt, Refusal};
use vigil_protocol::{AgentName, GoalId, proof::Outcome, text, tools::Completion};

use super::{
    Advanced, Cited, Effect, Step,
    review::Needs,
    state::{CallId, Checked, Claim, Duty, Goal, LastLook, Phase, SignOff, Why},
};

/// The most sources in one sign-off.
const MOST_EVIDENCE: usize = 20;

impl Step<'_> {
    pub(super) fn request_changes(&mut self, goal: GoalId, unmet: &[String]) -> Result<Prompt, Refusal> {
        // Until the branch moves, the supervisor can take its word back.
        if !matches!(self.unfinished_goal(goal)?.phase, Phase::Passed { .. } | Phase::Reviewing { .. }) {
            return Err(Refusal::NotChecked(goal));
        }
        let reason = format!("the supervisor found it unmet: {}", unmet.join("; "));
        self.count_round(goal, &reason);
        self.note_unmet(goal, Some(AgentName::Supervisor), unmet);
        self.return_unmet(goal, reason, "the supervisor");
        Ok(self.with_next(prompts::sent_back(goal)))
    }

    pub(super) fn sign_off(&mut self, call: CallId, completion: Completion) -> Result<(), Refusal> {
        let Completion { goal: id, observation, evidence, outcome, cleared } = completion;
        let goal = self.unfinished_goal(id)?;
        if let Some(worker) = self.state.in_hand(goal) {
            return Err(Refusal::TakenOver(worker));
        }
        let (claim, checked) = match &goal.phase {
            Phase::Passed { claim, checked } => (claim.clone(), checked.clone()),
            Phase::Reviewing { .. } => return Err(Refusal::InReview(id)),
            _ => return Err(Refusal::NotChecked(id)),
        };
        if !claim.shown {
            self.mark_told(&[Duty::Review(id)]);
            return Err(Refusal::NotSeen(prompts::next(&self.state.due(&[Duty::Review(id)]))));
        }
        let cleared = cleared.unwrap_or_default();
        let is_its_own = |item: usize| {
            let unmet = item.checked_sub(1).and_then(|index| goal.unmet.get(index));
            unmet.is_some_and(|unmet| unmet.by == Some(AgentName::Supervisor) && unmet.cleared.is_none())
        };
        if let Some(wrong) = cleared.iter().find(|cleared| !is_its_own(cleared.item)) {
            return Err(Refusal::NoSuchItem(wrong.item));
        }
        if cleared.iter().any(|cleared| cleared.how.trim().is_empty()) {
            return Err(Refusal::Empty("how"));
        }
        if evidence.len() > MOST_EVIDENCE {
            return Err(Refusal::BadArguments(format!("give at most {MOST_EVIDENCE} sources as `evidence`")));
        }
        if outcome == Some(Outcome::NoChange) && !checked.diffstat.is_empty() {
            return Err(Refusal::FilesChanged(id));
        }
        let (folder, commits) = (self.state.folder(id), checked.commits.clone());
        self.emit(Effect::Cite { goal: id, claim: claim.number, folder, evidence, commits });
        let draft = SignOff { observation, evidence: Vec::new(), outcome, cleared };
        self.goal(id).phase = Phase::Citing { claim, checked, draft, call, since: self.now };
        Ok(())
    }

    pub(super) fn cited(&mut self, id: GoalId, number: u32, outcome: Cited) {
        let (claim, checked, draft, call) = match self.state.goal(id).map(|goal| &goal.phase) {
            Some(Phase::Citing { claim, checked, draft, call, .. }) if claim.number == number => {
                (claim.clone(), checked.clone(), draft.clone(), *call)
            }
            _ => return,
        };
        let refusal = match outcome {
            Cited::Kept(evidence) => {
                let claim = Claim {
                    sign_off: Some(SignOff { evidence, ..draft }),
                    solo: claim.solo || self.state.is_solo(),
                    ..claim
                };
                return self.proceed(id, claim, checked, Some(call));
            }
            Cited::Changed { files } => {
                self.void(id, claim, &files);
                return self.reply(call, Err(Refusal::ChangedSince(id, files)));
            }
            Cited::BadEvidence { cause } => Refusal::BadEvidence(cause),
            Cited::CouldNotTell { cause } => Refusal::CannotCompare(cause),
        };
        self.goal(id).phase = Phase::Passed { claim, checked };
        self.mark_told(&[Duty::Review(id)]);
        self.reply(call, Err(refusal));
    }

    /// A sign-off and a review are of one diff, so neither outlives a change to it.
    fn void(&mut self, id: GoalId, claim: Claim, files: &[String]) {
        let files = text::list(files, 400);
        self.log("check", Some(id), format!("{files} changed after the check, so {id} is checked again"));
        self.count_round(id, &format!("that {files} changed after the check"));
        self.goal(id).phase = Phase::Claimed {
            claim: Claim {
                summary: claim.summary,
                solo: claim.solo,
                accepted: claim.accepted,
                ..Claim::default()
            },
            commit: None,
        };
    }

    /// A sign-off outlasts a new merge only if the goal's own diff came through it unchanged.
    pub(super) fn keep_sign_off(&mut self, id: GoalId, claim: Claim, checked: &Checked) -> Claim {
        let change =
            checked.commits.as_ref().filter(|commits| !commits.shared).map(|commits| &commits.change);
        if claim.accepted.is_some()
            || claim.signed_change.as_ref().zip(change).is_none_or(|(then, now)| then == now)
        {
            return claim;
        }
        self.log("check", Some(id), format!("the new merge changes {id}'s diff, so it needs a new sign-off"));
        Claim { number: claim.number, summary: claim.summary, solo: claim.solo, ..Claim::default() }
    }

    /// Takes up the sign-offs that had to wait for a second check, a reviewer or the user.
    pub(super) fn resume_sign_offs(&mut self) {
        for index in 0..self.state.goals.len() {
            let goal = &self.state.goals[index];
            if let (Phase::Passed { claim, checked }, None) = (&goal.phase, &goal.hold)
                && claim.is_vouched_for()
                && self.state.in_hand(goal).is_none()
            {
                self.proceed(goal.id, claim.clone(), checked.clone(), None);
            }
        }
    }

    fn proceed(&mut self, id: GoalId, mut claim: Claim, checked: Checked, call: Option<CallId>) {
        let goal = self.state.goal(id).expect("a goal of this night");
        let doubts = self.state.doubts(goal, &claim, &checked);
        // After a new merge there may be a doubt that the reviewer never saw.
        claim.review.take_if(|_| doubts.iter().any(|doubt| !claim.doubts.contains(doubt)));
        claim.doubts = doubts;
        let reply = match self.state.needs(&claim) {
            Needs::Nothing => {
                let branch = self.state.workspace().branch().map(String::from);
                let advance = branch.zip(checked.commits.clone());
                // The user can accept a goal that never had a folder.
                let folder = self.goal(id).begun.then(|| self.state.folder(id));
                self.emit(Effect::Advance { goal: id, claim: claim.number, folder, advance });
                self.goal(id).phase = Phase::Signing { claim, checked, call, since: self.now };
                return;
            }
            Needs::Reviewer => {
                self.goal(id).phase = Phase::Reviewing { claim, checked, reviewer: None };
                prompts::in_review(id)
            }
            Needs::User => {
                let doubts: Vec<String> = claim.doubts.iter().map(ToString::to_string).collect();
                self.goal(id).phase = Phase::Passed { claim, checked };
                let problem = format!(
                    "{id} is signed, but reviews are off, and {}.",
                    text::line(&doubts.join("; "), 800)
                );
                prompts::asked(self.ask_verdict(id, &problem), Some(id))
            }
        };
        if let Some(call) = call {
            let reply = self.with_next(reply);
            self.reply(call, Ok(reply.into()));
        }
    }

    /// Answers a `complete_goal` whose claim has been overtaken.
    pub(super) fn abandon_sign_off(&mut self, id: GoalId) {
        if let Phase::Citing { call, .. } | Phase::Signing { call: Some(call), .. } = self.goal(id).phase {
            self.reply(call, Err(Refusal::NotChecked(id)));
        }
    }

    pub(super) fn advanced(&mut self, id: GoalId, number: u32, outcome: Advanced) {
        let (claim, checked, call) = match self.state.goal(id).map(|goal| &goal.phase) {
            Some(Phase::Signing { claim, checked, call, .. }) if claim.number == number => {
                (claim.clone(), checked.clone(), *call)
            }
            _ => return,
        };
        let reply = match outcome {
            Advanced::Recorded => {
                self.done(id, claim, checked);
                let looking = self.state.goals.iter().all(Goal::is_settled) && !self.state.is_confirmed();
                Ok(prompts::signed_off(id, looking))
            }
            Advanced::Changed { files } => {
                self.void(id, claim, &files);
                Err(Refusal::ChangedSince(id, files))
            }
            Advanced::Moved => {
                self.log("check", Some(id), format!("the result branch has moved, so {id} is checked again"));
                let commits = checked.commits.unwrap_or_default();
                // Other goals can move it only so often. Whatever else moves it needs a bound.
                if self.state.night.as_ref().is_some_and(|night| night.tip.as_ref() == Some(&commits.since)) {
                    self.count_try(id);
                }
                let claim = Claim { signed_change: Some(commits.change), ..claim };
                self.goal(id).phase = Phase::Claimed { claim, commit: Some(commits.claimed) };
                Ok(prompts::rechecking(id))
            }
            Advanced::Blocked { cause } => {
                self.goal(id).phase = Phase::Passed { claim, checked };
                let words = format!(
                    "{id} is proven, but the result branch cannot move: {cause}. Answer once that is mended."
                );
                Ok(prompts::asked(
                    self.ask(Some(id), Why::Decision, words, vec!["Try again".into()]),
                    Some(id),
                ))
            }
        };
        if let Some(call) = call {
            let reply = reply.map(|reply| self.with_next(reply).into());
            self.reply(call, reply);
        }
    }

    fn done(&mut self, id: GoalId, claim: Claim, checked: Checked) {
        let how = match (&claim.accepted, &claim.sign_off) {
            (None, Some(sign_off)) => format!("The supervisor saw: {}", sign_off.observation),
            _ => "You accepted it.".into(),
        };
        self.log("done", Some(id), format!("{id} is done. {how}"));
        let tip = checked.commits.as_ref().map(|commits| commits.merged.clone());
        let goal = self.goal(id);
        for (number, item) in (1..).zip(&mut goal.unmet).filter(|(_, item)| item.cleared.is_none()) {
            item.cleared = claim.clears(number);
        }
        goal.on_branch |= !checked.diffstat.is_empty();
        goal.phase = Phase::Done { claim, checked };
        self.withdraw_where(|asked| asked.question.goal == Some(id));
        if let Some(night) = &mut self.state.night {
            (night.landed, night.tip, night.latest_done) = (false, tip, Some(id));
        }
        (self.state.supervisor_rung, self.state.last_look) = (0, LastLook::Due);
    }
}
