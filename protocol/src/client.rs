//! Calling the daemon, and starting it.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use http_body_util::BodyExt;
use hyper::{
    Method, Request, Response,
    body::{Bytes, Incoming},
    header,
};
use hyper_util::rt::TokioIo;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    api::{Env, Problem},
    places::StateDir,
    process::MARKER,
};

/// Long enough for `land` in a large repository.
const TIMEOUT: Duration = Duration::from_secs(300);

/// A blocking client for one daemon's socket.
#[derive(Debug, Clone)]
pub struct Client {
    socket: PathBuf,
    timeout: Duration,
}

impl Client {
    pub fn new(state: &StateDir) -> Self {
        Self { socket: state.socket(), timeout: TIMEOUT }
    }

    /// This client, giving up on a call sooner.
    #[must_use]
    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Whether a daemon is listening.
    pub fn is_up(&self) -> bool {
        std::os::unix::net::UnixStream::connect(&self.socket).is_ok()
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T, Problem> {
        self.call(Method::GET, route, &())?
    }

    pub fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T, Problem> {
        self.try_post(route, body)?
    }

    /// The outer error means that no answer came, so that whether it was done is unknown.
    pub fn try_post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<Result<T, Problem>, Problem> {
        self.call(Method::POST, route, body)
    }

    /// Hands `each` every event that a route pushes, until the daemon hangs up or `each` says to stop.
    pub fn follow<T: DeserializeOwned>(
        &self,
        route: &str,
        mut each: impl FnMut(T) -> bool,
    ) -> Result<(), Box<dyn std::error::Error>> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (mut body, mut unread) = (self.send(Method::GET, route, &()).await?.into_body(), Vec::new());
            while let Some(frame) = body.frame().await {
                unread.extend(frame?.into_data().unwrap_or_default());
                while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                    let line: Vec<u8> = unread.drain(..=end).collect();
                    if let Some(data) = line.strip_prefix(b"data:")
                        && !each(serde_json::from_slice(data)?)
                    {
                        return Ok(());
                    }
                }
            }
            Ok(())
        })
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: &impl Serialize,
    ) -> Result<Result<T, Problem>, Problem> {
        let unanswered = |cause: &dyn std::fmt::Display| {
            Problem::could_not_tell(format!("the daemon did not answer: {cause}")).next("run `vigil up`")
        };
        let (ok, reply) = self.exchange(method, route, body).map_err(|error| unanswered(&error))?;
        let unreadable = |_| unanswered(&String::from_utf8_lossy(&reply));
        let answer =
            if ok { serde_json::from_slice(&reply).map(Ok) } else { serde_json::from_slice(&reply).map(Err) };
        answer.map_err(unreadable)
    }

    fn exchange(
        &self,
        method: Method,
        route: &str,
        body: &impl Serialize,
    ) -> Result<(bool, Bytes), Box<dyn std::error::Error>> {
        let exchange = async {
            let response = self.send(method, route, body).await?;
            Ok((response.status().is_success(), response.collect().await?.to_bytes()))
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { tokio::time::timeout(self.timeout, exchange).await })?
    }

    async fn send(
        &self,
        method: Method,
        route: &str,
        body: &impl Serialize,
    ) -> Result<Response<Incoming>, Box<dyn std::error::Error>> {
        let request = Request::builder()
            .method(method)
            .uri(route)
            .header(header::HOST, "vigil")
            .header(header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_string(body)?)?;
        let stream = tokio::net::UnixStream::connect(&self.socket).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender.send_request(request).await?)
    }
}

/// Where a daemon's last words go: a failure to start, or a panic.
pub fn daemon_stderr(state: &StateDir) -> PathBuf {
    state.path().join("daemon.stderr")
}

/// Starts a daemon in the background. It ends at once, with success, if another holds the lock.
pub fn spawn_daemon(vigil: &Path, state: &StateDir, env: &Env) -> io::Result<Child> {
    Command::new(vigil)
        .arg("daemon")
        .arg(state.path())
        .current_dir("/")
        .env_clear()
        .envs(env)
        .env_remove(MARKER)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(daemon_stderr(state))?)
        .spawn()
}
