//! The user's own word on a goal: `accept`, `reopen` and `cancel`.

use vigil_prompts as prompts;
use vigil_protocol::{
    AgentName, GoalId,
    api::{Problem, Ruling},
    plan::{self, Marker, Plan},
    text,
};

use super::{
    Answer, Effect, Step, mail,
    state::{Acceptance, Baseline, Claim, Effort, Goal, MailKind, NightStage, Phase, State, Why},
};

impl State {
    fn ruled_goal(&self, Ruling { goal, note, .. }: &Ruling) -> Result<&Goal, Problem> {
        note.as_deref().map(mail::check_text).transpose()?;
        if self.started_night().is_none() {
            return Err(self.not_started(&format!("there is no {goal}")));
        }
        self.goal(*goal).ok_or_else(|| {
            Problem::bad_input(format!("the plan has no {goal}")).next("`vigil status` lists the goals")
        })
    }
}

impl Step<'_> {
    pub(super) fn user_accepts(&mut self, ruling: Ruling) -> Answer {
        let goal = self.state.ruled_goal(&ruling)?;
        let (id, accepted) =
            (goal.id, Some(Acceptance { note: ruling.note.clone(), outcome: ruling.outcome }));
        let other =
            self.state.slot_holders().find(|other| other.id != id && !self.state.workspace().is_worktree());
        let mut phase = match (&goal.phase, other) {
            (Phase::Cancelled, _) => {
                return Err(Problem::refused(format!("{id} is cancelled"))
                    .next(format!("`vigil reopen {id}` brings it back")));
            }
            (Phase::Done { claim, checked }, _) => {
                self.goal(id).phase =
                    Phase::Done { claim: Claim { accepted, ..claim.clone() }, checked: checked.clone() };
                self.log("ruling", Some(id), format!("you accepted {id}"));
                return Ok(format!("{id} was done already, and is now marked as accepted by you."));
            }
            _ if self.state.down => {
                return Err(Problem::refused("vigil is stopped, so it cannot record the work")
                    .next("run `vigil up` first"));
            }
            (_, Some(other)) => {
                return Err(Problem::refused(format!(
                    "{id} shares its folder with the unfinished work on {}",
                    other.id
                ))
                .next(format!("accept it once {} is done or cancelled", other.id)));
            }
            _ => match goal.claim().zip(goal.checked()) {
                Some((claim, checked)) => Phase::Passed { claim: claim.clone(), checked: checked.clone() },
                None => Phase::Claimed { claim: Claim::default(), commit: None },
            },
        };
        if let Phase::Passed { claim, .. } | Phase::Claimed { claim, .. } = &mut phase {
            self.state.counters.claim += 1;
            (claim.number, claim.accepted) = (self.state.counters.claim, accepted);
        }
        self.abandon_sign_off(id);
        self.withdraw_where(|asked| asked.question.goal == Some(id));
        self.release_worker(id);
        let goal = self.goal(id);
        (goal.phase, goal.hold, goal.aside, goal.effort) = (phase, None, false, Effort::default());
        self.ruled(&ruling, "accepted");
        Ok(format!("{id} is accepted. vigil records its work as it stands."))
    }

    /// The accepted work cannot be put on the result branch.
    pub(super) fn cannot_accept(&mut self, id: GoalId, cause: &str) {
        self.goal(id).phase = Phase::Open;
        let words =
            format!("You accepted {id}, but its work cannot be recorded: {cause}. How should it go on?");
        self.ask(Some(id), Why::Decision, words, vec!["Have a worker mend that".into()]);
    }

    pub(super) fn user_reopens(&mut self, ruling: Ruling) -> Answer {
        let goal = self.state.ruled_goal(&ruling)?;
        let id = goal.id;
        if !goal.is_settled() {
            return Err(Problem::refused(format!("{id} is {}, so there is nothing to reopen", goal.state()))
                .next("steer it with `vigil send supervisor TEXT`"));
        }
        if goal.phase == Phase::Cancelled && !self.strike(id, Marker::Open) {
            return Err(Problem::refused(format!("{id} is no longer in the plan"))
                .next("write it there again with `vigil plan edit`, and approve with `vigil ready`"));
        }
        self.release_worker(id);
        let goal = self.goal(id);
        (goal.phase, goal.effort, goal.note, goal.baseline) =
            (Phase::Open, Effort::default(), None, Baseline::Due);
        self.note_unmet(id, None, ruling.note.as_slice());
        self.state.night.iter_mut().for_each(|night| night.stage = NightStage::Supervising);
        self.log("reopened", Some(id), format!("{id} is open again"));
        self.ruled(&ruling, "reopened");
        let waits = if self.state.down { " Work on it starts with `vigil up`." } else { "" };
        Ok(format!("{id} is open again. What was done for it stays on the result branch.{waits}"))
    }

    pub(super) fn user_cancels(&mut self, ruling: Ruling) -> Answer {
        let goal = self.state.ruled_goal(&ruling)?;
        let id = goal.id;
        if goal.is_settled() {
            return Err(
                Problem::refused(format!("{id} is {} already", goal.state())).next("see `vigil report`")
            );
        }
        if matches!(goal.phase, Phase::Signing { .. }) {
            return Err(Problem::refused(format!("{id} is proven, and is being put on the result branch"))
                .next("see `vigil status`"));
        }
        self.cancel(id);
        self.strike(id, Marker::Cancelled);
        self.goal(id).note.clone_from(&ruling.note);
        self.ruled(&ruling, "cancelled");
        let stays =
            if self.goal(id).on_branch { " What was proven for it earlier stays in the result." } else { "" };
        let later = self.state.goals.iter().filter(|goal| goal.after.contains(&id) && !goal.is_settled());
        let later: String =
            later.map(|goal| format!(" {} came after it, and now goes on without it.", goal.id)).collect();
        Ok(format!(
            "{id} is cancelled. Its files are kept, and `vigil reopen {id}` brings it back.{stays}{later}"
        ))
    }

    /// Sets a goal's marker in the approved copy and in the file, so that neither is a proposal.
    /// Says whether the plan has the goal.
    fn strike(&mut self, id: GoalId, marker: Marker) -> bool {
        let title = self.goal(id).title.clone();
        let (Some(agreed), Some(night)) = (&mut self.state.agreed, &self.state.night) else { return false };
        let goals = Plan::parse(&agreed.text).map(|plan| plan.goals).unwrap_or_default();
        let Some(written) = goals.iter().find(|goal| goal.title == title) else { return false };
        agreed.text = plan::with_marker(&agreed.text, written.line, marker);
        agreed.requirements =
            text::hash(Plan::parse(&agreed.text).map(|plan| plan.requirements()).unwrap_or_default());
        self.emit(Effect::Strike { path: night.path.clone(), title, marker });
        true
    }

    fn ruled(&mut self, Ruling { goal, note, .. }: &Ruling, act: &str) {
        let why = note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
        self.log("ruling", Some(*goal), format!("you {act} {goal}{why}"));
        self.withdraw_where(|asked| asked.why == Why::Supervisor);
        self.state.supervisor_rung = 0;
        self.tell(AgentName::Supervisor, MailKind::Quiet, prompts::ruled(*goal, act, note.as_deref()));
    }
}
