//! A night's stages and modes, and every way from one to another. `docs/architecture.md` has the diagram.

use crate::core::prelude::*;

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub stage: NightStage,
    pub started: Option<Timestamp>,
    /// Why the last Ready did not start it.
    pub failed_start: Option<String>,
    paused: bool,
    solo: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "snake_case")]
pub(crate) enum NightStage {
    /// Nothing is approved.
    #[default]
    Planning,
    /// Ready was given, and `setup` is being tried.
    Starting,
    /// The goals are being worked on.
    Supervising,
    /// The supervisor has ended it. More work takes it up again.
    Finished { at: Timestamp, summary: String },
}

impl Progress {
    pub(super) fn approve(&mut self, solo: bool) {
        (self.stage, self.failed_start, self.solo) = (NightStage::Starting, None, solo);
    }

    pub(super) fn fail_to_start(&mut self, cause: String) {
        (self.stage, self.failed_start) = (NightStage::Planning, Some(cause));
    }

    pub(super) fn start(&mut self, now: Timestamp) {
        (self.stage, self.started) = (NightStage::Supervising, Some(now));
    }

    pub(super) fn finish(&mut self, at: Timestamp, summary: String) {
        self.stage = NightStage::Finished { at, summary };
    }

    /// There is work again.
    pub(super) fn go_on(&mut self) {
        if self.started.is_some() {
            self.stage = NightStage::Supervising;
        }
    }

    pub(super) fn set_mode(&mut self, paused: bool, solo: bool) {
        (self.paused, self.solo) = (paused, solo);
    }
}

impl State {
    pub(crate) fn stage(&self) -> Option<&NightStage> {
        self.night.as_ref().map(|night| &night.progress.stage)
    }

    pub(crate) fn started(&self) -> Option<Timestamp> {
        self.night.as_ref()?.progress.started
    }

    /// The night, once work on it has begun.
    pub(crate) fn started_night(&self) -> Option<&Night> {
        self.started().and(self.night.as_ref())
    }

    pub(crate) fn is_supervising(&self) -> bool {
        self.stage() == Some(&NightStage::Supervising)
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.night.as_ref().is_some_and(|night| night.progress.paused)
    }

    pub(crate) fn is_solo(&self) -> bool {
        self.started_night().is_some_and(|night| night.progress.solo)
    }

    pub(crate) fn may_replace_plan(&self) -> Result<(), Problem> {
        let is_running = matches!(self.stage(), Some(NightStage::Starting | NightStage::Supervising));
        let next = "wait for it with `vigil wait`, or drop it with `vigil clear`, which keeps all work";
        if is_running { refuse("a plan is still running", next) } else { Ok(()) }
    }
}
