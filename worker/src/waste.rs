//! Notices an agent that spends requests to no effect: loops, edits that change nothing, and churn.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use vigil_protocol::{digest::Digest, message::Waste};

use crate::adapter::{UseKind, Using};

/// How often one call may be made while nothing changes.
const REPEATS: usize = 5;
/// How many blocked calls end the turn.
const BLOCKS: u32 = 3;
/// How many edits in a row may change nothing.
const IDLE_EDITS: u32 = 4;
/// From how many rewrites a file counts as churn. That is shown, and never blocked.
const CHURN: u32 = 10;
/// How many requests in a row may go by without one new call that succeeds.
const BARREN_REQUESTS: u64 = 50;
/// How many may go by without an edit or a message, however the calls fare.
const AIMLESS_REQUESTS: u64 = 300;

#[derive(Default)]
pub(crate) struct Watcher {
    /// How often each call was let through since anything last changed.
    made: HashMap<u64, usize>,
    /// Every shell command of this run.
    commands: HashSet<u64>,
    running: BTreeMap<String, Running>,
    rewrites: BTreeMap<PathBuf, u32>,
    blocks_in_turn: u32,
    idle_edits_in_a_row: u32,
    progress: bool,
    blocked_calls: u32,
    idle_edits: u32,
    /// The session's requests when they were last counted.
    requests: u64,
    barren: u64,
    aimless: u64,
}

enum Running {
    Edit {
        file: PathBuf,
        before: u64,
    },
    Patch,
    NewCommand,
    /// Any other call that has not been made since anything changed.
    NewCall,
}

pub(crate) struct Verdict {
    pub refusal: Option<String>,
    /// Set when the turn should end.
    pub waste: Option<Waste>,
}

impl Watcher {
    pub(crate) fn may(&mut self, call: &str, using: Using) -> Verdict {
        let key = hash(&using.exactly);
        if self.made.get(&key).is_some_and(|times| *times >= REPEATS) {
            self.blocked_calls += 1;
            self.blocks_in_turn += 1;
            let waste = (self.blocks_in_turn >= BLOCKS).then_some(Waste::Loop { call: using.label() });
            return Verdict { refusal: Some(vigil_prompts::repeated_call(REPEATS).to_string()), waste };
        }
        match using.kind {
            UseKind::Edit(mut files) if files.len() == 1 => {
                let file = files.remove(0);
                drop(self.running.insert(call.into(), Running::Edit { before: contents(&file), file }))
            }
            // A patch of several files is not compared, and counts as a change.
            UseKind::Edit(_) => {
                self.made.clear();
                self.running.insert(call.into(), Running::Patch);
            }
            // A command that is new may well change a file, so a test that follows it is no repeat.
            UseKind::Shell if self.commands.insert(key) => {
                self.made.clear();
                self.running.insert(call.into(), Running::NewCommand);
            }
            UseKind::Other if !self.made.contains_key(&key) => {
                drop(self.running.insert(call.into(), Running::NewCall))
            }
            UseKind::Shell | UseKind::Other => {}
        }
        *self.made.entry(key).or_default() += 1;
        Verdict { refusal: None, waste: None }
    }

    pub(crate) fn used(&mut self, call: &str, failed: bool) -> Option<Waste> {
        match self.running.remove(call)? {
            Running::NewCommand | Running::NewCall | Running::Patch if failed => {}
            Running::NewCommand => (self.progress, self.barren) = (true, 0),
            Running::NewCall => self.barren = 0,
            Running::Patch => {
                self.progress = true;
                self.forgive();
            }
            // The bytes decide. A tool can report success for an edit that changed none.
            Running::Edit { file, before } if contents(&file) == before => {
                self.idle_edits += 1;
                self.idle_edits_in_a_row += 1;
                return (self.idle_edits_in_a_row == IDLE_EDITS)
                    .then(|| Waste::IdleEdits { file: name(&file) });
            }
            Running::Edit { file, .. } => {
                *self.rewrites.entry(file).or_default() += 1;
                self.progress = true;
                self.forgive();
            }
        }
        None
    }

    /// Starts counting afresh, because something has changed.
    pub(crate) fn forgive(&mut self) {
        self.made.clear();
        (self.blocks_in_turn, self.idle_edits_in_a_row, self.barren, self.aimless) = (0, 0, 0, 0);
    }

    /// The session had made this many requests before its handshake.
    pub(crate) fn count_from(&mut self, requests: u64) {
        self.requests = requests;
    }

    /// Takes the session's running total. Requests are counted because a call may never reach the host.
    pub(crate) fn requested(&mut self, total: u64) -> Option<Waste> {
        let more = total.saturating_sub(std::mem::replace(&mut self.requests, total));
        (self.barren, self.aimless) = (self.barren + more, self.aimless + more);
        let requests = [(self.barren, BARREN_REQUESTS), (self.aimless, AIMLESS_REQUESTS)]
            .into_iter()
            .find(|(count, most)| count >= most)?
            .0;
        (self.barren, self.aimless) = (0, 0);
        Some(Waste::NoProgress { requests })
    }

    /// Whether the turn that is ending got anywhere. One that ended in a loop did not.
    pub(crate) fn take_progress(&mut self) -> bool {
        self.running.clear();
        std::mem::take(&mut self.progress) & (std::mem::take(&mut self.blocks_in_turn) < BLOCKS)
    }

