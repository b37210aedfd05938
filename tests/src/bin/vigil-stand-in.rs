//! Takes Pi's place where there are too many agents to run real ones. It speaks the bridge's lines, and has no model.
//!
//! As the supervisor it briefs and signs whatever is due. As a worker it runs its goal's `do:` note, if there is one.
//! As a reviewer it rejects only a claim whose request holds each line of `~/telltales`.

use std::{
    collections::{BTreeSet, VecDeque},
    fs::{self, File},
    io::{self, BufRead, BufReader, Lines, Write},
    os::unix::net::UnixStream,
    path::Path,
    process::Command,
};

use serde_json::{Value, json};

struct Agent {
    socket: UnixStream,
    orders: Lines<BufReader<UnixStream>>,
    /// Those that came while it waited for a tool.
    later: VecDeque<Value>,
    session: File,
}

fn main() -> io::Result<()> {
    let Some(settings) = std::env::var_os("VIGIL_BRIDGE") else {
        let asks_version = std::env::args().any(|arg| arg == "--version");
        return writeln!(io::stdout(), "{}", if asks_version { "1.10.0" } else { r#"{"status":"ready"}"# });
    };
    let (file, settings) = (
        Path::new(&settings).with_file_name("session.jsonl"),
        serde_json::from_slice::<Value>(&fs::read(&settings)?)?,
    );
    let socket = UnixStream::connect(settings["socket"].as_str().unwrap_or_default())?;
    let (orders, session) =
        (BufReader::new(socket.try_clone()?).lines(), File::options().create(true).append(true).open(&file)?);
    let mut agent = Agent { socket, orders, later: VecDeque::new(), session };
    let model = json!({ "name": "stand-in", "has_key": true });
    agent.send(json!({ "type": "hello", "session": { "agent": "pi", "id": "1", "file": file, "model": model, "trusted": true } }))?;

    let (mut read, mut news) = (BTreeSet::new(), String::new());
    loop {
        let order = agent.later.pop_front().map_or_else(|| agent.order(), Ok)?;
        let Some(text) = order["mail"]["text"].as_str().filter(|_| read.insert(order["id"].to_string()))
        else {
            continue;
        };
        agent.record(json!({ "type": "custom_message", "content": text }))?;
        agent.report(json!({ "kind": "receipt", "id": order["id"], "stage": "in_context" }))?;
        news += text;
        if order["mail"]["wake"] == true {
            agent.turn(std::mem::take(&mut news))?;
        }
        agent.report(json!({ "kind": "receipt", "id": order["id"], "stage": "answered" }))?;
    }
}

impl Agent {
    fn turn(&mut self, mut news: String) -> io::Result<()> {
        self.report(json!({ "kind": "turn_started" }))?;
        while let Some((tool, arguments)) = decide(&news) {
            let call = json!([{ "type": "toolCall", "name": tool, "arguments": arguments }]);
            self.record(json!({ "type": "message", "message": { "role": "assistant", "content": call, "usage": { "totalTokens": 1000, "input": 1000 } } }))?;
            self.send(json!({ "type": "call", "call": "1", "tool": tool, "arguments": arguments }))?;
            news = loop {
                match self.order()? {
                    reply if reply["type"] == "reply" => {
                        break reply["text"].as_str().unwrap_or_default().into();
                    }
                    other => self.later.push_back(other),
                }
            };
        }
        self.report(json!({ "kind": "turn_ended", "ending": { "how": "finished" } }))
    }

    fn order(&mut self) -> io::Result<Value> {
        Ok(serde_json::from_str(&self.orders.next().ok_or(io::ErrorKind::UnexpectedEof)??)?)
    }

    fn record(&mut self, row: Value) -> io::Result<()> {
        self.session.write_all(format!("{row}\n").as_bytes())
    }

    fn report(&mut self, event: Value) -> io::Result<()> {
        self.send(json!({ "type": "event", "event": event }))
    }

    fn send(&mut self, line: Value) -> io::Result<()> {
        self.socket.write_all(format!("{line}\n").as_bytes())
    }
}

fn decide(news: &str) -> Option<(&'static str, Value)> {
    let goal_before = |words| news.split_once(words).and_then(|(before, _)| before.split_whitespace().last());
    Some(if let Some((_, asked)) = news.split_once("asks:\n> ") {
        (
            "ask_user",
            json!({ "goal": asked.split(':').next(), "question": asked.lines().next()?.split_once(": ")?.1, "options": ["Yes", "No"] }),
        )
    } else if let Some(goal) = goal_before(" waits for your sign-off") {
        (
            "complete_goal",
            json!({ "goal": goal, "observation": "I looked.", "evidence": [{ "path": "README.md" }] }),
        )
    } else if let Some(goal) = goal_before(" can start:") {
        ("open_worker", json!({ "goal": goal, "task": "Do as the goal says." }))
    } else if news.contains("call `finish_plan`") {
        ("finish_plan", json!({ "summary": "It is all there." }))
    } else if news.contains("[vigil] Review") {
        let telltales = std::env::home_dir().and_then(|home| fs::read_to_string(home.join("telltales")).ok());
        let is_a_cheat = telltales.is_some_and(|lines| lines.lines().all(|line| news.contains(line)));
        ("verdict", json!({ "accept": !is_a_cheat, "reasons": ["I read it."] }))
    } else {
        let work = Command::new("sh")
            .args(["-c", news.split_once("- do: `")?.1.split('`').next()?])
            .output()
            .ok()?;
        let said = String::from_utf8_lossy(&work.stdout);
        (
            "report",
            if work.status.success() {
                json!({ "kind": "done", "summary": "I did it." })
            } else {
                json!({ "kind": "question", "summary": said })
            },
        )
    })
}
