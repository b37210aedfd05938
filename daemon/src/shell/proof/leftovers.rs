//! In place, goals take turns in one folder. What an unfinished one left there is no part of the next one's commit.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use vigil_protocol::{GoalId, files};

use crate::shell::Daemon;

#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    /// The goal whose turn it is, and the files as that began.
    turn: Option<(GoalId, String)>,
    /// The paths that changed in each goal's earlier turns.
    changed: BTreeMap<GoalId, BTreeSet<String>>,
}

impl Daemon {
    pub(crate) fn begin_turn(&self, goal: GoalId) -> anyhow::Result<()> {
        let tree = self.git().working_tree()?;
        let ledger = Ledger { turn: Some((goal, tree.clone())), ..self.ledger_up_to(&tree)? };
        std::fs::create_dir_all(self.project.state.path().join("census"))?;
        Ok(files::write_json(&self.ledger_file(), &ledger)?)
    }

    /// The folder as a commit on `onto`, without the files that only unfinished goals have changed.
    pub(super) fn commit_own_work(&self, goal: GoalId, onto: &str, message: &str) -> anyhow::Result<String> {
        let git = self.git();
        let tree = git.working_tree()?;
        let ledger = self.ledger_up_to(&tree)?;
        let mut paths = self.left_by_others(&ledger, goal, onto, &tree)?;
        paths.retain(|path| ledger.changed.get(&goal).is_none_or(|own| !own.contains(path)));
        git.commit_tree(&git.tree_without(&tree, &paths, onto)?, onto, message)
    }

    /// The files in the folder that hold another goal's unproven work, beside which `goal` is checked.
    pub(super) fn leftovers(&self, goal: GoalId, onto: &str) -> anyhow::Result<Vec<String>> {
        let tree = self.git().working_tree()?;
        self.left_by_others(&self.ledger_up_to(&tree)?, goal, onto, &tree)
    }

    fn left_by_others(
        &self,
        ledger: &Ledger,
        goal: GoalId,
        onto: &str,
        tree: &str,
    ) -> anyhow::Result<Vec<String>> {
        let state = self.state();
        let unfinished = state.goals.iter().filter(|other| other.id != goal && !other.is_done());
        let theirs: BTreeSet<&String> =
            unfinished.filter_map(|other| ledger.changed.get(&other.id)).flatten().collect();
        Ok(self.git().differing(onto, tree)?.into_iter().filter(|path| theirs.contains(path)).collect())
    }

    /// With what has changed in the present turn.
    fn ledger_up_to(&self, tree: &str) -> anyhow::Result<Ledger> {
        let file = self.ledger_file();
        let mut ledger: Ledger = if file.exists() { files::read_json(&file)? } else { Ledger::default() };
        if let Some((goal, before)) = &ledger.turn {
            ledger.changed.entry(*goal).or_default().extend(self.git().differing(before, tree)?);
        }
        Ok(ledger)
    }

    fn ledger_file(&self) -> PathBuf {
        self.project.state.path().join(format!("census/{}-turns.json", self.state().counters.night))
    }
}
