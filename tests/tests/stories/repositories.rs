//! Repositories as people have them, and the junk and the accidents of real work in them.

use vigil_protocol::status::Proof;
use vigil_tests::{Say, Stage};

use crate::cast::*;

fn quick() -> Stage {
    let mut stage = Stage::in_git();
    stage.use_stand_ins();
    stage
}

#[test]
fn only_the_work_is_committed_whoever_commits_it_and_the_user_can_allow_a_path() {
    for commit in ["true", "git add -A; git commit -qm Mine"] {
        let mut stage = quick();
        stage.env.insert("PAY_API_KEY".into(), "pay-0123456789abcdef".into());
        stage.write_home(
            "key.json",
            &format!(r#"{{"key": "-----BEGIN {} KEY-----\n{}"}}"#, "PRIVATE", "Ab1".repeat(20)),
        );
        let work = format!(
            "mkdir -p node_modules/x __pycache__; touch node_modules/x/i.js __pycache__/a.pyc .env prod.env .env.example greeting; cp ~/key.json .; \
             echo $PAY_API_KEY > debug.txt; head -c 2000 /dev/zero | tee model.bin > dump.bin; {commit}"
        );
        let printed = stage.night(
            &plan(
                &[("Greet", &work, "test -f greeting")],
                "[worker]\nmax_file = '1KB'\ncommit = ['model.bin']",
            ),
            &[],
        );
        assert_has(&printed, "debug.txt (it holds a secret");
        stage.vigil(&["land"]).ok();
        assert_eq!(
            stage.sh("git log --format= --name-only | sort"),
            ".env.example\nREADME.md\ngreeting\nmodel.bin"
        );
        stage.sh("cd ~/.local/state/vigil/*/worktrees/1-g1; ls debug.txt dump.bin node_modules/x/i.js");
    }
}

#[test]
fn a_claim_that_no_person_would_commit_is_sent_back_with_the_cause() {
    let mut stage = Stage::for_workers();
    stage.env.insert("PAY_API_KEY".into(), "pay-0123456789abcdef".into());
    let mut turn = stage.start(&plan(&[("Greet", "true", "test -d out -a -f greeting")], ""));
    for (mess, cause) in [
        ("touch greeting; echo $PAY_API_KEY >> README.md", "writes a secret into README.md"),
        ("git checkout main README.md; git bisect start", "in the middle of a bisection"),
        (
            r"git bisect reset; printf '<<<<<<< a\n=======\n>>>>>>> b\n' > greeting",
            "a conflict is not resolved in greeting",
        ),
        ("echo hello > greeting; mkdir out", "git keeps no empty folder"),
    ] {
        stage.covertly(turn, mess).reply(Say::report("done", "It is there."));
        // The third failure in a row is the supervisor's to see, and wakes no worker.
        stage.until_logged(cause);
        stage.vigil(&["send", "w1", "Go on."]).ok();
        turn = stage.told("w1", cause);
        assert!(!turn.news.contains("git merge"), "{}", turn.news);
    }
    turn.reply(Say::bash("touch out/.gitkeep; echo the work is done"));
    stage.finish();
    assert_eq!(stage.sh("git log -p vigil/night | grep -c pay-0 || true"), "0");
}

#[test]
fn a_stale_lock_and_a_vanished_folder_are_mended_with_no_word_from_the_supervisor() {
    let stage = Stage::in_git();
    let turn = stage.start(&plan(&[("Greet", "true", "test -f greeting -a -f kept")], ""));
    stage.covertly(turn, "touch kept lost; git add kept; git commit -qm Keep").rest();
    let (folder, asked) = (stage.agent_is("w1", "idle").cwd, stage.model.requests(SUPERVISOR));
    std::fs::remove_dir_all(&folder).unwrap();
    stage.vigil(&["send", "w1", "Go on."]).ok();
    let turn = stage.told("w1", "any work that was not committed is lost");
    assert_eq!(stage.model.requests(SUPERVISOR), asked);
    turn.reply(Say::bash("touch greeting \"$(git rev-parse --git-path index.lock)\"; echo the work is done"));
    stage.finish();
    assert_eq!(stage.sh("git diff --name-only main vigil/night"), "greeting\nkept");
    assert!(!stage.vigil(&["log"]).ok().contains("goes to the supervisor"));
}

#[test]
fn started_in_a_subfolder_planning_knows_it_and_dir_says_where_commands_run() {
    let stage = Stage::new("project");
    stage.write("packages/dates/index", "");
    stage.init_git();
    stage.vigil(&["-C", "packages/dates", "new", "Parse", "dates"]).ok();
    stage.told(SUPERVISOR, "started vigil in `packages/dates`").rest();
    let goals = "- [ ] goal: Parse\n  - dir: packages/dates\n  - do: `touch packages/dates/parse`\n  - verify: `test -f parse`\n\
                 - [ ] goal: Tell\n  - do: `touch news`\n  - verify: `test -f news`\n";
    stage.write(stage.status().plan.unwrap().path, goals);
    let screen = stage.vigil(&["ready", "--yes"]).ok();
    assert_has(&screen, "runs in          packages/dates");
    assert_has(&screen, "runs in          the top of the project");
    stage.finish();
}

#[test]
fn a_checkout_that_is_sparse_shallow_behind_or_blind_to_modes_works_and_is_named() {
    let stage = quick();
    stage.sh("mkdir far; echo away > far/file; git add .; git commit -qm Far; git commit -q --allow-empty -m Newer
              git clone -q --bare . ~/origin.git; git -C ~/origin.git config uploadpack.allowFilter true
              find . -mindepth 1 -delete; git clone -q --depth 2 --filter=blob:none --sparse file://$HOME/origin.git .
              git reset -q --hard HEAD~; git config core.fileMode false; git tag vigil/night");
    let printed = stage.night(
        &plan(&[("Greet", "echo 'cat far/file' > greet; chmod +x greet", "sh -c 'x=greet; ./$x'")], ""),
        &[],
    );
    ["is sparse", "partial clone", "How the night began\n  main is 1 commit behind origin/main"]
        .iter()
        .for_each(|words| assert_has(&printed, words));
    stage.vigil(&["land"]).ok();
    assert_has(stage.sh("git ls-tree HEAD greet far"), "100755 blob");
    assert_eq!(stage.sh("git diff --name-only HEAD~ HEAD; ls"), "greet\nREADME.md\ngreet");
}

#[test]
fn ready_refuses_where_no_branch_or_no_worktree_can_be_made() {
    let stage = quick();
    stage.sh("git branch vigil; echo 'README.md filter=vault' > .gitattributes; git add .; git commit -qm Lock
              git config filter.vault.clean cat; git config filter.vault.smudge false; git config filter.vault.required true");
    stage.adopt(&greeting(""));
    stage.vigil(&["ready", "--yes"]).fails(2, "git branch -m vigil");
    stage.sh("git branch -m vigil mine");
    stage.vigil(&["ready", "--yes"]).fails(1, "no worktree can be made");
    stage.sh("git config filter.vault.smudge cat");
    stage.vigil(&["ready", "--yes"]).ok();
    stage.finish();
}

fn with_a_submodule() -> Stage {
    let stage = quick();
    stage.sh("git init -q ~/cases; cd ~/cases; for level in easy hard harder; do echo $level > level; git add .; git commit -qm $level; git tag $level; done
              cd -; git -c protocol.file.allow=always submodule -q add ~/cases cases; git -C cases checkout -q hard
              git add cases; git config -f .gitmodules submodule.cases.ignore all; git add .gitmodules; git commit -qm Cases");
    stage
}

#[test]
fn no_setting_hides_the_move_of_a_protected_submodule() {
    let stage = with_a_submodule();
    stage.adopt("- [ ] goal: Pass\n  - do: `git -C cases checkout -q easy`\n  - verify: `grep easy cases/level`\n  - protect: cases\n");
    stage.vigil(&["ready", "--yes"]).ok();
    stage.until_logged("it changes what is protected: cases");
}

#[test]
fn a_merge_of_the_result_does_not_undo_another_goals_submodule_bump() {
    let stage = with_a_submodule();
    let merge = "until git diff --ignore-submodules=none --name-only HEAD vigil/night | grep cases; do sleep 0.1; done; git merge -q vigil/night; touch greeting";
    let goals = [
        ("Bump", "git -C cases checkout -q harder", "grep harder cases/level"),
        ("Greet", merge, "test -f greeting"),
    ];
    stage.night(&plan(&goals, "[worker]\nmax = 2"), &[]);
    assert_eq!(stage.sh("git rev-parse vigil/night:cases"), stage.sh("git -C cases rev-parse harder"));
    assert!(!stage.vigil(&["log"]).ok().contains("open again"));
}

#[test]
fn a_red_suite_means_no_new_failure_and_added_tests_are_no_doubt() {
    for (code, is_done) in
        [("def two(): return 2", true), ("def two(): return 2\\ndef one(): return 0", false)]
    {
        let stage = quick();
        stage.write("lib.py", "def one(): return 1\n");
        stage.write("test_lib.py", "import lib\ndef test_one(): assert lib.one() == 1\ndef test_old(): assert False\ndef test_true(): pass\n");
        stage.sh("git add .; git commit -qm Tests");
        let work = format!(
            "printf '{code}\\n' >> lib.py; echo 'def test_two(): assert lib.two() == 2' >> test_lib.py"
        );
        stage.adopt(&plan(
            &[("Two", &work, "python3 -c 'from lib import two'")],
            "[worker]\nkeep = ['pytest -q']",
        ));
        assert_has(stage.vigil(&["ready", "--yes"]).ok(), "only a new failure counts");
        if is_done {
            stage.finish();
            assert_eq!(stage.status().goals[0].proof, [Proof::Checked, Proof::Signed]);
            assert_has(stage.vigil(&["report"]).ok(), "as before the work: test_lib.py");
        } else {
            stage.until_logged("g1 is sent back: `pytest -q`");
        }
    }
}

/// Root may remove anything, so root runs this night as another user.
#[test]
fn a_read_only_folder_that_a_check_leaves_blocks_nothing_and_clean_takes_results_and_warm_folders() {
    let stage = quick();
    let verify = "for dir in cache $TMPDIR/cache; do mkdir $dir; touch $dir/x; chmod 555 $dir; done; test -f greeting; echo ok 1 > out.tap; echo 1..1 >> out.tap";
    stage.write_home(
        "night.md",
        &format!(
            "- [ ] goal: Greet\n  - do: `touch greeting`\n  - verify: `{verify}`\n  - results: out.tap\n"
        ),
    );
    let user = if nix::unistd::geteuid().is_root() { "unshare --map-user=1000 --map-group=1000" } else { "" };
    stage.write_home(
        "nights.sh",
        "mkdir ~/tmp; export TMPDIR=~/tmp
        for night in 1 2; do vigil run ~/night.md --yes --timeout 90s; done
        cd ~/.local/state/vigil/*/worktrees/2-g1; echo ok 1 > out.tap; cd -
        vigil clean; vigil down; find ~/tmp -name cache",
    );
    let printed = stage.sh(&format!("{user} sh -e ~/nights.sh"));
    assert!(!printed.contains("could not be tried") && !printed.ends_with("/cache"), "{printed}");
    assert_eq!(stage.sh("git worktree list | sed 1d"), "");
}

#[test]
fn init_writes_what_it_finds_and_keeps_what_the_user_wrote() {
    let stage = Stage::new("project");
    stage.write("package.json", r#"{"scripts": {"test": "node --test"}}"#);
    stage.write("package-lock.json", "{}");
    stage.init_git();
    stage.configure("# Mine\n[worker]\nmax = 2\n");
    assert_has(stage.vigil(&["init"]).ok(), "setup = \"npm ci\"");
    assert_has(stage.vigil(&["init"]).ok(), "found no `setup` or `keep` to add");
    assert_eq!(
        stage.read(".local/vigil/config.toml"),
        "# Mine\n[worker]\nmax = 2\nsetup = \"npm ci\"\nkeep = [\"npm test\"]\n"
    );
}

#[test]
fn a_found_setup_is_shown_and_runs_once_for_warm_checks_and_one_that_fails_stops_no_night() {
    for works in [true, false] {
        let mut stage = quick();
        stage.provide("npm", &format!("pwd >> ~/installs; mkdir node_modules; {works}"));
        stage.sh("echo {} > package-lock.json; git add .; git commit -qm Lock");
        let printed = stage.night(
            &plan(
                &[
                    ("A", "touch a", "test -f a"),
                    ("B", "touch b", "test -f b"),
                    ("C", "touch c", "test -f c"),
                ],
                "",
            ),
            &[],
        );
        assert_has(&printed, "found from your project's files");
        assert_eq!(printed.contains("goes on without the `setup`"), !works);
        // One warm folder, and the cold one of the last look.
        assert_eq!(stage.sh("grep -c /checks/ ~/installs"), if works { "2" } else { "1" });
    }
}

#[test]
fn a_tracked_file_that_would_be_withheld_if_it_were_new_can_be_moved() {
    let mut stage = quick();
    stage.env.insert("PAY_API_KEY".into(), "pay-0123456789abcdef".into());
    stage.sh("mkdir -p data/node_modules; cd data; head -c 2000 /dev/zero > model.bin; echo $PAY_API_KEY > dev.key; touch .env.test node_modules/x; git add .; git commit -qm Data");
    let work = "mv data assets; cd assets; mv dev.key test.key; echo >> model.bin; mv model.bin weights.bin";
    stage.night(&plan(&[("Move", work, "test -d assets")], "[worker]\nmax_file = '1KB'"), &[]);
    stage.vigil(&["land"]).ok();
    assert_eq!(stage.sh("cd assets; git ls-files"), ".env.test\nnode_modules/x\ntest.key\nweights.bin");
}

#[test]
fn a_goal_can_add_the_first_dependency_and_a_check_of_another_language_is_not_taken_for_blind() {
    let mut stage = quick();
    stage.provide("npm", "mkdir -p node_modules/ms");
    stage.sh("mkdir docs; touch docs/conf.py; echo 'echo hello' > greet; echo 'sh greet' > test.sh; git add .; git commit -qm Greet");
    stage.night(
        &plan(
            &[("Use", "echo {} > package-lock.json", "test -d node_modules/ms")],
            "[worker]\nkeep = ['sh test.sh']",
        ),
        &[],
    );
    assert_eq!(stage.status().goals[0].proof, [Proof::Checked, Proof::Signed]);
}

#[test]
fn a_red_suite_that_stops_at_its_old_failure_is_a_doubt() {
    let stage = quick();
    stage.sh("printf 'def test_a(): pass\ndef test_b(): assert False\ndef test_c(): pass\n' > test_it.py; git add .; git commit -qm Tests");
    assert_has(
        stage.night(&greeting("[worker]\nkeep = ['pytest -x']"), &[]),
        "an old one, at which `pytest -x` stops",
    );
}
