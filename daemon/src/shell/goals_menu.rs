//! `/goals` in an agent's pane: the actions of the present mode, and the verbs that pi-goals had.

use std::fs;

use vigil_protocol::{
    AgentName,
    api::{self, EditCheckin, PaneCommand, PaneReply, Problem},
    files,
    status::Mode,
    text,
    tools::CheckinAction,
};

use super::{Daemon, plan_file};
use crate::{
    core::{Act, Answer, State},
    render::{Detail, Renderer},
};

const HELP: &str = "\
/goals                     what you can do now
/goals new [IDEA]          start a plan
/goals attach [PATH] [solo]  use a plan file; the default is the newest in .pi/plan
/goals edit, discuss, ready  edit the plan, go back to talking, or approve it
/goals status, report      where things stand; what is proven
/goals review              Ready for a draft, or else a check-in now
/goals add TEXT            one more goal
/goals answer ID TEXT      or just type `q1: your answer`
/goals stop, resume, solo  pause, go on, or work without workers
/goals model PROVIDER/ID   the model for this night's next workers
/goals clear               drop the plan and keep all work; also quit and exit";

const WORKER_HELP: &str = "\
/goals stop    take this agent over: nothing automatic reaches it
/goals resume  hand it back
/goals status  where things stand";

impl Daemon {
    pub(super) fn pane_command(
        &self,
        PaneCommand { agent, line }: PaneCommand,
    ) -> Result<PaneReply, Problem> {
        let (verb, rest) = line.trim_start().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
        let (state, verb, words) = (self.state(), verb.to_lowercase(), rest.trim());
        let unknown =
            || Err(Problem::bad_input(format!("`{verb}` is not a verb here")).next("see /goals help"));
        let write = |title: &str, line: String| {
            Ok(PaneReply::Editor { title: title.into(), text: String::new(), line })
        };
        let answer = match (verb.as_str(), agent == AgentName::Supervisor) {
            ("", _) => return Ok(menu(&state, agent)),
            ("status", _) => Ok(Renderer::here().status(&self.status()?)),
            ("help", false) => Ok(WORKER_HELP.into()),
            ("stop" | "takeover", false) => self.act(Act::TakeOver(agent)),
            ("resume" | "handback", false) => self.act(Act::HandBack(agent)),
            (_, false) => unknown(),

            ("help", _) => Ok(HELP.into()),
            ("report", _) => self.report(None).map(|report| Renderer::here().report(&report, Detail::Short)),
            ("new", _) => self.new_plan(
                None,
                api::NewPlan { idea: (!words.is_empty()).then(|| words.into()), issue: None, env: None },
            ),
            ("attach" | "adopt", _) => self.attach(words),
            ("edit", _) => return editor(&state),
            ("save", _) => save(&state, rest),
            ("discuss", _) => Ok("Say what you want changed. Nothing starts until you say Ready.".into()),
            ("review", _) if state.is_supervising() && !state.has_proposal() => {
                let now = EditCheckin {
                    action: CheckinAction::Now,
                    id: None,
                    every: None,
                    once: false,
                    prompt: None,
                };
                self.act(Act::Checkin(now)).map(|_| "The supervisor looks at the work now.".into())
            }
            ("ready" | "review", _) => self.act(Act::OpenMenu { solo: words == "solo" }),
            ("solo", _) if state.agreed.is_none() => self.act(Act::OpenMenu { solo: true }),
            ("solo", _) => self.solo(None),
            ("stop" | "pause", _) => self.pause(),
            ("resume", _) => self.act(Act::Resume),
            ("clear" | "quit" | "exit", _) => self.act(Act::Clear),
            ("model", _) => self.act(Act::WorkerModel(words.into())),
            ("add", _) if words.is_empty() => return write("What should the new goal be?", "add ".into()),
            ("add", _) => self.act(Act::Add(words.into())),
            ("answer", _) => {
                let (id, words) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
                let id = id.trim_end_matches(':').parse().map_err(Problem::bad_input)?;
                let asked = state.question(id).map(|asked| asked.question());
                match asked {
                    Some(question) if words.is_empty() && !question.options.is_empty() => {
                        let options = (1..)
                            .zip(&question.options)
                            .map(|(n, option)| (format!("{n}. {option}"), format!("answer {id} option {n}")));
                        let choices =
                            options.chain([("In my own words".into(), format!("answer {id} ?"))]).collect();
                        return Ok(PaneReply::Menu { title: question.text.clone(), choices });
                    }
                    Some(question) if words.is_empty() || words == "?" => {
                        return write(&question.text, format!("answer {id} "));
                    }
                    _ => self.act(Act::Answer { id, said: vigil_protocol::api::Said::Text(words.into()) }),
                }
            }
            _ => unknown(),
        };
        answer.map(|words| PaneReply::Text { text: text::inert(&words) })
    }

