//! Records a claim, looks at what it changed, and runs its goal's commands on it.

use std::{collections::BTreeSet, fs};

use anyhow::bail;
use vigil_protocol::{
    files,
    plan::Terms,
    proof::{Doubt, DoubtKind},
    text,
};

use super::{
    census::MOST_FILES,
    evidence::Locker,
    folders::was_used,
    protect::Protected,
    reliance::{Reliance, Sources},
    results::Tests,
    trial::{Subject, Trial, Verdict},
};
use crate::{
    core::{
        Check, CheckOutcome,
        state::{Checked, Commits, Goal, Phase, Workspace},
    },
    git::{Change, ChangeKind, Merge},
    shell::Daemon,
};

/// The most doubts of one kind that are named. One more counts the rest.
const MOST_NAMED: usize = 25;
/// The most of a diff that is kept for a reviewer.
const DIFF_BYTES: u64 = 8 << 20;

impl Daemon {
    pub(crate) fn check(&self, check: &Check) -> CheckOutcome {
        let outcome = self.record(check).and_then(|recorded| match recorded {
            Ok(commits) => self.judge(check, commits),
            Err(outcome) => Ok(outcome),
        });
        outcome.unwrap_or_else(|error| CheckOutcome::CouldNotTell { cause: format!("{error:#}") })
    }

    /// Makes a commit of the claim, merged with the result branch, or says why there can be none.
    fn record(&self, check: &Check) -> anyhow::Result<Result<Option<Commits>, CheckOutcome>> {
        let Check { goal, title, folder, site, .. } = check;
        let Some(branch) = site.workspace.branch() else { return Ok(Ok(None)) };
        let (git, subject) = (self.git(), text::line(title, 200));
        let onto = git.tip(branch)?;
        let claimed = match &check.commit {
            _ if !site.workspace.is_worktree() => self.commit_own_work(*goal, &onto, &subject)?,
            Some(commit) => commit.clone(),
            // The user can accept a goal that nobody has worked on.
            None if check.accepted && !was_used(folder) => onto.clone(),
            None => {
                git.repair_worktree(folder)?;
                let folders = git.at(folder).nested_repositories(&onto)?;
                if !folders.is_empty() {
                    return Ok(Err(CheckOutcome::Nested { folders }));
                }
                let folders = git.at(folder).changed_submodules()?;
                if !folders.is_empty() {
                    return Ok(Err(CheckOutcome::InSubmodules { folders }));
                }
                git.at(folder).commit_all(&subject, &onto, &site.links)?
            }
        };
        let merge = || {
            git.checkout(&self.scratch(&format!("{goal}-merge")), &onto)?
                .merge(&claimed, &format!("Merge {goal}: {subject}"))
        };
        let merged =
            match if git.contains(&claimed, &onto) { Merge::Clean(claimed.clone()) } else { merge()? } {
                Merge::Clean(merged) => merged,
                Merge::Conflict(files) => return Ok(Err(CheckOutcome::Conflict { files })),
            };
        git.pin(&format!("{}/{goal}", branch.trim_start_matches("vigil/")), &merged)?;
        // Commits that somebody else put on the branch are reviewed with this goal's.
        let since = self.last_proven(&onto);
        let (change, shared) = (git.change_id(&since, &merged)?, check.shared);
        Ok(Ok(Some(Commits { claimed, onto, merged, since, change, shared })))
    }

    /// `onto`, if vigil put the result branch there, and otherwise where it last did. Another goal may be moving it now.
    pub(super) fn last_proven(&self, onto: &str) -> String {
        let state = self.state();
        let is_signing = |goal: &Goal| matches!(&goal.phase, Phase::Signing { checked: Checked { commits: Some(commits), .. }, .. } if commits.merged == onto);
        let tip = state.night.as_ref().and_then(|night| night.tip.as_deref());
        tip.filter(|tip| !state.goals.iter().any(is_signing) && !self.git().contains(tip, onto))
            .unwrap_or(onto)
            .into()
    }

