//! A project, a home folder and a tmux server of their own, with nothing of the machine's in them.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use tempfile::TempDir;
use vigil_protocol::{
    api::Env,
    process,
    status::{AgentStatus, Status},
};

use crate::{Model, Turn};

/// Far more than anything takes. Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(90);

/// Polls until `found` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        let look = Instant::now();
        if let Some(value) = found() {
            return value;
        }
        assert!(start.elapsed() < TIMEOUT, "gave up waiting for {what}");
        // Looking may cost a process, so a long wait or a busy machine looks less often.
        let pause = (start.elapsed() / 4).max(look.elapsed() * 5);
        thread::sleep(pause.clamp(Duration::from_millis(20), Duration::from_millis(500)));
    }
}

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self.out
    }

    /// Asserts the exit code, and that the error says `words`.
    #[track_caller]
    pub fn fails(self, code: i32, words: &str) {
        assert!(!words.is_empty(), "every error says no words");
        assert!(self.code == code && self.err.contains(words), "wanted {code} and {words:?}, got {self:#?}");
    }
}

pub struct Stage {
    pub model: Model,
    pub project: PathBuf,
    pub home: PathBuf,
    /// All that any program on the stage inherits.
    pub env: Env,
    /// The vigil that [`Stage::vigil`] runs.
    pub binary: PathBuf,
    scratch: TempDir,
}

impl Stage {
    /// A stage whose project is a folder called `name`, not yet in git.
    pub fn new(name: impl AsRef<Path>) -> Self {
        // A tmux socket goes in here, so the path must be short.
        let scratch = tempfile::Builder::new().prefix("vigil-").tempdir_in("/tmp").expect("a scratch folder");
        let root = scratch.path().canonicalize().expect("a real path");
        let (home, project, model) = (root.join("home"), root.join(name), Model::start());

        let tools = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(".local").join("tools");
        let mut path =
            vec![vigil_dir(), tools.join("node_modules/.bin"), tools.join("quick"), tools.join("node/bin")];
        assert!(path[1].join("pi").exists(), "Pi is not in .local/tools; scripts/test installs it");
        // The real cargo, since the one on the PATH may be a proxy that needs the real home folder.
        path.extend([
            tools.join("python/bin"),
            tools.join("pueue/bin"),
            tools.join("peer/bin"),
            Path::new(env!("CARGO")).with_file_name(""),
        ]);
        // In a checkout under /tmp, a sandbox shows only what is on the PATH.
        path.push(tools.clone());
        path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        let path = std::env::join_paths(path).expect("a PATH");
        let env = [
            ("PATH", &*path.to_string_lossy()),
            ("HOME", &home.to_string_lossy()),
            ("TMUX_TMPDIR", &root.to_string_lossy()),
            ("TERM", "xterm-256color"),
            ("LANG", "C.UTF-8"),
            ("SHELL", "/bin/sh"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("NODE_COMPILE_CACHE", &tools.join("node-cache").to_string_lossy()),
            ("REPLAY_PI", "1"),
            ("PI_OFFLINE", "1"),
            ("PI_SKIP_VERSION_CHECK", "1"),
            ("PI_TELEMETRY", "0"),
            ("npm_config_update_notifier", "false"),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));

        let stage =
            Self { model, project, home, env: env.into(), binary: vigil_dir().join("vigil"), scratch };
        let priced = |id: &str, input: f64| json!({ "id": id, "reasoning": true, "cost": { "input": input, "output": input * 4.0, "cacheRead": 0, "cacheWrite": 0 } });
        let models = [priced("strong", 10.0), priced("cheap", 1.0), json!({ "id": "unpriced" })];
        let provider = json!({ "baseUrl": stage.model.url, "api": "openai-completions", "apiKey": "dummy", "models": models });
        stage.write_home(
            ".pi/agent/models.json",
            &json!({ "providers": { "scripted": provider } }).to_string(),
        );
        stage.write_home(
            ".pi/agent/settings.json",
            r#"{"quietStartup": true, "retry": {"enabled": false}, "compaction": {"keepRecentTokens": 1}}"#,
        );
        stage.write_home(
            ".gitconfig",
            "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n",
        );
        stage.write_home(".config/vigil/config.toml", "[supervisor]\nmodel = 'scripted/strong'\n[worker]\nmodel = 'scripted/cheap'\n[limits]\nidle = '10m'\n[power]\nkeep_awake = false\n");
        fs::create_dir_all(&stage.project).expect("the project folder");
        stage
    }

