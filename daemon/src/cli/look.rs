//! The commands that look, and wait.

use std::{thread, time::Instant};

use jiff::Timestamp;
use vigil_protocol::{
    AgentName,
    api::{Done, Problem, ProblemKind, current_env},
    status::{LogEntry, Mode, Status, WaitOn},
    text,
};

use super::{
    Outcome,
    args::{Format, Viewed},
    print_json, say,
    session::{POLL, Session},
};
use crate::core::State;
use crate::{
    config::{Length, Notify},
    history,
    render::{Detail, Renderer, html},
    shell::{machine, view},
};

impl Session {
    pub(super) fn print_status(&self) -> Outcome {
        let mut status = self.status()?;
        if let (Err(problem), None) = (self.project.read_config(), &status.daemon) {
            status.problems.retain(|known| *known != problem.cause);
            status.problems.push(problem.cause);
        }
        status.problems.extend(machine::full_disk(self.project.state.path()));
        if self.json {
            print_json(&status)
        } else {
            say(Renderer::here().status(&status))
        }
        Ok(())
    }

    pub(super) fn report(&self, format: Format, plan: Option<u32>, detail: Detail) -> Outcome {
        let (mut report, renderer) = (
            self.secrets.scrub(history::report(&self.project.state, &self.state()?, plan)?)?,
            Renderer::here(),
        );
        if let Detail::Goal(id) = detail {
            report.goals.retain(|goal| goal.status.id == id);
            report.questions.retain(|question| question.goal == Some(id));
            report.pulls.retain(|pull| pull.goals.contains(&id));
            if report.goals.is_empty() {
                return Err(Problem::bad_input(format!("the plan has no {id}"))
                    .next("`vigil report` lists the goals"));
            }
        }
        let git = self.project.git(self.state()?.settings(), current_env());
        match format {
            _ if self.json => print_json(&report),
            Format::Json => print_json(&report),
            Format::Text => say(renderer.report(&report, detail)),
            Format::Md => say(renderer.markdown(&report, detail)),
            Format::Html => say(html::report(
                &renderer,
                &report,
                detail,
                &html::Source { git: &git, secrets: &self.secrets },
            )
            .into_string()),
        }
        Ok(())
    }

    pub(super) fn list_reports(&self) -> Outcome {
        let reports = self.secrets.scrub(history::reports(&self.project.state, &self.state()?)?)?;
        match reports.len() {
            _ if self.json => print_json(&reports),
            0 => say("No plan has been approved yet."),
            _ => reports.iter().rev().for_each(|report| say(Renderer::here().report_line(report))),
        }
        Ok(())
    }

    pub(super) fn view(&self, whom: Option<Viewed>, detail: bool) -> Outcome {
        let state = self.state()?;
        let none = || {
            Problem::refused("no worker has been opened").next("`vigil view supervisor` shows the supervisor")
        };
        let name = match whom {
            Some(Viewed::Agent(name)) => name,
            Some(Viewed::WorkerOf(goal)) => state.latest_worker_of(goal)?,
            None => state.current_worker().ok_or_else(none)?,
        };
        self.tell(&Done { text: self.view_of(&state, name, detail)? });
        let others = state.workers_at_work().filter(|(other, _)| *other != name);
        for (other, goal) in others.filter(|_| !matches!(whom, Some(Viewed::Agent(_)))) {
            self.remark(format!("{other} is at work too, on {goal}. `vigil view {other}` shows it."));
        }
        Ok(())
    }

    pub(super) fn view_of(&self, state: &State, name: AgentName, detail: bool) -> Result<String, Problem> {
        let view = view::render(&self.project, &current_env(), state, name, detail, Timestamp::now())?;
        Ok(self.secrets.mask(&view.to_string()).into())
    }

    pub(super) fn print_config(&self) -> Outcome {
        let agreed = self.state()?.agreed;
        let plan = agreed.as_ref().map(|agreed| agreed.settings.clone()).unwrap_or_default();
        let mut settings = self.project.settings_under(&plan)?;
        if let Some(agreed) = &agreed {
            agreed.bound.impose_on(&mut settings);
        }
        // Agents run this too, and an address or a token is as good as a password.
        let Notify { webhook, token, .. } = &mut settings.notify;
        [webhook, token]
            .into_iter()
            .flatten()
            .filter(|value| !value.starts_with('$'))
            .for_each(|value| *value = "***".into());
        if self.json {
            print_json(&settings)
        } else {
            say(settings.explained().map_err(Problem::could_not_tell)?)
        }
        Ok(())
    }

