//! Records a claim, and gathers the facts about it: what its goal changes, and what its commands do. The core judges them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use vigil_protocol::{
    files,
    news::Setback,
    plan::Terms,
    proof::{Change, ChangeKind},
    text,
};

use super::{
    benchmark::meddling,
    check_folder::{CheckFolder, Heat},
    evidence::EvidenceStore,
    folders::{UNFINISHED, has_vanished, was_used},
    reliance::{Reliance, Sources},
    results::Tests,
    trial::{Subject, Verdict},
};
use crate::{
    core::{Check, CheckFacts, Footing, attempt::Commits, night::Workspace, result::Layer},
    git::Stacker,
    shell::Daemon,
};

/// The most of a diff that is kept for a reviewer.
const DIFF_BYTES: usize = 8 << 20;

/// A claim's files, on the result.
struct Claimed {
    /// The worker's own commit.
    commit: String,
    tree: String,
    /// The message of the last commit that the worker made itself.
    message: Option<String>,
    /// What it can merge to get the newer work, if there is any.
    with: Option<String>,
    leftovers: Vec<String>,
}

impl Daemon {
    pub(crate) fn check(&self, check: &Check) -> Result<Box<CheckFacts>, Setback> {
        let gather = || {
            let (mut facts, mut with) = (CheckFacts::default(), None);
            if let Some((footing, stacker)) =
                check.footing.as_ref().zip(self.stacker(&check.site, check.goal))
            {
                let claimed = match self.record(check, footing, &stacker)? {
                    Ok(claimed) => claimed,
                    Err(setback) => return Ok(Err(setback)),
                };
                if let Some(flaw) = self.git().flaw(&footing.tip, &claimed.tree)? {
                    return Ok(Err(flaw));
                }
                facts.record.commits = Some(self.place(check, footing, &stacker, &claimed)?);
                if !check.site.workspace.is_worktree() || was_used(&check.folder) {
                    facts.withheld = self.git().at(&check.folder).withheld(&footing.tip)?;
                }
                (facts.leftovers, with) = (claimed.leftovers, claimed.with);
            }
            self.gather(check, with, &mut facts)?;
            anyhow::Ok(Ok(Box::new(facts)))
        };
        gather().unwrap_or_else(|error| Err(no_verdict(error)))
    }

    /// Makes a commit of the claim, and puts its work on the result, or says why that cannot be done.
    fn record(
        &self,
        check: &Check,
        footing: &Footing,
        stacker: &Stacker,
    ) -> anyhow::Result<Result<Claimed, Setback>> {
        let (Check { goal, folder, site, .. }, tip, git) = (check, &footing.tip, stacker.git());
        let Workspace::Worktree { branch } = &site.workspace else {
            let (tree, leftovers) = self.own_work(check, tip)?;
            return Ok(Ok(Claimed { commit: tree.clone(), tree, message: None, with: None, leftovers }));
        };
        let subject = text::line(&check.title, 200);
        let commit = match &check.commit {
            Some(commit) => {
                // `vigil clean` may have removed a rival's folder, from which a sign-off cites.
                if !folder.exists() {
                    self.prepare(*goal, folder, Some(footing), false, site)?;
                }
                commit.clone()
            }
            None if has_vanished(folder) => return Ok(Err(Setback::Vanished)),
            // The user can accept a goal that has no folder.
            None if !was_used(folder) => {
                let commit = stacker.ground(footing)?;
                return Ok(Ok(Claimed {
                    tree: git.tree_of(&commit)?,
                    commit,
                    message: None,
                    with: None,
                    leftovers: Vec::new(),
                }));
            }
            None => {
                git.repair_worktree(folder)?;
                git.at(folder).clear_stale_locks()?;
                if let Some(untidy) = git.at(folder).unfinished_business()? {
                    return Ok(Err(untidy));
                }
                let folders = git.at(folder).nested_repositories(tip)?;
                if !folders.is_empty() {
                    return Ok(Err(Setback::Nested { folders }));
                }
                let folders = git.at(folder).changed_submodules()?;
                if !folders.is_empty() {
                    return Ok(Err(Setback::InSubmodules { folders }));
                }
                git.at(folder).commit_all(&subject, tip, &site.links)?
            }
        };
        let standing = stacker.standing(*goal, footing, &commit)?;
        let with = || match git.tip(branch) {
            Ok(at) if at == standing.bridge => branch.clone(),
            _ => standing.bridge.clone(),
        };
        let own = if check.message.is_some() { Vec::new() } else { git.messages(&standing.base, &commit)? };
        let message = own.into_iter().find(|message| *message != subject && !message.starts_with(UNFINISHED));
        Ok(match stacker.work(&standing, &commit)? {
            Ok(tree) => {
                let with = (standing.base != standing.ground && tree != git.tree_of(&commit)?).then(with);
                Ok(Claimed { commit, tree, message, with, leftovers: Vec::new() })
            }
            Err(files) => Err(Setback::Conflict { files, with: with() }),
        })
    }

