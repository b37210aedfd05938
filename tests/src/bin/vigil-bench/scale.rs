//! The intercom, and nights that are far larger than real ones. The hosts are real, and the agents are stand-ins.

use std::{collections::BTreeMap, fs, ops::Range, sync::mpsc, thread, time::Duration};

use vigil_protocol::{
    AgentName, MessageId,
    api::{self, Done},
    client::Client,
    intercom::Mailbox,
    places::StateDir,
};
use vigil_tests::Stage;

use crate::{command_millis, median, millis, night_millis, row, start_idle_night};

const WORKERS: u32 = 200;
const SENDERS: usize = 100;

/// From the start of a synced write until a watching reader has the message.
pub(crate) fn hop() {
    let (dir, (bell, rung)) = (tempfile::tempdir().expect("a folder"), mpsc::channel());
    let mailbox = Mailbox::<String>::open(dir.path().into()).expect("a mailbox");
    let _watch = mailbox.watch(move || bell.send(()).unwrap_or_default());
    let hop = |seq| {
        let id = MessageId::from_daemon(seq);
        let took = millis(|| {
            mailbox.post(&id, &"word ".repeat(200)).expect("a post");
            while rung.recv().is_ok() && mailbox.queued().expect("a listing").count() == 0 {}
        });
        mailbox.keep(&id).map(|()| took).expect("a move")
    };
    let took = median((0..1001).map(hop));
    row(
        "One message between vigil's processes, synced to disk",
        format!("{took:.2} ms"),
        "under 5 ms",
        took < 5.0,
    );
}

fn stand_ins() -> Stage {
    let mut stage = Stage::in_git();
    stage.use_stand_ins();
    stage
}

pub(crate) fn tenfold(what: &str, [small, large]: [f64; 2]) {
    let result = format!("{:.2} s, then {:.2} s: {:.1} times", small / 1000.0, large / 1000.0, large / small);
    row(what, result, "at most 12 times", large <= 12.0 * small);
}

pub(crate) fn run() {
    let nights = |file| [20, 200].map(|goals| night_millis(&stand_ins(), goals, file));
    tenfold("A night of 20 goals, then one of 200, all on one file", nights("parts"));
    tenfold("The same, where each goal adds a file", nights("part#"));

    let stage = stand_ins();
    start_idle_night(&stage, WORKERS as usize);
    let dir = StateDir::new(stage.status().state_dir);
    let send = |number: u32| {
        let message =
            api::Send { to: AgentName::Worker(1 + number % WORKERS), text: format!("note {number}.") };
        Client::new(&dir).post::<Done>("/v1/send", &message).map(drop).expect("a queued message");
    };
    let drain = || {
        let is_empty = |name: String| {
            fs::read_dir(dir.path().join(format!("intercom/{name}/new")))
                .is_ok_and(|mut files| files.next().is_none())
        };
        while !(1..=WORKERS).map(|number| format!("w{number}")).chain(["daemon".into()]).all(is_empty) {
            thread::sleep(Duration::from_millis(50));
        }
    };
    let flood = |numbers: Range<u32>| {
        millis(|| {
            thread::scope(|scope| {
                (0..SENDERS).for_each(|first| {
                    drop(scope.spawn({
                        let numbers = numbers.clone().skip(first).step_by(SENDERS);
                        move || numbers.for_each(send)
                    }))
                })
            });
            drain();
        })
    };
    let step = |numbers: Range<u32>| {
        median(numbers.map(|number| {
            thread::sleep(Duration::from_millis(50));
            millis(|| send(number))
        }))
    };

    let (early, few, short_log) = (step(0..50), flood(50..10_000), command_millis(&stage, &["log"]));
    let lines = || stage.vigil(&["log", "--json"]).ok().lines().count();
    let short = lines();
    let (many, late, long_log) =
        (few + flood(10_000..99_950), step(99_950..100_000), command_millis(&stage, &["log"]));
    thread::sleep(Duration::from_secs(1));
    drain();

    let (status, mut seen) = (command_millis(&stage, &["status"]), BTreeMap::<String, usize>::new());
    for file in stage.status().agents.into_iter().filter_map(|agent| agent.session) {
        let text = fs::read_to_string(file).expect("a transcript");
        text.split("> note ").skip(1).for_each(|note| {
            *seen.entry(note.split('.').next().unwrap_or_default().into()).or_default() += 1
        });
    }
    let (lost, doubled) = (100_000 - seen.len(), seen.values().filter(|count| **count > 1).count());
    row(
        "200 workers, 100,000 messages",
        format!("{lost} lost, {doubled} doubled; status {status:.0} ms"),
        "none; under 50 ms",
        lost + doubled == 0 && status < 50.0,
    );
    tenfold("10,000 messages, then 100,000", [few, many]);
    tenfold(&format!("`vigil log` of {short} lines, then of {}", lines()), [short_log, long_log]);
    row(
        "One step of the daemon, before and after those messages",
        format!("{early:.1} ms, then {late:.1} ms"),
        "no growth, to within a fifth",
        late <= 1.2 * early,
    );
}
