//! Which commands reach beyond this machine in the user's name.

use std::path::Path;

use super::Remote;
use crate::plain::Run;

/// With this variable before it, any command asks for the user's word. It is for one that hides what it runs.
const ASK: &str = "VIGIL_ASK";

/// A forge's CLI has too many verbs to list, so any but these is an act.
const FORGE_READS: [&str; 20] = [
    "list",
    "ls",
    "view",
    "show",
    "get",
    "status",
    "diff",
    "checks",
    "checkout",
    "clone",
    "download",
    "watch",
    "trace",
    "search",
    "browse",
    "help",
    "version",
    "completion",
    "auth",
    "config",
];
const ANY: &[&str] = &[""];

/// Each program that publishes, or acts on a forge, with how the words begin by which it does.
pub const PROGRAMS: [(&str, &[&str]); 21] = [
    ("npm", &["publish", "unpublish", "deprecate"]),
    ("pnpm", &["publish"]),
    ("yarn", &["publish"]),
    ("bun", &["publish"]),
    ("deno", &["publish"]),
    ("cargo", &["publish", "yank"]),
    ("twine", &["upload"]),
    ("uv", &["publish"]),
    ("poetry", &["publish"]),
    ("hatch", &["publish"]),
    ("flit", &["publish"]),
    ("pdm", &["publish"]),
    ("gem", &["push", "yank"]),
    ("mvn", &["deploy", "release:"]),
    ("gradle", &["publish"]),
    ("dotnet", &["push"]),
    ("docker", &["push"]),
    ("podman", &["push"]),
    ("gh", ANY),
    ("glab", ANY),
    ("tea", ANY),
];

/// A command that needs the user's word.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Act {
    pub command: String,
    /// The word that an `allow` rule must have to cover it. `git *` is no word on a push.
    pub verb: String,
}

/// `folders` are where the project's own remotes go by their names.
pub(super) fn of(run: &Run, remotes: &[Remote], folders: &[&Path]) -> Option<Act> {
    let command = [std::slice::from_ref(&run.program), &run.args].concat().join(" ");
    if run.variables.iter().any(|variable| variable.split('=').next() == Some(ASK)) {
        return Some(Act { command, verb: run.operands().next().unwrap_or(&run.program).into() });
    }
    let verb = match run.program.as_str() {
        _ if run.args.iter().any(|arg| ["--help", "--dry-run", "--dry-run=true"].contains(&&**arg)) => None,
        "git" => push(run, remotes, folders),
        "gh" | "glab" | "tea" => on_a_forge(run),
        _ => publication(run),
    };
    Some(Act { command, verb: verb?.into() })
}

fn push<'a>(run: &'a Run, remotes: &[Remote], folders: &[&Path]) -> Option<&'a str> {
    let mut operands = run.operands();
    let verb = operands.next().filter(|verb| ["push", "send-pack", "http-push"].contains(verb))?;
    let is_here = folders.iter().any(|folder| run.dir.starts_with(folder));
    let is_ours = |word: &str| {
        remotes.iter().any(|remote| is_here && remote.name == word || remote.is_at(word, &run.dir))
    };
    (is_here && operands.clone().next().is_none() || operands.any(is_ours)).then_some(verb)
}

fn publication(run: &Run) -> Option<&str> {
    // A test's own registry is on this machine.
    if run.args.iter().any(|arg| ["localhost:", "127.0.0.1:"].iter().any(|host| arg.contains(host))) {
        return None;
    }
    let program = if ["mvnw", "gradlew"].contains(&&*run.program) {
        run.program.trim_end_matches('w')
    } else {
        &run.program
    };
    let (_, verbs) = PROGRAMS.iter().find(|(name, _)| *name == program)?;
    let is_task =
        |word: &&str| verbs.iter().any(|verb| word.starts_with(verb)) && !word.ends_with("ToMavenLocal");
    match program {
        "mvn" => run.operands().find(is_task),
        "gradle" => run.operands().filter_map(|task| task.rsplit(':').next()).find(is_task),
        "docker" | "podman" if run.has(&["--push"]) => Some("push"),
        // An option's value may come before the verb.
        _ => run
            .operands()
            .take(3)
            .take_while(|word| !["run", "test"].contains(word))
            .find(|word| verbs.contains(word)),
    }
}

fn on_a_forge(run: &Run) -> Option<&str> {
    // As in `gh -R owner/repo pr merge`.
    let is_word = |word: &&str| !word.contains('/') && word.parse::<u64>().is_err();
    let words: Vec<&str> = run.operands().filter(is_word).take(2).collect();
    match words[..] {
        ["api", ..] => writes_through_api(run).then_some("api"),
        _ if words.iter().any(|word| FORGE_READS.contains(word)) => None,
        ["comment", ..] => Some("comment"),
        _ => words.get(1).copied(),
    }
}

fn writes_through_api(run: &Run) -> bool {
    let says = |words: &[&str]| {
        let is_it = |arg: &str, word: &str| arg == word || arg.starts_with('-') && arg.ends_with(word);
        run.args.iter().any(|arg| words.iter().any(|word| is_it(&arg.to_uppercase(), word)))
    };
    if run.operands().any(|word| word == "graphql") {
        return run.has(&["--input"])
            || run.args.iter().any(|arg| arg.contains("mutation") || arg.contains("=@"));
    }
    let has_fields = run.has(&["-f", "-F", "--field", "--raw-field", "--input"]);
    says(&["POST", "PUT", "PATCH", "DELETE"]) || has_fields && !run.args.iter().any(|arg| arg == "GET")
}
