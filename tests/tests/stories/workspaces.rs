use vigil_tests::{Say, Stage};

use crate::cast::*;

#[test]
fn linked_data_survives_landing_whether_or_not_the_users_branch_has_moved() {
    for meanwhile in ["true", "git commit -q --allow-empty -m Mine"] {
        let mut stage = Stage::new("project");
        stage.use_stand_ins();
        stage.write(".gitignore", "data/\nenv/\n");
        stage.write("data/set.csv", "precious\n");
        stage.init_git();
        let goal = (
            "Count",
            "test -d env && wc -l < data/set.csv > count && git add -f data count && git commit -qm Count",
            "test -d env -a -f data/set.csv -a -s count",
        );
        stage.night(&plan(&[goal], "[worker]\nlink = ['data']\nsetup = 'mkdir env'"), &[]);
        assert_eq!(stage.sh("git status --short --ignored | grep -v local"), "!! data/");

        stage.sh(meanwhile);
        assert_has(stage.vigil(&["land"]).ok(), "Landed 1 commit on main");
        assert_eq!(
            stage.sh("test ! -L data; cat data/set.csv; git ls-files; git log --oneline -- data"),
            "precious\n.gitignore\nREADME.md\ncount"
        );
    }
}

#[test]
fn a_check_cannot_use_an_ignored_file_that_only_the_worker_has() {
    let mut stage = Stage::new("project");
    stage.stand_in_for("supervisor");
    stage.write(".gitignore", "cache\n");
    stage.init_git();
    let claim_after = |command: &str| Say::bash(command).thinking("Then I will claim.");
    stage
        .start(&plan(&[("Greet", "true", "grep -rx hello --exclude=.git .")], ""))
        .reply(claim_after("echo hello > cache"));
    stage.turn("w1").reply(Say::report("done", "It is in the cache."));
    stage.told("w1", "g1 is not done").reply(claim_after("echo hello > greeting && echo the work is done"));
    stage.finish();
}

#[test]
fn a_night_in_place_leaves_head_and_the_index_alone() {
    let stage = Stage::for_workers();
    stage.sh("echo staged > mine && git add mine");
    let goals = [
        ("Greet", "echo hello > greeting", "grep hello greeting"),
        ("Part", "cat mine > parting", "grep staged parting"),
    ];
    let printed = stage.night(&plan(&goals, "[worker]\nworkspace = 'in-place'"), &[]);
    assert_has(&printed, "workers change your files directly");
    assert_has(&printed, "2 of 2 goals done");

    assert_eq!(
        stage.sh("git log --format=%s; git status --short"),
        "Start\nA  mine\n?? greeting\n?? parting"
    );
    assert_eq!(
        stage.sh("git log -2 --format=%s --name-only vigil/night | grep ."),
        "Part\nparting\nGreet\ngreeting"
    );
    assert_has(stage.vigil(&["land"]).ok(), "in your folder already");
}

#[test]
fn a_night_outside_git_says_that_there_is_no_branch() {
    let mut stage = Stage::new("project");
    stage.use_stand_ins();
    stage.write("README.md", "# A project\n");
    let printed = stage.night(&greeting(""), &[]);
    assert_has(&printed, "there is no branch");
    assert_has(&printed, "1 of 1 goal done");
    assert_eq!((stage.read("greeting"), stage.status().plan.unwrap().branch), ("hello\n".into(), None));
}

#[test]
fn uncommitted_changes_reach_workers_only_if_they_are_included() {
    for (flags, verify) in [(&[][..], "test ! -e draft"), (&["--include-changes"], "test -e draft")] {
        let mut stage = Stage::in_git();
        stage.use_stand_ins();
        stage.write("draft", "mine\n");
        assert_has(
            stage.night(&plan(&[("Greet", "touch greeting", verify)], ""), flags),
            "uncommitted changes in draft",
        );
        assert_eq!(stage.sh("git status --short"), "?? draft");
        stage.vigil(&["land"]).ok();
        assert_eq!(stage.sh("cat draft greeting"), "mine");
    }
}

#[test]
fn setup_is_tried_at_ready_and_a_failure_starts_nothing() {
    let stage = Stage::in_git();
    stage.adopt(&greeting("[worker]\nsetup = 'cat README.md lockfile'"));
    stage.vigil(&["ready", "--yes"]).fails(1, "lockfile: No such file");
    stage.turn(SUPERVISOR).hears("could not start").hears("lockfile").rest();
    assert_eq!(stage.sh("git branch --list 'vigil*'; git worktree list | sed 1d"), "");

    stage.sh("touch lockfile && git add . && git commit -qm Lock");
    stage.vigil(&["ready", "--yes"]).ok();
    stage.finish();
}
