//! Goals that join a running plan: at the user's wish, or within the supervisor's latitude.

use vigil_protocol::{
    plan::{self, Plan},
    rules::{Call, Permission},
    tools::NewGoal,
};

use crate::core::prelude::*;

impl State {
    /// How many more goals the supervisor may add. One that the user cancelled still counts.
    pub(in crate::core) fn latitude(&self) -> usize {
        let used = self.goals.iter().filter(|goal| goal.added_by == Adder::Supervisor).count();
        self.agreed().map_or(0, |agreed| agreed.latitude.saturating_sub(used))
    }

    /// The approved text with one more goal, and that as it is read.
    fn extended(&self, lines: &str) -> Result<(String, Plan), String> {
        let text = plan::with_goal(self.agreed().map_or("", |agreed| &agreed.text), lines);
        let read = text.and_then(|text| Plan::parse(&text).map(|plan| (text, plan)));
        let (text, mut plan) = read.map_err(|error| error.to_string())?;
        plan.keep_also(&self.settings().worker.keep);
        Ok((text, plan))
    }
}

pub(crate) fn add(step: &mut Step, mut goal: NewGoal) -> Replied {
    let state = &*step.state;
    state.require_supervising()?;
    goal.verify = goal.verify.map(|command| command.trim().to_owned()).filter(|command| !command.is_empty());
    let wish = state.user.undrafted_wish().map(|wish| wish.words.clone());
    if wish.is_none() {
        state.latitude().checked_sub(1).ok_or(Refusal::NoLatitude)?;
        // Nobody approves such a goal, so it keeps off all that the user protected.
        let protect = goal.protect.get_or_insert_default();
        protect.extend(state.goals.iter().flat_map(|goal| goal.terms.protect.clone()));
        protect.sort();
        protect.dedup();
    }
    // The user sees a goal that they asked for, which settles an `ask` and never a `deny`.
    let most = if wish.is_some() { Permission::Ask } else { Permission::Allow };
    let rules = state.settings().permissions.rules();
    if let Some(command) =
        goal.verify.as_ref().filter(|command| rules.judge(Call::Shell(command)) > Some(most))
    {
        return Err(Refusal::NotPermitted(command.clone()));
    }
    let listed = state.agreed().map(night::Agreed::goals).unwrap_or_default();
    let position = |id: &GoalId| {
        let title = state.goal(*id).map(|goal| &goal.title);
        let index = listed.iter().position(|listed| Some(&listed.title) == title);
        index.map(|index| index + 1).ok_or(Refusal::NoSuchGoal(*id))
    };
    let after = goal.after.iter().flatten().map(position).collect::<Result<Vec<_>, _>>()?;
    let origin = wish.as_ref().map(|words| format!("the user asked for \"{words}\""));
    let origin = origin.as_deref().unwrap_or("added by the supervisor, within its latitude");
    let lines = plan::goal_lines(&goal, &after, origin);
    let (_, plan) = state.extended(&lines).map_err(Refusal::BadGoal)?;
    if !matches!(&plan.goals[listed.len().min(plan.goals.len())..], [read] if read.terms.verify.iter().eq(&goal.verify) && read.terms.keep.is_empty() && read.terms.hidden.is_empty())
    {
        return Err(Refusal::BadGoal("`verify` must be one line, with no double backtick".into()));
    }
    if wish.is_some() {
        let drafted = prompts::goal_drafted(user::offer_draft(step, lines));
        return Ok(supervisor::with_next(step, drafted));
    }
    let id = join(step, &lines, Adder::Supervisor).map_err(Refusal::BadGoal)?;
    user::notice(step, format!("The supervisor added {id}, within its latitude: {}", goal.title));
    Ok(prompts::goal_added(id, step.state.latitude()).into())
}

pub(crate) fn join(step: &mut Step, lines: &str, added_by: Adder) -> Result<GoalId, String> {
    let ((text, plan), goals) = (step.state.extended(lines)?, &mut step.state.goals);
    let written = plan.goals.last().ok_or("it has no title")?;
    let id = GoalId(goals.iter().map(|goal| goal.id.planned().0).max().unwrap_or(0) + 1);
    let id_of =
        |index: &usize| goals.iter().find(|goal| goal.title == plan.goals[*index].title).map(|goal| goal.id);
    goals.push(Goal::new(id, written, written.after.iter().filter_map(id_of).collect(), added_by));
    night::append(step, text, lines);
    let who = if added_by == Adder::User { "you" } else { "the supervisor" };
    log!(step, Added, id, "{who} added {id}: {}", written.title);
    Ok(id)
}
