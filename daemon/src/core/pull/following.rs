//! Watching a pull request. It costs no tokens until a check fails, or somebody with write access comments.

use vigil_protocol::forge::{Checks, Feedback, PullState};

use super::{Pull, Work, ask, begin};
use crate::core::prelude::*;

/// How often one pull request goes back to a worker before the user is asked.
const MOST_ROUNDS: u32 = 3;
/// The most comments in one round. Any others come in the next.
const MOST_COMMENTS: usize = 50;
/// How many looks in a row may fail before the user is asked.
const MOST_FAILED_LOOKS: u32 = 20;
/// How long its checks may run before that.
const LONGEST_CHECKS: SignedDuration = SignedDuration::from_hours(3);
/// For this long after a push, the forge may still show the commit before it.
const LAG: SignedDuration = SignedDuration::from_mins(10);
/// For this many polls after a push, having no checks means that they have not begun.
const POLLS_TO_BEGIN: i32 = 4;
/// While no check runs, only every so many polls is a look.
const QUIET_POLLS: i32 = 4;

pub(super) fn look(step: &mut Step) {
    let state = &*step.state;
    let watch = |pull: &Pull| {
        let layers = pull.goals.iter().filter_map(|goal| state.result.layer(*goal)).cloned().collect();
        let wants_logs = !pull.pushed.as_ref()?.is_judged;
        Some(Watch {
            pull: pull.id,
            number: pull.opened.as_ref()?.number,
            heard: pull.heard.clone(),
            wants_logs,
            layers,
        })
    };
    let pulls = Vec::from_iter(state.watched().filter_map(watch));
    if let Some(target) = state.pulls.target.clone().filter(|_| !pulls.is_empty()) {
        let number = begin(step, Work::Looking);
        step.emit(Effect::Follow { number, target, pulls });
    }
}

pub(crate) fn seen(step: &mut Step, number: u32, found: Result<Vec<(u32, Seen)>, String>) {
    let Some(Work::Looking) = step.state.pulls.end(number) else { return };
    let found = found.unwrap_or_else(|cause| {
        let unreadable = Seen { unreadable: Some(cause), ..Seen::default() };
        step.state.watched().map(|pull| (pull.id, unreadable.clone())).collect()
    });
    found.into_iter().for_each(|(id, seen)| judge(step, id, seen));
    // A forge allows a few thousand requests an hour, and a look takes about six for each pull request.
    let state = &*step.state;
    let crowd = i32::try_from(state.watched().count().div_ceil(3)).unwrap_or(1).max(1);
    let polls = if state.awaits_forge() { crowd } else { crowd * QUIET_POLLS };
    step.state.pulls.next_look = Some(step.now + state.settings().limits.poll.0 * polls);
}

pub(super) fn ended(step: &mut Step, id: u32, state: PullState) {
    user::withdraw(step, |asked| asked.why == Why::Pull(id));
    let is_a_child =
        |pull: &&Pull| pull.followed && step.state.parent(pull).is_some_and(|parent| parent.id == id);
    let children = Vec::from_iter(step.state.pulls.all.iter().filter(is_a_child).map(|pull| pull.id));
    let pull = step.state.pulls.get_mut(id);
    (pull.state, pull.followed) = (state, false);
    let words = format!("{} is {state}", pull.name());
    pull.problem = take(&mut pull.awaited).then(|| format!("{words}; publish again for a new one"));
    user::notify(step, None, &words);
    step.log(LogKind::Pull, None, words);
    let name = step.state.pulls.get(id).name();
    for child in children.into_iter().filter(|_| state == PullState::Closed) {
        ask(
            step,
            child,
            &format!(
                "it stands on {name}, which was closed. If you try again, that change goes into this one."
            ),
        );
    }
}

/// It holds its goals again, unless another has taken them meanwhile.
pub(crate) fn reopened(step: &mut Step, id: u32) {
    let pulls = &step.state.pulls;
    let is_free =
        |pull: &&Pull| pull.id == id && pull.goals.iter().all(|goal| pulls.holding(*goal).is_none());
    if let Some(name) = pulls.all.iter().find(is_free).map(Pull::name) {
        step.state.pulls.get_mut(id).state = PullState::Open;
        log!(step, Pull, None, "{name} is open again");
    }
}

