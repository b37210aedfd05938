//! The adapter for Pi. A thin extension, `bridge.ts`, speaks JSON lines to the host on a socket.

mod events;
mod rows;

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    thread,
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use vigil_protocol::{
    api::{AgentKind, Launch, Problem},
    files, places, process,
    sandbox::{Mount, Sandbox},
    text,
};

use crate::{
    adapter::{Adapter, Native, Order, Product, Reader, Start},
    home::Home,
    login::Login,
};

/// The extension's files. Pi loads the first, and shows its name.
const BRIDGE: [(&str, &str); 5] = [
    ("vigil.ts", include_str!("bridge.ts")),
    ("link.ts", include_str!("link.ts")),
    ("goals.ts", include_str!("goals.ts")),
    ("refine.ts", include_str!("refine.ts")),
    ("screen.ts", include_str!("screen.ts")),
];

/// A wedged agent must not wedge its host.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

const HOME: Home = Home { variable: "PI_CODING_AGENT_DIR", default: ".pi/agent" };

#[derive(Default)]
pub(crate) struct Pi {
    bridge: Arc<Mutex<Option<UnixStream>>>,
}

impl Adapter for Pi {
    fn product(&self) -> Product {
        Product {
            name: "Pi",
            oldest: [1, 10, 0],
            install: "install it with `npm install -g @earendil-works/pi-coding-agent` (it needs Node 22.19 or later)",
            try_sandbox: None,
        }
    }

    fn check_access(&self, program: &Path, launch: &Launch) -> Result<(), Problem> {
        let Some(model) = &launch.model else { return Ok(()) };
        let output = HOME
            .command(program, launch)
            .args(["auth", "check", "--json", "--no-refresh", "--model", model])
            .stdin(Stdio::null())
            .output()
            .map_err(|error| Problem::could_not_tell(format!("cannot run {}: {error}", program.display())))?;
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        match answer["status"].as_str() {
            Some("ready") => Ok(()),
            Some("not_ready") => Err(Problem::bad_input(format!("Pi has no key for the model {model}"))
                .next("type /login in Pi, or export the key and run `vigil up`")),
            // A model that an extension provides is unknown to this command, and may still work.
            _ => Err(Problem::could_not_tell(format!("Pi does not know the model {model}"))
                .next("compare it with `pi --list-models`")),
        }
    }

    fn mount_own_files(
        &self,
        sandbox: &mut Sandbox,
        launch: &Launch,
        dir: &Path,
        sockets: &Path,
    ) -> io::Result<Login> {
        fs::create_dir_all(dir.join("sessions"))?;
        sandbox.mount(Mount::Write, [dir.join("sessions")]);
        sandbox.mount(Mount::Read, [write_bridge()?]);
        HOME.mount_own_files(sandbox, launch, sockets, "auth.json", &[])
    }

    fn home(&self) -> Home {
        HOME
    }

    fn start(&mut self, start: Start<'_>) -> io::Result<Command> {
        let Start { launch, program, dir, socket, headless, on_native, .. } = start;
        let [settings, role] = ["bridge.json", "role.md"].map(|name| dir.join(name));
        let bridge = write_bridge()?.join(BRIDGE[0].0);
        fs::write(&role, &launch.role_prompt)?;
        files::write_json(
            &settings,
            &json!({ "socket": socket, "tools": launch.tools, "yields": launch.yields, "draft": dir.join("draft.txt"), "refine_key": launch.refine_key }),
        )?;

        let listener = UnixListener::bind(&socket)?;
        let connection = Arc::clone(&self.bridge);
        // A probe runs in the daemon, which must not go on listening after it.
        let most = if headless { 1 } else { usize::MAX };
        thread::spawn(move || serve(listener.incoming().flatten().take(most), &connection, &on_native));

        let mut command = HOME.command(program, launch);
        command.args(headless.then_some(["--mode", "rpc"]).into_iter().flatten());
        command.arg("-e").arg(bridge).arg("--append-system-prompt").arg(role).env("VIGIL_BRIDGE", settings);
        command.arg("--session-dir").arg(dir.join("sessions"));
        if let Some(file) = launch.session.as_ref().filter(|file| file.exists()) {
            command.arg(resume_flag(file, &launch.cwd)).arg(file);
        }
        command.args(launch.model.iter().flat_map(|model| ["--model", model]));
        command.args(launch.trusted.map(|trusted| if trusted { "--approve" } else { "--no-approve" }));
        if launch.read_only {
            let tools =
                ["read", "grep", "find", "ls"].into_iter().chain(launch.tools.iter().map(|tool| &*tool.name));
            command.args(["--no-context-files", "--no-mcp", "--tools", &tools.collect::<Vec<_>>().join(",")]);
        }
        command.args(&launch.args);
        Ok(command)
    }