    pub(super) fn log(&self, follow: bool) -> Outcome {
        self.require_used()?;
        let (night, mut seen) = (self.state()?.counters.night, 0);
        loop {
            for entry in self.log_after(night, &mut seen)? {
                if self.json {
                    print_json(&entry)
                } else {
                    say(Renderer::here().log_line(&entry, usize::MAX))
                }
            }
            if !follow {
                return Ok(());
            }
            thread::sleep(POLL * 2);
        }
    }

    fn log_after(&self, night: u32, seen: &mut i64) -> Result<Vec<LogEntry>, Problem> {
        let entries = self
            .store()?
            .map_or(Ok(Vec::new()), |store| store.log(night, *seen))
            .map_err(Problem::could_not_tell)?;
        *seen = entries.last().map_or(*seen, |entry| entry.seq);
        Ok(entries)
    }

    pub(super) fn wait(&mut self, timeout: Option<Length>) -> Outcome {
        self.require_used()?;
        let ending = self.follow(timeout);
        if self.json {
            print_json(&self.status()?);
        } else if ending.is_ok() {
            say("The plan is finished. `vigil report` shows what was proven.");
            self.status()?.pulls.iter().for_each(|pull| say(crate::render::pull_line(pull)));
        }
        ending
    }

    /// Prints what happens until the night ends, or can go no further without the user.
    pub(super) fn follow(&mut self, timeout: Option<Length>) -> Outcome {
        let (night, mut seen, start) = (self.state()?.counters.night, 0, Instant::now());
        self.log_after(night, &mut seen)?;
        loop {
            let state = self.state()?;
            for entry in self.log_after(night, &mut seen)? {
                self.remark(Renderer::here().log_line(&entry, 140));
            }
            if let Some(ending) =
                ending(&state.status(None, self.project.state.path()), state.is_moving(), state.is_down())
            {
                return ending;
            }
            if state.is_down() {
                return Err(Problem::could_not_tell("vigil was stopped before the plan was finished")
                    .next("resume it with `vigil up`"));
            }
            if let Some(timeout) = timeout.filter(|timeout| start.elapsed() > timeout.0.unsigned_abs()) {
                let what = if state.mode() == Mode::Finished {
                    "the plan is finished, but its pull requests are not green"
                } else {
                    "the plan is not finished"
                };
                return Err(Problem::could_not_tell(format!("{what} after {timeout}"))
                    .next("it goes on; see `vigil status`"));
            }
            if self.daemon().is_none() && !self.state()?.is_down() {
                self.connect()?;
            }
            thread::sleep(POLL * 2);
        }
    }
}

fn ending(status: &Status, moving: bool, is_down: bool) -> Option<Outcome> {
    let on_you =
        |cause: String, next: &str| Some(Err(Problem::new(ProblemKind::WaitingOnUser, cause).next(next)));
    match (status.mode, status.questions.first()) {
        // A pull request may still wait on the forge, or on the user.
        (Mode::Finished, None) if !moving => Some(Ok(())),
        (Mode::Idle, _) => Some(Err(Problem::refused("there is no plan").next("start one with `vigil new`"))),
        (Mode::Planning, _) if status.plan.as_ref().is_some_and(|plan| !plan.starting) => {
            on_you("the plan is not approved".into(), "see `vigil ready`")
        }
        (Mode::Planning, _) => None,
        (Mode::Paused, _) => on_you("the night is paused".into(), "vigil resume"),
        (_, Some(question)) if !moving && !is_down => on_you(
            format!("the night waits on {}: {}", question.id, text::line(&question.text, 600)),
            &format!("vigil answer {} TEXT", question.id),
        ),
        _ if moving || is_down => None,
        _ => {
            let waiting = status
                .goals
                .iter()
                .filter_map(|goal| goal.waiting.as_ref())
                .find(|waiting| waiting.on == WaitOn::Human)?;
            on_you(format!("the night waits on {}", waiting.what), "see `vigil status`")
        }
    }
}
