//! Ready: the only way that a plan, or a change to one, comes to bind anybody.

use vigil_protocol::message::Show;

use super::{Agreed, Menu, PlanDiff, PlanFile, schedules::note_run, settings};
use crate::core::{prelude::*, result::Stack};

/// A stray Enter picks the first, so the first approves nothing.
pub(crate) const MENU_OPTIONS: [&str; 3] =
    ["Not yet: keep talking", "Ready: approve this plan", "Ready, and start from my uncommitted changes"];

pub(crate) fn open_menu(step: &mut Step, solo: bool) -> String {
    step.emit(Effect::Offer { call: None, solo });
    String::new()
}

pub(crate) fn offered(step: &mut Step, call: Option<CallId>, solo: bool, offer: Result<ShownOffer, String>) {
    let ShownOffer { offer, path, file, nonce } = match (offer, call) {
        (Ok(shown), _) => shown,
        (Err(cause), Some(call)) => return agent::reply(step, call, Err(Refusal::CannotOffer(cause))),
        (Err(cause), None) => return user::notice(step, format!("Not ready: {cause}")),
    };
    night::plan_read(step, &path, file.clone());
    let has_menus = step.state.supervisor().is_none_or(Agent::has_menus);
    if let Some(night) = step.state.night.as_mut().filter(|night| night.path == path) {
        night.review_asked |= call.is_some();
        if let (PlanFile::Read { hash, .. }, true) = (file, has_menus) {
            night.menu = Some(Menu { nonce: nonce.clone(), token: offer.token, solo, hash });
            let options = MENU_OPTIONS.map(String::from)[..2 + usize::from(offer.can_include_changes)].into();
            let mode = if solo { ", to run in solo mode" } else { "" };
            let title = format!("Approve the plan above{mode}? (↑↓ to choose, Enter to confirm)");
            log!(step, Menu, None, "the Ready menu is open in the supervisor's pane");
            let text = text::inert(&offer.text);
            agent::show(step, Supervisor, Show::Menu { nonce, text, title, options });
        }
    }
    if !has_menus {
        user::notice(step, "The plan is ready to be read. Press r on the board, or run `vigil ready`.");
    }
    if let Some(call) = call {
        let reply = if has_menus { prompts::review_opened() } else { prompts::review_elsewhere() };
        // The menu is the reply that a person waits for.
        agent::reply(step, call, Ok(agent::Reply { ends_turn: has_menus, ..reply.into() }));
    }
}

pub(crate) fn decline(step: &mut Step, nonce: &str) -> Answer {
    use_menu(step, nonce)?;
    log!(step, Menu, None, "you closed the Ready menu");
    agent::tell(step, Supervisor, Quiet, prompts::review_declined());
    Ok("Nothing was approved.".into())
}

/// A nonce works once, and only while its menu is open.
fn use_menu(step: &mut Step, nonce: &str) -> Result<Menu, Problem> {
    let menu = step.state.night.as_mut().and_then(|night| night.menu.take_if(|menu| menu.nonce == nonce));
    menu.ok_or_else(|| {
        Problem::refused("that menu is out of date").next("type /ready to see the plan as it is now")
    })
}

pub(crate) fn close_menu(step: &mut Step) -> bool {
    let was_open = step.state.night.as_mut().and_then(|night| night.menu.take()).is_some();
    if was_open {
        agent::show(step, Supervisor, Show::CloseMenu);
    }
    was_open
}

pub(super) fn void_menu(step: &mut Step, why: &str) {
    if close_menu(step) {
        log!(step, Menu, None, "{}, which voided the Ready menu", why.to_lowercase());
        user::notice(step, format!("{why}, so the Ready menu was closed. Type /ready to see it again."));
    }
}

