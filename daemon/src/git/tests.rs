use std::fs;

use vigil_protocol::{GoalId, places::StateDir, sandbox::Sandbox};

use super::*;
use crate::core::{
    Build, Footing, Moved, Site,
    night::Workspace,
    result::{Built, Layer},
};

use crate::landing::Offer;

const BRANCH: &str = "vigil/night";

/// A repository on `main` with `data/` ignored, a result branch, and a worktree with `data` linked.
struct Repo {
    scratch: tempfile::TempDir,
    git: Git,
    base: String,
    layers: std::cell::RefCell<Vec<Layer>>,
    history: std::cell::RefCell<Vec<Layer>>,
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
        let mut repo = Self {
            scratch,
            git,
            base: String::new(),
            layers: Default::default(),
            history: Default::default(),
        };
        repo.user("git init -qb main; git config user.name Test; git config user.email test@example.invalid");
        repo.user("echo data/ > .gitignore; echo one > a; git add -A; git commit -qm Start; mkdir data; echo precious > data/set");
        repo.user(uncommitted);
        repo.base = repo.git.snapshot(&repo.git.commit("HEAD").unwrap(), SNAPSHOT).unwrap();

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

    fn stacker(&self) -> Stacker {
        Stacker::new(&self.git, BRANCH, self.scratch.path().join("stack"))
    }

    fn tip(&self) -> String {
        self.layers.borrow().last().map_or(&self.base, |layer| &layer.commit).clone()
    }

    fn finish(&self, script: &str) {
        self.finish_goal(1, script);
    }

    /// Runs `script` on the result, and puts what it changes into the commit of this goal.
    fn finish_goal(&self, goal: u32, script: &str) {
        let (goal, tip, mut layers) = (GoalId(goal), self.tip(), self.layers.take());
        let tree = self.git.tree_of(&self.claim(&format!("git reset -q --hard {tip}; {script}"))).unwrap();
        let index = layers.iter().position(|layer| layer.goal == goal);
        let (earlier, above) =
            index.map(|index| (layers[index].clone(), layers[index + 1..].to_vec())).unzip();
        let (parent, commit) = Default::default();
        let claim = earlier.as_ref().map_or(1, |earlier| earlier.claim + 1);
        let own = Layer { goal, claim, parent, commit, message: goal.to_string(), absorbed: false };
        let footing = Footing { tip: tip.clone(), base: None, earlier, above };
        let placed = self.stacker().place(own, &tree, &footing).unwrap();
        assert_eq!(self.git.tree_of(&placed.tip).unwrap(), tree);
        assert_eq!(self.stacker().move_branch(&tip, &placed.tip).unwrap(), Moved::Done);
        self.history.borrow_mut().extend(placed.layers.clone());
        layers.truncate(index.unwrap_or(layers.len()));
        self.layers.replace([layers, placed.layers].concat());
    }

    /// The stack of the goals that are `wanted`, on the base or `onto` another commit.
    fn build(&self, onto: Option<&str>, wanted: impl Fn(&Layer) -> bool) -> (Built, Vec<stack::Conflict>) {
        let site = Site {
            night: 1,
            is_setup_found: false,
            workspace: Workspace::Worktree { branch: BRANCH.into() },
            setup: None,
            links: Vec::new(),
            limit: crate::config::Layer::default().settings().limits.check,
            sandbox: false,
            protect: Vec::new(),
        };
        let layers = self.layers.borrow().iter().filter(|layer| wanted(layer)).cloned().collect::<Vec<_>>();
        let versions = |layer: &Layer| {
            self.history
                .borrow()
                .iter()
                .filter(|old| old.goal == layer.goal && onto.is_some())
                .cloned()
                .collect()
        };
        let layers = layers.iter().map(|layer| (layer.clone(), versions(layer))).collect();
        let (base, only, public, done, checks) = Default::default();
        let build =
            Build { number: 1, base, onto: onto.map(Into::into), layers, only, public, done, checks, site };
        let (built, conflicts) = self.stacker().build(&build, &self.base).unwrap();
        self.history.borrow_mut().extend(built.layers.iter().filter(|_| onto.is_some()).cloned());
        (built, conflicts)
    }

    fn land(&self) -> Result<String, String> {
        let place = self.git.landing_place().map_err(|error| error.to_string())?;
        match self.build(Some(&place.head), |_| true) {
            (Built { layers, tip, .. }, conflicts) if conflicts.is_empty() => {
                let offer = Offer {
                    place: Some(place),
                    base: self.base.clone(),
                    tip: tip.unwrap(),
                    layers,
                    notes: Vec::new(),
                };
                let lander =
                    Lander { env: &self.git.env, is_present: false, edits: false, skips_hooks: false };
                let landed = offer.take(&self.git, &StateDir::new(self.scratch.path().into()), Some(&lander));
                landed.map(|landed| landed.text).map_err(|problem| problem.to_string())
            }
            (_, conflicts) => Err(format!("conflicts in {}", conflicts[0].1.join(", "))),
        }
    }

