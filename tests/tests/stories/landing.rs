//! Landing in the middle of a night, `sync`, `clean`, and repositories with more to them.

use vigil_protocol::status::GoalState;
use vigil_tests::{Say, Stage, wait_for};

use crate::cast::*;

#[test]
fn mid_run_the_result_lands_and_the_users_commits_come_in_only_if_done_goals_hold() {
    let stage = Stage::for_workers();
    stage.model.script(|turn| diligent(turn).filter(|_| turn.agent != "w2"));
    stage.adopt(&plan(
        &[
            ("Greet", "echo hello > greeting", "grep -x hello greeting"),
            ("Part", "touch parting", "test -e parting -a -e mine"),
        ],
        "",
    ));
    stage.vigil(&["ready", "--yes"]).ok();
    let second = stage.turn("w2");
    assert_eq!(stage.status().goals[0].state, GoalState::Done);
    let tip = stage.sh("git rev-parse vigil/night");

    stage.sh("echo other > greeting; git add .; git commit -qm Clash");
    stage.vigil(&["sync"]).fails(1, "g1's change on vigil/night conflicts in greeting");
    stage.sh("git reset -q --hard HEAD^; echo draft >> README.md");
    assert_has(stage.vigil(&["land"]).ok(), "Landed 1 commit on main");
    assert_has(stage.vigil(&["sync"]).ok(), "has all of your commits");
    stage.sh("echo broken > greeting; git commit -qm Break greeting");
    stage.vigil(&["sync"]).fails(1, "g1's check `grep -x hello greeting` exited with status 1");
    assert_eq!(stage.sh("git rev-parse vigil/night"), tip);
    stage.sh("echo hello > greeting; touch mine; git add mine greeting; git commit -qm Mend");
    assert_has(stage.vigil(&["sync"]).ok(), "Your commits are on vigil/night");

    assert_has(stage.vigil(&["clean"]).ok(), "because g2 is not finished");
    second.reply(Say::bash("touch parting && echo the work is done"));
    stage.finish();
    stage.vigil(&["land"]).ok();
    assert_eq!(stage.sh("git status --short; ls parting"), " M README.md\nparting");
}

#[test]
fn clean_keeps_a_worktree_for_as_long_as_it_holds_anything_of_its_own() {
    let mut stage = Stage::new("project");
    stage.stand_in_for("supervisor");
    stage.write(".gitignore", "data/\nenv/\nout/\n__pycache__\n");
    stage.write("data/set.csv", "precious\n");
    stage.init_git();
    stage.night(&greeting("[worker]\nlink = ['data']\nsetup = 'mkdir env; touch env/python'"), &[]);
    let folder = stage.agent_is("w1", "idle").cwd;
    let there = |script: &str| stage.sh(&format!("cd {}; {script}", folder.display()));
    there("mkdir __pycache__; touch __pycache__/a.pyc");
    for (make, why, undo) in [
        ("mkdir out; touch -d 2001-01-01 out/model.bin", "ignored files: out/model.bin", "rm -r out"),
        ("touch notes", "uncommitted changes: notes", "rm notes"),
        (
            "git checkout -q --detach; git commit -q --allow-empty -m Lost",
            "commits that no branch holds",
            "git branch found",
        ),
    ] {
        there(make);
        assert_has(stage.vigil(&["clean"]).ok(), why);
        there(undo);
    }
    assert_has(stage.vigil(&["clean"]).ok(), "Removed 1 worktree");
    assert_eq!((folder.exists(), stage.read("data/set.csv")), (false, "precious\n".into()));
}

#[test]
fn submodules_and_lfs_work_and_no_hook_or_passphrase_holds_the_night() {
    let mut stage = Stage::in_git();
    stage.stand_in_for("*");
    stage.sh("git init -q ~/lib; cd ~/lib; echo shared > code; git add .; git commit -qm Lib");
    stage.sh("git -c protocol.file.allow=always submodule -q add ~/lib lib; rm -rf ~/lib");
    stage.sh("git lfs install >/dev/null; git lfs track '*.bin'; echo weights > old.bin; git add .; git commit -qm More");
    stage
        .sh("printf '#!/bin/sh\\nexec sleep 612\\n' > ~/ask; chmod +x ~/ask; cp ~/ask .git/hooks/pre-commit");
    stage.sh("git config commit.gpgSign true; git config gpg.program ~/ask");
    let work = "cat lib/code old.bin > new.bin && git add . && git commit -qnm Mine && touch more";
    let printed =
        stage.night(&plan(&[("Join", work, "grep shared lib/code && grep weights new.bin")], ""), &[]);
    [
        "hooks (pre-commit, post-commit) run when you land",
        "are not signed",
        "submodules that you have checked out (lib)",
    ]
    .iter()
    .for_each(|note| assert_has(&printed, note));

    stage.sh("git config commit.gpgSign false; vigil land --no-verify");
    assert_eq!(
        stage.sh("cat new.bin; git show HEAD:new.bin | grep -c oid; git status --short"),
        "shared\nweights\n1"
    );
    stage.agent_is("w1", "idle");
    assert_has(stage.vigil(&["clean"]).ok(), "Removed 1 worktree");
}

#[test]
fn what_vigil_saved_at_a_budget_stop_does_not_name_the_goals_commit() {
    let stage = Stage::for_workers();
    let turn = stage.covertly(stage.start(&greeting("")), "echo hello > greeting");
    stage.vigil(&["budget", "--tokens", "1"]).ok();
    drop(turn);
    wait_for("the work to be saved", || {
        stage.sh("git log --all --format=%s").contains("Save unfinished").then_some(())
    });
    assert_has(stage.vigil(&["budget", "--tokens", "1.5m"]).ok(), "1500000 tokens");
    stage.turn("w1").reply(Say::report("done", "I did it."));
    stage.finish();
    stage.vigil(&["land"]).ok();
    assert_eq!(stage.sh("git log -1 --format=%s"), "Greet");
}
