//! `vigil service`: has systemd or launchd resume a night after a reboot, or after everything else has died.

mod launchd;
mod systemd;

use std::{fs, path::PathBuf, process::Command};

use vigil_protocol::{
    api::{Done, Env, Problem, current_env},
    files, text,
};

use self::{launchd::Launchd, systemd::Systemd};
use super::{Outcome, session::Session};
use crate::project::Project;

/// These say where things are, and so which login an agent has.
const PLACES: [&str; 13] = [
    "PATH",
    "XDG_STATE_HOME",
    "XDG_CONFIG_HOME",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "PI_CODING_AGENT_DIR",
    "ANTHROPIC_BASE_URL",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "TMUX_TMPDIR",
    "TZ",
    "LANG",
];

/// What is run after login, and every five minutes from then on.
struct Job {
    argv: [String; 5],
    env: Env,
}

/// The system's keeper of a user's services.
trait Manager {
    /// What else the user should know.
    const ADVICE: &str;

    fn name(&self) -> String;
    fn files(&self, job: &Job) -> Result<Vec<(PathBuf, String)>, Problem>;
    fn enable(&self) -> Result<(), Problem>;
    fn disable(&self) -> Result<(), Problem>;
}

impl Session {
    pub(super) fn install_service(&mut self) -> Outcome {
        let settings = self.project.read_config()?.settings();
        self.project.read_env_file(&settings)?;
        self.project.create().map_err(Problem::could_not_tell)?;
        let (job, secret) = Job::of(&self.project)?;
        let id = self.project.state.id();
        let mut text = if cfg!(target_os = "macos") {
            install(&Launchd(id), &job)
        } else {
            install(&Systemd(id), &job)
        }?;
        text.extend(
            settings
                .env_file
                .is_none()
                .then_some("\nIt has no shell: keys that you export need `env_file` in the config."),
        );
        text.extend(secret.keys().map(|name| {
            format!("\n{name} holds a password, so it is not in the unit. Put it in `env_file`.")
        }));
        self.tell(&Done { text });
        Ok(())
    }

    pub(super) fn uninstall_service(&self) -> Outcome {
        let (id, (job, _)) = (self.project.state.id(), Job::of(&self.project)?);
        if cfg!(target_os = "macos") {
            uninstall(&Launchd(id), &job)
        } else {
            uninstall(&Systemd(id), &job)
        }?;
        self.tell(&Done { text: "The service is removed. A night that is running goes on.".into() });
        Ok(())
    }

    /// Starts the daemon only if the night is still wanted. The daemon brings back the rest.
    pub(super) fn resume(&mut self) -> Outcome {
        let state = self.state()?;

        let text = if self.daemon().is_some() {
            "vigil is running."
        } else if state.may_replace_plan().is_ok() && state.schedules.repeats.is_empty() {
            "No night is under way."
        } else if state.is_down() {
            "You stopped this night with `vigil down`, so it stays stopped."
        } else {
            self.connect()?;
            "The night is resumed."
        };
        self.tell(&Done { text: text.into() });
        Ok(())
    }
}

impl Job {
    /// With it come the variables that it lacks. Any program can read a service, so no key goes in, and no address with a password.
    fn of(project: &Project) -> Result<(Self, Env), Problem> {
        let vigil = std::env::current_exe().map_err(Problem::could_not_tell)?;
        let is_place = |name: &str| PLACES.contains(&name) || name.to_lowercase().ends_with("_proxy");
        let (secret, env) = current_env()
            .into_iter()
            .filter(|(name, _)| is_place(name))
            .partition(|(name, value)| name.to_lowercase().ends_with("_proxy") && value.contains('@'));
        let argv = [&*vigil.to_string_lossy(), "-C", &project.root.to_string_lossy(), "service", "resume"]
            .map(String::from);
        Ok((Self { argv, env }, secret))
    }
}

fn install<M: Manager>(manager: &M, job: &Job) -> Result<String, Problem> {
    let files = manager.files(job)?;
    for (path, text) in &files {
        files::ensure(path, text.as_bytes(), 0o644)
            .map_err(|error| Problem::could_not_tell(format!("{}: {error}", path.display())))?;
    }
    if let Err(problem) = manager.enable() {
        files.iter().for_each(|(path, _)| drop(fs::remove_file(path)));
        return Err(problem.next("without that, run `vigil service resume` from cron, or `vigil up` by hand"));
    }
    Ok(format!("Installed {}. It resumes a night that is still wanted.\n{}", manager.name(), M::ADVICE))
}

fn uninstall(manager: &impl Manager, job: &Job) -> Outcome {
    let files: Vec<_> =
        manager.files(job)?.into_iter().map(|(path, _)| path).filter(|path| path.exists()).collect();
    if files.is_empty() {
        return Err(Problem::refused("no service is installed for this project"));
    }
    manager.disable()?;
    files.iter().try_for_each(fs::remove_file).map_err(Problem::could_not_tell)
}

fn run(program: &str, args: &[&str]) -> Outcome {
    let output = Command::new(program)
        .args(args)
        .output()
        .map_err(|error| Problem::refused(format!("cannot run {program}: {error}")))?;
    let failed = || {
        Problem::refused(format!(
            "{program} says: {}",
            text::line(&String::from_utf8_lossy(&output.stderr), 300)
        ))
    };
    output.status.success().then_some(()).ok_or_else(failed)
}
