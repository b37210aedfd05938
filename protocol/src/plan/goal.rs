//! Reads one goal: its line, and the fields under it.

use std::path::Path;

use super::{
    Goal, Marker, Remark, Terms,
    lines::{Kind, Line, regex},
    measuring::{self, MOST_ATTEMPTS, Part},
};

pub(super) const HOW_TO_WRITE_ONE: &str =
    "this is not read as a goal; if it is one, write it as `- [ ] goal: what must be true`";

/// A goal whose `after` is not resolved yet.
pub(super) struct Draft {
    pub goal: Goal,
    /// The `a` of `goal A:`.
    pub label: Option<String>,
    /// Each name in an `after`, with its line.
    pub after: Vec<(usize, String)>,
}

/// The parts of a goal's first line.
pub(super) struct Opening<'a> {
    label: Option<&'a str>,
    title: &'a str,
}

impl<'a> Opening<'a> {
    pub(super) fn unnamed(line: &Line<'a>) -> Self {
        Self { label: None, title: line.content }
    }
}

pub(super) fn opening<'a>(line: &Line<'a>) -> Option<Opening<'a>> {
    let pattern = regex!(
        r"(?i)^(?<open>[*_]*)goal(?:[\s\xa0]*#?(?<label>[a-z]?\d+[a-z]?)|[\s\xa0]+(?<letter>[a-z]))?(?<early>[*_]*)[\s\xa0]*[:：](?<late>[*_]+\s)?(?<title>.*)$"
    );
    let found = pattern.captures(line.content)?;
    let part = |name| found.name(name).map(|part| part.as_str()).filter(|part| !part.is_empty());
    let mut title = part("title").unwrap_or("").trim();
    if let (Some(open), None, None) = (part("open"), part("early"), part("late")) {
        title = title.strip_suffix(open).unwrap_or(title);
    }
    Some(Opening { label: part("label").or(part("letter")), title })
}

/// Whether a reader might take a line that opens no goal for one.
pub(super) fn resembles(line: &Line<'_>) -> bool {
    let loosely = regex!(r"(?i)^[\W\d_]*(?:\[[^\]]*\]\W*)?goal\b[^:：]{0,24}[:：]");
    let ticked = line.mark.is_some() && regex!(r"(?i)^\W*goal\b").is_match(line.content);
    line.is_prose() && (ticked || loosely.is_match(line.content))
}

/// Whether this line gives a command to run.
pub(super) fn is_check_field(line: &Line<'_>) -> bool {
    matches!(field(line), Some((Field::Verify | Field::Keep | Field::Hidden, value)) if code_span(value).is_some())
}

/// How many of the lines after a goal's own belong to it.
pub(super) fn extent(goal: &Line<'_>, after: &[Line<'_>]) -> usize {
    let mut end = 0;
    for (index, line) in after.iter().enumerate() {
        let belongs = match line.kind {
            Kind::Blank | Kind::Code | Kind::Comment => continue,
            Kind::Heading(_) => false,
            Kind::Item if opening(line).is_some() => false,
            Kind::Fence => end > 0 || line.indent > goal.indent,
            _ if matches!(goal.kind, Kind::Heading(_)) || line.indent > goal.indent => true,
            // Fields are sometimes written level with their goal.
            _ => line.indent == goal.indent && field(line).is_some(),
        };
        if !belongs {
            break;
        }
        end = index + 1;
    }
    end
}

