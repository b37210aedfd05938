//! The bodies of intercom messages: one vocabulary for every kind of agent.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    AgentName, MessageId, RunId, allowance::Window, api::AgentKind, digest::Spend, process::ProcessId,
    rules::Rules,
};

/// From a host to the daemon.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToDaemon {
    pub agent: AgentName,
    pub run: RunId,
    /// Counts this run's messages from 1, so that a repeat can be recognised.
    pub seq: u64,
    pub event: AgentEvent,
}

/// Something that an agent did, from its native events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum AgentEvent {
    /// The agent's process exists.
    Spawned {
        process: ProcessId,
    },
    /// The handshake: the bridge is loaded, and mail can be delivered.
    Connected(Session),
    /// The person chose another model.
    ModelChanged {
        model: Model,
    },
    TurnStarted,
    TurnEnded {
        ending: Ending,
    },
    /// In this turn it changed a file, or ran a command that it had not run before.
    Progress,
    /// It is spending requests to no effect.
    Wasting {
        waste: Waste,
    },
    /// It made a call that reaches outside its workspace.
    Reached {
        call: String,
        refused: bool,
    },
    /// A dialog that only a person can answer has opened or closed.
    Dialog {
        open: bool,
    },
    /// The person sent a prompt in this pane.
    HumanSpoke,
    /// The person is pressing keys in this pane.
    HumanActive,
    /// It has stopped, as an [`ToHost::Interrupt`] asked.
    Halted,
    /// It waits for permission. The reply names this message's `seq`. `key` stands for the call and all its arguments.
    Asks {
        call: String,
        key: String,
        /// It pushes, publishes or acts on a forge, which only the user can allow.
        #[serde(default)]
        outward: bool,
    },
    /// It no longer waits for the permission that its message `seq` asked for. If `queued`, it still wants it.
    GaveUp {
        seq: u64,
        queued: bool,
    },
    /// The context was summarised.
    Compacted,
    /// A sign of life, with all that the session has cost so far.
    Pulse {
        spend: Spend,
    },
    /// Its provider has said how much of the subscription is used.
    Allowance {
        windows: Vec<Window>,
    },
    Receipt {
        id: MessageId,
        stage: Stage,
    },
    /// A call to one of vigil's tools. The reply names this message's `seq`.
    Called {
        tool: String,
        arguments: serde_json::Value,
    },
    /// A file in its mailbox was not a message, and has been set aside.
    BadMail {
        cause: String,
    },
    /// The agent is gone, and so is whatever it left running.
    Exited {
        clean: bool,
        cause: String,
    },
}

impl AgentEvent {
    /// Whether it is part of every turn, and asks for nothing.
    pub fn is_routine(&self) -> bool {
        use AgentEvent::{Pulse, Receipt, TurnEnded, TurnStarted};
        matches!(self, Receipt { .. } | Pulse { .. } | TurnStarted | TurnEnded { ending: Ending::Finished })
    }
}

/// What an agent reports in its handshake.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// Renamed, since these fields stand beside an event's own `kind`.
    #[serde(rename = "agent")]
    pub kind: AgentKind,
    pub id: String,
    pub file: PathBuf,
    pub model: Option<Model>,
    /// Whether the person lets this agent load the project's own agent config.
    pub trusted: bool,
    /// The names of all the tools that it has loaded, its extensions' included.
    #[serde(default)]
    pub tools: Vec<String>,
    /// What the session had cost before this handshake.
    #[serde(default)]
    pub spend: Spend,
    /// Whether its pane has vigil's menus and slash commands.
    #[serde(default)]
    pub menus: bool,
    /// At a usage limit it opens a menu that holds mail back, until a person closes that or it is restarted.
    #[serde(default)]
    pub stops_at_limits: bool,
    /// Agents with the same one share a login and a usage limit.
    pub account: Option<String>,
    /// What does not work in this session, and why.
    pub caveat: Option<String>,
}

