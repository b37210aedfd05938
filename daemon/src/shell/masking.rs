//! Taking secrets out of events, before any of one is stored.

use vigil_protocol::{message::AgentEvent, secrets::Secrets};

use crate::core::{Event, JobNews};

/// The arguments of a call that are run, opened or followed as they stand.
const OBEYED: [&str; 10] =
    ["command", "options", "log", "path", "verify", "results", "protect", "task", "text", "unmet"];

pub(super) fn masked(event: Event, secrets: &Secrets) -> Event {
    match event {
        Event::Agent(mut message) => match &mut message.event {
            AgentEvent::Called { arguments, .. } => {
                secrets.mask_json_but(&OBEYED, arguments);
                Event::Agent(message)
            }
            _ => secrets.scrub(message).map_or_else(|problem| Event::BadMail(problem.cause), Event::Agent),
        },
        Event::Saw { agent, screen } => Event::Saw { agent, screen: secrets.mask(&screen).into() },
        Event::Job { id, mut news } => {
            if let JobNews::Output { tail } | JobNews::Ended { tail, .. } = &mut news {
                *tail = secrets.mask(tail).into();
            }
            Event::Job { id, news }
        }
        Event::JobStarted { id, mut started } => {
            if let Ok(start) = &mut started {
                start.command = secrets.mask(&start.command).into();
            }
            Event::JobStarted { id, started }
        }
        other => other,
    }
}
