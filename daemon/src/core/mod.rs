//! The pure core: `step(state, now, event) -> effects`, with no clock, I/O or randomness inside.
//!
//! A step has two halves. The first applies the event. The second, [`Step::settle`], looks only at
//! the state and does whatever it calls for: wake, restart, nudge, park. So nothing depends on an
//! event arriving, and recovery after a crash is the everyday path.

mod additions;
mod agents;
mod approval;
mod banners;
mod baseline;
mod budget;
mod checkins;
mod claims;
mod clock;
mod deadlines;
mod effect;
mod event;
mod hearing;
mod jobs;
mod ladder;
mod landing;
mod last_look;
mod mail;
mod modes;
mod outages;
mod permissions;
mod planning;
mod prices;
mod questions;
mod report;
mod review;
mod rulings;
mod schedules;
mod settings;
mod sign_off;
mod slots;
pub(crate) mod state;
mod status;
mod takeover;
mod timeline;
mod tools;
mod waiting;
mod wake;
mod words;

#[cfg(test)]
mod sim;
#[cfg(test)]
mod tests;

use jiff::{Timestamp, tz::TimeZone};
use vigil_protocol::status::Report;
use vigil_protocol::{
    AgentName, GoalId,
    api::Problem,
    status::{Adder, Doing, WaitOn},
};

use self::state::{Agent, Goal};
pub(crate) use self::{
    approval::identify,
    baseline::BASELINE_ROUNDS,
    budget::{BudgetEdit, describe as describe_budget},
    checkins::describe as describe_checkin,
    effect::{Check, Effect, Enclosure, JobKind, Lane, Recheck, Site},
    event::{
        Act, Advanced, Approval, CheckOutcome, CheckRun, Cited, Event, JobNews, JobStart, LookOutcome,
        ShownOffer,
    },
    mail::{check_size, notice_text},
    planning::MENU_OPTIONS,
    state::State,
};

/// The time, as the shell read it.
#[derive(Debug, Clone)]
pub(crate) struct Clock {
    pub now: Timestamp,
    pub zone: TimeZone,
}

/// What the user is told about their act.
pub(crate) type Answer = Result<String, Problem>;

#[derive(Debug, Default)]
pub(crate) struct Outcome {
    pub effects: Vec<Effect>,
    pub log: Vec<Note>,
    pub shifts: Vec<Shift>,
    /// The report of a plan that was dropped, or replaced by another.
    pub replaced: Option<Box<Report>>,
    /// Present exactly when the event was the user's act.
    pub answer: Option<Answer>,
}

/// A line for the night's log.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Note {
    pub kind: &'static str,
    pub goal: Option<GoalId>,
    pub text: String,
    /// It is of the user's own act.
    pub yours: bool,
}

/// An agent has begun to do something else.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Shift {
    pub agent: AgentName,
    pub doing: Doing,
    pub on: Option<WaitOn>,
}

#[must_use]
pub(crate) fn step(state: &mut State, clock: &Clock, event: Event) -> Outcome {
    let mut step = Step { state, now: clock.now, zone: &clock.zone, out: Outcome::default() };
    step.apply(event);
    step.out.log.iter_mut().for_each(|note| note.yours = step.out.answer.is_some());
    step.settle();
    step.state.last_step = clock.now;
    step.out
}

/// One step in progress. Each module adds the methods for its own subject.
struct Step<'a> {
    state: &'a mut State,
    now: Timestamp,
    zone: &'a TimeZone,
    out: Outcome,
}

