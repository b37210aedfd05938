//! Mail between processes, as plain files.
//!
//! Each recipient has a maildir. A message is written in `tmp`, synced, and renamed into `new`,
//! where it is *queued*. Its reader moves it to `cur` once it is *in context*. A file that cannot
//! be read goes to `bad`. The file's name is the message's id, so posting twice posts once.

use std::{
    collections::BTreeMap,
    fs, io,
    marker::PhantomData,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{MessageId, files};

const VERSION: u32 = 1;

/// The most text that a person or an agent may send in one message.
pub const MAX_TEXT: usize = 256 * 1024;

/// Leaves room for a Ready screen or a briefing that quotes a plan of the largest size.
const MAX_FILE: u64 = 16 * 1024 * 1024;

/// How many delivered or malformed files a trim leaves. Only the latest few are ever posted again.
const KEPT: usize = 500;

/// One message file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Envelope<B> {
    v: u32,
    pub id: MessageId,
    pub body: B,
}

/// A file in `new` that was not a message, and has been moved to `bad`.
#[derive(Debug, thiserror::Error)]
#[error("set aside {}: {cause}", path.display())]
pub struct Malformed {
    pub path: PathBuf,
    cause: String,
}

/// One recipient's maildir, for messages with a body of type `B`.
#[derive(Debug)]
pub struct Mailbox<B> {
    dir: PathBuf,
    kept: AtomicUsize,
    body: PhantomData<fn(B) -> B>,
}

impl<B: Serialize + DeserializeOwned> Mailbox<B> {
    pub fn open(dir: PathBuf) -> io::Result<Self> {
        for stage in ["tmp", "new", "cur", "bad"] {
            fs::create_dir_all(dir.join(stage))?;
        }
        Ok(Self { dir, kept: AtomicUsize::new(0), body: PhantomData })
    }

    /// Queues a message, unless one with this id is queued or was delivered.
    pub fn post(&self, id: &MessageId, body: &B) -> io::Result<()> {
        // In this order, because a reader may be moving the file from the first to the second.
        if self.file("new", id).exists() || self.file("cur", id).exists() {
            return Ok(());
        }
        let bytes = serde_json::to_vec(&Envelope { v: VERSION, id: id.clone(), body })?;
        files::commit(&self.dir.join("tmp"), &self.file("new", id), &bytes)
    }

    /// The queued messages, each sender's in the order that it sent them.
    pub fn queued(&self) -> io::Result<impl Iterator<Item = Result<Envelope<B>, Malformed>>> {
        // A listing taken during a rename can hold a later message and miss an earlier one.
        // Whatever came before one that the first listing holds is in the second.
        let (first, mut paths) = (self.list("new")?, self.list("new")?);
        let sender = |path: &PathBuf| {
            path.to_string_lossy()
                .trim_end_matches(".json")
                .trim_end_matches(|c: char| c.is_ascii_digit())
                .to_owned()
        };
        let latest: BTreeMap<String, PathBuf> = first.into_iter().map(|path| (sender(&path), path)).collect();
        paths.retain(|path| latest.get(&sender(path)).is_some_and(|latest| path <= latest));
        let open = |path: PathBuf| match self.read(&path) {
            Ok(envelope) => Some(Ok(envelope)),
            Err(cause) => {
                let aside = self.dir.join("bad").join(path.file_name()?);
                self.trim("bad");
                fs::rename(&path, &aside).ok().map(|()| Err(Malformed { path: aside, cause }))
            }
        };
        Ok(paths.into_iter().filter_map(open))
    }

    /// Files a message as delivered. A retry of it is then dropped.
    pub fn keep(&self, id: &MessageId) -> io::Result<()> {
        if self.kept.fetch_add(1, Ordering::Relaxed).is_multiple_of(KEPT) {
            self.trim("cur");
        }
        gone_is_fine(fs::rename(self.file("new", id), self.file("cur", id)))
    }

    fn trim(&self, stage: &str) {
        self.list(stage)
            .unwrap_or_default()
            .iter()
            .rev()
            .skip(KEPT)
            .for_each(|old| drop(fs::remove_file(old)));
    }

    /// Removes a message whose reader has its own record of it.
    pub fn discard(&self, id: &MessageId) -> io::Result<()> {
        gone_is_fine(fs::remove_file(self.file("new", id)))
    }

    /// Calls `ring` when mail may have come.
    pub fn watch(&self, ring: impl Fn() + Send + 'static) -> files::Watch {
        files::watch(&[self.dir.join("new")], ring)
    }

    fn file(&self, stage: &str, id: &MessageId) -> PathBuf {
        self.dir.join(stage).join(format!("{id}.json"))
    }

    fn list(&self, stage: &str) -> io::Result<Vec<PathBuf>> {
        let entries = fs::read_dir(self.dir.join(stage))?;
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        Ok(paths)
    }

