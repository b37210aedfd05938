//! Draws the board. Colour only repeats what the words say.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Color, Style, Stylize},
    text::{Line, Span},
    widgets::Paragraph,
};
use textwrap::{Options, core::display_width};
use vigil_protocol::{
    status::{Budget, Mode},
    text,
};

use super::screen::{Item, Layer, Screen};
use crate::render::{self, Renderer};

/// From this width, the agents stand beside the goals.
const TWO_COLUMNS: u16 = 120;
/// Under this width, what belongs to a row is not lined up with its title.
const NARROW: usize = 60;

pub(super) fn draw(frame: &mut Frame<'_>, screen: &mut Screen, renderer: &Renderer) {
    let width = usize::from(frame.area().width);
    let foot = foot(screen, width);
    let [area, foot_area] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(foot.len() as u16)]).areas(frame.area());
    frame.render_widget(Paragraph::new(foot), foot_area);
    if let Some(Layer::Prompt { input, .. }) = &screen.layer {
        let column = input.visual_cursor() - input.visual_scroll(width.saturating_sub(3));
        frame.set_cursor_position((column as u16 + 2, foot_area.bottom().saturating_sub(1)));
    }
    if let Some(Layer::Page { title, text, scroll, .. }) = &mut screen.layer {
        let mut page = Column::new(width, None);
        page.lines.push(Line::from(title.clone()).bold());
        text.lines().for_each(|line| page.wrapped("", line, Style::new()));
        *scroll = (*scroll).min(page.lines.len().saturating_sub(area.height.into()));
        return page.render(frame, area, *scroll);
    }

    let head = head(screen, renderer, width);
    let [head_area, body] =
        Layout::vertical([Constraint::Length(head.len() as u16), Constraint::Fill(1)]).areas(area);
    frame.render_widget(Paragraph::new(head), head_area);
    let column = |area: Rect| Column::new(area.width.into(), screen.selected());
    let areas = if body.width >= TWO_COLUMNS {
        Layout::horizontal([Constraint::Fill(5), Constraint::Fill(4)]).spacing(3).areas(body)
    } else {
        [body; 2]
    };
    let [mut goals, mut agents] = areas.map(column);
    goals.needs_you(screen);
    let questions = goals.lines.len();
    goals.goals(screen, renderer);
    agents.agents(screen, renderer);
    // In one column, a long list of goals must not push the agents out of sight, nor they a question.
    let areas = if body.width >= TWO_COLUMNS {
        areas
    } else {
        let (height, spare) =
            (usize::from(body.height), usize::from(body.height).saturating_sub(agents.lines.len()));
        let top = goals.lines.len().min(spare.max(questions + height.saturating_sub(questions) * 2 / 3));
        let top = if agents.focus.is_some() { top.min(height / 2) } else { top };
        Layout::vertical([Constraint::Length(top as u16), Constraint::Fill(1)]).areas(body)
    };
    for (column, area) in [goals, agents].into_iter().zip(areas) {
        let scroll = column.focus.map_or(0, |(first, end)| {
            (end + 1).min(column.lines.len()).saturating_sub(area.height.into()).min(first)
        });
        column.render(frame, area, scroll);
    }
}

fn head(screen: &Screen, renderer: &Renderer, width: usize) -> Vec<Line<'static>> {
    let status = &screen.board.status;
    let title = status.plan.as_ref().and_then(|plan| plan.title.as_deref()).unwrap_or("vigil");
    let mode = if status.daemon.is_none() && !matches!(status.mode, Mode::Finished | Mode::Idle) {
        "stopped".into()
    } else {
        status.mode.to_string()
    };
    let mut facts = Vec::new();
    if !status.goals.is_empty() {
        let (done, all) = render::progress(&status.goals);
        facts.push(format!("{done} of {all} done"));
        facts.push(format!("spent {}", status.spend));
    }
    facts.extend(
        (status.budget != Budget::default()).then(|| format!("budget {}", renderer.budget(&status.budget))),
    );
    facts.extend(status.accounts.iter().map(|account| {
        let live = account.windows.iter().filter(|window| window.resets > renderer.now);
        let used = Vec::from_iter(live.map(ToString::to_string)).join(", ");
        format!("{} {}", text::line(&account.name, 30), if used.is_empty() { "is reset" } else { &used })
    }));
    let next =
        status.checkins.iter().filter_map(|checkin| checkin.next).min().filter(|_| status.daemon.is_some());
    facts.extend(next.map(|at| format!("check-in {}", renderer.time(at))));
    let name = Line::from(vec![
        cut(title, width.saturating_sub(mode.len() + 2)).bold(),
        "  ".into(),
        Span::styled(mode.clone(), tone(&mode)),
    ]);
    [name].into_iter().chain(packed(facts, " · ", width).into_iter().map(Line::from)).collect()
}

