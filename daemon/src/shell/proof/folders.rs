//! The folders in which goals are worked on and checked.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Context;
use vigil_protocol::{GoalId, files, news::Setback};

use super::{executor::Executor, results::Expected};
use crate::{
    core::{Footing, Prepared, Site, night::Workspace},
    git::{Checkout, SNAPSHOT, Stacker},
    shell::{Daemon, command::Ran},
};

/// The uncommitted files of the user's checkout, with when each was last written.
type Uncommitted = BTreeMap<String, Option<SystemTime>>;

impl Daemon {
    /// Tries `setup`, then makes the result branch. Returns the commit that it starts from.
    pub(crate) fn begin(&self, site: &Site, include_changes: bool) -> anyhow::Result<Option<String>> {
        let (git, runner) = (self.git(), self.executor("begin", site));
        if let Some(tip) = site.workspace.branch().and_then(|branch| git.tip(branch).ok()) {
            return Ok(Some(tip));
        }
        self.hold_programs()?;
        self.take_snapshot()?;
        if self.is_shielded() {
            git.pack_objects()?;
        }
        if !site.workspace.is_worktree() {
            self.require_set_up(&runner, site, &self.project.root)?;
        }
        let Some(branch) = site.workspace.branch() else { return Ok(None) };
        let mut base = git.commit("HEAD").context("the repository has no commit")?;
        if include_changes || !site.workspace.is_worktree() {
            base = git.snapshot(&base, SNAPSHOT)?;
        }
        if site.setup.is_some() {
            self.check_folder("begin", &runner, site, Some(&base))?;
        }
        git.create_branch(branch, &base)?;
        Ok(Some(base))
    }

    /// Makes a goal's worktree unless it has one. With `catch_up`, it also brings that up to the result.
    pub(crate) fn prepare(
        &self,
        goal: GoalId,
        folder: &Path,
        footing: Option<&Footing>,
        catch_up: bool,
        site: &Site,
    ) -> anyhow::Result<Prepared> {
        let (git, mut prepared, is_new) = (self.git(), Prepared::default(), !was_used(folder));
        self.list_files(site, false)?;
        self.take_snapshot()?;
        let (Workspace::Worktree { branch }, Some(footing), Some(stacker)) =
            (&site.workspace, footing, self.stacker(site, goal))
        else {
            return Ok(prepared);
        };
        if is_new {
            let start = footing.base.clone().unwrap_or(footing.tip.clone());
            git.add_worktree(
                folder,
                &format!("{}/{goal}", branch.replacen("vigil/", "vigil-work/", 1)),
                &start,
            )?;
        } else {
            git.repair_worktree(folder)?;
        }
        git.link(folder, &site.links)?;
        // A merge that a worker left half done, and a repository within its own, are for a worker to mend.
        let worktree = git.at(folder);
        if catch_up
            && worktree.commit("MERGE_HEAD").is_none()
            && worktree.nested_repositories(&footing.tip)?.is_empty()
        {
            let head =
                worktree.commit_all(&format!("Save unfinished work on {goal}"), &footing.tip, &site.links)?;
            let with = stacker.standing(goal, footing, &head)?.bridge;
            match worktree.merge(&with) {
                Ok(files) if files.is_empty() => prepared.base = Some(with),
                Ok(files) => prepared.conflict = Some(Setback::Conflict { files, with }),
                // Its claim is put on the result all the same.
                Err(error) => tracing::warn!("{} stays behind the result: {error:#}", folder.display()),
            }
        }
        if is_new {
            let failed = self.set_up(&self.executor(&goal.to_string(), site), site, folder)?;
            prepared.failed_setup = failed.as_ref().map(Ran::summary);
            let before = serde_json::to_vec(&self.uncommitted()?)?;
            files::commit(self.project.state.path(), &folder.with_extension("used"), &before)?;
        }
        Ok(prepared)
    }

    /// `None` outside git.
    pub(in crate::shell) fn stacker(&self, site: &Site, task: impl std::fmt::Display) -> Option<Stacker> {
        Some(Stacker::new(&self.git(), site.workspace.branch()?, self.scratch(&format!("{task}-merge"))))
    }

    /// Ties the worktrees to the checkout again, if it is not where the last daemon had it.
    pub(crate) fn follow_move(&self) {
        let (state, git) = (self.state(), self.git());
        if state.places.project == self.project.root {
            return;
        }
        let folders = state.goals.iter().map(|goal| state.folder(goal.id));
        for folder in folders.filter(|folder| folder.starts_with(&state.places.worktrees) && was_used(folder))
        {
            let relink = |()| git.relink(&folder, &state.site().links, &state.places.project);
            if let Err(error) = git.repair_worktree(&folder).and_then(relink) {
                tracing::warn!("{} cannot follow the checkout: {error:#}", folder.display());
            }
        }
    }

