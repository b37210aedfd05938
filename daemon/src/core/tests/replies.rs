//! What a post on the ntfy topic can do, and what it cannot.

use super::*;
use crate::{
    core::user::{Form, Post},
    fuzz,
};

const REPLIES: &str = "[notify]\nwebhook = '$URL'\nreplies = true\n";

impl Night {
    fn taking_replies(config: &str) -> Self {
        let mut night = Self::planning(PLAN);
        night.configure(config);
        night.approve(PLAN, None).unwrap();
        night.turn(BOSS);
        night
    }

    /// The supervisor asks, and the notice is not on the topic yet.
    fn questions(&mut self, goal: Option<&str>) -> Form {
        let question = json!({ "goal": goal, "question": "Which?", "options": ["Few", "Many"] });
        self.call(BOSS, "ask_user", question).unwrap();
        self.last_form()
    }

    fn last_form(&self) -> Form {
        let form =
            |effect: &Effect| if let Effect::Notify { form, .. } = effect { form.clone() } else { None };
        self.effects.iter().rev().find_map(form).unwrap()
    }

    fn asks_on_topic(&mut self, goal: Option<&str>) -> Form {
        let form = self.questions(goal);
        self.post(Post { tags: form.tags.clone(), ..self.message("Which?") });
        form
    }

    fn message(&self, text: &str) -> Post {
        let id = uuid::Uuid::new_v4().to_string();
        Post { id, at: self.now(), text: text.into(), tags: Vec::new() }
    }

    /// Returns what vigil says to it.
    fn post(&mut self, post: Post) -> String {
        let before = self.notices().len();
        self.step(Event::Posted(post));
        self.notices()[before..].join("\n")
    }

    fn replies(&mut self, text: &str) -> String {
        self.post(self.message(text))
    }

    fn open_count(&self) -> usize {
        self.status().questions.len()
    }
}

#[test]
fn a_button_answers_its_own_question_once_and_is_confirmed() {
    let mut night = Night::taking_replies(REPLIES);
    let (label, body) = night.questions(Some("g1")).buttons.remove(1);
    assert_eq!(label, "Many");
    assert_has(night.replies(&format!("{body}0")), "q1 is no longer open");
    assert_eq!(night.replies("q1 option 2 #vigil-000000-1"), "");
    let press = night.message(&body);
    assert_has(night.post(press.clone()), "q1 is answered with \"Many\"");
    night.asks_on_topic(Some("g1"));
    night.restart_daemon();
    assert_eq!(night.post(press), "");
    assert_has(night.replies(&body), "no longer open");
    assert_eq!(night.open_count(), 1);
}

#[test]
fn typed_words_need_a_number_only_when_several_questions_are_open() {
    let mut night = Night::taking_replies(REPLIES);
    night.asks_on_topic(None);
    night.asks_on_topic(Some("g1"));
    assert_has(night.replies("Take the blue one"), "begin with the question's number");
    assert_has(night.replies("q9 1"), "there is no q9");
    assert_has(night.replies("q2"), "as in: q2 your answer");
    assert_has(night.replies("Q2: 1"), "q2 is answered with \"Few\"");
    assert_has(night.replies("Take the blue one"), "q1 is answered with \"Take the blue one\"");
    assert_has(night.replies("Take the red one"), "no question is open");
}

#[test]
fn words_from_before_the_question_and_vigils_own_notices_answer_nothing() {
    let mut night = Night::taking_replies(REPLIES);
    let form = night.questions(Some("g1"));
    assert_has(night.replies("Many"), "had not been asked here");
    night.post(Post { tags: form.tags, ..night.message("Which?") });
    for text in ["vigil in project: Many", "triggered", ""] {
        assert_eq!(night.replies(text), "");
    }
    assert_eq!(night.post(Post { tags: vec!["backup".into()], ..night.message("Many") }), "");
    assert_has(night.replies("Many"), "q1 is answered");
}

#[test]
fn on_a_topic_that_projects_share_typed_words_must_name_theirs() {
    let mut night = Night::taking_replies(REPLIES);
    night.asks_on_topic(Some("g1"));
    night.post(Post { tags: vec!["vigil-000000".into(), "q1".into()], ..night.message("Which?") });
    assert_has(night.replies("q1 Many"), "begin with the project's name");
    assert_eq!(night.replies("shop q1 Many"), "");
    let name = night.state.places.project.file_name().unwrap().to_string_lossy().to_uppercase();
    assert_has(night.replies(&format!("{name} q1 Many")), "q1 is answered");
}

#[test]
fn a_reply_spends_no_money_and_gives_no_ready() {
    let mut night = Night::taking_replies(&format!("{REPLIES}[budget]\ntokens = 1\n"));
    night.request(BOSS);
    assert_eq!((night.open_count(), night.last_form().buttons), (1, vec![]));
    for text in ["1", "q1 option 1", "yes"] {
        assert_has(night.replies(text), "A reply here cannot answer q1");
    }
    for text in ["Ready", "/ready", "land g1 g3", "budget 40", "help", "vigil budget --usd 40"] {
        assert_has(night.replies(text), "can only answer a question");
    }
    assert_eq!(night.open_count(), 1);
}

#[test]
fn status_and_pause_count_only_while_they_are_fresh() {
    let mut night = Night::taking_replies(REPLIES);
    assert_has(night.replies("Status?"), "supervising, with 0 of");
    let late = night.message("Pause");
    night.wait("11m");
    assert_eq!((night.post(late), night.state.is_paused()), (String::new(), false));
    assert_has(night.replies("Pause."), "The night is paused");
    assert!(night.state.is_paused());
}

#[test]
fn replies_that_are_turned_on_after_ready_wait_for_another() {
    let mut night = Night::taking_replies(&REPLIES.replace("true", "false"));
    night.configure(REPLIES);
    assert_eq!(night.replies("pause"), "");
    night.call(BOSS, "ask_user", json!({ "question": "Which?", "options": ["Few", "Many"] })).unwrap();
    night.approve(PLAN, None).unwrap();
    let (_, button) = night.last_form().buttons.remove(0);
    assert_has(night.replies(&button), "q1 is answered with \"Few\"");
    assert_has(night.replies("pause"), "paused");
}

#[test]
fn no_text_answers_a_question_that_grants_something() {
    let mut night = Night::taking_replies(&format!("{REPLIES}[budget]\ntokens = 1\n"));
    night.request(BOSS);
    for text in fuzz::texts("q1|Q| |:| #|vigil-|option|1|yes|project|q99999999999") {
        night.replies(&text);
    }
    assert_eq!(night.open_count(), 1);
}