fn foot(screen: &Screen, width: usize) -> Vec<Line<'static>> {
    let mut foot = Column::new(width, None);
    screen.message.lines().take(4).for_each(|line| foot.wrapped("", line, Style::new().bold()));
    let status = &screen.board.status;
    let keys = match &screen.layer {
        Some(Layer::Prompt { label, input, .. }) => {
            foot.wrapped("", &format!("{label}. Esc cancels."), Style::new().bold());
            let mut skipped = 0;
            let is_hidden = |c: &char| {
                let hides = skipped < input.visual_scroll(width.saturating_sub(3));
                skipped += display_width(&c.to_string());
                hides
            };
            foot.lines.push(
                format!("> {}", input.value().chars().skip_while(is_hidden).collect::<String>()).into(),
            );
            return foot.lines;
        }
        Some(Layer::Page { offer: Some(offer), .. }) => {
            let changes = offer.can_include_changes.then_some("u Ready, from my uncommitted changes");
            vec![Some("y Ready: approve"), changes, Some("↑↓ scroll"), Some("Esc not yet")]
        }
        Some(Layer::Page { .. }) => vec![Some("↑↓ scroll"), Some("Esc back")],
        None => {
            let running = matches!(status.mode, Mode::Supervising | Mode::Solo);
            let keys = [
                (screen.board.can_approve(), "r Ready"),
                (!status.questions.is_empty(), "a answer"),
                (status.mode == Mode::Paused, "p resume"),
                (true, "? keys"),
                (!status.agents.is_empty(), "v view"),
                (!status.agents.is_empty(), "o open pane"),
                (running, "t take over"),
                (running, "h hand back"),
                (running, "p pause"),
                (running, "c cadence"),
                (true, "q quit"),
            ];
            keys.into_iter().map(|(applies, key)| applies.then_some(key)).collect()
        }
    };
    let lines = packed(keys.into_iter().flatten().map(String::from), "  ", width);
    foot.lines.extend(
        lines
            .into_iter()
            .take(if screen.layer.is_some() { 3 } else { 1 })
            .map(|line| Line::from(format!("{line:width$}")).reversed()),
    );
    foot.lines
}

struct Column {
    width: usize,
    lines: Vec<Line<'static>>,
    selected: Option<Item>,
    /// The lines of the selected item.
    focus: Option<(usize, usize)>,
}

impl Column {
    fn new(width: usize, selected: Option<Item>) -> Self {
        Self { width, lines: Vec::new(), selected, focus: None }
    }

    fn needs_you(&mut self, screen: &Screen) {
        let (board, status) = (&screen.board, &screen.board.status);
        let is_stopped =
            status.daemon.is_none() && matches!(status.mode, Mode::Supervising | Mode::Solo | Mode::Paused);
        let ready = board.can_approve().then(|| format!("{} Press r.", render::ready_line(board)));
        let notes: Vec<String> = ready
            .into_iter()
            .chain(is_stopped.then(|| "The daemon is down. `vigil up` resumes.".into()))
            .chain(status.problems.clone())
            .collect();
        if !notes.is_empty() || !status.questions.is_empty() {
            self.lines.extend([Line::default(), Line::styled("Needs you", tone("parked").bold())]);
        }
        for question in &status.questions {
            self.item(Item::Question(question.id), |column, mark| {
                let goal = question.goal.map(|goal| format!("on {goal}: ")).unwrap_or_default();
                let (words, id) = (format!("{goal}{}", question.text), format!("{mark}{:<4}", question.id));
                words
                    .lines()
                    .zip([id.as_str()].into_iter().chain(std::iter::repeat("      ")))
                    .for_each(|(line, lead)| column.wrapped(lead, line, Style::new()));
                (1..).zip(&question.options).for_each(|(n, option)| {
                    column.wrapped(&format!("      {n}. "), &text::line(option, 300), Style::new())
                });
            });
        }
        notes.iter().for_each(|note| self.wrapped("  ", &text::line(note, 600), Style::new()));
    }

