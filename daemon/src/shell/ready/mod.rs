//! What Ready would approve, and whatever is likely to stop the night.

mod screen;

use std::borrow::Cow;
use std::path::Path;

use vigil_protocol::{
    GoalId, Role,
    api::{Offer, Problem, ProblemKind},
    plan::{Marker, Plan},
    status::GoalState,
    text,
};

use self::screen::Screen;
pub(crate) use self::screen::proposal_diff;
use super::{
    Daemon,
    launch::bare_launch,
    machine,
    plan_file::Loaded,
    proof::{Protected, files_under},
};
use crate::{
    config::{Settings, When, WorkspaceKind},
    core::{
        self, Approval, State,
        state::{Night, NightStage, PlanFile, Workspace},
    },
    git::Git,
};

pub(super) struct Review {
    pub offer: Offer,
    pub approval: Approval,
    pub file: PlanFile,
}

impl Daemon {
    /// What the user is shown.
    pub(super) fn review(&self) -> Result<Review, Problem> {
        self.review_with(|state, settings| self.model_notes(state, settings))
    }

    /// The same once they have seen it, without the second or so that it takes to ask the agents.
    pub(super) fn review_again(&self) -> Result<Review, Problem> {
        self.review_with(|_, _| Ok(Vec::new()))
    }

    fn review_with(
        &self,
        model_notes: impl Fn(&State, &Settings) -> Result<Vec<String>, Problem>,
    ) -> Result<Review, Problem> {
        let state = self.state();
        let night = state.night.as_ref().filter(|night| night.path.exists() || state.agreed.is_some());
        let night = night.ok_or_else(|| {
            let path =
                state.night.as_ref().map(|night| format!(" in {}", night.path.display())).unwrap_or_default();
            Problem::refused(format!("there is no plan{path} yet"))
                .next("describe what you want to the supervisor, or use `vigil plan adopt FILE`")
        })?;
        if night.stage == NightStage::Starting {
            return Err(Problem::refused("the plan is approved, and its setup is being tried"));
        }
        let loaded = Loaded::read_active(&night.path, &state)?;
        let settings = self.project.read_config()?.under(&loaded.settings).settings();
        let changes = state.agreed.as_ref().map(|agreed| proposal_diff(agreed, &loaded.plan, &settings));
        if changes.as_ref().is_some_and(String::is_empty) {
            return Err(Problem::refused(
                "the plan is already approved, and its requirements have not changed",
            ));
        }
        let git = self.git();
        let first = night.started.is_none();
        let workspace = if first {
            workspace(&git, &settings, &plan_name(&loaded.plan, &night.path))?
        } else {
            night.workspace.clone()
        };

        let mut notes = self.plan_notes(&state, &loaded.plan, &settings, &workspace)?;
        notes.extend(model_notes(&state, &settings)?);
        let mut dirty = Vec::new();
        if first && workspace != Workspace::Plain {
            dirty = git.changes().map_err(Problem::could_not_tell)?;
            notes.extend((!git.has_identity()).then(|| NO_IDENTITY.into()));
            notes.extend(git.caveats());
        }
        if first {
            notes.extend(self.change_notes(&git, night, &workspace, &dirty));
            notes.extend(self.machine_notes(&settings));
        }

        let screen = Screen {
            path: &night.path,
            plan: &loaded.plan,
            ids: &core::identify(&state.goals, &loaded.plan.goals),
            changes: changes.as_deref(),
            workspace: &workspace,
            settings: &settings,
            checkin: state.checkins.first().filter(|_| settings.checkin == state.settings.checkin),
            notes: &notes,
        };
        let bound = serde_json::json!([night.number, loaded.text, settings, workspace]);
        let offer = Offer {
            token: text::hash(bound.to_string()),
            text: match self.secrets().mask(&screen.to_string()) {
                Cow::Owned(masked) => format!("{}\n\n{MASKED}", masked.trim_end()),
                Cow::Borrowed(text) => text.into(),
            },
            can_include_changes: workspace.is_worktree() && !dirty.is_empty(),
        };
        let (file, path) = (loaded.summary(), night.path.clone());
        let Loaded { text, plan, settings } = loaded;
        Ok(Review {
            offer,
            file,
            approval: Approval {
                path,
                text,
                plan,
                settings,
                workspace,
                include_changes: false,
                solo: false,
                bound: None,
            },
        })
    }

    /// The same screen for a plan that is not the project's own yet.
    pub(super) fn preview(
        &self,
        path: &Path,
        loaded: &Loaded,
        settings: &Settings,
        name: &str,
    ) -> Result<String, Problem> {
        let (state, plan, workspace) =
            (State::default(), &loaded.plan, &workspace(&self.git(), settings, name)?);
        let notes = [
            self.plan_notes(&state, plan, settings, workspace)?,
            self.model_notes(&state, settings)?,
            self.machine_notes(settings),
        ]
        .concat();
        let ids = &core::identify(&[], &plan.goals);
        Ok(Screen { path, plan, ids, changes: None, workspace, settings, checkin: None, notes: &notes }
            .to_string())
    }

