//! Gathers the facts for a worker view, from the state, the digest, the process table and git.

use jiff::Timestamp;
use vigil_prompts::{Ids, Prompt, View};
use vigil_protocol::{
    AgentName,
    api::{Env, Problem},
    digest::Digest,
    files, process,
    secrets::Secrets,
    serving::Serving,
};

use crate::{core::State, git::Git, project::Project};

pub(crate) fn render(
    project: &Project,
    env: &Env,
    state: &State,
    name: AgentName,
    detail: bool,
    now: Timestamp,
) -> Result<Prompt, Problem> {
    let (agent, dir) = (state.find_agent(name)?, &project.state);
    let digest: Digest = files::read_json(&dir.digest(name)).unwrap_or_default();
    let goal = agent.goal.and_then(|id| state.goal(id));

    let mut children = process::family(&dir.marker(agent.process.run));
    let is_of_a_job = dir.is_of_a_job();
    children.retain(|child| Some(&child.id) != agent.process.id.as_ref() && !is_of_a_job(child));
    // The view cuts each line short, and a part of a secret can no longer be masked.
    let secrets = Secrets::of(&project.root, env);
    let processes = Vec::from_iter(
        children.iter().map(|child| (child.id.pid, secrets.mask(&child.command()).into_owned())),
    );

    // git also sees what shell commands wrote, but only a worktree holds this worker's changes alone.
    let in_worktree = state.workspace().is_worktree()
        && goal.is_some_and(|goal| !goal.is_settled() && goal.reviewer() != Some(name));
    let from_git = state
        .workspace()
        .branch()
        .filter(|_| in_worktree)
        .and_then(|branch| Git::new(&agent.cwd, env).work_beyond(branch).ok());
    let (files, commits) =
        from_git.unwrap_or_else(|| (digest.files.iter().rev().cloned().collect(), Vec::new()));

    let (mailbox, heartbeat) = (dir.mailbox_dir(name), Serving::read(&dir.heartbeat(name), now).to_string());
    Ok(vigil_prompts::view(&View {
        now,
        agent: &state.agent_status(name),
        since: agent.process.since,
        goal: goal.map(|goal| state.goal_status(goal)).as_ref(),
        last_report: agent.activity.last_report.as_deref(),
        unread_mail: agent.mail.iter().filter(|sent| sent.is_unread()).count(),
        digest: &digest,
        processes: &processes,
        jobs: &state.job_statuses(|job| job.is_live() && job.status.goal == agent.goal),
        files: &files,
        commits: &commits,
        detail: detail.then(|| Ids {
            host_pid: agent.process.host.as_ref().map(|host| host.pid),
            mailbox: &mailbox,
            heartbeat: &heartbeat,
            tools: agent.model.session.as_ref().map_or(&[], |session| &session.tools),
            session_id: agent.model.session.as_ref().map(|session| session.id.as_str()),
        }),
    }))
}
