//! The morning report as text for a terminal. A model's words are marked as such.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use vigil_protocol::{
    proof::{Kept, Outcome},
    status::{Adder, AgentStatus, GoalReport, GoalState, GoalStatus, Proof, Report, WaitOn},
    text,
};

use super::{Renderer, blocks, indented, question, section};

impl Renderer {
    pub(crate) fn report(&self, report: &Report) -> String {
        let count = |state| report.goals.iter().filter(|goal| goal.status.state == state).count();
        let (done, all) = (count(GoalState::Done), report.goals.len() - count(GoalState::Cancelled));
        let length = text::span(report.finished.unwrap_or(self.now).duration_since(report.started));
        let standing = match report.finished {
            Some(at) => format!("Finished at {}, after {length}.", self.time(at)),
            None => format!("Not finished; it began {length} ago."),
        };
        let title = text::line(report.plan.title.as_deref().unwrap_or("Plan"), 80);
        let result = match (&report.plan.branch, report.in_place) {
            _ if done == 0 => String::new(),
            (Some(_), _)
                if report.goals.iter().all(|goal| goal.diffstat.as_ref().is_none_or(String::is_empty)) =>
            {
                "No file was changed.".into()
            }
            (Some(branch), false) if report.landed => format!("The result, {branch}, is landed."),
            (Some(branch), false) => {
                format!("The result is on the branch {branch}. `vigil land` merges it into yours.")
            }
            (Some(branch), true) => {
                format!("The result is in your folder, and each goal is also kept on {branch}.")
            }
            (None, _) => "The result is in your folder.".into(),
        };

        let mut waits: BTreeMap<WaitOn, i64> = BTreeMap::new();
        report
            .goals
            .iter()
            .flat_map(|goal| &goal.seconds)
            .for_each(|(on, seconds)| *waits.entry(*on).or_default() += seconds);
        waits.remove(&WaitOn::Goal);
        let wait = |(on, seconds): (WaitOn, i64)| {
            let what = match on {
                WaitOn::Worker => "workers".into(),
                WaitOn::Reviewer => "reviewers".into(),
                WaitOn::Check => "checks".into(),
                WaitOn::Job => "jobs".into(),
                WaitOn::Limit => "models".into(),
                WaitOn::Human => "you".into(),
                other => other.to_string(),
            };
            format!("{what:<12}{}", text::span(SignedDuration::from_secs(seconds)))
        };
        let spend = |agent: &AgentStatus| {
            format!("{:<12}{} ({})", agent.name, agent.spend, agent.model.as_deref().unwrap_or("no model"))
        };
        blocks([
            format!("{title}\n{done} of {} done. {standing}", text::count(all, "goal")),
            section("Needs you", report.questions.iter().map(question)),
            report.goals.iter().map(|goal| self.goal_report(goal)).collect::<Vec<_>>().join("\n\n"),
            section(
                "Still running; `vigil job cancel` ends one",
                report.jobs.iter().map(|job| self.job(job)),
            ),
            section("In the supervisor's words", report.summary.iter().map(|summary| indented(summary, 2))),
            section("Time that goals waited on", waits.into_iter().map(wait)),
            section(
                "Spend",
                report.agents.iter().map(spend).chain([format!("{:<12}{}", "in all", report.spend)]),
            ),
            result,
        ])
    }

    fn goal_report(&self, goal: &GoalReport) -> String {
        let GoalStatus { id, title, state, proof, .. } = &goal.status;
        let ending = match goal.outcome {
            Some(Outcome::Negative) => ", with a negative result",
            Some(Outcome::NoChange) => ", with no change needed",
            _ => "",
        };
        let mut lines = vec![format!("{id:<4}{state}{ending}: {}", text::line(title, 300))];
        let mut rows = |label: &str, values: Vec<String>| {
            lines.extend(values.iter().map(|value| format!("    {label:<12}{}", indented(value, 16))));
        };
        let (is_done, note) =
            (*state == GoalState::Done, goal.note.as_ref().map(|note| format!("you said: {note}")));
        rows(
            "proof",
            is_done
                .then(|| proof.iter().map(Proof::to_string).collect::<Vec<_>>().join(", "))
                .into_iter()
                .collect(),
        );
        rows(
            "added by",
            (goal.added_by == Adder::Supervisor)
                .then(|| "the supervisor, within its latitude".into())
                .into_iter()
                .collect(),
        );
        rows("overruled", goal.overruled.iter().cloned().collect());
        let has_no_command = is_done && goal.passed.is_empty() && goal.overruled.is_none();
        rows("not checked", has_no_command.then(|| "it has no command to run".into()).into_iter().collect());
        let on = goal.commit.as_ref().map(|commit| format!(" on {commit:.8}")).unwrap_or_default();
        rows(
            "checked",
            goal.passed.iter().map(|run| format!("vigil ran `{}`{on}, and it passed", run.command)).collect(),
        );
        rows(
            "tests",
            goal.results
                .iter()
                .map(|file| format!("{} passed and {} skipped, in {}", file.passed, file.skipped, file.path))
                .collect(),
        );
        rows("at first", goal.baseline.clone());
        rows("signed", goal.observation.iter().map(|seen| format!("the supervisor says: {seen}")).collect());
        for exhibit in &goal.evidence {
            let quote = exhibit.quote.as_ref().map(|quote| format!(": \"{}\"", text::line(quote, 120)));
            rows(
                "evidence",
                vec![format!(
                    "{}{}\n{}",
                    text::line(&exhibit.path, 200),
                    quote.unwrap_or_default(),
                    kept(&exhibit.copy)
                )],
            );
        }
        let settled = goal.review.is_some() || proof.contains(&Proof::Accepted);
        rows(
            if settled { "doubt" } else { "unreviewed" },
            goal.doubts.iter().map(ToString::to_string).collect(),
        );
        rows(
            "reviewed",
            goal.review
                .iter()
                .map(|review| format!("{} accepts, and says: {}", review.reviewer, review.reasons.join("\n")))
                .collect(),
        );
        rows(if is_done { "accepted" } else { "cancelled" }, note.into_iter().collect());
        rows(
            "changed",
            goal.diffstat.iter().map(|stat| stat.lines().last().unwrap_or("nothing").trim().into()).collect(),
        );
        rows("removed", goal.removals.clone());
        rows("outside", goal.outside.clone());
        rows("you typed", goal.directions.iter().map(|words| text::line(words, 300)).collect());
        rows("sent back", goal.sent_back.iter().map(|reason| text::line(reason, 300)).collect());
        for item in &goal.unmet {
            match &item.cleared {
                Some(how) => rows(
                    "cleared",
                    vec![format!("{}\n{}", text::line(&item.text, 200), text::line(how, 200))],
                ),
                None => rows("still unmet", vec![text::line(&item.text, 300)]),
            }
        }
        rows("now", self.waiting(&goal.status, false).into_iter().collect());
        lines.join("\n")
    }
}

fn kept(copy: &Kept) -> String {
    match &copy.file {
        Some(file) => format!("kept as {}", file.display()),
        None => format!("too large to keep; its SHA-256 is {}", copy.sha256),
    }
}