    /// Refuses a plan that cannot run here.
    fn plan_notes(
        &self,
        state: &State,
        plan: &Plan,
        settings: &Settings,
        workspace: &Workspace,
    ) -> Result<Vec<String>, Problem> {
        for goal in &plan.goals {
            let bad = |field: &str, error: &dyn std::fmt::Display| {
                Problem::bad_input(format!("line {}: in this goal's `{field}`, {error}", goal.line))
            };
            Protected::new(&goal.terms.protect).map_err(|error| bad("protect", &error))?;
            settings.place_check(goal.terms.engine.as_deref()).map_err(|error| bad("engine", &error))?;
        }
        if workspace.is_worktree() {
            settings
                .worker
                .links()
                .iter()
                .try_for_each(|link| check_link(&self.git(), &self.project.root, link))?;
        }
        if settings.worker.sandbox {
            super::sandbox::require(&self.env())?;
        }
        let mut notes: Vec<String> = plan.warnings.iter().map(ToString::to_string).collect();
        notes.extend(goal_notes(state, plan, settings));
        if settings.worker.slots() > 1 && !workspace.is_worktree() {
            notes.push("Several workers share your folder, so each goal's diff and checks take in the others' unfinished work.".into());
        }
        Ok(notes)
    }

    /// A missing key refuses Ready, because the night would end with its first request.
    fn model_notes(&self, state: &State, settings: &Settings) -> Result<Vec<String>, Problem> {
        let (env, worker) = (self.env(), settings.casting(Role::Worker));

        if state.supervisor().is_some_and(|agent| agent.life.is_up() && agent.lacks_key()) {
            return Err(Problem::bad_input("the supervisor has no key for its model")
                .next("type /login in its pane, or export the key and run `vigil up`"));
        }
        let mut notes = Vec::new();
        let mut launches = vec![bare_launch(&self.project, settings, Role::Worker, env.clone())];
        if settings.reviewer.when != When::Never
            && (settings.reviewer.model.is_some() || settings.reviewer.agent.is_some())
        {
            launches.push(bare_launch(&self.project, settings, Role::Reviewer, env));
        }
        let (worker_kind, chat) =
            (launches[0].kind, state.supervisor().and_then(|agent| agent.session.as_ref()));
        notes.extend(
            chat.and_then(|chat| chat.caveat.as_ref())
                .map(|caveat| format!("The supervisor is hampered: {caveat}.")),
        );
        for launch in launches {
            vigil_worker::check_version(launch.kind, &launch.env)?;
            match vigil_worker::check_access(&launch) {
                Err(problem) if problem.kind == ProblemKind::CouldNotTell => notes.push(problem.to_string()),
                other => other?,
            }
        }
        let supervisor =
            state.supervisor().and_then(|agent| agent.model_name()).or(settings.supervisor.model.as_deref());
        let same =
            worker.model.map_or(settings.supervisor.model.is_none(), |model| Some(model) == supervisor);
        if same && chat.is_none_or(|chat| chat.kind == worker_kind) {
            notes.push(
                "Workers use the supervisor's model. A cheaper `model` under [worker] would cut the cost."
                    .into(),
            );
        }

        Ok(notes)
    }

    /// The quick part of `vigil doctor`.
    fn machine_notes(&self, settings: &Settings) -> Vec<String> {
        let mut notes = machine::power_warnings(Path::new("/"));
        notes.extend(
            machine::low_disk(self.project.state.path()).or_else(|| machine::low_disk(&self.project.root)),
        );
        if !settings.notify.is_set() {
            notes.push(
                "No notifier is set, so a question waits until you look. See `command` and `webhook` under [notify]."
                    .into(),
            );
        }
        notes
    }

    /// What happens to uncommitted work, and what changed while the supervisor had a shell here.
    fn change_notes(&self, git: &Git, night: &Night, workspace: &Workspace, dirty: &[String]) -> Vec<String> {
        let list = |paths: &[String]| text::line(&paths.join(", "), 300);
        let mut notes = Vec::new();
        if !dirty.is_empty() {
            let fate = if workspace.is_worktree() {
                "They stay where they are, and workers do not see them unless you include them"
            } else {
                "Workers see them, and may change those files"
            };
            notes.push(format!("You have uncommitted changes in {}. {fate}.", list(dirty)));
        }
        let root = &self.project.root;
        let is_recent = |path: &String| {
            let modified = root.join(path).symlink_metadata().and_then(|meta| meta.modified());
            modified.is_ok_and(|at| jiff::Timestamp::try_from(at).is_ok_and(|at| at >= night.opened))
        };
        let mut recent =
            if *workspace == Workspace::Plain { files_under(root, "".as_ref()) } else { dirty.to_vec() };
        recent.retain(is_recent);
        if *workspace != Workspace::Plain {
            let since = format!("--since=@{}", night.opened.as_second() + 1);
            recent.extend(
                git.run(&["log", "--format=commit %h", &since])
                    .iter()
                    .flat_map(|log| log.lines().map(String::from)),
            );
        }
        if !recent.is_empty() {
            notes.push(format!(
                "Changed during planning, by you or by the supervisor's shell: {}.",
                list(&recent)
            ));
        }
        notes
    }
}

