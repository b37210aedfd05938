//! `vigil doctor --rehearse`: one tiny goal from Ready to report, with the user's own agents, models, rules and panes.
//!
//! It runs in the project itself, since that is what the agents trust, and with a state folder of its own.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use vigil_protocol::{
    api::{Problem, current_env},
    files,
    places::StateDir,
    status::{AgentStatus, Mode},
    text,
};

use super::{
    args::Consent,
    findings::{Findings, Verdict},
    progress,
    session::{POLL, Session},
};
use crate::{
    config::{Layer, Settings, When},
    core::{State, agent::Life, attempt::Stage},
    git::Git,
    history,
    project::Project,
    shell::panes,
};

const FILE: &str = "VIGIL-REHEARSAL";
const PLAN: &str = "vigil-rehearsal.md";
/// For each step after Ready.
const TIMEOUT: Duration = Duration::from_mins(5);

/// vigil gets past some dialogs by itself, as that of Claude Code's auto mode behind a gateway.
const DIALOG: jiff::SignedDuration = jiff::SignedDuration::from_secs(15);

/// The steps after Ready, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Briefing,
    Work,
    Check,
    SignOff,
    Review,
    Finish,
    Report,
}

impl Step {
    const BEFORE_REPORT: [Self; 6] =
        [Self::Briefing, Self::Work, Self::Check, Self::SignOff, Self::Review, Self::Finish];

    fn of(state: &State) -> Self {
        match state.goals.first().and_then(|goal| goal.stage().filter(|_| !goal.is_done())) {
            _ if state.mode() == Mode::Finished => Self::Report,
            None if state.progress().0 == 0 => Self::Briefing,
            Some(Stage::Working | Stage::Stuck(_)) => Self::Work,
            Some(Stage::Claimed | Stage::Checking { .. }) => Self::Check,
            Some(Stage::Passed | Stage::Citing { .. }) => Self::SignOff,
            Some(Stage::Reviewing { .. }) => Self::Review,
            _ => Self::Finish,
        }
    }

    /// Its name, and what it has shown once it is over.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Briefing => ("briefing", "the supervisor opened a worker"),
            Self::Work => ("work", "the worker made its change, and claimed the goal"),
            Self::Check => ("check", "vigil ran the goal's command, and it passed"),
            Self::SignOff => ("sign-off", "the supervisor signed it, with evidence"),
            Self::Review => ("review", "a reviewer accepted it"),
            Self::Finish => ("finish", "the supervisor finished the plan"),
            Self::Report => ("report", "it says that the goal is done"),
        }
    }
}

struct Rehearsal {
    session: Session,
    reviews: bool,
    interrupted: Arc<AtomicBool>,
}

impl Session {
    /// `plan` has the settings of the plan that tonight would run.
    pub(super) fn rehearse(&self, found: &mut Findings, plan: Layer, settings: &Settings) {
        let (root, reviews) = (&self.project.root, settings.reviewer.when != When::Never);
        let lock = fs::File::open(root).ok().filter(|root| root.try_lock().is_ok());
        if lock.is_none() || self.state().is_ok_and(|state| state.is_moving()) {
            return found.add(
                "rehearsal",
                Verdict::Fail,
                "a night or another rehearsal is running here; wait for it, or run `vigil pause`",
            );
        }
        let id = format!("rehearsal-{:.8}", text::hash(root.as_os_str().as_encoded_bytes()));
        let project = Project {
            root: root.clone(),
            state: StateDir::new(self.project.state.path().with_file_name(id)),
        };
        // As for `--json`, the commands that it is made of print nothing.
        let session = Self { is_rehearsal: true, ..Self::of(project, true) };
        let mut rehearsal = Rehearsal { session, reviews, interrupted: Arc::default() };
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            // If this fails, the next rehearsal clears up.
            let _ = signal_hook::flag::register(signal, Arc::clone(&rehearsal.interrupted));
        }

