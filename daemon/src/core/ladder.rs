//! What happens when a deadline is missed. Every rung is bounded, and the last is one question.

use vigil_prompts::{self as prompts, News, Trouble};
use vigil_protocol::{
    AgentName, GoalId, Role,
    message::{ToHost, Waste},
    text,
};

use super::deadlines::GIT_IS_LATE;
use super::{
    Advanced, CheckOutcome, Cited, Effect, Step,
    deadlines::Lapse,
    state::{Duty, Goal, Life, MailKind, Phase, Why},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Rung {
    Nudge,
    Supervisor,
    Restart,
    Ask,
}

const WORKER: [Rung; 5] = [Rung::Nudge, Rung::Nudge, Rung::Supervisor, Rung::Restart, Rung::Ask];
const REVIEWER: [Rung; 4] = [Rung::Nudge, Rung::Restart, Rung::Nudge, Rung::Ask];
const SUPERVISOR: [Rung; 4] = [Rung::Nudge, Rung::Nudge, Rung::Restart, Rung::Ask];

/// The most claims and missed deadlines that a goal gets before the user has a say.
const MOST_TRIES: u32 = 40;
/// The most times that the supervisor steps in on a goal before the user has a say.
const MOST_ROUNDS: u32 = 8;

impl Step<'_> {
    /// Acts on one missed deadline, and says whether there was one.
    pub(super) fn climb_ladders(&mut self) -> bool {
        let (state, now) = (&*self.state, self.now);
        let lapse = |name: &AgentName| {
            state.deadline(*name).filter(|(at, _)| *at <= now).map(|(_, lapse)| (*name, lapse))
        };
        if let Some((name, lapse)) = state.agents.keys().find_map(lapse) {
            self.lapsed(name, lapse);
            return true;
        }
        let Some(goal) =
            state.goals.iter().find(|goal| state.check_deadline(goal).is_some_and(|at| at <= now))
        else {
            return false;
        };
        let cause = GIT_IS_LATE.to_owned();
        match &goal.phase {
            Phase::Checking { claim, .. } => {
                self.checked(goal.id, claim.number, CheckOutcome::CouldNotTell { cause })
            }
            Phase::Citing { claim, .. } => self.cited(goal.id, claim.number, Cited::CouldNotTell { cause }),
            Phase::Signing { claim, .. } => self.advanced(goal.id, claim.number, Advanced::Blocked { cause }),
            _ => return false,
        }
        true
    }

    fn lapsed(&mut self, name: AgentName, lapse: Lapse) {
        match lapse {
            Lapse::NoStart => self.died(name, "did not finish starting".into()),
            Lapse::Deaf => self.died(name, "did not take in its mail".into()),
            Lapse::Unwanted => {
                let goal = self.agent(name).goal;
                self.log("agent", goal, format!("{name} kept working with nothing to do, and was stopped"));
                self.end(name, Life::Resting);
            }
            Lapse::LongCall => {
                let agent = self.agent(name);
                agent.last_request.1 += 1;
                let (goal, since) = (agent.goal, agent.last_request.0);
                let length = self.now.duration_since(since);
                self.log(
                    "long_call",
                    goal,
                    format!("{name} has been in one call for {}", text::span(length)),
                );
                self.check_in(None);
                self.add_news(News::Told { text: prompts::long_call(name, length) });
            }
            Lapse::Dialog => {
                self.emit(Effect::Look { agent: name });
                let problem =
                    format!("{name} shows a dialog that only you can answer: `vigil attach {name}`.");
                self.give_up(name, Why::Dialog(name), &problem);
            }
            Lapse::Idle | Lapse::Silent => match self.state.goal_of(name) {
                Some(goal) if name.role() == Role::Reviewer => self.reviewer_stalled(name, goal.id, lapse),
                Some(goal) => self.worker_stalled(name, goal.id, lapse),
                None => self.supervisor_stalled(lapse),
            },
        }
    }

    fn worker_stalled(&mut self, name: AgentName, goal: GoalId, lapse: Lapse) {
        if !self.count_try(goal) {
            return;
        }
        match climb(&WORKER, &mut self.goal(goal).effort.rung, lapse) {
            Rung::Nudge => {
                self.log("nudge", Some(goal), format!("{name} stopped with {goal} open, and was nudged"));
                self.tell(name, MailKind::Wake, prompts::nudge(goal));
            }
            Rung::Supervisor => {
                self.escalate(goal, if lapse == Lapse::Idle { Trouble::Idle } else { Trouble::Silent })
            }
            Rung::Restart => self.restart(name),
            Rung::Ask => {
                let problem =
                    format!("{name} has stalled, and neither the supervisor nor a restart got it going.");
                self.give_up(name, Why::Stall, &problem);
            }
        }
    }

    /// Silence accepts nothing.
    fn reviewer_stalled(&mut self, name: AgentName, id: GoalId, lapse: Lapse) {
        match climb(&REVIEWER, &mut self.goal(id).effort.rung, lapse) {
            Rung::Nudge => {
                self.log("nudge", Some(id), format!("{name} stopped with no verdict, and was nudged"));
                self.tell(name, MailKind::Wake, prompts::verdict_due(id));
            }
            Rung::Restart => {
                self.log("restart", Some(id), format!("{name} gave no verdict, and is replaced"));
                if let Phase::Reviewing { reviewer, .. } = &mut self.goal(id).phase {
                    *reviewer = None;
                }
            }
            Rung::Supervisor | Rung::Ask => {
                let problem = format!(
                    "{id} is signed, but two reviewers gave no verdict. You can judge it yourself, with `vigil accept {id}`."
                );
                self.give_up(name, Why::Decision, &problem);
            }
        }
    }

    fn supervisor_stalled(&mut self, lapse: Lapse) {
        let name = AgentName::Supervisor;
        // In solo mode it is one goal that stalls, and the others can go on without it.
        let solo = self
            .state
            .solo_goal()
            .filter(|goal| goal.holds_slot() && goal.phase == Phase::Working)
            .map(|goal| goal.id);
        if solo.is_some_and(|goal| !self.count_try(goal)) {
            return;
        }
        match climb(&SUPERVISOR, &mut self.state.supervisor_rung, lapse) {
            Rung::Nudge => {
                self.log("nudge", None, "the supervisor stopped with work due, and was nudged");
                self.add_news(News::Overdue);
            }
            Rung::Restart => self.restart(name),
            Rung::Supervisor | Rung::Ask => {
                if lapse == Lapse::Silent {
                    self.end(name, Life::Resting);
                }
                if let Some(goal) = solo {
                    self.state.supervisor_rung = 0;
                    let words = format!(
                        "The supervisor has stalled on {goal}, even after a restart. How should it go on?"
                    );
                    self.ask(solo, Why::Stall, words, vec!["Try again".into()]);
                    return;
                }
                self.give_up(
                    name,
                    Why::Supervisor,
                    "The supervisor does not act on what is due, even after a restart.",
                );
            }
        }
    }

    fn restart(&mut self, name: AgentName) {
        let goal = self.agent(name).goal;
        self.log("restart", goal, format!("{name} has stalled, and is restarted"));
        self.end(name, Life::Resting);
    }

    /// The last rung: puts one question to the user, and asks nothing more of this agent.
    pub(super) fn give_up(&mut self, name: AgentName, why: Why, problem: &str) {
        let error = self.agent(name).last_error.as_ref();
        let error = error
            .map(|error| format!(" Its model's last error: {}.", text::line(error, 300)))
            .unwrap_or_default();
        let goal = self.state.goal_of(name).map(|goal| goal.id);
        let screen = self
            .agent(name)
            .screen
            .as_ref()
            .map(|screen| format!("\nIts pane showed:\n{screen}"))
            .unwrap_or_default();
        let why = if goal.is_none() && why == Why::Decision { Why::Supervisor } else { why };
        self.ask(
            goal,
            why,
            format!("{problem}{error} How should it go on?{screen}"),
            vec!["Try again".into()],
        );
    }

    /// Hands a worker's trouble to the supervisor.
    pub(super) fn escalate(&mut self, goal: GoalId, trouble: Trouble) {
        let what = match &trouble {
            Trouble::Question { text } => format!("a question: {text}"),
            Trouble::Blocked { text } => format!("a blocker: {text}"),
            Trouble::Idle => "a worker that keeps stopping".into(),
            Trouble::Silent => "a worker that shows no sign of life".into(),
            Trouble::KeepsFailing { claims } => format!("{claims} failed claims in a row"),
            Trouble::Wasting { waste: Waste::Loop { call } } => format!("a loop: {call}"),
            Trouble::Wasting { waste: Waste::IdleEdits { file } } => {
                format!("edits to {file} that change nothing")
            }
            Trouble::Wasting { waste: Waste::NoProgress { requests } } => {
                format!("{requests} requests that got nowhere")
            }
            Trouble::ModelFails { error } => format!("a model that keeps failing: {error}"),
            Trouble::CouldNotCheck { cause } => format!("checks that gave no verdict: {cause}"),
        };
        self.log("escalated", Some(goal), format!("{goal} goes to the supervisor with {what}"));
        self.goal(goal).phase = Phase::Stuck { trouble };
        self.state.told.retain(|duty| *duty != Duty::Help(goal));
        self.count_round(goal, &what);
    }

    /// A worker that stops often and gets somewhere each time needs only nudges.
    pub(super) fn progressed(&mut self, name: AgentName) {
        self.agent(name).failures = 0;
        if let Some(id) = self.state.work_of(name).map(|goal| goal.id) {
            if name == AgentName::Supervisor {
                self.state.supervisor_rung = 0;
            }
            let goal = self.goal(id);
            goal.effort.rung = 0;
            if goal.could_recover_alone() {
                goal.phase = Phase::Working;
            }
        }
    }

    /// The supervisor has looked, and sent nothing. For a worker that is at work, that is an answer.
    pub(super) fn leave_workers_be(&mut self) {
        for goal in self
            .state
            .goals
            .iter_mut()
            .filter(|goal| goal.could_recover_alone() && self.state.told.contains(&Duty::Help(goal.id)))
        {
            if let Some(worker) = goal
                .worker
                .and_then(|name| self.state.agents.get_mut(&name))
                .filter(|worker| worker.life == Life::Working)
            {
                (goal.phase, worker.last_sign) = (Phase::Working, self.now);
            }
        }
    }

    /// After a loop the agent's turn has ended, so only a worker's needs anything here: the others' ladders are running.
    pub(super) fn wasting(&mut self, name: AgentName, waste: Waste) {
        let is_attended = self.state.controls(name).attended;
        if let Waste::NoProgress { requests } = waste {
            self.stop_spending(name, requests, is_attended);
        }
        if let Some(goal) =
            self.state.goal_of(name).filter(|goal| goal.phase == Phase::Working && !is_attended)
        {
            self.escalate(goal.id, Trouble::Wasting { waste });
        }
    }

    fn stop_spending(&mut self, name: AgentName, requests: u64, is_attended: bool) {
        let (goal, run, owes) = (self.agent(name).goal, self.agent(name).run, self.state.owes(name));
        self.log(
            "restart",
            goal,
            format!("{name} made {requests} requests that got nowhere, and is stopped"),
        );
        if is_attended {
            self.post(name, ToHost::Interrupt { run, forget: false }, Vec::new());
            return;
        }
        match (name.role(), goal.filter(|_| owes)) {
            (Role::Reviewer, Some(goal)) => self.reviewer_stalled(name, goal, Lapse::Silent),
            (Role::Supervisor, _) => self.supervisor_stalled(Lapse::Silent),
            _ => {}
        }
        if self.agent(name).life.is_up() {
            self.end(name, Life::Resting);
        }
    }

    /// A silent worker that shows life again needs nobody's help.
    pub(super) fn no_longer_silent(&mut self, name: AgentName) {
        let silent = Phase::Stuck { trouble: Trouble::Silent };
        if let Some(goal) = self.state.goal_of(name).filter(|goal| goal.phase == silent) {
            self.goal(goal.id).phase = Phase::Working;
        }
    }

    /// Counts one more claim or stall, and says whether the goal may go on.
    pub(super) fn count_try(&mut self, goal: GoalId) -> bool {
        let tries = &mut self.goal(goal).effort.tries;
        *tries += 1;
        let within = *tries <= MOST_TRIES;
        if !within {
            self.exhausted(goal, format!("{goal} is still not done after {MOST_TRIES} claims and stalls."));
        }
        within
    }

    /// Counts one more time that the supervisor has to step in.
    pub(super) fn count_round(&mut self, goal: GoalId, latest: &str) {
        let effort = &mut self.goal(goal).effort;
        (effort.rounds, effort.failed_claims) = (effort.rounds + 1, 0);
        if effort.rounds > MOST_ROUNDS {
            let latest = text::line(latest, 400);
            self.exhausted(
                goal,
                format!(
                    "The supervisor has stepped in {MOST_ROUNDS} times on {goal}. The latest is {latest}."
                ),
            );
        }
    }

    fn exhausted(&mut self, goal: GoalId, problem: String) {
        self.ask(
            Some(goal),
            Why::Decision,
            format!("{problem} How should it go on?"),
            vec!["Try again".into()],
        );
    }
}

impl Goal {
    /// Whether it is stuck on something that vigil saw, and not on something that its worker asked.
    fn could_recover_alone(&self) -> bool {
        use Trouble::{Idle, ModelFails, Silent, Wasting};
        matches!(self.phase, Phase::Stuck { trouble: Idle | Silent | Wasting { .. } | ModelFails { .. } })
    }
}

/// The next rung that can help. An agent that is silent in a turn would not read a nudge.
fn climb(ladder: &[Rung], position: &mut usize, lapse: Lapse) -> Rung {
    let useful = |(_, rung): &(usize, &Rung)| **rung != Rung::Nudge || lapse == Lapse::Idle;
    let Some((index, rung)) = ladder.iter().enumerate().skip(*position).find(useful) else {
        return Rung::Ask;
    };
    *position = index + 1;
    *rung
}