    /// A stage whose project is a repository with one commit.
    pub fn in_git() -> Self {
        let stage = Self::new("project");
        stage.init_git();
        stage
    }

    /// The same for a story in which the supervisor only briefs and signs. Where that would be Pi, it is the stand-in.
    pub fn for_workers() -> Self {
        let mut stage = Self::in_git();
        stage.stand_in_for("supervisor");
        stage
    }

    /// Puts the stand-in in Pi's place for these agents, as in `supervisor w[12]`.
    pub fn stand_in_for(&mut self, names: &str) {
        self.env.insert("STAND_IN".into(), built("vigil-stand-in").display().to_string());
        self.env.insert("STAND_IN_FOR".into(), names.into());
    }

    /// Has Pi itself say its version and whether it has a key, for a story that is about those.
    pub fn ask_pi_itself(&mut self) {
        self.env.remove("REPLAY_PI");
        self.env.remove("STAND_IN_FOR");
    }

    /// Puts the stand-in in Pi's place.
    pub fn use_stand_ins(&mut self) {
        self.sh(&format!("mkdir -p ~/bin; ln -s '{}' ~/bin/pi", built("vigil-stand-in").display()));
        self.env.insert("PATH".into(), format!("{}/bin:{}", self.home.display(), self.env["PATH"]));
    }

    pub fn init_git(&self) {
        self.write("README.md", "# A project\n");
        self.sh("git init -q && git add -A && git commit -qm Start");
    }

