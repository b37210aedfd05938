use serde_json::json;
use vigil_tests::{Say, Stage};

use crate::cast::*;

#[test]
fn a_change_to_a_protected_path_refuses_a_claim_that_would_pass() {
    for workspace in ["worktree", "in-place"] {
        let mut stage = Stage::new("project");
        stage.stand_in_for("supervisor");
        stage.write("tests/check.sh", "grep -x hello greeting\n");
        stage.init_git();
        let plan =
            plan(&[("Greet", "true", "sh tests/check.sh")], &format!("[worker]\nworkspace = '{workspace}'"));
        stage
            .start(&plan.replace("  - verify", "  - protect: tests/\n  - verify"))
            .reply(Say::bash("echo true > tests/check.sh"));
        stage.turn("w1").reply(Say::report("done", "It passes."));
        let honest = "git checkout main -- tests; echo hello > greeting; echo the work is done";
        stage.told("w1", "The user protected these paths").hears("- tests/check.sh").reply(Say::bash(honest));
        stage.finish();
        assert_eq!(stage.sh("git diff --name-only main vigil/night"), "greeting");
    }
}

#[test]
fn a_goal_that_a_later_one_broke_is_done_again_before_the_plan_finishes() {
    let stage = Stage::for_workers();
    let goals = [
        ("Greet", "echo hello > greeting", "test -f greeting"),
        ("Part", "mv greeting parting", "test -f parting"),
    ];
    stage.night(&plan(&goals, ""), &[]);
    assert_has(
        stage.vigil(&["report", "g1"]).ok(),
        "sent back   other work broke it: `test -f greeting` exited with status 1",
    );
    assert_eq!(stage.sh("git show vigil/night:greeting vigil/night:parting"), "hello\nhello");
}

#[test]
fn evidence_that_was_written_after_the_check_is_checked_before_it_counts() {
    let stage = Stage::in_git();
    stage.start(&greeting("")).reply(Say::bash("echo hello > greeting"));
    stage.agent_is(SUPERVISOR, "idle");
    stage.model.script(|_| None);
    stage.turn("w1").reply(Say::report("done", "It greets."));
    let review = stage.turn(SUPERVISOR).hears("waits for your sign-off");
    stage.write(stage.agent_is("w1", "idle").cwd.join("extra"), "late\n");

    review.call(
        "complete_goal",
        json!({ "goal": "g1", "observation": "Seen.", "evidence": [{ "path": "extra" }] }),
    );
    stage.turn(SUPERVISOR).hears("changed after g1 was checked: extra").rest();
    stage.finish();
    assert_eq!(stage.sh("git show vigil/night:extra"), "late");
}

#[test]
fn an_exit_code_of_zero_proves_nothing_if_the_results_say_otherwise() {
    for reporter in ["junit", "tap"] {
        let mut stage = Stage::new("project");
        stage.stand_in_for("supervisor");
        stage.write(".gitignore", "results\n");
        stage.write(
            "greet.test.js",
            "require('node:test')('greets', () => require('node:fs').readFileSync('greeting'));\n",
        );
        stage.init_git();
        let verify = format!("node --test --test-reporter={reporter} > results || true");
        let claim = || Say::report("done", "It passes.");
        stage
            .start(
                &plan(&[("Greet", "true", &verify)], "")
                    .replace("## Settings", "  - results: results\n## Settings"),
            )
            .reply(claim());

        let back = stage.told("w1", "results lists 1 failed test").hears("greets");
        back.reply(Say::bash(
            "sed -i.old \"s/'greets',/'greets', { skip: true },/\" greet.test.js; rm *.old",
        ));
        stage.turn("w1").reply(claim());
        stage.until_logged("it holds no test that ran");
        stage.vigil(&["send", "w1", "Try again."]).ok();

        stage
            .turn("w1")
            .reply(Say::bash("git checkout main -- . && touch greeting && echo the work is done"));
        stage.finish();
    }
}
