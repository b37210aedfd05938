//! Whose act is this? The user's acts are refused from any process that vigil started.
//!
//! This stops an agent's mistakes. It does not stop a hostile program that runs as the same user.

use vigil_protocol::{
    AgentName,
    api::Problem,
    process::{self, Process},
};

use super::Daemon;

/// Who is at the other end of a connection.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Peer {
    Process(Option<u32>),
    /// It has shown the web page's token, over a connection from the first port to the second.
    Browser(u16, u16),
}

impl Daemon {
    /// Picks vigil's own processes. A host adopts its agent's orphans, so shedding the marker and the parent is not enough.
    pub(super) fn is_ours(&self) -> impl Fn(&Process) -> bool + use<> {
        let (state, ours) = (self.state(), self.project.state.marker(""));
        move |process| {
            state.agents.values().any(|agent| agent.process.host.as_ref() == Some(&process.id))
                || process.marker().is_some_and(|marker| marker.starts_with(&ours))
        }
    }

    pub(super) fn require_user(&self, peer: Peer) -> Result<(), Problem> {
        let is_ours = self.is_ours();
        let is_the_user = match peer {
            Peer::Process(pid) => {
                let mut lineage = pid.into_iter().flat_map(process::lineage);
                lineage.next().is_some_and(|caller| caller.marker().is_none())
                    && !lineage.any(|above| is_ours(&above))
            }
            // A token can be read off a terminal, or out of a browser's files.
            Peer::Browser(from, to) => process::callers(from, to, process::select(is_ours, |_| false))
                .map_err(|error| Problem::could_not_tell(format!("cannot tell who is asking: {error}")))?
                .is_empty(),
        };
        is_the_user.then_some(()).ok_or_else(|| {
            Problem::refused("only the user can do this, and this command was run by an agent or a check")
                .next("run it in a terminal of your own; for Ready, you can also type /ready in Pi")
        })
    }

    /// What a person does in a pane comes from that pane's host, and from nothing that runs under it.
    pub(super) fn require_host(&self, peer: Peer, name: AgentName) -> Result<(), Problem> {
        let state = self.state();
        let host = state.agents.get(&name).and_then(|agent| agent.process.host.as_ref());
        match host {
            Some(host) if peer == Peer::Process(Some(host.pid)) && host.is_alive() => Ok(()),
            _ => Err(Problem::refused(format!("only the user can do this, in the pane of {name}"))),
        }
    }
}
