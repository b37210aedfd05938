//! Where Gitea's API, and Forgejo's, differ from GitHub's.

use serde_json::Value;
use vigil_protocol::forge::Checks;

use super::{
    Check, Pull,
    client::{number, word},
    github::GitHub,
    words::MOST_LOGS,
};

impl GitHub<'_> {
    /// A mere writer may not ask for somebody's permission, and may list those who can be assigned, who are the writers
    /// and an organisation's reading teams.
    pub(super) fn can_write_on_gitea(&self, pull: &Pull, login: &str) -> anyhow::Result<bool> {
        let writers = self.client.get_if_allowed(&self.path("assignees"))?.unwrap_or_default();
        let mut writers = writers.as_array().into_iter().flatten().chain([&pull.raw["user"]]);
        Ok(writers.any(|user| user["login"] == login))
    }

    pub(super) fn line_comments_of_gitea(
        &self,
        pull: &Pull,
        reviews: &[Value],
    ) -> anyhow::Result<Vec<Value>> {
        let mut comments = Vec::new();
        for review in reviews.iter().filter(|review| review["comments_count"] != 0) {
            let path =
                self.path(format!("pulls/{}/reviews/{}/comments", pull.number, number(&review["id"])?));
            comments.extend(self.client.list(&path, "")?);
        }
        Ok(comments)
    }

    /// A job of Gitea Actions shows as a status that is named `WORKFLOW / JOB (EVENT)`. Older servers give no logs.
    pub(super) fn add_logs_of_gitea(&self, pull: &Pull, checks: &mut [Check]) {
        let jobs = std::cell::LazyCell::new(|| {
            self.client.list(&self.path("actions/jobs?status=failure"), "jobs").unwrap_or_default()
        });
        for check in checks.iter_mut().filter(|check| check.verdict == Checks::Failing).take(MOST_LOGS) {
            let is_its = |job: &&Value| {
                job["head_sha"] == *pull.head && check.name.contains(&format!("/ {} (", word(&job["name"])))
            };
            if let Some(log) = jobs.iter().find(is_its).and_then(|job| self.job_log(job).ok()) {
                check.log = log;
            }
        }
    }
}