    fn goals(&mut self, screen: &Screen, renderer: &Renderer) {
        let (board, status) = (&screen.board, &screen.board.status);
        self.heading("Goals");
        if status.goals.is_empty() && board.draft.is_empty() {
            let how = if status.agents.is_empty() {
                "Run `vigil`, and tell the supervisor what you want."
            } else {
                "Tell the supervisor what you want."
            };
            self.wrapped("  ", &format!("None yet. {how}"), Style::new());
        }
        board.draft.iter().for_each(|title| self.wrapped("  draft  ", &text::line(title, 300), Style::new()));
        for goal in render::in_order(&status.goals) {
            self.item(Item::Goal(goal.id), |column, mark| {
                let proof: Vec<String> = goal.proof.iter().map(ToString::to_string).collect();
                let note = renderer.waiting(goal, false).unwrap_or(proof.join(", "));
                let notes = [vec![note], render::rounds::lines(goal)].concat();
                column.row(&format!("{mark}{:<4}", goal.id), &goal.state.to_string(), &goal.title, &notes);
            });
        }
        if status.mode == Mode::Finished {
            self.lines.push(Line::default());
            let next = match status.plan.as_ref().and_then(|plan| plan.branch.as_ref()) {
                _ if screen.board.landed => "The result is landed. `vigil new` starts the next plan.",
                Some(_) if status.pulls.is_empty() && render::progress(&status.goals).0 > 0 => {
                    "`vigil report` has the proof, and says how to land the result."
                }
                _ => "`vigil report` has the proof.",
            };
            self.wrapped("  ", next, Style::new());
        }
    }

    fn agents(&mut self, screen: &Screen, renderer: &Renderer) {
        let (board, running) = (&screen.board, renderer.running(&screen.board));
        if !running.is_empty() {
            self.heading("Running");
        }
        for (what, line) in running {
            self.lines.push(format!("  {}", cut(&what, self.width.saturating_sub(2))).into());
            self.lines.extend(
                (!line.is_empty())
                    .then(|| Line::from(format!("    {}", cut(&line, self.width.saturating_sub(4)))).dim()),
            );
        }
        let (shown, closed) = render::present(&board.status);
        if !shown.is_empty() {
            self.heading("Agents");
        }
        for agent in shown {
            self.item(Item::Agent(agent.name), |column, mark| {
                let glance = board.agents.get(&agent.name);
                let name = format!(
                    "{mark}{:<11}",
                    agent.goal.map_or(agent.name.to_string(), |goal| format!("{} on {goal}", agent.name))
                        + " "
                );
                let (action, usage) = (
                    glance.map(|glance| glance.action.clone()).unwrap_or_default(),
                    render::usage(agent, glance),
                );
                match column.width < NARROW {
                    true => column.row(&name, &agent.state.to_string(), "", &[action, usage]),
                    false => column.row(&name, &agent.state.to_string(), &action, &[usage]),
                }
                render::asking(agent).iter().for_each(|line| column.wrapped("    ", line, Style::new()));
            });
        }
        self.lines
            .extend((!closed.is_empty()).then(|| Line::from(format!("  and {} closed", closed.len())).dim()));
    }

    fn heading(&mut self, heading: &'static str) {
        self.lines.extend([Line::default(), Line::from(heading).bold()]);
    }

    fn item(&mut self, item: Item, add: impl FnOnce(&mut Self, &str)) {
        let (first, is_selected) = (self.lines.len(), self.selected == Some(item));
        add(self, if is_selected { "> " } else { "  " });
        if is_selected {
            self.lines[first].style = Style::new().bold();
            self.focus = Some((first, self.lines.len()));
        }
    }

