//! Goals that join a running plan: at the user's wish, or within the supervisor's latitude.

use vigil_prompts::{self as prompts, News, Prompt, Refusal};
use vigil_protocol::{
    GoalId, QuestionId,
    api::Problem,
    plan::{self, Plan},
    rules::{Call, Permission},
    status::Adder,
    text,
    tools::NewGoal,
};

use super::{
    Answer, Effect, Step, mail,
    state::{Duty, Goal, NightStage, State, Why, Wish},
    words,
};

const LEAVE_OUT: &str = "Leave it out";
const ADD: &str = "Add it";

impl State {
    /// How many more goals the supervisor may add. One that the user cancelled still counts.
    pub(super) fn latitude(&self) -> usize {
        let used = self.goals.iter().filter(|goal| goal.added_by == Adder::Supervisor).count();
        self.agreed.as_ref().map_or(0, |agreed| agreed.latitude.saturating_sub(used))
    }

    pub(super) fn undrafted_wish(&self) -> Option<&Wish> {
        self.wishes.iter().find(|wish| wish.draft.is_none())
    }

    /// The approved text with one more goal, and that as it is read.
    fn extended(&self, lines: &str) -> Result<(String, Plan), String> {
        let text = plan::with_goal(self.agreed.as_ref().map_or("", |agreed| &agreed.text), lines)
            .map_err(|error| error.to_string())?;
        Plan::parse(&text).map(|plan| (text, plan)).map_err(|error| error.to_string())
    }
}

