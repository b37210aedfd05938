//! A Herdr of the stage's own: the real one at `VIGIL_TEST_HERDR`, or else a stand-in.

mod stand_in;

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use self::stand_in::StandIn;
use crate::{Stage, wait_for};

pub struct Herdr {
    socket: PathBuf,
    server: Server,
}

enum Server {
    Real(String, Option<Child>),
    StandIn(StandIn),
}

impl Herdr {
    /// Starts one, and puts the stage's shell inside it.
    pub fn start(stage: &mut Stage) -> Self {
        let socket = stage.home.with_file_name("herdr.sock");
        stage.env.insert("HERDR_SOCKET_PATH".into(), socket.display().to_string());
        stage.write_home(
            ".config/herdr/config.toml",
            "[update]\nversion_check = false\nmanifest_check = false\n",
        );
        let server = std::env::var("VIGIL_TEST_HERDR").map_or_else(
            |_| Server::StandIn(StandIn::new(&socket, &stage.env)),
            |path| Server::Real(path, None),
        );
        let mut herdr = Self { socket, server };
        herdr.up(stage);
        let made =
            herdr.call("workspace.create", json!({ "label": "mine", "cwd": stage.project, "focus": false }));
        let workspace = made["workspace"]["workspace_id"].as_str().expect("a workspace");
        stage.env.extend([("HERDR_ENV".into(), "1".into()), ("HERDR_WORKSPACE_ID".into(), workspace.into())]);
        herdr
    }

    pub fn up(&mut self, stage: &Stage) {
        match &mut self.server {
            Server::StandIn(stand_in) => stand_in.up(),
            Server::Real(path, child) => {
                *child = Some(stage.command(path, &["server"]).stdin(Stdio::null()).spawn().expect("Herdr"))
            }
        }
        wait_for("Herdr", || self.exchange("ping", &json!({})));
    }

    pub fn stop(&mut self) {
        self.call("server.stop", json!({}));
        if let Server::Real(_, Some(child)) = &mut self.server {
            child.wait().expect("Herdr's end");
        }
    }

    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        let mut reply = self.exchange(method, &params).expect("a reply from Herdr");
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    pub fn panes(&self) -> Vec<Value> {
        serde_json::from_value(self.call("pane.list", json!({}))["panes"].take()).expect("a list")
    }

    /// The titles of the notices that it was asked to show. A real one does not tell.
    pub fn notices(&self) -> Option<Vec<String>> {
        if let Server::StandIn(stand_in) = &self.server { Some(stand_in.notices()) } else { None }
    }

    fn exchange(&self, method: &str, params: &Value) -> Option<Value> {
        let mut stream = UnixStream::connect(&self.socket).ok()?;
        stream
            .write_all(
                format!("{}\n", json!({ "id": "test", "method": method, "params": params })).as_bytes(),
            )
            .ok()?;
        serde_json::from_str(&BufReader::new(stream).lines().next()?.ok()?).ok()
    }
}
