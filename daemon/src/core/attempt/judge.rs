//! The verdict on a claim's facts, and the doubts that a pass leaves. Nothing here changes any state.

use vigil_protocol::proof::{Change, Doubt, DoubtKind, Outcome, Unfit};

use crate::{core::prelude::*, patterns::Patterns};

/// The most doubts of one kind that are named. One more counts the rest.
const MOST_NAMED: usize = 25;

/// `protect` is the goal's own, and `others` that of the done goals. What the user has `accepted` is recorded whatever its checks say.
pub(crate) fn judge(
    facts: CheckFacts,
    protect: &[String],
    others: &[String],
    accepted: bool,
) -> Result<Checked, Setback> {
    let touched = |protect: &[String]| {
        let patterns =
            Patterns::new(protect).map_err(|error| Setback::NoVerdict { cause: error.to_string() })?;
        Ok(facts.changed.iter().filter(|path| patterns.covers(path)).cloned().collect::<Vec<_>>())
    };
    let (files, from) = (
        Vec::from_iter(touched(protect)?.into_iter().chain(facts.benchmark.clone()).take(20)),
        facts.record.commits.as_ref().map(|commits| commits.since.clone()),
    );
    let failure = (!files.is_empty()).then_some(Setback::Protected { files, from }).or(facts.failure.clone());
    let overruled = match failure {
        Some(failure) if !accepted => return Err(failure),
        failure => failure.map(|failure| failure.to_string()),
    };

    // Another goal's `protect` is for the files that proved that goal, and as they did.
    let is_its_own = |file: &String| facts.created.contains(file) || facts.needless.contains(file);
    let of_others = touched(others)?.into_iter().filter(|file| !is_its_own(file));
    let of_others = of_others.map(|file| format!("{file} (protected by an earlier goal)"));
    let unwatched =
        facts.unwatched.then(|| "perhaps; where git does not look, there are too many files to watch".into());
    let without =
        |all: Vec<String>, some: &[String]| all.into_iter().filter(|one| !some.contains(one)).collect();
    let leftovers = (!facts.leftovers.is_empty()).then(|| facts.leftovers.join(", "));
    let altered = facts.altered.iter().filter(|change| !facts.needless.contains(&change.path));
    let altered = altered.map(|Change { path, kind }| format!("{path} ({kind})"));
    let outside = facts.altered_outside.iter().map(|path| format!("{path} (changed since Ready)"));
    let withheld = facts.withheld.iter().filter(|left| left.why != Unfit::Empty).cloned().collect();
    let doubts = [
        (DoubtKind::ChangedCheck, altered.chain(outside).chain(of_others).chain(unwatched).collect()),
        (DoubtKind::OwnTests, without(facts.added, &facts.needless)),
        (DoubtKind::MissingTest, facts.missing_tests),
        (DoubtKind::Flaky, without(facts.flaky, &facts.failed_tests)),
        (DoubtKind::FailedTest, facts.failed_tests),
        (DoubtKind::Leftovers, Vec::from_iter(leftovers)),
        (
            DoubtKind::Measurement,
            facts.clock_patches.iter().map(|line| format!("it meddles with a clock, in `{line}`")).collect(),
        ),
    ];
    let doubts = doubts.into_iter().flat_map(|(kind, subjects)| named(kind, subjects)).collect();
    Ok(Checked { overruled, doubts, withheld, ..facts.record })
}

fn named(kind: DoubtKind, mut subjects: Vec<String>) -> impl Iterator<Item = Doubt> {
    subjects.sort();
    subjects.dedup();
    let rest = subjects.split_off(subjects.len().min(MOST_NAMED));
    // The hash keeps one such count from passing for another.
    subjects.extend(
        (!rest.is_empty()).then(|| format!("{} more ({:.8})", rest.len(), text::hash(rest.join("\n")))),
    );
    subjects.into_iter().map(move |subject| Doubt::new(kind, subject))
}

impl State {
    /// Every reason why the checks and a sign-off are not enough for this claim.
    pub(in crate::core) fn doubts(&self, goal: &Goal, claim: &Claim, checked: &Checked) -> Vec<Doubt> {
        // A reopened goal's worker starts from its earlier change, which is what made the check pass.
        let was_proven = goal.attempts.iter().any(Attempt::proved_its_check) && !checked.diffstat.is_empty();
        let of_the_goal = match goal.baseline().known().and_then(|before| before.passed) {
            _ if goal.terms.measure.is_some() => (!checked.diffstat.is_empty()).then_some(DoubtKind::Tuned),
            _ if goal.terms.proving().next().is_none() => Some(DoubtKind::NoCommand),
            _ if was_proven => None,
            Some(false) if !self.passes_without(goal, checked) => None,
            Some(_) => Some(DoubtKind::PassedBefore),
            None => Some(DoubtKind::NoBaseline),
        };
        // That a search found nothing is vigil's own finding.
        let negative = goal.terms.measure.is_none()
            && claim.sign_off.as_ref().is_some_and(|sign_off| sign_off.outcome == Some(Outcome::Negative));
        let kinds = of_the_goal.into_iter().chain(negative.then_some(DoubtKind::Negative));
        // A test that another goal rightly removed meanwhile is missing from this run too.
        let is_settled = |doubt: &&Doubt| {
            let mut accepted = self.done_goals().filter_map(Goal::claim);
            doubt.kind == DoubtKind::MissingTest && accepted.any(|claim| claim.doubts.contains(doubt))
        };
        let open =
            (1..).zip(&goal.unmet).filter(|(n, item)| item.cleared.is_none() && claim.signed(*n).is_none());
        let mut doubts: Vec<Doubt> = kinds.map(|kind| Doubt::new(kind, "")).collect();
        doubts.extend(named(DoubtKind::Blind, goal.blind().into()));
        doubts.extend(goal.search.proven.iter().flat_map(|proven| proven.doubts.clone()));
        doubts.extend(goal.record.peek.iter().map(|call| Doubt::new(DoubtKind::Peeked, call)));
        for doubt in checked.doubts.iter().filter(|doubt| !is_settled(doubt)).chain(goal.earlier_doubts()) {
            doubts.extend((!doubts.contains(doubt)).then(|| doubt.clone()));
        }
        doubts.extend(open.map(|(_, item)| Doubt::new(DoubtKind::Unmet, &item.text)));
        doubts
    }

    /// Whether work that was done since the baseline is likely to make `verify` pass by itself.
    fn passes_without(&self, goal: &Goal, checked: &Checked) -> bool {
        let beside = self.unfinished_beside(goal.id);
        let is_in = |other: &&Goal| {
            other.is_done() || beside.contains(&other.id) || self.result.layer(other.id).is_some()
        };
        let others = || self.goals.iter().filter(|other| other.id != goal.id).filter(is_in);
        let is_proven =
            |command: &String| others().any(|other| other.terms.commands().any(|theirs| theirs == command));
        let start = goal.attempt().and_then(|attempt| attempt.start.as_ref());
        let has_moved = checked.commits.as_ref().is_some_and(|commits| Some(&commits.onto) != start);
        goal.terms.proving().all(is_proven) || has_moved && checked.diffstat.is_empty()
    }
}
