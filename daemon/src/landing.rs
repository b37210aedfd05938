//! `vigil land`, once the daemon has built and checked it. This runs where the user is: in their terminal, or for the
//! page in the daemon.

use std::fs::File;

use serde::{Deserialize, Serialize};
use vigil_protocol::{api::Problem, places::StateDir, text};

use crate::{
    core::result::Layer,
    git::{Git, Lander, Place},
};

/// What has passed its checks for a landing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Offer {
    /// `None` where the work was done in the user's own folder.
    pub place: Option<Place>,
    /// The commit that the night began from, and the one that was built.
    pub base: String,
    pub tip: String,
    pub layers: Vec<Layer>,
    /// What else the user should hear.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Landed {
    pub text: String,
    /// As they are on the user's branch.
    pub layers: Vec<Layer>,
}

/// Waits for any other landing. The lock goes with the file.
pub(crate) fn take_turn(state: &StateDir) -> Result<File, Problem> {
    let file = File::create(state.path().join("land.lock"));
    file.and_then(|file| file.lock().map(|()| file)).map_err(Problem::could_not_tell)
}

pub(crate) fn explain(error: anyhow::Error) -> Problem {
    error.downcast().unwrap_or_else(Problem::could_not_tell)
}

impl Offer {
    /// Lands it. With no `lander`, it only says what would happen.
    pub(crate) fn take(
        mut self,
        git: &Git,
        state: &StateDir,
        lander: Option<&Lander<'_>>,
    ) -> Result<Landed, Problem> {
        let lines = self.carry_out(git, state, lander).map_err(explain)?;
        Ok(Landed { text: [lines, self.notes].concat().join("\n"), layers: self.layers })
    }

    fn carry_out(
        &mut self,
        git: &Git,
        state: &StateDir,
        lander: Option<&Lander<'_>>,
    ) -> anyhow::Result<Vec<String>> {
        let Some(place @ Place { branch, head }) = &self.place else { return Ok(Vec::new()) };
        if self.tip == *head {
            return Ok(vec![format!("{branch} already has that work, so there is nothing to land.")]);
        }
        let (mut way, mut tip) = (git.way_to(place, &self.base, &self.tip)?, self.tip.clone());
        if let Some(lander) = lander {
            let made = git.recommit(head, &self.tip, lander, &state.path().join("checks/landing"))?;
            let new =
                |old: &String| made.iter().find(|(was, _)| was == old).map_or(old, |(_, new)| new).clone();
            for layer in self.layers.iter_mut().filter(|layer| !layer.absorbed) {
                (layer.parent, layer.commit) = (new(&layer.parent), new(&layer.commit));
            }
            tip = new(&tip);
            // A hook or an editor can take minutes.
            if tip != self.tip {
                way = git.way_to(place, &self.base, &self.tip)?;
            }
            git.land(place, &way, &tip)?;
            git.run_post_merge_hook(lander);
        }
        let log = git.run(&["log", "--reverse", "--format=%H %s", &format!("{head}..{tip}")])?;
        let commit = |(commit, subject): (&str, &str)| {
            let goal = self.layers.iter().find(|layer| layer.commit == commit && layer.parent != commit);
            let hash = if lander.is_some() { format!("{commit:.8}  ") } else { String::new() };
            format!(
                "  {:<4}{hash}{}",
                goal.map(|layer| layer.goal.to_string()).unwrap_or_default(),
                text::line(subject, 100)
            )
        };
        let commits = Vec::from_iter(log.lines().filter_map(|line| line.split_once(' ')).map(commit));
        let (count, files) =
            (text::count(commits.len(), "commit"), text::count(git.files_between(head, &tip)?.len(), "file"));
        let first = match lander {
            Some(_) => format!("Landed {count} on {branch}: {files} changed."),
            None => format!(
                "This would land {count} on {branch}, with {files} changed, and its checks pass. Nothing was changed."
            ),
        };
        let adopted = way
            .commits_included_changes()
            .then(|| "The changes that you included at Ready are the first commit.".into());
        Ok([first].into_iter().chain(commits).chain(adopted).collect())
    }
}
