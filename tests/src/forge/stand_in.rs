//! GitHub and GitLab, as far as vigil uses them. The routes and fields follow GitHub's OpenAPI description and GitLab's
//! API reference. Their repositories are folders, and a page holds two items.

use std::{
    collections::BTreeMap,
    net::TcpListener,
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use axum::{
    Json, Router,
    extract::Query,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{Forge, Pull, Relay};
use crate::Stage;

const TOKEN: &str = "dummy-forge-token";
/// A user's id is their place here, and so is a repository's by its owner.
const PEOPLE: [&str; 4] = ["team", "author", "maintainer", "stranger"];

#[derive(Clone)]
pub(super) struct StandIn {
    relay: Relay,
    folder: PathBuf,
    data: Arc<Mutex<Data>>,
}

#[derive(Default)]
struct Data {
    pulls: Vec<Pull>,
    /// Each commit's check. Its id is its place.
    checks: Vec<(String, Check)>,
    /// The pull request, the author, the path and the text.
    comments: Vec<(u64, String, Option<String>, String)>,
    issue: (String, String),
}

#[derive(Clone)]
enum Check {
    Running,
    Passed,
    Failed { log: String },
}

type Fields = BTreeMap<String, String>;

fn id(name: &str) -> usize {
    PEOPLE.iter().position(|known| *known == name).expect("one of the people")
}

fn word(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// `wrap` makes the answer of a page's items.
fn page(items: impl Iterator<Item = Value>, query: &Fields, wrap: fn(Vec<Value>) -> Value) -> Response {
    let mut rest = items.skip(2 * (query.get("page").map_or(1, |page| page.parse().expect("a number")) - 1));
    let page = wrap(rest.by_ref().take(2).collect());
    ([("link", if rest.next().is_some() { "<next>; rel=\"next\"" } else { "" })], Json(page)).into_response()
}

impl StandIn {
    pub(super) fn start(stage: &Stage, kind: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        listener.set_nonblocking(true).expect("a socket");
        let relay = Relay::to(listener.local_addr().expect("an address").port());
        let (url, host) = (relay.url.clone(), relay.url.replace("http://", ""));
        let (program, asks) = if kind == "github" {
            ("gh", "auth token --hostname")
        } else {
            ("glab", "config get token --host")
        };
        stage.write_home(
            &format!("bin/{program}"),
            &format!("#!/bin/sh\n[ \"$*\" = '{asks} {host}' ] && echo {TOKEN}\n"),
        );
        stage.sh(&format!(
            "chmod +x ~/bin/{program}; git init -q --bare ~/forge/team/app.git; git init -q --bare ~/forge/author/app.git
            git config --global url.$HOME/forge/.insteadOf {url}/"
        ));
        let forge = Self { relay, folder: stage.home.join("forge"), data: Arc::default() };
        let shared = forge.clone();
        let routes = Router::new().fallback(
            async move |method: Method,
                        uri: Uri,
                        headers: HeaderMap,
                        Query(query): Query<Fields>,
                        body: String| {
                let token = headers.get("authorization").and_then(|token| token.to_str().ok());
                let (path, body) = (
                    Vec::from_iter(uri.path().split('/').skip(1)),
                    serde_json::from_str(&body).unwrap_or_default(),
                );
                let answer = match (&path[..], token == Some(&format!("Bearer {TOKEN}"))) {
                    (["logs", job], false) => shared.log(job),
                    (["api", "v3", "repos", "team", "app", rest @ ..], true) => {
                        shared.github(method.as_str(), rest, &query, &body)
                    }
                    (["api", "v4", "projects", project, rest @ ..], true) => {
                        shared.gitlab(method.as_str(), project, rest, &query, &body)
                    }
                    _ => Some(StatusCode::UNAUTHORIZED.into_response()),
                };
                answer.unwrap_or_else(|| StatusCode::NOT_FOUND.into_response())
            },
        );
        let serve = async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve)
        });
        forge
    }

    fn data(&self) -> MutexGuard<'_, Data> {
        self.data.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pull(&self, number: &str) -> Option<Pull> {
        self.pulls().into_iter().find(|pull| pull.number.to_string() == number)
    }

    fn check_of(&self, commit: &str) -> Option<(usize, Check)> {
        let checks = &self.data().checks;
        checks.iter().rposition(|(checked, _)| checked == commit).map(|id| (id, checks[id].1.clone()))
    }

    fn log(&self, job: &str) -> Option<Response> {
        let Check::Failed { log } = self.data().checks.get(job.parse::<usize>().ok()?)?.1.clone() else {
            return None;
        };
        Some(format!("2026-01-01T00:00:00.0Z \x1b[31m{log}\x1b[0m\n").into_response())
    }

    /// A second one from the same branch is refused, as it is on both.
    fn open(&self, pull: Pull, refusal: StatusCode, shown: fn(&Self, &Pull) -> Value) -> Option<Response> {
        let pulls = self.pulls();
        if pulls
            .iter()
            .any(|other| other.is_open && (&other.owner, &other.branch) == (&pull.owner, &pull.branch))
        {
            return Some(refusal.into_response());
        }
        let pull = Pull { number: pulls.len() as u64 + 1, is_open: true, ..pull };
        self.data().pulls.push(pull.clone());
        Some((StatusCode::CREATED, Json(shown(self, &pull))).into_response())
    }

    fn edit(&self, number: &str, body: &Value, base: &Value) -> Option<Response> {
        let mut data = self.data();
        let pull = data.pulls.iter_mut().find(|pull| pull.number.to_string() == number)?;
        (pull.body, pull.base) = (word(body), base.as_str().unwrap_or(&pull.base).into());
        Some(Json(json!({})).into_response())
    }

    /// Each with its id.
    fn comments(&self, number: &str) -> impl Iterator<Item = (usize, String, Option<String>, String)> {
        let all = self.data().comments.clone().into_iter().enumerate();
        all.filter(move |(_, (pull, ..))| pull.to_string() == number)
            .map(|(id, (_, by, path, text))| (id, by, path, text))
    }

    fn on_github(&self, pull: &Pull) -> Value {
        json!({
            "number": pull.number, "html_url": format!("{}/team/app/pull/{}", self.relay.url, pull.number), "body": pull.body,
            "state": if pull.is_open { "open" } else { "closed" }, "merged": !pull.is_open, "user": { "login": "author" },
            "head": { "ref": pull.branch, "sha": pull.head, "repo": { "full_name": format!("{}/app", pull.owner) } }, "base": { "ref": pull.base },
        })
    }

    fn github(&self, method: &str, path: &[&str], query: &Fields, body: &Value) -> Option<Response> {
        let comments = |number, on_lines: bool| {
            let comment = |(id, by, path, text)| json!({ "id": id, "user": { "login": by, "type": "User" }, "author_association": "NONE", "path": path, "line": 1, "body": text });
            page(
                self.comments(number).filter(|comment| comment.2.is_some() == on_lines).map(comment),
                query,
                Value::from,
            )
        };
        let found = match (method, path) {
            ("GET", []) => json!({ "default_branch": "main" }),
            ("GET", ["pulls"]) => {
                let open = self.pulls().into_iter().filter(|pull| {
                    pull.is_open && query["head"] == format!("{}:{}", pull.owner, pull.branch)
                });
                return Some(page(open.map(|pull| self.on_github(&pull)), query, Value::from));
            }
            ("POST", ["pulls"]) => {
                let head = word(&body["head"]);
                let (owner, branch) = head.split_once(':').unwrap_or(("team", &head));
                let [base, title, body] = ["base", "title", "body"].map(|key| word(&body[key]));
                let pull =
                    Pull { owner: owner.into(), branch: branch.into(), base, title, body, ..Pull::default() };
                return self.open(pull, StatusCode::UNPROCESSABLE_ENTITY, Self::on_github);
            }
            ("GET", ["pulls", number]) => self.on_github(&self.pull(number)?),
            ("PATCH", ["pulls", number]) => return self.edit(number, &body["body"], &body["base"]),
            ("GET", ["pulls", _, "reviews"]) => json!([]),
            ("GET", ["pulls", number, "comments"]) => return Some(comments(number, true)),
            ("GET", ["issues", number, "comments"]) => return Some(comments(number, false)),
            ("GET", ["issues", "7"]) => {
                let (title, body) = self.data().issue.clone();
                json!({ "title": title, "body": body })
            }
            ("GET", ["collaborators", name, "permission"]) => {
                json!({ "permission": if *name == "stranger" { "read" } else { "write" } })
            }
            ("GET", ["commits", _, "status"]) => json!({ "state": "pending", "statuses": [] }),
            ("GET", ["commits", commit, "check-runs"]) => {
                let run = |(id, check): (usize, Check)| {
                    let (status, conclusion) = match check {
                        Check::Running => ("in_progress", None),
                        Check::Passed => ("completed", Some("success")),
                        Check::Failed { .. } => ("completed", Some("failure")),
                    };
                    json!({ "id": id, "name": "ci", "status": status, "conclusion": conclusion, "app": { "slug": "github-actions" } })
                };
                return Some(page(
                    self.check_of(commit).map(run).into_iter(),
                    query,
                    |runs| json!({ "check_runs": runs }),
                ));
            }
            ("GET", ["actions", "jobs", job]) => {
                json!({ "id": job.parse::<u64>().ok()?, "steps": [{ "name": "Set up job", "conclusion": "success" }, { "name": "Test", "conclusion": "failure" }] })
            }
            ("GET", ["actions", "jobs", job, "logs"]) => {
                return Some(
                    (StatusCode::FOUND, [("location", format!("{}/logs/{job}", self.relay.url))])
                        .into_response(),
                );
            }
            _ => return None,
        };
        Some(Json(found).into_response())
    }

    fn on_gitlab(&self, pull: &Pull) -> Value {
        let pipeline = |(number, check): (usize, Check)| {
            let status = match check {
                Check::Running => "running",
                Check::Passed => "success",
                Check::Failed { .. } => "failed",
            };
            json!({ "id": number, "sha": pull.head, "ref": pull.branch, "project_id": id(&pull.owner), "status": status })
        };
        json!({
            "iid": pull.number, "web_url": format!("{}/team/app/-/merge_requests/{}", self.relay.url, pull.number), "description": pull.body,
            "state": if pull.is_open { "opened" } else { "merged" }, "author": { "id": id("author") }, "sha": pull.head,
            "source_project_id": id(&pull.owner), "target_branch": pull.base, "head_pipeline": self.check_of(&pull.head).map(pipeline),
        })
    }

    fn gitlab(
        &self,
        method: &str,
        project: &str,
        path: &[&str],
        query: &Fields,
        body: &Value,
    ) -> Option<Response> {
        let owner =
            project.strip_suffix("%2Fapp").or_else(|| PEOPLE.get(project.parse::<usize>().ok()?).copied())?;
        let found = match (method, path) {
            ("GET", []) => json!({ "id": id(owner), "default_branch": "main" }),
            ("POST", ["merge_requests"]) if body["target_project_id"] == id("team") => {
                let [branch, base, title, body] =
                    ["source_branch", "target_branch", "title", "description"].map(|key| word(&body[key]));
                return self.open(
                    Pull { owner: owner.into(), branch, base, title, body, ..Pull::default() },
                    StatusCode::CONFLICT,
                    Self::on_gitlab,
                );
            }
            ("GET", ["repository", "commits", commit, "statuses"]) => {
                let id = self.check_of(commit).filter(|(id, _)| query["pipeline_id"] == id.to_string())?.0;
                json!([{ "id": id, "name": "ci", "status": "failed", "allow_failure": false }])
            }
            ("GET", ["jobs", job, "trace"]) => return self.log(job),
            _ if owner != "team" => return None,
            ("GET", ["merge_requests"]) => {
                let open = self
                    .pulls()
                    .into_iter()
                    .filter(|pull| pull.is_open && query["source_branch"] == pull.branch);
                return Some(page(open.map(|pull| self.on_gitlab(&pull)), query, Value::from));
            }
            ("GET", ["merge_requests", number]) => self.on_gitlab(&self.pull(number)?),
            ("PUT", ["merge_requests", number]) => {
                return self.edit(number, &body["description"], &body["target_branch"]);
            }
            ("GET", ["merge_requests", number, "discussions"]) => {
                let own = json!({ "notes": [{ "id": 900, "system": true, "body": "added 1 commit", "author": { "id": id("author"), "username": "author" } }] });
                let thread = |(note, by, path, text): (usize, String, Option<String>, String)| {
                    let position = path.map(|path| json!({ "new_path": path, "new_line": 1 }));
                    json!({ "notes": [{ "id": note, "system": false, "body": text, "author": { "id": id(&by), "username": by }, "position": position }] })
                };
                return Some(page(
                    [own].into_iter().chain(self.comments(number).map(thread)),
                    query,
                    Value::from,
                ));
            }
            ("GET", ["members", "all", user]) if *user != id("stranger").to_string() => {
                json!({ "access_level": 30 })
            }
            ("GET", ["issues", "7"]) => {
                let (title, body) = self.data().issue.clone();
                json!({ "title": title, "description": body })
            }
            _ => return None,
        };
        Some(Json(found).into_response())
    }
}

