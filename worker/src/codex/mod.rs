//! The adapter for Codex: a private app-server, whose client the host is, and Codex's own TUI attached to it.

mod driver;
mod meter;
mod rows;
mod server;

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
    sync::mpsc::{self, Sender},
    thread,
};

use serde_json::{Value, json};
use vigil_protocol::{
    api::{Launch, Problem},
    process::MARKER,
    sandbox::{Mount, Sandbox},
};

use self::{driver::CodexDriver, server::Server};
use crate::{
    adapter::{Adapter, Order, Product, Reader, Start},
    home::{Home, main_checkout},
    hooked::{self, Driver, HOOK_SECONDS, Hooked, Input, Tool},
    json::word,
    login::Login,
};

const HOOKS: [&str; 4] = ["UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse"];

const HOME: Home = Home { variable: "CODEX_HOME", default: ".codex" };

#[derive(Default)]
pub(crate) struct Codex {
    driver: Option<Sender<Input>>,
}

impl Adapter for Codex {
    fn product(&self) -> Product {
        Product {
            name: "Codex",
            oldest: [0, 177, 3],
            install: "install it with `npm install -g @openai/codex`",
            try_sandbox: Some(&["sandbox", "-c", "sandbox_mode=\"workspace-write\"", "true"]),
        }
    }

    fn check_access(&self, program: &Path, launch: &Launch) -> Result<(), Problem> {
        let ask = || {
            let dir = tempfile::tempdir_in("/tmp")?;
            let mut server = Server::start(
                HOME.command(program, launch),
                &config_args(launch),
                &dir.path().join("codex.sock"),
                dir.path(),
            )?;
            let answers = (
                server.call("account/read", json!({})),
                server.call("config/read", json!({ "cwd": launch.project })),
            );
            drop(server);
            io::Result::Ok((answers.0?, answers.1?))
        };
        let (account, config) = ask().map_err(|error| {
            Problem::could_not_tell(format!("Codex did not answer: {error}")).next("try `vigil doctor`")
        })?;
        if !has_login(&account) {
            return Err(Problem::bad_input("Codex has no login or key").next("run `codex login`"));
        }
        if trust(&config, launch).is_none() {
            return Err(Problem::bad_input("Codex would stop to ask whether you trust this folder")
                .next("run `codex` in the project once, and answer it"));
        }
        Ok(())
    }

    fn mount_own_files(
        &self,
        sandbox: &mut Sandbox,
        launch: &Launch,
        _: &Path,
        sockets: &Path,
    ) -> io::Result<Login> {
        // Its server and its terminal are two sandboxes, and meet at a socket under /tmp.
        let tmp = sockets.with_file_name("tmp");
        std::fs::create_dir(&tmp)?;
        sandbox.mount(Mount::Replace(tmp), ["/tmp"]);
        sandbox.mount(Mount::Write, [sockets]);
        HOME.mount_own_files(sandbox, launch, sockets, "auth.json", &["sessions"])
    }

    fn home(&self) -> Home {
        HOME
    }

