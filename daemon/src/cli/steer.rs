//! The commands that adjust a running night: goals, check-ins, the budget and jobs.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    thread,
};

use vigil_protocol::{
    CheckinId, JobId,
    api::{self, Done, Problem, ProblemKind},
    tools::CheckinAction,
};

use super::{
    Outcome,
    args::{CheckinCommand, JobCommand},
    print_json, say,
    session::{POLL, Session},
};

use crate::render::Renderer;

impl Session {
    /// Returns once the work is recorded, which takes a run of its checks if it has had none.
    pub(super) fn accept(&mut self, ruling: &api::Ruling) -> Outcome {
        self.require_used()?;
        let (id, done): (_, Done) = (ruling.goal, self.post("/v1/goal/accept", ruling)?);
        self.remark(&done.text);
        let spinner = super::progress::spinner("checks");
        loop {
            let state = self.state()?;
            if let Some(asked) = state.user.questions.iter().find(|asked| asked.goal == Some(id)) {
                let problem = Problem::new(ProblemKind::WaitingOnUser, &asked.text);
                return Err(problem.next(format!("vigil answer {} TEXT", asked.id)));
            }
            match state.goal(id).filter(|goal| goal.is_accepted()) {
                Some(goal) if goal.is_settled() => {
                    drop(spinner);
                    let overruled = goal.checked().and_then(|checked| checked.overruled.as_ref());
                    let though =
                        overruled.map(|reason| format!(", on your word alone: {reason}")).unwrap_or_default();
                    self.tell(&Done { text: format!("{id} is done{though}.") });
                    return Ok(());
                }
                Some(_) if !state.is_down() => self.connect().map(|_| thread::sleep(POLL))?,
                _ => {
                    return Err(
                        Problem::could_not_tell(format!("{id} was not recorded")).next("see `vigil status`")
                    );
                }
            }
        }
    }

    pub(super) fn checkin(&mut self, command: CheckinCommand) -> Outcome {
        let edit = |action, id| api::EditCheckin { action, id, every: None, once: false, prompt: None };
        let edit = match command {
            CheckinCommand::List => {
                return self.list(|status| status.checkins, Renderer::checkin, "There are no check-ins.");
            }
            CheckinCommand::Set { mut every } => {
                // A bare number could start a cron line, so an id needs its `c`.
                let id = every[0].parse::<CheckinId>().ok().filter(|_| every[0].starts_with(['c', 'C']));
                every.drain(..usize::from(id.is_some()));
                api::EditCheckin { every: Some(every.join(" ")), ..edit(CheckinAction::Set, id) }
            }
            CheckinCommand::Add { when, once, prompt } => {
                let prompt = prompt.map(|prompt| super::words(&[prompt])).transpose()?;
                api::EditCheckin {
                    every: Some(when.join(" ")),
                    once,
                    prompt,
                    ..edit(CheckinAction::Add, None)
                }
            }
            CheckinCommand::Pause { id } => edit(CheckinAction::Pause, id),
            CheckinCommand::Resume { id } => edit(CheckinAction::Resume, id),
            CheckinCommand::Remove { id } => edit(CheckinAction::Remove, Some(id)),
            CheckinCommand::Now { id } => edit(CheckinAction::Now, id),
        };
        self.act("/v1/checkin", &edit)
    }

    pub(super) fn budget(&mut self, limits: api::SetBudget) -> Outcome {
        if [&limits.usd, &limits.tokens, &limits.quota, &limits.until].into_iter().any(Option::is_some) {
            return self.act("/v1/budget", &limits);
        }
        self.require_used()?;
        let status = self.status()?;
        if self.json {
            print_json(
                &serde_json::json!({ "budget": status.budget, "spend": status.spend, "accounts": status.accounts }),
            );
        } else {
            let budget = match status.plan.as_ref().is_some_and(|plan| plan.approved) {
    true => format!("The budget is {}.", Renderer::here().budget(&status.budget)),
    false => "No budget is in force until Ready, and `vigil ready` shows the one that this night will have.".into(),
};
            say(format!("{budget} Spent so far: {}.", status.spend));
            status.accounts.iter().for_each(|account| say(Renderer::here().account(account)));
        }
        Ok(())
    }

    pub(super) fn job(&mut self, command: JobCommand) -> Outcome {
        match command {
            JobCommand::List => self.list(|status| status.jobs, Renderer::job, "There are no jobs."),
            JobCommand::Logs { id } => self.job_log(id),
            JobCommand::Cancel { id } => self.act("/v1/job/cancel", &api::CancelJob { id }),
        }
    }

    fn job_log(&self, id: JobId) -> Outcome {
        let job = self.status()?.jobs.into_iter().find(|job| job.id == id);
        let job = job.ok_or_else(|| {
            Problem::bad_input(format!("there is no job {id}")).next("see `vigil job list`")
        })?;
        let log = job.log.ok_or_else(|| {
            Problem::refused(format!("{id} follows a process whose output vigil does not have"))
        })?;
        let unreadable = |error| Problem::could_not_tell(format!("{}: {error}", log.display()));
        for line in BufReader::new(File::open(&log).map_err(unreadable)?).split(b'\n') {
            let line =
                self.secrets.mask(&crate::shell::command::plain(&line.map_err(unreadable)?)).into_owned();
            if self.json { print_json(&serde_json::json!({ "line": line })) } else { say(line) }
        }
        Ok(())
    }

    pub(super) fn list<T: serde::Serialize>(
        &self,
        pick: fn(vigil_protocol::status::Status) -> Vec<T>,
        line: fn(&Renderer, &T) -> String,
        none: &str,
    ) -> Outcome {
        self.require_used()?;
        let items = pick(self.status()?);
        match (self.json, items.is_empty()) {
            (true, _) => print_json(&items),
            (false, true) => say(none),
            (false, false) => items.iter().for_each(|item| say(line(&Renderer::here(), item))),
        }
        Ok(())
    }
}
