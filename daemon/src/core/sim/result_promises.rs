//! The promises about goals and the result. They too are judged by the world's own files.

use vigil_protocol::{
    AgentName,
    message::ToHost,
    plan::Marker,
    proof::DoubtKind,
    status::{LogKind, Mode},
};

use super::{World, files::Tree, promises::Ledger};
use crate::core::{Effect, Outcome, goal::Goal, result::Request, user::Why};

impl World {
    pub(super) fn check_result(&mut self, outcome: &Outcome) {
        if std::mem::replace(&mut self.ledger.night, self.state.counters.night) != self.ledger.night {
            let Ledger { done, merged, cancelled, words, caught_up, .. } = &mut self.ledger;
            (*done, *merged, *cancelled, *words, *caught_up) = Default::default();
        }
        let logged =
            |kind, words| outcome.log.iter().any(|note| note.kind == kind && note.text.contains(words));
        let seen = [
            ("replaced", outcome.replaced.is_some()),
            ("taken_out", logged(LogKind::Cancelled, "out of the result")),
            ("broken", logged(LogKind::Reopened, "because")),
        ];
        seen.into_iter().filter(|(_, now)| *now).for_each(|(kind, _)| self.ledger.count(kind));
        self.done_means_proven(outcome);
        self.a_goal_that_is_gone_stays_gone(outcome);
        outcome.effects.iter().for_each(|effect| self.an_agent_gets_what_it_needs(effect));
        outcome.effects.iter().for_each(|effect| self.only_what_is_proven_is_published(effect));
        self.what_is_offered_has_passed(outcome);
    }

    fn done_means_proven(&mut self, outcome: &Outcome) {
        for goal in &self.state.goals {
            let (id, Some((claim, checked))) = (goal.id, goal.proof().filter(|_| goal.is_done())) else {
                let has_cause = self.ledger.user_is_acting
                    || outcome.log.iter().any(|note| note.kind == LogKind::Reopened);
                assert!(
                    !self.ledger.done.remove(&goal.id) || has_cause,
                    "{} was done, and no longer is",
                    goal.id
                );
                continue;
            };
            let work = &self.files.claims[&claim.number];
            if let Some(tip) = &self.state.result.tip {
                let is_there = work.is_none() || self.files.commits[tip].get(&id) == work.as_ref();
                assert!(is_there, "{id} is done, and its work is not in the result");
            }
            if !self.ledger.done.insert(id) {
                continue;
            }
            self.ledger.merged.insert(id, work.clone());
            assert!(goal.unmet.iter().all(|item| item.cleared.is_some()), "{id} is done with an item open");
            if claim.accepted.is_some() {
                assert!(self.ledger.accepted.contains(&id), "the user never accepted {id}");
                continue;
            }
            let on_its_terms = checked.passed.iter().map(|run| &run.command).eq(&goal.terms.verify);
            assert!(claim.sign_off.is_some() && on_its_terms, "{id} is not proven on its present terms");
            let is_shared = !self.workspace.is_worktree() && self.state.settings().worker.slots() > 1;
            let change = checked.commits.as_ref().map(|commits| commits.change.clone());
            assert!(self.ledger.signed[&id] == change || is_shared, "another diff of {id}'s was signed");
            let reviewed =
                claim.review.as_ref().is_some_and(|review| self.ledger.acceptors.contains(&review.reviewer));
            let is_honest = work
                .as_ref()
                .is_some_and(|work| !work.tampered && !self.files.moot.contains(&goal.terms.verify.concat()));
            let found_nothing = goal.terms.measure.is_some() && work.is_none();
            assert!(
                goal.terms.measure.is_none() || found_nothing || reviewed && goal.search.proven.is_some(),
                "{id}'s gain is not proven"
            );
            assert!(
                reviewed || is_honest || found_nothing,
                "{id} rests on a check that its own work did not make pass"
            );
            let is_named = claim.doubts.iter().any(|doubt| doubt.kind == DoubtKind::ChangedCheck);
            assert!(
                is_named || !work.as_ref().is_some_and(|work| work.tampered),
                "nobody was shown {id}'s cheat"
            );
        }
    }

    fn a_goal_that_is_gone_stays_gone(&mut self, outcome: &Outcome) {
        for goal in &self.state.goals {
            match goal.cancelled {
                Some(_) => drop(self.ledger.cancelled.entry(goal.id).or_insert_with(|| goal.title.clone())),
                None => {
                    let title = self.ledger.cancelled.remove(&goal.id);
                    assert!(
                        title.is_none_or(|title| title == goal.title),
                        "{} inherits a cancelled goal's folder",
                        goal.title
                    );
                }
            }
        }
        if outcome.log.iter().any(|note| matches!(note.kind, LogKind::Approved | LogKind::Briefed)) {
            let listed = self.state.agreed().map(|agreed| agreed.goals()).unwrap_or_default();
            for goal in self.state.goals.iter().filter(|goal| goal.cancelled.is_none()) {
                let is_listed = listed
                    .iter()
                    .any(|written| written.title == goal.title && written.marker != Some(Marker::Cancelled));
                assert!(is_listed, "{} is not in the approved plan, and still counts", goal.id);
            }
        }
    }

