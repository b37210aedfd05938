//! The dialogs that Claude Code shows before any hook runs. They are foreseen, and never answered.

use std::path::{Path, PathBuf};

use serde_json::Value;
use vigil_protocol::{api::Launch, files};

use super::HOME;
use crate::json::word;

/// What Claude Code would ask before it starts, going by its own record of the user's answers.
pub(super) fn first(launch: &Launch) -> Option<&'static str> {
    let record = record(launch);
    // A worktree is trusted with its repository.
    let is_trusted = launch
        .project
        .ancestors()
        .any(|dir| record["projects"][&*dir.to_string_lossy()]["hasTrustDialogAccepted"] == true);
    let answers = record["customApiKeyResponses"]
        .as_object()
        .into_iter()
        .flat_map(|lists| lists.values())
        .filter_map(Value::as_array)
        .flatten();
    let is_new_key = |key: &String| !answers.clone().any(|end| key.ends_with(word(end)));
    let dialogs = [
        (record["hasCompletedOnboarding"] != true, "about its first set-up"),
        (!is_trusted, "whether you trust this folder"),
        (
            !launch.read_only && servers(launch).any(|(_, answer)| answer.is_none()),
            "whether to use the servers in .mcp.json",
        ),
        (
            launch.env.get("ANTHROPIC_API_KEY").filter(|key| !key.is_empty()).is_some_and(is_new_key),
            "whether to use ANTHROPIC_API_KEY",
        ),
    ];
    dialogs.into_iter().find(|(shown, _)| *shown).map(|(_, about)| about)
}

/// Each server in the project's `.mcp.json`, and whether the user has said to use it.
pub(super) fn servers(launch: &Launch) -> impl Iterator<Item = (String, Option<bool>)> {
    let own = HOME.chosen(launch).unwrap_or_else(|| home(launch).join(".claude"));
    let files = [
        launch.project.join(".claude/settings.local.json"),
        launch.project.join(".claude/settings.json"),
        own.join("settings.json"),
    ];
    let mut records = files.map(|file| read(&file)).to_vec();
    records.push(record(launch)["projects"][&*launch.project.to_string_lossy()].clone());
    let listed =
        read(&launch.project.join(".mcp.json"))["mcpServers"].as_object().cloned().unwrap_or_default();
    listed.into_iter().map(move |(name, _)| {
        let is_in = |list: &str| {
            records.iter().any(|record| {
                record[list].as_array().is_some_and(|names| names.iter().any(|found| *found == name))
            })
        };
        let all = records.iter().any(|record| record["enableAllProjectMcpServers"] == true);
        let answer = if is_in("disabledMcpjsonServers") {
            Some(false)
        } else {
            (all || is_in("enabledMcpjsonServers")).then_some(true)
        };
        (name, answer)
    })
}

fn record(launch: &Launch) -> Value {
    read(&HOME.chosen(launch).unwrap_or_else(|| home(launch)).join(".claude.json"))
}

fn home(launch: &Launch) -> PathBuf {
    launch.env.get("HOME").map(PathBuf::from).unwrap_or_default()
}

fn read(file: &Path) -> Value {
    files::read_json(file).unwrap_or_default()
}
