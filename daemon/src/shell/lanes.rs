//! Running effects: side by side, and in order within a lane.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    thread,
    time::Duration,
};

use vigil_protocol::{AgentName, GoalId, JobId};

use super::{Daemon, perform, runtime::Input};
use crate::{
    core::{Effect, Event},
    store::Pending,
};

/// How long an effect waits before it tries again to write.
const RETRY: Duration = Duration::from_secs(3);

/// Effects in one lane run one at a time, in order. Lanes run side by side.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Mail(AgentName),
    Panes,
    Dialog(AgentName),
    Plan,
    Night,
    /// Every move of the result branch.
    Branch,
    Forge,
    Goal(GoalId),
    Job(JobId),
    Try(AgentName),
    /// Each notice has its own, so that one which hangs holds up no other.
    Notice(u32),
}

impl Effect {
    pub(crate) fn lane(&self) -> Lane {
        match self {
            Self::Post { to: agent, .. } | Self::Recall { agent, .. } => Lane::Mail(*agent),
            // Work is saved after the agent that writes it has ended.
            Self::Save { .. } | Self::Restore(_) | Self::ListLeft { .. } => Lane::Panes,
            Self::Launch { .. } | Self::End { .. } | Self::Look { .. } => Lane::Panes,
            Self::LookAtDialog { agent } => Lane::Dialog(*agent),
            Self::StartJob { id, .. } | Self::CancelJob { id } => Lane::Job(*id),
            Self::Try { call, .. } => Lane::Try(call.agent),
            Self::Notify { number, .. } => Lane::Notice(*number),
            Self::Offer { .. }
            | Self::Mark { .. }
            | Self::Strike { .. }
            | Self::Append { .. }
            | Self::Snapshot { .. }
            | Self::Note { .. }
            | Self::Remember { .. }
            | Self::Repeat { .. }
            | Self::Tidy => Lane::Plan,
            Self::Begin { .. } | Self::Baseline { .. } | Self::Build(_) | Self::Cool => Lane::Night,
            Self::Move { .. } => Lane::Branch,
            Self::Fetch { .. } | Self::Push { .. } | Self::Follow { .. } => Lane::Forge,
            Self::Prepare { goal, .. }
            | Self::BeginTurn { goal, .. }
            | Self::CheckOut { goal, .. }
            | Self::Discard { goal, .. } => Lane::Goal(*goal),
            Self::Cite { files, .. } => Lane::Goal(files.goal),
            Self::Measure(runs) => Lane::Goal(runs.goal),
            Self::Check(check) => Lane::Goal(check.goal),
        }
    }
}

pub(super) struct Finished {
    pub id: i64,
    lane: Lane,
    pub result: Option<Event>,
}

#[derive(Default)]
pub(super) struct Lanes {
    waiting: VecDeque<Pending>,
    /// How many effects each lane has begun, and not finished.
    busy: BTreeMap<Lane, usize>,
    /// Each unfinished effect that ends a run, by its id, with that run's agent.
    endings: BTreeMap<i64, AgentName>,
}

impl Lanes {
    pub(super) fn queue(&mut self, effects: Vec<Pending>) {
        self.endings.extend(effects.iter().filter_map(|pending| match pending.effect {
            Effect::End { agent, .. } => Some((pending.id, agent)),
            _ => None,
        }));
        self.waiting.extend(effects);
    }

    /// Those with an effect that is running or waiting.
    pub(super) fn in_use(&self) -> impl Iterator<Item = Lane> {
        self.busy.keys().copied().chain(self.waiting.iter().map(|pending| pending.effect.lane()))
    }

    /// Its end is on disk, so its lane may go on.
    pub(super) fn release(&mut self, Finished { id, lane, .. }: Finished) {
        self.endings.remove(&id);
        self.busy.entry(lane).and_modify(|count| *count -= 1);
        self.busy.retain(|_, count| *count > 0);
    }

    /// Mail for an agent's next run waits until the last one has ended. That one could take it in, and the message
    /// would then start no turn in the next.
    fn follows_an_ending(&self, pending: &Pending) -> bool {
        self.endings.range(..pending.id).any(|(_, agent)| pending.effect.lane() == Lane::Mail(*agent))
    }

    /// A lane's next effect waits until the last is committed, so a crash repeats at most that one. Mail can be
    /// repeated in any number, so all that waits for one agent goes at once.
    fn take_due(&mut self) -> BTreeMap<Lane, Vec<Pending>> {
        let mut starting: BTreeMap<Lane, Vec<Pending>> = BTreeMap::new();
        for pending in std::mem::take(&mut self.waiting) {
            let lane = pending.effect.lane();
            if self.busy.contains_key(&lane)
                || starting.contains_key(&lane) && !matches!(lane, Lane::Mail(_))
                || self.follows_an_ending(&pending)
            {
                self.waiting.push_back(pending);
            } else {
                starting.entry(lane).or_default().push(pending);
            }
        }
        self.busy.extend(starting.iter().map(|(lane, effects)| (*lane, effects.len())));
        starting
    }

    pub(super) fn start(&mut self, daemon: &Arc<Daemon>) {
        for (lane, effects) in self.take_due() {
            let daemon = Arc::clone(daemon);
            thread::spawn(move || {
                for Pending { id, effect } in effects {
                    let result = loop {
                        match perform::perform(&daemon, &effect) {
                            Ok(result) => break result,
                            Err(error) => {
                                tracing::error!(?lane, "an effect failed, and will be tried again: {error:#}")
                            }
                        }
                        thread::sleep(RETRY);
                    };
                    let _ = daemon.inputs.send(Input::Finished(Finished { id, lane, result }));
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use vigil_protocol::{
        AgentName::Worker,
        MessageId, RunId,
        message::{Mail, ToHost},
    };

    use super::*;

    fn wake(to: AgentName) -> Effect {
        let mail = Mail { from: "vigil".into(), text: "Go on.".into(), wake: true, renews: false };
        Effect::Post { to, id: MessageId::from_daemon(1), body: ToHost::Mail(mail), enclosures: Vec::new() }
    }

    #[test]
    fn mail_waits_only_for_an_earlier_ending_of_its_own_agent() {
        let end = || Effect::End { agent: Worker(1), run: RunId(1), host: None };
        for (effects, waits) in [
            ([end(), wake(Worker(1))], true),
            ([end(), wake(Worker(2))], false),
            ([wake(Worker(1)), end()], false),
        ] {
            let mut lanes = Lanes::default();
            lanes.queue(Vec::from_iter((1..).zip(effects).map(|(id, effect)| Pending { id, effect })));
            let first = lanes.take_due();
            assert_eq!(first.len(), if waits { 1 } else { 2 });
            assert!(lanes.take_due().is_empty());
            lanes.release(Finished { id: first[&Lane::Panes][0].id, lane: Lane::Panes, result: None });
            assert_eq!(lanes.take_due().contains_key(&Lane::Mail(Worker(1))), waits);
        }
    }
}
