//! Runs a measured goal's benchmark, and ends its rounds in git. The core decides what the numbers mean.

pub(super) mod caches;
pub(super) mod meddling;
mod numbers;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Context;
use jiff::Timestamp;
use serde_json::json;
use vigil_protocol::{measure::Measure, news::CheckRun, plan::Terms, text};
use walkdir::WalkDir;

use self::caches::Stale;
use self::numbers::{Found, Numbers};
use super::{
    check_folder::{CheckFolder, Heat},
    evidence::{EvidenceStore, MOST_BYTES},
    folders::{UNFINISHED, was_used},
};
use crate::{
    core::{Reading, Readings, Restore, Runs},
    shell::Daemon,
};

impl Daemon {
    pub(crate) fn measure(&self, runs: &Runs) -> anyhow::Result<Readings> {
        let Runs { goal, number, old, new, seed, since, spared, terms, site } = runs;
        let measure = terms.measure.as_ref().context("the goal has no benchmark")?;
        // A new daemon must find an engine's job in the folder that it was submitted in.
        let heat = if terms.engine.is_some() { Heat::Cold } else { Heat::Warm };
        let (mut sides, began) = (Vec::new(), SystemTime::now());
        for (side, commit) in [("new", new), ("old", old)]
            .into_iter()
            .filter_map(|(side, commit)| Some((side, commit.as_deref()?)))
        {
            let mut runner = self.executor(&format!("{goal}-{side}"), site).on(*number, Some(commit))?;
            runner.seed = *seed;
            runner.forgets = since.map(|at| Stale {
                since: SystemTime::UNIX_EPOCH + at.duration_since(Timestamp::UNIX_EPOCH).unsigned_abs(),
                spared: spared.clone(),
            });
            sides.push((side, commit, runner));
        }
        // Both folders are set up before either runs, so that the two runs follow each other closely.
        let mut folders = Vec::new();
        for (side, commit, runner) in &sides {
            folders.push((*side, *commit, self.check_folder(runner, Some(commit), heat)?));
        }
        if uuid::Uuid::new_v4().as_bytes()[0] & 1 == 1 {
            folders.reverse();
        }
        let (mut readings, evidence) = (Readings::default(), EvidenceStore::open(self)?);
        for (side, commit, folder) in &mut folders {
            let mut reading = read(folder, terms, measure)?;
            if let (Ok(reading), None) = (&mut reading, since) {
                reading.made = caches::made_since(began, &self.env());
            }
            let (numbers, failure) = (
                reading.as_ref().ok().map(|run| &run.numbers),
                reading.as_ref().err().map(|run| &run.ending),
            );
            evidence.record(&json!({ "at": Timestamp::now(), "of": format!("the benchmark of {goal}"), "commit": commit, "seed": seed, "numbers": numbers, "failure": failure }))?;
            *(if *side == "new" { &mut readings.new } else { &mut readings.old }) = Some(reading);
        }
        Ok(readings)
    }

    pub(crate) fn restore(
        &self,
        Restore { goal, round, folder, to, tip, site, .. }: &Restore,
    ) -> anyhow::Result<()> {
        let (stacker, seat) =
            (self.stacker(site, goal).context("there is no result")?, super::folders::seat(folder));
        round.iter().try_for_each(|(n, commit)| stacker.pin(&format!("rounds/{seat}/{n}"), commit))?;
        let (git, Some(to)) = (self.git().at(folder), to.as_ref().filter(|_| was_used(folder))) else {
            return Ok(());
        };
        git.clear_stale_locks()?;
        let head = git.commit_all(&format!("{UNFINISHED} {goal}"), tip, &site.links)?;
        let tree = git.tree_of(&head).ok();
        if head != *to && round.as_ref().is_none_or(|(_, commit)| git.tree_of(commit).ok() != tree) {
            stacker.pin(&format!("unfinished/{seat}/{head}"), &head)?;
        }
        git.run(&["reset", "--quiet", "--hard", to]).map(drop)
    }
}

/// One run. A crash, a timeout, and a number that is missing or left from before are all failures.
pub(super) fn read(
    folder: &mut CheckFolder<'_>,
    terms: &Terms,
    measure: &Measure,
) -> anyhow::Result<Result<Reading, CheckRun>> {
    let (top, dir) = (folder.dir.clone(), folder.dir.join(terms.dir_of(&measure.command)));
    folder.begin(terms)?;
    let before = if folder.resumed { BTreeMap::new() } else { reports(&top, &dir, &measure.command) };
    let ran = folder.run(terms, &measure.command)?;
    if !ran.passed() {
        return Ok(Err(ran.summary()));
    }
    let (mut numbers, mut criterion) = (Numbers::printed(&ran.output), Vec::new());
    for (file, _) in reports(&top, &dir, &measure.command)
        .into_iter()
        .filter(|(file, written)| before.get(file) != Some(written))
    {
        let (path, json) = (file.to_string_lossy(), fs::read_to_string(&file).unwrap_or_default());
        match path
            .rsplit_once("/target/criterion/")
            .and_then(|(_, rest)| rest.strip_suffix("/new/estimates.json"))
        {
            Some(id) => criterion.push((id.to_owned(), json)),
            None => numbers.add_json(&json),
        }
    }
    numbers.add_criterion(&criterion);
    let mut reading =
        Reading { seconds: ran.took.as_secs_f64(), left_running: ran.left_running, ..Reading::default() };
    for name in measure.metrics() {
        let found = numbers.get(name, *name == measure.metric);
        let Some(Found { value: Some(value), repeats, source }) = found else {
            let ending = match numbers.names() {
                _ if found.is_some() => format!("ended with a {name} that is not a finite number"),
                names if names.is_empty() => format!("gave no number; have it print `METRIC {name}=12.5`"),
                names => format!("gave no number called {name}, only {}", text::list(&names, 200)),
            };
            return Ok(Err(CheckRun { ending, ..ran.summary() }));
        };
        reading.numbers.insert(name.clone(), value);
        reading.repeats |= repeats;
        reading.sources.push(source);
    }
    Ok(Ok(reading))
}

/// The JSON files that the command names, and criterion's estimates, each with when it was written.
fn reports(top: &Path, dir: &Path, command: &str) -> BTreeMap<PathBuf, SystemTime> {
    let words = shlex::split(command).unwrap_or_default();
    let named = words
        .iter()
        .filter_map(|word| word.trim_end_matches(';').rsplit(['=', '>']).next())
        .filter(|word| word.ends_with(".json"));
    let estimates =
        [top, dir].into_iter().flat_map(|dir| WalkDir::new(dir.join("target/criterion"))).flatten();
    let estimates =
        estimates.map(walkdir::DirEntry::into_path).filter(|file| file.ends_with("new/estimates.json"));
    let written = |file: PathBuf| {
        let meta = file.metadata().ok().filter(|meta| meta.is_file() && meta.len() <= MOST_BYTES)?;
        Some((file, meta.modified().ok()?))
    };
    named.map(|name| dir.join(name)).chain(estimates).filter_map(written).collect()
}
