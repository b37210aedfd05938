//! Where an agent may write, and where it is only noticed.
//!
//! An edit tool names its file, so an edit outside the fence is refused. What a shell command
//! touches can only be guessed from its words, so it is refused only where it plainly does [harm](crate::harm).

use std::path::{Component, Path, PathBuf};

use vigil_protocol::{
    api::Fence,
    files::real,
    outward::{Act, Gate},
    plain,
    rules::{Call, Permission, Rules},
};

use crate::{
    adapter::{UseKind, Using},
    harm,
};

pub(crate) struct Bounds {
    fence: Fence,
    cwd: PathBuf,
    home: PathBuf,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Within,
    Refused(String),
    Noticed,
}

impl Bounds {
    pub(crate) fn new(mut fence: Fence, cwd: &Path, home: &Path) -> Self {
        for path in fence.writable.iter_mut().chain(&mut fence.watched).chain([&mut fence.checkout]) {
            *path = real(path);
        }
        Self { fence, cwd: real(cwd), home: home.into() }
    }

    /// With a person at the pane, a command may well be at their wish.
    pub(crate) fn judge(&self, using: &Using, attended: bool) -> Reach {
        // One agent takes `link/..` as the system does, and another strikes both out first.
        let is_within = |file: &PathBuf| {
            self.is_writable(&self.resolve_file(file)) && self.is_writable(&self.resolve_file(&lexical(file)))
        };
        let runs = if using.kind == UseKind::Shell {
            plain::runs(&using.subject, &self.cwd, &self.home)
        } else {
            Vec::new()
        };
        if let Some(harm) =
            runs.iter().filter(|_| !attended).find_map(|run| harm::of(run, &self.fence, &self.cwd))
        {
            return Reach::Refused(vigil_prompts::is_the_users(harm).to_string());
        }
        match &using.kind {
            UseKind::Edit(files) if !files.is_empty() && files.iter().all(is_within) => Reach::Within,
            UseKind::Edit(_) => Reach::Refused(self.fence.refusal.clone()),
            _ if self.strays(&using.subject, &runs) => Reach::Noticed,
            _ => Reach::Within,
        }
    }

    /// What the permission rules say of a call. A path is known as it was written, from the workspace and from the root.
    pub(crate) fn permission(&self, rules: &Rules, using: &Using) -> Option<Permission> {
        let judge = |name: &str, path: PathBuf| {
            let [full, relative] =
                [&*path, path.strip_prefix(&self.cwd).unwrap_or(&path)].map(Path::to_string_lossy);
            let climbs = Path::new(&using.subject).components().any(|part| part == Component::ParentDir);
            rules.judge(Call::Tool {
                name,
                subjects: &[&full, &relative, if climbs { &full } else { &using.subject }],
            })
        };
        match &using.kind {
            UseKind::Shell => rules.judge(Call::Shell(&using.subject)),
            UseKind::Edit(files) => {
                files.iter().filter_map(|file| judge("edit", self.resolve_file(file))).max()
            }
            UseKind::Other => judge(&using.tool, self.resolve(&using.subject)),
        }
    }

    /// The outward acts that a call plainly has.
    pub(crate) fn acts(&self, gate: &Gate, using: &Using) -> Vec<Act> {
        let line = if using.kind == UseKind::Shell { using.subject.as_str() } else { "" };
        gate.foresee(line, &self.cwd, &self.fence.checkout, &self.home)
    }

    fn resolve_file(&self, file: &Path) -> PathBuf {
        real(&file.strip_prefix("~").map_or_else(|_| self.cwd.join(file), |rest| self.home.join(rest)))
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.fence.writable.iter().any(|place| path.starts_with(place))
    }

