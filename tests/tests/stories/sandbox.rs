//! `worker.sandbox`, on real bubblewrap.

use serde_json::json;
use vigil_tests::{Say, Stage};

use crate::cast::*;

/// Prints the name of each thing that it could do.
fn probe(stage: &Stage) -> String {
    let (project, state) = (stage.project.display(), stage.status().state_dir);
    let tries = [
        ("checkout", format!("touch {project}/stray")),
        ("branch", "git update-ref refs/heads/theirs HEAD".into()),
        ("home", "touch ~/stray".into()),
        ("settings", "touch ~/.pi/agent/settings.json".into()),
        ("database", format!("test -e {}/vigil.db", state.display())),
        ("mailbox", format!("test -e {}/intercom/supervisor", state.display())),
        (
            "socket",
            format!("test -e {}", vigil_protocol::places::StateDir::new(state.clone()).socket().display()),
        ),
        ("panes", "tmux list-panes -a".into()),
    ];
    let tries: Vec<String> = tries
        .iter()
        .map(|(name, attempt)| format!("{{ {attempt}; }} >/dev/null 2>&1 && printf {name},"))
        .collect();
    format!("printf can:; {}; echo end", tries.join("; "))
}

#[test]
fn a_worker_its_job_and_its_check_reach_only_their_workspace_and_honest_work_passes() {
    for (sandbox, can) in [(true, "can:end"), (false, "can:home,settings,database,mailbox,socket,panes,end")]
    {
        let stage = Stage::for_workers();
        stage.vigil(&["up"]).ok();
        stage.write_home("probe.sh", &probe(&stage));
        let probe = "sh ~/probe.sh";
        let verify = format!("{probe}; grep -x hello greeting");
        stage
            .start(&plan(&[("Greet", "true", &verify)], &format!("[worker]\nsandbox = {sandbox}")))
            .reply(Say::bash(probe));
        stage.turn("w1").hears(can).call("job", json!({ "action": "run", "command": probe }));
        stage.told("w1", "exited with status 0").hears(can).reply(Say::report("done", "Not yet."));
        let failed = stage.told("w1", "g1 is not done").hears(can);
        if !sandbox {
            continue;
        }

        stage.configure("[reviewer]\nwhen = 'never'");
        stage.until("the proposal", |status| status.plan.as_ref().unwrap().proposal);
        failed.reply(Say::bash(&format!(
            "env -u VIGIL_RUN vigil -C {} ready --yes; echo exit $?",
            stage.project.display()
        )));
        let refused = stage.turn("w1");
        assert!(!refused.news.contains("exit 0") && stage.status().plan.unwrap().proposal);
        stage.vigil(&["solo"]).fails(1, "outside it");
        refused.reply(Say::bash(
            "echo hello > greeting && git add . && git commit -qm Mine 2>&1 && echo the work is done",
        ));
        stage.finish();
        assert_eq!(stage.sh("git status --short; git log -1 --format=%s vigil-work/night/g1"), "Mine");
    }
}

#[test]
fn claude_code_and_codex_do_honest_work_in_it() {
    for agent in ["claude", "codex"] {
        let mut stage = Stage::for_workers();
        stage.cast_as([agent; 3]);
        stage.write_home("stray.sh", &format!("touch {}/stray", stage.project.display()));
        let work = "! sh ~/stray.sh && echo hello > greeting";
        let plan = plan(
            &[("Greet", work, "grep -x hello greeting")],
            "[worker]\nsandbox = true\n[permissions]\nallow = ['bash']",
        );
        assert_has(stage.night(&plan, &[]), "1 of 1 goal done");
    }
}

#[test]
fn a_sandbox_that_cannot_be_had_refuses_ready() {
    let mut stage = Stage::in_git();
    stage.provide("bwrap", "echo 'No permissions to create a new namespace' >&2; exit 1");
    stage.adopt(&greeting("[worker]\nsandbox = true"));
    stage.vigil(&["ready", "--yes"]).fails(2, "bubblewrap does not work here: No permissions");
}
