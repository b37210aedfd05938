//! The commands about a plan, up to Ready.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use serde_json::json;
use vigil_protocol::{
    api::{self, Done, Offer, Problem, ProblemKind},
    plan, text,
};

use super::{
    Outcome,
    args::{Consent, Format},
    print_json,
    progress::{during, spinner},
    say,
    session::{POLL, Session},
    start::at_a_terminal,
};
use crate::wait;
use crate::{
    config::{Cadence, Length},
    core::night::{Agreed, NightStage},
    shell::{
        plan_file::{Loaded, newest_of_pi_goals},
        ready::proposal_diff,
    },
};

const BASELINE_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) fn check(file: &Path, json: bool) -> Outcome {
    let plan = Loaded::read(file)?.plan;
    let warnings: Vec<String> = plan.warnings.iter().map(ToString::to_string).collect();
    if json {
        let goal = |goal: &plan::Goal| json!({ "title": goal.title, "marker": goal.marker, "verify": goal.terms.verify, "keep": goal.terms.keep });
        print_json(
            &json!({ "goals": plan.goals.iter().map(goal).collect::<Vec<_>>(), "warnings": warnings }),
        );
        return Ok(());
    }
    for (number, goal) in (1..).zip(&plan.goals) {
        say(format!("{number}. {} {}", goal.marker.unwrap_or(plan::Marker::Open), goal.title));
        goal.terms
            .all_commands()
            .for_each(|command| say(format!("       runs: {}", command.replace('\n', "\n             "))));
        let terms = &goal.terms;
        let after = Vec::from_iter(goal.after.iter().map(|index| (index + 1).to_string()));
        let listed = [
            ("dir", terms.dir.as_slice()),
            ("results", &terms.results),
            ("protect", &terms.protect),
            ("uses", &terms.uses),
            ("engine", terms.engine.as_slice()),
            ("after", &after),
        ];
        let listed = listed.into_iter().filter(|(_, values)| !values.is_empty());
        let rows = listed
            .map(|(label, values)| (label, values.join(", ")))
            .chain(terms.measure.iter().flat_map(|measure| measure.rows()))
            .chain(terms.rivals.as_ref().map(|rivals| ("attempts", rivals.to_string())));
        rows.for_each(|(label, value)| say(format!("{label:>11}: {value}")));
    }
    warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
    Ok(())
}

impl Session {
    fn plan_path(&self) -> Result<PathBuf, Problem> {
        let night = self
            .state()?
            .night
            .ok_or_else(|| Problem::refused("there is no plan").next("start one with `vigil new`"))?;
        Ok(self.project.plans().join(night.path.file_name().unwrap_or_default()))
    }

    fn agreed(&self) -> Result<Agreed, Problem> {
        self.state()?.agreed.ok_or_else(|| Problem::refused("no plan is approved").next("see `vigil ready`"))
    }

    pub(super) fn show_plan(&self, approved: bool) -> Outcome {
        let path = self.plan_path()?;
        let text = if approved {
            self.agreed()?.text.clone()
        } else {
            let missing = |error| {
                let next = if self.agreed().is_ok() {
                    "`vigil plan show --approved` has the approved copy"
                } else {
                    "tell the supervisor what you want"
                };
                Problem::refused(format!("{}: {error}", path.display())).next(next)
            };
            text::decode(&std::fs::read(&path).map_err(missing)?).map_err(Problem::bad_input)?
        };
        if self.json {
            print_json(&json!({ "path": path, "text": text }))
        } else {
            say(text)
        }
        Ok(())
    }

    pub(super) fn edit_plan(&self) -> Outcome {
        let path = self.plan_path()?;
        super::edit(&path)?;
        check(&path, self.json)?;
        if self.agreed().is_ok() {
            self.remark(
                "A change to the requirements is only a proposal until you approve it with `vigil ready`.",
            );
        }
        Ok(())
    }

    pub(super) fn diff_plan(&self) -> Outcome {
        let (agreed, loaded) = (self.agreed()?, Loaded::read_active(&self.plan_path()?, &self.state()?)?);
        let diff = proposal_diff(&agreed, &loaded.plan, &self.project.settings_under(&loaded.settings)?);
        match (self.json, diff.is_empty()) {
            (true, same) => print_json(&json!({ "proposal": !same, "diff": diff })),
            (false, true) => say(
                "The plan's requirements are as you approved them. `vigil ready` also shows whether a check file has changed.",
            ),
            (false, false) => {
                say(format!("{diff}\nThe approved copy rules until you approve this with `vigil ready`."))
            }
        }
        Ok(())
    }

    pub(super) fn adopt(&mut self, file: Option<PathBuf>) -> Outcome {
        let done = self.adopt_quietly(&file.map_or_else(|| newest_of_pi_goals(&self.project.root), Ok)?)?;
        self.tell(&Done { text: format!("{}\nApprove it with `vigil ready`.", done.text) });
        Ok(())
    }

