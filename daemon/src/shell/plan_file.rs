//! Reading a plan from disk, and changing one line of it without losing anybody's edit.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use vigil_protocol::{
    api::Problem,
    files,
    plan::{self, Marker, Plan},
    text,
};

use crate::core::{Approval, night::Workspace};
use crate::{
    config::Layer,
    core::{State, night::PlanFile},
};

/// How long an edit waits for a save that is under way.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A plan file that can be used.
pub(crate) struct Loaded {
    pub text: String,
    pub plan: Plan,
    pub settings: Layer,
}

impl Loaded {
    pub(crate) fn read(path: &Path) -> Result<Self, Problem> {
        let bad = |cause: &dyn std::fmt::Display| Problem::bad_input(format!("{}: {cause}", path.display()));
        Self::parse(&read_bytes(path).map_err(|error| bad(&error))?).map_err(|cause| bad(&cause))
    }

    /// Reads the night's own plan, and points to the approved copy if that is all there is.
    pub(crate) fn read_active(path: &Path, state: &State) -> Result<Self, Problem> {
        let kept = |problem: Problem| {
            problem.next("the approved copy still rules; `vigil plan show --approved` prints it")
        };
        Self::read(path).map_err(|problem| if state.agreed.is_some() { kept(problem) } else { problem })
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = plan::decode(bytes).map_err(|error| error.to_string())?;
        let plan = Plan::parse(&text).map_err(|error| error.to_string())?;
        Ok(Self { settings: Layer::of_plan(plan.settings.as_ref())?, text, plan })
    }

    /// What a plain Ready to this plan approves.
    pub(crate) fn approval(
        self,
        path: PathBuf,
        workspace: Workspace,
        found_setup: Option<String>,
    ) -> Approval {
        let Self { text, plan, settings } = self;
        Approval {
            path,
            text,
            plan,
            settings,
            workspace,
            found_setup,
            target: None,
            include_changes: false,
            solo: false,
            bound: None,
        }
    }

    pub(crate) fn summary(&self) -> PlanFile {
        PlanFile::Read {
            hash: text::hash(&self.text),
            requirements: text::hash(self.plan.requirements()),
            title: self.plan.title.clone(),
            goals: self.plan.goals.iter().take(20).map(|goal| goal.title.clone()).collect(),
            markers: self
                .plan
                .goals
                .iter()
                .filter_map(|goal| Some((goal.title.clone(), goal.marker?)))
                .collect(),
        }
    }
}

/// The plan that pi-goals last wrote in this project.
pub(crate) fn newest_of_pi_goals(root: &Path) -> Result<PathBuf, Problem> {
    let files =
        std::fs::read_dir(root.join(".pi/plan")).into_iter().flatten().flatten().map(|entry| entry.path());
    let newest = files
        .filter(|file| file.extension().is_some_and(|extension| extension == "md"))
        .max_by_key(|file| file.metadata().and_then(|meta| meta.modified()).ok());
    newest.ok_or_else(|| Problem::bad_input("there is no plan in .pi/plan").next("name the file"))
}

/// Reads enough of a file to tell that it is too large, and no more.
fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(plan::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn look(path: &Path) -> PlanFile {
    match read_bytes(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => PlanFile::Missing,
        Err(error) => PlanFile::Broken { cause: error.to_string() },
        Ok(bytes) if bytes.trim_ascii().is_empty() => PlanFile::Missing,
        Ok(bytes) => {
            Loaded::parse(&bytes).map_or_else(|cause| PlanFile::Broken { cause }, |loaded| loaded.summary())
        }
    }
}

pub(super) fn mark(path: &Path, markers: &[(String, Marker)]) -> anyhow::Result<()> {
    edit(path, |text| {
        let mut marked = text.to_owned();
        for goal in Plan::parse(text)?.goals.iter().filter(|goal| goal.marker != Some(Marker::Cancelled)) {
            if let Some((_, marker)) = markers.iter().find(|(title, _)| *title == goal.title) {
                marked = plan::with_marker(&marked, goal.line, *marker);
            }
        }
        Ok(marked)
    })
}

/// Sets one goal's marker, even if that is `[-]`.
pub(super) fn strike(path: &Path, title: &str, marker: Marker) -> anyhow::Result<()> {
    edit(path, |text| {
        let line = Plan::parse(text)?.goals.iter().find(|goal| goal.title == title).map(|goal| goal.line);
        Ok(line.map_or(text.into(), |line| plan::with_marker(text, line, marker)))
    })
}

pub(super) fn append(path: &Path, lines: &str) -> anyhow::Result<()> {
    // A second try finds the goal there already, and fails on its title.
    edit(path, |text| Ok(plan::with_goal(text, lines)?))
}

pub(super) fn note(path: &Path, entry: &str) -> anyhow::Result<()> {
    edit(path, |text| Ok(plan::with_log_entry(text, entry)))
}

/// Starts over if the file changes under it.
fn edit(path: &Path, change: impl Fn(&str) -> anyhow::Result<String>) -> anyhow::Result<()> {
    let (path, start) = (&path.canonicalize()?, Instant::now());
    loop {
        let before = read_bytes(path)?;
        let text = plan::decode(&before)?;
        let changed = change(&text)?;
        if changed == text {
            return Ok(());
        }
        if files::replace_unchanged(path, &before, changed.as_bytes())? {
            return Ok(());
        }
        anyhow::ensure!(
            start.elapsed() < TIMEOUT,
            "another program keeps {} open for writing",
            path.display()
        );
        thread::sleep(Duration::from_millis(20));
    }
}
