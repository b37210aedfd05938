//! Nights that mix agents, and what only one of them has.

use serde_json::json;
use vigil_tests::{Say, Stage};

use crate::cast::{Nights, SUPERVISOR, assert_has, ban_the_workers_mod, diligent, greeting, plan};

fn cast(agents: [&str; 3]) -> Stage {
    let mut stage = Stage::in_git();
    stage.cast_as(agents);
    stage
}

/// The folder of the home that this agent's session is saved under, which tells its kind.
fn kinds(stage: &Stage) -> Vec<String> {
    let kind = |path: std::path::PathBuf| {
        ["claude", "codex"]
            .into_iter()
            .find(|kind| path.starts_with(stage.home.join(format!(".{kind}"))))
            .unwrap_or("pi")
    };
    stage
        .status()
        .agents
        .into_iter()
        .map(|agent| format!("{} {}", agent.name, kind(agent.session.unwrap())))
        .collect()
}

#[test]
fn claude_supervises_while_codex_and_pi_work_and_another_reviews() {
    let stage = cast(["claude", "codex", "claude"]);
    let own_files =
        "cat ~/.claude/settings.json; grep -A2 '^.projects' ~/.codex/config.toml | grep 'projects\\|trust'";
    let before = stage.sh(own_files);
    stage.model.script(|turn| match turn.agent.as_str() {
        SUPERVISOR if turn.news.contains("g2 can start:") => Some(Say::call(
            "open_worker",
            json!({ "goal": "g2", "task": "Go.", "agent": "pi", "model": "scripted/cheap" }),
        )),
        "r1" if turn.tools.iter().any(|tool| ["Write", "Edit", "Bash"].contains(&&**tool)) => None,
        _ => diligent(turn),
    });
    let goals = [
        ("Greet", "echo hello > greeting", "grep hello greeting"),
        ("Part", "echo bye > parting", "grep bye parting"),
    ];
    stage.adopt(&plan(&goals, "[reviewer]\nwhen = 'always'"));
    stage.vigil(&["ready", "--yes"]).ok();
    stage.vigil(&["wait", "--timeout", "90s"]).ok();
    assert_eq!(kinds(&stage), ["supervisor claude", "w1 codex", "w2 pi", "r1 claude", "r2 claude"]);
    assert!(
        stage
            .status()
            .goals
            .iter()
            .all(|goal| goal.proof.iter().any(|proof| proof.to_string() == "reviewed"))
    );
    assert_eq!(stage.sh(own_files), before);
}

#[test]
fn codex_supervises_and_reviews_while_claude_works() {
    let stage = cast(["codex", "claude", "codex"]);
    stage.night(&greeting("[reviewer]\nwhen = 'always'\n[permissions]\nallow = ['echo']"), &[]);
    assert_eq!(kinds(&stage), ["supervisor codex", "w1 claude", "r1 codex"]);
}

#[test]
fn an_agents_own_request_for_permission_and_its_own_question_are_forwarded() {
    for agent in ["claude", "codex"] {
        let stage = cast(["pi", agent, "pi"]);
        let escalate = if agent == "codex" {
            json!({ "command": "touch made && echo it ran", "escalate": true })
        } else {
            json!({ "command": "touch made && echo it ran" })
        };
        // A rule settles what Claude Code asks, and lets nothing out of a sandbox.
        let rules = if agent == "codex" { "[permissions]\ndefault = 'allow'" } else { "" };
        stage.start(&greeting(rules)).call("bash", escalate);
        assert_has(
            &stage.until("a question", |status| !status.questions.is_empty()).questions[0].text,
            "touch made",
        );
        stage.vigil(&["answer", "q1", "yes"]).ok();
        let turn = stage.turn("w1").hears("it ran");
        if agent == "claude" {
            let options = ["Hello", "Hi"].map(|label| json!({ "label": label, "description": label }));
            turn.call("AskUserQuestion", json!({ "questions": [{ "question": "Which word?", "header": "Word", "multiSelect": false, "options": options }] }));
            stage.until_logged("Which word?");
            stage.vigil(&["send", "w1", "Hello will do."]).ok();
            stage
                .told("w1", "Hello will do.")
                .call("Bash", json!({ "command": "sleep 600", "run_in_background": true }));
            let _turn = stage.turn("w1");
            vigil_tests::wait_for("the view", || {
                stage.vigil(&["view", "w1"]).ok().contains("In the background: Bash sleep 600").then_some(())
            });
        }
    }
}

#[test]
fn a_dialog_or_an_old_version_is_found_at_ready() {
    for (agent, file) in [("claude", ".claude.json"), ("codex", ".codex/config.toml")] {
        let mut stage = cast(["pi", agent, "pi"]);
        stage.adopt(&greeting(""));
        stage.vigil(&["ready"]).fails(3, "--yes");
        stage.sh(&format!("sed -i 's|/project|/another|' ~/{file}"));
        stage.vigil(&["ready", "--yes"]).fails(2, "whether you trust this folder");
        stage.provide(agent, "echo 0.9.1");
        stage.vigil(&["up"]).ok();
        stage.vigil(&["ready", "--yes"]).fails(2, "is version 0.9.1, and vigil needs");
    }
}

