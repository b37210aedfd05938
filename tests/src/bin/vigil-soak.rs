//! `scripts/soak`: night after night on real agents, while processes are killed or frozen and the model fails.
//!
//! For the last third the daemon is spared, so that its memory and descriptors can be watched.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use nix::sys::signal::Signal;
use serde_json::json;
use vigil_protocol::{
    process::Process,
    status::{AgentState, Mode, Report},
};
use vigil_tests::{Say, Stage, Turn, cast, usage::Usage, wait_for};

const AGENTS: [&str; 3] = ["pi", "claude", "codex"];
/// A night in which no goal is finished for this long has stalled.
const STALL: Duration = Duration::from_secs(600);

/// For each message, the most times that it has stood in one request.
type Heard = Arc<Mutex<BTreeMap<u32, usize>>>;

struct Soak {
    stage: Stage,
    rng: Rng,
    heard: Heard,
    sent: u32,
    questions: u32,
    faults: BTreeMap<&'static str, u32>,
    spares_daemon: Instant,
    /// The daemon between two nights, once it is spared.
    daemon: Vec<(u32, Usage)>,
}

fn main() {
    let number = |index: usize| {
        std::env::args()
            .nth(index)
            .map(|text| text.parse::<u64>().expect("usage: scripts/soak [MINUTES [SEED]]"))
    };
    let (length, seed) = (Duration::from_secs(60 * number(1).unwrap_or(30)), number(2).unwrap_or(1));
    let (mut stage, heard, start) = (Stage::in_git(), Heard::default(), Instant::now());
    stage.cast_as(["pi"; 3]);
    stage.configure("[worker]\nmax = 3\n[limits]\nidle = '5s'\nsilence = '2m'\ntakeover = '20s'\n[permissions]\nallow = ['bash']");
    stage.model.script(model(Rng::with_seed(seed), Arc::clone(&heard)));
    let spares_daemon = start + length * 2 / 3;
    let mut soak = Soak {
        stage,
        rng: Rng::with_seed(seed),
        heard,
        sent: 0,
        questions: 0,
        faults: BTreeMap::new(),
        spares_daemon,
        daemon: Vec::new(),
    };

    let mut nights = 0;
    while start.elapsed() < length {
        nights += 1;
        soak.night(nights);
        println!(
            "{:>5} s: night {nights} is proven and landed, with {} messages so far",
            start.elapsed().as_secs(),
            soak.sent
        );
    }
    println!(
        "{} minutes, {nights} nights, {} messages, each read once. Faults: {:?}",
        start.elapsed().as_secs() / 60,
        soak.sent,
        soak.faults
    );

    soak.stage.vigil(&["down"]).ok();
    wait_for("every process but the pane server's to end", || {
        soak.stage.processes().iter().all(|command| command.starts_with("tmux")).then_some(())
    });
    let mut runs = Vec::from_iter(soak.stage.sh("sort ~/jobs-run").lines().map(String::from));
    let jobs = runs.len();
    runs.dedup();
    assert_eq!(runs.len(), jobs, "a job ran twice");
    println!("{jobs} jobs ran, none twice. {} questions were asked.", soak.questions);
    assert!(soak.questions <= soak.faults.values().sum::<u32>() / 20, "too many faults became questions");
    let is_the_same = |(pid, usage): &(u32, Usage)| *pid == soak.daemon[0].0 && usage.resident_mb > 0.0;
    assert!(soak.daemon.iter().all(is_the_same), "the daemon ended by itself");
    let figures =
        |of: fn(&Usage) -> String| Vec::from_iter(soak.daemon.iter().map(|(_, usage)| of(usage))).join(", ");
    println!(
        "No stray process. Between nights the daemon had {} MB, and {} descriptors.",
        figures(|usage| format!("{:.1}", usage.resident_mb)),
        figures(|usage| usage.descriptors.to_string())
    );
    // A new daemon takes a few nights to touch all of its code.
    if let [(_, early), .., (_, late)] = &soak.daemon[soak.daemon.len() / 2..] {
        assert!(
            late.resident_mb < early.resident_mb * 1.1 && late.descriptors <= early.descriptors,
            "the daemon grows"
        );
    }
}

impl Soak {
    fn night(&mut self, night: u32) {
        let goals: Vec<_> = (1..=6)
            .map(|n| format!("n{night}g{n}"))
            .map(|file| [format!("sleep 3; touch {file}"), format!("sleep 1; test -e {file}"), file])
            .collect();
        self.stage.write_home(
            "night.md",
            &cast::plan(
                &Vec::from_iter(goals.iter().map(|[work, verify, title]| (&**title, &**work, &**verify))),
                "",
            ),
        );
        self.stage.sh("vigil plan adopt ~/night.md; vigil ready --yes");
        let mut progress = (0, Instant::now());
        loop {
            thread::sleep(Duration::from_millis(self.rng.u64(2000..12_000)));
            // This is what the systemd timer runs, for when the daemon and every host are gone at once.
            self.stage.vigil(&["service", "resume"]);
            let status = self.stage.status();
            let done = status.goals.iter().filter(|goal| goal.waiting.is_none()).count();
            progress = if done == progress.0 { progress } else { (done, Instant::now()) };
            assert!(progress.1.elapsed() < STALL, "the night has stalled");
            if status.mode == Mode::Finished {
                break;
            }
            for question in &status.questions {
                self.questions += 1;
                println!("  {}: {}", question.id, vigil_protocol::text::line(&question.text, 160));
                self.stage.vigil(&["answer", &question.id.to_string(), "1"]);
            }
            let agents = status.agents.iter().filter(|agent| {
                agent.state != AgentState::Stopped && !agent.name.to_string().starts_with('r')
            });
            let to = self.rng.choice(agents.map(|agent| agent.name.to_string()).collect::<Vec<_>>());
            self.sent += u32::from(to.is_some_and(|to| {
                self.stage.vigil(&["send", &to, &format!("ping-{}.", self.sent)]).code == 0
            }));
            self.strike();
        }

        self.stage.vigil(&["up"]).ok();
        wait_for("every message", || {
            (self.heard.lock().expect("a lock").len() == self.sent as usize).then_some(())
        });
        let doubled: Vec<_> =
            self.heard.lock().expect("a lock").clone().into_iter().filter(|(_, times)| *times > 1).collect();
        assert_eq!(doubled, [], "these messages were read twice");
        let report: Report =
            serde_json::from_str(&self.stage.vigil(&["report", "--json"]).ok()).expect("a report");
        assert!(report.confirmed.is_some());
        self.stage.sh(&format!("vigil land; vigil clean; test $(ls n{night}g* | wc -l) = 6"));
        let at_rest = self.daemon_at_rest();
        if Instant::now() > self.spares_daemon {
            self.daemon.push(at_rest);
        }
    }

