//! The ntfy topic that takes replies: notices with buttons, and the stream of what is posted there.

use std::{
    io::{BufRead, BufReader, Read},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use vigil_protocol::{api::Env, status::LogKind, text};

use super::{
    TIMEOUT,
    webhook::{Failure, Webhook, retry},
};
use crate::{
    config::Notify,
    core::{
        Event,
        user::{Form, Post},
    },
    shell::Daemon,
};

/// The name is the only thing that keeps strangers from answering. ntfy allows 64.
const SHORTEST_NAME: usize = 24;
/// ntfy takes no more on one notice, so further buttons come on further notices.
const BUTTONS: usize = 3;
/// Any later option is answered by typing its number.
const MOST_BUTTONS: usize = 9;
const LABEL_BYTES: usize = 30;
/// Several times ntfy's longest message, written as JSON.
const LINE_BYTES: u64 = 64 << 10;
/// A connection can die without a word, as when a laptop changes networks, so none is kept for longer.
const CONNECTION: Duration = Duration::from_secs(90);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(crate) struct Topic {
    webhook: Webhook,
    server: String,
    name: String,
}

#[derive(Deserialize)]
struct Line {
    id: String,
    time: i64,
    event: String,
    #[serde(default)]
    message: String,
    #[serde(default)]
    tags: Vec<String>,
    attachment: Option<serde::de::IgnoredAny>,
}

impl Topic {
    /// `None` unless `replies` is on. An error says why it cannot be.
    pub(crate) fn of(to: &Notify, env: &Env) -> Result<Option<Self>, String> {
        if !to.replies {
            return Ok(None);
        }
        let variable = to.webhook.as_ref().filter(|url| url.starts_with('$')).ok_or(
            "whoever knows the topic can answer, and agents can read the config; \
             write `webhook = \"$NTFY_URL\"` under [notify], and export the topic's address as that variable",
        )?;
        let webhook = Webhook::new(variable, to, env)?;
        let address = webhook.url.to_string();
        let (server, name) = address.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
        if webhook.is_slack || webhook.url.query().is_some() || webhook.url.path().len() < 2 {
            return Err(
                "the webhook must be the plain address of an ntfy topic, like https://ntfy.sh/NAME".into()
            );
        }
        if server.contains('@') {
            return Err("every button would show the login in the webhook's address; take it out, \
                 and write `token = \"$NTFY_TOKEN\"` under [notify]"
                .into());
        }
        if name.len() < SHORTEST_NAME {
            return Err(format!(
                "the topic's name could be guessed; take one of {SHORTEST_NAME} random characters or more, \
                 such as `openssl rand -hex 16` prints"
            ));
        }
        Ok(Some(Self { server: server.into(), name: name.into(), webhook }))
    }

    fn address(&self) -> String {
        format!("{}/{}", self.server, self.name)
    }

    pub(super) fn publish(&self, notice: &str, form: &Form, tries: u32) -> Result<(), String> {
        let options = Vec::from_iter((1..).zip(&form.buttons).take(MOST_BUTTONS));
        let tags = Vec::from_iter(["vigil"].into_iter().chain(form.tags.iter().map(String::as_str)));
        let first = options.iter().map(|(number, (label, _))| format!("{number}. {label}"));
        let first = Vec::from_iter([notice.to_owned()].into_iter().chain(first).chain([form.how.clone()]));
        // The question goes last, so that it is on top.
        for page in (0..options.len().div_ceil(BUTTONS).max(1)).rev() {
            // A button has no token, which every reader would see.
            let actions = options.iter().skip(page * BUTTONS).take(BUTTONS).map(|(number, (label, body))| {
                let label = format!("{number}. {}", text::line(label, LABEL_BYTES));
                let quiet = json!({ "X-Priority": "min" });
                json!({ "action": "http", "label": label, "url": self.address(), "body": body, "headers": quiet, "clear": true })
            });
            let message = match page {
                0 => first.join("\n").trim_end().to_owned(),
                _ => format!("{} (more options)", text::line(notice, 100)),
            };
            let body = json!({ "topic": self.name, "message": message, "tags": tags, "actions": Vec::from_iter(actions) });
            let body = body.to_string();
            retry(tries, thread::sleep, || {
                self.webhook.send(&format!("{}/", self.server), Some(("application/json", &body)), TIMEOUT)
            })?;
        }
        Ok(())
    }

    /// What was posted from that second on, and is posted while the connection lasts. `None` is any other line.
    fn read(
        &self,
        since: Option<Timestamp>,
        timeout: Duration,
    ) -> Result<impl Iterator<Item = Option<Post>> + use<>, Failure> {
        let since = since.map_or("12h".into(), |since| since.as_second().to_string());
        let response = self.webhook.send(&format!("{}/json?since={since}", self.address()), None, timeout)?;
        let mut stream = BufReader::new(response.into_body().into_reader());
        Ok(std::iter::from_fn(move || {
            let mut line = Vec::new();
            (&mut stream).take(LINE_BYTES).read_until(b'\n', &mut line).ok().filter(|read| *read > 0)?;
            Some(post_in(&line))
        }))
    }

    /// Posts as a button does, and reads that back. `Ok(false)` means that the server wants a login for it.
    pub(crate) fn try_round_trip(&self, notice: &str) -> Result<bool, String> {
        let words = format!("{notice} {}", uuid::Uuid::new_v4().simple());
        let mut posts = self.read(None, TIMEOUT).map_err(|failure| failure.cause)?;
        let post = |webhook: &Webhook| {
            webhook.send(&format!("{}?priority=min", self.address()), Some(("text/plain", &words)), TIMEOUT)
        };
        let mut button = self.webhook.clone();
        button.token = None;
        let buttons_work = post(&button).is_ok();
        if !buttons_work {
            post(&self.webhook).map_err(|failure| failure.cause)?;
        }
        let is_back = posts.any(|post| post.is_some_and(|post| post.text == words));
        is_back
            .then_some(buttons_work)
            .ok_or("a test reply was posted, and did not come back; is this ntfy?".into())
    }
}

/// ntfy turns a message of over 4 KB into a file, and puts its own words in the message's place.
fn post_in(line: &[u8]) -> Option<Post> {
    let Line { id, time, event, message, tags, attachment } = serde_json::from_slice(line).ok()?;
    let text = if attachment.is_some() { String::new() } else { message };
    (event == "message").then_some(Post { id, at: Timestamp::from_second(time).ok()?, text, tags })
}

/// Feeds the core with the topic's posts. Returns a bell to ring after each step while `replies` is on.
pub(in crate::shell) fn follow(daemon: Arc<Daemon>) -> mpsc::SyncSender<()> {
    let (bell, rung) = mpsc::sync_channel(1);
    thread::spawn(move || {
        let (mut told, mut pause) = (None, Duration::from_secs(1));
        loop {
            let (topic, began) = (daemon.topic(), Instant::now());
            let trouble = match &topic {
                Ok(Some(topic)) => {
                    daemon.listen(topic).err().map(|failure| (failure.cause, !failure.may_pass))
                }
                Ok(None) => None,
                Err(cause) => Some((cause.clone(), true)),
            };
            if let Some((cause, is_lasting)) = trouble.clone().filter(|_| trouble != told) {
                let words = format!("replies from ntfy cannot be read: {cause}");
                let event = if is_lasting {
                    Event::Warning(LogKind::Notifier, words)
                } else {
                    Event::NotifierFailed(words)
                };
                let _ = daemon.submit(event);
            }
            told = trouble;
            if !matches!(topic, Ok(Some(_))) {
                let Ok(()) = rung.recv() else { return };
            } else if began.elapsed() > LONGEST_PAUSE {
                pause = Duration::from_secs(1);
            } else {
                thread::sleep(pause);
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }
    });
    bell
}

impl Daemon {
    fn topic(&self) -> Result<Option<Topic>, String> {
        Topic::of(&self.state().settings().notify, &self.users_env())
    }

    fn listen(&self, topic: &Topic) -> Result<(), Failure> {
        let is_current =
            || self.topic().is_ok_and(|now| now.is_some_and(|now| now.address() == topic.address()));
        let lines = topic.read(self.state().user.reading.since, CONNECTION)?;
        for post in lines.take_while(|_| is_current()).flatten() {
            // One that could not be stored is read again on the next connection.
            if self.submit(Event::Posted(post)).is_err() {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_need_a_long_topic_that_the_config_does_not_name() {
        const LONG: &str = "https://ntfy.invalid/sub/0123456789abcdef01234567";
        let of = |webhook: &str, address: &str| {
            let to = Notify { webhook: Some(webhook.into()), replies: true, ..Notify::default() };
            Topic::of(&to, &[("URL".into(), address.into())].into()).map(|topic| topic.unwrap().address())
        };
        assert_eq!(of("$URL", &format!("{LONG}/")).unwrap(), LONG);
        assert!(of(LONG, LONG).unwrap_err().contains("agents can read the config"));
        assert!(of("$URL", &LONG[..LONG.len() - 1]).unwrap_err().contains("could be guessed"));
        assert!(of("$URL", &LONG.replace("//", "//me:pw@")).unwrap_err().contains("show the login"));
        for address in [&format!("{LONG}?auth=x"), "https://a-very-long-name-of-a-host.invalid"] {
            assert!(of("$URL", address).unwrap_err().contains("plain address"), "{address}");
        }
    }

    #[test]
    fn only_a_message_is_a_post_and_a_files_caption_is_no_answer() {
        let text =
            |rest: &str| post_in(format!(r#"{{"id":"a","time":1,{rest}}}"#).as_bytes()).map(|post| post.text);
        assert_eq!(text(r#""event":"message","message":"yes""#).unwrap(), "yes");
        assert_eq!(text(r#""event":"message","message":"yes","attachment":{"name":"a.txt"}"#).unwrap(), "");
        assert_eq!(text(r#""event":"message_clear","message":"yes""#), None);
    }

    #[test]
    fn a_line_that_is_cut_short_or_has_an_impossible_time_is_no_post() {
        let line = |time: &str| {
            format!(r#"{{"id":"a","event":"message","message":"é","time":{time}}}"#).into_bytes()
        };
        assert!((0..line("1").len()).all(|end| post_in(&line("1")[..end]).is_none()));
        for time in crate::fuzz::texts("1|999999|-|.|e") {
            let second = time.trim().parse().ok().filter(|second| Timestamp::from_second(*second).is_ok());
            assert_eq!(post_in(&line(&time)).map(|post| post.at.as_second()), second, "{time:?}");
        }
    }
}
