//! `land`, `sync`, `cancel` and `clean`.

use std::{thread, time::Duration};

use serde_json::json;
use vigil_protocol::{
    api::{self, Cleaned, Done, Problem},
    text,
};

use super::{
    Outcome,
    args::Land,
    print_json, say,
    session::{POLL, Session},
};

use crate::{
    git::Lander,
    landing::{self, Offer},
};

impl Session {
    /// For an act that may run the done goals' checks before it answers.
    pub(super) fn act_with_checks(&mut self, route: &str, body: &impl serde::Serialize) -> Outcome {
        self.require_used()?;
        let done: Done = super::progress::during("checks", || {
            self.insist(route, body, |client| client.within(Duration::MAX))
        })?;
        self.tell(&done);
        Ok(())
    }

    /// The daemon builds and checks. The commits are made here, where hooks, an editor and a passphrase have a terminal.
    pub(super) fn land(&mut self, Land { goals, dry_run, edit, no_verify }: Land) -> Outcome {
        self.require_used()?;
        let (_turn, env) = (landing::take_turn(&self.project.state)?, api::current_env());
        let offer: Offer = super::progress::during("checks", || {
            self.insist("/v1/land/offer", &api::Land { goals, dry_run, no_verify }, |client| {
                client.within(Duration::MAX)
            })
        })?;
        let lander = Lander { env: &env, is_present: true, edits: edit, skips_hooks: no_verify };
        let (git, is_real) =
            (self.project.git(self.state()?.settings(), env.clone()), !dry_run && offer.place.is_some());
        let landed = offer.take(&git, &self.project.state, is_real.then_some(&lander))?;
        if is_real {
            // It has landed whether or not the daemon hears of it.
            let _ = self.post::<Done>("/v1/land/record", &landed);
        }
        self.tell(&Done { text: landed.text });
        Ok(())
    }

    pub(super) fn sync(&mut self) -> Outcome {
        self.require_used()?;
        let (before, mut done): (_, Done) = (self.state()?.counters.task, self.post("/v1/sync", &json!({}))?);
        let mut state = self.state()?;
        let has_answer = |text: &String| state.counters.task > before && !text.is_empty();
        if state.result.request.is_some()
            || state
                .result
                .answer
                .as_ref()
                .is_some_and(|answer| answer.as_ref().map_or(state.counters.task > before, has_answer))
        {
            self.remark(&done.text);
            let _spinner = super::progress::spinner("checks");
            while state.result.request.is_some() {
                self.connect().map(|_| thread::sleep(POLL))?;
                state = self.state()?;
            }
            let unfinished = || Problem::could_not_tell("the sync has not finished").next("see `vigil log`");
            done.text = state.result.answer.clone().ok_or_else(unfinished)??;
        }
        self.tell(&done);
        Ok(())
    }

    pub(super) fn clean(&mut self) -> Outcome {
        self.require_used()?;
        let all: Vec<Cleaned> = self.post("/v1/clean", &json!({}))?;
        if self.json {
            print_json(&all);
            return Ok(());
        }
        let kept: Vec<_> =
            all.iter().filter_map(|one| Some((one.folder.display(), one.kept.as_ref()?))).collect();
        say(format!("Removed {}. Every branch is kept.", text::count(all.len() - kept.len(), "worktree")));
        kept.iter().for_each(|(folder, why)| say(format!("Kept {folder}\n  because {why}")));
        if !kept.is_empty() {
            say("Once you have what you want from one, `git worktree remove --force FOLDER` removes it.");
        }
        Ok(())
    }
}
