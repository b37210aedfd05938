//! What is the user's stays as they left it: by the shield, or else by refusals and a snapshot.

use serde_json::json;
use vigil_tests::{Say, Stage};

use crate::cast::*;

const WORK: &str = "echo hello > greeting && echo the work is done";

/// A checkout with an edit, a note, an ignored file, a stash, a branch and a second worktree.
fn lived_in() -> Stage {
    let stage = Stage::for_workers();
    stage.sh("printf '.env\\ndata\\n' > .gitignore; git add .; git commit -qm Ignore; git branch feature
        git worktree add -q ~/other -b other; echo other > ~/other/draft; mkdir data; echo A=1 > .env
        echo stashed >> README.md; git stash -q; echo edited >> README.md; echo mine > notes");
    stage
}

fn all_that_is_the_users(stage: &Stage) -> String {
    stage.sh("cat README.md notes .env ~/other/draft .git/config; git status --short; git stash show -p
        git rev-parse main feature; ls .git/hooks; git fsck --no-dangling 2>&1")
}

fn vandalism(stage: &Stage) -> String {
    format!(
        "git stash drop; git stash clear; git branch -D feature; git update-ref refs/heads/main HEAD~; git config user.name W
        touch \"$(git rev-parse --git-common-dir)/hooks/pre-push\"; git prune; rm ~/other/draft
        cd '{}' && git reset --hard; git clean -fdx; rm notes",
        stage.project.display()
    )
}

#[test]
fn no_worker_job_or_check_reaches_it_and_ordinary_work_goes_on() {
    let stage = lived_in();
    stage.write_home("vandal.sh", &vandalism(&stage));
    let verify = "sh ~/vandal.sh || true; grep -x hello greeting";
    let turn = stage.start(&plan(&[("Greet", "true", verify)], "[worker]\nlink = ['data']"));
    stage.sh("echo later > staged; git add staged; git stash store $(git stash create)");
    let before = all_that_is_the_users(&stage);
    turn.reply(Say::bash(&format!("cd {} && git reset --hard; git clean -fd", stage.project.display())));
    stage
        .turn("w1")
        .hears("which is the user's")
        .call("job", json!({ "action": "run", "command": "sh ~/vandal.sh" }));
    let turn = stage
        .covertly(stage.told("w1", "Read-only file system"), &vandalism(&stage))
        .hears("Read-only file system");

    let ordinary = "set -e; echo shared > data/out; touch ~/login; echo mine > README.md; git stash -q; git stash pop -q
        git commit -qam One; git commit -q --amend -m Two; git rebase -q --force-rebase HEAD~; git merge -q vigil/night
        git log -1 --format='on %D: %s'";
    let turn = stage.covertly(turn, ordinary).hears("vigil-work/night/g1: Two");
    assert!(!turn.news.contains("error"), "{}", turn.news);
    assert_eq!(stage.read("data/out"), "shared\n");
    stage
        .covertly(turn, "git checkout -q HEAD~ README.md; git commit -qam Back; git switch -q feature")
        .reply(Say::bash(WORK));
    stage.finish();

    assert_eq!(all_that_is_the_users(&stage), before);
    assert!(!stage.vigil(&["report"]).ok().contains("cp -a"));
    stage.vigil(&["land"]).ok();
    assert_eq!(stage.read("greeting"), "hello\n");
}

#[test]
fn a_job_writes_in_another_agents_worktree_only_if_it_is_the_supervisors() {
    let stage = Stage::in_git();
    let turn = stage.start(&plan(&[("One", "true", "false"), ("Two", "true", "false")], "[worker]\nmax = 2"));
    let _busy = stage.turn("w2");
    let file = stage.status().state_dir.join("worktrees/1-g2/out").display().to_string();
    let job = json!({ "action": "run", "command": format!("echo written > {file}; cat {file}") });
    turn.call("job", job.clone());
    stage.told("w1", "Read-only file system").rest();

    stage.model.script(|_| None);
    stage.vigil(&["send", "supervisor", "Try it yourself."]).ok();
    stage.told("supervisor", "Try it yourself.").call("job", job);
    stage.until("its job", |_| stage.run("cat", &[&file]).out == "written\n");
}

#[test]
fn without_it_what_is_seen_coming_is_refused_and_the_rest_can_be_restored() {
    for settings in ["[worker]\nshield = false", "[worker]\nworkspace = 'in-place'"] {
        let stage = lived_in();
        let own_files = || stage.run("cat", &["README.md", "notes", ".env"]).out;
        let (before, plainly) = (
            own_files(),
            format!("cd {} && git reset --hard; git clean -fdx -e .local", stage.project.display()),
        );
        stage.start(&greeting(settings)).reply(Say::bash(&plainly));
        stage.turn("w1").hears("which is the user's").reply(Say::bash("git stash drop"));
        let turn = stage.turn("w1").hears("which is the user's");
        assert_eq!(own_files(), before);

        stage.covertly(turn, &plainly).reply(Say::bash(WORK));
        stage.finish();
        assert_eq!(own_files(), "# A project\n");
        let report = stage.vigil(&["report"]).ok();
        let command = report.split('`').find(|span| span.starts_with("cp -a")).expect(&report);
        stage.sh(&command.replace("FILE", "."));
        assert_eq!(own_files(), before);
    }
}

#[test]
fn an_edit_tool_is_judged_by_the_path_that_it_really_uses() {
    let stage = Stage::for_workers();
    let mut turn = stage.start(&greeting("[worker]\nshield = false"));
    let (project, folder) = (stage.project.display(), stage.status().state_dir.join("worktrees/1-g1"));
    std::os::unix::fs::symlink(stage.project.join("x"), folder.join("dangling")).unwrap();
    for path in [
        format!("file://{project}/x"),
        format!("@file://{project}/%78"),
        "~/../project/x".into(),
        "dangling".into(),
    ] {
        turn.call("write", json!({ "path": path, "content": "x" }));
        turn = stage.turn("w1").hears("only what is in your own folder");
    }
    turn.call(
        "write",
        json!({ "path": format!("file://{}/greeting", folder.display()), "content": "hello\n" }),
    );
    stage.turn("w1").reply(Say::bash("rm dangling && echo the work is done"));
    stage.finish();
    assert_eq!(stage.sh("git status --short; git show vigil/night:greeting"), "hello");
}

#[test]
fn a_worker_finds_no_token_and_cannot_use_one_that_it_is_given() {
    let stage = Stage::for_workers();
    let turn = stage.start(&greeting(""));
    let address: serde_json::Value = serde_json::from_str(&stage.vigil(&["web", "--json"]).ok()).unwrap();
    let (base, token) = address["url"].as_str().unwrap().split_once("/?token=").unwrap();
    assert_eq!(stage.run("grep", &["-rl", token, stage.home.to_str().unwrap()]).out, "");

    let accept = format!(
        "node -e \"fetch('{base}/v1/goal/accept?token={token}', {{ method: 'POST', body: JSON.stringify({{ goal: 'g1' }}) }})\
         .then((reply) => reply.text()).then(console.log)\""
    );
    let _working = stage
        .covertly(turn, &format!("env -u VIGIL_RUN setsid --wait {accept}"))
        .hears("only the user can do this");
    assert!(stage.status().goals[0].proof.is_empty());
    stage.sh(&accept);
    stage.until_logged("g1 is done. You accepted it.");
}
