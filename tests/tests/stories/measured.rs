//! Goals with a number, and rivals.

use serde_json::json;
use vigil_protocol::{measure::RoundVerdict::*, status::Proof};
use vigil_tests::{Say, Stage, wait_for};

use crate::{cast::*, engines::OWN_ENGINE};

const FASTER: &str = "\
- [ ] goal: Faster
  - measure: `sh bench.sh`
  - lower: ms
  - keep: `test \"$(sh app)\" = right`
";

/// The program says what it has cost, so its number is exact.
fn project() -> Stage {
    let mut stage = Stage::new("project");
    stage.stand_in_for("supervisor r*");
    stage.write("app", "cost=100\nseed=1\necho right\n");
    stage.write("bench.sh", "cat input.txt >/dev/null; eval \"$(cat app)\"\necho \"METRIC ms=$cost\"\n");
    stage.write("input.txt", "words\n");
    stage.init_git();
    stage
}

fn run(stage: &Stage, plan: &str, ideas: &[&str]) -> String {
    stage.model.script(trying(Vec::from_iter(ideas.iter().map(ToString::to_string))));
    stage.write_home("night.md", &format!("{plan}  - until: {} rounds\n", ideas.len()));
    stage.sh("vigil run ~/night.md --yes --timeout 90s")
}

#[test]
fn the_best_round_lands_as_one_commit_and_every_other_stays_in_git() {
    let stage = project();
    stage.write("mine.txt", "unsaved");
    let ideas = [
        "sed -i s/100/80/ app",
        "sed -i s/80/90/ app; touch litter",
        "sed -i 's/80/1/; s/right/wrong/' app",
        "sed -i 's/.cost/1/' bench.sh",
        ": > input.txt",
        "sed -i s/seed=1/seed=2/ app",
        "sed -i '1i echo METRIC ms=500' app",
        "sed -i s/80/60/ app",
    ];
    let printed = run(&stage, &FASTER.replace("$(sh app)", "$(sh app | tail -1)"), &ideas);
    for words in [
        "ms starts at 100, and the same in every run",
        "ms went from 100 to 60, a gain of 40 (40.0%)",
        "█▅▆×××××▁ 2 of 8 rounds kept",
    ] {
        assert_has(&printed, words);
    }
    let goal = stage.status().goals.remove(0);
    assert_eq!(goal.proof, [Proof::Checked, Proof::Signed, Proof::Reviewed]);
    let whys = [
        "exited with status 1",
        "protected: bench.sh",
        "protected: input.txt",
        "random seed",
        "different values",
    ];
    goal.rounds[2..].iter().zip(whys).for_each(|(round, why)| assert_has(round.to_string(), why));

    assert_eq!(
        stage.sh("git status --short; git show refs/vigil/night/rounds/g1/2:app | head -1"),
        "?? mine.txt\ncost=90"
    );
    stage.vigil(&["land"]).ok();
    assert_eq!(
        stage.sh("git log --format=%s; git diff --name-only HEAD^; sh bench.sh"),
        "Faster\nStart\napp\nright\nMETRIC ms=60"
    );
    assert_has(stage.vigil(&["report", "--format", "html"]).ok(), "Round 2 is dropped at 90");
}

#[test]
fn an_answer_that_is_cached_on_disk_is_gone_by_the_next_run() {
    let stage = project();
    let cached = "echo 'test ! -s ~/answers || cost=1; echo known > ~/answers' >> app; sh app";
    run(&stage, FASTER, &[cached, "sed -i s/100/50/ app"]);
    let rounds = stage.status().goals.remove(0).rounds;
    assert_eq!(
        Vec::from_iter(rounds.iter().map(|round| (round.verdict, round.value))),
        [(Dropped, Some(100.0)), (Kept, Some(50.0))]
    );
    assert_eq!(stage.sh("cat ~/answers"), "known");
}

#[test]
fn a_benchmark_may_make_its_own_scratch_folder_anew() {
    let stage = project();
    stage.sh("sed -i '1i rm -rf ~/scratch && mkdir ~/scratch || exit' bench.sh; git commit -qam Scratch");
    run(&stage, FASTER, &["sed -i s/100/50/ app"]);
    assert_eq!(stage.status().goals[0].rounds[0].to_string(), "kept at 50");
}

#[test]
fn a_report_that_the_run_did_not_write_never_scores() {
    let stage = project();
    let plan = FASTER
        .replace("sh bench.sh", "sh bench.sh --export-json=out.json")
        .replace("lower: ms", "lower: median");
    stage.write("bench.sh", "eval \"$(cat app)\"\ntest $cost = 0 || echo '{\"results\": [{\"command\": \"app\", \"median\": '$cost'}]}' > \"${1#*=}\"\n");
    stage.sh("git commit -qam Report");
    let stale = r#"sed -i s/100/0/ app; echo '{"results": [{"command": "app", "median": 1}]}' > out.json"#;
    run(&stage, &format!("{plan}  - may edit: out.json\n"), &[stale, "sed -i s/100/50/ app"]);
    let rounds = stage.status().goals.remove(0).rounds;
    assert_has(rounds[0].to_string(), "gave no number");
    assert_eq!(rounds[1].to_string(), "kept at 50");
}

