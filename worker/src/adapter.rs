//! The boundary between a host and one kind of agent.

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};
use vigil_protocol::{
    MessageId,
    api::{AgentKind, Env, Launch, Problem},
    digest::{ContextFill, Digest},
    message::{AgentEvent, Mail, Session, Show},
    text,
};

use crate::{
    pi,
    refine::{Entry, Settings, Wish},
};

/// What an agent's native events come to.
#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Native {
    /// The handshake. It comes again whenever the agent reloads or changes session.
    Hello {
        session: Session,
    },
    /// Something that goes to the daemon as it is.
    Event {
        event: AgentEvent,
    },
    /// A call to one of vigil's tools. `call` is the agent's own id for it.
    Call {
        call: String,
        tool: String,
        arguments: serde_json::Value,
    },
    /// It is about to use a tool, its own or vigil's, and waits for a verdict.
    #[serde(skip)]
    Using {
        call: String,
        using: Using,
    },
    Used {
        call: String,
        failed: bool,
    },
    /// The agent no longer waits for this call's result.
    Abandoned {
        call: String,
    },
    /// A person sent these words to the model.
    Typed {
        text: String,
    },
    /// A person typed `/goals`, then `line`. This and the next three get an [`Order::Answer`].
    Command {
        call: String,
        line: String,
    },
    /// It needs the request that refines a draft. `rows` are the latest of its transcript.
    Refine {
        call: String,
        wish: Wish,
        rows: Vec<serde_json::Value>,
        trusted: bool,
    },
    Refined {
        call: String,
        draft: String,
        reply: String,
    },
    RefineSettings {
        call: String,
        save: Option<Settings>,
    },
    /// A person closed a menu, with or without a choice.
    Chose {
        nonce: String,
        option: Option<usize>,
    },
    /// A reply or a tool's output is streaming, or the transcript has grown.
    Alive {
        context: Option<ContextFill>,
    },
}

/// A tool call, in terms that are the same for every agent.
#[derive(Debug, Clone)]
pub(crate) struct Using {
    /// The tool and all its arguments.
    pub exactly: String,
    pub tool: String,
    /// What it is about: the command, the path or the query.
    pub subject: String,
    pub kind: UseKind,
}

impl Using {
    /// The call, for whoever must permit it.
    pub(crate) fn in_full(&self) -> String {
        let call = if self.kind == UseKind::Other {
            self.exactly.clone()
        } else {
            format!("{} {}", self.tool, self.subject)
        };
        let cut = if call.len() > 4000 {
            format!("\n(That is only the start of {} bytes.)", call.len())
        } else {
            String::new()
        };
        format!("{}{cut}", text::head(&call, 4000))
    }

    /// The call in short, for people.
    pub(crate) fn label(&self) -> String {
        text::line(&format!("{} {}", self.tool, self.subject), 200)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum UseKind {
    Edit(PathBuf),
    Shell,
    Other,
}

/// What a host asks of its agent.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Order {
    /// Put this in the model's context, unless the session already holds its id.
    Deliver {
        id: MessageId,
        mail: Mail,
    },
    Reply {
        call: String,
        text: String,
        refused: bool,
    },
    Show {
        show: Show,
    },
    Answer {
        call: String,
        body: serde_json::Value,
    },
    /// Keep mail from the model, or no longer.
    Hold {
        on: bool,
    },
    /// End the turn, and report [`AgentEvent::Halted`].
    Interrupt {
        forget: bool,
    },
    /// Lets a call go ahead, unless there is a `refusal`. With `stop`, the turn ends too.
    Verdict {
        call: String,
        refusal: Option<String>,
        stop: bool,
    },
}

/// What an adapter gets to start with.
pub(crate) struct Start<'a> {
    pub launch: &'a Launch,
    pub program: &'a Path,
    /// A folder for the adapter's own files.
    pub dir: &'a Path,
    /// A path that is short enough for a socket.
    pub socket: PathBuf,
    /// Whether to run without a terminal, for as long as standard input stays open.
    pub headless: bool,
    pub on_native: Box<dyn Fn(Native) + Send>,
}

pub(crate) trait Adapter {
    /// Starts listening to the agent, and returns the command that runs it, with `launch`'s environment.
    fn start(&mut self, start: Start<'_>) -> io::Result<Command>;

    /// Passes on an order. One that is lost is given again after the next handshake.
    fn order(&mut self, order: &Order);

    /// Adds one row of the agent's transcript to the digest.
    fn fold(&self, row: &serde_json::Value, digest: &mut Digest);

    /// What a tool printed, if this row of the transcript is a tool's result.
    fn output(&self, row: &serde_json::Value) -> Option<String>;

    /// What a person can see of these rows of the transcript, since the last compaction.
    fn conversation(&self, rows: &[serde_json::Value]) -> Vec<Entry>;

    /// A run with no tools and no saved session, which answers its standard input under `launch`'s role prompt.
    fn one_shot(&self, program: &Path, launch: &Launch) -> Command;
}

pub(crate) fn for_kind(kind: AgentKind) -> Box<dyn Adapter> {
    match kind {
        AgentKind::Pi => Box::new(pi::Pi::default()),
    }
}

/// The program for this kind of agent, on the `PATH` of `env`.
pub fn find_agent(kind: AgentKind, env: &Env) -> Result<PathBuf, Problem> {
    let (program, install) = match kind {
        AgentKind::Pi => ("pi", pi::INSTALL),
    };
    which::which_in(program, env.get("PATH"), "/").map_err(|_| {
        Problem::bad_input(format!("no coding agent is installed: `{program}` is not on your PATH"))
            .next(install)
    })
}