impl Session {
    /// One of which only the kind is known.
    pub fn of(kind: AgentKind) -> Self {
        Self {
            kind,
            id: String::new(),
            file: PathBuf::new(),
            model: None,
            trusted: false,
            tools: Vec::new(),
            spend: Spend::default(),
            menus: false,
            stops_at_limits: false,
            account: None,
            caveat: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Model {
    /// As the agent's own `--model` takes it.
    pub name: String,
    /// Whether the agent has a key or a login for it.
    pub has_key: bool,
    /// Whether its requests come with no cost, so that a budget in dollars cannot count them.
    #[serde(default)]
    pub unpriced: bool,
}

/// How a turn ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "how", rename_all = "snake_case")]
pub enum Ending {
    Finished,
    /// The person stopped it.
    Interrupted,
    /// The model could not be reached, or refused, and the agent has given up retrying.
    Failed {
        error: String,
        failure: Failure,
    },
}

/// Why a model request failed, from its status and its typed fields and never from its wording.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Failure {
    /// A rate or usage limit.
    Limit {
        resets: Option<Timestamp>,
    },
    /// The key or the login was refused.
    Login,
    /// Waiting will not mend it: the model is retired or unknown, or the account has no credit.
    Hopeless,
    /// The context is too large, and could not be compacted.
    Context,
    Other,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Waste {
    /// It kept repeating a call after that was blocked, and its turn was ended.
    Loop { call: String },
    /// Several edits in a row changed no byte.
    IdleEdits { file: String },
    /// It made this many requests and got nowhere, whatever the cause. Its turn goes on until it is stopped.
    NoProgress { requests: u64 },
}

/// How far a message has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Queued,
    /// It is in the agent's own record. Only this counts as delivery.
    InContext,
    /// The model has replied since.
    Answered,
}

/// From the daemon to a host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ToHost {
    /// Text for the model.
    Mail(Mail),
    /// The result of a tool call.
    Reply {
        run: RunId,
        seq: u64,
        text: String,
        refused: bool,
        /// The agent has nothing left to do, so its model need not be asked again.
        #[serde(default)]
        ends_turn: bool,
    },
    /// Something for the person in the pane. The model never reads it.
    Show(Show),
    /// The answer to a request for permission. Without a `refusal`, the call goes ahead.
    Permit {
        run: RunId,
        seq: u64,
        refusal: Option<String>,
    },
    Controls(Controls),
    /// End the turn that this run is in, if it is in one. With `forget`, drop the mail that it has not read.
    Interrupt {
        run: RunId,
        forget: bool,
    },
}

/// What a host goes by, until it is sent others.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Controls {
    /// Whether mail stays queued.
    pub held: bool,
    /// Whether it does so too while the model has no price.
    #[serde(default)]
    pub priced_only: bool,
    /// Whether a person is taken to be at the pane, so that the agent may show dialogs of its own.
    pub attended: bool,
    pub rules: Rules,
    /// How long a call waits for permission.
    #[serde(rename = "patience")]
    pub permission_wait: SignedDuration,
    pub plan: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Mail {
    /// Who it is from, for the person who reads the pane.
    pub from: String,
    pub text: String,
    /// Whether it starts a turn. If not, it rides on the next turn that happens anyway.
    pub wake: bool,
    /// It takes the place of all that the model has read and said so far.
    #[serde(default)]
    pub renews: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "what", rename_all = "snake_case")]
pub enum Show {
    /// What always stands in the pane: one line, and a few for the goals.
    Banner {
        text: String,
        goals: Vec<String>,
    },
    /// `from` names the agent whose words these are, if they are not vigil's.
    Notice {
        text: String,
        from: Option<AgentName>,
    },
    /// A native menu. The choice goes back over the socket, with the nonce.
    Menu {
        nonce: String,
        text: String,
        title: String,
        options: Vec<String>,
    },
    CloseMenu,
}
