//! The shape of a bash script: its statements, pipes and nested lists. All of vigil reads shell through this.
//!
//! Every word is kept as it was written, so a script can be put together again with more between its commands.

mod lower;

/// The programs that run the here-document that they are given.
const SHELLS: [&str; 3] = ["sh", "bash", "zsh"];
/// How many here-documents may stand within each other.
const DEEPEST: u8 = 8;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is nested too deeply")]
    TooDeep,
    #[error("it has a quote or a bracket that is never closed: {0}")]
    Token(#[from] brush_parser::TokenizerError),
    #[error(transparent)]
    Syntax(#[from] brush_parser::ParseError),
    #[error(transparent)]
    Word(#[from] brush_parser::WordParseError),
}

#[derive(Debug, Default)]
pub struct List(pub Vec<Statement>);

/// Pipelines that are joined by `&&` and `||`.
#[derive(Debug)]
pub struct Statement {
    pub pipelines: Vec<Pipeline>,
    pub background: bool,
}

#[derive(Debug)]
pub struct Pipeline {
    /// The `&&` or `||` before it, or nothing for the first.
    pub joint: &'static str,
    pub timed: bool,
    pub negated: bool,
    pub stages: Vec<Command>,
}

/// A simple command, or a compound one with its keywords and its lists as words.
#[derive(Debug, Default)]
pub struct Command {
    pub words: Vec<Word>,
    pub documents: Vec<Document>,
}

#[derive(Debug)]
pub struct Word {
    pub source: String,
    pub kind: Kind,
    pub pieces: Vec<Piece>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    /// A part of a compound command.
    Syntax,
    /// A program's name, one of its arguments, or a variable that is set for it.
    Argument,
    /// A redirection, with the file that it writes, if it writes one.
    Redirection(Option<String>),
}

#[derive(Debug)]
pub enum Piece {
    Text(String),
    List(Part, List),
    Function(Command),
}

/// What a nested list is to the command around it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Condition,
    Body,
    Subshell,
    Substitution,
}

/// A here-document.
#[derive(Debug)]
pub struct Document {
    /// Each of its lines, with its line break.
    pub lines: String,
    /// The line that ends it.
    pub end: String,
    substitutions: Vec<Piece>,
}

impl List {
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        lower::script(text)
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.0.iter().flat_map(|statement| &statement.pipelines).flat_map(|pipeline| &pipeline.stages)
    }
}

impl Statement {
    /// It as one would write it on a line, without the lines of its here-documents.
    pub fn source(&self) -> String {
        let mut words = Vec::new();
        for pipeline in &self.pipelines {
            words.extend([pipeline.joint, if pipeline.negated { "!" } else { "" }]);
            for (index, stage) in pipeline.stages.iter().enumerate() {
                words.extend((index > 0).then_some("|"));
                words.extend(stage.words.iter().map(|word| word.source.as_str()));
            }
        }
        words.retain(|word| !word.is_empty());
        words.join(" ")
    }
}

impl Command {
    pub fn name(&self) -> &str {
        self.words.first().map_or("", |word| &word.source)
    }

    /// Whether its here-documents are scripts. To anything but a shell they are text.
    fn is_shell(&self) -> bool {
        self.words.iter().any(|word| SHELLS.contains(&word.source.rsplit('/').next().unwrap_or_default()))
    }

    /// Each piece of its words and of its here-documents.
    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        let in_documents = self.documents.iter().flat_map(|document| &document.substitutions);
        self.words.iter().flat_map(|word| &word.pieces).chain(in_documents)
    }
}

/// A word as the program gets it, as far as that can be said without running anything.
pub fn unquoted(word: &str) -> String {
    shlex::split(word).map_or(word.into(), |words| words.join(" "))
}

/// Every simple command of a script, wherever it stands.
#[derive(Debug, Default)]
pub struct Commands {
    /// The words of each, without their quotes.
    pub found: Vec<Vec<String>>,
    /// Whether some of the script could not be read. Bash may still run such text, so it is cut at every operator.
    pub is_rough: bool,
}

impl Commands {
    pub fn of(script: &str) -> Self {
        let mut commands = Self::default();
        commands.script(script, 0);
        commands
    }

    fn script(&mut self, script: &str, depth: u8) {
        if let (..DEEPEST, Ok(list)) = (depth, List::parse(script)) {
            return self.list(&list, depth);
        }
        self.is_rough = true;
        let words =
            |text: &str| text.replace(['\'', '"', '\\'], "").split_whitespace().map(Into::into).collect();
        self.found.extend(script.split(['\n', ';', '|', '&', '(', ')', '`']).map(words));
        self.found.retain(|words| !words.is_empty());
    }

    fn list(&mut self, list: &List, depth: u8) {
        let feeds_a_shell = list.commands().any(Command::is_shell);
        for command in list.commands() {
            self.command(command, depth);
            for document in command.documents.iter().filter(|_| feeds_a_shell) {
                self.script(&document.lines, depth + 1);
            }
        }
    }

    fn command(&mut self, command: &Command, depth: u8) {
        let words = command.words.iter().filter(|word| word.kind != Kind::Syntax);
        let words: Vec<String> = words.map(|word| unquoted(&word.source)).collect();
        self.found.extend((!words.is_empty()).then_some(words));
        for piece in command.pieces() {
            match piece {
                Piece::Text(_) => {}
                Piece::List(_, list) => self.list(list, depth),
                Piece::Function(body) => self.command(body, depth),
            }
        }
    }
}
