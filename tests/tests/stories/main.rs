//! Whole nights on real Pi, in real tmux. Only the model is scripted.

mod approval;
mod bad_input;
mod cast;
mod first_night;
mod lifecycle;
mod panes;
mod workspaces;
