//! Jobs and checks on engines. Slurm and pueue run with `scripts/test --all`.

use serde_json::json;
use vigil_protocol::status::JobState;
use vigil_tests::{Say, Stage, Turn, wait_for};

use crate::cast::*;

const QUICK: &str = "[limits]\npoll = '1s'\n";

/// A queue of the user's own, which starts nothing while `~/hold` exists and does not answer while `~/down` does.
pub(crate) const OWN_ENGINE: &str = r#"
[engines.box]
submit = '''(while [ -e ~/hold ]; do sleep 0.1; done; touch ~/$VIGIL_JOB.began; sh "$VIGIL_SCRIPT"; echo $? > ~/$VIGIL_JOB.end) >/dev/null 2>&1 &
echo $! > ~/$VIGIL_JOB.pid; echo "$VIGIL_JOB $*" >> ~/submitted; while [ -e ~/slow ]; do sleep 0.1; done; echo $VIGIL_JOB'''
status = '''test ! -e ~/down || exit 1; echo $# >> ~/polls
for id; do echo $id $(cat ~/$id.end 2>/dev/null || { test -e ~/$id.began && echo running || echo queued; }); done'''
cancel = 'kill $(cat ~/$1.pid)'
"#;

fn submit(turn: Turn, engine: &str, command: &str, options: &[&str]) {
    turn.call("job", json!({ "action": "run", "engine": engine, "command": command, "options": options }));
}

fn job_is(stage: &Stage, index: usize, state: JobState) {
    stage.until(&format!("the job to be {state}"), |status| {
        status.jobs.get(index).is_some_and(|job| job.state == state && job.ticket.is_some())
    });
}

fn kill_daemon(stage: &Stage) {
    let pid = stage.status().daemon.unwrap().pid;
    stage.kill(pid);
    stage.until("a new daemon", |status| status.daemon.as_ref().is_some_and(|daemon| daemon.pid != pid));
}

fn success_failure_cancellation_and_a_crash(engine: &str, option: &str) {
    let mut stage = Stage::for_workers();
    stage.start_engine(engine);
    // In a user's shell, this would hide vigil's jobs from it.
    stage.env.insert("SQUEUE_PARTITION".into(), "another".into());
    stage.configure(QUICK);
    let check =
        format!("  - engine: {engine} {option}\n  - verify: `echo check >> ~/runs; grep -x hello greeting`");
    let plan = greeting("").replace("  - verify: `grep -x hello greeting`", &check);

    submit(stage.start(&plan), engine, "true", &["--wrap=id"]);
    submit(stage.turn("w1").hears("no resource option"), engine, "echo it broke; exit 3", &[option]);
    submit(stage.told("w1", "exited with status 3").hears("it broke"), engine, "exec sleep 611", &[]);
    submit(stage.turn("w1").hears("j2 is with"), engine, "echo queued >> ~/runs", &[]);
    stage.turn("w1").rest();
    job_is(&stage, 1, JobState::Running);
    job_is(&stage, 2, JobState::Queued);
    for job in ["j3", "j2"] {
        stage.vigil(&["job", "cancel", job]).ok();
        stage.told("w1", &format!("The job {job}")).hears("was cancelled by the user").rest();
    }
    wait_for("its end", || (stage.running("sleep 611") == 0).then_some(()));

    stage.vigil(&["send", "w1", "Train."]).ok();
    let train =
        "echo job >> ~/runs; until [ -e ~/go ]; do sleep 0.1; done; echo hello > greeting; echo trained";
    submit(stage.told("w1", "Train."), engine, train, &[]);
    stage.turn("w1").rest();
    job_is(&stage, 3, JobState::Running);
    kill_daemon(&stage);
    stage.write_home("go", "");
    stage.told("w1", "exited with status 0").hears("trained").reply(Say::report("done", "It is trained."));
    stage.finish();
    assert_eq!(stage.sh("cat ~/runs"), "job\ncheck");
}

#[test]
#[ignore = "needs Slurm; run scripts/test --all"]
fn slurm() {
    success_failure_cancellation_and_a_crash("slurm", "--time=5");
}

