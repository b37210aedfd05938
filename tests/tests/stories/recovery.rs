use std::fs;

use vigil_protocol::{process, status::Mode};
use vigil_tests::{Say, Stage, Turn, wait_for};

use crate::cast::*;

/// The worker has done a step that must not be repeated, has left a stubborn process behind, is in
/// a long command, and has a message on its way.
fn mid_work(stage: &Stage) {
    let goal = ("Greet", "true", "echo once | diff - steps && grep -x hello greeting");
    stage
        .start(&plan(&[goal], ""))
        .reply(Say::bash("echo once >> steps; (trap '' TERM; exec setsid sleep 601) > /dev/null 2>&1 &"));
    stage.turn("w1").reply(Say::bash("until [ -e ~/go ]; do sleep 0.1; done"));
    wait_for("the leftover", || (stage.running("sleep 601") == 1).then_some(()));
    stage.agent_is(SUPERVISOR, "idle");
    stage.vigil(&["send", "w1", "a word in your ear"]).ok();
}

/// Takes the night to its end, and sees that nothing was lost, repeated or left running.
fn recovers(stage: &Stage, resumed: Turn) {
    assert_has(&resumed.history, "a word in your ear");
    resumed.reply(Say::bash("echo hello > greeting; echo the work is done"));
    stage.finish();
    for agent in stage.status().agents {
        let session = stage.read(agent.session.unwrap());
        let rows = session.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        let mut ids: Vec<String> = rows
            .filter(|row| row["type"] == "custom_message")
            .map(|row| row["details"]["id"].to_string())
            .collect();
        let read = ids.len();
        ids.sort();
        ids.dedup();
        assert!(read > 0 && ids.len() == read, "{} read a message twice", agent.name);
    }
    let unread =
        "find ~/.local/state/vigil/*/intercom/*/new -type f -exec grep -l '\"wake\":true' {} + || true";
    wait_for("all mail to be read", || stage.sh(unread).is_empty().then_some(()));
    stage.vigil(&["down"]).ok();
    assert_eq!(
        stage.processes().iter().filter(|process| !process.starts_with("tmux")).collect::<Vec<_>>(),
        [""; 0]
    );
}

fn pid_of(stage: &Stage, agent: &str, state: &str) -> u32 {
    stage.agent_is(agent, state).pid.unwrap()
}

fn host_of(agent: u32) -> u32 {
    process::lineage(agent).nth(1).unwrap().id.pid
}

fn restarted(stage: &Stage) -> Turn {
    let turn = stage.turn("w1").hears("Your process was restarted");
    assert_has(&turn.history, "(no output)");
    assert_eq!(stage.running("sleep 601"), 0);
    turn
}

#[test]
fn the_daemon_is_killed_and_a_host_restarts_it() {
    let stage = Stage::in_git();
    mid_work(&stage);
    let (daemon, worker) = (stage.status().daemon.unwrap(), pid_of(&stage, "w1", "working"));
    stage.kill(daemon.pid);
    stage.write_home("go", "");
    let turn = stage.turn("w1");
    stage.until("a new daemon", |status| status.daemon.is_some());
    assert_eq!(pid_of(&stage, "w1", "working"), worker);
    recovers(&stage, turn);
}

#[test]
fn a_worker_is_killed_and_only_its_own_leftovers_are_ended() {
    let stage = Stage::in_git();
    mid_work(&stage);
    let bystander = stage.tmux(&["new-session", "-dP", "-s", "job-two", "-F", "#{pane_pid}", "sleep", "603"]);
    stage.kill(pid_of(&stage, "w1", "working"));
    let turn = restarted(&stage);
    stage.kill(bystander.parse().unwrap());
    recovers(&stage, turn);
}

#[test]
fn a_host_is_killed_and_the_daemon_sweeps_up() {
    let stage = Stage::in_git();
    mid_work(&stage);
    stage.kill(host_of(pid_of(&stage, "w1", "working")));
    recovers(&stage, restarted(&stage));
}

#[test]
fn the_supervisor_is_killed_in_the_middle_of_a_review() {
    let stage = Stage::in_git();
    stage.start(&greeting("")).reply(Say::bash("echo hello > greeting"));
    stage.agent_is(SUPERVISOR, "idle");
    stage.model.script(|_| None);
    stage.vigil(&["send", "w1", "a word in your ear"]).ok();
    stage.told("w1", "a word in your ear").reply(Say::report("done", "It greets."));
    let (worker, _reviewing) = (stage.turn("w1"), stage.turn(SUPERVISOR).hears("waits for your sign-off"));

    stage.kill(pid_of(&stage, SUPERVISOR, "working"));
    stage.until_logged("supervisor was killed by SIGKILL");
    stage.finish();
    recovers(&stage, worker);
}

#[test]
fn the_tmux_server_is_killed_and_the_agents_come_back_in_a_new_one() {
    let stage = Stage::in_git();
    mid_work(&stage);
    stage.kill(stage.tmux(&["display", "-p", "#{pid}"]).parse().unwrap());
    recovers(&stage, restarted(&stage));
}

/// Kills everything at once, as a power cut would.
fn reboot(stage: &Stage) {
    let home = stage.home.to_str();
    let everything = || process::select(|found| found.variable("HOME").as_deref() == home, |_| false);
    wait_for("everything to end", || {
        let all = everything();
        for signal in [nix::sys::signal::SIGSTOP, nix::sys::signal::SIGKILL] {
            all.iter().for_each(|found| found.id.signal(signal));
        }
        all.is_empty().then_some(())
    });
}

