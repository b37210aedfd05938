//! `vigil notes`.

use serde_json::json;
use vigil_protocol::api::Problem;

use super::{Outcome, edit, print_json, say, session::Session};
use crate::notes;

impl Session {
    pub(super) fn show_notes(&self) -> Outcome {
        let path = self.project.notes();
        let unreadable =
            |error| Problem::bad_input(format!("{error:#}")).next("mend it with `vigil notes edit`");
        let text = notes::read(&path).map_err(unreadable)?;
        match (self.json, text.trim().is_empty()) {
            (true, _) => print_json(&json!({ "path": path, "text": text })),
            (false, true) => say(
                "There are no notes yet. The supervisor adds some, and so can you, with `vigil notes edit`.",
            ),
            (false, false) => say(text),
        }
        Ok(())
    }

    pub(super) fn edit_notes(&self) -> Outcome {
        self.project.create_plans().map_err(Problem::could_not_tell)?;
        edit(&self.project.notes())?;
        notes::problem(&self.project.notes()).map_or(Ok(()), |problem| Err(Problem::bad_input(problem)))
    }
}
