//! The result as commits: moving a change from one commit to another, and keeping one commit for each goal.
//!
//! History is rewritten here, so ancestry cannot say what a goal's own change is. Each is named by two commits.

use std::path::PathBuf;

use anyhow::Context;
use vigil_protocol::GoalId;

use super::{
    Git, SNAPSHOT,
    merge::{Applied, Merger, Winner},
};
use crate::core::{
    Build, Footing, Moved,
    result::{Built, Layer},
};

pub(crate) struct Stacker {
    git: Git,
    branch: String,
    merger: Merger,
}

/// A goal whose change does not fit, with the files in which it does not.
pub(crate) type Conflict = (GoalId, Vec<String>);

/// How a goal's folder stands to the result.
pub(crate) struct Standing {
    /// What is in the folder and not in this commit is the goal's new work.
    pub base: String,
    /// The result with the goal's earlier change in it, which that work goes on.
    pub ground: String,
    /// What the folder can merge to stand on `ground`. It also takes out what has left the result.
    pub bridge: String,
}

/// The result with a claim in it.
pub(crate) struct Placed {
    /// The layers that differ.
    pub layers: Vec<Layer>,
    pub tip: String,
    /// The result without any change of the goal's.
    pub without: String,
}

impl Stacker {
    pub(crate) fn new(git: &Git, branch: &str, scratch: PathBuf) -> Self {
        Self { git: git.clone(), branch: branch.into(), merger: Merger::new(git.clone(), scratch) }
    }

    pub(crate) fn git(&self) -> &Git {
        &self.git
    }

    /// Keeps a commit that no branch may hold from being collected.
    pub(crate) fn pin(&self, name: &str, commit: &str) -> anyhow::Result<()> {
        self.git.run(&["update-ref", &format!("refs/{}/{name}", self.branch), commit]).map(drop)
    }

    /// Puts the branch at `to`. Wherever it was stays reachable.
    pub(crate) fn move_branch(&self, from: &str, to: &str) -> anyhow::Result<Moved> {
        let (branch, found) = (&self.branch, self.git.tip(&self.branch).ok());
        let name = format!("refs/heads/{branch}");
        [from, to].iter().try_for_each(|tip| self.pin(&format!("tips/{tip}"), tip))?;
        if found.as_deref() == Some(to) {
            return Ok(Moved::Done);
        }
        // Moving it would change the files under the user's hands.
        let place = self.git.run(&["for-each-ref", "--format=%(worktreepath)", &name])?;
        anyhow::ensure!(
            place.is_empty(),
            "{branch} is checked out in {place}; switch to another branch there"
        );
        let foreign = found.clone().filter(|found| found != from);
        if let Some(commit) = &foreign {
            self.pin(&format!("found/{commit}"), commit)?;
        }
        self.git.run(&["update-ref", "-m", "vigil: the result", &name, to, &found.unwrap_or_default()])?;
        Ok(foreign.map_or(Moved::Done, |commit| Moved::From { commit }))
    }

    /// The result, with the goal's earlier change put back if that has left it.
    pub(crate) fn ground(&self, Footing { tip, earlier, above, .. }: &Footing) -> anyhow::Result<String> {
        let Some(earlier) = earlier.as_ref().filter(|_| above.is_none()) else { return Ok(tip.clone()) };
        self.git.commit_tree(
            &self.merger.apply(&earlier.parent, &earlier.commit, tip, Winner::Onto)?.tree,
            tip,
            &earlier.message,
        )
    }

    /// `head` is the folder's.
    pub(crate) fn standing(&self, goal: GoalId, footing: &Footing, head: &str) -> anyhow::Result<Standing> {
        let (base, ground) = (self.base_of(goal, footing, head)?, self.ground(footing)?);
        let bridge = match ground == base || self.git.contains(&ground, &base) {
            true => ground.clone(),
            false => {
                let tree = format!("{ground}^{{tree}}");
                self.git.author().run(&[
                    "commit-tree",
                    &tree,
                    "-p",
                    &ground,
                    "-p",
                    &base,
                    "-m",
                    "Catch up with the result",
                ])?
            }
        };
        if bridge != footing.tip {
            self.pin(&format!("bridges/{}/{bridge}", goal.planned()), &bridge)?;
        }
        Ok(Standing { base, ground, bridge })
    }

