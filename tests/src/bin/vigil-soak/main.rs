//! `scripts/soak`: night after night on real agents, while processes are killed or frozen and the model fails.
//!
//! For the last third the daemon is spared, so that its memory and descriptors can be watched.

mod model;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use nix::sys::signal::Signal;
use vigil_protocol::{
    process::Process,
    status::{AgentState, Mode, Report},
};
use vigil_tests::{Stage, forge::Forge, usage::Usage, wait_for};

use self::model::{Record, model};

/// A night in which no goal is finished for this long has stalled.
const STALL: Duration = Duration::from_secs(600);

const CONFIG: &str = "\
[worker]
max = 3
setup = 'mkdir -p build'
[limits]
idle = '5s'
silence = '2m'
takeover = '20s'
poll = '2s'
[permissions]
allow = ['bash']
[forge]
kind = 'gitea'
token = '$GITEA_TOKEN'
";

struct Soak {
    stage: Stage,
    rng: Rng,
    record: Arc<Mutex<Record>>,
    forge: Box<dyn Forge>,
    sent: usize,
    /// Who each message of this night went to.
    recipients: BTreeMap<usize, String>,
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
    let (mut stage, record, start) = (Stage::in_git(), Arc::default(), Instant::now());
    stage.sh("echo build/ >> .gitignore; git add .gitignore; git commit -qm Ignore");
    let forge = stage.forge("gitea");
    stage.cast_as(["pi"; 3]);
    stage.configure(CONFIG);
    stage.model.script(model(Rng::with_seed(seed), Arc::clone(&record)));
    let spares_daemon = start + length * 2 / 3;
    let mut soak = Soak {
        stage,
        rng: Rng::with_seed(seed),
        record,
        forge,
        sent: 0,
        recipients: BTreeMap::new(),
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
    let read = soak.record.lock().expect("a lock").heard.len();
    println!(
        "{} minutes, {nights} nights, {read} messages read once, and {} reported as unread. Faults: {:?}",
        start.elapsed().as_secs() / 60,
        soak.sent - read,
        soak.faults
    );

    let Record { limits, renewals, .. } = *soak.record.lock().expect("a lock");
    println!("{limits} limits were waited out, and the supervisor was renewed {renewals} times.");

    soak.stage.vigil(&["down"]).ok();
    wait_for("every process but the pane server's to end", || {
        soak.stage
            .processes()
            .iter()
            .all(|command| command.starts_with("tmux") || command.contains("gitea"))
            .then_some(())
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
    /// Five plain goals, of which one has rivals, and a measured one. Each adds a file.
    fn night(&mut self, night: u32) {
        let goal = |n| {
            let file = format!("n{night}g{n}");
            let terms = match n {
                1 => format!(
                    "measure: `touch {file}; echo METRIC lines=$(wc -l < {file})`\n  - higher: lines\n  - until: 2 rounds\n  - may edit: {file}"
                ),
                2 => format!("verify: `sleep 1; test -e {file}`\n  - attempts: 2"),
                _ => format!("verify: `sleep 1; test -e {file} -a -d build`"),
            };
            format!("- [ ] goal: {file}\n  - do: `sleep 3; echo line >> {file}`\n  - {terms}\n")
        };
        self.stage.write_home("night.md", &String::from_iter((1..=6).map(goal)));
        self.stage.sh("vigil plan adopt ~/night.md; vigil ready --yes");
        self.until_finished();
        if night % 2 == 1 {
            self.stage.vigil(&["reopen", "g4", "Do it again."]).ok();
            self.until_finished();
        }
        self.check_messages();
        let report: Report =
            serde_json::from_str(&self.stage.vigil(&["report", "--json"]).ok()).expect("a report");
        assert!(report.confirmed.is_some());
        let files = format!("ls n{night}g* | wc -l");
        if night % 2 == 1 {
            assert_eq!(self.stage.sh(&format!("vigil land g3 g5 >&2; {files}")).trim(), "2");
        } else {
            self.publish(&files);
        }
        assert_eq!(self.stage.sh(&format!("vigil land >&2; vigil clean >&2; {files}")).trim(), "6");
        let at_rest = self.daemon_at_rest();
        if Instant::now() > self.spares_daemon {
            self.daemon.push(at_rest);
        }
    }

    /// Two of the goals become one pull request, which is followed until its check passes.
    fn publish(&mut self, count_files: &str) {
        let (before, repository) = (self.forge.pulls().len(), self.forge.repository("team"));
        self.stage.sh(&format!("git push -q '{repository}' main; vigil publish g3 g5"));
        let pulls = self.forge.pulls();
        let [pull] = &pulls[before..] else { panic!("not one new pull request: {pulls:?}") };
        let clone =
            format!("rm -rf ~/clone; git clone -q -b {} '{repository}' ~/clone; cd ~/clone", pull.branch);
        assert_eq!(self.stage.sh(&format!("{clone}; {count_files}")).trim(), "2");
        self.strike();
        self.forge.check(&pull.head, None);
        self.stage.vigil(&["wait", "--timeout", "5m"]).ok();
    }

    fn until_finished(&mut self) {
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
            if let Some(to) = to
                && self.stage.vigil(&["send", &to, &format!("ping-{}.", self.sent)]).code == 0
            {
                self.recipients.insert(self.sent, to);
                self.sent += 1;
            }
            self.strike();
        }
    }

    /// A rival may lose before it has read its message, and then vigil must have said so.
    fn check_messages(&mut self) {
        self.stage.vigil(&["up"]).ok();
        let (log, mut due) = (self.stage.vigil(&["log"]).ok(), std::mem::take(&mut self.recipients));
        let heard = || self.record.lock().expect("a lock").heard.clone();
        // Mail is read in order, so a stop excuses only what came after the last message that was read.
        let last_read: BTreeMap<String, usize> =
            heard().into_keys().filter_map(|number| Some((due.get(&number)?.clone(), number))).collect();
        due.retain(|number, to| {
            last_read.get(to).is_some_and(|last| last >= number)
                || !log.contains(&format!("{to} was stopped before it had read your message"))
        });
        wait_for("every message", || due.keys().all(|number| heard().contains_key(number)).then_some(()));
        let doubled = Vec::from_iter(heard().into_iter().filter(|(_, times)| *times > 1));
        assert_eq!(doubled, [], "these messages were read twice");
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
        let all =
            Vec::from_iter(self.stage.cast().into_iter().filter(|found| !found.command().contains("gitea")));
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
