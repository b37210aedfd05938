//! As much of Herdr 0.8.2 as vigil and its tests call. A tmux server of its own lends it terminals.
//!
//! Each request must fit `requests.json`. Where the samples are there, each request and reply must fit Herdr's own schema too.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixListener,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, LazyLock, Mutex},
    thread,
};

use jsonschema::Validator;
use serde_json::{Value, json};
use vigil_protocol::api::Env;

static SCHEMAS: LazyLock<Option<[Validator; 2]>> = LazyLock::new(|| {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/samples/herdr/herdr-api.schema.json");
    // The harness would swallow `eprintln!`.
    let text = fs::read_to_string(&file)
        .inspect_err(|_| drop(writeln!(std::io::stderr(), "skipped: there is no sample {}", file.display())));
    let all: Value = serde_json::from_str(&text.ok()?).expect("a schema");
    let part = |name| json!({ "$ref": format!("#/schemas/{name}"), "schemas": all["schemas"] });
    Some(
        ["request", "success_response"].map(|name| jsonschema::validator_for(&part(name)).expect("a schema")),
    )
});

static REQUESTS: LazyLock<Validator> = LazyLock::new(|| {
    jsonschema::validator_for(&serde_json::from_str(include_str!("requests.json")).expect("JSON"))
        .expect("a schema")
});

pub(super) struct StandIn(Arc<Mutex<Server>>);

#[derive(Default)]
struct Server {
    socket: PathBuf,
    env: Env,
    /// What Herdr would say of each, and the tmux session that is its terminal.
    panes: Vec<Value>,
    made: u32,
    notices: Vec<String>,
    misfits: Vec<String>,
}

impl StandIn {
    pub(super) fn new(socket: &Path, env: &Env) -> Self {
        Self(Arc::new(Mutex::new(Server { socket: socket.into(), env: env.clone(), ..Server::default() })))
    }

    /// After a restart each pane is back under its id, as a bare shell in a new terminal.
    pub(super) fn up(&self) {
        let (shared, mut server) = (Arc::clone(&self.0), self.0.lock().expect("no panic"));
        for old in std::mem::take(&mut server.panes) {
            let pane = server.spawn(word(&old["workspace_id"]), &json!({ "label": old["label"] }));
            (pane["pane_id"], pane["focused"]) = (old["pane_id"].clone(), old["focused"].clone());
        }
        let listener = UnixListener::bind(&server.socket).expect("a socket");
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let line = BufReader::new(&stream).lines().next().and_then(Result::ok);
                let request: Value =
                    line.and_then(|line| serde_json::from_str(&line).ok()).unwrap_or_default();
                let _ = stream
                    .write_all(format!("{}\n", shared.lock().expect("no panic").serve(&request)).as_bytes());
                if request["method"] == "server.stop" {
                    return;
                }
            }
        });
    }

    pub(super) fn notices(&self) -> Vec<String> {
        self.0.lock().expect("no panic").notices.clone()
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let misfits = self.0.lock().map(|server| server.misfits.clone()).unwrap_or_default();
        assert!(misfits.is_empty() || thread::panicking(), "Herdr's schema does not allow {misfits:#?}");
    }
}

impl Server {
    fn serve(&mut self, request: &Value) -> Value {
        let error = |id: &Value, code: &str| json!({ "id": id, "error": { "code": code, "message": code } });
        if !self.fits(0, request) {
            return error(&"".into(), "invalid_request");
        }
        // A pane whose program has ended is gone.
        let alive = self.tmux(&["list-sessions", "-F", "#{session_name}"]);
        self.panes.retain(|pane| alive.lines().any(|name| pane["terminal_id"] == name));
        match self.answer(word(&request["method"]), &request["params"]) {
            Ok(result) => {
                let reply = json!({ "id": request["id"], "result": result });
                self.fits(1, &reply);
                reply
            }
            Err(code) => error(&request["id"], code),
        }
    }

    fn fits(&mut self, schema: usize, message: &Value) -> bool {
        let fits = (schema > 0 || REQUESTS.is_valid(message))
            && SCHEMAS.as_ref().is_none_or(|schemas| schemas[schema].is_valid(message));
        self.misfits.extend((!fits).then(|| message.to_string()));
        fits
    }

