//! Turns `brush-parser`'s syntax tree into vigil's smaller one, and parses the substitutions that it leaves as text.

use brush_parser::{
    ParserOptions, Token,
    ast::{
        self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand as Compound,
        IoFileRedirectKind as Way, IoFileRedirectTarget as Target, IoRedirect as Redirect,
    },
    word::{self, WordPiece, WordPieceWithSource},
};

use super::{Command, Document, Kind, List, Part, Piece, Pipeline, Statement, Unreadable, Word, unquoted};

/// The parser recurses, and may try each bracket two ways, so deeper text would use up the stack or the night.
const DEEPEST: usize = 16;

/// Marks a word that is part of the redirection after it.
const JOINED: char = '\0';

type Parsed<T> = Result<T, Unreadable>;

pub(super) fn script(text: &str) -> Parsed<List> {
    check_depth(text.as_bytes().windows(2).map(|pair| match pair {
        b"$(" | b"${" | b"$[" => 1,
        [b')' | b'}' | b']', _] => -1,
        _ => 0,
    }))?;
    let options = ParserOptions::default();
    let tokens = brush_parser::uncached_tokenize_str(&format!("{text}\n"), &options.tokenizer_options())?;
    check_depth(tokens.iter().map(Token::to_str).map(|token| match token {
        "(" | "{" | "if" | "case" | "while" | "until" | "for" => 1,
        ")" | "}" | "fi" | "esac" | "done" => -1,
        _ => 0,
    }))?;
    let program = brush_parser::parse_tokens(&with_gaps_kept(tokens), &options)?;
    let items = program.complete_commands.iter().flat_map(|list| &list.0);
    items.map(statement).collect::<Parsed<_>>().map(List)
}

/// The parser does not look at the gaps between tokens. Yet `( (a) )` is no arithmetic, and `{fd}>file` is one redirection.
fn with_gaps_kept(tokens: Vec<Token>) -> Vec<Token> {
    let mut kept: Vec<Token> = Vec::new();
    for token in tokens {
        let touches =
            kept.last().is_some_and(|last| last.location().end.index == token.location().start.index);
        match (kept.last_mut(), token.to_str()) {
            (Some(Token::Operator(last, at)), "(") if last == "(" && !touches => {
                let line_break = Token::Operator("\n".into(), at.clone());
                kept.push(line_break);
            }
            (Some(Token::Word(last, _)), "<" | ">" | ">>" | "<&" | ">&" | "<>")
                if touches && last.starts_with('{') =>
            {
                last.push(JOINED)
            }
            _ => {}
        }
        kept.push(token);
    }
    kept
}

fn check_depth(mut steps: impl Iterator<Item = isize>) -> Parsed<()> {
    let deeper =
        |depth: usize, step| Some(depth.saturating_add_signed(step)).filter(|depth| *depth <= DEEPEST);
    steps.try_fold(0, deeper).map(drop).ok_or(Unreadable::TooDeep)
}

fn statement(ast::CompoundListItem(list, separator): &ast::CompoundListItem) -> Parsed<Statement> {
    let later = list.additional.iter().map(|next| match next {
        AndOr::And(next) => pipeline("&&", next),
        AndOr::Or(next) => pipeline("||", next),
    });
    Ok(Statement {
        pipelines: [pipeline("", &list.first)].into_iter().chain(later).collect::<Parsed<_>>()?,
        background: matches!(separator, ast::SeparatorOperator::Async),
    })
}

fn pipeline(joint: &'static str, pipeline: &ast::Pipeline) -> Parsed<Pipeline> {
    let stages = pipeline.seq.iter().map(command).collect::<Parsed<_>>()?;
    Ok(Pipeline { joint, timed: pipeline.timed.is_some(), negated: pipeline.bang, stages })
}

fn command(command: &ast::Command) -> Parsed<Command> {
    let mut lowered = Command::default();
    match command {
        ast::Command::Simple(simple) => {
            simple.prefix.iter().flat_map(|prefix| &prefix.0).try_for_each(|item| lowered.item(item))?;
            lowered.words.extend(simple.word_or_name.as_ref().map(argument).transpose()?);
            simple.suffix.iter().flat_map(|suffix| &suffix.0).try_for_each(|item| lowered.item(item))?;
        }
        ast::Command::Compound(compound, redirects) => {
            lowered.compound(compound)?;
            lowered.redirects(redirects.as_ref())?;
        }
        ast::Command::ExtendedTest(test, redirects) => {
            lowered.syntax(&format!("[[ {} ]]", test.expr))?;
            lowered.redirects(redirects.as_ref())?;
        }
        ast::Command::Function(ast::FunctionDefinition { fname, body }) => {
            let mut inner = Command::default();
            inner.compound(&body.0)?;
            inner.redirects(body.1.as_ref())?;
            lowered.keyword(&format!("{fname}()"));
            lowered.words.push(Word {
                source: "…".into(),
                kind: Kind::Syntax,
                pieces: vec![Piece::Function(inner)],
            });
        }
    }
    Ok(lowered)
}

