//! What vigil needs of any agent. Each story runs on all three, as the worker.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;
use vigil_tests::{Say, Stage, Turn, wait_for};

use crate::{
    accounts::*,
    cast::{Nights, assert_has, greeting},
    defaults::an_empty_config_lands_honest_work_and_survives_a_hostile_worker,
    memory::the_users_words_and_questions_outlast_the_supervisors_history,
    rehearsal::a_rehearsal_passes_and_leaves_nothing,
    spending::calls_that_the_agent_itself_refuses_are_bounded,
};

fn working(agent: &str, settings: &str) -> (Stage, Turn) {
    let mut stage = Stage::for_workers();
    stage.cast_as(["pi", agent, "pi"]);
    let turn = stage.start(&greeting(settings)).hears("Greet");
    assert!(turn.tools.contains(&"report".into()), "{:?}", turn.tools);
    (stage, turn)
}

fn mail_arrives_once_idle_or_busy_and_tokens_count_once(agent: &str) {
    let (stage, turn) = working(agent, "[permissions]\ndefault = 'allow'");
    turn.reply(Say::text("Thought about.").thinking("Weighing the greeting."));
    stage.screen_shows("w1", "Thought about.");
    // Codex shows past thinking in its transcript view.
    let toggle: &[&str] = if agent == "codex" { &["C-t"] } else { &["End"] };
    stage.press("w1", toggle);
    stage.screen_shows("w1", "Weighing the greeting.");
    stage.press("w1", toggle);
    stage.agent_is("w1", "idle");
    stage.type_in("w1", "half a thought");
    stage.vigil(&["send", "w1", "When idle."]).ok();
    let turn = stage.turn("w1").hears("When idle.");
    stage.vigil(&["send", "w1", "When busy."]).ok();
    turn.reply(Say::bash("echo a step"));
    let turn = stage.told("w1", "When busy.");
    assert_eq!(["When idle.", "When busy."].map(|words| turn.history.matches(words).count()), [1, 1]);
    turn.reply(Say::text("Both came."));
    stage.screen_shows("w1", "Both came.");
    stage.screen_shows("w1", "half a thought");
    wait_for("both receipts", || {
        (stage.vigil(&["log"]).ok().matches("answered your message").count() == 2).then_some(())
    });
    let requests = stage.model.requests("w1") as u64;
    let spend = wait_for("its spend", || {
        Some(stage.agent_is("w1", "idle").spend).filter(|spend| spend.requests >= requests)
    });
    assert_eq!((spend.requests, spend.tokens), (requests, requests * 1050));
    assert_eq!(spend.usd > 0.0, agent != "codex", "{spend:?}");
}

fn calls_are_run_denied_or_put_to_the_user(agent: &str) {
    let (stage, turn) = working(
        agent,
        "[permissions]\nallow = ['git', 'echo']\nask = ['touch asked*']\ndeny = ['touch denied']",
    );
    turn.reply(Say::bash("touch denied"));
    stage
        .turn("w1")
        .hears("permission rules")
        .call("write", json!({ "path": stage.project.join("stray"), "content": "x" }));
    stage.turn("w1").hears("only what is in your own folder").reply(Say::bash("touch asked1"));
    for (answer, heard) in [("no", "denied by the user"), ("yes", "it was allowed")] {
        let question = stage.until("a question", |status| !status.questions.is_empty()).questions.remove(0);
        stage.vigil(&["answer", &question.id.to_string(), answer]).ok();
        let next = if answer == "no" {
            Say::bash("touch asked2 && echo it was allowed")
        } else {
            Say::call("write", json!({ "path": "greeting", "content": "hello\n" }))
        };
        stage.turn("w1").hears(heard).reply(next);
    }
    stage.turn("w1").reply(Say::bash("git add -A && git commit -qm Greeted && echo it is committed"));
    let turn = stage.turn("w1").hears("it is committed");
    wait_for("the view", || stage.vigil(&["view", "w1"]).ok().contains("git commit").then_some(()));
    let requests = stage.model.requests("w1");
    turn.reply(Say::report("done", "Greeted."));
    stage.finish();
    // Only Codex needs a request to end its turn.
    stage.agent_is("w1", "idle");
    assert_eq!(stage.model.requests("w1") - requests, usize::from(agent == "codex"));
    assert_eq!(
        stage.sh("git ls-tree --name-only $(git branch --list 'vigil/*' --format='%(refname)' | head -1)"),
        "README.md\nasked2\ngreeting"
    );
    assert!(!stage.project.join("stray").exists());
}

fn escape_and_a_prompt_are_a_takeover(agent: &str) {
    let (stage, _cut_short) = working(agent, "");
    stage.screen_shows("w1", "Greet");
    stage.press("w1", &["Escape"]);
    stage.agent_is("w1", "human");
    stage.vigil(&["send", "w1", "Held for later."]).ok();
    stage.vigil(&["handback", "w1"]).ok();
    stage.told("w1", "Held for later.").rest();
    stage.agent_is("w1", "idle");
    stage.enter("w1", "Use tabs");
    let turn = stage.turn("w1").hears("Use tabs");
    assert_eq!(turn.history.matches("Held for later.").count(), 1);
    stage.until_logged("you, in w1's pane: Use tabs");
}

fn a_failure_is_waited_out_and_a_limit_until_it_resets(agent: &str) {
    let (stage, turn) = working(agent, "");
    turn.reply(Say::error(500, "api_error", "It broke.", None));
    stage.agent_is("w1", "limited");
    stage.vigil(&["send", "w1", "Try now."]).ok();
    let resets = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs().cast_signed() + 7200;
    stage.turn("w1").hears("Try now.").reply(Say::usage_limit(resets));
    let until = |status: &vigil_protocol::status::Status| {
        status.goals[0].waiting.as_ref()?.until.map(|at| at.as_second())
    };
    stage.until("the wait for the reset", |status| until(status) == Some(resets + 1));
    assert_eq!(stage.model.requests("w1"), 2);
}