#[test]
fn after_a_reboot_up_resumes_the_night() {
    let stage = Stage::in_git();
    mid_work(&stage);
    reboot(&stage);
    assert_has(stage.vigil(&["status"]).ok(), "The daemon is down");
    assert!(stage.status().agents.iter().all(|agent| agent.pid.is_none()));
    stage.vigil(&["down"]).ok();
    stage.vigil(&["up"]).ok();
    recovers(&stage, restarted(&stage));
}

#[test]
fn the_service_resumes_a_wanted_night_with_keys_from_the_env_file() {
    let mut stage = Stage::new("my 100% $project");
    stage.init_git();
    stage.provide("systemctl", "echo \"$@\" >> ~/systemctl.log");
    stage.ask_pi_itself();
    let models = stage.read(stage.home.join(".pi/agent/models.json"));
    stage.write_home(".pi/agent/models.json", &models.replace("dummy", "$SCRIPTED_KEY"));
    stage.write_home("keys", "# for nights\r\nexport SCRIPTED_KEY=\"a-dummy-secret\"\r\n");
    stage.configure("env_file = '~/keys'");

    stage.env.extend(
        [("CODEX_HOME", "/theirs"), ("all_proxy", "socks5://me:a-dummy-secret@127.0.0.1:9")]
            .map(|(name, value)| (name.into(), value.into())),
    );
    assert_has(stage.vigil(&["service", "install"]).ok(), "all_proxy holds a password");
    stage.env.remove("all_proxy");
    assert_has(stage.sh("cat ~/systemctl.log"), "--user enable --now vigil-my-100-project-");
    let unit = stage.sh("cat ~/.config/systemd/user/*.service");
    assert_has(&unit, "/my 100%% $$project\" service resume");
    assert!(
        unit.contains("KillMode=process")
            && unit.contains("CODEX_HOME=/theirs")
            && !unit.contains("a-dummy-secret")
    );
    assert_has(stage.vigil(&["service", "resume"]).ok(), "No night is under way");

    mid_work(&stage);
    reboot(&stage);
    stage.sh("git branch -qD vigil/night");
    assert_has(stage.vigil(&["service", "resume"]).ok(), "is resumed");
    let _busy = restarted(&stage);

    stage.vigil(&["down"]).ok();
    assert_has(stage.vigil(&["service", "resume"]).ok(), "stays stopped");
    stage.vigil(&["service", "uninstall"]).ok();
    assert_eq!(stage.sh("ls ~/.config/systemd/user"), "");
}

#[test]
fn an_upgrade_in_the_night_keeps_the_night() {
    let mut stage = Stage::for_workers();
    let (built, installed) = (stage.binary.clone(), stage.home.join("vigil"));
    let install = |stage: &Stage| {
        stage.run("sh", &["-c", "cp \"$0\" ~/new && mv ~/new ~/vigil", built.to_str().unwrap()]).ok()
    };
    install(&stage);
    stage.binary = installed;
    let goals = [
        ("Greet", "echo hello > greeting", "test -f greeting"),
        ("Part", "touch parting", "test -f parting"),
    ];
    let worker = stage.start(&plan(&goals, ""));
    stage.agent_is("w1", "working");
    let old = stage.status().daemon;

    install(&stage);
    stage.vigil(&["up"]).ok();
    let new = stage.status().daemon;
    assert_ne!(new, old);
    // The hosts are still the old build, whose file is gone, and they can start the new one.
    stage.kill(new.unwrap().pid);
    stage.until("a third daemon", |status| status.daemon.is_some());

    worker.reply(Say::bash("echo hello > greeting; echo the work is done"));
    stage.finish();
    assert_eq!(stage.vigil(&["log"]).ok().matches("w1 started").count(), 1);
}

#[test]
fn a_damaged_database_is_named_and_nothing_is_destroyed() {
    let stage = Stage::for_workers();
    stage.night(&greeting(""), &[]);
    let database = stage.status().state_dir.join("vigil.db");
    stage.vigil(&["down"]).ok();
    let mut bytes = fs::read(&database).unwrap();
    bytes[4096..].fill(b'x');
    fs::write(&database, &bytes).unwrap();

    for command in ["status", "up", "land"] {
        stage.vigil(&[command]).fails(4, "move it aside");
    }
    assert!(fs::read(&database).unwrap() == bytes);
    fs::rename(&database, stage.home.join("aside.db")).unwrap();
    stage.night(&plan(&[("Part", "touch parting", "test -f parting")], ""), &[]);
    assert_eq!(
        stage.sh("git show vigil/night:greeting; cat ~/.local/state/vigil/*/worktrees/*/greeting"),
        "hello\nhello"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn while_nothing_can_be_written_the_night_stands_still_and_then_goes_on() {
    let stage = Stage::in_git();
    // The notifier inherits the limit, and can still make a folder.
    stage.configure("[notify]\ncommand = ['sh', '-c', 'mkdir ~/notified']");
    stage.start(&greeting("")).reply(Say::bash("echo hello > greeting"));
    let worker = stage.turn("w1");
    let daemon = stage.status().daemon.unwrap().pid.to_string();
    stage.run("prlimit", &["--pid", &daemon, "--fsize=0:"]).ok();

    stage.vigil(&["send", "w1", "hello"]).fails(4, "nothing was changed; free some disk space");
    worker.reply(Say::report("done", "It greets."));
    wait_for("the notice", || stage.home.join("notified").exists().then_some(()));
    assert_eq!(stage.status().mode, Mode::Supervising);

    stage.run("prlimit", &["--pid", &daemon, "--fsize=unlimited:"]).ok();
    stage.finish();
    assert_eq!(stage.vigil(&["log"]).ok().matches("w1 claims g1").count(), 1);
}
