//! How the page behaves under a person's hands, in real Chromium.

use serde_json::json;
use vigil_protocol::status::Mode;
use vigil_tests::{Say, Stage, wait_for};

use crate::{cast::*, seeing::web};

/// The text whose contrast with what is behind it is under 4.5.
const FAINT: &str = "(() => {
    const pen = new OffscreenCanvas(1, 1).getContext('2d');
    const paint = (colour) => { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); return [...pen.getImageData(0, 0, 1, 1).data] };
    const light = ([r, g, b]) => [r, g, b].map(c => (c /= 255) <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4).reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
    const behind = (element) => element ? (behind(element.parentElement), paint(getComputedStyle(element).backgroundColor)) : paint('white');
    const hasText = (element) => element.checkVisibility() && [...element.childNodes].some(node => node.nodeType == 3 && node.data.trim());
    return [...document.querySelectorAll('main *')].filter(hasText).filter(element => {
        const [back, fore] = [light(behind(element)), light(paint(getComputedStyle(element).color))];
        return Math.max(back / fore, fore / back) < 4.5;
    }).map(element => element.outerHTML);
})()";

#[test]
fn a_press_counts_only_on_what_was_seen_and_no_typed_word_is_lost() {
    let stage = Stage::in_git();
    let goals = [("A", "touch a", "test -e a"), ("B", "touch b", "test -e b")];
    let first = stage.start(&plan(&goals, "[worker]\nmax = 2\n[permissions]\nask = ['bash(touch *)']"));
    let long = format!("touch ~/first {} the-very-end", "x ".repeat(3000));
    first.reply(Say::bash(&long));
    stage.until_logged("q1 for you");
    stage.turn("w2").reply(Say::bash("touch ~/second"));
    let ((base, token), browser) = (web(&stage), stage.browser());
    browser.open(&format!("{base}/?token={token}#q1"));
    browser.shows("the-very-end");
    browser.shows("touch ~/second");
    assert_eq!(
        browser.eval("['#q1', '#q2'].map(id => getComputedStyle(document.querySelector(id)).outlineStyle)"),
        json!(["solid", "none"])
    );
    // Seven more pages use the same connections.
    browser.eval("[...Array(7)].forEach(() => open('/'))");

    // The second card takes the first one's place, and is pressed as it gets there.
    let allow = "button[data-body*='Allow once']";
    browser.eval(&format!(
        "new MutationObserver((_, watcher) => document.querySelector('#q1') || (watcher.disconnect(), document.querySelector(\"#q2 {allow}\").click()))
            .observe(document.querySelector('#night'), {{ childList: true, subtree: true }})"
    ));
    browser.click(&format!("#q1 {allow}"));
    browser.shows("so nothing was done");
    let _working = stage.turn("w1");
    assert_eq!(
        (stage.sh("ls ~ | grep -c 'first\\|second'"), stage.status().questions.len()),
        ("1".into(), 1)
    );

    browser.type_in("#q2 textarea", "Half an ans");
    stage.vigil(&["answer", "q2", "Yes, but only once more"]).fails(2, "two ways");
    assert_has(stage.vigil(&["answer", "q2", "Yes, go ahead"]).ok(), "w2 may go ahead");
    browser.shows("q2 no longer takes what you were writing");
    assert_eq!(browser.eval("document.querySelector('#kept textarea').value"), "Half an ans");
    browser.eval("location.hash = 'q2'");
    browser.shows("q2 has been answered");

    browser.type_in("#messages textarea", "Hello");
    browser.eval("addEventListener('submit', ({ target }) => target.text.value += 'And more')");
    browser.click("#messages form button");
    wait_for("what was typed meanwhile", || {
        (browser.eval("document.querySelector('#messages textarea').value") == "And more").then_some(())
    });
    stage.until_logged("Hello");

    browser.click("#g2 summary");
    browser.type_in("#cadence input", "03:00");
    browser.click("#cadence button");
    browser.shows("c2  once");
    browser.click("#budget summary");
    browser.type_in("#budget [name=tokens]", "5M");
    browser.click("#budget button");
    stage.until("the budget", |status| status.budget.tokens == Some(5_000_000));
    browser.type_in("#pause", "\u{e007}");
    browser.shows("Resume");
    assert_eq!(
        (browser.eval("document.activeElement.id"), stage.status().mode),
        (json!("pause"), Mode::Paused)
    );

    stage.vigil(&["resume"]).ok();
    stage.vigil(&["accept", "g1"]).ok();
    wait_for("the new order", || (browser.eval("document.querySelector('.goal').id") == "g2").then_some(()));
    assert_eq!(browser.eval("document.querySelector('#g2').open"), true);
    browser.shows("its check fails");
    browser.eval("document.querySelectorAll('.goal').forEach(goal => goal.open = true)");
    browser.shows("the-very-end");
    for dark in [false, true] {
        browser.look(1200, dark);
        assert_eq!(browser.eval(FAINT), json!([]));
    }
    stage.vigil(&["down"]).ok();
    browser.shows("“vigil up” starts");
}
