//! The command line. Commands that look read the database, so they work while the daemon is down.
//! Commands that act go through the daemon's API, and start it if they must.

mod args;
mod board;
mod diff;
mod doctor;
mod everywhere;
mod findings;
mod init;
mod landing;
mod look;
mod manual;
mod notes;
mod plan;
mod progress;
mod refine;
mod rehearsal;
mod service;
mod session;
mod start;
mod steer;
mod takeover;
mod upgrade;

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Parser;
use serde::Serialize;
use vigil_protocol::{
    api::{self, Problem, ProblemKind},
    intercom::MAX_TEXT,
    places::StateDir,
    text,
};

use self::{
    args::{Args, Command, NotesCommand, PlanCommand, ScheduleCommand, ServiceCommand},
    session::Session,
};
use crate::{
    project::Project,
    render::{Detail, Renderer},
};

/// A command's ending: success, or the problem that is printed and gives the exit code.
type Outcome = Result<(), Problem>;

pub(crate) fn main() -> ExitCode {
    let args = Args::parse();
    let json = args.json;
    let Err(problem) = run(args) else { return ExitCode::SUCCESS };
    if json && problem.kind == ProblemKind::BadInput {
        print_json(&serde_json::json!({ "error": problem }));
    }
    let next = problem.next.map(|next| format!("\n  next: {next}")).unwrap_or_default();
    let _ = writeln!(io::stderr(), "{}", text::inert(&format!("vigil: {}{next}", problem.cause)));
    ExitCode::from(problem.kind as u8)
}

fn run(Args { dir, json, command }: Args) -> Outcome {
    let open = || Session::open(&dir, json);
    let in_dir = |file: PathBuf| if dir == Path::new(".") { file } else { dir.join(file) };
    let Some(command) = command else { return open()?.show_supervisor() };
    match command {
        Command::Up => open()?.up(),
        Command::Down { keep_agents } => open()?.down(keep_agents),
        Command::New { idea, issue } => open()?.new_plan(&idea, issue),
        Command::Plan(PlanCommand::Show { approved }) => open()?.show_plan(approved),
        Command::Plan(PlanCommand::Edit) => open()?.edit_plan(),
        Command::Plan(PlanCommand::Diff) => open()?.diff_plan(),
        Command::Plan(PlanCommand::Check { file }) => plan::check(&in_dir(file), json),
        Command::Plan(PlanCommand::Adopt { file }) => open()?.adopt(file.map(in_dir)),
        Command::Ready(consent) => open()?.ready(&consent),
        Command::Clear => open()?.act("/v1/plan/clear", &serde_json::json!({})),
        Command::Run { file, consent, timeout } => open()?.run_plan(&in_dir(file), &consent, timeout),
        Command::Wait { timeout } => open()?.wait(timeout),
        Command::Status { all: false } => open()?.print_status(),
        Command::Status { all: true } => everywhere::status(json),
        Command::Watch { state: None } => open()?.watch(),
        Command::Watch { state: Some(state) } => {
            Session::of(Project::of_state(StateDir::new(state)).map_err(Problem::bad_input)?, json).watch()
        }
        Command::Web { port, stop: false } => open()?.web(port),
        Command::Web { stop: true, .. } => open()?.act("/v1/web/stop", &serde_json::json!({})),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man => manual::man(),
        Command::View { worker, detail } => open()?.view(worker, detail),
        Command::Log { follow } => open()?.log(follow),
        Command::Report { list: true, .. } => open()?.list_reports(),
        Command::Report { format, plan, goal, full, .. } => {
            let detail = if full { Detail::Full } else { Detail::Short };
            open()?.report(format, plan, goal.map_or(detail, Detail::Goal))
        }
        Command::Diff { goal, of, stat } => open()?.diff(goal, of, stat),
        Command::Prefer { goal, worker } => open()?.act("/v1/goal/prefer", &api::Prefer { goal, worker }),
        Command::Init => open()?.init(),
        Command::Notes { command: None } => open()?.show_notes(),
        Command::Notes { command: Some(NotesCommand::Edit) } => open()?.edit_notes(),
        Command::Config => open()?.print_config(),
        Command::Send { agent, text } => {
            open()?.act("/v1/send", &api::Send { to: agent, text: words(&text)? })
        }
        Command::Attach { agent } => open()?.attach(agent),
        Command::Answer { id, text } => {
            open()?.act("/v1/answer", &api::Answer { id, said: api::Said::Text(words(&text)?) })
        }
        Command::Checkin(command) => open()?.checkin(command),
        Command::Budget { usd, tokens, quota, until } => {
            open()?.budget(api::SetBudget { usd, tokens, quota, until })
        }
        Command::Job(command) => open()?.job(command),
        Command::Doctor { rehearse } => open()?.doctor(rehearse),
        Command::Service(ServiceCommand::Install) => open()?.install_service(),
        Command::Service(ServiceCommand::Uninstall) => open()?.uninstall_service(),
        Command::Service(ServiceCommand::Resume) => open()?.resume(),
        Command::JobRunner { state, id } => {
            crate::shell::jobs::run(&StateDir::new(state), id).map_err(Problem::could_not_tell)
        }
        Command::Accept { ruling, outcome } => open()?.accept(&api::Ruling { outcome, ..ruling.body()? }),
        Command::Reopen(ruling) => open()?.act("/v1/goal/reopen", &ruling.body()?),
        Command::Cancel(ruling) => open()?.act_with_checks("/v1/goal/cancel", &ruling.body()?),
        Command::Add { text, yes } => open()?.add(words(&text)?, yes),
        Command::Takeover { worker } => open()?.take_over(worker),
        Command::Handback { worker } => open()?.act("/v1/handback", &api::Takeover { agent: worker }),
        Command::Pause => open()?.act("/v1/pause", &serde_json::json!({})),
        Command::Resume => open()?.act("/v1/resume", &serde_json::json!({})),
        Command::Solo => open()?.act("/v1/solo", &serde_json::json!({})),
        Command::Refine(args) => open()?.refine(args),
        Command::Sync => open()?.sync(),
        Command::Clean => open()?.clean(),
        Command::Schedule(ScheduleCommand::Add { file, cron }) => {
            open()?.add_schedule(&in_dir(file), cron.join(" "))
        }
        Command::Schedule(ScheduleCommand::List) => {
            open()?.list(|status| status.schedules, Renderer::schedule, "There are no schedules.")
        }
        Command::Schedule(ScheduleCommand::Remove { id }) => {
            open()?.act("/v1/schedule/remove", &api::RemoveSchedule { id })
        }
        Command::Land(land) => open()?.land(land),
        Command::Publish { goals, each } => open()?
            .act_with_checks("/v1/publish", &api::Publish { goals, each, env: Some(api::current_env()) }),
        // A hook's exit code is its answer, and is none of a command's.
        Command::Relay { socket } => std::process::exit(vigil_worker::relay(&socket).into()),
        Command::Record { words } => {
            std::process::exit(crate::shell::proof::record(&words).map_err(Problem::could_not_tell)?)
        }
        Command::Shield { words } => {
            Err(Problem::could_not_tell(format!("{:#}", crate::shell::shield::enter(&words))))
        }
        Command::Gate { words } => crate::shell::gate::admit(&words),
        Command::Mcp { socket } => vigil_worker::serve_mcp(&socket).map_err(Problem::could_not_tell),
        Command::Daemon { state } => {
            crate::shell::serve(StateDir::new(state)).map_err(Problem::could_not_tell)
        }
        Command::Host { state, agent, run } => {
            let state = StateDir::new(state);
            upgrade::end_older_daemon(&state);
            vigil_worker::run(state, agent, run).map_err(Problem::could_not_tell)
        }
    }
}

