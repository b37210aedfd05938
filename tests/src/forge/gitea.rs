//! A real Gitea. It ends with its stage.

use std::{net::TcpListener, path::Path, process::Stdio};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use ureq::http::Request;

use super::{Forge, Pull, Relay};
use crate::{Stage, wait_for};

const PASSWORD: &str = "dummy-password";

pub(super) struct Gitea {
    port: u16,
    relay: Relay,
    /// The author's.
    pub token: String,
}

impl Gitea {
    pub(super) fn start(stage: &Stage) -> Self {
        let program = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(".local/tools/gitea/bin/gitea");
        assert!(program.exists(), "Gitea is not in .local/tools; scripts/test --all installs it");
        let port =
            TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a port").port();
        stage.write_home(
            "gitea/conf/app.ini",
            &format!(
                "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT=true\n[server]\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={port}\nDISABLE_SSH=true\nOFFLINE_MODE=true\n\
                 [database]\nDB_TYPE=sqlite3\nSQLITE_JOURNAL_MODE=WAL\nSQLITE_TIMEOUT=10000\n[security]\nINSTALL_LOCK=true\nPASSWORD_HASH_ALGO=pbkdf2$1$16\n\
                 [api]\nMAX_RESPONSE_ITEMS=2\n[cron.update_checker]\nENABLED=false\n"
            ),
        );
        let gitea = format!("GITEA_WORK_DIR=~/gitea GITEA_CUSTOM=~/gitea '{}'", program.display());
        stage.sh(&format!("{gitea} migrate; {gitea} admin user create --admin --username team --password {PASSWORD} --email team@example.invalid --must-change-password=false"));
        let mut server = stage
            .command("sh", &["-c", &format!("{gitea} web")])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("Gitea");
        std::thread::spawn(move || server.wait());
        let mut gitea = Self { port, relay: Relay::to(port), token: String::new() };
        wait_for("Gitea", || gitea.try_call("team", "GET", "version", Value::Null).ok());

        gitea.call("team", "POST", "user/repos", json!({ "name": "app" }));
        for name in ["author", "maintainer", "stranger"] {
            let user = json!({ "username": name, "password": PASSWORD, "email": format!("{name}@example.invalid"), "must_change_password": false });
            gitea.call("team", "POST", "admin/users", user);
        }
        for name in ["author", "maintainer"] {
            gitea.call(
                "team",
                "PUT",
                &format!("repos/team/app/collaborators/{name}"),
                json!({ "permission": "write" }),
            );
        }
        let token = gitea.call(
            "author",
            "POST",
            "users/author/tokens",
            json!({ "name": "vigil", "scopes": ["write:repository", "read:issue"] }),
        );
        gitea.token = token["sha1"].as_str().expect("a token").into();
        gitea
    }

    fn try_call(&self, by: &str, method: &str, path: &str, body: Value) -> Result<Value, String> {
        let request = Request::builder()
            .method(method)
            .uri(format!("http://127.0.0.1:{}/api/v1/{path}", self.port))
            .header("authorization", format!("Basic {}", BASE64_STANDARD.encode(format!("{by}:{PASSWORD}"))))
            .header("content-type", "application/json");
        let agent: ureq::Agent =
            ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        let mut reply = agent
            .run(request.body(body.to_string()).expect("a request"))
            .map_err(|error| error.to_string())?;
        let text = reply.body_mut().read_to_string().unwrap_or_default();
        if reply.status().is_success() {
            Ok(serde_json::from_str(&text).unwrap_or_default())
        } else {
            Err(text)
        }
    }

    #[track_caller]
    fn call(&self, by: &str, method: &str, path: &str, body: Value) -> Value {
        self.try_call(by, method, path, body).unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }
}

impl Forge for Gitea {
    fn relay(&self) -> &Relay {
        &self.relay
    }

    fn repository(&self, owner: &str) -> String {
        if owner == "author" {
            let _ = self.try_call("author", "POST", "repos/team/app/forks", json!({}));
        }
        format!("http://team:{PASSWORD}@127.0.0.1:{}/{owner}/app.git", self.port)
    }

    fn pulls(&self) -> Vec<Pull> {
        let read = |number| {
            let pull =
                self.try_call("team", "GET", &format!("repos/team/app/pulls/{number}"), Value::Null).ok()?;
            let [owner, branch, head, base, title, body] =
                ["/head/repo/owner/login", "/head/ref", "/head/sha", "/base/ref", "/title", "/body"]
                    .map(|key| pull.pointer(key).and_then(Value::as_str).unwrap_or_default().into());
            Some(Pull { number, owner, branch, head, base, title, body, is_open: pull["state"] == "open" })
        };
        // Issues have numbers of the same series, and a pull request is an issue too.
        let is_taken = |number: &u64| {
            self.try_call("team", "GET", &format!("repos/team/app/issues/{number}"), Value::Null).is_ok()
        };
        let all =
            (1..).map_while(|number| read(number).map(Some).or_else(|| is_taken(&number).then_some(None)));
        all.flatten().collect()
    }

    fn begin_check(&self, commit: &str) {
        let status = json!({ "context": "ci", "state": "pending" });
        self.call("team", "POST", &format!("repos/team/app/statuses/{commit}"), status);
    }

    fn check(&self, commit: &str, log: Option<&str>) {
        let status = json!({ "context": "ci", "state": if log.is_some() { "failure" } else { "success" }, "description": log });
        self.call("team", "POST", &format!("repos/team/app/statuses/{commit}"), status);
    }

    fn comment(&self, number: u64, by: &str, path: Option<&str>, text: &str) {
        let review =
            json!({ "event": "COMMENT", "comments": [{ "path": path, "new_position": 1, "body": text }] });
        match path {
            Some(_) => self.call(by, "POST", &format!("repos/team/app/pulls/{number}/reviews"), review),
            None => self.call(
                by,
                "POST",
                &format!("repos/team/app/issues/{number}/comments"),
                json!({ "body": text }),
            ),
        };
    }

    fn mark_merged(&self, number: u64) {
        self.call(
            "team",
            "PATCH",
            "repos/team/app",
            json!({ "has_pull_requests": true, "allow_manual_merge": true }),
        );
        let top = self.call("team", "GET", "repos/team/app/branches/main", Value::Null);
        let merge = json!({ "Do": "manually-merged", "MergeCommitID": top["commit"]["id"] });
        wait_for("the merge", || {
            self.try_call("team", "POST", &format!("repos/team/app/pulls/{number}/merge"), merge.clone()).ok()
        });
    }

    fn issue(&self, title: &str, body: &str) -> u64 {
        self.call("stranger", "POST", "repos/team/app/issues", json!({ "title": title, "body": body }))["number"].as_u64().expect("a number")
    }
}
