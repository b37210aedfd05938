//! What always stands in a pane: one line, and in the supervisor's a few goals.

use vigil_protocol::{AgentName, message::Show, status::GoalState, text};

use super::{
    Step,
    state::{Life, NightStage, PlanFile, State},
};

/// How many goals are shown. The rest are counted.
const GOALS: usize = 5;

impl Step<'_> {
    pub(super) fn update_banners(&mut self) {
        for name in self.names_where(|agent| matches!(agent.life, Life::Idle | Life::Working)) {
            let banner = (
                self.banner(name),
                if name == AgentName::Supervisor { self.state.goal_widget() } else { Vec::new() },
            );
            if self.agent(name).banner != banner {
                self.agent(name).banner.clone_from(&banner);
                self.show(name, Show::Banner { text: banner.0, goals: banner.1 });
            }
        }
    }

    fn banner(&self, name: AgentName) -> String {
        let state = &*self.state;
        let [hand_back, new, ready, resume] = if state.agents[&name].has_menus() {
            ["/goals resume", "/goals new", "/ready", "/goals resume"].map(String::from)
        } else {
            [&*format!("`vigil handback {name}`"), "`vigil new`", "`vigil ready`", "`vigil resume`"]
                .map(String::from)
        };
        if let Some(goal) = state.agents[&name].goal.and_then(|id| state.goal(id)) {
            let about = match state.wheel(name) {
                Some(wheel) if wheel.explicit => {
                    format!("yours, and its mail is held: {hand_back} hands it back")
                }
                Some(_) => format!(
                    "yours until {} after your last key: {hand_back} hands it back",
                    state.settings.limits.takeover
                ),
                None => text::line(&goal.title, 60),
            };
            return format!("vigil {name} · {} {} · {about}", goal.id, goal.state());
        }
        let mut parts = vec!["vigil supervisor".to_owned()];
        match state.stage() {
            None => parts.push(format!("no plan: start one with {new}")),
            Some(NightStage::Planning { .. }) => {
                parts.push(format!("planning: say what you want, then {ready}"))
            }
            Some(NightStage::Starting) => parts.push("starting the night".into()),
            Some(NightStage::Finished { .. }) => parts.push("finished: see `vigil report`".into()),
            Some(NightStage::Supervising) => {
                let (done, all) = state.progress();
                parts.extend(state.is_solo().then(|| "solo".into()));
                parts.extend(state.is_paused().then(|| format!("paused: {resume}")));
                parts.push(format!("{done} of {all} done"));
                let next = state.checkins.iter().filter_map(|checkin| checkin.next).min();
                parts.extend(next.map(|at| format!("next check-in {}", self.local_time(at))));
            }
        }
        if !state.questions.is_empty() {
            parts.push(format!("{} for you", text::count(state.questions.len(), "question")));
        }
        if state.has_proposal() {
            parts.push(format!("plan changed: {ready}"));
        }
        parts.join(" · ")
    }
}

impl State {
    /// Those in progress come first, and finished ones last.
    fn goal_widget(&self) -> Vec<String> {
        let rank = |state| {
            [GoalState::Parked, GoalState::Active, GoalState::Claimed, GoalState::Open]
                .iter()
                .position(|shown| *shown == state)
                .unwrap_or(usize::MAX)
        };
        let mut goals: Vec<_> = self.goals.iter().collect();
        goals.sort_by_key(|goal| rank(goal.state()));
        let mut lines: Vec<String> = goals
            .iter()
            .take(GOALS)
            .map(|goal| format!("{:<4}{:<10}{}", goal.id, goal.state(), text::line(&goal.title, 70)))
            .collect();
        let mut all = goals.len();
        if let (None, Some(PlanFile::Read { goals, .. })) =
            (&self.agreed, self.night.as_ref().map(|night| &night.file))
        {
            all = goals.len();
            lines =
                goals.iter().take(GOALS).map(|title| format!("draft  {}", text::line(title, 70))).collect();
        }
        if all > GOALS {
            let more = all - GOALS;
            lines.push(if self.agreed.is_some() {
                format!("and {more} more; see /goals status")
            } else {
                "and more; see /goals edit".into()
            });
        }
        lines
    }
}
