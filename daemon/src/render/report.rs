//! The morning report as text for a terminal.

use vigil_protocol::{
    status::{GoalReport, Question, Report},
    text,
};

use super::{
    Detail, Renderer, blocks, indented,
    outline::{Outline, owed},
    question,
    rows::{Row, ending, plan_flag},
    section,
};

/// How many of a goal's caveats a short report has room for.
const CAVEATS: usize = 3;

impl Renderer {
    pub(crate) fn report(&self, report: &Report, detail: Detail) -> String {
        let Outline { title, headline, sections } = self.outline(report, detail);
        let asked = |asked: &Question| match report.replaced {
            true => format!("{:<4}{}", asked.id, indented(&asked.text, 6)),
            false => question(asked),
        };
        let questions = section(owed(report), report.questions.iter().map(asked));
        let goals = report.goals.iter().map(|goal| goal_lines(goal, &self.rows(report, goal, detail)));
        if let Detail::Goal(_) = detail {
            return blocks([questions].into_iter().chain(goals));
        }
        let head = [format!("{title}\n{}", headline[0]), questions, headline[1..].join("\n")];
        let sections =
            sections.iter().map(|(heading, rows)| section(heading, rows.iter().map(|row| line(row, 2))));
        let foot = (detail == Detail::Short).then(|| {
            let plan = plan_flag(report);
            format!(
                "Spent {}. `vigil report GOAL{plan}` and `vigil report --full{plan}` have the rest.",
                report.spend
            )
        });
        blocks(head.into_iter().chain(goals).chain(sections).chain(foot))
    }

    pub(super) fn rows(&self, report: &Report, goal: &GoalReport, detail: Detail) -> Vec<Row> {
        let mut brief = self.brief_rows(report, goal, CAVEATS);
        if detail == Detail::Short {
            return brief;
        }
        brief.retain(|row| ["published", "landed"].contains(&&*row.label));
        self.goal_rows(goal).into_iter().chain(brief).collect()
    }

    pub(crate) fn goal_report(&self, goal: &GoalReport) -> String {
        goal_lines(goal, &self.goal_rows(goal))
    }

    pub(crate) fn report_line(&self, report: &Report) -> String {
        let began = report.started.to_zoned_datetime(self.zone.clone()).strftime("%Y-%m-%d %H:%M");
        let title = text::line(report.plan.title.as_deref().unwrap_or("Plan"), 60);
        format!("{:<4}{began}  {title}: {}", report.number, self.standing(report))
    }
}

fn goal_lines(goal: &GoalReport, rows: &[Row]) -> String {
    let rows: String = rows.iter().map(|row| format!("\n    {}", line(row, 4))).collect();
    format!("{:<4}{}: {}{rows}", goal.status.id, ending(goal), text::line(&goal.status.title, 300))
}

fn line(Row { label, text, by }: &Row, indent: usize) -> String {
    let by = by.as_ref().filter(|by| !by.is_empty()).map(|by| format!("{by}: ")).unwrap_or_default();
    let label = if label.is_empty() { String::new() } else { format!("{label:<11} ") };
    format!("{label}{by}{}", indented(text, indent + label.len()))
}