    fn read(&self, path: &Path) -> Result<Envelope<B>, String> {
        let meta = fs::metadata(path).map_err(|error| error.to_string())?;
        if !meta.is_file() || meta.len() > MAX_FILE {
            return Err("it is not a file of a message's size".into());
        }
        let envelope: Envelope<B> = files::read_json(path).map_err(|error| error.to_string())?;
        if envelope.v > VERSION {
            return Err(format!("it has format {}, from a newer vigil", envelope.v));
        }
        if self.file("new", &envelope.id) != path {
            return Err("its name is not its id".into());
        }
        Ok(envelope)
    }
}

fn gone_is_fine(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 32, ..ProptestConfig::default() })]

        #[test]
        fn each_message_is_queued_once_through_retries_junk_and_restarts(
            acts in prop::collection::vec((0..5_u8, 0..12_u64, any::<String>()), 0..40),
        ) {
            let ((dir, mut mailbox), mut posted) = (mailbox(), BTreeMap::new());
            for (act, seq, text) in acts {
                match act {
                    0 | 1 => {
                        mailbox.post(&MessageId::from_daemon(seq), &text).unwrap();
                        posted.entry(seq).or_insert(Some(text));
                    }
                    2 => {
                        mailbox.keep(&MessageId::from_daemon(seq)).unwrap();
                        posted.entry(seq).and_modify(|queued| *queued = None);
                    }
                    3 => fs::write(dir.path().join(format!("new/junk{seq}")), text).unwrap(),
                    _ => mailbox = Mailbox::open(dir.path().into()).unwrap(),
                }
                let queued: Vec<_> = mailbox.queued().unwrap().flatten().map(|found| found.body).collect();
                prop_assert_eq!(queued, Vec::from_iter(posted.values().flatten().cloned()));
            }
        }
    }

    #[test]
    fn delivered_mail_is_trimmed_to_the_latest() {
        let (_dir, mailbox) = mailbox();
        let ids = Vec::from_iter((0..3 * KEPT as u64).map(MessageId::from_daemon));
        for id in &ids {
            fs::write(mailbox.file("new", id), "").unwrap();
            mailbox.keep(id).unwrap();
        }
        let latest: Vec<_> = ids[KEPT..].iter().map(|id| mailbox.file("cur", id)).collect();
        assert_eq!(mailbox.list("cur").unwrap(), latest);
    }

    fn mailbox() -> (tempfile::TempDir, Mailbox<String>) {
        let dir = tempfile::tempdir().unwrap();
        let mailbox = Mailbox::open(dir.path().into()).unwrap();
        (dir, mailbox)
    }

    fn bodies(mailbox: &Mailbox<String>) -> Vec<String> {
        mailbox.queued().unwrap().map(|found| found.unwrap().body).collect()
    }

    #[test]
    fn mail_is_read_in_the_order_of_its_ids() {
        let (_dir, mailbox) = mailbox();
        mailbox.post(&MessageId::from_daemon(10), &"second".into()).unwrap();
        mailbox.post(&MessageId::from_daemon(9), &"first".into()).unwrap();
        assert_eq!(bodies(&mailbox), ["first", "second"]);
    }

    #[test]
    fn a_retry_is_dropped_before_and_after_delivery() {
        let (_dir, mailbox) = mailbox();
        let id = MessageId::from_daemon(1);
        mailbox.post(&id, &"hello".into()).unwrap();
        mailbox.post(&id, &"retry".into()).unwrap();
        assert_eq!(bodies(&mailbox), ["hello"]);

        mailbox.keep(&id).unwrap();
        mailbox.post(&id, &"retry".into()).unwrap();
        mailbox.post(&MessageId::from_daemon(2), &"another".into()).unwrap();
        assert_eq!(bodies(&mailbox), ["another"]);
    }

    #[test]
    fn a_malformed_file_is_set_aside_once_and_holds_nothing_up() {
        let (dir, mailbox) = mailbox();
        fs::write(dir.path().join("new/a.json"), "{ half").unwrap();
        mailbox.post(&MessageId::from_daemon(1), &"good".into()).unwrap();

        let found: Vec<_> = mailbox.queued().unwrap().collect();
        let aside = &found[0].as_ref().unwrap_err().path;
        assert_eq!(fs::read_to_string(aside).unwrap(), "{ half");
        assert_eq!(bodies(&mailbox), ["good"]);
    }

    #[test]
    fn this_format_is_read_and_a_newer_one_is_set_aside() {
        for (version, readable) in [(1, true), (2, false)] {
            let (dir, mailbox) = mailbox();
            let json = format!(r#"{{"v":{version},"id":"m1","body":"hi"}}"#);
            fs::write(dir.path().join("new/m1.json"), json).unwrap();
            assert_eq!(mailbox.queued().unwrap().next().unwrap().is_ok(), readable);
        }
    }
}