    fn order(&mut self, order: Order) {
        let mut bridge = self.bridge.lock();
        let Some(stream) = bridge.as_mut() else { return };
        if stream.write_all(format!("{}\n", json!(order)).as_bytes()).is_err() {
            // Half a line may have gone out. The bridge connects again, with a new handshake.
            let _ = stream.shutdown(std::net::Shutdown::Both);
            *bridge = None;
        }
    }

    fn reader(&self) -> Reader {
        Reader { fold: rows::fold, output: rows::output, conversation: rows::conversation }
    }

    fn one_shot(&self, program: &Path, launch: &Launch) -> Command {
        let mut command = HOME.command(program, launch);
        command.args([
            "--print",
            "--no-session",
            "--no-tools",
            "--no-mcp",
            "--no-skills",
            "--no-context-files",
            "--no-approve",
        ]);
        command
            .args(launch.model.iter().flat_map(|model| ["--model", model]))
            .args(["--system-prompt", &launch.role_prompt]);
        command
    }
}

/// Pi caches a compiled extension by its path, so one folder for all runs takes a third off every later start.
fn write_bridge() -> io::Result<PathBuf> {
    let shared =
        places::sockets()?.join(format!("pi-{:.12}", text::hash(BRIDGE.map(|(_, code)| code).concat())));
    fs::create_dir_all(&shared)?;
    BRIDGE.iter().try_for_each(|(name, code)| files::replace(&shared.join(name), code.as_bytes()))?;
    Ok(shared)
}

/// Pi ties a session to its folder, and stops to ask about one whose folder has moved. A fork has
/// the same history in the new folder.
fn resume_flag(session: &Path, cwd: &Path) -> &'static str {
    let header = crate::json::rows(session).next().unwrap_or_default();
    let recorded = header["cwd"].as_str().and_then(|dir| fs::canonicalize(dir).ok());
    if recorded == cwd.canonicalize().ok() { "--session" } else { "--fork" }
}

/// Serves the bridge's connections, one after another.
///
/// The first process to connect is the agent, since it has run no tool yet. Nothing that it runs
/// later can speak for it, and so nothing can forge a person's choice in a menu.
fn serve(
    streams: impl Iterator<Item = UnixStream>,
    bridge: &Mutex<Option<UnixStream>>,
    on_native: &dyn Fn(Native),
) {
    let mut agent = None;
    for stream in streams {
        let peer = process::peer_pid(&stream);
        if *agent.get_or_insert(peer) != peer || stream.set_write_timeout(Some(WRITE_TIMEOUT)).is_err() {
            continue;
        }
        *bridge.lock() = stream.try_clone().ok();
        let lines = BufReader::new(stream).lines().map_while(Result::ok);
        lines.filter_map(|line| events::native(&line, Timestamp::now())).for_each(on_native);
    }
}

/// Pi searches with ripgrep, which it downloads where it can. A reviewer has no shell to search with in its place.
pub fn lacks_ripgrep(launch: &Launch) -> bool {
    let own = HOME.dir(launch).join("bin");
    let path = std::env::split_paths(launch.env.get("PATH").map_or("", String::as_str));
    launch.kind == AgentKind::Pi && !path.chain([own]).any(|dir| dir.join("rg").exists())
}
