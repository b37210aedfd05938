//! The fresh reviewer: when one is needed, its short life, and its verdict.

use vigil_prompts::{self as prompts, Prompt, Refusal};
use vigil_protocol::{
    AgentName, GoalId, QuestionId, Role,
    proof::{Doubt, DoubtKind, Outcome, Review, Unmet},
    text,
};

use super::{
    Effect, Enclosure, Step,
    state::{Baseline, Checked, Claim, Goal, Hold, Life, MailKind, Phase, State, Why},
};
use crate::config::When;

/// After this many rejections, the user decides.
const MOST_REJECTIONS: u32 = 3;
/// The most items that one review can open.
const MOST_ITEMS: usize = 20;

const ACCEPT: &str = "Accept it";
const SEND_BACK: &str = "Send it back";

/// Who must still agree to a signed claim.
pub(super) enum Needs {
    Nothing,
    Reviewer,
    User,
}

impl State {
    /// Every reason why the checks and a sign-off are not enough for this claim.
    pub(super) fn doubts(&self, goal: &Goal, claim: &Claim, checked: &Checked) -> Vec<Doubt> {
        let of_the_goal = match &goal.baseline {
            _ if goal.terms.verify.is_empty() => Some(DoubtKind::NoCommand),
            Baseline::Known(before) if before.passed == Some(false) => None,
            Baseline::Known(before) if before.passed == Some(true) => Some(DoubtKind::PassedBefore),
            _ => Some(DoubtKind::NoBaseline),
        };
        let negative =
            claim.sign_off.as_ref().is_some_and(|sign_off| sign_off.outcome == Some(Outcome::Negative));
        let kinds = of_the_goal.into_iter().chain(negative.then_some(DoubtKind::Negative));
        let open = (1..)
            .zip(&goal.unmet)
            .filter(|(number, item)| item.cleared.is_none() && claim.signed(*number).is_none());
        // A test that an earlier goal rightly removed is missing from every later run too.
        let is_settled = |doubt: &Doubt| {
            let accepted = |other: &Goal| matches!(&other.phase, Phase::Done { claim, .. } if claim.doubts.contains(doubt));
            doubt.kind == DoubtKind::MissingTest && self.goals.iter().any(accepted)
        };
        kinds
            .map(|kind| Doubt::new(kind, ""))
            .chain(checked.doubts.iter().filter(|doubt| !is_settled(doubt)).cloned())
            .chain(open.map(|(_, item)| Doubt::new(DoubtKind::Unmet, &item.text)))
            .collect()
    }

    pub(super) fn needs(&self, claim: &Claim) -> Needs {
        let disputed = claim.doubts.iter().any(|doubt| doubt.kind.is_disputed());
        match self.settings.reviewer.when {
            _ if claim.accepted.is_some() || claim.review.is_some() => Needs::Nothing,
            When::Always => Needs::Reviewer,
            When::Needed if !claim.doubts.is_empty() => Needs::Reviewer,
            When::Never if disputed => Needs::User,
            When::Needed | When::Never => Needs::Nothing,
        }
    }

    /// What a reviewer is given, which holds nothing that another agent said about the work.
    pub(super) fn review_request(&self, goal: &Goal, name: AgentName) -> Option<(Prompt, Vec<Enclosure>)> {
        let Phase::Reviewing { claim, checked, .. } = &goal.phase else { return None };
        let (sign_off, folder) = (claim.sign_off.as_ref()?, self.agents[&name].cwd.clone());
        let review = prompts::Review { folder, ..self.review(goal, claim, checked) };
        let context = self.agreed.as_ref().map_or("", |agreed| &agreed.context);
        let text = prompts::review_request(
            &review,
            context,
            sign_off.outcome.unwrap_or(Outcome::Met),
            &sign_off.evidence,
        );
        Some((text, checked.diff.iter().cloned().map(Enclosure::Diff).collect()))
    }
}