    /// Each commit since the base, oldest first, with the files that it changes.
    fn commits(&self, tip: &str) -> String {
        let log = self.user(&format!("git log --reverse --format=%s: --name-only {}..{tip}", self.base));
        log.split_whitespace().collect::<Vec<_>>().join(" ")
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
fn a_goal_that_is_done_again_has_one_commit_and_keeps_its_place_if_it_can() {
    for (amendment, commits) in [
        ("echo better > b; touch d", "g1: b d g2: c"),
        ("rm b; touch d", "g1: d g2: c"),
        ("echo better > c", "g2: c g1: b c"),
    ] {
        let repo = Repo::new();
        repo.finish_goal(1, "echo two > b");
        repo.finish_goal(2, "echo three > c");
        repo.finish_goal(1, amendment);
        assert_eq!(repo.commits(BRANCH), commits);
    }
}

#[test]
fn an_amendment_beside_a_later_goals_lines_stays_in_its_own_commit_and_lands_however_the_first_did() {
    for since in ["true", "git rebase -qf --signoff HEAD~3", "git reset -q --soft HEAD~3; git commit -qm All"]
    {
        let repo = Repo::new();
        repo.finish_goal(1, "echo upper >> a");
        repo.finish_goal(2, "echo lower >> a");
        repo.finish_goal(3, "touch docs");
        repo.land().unwrap();
        repo.user(since);
        repo.finish_goal(1, "sed -i s/upper/UPPER/ a");
        assert_eq!(repo.commits(BRANCH), "g1: a g2: a g3: docs");
        assert!(repo.land().unwrap().contains("Landed 1 commit"), "{since}");
        assert_eq!(repo.user("cat a"), "one\nUPPER\nlower");
        let (built, _) = repo.build(None, |layer| layer.goal != GoalId(1));
        assert_eq!(repo.user(&format!("git show {}:a", built.tip.unwrap())), "one\nlower");
    }
}

#[test]
fn a_goal_that_the_user_reverted_lands_again_only_once_it_is_done_again() {
    let repo = Repo::new();
    repo.finish_goal(1, "echo two > b");
    repo.land().unwrap();
    repo.user("git revert --no-edit HEAD");
    repo.land().unwrap();
    assert_eq!(repo.user("ls"), "a\ndata");
    repo.finish_goal(1, "touch c");
    repo.land().unwrap();
    assert_eq!(repo.user("ls"), "a\nb\nc\ndata");
}

#[test]
fn a_goal_is_taken_out_and_one_that_needed_it_is_named() {
    for (second, commits, conflicts) in
        [("echo three > c", "g2: c", vec![]), ("echo three > b", "", vec![GoalId(2)])]
    {
        let repo = Repo::new();
        repo.finish_goal(1, "echo two > b");
        repo.finish_goal(2, second);
        let (built, found) = repo.build(None, |layer| layer.goal != GoalId(1));
        assert_eq!(repo.commits(&built.tip.unwrap()), commits);
        assert_eq!(Vec::from_iter(found.iter().map(|(goal, _)| *goal)), conflicts);
    }
}

#[test]
fn landing_puts_each_goal_on_the_users_commits_and_is_safe_to_repeat() {
    for (meanwhile, commits) in
        [("true", "g1: b"), ("echo c > c; git add c; git commit -qm Mine", "Mine: c g1: b")]
    {
        let repo = Repo::new();
        repo.finish("echo two > b");
        repo.user(meanwhile);
        assert!(repo.land().unwrap().contains("Landed 1 commit on main"));
        repo.land().unwrap();
        assert_eq!(repo.commits("main"), commits);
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
            "conflicts in a",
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
fn the_result_branch_never_moves_under_the_user_and_what_it_held_stays_reachable() {
    let repo = Repo::new();
    let claim = repo.claim("echo two > b");
    let advance = || repo.stacker().move_branch(&repo.base, &claim);
    let theirs =
        repo.user("git switch -q vigil/night; git commit -q --allow-empty -m Mine; git rev-parse HEAD");
    assert!(advance().unwrap_err().to_string().contains("is checked out in"));
    repo.user("git switch -q main");
    assert_eq!(advance().unwrap(), Moved::From { commit: theirs.clone() });
    assert_ne!(repo.user(&format!("git for-each-ref --contains {theirs}")), "");
    repo.user("git branch -qD vigil/night");
    assert_eq!([advance().unwrap(), advance().unwrap()], [Moved::Done, Moved::Done]);
    assert_eq!(repo.git.tip(BRANCH).unwrap(), claim);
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
    repo.land().unwrap();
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

#[test]
fn a_filter_that_hangs_is_stopped() {
    for (filter, ends) in [("cat", true), ("sleep 600", false)] {
        let repo = Repo::new();
        repo.user(&format!(
            "git config filter.slow.clean '{filter}'; echo 'b filter=slow' > .gitattributes; echo two > b"
        ));
        let limit = if ends { LIMIT } else { Duration::from_millis(500) };
        assert_eq!(Git { limit, ..repo.git.clone() }.run(&["add", "b"]).is_ok(), ends);
    }
}

/// An older git runs no such hook, and passes this by itself.
#[test]
fn a_hook_that_the_config_names_does_not_run() {
    let repo = Repo::new();
    repo.user("git config hook.lint.command false; git config hook.lint.event pre-commit");
    assert_eq!(repo.git.without_named_hooks(), ["hook.lint.enabled=false"]);
    assert_ne!(repo.claim("echo two > a"), repo.base);
}

#[test]
fn a_change_that_git_is_told_to_overlook_is_committed() {
    for mark in ["--assume-unchanged", "--skip-worktree"] {
        let repo = Repo::new();
        let claim = repo.claim(&format!("git update-index {mark} a; echo two > a"));
        assert_eq!(repo.git.differing(&repo.base, &claim).unwrap(), ["a"]);
    }
}

#[test]
fn a_large_file_hides_no_other_in_the_diff_and_its_cut_is_marked() {
    let repo = Repo::new();
    let claim = repo.claim("seq 200000 > 0.json; echo telltale > z.py");
    for most in [8 << 20, 1000] {
        let diff = String::from_utf8(repo.git.diff(&repo.base, &claim, &[], most).unwrap()).unwrap();
        assert!(diff.find("+telltale").unwrap() < diff.find("b/0.json").unwrap());
        assert!(diff.ends_with(" bytes of this file's diff]\n") && diff.len() < most);
    }
}

#[test]
fn a_lock_stays_while_a_git_is_at_work() {
    let repo = Repo::new();
    let work = repo.git.at(&repo.scratch.path().canonicalize().unwrap().join("work"));
    let lock = repo.user("cd ../work; lock=$(git rev-parse --git-path index.lock); touch $lock; echo $lock");
    let running = work.blobs(0).unwrap();
    assert_eq!(running.read("HEAD", "a"), None);
    work.clear_stale_locks().unwrap();
    assert!(Path::new(&lock).exists());
    drop(running);
    work.clear_stale_locks().unwrap();
    assert!(!Path::new(&lock).exists());
}

#[test]
fn a_landing_that_fails_half_way_changes_nothing_and_can_be_repeated() {
    for (breaks, mends) in [
        ("touch .git/index.lock", "rm .git/index.lock"),
        ("touch .git/refs/heads/main.lock", "rm .git/refs/heads/main.lock"),
        (
            "git config filter.f.clean cat; git config filter.f.smudge false; git config filter.f.required true; echo 'z filter=f' > .git/info/attributes",
            "rm .git/info/attributes",
        ),
    ] {
        let repo = Repo::starting_from("echo draft >> a; echo new > new");
        repo.finish("echo two >> a; echo two > b; echo two > z");
        let look = "git rev-parse HEAD; git status --short; cat a new";
        let before = repo.user(&format!("{breaks}; {look}"));
        assert!(repo.land().unwrap_err().contains("Nothing was changed"), "{breaks}");
        assert_eq!(repo.user(look), before, "{breaks}");
        repo.user(mends);
        assert!(repo.land().unwrap().contains("Landed 2 commits"), "{breaks}");
        assert_eq!(repo.user("git status --short; cat a new z"), "one\ndraft\ntwo\nnew\ntwo");
    }
}

#[test]
fn more_included_files_than_a_command_line_holds_land() {
    let repo = Repo::starting_from("seq -f %0240.0f 10000 | xargs touch");
    repo.finish("echo two > b");
    assert!(repo.land().unwrap().contains("10001 files"));
    assert_eq!(repo.user("git status --short"), "");
}

#[test]
fn a_hook_that_changes_a_file_stops_a_landing_and_one_that_only_reads_does_not() {
    for (hook, lands) in [("cat b", true), ("echo formatted > b; git add -A", false), ("git add -A", true)] {
        let repo = Repo::new();
        repo.finish("echo two > b");
        repo.user(&format!("mkdir node_modules; touch node_modules/x; echo node_modules/ >> .git/info/exclude; printf '#!/bin/sh\\n{hook}' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"));
        assert_eq!((repo.land().is_ok(), repo.git.tracks("b")), (lands, lands), "{hook}");
    }
}
