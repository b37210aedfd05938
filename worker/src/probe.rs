//! Questions to an agent outside a night: its version, its keys, and whether a model really answers.

use std::{
    fs::{self, File},
    io::{Seek, Write},
    path::Path,
    process::{Command, Stdio},
    sync::mpsc::{self, Receiver},
    time::{Duration, Instant},
};

use vigil_protocol::{
    MessageId,
    api::{AgentKind, Env, Launch, Problem},
    digest::Spend,
    message::{AgentEvent, Ending, Mail, Session},
    process::{self, MARKER},
    text,
};

use crate::{
    adapter::{Adapter, Native, Order, Product, Start},
    kinds::{self, find_agent},
    transcript::Transcript,
};

const TIMEOUT: Duration = Duration::from_secs(90);

pub struct Version {
    /// As in `Pi 1.10.0`.
    pub name: String,
    /// Present if it is newer than the version that vigil was tested on.
    pub warning: Option<String>,
}

/// An error if vigil does not work with it.
pub fn check_version(kind: AgentKind, env: &Env) -> Result<Version, Problem> {
    let (program, Product { name, oldest, install, .. }) =
        (find_agent(kind, env)?, kinds::for_kind(kind).product());
    let output = Command::new(&program).arg("--version").env_clear().envs(env).stdin(Stdio::null()).output();
    let output = output.map_err(|error| {
        Problem::bad_input(format!("cannot run {}: {error}", program.display())).next(install)
    })?;
    let said = text::line(&String::from_utf8_lossy(&[output.stdout, output.stderr].join(&b' ')), 300);
    let numbers = said.split(' ').find(|word| {
        word.contains('.') && word.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
    });
    let version: Vec<u32> = numbers
        .unwrap_or_default()
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|part| part.parse().ok())
        .take(3)
        .collect();
    if !output.status.success() {
        return Err(Problem::bad_input(format!("{} does not run: {said}", program.display())).next(install));
    }
    let (order, oldest) = (version[..].cmp(&oldest), oldest.map(|part| part.to_string()).join("."));
    if order.is_lt() {
        return Err(Problem::bad_input(format!(
            "{} is version {said}, and vigil needs {oldest} or later",
            program.display()
        ))
        .next(install));
    }
    let name = format!("{name} {}", version.iter().map(u32::to_string).collect::<Vec<_>>().join("."));
    let warning = order.is_gt().then(|| {
        format!(
            "{name} is newer than {oldest}, which vigil was tested on. Try it with `vigil doctor --rehearse`."
        )
    });
    Ok(Version { name, warning })
}

/// Asks the agent whether it has a key for the model and would start with no dialog, without calling the model.
pub fn check_access(launch: &Launch) -> Result<(), Problem> {
    kinds::for_kind(launch.kind).check_access(&find_agent(launch.kind, &launch.env)?, launch)
}

/// Whether the agent starts in the sandbox that it is given, and its own sandbox works. This calls no model.
pub fn check_sandboxes(launch: &Launch) -> Result<(), Problem> {
    let (adapter, dir) =
        (kinds::for_kind(launch.kind), tempfile::tempdir().map_err(Problem::could_not_tell)?);
    let (Product { name, try_sandbox, .. }, mut launch) = (adapter.product(), launch.clone());
    let sockets = dir.path().join("io");
    let login = fs::create_dir(&sockets)
        .and_then(|()| kinds::equip(&mut launch, dir.path(), &sockets))
        .map_err(Problem::could_not_tell)?;
    let trials = [
        (
            login.is_some().then_some(&["--version"][..]),
            "does not start in the sandbox",
            "install it outside /tmp, or turn `sandbox` off under [worker]",
        ),
        (
            try_sandbox,
            "cannot run a command in its own sandbox",
            "allow it to make user namespaces, or use another `agent` under [worker]",
        ),
    ];
    for (args, cause, next) in trials {
        let Some(args) = args else { continue };
        let output = adapter
            .home()
            .command(&kinds::program(&launch)?, &launch)
            .args(args)
            .stdin(Stdio::null())
            .output();
        let output = output.map_err(Problem::could_not_tell)?;
        if !output.status.success() {
            let said = text::last_words(&output.stderr);
            return Err(Problem::bad_input(format!("{name} {cause}: {said}")).next(next));
        }
    }
    Ok(())
}

/// One real request, made through the bridge as a night's would be.
pub struct Completion {
    pub session: Session,
    pub ending: Ending,
    pub spend: Spend,
    /// How many events and transcript rows the adapter did not know.
    pub skipped: u64,
}

/// Starts the agent with no terminal, and has it answer one message. An error means that the
/// agent or its bridge did not start; a model that fails is in the [`Completion`].
pub fn complete(launch: &Launch) -> Result<Completion, Problem> {
    run_headless(launch, true)
}

