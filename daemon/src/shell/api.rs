//! The API on the daemon's socket. Each handler is a plain function, run off the async thread.

use std::{os::unix::net::UnixListener, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{ConnectInfo, Query, State, connect_info::Connected},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{MethodRouter, get, post},
    serve::IncomingStream,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::oneshot;
use vigil_protocol::{
    AgentName,
    api::{self, Done, Problem, ProblemKind},
};

use super::{ActId, Daemon, guard::Peer};
use crate::{
    core::{Act, Answer},
    landing::Landed,
};

type Route = MethodRouter<Arc<Daemon>>;

/// The routes that the web page has too.
pub(super) fn common() -> Router<Arc<Daemon>> {
    Router::new()
        .route("/v1/board", look(|daemon, Nothing {}| daemon.board()))
        .route("/v1/watch", get(async |State(daemon): State<Arc<Daemon>>| daemon.watch()))
        .route("/v1/status", look(|daemon, Nothing {}| daemon.status()))
        .route("/v1/report", look(|daemon, ReportQuery { plan }| daemon.report(plan)))
        .route("/v1/log", look(Daemon::log))
        .route("/v1/view", look(Daemon::view))
        .route("/v1/ready", look(|daemon, Nothing {}| Ok(daemon.review()?.offer)).merge(act(Daemon::approve)))
        .route("/v1/send", once(|api::Send { to, text }| Act::Send { to, text }))
        .route("/v1/answer", once(|api::Answer { id, said }| Act::Answer { id, said }))
        .route("/v1/checkin", once(Act::Checkin))
        .route("/v1/budget", act(Daemon::set_budget))
        .route("/v1/job/cancel", once(|api::CancelJob { id }| Act::CancelJob(id)))
        .route("/v1/goal/accept", once(Act::Accept))
        .route("/v1/goal/reopen", once(Act::Reopen))
        .route("/v1/goal/cancel", act(Daemon::cancel))
        .route("/v1/goal/prefer", once(Act::Prefer))
        .route("/v1/goal/add", once(|api::AddGoal { text }| Act::Add(text)))
        .route("/v1/takeover", once(|api::Takeover { agent }| Act::TakeOver(agent)))
        .route("/v1/handback", once(|api::Takeover { agent }| Act::HandBack(agent)))
        .route("/v1/pause", act(|daemon, _, Nothing {}| daemon.pause()))
        .route("/v1/resume", once(|Nothing {}| Act::Resume))
        .route("/v1/solo", act(|daemon, id, Nothing {}| daemon.solo(id)))
        .route("/v1/land", act(Daemon::land))
        .route("/v1/publish", act(|daemon, _, publish| daemon.publish(publish)))
        .route("/v1/goal/send-back", once(Act::SendBack))
}

pub(super) fn serve(
    listener: UnixListener,
    daemon: Arc<Daemon>,
    stop: oneshot::Receiver<()>,
) -> anyhow::Result<()> {
    let routes = common()
        .route("/v1/up", act(Daemon::up))
        .route("/v1/down", act(|daemon, _, api::Down { keep_agents }| daemon.act(Act::Down { keep_agents })))
        .route("/v1/plan/new", act(Daemon::new_plan))
        .route("/v1/plan/adopt", act(Daemon::adopt))
        .route("/v1/plan/clear", once(|Nothing {}| Act::Clear))
        .route(
            "/v1/land/offer",
            guarded(
                |daemon, peer, _| daemon.require_user(peer),
                |daemon, land: api::Land| daemon.offer(&land.goals),
            ),
        )
        .route("/v1/land/record", once(|Landed { text, layers }| Act::Landed { text, layers }))
        .route("/v1/sync", act(|daemon, id, Nothing {}| daemon.sync(id)))
        .route(
            "/v1/clean",
            guarded(|daemon, peer, _| daemon.require_user(peer), |daemon, Nothing {}| daemon.clean()),
        )
        .route("/v1/schedule/add", act(Daemon::add_schedule))
        .route("/v1/schedule/remove", once(|api::RemoveSchedule { id }| Act::Unschedule(id)))
        .route(
            "/v1/host/launch",
            guarded(|daemon, peer, _| daemon.require_user(peer), |daemon, hello| daemon.launch(&hello)),
        )
        .route(
            "/v1/host/choice",
            guarded(|daemon, peer, _| daemon.require_host(peer, AgentName::Supervisor), Daemon::choose),
        )
        .route(
            "/v1/host/command",
            guarded(
                |daemon, peer, command: &api::PaneCommand| daemon.require_host(peer, command.agent),
                Daemon::pane_command,
            ),
        )
        .route(
            "/v1/host/typed",
            guarded(
                |daemon, peer, typed: &api::Typed| daemon.require_host(peer, typed.agent),
                |daemon, typed| daemon.act(Act::Typed(typed)).map(|text| Done { text }),
            ),
        )
        .route(
            "/v1/web/start",
            post(
                async |State(daemon): State<Arc<Daemon>>,
                       ConnectInfo(peer): ConnectInfo<Peer>,
                       Json(start): Json<api::StartWeb>| {
                    respond(move || daemon.require_user(peer).and_then(|()| daemon.open_web(start))).await
                },
            ),
        )
        .route("/v1/web/stop", act(|daemon, _, Nothing {}| Ok(daemon.close_web().text)))
        .with_state(Arc::clone(&daemon));

    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let listener = tokio::net::UnixListener::from_std(listener)?;
        tokio::spawn(
            axum::serve(listener, routes.into_make_service_with_connect_info::<Peer>()).into_future(),
        );
        daemon.reopen_web();
        let _ = stop.await;
        // Lets the reply to `down` go out.
        tokio::time::sleep(Duration::from_millis(50)).await;
        Ok(())
    });
    runtime.shutdown_background();
    served
}

