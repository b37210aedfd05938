//! A sign-off: finding its evidence, and moving the result branch.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use vigil_protocol::{AgentName, GoalId, JobId, Role, proof::Exhibit, text, tools::Evidence};

use super::{
    evidence::{self, Locker, MOST_BYTES},
    protect::Protected,
};
use crate::{
    core::{Advanced, Cited, state::Commits},
    git::Advance,
    shell::{Daemon, command},
};

impl Daemon {
    pub(crate) fn cite(
        &self,
        goal: GoalId,
        folder: &Path,
        evidence: &[Evidence],
        commits: Option<&Commits>,
    ) -> Cited {
        let exhibits = evidence.iter().map(|evidence| self.exhibit(folder, evidence)).collect();
        // Evidence is read from the live files, so those must be the ones that were checked.
        let mut changed = self.changed_since(goal, folder, commits);
        if let (Ok(files), true) = (&mut changed, self.is_shared(commits)) {
            files.retain(|file| evidence.iter().any(|cited| folder.join(&cited.path) == folder.join(file)));
        }
        match (exhibits, changed) {
            (_, Err(error)) => Cited::CouldNotTell { cause: format!("{error:#}") },
            (_, Ok(files)) if !files.is_empty() => Cited::Changed { files },
            (Err(error), _) => Cited::BadEvidence { cause: format!("{error:#}") },
            (Ok(exhibits), _) => Cited::Kept(exhibits),
        }
    }

    fn changed_since(
        &self,
        goal: GoalId,
        folder: &Path,
        commits: Option<&Commits>,
    ) -> anyhow::Result<Vec<String>> {
        let git = self.git().at(folder);
        let mut files = match commits {
            Some(commits) => git.differing(&commits.claimed, &git.working_tree()?)?,
            None => self.changed_since_claim(goal)?,
        };
        // Whoever tries a check for themselves rewrites its results.
        let results = Vec::from_iter(self.state().goals.iter().flat_map(|goal| goal.terms.results.clone()));
        let results = Protected::new(&results)?;
        files.retain(|file| !results.covers(file));
        Ok(files)
    }

    /// Whether other workers write in the claim's folder too.
    fn is_shared(&self, commits: Option<&Commits>) -> bool {
        commits.map_or_else(|| self.state().slots() > 1, |commits| commits.shared)
    }

    fn exhibit(&self, folder: &Path, Evidence { path, quote }: &Evidence) -> anyhow::Result<Exhibit> {
        let quote = quote.as_deref().map(str::trim).filter(|quote| !quote.is_empty());
        let exhibit = |copy| Exhibit { path: path.clone(), quote: quote.map(String::from), copy };
        let file = match path.split_once(':') {
            Some(("job", id)) => Some(self.job_log(id)?),
            Some(("git" | "transcript", _)) => None,
            _ => Some(folder.join(path)),
        };
        let bytes = match (file, path.split_once(':')) {
            (Some(file), _) => {
                ensure!(file.is_file(), "there is no file {}", file.display());
                ensure!(
                    !self.holds_talk(&file.canonicalize()?),
                    "{path} holds agents' own words, which are no evidence; for what a tool printed, cite transcript:WORKER"
                );
                if file.metadata()?.len() > MOST_BYTES {
                    ensure!(
                        quote.is_none(),
                        "{path} is over 64 MB, so it is not searched; cite it without a quote"
                    );
                    return Ok(exhibit(evidence::hash_only(&file)?));
                }
                fs::read(&file).with_context(|| format!("cannot read {path}"))?
            }
            (None, Some(("git", object))) => self.git().blob(object, MOST_BYTES)?,
            (None, name) => self.tool_output(name.unwrap_or_default().1, quote)?.into(),
        };
        // The quote has been masked already.
        let bytes = self.secrets().mask_bytes(&bytes);
        if let Some(quote) = quote {
            let found =
                contains(&String::from_utf8_lossy(&bytes), quote) || contains(&command::plain(&bytes), quote);
            ensure!(found, "{path} does not contain the quote \"{}\"", text::line(quote, 200));
        }
        Ok(exhibit(Locker::open(self)?.keep(path, &bytes)?))
    }

    fn holds_talk(&self, file: &Path) -> bool {
        let is_in = |dir: std::path::PathBuf| dir.canonicalize().is_ok_and(|dir| file.starts_with(dir));
        let state = self.project.state.path();
        is_in(self.project.plans())
            || is_in(state.into())
                && !["worktrees", "jobs", "evidence"].iter().any(|dir| is_in(state.join(dir)))
    }

    fn job_log(&self, id: &str) -> anyhow::Result<std::path::PathBuf> {
        let (id, state) = (id.parse::<JobId>()?, self.state());
        let followed =
            state.jobs.iter().find(|job| job.status.id == id).and_then(|job| job.status.log.clone());
        let log = followed.unwrap_or_else(|| self.project.state.job_dir(id).join("output.log"));
        ensure!(log.exists(), "vigil has no output of a job {id}");
        Ok(log)
    }

    /// The supervisor's own transcript is no source, since it holds the quote by the time it is searched.
    fn tool_output(&self, name: &str, quote: Option<&str>) -> anyhow::Result<String> {
        let (name, state) = (name.parse::<AgentName>()?, self.state());
        let session = state
            .agents
            .get(&name)
            .filter(|_| name.role() == Role::Worker)
            .and_then(|agent| agent.session.as_ref());
        let session = session.with_context(|| format!("{name} is not a worker with a transcript"))?;
        let quote = quote.context("a transcript needs a `quote`, to find the entry by")?;
        vigil_worker::find_output(session.kind, &session.file, |output| contains(output, quote))?
            .with_context(|| {
                format!(
                    "no tool of {name}'s printed \"{}\", and its own words are no evidence",
                    text::line(quote, 200)
                )
            })
    }

    pub(crate) fn advance(
        &self,
        goal: GoalId,
        folder: Option<&Path>,
        advance: Option<&(String, Commits)>,
    ) -> anyhow::Result<Advanced> {
        let commits = advance.map(|(_, commits)| commits);
        // A daemon that crashed may have moved the branch already.
        let moved = match advance {
            Some((branch, Commits { merged, onto, .. })) => {
                merged != onto && self.git().tip(branch)? == *merged
            }
            None => false,
        };
        let files = folder
            .filter(|_| !moved && !self.is_shared(commits))
            .map_or(Ok(Vec::new()), |folder| self.changed_since(goal, folder, commits))?;
        match advance {
            _ if !files.is_empty() => Ok(Advanced::Changed { files }),
            Some((branch, commits)) => self.move_branch(branch, &commits.onto, &commits.merged),
            None => self.take_census(true).map(|()| Advanced::Recorded),
        }
    }

    pub(crate) fn move_branch(&self, branch: &str, from: &str, to: &str) -> anyhow::Result<Advanced> {
        Ok(match self.git().advance(branch, from, to)? {
            Advance::Done => self.take_census(true).map(|()| Advanced::Recorded)?,
            Advance::Moved => Advanced::Moved,
            Advance::CheckedOut(place) => Advanced::Blocked {
                cause: format!(
                    "{branch} is checked out in {}; switch to another branch there",
                    place.display()
                ),
            },
        })
    }
}

fn contains(source: &str, quote: &str) -> bool {
    source.replace("\r\n", "\n").contains(&quote.replace("\r\n", "\n"))
}
