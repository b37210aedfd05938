//! What is likely to stop the night. Ready lists it, and refuses what is sure to.

use std::path::Path;

use vigil_protocol::{
    Role,
    api::{Launch, Problem, ProblemKind},
    plan::{Marker, Plan},
    sandbox::{Mount, Sandbox},
    text,
};

use crate::shell::{
    Daemon, launch::bare_launch, machine, notify::topic::Topic, proof::files_under, strict::strict,
};
use crate::{
    config::{Budget, Settings, When},
    core::{
        State,
        night::{Night, PlanDiff, Workspace},
    },
    git::Git,
    patterns::Patterns,
};

pub(super) const NO_IDENTITY: &str = "git does not know who you are, so the commits will be by `vigil`. To own them, set user.name and user.email with `git config`.";

impl Daemon {
    /// Refuses a plan that cannot run here.
    pub(super) fn plan_notes(
        &self,
        state: &State,
        plan: &Plan,
        settings: &Settings,
        workspace: &Workspace,
    ) -> Result<Vec<String>, Problem> {
        let env = self.env();
        for goal in &plan.goals {
            let bad = |field: &str, error: &dyn std::fmt::Display| {
                Problem::bad_input(format!("line {}: in this goal's `{field}`, {error}", goal.line))
            };
            Patterns::new(&goal.terms.protect).map_err(|error| bad("protect", &error))?;
            Patterns::new(&goal.terms.results).map_err(|error| bad("results", &error))?;
            for (field, commands) in [
                ("verify", &goal.terms.verify),
                ("keep", &goal.terms.keep),
                ("keep", &goal.terms.project_keep),
                ("hidden", &goal.terms.hidden),
                ("measure", &Vec::from_iter(goal.terms.benchmark().cloned())),
            ] {
                commands.iter().try_for_each(|command| strict(command, &env).map(drop)).map_err(|error| {
                    bad(field, &format!("{error:#}")).next("mend it, or put it in a script and run that")
                })?;
            }
            settings.place_check(goal.terms.engine.as_deref()).map_err(|error| bad("engine", &error))?;
            if let Some(measure) = &goal.terms.measure {
                Patterns::new(&measure.may_edit).map_err(|error| bad("may edit", &error))?;
            }
            let apart = goal.terms.measure.as_ref().and(Some("measure")).or(goal
                .terms
                .rivals
                .as_ref()
                .and(Some("attempts")));
            if let Some(field) =
                apart.filter(|_| !workspace.is_worktree() && goal.marker != Some(Marker::Cancelled))
            {
                let next = "commit the project to git, and set `workspace = \"worktree\"` under [worker]; `link` shares large data";
                return Err(bad(field, &"each try needs a folder of its own, and this night works in yours")
                    .next(next));
            }
        }
        if workspace.is_worktree() {
            settings
                .worker
                .links()
                .iter()
                .try_for_each(|link| check_link(&self.git(), &self.project.root, link))?;
        }
        Patterns::new(&settings.worker.commit)
            .map_err(|error| Problem::bad_input(format!("in `commit` under [worker], {error}")))?;
        if settings.worker.sandbox {
            crate::shell::sandbox::require(&env)?;
        }
        let mut notes: Vec<String> = plan.warnings.iter().map(ToString::to_string).collect();
        notes.extend(goal_notes(state, plan, settings));
        notes.extend(self.place_notes(plan, settings, workspace));
        notes.extend(budget_note(state, settings).map(String::from));
        if workspace.is_worktree() && !self.can_shield(&settings.worker) {
            notes.push("Your checkout is not made read-only for workers here. vigil refuses the commands that plainly would change it, and keeps a copy of your uncommitted files.".into());
        }
        if settings.worker.slots() > 1 && !workspace.is_worktree() {
            notes.push("Several workers share your folder, so each goal's diff and checks take in the others' unfinished work.".into());
        }
        Ok(notes)
    }