        let git = Git::new(root, &current_env());
        let (left_before, missing) = (rehearsal.clear_up(&git), self.project.missing_for_plans());
        if found.require("start", left_before.and_then(|()| rehearsal.start(plan)))
            && found.require("ready", rehearsal.approve())
        {
            rehearsal.follow(found);
        }
        rehearsal.sum_up(found);
        let cleared = progress::during("Clearing up", || rehearsal.clear_up(&git));
        // A folder that has come to hold something else stays.
        missing.iter().for_each(|path| drop(fs::remove_dir(path).or_else(|_| fs::remove_file(path))));
        found
            .require("clean-up", cleared.map(|()| "its panes, branches, sessions and files are gone".into()));
    }
}

impl Rehearsal {
    fn start(&mut self, plan: Layer) -> Result<String, Problem> {
        let (project, when) = (&self.session.project, if self.reviews { When::Always } else { When::Never });
        let own = json!({ "reviewer": { "when": when } });
        let settings = plan.under(&serde_json::from_value(own).map_err(Problem::could_not_tell)?);
        let text =
            vigil_prompts::rehearsal(FILE, &toml::to_string(&settings).map_err(Problem::could_not_tell)?);
        if project.root.join(FILE).exists() {
            return Err(
                Problem::refused(format!("the project has a file called {FILE}")).next("move it away")
            );
        }
        let file = project.plans().join(PLAN);
        project
            .create_state()
            .and_then(|()| Ok(files::replace(&file, text.to_string().as_bytes())?))
            .map_err(Problem::could_not_tell)?;
        self.session.adopt_quietly(&file).map(|_| "the supervisor is running in its pane".into())
    }

    /// `setup` can take long, so this heeds a signal meanwhile.
    fn approve(&mut self) -> Result<String, Problem> {
        let mut session = self.session.clone();
        let approving = thread::spawn(move || {
            session.approve(&Consent { yes: true, include_changes: false, solo: false })
        });
        crate::wait::until(Duration::MAX, || {
            approving.is_finished() || self.interrupted.load(Ordering::Relaxed)
        });
        let is_cut_short = !approving.is_finished();
        if is_cut_short {
            self.session.stop(false)?;
        }
        let approved = approving.join().ok().filter(|_| !is_cut_short);
        let again = |problem: Problem| Problem {
            next: problem.next.map(|next| next.replace("vigil ready", "vigil doctor --rehearse")),
            ..problem
        };
        approved.ok_or_else(|| Problem::refused("you stopped the rehearsal"))?.map_err(again)?;
        Ok("a plan with one goal is approved and set up".into())
    }

    fn follow(&self, found: &mut Findings) {
        let (mut reached, mut since) = (Step::Briefing, Instant::now());
        while reached < Step::Report {
            let spinner = progress::spinner(reached.words().0);
            let next = loop {
                match self.session.state().and_then(|state| self.advance(&state, reached, since)) {
                    Ok(step) if step <= reached => thread::sleep(POLL * 2),
                    next => break next,
                }
            };
            drop(spinner);
            let next = match next {
                Ok(next) => next,
                Err(problem) => return found.add(reached.words().0, Verdict::Fail, problem),
            };
            let is_over =
                |step: &Step| (reached..next).contains(step) && (self.reviews || *step != Step::Review);
            for (name, shown) in Step::BEFORE_REPORT.into_iter().filter(is_over).map(Step::words) {
                found.add(name, Verdict::Ok, shown);
            }
            (reached, since) = (next, Instant::now());
        }
        let (name, shown) = Step::Report.words();
        let report =
            self.session.state().and_then(|state| history::report(&self.session.project.state, &state, None));
        found.require(name, report.map(|_| shown.into()));
    }

