use jiff::tz::TimeZone;
use ratatui::{
    Terminal,
    backend::TestBackend,
    crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers},
};
use serde_json::json;

use super::*;

fn night() -> Screen {
    let goal = |id, state, title: &str, what: &str| {
        let (waiting, proof) = if what.is_empty() {
            (None, vec!["checked", "signed"])
        } else {
            (Some(json!({ "on": "goal", "what": what })), vec![])
        };
        json!({ "id": id, "title": title, "state": state, "proof": proof, "waiting": waiting })
    };
    let spend = json!({ "tokens": 412_000, "usd": 3.1 });
    let agent = |name, state, goal: Option<&str>| json!({ "name": name, "role": "worker", "goal": goal, "state": state, "cwd": "/", "spend": spend });
    let board = json!({
        "project": "/export", "draft": [], "review_asked": false,
        "status": {
            "v": 1, "mode": "supervising", "daemon": { "pid": 1 }, "state_dir": "/", "problems": [], "schedules": [],
            "plan": { "path": "/", "title": "Faster export", "approved": true, "starting": false, "proposal": false },
            "goals": [
                goal("g1", "done", "Export a million rows in under ten seconds", ""),
                goal("g2", "parked", "Keep the old \u{1b}[2Jformat", "an answer to q1"),
                goal("g3", "active", "日本語の列名をそのまま書き出せるようにする", "the job j1, `python train.py`"),
                goal("g4", "claimed", "Document the flag", "its checks"),
            ],
            "agents": [agent("supervisor", "idle", None), agent("w1", "stopped", Some("g1")), agent("w3", "working", Some("g3"))],
            "questions": [{ "id": "q1", "goal": "g2", "text": "The old export writes dates in two ways. Which one stays?", "options": ["ISO 8601", "Both"], "asked": "2026-01-02T01:00:00Z" }],
            "checkins": [{ "id": "c1", "every": "1h", "next": "2026-01-02T03:00:00Z", "paused": false, "added_by": "vigil" }],
            "jobs": [{ "id": "j1", "owner": "w3", "command": "python train.py", "state": "running", "changed": [], "started": "2026-01-02T01:10:00Z", "deadline": "2026-01-02T09:00:00Z" }],
            "spend": spend, "budget": { "usd": 20.0 },
        },
        "agents": { "w3": { "action": "bash pytest tests/export -k unicode", "context": 41 } },
        "checks": [{ "of": "g4", "command": "make docs", "since": "2026-01-02T02:29:30Z", "line": "building 12 of 40" }],
        "jobs": { "j1": "epoch 7, loss 0.31" },
    });
    Screen::new(serde_json::from_value(board).unwrap())
}

fn drawn(screen: &mut Screen, width: u16, height: u16) -> String {
    let renderer = Renderer { now: "2026-01-02T02:30:00Z".parse().unwrap(), zone: TimeZone::UTC };
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw::draw(frame, screen, &renderer)).unwrap();
    terminal.backend().to_string()
}

fn press(screen: &mut Screen, keys: &str) -> Option<Wish> {
    let key = |c| Event::Key(if c == '\n' { KeyCode::Enter } else { KeyCode::Char(c) }.into());
    keys.chars().map(|c| screen.press(&key(c))).last()?
}

#[test]
fn the_board_at_three_widths() {
    for (width, height) in [(40, 36), (80, 26), (200, 18)] {
        insta::assert_snapshot!(format!("width_{width}"), drawn(&mut night(), width, height));
    }
}

#[test]
fn no_size_breaks_it_and_what_is_chosen_stays_in_sight() {
    for (width, height) in [(1, 1), (5, 3), (40, 10), (300, 2)] {
        for keys in ["", "a日本語", "?", "jjjjjj"] {
            let mut screen = night();
            press(&mut screen, keys);
            let drawn = drawn(&mut screen, width, height);
            assert!((width, keys) != (40, "jjjjjj") || drawn.contains("> w3 on g3"), "{drawn}");
        }
    }
}

#[test]
fn an_answer_that_is_refused_is_given_back() {
    let mut screen = night();
    assert_eq!(
        press(&mut screen, "a7\n"),
        Some(Wish::Post("/v1/answer", json!({ "id": "q1", "text": "7" })))
    );
    screen.hear(Err(Problem::bad_input("q1 has no option 7")));
    assert!(drawn(&mut screen, 80, 24).contains("> 7"));
}

#[test]
fn only_y_approves() {
    for (key, approves) in [("\n", false), ("u", false), ("y", true)] {
        let mut screen = night();
        let offer = Some(Offer {
            token: "t".into(),
            text: String::new(),
            notes: Vec::new(),
            can_include_changes: false,
        });
        screen.layer = Some(Layer::Page { title: String::new(), text: String::new(), offer, scroll: 0 });
        assert_eq!(press(&mut screen, key).is_some(), approves);
    }
}

#[test]
fn a_key_acts_on_nothing_once_the_chosen_item_has_gone() {
    for (is_gone, acts) in [(false, true), (true, false)] {
        let mut screen = night();
        screen.board.status.questions[0].goal = "g3".parse().ok();
        screen.board.status.goals.remove(1);
        press(&mut screen, "k");
        screen.board.status.questions.retain(|_| !is_gone);
        assert_eq!(press(&mut screen, "t").is_some(), acts);
    }
}

#[test]
fn p_pauses_and_ctrl_p_does_not() {
    let press = |modifiers| night().press(&Event::Key(KeyEvent::new(KeyCode::Char('p'), modifiers)));
    assert_eq!(
        [KeyModifiers::NONE, KeyModifiers::CONTROL].map(press),
        [Some(Wish::Post("/v1/pause", json!({}))), None]
    );
}

#[test]
fn a_finished_night_speaks_of_landing_only_until_it_has_landed() {
    for landed in [false, true] {
        let mut screen = night();
        screen.board.status.mode = vigil_protocol::status::Mode::Finished;
        screen.board.status.plan.as_mut().unwrap().branch = Some("vigil/export".into());
        screen.board.landed = landed;
        let drawn = drawn(&mut screen, 200, 30);
        assert_eq!((drawn.contains("how to land"), drawn.contains("is landed")), (!landed, landed));
    }
}