    fn start(&mut self, start: Start<'_>) -> io::Result<Command> {
        let Start { launch, program, dir, socket, vigil, marker, headless, on_native } = start;
        let (sender, inputs) = mpsc::channel();
        hooked::listen(&socket, sender.clone())?;
        let (address, hook) = (socket.with_extension("codex"), hook_command(vigil, &socket));
        let mut args = [overrides(launch, vigil, &socket, &hook), config_args(launch)].concat();
        let serve = |args: &[String]| {
            let mut command = HOME.command(program, launch);
            command.env(MARKER, marker);
            Server::start(command, args, &address, dir)
        };

        // Codex runs a hook only if it is given that hook's hash, and only Codex can work that out.
        let mut scout = serve(&args)?;
        let answers = (
            scout.call("hooks/list", json!({ "cwds": [launch.cwd] })),
            scout.call("config/read", json!({ "cwd": launch.project })),
        );
        drop(scout);
        let (hooks, config) = (answers.0?, answers.1?);
        let own_hooks = hooks["data"][0]["hooks"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|found| found["command"] == hook);
        let hashes: serde_json::Map<_, _> = own_hooks
            .map(|hook| (word(&hook["key"]).into(), json!({ "trusted_hash": hook["currentHash"] })))
            .collect();
        if hashes.len() != HOOKS.len() {
            return Err(io::Error::other(
                "Codex does not load vigil's hooks, without which no rule could be kept",
            ));
        }
        // Left to itself, a new thread would save its folder as trusted. This passes on the user's own answer.
        let trusted = trust(&config, launch) == Some(true) && !launch.read_only;
        let level = json!({ "trust_level": if trusted { "trusted" } else { "untrusted" } });
        let projects: serde_json::Map<_, _> = [&launch.cwd, &launch.project]
            .map(|dir| (dir.display().to_string(), level.clone()))
            .into_iter()
            .collect();
        args.extend(settings([("hooks.state", hashes.into()), ("projects", projects.into())]));

        args.extend(additions(launch, &config["config"]));

        let mut server = serve(&args)?;
        // For a subscription this asks the vendor. If that fails, the first turn says why, and is treated like any other.
        let has_key = server.call("account/read", json!({})).map_or(true, |account| has_login(&account));
        server.forward(sender.clone())?;
        self.driver = Some(sender);
        let (opened, thread) = mpsc::channel();
        let mut driver = CodexDriver::new(
            Hooked::new(launch, classify, on_native),
            server,
            launch,
            has_key,
            trusted,
            opened,
        );
        thread::spawn(move || driver.run(&inputs));
        let thread = thread
            .recv_timeout(server::TIMEOUT)
            .map_err(|_| io::Error::other("Codex opened no thread"))?
            .map_err(io::Error::other)?;

        if headless {
            return Ok(Command::new("cat"));
        }
        let mut tui = HOME.command(program, launch);
        tui.args(["resume", &thread, "--remote", &format!("unix://{}", address.display())]);
        tui.args(settings([("check_for_update_on_startup", false.into())])).args(split_args(launch).1);
        Ok(tui)
    }

    fn order(&mut self, order: Order) {
        drop(self.driver.as_ref().map(|driver| driver.send(Input::Order(order))));
    }

    fn reader(&self) -> Reader {
        Reader { fold: rows::fold, output: rows::output, conversation: rows::conversation }
    }

    fn one_shot(&self, program: &Path, launch: &Launch) -> Command {
        let mut command = HOME.command(program, launch);
        command.args(["exec", "--ephemeral", "--skip-git-repo-check", "--sandbox", "read-only"]);
        command.args(settings([
            ("developer_instructions", launch.role_prompt.clone().into()),
            ("project_doc_max_bytes", 0.into()),
            ("features.shell_tool", false.into()),
        ]));
        command
            .args(launch.model.iter().flat_map(|model| ["--model", model]))
            .args(config_args(launch))
            .arg("-");
        command
    }
}

/// The shell command for every hook.
fn hook_command(vigil: &Path, socket: &Path) -> String {
    let words = ["exec", &vigil.to_string_lossy(), "relay", &socket.to_string_lossy()].map(String::from);
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}

/// These last as long as the server does, so a thread that a person opens with `/new` has them too.
fn overrides(launch: &Launch, vigil: &Path, socket: &Path, hook: &str) -> Vec<String> {
    let (sandbox, approvals) =
        if launch.read_only { ("read-only", "never") } else { ("workspace-write", "on-request") };
    let mcp = json!({
        "command": vigil, "args": ["mcp", socket], "required": true, "tool_timeout_sec": 120,
        "default_tools_approval_mode": "approve", "omit_tools_from": ["deferred"],
    });
    let mut args = settings([
        ("sandbox_mode", sandbox.into()),
        ("approval_policy", approvals.into()),
        ("mcp_servers.vigil", mcp),
        // A login shell sets the `PATH` anew, without the gate's shims. The agent has the user's environment already.
        ("allow_login_shell", false.into()),
        ("model_reasoning_summary", "auto".into()),
        // Its own goal loop would fight vigil's, and a reply that mail cuts short is paid for twice.
        ("features.goals", false.into()),
        ("features.instant_interrupt", false.into()),
    ]);
    args.extend(settings(launch.model.iter().map(|model| ("model", model.clone().into()))));
    args.extend(settings(launch.read_only.then(|| ("project_doc_max_bytes", 0.into()))));
    let hook = json!([{ "hooks": [{ "type": "command", "command": hook, "timeout": HOOK_SECONDS }] }]);
    args.extend(HOOKS.iter().flat_map(|event| settings([(&*format!("hooks.{event}"), hook.clone())])));
    args
}

