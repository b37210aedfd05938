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

use super::{Daemon, guard::Peer};
use crate::core::{Act, Answer};

type Route = MethodRouter<Arc<Daemon>>;

/// The routes that the web page has too.
pub(super) fn common() -> Router<Arc<Daemon>> {
    let watch = async |State(daemon): State<Arc<Daemon>>| {
        daemon.push(|daemon| serde_json::to_string(&daemon.board().ok()?).ok())
    };
    Router::new()
        .route("/v1/board", look(|daemon, Nothing {}| daemon.board()))
        .route("/v1/watch", get(watch))
        .route("/v1/status", look(|daemon, Nothing {}| daemon.status()))
        .route("/v1/report", look(|daemon, ReportQuery { plan }| daemon.report(plan)))
        .route("/v1/log", look(Daemon::log))
        .route("/v1/view", look(Daemon::view))
        .route("/v1/ready", look(|daemon, Nothing {}| Ok(daemon.review()?.offer)).merge(act(Daemon::approve)))
        .route("/v1/send", act(|daemon, api::Send { to, text }| daemon.act(Act::Send { to, text })))
        .route("/v1/answer", act(|daemon, api::Answer { id, said }| daemon.act(Act::Answer { id, said })))
        .route("/v1/checkin", act(|daemon, edit| daemon.act(Act::Checkin(edit))))
        .route("/v1/budget", act(Daemon::set_budget))
        .route("/v1/job/cancel", act(|daemon, api::CancelJob { id }| daemon.act(Act::CancelJob(id))))
        .route("/v1/goal/accept", act(|daemon, ruling| daemon.act(Act::Accept(ruling))))
        .route("/v1/goal/reopen", act(|daemon, ruling| daemon.act(Act::Reopen(ruling))))
        .route("/v1/goal/cancel", act(Daemon::cancel))
        .route("/v1/goal/add", act(|daemon, api::AddGoal { text }| daemon.act(Act::Add(text))))
        .route("/v1/takeover", act(|daemon, api::Takeover { agent }| daemon.act(Act::TakeOver(agent))))
        .route("/v1/handback", act(|daemon, api::Takeover { agent }| daemon.act(Act::HandBack(agent))))
        .route("/v1/pause", act(|daemon, Nothing {}| daemon.pause()))
        .route("/v1/resume", act(|daemon, Nothing {}| daemon.act(Act::Resume)))
        .route("/v1/solo", act(|daemon, Nothing {}| daemon.solo()))
        .route("/v1/land", act(|daemon, Nothing {}| daemon.land()))
}

pub(super) fn serve(
    listener: UnixListener,
    daemon: Arc<Daemon>,
    stop: oneshot::Receiver<()>,
) -> anyhow::Result<()> {
    let routes = common()
        .route("/v1/up", act(Daemon::up))
        .route("/v1/down", act(|daemon, api::Down { keep_agents }| daemon.act(Act::Down { keep_agents })))
        .route("/v1/plan/new", act(Daemon::new_plan))
        .route("/v1/plan/adopt", act(Daemon::adopt))
        .route("/v1/plan/clear", act(|daemon, Nothing {}| daemon.act(Act::Clear)))
        .route("/v1/sync", act(|daemon, Nothing {}| daemon.sync()))
        .route(
            "/v1/clean",
            guarded(|daemon, peer, _| daemon.require_user(peer), |daemon, Nothing {}| daemon.clean()),
        )
        .route("/v1/schedule/add", act(Daemon::add_schedule))
        .route(
            "/v1/schedule/remove",
            act(|daemon, api::RemoveSchedule { id }| daemon.act(Act::Unschedule(id))),
        )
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
        .route("/v1/web/stop", act(|daemon, Nothing {}| Ok(daemon.close_web().text)))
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

/// A route for one of the user's acts.
fn act<B: DeserializeOwned + 'static>(handler: fn(&Daemon, B) -> Answer) -> Route {
    guarded(
        |daemon, peer, _| daemon.require_user(peer),
        move |daemon, body| handler(daemon, body).map(|text| Done { text }),
    )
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
