//! The daemon's own work on a goal: its worktree, its checks and its sign-off.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use vigil_protocol::{GoalId, plan::Terms, text, tools::Evidence};

use super::{
    Daemon,
    command::{Ending, Ran, Runner},
    protect::Protected,
    results::Expected,
};
use crate::{
    core::{
        Check, CheckOutcome, CheckRun, LookOutcome, SignOutcome, Site,
        state::{Checked, Commits, Workspace},
    },
    git::{Advance, Merge},
};

/// How much of a file is searched for a quote.
const QUOTABLE_BYTES: u64 = 64 * 1024 * 1024;

impl Daemon {
    /// Tries `setup`, then makes the result branch. Returns the commit that it starts from.
    pub(super) fn begin(&self, site: &Site, include_changes: bool) -> anyhow::Result<Option<String>> {
        let (git, runner) = (self.git(), self.runner("begin", site));
        if let Some(tip) = site.workspace.branch().and_then(|branch| git.tip(branch).ok()) {
            return Ok(Some(tip));
        }
        if !site.workspace.is_worktree() {
            self.require_set_up(&runner, site, &self.project.root)?;
        }
        let Some(branch) = site.workspace.branch() else { return Ok(None) };
        let mut base = git.commit("HEAD").context("the repository has no commit")?;
        if include_changes || !site.workspace.is_worktree() {
            base = git.snapshot(&base, "Keep the changes that were uncommitted at Ready")?;
        }
        if site.workspace.is_worktree() && site.setup.is_some() {
            let trial = git.checkout(&self.scratch("begin"), &base)?;
            self.require_set_up(&runner, site, &trial.dir)?;
        }
        git.create_branch(branch, &base)?;
        Ok(Some(base))
    }

    /// Makes a goal's worktree unless it has one. Returns `setup`, if that failed in it.
    pub(super) fn prepare(
        &self,
        goal: GoalId,
        folder: &Path,
        site: &Site,
    ) -> anyhow::Result<Option<CheckRun>> {
        let (git, branch) = (self.git(), site.workspace.branch().context("there is no result branch")?);
        // Until this exists no worker has been in the folder, so a half-made one can be replaced.
        let used = folder.with_extension("used");
        if used.exists() && folder.exists() {
            git.repair_worktree(folder)?;
            git.at(folder).catch_up(branch);
            return git.link(folder, &site.links).map(|()| None);
        }
        let runner = self.runner(&goal.to_string(), site);
        git.add_worktree(folder, &format!("{}/{goal}", branch.replacen("vigil/", "vigil-work/", 1)), branch)?;
        let failed = self.set_up(&runner, site, folder)?;
        File::create(used)?.sync_all()?;
        Ok(failed.as_ref().map(Ran::summary))
    }

    pub(super) fn save(&self, goal: GoalId, folder: &Path, site: &Site) -> anyhow::Result<()> {
        let (git, branch) =
            (self.git().at(folder), site.workspace.branch().context("there is no result branch")?);
        anyhow::ensure!(folder.with_extension("used").exists(), "{goal} has no worktree to save");
        git.commit_all(&format!("Save unfinished work on {goal}"), &git.tip(branch)?, &site.links).map(drop)
    }

    pub(super) fn check(&self, check: &Check) -> CheckOutcome {
        self.try_check(check)
            .unwrap_or_else(|error| CheckOutcome::CouldNotTell { cause: format!("{error:#}") })
    }

