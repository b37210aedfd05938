//! What keeps a worker, a job or a check from what is the user's: a view of the file system, and a gate.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use vigil_protocol::{
    outward::Gate,
    sandbox::{self, Mount, Sandbox},
};

use super::Daemon;
use crate::{config::Worker, core::Site};

/// ssh refuses these once they seem to be nobody's, as root's files do in a user's namespace.
const SSH_SETTINGS: &str = "/etc/ssh/ssh_config.d";

pub(super) struct Confinement {
    pub sandbox: Option<Sandbox>,
    pub gate: Gate,
}

impl Daemon {
    /// For work in `folder`, with its gate in `gate_dir`.
    pub(super) fn confine(
        &self,
        site: &Site,
        folder: &Path,
        gate_dir: PathBuf,
    ) -> anyhow::Result<Confinement> {
        let mut gate = self.gate(gate_dir)?;
        let mut sandbox = match site.sandbox {
            true => self.sandbox(site, folder)?,
            false if site.workspace.is_worktree() && self.can_shield(&self.state().settings().worker) => {
                self.shield(site, folder, &mut gate)?
            }
            false => return Ok(Confinement { sandbox: None, gate }),
        };
        // The worktree's own config includes this place, so a push is stopped even with a cleared environment.
        let own_gate = self.gates().join("own");
        fs::create_dir_all(&own_gate)?;
        sandbox.mount(Mount::Read, [&self.gates(), &gate.dir]);
        sandbox.mount(Mount::Show(gate.dir.clone()), [&own_gate]);
        if folder != self.project.root {
            let (own, home) = (self.own_folder(folder), self.home());
            fs::create_dir_all(&own)?;
            sandbox.mount(Mount::Write, [folder, &own]);
            let is_apart = |place: &PathBuf| !home.starts_with(place) && !own.starts_with(place);
            sandbox.mount(Mount::Read, self.users_environments().into_iter().filter(is_apart));
            sandbox.mount(Mount::Read, [self.project.state.path().join("lent")]);
            self.git().at(folder).lend(&mut sandbox, &own_gate.join("config"))?;
        }
        Ok(Confinement { sandbox: Some(sandbox), gate })
    }

    /// Whether the system keeps this night's work out of the user's checkout.
    pub(super) fn is_shielded(&self) -> bool {
        let state = self.state();
        state.workspace().is_worktree() && self.can_shield(&state.settings().worker)
    }

    pub(super) fn can_shield(&self, worker: &Worker) -> bool {
        // An agent must be able to write in its home folder.
        worker.sandbox
            || worker.shield != Some(false)
                && !self.home().starts_with(&self.project.root)
                && *self.shield_works.get_or_init(|| works(&self.vigil))
    }

    fn shield(&self, site: &Site, folder: &Path, gate: &mut Gate) -> anyhow::Result<Sandbox> {
        let (mut shield, root, own) =
            (Sandbox::shield(self.vigil.clone()), &self.project.root, self.project.state.path());
        let is_the_users = |place: &PathBuf| !place.starts_with(own) && !self.home().starts_with(place);
        shield.mount(Mount::Read, self.git().folders()?.into_iter().filter(is_the_users));
        for (number, remote) in gate.remotes.iter_mut().enumerate() {
            let Some(folder) =
                remote.folder.clone().filter(|folder| is_the_users(folder) && !folder.starts_with(root))
            else {
                continue;
            };
            let writable = remote.writable.insert(self.gates().join(format!("remotes/{number}")));
            fs::create_dir_all(&writable)?;
            shield.mount(Mount::Read, [&folder]);
            shield.mount(Mount::Replace(folder), [writable]);
        }
        shield.mount(Mount::Write, site.links.iter().map(|link| root.join(link)));
        shield.mount(Mount::Write, Some(own).filter(|own| own.starts_with(root)));
        shield.mount(Mount::Read, ["snapshots", "frozen", "evidence"].map(|name| own.join(name)));
        // A job of the supervisor's may run a goal's tests in that goal's worktree.
        shield.mount(Mount::Read, (folder != root).then(|| own.join("worktrees")));
        if !nix::unistd::geteuid().is_root() {
            for file in fs::read_dir(SSH_SETTINGS).into_iter().flatten().flatten() {
                let copy = self.gates().join("ssh").join(file.file_name());
                if let Ok(settings) = fs::read(file.path()) {
                    vigil_protocol::files::ensure(&copy, &settings, 0o644)?;
                    shield.mount(Mount::Show(copy), [file.path()]);
                }
            }
        }
        Ok(shield)
    }
}

/// A system may forbid namespaces, or mounts within them.
pub(crate) fn works(vigil: &Path) -> bool {
    let mut shield = Sandbox::shield(vigil.into());
    shield.mount(Mount::Read, ["/tmp"]);
    let mut trial = sandbox::command(Some(&shield), "/bin/sh".as_ref());
    trial
        .args(["-c", "! test -w /tmp"])
        .current_dir("/")
        .stdin(Stdio::null())
        .output()
        .is_ok_and(|output| output.status.success())
}