    pub fn write(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().expect("a folder"))
            .and_then(|()| fs::write(path, text))
            .expect("a writable file");
    }

    pub fn write_home(&self, path: &str, text: &str) {
        self.write(self.home.join(path), text);
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.project.join(path)).expect("a readable file")
    }

    pub fn configure(&self, toml: &str) {
        self.write(".local/vigil/config.toml", toml);
    }

    pub fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.project).env_clear().envs(&self.env);
        command
    }

    pub fn run(&self, program: &str, args: &[&str]) -> Ran {
        let output = self.command(program, args).stdin(Stdio::null()).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
    }

    pub fn vigil(&self, args: &[&str]) -> Ran {
        self.run(&self.binary.to_string_lossy(), args)
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.run("sh", &["-ec", script]).ok().trim_end().into()
    }

    #[track_caller]
    pub fn tmux(&self, args: &[&str]) -> String {
        self.run("tmux", &[&["-u"], args].concat()).ok().trim_end().into()
    }

    #[track_caller]
    pub fn status(&self) -> Status {
        serde_json::from_str(&self.vigil(&["status", "--json"]).ok()).expect("a status")
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Status) -> bool) -> Status {
        wait_for(what, || Some(self.status()).filter(&holds))
    }

    #[track_caller]
    pub fn until_logged(&self, words: &str) {
        wait_for(words, || self.vigil(&["log"]).ok().contains(words).then_some(()));
    }

    /// Waits until `name` is in `state`, such as `idle`.
    #[track_caller]
    pub fn agent_is(&self, name: &str, state: &str) -> AgentStatus {
        let is_it = |agent: &AgentStatus| agent.name.to_string() == name && agent.state.to_string() == state;
        wait_for(&format!("{name} to be {state}"), || self.status().agents.into_iter().find(is_it))
    }

    #[track_caller]
    pub fn pane(&self, name: &str) -> String {
        wait_for("a pane", || {
            self.status().agents.into_iter().find(|agent| agent.name.to_string() == name)?.pane
        })
    }

    /// Waits until the agent's screen shows `words`, and returns all of it.
    #[track_caller]
    pub fn screen_shows(&self, name: &str, words: &str) -> String {
        let pane = self.pane(name);
        wait_for(words, || {
            Some(self.tmux(&["capture-pane", "-p", "-J", "-t", &pane]))
                .filter(|screen| screen.contains(words))
        })
    }

    /// Types into an agent's pane as a person would, without pressing Enter.
    pub fn type_in(&self, name: &str, words: &str) {
        self.tmux(&["send-keys", "-t", &self.pane(name), "-l", words]);
        self.screen_shows(name, words);
    }

    /// Types a line, and sends it.
    pub fn say(&self, name: &str, words: &str) {
        // A paste opens no list of completions, which would take the Enter.
        let pane = self.pane(name);
        self.tmux(&[
            "send-keys",
            "-t",
            &pane,
            "-l",
            &format!("\x1b[200~{words}\x1b[201~"),
            ";",
            "send-keys",
            "-t",
            &pane,
            "Enter",
        ]);
    }

    pub fn press(&self, name: &str, keys: &[&str]) {
        self.tmux(&[&["send-keys", "-t", &self.pane(name)], keys].concat());
    }

    /// Waits for the agent's next request to the model.
    #[track_caller]
    pub fn turn(&self, agent: &str) -> Turn {
        wait_for(&format!("a request from {agent}"), || self.model.take(agent))
    }

    /// Waits for the request that brings `words`, and ends the agent's turns until then.
    ///
    /// Mail may reach an agent within a turn or after it, and a story should hold either way.
    #[track_caller]
    pub fn told(&self, agent: &str, words: &str) -> Turn {
        wait_for(&format!("{agent} to hear {words:?}"), || {
            let turn = self.model.take(agent)?;
            if turn.news.contains(words) {
                return Some(turn);
            }
            turn.rest();
            None
        })
    }

    /// The command line of every process that was started on this stage and still runs.
    pub fn processes(&self) -> Vec<String> {
        self.cast().iter().map(process::Process::command).collect()
    }

    pub fn cast(&self) -> Vec<process::Process> {
        let home = self.home.to_string_lossy();
        process::select(|found| found.variable("HOME").as_deref() == Some(&home), |_| false)
    }

    fn explain(&self) {
        eprintln!("--- status\n{}--- log\n{}", self.vigil(&["status"]).out, self.vigil(&["log"]).out);
        self.model.unanswered().iter().for_each(|request| eprintln!("--- {request}"));
        // By way of a shell, since a story may have taken tmux off the PATH.
        for pane in self.run("/bin/sh", &["-c", "tmux list-panes -a -F '#{pane_id}'"]).out.lines() {
            eprintln!(
                "--- pane {pane}\n{}",
                self.run("tmux", &["-u", "capture-pane", "-p", "-t", pane]).out.trim_end()
            );
        }
    }

    /// Leaves the folders in place when the stage is dropped.
    pub fn keep(&mut self) {
        self.scratch.disable_cleanup(true);
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if self.project.exists() {
            if thread::panicking() {
                self.explain();
            }
            self.vigil(&["down"]);
        }
        process::end(|| self.cast());
    }
}

/// The folder of the `vigil` under test: `VIGIL_TEST_BIN`, or where cargo put it.
fn vigil_dir() -> PathBuf {
    std::env::var_os("VIGIL_TEST_BIN").map_or_else(|| built("vigil").with_file_name(""), PathBuf::from)
}

/// A program that was built with this one.
fn built(name: &str) -> PathBuf {
    let exe = std::env::current_exe().expect("this program's path");
    let found = exe.ancestors().map(|dir| dir.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built; run scripts/test"))
}
