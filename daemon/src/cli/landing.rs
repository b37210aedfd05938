//! `sync` and `clean`.

use std::thread;

use serde_json::json;
use vigil_protocol::{
    api::{Cleaned, Done, Problem},
    text,
};

use super::{
    Outcome, print_json, say,
    session::{POLL, Session},
};

impl Session {
    pub(super) fn sync(&mut self) -> Outcome {
        self.require_used()?;
        let (before, mut done): (_, Done) =
            (self.state()?.counters.claim, self.post("/v1/sync", &json!({}))?);
        let mut state = self.state()?;
        if state.sync.is_some() || state.synced.is_some() && state.counters.claim > before {
            self.remark(&done.text);
            let _spinner = super::progress::spinner("checks");
            while state.sync.is_some() && !state.down {
                self.connect().map(|_| thread::sleep(POLL))?;
                state = self.state()?;
            }
            let ending = state.synced.ok_or_else(|| {
                Problem::could_not_tell("the sync has not finished").next("see `vigil log`")
            })?;
            done.text =
                ending.map_err(|cause| Problem::refused(format!("your commits were not synced: {cause}")))?;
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
