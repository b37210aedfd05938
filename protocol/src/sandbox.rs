//! A program's own view of the file system: the shield, which every night has, or the sandbox of bubblewrap.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};

/// Each of these is followed by a source and a place. The shield takes bubblewrap's own words.
pub const READ: &str = "--ro-bind-try";
const WRITE: &str = "--bind-try";
/// This one is the shield's alone.
pub const COVER: &str = "--cover";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sandbox {
    maker: Maker,
    mounts: Vec<(PathBuf, Mount)>,
}

/// The program that builds the view.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Maker {
    /// All is read-only but what is named.
    Bubblewrap(PathBuf),
    /// All is as it was but what is named. It can neither hide a folder nor add a device.
    Shield(PathBuf),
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
    /// This path stands there, and can only be read.
    Show(PathBuf),
    /// As `Replace`, where the place may have gone by the time that the program starts.
    Cover(PathBuf),
}

impl Sandbox {
    pub fn bubblewrap(program: PathBuf) -> Self {
        Self { maker: Maker::Bubblewrap(program), mounts: Vec::new() }
    }

    pub fn shield(vigil: PathBuf) -> Self {
        Self { maker: Maker::Shield(vigil), mounts: Vec::new() }
    }

    pub fn is_shield(&self) -> bool {
        matches!(self.maker, Maker::Shield(_))
    }

    /// Paths that do not exist are left out. Where two mounts overlap, the deeper one wins, and then the later.
    pub fn mount<P: AsRef<Path>>(&mut self, how: Mount, paths: impl IntoIterator<Item = P>) {
        let real = paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok());
        self.mounts.extend(real.map(|path| (path, how.clone())));
    }

    /// Lets a program add files of its own to `dir`, such as locks, which go to `private`.
    /// `show` says how each that is there appears, if it does.
    pub fn shadow(&mut self, dir: &Path, private: PathBuf, show: impl Fn(&Path) -> Option<Mount>) {
        let Ok(dir) = dir.canonicalize() else { return };
        let entry = |entry: fs::DirEntry| Some((entry.path(), show(&entry.path())?));
        let entries: Vec<_> = fs::read_dir(&dir).into_iter().flatten().flatten().filter_map(entry).collect();
        self.mounts.push((dir, Mount::Replace(private)));
        self.mounts.extend(entries);
    }

    pub fn writable(&self) -> impl Iterator<Item = &PathBuf> {
        self.mounts.iter().filter(|(_, how)| *how == Mount::Write).map(|(path, _)| path)
    }

    /// The words that run whatever follows them in this sandbox.
    pub fn words(&self) -> Vec<OsString> {
        let mut words: Vec<OsString> = match &self.maker {
            Maker::Bubblewrap(program) => [program.into()].into_iter().chain(bubblewrap_base()).collect(),
            Maker::Shield(vigil) => vec![vigil.into(), "shield".into()],
        };
        let by_depth: BTreeMap<_, _> =
            self.mounts.iter().map(|(path, how)| ((path.components().count(), path), how)).collect();
        for ((_, path), how) in by_depth {
            let (flag, source) = match how {
                Mount::Read => (READ, Some(path)),
                Mount::Show(with) => (READ, Some(with)),
                Mount::Write => (WRITE, Some(path)),
                Mount::Replace(with) => (WRITE, Some(with)),
                Mount::Cover(with) => (COVER, Some(with)),
                Mount::Device => ("--dev-bind-try", Some(path)),
                Mount::Hide => ("--tmpfs", None),
            };
            words.extend([flag.into()].into_iter().chain(source.map(Into::into)).chain([path.into()]));
        }
        words.push("--".into());
        words
    }
}

fn bubblewrap_base() -> impl Iterator<Item = OsString> {
    // In a pid namespace of its own it can signal nothing, and reach nothing by way of /proc.
    let base =
        "--unshare-user --unshare-pid --unshare-ipc --cap-drop ALL --ro-bind / / --dev /dev --proc /proc";
    // Without it, root cannot make a sandbox within this one, as Codex does for each command.
    let for_root = nix::unistd::geteuid().is_root().then_some(["--cap-add", "CAP_SETFCAP"]);
    base.split(' ').chain(for_root.into_iter().flatten()).map(Into::into)
}

/// A command that runs `program`, in the sandbox if there is one.
pub fn command(sandbox: Option<&Sandbox>, program: &Path) -> Command {
    let Some(words) = sandbox.map(Sandbox::words) else { return Command::new(program) };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).arg(program);
    command
}