#[test]
#[ignore = "needs pueue; run scripts/test --all"]
fn pueue() {
    success_failure_cancellation_and_a_crash("pueue", "--priority=2");
}

#[test]
fn a_crash_while_a_job_or_a_check_is_submitted_submits_it_once() {
    let stage = Stage::for_workers();
    stage.configure(&format!("{QUICK}{OWN_ENGINE}"));
    let submitted = |count| {
        wait_for("the submission", || {
            (stage.run("sh", &["-c", "cat ~/submitted"]).out.lines().count() == count).then_some(())
        })
    };
    let verify = "  - engine: box\n  - results: out.tap\n  - verify: `grep hello greeting && printf '1..1\\nok 1\\n' > out.tap`";
    stage.sh("touch ~/slow");
    submit(
        stage.start(&greeting("").replace("  - verify: `grep -x hello greeting`", verify)),
        "box",
        "echo hello > greeting",
        &["a b", "$(c)"],
    );
    submitted(1);
    kill_daemon(&stage);
    stage.sh("rm ~/slow");
    let ended = stage.told("w1", "exited with status 0");

    stage.sh("touch ~/slow");
    ended.reply(Say::report("done", "It is there."));
    submitted(2);
    kill_daemon(&stage);
    stage.sh("rm ~/slow");
    stage.finish();
    assert_eq!(stage.sh("wc -l < ~/submitted"), "2");
    assert_has(stage.sh("cat ~/submitted"), "j1 a b $(c)");
}

#[test]
fn jobs_are_asked_about_in_one_batch_and_silence_ends_none() {
    let stage = Stage::for_workers();
    stage.configure(&format!("{QUICK}{OWN_ENGINE}{NOTIFY}"));
    stage.sh("touch ~/hold");
    submit(stage.start(&greeting("")), "box", "cat README.md", &[]);
    stage.turn("w1").reply(Say::bash("echo changed > README.md"));
    submit(stage.turn("w1"), "box", "cat README.md", &[]);
    stage.turn("w1").rest();
    wait_for("a batch", || stage.run("sh", &["-c", "cat ~/polls"]).out.contains('2').then_some(()));

    stage.sh("touch ~/down");
    let status = stage.until("no answer", |status| status.jobs.iter().all(|job| job.unknown.is_some()));
    assert!(status.jobs.iter().all(|job| job.state == JobState::Queued));
    assert_has(stage.vigil(&["job", "list"]).ok(), "could not tell: `status` exited with status 1");

    stage.sh("rm ~/down ~/hold");
    let jobs =
        stage.until("their ends", |status| status.jobs.iter().all(|job| job.exit_code == Some(0))).jobs;
    assert_eq!((&jobs[0].changed[..], &jobs[1].changed[..]), (&["README.md".to_owned()][..], &[][..]));
    assert_eq!(stage.sh(&format!("git show {}:README.md", jobs[0].code.as_ref().unwrap())), "# A project");
    wait_for("the notice", || stage.notices().concat().contains("j1 began with other code").then_some(()));
}

#[test]
fn each_goals_check_is_a_job_of_its_own_and_one_that_nobody_awaits_is_cancelled() {
    let stage = Stage::for_workers();
    stage.configure(&format!("{QUICK}{OWN_ENGINE}"));
    let goal = |name| {
        format!("- [ ] goal: {name}\n  - do: `touch {name}`\n  - verify: `true`\n  - engine: box {name}\n")
    };
    stage.night(&["a", "b", "c"].map(goal).concat(), &[]);
    assert_eq!(stage.sh("cut -d' ' -f2 ~/submitted | xargs"), "a b c a b");

    stage.sh("touch ~/hold; rm ~/*.pid");
    stage.vigil(&["reopen", "g1"]).ok();
    let pid = wait_for("the check", || stage.run("sh", &["-c", "cat ~/*.pid"]).out.trim().parse().ok());
    stage.vigil(&["cancel", "g1"]).ok();
    wait_for("its end", || vigil_protocol::process::ProcessId::of(pid).is_none().then_some(()));
}
