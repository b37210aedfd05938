//! Reaching the user: their notify command, and a webhook for ntfy or Slack.

use std::{process::Command, sync::LazyLock, thread, time::Duration};

use jiff::SignedDuration;
use regex_lite::Regex;
use ureq::{
    Agent,
    http::{StatusCode, Uri},
};
use vigil_protocol::{
    api::Env,
    secrets::{MASK, Secrets},
    text,
};

use super::{command::Runner, http};
use crate::{
    config::{Length, Notify, WebhookFormat},
    project::Project,
};

/// For the command, and for one request to the webhook.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The pauses between this many tries add up to about half an hour.
pub(super) const TRIES: u32 = 12;
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// Far below what ntfy (4,096 bytes) and Slack take, and about what a phone shows.
const NOTICE_BYTES: usize = 600;

/// Secrets that no variable holds, by what stands before them or by their own shape.
static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
    let lead = r#"\bbearer\s+|\b[\w-]*(?:key|token|secret|password|passwd)["']?\s*=\s*["']?|--(?:password|token|api-key)\s+"#;
    let shape = r"\b(?:sk-|gh[pousr]_|github_pat_|xox[a-z]-|hf_|tk_|AKIA|AIza)[\w-]{12,}";
    Regex::new(&format!(r#"(?i:(?<lead>{lead}))[^\s"'&]+|(?<user>://[^\s/:@]+:)[^\s/@]+(?<at>@)|{shape}"#))
        .expect("a valid pattern")
});

/// Text that leaves the machine also loses whatever only looks like a secret.
pub(super) fn mask(secrets: &Secrets, text: &str) -> String {
    SHAPED.replace_all(&secrets.mask(text), format!("${{lead}}${{user}}{MASK}${{at}}")).into()
}

