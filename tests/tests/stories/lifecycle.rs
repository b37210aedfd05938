use std::thread;

use vigil_protocol::status::Mode;
use vigil_tests::{Say, Stage, wait_for};

use crate::cast::*;

fn count(stage: &Stage, command: &str) -> usize {
    stage.processes().iter().filter(|process| process.contains(command)).count()
}

#[test]
fn starts_at_the_same_moment_find_one_daemon_and_one_supervisor() {
    let stage = Stage::in_git();
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| stage.vigil(&["up"]).ok()))));
    wait_for("the spare daemons to give way", || (count(&stage, "vigil daemon") == 1).then_some(()));
    assert_eq!(count(&stage, "vigil host"), 1);
    assert_eq!(stage.sh("ls ~/.local/state/vigil | wc -l; git status --short").trim(), "1");
    assert_eq!(stage.sh("ls -ld ~/.local/state/vigil/* | cut -c1-10"), "drwx------");
}

#[test]
fn down_leaves_nothing_running_and_up_resumes_the_saved_session() {
    let stage = Stage::in_git();
    stage
        .start(&greeting(""))
        .reply(Say::bash("(trap '' TERM; exec setsid sleep 601) > /dev/null 2>&1 & sleep 602"));
    wait_for("the commands", || {
        (count(&stage, "sleep 601") > 0 && stage.processes().contains(&"sleep 602".into())).then_some(())
    });

    stage.vigil(&["down"]).ok();
    assert_eq!(
        stage.processes().iter().filter(|process| !process.starts_with("tmux")).collect::<Vec<_>>(),
        [""; 0]
    );
    let status = stage.status();
    assert_eq!((status.mode, status.daemon), (Mode::Supervising, None));
    stage.vigil(&["wait"]).fails(4, "vigil up");

    stage.vigil(&["up"]).ok();
    let resumed = stage.told("w1", "Your process was restarted");
    assert_eq!(
        resumed.history.matches("Your goal is g1").count(),
        2,
        "once as the task, and once as the reminder"
    );
    resumed.reply(Say::bash("echo hello > greeting; echo the work is done"));
    stage.finish();
}

#[test]
fn agents_that_were_kept_are_taken_up_again() {
    let stage = Stage::for_workers();
    let worker = stage.start(&greeting(""));
    let pid = stage.agent_is("w1", "working").pid;
    stage.vigil(&["down", "--keep-agents"]).ok();
    worker.reply(Say::bash("echo hello > greeting"));
    stage.turn("w1").reply(Say::report("done", "While you were away."));
    assert_eq!(stage.status().daemon, None);

    stage.vigil(&["up"]).ok();
    stage.finish();
    assert_eq!(stage.agent_is("w1", "idle").pid, pid);
}

#[test]
fn a_night_survives_git_clean_and_a_moved_checkout_and_a_copy_is_a_new_project() {
    let mut stage = Stage::for_workers();
    stage.start(&greeting("")).reply(Say::bash("echo hello > greeting"));
    let _busy = stage.turn("w1");
    stage.vigil(&["down"]).ok();
    stage.sh("git clean -qxdff && cp -R . ../copy && mv \"$PWD\" ../moved");
    stage.project.set_file_name("copy");
    let copy = stage.project.clone();
    stage.project.set_file_name("moved");

    stage.vigil(&["up"]).ok();
    assert_has(stage.vigil(&["-C", copy.to_str().unwrap(), "status"]).ok(), "No plan");
    stage.told("w1", "restarted").reply(Say::report("done", "It was there already."));
    stage.finish();
    stage.vigil(&["land"]).ok();
    assert_eq!(stage.read("greeting"), "hello\n");
}

#[test]
fn agents_get_the_callers_environment_and_not_the_pane_servers() {
    let mut stage = Stage::for_workers();
    stage.env.insert("FLAVOUR".into(), "stale".into());
    stage.tmux(&["new-session", "-d", "cat"]);
    stage.env.insert("FLAVOUR".into(), "fresh".into());
    stage.night(&plan(&[("Taste", "echo $FLAVOUR > taste", "grep -x $FLAVOUR taste")], ""), &[]);
    assert_eq!(stage.sh("git show vigil/night:taste"), "fresh");
}

#[test]
fn a_check_that_the_checkout_moves_under_is_run_again() {
    let mut stage = Stage::for_workers();
    let verify = "test -e greeting && touch ~/checking && until [ -e ~/go ]; do sleep 0.1; done";
    stage.model.script(diligent);
    stage.adopt(&plan(&[("Greet", "touch greeting", verify)], ""));
    stage.vigil(&["ready", "--yes"]).ok();
    vigil_tests::wait_for("the check", || stage.home.join("checking").exists().then_some(()));
    stage.sh("mv \"$PWD\" ../moved; touch ~/go");
    stage.project.set_file_name("moved");
    stage.until("the daemon to stop", |status| status.daemon.is_none());

    stage.vigil(&["up"]).ok();
    stage.finish();
    let log = stage.vigil(&["log"]).ok();
    assert!(!log.contains("no verdict") && log.matches("the daemon had ended").count() == 1, "{log}");
}

#[test]
fn a_checked_goal_can_be_accepted_after_the_checkout_has_moved() {
    let mut stage = Stage::in_git();
    stage.stand_in_for("w*");
    stage.sh("echo data >> .git/info/exclude; mkdir data; echo precious > data/set");
    stage.model.script(|turn| match turn.news.contains("waits for your sign-off") {
        true => Some(Say::text("Later.")),
        false => diligent(turn),
    });
    stage.adopt(&greeting("[worker]\nlink = ['data']"));
    stage.vigil(&["ready", "--yes"]).ok();
    wait_for("the sign-off to be due", || stage.vigil(&["status"]).ok().contains("sign-off").then_some(()));
    stage.sh("mv \"$PWD\" ../moved");
    stage.project.set_file_name("moved");
    let state = stage.until("the daemon to stop", |status| status.daemon.is_none()).state_dir;

    stage.vigil(&["up"]).ok();
    assert_eq!(stage.read(state.join("worktrees/1-g1/data/set")), "precious\n");
    stage.vigil(&["accept", "g1"]).ok();
    stage.finish();
    assert_eq!(stage.sh("git show vigil/night:greeting"), "hello");
}
