//! vigil: agree goals with a coding agent, say Ready, and go to bed.
//!
//! `docs/architecture.md` maps the code.

mod changes;
mod cli;
mod config;
mod core;
#[cfg(test)]
mod fuzz;
mod git;
mod history;
mod landing;
mod notes;
mod patterns;
mod program;
mod project;
mod render;
mod shell;
mod store;
mod survey;
mod wait;

fn main() -> std::process::ExitCode {
    cli::main()
}
