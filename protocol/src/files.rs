//! Writing files whole, and noticing that a folder changed.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use rustix::{
    fs::{CWD, RenameFlags, renameat_with},
    io::Errno,
};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

use crate::process;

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

/// Sees that `path` holds `bytes`, with its folders made if need be. One that does already is left alone.
pub fn ensure(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    if fs::read(path).is_ok_and(|held| held == bytes) {
        return Ok(());
    }
    fs::create_dir_all(parent(path))?;
    let mut file = NamedTempFile::new_in(parent(path))?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    // A script cannot be run while it is open for writing.
    Ok(file.into_temp_path().persist(path)?)
}

/// Puts `bytes` at `path` if that still holds `before`, and says whether it did. No save of another program's is lost.
///
/// A look followed by a rename would lose a save between the two. So the files change places, and the look comes after.
pub fn replace_unchanged(path: &Path, before: &[u8], bytes: &[u8]) -> io::Result<bool> {
    let mut new = NamedTempFile::new_in(parent(path))?;
    new.write_all(bytes)?;
    new.as_file().set_permissions(path.metadata()?.permissions())?;
    let spare = new.into_temp_path();
    let exchange = || renameat_with(CWD, &*spare, CWD, path, RenameFlags::EXCHANGE);
    let holds = |file: &Path, bytes: &[u8]| {
        let writers = process::select(|found| found.writes_in(file), |_| false);
        io::Result::Ok(writers.is_empty() && fs::read(file)? == bytes)
    };
    if !holds(path, before)? {
        return Ok(false);
    }
    match exchange() {
        // Some file systems, such as NFS, cannot.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => return Ok(spare.persist(path).map(|()| true)?),
        exchanged => exchanged?,
    }
    if holds(&spare, before)? {
        return Ok(true);
    }
    exchange()?;
    if fs::read(&spare)? != bytes {
        // It was saved once more meanwhile, and the later save counts.
        exchange()?;
    }
    Ok(false)
}

/// `path` through any links, whether or not its end exists yet.
pub fn real(path: &Path) -> PathBuf {
    fn follow(path: &Path, links_left: u8) -> PathBuf {
        path.components().fold(PathBuf::new(), |mut so_far, part| {
            if part == Component::ParentDir {
                so_far.pop();
                return so_far;
            }
            let next = so_far.join(part);
            match next.read_link() {
                Ok(target) if links_left > 0 => follow(&so_far.join(target), links_left - 1),
                _ => next,
            }
        })
    }
    follow(path, 8)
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
    if let Ok(watcher) = &mut watcher {
        for dir in dirs {
            let _ = watcher.watch(dir, RecursiveMode::NonRecursive);
        }
    }
    Watch { _watcher: watcher.ok() }
}

/// Removes a folder, even if some within it are read-only, as those of Go's module cache are. It follows no link.
pub fn remove_all(dir: &Path) -> io::Result<()> {
    fn open_up(dir: &Path) {
        let _ = fs::set_permissions(dir, std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| open_up(&entry.path()));
    }
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !dir.is_symlink() => {
            open_up(dir);
            fs::remove_dir_all(dir)
        }
        removed => removed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_replaced_unless_it_was_saved_since_or_is_being_saved() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().canonicalize().unwrap().join("plan.md");
        fs::write(&path, "mine").unwrap();
        assert!(!replace_unchanged(&path, b"older", b"vigil's").unwrap());

        let mut editor = std::process::Command::new("cat");
        editor.stdin(std::process::Stdio::piped()).stdout(File::options().append(true).open(&path).unwrap());
        let mut editor = editor.spawn().unwrap();
        assert!(!replace_unchanged(&path, b"mine", b"vigil's").unwrap());
        editor.stdin.take().unwrap().write_all(b" and more").unwrap();
        editor.wait().unwrap();

        assert!(replace_unchanged(&path, b"mine and more", b"vigil's").unwrap());
        assert_eq!((fs::read(&path).unwrap(), fs::read_dir(&dir).unwrap().count()), (b"vigil's".into(), 1));
    }

    #[test]
    fn no_save_is_lost_in_a_race() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("plan.md");
        fs::write(&path, "").unwrap();
        for save in 0..40_u8 {
            let before = fs::read(&path).unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| replace_unchanged(&path, &before, b"vigil's").unwrap());
                (0..u32::from(save) * 4000).for_each(|_| std::hint::spin_loop());
                replace(&path, &[save]).unwrap();
            });
            assert_eq!(fs::read(&path).unwrap(), [save]);
        }
    }
}
