//! The shape of a bash script: its statements, pipes and nested lists.
//!
//! Every word is kept exactly as it was written, so a script can be put together again with more between its commands.

use std::{cell::OnceCell, rc::Rc};

/// How many lists may stand within each other.
const DEEPEST: usize = 40;
/// At the start of a command, each of these ends the list before it.
const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Unreadable {
    line: usize,
    cause: String,
}

#[derive(Debug)]
pub struct List(pub Vec<Statement>);

/// Pipelines that are joined by `&&` and `||`.
#[derive(Debug)]
pub struct Statement {
    pub source: String,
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

/// A simple command, or a compound one with its keywords as words.
#[derive(Debug, Default)]
pub struct Command {
    pub words: Vec<Word>,
    /// The lines of each here-document, with its last. They are read after the command is.
    pub documents: Vec<Rc<OnceCell<String>>>,
}

#[derive(Debug, Default)]
pub struct Word {
    /// Empty for the lists of a compound command.
    pub source: String,
    pub pieces: Vec<Piece>,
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

impl List {
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        let mut parser = Parser { text, at: 0, depth: 0, documents: Vec::new() };
        let list = parser.list()?;
        if parser.rest().is_empty() { Ok(list) } else { Err(parser.unexpected()) }
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.0.iter().flat_map(|statement| &statement.pipelines).flat_map(|pipeline| &pipeline.stages)
    }
}

impl Command {
    pub fn name(&self) -> &str {
        self.words.first().map_or("", |word| &word.source)
    }

    fn keyword(&mut self, text: &str) {
        self.words.push(Word { source: text.into(), pieces: vec![Piece::Text(text.into())] });
    }

    fn nest(&mut self, piece: Piece) {
        self.words.push(Word { source: String::new(), pieces: vec![piece] });
    }
}

impl Word {
    fn push(&mut self, text: &str) {
        match self.pieces.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.pieces.push(Piece::Text(text.into())),
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    /// The here-documents that begin on the next line, each with the word that ends it.
    documents: Vec<(String, Rc<OnceCell<String>>)>,
}

type Parsed<T> = Result<T, Unreadable>;

impl<'a> Parser<'a> {
    fn list(&mut self) -> Parsed<List> {
        self.nested(|parser| {
            let mut statements = Vec::new();
            loop {
                parser.skip_lines();
                let is_over = parser.rest().is_empty()
                    || parser.ahead(&[")", ";;", ";&"]).is_some()
                    || CLOSERS.contains(&parser.next_word());
                if is_over {
                    return Ok(List(statements));
                }
                statements.push(parser.statement()?);
            }
        })
    }

    fn statement(&mut self) -> Parsed<Statement> {
        let (start, mut pipelines) = (self.at, vec![self.pipeline("")?]);
        while let Some(joint) = self.take(&["&&", "||"]) {
            self.skip_lines();
            pipelines.push(self.pipeline(joint)?);
        }
        let source = self.text[start..self.at].trim().into();
        let ending = self.ahead(&[";;", ";&"]).or_else(|| self.take(&[";", "&"]));
        Ok(Statement { source, pipelines, background: ending == Some("&") })
    }

    fn pipeline(&mut self, joint: &'static str) -> Parsed<Pipeline> {
        let (mut timed, mut negated) = (false, false);
        while let word @ ("time" | "!" | "-p") = self.next_word() {
            (timed, negated) = (timed || word == "time", negated ^ (word == "!"));
            self.at += word.len();
            self.skip_blanks();
        }
        let mut stages = Vec::new();
        loop {
            let mut command = self.command()?;
            let pipe = self.ahead(&["||"]).or_else(|| self.take(&["|&", "|"]));
            if pipe == Some("|&") {
                command.keyword("2>&1");
            }
            stages.push(command);
            if matches!(pipe, None | Some("||")) {
                return Ok(Pipeline { joint, timed, negated, stages });
            }
            self.skip_lines();
        }
    }

    fn command(&mut self) -> Parsed<Command> {
        let mut command = Command::default();
        match self.next_word() {
            "if" | "while" | "until" | "{" => self.keyword_lists(&mut command)?,
            "for" | "select" => self.loop_over(&mut command)?,
            "case" => self.case(&mut command)?,
            "[[" => self.test(&mut command)?,
            "function" => return self.function(command),
            name if self.rest()[name.len()..].trim_start_matches(' ').starts_with("()")
                && !name.contains('=') =>
            {
                return self.function(command);
            }
            _ if self.rest().starts_with("((") => command.words.push(self.word()?),
            _ if self.take(&["("]).is_some() => {
                command.keyword("(");
                command.nest(Piece::List(Part::Subshell, self.list()?));
                command.keyword(self.expect(")")?);
            }
            _ => {}
        }
        self.words(&mut command)?;
        if command.words.is_empty() { Err(self.unexpected()) } else { Ok(command) }
    }

