//! What Ready would approve.

mod estimate;
mod notes;
mod screen;

use std::borrow::Cow;
use std::path::Path;

use vigil_protocol::{
    api::{Offer, Problem},
    plan::Plan,
    text,
};

use self::screen::Screen;
pub(crate) use self::screen::proposal_diff;
use super::{Daemon, frozen::CheckFiles, plan_file::Loaded};
use crate::{
    config::{Publish, Settings, WorkspaceKind},
    core::{
        Approval, State,
        night::{Change, NightStage, PlanDiff, PlanFile, Workspace},
        pull::Target,
    },
    git::Git,
    survey::Survey,
};

pub(super) struct Review {
    pub offer: Offer,
    pub approval: Approval,
    pub file: PlanFile,
}

/// The plan file, with all that Ready would bind to it.
pub(super) struct Draft {
    pub loaded: Loaded,
    pub settings: Settings,
    pub workspace: Workspace,
    pub found_setup: Option<String>,
    checks: CheckFiles,
}

impl Daemon {
    pub(super) fn draft(&self) -> Result<Draft, Problem> {
        let state = self.state();
        let night = state.night.as_ref().filter(|night| night.path.exists() || state.agreed.is_some());
        let night = night.ok_or_else(|| {
            let path =
                state.night.as_ref().map(|night| format!(" in {}", night.path.display())).unwrap_or_default();
            Problem::refused(format!("there is no plan{path} yet"))
                .next("describe what you want to the supervisor, or use `vigil plan adopt FILE`")
        })?;
        let mut loaded = Loaded::read_active(&night.path, &state)?;
        let settings = self.project.settings_under(&loaded.settings)?;
        let checks = self.bind(&mut loaded.plan, &night.path, &settings.worker.keep)?;
        if night.progress.started.is_some() {
            return Ok(Draft {
                loaded,
                settings,
                workspace: night.workspace.clone(),
                found_setup: night.found_setup.clone(),
                checks,
            });
        }
        let workspace = workspace(&self.git(), &settings, &plan_name(&loaded.plan, &night.path))?;
        Ok(Draft {
            found_setup: self.found_setup(&loaded.plan, &workspace),
            loaded,
            settings,
            workspace,
            checks,
        })
    }

    /// The user's own folder is set up already.
    pub(super) fn found_setup(&self, plan: &Plan, workspace: &Workspace) -> Option<String> {
        let dirs = plan.goals.iter().filter_map(|goal| goal.terms.dir.as_deref());
        workspace.is_worktree().then(|| Survey::of(&self.git(), &self.env(), "HEAD").setup(dirs)).flatten()
    }

    /// Where the night publishes, if it does. Ready refuses one that could not.
    fn target_of(&self, settings: &Settings, workspace: &Workspace) -> Result<Option<Target>, Problem> {
        let opened = self.state().pulls.fixed_target();
        match settings.forge.publish {
            Publish::Never => Ok(None),
            _ if workspace.branch().is_none() => {
                Err(Problem::bad_input("the project is not in git, so nothing can be published")
                    .next("take `publish` out of [forge]"))
            }
            _ => opened.map_or_else(|| self.target(&settings.forge), Ok).map(Some),
        }
    }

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
        let (Draft { loaded, settings, workspace, found_setup, checks }, state) =
            (self.draft()?, self.state());
        let night = state.night.as_ref().ok_or_else(|| Problem::refused("the plan was dropped meanwhile"))?;
        if night.progress.stage == NightStage::Starting {
            return Err(Problem::refused("the plan is approved, and its setup is being tried"));
        }
        let diff = PlanDiff::of(&state, &loaded.plan);
        let changes = state.agreed.as_ref().map(|agreed| {
            let has_other_files = |((id, change), goal): &(&(_, Change), &vigil_protocol::plan::Goal)| {
                let (old, new) = (state.goal(*id).map(|old| &old.terms), &goal.terms);
                *change != Change::Cancelled
                    && old.is_some_and(|old| (&old.checks, &old.outside) != (&new.checks, &new.outside))
            };
            let files = diff.written.iter().zip(&loaded.plan.goals).filter(has_other_files);
            let files: String = files
                .map(|((id, _), _)| format!("  the files that {id}'s commands use outside the work\n"))
                .collect();
            proposal_diff(agreed, &loaded.plan, &settings) + &files
        });
        if changes.as_ref().is_some_and(String::is_empty) {
            return Err(Problem::refused(
                "the plan is already approved, and its requirements have not changed",
            ));
        }
        let git = self.git();
        let first = night.progress.started.is_none();
        let mut notes = self.plan_notes(&state, &loaded.plan, &settings, &workspace)?;
        notes.extend(model_notes(&state, &settings)?);
        let mut dirty = Vec::new();
        if first && workspace != Workspace::Plain {
            dirty = git.changes().map_err(Problem::could_not_tell)?;
            notes.extend((!git.has_identity()).then(|| notes::NO_IDENTITY.into()));
            notes.extend(git.caveats());
        }
        if first {
            notes.extend(self.change_notes(&git, night, &workspace, &dirty));
            notes.extend(self.machine_notes(&settings));
            notes.extend(crate::notes::problem(&self.project.notes()));
        }

