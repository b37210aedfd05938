//! Outside worktrees, goals take turns in one folder. What an unfinished one left there is no part of the next one's commit.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use vigil_protocol::{GoalId, files};

use crate::{
    core::{Check, Site},
    shell::Daemon,
};

#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    /// The goal whose turn it is, and the files as that began: a tree, or outside git the name of a list.
    turn: Option<(GoalId, String)>,
    /// The paths that changed in each goal's earlier turns.
    changed: BTreeMap<GoalId, BTreeSet<String>>,
}

impl Daemon {
    pub(crate) fn begin_turn(&self, goal: GoalId, site: &Site) -> anyhow::Result<()> {
        let (ledger, list) = (self.ledger(site)?, format!("turn-{goal}"));
        let start = match site.workspace.branch() {
            Some(_) => self.git().working_tree()?,
            None => self.list_as(site, &list).map(|()| list)?,
        };
        std::fs::create_dir_all(self.project.state.path().join("census"))?;
        Ok(files::write_json(&self.ledger_file(site), &Ledger { turn: Some((goal, start)), ..ledger })?)
    }

    /// The files that changed in this goal's turns.
    pub(crate) fn left_by(&self, goal: GoalId, site: &Site) -> anyhow::Result<Vec<String>> {
        Ok(self.ledger(site)?.changed.remove(&goal).into_iter().flatten().collect())
    }

    /// The folder as a tree, with the files that only unfinished goals have changed as they are in `onto`. With it come
    /// all the files that hold such goals' work.
    pub(super) fn own_work(&self, check: &Check, onto: &str) -> anyhow::Result<(String, Vec<String>)> {
        let (git, Ledger { changed, .. }) = (self.git(), self.ledger(&check.site)?);
        let (tree, of) = (git.working_tree_on(onto)?, |goal: &GoalId, path: &String| {
            changed.get(goal).is_some_and(|paths| paths.contains(path))
        });
        let mut leftovers = git.differing(onto, &tree)?;
        leftovers.retain(|path| check.unfinished.iter().any(|other| of(other, path)));
        let theirs = Vec::from_iter(leftovers.iter().filter(|path| !of(&check.goal, path)).cloned());
        Ok((git.tree_without(&tree, &theirs, onto)?, leftovers))
    }

    /// With what has changed in the present turn.
    fn ledger(&self, site: &Site) -> anyhow::Result<Ledger> {
        let (file, git) = (self.ledger_file(site), self.git());
        let mut ledger: Ledger = if file.exists() { files::read_json(&file)? } else { Ledger::default() };
        if let Some((goal, start)) = &ledger.turn {
            ledger.changed.entry(*goal).or_default().extend(match site.workspace.branch() {
                Some(_) => git.differing(start, &git.working_tree()?)?,
                None => self.changed_since_list(site, start)?,
            });
        }
        Ok(ledger)
    }

    fn ledger_file(&self, site: &Site) -> PathBuf {
        self.project.state.path().join(format!("census/{}-turns.json", site.night))
    }
}
