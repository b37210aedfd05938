//! `vigil web`: the page, and a part of the API, on a loopback port behind a token.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
    sync::Arc,
};

use axum::{
    Json, Router,
    extract::{Query, Request, State, connect_info::Connected},
    http::{HeaderValue, StatusCode, Uri, header},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::get,
    serve::IncomingStream,
};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use vigil_protocol::{
    QuestionId,
    api::{Done, Problem, StartWeb, WebAddress},
    files, text,
};

use super::{Daemon, api, guard::Peer};
use crate::render::html;

/// How many tokens work at once. A daemon that has restarted cannot print an earlier one, and makes another.
const MOST_TOKENS: usize = 20;

/// It is in a file, so that the page comes back with the daemon. An agent can read that, so it holds no token.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Access {
    port: u16,
    #[serde(default)]
    token_hashes: Vec<String>,
}

struct Open {
    access: Access,
    /// The one that this daemon has given out.
    token: Option<String>,
    server: tokio::task::JoinHandle<()>,
}

#[derive(Default)]
pub(super) struct Web(Mutex<Option<Open>>);

impl Connected<IncomingStream<'_, tokio::net::TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, tokio::net::TcpListener>) -> Self {
        Self::Browser(
            stream.remote_addr().port(),
            stream.io().local_addr().map_or(0, |address| address.port()),
        )
    }
}

impl Daemon {
    fn access_file(&self) -> PathBuf {
        self.project.state.path().join("web.json")
    }

    fn access(&self) -> Option<Access> {
        Some(self.web.0.lock().as_ref()?.access.clone())
    }

    /// This and the next run within the API's runtime.
    pub(super) fn reopen_web(self: &Arc<Self>) {
        if self.access_file().exists()
            && let Err(problem) = self.serve_page(None).map(drop)
        {
            tracing::warn!("the web page is not served: {problem}");
        }
    }

    pub(super) fn open_web(self: &Arc<Self>, StartWeb { port }: StartWeb) -> Result<WebAddress, Problem> {
        let mut open = self.serve_page(port)?;
        let token = match open.token.clone() {
            Some(token) => token,
            None => {
                let (token, hashes) =
                    (uuid::Uuid::new_v4().simple().to_string(), &mut open.access.token_hashes);
                hashes.insert(0, text::hash(&token));
                hashes.truncate(MOST_TOKENS);
                files::write_json(&self.access_file(), &open.access).map_err(Problem::could_not_tell)?;
                open.token.insert(token).clone()
            }
        };
        let (port, address) = (open.access.port, |base: &str| format!("{base}/?token={token}"));
        Ok(WebAddress {
            url: address(&format!("http://127.0.0.1:{port}")),
            port,
            remote: self.remote().map(|base| address(&base)),
        })
    }

    fn serve_page(self: &Arc<Self>, port: Option<u16>) -> Result<MappedMutexGuard<'_, Open>, Problem> {
        let mut open = self.web.0.lock();
        let mut access = open
            .as_ref()
            .map(|open| open.access.clone())
            .or_else(|| files::read_json(&self.access_file()).ok())
            .unwrap_or_default();
        let asked = port.or(self.state().settings().web.port);
        let port = asked.unwrap_or(access.port);
        let page = match open.take_if(|open| open.access.port == port) {
            Some(same) => same,
            None => {
                let busy = |error| {
                    Problem::refused(format!("cannot listen on port {port}: {error}"))
                        .next("name another with --port")
                };
                let bind = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
                let listener = bind(port)
                    .or_else(|error| if asked.is_none() { bind(0) } else { Err(error) })
                    .map_err(busy)?;
                access.port = listener.local_addr().map_err(busy)?.port();
                files::write_json(&self.access_file(), &access).map_err(Problem::could_not_tell)?;
                let listener = listener
                    .set_nonblocking(true)
                    .and_then(|()| tokio::net::TcpListener::from_std(listener))
                    .map_err(busy)?;
                let service = routes(Arc::clone(self)).into_make_service_with_connect_info::<Peer>();
                let token = open.take().inspect(|old| old.server.abort()).and_then(|old| old.token);
                Open {
                    access,
                    token,
                    server: tokio::spawn(async { drop(axum::serve(listener, service).await) }),
                }
            }
        };
        Ok(MutexGuard::map(open, |open| open.insert(page)))
    }

    fn takes_token(&self, token: &str) -> bool {
        self.access().is_some_and(|access| access.token_hashes.contains(&text::hash(token)))
    }

    pub(super) fn close_web(&self) -> Done {
        let _ = fs::remove_file(self.access_file());
        let open = self.web.0.lock().take();
        if let Some(open) = open {
            open.server.abort();
        }
        self.note_change();
        Done { text: "The page is off, and its token no longer works.".into() }
    }

    fn remote(&self) -> Option<String> {
        self.state().settings().web.url.as_ref().map(ToString::to_string)
    }

    /// It holds no token: a notice passes through other people's servers, and the browser has the token already.
    pub(super) fn link_to(&self, question: QuestionId) -> Option<String> {
        let local = format!("http://127.0.0.1:{}", self.access()?.port);
        Some(format!("{}/#{question}", self.remote().unwrap_or(local)))
    }
}

