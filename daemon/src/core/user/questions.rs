//! The one queue of what needs the user. A goal that waits here holds no slot and costs nothing.

use vigil_protocol::{
    api::{Ruling, Said},
    status::Question,
};

use super::{permissions, wishes};
use crate::core::prelude::*;

/// The most of the supervisor's question that is kept.
const QUESTION_BYTES: usize = 6000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Asked {
    pub id: QuestionId,
    pub goal: Option<GoalId>,
    pub why: Why,
    pub text: String,
    pub choices: Vec<Choice>,
    pub(super) asked: Timestamp,
    /// What a person has typed to the supervisor since it was asked.
    pub(super) typed_since: user::Words,
    /// Its notice has been seen on the ntfy topic, so what is posted from now on may answer it.
    #[serde(default)]
    pub(super) is_on_topic: bool,
}

/// What a question came from, which decides what it holds up and what can withdraw it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Why {
    /// Only an answer settles it.
    #[default]
    Decision,
    /// The user judges a claim that passed. It stays as it is until they have.
    Verdict,
    /// A call needs permission. Its goal is parked only once it has nothing else to do.
    Permission,
    /// The user approves one more goal.
    Addition,
    /// A worker stalled. A late claim settles it too.
    Stall,
    /// An agent shows a dialog. Closing that settles it too.
    Dialog(AgentName),
    /// The supervisor cannot go on, and nothing is asked of it meanwhile.
    Supervisor,
    /// A job has a resource that is needed. Its end settles it too.
    Held(JobId),
    /// The result could not be built or checked, and vigil does not try again meanwhile.
    Result,
    /// This pull request cannot be pushed or mended, and vigil leaves it alone meanwhile.
    Pull(u32),
    /// A key was refused, which holds the agents that use it.
    Login,
    /// These two halt the night: a budget that is used up, and a model with no price to count.
    Budget,
    Unpriced,
}

impl Why {
    /// Whether any words answer it. The others grant something, so no model may say what a person meant.
    pub(super) fn is_open_ended(self) -> bool {
        matches!(self, Self::Decision | Self::Stall | Self::Supervisor | Self::Result)
    }
}

impl Asked {
    pub(crate) fn question(&self) -> Question {
        let options = self.choices.iter().map(Choice::to_string).collect();
        let (Self { id, why, asked, .. }, goal) = (self.clone(), self.goal.map(GoalId::planned));
        Question { id, goal, text: self.text.clone(), options, asked, permission: why == Why::Permission }
    }
}

impl State {
    pub(crate) fn is_asked(&self, why: Why) -> bool {
        self.user.questions.iter().any(|asked| asked.why == why)
    }

    pub(in crate::core) fn asked_at(&self, why: Why) -> Option<Timestamp> {
        self.user.questions.iter().find(|asked| asked.why == why).map(|asked| asked.asked)
    }

    pub(crate) fn question(&self, id: QuestionId) -> Option<&Asked> {
        self.user.questions.iter().find(|asked| asked.id == id)
    }
}

/// A question of vigil's own. The supervisor hears of one that the user may answer in its chat.
pub(crate) fn ask(
    step: &mut Step,
    goal: Option<GoalId>,
    why: Why,
    words: String,
    choices: Vec<Choice>,
) -> QuestionId {
    let (asked_before, id) = (step.state.counters.question, park(step, goal, why, words.clone(), choices));
    if why.is_open_ended() && id.0 > asked_before {
        agent::tell(step, Supervisor, Quiet, prompts::open_question(id, &words));
    }
    id
}

pub(crate) fn supervisor_asks(
    step: &mut Step,
    words: &str,
    goal: Option<GoalId>,
    options: Vec<String>,
) -> Replied {
    step.state.require_supervising()?;
    goal.map(|goal| step.state.unfinished_goal(goal)).transpose()?;
    let is_the_same = |asked: &&Asked| {
        goal.is_none() && asked.goal.is_none() && !matches!(asked.why, Why::Addition | Why::Pull(_))
    };
    if let Some(open) = step.state.user.questions.iter().find(is_the_same) {
        return Err(Refusal::AlreadyAsked(open.id));
    }
    let choices = options.into_iter().map(Choice::Other).collect();
    let id = park(step, goal, Why::Decision, text::head(words, QUESTION_BYTES).into(), choices);
    Ok(supervisor::with_next(step, prompts::asked(id, goal)))
}

