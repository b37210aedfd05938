//! `vigil job-runner`. Its folder holds `process.json`, written once it runs, `output.log`, and `exit.json`.

use std::{fs::File, io, path::PathBuf, sync::mpsc, thread, time::Duration};

use serde::{Deserialize, Serialize};
use vigil_protocol::{
    JobId,
    api::current_env,
    files,
    places::StateDir,
    process::{self, Process, ProcessId},
    sandbox::Sandbox,
    secrets::Secrets,
};

use crate::git::never_prompt;
use crate::shell::command;

use super::log;

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    pub project: PathBuf,
    pub command: String,
    pub folder: PathBuf,
    pub sandbox: Option<Sandbox>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Exit {
    pub code: Option<i32>,
    pub ending: String,
}

/// Runs a job's command once, and records how it ended.
pub(crate) fn run(state: &StateDir, id: JobId) -> anyhow::Result<()> {
    let _ = nix::unistd::setsid();
    let dir = state.job_dir(id);
    // A daemon that crashed while starting this job starts a second runner. Only one gets the file.
    if File::create_new(dir.join("output.log")).is_err() {
        return Ok(());
    }
    files::write_json(&state.job_process(id), &ProcessId::current()?)?;

    let Task { project, command, folder, sandbox } = files::read_json(&dir.join("job.json"))?;
    let mut env = current_env();
    never_prompt(&mut env);
    let ((output, writer), file, secrets) =
        (io::pipe()?, dir.join("output.log"), Secrets::of(&project, &env));
    let (copied, all_copied) = mpsc::channel();
    thread::spawn(move || {
        log::copy(output, &file, &secrets, log::MOST_BYTES);
        copied.send(())
    });
    let status = command::shell(&command, &folder, &env, sandbox.as_ref())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .status();
    let exit = match status {
        Ok(status) => Exit { code: status.code(), ending: command::Ending::from(status).to_string() },
        Err(error) => Exit { code: None, ending: format!("could not start: {error}") },
    };
    // `train &` returns at once, and the job is the training.
    let is_its = |found: &Process| found.group == std::process::id() || found.carries(&state.marker(id));
    while !process::select(is_its, |_| false).is_empty() {
        thread::sleep(Duration::from_secs(1));
    }
    // A process that shed both its marker and its parent can hold the pipe open for ever.
    let _ = all_copied.recv_timeout(Duration::from_secs(2));
    Ok(files::commit(&dir, &dir.join("exit.json"), &serde_json::to_vec(&exit)?)?)
}
