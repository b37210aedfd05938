//! `land`, `sync` and `clean`, as the API serves them.

use std::{fs, path::Path};

use vigil_protocol::api::{Cleaned, Problem};

use super::Daemon;
use crate::core::{Act, Answer, State, state::Workspace};

impl Daemon {
    pub(super) fn land(&self) -> Answer {
        let state = self.state();
        let night = state.started_night().ok_or_else(|| state.not_started("there is nothing to land"))?;
        match (&night.workspace, night.base.as_ref().zip(night.tip.clone())) {
            (Workspace::Worktree { branch }, Some((base, tip))) => {
                let text = self.git().land(branch, base, &tip, &self.scratch("land"))?;
                self.act(Act::Landed { tip, text })
            }
            (Workspace::InPlace { branch }, _) => Ok(format!(
                "The work was done in place, so it is in your folder already, uncommitted. {branch} holds each goal as it was checked."
            )),
            _ => Ok("The work was done outside git, so it is in your folder already.".into()),
        }
    }

    pub(super) fn sync(&self) -> Answer {
        let (state, git) = (self.state(), self.git());
        let night = state.started_night().ok_or_else(|| state.not_started("there is nothing to sync"))?;
        let (Workspace::Worktree { branch }, Some(tip)) = (&night.workspace, &night.tip) else {
            return Ok("The work is done in your folder, so it has your commits already.".into());
        };
        let commit =
            git.commit("HEAD").ok_or_else(|| Problem::refused("you are on a branch with no commit"))?;
        if git.contains(tip, &commit) {
            return Ok(format!(
                "{branch} has all of your commits. Changes that are not committed are never synced."
            ));
        }
        self.act(Act::Sync { commit })
    }

    /// Removes each goal's worktree, of this plan or an earlier one, if nothing in it would be lost.
    pub(super) fn clean(&self) -> Result<Vec<Cleaned>, Problem> {
        self.act(Act::ClearDesks)?;
        let entries = fs::read_dir(self.project.places().worktrees).into_iter().flatten().flatten();
        let mut folders: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect();
        folders.sort();
        let clean = |folder: std::path::PathBuf| {
            let kept = in_use(&self.state(), &folder).or_else(|| self.remove_if_safe(&folder));
            Cleaned { folder, kept }
        };
        Ok(folders.into_iter().map(clean).collect())
    }

    /// Returns why the worktree was kept, if it was.
    fn remove_if_safe(&self, folder: &Path) -> Option<String> {
        // This is written once `setup` has run, and what that made can be made again.
        let used = folder.with_extension("used");
        let set_up = used.metadata().and_then(|meta| meta.modified()).unwrap_or(std::time::UNIX_EPOCH);
        let loss = self.git().repair_worktree(folder).and_then(|()| self.git().at(folder).would_lose(set_up));
        let kept = loss.unwrap_or_else(|error| Some(format!("git cannot tell what is in it: {error:#}")));
        if kept.is_none() {
            self.git().remove_worktree(folder);
            let _ = fs::remove_file(used);
        }
        kept.or_else(|| folder.exists().then(|| "it could not be removed".into()))
    }
}

fn in_use(state: &State, folder: &Path) -> Option<String> {
    let goal = state.goals.iter().find(|goal| !goal.is_settled() && state.folder(goal.id) == folder);
    let agent = state.agents.iter().find(|(_, agent)| agent.cwd == folder && agent.life.is_launched());
    let job = state.jobs.iter().find(|job| job.is_live() && job.folder == folder);
    goal.map(|goal| format!("{} is not finished", goal.id))
        .or(agent.map(|(name, _)| format!("{name} is at work in it")))
        .or(job.map(|job| format!("the job {} runs in it", job.status.id)))
}
