//! Opening, finishing and letting go of a plan, and keeping its file in step with what vigil knows.

use std::path::Path;

use vigil_protocol::{
    forge::Issue,
    plan::{self, Marker},
    status::GoalState,
};

use super::{PlanFile, ready::void_menu, settings};
use crate::core::prelude::*;

pub(crate) fn daemon_started(step: &mut Step) {
    if let Some(night) = &mut step.state.night {
        night.path = step.state.places.plans.join(night.path.file_name().unwrap_or_default());
    }
    settings::apply(step, false);
}

/// Starts or resumes the agents. `plan` is an unused path, in case there is no plan yet.
pub(crate) fn up(step: &mut Step, plan: PathBuf) -> String {
    if step.state.night.is_none() {
        open(step, plan);
    }
    // This shell may have the key that the last one lacked.
    agent::rest_all(step, |name, agent| name == Supervisor && agent.is_idle() && agent.lacks_key());
    user::withdraw(step, |asked| asked.why == Why::Login);
    agent::retry_logins(step);
    agent::start_supervisor(step);
    "vigil is up.".into()
}

pub(crate) fn new_plan(step: &mut Step, path: PathBuf, idea: Option<String>, issue: Option<Issue>) -> Answer {
    step.state.may_replace_plan()?;
    idea.as_deref().map(user::check_text).transpose()?;
    let (kept, running) = (close(step), step.state.supervisor().is_some_and(Agent::is_up));
    open(step, path.clone()).issue = issue.as_ref().map(|issue| issue.number);
    agent::start_supervisor(step);
    idea.iter().for_each(|idea| step.state.memory.hear(idea));
    if running && !step.agent(Supervisor).awaits_renewal() {
        let standing = step.state.standing().unwrap_or_default();
        agent::tell(step, Supervisor, Briefing, standing);
    }
    if let Some(issue) = issue {
        agent::mail(step, Supervisor, "you", FromUser, prompts::issue(&path, &issue, idea.as_deref()));
    } else if let Some(idea) = idea {
        agent::mail(step, Supervisor, "you", FromUser, prompts::idea(&path, &idea));
    }
    Ok(format!("{kept}The plan is {}", path.display()))
}

pub(crate) fn clear(step: &mut Step) -> Answer {
    let path =
        step.state.night.as_ref().ok_or_else(|| Problem::refused("there is no plan to clear"))?.path.clone();
    agent::cut_off_supervisor(step);
    let kept = close(step);
    step.state.memory.forget_night(false);
    log!(step, Plan, None, "you cleared the plan");
    agent::tell(step, Supervisor, Briefing, prompts::cleared());
    Ok(format!("{kept}The plan is dropped, and {} is kept.", path.display()))
}

pub(super) fn open<'a>(step: &'a mut Step, path: PathBuf) -> &'a mut Night {
    log!(step, Plan, None, "planning in {}", path.display());
    let number = next(&mut step.state.counters.night);
    step.state.night = Some(Night { number, path, opened: step.now, ..Night::default() });
    supervisor::plan_opened(step);
    step.state.night.get_or_insert_default()
}