    fn try_check(&self, check: &Check) -> anyhow::Result<CheckOutcome> {
        let Check { goal, title, site, .. } = check;
        let (git, runner) = (self.git(), self.runner(&goal.to_string(), site));
        let Some(branch) = site.workspace.branch() else {
            return self.judge(&runner, check, &check.folder, None);
        };
        let (onto, subject) = (git.tip(branch)?, text::line(title, 200));
        // Commits that somebody else put on the branch are reviewed with this goal's.
        let since = check.tip.clone().unwrap_or(onto.clone());
        let record = |claimed: String, merged: String| {
            git.pin(&format!("{}/{goal}", branch.trim_start_matches("vigil/")), &merged)?;
            let (diffstat, removals) = (git.diffstat(&since, &merged)?, git.removals(&since, &merged)?);
            anyhow::Ok(Some(Commits {
                onto: onto.clone(),
                since: since.clone(),
                claimed,
                merged,
                diffstat,
                removals,
            }))
        };
        if let Workspace::InPlace { .. } = site.workspace {
            let snapshot = git.snapshot(&onto, &subject)?;
            let mut outcome =
                self.judge(&runner, check, &check.folder, record(snapshot.clone(), snapshot)?)?;
            // What the checks themselves wrote is no change by the worker.
            if let CheckOutcome::Passed(Checked { commits: Some(commits), .. }) = &mut outcome {
                commits.claimed = git.working_tree()?;
            }
            return Ok(outcome);
        }

        git.repair_worktree(&check.folder)?;
        let folders = git.at(&check.folder).nested_repositories(&onto)?;
        if !folders.is_empty() {
            return Ok(CheckOutcome::Nested { folders });
        }
        let claimed = match &check.commit {
            Some(commit) => commit.clone(),
            None => git.at(&check.folder).commit_all(&subject, &onto, &site.links)?,
        };
        let clean = git.checkout(&self.scratch(&goal.to_string()), &onto)?;
        let commits = match clean.merge(&claimed, &format!("Merge {goal}: {subject}"))? {
            Merge::Clean(merged) => record(claimed, merged)?,
            Merge::Conflict(files) => return Ok(CheckOutcome::Conflict { files }),
        };
        self.judge(&runner, check, &clean.dir, commits)
    }

    fn judge(
        &self,
        runner: &Runner,
        check: &Check,
        dir: &Path,
        commits: Option<Commits>,
    ) -> anyhow::Result<CheckOutcome> {
        if let Some(Commits { since, merged, .. }) = &commits {
            let (protected, mut files) =
                (Protected::new(&check.terms.protect)?, self.git().differing(since, merged)?);
            files.retain(|file| protected.covers(file));
            if !files.is_empty() {
                files.truncate(20);
                return Ok(CheckOutcome::Protected { files, from: since.clone() });
            }
        }
        let passed: Vec<String> = check.terms.commands().cloned().collect();
        if check.site.workspace.is_worktree() && !passed.is_empty() {
            self.require_set_up(runner, &check.site, dir)?;
        }
        let name = format!("claim{}-{}", check.claim, check.goal);
        Ok(match self.first_failure(runner, &name, &check.terms, dir)? {
            Some(run) => CheckOutcome::Failed(run),
            None => CheckOutcome::Passed(Checked { passed, commits }),
        })
    }

    pub(super) fn last_look(
        &self,
        number: u32,
        commit: Option<&str>,
        checks: &[(GoalId, Terms)],
        site: &Site,
    ) -> anyhow::Result<LookOutcome> {
        let runner = self.runner("last-look", site);
        let clean = commit
            .filter(|_| site.workspace.is_worktree())
            .map(|commit| self.git().checkout(&self.scratch("last"), commit))
            .transpose()?;
        clean.iter().try_for_each(|clean| self.require_set_up(&runner, site, &clean.dir))?;
        let dir = clean.as_ref().map_or(&self.project.root, |clean| &clean.dir);
        for (goal, terms) in checks {
            if let Some(run) = self.first_failure(&runner, &format!("look{number}-{goal}"), terms, dir)? {
                return Ok(LookOutcome::Broken { goal: *goal, run });
            }
        }
        Ok(LookOutcome::Passed)
    }