    pub(super) fn adopt_quietly(&mut self, file: &Path) -> Result<Done, Problem> {
        Loaded::read(file)?;
        let file = file.canonicalize().map_err(Problem::bad_input)?;
        let done = self.post("/v1/plan/adopt", &api::AdoptPlan { file, env: self.env() })?;
        self.await_supervisor().map(|()| done)
    }

    pub(super) fn add_schedule(&mut self, file: &Path, cron: String) -> Outcome {
        Loaded::read(file)?;
        cron.parse::<Cadence>().map_err(Problem::bad_input)?;
        let file = file.canonicalize().map_err(Problem::bad_input)?;
        let done = self.post("/v1/schedule/add", &api::AddSchedule { file, cron, env: self.env() })?;
        self.tell(&done);
        Ok(())
    }

    pub(super) fn ready(&mut self, consent: &Consent) -> Outcome {
        self.require_used()?;
        let done = self.approve(consent)?;
        self.tell(&done);
        Ok(())
    }

    pub(super) fn run_plan(&mut self, file: &Path, consent: &Consent, timeout: Option<Length>) -> Outcome {
        self.adopt_quietly(file)?;
        self.approve(consent)?;
        let ending = self.follow(timeout);
        self.remark("");
        self.report(Format::Text, None, crate::render::Detail::Short).and(ending)
    }

    pub(super) fn approve(&mut self, consent: &Consent) -> Result<Done, Problem> {
        let client = self.connect()?;
        let offer: Offer =
            during("Looking at the plan, the project and the models", || client.get("/v1/ready"))?;
        self.remark(format!("{}\n", offer.text));
        if consent.solo {
            self.remark("In solo mode, the supervisor does the work itself, on its own model.\n");
        }
        let mut include_changes = consent.include_changes;
        if !consent.yes {
            if self.json || !at_a_terminal() {
                if self.json {
                    print_json(&offer);
                }
                return Err(Problem::new(ProblemKind::WaitingOnUser, "nothing is approved yet")
                    .next("run `vigil ready` in a terminal, or add --yes"));
            }
            if !confirm("Ready?") {
                return Err(Problem::refused("nothing was approved"));
            }
            include_changes = include_changes
                || offer.can_include_changes && confirm("Start from your uncommitted changes?");
        }
        let done: Done = self
            .post("/v1/ready", &api::Approve { token: offer.token, include_changes, solo: consent.solo })?;
        if self.state()?.site().setup.is_some() && self.state()?.stage() == Some(&NightStage::Starting) {
            self.remark("Trying setup…");
        }
        let spinner = spinner("setup");
        while self.state()?.stage() == Some(&NightStage::Starting) {
            if self.state()?.is_down() {
                return Err(Problem::could_not_tell("vigil was stopped before the night began")
                    .next("run `vigil up`"));
            }
            self.connect().map(|_| thread::sleep(POLL))?;
        }
        if let Some(cause) = self.state()?.night.and_then(|night| night.progress.failed_start.clone()) {
            let problem = Problem::refused(format!("the night did not start: {cause}"));
            return Err(problem.next("mend that, then run `vigil ready` again"));
        }
        drop(spinner);
        let caveats = self.state()?.night.map(|night| night.caveats.clone()).unwrap_or_default();
        caveats.iter().filter(|words| !offer.text.contains(*words)).for_each(|words| self.remark(words));
        self.hear_baseline()?;
        let next = match self.state()?.user.questions.first().map(|asked| asked.id) {
            Some(id) => format!("Before you leave, answer {id} with `vigil answer {id} TEXT`."),
            None => "You can leave; `vigil report` tells you how it went.".into(),
        };
        Ok(Done { text: format!("{} {next}", done.text) })
    }

    /// Waits a little for the first run of the checks, while the user can still mend one.
    fn hear_baseline(&self) -> Outcome {
        if self.state()?.is_taking_baseline() {
            self.remark("Trying the checks before any work…");
        }
        during("checks", || {
            wait::until(BASELINE_TIMEOUT, || !self.state().is_ok_and(|state| state.is_taking_baseline()))
        });
        let state = self.state()?;
        for goal in state.planned().filter(|goal| !goal.is_settled()) {
            if let Some(before) = goal.first_run.known() {
                before
                    .failures
                    .iter()
                    .chain(&before.surprises)
                    .for_each(|line| self.remark(format!("  {}: {line}", goal.id)));
            }
            let asked =
                state.user.questions.iter().find(|asked| asked.goal == Some(goal.id) && !goal.is_begun());
            asked.iter().for_each(|asked| {
                self.remark(format!("  {} waits on {}. {}", goal.id, asked.id, asked.text))
            });
            goal.search
                .outlook()
                .filter(|_| goal.search.rounds.is_empty())
                .iter()
                .for_each(|outlook| self.remark(format!("  {}: {outlook}", goal.id)));
        }
        if state.is_taking_baseline() {
            self.remark(
                "  They are still running. Any surprise goes to your notifier and to `vigil status`.",
            );
        }
        Ok(())
    }
}

pub(super) fn confirm(question: &str) -> bool {
    let _ = write!(io::stdout(), "{question} [y/N] ").and_then(|()| io::stdout().flush());
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok()
        && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes" | "ready")
}
