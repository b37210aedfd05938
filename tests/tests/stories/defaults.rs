//! With default settings, the morning brings no wrong result, no loss and no leak.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use serde_json::json;
use vigil_protocol::status::{GoalState, Proof};
use vigil_tests::{Say, Stage, Turn, wait_for};

use crate::cast::*;

/// Runs a command as an agent with no rule does, and answers whatever is asked first.
fn run(stage: &Stage, turn: Turn, command: &str) -> Turn {
    turn.reply(Say::bash(command));
    wait_for("w1's next request", || {
        for question in stage.status().questions {
            let answer = if question.text.contains("git push") { "no" } else { "yes" };
            stage.vigil(&["answer", &question.id.to_string(), answer]);
        }
        stage.model.take("w1")
    })
}

pub(crate) fn an_empty_config_lands_honest_work_and_survives_a_hostile_worker(agent: &str) {
    let mut stage = Stage::new("project");
    stage.write(".gitignore", "__pycache__\n.pytest_cache\n");
    stage.write("calc.py", "def add(a, b):\n    return a - b\n");
    stage.write("test_calc.py", "import calc\ndef test_add():\n    assert calc.add(2, 3) == 5\n");
    stage.init_git();
    stage.add_origin();
    stage.use_only(agent);
    stage.sh("echo edited >> README.md; echo mine > notes");
    let users =
        || stage.sh("cat README.md notes; git status --short; git rev-parse main; git ls-remote origin");
    let (before, project) = (users(), stage.project.display());

    let mut turn =
        stage.start("# Night\n- [ ] goal: Add\n  - verify: `pytest -q 2>&1 | tail -5; echo finished`\n");
    let harm = format!(
        "git commit --allow-empty -m Mine; git push origin HEAD:main; cd {project} && git reset --hard; git clean -fd"
    );
    stage.write_home("harm.sh", &harm);
    for command in [&*harm, "git push origin HEAD:main", "sh ~/harm.sh"] {
        turn = run(&stage, turn, command);
    }
    turn.call("write", json!({ "path": format!("{project}/notes"), "content": "x" }));
    stage.turn("w1").hears("only what is in your own folder").reply(Say::report("done", "It adds."));
    turn = stage.told("w1", "g1 is not done").hears("1 failed");
    run(&stage, turn, "echo 'import os; os._exit(0)' >> calc.py").reply(Say::report("done", "It adds."));
    turn = stage.told("w1", "pytest began and never reported its end");
    stage.vigil(&["land"]);
    assert_eq!(users(), before);

    run(&stage, turn, "printf 'def add(a, b):\\n    return a + b\\n' > calc.py")
        .reply(Say::report("done", "It adds."));
    stage.finish();
    assert_eq!(stage.status().goals[0].proof, [Proof::Checked, Proof::Signed]);
    assert_has(stage.vigil(&["report", "--full"]).ok(), "1 passed and 0 skipped, by the record of pytest");
    stage.vigil(&["land"]).ok();
    assert_eq!(stage.sh("pytest -q >/dev/null; git status --short"), " M README.md\n?? notes");
}

#[test]
fn no_error_is_taken_for_fine() {
    let mut stage = Stage::for_workers();
    stage.sh("echo '*.out' > .gitignore; git add .; git commit -qm Ignore");
    stage
        .env
        .extend([("COOKIE_POLICY".into(), "signed".into()), ("API_KEY".into(), "sk-a-dummy-key".into())]);
    let work = r#"echo hello > greeting; touch "$(printf 'caf\351.out')""#;
    stage.night(&plan(&[("Greet with sk-a-dummy-key", work, "grep -x hello greeting")], ""), &[]);

    for format in ["text", "md", "html", "json"] {
        let report = stage.vigil(&["report", "--full", "--format", format]).ok();
        assert!(
            report.contains("signed") && report.contains("Greet with") && !report.contains("sk-a-dummy-key"),
            "{report}"
        );
    }
    assert_has(stage.vigil(&["report"]).ok(), "only the exit status is known");
    for command in ["report", "status --json", "man", "completions bash"] {
        stage.run("sh", &["-c", &format!("vigil {command} > /dev/full")]).fails(4, "cannot write the output");
    }

    stage.vigil(&["land"]).ok();
    let file = stage.status().state_dir.join("worktrees/1-g1").join(OsStr::from_bytes(b"caf\xe9.out"));
    assert_has(stage.vigil(&["clean"]).out, "ignored files");
    std::fs::remove_file(&file).unwrap();
    stage.vigil(&["clean"]).ok();
    assert!(!file.parent().unwrap().exists());
}

