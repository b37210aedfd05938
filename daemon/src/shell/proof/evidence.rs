//! The evidence folder: copies named by their hash, and `checks.jsonl`, a line for every trial.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;
use sha2::{Digest, Sha256};
use vigil_protocol::{files, proof::Kept, secrets::Secrets, text};

use crate::shell::Daemon;

/// The largest source that is copied, and searched for a quote. A larger one is only hashed.
pub(super) const MOST_BYTES: u64 = 64 << 20;

pub(super) struct EvidenceStore(PathBuf, Secrets);

impl EvidenceStore {
    pub(super) fn open(daemon: &Daemon) -> io::Result<Self> {
        let dir = daemon.project.state.path().join("evidence");
        fs::create_dir_all(&dir).map(|()| Self(dir, daemon.secrets()))
    }

    /// The copy keeps the extension of `name`, so that a plot still opens as one.
    pub(super) fn keep(&self, name: &str, bytes: &[u8]) -> io::Result<Kept> {
        let extension = Path::new(name).extension().map(|extension| text::slug(&extension.to_string_lossy()));
        let bytes = &*self.1.mask_bytes(bytes);
        let sha256 = text::hash(bytes);
        let file = self.0.join(&sha256[..20]).with_extension(extension.unwrap_or("txt".into()));
        files::commit(&self.0, &file, bytes)?;
        Ok(Kept { sha256, bytes: bytes.len() as u64, file: Some(file) })
    }

    pub(super) fn record(&self, trial: &impl Serialize) -> io::Result<()> {
        let line = self.1.mask(&serde_json::to_string(trial)?).into_owned() + "\n";
        let file = self.0.join("checks.jsonl");
        if file.metadata().is_ok_and(|meta| meta.len() > MOST_BYTES) {
            fs::rename(&file, file.with_extension("old.jsonl"))?;
        }
        File::options().create(true).append(true).open(file)?.write_all(line.as_bytes())
    }
}

pub(in crate::shell) fn hash_only(path: &Path) -> io::Result<Kept> {
    let (mut file, mut hasher, mut chunk, mut bytes) =
        (File::open(path)?, Sha256::new(), vec![0; 1 << 16], 0);
    while let count @ 1.. = file.read(&mut chunk)? {
        hasher.update(&chunk[..count]);
        bytes += count as u64;
    }
    Ok(Kept { sha256: text::hex(&hasher.finalize()), bytes, file: None })
}
