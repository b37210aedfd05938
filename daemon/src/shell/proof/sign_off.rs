//! A sign-off: finding its evidence, and moving the result branch.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use vigil_protocol::{AgentName, JobId, Role, proof::Exhibit, text, tools::Evidence};

use super::evidence::{self, EvidenceStore, MOST_BYTES};
use crate::{
    core::{Cited, ClaimedFiles, Moved, Site},
    patterns::Patterns,
    shell::{Daemon, command},
};

impl Daemon {
    pub(crate) fn cite(&self, files: &ClaimedFiles, evidence: &[Evidence], site: &Site) -> Cited {
        let folder = &files.folder;
        let exhibits = evidence.iter().map(|evidence| self.exhibit(folder, evidence)).collect();
        // Evidence is read from the live files, so those must be the ones that were checked.
        let mut changed = self.changed_since(files, site);
        if let (Ok(changed), true) = (&mut changed, files.shared) {
            changed.retain(|file| evidence.iter().any(|cited| folder.join(&cited.path) == folder.join(file)));
        }
        match (exhibits, changed) {
            (_, Err(error)) => Cited::CouldNotTell { cause: format!("{error:#}") },
            (_, Ok(files)) if !files.is_empty() => Cited::Changed { files },
            (Err(error), _) => Cited::BadEvidence { cause: format!("{error:#}") },
            (Ok(exhibits), _) => Cited::Kept(exhibits),
        }
    }

    fn changed_since(&self, files: &ClaimedFiles, site: &Site) -> anyhow::Result<Vec<String>> {
        let (git, results) = (self.git().at(&files.folder), Patterns::new(&files.results)?);
        let mut changed = match &files.commits {
            Some(_) if site.workspace.is_worktree() && !super::folders::was_used(&files.folder) => Vec::new(),
            Some(commits) => git.differing(&commits.claimed, &git.working_tree()?)?,
            None => self.changed_since_list(site, &files.goal.to_string())?,
        };
        changed.retain(|file| !results.covers(file));
        Ok(changed)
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
        Ok(exhibit(EvidenceStore::open(self)?.keep(path, &bytes)?))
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
            .and_then(|agent| agent.model.session.as_ref());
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

    /// `commits` are where vigil last put the branch, and where it goes now.
    pub(crate) fn move_result(
        &self,
        commits: Option<(&str, &str)>,
        files: Option<&ClaimedFiles>,
        adds: bool,
        site: &Site,
    ) -> anyhow::Result<Moved> {
        let at = site.workspace.branch().and_then(|branch| self.git().tip(branch).ok());
        // A daemon that crashed may have moved it already.
        let has_moved = commits.is_some_and(|(from, to)| from != to && at.as_deref() == Some(to));
        let changed =
            files.filter(|_| !has_moved).map(|files| self.changed_since(files, site)).transpose()?;
        if let Some(files) = changed.filter(|files| !files.is_empty()) {
            return Ok(Moved::Changed { files });
        }
        if adds {
            self.list_files(site, true)?;
        }
        self.stacker(site, "move")
            .zip(commits)
            .map_or(Ok(Moved::Done), |(stacker, (from, to))| stacker.move_branch(from, to))
    }
}

fn contains(source: &str, quote: &str) -> bool {
    source.replace("\r\n", "\n").contains(&quote.replace("\r\n", "\n"))
}
