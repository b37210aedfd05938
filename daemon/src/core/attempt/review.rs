//! Those who can find a claim wanting: the supervisor, a fresh reviewer, and after three of those the user.

use vigil_protocol::proof::{Doubt, Review};

use crate::core::prelude::*;

/// After this many rejections, the user decides.
const MOST_REJECTIONS: u32 = 3;

/// A reviewer's word on one diff. It stands, so nobody can try for a kinder reviewer, and nobody pays twice.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Judged {
    /// A hash of the diff, the goal and the user's words.
    case: String,
    /// The same of the evidence. Better evidence deserves another look.
    evidence: String,
    doubts: Vec<Doubt>,
    accepted: bool,
    review: Review,
}

impl Goal {
    /// The `case` and the `evidence` of its claim. Outside git, no diff can be told from another.
    fn case(&self) -> Option<(String, String)> {
        let (claim, checked) = self.proof()?;
        let (change, sign_off) = (&checked.commits.as_ref()?.change, claim.sign_off.as_ref()?);
        let case = serde_json::json!([
            change,
            self.title,
            self.terms,
            self.directions,
            self.feedback,
            sign_off.outcome
        ]);
        let evidence = Vec::from_iter(sign_off.evidence.iter().map(|exhibit| &*exhibit.copy.sha256));
        Some((text::hash(case.to_string()), text::hash(evidence.concat())))
    }

    fn judged_already(&self) -> Option<&Judged> {
        let ((case, evidence), claim) = (self.case()?, self.claim()?);
        let applies = |judged: &&Judged| match judged.accepted {
            true => claim.doubts.iter().all(|doubt| judged.doubts.contains(doubt)),
            false => judged.evidence == evidence,
        };
        self.record.judged.iter().rfind(|judged| judged.case == case).filter(applies)
    }
}

pub(crate) fn request_changes(step: &mut Step, id: GoalId, unmet: &[String]) -> Replied {
    // Until the claim goes to the result, the supervisor can take its word back.
    let stage = step.state.unfinished_goal(id)?.stage();
    if !matches!(stage, Some(Stage::Passed | Stage::Reviewing { .. })) || step.state.has_rivals(id) {
        return Err(Refusal::NotChecked(id));
    }
    let reason = format!("the supervisor found it unmet: {}", unmet.join("; "));
    goal::count_round(step, id, &reason);
    step.goal(id).note_unmet(Some(Supervisor), unmet);
    return_unmet(step, id, reason, "the supervisor");
    Ok(supervisor::with_next(step, prompts::sent_back(id)))
}

/// Sends a goal back with all of its open items.
pub(crate) fn return_unmet(step: &mut Step, id: GoalId, reason: String, from: &str) {
    let items = step.goal(id).unmet.clone();
    attempt::send_back(step, id, Setback::Unmet { reason, items }, from, Wake);
}

/// Gives each claim in review a reviewer of its own, and ends those that have none to judge.
pub(crate) fn tend_reviews(step: &mut Step) {
    for id in step.state.goals_where(|goal| matches!(goal.stage(), Some(Stage::Reviewing { .. }))) {
        let (reviewer, hold) = (step.goal(id).reviewer(), step.goal(id).hold);
        let at_a_dialog = reviewer.is_some_and(|name| step.state.is_asked(Why::Dialog(name)));
        match hold {
            Some(Hold::Parked(_)) if !at_a_dialog => step.goal(id).current().await_review(None),
            None if reviewer.is_none() && step.state.halt().is_none() => {
                match step.goal(id).judged_already().cloned() {
                    Some(Judged { accepted, review, .. }) => {
                        log!(
                            step,
                            Verdict,
                            id,
                            "{} has judged this very diff of {id}, and that stands",
                            review.reviewer
                        );
                        conclude(step, id, accepted, review);
                    }
                    None => open_reviewer(step, id),
                }
            }
            _ => {}
        }
    }
    let state = &*step.state;
    let is_spare = |name: AgentName, agent: &Agent| {
        name.role() == Role::Reviewer
            && !agent.is_stopped()
            && !agent.is_taken_over()
            && state.goal_of(name).is_none()
    };
    for name in state.agents_where(is_spare) {
        agent::stop(step, name);
    }
}

