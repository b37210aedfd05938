//! The parts of a story that it is not about.

use nix::sys::signal::Signal;
use vigil_protocol::process;
pub(crate) use vigil_tests::cast::*;
use vigil_tests::{Say, Stage, Turn, wait_for};

pub(crate) trait Nights {
    /// Makes `plan` the project's plan, and starts the supervisor.
    fn adopt(&self, plan: &str);

    /// Approves `plan` with a diligent supervisor, and returns w1's first request.
    fn start(&self, plan: &str) -> Turn;

    /// Lets diligent agents run `plan` to its end, and returns all that `vigil run` printed.
    fn night(&self, plan: &str, flags: &[&str]) -> String;

    /// Lets diligent agents take it from here, and waits for the end.
    fn finish(&self);

    /// Puts a shell script on the PATH, ahead of any real program of that name.
    fn provide(&mut self, name: &str, script: &str);

    /// The lines that the notifier of [`NOTIFY`] has been given.
    fn notices(&self) -> Vec<String>;

    /// Has w1 run `script` from a file, where no rule can read it, and returns its next request.
    fn covertly(&self, turn: Turn, script: &str) -> Turn;

    /// Gives the project an `origin` in a folder, with its `main`.
    fn add_origin(&self);

    /// Sends SIGKILL to a process of this stage.
    fn kill(&self, pid: u32);

    /// How many processes of this stage have exactly this command line.
    fn running(&self, command: &str) -> usize;
}

/// Config for a notifier that keeps what it is given.
pub(crate) const NOTIFY: &str = r#"[notify]
command = ["sh", "-c", 'printf "%s\n" "$1" >> ~/notices', "sh"]
"#;

impl Nights for Stage {
    fn provide(&mut self, name: &str, script: &str) {
        self.write_home(&format!("bin/{name}"), &format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("chmod +x ~/bin/{name}"));
        self.env.insert("PATH".into(), format!("{}/bin:{}", self.home.display(), self.env["PATH"]));
    }

    fn notices(&self) -> Vec<String> {
        std::fs::read_to_string(self.home.join("notices"))
            .unwrap_or_default()
            .lines()
            .map(String::from)
            .collect()
    }

    fn covertly(&self, turn: Turn, script: &str) -> Turn {
        let file = format!("script-{}.sh", self.model.requests("w1"));
        self.write_home(&file, script);
        turn.reply(Say::bash(&format!("sh ~/{file} 2>&1; echo the script has ended")));
        self.turn("w1").hears("the script has ended")
    }

    fn add_origin(&self) {
        self.sh(
            "git clone -q --bare . ~/origin.git; git remote add origin ~/origin.git; git fetch -q origin",
        );
    }

    fn kill(&self, pid: u32) {
        let process = process::lineage(pid).next().expect("a live process");
        assert_eq!(process.variable("HOME").as_deref(), self.home.to_str());
        process.id.signal(Signal::SIGKILL);
        wait_for("its end", || (!process.id.is_alive()).then_some(()));
    }

    fn running(&self, command: &str) -> usize {
        self.processes().iter().filter(|process| *process == command).count()
    }

    fn adopt(&self, plan: &str) {
        self.write_home("night.md", plan);
        self.vigil(&["plan", "adopt", self.home.join("night.md").to_str().unwrap()]).ok();
    }

    fn start(&self, plan: &str) -> Turn {
        self.model.script(|turn| diligent(turn).filter(|_| turn.agent == SUPERVISOR));
        self.adopt(plan);
        self.vigil(&["ready", "--yes"]).ok();
        self.turn("w1")
    }

    fn night(&self, plan: &str, flags: &[&str]) -> String {
        self.model.script(diligent);
        self.write_home("night.md", plan);
        let file = self.home.join("night.md");
        self.vigil(&[&["run", file.to_str().unwrap(), "--yes", "--timeout", "90s"], flags].concat()).ok()
    }

    fn finish(&self) {
        self.model.script(diligent);
        self.vigil(&["wait", "--timeout", "90s"]).ok();
    }
}

#[track_caller]
pub(crate) fn assert_has(text: impl AsRef<str>, words: &str) {
    assert!(!words.is_empty() && text.as_ref().contains(words), "{words:?} is not in:\n{}", text.as_ref());
}

/// As where mods are banned, the first worker's Claude Code does not load vigil's.
pub(crate) fn ban_the_workers_mod(stage: &mut Stage) {
    let claude = stage.sh("command -v claude");
    stage.provide(
        "claude",
        &format!("rm -f ~/.local/state/vigil/*/agents/w1/mod/hooks/*; exec {claude} \"$@\""),
    );
}
