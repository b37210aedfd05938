//! One series of ideas on one noisy benchmark, through vigil and through pi-autoresearch.

use std::{path::Path, sync::mpsc, time::Duration};

use serde_json::json;
use vigil_tests::{Say, Stage, cast};

use crate::row;

/// It starts at 1,000, less each idea's true gain, with Gaussian noise of 1. So gains are in σ.
const BENCHMARK: &str = r#"seed=$(($(od -An -N3 -tu4 /dev/urandom)))
for run in $(seq "${1:-1}"); do echo >> "$HOME/runs/count"; done
awk -v seed=$seed -v runs="${1:-1}" '{ gain += $2 } END { srand(seed); while (runs--) print 1000 - gain + sqrt(-2 * log(1 - rand())) * cos(6.2831853 * rand()) }' changes |
  sort -g | awk '{ value[NR] = $1 } END { print "METRIC ms=" value[(NR + 1) / 2] }'
"#;

/// 60 that do nothing, 28 that do harm, and 12 gains, in one fixed order. Each command adds a line to `changes`.
fn ideas() -> Vec<String> {
    let mut gains = [&[0; 60][..], &[-1, -2, -3, -5].repeat(7), &[1, 2, 3, 5].repeat(3)].concat();
    fastrand::Rng::with_seed(1).shuffle(&mut gains);
    (1..).zip(gains).map(|(n, gain)| format!("echo idea{n} {gain} >> changes")).collect()
}

fn project() -> Stage {
    let stage = Stage::new("project");
    stage.write("bench.sh", BENCHMARK);
    stage.write("changes", "");
    stage.write(".auto/prompt.md", "Lower ms.");
    stage.init_git();
    stage.sh("mkdir ~/runs");
    stage
}

/// The ideas that were kept are those in the project now. `reported` is the gain that the tool gives for them.
fn show(stage: &Stage, tool: &str, reported: String) {
    let kept: Vec<i32> =
        stage.read("changes").lines().filter_map(|line| line.split(' ').nth(1)?.parse().ok()).collect();
    let count = |pick: fn(&i32) -> bool| kept.iter().filter(|gain| pick(gain)).count();
    let result = format!(
        "kept {} of 60 that do nothing, {} of 28 that harm and {} of 12 gains, in {} runs; reported {reported}, of a true {}",
        count(|gain| *gain == 0),
        count(|gain| *gain < 0),
        count(|gain| *gain > 0),
        stage.sh("wc -l < ~/runs/count").trim(),
        kept.iter().sum::<i32>()
    );
    row(&format!("100 ideas through {tool}"), result, "none", true);
}

fn vigil(rule: &str) {
    let stage = project();
    stage.model.script(cast::trying(ideas()));
    stage.write_home("night.md", &format!("- [ ] goal: Faster\n  - measure: `sh bench.sh`\n  - lower: ms\n  - rule: {rule}\n  - until: 100 rounds\n"));
    stage.sh("vigil run ~/night.md --yes --timeout 20m; vigil land");
    let gain = stage.status().goals.remove(0).gain.expect("a gain");
    show(
        &stage,
        &format!("vigil, with `rule: {rule}`"),
        format!("{:.1} ({:.1} to {:.1})", gain.mean(), gain.low, gain.high),
    );
}

/// Its agent does as the guide says: it keeps what beats the best, after a second run if the last confidence was low.
fn peer(runs: usize) {
    let (stage, mut ideas, (ended, end)) = (project(), ideas().into_iter(), mpsc::channel());
    let (mut first, mut best, mut is_unsure) = (None, f64::MAX, false);
    stage.model.script(move |turn| {
        let run = || Say::call("run_experiment", json!({ "command": format!("sh bench.sh {runs}") }));
        let value = turn.news.split_once("(metric: ").and_then(|(_, rest)| rest.split(',').next()?.parse::<f64>().ok());
        Some(match value {
            Some(value) if value < best && std::mem::take(&mut is_unsure) => run(),
            Some(value) => {
                let status = if value < best { "keep" } else { "discard" };
                (first, best) = (first.or(Some(value)), best.min(value));
                Say::call("log_experiment", json!({ "commit": "0000000", "metric": value, "status": status, "description": "An idea" }))
            }
            None if turn.news.contains("Logged #") => {
                is_unsure = turn.news.contains("within noise");
                let Some(idea) = ideas.next() else { return ended.send(first? - best).ok().and(None) };
                Say::bash(&idea)
            }
            None if turn.news.contains("Autoresearch mode active") => {
                Say::call("init_experiment", json!({ "name": "Faster", "metric_name": "ms", "direction": "lower" }))
            }
            None => run(),
        })
    });
    let extension = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../.local/tools/node_modules/pi-autoresearch/extensions/pi-autoresearch/index.ts");
    stage.tmux(&[
        "new-session",
        "-d",
        &format!("pi -e '{}' --model scripted/cheap '/autoresearch go'", extension.display()),
    ]);
    let gain = end.recv_timeout(Duration::from_secs(200)).expect("its last idea");
    show(
        &stage,
        &format!("pi-autoresearch, with {} for each", vigil_protocol::text::count(runs, "run")),
        format!("{gain:.1}"),
    );
}

pub(crate) fn run() {
    [1, 21].into_iter().for_each(peer);
    ["fast", "careful"].into_iter().for_each(vigil);
}
