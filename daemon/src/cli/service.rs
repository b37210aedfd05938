//! `vigil service`: has systemd resume a night after a reboot, or after everything else has died.

use std::{fs, path::PathBuf, process::Command};

use vigil_protocol::{
    api::{Done, Problem, current_env},
    text,
};

use super::{Outcome, session::Session};
use crate::project;

impl Session {
    pub(super) fn install_service(&mut self) -> Outcome {
        let settings = self.project.read_config()?.settings();
        self.project.read_env_file(&settings)?;
        self.project.create().map_err(Problem::could_not_tell)?;
        let [service, timer] = self.unit_files()?;
        let (vigil, env) = (std::env::current_exe().map_err(Problem::could_not_tell)?, current_env());
        // `$` is expanded in arguments, and not in the program's path.
        let command = format!(
            "{} -C {} service resume",
            quoted(&vigil.to_string_lossy()),
            quoted(&self.project.root.to_string_lossy()).replace('$', "$$")
        );
        // These say where things are. Keys never go in a unit, which any program can read.
        let places = ["PATH", "XDG_STATE_HOME", "XDG_CONFIG_HOME"]
            .into_iter()
            .filter_map(|name| Some(format!("{name}={}", env.get(name)?)));
        let environment: String = places.map(|pair| format!("Environment={}\n", quoted(&pair))).collect();
        let head = format!("[Unit]\nDescription=Resume vigil's night in {}\n", self.project.state.id());
        let units = [
            (
                &service,
                format!(
                    "{head}\n[Service]\nType=oneshot\nExecStart={command}\n{environment}# The daemon, the panes and the jobs outlive this command.\nKillMode=process\n"
                ),
            ),
            (
                &timer,
                format!(
                    "{head}\n[Timer]\nOnActiveSec=10s\nOnUnitActiveSec=5min\n\n[Install]\nWantedBy=timers.target\n"
                ),
            ),
        ];
        for (path, text) in units {
            let written =
                fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, text));
            written.map_err(|error| Problem::could_not_tell(format!("{}: {error}", path.display())))?;
        }
        let enabled =
            systemctl(&["daemon-reload"]).and_then(|()| systemctl(&["enable", "--now", &self.unit("timer")]));
        if let Err(problem) = enabled {
            let _ = [service, timer].map(fs::remove_file);
            return Err(
                problem.next("without systemd, run `vigil service resume` from cron, or `vigil up` by hand")
            );
        }
        let keys = if settings.env_file.is_none() {
            "\nIt has no shell: keys that you export need `env_file` in the config."
        } else {
            ""
        };
        self.tell(&Done {
            text: format!(
                "Installed {}. It resumes a night that is still wanted.\nFor that to happen before you log in, run `loginctl enable-linger`.{keys}",
                self.unit("timer")
            ),
        });
        Ok(())
    }

    pub(super) fn uninstall_service(&self) -> Outcome {
        let files = self.unit_files()?;
        if !files.iter().any(|file| file.exists()) {
            return Err(Problem::refused("no service is installed for this project"));
        }
        systemctl(&["disable", "--now", &self.unit("timer")])?;
        files
            .iter()
            .filter(|file| file.exists())
            .try_for_each(fs::remove_file)
            .map_err(Problem::could_not_tell)?;
        systemctl(&["daemon-reload"])?;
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

    fn unit(&self, kind: &str) -> String {
        format!("vigil-{}.{kind}", self.project.state.id())
    }

    fn unit_files(&self) -> Result<[PathBuf; 2], Problem> {
        let dir = project::config_home()?.join("systemd/user");
        Ok(["service", "timer"].map(|kind| dir.join(self.unit(kind))))
    }
}

/// One word of a unit file.
fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%"))
}

fn systemctl(args: &[&str]) -> Result<(), Problem> {
    let output = Command::new("systemctl").arg("--user").args(args).output();
    let output = output.map_err(|error| Problem::refused(format!("cannot run systemctl: {error}")))?;
    let failed = || {
        Problem::refused(format!(
            "systemctl says: {}",
            text::line(&String::from_utf8_lossy(&output.stderr), 300)
        ))
    };
    output.status.success().then_some(()).ok_or_else(failed)
}
