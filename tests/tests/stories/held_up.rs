//! Mail arrives once at an agent that is held up for longer than its host waits for a letter to show,
//! and at one that has lost it. An agent goes on though a helper process of its own has died.

use std::{thread, time::Duration};

use nix::sys::signal::Signal;
use serde_json::json;
use vigil_tests::{Say, Stage, wait_for};

use crate::cast::{Nights, assert_has, ban_the_workers_mod, greeting};

const HOLD_UP: Duration = Duration::from_secs(24);

fn with(agent: &str) -> Stage {
    let mut stage = Stage::for_workers();
    stage.cast_as(["pi", agent, "pi"]);
    stage
}

fn begin_idle(stage: &Stage) {
    stage.start(&greeting("")).hears("Greet").rest();
    stage.screen_shows("w1", "I will wait.");
    stage.agent_is("w1", "idle");
}

fn assert_read_once(stage: &Stage, words: &str) {
    let turn = stage.told("w1", words);
    stage.model.pace(Duration::ZERO);
    turn.rest();
    stage.vigil(&["send", "w1", "And after."]).ok();
    assert_eq!(stage.told("w1", "And after.").history.matches(words).count(), 1);
}

/// Stops the process that the agent's mail goes through, while its host runs on.
fn by_a_freeze(stage: &Stage, carrier: &str, ending: Signal) {
    begin_idle(stage);
    let mut frozen = stage.cast();
    frozen.retain(|found| found.command().contains(carrier));
    assert!(!frozen.is_empty());
    frozen.iter().for_each(|found| found.id.signal(Signal::SIGSTOP));
    stage.vigil(&["send", "w1", "While frozen."]).ok();
    // This is the fault itself, and waits for nothing.
    thread::sleep(HOLD_UP);
    frozen.iter().for_each(|found| found.id.signal(ending));
    assert_read_once(stage, "While frozen.");
}

/// The summary comes as this many events.
fn by_a_compaction(stage: &Stage, events: u32) {
    begin_idle(stage);
    stage.model.pace(HOLD_UP / events);
    let asides = stage.model.requests("aside");
    stage.enter("w1", "/compact");
    wait_for("the compaction to begin", || (stage.model.requests("aside") > asides).then_some(()));
    stage.vigil(&["handback", "w1"]);
    stage.vigil(&["send", "w1", "During the summary."]).ok();
    assert_read_once(stage, "During the summary.");
}

/// The user has a hook of their own, which runs this at the end of Claude Code's first turn.
fn after_the_first_turn(stage: &Stage, command: &str) {
    let hook = json!({ "type": "command", "command": format!("if mkdir ~/hooked; then {command}; fi") });
    let settings =
        json!({ "permissions": { "defaultMode": "default" }, "hooks": { "Stop": [{ "hooks": [hook] }] } });
    stage.write_home(".claude/settings.json", &settings.to_string());
}

#[test]
fn claude_by_a_frozen_relay() {
    by_a_freeze(&with("claude"), "vigil relay", Signal::SIGCONT);
}

#[test]
fn codex_by_a_frozen_server() {
    by_a_freeze(&with("codex"), "app-server --listen", Signal::SIGCONT);
}

#[test]
fn pi_by_a_compaction() {
    by_a_compaction(&with("pi"), 4);
}

#[test]
fn codex_by_a_compaction() {
    by_a_compaction(&with("codex"), 2);
}

#[test]
fn claude_by_a_compaction() {
    by_a_compaction(&with("claude"), 12);
}

#[test]
fn claude_on_hooks_alone_by_a_compaction() {
    let mut stage = with("claude");
    ban_the_workers_mod(&mut stage);
    by_a_compaction(&stage, 12);
}

#[test]
fn claude_on_hooks_alone_by_a_slow_hook() {
    let mut stage = with("claude");
    ban_the_workers_mod(&mut stage);
    after_the_first_turn(&stage, &format!("sleep {}", HOLD_UP.as_secs()));
    begin_idle(&stage);
    stage.vigil(&["send", "w1", "During the hook."]).ok();
    assert_read_once(&stage, "During the hook.");
}

#[test]
fn a_turn_ends_though_claudes_relay_dies_before_it_can_say_so() {
    let stage = with("claude");
    after_the_first_turn(&stage, "until rmdir ~/go; do sleep 0.1; done");
    stage.start(&greeting("")).hears("Greet").rest();
    stage.agent_is("w1", "working");
    let relay = wait_for("vigil's own hook to be over", || {
        let is_hooked = stage.home.join("hooked").exists();
        let mut relays = stage.cast();
        relays.retain(|found| found.command().contains("vigil relay"));
        relays.pop().filter(|_| is_hooked && relays.is_empty())
    });
    relay.id.signal(Signal::SIGKILL);
    stage.sh("mkdir ~/go");
    stage.agent_is("w1", "idle");
}

fn is_restarted_once_its_tools_have_died(agent: &str) {
    let stage = with(agent);
    begin_idle(&stage);
    stage.vigil(&["send", "w1", "With tools."]).ok();
    let turn = stage.told("w1", "With tools.");
    assert!(!stage.vigil(&["log"]).ok().contains("lost vigil's tools"));
    let servers = || stage.cast().into_iter().filter(|found| found.command().contains("vigil mcp "));
    servers().for_each(|found| found.id.signal(Signal::SIGKILL));
    wait_for("the servers to end", || servers().next().is_none().then_some(()));
    turn.rest();
    stage.until_logged("w1 lost vigil's tools");
    stage.told("w1", "was restarted").reply(Say::report("progress", "They are back."));
    stage.until_logged("They are back.");
}

#[test]
fn claude_is_restarted_once_its_tools_have_died() {
    is_restarted_once_its_tools_have_died("claude");
}

#[test]
fn codex_is_restarted_once_its_tools_have_died() {
    is_restarted_once_its_tools_have_died("codex");
}

#[test]
fn a_letter_that_dies_with_claudes_relay_comes_by_the_bell() {
    by_a_freeze(&with("claude"), "vigil relay", Signal::SIGKILL);
}

#[test]
fn a_letter_that_claudes_mod_loses_is_handed_over_again() {
    let mut stage = with("claude");
    let (claude, module) =
        (stage.sh("command -v claude"), "~/.local/state/vigil/*/agents/w1/mod/hooks/register.js");
    let fault =
        r#"s/order.do === "submit"/& \&\& !(order.text.includes("Twice.") \&\& !lost++)/; 1i let lost = 0;"#;
    stage.provide("claude", &format!("sed -i '{fault}' {module}; exec {claude} \"$@\""));
    begin_idle(&stage);
    assert_has(stage.sh(&format!("cat {module}")), "!lost++");
    stage.vigil(&["send", "w1", "Twice."]).ok();
    assert_read_once(&stage, "Twice.");
}
