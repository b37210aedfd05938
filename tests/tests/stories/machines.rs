//! What a machine does to a night.

use serde_json::{Value, json};
use vigil_protocol::{client::Client, places::StateDir};
use vigil_tests::{Say, Stage, wait_for};

use crate::cast::*;

#[test]
fn a_lock_against_sleep_is_tried_before_the_night_and_its_loss_is_told() {
    let mut stage = Stage::in_git();
    stage.use_stand_ins();
    stage.configure(&format!("{NOTIFY}[power]\nkeep_awake = true"));
    let script = "if [ -e ~/ssh ]; then echo Access denied >&2; exit 1; fi; for last; do :; done; [ $last = true ] || until [ -e ~/ssh ]; do sleep 0.1; done; [ $last = true ]";
    stage.provide("systemd-inhibit", script);
    stage.adopt(&plan(&[("Wait", "sleep 607", "false")], ""));
    assert!(!stage.vigil(&["ready", "--yes"]).ok().contains("awake"));
    stage.agent_is("w1", "working");

    stage.sh("touch ~/ssh");
    wait_for("the notice", || {
        stage.notices().into_iter().find(|notice| notice.contains("cannot keep the machine awake"))
    });
    assert_has(stage.vigil(&["doctor"]).out, "systemd-inhibit failed: Access denied");
}

#[test]
fn a_night_outlives_the_temporary_folder_of_the_shell_that_started_it() {
    let mut stage = Stage::for_workers();
    stage.sh("mkdir ~/shell");
    stage.env.insert("TMPDIR".into(), stage.home.join("shell").display().to_string());
    let turn = stage.start(&plan(&[("Greet", "true", "mktemp && test -e greeting")], ""));
    stage.sh("rm -r ~/shell");
    turn.reply(Say::bash("touch greeting && echo the work is done"));
    stage.finish();
    assert_has(stage.vigil(&["land"]).ok(), "Landed 1 commit");
}

#[test]
fn a_webhook_with_a_private_certificate_is_reached_once_the_env_file_trusts_it() {
    let mut stage = Stage::in_git();
    stage.use_stand_ins();
    stage.sh("cd; openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=own -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE 2>/dev/null");
    let server = "
        const { readFileSync: read, writeFileSync: write } = require('fs');
        const server = require('https').createServer({ key: read('key'), cert: read('cert') }, (_, reply) => reply.end());
        server.listen(0, '127.0.0.1', () => write('port', `${server.address().port}`));";
    stage.write_home("server.js", server);
    stage.sh("cd; node server.js >/dev/null 2>&1 &");
    let port: u16 =
        wait_for("its port", || std::fs::read_to_string(stage.home.join("port")).ok()?.parse().ok());
    stage.configure(&format!(
        "env_file = '~/night.env'\n[notify]\nwebhook = 'https://127.0.0.1:{port}/topic'"
    ));
    for (line, verdict) in [("", "FAIL  notifier"), ("SSL_CERT_FILE=~/cert", "ok    notifier")] {
        stage.write_home("night.env", &line.replace('~', &stage.home.to_string_lossy()));
        assert_has(stage.vigil(&["doctor"]).out, verdict);
    }
}

#[test]
fn an_act_happens_once_whether_the_daemon_dies_before_it_or_after() {
    let stage = Stage::in_git();
    stage.vigil(&["up"]).ok();
    let daemon = stage.status().daemon.unwrap().pid;
    stage.sh(&format!("kill -STOP {daemon}"));
    let mut send =
        stage.command(stage.binary.to_str().unwrap(), &["send", SUPERVISOR, "Before it."]).spawn().unwrap();
    let is_calling = || {
        std::fs::read_dir(format!("/proc/{}/fd", send.id()))
            .unwrap()
            .flatten()
            .any(|fd| fd.path().read_link().is_ok_and(|to| to.ends_with("anon_inode:[eventpoll]")))
    };
    wait_for("its call", || is_calling().then_some(()));
    stage.kill(daemon);
    assert!(send.wait().unwrap().success());

    let client = Client::new(&StateDir::new(stage.status().state_dir));
    let act = json!({ "act_id": "one", "to": SUPERVISOR, "text": "After it." });
    let first: Value = client.post("/v1/send", &act).unwrap();
    stage.kill(stage.status().daemon.unwrap().pid);
    assert_eq!(wait_for("another daemon", || client.post::<Value>("/v1/send", &act).ok()), first);
    stage.vigil(&["send", SUPERVISOR, "The last."]).ok();
    let history = stage.told(SUPERVISOR, "The last.").history;
    assert_eq!(["Before it.", "After it."].map(|words| history.matches(words).count()), [1, 1]);
}

