//! The programs and the scripts that a goal's commands name, also by way of make and package targets.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde_json::Value;
use vigil_protocol::script::Commands;

use super::Sources;

/// Words that stand before the program that does the work.
const LAUNCHERS: [&str; 17] = [
    "env", "exec", "command", "time", "timeout", "nice", "xargs", "xvfb-run", "npx", "uvx", "uv", "poetry",
    "pipenv", "hatch", "bundle", "coverage", "run",
];
const SHELLS: [&str; 6] = ["sh", "bash", "zsh", "dash", "source", "."];
const INTERPRETERS: [&str; 11] =
    ["python", "node", "tsx", "deno", "ruby", "perl", "php", "lua", "julia", "Rscript", "bats"];
const PACKAGE_RUNNERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];
const DEEPEST: u8 = 32;
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

#[derive(Default)]
pub(in crate::shell::proof) struct Named {
    programs: BTreeSet<String>,
    scripts: BTreeSet<String>,
    /// The targets and the shell scripts that have been read, so that none is read twice.
    followed: BTreeSet<String>,
    /// How many commands the one that is being read stands within.
    depth: u8,
}

impl Named {
    /// `None` if there is no command.
    pub(in crate::shell::proof) fn by<'a>(
        commands: impl Iterator<Item = &'a str>,
        sources: &Sources<'_>,
    ) -> Option<Self> {
        let mut named = None;
        commands.for_each(|command| named.get_or_insert_with(Self::default).scan(command, true, sources));
        named
    }

    pub(in crate::shell::proof) fn scripts(&self) -> impl Iterator<Item = &str> {
        self.scripts.iter().map(String::as_str)
    }

    /// A command may `cd` first, so a script is known by the end of its path.
    pub(in crate::shell::proof) fn runs(&self, file: &Path) -> bool {
        self.scripts.iter().any(|script| file.ends_with(script))
    }

    /// Whether a file of this name is config for one of the programs, like `.eslintrc.json` or `Makefile`.
    pub(super) fn configures(&self, name: &str) -> bool {
        let name = name.trim_start_matches('.').to_lowercase();
        let is_config = |rest: &str| {
            let (suffix, extension) = rest.split_once('.').unwrap_or((rest, ""));
            let is_data = ["toml", "ini", "cfg", "json", "yaml", "yml", "xml"].contains(&extension);
            ["rc", "file", "ignore"].contains(&suffix)
                || suffix.is_empty() && (is_data || extension.starts_with("conf"))
        };
        let uses = |program: &str| self.programs.contains(program);
        self.programs.iter().any(|program| name.strip_prefix(program.as_str()).is_some_and(is_config))
            || uses("make") && (name.ends_with(".mk") || name == "gnumakefile")
            || uses("tsc") && name.starts_with("tsconfig")
    }

    /// Inside a shell script, `direct` is false: what that runs is usually the thing under test.
    fn scan(&mut self, text: &str, direct: bool, sources: &Sources<'_>) {
        for command in Commands::of(&text.replace("$(MAKE)", "make")).found {
            let words = command.iter().map(|word| word.trim_start_matches('@'));
            let is_lead = |word: &&str| {
                LAUNCHERS.contains(word)
                    || word.contains('=')
                    || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            };
            let words: Vec<&str> = words.skip_while(is_lead).collect();
            if let ([program, args @ ..], ..DEEPEST) = (&words[..], self.depth) {
                self.depth += 1;
                self.command(program, args, direct, sources);
                self.depth -= 1;
            }
        }
    }

    fn command(&mut self, program: &str, args: &[&str], direct: bool, sources: &Sources<'_>) {
        let name = program.rsplit('/').next().unwrap_or(program);
        let name =
            if name == "." { name } else { name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') };
        let operands: Vec<&str> =
            args.iter().copied().filter(|arg| !arg.starts_with('-') && !arg.contains('=')).collect();
        let after = |flag: &str| args.iter().position(|arg| *arg == flag).map(|at| &args[at + 1..]);
        self.programs.extend((!name.is_empty()).then(|| name.to_lowercase()));
        if program.contains('/') && direct {
            self.script(program, sources);
        }
        match (name, after("-m"), after("-c")) {
            ("python", Some([module, ..]), _) => {
                self.programs.insert(module.to_lowercase());
                self.scripts.extend(
                    [".py", "/__main__.py"]
                        .map(|end| module.replace('.', "/") + end)
                        .into_iter()
                        .filter(|_| direct),
                );
            }
            (_, _, Some(inner)) if SHELLS.contains(&name) => self.scan(&inner.join(" "), direct, sources),
            ("source" | ".", ..) => self.script(operands.first().unwrap_or(&""), sources),
            _ if SHELLS.contains(&name) || INTERPRETERS.contains(&name) => {
                // A word before the script may be a flag's value. With `-r`, that is a file to load first.
                let is_file = |word: &str| word.contains(['.', '/']) || read(word, sources).is_some();
                let preloaded =
                    after("-r").or(after("--require")).or(after("--import")).and_then(|rest| rest.first());
                let last = operands.iter().position(|word| is_file(word) && Some(word) != preloaded);
                operands
                    .iter()
                    .take(if direct { last.unwrap_or(0) + 1 } else { 0 })
                    .for_each(|script| self.script(script, sources));
            }
            ("cargo", ..) => {
                self.programs.extend(operands.first().map(|subcommand| subcommand.to_lowercase()))
            }
            ("make", ..) => {
                if let Some([file, ..]) = after("-f") {
                    self.script(file, sources);
                }
                self.make(&operands, sources);
            }
            _ if PACKAGE_RUNNERS.contains(&name) => self.package(&operands, sources),
            _ => {}
        }
    }

    fn script(&mut self, path: &str, sources: &Sources<'_>) {
        let path = path.trim_start_matches("./").trim_start_matches("../");
        if !path.is_empty() && self.scripts.insert(path.into()) {
            let text = read(path, sources).unwrap_or_default();
            if path.ends_with(".sh")
                || text.lines().next().is_some_and(|first| first.starts_with("#!") && first.ends_with("sh"))
            {
                self.scan(&text, false, sources);
            }
        }
    }

    fn make(&mut self, targets: &[&str], sources: &Sources<'_>) {
        let makefile =
            MAKEFILES.iter().find_map(|name| read(name, sources)).unwrap_or_default().replace("\\\n", " ");
        let (mut rules, mut current, mut first) =
            (BTreeMap::<&str, (Vec<&str>, String)>::new(), Vec::<&str>::new(), None);
        for line in makefile.lines() {
            if let Some(recipe) = line.strip_prefix('\t') {
                current.iter().for_each(|target| rules.entry(target).or_default().1.extend([recipe, "\n"]));
            } else if let Some((names, needs)) =
                line.split_once(':').filter(|_| !line.starts_with(['.', '#']) && !line.contains('='))
            {
                current = names.split_whitespace().collect();
                first = first.or(current.first().copied());
                current
                    .iter()
                    .for_each(|target| rules.entry(target).or_default().0.extend(needs.split_whitespace()));
            }
        }
        let mut due: Vec<&str> =
            if targets.is_empty() { first.into_iter().collect() } else { targets.to_vec() };
        while let Some(target) = due.pop() {
            if let Some((needs, recipe)) =
                rules.get(target).filter(|_| self.followed.insert(format!("make {target}")))
            {
                due.extend(needs);
                self.scan(recipe, true, sources);
            }
        }
    }

    fn package(&mut self, operands: &[&str], sources: &Sources<'_>) {
        let manifest: Value = read("package.json", sources)
            .and_then(|text| serde_json::from_str(&text).ok())
            .unwrap_or_default();
        for name in operands.iter().flat_map(|name| ["pre", "", "post"].map(|hook| format!("{hook}{name}"))) {
            if let Some(script) =
                manifest["scripts"][&name].as_str().filter(|_| self.followed.insert(format!("npm {name}")))
            {
                self.scan(script, true, sources);
            }
        }
    }
}

fn read(path: &str, sources: &Sources<'_>) -> Option<String> {
    (sources.before)(path)
        .or_else(|| (sources.after)(path))
        .map(|bytes| String::from_utf8_lossy(&bytes).into())
}
