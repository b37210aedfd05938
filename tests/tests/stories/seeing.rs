//! The board in real tmux, the web page in real Chromium, and the report.

use serde_json::{Value, json};
use vigil_protocol::status::{Mode, Report};
use vigil_tests::{Say, Stage, wait_for};

use crate::cast::*;

const HOSTILE: &str = "<script>window.ran=1</script><img src=x onerror=window.ran=1>";

/// A night whose supervisor asks before it briefs anybody.
fn asks_first(stage: &Stage) {
    let mut asked = false;
    stage.model.script(move |turn| {
        match turn.news.contains("g1 can start") && !std::mem::replace(&mut asked, true) {
            true => Some(Say::call(
                "ask_user",
                json!({ "goal": "g1", "question": "Which greeting?", "options": ["hello", "hi"] }),
            )),
            false => diligent(turn).filter(|_| turn.agent == SUPERVISOR),
        }
    });
}

/// The page's address without its token, and the token.
pub(crate) fn web(stage: &Stage) -> (String, String) {
    let address: Value = serde_json::from_str(&stage.vigil(&["web", "--json"]).ok()).unwrap();
    address["url"]
        .as_str()
        .unwrap()
        .split_once("/?token=")
        .map(|(base, token)| (base.into(), token.into()))
        .unwrap()
}

#[test]
fn a_night_is_approved_answered_and_read_in_a_phones_browser() {
    let stage = Stage::in_git();
    stage.configure(NOTIFY);
    asks_first(&stage);
    let ((base, token), browser) = (web(&stage), stage.browser());
    browser.look(390, true);
    browser.open(&base);
    browser.shows("This page needs its token");
    browser.open(&format!("{base}/?token={token}"));
    browser.shows("No plan yet");
    assert_eq!(browser.eval("location.search"), "");

    let work = r#"echo '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>top.ran=1</script></svg>' > plot.svg"#;
    stage.adopt(&plan(&[(HOSTILE, work, "echo checked it; test -e plot.svg")], ""));
    browser.shows(HOSTILE);
    browser.click("[data-ready]");
    browser.shows("echo checked it; test -e plot.svg");
    assert_eq!(stage.status().mode, Mode::Planning);
    browser.click("#approve");

    let notice = wait_for("the notice", || stage.notices().pop());
    assert!(notice.ends_with(&format!("{base}/#q1")), "{notice}");
    browser.open("about:blank");
    browser.open(notice.rsplit(' ').next().unwrap());
    browser.type_in("#q1 textarea", "Say howdy");

    // The page notices that the daemon has gone, finds the next one, and keeps what was typed.
    stage.vigil(&["down", "--keep-agents"]).ok();
    browser.shows("The connection is lost");
    stage.vigil(&["up"]).ok();
    wait_for("the connection", || {
        (browser.eval("document.querySelector('#link').hidden") == true).then_some(())
    });
    assert_eq!(browser.eval("document.documentElement.scrollWidth"), 390);
    browser.click("#q1 form button");
    stage.until_logged("you answered q1: Say howdy");

    let evidence = json!([{ "path": "plot.svg" }]);
    stage.model.script(move |turn| match turn.news.contains("waits for your sign-off") {
        true => Some(Say::call(
            "complete_goal",
            json!({ "goal": "g1", "observation": HOSTILE, "evidence": evidence }),
        )),
        false => diligent(turn),
    });
    browser.shows("1 of 1 goal done. Finished");
    browser.click("#g1 summary");
    stage.write_home("report.html", &stage.vigil(&["report", "--format", "html"]).ok());
    for page in [None, Some(format!("file://{}/report.html", stage.home.display()))] {
        if let Some(file) = page {
            browser.open(&file);
            browser.click("summary");
        }
        browser.click("#g1-proof summary");
        ["<svg xmlns", "checked it", "the supervisor says", "waiting on you"]
            .iter()
            .for_each(|words| browser.shows(words));
        wait_for("the plot", || {
            (browser.eval("document.querySelector('img').naturalWidth") == 9).then_some(())
        });
        assert_eq!(
            browser.eval("[window.ran, document.querySelectorAll('main script, img[onerror]').length]"),
            json!([null, 0])
        );
    }
}