impl Forge for StandIn {
    fn relay(&self) -> &Relay {
        &self.relay
    }

    fn repository(&self, owner: &str) -> String {
        self.folder.join(owner).join("app.git").display().to_string()
    }

    fn pulls(&self) -> Vec<Pull> {
        let with_head = |pull: Pull| {
            let head = Command::new("git")
                .args(["--git-dir", &self.repository(&pull.owner), "rev-parse", &pull.branch])
                .output();
            Pull { head: String::from_utf8_lossy(&head.expect("git").stdout).trim().into(), ..pull }
        };
        self.data().pulls.clone().into_iter().map(with_head).collect()
    }

    fn begin_check(&self, commit: &str) {
        self.data().checks.push((commit.into(), Check::Running));
    }

    fn check(&self, commit: &str, log: Option<&str>) {
        let check = log.map_or(Check::Passed, |log| Check::Failed { log: log.into() });
        self.data().checks.push((commit.into(), check));
    }

    fn comment(&self, number: u64, by: &str, path: Option<&str>, text: &str) {
        self.data().comments.push((number, by.into(), path.map(String::from), text.into()));
    }

    fn mark_merged(&self, number: u64) {
        self.data()
            .pulls
            .iter_mut()
            .filter(|pull| pull.number == number)
            .for_each(|pull| pull.is_open = false);
    }

    fn issue(&self, title: &str, body: &str) -> u64 {
        self.data().issue = (title.into(), body.into());
        7
    }
}
