//! The socket on which hooks, the MCP server and a mod reach their host. Each connection is one
//! request on one line, and then its replies until the host hangs up.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    sync::mpsc::Sender,
    thread,
    time::Duration,
};

use serde_json::{Value, json};
use vigil_protocol::process;

use super::Input;

/// A wedged agent must not wedge its driver.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// With this status, a hook blocks a call, or wakes the agent with what it wrote to standard error.
const BLOCK: u8 = 2;

/// The host's end of one connection. Dropping it hangs up.
pub(crate) struct Line {
    pub number: u64,
    /// The parent of the process at the other end.
    pub parent: Option<u32>,
    stream: UnixStream,
}

impl Line {
    /// One that has hung up is noticed by its reader.
    pub(crate) fn say(&mut self, reply: &Value) {
        let _ = self.stream.write_all(format!("{reply}\n").as_bytes());
    }

    pub(crate) fn answer_hook(&mut self, event: &str, mut output: Value) {
        output["hookEventName"] = event.into();
        self.say(&json!({ "hookSpecificOutput": output }));
    }

    pub(crate) fn refuse(&mut self, reason: &str) {
        self.answer_hook(
            "PreToolUse",
            json!({ "permissionDecision": "deny", "permissionDecisionReason": reason }),
        );
    }

    pub(crate) fn wake_with(&mut self, text: &str) {
        self.say(&json!({ "wake_with": text }));
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.say(&Value::Null);
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

pub(crate) fn listen(socket: &Path, inputs: Sender<Input>) -> io::Result<()> {
    let listener = UnixListener::bind(socket)?;
    let serve = move |number: u64, stream: UnixStream| {
        stream.set_write_timeout(Some(WRITE_TIMEOUT)).ok()?;
        let parent =
            process::peer_pid(&stream).and_then(|pid| process::lineage(pid).next()).map(|peer| peer.parent);
        let mut lines = BufReader::new(stream.try_clone().ok()?).lines();
        let request = serde_json::from_str(&lines.next()?.ok()?).ok()?;
        inputs.send(Input::Request(request, Line { number, parent, stream })).ok()?;
        lines.next();
        inputs.send(Input::HungUp(number)).ok()
    };
    thread::spawn(move || {
        for (number, stream) in (0..).zip(listener.incoming().flatten()) {
            let serve = serve.clone();
            thread::spawn(move || serve(number, stream));
        }
    });
    Ok(())
}

pub(super) fn open(socket: &Path, request: &Value) -> io::Result<UnixStream> {
    let mut stream = UnixStream::connect(socket)?;
    stream.write_all(format!("{request}\n").as_bytes())?;
    Ok(stream)
}

/// Sends a request, and passes on each reply. It fails unless the host says that it has finished.
pub(super) fn exchange(
    socket: &Path,
    request: &Value,
    mut each: impl FnMut(Value) -> io::Result<()>,
) -> io::Result<()> {
    for line in BufReader::new(open(socket, request)?).lines() {
        match serde_json::from_str(&line?)? {
            Value::Null => return Ok(()),
            reply => each(reply)?,
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

/// `vigil relay`: puts the JSON on standard input to the host, prints its replies, and returns the exit code.
pub fn relay(socket: &Path) -> u8 {
    let (mut input, mut code) = (Vec::new(), 0);
    let request =
        io::stdin().read_to_end(&mut input).and_then(|_| Ok(serde_json::from_slice::<Value>(&input)?));
    // A hook that merely fails lets the call through, and so does one whose input cannot be read.
    let guards = request.as_ref().map_or(true, |request| request["hook_event_name"] == "PreToolUse");
    let print = |reply: Value| match reply["wake_with"].as_str() {
        Some(text) => {
            code = BLOCK;
            writeln!(io::stderr(), "{text}")
        }
        None => writeln!(io::stdout(), "{reply}"),
    };
    if let Err(error) = request.and_then(|request| exchange(socket, &request, print)) {
        let _ = writeln!(io::stderr(), "{}", vigil_prompts::host_unreachable(&error.to_string()));
        code = if guards { BLOCK } else { 1 };
    }
    code
}
