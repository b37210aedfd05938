//! Plans that repeat. Each is a standing approval of exact bytes, under the settings that Ready binds.

use vigil_protocol::{ScheduleId, api::Problem, status::ScheduleStatus};

use super::{
    Answer, Approval, Effect, Step,
    state::{NightStage, PlanFile, Repeat, State},
};

impl State {
    pub(crate) fn schedule_statuses(&self) -> Vec<ScheduleStatus> {
        let status = |repeat: &Repeat| ScheduleStatus {
            id: repeat.id,
            name: repeat.name.clone(),
            cron: repeat.cadence.to_string(),
            next: repeat.next.filter(|_| !self.down),
            last: repeat.last.clone(),
        };
        self.repeats.iter().map(status).collect()
    }

    /// What a scheduled run would have to replace, and may not.
    fn active_plan(&self) -> Option<&'static str> {
        let night = self.night.as_ref()?;
        let is_talking = self.supervisor().is_some_and(|agent| agent.life == super::state::Life::Working);
        match night.stage {
            NightStage::Starting | NightStage::Supervising => Some("another plan is running"),
            NightStage::Planning { .. }
                if night.schedule.is_none() && (night.file != PlanFile::Missing || is_talking) =>
            {
                Some("another plan is being drafted")
            }
            _ => None,
        }
    }
}

impl Step<'_> {
    pub(super) fn add_schedule(&mut self, mut repeat: Repeat) -> Answer {
        let twin = |known: &&Repeat| known.text == repeat.text && known.cadence == repeat.cadence;
        if let Some(known) = self.state.repeats.iter().find(twin) {
            return Err(Problem::refused(format!("{} is that very schedule", known.id)).next(format!(
                "to approve it under new settings, first run `vigil schedule remove {}`",
                known.id
            )));
        }
        self.state.counters.schedule += 1;
        repeat.id = ScheduleId(self.state.counters.schedule);
        repeat.next = repeat.cadence.next(self.now, self.zone);
        let (id, first) = (repeat.id, repeat.next.map(|at| self.local_time(at)).unwrap_or_default());
        self.log(
            "schedule",
            None,
            format!("you scheduled {} as {id}, {}", repeat.name, repeat.cadence.describe()),
        );
        self.state.repeats.push(repeat);
        Ok(format!(
            "{id} first runs at {first}, with nobody asked. Later edits to the file change nothing.\nIt needs the daemon: `vigil service install` brings that back after a reboot."
        ))
    }

    pub(super) fn remove_schedule(&mut self, id: ScheduleId) -> Answer {
        if self.state.repeats.extract_if(.., |repeat| repeat.id == id).count() == 0 {
            return Err(
                Problem::bad_input(format!("there is no schedule {id}")).next("see `vigil schedule list`")
            );
        }
        self.log("schedule", None, format!("you removed {id}"));
        Ok(format!("{id} is removed. A run that has begun goes on."))
    }

    /// Counting from now makes each fire once, however many times were slept through.
    pub(super) fn fire_schedules(&mut self) {
        for index in 0..self.state.repeats.len() {
            let repeat = &mut self.state.repeats[index];
            let due = repeat.next.take_if(|at| *at <= self.now).is_some();
            repeat.next = repeat.next.or_else(|| repeat.cadence.next(self.now, self.zone));
            if !due {
                continue;
            }
            let date = self.now.to_zoned_datetime(self.zone.clone()).date();
            let (id, name, text) = (repeat.id, format!("{}-{date}", repeat.name), repeat.text.clone());
            match self.state.active_plan() {
                Some(cause) => self.skip(id, cause),
                None => self.emit(Effect::Repeat { id, name, text }),
            }
        }
    }

    pub(super) fn repeated(&mut self, id: ScheduleId, approval: Result<Box<Approval>, String>) {
        let Some(repeat) = self.state.repeats.iter().find(|repeat| repeat.id == id) else { return };
        let bound = Some(repeat.bound.clone());
        let approval = match (approval, self.state.active_plan()) {
            _ if self.state.down => return self.skip(id, "vigil was stopped"),
            (_, Some(cause)) => return self.skip(id, cause),
            (Err(cause), _) => return self.skip(id, &cause),
            (Ok(approval), None) => Approval { bound, ..*approval },
        };
        let unlanded = self.close_night();
        if !unlanded.is_empty() {
            self.log("schedule", None, unlanded.trim_end());
            self.notice(unlanded);
        }
        self.open_night(approval.path.clone());
        self.state.night.iter_mut().for_each(|night| night.schedule = Some(id));
        match self.approve(approval, None) {
            Ok(_) => self.note_run(id, "started"),
            Err(problem) => self.skip(id, &problem.cause),
        }
    }

    fn skip(&mut self, id: ScheduleId, cause: &str) {
        let words = format!("the scheduled plan {id} was skipped, because {cause}");
        self.alert("skipped", None, words);
        self.note_run(id, &format!("skipped, because {cause}"));
    }

    pub(super) fn note_run(&mut self, id: ScheduleId, how: &str) {
        let at = self.now.to_zoned_datetime(self.zone.clone()).strftime("%-d %b %H:%M");
        let last = Some(format!("{at}: {how}"));
        self.state
            .repeats
            .iter_mut()
            .filter(|repeat| repeat.id == id)
            .for_each(|repeat| repeat.last.clone_from(&last));
    }
}