    /// Runs a goal's commands until one fails, keeps their output, and reads their results files.
    /// Whatever gives no verdict is an error.
    fn first_failure(
        &self,
        runner: &Runner,
        name: &str,
        terms: &Terms,
        dir: &Path,
    ) -> anyhow::Result<Option<CheckRun>> {
        let commands: Vec<&str> = terms.commands().map(String::as_str).collect();
        // With no command, nothing could write them.
        let expected: Vec<_> = terms
            .results
            .iter()
            .filter(|_| !commands.is_empty())
            .map(|name| (name, Expected::new(dir, name)))
            .collect();
        let logs = self.project.state.path().join("evidence");
        fs::create_dir_all(&logs)?;
        for (number, command) in (1..).zip(&commands) {
            let ran = runner.run(command, dir);
            fs::write(
                logs.join(format!("{name}-{number}.log")),
                format!("$ {command}\n{}\n[{}]\n", ran.output, ran.ending),
            )?;
            match ran.ending {
                Ending::Exited(0) => {}
                Ending::Exited(_) => return Ok(Some(ran.summary())),
                Ending::Unfinished(_) => bail!("{ran}"),
            }
        }
        for (name, file) in expected {
            let failed = file.failures()?;
            if !failed.is_empty() {
                let ending = format!(
                    "exited with status 0, but {name} lists {}",
                    text::count(failed.len(), "failed test")
                );
                return Ok(Some(CheckRun {
                    command: commands.join("; "),
                    ending,
                    output: text::head(&failed.join("\n"), 4000).into(),
                }));
            }
        }
        Ok(None)
    }

    fn require_set_up(&self, runner: &Runner, site: &Site, dir: &Path) -> anyhow::Result<()> {
        self.set_up(runner, site, dir)?.map_or(Ok(()), |ran| Err(anyhow::anyhow!("setup failed: {ran}")))
    }

    pub(super) fn sign_off(
        &self,
        folder: &Path,
        evidence: &[Evidence],
        advance: Option<&(String, Commits)>,
    ) -> SignOutcome {
        if let Err(error) = evidence.iter().try_for_each(|evidence| read_evidence(folder, evidence)) {
            return SignOutcome::BadEvidence { cause: format!("{error:#}") };
        }
        let Some((branch, commits)) = advance else { return SignOutcome::Recorded };
        // Evidence is read from the live files, so those must be the ones that were checked.
        let git = self.git().at(folder);
        let changed = (!evidence.is_empty())
            .then(|| git.working_tree().and_then(|now| git.differing(&commits.claimed, &now)));
        if let Some(files) = changed.and_then(Result::ok).filter(|files| !files.is_empty())
            && !git.tip(branch).is_ok_and(|tip| tip == commits.merged && tip != commits.onto)
        {
            return SignOutcome::Changed { files };
        }
        match self.git().advance(branch, &commits.onto, &commits.merged) {
            Ok(Advance::Done) => SignOutcome::Recorded,
            Ok(Advance::Moved) => SignOutcome::Moved,
            Ok(Advance::CheckedOut(place)) => SignOutcome::Blocked {
                cause: format!(
                    "{branch} is checked out in {}; switch to another branch there",
                    place.display()
                ),
            },
            Err(error) => SignOutcome::Blocked { cause: format!("{error:#}") },
        }
    }

    /// Makes the links in `dir`, and runs `setup` there. Returns the run if it failed.
    fn set_up(&self, runner: &Runner, site: &Site, dir: &Path) -> anyhow::Result<Option<Ran>> {
        self.git().link(dir, &site.links)?;
        Ok(site.setup.as_ref().map(|setup| runner.run(setup, dir)).filter(|ran| !ran.passed()))
    }

    fn runner(&self, task: &str, site: &Site) -> Runner {
        Runner::new(&self.project.state, task, self.env(), site.limit)
    }

    /// A path for a checkout that lasts only as long as one task.
    pub(super) fn scratch(&self, task: &str) -> PathBuf {
        self.project.state.path().join(format!("checks/check-{task}"))
    }
}

fn read_evidence(folder: &Path, Evidence { path, quote }: &Evidence) -> anyhow::Result<()> {
    let file = folder.join(path);
    if !file.is_file() {
        bail!("there is no file {}", file.display());
    }
    let Some(quote) = quote.as_deref().map(str::trim).filter(|quote| !quote.is_empty()) else {
        return Ok(());
    };
    let mut bytes = Vec::new();
    File::open(&file)
        .with_context(|| format!("cannot read {path}"))?
        .take(QUOTABLE_BYTES)
        .read_to_end(&mut bytes)?;
    if !String::from_utf8_lossy(&bytes).replace("\r\n", "\n").contains(&quote.replace("\r\n", "\n")) {
        bail!("{path} does not contain the quote \"{}\"", text::line(quote, 200));
    }
    Ok(())
}
