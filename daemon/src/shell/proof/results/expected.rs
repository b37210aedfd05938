//! The files that one `results` field names: one file, those in a folder, or those that a glob matches.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use walkdir::WalkDir;

use super::Tests;
use crate::{
    patterns::{Patterns, fixed_start},
    shell::proof::evidence::MOST_BYTES,
};

/// They are noted as they were before the commands ran, since only what this run wrote counts.
pub(in crate::shell::proof) struct Expected {
    pub name: String,
    dir: PathBuf,
    before: BTreeMap<PathBuf, [i64; 3]>,
}

impl Expected {
    pub(in crate::shell::proof) fn new(dir: &Path, name: &str) -> anyhow::Result<Self> {
        Ok(Self { name: name.into(), dir: dir.into(), before: stamps(dir, name)? })
    }

    /// If a job that is taken up again may have written them, the files that are there count.
    pub(in crate::shell::proof) fn written_already(self, maybe: bool) -> Self {
        Self { before: if maybe { BTreeMap::new() } else { self.before }, ..self }
    }

    /// The reports that are there already. A glob may match the project's own files too, and those are left out.
    pub(in crate::shell::proof) fn stale(self) -> impl Iterator<Item = PathBuf> {
        let is_a_report = move |file: &PathBuf| {
            *file == self.dir.join(&self.name)
                || read(file, &self.dir).is_ok_and(|(_, tests)| tests.ran() > 0)
        };
        self.before.into_keys().filter(is_a_report)
    }

    /// The tests, and what to keep of them: a single file as it is, and several as their list of tests.
    /// An error means that they give no verdict.
    pub(in crate::shell::proof) fn read(&self) -> anyhow::Result<(Vec<u8>, Tests)> {
        let read_all = || {
            let mut files = stamps(&self.dir, &self.name)?;
            ensure!(!files.is_empty(), "the checks did not write it");
            files.retain(|file, stamp| self.before.get(file) != Some(stamp));
            ensure!(!files.is_empty(), "it was there before, and the checks did not write it again");
            let (mut all, mut last) = (Tests::default(), Vec::new());
            for file in files.keys() {
                let name = file.strip_prefix(&self.dir).unwrap_or(file);
                let (bytes, tests) = match read(file, &self.dir) {
                    Err(error) if name != &self.name => return Err(error.context(name.display().to_string())),
                    read => read?,
                };
                all.extend(tests);
                last = bytes;
            }
            ensure!(all.ran() > 0, "it holds no test that ran");
            Ok((if files.len() == 1 { last } else { serde_json::to_vec(&all)? }, all))
        };
        read_all().with_context(|| format!("the results file {}", self.name))
    }
}

fn read(file: &Path, dir: &Path) -> anyhow::Result<(Vec<u8>, Tests)> {
    ensure!(file.metadata()?.len() <= MOST_BYTES, "it is over 64 MB");
    let bytes = fs::read(file)?;
    Tests::parse(&bytes, dir).map(|tests| (bytes, tests))
}

/// What tells each file that `name` names from a later one at its path.
fn stamps(dir: &Path, name: &str) -> anyhow::Result<BTreeMap<PathBuf, [i64; 3]>> {
    let stamp = |file: PathBuf| {
        let meta = file.metadata().ok().filter(fs::Metadata::is_file)?;
        Some((file, [meta.ino().cast_signed(), meta.mtime(), meta.mtime_nsec()]))
    };
    if let Some(only) = stamp(dir.join(name)) {
        return Ok([only].into());
    }
    let (start, pattern) = (dir.join(fixed_start(name)), Patterns::new(&[name.into()])?);
    let mut found = BTreeMap::new();
    for entry in WalkDir::new(&start).into_iter().filter(|_| start.exists()) {
        let file = entry?.into_path();
        let from = if Path::new(name).is_absolute() { Path::new("/") } else { dir };
        // Maven and Gradle keep text and binary files beside their reports.
        let is_a_report = file
            .extension()
            .is_some_and(|kind| kind == "xml" || kind == "tap" || Path::new(name).extension() == Some(kind));
        if is_a_report && pattern.covers(&file.strip_prefix(from)?.to_string_lossy()) {
            found.extend(stamp(file));
        }
    }
    Ok(found)
}
