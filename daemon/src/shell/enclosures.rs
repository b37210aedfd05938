//! What is read from the world as a message is posted. Whatever cannot be read is left out.

use std::{fs, io::Read, path::Path};

use jiff::Timestamp;
use vigil_prompts::{self as prompts, Prompt};

use super::{Daemon, plan_file::Loaded, view};
use crate::{core::Enclosure, history, notes};

pub(super) fn read(daemon: &Daemon, enclosure: &Enclosure) -> Option<Prompt> {
    let view = |name, detail| {
        view::render(&daemon.project, &daemon.env(), &daemon.state(), name, detail, Timestamp::now()).ok()
    };
    match enclosure {
        Enclosure::View(name) => view(*name, false),
        Enclosure::DetailedView(name) => view(*name, true),
        Enclosure::Changes { folder, tree } => {
            let git = daemon.git().at(folder);
            Some(prompts::changed_meanwhile(&git.diffstat(tree, &git.working_tree().ok()?).ok()?))
        }
        Enclosure::Checks(checks) => Some(prompts::checks_are_in(&daemon.lend_checks(checks, false).ok()?)),
        Enclosure::Diff(file) => Some(prompts::diff(file, &start_of(file, prompts::DIFF_BYTES)?)),
        Enclosure::Entry { label, diff } => {
            Some(prompts::entry(label, diff, &start_of(diff, prompts::DIFF_BYTES)?))
        }
        Enclosure::Proof { goal, diff, outputs } => {
            let diff =
                diff.as_ref().and_then(|file| start_of(file, prompts::PROOF_BYTES)).unwrap_or_default();
            let outputs = outputs.iter().filter_map(|(command, file)| {
                Some((
                    command.as_str(),
                    file.as_path(),
                    String::from_utf8_lossy(&fs::read(file).ok()?).into_owned(),
                ))
            });
            Some(prompts::proof(*goal, &diff, &Vec::from_iter(outputs)))
        }
        Enclosure::Checkout { base } => {
            let git = daemon.git();
            let commits = git.run(&["rev-list", "--count", &format!("{base}..HEAD")]).ok()?.parse().ok()?;
            let branch = git.run(&["symbolic-ref", "--short", "HEAD"]).ok();
            Some(prompts::checkout(branch.as_deref(), commits, git.changes().ok()?.len()))
        }
        Enclosure::Notes => {
            // A note may be older than the plan that hides a command.
            let (notes, state) = (notes::read(&daemon.project.notes()).ok()?, daemon.state());
            let notes = Vec::from_iter(notes.lines().filter(|line| !state.tells_of_hidden(line))).join("\n");
            (!notes.trim().is_empty()).then(|| prompts::notes(&daemon.secrets().mask(&notes)))
        }
        Enclosure::LastNight => {
            let report = history::report(&daemon.project.state, &daemon.state(), None).ok();
            let report = report.filter(|report| report.replaced)?;
            let settings = Loaded::read(&report.plan.path).ok().and_then(|loaded| loaded.plan.settings);
            Some(prompts::last_night(&report, settings.as_ref().map(|settings| &*settings.toml)))
        }
    }
}

/// One byte more than `bytes`, so that a longer file can be told.
fn start_of(file: &Path, bytes: usize) -> Option<String> {
    let mut start = Vec::new();
    fs::File::open(file).ok()?.take(bytes as u64 + 1).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(&start).into())
}
