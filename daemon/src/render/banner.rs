//! What always stands in a pane: one line, and in the supervisor's a few goals.

use jiff::Timestamp;
use vigil_protocol::{AgentName, text};

use crate::core::{
    State,
    night::{NightStage, PlanFile},
};

/// How many goals are shown. The rest are counted.
const GOALS: usize = 5;

pub(crate) fn banner(
    state: &State,
    name: AgentName,
    time: impl Fn(Timestamp) -> String,
) -> (String, Vec<String>) {
    (line(state, name, time), if name == AgentName::Supervisor { goal_lines(state) } else { Vec::new() })
}

fn line(state: &State, name: AgentName, time: impl Fn(Timestamp) -> String) -> String {
    let (agent, hand_back) = (&state.agents[&name], format!("`vigil handback {name}`"));
    let [hand_back, new, ready, resume] = match agent.has_menus() {
        true => ["/goals resume", "/goals new", "/ready", "/goals resume"],
        false => [&hand_back, "`vigil new`", "`vigil ready`", "`vigil resume`"],
    };
    if let Some(goal) = agent.goal.and_then(|id| state.goal(id)) {
        let about = match &agent.person.takeover {
            Some(takeover) if takeover.explicit => {
                format!("yours, and its messages are held: {hand_back} hands it back")
            }
            Some(_) => format!(
                "yours until {} after your last key: {hand_back} hands it back",
                state.settings().limits.takeover
            ),
            None => text::line(&goal.title, 60),
        };
        return format!("vigil {name} · {} {} · {about}", goal.id, goal.state());
    }
    let mut parts = vec!["vigil supervisor".to_owned()];
    match state.stage() {
        None => parts.push(format!("no plan: start one with {new}")),
        Some(NightStage::Planning) => parts.push(format!("planning: say what you want, then {ready}")),
        Some(NightStage::Starting) => parts.push("starting the night".into()),
        Some(NightStage::Finished { .. }) => parts.push("finished: see `vigil report`".into()),
        Some(NightStage::Supervising) => {
            let ((done, all), next) =
                (state.progress(), state.user.checkins.iter().filter_map(|checkin| checkin.next).min());
            parts.extend(state.is_solo().then(|| "solo".into()));
            parts.extend(state.is_paused().then(|| format!("paused: {resume}")));
            parts.push(format!("{done} of {all} done"));
            parts.extend(next.map(|at| format!("next check-in {}", time(at))));
        }
    }
    let questions = state.user.questions.len();
    parts.extend((questions > 0).then(|| format!("{} for you", text::count(questions, "question"))));
    parts.extend(state.has_proposal().then(|| format!("plan changed: {ready}")));
    parts.join(" · ")
}

fn goal_lines(state: &State) -> Vec<String> {
    if let (None, Some(PlanFile::Read { goals, .. })) =
        (&state.agreed, state.night.as_ref().map(|night| &night.file))
    {
        let drafts = goals.iter().take(GOALS).map(|title| format!("draft  {}", text::line(title, 70)));
        return drafts.chain((goals.len() > GOALS).then(|| "and more; see /goals edit".into())).collect();
    }

    let mut goals: Vec<_> = state.planned().collect();
    goals.sort_by_key(|goal| super::rank(goal.state()));
    let lines = goals
        .iter()
        .take(GOALS)
        .map(|goal| format!("{:<4}{:<10}{}", goal.id, goal.state(), text::line(&goal.title, 70)));
    lines
        .chain((goals.len() > GOALS).then(|| format!("and {} more; see /goals status", goals.len() - GOALS)))
        .collect()
}