    /// The step that the night is at. Whatever a real night would wait out or ask about fails the step that it held up.
    fn advance(&self, state: &State, reached: Step, since: Instant) -> Result<Step, Problem> {
        let (step, status) = (Step::of(state), state.status(None, self.session.project.state.path()));
        let held_up = |agent: &AgentStatus| {
            let (name, own) = (agent.name, &state.agents[&agent.name]);
            match (&own.process.life, &own.model.outage, &agent.asking) {
                (Life::Dead { cause }, ..) if own.process.deaths > 1 => {
                    Some(format!("{name} {cause}\n{}", own.shown.screen.as_deref().unwrap_or_default()))
                }
                (_, Some(outage), _) => Some(format!("{name}'s model {}", outage.reason)),
                (.., Some(screen))
                    if own.activity.dialog.is_some_and(|since| since + DIALOG < jiff::Timestamp::now()) =>
                {
                    Some(format!("{name} shows a dialog:\n{screen}"))
                }
                _ => None,
            }
        };
        let waiting = status
            .goals
            .first()
            .and_then(|goal| goal.waiting.as_ref())
            .map_or("the supervisor", |waiting| &waiting.what);
        let trouble = [
            self.interrupted.load(Ordering::Relaxed).then(|| "you stopped the rehearsal".into()),
            status
                .questions
                .first()
                .map(|asked| format!("a night would stop here, to ask you: {}", asked.text)),
            status.agents.iter().find_map(held_up),
            (since.elapsed() > TIMEOUT)
                .then(|| format!("after {} minutes, it still waits on {waiting}", TIMEOUT.as_secs() / 60)),
        ];
        trouble
            .into_iter()
            .flatten()
            .next()
            .filter(|_| step <= reached)
            .map_or(Ok(step), |cause| Err(Problem::refused(cause)))
    }

    fn sum_up(&self, found: &mut Findings) {
        let Ok(state) = self.session.state() else { return };
        let Ok(report) = history::report(&self.session.project.state, &state, None) else { return };
        report.recoveries.iter().for_each(|entry| found.add("recovery", Verdict::Warn, &entry.text));
        let row = |agent: &AgentStatus| {
            format!("\n{} on {}: {}", agent.name, agent.model.as_deref().unwrap_or("no model"), agent.spend)
        };
        found.add(
            "cost",
            Verdict::Ok,
            format!("{}{}", report.spend, String::from_iter(report.agents.iter().map(row))),
        );
    }

    /// Removes all of this rehearsal, or of one that was killed.
    fn clear_up(&mut self, git: &Git) -> Result<(), Problem> {
        let project = self.session.project.clone();
        if !project.state.path().exists() {
            return Ok(());
        }
        if self.session.store()?.is_some() {
            self.session.stop(false)?;
        }
        let state = self.session.state()?;
        for agent in state.agents.values() {
            agent
                .process
                .pane
                .iter()
                .for_each(|pane| panes::close(&project, pane, &current_env(), |_| false));
            // A session may have left no file.
            let _ = agent.model.session.as_ref().map(|session| fs::remove_file(&session.file));
        }
        let _ = fs::remove_file(project.plans().join(PLAN));
        let folders = git.folders().unwrap_or_default();
        folders
            .iter()
            .filter(|folder| folder.starts_with(files::real(project.state.path())))
            .for_each(|folder| git.remove_worktree(folder));
        let branch = state.night.as_ref().and_then(|night| night.workspace.branch());
        if let Some(name) = branch.and_then(|branch| branch.strip_prefix("vigil/")) {
            delete_refs(git, name).map_err(Problem::could_not_tell)?;
        }
        if state.started_night().is_some_and(|night| !night.workspace.is_worktree()) {
            let _ = fs::remove_file(project.root.join(FILE));
        }
        files::remove_all(project.state.path())
            .map_err(|error| Problem::could_not_tell(format!("{}: {error}", project.state.path().display())))
    }
}

fn delete_refs(git: &Git, plan: &str) -> anyhow::Result<()> {
    let [result, work, pins] =
        ["heads/vigil", "heads/vigil-work", "vigil"].map(|under| format!("refs/{under}/{plan}"));
    let refs = git.run(&["for-each-ref", "--format=%(refname)", &result, &work, &pins])?;
    refs.lines().try_for_each(|name| git.run(&["update-ref", "-d", name]).map(drop))
}