/// `nonce` names the menu that it was chosen in, if it was.
pub(crate) fn approve(step: &mut Step, approval: Approval, nonce: Option<String>) -> Answer {
    let Approval {
        path,
        text,
        mut plan,
        settings,
        workspace,
        found_setup,
        target,
        include_changes,
        solo,
        bound: standing,
    } = approval;
    nonce.map(|nonce| use_menu(step, &nonce)).transpose()?;
    close_menu(step);
    let (state, mut approved) = (&*step.state, step.state.config.layer.clone().under(&settings).settings());
    standing.iter().for_each(|bound| bound.impose_on(&mut approved));
    plan.keep_also(&approved.worker.keep);
    let diff = PlanDiff::of(state, &plan);
    if solo || state.is_solo() {
        approved.allow_solo()?;
    }
    if solo && state.agreed.is_some() && !state.is_solo() {
        return refuse("the night has begun with workers", "approve without --solo, then run `vigil solo`");
    }
    let (first, is_starting) = (state.started().is_none(), state.stage() == Some(&NightStage::Starting));
    let Some(night) = step.state.night.as_mut().filter(|night| night.path == path && !is_starting) else {
        return refuse("the plan has moved on since you saw it", "see `vigil status`");
    };
    night.review_asked = false;
    night.progress.go_on();
    if first {
        night.progress.approve(solo);
        (night.workspace, night.found_setup, night.caveats) = (workspace, found_setup, Vec::new());
    }
    let (title, context, requirements) =
        (plan.title.clone(), plan.context.clone(), text::hash(plan.requirements()));
    let bound = step.state.agreed.take().map(|before| before.bound).unwrap_or_default();
    step.state.agreed =
        Some(Agreed { text, title, context, latitude: plan.latitude, requirements, settings, bound });
    let who = if standing.is_some() { "your schedule says" } else { "you said" };
    if standing.is_none() {
        step.state.memory.show_notes();
    }
    match standing {
        Some(bound) => settings::bind(step, bound),
        None => settings::apply(step, true),
    }
    // A finished night may be past its budget, and then no worker may hear of the change.
    night::watch_budget(step);
    goal::adopt(step, &plan, &diff);
    pull::aim(step, target);
    agent::start_supervisor(step);

    if first {
        log!(step, Approved, None, "{who} Ready to {}", text::count(plan.goals.len(), "goal"));
        step.emit(Effect::Begin { site: step.state.site(), include_changes });
        return Ok("Approved.".into());
    }
    log!(step, Approved, None, "you approved a change to the plan");
    step.state.supervisor.tell_after_baseline(News::ChangeApproved);
    Ok("The change is approved.".into())
}

pub(crate) fn caveat(step: &mut Step, words: String, drops_setup: bool) {
    let Some(night) = step.state.night.as_mut().filter(|night| !night.caveats.contains(&words)) else {
        return;
    };
    night.caveats.push(words.clone());
    if drops_setup {
        night.found_setup = Some(String::new());
        agent::tell(step, Supervisor, Quiet, prompts::caveat(&words));
        user::alert(step, LogKind::Setup, None, words);
    }
}

pub(crate) fn begun(step: &mut Step, number: u32, base: Result<Option<String>, String>) {
    let is_awaited =
        |night: &&mut Night| night.number == number && night.progress.stage == NightStage::Starting;
    let Some(night) = step.state.night.as_mut().filter(is_awaited) else { return };
    match base {
        Ok(base) => {
            night.progress.start(step.now);
            let place =
                night.workspace.branch().map_or(String::new(), |branch| format!("; results go to {branch}"));
            step.state.result = Stack::on(base);
            log!(step, Started, None, "the night has started{place}");
            let words =
                format!("The night has started{place}. You can leave; `vigil report` tells you how it went.");
            user::notice(step, words);
            step.state.supervisor.tell_after_baseline(News::Approved);
            if step.state.is_solo() {
                agent::tell(step, Supervisor, Quiet, prompts::solo_begins());
            }
        }
        Err(cause) => {
            night.progress.fail_to_start(cause.clone());
            if let Some(id) = night.schedule {
                note_run(step, id, "did not start");
                user::notify(step, None, &format!("the scheduled plan did not start: {cause}"));
            }
            (step.state.agreed, step.state.goals, step.state.budget) = Default::default();
            settings::apply(step, false);
            log!(step, StartFailed, None, "the night did not start: {cause}");
            agent::tell(step, Supervisor, Wake, prompts::start_failed(&cause));
        }
    }
}
