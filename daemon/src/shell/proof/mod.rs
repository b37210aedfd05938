//! The daemon's own work on a goal: its folder, its checks, and what it keeps of them.

mod baseline;
mod census;
mod check;
mod evidence;
mod executor;
mod folders;
mod last_look;
mod protect;
mod reliance;
mod results;
mod sign_off;
mod trial;

pub(super) use self::{census::files_under, protect::Protected};
