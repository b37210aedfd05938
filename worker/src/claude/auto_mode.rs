//! Claude Code's default permission mode has the vendor's server check each action, and a gateway may drop that check.
//!
//! It then stops at a dialog which no hook can answer. In manual mode it asks through a hook, where the night's
//! rules and the user can answer, so that is what it is restarted in. Nothing runs unasked that would not have.

use std::{fs, path::PathBuf, time::Duration};

use serde_json::Value;
use vigil_protocol::api::Launch;

/// How long one agent's finding holds for the others, and for its own later runs.
const REMEMBERED: Duration = Duration::from_hours(12);

pub(super) struct AutoMode {
    note: PathBuf,
    is_on: bool,
    /// Whether this run began in manual mode for that reason.
    pub is_given_up: bool,
}

impl AutoMode {
    pub(super) fn of(launch: &Launch) -> Self {
        let note = launch.state.join("no-auto-mode");
        let age = note.metadata().and_then(|meta| meta.modified()).ok().and_then(|at| at.elapsed().ok());
        Self { note, is_on: false, is_given_up: age.is_some_and(|age| age < REMEMBERED) }
    }

    pub(super) fn overhear(&mut self, hook: &Value) {
        self.is_on = hook["permission_mode"].as_str().map_or(self.is_on, |mode| mode == "auto");
    }

    /// Says whether a restart will be in another mode.
    pub(super) fn give_up(&self) -> bool {
        self.is_on && !self.is_given_up && fs::write(&self.note, "").is_ok()
    }

    pub(super) fn caveat(&self) -> Option<&'static str> {
        self.is_given_up.then_some(
            "auto mode's safety check does not get through, so it is in manual mode, and asks about each command that no rule allows",
        )
    }
}
