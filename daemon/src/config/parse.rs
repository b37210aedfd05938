//! Reads a layer from TOML, with errors that name the line and the fix.

use std::{fs, io, path::Path};

use vigil_protocol::{api::Problem, plan::SettingsBlock, text};

use super::{Layer, Settings};

impl Layer {
    /// Reads a config file. One that does not exist sets nothing.
    pub(crate) fn read(path: &Path) -> Result<Self, Problem> {
        let broken =
            |cause: &dyn std::fmt::Display| Problem::bad_input(format!("{}: {cause}", path.display()));
        match fs::read(path) {
            Ok(bytes) => parse(&text::decode(&bytes).map_err(|error| broken(&error))?, 1)
                .map_err(|error| broken(&error)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(broken(&error)),
        }
    }

    pub(crate) fn of_plan(block: Option<&SettingsBlock>) -> Result<Self, String> {
        let Some(block) = block else { return Ok(Self::default()) };
        let layer = parse(&block.toml, block.line)?;
        let mut forge = layer.0.get("forge").and_then(|keys| keys.as_object()).into_iter().flatten();
        if let Some((key, _)) = forge.find(|(key, _)| !["publish", "base"].contains(&key.as_str())) {
            return Err(format!(
                "line {}: a plan cannot set the forge's `{key}`; move it to config.toml",
                block.line
            ));
        }
        // These are about the machine, or are in use before any plan is approved.
        match ["supervisor", "panes", "notify", "power", "refine", "engines", "web", "env_file"]
            .into_iter()
            .find(|table| layer.0.contains_key(*table))
        {
            Some(table) => {
                Err(format!("line {}: a plan cannot set `{table}`; move it to config.toml", block.line))
            }
            None => Ok(layer),
        }
    }
}

fn parse(toml: &str, first_line: usize) -> Result<Layer, String> {
    let explain = |error: toml::de::Error| {
        let start = error.span().map_or(0, |span| span.start);
        let index = toml[..toml.floor_char_boundary(start)].matches('\n').count();
        let line = toml.lines().nth(index).unwrap_or_default();
        let line =
            if line.trim_start().starts_with("token") && !line.contains('$') { "token = …" } else { line };
        format!("line {}: {}", first_line + index, advice(error.message(), line))
    };
    toml::from_str::<Settings>(toml).map_err(explain)?;
    toml::from_str(toml).map_err(explain)
}

/// Turns a parser's message about `line` into one that says what to type.
fn advice(message: &str, line: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let found = quoted.next().unwrap_or_default();
    let allowed: Vec<&str> = quoted.collect();
    let distance = |known: &&&str| strsim::damerau_levenshtein(&found.to_lowercase(), known);
    let close = allowed.iter().min_by_key(distance).filter(|known| distance(known) <= 2);
    let suggestion = match close {
        Some(known) => format!("did you mean `{known}`?"),
        None => {
            format!("use {}", allowed.iter().map(|known| format!("`{known}`")).collect::<Vec<_>>().join(", "))
        }
    };
    if message.starts_with("unknown field") {
        match table_of(found).filter(|_| close.is_none()) {
            Some(table) => format!("unknown key `{found}` here; it belongs under [{table}]"),
            None => format!("unknown key `{found}`; {suggestion}"),
        }
    } else if message.starts_with("unknown variant") {
        format!("`{found}` is not supported; {suggestion}")
    } else if line.contains(['“', '”', '‘', '’']) {
        format!("curly quotes in `{}`; type straight ones (\")", text::line(line, 80))
    } else if line.contains('\u{a0}') {
        "this line has a no-break space, as text from a web page does; type a plain one".into()
    } else {
        // A bare time or date reaches a reader as a map.
        let message = message
            .replace("invalid type: map, ", "")
            .replace("a sequence", "a list in [brackets]")
            .replace("a string", "text in \"quotes\"")
            .replace("f64", "a plain number")
            .replace("a nonzero u64", "a whole number above 0");
        format!("`{}`: {}", text::line(line, 80), message.trim())
    }
}

fn table_of(key: &str) -> Option<String> {
    let defaults = serde_json::to_value(Settings::default()).ok()?;
    let tables = defaults.as_object()?.iter();
    tables.filter(|(_, keys)| keys.get(key).is_some()).map(|(table, _)| table.clone()).next_back()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::WorkspaceKind;

    #[test]
    fn a_higher_layer_wins_key_by_key() {
        let user = parse("[worker]\nmodel = 'a'\nsetup = 'make'", 1).unwrap();
        let plan = parse("[worker]\nmodel = 'b'\nworkspace = 'in-place'\nlink = ['./data/']", 1).unwrap();
        let worker = user.under(&plan).settings().worker;
        assert_eq!((worker.model.as_deref(), worker.setup.as_deref()), (Some("b"), Some("make")));
        assert_eq!((worker.workspace, worker.links()), (WorkspaceKind::InPlace, vec!["data".into()]));
    }

    #[test]
    fn errors_name_the_line_and_the_fix() {
        let errors = [
            "[worker]\nmodle = 'a'",
            "[wroker]",
            "setup = 'make'",
            "[worker]\nworkspace = 'inplace'",
            "[worker]\nlink = 'data'",
            "[worker]\nlink = ['../data']",
            "[worker]\nlink = ['web/node_modules']",
            "[worker]\nsetup = “make”",
            "[checkin]\nevery = 20",
            "[limits]\n\nidle = '20'",
            "[budget]\nusd = '$20'",
            "[budget]\nusd = -1",
            "[budget]\nuntil = 07:00",
            "[budget]\nuntil = '25:00'",
            "[notify]\ncommand = 'notify-send vigil'",
        ];
        insta::assert_snapshot!(errors.map(|toml| parse(toml, 1).unwrap_err()).join("\n"));
    }

    #[test]
    fn a_plans_errors_count_lines_from_the_top_of_the_plan() {
        let block = |toml: &str| Layer::of_plan(Some(&SettingsBlock { line: 12, toml: toml.into() }));
        assert!(block("[worker]\nmodel = 'a'").is_ok());
        assert!(block("[worker]\nmodle = 'a'").unwrap_err().starts_with("line 13: "));
        assert!(block("[supervisor]\nmodel = 'a'").unwrap_err().contains("config.toml"));
    }
}
