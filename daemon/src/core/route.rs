//! Which room each event, act and tool call goes to. Nothing is decided here.

use vigil_protocol::{
    api::{EditCheckin, Prefer},
    intercom::MAX_TEXT,
    tools::ToolCall,
};

use super::{agent::Reply, prelude::*};

pub(super) fn event(step: &mut Step, event: Event) {
    match event {
        Event::Started { places, new_build } => clock::started(step, places, new_build),
        Event::Tick => {}
        Event::ClockJumped(by) => clock::jumped(step, by),
        Event::User(asked) => step.out.answer = Some(act(step, asked)),
        Event::BadMail(cause) => step.log(LogKind::BadMail, None, cause),
        Event::NotifierFailed(why) => log!(step, Notifier, None, "the notifier failed: {why}"),
        Event::Posted(post) => user::posted(step, post),
        Event::Warning(kind, words) => user::alert(step, kind, None, words),
        Event::Caveat { words, drops_setup } => night::caveat(step, words, drops_setup),
        Event::StartedIn(dir) => night::started_in(step, dir),
        Event::Tried { call, tried } => attempt::tried(step, call, tried),
        Event::Remembered { call, fact } => supervisor::remembered(step, call, fact),
        Event::ConfigRead(config) => night::config_read(step, config),
        Event::PlanRead { path, file } => night::plan_read(step, &path, file),
        Event::Offered { call, solo, offer } => night::offered(step, call, solo, offer),
        Event::Begun { night, base } => night::begun(step, night, base),
        Event::Repeated { id, approval } => night::repeated(step, id, approval),
        Event::Agent(message) => agent::heard(step, message),
        Event::Routine(messages) => messages.into_iter().for_each(|message| agent::heard(step, message)),
        Event::HostGone { agent, run } => agent::host_gone(step, agent, run),
        Event::FolderGone { agent, run } => agent::folder_gone(step, agent, run),
        Event::Prepared { agent, run, result } => agent::prepared(step, agent, run, result),
        Event::Launched { agent, run, pane } => agent::launched(step, agent, run, pane),
        Event::Saw { agent, screen } => agent::saw(step, agent, screen),
        Event::Snapshotted { agent, tree } => agent::snapshotted(step, agent, tree),
        Event::Job { id, news } => job::news(step, id, news),
        Event::JobStarted { id, started } => job::started(step, id, started),
        Event::Baselined { number, found } => attempt::baselined(step, number, found),
        Event::Checked { goal, claim, facts } => attempt::checked(step, goal, claim, facts),
        Event::Measured { goal, number, runs } => measure::measured(step, goal, number, runs),
        Event::Restored { goal, number, outcome } => measure::restored(step, goal, number, outcome),
        Event::Cited { goal, claim, outcome } => attempt::cited(step, goal, claim, outcome),
        Event::Left { goal, files } => goal::left(step, goal, files),
        Event::Built { number, facts } => result::built(step, number, facts),
        Event::Moved { number, outcome } => result::moved(step, number, outcome),
        Event::Fetched { number, found } => pull::fetched(step, number, found),
        Event::Pushed { number, outcome } => pull::pushed(step, number, outcome),
        Event::Reopened { pull } => pull::reopened(step, pull),
        Event::Followed { number, found } => pull::seen(step, number, found),
    }
}

fn act(step: &mut Step, act: Act) -> Answer {
    let needs_agents = act.needs_agents();
    let answer = match act {
        Act::Once { id, act: asked } => user::once(step, id, |step| self::act(step, *asked)),
        Act::Up { plan } => Ok(night::up(step, plan)),
        Act::Down { keep_agents } => Ok(clock::down(step, keep_agents)),
        Act::New { plan, idea, issue } => night::new_plan(step, plan, idea, issue),
        Act::Clear => night::clear(step),
        Act::OpenMenu { solo } => Ok(night::open_menu(step, solo)),
        Act::Approve { approval, nonce } => night::approve(step, *approval, nonce),
        Act::Decline { nonce } => night::decline(step, &nonce),
        Act::SetBudget(edit) => night::set_budget(step, edit),
        Act::Pause => night::pause(step),
        Act::Resume => night::resume(step),
        Act::Solo => night::go_solo(step),
        Act::WorkerModel(model) => night::choose_worker_model(step, &model),
        Act::Schedule(repeat) => night::add_schedule(step, *repeat),
        Act::Unschedule(id) => night::remove_schedule(step, id),
        Act::Accept(ruling) => goal::user_accepts(step, ruling),
        Act::Reopen(ruling) => goal::user_reopens(step, ruling),
        Act::Cancel(ruling) => goal::user_cancels(step, ruling),
        Act::Prefer(Prefer { goal, worker }) => goal::user_prefers(step, goal, worker),
        Act::SendBack(sent) => goal::user_sends_back(step, sent),
        Act::Send { to, text } => agent::user_sends(step, to, &text),
        Act::TakeOver(name) => agent::user_takes_over(step, name),
        Act::HandBack(name) => agent::user_hands_back(step, name),
        Act::Typed(typed) => agent::person_typed(step, typed),
        Act::CloseFinishedWorkers => Ok(agent::close_finished(step)),
        Act::Answer { id, said } => user::answer(step, id, said),
        Act::Add(words) => user::wish(step, &words),
        Act::Checkin(edit) => user::edit_checkin(step, edit, Adder::User)
            .map(|lines| lines.join("\n"))
            .map_err(Problem::bad_input),
        Act::CancelJob(id) => job::user_cancels(step, id),
        Act::Result(request) => result::request(step, request),
        Act::Landed { text, layers } => Ok(result::landed(step, text, &layers)),
        Act::Publish { goals, each, target } => pull::publish(step, &goals, each, target),
    };
    if needs_agents && answer.is_ok() {
        clock::resume(step);
    }
    answer
}

