//! vigil beside cli-agent-orchestrator, each with five real Claude Codes on the scripted model, and a bare Claude Code.

use std::{
    net::TcpListener,
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use vigil_protocol::{client::Client, places::StateDir, process::ProcessId, status::Status};
use vigil_tests::{Say, Stage, cast, usage::Usage, wait_for};

use crate::{in_millis, median, millis, row, start_idle_night};

const IDLE: Duration = Duration::from_secs(60);
const ROUNDS: usize = 15;

/// A stage, and when each request with a ping in it came.
struct Side {
    stage: Stage,
    pings: Receiver<Instant>,
}

impl Side {
    fn new() -> Self {
        let (mut stage, (heard, pings)) = (Stage::in_git(), mpsc::channel());
        stage.cast_as(["claude"; 3]);
        // The peer starts agents from a login shell, and clears their CLAUDE variables.
        let settings = json!({ "permissions": { "defaultMode": "acceptEdits" }, "env": stage.env });
        stage.write_home(".claude/settings.json", &settings.to_string());
        // The peer reads the screen, and would wait on this offer until it gave up.
        let seen = stage.read(stage.home.join(".claude.json")).replacen(
            '{',
            r#"{"hasSeenAutoDefaultNudge":true,"#,
            1,
        );
        stage.write_home(".claude.json", &seen);
        stage.write_home(".profile", &format!("export PATH='{}'\n", stage.env["PATH"]));
        stage.model.script(move |turn| match turn.news.contains("ping") && !turn.tools.is_empty() {
            true => heard.send(Instant::now()).ok().map(|()| Say::text("Pong.")),
            false => cast::diligent(turn),
        });
        Self { stage, pings }
    }

    fn deliver(&self, send: impl FnOnce(&Stage)) -> f64 {
        thread::sleep(Duration::from_millis(1500));
        self.pings.try_iter().for_each(drop);
        let start = Instant::now();
        send(&self.stage);
        in_millis(self.pings.recv_timeout(IDLE).expect("the message's request") - start)
    }

    /// The processes whose program is one of these. The agents and tmux are left out on both sides.
    fn own(&self, programs: &[&str]) -> Vec<(String, Usage)> {
        let is_own = |command: &String| {
            command.split(' ').take(2).any(|word| programs.iter().any(|program| word.ends_with(program)))
        };
        self.stage
            .cast()
            .iter()
            .map(|found| (found.command(), Usage::of(found.id.pid)))
            .filter(|(command, _)| is_own(command))
            .collect()
    }
}

fn call(url: &str) -> Value {
    let reply = ureq::post(url).config().proxy(None).http_status_as_error(false).build().send_empty();
    let (head, mut body) = reply.expect("the peer's reply").into_parts();
    let body = body.read_to_string().unwrap_or_default();
    assert!(head.status.is_success(), "the peer says: {body}");
    serde_json::from_str(&body).expect("JSON")
}

/// Returns its address, and a worker's id.
fn start_peer(stage: &mut Stage) -> (String, String) {
    let port =
        TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).expect("a port").port();
    stage.env.insert("CAO_API_PORT".into(), port.to_string());
    let profile = "---\nname: bench\ndescription: Idle\nrole: developer\nmodel: claude-sonnet-4-6\npermissionMode: acceptEdits\n\
                   mcpServers:\n  cao-mcp-server:\n    type: stdio\n    command: cao-mcp-server\n    args: []\n---\nWait for messages.\n";
    stage.write_home(".aws/cli-agent-orchestrator/agent-store/bench.md", profile);
    stage.serve("cao-server");
    wait_for("the peer's server", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    let (url, query) = (
        format!("http://127.0.0.1:{port}"),
        format!("provider=claude_code&agent_profile=bench&working_directory={}", stage.project.display()),
    );
    call(&format!("{url}/sessions?session_name=cao-bench&{query}"));
    let workers = [(); 4].map(|()| call(&format!("{url}/sessions/cao-bench/terminals?{query}")));
    (url, workers[0]["id"].as_str().expect("its id").into())
}

pub(crate) fn run() {
    let (ours, mut theirs, bare) = (Side::new(), Side::new(), Side::new());
    start_idle_night(&ours.stage, 4);
    let (url, worker) = start_peer(&mut theirs.stage);
    bare.stage.tmux(&["new-session", "-d", "-x", "160", "-y", "48", "claude --model claude-sonnet-4-6"]);
    wait_for("the bare agent", || {
        bare.stage.tmux(&["capture-pane", "-p"]).contains("accept edits").then_some(())
    });

    let round = |number| {
        let ping = format!("ping{number}");
        let inbox = format!("{url}/terminals/{worker}/inbox/messages?sender_id={worker}&message={ping}");
        [
            ours.deliver(|stage| drop(stage.vigil(&["send", "w1", &ping]).ok())),
            theirs.deliver(|_| drop(thread::spawn(move || call(&inbox)))),
            bare.deliver(|stage| {
                drop(stage.tmux(&[
                    "send-keys",
                    "-l",
                    &format!("\x1b[200~{ping}\x1b[201~"),
                    ";",
                    "send-keys",
                    "Enter",
                ]))
            }),
            millis(|| drop(ours.stage.vigil(&["status"]).ok())),
            millis(|| drop(theirs.stage.run("cao", &["session", "status", "cao-bench"]).ok())),
        ]
    };
    let rounds: Vec<[f64; 5]> = (0..ROUNDS).map(round).collect();
    let [send, peer_send, floor, status, peer_status] =
        std::array::from_fn(|column| median(rounds.iter().map(|round| round[column])));
    row(
        "From `vigil send` to the model's request",
        format!("{send:.0} ms; the floor is {floor:.0} ms"),
        "at most 1.5 times the floor",
        send <= 1.5 * floor,
    );
    row(
        "The same, beside the peer",
        format!("the peer takes {peer_send:.0} ms"),
        "at most a tenth of that",
        send <= peer_send / 10.0,
    );
    row(
        "`vigil status`",
        format!("{status:.1} ms; the peer takes {peer_status:.0} ms"),
        "under 10 ms, and at most a twentieth of the peer's",
        status < 10.0 && status <= peer_status / 20.0,
    );
    idle(&ours, &theirs);
    deaths(&ours.stage);
}

fn idle(ours: &Side, theirs: &Side) {
    thread::sleep(Duration::from_secs(10));
    let requests = || {
        ["supervisor", "w1", "w2", "w3", "w4", "aside"]
            .map(|agent| ours.stage.model.requests(agent))
            .iter()
            .sum::<usize>()
    };
    let look = || (ours.own(&["/vigil"]), theirs.own(&["cao-server", "cao-mcp-server"]), requests());
    let (ours_before, theirs_before, requests_before) = look();
    thread::sleep(IDLE);
    let (ours, theirs, requests) = look();
    let count = |all: &[(String, Usage)], part: &str| {
        all.iter().filter(|(command, _)| command.contains(part)).count()
    };
    assert!(count(&ours, " daemon ") == 1 && count(&ours, " host ") == 5 && count(&theirs, "cao-") >= 6);

    let total = |all: &[(String, Usage)], part: &str, of: fn(&Usage) -> f64| {
        all.iter().filter(|(command, _)| command.contains(part)).map(|(_, usage)| of(usage)).sum::<f64>()
    };
    let rate =
        |before, after, part, of| (total(after, part, of) - total(before, part, of)) / IDLE.as_secs_f64();
    let [cpu, peer_cpu] = [(&ours_before, &ours), (&theirs_before, &theirs)]
        .map(|(before, after)| 100.0 * rate(before, after, "", |usage| usage.cpu_seconds));
    let (wakeups, requests) =
        (rate(&ours_before, &ours, " daemon ", |usage| usage.wakeups), requests - requests_before);
    row(
        "Idle with four workers",
        format!("{requests} model requests; {wakeups:.2} wake-ups a second in the daemon"),
        "none; under 1",
        requests == 0 && wakeups < 1.0,
    );
    row(
        "Idle CPU",
        format!("{cpu:.3}%; the peer takes {peer_cpu:.2}%"),
        "at most a twentieth of the peer's",
        cpu <= peer_cpu / 20.0,
    );

    let largest = |part: &str, of: fn(&Usage) -> f64| {
        ours.iter()
            .filter(|(command, _)| command.contains(part))
            .map(|(_, usage)| of(usage))
            .fold(0.0, f64::max)
    };
    for (name, part, most) in [("daemon", " daemon ", 15.0), ("largest host", " host ", 8.0)] {
        let (resident, own) =
            (largest(part, |usage| usage.resident_mb), largest(part, |usage| usage.anonymous_mb));
        row(
            &format!("Resident memory of the {name}"),
            format!("{resident:.1} MB, of which {own:.1} MB is its own"),
            &format!("under {most} MB"),
            resident < most,
        );
    }
    let [own, peer] = [&ours, &theirs].map(|all| total(all, "", |usage| usage.proportional_mb));
    row(
        "Memory in all, with shared pages counted once",
        format!("{own:.0} MB; the peer takes {peer:.0} MB"),
        "at most a tenth of the peer's",
        own <= peer / 10.0,
    );
}

fn deaths(stage: &Stage) {
    let client = Client::new(&StateDir::new(stage.status().state_dir));
    let kill = |round: usize| {
        stage.until("quiet", |status| status.agents.iter().all(|agent| agent.state.to_string() == "idle"));
        thread::sleep(Duration::from_secs(3));
        let pid = stage.status().agents[1 + round % 4].pid;
        let agent = pid.and_then(ProcessId::of).expect("a live agent");
        millis(|| {
            agent.signal(Signal::SIGKILL);
            while client
                .get::<Status>("/v1/status")
                .expect("a status")
                .agents
                .iter()
                .any(|agent| agent.pid == pid)
            {
                thread::sleep(Duration::from_millis(2));
            }
        })
    };
    let took = median((0..7).map(kill));
    row(
        "From an agent's death until the status shows it",
        format!("{took:.0} ms"),
        "under 100 ms",
        took < 100.0,
    );
}
