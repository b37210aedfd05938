//! The daemon's own work on a goal: its folder, its checks, and what it keeps of them.

mod baseline;
mod benchmark;
mod build;
mod check;
mod check_folder;
mod evidence;
mod executor;
mod file_lists;
mod folders;
mod leftovers;
mod listing;
mod probe;
mod records;
mod reliance;
mod results;
mod sign_off;
mod trial;
mod trying;

pub(crate) use self::records::record;
pub(super) use self::{
    check_folder::Warm,
    evidence::hash_only,
    file_lists::{files_under, paths_under},
    folders::has_vanished,
    records::Record,
};

/// An environment in which real test runners run, with `home` as the home folder. `scripts/test` puts them on the `PATH`.
#[cfg(test)]
fn runners_env(home: &std::path::Path) -> vigil_protocol::api::Env {
    // The cargo on the PATH may be a proxy that needs the real home folder.
    let path = format!("{}:{}", env!("CARGO").trim_end_matches("cargo"), std::env::var("PATH").unwrap());
    let tools = concat!(env!("CARGO_MANIFEST_DIR"), "/../.local/tools");
    [
        ("PATH", path),
        ("HOME", home.display().to_string()),
        ("GOCACHE", format!("{tools}/go-cache")),
        ("NODE_COMPILE_CACHE", format!("{tools}/node-cache")),
        ("NODE_PATH", format!("{tools}/node_modules")),
        ("npm_config_update_notifier", "false".into()),
    ]
    .map(|(name, value)| (name.into(), value))
    .into()
}
