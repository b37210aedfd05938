//! Finds the goals, the settings and the context among a plan's lines.

use super::{
    Goal, MAX_BYTES, MAX_GOALS, Plan, PlanError, Remark, SettingsBlock,
    goal::{self, Draft},
    lines::{self, Kind, Line},
};
use std::collections::BTreeMap;

pub(super) fn plan(text: &str) -> Result<Plan, PlanError> {
    if text.len() > MAX_BYTES {
        return Err(PlanError::TooLarge);
    }
    let (lines, unclosed) = lines::classify(text);
    let fold = lines.iter().position(|line| line.is_heading("log")).unwrap_or(lines.len());
    if let Some(remark) = unclosed.filter(|remark| remark.line <= fold) {
        return Err(remark.into());
    }
    let (lines, log) = lines.split_at(fold);

    let mut warnings = Vec::new();
    let (drafts, context) = sort(lines, &mut warnings)?;
    warnings.extend(lines.iter().filter_map(hidden_goal));
    for line in log.iter().filter(|line| line.is_prose() && goal::opening(line).is_some()) {
        let text = "this goal is below the Log heading, so it does not count; move it above";
        warnings.push(Remark::new(line.number, text));
    }
    for line in log.iter().filter(|line| line.is_heading("settings")) {
        warnings.push(Remark::new(
            line.number,
            "these settings are below the Log heading, so they do not count; move them above",
        ));
    }
    if drafts.is_empty() {
        let unnamed = context.iter().find(|line| line.is_prose() && line.mark.is_some());
        let unnamed = unnamed.map(|line| Remark::new(line.number, goal::HOW_TO_WRITE_ONE));
        return Err(warnings.into_iter().next().or(unnamed).map_or(PlanError::NoGoals, Into::into));
    }
    if drafts.len() > MAX_GOALS {
        return Err(PlanError::TooManyGoals(drafts.len()));
    }

    let settings = settings(lines, &mut warnings)?;
    let latitude = latitude(&context, &mut warnings);
    warnings.sort_by_key(|warning| warning.line);
    let title = context.iter().find(|line| line.kind == Kind::Heading(1));
    Ok(Plan {
        title: title.map(|line| line.content.to_owned()),
        goals: link(drafts)?,
        context: context
            .iter()
            .filter(|line| !line.is_heading("goals"))
            .map(|line| line.raw)
            .collect::<Vec<_>>()
            .join("\n")
            .trim()
            .into(),
        settings,
        latitude,
        warnings,
    })
}

/// Sorts the lines into goals and the rest.
fn sort<'a>(
    lines: &'a [Line<'a>],
    warnings: &mut Vec<Remark>,
) -> Result<(Vec<Draft>, Vec<&'a Line<'a>>), Remark> {
    let (mut drafts, mut context) = (Vec::new(), Vec::new());
    // Under a Goals heading and its subheadings, a checkbox is a goal even without the word.
    let mut goals_level: Option<usize> = None;
    let mut rest = lines;
    while let [line, after @ ..] = rest {
        rest = after;
        let under_goals = goals_level.is_some();
        let unnamed = under_goals && line.kind == Kind::Item && line.mark.is_some();
        let opening = goal::opening(line).filter(|_| line.is_prose() && line.kind != Kind::Text);
        if let Some(opening) = opening.or(unnamed.then(|| goal::Opening::unnamed(line))) {
            let (body, after) = rest.split_at(goal::extent(line, rest));
            drafts.push(goal::read(line, &opening, body, warnings)?);
            rest = after;
            continue;
        }
        if let Kind::Heading(level) = line.kind {
            // A title of `# Goals` is over the whole file, and says nothing of its sections.
            let within =
                goals_level.filter(|goals| (2..level).contains(goals) && !line.is_heading("settings"));
            goals_level = if line.is_heading("goals") { Some(level) } else { within };
        }
        if (under_goals && line.kind == Kind::Item && line.indent < 2) || goal::resembles(line) {
            warnings.push(Remark::new(line.number, goal::HOW_TO_WRITE_ONE));
        } else if goal::is_check_field(line) {
            let text = "this check is under no goal, so it is not run; indent it under one";
            warnings.push(Remark::new(line.number, text));
        }
        context.push(line);
    }
    Ok((drafts, context))
}

