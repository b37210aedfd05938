//! Gives an agent, a job or a check its [gate](vigil_protocol::outward), and is what the shims ask.

use std::path::{Path, PathBuf};

use vigil_prompts as prompts;
use vigil_protocol::{
    api::{Env, Problem},
    outward::{GATE, Gate, PROGRAMS},
};

use super::{
    Daemon,
    shims::{self, quoted},
};

/// git reads this after all its files.
const GIT_SETTINGS: &str = "GIT_CONFIG_PARAMETERS";

impl Daemon {
    /// What all gates share.
    pub(super) fn gates(&self) -> PathBuf {
        self.project.state.path().join("gates")
    }

    /// A gate that is shut.
    pub(super) fn gate(&self, dir: PathBuf) -> anyhow::Result<Gate> {
        let vigil = quoted(&self.vigil)?;
        let shim = |(name, verbs): (&'static str, &[&str])| {
            let patterns: Vec<String> = verbs.iter().map(|verb| format!("*'{verb}'*")).collect();
            (
                name,
                format!(
                    "case \" $* \" in {}) {vigil} gate -- {name} \"$@\" || exit ;; esac",
                    patterns.join(" | ")
                ),
            )
        };
        shims::install(&self.gates().join("bin"), &self.env(), PROGRAMS.map(shim))?;
        let gate = Gate {
            dir,
            remotes: self.git().remotes()?,
            refusal: prompts::needs_the_users_word().to_string(),
        };
        gate.set(false, &self.state().settings().permissions.rules())?;
        Ok(gate)
    }

    /// Puts whatever gets `env` behind `gate`.
    pub(super) fn put_behind(&self, gate: &Gate, env: &mut Env) {
        let before = |name| env.get(name).map(String::as_str);
        let path = format!("{}:{}", self.gates().join("bin").display(), before("PATH").unwrap_or_default());
        let settings =
            Vec::from_iter(before(GIT_SETTINGS).into_iter().chain([&*include(&gate.dir)])).join(" ");
        env.extend([
            ("PATH".into(), path),
            (GIT_SETTINGS.into(), settings),
            (GATE.into(), gate.dir.display().to_string()),
        ]);
    }

    /// The same for the rest of a script, which may run on an engine. If `command` plainly is an outward act, the user
    /// has approved it, with the plan or when it was asked for, and the gate is open.
    pub(super) fn gate_prelude(&self, gate: &Gate, command: &str, folder: &Path) -> anyhow::Result<String> {
        let acts = gate.foresee(command, folder, &self.project.root, &self.home());
        gate.set(!acts.is_empty(), &self.state().settings().permissions.rules())?;
        let (bin, include, dir) =
            (quoted(self.gates().join("bin"))?, quoted(include(&gate.dir))?, quoted(&gate.dir)?);
        Ok(format!(
            "export PATH={bin}:\"$PATH\" {GATE}={dir} {GIT_SETTINGS}=\"${{{GIT_SETTINGS}:+${GIT_SETTINGS} }}\"{include}; "
        ))
    }
}

fn include(gate: &Path) -> String {
    format!("'include.path={}'", gate.join("config").to_string_lossy().replace('\'', r"'\''"))
}

/// `vigil gate`: whether the caller's gate lets a program run with these words.
pub(crate) fn admit(words: &[String]) -> Result<(), Problem> {
    let gate = std::env::var_os(GATE).unwrap_or_default();
    Gate::admits(gate.as_ref(), words)
        .then_some(())
        .ok_or_else(|| Problem::refused(prompts::needs_the_users_word()))
}
