//! A service and a timer of the user's systemd.

use std::path::PathBuf;

use vigil_protocol::api::Problem;

use super::{Job, Manager, run};
use crate::project;

/// For the project with this id.
pub(super) struct Systemd<'a>(pub &'a str);

impl Manager for Systemd<'_> {
    const ADVICE: &'static str = "Run `loginctl enable-linger` too. Without that, a resumed night ends when you log out, and none resumes before you log in.";

    fn name(&self) -> String {
        format!("vigil-{}.timer", self.0)
    }

    fn files(&self, Job { argv: [vigil, args @ ..], env }: &Job) -> Result<Vec<(PathBuf, String)>, Problem> {
        // `$` is expanded in arguments, and not in the program's path.
        let args: String = args.iter().map(|arg| format!(" {}", quoted(arg).replace('$', "$$"))).collect();
        let env: String = env
            .iter()
            .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
            .collect();
        let head = format!("[Unit]\nDescription=Resume vigil's night in {}\n", self.0);
        let service = format!(
            "{head}\n[Service]\nType=oneshot\nExecStart={}{args}\n{env}# The daemon, the panes and the jobs outlive this command.\nKillMode=process\n",
            quoted(vigil)
        );
        let timer = format!(
            "{head}\n[Timer]\nOnActiveSec=10s\nOnUnitActiveSec=5min\n\n[Install]\nWantedBy=timers.target\n"
        );
        let file = project::config_home()?.join("systemd/user").join(self.name());
        Ok(vec![(file.with_extension("service"), service), (file, timer)])
    }

    fn enable(&self) -> Result<(), Problem> {
        run("systemctl", &["--user", "daemon-reload"])?;
        run("systemctl", &["--user", "enable", "--now", &self.name()])
    }

    fn disable(&self) -> Result<(), Problem> {
        run("systemctl", &["--user", "disable", "--now", &self.name()])
    }
}

/// One word of a unit file.
fn quoted(word: &str) -> String {
    if word.chars().all(|c| c.is_ascii_alphabetic() || c == '-') {
        return word.into();
    }
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%"))
}
