//! Reaching the user: their notify command, and a webhook for ntfy or Slack.

pub(crate) mod topic;
mod webhook;

use std::{process::Command, sync::LazyLock, thread, time::Duration};

use jiff::SignedDuration;
use regex_lite::Regex;
use vigil_protocol::{
    api::Env,
    secrets::{MASK, Secrets},
    text,
};

use self::{topic::Topic, webhook::Webhook};
use super::{Daemon, command::Runner};
use crate::{
    config::{Length, Settings},
    core::user::Form,
    project::Project,
};

/// For the command, and for one request to the webhook.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The pauses between this many tries add up to about half an hour.
const TRIES: u32 = 12;
/// Far below what ntfy (4,096 bytes) and Slack take, and about what a phone shows.
const NOTICE_BYTES: usize = 600;
const OPTION_BYTES: usize = 200;

/// Secrets that no variable holds, by what stands before them or by their own shape.
static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
    let lead = r#"\bbearer\s+|\b[\w-]*(?:key|token|secret|password|passwd)["']?\s*=\s*["']?|\bpassw(?:or)?d:\s*["']?|"[\w-]*(?:api_?key|token|secret|password)"\s*:\s*"|--(?:password|token|api-key)\s+"#;
    let shape =
        r"\b(?:sk-|gh[pousr]_|github_pat_|glpat-|sk_live_|pypi-AgE|xox[a-z]-|hf_|tk_|AKIA|AIza)[\w-]{12,}";
    Regex::new(&format!(r#"(?i:(?<lead>{lead}))[^\s"'&]+|(?<user>://[^\s/:@]+:)[^\s/@]+(?<at>@)|{shape}"#))
        .expect("a valid pattern")
});

/// Text that leaves the machine also loses whatever only looks like a secret.
pub(super) fn mask(secrets: &Secrets, text: &str) -> String {
    SHAPED.replace_all(&secrets.mask(text), format!("${{lead}}${{user}}{MASK}${{at}}")).into()
}

#[derive(Default)]
pub(crate) struct Notice<'a> {
    pub words: &'a str,
    pub link: Option<String>,
    pub form: Option<Form>,
}

impl Daemon {
    pub(super) fn notify(&self, task: &str, notice: Notice) -> Result<(), String> {
        send(&self.project, task, &self.users_env(), self.state().settings(), notice, TRIES)
    }
}

/// Sends a notice both ways at once, so that neither holds the other up.
pub(crate) fn send(
    project: &Project,
    task: &str,
    env: &Env,
    settings: &Settings,
    Notice { words, link, form }: Notice,
    tries: u32,
) -> Result<(), String> {
    let (secrets, to) = (Secrets::of(&project.root, env), &settings.notify);
    // Masking comes before the cut, which could leave half a secret.
    let safe = |words: &str, bytes| text::line(&mask(&secrets, words), bytes);
    let notice = safe(words, NOTICE_BYTES) + &link.map(|link| format!(" {link}")).unwrap_or_default();
    let mut form = form.unwrap_or_default();
    form.buttons.iter_mut().for_each(|(label, _)| *label = safe(label, OPTION_BYTES));
    // A topic that is unfit for replies still takes plain notices.
    let post = || match (Topic::of(to, env), &to.webhook) {
        (Ok(Some(topic)), _) => topic.publish(&notice, &form, tries),
        (_, Some(url)) => Webhook::new(url, to, env)?.post(&notice, tries, thread::sleep),
        _ => Ok(()),
    };
    let (ran, posted) = thread::scope(|scope| {
        let ran = scope.spawn(|| run(project, task, &settings.withhold(env.clone()), &to.command, &notice));
        let posted = post();
        (ran.join().unwrap_or(Ok(())), posted)
    });
    let failures: Vec<String> = [ran, posted].into_iter().filter_map(Result::err).collect();
    if failures.is_empty() { Ok(()) } else { Err(mask(&secrets, &failures.join("; "))) }
}

fn run(project: &Project, task: &str, env: &Env, command: &[String], notice: &str) -> Result<(), String> {
    let [program, args @ ..] = command else { return Ok(()) };
    let mut process = Command::new(program);
    process.args(args).arg(notice).env_clear().envs(env);
    let limit = Length(SignedDuration::try_from(TIMEOUT).unwrap_or_default());
    let ran =
        Runner::new(&project.state, task, env.clone(), limit).run_into(&command.join(" "), process, None);
    if ran.passed() { Ok(()) } else { Err(ran.to_string()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_looks_like_a_secret_is_masked_and_what_only_looks_a_little_like_one_is_not() {
        for (text, masked) in [
            ("psql postgres://me:pw@db/x http://db:80/x", "psql postgres://me:***@db/x http://db:80/x"),
            (
                "API_KEY='abc' curl -H 'Authorization: Bearer xyz'",
                "API_KEY='***' curl -H 'Authorization: Bearer ***'",
            ),
            (
                r#"password: pw, {"api_key": "abc", "name": "x"}"#,
                r#"password: *** {"api_key": "***", "name": "x"}"#,
            ),
            (
                "use sk-abcdefghijklmnop, not sk-learn or the key: value",
                "use ***, not sk-learn or the key: value",
            ),
        ] {
            assert_eq!(mask(&Secrets::default(), text), masked);
        }
    }
}
