//! Makes a check fail when any of its commands does, unless it handles that with `||`, `if` or `!`.
//!
//! `set -e` lets `a && b`, `! a` and `echo "$(a)"` fail unnoticed, and `pipefail` fails a writer whose reader has
//! merely finished. So the script is written out again, with a look at the status after each statement.

#[cfg(test)]
mod tests;

use anyhow::{Context, ensure};
use vigil_protocol::{
    api::Env,
    plain::Run,
    script::{self, Command, List, Part, Piece, Pipeline, Statement, Word},
    text,
};

const PRELUDE: &str = include_str!("prelude.sh");
/// The part of it that `sh` cannot read starts here.
const FOR_PIPES: &str = "# vigil_drain";
/// These only pass text on, so their status says nothing.
const FILTERS: [&str; 4] = ["tail", "head", "tee", "cat"];

pub(crate) struct Strict {
    pub script: String,
    /// Whether it has an `||`, an `if` or a `!`, and so may expect a failure.
    pub handles_failure: bool,
}

/// What a statement's failure does.
#[derive(Clone, Copy, PartialEq)]
enum OnFailure {
    Nothing,
    Exit,
    /// It ends the function, whose caller decides.
    Return,
    /// It ends the whole script, from within a substitution.
    Abort,
}

#[derive(Default)]
struct Writer {
    script: String,
    handles_failure: bool,
    has_pipes: bool,
}

pub(crate) fn strict(block: &str, env: &Env) -> anyhow::Result<Strict> {
    let (list, mut writer) =
        (List::parse(block).context("vigil cannot read the command")?, Writer::default());
    for (number, statement) in (1..).zip(&list.0) {
        let is_plain = statement.pipelines.iter().all(|pipeline| pipeline.stages.len() == 1);
        writer.statement(statement, OnFailure::Exit, number == list.0.len() && is_plain);
    }

    ensure!(
        !writer.has_pipes || which::which_in("bash", env.get("PATH"), "/").is_ok(),
        "only bash can tell whether each command of a pipe passed; install it"
    );
    Ok(Strict { script: writer.with_prelude(), handles_failure: writer.handles_failure })
}

/// `|| exit 1` only passes a failure on.
fn handles(later: &Pipeline) -> bool {
    let words = Vec::from_iter(later.stages.iter().flat_map(|stage| &stage.words).map(|word| &*word.source));
    later.joint == "||" && (words == ["exit", "0"] || !matches!(words[..], ["false"] | ["exit", ..]))
}

/// The script that a command plainly gives to `eval` or to another shell, and the place of that word.
fn inner_script(command: &Command) -> Option<(usize, List)> {
    let words = Vec::from_iter(command.words.iter().map(|word| script::unquoted(&word.source)));
    let at = match &*Run::of(&words, "/".as_ref()).program {
        "eval" if words.len() == 2 => 1,
        "sh" | "bash" => words.iter().position(|word| ["-c", "-ec", "-lc"].contains(&&**word))? + 1,
        _ => return None,
    };
    let source = &command.words.get(at)?.source;
    let is_literal = !source.contains(['$', '`']) || *source == format!("'{}'", words[at]);
    Some((at, List::parse(&words[at]).ok().filter(|_| is_literal)?))
}

impl Writer {
    fn with_prelude(&self) -> String {
        let prelude =
            if self.has_pipes { PRELUDE } else { PRELUDE.split(FOR_PIPES).next().unwrap_or_default() };
        format!("{prelude}\n{}", self.script)
    }

