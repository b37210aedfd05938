//! Rivals: several workers try one goal apart, and one attempt is taken.
//!
//! Each rival works under a goal of its own, such as `g1b`, which stands right after `g1` and is never shown as one.
//! So it has a folder, a slot, checks and deadlines like any other. The winner's attempt and folder then trade places
//! with `g1`'s, and the rivals' goals are cancelled.

use std::mem::swap;

use vigil_protocol::{
    plan::{Cast, MOST_ATTEMPTS},
    proof::DoubtKind,
    tools::Briefing,
};

use super::Cancelled;
use crate::{config::When, core::prelude::*};

impl State {
    /// The goals of the plan, without their rivals.
    pub(crate) fn planned(&self) -> impl Iterator<Item = &Goal> {
        self.goals.iter().filter(|goal| !goal.id.is_rival())
    }

    /// The goal of the plan that `id` belongs to, then every rival that it has had.
    pub(crate) fn family(&self, id: GoalId) -> &[Goal] {
        let rest = self.index_of(id.planned()).map_or(&[][..], |index| &self.goals[index..]);
        &rest[..rest.iter().take_while(|goal| goal.id.planned() == id.planned()).count()]
    }

    pub(super) fn live_rivals(&self, id: GoalId) -> Vec<GoalId> {
        self.goals_where(|goal| goal.id.is_rival() && goal.id.planned() == id && goal.cancelled.is_none())
    }

    /// Whether a choice among this goal's attempts is still to be made.
    pub(in crate::core) fn has_rivals(&self, id: GoalId) -> bool {
        self.family(id).iter().skip(1).any(|rival| rival.cancelled.is_none())
    }

    /// The attempt that this one waits for, if it does nothing until the choice is made.
    pub(in crate::core) fn rival_ahead(&self, goal: &Goal) -> Option<&Goal> {
        let sits_out = |goal: &Goal| {
            goal.hold == Some(Hold::Rivals) && self.in_hand(goal).is_none()
                || goal.is_open() && goal.is_begun()
        };
        let mut others = self.family(goal.id).iter().filter(|other| !other.is_settled() && !sits_out(other));
        others.next().filter(|_| sits_out(goal))
    }

    /// Those that have passed their checks, in an order that says nothing of whose they are.
    pub(in crate::core) fn entrants(&self, id: GoalId) -> Vec<&Goal> {
        let mut passed = Vec::from_iter(self.family(id).iter().filter(|goal| goal.proof().is_some()));
        passed.sort_by_key(|goal| {
            goal.checked().and_then(|checked| checked.commits.as_ref()).map(|commits| &commits.change)
        });
        passed
    }

    /// The goal under which this worker's attempt is kept, if that passed and was not taken.
    pub(crate) fn outdone(&self, id: GoalId, worker: AgentName) -> Result<&Goal, Problem> {
        let maker = |goal: &Goal| goal.attempts.last().filter(|attempt| attempt.stage == Stage::Outdone)?.by;
        let (family, unknown) = (self.family(id), || {
            let others =
                Vec::from_iter(self.family(id).iter().filter_map(maker).map(|name| name.to_string()));
            let next = if others.is_empty() {
                format!("see `vigil report {id}`")
            } else {
                format!("use {}", others.join(" or "))
            };
            Problem::bad_input(format!("{worker} has no attempt at {id} that passed and was set aside"))
                .next(next)
        });
        family.iter().find(|goal| maker(goal) == Some(worker)).ok_or_else(unknown)
    }

    /// The choice where no reviewer makes it: any gain, a sound check, the larger gain, fewer doubts, a shorter diff.
    fn plain_choice(&self, id: GoalId) -> Option<GoalId> {
        let rank = |goal: &Goal| {
            let doubts =
                goal.proof().map(|(claim, checked)| self.doubts(goal, claim, checked)).unwrap_or_default();
            let is_disputed =
                doubts.iter().any(|doubt| doubt.kind.is_disputed() && doubt.kind != DoubtKind::Measurement);
            let gain = goal.search.proven.as_ref().map_or(0.0, |proven| proven.gain.mean());
            (
                gain <= 0.0,
                is_disputed,
                -gain,
                doubts.len(),
                goal.checked().map(|checked| checked.diffstat.len()),
            )
        };
        let order = |a: &&Goal, b: &&Goal| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal);
        self.entrants(id).into_iter().min_by(order).map(|goal| goal.id)
    }
}

