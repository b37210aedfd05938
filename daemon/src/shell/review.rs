//! What the web page shows. A request names a goal and its commits, and never a file.

use serde::Deserialize;
use vigil_protocol::{
    GoalId,
    api::{Done, Problem},
    status::LogKind,
};

use super::Daemon;
use crate::{
    changes::{self, Range},
    history,
    render::{Renderer, html},
    store::Store,
};

/// The kinds of log line that are one party's words to another, or that explain a wait.
const MESSAGES: [LogKind; 20] = [
    LogKind::Briefed,
    LogKind::Message,
    LogKind::Progress,
    LogKind::Claim,
    LogKind::Escalated,
    LogKind::SentBack,
    LogKind::Verdict,
    LogKind::Question,
    LogKind::Answer,
    LogKind::Job,
    LogKind::Limit,
    LogKind::ModelError,
    LogKind::Fallback,
    LogKind::Died,
    LogKind::Restart,
    LogKind::Resumed,
    LogKind::Gap,
    LogKind::Reopened,
    LogKind::Landed,
    LogKind::Pull,
];
const MOST_MESSAGES: u32 = 100;

#[derive(Deserialize)]
pub(super) struct LiveQuery {
    /// The version that the page has.
    #[serde(default)]
    has: String,
}

#[derive(serde::Serialize)]
pub(super) struct Live {
    version: String,
    /// `None` if the page has this version.
    text: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct GoalQuery {
    id: GoalId,
}

#[derive(Deserialize)]
pub(super) struct FileQuery {
    id: GoalId,
    from: String,
    to: String,
    #[serde(default)]
    file: usize,
    #[serde(default)]
    skip: usize,
    #[serde(default)]
    whole: bool,
}

impl FileQuery {
    fn range(&self) -> Result<Range, Problem> {
        let is_a_hash = |word: &String| word.len() >= 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let range = Range { from: self.from.clone(), to: self.to.clone() };
        [&self.from, &self.to]
            .into_iter()
            .all(is_a_hash)
            .then_some(range)
            .ok_or_else(|| Problem::bad_input("that is no commit"))
    }
}

impl Daemon {
    pub(super) fn live_page(&self, LiveQuery { has }: LiveQuery) -> Result<Live, Problem> {
        let version = self.version();
        if version == has {
            return Ok(Live { version, text: None });
        }
        let (state, dir) = (self.state(), &self.project.state);
        let report = history::report(dir, &state, Some(state.counters.night)).ok();
        let store = Store::peek(dir).ok().flatten();
        let messages =
            store.and_then(|store| store.log_of(state.counters.night, &MESSAGES, MOST_MESSAGES).ok());
        let (board, report) = (self.board()?, self.secrets().scrub(report)?);
        let page = html::live(&Renderer::here(), &board, report.as_ref(), &messages.unwrap_or_default());
        Ok(Live { version, text: Some(page.into_string()) })
    }

    pub(super) fn goal_page(&self, GoalQuery { id }: GoalQuery) -> Result<Done, Problem> {
        let (state, git, secrets) = (self.state(), self.git(), self.secrets());
        let report = self.report(Some(state.counters.night))?;
        let goal = report.goals.iter().find(|goal| goal.status.id == id);
        let goal = goal.ok_or_else(|| Problem::bad_input(format!("the plan has no {id}")))?;
        let range = if report.tip.is_some() { changes::range(&state, &git, Some(id))? } else { None };
        let source = html::Source { git: &git, secrets: &secrets };
        Ok(Done {
            text: html::goal_details(&Renderer::here(), &report, goal, &source, range.as_ref(), true)
                .into_string(),
        })
    }

    pub(super) fn files_page(&self, query: FileQuery) -> Result<Done, Problem> {
        let source = html::Source { git: &self.git(), secrets: &self.secrets() };
        let files = html::files(&source, query.id, &query.range()?, query.skip, true);
        Ok(Done { text: files.map_err(Problem::could_not_tell)?.into_string() })
    }

    pub(super) fn file_page(&self, query: FileQuery) -> Result<Done, Problem> {
        let (range, FileQuery { id, file, skip, whole, .. }) = (query.range()?, query);
        let source = html::Source { git: &self.git(), secrets: &self.secrets() };
        let files = source.git.files_between(&range.from, &range.to).map_err(Problem::bad_input)?;
        let change = files.get(file).ok_or_else(|| Problem::bad_input("the change has no such file"))?;
        let lines = html::lines(&source, id, &range, change, html::Part { file, skip, whole }, true);
        Ok(Done { text: lines.map_err(Problem::could_not_tell)?.into_string() })
    }
}
