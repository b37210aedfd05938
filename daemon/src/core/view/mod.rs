//! What people are shown: the status, the report and the timeline.
//!
//! It decides nothing, and owns no state. It promises that every surface shows the same facts.

mod report;
mod status;
mod timeline;
mod waiting;

pub(super) use self::timeline::count_time;
