//! Keeps what earlier plans left behind within a bound. Nothing of the present plan's is removed.

use std::{fs, path::Path, time::SystemTime};
use walkdir::WalkDir;

use super::Daemon;

/// For each of the folders.
const MOST_BYTES: u64 = 1 << 30;

impl Daemon {
    /// This runs when a plan is replaced, so that plan's files are the last to go.
    pub(super) fn tidy(&self) {
        self.close_dead_panes();
        self.cool();
        let (state, dir) = (self.state(), &self.project.state);
        let agents = state.agents.keys().map(|name| dir.agent_dir(*name));
        let in_use: Vec<_> = agents
            .chain(state.jobs.iter().filter(|job| job.is_live()).map(|job| dir.job_dir(job.status.id)))
            .chain(
                state
                    .schedules
                    .repeats
                    .iter()
                    .filter_map(|repeat| Some(self.frozen().join(repeat.checks.as_ref()?))),
            )
            .chain([self.frozen().join("in-use")])
            .collect();
        for folder in [
            "evidence",
            "jobs",
            "checks/jobs",
            "census",
            "agents",
            "snapshots",
            "lent",
            "frozen",
            "frozen/in-use",
        ] {
            trim(&dir.path().join(folder), MOST_BYTES, |path| in_use.iter().any(|used| used == path));
        }
        // A worker's name is never given out again.
        let mailboxes = fs::read_dir(dir.path().join("intercom")).into_iter().flatten().flatten();
        let is_gone = |entry: &fs::DirEntry| {
            entry.file_name().to_string_lossy().parse().is_ok_and(|name| !state.agents.contains_key(&name))
        };
        mailboxes.filter(is_gone).for_each(|entry| drop(fs::remove_dir_all(entry.path())));
    }
}

/// Removes the oldest entries of `dir`, until the rest fit.
fn trim(dir: &Path, most: u64, in_use: impl Fn(&Path) -> bool) {
    let entries = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| !in_use(path));
    let mut entries: Vec<_> = entries.map(|path| (measure(&path), path)).collect();
    entries.sort();
    let mut total = 0;
    for ((_, bytes), path) in entries.into_iter().rev() {
        total += bytes;
        if total > most {
            let _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
        }
    }
}

/// When anything in it was last written, and its size.
fn measure(path: &Path) -> (SystemTime, u64) {
    let all = WalkDir::new(path)
        .follow_root_links(false)
        .into_iter()
        .filter_map(|entry| entry.ok()?.metadata().ok());
    all.fold((SystemTime::UNIX_EPOCH, 0), |(at, bytes), meta| {
        (meta.modified().unwrap_or(at).max(at), bytes + meta.len())
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_oldest_goes_first_unless_it_is_in_use() {
        let dir = tempfile::tempdir().unwrap();
        for (age, name) in (0..).zip(["a", "b", "c", "d"]) {
            let file = fs::File::create(dir.path().join(name)).unwrap();
            file.set_len(10)
                .and_then(|()| file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age)))
                .unwrap();
        }
        trim(dir.path(), 20, |path| path.ends_with("a"));
        assert_eq!(
            ["a", "b", "c", "d"].map(|name| dir.path().join(name).exists()),
            [true, false, true, true]
        );
    }
}