/// Gives a goal that is about to be begun the rivals that its plan asks for. Returns the first worker's briefing.
pub(crate) fn field_rivals(step: &mut Step, briefing: Briefing) -> Briefing {
    let (id, state) = (briefing.goal, &*step.state);
    let is_first = |goal: &&Goal| !id.is_rival() && !goal.is_begun() && state.workspace().is_worktree();
    let Some(rivals) = state.goal(id).filter(is_first).and_then(|goal| goal.terms.rivals.clone()) else {
        return briefing;
    };
    let cast = |nth: usize| match rivals.casts.get(nth).cloned() {
        Some(Cast { agent, model }) => Briefing { agent, model, worker: None, ..briefing.clone() },
        None => Briefing { worker: briefing.worker.filter(|_| nth == 0), ..briefing.clone() },
    };
    (1..rivals.count).for_each(|nth| add(step, cast(nth)));
    cast(0)
}

/// The supervisor has a fresh worker try a goal whose own worker gets nowhere.
pub(crate) fn open_rival(step: &mut Step, briefing: Briefing) -> Replied {
    let (id, state) = (briefing.goal, &*step.state);
    let refusal = match state.unfinished_goal(id)?.stage() {
        _ if state.is_solo() => return Err(Refusal::Solo),
        _ if !state.workspace().is_worktree() => "the workers share one folder",
        _ if state.family(id).len() >= MOST_ATTEMPTS => "it has had as many as a goal may",
        Some(Stage::Working | Stage::Stuck(_)) => "",
        _ => "no worker is at work on it",
    };
    if !refusal.is_empty() {
        return Err(Refusal::NoRival(id, refusal));
    }
    add(step, Briefing { worker: None, ..briefing });
    if let Some(Stage::Stuck(_)) = step.goal(id).stage() {
        step.goal(id).hold = Some(Hold::Rivals);
    }
    log!(step, Rivals, id, "the supervisor has a rival try {id}");
    Ok(supervisor::with_next_or_rest(step, prompts::rival_opened(id)))
}

fn add(step: &mut Step, briefing: Briefing) {
    let family = step.state.family(briefing.goal);
    let (planned, nth) = (family[0].clone(), family.len());
    let (id, place) =
        (planned.id.rival(nth as u8), step.state.index_of(planned.id).unwrap_or_default() + nth);
    let first_run = planned.first_baseline().cloned().map(Baseline::Known).unwrap_or_default();
    let (search, briefing) =
        (planned.search.for_rival(), Some(Briefing { goal: id, rival: None, ..briefing }));
    let Goal { title, terms, body, after, unmet, directions, feedback, .. } = planned;
    let rival = Goal {
        id,
        title,
        terms,
        body,
        after,
        unmet,
        directions,
        feedback,
        first_run,
        search,
        briefing,
        ..Goal::default()
    };
    step.state.goals.insert(place, rival);
}

/// Has the attempts that passed wait for the rest, and then has one chosen.
pub(crate) fn tend_rivals(step: &mut Step) {
    let mut contested = step.state.goals_where(|goal| goal.id.is_rival() && goal.cancelled.is_none());
    contested.iter_mut().for_each(|id| *id = id.planned());
    contested.dedup();
    contested.into_iter().for_each(|id| tend(step, id));
    let state = &*step.state;
    let is_back = |goal: &Goal| {
        !state.has_rivals(goal.id) || !matches!(goal.stage(), Some(Stage::Passed | Stage::Stuck(_)))
    };
    for id in state.goals_where(|goal| goal.hold == Some(Hold::Rivals) && is_back(goal)) {
        step.goal(id).rejoin();
    }
}

