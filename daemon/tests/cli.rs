//! The commands that need no daemon and no agent.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use tempfile::TempDir;

const REPO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Runs vigil in `dir`, which is also its home, and returns its exit code and all that it printed.
fn vigil(dir: &TempDir, args: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_vigil"));
    command.args(args).current_dir(dir).env_clear().env("HOME", dir.path()).stdin(Stdio::null());
    let output = command.output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let real = dir.path().canonicalize().unwrap();
    format!("exit {}\n{}", output.status.code().unwrap(), printed.replace(real.to_str().unwrap(), "$DIR"))
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    dir
}

fn example(path: &str) -> String {
    fs::read_to_string(Path::new(REPO).join(".local.example/vigil").join(path)).unwrap()
}

#[test]
fn the_example_config_loads_and_holds_the_defaults() {
    let defaults = vigil(&folder(&[]), &["config"]);
    let example = vigil(&folder(&[(".local/vigil/config.toml", &example("config.toml"))]), &["config"]);
    assert_eq!(example, defaults);
    assert!(defaults.starts_with("exit 0"));
}

#[test]
fn the_example_plan_loads_without_a_warning() {
    let dir = folder(&[("plan.md", &example("plans/example.md"))]);
    insta::assert_snapshot!(vigil(&dir, &["plan", "check", "plan.md", "--json"]));
}

#[test]
fn the_projects_config_wins_over_the_users() {
    let user = (".config/vigil/config.toml", "[worker]\nmodel = 'user'\nsetup = 'make'");
    let settings =
        vigil(&folder(&[user, (".local/vigil/config.toml", "[worker]\nmodel = 'project'")]), &["config"]);
    assert!(settings.contains("model = \"project\"") && settings.contains("setup = \"make\""), "{settings}");
}

#[test]
fn looking_and_mistyping_start_nothing_and_leave_nothing() {
    let dir = folder(&[]);
    let commands: [&[&str]; 7] = [
        &["stauts"],
        &["fix the tests"],
        &["status"],
        &["report"],
        &["land"],
        &["down"],
        &["send", "bob", "hi"],
    ];
    insta::assert_snapshot!(
        commands.map(|args| format!("$ vigil {}\n{}", args.join(" "), vigil(&dir, args))).join("\n")
    );
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn broken_files_are_named_with_their_line() {
    let dir = folder(&[
        (".local/vigil/config.toml", "[worker]\nmodle = 'a'"),
        ("plan.md", "- [ ] goal: One\n## Settings\n```toml\n[worker]\nlink = ['.venv']\n```"),
        ("huge.md", &"- [ ] goal: One\n".repeat(140_000)),
    ]);
    let commands: [&[&str]; 4] =
        [&["up"], &["run", "plan.md", "--yes"], &["plan", "adopt", "huge.md"], &["plan", "check", "none.md"]];
    insta::assert_snapshot!(
        commands.map(|args| format!("$ vigil {}\n{}", args.join(" "), vigil(&dir, args))).join("\n")
    );
}

#[test]
fn a_plans_escape_sequences_are_shown_and_not_obeyed() {
    let dir = folder(&[("plan.md", "- [ ] goal: One\x1b[2J\x07")]);
    assert_eq!(vigil(&dir, &["plan", "check", "plan.md"]), "exit 0\n1. [ ] One␛[2J\u{fffd}\n");
}

#[test]
fn completions_and_the_manual_page_know_the_commands() {
    assert!(vigil(&folder(&[]), &["completions", "bash"]).contains("handback"));
    let page = vigil(&folder(&[]), &["man"]);
    assert!(page.contains("vigil schedule add <FILE> <CRON>") && !page.contains("job\\-runner"), "{page}");
}
