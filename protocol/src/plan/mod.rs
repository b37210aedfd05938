//! The plan file: Markdown that people and agents write, read by line and leniently.
//!
//! Whatever looks like a goal is read as one, or is named in a warning or an error.

mod edit;
mod goal;
mod lines;
mod measuring;
mod parse;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

pub use self::edit::{goal_lines, with_goal, with_log_entry, with_marker};
pub use self::measuring::MOST_ATTEMPTS;
use crate::{api::AgentKind, measure::Measure, text};

pub const MAX_BYTES: usize = 2 * 1024 * 1024;
const MAX_GOALS: usize = 500;

/// A plan file, as read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub title: Option<String>,
    pub goals: Vec<Goal>,
    /// The text above the log that belongs to no goal, the user's own words among it.
    pub context: String,
    pub settings: Option<SettingsBlock>,
    /// How many follow-up goals the supervisor may add by itself.
    pub latitude: usize,
    pub warnings: Vec<Remark>,
}

/// The fenced TOML under `## Settings`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SettingsBlock {
    /// The line of the file on which `toml` starts.
    pub line: usize,
    pub toml: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub line: usize,
    /// Its last line.
    pub end: usize,
    pub title: String,
    /// `None` where the line has no checkbox.
    pub marker: Option<Marker>,
    pub terms: Terms,
    /// The goals that must be done first, as indexes into [`Plan::goals`].
    pub after: Vec<usize>,
    /// Everything written under the goal's line, notes and tasks included, but for its `hidden` checks.
    pub body: String,
    /// The part of that which is none of its terms.
    pub notes: String,
}

/// What a goal requires, beside its title. Tasks, evidence and notes are not terms.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub failure_modes: Vec<String>,
    pub discriminators: Vec<String>,
    /// Commands that should fail now and pass at the end.
    pub verify: Vec<String>,
    /// Commands that should pass all along.
    pub keep: Vec<String>,
    /// `verify` and `keep` entries that are prose, and are never run.
    pub prose_checks: Vec<String>,
    pub results: Vec<String>,
    pub protect: Vec<String>,
    pub uses: Vec<String>,
    /// The job engine that runs the commands, and its options.
    pub engine: Option<String>,
    /// The folder of the project in which the commands run. `results` and `protect` are paths from the top.
    pub dir: Option<String>,
    /// Commands like those of `verify`, of which no worker sees anything.
    pub hidden: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measure: Option<Measure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rivals: Option<Rivals>,
    /// The `keep` of the settings. Ready fills in this and the rest, which the plan's text does not hold.
    pub project_keep: Vec<String>,
    /// The plan's own check files, if a command uses them.
    pub checks: Option<Frozen>,
    /// The hash of each file outside the work that a command names.
    pub outside: BTreeMap<String, String>,
}

/// How many workers try a goal apart. The first of them run on these agents or models.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rivals {
    pub count: usize,
    pub casts: Vec<Cast>,
}

/// `None` leaves either to the settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cast {
    pub agent: Option<AgentKind>,
    pub model: Option<String>,
}

impl fmt::Display for Rivals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cast = |Cast { agent, model }: &Cast| {
            Vec::from_iter(agent.map(|agent| agent.to_string()).into_iter().chain(model.clone())).join(":")
        };
        match Vec::from_iter(self.casts.iter().map(cast)).join(", ") {
            casts if casts.is_empty() => write!(f, "{}", self.count),
            casts => write!(f, "{} ({casts})", self.count),
        }
    }
}

/// The copy that Ready made of `NAME.checks/`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frozen {
    pub hash: String,
    /// The files that a worker may see.
    pub open: Vec<String>,
}

impl Terms {
    /// Every command that proves the goal, in the order they run.
    pub fn commands(&self) -> impl Iterator<Item = &String> {
        self.open_commands().chain(&self.hidden)
    }

    /// Those that a worker is shown.
    pub fn open_commands(&self) -> impl Iterator<Item = &String> {
        self.verify.iter().chain(&self.keep).chain(&self.project_keep)
    }

    pub fn benchmark(&self) -> Option<&String> {
        self.measure.as_ref().map(|measure| &measure.command)
    }

    /// Every command that vigil ever runs for the goal.
    pub fn all_commands(&self) -> impl Iterator<Item = &String> {
        self.commands().chain(self.benchmark())
    }

