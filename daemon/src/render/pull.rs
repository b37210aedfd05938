//! What a pull request says. A model's words are quoted, and named as a model's.

use vigil_protocol::{
    forge::{Checks, PullState, PullStatus},
    status::{GoalReport, Proof},
    text,
};

use super::markdown::{code, escaped, quoted};
use crate::core::PullText;

/// Each goal comes with its commit's message. It builds on the pull request at `parent`, and is for an `issue`, or for all of it.
pub(crate) fn pull_request(
    plan: Option<&str>,
    goals: &[(&GoalReport, &str)],
    parent: Option<&str>,
    issue: Option<(u64, bool)>,
) -> PullText {
    let subjects = goals.iter().map(|(goal, message)| message.lines().next().unwrap_or(&goal.status.title));
    let title =
        plan.filter(|_| goals.len() > 1).map_or_else(|| Vec::from_iter(subjects).join("; "), String::from);
    let heading = |goal: &GoalReport| format!("**{}**", escaped(&text::line(&goal.status.title, 300)));
    let about = |(goal, message): &(&GoalReport, &str)| {
        let body = message
            .lines()
            .skip(1)
            .filter(|line| !line.starts_with("Assisted-by:"))
            .collect::<Vec<_>>()
            .join("\n");
        let said = (!body.trim().is_empty())
            .then(|| format!("\n\nThe model that wrote it says:\n{}", quoted(&body, "")));
        heading(goal) + &said.unwrap_or_default()
    };
    let summary = goals
        .iter()
        .map(about)
        .chain(parent.map(|url| format!("This builds on {url}, which should be merged first.")));
    let issue =
        issue.map(|(number, is_whole)| format!("{} #{number}.", if is_whole { "Closes" } else { "Part of" }));

    let proof = |(goal, _): &(&GoalReport, &str)| {
        let heading = (goals.len() > 1).then(|| heading(goal) + "\n\n");
        heading.unwrap_or_default()
            + &Vec::from_iter(proof(goal).iter().map(|item| format!("- {item}"))).join("\n")
    };
    let by = "Coding agents wrote this change. vigil, a program, ran the commands above itself, in a clean checkout of what it pushed. The quotations are a model's words.";
    PullText {
        title: text::line(&title, 200),
        summary: Vec::from_iter(issue.into_iter().chain(summary)).join("\n\n"),
        proof: Vec::from_iter(goals.iter().map(proof).chain([by.into()])).join("\n\n"),
    }
}

fn proof(goal: &GoalReport) -> Vec<String> {
    let (has, plain) =
        (|proof| goal.status.proof.contains(&proof), |words: &str| escaped(&text::line(words, 400)));
    let mut items = Vec::new();
    for run in &goal.passed {
        let how = match goal.verify.iter().flatten().any(|command| *command == run.command) {
            _ if run.exit_code != Some(0) => "has no failure that it did not have before",
            true if goal.failed_before => "failed before this change, and passes now",
            true => "passes",
            false => "still passes",
        };
        let what =
            if run.command.is_empty() { "A check that is not shown here".into() } else { code(&run.command) };
        items.push(format!("{what} {how}."));
    }
    items.dedup();
    items.extend(goal.results.iter().map(|results| format!("Tests: {}.", plain(&results.to_string()))));
    items.extend(
        (!has(Proof::Checked) || goal.passed.is_empty())
            .then(|| "No command proves this goal, so it rests on judgment.".into()),
    );
    items.extend(
        goal.overruled
            .iter()
            .map(|why| format!("Its checks did not pass, and it was accepted all the same: {}", plain(why))),
    );
    items.extend(has(Proof::Accepted).then(|| "The author accepted it.".into()));
    let judge = if has(Proof::SelfVerified) { "The model that wrote it" } else { "A supervising model" };
    items.extend(
        goal.observation.iter().map(|seen| format!("{judge} signed it off, and says:{}", quoted(seen, "  "))),
    );
    let fate = if goal.review.is_some() {
        "A fresh model reviewed and accepted this"
    } else {
        "Nobody has reviewed this"
    };
    items.extend(
        super::rows::weighty_doubts(goal).map(|doubt| format!("{fate}: {}", plain(&doubt.to_string()))),
    );
    items
        .extend(goal.caveats.iter().map(|caveat| format!("A model's caveat:{}", quoted(&caveat.text, "  "))));
    items
}

/// As in `g1, g2  https://…  open, checks passing`.
pub(crate) fn pull_line(pull: &PullStatus) -> String {
    let goals = Vec::from_iter(pull.goals.iter().map(ToString::to_string));
    format!("{}  {}  {}", text::list(&goals, 60), text::line(&pull.url, 300), standing(pull))
}

pub(super) fn standing(PullStatus { state, checks, followed, .. }: &PullStatus) -> String {
    match (state, checks) {
        (PullState::Open, _) if !followed => "open when vigil last followed it".into(),
        (PullState::Open, Checks::None) => "open, with no checks".into(),
        (PullState::Open, _) => format!("open, checks {checks}"),
        _ => state.to_string(),
    }
}