/// Asks the user, and parks `goal` on the answer. A goal waits on one question at most.
fn park(step: &mut Step, goal: Option<GoalId>, why: Why, words: String, choices: Vec<Choice>) -> QuestionId {
    if let Some(Hold::Parked(id)) = goal.and_then(|goal| step.goal(goal).hold) {
        let can_lapse =
            |asked: &&mut Asked| asked.id == id && matches!(asked.why, Why::Stall | Why::Dialog(_));
        if let Some(asked) =
            step.state.user.questions.iter_mut().find(can_lapse).filter(|_| why == Why::Decision)
        {
            asked.why = why;
        }
        return id;
    }
    let id = QuestionId(next(&mut step.state.counters.question));
    put(step, Asked { id, goal, why, text: words, choices, ..Asked::default() });
    if let Some(goal) = goal {
        step.goal(goal).park(id);
        if let Some(worker) = step.goal(goal).worker().filter(|worker| step.state.agents[worker].is_working())
        {
            agent::tell(step, worker, Quiet, prompts::parked());
        }
    }
    id
}

/// Asks the user, and parks nothing.
pub(super) fn put(step: &mut Step, asked: Asked) {
    let asked = Asked { asked: step.now, ..asked };
    let &Asked { id, goal, ref text, ref choices, .. } = &asked;
    log!(step, Question, goal, "{id} for you: {text}");
    announce(step, &asked);
    let list: String = (1..).zip(choices).map(|(number, choice)| format!("\n  {number}. {choice}")).collect();
    let how = format!("Answer here with `{id}: your answer`, or run `vigil answer {id} TEXT`.");
    user::notice(step, format!("Question {id}: {text}{list}\n{how}"));
    step.state.user.questions.push(asked);
}

/// A notice is read away from the board, so it says which goal the question is about.
pub(super) fn announce(step: &mut Step, asked: &Asked) {
    let goal = asked.goal.and_then(|id| step.state.goal(id));
    let about =
        goal.map(|goal| format!(" on {} ({})", goal.id, text::line(&goal.title, 80))).unwrap_or_default();
    user::notify(step, Some(asked), &format!("question {}{about}: {}", asked.id, asked.text));
}

/// `q1: yes` answers by itself. Other words are kept, for the supervisor to name as an answer.
pub(crate) fn typed_to_supervisor(step: &mut Step, words: &str) {
    let named = words.trim().split_once(':').filter(|(id, _)| id.starts_with(['q', 'Q']));
    let Some((id, rest)) = named.and_then(|(id, rest)| Some((id.parse().ok()?, rest.trim()))) else {
        let open = step.state.user.questions.iter_mut();
        return open.for_each(|asked| asked.typed_since.keep(words));
    };
    match answer(step, id, Said::Text(rest.into())) {
        Ok(done) => user::notice(step, format!("{id} is answered. {done}")),
        Err(problem) => user::notice(step, format!("Not answered: {problem}")),
    }
}

/// The supervisor says which question a message answers. The answer is all of what the person typed.
pub(crate) fn answered_in_chat(step: &mut Step, id: QuestionId, quote: &str) -> Replied {
    let asked = step.state.question(id).ok_or(Refusal::NoSuchQuestion(id))?;
    if !asked.why.is_open_ended() {
        return Err(Refusal::NeedsItsId(id));
    }
    let words = asked.typed_since.iter().rfind(|words| words.contains(quote.trim()));
    let words = words.cloned().ok_or(Refusal::NotTyped(id))?;
    answer(step, id, Said::Text(words.clone())).map_err(|problem| Refusal::BadArguments(problem.cause))?;
    // It has just read them.
    step.state.supervisor.retract(|news| matches!(news, News::Answer { answer, .. } if *answer == words));
    Ok(supervisor::with_next(step, prompts::answer_recorded(id)))
}