/// The settings in which vigil's value goes beside the user's `own`.
fn additions(launch: &Launch, own: &Value) -> Vec<String> {
    let instructions = format!("{}\n\n{}", word(&own["developer_instructions"]), launch.role_prompt);
    let roots = own["sandbox_workspace_write"]["writable_roots"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|root| word(root).into());
    let mut roots: Vec<PathBuf> =
        roots.chain(launch.fence.writable.clone()).chain(git_folders(&launch.cwd)).collect();
    if let Some(sandbox) = launch.sandbox.as_ref().filter(|sandbox| !sandbox.is_shield()) {
        // Codex fails on a root that it cannot write to.
        roots = sandbox
            .writable()
            .filter(|path| roots.iter().any(|root| path.starts_with(root)))
            .cloned()
            .collect();
    }
    settings([
        ("developer_instructions", instructions.trim().into()),
        ("sandbox_workspace_write.writable_roots", json!(roots)),
    ])
}

/// `-c` takes TOML.
fn settings<'a>(pairs: impl IntoIterator<Item = (&'a str, Value)>) -> Vec<String> {
    let setting = |(key, value): (&str, Value)| {
        Some(["-c".into(), format!("{key}={}", toml::Value::try_from(value).ok()?)])
    };
    pairs.into_iter().filter_map(setting).flatten().collect()
}

/// The user's `args`: those that set config, which only the server heeds, and the rest.
fn split_args(launch: &Launch) -> (Vec<String>, Vec<String>) {
    let (mut config, mut rest, mut args) = (Vec::new(), Vec::new(), launch.args.iter().cloned());
    while let Some(arg) = args.next() {
        if ["-c", "--config", "--enable", "--disable"].contains(&&*arg) {
            config.extend([arg].into_iter().chain(args.next()));
        } else {
            rest.push(arg);
        }
    }
    (config, rest)
}

fn config_args(launch: &Launch) -> Vec<String> {
    split_args(launch).0
}

/// What a commit in a worktree writes to. The repository's hooks and config stay out of reach.
fn git_folders(cwd: &Path) -> Vec<PathBuf> {
    let link = std::fs::read_to_string(cwd.join(".git")).unwrap_or_default();
    let Some(own) = link.trim().strip_prefix("gitdir: ").map(|dir| cwd.join(dir)) else { return Vec::new() };
    let shared =
        ["objects", "refs", "logs"].iter().filter_map(|name| Some(own.parent()?.parent()?.join(name)));
    shared.chain([own.clone()]).collect()
}

fn has_login(account: &Value) -> bool {
    account["requiresOpenaiAuth"] != true || account["account"].is_object()
}

/// The user's answer to whether they trust the project, if they have given one.
fn trust(config: &Value, launch: &Launch) -> Option<bool> {
    let level = |dir: &Path| config["config"]["projects"][&*dir.to_string_lossy()]["trust_level"].as_str();
    level(&launch.project).or_else(|| level(&main_checkout(&launch.project)?)).map(|level| level == "trusted")
}

fn classify(tool: &str, input: &Value) -> Tool {
    let named = |line: &str| {
        let marks = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
        marks
            .iter()
            .find_map(|mark| line.trim_start().strip_prefix(mark))
            .map(|path| PathBuf::from(path.trim()))
    };
    match tool {
        "Bash" => Tool::Shell,
        "apply_patch" => Tool::Edit(word(&input["command"]).lines().filter_map(named).collect()),
        _ if tool.starts_with("request_user_input") => Tool::Question(hooked::questions(input)),
        _ => Tool::Other,
    }
}
