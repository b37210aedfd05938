//! A change as a list of files, each of which folds and loads by itself.

use std::ops;

use maud::{Markup, html};
use vigil_protocol::{GoalId, proof::ChangeKind, secrets::Secrets, text};

use super::{
    exhibits,
    syntax::{self, Token},
};
use crate::{
    changes::Range,
    git::{FileChange, Git, Line},
    survey,
};

/// How many lines of a file, and how many files, come at once.
const LINES: usize = 1500;
const FILES: usize = 300;
/// A file with more changed lines starts folded, and so do all files after this many.
const OPEN_LINES: usize = 400;
const OPEN_FILES: usize = 30;

/// Where a page gets its files from.
pub(crate) struct Source<'a> {
    pub git: &'a Git,
    pub secrets: &'a Secrets,
}

/// Which lines of one file to show.
#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Part {
    pub file: usize,
    pub skip: usize,
    pub whole: bool,
}

/// With `is_live` each file is fetched as it is opened. Otherwise all are in the page.
pub(crate) fn files(
    source: &Source<'_>,
    goal: GoalId,
    range: &Range,
    skip: usize,
    is_live: bool,
) -> anyhow::Result<Markup> {
    let all = source.git.files_between(&range.from, &range.to)?;
    let (added, removed) = all.iter().fold((0, 0), |(added, removed), file| {
        (added + file.added.unwrap_or(0), removed + file.removed.unwrap_or(0))
    });
    let (shown, query) = (|| all.iter().enumerate().skip(skip).take(FILES), query(goal, range));
    let id = |file: &FileChange| format!("{goal}-{:.10}", text::hash(&file.path));
    let name = |file: &FileChange| text::inert(&source.secrets.mask(&file.path));
    Ok(html! {
        @if skip == 0 { h3 { (text::count(all.len(), "file")) " changed " (counts(Some(added), Some(removed))) @if is_live && all.len() > 3 { a .skip href={ "#" (goal) "-verdict" } { "To your verdict" } } } }
        @if all.len() > 1 {
            ul .index { @for (_, file) in shown() { li { span { a href={ "#" (id(file)) } { (name(file)) } @if file.kind != ChangeKind::Changed { span .quiet { " " (file.kind) } } } (counts(file.added, file.removed)) } } }
        }
        @for (index, file) in shown() {
            @let size = file.added.unwrap_or(0) + file.removed.unwrap_or(0);
            @let is_open = index < OPEN_FILES && size <= OPEN_LINES && file.kind != ChangeKind::Removed && !survey::is_lock_file(&file.path);
            details .file id=(id(file)) data-path=(file.path) data-version=(range.to) data-src=[is_live.then(|| format!("/page/file?{query}&file={index}"))] open[is_open] {
                summary { span .what { (name(file)) @if let Some(note) = note(file) { small { (text::inert(&note)) } } } (counts(file.added, file.removed)) }
                @if is_live { div data-lazy {} } @else { div { (lines(source, goal, range, file, Part { file: index, ..Part::default() }, false)?) } }
            }
        }
        @if let Some(rest) = all.len().checked_sub(skip + FILES).filter(|rest| *rest > 0) {
            (more(is_live.then(|| format!("/page/files?{query}&skip={}", skip + FILES)), &text::count(rest, "more file"), goal))
        }
    })
}

fn query(goal: GoalId, Range { from, to }: &Range) -> String {
    format!("id={goal}&from={from}&to={to}")
}

fn note(file: &FileChange) -> Option<String> {
    let mode = file.modes.as_ref().map(|(old, new)| format!("mode {old} became {new}"));
    let kind = (file.kind != ChangeKind::Changed).then(|| file.kind.to_string());
    let notes = Vec::from_iter(
        [kind, file.from.as_ref().map(|from| format!("renamed from {from}")), mode].into_iter().flatten(),
    );
    (!notes.is_empty()).then(|| notes.join(", "))
}

fn counts(added: Option<usize>, removed: Option<usize>) -> Markup {
    html! { span .counts { @if let Some((added, removed)) = added.zip(removed) { ins { "+" (added) } " " del { "−" (removed) } } @else { "binary" } } }
}

fn more(source: Option<String>, what: &str, goal: GoalId) -> Markup {
    html! {
        @if let Some(source) = source {
            details .more data-src=(source) data-version=(source) { summary { "Show " (what) } div data-lazy {} }
        } @else {
            p .quiet { code { "vigil diff " (goal) } " shows " (what) "." }
        }
    }
}

