//! The state as rows: one for each goal, one for each agent, one each for the approved plan and the result, and one for the rest.
//! A commit writes only those that changed, so its cost does not grow with the plan.

use std::{collections::BTreeMap, mem::take};

use serde::Serialize;
use vigil_protocol::GoalId;

use crate::core::{State, goal::Goal};

/// Each key that differs, with its JSON, or `None` if it has gone. `now` is left as it was.
pub(super) fn differing(
    before: &State,
    now: &mut State,
) -> serde_json::Result<Vec<(String, Option<String>)>> {
    fn row(key: impl ToString, value: &impl Serialize) -> serde_json::Result<(String, Option<String>)> {
        Ok((key.to_string(), Some(serde_json::to_string(value)?)))
    }
    let apart = (take(&mut now.goals), take(&mut now.agents), take(&mut now.agreed), take(&mut now.result));
    let mut rows = vec![row("rest", now)];
    (now.goals, now.agents, now.agreed, now.result) = apart;

    let order = |state: &State| state.goals.iter().map(|goal| goal.id).collect::<Vec<_>>();
    rows.extend((order(before) != order(now)).then(|| row("order", &order(now))));
    rows.extend((before.agreed != now.agreed).then(|| row("agreed", &now.agreed)));
    rows.extend((before.result != now.result).then(|| row("result", &now.result)));
    let goals = now.goals.iter().filter(|goal| before.goal(goal.id) != Some(goal));
    rows.extend(goals.map(|goal| row(format!("goal/{}", goal.id), goal)));
    let agents = now.agents.iter().filter(|(name, agent)| before.agents.get(name) != Some(agent));
    rows.extend(agents.map(|(name, agent)| row(format!("agent/{name}"), agent)));

    let goals = before
        .goals
        .iter()
        .filter(|goal| now.goal(goal.id).is_none())
        .map(|goal| format!("goal/{}", goal.id));
    let agents = before
        .agents
        .keys()
        .filter(|name| !now.agents.contains_key(name))
        .map(|name| format!("agent/{name}"));
    rows.into_iter().chain(goals.chain(agents).map(|key| Ok((key, None)))).collect()
}

pub(super) fn assemble(mut rows: BTreeMap<String, String>) -> anyhow::Result<State> {
    let mut take = |key: &str, default: &str| rows.remove(key).unwrap_or(default.into());
    let mut state: State = serde_json::from_str(&take("rest", "{}"))?;
    state.agreed = serde_json::from_str(&take("agreed", "null"))?;
    state.result = serde_json::from_str::<Option<_>>(&take("result", "null"))?.unwrap_or_default();
    for id in serde_json::from_str::<Vec<GoalId>>(&take("order", "[]"))? {
        state.goals.push(serde_json::from_str::<Goal>(&take(&format!("goal/{id}"), "null"))?);
    }
    for (key, json) in rows {
        state.agents.insert(key.trim_start_matches("agent/").parse()?, serde_json::from_str(&json)?);
    }
    Ok(state)
}
