//! What `vigil doctor` has found. Each line is fit to paste into a bug report: it has no secret, and no user's name.

use serde::Serialize;
use vigil_protocol::{secrets::Secrets, text};

use super::say;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Ok,
    Warn,
    Fail,
}

#[derive(Serialize)]
pub(super) struct Finding {
    check: &'static str,
    verdict: Verdict,
    text: String,
}

/// Prints each finding as it comes, since a model can take a while.
pub(super) struct Findings {
    pub quiet: bool,
    pub secrets: Secrets,
    pub all: Vec<Finding>,
}

impl Findings {
    pub(super) fn add(&mut self, check: &'static str, verdict: Verdict, text: impl ToString) {
        let word = match verdict {
            Verdict::Ok => "ok",
            Verdict::Warn => "warn",
            Verdict::Fail => "FAIL",
        };
        let mut text = self.secrets.mask(&text.to_string()).into_owned();
        if let Some(home) = etcetera::home_dir().ok().filter(|home| home.parent().is_some()) {
            text = text.replace(&*home.join("").to_string_lossy(), "~/");
        }
        if !self.quiet {
            let lines: Vec<_> = text.lines().take(16).map(|line| text::line(line, 700)).collect();
            say(format!("{word:<6}{check:<10}{}", lines.join(&format!("\n{:16}", ""))));
        }
        self.all.push(Finding { check, verdict, text });
    }

    pub(super) fn require(&mut self, check: &'static str, result: Result<String, impl ToString>) -> bool {
        match &result {
            Ok(text) => self.add(check, Verdict::Ok, text),
            Err(problem) => self.add(check, Verdict::Fail, problem.to_string()),
        }
        result.is_ok()
    }

    pub(super) fn failures(&self) -> usize {
        self.all.iter().filter(|finding| finding.verdict == Verdict::Fail).count()
    }
}