    /// From a keyword such as `if` or `do`, through each list and the keyword after it, to the last.
    fn keyword_lists(&mut self, command: &mut Command) -> Parsed<()> {
        loop {
            let keyword = self.next_word();
            let part = match keyword {
                "if" | "elif" | "while" | "until" => Some(Part::Condition),
                "then" | "else" | "do" | "{" => Some(Part::Body),
                "fi" | "done" | "}" => None,
                _ => return Err(self.unexpected()),
            };
            command.keyword(keyword);
            self.at += keyword.len();
            let Some(part) = part else { return Ok(()) };
            command.nest(Piece::List(part, self.list()?));
        }
    }

    fn loop_over(&mut self, command: &mut Command) -> Parsed<()> {
        self.words(command)?;
        self.take(&[";"]);
        self.skip_lines();
        command.keyword("\n");
        self.keyword_lists(command)
    }

    fn case(&mut self, command: &mut Command) -> Parsed<()> {
        for _ in ["case", "the subject", "in"] {
            command.words.push(self.word()?);
            self.skip_lines();
        }
        while self.take(&["esac"]).is_none() {
            self.take(&["("]);
            self.words(command)?;
            while let Some(bar) = self.take(&["|"]) {
                command.keyword(bar);
                self.words(command)?;
            }
            command.keyword(self.expect(")")?);
            command.nest(Piece::List(Part::Body, self.list()?));
            command.keyword(self.take(&[";;&", ";;", ";&"]).unwrap_or(";;"));
            self.skip_lines();
        }
        command.keyword("esac");
        Ok(())
    }

    /// Within `[[ ]]`, the operators are words like any other.
    fn test(&mut self, command: &mut Command) -> Parsed<()> {
        let (start, mut word) = (self.at, Word::default());
        while !(self.next_word() == "]]" && self.text[..self.at].ends_with([' ', '\t', '\n', ')'])) {
            self.piece(&mut word)?;
        }
        word.push(self.expect("]]")?);
        command.words.push(Word { source: self.text[start..self.at].into(), ..word });
        Ok(())
    }

    fn function(&mut self, mut command: Command) -> Parsed<Command> {
        self.take(&["function "]);
        self.skip_blanks();
        let name = self.next_word();
        self.at += name.len();
        self.skip_blanks();
        self.take(&["()"]);
        self.skip_lines();
        command.keyword(&format!("{name}()"));
        command.nest(Piece::Function(self.nested(Self::command)?));
        Ok(command)
    }

    /// The words and redirections up to the next operator.
    fn words(&mut self, command: &mut Command) -> Parsed<()> {
        loop {
            self.skip_blanks();
            if self.is_at_break() {
                return Ok(());
            }
            let known = self.documents.len();
            command.words.push(self.word()?);
            command.documents.extend(self.documents.iter().skip(known).map(|(_, lines)| Rc::clone(lines)));
        }
    }

    fn word(&mut self) -> Parsed<Word> {
        let (start, mut word) = (self.at, Word::default());
        while !self.is_at_break() {
            if let Some(operator) = self.take(&["<<<", "&>", ">&", "<&", ">|"]) {
                word.push(operator);
            } else if let Some(operator) = self.take(&["<<-", "<<"]) {
                self.skip_blanks();
                let end = self.nested(Self::word)?.source;
                word.push(&format!("{operator}{end}"));
                self.documents.push((end.replace(['\'', '"', '\\'], ""), Rc::default()));
            } else if let Some(opening) = self.take(&["<(", ">("]) {
                self.substitution(opening, &mut word)?;
            } else if self.rest().starts_with('(') {
                self.enclosed("(", ")", &mut word)?;
            } else {
                self.piece(&mut word)?;
            }
        }
        Ok(Word { source: self.text[start..self.at].into(), ..word })
    }

    /// One character, or all of the quotation or the expansion that it begins.
    fn piece(&mut self, word: &mut Word) -> Parsed<()> {
        match self.ahead(&["$'", "'", "\""]) {
            Some("\"") => self.enclosed("\"", "\"", word),
            Some(opening) => {
                word.push(self.expect(opening)?);
                while self.ahead(&["'"]).is_none() {
                    word.push(self.character(opening == "$'")?);
                }
                self.expect("'").map(|closing| word.push(closing))
            }
            None => self.quoted_piece(word),
        }
    }

