//! Many goals, and many nights.

use serde_json::json;
use vigil_protocol::status::{GoalState, JobState, Mode, Report};
use vigil_tests::{Say, Stage, wait_for};

use crate::{cast::*, engines::OWN_ENGINE};

fn report(stage: &Stage) -> Report {
    serde_json::from_str(&stage.vigil(&["report", "--json"]).ok()).unwrap()
}

#[test]
fn twelve_goals_on_four_workers_with_a_conflict_and_a_clash_all_hold_on_the_final_commit() {
    let mut stage = Stage::new("project");
    stage.stand_in_for("supervisor w[5-9] w1?");
    stage.write("list", "zero\n");
    stage.write("name", "old\n");
    stage.init_git();
    // The first four wait for each other, so that all of them start from the same commit.
    let together = |n: u32| format!("touch ~/at{n}; until [ $(ls ~/at? | wc -l) = 4 ]; do sleep 0.1; done");
    let mut goals = vec![
        (format!("{}; echo one >> list", together(1)), "grep -x one list".to_owned(), String::new()),
        (format!("{}; echo two >> list", together(2)), "grep -x two list".into(), String::new()),
        // g4's copy is right only for the name that g3 changes.
        (
            format!("{}; echo new > name", together(3)),
            "grep -x new name && { test ! -e copy || cmp name copy; }".into(),
            String::new(),
        ),
        (format!("{}; cp name copy", together(4)), "cmp name copy".into(), String::new()),
    ];
    for n in 5..=12 {
        let (more, work) = match n {
            5 | 6 => ("  - uses: port\n".into(), format!("mkdir ~/port && touch part{n} && rmdir ~/port")),
            7 | 8 => (String::new(), format!("touch part{n}")),
            _ => (format!("  - after: {}\n", n - 4), format!("cp part{} part{n}", n - 4)),
        };
        goals.push((work, format!("test -e part{n}"), more));
    }
    let goal = |(n, (work, verify, more)): (u32, &(String, String, String))| {
        format!("- [ ] goal: Part {n}\n  - do: `{work}`\n  - verify: `{verify}`\n{more}")
    };
    let plan = format!(
        "# Night\n{}## Settings\n```toml\n[worker]\nmax = 4\n```\n",
        (1..).zip(&goals).map(goal).collect::<String>()
    );

    stage.model.script(|turn| {
        let mend =
            |how: &str| Some(Say::bash(&format!("git merge -q vigil/night; {how} && echo the work is done")));
        match &turn.news {
            _ if turn.agent == SUPERVISOR => diligent(turn),
            news if news.contains("conflicts with newer work on vigil/night, in:\n- list") => {
                mend("sed -i '/^[<=>]/d' list")
            }
            news if news.contains("is not done") => mend("cp name copy"),
            _ => diligent(turn),
        }
    });
    stage.write_home("night.md", &plan);
    stage.vigil(&["run", "../home/night.md", "--yes", "--timeout", "5m"]).ok();

    let report = report(&stage);
    let sent_back: Vec<String> = report.goals.iter().map(|goal| goal.sent_back.concat()).collect();
    assert!(
        sent_back[..2].concat().contains("conflicts with newer work in list")
            && sent_back[2..4].concat().contains("cmp name copy"),
        "{sent_back:?}"
    );
    assert_eq!(report.confirmed, Some(stage.sh("git rev-parse vigil/night")));
    assert!(report.goals.iter().all(|goal| goal.status.state == GoalState::Done));
    assert!(stage.status().agents.iter().filter(|agent| agent.pid.is_some()).count() <= 5);
    stage.screen_shows("w1", "the work is done");

    stage.vigil(&["land"]).ok();
    goals.iter().for_each(|(_, verify, _)| drop(stage.sh(verify)));
    assert_has(stage.vigil(&["clean"]).ok(), "Removed 12 worktrees");
}

#[test]
fn a_worker_takes_the_next_goal_with_its_context() {
    let stage = Stage::in_git();
    stage.model.script(|turn| match &turn.news {
        news if turn.agent == SUPERVISOR && news.contains("g2 can start") => {
            Some(Say::call("open_worker", json!({ "goal": "g2", "task": "Likewise.", "worker": "w1" })))
        }
        news if news.contains("Your goal is g2") => None,
        _ => diligent(turn),
    });
    stage.adopt(&plan(
        &[
            ("Greet", "echo hello > greeting", "test -e greeting"),
            ("Part", "cp greeting parting", "test -e parting"),
        ],
        "",
    ));
    stage.vigil(&["ready", "--yes"]).ok();
    assert_has(&stage.turn("w1").history, "Your goal is g1");
    stage.vigil(&["send", "w1", "Go on. - do: `cp greeting parting`"]).ok();
    stage.finish();
    assert_eq!((stage.status().agents.len(), stage.sh("git show vigil/night:parting")), (2, "hello".into()));
}

