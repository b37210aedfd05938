//! Pull requests: which goals each holds, what was pushed to it, and what has come back.
//!
//! What a pull request should hold is derived from the goals, and one that differs is built, checked and pushed again.
//! It promises that nothing is published without the user's word, that each push has passed its goals' checks, and
//! that a goal is in one open pull request at most.

mod following;
mod publishing;

use std::collections::BTreeSet;

use vigil_protocol::forge::{Checks, PullState, PullStatus};

pub(super) use self::{
    following::{reopened, seen},
    publishing::*,
};
use super::prelude::*;
use crate::config::{ForgeKind, Publish};

/// What a forge or a remote may take to answer.
const FORGE_SILENCE: SignedDuration = SignedDuration::from_mins(30);

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pulls {
    /// It is fixed by Ready or by the first fetch.
    pub target: Option<Target>,
    pub all: Vec<Pull>,
    task: Option<Task>,
    next_look: Option<Timestamp>,
}

/// Where pull requests go.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Target {
    pub kind: ForgeKind,
    /// As in `https://github.com`.
    pub server: String,
    pub upstream: Repository,
    /// Where their branches are, which is `upstream` itself unless the user has a fork.
    pub origin: Repository,
    /// The branch that they ask to be merged into.
    pub base: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Repository {
    pub remote: String,
    /// As in `owner/name`.
    pub path: String,
}

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pull {
    pub id: u32,
    pub goals: Vec<GoalId>,
    /// It is one goal's, and stands on those that the goal comes after.
    each: bool,
    pub branch: String,
    pub opened: Option<Opening>,
    pub state: PullState,
    checks: Checks,
    followed: bool,
    /// The user's command waits to hear how its next push went.
    awaited: bool,
    /// Why its last push came to nothing.
    problem: Option<String>,
    pushed: Option<Pushed>,
    /// Every commit that vigil has set out to push. Any other on its branch is somebody else's.
    ours: Vec<String>,
    /// Somebody else has pushed to it, so vigil only adds on top.
    shared: bool,
    /// The last rewriting of its branch that the user was asked about.
    #[serde(default)]
    rewritten: Option<String>,
    #[serde(default)]
    failed_looks: u32,
    /// The ids of the comments that have been dealt with.
    heard: BTreeSet<String>,
    /// The times that it went back to a worker since the user last had a say.
    rounds: u32,
    /// The errors in a row, and when it is next tried.
    failures: u32,
    retry: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Opening {
    pub number: u64,
    pub url: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pushed {
    commit: String,
    version: Version,
    at: Timestamp,
    /// A worker has had this push's failing checks.
    is_judged: bool,
}

/// What a pull request holds: each goal's claim, on top of another pull request's commit or of the base.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Version {
    claims: Vec<(GoalId, u32)>,
    parent: Option<String>,
}

/// The one thing that is being done on the forge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Task {
    number: u32,
    since: Timestamp,
    work: Work,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Work {
    Fetching {
        pull: u32,
    },
    /// Its goals are put on `onto` and checked there. `found` is where its branch stands on the remote.
    Building {
        pull: u32,
        onto: String,
        found: Option<String>,
        version: Version,
    },
    Pushing {
        pull: u32,
        commit: String,
        version: Version,
    },
    Looking,
}

impl Pulls {
    fn get(&self, id: u32) -> &Pull {
        self.all.iter().find(|pull| pull.id == id).expect("a pull request of this night")
    }

    fn get_mut(&mut self, id: u32) -> &mut Pull {
        self.all.iter_mut().find(|pull| pull.id == id).expect("a pull request of this night")
    }

    /// Ends the task with this number, if that is the one under way.
    fn end(&mut self, number: u32) -> Option<Work> {
        self.task.take_if(|task| task.number == number).map(|task| task.work)
    }

    /// The one that holds this goal and is open, or is about to be.
    fn holding(&self, goal: GoalId) -> Option<&Pull> {
        let is_alive =
            |pull: &&Pull| pull.state == PullState::Open && (pull.followed || pull.opened.is_some());
        self.all.iter().filter(is_alive).find(|pull| pull.goals.contains(&goal))
    }

    /// Once a pull request is open, the others go where it is.
    pub(crate) fn fixed_target(&self) -> Option<Target> {
        self.target.clone().filter(|_| self.all.iter().any(|pull| pull.opened.is_some()))
    }

    pub(crate) fn statuses(&self) -> Vec<PullStatus> {
        let status = |Pull { goals, opened, state, checks, followed, .. }: &Pull| {
            let (goals, url) = (goals.clone(), opened.as_ref()?.url.clone());
            Some(PullStatus { goals, url, state: *state, checks: *checks, followed: *followed })
        };
        self.all.iter().filter_map(status).collect()
    }

    pub(super) fn rewind(&mut self, rewind: clock::Rewind) {
        let pulls = self
            .all
            .iter_mut()
            .flat_map(|pull| [pull.pushed.as_mut().map(|pushed| &mut pushed.at), pull.retry.as_mut()]);
        pulls
            .chain([self.task.as_mut().map(|task| &mut task.since), self.next_look.as_mut()])
            .flatten()
            .for_each(rewind);
    }
}

impl Pull {
    /// As in `the pull request for g1, g2`.
    pub(crate) fn name(&self) -> String {
        let goals = Vec::from_iter(self.goals.iter().map(GoalId::to_string));
        format!("the pull request for {}", text::list(&goals, 80))
    }
}

impl State {
    /// Whether vigil may act on it now.
    fn is_tended(&self, pull: &Pull) -> bool {
        pull.followed && !self.is_asked(Why::Pull(pull.id)) && (pull.awaited || !self.is_paused())
    }

    /// The open pull request that this one stands on.
    fn parent(&self, pull: &Pull) -> Option<&Pull> {
        let goal = self.goal(pull.goals[0]).filter(|_| pull.each)?;
        let earlier = self.result.layers.iter().rev().filter(|layer| goal.after.contains(&layer.goal));
        let mut open =
            earlier.filter(|layer| self.goal(layer.goal).is_some_and(|goal| goal.cancelled.is_none()));
        open.find_map(|layer| self.pulls.holding(layer.goal))
    }

    /// Its own goals and those that it stands on, unless they are cancelled or the forge has merged them.
    fn needs(&self, pull: &Pull) -> Vec<&Goal> {
        let (mut needed, mut unread) = (BTreeSet::new(), pull.goals.clone());
        while let Some(id) = unread.pop() {
            let is_merged = |other: &Pull| other.state == PullState::Merged && other.goals.contains(&id);
            let is_wanted = pull.goals.contains(&id) || !self.pulls.all.iter().any(is_merged);
            let goal = self.goal(id).filter(|goal| is_wanted && goal.cancelled.is_none());
            if let Some(goal) = goal.filter(|_| needed.insert(id)).filter(|_| pull.each) {
                unread.extend(&goal.after);
            }
        }
        self.goals.iter().filter(|goal| needed.contains(&goal.id)).collect()
    }

    /// What it should hold. `None` while one of its goals is not done, or its parent is behind.
    fn version(&self, pull: &Pull) -> Option<Version> {
        let claim =
            |goal: &Goal| Some((goal.id, self.result.layer(goal.id).filter(|_| goal.is_done())?.claim));
        let parent = match self.parent(pull) {
            Some(parent) => Some(parent.pushed.as_ref().filter(|_| self.is_current(parent))?.commit.clone()),
            None => None,
        };
        Some(Version { claims: self.needs(pull).into_iter().map(claim).collect::<Option<_>>()?, parent })
    }

    fn is_current(&self, pull: &Pull) -> bool {
        pull.pushed.as_ref().is_some_and(|pushed| self.version(pull).as_ref() == Some(&pushed.version))
    }

    /// Those that have something to be pushed now.
    fn behind(&self) -> impl Iterator<Item = &Pull> {
        let can_push =
            |pull: &&Pull| self.is_tended(pull) && self.version(pull).is_some() && !self.is_current(pull);
        self.pulls.all.iter().filter(can_push)
    }

    fn watched(&self) -> impl Iterator<Item = &Pull> {
        self.pulls.all.iter().filter(|pull| pull.opened.is_some() && pull.followed)
    }

    /// Whether the user's `publish` still has a push to hear of.
    pub(crate) fn is_publishing(&self) -> bool {
        !self.is_down() && self.behind().any(|pull| pull.awaited)
    }

    /// The goals of each pull request that the last `publish` did not bring up to date, and why.
    pub(crate) fn unpublished(&self) -> impl Iterator<Item = (&[GoalId], String)> {
        let why = |pull: &Pull| {
            let waits = pull.followed && !self.is_current(pull);
            let waits =
                waits.then(|| format!("{} waits for a goal or a pull request that it needs", pull.name()));
            pull.problem.clone().or(waits)
        };
        self.pulls.all.iter().filter_map(move |pull| Some((&pull.goals[..], why(pull)?)))
    }

    /// Whether a push is to come, or the forge's checks of one.
    pub(super) fn awaits_forge(&self) -> bool {
        let is_pending = |pull: &Pull| self.is_tended(pull) && pull.checks == Checks::Pending;
        self.behind().next().is_some() || self.watched().any(is_pending)
    }

    pub(super) fn forge_deadline(&self) -> Option<Timestamp> {
        match &self.pulls.task {
            Some(Task { work: Work::Building { .. }, .. }) => None,
            Some(task) => Some(self.after(task.since, FORGE_SILENCE)),
            None => {
                let look = self.watched().next().and(self.pulls.next_look);
                self.pulls.all.iter().filter_map(|pull| pull.retry).chain(look).min()
            }
        }
    }
}

pub(super) fn tend(step: &mut Step) {
    let (now, is_late) = (step.now, step.is_past(step.state.forge_deadline()));
    if let Some(Task { number, work, .. }) = step.state.pulls.task.clone().filter(|_| is_late) {
        let cause = "the forge did not answer in time".to_owned();
        match work {
            Work::Looking => seen(step, number, Err(cause)),
            Work::Fetching { .. } => fetched(step, number, Err(cause)),
            _ => pushed(step, number, Err(cause)),
        }
    }
    for pull in &mut step.state.pulls.all {
        pull.retry.take_if(|at| *at <= now);
    }
    let publish = step.state.settings().forge.publish;
    if publish != Publish::Never {
        publish_as_approved(step, publish == Publish::Each);
    }
    go_on(step);
    if step.state.pulls.task.is_none() && step.is_past(step.state.pulls.next_look) {
        following::look(step);
    }
}

fn begin(step: &mut Step, work: Work) -> u32 {
    let number = next(&mut step.state.counters.task);
    step.state.pulls.task = Some(Task { number, since: step.now, work });
    number
}

/// Only the user can move this pull request on.
fn ask(step: &mut Step, id: u32, problem: &str) {
    if !step.state.is_asked(Why::Pull(id)) {
        let pull = step.state.pulls.get(id);
        let url = pull.opened.as_ref().map(|opened| format!("\n{}", opened.url)).unwrap_or_default();
        let words = format!("On {}: {problem}{url}", pull.name());
        user::ask(step, None, Why::Pull(id), words, vec![Choice::TryAgain, Choice::LeaveToMe]);
    }
}

pub(super) fn answered(step: &mut Step, id: u32, choice: &Choice) -> String {
    let (now, pull) = (step.now, step.state.pulls.get_mut(id));
    pull.renew(now);
    pull.followed = *choice == Choice::TryAgain;
    let words = format!(
        "vigil {} {}.",
        if pull.followed { "goes on with" } else { "no longer follows" },
        pull.name()
    );
    step.state.pulls.next_look = Some(now);
    words
}

impl Pull {
    /// Whether this is the commit that vigil last pushed, or one that it has set out to push since.
    fn is_as_left(&self, commit: &String) -> bool {
        let last = self
            .ours
            .iter()
            .rposition(|ours| self.pushed.as_ref().is_some_and(|pushed| pushed.commit == *ours));
        self.ours[last.unwrap_or(0)..].contains(commit)
    }

    /// The user has had a say, so every bound starts again.
    fn renew(&mut self, now: Timestamp) {
        (self.rounds, self.failures, self.failed_looks, self.retry, self.problem) = Default::default();
        if let Some(pushed) = &mut self.pushed {
            pushed.at = now;
        }
    }
}