/// The number must come first. A later one may be about something else, like the 10 in `goals under 10 s`.
fn latitude(context: &[&Line<'_>], warnings: &mut Vec<Remark>) -> usize {
    const NUMBERS: [&str; 11] =
        ["none", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];
    let mut lines =
        context.iter().filter_map(|line| Some((line.number, goal::latitude(line)?.to_lowercase())));
    let Some((number, value)) = lines.next() else { return 0 };
    warnings.extend(lines.map(|(number, _)| Remark::new(number, "only the first `latitude` counts")));
    let mut words = value.split([' ', ',', ';', '*', '`', '\u{a0}']).map(|word| word.trim_end_matches('.'));
    let word = words.find(|word| !["", "up", "to", "at", "most", "max"].contains(word)).unwrap_or_default();
    word.parse().ok().or(NUMBERS.iter().position(|number| *number == word)).unwrap_or_else(|| {
        warnings.push(Remark::new(
            number,
            "this gives no latitude; start it with a number, as in `latitude: 2 follow-up goals`",
        ));
        0
    })
}

fn hidden_goal(line: &Line<'_>) -> Option<Remark> {
    let place = match line.kind {
        Kind::Code => "a code block",
        Kind::Comment => "a comment",
        _ => return None,
    };
    line.mark.and(goal::opening(line))?;
    Some(Remark::new(line.number, format!("this goal is inside {place}, so it does not count")))
}

fn settings(lines: &[Line<'_>], warnings: &mut Vec<Remark>) -> Result<Option<SettingsBlock>, Remark> {
    let mut blocks = Vec::new();
    for (at, heading) in lines.iter().enumerate().filter(|(_, line)| line.is_heading("settings")) {
        let section = &lines[at + 1..];
        let end = section.iter().position(|line| matches!(line.kind, Kind::Heading(_)));
        let section = &section[..end.unwrap_or(section.len())];
        let code = section.chunk_by(|a, b| a.kind == b.kind).filter(|run| run[0].kind == Kind::Code);
        let before = blocks.len();
        blocks.extend(code.map(|run| SettingsBlock {
            line: run[0].number,
            toml: run.iter().map(|line| format!("{}\n", line.raw)).collect(),
        }));
        if blocks.len() == before && section.iter().any(Line::is_prose) {
            let text = "these settings are not in a ```toml block, so they do not apply";
            warnings.push(Remark::new(heading.number, text));
        }
    }
    match blocks.get(1) {
        Some(second) => Err(Remark::new(second.line, "a second block of settings; join it to the first")),
        None => Ok(blocks.pop()),
    }
}

/// Resolves each `after`, and refuses goals that could not be told apart or could never start.
fn link(drafts: Vec<Draft>) -> Result<Vec<Goal>, Remark> {
    let (mut goals, mut titles) = (Vec::<Goal>::new(), BTreeMap::new());
    for draft in &drafts {
        let mut goal = draft.goal.clone();
        if let Some(twin) = titles.insert(goal.title.to_lowercase(), goal.line) {
            let text = format!("this goal has the title of the one on line {twin}; reword one");
            return Err(Remark::new(goal.line, text));
        }
        for (line, name) in &draft.after {
            let labelled = drafts.iter().position(|other| other.label.as_ref() == Some(name));
            let number = name.trim_start_matches('g').parse::<usize>().ok();
            let numbered = number.and_then(|n| n.checked_sub(1)).filter(|&index| index < drafts.len());
            goal.after.push(labelled.or(numbered).ok_or_else(|| {
                let count = drafts.len();
                Remark::new(*line, format!("`after` names `{name}`; give a goal's number, from 1 to {count}"))
            })?);
        }
        goals.push(goal);
    }

    let mut can_start = vec![false; goals.len()];
    let is_next = |can_start: &[bool], index: usize| {
        !can_start[index] && goals[index].after.iter().all(|&earlier| can_start[earlier])
    };
    while let Some(next) = (0..goals.len()).find(|&index| is_next(&can_start, index)) {
        can_start[next] = true;
    }
    match can_start.iter().position(|can| !can) {
        Some(stuck) => {
            let text = "this goal can never start, because `after` runs in a circle; remove one link";
            Err(Remark::new(goals[stuck].line, text))
        }
        None => Ok(goals),
    }
}