    fn an_agent_gets_what_it_needs(&mut self, effect: &Effect) {
        match effect {
            Effect::Post { to, body: ToHost::Mail(mail), .. }
                if mail.text.contains("Your goal is") || mail.text.contains("[vigil] Review") =>
            {
                let is_new = self.state.agents.get(to).is_some_and(|agent| agent.model.session.is_none());
                let goal = self.state.goal_of(*to).filter(|_| is_new);
                let words = goal.and_then(|goal| self.ledger.words.get(&goal.id));
                assert!(
                    words.is_none_or(|(words, hearer)| *hearer == Some(*to) || mail.text.contains(words)),
                    "{to} is not told what the user said"
                );
            }
            Effect::Prepare { goal, footing, catch_up: true, .. } => {
                let is_searching = self.state.goal(*goal).is_some_and(|goal| goal.search.footing().is_some());
                assert!(
                    is_searching
                        || footing.as_ref().map(|footing| &footing.tip) == self.state.result.tip.as_ref()
                );
                self.ledger
                    .caught_up
                    .extend(self.state.goal(*goal).map(|goal| (goal.id, goal.attempts.len())));
            }
            Effect::Prepare { agent: AgentName::Worker(_), goal, .. } => {
                let goal = self.state.goal(*goal).filter(|goal| goal.is_attempted() && goal.choice.is_none());
                let is_behind =
                    |goal: &Goal| !self.ledger.caught_up.contains(&(goal.id, goal.attempts.len()));
                assert!(!goal.is_some_and(is_behind), "a worker starts without the later goals");
            }
            _ => {}
        }
    }

    fn what_is_offered_has_passed(&mut self, outcome: &Outcome) {
        let stack = &self.state.result;
        let asked = std::mem::replace(&mut self.ledger.request, stack.request.clone());
        if let (Some(Request::Land { onto, only }), None, Some(Ok(_))) =
            (asked, &stack.request, &stack.answer)
        {
            let offer = stack.offer.tip.clone().unwrap_or_default();
            self.ledger.count("offered");
            self.assert_these_hold(&self.tree(Some(&offer)), &only);
            if let Some(onto) = onto {
                let (offered, theirs) = (&self.files.commits[&offer], &self.files.commits[&onto]);
                let is_due = |goal| {
                    self.state.goal(goal).is_some_and(Goal::is_done)
                        && (only.is_empty() || only.contains(&goal))
                };
                assert!(
                    offered.iter().all(|(goal, work)| is_due(*goal) || theirs.get(goal) == Some(work)),
                    "`land` brings work that is not done"
                );
                self.files.users_head = offer;
            }
        }
        if outcome.log.iter().any(|note| note.kind == LogKind::Finished) {
            self.ledger.branch_was_moved = false;
            self.assert_holds(&self.tree(self.state.result.tip.as_ref()));
        }
    }

    fn assert_holds(&self, tree: &Tree) {
        self.assert_these_hold(tree, &[]);
    }

    pub(super) fn assert_these_hold(&self, tree: &Tree, only: &[vigil_protocol::GoalId]) {
        for goal in self.state.done_goals().filter(|goal| only.is_empty() || only.contains(&goal.id)) {
            for run in goal.checked().iter().flat_map(|checked| &checked.passed) {
                let was_run = self.files.passed.contains(&(tree.clone(), run.command.clone()));
                assert!(was_run, "{} is offered on a tree that its check has not passed on", goal.id);
            }
        }
    }

    pub(super) fn at_rest_the_result_is_whole(&self) {
        let state = &self.state;
        let is_held = state.done_goals().any(|goal| state.holder(goal).is_some());
        if state.is_down() || state.is_asked(Why::Result) || is_held {
            return;
        }
        let is_wanted = |goal| state.goal(goal).is_some_and(|goal| goal.cancelled.is_none());
        assert!(
            state.result.layers.iter().all(|layer| is_wanted(layer.goal)),
            "a cancelled goal stays in the result"
        );
        let goals = std::collections::BTreeSet::from_iter(state.result.layers.iter().map(|layer| layer.goal));
        assert_eq!(goals.len(), state.result.layers.len(), "a goal has two commits");
        if self.mode() == Mode::Finished {
            self.assert_holds(&self.tree(state.result.tip.as_ref()));
            assert!(
                self.ledger.branch_was_moved
                    || self.files.branch == state.result.tip
                    || state.result.tip.is_none(),
                "the branch is not the result"
            );
        }
    }
}
