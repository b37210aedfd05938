//! The bodies of intercom messages: one vocabulary for every kind of agent.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{AgentName, MessageId, RunId, digest::Spend, process::ProcessId};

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
    /// The person asked for the Ready menu.
    ReadyAsked,
    /// The context was summarised.
    Compacted,
    /// A sign of life, with all that the session has cost so far.
    Pulse {
        spend: Spend,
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

/// What an agent reports in its handshake.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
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
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Model {
    /// As the agent's own `--model` takes it.
    pub name: String,
    /// Whether the agent has a key or a login for it.
    pub has_key: bool,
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
    Reply { run: RunId, seq: u64, text: String, refused: bool },
    /// Something for the person in the pane. The model never reads it.
    Show(Show),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mail {
    /// Who it is from, for the person who reads the pane.
    pub from: String,
    pub text: String,
    /// Whether it starts a turn. If not, it rides on the next turn that happens anyway.
    pub wake: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "what", rename_all = "snake_case")]
pub enum Show {
    /// The one line that always stands in the pane.
    Banner {
        text: String,
    },
    Notice {
        text: String,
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
