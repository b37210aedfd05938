//! The morning report as text for a terminal, and as Markdown.

use vigil_protocol::{
    status::{GoalReport, Report},
    text,
};

use super::{
    Renderer, blocks, indented,
    outline::{Outline, Row, ending, owed},
    question, section,
};

impl Renderer {
    pub(crate) fn report(&self, report: &Report) -> String {
        let Outline { title, headline, sections } = self.outline(report);
        let head = [
            format!("{title}\n{}", headline.join("\n")),
            match report.replaced {
                true => section(
                    owed(report),
                    report
                        .questions
                        .iter()
                        .map(|asked| format!("{:<4}{}", asked.id, indented(&asked.text, 6))),
                ),
                false => section(owed(report), report.questions.iter().map(question)),
            },
        ];
        let sections =
            sections.iter().map(|(heading, rows)| section(heading, rows.iter().map(|row| line(row, 2))));
        blocks(head.into_iter().chain(report.goals.iter().map(|goal| self.goal_report(goal))).chain(sections))
    }

    pub(crate) fn goal_report(&self, goal: &GoalReport) -> String {
        let rows: String = self.goal_rows(goal).iter().map(|row| format!("\n    {}", line(row, 4))).collect();
        format!("{:<4}{}: {}{rows}", goal.status.id, ending(goal), text::line(&goal.status.title, 300))
    }

    pub(crate) fn report_line(&self, report: &Report) -> String {
        let began = report.started.to_zoned_datetime(self.zone.clone()).strftime("%Y-%m-%d %H:%M");
        let title = text::line(report.plan.title.as_deref().unwrap_or("Plan"), 60);
        format!("{:<4}{began}  {title}: {}", report.number, self.standing(report))
    }

    pub(crate) fn markdown(&self, report: &Report) -> String {
        let Outline { title, headline, sections } = self.outline(report);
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
                list(&self.goal_rows(goal)),
            ]);
        }
        parts.extend(sections.iter().map(|(heading, rows)| format!("## {heading}\n\n{}", list(rows))));
        blocks(parts.iter().map(|part| part.trim_end().into()))
    }
}

fn line(Row { label, text, by }: &Row, indent: usize) -> String {
    let by = by.as_ref().filter(|by| !by.is_empty()).map(|by| format!("{by}: ")).unwrap_or_default();
    let label = if label.is_empty() { String::new() } else { format!("{label:<11} ") };
    format!("{label}{by}{}", indented(text, indent + label.len()))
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

fn quoted(words: &str, indent: &str) -> String {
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

/// One line in which nothing is markup, a link or a mention.
fn escaped(line: &str) -> String {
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
