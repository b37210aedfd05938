//! Calls that wait for permission. Time can end the wait, and can never grant it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use vigil_protocol::serving::Serving;

/// How long the daemon may be gone, which is enough for a host to start it again.
const GRACE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default)]
pub(crate) struct PermissionRequests {
    /// The agent's own id for each call, and when it asked, by the `seq` of its request.
    waiting: BTreeMap<u64, (String, Timestamp)>,
    unserved_since: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lapsed {
    /// Somebody is there, and has not answered.
    Queued,
    Unserved(Serving),
}

impl PermissionRequests {
    pub(crate) fn add(&mut self, seq: u64, call: String, now: Timestamp) {
        self.waiting.insert(seq, (call, now));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The call that waits for the reply to `seq`, which then no longer does.
    pub(crate) fn settle(&mut self, seq: u64) -> Option<String> {
        self.waiting.remove(&seq).map(|(call, _)| call)
    }

    pub(crate) fn seq_of(&self, call: &str) -> Option<u64> {
        self.waiting.iter().find(|(_, (waiting, _))| waiting == call).map(|(seq, _)| *seq)
    }

    /// Takes out the calls that should wait no longer.
    pub(crate) fn lapse(
        &mut self,
        daemon: Serving,
        timeout: SignedDuration,
        now: Timestamp,
    ) -> Vec<(u64, String, Lapsed)> {
        self.unserved_since = self.unserved_since.or(Some(now)).filter(|_| daemon != Serving::Alive);
        let unserved = self.unserved_since.is_some_and(|since| now.duration_since(since) >= GRACE);
        let why = if unserved { Lapsed::Unserved(daemon) } else { Lapsed::Queued };
        let over =
            self.waiting.extract_if(.., |_, (_, since)| unserved || now.duration_since(*since) >= timeout);
        let over = over.map(|(seq, (call, _))| (seq, call, why)).collect();
        self.unserved_since.take_if(|_| self.waiting.is_empty());
        over
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When each of two calls, made at 0 s and 60 s, stops waiting, and why.
    fn lapses(daemon: impl Fn(i64) -> Serving) -> Vec<(i64, Lapsed)> {
        let (mut requests, mut lapses) = (PermissionRequests::default(), Vec::new());
        for second in 0..1000 {
            let now = Timestamp::from_second(second).unwrap();
            if second == 0 || second == 60 {
                requests.add(second.cast_unsigned(), "call".into(), now);
            }
            let over = requests.lapse(daemon(second), SignedDuration::from_mins(10), now);
            lapses.extend(over.into_iter().map(|(.., why)| (second, why)));
        }
        lapses
    }

    #[test]
    fn each_call_waits_its_full_time_while_somebody_is_there_and_two_seconds_if_not() {
        assert_eq!(lapses(|_| Serving::Alive), [(600, Lapsed::Queued), (660, Lapsed::Queued)]);
        for gone in [Serving::Absent, Serving::Dead, Serving::Stale] {
            assert_eq!(lapses(|_| gone), [(2, Lapsed::Unserved(gone)), (62, Lapsed::Unserved(gone))]);
        }
    }

    #[test]
    fn a_daemon_that_is_back_within_the_grace_loses_no_request() {
        let gone_for = |seconds: i64| {
            lapses(|now| if (100..100 + seconds).contains(&now) { Serving::Dead } else { Serving::Alive })[0]
                .0
        };
        assert_eq!([gone_for(2), gone_for(3)], [600, 102]);
    }
}
