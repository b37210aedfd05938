use vigil_tests::{Say, Stage, wait_for};

use crate::cast::*;

#[test]
fn a_message_arrives_once_and_leaves_a_half_typed_draft_alone() {
    let stage = Stage::in_git();
    stage.vigil(&["up"]).ok();
    stage.type_in(SUPERVISOR, "my half-typed thou");
    let long: String = (0..200).map(|n| format!("line {n} of a long message\n")).collect();

    // Once to an idle agent, and once to a busy one.
    stage.vigil(&["send", SUPERVISOR, &long]).ok();
    let busy = stage.turn(SUPERVISOR).hears("line 0 of").hears("line 199 of");
    stage.vigil(&["send", SUPERVISOR, "a second message"]).ok();
    busy.rest();
    stage.turn(SUPERVISOR).hears("a second message").rest();
    stage.agent_is(SUPERVISOR, "idle");
    assert_eq!(stage.vigil(&["log"]).ok().matches("supervisor answered your message").count(), 2);

    stage.type_in(SUPERVISOR, "ght, finished");
    stage.press(SUPERVISOR, &["Enter"]);
    let turn = stage.turn(SUPERVISOR);
    assert_eq!(turn.news, "my half-typed thought, finished");
    assert_eq!(
        ["line 199 of", "a second message", "half-typed"].map(|words| turn.history.matches(words).count()),
        [1, 1, 1]
    );
}

#[test]
fn a_message_arrives_once_while_a_person_is_scrolling() {
    let stage = Stage::in_git();
    stage.vigil(&["up"]).ok();
    let pane = stage.pane(SUPERVISOR);
    stage.type_in(SUPERVISOR, "a draft");
    stage.tmux(&["copy-mode", "-u", "-t", &pane]);

    stage.vigil(&["send", SUPERVISOR, "while you read"]).ok();
    stage.turn(SUPERVISOR).hears("while you read").rest();
    stage.agent_is(SUPERVISOR, "idle");
    assert_eq!(stage.tmux(&["display", "-p", "-t", &pane, "#{pane_in_mode}"]), "1");

    stage.tmux(&["copy-mode", "-q", "-t", &pane]);
    stage.press(SUPERVISOR, &["Enter"]);
    let turn = stage.turn(SUPERVISOR);
    assert_eq!((turn.news.as_str(), turn.history.matches("while you read").count()), ("a draft", 1));
}

#[test]
fn escape_and_reload_lose_no_mail_and_repeat_none() {
    let stage = Stage::in_git();
    stage.vigil(&["up"]).ok();
    stage.vigil(&["send", SUPERVISOR, "first"]).ok();
    let _interrupted = stage.turn(SUPERVISOR);
    stage.vigil(&["send", SUPERVISOR, "second"]).ok();
    stage.press(SUPERVISOR, &["Escape"]);
    stage.turn(SUPERVISOR).hears("> second").rest();
    stage.agent_is(SUPERVISOR, "idle");

    stage.type_in(SUPERVISOR, "/reload");
    stage.press(SUPERVISOR, &["Enter"]);
    stage.screen_shows(SUPERVISOR, "Reloaded");
    stage.vigil(&["send", SUPERVISOR, "third"]).ok();
    let history = stage.turn(SUPERVISOR).history;
    assert_eq!(["> first", "> second", "> third"].map(|words| history.matches(words).count()), [1, 1, 1]);
}

#[test]
fn after_a_compaction_the_supervisor_gets_its_night_back() {
    let stage = Stage::in_git();
    let _worker = stage.start(&greeting(""));
    stage.agent_is(SUPERVISOR, "idle");
    stage.model.script(|_| None);
    stage.vigil(&["send", SUPERVISOR, "Think hard."]).ok();
    stage.turn(SUPERVISOR).reply(Say::text("I have thought.").costing(125_000));
    stage.screen_shows(SUPERVISOR, "w1 on g1");

    stage.vigil(&["send", SUPERVISOR, "Where are we?"]).ok();
    let turn = stage.turn(SUPERVISOR).hears("g1 Greet (active").hears("w1 on g1: working");
    assert!(turn.system.contains("Never weaken a goal") && !turn.history.contains("The user said Ready"));
}

