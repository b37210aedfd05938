//! Shell completions and the manual page, both made from the commands' own help.

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::{
    Man,
    roff::{Roff, bold, roman},
};
use vigil_protocol::api::Problem;

use super::{Outcome, args::Args};

pub(super) fn completions(shell: Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "vigil", &mut script);
    super::print(script);
    Ok(())
}

/// One page, with every command's flags on it.
pub(super) fn man() -> Outcome {
    let (mut vigil, mut page, mut commands) =
        (Args::command().disable_help_subcommand(true), Vec::new(), Roff::new());
    vigil.build();
    let man = Man::new(vigil.clone());
    let sections = [
        Man::render_title,
        Man::render_name_section,
        Man::render_synopsis_section,
        Man::render_description_section,
        Man::render_options_section,
    ];
    sections.iter().try_for_each(|render| render(&man, &mut page)).map_err(Problem::could_not_tell)?;
    describe(&vigil, commands.control("SH", ["COMMANDS"]));
    commands
        .control("SH", ["EXIT STATUS"])
        .text([roman(vigil.get_after_help().map(ToString::to_string).unwrap_or_default())]);
    commands.to_writer(&mut page).map_err(Problem::could_not_tell)?;
    super::print(page);
    Ok(())
}

fn describe(parent: &clap::Command, roff: &mut Roff) {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let (usage, about) =
            (command.clone().render_usage().to_string(), command.get_about().map(ToString::to_string));
        roff.control("TP", [])
            .text([bold(usage.trim_start_matches("Usage: ").replace(" [OPTIONS]", ""))])
            .text([roman(about.unwrap_or_default())]);
        for arg in command
            .get_arguments()
            .filter(|arg| !arg.is_global_set() && !arg.is_hide_set() && arg.get_id() != "help")
        {
            roff.control("br", []).text([
                bold(arg.to_string()),
                roman(arg.get_help().map(|help| format!("  {help}")).unwrap_or_default()),
            ]);
        }
        describe(command, roff);
    }
}

#[cfg(test)]
mod tests {
    use std::{fmt::Write, fs};

    use super::*;

    fn list(parent: &clap::Command, page: &mut String) {
        for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
            if !command.has_subcommands() {
                let usage = command
                    .clone()
                    .render_usage()
                    .to_string()
                    .replace("Usage: ", "")
                    .replace(" [OPTIONS]", "");
                writeln!(page, "- `{usage}`: {}", command.get_about().unwrap()).unwrap();
            }
            for arg in command
                .get_arguments()
                .filter(|arg| !arg.is_global_set() && !arg.is_hide_set() && arg.get_id() != "help")
            {
                let values =
                    Vec::from_iter(arg.get_possible_values().iter().map(|value| value.get_name().to_owned()));
                let values =
                    (arg.get_action().takes_values() && !values.is_empty()).then(|| values.join(", "));
                if let Some(help) = arg.get_help().map(ToString::to_string).or(values) {
                    writeln!(page, "  - `{arg}`: {help}").unwrap();
                }
            }
            list(command, page);
        }
    }

    #[test]
    fn the_commands_page_is_made_from_the_help() {
        const START: &str = "<!-- Made from the help. INSTA_UPDATE=always scripts/test rewrites it. -->\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/commands.md");
        let (written, mut vigil) =
            (fs::read_to_string(path).unwrap(), Args::command().disable_help_subcommand(true));
        let mut page = format!("{}{START}", written.split(START).next().unwrap());
        vigil.build();
        list(&vigil, &mut page);
        match std::env::var_os("INSTA_UPDATE").is_some_and(|mode| mode == "always") {
            true => fs::write(path, page).unwrap(),
            false => assert_eq!(written, page),
        }
    }
}
