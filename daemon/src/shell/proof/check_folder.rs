//! Where commands run on a commit: a checkout that is set up, and in which no command finds what another left.
//!
//! A cold one is new. A warm one is at a path that stays, with the dependencies and the build output of earlier checks.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use parking_lot::Mutex;
use vigil_protocol::{files, plan::Terms, text};

use super::{
    executor::Executor,
    listing::{self, Listing},
    results::Expected,
};
use crate::{
    shell::{Daemon, command::Ran},
    survey,
};

/// The warm folders by their numbers, each with what is known of it. One that is in use has `None`.
#[derive(Default)]
pub(in crate::shell) struct Warm(Mutex<BTreeMap<usize, Option<Contents>>>);

/// The default is a folder of which nothing is known.
#[derive(Default)]
struct Contents {
    commit: String,
    /// Its files.
    tracked: BTreeMap<String, (String, String)>,
    /// What `setup` was run on.
    inputs: Option<Inputs>,
    listing: Listing,
    /// `setup` changes a tracked file, so a new checkout undoes some of it.
    setup_edits: bool,
}

#[derive(Clone, PartialEq)]
struct Inputs {
    /// A hash of the settings, the environment and the files that say what is installed.
    manifests: String,
    has_setup: bool,
    /// The whole tree, if `setup` does more than install.
    sources: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Heat {
    Cold,
    Warm,
}

#[derive(Debug, thiserror::Error)]
#[error("setup failed: {0}")]
pub(super) struct SetupFailed(pub String);

pub(super) struct CheckFolder<'a> {
    pub dir: PathBuf,
    runner: &'a Executor<'a>,
    /// `None` is the user's own folder, which is left as it is.
    contents: Option<Contents>,
    /// Its number among the warm ones.
    slot: Option<usize>,
    /// Something that was made for an earlier task is in it.
    pub is_warm: bool,
    /// A job that an earlier daemon submitted runs in it.
    pub resumed: bool,
    /// A command has run since it was last put in order.
    is_used: bool,
}

impl Daemon {
    /// Outside worktrees, it is the project's folder.
    pub(super) fn check_folder<'a>(
        &'a self,
        runner: &'a Executor<'a>,
        commit: Option<&str>,
        heat: Heat,
    ) -> anyhow::Result<CheckFolder<'a>> {
        let (dir, resumed) = (self.project.root.clone(), runner.resumed);
        let mut folder =
            CheckFolder { dir, runner, contents: None, slot: None, is_warm: false, resumed, is_used: false };
        let Some(commit) = commit.filter(|_| runner.site.workspace.is_worktree()) else { return Ok(folder) };
        let taken = (heat == Heat::Warm).then(|| self.warm.take(commit));
        folder.dir = taken.as_ref().map_or(self.scratch(&runner.task), |(slot, _)| self.warm_folder(*slot));
        (folder.slot, folder.contents) =
            taken.map_or((None, Some(Contents::default())), |(slot, known)| (Some(slot), Some(known)));
        folder.resumed &= folder.dir.exists() && heat == Heat::Cold;
        if heat == Heat::Cold && !folder.resumed {
            self.remove_folder(&folder.dir);
        }
        let reused = !listing::builds(&folder.dir).is_empty();
        folder.is_warm = folder.put_at(commit)? || reused && heat == Heat::Warm;
        Ok(folder)
    }

    fn warm_folder(&self, slot: usize) -> PathBuf {
        self.project.state.path().join(format!("checks/warm-{slot}"))
    }

    /// A checkout of vigil's, with what was installed for it.
    pub(in crate::shell) fn remove_folder(&self, dir: &Path) {
        if dir.exists() {
            self.git().remove_worktree(dir);
        }
        let _ = files::remove_all(&self.own_folder(dir));
    }

    /// Removes the warm folders that are not in use.
    pub(in crate::shell) fn cool(&self) {
        let mut slots = self.warm.0.lock();
        slots.retain(|_, contents| contents.is_none());
        let entries = fs::read_dir(self.project.state.path().join("checks")).into_iter().flatten().flatten();
        let is_idle = |entry: &fs::DirEntry| {
            let slot = entry.file_name().to_str().and_then(|name| name.strip_prefix("warm-")?.parse().ok());
            slot.is_some_and(|slot| !slots.contains_key(&slot))
        };
        entries.filter(is_idle).for_each(|entry| self.remove_folder(&entry.path()));
    }

    /// Gives a new worktree a copy of what the checks have built. Nothing flows back.
    pub(super) fn seed(&self, folder: &Path) -> anyhow::Result<()> {
        let (slot, contents) = self.warm.take("");
        let (warm, git) = (self.warm_folder(slot), self.git().at(folder));
        let copy = || {
            for build in listing::builds(&warm) {
                let place = folder.join(build.strip_prefix(&warm)?);
                if place.with_file_name("Cargo.toml").exists() && !place.exists() {
                    listing::copy_build(&build, &place).inspect_err(|_| drop(files::remove_all(&place)))?;
                    listing::touch(folder, git.entries("HEAD")?.keys())?;
                }
            }
            Ok(())
        };
        let copied = copy();
        self.warm.give_back(slot, contents);
        copied
    }
}

