//! Waking the supervisor, once for everything that is due.

use vigil_prompts::IN_FULL;

use super::{Gathering, memory};
use crate::core::{agent::Reply, prelude::*};

/// While others are at work, a report waits until none has followed it for this long, and at most that long.
const LULL: SignedDuration = SignedDuration::from_secs(2);
const LONGEST_GATHERING: SignedDuration = SignedDuration::from_secs(10);

/// Wakes are held while the supervisor is busy, so that they merge and are never out of date.
pub(crate) fn wake(step: &mut Step) {
    let (duties, state) = (step.state.duties(), &*step.state);
    let is_free = state.supervisor().is_some_and(|agent| agent.is_idle() && !agent.has_wake());
    let (is_held, is_muted) = (state.halt_of(Supervisor).is_some(), state.is_muted(Supervisor));
    let (is_supervising, can_act) =
        (state.is_supervising(), state.is_supervising() && !state.is_taking_baseline());
    // A sign-off whose evidence is being read may yet be refused, and then nothing has been done.
    let citing = step.state.goals_where(|goal| matches!(goal.stage(), Some(Stage::Citing { .. })));
    let is_done = |duty: &Duty| !citing.iter().any(|id| *duty == Duty::Review(*id));
    let agenda = &mut step.state.supervisor;
    let (gathering, has_acted) = (
        agenda.gathering.take(),
        agenda.told.extract_if(.., |duty| !duties.contains(duty)).filter(is_done).count() > 0,
    );
    if can_act {
        take(&mut agenda.held_news).into_iter().for_each(|news| agenda.tell(news));
    }
    agenda.retract(|news| !is_supervising || duties.is_empty() && *news == News::Overdue);
    if has_acted || is_free && !is_held && duties.is_empty() && agenda.news.is_empty() {
        agenda.rung = 0;
    }
    let has_news = !agenda.news.is_empty() || duties.iter().any(|duty| !agenda.told.contains(duty));
    if is_free && has_news && !is_muted && !gather(step, gathering, &duties) {
        send_wake(step, duties);
    }
}

/// Whether a wake for these duties would take up nothing that the supervisor is in the middle of.
fn is_between_goals(state: &State, duties: &[Duty]) -> bool {
    let is_fresh = |duty: &Duty| {
        matches!(duty, Duty::Review(_) | Duty::Brief(_) | Duty::Finish)
            && !state.supervisor.told.contains(duty)
    };
    let ends_a_goal = duties.iter().any(|duty| !matches!(duty, Duty::Brief(_)));
    ends_a_goal && duties.iter().all(is_fresh) && state.supervisor.news.is_empty() && !state.is_solo()
}

fn send_wake(step: &mut Step, duties: Vec<Duty>) {
    if is_between_goals(step.state, &duties) {
        memory::renew_if_due(step);
    }
    let (news, state, in_full) =
        (take(&mut step.state.supervisor.news), &*step.state, &duties[..duties.len().min(IN_FULL)]);
    let mut text = prompts::wake(&news, &state.due(&duties));
    if news.iter().any(|news| matches!(news, News::Approved | News::ChangeApproved)) {
        text = state.standing().into_iter().fold(text, Prompt::then);
    }
    let about = |duty: &Duty| if let Duty::Help(id) = *duty { state.goal(id) } else { None };
    let mut shown: Vec<&Goal> = in_full.iter().filter_map(about).collect();
    if news.iter().any(|news| matches!(news, News::CheckIn { .. })) {
        let mut others: Vec<&Goal> =
            state.slot_holders().filter(|goal| shown.iter().all(|seen| seen.id != goal.id)).collect();
        others.sort_by_key(|goal| std::cmp::Reverse(goal.effort.tries));
        let (unseen, waits) = (others.split_off(others.len().min(IN_FULL - shown.len())), state.waits());
        shown.extend(others);
        text = text.then(prompts::also_running(&Vec::from_iter(
            unseen.iter().map(|goal| goal.status(waits.of(goal))),
        )));
    }
    let views: Vec<_> = shown.iter().filter_map(|goal| goal.worker()).map(Enclosure::View).collect();
    if !views.is_empty() {
        step.state.supervisor.requests_seen = step.state.worker_requests();
    }
    let enclosures = [step.state.enclosures(in_full), views].concat();
    mark_told(step, in_full);
    step.state.supervisor.told = duties;
    agent::tell(step, Supervisor, Wake, Reply::new(text, enclosures));
}

