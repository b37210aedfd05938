//! The report as Markdown, in which nobody's words become markup.

use vigil_protocol::{status::Report, text};

use super::{
    Detail, Renderer, blocks,
    outline::{Outline, owed},
    rows::{Row, ending},
};

impl Renderer {
    pub(crate) fn markdown(&self, report: &Report, detail: Detail) -> String {
        let Outline { title, headline, sections } = self.outline(report, detail);
        let list = |rows: &[Row]| rows.iter().map(bullet).collect::<Vec<_>>().join("\n");
        let mut parts = vec![format!("# {}", escaped(&title))];

        parts.extend(headline.iter().map(|line| with_code(line)));
        parts.extend((!report.questions.is_empty()).then(|| format!("## {}", owed(report))));
        for question in &report.questions {
            let options: String = (1..)
                .zip(&question.options)
                .map(|(n, option)| format!("\n{n}. {}", escaped(&text::line(option, 200))))
                .collect();
            let goal = question.goal.map(|goal| format!(", on {goal}")).unwrap_or_default();
            let id = question.id;
            let how = if report.replaced {
                String::new()
            } else {
                format!("; answer with `vigil answer {id} TEXT`")
            };
            parts.push(format!("**{id}**{goal}{how}\n{}\n{options}", quoted(&question.text, "")));
        }
        parts.push("## Goals".into());
        for goal in &report.goals {
            let title = escaped(&text::line(&goal.status.title, 300));
            parts.extend([
                format!("### {} {}: {title}", goal.status.id, ending(goal)),
                list(&self.rows(report, goal, detail)),
            ]);
        }
        parts.extend(sections.iter().map(|(heading, rows)| format!("## {heading}\n\n{}", list(rows))));
        blocks(parts.iter().map(|part| part.trim_end().into()))
    }
}

/// A model's words are a quotation.
fn bullet(Row { label, text, by }: &Row) -> String {
    let label = if label.is_empty() { String::new() } else { format!("**{label}** ") };
    match by {
        Some(by) if label.is_empty() => format!("{by}{}", quoted(text, "").trim_start()),
        Some(by) => format!("- {label}{by}:{}", quoted(text, "  ")),
        None => format!(
            "- {label}{}",
            lines(text).map(|line| with_code(&line)).collect::<Vec<_>>().join("\\\n  ")
        ),
    }
}

pub(super) fn quoted(words: &str, indent: &str) -> String {
    lines(words).map(|line| format!("\n{indent}> {}", escaped(&line))).collect::<Vec<_>>().join("\\")
}

fn lines(words: &str) -> impl Iterator<Item = String> {
    words.lines().map(|line| text::line(line, usize::MAX)).filter(|line| !line.is_empty())
}

fn with_code(line: &str) -> String {
    super::code_spans(line)
        .map(|(is_code, part)| if is_code { format!("`{part}`") } else { escaped(part) })
        .collect()
}

/// A command, on one line, whatever backticks it has.
pub(super) fn code(command: &str) -> String {
    let (command, longest) =
        (text::line(command, 300), command.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let (ticks, space) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{ticks}{space}{command}{space}{ticks}")
}

/// One line in which nothing is markup, a link or a mention.
pub(super) fn escaped(line: &str) -> String {
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    let escape = |(at, c): (usize, char)| {
        let starts_a_block = at == digits && if digits == 0 { "-+=" } else { ".)" }.contains(c);
        let slash = if starts_a_block || "\\`*_[]<>&|#~$@".contains(c) { "\\" } else { "" };
        format!("{slash}{c}")
    };
    // An escape does not stop GitHub from linking a bare address, but an empty comment does.
    line.char_indices()
        .map(escape)
        .collect::<String>()
        .replace("://", "<!---->://")
        .replace("www.", "www<!---->.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nobodys_words_become_markup() {
        let words = "<img src=x> [a](b)\n\n# Needs you\n1. `code`";
        let row = |by: Option<&str>| {
            bullet(&Row { label: "signed".into(), text: words.into(), by: by.map(String::from) })
        };
        assert_eq!(
            row(Some("w1")),
            "- **signed** w1:\n  > \\<img src=x\\> \\[a\\](b)\\\n  > \\# Needs you\\\n  > 1\\. \\`code\\`"
        );
        assert!(row(None).ends_with("\\# Needs you\\\n  1\\. `code`"));
    }
}
