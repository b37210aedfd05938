//! How a check's folder stood once it was set up, and taking it back there.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use vigil_protocol::files;
use walkdir::{DirEntry, WalkDir};

/// The folders that an install fills.
pub(super) const DEPENDENCIES: [&str; 2] = ["node_modules", ".venv"];

/// What tells each file from a later one at its path. A folder has `None`.
#[derive(Default)]
pub(super) struct Listing(BTreeMap<PathBuf, Option<[i64; 6]>>);

impl Listing {
    pub(super) fn of(dirs: &[&Path]) -> Self {
        let stamp = |entry: DirEntry| {
            let meta = entry.metadata().ok()?;
            // pnpm's files are hard links to its store, and each new link changes their ctime.
            let changed = if meta.nlink() > 1 { [0, 0] } else { [meta.ctime(), meta.ctime_nsec()] };
            let stamp = [
                meta.ino().cast_signed(),
                meta.len().cast_signed(),
                meta.mtime(),
                meta.mtime_nsec(),
                changed[0],
                changed[1],
            ];
            if meta.is_dir() && meta.mode() & 0o700 != 0o700 {
                let _ = fs::set_permissions(entry.path(), fs::Permissions::from_mode(meta.mode() | 0o700));
            }
            Some((entry.into_path(), (!meta.is_dir()).then_some(stamp)))
        };
        let walk = |dir: &&Path| {
            // Python checks these against their sources, and no source of an installed package changes unseen.
            let is_bytecode = |entry: &DirEntry| {
                entry.file_name() == "__pycache__" && entry.path().iter().any(|part| part == "site-packages")
            };
            WalkDir::new(dir)
                .into_iter()
                .filter_entry(move |entry| !is_bytecode(entry) && !is_a_build(entry.path()))
                .flatten()
        };
        Self(dirs.iter().flat_map(walk).filter_map(stamp).collect())
    }

    /// Removes all that is new, and each file that differs. Returns the files that are then missing.
    pub(super) fn undo(&self, dirs: &[&Path]) -> io::Result<Vec<PathBuf>> {
        let (now, builds) = (Self::of(dirs), builds(dirs[0]));
        for (path, stamp) in now.0.iter().filter(|(path, stamp)| self.0.get(*path) != Some(stamp)) {
            match stamp {
                None if builds.iter().any(|build| build.starts_with(path)) => {}
                None => files::remove_all(path)?,
                Some(_) if path.symlink_metadata().is_ok() => fs::remove_file(path)?,
                Some(_) => {}
            }
        }
        Ok(self
            .0
            .iter()
            .filter(|(path, stamp)| now.0.get(*path) != Some(stamp))
            .map(|(path, _)| path.clone())
            .collect())
    }
}

/// Cargo's output, which cargo itself checks against the sources.
fn is_a_build(dir: &Path) -> bool {
    dir.ends_with("target")
        && !dir.is_symlink()
        && dir.join("CACHEDIR.TAG").exists()
        && dir.with_file_name("Cargo.toml").exists()
}

/// The folders of build output in a checkout.
pub(super) fn builds(dir: &Path) -> Vec<PathBuf> {
    reusable(dir).into_iter().filter(|folder| is_a_build(folder)).collect()
}

/// Those, and the folders of dependencies.
pub(super) fn reusable(dir: &Path) -> Vec<PathBuf> {
    let (mut walk, mut found) = (WalkDir::new(dir).into_iter(), Vec::new());
    while let Some(entry) = walk.next() {
        let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_dir()) else { continue };
        if is_a_build(entry.path()) || DEPENDENCIES.iter().any(|name| entry.file_name() == *name) {
            found.push(entry.into_path());
            walk.skip_current_dir();
        }
    }
    found
}

/// The programs in a build's folder, and any other file there that a command could read by name. Cargo links its own again
/// at no cost, and leaves out those whose source is gone.
pub(super) fn products(build: &Path) -> Vec<PathBuf> {
    let is_cargos = |entry: &DirEntry| {
        entry.file_name() == "CACHEDIR.TAG" || entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let entries = WalkDir::new(build).max_depth(2).into_iter().flatten();
    entries
        .filter(|entry| !entry.file_type().is_dir() && !is_cargos(entry))
        .map(DirEntry::into_path)
        .collect()
}

/// Copies a build with its times, by which cargo tells what is stale. Hard links would let one build change the other.
pub(super) fn copy_build(from: &Path, to: &Path) -> io::Result<()> {
    // What is there was compiled for the old path, and would only take up room.
    for entry in WalkDir::new(from).into_iter().filter_entry(|entry| entry.file_name() != "incremental") {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), &copy)?;
            fs::File::open(copy)?.set_modified(entry.metadata()?.modified()?)?;
        } else if let Ok(target) = entry.path().read_link() {
            std::os::unix::fs::symlink(target, copy)?;
        }
    }
    Ok(())
}

/// Has every build take these files for new, whatever it has declared of its inputs.
pub(super) fn touch<'a>(dir: &Path, paths: impl IntoIterator<Item = &'a String>) -> io::Result<()> {
    let (now, files) = (SystemTime::now(), paths.into_iter().map(|path| dir.join(path)));
    files
        .filter(|file| file.symlink_metadata().is_ok_and(|meta| meta.is_file()))
        .try_for_each(|file| fs::File::open(file)?.set_modified(now))
}
