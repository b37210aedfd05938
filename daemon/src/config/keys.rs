//! Every key, with what it means and an example. `vigil config` and the manual's reference are made from this list.

use std::fmt::Write;

use super::Settings;

/// A key's name, its meaning, and an example of a value. The meaning of an optional key says what holds without it.
type Key = (&'static str, &'static str, &'static str);

#[rustfmt::skip]
const TABLES: &[(&str, &[Key])] = &[
    ("", &[
        ("env_file", "A file of NAME=value lines, for starts that have no shell, as after a reboot", r#""~/.config/vigil/env""#),
    ]),
    ("supervisor", &[
        ("agent", "pi, claude or codex. Unset, it is the first of them that is installed", r#""claude""#),
        ("model", "The model. Unset, the agent chooses", r#""opus""#),
        ("fallback_model", "The model to use while the first is at a limit", r#""sonnet""#),
        ("profile", "A folder of agent config to use in place of your own", r#""~/.pi/lean""#),
        ("args", "More arguments for the agent", r#"["--verbose"]"#),
    ]),
    ("worker", &[
        ("agent", "pi, claude or codex. Unset, it is the supervisor's agent", r#""codex""#),
        ("model", "A cheaper model than the supervisor's. Unset, the agent chooses", r#""sonnet""#),
        ("fallback_model", "The model to use while the first is at a limit", r#""haiku""#),
        ("profile", "A folder of agent config to use in place of your own", r#""~/.pi/lean""#),
        ("args", "More arguments for the agent", r#"["--verbose"]"#),
        ("max", "How many workers run at once. Unset, it is 1", "3"),
        ("workspace", "worktree gives each goal a checkout of its own; in-place works in your folder", r#""in-place""#),
        ("setup", "The command that prepares each new folder. Unset, it goes by the lock files. An empty one runs nothing", r#""npm ci""#),
        ("keep", "Commands that every goal must keep passing", r#"["npm test"]"#),
        ("max_file", "A new file that is larger than this is not committed", r#""50MB""#),
        ("commit", "Paths to commit even if they are large, or look like a secret or a cache", r#"["fixtures/test.pem"]"#),
        ("link", "Ignored paths of your checkout that each worktree needs", r#"[".env", "data"]"#),
        ("shield", "Whether your checkout is read-only for workers. Unset, it is. Turn it off for work that needs sudo", "false"),
        ("sandbox", "Whether bubblewrap confines workers, their jobs and the checks", "true"),
        ("writable", "More paths that can be written from inside the sandbox", r#"["~/.cargo/registry"]"#),
        ("assisted_by", "Whether each goal's commit names its agent and model in an Assisted-by line. Unset, it does", "false"),
    ]),
    ("reviewer", &[
        ("agent", "pi, claude or codex. With no agent and no model, the reviewer has the supervisor's", r#""codex""#),
        ("model", "The reviewer's model", r#""opus""#),
        ("fallback_model", "The model to use while the first is at a limit", r#""sonnet""#),
        ("profile", "A folder of agent config to use in place of your own", r#""~/.pi/lean""#),
        ("args", "More arguments for the agent", r#"["--verbose"]"#),
        ("when", "When a claim gets a reviewer: never, needed (when there is a doubt) or always", r#""always""#),
    ]),
    ("permissions", &[
        ("allow", "Calls that workers may make unasked. The strictest rule wins, and the lists of all files add up", r#"["bash(pytest *)"]"#),
        ("ask", "Calls that wait for permission", r#"["edit(migrations/*)"]"#),
        ("deny", "Calls that are refused", r#"["read(*.env)"]"#),
        ("default", "allow, ask or deny, for a call that no rule names. Unset, the agent's own rules decide", r#""ask""#),
        ("decider", "Who is asked for permission: user or supervisor", r#""supervisor""#),
        ("wait", "How long a call waits for permission before the worker goes on without it", r#""30m""#),
    ]),
    ("engines.NAME", &[
        ("options", "Options for every job on this engine. slurm and pueue need no other key", r#"["--partition=gpu"]"#),
        ("submit", "For an engine of your own, the command that starts a job and prints its id", r#""./queue submit""#),
        ("status", "The command that says how a job stands", r#""./queue status""#),
        ("cancel", "The command that ends a job", r#""./queue cancel""#),
        ("logs", "The command that prints a job's output, if the engine does not write to $VIGIL_LOG", r#""./queue logs""#),
    ]),
    ("panes", &[
        ("backend", "tmux, herdr, or auto, which takes Herdr only when vigil is started inside it", r#""tmux""#),
        ("tmux_socket", "A tmux server, as for tmux -L. Unset, it is your usual one", r#""vigil""#),
    ]),
    ("checkin", &[
        ("every", "How often the supervisor looks at the work: a length of time, or a cron line in local time", r#""0 */2 * * *""#),
    ]),
    ("limits", &[
        ("idle", "How long an agent may sit after its turn, with its goal open and nothing to wait for", r#""1m""#),
        ("silence", "How long an agent in a turn, or a job's log, may show no sign of life", r#""45m""#),
        ("check", "How long one check, or one setup, may run", r#""2h""#),
        ("baseline", "How long one check may run when it is tried before any work", r#""10m""#),
        ("poll", "The least time between two questions to a job engine or to the forge", r#""2m""#),
        ("takeover", "How long after your last key a pane that you typed in is handed back", r#""15m""#),
        ("resume", "Whether to wait out a model's limit and go on. With false, you are asked", "false"),
    ]),
    ("budget", &[
        ("usd", "The most dollars that all agents together may spend. An unset limit does not apply", "20"),
        ("tokens", "The most tokens that they may use", "50_000_000"),
        ("quota", "The share of a subscription's allowance, in percent, at which the night holds back", "80"),
        ("until", "The time of day at which the night stops", r#""07:00""#),
    ]),
    ("forge", &[
        ("kind", "github, gitlab or gitea. Unset, it goes by the remote", r#""gitea""#),
        ("url", "The server's address, where the remote does not give it", r#""https://git.example""#),
        ("base", "The branch that pull requests go to. Unset, it is the one that yours tracks, or the repository's default", r#""develop""#),
        ("token", "The variable that holds a token, which no agent gets. Unset, the login of gh or glab is used", r#""$GITEA_TOKEN""#),
        ("publish", "What the night publishes by itself: never, plan (one pull request) or each (one for each goal)", r#""plan""#),
    ]),
    ("notify", &[
        ("command", "A command to run for each notice, with the text as its last argument", r#"["notify-send", "vigil"]"#),
        ("webhook", "The address of an ntfy topic or a Slack webhook, or the variable that holds it", r#""$NTFY_URL""#),
        ("token", "A bearer token for the webhook, or the variable that holds it", r#""$NTFY_TOKEN""#),
        ("format", "ntfy or slack. Unset, it goes by the address", r#""slack""#),
        ("replies", "Whether a button or a reply on the ntfy topic answers a question", "true"),
    ]),
    ("web", &[
        ("port", "The web page's port. Unset, it is the last one used, or any that is free", "7070"),
        ("url", "The address at which a proxy serves the page", r#""https://box.your-tailnet.ts.net""#),
    ]),
    ("power", &[
        ("keep_awake", "Whether to keep the machine awake while goals are open", "false"),
    ]),
    ("refine", &[
        ("shortcut", "The key in Pi that refines the draft that you are typing", r#""ctrl+shift+r""#),
    ]),
];

fn value<'a>(all: &'a toml::Table, table: &str, key: &str) -> Option<&'a toml::Value> {
    if table.is_empty() { all.get(key) } else { all.get(table)?.get(key) }
}

impl Settings {
    /// As TOML that reads back the same, with each key's meaning, and an example for each key that is unset.
    pub(crate) fn explained(&self) -> anyhow::Result<String> {
        let all = toml::Table::try_from(self)?;
        let mut out =
            String::from("# A key that is commented out is unset, and its value is only an example.\n\n");
        for &(table, keys) in TABLES {
            let is_a_pattern = table.ends_with(".NAME");
            if !table.is_empty() {
                writeln!(out, "\n{}[{table}]", if is_a_pattern { "# " } else { "" })?;
            }
            for (key, meaning, example) in keys {
                match value(&all, table, key) {
                    Some(value) => writeln!(out, "{:<34}  # {meaning}", format!("{key} = {value}"))?,
                    None => writeln!(out, "{:<34}  # {meaning}", format!("# {key} = {example}"))?,
                }
            }
            if let Some(engines) = all.get("engines").filter(|_| is_a_pattern) {
                write!(out, "\n{}", toml::Table::from_iter([("engines".into(), engines.clone())]))?;
            }
        }
        Ok(out)
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs};

    use super::*;

    fn with_every_example() -> Settings {
        let table = |(table, keys): &(&str, &[Key])| {
            let head = if table.is_empty() { String::new() } else { format!("[{table}]\n") };
            keys.iter().fold(head, |text, (key, _, example)| format!("{text}{key} = {example}\n"))
        };
        toml::from_str(&String::from_iter(TABLES.iter().map(table))).unwrap()
    }

    #[test]
    fn every_key_is_listed_and_every_example_is_valid() {
        fn leaves(path: &str, value: &serde_json::Value) -> Vec<String> {
            let Some(table) = value.as_object() else { return vec![path.trim_start_matches('.').into()] };
            table.iter().flat_map(|(key, value)| leaves(&format!("{path}.{key}"), value)).collect()
        }
        let listed =
            TABLES.iter().flat_map(|(table, keys)| keys.iter().map(move |key| format!("{table}.{}", key.0)));
        assert_eq!(
            BTreeSet::from_iter(leaves("", &serde_json::to_value(with_every_example()).unwrap())),
            listed.map(|path| path.trim_start_matches('.').to_owned()).collect()
        );
    }

    #[test]
    fn what_is_printed_reads_back_the_same() {
        let mut odd = Settings::default();
        odd.worker.setup = Some("make # all\necho 'done' \"now\"".into());
        for settings in [Settings::default(), with_every_example(), odd] {
            assert_eq!(toml::from_str::<Settings>(&settings.explained().unwrap()).unwrap(), settings);
        }
    }

    #[test]
    fn the_reference_is_made_from_the_list() {
        const START: &str = "<!-- Made from the code. INSTA_UPDATE=always scripts/test rewrites it. -->\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/config.md");
        let (written, defaults) =
            (fs::read_to_string(path).unwrap(), toml::Table::try_from(Settings::default()).unwrap());
        let mut page = format!("{}{START}", written.split(START).next().unwrap());
        for &(table, keys) in TABLES {
            let title = if table.is_empty() { "Before any table".into() } else { format!("`[{table}]`") };
            writeln!(page, "\n### {title}\n\n| Key | Meaning | Default | Example |\n|---|---|---|---|")
                .unwrap();
            for (key, meaning, example) in keys {
                let default =
                    value(&defaults, table, key).map_or("unset".into(), |value| format!("`{value}`"));
                writeln!(page, "| `{key}` | {meaning}. | {default} | `{example}` |").unwrap();
            }
        }
        match std::env::var_os("INSTA_UPDATE").is_some_and(|mode| mode == "always") {
            true => fs::write(path, page).unwrap(),
            false => assert_eq!(written, page),
        }
    }
}
