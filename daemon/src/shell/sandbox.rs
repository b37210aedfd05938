//! What a sandboxed worker, job or check can see and write.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use vigil_protocol::{
    api::{Env, Problem},
    sandbox::{self, Mount, Sandbox},
    text,
};

use super::Daemon;
use crate::{config, core::Site};

/// Where sockets are, through which a program could have another act for it.
const SHARED: [&str; 3] = ["/tmp", "/var/tmp", "/run"];
const GPUS: [&str; 3] = ["nvidia", "dri", "kfd"];
const CACHES: [&str; 2] = [".cache", ".npm"];

/// An empty sandbox that has been seen to work.
pub(crate) fn require(env: &Env) -> Result<Sandbox, Problem> {
    let refuse = |cause: &dyn std::fmt::Display, next: &str| {
        Problem::bad_input(format!("`sandbox` is on, and {cause}"))
            .next(format!("{next}, or turn `sandbox` off under [worker]"))
    };
    let bwrap = which::which_in("bwrap", env.get("PATH"), "/").map_err(|_| {
        refuse(&"bubblewrap is not installed", "install it, as with `sudo apt install bubblewrap`")
    })?;
    let sandbox = Sandbox::bubblewrap(bwrap);
    let tried =
        sandbox::command(Some(&sandbox), "/bin/sh".as_ref()).args(["-c", ":"]).stdin(Stdio::null()).output();
    match tried {
        Ok(output) if output.status.success() => Ok(sandbox),
        tried => {
            let said = tried.map_or_else(
                |error| error.to_string(),
                |output| String::from_utf8_lossy(&output.stderr).into(),
            );
            Err(refuse(
                &format!("bubblewrap does not work here: {}", text::line(&said, 300)),
                "allow it to make user namespaces",
            ))
        }
    }
}

impl Daemon {
    /// The sandbox for work in `folder`.
    pub(super) fn sandbox(&self, site: &Site, folder: &Path) -> Result<Sandbox, Problem> {
        let (env, state, root, own) =
            (self.env(), self.state(), &self.project.root, self.project.state.path());
        let (mut sandbox, variable) = (require(&env)?, |name| env.get(name).map(PathBuf::from));
        let home = self.home();

        let hidden: Vec<PathBuf> = SHARED
            .map(PathBuf::from)
            .into_iter()
            .chain(["TMPDIR", "XDG_RUNTIME_DIR"].into_iter().filter_map(variable))
            .collect();
        sandbox.mount(Mount::Hide, &hidden);
        let programs = std::env::split_paths(env.get("PATH").map_or("", String::as_str));
        let needed =
            programs.chain([home.clone(), root.clone(), self.vigil.clone(), "/etc/resolv.conf".into()]);
        let is_hidden = |path: &PathBuf| hidden.iter().any(|dir| path.starts_with(dir) && path != dir);
        sandbox.mount(Mount::Read, needed.filter_map(|path| path.canonicalize().ok()).filter(is_hidden));

        let tmux = variable("TMUX_TMPDIR").map(|dir| dir.join(format!("tmux-{}", nix::unistd::geteuid())));
        let queue = variable("XDG_DATA_HOME").unwrap_or(home.join(".local/share")).join("pueue");
        sandbox.mount(Mount::Hide, own.parent().map(PathBuf::from).into_iter().chain(tmux).chain([queue]));
        let servers =
            state.agents.values().filter_map(|agent| Some(agent.process.pane.as_ref()?.server.clone()));
        let mut servers: Vec<PathBuf> = servers.chain(variable("HERDR_SOCKET_PATH")).collect();
        servers.dedup();
        sandbox.mount(Mount::Replace("/dev/null".into()), servers);

        let devices = fs::read_dir("/dev").into_iter().flatten().flatten();
        let is_gpu = |device: &fs::DirEntry| {
            GPUS.iter().any(|name| device.file_name().to_string_lossy().starts_with(name))
        };
        sandbox.mount(Mount::Device, devices.filter(is_gpu).map(|device| device.path()));
        // A check gets no cache that a worker has written to.
        let user = if folder.starts_with(own.join("checks")) { "checks" } else { "workers" };
        for cache in CACHES {
            let private = own.join("caches").join(user).join(cache);
            [&private, &home.join(cache)]
                .into_iter()
                .try_for_each(fs::create_dir_all)
                .map_err(Problem::could_not_tell)?;
            sandbox.mount(Mount::Replace(private), [home.join(cache)]);
        }

        let extra = state.settings().worker.writable.iter().map(|path| config::resolve(path, root));
        sandbox.mount(
            Mount::Write,
            site.links.iter().map(|link| root.join(link)).chain(extra).chain([folder.into()]),
        );
        sandbox.mount(Mount::Read, [own.join("jobs"), folder.join(".git"), folder.join(".local/vigil")]);
        Ok(sandbox)
    }
}
