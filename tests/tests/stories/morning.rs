//! Reviewing the work and taking some of it: `diff`, `land`, the report and the page, each against git itself.

use serde_json::{Value, json};
use vigil_tests::{Browser, Say, Stage, wait_for};

use crate::{cast::*, seeing::web};

/// Each goal runs a script of its own, which a story can change. g3 needs g1's file.
fn three_goals(stage: &Stage) {
    stage.write_home("g1.sh", "sed -i 's/-- old/-- new/' query.sql; git mv notes.txt NOTES.txt; seq 600 > Cargo.lock; echo 'def one(): return 1' > one.py");
    stage.write_home("g2.sh", "echo two > two; git rm -q README.md; echo again > README.md");
    stage.write_home("g3.sh", "echo three > three");
    let goals = [
        ("One", "sh ~/g1.sh", "printf '\\033[32mgreen\\033[0m'; test -e one.py"),
        ("Two", "sh ~/g2.sh", "test -e two"),
        ("Three", "sh ~/g3.sh", "cat three one.py"),
    ];
    stage.night(&plan(&goals, ""), &[]);
}

fn project() -> Stage {
    let mut stage = Stage::new("project");
    stage.use_stand_ins();
    stage.write("query.sql", "-- old comment\nSELECT 1;\n");
    stage.write("notes.txt", "Some notes.\n");
    stage.init_git();
    stage
}

fn open(stage: &Stage) -> Browser {
    let ((base, token), browser) = (web(stage), stage.browser());
    browser.open(&format!("{base}/?token={token}"));
    browser
}

/// Compares all three with `commit`'s own change.
#[track_caller]
fn assert_agree(stage: &Stage, browser: &Browser, goal: &str, commit: &str) {
    let git = |how: &str| stage.sh(&format!("git diff {how} {commit}^ {commit}"));
    assert_eq!(stage.vigil(&["diff", goal]).ok().trim_end(), git(""));
    assert_has(stage.vigil(&["report", goal]).ok(), git("--shortstat").trim());
    let wanted = stage.sh(&format!("git diff {commit}^ {commit} | sed '/^diff/,/^@@/d' | grep '^[+-]'"));
    let shown = format!(
        "(document.querySelectorAll('#{goal}, #{goal} .file').forEach(file => file.open = true),
        [...document.querySelectorAll('#{goal} .add, #{goal} .cut')].map(line => (line.matches('.add') ? '+' : '-') + line.lastChild.textContent).sort())"
    );
    let files = Value::from_iter(git("--name-only").lines());
    let mut wanted = Vec::from_iter(wanted.lines());
    wanted.sort_unstable();
    wait_for("the page to agree with git", || {
        let paths = browser
            .eval(&format!("[...document.querySelectorAll('#{goal} .file')].map(file => file.dataset.path)"));
        (browser.eval(&shown) == json!(wanted) && paths == files).then_some(())
    });
}

#[test]
fn the_page_the_report_and_diff_agree_with_git_through_reopening_cancelling_and_landing_some() {
    let stage = project();
    three_goals(&stage);
    let browser = open(&stage);
    browser.shows("3 of 3 goals done");
    let agree = |goals: &[&str]| {
        for (below, goal) in goals.iter().rev().enumerate() {
            assert_agree(&stage, &browser, goal, &format!("vigil/night~{below}"));
        }
        assert_eq!(
            stage.vigil(&["diff"]).ok().trim_end(),
            stage.sh(&format!("git diff vigil/night~{} vigil/night", goals.len()))
        );
    };
    agree(&["g1", "g2", "g3"]);
    let report = stage.vigil(&["report"]).ok();
    assert!(
        report.lines().count() <= 24 && report.contains("`test -e two` failed before, and passes now"),
        "{report}"
    );
    assert_eq!(browser.eval("document.querySelector('#g1 .s-keyword').textContent"), "def");

    // A comment on a line goes to the worker.
    stage.write_home("g1.sh", "echo 'def two(): return 2' >> one.py");
    browser.click("#g1 [data-path='one.py'] .number");
    browser.type_in("#g1 .comment textarea", "Add two() as well.");
    browser.click("#g1 .verdict form button");
    stage.until_logged("g1 is open again");
    stage.finish();
    assert_has(
        stage.sh("cat ~/.local/state/vigil/*/agents/w4/session.jsonl"),
        r"`one.py`, line 1, which reads `def one(): return 1`:\n> Add two() as well.",
    );
    agree(&["g1", "g2", "g3"]);

    stage.sh("git commit -q --allow-empty -m Mine");
    stage.vigil(&["land", "g3"]).fails(1, "g3 cannot do without g1");
    assert_has(stage.vigil(&["land", "g1", "g3", "--dry-run"]).ok(), "would land 2 commits on main");
    assert_eq!(stage.sh("git log -1 --format=%s"), "Mine");
    browser.eval("window.confirm = () => true");
    browser.click("#g1 [data-post='/v1/land']");
    browser.shows("Landed 1 commit on main");
    assert_agree(&stage, &browser, "g1", "main");
    let landed = || {
        let report: Value = serde_json::from_str(&stage.vigil(&["report", "--json"]).ok()).unwrap();
        [&report["goals"][0], &report["goals"][1], &report["goals"][2], &report]
            .map(|part| part["landed"] == true)
    };
    assert_eq!(landed(), [true, false, false, false]);

    browser.click("#g2 [data-post='/v1/goal/cancel']");
    browser.shows("Its change is out of the result");
    stage.finish();
    agree(&["g1", "g3"]);
    assert_has(stage.vigil(&["report"]).ok(), "2 of 3 goals done, and 1 cancelled");
    assert_has(stage.vigil(&["land"]).ok(), "Landed 1 commit on main");
    assert_agree(&stage, &browser, "g3", "main");
    assert_eq!(
        (landed(), stage.sh("git diff main vigil/night; git status -s")),
        ([true, false, true, true], String::new())
    );
    stage.sh("git reset -q --hard HEAD^");
    assert_eq!(landed(), [true, false, false, false]);
}