/// Lets go of the night, keeps all its work, and says where unlanded work is.
pub(super) fn close(step: &mut Step) -> String {
    night::close_menu(step);
    step.state.goals_where(Goal::is_attempted).into_iter().for_each(|id| attempt::abandon_sign_off(step, id));
    for name in step.state.agents_where(|name, agent| name != Supervisor && !agent.is_stopped()) {
        agent::stop(step, name);
    }
    let followed = step.state.pulls.statuses().into_iter().filter(|pull| pull.followed);
    let followed: String = followed.map(|pull| format!("vigil no longer follows {}\n", pull.url)).collect();
    let state = &mut *step.state;
    let (report, is_confirmed) = (state.replaced_report(step.now), state.is_confirmed());
    let is_unlanded =
        state.workspace().is_worktree() && !state.result.landed && state.done_goals().count() > 0;
    let branch = state.workspace().branch().filter(|_| is_unlanded).map(String::from);
    if report.is_some() {
        state.memory.forget_night(matches!(state.stage(), Some(NightStage::Finished { .. })));
    }
    (state.night, state.agreed, state.goals, state.result, state.budget, state.supervisor) =
        Default::default();
    state.pulls = Default::default();
    state.user.forget_night();
    state.jobs.iter_mut().for_each(Job::forget_night);
    state.agents.retain(|name, _| *name == Supervisor);
    state.agents.values_mut().for_each(Agent::forget_night);
    if let Some(report) = report {
        (step.out.replaced, state.unlanded) = (Some(Box::new(report)), branch.clone());
        step.emit(Effect::Tidy);
        user::reset_checkin(step);
    }
    settings::apply(step, false);
    let kept = |branch| match is_confirmed {
        true => format!(
            "The last plan's result stays on {branch}. If you have not merged it, `git merge {branch}` does.\n"
        ),
        false => format!(
            "The last plan's result stays on {branch}, where its goals' checks have not been run together.\n"
        ),
    };
    branch.map(kept).unwrap_or_default() + &followed
}

pub(crate) fn finish(step: &mut Step, summary: String) -> Replied {
    let state = &*step.state;
    state.require_supervising()?;
    let open = state.goals_where(|goal| !goal.is_settled());
    if !open.is_empty() {
        return Err(Refusal::Unfinished(open));
    }
    let is_owed = |why| matches!(why, Why::Decision | Why::Addition | Why::Result);
    if let Some(open) = state.user.questions.iter().find(|asked| is_owed(asked.why)) {
        return Err(Refusal::AlreadyAsked(open.id));
    }
    if state.user.undrafted_wish().is_some() {
        return Err(Refusal::NotSeen(supervisor::set_out(step, Duty::Draft)));
    }
    if !state.is_complete() {
        return Err(Refusal::LastLook);
    }
    let how = ", and `vigil land` puts the result on your branch";
    let landing = if state.workspace().is_worktree() { how } else { "" };
    let ((done, all), jobs) = (state.progress(), state.jobs.iter().filter(|job| job.is_live()).count());
    let jobs = if jobs > 0 { format!(", and {} still running", text::count(jobs, "job")) } else { "".into() };
    user::withdraw(step, |asked| !matches!(asked.why, Why::Pull(_)));
    result::restore_branch(step);
    step.emit(Effect::Cool);
    log!(step, Finished, None, "the plan is finished. The supervisor says: {summary}");
    user::notice(step, format!("The plan is finished. `vigil report` shows what was proven{landing}."));
    let all = text::count(all, "goal");
    user::notify(step, None, &format!("the plan is finished, with {done} of {all} done{jobs}"));
    if let Some(night) = &mut step.state.night {
        night.progress.finish(step.now, summary);
    }
    step.state.memory.plan_finished();
    Ok(agent::hand_over(step.state, Supervisor, prompts::finished()))
}

/// There is work again, even if the plan was finished.
pub(crate) fn go_on(step: &mut Step) {
    if let Some(night) = &mut step.state.night {
        night.progress.go_on();
        night::watch_budget(step);
    }
}

