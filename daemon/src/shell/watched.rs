//! Noticing that a file which people edit has changed, once they have finished saving it.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// Editors empty a file and then fill it. One that has been still for this long is whole.
const SETTLE: Duration = Duration::from_millis(100);

type Stamps = Vec<(PathBuf, Option<[i64; 4]>)>;

#[derive(Default)]
pub(super) struct Watched {
    night: u32,
    stamps: Stamps,
    /// When the stamps last changed, until the change has been seen.
    unseen_since: Option<Instant>,
}

impl Watched {
    /// Whether the files should be read again. It stays true until [`Watched::seen`].
    pub(super) fn changed(&mut self, paths: &[PathBuf]) -> bool {
        let stamp = |meta: fs::Metadata| {
            [meta.ino().cast_signed(), meta.len().cast_signed(), meta.ctime(), meta.ctime_nsec()]
        };
        let stamps: Stamps =
            paths.iter().map(|path| (path.clone(), fs::metadata(path).ok().map(stamp))).collect();
        if stamps != self.stamps {
            (self.stamps, self.unseen_since) = (stamps, Some(Instant::now()));
        }
        self.settling() == Some(Duration::ZERO)
    }

    /// The same for a night's plan, which a new night reads afresh even at the same path.
    pub(super) fn changed_in(&mut self, night: u32, path: &Path) -> bool {
        if std::mem::replace(&mut self.night, night) != night {
            self.stamps.clear();
        }
        self.changed(&[path.into()])
    }

    pub(super) fn seen(&mut self) {
        self.unseen_since = None;
    }

    /// How long until a change that is under way can be read.
    pub(super) fn settling(&self) -> Option<Duration> {
        self.unseen_since.map(|since| SETTLE.saturating_sub(since.elapsed()))
    }
}
