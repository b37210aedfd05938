//! Which commands reach beyond this machine in the user's name.

use std::path::Path;

use super::Remote;
use crate::plain::Run;

/// With this variable before it, any command asks for the user's word. It is for one that hides what it runs.
pub const ASK: &str = "VIGIL_ASK";

const FORGE_VERBS: &[&str] = &[
    "merge",
    "accept",
    "comment",
    "note",
    "review",
    "approve",
    "lgtm",
    "reject",
    "create",
    "new",
    "close",
    "reopen",
    "edit",
    "update",
    "update-branch",
    "delete",
    "upload",
    "ready",
    "revert",
    "lock",
    "sync",
    "fork",
    "rename",
    "archive",
    "transfer",
    "set",
    "api",
];

/// Each program that publishes, or acts on a forge, with the words by which it does.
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
    ("mvn", &["deploy"]),
    ("gradle", &["publish"]),
    ("dotnet", &["push"]),
    ("docker", &["push"]),
    ("podman", &["push"]),
    ("gh", FORGE_VERBS),
    ("glab", FORGE_VERBS),
    ("tea", FORGE_VERBS),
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
        _ if run.has(&["--help", "--dry-run"]) => None,
        "git" => push(run, remotes, folders),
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
    let (_, verbs) = PROGRAMS.iter().find(|(program, _)| *program == run.program)?;
    // An option's value may come before the verb, as in `gh -R owner/repo pr merge`.
    let verb = run
        .operands()
        .take(3)
        .take_while(|word| !["run", "test", "list", "view"].contains(word))
        .find(|word| verbs.contains(word))?;
    // A test's own registry is on this machine.
    let is_local = |arg: &String| ["localhost:", "127.0.0.1:"].iter().any(|host| arg.contains(host));
    let is_free = match verb {
        "api" => !writes_through_api(run),
        _ => *verbs != FORGE_VERBS && run.args.iter().any(is_local),
    };
    (!is_free).then_some(verb)
}

fn writes_through_api(run: &Run) -> bool {
    let says = |words: &[&str]| {
        run.args.iter().any(|arg| words.iter().any(|word| arg.to_uppercase().ends_with(word)))
    };
    if run.operands().any(|word| word == "graphql") {
        return run.has(&["--input"])
            || run.args.iter().any(|arg| arg.contains("mutation") || arg.contains("=@"));
    }
    let has_fields = run.has(&["-f", "-F", "--field", "--raw-field", "--input"]);
    says(&["POST", "PUT", "PATCH", "DELETE"]) || has_fields && !run.args.iter().any(|arg| arg == "GET")
}
