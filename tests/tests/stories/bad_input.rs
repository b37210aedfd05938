use vigil_tests::Stage;

use crate::cast::*;

#[test]
fn awkward_and_very_long_paths_work() {
    let awkward = format!("my project #1 #(touch pwned) $x 'é';/{} ;", "long".repeat(50));
    let mut stage = Stage::new(&awkward);
    let state = stage.home.join(&awkward);
    stage.env.extend(["XDG_STATE_HOME", "TMPDIR"].map(|name| (name.into(), state.display().to_string())));
    stage.write(state.join("keep"), "");
    stage.init_git();

    stage.night(
        &plan(
            &[("Greet #(touch pwned) $(touch pwned); <b>", "echo hello > greeting", "test -f greeting")],
            "",
        ),
        &[],
    );
    stage.vigil(&["land"]).ok();
    assert_eq!(stage.sh("cat greeting; find \"$TMUX_TMPDIR\" -name pwned"), "hello");
}

#[test]
fn a_missing_program_is_named_with_how_to_get_it() {
    let mut stage = Stage::in_git();
    let (full, bin) = (stage.env["PATH"].clone(), stage.home.join("bin"));
    let provide = |stage: &Stage, program: &str| {
        stage
            .run(
                "/bin/sh",
                &["-c", &format!("PATH='{full}'; mkdir -p ~/bin; ln -s \"$(command -v {program})\" ~/bin/")],
            )
            .ok();
    };
    stage.env.insert("PATH".into(), bin.display().to_string());

    stage.vigil(&["up"]).fails(2, "cannot run git; install it");
    provide(&stage, "git");
    stage.vigil(&["up"]).fails(2, "sudo apt install tmux");
    provide(&stage, "tmux");
    stage.vigil(&["up"]).fails(2, "npm install -g @earendil-works/pi-coding-agent");
    stage.env.insert("PATH".into(), full);
    stage.vigil(&["up"]).ok();
}

#[test]
fn a_missing_key_is_found_before_the_night() {
    let mut stage = Stage::in_git();
    stage.ask_pi_itself();
    let models = stage.read(stage.home.join(".pi/agent/models.json"));
    stage.write_home(".pi/agent/models.json", &models.replace("dummy", "$SCRIPTED_KEY"));
    stage.vigil(&["up"]).fails(2, "/login");

    stage.env.insert("SCRIPTED_KEY".into(), "a-dummy-secret".into());
    stage.vigil(&["up"]).ok();
    stage.adopt(&greeting("[worker]\nmodel = 'openai/gpt-5'"));
    stage.vigil(&["ready", "--yes"]).fails(2, "no key for the model openai/gpt-5");

    stage.night(&greeting(""), &[]);
    let state_dir = stage.status().state_dir;
    assert_eq!(stage.run("grep", &["-rl", "a-dummy-secret", state_dir.to_str().unwrap()]).out, "");
    assert!(!stage.processes().concat().contains("a-dummy-secret"));
}

#[test]
fn an_agent_that_cannot_start_shows_its_last_words() {
    let stage = Stage::in_git();
    stage.configure("[supervisor]\nmodel = 'nobody/nothing'");
    stage.vigil(&["up"]).fails(2, "nobody/nothing");
    stage.configure("");
    stage.vigil(&["up"]).ok();
}

#[test]
fn a_repository_needs_a_commit_and_no_identity() {
    let mut stage = Stage::new("project");
    stage.use_stand_ins();
    stage.write("README.md", "# A project\n");
    stage.write_home(".gitconfig", "[user]\nuseConfigOnly = true\n");
    stage.sh("git init -q");
    stage.adopt(&greeting(""));
    stage.vigil(&["ready", "--yes"]).fails(2, "git commit");

    stage.sh("git add . && git -c user.name=Test -c user.email=test@example.invalid commit -qm Start");
    assert_has(stage.vigil(&["ready", "--yes"]).ok(), "git does not know who you are");
    stage.finish();
    assert_eq!(stage.sh("git log -1 --format=%an vigil/night"), "vigil");
}

#[test]
fn a_link_must_exist_and_be_ignored() {
    let stage = Stage::in_git();
    stage.adopt(&greeting("[worker]\nlink = ['data']"));
    stage.vigil(&["ready", "--yes"]).fails(2, "it does not exist");
    stage.write("data/set", "");
    stage.vigil(&["ready", "--yes"]).fails(2, "add it to .gitignore");
    stage.sh("echo data/ > .gitignore; git add -f data");
    stage.vigil(&["ready", "--yes"]).fails(2, "git tracks it");
    stage.sh("git reset -q");
    stage.vigil(&["ready", "--yes"]).ok();
}

#[test]
fn config_edits_apply_live_and_a_broken_one_changes_nothing() {
    let stage = Stage::in_git();
    stage.vigil(&["up"]).ok();
    stage.configure("[checkin]\nevery = '20m'");
    stage.until("the new cadence", |status| status.checkins[0].every == "20m");

    stage.configure("[checkin]\nevry = '5m'");
    let status = stage.until("the problem", |status| !status.problems.is_empty());
    assert_has(&status.problems[0], "line 2: unknown key `evry`; did you mean `every`?");
    assert_eq!(status.checkins[0].every, "20m");
    // The pane breaks the notice into lines.
    let shown = Vec::from_iter(stage.screen_shows(SUPERVISOR, "`every`?").split_whitespace()).join(" ");
    assert_has(&shown, "The last good settings stay in force");
    assert_has(&shown, "unknown key `evry`; did you mean `every`?");
    stage.vigil(&["checkin", "set", "often"]).fails(2, "write it like 30s, 20m or 1h30m");
}

#[test]
fn a_message_over_256_kb_is_refused_and_one_of_that_size_arrives() {
    let stage = Stage::in_git();
    stage.vigil(&["up"]).ok();
    let send = |bytes: usize| {
        stage.run("sh", &["-c", &format!("yes 'a line.' | head -c {bytes} | vigil send supervisor -")])
    };
    send(256 * 1024 + 1).fails(2, "over 256 KB");
    send(256 * 1024).ok();
    assert_eq!(stage.turn(SUPERVISOR).news.matches("a line.").count(), 32 * 1024);
}

#[test]
fn a_malformed_intercom_file_is_set_aside_and_reported() {
    let stage = Stage::in_git();
    stage.vigil(&["up"]).ok();
    let intercom = stage.status().state_dir.join("intercom");
    for mailbox in ["daemon", SUPERVISOR] {
        stage.write(intercom.join(mailbox).join("new/junk.json"), "{ half");
        stage.until_logged(&format!("{mailbox}/bad/junk.json"));
    }
    stage.vigil(&["send", SUPERVISOR, "hello"]).ok();
    stage.turn(SUPERVISOR).hears("hello").rest();
}