#[test]
fn a_landing_has_the_users_hooks_signature_and_words_and_two_at_once_land_once() {
    let mut stage = project();
    three_goals(&stage);
    stage.sh(r#"ssh-keygen -q -t ed25519 -N '' -f ~/key; git config gpg.format ssh; git config user.signingKey ~/key; git config commit.gpgSign true
        git config merge.ff false; git config branch.main.mergeOptions --squash
        echo node_modules/ >> .git/info/exclude; mkdir node_modules; echo '! test -e two' > node_modules/lint
        printf '#!/bin/sh\nsh node_modules/lint\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"#);
    stage.vigil(&["land"]).fails(1, "git did not commit \"Two\". Nothing was changed");
    assert_eq!(stage.sh("git log --format=%s; git status -s"), "Start");

    stage.env.insert("GIT_EDITOR".into(), "sed -i 1s/^/feat:/".into());
    let both = stage.sh("vigil land -e g1 g3 & vigil land -e g1 g3; wait");
    assert!(both.matches("Landed 2 commits").count() == 1 && both.contains("already has"), "{both}");
    assert_has(stage.vigil(&["land", "--no-verify"]).ok(), "Landed 1 commit on main");
    assert_eq!(
        stage.sh("echo $(git log --format=%s); git log --format=raw | grep -c '^gpgsig'; git status -s"),
        "Two feat:Three feat:One Start\n3"
    );
    assert_has(stage.vigil(&["report"]).ok(), "is landed");
}

#[test]
fn a_landing_that_is_killed_half_way_is_finished_all_the_same() {
    for victim in ["vigil", "git"] {
        let stage = project();
        three_goals(&stage);
        stage.write_home("slow.sh", "[ $PWD != ~/../project ] && [ ! -d .git ] || [ -e ~/go ] || { echo $PPID > ~/git; until [ -e ~/go ]; do sleep 0.05; done; }; cat");
        stage.sh("git config filter.slow.smudge 'exec sh ~/slow.sh'; echo 'three filter=slow' > .git/info/attributes");
        let mut landing =
            stage.command("vigil", &["land"]).stderr(std::process::Stdio::null()).spawn().unwrap();
        let git = wait_for("the last file", || {
            std::fs::read_to_string(stage.home.join("git")).ok()?.trim().parse().ok()
        });
        assert!(stage.project.join("one.py").exists());
        stage.kill(landing.id());
        landing.wait().unwrap();
        if victim == "git" {
            stage.kill(git);
        }
        stage.write_home("go", "");
        if victim == "git" {
            stage.vigil(&["land"]).fails(1, "remove that file");
            assert_has(stage.sh("rm .git/index.lock; vigil land"), "Landed 3 commits");
        }
        wait_for("the landing", || {
            (stage.sh("git diff main vigil/night; git status -s").is_empty()).then_some(())
        });
    }
}

#[test]
fn a_parked_goal_shows_its_work_so_far_and_the_judges_caveats_reach_the_report() {
    let stage = Stage::in_git();
    let turn = stage.start(&greeting("[reviewer]\nwhen = 'always'"));
    stage.model.script(|turn| match turn.agent.as_str() {
        SUPERVISOR if turn.news.contains("asks:") => Some(Say::call("ask_user", json!({ "goal": "g1", "question": "Which?" }))),
        SUPERVISOR if turn.news.contains("waits for your sign-off") => {
            let evidence = json!([{ "path": "greeting", "quote": "hello" }]);
            Some(Say::call("complete_goal", json!({ "goal": "g1", "observation": "Seen.", "evidence": evidence, "caveats": ["mypy was not run"] })))
        }
        "r1" => Some(Say::call("verdict", json!({ "accept": true, "reasons": ["Fine."], "caveats": ["English only"] }))),
        "w1" => None,
        _ => diligent(turn),
    });
    turn.reply(Say::bash("echo hel > greeting"));
    stage.turn("w1").reply(Say::report("question", "Which?"));
    stage.vigil(&["wait", "--timeout", "60s"]).fails(3, "Which?");
    assert_has(stage.vigil(&["diff", "g1"]).ok(), "\n+hel\n");
    let browser = open(&stage);
    browser.click("#g1 summary");
    browser.shows("This is its work so far");
    browser.click("#g1 .number");
    browser.type_in("#g1 .comment textarea", "Finish the word.");
    browser.click("#g1 .verdict form button");
    stage.told("w1", "Finish the word.").reply(Say::bash("echo hello > greeting"));
    stage.turn("w1").reply(Say::report("done", "It greets."));
    stage.vigil(&["wait", "--timeout", "60s"]).ok();
    let report = stage.vigil(&["report"]).ok();
    assert!(
        report.contains("the supervisor says: mypy was not run") && report.contains("r1 says: English only"),
        "{report}"
    );
    browser.click("#g1-proof summary");
    browser.shows("vigil found the quote at line 1.");
}
