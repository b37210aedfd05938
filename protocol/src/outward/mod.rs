//! The gate: pushing to the project's remotes, publishing a package and acting on a forge need the user's word.
//!
//! Each agent, job and check has a gate, which is a folder. git includes its `config`, which sends a push to nowhere
//! however it was called for. The other programs have shims on the `PATH`, which read its `state.json`. A command that
//! plainly is such an act is put to the user, and the gate is open while it runs.

mod acts;
#[cfg(test)]
mod tests;

use std::{
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

pub use self::acts::{Act, PROGRAMS};
use crate::{
    files,
    plain::{self, Run},
    rules::Rules,
};

/// The variable that names a process's gate.
pub const GATE: &str = "VIGIL_GATE";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub dir: PathBuf,
    pub remotes: Vec<Remote>,
    /// What a program that is stopped prints.
    pub refusal: String,
}

/// One address of one of the project's remotes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub name: String,
    pub url: String,
    /// It is a `pushurl`, which git rewrites by another rule.
    pub is_for_pushing: bool,
    /// Where it is, if that is on this machine.
    pub folder: Option<PathBuf>,
    /// Under the shield its folder is read-only, and a push that is allowed goes here.
    pub writable: Option<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    open: bool,
    rules: Rules,
}

impl Gate {
    /// The acts that a shell line plainly has. It starts in `cwd`, which is a checkout of `project`.
    pub fn foresee(&self, line: &str, cwd: &Path, project: &Path, home: &Path) -> Vec<Act> {
        let runs = plain::runs(line, cwd, home);
        runs.iter().filter_map(|run| acts::of(run, &self.remotes, &[cwd, project])).collect()
    }

    /// Opens or shuts it. Shut, it still lets through what `rules` allow in so many words.
    pub fn set(&self, open: bool, rules: &Rules) -> io::Result<()> {
        let any_push = Act { command: "git push \0 \0".into(), verb: "push".into() };
        let config =
            if open || rules.allow_outward(&any_push) { self.open_config() } else { self.shut_config() };
        files::ensure(&self.dir.join("config"), config.as_bytes(), 0o644)?;
        files::ensure(
            &self.dir.join("state.json"),
            &serde_json::to_vec(&State { open, rules: rules.clone() })?,
            0o644,
        )
    }

    /// Whether the gate in `dir` lets a program run with these words. One that cannot be read is shut.
    pub fn admits(dir: &Path, words: &[String]) -> bool {
        let State { open, rules } = files::read_json(&dir.join("state.json")).unwrap_or_default();
        open || acts::of(&Run::of(words, dir), &[], &[]).is_none_or(|act| rules.allow_outward(&act))
    }

    fn shut_config(&self) -> String {
        let say = format!("!echo {} >&2; exit 1; :", shlex::try_quote(&self.refusal).unwrap_or_default());
        let rules: String =
            self.remotes.iter().map(|remote| remote.rewritten("vigil::", &remote.spellings())).collect();
        // git runs `git remote-vigil` for such an address.
        format!("[alias]\nremote-vigil = {}\n{rules}", config_string(&say))
    }

    fn open_config(&self) -> String {
        let to_writable = |remote: &Remote| {
            let folder = remote.folder.as_ref()?.display().to_string();
            Some(
                remote.rewritten(&remote.writable.as_ref()?.to_string_lossy(), &[remote.url.clone(), folder]),
            )
        };
        self.remotes.iter().filter_map(to_writable).collect()
    }
}

impl Remote {
    /// `root` is the checkout that has it.
    pub fn new(name: &str, url: &str, is_for_pushing: bool, root: &Path) -> Self {
        Self {
            name: name.into(),
            url: url.into(),
            is_for_pushing,
            folder: local_folder(url, root),
            writable: None,
        }
    }

    fn is_at(&self, url: &str, dir: &Path) -> bool {
        match &self.folder {
            Some(folder) => local_folder(url, dir).as_ref() == Some(folder),
            None => host_and_path(url).is_some_and(|found| Some(found) == host_and_path(&self.url)),
        }
    }

    /// How its address may start.
    fn spellings(&self) -> Vec<String> {
        let others = match (&self.folder, host_and_path(&self.url)) {
            (Some(folder), _) => {
                ["", "file://"].map(|scheme| format!("{scheme}{}", folder.display())).to_vec()
            }
            (None, Some((host, path))) => {
                let urls = ["https://", "http://", "git://", "ssh://", "ssh://git@"]
                    .map(|scheme| format!("{scheme}{host}/{path}"));
                urls.into_iter().chain([format!("git@{host}:{path}")]).collect()
            }
            (None, None) => Vec::new(),
        };
        others.into_iter().chain([self.url.clone()]).collect()
    }

    fn rewritten(&self, to: &str, spellings: &[String]) -> String {
        let rules = spellings
            .iter()
            .map(|url| ("pushInsteadOf", url))
            .chain(self.is_for_pushing.then_some(("insteadOf", &self.url)));
        let rules: String = rules.map(|(key, url)| format!("{key} = {}\n", config_string(url))).collect();
        format!("[url {}]\n{rules}", config_string(to))
    }
}

/// `text`, as a git config file holds it.
pub fn config_string(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// git itself tries a path with and without `.git`.
fn local_folder(url: &str, dir: &Path) -> Option<PathBuf> {
    let path = url.trim_start_matches("file://").trim_end_matches('/').trim_end_matches("/.git");
    [path.into(), format!("{path}.git")].iter().find_map(|path| dir.join(path).canonicalize().ok())
}

/// What is the same in every address of one repository.
fn host_and_path(url: &str) -> Option<(String, String)> {
    let (host, path) = url.split_once("://").map_or(url.split_once(':'), |(_, rest)| rest.split_once('/'))?;
    Some((host.rsplit('@').next()?.to_lowercase(), path.trim_matches('/').trim_end_matches(".git").into()))
}
