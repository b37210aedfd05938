//! Whole nights on real agents, in real tmux. Only the model is scripted.

mod approval;
mod backends;
mod bad_input;
mod cast;
mod cheats;
mod conformance;
mod doctor;
mod engines;
mod first_night;
mod jobs;
mod landing;
mod lifecycle;
mod limits;
mod many;
mod mixed;
mod panes;
mod permissions;
mod proof;
mod recovery;
mod refine;
mod review;
mod sandbox;
mod seeing;
mod stalls;
mod wheel;
mod workspaces;