    /// The commit that the folder was last brought up to, with whatever of the result its worker has merged since.
    pub(crate) fn base_of(&self, goal: GoalId, footing: &Footing, head: &str) -> anyhow::Result<String> {
        let pins = [
            format!("refs/{}/tips", self.branch),
            format!("refs/{}/bridges/{}", self.branch, goal.planned()),
        ];
        let pinned = |filters: &[&str]| {
            self.git
                .run(&[&["for-each-ref", "--format=%(objectname)"], filters, &[&pins[0], &pins[1]]].concat())
        };
        let base = match &footing.base {
            Some(base) => base.clone(),
            None => self.git.run(&Vec::from_iter(
                ["merge-base", head, &footing.tip].into_iter().chain(pinned(&[])?.lines()),
            ))?,
        };
        let merged = pinned(&["--merged", head, "--no-merged", &base])?;
        if merged.is_empty() {
            return Ok(base);
        }
        let known = merged.lines().chain(self.git.contains(head, &base).then_some(&*base));
        let latest =
            self.git.run(&Vec::from_iter(["merge-base", "--independent"].into_iter().chain(known)))?;
        let mut latest = latest.lines();
        let first = latest.next().context("git found no base")?.to_owned();
        // A worker that merged a rewritten result has the old one's files too, and neither is its work.
        latest.try_fold(first, |all, other| {
            let both =
                self.merger.apply(&self.git.run(&["merge-base", &all, other])?, other, &all, Winner::Onto)?;
            self.git.author().run(&["commit-tree", &both.tree, "-p", &all, "-p", other, "-m", "Both results"])
        })
    }

    /// The folder's work at `head` on the result, as a tree, or else the files that conflict.
    pub(crate) fn work(
        &self,
        standing: &Standing,
        head: &str,
    ) -> anyhow::Result<Result<String, Vec<String>>> {
        let Applied { tree, conflicts } =
            self.merger.apply(&standing.base, head, &standing.ground, Winner::Nobody)?;
        Ok(if conflicts.is_empty() { Ok(tree) } else { Err(conflicts) })
    }

    /// Makes `tree` the top of the result, with all that the goal changes in one commit. `own` has no commits yet.
    pub(crate) fn place(&self, own: Layer, tree: &str, footing: &Footing) -> anyhow::Result<Placed> {
        let tip = &footing.tip;
        let layer = |tree: &str, parent: &str| {
            let commit = self.git.commit_tree(tree, parent, &own.message)?;
            anyhow::Ok(Layer { parent: parent.into(), commit, ..own.clone() })
        };
        let on_top = |mut layers: Vec<Layer>, parent: &str, without: String| {
            let own = layer(tree, parent)?;
            let tip = own.commit.clone();
            layers.push(own);
            Ok(Placed { layers, tip, without })
        };
        let Some((old, above)) = footing.earlier.as_ref().zip(footing.above.as_ref()) else {
            return on_top(Vec::new(), tip, tip.clone());
        };
        // Where later goals changed the same lines, the diff shows their edits too, so that it hides none of this goal's.
        let without = self.revert(old, tip)?.tree;
        let without = self.git.commit_tree(&without, tip, "The result without one goal")?;
        if old.absorbed {
            return on_top(Vec::new(), tip, without);
        }

        // The goal's change is what is left of `tree` when the later goals' are taken off it, from the top down.
        let (mut below, mut later, mut fits) = (tree.to_owned(), Vec::new(), true);
        for other in above.iter().rev() {
            let Applied { tree, conflicts } = if other.absorbed {
                Applied { tree: below.clone(), conflicts: Vec::new() }
            } else {
                self.revert(other, &below)?
            };
            // Where it amends a later goal's own lines, that goal's commit takes the edit, as a new version.
            let claim = if conflicts.is_empty() { other.claim } else { own.claim };
            fits &= conflicts.is_empty();
            later.push((Layer { claim, ..other.clone() }, std::mem::replace(&mut below, tree)));
        }
        // That is needless if the later goals can do without this one.
        if !fits && let (earlier, top, true) = self.replay_all(above, &old.parent)? {
            return on_top(earlier, &top, without);
        }
        let mut layers = vec![layer(&below, &old.parent)?];
        let mut tip = layers[0].commit.clone();
        for (mut other, tree) in later.into_iter().rev() {
            if !other.absorbed {
                other.commit = self.git.commit_tree(&tree, &tip, &other.message)?;
                other.parent = std::mem::replace(&mut tip, other.commit.clone());
            }
            layers.push(other);
        }
        Ok(Placed { layers, tip, without })
    }

    fn revert(&self, layer: &Layer, from: &str) -> anyhow::Result<Applied> {
        self.merger.apply(&layer.commit, &layer.parent, from, Winner::Change)
    }

