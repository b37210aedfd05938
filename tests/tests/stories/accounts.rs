//! What an account does to a night, each through to a finished goal or one question. The conformance suite runs these.

use base64::prelude::*;
use jiff::Timestamp;
use serde_json::json;
use vigil_tests::{Say, Stage, Turn, wait_for};

use crate::cast::*;

fn working(agent: &str, settings: &str) -> (Stage, Turn) {
    let mut stage = Stage::for_workers();
    stage.cast_as(["pi", agent, "pi"]);
    let turn = stage.start(&greeting(&format!("[permissions]\ndefault = 'allow'\n{settings}")));
    (stage, turn)
}

fn now() -> i64 {
    Timestamp::now().as_second()
}

fn work() -> Say {
    Say::bash("echo hello > greeting")
}

pub(crate) fn a_usage_limit_a_passing_403_and_empty_arguments_cost_no_question(agent: &str) {
    let (stage, turn) = working(agent, "");
    let resets = now() + 8;
    turn.reply(Say::usage_limit(resets));
    let resumed = stage.turn("w1");
    assert!(now() >= resets && resumed.history.contains("Your goal is g1"), "{resumed:?}");
    resumed.reply(work());

    stage.turn("w1").reply(Say::error(403, "permission_error", "The gateway is restarting.", None));
    let empty =
        json!({ "action": "status", "command": "", "id": "", "pid": 0, "options": [], "timeout": "" });
    stage.turn("w1").call("job", empty);
    stage
        .turn("w1")
        .hears("no jobs")
        .call("report", json!({ "kind": "done", "summary": "It greets.", "message": "" }));
    stage.finish();
    assert!(!stage.vigil(&["log"]).ok().contains("for you"));
}

pub(crate) fn a_retired_model_goes_to_the_fallback_and_no_credit_to_the_user(agent: &str) {
    let fallback = match agent {
        "claude" => "claude-haiku-4-5",
        "codex" => "gpt-6.1-sol",
        _ => "scripted/unpriced",
    };
    let (stage, turn) = working(agent, &format!("[worker]\nfallback_model = '{fallback}'"));
    let first = turn.model.clone();
    let retired = || Say::error(404, "not_found_error", "The model is retired.", None);
    turn.reply(retired());
    stage.model.script(move |turn| match turn.agent.as_str() {
        "w1" if turn.model == first => Some(retired()),
        "w1" => Some(Say::error(402, "billing_error", "There is no credit.", None)),
        _ => diligent(turn),
    });
    stage.vigil(&["wait", "--timeout", "60s"]).fails(3, "has no credit");
    assert_has(stage.vigil(&["log"]).ok(), &format!("w1 cannot use its model, and moves to {fallback}"));

    stage.model.script(|turn| diligent(turn).filter(|_| turn.agent != "w1"));
    stage.vigil(&["answer", "q1", "1"]).ok();
    stage.turn("w1").reply(work());
    stage.turn("w1").reply(Say::report("done", "It greets."));
    stage.finish();
}

pub(crate) fn a_quota_waits_for_a_short_window_and_asks_about_the_week(agent: &str) {
    let (stage, turn) = working(agent, "[budget]\nquota = 80");
    let resets = now() + 10;
    turn.reply(Say::bash("echo hello > greeting").using(79, 7, resets));
    let turn = stage.turn("w1");
    wait_for("the account", || {
        stage.vigil(&["status"]).ok().contains("79% of its 5 hours, until").then_some(())
    });
    let resets = now() + 6;
    turn.reply(Say::bash("true").using(80, 7, resets));
    // One more request may be under way by then, and it gets nowhere.
    let turn = wait_for("a request after the reset", || match stage.model.take("w1")? {
        turn if turn.news.contains("[vigil]") => Some(turn),
        turn => {
            turn.reply(Say::bash("sleep 608"));
            None
        }
    });
    assert!(now() >= resets && stage.running("sleep 608") == 0);

    turn.reply(Say::bash("true").using(2, 81, now() + 9000));
    stage.vigil(&["wait", "--timeout", "60s"]).fails(3, "is at 81% of its week");
    wait_for("the saved work", || {
        (stage.run("git", &["show", "vigil-work/night/g1:greeting"]).out == "hello\n").then_some(())
    });
    stage.vigil(&["answer", "q1", "1"]).ok();
    stage.turn("w1").reply(Say::report("done", "It greets."));
    stage.finish();
    assert_has(stage.vigil(&["report", "--full"]).ok(), "81% of its week");
}