#[test]
fn the_page_is_only_for_its_own_token_host_and_origin() {
    let stage = Stage::for_workers();
    let _working = stage.start(&greeting(""));
    let (base, token) = web(&stage);
    let status = |route: &str, headers: &[(&str, &str)]| {
        let request =
            ureq::get(format!("{base}{route}")).config().http_status_as_error(false).proxy(None).build();
        headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, *value))
            .call()
            .map(|reply| reply.status().as_u16())
            .ok()
    };
    let bearer = format!("Bearer {token}");
    let with = |name, value| status("/v1/status", &[("authorization", &bearer), (name, value)]);
    assert_eq!([with("origin", &base), with("origin", "https://else.invalid")], [Some(200), Some(403)]);
    assert_eq!([with("host", "localhost:9"), with("host", "box.invalid")], [Some(200), Some(403)]);
    assert_eq!(
        [status("/v1/status", &[]), status("/v1/status", &[("authorization", "Bearer x")])],
        [Some(401); 2]
    );
    let get = |route| status(route, &[("authorization", &bearer)]);
    assert_eq!(
        ["/page/goal?id=g1", "/page/goal?id=../vigil.db", "/v1/host/launch"].map(get),
        [Some(200), Some(400), Some(404)]
    );
    stage.configure("[web]\nurl = 'https://box.invalid/'");
    wait_for("the new host", || (with("host", "box.invalid") == Some(200)).then_some(()));

    // Another site's page cannot act, even with the token. The page's own can.
    let browser = stage.browser();
    let pause = format!(
        "fetch('{base}/v1/pause?token={token}', {{ method: 'POST', mode: 'no-cors', referrerPolicy: 'origin' }}).then(() => 1)"
    );
    browser.open(&stage.model.url.replace("/v1", "/elsewhere"));
    browser.eval(&pause);
    assert_eq!(stage.status().mode, Mode::Supervising);
    browser.open(&format!("{base}/?token={token}"));
    browser.eval(&pause);
    assert_eq!(stage.status().mode, Mode::Paused);

    stage.vigil(&["web", "--stop"]).ok();
    assert_ne!(get("/v1/status"), Some(200));
    assert_ne!(web(&stage).1, token);
}

#[test]
fn vigil_opens_the_board_and_its_keys_run_a_night() {
    let stage = Stage::in_git();
    asks_first(&stage);
    stage.adopt(&greeting(""));
    stage.tmux(&["-L", "person", "new-session", "-d", "-x", "170", "-y", "45", "env -u TMUX vigil"]);
    let board = wait_for("the board", || {
        let panes = stage.tmux(&["list-panes", "-t", &stage.pane(SUPERVISOR), "-F", "#{pane_id} #{@vigil}"]);
        Some(panes.lines().find(|line| line.ends_with("/board"))?.split(' ').next()?.to_owned())
    });
    let after = |keys: &[&str], words: &str| {
        stage.tmux(&[&["send-keys", "-t", &board], keys].concat());
        wait_for(words, || stage.tmux(&["capture-pane", "-p", "-t", &board]).contains(words).then_some(()));
    };
    after(&[], "Nothing starts until you say Ready");
    after(&["r"], "y Ready: approve");
    after(&["y"], "Which greeting?");
    after(&["a", "1", "Enter"], "w1 on g1");
    let work = stage.turn("w1");
    after(&["c", "2", "0", "m", "Enter"], "every 20m");
    after(&["End", "t"], "human");
    after(&["h"], "w1 is handed back");
    work.reply(Say::bash("echo hello > greeting"));
    let _once_it_has_run = stage.turn("w1");
    after(&[], "bash echo hello");
    after(&["v"], "Files changed: greeting");
    after(&["q", "p"], "The night is paused");
    after(&["p"], "The night goes on");
    after(&[], "w1 on g1");
    after(&["End", "o"], "Agents");
    wait_for("w1's pane", || {
        (stage.tmux(&["display", "-p", "#{pane_id}"]) == stage.pane("w1")).then_some(())
    });
    stage.vigil(&["down"]).ok();
    after(&[], "The daemon is down");
}