    /// The same between double quotes.
    fn quoted_piece(&mut self, word: &mut Word) -> Parsed<()> {
        match self.ahead(&["$((", "$(<", "$(", "${", "`"]) {
            Some("$((" | "$(<") => self.enclosed("$(", ")", word),
            Some("$(") => self.expect("$(").and_then(|opening| self.substitution(opening, word)),
            Some("${") => self.enclosed("${", "}", word),
            Some(_) => self.backquotes(word),
            None => self.character(true).map(|text| word.push(text)),
        }
    }

    fn enclosed(&mut self, opening: &'static str, closing: &'static str, word: &mut Word) -> Parsed<()> {
        word.push(self.expect(opening)?);
        while self.ahead(&[closing]).is_none() {
            self.nested(|parser| match closing {
                "\"" => parser.quoted_piece(word),
                ")" if parser.rest().starts_with('(') => parser.enclosed("(", ")", word),
                _ => parser.piece(word),
            })?;
        }
        self.expect(closing).map(|closing| word.push(closing))
    }

    fn substitution(&mut self, opening: &str, word: &mut Word) -> Parsed<()> {
        // A here-document of the command around it begins after the substitution's own lines.
        let outer = std::mem::take(&mut self.documents);
        word.push(opening);
        word.pieces.push(Piece::List(Part::Substitution, self.list()?));
        self.documents = outer;
        self.expect(")").map(|closing| word.push(closing))
    }

    /// It is put together again as `$( )`.
    fn backquotes(&mut self, word: &mut Word) -> Parsed<()> {
        let mut inside = String::new();
        self.expect("`")?;
        while self.take(&["`"]).is_none() {
            let text = self.character(true)?;
            inside.push_str(text.strip_prefix('\\').filter(|rest| "`$\\".contains(rest)).unwrap_or(text));
        }
        word.push("$(");
        word.pieces.push(Piece::List(Part::Substitution, List::parse(&inside)?));
        word.push(")");
        Ok(())
    }

    /// With `escapes`, a backslash and what follows it are one.
    fn character(&mut self, escapes: bool) -> Parsed<&'a str> {
        let count = if escapes && self.rest().starts_with('\\') { 2 } else { 1 };
        let length = self.rest().chars().take(count).map(char::len_utf8).sum();
        let text = &self.rest()[..length];
        self.at += length;
        if text.is_empty() { Err(self.unexpected()) } else { Ok(text) }
    }

    fn skip_blanks(&mut self) {
        while self.take(&[" ", "\t", "\\\n"]).is_some() {}
        if self.rest().starts_with('#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    /// Goes on to the next command, and reads the here-documents that come first.
    fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.take(&["\n"]).is_some() {
            for (end, lines) in std::mem::take(&mut self.documents) {
                let start = self.at;
                for line in self.rest().split_inclusive('\n') {
                    self.at += line.len();
                    if line.trim_start_matches('\t').trim_end_matches('\n') == end {
                        break;
                    }
                }
                lines.get_or_init(|| self.text[start..self.at].trim_end_matches('\n').into());
            }
            self.skip_blanks();
        }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        let parsed =
            if self.depth > DEEPEST { Err(self.problem("it is nested too deeply")) } else { parse(self) };
        self.depth -= 1;
        parsed
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// What would be a keyword, if it is one.
    fn next_word(&self) -> &'a str {
        self.rest().split([' ', '\t', '\n', ';', '&', '|', '(', ')', '<', '>']).next().unwrap_or_default()
    }

    fn is_at_break(&self) -> bool {
        self.rest().is_empty()
            || self.rest().starts_with([' ', '\t', '\n', ';', '&', '|', ')'])
                && !self.rest().starts_with("&>")
    }

    fn ahead(&self, texts: &[&'static str]) -> Option<&'static str> {
        texts.iter().copied().find(|text| self.rest().starts_with(text))
    }

    fn take(&mut self, texts: &[&'static str]) -> Option<&'static str> {
        self.ahead(texts).inspect(|text| self.at += text.len())
    }

    fn expect(&mut self, text: &'static str) -> Parsed<&'static str> {
        self.take(&[text]).ok_or_else(|| self.unexpected())
    }

    fn unexpected(&self) -> Unreadable {
        match self.rest().split_whitespace().next() {
            Some(word) => self.problem(&format!("`{word}` is out of place")),
            None => self.problem("it ends with a quote, a bracket or a command still open"),
        }
    }

    fn problem(&self, cause: &str) -> Unreadable {
        Unreadable { line: self.text[..self.at].matches('\n').count() + 1, cause: cause.into() }
    }
}