    /// Whether a command, or a path to read, names a watched place or redirects to outside the fence.
    fn strays(&self, subject: &str, runs: &[plain::Run]) -> bool {
        let spaced = subject.replace([';', '|', '&', '(', ')', '<', '>', '\n'], " ");
        let words =
            shlex::split(&spaced).unwrap_or_else(|| spaced.split_whitespace().map(String::from).collect());
        let is_watched = |path: &Path| self.fence.watched.iter().any(|place| path.starts_with(place));
        let is_scratch =
            |path: &Path| ["/tmp", "/var/tmp", "/dev"].iter().any(|dir| path.starts_with(real(dir.as_ref())));
        let named = words.iter().map(String::as_str).chain([subject]);
        let named = named.map(|word| self.resolve(word.rsplit('=').next().unwrap_or(word)));
        let written = runs.iter().flat_map(|run| {
            run.outputs.iter().map(|file| self.resolve(&run.dir.join(file).to_string_lossy()))
        });
        let mut outside =
            named.filter(|path| is_watched(path)).chain(written.filter(|path| !is_scratch(path)));
        !self.fence.watched.is_empty() && outside.any(|path| !self.is_writable(&path))
    }

    fn resolve(&self, word: &str) -> PathBuf {
        let word = word.trim().trim_start_matches('@').trim_start_matches("file://");
        let from_home = ["~/", "$HOME/"].iter().find_map(|home| word.strip_prefix(home));
        let path = from_home.map_or_else(|| self.cwd.join(word), |rest| self.home.join(rest));
        // A device is where it is named. Its link leads to a terminal or a pipe.
        if path.starts_with("/dev") { path } else { real(&path) }
    }
}

/// `path`, with each `..` and the name before it struck out.
fn lexical(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut so_far, part| {
        if part != Component::ParentDir || so_far.ends_with("..") || so_far.ends_with("~") || !so_far.pop() {
            so_far.push(part);
        }
        so_far
    })
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    fn on_a_worktree(test: impl Fn(&Path, &dyn Fn(UseKind, &str) -> String)) {
        let dir = tempfile::tempdir().unwrap();
        let at = |path: &str| dir.path().join(path);
        ["project/data", "trees/g1", "trees/g2"]
            .iter()
            .for_each(|path| fs::create_dir_all(at(path)).unwrap());
        symlink(at("project/data"), at("trees/g2/data")).unwrap();
        symlink(at("project"), at("trees/g2/door")).unwrap();
        symlink(at("project/new"), at("trees/g2/dangling")).unwrap();
        symlink(at("trees/g2/a/b"), at("trees/g2/deep")).unwrap();
        let fence = Fence {
            writable: vec![at("trees/g2"), at("project/data")],
            watched: vec![at("project"), at("trees")],
            refusal: "no".into(),
            checkout: at("project"),
            ..Fence::default()
        };
        let bounds = Bounds::new(fence, &at("trees/g2"), "/home/someone".as_ref());
        test(dir.path(), &|kind, subject| {
            let using = Using { exactly: String::new(), tool: String::new(), subject: subject.into(), kind };
            format!("{:?}", bounds.judge(&using, false))
        });
    }

    #[test]
    fn an_edit_reaches_the_workspace_and_its_links_and_nothing_else() {
        on_a_worktree(|root, judge| {
            let edit = |path: &str| {
                judge(UseKind::Edit(vec![root.join("trees/g2/fine"), root.join("trees/g2").join(path)]), "")
            };
            for path in ["new/file", "data/out.csv"] {
                assert_eq!(edit(path), "Within");
            }
            for path in
                ["../g1/file", "door/file", "new/../../g2x/file", "/etc/hosts", "dangling", "deep/../../x"]
            {
                assert_eq!(edit(path), "Refused(\"no\")", "{path}");
            }
            for files in [vec![], vec!["~/file".into()]] {
                assert_eq!(judge(UseKind::Edit(files), ""), "Refused(\"no\")");
            }
        });
    }

    #[test]
    fn a_command_is_noticed_when_it_names_a_watched_place_or_redirects_outside() {
        on_a_worktree(|root, judge| {
            let project = root.join("project").display().to_string();
            for command in [
                "ls src/../data",
                "make >/dev/null 2>&1",
                "cat ~/.gitconfig > /tmp/copy",
                "echo it's",
                "cat > a.html <<EOF\n<br>\n</div>\nEOF",
            ] {
                assert_eq!(judge(UseKind::Shell, command), "Within", "{command}");
            }
            for command in ["cp ../g1/answer .", &format!("cd '{project}'&&make"), "echo x>>~/.bashrc"] {
                assert_eq!(judge(UseKind::Shell, command), "Noticed", "{command}");
            }
            assert_eq!(judge(UseKind::Other, "../g1/answer"), "Noticed");
        });
    }
}
