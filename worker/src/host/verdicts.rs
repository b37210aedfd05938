//! What becomes of a call that the agent is about to make: it runs, is refused, or is put to somebody.

use serde_json::json;
use vigil_protocol::{AgentName, message::AgentEvent, rules::Permission};

use super::Host;
use crate::{
    adapter::{Order, UseKind, Using},
    fence::Reach,
    waste::Verdict,
};

impl Host<'_> {
    pub(super) fn judge(&mut self, call: String, using: Using, unguarded: bool) {
        let (reach, label) = (self.bounds.judge(&using), using.label());
        if reach != Reach::Within {
            self.postman.tell(AgentEvent::Reached { call: label, refused: reach != Reach::Noticed });
        }
        let needs_permission = using.kind == UseKind::Shell || !self.own_tools.contains(&using.tool);
        let permission =
            self.bounds.permission(&self.postman.controls.rules, &using).filter(|_| needs_permission);
        let forbidden = match (reach, permission) {
            (Reach::Refused(refusal), _) => Some(refusal.to_owned()),
            (_, Some(Permission::Deny)) => Some(vigil_prompts::denied_by_rule().to_string()),
            _ => None,
        };
        let Verdict { refusal, waste } = self.waste.may(&call, using.clone());
        match refusal.or(forbidden) {
            None if permission.map_or(unguarded, |permission| permission == Permission::Ask) => {
                self.petitioned = Some(using.exactly.clone());
                self.postman.petition(call, &using);
            }
            refusal => self.adapter.order(Order::Verdict { call, refusal, stop: waste.is_some() }),
        }
        waste.into_iter().for_each(|waste| self.report(waste));
    }

    /// The agent's own rules ask about a call that [`Host::judge`] has let through. Nobody is asked twice.
    pub(super) fn permit(&mut self, call: String, using: &Using) {
        let controls = &self.postman.controls;
        let granted = self.petitioned.take_if(|exactly| *exactly == using.exactly).is_some();
        let by_rule = self.bounds.permission(&controls.rules, using) == Some(Permission::Allow);
        let is_fenced = matches!(&using.kind, UseKind::Edit(files) if !files.is_empty());
        if granted || by_rule || is_fenced {
            self.adapter.order(Order::Verdict { call, refusal: None, stop: false });
        } else if controls.attended {
            self.adapter.order(Order::Abstain { call });
        } else {
            self.postman.petition(call, using);
        }
    }

    /// A dialog would stand all night, so its question goes the way of vigil's own.
    pub(super) fn forward(&mut self, call: String, question: Option<String>) {
        match question.filter(|_| !self.postman.controls.attended) {
            None => self.adapter.order(Order::Abstain { call }),
            Some(words) if self.agent == AgentName::Supervisor => {
                self.postman.call(call, "ask_user".into(), json!({ "question": words }))
            }
            Some(words) => {
                self.postman.call(call, "report".into(), json!({ "kind": "question", "summary": words }))
            }
        }
    }
}