impl Step<'_> {
    fn apply(&mut self, event: Event) {
        match event {
            Event::Started(places) => self.started(places),
            Event::Tick => {}
            Event::ClockJumped(by) => self.clock_jumped(by),
            Event::Job { id, news } => self.job_news(id, news),
            Event::JobStarted { id, started } => self.job_started(id, started),
            Event::NotifierFailed(cause) => {
                self.log("notifier", None, format!("the notifier failed: {cause}"))
            }
            Event::Snapshotted { agent, tree } => {
                self.state
                    .agents
                    .get_mut(&agent)
                    .and_then(|agent| agent.wheel.as_mut())
                    .into_iter()
                    .for_each(|wheel| wheel.tree = Some(tree.clone()));
            }
            Event::Saw { agent, screen } => self.saw(agent, screen),
            Event::ConfigRead(config) => self.config_read(config),
            Event::PlanRead { path, file } => self.plan_read(&path, file),
            Event::User(act) => self.out.answer = Some(self.act(act)),
            Event::Agent(message) => self.heard(message),
            Event::Routine(messages) => messages.into_iter().for_each(|message| self.heard(message)),
            Event::BadMail(cause) => self.log("bad_mail", None, cause),
            Event::HostGone { agent, run } => self.host_gone(agent, run),
            Event::Offered { call, solo, offer } => self.offered(call, solo, offer),
            Event::Begun { night, base } => self.begun(night, base),
            Event::Prepared { agent, run, result } => self.prepared(agent, run, result),
            Event::Launched { agent, run, pane } => self.launched(agent, run, pane),
            Event::Checked { goal, claim, outcome } => self.checked(goal, claim, outcome),
            Event::Looked { number, outcome } => self.looked(number, outcome),
            Event::Baselined { number, found } => self.baselined(number, found),
            Event::SyncTried { number, merged } => self.sync_tried(number, merged),
            Event::Synced { number, to, outcome } => self.sync_moved(number, to, outcome),
            Event::Repeated { id, approval } => self.repeated(id, approval),
            Event::Cited { goal, claim, outcome } => self.cited(goal, claim, outcome),
            Event::Advanced { goal, claim, outcome } => self.advanced(goal, claim, outcome),
        }
    }

    fn act(&mut self, act: Act) -> Answer {
        // After `vigil down`, only what needs an agent starts the night again.
        let resumes = matches!(
            act,
            Act::Up { .. }
                | Act::New { .. }
                | Act::Approve { .. }
                | Act::Send { .. }
                | Act::Answer { .. }
                | Act::Resume
                | Act::Solo
                | Act::Add(_)
                | Act::TakeOver(_)
                | Act::Schedule(_)
        );
        let answer = match act {
            Act::Up { plan } => Ok(self.up(plan)),
            Act::Down { keep_agents } => Ok(self.down(keep_agents)),
            Act::New { plan, idea } => self.new_plan(plan, idea),
            Act::Clear => self.clear(),
            Act::Approve { approval, nonce } => self.approve(*approval, nonce),
            Act::Decline { nonce } => self.decline(&nonce),
            Act::Send { to, text } => self.user_sends(to, &text),
            Act::Answer { id, text } => self.answer(id, &text),
            Act::Checkin(edit) => {
                self.edit_checkin(edit, Adder::User).map(|lines| lines.join("\n")).map_err(Problem::bad_input)
            }
            Act::SetBudget(edit) => self.set_budget(edit),
            Act::OpenMenu { solo } => {
                self.emit(Effect::Offer { call: None, solo });
                Ok(String::new())
            }
            Act::TakeOver(agent) => self.user_takes_over(agent),
            Act::HandBack(agent) => self.user_hands_back(agent),
            Act::Typed(typed) => self.person_typed(typed),
            Act::Pause => self.pause(),
            Act::Resume => self.resume(),
            Act::Solo => self.go_solo(),
            Act::Add(words) => self.user_adds(&words),
            Act::WorkerModel(model) => self.choose_worker_model(&model),
            Act::Accept(ruling) => self.user_accepts(ruling),
            Act::Reopen(ruling) => self.user_reopens(ruling),
            Act::Cancel(ruling) => self.user_cancels(ruling),
            Act::CancelJob(id) => self.user_cancels_job(id),
            Act::Landed { tip, text } => Ok(self.landed(&tip, text)),
            Act::Sync { commit } => self.user_syncs(commit),
            Act::ClearDesks => Ok(self.clear_desks()),
            Act::Schedule(repeat) => self.add_schedule(*repeat),
            Act::Unschedule(id) => self.remove_schedule(id),
        };
        if resumes && answer.is_ok() && std::mem::take(&mut self.state.down) {
            // A run that the user kept from happening is not made up.
            self.state.repeats.iter_mut().for_each(|repeat| repeat.next = None);
            self.wake_up();
        }
        answer
    }

    fn settle(&mut self) {
        // One thing leads to another: giving up on a worker parks its goal, which frees the slot,
        // which gives the supervisor a duty. Each round climbs a ladder, asks or withdraws, so it ends.
        while !self.state.down {
            let questions = |state: &State| (state.counters.question, state.questions.len());
            let before = questions(self.state);
            self.tend_wheels();
            self.tend_requests();
            self.watch_prices();
            self.watch_budget();
            self.watch_jobs();
            self.watch_sync();
            self.fire_schedules();
            self.share_slots();
            self.watch_holders();
            self.take_baseline();
            self.start_checks();
            self.resume_sign_offs();
            self.tend_reviews();
            self.take_last_look();
            self.take_solo_goal();
            self.pass_the_folder();
            self.seat_supervisor();
            self.resume_agents();
            self.close_spare_workers();
            self.fire_checkins();
            self.revive_agents();
            // This comes first, so that nobody is late for what they have not been told yet.
            self.wake_supervisor();
            if !self.climb_ladders() && questions(self.state) == before {
                self.watch_mail();
                self.update_banners();
                break;
            }
        }
        self.update_controls();
        self.mark_plan();
        self.count_waits();
        self.note_shifts();
    }

    fn emit(&mut self, effect: Effect) {
        self.out.effects.push(effect);
    }

    fn log(&mut self, kind: &'static str, goal: Option<GoalId>, text: impl Into<String>) {
        self.out.log.push(Note { kind, goal, text: text.into(), yours: false });
    }

    /// Ids from outside are looked up with [`State::goal`] before they get this far.
    fn goal(&mut self, id: GoalId) -> &mut Goal {
        let index = self.state.index_of(id).expect("a goal of this night");
        &mut self.state.goals[index]
    }

    fn names(&self) -> Vec<AgentName> {
        self.names_where(|_| true)
    }

    fn names_where(&self, pick: impl Fn(&Agent) -> bool) -> Vec<AgentName> {
        self.state.agents.iter().filter(|(_, agent)| pick(agent)).map(|(name, _)| *name).collect()
    }

    /// Names from outside are looked up in [`State::agents`] before they get this far.
    fn agent(&mut self, name: AgentName) -> &mut Agent {
        self.state.agents.get_mut(&name).expect("an agent of this night")
    }

    /// A time of day, with its date if it is half a day away or more.
    fn local_time(&self, at: Timestamp) -> String {
        let near = at.duration_since(self.now).as_hours().abs() < 12;
        at.to_zoned_datetime(self.zone.clone())
            .strftime(if near { "%H:%M" } else { "%H:%M on %-d %b" })
            .to_string()
    }
}
