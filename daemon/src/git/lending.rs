//! What a worktree gets of the repository that it shares with the user.
//!
//! git takes a lock beside `packed-refs` even to end a rebase, so that folder cannot just be read-only. A folder of the
//! worktree's own stands in its place, and the user's files show through it.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use vigil_protocol::{
    files,
    outward::{Remote, config_string},
    sandbox::{Mount, Sandbox},
};
use walkdir::WalkDir;

use super::{Git, WORK_BRANCHES};

/// The files of `.git` that a worktree sees. The others, such as `MERGE_HEAD`, are of the user's own checkout.
const FILES: [&str; 4] = ["HEAD", "index", "packed-refs", "shallow"];
/// The worktree's own folders. So it has its own stash, and what `npm install` or `git fetch` writes stays with it.
const OWN: [&str; 5] = ["refs", "logs", "hooks", "rr-cache", "refs/remotes"];
const COPIED: [&str; 2] = ["hooks", "refs/remotes"];

impl Git {
    /// Lets this worktree commit on its work branch, and change nothing else. Its git also reads the file `include`.
    pub(crate) fn lend(&self, sandbox: &mut Sandbox, include: &Path) -> anyhow::Result<()> {
        let (own, common, branch) = self.git_folders()?;
        anyhow::ensure!(own != common, "{} is no longer a worktree", self.dir.display());
        let stand_in = own.join("vigil");
        if common.join("reftable").exists() {
            anyhow::ensure!(
                sandbox.is_shield(),
                "the sandbox cannot guard the branches of a reftable repository; turn `sandbox` off"
            );
        }
        // Were it missing, `git pack-refs` would move the work branch into a file that only the worktree sees.
        File::options().create(true).append(true).open(common.join("packed-refs"))?;
        if !stand_in.join("config").exists() {
            COPIED.iter().try_for_each(|name| copy_folder(&common.join(name), &stand_in.join(name)))?;
            // It cannot see the user's stash and index, so `git prune` would take what those hold for rubbish.
            let more = format!(
                "\n[extensions]\npreciousObjects = true\n[gc]\nauto = 0\n[maintenance]\nauto = false\n[include]\npath = {}\n",
                config_string(&include.to_string_lossy())
            );
            files::ensure(
                &stand_in.join("config"),
                &[fs::read(common.join("config"))?, more.into()].concat(),
                0o644,
            )?;
        }
        let siblings = Path::new(&branch).parent().filter(|dir| dir.starts_with(WORK_BRANCHES));
        let writable =
            Vec::from_iter(siblings.iter().flat_map(|dir| [dir.to_path_buf(), Path::new("logs").join(dir)]));
        for dir in &writable {
            [&common, &stand_in].iter().try_for_each(|top| fs::create_dir_all(top.join(dir)))?;
        }

        sandbox.mount(Mount::Replace(stand_in.clone()), [&common]);
        for entry in fs::read_dir(&common)?.chain(fs::read_dir(common.join("refs"))?) {
            let path = entry?.path();
            let name = path.strip_prefix(&common)?;
            let (is_among, place) =
                (|names: &[&str]| names.iter().any(|listed| name == *listed), stand_in.join(name));
            match (path.is_dir() && !is_among(&OWN), is_among(&FILES)) {
                (false, false) => continue,
                // What a link leads to is not in this folder, and shows as it is.
                _ if path.is_symlink() => drop(symlink(path.canonicalize()?, place)),
                (true, _) => fs::create_dir_all(place)?,
                (_, true) => drop(File::options().create(true).append(true).open(place)?),
            }
            sandbox.mount(Mount::Read, [path]);
        }
        let shared = writable.iter().map(PathBuf::as_path).chain(["objects", "lfs"].map(Path::new));
        sandbox.mount(Mount::Write, shared.map(|name| common.join(name)).chain([own.clone()]));
        sandbox.mount(Mount::Read, ["objects/pack", "objects/info"].map(|name| common.join(name)));
        sandbox.mount(Mount::Read, ["commondir", "gitdir"].map(|name| own.join(name)));
        sandbox.mount(Mount::Read, (!sandbox.is_shield()).then(|| own.join("HEAD")));
        Ok(())
    }

    /// Puts a copy of each loose object in a pack, since a worktree must be able to write where the loose ones are.
    pub(crate) fn pack_objects(&self) -> anyhow::Result<()> {
        self.run(&["repack", "--quiet", "-n", "-l", "--no-write-bitmap-index"]).map(drop)
    }

    /// The repository's own folder, and each of its checkouts.
    pub(crate) fn folders(&self) -> anyhow::Result<Vec<PathBuf>> {
        let list = self.run(&["worktree", "list", "--porcelain"])?;
        let checkouts = list.lines().filter_map(|line| line.strip_prefix("worktree ")).map(PathBuf::from);
        Ok(checkouts.chain([self.dir.clone(), self.git_folders()?.1]).collect())
    }

    /// Those of its submodules too. There are none outside git.
    pub(crate) fn remotes(&self) -> anyhow::Result<Vec<Remote>> {
        let mut remotes = Vec::new();
        for git in
            self.checked_out_submodules().iter().chain([self]).filter(|git| git.dir.join(".git").exists())
        {
            let remote = |entry: &String| {
                let (key, url) = entry.strip_prefix("remote.")?.split_once('\n')?;
                let (name, kind) =
                    key.rsplit_once('.').filter(|(_, kind)| ["url", "pushurl"].contains(kind))?;
                Some(Remote::new(name, url, kind == "pushurl", &git.dir))
            };
            remotes.extend(git.paths(&["config", "--null", "--list"])?.iter().filter_map(remote));
        }
        Ok(remotes)
    }

    /// This checkout's own, the one that all share, and the full name of what is checked out.
    fn git_folders(&self) -> anyhow::Result<(PathBuf, PathBuf, String)> {
        let places = ["rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir"];
        // A branch with no commit yet has no name to give.
        let said = self.run(&[&places[..], &["--revs-only", "--symbolic-full-name", "HEAD"]].concat())?;
        let mut lines = said.lines();
        let mut next = || lines.next().unwrap_or_default();
        Ok((fs::canonicalize(next())?, fs::canonicalize(next())?, next().into()))
    }
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from).into_iter().filter(|_| from.exists()) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        match entry.path().read_link() {
            _ if entry.path().is_dir() => fs::create_dir_all(copy)?,
            _ if copy.is_symlink() || entry.path().extension().is_some_and(|end| end == "sample") => {}
            Ok(target) => symlink(target, copy)?,
            Err(_) => drop(fs::copy(entry.path(), copy)?),
        }
    }
    Ok(())
}
