//! What a repository may have beside its files: submodules, LFS, hooks and signing.

use std::{fs, path::Path};

use anyhow::Context;
use vigil_protocol::api::Env;

use super::Git;

pub(super) fn add_setting(env: &mut Env, key: &str, value: &str) {
    let count: usize = env.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
    env.insert(format!("GIT_CONFIG_KEY_{count}"), key.into());
    env.insert(format!("GIT_CONFIG_VALUE_{count}"), value.into());
    env.insert("GIT_CONFIG_COUNT".into(), (count + 1).to_string());
}

/// Keeps any git that runs in this environment from waiting for a password, a passphrase or an editor.
pub(crate) fn never_prompt(env: &mut Env) {
    for key in ["commit.gpgSign", "tag.gpgSign", "credential.interactive"] {
        add_setting(env, key, "false");
    }
    let quiet = [
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_ASKPASS", ""),
        ("SSH_ASKPASS_REQUIRE", "never"),
        ("GIT_EDITOR", "true"),
    ];
    env.extend(quiet.map(|(name, value)| (name.into(), value.into())));
}

impl Git {
    /// The name and the path of each submodule.
    pub(super) fn submodules(&self) -> Vec<(String, String)> {
        if !self.dir.join(".gitmodules").exists() {
            return Vec::new();
        }
        let entries = self.paths(&[
            "config",
            "--null",
            "--file",
            ".gitmodules",
            "--get-regexp",
            r"^submodule\..*\.path$",
        ]);
        let entry = |entry: &String| {
            let (key, path) = entry.split_once('\n')?;
            Some((key.strip_prefix("submodule.")?.strip_suffix(".path")?.into(), path.into()))
        };
        entries.unwrap_or_default().iter().filter_map(entry).collect()
    }

    /// This git, in each submodule that is checked out, at any depth.
    pub(super) fn checked_out_submodules(&self) -> Vec<Self> {
        let modules = self.submodules().into_iter().map(|(_, path)| self.at(&self.dir.join(path)));
        let present = modules.filter(|module| module.dir.join(".git").exists());
        present.flat_map(|module| module.checked_out_submodules().into_iter().chain([module])).collect()
    }

    /// Gives the worktree in `dir` the submodules that this checkout has, from this checkout and not from the network.
    pub(crate) fn copy_submodules(&self, dir: &Path) -> anyhow::Result<()> {
        for (name, path) in self.at(dir).submodules() {
            let source = self.dir.join(&path);
            if source.join(".git").exists() {
                let (url, active) = (
                    format!("submodule.{name}.url={}", source.display()),
                    format!("submodule.{name}.active=true"),
                );
                let update = ["submodule", "update", "--quiet", "--checkout", "--", &path];
                self.at(dir)
                    .run(
                        &[&["-c", "protocol.file.allow=always", "-c", &url, "-c", &active], &update[..]]
                            .concat(),
                    )
                    .with_context(|| {
                        format!("the submodule {path} needs a commit that your own copy of it lacks")
                    })?;
                // The user's copy may be at a commit that none of its branches holds.
                self.at(&dir.join(&path)).pin("given", "HEAD")?;
                self.at(&source).copy_submodules(&dir.join(&path))?;
            }
        }
        Ok(())
    }

    pub(super) fn signs_commits(&self) -> bool {
        self.own_config("commit.gpgSign", "--type=bool").is_some_and(|signs| signs == "true")
    }

    /// A setting as the user has it, and not as vigil overrides it.
    pub(super) fn own_config(&self, key: &str, kind: &str) -> Option<String> {
        let values = self.run(&["config", "--show-scope", kind, "--get-all", key]).ok()?;
        let own =
            values.lines().filter_map(|line| line.split_once('\t')).rfind(|(scope, _)| *scope != "command");
        own.map(|(_, value)| value.into())
    }

    /// If the user's branch lacks commits that its upstream had at the last fetch, that in words.
    pub(crate) fn behind_upstream(&self) -> Option<String> {
        let count = self
            .run(&["rev-list", "--count", "HEAD..@{upstream}"])
            .ok()?
            .parse()
            .ok()
            .filter(|count| *count > 0)?;
        let [branch, upstream] =
            ["HEAD", "@{upstream}"].map(|name| self.run(&["rev-parse", "--abbrev-ref", name]).ok());
        Some(format!(
            "{} is {} behind {}, so the work starts from older code. To mend that, run `git pull`, and then `vigil sync` if the night has begun.",
            branch?,
            vigil_protocol::text::count(count, "commit"),
            upstream?
        ))
    }

    /// What the user should know at Ready.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let hooks = self.commit_hooks();
        let uses_lfs = fs::read_to_string(self.dir.join(".gitattributes"))
            .is_ok_and(|rules| rules.contains("filter=lfs"));
        let has_lfs = || self.succeeds(&["lfs", "version"]) && self.succeeds(&["config", "filter.lfs.clean"]);
        let modules: Vec<String> = self.submodules().into_iter().map(|(_, path)| path).collect();
        let is_on = |key| self.own_config(key, "--type=bool").is_some_and(|on| on == "true");
        let is_partial =
            self.succeeds(&["config", "--get-regexp", r"^remote\..*\.promisor$|^extensions\.partialclone$"]);
        let notes = [
            self.behind_upstream(),
            is_on("core.sparseCheckout").then(|| "Your checkout is sparse. Workers and checks get all of the files.".into()),
            is_partial.then(|| "This is a partial clone, so git may fetch files during the night, with nobody there to log in.".into()),
            (!hooks.is_empty()).then(|| format!("Your hooks ({}) run when you land, and not in the night. To hold a goal to one, make it a `keep` command.", hooks.join(", "))),
            self.signs_commits().then(|| "The night's commits are not signed, since nobody is there to give a passphrase. `vigil land` signs them.".into()),
            (uses_lfs && !has_lfs()).then(|| "This project uses Git LFS, which is not set up here, so workers get pointers for its files. Install it, and run `git lfs install`.".into()),
            (!modules.is_empty()).then(|| format!("Worktrees get the submodules that you have checked out ({}). A claim that changes one is sent back, since the result cannot hold that.", modules.join(", "))),
        ];
        notes.into_iter().flatten().collect()
    }
}
