//! Gathers what the board and the web page show, and pushes it whenever it changes.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use vigil_protocol::{
    api::Problem,
    board::{Board, Glance, RunningCheck},
    digest::{Digest, Speaker},
    files,
    status::Status,
    text,
};

use super::Daemon;
use crate::{
    core::{State, night::PlanFile},
    project::Project,
};

/// Steps that come closer together than this are shown as one.
const BREATH: Duration = Duration::from_millis(100);
/// How often a running check's last line is pushed.
const PROGRESS: Duration = Duration::from_secs(1);

type LastWords = Box<dyn Fn() -> String + Send>;

/// The commands that checks are running now, by task.
#[derive(Default)]
pub(super) struct Running(Mutex<BTreeMap<String, (RunningCheck, LastWords)>>);

/// All that can be shown without a daemon.
pub(crate) fn gather(project: &Project, state: &State, status: Status) -> Board {
    let digest = |name| files::read_json::<Digest>(&project.state.digest(name)).unwrap_or_default();
    let night = state.night.as_ref();
    let draft = match night.map(|night| &night.file) {
        Some(PlanFile::Read { goals, .. }) if state.agreed.is_none() => goals.clone(),
        _ => Vec::new(),
    };
    Board {
        project: project.root.clone(),
        status,
        stopped: state.is_down(),
        landed: state.result.landed,
        draft,
        review_asked: night.is_some_and(|night| night.review_asked),
        agents: state
            .agents
            .iter()
            .filter(|(_, agent)| agent.is_up())
            .map(|(name, _)| (*name, glance(&digest(*name))))
            .collect(),
        checks: Vec::new(),
        jobs: state
            .jobs
            .iter()
            .filter(|job| job.is_live())
            .map(|job| (job.status.id, last_line(&job.tail)))
            .collect(),
    }
}

fn glance(digest: &Digest) -> Glance {
    let turn = digest.turns.iter().rfind(|turn| turn.speaker == Speaker::Agent);
    let action = turn.map(|turn| {
        turn.calls
            .last()
            .map_or(format!("“{}”", turn.text.trim()), |call| format!("{} {}", call.tool, call.subject))
    });
    let context = digest.context.and_then(|fill| (fill.tokens * 100).checked_div(fill.window));
    Glance { action: text::line(&action.unwrap_or_default(), 300), context }
}

fn last_line(output: &str) -> String {
    text::line(output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default(), 300)
}

impl Daemon {
    pub(super) fn board(&self) -> Result<Board, Problem> {
        let (secrets, state) = (self.secrets(), self.state());
        let running = self.running.0.lock();
        let checks = running
            .values()
            .map(|(check, words)| RunningCheck { line: last_line(&secrets.mask(&words())), ..check.clone() })
            .collect();
        drop(running);
        secrets.scrub(Board { checks, ..gather(&self.project, &state, self.unmasked_status(&state)) })
    }

    /// It differs whenever what is shown may. Lengths of time are shown to the minute, and a check's output by the second.
    pub(super) fn version(&self) -> String {
        let pace = if self.running.0.lock().is_empty() { 60 } else { 1 };
        format!("{}-{}-{}", std::process::id(), *self.changed.borrow(), Timestamp::now().as_second() / pace)
    }

    /// Shows a command on the board while `run` runs it.
    pub(super) fn showing<T>(
        &self,
        task: &str,
        command: &str,
        words: LastWords,
        run: impl FnOnce() -> T,
    ) -> T {
        let running = || self.running.0.lock();
        let check = RunningCheck {
            of: task.into(),
            command: command.into(),
            since: Timestamp::now(),
            line: String::new(),
        };
        running().insert(task.into(), (check, words));
        self.note_change();
        let result = run();
        running().remove(task);
        self.note_change();
        result
    }

    /// Server-sent events: the board now, and again whenever it has changed.
    pub(super) fn watch(self: Arc<Self>) -> Response {
        let ((sender, events), mut changed) = (mpsc::channel(1), self.changed.subscribe());
        tokio::spawn(async move {
            let mut last = None;
            while !sender.is_closed() {
                changed.mark_unchanged();
                let daemon = Arc::clone(&self);
                let render = move || serde_json::to_string(&daemon.board().ok()?).ok();
                let Ok(Some(data)) = tokio::task::spawn_blocking(render).await else {
                    return;
                };
                if last.as_ref() != Some(&data) {
                    let _ = sender.send(Ok::<_, Infallible>(Event::default().data(&data))).await;
                    last = Some(data);
                }
                tokio::time::sleep(BREATH).await;
                let is_checking = !self.running.0.lock().is_empty();
                // Lengths of time are shown to the minute.
                let _ = tokio::time::timeout(
                    if is_checking { PROGRESS } else { PROGRESS * 60 },
                    changed.changed(),
                )
                .await;
            }
        });
        Sse::new(ReceiverStream::new(events)).keep_alive(KeepAlive::default()).into_response()
    }
}
