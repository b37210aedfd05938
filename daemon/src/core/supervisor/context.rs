//! The facts that agents are given: where the night stands, a worker's goal, and a claim to judge.

use vigil_prompts::{Assignment, Due, Entry, Ledger, Review, Settled, Sources, Standing};
use vigil_protocol::proof::Outcome;

use crate::core::{agent::Reply, prelude::*};

impl State {
    /// Where an agent stands. The user's words are repeated only to one that has forgotten them.
    pub(crate) fn briefing(&self, name: AgentName, has_forgotten: bool) -> Option<Reply> {
        let (open, is_supervisor) = (self.agents[&name].open_words(), name == Supervisor);
        // In solo mode each start may be on another goal, with other words.
        let known = if has_forgotten || is_supervisor { open } else { usize::MAX };
        let work = self.work_of(name).filter(|goal| !goal.is_settled()).map(|goal| self.assign(goal, known));
        let notes = has_forgotten.then_some(Enclosure::Notes);
        match name.role() {
            Role::Reviewer => self.review_request(name),
            Role::Supervisor => {
                // Words that it has yet to read are not given twice.
                let said = if self.memory.said.len() == open { &[] } else { &self.memory.said[..] };
                let said = has_forgotten.then(|| prompts::said_so_far(said));
                let last_night = (has_forgotten && self.agreed.is_none()).then_some(Enclosure::LastNight);
                let text = said.into_iter().chain(work).fold(self.standing()?, Prompt::then);
                Some(Reply::new(text, notes.into_iter().chain(last_night)))
            }
            _ => Some(Reply::new(work?, notes)),
        }
    }

    pub(in crate::core) fn standing(&self) -> Option<Prompt> {
        let mut workers = self.agent_statuses();
        workers.retain(|agent| self.goal_of(agent.name).is_some_and(|goal| !goal.is_settled()));
        Some(prompts::supervisor_standing(&Standing {
            plan: &self.night.as_ref()?.path,
            started_in: self.night.as_ref()?.started_in.as_deref(),
            agreed: self.agreed().map(|agreed| agreed.context.as_str()),
            finished: matches!(self.stage(), Some(NightStage::Finished { .. })),
            goals: &self.goal_statuses(),
            latitude: self.latitude(),
            workers: &workers,
            questions: &self.open_questions(),
            jobs: &self.job_statuses(Job::is_live),
        }))
    }

    pub(in crate::core) fn assignment(&self, id: GoalId) -> Prompt {
        self.assign(self.goal(id).expect("a goal of this night"), 0)
    }

    /// A worker's goal, always from the approved copy, without the last `known` things that the user said.
    fn assign(&self, goal: &Goal, known: usize) -> Prompt {
        let (id, site) = (goal.id, self.site());
        let earlier = self
            .result
            .latest(id.planned())
            .filter(|layer| layer.commit != layer.parent && !goal.starts_over);
        prompts::assignment(&Assignment {
            goal: id,
            title: &goal.title,
            terms: &goal.body,
            project_keep: &goal.terms.project_keep,
            context: self.agreed().map_or("", |agreed| &agreed.context),
            task: goal.attempt().map_or("", |attempt| &attempt.task),
            folder: &self.folder(id),
            in_place: !site.workspace.is_worktree(),
            crowded: self.shares_folder(),
            sandbox: site.sandbox,
            engines: &Vec::from_iter(self.settings().engines.keys().cloned()),
            unmet: &goal.unmet,
            feedback: &goal.feedback,
            directions: &goal.directions[..goal.directions.len().saturating_sub(known)],
            earlier: earlier.map(|layer| &*layer.commit),
            links: &site.links,
            has_rivals: self.has_rivals(id),
            ledger: self.ledger(goal).filter(|_| goal.is_searching()),
        })
    }

