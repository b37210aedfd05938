//! Approving a plan that repeats, and preparing each of its runs.

use vigil_protocol::{
    ScheduleId,
    api::{AddSchedule, Problem},
    files, text,
};

use super::{ActId, Daemon, plan_file::Loaded, ready};
use crate::{
    config::{Bound, Cadence},
    core::{Act, Answer, Approval, night::Repeat},
};

impl Daemon {
    /// The answer shows all that was approved, as Ready would.
    pub(super) fn add_schedule(&self, id: ActId, AddSchedule { file, cron, env }: AddSchedule) -> Answer {
        let (mut loaded, cadence) =
            (Loaded::read(&file)?, cron.parse::<Cadence>().map_err(Problem::bad_input)?);
        self.preflight(env)?;
        let name = ready::plan_name(&loaded.plan, &file);
        let settings = self.project.settings_under(&loaded.settings)?;
        let checks = self.bind(&mut loaded.plan, &file, &settings.worker.keep)?;
        let shown = self.preview(&file, &loaded, &checks, &settings, &format!("{name}-DATE"))?;
        let repeat = Repeat {
            id: ScheduleId(0),
            name,
            text: loaded.text,
            checks: self.freeze(&checks)?,
            bound: Bound::of(&settings),
            cadence,
            next: None,
            last: None,
        };
        Ok(format!("{}\n{}", text::inert(&shown), self.act_once(id, Act::Schedule(Box::new(repeat)))?))
    }

    pub(super) fn repeat(&self, name: &str, text: &str, checks: Option<&str>) -> Result<Approval, Problem> {
        self.preflight(None)?;
        let mut loaded = Loaded::parse(text.as_bytes()).map_err(Problem::bad_input)?;
        let settings = self.project.settings_under(&loaded.settings)?;
        let (workspace, path) =
            (ready::workspace(&self.git(), &settings, name)?, self.project.unused_plan_path(name));
        let checks = checks
            .map(|hash| self.thaw(hash))
            .transpose()
            .map_err(Problem::could_not_tell)?
            .unwrap_or_default();
        files::replace(&path, loaded.text.as_bytes())
            .and_then(|()| checks.write(&path.with_extension("checks")))
            .map_err(Problem::could_not_tell)?;
        self.bind(&mut loaded.plan, &path, &settings.worker.keep)?;
        let found_setup = self.found_setup(&loaded.plan, &workspace);
        Ok(loaded.approval(path, workspace, found_setup))
    }
}
