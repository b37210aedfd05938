//! Keeps an answer that was cached on disk, by a worker or by an earlier run, from the next run of a benchmark.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use vigil_protocol::{
    api::Env,
    sandbox::{Mount, Sandbox},
};

/// The most that are covered, from the newest.
const MOST: usize = 200;

/// Has an empty file or folder stand for each that was made in the usual places since `since`. Nothing is removed.
/// `scratch` is the run's own temporary folder.
pub(in crate::shell::proof) fn cover(
    shield: &mut Sandbox,
    since: SystemTime,
    env: &Env,
    scratch: &Path,
) -> std::io::Result<()> {
    let named = ["HOME", "XDG_CACHE_HOME"].into_iter().filter_map(|name| env.get(name)).map(PathBuf::from);
    let usual = ["/tmp", "/var/tmp", "/dev/shm"]
        .map(PathBuf::from)
        .into_iter()
        .chain(scratch.parent().map(PathBuf::from));
    let places = usual.chain(named).chain(env.get("HOME").map(|home| Path::new(home).join(".cache")));
    let new = |entry: fs::DirEntry| {
        let meta = entry.metadata().ok().filter(|meta| meta.is_dir() || meta.is_file())?;
        let made = meta.created().ok().filter(|made| *made > since && !scratch.starts_with(entry.path()))?;
        Some((made, entry.path(), meta.is_dir()))
    };
    let mut found = Vec::from_iter(places.flat_map(fs::read_dir).flatten().flatten().filter_map(new));
    found.sort();
    found.dedup();
    // What is within a covered folder is out of sight already.
    let is_outermost = |(_, path, _): &&(SystemTime, PathBuf, bool)| {
        !found.iter().any(|(_, other, _)| path.parent() == Some(other))
    };
    for (number, (_, path, is_dir)) in found.iter().rev().filter(is_outermost).take(MOST).enumerate() {
        let empty = scratch.join(format!(".cover{number}"));
        if *is_dir { fs::create_dir(&empty) } else { fs::write(&empty, "") }?;
        shield.mount(Mount::Cover(empty), [path]);
    }
    Ok(())
}