impl Command {
    fn compound(&mut self, compound: &Compound) -> Parsed<()> {
        match compound {
            Compound::Arithmetic(sum) => self.syntax(&format!("(({}))", sum.expr)),
            Compound::BraceGroup(group) => self.block("{", Part::Body, &group.list, "}"),
            Compound::Subshell(subshell) => self.block("(", Part::Subshell, &subshell.list, ")"),
            Compound::IfClause(clause) => {
                self.block("if", Part::Condition, &clause.condition, "")?;
                self.block("then", Part::Body, &clause.then, "")?;
                for other in clause.elses.iter().flatten() {
                    match &other.condition {
                        Some(condition) => self.block("elif", Part::Condition, condition, "then")?,
                        None => self.keyword("else"),
                    }
                    self.block("", Part::Body, &other.body, "")?;
                }
                self.syntax("fi")
            }
            Compound::WhileClause(clause) | Compound::UntilClause(clause) => {
                let keyword = if matches!(compound, Compound::WhileClause(_)) { "while" } else { "until" };
                self.block(keyword, Part::Condition, &clause.0, "")?;
                self.block("do", Part::Body, &clause.1.list, "done")
            }
            Compound::ForClause(clause) => {
                self.keyword(&format!("for {}", clause.variable_name));
                if let Some(values) = &clause.values {
                    self.keyword("in");
                    values.iter().try_for_each(|value| self.syntax(&value.value))?;
                }
                self.block("; do", Part::Body, &clause.body.list, "done")
            }
            Compound::ArithmeticForClause(clause) => {
                let parts = [&clause.initializer, &clause.condition, &clause.updater];
                let parts = parts.map(|part| part.as_ref().map_or("", |part| &part.value));
                self.syntax(&format!("for (({}))", parts.join(";")))?;
                self.block("; do", Part::Body, &clause.body.list, "done")
            }
            Compound::CaseClause(clause) => {
                self.syntax(&format!("case {} in", clause.value))?;
                for case in &clause.cases {
                    let patterns: Vec<&str> = case.patterns.iter().map(|pattern| &*pattern.value).collect();
                    self.syntax(&format!("({})", patterns.join("|")))?;
                    let (none, end) = (ast::CompoundList(Vec::new()), case.post_action.to_string());
                    self.block("", Part::Body, case.cmd.as_ref().unwrap_or(&none), &end)?;
                }
                self.syntax("esac")
            }
            Compound::Coprocess(coprocess) => {
                let Self { words, documents } = command(&coprocess.body)?;
                self.keyword(&format!("coproc {}", coprocess.name.as_ref().map_or("", |name| &name.value)));
                self.words.extend(words);
                self.documents.extend(documents);
                Ok(())
            }
        }
    }

    fn item(&mut self, item: &Item) -> Parsed<()> {
        self.words.push(match item {
            Item::IoRedirect(redirect) => return self.redirect(redirect),
            Item::Word(word) | Item::AssignmentWord(_, word) => argument(word)?,
            Item::ProcessSubstitution(way, subshell) => process(way, subshell)?,
        });
        Ok(())
    }

    fn redirects(&mut self, redirects: Option<&ast::RedirectList>) -> Parsed<()> {
        redirects.iter().flat_map(|list| &list.0).try_for_each(|redirect| self.redirect(redirect))
    }

