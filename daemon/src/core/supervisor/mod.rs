//! The supervisor's agenda: its duties, what it has not heard yet, and its tools for workers.
//!
//! Duties are derived, so none can be lost. It promises one wake for all that is due, and none to learn nothing.

mod context;
mod memory;
mod wake;
mod workers;

pub(crate) use self::memory::Memory;
pub(super) use self::{
    memory::{plan_opened, remember, remembered},
    wake::*,
    workers::*,
};
use super::prelude::*;

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Agenda {
    /// What its next wake will tell it.
    news: Vec<News>,
    /// What it will be told once the baseline is in, when it can act on it.
    held_news: Vec<News>,
    /// Its wake is held for a moment, because more reports are likely.
    gathering: Option<Gathering>,
    /// The duties that it has been told of.
    pub told: Vec<Duty>,
    /// How far up its ladder it is.
    pub rung: usize,
    job_waits: u32,
    /// How many requests the workers had made when it last saw a view.
    pub requests_seen: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gathering {
    began: Timestamp,
    until: Timestamp,
    reports: usize,
}

/// Something that only the supervisor can move on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Duty {
    Brief(GoalId),
    Review(GoalId),
    Help(GoalId),
    /// In solo mode.
    Work(GoalId),
    Permit(QuestionId),
    /// A goal that the user wished for.
    Draft,
    Finish,
}

impl Duty {
    pub(super) fn goal(self) -> Option<GoalId> {
        match self {
            Self::Brief(goal) | Self::Review(goal) | Self::Help(goal) | Self::Work(goal) => Some(goal),
            Self::Permit(_) | Self::Draft | Self::Finish => None,
        }
    }
}

impl Agenda {
    pub(super) fn tell(&mut self, news: News) {
        self.news.extend((!self.news.contains(&news)).then_some(news));
    }

    pub(super) fn tell_after_baseline(&mut self, news: News) {
        self.held_news.push(news);
    }

    pub(super) fn retract(&mut self, pick: impl Fn(&News) -> bool) {
        self.news.retain(|news| !pick(news));
    }

    /// At most one check-in is pending. Another joins it.
    pub(super) fn check_in(&mut self, prompt: Option<String>) {
        let pending = self.news.extract_if(.., |news| matches!(news, News::CheckIn { .. })).next();
        let mut prompts = if let Some(News::CheckIn { prompts }) = pending { prompts } else { Vec::new() };
        prompts.extend(prompt.filter(|prompt| !prompts.contains(prompt)));
        self.tell(News::CheckIn { prompts });
    }

    /// The duty is a new one if it comes up again.
    pub(super) fn forget(&mut self, duty: Duty) {
        self.told.retain(|told| *told != duty);
    }

    /// It may have lost track, so it hears of every duty again.
    pub(super) fn start_over(&mut self, why: Option<News>) {
        self.told.clear();
        if let Some(news) = why {
            self.tell(news);
        }
    }

    pub(super) fn rung(&mut self) -> &mut usize {
        &mut self.rung
    }

    pub(super) fn count_job_wait(&mut self) -> u32 {
        next(&mut self.job_waits)
    }

    /// The user has had a say, so every bound starts again.
    pub(super) fn renew(&mut self) {
        (self.rung, self.job_waits) = (0, 0);
    }

    pub(super) fn held_until(&self) -> Option<Timestamp> {
        self.gathering.map(|gathering| gathering.until)
    }

    pub(super) fn stop_holding(&mut self) {
        self.gathering = None;
    }
}

impl State {
    /// What the supervisor has to do now, with trouble first.
    pub(super) fn duties(&self) -> Vec<Duty> {
        if !self.is_supervising() || self.halt_of(Supervisor).is_some() {
            return Vec::new();
        }
        let duty = |goal: &Goal| match goal.stage()? {
            _ if goal.hold.is_some() || self.in_hand(goal).is_some() => None,
            Stage::Stuck(_) => Some(Duty::Help(goal.id)),
            Stage::Working if self.is_solo() && !goal.awaits_baseline() => Some(Duty::Work(goal.id)),
            Stage::Passed if !goal.is_vouched_for() => Some(Duty::Review(goal.id)),
            _ => None,
        };
        let mut duties: Vec<Duty> = self.goals.iter().filter_map(duty).collect();
        if !self.is_taking_baseline() && !self.is_solo() {
            let unbriefed = self.startable().into_iter().filter(|goal| goal.briefing.is_none());
            duties.extend(unbriefed.map(|goal| Duty::Brief(goal.id)));
        }
        let (requests, is_clear) = (
            &self.user.requests,
            self.user.questions.iter().all(|asked| matches!(asked.why, Why::Pull(_)))
                && self.user.wishes.is_empty(),
        );
        duties.extend(requests.iter().filter(|ask| ask.delegated).map(|ask| Duty::Permit(ask.id)));
        duties.extend(self.user.undrafted_wish().map(|_| Duty::Draft));
        duties.extend((is_clear && self.is_complete()).then_some(Duty::Finish));
        duties.sort_by_key(|duty| {
            (!matches!(duty, Duty::Permit(_) | Duty::Help(_)), !matches!(duty, Duty::Review(_)))
        });
        duties
    }

    /// A job of its own excuses it from the duties that it knows of.
    pub(super) fn has_work_for_supervisor(&self, on_a_job: bool) -> bool {
        !self.supervisor.news.is_empty()
            || self.duties().iter().any(|duty| !on_a_job || !self.supervisor.told.contains(duty))
    }
}
