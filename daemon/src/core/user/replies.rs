//! What is posted on the user's ntfy topic. Whoever knows the topic's name can post there, so a post can only ask for
//! the status, pause, or answer some questions. One of those is whether to accept a claim that has passed its checks.

use vigil_protocol::api::Said;

use super::{Asked, questions::announce};
use crate::core::prelude::*;

/// More than ntfy lets one visitor post in a second, which is all that is ever read twice.
const KEPT_IDS: usize = 100;
/// A post that is older than this when vigil reads it can still answer, but pauses nothing and gets no advice.
const FRESH: SignedDuration = SignedDuration::from_mins(10);
/// For so long after another project's question, a typed answer must name its project.
const SHARED: SignedDuration = SignedDuration::from_hours(12);
/// What people may try here, and what would otherwise pass for an answer.
const NOT_HERE: [&str; 9] =
    ["ready", "land", "publish", "resume", "budget", "cancel", "reopen", "stop", "help"];

/// One message on the topic, vigil's own included.
#[derive(Debug, Clone, Default)]
pub(crate) struct Post {
    pub id: String,
    pub at: Timestamp,
    pub text: String,
    pub tags: Vec<String>,
}

/// How far the topic has been read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TopicRead {
    /// The time of the latest post, by the server's clock.
    pub since: Option<Timestamp>,
    ids: Vec<String>,
    /// When another project last asked a question there.
    shared: Option<Timestamp>,
}

/// What a question's notice needs so that it can be answered.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Form {
    pub tags: Vec<String>,
    /// Each option, with what its button posts.
    pub buttons: Vec<(String, String)>,
    pub how: String,
}

impl Why {
    /// The others add a goal, permit a call, spend money or publish.
    fn may_be_answered_from_afar(self) -> bool {
        self.is_open_ended() || matches!(self, Self::Verdict | Self::Dialog(_) | Self::Held(_) | Self::Login)
    }
}

impl State {
    /// Tells this project's notices from those of another on the same topic.
    fn topic_tag(&self) -> String {
        format!("vigil-{:.6}", text::hash(self.places.worktrees.as_os_str().as_encoded_bytes()))
    }