    /// Those that should fail before the work.
    pub fn proving(&self) -> impl Iterator<Item = &String> {
        self.verify.iter().chain(&self.hidden)
    }

    pub fn is_keep(&self, command: &str) -> bool {
        self.proving().all(|proving| proving != command)
    }

    /// The folder in which this command runs, from the top. A `keep` of the whole project runs at the top.
    pub fn dir_of(&self, command: &str) -> &str {
        let is_own = self.proving().chain(&self.keep).chain(self.benchmark()).any(|own| own == command);
        self.dir.as_deref().filter(|_| is_own).unwrap_or_default()
    }
}

/// What is in a goal's checkbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Marker {
    #[serde(rename = " ")]
    Open,
    #[serde(rename = "/")]
    Active,
    #[serde(rename = "x")]
    Claimed,
    #[serde(rename = "✓")]
    Done,
    #[serde(rename = "-")]
    Cancelled,
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Open => "[ ]",
            Self::Active => "[/]",
            Self::Claimed => "[x]",
            Self::Done => "[✓]",
            Self::Cancelled => "[-]",
        })
    }
}

/// Something to say about one line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("line {line}: {text}")]
pub struct Remark {
    pub line: usize,
    pub text: String,
}

impl Remark {
    fn new(line: usize, text: impl Into<String>) -> Self {
        Self { line, text: text.into() }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("the plan is over 2 MB; move logs and appendices to another file")]
    TooLarge,
    #[error("the plan has {0} goals and the most is {MAX_GOALS}; split it into several plans")]
    TooManyGoals(usize),
    #[error("the plan has no goals; write each as `1. [ ] goal: what must be true`")]
    NoGoals,
    #[error(transparent)]
    NotText(#[from] text::NotText),
    #[error(transparent)]
    Line(#[from] Remark),
}

/// Turns a plan file's bytes into text.
pub fn decode(bytes: &[u8]) -> Result<String, PlanError> {
    if bytes.len() > MAX_BYTES {
        return Err(PlanError::TooLarge);
    }
    Ok(text::decode(bytes)?)
}

impl Plan {
    pub fn parse(text: &str) -> Result<Self, PlanError> {
        parse::plan(text)
    }

    /// Has every goal keep these commands too.
    pub fn keep_also(&mut self, commands: &[String]) {
        for Goal { terms, .. } in &mut self.goals {
            let is_its_own = |command: &String| terms.dir.is_none() && terms.keep.contains(command);
            terms.project_keep = commands.iter().filter(|command| !is_its_own(command)).cloned().collect();
        }
    }

    /// The plan as far as it binds anyone, one line per requirement.
    ///
    /// Progress markers, tasks, evidence, notes, layout and the log leave it unchanged.
    /// An approval stores its hash, so to reword a line here would make an approved plan look edited.
    pub fn requirements(&self) -> String {
        let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        let context = self.context.lines().map(|line| words(&lines::unticked(line)));
        let mut out: Vec<String> = context.filter(|line| !line.is_empty()).collect();
        for goal in &self.goals {
            let cancelled = if goal.marker == Some(Marker::Cancelled) { "cancelled " } else { "" };
            out.push(format!("{cancelled}goal: {}", goal.title));
            let after = goal.after.iter().map(|&index| self.goals[index].title.clone()).collect();
            let terms = &goal.terms;
            for (name, values) in [
                ("subtle failure mode", &terms.failure_modes),
                ("discriminator", &terms.discriminators),
                ("verify", &terms.verify),
                ("keep", &terms.keep),
                ("hidden", &terms.hidden),
                ("dir", &Vec::from_iter(terms.dir.clone())),
                ("verify, in prose", &terms.prose_checks),
                ("results", &terms.results),
                ("protect", &terms.protect),
                ("uses", &terms.uses),
                ("engine", &Vec::from_iter(terms.engine.clone())),
                ("after", &after),
                ("measure", &Vec::from_iter(terms.benchmark().cloned())),
                ("attempts", &Vec::from_iter(terms.rivals.as_ref().map(Rivals::to_string))),
            ] {
                out.extend(values.iter().map(|value| format!("  {name}: {value}")));
            }
            out.extend(
                terms
                    .measure
                    .iter()
                    .flat_map(Measure::rows)
                    .map(|(name, value)| format!("  {name}: {value}")),
            );
        }
        out.join("\n") + "\n"
    }
}
