//! Waiting, for a while, on something that rings no bell.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Looks until `found` gives something, or `patience` is over. The longer it has waited, the less often it looks.
pub(crate) fn until_found<T>(patience: Duration, mut found: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match found() {
            None if start.elapsed() < patience => thread::sleep(
                (start.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(100)),
            ),
            found => return found,
        }
    }
}

/// The same for a condition. Says whether it came to hold.
pub(crate) fn until(patience: Duration, mut holds: impl FnMut() -> bool) -> bool {
    until_found(patience, || holds().then_some(())).is_some()
}