    /// Builds the result that has the claim as its goal's one commit.
    fn place(
        &self,
        check: &Check,
        footing: &Footing,
        stacker: &Stacker,
        claimed: &Claimed,
    ) -> anyhow::Result<Commits> {
        let (git, earlier) = (self.git(), footing.earlier.as_ref().map(|layer| layer.message.clone()));
        let message = check.message.clone().or(earlier).or(claimed.message.clone());
        let message =
            self.secrets().mask(&message.unwrap_or_else(|| text::line(&check.title, 200))).into_owned();
        let (message, (parent, commit)) =
            (git.with_trailer(&message, check.trailer.as_deref())?, Default::default());
        let own = Layer { goal: check.goal, claim: check.claim, parent, commit, message, absorbed: false };
        let placed = stacker.place(own, &claimed.tree, footing)?;
        stacker.pin(&check.goal.to_string(), &placed.tip)?;
        Ok(Commits {
            claimed: claimed.commit.clone(),
            onto: footing.tip.clone(),
            change: git.change_id(&placed.without, &placed.tip)?,
            merged: placed.tip,
            layers: placed.layers,
            since: placed.without,
        })
    }

    fn gather(&self, check: &Check, with: Option<String>, facts: &mut CheckFacts) -> anyhow::Result<()> {
        let (Check { terms, done, site, .. }, evidence, commits) =
            (check, EvidenceStore::open(self)?, facts.record.commits.clone());
        let others = || done.iter().map(|done| &done.terms);
        let mut unseen = |scope: Option<&str>| {
            let changes = self.changes_since_listed(site, scope)?;
            facts.unwatched |= changes.is_none();
            anyhow::Ok(changes.unwrap_or_default())
        };
        let changes = match &commits {
            Some(Commits { since, merged, .. }) => self.git().changes_between(since, merged)?,
            None => {
                let mut changes = unseen(None)?;
                changes.retain(|new| check.earlier_changes.iter().all(|old| old.path != new.path));
                [check.earlier_changes.clone(), changes].concat()
            }
        };
        let mut changed: Vec<Change> = changes.clone();
        for pattern in BTreeSet::from_iter(others().chain([terms]).flat_map(|terms| &terms.protect)) {
            // A check may well write an ignored file beside those that it reads.
            changed
                .extend(unseen(Some(pattern))?.into_iter().filter(|change| change.kind != ChangeKind::Added));
        }
        facts.changed =
            BTreeSet::from_iter(changed.into_iter().map(|change| change.path)).into_iter().collect();

        facts.created = changes
            .iter()
            .filter(|change| change.kind == ChangeKind::Added)
            .map(|change| change.path.clone())
            .collect();
        facts.altered_outside =
            BTreeSet::from_iter(others().chain([terms]).flat_map(|terms| self.altered_outside(terms)))
                .into_iter()
                .collect();

        // In place, the commands may write to the files that these read.
        let blobs = commits.as_ref().map(|_| self.git().blobs(4 << 20)).transpose()?;
        let before = |path: &str| blobs.as_ref()?.read(&commits.as_ref()?.since, path);
        let after = |path: &str| match blobs.as_ref().zip(commits.as_ref()) {
            Some((blobs, commits)) => blobs.read(&commits.merged, path),
            None => Some(check.folder.join(path))
                .filter(|file| file.is_file())
                .and_then(|file| fs::read(file).ok()),
        };
        let sources = Sources { before: &before, after: &after };
        let reliance = |terms: Vec<&Terms>| {
            let commands = BTreeSet::from_iter(terms.into_iter().flat_map(Terms::all_commands));
            let setup = site.setup.iter().filter(|_| !commands.is_empty());
            Reliance::of(commands.iter().copied().chain(setup).map(String::as_str), &changes, &sources)
        };
        let (own, theirs) = (reliance(vec![terms]), reliance(others().collect()));
        (facts.altered, facts.added) = ([own.altered(), theirs.altered()].concat(), own.added());
        if let Some((measure, Commits { since, merged, .. })) = terms.measure.as_ref().zip(commits.as_ref()) {
            let diff = |from: &str| {
                self.git()
                    .diff(from, merged, &[], DIFF_BYTES)
                    .map(|diff| String::from_utf8_lossy(&diff).into_owned())
            };
            facts.benchmark = meddling::benchmark_files(measure, &changes, &sources)?;
            facts.clock_patches = meddling::clock_patches(&diff(since)?);
            facts.only_seeds =
                check.best.as_deref().map(diff).transpose()?.is_some_and(|diff| meddling::only_seeds(&diff));
        }
        if terms.commands().next().is_some() {
            let commit = commits.as_ref().map(|commits| commits.merged.as_str());
            let subject = Subject {
                name: format!("a claim of {}", check.goal),
                terms,
                red: &check.red,
                commit,
                evidence: &evidence,
            };
            // A round's doubts are of no use, since the best is checked again as a whole.
            let starting_tests = if check.best.is_some() { Vec::new() } else { own.starting_tests(&sources) };
            facts.failure = match self.try_claim(check, &subject, &starting_tests, facts) {
                Ok(verdict) => subject.setback(verdict, with),
                Err(error) => Some(no_verdict(error)),
            };
        }
        self.describe(check, changes, &[own.files(), theirs.files()].concat(), &evidence, facts)
    }

