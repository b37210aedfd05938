//! The settings in force. Most follow the files; those that the user approved are bound.

use super::{budget::adopt_budget, ready::void_menu};
use crate::{
    config::{Bound, Layer, Settings},
    core::prelude::*,
};

#[readonly::make]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Config {
    /// The config files, as they last were when they could be read.
    pub layer: Layer,
    pub problem: Option<String>,
    /// The same under the approved plan's own settings.
    settings: Settings,
    /// The files ask to change a setting that Ready bound.
    pub proposal: bool,
}

impl State {
    pub(crate) fn settings(&self) -> &Settings {
        &self.config.settings
    }

    pub(crate) fn site(&self) -> Site {
        let (Settings { worker, limits, .. }, workspace) = (self.settings(), self.workspace().clone());
        let links = if workspace.is_worktree() { worker.links() } else { Vec::new() };
        let in_use = |goal: &Goal| goal.is_begun() && goal.hold.is_some();
        let of =
            |goal: &Goal| Vec::from_iter(goal.terms.protect.iter().map(|path| (path.clone(), in_use(goal))));
        let (night, protect) = (self.counters.night, self.goals.iter().flat_map(of).collect());
        let found = self.night.as_ref().and_then(|night| night.found_setup.clone());
        let is_setup_found =
            worker.setup.is_none() && workspace.is_worktree() && found.as_deref() != Some("");
        let setup = worker.setup(found);
        let (limit, sandbox) = (limits.check, worker.sandbox);
        Site { night, workspace, setup, is_setup_found, links, limit, sandbox, protect }
    }
}

pub(crate) fn config_read(step: &mut Step, layer: Result<Layer, String>) {
    let config = &mut step.state.config;
    let known_problem = std::mem::replace(&mut config.problem, layer.as_ref().err().cloned());
    match layer {
        Ok(layer) if layer != config.layer => {
            config.layer = layer;
            void_menu(step, "The settings changed");
            if step.state.agreed.is_some() {
                log!(step, Config, None, "the config was edited");
            }
            apply(step, false);
        }
        Err(cause) if known_problem.as_ref() != Some(&cause) => {
            let text =
                format!("The last good settings stay in force, since the config has a mistake: {cause}");
            step.log(LogKind::Config, None, text.clone());
            user::notice(step, text);
        }
        _ => {}
    }
}

/// Takes the settings that a standing approval was given under. Any that are looser now are a proposal.
pub(super) fn bind(step: &mut Step, bound: Bound) {
    adopt_budget(step, bound.budget, true);
    if let Some(agreed) = &mut step.state.agreed {
        agreed.bound = bound;
    }
    apply(step, false);
}

/// An agent's shell can edit the config too. So unless the user has just `approved` them, an edit to what runs, or
/// one that loosens the budget, is only a proposal.
pub(super) fn apply(step: &mut Step, approved: bool) {
    let plan = step.state.agreed().map(|agreed| agreed.settings.clone()).unwrap_or_default();
    let mut settings = step.state.config.layer.clone().under(&plan).settings();
    let (wanted, mut proposal) = (Bound::of(&settings), false);
    adopt_budget(step, wanted.budget, approved);
    if let Some(bound) = step.state.agreed.as_mut().map(|agreed| &mut agreed.bound) {
        if approved {
            *bound = wanted.clone();
        }
        bound.tighten(&wanted);
        proposal = *bound != wanted;
        bound.impose_on(&mut settings);
    }
    if !std::mem::replace(&mut step.state.config.proposal, proposal) && proposal {
        log!(step, Proposal, None, "the config changes what you approved; that waits for `vigil ready`");
    }
    let old = std::mem::replace(&mut step.state.config.settings, settings);
    if old.checkin != step.state.settings().checkin || step.state.user.checkins.is_empty() {
        user::reset_checkin(step);
    }
    if !old.notify.replies && step.state.settings().notify.replies {
        user::ask_on_the_topic(step);
    }
    // The later choice wins, whether it was made in the pane or in the file.
    let changed = old.supervisor.model != step.state.settings().supervisor.model;
    if let Some(supervisor) = step.state.agents.get_mut(&Supervisor).filter(|_| changed) {
        supervisor.cast(None, None);
    }
}
