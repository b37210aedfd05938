//! What crosses a process or a release in vigil: ids, messages, API types, tool arguments,
//! the plan format, the intercom and heartbeats. It holds no policy.

pub mod allowance;
pub mod api;
pub mod arguments;
pub mod board;
pub mod client;
pub mod digest;
pub mod files;
pub mod forge;
mod ids;
pub mod intercom;
pub mod measure;
pub mod message;
pub mod news;
pub mod outward;
pub mod places;
pub mod plain;
pub mod plan;
pub mod process;
pub mod proof;
pub mod rules;
pub mod sandbox;
pub mod script;
pub mod secrets;
pub mod serving;
pub mod status;
pub mod text;
pub mod tools;

pub use ids::{AgentName, BadId, CheckinId, GoalId, JobId, MessageId, QuestionId, Role, RunId, ScheduleId};
