//! The folders in which goals are worked on and checked.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Context;
use vigil_protocol::{GoalId, files, news::Setback, text};

use walkdir::{DirEntry, WalkDir};

use super::{
    check_folder::{Heat, SetupFailed},
    listing,
};
use crate::{
    core::{Event, Footing, Prepared, Site, night::Workspace},
    git::{SNAPSHOT, Stacker},
    shell::{Daemon, command::Ran},
};

/// How the message starts of a commit that vigil makes of work that is not claimed.
pub(super) const UNFINISHED: &str = "Save unfinished work on";
const AGENT_FILES: [&str; 9] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".mcp.json",
    ".claude",
    ".codex",
    ".pi",
    ".agents",
];
/// An agent's home can be kept in the project, with its login and its sessions.
const NOT_FOR_WORKERS: [&str; 8] = [
    "worktrees",
    "sessions",
    "projects",
    ".pi/plan",
    "node_modules",
    ".git",
    "auth.json",
    ".credentials.json",
];

/// The uncommitted files of the user's checkout, with when each was last written.
type Uncommitted = BTreeMap<String, Option<SystemTime>>;

impl Daemon {
    /// Tries a checkout and `setup`, then makes the result branch. Returns the commit that it starts from.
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
        if !site.workspace.is_worktree()
            && let Some(failed) = runner.set_up(&self.project.root)?
        {
            return Err(SetupFailed(failed.to_string()).into());
        }
        let Some(branch) = site.workspace.branch() else { return Ok(None) };
        let mut base = git.commit("HEAD").context("the repository has no commit")?;
        if include_changes || !site.workspace.is_worktree() {
            base = git.snapshot(&base, SNAPSHOT)?;
        }
        let caveat = |words, drops_setup| self.submit(Event::Caveat { words, drops_setup });
        match self.check_folder(&runner, Some(&base), Heat::Warm).map(drop).inspect_err(|_| self.cool()) {
            Err(error) if error.is::<SetupFailed>() && site.is_setup_found => {
                let cause = text::tail(&error.to_string(), 600).into_owned();
                caveat(
                    format!(
                        "The night goes on without the `setup` that vigil found. To name one, set it under [worker]. The {cause}"
                    ),
                    true,
                )?;
            }
            Err(error) if !error.is::<SetupFailed>() => return Err(error.context("no worktree can be made")),
            tried => tried?,
        }
        git.behind_upstream().map(|words| caveat(words, false)).transpose()?;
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
        prepared.rebuilt = has_vanished(folder);
        if is_new {
            self.reclaim();
            files::remove_all(&self.own_folder(folder))?;
            let start = footing.base.clone().unwrap_or(footing.tip.clone());
            git.add_worktree(
                folder,
                &format!("{}/{}", branch.replacen("vigil/", "vigil-work/", 1), seat(folder)),
                &start,
            )?;
        } else {
            git.repair_worktree(folder)?;
        }
        git.link(folder, &site.links)?;
        // A merge that a worker left half done, and a repository within its own, are for a worker to mend.
        let worktree = git.at(folder);
        worktree.clear_stale_locks()?;
        if catch_up
            && worktree.commit("MERGE_HEAD").is_none()
            && worktree.unfinished_business()?.is_none()
            && worktree.nested_repositories(&footing.tip)?.is_empty()
        {
            let head = worktree.commit_all(&format!("{UNFINISHED} {goal}"), &footing.tip, &site.links)?;
            let with = stacker.standing(goal, footing, &head)?.bridge;
            match worktree.merge(&with) {
                Ok(files) if files.is_empty() => {
                    prepared.base = Some(with);
                    if is_new {
                        git.copy_submodules(folder)?;
                    }
                }
                Ok(files) => prepared.conflict = Some(Setback::Conflict { files, with }),
                // Its claim is put on the result all the same.
                Err(error) => tracing::warn!("{} stays behind the result: {error:#}", folder.display()),
            }
        }
        if !self.own_folder(folder).exists() {
            git.copy_ignored(folder, &self.agent_files()?)?;
            // A build may hold the code of a hidden check.
            if !self.state().has_hidden_checks()
                && let Err(error) = self.seed(folder)
            {
                tracing::warn!("{} starts with no build: {error:#}", folder.display());
            }
            prepared.failed_setup =
                self.executor(&goal.to_string(), site).set_up(folder)?.as_ref().map(Ran::summary);
        }
        if is_new {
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
        let git = self.git().at(folder);
        git.clear_stale_locks()?;
        anyhow::ensure!(
            git.unfinished_business()?.is_none(),
            "git is in the middle of something in {goal}'s worktree"
        );
        git.commit_all(&format!("{UNFINISHED} {goal}"), tip, &site.links).map(drop)
    }

    /// Removes the ignored builds and dependencies of the worktrees that nobody needs now. `setup` runs again if one is reopened.
    fn reclaim(&self) {
        let state = self.state();
        let is_idle = |folder: &PathBuf| {
            !state.agents.values().any(|agent| agent.cwd == *folder && agent.is_launched())
                && !state.jobs.iter().any(|job| job.is_live() && job.folder == *folder)
        };
        for folder in state
            .goals
            .iter()
            .filter(|goal| goal.is_settled())
            .map(|goal| state.folder(goal.id))
            .filter(is_idle)
        {
            let (own, git) = (self.own_folder(&folder), self.git().at(&folder));
            if own.exists() {
                let spare = listing::reusable(&folder).into_iter().filter(|dir| {
                    git.is_ignored(&dir.to_string_lossy()) && !git.tracks(&dir.to_string_lossy())
                });
                [own].into_iter().chain(spare).for_each(|dir| drop(files::remove_all(&dir)));
            }
        }
    }

    /// The user's ignored instructions, skills and settings for agents.
    fn agent_files(&self) -> anyhow::Result<Vec<PathBuf>> {
        let root = &self.project.root;
        let is_for_agents =
            |path: &Path| path.iter().any(|part| AGENT_FILES.iter().any(|name| part == *name));
        let is_wanted = |entry: &DirEntry| !NOT_FOR_WORKERS.iter().any(|name| entry.path().ends_with(name));
        let ignored = self.git().ignored()?;
        let walk = |path: &PathBuf| {
            WalkDir::new(root.join(path)).follow_links(true).into_iter().filter_entry(is_wanted).flatten()
        };
        let files = ignored.iter().filter(|path| is_for_agents(path)).flat_map(walk);
        let files =
            files.filter(|entry| entry.metadata().is_ok_and(|meta| meta.is_file() && meta.len() < 4 << 20));
        Ok(files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.into())).take(5000).collect())
    }

    /// A path for a checkout that lasts only as long as one task.
    pub(crate) fn scratch(&self, task: &str) -> PathBuf {
        self.project.state.path().join(format!("checks/check-{task}"))
    }
}

/// The id in a worktree's name, which its branch has too. It is the goal's own unless a rival was taken.
pub(super) fn seat(folder: &Path) -> String {
    folder.to_string_lossy().rsplit('-').next().unwrap_or_default().into()
}

/// Until this holds no worker has been in the folder, so a half-made one can be replaced.
pub(super) fn was_used(folder: &Path) -> bool {
    folder.with_extension("used").exists() && folder.exists()
}

pub(in crate::shell) fn has_vanished(folder: &Path) -> bool {
    !folder.exists() && folder.with_extension("used").exists()
}
