//! The plan file and the config, from a first draft up to the Ready menu.

use std::path::{Path, PathBuf};

use vigil_prompts::{self as prompts, News, Refusal};
use vigil_protocol::{
    AgentName,
    api::Problem,
    digest::Spend,
    message::{Show, Stage, ToHost},
    plan::Marker,
    status::{Adder, Budget, GoalState},
    text,
};

use super::report;
use super::{
    Answer, Effect, ShownOffer, Step, mail,
    state::{CallId, Goal, Life, MailKind, Menu, Night, NightStage, PlanFile, Workspace},
};

/// A stray Enter picks the first, so the first approves nothing.
pub(crate) const MENU_OPTIONS: [&str; 3] =
    ["Not yet: keep talking", "Ready: approve this plan", "Ready, and start from my uncommitted changes"];

const SUPERVISOR: AgentName = AgentName::Supervisor;

impl Step<'_> {
    pub(super) fn new_plan(&mut self, path: PathBuf, idea: Option<String>) -> Answer {
        self.state.may_replace_plan()?;
        idea.as_deref().map(mail::check_text).transpose()?;
        let kept = self.close_night();
        self.open_night(path.clone());
        let running = self.state.supervisor().is_some_and(|agent| agent.life.is_up());
        self.start_supervisor();
        if let Some(idea) = idea {
            self.mail(SUPERVISOR, "you", MailKind::FromUser, prompts::idea(&path, &idea), Vec::new());
        } else if let Some(standing) = self.state.standing().filter(|_| running) {
            self.tell(SUPERVISOR, MailKind::Briefing, standing);
        }
        Ok(format!("{kept}The plan is {}", path.display()))
    }

    pub(super) fn clear(&mut self) -> Answer {
        let Some(night) = &self.state.night else {
            return Err(Problem::refused("there is no plan to clear"));
        };
        let path = night.path.clone();
        // A turn that is under way would spend more requests on a plan that is gone.
        if let Some(supervisor) = self.state.agents.get_mut(&SUPERVISOR) {
            let (run, is_up) = (supervisor.run, supervisor.life.is_up());
            let unread = supervisor
                .mail
                .extract_if(.., |sent| sent.stage == Stage::Queued)
                .map(|sent| sent.id)
                .collect();
            self.emit(Effect::Recall { agent: SUPERVISOR, unread });
            if is_up {
                self.post(SUPERVISOR, ToHost::Interrupt { run, forget: true }, Vec::new());
            }
        }
        let kept = self.close_night();
        self.log("plan", None, "you cleared the plan");
        self.tell(SUPERVISOR, MailKind::Briefing, prompts::cleared());
        Ok(format!("{kept}The plan is dropped, and {} is kept.", path.display()))
    }

    pub(super) fn open_night(&mut self, path: PathBuf) {
        self.state.counters.night += 1;
        self.log("plan", None, format!("planning in {}", path.display()));
        self.state.night = Some(Night {
            number: self.state.counters.night,
            path,
            file: PlanFile::Missing,
            marking: Vec::new(),
            stage: NightStage::Planning { failed_start: None },
            paused: false,
            solo: false,
            schedule: None,
            worker_model: None,
            menu: None,
            review_asked: false,
            workspace: Workspace::Plain,
            base: None,
            tip: None,
            latest_done: None,
            in_folder: None,
            opened: self.now,
            started: None,
            landed: false,
        });
    }

    /// Lets go of the night, keeps all its work, and says where unlanded work is.
    pub(super) fn close_night(&mut self) -> String {
        self.close_menu();
        for name in self.state.agents.keys().copied().filter(|name| *name != SUPERVISOR).collect::<Vec<_>>() {
            if self.agent(name).life != Life::Stopped {
                self.end(name, Life::Stopped);
            }
        }
        let report = self.state.report(self.now);
        let Some(night) = self.state.night.take() else { return String::new() };
        let unlanded = night.workspace.is_worktree() && !night.landed && self.state.progress().0 > 0;
        if let Some(report) = report {
            self.out.replaced = Some(Box::new(report::of_replaced(report)));
            self.emit(Effect::Tidy);
        }
        let state = &mut *self.state;
        state.agents.retain(|name, _| *name == SUPERVISOR);
        for supervisor in state.agents.values_mut() {
            (supervisor.spend, supervisor.outage, supervisor.other_model) = (Spend::default(), None, None);
            supervisor.model.take_if(|_| !supervisor.person_chose_model);
        }
        state.checkins.retain(|checkin| checkin.added_by != Adder::Supervisor);
        state.jobs.iter_mut().for_each(|job| (job.watched, job.status.goal) = (false, None));
        (state.requests_seen, state.supervisor_job_waits, state.budget) = (0, 0, Budget::default());
        (state.agreed, state.goals, state.questions) = (None, Vec::new(), Vec::new());
        state.held_news.clear();
        (state.sync, state.news, state.told) = (None, Vec::new(), Vec::new());
        (state.requests, state.grants, state.wishes, state.enclosures) = Default::default();
        self.apply_settings(false);
        let branch = night.workspace.branch().filter(|_| unlanded);
        if night.started.is_some() {
            self.state.unlanded = branch.map(String::from);
        }
        branch
            .map(|branch| {
                format!(
                    "The last plan's result was not landed; it stays on {branch}, for `git merge {branch}`.\n"
                )
            })
            .unwrap_or_default()
    }

    pub(super) fn plan_read(&mut self, path: &Path, file: PlanFile) {
        let had_proposal = self.state.plan_differs();
        let Some(night) = self.state.night.as_mut().filter(|night| night.path == path && night.file != file)
        else {
            return;
        };
        let before = std::mem::replace(&mut night.file, file.clone());
        night.marking.clear();
        night.review_asked = false;
        if !matches!((&file, &night.menu), (PlanFile::Read { hash, .. }, Some(menu)) if *hash == menu.hash) {
            self.void_menu("The plan changed");
        }
        let supervisor = self.state.agents.get_mut(&SUPERVISOR);
        let in_turn = supervisor.is_some_and(|agent| {
            agent.turns = 0;
            agent.life == Life::Working
        });

        if let (PlanFile::Broken { cause }, false) = (&file, matches!(before, PlanFile::Broken { .. })) {
            self.log("plan", None, format!("the plan file cannot be read: {cause}"));
            self.tell(SUPERVISOR, MailKind::Quiet, prompts::plan_unreadable(path, cause));
        }
        if self.state.plan_differs() && !had_proposal {
            self.log(
                "proposal",
                None,
                "the plan's requirements were edited; the approved copy rules until you approve",
            );
            // An edit during its turn is likely its own, and worth no second turn.
            if in_turn {
                self.tell(SUPERVISOR, MailKind::Quiet, prompts::proposal());
            } else {
                self.add_news(News::Proposal);
            }
        }
    }

    pub(super) fn offered(&mut self, call: Option<CallId>, solo: bool, offer: Result<ShownOffer, String>) {
        let ShownOffer { offer, path, file, nonce } = match (offer, call) {
            (Ok(shown), _) => shown,
            (Err(cause), Some(call)) => return self.reply(call, Err(Refusal::CannotOffer(cause))),
            (Err(cause), None) => return self.notice(format!("Not ready: {cause}")),
        };
        self.plan_read(&path, file.clone());
        self.state.night.iter_mut().for_each(|night| night.review_asked |= call.is_some());
        if !self.state.supervisor().is_none_or(|supervisor| supervisor.has_menus()) {
            self.notice("The plan is ready to be read. Press r on the board, or run `vigil ready`.");
            return call
                .into_iter()
                .for_each(|call| self.reply(call, Ok(prompts::review_elsewhere().into())));
        }
        if let (Some(night), PlanFile::Read { hash, .. }) =
            (self.state.night.as_mut().filter(|night| night.path == path), file)
        {
            night.menu = Some(Menu { nonce: nonce.clone(), token: offer.token, solo, hash });
            let options = MENU_OPTIONS[..if offer.can_include_changes { 3 } else { 2 }]
                .iter()
                .map(|&option| option.into());
            let title = format!(
                "Approve the plan above{}? (↑↓ to choose, Enter to confirm)",
                if solo { ", to run in solo mode" } else { "" }
            );
            self.log("menu", None, "the Ready menu is open in the supervisor's pane");
            self.show(
                SUPERVISOR,
                Show::Menu { nonce, text: text::inert(&offer.text), title, options: options.collect() },
            );
        }
        if let Some(call) = call {
            self.reply(call, Ok(prompts::review_opened().into()));
        }
    }

    pub(super) fn decline(&mut self, nonce: &str) -> Answer {
        self.use_menu(nonce)?;
        self.log("menu", None, "you closed the Ready menu");
        self.tell(SUPERVISOR, MailKind::Quiet, prompts::review_declined());
        Ok("Nothing was approved.".into())
    }

    /// A nonce works once, and only while its menu is open.
    pub(super) fn use_menu(&mut self, nonce: &str) -> Result<(), Problem> {
        let menu = self.state.night.as_mut().and_then(|night| night.menu.take_if(|menu| menu.nonce == nonce));
        menu.map(drop).ok_or_else(|| {
            Problem::refused("that menu is out of date").next("type /ready to see the plan as it is now")
        })
    }

    pub(super) fn close_menu(&mut self) -> bool {
        let was_open = self.state.night.as_mut().and_then(|night| night.menu.take()).is_some();
        if was_open {
            self.show(SUPERVISOR, Show::CloseMenu);
        }
        was_open
    }

    pub(super) fn void_menu(&mut self, why: &str) {
        if self.close_menu() {
            self.log("menu", None, format!("{}, which voided the Ready menu", why.to_lowercase()));
            self.notice(format!("{why}, so the Ready menu was closed. Type /ready to see it again."));
        }
    }

    /// Makes the file's markers say what the database says. A tick that vigil did not write is undone.
    pub(super) fn mark_plan(&mut self) {
        let Some(night) = self.state.night.as_mut().filter(|night| night.started.is_some()) else { return };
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
        let markers: Vec<_> = self.state.goals.iter().filter_map(wrong).collect();
        if markers != night.marking {
            night.marking.clone_from(&markers);
            let path = night.path.clone();
            self.out.effects.extend((!markers.is_empty()).then_some(Effect::Mark { path, markers }));
        }
    }

    pub(super) fn choose_worker_model(&mut self, model: &str) -> Answer {
        let night = self
            .state
            .night
            .as_mut()
            .ok_or_else(|| Problem::refused("there is no plan").next("start one with /goals new"))?;
        if model.is_empty() || model.contains(char::is_whitespace) {
            return Err(Problem::bad_input("name one model").next("write it as PROVIDER/ID"));
        }
        night.worker_model = Some(model.into());
        self.log("config", None, format!("you chose {model} for this night's next workers"));
        Ok(format!("This night's next workers use {model}."))
    }
}

impl super::State {
    pub(crate) fn may_replace_plan(&self) -> Result<(), Problem> {
        match self.stage() {
            Some(NightStage::Starting | NightStage::Supervising) => Err(Problem::refused(
                "a plan is still running",
            )
            .next("wait for it with `vigil wait`, or drop it with `vigil clear`, which keeps all work")),
            _ => Ok(()),
        }
    }
}
