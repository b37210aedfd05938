//! Agents that behave, for the parts of a story that it is not about.

use nix::sys::signal::Signal;
use serde_json::json;
use vigil_protocol::process;
use vigil_tests::{Say, Stage, Turn, wait_for};

pub(crate) const SUPERVISOR: &str = "supervisor";

/// A plan whose goals each say, in a `do:` note, what [`diligent`] workers should run.
pub(crate) fn plan(goals: &[(&str, &str, &str)], settings: &str) -> String {
    let goal = |(title, work, verify): &(&str, &str, &str)| {
        format!("- [ ] goal: {title}\n  - do: `{work}`\n  - verify: `{verify}`\n")
    };
    format!("# Night\n{}## Settings\n```toml\n{settings}\n```\n", goals.iter().map(goal).collect::<String>())
}

pub(crate) fn greeting(settings: &str) -> String {
    plan(&[("Greet", "echo hello > greeting", "grep -x hello greeting")], settings)
}

/// A supervisor that briefs and signs whatever is due, reviewers that accept it, and workers that do as their goal says.
pub(crate) fn diligent(turn: &Turn) -> Option<Say> {
    let news = &turn.news;
    let goal_before =
        |words: &str| news.split_once(words).and_then(|(before, _)| before.split_whitespace().last());
    Some(if turn.agent == SUPERVISOR {
        if let Some(goal) = goal_before(" waits for your sign-off") {
            Say::call(
                "complete_goal",
                json!({ "goal": goal, "observation": "I looked.", "evidence": [{ "path": "README.md" }] }),
            )
        } else if let Some(goal) = goal_before(" can start:") {
            Say::call("open_worker", json!({ "goal": goal, "task": "Do as the goal says." }))
        } else if news.contains("call `finish_plan`") {
            Say::call("finish_plan", json!({ "summary": "It is all there." }))
        } else if news.contains("is yours to work on") {
            let work = turn.history.rsplit_once("- do: `")?.1.split('`').next()?;
            Say::bash(&format!("{work} && echo the work is done"))
        } else if news.trim_end().ends_with("the work is done") {
            Say::report("done", "I did it.")
        } else {
            Say::text("Nothing needs me.")
        }
    } else if turn.agent.starts_with('r') {
        if news.contains("[vigil] Review") {
            Say::call("verdict", json!({ "accept": true, "reasons": ["I read it."] }))
        } else {
            Say::text("I am finished.")
        }
    } else if let Some((_, work)) = news.split_once("- do: `") {
        Say::bash(&format!("{} && echo the work is done", work.split('`').next()?))
    } else if news.contains("the work is done") {
        Say::report("done", "I did it.")
    } else {
        Say::text("I will wait.")
    })
}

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
    assert!(text.as_ref().contains(words), "{words:?} is not in:\n{}", text.as_ref());
}
