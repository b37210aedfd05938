//! `scripts/bench`: prints the rows of `docs/benchmarks.md`. Name some parts to run only those.

mod cost;
mod measured;
mod peer;
mod projects;
mod scale;
mod view;

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use vigil_protocol::status::AgentState;
use vigil_tests::{Stage, cast};

type Part = (&'static str, fn());

const PARTS: [Part; 8] = [
    ("peer", peer::run),
    ("hop", scale::hop),
    ("view", view::run),
    ("cost", cost::run),
    ("scale", scale::run),
    ("real", projects::real),
    ("warm", projects::warm),
    ("measured", measured::run),
];

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    if let Some(unknown) = wanted.iter().find(|name| PARTS.iter().all(|(part, _)| part != name)) {
        eprintln!("There is no part `{unknown}`. The parts are {}.", PARTS.map(|(name, _)| name).join(", "));
        return ExitCode::from(2);
    }
    println!("| Measure | Result | Target | Holds |\n|---|---|---|---|");
    PARTS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
        .for_each(|(_, run)| run());
    ExitCode::SUCCESS
}

fn row(measure: &str, result: String, target: &str, holds: bool) {
    println!("| {measure} | {result} | {target} | {} |", if holds { "yes" } else { "**no**" });
}

fn millis(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    in_millis(start.elapsed())
}

fn in_millis(length: Duration) -> f64 {
    length.as_secs_f64() * 1000.0
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The median time of a whole `vigil` command.
fn command_millis(stage: &Stage, args: &[&str]) -> f64 {
    median((0..21).map(|_| millis(|| drop(stage.vigil(args).ok()))))
}

/// Starts a night whose workers all have a goal, and nothing to do about it.
fn start_idle_night(stage: &Stage, workers: usize) {
    let goals: String = (1..=workers).map(|number| format!("- [ ] goal: Part {number}\n")).collect();
    stage.configure(&format!("[worker]\nmax = {workers}\n[limits]\nidle = '12h'"));
    stage.write_home("night.md", &goals);
    stage.sh("vigil plan adopt ~/night.md; vigil ready --yes");
    stage.until("every worker", |status| {
        status.agents.iter().filter(|agent| agent.state == AgentState::Idle).count() == workers + 1
    });
}

/// How long `vigil run` takes over this many goals. Each adds a line to `file`, in which `#` stands for its number.
fn night_millis(stage: &Stage, goals: usize, file: &str) -> f64 {
    let goals: Vec<_> = (1..=goals)
        .map(|n| (n, file.replace('#', &n.to_string())))
        .map(|(n, file)| [format!("Part {n}"), format!("echo {n} >> {file}"), format!("grep -x {n} {file}")])
        .collect();
    let goals: Vec<_> = goals.iter().map(|[title, work, verify]| (&**title, &**work, &**verify)).collect();
    stage.write_home("night.md", &cast::plan(&goals, ""));
    millis(|| drop(stage.sh("vigil run ~/night.md --yes --timeout 20m")))
}
