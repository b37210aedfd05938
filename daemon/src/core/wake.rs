//! Waking the supervisor, once for everything that is due, and briefing an agent that has forgotten.

use jiff::SignedDuration;
use vigil_prompts::{self as prompts, Assignment, Due, IN_FULL, News, Prompt, Review, Standing};
use vigil_protocol::{AgentName, message::Stage};

use super::{
    Enclosure, Step,
    state::{Checked, Claim, Duty, Gathering, Goal, Job, Life, MailKind, NightStage, Phase, State},
};

/// While others are at work, a report waits until none has followed it for this long, and at most that long.
const LULL: SignedDuration = SignedDuration::from_secs(2);
const LONGEST_GATHERING: SignedDuration = SignedDuration::from_secs(10);

impl Step<'_> {
    pub(super) fn add_news(&mut self, news: News) {
        if !self.state.news.contains(&news) {
            self.state.news.push(news);
        }
    }

    /// Wakes are held while the supervisor is busy, so that they merge and are never out of date.
    pub(super) fn wake_supervisor(&mut self) {
        let (duties, gathering) = (self.state.duties(), self.state.gathering.take());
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
        if !free
            || nothing_new
            || self.state.is_muted(AgentName::Supervisor)
            || self.gather(gathering, &duties)
        {
            return;
        }

        let news = std::mem::take(&mut self.state.news);
        let in_full = &duties[..duties.len().min(IN_FULL)];
        let mut text = prompts::wake(&news, &self.state.due(&duties));
        if news.iter().any(|news| matches!(news, News::Approved | News::ChangeApproved)) {
            text = self.state.standing().into_iter().fold(text, Prompt::then);
        }
        let about = |duty: &Duty| match duty {
            Duty::Review(id) | Duty::Help(id) => self.state.goal(*id),
            _ => None,
        };
        let mut shown: Vec<&Goal> = in_full.iter().filter_map(about).collect();
        if news.iter().any(|news| matches!(news, News::CheckIn { .. })) {
            let mut others: Vec<&Goal> = self
                .state
                .slot_holders()
                .filter(|goal| shown.iter().all(|seen| seen.id != goal.id))
                .collect();
            others.sort_by_key(|goal| std::cmp::Reverse(goal.effort.tries));
            let unseen = others.split_off(others.len().min(IN_FULL - shown.len()));
            shown.extend(others);
            let waits = self.state.waits();
            text = text.then(prompts::also_running(
                &unseen.iter().map(|goal| goal.status(waits.of(goal))).collect::<Vec<_>>(),
            ));
        }
        let views: Vec<_> = shown.iter().filter_map(|goal| goal.worker).map(Enclosure::View).collect();
        self.mark_told(in_full);
        self.state.told.clone_from(&duties);
        let enclosed = std::mem::take(&mut self.state.enclosures);
        if !views.is_empty() {
            self.state.requests_seen = self.state.worker_requests();
        }
        self.mail(AgentName::Supervisor, "vigil", MailKind::Wake, text, [enclosed, views].concat());
    }

    /// Says whether to hold the wake, so that workers who report together cost one request.
    fn gather(&mut self, before: Option<Gathering>, duties: &[Duty]) -> bool {
        let state = &*self.state;
        let is_report =
            |duty: &&Duty| matches!(duty, Duty::Review(_) | Duty::Help(_)) && !state.told.contains(duty);
        let may_report = |goal: &Goal| match goal.phase {
            Phase::Working => goal.worker.is_some_and(|name| state.agents[&name].life == Life::Working),
            _ => matches!(goal.phase, Phase::Checking { .. }),
        };
        let reports = duties.iter().filter(is_report).count();
        let began = before.map_or(self.now, |before| before.began);
        let until = before
            .filter(|before| before.reports >= reports)
            .map_or((self.now + LULL).min(began + LONGEST_GATHERING), |before| before.until);
        let holds = reports > 0 && until > self.now && state.slot_holders().any(may_report);
        self.state.gathering = holds.then_some(Gathering { began, until, reports });
        holds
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

    /// `reply`, then whatever has just become due or is still left, which saves waking the supervisor for it.
    pub(super) fn with_next(&mut self, reply: Prompt) -> Prompt {
        let next = self.next();
        next.into_iter().fold(reply, Prompt::then)
    }

    /// The same for a reply after which the supervisor might otherwise poll.
    pub(super) fn with_next_or_rest(&mut self, reply: Prompt) -> Prompt {
        reply.then(self.next().unwrap_or_else(prompts::rest))
    }

    fn next(&mut self) -> Option<Prompt> {
        self.share_slots();
        let state = &*self.state;
        if state.is_solo() && !state.startable().is_empty() {
            return Some(prompts::solo_moves_on());
        }
        let mut duties = state.duties();
        duties.retain(|duty| state.told.contains(duty) || matches!(duty, Duty::Brief(_) | Duty::Finish));
        let is_unseen = |duty: &Duty| match duty {
            Duty::Review(id) => state.goal(*id).and_then(Goal::claim).is_some_and(|claim| !claim.shown),
            // Its line may have cut a question short.
            Duty::Help(_) | Duty::Permit(_) => true,
            _ => !state.told.contains(duty),
        };
        let first: Vec<Duty> = duties.first().copied().filter(is_unseen).into_iter().collect();
        let others = &duties[first.len()..];
        let text = prompts::next(&state.due(&first)).then(prompts::still_due(&state.due(others)));
        self.state
            .told
            .extend(others.iter().filter(|duty| !self.state.told.contains(duty)).collect::<Vec<_>>());
        self.mark_told(&first);
        (!duties.is_empty()).then_some(text)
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
            goals: &self.goal_statuses(),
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
            crowded: in_place && self.slots() > 1,
            sandbox: self.settings.worker.sandbox,
            engines: &self.settings.engines.keys().cloned().collect::<Vec<_>>(),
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
