//! Making commits again as the user's own: with their hooks, their signature and their words.
//!
//! It is done in a scratch checkout, so a hook that fails leaves nothing behind in theirs.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use vigil_protocol::{api::Env, text};

use super::{Git, PLACES, land::refuse};
use crate::program::program;

const HOOKS: [&str; 4] = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];

/// The user, as they land.
pub(crate) struct Lander<'a> {
    pub env: &'a Env,
    /// Hooks, an editor and a signing program get this process's terminal.
    pub is_present: bool,
    pub edits: bool,
    pub skips_hooks: bool,
}

impl Git {
    /// Each commit of `head..tip`, oldest first, with the one that takes its place.
    pub(crate) fn recommit(
        &self,
        head: &str,
        tip: &str,
        lander: &Lander<'_>,
        scratch: &Path,
    ) -> anyhow::Result<Vec<(String, String)>> {
        let commits = self.run(&["rev-list", "--reverse", &format!("{head}..{tip}")])?;
        let has_hooks = !lander.skips_hooks
            && (!self.commit_hooks().is_empty() || !self.without_named_hooks().is_empty());
        if !(has_hooks || lander.edits || self.signs_commits()) {
            return Ok(commits.lines().map(|commit| (commit.into(), commit.into())).collect());
        }
        let checkout = self.checkout(scratch, head)?;
        self.lend_ignored(&checkout.dir)?;
        let (git, mut made) = (self.at(&checkout.dir).author(), Vec::new());
        for commit in commits.lines() {
            git.run(&["read-tree", "--reset", "-u", commit])?;
            let mut command = git.as_the_user(lander, &self.hooks_folder());
            command.args([
                "commit",
                "--quiet",
                "--allow-empty",
                if lander.edits { "-c" } else { "-C" },
                commit,
            ]);
            command.args((!lander.edits).then_some("--cleanup=whitespace"));
            let subject = text::line(&self.run(&["log", "-1", "--format=%s", commit])?, 80);
            if let Some(said) = git.failure_of(command, lander)? {
                let next = "mend that, or have a worker do so with `vigil reopen`; `vigil land --no-verify` skips your hooks";
                let next = if has_hooks { next } else { "mend what git complains of, and land again" };
                return refuse(format!("git did not commit \"{subject}\"{said}"), next);
            }
            let new = git.run(&["rev-parse", "HEAD"])?;
            let mut changed = self.differing(commit, &new)?;
            if changed.is_empty() {
                changed = git.paths(&["diff", "--name-only", "--ignore-submodules", "-z"])?;
            }
            if !changed.is_empty() {
                let cause = format!(
                    "your hooks change {} in \"{subject}\", and that is not what was checked",
                    text::list(&changed, 400)
                );
                return refuse(
                    cause,
                    "have a worker make that change with `vigil reopen`, or land with --no-verify",
                );
            }
            made.push((commit.into(), new));
        }
        Ok(made)
    }

    /// As after `git pull`. The landing stands whatever the hook says.
    pub(crate) fn run_post_merge_hook(&self, lander: &Lander<'_>) {
        let hooks = self.hooks_folder();
        let hook = hooks.join("post-merge");
        if !lander.skips_hooks && is_a_program(&hook) {
            // `git hook run` needs git 2.36.
            let mut command = self.as_the_user(lander, &hooks);
            command
                .args(["-c", r#"alias.vigil-hook=!run() { "$@"; }; run"#, "vigil-hook"])
                .arg(hook)
                .arg("0");
            let _ = self.failure_of(command, lander);
        }
    }

    pub(super) fn commit_hooks(&self) -> Vec<&'static str> {
        let folder = self.hooks_folder();
        HOOKS.into_iter().filter(|name| is_a_program(&folder.join(name))).collect()
    }

    fn hooks_folder(&self) -> PathBuf {
        let usual = || self.run(&["rev-parse", "--git-common-dir"]).unwrap_or_default() + "/hooks";
        self.dir.join(self.own_config("core.hooksPath", "--type=path").unwrap_or_else(usual))
    }

    /// Hooks run the tools in `node_modules` or `.venv`. A folder stays one, so that git still ignores it.
    fn lend_ignored(&self, dir: &Path) -> anyhow::Result<()> {
        let ignored = self.ignored()?;
        for path in ignored {
            let (theirs, ours) = (self.dir.join(&path), dir.join(&path));
            // A file of the commit's that stood in a linked folder would be written into the user's.
            let is_for_tools = theirs.is_file() || super::is_cache(&theirs) || theirs.ends_with(".husky/_");
            if !is_for_tools || ours.symlink_metadata().is_ok() || !ours.parent().is_some_and(Path::is_dir) {
                continue;
            }
            if theirs.is_file() {
                symlink(theirs, ours)?;
                continue;
            }
            fs::create_dir(&ours)?;
            for entry in fs::read_dir(theirs)?.flatten() {
                symlink(entry.path(), ours.join(entry.file_name()))?;
            }
        }
        Ok(())
    }

    fn as_the_user(&self, lander: &Lander<'_>, hooks: &Path) -> Command {
        let mut env = lander.env.clone();
        env.retain(|name, _| !PLACES.contains(&name.as_str()));
        let is_an_identity =
            |name: &str| name.starts_with("GIT_AUTHOR_") || name.starts_with("GIT_COMMITTER_");
        env.extend(self.env.clone().into_iter().filter(|(name, _)| is_an_identity(name)));
        let (hooks, named) = match lander.skips_hooks {
            true => (Path::new("/dev/null"), self.without_named_hooks()),
            false => (hooks, Vec::new()),
        };
        let settings =
            named.into_iter().chain([format!("core.hooksPath={}", hooks.display()), "gc.auto=0".into()]);
        let mut command = program("git", &env);
        command.current_dir(&self.dir).args(settings.flat_map(|setting| ["-c".into(), setting]));
        command
    }

    /// If it fails, the end of what it said, where the user has not seen that.
    fn failure_of(&self, mut command: Command, lander: &Lander<'_>) -> anyhow::Result<Option<String>> {
        if lander.is_present {
            return Ok((!command.stdout(io::stderr()).status()?.success()).then(String::new));
        }
        command.stdin(Stdio::null());
        let output = self.wait_for(command, "commit")?;
        let said = crate::shell::command::plain(&[output.stdout, output.stderr].concat());
        Ok((!output.status.success()).then(|| format!(":\n{}", text::tail(said.trim(), 2000))))
    }
}

fn is_a_program(file: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    file.metadata().is_ok_and(|meta| meta.permissions().mode() & 0o111 != 0)
}