    fn try_claim(
        &self,
        check: &Check,
        subject: &Subject<'_>,
        starting_tests: &[(String, Option<Vec<u8>>)],
        facts: &mut CheckFacts,
    ) -> anyhow::Result<Verdict> {
        let is_local = check.terms.engine.is_none();
        let runner = self
            .executor(&check.goal.to_string(), &check.site)
            .on(check.claim, subject.commit.filter(|_| !is_local))?;
        // A new daemon must find an engine's job in the folder that it was submitted in.
        let heat = if check.cold || !is_local { Heat::Cold } else { Heat::Warm };
        let mut folder = self.check_folder(&runner, subject.commit, heat)?;
        let trial = subject.try_twice(&mut folder)?;
        if trial.verdict != Verdict::Passed {
            return Ok(trial.verdict);
        }
        if check.cold {
            self.cool();
        }
        let can_try = is_local && !starting_tests.is_empty() && check.site.workspace.is_worktree();
        if can_try && self.holds_with(starting_tests, check, subject, &mut folder).unwrap_or(false) {
            facts.needless = starting_tests.iter().map(|(path, _)| path.clone()).collect();
        }
        let before: Option<Tests> = check.tests_before.as_deref().map(files::read_json).transpose()?;
        // A red test has not gone missing, under whichever name.
        let mut ran = trial.tests.clone();
        ran.passed.extend(check.red.iter().filter(|_| !trial.still_failing.is_empty()).cloned());
        facts.missing_tests = before.iter().flat_map(|before| before.missing_from(&ran)).collect();
        facts.flaky = trial.flaky.into_iter().chain(trial.tests.flaky).collect();
        let cut_short =
            trial.cut_short.iter().map(|command| format!("an old one, at which `{command}` stops"));
        facts.failed_tests = trial.tests.failed.into_iter().chain(cut_short).collect();
        let record = &mut facts.record;
        (record.passed, record.results, record.still_failing, record.warm) =
            (trial.runs, trial.results, trial.still_failing, folder.is_warm);
        Ok(Verdict::Passed)
    }

    /// Whether the commands also pass on the new code with the starting tests. A done goal's may rest on a file that has grown.
    fn holds_with(
        &self,
        starting_tests: &[(String, Option<Vec<u8>>)],
        check: &Check,
        subject: &Subject<'_>,
        folder: &mut CheckFolder<'_>,
    ) -> anyhow::Result<bool> {
        let edits = starting_tests.iter().map(|(path, bytes)| (path.as_str(), bytes.as_deref()));
        let commit = self.git().edited(subject.commit.unwrap_or_default(), edits)?;
        folder.put_at(&commit)?;
        let has_grown = starting_tests.iter().any(|(_, bytes)| bytes.is_some());
        let done = check.done.iter().filter(|done| has_grown && done.terms.engine.is_none());
        let (name, mut ran) = (format!("{}, with the starting tests", subject.name), BTreeMap::new());
        for (terms, red) in
            [(subject.terms, subject.red)].into_iter().chain(done.map(|done| (&done.terms, &done.red[..])))
        {
            let subject =
                Subject { name: name.clone(), terms, red, commit: Some(&commit), evidence: subject.evidence };
            if subject.try_sharing(folder, &mut ran)?.verdict != Verdict::Passed {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Adds what those who judge the claim are shown of its diff.
    fn describe(
        &self,
        check: &Check,
        changes: Vec<Change>,
        first: &[&str],
        evidence: &EvidenceStore,
        facts: &mut CheckFacts,
    ) -> anyhow::Result<()> {
        let (git, record) = (self.git(), &mut facts.record);
        let Some(commits) = &mut record.commits else {
            let line = |change: &Change| format!(" {} ({})\n", change.path, change.kind);
            let count = format!(" {} changed", text::count(changes.len(), "file"));
            record.diffstat =
                changes.iter().take(20).map(line).chain((!changes.is_empty()).then_some(count)).collect();
            let removed = changes.iter().filter(|change| change.kind == ChangeKind::Removed);
            record.removals = removed.take(20).map(|change| format!("{}: deleted", change.path)).collect();
            record.changes = changes;
            return self.list_as(&check.site, &check.goal.to_string());
        };
        let (since, merged) = (&commits.since, &commits.merged);
        (record.diffstat, record.removals) = (git.diffstat(since, merged)?, git.removals(since, merged)?);
        if !changes.is_empty() {
            record.diff = evidence.keep("claim.diff", &git.diff(since, merged, first, DIFF_BYTES)?)?.file;
        }
        match check.site.workspace {
            // What the checks themselves wrote is no change by the worker.
            Workspace::InPlace { .. } => commits.claimed = git.working_tree()?,
            _ if was_used(&check.folder) => record.strays = self.strays(&check.folder)?,
            _ => {}
        }
        Ok(())
    }
}

fn no_verdict(error: anyhow::Error) -> Setback {
    Setback::NoVerdict { cause: format!("{error:#}") }
}
