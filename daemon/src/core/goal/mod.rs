//! A goal: what was agreed, the user's words about it, and all its attempts.
//!
//! It is done while it is in the approved plan and its last attempt is merged. New terms, a cancellation and a
//! failure on the result each end that attempt. A reopening forgets no doubt, and nothing that the user said.

mod additions;
mod lifecycle;
mod queries;
mod rivals;
mod rulings;

use vigil_protocol::{
    digest::Spend,
    forge::Feedback,
    plan::{self, Terms},
    proof::Unmet,
    tools,
};

pub(super) use self::{additions::*, lifecycle::*, rivals::*, rulings::*};
use super::prelude::*;

/// The most items that one review can open.
const MOST_ITEMS: usize = 20;
/// How many of a goal's latest calls outside its workspace are shown at sign-off. The log has them all.
const REACHES: usize = 20;

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Goal {
    pub id: GoalId,
    pub title: String,
    pub terms: Terms,
    pub body: String,
    pub after: Vec<GoalId>,
    pub added_by: Adder,
    pub cancelled: Option<Cancelled>,
    /// What its commands did when they were approved.
    pub first_run: Baseline,
    /// Oldest first. Only the last can be under way or merged.
    pub attempts: Vec<Attempt>,
    /// The commit that its folder was last brought up to.
    pub folder_base: Option<String>,
    pub hold: Option<Hold>,
    /// It gave up its slot during a slow check, and needs none until it is sent back.
    pub aside: bool,
    pub effort: Effort,
    pub record: Record,
    /// What reviews have found wanting, open or cleared.
    pub unmet: Vec<Unmet>,
    /// What the user has said about it, for every later worker and reviewer.
    pub directions: user::Words,
    /// What has come back on its change since it was last done.
    #[serde(default)]
    pub feedback: Vec<Feedback>,
    /// What the supervisor has said ahead of its turn, for its next worker.
    #[serde(default)]
    pub briefing: Option<tools::Briefing>,
    #[serde(default, skip_serializing_if = "measure::Search::is_unused")]
    pub search: measure::Search,
    /// The id that its folder and its work branch are named after, once it has traded them with a rival.
    #[serde(default)]
    seat: Option<GoalId>,
    /// How its attempt was chosen among its rivals.
    #[serde(default)]
    pub choice: Option<String>,
    /// Its attempt does not amend its earlier change, so that leaves the result first.
    #[serde(default)]
    pub starts_over: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cancelled {
    /// Why, in the user's words.
    pub note: Option<String>,
    /// Outside worktrees, the files that it has left in the folder.
    pub left: Vec<String>,
}

/// Why a goal stands still, whatever its attempt's stage.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Hold {
    Parked(QuestionId),
    /// It could go on, and another goal has its slot or its resource.
    Queued,
    /// It has passed or is stuck, and waits for its rivals to finish.
    Rivals,
}

/// What has been tried on a goal since the user last had a say. These bound every loop.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Effort {
    /// How far up the ladder its present stall is.
    pub rung: usize,
    /// Claims and missed deadlines.
    pub tries: u32,
    /// The times that the supervisor had to step in.
    rounds: u32,
    /// Claims that failed since the supervisor last did.
    pub failed_claims: u32,
    /// The files that last changed after a check.
    #[serde(default)]
    changed: Vec<String>,
    job_waits: u32,
    /// Reviewers that rejected it.
    rejections: u32,
}

/// What the report tells of its way.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Why each earlier claim was sent back.
    pub sent_back: Vec<String>,
    /// The end of what its last failing check printed.
    pub failure: Option<String>,
    #[serde(default)]
    pub failure_in_colour: Option<String>,
    /// Its workers' calls that reached outside their workspace.
    pub reaches: Vec<String>,
    /// The first of those that looked where the hidden checks are.
    pub peek: Option<String>,
    #[serde(default)]
    pub judged: Vec<attempt::Judged>,
    /// What it waits on, and since when.
    pub waiting_since: Option<(WaitOn, Timestamp)>,
    /// The seconds that it has spent on each earlier wait.
    pub waited: BTreeMap<WaitOn, i64>,
    #[serde(default)]
    pub spend: Spend,
}

impl Goal {
    fn new(id: GoalId, written: &plan::Goal, after: Vec<GoalId>, added_by: Adder) -> Self {
        let plan::Goal { title, terms, body, .. } = written.clone();
        Self { id, title, terms, body, after, added_by, ..Self::default() }
    }

    pub(super) fn attempt_mut(&mut self) -> Option<&mut Attempt> {
        self.attempts.last_mut().filter(|attempt| !attempt.is_over())
    }

    /// The same, for a caller that has seen its stage.
    pub(super) fn current(&mut self) -> &mut Attempt {
        self.attempt_mut().expect("an attempt that is not over")
    }

    pub(super) fn baseline_mut(&mut self) -> &mut Baseline {
        let attempt = self.attempts.last_mut().filter(|attempt| !attempt.is_over());
        attempt.map_or(&mut self.first_run, Attempt::baseline_mut)
    }

    pub(super) fn begin_attempt(&mut self, by: Option<AgentName>, task: String) {
        debug_assert!(self.is_open());
        // A run that nobody waits for any more is of no use to a later attempt.
        if self.first_run.known().is_none() {
            self.first_run = Baseline::Due;
        }
        self.attempts.push(Attempt::new(by, task));
        (self.effort.rung, self.briefing) = (0, None);
    }

