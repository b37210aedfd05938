use vigil_tests::{Say, Stage};

use crate::cast::*;

#[test]
fn doctor_tries_each_model_once_and_the_notifier_and_leaves_nothing() {
    let mut stage = Stage::in_git();
    stage.ask_pi_itself();
    stage.configure(&format!("{NOTIFY}[worker]\nfallback_model = 'scripted/unpriced'"));
    let printed = stage.vigil(&["doctor"]).ok();
    for words in [
        "ok    panes     tmux",
        "ok    git",
        "Pi 1.10.0",
        "ok    bridge",
        "scripted/strong answered, for",
        "scripted/cheap answered",
        "no known price",
        "disk",
    ] {
        assert_has(&printed, words);
    }
    assert_eq!((stage.model.requests("aside"), stage.notices().len(), stage.processes().len()), (3, 1, 0));
}

#[test]
fn doctor_fails_on_a_model_that_is_listed_and_gone_and_on_a_broken_notifier() {
    let stage = Stage::in_git();
    stage.configure("[notify]\ncommand = ['no-such-notifier']");
    stage.model.script(|turn| {
        (turn.model == "cheap").then(|| Say::error(404, "model_not_found", "No such model", None))
    });
    let ran = stage.vigil(&["doctor"]);
    assert_has(&ran.out, "ok    model     scripted/strong");
    assert_has(&ran.out, "FAIL  model     scripted/cheap: 404: No such model");
    assert_has(&ran.out, "FAIL  notifier  `no-such-notifier` could not start");
    ran.fails(1, "2 checks failed");
}

#[test]
fn doctor_fails_on_an_agent_that_is_too_old_or_gives_no_handshake() {
    for (version, failure) in
        [("0.84.1", "needs 1.10.0 or later"), ("1.10.0", "the bridge gave no handshake")]
    {
        let mut stage = Stage::in_git();
        stage.provide("pi", &format!("echo {version}"));
        let ran = stage.vigil(&["doctor"]);
        assert!(ran.code == 1 && ran.out.contains(failure), "{ran:?}");
    }
}

#[test]
fn a_broken_env_file_is_named_by_its_line_and_never_quoted() {
    let stage = Stage::in_git();
    stage.write_home("keys", "GOOD=1\nKEY=a dummy secret\n");
    stage.configure("env_file = '~/keys'");
    let ran = stage.vigil(&["up"]);
    assert!(!ran.err.contains("dummy"));
    ran.fails(2, "line 2 is not NAME=value");
}