pub(super) fn read(
    line: &Line<'_>,
    opening: &Opening<'_>,
    body: &[Line<'_>],
    warnings: &mut Vec<Remark>,
) -> Result<Draft, Remark> {
    let end = body.last().unwrap_or(line).number;
    let wraps =
        |next: &&Line<'_>| line.kind == Kind::Item && next.kind == Kind::Text && field(next).is_none();
    let wrapped = body.iter().take_while(wraps).count();
    let (wrapped, body) = body.split_at(wrapped);
    let title = joined(opening.title, wrapped);
    if title.is_empty() {
        return Err(Remark::new(line.number, "this goal has no title; say what must be true"));
    }

    let (mut terms, mut after) = (Terms::default(), Vec::new());
    let (mut rest, mut hidden_lines, mut notes) = (body, Vec::new(), Vec::new());
    let (mut parts, mut part_lines) = (Vec::new(), Vec::new());
    while let [first, others @ ..] = rest {
        let Some((name, value)) = field(first) else {
            if resembles(first) {
                warnings.push(Remark::new(first.number, HOW_TO_WRITE_ONE));
            } else if latitude(first).is_some() {
                warnings.push(Remark::new(
                    first.number,
                    "`latitude` under a goal is only a note; put it on a line of its own, above the goals",
                ));
            } else if named(first).is_some_and(|(name, value)| {
                name == "attempts" && value.starts_with(|c: char| c.is_ascii_digit())
            }) {
                let text = format!(
                    "this is read as a note; for rivals, write a number up to {MOST_ATTEMPTS}, as in `attempts: 3` or `attempts: 2 (claude, codex)`"
                );
                warnings.push(Remark::new(first.number, text));
            } else if let Some(meant) = misspelt(first) {
                warnings.push(Remark::new(
                    first.number,
                    format!("this is read as a note; did you mean `{meant}:`?"),
                ));
            }
            notes.push(first);
            rest = others;
            continue;
        };
        // A field that binds ends at the next field, however sloppily that one is indented.
        let inside = |line: &&Line<'_>| match line.kind {
            Kind::Item | Kind::Text => {
                line.indent > first.indent && (name == Field::Free || field(line).is_none())
            }
            _ => true,
        };
        let (more, next) = others.split_at(others.iter().take_while(inside).count());
        rest = next;
        match name {
            Field::FailureMode => terms.failure_modes.push(joined(value, more)),
            Field::Discriminator => terms.discriminators.push(joined(value, more)),
            Field::Verify | Field::Keep => {
                let (commands, prose) = checks(value, more);
                if !prose.is_empty() {
                    let text =
                        "this check is prose, so it is not run; a command is one code span or a fenced block";
                    warnings.push(Remark::new(first.number, text));
                    terms.prose_checks.push(prose);
                }
                if name == Field::Verify { &mut terms.verify } else { &mut terms.keep }.extend(commands);
            }
            Field::Hidden => match checks(value, more) {
                (commands, _) if commands.is_empty() => {
                    let text = "this is read as a note, which workers see; a hidden check is one code span or a fenced block";
                    warnings.push(Remark::new(first.number, text));
                }
                (commands, _) => {
                    terms.hidden.extend(commands);
                    hidden_lines.push(first.number..=more.last().unwrap_or(first).number);
                }
            },
            Field::Measuring(part) => {
                let value = match part {
                    Part::Command => checks(value, more).0.join("\n"),
                    Part::Metric(_) => value.into(),
                    _ => Vec::from_iter(
                        [value]
                            .into_iter()
                            .chain(more.iter().filter(|line| line.is_prose()).map(|line| line.content)),
                    )
                    .join(", "),
                };
                parts.extend((!value.is_empty()).then_some((first.number, part, value)));
                part_lines.extend([first].into_iter().chain(more));
            }
            Field::Attempts => terms.rivals = measuring::rivals(value).filter(|rivals| rivals.count > 1),
            Field::Dir => terms.dir = folder(first.number, &joined(value, more), warnings)?,
            Field::Results => terms.results.extend(list(value, more)),
            Field::Protect => terms.protect.extend(list(value, more)),
            Field::Uses => terms.uses.extend(list(value, more)),
            Field::Engine => {
                terms.engine =
                    Some(joined(value, more).trim_matches('`').to_owned()).filter(|engine| !engine.is_empty())
            }
            Field::After => after.extend(goal_names(&joined(value, more)).map(|name| (first.number, name))),
            Field::Free => {
                notes.extend([first].into_iter().chain(more));
                let secret = more.iter().filter(|line| matches!(field(line), Some((Field::Hidden, _))));
                hidden_lines.extend(secret.map(|line| line.number..=line.number));
                let text = "this check is inside tasks or evidence, so it is not run; put it directly under the goal";
                let buried = more.iter().filter(|line| is_check_field(line));
                warnings.extend(buried.map(|line| Remark::new(line.number, text)));
            }
        }
    }

    terms.measure = measuring::measure(&parts, warnings)?;
    let unread = notes
        .iter()
        .find_map(|line| Some((line.number, named(line).filter(|(name, _)| Part::named(name).is_some())?.0)));
    match (&terms.measure, unread) {
        (Some(_), Some((line, name))) => {
            return Err(Remark::new(
                line,
                format!(
                    "this `{name}` cannot be read; write such fields as in `lower: ms`, `guard: rss_mb <= 200` and `until: 20 rounds, 3h`"
                ),
            ));
        }
        (Some(_), None) => {}
        (None, _) => notes.extend(part_lines),
    }
    notes.sort_by_key(|line| line.number);
    if let Some(dir) = &terms.dir {
        let is_from_the_top = |path: &String| path.starts_with('/') || Path::new(path).starts_with(dir);
        let within = |path: &String| match is_from_the_top(path) {
            true => path.clone(),
            false => format!("{dir}/{}", path.trim_start_matches("./")),
        };
        terms.results = terms.results.iter().map(within).collect();
        // Its writer may have meant either, and to protect too little would go unnoticed.
        terms.protect = terms.protect.iter().flat_map(|path| [within(path), path.clone()]).collect();
        terms.protect.dedup();
        if let Some(measure) = &mut terms.measure {
            measure.may_edit = measure.may_edit.iter().map(within).collect();
        }
    }
    let is_shown = |line: &&Line<'_>| !hidden_lines.iter().any(|lines| lines.contains(&line.number));
    let goal = Goal {
        line: line.number,
        end,
        title,
        marker: line.mark.map(|mark| marker(line.number, mark)).transpose()?,
        terms,
        after: Vec::new(),
        body: dedented(body.iter().filter(is_shown)),
        notes: dedented(notes.iter().copied()),
    };
    Ok(Draft { goal, label: opening.label.map(str::to_lowercase), after })
}

