//! `vigil diff`.

use std::{
    io::{self, IsTerminal, Write},
    process::{Command, Stdio},
};

use ratatui::crossterm::style::Stylize;
use serde_json::json;
use vigil_protocol::{
    AgentName, GoalId,
    api::{Problem, current_env},
    text,
};

use super::{Outcome, print, print_json, say, session::Session};
use crate::{changes, git::Git};

impl Session {
    pub(super) fn diff(&self, goal: Option<GoalId>, of: Option<AgentName>, stat: bool) -> Outcome {
        let state = self.state()?;
        let git = self.project.git(state.settings(), current_env());
        let range = match goal.zip(of) {
            Some((goal, worker)) => changes::of_rival(&state, &git, goal, worker)?,
            None => changes::range(&state, &git, goal)?,
        };
        let range = range
            .ok_or_else(|| Problem::refused("that goal has no work to show").next("see `vigil status`"))?;
        let note = |words: String| drop(writeln!(io::stderr(), "vigil: {words}"));
        let is_shown = |id: GoalId| goal.map_or(state.result.layer(id).is_some(), |goal| goal == id);
        for other in state.goals.iter().filter(|other| !other.is_done() && is_shown(other.id)) {
            note(format!(
                "{} is {}, so `vigil land` leaves out what you see of it here",
                other.id,
                other.state()
            ));
        }
        let (from, to) = (&range.from, &range.to);
        if self.json {
            let files = git.files_between(from, to).map_err(Problem::could_not_tell)?;
            print_json(&json!({ "from": from, "to": to, "files": files }));
        } else if stat {
            say(git
                .run(&["diff-tree", "-r", "--find-renames", "--stat", "--compact-summary", from, to])
                .map_err(Problem::could_not_tell)?);
        } else {
            let patch = self.secrets.mask_bytes(&git.patch(from, to).map_err(Problem::could_not_tell)?);
            if io::stdout().is_terminal() { page(&git, &coloured(&patch)) } else { print(patch) }
        }
        Ok(())
    }
}

/// crossterm leaves colours out under `NO_COLOR`.
fn coloured(patch: &[u8]) -> String {
    let (patch, mut is_in_hunk) = (String::from_utf8_lossy(patch), false);
    let line = |line: &str| {
        let line = text::inert(&line.replace('\r', "␍"));
        is_in_hunk = line.starts_with('@') || is_in_hunk && !line.starts_with('d');
        let styled = match line.chars().next() {
            _ if !is_in_hunk => line.bold(),
            Some('@') => line.dark_cyan(),
            Some('+') => line.dark_green(),
            Some('-') => line.dark_red(),
            _ => line.stylize(),
        };
        format!("{styled}\n")
    };
    patch.lines().map(line).collect()
}

/// By the pager that git would use.
fn page(git: &Git, words: &str) {
    let mut pager = Command::new("sh");
    let program = git.run(&["var", "GIT_PAGER"]).unwrap_or("cat".into());
    let is_installed = program.split(' ').next().is_some_and(|name| which::which(name).is_ok());
    pager
        .args(["-c", &program])
        .env("LESS", std::env::var("LESS").unwrap_or("FRX".into()) + "R")
        .stdin(Stdio::piped());
    let Some(mut pager) = is_installed.then(|| pager.spawn().ok()).flatten() else { return print(words) };
    // The user may leave it before the end.
    let _ = pager.stdin.take().map(|mut input| input.write_all(words.as_bytes()));
    let _ = pager.wait();
}
