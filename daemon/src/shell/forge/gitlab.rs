//! GitLab's API, in which a pull request is a merge request.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use ureq::http::Method;
use vigil_protocol::forge::{Checks, Comment, Issue, PullState};

use super::{
    Check, Forge, Pull,
    client::{Client, encoded, number, word},
    words::{self, MOST_LOGS},
};
use crate::core::{
    Author, Push, Remark,
    pull::{Opening, Repository, Target},
};

/// The lowest access level that can push.
const DEVELOPER: u64 = 30;

pub(super) struct GitLab<'a> {
    pub target: &'a Target,
    pub client: &'a Client,
}

fn project(repository: &Repository) -> String {
    format!("projects/{}", encoded(&repository.path))
}

impl GitLab<'_> {
    fn path(&self, rest: impl std::fmt::Display) -> String {
        format!("{}/{rest}", project(&self.target.upstream))
    }

    fn id_of(&self, repository: &Repository) -> anyhow::Result<u64> {
        number(&self.client.get(&project(repository))?["id"])
    }

    fn author(&self, pull: &Pull, user: &Value) -> anyhow::Result<Author> {
        let name = word(&user["username"]);
        if (name.starts_with("project_") || name.starts_with("group_")) && name.contains("_bot")
            || name.starts_with("service_account_")
        {
            return Ok(Author::Bot);
        }
        let member =
            self.client.get_if_allowed(&self.path(format!("members/all/{}", number(&user["id"])?)))?;
        let can_push = member.is_some_and(|member| member["access_level"].as_u64() >= Some(DEVELOPER));
        Ok(if can_push || user["id"] == pull.raw["author"]["id"] { Author::Writer } else { Author::Stranger })
    }
}

impl Forge for GitLab<'_> {
    fn find(&self, branch: &str) -> anyhow::Result<Option<u64>> {
        let open = self
            .client
            .list(&self.path(format!("merge_requests?state=opened&source_branch={}", encoded(branch))), "")?;
        let ours = self.id_of(&self.target.origin)?;
        open.iter()
            .find(|request| request["source_project_id"] == ours)
            .map(|request| number(&request["iid"]))
            .transpose()
    }

    fn read(&self, number: u64) -> anyhow::Result<Pull> {
        let raw = self.client.get(&self.path(format!("merge_requests/{number}")))?;
        let state = match word(&raw["state"]) {
            "merged" => PullState::Merged,
            "closed" => PullState::Closed,
            _ => PullState::Open,
        };
        let [url, head, base, body] =
            ["web_url", "sha", "target_branch", "description"].map(|key| word(&raw[key]).into());
        Ok(Pull { number, url, state, head, base, body, raw })
    }

    fn open(&self, Push { branch, base, text, .. }: &Push, body: &str) -> anyhow::Result<Opening> {
        let new = json!({
            "title": text.title,
            "description": body,
            "source_branch": branch,
            "target_branch": base,
            "target_project_id": self.id_of(&self.target.upstream)?,
        });
        let request = self.client.send(
            Method::POST,
            &format!("{}/merge_requests", project(&self.target.origin)),
            &new,
        )?;
        Ok(Opening { number: number(&request["iid"])?, url: word(&request["web_url"]).into() })
    }

    fn update(&self, number: u64, base: Option<&str>, body: &str) -> anyhow::Result<()> {
        let edit = base.map_or(
            json!({ "description": body }),
            |base| json!({ "description": body, "target_branch": base }),
        );
        self.client.send(Method::PUT, &self.path(format!("merge_requests/{number}")), &edit).map(drop)
    }

    fn checks(&self, pull: &Pull, wants_logs: bool) -> anyhow::Result<Vec<Check>> {
        let pipeline = &pull.raw["head_pipeline"];
        let whole = |verdict| {
            vec![Check { name: "pipeline".into(), verdict, log: word(&pipeline["web_url"]).into() }]
        };
        // A pipeline on the merged result has a commit of its own.
        let is_current = pipeline["sha"] == *pull.head || word(&pipeline["ref"]).ends_with("/merge");
        match word(&pipeline["status"]) {
            _ if !is_current => return Ok(Vec::new()),
            "success" | "skipped" => return Ok(whole(Checks::Passing)),
            "failed" if wants_logs => {}
            // It says this even if another job has failed.
            "manual" => {}
            "failed" => return Ok(whole(Checks::Failing)),
            _ => return Ok(whole(Checks::Pending)),
        }
        let project = format!("projects/{}", number(&pipeline["project_id"])?);
        let (commit, id) = (word(&pipeline["sha"]), &pipeline["id"]);
        let jobs = self
            .client
            .list(&format!("{project}/repository/commits/{commit}/statuses?pipeline_id={id}"), "")?;
        let failed = jobs.iter().filter(|job| job["status"] == "failed" && job["allow_failure"] != true);
        let check = |job: &Value| {
            // Another service's status has no log here.
            let log = self
                .client
                .log(&format!("{project}/jobs/{}/trace", job["id"]))
                .map(|log| words::of_step(None, &log));
            let log = log
                .unwrap_or_else(|_| format!("{}\n{}", word(&job["description"]), word(&job["target_url"])));
            Check { name: word(&job["name"]).into(), verdict: Checks::Failing, log }
        };
        let checks = Vec::from_iter(failed.take(MOST_LOGS).map(check));
        let verdict = if pipeline["status"] == "manual" { Checks::Pending } else { Checks::Failing };
        Ok(if checks.is_empty() { whole(verdict) } else { checks })
    }

    fn remarks(&self, pull: &Pull, heard: &BTreeSet<String>) -> anyhow::Result<Vec<Remark>> {
        let threads =
            self.client.list(&self.path(format!("merge_requests/{}/discussions", pull.number)), "")?;
        let (mut remarks, mut authors) = (Vec::new(), BTreeMap::new());
        for note in threads.iter().filter_map(|thread| thread["notes"].as_array()).flatten() {
            let (id, name, position) =
                (format!("note-{}", note["id"]), word(&note["author"]["username"]), &note["position"]);
            if note["system"] == true || heard.contains(&id) {
                continue;
            }
            if !authors.contains_key(name) {
                authors.insert(name, self.author(pull, &note["author"])?);
            }
            let line =
                ["new_line", "old_line"].iter().find_map(|key| u32::try_from(position[key].as_u64()?).ok());
            let comment = Comment {
                path: position["new_path"].as_str().map(String::from),
                line,
                code: None,
                text: word(&note["body"]).into(),
            };
            remarks.push(Remark { id, name: name.into(), author: authors[name], comment });
        }
        Ok(remarks)
    }

    fn issue(&self, number: u64) -> anyhow::Result<Issue> {
        let issue = self.client.get(&self.path(format!("issues/{number}")))?;
        Ok(Issue { number, title: word(&issue["title"]).into(), body: word(&issue["description"]).into() })
    }

    fn default_branch(&self) -> anyhow::Result<String> {
        Ok(word(&self.client.get(&project(&self.target.upstream))?["default_branch"]).into())
    }
}