pub(crate) fn lines(
    source: &Source<'_>,
    goal: GoalId,
    range: &Range,
    file: &FileChange,
    part: Part,
    is_live: bool,
) -> anyhow::Result<Markup> {
    let blobs = source.git.blobs(exhibits::IMAGE_BYTES as u64)?;
    let sides =
        [("Before", &range.from, file.from.as_ref().unwrap_or(&file.path)), ("After", &range.to, &file.path)];
    let picture = |(when, commit, path): (&str, &String, &String)| {
        let image = exhibits::image(exhibits::kind_of_image(path.as_ref())?, &blobs.read(commit, path)?);
        Some(html! { figure { figcaption .quiet { (when) } (image) } })
    };
    let pictures = html! { @for figure in sides.into_iter().filter(|_| part.skip == 0).filter_map(picture) { (figure) } };
    let Some(all) = source.git.lines_between(&range.from, &range.to, file, part.whole)? else {
        return Ok(
            html! { @if pictures.0.is_empty() { p .quiet { "This is not a text file." } } (pictures) },
        );
    };
    let shown = &all[part.skip.min(all.len())..(part.skip + LINES).min(all.len())];
    let colours = |commit: &str, path: &str, side: fn(&Line) -> Option<usize>| {
        let last = shown.iter().filter_map(side).max();
        last.and_then(|last| {
            Some(syntax::tokens(path, &String::from_utf8(blobs.read(commit, path)?).ok()?, last))
        })
        .unwrap_or_default()
    };
    let before = colours(&range.from, file.from.as_ref().unwrap_or(&file.path), |line| {
        if let Line::Code { old, new: None, .. } = line { *old } else { None }
    });
    let after =
        colours(&range.to, &file.path, |line| if let Line::Code { new, .. } = line { *new } else { None });
    let link = |Part { file, skip, whole }| {
        format!("/page/file?{}&file={file}&skip={skip}&whole={whole}", query(goal, range))
    };
    Ok(html! {
        (pictures)
        @if all.is_empty() { p .quiet { "No line has changed." } }
        @for (index, line) in shown.iter().enumerate() {
            @match line {
                Line::Hunk(within) if !part.whole => .hunk {
                    @if is_live && file.kind == ChangeKind::Changed { button data-expand=(link(Part { skip: 0, whole: true, ..part })) { "Whole file" } }
                    span { (text::inert(&source.secrets.mask(within))) }
                },
                Line::Hunk(_) => {},
                Line::NoNewline => .hunk { span { "The file ends with no newline." } },
                Line::Code { old, new, text: code } => {
                    @let tokens = new.map_or_else(|| before.get(old.unwrap_or(1) - 1), |new| after.get(new - 1)).map_or(&[][..], Vec::as_slice);
                    @let masked = source.secrets.mask(code);
                    .line.add[old.is_none()].cut[new.is_none()] data-line={ @if let Some(new) = new { (new) } @else { "-" (old.unwrap_or(0)) } } {
                        button .number disabled[!is_live] title=[is_live.then_some("Comment on this line")] { i { @if let Some(old) = old { (old) } } i { @if let Some(new) = new { (new) } } }
                        code { @if masked == *code { (coloured(code, tokens, edited(shown, index))) } @else { (visible(&masked)) } }
                    }
                },
            }
        }
        @if let Some(rest) = all.len().checked_sub(part.skip + LINES).filter(|rest| *rest > 0) {
            (more(is_live.then(|| link(Part { skip: part.skip + LINES, ..part })), &text::count(rest, "more line"), goal))
        }
    })
}

/// Where as many lines are added as are removed, the bytes in which this one differs from its counterpart.
fn edited(lines: &[Line], index: usize) -> Option<ops::Range<usize>> {
    let is_changed =
        |line: &&Line| matches!(line, Line::Code { old, new, .. } if old.is_none() || new.is_none());
    let start = index - lines[..index].iter().rev().take_while(is_changed).take(40).count();
    let block = Vec::from_iter(lines[start..].iter().take_while(is_changed).take(40));
    let half = block.iter().take_while(|line| matches!(line, Line::Code { new: None, .. })).count();
    if half * 2 != block.len() || index >= start + block.len() {
        return None;
    }
    let (Line::Code { text: own, .. }, Line::Code { text: other, .. }) =
        (&lines[index], block[(index - start + half) % block.len()])
    else {
        return None;
    };
    let same = |(own, other): (char, char)| (own == other).then(|| own.len_utf8());
    let head: usize = own.chars().zip(other.chars()).map_while(same).sum();
    let tail: usize = own[head..].chars().rev().zip(other[head..].chars().rev()).map_while(same).sum();
    ((head + tail) * 2 > own.len().min(other.len())).then(|| head..own.len() - tail)
}

fn coloured(code: &str, tokens: &[Token], edited: Option<ops::Range<usize>>) -> Markup {
    let edited = edited.unwrap_or_default();
    let mut cuts = Vec::from_iter(tokens.iter().map(|token| token.start).chain([
        0,
        edited.start,
        edited.end,
        code.len(),
    ]));
    cuts.retain(|cut| code.is_char_boundary(*cut));
    cuts.sort_unstable();
    cuts.dedup();
    html! {
        @for pair in cuts.windows(2) {
            @let class = tokens.iter().rfind(|token| token.start <= pair[0]).and_then(|token| token.class);
            @let words = visible(&code[pair[0]..pair[1]]);
            @if edited.contains(&pair[0]) { mark class=[class] { (words) } } @else if let Some(class) = class { span class=(class) { (words) } } @else { (words) }
        }
    }
}

/// A carriage return is shown, since a change may be nothing else.
fn visible(code: &str) -> String {
    text::inert(&code.replace('\r', "␍"))
}