/// Each tool checks that it may act, and a refusal changes nothing.
pub(super) fn call(step: &mut Step, call: CallId, name: &str, arguments: &serde_json::Value) {
    let works_itself = call.agent == Supervisor && name == "report" && step.state.is_solo();
    let role = if works_itself { Role::Worker } else { call.agent.role() };
    let run = |step: &mut Step| {
        let spec =
            prompts::tools(role).into_iter().find(|spec| spec.name == name).ok_or(Refusal::NotYourTool)?;
        let unreadable = |error: serde_json::Error| Refusal::Unreadable(error.to_string(), spec.clone());
        let parsed = ToolCall::parse(&spec, arguments.clone()).map_err(unreadable)?;
        parsed.empty_field().map_or_else(|| tool(step, call, parsed), |field| Err(Refusal::Empty(field)))
    };
    let result = if arguments.to_string().len() > MAX_TEXT { Err(Refusal::TooLong) } else { run(step) };
    if let Some(result) = result.transpose() {
        agent::reply(step, call, result);
    }
}

/// `None` means that the reply follows when an effect has run.
fn tool(step: &mut Step, call: CallId, tool: ToolCall) -> Result<Option<Reply>, Refusal> {
    step.state.keep_hidden(&tool)?;
    let reply = match tool {
        ToolCall::RequestPlanReview {} => {
            step.emit(Effect::Offer { call: Some(call), solo: false });
            return Ok(None);
        }
        ToolCall::CompleteGoal(signed) => return attempt::sign_off(step, call, signed).map(|()| None),
        ToolCall::Check { goal } => return attempt::try_out(step, call, goal).map(|()| None),
        ToolCall::Remember { text } => return supervisor::remember(step, call, &text).map(|()| None),
        ToolCall::Job(asked) => return Ok(job::tool(step, call, asked)?.map(Reply::from)),
        ToolCall::WorkerView { worker, detail } => step.state.worker_view(worker, detail)?,
        ToolCall::OpenWorker(briefing) if briefing.rival == Some(true) => goal::open_rival(step, briefing)?,
        ToolCall::EndRounds { goal } => measure::end_rounds(step, goal)?,
        ToolCall::OpenWorker(briefing) => supervisor::open_worker(step, briefing)?,
        ToolCall::StopWorker { worker } => supervisor::stop_worker(step, worker)?,
        ToolCall::Send { to, text } => supervisor::send(step, to, &text)?,
        ToolCall::FinishPlan { summary } => night::finish(step, summary)?,
        ToolCall::AddGoal(new) => goal::add(step, new)?,
        ToolCall::Report { kind, summary, message } => {
            attempt::report(step, call.agent, kind, &summary, message)?
        }
        ToolCall::RequestChanges { goal, unmet } => attempt::request_changes(step, goal, &unmet)?,
        ToolCall::Verdict { accept, reasons, caveats, best } => {
            attempt::verdict(step, call.agent, accept, &reasons, &caveats.unwrap_or_default(), best)?
        }
        ToolCall::AskUser { question, goal, options } => {
            user::supervisor_asks(step, &question, goal, options.unwrap_or_default())?
        }
        ToolCall::UserAnswered { question, quote } => user::answered_in_chat(step, question, &quote)?,
        ToolCall::Permit { request, decision, reason } => user::permit(step, request, decision, reason)?,
        ToolCall::Checkin { action, id, every, once } => {
            let edit = EditCheckin { action, id, every, once: once == Some(true), prompt: None };
            prompts::checkins(&user::edit_checkin(step, edit, Adder::Supervisor).map_err(Refusal::Checkin)?)
                .into()
        }
    };
    Ok(Some(reply))
}
