//! The adapter for Claude Code: hooks and MCP for calls, and a mod for state, delivery and a person's keys.

mod auto_mode;
mod driver;
mod rows;
mod setup;

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc::{self, Sender},
    thread,
};

use serde_json::{Value, json};
use vigil_protocol::{
    api::{Launch, Problem},
    files,
    message::AgentEvent,
    rules::Permission,
    sandbox::Sandbox,
};

use self::{auto_mode::AutoMode, driver::ClaudeDriver, setup::Setup};
use crate::{
    adapter::{Adapter, Native, Order, Product, Reader, Start},
    home::Home,
    hooked::{self, Driver, HOOK_SECONDS, Hooked, Input, Tool},
    json::word,
    login::Login,
};

const MOD: &str = include_str!("register.js");
const HOOKS: [&str; 12] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "Stop",
    "StopFailure",
    "PostCompact",
    "PostModelSwitch",
    "Notification",
];
const READING: &str = "Read,Grep,Glob";
/// Loops, timers and worktrees of its own would fight vigil's, and plan mode ends in a dialog.
const WITHHELD: &str = "CronCreate,ScheduleWakeup,EnterWorktree,EnterPlanMode";

const HOME: Home = Home { variable: "CLAUDE_CONFIG_DIR", default: ".claude" };

#[derive(Default)]
pub(crate) struct Claude {
    driver: Option<Sender<Input>>,
}

impl Adapter for Claude {
    fn product(&self) -> Product {
        Product {
            name: "Claude Code",
            oldest: [2, 1, 358],
            install: "install it with `npm install -g @anthropic-ai/claude-code`",
            try_sandbox: None,
        }
    }

    fn check_access(&self, program: &Path, launch: &Launch) -> Result<(), Problem> {
        let setup = Setup::read(launch);
        setup.require_hooks()?;
        if let Some(dialog) = setup.first_dialog() {
            return Err(Problem::bad_input(format!("Claude Code would stop to ask {dialog}"))
                .next("run `claude` in the project once, and answer it"));
        }
        let output = command(program, launch)
            .args(["auth", "status"])
            .stdin(Stdio::null())
            .output()
            .map_err(Problem::could_not_tell)?;
        match serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default()["loggedIn"].as_bool() {
            Some(true) if setup.may_lose_auto_mode() && launch.controls.rules.default != Some(Permission::Allow) => {
                Err(Problem::could_not_tell(
                    "Claude Code's auto mode needs a safety check that your gateway may not pass on. Then each command waits for you, unless a rule allows it",
                )
                .next("find out with `vigil doctor --rehearse`, or give [permissions] its `allow` rules or `default = \"allow\"`"))
            }
            Some(true) => Ok(()),
            Some(false) => {
                Err(Problem::bad_input("Claude Code has no login or key").next("run `claude auth login`"))
            }
            None => Err(Problem::could_not_tell("Claude Code did not say whether it is logged in")
                .next("try `vigil doctor`")),
        }
    }

    fn mount_own_files(
        &self,
        sandbox: &mut Sandbox,
        launch: &Launch,
        _: &Path,
        sockets: &Path,
    ) -> io::Result<Login> {
        HOME.mount_own_files(sandbox, launch, sockets, ".credentials.json", &["projects"])
    }

    fn home(&self) -> Home {
        HOME
    }

    fn start(&mut self, start: Start<'_>) -> io::Result<Command> {
        let Start { launch, program, dir, socket, vigil, headless, on_native, .. } = start;
        let [settings, servers, plugin, bell] =
            ["settings.json", "mcp.json", "mod", "bell"].map(|name| dir.join(name));
        let setup = Setup::read(launch);
        setup.require_hooks().map_err(io::Error::other)?;
        write_settings(&settings, launch, &setup, vigil, &socket)?;
        files::write_json(
            &servers,
            &json!({ "mcpServers": { "vigil": { "command": vigil, "args": ["mcp", socket], "alwaysLoad": true } } }),
        )?;
        write_mod(&plugin, &json!([vigil, "relay", socket]), headless)?;
        fs::write(&bell, "")?;

        // No hook runs before these dialogs, so they are foreseen. vigil never answers one.
        if !headless && setup.first_dialog().is_some() {
            on_native(Native::Event { event: AgentEvent::Dialog { open: true } });
        }
        let (sender, inputs) = mpsc::channel();
        hooked::listen(&socket, sender.clone())?;
        self.driver = Some(sender);
        let mut driver = ClaudeDriver::new(Hooked::new(launch, classify, on_native), launch, bell);
        thread::spawn(move || driver.run(&inputs));

        let mut command = command(program, launch);
        command
            .arg("--settings")
            .arg(settings)
            .arg("--mcp-config")
            .arg(servers)
            .arg("--plugin-dir")
            .arg(plugin);
        command.args(["--disallowedTools", WITHHELD]);
        command.args(["--append-system-prompt", &launch.role_prompt, "--system-prompt-snapshot", "off"]);
        if launch.read_only {
            command
                .args(["--tools", READING, "--setting-sources", "user", "--strict-mcp-config"])
                .env("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1");
        }
        if headless {
            command.args([
                "--print",
                "--verbose",
                "--input-format",
                "stream-json",
                "--output-format",
                "stream-json",
            ]);
        }
        // If it is killed early, it leaves a transcript with no message, which it then refuses to load.
        let has_a_message = |file: &&PathBuf| crate::json::rows(file).any(|row| row["message"].is_object());
        if let Some(file) = launch.session.as_ref().filter(has_a_message) {
            command.arg("--resume").arg(file);
        }
        command.args(launch.model.iter().flat_map(|model| ["--model", model])).args(&launch.args);
        if AutoMode::of(launch).is_given_up && setup.is_in_auto_mode() {
            command.args(["--permission-mode", "manual"]);
        }
        Ok(command)
    }