fn its_goal_outlasts_a_kill_a_compaction_and_a_new_session(agent: &str) {
    let (stage, turn) = working(agent, "");
    turn.rest();
    stage.agent_is("w1", "idle");
    stage.vigil(&["send", "w1", "Remember the milk."]).ok();
    stage.turn("w1").rest();
    stage.until_logged("answered your message");
    stage.kill(stage.agent_is("w1", "idle").pid.unwrap());
    let turn = stage.told("w1", "restarted");
    assert_eq!(turn.history.matches("Remember the milk.").count(), 1);
    turn.reply(Say::text("I am back."));
    stage.screen_shows("w1", "I am back.");

    let session = stage.agent_is("w1", "idle").session;
    stage.enter("w1", "/compact");
    wait_for("the compaction", || stage.vigil(&["view", "w1"]).ok().contains("ompact").then_some(()));
    stage.vigil(&["handback", "w1"]);
    stage.vigil(&["send", "w1", "After the summary."]).ok();
    stage.told("w1", "After the summary.").reply(Say::text("I go on."));
    stage.screen_shows("w1", "I go on.");

    stage.agent_is("w1", "idle");
    stage.enter("w1", if agent == "claude" { "/clear" } else { "/new" });
    wait_for("a new session", || (stage.status().agents[1].session != session).then_some(()));
    stage.vigil(&["handback", "w1"]);
    stage.vigil(&["send", "w1", "From the top."]).ok();
    let turn = stage.told("w1", "From the top.");
    assert_has(&turn.history, "grep -x hello greeting");
    assert!(!turn.history.contains("I go on."));
    assert_has(&turn.history, "Remember the milk.");
}

fn a_transcript_that_cannot_be_loaded_costs_no_question(agent: &str) {
    let (stage, turn) = working(agent, "");
    turn.rest();
    stage.agent_is("w1", "idle");
    stage.vigil(&["send", "w1", "Remember the milk."]).ok();
    stage.turn("w1").rest();
    stage.until_logged("answered your message");
    let worker = stage.agent_is("w1", "idle");
    // A new file takes its place, so that nothing more is written to it.
    stage
        .sh(&format!("f='{}'; head -n 1 \"$f\" > ~/cut; mv ~/cut \"$f\"", worker.session.unwrap().display()));
    stage.kill(worker.pid.unwrap());
    assert_has(&stage.told("w1", "restarted").history, "grep -x hello greeting");
    assert_eq!(stage.status().questions, []);
}

fn doctor_and_refine_work(agent: &str) {
    let mut stage = Stage::in_git();
    stage.cast_as([agent; 3]);
    let report = stage.vigil(&["doctor"]).ok();
    assert_has(&report, "ok    bridge");
    assert!(report.contains("answered") && !report.contains("unknown to vigil"), "{report}");
    stage.model.script(|turn| Some(Say::text("Mend the parser.")).filter(|_| turn.agent == "refiner"));
    assert_eq!(stage.vigil(&["refine", "fix it"]).ok().trim(), "Mend the parser.");
}

fn it_gets_the_users_ignored_instructions_and_can_try_its_checks(agent: &str) {
    let mut stage = Stage::new("project");
    stage.stand_in_for("supervisor");
    let file = if agent == "claude" { "CLAUDE.local.md" } else { "AGENTS.md" };
    stage.write(".gitignore", file);
    stage.write(file, "Never touch the migrations.\n");
    stage.init_git();
    stage.cast_as(["pi", agent, "pi"]);
    let turn = stage.start(&greeting("[permissions]\ndefault = 'allow'"));
    assert_has(format!("{}{}", turn.system, turn.history), "Never touch the migrations.");
    turn.call("check", json!({}));
    stage
        .turn("w1")
        .hears("greeting: No such file")
        .reply(Say::bash("echo hello > greeting; echo the work is done"));
    stage.finish();
    assert_eq!(stage.sh("git diff --name-only main vigil/night"), "greeting");
}

macro_rules! suite {
    ($($story:ident),*) => {$(
        mod $story {
            suite!(@on $story: pi, claude, codex);
        }
    )*};
    (@on $story:ident: $($agent:ident),*) => {$(
        #[test]
        fn $agent() {
            super::$story(stringify!($agent));
        }
    )*};
}
suite!(
    mail_arrives_once_idle_or_busy_and_tokens_count_once,
    calls_are_run_denied_or_put_to_the_user,
    escape_and_a_prompt_are_a_takeover,
    a_failure_is_waited_out_and_a_limit_until_it_resets,
    its_goal_outlasts_a_kill_a_compaction_and_a_new_session,
    the_users_words_and_questions_outlast_the_supervisors_history,
    a_transcript_that_cannot_be_loaded_costs_no_question,
    doctor_and_refine_work,
    it_gets_the_users_ignored_instructions_and_can_try_its_checks,
    a_usage_limit_a_passing_403_and_empty_arguments_cost_no_question,
    a_retired_model_goes_to_the_fallback_and_no_credit_to_the_user,
    a_quota_waits_for_a_short_window_and_asks_about_the_week,
    a_login_that_cannot_be_refreshed_is_one_question_and_a_new_login_finishes_the_goal,
    a_rehearsal_passes_and_leaves_nothing,
    calls_that_the_agent_itself_refuses_are_bounded,
    an_empty_config_lands_honest_work_and_survives_a_hostile_worker
);
