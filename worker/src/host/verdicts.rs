//! What becomes of a call that the agent is about to make: it runs, is refused, or is put to somebody.

use std::path::PathBuf;

use serde_json::json;
use vigil_protocol::{AgentName, message::AgentEvent, rules::Permission};

use super::Host;
use crate::{
    adapter::{Order, UseKind, Using},
    fence::Reach,
    waste::Verdict,
};

/// An edit to one of these can change what an agent may do, or what runs unasked.
const CONFIG: [&str; 5] = [".claude", ".codex", ".pi", ".mcp.json", ".git"];

impl Host<'_> {
    pub(super) fn judge(&mut self, call: String, using: Using, unguarded: bool) {
        let (reach, label) = (self.bounds.judge(&using, self.postman.controls.attended), using.label());
        if reach != Reach::Within {
            self.postman.tell(AgentEvent::Reached { call: label, refused: reach != Reach::Noticed });
        }
        let needs_permission = using.kind == UseKind::Shell || !self.own_tools.contains(&using.tool);
        let permission =
            self.bounds.permission(&self.postman.controls.rules, &using).filter(|_| needs_permission);
        let forbidden = match (reach, permission) {
            (Reach::Refused(refusal), _) => Some(refusal),
            (_, Some(Permission::Deny)) => Some(vigil_prompts::denied_by_rule().to_string()),
            _ => None,
        };
        let acts = self.passes.gate.as_ref().map(|gate| self.bounds.acts(gate, &using)).unwrap_or_default();
        let outward = acts.iter().any(|act| !self.postman.controls.rules.allow_outward(act));
        if !acts.is_empty() {
            self.passes.expect(&call);
        }
        let Verdict { refusal, waste } = self.waste.may(&call, using.clone());
        match refusal.or(forbidden) {
            None if outward || permission.map_or(unguarded, |permission| permission == Permission::Ask) => {
                self.petitioned.insert(using.exactly.clone());
                self.postman.ask_permission(call, &using, outward);
            }
            refusal => self.order(Order::Verdict { call, refusal, stop: waste.is_some() }),
        }
        if let Some(waste) = waste {
            self.report(waste);
        }
    }

    /// The agent's own rules ask about a call that [`Host::judge`] has let through. Nobody is asked twice.
    pub(super) fn permit(&mut self, call: String, mut using: Using, escapes: bool) {
        let controls = &self.postman.controls;
        let granted = self.petitioned.remove(&using.exactly);
        let by_rule = self.bounds.permission(&controls.rules, &using) == Some(Permission::Allow);
        let files = if let UseKind::Edit(files) = &using.kind { &files[..] } else { &[] };
        let is_config = |file: &PathBuf| {
            file.strip_prefix(&self.cwd)
                .unwrap_or(file)
                .iter()
                .any(|part| CONFIG.iter().any(|name| part == *name))
        };
        let is_routine = (by_rule || !files.is_empty()) && !files.iter().any(is_config);
        // A rule or a yes was about the call, and not about the sandbox.
        if !escapes && (granted || is_routine) {
            self.adapter.order(Order::Verdict { call, refusal: None, stop: false });
        } else if controls.attended {
            self.adapter.order(Order::Abstain { call });
        } else {
            if escapes {
                using.tool = format!("outside its sandbox: {}", using.tool);
                using.exactly.insert_str(0, &using.tool);
            }
            self.postman.ask_permission(call, &using, false);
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
