//! The last look: before a plan is finished, every goal's checks pass together on the final result.

use jiff::Timestamp;
use vigil_prompts::{self as prompts, News};

use super::deadlines::GIT_IS_LATE;
use super::{
    CheckRun, Effect, LookOutcome, Recheck, Step,
    state::{Goal, LastLook, Phase, State, Why},
};

impl State {
    /// The done goals that have commands, and were checked before something else was added.
    fn unconfirmed(&self) -> impl Iterator<Item = &Goal> {
        let latest = self.night.as_ref().and_then(|night| night.latest_done);
        let is_stale = move |goal: &&Goal| {
            matches!(&goal.phase, Phase::Done { checked, .. } if !checked.passed.is_empty())
                && Some(goal.id) != latest
        };
        self.goals.iter().filter(is_stale)
    }

    /// Whether every goal is settled, and is known to hold in the result as it stands.
    pub(super) fn is_confirmed(&self) -> bool {
        self.goals.iter().all(Goal::is_settled)
            && (self.last_look == LastLook::Passed || self.unconfirmed().next().is_none())
    }

    pub(super) fn look_deadline(&self) -> Option<Timestamp> {
        let LastLook::Running { since, .. } = self.last_look else { return None };
        Some(self.commands_deadline(since, self.unconfirmed().flat_map(|goal| goal.terms.commands()).count()))
    }
}

impl Goal {
    /// What to run to see that it still holds. `None` if no command proved it.
    pub(super) fn recheck(&self) -> Option<Recheck> {
        let checked = self.checked().filter(|checked| !checked.passed.is_empty())?;
        Some(Recheck { goal: self.id, terms: self.terms.clone(), results: checked.results.clone() })
    }
}

impl Step<'_> {
    pub(super) fn take_last_look(&mut self) {
        let state = &*self.state;
        match state.last_look {
            _ if !state.goals.iter().all(Goal::is_settled) || state.agreed.is_none() => {
                self.state.last_look = LastLook::Due
            }
            LastLook::Due
                if state.is_supervising()
                    && !state.is_confirmed()
                    && !state.is_asked(Why::Decision)
                    && state.sync.is_none()
                    && state.unconfirmed().all(|goal| state.holder(goal).is_none()) =>
            {
                let checks = state.unconfirmed().filter_map(Goal::recheck).collect();
                let commit = state.night.as_ref().and_then(|night| night.tip.clone());
                self.state.counters.claim += 1;
                let number = self.state.counters.claim;
                self.state.last_look = LastLook::Running { number, since: self.now };
                self.emit(Effect::LastLook { number, commit, checks, site: self.state.site() });
            }
            LastLook::Running { number, .. } if state.look_deadline().is_some_and(|at| at <= self.now) => {
                self.looked(number, LookOutcome::CouldNotTell { cause: GIT_IS_LATE.into() });
            }
            _ => {}
        }
    }

    pub(super) fn looked(&mut self, number: u32, outcome: LookOutcome) {
        if !matches!(self.state.last_look, LastLook::Running { number: awaited, .. } if awaited == number) {
            return;
        }
        self.state.last_look = LastLook::Due;
        match outcome {
            LookOutcome::Passed { flaky } => {
                let flaky: String = flaky
                    .iter()
                    .map(|command| format!("; `{command}` is flaky, and needed a second run"))
                    .collect();
                self.log("last_look", None, format!("every goal's checks pass on the final result{flaky}"));
                self.state.last_look = LastLook::Passed;
            }
            LookOutcome::Broken { goal, run: CheckRun { command, ending, output } } => {
                let reason = format!("later work broke it: `{command}` {ending}");
                self.log("reopened", Some(goal), format!("{goal} is open again, because {reason}"));
                self.add_news(News::Told { text: prompts::broken(goal, &command, &ending, &output) });
                self.release_worker(goal);
                self.goal(goal).phase = Phase::Open;
                self.goal(goal).sent_back.push(reason.clone());
                self.count_round(goal, &format!("that {reason}"));
            }
            LookOutcome::CouldNotTell { cause } => {
                let words = format!(
                    "Every goal is signed off, but their checks gave no verdict on the final result: {cause}"
                );
                self.ask(None, Why::Decision, words, vec!["Try again".into()]);
            }
        }
    }
}
