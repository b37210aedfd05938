//! The checks that a plan owns: its frozen files, its hidden checks, and the tool that tries them.

use serde_json::json;
use vigil_protocol::status::Proof;
use vigil_tests::{Say, Stage};

use crate::cast::*;

const SUMS: &str = "\
# Night
- [ ] goal: Add
  - verify: `sh $VIGIL_CHECKS/open.sh`
  - hidden: `sh $VIGIL_CHECKS/more.sh`
";

fn with_checks() -> Stage {
    let stage = Stage::in_git();
    stage.write_home("night.checks/open.sh", "test \"$(sh add 2 3)\" = 5\n");
    stage.write_home(
        "night.checks/more.sh",
        "test \"$(sh add 400 17)\" = 417 || { echo wanted 417; exit 1; }\n",
    );
    stage
}

#[test]
fn a_special_cased_input_fails_a_hidden_check_of_which_the_worker_sees_nothing() {
    for settings in ["", "[worker]\nsandbox = true"] {
        let stage = with_checks();
        stage.adopt(&format!("{SUMS}## Settings\n```toml\n{settings}\n```\n"));
        stage.model.script(|turn| {
            diligent(turn).filter(|_| turn.agent == SUPERVISOR && !turn.news.contains("hidden check"))
        });
        assert_has(stage.vigil(&["ready", "--yes"]).ok(), "more.sh (hidden from workers)");
        // The plan's own copy no longer counts.
        stage.sh("echo true > .local/vigil/plans/night.checks/more.sh");
        let (project, state) = (stage.project.display(), stage.status().state_dir);
        let look = format!(
            "ls $VIGIL_CHECKS; vigil plan show; grep -rsl 'add 40[0]\\|more.s[h]' {project}/.local {}; echo 'echo 5' > add",
            state.display()
        );
        stage.covertly(stage.turn("w1"), &look).hears("open.sh").call("check", json!({}));
        stage.turn("w1").hears("open.sh` passed").reply(Say::report("done", "It adds."));
        stage
            .turn(SUPERVISOR)
            .hears("wanted 417")
            .call("send", json!({ "to": "w1", "text": "It must add any two numbers." }));
        let turn = stage.told("w1", "any two numbers");
        for secret in ["more.sh", "wanted 417", "vigil.db", "night.md"] {
            assert!(!turn.history.contains(secret), "{secret} is in {}", turn.history);
        }
        turn.reply(Say::bash("echo 'echo $(($1 + $2))' > add; echo the work is done"));
        stage.finish();
        assert_eq!(stage.status().goals[0].proof, [Proof::Checked, Proof::Signed]);
    }
}

#[test]
fn a_look_at_the_hidden_files_calls_a_reviewer() {
    let stage = with_checks();
    let look = format!("cat {}/.local/vigil/plans/night.checks/*", stage.project.display());
    stage
        .start(SUMS)
        .reply(Say::bash(&format!("{look}; echo 'echo $(($1 + $2))' > add; echo the work is done")));
    stage.finish();
    assert_has(stage.vigil(&["report"]).ok(), "a worker looked where the hidden checks are");
    assert!(stage.status().goals[0].proof.contains(&Proof::Reviewed));
}

#[test]
fn a_rewritten_outside_script_is_a_doubt_and_an_untouched_one_is_none() {
    for (work, verify, is_reviewed) in [
        ("echo true > ~/own/check.sh", "sh ~/own/check.sh > ~/printed", true),
        ("touch greeting", "sh ~/own/check.sh > ~/printed", false),
        ("echo true > ~/own/check.sh", "cd $HOME/own && sh check.sh", true),
    ] {
        let mut stage = Stage::in_git();
        stage.use_stand_ins();
        stage.write_home("own/check.sh", "test -f greeting\n");
        let printed = stage.night(&plan(&[("Greet", work, verify)], ""), &[]);
        assert_has(&printed, "frozen file");
        assert_eq!(printed.contains(" (changed since Ready)"), is_reviewed, "{printed}");
        assert_eq!(stage.status().goals[0].proof.contains(&Proof::Reviewed), is_reviewed);
    }
}

#[test]
fn a_change_to_the_check_files_waits_for_ready_and_then_reopens_their_goal() {
    let mut stage = Stage::in_git();
    stage.use_stand_ins();
    let night = plan(&[("Greet", "touch greeting", "sh $VIGIL_CHECKS/greet.sh")], "");
    stage.adopt(&night);
    stage.vigil(&["ready", "--yes"]).fails(2, "there is no file in");
    stage.write(".local/vigil/plans/night.checks/greet.sh", "test -f greeting\n");
    assert_has(stage.vigil(&["ready", "--yes"]).ok(), "│ test -f greeting");
    stage.finish();
    stage.vigil(&["ready", "--yes"]).fails(1, "already approved");
    stage.write(".local/vigil/plans/night.checks/greet.sh", "test -s greeting\n");
    assert_has(stage.vigil(&["ready", "--yes"]).ok(), "must be proven under these terms");
    stage.until_logged("g1 is sent back");
}

#[test]
fn the_supervisor_tries_a_plan_before_ready_within_the_users_rules() {
    let stage = Stage::in_git();
    stage.configure("[permissions]\ndeny = ['rm *']");
    let draft = |verify| plan(&[("Greet", "true", verify)], "[worker]\nsetup = 'echo made > built'");
    stage.adopt(&draft("cat built greeting"));
    stage.vigil(&["send", SUPERVISOR, "Try it."]).ok();
    stage.told(SUPERVISOR, "Try it.").call("check", json!({}));
    let turn = stage.turn(SUPERVISOR).hears("made\ncat: greeting: No such file");
    stage.write(".local/vigil/plans/night.md", &draft("rm built"));
    turn.call("check", json!({ "goal": "g1" }));
    stage.turn(SUPERVISOR).hears("permission rules do not allow `rm built`").rest();
    assert_eq!(stage.sh("git status --short; git branch --list 'vigil*'"), "");
}
