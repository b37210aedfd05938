//! Waking the supervisor, once for everything that is due, and briefing an agent that has forgotten.

use vigil_prompts::{self as prompts, Assignment, Due, News, Prompt, Review, Standing};
use vigil_protocol::{AgentName, message::Stage};

use super::{
    Enclosure, Step,
    state::{Checked, Claim, Duty, Goal, Job, Life, MailKind, NightStage, Phase, State},
};

/// The most worker views in one wake.
const VIEWS: usize = 4;

impl Step<'_> {
    pub(super) fn add_news(&mut self, news: News) {
        if !self.state.news.contains(&news) {
            self.state.news.push(news);
        }
    }

    /// Wakes are held while the supervisor is busy, so that they merge and are never out of date.
    pub(super) fn wake_supervisor(&mut self) {
        let duties = self.state.duties();
        if self.state.told.iter().any(|duty| !duties.contains(duty)) {
            self.state.supervisor_rung = 0;
            self.state.told.retain(|duty| duties.contains(duty));
        }
        if !self.state.is_supervising() {
            self.state.enclosures.clear();
            return self.state.news.clear();
        }
        if duties.is_empty() {
            self.state.news.retain(|news| *news != News::Overdue);
        }
        let free = self
            .state
            .supervisor()
            .is_some_and(|agent| agent.life == Life::Idle && agent.unread_wakes().count() == 0);
        if free
            && duties.is_empty()
            && self.state.supervisor_question().is_none()
            && self.state.news.is_empty()
        {
            self.state.supervisor_rung = 0;
        }
        let nothing_new =
            self.state.news.is_empty() && duties.iter().all(|duty| self.state.told.contains(duty));
        if !free || nothing_new || self.state.is_muted(AgentName::Supervisor) {
            return;
        }

        let news = std::mem::take(&mut self.state.news);
        let mut text = prompts::wake(&news, &self.state.due(&duties));
        if news.iter().any(|news| matches!(news, News::Approved | News::ChangeApproved)) {
            text = self.state.standing().into_iter().fold(text, Prompt::then);
        }
        let of_interest = |goal: &&Goal| {
            let due = duties.contains(&Duty::Review(goal.id)) || duties.contains(&Duty::Help(goal.id));
            due || (news.iter().any(|news| matches!(news, News::CheckIn { .. })) && goal.holds_slot())
        };
        let views: Vec<_> = self
            .state
            .goals
            .iter()
            .filter(of_interest)
            .filter_map(|goal| goal.worker)
            .take(VIEWS)
            .map(Enclosure::View)
            .collect();
        self.mark_told(&duties);
        let enclosed = std::mem::take(&mut self.state.enclosures);
        if !views.is_empty() {
            self.state.requests_seen = self.state.worker_requests();
        }
        self.mail(AgentName::Supervisor, "vigil", MailKind::Wake, text, [enclosed, views].concat());
    }

    pub(super) fn mark_told(&mut self, duties: &[Duty]) {
        for duty in duties {
            if !self.state.told.contains(duty) {
                self.state.told.push(*duty);
            }
            if let Duty::Review(goal) = duty
                && let Phase::Passed { claim, .. } = &mut self.goal(*goal).phase
            {
                claim.shown = true;
            }
        }
    }

    /// `reply`, then whatever has just become due, which saves waking the supervisor for it.
    pub(super) fn with_next(&mut self, reply: Prompt) -> Prompt {
        self.resume_queued_goal();
        let mut fresh = self.state.duties();
        fresh.retain(|duty| matches!(duty, Duty::Brief(_) | Duty::Finish) && !self.state.told.contains(duty));
        self.mark_told(&fresh);
        if self.state.is_solo() && self.state.slot_holder().is_none() && self.state.next_to_start().is_some()
        {
            return reply.then(prompts::solo_moves_on());
        }
        reply.then(prompts::next(&self.state.due(&fresh)))
    }

    /// Tells an agent where things stand, on its next turn.
    pub(super) fn brief(&mut self, name: AgentName) {
        let waiting = self
            .agent(name)
            .mail
            .iter()
            .any(|sent| sent.kind == MailKind::Briefing && sent.stage == Stage::Queued);
        let plain = |text| (text, Vec::new());
        let briefing = match self.state.goal_of(name) {
            Some(goal) if goal.reviewer() == Some(name) => self.state.review_request(goal, name),
            Some(goal) if !goal.is_settled() => Some(plain(self.state.assignment(goal))),
            _ => {
                let own_goal = self.state.solo_goal().map(|goal| self.state.assignment(goal));
                self.state
                    .standing()
                    .filter(|_| name == AgentName::Supervisor)
                    .map(|standing| plain(own_goal.into_iter().fold(standing, Prompt::then)))
            }
        };
        // In solo mode, one that waits may be about another goal.
        if let Some((text, enclosures)) = briefing.filter(|_| !waiting || self.state.is_solo()) {
            self.mail(name, "vigil", MailKind::Briefing, text, enclosures);
        }
    }
}

