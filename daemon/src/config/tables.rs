//! The tables of a config file that are only keys and their defaults.

use std::path::{Component, Path};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use vigil_protocol::api::AgentKind;

use super::{Cadence, Length};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Supervisor {
    pub agent: Option<AgentKind>,
    pub model: Option<String>,
    pub fallback_model: Option<String>,
    pub profile: Option<String>,
    pub args: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Worker {
    pub agent: Option<AgentKind>,
    pub model: Option<String>,
    pub fallback_model: Option<String>,
    pub profile: Option<String>,
    pub args: Vec<String>,
    pub max: Option<std::num::NonZeroU32>,
    pub workspace: WorkspaceKind,
    /// `None` goes by the project's lock files, and an empty one runs nothing.
    pub setup: Option<String>,
    /// Commands that every goal keeps.
    pub keep: Vec<String>,
    pub max_file: Size,
    /// Paths that are committed even if they look like a secret, a cache or too large a file.
    pub commit: Vec<String>,
    pub link: Vec<Link>,
    /// `Some(false)` leaves the checkout writable, for work that needs `sudo` or rootless containers.
    pub shield: Option<bool>,
    pub sandbox: bool,
    /// Paths that can be written from inside the sandbox, beside the workspace.
    pub writable: Vec<String>,
    /// `Some(false)` leaves the `Assisted-by:` trailer out of the goals' commits.
    pub assisted_by: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Reviewer {
    pub agent: Option<AgentKind>,
    pub model: Option<String>,
    pub fallback_model: Option<String>,
    pub profile: Option<String>,
    pub args: Vec<String>,
    pub when: When,
}

/// When a signed claim goes to a fresh reviewer, from the loosest to the strictest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum When {
    Never,
    #[default]
    Needed,
    Always,
}

impl Worker {
    pub(crate) fn slots(&self) -> usize {
        self.max.map_or(1, |max| max.get() as usize)
    }

    pub(crate) fn setup(&self, found: Option<String>) -> Option<String> {
        self.setup.clone().or(found).filter(|setup| !setup.trim().is_empty())
    }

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

/// A number of bytes, written as in `10MB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String")]
pub(crate) struct Size(pub bytesize::ByteSize);

/// `ByteSize` itself rounds.
impl From<Size> for String {
    fn from(Size(size): Size) -> Self {
        let units = [(bytesize::GB, "GB"), (bytesize::MB, "MB"), (bytesize::KB, "KB")];
        let (unit, name) = units.into_iter().find(|(unit, _)| size.as_u64() % unit == 0).unwrap_or((1, "B"));
        format!("{}{name}", size.as_u64() / unit)
    }
}

impl Default for Size {
    fn default() -> Self {
        Self(bytesize::ByteSize::mb(10))
    }
}

/// A path inside the project that worktrees share with it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Link(pub String);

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
    Herdr,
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
    /// One check, when it is tried before any work.
    pub baseline: Length,
    /// The least time between two questions to one job engine, or to the forge.
    pub poll: Length,
    /// How long after a person's last key an agent is left to them.
    pub takeover: Length,
    /// Whether to wait out a model's limit and go on, and not to ask.
    pub resume: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            idle: Length(SignedDuration::from_secs(30)),
            silence: Length(SignedDuration::from_mins(20)),
            check: Length(SignedDuration::from_mins(30)),
            baseline: Length(SignedDuration::from_mins(2)),
            poll: Length(SignedDuration::from_secs(30)),
            takeover: Length(SignedDuration::from_mins(5)),
            resume: true,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Notify {
    /// The notice's text is added as the last argument.
    pub command: Vec<String>,
    /// An address, or `$NAME` for the variable that holds one. So is `token`.
    pub webhook: Option<String>,
    pub token: Option<String>,
    /// `None` goes by the address.
    pub format: Option<WebhookFormat>,
    pub replies: bool,
}

impl Notify {
    pub(crate) fn is_set(&self) -> bool {
        !self.command.is_empty() || self.webhook.is_some()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WebhookFormat {
    Ntfy,
    Slack,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Web {
    pub port: Option<u16>,
    /// The address at which a proxy, such as Tailscale's, serves the page.
    pub url: Option<Origin>,
}

/// A scheme and a host, as a browser names them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Origin(String);

impl TryFrom<String> for Origin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let origin = text.trim().trim_end_matches('/').to_lowercase();
        let host = origin.strip_prefix("https://").or(origin.strip_prefix("http://"));
        let is_bare = host.is_some_and(|host| !host.is_empty() && !host.contains(['/', '?', '#', ' ']));
        is_bare
            .then_some(Self(origin))
            .ok_or("give an address with no path, like \"https://box.tailnet.ts.net\"")
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Refine {
    pub shortcut: String,
}

impl Default for Refine {
    fn default() -> Self {
        Self { shortcut: "ctrl+shift+k".into() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Power {
    pub keep_awake: bool,
}

impl Default for Power {
    fn default() -> Self {
        Self { keep_awake: true }
    }
}
