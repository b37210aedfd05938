//! What a report says of one goal: a few lines, or all of it.

use jiff::SignedDuration;
use vigil_protocol::{
    AgentName,
    measure::Round,
    proof::{Doubt, DoubtKind, Kept, Outcome},
    status::{Adder, AttemptEnding, GoalReport, GoalState, Proof, Report, WaitOn},
    text,
};

use super::{Renderer, outline::waited_on};

/// The labels of the rows that a short report keeps.
const CAVEATS: [&str; 11] = [
    "overruled",
    "added by",
    "caveat",
    "still fails",
    "old commit",
    "left behind",
    "taken out",
    "cancelled",
    "withheld",
    "outside",
    "still unmet",
];

pub(super) struct Row {
    pub label: String,
    pub text: String,
    /// The agent whose words these are. All else is what vigil recorded.
    pub by: Option<String>,
}

pub(super) fn fact(label: impl ToString, text: impl ToString) -> Row {
    Row { label: label.to_string(), text: text.to_string(), by: None }
}

/// What `vigil report` needs to be about this plan, once it is no longer the latest.
pub(super) fn plan_flag(report: &Report) -> String {
    if report.replaced { format!(" --plan {}", report.number) } else { String::new() }
}

pub(super) fn said(label: &str, by: impl ToString, text: impl ToString) -> Row {
    Row { by: Some(by.to_string()), ..fact(label, text) }
}

impl Renderer {
    /// What changed, what proves it, and at most this many caveats.
    pub(super) fn brief_rows(&self, report: &Report, goal: &GoalReport, most_caveats: usize) -> Vec<Row> {
        let (status, mut rows) = (&goal.status, Vec::new());
        rows.extend(self.waiting(status, false).map(|waiting| fact("now", waiting)));
        rows.extend(
            changed(goal)
                .filter(|_| status.state != GoalState::Cancelled)
                .map(|words| fact("changed", words)),
        );
        rows.extend(findings(goal));
        rows.extend((status.state == GoalState::Done).then(|| fact("proof", proof(goal))));
        let pull = report.pulls.iter().rfind(|pull| pull.goals.contains(&status.id));
        rows.extend(
            pull.map(|pull| fact("published", format!("{} ({})", pull.url, super::pull::standing(pull)))),
        );
        rows.extend((goal.landed && !report.landed).then(|| fact("landed", "it is on your branch")));

        let reviewer =
            goal.review.as_ref().map(|review| format!("; {} reviewed that, and accepts it", review.reviewer));
        let doubt = |doubt: Doubt| {
            fact("caveat", format!("{doubt}{}", reviewer.as_deref().unwrap_or("; nobody has reviewed that")))
        };
        let is_a_caveat = |row: &Row| CAVEATS.contains(&&*row.label);
        let mut caveats = Vec::from_iter(
            weighty_doubts(goal).map(doubt).chain(self.goal_rows(goal).into_iter().filter(is_a_caveat)),
        );
        let last = goal
            .sent_back
            .last()
            .filter(|_| ![GoalState::Done, GoalState::Cancelled].contains(&status.state));
        caveats.extend(last.map(|reason| fact("sent back", text::line(reason, 300))));
        caveats.sort_by_key(|row| row.label != "overruled");
        if caveats.len() > most_caveats.saturating_add(1) {
            let rest = caveats.split_off(most_caveats).len();
            caveats.push(fact(
                " ",
                format!("and {rest} more, in `vigil report {}{}`", status.id, plan_flag(report)),
            ));
        }
        rows.into_iter().chain(caveats).collect()
    }