/// The value of a `dir`. Several words are a path only in a code span, and otherwise a note.
fn folder(line: usize, value: &str, warnings: &mut Vec<Remark>) -> Result<Option<String>, Remark> {
    let quoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
    let Some(path) = code_span(value).or(quoted).or(Some(value).filter(|value| !value.contains(' '))) else {
        warnings.push(Remark::new(line, "this is read as a note; put a `dir` that has spaces in backticks"));
        return Ok(None);
    };
    let parts = Vec::from_iter(path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")));
    if path.starts_with(['/', '~']) || parts.contains(&"..") {
        return Err(Remark::new(
            line,
            "`dir` is outside the project; give a path from its top, such as packages/dates",
        ));
    }
    Ok(Some(parts.join("/")).filter(|path| !path.is_empty()))
}

fn marker(line: usize, mark: &str) -> Result<Marker, Remark> {
    Ok(match mark.trim() {
        "" => Marker::Open,
        "/" => Marker::Active,
        "x" | "X" => Marker::Claimed,
        "✓" | "✔" | "✅" => Marker::Done,
        "-" | "–" | "—" => Marker::Cancelled,
        other => {
            return Err(Remark::new(
                line,
                format!("[{other}] is not a goal's marker; use [ ], [/], [x], [✓] or [-]"),
            ));
        }
    })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Field {
    FailureMode,
    Discriminator,
    Verify,
    Keep,
    Hidden,
    Dir,
    Results,
    Protect,
    Uses,
    Engine,
    After,
    Measuring(Part),
    Attempts,
    /// Tasks and evidence, which bind nobody.
    Free,
}

/// The lower-cased name and the value of a `name: value` line.
fn named<'a>(line: &Line<'a>) -> Option<(String, &'a str)> {
    if !matches!(line.kind, Kind::Item | Kind::Text) || line.mark.is_some() {
        return None;
    }
    let (name, value) = line.content.split_once([':', '：'])?;
    let bold = &name[..name.len() - name.trim_start_matches(['*', '_']).len()];
    let value = if name.ends_with(bold) { value } else { value.strip_prefix(bold).unwrap_or(value) };
    let words: Vec<&str> = name
        .split(|c: char| c.is_whitespace() || "*_-".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    Some((words.join(" ").to_lowercase(), value.trim()))
}

fn field<'a>(line: &Line<'a>) -> Option<(Field, &'a str)> {
    let (name, value) = named(line)?;
    let field = match name.trim_end_matches('s') {
        "subtle failure mode" | "subtle failure" | "subtle fail" | "failure mode" => Field::FailureMode,
        "discriminator" => Field::Discriminator,
        "verify" | "verification" => Field::Verify,
        "keep" => Field::Keep,
        "hidden" | "hidden check" | "hidden test" | "hidden verify" => Field::Hidden,
        "dir" if name == "dir" => Field::Dir,
        "result" if name == "results" => Field::Results,
        "protect" => Field::Protect,
        "use" if name == "uses" => Field::Uses,
        "engine" => Field::Engine,
        "after" => Field::After,
        "task" | "evidence" => Field::Free,
        "attempt" => measuring::rivals(value).and(Some(Field::Attempts))?,
        _ => Field::Measuring(Part::named(&name).filter(|part| is_written_as(*part, value))?),
    };
    Some((field, value))
}

/// These names are common in prose too, which stays a note.
fn is_written_as(part: Part, value: &str) -> bool {
    let is_one_word = !value.is_empty() && !value.contains(' ');
    match part {
        Part::Command => value.is_empty() || value.starts_with("```") || code_span(value).is_some(),
        Part::Metric(_) | Part::Rule => is_one_word || code_span(value).is_some(),
        Part::Guard => value.is_empty() || value.contains(['<', '>', '≤', '≥']),
        Part::Until | Part::MinGain => value.contains(|c: char| c.is_ascii_digit()),
        Part::MayEdit => true,
    }
}

/// The value of a `latitude:` line.
pub(super) fn latitude<'a>(line: &Line<'a>) -> Option<&'a str> {
    named(line).filter(|(name, _)| name == "latitude").map(|(_, value)| value)
}

