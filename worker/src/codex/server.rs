//! A Codex app-server, and JSON-RPC with it over a WebSocket on a unix socket.

use std::{
    fs::{self, File},
    io,
    os::fd::AsRawFd,
    os::unix::{net::UnixStream, process::CommandExt},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc::Sender,
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tungstenite::{Message, WebSocket, protocol::Role};
use vigil_protocol::{process, text};

use crate::hooked::Input;

pub(super) const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Server {
    _child: Running,
    socket: WebSocket<UnixStream>,
    requests: u64,
}

impl Server {
    /// Its standard error goes to a file in `dir`.
    pub(super) fn start(
        mut command: Command,
        args: &[String],
        address: &Path,
        dir: &Path,
    ) -> io::Result<Self> {
        let (log, start) = (dir.join("app-server.log"), Instant::now());
        let _ = fs::remove_file(address);
        command.args(["app-server", "--listen", &format!("unix://{}", address.display())]).args(args);
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&log)?)
            .process_group(0)
            .spawn()
            .map(Running)?;
        let stream = loop {
            match UnixStream::connect(address).or_else(|_| connect_into_sandbox(address)) {
                Ok(stream) => break stream,
                Err(_) if child.0.try_wait()?.is_none() && start.elapsed() < TIMEOUT => {
                    thread::sleep(Duration::from_millis(20))
                }
                Err(_) => {
                    drop(child);
                    let said = text::last_words(&fs::read(log)?);
                    return Err(io::Error::other(format!("Codex's app-server did not start: {said}")));
                }
            }
        };
        stream.set_read_timeout(Some(TIMEOUT)).and_then(|()| stream.set_write_timeout(Some(TIMEOUT)))?;
        let (socket, _) = tungstenite::client("ws://localhost/", stream)
            .map_err(|error| io::Error::other(error.to_string()))?;
        let mut server = Self { _child: child, socket, requests: 0 };
        let client = json!({ "name": "vigil", "version": env!("CARGO_PKG_VERSION") });
        server.call(
            "initialize",
            json!({ "clientInfo": client, "capabilities": { "experimentalApi": true } }),
        )?;
        server.write(&json!({ "method": "initialized" }));
        Ok(server)
    }

    /// Sends a request, and returns its id.
    pub(super) fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.write(&json!({ "id": self.requests, "method": method, "params": params }));
        self.requests
    }

    /// The same, and waits for its result. This is for before [`Server::forward`].
    pub(super) fn call(&mut self, method: &str, params: Value) -> io::Result<Value> {
        let id = self.ask(method, params);
        let mut frames = std::iter::from_fn(|| read(&mut self.socket));
        let mut reply = frames
            .find(|frame| frame["id"] == id && frame["method"].is_null())
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        reply["error"]["message"]
            .as_str()
            .map(|error| Err(io::Error::other(error.to_owned())))
            .unwrap_or_else(|| Ok(reply["result"].take()))
    }

    /// A server that has gone is noticed by the reader.
    pub(super) fn write(&mut self, message: &Value) {
        let _ = self.socket.send(Message::text(message.to_string()));
    }

    /// From now on, every frame goes to `inputs`.
    pub(super) fn forward(&mut self, inputs: Sender<Input>) -> io::Result<()> {
        self.socket.get_ref().set_read_timeout(None)?;
        let writer = WebSocket::from_raw_socket(self.socket.get_ref().try_clone()?, Role::Client, None);
        let mut reader = std::mem::replace(&mut self.socket, writer);
        let frames = std::iter::from_fn(move || read(&mut reader)).map(Some).chain([None]);
        thread::spawn(move || frames.map(Input::Frame).try_for_each(|frame| inputs.send(frame).ok()));
        Ok(())
    }
}

/// The address is a link into /tmp, and a sandbox's /tmp is beside the address's folder.
fn connect_into_sandbox(address: &Path) -> io::Result<UnixStream> {
    let target = fs::read_link(address)?;
    let (inside, name) = target.parent().zip(target.file_name()).ok_or(io::ErrorKind::NotFound)?;
    let run = address.ancestors().nth(2).unwrap_or(address);
    let dir = File::open(run.join(inside.strip_prefix("/").unwrap_or(inside)))?;
    // The whole path is too long for a socket's.
    UnixStream::connect(Path::new(&format!("/proc/self/fd/{}", dir.as_raw_fd())).join(name))
}

fn read(socket: &mut WebSocket<UnixStream>) -> Option<Value> {
    std::iter::from_fn(|| socket.read().ok())
        .find_map(|message| serde_json::from_str(message.to_text().ok()?).ok())
}

struct Running(Child);

impl Drop for Running {
    /// The program may be a wrapper, with the real server as its child.
    fn drop(&mut self) {
        let family = process::select(|found| found.id.pid == self.0.id(), |_| false);
        family.iter().for_each(|found| found.id.signal(nix::sys::signal::Signal::SIGKILL));
        let _ = self.0.wait();
    }
}
