//! Mail for an agent that keeps no ids of its own. Each letter carries its id in its first line,
//! and counts as delivered once that line is in the transcript.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use vigil_protocol::{
    MessageId,
    message::{AgentEvent, Mail, Stage},
};

/// A hook's context is put in a file if it is much longer than this.
const RIDER_BYTES: usize = 9000;
/// An agent that has been idle this long without a letter in its transcript is asked if it is there and
/// free. One that is frozen or compacting has the letter yet, and would read a second copy too.
const ROLL_CALL: Duration = Duration::from_secs(5);
/// One that has answered this many roll calls has dropped the letter.
const ANSWERS: u32 = 3;
/// Each try may be a paid turn. After this many with no receipt, the daemon finds the agent deaf.
const MOST_LOSSES: u32 = 3;
/// A longer gap between two looks is a freeze, in which the agent could read nothing either.
const LONGEST_GAP: Duration = Duration::from_millis(500);

/// How long an agent has to begin a new session, before it gets its mail in the old one.
const RENEWAL: Duration = Duration::from_secs(20);

/// What a row of a transcript is, as far as mail goes.
pub(crate) enum Row {
    /// Text that went into the model's context, other than a tool's result.
    Heard(String),
    Answer,
    Other,
}

#[derive(Default)]
pub(crate) struct Letters {
    /// A person has the wheel, or the night is paused.
    pub holding: bool,
    held: Vec<(MessageId, Mail)>,
    /// With the agent.
    handed: Vec<(MessageId, Mail)>,
    /// How long it has been seen idle since, and when it was last looked at.
    idle: Duration,
    looked: Option<Instant>,
    /// Whether a roll call is out, and how many it has answered.
    called: bool,
    answers: u32,
    /// How often mail was lost since any last arrived.
    losses: u32,
    /// The first line of each letter in the transcript.
    seen: BTreeSet<String>,
    unanswered: Vec<MessageId>,
    /// Whether the model has said anything in this session.
    has_history: bool,
    /// The last letter that has had its renewal, and until when that is awaited.
    renewed_for: Option<MessageId>,
    renewing: Option<Instant>,
}

impl Letters {
    /// Returns a receipt if the session holds this letter already.
    pub(crate) fn accept(&mut self, id: MessageId, mail: Mail) -> Option<AgentEvent> {
        if self.seen.contains(&stamp(&id, &mail)) {
            self.unanswered.push(id.clone());
            return Some(AgentEvent::Receipt { id, stage: Stage::InContext });
        }
        if self.held.iter().all(|(held, _)| *held != id)
            && self.handed.iter().all(|(handed, ..)| *handed != id)
        {
            self.held.push((id, mail));
        }
        None
    }

    pub(crate) fn saw(&mut self, row: Row) -> Vec<AgentEvent> {
        let receipt = |stage| move |id| AgentEvent::Receipt { id, stage };
        match row {
            Row::Heard(text) => {
                let stamps =
                    text.match_indices(vigil_prompts::STAMP).filter_map(|(at, _)| text[at..].lines().next());
                self.seen.extend(stamps.map(String::from));
                let mut arrived: Vec<MessageId> = self
                    .handed
                    .extract_if(.., |(id, mail)| self.seen.contains(&stamp(id, mail)))
                    .map(|(id, ..)| id)
                    .collect();
                arrived.extend(
                    self.held
                        .extract_if(.., |(id, mail)| self.seen.contains(&stamp(id, mail)))
                        .map(|(id, _)| id),
                );
                self.losses = if arrived.is_empty() { self.losses } else { 0 };
                self.unanswered.extend(arrived.clone());
                arrived.into_iter().map(receipt(Stage::InContext)).collect()
            }
            Row::Answer => {
                self.has_history = true;
                self.unanswered.drain(..).map(receipt(Stage::Answered)).collect()
            }
            Row::Other => Vec::new(),
        }
    }

    /// For another session, which is handed all the mail again.
    pub(crate) fn start_over(&mut self) {
        *self = Self { renewed_for: self.renewed_for.take(), ..Self::default() };
    }

    fn due_renewal(&self) -> Option<&MessageId> {
        let (id, _) = self.held.iter().rfind(|(_, mail)| mail.renews)?;
        Some(id).filter(|id| self.has_history && self.renewed_for.as_ref() != Some(id))
    }

    /// Whether an idle agent should now drop its history. No mail goes to it until it has.
    pub(crate) fn take_renewal(&mut self) -> bool {
        self.renewing.take_if(|until| *until <= Instant::now());
        let Some(id) = self.due_renewal().filter(|_| !self.holding).cloned() else { return false };
        (self.renewed_for, self.renewing) = (Some(id), Some(Instant::now() + RENEWAL));
        true
    }

    /// The mail goes to the session as it is.
    pub(crate) fn forgo_renewal(&mut self) {
        (self.renewed_for, self.renewing) = (self.due_renewal().cloned().or(self.renewed_for.take()), None);
    }

    fn can_deliver(&self) -> bool {
        !self.holding && self.renewing.is_none() && self.due_renewal().is_none()
    }

    pub(crate) fn has_wake(&self) -> bool {
        self.can_deliver() && self.held.iter().any(|(_, mail)| mail.wake)
    }

    pub(crate) fn is_expecting(&self) -> bool {
        !self.handed.is_empty()
    }