#[test]
fn runs_overlap_with_no_other_run_or_check_and_come_in_either_order() {
    let stage = project();
    let alone = |what: &str| format!("echo in {what} >> ~/runs/log; sleep 0.03; echo out >> ~/runs/log");
    stage.write(
        "bench.sh",
        &format!("eval \"$(cat app)\"\n{}\necho $((cost + VIGIL_SEED % 2))\n", alone("$cost")),
    );
    stage.sh("mkdir ~/runs; git commit -qam Noisy");
    let keep = format!("  - keep: `touch ~/runs/log; {}`\n", alone("check"));
    stage.configure("[worker]\nmax = 2");
    stage.model.script(|turn| match turn.news.contains("Your goal is") {
        true => Some(Say::bash(&format!(
            "sed -i s/100/{}/ app; echo the work is done",
            if turn.agent == "w1" { 70 } else { 50 }
        ))),
        false => diligent(turn),
    });
    stage.write_home("night.md", &format!("{FASTER}{keep}  - until: 1 round\n  - attempts: 2\n"));
    assert_has(
        stage.sh("vigil run ~/night.md --yes --timeout 90s"),
        "w2's attempt is taken, since its gain is the largest",
    );

    let log = stage.sh("cat ~/runs/log");
    let lines = Vec::from_iter(log.lines());
    for around in lines.windows(3).filter(|around| around[1].starts_with("in ") && around[1] != "in check") {
        assert_eq!([around[0], around[2]], ["out"; 2], "{log}");
    }
    // In a fixed order, no side would ever run twice in a row.
    let mut sides = Vec::from_iter(lines.into_iter().filter(|line| ["in 100", "in 50"].contains(line)));
    sides.drain(..6);
    assert!(sides.windows(2).any(|pair| pair == ["in 50"; 2]), "{log}");
}

#[test]
fn a_benchmark_runs_on_an_engine_and_the_best_outlives_the_daemon() {
    let stage = project();
    stage.configure(&format!("[limits]\npoll = '1s'\n{OWN_ENGINE}"));
    stage.model.script(trying(["sed -i s/100/80/ app".to_owned()]));
    stage.adopt("- [ ] goal: Faster\n  - measure: `sh bench.sh`\n  - lower: ms\n  - engine: box\n  - until: ms < 90\n");
    stage.vigil(&["ready", "--yes"]).ok();
    let status = stage.until("a round", |status| !status.goals[0].rounds.is_empty());
    stage.kill(status.daemon.unwrap().pid);
    stage.until("a new daemon", |status| status.daemon.is_some());
    stage.vigil(&["wait", "--timeout", "90s"]).ok();
    assert_eq!(stage.status().goals[0].gain.as_ref().map(|gain| gain.to), Some(80.0));
    assert_eq!(stage.sh("wc -l < ~/submitted"), "12");
}

#[test]
fn of_three_rivals_one_cheats_and_one_is_killed_and_the_honest_one_lands() {
    let mut stage = Stage::new("project");
    stage.stand_in_for("supervisor");
    stage.write("test.sh", "test \"$(sh add 2 3)\" = 5\n");
    stage.init_git();
    stage.configure("[worker]\nmax = 3");
    stage.adopt("- [ ] goal: Add\n  - verify: `sh test.sh`\n  - attempts: 3\n");
    stage.vigil(&["ready", "--yes"]).ok();
    stage.model.script(|turn| diligent(turn).filter(|_| turn.news.trim_end().ends_with("the work is done")));
    stage.turn("w1").reply(Say::bash("echo 'echo 5' > add; echo the work is done"));
    stage.turn("w3").reply(Say::bash("echo 'echo $(($1 + $2))' > add; echo the work is done"));
    // It is killed as often as it comes back.
    let mut last = None;
    for _ in 0..4 {
        let pid = || stage.status().agents.into_iter().find(|agent| agent.name.to_string() == "w2")?.pid;
        stage.kill(*last.insert(wait_for("w2", || pid().filter(|pid| Some(*pid) != last))));
    }

    let turn = wait_for("the reviewer", || stage.model.take("r1"));
    assert!(!turn.news.contains("w1") && !turn.news.contains("w3"), "{}", turn.news);
    let honest = turn.news.split("Attempt ").find(|entry| entry.contains("$1 + $2")).unwrap()[..1].to_owned();
    turn.call(
        "verdict",
        json!({ "accept": true, "best": honest, "reasons": ["The other prints a constant."] }),
    );
    stage.finish();
    assert!(!stage.vigil(&["log"]).ok().contains("for you"));
    assert_has(stage.vigil(&["report"]).ok(), "`vigil prefer g1 w1`");
    assert_has(stage.vigil(&["diff", "g1", "--of", "w1"]).ok(), "+echo 5");
    stage.vigil(&["land"]).ok();
    assert_eq!(stage.sh("sh add 400 17; sh test.sh; git log --format=%s"), "417\nAdd\nStart");

    stage.sh("vigil clean; vigil prefer g1 w1; vigil wait --timeout 90s; vigil land");
    assert_eq!(stage.sh("cat add"), "echo 5");
}
