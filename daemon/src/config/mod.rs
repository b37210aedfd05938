//! Settings: the user's file, under the project's, under the approved plan's own block.

mod budget;
mod cadence;
mod engines;
mod parse;
mod permissions;

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vigil_protocol::{
    Role,
    api::{AgentKind, Problem},
};

pub(crate) use self::{
    budget::{Budget, Dollars, limits_in_words},
    cadence::{Cadence, Length, TimeOfDay},
    engines::{Engine, Placement},
    permissions::{Decider, Permissions},
};

/// One file's settings, known to be valid. It holds only the keys that the file sets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layer(serde_json::Map<String, Value>);

impl Layer {
    /// This layer, with `top` winning wherever both set a key. Permission rules add up, so that no file can drop another's.
    #[must_use]
    pub(crate) fn under(mut self, top: &Self) -> Self {
        for (name, value) in &top.0 {
            match (self.0.get_mut(name), value) {
                (Some(Value::Object(ours)), Value::Object(theirs)) => {
                    for (key, value) in theirs {
                        match (ours.get_mut(key), value) {
                            (Some(Value::Array(rules)), Value::Array(more)) if name == "permissions" => {
                                rules.extend(more.clone())
                            }
                            _ => drop(ours.insert(key.clone(), value.clone())),
                        }
                    }
                }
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
    /// Keys for starts that have no shell, as after a reboot.
    pub env_file: Option<String>,
    pub supervisor: Supervisor,
    pub worker: Worker,
    pub reviewer: Reviewer,
    pub permissions: Permissions,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub engines: BTreeMap<String, Engine>,
    pub panes: Panes,
    pub checkin: Checkin,
    pub limits: Limits,
    pub budget: Budget,
    pub notify: Notify,
    pub web: Web,
    pub power: Power,
    pub refine: Refine,
}

/// The settings that Ready binds: what runs beside the plan's own commands, who reviews and when,
/// what is permitted, and what may be spent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bound {
    setup: Option<String>,
    link: Vec<Link>,
    args: Vec<String>,
    sandbox: bool,
    writable: Vec<String>,
    engines: BTreeMap<String, Engine>,
    reviewer: Reviewer,
    permissions: Permissions,
    pub budget: Budget,
}

impl Bound {
    pub(crate) fn of(settings: &Settings) -> Self {
        let Worker { setup, link, args, sandbox, writable, .. } = settings.worker.clone();
        Self {
            setup,
            link,
            args,
            sandbox,
            writable,
            engines: settings.engines.clone(),
            reviewer: settings.reviewer.clone(),
            permissions: settings.permissions.clone(),
            budget: settings.budget,
        }
    }

    /// Takes whatever in `wanted` is only stricter, which needs no approval.
    pub(crate) fn tighten(&mut self, wanted: &Self) {
        self.reviewer.when = self.reviewer.when.max(wanted.reviewer.when);
        if wanted.permissions.is_within(&self.permissions) {
            self.permissions.clone_from(&wanted.permissions);
        }
    }

    pub(crate) fn impose_on(&self, settings: &mut Settings) {
        let worker = &mut settings.worker;
        Self {
            setup: worker.setup,
            link: worker.link,
            args: worker.args,
            sandbox: worker.sandbox,
            writable: worker.writable,
            engines: settings.engines,
            reviewer: settings.reviewer,
            permissions: settings.permissions,
            budget: settings.budget,
        } = self.clone();
    }

    /// One line for each, for comparing.
    pub(crate) fn lines(&self) -> String {
        let links: Vec<&str> = self.link.iter().map(|link| link.0.as_str()).collect();
        let setup = self.setup.as_deref().unwrap_or("none");
        let rules: String =
            self.permissions.rows().iter().map(|(label, rule)| format!("{label}: {rule}\n")).collect();
        let reviewer = toml::to_string(&self.reviewer).unwrap_or_default();
        let reviewer: String = reviewer.lines().map(|line| format!("reviewer {line}\n")).collect();
        let engines: String = self
            .engines
            .iter()
            .map(|(name, engine)| format!("engine {name}: {}\n", serde_json::json!(engine)))
            .collect();
        format!(
            "setup: {setup}\nlink: {links:?}\nworker args: {:?}\nsandbox: {}\nwritable: {:?}\n{engines}{reviewer}{rules}budget: {}\n",
            self.args, self.sandbox, self.writable, self.budget
        )
    }
}

/// A path from the config: `~` is the home folder, and a relative one starts at the project.
pub(crate) fn resolve(path: &str, project: &Path) -> PathBuf {
    let from_home =
        Path::new(path).strip_prefix("~").ok().and_then(|rest| Some(etcetera::home_dir().ok()?.join(rest)));
    from_home.unwrap_or_else(|| project.join(path))
}

/// Which agent fills a role, and how it is started.
pub(crate) struct Casting<'a> {
    /// `None` is the first that is installed.
    pub kind: Option<AgentKind>,
    pub model: Option<&'a str>,
    pub fallback: Option<&'a str>,
    pub profile: Option<&'a str>,
    pub args: &'a [String],
}

impl Settings {
    pub(crate) fn allow_solo(&self) -> Result<(), Problem> {
        if !self.worker.sandbox {
            return Ok(());
        }
        Err(Problem::refused("`sandbox` is on, and in solo mode the supervisor would do the work outside it")
            .next("use workers, or turn `sandbox` off under [worker]"))
    }

    pub(crate) fn casting(&self, role: Role) -> Casting<'_> {
        let (boss, worker, reviewer) = (&self.supervisor, &self.worker, &self.reviewer);
        let (kind, names, args) = match role {
            Role::Supervisor => (boss.agent, [&boss.model, &boss.fallback_model, &boss.profile], &boss.args),
            // Judging is strong work, so a reviewer that names no agent and no model is cast like the supervisor.
            Role::Reviewer if reviewer.agent.is_none() && reviewer.model.is_none() => {
                let profile = if reviewer.profile.is_some() { &reviewer.profile } else { &boss.profile };
                let fallback = if reviewer.fallback_model.is_some() {
                    &reviewer.fallback_model
                } else {
                    &boss.fallback_model
                };
                (boss.agent, [&boss.model, fallback, profile], &reviewer.args)
            }
            Role::Reviewer => (
                reviewer.agent,
                [&reviewer.model, &reviewer.fallback_model, &reviewer.profile],
                &reviewer.args,
            ),
            _ => (worker.agent, [&worker.model, &worker.fallback_model, &worker.profile], &worker.args),
        };
        let [model, fallback, profile] = names.map(|name| name.as_deref().filter(|name| !name.is_empty()));
        Casting { kind: kind.or(boss.agent), model, fallback, profile, args }
    }
}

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
    pub setup: Option<String>,
    pub link: Vec<Link>,
    pub sandbox: bool,
    /// Paths that can be written from inside the sandbox, beside the workspace.
    pub writable: Vec<String>,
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
    /// The least time between two questions to one job engine.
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
