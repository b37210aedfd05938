//! What runs in a vigil pane: the host, one adapter per kind of agent, and the transcript digest.
//!
//! It knows nothing of goals or the database.

mod adapter;
mod agent_process;
mod claude;
mod codex;
mod fence;
mod harm;
mod home;
mod hooked;
mod host;
mod json;
mod kinds;
mod lifeline;
mod login;
mod permissions;
mod person;
mod pi;
mod postman;
mod probe;
pub mod refine;
mod transcript;
mod waste;

pub use hooked::{relay, serve_mcp};
pub use host::run;
pub use kinds::{find_agent, first_installed};
pub use pi::lacks_ripgrep;
pub use probe::{Completion, check_access, check_sandboxes, check_version, complete, has_price, one_shot};
pub use transcript::{conversation, find_output};
