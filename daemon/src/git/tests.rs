use std::fs;

use vigil_protocol::sandbox::Sandbox;

use super::*;

const BRANCH: &str = "vigil/night";

/// A repository on `main` with `data/` ignored, a result branch, and a worktree with `data` linked.
struct Repo {
    scratch: tempfile::TempDir,
    git: Git,
    base: String,
    tip: std::cell::RefCell<String>,
}

impl Repo {
    fn new() -> Self {
        Self::starting_from("true")
    }

    /// The night starts from whatever `uncommitted` leaves in the checkout.
    fn starting_from(uncommitted: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        fs::create_dir(root.join("user")).unwrap();
        let env = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", root.display().to_string()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let git = Git::new(&root.join("user"), &env.map(|(name, value)| (name.into(), value)).into());
        let mut repo = Self { scratch, git, base: String::new(), tip: Default::default() };
        repo.user("git init -qb main; git config user.name Test; git config user.email test@example.invalid");
        repo.user("echo data/ > .gitignore; echo one > a; git add -A; git commit -qm Start; mkdir data; echo precious > data/set");
        repo.user(uncommitted);
        repo.base = repo.git.snapshot(&repo.git.commit("HEAD").unwrap(), "Uncommitted").unwrap();
        repo.tip.replace(repo.base.clone());
        repo.git.create_branch(BRANCH, &repo.base).unwrap();
        repo.git.add_worktree(&root.join("work"), "vigil-work/night/g1", BRANCH).unwrap();
        repo.git.link(&root.join("work"), &["data".into()]).unwrap();
        repo
    }

