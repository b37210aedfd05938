//! GitHub's API. Gitea's is modelled on it, and `gitea.rs` has where that differs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use ureq::http::Method;
use vigil_protocol::forge::{Checks, Comment, Issue, PullState};

use super::{
    Check, Forge, Pull,
    client::{Client, encoded, number, word},
    words::MOST_LOGS,
};
use crate::{
    config::ForgeKind,
    core::{
        Author, Push, Remark,
        pull::{Opening, Target},
    },
};

pub(super) struct GitHub<'a> {
    pub target: &'a Target,
    pub client: &'a Client,
}

impl GitHub<'_> {
    pub(super) fn path(&self, rest: impl std::fmt::Display) -> String {
        format!("repos/{}/{rest}", self.target.upstream.path)
    }

    fn is_gitea(&self) -> bool {
        self.target.kind == ForgeKind::Gitea
    }

    fn head(&self, branch: &str) -> String {
        format!("{}:{branch}", self.target.origin.path.split('/').next().unwrap_or_default())
    }

    /// A job of Actions: the step that failed, and its log.
    pub(super) fn job_log(&self, job: &Value) -> anyhow::Result<String> {
        let steps = job["steps"].as_array().map_or(&[][..], Vec::as_slice);
        let has_failed = |step: &&Value| step["conclusion"] == "failure";
        // Gitea 1.25 gives every step the verdict of its job.
        let failed = steps.iter().find(has_failed).filter(|_| !steps.iter().all(|step| has_failed(&step)));
        let log = self.client.log(&self.path(format!("actions/jobs/{}/logs", number(&job["id"])?)))?;
        Ok(super::words::of_step(failed.map(|step| word(&step["name"])), &log))
    }

    fn check_runs(&self, pull: &Pull, wants_logs: bool) -> anyhow::Result<Vec<Check>> {
        let mut checks: Vec<Check> = Vec::new();
        let runs = self.client.list(&self.path(format!("commits/{}/check-runs", pull.head)), "check_runs")?;
        for run in &runs {
            let Some(verdict) = verdict(run, &runs, || self.ran_out_of_time(run)) else { continue };
            let mut log = ["title", "summary", "text"].map(|part| word(&run["output"][part])).join("\n");
            let has_room = checks.iter().filter(|check| check.verdict == Checks::Failing).count() < MOST_LOGS;
            if wants_logs && has_room && verdict == Checks::Failing && run["app"]["slug"] == "github-actions"
            {
                let job = self.client.get(&self.path(format!("actions/jobs/{}", number(&run["id"])?)));
                log = job
                    .and_then(|job| self.job_log(&job))
                    .unwrap_or_else(|error| format!("{log}\nIts log cannot be read: {error:#}"));
            }
            checks.push(Check { name: word(&run["name"]).into(), verdict, log });
        }
        Ok(checks)
    }

    /// Actions calls a job that is over its time limit cancelled.
    fn ran_out_of_time(&self, run: &Value) -> bool {
        let notes = self.client.list(&self.path(format!("check-runs/{}/annotations", run["id"])), "");
        notes
            .iter()
            .flatten()
            .any(|note| word(&note["message"]).contains("exceeded the maximum execution time"))
    }

    fn can_write(&self, pull: &Pull, remark: &Value) -> anyhow::Result<bool> {
        let login = word(&remark["user"]["login"]);
        let asked =
            self.client.get_if_allowed(&self.path(format!("collaborators/{}/permission", encoded(login))))?;
        // Only a writer may ask that. Of the other marks, none but the owner's rules out mere read access.
        let unasked = remark["author_association"] == "OWNER";
        Ok(login == word(&pull.raw["user"]["login"])
            || asked.map_or(unasked, |asked| ["admin", "write"].contains(&word(&asked["permission"]))))
    }
}

/// What one of a commit's runs says. `None` is a run that a later one has replaced.
fn verdict(run: &Value, runs: &[Value], ran_out_of_time: impl Fn() -> bool) -> Option<Checks> {
    let replaces = |other: &Value| other["name"] == run["name"] && other["conclusion"] != "cancelled";
    // One job's failure cancels its siblings, which need no question each.
    let has_failure = || runs.iter().any(|other| other["conclusion"] == "failure");
    Some(match word(&run["conclusion"]) {
        "success" | "neutral" | "skipped" => Checks::Passing,
        "failure" | "timed_out" => Checks::Failing,
        "cancelled" if runs.iter().any(replaces) => return None,
        "cancelled" if !has_failure() && ran_out_of_time() => Checks::Failing,
        _ => Checks::Pending,
    })
}