    pub(super) fn goal_rows(&self, goal: &GoalReport) -> Vec<Row> {
        let (status, mut rows) = (&goal.status, Vec::new());
        let is_done = status.state == GoalState::Done;
        let proof: Vec<String> = status.proof.iter().map(Proof::to_string).collect();
        rows.extend(is_done.then(|| fact("proof", proof.join(", "))));
        rows.extend(self.waiting(status, false).map(|waiting| fact("now", waiting)));
        rows.extend(findings(goal));
        rows.extend(status.aim.iter().flat_map(|aim| &aim.outlook).map(|outlook| fact("noise", outlook)));
        let round = |round: &Round| {
            said(
                &format!("round {}", round.n),
                format!("{round}, as {:.8}; its worker says", round.commit),
                &round.idea,
            )
        };
        rows.extend(status.rounds.iter().map(round));
        rows.extend(
            (goal.added_by == Adder::Supervisor)
                .then(|| fact("added by", "the supervisor, within its latitude")),
        );
        rows.extend(goal.overruled.iter().map(|reason| fact("overruled", reason)));
        let has_no_command = is_done && goal.passed.is_empty() && goal.overruled.is_none();
        let unchecked = if goal.status.gain.is_some() {
            "its answers, since it has no command but the benchmark"
        } else {
            "it has no command to run"
        };
        rows.extend(has_no_command.then(|| fact("not checked", unchecked)));
        for run in &goal.passed {
            let on = run.commit.as_ref().map(|commit| format!(" on {commit:.8}")).unwrap_or_default();
            let how = match run.exit_code {
                Some(0)
                    if goal.failed_before
                        && goal.verify.iter().flatten().any(|command| *command == run.command) =>
                {
                    "it passed, where it failed before"
                }
                Some(0) => "it passed",
                _ => "nothing new failed",
            };
            let label = if is_done && !status.proof.contains(&Proof::Checked) { "ran" } else { "checked" };
            rows.push(fact(label, format!("vigil ran `{}`{on}, and {how}", run.command)));
        }
        rows.extend(goal.results.iter().map(|results| fact("tests", results)));
        let is_bare = !goal.passed.is_empty() && goal.results.is_empty();
        rows.extend(is_bare.then(|| {
            fact("tests", "only the exit status is known, since vigil saw no test runner that it knows")
        }));
        let old = (!goal.still_failing.is_empty()).then(|| text::list(&goal.still_failing, 400));
        rows.extend(old.map(|tests| fact("still fails", format!("as before the work: {tests}"))));
        rows.extend(goal.baseline.iter().map(|surprise| fact("before work", surprise)));
        rows.extend(goal.observation.iter().map(|seen| said("signed", "the supervisor says", seen)));
        let by = |agent| {
            if agent == AgentName::Supervisor {
                "the supervisor says".into()
            } else {
                format!("{agent} says")
            }
        };
        rows.extend(goal.caveats.iter().map(|caveat| said("caveat", by(caveat.by), &caveat.text)));
        for exhibit in &goal.evidence {
            let quote = exhibit
                .quote
                .as_ref()
                .map(|quote| format!(": \"{}\"", text::line(quote, 120)))
                .unwrap_or_default();
            rows.push(fact(
                "evidence",
                format!("{}{quote}\n{}", text::line(&exhibit.path, 200), kept(&exhibit.copy)),
            ));
        }
        let is_settled = goal.review.is_some() || status.proof.contains(&Proof::Accepted);
        rows.extend(
            goal.doubts.iter().map(|doubt| fact(if is_settled { "doubt" } else { "unreviewed" }, doubt)),
        );
        rows.extend(goal.review.iter().map(|review| {
            said("reviewed", format!("{} accepts, and says", review.reviewer), review.reasons.join("\n"))
        }));
        rows.extend(
            goal.note.iter().map(|note| {
                fact(if is_done { "accepted" } else { "cancelled" }, format!("you said: {note}"))
            }),
        );
        rows.extend(diff_size(goal).map(|size| fact("changed", size)));
        rows.extend(goal.lingers.then(|| {
            fact(
                "old commit",
                "the result branch still has its earlier commit, which `vigil land` does not take",
            )
        }));
        let was_merged =
            status.attempts.iter().any(|attempt| attempt.ending == Some(AttemptEnding::Superseded));
        let is_out =
            status.state == GoalState::Cancelled && was_merged && !goal.lingers && goal.left.is_empty();
        rows.extend(is_out.then(|| fact("taken out", "it was done before, and is no longer in the result")));
        rows.extend(
            (!goal.left.is_empty())
                .then(|| fact("left behind", format!("in your folder: {}", text::list(&goal.left, 400)))),
        );
        rows.extend(took(goal).map(|time| fact("took", time)));
        rows.extend((goal.spend.tokens > 0).then(|| fact("spent", goal.spend)));
        rows.extend(goal.removals.iter().map(|file| fact("removed", file)));
        rows.extend(goal.withheld.iter().map(|left| fact("withheld", left)));
        rows.extend(goal.outside.iter().map(|call| fact("outside", call)));
        rows.extend(goal.directions.iter().map(|words| fact("you said", text::line(words, 300))));
        rows.extend(goal.sent_back.iter().map(|reason| fact("sent back", text::line(reason, 300))));
        let failure = goal.failure.as_deref().map(str::trim).filter(|output| !is_done && !output.is_empty());
        rows.extend(failure.map(|output| fact("it printed", text::tail(output, 400))));
        for item in &goal.unmet {
            let label = if item.cleared.is_some() { "cleared" } else { "still unmet" };
            let words = [Some(&item.text), item.cleared.as_ref()]
                .into_iter()
                .flatten()
                .map(|words| text::line(words, 300));
            let by = item.by.map(|agent| format!("{agent} found"));
            rows.push(Row { by, ..fact(label, words.collect::<Vec<_>>().join("\n")) });
        }
        rows
    }
}