    fn attach(&self, words: &str) -> Answer {
        let path = format!(" {words}");
        let (path, solo) = path.strip_suffix(" solo").map_or((&*path, false), |path| (path, true));
        let file = match path.trim().trim_matches(['"', '\'']).trim_start_matches('@') {
            "" => plan_file::newest_of_pi_goals(&self.project.root)?,
            path => crate::config::resolve(path, &self.project.root),
        };
        let adopted = self.adopt(None, api::AdoptPlan { file, env: None })?;
        self.act(Act::OpenMenu { solo }).map(|_| adopted)
    }
}

/// The first choice of each is harmless, since a stray Enter picks it.
fn menu(state: &State, agent: AgentName) -> PaneReply {
    let actions: &[(&str, &str)] = match state.mode() {
        _ if state.agents.get(&agent).is_some_and(|agent| agent.is_taken_over()) => {
            &[("Hand it back", "resume"), ("Keep it until I hand it back", "stop")]
        }
        _ if agent != AgentName::Supervisor => &[("Take it over", "stop")],
        Mode::Idle => &[("Start a plan", "new"), ("Use the newest plan in .pi/plan", "attach")],
        Mode::Planning => &[
            ("Review it, and say Ready", "ready"),
            ("The same, to run in solo mode", "ready solo"),
            ("Edit the plan", "edit"),
            ("Drop the plan", "clear"),
        ],
        Mode::Supervising => &[
            ("Have the supervisor look now", "review"),
            ("Add a goal", "add"),
            ("Edit the plan", "edit"),
            ("Pause", "stop"),
            ("Go solo: stop the workers, and work here", "solo"),
            ("Drop the plan", "clear"),
        ],
        Mode::Solo => &[
            ("Add a goal", "add"),
            ("Edit the plan", "edit"),
            ("Pause", "stop"),
            ("Return to supervising", "resume"),
            ("Drop the plan", "clear"),
        ],
        Mode::Paused => &[("Resume", "resume"), ("Edit the plan", "edit"), ("Drop the plan", "clear")],
        _ => &[("Read the report", "report"), ("Add a goal", "add"), ("Start another plan", "new")],
    };
    let questions = state.user.questions.iter().filter(|_| agent == AgentName::Supervisor);
    let answers = questions.map(|question| {
        (
            format!("Answer {}: {}", question.id, text::line(&question.text, 60)),
            format!("answer {}", question.id),
        )
    });
    let proposal = (state.has_proposal() && agent == AgentName::Supervisor)
        .then_some(&("Review the change to the plan", "ready"));
    let owned = |(label, line): &(&str, &str)| (label.to_string(), line.to_string());
    let choices = [owned(&("Status", "status"))]
        .into_iter()
        .chain(answers)
        .chain(proposal.into_iter().chain(actions).map(owned));
    PaneReply::Menu { title: format!("vigil: {}", state.mode()), choices: choices.collect() }
}

fn plan_text(state: &State) -> Result<(&std::path::Path, String), Problem> {
    let night = state
        .night
        .as_ref()
        .ok_or_else(|| Problem::refused("there is no plan").next("start one with /goals new"))?;
    let bytes = if night.path.exists() {
        fs::read(&night.path).map_err(Problem::could_not_tell)?
    } else {
        Vec::new()
    };
    Ok((&night.path, text::decode(&bytes).map_err(Problem::bad_input)?))
}

fn editor(state: &State) -> Result<PaneReply, Problem> {
    let (path, text) = plan_text(state)?;
    Ok(PaneReply::Editor {
        title: path.display().to_string(),
        line: format!("save {}\n", text::hash(&text)),
        text,
    })
}

/// Neither the person's edit nor one that was made meanwhile is lost.
fn save(state: &State, rest: &str) -> Answer {
    let ((path, now), (opened, edited)) = (plan_text(state)?, rest.split_once('\n').unwrap_or_default());
    let (is_stale, edited) = (text::hash(now) != opened, format!("{}\n", edited.trim_end()));
    if opened.len() != text::hash("").len() {
        return Err(Problem::bad_input("`save` is not a verb here").next("use /goals edit"));
    }
    let file =
        if is_stale { path.with_extension(format!("{:.8}.md", text::hash(&edited))) } else { path.into() };
    files::replace(&file, edited.as_bytes()).map_err(Problem::could_not_tell)?;
    if is_stale {
        return Err(Problem::refused("the plan changed while you edited it")
            .next(format!("your text is kept in {}", file.display())));
    }
    Ok(match plan_file::Loaded::parse(edited.as_bytes()) {
        Ok(_) => "The plan is saved. A change to its requirements needs /ready.".into(),
        Err(cause) => format!("The plan is saved, and cannot be used as it stands: {cause}"),
    })
}