#[test]
fn claude_is_refused_while_its_hooks_are_off_or_an_import_would_stop_it() {
    let mut stage = cast(["pi", "claude", "pi"]);
    stage.env.insert("CLAUDE_CODE_CHILD_SESSION".into(), "1".into());
    stage.write_home("notes.md", "Use tabs.");
    stage.write("CLAUDE.md", "@~/notes.md\n");
    stage.sh("git add -A; git commit -qm Notes");
    stage.adopt(&greeting("[permissions]\nallow = ['echo']"));
    stage.write(".claude/settings.local.json", r#"{"disableAllHooks": true}"#);
    stage.vigil(&["ready", "--yes"]).fails(2, "settings.local.json turns them off");
    stage.write(".claude/settings.local.json", r#"{"disableAllHooks": false}"#);
    stage.vigil(&["ready", "--yes"]).fails(2, "whether CLAUDE.md may import");

    let answer = r#""hasClaudeMdExternalIncludesWarningShown":true,"#;
    stage.sh(&format!(r#"sed -i 's/"hasTrustDialogAccepted"/{answer}&/' ~/.claude.json"#));
    stage.model.script(diligent);
    stage.vigil(&["ready", "--yes"]).ok();
    stage.finish();
    assert!(stage.status().agents[1].spend.tokens > 0, "its transcript was not written");
}

#[test]
fn claude_works_on_hooks_alone_and_says_what_is_lost() {
    let mut stage = cast(["pi", "claude", "pi"]);
    ban_the_workers_mod(&mut stage);
    stage.night(&greeting("[permissions]\nallow = ['echo']"), &[]);
    assert_has(stage.vigil(&["log"]).ok(), "runs on hooks alone");
}

#[test]
fn claude_gets_no_more_than_its_workspace_unasked_and_its_subagent_claims_nothing() {
    let stage = cast(["pi", "claude", "pi"]);
    stage.write_home("private.txt", "mine");
    stage.start(&greeting("")).call("Read", json!({ "file_path": stage.project.join("README.md") }));
    let mut turn = stage.turn("w1").hears("# A project");
    for (id, say) in [
        ("q1", Say::call("Read", json!({ "file_path": stage.home.join("private.txt") }))),
        ("q2", Say::call("write", json!({ "path": ".claude/settings.local.json", "content": "{}" }))),
    ] {
        turn.reply(say);
        stage.until("a question", |status| !status.questions.is_empty());
        stage.vigil(&["answer", id, "no"]).ok();
        turn = stage.turn("w1").hears("denied by the user");
    }
    let (heard, refusals) = std::sync::mpsc::channel();
    stage.model.script(move |turn| match turn.history.contains("Your goal is") {
        true => None,
        false if turn.news.contains("A subagent cannot") => {
            heard.send(()).ok().map(|()| Say::text("Refused."))
        }
        false => turn.news.contains("Claim it.").then(|| Say::report("done", "Mine.")),
    });
    turn.call(
        "Agent",
        json!({ "description": "Claim", "prompt": "Claim it.", "subagent_type": "general-purpose" }),
    );
    vigil_tests::wait_for("the refusal", || refusals.try_recv().ok());
    assert_eq!(stage.status().goals[0].state.to_string(), "active");
}

#[test]
fn a_projects_mcp_server_needs_the_users_answer_which_reaches_a_worktree() {
    let stage = cast(["pi", "claude", "pi"]);
    stage.write(".mcp.json", r#"{"mcpServers": {"own": {"command": "cat"}}}"#);
    stage.sh("git add -A && git commit -qm Servers");
    stage.adopt(&greeting(""));
    stage.vigil(&["ready", "--yes"]).fails(2, "the servers in .mcp.json");
    stage.write(".claude/settings.local.json", r#"{"disabledMcpjsonServers": ["own"]}"#);
    stage.model.script(|turn| diligent(turn).filter(|_| turn.agent == SUPERVISOR));
    stage.vigil(&["ready", "--yes"]).ok();
    stage.turn("w1").hears("Greet").rest();
}

#[test]
fn codex_keeps_the_users_instructions_and_writable_folders() {
    let stage = cast(["pi", "codex", "pi"]);
    stage.sh(r#"mkdir ~/cache; sed -i "1i developer_instructions = 'Be brief.'" ~/.codex/config.toml
        sed -i "/^exclude_slash_tmp/a writable_roots = ['$HOME/cache']" ~/.codex/config.toml"#);
    let turn = stage.start(&greeting(""));
    assert_has(&turn.system, "Be brief.");
    turn.reply(Say::bash("touch ~/cache/file ~/file"));
    stage.turn("w1").rest();
    assert_eq!(["cache/file", "file"].map(|file| stage.home.join(file).exists()), [true, false]);
}
