//! The boundary between a host and one kind of agent.

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};
use vigil_protocol::{
    MessageId,
    allowance::Window,
    api::{Launch, Problem},
    digest::{ContextFill, Digest, Spend},
    message::{AgentEvent, Mail, Session, Show},
    sandbox::Sandbox,
    text,
};

use crate::{
    home::Home,
    login::Login,
    refine::{Entry, Settings, Wish},
};

/// What an agent's native events come to.
#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Native {
    /// The handshake. It comes again whenever the agent reloads or changes session.
    Hello {
        session: Session,
        /// Whether the cost comes as [`Native::Spent`], and not with the transcript's tokens.
        #[serde(default)]
        priced_apart: bool,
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
        /// No sandbox or rule of the agent's covers it, so it needs permission unless a rule allows it.
        unguarded: bool,
    },
    /// Its own rules put this call to a person. It waits for a verdict.
    #[serde(skip)]
    Wants {
        call: String,
        using: Using,
        /// If it is allowed, it runs outside the agent's sandbox.
        escapes: bool,
    },
    /// It would ask a person in a dialog of its own. `text` is `None` once that was let through.
    #[serde(skip)]
    Question {
        call: String,
        text: Option<String>,
    },
    /// A cost that is not in its transcript, such as a subagent's.
    #[serde(skip)]
    Spent {
        spend: Spend,
    },
    /// What its provider last said of the subscription, which may be nothing or nothing new.
    #[serde(skip)]
    Allowance {
        windows: Vec<Window>,
    },
    /// An event that the adapter does not know.
    #[serde(skip)]
    Skipped,
    /// A part without which it cannot go on has gone.
    #[serde(skip)]
    Lost {
        what: String,
    },
    /// The same for a part without which only a person at its pane could make it go on.
    #[serde(skip)]
    Hampered {
        what: String,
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
    /// The call, for whoever must permit it. The daemon refuses one long before it is cut here.
    pub(crate) fn in_full(&self) -> String {
        let call = if self.kind == UseKind::Other {
            self.exactly.clone()
        } else {
            format!("{} {}", self.tool, self.subject)
        };
        text::head(&call, 100_000).into()
    }

    /// The call in short, for people.
    pub(crate) fn label(&self) -> String {
        text::line(&format!("{} {}", self.tool, self.subject), 200)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum UseKind {
    Edit(Vec<PathBuf>),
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
        ends_turn: bool,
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
    /// Leaves a call to the agent's own dialog.
    Abstain {
        call: String,
    },
}

/// What an adapter gets to start with.
pub(crate) struct Start<'a> {
    pub launch: &'a Launch,
    pub program: &'a Path,
    /// This program, for hooks to run.
    pub vigil: &'a Path,
    /// What the processes of this run carry, so that they can be found.
    pub marker: &'a str,
    /// A folder for the adapter's own files.
    pub dir: &'a Path,
    /// A path that is short enough for a socket.
    pub socket: PathBuf,
    /// Whether to run without a terminal, for as long as standard input stays open.
    pub headless: bool,
    pub on_native: Box<dyn Fn(Native) + Send>,
}

pub(crate) struct Product {
    pub name: &'static str,
    /// The oldest version that the adapter was tested on.
    pub oldest: [u32; 3],
    pub install: &'static str,
    /// The arguments with which it runs `true` in a sandbox of its own, if it has one.
    pub try_sandbox: Option<&'static [&'static str]>,
}

/// How the rows of its transcript are read.
pub(crate) struct Reader {
    /// Adds one to the digest.
    pub fold: fn(&serde_json::Value, &mut Digest),
    /// What a tool printed, if the row is a tool's result.
    pub output: fn(&serde_json::Value) -> Option<String>,
    /// What a person can see of them, since the last compaction.
    pub conversation: fn(&[serde_json::Value]) -> Vec<Entry>,
}

pub(crate) trait Adapter {
    fn product(&self) -> Product;

    /// Whether it would start with no login or dialog in the way. This calls no model.
    fn check_access(&self, program: &Path, launch: &Launch) -> Result<(), Problem>;

    /// Lets the agent keep its login and its sessions. Its settings stay as they are, since others load them too.
    fn mount_own_files(
        &self,
        sandbox: &mut Sandbox,
        launch: &Launch,
        dir: &Path,
        sockets: &Path,
    ) -> io::Result<Login>;

    fn home(&self) -> Home;

    /// Starts listening to the agent, and returns the command that runs it, with `launch`'s environment.
    fn start(&mut self, start: Start<'_>) -> io::Result<Command>;

    /// Passes on an order, which may be lost. Mail and the hold are given again after the next handshake.
    fn order(&mut self, order: Order);

    fn reader(&self) -> Reader;

    /// A run with no tools and no saved session, which answers its standard input under `launch`'s role prompt.
    fn one_shot(&self, program: &Path, launch: &Launch) -> Command;
}
