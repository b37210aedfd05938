//! A view of the file system in which all is read-only but what is named, as bubblewrap builds it.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sandbox {
    bwrap: PathBuf,
    mounts: Vec<(PathBuf, Mount)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mount {
    Read,
    Write,
    Device,
    /// An empty folder stands there, and what is written to it is thrown away.
    Hide,
    /// This path stands there, and can be written.
    Replace(PathBuf),
}

impl Sandbox {
    pub fn new(bwrap: PathBuf) -> Self {
        Self { bwrap, mounts: Vec::new() }
    }

    /// Paths that do not exist are left out. Where two mounts overlap, the deeper one wins, and then the later.
    pub fn mount<P: AsRef<Path>>(&mut self, how: Mount, paths: impl IntoIterator<Item = P>) {
        let real = paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok());
        self.mounts.extend(real.map(|path| (path, how.clone())));
    }

    /// Lets a program add files of its own to `dir`, such as locks. `show` says how each that is there appears, if it does.
    pub fn shadow(&mut self, dir: &Path, show: impl Fn(&Path) -> Option<Mount>) {
        let Ok(dir) = dir.canonicalize() else { return };
        let entry = |entry: fs::DirEntry| Some((entry.path(), show(&entry.path())?));
        let entries: Vec<_> = fs::read_dir(&dir).into_iter().flatten().flatten().filter_map(entry).collect();
        self.mounts.push((dir, Mount::Hide));
        self.mounts.extend(entries);
    }

    pub fn writable(&self) -> impl Iterator<Item = &PathBuf> {
        self.mounts.iter().filter(|(_, how)| *how == Mount::Write).map(|(path, _)| path)
    }

    /// The words that run whatever follows them in this sandbox.
    pub fn words(&self) -> Vec<OsString> {
        // In a pid namespace of its own it can signal nothing, and reach nothing by way of /proc.
        let base =
            "--unshare-user --unshare-pid --unshare-ipc --cap-drop ALL --ro-bind / / --dev /dev --proc /proc";
        let mut words: Vec<OsString> = vec![self.bwrap.clone().into()];
        words.extend(base.split(' ').map(Into::into));
        if nix::unistd::geteuid().is_root() {
            // Without it, root cannot make a sandbox within this one, as Codex does for each command.
            words.extend(["--cap-add", "CAP_SETFCAP"].map(Into::into));
        }
        let mut mounts: Vec<_> = self.mounts.iter().collect();
        mounts.sort_by_key(|(path, _)| path.components().count());
        for (path, how) in mounts {
            let (flag, source) = match how {
                Mount::Read => ("--ro-bind-try", Some(path)),
                Mount::Write => ("--bind-try", Some(path)),
                Mount::Device => ("--dev-bind-try", Some(path)),
                Mount::Replace(with) => ("--bind-try", Some(with)),
                Mount::Hide => ("--tmpfs", None),
            };
            words.extend([flag.into()].into_iter().chain(source.map(Into::into)).chain([path.into()]));
        }
        words.push("--".into());
        words
    }
}

/// A command that runs `program`, in the sandbox if there is one.
pub fn command(sandbox: Option<&Sandbox>, program: &Path) -> Command {
    let Some(words) = sandbox.map(Sandbox::words) else { return Command::new(program) };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).arg(program);
    command
}
