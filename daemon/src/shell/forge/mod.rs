//! Pull requests on GitHub, GitLab and Gitea, by their REST APIs. This gathers facts and does as it is told.

mod client;
mod gitea;
mod github;
mod gitlab;
mod target;
mod template;
mod words;

use std::{collections::BTreeSet, time::Duration};

use anyhow::Context;
use vigil_protocol::{
    api::{self, Problem},
    forge::{Checks, Feedback, Issue, PullState},
};

use self::client::Client;
use super::Daemon;
use crate::{
    config::ForgeKind,
    core::{
        Act, Answer, Event, Fetched, Push, PushOutcome, Remark, Seen, Watch,
        pull::{Opening, Target},
    },
    render, wait,
};

/// Where the branch that pull requests go to is fetched to.
const FETCHED_BASE: &str = "refs/vigil/fetched/base";

/// What differs between forges.
trait Forge {
    /// The open pull request that comes from this branch of the user's.
    fn find(&self, branch: &str) -> anyhow::Result<Option<u64>>;
    fn read(&self, number: u64) -> anyhow::Result<Pull>;
    fn open(&self, push: &Push, body: &str) -> anyhow::Result<Opening>;
    fn update(&self, number: u64, base: Option<&str>, body: &str) -> anyhow::Result<()>;
    /// Of its latest commit.
    fn checks(&self, pull: &Pull, wants_logs: bool) -> anyhow::Result<Vec<Check>>;
    fn remarks(&self, pull: &Pull, heard: &BTreeSet<String>) -> anyhow::Result<Vec<Remark>>;
    fn issue(&self, number: u64) -> anyhow::Result<Issue>;
    fn default_branch(&self) -> anyhow::Result<String>;
}

struct Pull {
    number: u64,
    url: String,
    state: PullState,
    head: String,
    base: String,
    body: String,
    /// All that the forge said of it.
    raw: serde_json::Value,
}

struct Check {
    name: String,
    verdict: Checks,
    /// What it said, if it failed.
    log: String,
}

fn forge<'a>(target: &'a Target, client: &'a Client) -> Box<dyn Forge + 'a> {
    match target.kind {
        ForgeKind::GitHub | ForgeKind::Gitea => Box::new(github::GitHub { target, client }),
        ForgeKind::GitLab => Box::new(gitlab::GitLab { target, client }),
    }
}

impl Daemon {
    /// `vigil publish`. It ends once each pull request is pushed, and is safe to repeat.
    pub(super) fn publish(&self, api::Publish { goals, each, env }: api::Publish) -> Answer {
        self.submit(Event::ConfigRead(Ok(self.project.read_config()?)))?;
        let state = self.state();
        state.started_night().ok_or_else(|| state.not_started("there is nothing to publish"))?;
        if let Some(name) = state.settings().forge.token.as_ref().map(|variable| &variable.0) {
            self.env.write().extend(env.and_then(|mut env| env.remove_entry(name)));
        }
        let opened = state.pulls.fixed_target();
        let target = opened.map_or_else(|| self.target(&state.settings().forge), Ok)?;
        for pull in state.pulls.all.iter().filter(|pull| pull.state == PullState::Closed) {
            let Some(opened) = &pull.opened else { continue };
            let now = self.client(&target).and_then(|client| forge(&target, &client).read(opened.number));
            if now.map_err(crate::landing::explain)?.state == PullState::Open {
                self.submit(Event::Reopened { pull: pull.id })?;
            }
        }
        self.act(Act::Publish { goals: goals.clone(), each, target })?;
        // The core gives each step a deadline, so this ends.
        wait::until(Duration::MAX, || !self.state().is_publishing());
        let state = self.state();
        let is_named =
            |ids: &[vigil_protocol::GoalId]| goals.is_empty() || ids.iter().any(|id| goals.contains(id));
        let open = state.pulls.statuses().into_iter().filter(|pull| pull.followed && is_named(&pull.goals));
        let open = Vec::from_iter(open.map(|pull| render::pull_line(&pull)));
        let problems =
            Vec::from_iter(state.unpublished().filter(|(ids, _)| is_named(ids)).map(|(_, problem)| problem));
        match problems.is_empty() {
            _ if state.is_down() => {
                Err(Problem::could_not_tell("vigil was stopped first").next("run the command again"))
            }
            true => Ok(format!(
                "{}\nWhile vigil is up, a failing check or a maintainer's comment goes back to a worker.",
                open.join("\n")
            )),
            false => Err(Problem::refused(self.secrets().mask(&[problems, open].concat().join("\n")))
                .next("mend that, and publish again")),
        }
    }

    pub(super) fn issue(&self, number: u64) -> Result<Issue, Problem> {
        let target = self.target(&self.state().settings().forge)?;
        let read = || {
            forge(&target, &self.client(&target)?)
                .issue(number)
                .with_context(|| format!("cannot read issue {number}"))
        };
        let Issue { title, body, .. } =
            read().map_err(|error| Problem::bad_input(error).next("check its number"))?;
        Ok(Issue { number, title: words::visible(&title), body: words::visible(&body) })
    }