    /// Of the goals' folders, and of where their hidden checks can be seen.
    fn place_notes(&self, plan: &Plan, settings: &Settings, workspace: &Workspace) -> Vec<String> {
        let missing = plan.goals.iter().filter_map(|goal| Some((goal.line, goal.terms.dir.as_ref()?)));
        let missing = missing.filter(|(_, dir)| !self.project.root.join(dir).is_dir());
        let mut notes = Vec::from_iter(missing.map(|(line, dir)| format!("line {line}: there is no folder {dir}, so this goal's commands fail until its work makes one.")));
        let hidden = Vec::from_iter(plan.goals.iter().flat_map(|goal| &goal.terms.hidden));
        let committed = |command: &&String| {
            self.git().run(&["grep", "-l", "-F", "-e", &format!("`{command}`"), "HEAD"]).ok()
        };
        if let Some(files) = hidden.iter().find_map(committed) {
            notes.push(format!(
                "A hidden check is written in {}, which workers can read.",
                text::line(&files.replace("HEAD:", ""), 200)
            ));
        }
        let is_confined =
            settings.worker.sandbox || workspace.is_worktree() && self.can_shield(&settings.worker);
        if !hidden.is_empty() && !is_confined {
            notes.push("Workers could read the hidden checks, since there is no shield here. If vigil sees one do so, that is a doubt.".into());
        }
        notes
    }

