//! Records a claim, looks at what it changed, and runs its goal's commands on it.

use std::fs;

use anyhow::bail;
use vigil_protocol::{
    GoalId, files,
    plan::Terms,
    proof::{Doubt, DoubtKind},
    text,
};

use super::{
    census::{Census, MOST_FILES},
    evidence::Locker,
    folders::was_used,
    protect::Protected,
    reliance::{Reliance, Sources},
    results::Tests,
    trial::{Subject, Verdict},
};
use crate::{
    core::{
        Check, CheckOutcome, LookOutcome, Site,
        state::{Checked, Commits, Workspace},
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
            _ if !site.workspace.is_worktree() => git.snapshot(&onto, &subject)?,
            Some(commit) => commit.clone(),
            // The user can accept a goal that nobody has worked on.
            None if check.accepted && !was_used(folder) => onto.clone(),
            None => {
                git.repair_worktree(folder)?;
                let folders = git.at(folder).nested_repositories(&onto)?;
                if !folders.is_empty() {
                    return Ok(Err(CheckOutcome::Nested { folders }));
                }
                git.at(folder).commit_all(&subject, &onto, &site.links)?
            }
        };
        let merge = || {
            git.checkout(&self.scratch(&goal.to_string()), &onto)?
                .merge(&claimed, &format!("Merge {goal}: {subject}"))
        };
        let merged =
            match if git.contains(&claimed, &onto) { Merge::Clean(claimed.clone()) } else { merge()? } {
                Merge::Clean(merged) => merged,
                Merge::Conflict(files) => return Ok(Err(CheckOutcome::Conflict { files })),
            };
        git.pin(&format!("{}/{goal}", branch.trim_start_matches("vigil/")), &merged)?;
        // Commits that somebody else put on the branch are reviewed with this goal's.
        let since = check.tip.clone().unwrap_or(onto.clone());
        Ok(Ok(Some(Commits { claimed, onto, merged, since })))
    }

    fn judge(&self, check: &Check, commits: Option<Commits>) -> anyhow::Result<CheckOutcome> {
        let Check { goal, terms, site, folder, .. } = check;
        let (git, locker) = (self.git(), Locker::open(&self.project.state)?);
        let changes = match &commits {
            Some(Commits { since, merged, .. }) => Some(git.changes_between(since, merged)?),
            None => Census::changes(folder, &self.census_file(*goal))?,
        };
        let mut checked = Checked { commits, ..Checked::default() };
        if changes.is_none() {
            checked.doubts.push(Doubt::new(
                DoubtKind::ChangedCheck,
                format!("perhaps; outside git, vigil cannot watch over {MOST_FILES} files"),
            ));
        }
        let changes = changes.unwrap_or_default();

        let protected = Protected::new(&terms.protect)?;
        let files: Vec<String> = changes
            .iter()
            .map(|change| change.path.clone())
            .filter(|path| protected.covers(path))
            .take(20)
            .collect();
        if !files.is_empty() && !check.accepted {
            return Ok(CheckOutcome::Protected { files, from: checked.commits.map(|commits| commits.since) });
        }
        checked.overruled =
            (!files.is_empty()).then(|| format!("it changes what is protected: {}", files.join(", ")));

        // In place, the commands may write to the files that this reads.
        let reliance = self.reliance(check, checked.commits.as_ref(), &changes);
        let tests_before: Option<Tests> = check.tests_before.as_deref().map(files::read_json).transpose()?;
        let mut doubts = reliance.doubts(tests_before.as_ref().is_some_and(Tests::had_failures));

        if terms.commands().next().is_some() && checked.overruled.is_none() {
            let (task, commit) =
                (goal.to_string(), checked.commits.as_ref().map(|commits| commits.merged.as_str()));
            let subject = Subject { name: format!("a claim of {goal}"), terms, commit, locker: &locker };
            let runner = self.runner(&task, site);
            let trial = subject.try_twice(&runner, || self.bench(&task, &runner, site, commit));
            match trial.map(|trial| (trial.verdict, trial.runs, trial.results, trial.tests, trial.flaky)) {
                Ok((Verdict::Passed, runs, results, tests, flaky)) => {
                    (checked.passed, checked.results) = (runs, results);
                    doubts.extend(flaky.map(|command| Doubt::new(DoubtKind::Flaky, command)));
                    let missing = tests_before.iter().flat_map(|before| before.missing_from(&tests));
                    doubts.extend(missing.map(|test| Doubt::new(DoubtKind::MissingTest, test)));
                }
                Ok((Verdict::Failed(run), ..)) if !check.accepted => return Ok(CheckOutcome::Failed(run)),
                Ok((Verdict::Failed(run), ..)) => {
                    checked.overruled = Some(format!("`{}` {}", run.command, run.ending))
                }
                Ok((Verdict::CouldNotTell(cause), ..)) if !check.accepted => bail!(cause),
                Err(error) if !check.accepted => return Err(error),
                _ => checked.overruled = Some("its checks gave no verdict".into()),
            }
        }
        checked.doubts.extend(bounded(doubts));
        self.describe(check, &changes, &reliance.files(), &locker, &mut checked)?;
        Ok(CheckOutcome::Passed(Box::new(checked)))
    }

    fn reliance(&self, check: &Check, commits: Option<&Commits>, changes: &[Change]) -> Reliance {
        let git = self.git();
        let at = |commit: &str, path: &str| git.blob(&format!("{commit}:{path}"), 4 << 20).ok();
        let before = |path: &str| at(&commits?.since, path);
        let after = |path: &str| match commits {
            Some(commits) => at(&commits.merged, path),
            None => Some(check.folder.join(path))
                .filter(|file| file.is_file())
                .and_then(|file| fs::read(file).ok()),
        };
        let commands = check
            .terms
            .commands()
            .chain(&check.site.setup)
            .filter(|_| check.terms.commands().next().is_some());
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
            return Ok(());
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

    pub(crate) fn last_look(
        &self,
        commit: Option<&str>,
        checks: &[(GoalId, Terms)],
        site: &Site,
    ) -> anyhow::Result<LookOutcome> {
        let (runner, locker) = (self.runner("last-look", site), Locker::open(&self.project.state)?);
        let (shared, mut flaky) = (self.bench("last", &runner, site, commit)?, Vec::new());
        for (goal, terms) in checks {
            let subject =
                Subject { name: format!("the last look at {goal}"), terms, commit, locker: &locker };
            let first = subject.try_in(
                &shared.dir,
                |command| runner.run(command, &shared.dir),
                |ran| ran.passed(),
            )?;
            // A goal is reopened only for a failure that is not the doing of another goal's commands.
            let (verdict, failed) = match first.verdict {
                Verdict::Failed(run) => {
                    let alone = self.bench("last-alone", &runner, site, commit)?;
                    (
                        subject
                            .try_in(
                                &alone.dir,
                                |command| runner.run(command, &alone.dir),
                                |ran| ran.passed(),
                            )?
                            .verdict,
                        Some(run.command),
                    )
                }
                verdict => (verdict, None),
            };
            match verdict {
                Verdict::Passed => flaky.extend(failed),
                Verdict::Failed(run) => return Ok(LookOutcome::Broken { goal: *goal, run }),
                Verdict::CouldNotTell(cause) => bail!(cause),
            }
        }
        Ok(LookOutcome::Passed { flaky })
    }
}

fn bounded(mut doubts: Vec<Doubt>) -> Vec<Doubt> {
    doubts.sort_by_key(|doubt| doubt.kind);
    let some = |same: &[Doubt]| {
        let rest = same.get(MOST_NAMED..).filter(|rest| !rest.is_empty()).map(|rest| {
            // The hash keeps one such count from passing for another.
            Doubt::new(rest[0].kind, format!("{} more ({:.8})", rest.len(), text::hash(format!("{rest:?}"))))
        });
        same.iter().take(MOST_NAMED).cloned().chain(rest).collect::<Vec<_>>()
    };
    doubts.chunk_by(|a, b| a.kind == b.kind).flat_map(some).collect()
}