        let target = self.target_of(&settings, &workspace)?;

        let earlier = if first { crate::history::earlier(&self.project.state)? } else { Vec::new() };
        let kept = crate::notes::read(&self.project.notes()).unwrap_or_default();
        let screen = Screen {
            estimate: estimate::estimate(&earlier, &loaded.plan, settings.worker.slots()),
            new_notes: state.memory.unseen_notes.iter().filter(|note| kept.contains(*note)).collect(),
            target: target.as_ref(),
            path: &night.path,
            plan: &loaded.plan,
            diff: &diff,
            state: &state,
            changes: changes.as_deref(),
            workspace: &workspace,
            settings: &settings,
            checkin: state.user.checkins.first().filter(|_| settings.checkin == state.settings().checkin),
            notes: &notes,
            found_setup: found_setup.as_deref(),
            checks: &checks,
        };
        let bound = serde_json::json!([
            night.number,
            loaded.text,
            settings,
            workspace,
            diff,
            found_setup,
            target,
            loaded.plan.goals
        ]);
        let offer = Offer {
            token: text::hash(bound.to_string()),
            text: match self.secrets().mask(&screen.to_string()) {
                Cow::Owned(masked) => format!("{}\n\n{MASKED}", masked.trim_end()),
                Cow::Borrowed(text) => text.into(),
            },
            notes: notes.iter().map(|note| self.secrets().mask(note).into()).collect(),
            can_include_changes: workspace.is_worktree() && !dirty.is_empty(),
        };
        Ok(Review {
            offer,
            file: loaded.summary(),
            approval: Approval { target, ..loaded.approval(night.path.clone(), workspace, found_setup) },
        })
    }

    /// The same screen for a plan that is not the project's own yet.
    pub(super) fn preview(
        &self,
        path: &Path,
        loaded: &Loaded,
        checks: &CheckFiles,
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
        let diff = &PlanDiff::of(&state, plan);
        Ok(Screen {
            estimate: None,
            new_notes: Vec::new(),
            target: self.target_of(settings, workspace)?.as_ref(),
            path,
            plan,
            diff,
            state: &state,
            changes: None,
            workspace,
            settings,
            checkin: None,
            checks,
            found_setup: self.found_setup(plan, workspace).as_deref(),
            notes: &notes,
        }
        .to_string())
    }
}

const MASKED: &str =
    "*** stands for the value of a secret-looking variable. Commands run as the plan has them.";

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
    // git keeps a branch as a file, so none can have the name of another's folder.
    if let Some(name) = ["vigil", "vigil-work"].into_iter().find(|name| git.tip(name).is_ok()) {
        return Err(Problem::bad_input(format!(
            "you have a branch named {name}, so git can make none named {name}/..."
        ))
        .next(format!("rename it, as with `git branch -m {name} my-{name}`")));
    }
    let is_free = |name: &String| {
        let taken = git.run(&[
            "for-each-ref",
            "--count=1",
            &format!("refs/heads/vigil/{name}"),
            &format!("refs/heads/vigil-work/{name}"),
            &format!("refs/tags/vigil/{name}"),
            &format!("refs/tags/vigil-work/{name}"),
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