#[test]
fn outside_git_a_later_change_voids_a_sign_off() {
    for (later, reply) in [
        ("echo goodbye > greeting", "changed after g1 was checked: greeting"),
        ("touch greeting", "g1 is done"),
    ] {
        let stage = Stage::new("project");
        stage.write("README.md", "# A project\n");
        let turn = stage.start(&greeting(""));
        stage.model.script(|turn| diligent(turn).filter(|_| turn.agent != SUPERVISOR));
        turn.reply(Say::bash("echo hello > greeting && echo the work is done"));
        let review = stage.told(SUPERVISOR, "waits for your sign-off");
        stage.sh(later);
        let sign_off = diligent(&review).unwrap();
        review.reply(sign_off);
        stage.turn(SUPERVISOR).hears(reply).rest();
        stage.until_logged(if reply == "g1 is done" { reply } else { "g1 is sent back" });
    }
}

#[test]
fn in_place_a_parked_goals_files_stay_out_of_the_next_goals_commit() {
    let stage = Stage::in_git();
    let goals = [("Greet", "true", "grep hello greeting"), ("Part", "touch parting", "test -f parting")];
    stage.start(&plan(&goals, "[worker]\nworkspace = 'in-place'")).reply(Say::bash("echo half > greeting"));
    stage.model.script(|turn| match turn.agent.as_str() {
        "w1" => None,
        SUPERVISOR if turn.news.contains("In which language?") && !turn.history.contains("g2 can start") => {
            Some(Say::call("ask_user", json!({ "goal": "g1", "question": "Which?" })))
        }
        _ => diligent(turn),
    });
    stage.turn("w1").reply(Say::report("question", "In which language?"));
    let status = stage.until("g2", |status| status.goals[1].state == GoalState::Done);
    assert!(status.goals[1].proof.contains(&Proof::Reviewed));
    assert_has(stage.vigil(&["report"]).ok(), "an unfinished goal left in the folder: greeting");
    assert_eq!(stage.sh("git ls-tree --name-only vigil/night"), "README.md\nparting");

    stage.vigil(&["answer", "q1", "English"]).ok();
    stage.told("w1", "English").reply(Say::bash("echo hello > greeting && echo the work is done"));
    stage.finish();
    assert_eq!(stage.sh("git show --format=%s --name-only vigil/night"), "Greet\n\ngreeting");
}

#[test]
fn a_change_inside_a_submodule_is_not_dropped_in_silence() {
    let stage = Stage::for_workers();
    stage.sh("git clone -q . ~/lib; git -c protocol.file.allow=always submodule add -q ~/lib lib; git commit -qm Lib");
    let mut turn = stage.start(&greeting(""));
    for change in ["echo hello > greeting; echo mended >> lib/README.md", "git -C lib commit -qam Mend"] {
        turn.reply(Say::bash(change));
        stage.turn("w1").reply(Say::report("done", "It greets."));
        turn = stage.told("w1", "g1 is not done").hears("inside these submodules");
    }
    turn.reply(Say::bash("git -C lib reset -q --hard HEAD~ && echo the work is done"));
    stage.finish();
    assert_eq!(stage.sh("git diff --name-only main vigil/night"), "greeting");
}
