//! What the user's own Claude Code set-up would put in a night's way. Its dialogs are foreseen, and never answered.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use vigil_protocol::{
    api::{Launch, Problem},
    files,
};

use super::HOME;
use crate::{home::main_checkout, json::word};

/// The folder of an administrator's settings, which win over all others.
const MANAGED: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };

pub(super) struct Setup<'a> {
    launch: &'a Launch,
    home: PathBuf,
    /// Claude Code's own record of the user's answers.
    record: Value,
    /// The settings files, of which the first wins.
    settings: Vec<(PathBuf, Value)>,
}

impl<'a> Setup<'a> {
    pub(super) fn read(launch: &'a Launch) -> Self {
        let (home, chosen) = (crate::home::of_user(launch).to_owned(), HOME.chosen(launch));
        let own = [
            launch.project.join(".claude/settings.local.json"),
            launch.project.join(".claude/settings.json"),
            HOME.dir(launch).join("settings.json"),
        ];
        let record = read(&chosen.as_ref().unwrap_or(&home).join(".claude.json"));
        let settings = managed_files().chain(own).map(|file| (file.clone(), read(&file))).collect();
        Self { launch, home, record, settings }
    }

    /// Turning them on for one session would run the user's own hooks too.
    pub(super) fn require_hooks(&self) -> Result<(), Problem> {
        let turned_on = |key: &str| {
            let (file, is_on) =
                self.settings.iter().find_map(|(file, keys)| Some((file, keys[key].as_bool()?)))?;
            is_on.then_some(file)
        };
        let only_its_own = turned_on("allowManagedHooksOnly").filter(|file| file.starts_with(MANAGED));
        let Some(file) = only_its_own.or(turned_on("disableAllHooks")) else { return Ok(()) };
        let cause = format!("vigil reaches Claude Code by hooks, and {} turns them off", file.display());
        Err(Problem::bad_input(cause).next(match file.starts_with(MANAGED) {
            true => "use another agent, or ask whoever manages this machine",
            false => "take `disableAllHooks` out of it",
        }))
    }

