//! `vigil doctor --rehearse`.

use vigil_tests::{Say, Stage, Turn, wait_for};

use crate::cast::*;

/// All that a rehearsal could leave.
fn traces(stage: &Stage) -> String {
    stage.sh("set +e; git for-each-ref; git worktree list; git status --short --ignored; ls -A . .local/vigil/plans; cat .git/vigil-id; ls -d ~/.local/state/vigil/* 2>/dev/null; tmux list-panes -a -F '#{pane_id}' 2>/dev/null; find ~/.claude/projects ~/.codex/sessions -type f 2>/dev/null; true")
}

pub(crate) fn a_rehearsal_passes_and_leaves_nothing(agent: &str) {
    let mut stage = Stage::in_git();
    stage.use_only(agent);
    stage.model.script(diligent);
    let (before, printed) = (traces(&stage), stage.vigil(&["doctor", "--rehearse"]).ok());
    for step in [
        "start", "ready", "briefing", "work", "check", "sign-off", "review", "finish", "report", "cost",
        "clean-up",
    ] {
        assert_has(&printed, &format!("ok    {step}"));
    }
    assert!(printed.contains("tokens") && !printed.contains(&*stage.home.to_string_lossy()), "{printed}");
    assert_eq!(traces(&stage), before);
    wait_for("every process to end", || stage.processes().is_empty().then_some(()));
}

#[test]
fn a_rehearsal_names_the_step_that_a_broken_set_up_stops_at() {
    let retired = |who: &'static str| {
        move |turn: &Turn| {
            turn.agent
                .starts_with(who)
                .then(|| Say::error(404, "model_not_found", "No sk-a-dummy-key model", None))
        }
    };
    for (config, fails, step) in [
        ("[supervisor]\nargs = ['--no-such-flag']", "nobody", "FAIL  start     the supervisor exited"),
        ("[worker]\nsetup = 'no-such-installer'", "nobody", "FAIL  ready     the night did not start"),
        ("", SUPERVISOR, "FAIL  briefing  supervisor's model cannot be used"),
        ("[permissions]\ndefault = 'ask'", "nobody", "FAIL  work      a night would stop here"),
        ("", "r", "FAIL  review    r1's model cannot be used"),
    ] {
        let mut stage = Stage::in_git();
        stage.env.insert("API_KEY".into(), "sk-a-dummy-key".into());
        stage.configure(config);
        stage.model.script(move |turn| retired(fails)(turn).or(diligent(turn)));
        let (before, ran) = (traces(&stage), stage.vigil(&["doctor", "--rehearse"]));
        assert_has(&ran.out, step);
        assert!(!ran.out.contains("sk-a-dummy-key"));
        ran.fails(1, "1 check failed");
        assert_eq!(traces(&stage), before);
    }
}

#[test]
fn a_rehearsal_leaves_an_earlier_night_as_it_was_and_clears_up_after_one_that_was_killed() {
    let mut stage = Stage::in_git();
    stage.use_stand_ins();
    stage.night(&greeting(""), &[]);
    stage.configure("[worker]\nsetup = 'touch ~/began; until [ -e ~/go ]; do sleep 0.1; done'");
    let before = traces(&stage);
    let mut killed = stage
        .command(stage.binary.to_str().unwrap(), &["doctor", "--rehearse"])
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    wait_for("its setup", || stage.home.join("began").exists().then_some(()));
    assert_has(stage.vigil(&["doctor", "--rehearse"]).out, "another rehearsal is running");
    killed.kill().and_then(|()| killed.wait()).unwrap();
    stage.sh("touch ~/go");
    stage.vigil(&["doctor", "--rehearse"]).ok();
    assert_eq!(traces(&stage), before);
    assert_has(stage.vigil(&["land"]).ok(), "Landed 1 commit");
}

#[test]
fn a_rehearsal_works_in_place_and_heeds_a_signal_during_a_long_setup() {
    let mut stage = Stage::in_git();
    stage.use_stand_ins();
    stage.sh("echo '*.txt' > .gitignore; touch data.txt");
    stage.configure("[worker]\nworkspace = 'in-place'\nsetup = 'test -f data.txt'");
    let before = traces(&stage);
    stage.vigil(&["doctor", "--rehearse"]).ok();
    stage.configure("[worker]\nsetup = 'touch ~/began; sleep 600'");
    let stopped = stage.run(
        "sh",
        &["-c", "vigil doctor --rehearse & until [ -e ~/began ]; do sleep 0.1; done; kill $!; wait $!"],
    );
    assert_has(&stopped.out, "FAIL  ready     you stopped the rehearsal");
    assert_eq!(traces(&stage), before);
}

#[test]
fn a_rehearsal_gets_past_a_gateway_that_drops_auto_modes_check() {
    let mut stage = Stage::in_git();
    stage.use_only("claude");
    stage.configure("[permissions]\ndefault = 'allow'");
    stage.model.script(|turn| {
        let work = turn.history.split_once("- do: `").and_then(|(_, work)| work.split('`').next());
        let again = work.filter(|_| turn.agent == "w1" && turn.news.contains("restarted"));
        again
            .map(|work| Say::bash(&format!("{work} && echo the work is done")))
            .or(diligent(turn))
            .map(Say::unchecked)
    });
    assert_has(stage.vigil(&["doctor", "--rehearse"]).ok(), "ok    report");
}
