//! Slurm. `squeue` forgets a job minutes after its end, and `sacct` fails where accounting is off.

use std::{collections::BTreeMap, process::Command};

use super::{Console, Ending, Engine, Order, Standing, Ticket};

pub(super) struct Slurm<'a>(pub Console<'a>);

impl Engine for Slurm<'_> {
    fn submit(&self, order: &Order<'_>) -> anyhow::Result<Command> {
        let mut sbatch = self.0.command("sbatch")?;
        // Slurm's own words, such as why it ended a job, go to the log too. `%` starts a pattern there.
        let log = order.ticket.log().to_string_lossy().replace('%', "%%");
        sbatch.args(order.options).args([
            "--kill-on-invalid-dep=yes",
            "--parsable",
            "--open-mode=append",
            "--output",
            &log,
        ]);
        sbatch
            .args(["--job-name", &order.ticket.name, "--chdir"])
            .arg(order.folder)
            .arg(order.ticket.script());
        Ok(sbatch)
    }

    fn look(&self, tickets: &[Ticket]) -> anyhow::Result<BTreeMap<String, (String, Standing)>> {
        let names = |found: &BTreeMap<_, _>| {
            let missing = tickets.iter().filter(|ticket| !found.contains_key(&ticket.name));
            missing.map(|ticket| ticket.name.as_str()).collect::<Vec<_>>().join(",")
        };
        let columns = "--Format=Name:|,JobID:|,State:|,exit_code:|,Reason:|";
        let mut found = rows(&self.0.run(
            "squeue",
            &["--noheader", "--all", "--states=all", columns, "--name", &names(&BTreeMap::new())],
        )?);
        let missing = names(&found);
        if !missing.is_empty() {
            let columns = "--format=JobName,JobID,State,ExitCode";
            let args = [
                "--noheader",
                "--parsable2",
                "--allocations",
                "--starttime=now-30days",
                columns,
                "--name",
                &missing,
            ];
            found.extend(rows(&self.0.run("sacct", &args).unwrap_or_default()));
        }
        Ok(found)
    }

    fn cancel(&self, ticket: &Ticket) -> anyhow::Result<()> {
        self.0.run("scancel", &["--name", &ticket.name]).map(drop)
    }
}

/// Whether a job with this reason stays in the queue until somebody acts.
fn is_hopeless(reason: &str) -> bool {
    // A limit on one job never lifts. One on all of a user's jobs does, as those end.
    let is_too_large = (reason.starts_with("QOSMax") || reason.starts_with("AssocMax"))
        && (reason.contains("PerJob") || reason.contains("PerNode"));
    is_too_large
        || [
            "JobHeld",
            "QOSMin",
            "Invalid",
            "PartitionTimeLimit",
            "PartitionNodeLimit",
            "PartitionConfig",
            "PartitionInactive",
            "PartitionDown",
            "BadConstraints",
            "DependencyNeverSatisfied",
            "launch failed requeued held",
        ]
        .iter()
        .any(|start| reason.starts_with(start))
}

fn rows(listing: &str) -> BTreeMap<String, (String, Standing)> {
    let row = |line: &str| {
        let mut cells = line.split('|').map(str::trim);
        let (name, id, state, exit) = (cells.next()?, cells.next()?, cells.next()?, cells.next()?);
        let hopeless = cells.next().filter(|reason| is_hopeless(reason));
        let standing = match (state.split(' ').next()?, hopeless) {
            // In a federation, another cluster has the job.
            ("REVOKED", _) => return None,
            ("PENDING", Some(reason)) => {
                Standing::CouldNotTell(format!("Slurm may never start it: {reason}"))
            }
            (state, _) => standing(state, exit),
        };
        Some((name.into(), (id.into(), standing)))
    };
    listing.lines().filter_map(row).collect()
}

/// `sacct` gives an exit as `3:0`, and `squeue` as the status that `wait` returns.
fn standing(state: &str, exit: &str) -> Standing {
    let code = match exit.split_once(':') {
        Some((code, _)) => code.parse().ok(),
        None => exit.parse::<i32>().ok().map(|status| status >> 8),
    };
    match (state, code) {
        ("PENDING" | "CONFIGURING" | "REQUEUED" | "REQUEUE_FED", _) => Standing::Queued,
        ("REQUEUE_HOLD" | "RESV_DEL_HOLD" | "SPECIAL_EXIT", _) => {
            Standing::CouldNotTell(format!("Slurm holds it, as {state}"))
        }
        ("RUNNING" | "COMPLETING" | "SUSPENDED" | "STOPPED" | "RESIZING" | "SIGNALING" | "STAGE_OUT", _) => {
            Standing::Running
        }
        ("COMPLETED", _) => Standing::Ended(Ending::Exited(0)),
        ("FAILED", Some(code @ 1..)) => Standing::Ended(Ending::Exited(code)),
        (
            "FAILED" | "CANCELLED" | "TIMEOUT" | "OUT_OF_MEMORY" | "NODE_FAIL" | "BOOT_FAIL" | "DEADLINE"
            | "PREEMPTED",
            _,
        ) => Standing::Ended(Ending::Unfinished(format!("was ended by Slurm, as {state}"))),
        _ => Standing::CouldNotTell(format!("Slurm says {state}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_jobs_own_exit_is_an_exit_code() {
        let found =
            rows("a|1|FAILED|768|\nb|2|FAILED|3:0\nc|3|CANCELLED by 0|0:15\nd|4|FAILED|0:9\ne|5|NOVEL|0:0");
        let standings: Vec<_> = found.into_values().map(|(_, standing)| standing).collect();
        assert_eq!(standings[..2], [Standing::Ended(Ending::Exited(3)), Standing::Ended(Ending::Exited(3))]);
        assert!(
            standings[2..4].iter().all(|standing| matches!(standing, Standing::Ended(Ending::Unfinished(_))))
        );
        assert!(matches!(standings[4], Standing::CouldNotTell(_)));
    }

    #[test]
    fn a_job_that_cannot_start_is_told_from_one_that_waits_its_turn() {
        let found = rows("a|1|PENDING|0|Priority|\nb|2|PENDING|0|PartitionTimeLimit|\nc|3|REVOKED|0|None|");
        let standings = Vec::from_iter(found.into_values().map(|(_, standing)| standing));
        assert!(matches!(standings[..], [Standing::Queued, Standing::CouldNotTell(_)]));
        for (never, later) in [
            ("PENDING|0|QOSMaxWallDurationPerJobLimit", "PENDING|0|QOSMaxJobsPerUserLimit"),
            ("PENDING|0|AssocMaxCpuPerJobLimit", "PENDING|0|AssocMaxJobsLimit"),
            ("PENDING|0|JobHeldUser", "PENDING|0|Resources"),
            ("REQUEUE_HOLD|0|", "REQUEUED|0|"),
        ] {
            let is_queued = |row| rows(&format!("a|1|{row}"))["a"].1 == Standing::Queued;
            assert_eq!([never, later].map(is_queued), [false, true], "{never}");
        }
    }
}