impl Forge for GitHub<'_> {
    fn find(&self, branch: &str) -> anyhow::Result<Option<u64>> {
        // Gitea ignores the filter.
        let open = self
            .client
            .list(&self.path(format!("pulls?state=open&head={}", encoded(&self.head(branch)))), "")?;
        let is_ours = |pull: &&Value| {
            pull["head"]["ref"] == branch
                && word(&pull["head"]["repo"]["full_name"]).eq_ignore_ascii_case(&self.target.origin.path)
        };
        open.iter().find(is_ours).map(|pull| number(&pull["number"])).transpose()
    }

    fn read(&self, number: u64) -> anyhow::Result<Pull> {
        let raw = self.client.get(&self.path(format!("pulls/{number}")))?;
        let state = match word(&raw["state"]) {
            _ if raw["merged"] == true => PullState::Merged,
            "closed" => PullState::Closed,
            _ => PullState::Open,
        };
        let [url, head, base, body] =
            [&raw["html_url"], &raw["head"]["sha"], &raw["base"]["ref"], &raw["body"]]
                .map(|value| word(value).into());
        Ok(Pull { number, url, state, head, base, body, raw })
    }

    fn open(&self, Push { branch, base, text, .. }: &Push, body: &str) -> anyhow::Result<Opening> {
        let head =
            if self.target.origin == self.target.upstream { branch.clone() } else { self.head(branch) };
        let new = json!({ "title": text.title, "head": head, "base": base, "body": body });
        let pull = self.client.send(Method::POST, &self.path("pulls"), &new)?;
        Ok(Opening { number: number(&pull["number"])?, url: word(&pull["html_url"]).into() })
    }

    fn update(&self, number: u64, base: Option<&str>, body: &str) -> anyhow::Result<()> {
        let edit = base.map_or(json!({ "body": body }), |base| json!({ "body": body, "base": base }));
        self.client.send(Method::PATCH, &self.path(format!("pulls/{number}")), &edit).map(drop)
    }

    fn checks(&self, pull: &Pull, wants_logs: bool) -> anyhow::Result<Vec<Check>> {
        let status = |status: &Value| {
            let verdict = match word(&status[if self.is_gitea() { "status" } else { "state" }]) {
                "success" | "warning" | "skipped" => Checks::Passing,
                "failure" | "error" => Checks::Failing,
                _ => Checks::Pending,
            };
            let log = format!("{}\n{}", word(&status["description"]), word(&status["target_url"]));
            Check { name: word(&status["context"]).into(), verdict, log }
        };
        let statuses = self.client.list(&self.path(format!("commits/{}/status", pull.head)), "statuses")?;
        let mut checks = Vec::from_iter(statuses.iter().map(status));
        if !self.is_gitea() {
            checks.extend(self.check_runs(pull, wants_logs)?);
        } else if wants_logs {
            self.add_logs_of_gitea(pull, &mut checks);
        }
        Ok(checks)
    }

    fn remarks(&self, pull: &Pull, heard: &BTreeSet<String>) -> anyhow::Result<Vec<Remark>> {
        let list = |rest: String| self.client.list(&self.path(rest), "");
        let mut reviews = list(format!("pulls/{}/reviews", pull.number))?;
        reviews.retain(|review| {
            !["PENDING", "DISMISSED"].contains(&word(&review["state"])) && review["dismissed"] != true
        });
        let mut on_lines = if self.is_gitea() {
            self.line_comments_of_gitea(pull, &reviews)?
        } else {
            list(format!("pulls/{}/comments", pull.number))?
        };
        let is_of = |review: &Value, comment: &Value| review["id"] == comment["pull_request_review_id"];
        on_lines.retain(|comment| {
            comment["pull_request_review_id"].is_null() || reviews.iter().any(|review| is_of(review, comment))
        });
        // An approval's own words ask for nothing.
        reviews.retain(|review| review["state"] != "APPROVED");

        let all = [
            ("comment", list(format!("issues/{}/comments", pull.number))?),
            ("review", reviews),
            ("line", on_lines),
        ];
        let (mut remarks, mut writers) = (Vec::new(), BTreeMap::new());
        for (kind, remark) in
            all.iter().flat_map(|(kind, remarks)| remarks.iter().map(move |remark| (kind, remark)))
        {
            let (id, name, text) =
                (format!("{kind}-{}", remark["id"]), word(&remark["user"]["login"]), word(&remark["body"]));
            if heard.contains(&id) || text.trim().is_empty() {
                continue;
            }
            let is_a_bot = remark["user"]["type"] == "Bot"
                || remark["user"]["id"].as_i64().is_some_and(i64::is_negative);
            if !is_a_bot && !writers.contains_key(name) {
                let can_write = if self.is_gitea() {
                    self.can_write_on_gitea(pull, name)?
                } else {
                    self.can_write(pull, remark)?
                };
                writers.insert(name, can_write);
            }
            let author = match writers.get(name) {
                None => Author::Bot,
                Some(true) => Author::Writer,
                Some(false) => Author::Stranger,
            };
            let places =
                if self.is_gitea() { ["position", "original_position"] } else { ["line", "original_line"] };
            let line = places
                .iter()
                .find_map(|key| u32::try_from(remark[key].as_u64()?).ok().filter(|line| *line > 0));
            let code =
                word(&remark["diff_hunk"]).lines().last().and_then(|line| line.get(1..)).map(String::from);
            let comment =
                Comment { path: remark["path"].as_str().map(String::from), line, code, text: text.into() };
            remarks.push(Remark { id, name: name.into(), author, comment });
        }
        Ok(remarks)
    }

    fn issue(&self, number: u64) -> anyhow::Result<Issue> {
        let issue = self.client.get(&self.path(format!("issues/{number}")))?;
        anyhow::ensure!(issue["pull_request"].is_null(), "it is a pull request");
        Ok(Issue { number, title: word(&issue["title"]).into(), body: word(&issue["body"]).into() })
    }

    fn default_branch(&self) -> anyhow::Result<String> {
        Ok(word(&self.client.get(self.path("").trim_end_matches('/'))?["default_branch"]).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_run_is_replaced_or_out_of_time_or_still_to_be_run_again() {
        for (other, is_out_of_time, expected) in [
            ("test", false, None),
            ("lint", false, Some(Checks::Pending)),
            ("lint", true, Some(Checks::Failing)),
        ] {
            let runs = [
                json!({ "name": "test", "conclusion": "cancelled" }),
                json!({ "name": other, "conclusion": "success" }),
            ];
            assert_eq!(verdict(&runs[0], &runs, || is_out_of_time), expected);
        }
    }
}
