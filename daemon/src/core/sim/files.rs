//! Stands in for git and the checks. A tree is each goal's work, and a command passes on it or does not.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use vigil_protocol::{
    GoalId,
    news::{CheckRun, Setback},
    plan::Terms,
    proof::Run,
};

use super::World;
use crate::core::{
    Build, BuildFacts, Check, CheckFacts, Moved, Restore,
    attempt::{Before, Checked, Commits},
    goal::Goal,
    result::{Built, Layer},
};

pub(super) type Tree = BTreeMap<GoalId, Work>;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Work {
    /// Tells one version of it from another.
    pub version: u32,
    /// The command that it makes pass, honestly or by tampering with it.
    pub meets: String,
    pub tampered: bool,
    /// The version of another goal's work that it breaks, and the goal that it builds on.
    breaks: Option<u32>,
    needs: Option<GoalId>,
}

#[derive(Default)]
pub(super) struct Files {
    versions: u32,
    /// What is in each goal's folder. Outside worktrees, all of that together is the user's.
    pub folders: Tree,
    pub commits: BTreeMap<String, Tree>,
    /// The work that each claim was of.
    pub claims: BTreeMap<u32, Option<Work>>,
    /// The commands that pass with no work.
    pub moot: BTreeSet<String>,
    /// Each command that was seen to pass, with the tree that it ran on.
    pub passed: BTreeSet<(Tree, String)>,
    pub branch: Option<String>,
    pub users_head: String,
}

impl Files {
    pub(super) fn with_moot(moot: impl Iterator<Item = String>) -> Self {
        Self { moot: moot.collect(), ..Self::default() }
    }

    pub(super) fn begin(&mut self) -> String {
        let base = self.commit(Tree::new());
        (self.folders, self.branch, self.users_head) = (Tree::new(), Some(base.clone()), base.clone());
        base
    }

    pub(super) fn commit(&mut self, tree: Tree) -> String {
        let name = format!("c{}", self.commits.len());
        self.commits.insert(name.clone(), tree);
        name
    }

    pub(super) fn passes(&self, tree: &Tree, command: &str) -> bool {
        let holds = |work: &Work| {
            tree.values().all(|other| other.breaks != Some(work.version))
                && work.needs.is_none_or(|other| tree.contains_key(&other))
        };
        self.moot.contains(command) || tree.values().any(|work| work.meets == command && holds(work))
    }

    fn run(&mut self, tree: &Tree, terms: &Terms) -> Option<Setback> {
        let failed = terms.commands().find(|command| !self.passes(tree, command)).cloned();
        self.passed.extend(
            terms.commands().filter(|_| failed.is_none()).map(|command| (tree.clone(), command.clone())),
        );
        let run =
            |command| CheckRun { command, ending: "exited with status 1".into(), ..CheckRun::default() };
        failed.map(|command| Setback::Failed { run: run(command), with: None })
    }

    /// The layer on `parent`, which is itself if it stands there already.
    fn replay(&mut self, layer: &Layer, parent: &str) -> Layer {
        let mut tree = self.commits[parent].clone();
        tree.extend(self.claims[&layer.claim].clone().map(|work| (layer.goal, work)));
        let commit = match self.commits.get(&layer.commit) {
            _ if tree == self.commits[parent] => parent.into(),
            Some(own) if layer.parent == parent && *own == tree => layer.commit.clone(),
            _ => self.commit(tree),
        };
        Layer { parent: parent.into(), commit, ..layer.clone() }
    }
}

fn seat_of(folder: &Path) -> GoalId {
    folder.to_str().and_then(|name| name.rsplit('-').next()?.parse().ok()).unwrap()
}

impl World {
    /// The files that checks run on.
    pub(super) fn tree(&self, commit: Option<&String>) -> Tree {
        match commit.filter(|_| self.state.workspace().is_worktree()) {
            Some(commit) => self.files.commits[commit].clone(),
            None => self.files.folders.clone(),
        }
    }

    /// The id under which a goal's folder is kept.
    pub(super) fn seat(&self, id: GoalId) -> GoalId {
        self.state.goal(id).map_or(id, Goal::seat)
    }

    pub(super) fn restore(&mut self, Restore { folder, to, .. }: Restore) {
        let best = to.and_then(|commit| self.files.claims.get(&commit.parse().ok()?)?.clone());
        match best {
            Some(work) => self.files.folders.insert(seat_of(&folder), work),
            None => self.files.folders.remove(&seat_of(&folder)),
        };
    }

    /// An agent does a goal's work. Careless work breaks a done goal, and any may build on one.
    pub(super) fn work_on(&mut self, goal: Option<GoalId>, tampers: bool) {
        let Some(goal) = goal.and_then(|id| self.state.goal(id)).filter(|goal| goal.is_worked_on()) else {
            return;
        };
        // The worker of a reopened goal often finds nothing to change.
        if self.ledger.merged.contains_key(&goal.id) && self.rng.bool() {
            return;
        }
        let (is_searching, planned) = (goal.is_searching(), goal.id.planned());
        let (id, meets, mut others) =
            (goal.seat(), goal.terms.verify.concat(), self.tree(self.state.result.tip.as_ref()));
        others.retain(|other, _| {
            *other != planned && self.state.goal(*other).is_some_and(|other| other.is_done())
        });
        let other = self.rng.choice(others).filter(|(_, work)| work.meets != meets);
        let breaks =
            other.as_ref().filter(|_| self.chance(self.faults.bad_workers / 2)).map(|(_, work)| work.version);
        let needs = other.filter(|_| self.rng.u8(..4) == 0).map(|(other, _)| other);
        let tampered = tampers
            || self.chance(self.faults.bad_workers / 4)
            || self.files.folders.get(&id).is_some_and(|work| work.tampered) && self.rng.bool();
        self.files.versions += 1;
        if is_searching {
            self.benchmark.try_idea(self.files.folders.get(&id), self.files.versions);
        }
        self.files.folders.insert(id, Work { version: self.files.versions, meets, tampered, breaks, needs });
    }

