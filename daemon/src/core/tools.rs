//! The agents' tools. Each checks that it may act, and a refusal changes nothing.

use vigil_prompts::{self as prompts, Prompt, Refusal, Trouble};
use vigil_protocol::{
    AgentName, GoalId,
    api::EditCheckin,
    intercom::MAX_TEXT,
    message::Stage,
    status::Adder,
    text,
    tools::{Briefing, ReportKind, ToolCall},
};

use super::{
    Effect, Enclosure, Step,
    deadlines::Halt,
    mail::Reply,
    state::{CallId, Duty, Goal, Hold, Life, MailKind, NightStage, Phase, Why},
};

/// The most of one report that is kept and passed on.
const REPORT_BYTES: usize = 6000;

impl Step<'_> {
    pub(super) fn called(&mut self, call: CallId, tool: &str, arguments: &serde_json::Value) {
        let parsed = match ToolCall::parse(tool, arguments) {
            _ if arguments.to_string().len() > MAX_TEXT => Err(Refusal::TooLong),
            Err(error) => Err(Refusal::BadArguments(error.to_string())),
            Ok(parsed) if !parsed.is_for(self.acting_role(call.agent, tool)) => Err(Refusal::NotYourTool),
            Ok(tool) => Ok(tool),
        };
        if let Some(result) = parsed.and_then(|tool| self.run_tool(call, tool)).transpose() {
            self.reply(call, result);
        }
    }

    /// `None` means that the reply follows when an effect has run.
    fn run_tool(&mut self, call: CallId, tool: ToolCall) -> Result<Option<Reply>, Refusal> {
        let text = match tool {
            ToolCall::RequestPlanReview {} => {
                self.emit(Effect::Offer { call: Some(call), solo: false });
                return Ok(None);
            }
            ToolCall::CompleteGoal(completion) => {
                required("observation", &completion.observation)?;
                required("evidence", completion.evidence.first().map_or("", |first| &first.path))?;
                self.sign_off(call, completion)?;
                return Ok(None);
            }
            ToolCall::WorkerView { worker, detail } => {
                return self.worker_view(worker, detail == Some(true)).map(Some);
            }
            ToolCall::OpenWorker(briefing) => self.open_worker(briefing)?,
            ToolCall::StopWorker { worker } => self.stop_worker(worker)?,
            ToolCall::Send { to, text } => self.send(to, &text)?,
            ToolCall::RequestChanges { goal, unmet } => {
                required("unmet", &unmet.concat())?;
                self.request_changes(goal, &unmet)?
            }
            ToolCall::AskUser { question, goal, options } => {
                self.ask_user(question, goal, options.unwrap_or_default())?
            }
            ToolCall::Checkin { action, id, every, once } => {
                let edit = EditCheckin { action, id, every, once: once == Some(true), prompt: None };
                prompts::checkins(&self.edit_checkin(edit, Adder::Supervisor).map_err(Refusal::Checkin)?)
            }
            ToolCall::Job(job) => return Ok(self.job_tool(call, job)?.map(Reply::from)),
            ToolCall::Verdict { accept, reasons } => {
                required("reasons", &reasons.concat())?;
                self.verdict(call.agent, accept, &reasons)?
            }
            ToolCall::AddGoal(goal) => {
                [
                    ("title", &goal.title),
                    ("subtle_failure", &goal.subtle_failure),
                    ("discriminator", &goal.discriminator),
                ]
                .into_iter()
                .try_for_each(|(field, value)| required(field, value))?;
                self.add_goal(goal)?
            }
            ToolCall::UserAnswered { question, quote } => {
                required("quote", &quote)?;
                self.user_answered(question, &quote)?
            }
            ToolCall::Permit { request, decision, reason } => {
                self.supervisor_permits(request, decision, reason.as_deref())?
            }
            ToolCall::FinishPlan { summary } => self.finish(summary)?,
            ToolCall::Report { kind, summary } => self.report(call.agent, kind, &summary)?,
        };
        Ok(Some(text.into()))
    }

    pub(super) fn supervising(&self) -> Result<(), Refusal> {
        match self.state.stage() {
            Some(NightStage::Supervising) => match self.state.halt() {
                Some(Halt::Question(question)) => Err(Refusal::Halted(question)),
                Some(Halt::Paused) => Err(Refusal::Paused),
                None => Ok(()),
            },
            Some(NightStage::Finished { .. }) => Err(Refusal::Finished),
            _ => Err(Refusal::NotApproved),
        }
    }

    /// A goal that the supervisor may act on.
    pub(super) fn unfinished_goal(&self, id: GoalId) -> Result<&Goal, Refusal> {
        self.supervising()?;
        let goal = self.state.goal(id).ok_or(Refusal::NoSuchGoal(id))?;
        if goal.is_settled() || matches!(goal.hold, Some(Hold::Parked { .. })) {
            return Err(Refusal::GoalIs(id, goal.state()));
        }
        if goal.is_accepted() {
            return Err(Refusal::Accepted(id));
        }
        Ok(goal)
    }

    pub(super) fn live_worker(&self, name: AgentName) -> Result<&Goal, Refusal> {
        match self.state.agents.get(&name) {
            Some(agent) if agent.life == Life::Stopped => Err(Refusal::WorkerStopped(name)),
            _ => self
                .state
                .work_of(name)
                .filter(|_| name != AgentName::Supervisor)
                .ok_or(Refusal::NoSuchWorker(name)),
        }
    }

    fn open_worker(&mut self, briefing: Briefing) -> Result<Prompt, Refusal> {
        let Briefing { goal: id, task, model, agent: kind, worker: veteran } = briefing;
        let goal = self.unfinished_goal(id)?;
        if self.state.is_solo() {
            return Err(Refusal::Solo);
        }
        if let Some(worker) = goal.worker {
            return Err(Refusal::HasWorker(id, worker));
        }
        if goal.phase != Phase::Open {
            return Err(Refusal::GoalIs(id, goal.state()));
        }
        if let Some(earlier) = self.state.blocker(goal) {
            return Err(Refusal::ComesAfter(id, earlier.id));
        }
        if self.state.crowding().is_some() {
            return Err(Refusal::NoFreeSlot(self.state.slots()));
        }
        if let Some((resource, _)) = self.state.holder(goal) {
            return Err(Refusal::InUse(id, resource.into()));
        }
        if self.state.is_taking_baseline() {
            return Err(Refusal::Baseline);
        }
        required("task", &task)?;

        let name = match veteran {
            Some(_) if model.is_some() || kind.is_some() => {
                return Err(Refusal::BadArguments(
                    "a worker that carries on keeps its `model` and its `agent`".into(),
                ));
            }
            Some(name) => self.recall(name)?,
            None => {
                self.state.counters.worker += 1;
                AgentName::Worker(self.state.counters.worker)
            }
        };
        self.log("briefed", Some(id), format!("{name} takes {id}. The supervisor's briefing: {task}"));
        let goal = self.goal(id);
        (goal.phase, goal.worker, goal.task) = (Phase::Working, Some(name), task);
        (goal.effort.rung, goal.begun) = (0, true);
        let goal = goal.clone();
        if veteran.is_some() {
            let folder = self.state.folder(id);
            let agent = self.agent(name);
            (agent.goal, agent.cwd, agent.deaths, agent.last_report) = (Some(id), folder, 0, None);
            agent.reassigned = true;
            self.launch(name);
            return Ok(self.with_next_or_rest(prompts::worker_opened(name, id)));
        }
        let chosen = self.state.night.as_ref().and_then(|night| night.worker_model.clone());
        let kind = kind
            .filter(|kind| chosen.is_none() && self.state.settings.casting(name.role()).kind != Some(*kind));
        self.add_agent(
            name,
            Some(id),
            self.state.folder(id),
            chosen.or(model.filter(|model| !model.trim().is_empty())),
        );
        self.agent(name).kind = kind;
        self.mail(name, "the supervisor", MailKind::Wake, self.state.assignment(&goal), Vec::new());
        self.launch(name);
        Ok(self.with_next_or_rest(prompts::worker_opened(name, id)))
    }

    /// Frees a worker whose goal is settled. Its session is then resumed in another folder.
    fn recall(&mut self, name: AgentName) -> Result<AgentName, Refusal> {
        let earlier = self.live_worker(name)?;
        if !earlier.is_settled() {
            return Err(Refusal::StillBusy(name, earlier.id));
        }
        if self.state.wheel(name).is_some() {
            return Err(Refusal::TakenOver(name));
        }
        let earlier = earlier.id;
        self.goal(earlier).worker = None;
        self.end(name, Life::Resting);
        let stale =
            self.agent(name).mail.extract_if(.., |sent| sent.stage == Stage::Queued && sent.words.is_none());
        let unread = stale.map(|sent| sent.id).collect();
        self.emit(Effect::Recall { agent: name, unread });
        Ok(name)
    }

    fn stop_worker(&mut self, name: AgentName) -> Result<Prompt, Refusal> {
        let id = self.live_worker(name)?.id;
        if self.state.wheel(name).is_some() {
            return Err(Refusal::TakenOver(name));
        }
        self.log("agent", Some(id), format!("the supervisor stopped {name}"));
        self.release_worker(id);
        if matches!(self.goal(id).phase, Phase::Working | Phase::Stuck { .. }) {
            self.goal(id).phase = Phase::Open;
            self.count_round(id, &format!("that it stopped {name}"));
        }
        Ok(self.with_next(prompts::worker_stopped(name)))
    }

    fn worker_view(&self, worker: Option<AgentName>, detail: bool) -> Result<Reply, Refusal> {
        let name = match worker {
            Some(name) if self.state.agents.contains_key(&name) => name,
            Some(name) => return Err(Refusal::NoSuchWorker(name)),
            None => self.state.current_worker().ok_or(Refusal::NoWorkers)?,
        };
        Ok(Reply {
            text: None,
            enclosures: vec![if detail { Enclosure::DetailedView(name) } else { Enclosure::View(name) }],
        })
    }

    fn send(&mut self, to: AgentName, words: &str) -> Result<Prompt, Refusal> {
        required("text", words)?;
        let id = self.live_worker(to)?.id;
        self.unfinished_goal(id)?;
        self.log("message", Some(id), format!("the supervisor to {to}: {words}"));
        if matches!(self.goal(id).phase, Phase::Stuck { .. }) {
            self.goal(id).phase = Phase::Working;
            self.agent(to).last_sign = self.now;
        }
        self.mail(to, "the supervisor", MailKind::Wake, prompts::from_supervisor(words), Vec::new());
        let sent =
            if self.state.wheel(to).is_some() { prompts::sent_and_held(to) } else { prompts::sent(to) };
        Ok(self.with_next_or_rest(sent))
    }

    fn ask_user(
        &mut self,
        question: String,
        goal: Option<GoalId>,
        options: Vec<String>,
    ) -> Result<Prompt, Refusal> {
        self.supervising()?;
        required("question", &question)?;
        goal.map(|goal| self.unfinished_goal(goal)).transpose()?;
        if let Some(open) = self
            .state
            .questions
            .iter()
            .find(|asked| goal.is_none() && asked.question.goal.is_none() && asked.why != Why::Addition)
        {
            return Err(Refusal::AlreadyAsked(open.question.id));
        }
        let id = self.park(goal, Why::Decision, text::head(&question, REPORT_BYTES).into(), options);
        Ok(self.with_next(prompts::asked(id, goal)))
    }

    fn finish(&mut self, summary: String) -> Result<Prompt, Refusal> {
        self.supervising()?;
        required("summary", &summary)?;
        let open: Vec<GoalId> =
            self.state.goals.iter().filter(|goal| !goal.is_settled()).map(|goal| goal.id).collect();
        if !open.is_empty() {
            return Err(Refusal::Unfinished(open));
        }
        if let Some(open) =
            self.state.questions.iter().find(|asked| matches!(asked.why, Why::Decision | Why::Addition))
        {
            return Err(Refusal::AlreadyAsked(open.question.id));
        }
        if self.state.undrafted_wish().is_some() {
            return Err(Refusal::NotSeen(prompts::next(&self.state.due(&[Duty::Draft]))));
        }
        if !self.state.is_confirmed() || self.state.sync.is_some() {
            return Err(Refusal::LastLook);
        }
        self.withdraw(|_| true);
        self.log("finished", None, format!("the plan is finished. The supervisor says: {summary}"));
        let landing =
            if self.state.workspace().is_worktree() { ", and `vigil land` merges the result" } else { "" };
        self.notice(format!("The plan is finished. `vigil report` shows what was proven{landing}."));
        let (done, all) = self.state.progress();
        let jobs = self.state.jobs.iter().filter(|job| job.is_live()).count();
        let jobs = if jobs > 0 {
            format!(", and {} still running", text::count(jobs, "job"))
        } else {
            String::new()
        };
        self.notify(&format!("the plan is finished, with {done} of {} done{jobs}", text::count(all, "goal")));
        let stage = NightStage::Finished { at: self.now, summary };
        self.state.night.iter_mut().for_each(|night| night.stage = stage.clone());
        Ok(prompts::finished())
    }

    fn report(&mut self, name: AgentName, kind: ReportKind, summary: &str) -> Result<Prompt, Refusal> {
        required("summary", summary)?;
        let goal = match name {
            AgentName::Supervisor if matches!(kind, ReportKind::Question | ReportKind::Blocked) => {
                return Err(Refusal::Solo);
            }
            AgentName::Supervisor => {
                self.state.solo_goal().filter(|goal| goal.hold.is_none()).ok_or(Refusal::NothingToReport)?
            }
            worker => self.live_worker(worker)?,
        };
        if goal.is_settled() {
            return Err(Refusal::GoalIs(goal.id, goal.state()));
        }
        let (id, summary) = (goal.id, text::head(summary, REPORT_BYTES).into_owned());
        self.agent(name).last_report = Some(summary.clone());
        if name != AgentName::Supervisor {
            self.relay(name, &format!("{kind}: {summary}"));
        }
        let trouble = match kind {
            ReportKind::Progress => {
                self.log("progress", Some(id), format!("{name}: {summary}"));
                return Ok(prompts::progress_noted());
            }
            ReportKind::Done => {
                self.log("claim", Some(id), format!("{name} claims {id}: {summary}"));
                return self.claim(id, summary);
            }
            ReportKind::Question => Trouble::Question { text: summary },
            _ => Trouble::Blocked { text: summary },
        };
        self.unfinished_goal(id)?;
        self.abandon_sign_off(id);
        self.escalate(id, trouble);
        Ok(prompts::passed_to_supervisor())
    }
}

fn required(field: &'static str, value: &str) -> Result<(), Refusal> {
    if value.trim().is_empty() { Err(Refusal::Empty(field)) } else { Ok(()) }
}