    pub(super) fn fetch(
        &self,
        target: Option<&Target>,
        branch: &str,
        pushed: Option<&str>,
    ) -> anyhow::Result<Fetched> {
        let target = target.cloned().map_or_else(|| self.target(&self.state().settings().forge), Ok)?;
        let git = self.client(&target)?.lend_to(&self.git(), &target);
        let base = git.fetch(&target.upstream.remote, &target.base, FETCHED_BASE)?;
        let mut branches = git.branches_of(&target.origin.remote, "vigil/*")?;
        if let Some(commit) = branches.get_mut(branch) {
            *commit = git.fetch(&target.origin.remote, branch, "refs/vigil/fetched/pull")?;
        }
        let is_rewritten =
            branches.get(branch).zip(pushed).is_some_and(|(found, pushed)| !git.contains(found, pushed));
        Ok(Fetched { target, base, branches, is_rewritten })
    }

    /// Each step looks before it acts, so a repeat after a crash doubles nothing.
    pub(super) fn push(&self, push: &Push) -> anyhow::Result<PushOutcome> {
        let Push { target, branch, commit, .. } = push;
        let client = self.client(target)?;
        let (forge, git, remote) =
            (forge(target, &client), client.lend_to(&self.git(), target), &target.origin.remote);
        let number = push.number.map_or_else(|| forge.find(branch), |number| Ok(Some(number)))?;
        let pull = number.map(|number| forge.read(number)).transpose()?;
        if let Some(state) = pull.as_ref().map(|pull| pull.state).filter(|state| *state != PullState::Open) {
            return Ok(PushOutcome::Ended(state));
        }
        git.pin(&format!("published/{commit}"), commit)?;
        if git.branches_of(remote, branch)?.get(branch) != Some(commit) {
            git.push(remote, branch, commit, push.found.as_deref())?;
        }
        let mask = |text: &str| super::notify::mask(&self.secrets(), text);
        let (summary, proof) = (mask(&push.text.summary), mask(&push.text.proof));
        let Some(pull) = pull else {
            let mut push = push.clone();
            push.text.title = mask(&push.text.title);
            let body = template::fill(&template::find(&git, FETCHED_BASE), &summary, &proof);
            return forge.open(&push, &body).map(PushOutcome::Open);
        };
        let body = template::refresh(&pull.body, &summary, &proof);
        // vigil moves only a base that it chose itself.
        let base = (pull.base != push.base
            && [&pull.base, &push.base].iter().any(|base| base.starts_with("vigil/")))
        .then_some(&*push.base);
        if base.is_some() || body != pull.body {
            forge.update(pull.number, base, &body)?;
        }
        Ok(PushOutcome::Open(Opening { number: pull.number, url: pull.url }))
    }

    pub(super) fn follow(&self, target: &Target, pulls: &[Watch]) -> anyhow::Result<Vec<(u32, Seen)>> {
        let client = self.client(target)?;
        let forge = forge(target, &client);
        let unreadable = |error| Seen {
            unreadable: Some(super::notify::mask(&self.secrets(), &format!("{error:#}"))),
            ..Seen::default()
        };
        Ok(pulls
            .iter()
            .map(|watch| (watch.pull, self.look(&*forge, watch).unwrap_or_else(unreadable)))
            .collect())
    }

    fn look(&self, forge: &dyn Forge, watch: &Watch) -> anyhow::Result<Seen> {
        let (pull, secrets) = (forge.read(watch.number)?, self.secrets());
        let mut seen = Seen { state: pull.state, head: pull.head.clone(), ..Seen::default() };
        if pull.state != PullState::Open {
            return Ok(seen);
        }
        let checks = forge.checks(&pull, watch.wants_logs)?;
        let has = |verdict: &Checks| checks.iter().any(|check| check.verdict == *verdict);
        seen.checks =
            [Checks::Failing, Checks::Pending, Checks::Passing].into_iter().find(has).unwrap_or_default();
        let failed = checks.iter().filter(|check| check.verdict == Checks::Failing).take(words::MOST_LOGS);
        let feedback = |check: &Check| Feedback::Ci {
            check: check.name.clone(),
            log: words::excerpt(&secrets.mask(&check.log)),
        };
        seen.failures = failed.map(feedback).collect();
        seen.remarks = forge.remarks(&pull, &watch.heard)?;
        for remark in &mut seen.remarks {
            remark.comment.text = secrets.mask(&words::visible(&remark.comment.text)).into();
        }
        seen.remarks.retain(|remark| !remark.comment.text.is_empty());
        for layer in watch.layers.iter().filter(|_| !seen.failures.is_empty() || !seen.remarks.is_empty()) {
            seen.files.insert(layer.goal, self.git().differing(&layer.parent, &layer.commit)?);
        }
        Ok(seen)
    }
}
