//! Settings: the user's file, under the project's, under the approved plan's own block.

mod bound;
mod budget;
mod cadence;
mod engines;
mod forge;
mod keys;
mod parse;
mod permissions;
mod tables;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use vigil_protocol::{
    Role,
    api::{AgentKind, Env, Problem},
};

pub(crate) use self::{
    bound::Bound,
    budget::{Budget, Dollars, Percent, limits_in_words},
    cadence::{Cadence, Length, TimeOfDay},
    engines::{Engine, Placement},
    forge::{Forge, ForgeKind, Publish, Variable},
    permissions::{Decider, Permissions},
    tables::{
        Backend, Checkin, Limits, Link, Notify, Panes, Power, Refine, Reviewer, Size, Supervisor, Web,
        WebhookFormat, When, Worker, WorkspaceKind,
    },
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
    pub forge: Forge,
    pub notify: Notify,
    pub web: Web,
    pub power: Power,
    pub refine: Refine,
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
    /// Takes out the variables that only vigil may have: the forge's token, and the way to answer in the user's name.
    pub(crate) fn withhold(&self, mut env: Env) -> Env {
        let Notify { webhook, token, replies, .. } = &self.notify;
        let topic = [webhook, token].into_iter().flatten().filter(|_| *replies);
        let topic = topic.filter_map(|value| Variable::try_from(value.clone()).ok());
        topic.chain(self.forge.token.clone()).for_each(|Variable(name)| drop(env.remove(&name)));
        env
    }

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