    fn order(&mut self, order: Order) {
        drop(self.driver.as_ref().map(|driver| driver.send(Input::Order(order))));
    }

    fn reader(&self) -> Reader {
        Reader { fold: rows::fold, output: rows::output, conversation: rows::conversation }
    }

    fn one_shot(&self, program: &Path, launch: &Launch) -> Command {
        let mut command = command(program, launch);
        command.args([
            "--print",
            "--no-session-persistence",
            "--tools",
            "",
            "--strict-mcp-config",
            "--setting-sources",
            "user",
        ]);
        command
            .args(launch.model.iter().flat_map(|model| ["--model", model]))
            .args(["--system-prompt", &launch.role_prompt]);
        command.env("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1");
        command
    }
}

fn command(program: &Path, launch: &Launch) -> Command {
    let mut command = HOME.command(program, launch);
    // Inside another Claude Code it would save no transcript. With the watchdog it would sit out a limit, and look busy.
    command
        .env_remove("CLAUDECODE")
        .env_remove("CLAUDE_CODE_CHILD_SESSION")
        .env_remove("CLAUDE_CODE_RETRY_WATCHDOG");
    // An update would give the night's later agents another version.
    command.env("DISABLE_AUTOUPDATER", "1");
    // It would stop to ask how to resume a session that is old and long.
    command.envs(
        ["CLAUDE_CODE_RESUME_THRESHOLD_MINUTES", "CLAUDE_CODE_RESUME_TOKEN_THRESHOLD"]
            .map(|name| (name, "1000000000")),
    );
    command
}

/// These add to the user's own settings and hooks, for this session alone.
fn write_settings(
    file: &Path,
    launch: &Launch,
    setup: &Setup<'_>,
    vigil: &Path,
    socket: &Path,
) -> io::Result<()> {
    // With `args`, no shell is started first.
    let hook = |rewake: bool| {
        let args = json!(["relay", socket]);
        json!([{ "hooks": [{ "type": "command", "command": vigil, "args": args, "timeout": HOOK_SECONDS, "asyncRewake": rewake }] }])
    };
    let hooks: serde_json::Map<_, _> = HOOKS
        .iter()
        .map(|event| (event.to_string(), hook(false)))
        .chain([("FileChanged".into(), hook(true))])
        .collect();
    let [project, state] = [&launch.project, &launch.state].map(|dir| format!("Read(/{}/**)", dir.display()));
    // A worktree lacks the file in which the user's answers are kept.
    let [enabled, disabled] = [true, false].map(|answer| {
        setup.servers().filter(|(_, given)| *given == Some(answer)).map(|(name, _)| name).collect::<Vec<_>>()
    });
    let mut settings = json!({
        "hooks": hooks,
        "permissions": { "allow": ["mcp__vigil", project, state] },
        "enabledMcpjsonServers": enabled,
        "disabledMcpjsonServers": disabled,
        "showThinkingSummaries": true,
        "verbose": true,
        // vigil resumes it, unless the user has said not to.
        "autoContinueAtUsageLimit": false,
    });
    // A reviewer loads none of the project's settings, and a worktree lacks the local ones.
    if let Some(helper) = setup.key_helper() {
        settings["apiKeyHelper"] = helper.into();
    }
    files::write_json(file, &settings)
}

fn write_mod(dir: &Path, relay: &Value, headless: bool) -> io::Result<()> {
    let code = format!("const RELAY = {relay};\nconst HEADLESS = {headless};\n{MOD}");
    for (name, text) in [
        (".claude-plugin/plugin.json", r#"{"name":"vigil"}"#),
        ("hooks/hooks.json", r#"{"modules":["./register.js"]}"#),
        ("hooks/register.js", &code),
    ] {
        let file = dir.join(name);
        fs::create_dir_all(file.parent().unwrap_or(dir))?;
        fs::write(file, text)?;
    }
    Ok(())
}

fn classify(tool: &str, input: &Value) -> Tool {
    match tool {
        "Bash" | "PowerShell" | "Monitor" if input["command"].is_string() => Tool::Shell,
        "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => Tool::Edit(vec![
            input["file_path"].as_str().unwrap_or(word(&input["notebook_path"])).trim().into(),
        ]),
        "AskUserQuestion" => Tool::Question(hooked::questions(input)),
        _ => Tool::Other,
    }
}
