//! Settings: the user's file, under the project's, under the approved plan's own block.

mod cadence;
mod parse;

use std::path::{Component, Path};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vigil_protocol::{Role, api::AgentKind};

pub(crate) use cadence::{Cadence, Length};

/// One file's settings, known to be valid. It holds only the keys that the file sets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layer(serde_json::Map<String, Value>);

impl Layer {
    /// This layer, with `top` winning wherever both set a key.
    #[must_use]
    pub(crate) fn under(mut self, top: &Self) -> Self {
        for (name, value) in &top.0 {
            match (self.0.get_mut(name), value) {
                (Some(Value::Object(ours)), Value::Object(theirs)) => ours.extend(theirs.clone()),
                _ => drop(self.0.insert(name.clone(), value.clone())),
            }
        }
        self
    }

    pub(crate) fn settings(&self) -> Settings {
        // Keys are valid one by one, so any mix of valid layers is valid.
        Settings::deserialize(&self.0).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub supervisor: Supervisor,
    pub worker: Worker,
    pub panes: Panes,
    pub checkin: Checkin,
    pub limits: Limits,
}

/// Which agent fills a role, and how it is started.
pub(crate) struct Casting<'a> {
    pub kind: AgentKind,
    pub model: Option<&'a str>,
    pub args: &'a [String],
}

impl Settings {
    pub(crate) fn casting(&self, role: Role) -> Casting<'_> {
        let (kind, model, args) = match role {
            Role::Supervisor => (self.supervisor.agent, &self.supervisor.model, &self.supervisor.args),
            _ => (self.worker.agent, &self.worker.model, &self.worker.args),
        };
        Casting { kind: kind.unwrap_or(AgentKind::Pi), model: model.as_deref(), args }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Supervisor {
    pub agent: Option<AgentKind>,
    pub model: Option<String>,
    pub args: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Worker {
    pub agent: Option<AgentKind>,
    pub model: Option<String>,
    pub args: Vec<String>,
    pub max: Option<std::num::NonZeroU32>,
    pub workspace: WorkspaceKind,
    pub setup: Option<String>,
    pub link: Vec<Link>,
}

impl Worker {
    pub(crate) fn links(&self) -> Vec<String> {
        self.link.iter().map(|link| link.0.clone()).collect()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum WorkspaceKind {
    #[default]
    Worktree,
    InPlace,
}

/// A path inside the project that worktrees share with it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Link(String);

impl TryFrom<String> for Link {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let outside = || format!("cannot link `{text}`; give a path inside the project, such as \"data\"");
        let mut parts = Vec::new();
        for part in Path::new(text.trim()).components() {
            match part {
                Component::CurDir => {}
                Component::Normal(name) if name != ".git" => parts.push(name.to_string_lossy()),
                _ => return Err(outside()),
            }
        }
        match parts.last().map(AsRef::as_ref) {
            None => Err(outside()),
            Some(".venv" | "venv" | "node_modules") => Err(format!(
                "cannot link `{text}`: an environment would import your checkout's code, not the worker's; \
                 have `setup` make it"
            )),
            Some(_) => Ok(Self(parts.join("/"))),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Panes {
    pub backend: Backend,
    pub tmux_socket: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Backend {
    #[default]
    Auto,
    Tmux,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Checkin {
    pub every: Cadence,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// The turn is over, the goal is open, and nothing is awaited.
    pub idle: Length,
    /// In a turn, with no sign of life.
    pub silence: Length,
    /// One check, or one `setup`.
    pub check: Length,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            idle: Length(SignedDuration::from_secs(30)),
            silence: Length(SignedDuration::from_mins(20)),
            check: Length(SignedDuration::from_mins(30)),
        }
    }
}