#[test]
fn the_report_has_the_logs_facts_in_every_format_and_outlasts_its_plan() {
    let stage = Stage::in_git();
    let _first =
        stage.start(&plan(&[("Greet *all* <b>", "echo hello > greeting", "grep hello greeting")], ""));
    stage.kill(stage.agent_is("w1", "working").pid.unwrap());
    stage.vigil(&["checkin", "set", "5m"]).ok();
    stage.finish();
    stage.vigil(&["new"]).ok();

    let text = stage.vigil(&["report", "--full"]).ok();
    for words in [
        "pass on the final commit",
        "git merge vigil/night",
        "Recoveries",
        "w1 was killed",
        "you set the check-in",
        "Hours",
        "the supervisor's share is",
    ] {
        assert_has(&text, words);
    }
    assert_has(stage.vigil(&["report", "--format", "md"]).ok(), "### g1 done: Greet \\*all\\* \\<b\\>");
    let report: Report =
        serde_json::from_str(&stage.vigil(&["report", "--plan", "1", "--json"]).ok()).unwrap();
    assert_eq!((report.recoveries.len(), report.interventions.len()), (1, 1));
    assert_has(stage.vigil(&["report", "--list"]).ok(), "Night: 1 of 1 goal done");
    stage.vigil(&["report", "--plan", "7"]).fails(2, "no report of a plan 7");

    stage.sh("mkdir ~/z; cd ~/z; vigil plan adopt ~/night.md");
    let all = stage.sh("cd /; vigil status --all; vigil -C ~/z down >/dev/null");
    assert!(
        all.find("needs you: the plan waits for your Ready").unwrap() < all.find("/project").unwrap(),
        "{all}"
    );
}

#[test]
fn a_secret_is_in_nothing_that_vigil_stores_or_shows_and_another_value_is() {
    let mut stage = Stage::new("project");
    stage.write(".gitignore", ".env\n");
    // The sign-off cites README.md, which must still be found.
    stage.write(".env", "DB_PASSWORD=from-the-file\nAUTH_DOC=README\n");
    stage.init_git();
    stage
        .env
        .extend([("MY_TOKEN".into(), "from-the-shell".into()), ("MY_COLOUR".into(), "plain-to-see".into())]);
    let show = "cat .env; echo $MY_TOKEN $MY_COLOUR";
    stage
        .start(&plan(&[("Greet", "true", &format!("{show}; test -e greeting"))], "[worker]\nlink = ['.env']"))
        .reply(Say::bash(show));
    stage.turn("w1").hears("from-the-shell").call("job", json!({ "action": "run", "command": show }));
    stage
        .told("w1", "exited with status 0")
        .reply(Say::report("done", "I used from-the-file and from-the-shell."));
    stage
        .told("w1", "g1 is not done")
        .hears("DB_PASSWORD=***")
        .reply(Say::bash("echo $MY_TOKEN > leak; touch greeting; echo the work is done"));
    stage.finish();

    // The agents' own transcripts and files are theirs.
    let state = stage.status().state_dir;
    let found = |value| {
        stage
            .run(
                "grep",
                &["-rl", "--exclude-dir=sessions", "--exclude-dir=worktrees", value, state.to_str().unwrap()],
            )
            .out
    };
    assert_eq!(found("from-the-"), "");
    assert_has(found("plain-to-see"), "output.log");
    let shown = stage.sh("vigil log; vigil view --detail; vigil job logs j1; vigil report --format html");
    assert!(shown.contains("*** plain-to-see") && !shown.contains("from-the-"), "{shown}");
}