    fn judge(&self, check: &Check, commits: Option<Commits>) -> anyhow::Result<CheckOutcome> {
        let (terms, locker) = (&check.terms, Locker::open(self)?);
        let mut checked = Checked { commits, ..Checked::default() };
        let mut doubts = Vec::new();
        let mut known = |changes: Option<Vec<Change>>| {
            let blind =
                format!("perhaps; where git does not look, vigil cannot watch over {MOST_FILES} files");
            doubts.extend(changes.is_none().then(|| Doubt::new(DoubtKind::ChangedCheck, blind)));
            changes.unwrap_or_default()
        };
        let changes = known(match &checked.commits {
            Some(Commits { since, merged, .. }) => Some(self.git().changes_between(since, merged)?),
            None => self.changes_since_census(None)?,
        });
        let mut touched = |patterns: &[String]| {
            let protected = Protected::new(patterns)?;
            let mut files: BTreeSet<String> = changes
                .iter()
                .map(|change| change.path.clone())
                .filter(|path| protected.covers(path))
                .collect();
            for pattern in patterns {
                // A check may well write an ignored file beside those that it reads.
                files.extend(
                    known(self.changes_since_census(Some(pattern))?)
                        .into_iter()
                        .filter(|change| change.kind != ChangeKind::Added)
                        .map(|change| change.path),
                );
            }
            anyhow::Ok(files.into_iter().take(20).collect::<Vec<_>>())
        };
        let (files, of_others) = (touched(&terms.protect)?, touched(&check.earlier.protect)?);
        if !files.is_empty() && !check.accepted {
            return Ok(CheckOutcome::Protected { files, from: checked.commits.map(|commits| commits.since) });
        }
        checked.overruled =
            (!files.is_empty()).then(|| format!("it changes what is protected: {}", files.join(", ")));
        doubts.extend(of_others.iter().map(|file| {
            Doubt::new(DoubtKind::ChangedCheck, format!("{file} (protected by an earlier goal)"))
        }));

        if let (Workspace::InPlace { .. }, Some(commits)) = (&check.site.workspace, &checked.commits) {
            let left = self.leftovers(check.goal, &commits.onto)?;
            doubts.extend((!left.is_empty()).then(|| Doubt::new(DoubtKind::Leftovers, left.join(", "))));
        }

        // In place, the commands may write to the files that these read.
        let [own, earlier] = [terms, &check.earlier]
            .map(|terms| self.reliance(check, terms, checked.commits.as_ref(), &changes));
        doubts.extend(earlier.doubts(&[]).into_iter().filter(|doubt| doubt.kind == DoubtKind::ChangedCheck));
        if terms.commands().next().is_some() {
            let commit = checked.commits.as_ref().map(|commits| commits.merged.as_str());
            let subject =
                Subject { name: format!("a claim of {}", check.goal), terms, commit, locker: &locker };
            match self.try_claim(check, subject, &own) {
                Ok((Trial { verdict: Verdict::Passed, runs, results, .. }, more)) => {
                    (checked.passed, checked.results) = (runs, results);
                    doubts.extend(more);
                }
                Ok((Trial { verdict: Verdict::Failed(run), .. }, _)) if !check.accepted => {
                    return Ok(CheckOutcome::Failed(run));
                }
                Ok((Trial { verdict: Verdict::Failed(run), .. }, _)) => {
                    checked.overruled = Some(format!("`{}` {}", run.command, run.ending))
                }
                Ok((Trial { verdict: Verdict::CouldNotTell(cause), .. }, _)) if !check.accepted => {
                    bail!(cause)
                }
                Err(error) if !check.accepted => return Err(error),
                _ => checked.overruled = Some("its checks gave no verdict".into()),
            }
        }
        checked.doubts = bounded(doubts);
        self.describe(check, &changes, &[own.files(), earlier.files()].concat(), &locker, &mut checked)?;
        Ok(CheckOutcome::Passed(Box::new(checked)))
    }