    #[track_caller]
    fn user(&self, script: &str) -> String {
        let output = Command::new("sh")
            .args(["-ec", script])
            .current_dir(&self.git.dir)
            .env_clear()
            .envs(&self.git.env)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    /// Runs `script` as the worker, and returns the claim's commit.
    fn claim(&self, script: &str) -> String {
        self.user(&format!("cd ../work; {script}"));
        self.git
            .at(&self.scratch.path().join("work"))
            .commit_all("Goal", &self.base, &["data".into()])
            .unwrap()
    }

    fn finish(&self, script: &str) {
        self.tip.replace(self.claim(script));
        assert_eq!(self.git.advance(BRANCH, &self.base, &self.tip.borrow()).unwrap(), Advance::Done);
    }

    fn land(&self) -> Result<String, String> {
        self.git
            .land(BRANCH, &self.base, &self.tip.borrow(), &self.scratch.path().join("land"))
            .map_err(|problem| problem.cause)
    }
}

#[test]
fn a_link_is_never_committed_however_the_worker_tries() {
    for script in [
        "true",
        "git add -A; git commit -qm All",
        "git add -f data",
        "git add -f data; git commit -qm Forced",
    ] {
        let repo = Repo::new();
        repo.finish(&format!("echo two > b; {script}"));
        assert_eq!(repo.user("git log --all --format=%s -- data"), "", "{script}");
        repo.land().unwrap();
        assert_eq!(repo.user("cat b data/set; git status --short"), "two\nprecious", "{script}");
    }
}

#[test]
fn landing_is_by_fast_forward_or_by_merge_and_is_safe_to_repeat() {
    for (meanwhile, how) in
        [("true", "by fast-forward"), ("echo c > c; git add c; git commit -qm Mine", "with a merge commit")]
    {
        let repo = Repo::new();
        assert!(repo.land().unwrap_err().contains("nothing to land"));
        repo.finish("echo two > b");
        repo.user(meanwhile);
        assert!(repo.land().unwrap().contains(how));
        assert!(repo.land().unwrap().contains("already has everything"));
        assert_eq!(repo.user("cat b data/set; git worktree list | wc -l | tr -d ' '"), "two\nprecious\n2");
    }
}

#[test]
fn landing_refuses_to_touch_what_is_the_users_and_minds_nothing_else() {
    let pairs = [
        ("echo mine > b", "echo mine > other", "does not track: b"),
        ("echo b >> .git/info/exclude; echo mine > b", "echo b >> .git/info/exclude", "does not track: b"),
        ("mkdir b; echo mine > b/file", "mkdir other; echo mine > other/file", "does not track: b"),
        ("echo mine > dir", "mkdir dir; echo mine > dir/other", "does not track: dir"),
        ("echo mine >> a", "echo mine >> .gitignore", "uncommitted changes"),
        (
            "echo mine > a; git commit -qam Mine",
            "echo mine >> .gitignore; git commit -qam Mine",
            "conflicts with main in a",
        ),
        ("git switch -q --detach", "git switch -qc topic", "on no branch"),
    ];
    for (in_the_way, harmless, why) in pairs {
        let night = "echo two > a; echo two > b; mkdir dir; echo two > dir/c";
        let look =
            "git rev-parse HEAD; git status --short --ignored; grep -rs mine . --exclude-dir=.git || true";
        let repo = Repo::new();
        repo.finish(night);
        let before = repo.user(&format!("{in_the_way}; {look}"));
        assert!(repo.land().unwrap_err().contains(why), "{in_the_way}: {:?}", repo.land());
        assert_eq!(repo.user(look), before);

        let repo = Repo::new();
        repo.finish(night);
        repo.user(harmless);
        assert!(repo.land().is_ok(), "{harmless}: {:?}", repo.land());
    }
}

#[test]
fn changes_included_at_ready_land_with_the_night_unless_they_were_edited_since() {
    for (since, lands) in [("echo newer > other", true), ("echo newer > new", false)] {
        let repo = Repo::starting_from("echo draft >> a; echo new > new");
        repo.finish("echo two >> a");
        repo.user(since);
        assert_eq!(repo.land().is_ok(), lands);
        assert_eq!(repo.user("cat a new"), if lands { "one\ndraft\ntwo\nnew" } else { "one\ndraft\nnewer" });
    }
}

#[test]
fn a_snapshot_leaves_head_and_the_index_as_they_are() {
    let repo = Repo::new();
    let look = "git rev-parse HEAD; git status --short";
    let before = repo.user(&format!("echo staged > a; git add a; echo edited > a; echo new > b; {look}"));
    let snapshot = repo.git.snapshot(&repo.base, "Goal").unwrap();
    assert_eq!(repo.user(look), before);
    assert_eq!(
        repo.user(&format!("git show {snapshot}:a {snapshot}:b; git ls-tree --name-only {snapshot} data")),
        "edited\nnew"
    );
}

#[test]
fn the_result_branch_moves_only_from_where_it_was_checked_and_never_under_the_user() {
    let repo = Repo::new();
    let claim = repo.claim("echo two > b");
    assert_eq!(repo.git.advance(BRANCH, "elsewhere", &claim).unwrap(), Advance::Moved);
    repo.user("git switch -q vigil/night");
    assert_eq!(
        repo.git.advance(BRANCH, &repo.base, &claim).unwrap(),
        Advance::CheckedOut(repo.git.dir.clone())
    );
    repo.user("git switch -q main");
    assert_eq!(repo.git.advance(BRANCH, &repo.base, &claim).unwrap(), Advance::Done);
    assert_eq!(repo.git.advance(BRANCH, &repo.base, &claim).unwrap(), Advance::Done);
}

#[test]
fn removing_a_check_folder_does_not_follow_its_links() {
    let repo = Repo::new();
    let dir = repo.scratch.path().join("check");
    let checkout = repo.git.checkout(&dir, &repo.base).unwrap();
    repo.git.link(&dir, &["data".into()]).unwrap();
    assert_eq!(repo.user("cat ../check/data/set"), "precious");
    drop(checkout);
    assert!(!dir.exists());
    assert_eq!(repo.user("cat data/set"), "precious");
}

#[test]
fn hooks_and_signing_cannot_hold_up_a_claim() {
    let repo = Repo::new();
    repo.user("git config commit.gpgSign true; git config gpg.program false; mkdir -p .git/hooks; ln -s /usr/bin/false .git/hooks/pre-commit");
    assert_ne!(repo.claim("echo two > b"), repo.base);
}

#[test]
fn commits_that_vigil_did_not_check_are_not_landed() {
    let repo = Repo::new();
    repo.finish("echo two > b");
    repo.user("cd ../work; git switch -q vigil/night; echo junk > junk; git add junk; git commit -qm wip");
    assert!(repo.land().unwrap().contains("1 commit that vigil did not check"));
    assert_eq!(repo.user("git ls-files"), ".gitignore\na\nb");
}

#[test]
fn a_repository_inside_a_claim_is_found_until_it_is_plain_files() {
    let nest = "git init -q lib; cd lib; echo x > x; git add x; git -c user.name=T -c user.email=t@example.invalid commit -qm X; cd ..";
    for staged in ["true", "git add -A", "git add -A; git commit -qm All"] {
        let repo = Repo::new();
        let work = repo.git.at(&repo.scratch.path().join("work"));
        repo.user(&format!("cd ../work; {nest}; {staged}"));
        assert!(work.nested_repositories(&repo.base).unwrap()[0].starts_with("lib"), "{staged}");

        repo.user("rm -rf ../work/lib/.git");
        assert_eq!(work.nested_repositories(&repo.base).unwrap(), [""; 0]);
        assert_eq!(repo.user(&format!("git show {}:lib/x", repo.claim("true"))), "x");
    }
}

#[test]
fn deletions_and_large_cuts_are_pointed_out_and_a_rename_is_not() {
    let repo = Repo::starting_from("seq 100 > routes; seq 200 300 > moved; seq 400 500 > trimmed");
    let claim = repo.claim("rm a; seq 10 > routes; mv moved renamed; seq 400 490 > trimmed");
    assert_eq!(
        repo.git.removals(&repo.base, &claim).unwrap(),
        ["a: deleted", "routes: 90 lines removed, 0 added"]
    );
}

#[test]
fn a_change_is_the_same_on_another_line_and_not_with_another_indent() {
    let repo = Repo::new();
    let id = |before: &str, after: &str| {
        repo.user(&format!(
            "for text in '{before}' '{after}'; do printf \"$text\" > a; git commit -qam A; done"
        ));
        repo.git.change_id("HEAD~", "HEAD").unwrap()
    };
    let first = id("f\\n", "f\\ng\\n");
    assert_eq!(id("e\\nf\\n", "e\\nf\\ng\\n"), first);
    assert_ne!(id("f\\n", "f\\n  g\\n"), first);
}

#[test]
fn a_sandbox_gets_no_paths_in_a_reftable_repository() {
    let repo = Repo::new();
    let lend = |mut sandbox: Sandbox| {
        repo.git.at(&repo.scratch.path().join("work")).lend(&mut sandbox, "/none".as_ref()).map(|()| sandbox)
    };
    let paths = || lend(Sandbox::bubblewrap("bwrap".into()));
    assert!(paths().unwrap().writable().any(|path| path.ends_with("refs/heads/vigil-work/night")));
    repo.user("mkdir .git/reftable");
    assert!(lend(Sandbox::shield("vigil".into())).is_ok());
    assert!(paths().unwrap_err().to_string().contains("reftable"));
}

#[test]
fn a_checkout_replaces_what_an_earlier_try_left() {
    for left in ["echo junk > ../check/junk", "rm -r ../check", "git worktree lock ../check; rm -r ../check"]
    {
        let repo = Repo::new();
        let check_out = || repo.git.add_checkout(&repo.git.dir.with_file_name("check"), &repo.base).unwrap();
        check_out();
        repo.user(left);
        check_out();
        assert_eq!(repo.user("ls ../check"), "a");
    }
}

#[test]
fn a_worktree_follows_a_repository_that_moves_and_not_a_copy() {
    for (how, owner) in [("mv", "other"), ("cp -a", "user")] {
        let repo = Repo::new();
        let (work, own) = (repo.git.dir.with_file_name("work"), repo.git.dir.with_file_name("own"));
        repo.user(&format!("cd ..; {how} user other"));
        let other = repo.git.at(&repo.git.dir.with_file_name("other"));
        other.add_worktree(&own, "vigil-work/night/g2", BRANCH).unwrap();
        other.repair_worktree(if how == "mv" { &work } else { &own }).unwrap();
        let common = repo.git.at(&work).run(&["rev-parse", "--git-common-dir"]).unwrap();
        assert!(common.ends_with(&format!("/{owner}/.git")), "{common}");
    }
}

#[test]
fn a_lost_link_is_made_again_unless_git_has_forgotten_the_worktree() {
    let relative = "echo gitdir: ../old/.git/worktrees/work > ../work/.git; echo ../../../../../work/.git > .git/worktrees/work/gitdir";
    for (harm, is_mended) in
        [("rm ../work/.git", true), (relative, true), ("rm -r .git/worktrees/work", false)]
    {
        let repo = Repo::new();
        let work = repo.git.dir.with_file_name("work");
        repo.user(harm);
        assert_eq!(repo.git.repair_worktree(&work).is_ok(), is_mended, "{harm}");
        assert_eq!(repo.git.at(&work).commit("HEAD").is_some(), is_mended, "{harm}");
    }
}
