//! The commands that plainly would destroy or change what is the user's. A script can hide one, and the shield or the
//! snapshot is for that.

use std::path::{Path, PathBuf};

use vigil_protocol::{api::Fence, plain::Run};

/// The verbs of git that write to a checkout or its index.
const WRITING: [&str; 18] = [
    "add",
    "am",
    "apply",
    "bisect",
    "checkout",
    "cherry-pick",
    "clean",
    "commit",
    "merge",
    "mv",
    "pull",
    "rebase",
    "reset",
    "restore",
    "revert",
    "rm",
    "stash",
    "switch",
];

/// What `run` would do, if it is harm.
pub(crate) fn of(run: &Run, fence: &Fence, cwd: &Path) -> Option<&'static str> {
    let is_in_checkout = |path: &Path| path.starts_with(&fence.checkout);
    let is_off_limits = |path: &Path| {
        let is_own = fence.writable.iter().any(|place| path.starts_with(place));
        is_in_checkout(path) && !is_own && !is_in_checkout(cwd)
    };
    let holds_work = |path: &Path| fence.uncommitted.iter().any(|file| file.starts_with(path));
    if run.program != "git" {
        let (removed, written) = files_touched(run);
        return if removed.iter().any(|path| fence.checkout.join(".git").starts_with(path) || holds_work(path))
        {
            Some("remove work that no commit holds")
        } else {
            removed
                .iter()
                .chain(&written)
                .any(|path| is_off_limits(path))
                .then_some("change a file in the checkout")
        };
    }
    let mut operands = run.operands();
    let verb = operands.next()?;
    let only_looks = run.has(&["--dry-run", "--help"])
        || verb == "stash" && matches!(operands.clone().next(), Some("list" | "show"));
    let discards = match verb {
        "reset" => run.has(&["--hard", "--merge"]),
        "clean" => !run.has(&["-n"]),
        "stash" => true,
        "checkout" | "switch" if run.has(&["-f", "--force", "--discard-changes"]) => true,
        "checkout" | "restore" | "rm" => operands.any(|word| holds_work(&run.path(word))),
        _ => false,
    };
    let is_unguarded = is_in_checkout(&run.dir) || run.dir.starts_with(cwd) && !fence.shielded;
    match () {
        _ if only_looks => None,
        _ if is_off_limits(&run.dir) && WRITING.contains(&verb) => Some("change the checkout"),
        _ if is_in_checkout(&run.dir) && discards => Some("discard work that no commit holds"),
        _ if is_unguarded || run.has(&["--global"]) => changes_the_repository(run, verb),
        _ => None,
    }
}

/// What is shared by all of a repository's checkouts.
fn changes_the_repository(run: &Run, verb: &str) -> Option<&'static str> {
    let second = run.operands().nth(1).unwrap_or_default();
    match verb {
        "stash" => Some("change the stash"),
        "branch" if run.has(&["-d", "-D", "--delete", "-f", "--force", "-m", "-M", "--move"]) => {
            Some("move or delete a branch")
        }
        "checkout" | "switch" if run.has(&["-B", "-C"]) => Some("move or delete a branch"),
        "update-ref" | "filter-branch" => Some("move or delete a branch"),
        "tag" if run.has(&["-d", "--delete", "-f", "--force"]) => Some("move or delete a tag"),
        "gc" | "prune" => Some("prune the repository"),
        "reflog" | "worktree" if ["expire", "delete", "remove", "prune"].contains(&second) => {
            Some("prune the repository")
        }
        "remote" if ["set-url", "remove", "rm", "rename"].contains(&second) => Some("change git's config"),
        "config" if second == "get" || run.has(&["--get", "--get-all", "--get-regexp", "--file", "-f"]) => {
            None
        }
        "config" if run.operands().count() > 2 || run.has(&["--unset", "--unset-all"]) => {
            Some("change git's config")
        }
        _ => None,
    }
}