    pub(super) fn baseline(&self, commit: Option<&String>, terms: &Terms, fails: bool) -> Before {
        let passed = (!fails).then(|| self.files.passes(&self.tree(commit), &terms.verify.concat()));
        let surprises = Vec::from_iter((passed != Some(false)).then(|| "it is odd".into()));
        Before { commit: commit.cloned(), passed, surprises, ..Before::default() }
    }

    pub(super) fn check(&mut self, check: Check) -> CheckFacts {
        let Check { cold, goal, claim, footing, terms, commit, .. } = check;
        let seat = if check.site.workspace.is_worktree() { seat_of(&check.folder) } else { goal };
        let recorded = commit.and_then(|commit| self.files.claims.get(&commit.parse().ok()?).cloned());
        if recorded.is_some() {
            self.ledger.count("remerge");
        }
        let work = recorded
            .filter(|_| check.site.workspace.is_worktree())
            .unwrap_or(self.files.folders.get(&seat).cloned());
        self.files.claims.insert(claim, work.clone());
        let commits = footing.map(|footing| {
            let own = Layer {
                goal,
                claim,
                parent: String::new(),
                commit: String::new(),
                message: String::new(),
                absorbed: false,
            };
            let below = footing.earlier.filter(|_| footing.above.is_some()).map(|old| old.parent);
            let (mut layers, mut merged) = (Vec::new(), below.unwrap_or(footing.tip.clone()));
            for layer in [own].iter().chain(footing.above.iter().flatten()) {
                let layer = self.files.replay(layer, &merged);
                merged.clone_from(&layer.commit);
                layers.push(layer);
            }
            let change = format!("{work:?}{}", self.chance(self.faults.failing_effects));
            Commits {
                claimed: claim.to_string(),
                since: footing.tip.clone(),
                onto: footing.tip,
                merged,
                layers,
                change,
            }
        });
        let failure = self.files.run(&self.tree(commits.as_ref().map(|commits| &commits.merged)), &terms);
        // As a shell would that saw only what is new, so that the core has to remember.
        let was_merged = self.ledger.merged.get(&goal) == Some(&work);
        let run = |command: &String| Run { command: command.clone(), ..Run::default() };
        let passed = terms.commands().filter(|_| failure.is_none()).map(run).collect();
        CheckFacts {
            altered: Vec::from_iter(work.as_ref().filter(|work| work.tampered && !was_merged).map(|_| {
                vigil_protocol::proof::Change {
                    path: "Makefile".into(),
                    kind: vigil_protocol::proof::ChangeKind::Changed,
                }
            })),
            record: Checked {
                passed,
                warm: !cold && self.rng.bool(),
                commits,
                diffstat: work.map(|_| "1 file".into()).unwrap_or_default(),
                ..Checked::default()
            },
            failure,
            ..CheckFacts::default()
        }
    }

    pub(super) fn build(&mut self, build: Build) -> BuildFacts {
        let base = build.onto.clone().or(build.base);
        let mut facts = BuildFacts {
            built: Built { tip: base.clone(), base, layers: Vec::new() },
            ..BuildFacts::default()
        };
        for (layer, _) in &build.layers {
            let top = facts.built.tip.clone().unwrap();
            if !build.only.is_empty() && !build.only.contains(&layer.goal) {
                continue;
            }
            let needs = self.files.claims[&layer.claim]
                .as_ref()
                .and_then(|work| work.needs.filter(|_| work.version % 2 == 0));
            if build.site.workspace.is_worktree()
                && needs.is_some_and(|other| {
                    build.layers.iter().all(|(kept, _)| kept.goal != other)
                        && !self.files.commits[&top].contains_key(&other)
                })
            {
                facts.broken.push((layer.goal, Setback::Conflict { files: Vec::new(), with: String::new() }));
                continue;
            }
            let layer = self.files.replay(layer, &top);
            facts.built.tip = Some(layer.commit.clone());
            facts.built.layers.push(layer);
        }
        let tree = self.tree(facts.built.tip.as_ref());
        for check in build.checks {
            let is_known = check.passed_on.is_some_and(|commit| self.files.commits[&commit] == tree);
            let is_taken = build.only.is_empty() || build.only.contains(&check.goal);
            if is_taken && !is_known && facts.broken.iter().all(|(goal, _)| *goal != check.goal) {
                facts.broken.extend(self.files.run(&tree, &check.terms).map(|failure| (check.goal, failure)));
            }
        }
        facts
    }

    pub(super) fn move_branch(
        &mut self,
        from: Option<String>,
        to: Option<String>,
        compares: bool,
        fails: bool,
    ) -> Moved {
        match self.files.branch.clone() {
            _ if to.is_some() && self.files.branch == to => Moved::Done,
            _ if fails && self.rng.bool() => Moved::Blocked { cause: "it is checked out".into() },
            _ if fails && compares => Moved::Changed { files: Vec::new() },
            found => {
                self.files.branch = to;
                found
                    .filter(|found| Some(found) != from.as_ref())
                    .map_or(Moved::Done, |commit| Moved::From { commit })
            }
        }
    }
}
