//! What holds of a pane, whether it is tmux's or Herdr's.

use serde_json::json;
use vigil_tests::{Herdr, Say, Stage, wait_for};

use crate::cast::{Nights, SUPERVISOR, assert_has, greeting};

/// A person's shell, in a pane of one backend.
enum Desk {
    Tmux,
    Herdr(Herdr),
}

impl Desk {
    fn tmux(stage: &mut Stage) -> Self {
        let facts = stage.tmux(&[
            "new-session",
            "-d",
            "-P",
            "-F",
            "#{socket_path},#{pid},0 #{pane_id}",
            "-x",
            "160",
            "-y",
            "48",
            "sh",
        ]);
        let (server, pane) = facts.split_once(' ').unwrap();
        stage.env.extend([("TMUX".into(), server.into()), ("TMUX_PANE".into(), pane.into())]);
        Self::Tmux
    }

    fn herdr(stage: &mut Stage) -> Self {
        Self::Herdr(Herdr::start(stage))
    }

    fn focus(&self, stage: &Stage) -> String {
        match self {
            Self::Tmux => stage.tmux(&["list-panes", "-a", "-f", "#{window_active}", "-F", "#{pane_id}"]),
            Self::Herdr(herdr) => {
                herdr.panes().iter().find(|pane| pane["focused"] == true).unwrap()["pane_id"]
                    .as_str()
                    .unwrap()
                    .into()
            }
        }
    }

    fn panes(&self, stage: &Stage) -> usize {
        match self {
            Self::Tmux => stage.tmux(&["list-panes", "-a"]).lines().count(),
            Self::Herdr(herdr) => herdr.panes().len(),
        }
    }

    fn shows(&self, stage: &Stage, name: &str, words: &str) {
        let Self::Herdr(herdr) = self else { return drop(stage.screen_shows(name, words)) };
        let read =
            || herdr.call("pane.read", json!({ "pane_id": stage.pane(name), "source": "recent_unwrapped" }));
        wait_for(words, || read()["read"]["text"].as_str()?.contains(words).then_some(()));
    }

    fn type_in(&self, stage: &Stage, name: &str, words: &str) {
        let Self::Herdr(herdr) = self else { return stage.type_in(name, words) };
        herdr.call("pane.send_text", json!({ "pane_id": stage.pane(name), "text": words }));
        self.shows(stage, name, words);
    }

    fn restart(&mut self, stage: &Stage) {
        let Self::Herdr(herdr) = self else { return drop(stage.tmux(&["kill-server"])) };
        herdr.stop();
        herdr.up(stage);
    }
}

fn panes_take_no_focus_and_an_exit_stays_readable(desk: fn(&mut Stage) -> Desk) {
    let mut stage = Stage::in_git();
    let desk = desk(&mut stage);
    let focus = desk.focus(&stage);
    stage.start(&greeting("")).rest();
    desk.type_in(&stage, "w1", "half a thought");
    stage.vigil(&["send", "w1", "A message."]).ok();
    stage.turn("w1").hears("A message.").reply(Say::text("It came."));
    desk.shows(&stage, "w1", "It came.");
    desk.shows(&stage, "w1", "half a thought");

    stage.vigil(&["pause"]).ok();
    desk.shows(&stage, "w1", "[vigil] w1 was stopped");
    stage.vigil(&["resume"]).ok();
    stage.told("w1", "restarted").rest();
    desk.shows(&stage, "w1", "half a thought");
    assert_eq!((desk.focus(&stage), desk.panes(&stage)), (focus, 3));
}

fn the_night_outlives_a_restart_of_the_server(desk: fn(&mut Stage) -> Desk) {
    let mut stage = Stage::in_git();
    let mut desk = desk(&mut stage);
    let _cut_short = stage.start(&greeting(""));
    desk.restart(&stage);
    stage.told("w1", "restarted").reply(Say::bash("echo hello > greeting; echo the work is done"));
    stage.finish();
    // Herdr brings the old panes back as shells, and those are the user's now.
    assert_eq!(desk.panes(&stage), if matches!(desk, Desk::Tmux) { 2 } else { 5 });
}

macro_rules! suite {
    ($($backend:ident),*) => {$(
        mod $backend {
            #[test]
            fn panes_take_no_focus_and_an_exit_stays_readable() {
                super::panes_take_no_focus_and_an_exit_stays_readable(super::Desk::$backend);
            }

            #[test]
            fn the_night_outlives_a_restart_of_the_server() {
                super::the_night_outlives_a_restart_of_the_server(super::Desk::$backend);
            }
        }
    )*};
}
suite!(tmux, herdr);

#[test]
fn herdr_shows_who_works_and_who_waits_and_attach_moves_its_focus() {
    let mut stage = Stage::in_git();
    let herdr = Herdr::start(&mut stage);
    let turn = stage.start(&greeting("[permissions]\nask = ['deploy']"));
    let pane = |name| herdr.call("pane.get", json!({ "pane_id": stage.pane(name) }))["pane"].take();
    let reads = |name, state: &str| wait_for(state, || (pane(name)["agent_status"] == state).then_some(()));
    reads("w1", "working");
    reads(SUPERVISOR, "done");
    turn.reply(Say::bash("deploy"));
    reads("w1", "blocked");
    wait_for("a notice", || {
        herdr.notices().is_none_or(|notices| notices == ["vigil: question q1"]).then_some(())
    });
    assert_has(stage.vigil(&["attach", "w1"]).ok(), "has the focus");
    assert_eq!(pane("w1")["focused"], true);
}

#[test]
fn a_herdr_that_is_gone_is_refused_only_where_the_user_insists_on_it() {
    let mut stage = Stage::in_git();
    Herdr::start(&mut stage).stop();
    stage.configure("[panes]\nbackend = 'herdr'");
    stage.vigil(&["up"]).fails(2, "Herdr does not answer");
    stage.configure("[panes]\nbackend = 'auto'");
    stage.vigil(&["up"]).ok();
    stage.screen_shows(SUPERVISOR, "vigil supervisor");
}

#[test]
fn after_a_live_hand_off_herdrs_panes_are_still_found_and_closed() {
    let mut stage = Stage::for_workers();
    let herdr = Herdr::start(&mut stage);
    let turn = stage.start(&greeting(""));
    herdr.call("server.live_handoff", json!({}));
    assert_has(stage.vigil(&["attach", "w1"]).ok(), "has the focus");
    turn.reply(Say::bash("echo hello > greeting; echo the work is done"));
    stage.finish();
    stage.vigil(&["clean"]).ok();
    assert_eq!(herdr.panes().len(), 2);
}