#[test]
fn a_night_outlives_a_cleaner_that_takes_its_sockets() {
    let mut stage = Stage::for_workers();
    stage.cast_as(["claude"; 3]);
    let _cut_off = stage.start(&greeting(""));
    let socket = StateDir::new(stage.status().state_dir).socket();
    stage.sh(&format!("rm -r {}*", socket.to_str().unwrap().trim_end_matches("daemon.sock")));
    stage.told("w1", "restarted").call("write", json!({ "path": "greeting", "content": "hello\n" }));
    stage.turn("w1").reply(Say::report("done", "It greets."));
    stage.finish();
}

#[test]
fn no_option_or_hook_of_the_users_tmux_ends_a_night_and_dead_panes_go_with_clean_and_new() {
    let options = "set -g destroy-unattached on\nset -s exit-unattached on\nset -g allow-rename on\nset -g synchronize-panes on\n\
        set -g base-index 7\nset -g renumber-windows on\nset -g default-command false\nset -g history-limit 0\nset -g status off";
    for (config, server, tidy) in [
        (options, "default", "clean"),
        ("set-hook -g after-new-session 'rename-session theirs'", "vigil-plain", "new"),
        ("set-hook -g after-new-session kill-server", "vigil-plain", "clean"),
    ] {
        let mut stage = Stage::in_git();
        stage.use_stand_ins();
        stage.write_home(".tmux.conf", config);
        stage.night(&greeting(""), &[]);
        let windows = || stage.tmux(&["-L", server, "list-windows", "-a", "-F", "#{window_name}"]);
        assert_eq!(windows(), "supervisor\nw1");
        stage.vigil(&[tidy]).ok();
        wait_for("the pane to go", || (windows() == SUPERVISOR).then_some(()));
    }
}

#[test]
fn agents_open_where_they_outlast_the_person_whose_tmux_ends_when_they_leave() {
    for (option, server) in [("destroy-unattached", "default"), ("exit-unattached", "vigil-plain")] {
        let mut stage = Stage::in_git();
        stage.use_stand_ins();
        // Another server plays the person's terminal.
        stage.tmux(&["-L", "terminal", "new-session", "-d", "env -u TMUX tmux new-session -s mine"]);
        let facts = wait_for("their session", || {
            let ran = stage.run("tmux", &["list-clients", "-F", "#{socket_path},#{pid},0 #{pane_id}"]);
            ran.out
                .trim()
                .split_once(' ')
                .map(|(server, pane)| [("TMUX".into(), server.into()), ("TMUX_PANE".into(), pane.into())])
        });
        stage.tmux(&["set", "-g", option, "on"]);
        stage.env.extend(facts);
        stage.vigil(&["up"]).ok();
        stage.tmux(&["-L", "terminal", "kill-server"]);
        wait_for("their session's end", || {
            (stage.run("tmux", &["has-session", "-t", "=mine"]).code != 0).then_some(())
        });
        assert_eq!(
            stage.tmux(&["-L", server, "list-panes", "-a", "-F", "#{window_name} #{pane_dead}"]),
            "supervisor 0"
        );
        assert!(!stage.vigil(&["log"]).ok().contains("lost"));
    }
}

#[test]
fn a_blocked_pane_says_what_it_asks_and_how_to_get_there() {
    let stage = Stage::new("project");
    stage.write(".pi/settings.json", "{}");
    stage.init_git();
    stage.vigil(&["up"]).fails(3, "shows a dialog");
    let shows = || stage.vigil(&["status"]).ok();
    wait_for("its words", || shows().contains("> Trust project folder?").then_some(()));
    assert_has(shows(), "`vigil attach supervisor` goes there");
    stage.press(SUPERVISOR, &["Enter"]);
    assert_eq!(stage.agent_is(SUPERVISOR, "idle").asking, None);
}

#[test]
fn a_disk_that_fills_during_a_turn_is_told_and_the_night_goes_on_once_there_is_space() {
    let mut stage = Stage::in_git();
    stage.use_stand_ins();
    stage.configure(NOTIFY);
    stage.write_home(
        "night.md",
        &plan(&[("Wait", "touch ~/began; until [ -e ~/go ]; do sleep 0.1; done; touch a", "test -e a")], ""),
    );
    let night = "vigil plan adopt ~/night.md; vigil ready --yes; until [ -e ~/began ]; do sleep 0.1; done
        cat /dev/zero > ~/.local/state/ballast || until grep -s disk ~/notices; do sleep 0.1; done
        rm ~/.local/state/ballast; touch ~/go; vigil wait; vigil down";
    stage.write_home("night.sh", night);
    let small_disk = "mkdir -p ~/.local/state; bwrap --dev-bind / / --size 20000000 --tmpfs ~/.local/state";
    assert_has(stage.sh(&format!("{small_disk} timeout 90 sh -e ~/night.sh")), "The plan is finished");
}