    /// All the mail as one text, if any of it should start a turn.
    pub(crate) fn take_wake(&mut self) -> Option<String> {
        self.has_wake().then(|| self.hand(self.held.len()))
    }

    /// As much of the mail as a hook can carry.
    pub(crate) fn take_riders(&mut self) -> Option<String> {
        let totals = self.held.iter().scan(0, |total, (_, mail)| {
            *total += mail.text.len();
            Some(*total)
        });
        let fit = totals.take_while(|total| *total <= RIDER_BYTES).count().max(1);
        (self.can_deliver() && !self.held.is_empty() && !self.has_wake()).then(|| self.hand(fit))
    }

    fn hand(&mut self, count: usize) -> String {
        let letters: Vec<_> = self.held.drain(..count).collect();
        let texts: Vec<String> =
            letters.iter().map(|(id, mail)| format!("{}\n{}", stamp(id, mail), mail.text)).collect();
        self.handed.extend(letters);
        (self.idle, self.called, self.answers) = Default::default();
        texts.join("\n\n")
    }

    /// The agent has refused what it was handed.
    pub(crate) fn take_back(&mut self) {
        self.held.splice(..0, self.handed.drain(..));
    }

    pub(crate) fn take_back_lost(&mut self, busy: bool, now: Instant) {
        let gap = self.looked.replace(now).map_or(Duration::ZERO, |last| now - last);
        self.idle = if busy { Duration::ZERO } else { self.idle + gap.min(LONGEST_GAP) };
        self.answers = if busy { 0 } else { self.answers };
        if self.answers >= ANSWERS && self.is_expecting() {
            self.losses += 1;
            self.take_back();
        }
    }

    /// Whether to ask the agent now if it is there and free.
    pub(crate) fn take_roll_call(&mut self) -> bool {
        let is_due = self.is_expecting() && self.idle > ROLL_CALL && self.losses < MOST_LOSSES;
        if is_due {
            (self.idle, self.called) = (Duration::ZERO, true);
        }
        is_due
    }

    /// The answers to all the calls that a thawed agent finds count as one.
    pub(crate) fn mark_present(&mut self) {
        if std::mem::take(&mut self.called) {
            (self.idle, self.answers) = (Duration::ZERO, self.answers + 1);
        }
    }

    pub(crate) fn forget(&mut self) {
        (self.held, self.handed) = Default::default();
    }
}

fn stamp(id: &MessageId, mail: &Mail) -> String {
    vigil_prompts::stamp(id, &mail.from).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn letter(letters: &mut Letters, number: u64, wake: bool) -> Option<AgentEvent> {
        letters.accept(
            MessageId::from_daemon(number),
            Mail { from: "vigil".into(), text: "Go on.".into(), wake, renews: false },
        )
    }

    #[test]
    fn quiet_mail_starts_no_turn_and_held_mail_goes_nowhere() {
        let mut letters = Letters::default();
        letter(&mut letters, 1, false);
        assert_eq!(letters.take_wake(), None);
        letter(&mut letters, 2, true);
        letters.holding = true;
        assert_eq!((letters.take_wake(), letters.take_riders()), (None, None));
        letters.holding = false;
        assert_eq!(letters.take_wake().unwrap().matches("Go on.").count(), 2);
    }

    /// How often one letter is handed to an idle agent that is looked at in these seconds.
    fn times_handed(seconds: impl Iterator<Item = u64>, answers: bool) -> usize {
        let (mut letters, start) = (Letters::default(), Instant::now());
        letter(&mut letters, 1, true);
        let hand = |second| {
            letters.take_back_lost(false, start + Duration::from_secs(second));
            if letters.take_roll_call() && answers {
                letters.mark_present();
            }
            letters.take_wake()
        };
        seconds.filter_map(hand).count()
    }

    #[test]
    fn a_letter_is_lost_after_a_watched_minute_and_not_after_a_frozen_one() {
        assert_eq!([1, 30].map(|step| times_handed((0..=60).step_by(step), true)), [2, 1]);
    }

    #[test]
    fn a_letter_is_handed_again_only_to_an_agent_that_answers_and_not_for_ever() {
        assert_eq!([true, false].map(|answers| times_handed(0..3600, answers)), [4, 1]);
    }

    #[test]
    fn answers_count_only_one_for_each_roll_call() {
        for at_once in [true, false] {
            let (mut letters, start) = (Letters::default(), Instant::now());
            letter(&mut letters, 1, true);
            letters.take_wake();
            for second in 0..=60 {
                letters.take_back_lost(false, start + Duration::from_secs(second));
                if letters.take_roll_call() && !at_once {
                    letters.mark_present();
                }
            }
            (0..ANSWERS).for_each(|_| letters.mark_present());
            letters.take_back_lost(false, start + Duration::from_secs(61));
            assert_eq!(letters.has_wake(), !at_once);
        }
    }

    #[test]
    fn a_letter_is_handed_again_only_if_the_transcript_lacks_it() {
        for arrives in [true, false] {
            let mut letters = Letters::default();
            letter(&mut letters, 1, true);
            let text = letters.take_wake().unwrap();
            letters.take_back();
            let receipts =
                letters.saw(Row::Heard(if arrives { format!("Context: {text}") } else { "Go on.".into() }));
            assert_eq!(
                (receipts.len(), letter(&mut letters, 1, true).is_some()),
                (usize::from(arrives), arrives)
            );
            assert_eq!(letters.take_wake().is_some(), !arrives);
        }
    }
}