#[test]
fn inside_tmux_panes_open_beside_the_user_and_take_no_focus() {
    let mut stage = Stage::in_git();
    let theirs = stage.tmux(&[
        "new-session",
        "-dP",
        "-s",
        "mine",
        "-n",
        "vigil-supervisor",
        "-F",
        "#{pane_id} #{socket_path}",
        "cat",
    ]);
    let (pane, socket) = theirs.split_once(' ').unwrap();
    stage.tmux(&["set", "-g", "base-index", "5"]);
    let look = [
        "display",
        "-p",
        "-t",
        "mine:",
        "#{pane_id} #{pane_pid} #{@vigil} #{mouse} #{remain-on-exit} #{extended-keys}",
    ];
    let before = stage.tmux(&look);
    stage.env.extend([("TMUX".into(), format!("{socket},1,0")), ("TMUX_PANE".into(), pane.into())]);

    stage.night(&greeting(""), &[]);
    stage.vigil(&["attach"]).fails(1, "no terminal is attached to this tmux");
    stage.vigil(&["down"]).ok();
    assert_eq!(stage.tmux(&look), before);
    let windows = stage.tmux(&["list-windows", "-a", "-F", "#{session_name} #{window_name}"]);
    assert_eq!(windows, "mine vigil-supervisor\nmine vigil-supervisor\nmine vigil-w1");
}

#[test]
fn outside_tmux_a_newcomer_gets_the_mouse_and_sees_how_to_leave() {
    let stage = Stage::in_git();
    stage.configure("[panes]\ntmux_socket = 'agents'");
    // The stage's default server only plays the person's terminal.
    stage.tmux(&[
        "new-session",
        "-d",
        "-x",
        "120",
        "-y",
        "30",
        "env -u TMUX -u TMUX_PANE vigil; echo back in my shell; cat",
    ]);
    let shows =
        |words: &str| wait_for(words, || stage.tmux(&["capture-pane", "-p"]).contains(words).then_some(()));
    shows("to leave: Ctrl-b then d");
    shows("vigil supervisor · planning");

    let active = || stage.tmux(&["-L", "agents", "display", "-p", "#{window_name}"]);
    let _worker = stage.start(&greeting(""));
    shows("1:w1");
    assert_eq!(active(), SUPERVISOR);
    // A click on the second name in the status line.
    stage.tmux(&["send-keys", "-l", "\x1b[<0;17;30M\x1b[<0;17;30m"]);
    wait_for("the switch", || (active() == "w1").then_some(()));

    stage.tmux(&["send-keys", "C-b", "d"]);
    shows("back in my shell");
    stage.agent_is("w1", "working");
}

#[test]
fn ctrl_z_does_not_wedge_an_agent_and_its_exit_stays_readable() {
    let stage = Stage::in_git();
    stage.vigil(&["up"]).ok();
    stage.press(SUPERVISOR, &["C-z"]);
    stage.vigil(&["send", SUPERVISOR, "Still there?"]).ok();
    stage.turn(SUPERVISOR).hears("Still there?").reply(Say::text("Yes, still here."));
    stage.screen_shows(SUPERVISOR, "Yes, still here.");

    stage.type_in(SUPERVISOR, "/quit");
    stage.press(SUPERVISOR, &["Enter"]);
    stage.agent_is(SUPERVISOR, "stopped");
    let all = stage.tmux(&["capture-pane", "-p", "-S", "-", "-t", &stage.pane(SUPERVISOR)]);
    assert_has(&all, "Yes, still here.");
    assert_has(&all, "[vigil] supervisor exited with status 0");
}

#[test]
fn a_trust_dialog_is_the_users_to_answer_and_workers_inherit_the_answer() {
    let stage = Stage::new("project");
    stage.write(".pi/settings.json", "{}");
    stage.init_git();
    stage.vigil(&["up"]).fails(3, "shows a dialog");
    stage.screen_shows(SUPERVISOR, "Trust project folder?");
    stage.press(SUPERVISOR, &["Enter"]);
    stage.agent_is(SUPERVISOR, "idle");
    stage.night(&greeting(""), &[]);
}
