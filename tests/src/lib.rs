//! A stage for whole nights: real vigil, tmux, git and agents, with a scripted model on loopback.
//!
//! Everything here panics when something is wrong, with what a person needs to see why.

mod agents;
mod browser;
pub mod cast;
mod engines;
pub mod forge;
mod herdr;
mod model;
mod ntfy;
mod stage;
pub mod usage;

pub use browser::Browser;
pub use herdr::Herdr;
pub use model::{Model, Say, Turn};
pub use ntfy::Ntfy;
pub use stage::{Ran, Stage, wait_for};
