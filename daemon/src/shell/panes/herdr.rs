//! Panes in Herdr, over its socket. A pane is vigil's if both its terminal and its token are, or else if its keeper runs in it.
//! After a restart the same pane id is a bare shell of the user's, and after a live hand-off the same pane has a new terminal.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, bail};
use serde_json::{Value, json};
use vigil_protocol::{AgentName, api::Env, process, text};

use super::{Opening, tag};
use crate::core::agent::Pane;
use crate::wait;

const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a Herdr that held the night has to come back.
const RESTART: Duration = Duration::from_secs(30);
/// Herdr removes a pane whose program ends. This outlives the host, so that its last words can be read.
/// The pane's tag follows it.
const KEEPER: [&str; 3] = ["sh", "-c", r#""$@"; cat >/dev/null; exit"#];

pub(super) struct Herdr {
    socket: PathBuf,
}

impl Herdr {
    pub(super) fn of(env: &Env) -> Self {
        let path = |name: &str| env.get(name).map(PathBuf::from);
        let config = path("XDG_CONFIG_HOME")
            .unwrap_or_else(|| path("HOME").unwrap_or_default().join(".config"))
            .join("herdr");
        let dir =
            path("HERDR_SESSION").map_or(config.clone(), |session| config.join("sessions").join(session));
        Self { socket: path("HERDR_SOCKET_PATH").unwrap_or(dir.join("herdr.sock")) }
    }

    pub(super) fn holding(pane: &Pane) -> Option<Self> {
        pane.terminal.as_ref().map(|_| Self { socket: pane.server.clone() })
    }

    pub(super) fn version(&self) -> anyhow::Result<String> {
        let pong = self.call("ping", json!({}))?;
        Ok(format!("Herdr {}, protocol {}", pong["version"].as_str().unwrap_or_default(), pong["protocol"]))
    }

    pub(super) fn is_up(&self, may_be_restarting: bool) -> bool {
        wait::until(if may_be_restarting { RESTART } else { Duration::ZERO }, || self.version().is_ok())
    }

    pub(super) fn open(&self, opening: &Opening<'_>) -> anyhow::Result<(Pane, u32)> {
        let (tag, panes) = (tag(opening.project, opening.agent), self.list()?);
        let is_our_host = |found: &process::Process| found.command() == opening.argv.join(" ");
        let host_in = |pane: &Value| {
            let keeper = self.process_in(pane)?;
            process::select(|found| found.parent == keeper && is_our_host(found), |_| false)
                .into_iter()
                .find(is_our_host)
                .map(|host| host.id.pid)
        };
        // A daemon that died in the middle of this has left the host running.
        let label = format!("vigil {}", opening.agent);
        let started = panes.iter().find(|pane| pane["label"] == label && host_in(pane).is_some());
        let id = match started {
            Some(pane) => pane["pane_id"].clone(),
            None => {
                let command: Vec<&str> = KEEPER
                    .into_iter()
                    .chain([&*tag])
                    .chain(opening.argv.iter().map(String::as_str))
                    .collect();
                let root = json!({ "type": "pane", "label": label, "cwd": opening.project.root, "command": command });
                let layout = json!({ "workspace_id": self.workspace(opening, &panes)?, "tab_label": label, "focus": false, "root": root });
                self.call("layout.apply", layout)?["layout"]["root"]["pane_id"].take()
            }
        };
        self.call(
            "pane.report_metadata",
            json!({ "pane_id": id, "source": "vigil", "tokens": { "vigil": token(&tag) } }),
        )?;
        if let Some(old) =
            opening.before.and_then(|pane| self.find(&panes, pane, &tag)).filter(|old| old["pane_id"] != id)
        {
            // The user may have closed it meanwhile.
            let _ = self.call("pane.close", json!({ "pane_id": old["pane_id"] }));
        }
        let pane = self.call("pane.get", json!({ "pane_id": id }))?["pane"].take();
        let host = wait::until_found(TIMEOUT, || host_in(&pane)).context("its host ended at once")?;
        let word = |key: &str| pane[key].as_str().map(String::from);
        Ok((
            Pane {
                id: word("pane_id").unwrap_or_default(),
                server: self.socket.clone(),
                terminal: word("terminal_id"),
            },
            host,
        ))
    }

    /// It gets a tab, since Herdr's splits run no command.
    pub(super) fn open_board(&self, beside: &Pane, tag: &str, argv: &[String]) -> anyhow::Result<()> {
        if !process::select(|found| found.command() == argv.join(" "), |_| false).is_empty() {
            return Ok(());
        }
        let panes = self.list()?;
        let supervisor = self.find(&panes, beside, tag);
        let (workspace, root) = (
            &supervisor.context("the supervisor has no pane")?["workspace_id"],
            json!({ "type": "pane", "label": "vigil board", "command": argv }),
        );
        self.call(
            "layout.apply",
            json!({ "workspace_id": workspace, "tab_label": "vigil board", "focus": false, "root": root }),
        )
        .map(drop)
    }

    /// The supervisor's workspace, else the user's, else a new one.
    fn workspace(&self, opening: &Opening<'_>, panes: &[Value]) -> anyhow::Result<Value> {
        let beside = opening
            .beside
            .and_then(|pane| self.find(panes, pane, &tag(opening.project, AgentName::Supervisor)));
        let users = || {
            panes.iter().find(|found| {
                found["workspace_id"].as_str() == opening.env.get("HERDR_WORKSPACE_ID").map(String::as_str)
            })
        };
        if let Some(pane) = beside.or_else(users) {
            return Ok(pane["workspace_id"].clone());
        }
        let mut made = self.call(
            "workspace.create",
            json!({ "label": "vigil", "cwd": opening.project.root, "focus": false }),
        )?;
        Ok(made["workspace"]["workspace_id"].take())
    }

    pub(super) fn focus(&self, pane: &Pane, tag: &str) -> Option<()> {
        self.on(pane, tag, "pane.focus", json!({})).map(drop)
    }

    pub(super) fn read(&self, pane: &Pane, tag: &str) -> Option<String> {
        self.on(pane, tag, "pane.read", json!({ "source": "recent_unwrapped" }))?["read"]["text"]
            .as_str()
            .map(String::from)
    }

    /// Calls a method on a pane, under the id that it has now, if it is still vigil's.
    pub(super) fn on(&self, pane: &Pane, tag: &str, method: &str, mut params: Value) -> Option<Value> {
        params["pane_id"] = self.find(&self.list().ok()?, pane, tag)?["pane_id"].clone();
        self.call(method, params).ok()
    }

    pub(super) fn close(&self, is_spare: impl Fn(&str) -> bool) {
        for pane in
            self.list().iter().flatten().filter(|pane| self.tag_of(pane).is_some_and(|tag| is_spare(&tag)))
        {
            // The user may have closed it meanwhile.
            let _ = self.call("pane.close", json!({ "pane_id": pane["pane_id"] }));
        }
    }

    fn find<'a>(&self, panes: &'a [Value], pane: &Pane, tag: &str) -> Option<&'a Value> {
        let is_unchanged = |found: &&Value| {
            found["terminal_id"].as_str() == pane.terminal.as_deref()
                && found["tokens"]["vigil"] == token(tag)
        };
        panes
            .iter()
            .find(is_unchanged)
            .or_else(|| panes.iter().find(|found| self.tag_of(found).as_deref() == Some(tag)))
    }

    fn process_in(&self, pane: &Value) -> Option<u32> {
        let info = self.call("pane.process_info", json!({ "pane_id": pane["pane_id"] })).ok()?;
        info["process_info"]["shell_pid"].as_u64()?.try_into().ok()
    }

    /// The tag that the pane's keeper was started with.
    fn tag_of(&self, pane: &Value) -> Option<String> {
        let command = process::lineage(self.process_in(pane)?).next()?.command();
        command.split_once(KEEPER[2])?.1.split_whitespace().next().map(String::from)
    }

    fn list(&self) -> anyhow::Result<Vec<Value>> {
        Ok(serde_json::from_value(self.call("pane.list", json!({}))?["panes"].take())?)
    }

    pub(super) fn call(&self, method: &str, params: Value) -> anyhow::Result<Value> {
        let exchange = || {
            let (mut stream, mut line) = (UnixStream::connect(&self.socket)?, String::new());
            stream.set_read_timeout(Some(TIMEOUT)).and_then(|()| stream.set_write_timeout(Some(TIMEOUT)))?;
            stream.write_all(
                format!("{}\n", json!({ "id": "vigil", "method": method, "params": params })).as_bytes(),
            )?;
            BufReader::new(stream).read_line(&mut line)?;
            anyhow::Ok(serde_json::from_str::<Value>(&line)?)
        };
        let mut reply =
            exchange().with_context(|| format!("Herdr does not answer on {}", self.socket.display()))?;
        if let Some(error) = reply["error"]["message"].as_str() {
            bail!("Herdr says: {}", text::line(error, 300));
        }
        Ok(reply["result"].take())
    }
}

/// Herdr keeps 80 characters of a token, and a tag may have more.
fn token(tag: &str) -> String {
    format!("{:.32}", text::hash(tag))
}