impl Connected<IncomingStream<'_, tokio::net::UnixListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, tokio::net::UnixListener>) -> Self {
        Self::Process(stream.io().peer_cred().ok().and_then(|peer| peer.pid()?.try_into().ok()))
    }
}

#[derive(Deserialize)]
struct Nothing {}

/// A route that anybody may read.
pub(super) fn look<Q, T>(handler: fn(&Daemon, Q) -> Result<T, Problem>) -> Route
where
    Q: DeserializeOwned + Send + 'static,
    T: Serialize + Send + 'static,
{
    get(move |State(daemon): State<Arc<Daemon>>, Query(query): Query<Q>| {
        respond(move || handler(&daemon, query))
    })
}

/// A route for one of the user's acts. A handler that ignores the id must be safe to repeat.
fn act<B: DeserializeOwned + 'static>(
    handler: impl Fn(&Daemon, ActId, B) -> Answer + Clone + Send + Sync + 'static,
) -> Route {
    guarded(
        |daemon, peer, _| daemon.require_user(peer),
        move |daemon, api::Acting { act_id, body }| {
            let before = act_id.as_ref().and_then(|id| daemon.state().user.answer_to(id));
            before.map_or_else(|| handler(daemon, act_id, body), Ok).map(|text| Done { text })
        },
    )
}

/// The same for an act that only the core has a part in.
fn once<B: DeserializeOwned + 'static>(meaning: fn(B) -> Act) -> Route {
    act(move |daemon, id, body| daemon.act_once(id, meaning(body)))
}

fn guarded<B, T>(
    guard: fn(&Daemon, Peer, &B) -> Result<(), Problem>,
    handler: impl Fn(&Daemon, B) -> Result<T, Problem> + Clone + Send + Sync + 'static,
) -> Route
where
    B: DeserializeOwned + 'static,
    T: Serialize + Send + 'static,
{
    post(move |State(daemon): State<Arc<Daemon>>, ConnectInfo(peer): ConnectInfo<Peer>, body: Bytes| {
        respond(move || {
            let body = if body.is_empty() { b"{}" } else { &body[..] };
            let body = serde_json::from_slice(body).map_err(Problem::bad_input)?;
            guard(&daemon, peer, &body).and_then(|()| handler(&daemon, body))
        })
    })
}

async fn respond<T: Serialize + Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Response {
    let problem = match tokio::task::spawn_blocking(work).await {
        Ok(Ok(reply)) => return Json(reply).into_response(),
        Ok(Err(problem)) => problem,
        Err(panic) => Problem::could_not_tell(panic),
    };
    let status = match problem.kind {
        ProblemKind::BadInput => StatusCode::BAD_REQUEST,
        ProblemKind::Refused | ProblemKind::WaitingOnUser => StatusCode::CONFLICT,
        ProblemKind::CouldNotTell => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, Json(problem)).into_response()
}

#[derive(Deserialize)]
struct ReportQuery {
    plan: Option<u32>,
}
