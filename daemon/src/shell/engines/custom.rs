//! An engine that is the user's own commands. `docs/jobs.md` says what each is given and must print.

use std::{collections::BTreeMap, process::Command};

use vigil_protocol::files;

use super::{Console, Ending, Engine, Order, Standing, Ticket};
use crate::{config, shell::command};

pub(super) struct Custom<'a> {
    pub console: Console<'a>,
    pub commands: config::Engine,
}

impl Custom<'_> {
    /// Ids, options and the job reach the script as arguments and variables, and never as its text.
    fn script<'a>(&self, script: &Option<String>, args: impl IntoIterator<Item = &'a String>) -> Command {
        let root = &self.console.daemon.project.root;
        let mut shell = command::shell(script.as_deref().unwrap_or("false"), root, &self.console.env, None);
        shell.arg("vigil").args(args);
        shell
    }
}

impl Engine for Custom<'_> {
    fn submit(&self, order: &Order<'_>) -> anyhow::Result<Command> {
        let mut submit = self.script(&self.commands.submit, order.options);
        submit.current_dir(order.folder).env("PWD", order.folder).env("VIGIL_COMMAND", order.command);
        submit
            .env("VIGIL_JOB", &order.ticket.name)
            .env("VIGIL_SCRIPT", order.ticket.script())
            .env("VIGIL_LOG", order.ticket.log());
        Ok(submit)
    }

    fn look(&self, tickets: &[Ticket]) -> anyhow::Result<BTreeMap<String, (String, Standing)>> {
        let ids: Vec<&String> = tickets.iter().map(|ticket| &ticket.id).filter(|id| !id.is_empty()).collect();
        anyhow::ensure!(!ids.is_empty(), "a job can be asked about only by its id");
        let listing = self.console.ask("status", self.script(&self.commands.status, ids))?;
        let row = |line: &str| {
            let (id, word) = line.trim().split_once(char::is_whitespace)?;
            let (ticket, standing) = (tickets.iter().find(|ticket| ticket.id == id)?, standing(word.trim()));
            if self.commands.logs.is_some() && standing != Standing::Queued {
                // The next poll fetches it again.
                let log = self.console.ask("logs", self.script(&self.commands.logs, [&ticket.id]));
                let _ = log.map(|log| files::replace(&ticket.log(), log.as_bytes()));
            }
            Some((ticket.name.clone(), (id.into(), standing)))
        };
        Ok(listing.lines().filter_map(row).collect())
    }

    fn cancel(&self, ticket: &Ticket) -> anyhow::Result<()> {
        self.console.ask("cancel", self.script(&self.commands.cancel, [&ticket.id])).map(drop)
    }
}

fn standing(word: &str) -> Standing {
    match (word.to_lowercase().as_str(), word.parse()) {
        ("queued", _) => Standing::Queued,
        ("running", _) => Standing::Running,
        ("cancelled", _) => Standing::Ended(Ending::Unfinished("was cancelled on its engine".into())),
        (_, Ok(code)) => Standing::Ended(Ending::Exited(code)),
        _ => Standing::CouldNotTell(format!(
            "`status` printed `{word}`, and not queued, running, cancelled or an exit code"
        )),
    }
}
