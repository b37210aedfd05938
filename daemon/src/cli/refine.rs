//! `vigil refine`: a draft goes in, and a clearer one comes out. It sends nothing to any running agent.

use std::io::{self, IsTerminal, Write};

use serde_json::json;
use vigil_protocol::{
    Role,
    api::{Launch, Problem, current_env},
    files,
};
use vigil_worker::refine::{self, Candidate, Ground, Request, Settings, Wish};

use super::{Outcome, args, print_json, say, session::Session, words};
use crate::shell::launch::bare_launch;

impl Session {
    pub(super) fn refine(&mut self, args: args::Refine) -> Outcome {
        if args.draft.is_empty() && io::stdin().is_terminal() {
            return Err(
                Problem::bad_input("there is no draft").next("give it as an argument, or on standard input")
            );
        }
        let draft = words(if args.draft.is_empty() { vec!["-".into()] } else { args.draft }.as_slice())?;
        let (state, config) = (self.state()?, self.project.read_config()?.settings());
        let saved = Settings::read(&self.project.state.refine_settings());
        let settings = Settings {
            strength: args.strength.unwrap_or(saved.strength),
            context: args.context.unwrap_or(saved.context),
            model: args.model.or(saved.model).filter(|model| !model.is_empty()),
        };
        let mut env = self.project.read_env_file(&config)?;
        env.extend(current_env());
        let launch = bare_launch(&self.project, &config, Role::Supervisor, env);

        let chat = state.supervisor().and_then(|supervisor| supervisor.model.session.as_ref());
        let ground = Ground {
            root: self.project.root.clone(),
            trusted: chat.is_none_or(|chat| chat.trusted),
            plan: state.night.as_ref().map(|night| night.path.clone()),
            conversation: chat
                .and_then(|chat| vigil_worker::conversation(chat.kind, &chat.file).ok())
                .unwrap_or_default(),
        };
        let ticks = args
            .with
            .into_iter()
            .map(|id| (id, true))
            .chain(args.without.into_iter().map(|id| (id, false)))
            .collect();
        let wish = Wish { draft, settings, ticks, retry: None, window: None };
        let request = refine::prepare(&wish, &ground)?;
        if let Some(id) = wish.ticks.keys().find(|id| request.sources.iter().all(|source| source.id != **id))
        {
            return Err(Problem::bad_input(format!("there is no source `{id}`")).next("--sources lists them"));
        }
        if args.save {
            self.project.create().map_err(Problem::could_not_tell)?;
            files::write_json(&self.project.state.refine_settings(), &wish.settings)
                .map_err(Problem::could_not_tell)?;
        }
        if args.sources {
            self.print_sources(&request);
            return Ok(());
        }

        let chats_own = state.supervisor().and_then(|supervisor| supervisor.model_name()).map(String::from);
        let model = wish.settings.model.or(chats_own).or(launch.model.clone());
        let reply = vigil_worker::one_shot(
            &Launch { model, role_prompt: request.system, ..launch },
            &request.prompt,
        )?;
        let candidate = Candidate::new(&wish.draft, &reply)?;
        self.print_candidate(&candidate, args.diff);
        Ok(())
    }

    fn print_sources(&self, request: &Request) {
        if self.json {
            return print_json(&json!({ "sources": request.sources }));
        }
        for source in &request.sources {
            let text = if source.used {
                source.text.lines().map(|line| format!("\n      {line}")).collect()
            } else {
                String::new()
            };
            let label = if source.label == source.id { String::new() } else { format!("  {}", source.label) };
            say(format!("[{}] {}{label}{text}", if source.used { 'x' } else { ' ' }, source.id));
        }
    }

    fn print_candidate(&self, candidate: &Candidate, as_diff: bool) {
        if self.json {
            return print_json(&json!({ "text": candidate.text, "unchanged": candidate.unchanged }));
        }
        if candidate.unchanged {
            let _ = writeln!(io::stderr(), "vigil: no change was suggested");
        }
        let run = |(sign, words): &(char, String)| match sign {
            '-' => format!("[-{words}-]"),
            '+' => format!("{{+{words}+}}"),
            _ => words.clone(),
        };
        match (as_diff, io::stdout().is_terminal()) {
            (true, _) => say(candidate.diff.iter().map(run).collect::<String>()),
            // A pipe gets the draft's own bytes back.
            (false, false) if candidate.unchanged => super::print(&candidate.text),
            (false, _) => say(&candidate.text),
        }
    }
}