    /// A missing key refuses Ready, because the night would end with its first request.
    pub(super) fn model_notes(&self, state: &State, settings: &Settings) -> Result<Vec<String>, Problem> {
        let (env, worker) = (self.env(), settings.casting(Role::Worker));

        if state.supervisor().is_some_and(|agent| agent.is_up() && agent.lacks_key()) {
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
            (launches[0].kind, state.supervisor().and_then(|agent| agent.model.session.as_ref()));
        notes.extend(
            chat.and_then(|chat| chat.caveat.as_ref())
                .map(|caveat| format!("The supervisor is hampered: {caveat}.")),
        );
        self.require_prices(state, settings)?;
        for launch in &launches {
            let untested = vigil_worker::check_version(launch.kind, &launch.env)?.warning;
            notes.extend(untested.filter(|warning| !notes.contains(warning)));
            match vigil_worker::check_access(launch) {
                Err(problem) if problem.kind == ProblemKind::CouldNotTell => {
                    notes.extend(Some(problem.to_string()).filter(|note| !notes.contains(note)))
                }
                other => other?,
            }
        }
        let reviewer = bare_launch(&self.project, settings, Role::Reviewer, self.env());
        if settings.reviewer.when != When::Never && vigil_worker::lacks_ripgrep(&reviewer) {
            notes.push("A reviewer on Pi searches with ripgrep, which is not here. Pi tries to download it; to be sure, install it.".into());
        }
        self.try_confined(&launches[0], settings)?;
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

    /// Starts the workers' agent as a worker's would be, since one sandbox may not work inside another.
    fn try_confined(&self, launch: &Launch, settings: &Settings) -> Result<(), Problem> {
        let folder = tempfile::tempdir().map_err(Problem::could_not_tell)?;
        let sandbox = match settings.worker.sandbox {
            true => Some(self.sandbox(&self.state().site(), folder.path())?),
            false => self.can_shield(&settings.worker).then(|| {
                let mut shield = Sandbox::shield(self.vigil.clone());
                shield.mount(Mount::Read, [&self.project.root]);
                shield
            }),
        };
        vigil_worker::check_sandboxes(&Launch { sandbox, cwd: folder.path().into(), ..launch.clone() })
    }

    /// A budget in dollars alone would not bind a model that has no price.
    fn require_prices(&self, state: &State, settings: &Settings) -> Result<(), Problem> {
        if settings.budget.usd.is_none() || settings.budget.tokens.is_some() {
            return Ok(());
        }
        let chat = state
            .supervisor()
            .filter(|agent| agent.is_up())
            .and_then(|agent| agent.model.session.as_ref()?.model.as_ref());
        let mut asked = Vec::new();
        for (role, table) in
            [(Role::Worker, "worker"), (Role::Supervisor, "supervisor"), (Role::Reviewer, "reviewer")]
        {
            let launch = bare_launch(&self.project, settings, role, self.env());
            let casting = (launch.kind, launch.model.clone(), launch.profile.clone());
            let unpriced = match (role, chat) {
                (Role::Supervisor, Some(model)) => model.unpriced,
                (Role::Reviewer, _) if settings.reviewer.when == When::Never => false,
                _ => !asked.contains(&casting) && !vigil_worker::has_price(&launch)?,
            };
            if unpriced {
                let model = launch.model.map_or(format!("{}'s default", launch.kind), |model| {
                    format!("{model} on {}", launch.kind)
                });
                return Err(Problem::bad_input(format!("`usd` cannot count the {table}'s model, {model}, which has no known price"))
                    .next("under [budget], write a limit in tokens beside it or in its place, such as `tokens = 20_000_000`"));
            }
            asked.extend(chat.is_none_or(|_| role != Role::Supervisor).then_some(casting));
        }
        Ok(())
    }

    /// The quick part of `vigil doctor`.
    pub(super) fn machine_notes(&self, settings: &Settings) -> Vec<String> {
        let mut notes = machine::power_warnings();
        notes.extend(settings.power.keep_awake.then(|| machine::cannot_keep_awake(&self.env())).flatten());
        notes.extend(
            machine::low_disk(self.project.state.path()).or_else(|| machine::low_disk(&self.project.root)),
        );
        if !settings.notify.is_set() {
            notes.push(
                "No notifier is set, so a question waits until you look. See `command` and `webhook` under [notify]."
                    .into(),
            );
        }
        notes.extend(match Topic::of(&settings.notify, &self.users_env()) {
            Ok(topic) => topic
                .map(|_| "Whoever knows your ntfy topic can answer questions, and pause the night.".into()),
            Err(cause) => Some(format!("Replies from ntfy will not be taken: {cause}.")),
        });
        notes
    }

    /// What happens to uncommitted work, and what changed while the supervisor had a shell here.
    pub(super) fn change_notes(
        &self,
        git: &Git,
        night: &Night,
        workspace: &Workspace,
        dirty: &[String],
    ) -> Vec<String> {
        let list = |paths: &[String]| text::list(paths, 300);
        let mut notes = Vec::new();
        if !dirty.is_empty() {
            let fate = if workspace.is_worktree() {
                "They stay where they are, and workers do not see them unless you include them"
            } else {
                "Workers see them, and may change those files; vigil keeps a copy"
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

fn budget_note(state: &State, settings: &Settings) -> Option<&'static str> {
    match settings.budget {
        Budget { usd: None, tokens: None, until: None, quota: None } => Some(
            "There is no budget, so nothing limits what this night spends. Under [budget], set `quota = 80` for a \
             subscription, or `usd` or `tokens` for a key.",
        ),
        Budget { usd: None, tokens: None, until: None, .. } if state.accounts().is_empty() => Some(
            "`quota` is the only limit, and it binds only a subscription. No agent has reported one yet. For an agent \
             that uses a key, add `usd` or `tokens`.",
        ),
        _ => None,
    }
}

fn goal_notes(state: &State, plan: &Plan, settings: &Settings) -> Vec<String> {
    let ids = PlanDiff::of(state, plan).written;
    let mut notes = Vec::new();
    let mut note = |applies: &dyn Fn(&vigil_protocol::plan::Goal) -> bool, text: &str| {
        let goals = plan
            .goals
            .iter()
            .zip(&ids)
            .filter(|(goal, _)| goal.marker != Some(Marker::Cancelled) && applies(goal));
        let ids: Vec<String> = goals.map(|(_, (id, _))| id.to_string()).collect();
        if !ids.is_empty() {
            notes.push(format!("{}: {text}", text::list(&ids, 200)));
        }
    };
    note(
        &|goal| goal.terms.proving().next().is_none() && goal.terms.measure.is_none(),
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
        &|goal| goal.terms.measure.is_some() && goal.terms.commands().next().is_none(),
        "no `keep` command, so a change that is faster and wrong is kept, and only a reviewer can catch it.",
    );
    note(
        &|goal| goal.terms.engine.is_some(),
        "its checks run on an engine, so they are not tried before the work. Time in its queue counts toward `limits.check`.",
    );

    notes
}