fn tend(step: &mut Step, id: GoalId) {
    let (planned, is_solo) = (&step.state.family(id)[0], step.state.is_solo());
    if planned.is_settled() || planned.is_accepted() {
        return dismiss_rivals(step, id);
    }
    let is_out = |goal: &Goal| {
        goal.id.is_rival() && goal.id.planned() == id && goal.is_open() && (goal.is_begun() || is_solo)
    };
    step.state.goals_where(is_out).into_iter().for_each(|rival| retire(step, rival));
    if !step.state.has_rivals(id) {
        return;
    }
    let is_in_the_race = |goal: &Goal| match goal.stage() {
        _ if goal.is_settled() => false,
        _ if step.state.in_hand(goal).is_some() => true,
        _ if goal.is_parked() => false,
        None => !goal.is_begun(),
        Some(stage) => goal.proof().is_none() && !matches!(stage, Stage::Stuck(_)),
    };
    let is_decided = !step.state.family(id).iter().any(is_in_the_race);
    let entrants = Vec::from_iter(step.state.entrants(id).iter().map(|goal| goal.id));
    let host =
        entrants.iter().copied().find(|id| matches!(step.goal(*id).stage(), Some(Stage::Reviewing { .. })));
    for &entrant in entrants.iter().filter(|entrant| !is_decided || Some(**entrant) != host) {
        let goal = step.goal(entrant);
        goal.current().hold();
        goal.hold = goal.hold.filter(|_| goal.is_parked()).or(Some(Hold::Rivals));
    }
    let reason = match entrants[..] {
        _ if !is_decided => return,
        [] => return,
        [_] => "no other passed its checks",
        _ if step.goal(id).terms.measure.is_some() => {
            "its gain is the largest, with attempts whose checks are in doubt ranked last"
        }
        _ if step.state.settings().reviewer.when == When::Never => {
            "reviews are off, and it leaves the fewest doubts"
        }
        _ if host.is_some_and(|host| !step.goal(host).is_parked()) => return,
        _ if entrants.iter().any(|entrant| step.goal(*entrant).is_parked()) => "it leaves the fewest doubts",
        // The comparison is held on one of them, as a review is, and needs no slot.
        [first, ..] => {
            let host = step.goal(first);
            (host.hold, host.aside, host.effort.rung) = (None, true, 0);
            return host.current().await_review(None);
        }
    };
    choose_plainly(step, id, reason);
}

pub(crate) fn choose_plainly(step: &mut Step, id: GoalId, reason: &str) {
    if let Some(winner) = step.state.plain_choice(id) {
        choose(step, winner, reason);
    }
}

/// A reviewer's word on the entrants. If it accepts none, the likeliest goes back to its worker.
pub(crate) fn compared(
    step: &mut Step,
    name: AgentName,
    id: GoalId,
    best: Option<&str>,
    reasons: &[String],
) -> Replied<()> {
    let labelled = Vec::from_iter(
        prompts::LABELS.into_iter().zip(step.state.entrants(id).into_iter().map(|goal| goal.id)),
    );
    let (is_named, plain) = (
        |label: &str| best.is_some_and(|best| best.trim().eq_ignore_ascii_case(label)),
        step.state.plain_choice(id),
    );
    let chosen =
        labelled.iter().find(|(label, entrant)| is_named(label) || best.is_none() && Some(*entrant) == plain);
    let &(label, winner) = chosen.ok_or(Refusal::NoSuchEntrant(labelled.len()))?;
    let said = text::line(&reasons.join("; "), 800);
    let found = if best.is_some() { "chose it" } else { "accepted none" };
    choose(
        step,
        winner,
        &format!(
            "{name} compared {} diffs without knowing whose they are, and {found}. It was {label}. {name} says: {said}",
            labelled.len()
        ),
    );
    if best.is_none() {
        let id = id.planned();
        step.goal(id)
            .note_unmet(Some(name), &[format!("Among several attempts, of which this is {label}: {said}")]);
        attempt::return_unmet(
            step,
            id,
            format!("the reviewer {name} accepted none of the rivals"),
            "the reviewer",
        );
    }
    Ok(())
}

fn choose(step: &mut Step, winner: GoalId, reason: &str) {
    let (id, worker) = (winner.planned(), step.goal(winner).current().by.unwrap_or_default());
    let choice = format!("{worker}'s attempt is taken, since {reason}");
    log!(step, Rivals, id, "for {id}, {choice}");
    user::withdraw(step, |asked| asked.goal.is_some_and(|goal| goal.planned() == id));
    step.goal(winner).current().hold();
    if winner != id {
        trade_places(step, winner);
        step.goal(id).current().check_again(false);
    }
    dismiss_rivals(step, id);
    let goal = step.goal(id);
    (goal.choice, goal.aside) = (Some(choice), true);
    goal.rejoin();
}

