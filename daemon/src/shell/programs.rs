//! Holds each agent at the version that it had at Ready, whatever updates itself during the night.

use std::{collections::BTreeMap, os::unix::fs::MetadataExt, path::PathBuf};

use serde::{Deserialize, Serialize};
use vigil_protocol::{
    api::{AgentKind, Env},
    files,
    status::LogKind,
};

use super::Daemon;
use crate::core::Event;

#[derive(PartialEq, Serialize, Deserialize)]
struct Program {
    path: PathBuf,
    /// It changes when the file is replaced or rewritten.
    stamp: (u64, u64, i64),
}

impl Program {
    /// An installer moves a link to the new version and keeps the old. A version manager's link leads to the
    /// manager, which goes by the name that it is called with, so that one is not followed.
    fn installed(kind: AgentKind, env: &Env) -> Option<Self> {
        let link = vigil_worker::find_agent(kind, env).ok()?;
        let real = files::real(&link);
        let home = files::real(link.parent()?);
        let own = real
            .iter()
            .zip(home.iter().map(Some).chain(std::iter::repeat(None)))
            .skip_while(|(part, shared)| Some(*part) == *shared);
        let is_the_agent = own
            .filter_map(|(part, _)| part.to_str())
            .flat_map(|part| part.split(['-', '.', '@']))
            .any(|word| word == kind.to_string());
        Self::at(if is_the_agent { real } else { link })
    }

    fn at(path: PathBuf) -> Option<Self> {
        path.metadata().ok().map(|meta| Self { path, stamp: (meta.ino(), meta.len(), meta.mtime()) })
    }
}

impl Daemon {
    fn programs_file(&self) -> PathBuf {
        self.project.state.path().join("programs.json")
    }

    pub(super) fn hold_programs(&self) -> std::io::Result<()> {
        let (kinds, env) = ([AgentKind::Pi, AgentKind::Claude, AgentKind::Codex], self.env());
        let held: BTreeMap<_, _> =
            kinds.into_iter().filter_map(|kind| Some((kind, Program::installed(kind, &env)?))).collect();
        files::write_json(&self.programs_file(), &held)
    }

    /// The night's program for this kind of agent. If an update has removed or replaced that, the user is told.
    pub(super) fn held_program(&self, kind: AgentKind) -> Option<PathBuf> {
        let mut all: BTreeMap<AgentKind, Program> =
            files::read_json(&self.programs_file()).ok().filter(|_| self.state().is_supervising())?;
        let held = all.remove(&kind)?;
        if Program::at(held.path.clone()).as_ref() == Some(&held) {
            return Some(held.path);
        }
        all.extend(Program::installed(kind, &self.env()).map(|program| (kind, program)));
        files::write_json(&self.programs_file(), &all).ok()?;
        let version = vigil_worker::check_version(kind, &self.env()).ok()?.name;
        let words = format!(
            "an update has replaced {}, so the agents that start from now on are {version}",
            held.path.display()
        );
        let _ = self.submit(Event::Warning(LogKind::Agent, words));
        None
    }
}