#[derive(Deserialize)]
struct TokenQuery {
    token: String,
}

fn routes(daemon: Arc<Daemon>) -> Router {
    api::common()
        .route("/", get(async || Html(html::shell().into_string())))
        .route("/page/live", api::look(Daemon::live_page))
        .route("/page/files", api::look(Daemon::files_page))
        .route("/page/file", api::look(Daemon::file_page))
        .route("/page/goal", api::look(Daemon::goal_page))
        .layer(middleware::from_fn_with_state(Arc::clone(&daemon), admit))
        .with_state(daemon)
}

async fn admit(State(daemon): State<Arc<Daemon>>, request: Request, next: Next) -> Response {
    let headers = request.headers().clone();
    let header = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    let (host, remote) = (header(header::HOST).unwrap_or_default(), daemon.remote());
    // Any port, since ssh may forward another. A name that merely resolves here is a stranger's page.
    let is_local = host
        .parse::<Uri>()
        .is_ok_and(|host| matches!(host.host(), Some("127.0.0.1" | "localhost" | "[::1]")));
    let is_our_host = is_local
        || remote.as_ref().and_then(|url| url.split_once("://")).is_some_and(|(_, name)| name == host);
    let is_our_origin = header(header::ORIGIN)
        .is_none_or(|origin| origin == format!("http://{host}") || Some(origin) == remote.as_deref());
    let in_address = Query::<TokenQuery>::try_from_uri(request.uri()).ok().map(|query| query.0.token);
    let given = header(header::AUTHORIZATION)
        .and_then(|value| value.strip_prefix("Bearer "))
        .or(in_address.as_deref());
    let token = given.filter(|token| daemon.takes_token(token));

    let refuse = |status, problem: Problem| (status, Json(problem)).into_response();
    let mut response = if !is_our_host {
        refuse(
            StatusCode::FORBIDDEN,
            Problem::refused("this is not an address of the page").next("set it as `url` under [web]"),
        )
    } else if !is_our_origin {
        refuse(StatusCode::FORBIDDEN, Problem::refused("the request comes from another site"))
    } else if token.is_some() {
        next.run(request).await
    } else if request.uri().path() == "/" {
        // The shell holds nothing of the night, and uses the token that the browser has kept, if it has one.
        (StatusCode::UNAUTHORIZED, Html(html::shell().into_string())).into_response()
    } else {
        refuse(
            StatusCode::UNAUTHORIZED,
            Problem::refused("the token is missing or wrong")
                .next("open the address that `vigil web` prints"),
        )
    };
    let policy = format!("{}; frame-ancestors 'none'", html::policy());
    let headers = [
        (header::CONTENT_SECURITY_POLICY, policy.as_str()),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response.headers_mut().extend(
        headers.into_iter().filter_map(|(name, value)| Some((name, value.parse::<HeaderValue>().ok()?))),
    );
    response
}