/// Says whether to hold the wake, so that workers who report together cost one request.
fn gather(step: &mut Step, before: Option<Gathering>, duties: &[Duty]) -> bool {
    let (state, now) = (&*step.state, step.now);
    let is_report = |duty: &&Duty| {
        matches!(duty, Duty::Review(_) | Duty::Help(_)) && !state.supervisor.told.contains(duty)
    };
    let is_at_work = |goal: &Goal| {
        goal.is(Stage::Working) && goal.worker().is_some_and(|name| state.agents[&name].is_working())
    };
    let (reports, began) =
        (duties.iter().filter(is_report).count(), before.map_or(now, |before| before.began));
    let unchanged = before.filter(|before| before.reports >= reports);
    let until = unchanged.map_or((now + LULL).min(began + LONGEST_GATHERING), |before| before.until);
    let holds =
        reports > 0 && until > now && state.slot_holders().any(|goal| is_at_work(goal) || goal.is_checking());
    step.state.supervisor.gathering = holds.then_some(Gathering { began, until, reports });
    holds
}

/// It has been shown these in full.
pub(crate) fn mark_told(step: &mut Step, duties: &[Duty]) {
    for &duty in duties {
        step.state.supervisor.forget(duty);
        step.state.supervisor.told.push(duty);
        if let Duty::Review(id) = duty {
            step.goal(id).current().show_to_supervisor();
        }
    }
}

/// A duty in full, for a tool's reply.
pub(crate) fn set_out(step: &mut Step, duty: Duty) -> Prompt {
    mark_told(step, &[duty]);
    prompts::next(&step.state.due(&[duty]))
}

/// A supervisor that ignored something else gets the chance to act on this.
pub(crate) fn has_new_claim(step: &mut Step, id: GoalId) {
    step.state.supervisor.forget(Duty::Review(id));
    if step.state.is_asked(Why::Supervisor) && step.state.supervisor().is_some_and(Agent::is_up) {
        user::withdraw(step, |asked| asked.why == Why::Supervisor);
        step.state.supervisor.rung = 0;
    }
}

pub(crate) fn restarted(step: &mut Step, was_cut_off: bool) {
    let attempt = step.state.solo_goal().and_then(Goal::attempt);
    let begins_a_goal = attempt.is_some_and(|attempt| !attempt.is_prepared);
    if !(begins_a_goal && memory::renew_if_due(step)) {
        agent::brief(step, Supervisor, step.state.agents[&Supervisor].model.session.is_none());
    }
    let why = (was_cut_off && step.state.is_supervising()).then_some(News::Restarted);
    step.state.supervisor.start_over(why);
}

/// `reply`, then whatever has just become due or is still left, which saves a wake. With nothing left, it ends the turn.
pub(crate) fn with_next(step: &mut Step, reply: Prompt) -> Reply {
    go_on(step, reply, Prompt::default(), |_| true)
}

/// The same for a reply after which the supervisor might otherwise poll.
pub(crate) fn with_next_or_rest(step: &mut Step, reply: Prompt) -> Reply {
    go_on(step, reply, prompts::rest(), |_| true)
}

/// The same for a briefing. Its other briefings may be in this very batch of calls, so the reply names none.
pub(super) fn after_briefing(step: &mut Step, reply: Prompt) -> Reply {
    let is_a_briefing = |duty: &Duty| matches!(duty, Duty::Brief(_));
    let rest =
        if step.state.duties().iter().any(is_a_briefing) { Prompt::default() } else { prompts::rest() };
    go_on(step, reply, rest, |duty| !is_a_briefing(duty))
}

fn go_on(step: &mut Step, reply: Prompt, rest: Prompt, pick: impl Fn(&Duty) -> bool) -> Reply {
    night::share_slots(step);
    let (state, told) = (&*step.state, &step.state.supervisor.told);
    if state.is_solo() && !state.startable().is_empty() {
        return agent::hand_over(state, Supervisor, reply.then(prompts::solo_moves_on()));
    }
    let mut duties = state.duties();
    duties
        .retain(|duty| pick(duty) && (told.contains(duty) || matches!(duty, Duty::Brief(_) | Duty::Finish)));
    let is_unseen = match duties.first() {
        None => return agent::hand_over(state, Supervisor, reply.then(rest)),
        Some(Duty::Review(id)) => state.goal(*id).and_then(Goal::claim).is_some_and(|claim| !claim.shown),
        // Its line may have cut a question short.
        Some(Duty::Help(_) | Duty::Permit(_)) => true,
        Some(duty) => !told.contains(duty),
    };
    let (first, others) = duties.split_at(usize::from(is_unseen));
    let text = reply.then(prompts::next(&state.due(first))).then(prompts::still_due(&state.due(others)));
    let new = Vec::from_iter(others.iter().filter(|duty| !told.contains(duty)));
    step.state.supervisor.told.extend(new);
    mark_told(step, first);
    Reply::new(text, step.state.enclosures(first))
}