    /// The files of the user's checkout that have changed since this worktree was made.
    pub(super) fn strays(&self, folder: &Path) -> anyhow::Result<Vec<String>> {
        let before: Uncommitted = files::read_json(&folder.with_extension("used"))?;
        let now = self.uncommitted()?.into_iter();
        Ok(now.filter(|(path, at)| before.get(path) != Some(at)).map(|(path, _)| path).take(20).collect())
    }

    fn uncommitted(&self) -> anyhow::Result<Uncommitted> {
        let written = |path: &str| {
            fs::symlink_metadata(self.project.root.join(path)).and_then(|meta| meta.modified()).ok()
        };
        Ok(self.git().changes()?.into_iter().map(|path| (path.clone(), written(&path))).collect())
    }

    pub(crate) fn save(&self, goal: GoalId, folder: &Path, tip: &str, site: &Site) -> anyhow::Result<()> {
        anyhow::ensure!(was_used(folder), "{goal} has no worktree to save");
        self.git()
            .at(folder)
            .commit_all(&format!("Save unfinished work on {goal}"), tip, &site.links)
            .map(drop)
    }

    /// Where commands run on `commit`: a clean checkout that is set up, or else the project's folder.
    pub(super) fn check_folder(
        &self,
        task: &str,
        runner: &Executor<'_>,
        site: &Site,
        commit: Option<&str>,
    ) -> anyhow::Result<CheckFolder> {
        let Some(commit) = commit.filter(|_| site.workspace.is_worktree()) else {
            return Ok(CheckFolder {
                dir: self.project.root.clone(),
                checkout: None,
                resumed: runner.resumed,
            });
        };
        let dir = self.scratch(task);
        if runner.resumed && dir.exists() {
            return Ok(CheckFolder { checkout: Some(self.git().adopt_checkout(&dir)), dir, resumed: true });
        }
        let checkout = self.git().checkout(&dir, commit)?;
        self.require_set_up(runner, site, &checkout.dir)?;
        Ok(CheckFolder { dir, checkout: Some(checkout), resumed: false })
    }

    fn require_set_up(&self, runner: &Executor<'_>, site: &Site, dir: &Path) -> anyhow::Result<()> {
        self.set_up(runner, site, dir)?.map_or(Ok(()), |ran| Err(anyhow::anyhow!("setup failed: {ran}")))
    }

    /// Makes the links in `dir`, and runs `setup` there. Returns the run if it failed.
    fn set_up(&self, runner: &Executor<'_>, site: &Site, dir: &Path) -> anyhow::Result<Option<Ran>> {
        self.git().link(dir, &site.links)?;
        Ok(site.setup.as_ref().map(|setup| runner.run(setup, dir)).filter(|ran| !ran.passed()))
    }

    /// A path for a checkout that lasts only as long as one task.
    pub(crate) fn scratch(&self, task: &str) -> PathBuf {
        self.project.state.path().join(format!("checks/check-{task}"))
    }
}

pub(super) struct CheckFolder {
    pub dir: PathBuf,
    checkout: Option<Checkout>,
    /// A job that an earlier daemon submitted runs in it.
    pub resumed: bool,
}

impl CheckFolder {
    /// Removes files from a clean checkout, and never from the user's folder or through a link to it.
    pub(super) fn without(self, paths: &[impl AsRef<Path>]) -> anyhow::Result<Self> {
        if self.checkout.is_some() && !self.resumed {
            let own = self.dir.canonicalize()?;
            for file in paths.iter().map(|path| self.dir.join(path)) {
                if file.parent().map(Path::canonicalize).transpose()?.is_some_and(|dir| dir.starts_with(&own))
                {
                    fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
                }
            }
        }
        Ok(self)
    }

    /// The same for the reports that these `results` name.
    pub(super) fn without_reports(self, results: &[String]) -> anyhow::Result<Self> {
        results.iter().try_fold(self, |folder, name| {
            let stale = Vec::from_iter(Expected::new(&folder.dir, name)?.stale());
            folder.without(&stale)
        })
    }
}

/// Until this holds no worker has been in the folder, so a half-made one can be replaced.
pub(super) fn was_used(folder: &Path) -> bool {
    folder.with_extension("used").exists() && folder.exists()
}