    /// A failure that is `evident` needs no line to say which command it was.
    fn statement(&mut self, statement: &Statement, on_failure: OnFailure, evident: bool) {
        let watched = if statement.background { OnFailure::Nothing } else { on_failure };
        for (index, pipeline) in statement.pipelines.iter().enumerate() {
            let is_handled = statement.pipelines[index + 1..].iter().any(handles);
            self.handles_failure |= is_handled || pipeline.negated;
            let within = if is_handled || pipeline.negated { OnFailure::Nothing } else { watched };
            // In `! a | grep b` and `if a | grep b`, the question is the last command's.
            let is_asked = pipeline.negated || watched == OnFailure::Nothing;
            let ends_in_a_filter = pipeline.stages.last().is_some_and(|last| FILTERS.contains(&last.name()));
            self.pipeline(pipeline, within, !statement.background && (!is_asked || ends_in_a_filter));
        }
        let name = format!("`{}`", text::line(&statement.source(), 200));
        let name = if evident { "".into() } else { shlex::try_quote(&name).unwrap_or_default() };
        self.script += &match watched {
            _ if statement.background => " &\nvigil_jobs=\"$vigil_jobs $!\"\n".into(),
            OnFailure::Nothing => "\n".into(),
            OnFailure::Exit => format!("\nvigil_ok $? {name} || exit\n"),
            OnFailure::Return => "\nvigil_ok $? || return\n".into(),
            OnFailure::Abort => format!("\nvigil_ok $? {name} || vigil_abort $?\n"),
        };
    }

    /// With `whole`, its status is that of all its commands, and not only the last one's.
    fn pipeline(&mut self, pipeline: &Pipeline, on_failure: OnFailure, whole: bool) {
        let whole = whole && pipeline.stages.len() > 1;
        self.has_pipes |= whole;
        self.script.extend([" ", pipeline.joint, " "]);
        self.script.extend(pipeline.timed.then_some("time "));
        self.script.extend(pipeline.negated.then_some("! "));
        self.script.extend(whole.then_some("{ "));
        for (index, stage) in pipeline.stages.iter().enumerate() {
            let is_reader = whole && index > 0;
            self.script.extend((index > 0).then_some(" | "));
            self.script.extend(is_reader.then_some("{ ( "));
            self.command(stage, on_failure);
            self.script.extend(is_reader.then_some(" ); vigil_drain $?; }"));
        }
        self.script.extend(whole.then_some("; vigil_pipe \"${PIPESTATUS[@]}\"; }"));
    }

    fn command(&mut self, command: &Command, on_failure: OnFailure) {
        let has_documents = !command.documents.is_empty();
        self.script.extend(has_documents.then_some("{ "));
        let inner = inner_script(command).filter(|_| on_failure != OnFailure::Nothing).map(|(at, list)| {
            let mut writer = Self::default();
            list.0.iter().for_each(|statement| writer.statement(statement, OnFailure::Exit, false));
            (self.has_pipes, self.handles_failure) =
                (self.has_pipes || writer.has_pipes, self.handles_failure || writer.handles_failure);
            (at, writer)
        });
        for (index, word) in command.words.iter().enumerate() {
            match &inner {
                Some((at, writer)) if index == *at => {
                    self.script += &shlex::try_quote(&writer.with_prelude()).unwrap_or_default()
                }
                Some((at, writer))
                    if index < *at && writer.has_pipes && word.source.rsplit('/').next() == Some("sh") =>
                {
                    self.script += "bash"
                }
                _ => self.word(word, on_failure),
            }
            self.script.push(' ');
        }
        if has_documents {
            self.script
                .extend(command.documents.iter().flat_map(|document| ["\n", &document.lines, &document.end]));
            self.script += "\n}";
        }
    }

    fn word(&mut self, word: &Word, on_failure: OnFailure) {
        for piece in &word.pieces {
            match piece {
                Piece::Text(text) => self.script += text,
                Piece::Function(body) => self.command(body, OnFailure::Return),
                Piece::List(part, list) => {
                    self.handles_failure |= *part == Part::Condition;
                    let within = match (part, on_failure) {
                        (Part::Condition, _) => OnFailure::Nothing,
                        (Part::Substitution, OnFailure::Exit) => OnFailure::Abort,
                        _ => on_failure,
                    };
                    let evident = *part != Part::Substitution && list.0.len() == 1;
                    list.0.iter().for_each(|statement| self.statement(statement, within, evident));
                }
            }
        }
        // The recorder of pytest is found through this path, which many commands set for themselves.
        if word.source.starts_with("PYTHONPATH=") {
            self.script += "\"${VIGIL_RECORDERS:+:$VIGIL_RECORDERS}\"";
        }
    }
}