const MASKED: &str =
    "*** stands for the value of a secret-looking variable. Commands run as the plan has them.";
const NO_IDENTITY: &str = "git does not know who you are, so the commits will be by `vigil`. To own them, set user.name and user.email with `git config`.";

pub(super) fn plan_name(plan: &Plan, path: &Path) -> String {
    let names = [
        plan.title.clone().unwrap_or_default(),
        path.file_stem().unwrap_or_default().to_string_lossy().into(),
    ];
    names.iter().map(|name| text::slug(name)).find(|name| !name.is_empty()).unwrap_or("plan".into())
}

pub(super) fn workspace(git: &Git, settings: &Settings, name: &str) -> Result<Workspace, Problem> {
    if git.top().map_err(Problem::could_not_tell)?.is_none() {
        return Ok(Workspace::Plain);
    }
    if git.commit("HEAD").is_none() {
        return Err(Problem::bad_input("the repository has no commit for the work to start from")
            .next("make one with `git add -A && git commit --allow-empty -m start`"));
    }
    let is_free = |name: &String| {
        let taken = git.run(&[
            "for-each-ref",
            "--count=1",
            &format!("refs/heads/vigil/{name}"),
            &format!("refs/heads/vigil-work/{name}"),
        ]);
        taken.unwrap_or_default().is_empty()
    };
    let name = std::iter::once(name.to_owned())
        .chain((2..).map(|n| format!("{name}-{n}")))
        .find(is_free)
        .unwrap_or_default();
    let branch = format!("vigil/{name}");
    Ok(match settings.worker.workspace {
        WorkspaceKind::Worktree => Workspace::Worktree { branch },
        WorkspaceKind::InPlace => Workspace::InPlace { branch },
    })
}

fn check_link(git: &Git, root: &Path, link: &str) -> Result<(), Problem> {
    let (cause, next) = if root.join(link).symlink_metadata().is_err() {
        ("it does not exist", "create it, or take it out of `link`")
    } else if git.tracks(link) {
        (
            "git tracks it, or files in it",
            "link only the ignored paths, since worktrees have the rest already",
        )
    } else if !git.is_ignored(link) {
        ("git does not ignore it", "add it to .gitignore")
    } else {
        return Ok(());
    };
    Err(Problem::bad_input(format!("cannot link `{link}`: {cause}")).next(next))
}

fn goal_notes(state: &State, plan: &Plan, settings: &Settings) -> Vec<String> {
    let ids = core::identify(&state.goals, &plan.goals);
    let mut notes = Vec::new();
    let mut note = |applies: &dyn Fn(&vigil_protocol::plan::Goal) -> bool, text: &str| {
        let goals = plan
            .goals
            .iter()
            .zip(&ids)
            .filter(|(goal, _)| goal.marker != Some(Marker::Cancelled) && applies(goal));
        let ids: Vec<String> = goals.map(|(_, id)| id.to_string()).collect();
        if !ids.is_empty() {
            notes.push(format!("{}: {text}", text::line(&ids.join(", "), 200)));
        }
    };
    note(
        &|goal| goal.terms.verify.is_empty(),
        if settings.reviewer.when == When::Never {
            "no `verify` command, so it rests on the supervisor's judgment."
        } else {
            "no `verify` command, so it rests on the judgment of the supervisor and a reviewer."
        },
    );
    note(
        &|goal| state.agreed.is_none() && matches!(goal.marker, Some(Marker::Claimed | Marker::Done)),
        "ticked in the file, but a tick is only a claim, so it starts as open. Mark it [-] to leave it out.",
    );
    note(
        &|goal| goal.terms.results.is_empty() && !goal.terms.verify.is_empty(),
        "no `results` file, so only the exit code is checked.",
    );
    note(
        &|goal| goal.terms.engine.is_some(),
        "its checks run on an engine, so they are not tried before the work. Time in its queue counts toward `limits.check`.",
    );
    let hides_status = |command: &String| {
        let last = command.rsplit_once('|').and_then(|(_, last)| last.split_whitespace().next());
        matches!(last, Some("tail" | "head" | "tee" | "cat")) && !command.contains("pipefail")
    };
    note(
        &|goal| goal.terms.commands().any(hides_status),
        "a pipe passes if its last command does. Put `set -o pipefail;` first.",
    );
    let is_done = |id: &GoalId| state.goal(*id).is_some_and(|goal| goal.state() == GoalState::Done);
    for (_, id) in
        plan.goals.iter().zip(&ids).filter(|(goal, id)| goal.marker == Some(Marker::Cancelled) && is_done(id))
    {
        notes.push(format!("{id}: it is done already, so it stays done, and its work stays in the result."));
    }
    notes
}