impl State {
    pub(super) fn standing(&self) -> Option<Prompt> {
        let night = self.night.as_ref()?;
        let mut workers = self.agent_statuses();
        workers.retain(|agent| self.goal_of(agent.name).is_some_and(|goal| !goal.is_settled()));
        Some(prompts::supervisor_standing(&Standing {
            plan: &night.path,
            agreed: self.agreed.as_ref().map(|agreed| agreed.context.as_str()),
            finished: matches!(night.stage, NightStage::Finished { .. }),
            goals: &self.goals.iter().map(|goal| self.goal_status(goal)).collect::<Vec<_>>(),
            latitude: self.latitude(),
            workers: &workers,
            questions: &self.open_questions(),
            jobs: &self.job_statuses(Job::is_live),
        }))
    }

    /// A worker's goal, always from the approved copy.
    pub(super) fn assignment(&self, goal: &Goal) -> Prompt {
        let in_place = !self.workspace().is_worktree();
        prompts::assignment(&Assignment {
            goal: goal.id,
            title: &goal.title,
            terms: &goal.body,
            context: self.agreed.as_ref().map_or("", |agreed| &agreed.context),
            task: &goal.task,
            folder: &self.folder(goal.id),
            in_place,
            unmet: &goal.unmet,
            directions: &goal.directions,
            links: &if in_place { Vec::new() } else { self.settings.worker.links() },
        })
    }

    pub(super) fn review<'a>(&self, goal: &'a Goal, claim: &Claim, checked: &'a Checked) -> Review<'a> {
        Review {
            goal: goal.id,
            title: &goal.title,
            terms: &goal.body,
            folder: self.folder(goal.id),
            passed: &checked.passed,
            results: &checked.results,
            range: checked.commits.as_ref().map(|commits| (commits.since.as_str(), commits.merged.as_str())),
            diffstat: &checked.diffstat,
            removals: &checked.removals,
            outside: goal.outside(),
            doubts: self.doubts(goal, claim, checked),
            unmet: &goal.unmet,
            directions: &goal.directions,
        }
    }

    pub(super) fn due(&self, duties: &[Duty]) -> Vec<Due<'_>> {
        let due = |duty: &Duty| {
            let id = match *duty {
                Duty::Brief(id) | Duty::Review(id) | Duty::Help(id) => id,
                Duty::Work(goal) => return Some(Due::Work { goal, title: &self.goal(goal)?.title }),
                Duty::Permit(id) => {
                    let request = self.requests.iter().find(|request| request.id == id)?;
                    return Some(Due::Permit { request: id, worker: request.agent, call: &request.call });
                }
                Duty::Draft => return Some(Due::Draft { wish: &self.undrafted_wish()?.words }),
                Duty::Finish => return Some(Due::Finish { branch: self.workspace().branch() }),
            };
            let goal = self.goal(id)?;
            Some(match &goal.phase {
                Phase::Stuck { trouble } => Due::Help { goal: id, worker: goal.worker?, trouble },
                Phase::Passed { claim, checked } => {
                    Due::Review(Box::new(self.review(goal, claim, checked)), &claim.summary)
                }
                _ => Due::Brief { goal: id, title: &goal.title },
            })
        };
        duties.iter().filter_map(due).collect()
    }
}
