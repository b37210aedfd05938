//! Whole nights on real agents, in real tmux. Only the model is scripted.

mod approval;
mod backends;
mod bad_input;
mod cast;
mod cheats;
mod conformance;
mod doctor;
mod first_night;
mod jobs;
mod lifecycle;
mod limits;
mod mixed;
mod panes;
mod permissions;
mod proof;
mod recovery;
mod refine;
mod review;
mod stalls;
mod wheel;
mod workspaces;
