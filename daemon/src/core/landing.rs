//! Between the user's branch and the night's: `land`, `sync` and `clean`.

use jiff::Timestamp;
use vigil_prompts as prompts;
use vigil_protocol::{AgentName, api::Problem};

use super::deadlines::GIT_IS_LATE;
use super::{
    Advanced, Answer, Effect, Step,
    state::{Goal, LastLook, Life, MailKind, State, Sync, Workspace},
};

/// How often the result branch may move under a `sync` before it gives up.
const MOST_MERGES: u32 = 10;

impl State {
    pub(super) fn sync_deadline(&self) -> Option<Timestamp> {
        let commands = self.done_goals().flat_map(|goal| goal.terms.commands()).count();
        Some(self.commands_deadline(self.sync.as_ref()?.since, commands))
    }

    pub(super) fn done_goals(&self) -> impl Iterator<Item = &Goal> {
        self.goals.iter().filter(|goal| goal.is_done())
    }
}

impl Step<'_> {
    pub(super) fn landed(&mut self, tip: &str, text: String) -> String {
        self.state.night.iter_mut().for_each(|night| night.landed = night.tip.as_deref() == Some(tip));
        self.log("landed", None, text.clone());
        text
    }

    /// Closes the finished workers that nobody is using, so that their folders can go.
    pub(super) fn clear_desks(&mut self) -> String {
        let is_finished = |name: &AgentName| {
            let agent = &self.state.agents[name];
            agent.life == Life::Idle
                && agent.wheel.is_none()
                && self.state.goal_of(*name).is_some_and(Goal::is_settled)
        };
        let finished: Vec<AgentName> = self.state.agents.keys().copied().filter(is_finished).collect();
        finished.into_iter().for_each(|name| self.close_worker(name));
        String::new()
    }

    pub(super) fn user_syncs(&mut self, commit: String) -> Answer {
        if self.state.sync.is_some() {
            return Err(Problem::refused("a sync is running already").next("see `vigil log -f`"));
        }
        if self.state.down {
            return Err(Problem::refused("vigil is stopped, so it cannot check the merge")
                .next("run `vigil up` first"));
        }
        self.state.synced = None;
        self.start_sync(commit, 1)?;
        Ok("Merging your commits, and running the done goals' checks on the result…".into())
    }

    fn start_sync(&mut self, commit: String, merges: u32) -> Result<(), Problem> {
        let state = &*self.state;
        let Some((Workspace::Worktree { branch }, Some(tip))) =
            state.night.as_ref().map(|night| (&night.workspace, night.tip.clone()))
        else {
            return Err(state.not_started("there is nothing to sync"));
        };
        if let Some((resource, _)) = state.done_goals().find_map(|goal| state.holder(goal)) {
            return Err(Problem::refused(format!("a done goal's check needs {resource}, which is in use"))
                .next("run `vigil sync` again once that goal is done"));
        }
        let (branch, checks) = (branch.clone(), state.done_goals().filter_map(Goal::recheck).collect());
        self.state.counters.claim += 1;
        let (number, site) = (self.state.counters.claim, self.state.site());
        self.state.sync = Some(Sync { number, commit: commit.clone(), since: self.now, merges });
        self.emit(Effect::TrySync { number, branch, tip, commit, checks, site });
        Ok(())
    }

    /// `merged` is where the branch stood, and the merge on which every done goal's checks passed.
    pub(super) fn sync_tried(&mut self, number: u32, merged: Result<(String, String), String>) {
        let branch = self.state.workspace().branch().unwrap_or_default().to_owned();
        match merged {
            _ if self.state.sync.as_ref().is_none_or(|sync| sync.number != number) => {}
            Ok((from, to)) => self.emit(Effect::Sync { number, branch, from, to }),
            Err(cause) => self.sync_ends(Err(cause)),
        }
    }

    pub(super) fn sync_moved(&mut self, number: u32, to: String, outcome: Advanced) {
        let Some(sync) = self.state.sync.take_if(|sync| sync.number == number) else { return };
        let branch = self.state.workspace().branch().unwrap_or_default().to_owned();
        match outcome {
            Advanced::Recorded => {
                if let Some(night) = &mut self.state.night {
                    (night.tip, night.latest_done, night.landed) = (Some(to), None, false);
                }
                // Its checks were a last look at the merge. One that is running is of an older commit.
                self.state.last_look = LastLook::Passed;
                self.tell(AgentName::Supervisor, MailKind::Quiet, prompts::synced(&branch));
                self.sync_ends(Ok(format!(
                    "Your commits are on {branch}, and each done goal's checks pass with them."
                )));
            }
            Advanced::Blocked { cause } => self.sync_ends(Err(cause)),
            _ if sync.merges >= MOST_MERGES => self.sync_ends(Err(format!("{branch} kept moving"))),
            _ => {
                if let Err(problem) = self.start_sync(sync.commit, sync.merges + 1) {
                    self.sync_ends(Err(problem.to_string()));
                }
            }
        }
    }

    pub(super) fn watch_sync(&mut self) {
        if self.state.sync_deadline().is_some_and(|at| at <= self.now) {
            self.sync_ends(Err(GIT_IS_LATE.into()));
        }
    }

    fn sync_ends(&mut self, ending: Result<String, String>) {
        self.log(
            "sync",
            None,
            ending.clone().unwrap_or_else(|cause| format!("your commits were not synced: {cause}")),
        );
        (self.state.sync, self.state.synced) = (None, Some(ending));
    }
}
