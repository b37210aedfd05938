//! The API's routes that have more to do than hand an act to the core.

use std::{fmt::Display, fs, str::FromStr};

use jiff::Timestamp;
use serde::Deserialize;
use vigil_protocol::{
    AgentName,
    api::{self, Done, Problem},
    status::{DaemonStatus, Report, Status},
    text,
};

use super::{ActId, Daemon, plan_file::Loaded, view};
use crate::{
    core::{
        Act, Answer, State,
        night::{BudgetEdit, MENU_OPTIONS},
    },
    history,
    store::Store,
};

#[derive(Deserialize)]
pub(super) struct LogQuery {
    #[serde(default)]
    after: i64,
}

#[derive(Deserialize)]
pub(super) struct ViewQuery {
    agent: AgentName,
    #[serde(default)]
    detail: bool,
}

impl Daemon {
    pub(super) fn status(&self) -> Result<Status, Problem> {
        self.secrets().scrub(self.unmasked_status(&self.state()))
    }

    pub(super) fn unmasked_status(&self, state: &State) -> Status {
        state.status(Some(DaemonStatus { pid: std::process::id() }), self.project.state.path())
    }

    pub(super) fn report(&self, plan: Option<u32>) -> Result<Report, Problem> {
        history::report(&self.project.state, &self.state(), plan)
            .and_then(|report| self.secrets().scrub(report))
    }

    pub(super) fn log(
        &self,
        LogQuery { after }: LogQuery,
    ) -> Result<Vec<vigil_protocol::status::LogEntry>, Problem> {
        let read = || {
            Store::peek(&self.project.state)?
                .map_or(Ok(Vec::new()), |store| store.log(self.state().counters.night, after))
        };
        read().map_err(Problem::could_not_tell)
    }

    pub(super) fn view(&self, ViewQuery { agent, detail }: ViewQuery) -> Result<Done, Problem> {
        let view = view::render(&self.project, &self.env(), &self.state(), agent, detail, Timestamp::now())?;
        Ok(Done { text: self.secrets().mask(&view.to_string()).into() })
    }

    pub(super) fn up(&self, _: ActId, api::Up { env }: api::Up) -> Answer {
        self.preflight(env)?;
        self.note_folder(self.act(Act::Up { plan: self.draft_path() }))
    }

    pub(super) fn new_plan(&self, id: ActId, api::NewPlan { idea, issue, env }: api::NewPlan) -> Answer {
        self.preflight(env)?;
        let plan = self.draft_path();
        let issue = issue.map(|number| self.issue(number)).transpose()?;
        self.note_folder(self.act_once(id, Act::New { plan, idea, issue }))
    }

    fn draft_path(&self) -> std::path::PathBuf {
        let today = Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system()).date();
        self.project.unused_plan_path(&today.to_string())
    }

    pub(super) fn adopt(&self, id: ActId, api::AdoptPlan { file, env }: api::AdoptPlan) -> Answer {
        let loaded = Loaded::read(&file)?;
        self.state().may_replace_plan()?;
        self.preflight(env)?;
        let stem = text::slug(&file.file_stem().unwrap_or_default().to_string_lossy());
        let mut plan = self.project.unused_plan_path(if stem.is_empty() { "plan" } else { &stem });
        if file.parent() == Some(&self.project.plans()) {
            plan = file;
        } else {
            let checks = super::frozen::CheckFiles::of(&file)?;
            fs::write(&plan, loaded.text)
                .and_then(|()| checks.write(&plan.with_extension("checks")))
                .map_err(|error| Problem::could_not_tell(format!("{}: {error}", plan.display())))?;
        }
        self.note_folder(self.act_once(id, Act::New { plan, idea: None, issue: None }))
    }

    pub(super) fn approve(
        &self,
        id: ActId,
        api::Approve { token, include_changes, solo }: api::Approve,
    ) -> Answer {
        self.act_once(id, self.approval(&token, include_changes, solo, None)?)
    }

    pub(super) fn choose(&self, api::MenuChoice { nonce, option }: api::MenuChoice) -> Result<Done, Problem> {
        let state = self.state();
        let menu = state.night.as_ref().and_then(|night| night.menu.as_ref());
        let answer = match (option, menu) {
            (Some(option @ 1..), Some(menu)) => self.act(self.approval(
                &menu.token,
                option == MENU_OPTIONS.len() - 1,
                menu.solo,
                Some(nonce),
            )?),
            _ => self.act(Act::Decline { nonce }),
        };
        answer.map(|text| Done { text })
    }

    /// Reads the plan again, and approves it only if it is still what the user was shown.
    fn approval(
        &self,
        token: &str,
        include_changes: bool,
        solo: bool,
        nonce: Option<String>,
    ) -> Result<Act, Problem> {
        let mut review = self.review_again()?;
        if review.offer.token != token {
            return Err(Problem::refused("the plan or its settings changed after they were shown")
                .next("look at Ready again"));
        }
        (review.approval.include_changes, review.approval.solo) = (include_changes, solo);
        Ok(Act::Approve { approval: Box::new(review.approval), nonce })
    }

    pub(super) fn set_budget(
        &self,
        id: ActId,
        api::SetBudget { usd, tokens, quota, until }: api::SetBudget,
    ) -> Answer {
        fn limit<T: FromStr<Err: Display>>(
            name: &str,
            text: Option<String>,
        ) -> Result<Option<Option<T>>, Problem> {
            let parse = |text: String| {
                (!text.eq_ignore_ascii_case("none")).then(|| text.replace('_', "").parse()).transpose()
            };
            text.map(parse).transpose().map_err(|error| {
                Problem::bad_input(format!("--{name}: {error}")).next(
                    "give it as in --usd 7.50, --tokens 500k, --quota 80 or --until 07:00, or as `none`",
                )
            })
        }
        // As a size, `2B` would be 2 and not two billion.
        let in_full = |text: String| match text.parse() {
            Ok(bytesize::ByteSize(count)) if text.ends_with(['k', 'K', 'm', 'M']) => count.to_string(),
            _ => text,
        };
        self.act_once(
            id,
            Act::SetBudget(BudgetEdit {
                usd: limit("usd", usd)?,
                tokens: limit("tokens", tokens.map(in_full))?,
                quota: limit("quota", quota)?,
                until: limit("until", until)?,
            }),
        )
    }
}