    fn answer(&mut self, method: &str, params: &Value) -> Result<Value, &'static str> {
        Ok(match method {
            "ping" => json!({ "type": "pong", "version": "0.8.2", "protocol": 20 }),
            "server.stop" => {
                self.panes.iter().for_each(|pane| drop(self.tmux(&["kill-session", "-t", &target(pane)])));
                fs::remove_file(&self.socket).expect("its socket");
                json!({ "type": "ok" })
            }
            "server.live_handoff" => {
                for mut pane in std::mem::take(&mut self.panes) {
                    let terminal = format!("{}_again", word(&pane["terminal_id"]));
                    self.tmux(&["rename-session", "-t", &target(&pane), &terminal]);
                    (pane["terminal_id"], pane["tokens"]) = (terminal.into(), json!({}));
                    self.panes.push(pane);
                }
                json!({ "type": "ok" })
            }
            "pane.list" => json!({ "type": "pane_list", "panes": self.panes }),
            "notification.show" => {
                self.notices.push(word(&params["title"]).into());
                json!({ "type": "notification_show", "shown": false, "reason": "disabled" })
            }
            "workspace.create" => {
                let pane =
                    self.spawn(&format!("w{}", self.made + 1), &json!({ "cwd": params["cwd"] })).clone();
                let tab = json!({ "tab_id": pane["tab_id"], "workspace_id": pane["workspace_id"], "number": 1, "label": params["label"], "focused": pane["focused"], "pane_count": 1, "agent_status": "unknown" });
                let mut workspace = tab.clone();
                (workspace["tab_count"], workspace["active_tab_id"]) = (1.into(), pane["tab_id"].clone());
                json!({ "type": "workspace_created", "workspace": workspace, "tab": tab, "root_pane": pane })
            }
            "layout.apply" => {
                self.panes
                    .iter()
                    .find(|pane| pane["workspace_id"] == params["workspace_id"])
                    .ok_or("workspace_not_found")?;
                let pane = self.spawn(word(&params["workspace_id"]), &params["root"]).clone();
                if params["focus"] == true {
                    self.on_pane("pane.focus", &pane)?;
                }
                let root = json!({ "type": "pane", "pane_id": pane["pane_id"] });
                json!({ "type": "layout_apply", "layout": { "workspace_id": pane["workspace_id"], "tab_id": pane["tab_id"], "zoomed": false, "focused_pane_id": pane["pane_id"], "root": root } })
            }
            _ => return self.on_pane(method, params),
        })
    }

    fn on_pane(&mut self, method: &str, params: &Value) -> Result<Value, &'static str> {
        let id = &params["pane_id"];
        let index = self.panes.iter().position(|pane| pane["pane_id"] == *id).ok_or("pane_not_found")?;
        let (mut pane, terminal) = (self.panes[index].clone(), target(&self.panes[index]));
        match method {
            "pane.get" => return Ok(json!({ "type": "pane_info", "pane": pane })),
            "pane.focus" => {
                self.panes.iter_mut().for_each(|pane| pane["focused"] = (pane["pane_id"] == *id).into());
                return self.on_pane("pane.get", params);
            }
            "pane.process_info" => {
                let pid: Option<u32> =
                    self.tmux(&["display", "-p", "-t", &terminal, "#{pane_pid}"]).parse().ok();
                return Ok(
                    json!({ "type": "pane_process_info", "process_info": { "pane_id": id, "shell_pid": pid } }),
                );
            }
            "pane.read" => {
                let text = self.tmux(&["capture-pane", "-p", "-J", "-S", "-80", "-t", &terminal]);
                let read = json!({ "pane_id": id, "workspace_id": pane["workspace_id"], "tab_id": pane["tab_id"], "source": params["source"], "format": "text", "text": text, "revision": 0, "truncated": false });
                return Ok(json!({ "type": "pane_read", "read": read }));
            }
            "pane.report_metadata" => pane["tokens"] = params["tokens"].clone(),
            // An agent that became idle unseen reads as done.
            "pane.report_agent" if params["state"] == "idle" && pane["focused"] == false => {
                pane["agent_status"] = "done".into()
            }
            "pane.report_agent" => pane["agent_status"] = params["state"].clone(),
            "pane.send_text" => drop(self.tmux(&["send-keys", "-t", &terminal, "-l", word(&params["text"])])),
            "pane.close" => drop(self.tmux(&["kill-session", "-t", &terminal])),
            _ => return Err("invalid_request"),
        }
        self.panes[index] = pane;
        Ok(json!({ "type": "ok" }))
    }

    fn spawn(&mut self, workspace: &str, root: &Value) -> &mut Value {
        self.made += 1;
        let (id, terminal) = (format!("{workspace}:p{}", self.made), format!("term_{}", self.made));
        let [pane, space] = [format!("HERDR_PANE_ID={id}"), format!("HERDR_WORKSPACE_ID={workspace}")];
        let argv: Vec<&str> =
            root["command"].as_array().map_or(vec!["sh"], |argv| argv.iter().map(word).collect());
        let place = [
            "new-session",
            "-d",
            "-s",
            &terminal,
            "-x",
            "160",
            "-y",
            "48",
            "-c",
            root["cwd"].as_str().unwrap_or("/"),
        ];
        self.tmux(
            &[
                &place[..],
                &["--", "env", "-u", "TMUX", "-u", "TMUX_PANE", "HERDR_ENV=1", &pane, &space],
                &argv,
            ]
            .concat(),
        );
        self.tmux(&["set", "-s", "exit-empty", "off"]);
        let (tab, focused) = (format!("{workspace}:t{}", self.made), self.panes.is_empty());
        self.panes.push(json!({ "pane_id": id, "terminal_id": terminal, "workspace_id": workspace, "tab_id": tab, "label": root["label"], "focused": focused, "agent_status": "unknown", "revision": 0 }));
        self.panes.last_mut().expect("the new pane")
    }

    fn tmux(&self, args: &[&str]) -> String {
        let output =
            Command::new("tmux").env_clear().envs(&self.env).args(["-u", "-L", "herdr"]).args(args).output();
        String::from_utf8_lossy(&output.expect("tmux").stdout).trim_end().into()
    }
}

fn target(pane: &Value) -> String {
    format!("={}:", word(&pane["terminal_id"]))
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