    /// Says whether it had no briefing yet.
    pub(super) fn brief_ahead(&mut self, briefing: tools::Briefing) -> bool {
        self.briefing.replace(briefing).is_none()
    }

    /// A rival keeps the briefing that the first worker got.
    pub(super) fn drop_briefing(&mut self) {
        self.briefing.take_if(|_| !self.id.is_rival());
    }

    pub(super) fn search_mut(&mut self) -> &mut measure::Search {
        &mut self.search
    }

    pub(super) fn seat(&self) -> GoalId {
        self.seat.unwrap_or(self.id)
    }

    /// Ends its hold. Work that was under way needs a slot again.
    fn rejoin(&mut self) {
        self.hold = self.is_attempted().then_some(Hold::Queued);
    }

    pub(super) fn spent(&mut self, more: Spend) {
        self.record.spend += more;
    }

    /// `base` is the commit that its folder was brought up to, if it was.
    pub(super) fn prepared(&mut self, base: Option<String>) {
        self.folder_base = base.or(self.folder_base.take());
        self.current().prepared();
    }

    pub(super) fn folder_is_at(&mut self, base: String) {
        self.folder_base = Some(base);
    }

    pub(super) fn park(&mut self, question: QuestionId) {
        self.hold = Some(Hold::Parked(question));
    }

    pub(super) fn unpark(&mut self, question: QuestionId) {
        if self.hold == Some(Hold::Parked(question)) {
            self.rejoin();
        }
    }

    pub(super) fn queue(&mut self, queued: bool) {
        if matches!(self.hold, None | Some(Hold::Queued)) {
            self.hold = (queued && self.is_attempted()).then_some(Hold::Queued);
        }
    }

    pub(super) fn stand_aside(&mut self, aside: bool) {
        self.aside = aside;
    }

    pub(super) fn rung(&mut self) -> &mut usize {
        &mut self.effort.rung
    }

    /// The user has had a say, so every bound starts again.
    pub(super) fn renew(&mut self) {
        self.effort = Effort::default();
    }

    pub(super) fn count_failed_claim(&mut self) -> u32 {
        next(&mut self.effort.failed_claims)
    }

    pub(super) fn count_job_wait(&mut self) -> u32 {
        next(&mut self.effort.job_waits)
    }

    /// Returns how many reviewers have.
    pub(super) fn rejected(&mut self, by: AgentName, reasons: &[String]) -> u32 {
        self.note_unmet(Some(by), reasons);
        next(&mut self.effort.rejections)
    }

    pub(super) fn note_unmet(&mut self, by: Option<AgentName>, items: &[String]) {
        for text in bounded(items) {
            if !self.unmet.iter().any(|item| item.cleared.is_none() && item.text == text) {
                self.unmet.push(Unmet { by, text, cleared: None });
            }
        }
    }

    pub(super) fn note_judged(&mut self, judged: attempt::Judged) {
        self.record.judged.push(judged);
    }

    pub(super) fn peeked(&mut self, call: &str) {
        self.record.peek.get_or_insert_with(|| call.into());
    }

    /// Says whether one of these files changed after the check before this one too.
    pub(super) fn changes_again(&mut self, files: &[String]) -> bool {
        let before = std::mem::replace(&mut self.effort.changed, files.into());
        files.iter().any(|file| before.contains(file))
    }

    pub(super) fn direct(&mut self, words: &str) {
        self.directions.keep(words);
    }

    pub(super) fn set_back(&mut self, reason: String, setback: &Setback) {
        self.record.sent_back.push(reason);
        if let Setback::Failed { run, .. } | Setback::Hidden { run } = setback {
            (self.record.failure, self.record.failure_in_colour) =
                (Some(run.output.clone()), run.in_colour.clone());
        }
    }

    /// Says whether this call outside its workspace is a new one.
    pub(super) fn reached(&mut self, words: &str) -> bool {
        let reaches = &mut self.record.reaches;
        let is_new = reaches.iter().all(|known| known != words);
        reaches.extend(is_new.then(|| words.into()));
        reaches.drain(..reaches.len().saturating_sub(REACHES));
        is_new
    }

    pub(super) fn wait_on(&mut self, on: Option<WaitOn>, now: Timestamp) {
        let Record { waiting_since, waited, .. } = &mut self.record;
        if let Some((before, since)) = waiting_since.take_if(|(before, _)| Some(*before) != on) {
            *waited.entry(before).or_default() += now.duration_since(since).as_secs().max(0);
        }
        *waiting_since = waiting_since.or(on.map(|on| (on, now)));
    }

    pub(super) fn rewind(&mut self, rewind: clock::Rewind) {
        self.attempts.iter_mut().for_each(|attempt| attempt.rewind(rewind));
        self.first_run.rewind(rewind);
        self.search.rewind(rewind);
        if let Some((_, since)) = &mut self.record.waiting_since {
            rewind(since);
        }
    }
}

pub(super) fn bounded(items: &[String]) -> Vec<String> {
    let items = items.iter().map(|item| item.trim()).filter(|item| !item.is_empty());
    items.take(MOST_ITEMS).map(|item| text::head(item, 1000).into()).collect()
}
