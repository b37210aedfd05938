//! The `check` tool: a goal's commands, run as a claim's would be, for an agent to read.

use anyhow::{Context, ensure};
use vigil_protocol::{
    AgentName,
    measure::figure,
    proof::Tried,
    rules::{Call, Permission},
};

use super::{
    benchmark,
    check_folder::Heat,
    evidence::EvidenceStore,
    folders::was_used,
    trial::{Subject, Verdict},
};
use crate::{
    core::{Footing, Recheck, Site, Trying, night::PlanDiff},
    shell::Daemon,
};

impl Daemon {
    pub(crate) fn try_out(&self, agent: AgentName, what: &Trying) -> anyhow::Result<Vec<Tried>> {
        let (check, folder, footing, site) = match what {
            Trying::Work { check, folder, footing, site } => (check, folder, footing, site),
            Trying::Plan(goal) => return self.try_plan(agent, *goal),
        };
        let (mut commit, mut withheld) = (None, Vec::new());
        if let Some(footing) = footing.as_ref().filter(|_| site.workspace.is_worktree()) {
            commit = Some(footing.tip.clone());
            if was_used(folder) {
                commit = Some(self.work_so_far(check, folder, footing, site)?);
                withheld = self.git().at(folder).withheld(&footing.tip)?;
            }
        }
        let tried = self.try_goals(agent, site, commit.as_deref(), std::slice::from_ref(check))?;
        Ok(tried.into_iter().map(|tried| Tried { withheld: withheld.clone(), ..tried }).collect())
    }

    /// The folder's files on the result, or by themselves where they conflict with it.
    fn work_so_far(
        &self,
        check: &Recheck,
        folder: &std::path::Path,
        footing: &Footing,
        site: &Site,
    ) -> anyhow::Result<String> {
        let git = self.git().at(folder);
        let head = git.commit_tree(&git.working_tree_on(&footing.tip)?, "HEAD", "The work so far")?;
        let head = git.commit(&head).context("its worktree has no commit")?;
        let stacker = self.stacker(site, format!("try-{}", check.goal)).context("there is no result")?;
        let work = stacker.work(&stacker.standing(check.goal, footing, &head)?, &head)?;
        work.map_or(Ok(head), |tree| git.commit_tree(&tree, &footing.tip, "The work so far"))
    }

    fn try_plan(&self, agent: AgentName, only: Option<vigil_protocol::GoalId>) -> anyhow::Result<Vec<Tried>> {
        let (state, draft) = (self.state(), self.draft()?);
        let worker = &draft.settings.worker;
        let in_worktrees = draft.workspace.is_worktree();
        // Nothing that is not approved is installed in the user's own folder.
        let setup = worker.setup(draft.found_setup.clone()).filter(|_| in_worktrees);
        let links = if in_worktrees { worker.links() } else { Vec::new() };
        let site = Site {
            workspace: draft.workspace.clone(),
            setup,
            is_setup_found: false,
            links,
            sandbox: worker.sandbox || state.site().sandbox,
            ..state.site()
        };
        let ids = PlanDiff::of(&state, &draft.loaded.plan).written.into_iter().map(|(id, _)| id);
        let check = |(goal, written): (_, &vigil_protocol::plan::Goal)| Recheck {
            goal,
            terms: written.terms.clone(),
            ..Recheck::default()
        };
        let checks = ids.zip(&draft.loaded.plan.goals).map(check);
        let checks = Vec::from_iter(checks.filter(|check| only.is_none_or(|goal| goal == check.goal)));
        ensure!(!checks.is_empty(), "the plan has no such goal; its goals are g1, g2 and so on, in order");
        let rules = state.settings().permissions.rules();
        for command in checks.iter().flat_map(|check| check.terms.all_commands()).chain(&site.setup) {
            let is_allowed = rules.judge(Call::Shell(command)) <= Some(Permission::Allow);
            ensure!(is_allowed, "the user's permission rules do not allow `{command}` before Ready");
        }
        let commit =
            state.result.tip.clone().filter(|_| state.is_supervising()).or_else(|| self.git().commit("HEAD"));
        self.try_goals(agent, &site, commit.as_deref(), &checks)
    }

    fn try_goals(
        &self,
        agent: AgentName,
        site: &Site,
        commit: Option<&str>,
        checks: &[Recheck],
    ) -> anyhow::Result<Vec<Tried>> {
        let (mut runner, evidence) =
            (self.executor(&format!("try-{agent}"), site), EvidenceStore::open(self)?);
        runner.is_a_try = true;
        let mut folder = self.check_folder(&runner, commit, Heat::Warm)?;
        let try_one = |Recheck { goal, terms, red, .. }: &Recheck| {
            if terms.engine.is_some() {
                let problem = Some("its commands run on an engine, so only a claim runs them".into());
                return Ok(Tried { goal: *goal, problem, ..Tried::default() });
            }
            let subject = Subject {
                name: format!("a try of {goal} by {agent}"),
                terms,
                red,
                commit,
                evidence: &evidence,
            };
            let trial = subject.try_in(&mut folder, |folder, command| folder.run(terms, command), true)?;
            let failure =
                |command: &String| trial.failures.iter().find(|run| run.command == *command).cloned();
            let mut runs =
                Vec::from_iter(terms.commands().map(|command| (command.clone(), failure(command))));
            let mut findings =
                Vec::from_iter(trial.results.iter().map(|results| format!("Of the tests, {results}.")));
            if let Some(measure) = &terms.measure {
                let reading = benchmark::read(&mut folder, terms, measure)?;
                let numbers = reading.iter().flat_map(|reading| &reading.numbers);
                findings.extend(numbers.map(|(name, value)| {
                    format!("In this one run, which decides nothing, {name} is {}.", figure(*value))
                }));
                runs.push((measure.command.clone(), reading.err()));
            }
            let problem = match trial.verdict {
                _ if !trial.failures.is_empty() => None,
                Verdict::Passed => None,
                Verdict::Failed(run) => Some(format!("it {}:\n{}", run.ending, run.output)),
                Verdict::CouldNotTell(cause) => Some(cause),
            };

            Ok(Tried { goal: *goal, runs, findings, problem, withheld: Vec::new() })
        };
        checks.iter().map(try_one).collect()
    }
}