    /// With the supervisor alone left, so that one night's figures can be set beside another's.
    fn daemon_at_rest(&self) -> (u32, Usage) {
        let pid = wait_for("the workers to close", || {
            self.stage.vigil(&["clean"]);
            let status = self.stage.status();
            status.agents[1..].iter().all(|agent| agent.pid.is_none()).then_some(status.daemon?.pid)
        });
        let look = |_| {
            thread::sleep(Duration::from_millis(200));
            Usage::of(pid)
        };
        (pid, (0..10).map(look).min_by_key(|usage| usage.descriptors).expect("ten looks"))
    }

    fn strike(&mut self) {
        let all = self.stage.cast();
        let (kind, word) = match self.rng.u8(..20) {
            0 => return self.freeze(&all),
            1 => ("pane server", "tmux "),
            2..6 if Instant::now() < self.spares_daemon => ("daemon", "vigil daemon "),
            6..9 => ("host", "vigil host "),
            9..11 => ("job runner", "vigil job-runner "),
            11..14 => ("command or check", "sleep "),
            14 => ("agent's helper", ["vigil mcp ", "vigil relay ", "app-server"][self.rng.usize(..3)]),
            _ => ("agent", ""),
        };
        let agents: Vec<u32> = self.stage.status().agents.iter().filter_map(|agent| agent.pid).collect();
        let is_it = |found: &&Process| match word {
            "" => agents.contains(&found.id.pid),
            "tmux " | "sleep " => found.command().starts_with(word),
            _ => found.command().contains(word) && !found.command().starts_with("tmux "),
        };
        if let Some(victim) = self.rng.choice(all.iter().filter(is_it).collect::<Vec<_>>()) {
            victim.id.signal(Signal::SIGKILL);
            *self.faults.entry(kind).or_default() += 1;
        }
    }

    fn freeze(&mut self, all: &[Process]) {
        all.iter().for_each(|found| found.id.signal(Signal::SIGSTOP));
        thread::sleep(Duration::from_secs(self.rng.u64(2..45)));
        self.stage.cast().iter().rev().for_each(|found| found.id.signal(Signal::SIGCONT));
        *self.faults.entry("freeze").or_default() += 1;
    }
}

/// Agents that pick their work up again wherever it was cut off, on a model that fails one request in forty.
fn model(mut rng: Rng, heard: Heard) -> impl FnMut(&Turn) -> Option<Say> {
    move |turn| {
        if turn.agent == "aside" {
            return None;
        }
        let mut heard = heard.lock().expect("a lock");
        for number in turn
            .history
            .split("From the user:\n> ping-")
            .skip(1)
            .filter_map(|rest| rest.split('.').next()?.parse().ok())
        {
            let times = heard.entry(number).or_default();
            *times = turn.history.matches(&format!("From the user:\n> ping-{number}.")).count().max(*times);
        }
        let (news, word_before) = (&turn.news, |words| {
            turn.news.split_once(words).and_then(|(before, _)| before.split_whitespace().last())
        });
        let work = turn
            .history
            .rsplit_once("- do: `")
            .and_then(|(_, rest)| rest.split('`').next())
            .map(|work| format!("{work} && echo the work is done"));
        Some(match (rng.u8(..80), work) {
            (0, _) => Say::error(500, "server_error", "It broke.", None),
            (1, _) => Say::error(429, "rate_limit_error", "Slow down.", Some(3)),
            _ if turn.agent == cast::SUPERVISOR => {
                match (word_before(", on g"), word_before(" can start:")) {
                    (Some(worker), _) => Say::call("send", json!({ "to": worker, "text": "Try again." })),
                    (_, Some(goal)) => Say::call(
                        "open_worker",
                        json!({ "goal": goal, "task": "Do it.", "agent": rng.choice(AGENTS) }),
                    ),
                    _ => cast::diligent(turn)?,
                }
            }
            (_, Some(work)) if turn.agent.starts_with('w') => match news {
                _ if news.contains("\nthe work is done") || news.starts_with("the work is done") => {
                    Say::report("done", "I did it.")
                }
                _ if !news.contains("[vigil]")
                    || news.matches("[vigil]").count() == news.matches("> ping-").count() =>
                {
                    Say::text("I will wait.")
                }
                _ if rng.bool() => Say::call(
                    "job",
                    json!({ "action": "run", "command": format!("echo {} >> ~/jobs-run; {work}", rng.u64(..)) }),
                ),
                _ => Say::bash(&work),
            },
            _ => cast::diligent(turn)?,
        })
    }
}