fn open_reviewer(step: &mut Step, id: GoalId) {
    let (name, places) = (AgentName::Reviewer(next(&mut step.state.counters.reviewer)), &step.state.places);
    let in_git = step.state.workspace().branch().is_some();
    let folder = if in_git { places.reviews.join(name.to_string()) } else { places.project.clone() };
    step.goal(id).current().await_review(Some(name));
    let doubts = step.goal(id).claim().into_iter().flat_map(|claim| &claim.doubts);
    let doubts: String = doubts.map(|doubt| format!("\n- {doubt}")).collect();
    match step.state.has_rivals(id) {
        true => log!(step, Review, id, "{name} compares the attempts at {}", id.planned()),
        false => log!(step, Review, id, "{name} reviews {id}{doubts}"),
    }
    agent::add(step, name, Some(id), folder);
    if let Some(request) = step.state.review_request(name) {
        agent::tell(step, name, Wake, request);
    }
    agent::launch(step, name);
}

pub(crate) fn verdict(
    step: &mut Step,
    name: AgentName,
    accept: bool,
    reasons: &[String],
    caveats: &[String],
    best: Option<String>,
) -> Replied {
    let id = step.state.goal_of(name).ok_or(Refusal::NotReviewing)?.id;
    let (reasons, said) = (goal::bounded(reasons), text::line(&reasons.join("; "), 800));
    if step.state.has_rivals(id) {
        goal::compared(step, name, id, accept.then(|| best.unwrap_or_default()).as_deref(), &reasons)?;
        agent::dialog_closed(step, name);
        return Ok(agent::hand_over(step.state, name, prompts::verdict_noted()));
    }
    agent::dialog_closed(step, name);
    user::relay(step, name, &format!("{}: {said}", if accept { "accepted" } else { "rejected" }));
    log!(step, Verdict, id, "{name} {} {id}: {said}", if accept { "accepts" } else { "rejects" });
    let (goal, review) = (step.goal(id), Review { reviewer: name, reasons, caveats: goal::bounded(caveats) });
    if let Some((case, evidence)) = goal.case() {
        let doubts = goal.claim().map(|claim| claim.doubts.clone()).unwrap_or_default();
        goal.note_judged(Judged { case, evidence, doubts, accepted: accept, review: review.clone() });
    }
    conclude(step, id, accept, review);
    Ok(agent::hand_over(step.state, name, prompts::verdict_noted()))
}

fn conclude(step: &mut Step, id: GoalId, accepted: bool, review: Review) {
    let (goal, name, said) = (step.goal(id), review.reviewer, text::line(&review.reasons.join("; "), 800));
    *goal.rung() = 0;
    if accepted {
        goal.current().reviewed(review);
    } else if goal.rejected(name, &review.reasons) < MOST_REJECTIONS {
        return_unmet(step, id, format!("the reviewer {name} rejected it: {said}"), "the reviewer");
    } else {
        let problem =
            format!("Reviewers have rejected {id} {MOST_REJECTIONS} times. The last one says: {said}");
        ask_verdict(step, id, &problem);
    }
}

/// Parks a goal whose claim has passed, for the user to judge.
pub(super) fn ask_verdict(step: &mut Step, id: GoalId, problem: &str) -> QuestionId {
    step.goal(id).current().hold();
    let diff = step.goal(id).checked().and_then(|checked| checked.diff.as_ref());
    let diff = diff.map(|file| format!("\nIts diff is in {}", file.display())).unwrap_or_default();
    let words = format!(
        "{problem}{diff}\nWhat should happen? If you answer in words, its worker gets the goal back with your answer."
    );
    user::ask(step, Some(id), Why::Verdict, words, vec![Choice::SendBack, Choice::Accept])
}
