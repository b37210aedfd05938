//! A new binary that meets a running daemon of an earlier release.

use std::time::Duration;

use nix::sys::signal::Signal;
use vigil_protocol::{client::Client, places::StateDir, serving};

use crate::{store::Store, wait};

/// Ends such a daemon, as a crash would. The next one, which a host or this command starts, takes the night up.
pub(super) fn end_older_daemon(state: &StateDir) {
    // A daemon of this release writes its heartbeat only once it has migrated the database.
    let daemon = serving::writer(&state.daemon_heartbeat());
    let is_outdated = || Store::peek(state).is_ok_and(|store| store.is_some_and(|store| store.is_outdated()));
    if let Some(daemon) = daemon.filter(|_| is_outdated()) {
        daemon.signal(Signal::SIGKILL);
        // Its socket outlasts it by a moment.
        wait::until(Duration::from_secs(10), || !Client::new(state).is_up() || !is_outdated());
    }
}