fn judge(step: &mut Step, id: u32, Seen { state, head, checks, failures, remarks, files, unreadable }: Seen) {
    let pull = step.state.pulls.get_mut(id);
    pull.failed_looks = if unreadable.is_some() { pull.failed_looks + 1 } else { 0 };
    if let Some(cause) = unreadable {
        if pull.failed_looks >= MOST_FAILED_LOOKS {
            ask(step, id, &format!("vigil cannot follow it, because {cause}"));
        }
        return;
    }
    if state != PullState::Open {
        return ended(step, id, state);
    }
    let (now, poll, pull) = (step.now, step.state.settings().limits.poll.0, step.state.pulls.get_mut(id));
    let Some(pushed) = pull.pushed.clone() else { return };
    let (age, is_ours) = (now.duration_since(pushed.at), pull.ours.contains(&head));
    let is_old = is_ours && head != pushed.commit && age < LAG;
    let has_not_begun = checks == Checks::None && age < poll * POLLS_TO_BEGIN;
    let checks = if is_old || has_not_begun { Checks::Pending } else { checks };

    if std::mem::replace(&mut pull.checks, checks) != checks && checks != Checks::None {
        let words = format!("the forge's checks are {checks} on {}", pull.name());
        step.log(LogKind::Pull, None, words);
    }
    if checks == Checks::Pending && age > LONGEST_CHECKS && is_ours {
        let problem = format!(
            "its checks have no verdict after {}. They may wait for somebody's approval.",
            text::span(age)
        );
        ask(step, id, &problem);
    }

    let (trusted, others): (Vec<_>, Vec<_>) =
        remarks.into_iter().partition(|remark| remark.author == Author::Writer);
    let pull = step.state.pulls.get_mut(id);
    let strangers = others
        .iter()
        .filter(|remark| pull.heard.insert(remark.id.clone()) && remark.author == Author::Stranger)
        .count();
    if strangers > 0 {
        let words = format!(
            "{} has {} by somebody who is not known to have write access, which no agent is shown",
            pull.name(),
            text::count(strangers, "new comment")
        );
        step.log(LogKind::Pull, None, words);
    }

    // What comes while its goals are being mended waits for the next push.
    let (state, pull) = (&*step.state, step.state.pulls.get(id));
    if !state.is_tended(pull) || !state.is_current(pull) {
        return;
    }
    let may_be_inherited = state
        .parent(pull)
        .is_some_and(|parent| parent.followed && [Checks::Failing, Checks::Pending].contains(&parent.checks));
    let is_red = checks == Checks::Failing && !pushed.is_judged && !may_be_inherited;
    let trusted = Vec::from_iter(
        trusted.into_iter().filter(|remark| !pull.heard.contains(&remark.id)).take(MOST_COMMENTS),
    );
    let comments = trusted
        .iter()
        .map(|remark| Feedback::Maintainer { name: remark.name.clone(), comment: remark.comment.clone() });
    let feedback = Vec::from_iter(failures.into_iter().filter(|_| is_red).chain(comments));
    if feedback.is_empty() {
        return;
    }
    let what = if is_red { "its checks fail" } else { "it has new comments" };
    if pull.rounds >= MOST_ROUNDS {
        return ask(step, id, &format!("{what}, and workers have had it back {MOST_ROUNDS} times."));
    }
    let mut shares: BTreeMap<GoalId, Vec<Feedback>> = BTreeMap::new();
    let goals = Vec::from_iter(
        pull.goals.iter().copied().filter(|goal| state.goal(*goal).is_some_and(Goal::is_done)),
    );
    for item in feedback {
        if let Some(goal) = concerned(&item, &goals, &files) {
            shares.entry(goal).or_default().push(item);
        }
    }
    let pull = step.state.pulls.get_mut(id);
    pull.heard.extend(trusted.into_iter().map(|remark| remark.id));
    pull.pushed = Some(super::Pushed { is_judged: pushed.is_judged || is_red, ..pushed });
    pull.rounds += 1;
    for (goal, feedback) in shares {
        goal::came_back(step, goal, feedback);
    }
}

/// The latest goal that changes a file which the feedback names, or else the latest of all.
fn concerned(feedback: &Feedback, goals: &[GoalId], files: &BTreeMap<GoalId, Vec<String>>) -> Option<GoalId> {
    let names = |file: &String| match feedback {
        Feedback::Ci { log, .. } => log.contains(file),
        Feedback::User(comment) | Feedback::Maintainer { comment, .. } => {
            comment.path.as_ref().map_or(comment.text.contains(file), |path| path == file)
        }
    };
    goals
        .iter()
        .rfind(|goal| files.get(goal).is_some_and(|files| files.iter().any(names)))
        .or(goals.last())
        .copied()
}
