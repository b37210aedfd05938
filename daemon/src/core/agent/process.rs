//! An agent's life, and every way from one part of it to another. `docs/architecture.md` has the diagram.

use vigil_protocol::process::ProcessId;

use crate::core::prelude::*;

/// How many of an agent's runs can still be heard. One that is being ended may get a last call in.
const RUNS_HEARD: usize = 8;
/// An agent that finishes a turn this long after it was started has run well.
const RAN_WELL: SignedDuration = SignedDuration::from_mins(30);

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Process {
    pub life: Life,
    /// When `life` last changed.
    pub since: Timestamp,
    pub run: RunId,
    /// When this run began.
    pub launched: Timestamp,
    /// The `seq` of the last message from each of its latest runs.
    heard: BTreeMap<RunId, u64>,
    /// It outlasts the run, so that its text can still be read.
    pub pane: Option<Pane>,
    pub host: Option<ProcessId>,
    /// The agent's own.
    pub id: Option<ProcessId>,
    /// How often it has died without running well in between.
    pub deaths: u32,
    /// How many of its latest runs ended before they had connected.
    #[serde(default)]
    failed_starts: u32,
    /// Its last run ended with a turn unfinished.
    pub interrupted: bool,
    /// It was told to end its turn, and its process is ended if it has not by then.
    pub halt_by: Option<Timestamp>,
    /// Its host is of another build of vigil, and is replaced between turns.
    pub outdated: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "life", rename_all = "snake_case")]
pub(crate) enum Life {
    /// Its folder is being made.
    Preparing,
    Starting,
    Idle,
    Working,
    /// It is restarted when it is wanted.
    Dead {
        cause: String,
    },
    /// It is not running, and is started or resumed when it is wanted.
    #[default]
    Resting,
    /// It was ended for good.
    Stopped,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pane {
    pub id: String,
    /// The pane server's socket.
    pub server: PathBuf,
    /// For a server whose pane ids change, the id that does not.
    pub terminal: Option<String>,
}

impl Process {
    fn live(&mut self, life: Life, now: Timestamp) {
        if self.life != life {
            (self.life, self.since) = (life, now);
        }
    }

    /// Says whether the last run was interrupted.
    pub(super) fn prepare(&mut self, run: RunId, now: Timestamp) -> bool {
        (self.life, self.since, self.run, self.launched, self.outdated) =
            (Life::Preparing, now, run, now, false);
        self.heard.insert(run, 0);
        if self.heard.len() > RUNS_HEARD {
            self.heard.pop_first();
        }
        take(&mut self.interrupted)
    }

    pub(super) fn start(&mut self, now: Timestamp) {
        self.live(Life::Starting, now);
    }

    pub(super) fn got_pane(&mut self, pane: Pane, host: ProcessId) {
        (self.pane, self.host) = (Some(pane), Some(host));
    }

    pub(super) fn spawned(&mut self, id: ProcessId) {
        self.id = Some(id);
    }

    pub(super) fn begin_turn(&mut self, now: Timestamp) {
        self.live(Life::Working, now);
    }

    /// It has connected, or ended a turn.
    pub(super) fn idle(&mut self, now: Timestamp) {
        self.failed_starts = 0;
        self.live(Life::Idle, now);
    }

    /// Returns the host, for it to be ended.
    pub(super) fn end(&mut self, life: Life, now: Timestamp) -> Option<ProcessId> {
        self.interrupted |= self.life == Life::Working;
        if matches!(life, Life::Dead { .. }) {
            self.deaths += 1;
            self.failed_starts += u32::from(self.life == Life::Starting);
        }
        (self.id, self.halt_by) = (None, None);
        self.live(life, now);
        self.host.take()
    }

    /// Every third try in a row goes without the saved session, in case the agent cannot load that.
    pub(crate) fn may_resume(&self) -> bool {
        self.failed_starts % 3 != 2
    }

    /// Its next run carries on, although this one was not in a turn.
    pub(super) fn leave_unfinished(&mut self) {
        self.interrupted = true;
    }

    /// Says whether this message is new, and from a run that still counts.
    pub(super) fn hear(&mut self, run: RunId, seq: u64) -> bool {
        self.heard.get_mut(&run).filter(|heard| **heard < seq).map(|heard| *heard = seq).is_some()
    }

    pub(super) fn finished_turn(&mut self, now: Timestamp) {
        if now.duration_since(self.launched) > RAN_WELL {
            self.forgive();
        }
    }

    pub(super) fn forgive(&mut self) {
        self.deaths = 0;
    }

    /// It was kept from acting, so the time until now counts against nobody.
    pub(super) fn count_from(&mut self, now: Timestamp) {
        self.since = now;
    }

    pub(super) fn halt_by(&mut self, deadline: Option<Timestamp>) {
        self.halt_by = deadline;
    }

    pub(super) fn outdate(&mut self) {
        self.outdated = self.host.is_some();
    }

    pub(super) fn times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        [&mut self.since, &mut self.launched].into_iter().chain(&mut self.halt_by)
    }
}
