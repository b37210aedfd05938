//! The `[engines.NAME]` tables, and which engine a job or a check may use, with which options.

use serde::{Deserialize, Serialize};

use super::Settings;

/// The options that choose resources, and no others: the rest can run commands, or write files.
const SLURM: &str = "account begin constraint cpus-per-gpu cpus-per-task dependency exclude exclusive gpus gpus-per-node \
gpus-per-task gres licenses mem mem-per-cpu mem-per-gpu nice nodelist nodes ntasks ntasks-per-node partition qos reservation time tmp";
const PUEUE: &str = "after delay group priority";

/// `slurm` and `pueue` need no table. Any other engine is its three commands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Engine {
    /// These come before a job's own.
    pub options: Vec<String>,
    pub submit: Option<String>,
    pub status: Option<String>,
    pub cancel: Option<String>,
    /// For an engine that does not write to `$VIGIL_LOG`.
    pub logs: Option<String>,
}

/// Where a command is to run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Placement {
    pub engine: String,
    pub options: Vec<String>,
}

impl Settings {
    /// `None` is a process on this machine.
    pub(crate) fn place_job(
        &self,
        engine: Option<String>,
        options: Vec<String>,
    ) -> Result<Option<Placement>, String> {
        match engine.as_deref().map(str::trim).filter(|engine| !["", "local"].contains(engine)) {
            Some(engine) => self.place(engine, options).map(Some),
            None if options.is_empty() => Ok(None),
            None => Err("`options` are an engine's, so name an `engine`".into()),
        }
    }

    /// Reads a goal's `engine`, as in `slurm --gres=gpu:1`.
    pub(crate) fn place_check(&self, line: Option<&str>) -> Result<Option<Placement>, String> {
        let mut words = shlex::split(line.unwrap_or_default()).ok_or("a quote is not closed")?.into_iter();
        self.place_job(words.next(), words.collect())
    }

    fn place(&self, name: &str, asked: Vec<String>) -> Result<Placement, String> {
        let name = if self.engines.contains_key(name) { name.to_owned() } else { name.to_lowercase() };
        let engine = self.engines.get(&name).cloned().unwrap_or_default();
        let allowed = match (name.as_str(), [&engine.submit, &engine.status, &engine.cancel]) {
            (_, [Some(_), Some(_), Some(_)]) => None,
            ("slurm", [None, None, None]) => Some(SLURM),
            ("pueue", [None, None, None]) => Some(PUEUE),
            _ if self.engines.contains_key(&name) => {
                return Err(format!(
                    "[engines.{name}] in the config needs all of `submit`, `status` and `cancel`"
                ));
            }
            _ => {
                let others: String = self
                    .engines
                    .keys()
                    .filter(|known| !["slurm", "pueue"].contains(&known.as_str()))
                    .map(|known| format!(", {known}"))
                    .collect();
                return Err(format!("there is no engine `{name}`; use one of slurm, pueue{others}"));
            }
        };
        let is_lost = |option: &&String| {
            ["--array", "-a", "--clusters", "-M"].iter().any(|start| option.starts_with(start))
        };
        if let Some(option) = engine.options.iter().find(is_lost).filter(|_| allowed == Some(SLURM)) {
            return Err(format!("vigil cannot follow a job with `{option}`; take it out of [engines.slurm]"));
        }
        let is_allowed = |allowed: &str, option: &str| {
            let name =
                option.split_once('=').map(|(name, _)| name).or((option == "--exclusive").then_some(option));
            name.and_then(|name| name.strip_prefix("--"))
                .is_some_and(|name| allowed.split(' ').any(|known| known == name))
        };
        if let Some((allowed, wrong)) = allowed
            .and_then(|allowed| Some((allowed, asked.iter().find(|option| !is_allowed(allowed, option))?)))
        {
            return Err(format!(
                "`{wrong}` is no resource option of {name}; write each as --NAME=VALUE, with a name from: {allowed}"
            ));
        }
        Ok(Placement { engine: name, options: [engine.options, asked].concat() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(config: &str, line: &str) -> Result<Vec<String>, String> {
        toml::from_str::<Settings>(config)
            .unwrap()
            .place_check(Some(line))
            .map(|place| place.unwrap().options)
    }

    #[test]
    fn a_job_may_choose_resources_and_only_the_user_anything_else() {
        let own = "[engines.slurm]\noptions = ['--mail-type=END']";
        assert_eq!(place(own, "Slurm --gres=gpu:1").unwrap(), ["--mail-type=END", "--gres=gpu:1"]);
        assert!(place(own, "slurm --output=.bashrc").unwrap_err().contains("no resource option"));
        assert!(
            place("[engines.slurm]\noptions = ['--array=1-4']", "slurm")
                .unwrap_err()
                .contains("cannot follow")
        );
        assert!(place("", "pueue --group gpu").unwrap_err().contains("--NAME=VALUE"));
    }

    #[test]
    fn an_engine_of_the_users_needs_all_three_commands() {
        let two = "[engines.box]\nsubmit = 'a'\nstatus = 'b'\n";
        assert!(place(two, "box").unwrap_err().contains("needs all of"));
        assert_eq!(place(&format!("{two}cancel = 'c'"), "box -x 'y z'").unwrap(), ["-x", "y z"]);
        assert_eq!(place(two, "bux").unwrap_err(), "there is no engine `bux`; use one of slurm, pueue, box");
    }
}