    fn project_name(&self) -> String {
        self.places.project.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    /// Binds a button to one question. It is no secret, since every reader of the topic sees it.
    fn nonce(&self, asked: &Asked) -> String {
        format!("{}-{:x}", self.topic_tag(), asked.asked.as_millisecond())
    }

    pub(super) fn form(&self, asked: &Asked) -> Option<Form> {
        let id = asked.id;
        let button = |(number, choice): (u32, &Choice)| {
            (choice.to_string(), format!("{id} option {number} #{}", self.nonce(asked)))
        };
        self.settings().notify.replies.then(|| match asked.why.may_be_answered_from_afar() {
            true => Form {
                tags: vec![self.topic_tag(), id.to_string()],
                buttons: (1..).zip(&asked.choices).map(button).collect(),
                how: format!("To answer in words, reply: {id} your answer"),
            },
            false => Form { how: at_the_terminal(id), ..Form::default() },
        })
    }

    fn status_for_a_phone(&self) -> String {
        let (done, all) = self.progress();
        let first = format!("{}, with {done} of {all} done, for {}.", self.mode(), self.spend());
        let waits = self
            .goal_statuses()
            .into_iter()
            .filter_map(|goal| Some(format!("{} waits on {}.", goal.id, goal.waiting?.what)));
        let asked = self
            .user
            .questions
            .iter()
            .map(|asked| format!("{} asks: {}", asked.id, text::line(&asked.text, 100)));
        let pulls = self.pulls.statuses();
        let lines =
            [first].into_iter().chain(asked).chain(waits).chain(pulls.iter().map(crate::render::pull_line));
        Vec::from_iter(lines).join("\n")
    }
}

fn at_the_terminal(id: QuestionId) -> String {
    format!("A reply here cannot answer {id}. Use `vigil answer {id} TEXT`, the board or the web page.")
}

/// Replies have just been turned on, and the notices of the open questions had no buttons.
pub(crate) fn ask_on_the_topic(step: &mut Step) {
    step.state.user.questions.clone().iter().for_each(|asked| announce(step, asked));
}

pub(crate) fn posted(step: &mut Step, post: Post) {
    let is_taken = step.state.settings().notify.replies;
    let reading = &mut step.state.user.reading;
    if !is_taken || reading.ids.contains(&post.id) {
        return;
    }
    reading.since = reading.since.max(Some(post.at));
    reading.ids.push(post.id.clone());
    reading.ids.drain(..reading.ids.len().saturating_sub(KEPT_IDS));
    // A person's message has no tags. A `command` under [notify] may post vigil's notices without any.
    if !post.tags.is_empty() || post.text.starts_with(crate::render::NOTICE) {
        return note_question(step, &post);
    }
    let is_fresh = step.now.duration_since(post.at) <= FRESH;
    match obey(step, &post, is_fresh) {
        Some(Ok(done)) => user::notify(step, None, &done),
        Some(Err(problem)) if is_fresh => user::notify(step, None, &format!("nothing was done: {problem}")),
        _ => {}
    }
}

fn note_question(step: &mut Step, post: &Post) {
    let Some(tag) = post.tags.iter().find(|tag| tag.starts_with("vigil-")) else { return };
    if *tag != step.state.topic_tag() {
        return step.state.user.reading.shared = Some(post.at);
    }
    for asked in &mut step.state.user.questions {
        asked.is_on_topic |= post.tags.contains(&asked.id.to_string());
    }
}

/// `None` if the post is not for this project.
fn obey(step: &mut Step, post: &Post, is_fresh: bool) -> Option<Answer> {
    let words = post.text.trim();
    if let Some((choice, nonce)) = words.rsplit_once(" #").filter(|(_, nonce)| nonce.starts_with("vigil-")) {
        let (id, option) = split_id(choice).filter(|_| nonce.starts_with(&step.state.topic_tag()))?;
        let is_open = step.state.question(id).is_some_and(|asked| step.state.nonce(asked) == nonce);
        return Some(if is_open { take_answer(step, id, option) } else { Err(settled(id)) });
    }
    match words.trim_end_matches(['.', '!', '?']).trim_start_matches('/').to_lowercase().as_str() {
        // The second is what ntfy makes of an empty message.
        "" | "triggered" => None,
        "status" => is_fresh.then(|| Ok(step.state.status_for_a_phone())),
        "pause" => is_fresh.then(|| {
            log!(step, Mode, None, "a reply from ntfy asks for a pause");
            night::pause(step)
        }),
        words if looks_like_a_command(words) => Some(refuse(
            "a reply can only answer a question, or say status or pause",
            "if this was an answer, begin it with the question's number",
        )),
        _ => typed(step, words, post.at, is_fresh),
    }
}

fn looks_like_a_command(words: &str) -> bool {
    let mut words = words.split_whitespace();
    words.next().is_some_and(|first| first == "vigil" || NOT_HERE.contains(&first) && words.count() <= 2)
}

fn typed(step: &mut Step, words: &str, at: Timestamp, is_fresh: bool) -> Option<Answer> {
    let (state, name) = (&*step.state, step.state.project_name());
    let numbered = split_id(words);
    // What stands before the first question's number, as in `shop q3 use the old one`.
    let addressed = words.match_indices(' ').find_map(|(index, _)| {
        Some((words[..index].trim_end_matches([':', ',']).to_lowercase(), split_id(&words[index + 1..])?))
    });
    let is_shared = state.user.reading.shared.is_some_and(|shared| at.duration_since(shared) < SHARED);
    let open = Vec::from_iter(state.user.questions.iter().map(|asked| asked.id));
    let (id, words) = match (addressed.filter(|_| numbered.is_none()), numbered, &open[..]) {
        (Some((project, answer)), ..) if project == name => answer,
        (Some(_), ..) if is_shared => return None,
        (.., []) if is_shared => return None,
        (.., [first, ..]) if is_shared => {
            let next = format!("begin with the project's name, as in: {name} {first} your answer");
            return Some(refuse("several projects ask questions on this topic", next));
        }
        (_, Some(answer), _) => answer,
        (.., [only]) => (*only, words),
        (.., [first, ..]) => {
            let next = format!("begin with the question's number, as in: {first} your answer");
            return Some(refuse("several questions are open", next));
        }
        (.., []) => return Some(refuse("no question is open", "reply status or pause")),
    };
    Some(match state.question(id).cloned() {
        None if id.0 > state.counters.question => {
            refuse(format!("there is no {id}"), "reply status to see the open questions")
        }
        None => Err(settled(id)),
        Some(_) if words.is_empty() => {
            refuse("the reply has no answer in it", format!("write it as in: {id} your answer"))
        }
        // Words that were posted before a question cannot be meant for it.
        Some(asked) if asked.why.may_be_answered_from_afar() && !asked.is_on_topic => {
            if is_fresh {
                announce(step, &asked);
            }
            refuse(format!("{id} had not been asked here when you wrote this"), "read it, and answer again")
        }
        Some(_) => take_answer(step, id, words),
    })
}

/// As in `q3 yes` or `Q3: yes`.
fn split_id(words: &str) -> Option<(QuestionId, &str)> {
    let (id, rest) = words.split_once([' ', ':', ',', '\n']).unwrap_or((words, ""));
    Some((id.parse().ok().filter(|_| id.starts_with(['q', 'Q']))?, rest.trim()))
}

fn settled(id: QuestionId) -> Problem {
    Problem::refused(format!("{id} is no longer open, since it was answered or withdrawn"))
}

fn take_answer(step: &mut Step, id: QuestionId, words: &str) -> Answer {
    let asked = step.state.question(id).ok_or_else(|| settled(id))?;
    if !asked.why.may_be_answered_from_afar() {
        return Err(Problem::refused(at_the_terminal(id)));
    }
    let said = Said::Text(words.into());
    let taken = asked.read(&said)?.map_or(words.into(), Choice::to_string);
    let done = user::answer(step, id, said)?;
    log!(step, Answer, None, "the answer to {id} came from ntfy");
    Ok(format!("{id} is answered with \"{}\". {done}", text::line(&taken, 200)))
}