pub(crate) fn plan_read(step: &mut Step, path: &Path, file: PlanFile) {
    let had_proposal = step.state.plan_differs();
    let is_news = |night: &&mut Night| night.path == path && night.file != file;
    let Some(night) = step.state.night.as_mut().filter(is_news) else { return };
    let was_broken = matches!(night.file, PlanFile::Broken { .. });
    (night.file, night.marking, night.review_asked) = (file.clone(), Vec::new(), false);
    if !matches!((&file, &night.menu), (PlanFile::Read { hash, .. }, Some(menu)) if *hash == menu.hash) {
        void_menu(step, "The plan changed");
    }
    if let Some(supervisor) = step.state.agents.get_mut(&Supervisor) {
        supervisor.saw_plan_change();
    }
    if let (PlanFile::Broken { cause }, false) = (&file, was_broken) {
        log!(step, Plan, None, "the plan file cannot be read: {cause}");
        agent::tell(step, Supervisor, Quiet, prompts::plan_unreadable(path, cause));
    }
    if step.state.plan_differs() && !had_proposal {
        let words = "the plan's requirements were edited; the approved copy rules until you approve";
        step.log(LogKind::Proposal, None, words);
        // An edit during its turn is likely its own, and worth no second turn.
        match step.state.supervisor().is_some_and(Agent::is_working) {
            true => agent::tell(step, Supervisor, Quiet, prompts::proposal()),
            false => step.state.supervisor.tell(News::Proposal),
        }
    }
}

/// Makes the file's markers say what the database says. A tick that vigil did not write is undone.
pub(crate) fn mark_plan(step: &mut Step) {
    let has_started = step.state.started().is_some();
    let Some(night) = step.state.night.as_mut().filter(|_| has_started) else { return };
    let PlanFile::Read { markers, .. } = &night.file else { return };
    let wrong = |goal: &Goal| {
        let wanted = match goal.state() {
            GoalState::Open => Marker::Open,
            GoalState::Claimed => Marker::Claimed,
            GoalState::Done => Marker::Done,
            GoalState::Cancelled => return None,
            _ => Marker::Active,
        };
        // Typing `[-]` proposes to cancel the goal, and that stands until the user decides.
        let written =
            markers.get(&goal.title).filter(|written| ![wanted, Marker::Cancelled].contains(written));
        written.map(|_| (goal.title.clone(), wanted))
    };
    let markers: Vec<_> =
        step.state.goals.iter().filter(|goal| !goal.id.is_rival()).filter_map(wrong).collect();
    if std::mem::replace(&mut night.marking, markers.clone()) != markers && !markers.is_empty() {
        step.out.effects.push(Effect::Mark { path: night.path.clone(), markers });
    }
}

/// Sets a goal's marker in the approved copy and in the file, so that neither is a proposal. Says whether the plan
/// has the goal.
pub(crate) fn strike(step: &mut Step, id: GoalId, marker: Marker) -> bool {
    let title = step.goal(id).title.clone();
    let (Some(agreed), Some(night)) = (&mut step.state.agreed, &step.state.night) else { return false };
    let Some(written) = agreed.goals().into_iter().find(|goal| goal.title == title) else { return false };
    agreed.rewrite(plan::with_marker(&agreed.text, written.line, marker));
    step.emit(Effect::Strike { path: night.path.clone(), title, marker });
    true
}

/// The same for one more goal. `text` is the approved copy with its `lines`.
pub(crate) fn append(step: &mut Step, text: String, lines: &str) {
    if let (Some(agreed), Some(night)) = (&mut step.state.agreed, &step.state.night) {
        agreed.rewrite(text);
        step.emit(Effect::Append { path: night.path.clone(), lines: lines.into() });
    }
}

pub(crate) fn choose_worker_model(step: &mut Step, model: &str) -> Answer {
    let no_plan = || Problem::refused("there is no plan").next("start one with /goals new");
    let night = step.state.night.as_mut().ok_or_else(no_plan)?;
    if model.is_empty() || model.contains(char::is_whitespace) {
        return Err(Problem::bad_input("name one model").next("write it as PROVIDER/ID"));
    }
    night.worker_model = Some(model.into());
    log!(step, Config, None, "you chose {model} for this night's next workers");
    Ok(format!("This night's next workers use {model}."))
}

pub(crate) fn started_in(step: &mut Step, dir: String) {
    let is_planning = step.state.agreed.is_none();
    let Some(night) = step.state.night.as_mut().filter(|_| is_planning) else { return };
    if night.started_in.replace(dir.clone()).as_ref() != Some(&dir) {
        agent::tell(step, Supervisor, Quiet, prompts::started_in(&dir));
    }
}