/// Sends a notice both ways at once, so that neither holds the other up.
pub(crate) fn send(
    project: &Project,
    task: &str,
    env: &Env,
    to: &Notify,
    words: &str,
    link: Option<String>,
    tries: u32,
) -> Result<(), String> {
    let secrets = Secrets::of(&project.root, env);
    // Masking comes before the cut, which could leave half a secret.
    let notice = text::line(&mask(&secrets, words), NOTICE_BYTES)
        + &link.map(|link| format!(" {link}")).unwrap_or_default();
    let (ran, posted) = thread::scope(|scope| {
        let ran = scope.spawn(|| run(project, task, env, &to.command, &notice));
        let posted = to
            .webhook
            .as_ref()
            .map_or(Ok(()), |url| Webhook::new(url, to, env)?.post(&notice, tries, thread::sleep));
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

/// Its address is a secret, so no error holds more of that than the host.
struct Webhook {
    url: Uri,
    token: Option<String>,
    is_slack: bool,
    agent: Agent,
}

impl Webhook {
    fn new(url: &str, to: &Notify, env: &Env) -> Result<Self, String> {
        let expand = |value: &str| match value.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) {
            Some(name) => env.get(name).cloned().ok_or(format!(
                "the webhook needs ${name}, which is not set; export it, or put it in `env_file`"
            )),
            None => Ok(value.to_owned()),
        };
        let url = expand(url)?
            .trim()
            .parse::<Uri>()
            .ok()
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.ok_or("the webhook is not an address; write it like https://ntfy.sh/your-topic")?;
        let is_slack =
            to.format.map_or(url.host() == Some("hooks.slack.com"), |format| format == WebhookFormat::Slack);
        Ok(Self {
            token: to.token.as_deref().map(expand).transpose()?,
            is_slack,
            agent: http::agent(&url, env, TIMEOUT)?,
            url,
        })
    }

    fn post(&self, notice: &str, tries: u32, mut sleep: impl FnMut(Duration)) -> Result<(), String> {
        let (agent, host) = (&self.agent, self.url.host().unwrap_or_default());
        let (content_type, body) = if self.is_slack {
            // Slack reads these three as markup, with which an agent could call a whole channel.
            let text = notice.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            (
                "application/json",
                serde_json::json!({ "text": text, "mrkdwn": false, "unfurl_links": false }).to_string(),
            )
        } else {
            ("text/plain; charset=utf-8", notice.into())
        };
        let mut tried = 0;
        loop {
            let mut request = agent.post(&self.url).content_type(content_type);
            if let Some(token) = &self.token {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let (cause, asked_for) = match request.send(&body) {
                Ok(response) if response.status().is_success() => return Ok(()),
                Ok(mut response) => {
                    // ntfy and Slack both give their reason in the body.
                    let said =
                        response.body_mut().with_config().limit(1024).read_to_string().unwrap_or_default();
                    let said = text::line(&said.replace(self.url.path(), "/"), 200);
                    let (status, wait) = (response.status(), response.headers().get("retry-after"));
                    let cause =
                        format!("the webhook at {host} answered {status} {said}").trim_end().to_owned();
                    if !status.is_server_error()
                        && ![StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status)
                    {
                        return Err(cause);
                    }
                    (cause, wait.and_then(|wait| wait.to_str().ok()?.parse().ok()))
                }
                Err(error) => (
                    format!(
                        "the webhook at {host} did not answer: {}",
                        error.to_string().replace(self.url.path(), "/")
                    ),
                    None,
                ),
            };
            tried += 1;
            if tried >= tries {
                return Err(cause);
            }
            sleep(Duration::from_secs(asked_for.unwrap_or(1 << (tried - 1))).min(LONGEST_PAUSE));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Read, Write},
        net::TcpListener,
    };

    use super::*;

    /// Posts to a server that gives these replies in turn, each with its body after a `|`. Returns the result, the pauses and the last request.
    fn post(config: &str, replies: &'static [&str]) -> (Result<(), String>, Vec<u64>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let env =
            [("HOOK".into(), format!("http://{}/private-topic", listener.local_addr().unwrap()))].into();
        let answer = move |reply: &&str| {
            let (mut stream, mut request) = (BufReader::new(listener.accept().unwrap().0), String::new());
            while !request.ends_with("\r\n\r\n") {
                stream.read_line(&mut request).unwrap();
            }
            let length =
                request.split("content-length: ").nth(1).unwrap().lines().next().unwrap().parse().unwrap();
            (&mut stream).take(length).read_to_string(&mut request).unwrap();
            let (head, body) = reply.split_once('|').unwrap_or((reply, ""));
            write!(
                stream.get_mut(),
                "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
            request
        };
        let server = thread::spawn(move || replies.iter().map(answer).collect::<Vec<_>>().pop().unwrap());
        let (webhook, mut pauses) =
            (Webhook::new("$HOOK", &toml::from_str(config).unwrap(), &env).unwrap(), Vec::new());
        let result = webhook.post("Grüße <!channel> & co", 3, |pause| pauses.push(pause.as_secs()));
        (result, pauses, server.join().unwrap())
    }

    #[test]
    fn what_looks_like_a_secret_is_masked_and_what_only_looks_a_little_like_one_is_not() {
        for (text, masked) in [
            ("psql postgres://me:pw@db/x http://db:80/x", "psql postgres://me:***@db/x http://db:80/x"),
            (
                "API_KEY='abc' curl -H 'Authorization: Bearer xyz'",
                "API_KEY='***' curl -H 'Authorization: Bearer ***'",
            ),
            (
                "use sk-abcdefghijklmnop, not sk-learn or the key: value",
                "use ***, not sk-learn or the key: value",
            ),
        ] {
            assert_eq!(mask(&Secrets::default(), text), masked);
        }
    }

    #[test]
    fn ntfy_gets_plain_text_and_slack_gets_escaped_json() {
        let (_, _, ntfy) = post("token = 'tk_1'", &["200 OK"]);
        assert!(
            ntfy.starts_with("POST /private-topic ") && ntfy.contains("authorization: Bearer tk_1\r\n"),
            "{ntfy}"
        );
        assert!(ntfy.ends_with("\r\n\r\nGrüße <!channel> & co"), "{ntfy}");
        let (_, _, slack) = post("format = 'slack'", &["200 OK"]);
        assert!(
            slack.contains("content-type: application/json")
                && slack.contains(r#""text":"Grüße &lt;!channel&gt; &amp; co""#),
            "{slack}"
        );
    }

    #[test]
    fn only_what_may_pass_is_tried_again_and_no_error_names_the_topic() {
        let (result, pauses, _) = post("", &["503 Busy", "429 Slow\r\nretry-after: 7", "200 OK"]);
        assert_eq!((result, pauses), (Ok(()), vec![1, 7]));
        let (result, pauses, _) = post("", &["403 Forbidden|/private-topic is reserved"]);
        assert_eq!(
            (result, pauses),
            (Err("the webhook at 127.0.0.1 answered 403 Forbidden / is reserved".into()), vec![])
        );
        let (result, pauses, _) = post("", &["500 Oops"]);
        assert!(pauses == [1, 2] && !result.unwrap_err().contains("private"));
    }
}