#[test]
fn a_research_night_in_place_with_a_queued_job_and_a_plot_for_evidence() {
    let stage = Stage::new("project");
    stage.write(".gitignore", "data/\nplots/\n");
    stage.write("data/set.csv", "1\n2\n3\n");
    stage.init_git();
    stage.configure(&format!("[limits]\npoll = '1s'\n{OWN_ENGINE}"));
    stage.sh("touch ~/hold");
    let plan = "# Loss\n- [ ] goal: Show whether the loss falls\n  - discriminator: the plot has every row\n## Settings\n```toml\n[worker]\nworkspace = 'in-place'\n```";
    let train = r#"mkdir plots; echo "<svg xmlns='http://www.w3.org/2000/svg'><text y='9'>$(wc -l < data/set.csv) rows</text></svg>" > plots/loss.svg"#;
    stage.start(plan).hears("box").call("job", json!({ "action": "run", "engine": "box", "command": train }));
    stage.turn("w1").rest();
    stage.until("the queue", |status| {
        status.jobs[0].state == JobState::Queued && status.jobs[0].ticket.is_some()
    });

    let evidence = json!([{ "path": "plots/loss.svg", "quote": "3 rows" }]);
    stage.model.script(move |turn| match &turn.news {
        news if news.contains("waits for your sign-off") => Some(Say::call(
            "complete_goal",
            json!({ "goal": "g1", "observation": "It falls.", "evidence": evidence }),
        )),
        news if news.contains("exited with status 0") => Some(Say::report("done", "See plots/loss.svg.")),
        _ => diligent(turn),
    });
    stage.sh("rm ~/hold");
    stage.vigil(&["wait", "--timeout", "90s"]).ok();
    let goal = report(&stage).goals.remove(0);
    assert_eq!(json!(goal.status.proof), json!(["signed", "reviewed"]));
    assert_eq!(stage.read(goal.evidence[0].copy.file.as_ref().unwrap()), stage.read("plots/loss.svg"));
    assert_eq!(
        stage.sh("git status --short; git ls-tree -r --name-only vigil/loss"),
        ".gitignore\nREADME.md"
    );
}

#[test]
fn a_scheduled_plan_runs_two_nights_in_a_row_each_from_a_fresh_base() {
    let stage = Stage::in_git();
    stage.configure(NOTIFY);
    stage.write_home("deps.md", &greeting("[budget]\ntokens = 500_000"));
    assert_has(
        stage.vigil(&["schedule", "add", "../home/deps.md", "*/2 * * * * *"]).ok(),
        "verify           │ grep -x hello greeting",
    );
    stage.write_home("deps.md", "- [ ] goal: Something that nobody approved");
    wait_for("a skipped run", || {
        stage.notices().concat().contains("skipped, because another plan is running").then_some(())
    });
    let first = stage.status().plan.unwrap();
    stage.sh("git commit -q --allow-empty -m Meanwhile");

    let path = first.path.clone();
    stage.model.script(diligent);
    stage.until("the second night", |status| status.plan.as_ref().is_some_and(|plan| plan.path != path));
    stage.vigil(&["schedule", "remove", "s1"]).ok();
    let status = stage.until("its end", |status| status.mode == Mode::Finished);

    let branches = [first.branch.unwrap(), status.plan.unwrap().branch.unwrap()];
    assert!(branches.iter().all(|branch| branch.starts_with("vigil/night-20")));
    let logs = branches.map(|branch| stage.sh(&format!("git log --format=%s {branch} | xargs")));
    assert_eq!(logs, ["Greet Start", "Greet Meanwhile Start"]);
    let earlier: Report =
        serde_json::from_str(&stage.vigil(&["report", "--plan", "1", "--json"]).ok()).unwrap();
    assert!(earlier.finished.is_some() && status.budget.tokens == Some(500_000));
    assert!(status.spend.requests < (stage.model.requests(SUPERVISOR) + stage.model.requests("w2")) as u64);
}

#[test]
fn a_view_takes_a_goal_and_names_the_other_workers() {
    let stage = Stage::for_workers();
    let goals = [("One", "touch one", "test -e one"), ("Two", "touch two", "test -e two")];
    let _turns = (stage.start(&plan(&goals, "[worker]\nmax = 2")), stage.turn("w2"));
    assert_has(stage.sh("vigil view g1 2>&1"), "w2 is at work too, on g2");
    assert!(!stage.sh("vigil view w1 2>&1").contains("w2"));
}
