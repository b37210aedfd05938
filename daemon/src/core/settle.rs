//! Settling: doing whatever the state calls for. A state that is settled stays as it is when it is settled again.

use super::{prelude::*, view};

pub(super) fn settle(step: &mut Step) {
    // One thing leads to another: giving up on a worker parks its goal, which frees the slot, which gives the
    // supervisor a duty. Every ladder is bounded, so the rounds end.
    while !step.state.is_down() {
        let before = (step.out.effects.len(), step.out.log.len());
        enforce_limits(step);
        prove_work(step);
        staff_goals(step);
        // This comes last, so that nobody is late for what they have not been told yet.
        let lapsed = agent::climb_ladders(step) || attempt::watch_deadlines(step);
        if !lapsed && before == (step.out.effects.len(), step.out.log.len()) {
            break;
        }
    }
    show(step);
}

/// What holds work back: people, money, time, slots and resources.
fn enforce_limits(step: &mut Step) {
    agent::watch_takeovers(step);
    night::watch_prices(step);
    night::watch_budget(step);
    agent::watch_quota(step);
    night::fire_schedules(step);
    goal::tend_rivals(step);
    job::watch(step);
    measure::drop_unwanted(step);

    night::share_slots(step);
    job::watch_holders(step);
    user::tend_requests(step);
}

/// From a claim to the result, and on to the forge.
fn prove_work(step: &mut Step) {
    attempt::resume_sign_offs(step);
    result::tend(step);
    pull::tend(step);
    attempt::take_baselines(step);
    night::take_solo_goal(step);
    measure::tend(step);
    attempt::start_checks(step);
    attempt::tend_reviews(step);
}

/// Starts, wakes and closes agents.
fn staff_goals(step: &mut Step) {
    supervisor::start_briefed(step);
    night::pass_the_folder(step);
    agent::place_supervisor(step);
    agent::resume_work(step);
    agent::close_spare(step);
    user::fire_checkins(step);
    supervisor::wake(step);
    agent::revive(step);
}

/// Brings the panes, the plan file and the timeline up to date.
fn show(step: &mut Step) {
    if !step.state.is_down() {
        agent::watch_mail(step);
        agent::update_banners(step);
    }
    agent::update_controls(step);
    night::mark_plan(step);
    view::count_time(step);
    clock::end_step(step);
}
