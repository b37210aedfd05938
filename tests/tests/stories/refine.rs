use serde_json::{Value, json};
use vigil_tests::{Say, Stage, wait_for};

use crate::cast::*;

/// Ctrl+Shift+K, as a terminal with extended keys sends it.
const SHORTCUT: &str = "\x1b[107;6u";
const REFINER: &str = "refiner";

/// A supervisor that has had one exchange, and has `make it fast` in its editor.
fn drafting() -> Stage {
    let stage = Stage::in_git();
    stage.vigil(&["up"]).ok();
    stage.say(SUPERVISOR, "The export is slow");
    stage.turn(SUPERVISOR).reply(Say::bash("echo took $((40 + 2))s").thinking("A private thought."));
    stage.turn(SUPERVISOR).reply(Say::text("It is in export.py."));
    stage.agent_is(SUPERVISOR, "idle");
    stage.type_in(SUPERVISOR, "make it fast");
    stage
}

fn keys(stage: &Stage, keys: &[&str], then: &str) -> String {
    stage.press(SUPERVISOR, keys);
    stage.screen_shows(SUPERVISOR, then)
}

/// Submits whatever is in the editor, and returns that.
fn draft(stage: &Stage) -> String {
    assert_eq!(stage.model.requests(SUPERVISOR), 2, "something was submitted");
    stage.press(SUPERVISOR, &["Enter"]);
    stage.turn(SUPERVISOR).news.clone()
}

#[test]
fn refining_changes_only_the_editor() {
    let stage = drafting();
    let session = stage.status().agents[0].session.clone().unwrap();
    let transcript = stage.read(&session);
    keys(&stage, &["-l", SHORTCUT], "→ [x] README.md");
    keys(&stage, &["v"], "# A project");
    keys(&stage, &["v"], "Space tick");
    assert_has(keys(&stage, &["Space"], "[ ] README.md"), "[ ] output of bash echo took");
    keys(&stage, &["s"], "Refine: strong");
    stage.press(SUPERVISOR, &["Enter"]);

    let turn =
        stage.turn(REFINER).hears("The export is slow").hears("It is in export.py.").hears("make it fast");
    for unsent in ["A project", "private thought", "took 42s"] {
        assert!(!turn.news.contains(unsent), "{unsent}");
    }
    assert!(turn.tools.is_empty() && turn.system.contains("add the paths"));
    turn.reply(Say::text("make export.py quick"));
    assert_has(
        stage.screen_shows(SUPERVISOR, "change 1 of 2"),
        "make ▸[-it-]{+export.py+} [-fast-]{+quick+}",
    );
    keys(&stage, &["n"], "▸[-fast-]");

    keys(&stage, &["f"], "What should be different?");
    stage.say(SUPERVISOR, "politer");
    let retry = stage.turn(REFINER).hears("The draft:\n```\nmake it fast").hears("> politer");
    assert!(!retry.news.contains("A project"));
    retry.reply(Say::text("please make export.py fast"));
    stage.screen_shows(SUPERVISOR, "Candidate 2");
    keys(&stage, &["s"], "Space tick");
    stage.press(SUPERVISOR, &["Enter"]);
    stage.turn(REFINER).reply(Say::error(500, "api_error", "It broke.", None));
    assert_has(stage.screen_shows(SUPERVISOR, "The last request failed"), "Candidate 2");
    keys(&stage, &["b"], "Candidate 1");
    keys(&stage, &["Enter"], "Refined, and not sent");

    assert_eq!((stage.read(&session), stage.model.requests(REFINER)), (transcript, 3));
    let saved: Value =
        serde_json::from_str(&stage.read(stage.status().state_dir.join("refine.json"))).unwrap();
    assert_eq!(saved, json!({ "strength": "strong", "context": "auto", "model": null }));
    assert_eq!(draft(&stage), "make export.py quick");
}

#[test]
fn a_draft_that_changed_meanwhile_is_never_overwritten_unasked() {
    for (choice, expected) in [
        (&["Enter"][..], "make it fast, tonight"),
        (&["Down", "Enter"], "Speed up export.py\n\nmake it fast, tonight"),
    ] {
        let stage = drafting();
        keys(&stage, &["-l", SHORTCUT], "Space tick");
        keys(&stage, &["Enter"], "Refining your draft");
        stage.type_in(SUPERVISOR, ", tonight");
        stage.turn(REFINER).reply(Say::text("Speed up export.py"));
        stage.screen_shows(SUPERVISOR, "Candidate 1");
        keys(&stage, &["Enter"], "Your draft changed meanwhile");
        keys(&stage, choice, "make it fast, tonight");
        assert_eq!(draft(&stage), expected);
    }
}

#[test]
fn escape_cancels_the_request_and_the_original_can_be_restored() {
    let stage = drafting();
    keys(&stage, &["-l", SHORTCUT], "Space tick");
    keys(&stage, &["Enter"], "Refining your draft");
    let _cancelled = stage.turn(REFINER);
    stage.press(SUPERVISOR, &["Escape"]);
    wait_for("its end", || {
        (!stage.screen_shows(SUPERVISOR, "make it fast").contains("Refining")).then_some(())
    });

    keys(&stage, &["-l", SHORTCUT], "Space tick");
    stage.press(SUPERVISOR, &["Enter"]);
    stage.turn(REFINER).reply(Say::text("Speed up export.py"));
    stage.screen_shows(SUPERVISOR, "Candidate 1");
    keys(&stage, &["Enter"], "Refined, and not sent");
    keys(&stage, &["-l", SHORTCUT], "Restore the original");
    keys(&stage, &["Enter"], "make it fast");
    assert_eq!(draft(&stage), "make it fast");
}

#[test]
fn a_shortcut_that_pi_uses_is_reported() {
    let stage = Stage::in_git();
    stage.configure("[refine]\nshortcut = 'Ctrl-C'\n");
    stage.vigil(&["up"]).ok();
    // The instructions for planning come later, and are folded so as to leave the warning in sight.
    assert_has(
        stage.screen_shows(SUPERVISOR, "more lines, which ctrl+o shows"),
        "conflicts with built-in shortcut",
    );
    stage.press(SUPERVISOR, &["C-o"]);
    stage.screen_shows(SUPERVISOR, "When the plan is settled");
}

#[test]
fn the_command_refines_an_argument_or_its_input_and_saves_no_session() {
    let stage = Stage::in_git();
    stage.model.script(|turn| {
        assert!(turn.agent == REFINER && turn.tools.is_empty() && turn.model == "strong");
        Some(Say::text(if turn.news.contains("# A project") {
            "Make the project fast"
        } else {
            "make it fast"
        }))
    });
    assert_has(
        stage.vigil(&["refine", "--sources", "make it fast"]).ok(),
        "[x] README.md\n      # A project",
    );
    assert_eq!(stage.vigil(&["refine", "make", "it", "fast"]).ok(), "Make the project fast\n");
    assert_eq!(stage.sh("printf ' make it fast' | vigil refine --without README.md"), " make it fast");
    stage.vigil(&["refine", "--without", "nothing", "Go"]).fails(2, "there is no source `nothing`");
    assert_eq!((stage.model.requests(REFINER), stage.sh("find ~ -name '*.jsonl'")), (2, String::new()));
}