/// Gives the agent a subscription's login as its own command would store it. The stage refuses to refresh one.
fn log_in(stage: &Stage, agent: &str, token: &str, expires: i64) -> String {
    let (file, login, token) = match agent {
        "claude" => {
            let login = json!({ "accessToken": token, "refreshToken": "dummy", "expiresAt": expires * 1000, "scopes": ["user:inference"] });
            (".claude/.credentials.json", json!({ "claudeAiOauth": login }), token.into())
        }
        "codex" => {
            let claims = json!({ "exp": expires, "email": "test@example.invalid", "https://api.openai.com/auth": { "chatgpt_account_id": "1", "chatgpt_plan_type": "plus" } });
            let token = format!("e30.{}.{token}", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
            let tokens = json!({ "id_token": token, "access_token": token, "refresh_token": "dummy", "account_id": "1" });
            (
                ".codex/auth.json",
                json!({ "auth_mode": "chatgpt", "tokens": tokens, "last_refresh": Timestamp::now() }),
                token,
            )
        }
        _ => {
            let login =
                json!({ "type": "oauth", "access": token, "refresh": "dummy", "expires": expires * 1000 });
            (".pi/agent/auth.json", json!({ "anthropic": login }), token.into())
        }
    };
    stage.write_home(file, &login.to_string());
    token
}

pub(crate) fn a_login_that_cannot_be_refreshed_is_one_question_and_a_new_login_finishes_the_goal(
    agent: &str,
) {
    let mut stage = Stage::for_workers();
    stage.cast_as(["pi", agent, "pi"]);
    let server = stage.model.url.trim_end_matches("/v1").to_owned();
    stage.env.remove("CLAUDE_CODE_OAUTH_TOKEN");
    stage.env.insert("CODEX_REFRESH_TOKEN_URL_OVERRIDE".into(), format!("{server}/oauth/token"));
    stage.sh(&format!(
        r#"sed -i.old "s|^env_key.*|requires_openai_auth = true|; 1s|^|chatgpt_base_url = '{server}'\n|" ~/.codex/config.toml
        sed -i.old 's|"providers":{{|&"anthropic":{{"baseUrl":"{server}"}},|' ~/.pi/agent/models.json"#
    ));
    // Codex would find an expired one at Ready, so its login is revoked in the night.
    let expired = log_in(&stage, agent, "expired", now() + if agent == "codex" { 86_400 } else { -60 });
    stage.model.script(move |turn| match turn.agent.as_str() {
        "w1" if turn.key == expired => Some(Say::error(401, "authentication_error", "It has expired.", None)),
        "w1" => None,
        _ => diligent(turn),
    });
    let model = if agent == "pi" { "model = 'anthropic/claude-sonnet-4-6'" } else { "" };
    stage.adopt(&greeting(&format!("[permissions]\ndefault = 'allow'\n[worker]\n{model}")));
    stage.vigil(&["ready", "--yes"]).ok();
    stage.vigil(&["wait", "--timeout", "60s"]).fails(3, "q1: w1's model refused its key");

    let fresh = log_in(&stage, agent, "fresh", now() + 86_400);
    stage.vigil(&["answer", "q1", "1"]).ok();
    let turn = stage.turn("w1");
    assert_eq!(turn.key, fresh);
    turn.reply(Say::bash("echo hello > greeting; echo the work is done"));
    stage.finish();
    assert!(!stage.vigil(&["log"]).ok().contains("q2"));
}

#[test]
fn a_key_helper_that_only_the_project_names_serves_every_role() {
    let mut stage = Stage::in_git();
    stage.cast_as(["claude"; 3]);
    stage.env.remove("CLAUDE_CODE_OAUTH_TOKEN");
    stage.write(".claude/settings.local.json", r#"{"apiKeyHelper": "echo helped"}"#);
    stage.sh("echo .claude >> .git/info/exclude");
    stage.model.script(|turn| diligent(turn).filter(|_| turn.key == "helped"));
    stage.adopt(&greeting("[permissions]\ndefault = 'allow'\n[reviewer]\nwhen = 'always'"));
    stage.vigil(&["ready", "--yes"]).ok();
    stage.vigil(&["wait", "--timeout", "60s"]).ok();
    assert_has(stage.vigil(&["report"]).ok(), "checked, signed, reviewed");
}

#[test]
fn managed_settings_that_turn_hooks_off_are_foreseen_and_are_real() {
    for (file, hooks_run) in [
        ("managed-settings.json", false),
        ("managed-settings.d/10.json", false),
        ("managed-settings.d/10.old", true),
    ] {
        let mut stage = Stage::in_git();
        stage.cast_as(["claude"; 3]);
        stage.model.script(|_| Some(Say::text("Hello.")));
        stage.write_home(&format!("managed/{file}"), r#"{"allowManagedHooksOnly": true}"#);
        let managed = |command: &str| {
            let etc =
                r#"for file in /etc/*; do [ ! -e "$file" ] || set -- "$@" --ro-bind "$file" "$file"; done"#;
            let bwrap = r#"bwrap --dev-bind / / --tmpfs /etc "$@" --ro-bind ~/managed /etc/claude-code"#;
            stage.run("sh", &["-c", &format!("{etc}; {bwrap} {command}")]).out
        };
        let hook = json!({ "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": "touch ran" }] }] } });
        assert_has(managed(&format!("claude --print --settings '{hook}' Hello")), "Hello.");
        assert_eq!(stage.project.join("ran").exists(), hooks_run);
        assert_eq!(managed("vigil doctor").contains(&format!("{file} turns them off")), !hooks_run);
    }
}

