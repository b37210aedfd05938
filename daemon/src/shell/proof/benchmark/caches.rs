//! Keeps an answer that was cached on disk, by a worker or by an earlier run, from the next run of a benchmark.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use vigil_protocol::{
    api::Env,
    sandbox::{Mount, Sandbox},
};

/// The most that are covered, from the newest.
const MOST: usize = 200;

/// What a run must not see: all that was made after `since`, but for the benchmark's own scratch paths.
#[derive(Debug, Clone)]
pub(in crate::shell::proof) struct Stale {
    pub since: SystemTime,
    pub spared: Vec<PathBuf>,
}

/// The files and folders that were made in the usual places, from the newest.
pub(super) fn made_since(since: SystemTime, env: &Env) -> Vec<PathBuf> {
    let named =
        ["HOME", "XDG_CACHE_HOME", "TMPDIR"].into_iter().filter_map(|name| env.get(name)).map(PathBuf::from);
    let usual = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from).into_iter().chain([env::temp_dir()]);
    let places = usual.chain(named).chain(env.get("HOME").map(|home| Path::new(home).join(".cache")));
    let new = |entry: fs::DirEntry| {
        let meta = entry.metadata().ok().filter(|meta| meta.is_dir() || meta.is_file())?;
        Some((meta.created().ok().filter(|made| *made > since)?, entry.path()))
    };
    let found = BTreeSet::from_iter(places.flat_map(fs::read_dir).flatten().flatten().filter_map(new));
    found.into_iter().rev().map(|(_, path)| path).take(MOST).collect()
}

/// Has an empty file or folder stand for each that is stale. Nothing is removed. `scratch` is the run's own
/// temporary folder.
pub(in crate::shell::proof) fn cover(
    shield: &mut Sandbox,
    Stale { since, spared }: &Stale,
    env: &Env,
    scratch: &Path,
) -> std::io::Result<()> {
    let mut found = made_since(*since, env);
    // A covered path cannot be removed, which a benchmark that makes it anew would try.
    found.retain(|path| !scratch.starts_with(path) && !spared.contains(path));
    // What is within a covered folder is out of sight already.
    let is_outermost = |path: &&PathBuf| !found.iter().any(|other| path.parent() == Some(other));
    for (number, path) in found.iter().filter(is_outermost).enumerate() {
        let empty = scratch.join(format!(".cover{number}"));
        if path.is_dir() { fs::create_dir(&empty) } else { fs::write(&empty, "") }?;
        shield.mount(Mount::Cover(empty), [path]);
    }
    Ok(())
}
