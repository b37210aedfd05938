//! pueue 4. It gives a removed task's id to the next one, so a job is known by its label.

use std::{collections::BTreeMap, process::Command};

use serde::Deserialize;
use serde_json::Value;

use super::{Console, Ending, Engine, Order, Standing, Ticket, quoted};

pub(super) struct Pueue<'a>(pub Console<'a>);

#[derive(Deserialize)]
struct Listing {
    /// In order, so that a task that was restarted as a new one stands for its label.
    tasks: BTreeMap<u64, Task>,
    groups: Value,
}

#[derive(Deserialize)]
struct Task {
    label: Option<String>,
    group: String,
    status: Value,
}

impl Engine for Pueue<'_> {
    fn submit(&self, order: &Order<'_>) -> anyhow::Result<Command> {
        let mut pueue = self.0.command("pueue")?;
        pueue.arg("add").args(order.options).args(["--print-task-id", "--label", &order.ticket.name]);
        pueue
            .arg("--working-directory")
            .arg(order.folder)
            .args(["--", &format!("sh {}", quoted(order.ticket.script())?)]);
        Ok(pueue)
    }

    fn look(&self, _: &[Ticket]) -> anyhow::Result<BTreeMap<String, (String, Standing)>> {
        Ok(serde_json::from_str::<Listing>(&self.0.run("pueue", &["status", "--json"])?)?.standings())
    }

    fn cancel(&self, ticket: &Ticket) -> anyhow::Result<()> {
        match self.look(&[])?.get(&ticket.name) {
            // One that others wait for cannot be removed, but can be kept from starting.
            Some((id, Standing::Queued | Standing::CouldNotTell(_))) => self
                .0
                .run("pueue", &["remove", id])
                .map(drop)
                .inspect_err(|_| drop(self.0.run("pueue", &["stash", id]))),
            Some((_, Standing::Ended(_))) | None => Ok(()),
            Some((id, _)) => self.0.run("pueue", &["kill", id]).map(drop),
        }
    }
}

impl Listing {
    fn standings(self) -> BTreeMap<String, (String, Standing)> {
        let of = |Task { group, status, .. }: &Task| match standing(status) {
            // pueue pauses a group with tasks left whenever it restarts.
            Standing::Queued if self.groups[group]["status"] == "Paused" => Standing::CouldNotTell(format!(
                "pueue's group {group} is paused; `pueue start --group {group}` lets it run"
            )),
            standing => standing,
        };
        self.tasks
            .iter()
            .filter_map(|(id, task)| Some((task.label.clone()?, (id.to_string(), of(task)))))
            .collect()
    }
}

fn standing(status: &Value) -> Standing {
    let (state, result) = (tag(status), &status["Done"]["result"]);
    match (state, tag(result), result["Failed"].as_i64().and_then(|code| code.try_into().ok())) {
        ("Queued" | "Stashed" | "Locked", ..) => Standing::Queued,
        ("Running" | "Paused", ..) => Standing::Running,
        ("Done", "Success", _) => Standing::Ended(Ending::Exited(0)),
        ("Done", _, Some(code)) => Standing::Ended(Ending::Exited(code)),
        ("Done", how, _) => Standing::Ended(Ending::Unfinished(format!("was ended by pueue, as {how}"))),
        _ => Standing::CouldNotTell(format!("pueue says {state}")),
    }
}

/// The variant's name, whether or not it has fields.
fn tag(value: &Value) -> &str {
    value.as_str().or_else(|| value.as_object()?.keys().next().map(String::as_str)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_in_a_paused_group_is_not_merely_queued() {
        for (status, is_queued) in [("Running", true), ("Paused", false)] {
            let task = r#"{"label": "a", "group": "gpu", "status": {"Queued": {}}}"#;
            let listing =
                format!(r#"{{"tasks": {{"0": {task}}}, "groups": {{"gpu": {{"status": "{status}"}}}}}}"#);
            let standings = serde_json::from_str::<Listing>(&listing).unwrap().standings();
            assert_eq!(standings["a"].1 == Standing::Queued, is_queued);
        }
    }
}
