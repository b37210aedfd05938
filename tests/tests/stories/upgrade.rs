//! A night that the first release began is finished by this build.

use std::path::{Path, PathBuf};

use serde_json::json;
use vigil_protocol::status::GoalState::{Active, Done, Parked};
use vigil_tests::{Say, Stage, Turn};

use crate::cast::*;

const WORK: &str = "touch parting && echo the work is done";

fn install(stage: &Stage, binary: &Path) {
    stage.sh(&format!("cp '{}' ~/new && mv ~/new ~/vigil", binary.display()));
}

/// Returns this build.
fn install_release(stage: &mut Stage) -> PathBuf {
    let release = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(".local/tools/release-1/vigil");
    assert!(release.exists(), "the first release is not built; scripts/test --all builds it");
    install(stage, &release);
    std::mem::replace(&mut stage.binary, stage.home.join("vigil"))
}

/// The first release's night, with one goal done, one parked and one at work. Returns this build and w3's request.
fn begun(stage: &mut Stage) -> (PathBuf, Turn) {
    let built = install_release(stage);
    stage.model.script(|turn| match turn.agent.as_str() {
        "w2" if turn.news.contains("- do: `") => Some(Say::bash("echo draft > name && echo it is drafted")),
        "w2" if turn.news.contains("it is drafted") => Some(Say::report("question", "Which name?")),
        "w3" => None,
        SUPERVISOR if turn.news.contains(", on g2") => {
            Some(Say::call("ask_user", json!({ "goal": "g2", "question": "Which name?" })))
        }
        _ => diligent(turn),
    });
    let goals = [
        ("Greet", "echo hello > greeting", "grep -x hello greeting"),
        ("Name it", "true", "grep -x draft name && grep -x Ada name"),
        ("Part", "touch parting", "test -e parting -a -e begun"),
    ];
    stage.adopt(&plan(&goals, ""));
    stage.vigil(&["ready", "--yes"]).ok();
    stage.turn("w3").reply(Say::bash("touch begun"));
    let at_work = stage.turn("w3");
    assert!(stage.vigil(&["status", "--json"]).ok().contains("Which name?"));
    (built, at_work)
}

fn finishes(stage: &Stage) {
    let status = stage.status();
    assert_eq!(Vec::from_iter(status.goals.iter().map(|goal| goal.state)), [Done, Parked, Active]);
    stage.vigil(&["answer", "q1", "Call it Ada."]).ok();
    stage.model.script(|turn| match turn.agent.as_str() {
        "w2" if turn.news.contains("Call it Ada.") => {
            Some(Say::bash("echo Ada >> name && echo the work is done"))
        }
        _ => diligent(turn),
    });
    stage.until("the end", |status| status.goals.iter().all(|goal| goal.state == Done));
    stage.finish();
    assert!(status.state_dir.join("vigil.format-1.db").exists());
    stage.vigil(&["land"]).ok();
    assert_eq!(stage.sh("git log --format=%s"), "Name it\nPart\nGreet\nStart");
    assert_eq!(stage.sh("cat greeting name; ls begun parting"), "hello\ndraft\nAda\nbegun\nparting");
}

#[test]
fn after_down() {
    let mut stage = Stage::in_git();
    let (built, _) = begun(&mut stage);
    stage.vigil(&["down"]).ok();
    install(&stage, &built);
    stage.vigil(&["up"]).ok();
    stage.turn("w3").reply(Say::bash(WORK));
    finishes(&stage);
}

#[test]
fn after_a_swap_of_the_binary_in_mid_run() {
    let mut stage = Stage::in_git();
    let (built, at_work) = begun(&mut stage);
    install(&stage, &built);
    stage.vigil(&["up"]).ok();
    at_work.reply(Say::bash(WORK));
    finishes(&stage);
    assert_has(stage.vigil(&["log"]).ok(), "supervisor is restarted, since vigil was upgraded");
}

#[test]
fn a_finished_night_with_a_reopening_and_a_sync_loses_exactly_the_goal_that_is_cancelled() {
    let mut stage = Stage::in_git();
    let built = install_release(&mut stage);
    let goals =
        [("Greet", "touch greeting-$(ls | wc -l)", "ls greeting-*"), ("Part", "touch parting", "ls parting")];
    stage.night(&plan(&goals, ""), &[]);
    stage.vigil(&["reopen", "g1"]).ok();
    stage.finish();
    stage.sh("touch mine; git add mine; git commit -qm Mine");
    stage.vigil(&["sync"]).ok();

    install(&stage, &built);
    assert_has(stage.vigil(&["cancel", "g1"]).ok(), "Its change is out of the result");
    assert_eq!(stage.sh("git ls-tree --name-only vigil/night"), "README.md\nmine\nparting");
    stage.vigil(&["land"]).ok();
    assert_eq!(stage.sh("git log --format=%s; ls"), "Part\nMine\nStart\nREADME.md\nmine\nparting");
}