/// What its rounds or its rivals came to.
fn findings(goal: &GoalReport) -> Vec<Row> {
    let (status, id) = (&goal.status, goal.status.id);
    let ended = status
        .aim
        .as_ref()
        .and_then(|aim| aim.ended.as_ref())
        .map(|why| format!("; no more are tried, since {why}"));
    let rounds = super::rounds::plot(status).map(|plot| fact("rounds", plot + &ended.unwrap_or_default()));
    let other = |worker| {
        format!(
            "\n{worker}'s passed too: `vigil diff {id} --of {worker}` shows it, and `vigil prefer {id} {worker}` takes it"
        )
    };
    let rivals = goal.choice.as_ref().map(|choice| {
        fact("rivals", text::line(choice, 600) + &outdone(goal).map(other).collect::<String>())
    });
    [status.gain.as_ref().map(|gain| fact("gain", gain)), rounds, rivals].into_iter().flatten().collect()
}

/// The workers whose attempts passed, and were not taken.
pub(super) fn outdone(goal: &GoalReport) -> impl Iterator<Item = AgentName> {
    let attempts = goal.status.attempts.iter();
    attempts
        .filter(|attempt| attempt.ending == Some(AttemptEnding::Outdone))
        .filter_map(|attempt| attempt.worker)
}

fn changed(goal: &GoalReport) -> Option<String> {
    let lines = Vec::from_iter(goal.diffstat.as_ref()?.lines());
    let Some((size, files)) = lines.split_last() else { return Some("nothing".into()) };
    let names =
        Vec::from_iter(files.iter().map(|line| line.split(" | ").next().unwrap_or(line).trim().to_owned()));
    Some(format!("{}: {}", size.trim().replace(" changed", ""), text::list(&names, 100)))
}