    fn ledger<'a>(&self, goal: &'a Goal) -> Option<Ledger<'a>> {
        let (measure, search) = (goal.terms.measure.as_ref()?, &goal.search);
        let refs = format!("refs/{}/rounds/{}", self.workspace().branch()?, goal.seat());
        let gain = search.proven.as_ref().map(|proven| &proven.gain);
        // It says what gain can show at the start, which would put a worker off the smaller ones that show later.
        let outlook = search.outlook().filter(|_| search.rounds.is_empty());
        Some(Ledger { measure, outlook, rounds: &search.rounds, refs, gain })
    }

    /// What a reviewer of rivals is given, which says nothing of whose each is.
    fn comparison(&self, goal: &Goal, folder: &std::path::Path) -> Option<Reply> {
        let (mut entries, mut diffs) = (Vec::new(), Vec::new());
        for (label, entrant) in prompts::LABELS.into_iter().zip(self.entrants(goal.id)) {
            let (claim, checked) = entrant.proof()?;
            entries.push(Entry {
                label,
                diffstat: &checked.diffstat,
                doubts: self.doubts(entrant, claim, checked),
            });
            diffs.extend(checked.diff.clone().map(|diff| Enclosure::Entry { label: label.into(), diff }));
        }
        let (planned, context) =
            (self.goal(goal.id.planned())?, self.agreed().map_or("", |agreed| &agreed.context));
        Some(Reply::new(prompts::comparison(&planned.title, &planned.body, context, folder, &entries), diffs))
    }

    fn review<'a>(&self, goal: &'a Goal, folder: PathBuf) -> Option<Review<'a>> {
        let (claim, checked) = goal.proof()?;
        Some(Review {
            goal: goal.id,
            title: &goal.title,
            terms: &goal.body,
            message: claim.message.as_deref(),
            folder,
            passed: checked.passed.iter().collect(),
            still_failing: &checked.still_failing,
            withheld: &checked.withheld,
            results: &checked.results,
            range: checked.commits.as_ref().map(|commits| (&*commits.since, &*commits.merged)),
            diffstat: &checked.diffstat,
            removals: &checked.removals,
            outside: goal.outside(),
            doubts: self.doubts(goal, claim, checked),
            unmet: &goal.unmet,
            feedback: &goal.feedback,
            directions: &goal.directions,
            ledger: self.ledger(goal),
            choice: goal.choice.as_deref(),
        })
    }

    /// What a reviewer is given. Of what other agents said about the work, it has only the commit message.
    pub(in crate::core) fn review_request(&self, name: AgentName) -> Option<Reply> {
        let goal = self.goal_of(name)?;
        if self.has_rivals(goal.id) {
            return self.comparison(goal, &self.agents[&name].cwd);
        }
        let (mut review, sign_off) =
            (self.review(goal, self.agents[&name].cwd.clone())?, goal.claim()?.sign_off.as_ref()?);
        let context = self.agreed().map_or("", |agreed| &agreed.context);
        // Its reasons go to the worker.
        review.passed.retain(|run| !goal.terms.hidden.contains(&run.command));
        let outcome = sign_off.outcome.unwrap_or(Outcome::Met);
        let sources = Sources {
            evidence: &sign_off.evidence,
            jobs: &self.job_statuses(|_| true),
            work: &self.folder(goal.id),
        };
        let text = prompts::review_request(&review, context, outcome, &sources);
        let checks =
            goal.terms.checks.clone().filter(|checks| !checks.open.is_empty()).map(Enclosure::Checks);
        Some(Reply::new(text, checks.into_iter().chain(goal.checked()?.diff.clone().map(Enclosure::Diff))))
    }

    /// What judging these duties takes, so that the supervisor need not fetch it.
    pub(super) fn enclosures(&self, duties: &[Duty]) -> Vec<Enclosure> {
        let enclosure = |duty: &Duty| match *duty {
            Duty::Review(goal) => {
                let checked = self.goal(goal)?.checked()?;
                let outputs = checked
                    .passed
                    .iter()
                    .filter_map(|run| Some((run.command.clone(), run.output.file.clone()?)));
                Some(Enclosure::Proof { goal, diff: checked.diff.clone(), outputs: outputs.collect() })
            }
            Duty::Finish if self.workspace().is_worktree() => {
                Some(Enclosure::Checkout { base: self.result.base.clone()? })
            }
            _ => None,
        };
        duties.iter().filter_map(enclosure).collect()
    }

    fn settled<'a>(&'a self, goal: &'a Goal) -> Settled<'a> {
        let layer = self.result.layer(goal.id).filter(|layer| layer.commit != layer.parent);
        Settled {
            status: goal.status(None),
            commit: layer.map(|layer| &*layer.commit),
            caveats: goal.claim().into_iter().flat_map(Claim::caveats).map(|caveat| caveat.text).collect(),
        }
    }

    pub(super) fn due(&self, duties: &[Duty]) -> Vec<Due<'_>> {
        let due = |duty: &Duty| {
            Some(match *duty {
                Duty::Brief(id) => {
                    let goal = self.goal(id)?;
                    Due::Brief {
                        goal: id,
                        title: &goal.title,
                        terms: self.memory.is_renewed.then_some(&goal.body),
                    }
                }
                Duty::Work(goal) => Due::Work { goal, title: &self.goal(goal)?.title },
                Duty::Review(id) => {
                    let goal = self.goal(id)?;
                    Due::Review(Box::new(self.review(goal, self.folder(id))?), &goal.claim()?.summary)
                }
                Duty::Help(goal) => {
                    let Stage::Stuck(trouble) = self.goal(goal)?.stage()? else { return None };
                    let ledger =
                        self.goal(goal).filter(|goal| goal.is_searching()).and_then(|goal| self.ledger(goal));
                    Due::Help {
                        goal,
                        worker: self.goal(goal)?.worker()?,
                        trouble,
                        ledger,
                        has_rivals: self.has_rivals(goal),
                    }
                }
                Duty::Permit(id) => {
                    let request = self.user.requests.iter().find(|request| request.id == id)?;
                    Due::Permit { request: id, worker: request.agent, call: &request.call }
                }
                Duty::Draft => Due::Draft { wish: &self.user.undrafted_wish()?.words },
                Duty::Finish => Due::Finish {
                    branch: self.workspace().branch(),
                    goals: self.planned().map(|goal| self.settled(goal)).collect(),
                },
            })
        };
        duties.iter().filter_map(due).collect()
    }
}