impl Warm {
    /// One that holds `commit` already, or else the first that is free.
    fn take(&self, commit: &str) -> (usize, Contents) {
        let mut slots = self.0.lock();
        let holding = slots.iter().find(|(_, known)| {
            known.as_ref().is_some_and(|known| known.inputs.is_some() && known.commit == commit)
        });
        let free = || (0..).find(|slot| slots.get(slot).is_none_or(Option::is_some)).unwrap_or_default();
        let slot = holding.map_or_else(free, |(slot, _)| *slot);
        (slot, slots.insert(slot, None).flatten().unwrap_or_default())
    }

    fn give_back(&self, slot: usize, contents: Contents) {
        self.0.lock().insert(slot, Some(contents));
    }
}

impl Drop for CheckFolder<'_> {
    fn drop(&mut self) {
        match (self.contents.take(), self.slot) {
            (Some(contents), Some(slot)) => self.runner.daemon.warm.give_back(slot, contents),
            (Some(_), None) => self.runner.daemon.remove_folder(&self.dir),
            (None, _) => {}
        }
    }
}

impl CheckFolder<'_> {
    /// Runs one of a goal's commands. Of what earlier ones left, it finds only the goal's own results files.
    pub(super) fn run(&mut self, terms: &Terms, command: &str) -> anyhow::Result<Ran> {
        if self.is_used {
            let read = |file: PathBuf| fs::read(&file).map(|bytes| (file, bytes));
            let written = self.reports(terms)?.into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
            self.begin(terms)?;
            written.iter().try_for_each(|(file, bytes)| files::ensure(file, bytes, 0o644))?;
        }
        self.is_used = true;
        Ok(self.runner.run_for(terms, command, &self.dir))
    }

    /// Puts it in order for a goal's commands, with no results file there to be merely touched.
    pub(super) fn begin(&mut self, terms: &Terms) -> anyhow::Result<()> {
        if let Some(commit) =
            self.contents.as_ref().filter(|_| self.is_used).map(|contents| contents.commit.clone())
        {
            self.put_at(&commit)?;
        }
        for file in self.reports(terms)? {
            fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?;
        }
        Ok(())
    }

    /// The results files in a checkout, and never those in the user's folder or behind a link to it.
    fn reports(&self, terms: &Terms) -> anyhow::Result<Vec<PathBuf>> {
        let mut reports = Vec::new();
        for name in terms.results.iter().filter(|_| self.contents.is_some() && !self.resumed) {
            reports.extend(Expected::new(&self.dir, name)?.stale());
        }
        let own = files::real(&self.dir);
        reports.retain(|file| file.parent().is_some_and(|dir| files::real(dir).starts_with(&own)));
        reports.sort();
        reports.dedup();
        Ok(reports)
    }

    /// Has it hold `commit`, set up, and nothing else. Says whether anything that an earlier `setup` made was kept.
    pub(super) fn put_at(&mut self, commit: &str) -> anyhow::Result<bool> {
        let (daemon, resumed) = (self.runner.daemon, self.resumed);
        // Until this has ended, nothing is known of the folder.
        let Some(old) = self.contents.as_mut().filter(|_| !resumed).map(std::mem::take) else {
            return Ok(false);
        };
        let (git, own) = (daemon.git(), daemon.own_folder(&self.dir));
        let places = [&*self.dir, &own];
        let tracked = if old.commit == commit { old.tracked } else { git.entries(commit)? };
        // Between two commands of one task, nothing that they are made of has changed.
        let known = old.inputs.clone().filter(|_| self.is_used && old.commit == commit);
        let inputs = known.map_or_else(|| self.inputs(commit, &tracked), Ok)?;
        let missing = if old.inputs.is_some() { old.listing.undo(&places)? } else { Vec::new() };
        let is_tracked = |path: &PathBuf| {
            path.strip_prefix(&self.dir).is_ok_and(|path| tracked.contains_key(&*path.to_string_lossy()))
        };
        let is_installed = |path: &PathBuf| {
            path.starts_with(&own)
                || path.iter().any(|part| listing::DEPENDENCIES.iter().any(|name| part == *name))
        };
        let (has_setup, must_move) = (inputs.has_setup, old.commit != commit || !missing.is_empty());
        let is_set_up = old.inputs.as_ref() == Some(&inputs)
            && missing.iter().all(is_tracked)
            && !(must_move && old.setup_edits);
        let keeps_installs = old.inputs.is_some_and(|old| old.manifests == inputs.manifests)
            && !missing.iter().any(is_installed);

        let builds = listing::builds(&self.dir);
        // A `setup` that builds has made its programs for the commands to use.
        if !is_set_up || inputs.sources.is_none() {
            builds.iter().flat_map(|build| listing::products(build)).try_for_each(fs::remove_file)?;
        }
        let is_set_up = is_set_up && (!must_move || git.move_checkout(&self.dir, commit).is_ok());
        let setup_edits = if is_set_up {
            // Cargo knows every Rust source of a crate. Any other file may be an input that nothing declares.
            let changed = if builds.is_empty() { Vec::new() } else { git.differing(&old.commit, commit)? };
            if changed.iter().any(|path| !path.ends_with(".rs")) {
                listing::touch(&self.dir, tracked.keys())?;
            }
            old.setup_edits
        } else {
            // Any other `setup` may have put a copy of the project's own code in a Python environment.
            let keeps_python = keeps_installs && inputs.sources.is_none();
            let mut kept = if keeps_installs { listing::reusable(&self.dir) } else { builds };
            kept.retain(|folder| keeps_python || !folder.ends_with(".venv"));
            self.check_out(commit, kept, keeps_python)?;
            if let Some(failed) = self.runner.set_up(&self.dir)? {
                return Err(SetupFailed(failed.to_string()).into());
            }
            has_setup && git.at(&self.dir).run(&["diff", "--quiet"]).is_err()
        };
        let listing = if is_set_up && !must_move { old.listing } else { Listing::of(&places) };
        (self.contents, self.is_used) = (
            Some(Contents { commit: commit.into(), tracked, inputs: Some(inputs), listing, setup_edits }),
            false,
        );
        Ok(has_setup && (is_set_up || keeps_installs && !listing::reusable(&self.dir).is_empty()))
    }

    fn inputs(&self, commit: &str, tracked: &BTreeMap<String, (String, String)>) -> anyhow::Result<Inputs> {
        let (daemon, site) = (self.runner.daemon, self.runner.site);
        let (git, env) = (daemon.git(), daemon.env());
        let setup = self.runner.setup_of(&git, commit);
        let manifests =
            Vec::from_iter(tracked.iter().filter(|(path, _)| setup.is_some() && survey::is_manifest(path)));
        let tools = ["PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].map(|name| env.get(name));
        let only_installs = |setup: &String| {
            let blobs = git.blobs(1 << 20).ok();
            survey::only_installs(setup, manifests.iter().map(|(path, _)| *path), |path| {
                blobs.as_ref()?.read(commit, path)
            })
        };
        Ok(Inputs {
            has_setup: setup.is_some(),
            sources: (!setup.as_ref().is_none_or(only_installs)).then(|| git.tree_of(commit)).transpose()?,
            manifests: text::hash(serde_json::to_vec(&(&setup, &site.links, tools, &manifests))?),
        })
    }

    /// Makes a new checkout, in which every file is newer than the folders that are `kept`.
    fn check_out(&self, commit: &str, kept: Vec<PathBuf>, keeps_python: bool) -> anyhow::Result<()> {
        let (daemon, aside) = (self.runner.daemon, self.dir.with_extension("aside"));
        files::remove_all(&aside).and_then(|()| fs::create_dir_all(&aside))?;
        let kept = Vec::from_iter(
            kept.into_iter().enumerate().map(|(number, folder)| (aside.join(number.to_string()), folder)),
        );
        kept.iter().try_for_each(|(aside, folder)| fs::rename(folder, aside))?;
        if !keeps_python {
            files::remove_all(&daemon.own_folder(&self.dir))?;
        }
        files::remove_all(&self.dir)?;
        daemon.git().add_checkout(&self.dir, commit)?;
        // A commit can have a link where a folder was.
        let has_room = |folder: &Path| {
            let parent = folder.parent().and_then(|parent| parent.canonicalize().ok());
            parent.is_some_and(|parent| parent.starts_with(files::real(&self.dir)))
                && folder.symlink_metadata().is_err()
        };
        kept.iter()
            .filter(|(_, folder)| has_room(folder))
            .try_for_each(|(aside, folder)| fs::rename(aside, folder))?;
        Ok(files::remove_all(&aside)?)
    }
}
