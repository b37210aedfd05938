//! The settings in force. Most follow the files; those that the user approved are bound.

use vigil_protocol::AgentName;

use super::{Site, Step, state::State};
use crate::config::{Bound, Layer, Settings};

impl State {
    pub(crate) fn site(&self) -> Site {
        let (worker, workspace) = (&self.settings.worker, self.workspace().clone());
        let links = if workspace.is_worktree() { worker.links() } else { Vec::new() };
        Site {
            workspace,
            setup: worker.setup.clone(),
            links,
            limit: self.settings.limits.check,
            sandbox: worker.sandbox,
        }
    }

    /// What the config files and the approved plan ask for.
    fn wanted_settings(&self) -> Settings {
        let plan = self.agreed.as_ref().map(|agreed| agreed.settings.clone()).unwrap_or_default();
        self.config.clone().under(&plan).settings()
    }
}

impl Step<'_> {
    pub(super) fn config_read(&mut self, config: Result<Layer, String>) {
        match config {
            Ok(config) => {
                self.state.config_problem = None;
                if self.state.config != config {
                    self.state.config = config;
                    self.void_menu("The settings changed");
                    if self.state.agreed.is_some() {
                        self.log("config", None, "the config was edited");
                    }
                    self.apply_settings(false);
                }
            }
            Err(cause) if self.state.config_problem.as_ref() == Some(&cause) => {}
            Err(cause) => {
                let text = format!("{cause}. The last good settings stay in force.");
                self.log("config", None, text.clone());
                self.notice(text);
                self.state.config_problem = Some(cause);
            }
        }
    }

    /// Takes the settings that a standing approval was given under. Any that are looser now are a proposal.
    pub(super) fn bind(&mut self, bound: Bound) {
        self.adopt_budget(bound.budget, true);
        self.state.agreed.iter_mut().for_each(|agreed| agreed.bound = bound.clone());
        self.apply_settings(false);
    }

    /// An agent's shell can edit the config too. So unless the user has just `approved` them, an
    /// edit to what runs, or one that loosens the budget, is only a proposal.
    pub(super) fn apply_settings(&mut self, approved: bool) {
        let mut settings = self.state.wanted_settings();
        let wanted = Bound::of(&settings);
        self.adopt_budget(wanted.budget, approved);
        let mut proposal = false;
        if let Some(bound) = self.state.agreed.as_mut().map(|agreed| &mut agreed.bound) {
            if approved {
                *bound = wanted.clone();
            }
            bound.tighten(&wanted);
            proposal = *bound != wanted;
            bound.impose_on(&mut settings);
        }
        if !std::mem::replace(&mut self.state.settings_proposal, proposal) && proposal {
            self.log("proposal", None, "the config changes what you approved; that waits for `vigil ready`");
        }

        let old = std::mem::replace(&mut self.state.settings, settings);
        if old.checkin != self.state.settings.checkin || self.state.checkins.is_empty() {
            self.reset_checkin(self.state.settings.checkin.every.clone());
        }
        // The later choice wins, whether it was made in the pane or in the file.
        let changed = old.supervisor.model != self.state.settings.supervisor.model;
        if let Some(supervisor) = self.state.agents.get_mut(&AgentName::Supervisor).filter(|_| changed) {
            (supervisor.model, supervisor.other_model, supervisor.person_chose_model) = (None, None, false);
        }
    }
}
