//! `vigil init`: writes down what vigil found out about the project, and changes none of the user's settings.

use std::{fs, io};

use toml_edit::{Array, DocumentMut, Item, Table, value};
use vigil_protocol::{
    api::{Done, Problem, current_env},
    files, text,
};

use super::{Outcome, session::Session};
use crate::{git::Git, survey::Survey};

impl Session {
    pub(super) fn init(&self) -> Outcome {
        let (root, env, settings) =
            (&self.project.root, current_env(), self.project.read_config()?.settings());
        let (git, file) = (Git::new(root, &env), self.project.config_files().pop().unwrap_or_default());
        let bad = |error: &dyn std::fmt::Display| Problem::bad_input(format!("{}: {error}", file.display()));
        let bytes = fs::read(&file).or_else(|error| {
            if error.kind() == io::ErrorKind::NotFound { Ok(Vec::new()) } else { Err(bad(&error)) }
        })?;
        let mut config: DocumentMut =
            text::decode(&bytes).map_err(|error| bad(&error))?.parse().map_err(|error| bad(&error))?;

        let survey = Survey::of(&git, &env, "HEAD");
        let setup = survey.setup([]).filter(|_| settings.worker.setup.is_none());
        let keep = Some(survey.keep()).filter(|keep| !keep.is_empty() && settings.worker.keep.is_empty());
        let found = [("setup", setup.map(value)), ("keep", keep.map(|keep| value(Array::from_iter(keep))))];
        let (worker, mut lines) =
            (config.entry("worker").or_insert(Item::Table(Table::new())), String::new());
        for (key, found) in found {
            if let Some(found) = found.filter(|_| worker.get(key).is_none()) {
                lines += &format!("\n  {key} = {found}");
                worker[key] = found;
            }
        }
        self.project
            .create_plans()
            .and_then(|()| files::replace(&file, config.to_string().as_bytes()))
            .map_err(|error| bad(&error))?;
        let text = match lines.is_empty() {
            true => format!("vigil found no `setup` or `keep` to add to {}.", file.display()),
            false => format!(
                "Under [worker] in {}, vigil wrote:{lines}\nEdit that file to change them.",
                file.display()
            ),
        };
        self.tell(&Done { text });
        Ok(())
    }
}