/// The planned goal gets this rival's last attempt, with its folder and all that is known of it, and the other way round.
fn trade_places(step: &mut Step, rival: GoalId) {
    let places = [rival.planned(), rival].map(|id| step.state.index_of(id).unwrap_or_default());
    let Ok([ours, theirs]) = step.state.goals.get_disjoint_mut(places) else { return };
    let (taken, given) = (theirs.attempts.pop(), ours.attempts.pop_if(|attempt| !attempt.is_over()));
    ours.attempts.extend(taken);
    theirs.attempts.extend(given);
    (ours.seat, theirs.seat) = (Some(theirs.seat()), Some(ours.seat()));
    swap(&mut ours.folder_base, &mut theirs.folder_base);
    swap(&mut ours.search, &mut theirs.search);
    swap(&mut ours.record, &mut theirs.record);
    swap(&mut ours.effort, &mut theirs.effort);
    swap(&mut ours.unmet, &mut theirs.unmet);
    // The goal's time is the same whoever wins it.
    swap(&mut ours.record.waited, &mut theirs.record.waited);
    swap(&mut ours.record.waiting_since, &mut theirs.record.waiting_since);
    let unheard =
        Vec::from_iter(theirs.directions.iter().filter(|words| !ours.directions.contains(words)).cloned());
    unheard.iter().for_each(|words| ours.direct(words));
    let traded = |id| match id {
        _ if id == rival => rival.planned(),
        _ if id == rival.planned() => rival,
        _ => id,
    };
    // A reviewer stays, since its checkout is made and removed in its goal's lane.
    let workers = step.state.agents.iter_mut().filter(|(name, _)| name.role() != Role::Reviewer);
    workers.for_each(|(_, agent)| agent.move_to(traded));
    step.state.jobs.iter_mut().for_each(|job| job.move_to(traded));
}

/// Nobody is woken for an attempt that vigil gives up on, while another may still do. Says whether one may.
pub(crate) fn drop_out(step: &mut Step, id: GoalId, problem: &str) -> bool {
    let may_do = |other: &Goal| {
        other.id != id
            && !other.is_settled()
            && !other.is_parked()
            && (other.is_attempted() || !other.is_begun())
    };
    let drops = step.state.has_rivals(id)
        && step.state.family(id).iter().any(may_do)
        && step.state.goal(id).is_some_and(|goal| step.state.in_hand(goal).is_none());
    if drops {
        log!(step, Rivals, id, "{problem} Its rivals go on without it.");
        goal::end_attempt(step, id);
    }
    drops
}

pub(super) fn dismiss_rivals(step: &mut Step, id: GoalId) {
    step.state.live_rivals(id).into_iter().for_each(|rival| retire(step, rival));
}

/// Its files stay, and so does its proof if it has one.
fn retire(step: &mut Step, rival: GoalId) {
    user::withdraw(step, |asked| asked.goal == Some(rival));
    user::refuse_requests(step, rival);
    goal::release_worker(step, rival);
    let goal = step.goal(rival);
    goal.attempt_mut().into_iter().for_each(Attempt::be_outdone);
    (goal.cancelled, goal.hold, goal.aside, goal.briefing) = (Some(Cancelled::default()), None, false, None);
}

/// The user takes another attempt. The result loses the old one, and the new one is checked and signed like any claim.
pub(crate) fn user_prefers(step: &mut Step, id: GoalId, worker: AgentName) -> Answer {
    step.state.require_done(&[id], "prefer another attempt at")?;
    let rival = step.state.outdone(id, worker)?.id;
    if let Some(name) = step.goal(id).worker().filter(|name| step.state.takeover(*name).is_some()) {
        return refuse(format!("{name} is taken over"), format!("run `vigil handback {name}` first"));
    }
    goal::release_worker(step, id);
    trade_places(step, rival);
    // All of its change counts again, if it is ever preferred back.
    step.goal(rival).folder_base = None;
    retire(step, rival);
    night::go_on(step);
    let goal = step.goal(id);
    goal.attempts.last_mut().into_iter().for_each(Attempt::take_up_again);
    (goal.starts_over, goal.aside, goal.choice) =
        (true, true, Some(format!("{worker}'s attempt is taken, since you preferred it")));
    goal.renew();
    goal.rejoin();
    log!(step, Ruling, id, "you preferred {worker}'s attempt at {id}");
    agent::tell(
        step,
        Supervisor,
        Quiet,
        prompts::ruled(id, &format!("preferred {worker}'s attempt at"), None),
    );
    Ok(format!(
        "{worker}'s attempt takes the place of the other at {id}. It is done once it has been checked and signed, which `vigil wait` waits for."
    ))
}
