//! Which parts of a source file are comments, strings, keywords and the like.

use std::{path::Path, sync::LazyLock};

use syntect::parsing::{ParseState, ScopeStack, SyntaxSet};

/// A larger file has no colours, and neither has anything from a longer line on.
const MOST_BYTES: usize = 256 << 10;
const LONGEST_LINE: usize = 2000;

/// How each scope's name begins, and its class in the style sheet.
const CLASSES: [(&str, &str); 9] = [
    ("comment", "s-comment"),
    ("string", "s-string"),
    ("constant", "s-constant"),
    ("keyword.operator", ""),
    ("keyword", "s-keyword"),
    ("storage", "s-keyword"),
    ("entity.name", "s-name"),
    ("support", "s-constant"),
    ("markup.heading", "s-name"),
];

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// It lasts until the next one starts.
pub(super) struct Token {
    pub start: usize,
    pub class: Option<&'static str>,
}

/// Those of each of the first `lines` lines.
pub(super) fn tokens(path: &str, source: &str, lines: usize) -> Vec<Vec<Token>> {
    if source.len() > MOST_BYTES {
        return Vec::new();
    }
    let names = [Path::new(path).file_name(), Path::new(path).extension()];
    let syntax =
        names.into_iter().flatten().find_map(|name| SYNTAXES.find_syntax_by_extension(name.to_str()?));
    let Some(syntax) = syntax.or_else(|| SYNTAXES.find_syntax_by_first_line(source.lines().next()?)) else {
        return Vec::new();
    };
    let (mut parser, mut scopes) = (ParseState::new(syntax), ScopeStack::new());
    let of_line = |line: &str| {
        let mut tokens = vec![Token { start: 0, class: class(&scopes) }];
        for (start, step) in parser.parse_line(line, &SYNTAXES).ok()? {
            scopes.apply(&step).ok()?;
            tokens.push(Token { start, class: class(&scopes) });
        }
        tokens.dedup_by_key(|token| token.class);
        Some(tokens)
    };
    source
        .split_inclusive('\n')
        .take(lines)
        .take_while(|line| line.len() <= LONGEST_LINE)
        .map_while(of_line)
        .collect()
}

fn class(scopes: &ScopeStack) -> Option<&'static str> {
    let mut names = scopes.as_slice().iter().rev().map(|scope| scope.build_string());
    let class = names.find_map(|name| CLASSES.iter().find(|(start, _)| name.starts_with(start)));
    class.map(|(_, class)| *class).filter(|class| !class.is_empty())
}