    /// What Claude Code would ask before any hook runs.
    pub(super) fn first_dialog(&self) -> Option<&'static str> {
        let Self { launch, record, .. } = self;
        // A repository does not inherit trust from a folder above it, and any other folder does.
        let trusts =
            |dir: &Path| record["projects"][&*dir.to_string_lossy()]["hasTrustDialogAccepted"] == true;
        let is_trusted = main_checkout(&launch.project)
            .map_or_else(|| launch.project.ancestors().any(trusts), |main| trusts(&main));
        let lists = record["customApiKeyResponses"].as_object().into_iter().flat_map(|lists| lists.values());
        let known_keys = lists.filter_map(Value::as_array).flatten();
        let is_new_key =
            |key: &String| !key.is_empty() && !known_keys.clone().any(|end| key.ends_with(word(end)));
        let dialogs = [
            (record["hasCompletedOnboarding"] != true, "about its first set-up"),
            (!is_trusted, "whether you trust this folder"),
            (
                !launch.read_only && self.servers().any(|(_, answer)| answer.is_none()),
                "whether to use the servers in .mcp.json",
            ),
            (
                !launch.read_only && self.has_new_imports(),
                "whether CLAUDE.md may import files from outside the project",
            ),
            (launch.env.get("ANTHROPIC_API_KEY").is_some_and(is_new_key), "whether to use ANTHROPIC_API_KEY"),
        ];
        dialogs.into_iter().find(|(shown, _)| *shown).map(|(_, about)| about)
    }

    /// Each server in an `.mcp.json` at or above the project, and whether the user has said to use it.
    pub(super) fn servers(&self) -> impl Iterator<Item = (String, Option<bool>)> {
        let project = &self.launch.project;
        let records = || self.settings.iter().map(|(_, keys)| keys).chain([self.answers()]);
        let of = |dir: &Path| read(&dir.join(".mcp.json"))["mcpServers"].as_object().cloned();
        let listed: serde_json::Map<_, _> = project.ancestors().filter_map(of).flatten().collect();
        listed.into_iter().map(move |(name, _)| {
            let is_in = |list: &str| {
                records().filter_map(|record| record[list].as_array()).flatten().any(|found| *found == name)
            };
            let all = records().any(|record| record["enableAllProjectMcpServers"] == true);
            let answer = if is_in("disabledMcpjsonServers") {
                Some(false)
            } else {
                (all || is_in("enabledMcpjsonServers")).then_some(true)
            };
            (name, answer)
        })
    }

    /// Only an import on a line of its own is seen, since a wrong guess would refuse Ready for good.
    fn has_new_imports(&self) -> bool {
        let project = &self.launch.project;
        let (text, answers) =
            (fs::read_to_string(project.join("CLAUDE.md")).unwrap_or_default(), self.answers());
        let imports = text
            .split("```")
            .step_by(2)
            .flat_map(str::lines)
            .filter_map(|line| line.trim_end().strip_prefix('@'));
        let resolve = |path: &str| {
            path.strip_prefix("~/")
                .map_or(project.join(path), |rest| self.home.join(rest))
                .canonicalize()
                .ok()
        };
        let is_answered = ["WarningShown", "Approved"]
            .iter()
            .any(|how| answers[format!("hasClaudeMdExternalIncludes{how}")] == true);
        !is_answered && imports.filter_map(resolve).any(|file| file.is_file() && !file.starts_with(project))
    }

    /// The command that gives it a key, which may be set only for the project.
    pub(super) fn key_helper(&self) -> Option<&str> {
        self.settings.iter().find_map(|(_, keys)| keys["apiKeyHelper"].as_str())
    }

    pub(super) fn is_in_auto_mode(&self) -> bool {
        let args = || self.launch.args.iter().flat_map(|arg| arg.split('='));
        let given = args().skip_while(|arg| *arg != "--permission-mode").nth(1);
        let mode =
            given.or(self.settings.iter().find_map(|(_, keys)| keys["permissions"]["defaultMode"].as_str()));
        mode.is_none_or(|mode| mode == "auto") && args().all(|arg| arg != "--dangerously-skip-permissions")
    }

    /// Whether it is in that mode, and its requests do not go straight to the vendor.
    pub(super) fn may_lose_auto_mode(&self) -> bool {
        let variable = |name: &str| {
            let set = self.settings.iter().find_map(|(_, keys)| keys["env"][name].as_str());
            set.or(self.launch.env.get(name).map(String::as_str)).filter(|value| !["", "0"].contains(value))
        };
        let is_routed = variable("ANTHROPIC_BASE_URL")
            .is_some_and(|url| url.trim_end_matches('/') != "https://api.anthropic.com")
            || ["BEDROCK", "VERTEX", "FOUNDRY"]
                .iter()
                .any(|cloud| variable(&format!("CLAUDE_CODE_USE_{cloud}")).is_some());
        is_routed && self.is_in_auto_mode() && !self.launch.read_only
    }

    fn answers(&self) -> &Value {
        let project = &self.launch.project;
        &self.record["projects"][&*main_checkout(project).as_ref().unwrap_or(project).to_string_lossy()]
    }
}

/// The one that wins comes first: the drop-ins from the last name to the first, and then the main file.
fn managed_files() -> impl Iterator<Item = PathBuf> {
    let drop_ins =
        fs::read_dir(Path::new(MANAGED).join("managed-settings.d")).into_iter().flatten().flatten();
    let mut drop_ins = Vec::from_iter(drop_ins.map(|entry| entry.path()));
    drop_ins.retain(|file| file.extension().is_some_and(|end| end == "json"));
    drop_ins.sort();
    drop_ins.into_iter().rev().chain([Path::new(MANAGED).join("managed-settings.json")])
}

fn read(file: &Path) -> Value {
    files::read_json(file).unwrap_or_default()
}