    /// Its notes go under it, or the one after it if that fits.
    fn row(&mut self, name: &str, state: &str, title: &str, notes: &[String]) {
        let lead = name.len() + 9;
        let title = cut(title, self.width.saturating_sub(lead));
        let mut line = Line::from(vec![
            name.to_owned().into(),
            Span::styled(format!("{state:<9}"), tone(state)),
            title.into(),
        ]);
        let mut notes: Vec<&String> = notes.iter().filter(|note| !note.is_empty()).collect();
        if let [note] = notes[..]
            && line.width() + 2 + display_width(note) <= self.width
        {
            line.push_span(
                format!(
                    "{}{}",
                    " ".repeat(self.width - line.width() - display_width(note)),
                    text::line(note, 300)
                )
                .dim(),
            );
            notes.clear();
        }
        self.lines.push(line);
        let indent = if self.width < NARROW { 6 } else { lead };
        let note = |note: &&String| {
            Line::from(format!("{:indent$}{}", "", cut(note, self.width.saturating_sub(indent)))).dim()
        };
        self.lines.extend(notes.iter().map(note).collect::<Vec<_>>());
    }

    /// Later lines start under the first one's words.
    fn wrapped(&mut self, lead: &str, words: &str, style: Style) {
        let words = text::inert(words).replace('\t', "    ");
        if let Some((label, code)) = words.split_once(render::GUTTER) {
            let (first, hang) =
                (format!("{lead}{label}"), " ".repeat((lead.len() + label.len()).min(self.width / 3)));
            let (first, hang) = (format!("{first}{}", render::GUTTER), format!("{hang}┆ "));
            return self.lines.extend(
                broken(code, &first, &hang, self.width).into_iter().map(|line| Line::styled(line, style)),
            );
        }
        let hang = " ".repeat((lead.len() + words.len() - words.trim_start().len()).min(self.width / 2));
        let options = Options::new(self.width.max(1)).initial_indent(lead).subsequent_indent(&hang);
        self.lines.extend(
            textwrap::wrap(&words, options).into_iter().map(|line| Line::styled(line.into_owned(), style)),
        );
    }

    fn render(self, frame: &mut Frame<'_>, area: Rect, scroll: usize) {
        let height = usize::from(area.height);
        let below = self.lines.len().saturating_sub(scroll + height);
        let mut lines: Vec<_> = self.lines.into_iter().skip(scroll).take(height).collect();
        if let Some(last) = lines.last_mut().filter(|_| below > 0 && height > 1) {
            *last = Line::from(format!("  ↓ {} more lines", below + 1)).dim();
        }
        frame.render_widget(Paragraph::new(lines), area);
    }
}

/// Code is broken at the edge, and keeps every space.
fn broken(code: &str, first: &str, later: &str, width: usize) -> Vec<String> {
    let mut lines = vec![first.to_owned()];
    for c in code.chars() {
        match lines.last_mut() {
            Some(line) if display_width(line) + display_width(c.encode_utf8(&mut [0; 4])) <= width => {
                line.push(c)
            }
            _ => lines.push(format!("{later}{c}")),
        }
    }
    lines
}

/// One line of at most `width` cells.
fn cut(words: &str, width: usize) -> String {
    let (words, mut used) = (text::line(words, 2000), 0);
    if display_width(&words) <= width {
        return words;
    }
    let fits = |c: &char| {
        used += display_width(c.encode_utf8(&mut [0; 4]));
        used < width
    };
    words.chars().take_while(fits).chain(['…']).collect()
}

/// As many parts on each line as fit.
fn packed(parts: impl IntoIterator<Item = String>, gap: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for part in parts {
        match lines
            .last_mut()
            .filter(|line| display_width(line) + display_width(gap) + display_width(&part) <= width)
        {
            Some(line) => line.extend([gap, &part]),
            None => lines.push(part),
        }
    }
    lines
}

/// crossterm leaves colours out under `NO_COLOR`.
fn tone(state: &str) -> Style {
    Style::new().fg(match state {
        "done" | "finished" => Color::Green,
        "active" | "working" | "supervising" | "solo" => Color::Cyan,
        "claimed" => Color::Magenta,
        "parked" | "blocked" | "human" | "paused" => Color::Yellow,
        "dead" | "limited" => Color::Red,
        _ => Color::Reset,
    })
}