/// Whether the agent knows what its model costs. This calls no model.
pub fn has_price(launch: &Launch) -> Result<bool, Problem> {
    match launch.kind {
        AgentKind::Pi => Ok(run_headless(launch, false)?.session.model.is_none_or(|model| !model.unpriced)),
        AgentKind::Claude => Ok(true),
        AgentKind::Codex => Ok(false),
    }
}

/// Unless it `asks`, it ends with the handshake.
fn run_headless(launch: &Launch, asks: bool) -> Result<Completion, Problem> {
    // A socket goes in here, so the path must be short.
    let dir = tempfile::tempdir_in("/tmp").map_err(Problem::could_not_tell)?;
    let (marker, stderr) = (dir.path().display().to_string(), dir.path().join("stderr"));
    let (sender, natives) = mpsc::channel();
    let mut adapter = kinds::for_kind(launch.kind);
    let start = Start {
        launch,
        program: &find_agent(launch.kind, &launch.env)?,
        dir: dir.path(),
        socket: dir.path().join("bridge.sock"),
        headless: true,
        vigil: &std::env::current_exe().map_err(Problem::could_not_tell)?,
        marker: &marker,
        on_native: Box::new(move |native| drop(sender.send(native))),
    };
    let spawned = adapter.start(start).and_then(|mut command| {
        command
            .env(MARKER, &marker)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::create(&stderr)?)
            .spawn()
    });
    let sweep = || process::end(|| process::family(&marker));
    let mut agent = spawned.inspect_err(|_| sweep()).map_err(Problem::could_not_tell)?;
    let mut transcript = Transcript::default();
    let heard = converse(&mut *adapter, &natives, &mut transcript, asks, || {
        agent.try_wait().is_ok_and(|exit| exit.is_none())
    });
    let _ = agent.kill().and_then(|()| agent.wait());
    sweep();

    let (session, ending) =
        heard.map_err(|cause| Problem::could_not_tell(format!("{cause}{}", last_words(&stderr))))?;

    transcript.catch_up(adapter.reader().fold);
    Ok(Completion { session, ending, spend: transcript.spend(), skipped: transcript.digest.skipped_rows })
}

/// The agent's answer to `prompt`, from a run that has no tools and saves nothing.
pub fn one_shot(launch: &Launch, prompt: &str) -> Result<String, Problem> {
    let mut command = kinds::for_kind(launch.kind).one_shot(&find_agent(launch.kind, &launch.env)?, launch);
    let mut run = || {
        let mut input = tempfile::tempfile()?;
        input.write_all(prompt.as_bytes()).and_then(|()| input.rewind())?;
        command.stdin(input).output()
    };
    let output = run().map_err(Problem::could_not_tell)?;
    if !output.status.success() {
        let said = text::last_words(&output.stderr);
        return Err(Problem::could_not_tell(format!("the agent failed: {said}")).next("try `vigil doctor`"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn converse(
    adapter: &mut dyn Adapter,
    natives: &Receiver<Native>,
    transcript: &mut Transcript,
    asks: bool,
    mut running: impl FnMut() -> bool,
) -> Result<(Session, Ending), &'static str> {
    let (start, mut greeted) = (Instant::now(), None);
    while running() && start.elapsed() < TIMEOUT {
        match natives.recv_timeout(Duration::from_millis(100)) {
            Ok(Native::Hello { session, .. }) if !asks => return Ok((session, Ending::Finished)),
            Ok(Native::Hello { session, .. })
                if session.model.as_ref().is_none_or(|model| !model.has_key) =>
            {
                let failure = vigil_protocol::message::Failure::Login;
                return Ok((session, Ending::Failed { error: "there is no key for it".into(), failure }));
            }
            Ok(Native::Hello { session, priced_apart }) => {
                *transcript = Transcript::new(session.file.clone(), priced_apart);
                let text = vigil_prompts::probe().to_string();
                let mail = Mail { from: "vigil".into(), text, wake: true, renews: false };
                adapter.order(Order::Deliver { id: MessageId::from_daemon(0), mail });
                greeted = Some(session);
            }
            Ok(Native::Spent { spend }) => transcript.apart += spend,
            Ok(Native::Skipped) => transcript.digest.skipped_rows += 1,
            Ok(Native::Using { call, .. }) => {
                let refusal = Some(vigil_prompts::probe().to_string());
                adapter.order(Order::Verdict { call, refusal, stop: true });
            }
            Ok(Native::Event { event: AgentEvent::TurnEnded { ending } }) => {
                if let Some(session) = greeted {
                    return Ok((session, ending));
                }
            }
            _ => {}
        }
    }
    Err(if greeted.is_some() { "the model did not answer in time" } else { "the bridge gave no handshake" })
}

fn last_words(stderr: &Path) -> String {
    let said = text::last_words(&fs::read(stderr).unwrap_or_default());
    if said.is_empty() { said } else { format!(": {said}") }
}