#[test]
fn claude_code_with_no_settings_meets_a_limit_in_the_middle_of_three_goals_and_finishes() {
    let mut stage = Stage::in_git();
    stage.use_only("claude");
    let mut resets = None;
    stage.model.script(move |turn| match turn.agent == "w2" && resets.is_none() {
        true => Some(Say::usage_limit(*resets.insert(now() + 5))),
        false if resets.is_some_and(|at| now() < at) => panic!("{} did not wait", turn.agent),
        false if turn.agent == "w2" && turn.news.contains("restarted") => {
            Some(Say::bash("sh -c 'touch b' && echo the work is done"))
        }
        false => diligent(turn),
    });
    stage.adopt(&plan(
        &[
            ("A", "sh -c 'touch a'", "test -e a"),
            ("B", "", "test -e b"),
            ("C", "sh -c 'touch c'", "test -e c"),
        ],
        "",
    ));
    assert_has(stage.vigil(&["ready", "--yes"]).ok(), "There is no budget");
    stage.vigil(&["wait", "--timeout", "120s"]).ok();
    assert_has(stage.vigil(&["land"]).ok(), "Landed 3 commits");
}

#[test]
fn behind_a_gateway_that_drops_auto_modes_check_the_nights_rules_decide() {
    for allowed in [true, false] {
        let mut stage = Stage::in_git();
        stage.use_only("claude");
        let work = Say::bash("sh -c 'echo hello > greeting' && echo the work is done");
        stage.model.script(move |turn| {
            let starts = turn.agent == "w1"
                && !turn.history.contains("the work is done\n")
                && turn.news.contains("restarted");
            if starts { Some(work.clone()) } else { diligent(turn) }.map(Say::unchecked)
        });
        let rules = if allowed { "[permissions]\ndefault = 'allow'" } else { "" };
        stage.adopt(&plan(&[("Greet", "sh -c 'echo hello > greeting'", "grep -x hello greeting")], rules));
        assert_eq!(
            stage.vigil(&["ready", "--yes"]).ok().contains("auto mode needs a safety check"),
            !allowed
        );
        if !allowed {
            stage.until("the question", |status| !status.questions.is_empty());
            assert_has(stage.vigil(&["status"]).ok(), "`vigil attach w1` goes there:\n      > Bash sh -c");
            stage.vigil(&["answer", "q1", "yes"]).ok();
        }
        stage.vigil(&["wait", "--timeout", "60s"]).ok();
        assert_has(stage.vigil(&["log"]).ok(), "so it is in manual mode");
    }
}

