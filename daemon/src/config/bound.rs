//! The settings that Ready binds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Budget, Engine, Link, Permissions, Publish, Reviewer, Settings, Size, Worker};

/// The settings that Ready binds: what runs beside the plan's own commands, who reviews and when,
/// what is permitted, what is published, who may answer, and what may be spent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bound {
    setup: Option<String>,
    #[serde(default)]
    keep: Vec<String>,
    #[serde(default)]
    max_file: Size,
    #[serde(default)]
    commit: Vec<String>,
    link: Vec<Link>,
    args: Vec<String>,
    shield: Option<bool>,
    sandbox: bool,
    writable: Vec<String>,
    engines: BTreeMap<String, Engine>,
    reviewer: Reviewer,
    permissions: Permissions,
    #[serde(default)]
    publish: Publish,
    #[serde(default)]
    replies: bool,
    pub budget: Budget,
}

impl Bound {
    pub(crate) fn of(settings: &Settings) -> Self {
        let Worker { setup, keep, max_file, commit, link, args, shield, sandbox, writable, .. } =
            settings.worker.clone();
        Self {
            setup,
            keep,
            max_file,
            commit,
            link,
            args,
            shield,
            sandbox,
            writable,
            engines: settings.engines.clone(),
            reviewer: settings.reviewer.clone(),
            permissions: settings.permissions.clone(),
            publish: settings.forge.publish,
            replies: settings.notify.replies,
            budget: settings.budget,
        }
    }

    /// Takes whatever in `wanted` is only stricter, which needs no approval.
    pub(crate) fn tighten(&mut self, wanted: &Self) {
        self.reviewer.when = self.reviewer.when.max(wanted.reviewer.when);
        self.replies &= wanted.replies;
        if wanted.publish == Publish::Never {
            self.publish = Publish::Never;
        }
        if wanted.permissions.is_within(&self.permissions) {
            self.permissions.clone_from(&wanted.permissions);
        }
    }

    pub(crate) fn impose_on(&self, settings: &mut Settings) {
        let worker = &mut settings.worker;
        Self {
            setup: worker.setup,
            keep: worker.keep,
            max_file: worker.max_file,
            commit: worker.commit,
            link: worker.link,
            args: worker.args,
            shield: worker.shield,
            sandbox: worker.sandbox,
            writable: worker.writable,
            engines: settings.engines,
            reviewer: settings.reviewer,
            permissions: settings.permissions,
            publish: settings.forge.publish,
            replies: settings.notify.replies,
            budget: settings.budget,
        } = self.clone();
    }

    /// One line for each, for comparing.
    pub(crate) fn lines(&self) -> String {
        let links: Vec<&str> = self.link.iter().map(|link| link.0.as_str()).collect();
        let setup = self.setup.as_deref().unwrap_or("as found");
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
            "setup: {setup}\nkeep: {:?}\nmax_file: {}\ncommit: {:?}\nlink: {links:?}\nworker args: {:?}\nshield: {}\nsandbox: {}\nwritable: {:?}\n{engines}{reviewer}{rules}publish: {:?}\nreplies: {}\nbudget: {}\n",
            self.keep,
            String::from(self.max_file),
            self.commit,
            self.args,
            self.shield != Some(false),
            self.sandbox,
            self.writable,
            self.publish,
            self.replies,
            self.budget
        )
    }
}