fn proof(goal: &GoalReport) -> String {
    let words = Vec::from_iter(goal.status.proof.iter().map(Proof::to_string)).join(", ");
    let passed = || goal.passed.iter().map(|run| run.command.clone()).collect();
    let commands = goal.verify.clone().unwrap_or_else(passed);
    let commands = Vec::from_iter(commands.iter().map(|command| format!("`{}`", text::line(command, 60))));
    let (commands, end) = (commands.join(" and "), if commands.len() > 1 { "pass" } else { "passes" });
    let tests = match goal.results.iter().map(|results| results.passed).max() {
        Some(most) if goal.passed.len() > 1 => {
            format!("{} passed in the largest suite", text::count(most, "test"))
        }
        Some(most) => format!("{} passed", text::count(most, "test")),
        None => "only the exit status is known".into(),
    };
    match goal.status.proof.contains(&Proof::Checked) {
        _ if goal.overruled.is_some() => format!("{words}, though its check fails"),
        true if goal.failed_before => format!("{words}; {commands} failed before, and {end} now; {tests}"),
        true if goal.verify.is_none() => format!("{words}; {commands} {end}; {tests}"),
        true if !commands.is_empty() => {
            format!("{words}; {commands} {end}, but vigil saw no failure before the work; {tests}")
        }
        true if goal.status.aim.is_some() && goal.passed.is_empty() => {
            format!("{words}; vigil measured it, and no command checks its answers")
        }
        true if goal.status.aim.is_some() => {
            format!("{words}; vigil measured it, and what it must keep still passes")
        }
        true => format!("{words}; no command proves it, and what it must keep still passes"),
        false => format!("{words}; no command proves it"),
    }
}

/// The doubts that are about the checks themselves, and stay true of the result. Those of one kind are joined.
pub(super) fn weighty_doubts(goal: &GoalReport) -> impl Iterator<Item = Doubt> {
    let is_weighty = |kind: DoubtKind| {
        kind.is_disputed() && kind != DoubtKind::Unmet
            || [DoubtKind::FailedTest, DoubtKind::Leftovers].contains(&kind)
    };
    let joined = |same: &[Doubt]| {
        let subjects = same.iter().map(|doubt| doubt.subject.trim_end_matches(" (changed)").to_owned());
        Doubt::new(same[0].kind, text::list(&Vec::from_iter(subjects), 200))
    };
    goal.doubts
        .chunk_by(|one, next| one.kind == next.kind)
        .map(joined)
        .filter(move |doubt| is_weighty(doubt.kind))
}

/// Whether one of those still stands, because no reviewer has settled it.
pub(super) fn is_in_doubt(goal: &GoalReport) -> bool {
    goal.review.is_none() && weighty_doubts(goal).next().is_some()
}

/// As in `12m: workers 8m, checks 3m, you 1m`.
fn took(goal: &GoalReport) -> Option<String> {
    let mut waits =
        Vec::from_iter(goal.seconds.iter().filter(|(on, seconds)| **on != WaitOn::Goal && **seconds > 0));
    waits.sort_by_key(|(_, seconds)| -**seconds);
    let span = |seconds: i64| text::span(SignedDuration::from_secs(seconds));
    let parts =
        Vec::from_iter(waits.iter().map(|(on, seconds)| format!("{} {}", waited_on(**on), span(**seconds))));
    (!parts.is_empty())
        .then(|| format!("{}: {}", span(waits.iter().map(|(_, seconds)| **seconds).sum()), parts.join(", ")))
}

/// As in `done, with a negative result`.
pub(super) fn ending(goal: &GoalReport) -> String {
    let how = match goal.outcome {
        Some(Outcome::Negative) => ", with a negative result",
        Some(Outcome::NoChange) => ", with no change needed",
        _ => "",
    };
    format!("{}{how}", goal.status.state)
}

pub(super) fn diff_size(goal: &GoalReport) -> Option<&str> {
    goal.diffstat.as_ref().map(|stat| stat.lines().last().unwrap_or("nothing").trim())
}

fn kept(copy: &Kept) -> String {
    match &copy.file {
        Some(file) => format!("kept as {}", file.display()),
        None => format!("too large to keep; its SHA-256 is {}", copy.sha256),
    }
}
