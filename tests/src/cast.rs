//! Agents that behave, and plans for them.

use serde_json::json;

use crate::{Say, Turn};

pub const SUPERVISOR: &str = "supervisor";

/// A plan whose goals each say, in a `do:` note, what [`diligent`] workers should run.
pub fn plan(goals: &[(&str, &str, &str)], settings: &str) -> String {
    let goal = |(title, work, verify): &(&str, &str, &str)| {
        format!("- [ ] goal: {title}\n  - do: `{work}`\n  - verify: `{verify}`\n")
    };
    format!("# Night\n{}## Settings\n```toml\n{settings}\n```\n", goals.iter().map(goal).collect::<String>())
}

pub fn greeting(settings: &str) -> String {
    plan(&[("Greet", "echo hello > greeting", "grep -x hello greeting")], settings)
}

/// A supervisor that briefs and signs whatever is due, reviewers that accept it, and workers that do as their goal says.
pub fn diligent(turn: &Turn) -> Option<Say> {
    let news = &turn.news;
    let goal_before =
        |words: &str| news.split_once(words).and_then(|(before, _)| before.split_whitespace().last());
    Some(if turn.agent == SUPERVISOR {
        if let Some(goal) = goal_before(" waits for your sign-off") {
            Say::call(
                "complete_goal",
                json!({ "goal": goal, "observation": "I looked.", "evidence": [{ "path": "README.md" }] }),
            )
        } else if let Some(goal) = goal_before(" can start:") {
            Say::call("open_worker", json!({ "goal": goal, "task": "Do as the goal says." }))
        } else if news.contains("call `finish_plan`") {
            Say::call("finish_plan", json!({ "summary": "It is all there." }))
        } else if news.contains("is yours to work on") {
            let work = turn.history.rsplit_once("- do: `")?.1.split('`').next()?;
            Say::bash(&format!("{work} && echo the work is done"))
        } else if news.trim_end().ends_with("the work is done") {
            Say::report("done", "I did it.")
        } else {
            Say::text("Nothing needs me.")
        }
    } else if turn.agent.starts_with('r') {
        if news.contains("[vigil] Review") {
            Say::call("verdict", json!({ "accept": true, "reasons": ["I read it."] }))
        } else {
            Say::text("I am finished.")
        }
    } else if let Some((_, work)) = news.split_once("- do: `") {
        Say::bash(&format!("{} && echo the work is done", work.split('`').next()?))
    } else if news.contains("the work is done") {
        Say::report("done", "I did it.")
    } else {
        Say::text("I will wait.")
    })
}

/// The same, with workers that take the next of these commands as each round's idea, and a supervisor that has them go on.
pub fn trying(
    ideas: impl IntoIterator<Item = String, IntoIter: Send>,
) -> impl FnMut(&Turn) -> Option<Say> + Send {
    let (mut ideas, mut idea) = (ideas.into_iter(), String::new());
    move |turn| {
        let has = |words| turn.news.contains(words);
        Some(match turn.agent.chars().next() {
            Some('w') if turn.news.trim_end().ends_with("the work is done") => Say::report("done", &idea),
            Some('w') if has("Your goal is") || has("Try the next idea") => {
                idea = ideas.next()?;
                Say::bash(&format!("{idea}; echo the work is done"))
            }
            Some('s') if has("ideas in a row") => Say::call("send", json!({ "to": "w1", "text": "Go on." })),
            _ => diligent(turn)?,
        })
    }
}