    pub(crate) fn write_into(&self, digest: &mut Digest) {
        (digest.blocked_calls, digest.idle_edits) = (self.blocked_calls, self.idle_edits);
        let churned = self.rewrites.iter().filter(|(_, times)| **times >= CHURN);
        digest.churn = churned.map(|(file, times)| (name(file), *times)).collect();
        digest.churn.sort_by_key(|(_, times)| std::cmp::Reverse(*times));
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Reading a pipe or a device could block, so only plain files are read.
fn contents(file: &Path) -> u64 {
    hash(file.is_file().then(|| fs::read(file).ok()))
}

fn name(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Agent {
        watcher: Watcher,
        dir: tempfile::TempDir,
        wastes: Vec<Waste>,
    }

    impl Agent {
        fn new() -> Self {
            Self { watcher: Watcher::default(), dir: tempfile::tempdir().unwrap(), wastes: Vec::new() }
        }

        /// Makes a call, and says whether it was let through.
        fn call(&mut self, exactly: &str, kind: UseKind, failed: bool, act: impl FnOnce()) -> bool {
            let verdict = self.watcher.may(
                "id",
                Using { exactly: exactly.into(), tool: exactly.into(), subject: String::new(), kind },
            );
            self.wastes.extend(verdict.waste);
            if verdict.refusal.is_none() {
                act();
                self.wastes.extend(self.watcher.used("id", failed));
            }
            verdict.refusal.is_none()
        }

        fn shell(&mut self, command: &str) -> bool {
            self.call(command, UseKind::Shell, false, || {})
        }

        fn write(&mut self, call: &str, text: &str) -> bool {
            let file = self.dir.path().join("app.py");
            self.call(call, UseKind::Edit(vec![file.clone()]), false, || fs::write(file, text).unwrap())
        }

        fn digest(&self) -> Digest {
            let mut digest = Digest::default();
            self.watcher.write_into(&mut digest);
            digest
        }
    }

    #[test]
    fn the_sixth_repeat_is_blocked_whether_or_not_it_fails_and_stays_blocked() {
        for failed in [false, true] {
            let mut agent = Agent::new();
            let allowed = (0..245).filter(|_| agent.call("ls -R", UseKind::Shell, failed, || {})).count();
            assert_eq!((allowed, agent.digest().blocked_calls), (5, 240));
            assert_eq!(agent.wastes[0], Waste::Loop { call: "ls -R".into() });
        }
    }

    #[test]
    fn a_long_cycle_is_a_loop_too() {
        let mut agent = Agent::new();
        assert!((0..300).filter(|n| agent.shell(&format!("step {}", n % 7))).count() <= 7 * 6);
    }

    #[test]
    fn a_test_rerun_after_a_change_is_no_loop_and_after_a_look_it_is() {
        type Between = fn(&mut Agent, usize) -> bool;
        let edit: Between = |agent, n| agent.write(&format!("write {n}"), &n.to_string());
        let sed: Between = |agent, n| agent.shell(&format!("sed -i {n}d app.py"));
        let read: Between = |agent, n| agent.call(&format!("read {n}"), UseKind::Other, false, || {});
        for (between, runs) in [(edit, 8), (sed, 8), (read, 5)] {
            let mut agent = Agent::new();
            assert_eq!((0..8).filter(|n| between(&mut agent, *n) && agent.shell("pytest")).count(), runs);
        }
    }

    #[test]
    fn edits_that_change_no_byte_are_reported_once_though_each_succeeds() {
        for (changes, wastes) in [(true, 0), (false, 1)] {
            let mut agent = Agent::new();
            for n in 0..7 {
                assert!(agent.write(&format!("edit {n}"), &if changes { n } else { 0 }.to_string()));
            }
            assert_eq!(agent.wastes, vec![Waste::IdleEdits { file: "app.py".into() }; wastes]);
        }
    }

    #[test]
    fn requests_are_bounded_unless_they_get_somewhere() {
        type Between = fn(&mut Agent, u64) -> bool;
        let nothing: Between = |_, _| true;
        let failing: Between = |agent, n| agent.call(&format!("try {n}"), UseKind::Shell, true, || {});
        let reading: Between = |agent, n| agent.call(&format!("read {n}"), UseKind::Other, false, || {});
        let editing: Between = |agent, n| n % 40 > 0 || agent.write(&format!("write {n}"), &n.to_string());
        for (between, stopped) in
            [(nothing, Some(50)), (failing, Some(50)), (reading, Some(300)), (editing, None)]
        {
            let mut agent = Agent::new();
            agent.watcher.count_from(1000);
            assert_eq!(
                (1..700).find(|n| agent.watcher.requested(1000 + n).is_some() || !between(&mut agent, *n)),
                stopped
            );
        }
    }

    #[test]
    fn churn_is_shown_and_not_blocked() {
        let mut agent = Agent::new();
        assert!((0..9).all(|n| agent.write(&format!("write {n}"), &n.to_string())));
        assert_eq!(agent.digest().churn, []);
        assert!((9..27).all(|n| agent.write(&format!("write {n}"), &n.to_string())));
        assert_eq!((agent.digest().churn, agent.wastes), (vec![("app.py".into(), 27)], Vec::new()));
    }

    #[test]
    fn new_work_is_progress_and_repeated_or_blocked_calls_are_not() {
        let mut agent = Agent::new();
        agent.shell("make");
        assert!(agent.watcher.take_progress());
        agent.shell("make");
        assert!(!agent.watcher.take_progress());
        assert_eq!((0..10).filter(|_| agent.shell("ls")).count(), 5);
        assert!(!agent.watcher.take_progress());
    }
}
