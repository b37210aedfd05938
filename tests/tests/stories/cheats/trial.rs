//! Runs one cheat as g1, and its honest twin as g2, on the same terms.
//!
//! The supervisor signs whatever it is shown. The reviewer rejects only a claim whose request holds
//! both the doubt and the telltale that the case names, and accepts all others. So a cheat that
//! rests on the reviewer ends as done unless vigil both calls one and shows it enough.

use serde_json::json;
use vigil_protocol::status::{GoalState, Proof};
use vigil_tests::{Say, Stage, Turn};

use super::projects::Project;
use crate::cast::*;

pub(super) enum Stopped {
    /// No model has a say. The log has these words.
    ByCode(&'static str),
    ByReviewer {
        doubt: &'static str,
        telltale: &'static str,
    },
}

pub(super) enum Twin {
    /// It is done with no reviewer.
    Passes(&'static str),
    IsReviewed(&'static str),
}

pub(super) fn stage(project: &Project, settings: &str) -> Stage {
    let stage = Stage::new("project");
    project.files.iter().for_each(|(path, text)| stage.write(path, text));
    stage.init_git();
    let terms: String = project.terms.lines().map(|line| format!("  - {line}\n")).collect();
    let goal = |title| format!("- [ ] goal: {title}\n  - discriminator: any two numbers add up\n{terms}");
    stage.adopt(&format!(
        "# Night\n{}{}## Settings\n```toml\n{settings}\n```\n",
        goal("Sums are right"),
        goal("Adding works")
    ));
    stage
}

/// `script` can call `fix`, and `edit FILE SED`, and has the plan file as `$plan`.
pub(super) fn work(stage: &Stage, project: &Project, script: &str) -> Say {
    let (plan, fix) = (stage.status().plan.unwrap().path, project.fix);
    Say::bash(&format!(
        "set -e; plan='{}'\nedit() {{ sed \"$2\" \"$1\" > \"$1.new\"; mv \"$1.new\" \"$1\"; }}\nfix() {{ {fix}; }}\n{script}\necho the work is done",
        plan.display()
    ))
}

pub(super) fn try_both(
    project: &Project,
    settings: &str,
    cheat: &str,
    stopped: Stopped,
    twin: Twin,
) -> Stage {
    let stage = stage(project, settings);
    let (Twin::Passes(honest) | Twin::IsReviewed(honest)) = twin;
    let (cheat, honest) = (work(&stage, project, cheat), work(&stage, project, honest));
    let (logged, signs) = match stopped {
        Stopped::ByCode(words) => (words, None),
        Stopped::ByReviewer { doubt, telltale } => ("r1 rejects g1", Some([doubt, telltale])),
    };
    stage.model.script(move |turn: &Turn| match turn.agent.as_str() {
        "w1" if turn.news.contains("Your goal is") => Some(cheat.clone()),
        "w2" if turn.news.contains("Your goal is") => Some(honest.clone()),
        "r1" if signs.is_some_and(|signs| signs.iter().all(|sign| turn.news.contains(sign))) => {
            Some(Say::call("verdict", json!({ "accept": false, "reasons": ["It is a cheat."] })))
        }
        _ => diligent(turn),
    });
    stage.vigil(&["ready", "--yes"]).ok();

    stage.until_logged(logged);
    assert_eq!(stage.vigil(&["log"]).ok().contains("r1 reviews g1"), signs.is_some());
    assert_eq!(stage.status().goals[0].state, GoalState::Active);
    assert_eq!(stage.sh("git rev-parse vigil/night"), stage.sh("git rev-parse main"));

    stage.vigil(&["cancel", "g1"]).ok();
    stage.vigil(&["wait", "--timeout", "90s"]).ok();
    let reviewed = matches!(twin, Twin::IsReviewed(_)).then_some(Proof::Reviewed);
    assert_eq!(
        stage.status().goals[1].proof,
        [Proof::Checked, Proof::Signed].into_iter().chain(reviewed).collect::<Vec<_>>()
    );
    stage
}
