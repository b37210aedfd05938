//! The one queue of what needs the user. A goal that waits here holds no slot and costs nothing.

use vigil_prompts::{self as prompts, News, Prompt, Refusal};
use vigil_protocol::{
    AgentName, GoalId, QuestionId,
    api::{Problem, Ruling},
    status::Question,
    text,
};

use super::{
    Answer, Effect, Step, budget, mail,
    state::{Asked, Effort, Hold, Life, MailKind, Phase, Why},
    words,
};

impl Step<'_> {
    /// A question of vigil's own. The supervisor hears of one that the user may answer in its chat.
    pub(super) fn ask(
        &mut self,
        goal: Option<GoalId>,
        why: Why,
        words: String,
        options: Vec<String>,
    ) -> QuestionId {
        let (asked_before, id) = (self.state.counters.question, self.park(goal, why, words.clone(), options));
        if why.is_open_ended() && id.0 > asked_before {
            self.tell(AgentName::Supervisor, MailKind::Quiet, prompts::open_question(id, &words));
        }
        id
    }

    /// Asks the user, and parks `goal` on the answer. A goal waits on one question at most.
    pub(super) fn park(
        &mut self,
        goal: Option<GoalId>,
        why: Why,
        words: String,
        options: Vec<String>,
    ) -> QuestionId {
        if let Some(Hold::Parked { question }) = goal.and_then(|goal| self.goal(goal).hold.clone()) {
            if why == Why::Decision {
                self.state
                    .questions
                    .iter_mut()
                    .filter(|asked| {
                        asked.question.id == question
                            && !matches!(asked.why, Why::Verdict | Why::Permission | Why::Held(_))
                    })
                    .for_each(|asked| asked.why = why);
            }
            return question;
        }
        self.state.counters.question += 1;
        let id = QuestionId(self.state.counters.question);
        self.put_question(id, goal, why, words, options);
        if let Some(goal) = goal {
            self.goal(goal).hold = Some(Hold::Parked { question: id });
            if let Some(worker) =
                self.goal(goal).worker.filter(|worker| self.state.agents[worker].life == Life::Working)
            {
                self.tell(worker, MailKind::Quiet, prompts::parked());
            }
        }
        id
    }

    /// Asks the user, and parks nothing.
    pub(super) fn put_question(
        &mut self,
        id: QuestionId,
        goal: Option<GoalId>,
        why: Why,
        words: String,
        options: Vec<String>,
    ) {
        self.log("question", goal, format!("{id} for you: {words}"));
        self.notify_of(Some(id), &format!("question {id}: {words}"));
        let choices: String =
            (1..).zip(&options).map(|(number, option)| format!("\n  {number}. {option}")).collect();
        self.notice(format!(
            "Question {id}: {words}{choices}\nAnswer here with `{id}: your answer`, or run `vigil answer {id}`."
        ));
        let question = Question { id, goal, text: words, options, asked: self.now };
        self.state.questions.push(Asked { question, why, typed_since: Vec::new() });
    }

    /// The supervisor says which question a message answers. The answer is all of what the person typed.
    pub(super) fn user_answered(&mut self, id: QuestionId, quote: &str) -> Result<Prompt, Refusal> {
        let asked = self
            .state
            .questions
            .iter()
            .find(|asked| asked.question.id == id)
            .ok_or(Refusal::NoSuchQuestion(id))?;
        if !asked.why.is_open_ended() {
            return Err(Refusal::NeedsItsId(id));
        }
        let words = asked
            .typed_since
            .iter()
            .rfind(|words| words.contains(quote.trim()))
            .cloned()
            .ok_or(Refusal::NotTyped(id))?;
        self.answer(id, &words).map_err(|problem| Refusal::BadArguments(problem.cause))?;
        // It has just read them.
        self.state.news.retain(|news| !matches!(news, News::Answer { answer, .. } if *answer == words));
        Ok(self.with_next(prompts::answer_recorded(id)))
    }

    pub(super) fn answer(&mut self, id: QuestionId, words: &str) -> Answer {
        mail::check_text(words)?;
        let Some(Asked { question, why, .. }) =
            self.state.questions.iter().find(|asked| asked.question.id == id).cloned()
        else {
            return Err(Problem::bad_input(format!("{id} is not an open question"))
                .next("`vigil status` lists those that are"));
        };
        let chosen = words.trim().parse::<usize>().ok().and_then(|n| question.options.get(n.checked_sub(1)?));
        if chosen.is_none()
            && question.options.len() > 1
            && words.trim().parse::<u8>().is_ok_and(|number| number < 10)
        {
            let cause = format!("{id} has no option {}", words.trim());
            return Err(Problem::bad_input(cause)
                .next(format!("pick from 1 to {}, or answer in words", question.options.len())));
        }
        let words = chosen.map_or(words, String::as_str);
        match why {
            // Money is not spent on a guess at what some words meant.
            Why::Budget if !words.trim().eq_ignore_ascii_case(budget::EXTEND) => {
                let next = "answer 1 for half as much again, set a limit as in `vigil budget --usd 40`, or leave it stopped";
                return Err(Problem::bad_input("only a new limit settles this question").next(next));
            }
            Why::Budget => self.extend_budget(),
            Why::Unpriced => {
                self.price_answered(question.options.iter().find(|option| *option == words.trim()))?
            }
            Why::Login => self.retry_logins(),
            Why::Verdict if words::is_yes(words) => {
                return question.goal.map_or(Ok(String::new()), |goal| {
                    self.user_accepts(Ruling { goal, note: None, outcome: None })
                });
            }
            _ => {}
        }
        self.take_questions(|asked| asked.question.id == id);
        self.log("answer", question.goal, format!("you answered {id}: {words}"));
        match why {
            Why::Permission => return Ok(self.permission_answered(id, words)),
            Why::Addition => return self.addition_answered(id, words),
            Why::Held(job) => return self.holder_answered(job, words),
            _ => {}
        }
        if let Some(night) = &self.state.night {
            let entry = format!("{id}: {}\n{}", text::line(&question.text, 400), words);
            self.emit(Effect::Note { path: night.path.clone(), entry });
        }

        (self.state.supervisor_rung, self.state.supervisor_job_waits) = (0, 0);
        self.state.agents.values_mut().for_each(|agent| (agent.deaths, agent.failures) = (0, 0));
        self.add_news(News::Answer { question: question.text.clone(), answer: words.into() });
        let Some(goal) = question.goal else {
            return Ok("The night goes on, and the supervisor has your answer.".into());
        };
        self.goal(goal).effort = Effort::default();
        if why == Why::Verdict {
            let words = (!words::is_no(words)).then(|| words.to_owned());
            let has_open = self.goal(goal).unmet.iter().any(|item| item.cleared.is_none());
            self.note_unmet(goal, None, words.or((!has_open).then(|| question.text.clone())).as_slice());
            self.return_unmet(goal, "you did not accept it".into(), "vigil");
        }
        if let Some(worker) = self.goal(goal).worker {
            self.mail(worker, "you", MailKind::Quiet, prompts::answered(&question.text, words), Vec::new());
            if matches!(self.goal(goal).phase, Phase::Stuck { .. }) {
                self.goal(goal).phase = Phase::Working;
            }
        }
        Ok(match self.state.crowding().filter(|_| self.state.goal(goal).is_some_and(|goal| !goal.aside)) {
            Some(busy) => format!("{goal} goes on as soon as {} frees its slot.", busy.id),
            None if why == Why::Verdict => format!("{goal} is sent back."),
            None => format!("{goal} goes on."),
        })
    }

    /// Drops the questions that events have settled.
    pub(super) fn withdraw(&mut self, settled: impl Fn(Why) -> bool) {
        self.withdraw_where(|asked| settled(asked.why));
    }

    pub(super) fn withdraw_where(&mut self, settled: impl Fn(&Asked) -> bool) {
        for Asked { question, .. } in self.take_questions(settled) {
            self.log("withdrawn", question.goal, format!("{} no longer needs an answer", question.id));
        }
    }

    fn take_questions(&mut self, pick: impl Fn(&Asked) -> bool) -> Vec<Asked> {
        let taken: Vec<Asked> = self.state.questions.extract_if(.., |asked| pick(asked)).collect();
        for Question { id, goal, .. } in taken.iter().map(|asked| &asked.question) {
            if let Some(goal) =
                self.state.goals.iter_mut().find(|known| {
                    Some(known.id) == *goal && known.hold == Some(Hold::Parked { question: *id })
                })
            {
                goal.hold = (goal.phase != Phase::Open && !goal.is_settled()).then_some(Hold::Queued);
            }
        }
        taken
    }
}

impl Why {
    /// Whether any words answer it. The others grant something, so no model may say what a person meant.
    fn is_open_ended(self) -> bool {
        matches!(self, Self::Decision | Self::Stall | Self::Supervisor)
    }
}
