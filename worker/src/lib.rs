//! What runs in a vigil pane: the host, one adapter per kind of agent, and the transcript digest.
//!
//! It knows nothing of goals or the database.

mod adapter;
mod agent_process;
mod host;
mod lifeline;
mod pi;
mod postman;
mod transcript;

pub use adapter::{find_agent, probe_model};
pub use host::run;