#[test]
fn a_login_that_is_refreshed_by_rename_crosses_the_sandbox_both_ways_and_a_link_into_tmp_starts() {
    let mut stage = Stage::for_workers();
    stage.cast_as(["pi", "claude", "pi"]);
    stage.write_home(".claude/.credentials.json", r#"{"round": 1}"#);
    stage.sh(r#"mkdir ~/bin ../far; from=$(realpath "$(command -v claude)"); ln "$from" ../far/own || cp "$from" ../far/own; ln -s "$PWD/../far/own" ~/bin/claude"#);
    stage.env.insert("PATH".into(), format!("{}/bin:{}", stage.home.display(), stage.env["PATH"]));
    let turn = stage.start(&greeting("[worker]\nsandbox = true\n[permissions]\ndefault = 'allow'"));
    let refresh =
        |round| format!(r#"cd ~/.claude; echo '{{"round": {round}}}' > new; mv new .credentials.json"#);
    stage.sh(&refresh(2));
    let turn = stage.covertly(
        turn,
        &format!(
            "until grep 2 ~/.claude/.credentials.json; do sleep 0.1; done; {}; touch ~/.claude/CLAUDE.md",
            refresh(3)
        ),
    );
    wait_for("the refresh", || stage.sh("cat ~/.claude/.credentials.json").contains('3').then_some(()));
    assert!(!stage.home.join(".claude/CLAUDE.md").exists());
    turn.reply(Say::bash("echo hello > greeting; echo the work is done"));
    stage.finish();
}

#[test]
fn ready_refuses_a_codex_whose_own_sandbox_cannot_run_a_command() {
    let mut stage = Stage::in_git();
    stage.cast_as(["pi", "codex", "pi"]);
    let codex = stage.sh("command -v codex");
    stage.provide("codex", &format!(r#"if [ -e ~/broken ] && [ "$1" = sandbox ]; then echo 'bwrap: Operation not permitted' >&2; exit 1; fi; exec {codex} "$@""#));
    stage.adopt(&greeting(""));
    stage.sh("touch ~/broken");
    stage
        .vigil(&["ready"])
        .fails(2, "cannot run a command in its own sandbox: bwrap: Operation not permitted");
    stage.sh("rm ~/broken");
    stage.vigil(&["ready"]).fails(3, "nothing is approved yet");
}

#[test]
fn an_update_in_the_night_reaches_no_agent_unless_it_removes_the_version_and_then_it_is_told() {
    for keeps_it in [true, false] {
        let mut stage = Stage::in_git();
        stage.use_stand_ins();
        stage.configure(NOTIFY);
        let real = stage.sh("readlink ~/bin/pi");
        for version in ["1.11.0", "1.12.0"] {
            let script = format!(
                "#!/bin/sh\n[ \"$1\" != --version ] || exec echo {version}\nVERSION={version} exec {real} \"$@\""
            );
            stage.write_home(&format!("pi/{version}"), &script);
        }
        stage.sh("chmod +x ~/pi/*; ln -sf ~/pi/1.11.0 ~/bin/pi");
        let update = format!("ln -sf ~/pi/1.12.0 ~/bin/pi; {keeps_it} || rm ~/pi/1.11.0; touch a");
        let printed = stage
            .night(&plan(&[("A", &update, "test -e a"), ("B", "echo $VERSION > b", "test -e b")], ""), &[]);
        assert_has(
            printed,
            "Pi 1.11.0 is newer than 1.10.0, which vigil was tested on. Try it with `vigil doctor",
        );
        assert_eq!(stage.sh("git show vigil/night:b"), if keeps_it { "1.11.0" } else { "1.12.0" });
        assert_eq!(
            stage.notices().iter().any(|notice| notice.contains("from now on are Pi 1.12.0")),
            !keeps_it
        );
    }
}

#[test]
fn a_project_that_is_a_linked_worktree_is_trusted_with_its_repository() {
    let mut stage = Stage::in_git();
    stage.cast_as(["claude", "codex", "claude"]);
    stage.sh("git worktree add -q ../linked");
    stage.project = stage.project.with_file_name("linked");
    assert_has(stage.night(&greeting("[reviewer]\nwhen = 'always'"), &[]), "checked, signed, reviewed");
}

#[test]
fn claude_codes_dialogs_about_a_folder_above_are_foreseen_and_are_real() {
    for (change, foreseen, shown) in [
        ("sed -i 's|/project\"|\"|' ~/.claude.json", "whether you trust this folder", "trust this folder"),
        (
            r#"echo '{"mcpServers": {"above": {"command": "true"}}}' > ../.mcp.json"#,
            "servers in .mcp.json",
            "above",
        ),
    ] {
        let mut stage = Stage::in_git();
        stage.cast_as(["claude"; 3]);
        stage.sh(change);
        assert_has(stage.vigil(&["doctor"]).out, foreseen);
        stage.vigil(&["up"]).fails(3, "shows a dialog");
        stage.screen_shows(SUPERVISOR, shown);
    }
}
