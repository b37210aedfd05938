//! `vigil status --all`.

use serde_json::json;
use vigil_protocol::status::{Mode, Status};

use super::{Outcome, print_json, say, session::Session};
use crate::{project::Project, render};

pub(super) fn status(json: bool) -> Outcome {
    let look = |project: Project| {
        let (root, status) = (project.root.clone(), Session::of(project, json).status());
        let needs = status.as_ref().map_or_else(|problem| Some(problem.cause.clone()), needs);
        (root, status.ok(), needs)
    };
    let mut all: Vec<_> = Project::all()?.into_iter().map(look).collect();
    let is_running = |status: &Status| matches!(status.mode, Mode::Supervising | Mode::Solo);
    all.sort_by_key(|(root, status, needs)| {
        (needs.is_none(), !status.as_ref().is_some_and(is_running), root.clone())
    });
    if json {
        print_json(&Vec::from_iter(
            all.iter().map(
                |(root, status, needs)| json!({ "project": root, "needs_you": needs, "status": status }),
            ),
        ));
    } else if all.is_empty() {
        say("vigil has not been used in any project yet.");
    } else {
        all.iter().for_each(|(root, status, needs)| {
            say(render::project_lines(root, status.as_ref(), needs.as_deref()))
        });
    }
    Ok(())
}

fn needs(status: &Status) -> Option<String> {
    let question = status.questions.first().map(|question| format!("{}: {}", question.id, question.text));
    let mode = match status.mode {
        _ if status.plan.as_ref().is_some_and(|plan| plan.proposal) => {
            Some("a change to the plan waits for your Ready")
        }
        Mode::Planning if status.plan.as_ref().is_some_and(|plan| !plan.approved && plan.title.is_some()) => {
            Some("the plan waits for your Ready")
        }
        Mode::Paused => Some("it is paused"),
        Mode::Supervising | Mode::Solo if status.daemon.is_none() => {
            Some("it is stopped; `vigil up` resumes")
        }
        _ => None,
    };
    question.or(mode.map(String::from)).or(status.problems.first().cloned())
}
