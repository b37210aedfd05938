//! Writing files whole, and noticing that a folder changed.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

/// Replaces `path` so that a reader sees the old bytes or the new, never a part.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(parent(path))?;
    file.write_all(bytes)?;
    if let Ok(old) = fs::metadata(path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.persist(path)?;
    Ok(())
}

/// Puts `bytes` at `path` by way of `scratch`, and returns once they would survive a power cut.
pub fn commit(scratch: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(scratch)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(parent(path))?.sync_all()
}

pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    replace(path, &serde_json::to_vec(value)?)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// Keeps a folder watched until it is dropped.
pub struct Watch {
    _watcher: Option<RecommendedWatcher>,
}

/// Calls `ring` when something in one of `dirs` may have changed.
///
/// A ring only means "look again". Callers also look on a timer, so a system that is out of
/// watches makes them slower and nothing worse.
pub fn watch(dirs: &[PathBuf], ring: impl Fn() + Send + 'static) -> Watch {
    let changes_only = notify::Config::default().with_event_kinds(EventKindMask::CORE);
    let mut watcher = RecommendedWatcher::new(move |_| ring(), changes_only);
    watcher.iter_mut().for_each(|watcher| {
        dirs.iter().for_each(|dir| drop(watcher.watch(dir, RecursiveMode::NonRecursive)))
    });
    Watch { _watcher: watcher.ok() }
}