impl args::Ruling {
    fn body(&self) -> Result<api::Ruling, Problem> {
        Ok(api::Ruling {
            goal: self.goal,
            note: (!self.note.is_empty()).then(|| words(&self.note)).transpose()?,
            outcome: None,
        })
    }
}

/// The text of a message: the arguments, or standard input if they are just `-`.
fn words(args: &[String]) -> Result<String, Problem> {
    let mut bytes = args.join(" ").into_bytes();
    if args == ["-"] {
        bytes.clear();
        io::stdin().take(MAX_TEXT as u64 + 1).read_to_end(&mut bytes).map_err(Problem::bad_input)?;
    }
    crate::core::user::check_size(bytes.len())?;
    text::decode(&bytes).map_err(Problem::bad_input)
}

/// Opens a file in the user's editor, and waits for that.
fn edit(path: &Path) -> Outcome {
    let chosen = |name| std::env::var(name).ok().filter(|editor| !editor.is_empty());
    let editor = ["VISUAL", "EDITOR"].into_iter().find_map(chosen).unwrap_or("vi".into());
    // The editor is a command line, as in `code --wait`. The path is an argument, never code.
    let status =
        std::process::Command::new("sh").args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(path).status();
    if !status.is_ok_and(|status| status.success()) {
        return Err(Problem::could_not_tell(format!("the editor `{editor}` failed"))
            .next(format!("set EDITOR, or open {} yourself", path.display())));
    }
    Ok(())
}

/// Prints text that may hold anybody's words.
fn say(text: impl AsRef<str>) {
    print(text::inert(text.as_ref().trim_end()) + "\n");
}

fn print_json(value: &impl Serialize) {
    match serde_json::to_string(value) {
        Ok(json) => print(json + "\n"),
        Err(error) => give_up(&error.into()),
    }
}

fn print(bytes: impl AsRef<[u8]>) {
    let mut out = io::stdout();
    if let Err(error) = out.write_all(bytes.as_ref()).and_then(|()| out.flush()) {
        give_up(&error);
    }
}

/// Ends a command whose output is lost. A reader that has gone, like `head`, has had all that it wanted.
fn give_up(error: &io::Error) -> ! {
    if error.kind() == io::ErrorKind::BrokenPipe {
        std::process::exit(0);
    }
    let _ = writeln!(io::stderr(), "vigil: cannot write the output: {error}\n  next: send it somewhere else");
    std::process::exit(ProblemKind::CouldNotTell as i32)
}