impl Step<'_> {
    pub(super) fn user_adds(&mut self, words: &str) -> Answer {
        mail::check_text(words)?;
        let Some(night) = self.state.night.as_mut().filter(|night| night.started.is_some()) else {
            return Err(
                Problem::refused("no plan is running").next("tell the supervisor, who adds it to the draft")
            );
        };
        night.stage = NightStage::Supervising;
        self.log("wish", None, format!("you asked for one more goal: {words}"));
        self.state.wishes.push(Wish { words: words.into(), draft: None });
        let when = if self.state.halt().is_some() { " once the night goes on" } else { "" };
        Ok(format!(
            "The supervisor drafts it{when}. It comes to you as a question, and no worker is disturbed."
        ))
    }

    pub(super) fn add_goal(&mut self, mut goal: NewGoal) -> Result<Prompt, Refusal> {
        self.supervising()?;
        goal.verify =
            goal.verify.map(|command| command.trim().to_owned()).filter(|command| !command.is_empty());
        let wish = self.state.undrafted_wish().map(|wish| wish.words.clone());
        if wish.is_none() {
            self.within_latitude(&mut goal)?;
        }
        // The user sees a goal that they asked for, which settles an `ask` and never a `deny`.
        let (rules, most) = (
            self.state.settings.permissions.rules(),
            if wish.is_some() { Permission::Ask } else { Permission::Allow },
        );
        if let Some(command) =
            goal.verify.as_ref().filter(|command| rules.judge(Call::Shell(command)) > Some(most))
        {
            return Err(Refusal::NotPermitted(command.clone()));
        }
        let listed = self
            .state
            .agreed
            .as_ref()
            .and_then(|agreed| Plan::parse(&agreed.text).ok())
            .map(|plan| plan.goals)
            .unwrap_or_default();
        let position = |id: &GoalId| {
            let title = self.state.goal(*id).map(|goal| &goal.title);
            listed
                .iter()
                .position(|listed| Some(&listed.title) == title)
                .map(|index| index + 1)
                .ok_or(Refusal::NoSuchGoal(*id))
        };
        let after = goal.after.iter().flatten().map(position).collect::<Result<Vec<_>, _>>()?;
        let origin = wish.as_ref().map_or("added by the supervisor, within its latitude".into(), |words| {
            format!("the user asked for \"{words}\"")
        });
        let lines = plan::goal_lines(&goal, &after, &origin);
        let (_, plan) = self.state.extended(&lines).map_err(Refusal::BadGoal)?;
        if plan.goals.len() != listed.len() + 1
            || plan.goals.last().is_none_or(|read| !read.terms.commands().eq(&goal.verify))
        {
            return Err(Refusal::BadGoal("`verify` must be one line, with no double backtick".into()));
        }
        if wish.is_none() {
            let id = self.join(&lines, Adder::Supervisor).map_err(Refusal::BadGoal)?;
            self.notice(format!("The supervisor added {id}, within its latitude: {}", goal.title));
            return Ok(prompts::goal_added(id, self.state.latitude()));
        }
        let words = format!(
            "Add this goal? vigil will run its `verify`. An answer in words has it drafted again.\n{}",
            lines.trim_start_matches("[ ] ")
        );
        let question = self.ask(None, Why::Addition, words, vec![LEAVE_OUT.into(), ADD.into()]);
        self.state
            .wishes
            .iter_mut()
            .filter(|wish| wish.draft.is_none())
            .take(1)
            .for_each(|wish| wish.draft = Some((question, lines.clone())));
        self.state.told.retain(|duty| *duty != Duty::Draft);
        Ok(prompts::goal_drafted(question))
    }

    /// Nobody approves such a goal, so it keeps off all that the user protected.
    fn within_latitude(&self, goal: &mut NewGoal) -> Result<(), Refusal> {
        if self.state.latitude() == 0 {
            return Err(Refusal::NoLatitude);
        }
        let protect = goal.protect.get_or_insert_default();
        protect.extend(self.state.goals.iter().flat_map(|goal| goal.terms.protect.clone()));
        protect.sort();
        protect.dedup();
        Ok(())
    }

    pub(super) fn addition_answered(&mut self, question: QuestionId, answer: &str) -> Answer {
        let index = self
            .state
            .wishes
            .iter()
            .position(|wish| wish.draft.as_ref().is_some_and(|(id, _)| *id == question));
        let Some(Wish { words, draft: Some((_, lines)) }) =
            index.map(|index| self.state.wishes.remove(index))
        else {
            return Ok(String::new());
        };
        if answer == ADD || words::is_yes(answer) {
            let joined = self.join(&lines, Adder::User);
            return Ok(joined.map_or_else(
                |cause| format!("It could not be added: {cause}"),
                |id| format!("{id} is added to the plan."),
            ));
        }
        if answer == LEAVE_OUT || words::is_no(answer) {
            return Ok("The goal is left out.".into());
        }
        self.add_news(News::Answer { question: format!("Add this goal?\n{lines}"), answer: answer.into() });
        self.state.wishes.push(Wish { words: format!("{words}\n{answer}"), draft: None });
        Ok("The supervisor drafts it again.".into())
    }

    /// Adds the goal to the approved copy and to the file alike, so whatever else the file proposes stays a proposal.
    fn join(&mut self, lines: &str, added_by: Adder) -> Result<GoalId, String> {
        let (text, plan) = self.state.extended(lines)?;
        let written = plan.goals.last().ok_or("it has no title")?;
        let id = GoalId(self.state.goals.iter().map(|goal| goal.id.0).max().unwrap_or(0) + 1);
        let id_of = |index: &usize| {
            self.state.goals.iter().find(|goal| goal.title == plan.goals[*index].title).map(|goal| goal.id)
        };
        let after = written.after.iter().filter_map(id_of).collect();
        self.state.goals.push(Goal { added_by, after, ..Goal::new(id, written) });
        if let (Some(agreed), Some(night)) = (&mut self.state.agreed, &self.state.night) {
            (agreed.requirements, agreed.text) = (text::hash(plan.requirements()), text);
            self.out.effects.push(Effect::Append { path: night.path.clone(), lines: lines.into() });
        }
        let who = if added_by == Adder::User { "you" } else { "the supervisor" };
        self.log("added", Some(id), format!("{who} added {id}: {}", written.title));
        Ok(id)
    }
}
