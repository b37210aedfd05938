//! The manual's commands, run on a live night.

use std::{fs, path::Path};

use vigil_tests::Stage;

use crate::cast::*;

/// In an order in which each succeeds. A line that starts with `#` waits for those words in the status.
const WALK: &str = r#"
vigil plan check FILE
vigil plan adopt FILE
vigil plan edit
vigil ready --yes
#q1
vigil status
vigil status --all
vigil status --json
vigil log
(vigil watch --json 2>/dev/null &) | head -1 | grep q1
vigil view w1
vigil view g1
vigil answer q1 TEXT
vigil send supervisor TEXT
vigil budget
vigil budget --tokens 5000000
vigil budget --usd 40
vigil budget --quota 90
vigil checkin set 20m
vigil checkin add "0 */3 * * *" --prompt "Is the loss falling?"
vigil checkin add 03:00
vigil checkin pause c2
vigil checkin now
vigil job list --json
vigil view --detail
vigil takeover w1
vigil handback w1
vigil pause
vigil resume
vigil plan diff
vigil config
vigil notes edit
vigil web
vigil web --stop
vigil cancel g1 WHY
vigil reopen g1 WHY
vigil accept g1 --as negative WHY
#finished
vigil wait
vigil report
vigil report g1
vigil report --full
vigil diff g1
vigil report --format html > night.html
vigil report --list
git commit -q --allow-empty -m More; vigil sync
vigil land
vigil clean
vigil schedule add deps.md "0 2 * * *"
vigil run plan.md --yes --timeout 8h
vigil new
vigil clear
vigil down
vigil up
vigil service resume
vigil completions bash > ~/.local/share/bash-completion/completions/vigil
vigil man > ~/.local/share/man/man1/vigil.1
"#;

/// These hold a terminal or a fixed port, or need a model, a job, a forge, several goals or systemd. Other stories run them.
const ELSEWHERE: [&str; 21] = [
    "vigil prefer g1 w1",
    "vigil diff g1 --of w1",
    "vigil land g1 g3",
    "vigil land g1 --dry-run",
    "vigil land --edit",
    "vigil publish g1 g3",
    "vigil publish --each",
    "vigil new --issue 42",
    "vigil init",
    "vigil doctor --rehearse",
    "vigil attach w1",
    "vigil log -f",
    "vigil web --port 7070",
    "vigil doctor",
    "vigil refine TEXT",
    "vigil add TEXT",
    "vigil solo",
    "vigil ready --solo",
    "vigil job cancel j1",
    "vigil service install",
    "vigil host",
];

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let repo = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let docs = fs::read_dir(repo.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        docs.chain([repo.join("README.md")]).filter(|path| path.extension().is_some_and(|kind| kind == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn the_documented_commands_run() {
    for (path, page) in pages().iter().filter(|(path, _)| !path.ends_with("commands.md")) {
        let in_blocks = page.split("```").skip(1).step_by(2).flat_map(str::lines);
        let in_spans = page.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2));
        for command in in_blocks.chain(in_spans).filter(|words| words.starts_with("vigil ")) {
            let command = command.split(" #").next().unwrap().replace(['[', ']'], "");
            let is_run = |line: &str| {
                line.contains(command.trim()) || line.replace(" --as negative", "").contains(command.trim())
            };
            assert!(
                WALK.lines().chain(ELSEWHERE).any(is_run),
                "{}: no story runs `{command}`",
                path.display()
            );
        }
    }

    let mut stage = Stage::new("project");
    stage.use_stand_ins();
    stage.env.insert("EDITOR".into(), "true".into());
    stage.write("FILE", &plan(&[("Choose", "echo g1: Which one?; false", "false")], ""));
    stage.write("plan.md", &greeting(""));
    stage.write("deps.md", &greeting(""));
    stage.sh("mkdir -p ~/.local/share/bash-completion/completions ~/.local/share/man/man1");
    stage.init_git();
    for line in WALK.trim().lines() {
        match line.strip_prefix('#') {
            Some(words) => drop(stage.until(words, |status| {
                serde_json::to_string(status).unwrap().contains(&format!("\"{words}\""))
            })),
            None => drop(stage.sh(&format!("set -v\n{line}"))),
        }
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    for (path, page) in pages() {
        let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let slug = |heading: &str| {
                heading
                    .trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace([',', '"', '\'', '`'], "")
            };
            let has_anchor = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{}: {link}", path.display());
        }
    }
}