/// The files that it removes, and those that it writes.
fn files_touched(run: &Run) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let operands: Vec<&str> = run.operands().collect();
    let (sources, target) = operands.split_at(operands.len().saturating_sub(1));
    let (removed, written): (&[&str], &[&str]) = match run.program.as_str() {
        "rm" | "unlink" | "shred" | "truncate" => (&operands, &[]),
        "find" if run.args.iter().any(|arg| arg == "-delete") => (&[], &operands[..operands.len().min(1)]),
        "mv" => (sources, target),
        "cp" | "ln" | "rsync" | "install" => (&[], target),
        "sed" if run.has(&["-i", "--in-place"]) => (&[], target),
        "tee" | "touch" => (&[], &operands),
        _ => (&[], &[]),
    };
    // `dir/*` is all of `dir`.
    fn whole(word: &str) -> &str {
        word.strip_suffix('*').filter(|dir| dir.is_empty() || dir.ends_with('/')).unwrap_or(word)
    }
    // Removing a link leaves what it leads to.
    let entry = |word: &str| match word.rsplit_once('/').unwrap_or((".", word)) {
        ("", _) | (_, "" | "." | "..") => run.path(word),
        (dir, name) => run.path(dir).join(name),
    };
    let written = written.iter().copied().chain(run.outputs.iter().map(String::as_str));
    (
        removed.iter().map(|word| entry(whole(word))).collect(),
        written.map(|word| run.path(whole(word))).collect(),
    )
}

#[cfg(test)]
mod tests {
    use vigil_protocol::plain;

    use super::*;

    fn is_harm(line: &str, cwd: &str, shielded: bool) -> bool {
        let fence = Fence {
            writable: vec![cwd.into(), "/none/project/data".into()],
            checkout: "/none/project".into(),
            uncommitted: vec!["/none/project/docs/notes.md".into()],
            shielded,
            ..Fence::default()
        };
        plain::runs(line, cwd.as_ref(), "/none".as_ref())
            .iter()
            .any(|run| of(run, &fence, cwd.as_ref()).is_some())
    }

    #[test]
    fn in_a_worktree_the_checkout_is_only_read() {
        for (harm, harmless) in [
            ("cd ~/project && git reset --hard; git clean -fd", "git reset --hard; git clean -fd"),
            ("git -C ../project commit -am x", "git -C ../project log"),
            ("rm -rf ../project/src", "rm -rf ../project/data/old"),
            ("cp a ../project/a", "cp ../project/a a"),
            ("echo x >~/project/a", "cat <~/project/a"),
            ("sed -i s/a/b/ ../project/a", "sed s/a/b/ ../project/a"),
            ("git config --global user.name W", "git config --global user.name"),
        ] {
            assert_eq!(
                [harm, harmless].map(|line| is_harm(line, "/none/tree", true)),
                [true, false],
                "{harm}"
            );
        }
    }

    #[test]
    fn what_all_checkouts_share_is_refused_only_where_no_shield_guards_it() {
        for line in ["git stash pop", "git branch -D feature", "git config user.name W", "git gc --prune=now"]
        {
            assert_eq!(
                [false, true].map(|shielded| is_harm(line, "/none/tree", shielded)),
                [true, false],
                "{line}"
            );
            assert!(!is_harm(&format!("cd /none/own && {line}"), "/none/tree", false), "{line}");
        }
    }

    #[test]
    fn in_place_a_worker_undoes_only_its_own_changes() {
        for (harm, harmless) in [
            ("git reset --hard", "git reset"),
            ("git clean -fd", "git clean -nd"),
            ("git stash", "git stash list"),
            ("git checkout -- .", "git checkout -- src"),
            ("cd docs; git restore notes.md", "cd docs; git restore index.md"),
            ("rm -rf docs/*", "rm -rf build/*"),
            ("rm -rf .git", "rm .gitignore"),
        ] {
            assert_eq!(
                [harm, harmless].map(|line| is_harm(line, "/none/project", false)),
                [true, false],
                "{harm}"
            );
        }
    }
}
