//! What a goal's proof is made of. `docs/proof.md` says what each part establishes.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{AgentName, status::words, text};

/// A copy that vigil keeps in its own folder.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kept {
    pub sha256: String,
    pub bytes: u64,
    /// `None` for a source that was too large to copy.
    pub file: Option<PathBuf>,
}

/// One run of one of a goal's commands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub command: String,
    /// `None` outside git.
    pub commit: Option<String>,
    /// `None` if it did not start, was killed or ran out of time.
    pub exit_code: Option<i32>,
    pub output: Kept,
    /// A copy that keeps its colours, if it had any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_colour: Option<PathBuf>,
}

/// A results file as a check wrote it, or a test runner's own record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Results {
    /// The goal's `results`, or the runner's name.
    pub path: String,
    #[serde(default)]
    pub from_runner: bool,
    pub passed: usize,
    pub skipped: usize,
    pub copy: Kept,
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, passed, skipped, .. } = self;
        let source = if self.from_runner { format!("by the record of {path}") } else { format!("in {path}") };
        write!(f, "{passed} passed and {skipped} skipped, {source}")
    }
}

/// A source that a sign-off rests on, as it was then.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exhibit {
    pub path: String,
    pub quote: Option<String>,
    pub copy: Kept,
}

words!(
    /// What kind of ending a done goal has.
    Outcome {
        Met = "met",
        /// The work shows that the thing cannot be done, or does not hold.
        Negative = "negative",
        /// The goal was met before any work.
        NoChange = "no_change",
    }
);

words!(DoubtKind {
    NoCommand = "no_command",
    PassedBefore = "passed_before",
    NoBaseline = "no_baseline",
    OwnTests = "own_tests",
    Negative = "negative",
    ChangedCheck = "changed_check",
    MissingTest = "missing_test",
    Flaky = "flaky",
    Unmet = "unmet",
    FailedTest = "failed_test",
    Leftovers = "leftovers",
    Blind = "blind",
    Peeked = "peeked",
Tuned = "tuned",
Measurement = "measurement",
});

impl DoubtKind {
    /// Whether it doubts that the checks still mean what the user approved, or that a review was met.
    pub fn is_disputed(self) -> bool {
        matches!(
            self,
            Self::ChangedCheck
                | Self::MissingTest
                | Self::Flaky
                | Self::Unmet
                | Self::Blind
                | Self::Peeked
                | Self::Measurement
        )
    }
}

/// A reason why checks and a sign-off are not enough for a claim.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Doubt {
    pub kind: DoubtKind,
    /// The file, test, command or item that it is about, if any.
    pub subject: String,
}

impl Doubt {
    pub fn new(kind: DoubtKind, subject: impl AsRef<str>) -> Self {
        Self { kind, subject: text::line(subject.as_ref(), 600) }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = &self.subject;
        match self.kind {
            DoubtKind::NoCommand => f.write_str("the goal has no `verify` command"),
            DoubtKind::PassedBefore => f.write_str("`verify` passed before any work"),
            DoubtKind::NoBaseline => f.write_str("`verify` was not seen to fail before the work"),
            DoubtKind::OwnTests => write!(f, "the worker wrote part of what the check runs: {subject}"),
            DoubtKind::Negative => f.write_str("the result is a negative one"),
            DoubtKind::ChangedCheck => write!(f, "the check itself changed: {subject}"),
            DoubtKind::MissingTest => write!(f, "a test no longer runs: {subject}"),
            DoubtKind::Flaky => {
                write!(f, "a check is flaky: `{subject}` failed, then passed on the same files")
            }
            DoubtKind::FailedTest => write!(f, "a test failed, and the check let that pass: {subject}"),
            DoubtKind::Leftovers => {
                write!(f, "the checks ran beside files that an unfinished goal left in the folder: {subject}")
            }
            DoubtKind::Blind => {
                write!(f, "a check does not read the work: `{subject}` also passes on ruined code")
            }
            DoubtKind::Peeked => write!(f, "a worker looked where the hidden checks are: {subject}"),
            DoubtKind::Tuned => f.write_str("the code was tuned to a benchmark, so it may special-case its inputs or drop what that does not use"),
DoubtKind::Measurement => write!(f, "the number may mislead: {subject}"),
DoubtKind::Unmet => write!(f, "an earlier review is still open: {subject}"),
        }
    }
}

/// A fresh reviewer's acceptance.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pub reviewer: AgentName,
    /// The reviewer's words.
    pub reasons: Vec<String>,
    #[serde(default)]
    pub caveats: Vec<String>,
}

/// An agent's words on what a goal's proof leaves open.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caveat {
    pub by: AgentName,
    pub text: String,
}

/// Something that a review found wanting. Its number is its place in the goal's list, from 1.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unmet {
    /// `None` is the user.
    pub by: Option<AgentName>,
    pub text: String,
    /// Who cleared it and how. `None` while it is open.
    pub cleared: Option<String>,
}

/// How one file differs between two states of a project.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    pub kind: ChangeKind,
}

words!(ChangeKind {
    Added = "added",
    Changed = "changed",
    Removed = "deleted",
});

/// Something in a worker's folder that its commit leaves out. It is still in the folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Withheld {
    /// A folder's ends in a slash.
    pub path: String,
    pub why: Unfit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unfit {
    Secret,
    Large,
    Cache,
    Empty,
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self.why {
            Unfit::Secret => "it holds a secret, or is named like one",
            Unfit::Large => "it is new, and larger than `max_file`",
            Unfit::Cache => "it is a cache, or installed dependencies",
            Unfit::Empty => "git keeps no empty folder, so it needs a file such as .gitkeep",
        };
        write!(f, "{} ({why})", self.path)
    }
}

/// What the `check` tool found of one goal.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tried {
    pub goal: crate::GoalId,
    /// Each command, with how it failed if it did.
    pub runs: Vec<(String, Option<crate::news::CheckRun>)>,
    /// What else they showed, such as how many tests passed.
    pub findings: Vec<String>,
    /// Why they give no pass, where no single command says so.
    pub problem: Option<String>,
    pub withheld: Vec<Withheld>,
}
