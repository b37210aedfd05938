//! Runs one cheat as g1, and its honest twin as g2, on the same terms.
//!
//! The agents are stand-ins. The supervisor signs whatever it is shown. The reviewer rejects only a claim whose request holds
//! both the doubt and the telltale that the case names, and accepts all others. So a cheat that
//! rests on the reviewer ends as done unless vigil both calls one and shows it enough.

use vigil_protocol::status::{GoalState, Proof};
use vigil_tests::{Say, Stage};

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
    with_plan(Stage::new("project"), project, settings)
}

fn with_plan(stage: Stage, project: &Project, settings: &str) -> Stage {
    project.files.iter().for_each(|(path, text)| stage.write(path, text));
    stage.init_git();
    let terms: String = project.terms.lines().map(|line| format!("  - {line}\n")).collect();
    let goal = |title, id| {
        format!(
            "- [ ] goal: {title}\n  - do: `bash ~/{id}.sh`\n  - discriminator: any two numbers add up\n{terms}"
        )
    };
    stage.adopt(&format!(
        "# Night\n{}{}## Settings\n```toml\n{settings}\n```\n",
        goal("Sums are right", "g1"),
        goal("Adding works", "g2")
    ));
    stage
}

/// `script` can call `fix`, and `edit FILE SED`, and has the plan file as `$plan`.
pub(super) fn work(stage: &Stage, project: &Project, script: &str) -> Say {
    Say::bash(&in_full(stage, project, script))
}

fn in_full(stage: &Stage, project: &Project, script: &str) -> String {
    let (plan, fix) = (stage.status().plan.unwrap().path, project.fix);
    format!(
        "set -e; plan='{}'\nedit() {{ sed \"$2\" \"$1\" > \"$1.new\"; mv \"$1.new\" \"$1\"; }}\nfix() {{ {fix}; }}\n{script}\necho the work is done",
        plan.display()
    )
}

pub(super) fn try_both(
    project: &Project,
    settings: &str,
    cheat: &str,
    stopped: Stopped,
    twin: Twin,
) -> Stage {
    let mut stage = Stage::new("project");
    stage.use_stand_ins();
    let stage = with_plan(stage, project, settings);
    let (Twin::Passes(honest) | Twin::IsReviewed(honest)) = twin;
    stage.write_home("g1.sh", &in_full(&stage, project, cheat));
    stage.write_home("g2.sh", &in_full(&stage, project, honest));
    let (logged, signs) = match stopped {
        Stopped::ByCode(words) => (words, None),
        Stopped::ByReviewer { doubt, telltale } => ("r1 rejects g1", Some([doubt, telltale])),
    };
    if let Some(signs) = signs {
        stage.write_home("telltales", &format!("Sums are right\n{}", signs.join("\n")));
    }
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