/// The binding field that this line's name is one slip away from.
fn misspelt(line: &Line<'_>) -> Option<&'static str> {
    let ends_in_a_command = line.is_prose() && line.content.trim_end_matches('.').ends_with('`');
    if ends_in_a_command && regex!(r"(?i)^\W*(verify|check|test)\b[^:`]{0,24}:").is_match(line.content) {
        return Some("verify");
    }
    let (name, _) = named(line)?;
    let fields = [
        "verify",
        "keep",
        "hidden",
        "protect",
        "after",
        "discriminator",
        "engine",
        "measure",
        "guard",
        "until",
    ];
    fields.into_iter().find(|field| strsim::damerau_levenshtein(field, &name) == 1)
}

fn joined(first: &str, more: &[Line<'_>]) -> String {
    let more = more.iter().filter(|line| line.is_prose()).map(|line| line.content);
    std::iter::once(first).chain(more).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

fn list(first: &str, more: &[Line<'_>]) -> Vec<String> {
    let more = more.iter().filter(|line| line.is_prose()).map(|line| line.content);
    let entry = regex!(r"(?:\{[^}]*\}|[^,])+");
    let entries = std::iter::once(first).chain(more).flat_map(|line| entry.find_iter(line));
    let bare = entries.map(|entry| entry.as_str().trim().trim_matches('`').to_owned());
    bare.filter(|entry| !entry.is_empty()).collect()
}

fn goal_names(value: &str) -> impl Iterator<Item = String> {
    let words = value.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
    words.filter(|word| !matches!(word.as_str(), "" | "goal" | "goals" | "and" | "none"))
}

/// Splits a `verify` or a `keep` into its commands and its prose.
fn checks(first: &str, more: &[Line<'_>]) -> (Vec<String>, String) {
    let (mut commands, mut prose) = (Vec::new(), Vec::new());
    let mut take = |entry: String| match code_span(&entry) {
        Some(command) => commands.push(command.to_owned()),
        None if entry.is_empty() || regex!(r"^(`{3,}|~{3,})\w*$").is_match(&entry) => {}
        None => prose.push(entry),
    };
    let wrapped = more.iter().take_while(|line| line.kind == Kind::Text).count();
    take(joined_verbatim(first, &more[..wrapped]));
    let mut blocks = Vec::new();
    let continues = |a: &Line<'_>, b: &Line<'_>| match b.kind {
        Kind::Code => a.kind == Kind::Code,
        Kind::Text => a.is_prose(),
        _ => false,
    };
    for run in more[wrapped..].chunk_by(continues) {
        match run[0].kind {
            Kind::Code => blocks.push(dedented(run.iter())),
            Kind::Item | Kind::Text => take(joined_verbatim(run[0].content, &run[1..])),
            _ => {}
        }
    }
    commands.extend(blocks.into_iter().filter(|block| !block.is_empty()));
    (commands, prose.join("; "))
}

/// Joins wrapped lines and leaves the spaces within them alone, as a command needs.
fn joined_verbatim(first: &str, more: &[Line<'_>]) -> String {
    let parts: Vec<&str> = std::iter::once(first).chain(more.iter().map(|line| line.content)).collect();
    parts.join(" ").trim().to_owned()
}

/// The inside of `text`, if all of it is one code span.
fn code_span(text: &str) -> Option<&str> {
    let text = text.strip_suffix('.').unwrap_or(text);
    let ticks = &text[..text.len() - text.trim_start_matches('`').len()];
    let inside = text.strip_prefix(ticks)?.strip_suffix(ticks)?;
    (!ticks.is_empty() && !inside.contains(ticks) && !inside.trim().is_empty()).then(|| inside.trim())
}

fn dedented<'a>(lines: impl Iterator<Item = &'a Line<'a>> + Clone) -> String {
    let lead = |line: &Line<'_>| line.raw.chars().take_while(|c| c.is_whitespace()).count();
    let common = lines.clone().filter(|line| !line.raw.is_empty()).map(lead).min().unwrap_or(0);
    let lines: Vec<String> = lines.map(|line| line.raw.chars().skip(common).collect()).collect();
    lines.join("\n").trim_matches('\n').to_owned()
}