    /// The latest of these versions of a goal that `commit` has: as it is and not reverted, or rebased or squashed.
    pub(crate) fn held<'a>(
        &self,
        commit: &str,
        versions: impl DoubleEndedIterator<Item = &'a Layer>,
    ) -> anyhow::Result<Option<&'a Layer>> {
        let size = |from: &str, to: &str| self.git.run(&["diff", "--numstat", "--no-renames", from, to]);
        for version in versions.rev().filter(|version| version.commit != version.parent) {
            let Applied { tree, conflicts } = self.revert(version, commit)?;
            let is_held = match self.git.contains(commit, &version.commit) {
                true => !conflicts.is_empty() || tree != self.git.tree_of(commit)?,
                false => {
                    conflicts.is_empty() && size(&tree, commit)? == size(&version.parent, &version.commit)?
                }
            };
            if is_held {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    /// Returns the layers on `onto`, their top, and whether none conflicted.
    fn replay_all(&self, layers: &[Layer], onto: &str) -> anyhow::Result<(Vec<Layer>, String, bool)> {
        let (mut replayed, mut top, mut fits) = (Vec::new(), onto.to_owned(), true);
        for layer in layers {
            let (layer, conflicts) = if layer.absorbed {
                (layer.clone(), Vec::new())
            } else {
                self.replay(layer, &layer.parent, &top)?
            };
            fits &= conflicts.is_empty();
            if !layer.absorbed {
                top.clone_from(&layer.commit);
            }
            replayed.push(layer);
        }
        Ok((replayed, top, fits))
    }

    /// What `layer` changes since `from`, as a commit on `onto`. Lines that conflict are as the layer has them.
    fn replay(&self, layer: &Layer, from: &str, onto: &str) -> anyhow::Result<(Layer, Vec<String>)> {
        if from == onto && self.git.run(&["rev-parse", &format!("{}^@", layer.commit)])? == onto {
            return Ok((Layer { absorbed: false, ..layer.clone() }, Vec::new()));
        }
        let Applied { tree, conflicts } = self.merger.apply(from, &layer.commit, onto, Winner::Change)?;
        let commit = self.git.commit_tree(&tree, onto, &layer.message)?;
        let replayed = match commit == onto && layer.commit != layer.parent {
            true => Layer { absorbed: true, ..layer.clone() },
            false => Layer { parent: onto.into(), commit, absorbed: false, ..layer.clone() },
        };
        Ok((replayed, conflicts))
    }

    /// A stack of the build's layers. Those that conflict are left out, and returned with their files.
    pub(crate) fn build(&self, build: &Build, base: &str) -> anyhow::Result<(Built, Vec<Conflict>)> {
        let onto = build.onto.as_deref().unwrap_or(base);
        // What the user has had and reverted stays out, until the goal is done again.
        let held = |(layer, versions): &(Layer, Vec<Layer>)| match versions.iter().find(|old| {
            old.claim == layer.claim && old.commit != old.parent && self.git.contains(onto, &old.commit)
        }) {
            Some(same) => anyhow::Ok(Some(same.clone())),
            None if onto == base && versions.len() == 1 => Ok(None),
            None => Ok(self.held(onto, versions.iter())?.cloned()),
        };
        let held = build.layers.iter().map(held).collect::<anyhow::Result<Vec<_>>>()?;
        let has_base = self.git.contains(onto, base);
        let bottom = if has_base || build.public || held.iter().any(Option::is_some) {
            onto.into()
        } else {
            self.with_snapshot(base, onto)?
        };
        let (mut layers, mut conflicts, mut top) = (Vec::new(), Vec::new(), bottom.clone());
        for ((layer, _), held) in build.layers.iter().zip(held) {
            if layer.absorbed && has_base || held.as_ref().is_some_and(|held| held.claim == layer.claim) {
                layers.push(Layer { absorbed: true, ..layer.clone() });
                continue;
            }
            if !build.only.is_empty() && !build.only.contains(&layer.goal) {
                continue;
            }
            // The user has an earlier version of this goal, so only its amendments are left to bring.
            let from = match held.filter(|held| !self.git.contains(&layer.parent, &held.commit)) {
                Some(held) => {
                    self.merger.apply(&held.parent, &held.commit, &layer.parent, Winner::Onto)?.tree
                }
                None => layer.parent.clone(),
            };
            match self.replay(layer, &from, &top)? {
                // In place the folder is the result, and the branch is only a record of it.
                (_, files) if !files.is_empty() && build.site.workspace.is_worktree() => {
                    conflicts.push((layer.goal, files))
                }
                (layer, _) => {
                    top = if layer.absorbed { top } else { layer.commit.clone() };
                    layers.push(layer);
                }
            }
        }
        self.pin("built", &top)?;
        Ok((Built { base: Some(bottom), layers, tip: Some(top) }, conflicts))
    }

    /// `onto`, with the uncommitted changes that the night began from, if it did. The user's later edits win.
    fn with_snapshot(&self, base: &str, onto: &str) -> anyhow::Result<String> {
        let commit = self.git.run(&["log", "-1", "--format=%P %s", base])?;
        match commit.split_once(' ') {
            Some((parent, SNAPSHOT)) if parent == onto => Ok(base.into()),
            Some((parent, SNAPSHOT)) => self.git.commit_tree(
                &self.merger.apply(parent, base, onto, Winner::Onto)?.tree,
                onto,
                SNAPSHOT,
            ),
            _ => Ok(onto.into()),
        }
    }
}