impl Step<'_> {
    /// Gives each claim in review a reviewer of its own, and ends those that have none to judge.
    pub(super) fn tend_reviews(&mut self) {
        for id in self.state.goals.iter().map(|goal| goal.id).collect::<Vec<_>>() {
            let at_a_dialog =
                self.goal(id).reviewer().is_some_and(|name| self.state.is_asked(Why::Dialog(name)));
            let halted = self.state.halt().is_some();
            let Goal { phase: Phase::Reviewing { reviewer, .. }, hold, .. } = self.goal(id) else { continue };
            match hold {
                Some(Hold::Parked { .. }) if !at_a_dialog => *reviewer = None,
                None if reviewer.is_none() && !halted => self.open_reviewer(id),
                _ => {}
            }
        }
        let is_spare = |(name, agent): (&AgentName, &super::state::Agent)| {
            let spare = name.role() == Role::Reviewer
                && agent.life != Life::Stopped
                && self.state.goal_of(*name).is_none()
                && agent.wheel.is_none();
            spare.then_some(*name)
        };
        for name in self.state.agents.iter().filter_map(is_spare).collect::<Vec<_>>() {
            self.end(name, Life::Stopped);
        }
    }

    fn open_reviewer(&mut self, id: GoalId) {
        self.state.counters.reviewer += 1;
        let name = AgentName::Reviewer(self.state.counters.reviewer);
        let places = &self.state.places;
        let folder = match self.state.workspace().branch() {
            Some(_) => places.reviews.join(name.to_string()),
            None => places.project.clone(),
        };
        let goal = self.goal(id);
        let Phase::Reviewing { reviewer, claim, .. } = &mut goal.phase else { return };
        *reviewer = Some(name);
        let doubts: String = claim.doubts.iter().map(|doubt| format!("\n- {doubt}")).collect();
        self.log("review", Some(id), format!("{name} reviews {id}{doubts}"));
        self.add_agent(name, Some(id), folder, None);
        if let Some((text, diff)) = self.state.goal(id).and_then(|goal| self.state.review_request(goal, name))
        {
            self.mail(name, "vigil", MailKind::Wake, text, diff);
        }
        self.launch(name);
    }

    /// Removes the checkout that a reviewer read.
    pub(super) fn clear_away(&mut self, name: AgentName) {
        let agent = &self.state.agents[&name];
        if let Some(goal) = agent.goal.filter(|_| agent.cwd != self.state.places.project) {
            self.emit(Effect::Discard { goal, folder: agent.cwd.clone() });
        }
    }

    pub(super) fn verdict(
        &mut self,
        name: AgentName,
        accept: bool,
        reasons: &[String],
    ) -> Result<Prompt, Refusal> {
        let Some(Goal { id, phase: Phase::Reviewing { claim, checked, .. }, .. }) = self.state.goal_of(name)
        else {
            return Err(Refusal::NotReviewing);
        };
        let (id, mut claim, checked) = (*id, claim.clone(), checked.clone());
        let (reasons, said) = (bounded(reasons), text::line(&reasons.join("; "), 800));
        self.dialog_closed(name);
        self.relay(name, &format!("{}: {said}", if accept { "accepted" } else { "rejected" }));
        self.goal(id).effort.rung = 0;
        if accept {
            self.log("verdict", Some(id), format!("{name} accepts {id}: {said}"));
            claim.review = Some(Review { reviewer: name, reasons });
            self.goal(id).phase = Phase::Passed { claim, checked };
            return Ok(prompts::verdict_noted());
        }
        self.log("verdict", Some(id), format!("{name} rejects {id}: {said}"));
        self.note_unmet(id, Some(name), &reasons);
        let goal = self.goal(id);
        goal.effort.rejections += 1;
        if goal.effort.rejections < MOST_REJECTIONS {
            self.return_unmet(id, format!("the reviewer {name} rejected it: {said}"), "the reviewer");
        } else {
            goal.phase = Phase::Passed { claim, checked };
            self.ask_verdict(
                id,
                &format!("Reviewers have rejected {id} {MOST_REJECTIONS} times. The last one says: {said}"),
            );
        }
        Ok(prompts::verdict_noted())
    }

    /// Parks a goal whose claim has passed, for the user to judge.
    pub(super) fn ask_verdict(&mut self, id: GoalId, problem: &str) -> QuestionId {
        let diff = self.goal(id).checked().and_then(|checked| checked.diff.as_ref());
        let diff = diff.map(|file| format!("\nIts diff is in {}", file.display())).unwrap_or_default();
        let words =
            format!("{problem}{diff}\nWhat should happen? An answer in words sends it back with them.");
        self.ask(Some(id), Why::Verdict, words, vec![SEND_BACK.into(), ACCEPT.into()])
    }

    pub(super) fn note_unmet(&mut self, id: GoalId, by: Option<AgentName>, items: &[String]) {
        let unmet = &mut self.goal(id).unmet;
        for text in bounded(items) {
            if !unmet.iter().any(|item| item.cleared.is_none() && item.text == text) {
                unmet.push(Unmet { by, text, cleared: None });
            }
        }
    }

    /// Sends a goal back with all of its open items.
    pub(super) fn return_unmet(&mut self, id: GoalId, reason: String, from: &str) {
        let text = prompts::changes_requested(id, &self.goal(id).unmet);
        self.send_back(id, reason, from, MailKind::Wake, text);
    }
}

fn bounded(items: &[String]) -> Vec<String> {
    let items = items.iter().map(|item| item.trim()).filter(|item| !item.is_empty());
    items.take(MOST_ITEMS).map(|item| text::head(item, 1000).into()).collect()
}