    fn redirect(&mut self, redirect: &Redirect) -> Parsed<()> {
        let (number, operator, target) = match redirect {
            Redirect::File(number, way, target) => {
                let gap = if matches!(way, Way::DuplicateInput | Way::DuplicateOutput) { "" } else { " " };
                let target = match target {
                    Target::Filename(word) | Target::Duplicate(word) => argument(word)?,
                    Target::Fd(other) => parsed(&other.to_string(), Kind::Argument)?,
                    Target::ProcessSubstitution(way, subshell) => process(way, subshell)?,
                };
                (number, format!("{way}{gap}"), target)
            }
            Redirect::OutputAndError(file, appends) => {
                (&None, if *appends { "&>> " } else { "&> " }.into(), argument(file)?)
            }
            Redirect::HereString(number, word) => (number, "<<< ".into(), argument(word)?),
            Redirect::HereDocument(number, document) => {
                let (lines, end) = (document.doc.value.clone(), unquoted(&document.here_end.value));
                let expanded = if document.requires_expansion { lines.as_str() } else { "" };
                let substitutions =
                    pieces(expanded, word::parse_heredoc(expanded, &ParserOptions::default())?)?;
                self.documents.push(Document { lines, end, substitutions });
                (number, "<<".into(), argument(&document.here_end)?)
            }
        };
        let written = (operator.contains('>') && !operator.ends_with('&')).then(|| target.source.clone());
        let name = self
            .words
            .pop_if(|word| word.source.ends_with(JOINED))
            .map(|word| word.source.replace(JOINED, ""));
        let operator = name.or(number.map(|number| number.to_string())).unwrap_or_default() + &operator;
        self.words.push(Word {
            source: format!("{operator}{}", target.source),
            kind: Kind::Redirection(written),
            pieces: [Piece::Text(operator)].into_iter().chain(target.pieces).collect(),
        });
        Ok(())
    }

    /// A list between two keywords.
    fn block(&mut self, opening: &str, part: Part, list: &ast::CompoundList, closing: &str) -> Parsed<()> {
        let list = List(list.0.iter().map(statement).collect::<Parsed<_>>()?);
        let source: Vec<String> = list.0.iter().map(|statement| statement.source() + ";").collect();
        self.keyword(opening);
        self.words.push(Word {
            source: source.join(" "),
            kind: Kind::Syntax,
            pieces: vec![Piece::List(part, list)],
        });
        self.keyword(closing);
        Ok(())
    }

    fn keyword(&mut self, text: &str) {
        self.words.push(Word {
            source: text.into(),
            kind: Kind::Syntax,
            pieces: vec![Piece::Text(text.into())],
        });
    }

    /// Syntax that may hold substitutions.
    fn syntax(&mut self, text: &str) -> Parsed<()> {
        parsed(text, Kind::Syntax).map(|word| self.words.push(word))
    }
}

fn argument(word: &ast::Word) -> Parsed<Word> {
    parsed(&word.value, Kind::Argument)
}

/// `<( )` or `>( )`.
fn process(way: &ast::ProcessSubstitutionKind, subshell: &ast::SubshellCommand) -> Parsed<Word> {
    let mut inner = Command::default();
    inner.block(&format!("{way}("), Part::Substitution, &subshell.list, ")")?;
    let source = inner.words.iter().map(|word| word.source.trim_end_matches(';')).collect();
    Ok(Word {
        source,
        kind: Kind::Argument,
        pieces: inner.words.into_iter().flat_map(|word| word.pieces).collect(),
    })
}

fn parsed(source: &str, kind: Kind) -> Parsed<Word> {
    let pieces = pieces(source, word::parse(source, &ParserOptions::default())?)?;
    Ok(Word { source: source.into(), kind, pieces })
}

/// Cuts `source` at its substitutions. One in backquotes is put together again as `$( )`.
fn pieces(source: &str, mut due: Vec<WordPieceWithSource>) -> Parsed<Vec<Piece>> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    due.reverse();
    while let Some(WordPieceWithSource { piece, start_index: start, end_index: end }) = due.pop() {
        let substitution = |inner: &str| {
            let list = Piece::List(Part::Substitution, script(inner)?);
            Parsed::Ok(vec![Piece::Text("$(".into()), list, Piece::Text(")".into())])
        };
        let inside = match piece {
            WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                due.extend(inner.into_iter().rev());
                continue;
            }
            // `$(<file)` reads the file only while it stands alone.
            WordPiece::CommandSubstitution(inner) if !inner.starts_with('<') => substitution(&inner)?,
            WordPiece::BackquotedCommandSubstitution(inner) => substitution(&inner.replace("\\$", "$"))?,
            WordPiece::CommandSubstitution(_)
            | WordPiece::ParameterExpansion(_)
            | WordPiece::ArithmeticExpression(_)
                if source[start + 1..end].contains(['$', '`']) =>
            {
                let rest = parsed(&source[start + 1..end], Kind::Argument)?;
                [Piece::Text("$".into())].into_iter().chain(rest.pieces).collect()
            }
            _ => continue,
        };
        pieces.push(Piece::Text(source[done..start].into()));
        pieces.extend(inside);
        done = end;
    }
    pieces.push(Piece::Text(source[done..].into()));
    Ok(pieces)
}