pub(crate) fn answer(step: &mut Step, id: QuestionId, said: Said) -> Answer {
    let (Said::Text(given) | Said::Choice(given)) = &said;
    user::check_text(given)?;
    let unknown = Problem::bad_input(format!("{id} is not an open question"));
    let asked = step.state.question(id).ok_or(unknown.next("`vigil status` lists those that are"))?.clone();
    let choice = asked.read(&said)?;
    let words = choice.map_or(given.clone(), Choice::to_string);
    let ruling = |goal| Ruling { goal, note: None, outcome: None };
    match (asked.why, choice, asked.goal) {
        (_, Some(Choice::Accept), Some(goal)) => return goal::user_accepts(step, ruling(goal)),
        (_, Some(Choice::Extend), _) => night::extend_budget(step),
        (_, Some(Choice::LimitTokens(tokens)), _) => night::limit_tokens(step, *tokens),
        (_, Some(Choice::GoBack), _) => night::go_back_to_priced(step),
        (Why::Login, ..) => agent::retry_logins(step),
        (Why::Pull(_), None, _) => {
            let next =
                "give an option's number, or have a worker follow your words with `vigil reopen GOAL TEXT`";
            return Err(Problem::bad_input("only an option settles this question").next(next));
        }
        (Why::Held(_), None, _) => {
            let next = "answer 1 to wait for the job, or 2 to cancel it";
            return Err(Problem::bad_input("only an option settles this question").next(next));
        }
        // Money is not spent on a guess at what some words meant.
        (Why::Budget | Why::Unpriced, ..) => {
            let limit = match asked.why {
                Why::Budget => "raise the limit that was reached with `vigil budget`",
                _ => "set a limit as in `vigil budget --tokens 5000000`",
            };
            let next = format!("give an option's number, {limit}, or leave it stopped");
            return Err(Problem::bad_input("only an option or a new limit settles this question").next(next));
        }
        _ => {}
    }
    take_out(step, |asked| asked.id == id);
    log!(step, Answer, asked.goal, "you answered {id}: {words}");
    match (asked.why, choice) {
        (Why::Permission, _) => Ok(permissions::answered(step, id, choice, words)),
        (Why::Addition, _) => Ok(wishes::answered(step, id, choice, words)),
        (Why::Pull(pull), Some(choice)) => Ok(pull::answered(step, pull, choice)),
        (Why::Held(job), Some(Choice::CancelJob)) => job::user_cancels(step, job),
        (Why::Held(job), _) => Ok(job::keep_waiting(step, job)),
        _ => Ok(go_on(step, &asked, choice, words)),
    }
}

/// The user has had a say, so whatever was given up on is tried again, with their words.
fn go_on(step: &mut Step, asked: &Asked, choice: Option<&Choice>, words: String) -> String {
    let Asked { id, goal, why, text: question, .. } = asked;
    if let Some(night) = &step.state.night {
        let entry = format!("{id}: {}\n{words}", text::line(question, 400));
        step.emit(Effect::Note { path: night.path.clone(), entry });
    }
    step.state.agents.values_mut().for_each(Agent::forgive);
    step.state.supervisor.renew();
    step.state.memory.hear_answer(question, &words);
    step.state.supervisor.tell(News::Answer { question: question.clone(), answer: words.clone() });
    let Some(id) = *goal else { return "The night goes on, and the supervisor has your answer.".into() };
    let goal = step.goal(id);
    goal.renew();
    if matches!(choice, None | Some(Choice::Other(_))) {
        goal.direct(&format!("In answer to \"{}\": {words}", text::line(question, 400)));
    }
    if *why == Why::Verdict {
        let has_open = goal.unmet.iter().any(|item| item.cleared.is_none());
        let item = choice.is_none().then(|| words.clone()).or((!has_open).then(|| question.clone()));
        goal.note_unmet(None, item.as_slice());
        attempt::return_unmet(step, id, "you did not accept it".into(), "vigil");
    }
    if let Some(worker) = step.goal(id).worker() {
        agent::mail(step, worker, "you", Quiet, prompts::answered(question, &words));
        step.goal(id).current().unstick();
    }
    match (step.goal(id).aside, step.state.crowding()) {
        (false, Some(busy)) => format!("{id} goes on as soon as {} frees its slot.", busy.id),
        _ if *why == Why::Verdict => format!("{id} is sent back."),
        _ => format!("{id} goes on."),
    }
}

/// Drops the questions that events have settled.
pub(crate) fn withdraw(step: &mut Step, settled: impl Fn(&Asked) -> bool) {
    for Asked { id, goal, .. } in take_out(step, settled) {
        log!(step, Withdrawn, goal, "{id} no longer needs an answer");
    }
}

fn take_out(step: &mut Step, pick: impl Fn(&Asked) -> bool) -> Vec<Asked> {
    let taken: Vec<Asked> = step.state.user.questions.extract_if(.., |asked| pick(asked)).collect();
    for (id, goal) in taken.iter().filter_map(|asked| Some((asked.id, asked.goal?))) {
        step.goal(goal).unpark(id);
    }
    taken
}