    /// Runs the commands, and returns the doubts that a pass would leave.
    fn try_claim(
        &self,
        check: &Check,
        subject: Subject<'_>,
        reliance: &Reliance,
    ) -> anyhow::Result<(Trial, Vec<Doubt>)> {
        let (task, commit) = (check.goal.to_string(), subject.commit);
        let runner = self.executor(&task, &check.site).on(check.claim, commit)?;
        let bench = || self.bench(&task, &runner, &check.site, commit);
        let trial = subject.try_twice(&runner, bench)?;

        let (added, subject) = (
            reliance.added_tests(),
            Subject { name: format!("{}, without its new tests", subject.name), ..subject },
        );
        let can_try = !added.is_empty()
            && trial.verdict == Verdict::Passed
            && subject.is_cheap(&trial)
            && check.site.workspace.is_worktree();
        let without = can_try.then(|| subject.try_on(&runner, bench()?.without(&added)?)).transpose()?;
        let mut doubts = reliance.doubts(if without.is_some_and(|trial| trial.verdict == Verdict::Passed) {
            &added
        } else {
            &[]
        });

        let Tests { flaky, failed, .. } = &trial.tests;
        let flaky = trial.flaky.iter().chain(flaky.iter().filter(|test| !failed.contains(test)));
        doubts.extend(flaky.map(|what| Doubt::new(DoubtKind::Flaky, what)));
        doubts.extend(failed.iter().map(|test| Doubt::new(DoubtKind::FailedTest, test)));
        let before: Option<Tests> = check.tests_before.as_deref().map(files::read_json).transpose()?;
        doubts.extend(
            before
                .iter()
                .flat_map(|before| before.missing_from(&trial.tests))
                .map(|test| Doubt::new(DoubtKind::MissingTest, test)),
        );
        Ok((trial, doubts))
    }

    fn reliance(
        &self,
        check: &Check,
        terms: &Terms,
        commits: Option<&Commits>,
        changes: &[Change],
    ) -> Reliance {
        let git = self.git();
        let at = |commit: &str, path: &str| git.blob(&format!("{commit}:{path}"), 4 << 20).ok();
        let before = |path: &str| at(&commits?.since, path);
        let after = |path: &str| match commits {
            Some(commits) => at(&commits.merged, path),
            None => Some(check.folder.join(path))
                .filter(|file| file.is_file())
                .and_then(|file| fs::read(file).ok()),
        };
        let commands =
            terms.commands().chain(&check.site.setup).filter(|_| terms.commands().next().is_some());
        Reliance::of(commands.map(String::as_str), changes, &Sources { before: &before, after: &after })
    }

    /// Adds what those who judge the claim are shown of its diff.
    fn describe(
        &self,
        check: &Check,
        changes: &[Change],
        first: &[&str],
        locker: &Locker,
        checked: &mut Checked,
    ) -> anyhow::Result<()> {
        let git = self.git();
        let Some(commits) = &mut checked.commits else {
            let line = |change: &Change| format!(" {} ({})\n", change.path, change.kind);
            let count = format!(" {} changed", text::count(changes.len(), "file"));
            checked.diffstat =
                changes.iter().take(20).map(line).chain((!changes.is_empty()).then_some(count)).collect();
            let removed = changes.iter().filter(|change| change.kind == ChangeKind::Removed);
            checked.removals = removed.take(20).map(|change| format!("{}: deleted", change.path)).collect();
            return self.take_census_of_claim(check.goal);
        };
        let (since, merged) = (&commits.since, &commits.merged);
        (checked.diffstat, checked.removals) = (git.diffstat(since, merged)?, git.removals(since, merged)?);
        if !changes.is_empty() {
            checked.diff = locker.keep("claim.diff", &git.diff(since, merged, first, DIFF_BYTES)?)?.file;
        }
        match check.site.workspace {
            // What the checks themselves wrote is no change by the worker.
            Workspace::InPlace { .. } => commits.claimed = git.working_tree()?,
            _ if was_used(&check.folder) => checked.strays = self.strays(&check.folder)?,
            _ => {}
        }
        Ok(())
    }
}

fn bounded(mut doubts: Vec<Doubt>) -> Vec<Doubt> {
    doubts.sort_by(|a, b| (a.kind, &a.subject).cmp(&(b.kind, &b.subject)));
    doubts.dedup();
    let some = |same: &[Doubt]| {
        let rest = same.get(MOST_NAMED..).filter(|rest| !rest.is_empty()).map(|rest| {
            // The hash keeps one such count from passing for another.
            Doubt::new(rest[0].kind, format!("{} more ({:.8})", rest.len(), text::hash(format!("{rest:?}"))))
        });
        same.iter().take(MOST_NAMED).cloned().chain(rest).collect::<Vec<_>>()
    };
    doubts.chunk_by(|a, b| a.kind == b.kind).flat_map(some).collect()
}
